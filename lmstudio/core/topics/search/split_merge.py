"""Adjusts the number of clusters: agglomerative merging, and splitting to fill empty topics."""

import numpy as np

from lmstudio.core.arrays import FloatArray, IntArray
from lmstudio.core.progress import Progress, ignore_progress
from lmstudio.core.runtime.kernels import kernel
from lmstudio.core.topics.mixture import NO_TOPIC, encode_one_hot
from lmstudio.core.topics.search.initialization import compute_svd_embedding, normalize_vectors, run_kmeans
from lmstudio.core.topics.search.leave_one_out import approximate_log, encode_padded_one_hot, single
from lmstudio.core.topics.search.weighted_counts import WeightedCounts

# The fraction of the size term that a merge's loss omits. It helps corpora with unequal topic sizes.
_SIZE_TERM_DISCOUNT = 0.1
_SPLIT_DIMENSIONS = 4
# The fraction of the maximum possible gain that is subtracted. At 0, the largest topic is always split.
_SIZE_PENALTY = 0.3
# A split that gains less than this, in nats per word, only separates identical documents.
_MIN_GAIN_PER_WORD = 1e-6


def merge_clusters(
    data: WeightedCounts,
    assignments: IntArray,
    cluster_count: int,
    k: int,
    progress: Progress = ignore_progress,
) -> IntArray:
    """Merge `cluster_count` clusters greedily into `k` topics, and return each cluster's topic.

    With f(n) = n log n, the likelihood loss of merging a and b is f(N_a + N_b) - f(N_a) - f(N_b), minus the
    same expression summed over words. With vector sums S, the cosine loss is |S_a| + |S_b| - |S_a + S_b|.
    Topics with pinned documents come first, keep their indices, and are never merged with each other.
    """
    pinned_topic_count = int(data.pins.max()) + 1
    responsibilities = encode_padded_one_hot(assignments, cluster_count)
    if data.points is None:
        sums = data.weights.multiply_transposed(responsibilities, progress)
        compute_loss = _compute_likelihood_loss
    else:
        sums, compute_loss = data.points.T @ responsibilities, _compute_cosine_loss
    totals = sums.sum(axis=0, dtype=np.float64)
    merged, losses = np.arange(cluster_count), np.empty((cluster_count, cluster_count))

    def update_losses(topic: int) -> None:
        progress("Merging topics")
        loss = compute_loss(sums, totals, topic)[:cluster_count]
        loss[merged != np.arange(cluster_count)] = loss[topic] = np.inf
        if topic < pinned_topic_count:
            loss[:pinned_topic_count] = np.inf
        losses[topic] = losses[:, topic] = loss

    for topic in range(cluster_count):
        update_losses(topic)
    for _ in range(cluster_count - k):
        target, source = divmod(int(losses.argmin()), cluster_count)
        sums[:, target] += sums[:, source]
        totals[target] += totals[source]
        merged[merged == source] = target
        losses[source] = losses[:, source] = np.inf
        update_losses(target)
    return np.unique(merged, return_inverse=True)[1]


def _compute_likelihood_loss(sums: FloatArray, totals: FloatArray, topic: int) -> FloatArray:
    size_term = (
        compute_n_log_n(totals + totals[topic]) - compute_n_log_n(totals) - compute_n_log_n(totals[[topic]])
    )
    return (1 - _SIZE_TERM_DISCOUNT) * size_term - _compute_word_overlap(sums, topic)


def _compute_cosine_loss(sums: FloatArray, totals: FloatArray, topic: int) -> FloatArray:
    norms = np.linalg.norm(sums, axis=0)
    loss: FloatArray = norms + norms[topic] - np.linalg.norm(sums + sums[:, [topic]], axis=0)
    return loss


def compute_n_log_n(values: FloatArray) -> FloatArray:
    products: FloatArray = values * np.log(np.maximum(values, 1e-30))
    return products


@kernel
def _compute_word_overlap(word_weights: FloatArray, topic: int) -> FloatArray:
    """Return, for each topic b, the sum over words of f(a + b) - f(a) - f(b), where a is `topic`."""
    sums = np.zeros(word_weights.shape[1])
    for word in range(len(word_weights)):
        topic_weight = word_weights[word, topic]
        if topic_weight > 0:
            for other in range(len(sums)):
                other_weight = word_weights[word, other] + single(1e-20)
                merged_weight = topic_weight + other_weight
                sums[other] += topic_weight * approximate_log(
                    merged_weight / topic_weight
                ) + other_weight * approximate_log(merged_weight / other_weight)
    return sums


def fill_empty_topics(
    data: WeightedCounts, assignments: IntArray, k: int, rng: np.random.Generator, progress: Progress
) -> IntArray:
    """Fill each empty topic by bisecting the topic with the largest gain, while any split has a gain."""
    assignments = assignments.copy()
    splits: dict[int, tuple[float, IntArray]] = {}
    for empty_topic in np.flatnonzero(np.bincount(assignments, minlength=k) == 0):
        for topic in sorted(set(np.unique(assignments).tolist()) - set(splits)):
            splits[topic] = _bisect_topic(data, np.flatnonzero(assignments == topic), rng, progress)
        _, moved_rows = splits.pop(max(splits, key=lambda topic: splits[topic][0]))
        if not len(moved_rows):
            break
        assignments[moved_rows] = empty_topic
    return assignments


def _bisect_topic(
    data: WeightedCounts, rows: IntArray, rng: np.random.Generator, progress: Progress
) -> tuple[float, IntArray]:
    """Return the likelihood gain of splitting `rows` in two, and the rows to move. Pinned rows never move."""
    weights = data.weights.select_rows(rows)
    weights = weights.select_words(weights.word_totals > 0)
    points = (
        normalize_vectors(compute_svd_embedding(weights, _SPLIT_DIMENSIONS, rng, progress))
        if data.points is None
        else data.points[rows]
    )
    halves = run_kmeans(points, 2, np.where(data.pins[rows] == NO_TOPIC, NO_TOPIC, 0), rng, progress)
    words = weights.multiply_transposed(encode_one_hot(halves, 2))
    totals = words.sum(axis=0)
    max_gain = compute_n_log_n(totals.sum(keepdims=True)).sum() - compute_n_log_n(totals).sum()
    gain = max_gain - compute_n_log_n(words.sum(axis=1)).sum() + compute_n_log_n(words).sum()
    if gain < _MIN_GAIN_PER_WORD * totals.sum():
        return -np.inf, rows[:0]
    return float(gain - _SIZE_PENALTY * max_gain), rows[halves == 1]
