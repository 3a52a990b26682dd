"""The nearest-neighbor graph of documents, and the smoothing of their vectors over it."""

from dataclasses import dataclass, replace
from functools import partial

import numpy as np

from lmstudio.core.arrays import FloatArray, IntArray, ReadOnlyArrays
from lmstudio.core.progress import Progress, ignore_progress
from lmstudio.core.runtime.sparse import multiply_rows
from lmstudio.core.runtime.threads import map_ranges_parallel
from lmstudio.core.topics.histograms import Histograms
from lmstudio.core.topics.search.initialization import normalize_vectors

# A document has sqrt(document count) neighbors, up to this many.
_MAX_NEIGHBORS = 12
# The hubness correction reranks this many candidates per neighbor.
_CANDIDATES_PER_NEIGHBOR = 3
# similarity = vector cosine + _TF_IDF_WEIGHT * TF-IDF cosine - _HUBNESS_PENALTY * the candidate's hubness.
_TF_IDF_WEIGHT = 0.7
_HUBNESS_PENALTY = 0.5
# The edge to the neighbor of rank r has the weight r ** _RANK_EXPONENT.
_RANK_EXPONENT = -0.5
# In each smoothing iteration, the weight of a document's original vector. Its neighbors' weights sum to 1.
_SELF_WEIGHT = 0.2
_SMOOTHING_ITERATIONS = 2
_DIMENSIONS = 64
_SIMILARITY_BATCH_SIZE = 256
_AVERAGING_BATCH_SIZE = 4096


@dataclass(frozen=True, eq=False)
class NeighborGraph(ReadOnlyArrays):
    """A weighted graph of documents, as adjacency lists in CSR form.

    Document d has the edges `offsets[d]:offsets[d + 1]` of `neighbors` (uint32) and `weights` (float32).
    Two documents that are each other's neighbors share two edges.
    """

    offsets: IntArray
    neighbors: IntArray
    weights: FloatArray

    def average_neighbors(self, points: FloatArray) -> FloatArray:
        """Return the weighted mean of each document's neighbors in `points`, or 0 if it has none."""
        weight_sums = self._sum_neighbors(self.weights, np.ones((len(points), 1)))[:, 0]
        scales = (1 / np.maximum(weight_sums, 1e-9)).astype(np.float32)
        return self._sum_neighbors(self.weights * np.repeat(scales, np.diff(self.offsets)), points)

    def _sum_neighbors(self, weights: FloatArray, points: FloatArray) -> FloatArray:
        points, sums = np.array(points, order="C"), np.zeros(points.shape, points.dtype)
        multiply = partial(multiply_rows, self.offsets, self.neighbors, weights, points, sums)
        map_ranges_parallel(multiply, len(points), chunk_size=_AVERAGING_BATCH_SIZE)
        return sums


def smooth_vectors(
    histograms: Histograms, vectors: FloatArray, progress: Progress = ignore_progress
) -> FloatArray:
    """Center `vectors`, average each with its neighbors twice, and project onto the principal components."""
    centered = normalize_vectors(vectors - vectors.mean(axis=0))
    graph, points = build_neighbor_graph(centered, histograms, progress), centered
    for _ in range(_SMOOTHING_ITERATIONS):
        points = normalize_vectors(graph.average_neighbors(points) + _SELF_WEIGHT * centered)
    return normalize_vectors(project_principal_components(points, _DIMENSIONS))


def project_principal_components(points: FloatArray, count: int) -> FloatArray:
    directions = np.linalg.eigh((points.T @ points).astype(np.float64))[1][:, : -count - 1 : -1]
    components: FloatArray = points @ directions.astype(np.float32)
    return components


def build_neighbor_graph(
    points: FloatArray, histograms: Histograms, progress: Progress = ignore_progress
) -> NeighborGraph:
    """Connect each document with its nearest neighbors, in both directions.

    Similarity combines the cosines of the unit vectors `points` and of the TF-IDF weights of `histograms`.
    A candidate is penalized by its hubness: its mean similarity to its own nearest neighbors.
    """
    size = len(points)
    neighbor_count = min(_MAX_NEIGHBORS, int(size**0.5), size - 1)
    tf_idf = _compute_tf_idf(histograms)

    def find_candidates(start: int, stop: int) -> tuple[IntArray, FloatArray]:
        batch, rows = tf_idf.select_rows(np.arange(start, stop)), np.arange(stop - start)
        table = batch.multiply_transposed(np.eye(len(rows), dtype=np.float32) * np.float32(_TF_IDF_WEIGHT))
        similarity = points[start:stop] @ points.T + tf_idf.multiply(table).T
        similarity[rows, start + rows] = -np.inf
        return _select_top_columns(similarity, min(_CANDIDATES_PER_NEIGHBOR * neighbor_count, size - 1))

    batches = map_ranges_parallel(
        find_candidates, size, progress, "Finding neighbors", _SIMILARITY_BATCH_SIZE
    )
    neighbors, similarity = map(np.concatenate, zip(*batches, strict=True))
    hubness = similarity[:, :neighbor_count].sum(axis=1) / max(neighbor_count, 1)
    neighbors = np.take_along_axis(
        neighbors,
        _select_top_columns(similarity - _HUBNESS_PENALTY * hubness[neighbors], neighbor_count)[0],
        axis=1,
    )
    endpoints = np.repeat(np.arange(size), neighbor_count), neighbors.ravel()
    rows, columns = np.concatenate(endpoints), np.concatenate(endpoints[::-1])
    weights = np.tile(np.arange(1, neighbor_count + 1, dtype=np.float32) ** _RANK_EXPONENT, 2 * size)
    order = np.argsort(rows, kind="stable")
    starts = np.searchsorted(rows[order], np.arange(size + 1))
    return NeighborGraph(starts, columns[order].astype(np.uint32), weights[order])


def _select_top_columns(similarity: FloatArray, count: int) -> tuple[IntArray, FloatArray]:
    """Return the columns and values of each row's `count` largest entries, in descending order."""
    columns = np.argpartition(-similarity, max(count - 1, 0), axis=1)[:, :count]
    values = np.take_along_axis(similarity, columns, axis=1)
    order = np.argsort(-values, axis=1, kind="stable")
    return np.take_along_axis(columns, order, axis=1), np.take_along_axis(values, order, axis=1)


def _compute_tf_idf(histograms: Histograms) -> Histograms:
    """Return L2-normalized TF-IDF weights, without the words that occur in only one document."""
    frequencies = histograms.document_frequencies
    idf = np.log((len(histograms) + 2) / np.maximum(frequencies, 1)).astype(np.float32)
    weights = np.log2(1 + histograms.counts) * idf[histograms.words]
    return replace(histograms, counts=weights, vectors=None).normalize_rows().select_words(frequencies > 1)
