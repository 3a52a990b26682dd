"""A pretrained model interpolated with counts: p(w|h) = the sum of l_i(h) p_i(w|h) over three parts.

The parts are the base model, a Kneser-Ney model, and the relative frequency after the longest seen context.
Kneser-Ney discounts a single occurrence heavily, so only the last can predict a repeated passage sharply.
"""

from collections.abc import Iterator
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from lmstudio.core.adaptive.weighting import ComponentWeights
from lmstudio.core.arrays import FloatArray, IntArray
from lmstudio.core.models.explanation import Explanation, Part
from lmstudio.core.models.language_model import Scores
from lmstudio.core.models.token_stream import TokenStream
from lmstudio.core.models.weight_tuning import mix_estimates
from lmstudio.core.neural.document_model import DocumentModel, join_sentences
from lmstudio.core.neural.evaluator import BOUNDARY_MASS, PROBABILITY, TOP_PROBABILITY
from lmstudio.core.neural.longest_match import LongestMatchModel, describe_longest_match
from lmstudio.core.neural.pretrained_model import PretrainedModel
from lmstudio.core.ngram.ngram_model import NgramModel
from lmstudio.core.progress import Progress, ignore_progress
from lmstudio.core.serialization.stored_names import stored
from lmstudio.core.serialization.validation import require_equal
from lmstudio.core.tokenization.vocabulary import START

_PART_COUNT, _FEATURE_COUNT = 3, 11
_RUN_LENGTH_EDGES = (0, 1, 2, 4, 8, 16, 32)
_CONTEXT_COUNT_EDGES = (1, 2, 4, 10, 50)
_SHORTER_CONTEXT_COUNT_EDGES = (0, 1, 3, 10, 100, 1000)
_CONTEXT_BITS_EDGES = (2, 4, 6, 8, 12, 16, 24, 32)
_SUCCESSOR_COUNT_EDGES = (1, 2)
_SUCCESSOR_RATIO_EDGES = (0.15, 0.4, 0.65, 0.9)
_TOP_PROBABILITY_EDGES = (0.05, 0.1, 0.2, 0.4, 0.7, 0.9)
_POSITION_EDGES = (2, 4, 8, 16, 32, 64, 128)
_SHARE_EDGES = (0.05, 0.1, 0.15, 0.2, 0.25, 0.3, 0.4, 0.55, 0.75)
# Each history feature is the mean share of a part, against the base model, over a number of preceding tokens.
_HISTORY_FEATURES = ((1, 2), (1, 40), (2, 2))


@dataclass(frozen=True, eq=False)
class PartScores:
    """The inputs of the mixture for each token of a stream.

    `statistics` are the base model's, `estimates` has shape (tokens, parts), `buckets` has shape
    (features, tokens), and `orders` has the order of the longest matching n-gram. A token's buckets depend
    only on the preceding text.
    """

    statistics: FloatArray
    estimates: FloatArray
    buckets: IntArray
    orders: IntArray


def score_parts(
    base: PretrainedModel, longest_match: LongestMatchModel, joined: TokenStream, progress: Progress
) -> PartScores:
    """Score `joined` with each part, and assign the buckets."""
    statistics, ngram = base.compute_statistics(joined, progress), longest_match.smoothed
    scores = ngram.score_stream(joined)
    estimates = np.column_stack(
        [
            statistics[:, PROBABILITY],
            scores.probabilities,
            longest_match.unsmoothed.score_stream(joined).probabilities,
        ]
    )
    buckets = [
        *_assign_context_buckets(longest_match, joined, scores.orders, estimates[:, 0]),
        np.searchsorted(_TOP_PROBABILITY_EDGES, statistics[:, TOP_PROBABILITY]),
        *_assign_history_buckets(joined, estimates),
    ]
    return PartScores(statistics, estimates, np.array(buckets, np.int8), scores.orders)


def _assign_context_buckets(
    longest_match: LongestMatchModel, joined: TokenStream, orders: IntArray, base_probabilities: FloatArray
) -> list[IntArray]:
    """Return the buckets of the features that describe each token's longest seen context."""
    all_counts, all_successor_counts = longest_match.match_contexts(joined.tokens)
    indices, lengths, order = np.arange(len(orders)), (all_counts > 0).sum(axis=0), len(all_counts)
    counts, successor_counts = all_counts[lengths, indices], all_successor_counts[lengths, indices]
    # A run of matches at the highest order stands in for a context that is longer than the model stores.
    last_mismatches = np.maximum.accumulate(np.where(orders < order, indices, -1))
    run_lengths = np.roll(indices - last_mismatches, 1) * (lengths == order - 1)
    # A context that surprises the base model is unlikely to match by chance.
    context_bits = _sum_preceding(-np.log2(np.maximum(base_probabilities, 1e-12)), lengths)
    return [
        lengths + np.searchsorted(_RUN_LENGTH_EDGES, run_lengths),
        np.searchsorted(_CONTEXT_COUNT_EDGES, counts) * (len(_SUCCESSOR_COUNT_EDGES) + 1)
        + np.searchsorted(_SUCCESSOR_COUNT_EDGES, successor_counts),
        np.searchsorted(_SUCCESSOR_RATIO_EDGES, successor_counts / np.maximum(counts, 1)),
        np.searchsorted(_SHORTER_CONTEXT_COUNT_EDGES, all_counts[np.maximum(lengths - 1, 0), indices]),
        (all_successor_counts == 1).sum(axis=0),
        np.searchsorted(_CONTEXT_BITS_EDGES, context_bits),
    ]


def _assign_history_buckets(joined: TokenStream, estimates: FloatArray) -> list[IntArray]:
    """Return the buckets of each token's position in its document, and of `_HISTORY_FEATURES`."""
    starts = joined.document_starts
    positions = np.arange(len(estimates)) - np.repeat(starts[:-1], np.diff(starts))
    buckets: list[IntArray] = [np.searchsorted(_POSITION_EDGES, positions)]
    for part, history_length in _HISTORY_FEATURES:
        shares = estimates[:, part] / np.maximum(estimates[:, 0] + estimates[:, part], 1e-300)
        # The `<s>` at position 0 has a share of one half, and serves as a prior.
        spans = np.minimum(positions, history_length)
        buckets.append(np.searchsorted(_SHARE_EDGES, _sum_preceding(shares, spans) / np.maximum(spans, 1)))
    return buckets


def _sum_preceding(values: FloatArray, lengths: IntArray) -> FloatArray:
    """Return the sum of `values[i - lengths[i] : i]` for each i.

    Rounding keeps a sum that is exactly on a bucket's edge independent of the earlier documents.
    """
    sums: FloatArray = np.append(0.0, np.cumsum(values))
    differences: FloatArray = sums[:-1] - sums[np.arange(len(values)) - lengths]
    return differences.round(6)


@stored("AdaptedModel", "base ngram weighting")
@dataclass(frozen=True, eq=False, kw_only=True, repr=False)
class AdaptedModel(DocumentModel):
    """The mixture of `base` and `ngram`, which counts whole documents in the tokens of `base`."""

    base: PretrainedModel
    ngram: NgramModel
    weighting: ComponentWeights

    @property
    def order(self) -> int:
        return self.ngram.order

    @property
    def summary(self) -> str:
        return self.base.summary.replace("pretrained", "adapted")

    @property
    def history_length(self) -> int:
        return self.base.history_length

    @cached_property
    def _longest_match(self) -> LongestMatchModel:
        return LongestMatchModel(self.ngram)

    @property
    def _count_parts(self) -> tuple[NgramModel, NgramModel]:
        return self.ngram, self._longest_match.unsmoothed

    def score_stream(self, stream: TokenStream, progress: Progress = ignore_progress) -> Scores:
        joined, indices = join_sentences(stream)
        scores, weights = self._compute_weights(joined, progress)
        is_token = stream.tokens != START
        probabilities, orders = np.ones(len(is_token)), np.zeros(len(is_token), np.int8)
        probabilities[is_token] = mix_estimates(weights, scores.estimates)[indices[:-1][is_token]]
        orders[is_token] = scores.orders[indices[:-1][is_token]]
        return Scores(probabilities, orders)

    def compute_boundary_masses(
        self, stream: TokenStream, positions: IntArray, progress: Progress
    ) -> FloatArray:
        joined, indices = join_sentences(stream)
        scores, weights = self._compute_weights(joined, progress)
        indices = indices[positions]
        masses = [
            scores.statistics[indices, BOUNDARY_MASS],
            *(part.compute_boundary_masses(joined, indices, progress) for part in self._count_parts),
        ]
        return mix_estimates(weights[indices], np.column_stack(masses))

    def iter_distributions(self, stream: TokenStream, positions: IntArray) -> Iterator[FloatArray]:
        joined, indices = join_sentences(stream)
        weights = self._compute_weights(joined)[1]
        for index, base in zip(
            indices[positions], self.base.iter_distributions(stream, positions), strict=True
        ):
            distributions = [base, *(part.predict_distribution(joined, index) for part in self._count_parts)]
            yield np.einsum("k,kw->w", weights[index], distributions)

    def explain(self, stream: TokenStream, position: int) -> Explanation:
        joined, indices = join_sentences(stream)
        index = int(indices[position])
        scores, all_weights = self._compute_weights(joined)
        weights, match_probability = all_weights[index].tolist(), float(scores.estimates[index, 2])
        base, counts = self.base.explain(stream, position), self.ngram.explain(joined, index)
        base_note = f"its likeliest token has {scores.statistics[index, TOP_PROBABILITY]:.2f}"
        parts = (
            Part(self.base.title, weights[0], base.probability, base_note),
            Part("Counts", weights[1], counts.probability, self.ngram.title, counts),
            Part("Longest match", weights[2], match_probability, describe_longest_match(counts)),
        )
        probability = sum(part.weight * part.probability for part in parts)
        return Explanation(base.word, base.context, probability, counts.order, "mixture", parts=parts)

    def compute_training_evidence(self, stream: TokenStream) -> FloatArray:
        return self.ngram.compute_training_evidence(stream)

    def _compute_weights(
        self, joined: TokenStream, progress: Progress = ignore_progress
    ) -> tuple[PartScores, FloatArray]:
        """Return the parts' scores for `joined`, and their weights with shape (tokens, parts)."""
        scores = score_parts(self.base, self._longest_match, joined, progress)
        return scores, self.weighting.compute_weights(scores.buckets, np.ones(scores.estimates.shape, bool))

    def validate(self) -> None:
        require_equal(self, "markers", (self.markers, self.ngram.markers), (False, False))
        require_equal(self, "len(ngram.tallies)", len(self.ngram.count_tables), self.order)
        for name, part in (("base", self.base), ("ngram", self.ngram)):
            require_equal(self, f"len({name}.vocabulary)", len(part.vocabulary), len(self.vocabulary))
        require_equal(
            self,
            "weighting.factors.shape[::2]",
            self.weighting.factors.shape[::2],
            (_FEATURE_COUNT, _PART_COUNT),
        )
