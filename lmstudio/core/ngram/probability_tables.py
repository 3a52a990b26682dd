"""The probability and weight tables that every smoothing method produces, and their scorer."""

from dataclasses import dataclass
from functools import cached_property, partial
from typing import Any

import numpy as np
from numba.extending import register_jitable

from lmstudio.core.arrays import FloatArray, IntArray, ReadOnlyArrays
from lmstudio.core.models.language_model import IncrementalScorer
from lmstudio.core.ngram.formulas import Number, register_formula
from lmstudio.core.ngram.trie import (
    MISSING,
    Level,
    Trie,
    extend_matches,
    find_child,
    match_ngrams,
    require_level,
)
from lmstudio.core.progress import Progress, ignore_progress
from lmstudio.core.runtime.intrinsics import prefetch
from lmstudio.core.runtime.kernels import kernel
from lmstudio.core.runtime.threads import map_ranges_parallel
from lmstudio.core.serialization.mapped_file import require_unmodified_files
from lmstudio.core.serialization.stored_names import stored
from lmstudio.core.serialization.validation import require_equal, require_one_of, require_range
from lmstudio.core.tokenization.vocabulary import END, START, UNKNOWN


@stored("Tables", "trie probabilities weights vocabulary_size")
@dataclass(frozen=True, eq=False)
class ProbabilityTables(ReadOnlyArrays):
    """For each order, p(w|h) of each stored n-gram and the weight of each context.

         p(w|h) = the stored value, or else weight(h) p(w|h')

    Values are linear, not logarithmic, and float32 unless an imported value is outside its range.
    `vocabulary_size` is |V|, which exceeds the number of stored words if it is assumed.
    """

    trie: Trie
    probabilities: tuple[FloatArray, ...]
    weights: tuple[FloatArray, ...]
    vocabulary_size: int

    def score(self, tokens: IntArray, progress: Progress = ignore_progress) -> tuple[FloatArray, IntArray]:
        """Return the probability and the longest matching order of `tokens`. `<s>` gets 1 and 0."""
        probabilities, orders = np.empty(len(tokens)), np.empty(len(tokens), np.int8)

        def score_range(start: int, stop: int) -> None:
            window = tokens[max(start - len(self.trie) + 1, 0) : stop]
            nodes = np.empty((len(self.trie) + 1, len(window)), np.int32)
            nodes[0], outputs = window, (orders[start:stop], probabilities[start:stop])
            for arguments in self._order_arguments:
                _score_order(*arguments, nodes, *outputs)

        map_ranges_parallel(score_range, len(tokens), progress, "Scoring", chunk_size=1 << 16)
        return probabilities, orders

    @cached_property
    def _order_arguments(self) -> list[tuple[int, FloatArray, IntArray, IntArray, FloatArray]]:
        """The leading arguments of `_score_order` for each order. An empty level follows the highest."""
        levels = [*self.trie[1:], Level(self.trie[0].starts[:0], self.trie[0].words[:0])]
        weights = [*self.weights[1:], self.probabilities[-1][:0]]
        return [
            (n, self.probabilities[n], level.starts, level.words, weights[n])
            for n, level in enumerate(levels)
        ]

    def find_context_nodes(self, context: IntArray) -> list[int]:
        """Return the nodes of the last 0, 1, 2, ... words of `context`, up to the model's order."""
        # Explanation and prediction start here, possibly long after the text was scored.
        require_unmodified_files(self.probabilities[0])
        if len(context) == 0:
            return [0]
        return [0, *match_ngrams(self.trie[: len(context)], context)[:, -1].tolist()][: len(self.trie)]

    def compute_distribution(self, context_nodes: list[int]) -> FloatArray:
        """Return p(w|h) for every word, where `context_nodes` are the nodes of h's suffixes."""
        seen_contexts = [(n, node) for n, node in enumerate(context_nodes) if n and node != MISSING]
        cumulative_weights = [1.0]
        for n, node in reversed(seen_contexts):
            cumulative_weights.append(cumulative_weights[-1] * float(self.weights[n][node]))
        result = np.multiply(self.probabilities[0], cumulative_weights.pop(), dtype=np.float64)
        for n, node in seen_contexts:
            children = self.trie[n].get_children(node)
            stored_probabilities = np.multiply(
                self.probabilities[n][children], cumulative_weights.pop(), dtype=np.float64
            )
            result[self.trie[n].words[children]] = stored_probabilities
        result[START] = 0
        return result

    def create_stepper(self, markers: bool) -> IncrementalScorer:
        """Return an incremental scorer whose state is the nodes of the last 1, 2, 3, ... words.

        Histories that differ only in n-grams that are not stored have equal states.
        """
        # Imported here because it loads parts of numba that nothing else needs.
        from lmstudio.core.runtime.array_bundle import compile_for_arguments, create_bundle

        dtype = np.result_type(*self.probabilities, *self.weights)
        values = [
            [_set_read_only(table.astype(dtype, copy=False)) for table in tables]
            for tables in (self.probabilities, self.weights)
        ]
        orders = create_bundle(
            tuple(
                (level.starts, level.words, *arrays)
                for level, *arrays in zip(self.trie, *values, strict=True)
            )
        )
        start = (START, *[MISSING] * (len(self.trie) - 2))
        return IncrementalScorer(
            start,
            partial(compile_for_arguments(_advance_state, orders, markers, start, UNKNOWN), orders, markers),
            empty=(MISSING,) * len(start),
        )

    def validate(self) -> None:
        require_range(self, "len(trie)", len(self.trie), gt=0)
        require_range(self, "vocabulary_size", self.vocabulary_size, gt=0)
        context_counts = [1, *map(len, self.trie[:-1])]
        for index, level in enumerate(self.trie):
            require_level(self, f"trie[{index}]", level, context_counts[index])
            require_range(self, f"trie[{index}].words", level.words, ge=0, lt=len(self.trie[0]))
        require_range(self, "diff(trie[0].words)", np.diff(self.trie[0].words), gt=0)
        for name, tables, sizes in (
            ("probabilities", self.probabilities, map(len, self.trie)),
            ("weights", self.weights, context_counts),
        ):
            require_equal(self, f"len({name})", len(tables), len(self.trie))
            for index, (table, size) in enumerate(zip(tables, sizes, strict=True)):
                require_equal(self, f"{name}[{index}].shape", table.shape, (size,))
                require_one_of(self, f"{name}[{index}].dtype", table.dtype.name, ("float32", "float64"))
                require_range(self, f"{name}[{index}]", table, ge=0, lt=np.inf)


def downcast_to_float32(values: FloatArray) -> FloatArray:
    """Return `values` as float32, unless one is outside its range, such as ARPA's 1e-99."""
    fits = values.max(initial=0) < 1e30 and not values[values <= 1e-30].any()
    return values.astype(np.float32) if fits else values


def _set_read_only(array: FloatArray) -> FloatArray:
    array.flags.writeable = False
    return array


@register_formula
def apply_backoff(stored_probability: Number | None, weight: Number, lower_probability: Number) -> Number:
    """Return p(w|h): `stored_probability` if hw is stored, otherwise weight(h) p(w|h')."""
    if stored_probability is None:
        return weight * lower_probability
    return stored_probability


@kernel
def _advance_state(bundle: Any, markers: bool, contexts: Any, word: int) -> tuple[float, Any]:
    """Call `_score_next_word` on the arrays of `bundle`."""
    return _score_next_word(bundle.contents, markers, contexts, word)  # type: ignore[no-any-return]


# Reference counting is disabled, because it would take longer than the search.
@register_jitable(_nrt=False, forceinline=True)  # type: ignore[untyped-decorator]
def _score_next_word(orders: Any, markers: bool, contexts: Any, word: int) -> tuple[float, Any]:
    """Return log10 p(`word` | `contexts`) by the back-off recursion, and the next word's contexts."""
    probability, node, next_contexts = np.float64(orders[0][2][word]), word, contexts
    for n in range(len(orders) - 1):
        starts, words, stored_probabilities, weights = orders[n + 1]
        # Prefetch for all orders first, so that their cache misses overlap.
        if 0 <= contexts[n] < len(weights):
            middle = (np.int64(starts[contexts[n]]) + starts[contexts[n] + 1]) >> 1
            prefetch(words, middle)
            prefetch(stored_probabilities, middle)
    for n in range(len(orders) - 1):
        starts, words, stored_probabilities, weights = orders[n + 1]
        if word in (START, END):
            node = MISSING if n else START
        next_contexts = next_contexts[1:] + (node,)  # noqa: RUF005 - numba cannot unpack here
        prefetch(starts, node)
        prefetch(weights, node)
        context, node = contexts[n], MISSING
        if context >= len(weights):
            probability = np.float64(np.nan)
        elif context >= 0:
            node = find_child(starts, words, context, word)
            if node == MISSING:
                probability = apply_backoff(None, weights[context], probability)
            else:
                probability = apply_backoff(np.float64(stored_probabilities[node]), 1, probability)
    is_predicted = word != START and (markers or word != END)
    return float(np.log10(probability)) if is_predicted else 0.0, next_contexts


@kernel
def _score_order(
    n: int,
    stored_probabilities: FloatArray,
    next_starts: IntArray,
    next_words: IntArray,
    next_weights: FloatArray,
    nodes: IntArray,
    orders: IntArray,
    probabilities: FloatArray,
) -> None:
    """Match the order after `n` + 1 into `nodes`, whose last columns belong to `orders` and `probabilities`.

    A token whose longest match has order `n` + 1 gets its stored probability. Every token that the next order
    does not match then gets the weight of its context there. The indices are collected first, so that each
    table is read without branches and only where needed.
    """
    extend_matches(next_starts, next_words, nodes, n)
    tokens, matches, next_matches = nodes[0], nodes[n], nodes[n + 1]
    first, one = np.uint64(len(tokens) - len(orders)), np.uint64(1)
    if n == 0:
        for i in range(len(orders)):
            orders[i], probabilities[i] = 0, 1
    indices = np.empty((2, len(orders)), np.uint32)
    match_count = backoff_count = np.uint64(0)
    has_context = first > 0 and matches[first - one] != MISSING
    for i in range(first, np.uint64(len(tokens))):
        is_unmatched, is_match = (next_matches[i] == MISSING) & (tokens[i] != START), matches[i] != MISSING
        indices[0, match_count] = indices[1, backoff_count] = i
        match_count += np.uint64(is_unmatched & is_match)
        backoff_count += np.uint64(is_unmatched & has_context)
        has_context = is_match
    for i in indices[0, :match_count]:
        orders[i - first], probabilities[i - first] = n + 1, stored_probabilities[np.uint32(matches[i])]
    if len(next_weights):
        for i in indices[1, :backoff_count]:
            probabilities[i - first] *= next_weights[np.uint32(matches[i - one])]
