r"""Low-level ARPA syntax: the header comment, and kernels that parse lines.

The comment records a model's token options. It precedes `\data\`, so other ARPA readers skip it.
"""

import json
import math
import re
from typing import Any

import numpy as np

from lmstudio.core.arrays import ByteArray, FloatArray, IntArray
from lmstudio.core.runtime.hash_index import update_hash
from lmstudio.core.runtime.intrinsics import copy_bytes, count_trailing_zeros, load_int64
from lmstudio.core.runtime.kernels import inline, kernel
from lmstudio.core.serialization.stored_names import create_instance, get_field_values
from lmstudio.core.tokenization.options import TokenOptions
from lmstudio.core.tokenization.tokenizer import RuleTokenizer, Tokenizer

_HEADER_PREFIX = "# lmstudio token options: "
_HEADER_PATTERN = re.compile(re.escape(_HEADER_PREFIX.encode()) + rb"([^\r\n]*)")
_ARPA_DEFAULTS = TokenOptions(tokens="whitespace")

(
    END_OF_BLOCK,
    END_OF_SECTION,
    INVALID_NUMBER,
    INVALID_FIELD_COUNT,
    POSITIVE_LOG_PROBABILITY,
    UNDECLARED_WORD,
) = range(6)
# The kernels load 8 bytes at a time, so this many must follow the last line.
PADDING_BYTES = 16

_ONE, _BYTE_ONES, _BYTE_HIGH_BITS = np.uint64(1), 0x0101010101010101, np.uint64(0x8080808080808080)
# As in KenLM, a form feed can be part of a word.
_BLANKS, _LINE_ENDS = (np.uint64(sum(1 << byte for byte in pair)) for pair in (b" \t", b"\r\n"))
_INF = int.from_bytes(b"inf", "little")
_MAX_ABS_LOG, _MAX_LOG = 300.0, 30.0
_STEPS_PER_DECADE = 32
_POWERS_OF_TEN = 10 ** np.arange(-_MAX_ABS_LOG, _MAX_LOG + 1, 1 / _STEPS_PER_DECADE)
# Some toolkits round a probability of 1 to just above it.
_ROUNDING_TOLERANCE = 1e-3


def format_header(tokenizer: Tokenizer) -> str:
    """Return the comment line, or nothing if ARPA implies the options or they do not define `tokenizer`."""
    if not isinstance(tokenizer, RuleTokenizer) or tokenizer.options == _ARPA_DEFAULTS:
        return ""
    return f"{_HEADER_PREFIX}{json.dumps(get_field_values(tokenizer.options))}\n"


def parse_header(preamble: bytes) -> TokenOptions:
    """Return the token options that `preamble` records, or else whitespace tokens."""
    comment = _HEADER_PATTERN.search(preamble)
    return create_instance(TokenOptions, json.loads(comment[1])) if comment else _ARPA_DEFAULTS


@kernel
def parse_lines(
    data: ByteArray, hashes: IntArray, word_ranges: IntArray, values: FloatArray
) -> tuple[int, int, int]:
    """Parse lines of `probability word... [weight]` from `data`, up to a heading or an invalid line.

    The last PADDING_BYTES of `data` are not parsed, and must start with a line end. `hashes[:, line]`
    receives a hash per word, `word_ranges[line]` the last word's start and end, and `values[:, line]` 10 to
    the power of the two numbers. Return the line count, a status code and the offset of the line at which
    parsing stopped.
    """
    line, offset, size = np.uint64(0), np.uint64(0), np.uint64(len(data) - PADDING_BYTES)
    while offset < size:
        if _is_member(data[offset], _BLANKS | _LINE_ENDS):
            offset += _ONE
            continue
        line_start = offset
        if data[offset] == ord("\\"):
            return int(line), END_OF_SECTION, int(line_start)
        value, offset = _parse_number(data, offset)
        if not value <= _ROUNDING_TOLERANCE:
            status = INVALID_NUMBER if np.isnan(value) else POSITIVE_LOG_PROBABILITY
            return int(line), status, int(line_start)
        values[0, line], values[1, line], word_start = _compute_exp10(min(value, 0.0)), 1, offset
        for column in range(len(hashes)):
            word_start = _skip_blanks(data, offset)
            hashes[column, line], offset = _parse_word(data, word_start)
            if offset == word_start:
                return int(line), INVALID_FIELD_COUNT, int(line_start)
        word_ranges[line, 0], word_ranges[line, 1] = word_start, offset
        offset = _skip_blanks(data, offset)
        if not _is_member(data[offset], _LINE_ENDS):
            value, offset = _parse_number(data, offset)
            if np.isnan(value):
                return int(line), INVALID_NUMBER, int(line_start)
            values[1, line] = _compute_exp10(value)
            offset = _skip_blanks(data, offset)
            if not _is_member(data[offset], _LINE_ENDS):
                return int(line), INVALID_FIELD_COUNT, int(line_start)
        line += _ONE
        offset += _ONE
    return int(line), END_OF_BLOCK, int(size)


@inline
def _compute_exp10(value: float) -> Any:
    """Return 10^`value` to 11 digits, from a table and a Taylor series, which is faster than `exp`."""
    index = np.int64((value + _MAX_ABS_LOG) * _STEPS_PER_DECADE + 0.5)
    x = (value - (index / _STEPS_PER_DECADE - _MAX_ABS_LOG)) * math.log(10)
    series = 1 + x * (1 + x * (1 / 2 + x * (1 / 6 + x * (1 / 24 + x * (1 / 120)))))
    return _POWERS_OF_TEN[np.uint64(index)] * series


@inline
def _is_member(byte: np.uint8, byte_set: np.uint64) -> Any:
    """Return whether bit `byte` of `byte_set` is 1."""
    return byte < 64 and byte_set >> np.uint64(byte) & _ONE != 0


@inline
def _skip_blanks(data: ByteArray, offset: np.uint64) -> np.uint64:
    while _is_member(data[offset], _BLANKS):
        offset += _ONE
    return offset


@inline
def _split_at_flag(chunk: np.uint64, flags: np.uint64) -> tuple[np.uint64, np.uint64]:
    """Return the bytes of `chunk` before the first whose high bit is set in `flags`, and their number."""
    flags &= _BYTE_HIGH_BITS
    mask = ((flags & ~flags + _ONE) >> np.uint64(7)) - _ONE
    return chunk & mask, count_trailing_zeros(flags) >> np.uint64(3)


@inline
def _parse_word(data: ByteArray, offset: np.uint64) -> tuple[np.uint64, np.uint64]:
    """Return the hash and the end of the word at `offset`."""
    state = np.uint64(0)
    while True:
        chunk = np.uint64(load_int64(data, offset))
        # The subtraction sets the high bit of the first byte that is a space or a control character.
        text, length = _split_at_flag(chunk, chunk - np.uint64(0x21 * _BYTE_ONES) & ~chunk)
        offset += length
        if _is_member(data[offset], _BLANKS | _LINE_ENDS):
            return update_hash(state, text), offset
        state = update_hash(update_hash(state, text), np.uint64(data[offset]))
        offset += _ONE


@inline
def _parse_number(data: ByteArray, offset: np.uint64) -> tuple[float, np.uint64]:
    """Return the value and the end of the decimal at `offset`, which may have an exponent.

    The value is -99 for -inf, and NaN for invalid input. It does not depend on the locale.
    """
    sign = -1.0 if data[offset] == ord("-") else 1.0
    if data[offset] == ord("-") or data[offset] == ord("+"):
        offset += _ONE
    value, end = _parse_integer(data, offset)
    has_digits = end > offset
    if data[end] == ord("."):
        digits_start = end = end + _ONE
        scale = 1e-8
        while True:
            # Two chunks cover the usual numbers, whose varying lengths then need no branch.
            high, end = _parse_decimals(data, end)
            low, end = _parse_decimals(data, end)
            value += (high + low * 1e-8) * scale
            scale *= 1e-16
            if not ord("0") <= data[end] <= ord("9"):
                break
        has_digits |= end > digits_start
    if data[end] | 32 == ord("e"):
        exponent_sign = -1.0 if data[end + _ONE] == ord("-") else 1.0
        digits_start = end + _ONE + np.uint64(data[end + _ONE] == ord("-") or data[end + _ONE] == ord("+"))
        exponent, end = _parse_integer(data, digits_start)
        value *= 10.0 ** (exponent_sign * exponent)
        has_digits &= end > digits_start
    if has_digits and _is_member(data[end], _BLANKS | _LINE_ENDS) and (sign < 0 or value <= _MAX_LOG):
        return sign * (_MAX_ABS_LOG if value > _MAX_ABS_LOG else value), end
    if sign < 0 and load_int64(data, offset) & 0xFFFFFF | 0x202020 == _INF:
        return -99.0, _parse_word(data, offset)[1]
    return np.nan, end


@inline
def _parse_integer(data: ByteArray, offset: np.uint64) -> tuple[float, np.uint64]:
    value = 0.0
    while ord("0") <= data[offset] <= ord("9"):
        value = 10 * value + (data[offset] - ord("0"))
        offset += _ONE
    return value, offset


@inline
def _parse_decimals(data: ByteArray, offset: np.uint64) -> tuple[float, np.uint64]:
    """Return the value of up to 8 digits at `offset`, padded with zeros to 8 digits, and their end."""
    chunk = np.uint64(load_int64(data, offset)) ^ np.uint64(ord("0") * _BYTE_ONES)
    # The addition sets the high bit of a byte above 9.
    digits, length = _split_at_flag(chunk, chunk + np.uint64((0x80 - 10) * _BYTE_ONES) | chunk)
    # Each step combines adjacent groups of digits.
    digits = digits * np.uint64(10) + (digits >> np.uint64(8)) & np.uint64(0x00FF00FF00FF00FF)
    digits = digits * np.uint64(100) + (digits >> np.uint64(16)) & np.uint64(0x0000FFFF0000FFFF)
    digits = digits * np.uint64(10_000) + (digits >> np.uint64(32)) & np.uint64(0xFFFFFFFF)
    return float(np.int64(digits)), offset + length


@kernel
def join_words(data: ByteArray, starts: IntArray, ends: IntArray, text: ByteArray) -> None:
    """Copy the words `data[starts[i]:ends[i]]` to `text`, leaving one byte between two words."""
    offset = np.uint64(0)
    for index in range(len(starts)):
        copy_bytes(text, offset, data, starts[index], ends[index] - starts[index])
        offset += ends[index] - starts[index] + _ONE
