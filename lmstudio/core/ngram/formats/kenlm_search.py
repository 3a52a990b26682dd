"""Kernels that look n-grams up in the bytes of a KenLM binary file.

`parse_layout` guarantees that every table lies inside the file. Every index that is read from a table is
clamped, so damaged records cannot cause an access outside it. Queries advance in batches, an order at a time,
so that their cache misses overlap.
"""

from typing import Any

import numpy as np

from lmstudio.core.arrays import ByteArray, FloatArray, IntArray
from lmstudio.core.runtime.intrinsics import load_int64, prefetch
from lmstudio.core.runtime.kernels import inline, kernel

NO_WORD = -1

_BATCH_SIZE = 128
_SIGN_BIT = 1 << 31
_HASH_MULTIPLIERS = np.uint64(8978948897894561157), np.uint64(17894857484156487943)


@kernel
def score_queries(
    data: ByteArray,
    tables: Any,
    is_trie: bool,
    start_id: int,
    words: IntArray,
    history: IntArray,
    stride: int,
    log10s: FloatArray,
    backoffs: FloatArray,
    orders: IntArray,
) -> None:
    """Find the longest stored n-gram that ends with each of `words`.

    Query i has the k-th previous word `history[len(tables) - 1 + i * stride - k]`, or NO_WORD. No n-gram
    extends past `start_id`. Write the n-gram's order to `orders[i]`, its log10 probability to `log10s[i]`,
    and the log10 back-off weight of its last n + 1 words to `backoffs[i, n]`.
    """
    queries, nodes, targets = np.empty((3, _BATCH_SIZE), np.int64)
    workspace = np.empty((6, _BATCH_SIZE), np.int64)
    hashes = np.empty(_BATCH_SIZE, np.uint64)
    for first in range(0, len(words), _BATCH_SIZE):
        count = min(_BATCH_SIZE, len(words) - first)
        for slot in range(count):
            queries[slot] = first + slot
            nodes[slot] = targets[slot] = hashes[slot] = words[first + slot]
            prefetch(data, _get_record_bit(tables[0], nodes[slot]) >> 3)
        for n in range(len(tables)):
            table, active_count = tables[n], 0
            for slot in range(count):
                query, node = queries[slot], nodes[slot]
                if node < 0:
                    continue
                orders[query] = n + 1
                log10s[query] = _read_probability(data, table, node)
                if n + 1 < len(tables):
                    backoffs[query, n] = _read_backoff(data, table, node)
                    previous_word = history[len(tables) - 2 - n + query * stride]
                    if previous_word != NO_WORD and targets[slot] != start_id:
                        queries[active_count], nodes[active_count] = query, node
                        targets[active_count], hashes[active_count] = previous_word, hashes[slot]
                        active_count += 1
            count = active_count
            if count == 0:
                break
            if is_trie:
                _search_trie(data, table, tables[n + 1], tables[0]["count"], nodes, targets, count, workspace)
            else:
                _probe_table(data, tables[n + 1], nodes, targets, hashes, count)


@kernel
def add_backoffs(log10s: FloatArray, orders: IntArray, context_backoffs: FloatArray, stride: int) -> None:
    """Add to `log10s[i]` the weights in `context_backoffs[i * stride]` of its unmatched contexts."""
    for query in range(len(log10s)):
        for n in range(orders[query] - 1, context_backoffs.shape[1]):
            log10s[query] += context_backoffs[query * stride, n]


@kernel
def decode_records(
    data: ByteArray, table: Any, words: IntArray, log10s: FloatArray, backoffs: FloatArray, pointers: IntArray
) -> None:
    """Read every record of the trie table `table[0]`. `pointers` has one more element, for the end."""
    for node in range(len(words)):
        words[node] = _read_bits(data, _get_record_bit(table[0], node), table[0]["word_bits"])
        log10s[node] = _read_probability(data, table[0], node)
        backoffs[node] = _read_backoff(data, table[0], node) if table[0]["backoff_bits"] else 0
    for node in range(len(pointers)):
        pointers[node] = _read_pointer(data, table[0], node, _find_high_bits(data, table[0], node))


@inline
def _search_trie(
    data: ByteArray,
    parent_table: Any,
    table: Any,
    word_count: int,
    nodes: IntArray,
    targets: IntArray,
    count: int,
    workspace: IntArray,
) -> None:
    """Replace each of `nodes` by its child with the word in `targets`, or -1.

    Word ids follow the order of the words' hashes, so they are uniform enough for interpolation search.
    """
    pending, lows, highs = workspace[0], workspace[1], workspace[2]
    low_words, high_words, pivots = workspace[3], workspace[4], workspace[5]
    pending_count = 0
    for slot in range(count):
        node, nodes[slot] = nodes[slot], -1
        high_bits = _find_high_bits(data, parent_table, node)
        lows[slot] = _read_pointer(data, parent_table, node, high_bits)
        high_bits = _advance_high_bits(data, parent_table, node + 1, high_bits, 1)
        highs[slot] = min(_read_pointer(data, parent_table, node + 1, high_bits), table["count"])
        low_words[slot], high_words[slot] = 0, word_count
        pending[pending_count] = slot
        pending_count += 0 <= lows[slot] < highs[slot]
    while pending_count:
        for index in range(pending_count):
            slot = pending[index]
            size = highs[slot] - lows[slot]
            fraction = (targets[slot] - low_words[slot]) / (high_words[slot] - low_words[slot])
            pivots[slot] = lows[slot] + min(int(fraction * size), size - 1)
            prefetch(data, _get_record_bit(table, pivots[slot]) >> 3)
        previous_count, pending_count = pending_count, 0
        for index in range(previous_count):
            slot = pending[index]
            pivot, target = pivots[slot], targets[slot]
            word = _read_bits(data, _get_record_bit(table, pivot), table["word_bits"])
            nodes[slot] = pivot if word == target else -1
            lows[slot] = pivot + 1 if word <= target else lows[slot]
            highs[slot] = pivot if word >= target else highs[slot]
            low_words[slot] = word + 1 if word < target else low_words[slot]
            high_words[slot] = word if word > target else high_words[slot]
            pending[pending_count] = slot
            pending_count += lows[slot] < highs[slot]


@inline
def _probe_table(
    data: ByteArray, table: Any, nodes: IntArray, targets: IntArray, hashes: IntArray, count: int
) -> None:
    """Extend `hashes` by the words in `targets`, and write the bucket of each to `nodes`, or -1."""
    for slot in range(count):
        word_hash = np.uint64(targets[slot] + 1) * _HASH_MULTIPLIERS[1]
        hashes[slot] = (hashes[slot] * _HASH_MULTIPLIERS[0]) ^ word_hash
        nodes[slot] = hashes[slot] % np.uint64(table["count"])
        prefetch(data, _get_record_bit(table, nodes[slot]) >> 3)
    for slot in range(count):
        bucket, nodes[slot] = nodes[slot], -1
        for _ in range(table["count"]):
            key = load_int64(data, _get_record_bit(table, bucket) >> 3)
            if key == np.int64(hashes[slot]):
                nodes[slot] = bucket
            if key == 0 or nodes[slot] >= 0:
                break
            bucket = bucket + 1 if bucket + 1 < table["count"] else 0


@inline
def _find_high_bits(data: ByteArray, table: Any, node: int) -> Any:
    """Return the high bits of the pointer of `node`, starting from where uniform pointers would put them."""
    high_bits = max(int(table["high_count"] * (node / (table["count"] + 1))), 0)
    step = 64
    while high_bits > 0 and load_int64(data, table["high_offset"] + 8 * high_bits) > node:
        high_bits, step = max(high_bits - step, 0), 2 * step
    return _advance_high_bits(data, table, node, high_bits, step)


@inline
def _advance_high_bits(data: ByteArray, table: Any, node: int, high_bits: int, step: int) -> Any:
    """Return the last entry from `high_bits` on that is at most `node`, by exponential search from `step`."""
    offset, count = table["high_offset"], table["high_count"]
    while high_bits + step < count and load_int64(data, offset + 8 * (high_bits + step)) <= node:
        high_bits, step = high_bits + step, 2 * step
    size = min(step, count - high_bits)
    while size > 1:
        half = size >> 1
        high_bits += half * (load_int64(data, offset + 8 * (high_bits + half)) <= node)
        size -= half
    return high_bits


@inline
def _read_pointer(data: ByteArray, table: Any, node: int, high_bits: int) -> Any:
    bit = _get_record_bit(table, node) + table["pointer_shift"]
    return high_bits << table["pointer_bits"] | _read_bits(data, bit, table["pointer_bits"])


@inline
def _read_probability(data: ByteArray, table: Any, node: int) -> Any:
    bit = _get_record_bit(table, node) + table["probability_shift"]
    value = _read_bits(data, bit, table["probability_bits"])
    return _decode_float(data, table["probability_table"], value, _SIGN_BIT)


@inline
def _read_backoff(data: ByteArray, table: Any, node: int) -> Any:
    value = _read_bits(data, _get_record_bit(table, node) + table["backoff_shift"], table["backoff_bits"])
    return _decode_float(data, table["backoff_table"], value, 0)


@inline
def _decode_float(data: ByteArray, centroid_offset: int, value: int, sign_bit: int) -> Any:
    """Return centroid number `value` or, without a `centroid_offset`, the float with the bits of `value`."""
    bits = load_int64(data, centroid_offset + 4 * value) if centroid_offset else value
    return np.uint32((bits | sign_bit) & 0xFFFFFFFF).view(np.float32)


@inline
def _get_record_bit(table: Any, node: int) -> Any:
    return 8 * table["offset"] + node * table["record_bits"]


@inline
def _read_bits(data: ByteArray, bit: int, width: int) -> Any:
    """Return the `width` bits from position `bit`. `width` is at most 57."""
    return (load_int64(data, bit >> 3) >> (bit & 7)) & ((1 << width) - 1)
