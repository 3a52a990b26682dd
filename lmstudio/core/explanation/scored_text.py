"""A text with the probability, the surprisal and the offsets of each word."""

import math
from collections.abc import Iterator
from dataclasses import dataclass, replace
from functools import cached_property
from pathlib import Path
from typing import ClassVar

import numpy as np
import polars as pl

from lmstudio.core.arrays import BoolArray, FloatArray, IntArray
from lmstudio.core.explanation.aligned_text import AlignedText
from lmstudio.core.explanation.subword_explanation import compute_word_boundaries, explain_subwords
from lmstudio.core.explanation.word_styles import (
    Shading,
    render_shaded_html,
    shade_by_backoff_level,
    shade_by_surprisal,
)
from lmstudio.core.messages import format_count
from lmstudio.core.models.evaluation import Evaluation, UnknownMode, compute_evaluation, compute_unknown_mask
from lmstudio.core.models.explanation import Explanation, UnknownDivision
from lmstudio.core.models.language_model import (
    LanguageModel,
    Scores,
    as_predictor,
)
from lmstudio.core.models.prediction import compute_entropies, get_word_rank
from lmstudio.core.models.unknown_words import find_unknown_words
from lmstudio.core.models.vocabulary_matching import locate_typed_text
from lmstudio.core.ngram.ngram_model import format_order
from lmstudio.core.notation.renderers import format_number
from lmstudio.core.progress import Progress, create_subrange, ignore_progress
from lmstudio.core.tokenization.subwords import LocatedSubwords
from lmstudio.core.tokenization.tokenizer import LocatedText
from lmstudio.core.tokenization.vocabulary import END, START

_MAX_NOTEBOOK_WORDS = 500


@dataclass(frozen=True, eq=False, repr=False)
class ScoredText(AlignedText):
    """A text scored by `model`.

    `shading` is the initial coloring of the exported page. `scores` and `evaluation` use the class
    probability for an unknown word; all other values follow `unknown_mode`. Under a subword model,
    `boundaries` is the result of `compute_word_boundaries`.
    """

    export_kind: ClassVar[str] = "scored"

    scores: Scores
    unknown_mode: UnknownMode
    input_files: tuple[Path, ...] = ()
    notes: tuple[str, ...] = ()
    shading: Shading | None = None
    entropy: FloatArray | None = None
    boundaries: FloatArray | None = None

    @classmethod
    def from_located_text(
        cls,
        model: LanguageModel,
        name: str,
        documents: pl.DataFrame,
        located: LocatedText,
        progress: Progress = ignore_progress,
        unknown: UnknownMode = "word",
    ) -> ScoredText:
        """Score `located`, the tokenization of `documents`, with `model`."""
        stream = model.encode(located.sentences)
        if not isinstance(located, LocatedSubwords):
            return cls(model, name, documents, located, stream, model.score_stream(stream, progress), unknown)
        scores = model.score_stream(stream, create_subrange(progress, 0, 0.9))
        scored = cls(model, name, documents, located.words, stream, scores, unknown, subwords=located)
        ranges = scored.positions, scored.end_positions
        return replace(
            scored,
            boundaries=compute_word_boundaries(model, stream, *ranges, create_subrange(progress, 0.9, 1)),
        )

    @classmethod
    def from_text(
        cls,
        model: LanguageModel,
        text: str,
        match: bool | None,
        progress: Progress = ignore_progress,
        unknown: UnknownMode = "word",
    ) -> ScoredText:
        """Score typed `text` as one document. `match` is as in `should_match_vocabulary`."""
        documents = pl.DataFrame({"id": ["text"], "text": [text.encode(errors="replace").decode()]})
        return cls.from_located_text(
            model, "the text", documents, locate_typed_text(model, text, match), progress, unknown
        )

    def __repr__(self) -> str:
        known_perplexity = self.evaluation.perplexity_known if len(self) else None
        perplexity_text = f", perplexity {known_perplexity:,.1f} on known words" if known_perplexity else ""
        perplexity_text += (
            f" ({self.evaluation.overlap_warning})"
            if known_perplexity and self.evaluation.overlap_warning
            else ""
        )
        words = f"{format_count(len(self), 'word')}, {self.unknown.sum():,} unknown"
        return f"<{self.name} under {self.model.title}: {words}{perplexity_text}>"

    def _repr_html_(self) -> str:
        """Return the start of the text, colored as in the Explain panel."""
        shading = self.shading or self.default_shading
        word_indices = range(min(len(self), _MAX_NOTEBOOK_WORDS))
        words = [
            (self.words[word_index], self.describe(word_index), self.indices_in_sentence[word_index] == 0)
            for word_index in word_indices
        ]
        return render_shaded_html(repr(self)[1:-1], words, shading)

    def with_entropy(self, progress: Progress = ignore_progress) -> ScoredText:
        """Return a copy that also has the entropy, in bits, of the distribution at each word."""
        return replace(self, entropy=compute_entropies(self.model, self.stream, self.positions, progress))

    @cached_property
    def _unknown_mask(self) -> BoolArray:
        return compute_unknown_mask(self.model, self._tokens, self.stream)

    @cached_property
    def unknown(self) -> BoolArray:
        return self._reduce_tokens(np.logical_or, self._unknown_mask)

    @cached_property
    def probabilities(self) -> FloatArray:
        """The probability of each token of `stream`."""
        if self.unknown_mode == "class":
            return self.scores.probabilities
        positions, _ = find_unknown_words(self._tokens, self.stream, self.model.markers)
        return self.model.compute_word_probabilities(self.scores, positions)

    @cached_property
    def frequencies(self) -> pl.Series:
        """Each word's relative frequency in the training text: 0 if unknown, and null without counts."""
        frequencies = None if self.subwords else self.model.compute_frequencies()
        if frequencies is None:
            return pl.repeat(None, len(self), dtype=pl.Float64, eager=True)
        token_frequencies = frequencies[self.stream.tokens]
        positions, _ = find_unknown_words(self.located.sentences, self.stream, self.model.markers)
        token_frequencies[positions] = 0
        return pl.Series(token_frequencies[self.positions])

    @cached_property
    def token_bits(self) -> FloatArray:
        """The total surprisal of each word's tokens. With `end_bits`, it sums to that of the text."""
        return self._reduce_tokens(np.add, compute_surprisal(self.probabilities))

    @cached_property
    def bits(self) -> FloatArray:
        """The surprisal of each word."""
        if self.boundaries is None:
            return self.token_bits
        return self.token_bits + compute_surprisal(self.boundaries[1] / self.boundaries[0])

    @cached_property
    def word_probabilities(self) -> FloatArray:
        return np.exp2(-self.bits) if self.subwords else self.probabilities[self.positions]

    @cached_property
    def end_bits(self) -> FloatArray:
        """The surprisal of `</s>` for the last word of each sentence, and NaN for the others."""
        result = np.full(len(self), np.nan)
        if self.model.markers:
            last = self.located.sentences.sentence_starts[1:] - 1
            result[last] = compute_surprisal(self.probabilities[self.end_positions[last]])
        return result

    @cached_property
    def orders(self) -> IntArray:
        """The order of each word's longest matching n-gram; the lowest, if it has several tokens."""
        return self._reduce_tokens(np.minimum, self.scores.orders)

    @cached_property
    def top_orders(self) -> IntArray:
        """The highest order available for each word, which is lower near the start of a sentence."""
        token_indices = self.positions - self.positions[np.arange(len(self)) - self.indices_in_sentence]
        orders: IntArray = np.clip(token_indices + 1 + self.model.markers, self.orders, self.model.order)
        return orders

    @cached_property
    def backoff_shading(self) -> Shading:
        is_backoff = getattr(self.model, "form", "") == "backoff"
        return shade_by_backoff_level(
            self.top_orders - self.orders, self.unknown, self.model.order, is_backoff
        )

    @cached_property
    def surprisal_shading(self) -> Shading:
        return shade_by_surprisal(self.bits, self.unknown)

    @property
    def default_shading(self) -> Shading:
        return self.backoff_shading if self.model.order else self.surprisal_shading

    @cached_property
    def evaluation(self) -> Evaluation:
        return compute_evaluation(self.model, self.stream, self.scores, self._unknown_mask, self.name)

    def explain(self, word_index: int) -> Explanation:
        """Explain the probability of the word at `word_index`."""
        if self.boundaries is None:
            return self.explain_position(int(self.positions[word_index]))
        positions = np.arange(self.positions[word_index], self.end_positions[word_index])
        words = (*self.get_context_words(word_index), self.words[word_index])
        probability = float(self.word_probabilities[word_index])
        return explain_subwords(
            self.model, self.stream, positions, words, self.boundaries[:, word_index], probability
        )

    def explain_position(self, position: int) -> Explanation:
        """Explain the token at `position` in `stream`, with the division if it is an unknown word."""
        explanation = self.model.explain(self.stream, position)
        probability, class_probability = self.probabilities[position], self.scores.probabilities[position]
        if probability == class_probability:
            return explanation
        division = UnknownDivision(
            self.words[int(np.searchsorted(self.positions, position))],
            float(class_probability),
            float(class_probability - self.scores.get_uncached()[position]),
            self.model.unknown_divisor,
        )
        return replace(explanation, probability=float(probability), division=division)

    def predict_word_distribution(self, word_index: int) -> FloatArray:
        """Return the model's distribution at the position of the word at `word_index`."""
        return as_predictor(self.model).predict_distribution(self.stream, int(self.positions[word_index]))

    def iter_word_ranks(self, word_indices: IntArray) -> Iterator[int]:
        """Yield the rank of each word, or of its first token, for the ascending `word_indices`."""
        positions = self.positions[word_indices]
        distributions = as_predictor(self.model).iter_distributions(self.stream, positions)
        return map(self.compute_rank, positions.tolist(), distributions, strict=True)

    def compute_word_rank(self, word_index: int) -> int:
        """Return the rank of the word at `word_index` among the model's predictions."""
        return next(self.iter_word_ranks(np.array([word_index])))

    def compute_rank(self, position: int, distribution: FloatArray) -> int:
        """Return the rank in `distribution` of the token at `position`, by its own probability."""
        token = int(self.stream.tokens[position])
        if self.probabilities[position] != self.scores.probabilities[position]:
            distribution = distribution.copy()
            distribution[token] = self.probabilities[position]
        return get_word_rank(distribution, token)

    def describe(self, word_index: int) -> str:
        """Return a one-line tooltip for the word at `word_index`."""
        match = f", matched as {format_order(int(self.orders[word_index]))}" if self.model.order else ""
        match = ", unknown word" if self.unknown[word_index] else match
        match += f", {format_count(int(self.token_counts[word_index]), 'token')}" * bool(self.subwords)
        probability, end_probability = 2 ** -self.bits[word_index], 2 ** -self.end_bits[word_index]
        ending = "" if np.isnan(end_probability) else f"; then </s>, {format_surprisal(end_probability)}"
        return f"p = {format_number(probability)}, {format_surprisal(probability)}{match}{ending}"

    def table(self) -> pl.DataFrame:
        """Return a row for each word. With `end_bits`, `token_bits` or else `bits` sums to the total."""
        located = self.located
        table = pl.DataFrame(
            {
                "document": self.documents["id"].gather(self.document_indices),
                "sentence": self.sentence_indices
                - located.sentences.document_starts[self.document_indices]
                + 1,
                "position": self.indices_in_sentence + 1,
                "word": self.words,
                "token": self.model.vocabulary.words.gather(self.stream.tokens[self.positions]),
                "start": located.starts,
                "end": located.ends,
                "probability": self.word_probabilities,
                "bits": self.bits,
                "order": self.orders,
                "weights": _to_list_series(self.model.compute_token_weights(self.stream)[self.positions]),
                "unknown": self.unknown,
                "unigram_frequency": self.frequencies,
                "end_bits": pl.Series(self.end_bits, nan_to_null=True),
            }
        )
        if self.subwords:
            is_token = ~np.isin(self.stream.tokens, (START, END))
            tokens = pl.DataFrame(
                {
                    "word": np.repeat(np.arange(len(self)), self.token_counts),
                    "token": self.model.vocabulary.words.gather(self.stream.tokens[is_token]),
                    "token_probabilities": self.probabilities[is_token],
                }
            )
            columns = tokens.group_by("word", maintain_order=True).agg(
                pl.col("token").str.join(" "), "token_probabilities"
            )
            table = table.drop("weights", "unigram_frequency", *["order"] * (not self.model.order))
            table = table.with_columns(*columns.drop("word"), token_bits=self.token_bits)
        if self.entropy is not None:
            table = table.with_columns(entropy=self.entropy)
        return table.drop("document") if self.documents.height == 1 else table


def compute_surprisal(probabilities: FloatArray) -> FloatArray:
    """Return -log2 of `probabilities`, which is infinite for a probability of 0."""
    with np.errstate(divide="ignore"):
        return 0.0 - np.log2(probabilities)


def format_surprisal(probability: float) -> str:
    """Format the surprisal of `probability` in bits."""
    return f"{0.0 - math.log2(probability):.1f} bits" if probability else "∞ bits"


def _to_list_series(rows: FloatArray) -> pl.Series:
    """Return the non-NaN values of each of `rows` as a list, rounded to the 7 digits that models store."""
    padded = np.column_stack([rows, np.full(len(rows), np.nan)])
    values = pl.Series(padded.ravel(), nan_to_null=True).round_sig_figs(7)
    # `list.filter` is ten times faster than `list.drop_nulls`.
    return values.reshape(padded.shape).arr.to_list().list.filter(pl.element().is_not_null())
