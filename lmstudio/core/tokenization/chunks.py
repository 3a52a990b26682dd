"""The first tokenization pass: split text at whitespace into chunks, and index the distinct chunks.

Unicode-aware processing then runs once per distinct chunk instead of once per occurrence.
"""

import re
from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from itertools import accumulate, pairwise
from typing import Any

import numpy as np
import polars as pl

from lmstudio.core.arrays import ByteArray, IntArray, lengths_to_offsets
from lmstudio.core.progress import Progress
from lmstudio.core.runtime.hash_index import update_hash
from lmstudio.core.runtime.intrinsics import copy_bytes, count_trailing_zeros, load_int64, prefetch
from lmstudio.core.runtime.kernels import inline, kernel
from lmstudio.core.runtime.threads import map_parallel

# The kinds of gap that can precede a chunk or a token.
NO_GAP, SPACE, NEW_LINE, BLANK_LINE, NEW_DOCUMENT = range(5)
# The bytes that KenLM and SRILM treat as whitespace.
_SEPARATORS = b"\0\t\n\v\f\r "
# Text is read 8 bytes at a time, so these bytes must follow it.
PADDING = bytes(8)

BATCH_BYTES = 1 << 22
_BLOCK_CHUNKS = 128
# numba promotes mixed signed and unsigned 64-bit arithmetic to float, so these are unsigned.
_ONE, _BYTE_BITS, _HALF_WORD_BITS, _HASH_MULTIPLIER = map(np.uint64, (1, 8, 32, 0x9E3779B97F4A7C15))
_WORD_BYTES, _PRINTABLE_STARTS, _HIGH_BITS = map(np.uint64, (8, 0x2121212121212121, 0x8080808080808080))
_CHUNK_END = re.compile(b"[^%s][%s]" % (_SEPARATORS, _SEPARATORS))
# Distinct spellings let an ARPA file contain both these words and the markers.
ESCAPED_MARKERS = {"<s>": "‹s›", "</s>": "‹/s›"}


@dataclass(frozen=True)
class ChunkBatch:
    """Whole documents, or a part of a long one. `starts` has each document's offset in `chunks` and
    `gaps`.
    """

    first_document: int
    starts: IntArray
    chunks: IntArray
    gaps: ByteArray
    get_text: Callable[[], tuple[ByteArray, IntArray]]  # returns the padded bytes and the document offsets


def append_empty_row(texts: pl.Series) -> pl.Series:
    """Append an empty string to `texts`, because polars copies the value of a one-row column in every
    operation.
    """
    return pl.concat([texts, pl.Series([""])])


def split_into_chunks(texts: pl.Series, progress: Progress) -> tuple[pl.Series, list[ChunkBatch]]:
    """Return the distinct chunks of `texts`, and batches that encode `texts` as indices into them."""
    encoded = append_empty_row(texts.cast(pl.String)).cast(pl.Binary).fill_null(b"")
    offsets = lengths_to_offsets(encoded.bin.size().to_numpy()[:-1].astype(np.int64))

    def read_range(first: int, start: int, stop: int) -> tuple[ByteArray, IntArray]:
        last = int(np.searchsorted(offsets, stop))
        bounds = np.clip(offsets[first : last + 1], start, stop) - start
        if offsets[first] == start and offsets[last] == stop:
            parts = encoded[first:last].to_list()
        else:
            parts = [_slice_document(encoded, first, start - int(offsets[first]), stop - start)]
        return np.frombuffer(b"".join([*parts, PADDING]), np.uint8), bounds

    def scan_range(span: tuple[int, int]) -> tuple[ChunkBatch, bytes]:
        first = int(np.searchsorted(offsets, span[0], "right")) - 1
        text = partial(read_range, first, *span)
        # A small hash table fits the CPU cache, and rarely overflows.
        index = ChunkIndex((span[1] - span[0]) // 32)
        starts, chunks, gaps = index.index_text(*text())
        return ChunkBatch(first, starts, chunks.copy(), gaps.copy(), text), index.get_spellings()

    scanned = list(
        map_parallel(
            scan_range, pairwise(_find_batch_boundaries(encoded, offsets)), progress, "Finding words"
        )
    )
    # Chunk ids are local to each batch. The spellings are space-separated text, so the same kernel merges
    # them.
    joined_spellings, bounds = join_documents([spellings for _, spellings in scanned])
    global_index = ChunkIndex(len(joined_spellings) // 12)
    starts, global_ids, _ = global_index.index_text(joined_spellings, bounds)
    batches = [batch for batch, _ in scanned]

    def remap_batch(index: int) -> None:
        remap_ids(batches[index].chunks, global_ids[starts[index] :])

    list(map_parallel(remap_batch, range(len(batches)), lambda *_, **__: progress("Finding words", 1)))
    distinct = pl.Series([global_index.get_spellings(), b""]).cast(pl.String).str.split(" ").explode()
    return distinct[:-2], batches


def _find_batch_boundaries(encoded: pl.Series, offsets: IntArray) -> list[int]:
    """Return the byte offsets of the batches: at document boundaries, or at a chunk end in a long
    document.
    """
    total = int(offsets[-1])
    boundaries = {0, total}
    for offset in range(BATCH_BYTES, total, BATCH_BYTES):
        document = int(np.searchsorted(offsets, offset, "right")) - 1
        start, stop = offsets[document : document + 2].tolist()
        boundaries.update((start, stop))
        if end := _CHUNK_END.search(_slice_document(encoded, document, offset - start, 4096)):
            boundaries.add(offset + end.start() + 1)
    return sorted(boundaries)


def _slice_document(encoded: pl.Series, document: int, start: int, size: int) -> bytes:
    return bytes(encoded[document : document + 2].bin.slice(start, size)[0])


@kernel
def remap_ids(ids: IntArray, new_ids: IntArray) -> None:
    """Set ids[i] = new_ids[ids[i]] in place."""
    for index in range(len(ids)):
        ids[index] = new_ids[ids[index]]


class ChunkIndex:
    """Assigns consecutive ids to distinct chunks, in the order of their first occurrence."""

    def __init__(self, expected_count: int) -> None:
        self._table = np.zeros((2 * expected_count + 1024, 2), np.uint64)
        self._spellings = np.empty(len(PADDING), np.uint8)
        self.count = self.spelling_length = 0

    def get_spellings(self, start: int = 0) -> bytes:
        """Return the distinct chunks from the byte offset `start`, each followed by a space."""
        return self._spellings[start : self.spelling_length].tobytes()

    def index_text(self, text: ByteArray, bounds: IntArray) -> tuple[IntArray, IntArray, ByteArray]:
        """Index the chunks of `text`, whose documents start at `bounds`, and which ends with `PADDING`.

        Return each document's first chunk, each chunk's id and each chunk's gap.
        """
        if len(self._spellings) < (capacity := self.spelling_length + len(text) + len(bounds)):
            used_spellings = self._spellings[: self.spelling_length]
            self._spellings = np.empty(capacity + self.spelling_length, np.uint8)
            self._spellings[: self.spelling_length] = used_spellings
        max_chunk_count = len(text) // 2 + len(bounds)
        starts = np.empty(len(bounds), np.int64)
        chunks, gaps = np.empty(max_chunk_count, np.int32), np.empty(max_chunk_count, np.uint8)
        while True:
            chunk_count, self.count, self.spelling_length = _scan_chunks(
                text,
                bounds,
                self._table,
                self._spellings,
                self.count,
                self.spelling_length,
                starts,
                chunks,
                gaps,
            )
            if chunk_count >= 0:
                return starts, chunks[:chunk_count], gaps[:chunk_count]
            larger_index = ChunkIndex(2 * self.count)
            larger_index.index_text(*join_documents([self.get_spellings()]))
            self._table = larger_index._table


def join_documents(documents: list[bytes]) -> tuple[ByteArray, IntArray]:
    """Return the concatenation of `documents` and `PADDING`, and the offsets of the documents."""
    bounds = np.fromiter(accumulate(map(len, documents), initial=0), np.int64, len(documents) + 1)
    return np.frombuffer(b"".join([*documents, PADDING]), np.uint8), bounds


@kernel
def _scan_chunks(
    text: ByteArray,
    bounds: IntArray,
    table: IntArray,
    spellings: ByteArray,
    distinct_count: int,
    spelling_length: int,
    starts: IntArray,
    chunks: IntArray,
    gaps: ByteArray,
) -> tuple[int, int, int]:
    """Fill `starts`, `chunks` and `gaps`, and add new chunks to `table` and `spellings`.

    Return the chunk count, or -1 if `table` is full, and the new `distinct_count` and `spelling_length`.

    `table` uses linear probing. Each row has a key, then the spelling's offset and the chunk id packed in
    one word. CR, CRLF and CR CR LF each count as one line break.
    """
    # Each row has a chunk's start, size and key. A block of chunks is prefetched before any is looked up.
    block = np.empty((_BLOCK_CHUNKS, 3), np.uint64)
    count = document = 0
    offset, stop = np.uint64(bounds[0]), np.uint64(bounds[0])
    line_feed_count = carriage_return_count = 0
    while document < len(bounds):
        block_size = 0
        while block_size < _BLOCK_CHUNKS:
            if offset == stop:
                starts[document] = count + block_size
                document += 1
                if document == len(bounds):
                    break
                stop, line_feed_count, carriage_return_count = np.uint64(bounds[document]), 0, 0
            elif is_separator(text[offset]):
                line_feed_count += text[offset] == 10
                carriage_return_count += text[offset] == 13
                offset += _ONE
            else:
                start, offset = offset, _find_chunk_end(text, offset, stop)
                key = _compute_key(text, start, offset - start)
                prefetch(table, _get_first_slot(table, key) << _ONE)
                block[block_size, 0], block[block_size, 1], block[block_size, 2] = start, offset - start, key
                gaps[count + block_size] = SPACE + min(line_feed_count or carriage_return_count, 2)
                block_size, line_feed_count, carriage_return_count = block_size + 1, 0, 0
        for index in range(block_size):
            start, size, key = block[index, 0], block[index, 1], block[index, 2]
            slot = _get_first_slot(table, key)
            while table[slot, 0] and not (
                table[slot, 0] == key
                and (
                    size <= _WORD_BYTES
                    or _has_spelling(text, start, size, spellings, table[slot, 1] >> _HALF_WORD_BITS)
                )
            ):
                slot = (slot + _ONE) * np.uint64(slot + _ONE < len(table))
            if not table[slot, 0]:
                if 3 * distinct_count > 2 * len(table):
                    return -1, distinct_count, spelling_length
                table[slot, 0], table[slot, 1] = key, spelling_length << 32 | distinct_count
                copy_bytes(spellings, spelling_length, text, start, size)
                spelling_length += int(np.int64(size)) + 1
                spellings[spelling_length - 1] = 32
                distinct_count += 1
            chunks[count] = table[slot, 1] & np.uint64(0x7FFFFFFF)
            count += 1
    return count, distinct_count, spelling_length


@inline
def _get_first_slot(table: IntArray, key: Any) -> Any:
    return (key * _HASH_MULTIPLIER >> _HALF_WORD_BITS) * np.uint64(len(table)) >> _HALF_WORD_BITS


@inline
def _find_chunk_end(text: ByteArray, offset: Any, stop: Any) -> Any:
    """Return the offset of the next separator in `text`, at most `stop`. It tests 8 bytes at a time."""
    while offset < stop:
        word = np.uint64(load_int64(text, offset))
        # The lowest set bit is in the first byte whose value is at most 32.
        length = count_trailing_zeros((word - _PRINTABLE_STARTS) & ~word & _HIGH_BITS) // _WORD_BYTES
        offset += length
        if length < _WORD_BYTES:
            if is_separator(text[offset]):
                break
            offset += _ONE
    return min(offset, stop)


@inline
def _compute_key(text: ByteArray, start: Any, size: Any) -> Any:
    """Return the nonzero key of the chunk of `size` bytes at `start` in `text`.

    A chunk of up to 8 bytes is its own key. A longer chunk's key is its hash with a first byte of 0, which no
    chunk contains, and only those keys require comparing spellings.
    """
    key = np.uint64(load_int64(text, start))
    if size <= _WORD_BYTES:
        return key & ~np.uint64(0) >> (_WORD_BYTES - size) * _BYTE_BITS
    offset, last_offset = start, start + size - _WORD_BYTES
    while offset < last_offset:
        offset = min(offset + _WORD_BYTES, last_offset)
        key = update_hash(key * _HASH_MULTIPLIER, np.uint64(load_int64(text, offset)))
    return key & ~np.uint64(255) | np.uint64(256)


@inline
def _has_spelling(text: ByteArray, start: Any, size: Any, spellings: ByteArray, spelling_start: Any) -> bool:
    """Return whether the chunk at `start` in `text`, of over 8 bytes, is the one at `spelling_start`."""
    offset, last_offset = np.uint64(0), size - _WORD_BYTES
    while load_int64(text, start + offset) == load_int64(spellings, spelling_start + offset):
        if offset == last_offset:
            return bool(spellings[spelling_start + size] == 32)
        offset = min(offset + _WORD_BYTES, last_offset)
    return False


@kernel
def is_separator(byte: int) -> bool:
    """Return whether `byte` is ASCII whitespace or NUL."""
    return byte <= 32 and (byte == 32 or 9 <= byte <= 13 or byte == 0)


def escape_inner_markers(chunks: pl.Series, batches: list[ChunkBatch]) -> pl.Series:
    """Return `chunks` extended with escaped markers, and remap `batches` to them in place.

    A literal `<s>` or `</s>` in the middle of a line is a word, such as a ticker symbol, and not a marker.
    """
    markers = chunks.is_in(list(ESCAPED_MARKERS)).arg_true().to_list()
    for marker, other_marker in zip(markers, reversed(markers), strict=True):
        replacements = [
            replace_inner_marker(batch.starts, batch.chunks, batch.gaps, marker, other_marker, len(chunks))
            for batch in batches
        ]
        if any(replacements):
            chunks = pl.concat([chunks, pl.Series([ESCAPED_MARKERS[chunks[marker]]])])
    return chunks


@kernel
def replace_inner_marker(
    starts: IntArray, chunks: IntArray, gaps: ByteArray, marker: int, other_marker: int, replacement: int
) -> bool:
    """Replace each `marker` that is inside a line and next to no marker. Return whether there was one."""
    is_replaced = False
    for document in range(len(starts) - 1):
        for index in range(starts[document] + 1, starts[document + 1] - 1):
            if (
                chunks[index] == marker
                and gaps[index] == SPACE
                and gaps[index + 1] == SPACE
                and chunks[index - 1] not in (marker, other_marker)
                and chunks[index + 1] not in (marker, other_marker)
            ):
                chunks[index], is_replaced = replacement, True
    return is_replaced
