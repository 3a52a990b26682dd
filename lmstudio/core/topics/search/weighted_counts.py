"""The term weighting that the search applies to the counts."""

from dataclasses import dataclass, replace

import numpy as np

from lmstudio.core.arrays import FloatArray, IntArray, ReadOnlyArrays
from lmstudio.core.progress import Progress, ignore_progress
from lmstudio.core.topics.histograms import Histograms
from lmstudio.core.topics.mixture import NO_TOPIC
from lmstudio.core.topics.search.initialization import compute_svd_embedding, normalize_vectors
from lmstudio.core.topics.search.neighbors import smooth_vectors

# A word's weight is burstiness ** _BURSTINESS_EXPONENT * idf ** _IDF_EXPONENT.
_BURSTINESS_EXPONENT = 2.0
_IDF_EXPONENT = 0.2
# Added to both terms of the burstiness ratio, which shrinks it towards 1 for rare words.
_BURSTINESS_PSEUDOCOUNT = 2
# A word in more than this fraction of the documents has its weight multiplied by _COMMON_WORD_WEIGHT.
_COMMON_WORD_FREQUENCY = 0.5
_COMMON_WORD_WEIGHT = 0.2
# A topic's pinned documents together weigh this fraction of the mean topic size, up to a limit for each.
_PINNED_WEIGHT_FRACTION = 0.2
_MAX_PINNED_WEIGHT = 20


@dataclass(frozen=True, eq=False)
class WeightedCounts(ReadOnlyArrays):
    """The input of the search: weighted counts, per-word lambdas, and per-document pins and sample weights.

    `points` are neighbor-smoothed vectors: the sentence vectors, or else an SVD embedding if one was
    requested.
    """

    weights: Histograms
    lambdas: FloatArray
    pins: IntArray
    sample_weights: FloatArray
    points: FloatArray | None

    @classmethod
    def from_histograms(
        cls,
        histograms: Histograms,
        pins: IntArray,
        k: int,
        progress: Progress = ignore_progress,
        svd_dimensions: int = 0,
    ) -> WeightedCounts:
        """Weight `histograms` for a search with `k` topics.

        A count n is damped to log2(1 + n), so that repetition does not dominate. Topical words are bursty and
        stylistic words are not, so a word's weight grows with its mean damped count where it occurs, and
        slightly with its IDF. A document of length m is scaled to sqrt(m), and pinned documents are
        upweighted. A word's lambda is proportional to the square root of its total, with a mean of 1.

        Without sentence vectors, a positive `svd_dimensions` requests an SVD embedding.
        """
        progress("Weighing words")
        damped = replace(histograms, counts=np.log2(1 + histograms.counts), vectors=None)
        frequencies = histograms.document_frequencies
        burstiness = (damped.word_totals + _BURSTINESS_PSEUDOCOUNT) / (frequencies + _BURSTINESS_PSEUDOCOUNT)
        word_weights = burstiness**_BURSTINESS_EXPONENT
        word_weights *= np.log(1 + len(histograms) / np.maximum(frequencies, 1)) ** _IDF_EXPONENT
        word_weights[frequencies > _COMMON_WORD_FREQUENCY * len(histograms)] *= _COMMON_WORD_WEIGHT
        progress("Weighing words")
        weighted = replace(damped, counts=damped.counts * word_weights.astype(np.float32)[damped.words])
        roots = np.sqrt(weighted.lengths)
        factors = damped.lengths.sum() / roots.sum() * roots / weighted.lengths
        pinned = pins != NO_TOPIC
        pin_counts = np.bincount(pins[pinned])[pins[pinned]]
        sample_weights = np.ones(len(pins), np.float32)
        sample_weights[pinned] = np.clip(
            _PINNED_WEIGHT_FRACTION * len(pins) / k / pin_counts, 1, _MAX_PINNED_WEIGHT
        )
        progress("Weighing words")
        weights = weighted.scale_rows(factors * sample_weights)
        root_totals = np.sqrt(weights.word_totals)
        vectors = histograms.vectors
        if vectors is None and svd_dimensions:
            vectors = normalize_vectors(
                compute_svd_embedding(histograms, svd_dimensions, np.random.default_rng(0), progress)
            )
        points = None if vectors is None else smooth_vectors(histograms, vectors, progress)
        return cls(
            weights,
            (root_totals / root_totals.mean()).astype(np.float32),
            pins.astype(np.int64),
            sample_weights,
            points,
        )
