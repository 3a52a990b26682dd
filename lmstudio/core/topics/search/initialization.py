"""Initial assignments: spherical k-means on a truncated SVD of the weighted counts."""

from dataclasses import replace

import numpy as np

from lmstudio.core.arrays import FloatArray, IntArray
from lmstudio.core.progress import Progress, create_fixed_progress, ignore_progress
from lmstudio.core.runtime.threads import split_range
from lmstudio.core.topics.histograms import Histograms
from lmstudio.core.topics.mixture import NO_TOPIC, encode_one_hot

# The search and the sweep use at most one cluster for this many documents.
MIN_DOCUMENTS_PER_CLUSTER = 3
# Randomized SVD: the columns beyond the requested rank, and the number of power iterations.
_OVERSAMPLES = 8
_POWER_ITERATIONS = 3
# A singular value below this fraction of the largest is rounding error.
_RANK_TOLERANCE = 1e-5
_KMEANS_SAMPLE_SIZE = 10_000
_KMEANS_ITERATIONS = 10
# The candidates that greedy k-means++ draws for each center.
_KMEANS_LOCAL_TRIALS = 4
# A topic with only pinned documents starts with the mean topic size divided by this.
_SEED_SIZE_DIVISOR = 4


def compute_svd_embedding(
    histograms: Histograms, dimensions: int, rng: np.random.Generator, progress: Progress = ignore_progress
) -> FloatArray:
    """Return each document's coordinates along the top `dimensions` singular vectors.

    A count n has the weight log2(1 + n) / sqrt(document frequency), and rows are L2-normalized. The SVD uses
    randomized subspace iteration (Halko, Martinsson and Tropp 2011).
    """
    word_weights = (np.maximum(histograms.document_frequencies, 1) ** -0.5).astype(np.float32)
    weights = np.log2(1 + histograms.counts) * word_weights[histograms.words]
    matrix = replace(histograms, counts=weights).normalize_rows()
    width = -(-(dimensions + _OVERSAMPLES) // 8) * 8
    block: FloatArray = rng.standard_normal((len(matrix), width), np.float32)
    for iteration in range(_POWER_ITERATIONS + 1):
        stage_progress = create_fixed_progress(
            progress, "Finding the main directions", iteration / (_POWER_ITERATIONS + 1)
        )
        block, singular_values = _orthonormalize(
            matrix.multiply(matrix.multiply_transposed(block, stage_progress), stage_progress)
        )
    return (block * np.sqrt(singular_values))[:, :dimensions]


def normalize_vectors(points: FloatArray) -> FloatArray:
    scaled: FloatArray = points / np.maximum(np.linalg.norm(points, axis=1, keepdims=True), 1e-20)
    return scaled


def run_kmeans(
    points: FloatArray, k: int, pins: IntArray, rng: np.random.Generator, progress: Progress = ignore_progress
) -> IntArray:
    """Cluster the unit vectors `points` by cosine, fitting on a sample. `pins` anchor the first centers."""
    sample = points[rng.permutation(len(points))[:_KMEANS_SAMPLE_SIZE]]
    pinned = pins != NO_TOPIC
    fixed_centers = _compute_centers(points[pinned], pins[pinned], int(pins.max()) + 1)
    centers = _initialize_centers(sample, fixed_centers, k, rng, progress)
    for _ in range(_KMEANS_ITERATIONS):
        centers = _compute_centers(sample, _assign_nearest(sample, centers, progress), k)
        centers[: len(fixed_centers)] = normalize_vectors(centers[: len(fixed_centers)] + fixed_centers)
    return np.where(pinned, pins, _assign_nearest(points, centers, progress))


def initialize_from_assignments(
    points: FloatArray, assignments: IntArray, pins: IntArray, k: int
) -> IntArray:
    """Complete `assignments` for a warm start: an unassigned document gets the nearest center.

    A topic with only pinned documents also gets their nearest documents, since it could not grow otherwise.
    """
    nearest = _assign_nearest(points, _compute_centers(points, assignments, k), ignore_progress)
    assignments = np.where(assignments == NO_TOPIC, nearest, assignments)
    unpinned_rows = np.flatnonzero(pins == NO_TOPIC)
    centers, seed_size = _compute_centers(points, pins, k), len(unpinned_rows) // (_SEED_SIZE_DIVISOR * k)
    for topic in np.setdiff1d(pins[pins != NO_TOPIC], assignments[unpinned_rows]):
        assignments[
            unpinned_rows[np.argsort(points[unpinned_rows] @ -centers[topic], kind="stable")[:seed_size]]
        ] = topic
    return assignments


def _compute_centers(points: FloatArray, assignments: IntArray, k: int) -> FloatArray:
    return normalize_vectors(encode_one_hot(assignments, k, np.float32).T @ points)


def _assign_nearest(points: FloatArray, centers: FloatArray, progress: Progress) -> IntArray:
    nearest = np.empty(len(points), np.int64)
    for start, stop in split_range(len(points), _KMEANS_SAMPLE_SIZE):
        progress("Choosing starts")
        nearest[start:stop] = (points[start:stop] @ centers.T).argmax(axis=1)
    return nearest


def _initialize_centers(
    points: FloatArray, fixed_centers: FloatArray, k: int, rng: np.random.Generator, progress: Progress
) -> FloatArray:
    """Extend `fixed_centers` to `k` centers by greedy k-means++."""
    centers = list(fixed_centers)
    distances = np.maximum(1 - (fixed_centers @ points.T).max(axis=0, initial=-1), 1e-9, dtype=np.float64)
    while len(centers) < k:
        progress("Choosing starts")
        candidates = rng.choice(len(points), _KMEANS_LOCAL_TRIALS, p=distances / distances.sum())
        new_distances = np.clip(1 - points[candidates] @ points.T, 1e-9, distances)
        best = new_distances.sum(axis=1).argmin()
        centers.append(points[candidates[best]])
        distances = new_distances[best]
    return np.array(centers)


def _orthonormalize(block: FloatArray) -> tuple[FloatArray, FloatArray]:
    """Return the left singular vectors and singular values of `block`. Negligible directions are zeroed."""
    block64 = block.astype(np.float64)
    eigenvalues, eigenvectors = np.linalg.eigh(block64.T @ block64)
    values = np.sqrt(np.maximum(eigenvalues[::-1], 1e-60))
    scales = np.where(values > _RANK_TOLERANCE * values[0], 1 / values, 0)
    return block @ (eigenvectors[:, ::-1] * scales).astype(np.float32), values.astype(np.float32)
