import threading
import time
from dataclasses import replace
from itertools import permutations

import numpy as np
import pytest
from support.synthetic_counts import create_histograms, is_same_partition, sample_counts

import lmstudio
from lmstudio.core.errors import Cancelled, LimitError
from lmstudio.core.progress import ignore_progress
from lmstudio.core.topics.em import Snapshot
from lmstudio.core.topics.fitting import fit_mixture
from lmstudio.core.topics.histograms import Histograms
from lmstudio.core.topics.mixture import NO_TOPIC
from lmstudio.core.topics.search.leave_one_out import LeaveOneOutEm, approximate_log
from lmstudio.core.topics.search.neighbors import NeighborGraph, build_neighbor_graph, smooth_vectors
from lmstudio.core.topics.search.split_merge import merge_clusters
from lmstudio.core.topics.search.sweep import compute_complexity_penalty, run_sweep
from lmstudio.core.topics.search.weighted_counts import WeightedCounts
from lmstudio.core.topics.topic_options import TopicOptions


def create_weighted_counts(counts, k):
    return WeightedCounts.from_histograms(create_histograms(counts), np.full(len(counts), NO_TOPIC), k)


def test_approximate_log_is_accurate():
    values = np.geomspace(1e-20, 1e20, 3001).astype(np.float32)
    assert [approximate_log(value) for value in values] == pytest.approx(np.log(values), abs=1.5e-4)


def test_leave_one_out_score_matches_dense_reference():
    counts, true_labels = sample_counts(0, overlap=0.9)
    counts = counts[:, counts.any(axis=0)]
    data = create_weighted_counts(counts, 3)
    weights, lambdas = data.weights.multiply(np.eye(counts.shape[1])), 0.4 * data.lambdas
    log_likelihoods = []
    for document, document_weights in enumerate(weights):
        others = (true_labels == true_labels[document]) & (np.arange(len(true_labels)) != document)
        smoothed = weights[others].sum(axis=0) + lambdas
        log_likelihoods.append(document_weights @ np.log(smoothed / smoothed.sum()) / document_weights.sum())
    pinned = replace(data, pins=true_labels)
    optimizer = LeaveOneOutEm.from_assignments(pinned, true_labels, 3, 0.4)
    assert optimizer.score == pytest.approx(np.mean(log_likelihoods), abs=2e-4)


def test_merge_clusters_rejoins_split_topics():
    counts, true_labels = sample_counts(1)
    halves = 2 * true_labels + np.arange(len(true_labels)) % 2
    merged = merge_clusters(create_weighted_counts(counts, 3), halves, 6, 3)
    assert merged.tolist() == [0, 0, 1, 1, 2, 2]


@pytest.mark.parametrize("sizes", [(30, 20, 10), (150, 12), (20,) * 9])
def test_search_recovers_synthetic_topics_and_k(sizes):
    counts, true_labels = sample_counts(len(sizes), sizes, word_count=400, length=60, overlap=0.4)
    assert is_same_partition(fit_mixture(create_histograms(counts), len(sizes)).assignments, true_labels)
    assert run_sweep(create_histograms(counts), ignore_progress).suggested == len(sizes)


def test_search_leaves_no_topic_empty():
    counts, _ = sample_counts(2)
    assert set(fit_mixture(create_histograms(counts), 12).assignments) == set(range(12))


def test_search_is_independent_of_order_and_thread_count(monkeypatch):
    counts, _ = sample_counts(3, (70, 70, 70), length=5, overlap=0.8)
    first = fit_mixture(create_histograms(counts), 5).assignments
    order = np.random.default_rng(0).permutation(len(counts))
    monkeypatch.setattr("lmstudio.core.topics.search.multistart.THREAD_COUNT", 3)
    assert fit_mixture(create_histograms(counts[order]), 5).assignments.tolist() == first[order].tolist()
    assert (
        fit_mixture(create_histograms(counts), 5, TopicOptions(seed=1)).assignments.tolist() != first.tolist()
    )


def test_pins_select_among_equivalent_partitions():
    rng = np.random.default_rng(0)
    colors, shapes = np.arange(80) % 2, np.arange(80) // 40
    counts = rng.poisson(np.repeat(np.hstack([np.eye(2)[colors], np.eye(2)[shapes]]), 15, axis=1))
    for expected in (colors, shapes):
        pins = np.where(np.arange(80) % 40 < 4, expected, NO_TOPIC)
        assert fit_mixture(create_histograms(counts), 2, pins=pins).assignments.tolist() == expected.tolist()


@pytest.mark.parametrize("seed", range(30))
def test_fit_is_finite_for_degenerate_matrices(seed):
    rng = np.random.default_rng(seed)
    counts = rng.integers(3, size=rng.integers(1, 7, size=2)) * 1000 ** (seed % 2)
    counts[0, 0] = 1
    histograms = create_histograms(np.repeat(counts, 1 + seed % 3, axis=0))
    fit = fit_mixture(histograms, int(rng.integers(1, 9)))
    joint = fit.mixture.compute_log_joint(histograms)
    assert np.isfinite(joint).all()
    assert (
        fit.assignments.tolist() == np.where(histograms.lengths > 0, joint.argmax(axis=1), NO_TOPIC).tolist()
    )
    assert np.isfinite(run_sweep(histograms, ignore_progress).evidence).all()


def test_fit_rejects_insufficient_memory(monkeypatch):
    monkeypatch.setattr("lmstudio.core.runtime.memory.get_available_bytes", lambda: 10_000)
    with pytest.raises(LimitError, match=r"documents would fit.*fewer topics"):
        fit_mixture(create_histograms(sample_counts(0)[0]), 3)


@pytest.mark.parametrize(
    ("gains", "entry_count", "expected"),
    [
        # With log k = 1, 2, 3, ..., the rates are gains / (1, 2, 3, ...).
        pytest.param([2, 4, 6, 8], 1000, 0.9 * 2, id="constant rate"),
        pytest.param([9, 10, 9, 16, 17], 1000, 0.9 * 4, id="third-largest rate"),
        pytest.param([2, 4, 6, 8], 400_000, 0.9 * 2, id="at the large-corpus threshold"),
        pytest.param([2, 4, 6, 8], 4_000_000, 0.9 * 2 / 10**0.15, id="large corpus"),
        pytest.param([2, 4, 6, 6, 6, 6, 6, 7], 1000, 2 / 2 + 1 / 5, id="plateau"),
        pytest.param([2, 4, 6, 5, 4, 3, 2, 1], 1000, 2 / 2, id="falling tail"),
        pytest.param([0, 0, 0, 0], 1000, 0.05 / 2, id="no gain"),
        pytest.param([3], 1000, 3 / 2, id="one candidate"),
    ],
)
def test_complexity_penalty_matches_worked_values(gains, entry_count, expected):
    log_ks = np.arange(1.0, len(gains) + 1)
    assert compute_complexity_penalty(np.array(gains, float), log_ks, entry_count) == pytest.approx(expected)


@pytest.mark.parametrize(("passages", "penalty"), [(False, 0.9 * 2), (True, 0.145)])
def test_sweep_subtracts_penalty_times_log_k(monkeypatch, passages, penalty):
    monkeypatch.setattr(
        "lmstudio.core.topics.search.sweep.compute_gains", lambda _, ks, *__: (2 * np.log(ks), [])
    )
    result = run_sweep(create_histograms(sample_counts(0, (9, 9))[0]), ignore_progress, passages=passages)
    assert result.ks == (2, 3, 4, 5, 6)
    assert result.evidence == pytest.approx((2 - penalty) * np.log(result.ks))


@pytest.mark.parametrize(("best_k", "expected_max_k"), [(24, 48), (32, 80)])
def test_sweep_extends_range_only_for_large_best_k(monkeypatch, best_k, expected_max_k):
    def compute_fake_gains(data, ks, rng, progress):
        return np.log(np.minimum(ks, best_k)), []

    monkeypatch.setattr("lmstudio.core.topics.search.sweep.compute_gains", compute_fake_gains)
    result = run_sweep(create_histograms(sample_counts(0, (120, 120))[0]), ignore_progress)
    assert (result.suggested, result.ks[-1]) == (best_k, expected_max_k)


def normalize_rows(matrix):
    return matrix / np.linalg.norm(matrix, axis=1, keepdims=True)


def compute_reference_adjacency(points, counts):
    """Compute the neighbor graph as a dense matrix, from its definition."""
    size = len(points)
    neighbor_count = min(12, int(size**0.5))
    idf = np.log((size + 2) / np.maximum((counts > 0).sum(axis=0), 1))
    tf_idf = normalize_rows(np.log2(1 + counts) * idf)
    similarity = points @ points.T + 0.7 * tf_idf @ tf_idf.T
    np.fill_diagonal(similarity, -np.inf)
    hubness = np.sort(similarity)[:, -neighbor_count:].mean(axis=1)
    adjacency = np.zeros((size, size))
    for row in range(size):
        candidates = np.argsort(-similarity[row])[: 3 * neighbor_count]
        ranked = sorted(candidates, key=(0.5 * hubness - similarity[row]).__getitem__)
        adjacency[row, ranked[:neighbor_count]] = 1 / np.sqrt(np.arange(1, neighbor_count + 1))
    return adjacency + adjacency.T


@pytest.mark.parametrize("size", [30, 200])
def test_neighbor_graph_matches_dense_reference(size):
    counts, _ = sample_counts(4, (size // 2, size // 2))
    points = normalize_rows(np.random.default_rng(0).normal(0.3, size=(size, 6))).astype(np.float32)
    graph = build_neighbor_graph(points, create_histograms(counts))
    actual = np.zeros((size, size))
    np.add.at(actual, (np.repeat(np.arange(size), np.diff(graph.offsets)), graph.neighbors), graph.weights)
    np.testing.assert_allclose(actual, compute_reference_adjacency(points, counts), atol=1e-6)


def test_smoothed_vectors_match_dense_reference():
    counts, _ = sample_counts(5)
    vectors = np.random.default_rng(1).normal(0.3, size=(len(counts), 6)).astype(np.float32)
    expected = centered = normalize_rows(vectors - vectors.mean(axis=0))
    adjacency = compute_reference_adjacency(centered, counts)
    for _ in range(2):
        expected = normalize_rows(adjacency @ expected / adjacency.sum(axis=1)[:, None] + 0.2 * centered)
    actual = smooth_vectors(create_histograms(counts), vectors)
    # The projection onto principal components is a rotation here, so it preserves inner products.
    np.testing.assert_allclose(actual @ actual.T, expected @ expected.T, atol=1e-5)


def test_average_neighbors_is_zero_for_isolated_document():
    graph = NeighborGraph(np.array([0, 2, 3, 3]), np.uint32([1, 2, 0]), np.float32([3, 1, 5]))
    assert graph.average_neighbors(np.float32([[2], [4], [8]])).tolist() == [[5], [2], [0]]


def test_cancelling_search_stops_worker_threads(monkeypatch):
    def run_until_cancelled(optimizer, confidence, progress, *schedule):
        while True:
            progress("Waiting")
            time.sleep(0.001)

    def cancel_on_snapshot(stage, fraction=None, partial=None):
        assert threading.current_thread() is threading.main_thread()
        if isinstance(partial, Snapshot):
            assert len(partial.starts) == len(partial.convergence.traces) <= 2
            assert set(partial.assignments) == {0, 1, 2}
            raise Cancelled

    monkeypatch.setattr(LeaveOneOutEm, "run_pass", run_until_cancelled)
    monkeypatch.setattr("lmstudio.core.topics.search.multistart.THREAD_COUNT", 2)
    threads = set(threading.enumerate())
    with pytest.raises(Cancelled):
        fit_mixture(create_histograms(sample_counts(0)[0]), 3, progress=cancel_on_snapshot)
    assert set(threading.enumerate()) <= threads


def test_content_order_breaks_ties_by_word_order():
    words = np.uint32(list(permutations(range(4))))
    histograms = Histograms(
        np.arange(0, words.size + 1, 4), words.ravel(), np.ones(words.size, np.float32), 4
    )
    reordered = histograms.select_rows(np.random.default_rng(0).permutation(len(words)))
    expected, actual = (rows.select_rows(rows.sort_by_content(0)).words for rows in (histograms, reordered))
    assert actual.tolist() == expected.tolist()


@pytest.mark.parametrize("k", [None, 10, 20])
def test_cluster_is_independent_of_input_order_with_lemmas(data, k):
    texts = lmstudio.read(data("small") / "banking-400.jsonl").documents["text"]
    expected = lmstudio.cluster(lmstudio.from_texts(texts.to_list()), k, encoder="none").assignments
    for seed in range(4):
        order = np.random.default_rng(seed).permutation(len(texts))
        actual = lmstudio.cluster(lmstudio.from_texts(texts.gather(order).to_list()), k, encoder="none")
        assert actual.assignments.tolist() == expected[order].tolist()
