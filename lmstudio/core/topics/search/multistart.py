"""The multi-start search that initializes EM. Each start is refined by leave-one-out passes."""

from collections.abc import Iterator
from concurrent.futures import FIRST_COMPLETED, wait
from dataclasses import dataclass, replace
from itertools import count

import numpy as np

from lmstudio.core.arrays import IntArray
from lmstudio.core.progress import Progress, create_subrange
from lmstudio.core.runtime.threads import THREAD_COUNT, open_worker_pool
from lmstudio.core.topics.convergence import Convergence, Trace
from lmstudio.core.topics.em import Snapshot
from lmstudio.core.topics.histograms import Histograms
from lmstudio.core.topics.mixture import estimate_mixture
from lmstudio.core.topics.search.initialization import (
    MIN_DOCUMENTS_PER_CLUSTER,
    compute_svd_embedding,
    initialize_from_assignments,
    normalize_vectors,
    run_kmeans,
)
from lmstudio.core.topics.search.leave_one_out import MIN_STABLE_SHARPNESS, LeaveOneOutEm
from lmstudio.core.topics.search.split_merge import fill_empty_topics, merge_clusters
from lmstudio.core.topics.search.weighted_counts import WeightedCounts
from lmstudio.core.topics.topic_options import TopicOptions

# Schedules of (posterior confidence, weight of the log topic sizes), one pair per pass. At 0.65, documents
# move freely and topics stay separated. Sizes apply only late: earlier, large topics absorb small ones.
_EXPLORATION = ((0.65, 0.0),) * 4
_ANNEALING = tuple((confidence, 0.7) for confidence in (0.75, 0.85, 0.93, 0.97))
_REFINEMENT = ((0.99, 0.3),) * 2
_MAX_PASSES = len(2 * _EXPLORATION + _ANNEALING + _REFINEMENT) + 1
_MIN_SMOOTHING = 0.3
_MAX_SMOOTHING = 1.5
# A start has up to 2k clusters, and at most this many more than k, which are then merged down to k.
_MAX_EXTRA_CLUSTERS = 20
_MAX_DIMENSIONS = 96
# A start costs (entries + _ROW_COST * documents) * (k + _ENTRY_COST), and all starts share the budget.
_COST_BUDGET = 1.5e8
_ROW_COST = 4
_ENTRY_COST = 24
_MIN_STARTS = 2
_MAX_STARTS = 8
_REPORT_INTERVAL_SECONDS = 0.1


@dataclass(frozen=True, eq=False)
class _StartState:
    """One start after `pass_count` passes: its assignments to k topics, and its best leave-one-out score."""

    trace: Trace
    assignments: IntArray
    score: float = -np.inf
    pass_count: int = 0


def get_start_count(histograms: Histograms, k: int, options: TopicOptions) -> int:
    """Return `options.starts`, or an even count within the cost budget. It is machine-independent."""
    start_cost = (len(histograms.words) + _ROW_COST * len(histograms)) * (k + _ENTRY_COST)
    return options.starts or min(max(2 * int(_COST_BUDGET / start_cost / 2), _MIN_STARTS), _MAX_STARTS)


def search_starts(
    histograms: Histograms,
    k: int,
    pins: IntArray,
    previous: IntArray | None,
    options: TopicOptions,
    progress: Progress,
    use_neighbors: bool,
) -> tuple[Snapshot, float]:
    """Return the snapshot with the best leave-one-out score, and lambda.

    The rows of `histograms` must be in random order. `previous` assignments, if passed, are the only start.
    """
    rng = np.random.default_rng(options.seed)
    stage_progress = create_subrange(progress, 0.15, 0.15)
    data = WeightedCounts.from_histograms(
        histograms, pins, k, create_subrange(progress, 0, 0.05), _MAX_DIMENSIONS * use_neighbors
    )
    points = data.points
    if points is None:
        dimensions = min(2 * k, _MAX_DIMENSIONS)
        points = normalize_vectors(
            compute_svd_embedding(histograms, dimensions, rng, create_subrange(progress, 0.05, 0.15))
        )
    if previous is None:
        cluster_count = max(
            k, min(k + min(k, _MAX_EXTRA_CLUSTERS), len(histograms) // MIN_DOCUMENTS_PER_CLUSTER)
        )
        initial_assignments = [
            run_kmeans(points, cluster_count, pins, rng, stage_progress)
            for _ in range(get_start_count(histograms, k, options))
        ]
    else:
        cluster_count, initial_assignments = k, [initialize_from_assignments(points, previous, pins, k)]
    min_sharpness = 0.0 if previous is None else MIN_STABLE_SHARPNESS
    lambda_ = (
        options.lambda_
        or estimate_mixture(histograms, initial_assignments[0], cluster_count, None, stage_progress).lambda_
    )
    states = [
        _StartState(Trace(f"start {number}"), initial % k)
        for number, initial in enumerate(initial_assignments, 1)
    ]
    token_count = float(histograms.lengths.sum())

    def run_start(index: int) -> None:
        # Each state is immutable, so the calling thread can read `states` at any time.
        for state in _refine_start(
            data,
            states[index].trace,
            initial_assignments[index],
            cluster_count,
            k,
            min_sharpness,
            worker_progress,
        ):
            states[index] = state

    with open_worker_pool(THREAD_COUNT) as (pool, worker_progress):
        pending = {pool.submit(run_start, index) for index in range(len(states))}
        while pending:
            finished, pending = wait(pending, _REPORT_INTERVAL_SECONDS, FIRST_COMPLETED)
            for future in finished:
                future.result()
            started = [state for state in states if state.pass_count]
            fraction = sum(state.pass_count for state in started) / len(states) / _MAX_PASSES
            interim = _create_snapshot(started, token_count) if started else None
            progress("Searching", 0.15 + 0.85 * fraction, interim)
    snapshot = _create_snapshot(states, token_count)
    filled = fill_empty_topics(data, snapshot.assignments, k, rng, create_subrange(progress, 1, 1))
    return replace(snapshot, assignments=filled), lambda_


def _create_snapshot(states: list[_StartState], token_count: float) -> Snapshot:
    best = max(range(len(states)), key=lambda index: (states[index].score, states[index].pass_count))
    convergence = Convergence(tuple(state.trace for state in states), best, token_count)
    return Snapshot(states[best].assignments, convergence, np.array([state.assignments for state in states]))


def _refine_start(
    data: WeightedCounts,
    trace: Trace,
    assignments: IntArray,
    cluster_count: int,
    k: int,
    min_sharpness: float,
    progress: Progress,
) -> Iterator[_StartState]:
    """Refine `assignments` to `cluster_count` clusters into `k` topics. Yield the state after each pass."""
    # Smoothing with the total weight of one topic favours broad topics over small, tight clusters.
    mean_cell_weight = float(data.weights.lengths.sum()) / (k * data.weights.word_count)
    smoothing = min(max(mean_cell_weight, _MIN_SMOOTHING), _MAX_SMOOTHING)
    score, pass_numbers = -np.inf, count(1)
    if cluster_count > k:
        # This merge only provides k topics for a run that is stopped early.
        merged = merge_clusters(data, assignments, cluster_count, k, progress)
        yield _StartState(trace, merged[assignments], score, next(pass_numbers))
        optimizer = LeaveOneOutEm.from_assignments(data, assignments, cluster_count, smoothing, progress)
        for confidence, size_weight in _EXPLORATION:
            optimizer.run_pass(confidence, progress, size_weight, min_sharpness)
            yield _StartState(trace, merged[optimizer.assignments], score, next(pass_numbers))
        assignments = merge_clusters(data, optimizer.assignments, cluster_count, k, progress)[
            optimizer.assignments
        ]
    optimizer = LeaveOneOutEm.from_assignments(data, assignments, k, smoothing, progress)
    for confidence, size_weight in _EXPLORATION + _ANNEALING:
        optimizer.run_pass(confidence, progress, size_weight, min_sharpness)
        score = max(score, optimizer.score)
        trace = trace.with_search_score(score)
        yield _StartState(trace, optimizer.assignments, score, next(pass_numbers))
    # `score` is final. Less smoothing then assigns the documents near topic boundaries more accurately.
    optimizer.smoothing = _MIN_SMOOTHING
    for confidence, size_weight in _REFINEMENT:
        optimizer.run_pass(confidence, progress, size_weight, min_sharpness)
        yield _StartState(trace, optimizer.assignments, score, next(pass_numbers))
