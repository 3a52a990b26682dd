"""Scoring of held-out words under candidate rules, without estimating a full model.

The counts of the held-out n-grams are looked up once. A rule needs only a few sums per context, and a search
step changes the rule of only one order.
"""

from collections.abc import Iterator
from dataclasses import dataclass
from functools import cache, lru_cache
from itertools import pairwise

import numpy as np

from lmstudio.core.arrays import FloatArray, IntArray
from lmstudio.core.ngram.estimation import NgramStatistics
from lmstudio.core.ngram.formulas import (
    compute_backoff_weight,
    compute_discounted_probability,
    interpolate,
    register_formula,
)
from lmstudio.core.ngram.rules import (
    ContextTerms,
    Form,
    KernelRule,
    Rule,
    compute_terms_from_sums,
    get_discount,
)
from lmstudio.core.ngram.trie import MISSING, Level
from lmstudio.core.progress import Progress
from lmstudio.core.runtime.kernels import kernel
from lmstudio.core.runtime.scratch import as_read_only, get_allocator, take_elements
from lmstudio.core.runtime.threads import CHUNK_SIZE
from lmstudio.core.tokenization.vocabulary import START

_LAMBDA, _DENOMINATOR, _WEIGHT = range(3)
_STAGE = "Tuning"


@dataclass(frozen=True, eq=False)
class HeldOutCounts:
    """One order's training counts for the held-out words. `contexts` has their context nodes, ascending.

    Word i has count `counts[i]` after the context in row `rows[i]`. Row 0 represents all unseen contexts, and
    row r is `contexts[r - 1]`. Each row of `dropped` has the sum and the number of the counts removed by
    cutoffs.
    """

    level: Level
    contexts: IntArray
    dropped: IntArray
    rows: IntArray
    counts: IntArray

    def compute_counts_of_counts(self, counts: IntArray, max_count: int, progress: Progress) -> IntArray:
        """Return, per row, the sum of `counts` and then how many equal 1, 2, ..., `max_count` or more."""
        histograms = np.zeros((len(self.dropped), 1 + max_count), np.int64)
        for block in _iter_context_blocks(self.level, self.contexts, progress):
            _accumulate_counts_of_counts(
                self.level.starts, as_read_only(counts), self.contexts[block], histograms[1:][block]
            )
        return histograms


def lookup_held_out_counts(
    statistics: NgramStatistics, tokens: IntArray, positions: IntArray, progress: Progress
) -> list[HeldOutCounts]:
    """Return each order's counts in `statistics` for the words at `positions` of `tokens`."""
    orders, context_nodes = [], np.zeros(len(tokens), np.int32)
    for level, count_table in zip(statistics.trie, statistics.count_tables, strict=True):
        # Sort by context, so that counts on disk are read sequentially.
        keys = np.sort(context_nodes.astype(np.int64) << 32 | np.arange(len(tokens)))[
            np.sum(context_nodes == MISSING) :
        ]
        indices, contexts = keys & (2**32 - 1), (keys >> 32).astype(np.int32)
        is_first = np.diff(contexts, prepend=MISSING) != 0
        nodes = np.full(len(tokens), MISSING, np.int32)
        rows, counts = np.zeros((2, len(tokens)), np.int32)
        rows[indices] = np.cumsum(is_first)
        dropped = np.zeros((1 + np.count_nonzero(is_first), 2), np.int64)
        for block in _iter_context_blocks(level, contexts, progress):
            nodes[indices[block]] = block_nodes = level.find_nodes(contexts[block], tokens[indices[block]])
            counts[indices[block][block_nodes != MISSING]] = count_table.used[
                block_nodes[block_nodes != MISSING]
            ]
            if len(count_table.dropped):
                dropped[rows[indices[block]]] = count_table.dropped[contexts[block], 1:]
        orders.append(HeldOutCounts(level, contexts[is_first], dropped, rows[positions], counts[positions]))
        context_nodes = np.where(tokens == START, np.int32(MISSING), np.roll(nodes, 1))
    return orders


def _iter_context_blocks(level: Level, contexts: IntArray, progress: Progress) -> Iterator[slice]:
    """Yield slices of the ascending `contexts`, each within one chunk of `level`."""
    boundaries = {
        *np.searchsorted(contexts, range(0, level.context_count, CHUNK_SIZE)).tolist(),
        len(contexts),
    }
    for start, stop in pairwise(sorted(boundaries)):
        get_allocator(level.starts).release_inactive_pages()
        progress(_STAGE, 0)
        yield slice(start, stop)


@kernel
def _accumulate_counts_of_counts(
    starts: IntArray, counts: IntArray, contexts: IntArray, histograms: IntArray
) -> None:
    """Set histograms[h, 0] to the sum of h's counts, and histograms[h, r] to the number equal to r.

    The last column includes all higher counts.
    """
    max_count = histograms.shape[1] - 1
    for row in range(len(contexts)):
        total = 0
        for node in range(starts[contexts[row]], starts[contexts[row] + 1]):
            total += counts[node]
            histograms[row, min(counts[node], max_count)] += 1
        histograms[row, 0] = total


class RuleScorer:
    """Scores the held-out words, caching the terms of recent rules.

    It has no reference cycle, so deleting it frees its counts immediately.
    """

    def __init__(
        self, statistics: NgramStatistics, orders: list[HeldOutCounts], form: Form, progress: Progress
    ) -> None:
        vocabulary_size, is_backoff, cache_recent = (
            statistics.vocabulary_size,
            form == "backoff",
            lru_cache(4 * len(orders)),
        )

        @cache
        def get_histograms(n: int, max_count: int) -> IntArray:
            return orders[n].compute_counts_of_counts(statistics.count_tables[n].used, max_count, progress)

        @cache
        def get_lower_histograms(n: int, max_count: int) -> tuple[IntArray, IntArray]:
            """Return the histograms of the same words after h', and the row of h'."""
            counts = take_elements(
                statistics.count_tables[n - 1].used, statistics.suffixes[n], progress, _STAGE
            )
            rows = np.zeros(len(orders[n].dropped), np.int32)
            rows[orders[n].rows[orders[n].rows > 0]] = orders[n - 1].rows[orders[n].rows > 0]
            return orders[n].compute_counts_of_counts(counts, max_count, progress), rows

        @cache_recent
        def get_context_terms(n: int, rule: Rule) -> FloatArray:
            return _compute_context_terms(
                rule.to_kernel_rule(),
                get_histograms(n, len(rule.discounts)),
                orders[n].dropped,
                vocabulary_size * is_backoff,
            )

        @cache_recent
        def get_word_terms(n: int, rule: Rule, lower_rule: Rule | None) -> FloatArray:
            """Return each word's p_d and lower-order weight. Alpha depends on `lower_rule`."""
            terms = get_context_terms(n, rule).copy() if is_backoff else get_context_terms(n, rule)
            if lower_rule:
                lower_histograms = get_lower_histograms(n, len(lower_rule.discounts))
                _convert_to_backoff_weights(
                    terms,
                    lower_rule.to_kernel_rule().discounts,
                    get_context_terms(n - 1, lower_rule),
                    *lower_histograms,
                )
            elif is_backoff:
                unseen_mass = 1 - get_histograms(0, len(rule.discounts))[1, 1:].sum() / vocabulary_size
                terms[1, _WEIGHT] = compute_backoff_weight(terms[1, _WEIGHT], unseen_mass)
            return _compute_word_terms(
                rule.to_kernel_rule().discounts, terms, orders[n].rows, orders[n].counts, is_backoff
            )

        self._get_word_terms, self._is_backoff, self._uniform = (
            get_word_terms,
            is_backoff,
            np.full(len(orders[0].rows), 1 / vocabulary_size),
        )

    def compute_probabilities(self, rules: list[Rule]) -> FloatArray:
        probabilities = self._uniform.copy()
        for n, rule in enumerate(rules):
            _interpolate_order(
                self._get_word_terms(n, rule, rules[n - 1] if n and self._is_backoff else None), probabilities
            )
        return probabilities


@register_formula
def _summarize_histogram(discounts: FloatArray, histograms: IntArray, row: int) -> tuple[int, int, float]:
    """Return the total count, the number of successors and the sum of discounts in `row`."""
    stored_count, discount_sum = 0, 0.0
    for count in range(1, histograms.shape[1]):
        stored_count += histograms[row, count]
        discount_sum += histograms[row, count] * get_discount(discounts, count)
    return histograms[row, 0], stored_count, discount_sum


@kernel
def _compute_context_terms(
    rule: KernelRule, histograms: IntArray, dropped: IntArray, backoff_vocabulary_size: int
) -> FloatArray:
    """Return each context's lambda, denominator and g(h) under `rule`."""
    terms = np.empty((len(histograms), 3))
    for row in range(len(histograms)):
        total, stored_count, discount_sum = _summarize_histogram(rule.discounts, histograms, row)
        row_terms: ContextTerms = compute_terms_from_sums(
            rule, total, stored_count, discount_sum, dropped[row, 0], dropped[row, 1], backoff_vocabulary_size
        )
        terms[row, _LAMBDA], terms[row, _DENOMINATOR] = row_terms.lambda_, row_terms.denominator
        terms[row, _WEIGHT] = row_terms.reserved_mass
    return terms


@kernel
def _convert_to_backoff_weights(
    terms: FloatArray, discounts: FloatArray, lower_terms: FloatArray, histograms: IntArray, rows: IntArray
) -> None:
    """Replace g(h) in `terms` by alpha(h), summing p(w|h') over S(h) from the lower-order counts."""
    for row in range(len(terms)):
        total, _, discount_sum = _summarize_histogram(discounts, histograms, row)
        seen_mass = lower_terms[rows[row], _LAMBDA] * compute_discounted_probability(
            total, discount_sum, lower_terms[rows[row], _DENOMINATOR]
        )
        terms[row, _WEIGHT] = compute_backoff_weight(terms[row, _WEIGHT], 1 - seen_mass)


@kernel
def _compute_word_terms(
    discounts: FloatArray, terms: FloatArray, rows: IntArray, counts: IntArray, is_backoff: bool
) -> FloatArray:
    """Return two rows: each word's p_d(w|h), and the weight of p(w|h'), which is 0 if it is unused."""
    word_terms = np.empty((2, len(rows)), np.float32)
    for word in range(len(rows)):
        row, count = np.uint32(rows[word]), counts[word]
        probability = compute_discounted_probability(
            count, get_discount(discounts, count), terms[row, _DENOMINATOR]
        )
        word_terms[0, word] = terms[row, _LAMBDA] * probability
        word_terms[1, word] = terms[row, _WEIGHT] * (not (is_backoff & (count > 0)))
    return word_terms


@kernel
def _interpolate_order(word_terms: FloatArray, probabilities: FloatArray) -> None:
    """Compute p(w|h) = p_d(w|h) + weight p(w|h') in place in `probabilities`."""
    local_terms, weights = word_terms[0], word_terms[1]
    for word in range(len(probabilities)):
        probabilities[word] = interpolate(local_terms[word], weights[word], probabilities[word])
