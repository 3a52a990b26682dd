"""Projects documents to two dimensions by similarity, independently of their topics."""

from dataclasses import dataclass

import numpy as np
from threadpoolctl import threadpool_limits

from lmstudio.core.arrays import FloatArray, IntArray, ReadOnlyArrays
from lmstudio.core.progress import Progress, create_subrange, ignore_progress
from lmstudio.core.runtime.kernels import kernel
from lmstudio.core.runtime.threads import map_ranges_parallel
from lmstudio.core.topics.clustering import Clustering
from lmstudio.core.topics.histograms import Histograms
from lmstudio.core.topics.mixture import NO_TOPIC
from lmstudio.core.topics.search.initialization import compute_svd_embedding, normalize_vectors
from lmstudio.core.topics.search.neighbors import build_neighbor_graph, project_principal_components

_DIMENSIONS = 64
# Only this many documents are optimized. Each other one is positioned near the most similar of them.
_MAX_LAYOUT_DOCUMENTS = 3000
_EPOCH_COUNT = 100
_NEGATIVE_SAMPLE_COUNT = 6
_INITIAL_SCALE = 4.0
_MAX_STEP = 2.0


@dataclass(frozen=True, eq=False)
class DocumentMap(ReadOnlyArrays):
    """A 2D layout: row `rows[i]` of `clustering.fitted` is at `points[i]`.

    Topic x is densest at `centers[x]`. Unassigned documents are omitted. The axes are arbitrary, but have the
    same scale.
    """

    rows: IntArray
    points: FloatArray
    centers: FloatArray

    @classmethod
    def from_points(cls, rows: IntArray, points: FloatArray, clustering: Clustering) -> DocumentMap:
        """Create a layout with the centers of the topics of `clustering`."""
        topics = clustering.fitted.assignments[rows]
        centers = [_find_densest_point(points[topics == index]) for index in range(len(clustering.topics))]
        return cls(rows, points, np.array(centers))


def compute_document_map(clustering: Clustering, progress: Progress = ignore_progress) -> DocumentMap:
    """Lay out the assigned documents or passages of `clustering`."""
    fitted = clustering.fitted
    rows = np.flatnonzero(fitted.assignments != NO_TOPIC)
    points = np.zeros((len(rows), 2))
    if len(rows) > 1:
        rng = np.random.default_rng(0)
        order = rng.permutation(len(rows))
        with threadpool_limits(1, "blas"):
            points[order] = _compute_layout(fitted.histograms.select_rows(rows[order]), rng, progress)
    return DocumentMap.from_points(rows, points, clustering)


def _compute_layout(histograms: Histograms, rng: np.random.Generator, progress: Progress) -> FloatArray:
    """Return 2D points, initialized by PCA and optimized with negative sampling as in UMAP."""
    vectors = histograms.vectors
    if vectors is None:
        vectors = normalize_vectors(
            compute_svd_embedding(histograms, _DIMENSIONS, rng, create_subrange(progress, 0, 0.4))
        )
    vectors = normalize_vectors(vectors - vectors.mean(axis=0))
    size = min(len(vectors), _MAX_LAYOUT_DOCUMENTS)
    graph = build_neighbor_graph(
        vectors[:size], histograms.select_rows(np.arange(size)), create_subrange(progress, 0.4, 0.6)
    )
    points = project_principal_components(vectors[:size], 2).astype(np.float64)
    points = points * _INITIAL_SCALE / max(points.std(), 1e-9) + 0.1 * rng.standard_normal(points.shape)
    for epoch in range(_EPOCH_COUNT):
        progress("Placing documents", 0.6 + 0.3 * epoch / _EPOCH_COUNT)
        negative_samples = rng.integers(
            size, size=(len(graph.neighbors), _NEGATIVE_SAMPLE_COUNT), dtype=np.int32
        )
        _run_layout_epoch(
            graph.offsets, graph.neighbors, graph.weights, negative_samples, points, 1 - epoch / _EPOCH_COUNT
        )

    def copy_nearest_points(start: int, stop: int) -> FloatArray:
        nearest: IntArray = (vectors[size + start : size + stop] @ vectors[:size].T).argmax(axis=1)
        return np.asarray(points[nearest])

    remaining_batches = map_ranges_parallel(
        copy_nearest_points, len(vectors) - size, create_subrange(progress, 0.9, 1), "Placing documents", 1024
    )
    return np.concatenate(
        [points, *(batch + 0.2 * rng.standard_normal(batch.shape) for batch in remaining_batches)]
    )


def _find_densest_point(points: FloatArray) -> FloatArray:
    """Return the mean of the densest third of `points`."""
    if not len(points):
        return np.zeros(2)
    points = points[:: len(points) // 300 + 1]
    distances, neighbor_count = np.linalg.norm(points[:, None] - points, axis=2), len(points) // 3 + 1
    mode_distances = distances[np.sort(distances, axis=1)[:, neighbor_count - 1].argmin()]
    center: FloatArray = points[np.argsort(mode_distances)[:neighbor_count]].mean(axis=0)
    return center


@kernel
def _run_layout_epoch(
    offsets: IntArray,
    neighbors: IntArray,
    weights: FloatArray,
    negative_samples: IntArray,
    points: FloatArray,
    learning_rate: float,
) -> None:
    """Update `points` in place by one epoch of stochastic gradient ascent.

    With q = 1 / (1 + d^2), the objective is log q for each neighbor and log(1 - q) for each negative sample.
    """
    for point in range(len(points)):
        for edge in range(offsets[point], offsets[point + 1]):
            for sample in range(-1, negative_samples.shape[1]):
                other = np.int64(neighbors[edge]) if sample < 0 else np.int64(negative_samples[edge, sample])
                x, y = points[point, 0] - points[other, 0], points[point, 1] - points[other, 1]
                squared_distance = x * x + y * y
                force = (
                    (-1 if sample < 0 else 1 / (squared_distance + 0.01))
                    * learning_rate
                    * weights[edge]
                    / (1 + squared_distance)
                )
                points[point, 0] += min(max(force * x, -_MAX_STEP), _MAX_STEP)
                points[point, 1] += min(max(force * y, -_MAX_STEP), _MAX_STEP)
