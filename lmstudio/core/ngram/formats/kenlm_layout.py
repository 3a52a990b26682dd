"""The layout of KenLM's binary files (format version 5, little-endian).

A file has a header, a vocabulary of word hashes, one table of fixed-width records per order, and the words as
NUL-terminated strings. N-grams are keyed from their last word backwards. A probing table is a hash table. A
trie table is sorted by (suffix, first word), and each record points to its extensions in the next order.
"""

import struct
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, Final

import numpy as np

from lmstudio.core.arrays import ByteArray
from lmstudio.core.errors import InputError
from lmstudio.core.tokenization.options import TokenOptions

MAX_QUANTIZATION_BITS = 25
# The number of high pointer bits that may move to a separate table: `build_binary -a 22`.
MAX_CHOPPED_BITS = 22
QUANTIZATION_VERSION = 2

_MAGIC = b"mmap lm http://kheafield.com/code format version 5\n"
_INCOMPLETE_MAGIC = b"mmap lm http://kheafield.com/code incomplete"
# Test values, which detect another byte order or word size.
_PREAMBLE = struct.pack("<56s3f3IQ", _MAGIC, 0, 1, -0.5, 1, 2**32 - 1, 0, 1)
# The order, the probing multiplier, the model type, whether the words follow, and the search version.
_PARAMETERS = struct.Struct("<B3xfI?3xI")
_PROBING, _REST_PROBING, _TRIE = 0, 1, 2
_QUANTIZED_FLAG, _COMPRESSED_FLAG = 1, 2
_MAX_ORDER = 20

# KenLM never reads the last unigram record of a trie, so it holds this tag and the token options.
_OPTIONS_TAG = b"lmstudio"
_OPTIONS_RECORD = struct.Struct("<8s2B2?4x")
_TOKEN_KINDS: Final = ("whitespace", "words", "characters")
_SPLITS: Final = ("auto", "prose", "lines")

# One order's table. Offsets are in bytes from the start of the file, and shifts in bits from the start of a
# record. A `*_table` of 0 means that the field is a float32, not an index into a table of centroids. Entry k
# of the `high_count` values at `high_offset` is the first record whose pointer has high bits of k or more.
TABLE_DTYPE = np.dtype(
    [
        (name, np.int64)
        for name in [
            *("count", "offset", "record_bits", "word_bits"),
            *("probability_shift", "probability_bits", "probability_table"),
            *("backoff_shift", "backoff_bits", "backoff_table"),
            *("pointer_shift", "pointer_bits", "high_offset", "high_count"),
        ]
    ]
)


@dataclass(frozen=True, eq=False)
class KenlmLayout:
    """The positions of a file's sections. In a probing file, a table's `count` is its number of buckets."""

    is_trie: bool
    ngram_counts: tuple[int, ...]
    tables: np.ndarray
    words_offset: int

    @property
    def description(self) -> str:
        """The data structure, such as "8-bit trie"."""
        top = self.tables[-1]
        if not self.is_trie:
            return "probing"
        return f"{top['probability_bits']}-bit trie" if top["probability_table"] else "trie"

    @property
    def options_offset(self) -> int:
        return int(self.tables[0]["offset"]) + 16 * (self.ngram_counts[0] + 1)


def format_header(ngram_counts: Sequence[int], is_quantized: bool) -> bytes:
    """Return the header of a trie with compressed pointers."""
    model_type = _TRIE + _COMPRESSED_FLAG + _QUANTIZED_FLAG * is_quantized
    parameters = _PARAMETERS.pack(len(ngram_counts), 1.5, model_type, True, 1)
    header = _PREAMBLE + parameters + struct.pack(f"<{len(ngram_counts)}Q", *ngram_counts)
    return header.ljust(_get_header_size(len(ngram_counts)), b"\0")


def parse_layout(data: ByteArray) -> KenlmLayout:
    """Return the layout of the file `data`. Raise InputError unless every section lies inside `data`."""
    start = data[: len(_PREAMBLE)].tobytes()
    if start.startswith(_INCOMPLETE_MAGIC):
        raise InputError("KenLM did not finish building this file. Run build_binary again")
    if not _PREAMBLE.startswith(start):
        raise InputError(
            "not a KenLM binary of format version 5 for a little-endian machine. Build it again from ARPA"
        )
    order, multiplier, model_type, has_words, version = _unpack(data, _PARAMETERS.format, len(_PREAMBLE))
    is_trie = model_type >= _TRIE
    if model_type > _TRIE + _QUANTIZED_FLAG + _COMPRESSED_FLAG or version != is_trie:
        raise InputError(f"unsupported KenLM model type {model_type}, search version {version}")
    if not 2 <= order <= _MAX_ORDER or not 1 <= multiplier < 1e6:
        raise InputError(f"the header is damaged: order={order}, probing multiplier={multiplier:g}")
    if not has_words:
        raise InputError("the file has no word strings. Build it again without build_binary's -v")
    counts = _unpack(data, f"<{order}Q", len(_PREAMBLE) + _PARAMETERS.size)
    if not 0 < counts[0] < 2**31 or max(counts) > 8 * len(data):
        raise InputError(f"the file is truncated or damaged: {len(data):,} bytes for n-gram counts {counts}")
    if is_trie:
        layout = _parse_trie_layout(data, counts, model_type - _TRIE)
    else:
        layout = _compute_probing_layout(counts, multiplier, 12 if model_type == _REST_PROBING else 8)
    # This also leaves room for an 8-byte read at the end of the last table.
    if _unpack(data, "<6s2x", layout.words_offset) != (b"<unk>\0",):
        raise InputError(f"the file is damaged: the words do not start at byte {layout.words_offset:,}")
    layout.tables.flags.writeable = False
    return layout


def compute_trie_layout(
    counts: Sequence[int], quantization_bits: tuple[int, int] | None, max_chopped_bits: int | None
) -> KenlmLayout:
    """Return the layout of a trie with `counts` n-grams per order.

    `quantization_bits` are the widths of a probability and of a back-off weight. `max_chopped_bits` is None
    if pointers are stored whole.
    """
    tables = np.zeros(len(counts), TABLE_DTYPE)
    tables["count"] = counts
    offset = _get_trie_search_offset(counts)
    # An unquantized probability omits its sign bit.
    probability_bits, backoff_bits = quantization_bits or (31, 32)
    if quantization_bits:
        offset += 8
        for table in tables[1:]:
            table["probability_table"], offset = offset, offset + (4 << probability_bits)
            table["backoff_table"], offset = offset, offset + (4 << backoff_bits)
        # The highest order has no back-off weights.
        offset -= 4 << backoff_bits
    unigrams = tables[0]
    _set_float_fields(unigrams, offset, 0, 128, has_backoff=True)
    unigrams["pointer_shift"], unigrams["pointer_bits"] = 64, 57
    offset += 16 * (counts[0] + 2)
    word_bits = counts[0].bit_length()
    for n, table in enumerate(tables[1:], 1):
        table["word_bits"], table["probability_bits"] = word_bits, probability_bits
        table["probability_shift"] = word_bits
        table["pointer_shift"] = word_bits + probability_bits
        if n + 1 < len(counts):
            table["backoff_bits"] = backoff_bits
            table["backoff_shift"] = word_bits + (0 if quantization_bits else probability_bits)
            table["probability_shift"] += backoff_bits if quantization_bits else 0
            table["pointer_shift"] += backoff_bits
            pointer_bits = counts[n + 1].bit_length()
            if max_chopped_bits is not None:
                pointer_bits -= _choose_chopped_bits(counts[n] + 1, counts[n + 1], max_chopped_bits)
                table["high_offset"] = _align(offset) + 8
                table["high_count"] = high_count = (counts[n + 1] >> pointer_bits) + 1
                offset += 8 * (1 + high_count) + 7
            table["pointer_bits"] = pointer_bits
        table["offset"], table["record_bits"] = offset, table["pointer_shift"] + table["pointer_bits"]
        offset += ((counts[n] + 1) * int(table["record_bits"]) + 7) // 8 + 8
    return KenlmLayout(True, tuple(counts), tables, offset)


def read_words(data: ByteArray, layout: KenlmLayout) -> bytes:
    """Return the NUL-separated words of `data`, in the order of their KenLM ids."""
    vocabulary_offset = _get_header_size(len(layout.tables))
    if layout.is_trie:
        word_count = 1 + _unpack(data, "<Q", vocabulary_offset)[0]
    else:
        word_count = _unpack(data, "<4xI", vocabulary_offset)[0]
    words = data[layout.words_offset :].tobytes()
    if words.count(0) != word_count or words[-1] or word_count > layout.tables[0]["count"]:
        raise InputError(
            f"the file is truncated or damaged: it ends with {words.count(0):,} words, "
            f"expected {word_count:,}"
        )
    return words[:-1]


def format_token_options(options: TokenOptions) -> bytes:
    """Return the unused unigram record of a trie, holding `options`."""
    if options.tokens not in _TOKEN_KINDS:
        return bytes(_OPTIONS_RECORD.size)
    indices = _TOKEN_KINDS.index(options.tokens), _SPLITS.index(options.split)
    return _OPTIONS_RECORD.pack(_OPTIONS_TAG, *indices, options.keep_case, options.keep_points)


def parse_token_options(data: ByteArray, layout: KenlmLayout) -> TokenOptions:
    """Return the token options that lmstudio recorded in `data`, or whitespace tokens."""
    if layout.is_trie:
        tag, kind, split, *flags = _unpack(data, _OPTIONS_RECORD.format, layout.options_offset)
        if tag == _OPTIONS_TAG and kind < len(_TOKEN_KINDS) and split < len(_SPLITS):
            return TokenOptions(_TOKEN_KINDS[kind], _SPLITS[split], *flags)
    return TokenOptions("whitespace")


def _parse_trie_layout(data: ByteArray, counts: tuple[int, ...], flags: int) -> KenlmLayout:
    quantization_bits = None
    if flags & _QUANTIZED_FLAG:
        version, *bits = _unpack(data, "<3B", _get_trie_search_offset(counts))
        if version != QUANTIZATION_VERSION or not 1 <= min(bits) <= max(bits) <= MAX_QUANTIZATION_BITS:
            raise InputError(f"unsupported quantization: version={version}, bits={bits}")
        quantization_bits = bits[0], bits[1]
    layout = compute_trie_layout(counts, quantization_bits, None)
    if not flags & _COMPRESSED_FLAG or len(counts) == 2:
        return layout
    # The bigrams' table of high pointer bits starts where uncompressed bigrams would.
    version, max_chopped_bits = _unpack(data, "<2B", int(layout.tables[1]["offset"]))
    if version:
        raise InputError(f"unsupported pointer compression: version={version}")
    return compute_trie_layout(counts, quantization_bits, max_chopped_bits)


def _compute_probing_layout(counts: tuple[int, ...], multiplier: float, value_bytes: int) -> KenlmLayout:
    """Return the layout of hash tables whose records have a 64-bit key and `value_bytes` of floats."""
    # KenLM multiplies in single precision.
    bucket_counts = [max(count + 1, int(np.float32(multiplier) * np.float32(count))) for count in counts]
    tables = np.zeros(len(counts), TABLE_DTYPE)
    # There is one more unigram, in case the ARPA file had no <unk>.
    tables["count"] = [counts[0] + 1, *bucket_counts[1:]]
    offset = _get_header_size(len(counts)) + 8 + 12 * bucket_counts[0]
    for n, table in enumerate(tables):
        key_bytes, has_backoff = 8 if n else 0, n + 1 < len(counts)
        record_bytes = key_bytes + (value_bytes if has_backoff else 4)
        _set_float_fields(table, offset, 8 * key_bytes, 8 * record_bytes, has_backoff)
        offset += int(table["count"]) * record_bytes
    return KenlmLayout(False, counts, tables, offset)


def _set_float_fields(table: np.void, offset: int, shift: int, record_bits: int, has_backoff: bool) -> None:
    """Describe records with a float32 probability at bit `shift`, and perhaps a back-off weight after it."""
    table["offset"], table["record_bits"] = offset, record_bits
    table["probability_shift"], table["probability_bits"] = shift, 31
    table["backoff_shift"], table["backoff_bits"] = shift + 32, 32 * has_backoff


def _choose_chopped_bits(pointer_count: int, max_pointer: int, limit: int) -> int:
    """Return how many high pointer bits to move to a table for the smallest file (Raj and Whittaker 2003)."""
    bits = max_pointer.bit_length()
    return min(
        range(min(bits, limit) + 1),
        key=lambda chopped: 64 * (max_pointer >> (bits - chopped)) - pointer_count * chopped,
    )


def _get_header_size(order: int) -> int:
    return _align(len(_PREAMBLE) + _PARAMETERS.size + 8 * order)


def _get_trie_search_offset(counts: Sequence[int]) -> int:
    """Return the offset after the vocabulary, which has a length and a hash for each word."""
    return _get_header_size(len(counts)) + 8 * (1 + counts[0])


def _align(offset: int) -> int:
    return (offset + 7) // 8 * 8


def _unpack(data: ByteArray, struct_format: str, offset: int) -> tuple[Any, ...]:
    end = offset + struct.calcsize(struct_format)
    if end > len(data):
        raise InputError(f"the file is truncated: it has {len(data):,} bytes, expected at least {end:,}")
    return struct.unpack_from(struct_format, data.data, offset)
