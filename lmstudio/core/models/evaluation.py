"""Evaluate a model on a text.

Perplexity is 10^(-L/N), where L is the total log10 probability and N the number of predictions.
An unknown word has the class probability p(<unk> | h).
"""

import math
from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import Any, Literal, cast, get_args

import numpy as np

from lmstudio.core.arrays import BoolArray, IntArray
from lmstudio.core.errors import InputError, OptionError
from lmstudio.core.models.language_model import LanguageModel, Scores
from lmstudio.core.models.log_sums import sum_log10
from lmstudio.core.models.token_stream import TokenStream
from lmstudio.core.models.training_overlap import estimate_training_share
from lmstudio.core.models.unknown_words import find_unknown_words
from lmstudio.core.progress import Progress, ignore_progress
from lmstudio.core.runtime.threads import map_ranges_parallel
from lmstudio.core.serialization.stored_names import stored
from lmstudio.core.serialization.validation import require_range
from lmstudio.core.tokenization.sentences import Sentences
from lmstudio.core.tokenization.vocabulary import START, UNKNOWN

# Unseen text also has a few formulaic sentences that occur in the training text.
_MIN_REPORTED_TRAINING_SHARE = 0.1
# From this unknown rate, the known predictions are mostly `</s>`, punctuation and function words.
_MOSTLY_UNKNOWN_RATE = 0.5

UnknownMode = Literal["word", "class"]
_UNKNOWN_MODES = get_args(UnknownMode)


@stored(
    "Evaluation",
    "log10 log10_known predictions unknown hits on trained_on perplexity_union characters base_perplexity",
)
@dataclass(frozen=True)
class Evaluation:
    """The totals of a model's scores on the text `text_name`.

    `hits[n - 1]` is the number of known words whose longest match has order n. `trained_on` is the estimated
    share of the text that is training text.

    `perplexity_union` is set if the model is compared over a larger vocabulary than its own, and is the
    perplexity on the words of that vocabulary. Every other field depends only on the model and the text.

    `character_count` is the length of the text, or 0 if a token is unknown. `base_perplexity` is that of an
    adapted model's base on the same tokens, if it was measured.
    """

    log10: float
    log10_known: float
    predictions: int
    unknown: int
    hits: tuple[int, ...]
    text_name: str = ""
    trained_on: float = 0.0
    perplexity_union: float | None = None
    character_count: int = 0
    base_perplexity: float | None = None

    @classmethod
    def from_scores(
        cls, stream: TokenStream, scores: Scores, unknown: BoolArray, order: int, text_name: str = ""
    ) -> Evaluation:
        """Sum the `scores` of `stream`. `unknown` is the mask of unknown words."""

        def evaluate_range(start: int, stop: int) -> Evaluation:
            probabilities, is_unknown = scores.probabilities[start:stop], unknown[start:stop]
            orders = scores.orders[start:stop] * ~is_unknown
            hits = tuple(int(np.count_nonzero(orders == n)) for n in range(1, order + 1))
            predictions = int(np.count_nonzero(stream.tokens[start:stop] != START))
            bounds, unknown_count = np.array([0, stop - start]), int(np.count_nonzero(is_unknown))
            total = known_total = sum_log10(probabilities, bounds).item()
            if unknown_count:
                known_total = sum_log10(np.where(is_unknown, 1.0, probabilities), bounds).item()
            return cls(total, known_total, predictions, unknown_count, hits)

        return sum(
            map_ranges_parallel(evaluate_range, len(unknown), chunk_size=1 << 16),
            cls(0.0, 0.0, 0, 0, (0,) * order, text_name),
        )

    def __add__(self, other: Evaluation) -> Evaluation:
        """Return the evaluation of both texts together."""
        predictions = self.predictions + other.predictions
        training_predictions = self.trained_on * self.predictions + other.trained_on * other.predictions
        has_characters = all(part.character_count or not part.predictions for part in (self, other))
        return Evaluation(
            self.log10 + other.log10,
            self.log10_known + other.log10_known,
            predictions,
            self.unknown + other.unknown,
            tuple(map(sum, zip(self.hits, other.hits, strict=True))),
            self.text_name,
            training_predictions / max(predictions, 1),
            character_count=(self.character_count + other.character_count) * has_characters,
        )

    @property
    def perplexity(self) -> float:
        """The perplexity including unknown words. It is infinite if any word has probability 0."""
        return _compute_perplexity(self.log10, self.predictions)

    @property
    def perplexity_known(self) -> float | None:
        """The perplexity on known words, by which models are ranked; None if there are none."""
        known_count = self.predictions - self.unknown
        return _compute_perplexity(self.log10_known, known_count) if known_count else None

    @property
    def bits_per_character(self) -> float | None:
        """The figure by which models with different tokens compare; None if a token is unknown."""
        return -self.log10 * math.log2(10) / self.character_count if self.character_count else None

    @property
    def unknown_rate(self) -> float:
        return self.unknown / self.predictions

    @property
    def is_mostly_unknown(self) -> bool:
        """Whether too few words are known for a perplexity to describe the text."""
        return self.unknown_rate >= _MOSTLY_UNKNOWN_RATE

    @property
    def hit_rates(self) -> list[float]:
        return [hits / self.predictions for hits in self.hits]

    @property
    def overlap_warning(self) -> str:
        """A label for a text that overlaps the training text, or an empty string."""
        if self.trained_on < _MIN_REPORTED_TRAINING_SHARE:
            return ""
        return "its own training text" if self.trained_on > 0.99 else f"{self.trained_on:.0%} training text"

    @property
    def text_description(self) -> str:
        """`text_name`, followed by `overlap_warning` if there is one."""
        return ", ".join(filter(None, (self.text_name, self.overlap_warning)))

    def as_json(self) -> dict[str, Any]:
        values = {
            "perplexity": self.perplexity,
            "perplexity_known": self.perplexity_known,
            "log10": self.log10,
            "predictions": self.predictions,
            "unknown": self.unknown,
            "hits": self.hits,
            "trained_on": self.trained_on,
        }
        for name in ("perplexity_union", "bits_per_character", "base_perplexity"):
            if (value := getattr(self, name)) is not None:
                values[name] = value
        return {key: to_json_number(value) for key, value in values.items()} | {"on": self.text_description}

    def __repr__(self) -> str:
        known_text = "none" if self.perplexity_known is None else f"{self.perplexity_known:,.2f}"
        details = f"{self.perplexity:,.2f} with the {self.unknown_rate:.1%} unknown"
        if self.perplexity_union is not None:
            details += f", {self.perplexity_union:,.2f} over the union vocabulary"
        prefix = f"{self.unknown_rate:.1%} unknown words. " if self.is_mostly_unknown else ""
        description = self.text_description or "a text"
        return f"<{prefix}Perplexity {known_text} on known words, {details}, on {description}>"

    def validate(self) -> None:
        require_range(self, "predictions", self.predictions, gt=0)
        require_range(self, "unknown", self.unknown, ge=0, le=self.predictions)


def to_json_number(value: Any) -> Any:
    """Return `value`, with infinity as a string that Python's float and JavaScript's Number can parse."""
    return {math.inf: "Infinity", -math.inf: "-Infinity"}.get(value, value)


def evaluate_sentences(
    model: LanguageModel, sentences: Sentences, text_name: str = "", progress: Progress = ignore_progress
) -> Evaluation:
    """Score `sentences` with `model`, and return the evaluation."""
    if not len(sentences.tokens):
        raise InputError(f"{text_name or 'the text'}: there are no words to score")
    stream = model.encode(sentences)
    unknown = compute_unknown_mask(model, sentences, stream)
    return compute_evaluation(model, stream, model.score_stream(stream, progress), unknown, text_name)


def compute_evaluation(
    model: LanguageModel, stream: TokenStream, scores: Scores, unknown: BoolArray, text_name: str
) -> Evaluation:
    """Return the evaluation of `scores`, with the share of `stream` that `model` was trained on."""
    evaluation = Evaluation.from_scores(stream, scores, unknown, model.order, text_name)
    training_share = estimate_training_share(stream, model.compute_training_evidence(stream))
    character_count = 0
    if not evaluation.unknown and not (stream.tokens == UNKNOWN).any():
        counts = np.bincount(stream.tokens, minlength=len(model.vocabulary))
        document_count = int(np.count_nonzero(np.diff(stream.document_starts) > 1))
        character_count = max(model.tokenizer.count_characters(model.vocabulary, counts, document_count), 0)
    return replace(evaluation, trained_on=training_share, character_count=character_count)


def compute_unknown_mask(model: LanguageModel, sentences: Sentences, stream: TokenStream) -> BoolArray:
    """Return the mask of unknown words in `stream`, the encoding of `sentences` by `model`."""
    return create_unknown_mask(model, stream, lambda: find_unknown_words(sentences, stream, model.markers)[0])


def create_unknown_mask(
    model: LanguageModel, stream: TokenStream, find_positions: Callable[[], IntArray]
) -> BoolArray:
    """Return the mask of unknown words in `stream`. `find_positions` omits each literal `<unk>`."""
    unknown = np.zeros(len(stream.tokens), np.bool_)
    unknown[find_positions() if model.unknown_is_word else stream.tokens == UNKNOWN] = True
    return unknown


def _compute_perplexity(log10: float, predictions: int) -> float:
    exponent = -log10 / predictions
    return 10**exponent if exponent < 308 else math.inf


def validate_unknown_mode(unknown: str) -> UnknownMode:
    """Return `unknown` as an `UnknownMode`, or raise OptionError."""
    if unknown not in _UNKNOWN_MODES:
        raise OptionError(f"`unknown` must be word or class, not {unknown!r}")
    return cast(UnknownMode, unknown)
