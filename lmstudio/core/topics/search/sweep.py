"""Selects the number of topics by a penalized leave-one-out score."""

from dataclasses import dataclass

import numpy as np
from threadpoolctl import threadpool_limits

from lmstudio.core.arrays import FloatArray, IntArray
from lmstudio.core.progress import Progress, create_fixed_progress, create_subrange
from lmstudio.core.serialization.stored_names import stored
from lmstudio.core.serialization.validation import require_equal, require_range
from lmstudio.core.topics.histograms import Histograms
from lmstudio.core.topics.mixture import NO_TOPIC
from lmstudio.core.topics.search.initialization import (
    MIN_DOCUMENTS_PER_CLUSTER,
    compute_svd_embedding,
    normalize_vectors,
    run_kmeans,
)
from lmstudio.core.topics.search.leave_one_out import MIN_STABLE_SHARPNESS, LeaveOneOutEm
from lmstudio.core.topics.search.split_merge import merge_clusters
from lmstudio.core.topics.search.weighted_counts import WeightedCounts

CANDIDATE_KS = (*range(2, 11), 12, 14, 16, 20, 24, 32, 40, 48, 64, 80, 104, 128, 160, 200)
# Values of k above _FIRST_RANGE_MAX_K are tried only if the best k so far reaches _EXTENSION_MIN_K.
_FIRST_RANGE_MAX_K = 48
_EXTENSION_MIN_K = 32
_MAX_DOCUMENTS = 20_000
_DIMENSIONS_PER_CLUSTER = 2
_MAX_DIMENSIONS = 48
PASSAGE_DIMENSIONS = 24
# Additive smoothing for the sweep. Lower than the search's 0.3-1.5, which empties small clusters.
_SMOOTHING = 0.1
# The posterior confidence of each pass at one k.
_CONFIDENCES = (0.8, 0.95)
# The reference rate is the gain per unit of log k at this rank, which is robust to one outlier cluster.
_REFERENCE_RATE_RANK = 3
_MIN_REFERENCE_RATE = 0.05
# The penalty as a fraction of the reference rate. Above _LARGE_CORPUS_ENTRIES, it decays as a power law.
_PENALTY_FRACTION = 0.9
_PENALTY_DECAY_EXPONENT = 0.15
_LARGE_CORPUS_ENTRIES = 400_000
# The penalty is at most this fraction of the reference rate, plus the slope over the last _TAIL_LENGTH ks.
_PLATEAU_PENALTY_FRACTION = 0.5
_TAIL_LENGTH = 6
_MIN_TAIL_LOG_WIDTH = 0.1
# The penalty per unit of log k where the gain is a mean cosine.
_COSINE_PENALTY = 0.145
# A run costs entries + _ROW_COST * documents, and all runs share the budget.
_COST_BUDGET = 200_000
_ROW_COST = 16
_MAX_RUNS = 4
_STAGE = "Trying numbers of topics"


@stored("Sweep", "ks evidence")
@dataclass(frozen=True)
class Sweep:
    """The `evidence` for each number of topics in `ks`. Higher is better."""

    ks: tuple[int, ...]
    evidence: tuple[float, ...]

    @property
    def suggested(self) -> int:
        return self.ks[int(np.argmax(self.evidence))]

    def validate(self) -> None:
        require_range(self, "len(ks)", len(self.ks), gt=0)
        require_equal(self, "len(evidence)", len(self.evidence), len(self.ks))


def run_sweep(histograms: Histograms, progress: Progress, *, passages: bool = False) -> Sweep:
    """Return the evidence, gain(k) - penalty * log k, for each candidate k.

    The gain is the leave-one-out likelihood relative to one topic or, with vectors, the leave-one-out cosine.
    `passages` mix topics, which flattens the likelihood, so they get SVD vectors. On small inputs the gain is
    the mean of several runs. Seeds are fixed, so the result depends only on the corpus.
    """
    documents = histograms.select_rows(histograms.sort_by_content(0)[:_MAX_DOCUMENTS])
    documents, pins = documents.select_words(documents.word_totals > 0), np.full(len(documents), NO_TOPIC)
    max_k = len(documents) // MIN_DOCUMENTS_PER_CLUSTER
    candidate_ks = [k for k in CANDIDATE_KS if k <= max(max_k, 2)]
    run_count = min(max(_COST_BUDGET // (len(documents.words) + _ROW_COST * len(documents)), 1), _MAX_RUNS)

    def evaluate_ks(ks: list[int], progress: Progress) -> Sweep:
        subranges = [
            create_subrange(progress, run / run_count, (run + 1) / run_count) for run in range(run_count)
        ]
        gains = np.mean(
            [
                compute_gains(data, ks, np.random.default_rng(n), subrange)[0]
                for n, subrange in enumerate(subranges)
            ],
            0,
        )
        return Sweep(tuple(ks), tuple(compute_evidence(data, ks, gains).tolist()))

    with threadpool_limits(1, "blas"):
        data = WeightedCounts.from_histograms(
            documents, pins, 1, create_subrange(progress, 0, 0.05), PASSAGE_DIMENSIONS * passages
        )
        result = evaluate_ks(
            [k for k in candidate_ks if k <= _FIRST_RANGE_MAX_K], create_subrange(progress, 0.05, 0.7)
        )
        if result.suggested >= _EXTENSION_MIN_K and len(candidate_ks) > len(result.ks):
            progress(_STAGE, 0.7, result)
            return evaluate_ks(candidate_ks, create_subrange(progress, 0.7, 1))
    return result


def compute_evidence(data: WeightedCounts, ks: list[int], gains: FloatArray) -> FloatArray:
    """Return `gains`, one for each of `ks`, minus the penalty."""
    penalty = _COSINE_PENALTY
    if data.points is None:
        penalty = compute_complexity_penalty(gains, np.log(ks), len(data.weights.words))
    evidence: FloatArray = gains - penalty * np.log(ks)
    return evidence


def compute_complexity_penalty(gains: FloatArray, log_ks: FloatArray, entry_count: int) -> float:
    """Return the penalty per unit of log k: a fraction of the third-largest `gains / log_ks`.

    The fraction is lower for a count matrix with a large `entry_count`, and where `gains` reach a plateau.
    """
    reference_rate = max(float(np.sort(gains / log_ks)[-_REFERENCE_RATE_RANK:][0]), _MIN_REFERENCE_RATE)
    fraction = _PENALTY_FRACTION / max(entry_count / _LARGE_CORPUS_ENTRIES, 1) ** _PENALTY_DECAY_EXPONENT
    tail_gains, tail_log_ks = gains[-_TAIL_LENGTH:], log_ks[-_TAIL_LENGTH:]
    tail_slope = (tail_gains[-1] - tail_gains[0]) / max(tail_log_ks[-1] - tail_log_ks[0], _MIN_TAIL_LOG_WIDTH)
    plateau_penalty = _PLATEAU_PENALTY_FRACTION * reference_rate + max(tail_slope, 0)
    return float(min(fraction * reference_rate, plateau_penalty))


def compute_gains(
    data: WeightedCounts, ks: list[int], rng: np.random.Generator, progress: Progress
) -> tuple[FloatArray, list[IntArray]]:
    """Return the gain and the assignments for each of `ks`.

    Merges and leave-one-out passes alternate, from the largest k down.
    """
    points = data.points
    if points is None:
        dimensions = min(_DIMENSIONS_PER_CLUSTER * ks[-1], _MAX_DIMENSIONS)
        points = normalize_vectors(
            compute_svd_embedding(data.weights, dimensions, rng, create_subrange(progress, 0, 0.1))
        )
    partitions = [run_kmeans(points, ks[-1], data.pins, rng, create_subrange(progress, 0.1, 0.1))]
    scores, cluster_count = [], ks[-1]
    for step, k in enumerate([*reversed(ks), 1]):
        stage_progress = create_fixed_progress(progress, _STAGE, 0.1 + 0.9 * step / (len(ks) + 1))
        merged = merge_clusters(data, partitions[-1], cluster_count, k, stage_progress)[partitions[-1]]
        optimizer = LeaveOneOutEm.from_assignments(data, merged, k, _SMOOTHING, stage_progress)
        for confidence in _CONFIDENCES * (1 if step else 2):
            optimizer.run_pass(confidence, stage_progress, min_sharpness=MIN_STABLE_SHARPNESS)
        partitions.append(optimizer.assignments)
        cluster_count = k
        scores.append(optimizer.score if data.points is None else optimizer.mean_cosine)
    return np.array(scores[-2::-1]) - (scores[-1] if data.points is None else 0), partitions[-2:0:-1]
