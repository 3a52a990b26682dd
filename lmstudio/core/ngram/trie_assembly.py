"""Trie construction from unordered n-grams, which come from ARPA files, count files and mixtures."""

from collections.abc import Callable, Sequence

import numpy as np

from lmstudio.core.arrays import IntArray, lengths_to_offsets
from lmstudio.core.ngram.order_counter import count_distinct_keys, unpack_keys
from lmstudio.core.ngram.trie import MISSING, Level, Trie, get_ngram_rows
from lmstudio.core.progress import Progress, create_subrange, ignore_progress
from lmstudio.core.runtime.hash_index import HashIndex, update_hash
from lmstudio.core.runtime.kernels import kernel
from lmstudio.core.runtime.threads import CHUNK_SIZE, map_parallel, map_ranges_parallel, split_range

_ROWS_PER_CHUNK = 1 << 16
_KEYS_PER_BUCKET = 1 << 16


def assemble_trie(
    rows: Sequence[IntArray], vocabulary_size: int, progress: Progress = ignore_progress
) -> Trie:
    """Build a trie from `rows`, where `rows[0]` has the word ids of the bigrams, and so on."""
    assembler = TrieAssembler(vocabulary_size)
    for index, ngrams in enumerate(rows):
        assembler.add_rows(ngrams, create_subrange(progress, index / len(rows), (index + 1) / len(rows)))
    return assembler.trie


class TrieAssembler:
    """Builds `trie` one order at a time. Duplicates are merged, and missing prefixes and suffixes added.

    `source_rows[n][node]` is the last input row of the node, or MISSING for an added n-gram.
    """

    def __init__(self, vocabulary_size: int) -> None:
        self.trie: Trie = (Level.create_unigrams(vocabulary_size),)
        self.source_rows: list[IntArray] = [self.trie[0].words]

    def add_rows(self, rows: IntArray, progress: Progress) -> None:
        """Add the next order from `rows` of word ids."""
        parents = _find_parents(self.trie, rows, create_subrange(progress, 0, 0.5))
        self.add_level(parents, rows[:, -1], rows[parents == MISSING], create_subrange(progress, 0.5, 1))

    def add_level(
        self, parents: IntArray, words: IntArray, unlinked_rows: IntArray, progress: Progress
    ) -> None:
        """Add the next order from each n-gram's last word and its result of `NgramIndex.find_parents`.

        `unlinked_rows` has the word ids of the n-grams whose parent is MISSING. `parents` is updated in place
        to the nodes of the new trie.
        """
        if len(unlinked_rows):
            is_unlinked, subrange = parents == MISSING, create_subrange(progress, 0, 0.5)
            new_nodes = self._extend_top_level([unlinked_rows[:, :-1], unlinked_rows[:, 1:]], subrange)
            parents[~is_unlinked] = new_nodes[parents[~is_unlinked]]
            progress = create_subrange(progress, 0.5, 1)
            parents[is_unlinked] = _find_parents(self.trie, unlinked_rows, create_subrange(progress, 0, 0))
        level, source_rows = build_level(parents, words, len(self.trie[-1]), progress)
        self.trie += (level,)
        self.source_rows.append(source_rows)

    def _extend_top_level(self, added_rows: list[IntArray], progress: Progress) -> IntArray:
        """Rebuild the highest order with `added_rows`. Return the new node of each of its previous nodes."""
        added_count = sum(map(len, added_rows))
        rows = np.concatenate([*added_rows, get_ngram_rows(self.trie, len(self.trie), 0, len(self.trie[-1]))])
        sources = np.append(np.full(added_count, MISSING, np.int32), self.source_rows.pop())
        self.trie = self.trie[:-1]
        self.add_rows(rows, progress)
        new_nodes = np.flatnonzero(self.source_rows[-1] >= added_count)
        self.source_rows[-1] = sources[self.source_rows[-1]]
        return new_nodes


class NgramIndex:
    """A hash table of the highest order of `trie`: one lookup replaces a binary search for each word.

    Word w is identified by `word_keys[w]`, which is w itself by default.
    """

    def __init__(self, trie: Trie, progress: Progress, word_keys: IntArray | None = None) -> None:
        self._nodes, self.stage = HashIndex(len(trie[-1])), f"Linking order {len(trie) + 1}"

        def hash_range(bounds: tuple[int, int]) -> tuple[IntArray, IntArray]:
            columns = get_ngram_rows(trie, len(trie), *bounds).T
            keys = columns.astype(np.uint64) if word_keys is None else word_keys.take(columns, mode="wrap")
            return _hash_columns(keys, len(keys[0])), np.arange(*bounds, dtype=np.int32)

        ranges = split_range(len(trie[-1]), _ROWS_PER_CHUNK)
        for hashes, nodes in map_parallel(hash_range, ranges, progress, self.stage):
            self._nodes.insert(hashes, nodes)

    def find_parents(self, columns: IntArray, count: int) -> IntArray:
        """Return the prefix node of the `count` n-grams `columns[:, i]` of the next order, in word keys.

        The result is MISSING if the prefix or the suffix is missing.
        """
        parents = self._nodes.find_values(_hash_columns(columns[:-1], count))
        parents[self._nodes.find_values(_hash_columns(columns[1:], count)) == MISSING] = MISSING
        return parents


def _find_parents(trie: Trie, rows: IntArray, progress: Progress) -> IntArray:
    """Return `NgramIndex.find_parents` for `rows` of word ids."""
    index, parents = NgramIndex(trie, create_subrange(progress, 0, 0.4)), np.empty(len(rows), np.int32)

    def find_range(start: int, stop: int) -> None:
        parents[start:stop] = index.find_parents(rows[start:stop].T.astype(np.uint64, "C"), stop - start)

    map_ranges_parallel(
        find_range, len(rows), create_subrange(progress, 0.4, 1), index.stage, _ROWS_PER_CHUNK
    )
    return parents


def build_level(
    parents: IntArray, words: IntArray, context_count: int, progress: Progress
) -> tuple[Level, IntArray]:
    """Return the level of distinct (`parents`, `words`) pairs, and the last input row of each node.

    The pairs are distributed to buckets by the parent's high bits, and each bucket is sorted in the CPU
    cache. A key is (the parent's low bits, word, row).
    """
    words, row_count = np.ascontiguousarray(words), len(parents)
    key_bits = row_count.bit_length(), int(words.max(initial=0)).bit_length()
    shift = min((context_count * _KEYS_PER_BUCKET // (row_count + 1)).bit_length(), 32, 64 - sum(key_bits))
    bucket_count, chunk_size = (context_count >> shift) + 1, max(4 * CHUNK_SIZE, row_count >> 6)
    chunk_indices = range(row_count // chunk_size + 1)

    def run_parallel[Result](function: Callable[[int], Result], items: range, step: int) -> list[Result]:
        return list(
            map_parallel(function, items, create_subrange(progress, step / 4, (step + 1) / 4), "Sorting")
        )

    def count_chunk(chunk: int) -> IntArray:
        return _count_buckets(parents[chunk * chunk_size :][:chunk_size], shift, bucket_count)

    offsets = lengths_to_offsets(np.array(run_parallel(count_chunk, chunk_indices, 0)).T.ravel())
    keys = np.empty(row_count, np.uint64)

    def distribute_chunk(chunk: int) -> None:
        start, next_indices = chunk * chunk_size, offsets[chunk :: len(chunk_indices)].copy()
        _distribute_keys(
            parents, words, start, min(start + chunk_size, row_count), shift, *key_bits, next_indices, keys
        )

    run_parallel(distribute_chunk, chunk_indices, 1)
    buckets = np.split(keys, offsets[:: len(chunk_indices)][1:-1])

    def sort_bucket(bucket: int) -> int:
        buckets[bucket].sort()
        return count_distinct_keys(buckets[bucket], key_bits[0])

    nodes = lengths_to_offsets(np.array(run_parallel(sort_bucket, range(bucket_count), 2))).tolist()
    starts = np.zeros(context_count + 1, np.int32)
    sorted_words, rows = np.empty(nodes[-1], np.int32), np.empty(nodes[-1], np.int32)

    def unpack_bucket(bucket: int) -> None:
        first, last = nodes[bucket : bucket + 2]
        outputs = sorted_words[first:last], np.zeros(last - first, np.int32), rows[first:last]
        unpack_keys(
            buckets[bucket], *key_bits, first, starts[1 + (bucket << shift) :][: 1 << shift], *outputs
        )

    run_parallel(unpack_bucket, range(bucket_count), 3)
    return Level(starts, sorted_words), rows


@kernel
def _hash_columns(columns: IntArray, count: int) -> IntArray:
    """Return the hash of each of the first `count` n-grams `columns[:, i]`."""
    hashes = np.zeros(count, np.uint64)
    for column in range(len(columns)):
        for index in range(np.uint64(count)):
            hashes[index] = update_hash(hashes[index], columns[column, index])
    return hashes


@kernel
def _count_buckets(parents: IntArray, shift: int, bucket_count: int) -> IntArray:
    """Return the number of `parents` in each bucket, which is parent >> `shift`."""
    counts = np.zeros(bucket_count, np.int64)
    for parent in parents:
        counts[np.uint64(parent >> shift)] += 1
    return counts


@kernel
def _distribute_keys(
    parents: IntArray,
    words: IntArray,
    start: int,
    stop: int,
    shift: int,
    row_bits: int,
    word_bits: int,
    next_indices: IntArray,
    keys: IntArray,
) -> None:
    """Write the keys of rows `start` to `stop` to `keys`, each at its bucket's entry of `next_indices`."""
    for row in range(np.uint64(start), np.uint64(stop)):
        bucket, low_bits = np.uint64(parents[row] >> shift), parents[row] & ((1 << shift) - 1)
        index = np.uint64(next_indices[bucket])
        keys[index] = np.uint64(low_bits << word_bits | words[row]) << np.uint64(row_bits) | np.uint64(row)
        next_indices[bucket] += 1
