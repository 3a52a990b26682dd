"""N-gram counting by sorting start positions, one order at a time.

All arrays use the same storage as the token stream, in memory or in scratch files.
"""

from dataclasses import dataclass
from itertools import pairwise

import numpy as np

from lmstudio.core.arrays import IntArray, ReadOnlyArrays, lengths_to_offsets
from lmstudio.core.models.token_stream import TokenStream
from lmstudio.core.ngram.order_counter import NODE_SHIFT, OrderCounter
from lmstudio.core.ngram.trie import Level, Trie
from lmstudio.core.progress import Progress, create_subrange, ignore_progress
from lmstudio.core.runtime.intrinsics import prefetch
from lmstudio.core.runtime.kernels import kernel
from lmstudio.core.runtime.scratch import as_read_only, get_allocator
from lmstudio.core.runtime.threads import CHUNK_SIZE, map_parallel, split_range
from lmstudio.core.tokenization.vocabulary import END, START

_STAGE = "Counting words"


@dataclass(frozen=True, eq=False)
class NgramCounts(ReadOnlyArrays):
    """The n-grams of each order, with their raw counts and suffix links. The unigram `<s>` has count 0."""

    trie: Trie
    raw: tuple[IntArray, ...]
    suffixes: tuple[IntArray, ...]

    def compute_continuation_counts(self, progress: Progress = ignore_progress) -> tuple[IntArray, ...]:
        """Return Kneser-Ney's counts: the number of distinct words that precede each n-gram.

        At the highest order and at the start of a sentence, the raw count is used.
        """
        scratch, orders, stage = get_allocator(self.raw[-1]), range(len(self.trie) - 1), "Counting contexts"

        def count_left_contexts(n: int, order_progress: Progress = ignore_progress) -> IntArray:
            counts: IntArray = scratch.zeros(len(self.raw[n]), np.int32)
            _accumulate_counts(self.suffixes[n + 1], counts, order_progress, stage)
            for start, stop in split_range(len(counts), 4 * CHUNK_SIZE):
                scratch.wrap_progress(order_progress)(stage, 1)
                _fill_zeros(counts[start:stop], self.raw[n][start:stop])
            counts.flags.writeable = False
            return counts

        # Each order needs its own block, and the memory budget allows one at a time.
        if scratch.is_on_disk:
            steps = (create_subrange(progress, n / len(orders), (n + 1) / len(orders)) for n in orders)
            return (*map(count_left_contexts, orders, steps, strict=True), self.raw[-1])
        return (*map_parallel(count_left_contexts, orders, progress, stage), self.raw[-1])


def count_ngrams(
    stream: TokenStream, vocabulary_size: int, order: int, markers: bool, progress: Progress = ignore_progress
) -> NgramCounts:
    """Count the n-grams of `stream` up to `order`. Without `markers`, none contains `<s>` or `</s>`."""
    tokens = stream.tokens
    unigrams = count_words(tokens, vocabulary_size, create_subrange(progress, 0, 0.5 / order))
    prefix_counts = unigrams.copy()
    prefix_counts[[END] if markers else [START, END]] = unigrams[START] = 0
    trie, raw = [Level.create_unigrams(vocabulary_size)], [unigrams]
    suffixes: list[IntArray] = [np.zeros(vocabulary_size, np.int32)]
    if order > 1:
        blocks = _sort_by_word(tokens, prefix_counts, create_subrange(progress, 0.5 / order, 1 / order))
        counter = OrderCounter(tokens, vocabulary_size, blocks)
    for n in range(1, order):
        step_progress = create_subrange(progress, n / order, (n + 1) / order)
        level, counts, links = counter.count_next_order(len(trie[-1]), n + 1 == order, step_progress)
        trie.append(level)
        raw.append(counts)
        suffixes.append(links)
    return NgramCounts(tuple(trie), tuple(raw), tuple(suffixes))


def count_words(tokens: IntArray, vocabulary_size: int, progress: Progress = ignore_progress) -> IntArray:
    """Return the int32 count of each word id in `tokens`."""
    counts = np.zeros(vocabulary_size, np.int32)
    _accumulate_counts(tokens, counts, progress, _STAGE)
    return counts


def _accumulate_counts(items: IntArray, counts: IntArray, progress: Progress, stage: str) -> None:
    for block, step_progress in get_allocator(items).iter_blocks(counts, progress):
        for start, stop in split_range(len(items), 4 * CHUNK_SIZE):
            step_progress(stage, start / len(items))
            _count_block(as_read_only(items[start:stop]), counts[block], block.start)


def _sort_by_word(tokens: IntArray, counts: IntArray, progress: Progress) -> list[IntArray]:
    """Return sorted blocks of (word << 32 | position) keys for the words with nonzero `counts`."""
    scratch, starts = get_allocator(tokens), lengths_to_offsets(counts, np.int32)
    keys = scratch.zeros(int(starts[-1]), np.uint64)
    for block, step_progress in scratch.iter_blocks(keys, progress):
        scratch.prefault_pages(keys[block], create_subrange(step_progress, 0, 0), _STAGE)
        next_indices = starts - np.int32(block.start)
        for start, stop in split_range(len(tokens), 4 * CHUNK_SIZE):
            step_progress(_STAGE, start / len(tokens))
            _scatter_keys(tokens[start:stop], start, next_indices, keys[block], counts[START] > 0)
    boundaries = sorted(
        {*starts[np.searchsorted(starts, range(0, len(keys), CHUNK_SIZE))].tolist(), len(keys)}
    )
    return [keys[start:stop] for start, stop in pairwise(boundaries)]


@kernel
def _count_block(items: IntArray, count_block: IntArray, block_start: int) -> None:
    """Compute counts[item] += 1 for the `items` in `count_block`, the slice of counts from `block_start`."""
    size = np.uint64(len(count_block))
    for i in range(len(items)):
        prefetch(
            count_block, min(np.uint64(np.int64(items[min(i + 32, len(items) - 1)]) - block_start), size)
        )
        index = np.uint64(np.int64(items[i]) - block_start)
        if index < size:
            count_block[index] += 1


@kernel
def _scatter_keys(
    tokens: IntArray, first_position: int, next_indices: IntArray, key_block: IntArray, markers: bool
) -> None:
    """Write each token's key at its word's entry of `next_indices`, if within `key_block` (counting sort)."""
    for i in range(len(tokens)):
        word = np.uint64(tokens[i])
        if word != END and (markers or word != START):
            index = np.uint64(np.int64(next_indices[word]))
            if index < np.uint64(len(key_block)):
                key_block[index] = word << NODE_SHIFT | np.uint64(first_position + i)
            next_indices[word] += 1


@kernel
def _fill_zeros(counts: IntArray, raw: IntArray) -> None:
    """Replace each 0 in `counts` by the `raw` count."""
    for node in range(len(raw)):
        counts[node] = counts[node] if counts[node] else raw[node]
