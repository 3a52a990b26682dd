"""Interactive analysis of typed text under one or two models: colors, a summary, ladders and a table."""

from dataclasses import dataclass, field, replace
from functools import cached_property

import numpy as np
import polars as pl

from lmstudio.core.explanation.ladder import Ladder
from lmstudio.core.explanation.scored_text import ScoredText, compute_surprisal, format_surprisal
from lmstudio.core.explanation.shading import (
    align_word_values,
    shade_by_better_model,
    shade_by_rank,
)
from lmstudio.core.explanation.word_styles import Shading
from lmstudio.core.messages import format_count
from lmstudio.core.models.evaluation import Evaluation
from lmstudio.core.models.language_model import LanguageModel, TopicPosteriors, as_predictor
from lmstudio.core.models.prediction import get_top_words, get_word_rank
from lmstudio.core.ngram.mixture import Mixture
from lmstudio.core.ngram.model_comparison import (
    evaluate_parts,
    group_comparable_models,
    has_same_vocabulary,
    have_comparable_characters,
)
from lmstudio.core.notation.renderers import RIGHT_TO_LEFT, format_phrase, quote_phrase
from lmstudio.core.progress import Progress
from lmstudio.core.tokenization.vocabulary import END, MARKERS, UNKNOWN

_PREDICTION_COUNT = 30
_MAX_CACHED_RANKS = 50_000
_SURPRISING_WORD_COUNT = 20
_MIN_SLOW_LENGTH = 2000


@dataclass(frozen=True)
class WordPath:
    """A word's ladder under one model, with its surprisal and rank as `statistics`."""

    ladder: Ladder
    statistics: str


@dataclass(frozen=True, eq=False)
class WordAnalysis:
    """The selected word's path under each model, and the most probable words at or after its position.

    `actual_row` is the row of `predictions` that has the selected token, and `rank_note` states its rank.
    """

    paths: tuple[WordPath | None, ...]
    heading: str
    predictions: pl.DataFrame
    actual_row: int | None
    rank_note: str


@dataclass(frozen=True, eq=False)
class TextAnalysis:
    """`text` scored under the first model and, as `other`, under the second."""

    text: str
    scored: ScoredText
    other: ScoredText | None
    shading: Shading
    status: str

    def analyze_word(self, word_index: int, is_after: bool, is_ending: bool) -> WordAnalysis:
        """Analyze the word at `word_index` or, with `is_ending`, the `</s>` that follows it.

        With `is_after`, the predictions are those for the next position.
        """
        scored, other = self.scored, self.other
        model = scored.model
        position = int((scored.end_positions if is_after or is_ending else scored.positions)[word_index])
        distribution = as_predictor(model).predict_distribution(scored.stream, position)
        predictions = get_top_words(model, distribution, _PREDICTION_COUNT)
        predictions = predictions.select(
            pl.col("probability").rank("min", descending=True).alias("rank"), pl.all()
        )
        actual_row, rank_note = None, ""
        if is_ending or not is_after:
            token = int(scored.stream.tokens[position])
            word, rank = model.vocabulary[token], get_word_rank(distribution, token)
            actual_row = predictions["word"].index_of(word)
            if actual_row is None:
                actual_row = predictions.height
                row = pl.DataFrame([(rank, word, distribution[token])], predictions.schema, orient="row")
                predictions = predictions.vstack(row)
            subject = (
                "All unknown words together have" if token == UNKNOWN else f"“{format_phrase([word])}” has"
            )
            rank_note = f"{subject} rank {rank:,}"
        paths: list[WordPath | None] = [_create_path(scored, word_index, is_ending)]
        if other is not None:
            index = int(np.searchsorted(other.located.ends, scored.located.starts[word_index], "right"))
            overlaps = index < len(other) and other.located.starts[index] < scored.located.ends[word_index]
            exists = overlaps and not (is_ending and np.isnan(other.end_bits[index]))
            paths.append(_create_path(other, index, is_ending) if exists else None)
        context = [model.vocabulary[token] for token in scored.stream.get_context(position, model.order - 1)]
        if scored.subwords:
            context = list(scored.get_context_words(word_index + (is_after or is_ending)))
        heading = f"Expected after {quote_phrase(context)}" if context else "Expected here"
        return WordAnalysis(tuple(paths), heading, predictions, actual_row, rank_note)

    def get_context_lengths(self, word_index: int, is_ending: bool) -> tuple[int, int]:
        """Return the number of words in the selected token's context, and how many of them were matched."""
        scored = self.scored
        if scored.subwords:
            return 0, 0
        length = min(scored.model.order - 1, int(scored.indices_in_sentence[word_index]) + is_ending)
        matched_order = int(scored.scores.orders[scored.positions[word_index] + is_ending])
        return length, min(matched_order - 1, length)

    def find_surprising_word(self, previous_index: int | None) -> int:
        """Return the word index that follows `previous_index` in a cycle of the most surprising words."""
        ranked: list[int] = np.argsort(-self.scored.bits, kind="stable")[:_SURPRISING_WORD_COUNT].tolist()
        next_rank = ranked.index(previous_index) + 1 if previous_index in ranked else 0
        return ranked[next_rank % len(ranked)]

    def create_table(self, progress: Progress) -> tuple[pl.DataFrame, TopicPosteriors | None]:
        """Return a row for each prediction, and each word's topic posteriors if the model has topics."""
        scored = self.scored
        posteriors = scored.model.compute_topic_posteriors(scored.stream)
        progress("Listing")
        if posteriors is not None:
            posteriors = TopicPosteriors(posteriors.names, posteriors.posteriors[scored.positions])
        return create_prediction_table(scored, self.other), posteriors


@dataclass(frozen=True, eq=False)
class TextAnalyzer:
    """Analyzes successive versions of a text under `model` and optionally `other`.

    `match` is as in `should_match_vocabulary`. `rank_cache` has the ranks computed so far, by n-gram.
    """

    model: LanguageModel
    other: LanguageModel | None
    match: bool | None
    rank_cache: dict[bytes, int] = field(default_factory=dict)

    def analyze(
        self, text: str, scale: str, visible_range: tuple[int, int], progress: Progress
    ) -> TextAnalysis:
        """Score `text` and color it by `scale`.

        Each rank takes a pass over the vocabulary, so only words within the offsets `visible_range` get one.
        """
        scored = ScoredText.from_text(self.model, text, self.match, progress)
        other = ScoredText.from_text(self.other, text, self.match, progress) if self.other else None
        status = self._format_status(scored, other, progress) if len(scored) else ""
        if scale == "rank":
            first, last = np.searchsorted(scored.located.ends, visible_range).tolist()
            shading = self._shade_by_rank(scored, range(first, min(last + 1, len(scored))), progress)
        elif scale == "winner" and other is not None:
            shading = shade_by_better_model(scored, other)
        else:
            shading = scored.surprisal_shading if scale == "surprisal" else scored.default_shading
        return TextAnalysis(text, scored, other, shading, status)

    def is_slow(self, text: str) -> bool:
        """Return whether scoring `text` can take seconds, so that its progress should be shown."""
        models = filter(None, (self.model, self.other))
        return len(text) > _MIN_SLOW_LENGTH and any(model.options.uses_subwords for model in models)

    def prepare_export(self, analysis: TextAnalysis, ranks_all_words: bool, progress: Progress) -> ScoredText:
        """Return the scored text with its colors. `ranks_all_words` also ranks the off-screen words."""
        scored, shading = analysis.scored, analysis.shading
        if shading.scale == "rank" and ranks_all_words:
            # A separate cache, since another worker may be analyzing a newer text.
            shading = replace(self, rank_cache={})._shade_by_rank(scored, range(len(scored)), progress)
        return replace(scored, shading=shading)

    @cached_property
    def _union_mixture(self) -> Mixture | None:
        """Both models over the union of their vocabularies, if those differ and they can be compared."""
        models = [self.model, self.other or self.model]
        if has_same_vocabulary(models) or len(group_comparable_models(models)) > 1:
            return None
        return Mixture.from_models(models, [model.title for model in models])

    def _format_status(self, scored: ScoredText, other: ScoredText | None, progress: Progress) -> str:
        """Return each model's perplexity and, if the vocabularies differ, that over their union."""
        results = [text.evaluation for text in (scored, other) if text]
        if other and (scored.subwords or other.subwords) and self.model.tokenizer != other.model.tokenizer:
            totals = " against ".join(f"{-result.log10 * np.log2(10):,.1f}" for result in results)
            status = f"{totals} bits · the tokens differ, so perplexities cannot be compared"
            if have_comparable_characters(self.model, results[0], other.model, results[1]):
                rates = " against ".join(f"{result.bits_per_character:.2f}" for result in results)
                status = f"{totals} bits · {rates} bits per character"
            return status
        unknown_counts = " against ".join(dict.fromkeys(f"{result.unknown:,}" for result in results))
        status = (
            f"{format_count(results[0].predictions, 'prediction')} · {unknown_counts} unknown · perplexity "
        )
        status += " against ".join(_format_perplexity(result, result.overlap_warning) for result in results)
        status += " on known words" if any(result.unknown for result in results) else ""
        if other and self._union_mixture:
            reference = other if self.model.is_imported else scored
            sentences = (reference.subwords or reference.located).sentences
            results = evaluate_parts(self._union_mixture, sentences, scored.name, progress)
            status += f" · {' against '.join(map(_format_perplexity, results))} over the union vocabulary"
        return status

    def _shade_by_rank(self, scored: ScoredText, word_indices: range, progress: Progress) -> Shading:
        if len(self.rank_cache) > _MAX_CACHED_RANKS:
            self.rank_cache.clear()
        cache = {} if self.model.uses_document_history else self.rank_cache
        keys = [
            position.tobytes()
            if self.model.uses_document_history
            else scored.stream.get_context(position + 1, self.model.order).tobytes()
            for position in scored.positions[word_indices.start : word_indices.stop]
        ]
        pending = sorted(
            (index, key)
            for key, index in dict(zip(keys, word_indices, strict=True)).items()
            if key not in cache
        )
        new_ranks = scored.iter_word_ranks(np.array([index for index, _ in pending], np.int64))
        for (index, key), rank in zip(pending, new_ranks, strict=True):
            progress("Ranking", index / len(scored))
            cache[key] = rank
        ranks = np.zeros(len(scored), np.int64)
        ranks[word_indices.start : word_indices.stop] = [cache[key] for key in keys]
        return shade_by_rank(scored, ranks)


def create_prediction_table(scored: ScoredText, other: ScoredText | None = None) -> pl.DataFrame:
    """Return a row for each prediction of `scored`, including `</s>`, with the bits under `other`.

    The rows sum to the text's total. The column `place` is the word index, and `ending` marks the row of the
    `</s>` that follows that word.
    """
    order, ends_sentence = scored.model.order, ~np.isnan(scored.end_bits)
    word_indices = np.repeat(np.arange(len(scored)), 1 + ends_sentence)
    is_end_marker = np.diff(word_indices, prepend=-1) == 0
    positions, top_orders = (
        np.where(is_end_marker, scored.end_positions[word_indices], scored.positions[word_indices]),
        np.minimum(scored.top_orders[word_indices] + is_end_marker, order),
    )
    paths = [
        " → ".join(map(str, range(top, lowest_order - 1, -1)))
        for top in range(order + 1)
        for lowest_order in range(order + 1)
    ]
    probabilities = np.where(
        is_end_marker, scored.probabilities[positions], scored.word_probabilities[word_indices]
    )
    rows = pl.DataFrame(
        {
            "place": word_indices,
            "ending": is_end_marker,
            "word": scored.words.gather(word_indices),
            "context": _format_contexts(scored, positions, top_orders),
            "path": pl.Series(paths).gather(top_orders * (order + 1) + scored.scores.orders[positions]),
            "probability": probabilities,
            "bits": compute_surprisal(probabilities),
            "unknown": scored.unknown[word_indices] & ~is_end_marker,
        }
    )
    if scored.subwords:
        tokens = _format_subwords(scored).gather(word_indices).set(pl.Series(is_end_marker), "")
        rows = rows.drop("context").with_columns(tokens=tokens, path=pl.lit(""))
    if other is not None:
        word_bits, end_bits = (
            align_word_values(scored, other, bits) for bits in (other.bits, other.end_bits)
        )
        # A word of `other` that spans several rows is listed in the first.
        word_bits[1:][np.diff(np.searchsorted(other.located.ends, scored.located.starts, "right")) == 0] = (
            np.nan
        )
        word_bits, end_bits = word_bits[word_indices], end_bits[word_indices]
        rows = rows.with_columns(
            other=pl.Series(np.where(is_end_marker, end_bits, word_bits), nan_to_null=True)
        )
    return rows.with_columns(
        word=pl.when("ending").then(pl.lit(MARKERS[END])).otherwise("word"),
        path=pl.when("unknown").then(pl.col("path") + ", unknown").otherwise("path"),
    )


def _format_subwords(scored: ScoredText) -> pl.Series:
    """Return each word's tokens as text. Those of a right-to-left word, bytes too, run right to left."""
    tokens, token = scored.table()["token"], pl.element()
    isolated = pl.when(token.str.contains(RIGHT_TO_LEFT)).then("\u2067" + token).otherwise("\u2066" + token)
    reordered = "\u2067" + tokens.str.split(" ").list.eval(isolated + "\u2069").list.join(" ") + "\u2069"
    return reordered.zip_with(scored.words.str.contains(RIGHT_TO_LEFT), tokens)


def _format_contexts(scored: ScoredText, positions: np.ndarray, top_orders: np.ndarray) -> pl.Series:
    """Return the context of each of `positions` as text.

    In a right-to-left text every context is right-to-left, even one that starts with `<s>` or a Latin word.
    """
    tokens = scored.model.vocabulary.words.gather(scored.stream.tokens)
    is_rtl = 2 * scored.words.str.contains(RIGHT_TO_LEFT).sum() > len(scored)
    if is_rtl:
        tokens = tokens.zip_with(tokens.str.contains(RIGHT_TO_LEFT), "\u2066" + tokens + "\u2069")
    context_columns = [
        pl.when(pl.lit(pl.Series(top_orders > distance))).then(
            pl.lit(tokens.gather(np.maximum(positions - distance, 0)))
        )
        for distance in range(scored.model.order - 1, 0, -1)
    ]
    if not context_columns:
        return pl.repeat("", len(positions), eager=True)
    contexts = pl.select(pl.concat_str(context_columns, separator=" ", ignore_nulls=True)).to_series()
    return "\u2067" + contexts + "\u2069" if is_rtl else contexts


def _format_perplexity(result: Evaluation, caution: str = "") -> str:
    if result.is_mostly_unknown or result.perplexity_known is None:
        return "–"
    return f"{result.perplexity_known:,.1f}".replace("inf", "∞") + (f" ({caution})" if caution else "")


def _create_path(scored: ScoredText, word_index: int, is_ending: bool) -> WordPath:
    if scored.subwords and not is_ending:
        explanation = scored.explain(word_index)
        return WordPath(Ladder.from_explanation(explanation), format_surprisal(explanation.probability))
    position = int((scored.end_positions if is_ending else scored.positions)[word_index])
    statistics = format_surprisal(scored.probabilities[position])
    if scored.probabilities[position]:
        distribution = as_predictor(scored.model).predict_distribution(scored.stream, position)
        rank = scored.compute_rank(position, distribution)
        statistics += f", rank {rank:,} of {np.count_nonzero(distribution):,}"
    return WordPath(Ladder.from_explanation(scored.explain_position(position)), statistics)
