"""Word classes by exchange clustering (Kneser and Ney 1993)."""

import math
from dataclasses import dataclass

import numpy as np

from lmstudio.core.arrays import FloatArray, IntArray, ReadOnlyArrays, lengths_to_offsets
from lmstudio.core.ngram.counting import NgramCounts
from lmstudio.core.progress import Progress
from lmstudio.core.runtime.kernels import kernel
from lmstudio.core.runtime.threads import split_range
from lmstudio.core.tokenization.vocabulary import MARKERS, UNKNOWN

# Each marker is a singleton class with its own id. Words with count 0 share the class of `<unk>`.
_FIRST_WORD_CLASS = len(MARKERS)
_XLOGX_TABLE_SIZE = 1 << 16


@dataclass(frozen=True, eq=False)
class WordNeighbors(ReadOnlyArrays):
    """Unigram counts, and the left and right neighbors of each word in CSR format.

    With V words, row w lists the successors of w, and row V + w its predecessors. Row r is
    `words[starts[r]:starts[r + 1]]`, with the same slice of `counts`. `words_by_frequency` lists the
    non-marker words that occur, most frequent first.
    """

    word_counts: IntArray
    words_by_frequency: IntArray
    starts: IntArray
    words: IntArray
    counts: IntArray

    @classmethod
    def from_counts(cls, counts: NgramCounts) -> WordNeighbors:
        word_counts, bigrams = counts.raw[0].astype(np.int64), counts.trie[1]
        successor_counts = np.diff(bigrams.starts)
        first_words = np.repeat(np.arange(len(successor_counts), dtype=np.int32), successor_counts)
        second_word_order = np.argsort(bigrams.words, kind="stable")
        lengths = np.append(successor_counts, np.bincount(bigrams.words, minlength=len(successor_counts)))
        ranked_words = _FIRST_WORD_CLASS + np.argsort(-word_counts[_FIRST_WORD_CLASS:], kind="stable")
        return cls(
            word_counts,
            ranked_words[word_counts[ranked_words] > 0],
            lengths_to_offsets(lengths),
            np.append(bigrams.words, first_words[second_word_order]),
            np.append(counts.raw[1], counts.raw[1][second_word_order]),
        )

    def assign_by_frequency(self, class_count: int) -> IntArray:
        """Return up to `class_count` word classes: singletons for frequent words, and one for the rest."""
        classes = np.full(len(self.word_counts), UNKNOWN, np.int32)
        classes[:_FIRST_WORD_CLASS] = range(_FIRST_WORD_CLASS)
        classes[self.words_by_frequency] = _FIRST_WORD_CLASS + np.minimum(
            np.arange(len(self.words_by_frequency)), class_count - 1
        )
        return classes


def run_exchange_clustering(
    neighbors: WordNeighbors,
    initial_classes: IntArray,
    movable_words: IntArray,
    sweep_count: int,
    progress: Progress,
) -> IntArray:
    """Move each of `movable_words` to the class that maximizes the class bigram likelihood.

    Run `sweep_count` passes from `initial_classes`. No class becomes empty.
    """
    classes, class_count = initial_classes.copy(), int(initial_classes.max()) + 1
    if class_count == _FIRST_WORD_CLASS:
        return classes
    row_starts = neighbors.starts[: len(classes) + 1]
    cells = np.repeat(classes, np.diff(row_starts)) * class_count + classes[neighbors.words[: row_starts[-1]]]
    bigram_counts = np.bincount(cells, neighbors.counts[: row_starts[-1]], class_count * class_count).reshape(
        class_count, class_count
    )
    class_bigrams = np.stack([bigram_counts, bigram_counts.T]).astype(np.int64, order="C")
    class_totals = np.bincount(classes, neighbors.word_counts, class_count).astype(np.int64)
    table_indices = np.arange(_XLOGX_TABLE_SIZE, dtype=np.float64)
    xlogx_table: FloatArray = table_indices * np.log(np.maximum(table_indices, 1))
    kernel_arguments = (
        neighbors.word_counts,
        neighbors.starts,
        neighbors.words,
        neighbors.counts,
        xlogx_table,
    )
    for sweep in range(sweep_count):
        for first, last in split_range(len(movable_words), 128):
            progress("Finding word classes", (sweep + first / len(movable_words)) / sweep_count)
            _reassign_words(
                movable_words[first:last], *kernel_arguments, classes, class_bigrams, class_totals
            )
    return classes


@kernel
def _reassign_words(
    movable_words: IntArray,
    word_counts: IntArray,
    starts: IntArray,
    words: IntArray,
    counts: IntArray,
    xlogx_table: FloatArray,
    classes: IntArray,
    class_bigrams: IntArray,
    class_totals: IntArray,
) -> None:
    """Reassign each of `movable_words` once, updating `classes` and the class counts in place.

    `class_bigrams[0]` holds N(c, d) and `class_bigrams[1]` its transpose, so both are read by row.
    `neighbor_counts` counts the classes after and before a word, and `self_count` the bigram (word, word).
    """
    neighbor_counts = np.zeros((2, len(class_totals)), np.int64)
    for word in movable_words:
        current_class, count = classes[word], word_counts[word]
        if current_class >= _FIRST_WORD_CLASS and class_totals[current_class] == count:
            continue
        neighbor_counts[:] = 0
        self_count = 0
        for side in range(2):
            row = side * len(classes) + word
            for entry in range(starts[row], starts[row + 1]):
                if words[entry] == word:
                    self_count = counts[entry]
                else:
                    neighbor_counts[side, classes[words[entry]]] += counts[entry]
        _update_class_counts(class_bigrams, class_totals, neighbor_counts, current_class, -self_count, -count)
        best_class = _find_best_class(
            class_bigrams, class_totals, neighbor_counts, self_count, count, xlogx_table
        )
        classes[word] = best_class
        _update_class_counts(class_bigrams, class_totals, neighbor_counts, best_class, self_count, count)


@kernel
def _find_best_class(
    class_bigrams: IntArray,
    class_totals: IntArray,
    neighbor_counts: IntArray,
    self_count: int,
    count: int,
    xlogx_table: FloatArray,
) -> int:
    """Return the class that maximizes sum F(N(c, d)) - 2 sum F(N(c)), where F(n) = n log n."""
    gains = np.empty(len(class_totals))
    for c in range(len(class_totals)):
        # Correct for N(c, c), which grows from both sides while the loop below treats them separately.
        cell, right_count, left_count = class_bigrams[0, c, c], neighbor_counts[0, c], neighbor_counts[1, c]
        gains[c] = _compute_xlogx_increase(
            xlogx_table, cell + right_count, left_count + self_count
        ) - _compute_xlogx_increase(xlogx_table, cell, left_count)
        gains[c] -= 2 * _compute_xlogx_increase(xlogx_table, class_totals[c], count)
    for side in range(2):
        for other_class in range(len(class_totals)):
            increment = neighbor_counts[side, other_class]
            if increment:
                for c in range(len(class_totals)):
                    gains[c] += _compute_xlogx_increase(
                        xlogx_table, class_bigrams[1 - side, other_class, c], increment
                    )
    return _FIRST_WORD_CLASS + int(gains[_FIRST_WORD_CLASS:].argmax())


@kernel
def _update_class_counts(
    class_bigrams: IntArray,
    class_totals: IntArray,
    neighbor_counts: IntArray,
    target_class: int,
    self_count: int,
    count: int,
) -> None:
    """Add a word's counts to `target_class`, or subtract them if `count` is negative."""
    sign = 1 if count > 0 else -1
    class_totals[target_class] += count
    for side in range(2):
        class_bigrams[side, target_class, target_class] += self_count
        for other_class in range(len(class_totals)):
            if neighbor_counts[side, other_class]:
                class_bigrams[side, target_class, other_class] += sign * neighbor_counts[side, other_class]
                class_bigrams[1 - side, other_class, target_class] += (
                    sign * neighbor_counts[side, other_class]
                )


@kernel
def _compute_xlogx_increase(xlogx_table: FloatArray, count: int, increment: int) -> float:
    """Return F(count + increment) - F(count), where F(n) = n log n."""
    new_count = count + increment
    if new_count < _XLOGX_TABLE_SIZE:
        return float(xlogx_table[np.uint64(new_count)] - xlogx_table[np.uint64(count)])
    return new_count * math.log(new_count) - count * math.log(max(count, 1))
