"""EM estimation of Jelinek-Mercer lambdas on held-out text, per order and context bucket."""

import math
from typing import Literal

import numpy as np

from lmstudio.core.arrays import FloatArray, IntArray
from lmstudio.core.models.weight_tuning import TuningCurve, run_em
from lmstudio.core.ngram.formulas import run_lambda_e_step, run_lambda_m_step
from lmstudio.core.ngram.rules import Rule
from lmstudio.core.ngram.trie import MISSING
from lmstudio.core.ngram.tuning.search import HeldOutEvaluator
from lmstudio.core.runtime.kernels import kernel
from lmstudio.core.runtime.threads import map_ranges_parallel

_MIN_BUCKET_SIZE = 150
_MAX_BUCKETS = 60
_MIN_LAMBDA, _MAX_LAMBDA = 1e-4, 0.999


def fit_lambdas(
    evaluator: HeldOutEvaluator, buckets: Literal["average", "count", "none"]
) -> tuple[list[Rule], TuningCurve]:
    """Return a rule per order and the EM curve. `buckets` selects the key that groups the contexts."""
    word_count, orders = len(evaluator.positions), evaluator.order_counts
    # Per held-out word and order: p_ML, and the fraction of the context's count removed by cutoffs.
    estimates = np.zeros((word_count, 2, len(orders)))
    # Per held-out word and order: the index of its lambda, or MISSING for an unseen context.
    slots = np.full((word_count, len(orders)), MISSING, np.int32)
    edges, first_slots = [], [0]
    for n, (order, count_table) in enumerate(zip(orders, evaluator.statistics.count_tables, strict=True)):
        histograms = order.compute_counts_of_counts(count_table.used, 1, evaluator.progress)
        seen_indices = np.flatnonzero(histograms[order.rows, 1])
        totals, successor_counts = (histograms + order.dropped)[order.rows[seen_indices]].T
        estimates[seen_indices, 0, n] = order.counts[seen_indices] / totals
        estimates[seen_indices, 1, n] = order.dropped[order.rows[seen_indices], 0] / totals
        keys = totals / (successor_counts if buckets == "average" else 1)
        edges.append([] if buckets == "none" else _compute_bucket_edges(keys))
        slots[seen_indices, n] = first_slots[-1] + np.searchsorted(edges[-1], keys, "right")
        first_slots.append(first_slots[-1] + len(edges[-1]) + 1)

    def run_e_step(lambdas: FloatArray) -> tuple[FloatArray, float]:
        def accumulate_range(start: int, stop: int) -> FloatArray:
            return _accumulate_expectations(
                estimates[start:stop], slots[start:stop], lambdas, 1 / evaluator.statistics.vocabulary_size
            )

        sums = np.sum(map_ranges_parallel(accumulate_range, word_count, chunk_size=1 << 16), axis=0)
        return sums, math.exp(-sums[2, 0] / word_count)

    def run_m_step(lambdas: FloatArray, sums: FloatArray) -> FloatArray:
        lambdas, is_used = lambdas.copy(), sums[1] > 0
        lambdas[is_used] = np.clip(
            run_lambda_m_step(sums[0, is_used], sums[1, is_used]), _MIN_LAMBDA, _MAX_LAMBDA
        )
        return lambdas

    initial_lambdas: FloatArray = np.full(first_slots[-1], 0.5)
    lambdas, curve = run_em(
        initial_lambdas,
        run_e_step,
        run_m_step,
        evaluator.progress,
        stage="Fitting lambdas by EM",
        tolerance=2e-6,
        max_iterations=100,
    )
    key: Literal["average", "count"] = "average" if buckets == "average" else "count"
    rules = [
        Rule(lambdas=tuple(lambdas[first:last].tolist()), bucket_edges=tuple(order_edges), bucket_key=key)
        for order_edges, first, last in zip(edges, first_slots, first_slots[1:], strict=False)
    ]
    return rules, curve


def _compute_bucket_edges(keys: FloatArray) -> list[float]:
    """Return the lower bounds of all buckets but the first, so that each has enough of `keys`."""
    min_size = max(_MIN_BUCKET_SIZE, len(keys) // (4 * _MAX_BUCKETS))
    edges: list[float] = []
    values, sizes = np.unique(keys, return_counts=True)
    bucket_start, bucket_size, remaining_count = 1.0, 0, len(keys)
    for value, size in zip(values.tolist(), sizes.tolist(), strict=True):
        # Lambda varies with log(key), so buckets narrower than 10% do not help.
        if (
            min(bucket_size, remaining_count) >= min_size
            and value >= 1.1 * bucket_start
            and len(edges) + 1 < _MAX_BUCKETS
        ):
            edges.append(value)
            bucket_start, bucket_size = value, 0
        bucket_size, remaining_count = bucket_size + size, remaining_count - size
    return edges


@kernel
def _accumulate_expectations(
    estimates: FloatArray, slots: IntArray, lambdas: FloatArray, uniform: float
) -> FloatArray:
    """Return three rows: each lambda's sum of `emitted`, its sum of `reached`, and the log-likelihood."""
    sums = np.zeros((3, len(lambdas)))
    word_lambdas, emitted, reached = (
        np.empty(slots.shape[1]),
        np.empty(slots.shape[1]),
        np.empty(slots.shape[1]),
    )
    for word in range(len(slots)):
        for n in range(len(word_lambdas)):
            word_lambdas[n] = 0.0 if slots[word, n] == MISSING else lambdas[slots[word, n]]
        probability = run_lambda_e_step(
            word_lambdas, estimates[word, 0], estimates[word, 1], uniform, emitted, reached
        )
        sums[2, 0] += math.log(probability)
        for n in range(len(word_lambdas)):
            if slots[word, n] != MISSING:
                sums[0, slots[word, n]] += emitted[n]
                sums[1, slots[word, n]] += reached[n]
    return sums
