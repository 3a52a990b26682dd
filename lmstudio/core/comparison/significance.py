"""Permutation tests and confidence intervals. The sampling unit is a source document, never a passage."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from lmstudio.core.arrays import BoolArray, FloatArray, IntArray, ReadOnlyArrays
from lmstudio.core.progress import Progress, ignore_progress

SIGNIFICANCE_LEVEL = 0.05
_NORMAL_QUANTILE = 1.959964
# The smallest p-value, 1 / (_MIN_PERMUTATIONS + 1), must pass the correction for MAX_FAMILY_SIZE tests.
MAX_FAMILY_SIZE = 10
_MIN_PERMUTATIONS = 249
_MAX_PERMUTATIONS = 1999
# Budgets in array elements.
_TOTAL_BUDGET = 2e7
_BATCH_BUDGET = 4e5
_MAX_BATCH_SIZE = 200
_TIE_FACTOR = 1 - 1e-9


@dataclass(frozen=True, eq=False)
class UnitCounts(ReadOnlyArrays):
    """A sparse matrix of counts, sampling units by topics (or phrases), in coordinate format.

    Unit u has `sizes[u]` passages or words. Entry e says that `counts[e]` of those in unit
    `unit_indices[e]` belong to topic `topic_indices[e]`. No two entries have the same unit and topic.
    """

    sizes: FloatArray
    topic_count: int
    unit_indices: IntArray
    topic_indices: IntArray
    counts: FloatArray

    @cached_property
    def topic_totals(self) -> FloatArray:
        return self._sum_by_topic(self.counts)

    @cached_property
    def overall_shares(self) -> FloatArray:
        shares: FloatArray = self.topic_totals / self.sizes.sum()
        return shares

    @cached_property
    def overall_squared_residuals(self) -> FloatArray:
        return self.sum_squared_residuals(self.overall_shares[None], np.zeros(len(self.sizes), np.int64))

    @cached_property
    def dispersion(self) -> FloatArray:
        """Each topic's ratio of observed to binomial variance, at least 1."""
        binomial_variance = self.sizes.sum() * self.overall_shares * (1 - self.overall_shares)
        ratio: FloatArray = self.overall_squared_residuals / np.maximum(binomial_variance, 1e-12)
        return np.maximum(ratio, 1)

    def sum_squared_residuals(self, shares: FloatArray, groups: IntArray) -> FloatArray:
        """Return, for each topic, the sum over units of (count - shares[group] * size)^2."""
        expected = shares[groups[self.unit_indices], self.topic_indices] * self.sizes[self.unit_indices]
        expected_squares = np.bincount(groups, self.sizes**2) @ shares**2
        sums: FloatArray = self._sum_by_topic(self.counts * (self.counts - 2 * expected)) + expected_squares
        return sums

    def sum_by_group(self, assignments: IntArray) -> tuple[FloatArray, FloatArray]:
        """Return counts by group and topic, and sizes by group, for each row of unit-to-group assignments."""
        batch_size, group_count = len(assignments), int(assignments.max()) + 1
        row_count = batch_size * group_count
        rows = assignments + group_count * np.arange(batch_size)[:, None]
        cells = rows[:, self.unit_indices] * self.topic_count + self.topic_indices
        counts = np.bincount(cells.ravel(), np.tile(self.counts, batch_size), row_count * self.topic_count)
        sizes = np.bincount(rows.ravel(), np.tile(self.sizes, batch_size), row_count)
        shape = (batch_size, group_count, -1)
        return np.asarray(counts, float).reshape(shape), np.asarray(sizes, float).reshape(shape)

    def sum_weighted_residuals(self, weights: FloatArray) -> FloatArray:
        """Return the sum over units of weight * (count - overall share * size), by row and topic."""
        cells = self.topic_indices + self.topic_count * np.arange(len(weights))[:, None]
        products = weights[:, self.unit_indices] * self.counts
        sums = np.bincount(cells.ravel(), products.ravel(), len(weights) * self.topic_count)
        return sums.reshape(len(weights), -1) - np.outer(weights @ self.sizes, self.overall_shares)

    def _sum_by_topic(self, values: FloatArray) -> FloatArray:
        return np.bincount(self.topic_indices, values, self.topic_count).astype(np.float64)


def is_significant(p_value: float, family_size: int) -> bool:
    """Return whether `p_value` is significant after Bonferroni's correction for `family_size` tests."""
    return p_value * family_size < SIGNIFICANCE_LEVEL


def run_group_test(
    units: UnitCounts, groups: IntArray, progress: Progress = ignore_progress
) -> tuple[float, IntArray]:
    """Return the p-value of "the groups do not differ", and a mark for each group and topic.

    The statistic is the sum of the cells' deviances. A mark is +1 or -1 for a significantly high or low
    share, and otherwise 0.
    """
    p_value, is_marked = _run_permutation_test(
        units, groups, lambda permutations: _compute_deviances(units, groups[permutations]), np.sum, progress
    )
    (counts,), (sizes,) = units.sum_by_group(groups[None])
    return p_value, (np.sign(counts - units.overall_shares * sizes) * is_marked).astype(np.int64)


def run_trend_test(
    units: UnitCounts, times: IntArray, progress: Progress = ignore_progress
) -> tuple[float, BoolArray]:
    """Return the p-value of "no topic changes over `times`", and a mask of the topics that change.

    A topic's statistic is the larger of two standardized chi-squares: a score test for a linear trend in
    the rank of time (Cochran-Armitage), and the deviance between periods, which detects a temporary peak.
    A period has about sqrt(n) of the n units. With one unit per period, all permutations would tie.
    """
    _, time_indices, time_counts = np.unique(times, return_inverse=True, return_counts=True)
    midranks = (np.cumsum(time_counts) - time_counts / 2)[time_indices]
    periods = np.unique(midranks // np.sqrt(len(times)), return_inverse=True)[1]
    weights = midranks - len(times) / 2
    score_variances = np.maximum(units.overall_squared_residuals * np.mean(weights**2), 1e-6)

    def compute_statistics(permutations: IntArray) -> FloatArray:
        trends = units.sum_weighted_residuals(weights[permutations]) ** 2 / score_variances
        deviances = _compute_deviances(units, periods[permutations]).sum(axis=1)
        # Each cell is compared with all other periods, so the sum has a mean of 1 per period.
        period_count = int(periods.max()) + 1
        degrees_of_freedom = max(period_count - 1, 1)
        deviances *= degrees_of_freedom / period_count
        z_scores = np.maximum(
            _standardize_chi_square(trends, 1), _standardize_chi_square(deviances, degrees_of_freedom)
        )
        return np.maximum(z_scores, 0).round(6)[:, None]

    p_value, (is_changing,) = _run_permutation_test(units, periods, compute_statistics, np.max, progress)
    return p_value, is_changing


def compute_intervals(units: UnitCounts, groups: IntArray) -> tuple[FloatArray, FloatArray]:
    """Return Wilson's 95% interval for each share, with the effective size n / (1 + (m - 1) rho).

    m is the size-weighted mean unit size, and rho is the intraclass correlation (Kish 1965). With one
    passage per unit, this is the standard interval.
    """
    (counts,), (sizes,) = units.sum_by_group(groups[None])
    squared_sizes = np.bincount(groups, units.sizes**2)[:, None]
    # The pooled estimate has the weight of two units. It is the only one if no group has two units.
    pooled = _compute_excess_variance(units, np.zeros_like(groups))
    excess, max_excess = _compute_excess_variance(units, groups) + 2 / len(groups) * pooled
    rho = np.clip(excess / np.maximum(max_excess, 1e-12), 0, 1)
    effective_sizes, shares = sizes / (1 + np.maximum(squared_sizes / sizes - 1, 0) * rho), counts / sizes
    shrinkage = _NORMAL_QUANTILE**2 / effective_sizes
    center = (shares + shrinkage / 2) / (1 + shrinkage)
    half_width = np.sqrt(shrinkage * shares * (1 - shares) + shrinkage**2 / 4) / (1 + shrinkage)
    return np.clip(center - half_width, 0, shares), np.clip(center + half_width, shares, 1)


def _run_permutation_test(
    units: UnitCounts,
    groups: IntArray,
    compute_statistics: Callable[[IntArray], FloatArray],
    aggregate: Callable[..., FloatArray],
    progress: Progress,
) -> tuple[float, BoolArray]:
    """Return the p-value of the aggregated statistics, and a mask of the individually significant ones.

    `compute_statistics` maps each permutation of the units to a non-negative matrix. An entry is
    significant if it exceeds the maximum entry of 95% of the permutations, which limits the family-wise
    error rate (Westfall and Young 1993). The observed order counts as one permutation, so p is never 0.
    """
    rng, identity = np.random.default_rng(0), np.arange(len(groups))
    (observed,) = compute_statistics(identity[None])
    cost = len(groups) + len(units.counts) + 4 * (int(groups.max()) + 1) * units.topic_count
    permutation_count = int(np.clip(_TOTAL_BUDGET / cost, _MIN_PERMUTATIONS, _MAX_PERMUTATIONS))
    batch_size = int(np.clip(_BATCH_BUDGET / cost, 1, _MAX_BATCH_SIZE))
    extreme_count, maxima = 0, list[float]()
    # Stop early once the remaining permutations cannot bring p under the significance level.
    while len(maxima) < permutation_count and extreme_count < SIGNIFICANCE_LEVEL * (permutation_count + 1):
        progress("Shuffling the documents", len(maxima) / permutation_count)
        batch = np.tile(identity, (min(batch_size, permutation_count - len(maxima)), 1))
        statistics = compute_statistics(rng.permuted(batch, axis=1))
        extreme_count += int((aggregate(statistics, axis=(1, 2)) >= _TIE_FACTOR * aggregate(observed)).sum())
        maxima += statistics.max(axis=(1, 2)).tolist()
    p_value = (extreme_count + 1) / (len(maxima) + 1)
    exceedance_counts = len(maxima) - np.searchsorted(np.sort(maxima), _TIE_FACTOR * observed)
    adjusted_p_values = np.maximum((exceedance_counts + 1) / (len(maxima) + 1), p_value)
    return p_value, adjusted_p_values < SIGNIFICANCE_LEVEL


def _standardize_chi_square(values: FloatArray, degrees_of_freedom: int) -> FloatArray:
    """Return approximate z-scores by the Wilson-Hilferty cube-root transformation."""
    variance = 2 / (9 * degrees_of_freedom)
    z_scores: FloatArray = (np.cbrt(values / degrees_of_freedom) - 1 + variance) / np.sqrt(variance)
    return z_scores


def _compute_excess_variance(units: UnitCounts, groups: IntArray) -> FloatArray:
    """Return each topic's within-group variance above the binomial (row 0), and its maximum (row 1)."""
    (counts,), (sizes,) = units.sum_by_group(groups[None])
    shares, squared_sizes = counts / sizes, np.bincount(groups, units.sizes**2)[:, None]
    variance = shares * (1 - shares) * (1 - squared_sizes / sizes**2)
    excess = units.sum_squared_residuals(shares, groups) - (variance * sizes).sum(axis=0)
    return np.array([excess, (variance * (squared_sizes - sizes)).sum(axis=0)])


def _compute_deviances(units: UnitCounts, assignments: IntArray) -> FloatArray:
    """Return each cell's G2 against all other groups, divided by its topic's dispersion."""
    counts, sizes = units.sum_by_group(assignments)
    total_size = units.sizes.sum(keepdims=True)
    log_likelihood_ratio = (
        compute_log_likelihood(counts, sizes)
        + compute_log_likelihood(units.topic_totals - counts, total_size - sizes)
        - compute_log_likelihood(units.topic_totals, total_size)
    )
    deviances: FloatArray = np.maximum(2 * log_likelihood_ratio, 0) / units.dispersion
    return deviances.round(6)


def compute_log_likelihood(successes: FloatArray, trials: FloatArray) -> FloatArray:
    """Return the maximized binomial log-likelihood. Both arguments hold integers."""
    success_term, failure_term, trial_term = (
        count * np.log(np.maximum(count, 1)) for count in (successes, trials - successes, trials)
    )
    log_likelihood: FloatArray = success_term + failure_term - trial_term
    return log_likelihood
