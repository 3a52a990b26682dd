"""Divides the documents of one topic, with one sweep that also selects the number of clusters."""

import numpy as np
from threadpoolctl import threadpool_limits

from lmstudio.core.arrays import FloatArray, IntArray
from lmstudio.core.progress import Progress
from lmstudio.core.topics.histograms import Histograms
from lmstudio.core.topics.mixture import NO_TOPIC, compute_leave_one_out_cosines, encode_one_hot
from lmstudio.core.topics.search.initialization import normalize_vectors
from lmstudio.core.topics.search.sweep import (
    CANDIDATE_KS,
    PASSAGE_DIMENSIONS,
    compute_evidence,
    compute_gains,
)
from lmstudio.core.topics.search.weighted_counts import WeightedCounts

_MIN_COMPACT_COSINE = 0.5
# Neighbor smoothing makes even diffuse clusters look compact, so they pay this much more per unit of log k.
_DIFFUSE_PENALTY = 0.075


def partition_documents(
    documents: Histograms, max_k: int, progress: Progress, *, passages: bool = False
) -> IntArray:
    """Return the assignments that have the best evidence, among 2 to `max_k` clusters.

    `documents` must be distinct, non-empty and in random order. Clusters are numbered by decreasing size.
    """
    ks, pins = [k for k in CANDIDATE_KS if k <= max_k], np.full(len(documents), NO_TOPIC)
    with threadpool_limits(1, "blas"):
        data = WeightedCounts.from_histograms(documents, pins, 1, progress, PASSAGE_DIMENSIONS * passages)
        gains, partitions = compute_gains(data, ks, np.random.default_rng(0), progress)
        evidence = compute_evidence(data, ks, gains)
        assignments = partitions[evidence.argmax()]
        if data.points is not None and not is_compact(documents.vectors, assignments):
            assignments = partitions[(evidence - _DIFFUSE_PENALTY * np.log(ks)).argmax()]
    return np.argsort(-np.bincount(assignments), kind="stable").argsort()[assignments]


def is_compact(vectors: FloatArray | None, assignments: IntArray) -> bool:
    """Return whether there are `vectors`, and they lie close to their clusters' directions once centered."""
    if vectors is None:
        return False
    responsibilities = encode_one_hot(
        assignments - assignments.min(), int(np.ptp(assignments)) + 1, np.float32
    )
    cosines = compute_leave_one_out_cosines(
        normalize_vectors(vectors - vectors.mean(axis=0)), responsibilities
    )
    return bool(cosines[responsibilities > 0].mean() >= _MIN_COMPACT_COSINE)
