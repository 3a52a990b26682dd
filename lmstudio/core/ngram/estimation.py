"""Estimation of probabilities and context weights from counts and rules, in either form."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import partial

import numpy as np

from lmstudio.core.arrays import BoolArray, FloatArray, IntArray, ReadOnlyArrays
from lmstudio.core.ngram.backoff import compute_backoff_weights, map_context_ranges
from lmstudio.core.ngram.counting import NgramCounts
from lmstudio.core.ngram.formulas import compute_discounted_probability, interpolate
from lmstudio.core.ngram.probability_tables import ProbabilityTables
from lmstudio.core.ngram.rules import Form, KernelRule, Rule, compute_context_terms, get_discount
from lmstudio.core.ngram.trie import Level, Trie
from lmstudio.core.ngram.trie_filtering import DROPPING_STAGE, NgramSelection, filter_trie
from lmstudio.core.progress import Progress, create_subrange, ignore_progress
from lmstudio.core.runtime.kernels import kernel
from lmstudio.core.runtime.scratch import get_allocator, take_elements
from lmstudio.core.serialization.stored_names import stored
from lmstudio.core.tokenization.vocabulary import END, START

_NONE_DROPPED = np.zeros((0, 3), np.int32)
_NONE_DROPPED.flags.writeable = False


@stored("Tally", "raw used dropped")
@dataclass(frozen=True, eq=False)
class OrderCountTable(ReadOnlyArrays):
    """One order's `raw` counts and the counts `used` for estimation, which may be the same array.

    After cutoffs or pruning, `dropped` has a row per context: the removed n-grams' total raw count, total
    used count and number. Otherwise it has no rows.
    """

    raw: IntArray
    used: IntArray
    dropped: IntArray

    def filter_ngrams(
        self, level: Level, contexts: NgramSelection, ngrams: NgramSelection
    ) -> OrderCountTable:
        """Return the table of the selected `contexts` and `ngrams`, with the rest summed in `dropped`."""
        dropped = get_allocator(level.starts).zeros((level.context_count, 3), np.int32)
        kernel_arguments = (level.starts, self.raw, self.used, self.dropped, ngrams.mask, dropped)
        map_context_ranges(
            partial(_sum_dropped, *kernel_arguments), level.starts, ngrams.progress, DROPPING_STAGE
        )
        raw = ngrams.apply(self.raw)
        return OrderCountTable(
            raw, raw if self.used is self.raw else ngrams.apply(self.used), contexts.apply(dropped)
        )


@dataclass(frozen=True, eq=False)
class NgramStatistics(ReadOnlyArrays):
    """The sufficient statistics for estimation: the trie, its suffix links and the counts."""

    trie: Trie
    suffixes: tuple[IntArray, ...]
    count_tables: tuple[OrderCountTable, ...]
    vocabulary_size: int
    markers: bool

    @classmethod
    def from_counts(
        cls,
        counts: NgramCounts,
        continuation: bool,
        vocabulary_size: int,
        markers: bool,
        progress: Progress = ignore_progress,
    ) -> NgramStatistics:
        used = counts.compute_continuation_counts(progress) if continuation else counts.raw
        count_tables = tuple(
            OrderCountTable(*pair, _NONE_DROPPED) for pair in zip(counts.raw, used, strict=True)
        )
        return cls(counts.trie, counts.suffixes, count_tables, vocabulary_size, markers)

    def apply_cutoffs(self, cutoffs: Sequence[int], progress: Progress) -> NgramStatistics:
        """Remove n-grams with counts below `cutoffs`. They remain in C(h), so their mass is reserved."""
        if max(cutoffs, default=1) == 1:
            return self
        min_counts = [0, *cutoffs, *[cutoffs[-1]] * len(self.trie)]
        selections = [
            NgramSelection.from_min_count(count_table.raw, min_counts[n], progress)
            for n, count_table in enumerate(self.count_tables)
        ]
        trie, suffixes = filter_trie(self.trie, self.suffixes, selections)
        return replace(
            self,
            trie=trie,
            suffixes=suffixes,
            count_tables=filter_count_tables(self.trie, self.count_tables, selections),
        )


def filter_count_tables(
    trie: Trie, count_tables: Sequence[OrderCountTable], selections: Sequence[NgramSelection]
) -> tuple[OrderCountTable, ...]:
    higher_orders = (
        count_tables[n].filter_ngrams(trie[n], selections[n - 1], selections[n])
        for n in range(1, len(count_tables))
    )
    return (*count_tables[:1], *higher_orders)


def estimate_tables(
    statistics: NgramStatistics,
    rules: Sequence[Rule],
    form: Form,
    progress: Progress = ignore_progress,
    overwrite_suffixes: bool = False,
) -> ProbabilityTables:
    """Estimate the probability tables from `statistics`, with one of `rules` per order.

         back-off:     p(w|h) = p_d(w|h) if hw was seen, else alpha(h) p(w|h')
         interpolated: p(w|h) = p_d(w|h) + g(h) p(w|h')

    The recursion ends in the uniform distribution. With `overwrite_suffixes`, interpolated probabilities
    reuse the suffix link arrays of `statistics`, which lowers peak memory by 10%.
    """
    trie, vocabulary_size = statistics.trie, statistics.vocabulary_size
    lower_probabilities: FloatArray = np.array([1 / vocabulary_size], np.float32)
    probabilities, weights = [], []
    for n, rule in enumerate(rules):
        step_progress = create_subrange(progress, 0.8 * n / len(trie), 0.8 * (n + 1) / len(trie))
        lower_probabilities, reserved_masses = estimate_order(
            statistics,
            n,
            rule,
            lower_probabilities,
            form == "interpolated",
            step_progress,
            overwrite_suffixes,
        )
        probabilities.append(lower_probabilities)
        weights.append(reserved_masses)
    unigrams, is_seen = probabilities[0], statistics.count_tables[0].used > 0
    unpredicted_ids = [START] if statistics.markers else [START, END]
    if form == "backoff":
        weights[0] *= vocabulary_size / max(vocabulary_size - int(is_seen.sum()), 1)
        unigrams[~is_seen] = weights[0] / vocabulary_size
    unigrams[unpredicted_ids] = 0
    if form == "backoff":
        assumed_mass = (
            (vocabulary_size - len(unigrams) + len(unpredicted_ids)) * float(weights[0][0]) / vocabulary_size
        )
        mass = float(unigrams.sum(dtype=np.float64)) + assumed_mass
        weights[1:] = compute_backoff_weights(
            trie, statistics.suffixes, probabilities, weights, mass, create_subrange(progress, 0.8, 1)
        )
    return ProbabilityTables(trie, tuple(probabilities), tuple(weights), vocabulary_size)


def estimate_order(
    statistics: NgramStatistics,
    n: int,
    rule: Rule,
    lower_probabilities: FloatArray,
    is_interpolated: bool,
    progress: Progress,
    overwrite_suffixes: bool = False,
) -> tuple[FloatArray, FloatArray]:
    """Return the probabilities of order `n` + 1, which are p_d unless `is_interpolated`, and g(h)."""
    level, count_table, stage = statistics.trie[n], statistics.count_tables[n], f"Estimating order {n + 1}"
    scratch = get_allocator(level.words)
    if is_interpolated:
        probabilities = take_elements(
            lower_probabilities,
            statistics.suffixes[n],
            create_subrange(progress, 0, 0.4),
            stage,
            overwrite_indices=overwrite_suffixes,
        )
    else:
        probabilities = scratch.zeros(len(level), np.float32)
    reserved_masses = scratch.zeros(level.context_count, np.float32)
    kernel_arguments = (
        level.starts,
        count_table.used,
        count_table.dropped,
        rule.to_kernel_rule(),
        statistics.vocabulary_size,
        is_interpolated,
    )
    apply_discounts = partial(_apply_discounts, *kernel_arguments, probabilities, reserved_masses)
    map_context_ranges(apply_discounts, level.starts, create_subrange(progress, 0.4, 1), stage)
    return probabilities, reserved_masses


@kernel
def _sum_dropped(
    starts: IntArray,
    raw: IntArray,
    used: IntArray,
    previous: IntArray,
    mask: BoolArray,
    dropped: IntArray,
    first: int,
    last: int,
) -> None:
    """Fill `dropped` with `previous` plus the counts and the number of the n-grams outside `mask`."""
    for context in range(first, last):
        for column in range(3 if len(previous) else 0):
            dropped[context, column] = previous[context, column]
        for node in range(starts[context], starts[context + 1]):
            is_dropped = not mask[node]
            dropped[context, 0] += raw[node] * is_dropped
            dropped[context, 1] += used[node] * is_dropped
            dropped[context, 2] += is_dropped


@kernel
def _apply_discounts(
    starts: IntArray,
    counts: IntArray,
    dropped: IntArray,
    rule: KernelRule,
    vocabulary_size: int,
    is_interpolated: bool,
    probabilities: FloatArray,
    reserved_masses: FloatArray,
    first: int,
    last: int,
) -> None:
    """Compute p_d(w|h) by `rule`, and g(h) = 1 - sum of p_d(w|h).

    If `is_interpolated`, `probabilities` holds p(w|h') on entry and p(w|h) on return.
    """
    backoff_vocabulary_size = 0 if is_interpolated else vocabulary_size
    for context in range(first, last):
        begin, end = np.uint32(starts[context]), np.uint32(starts[context + 1])
        total, successor_count = (dropped[context, 1], dropped[context, 2]) if len(dropped) else (0, 0)
        terms = compute_context_terms(
            rule, counts[begin:end], total, successor_count, backoff_vocabulary_size
        )
        reserved_masses[context] = terms.reserved_mass
        for node in range(begin, end):
            discount = get_discount(rule.discounts, counts[node])
            discounted_probability = terms.lambda_ * compute_discounted_probability(
                counts[node], discount, terms.denominator
            )
            probabilities[node] = (
                interpolate(discounted_probability, terms.reserved_mass, probabilities[node])
                if is_interpolated
                else discounted_probability
            )
