"""The inductive step of counting: from the n-grams of a text to its (n + 1)-grams.

Each n-gram occurrence has a 64-bit key. Between orders the keys are (node << 32 | position), ascending.
During sorting they are (parent within the block, next word, position). No parent spans two blocks of keys, so
threads share no data. Arrays indexed by position are accessed in segments that fit the memory budget.
"""

from collections.abc import Callable
from functools import partial
from itertools import pairwise

import numpy as np

from lmstudio.core.arrays import IntArray, lengths_to_offsets
from lmstudio.core.ngram.trie import Level
from lmstudio.core.progress import Progress, create_subrange
from lmstudio.core.runtime.intrinsics import prefetch
from lmstudio.core.runtime.kernels import kernel
from lmstudio.core.runtime.memory_mapping import release_pages
from lmstudio.core.runtime.scratch import get_allocator, take_elements
from lmstudio.core.runtime.threads import CHUNK_SIZE, map_parallel
from lmstudio.core.tokenization.vocabulary import START

NODE_SHIFT = np.uint64(32)
_POSITION_MASK = np.uint64(2**32 - 1)
_PREFETCH_DISTANCE = 32


class OrderCounter:
    """Counts one order after another, starting from the sorted `blocks` of unigram keys."""

    def __init__(self, tokens: IntArray, vocabulary_size: int, blocks: list[IntArray]) -> None:
        self._tokens, self._scratch, self._blocks, self._order = tokens, get_allocator(tokens), blocks, 1
        self._key_bits = (len(tokens).bit_length(), vocabulary_size.bit_length())
        # The node of the n-gram that starts at each position.
        self._position_nodes = tokens

    def count_next_order(
        self, parent_count: int, is_last: bool, progress: Progress
    ) -> tuple[Level, IntArray, IntArray]:
        """Return the next order's level, counts and suffix links."""
        self._stage, progress = f"Counting order {self._order + 1}", self._scratch.wrap_progress(progress)
        first_parents = self._split_blocks(create_subrange(progress, 0, 0))
        distinct_counts = self._sort_blocks(create_subrange(progress, 0, 0.5))
        level, counts, positions = self._assign_nodes(
            [*first_parents, parent_count], distinct_counts, create_subrange(progress, 0.5, 0.7)
        )
        # The suffix of the n-gram at i is the shorter one at i + 1.
        suffixes = take_elements(
            self._position_nodes[1:],
            positions,
            create_subrange(progress, 0.7, 0.85),
            self._stage,
            overwrite_indices=True,
        )
        if not is_last:
            self._record_nodes(create_subrange(progress, 0.85, 1))
        self._order += 1
        return level, counts, suffixes

    def _split_blocks(self, progress: Progress) -> list[int]:
        """Split the blocks to fit the CPU cache and the key's bits. Return each block's first parent."""
        max_parents = 1 << (64 - sum(self._key_bits))

        def split_block(index: int) -> list[tuple[int, IntArray]]:
            keys = self._blocks[index]
            first, last = int(keys[0] >> NODE_SHIFT), int(keys[-1] >> NODE_SHIFT)
            if last - first < max_parents and len(keys) <= 2 * CHUNK_SIZE:
                return [(first, keys)]
            overflow_parents = np.array(range(first, last + 1, max_parents), np.uint64)
            parents = np.concatenate([overflow_parents, keys[::CHUNK_SIZE] >> NODE_SHIFT])
            boundaries = sorted({*np.searchsorted(keys, parents << NODE_SHIFT).tolist(), len(keys)})
            return [
                (int(keys[start] >> NODE_SHIFT), keys[start:stop]) for start, stop in pairwise(boundaries)
            ]

        self._blocks = [keys for keys in self._blocks if len(keys)]
        chunks = [chunk for chunks in self._map_blocks(split_block, progress) for chunk in chunks]
        self._blocks = [keys for _, keys in chunks]
        return [first for first, _ in chunks]

    def _sort_blocks(self, progress: Progress) -> list[int]:
        """Sort each block by parent and next word. Return each block's number of distinct n-grams."""
        tokens = self._tokens

        def sort_block(segment: slice, index: int) -> int:
            keys = self._blocks[index]
            if segment.start == 0:
                _repack_keys(keys, *self._key_bits, len(tokens) - self._order)
            _add_next_words(keys, tokens[segment], segment.start - self._order, self._key_bits[0])
            if segment.stop < len(tokens):
                return 0
            self._blocks[index] = keys = keys[: _drop_finished_keys(keys, *self._key_bits)]
            keys.sort()
            return count_distinct_keys(keys, self._key_bits[0])

        segments = self._scratch.iter_blocks(tokens, progress)
        return [
            self._map_blocks(partial(sort_block, segment), step_progress)
            for segment, step_progress in segments
        ][-1]

    def _assign_nodes(
        self, parents: list[int], distinct_counts: list[int], progress: Progress
    ) -> tuple[Level, IntArray, IntArray]:
        """Return the new level, its counts and one position per n-gram. Block i starts at `parents[i]`."""
        nodes = lengths_to_offsets(np.array(distinct_counts, np.int64)).tolist()
        words, counts, positions = (self._scratch.zeros(nodes[-1], np.int32) for _ in range(3))
        starts = self._scratch.zeros(parents[-1] + 1, np.int32)

        def assign_block(index: int) -> None:
            node_slice, ends = (
                slice(*nodes[index : index + 2]),
                starts[parents[index] + 1 : parents[index + 1] + 1],
            )
            unpack_keys(
                self._blocks[index],
                *self._key_bits,
                node_slice.start,
                ends,
                words[node_slice],
                counts[node_slice],
                positions[node_slice],
            )

        self._map_blocks(assign_block, progress)
        return Level(starts, words), counts, positions

    def _record_nodes(self, progress: Progress) -> None:
        if self._position_nodes is self._tokens:
            self._position_nodes = self._scratch.zeros(len(self._tokens), np.int32)

        def record_block(segment: slice, index: int) -> None:
            _scatter_nodes(self._blocks[index], self._position_nodes[segment], segment.start)

        for segment, step_progress in self._scratch.iter_blocks(self._position_nodes, progress):
            if self._order == 1:
                self._scratch.prefault_pages(
                    self._position_nodes[segment], create_subrange(step_progress, 0, 0), self._stage
                )
            self._map_blocks(partial(record_block, segment), step_progress)

    def _map_blocks[Result](self, function: Callable[[int], Result], progress: Progress) -> list[Result]:
        """Call `function` on each block index in parallel, batching small blocks."""
        sizes = lengths_to_offsets(np.array([len(keys) for keys in self._blocks], np.int64))
        boundaries = sorted(
            {0, *np.searchsorted(sizes, range(0, sizes[-1], CHUNK_SIZE)).tolist(), len(self._blocks)}
        )

        def run_batch(index_range: tuple[int, int]) -> list[Result]:
            results = [function(index) for index in range(*index_range)]
            # Frequent words have large blocks, whose pages must not accumulate between progress reports.
            release_pages(self._blocks[index_range[1] - 1])
            return results

        batches = map_parallel(run_batch, pairwise(boundaries), progress, self._stage)
        return [result for results in batches for result in results]


@kernel
def _repack_keys(keys: IntArray, position_bits: int, word_bits: int, last_position: int) -> None:
    """Convert `keys` from (node, position) to (node - first node, 0, position).

    The next word is set to `<s>` from `last_position` on, where the text ends.
    """
    first_parent = keys[0] >> NODE_SHIFT
    for i in range(len(keys)):
        position = keys[i] & _POSITION_MASK
        word = np.uint64(START * (np.int64(position) >= last_position))
        ngram = ((keys[i] >> NODE_SHIFT) - first_parent) << np.uint64(word_bits) | word
        keys[i] = ngram << np.uint64(position_bits) | position


@kernel
def _add_next_words(keys: IntArray, segment: IntArray, first: int, position_bits: int) -> None:
    """Set each key's next word to `segment[position - first]`, if that index is within `segment`."""
    size, mask = np.uint64(len(segment)), np.uint64((1 << position_bits) - 1)
    for i in range(len(keys)):
        prefetch(
            segment,
            min(np.uint64(np.int64(keys[min(i + _PREFETCH_DISTANCE, len(keys) - 1)] & mask) - first), size),
        )
        index = np.uint64(np.int64(keys[i] & mask) - first)
        if index < size:
            keys[i] |= np.uint64(segment[index]) << np.uint64(position_bits)


@kernel
def _drop_finished_keys(keys: IntArray, position_bits: int, word_bits: int) -> int:
    """Remove in place the `keys` whose next word is `<s>`. Return the number retained."""
    retained_count = 0
    for key in keys:
        keys[retained_count] = key
        retained_count += (key >> np.uint64(position_bits)) & np.uint64((1 << word_bits) - 1) != START
    return int(retained_count)


@kernel
def count_distinct_keys(keys: IntArray, position_bits: int) -> int:
    """Return the number of distinct sorted `keys`, ignoring their position bits."""
    distinct_count = min(len(keys), 1)
    for i in range(1, len(keys)):
        distinct_count += (keys[i] ^ keys[i - 1]) >> np.uint64(position_bits) != 0
    return int(distinct_count)


@kernel
def unpack_keys(
    keys: IntArray,
    position_bits: int,
    word_bits: int,
    first_node: int,
    ends: IntArray,
    words: IntArray,
    counts: IntArray,
    positions: IntArray,
) -> None:
    """Assign a node to each run of equal n-grams in `keys`, and record its word, count and one position.

    `ends` receives the end node of each parent's n-grams.
    """
    node_count, previous = 0, ~np.uint64(0)
    for i in range(len(keys)):
        ngram = keys[i] >> np.uint64(position_bits)
        position = keys[i] & np.uint64((1 << position_bits) - 1)
        node_count += ngram != previous
        node = np.uint64(node_count - 1)
        ends[ngram >> np.uint64(word_bits)] = first_node + node_count
        words[node] = ngram & np.uint64((1 << word_bits) - 1)
        counts[node] += 1
        positions[node] = position
        keys[i] = (np.uint64(first_node) + node) << NODE_SHIFT | position
        previous = ngram
    end = first_node
    for parent in range(len(ends)):
        ends[parent] = end = max(end, ends[parent])


@kernel
def _scatter_nodes(keys: IntArray, segment: IntArray, first: int) -> None:
    """Compute segment[position - first] = node for each key whose position is within `segment`."""
    size = np.uint64(len(segment))
    for i in range(len(keys)):
        prefetch_position = keys[min(i + _PREFETCH_DISTANCE, len(keys) - 1)] & _POSITION_MASK
        prefetch(segment, min(np.uint64(np.int64(prefetch_position) - first), size))
        index = np.uint64(np.int64(keys[i] & _POSITION_MASK) - first)
        if index < size:
            segment[index] = keys[i] >> NODE_SHIFT
