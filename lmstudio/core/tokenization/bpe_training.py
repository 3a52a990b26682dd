"""Train a byte-level BPE vocabulary (Sennrich, Haddow and Birch 2016), in the format of `tokenizer.json`."""

import heapq
import json

import numpy as np
import polars as pl

from lmstudio.core.arrays import IntArray, lengths_to_offsets
from lmstudio.core.runtime.kernels import kernel

BYTE_COUNT = 256
_PRINTABLE_BYTES = [*range(33, 127), *range(161, 173), *range(174, 256)]
# A byte-level vocabulary spells a printable byte as itself, and the others as U+0100 onwards.
BYTE_CHARACTERS = {byte: chr(byte) for byte in _PRINTABLE_BYTES} | {
    byte: chr(BYTE_COUNT + index)
    for index, byte in enumerate(sorted(set(range(BYTE_COUNT)) - set(_PRINTABLE_BYTES)))
}
# No merge crosses these segments. Unlike in GPT-2's pattern, a combining mark stays with its letter.
_SEGMENT_PATTERN = r" ?[\p{L}\p{M}]+| ?\p{N}+| ?[^\s\p{L}\p{M}\p{N}]+|\s+"
# Rarer words have almost no effect on the merges.
_MAX_TRAINING_WORDS = 200_000
_NONE = -1


def train_bpe(words: pl.Series, counts: IntArray, subword_count: int) -> str:
    """Return a tokenizer with at most `subword_count` tokens for the distinct `words` and their `counts`.

    It has all 256 bytes, so it can encode any text. A pair that occurs only once is never merged.
    """
    segments = (
        pl.DataFrame({"segment": " " + words, "count": counts.astype(np.int64)})
        .filter(pl.col("count") > 0)
        .sort("count", descending=True, maintain_order=True)
        .head(_MAX_TRAINING_WORDS)
        .with_columns(pl.col("segment").str.extract_all(_SEGMENT_PATTERN))
        .explode("segment", empty_as_null=False)
        .group_by("segment", maintain_order=True)
        .sum()
    )
    lengths = segments["segment"].str.len_bytes().to_numpy().astype(np.int64)
    pairs = _find_merges(
        np.frombuffer("".join(segments["segment"]).encode(), np.uint8).astype(np.int64),
        lengths_to_offsets(lengths),
        np.repeat(segments["count"].to_numpy(), lengths),
        subword_count - BYTE_COUNT,
    )
    tokens, merges = [BYTE_CHARACTERS[byte] for byte in range(BYTE_COUNT)], []
    for left, right in pairs.tolist():
        merges.append(f"{tokens[left]} {tokens[right]}")
        tokens.append(tokens[left] + tokens[right])
    byte_level = {"type": "ByteLevel", "add_prefix_space": False, "trim_offsets": True, "use_regex": False}
    split = {"type": "Split", "pattern": {"Regex": _SEGMENT_PATTERN}, "behavior": "Isolated", "invert": False}
    ids = {token: token_id for token_id, token in enumerate(dict.fromkeys(tokens))}
    return json.dumps(
        {
            "version": "1.0",
            "added_tokens": [],
            "normalizer": {"type": "Prepend", "prepend": " "},
            "pre_tokenizer": {"type": "Sequence", "pretokenizers": [split, byte_level]},
            "decoder": byte_level,
            "model": {"type": "BPE", "vocab": ids, "merges": list(dict.fromkeys(merges))},
        }
    )


@kernel
def _find_merges(symbols: IntArray, starts: IntArray, weights: IntArray, max_merge_count: int) -> IntArray:
    """Merge the most frequent pair of adjacent `symbols` repeatedly, and return the pairs in order.

    Segment s starts at `starts[s]`, and `weights` has each position's segment count. Merge m creates the
    symbol 256 + m. Each pair has a linked list of its positions, so a merge visits only its own occurrences.
    The heap holds upper bounds of the counts, which are corrected when they reach the top.
    """
    following, preceding = np.arange(1, len(symbols) + 1), np.arange(-1, len(symbols) - 1)
    for segment in range(len(starts) - 1):
        preceding[starts[segment]] = following[starts[segment + 1] - 1] = _NONE
    # A merged position adds at most two list nodes.
    node_positions, next_nodes = np.empty(3 * len(symbols), np.int64), np.empty(3 * len(symbols), np.int64)
    counts, first_nodes, heap = {_NONE: 0}, {_NONE: _NONE}, [(0, _NONE)]
    merges, merge_count, node_count = np.empty((max_merge_count, 2), np.int64), 0, 0
    new_positions = [position for position in range(len(symbols)) if following[position] != _NONE]
    while merge_count < max_merge_count:
        new_pairs = []
        for position in new_positions:
            pair = symbols[position] << 32 | symbols[following[position]]
            if pair not in counts:
                counts[pair], first_nodes[pair] = 0, _NONE
                new_pairs.append(pair)
            counts[pair] += weights[position]
            node_positions[node_count], next_nodes[node_count] = position, first_nodes[pair]
            first_nodes[pair], node_count = node_count, node_count + 1
        for pair in new_pairs:
            heapq.heappush(heap, (-counts[pair], pair))
        while -heap[0][0] != counts[heap[0][1]]:
            heapq.heapreplace(heap, (-counts[heap[0][1]], heap[0][1]))
        if -heap[0][0] < 2:
            break
        pair = heapq.heappop(heap)[1]
        left, right, merged = pair >> 32, pair & 0xFFFFFFFF, BYTE_COUNT + merge_count
        merges[merge_count, 0], merges[merge_count, 1] = left, right
        merge_count += 1
        merged_positions, node = [], first_nodes[pair]
        while node != _NONE:
            position, node = node_positions[node], next_nodes[node]
            second = following[position]
            if symbols[position] != left or second == _NONE or symbols[second] != right:
                continue
            before, after = preceding[position], following[second]
            # A pair with `merged` is not counted until the next iteration.
            if before != _NONE and symbols[before] != merged:
                counts[symbols[before] << 32 | left] -= weights[position]
            if after != _NONE:
                preceding[after] = position
                if symbols[after] != merged:
                    counts[right << 32 | symbols[after]] -= weights[position]
            symbols[position], symbols[second], following[position] = merged, _NONE, after
            merged_positions.append(position)
        new_positions.clear()
        for position in merged_positions:
            if preceding[position] != _NONE and symbols[preceding[position]] != merged:
                new_positions.append(preceding[position])
            if following[position] != _NONE:
                new_positions.append(position)
    return merges[:merge_count]
