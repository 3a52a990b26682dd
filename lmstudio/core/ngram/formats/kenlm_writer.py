"""Export in KenLM's trie format, with compressed pointers and optional quantization."""

import struct
from collections.abc import Iterator
from dataclasses import dataclass
from functools import partial

import numpy as np

from lmstudio.core.arrays import ByteArray, FloatArray, IntArray, lengths_to_offsets
from lmstudio.core.errors import InputError
from lmstudio.core.models.language_model import LanguageModel, require_static
from lmstudio.core.ngram.formats.arpa_writer import Chunk, compute_log10, pad_to_bigram
from lmstudio.core.ngram.formats.kenlm_layout import (
    MAX_CHOPPED_BITS,
    MAX_QUANTIZATION_BITS,
    QUANTIZATION_VERSION,
    compute_trie_layout,
    format_header,
    format_token_options,
)
from lmstudio.core.ngram.ngram_model import NgramModel
from lmstudio.core.ngram.probability_tables import ProbabilityTables
from lmstudio.core.ngram.trie import Level, Trie, compute_suffix_links
from lmstudio.core.ngram.trie_assembly import build_level
from lmstudio.core.options import Settings, option
from lmstudio.core.progress import Progress, create_subrange
from lmstudio.core.runtime.kernels import kernel
from lmstudio.core.runtime.memory import require_memory
from lmstudio.core.runtime.scratch import as_read_only, take_elements
from lmstudio.core.runtime.threads import map_parallel, map_ranges_parallel, split_range
from lmstudio.core.tokenization.vocabulary import UNKNOWN

_UNIGRAM_DTYPE = np.dtype([("log10", "<f4"), ("backoff", "<f4"), ("pointer", "<u8")])
# A back-off weight of -0.0 tells a decoder that no n-gram extends the context, and +0.0 that one does.
_ZERO_BACKOFFS = np.array([-0.0, 0.0], np.float32)
_MURMUR_MULTIPLIER, _MURMUR_SHIFT = np.uint64(0xC6A4A7935BD1E995), np.uint64(47)
_NO_CENTROIDS = np.empty(0, np.float32)
_RECORDS_PER_CHUNK = 1 << 16
_STAGE = "Writing the trie"


@dataclass(frozen=True)
class KenlmOptions(Settings):
    quantize: int | None = option(
        None,
        "Store each value of a KenLM binary in this many bits, such as 8, instead of 32.",
        placeholder="no: 32 bits",
        least=2,
        most=MAX_QUANTIZATION_BITS,
    )


def iter_kenlm_chunks(source: LanguageModel, options: KenlmOptions, progress: Progress) -> Iterator[Chunk]:
    """Yield the bytes of `source` as a KenLM trie."""
    require_static(source)
    model = source.flattened(progress)
    assert isinstance(model, NgramModel)
    require_memory("Writing a KenLM binary", model.size, "n-grams", 32)
    tables, bits = model.tables if model.order > 1 else pad_to_bigram(model.tables), options.quantize
    counts = [len(level) for level in tables.trie]
    layout = compute_trie_layout(counts, (bits, bits) if bits else None, MAX_CHOPPED_BITS)

    words = model.vocabulary.words
    if words.str.contains("\0", literal=True).any():
        raise InputError("a word contains a NUL character, which a KenLM binary cannot hold")
    hashes = _hash_words(
        np.frombuffer(words.str.join("")[0].encode(), np.uint8),
        lengths_to_offsets(words.str.len_bytes().to_numpy(), np.int64),
    )
    # KenLM's ids are 0 for <unk>, and then follow the order of the hashes.
    hashes[UNKNOWN] = 0
    word_order = np.argsort(hashes, kind="stable").astype(np.int32)
    yield format_header(counts, bool(bits))
    yield struct.pack("<Q", counts[0] - 1) + hashes[word_order[1:]].tobytes() + bytes(8)

    levels, nodes = _reverse_trie(tables.trie, word_order, create_subrange(progress, 0, 0.5))
    values = [_compute_values(tables, n, create_subrange(progress, 0.5, 0.6)) for n in range(len(counts))]
    centroids = [(_NO_CENTROIDS, _NO_CENTROIDS)] * len(counts)
    if bits:
        centroids[1:] = map_parallel(
            lambda n: _fit_order_centroids(*values[n], bits, n + 1 == len(counts)),
            range(1, len(counts)),
            create_subrange(progress, 0.6, 0.7),
            _STAGE,
        )
        yield struct.pack("<3B5x", QUANTIZATION_VERSION, bits, bits)
        yield from (table.tobytes() for pair in centroids for table in pair)

    unigrams = np.zeros(counts[0] + 1, _UNIGRAM_DTYPE)
    unigrams["log10"][:-1], unigrams["backoff"][:-1] = (array[word_order] for array in values[0])
    unigrams["pointer"] = levels[1].starts
    yield unigrams.tobytes() + format_token_options(model.options)

    def pack_range(n: int, bounds: tuple[int, int]) -> Chunk:
        # The record after the last n-gram has only a pointer.
        records = slice(*bounds)
        log10s, backoffs = values[n]
        columns = {
            "word": levels[n].words[records],
            "probability": _encode_values(take_elements(log10s, nodes[n][records]), centroids[n][0], 0),
        }
        if n + 1 < len(counts):
            columns["pointer"] = levels[n + 1].starts[records]
            columns["backoff"] = _encode_values(
                take_elements(backoffs, nodes[n][records]), centroids[n][1], len(_ZERO_BACKOFFS)
            )
        return _pack_records(layout.tables[n], columns, bounds[1] - bounds[0])

    offset = layout.options_offset + 16
    for n in range(1, len(counts)):
        table = layout.tables[n]
        if n + 1 < len(counts):
            yield _format_high_bits(table, levels[n + 1].starts, offset)
        # Each range starts at a multiple of 8 records, and so on a byte boundary.
        step_progress = create_subrange(
            progress, 0.7 + 0.3 * n / len(counts), 0.7 + 0.3 * (n + 1) / len(counts)
        )
        yield from map_parallel(
            partial(pack_range, n), split_range(counts[n] + 1, _RECORDS_PER_CHUNK), step_progress, _STAGE
        )
        yield bytes(8)
        offset = int(table["offset"] + ((counts[n] + 1) * table["record_bits"] + 7) // 8 + 8)
    yield (words.gather(word_order).str.join("\0")[0] + "\0").encode()


def _reverse_trie(trie: Trie, word_order: IntArray, progress: Progress) -> tuple[list[Level], list[IntArray]]:
    """Return the levels of `trie` keyed by (suffix, first word) in KenLM's ids, and each entry's node."""
    suffixes = compute_suffix_links(trie, create_subrange(progress, 0, 0.3))
    levels, nodes = [trie[0]], [word_order]
    first_words = positions = _invert_permutation(word_order)
    for n, level in enumerate(trie[1:], 1):
        step_progress = create_subrange(progress, 0.3 + 0.7 * n / len(trie), 0.3 + 0.7 * (n + 1) / len(trie))
        first_words = first_words.repeat(np.diff(level.starts))
        parents = take_elements(
            positions, suffixes[n], create_subrange(step_progress, 0, 0), _STAGE, overwrite_indices=True
        )
        reversed_level, source_nodes = build_level(parents, first_words, len(levels[-1]), step_progress)
        levels.append(reversed_level)
        nodes.append(source_nodes)
        if n + 1 < len(trie):
            positions = _invert_permutation(source_nodes)
    return levels, nodes


def _invert_permutation(permutation: IntArray) -> IntArray:
    inverse = np.empty(len(permutation), np.int32)
    map_ranges_parallel(
        lambda start, stop: inverse.put(
            permutation[start:stop], np.arange(start, stop, dtype=np.int32), "wrap"
        ),
        len(permutation),
    )
    return inverse


def _compute_values(tables: ProbabilityTables, n: int, progress: Progress) -> tuple[FloatArray, FloatArray]:
    """Return the log10 probabilities and back-off weights of order `n` + 1. The top order has no weights."""
    count, has_backoffs = len(tables.trie[n]), n + 1 < len(tables.trie)
    log10s, backoffs = np.empty(count, np.float32), np.empty(count * has_backoffs, np.float32)

    def compute_range(start: int, stop: int) -> None:
        log10s[start:stop] = np.minimum(compute_log10(tables.probabilities[n][start:stop]), 0)
        if has_backoffs:
            weights = compute_log10(tables.weights[n + 1][start:stop])
            weights[(weights == 0) & (np.diff(tables.trie[n + 1].starts[start : stop + 1]) == 0)] = -0.0
            backoffs[start:stop] = weights

    map_ranges_parallel(compute_range, count, progress, _STAGE)
    return log10s, backoffs


def _fit_order_centroids(
    log10s: FloatArray, backoffs: FloatArray, bits: int, is_top_order: bool
) -> tuple[FloatArray, FloatArray]:
    """Return the 2^`bits` centroids of `log10s`, and those of `backoffs`, which start with the two zeros."""
    if is_top_order:
        return _fit_centroids(log10s, 1 << bits), _NO_CENTROIDS
    backoff_centroids = _fit_centroids(backoffs[backoffs != 0], (1 << bits) - len(_ZERO_BACKOFFS))
    return _fit_centroids(log10s, 1 << bits), np.append(_ZERO_BACKOFFS, backoff_centroids)


def _fit_centroids(values: FloatArray, count: int) -> FloatArray:
    """Return the means of `count` bins with equally many of `values` (Federico and Bertoldi 2006)."""
    if len(values) <= count:
        return np.pad(np.sort(values), (0, count - len(values)), "edge" if len(values) else "constant")
    edges = np.arange(count + 1) * len(values) // count
    means: FloatArray = np.add.reduceat(np.sort(values), edges[:-1], dtype=np.float64) / np.diff(edges)
    return means.astype(np.float32)


def _format_high_bits(table: np.void, pointers: IntArray, offset: int) -> bytes:
    """Return the section at byte `offset` that precedes `table`, with the high bits of its `pointers`."""
    thresholds = (np.arange(table["high_count"]) << table["pointer_bits"]).astype(np.int32)
    section: bytes = bytes([0, MAX_CHOPPED_BITS]).ljust(table["high_offset"] - offset, b"\0")
    section += bytes(pointers.searchsorted(thresholds).astype("<u8").data)
    return section.ljust(int(table["offset"]) - offset, b"\0")


@kernel
def _hash_words(word_bytes: ByteArray, offsets: IntArray) -> IntArray:
    """Return MurmurHash64A, with seed 0, of each word `word_bytes[offsets[i]:offsets[i + 1]]`."""
    hashes = np.empty(len(offsets) - 1, np.uint64)
    for index in range(len(hashes)):
        start, stop = offsets[index], offsets[index + 1]
        state = np.uint64(stop - start) * _MURMUR_MULTIPLIER
        for first in range(start, stop, 8):
            block = np.uint64(0)
            for position in range(first, min(first + 8, stop)):
                block |= np.uint64(word_bytes[position]) << np.uint64(8 * (position - first))
            if first + 8 <= stop:
                block *= _MURMUR_MULTIPLIER
                block = (block ^ block >> _MURMUR_SHIFT) * _MURMUR_MULTIPLIER
            state = (state ^ block) * _MURMUR_MULTIPLIER
        state = (state ^ state >> _MURMUR_SHIFT) * _MURMUR_MULTIPLIER
        hashes[index] = state ^ state >> _MURMUR_SHIFT
    return hashes


def _pack_records(table: np.void, columns: dict[str, IntArray], record_count: int) -> Chunk:
    """Return `record_count` records of `table`. `columns` maps each field's name to its values."""
    bit_count = record_count * int(table["record_bits"])
    out = np.zeros(bit_count // 64 + 2, np.uint64)
    for name, column in columns.items():
        shift = 0 if name == "word" else int(table[f"{name}_shift"])
        _write_field(
            out, as_read_only(column.view(np.uint32)), shift, table[f"{name}_bits"], table["record_bits"]
        )
    return out.view(np.uint8)[: (bit_count + 7) // 8].data


def _encode_values(values: FloatArray, centroids: FloatArray, reserved_count: int) -> IntArray:
    """Return the index of the centroid nearest to each of `values`, or without `centroids` their bits."""
    return _quantize(values, centroids, reserved_count) if len(centroids) else values.view(np.uint32)


@kernel
def _quantize(values: FloatArray, centroids: FloatArray, reserved_count: int) -> IntArray:
    """Return the nearest of `centroids[reserved_count:]` to each of `values`. Any reserved ones are -0 and 0.

    The binary searches advance in lockstep, so that none waits for its previous step.
    """
    codes, size = np.full(len(values), reserved_count, np.uint32), len(centroids) - reserved_count - 1
    while size > 1:
        half = np.uint32(size >> 1)
        for index in range(len(values)):
            codes[index] += half * np.uint32(centroids[np.uint32(codes[index] + half)] <= values[index])
        size -= size >> 1
    for index in range(len(values)):
        value, low = values[index], codes[index]
        nearest = low + np.uint32(value - centroids[low] >= centroids[np.uint32(low + 1)] - value)
        is_reserved = (reserved_count > 0) & (value == 0)
        codes[index] = np.uint32(not np.signbit(value)) if is_reserved else nearest
    return codes


@kernel
def _write_field(out: IntArray, values: IntArray, shift: int, width: int, record_bits: int) -> None:
    """Write the low `width` bits of each of `values` to its record in `out`, at bit `shift`."""
    mask, one = np.uint64((1 << width) - 1), np.uint64(1)
    for index in range(len(values)):
        bit, field = np.uint64(index * record_bits + shift), values[index] & mask
        word, offset = bit >> np.uint64(6), bit & np.uint64(63)
        out[word] |= field << offset
        out[word + one] |= field >> one >> (np.uint64(63) - offset)
