"""ARPA export, with fixed-point numbers and chunks that are formatted in parallel."""

from collections.abc import Callable, Iterator

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view

from lmstudio.core.arrays import ByteArray, FloatArray, IntArray, lengths_to_offsets
from lmstudio.core.models.language_model import LanguageModel, require_static
from lmstudio.core.ngram.formats.arpa_syntax import format_header
from lmstudio.core.ngram.ngram_model import NgramModel
from lmstudio.core.ngram.probability_tables import ProbabilityTables
from lmstudio.core.ngram.trie import Level, get_ngram_rows
from lmstudio.core.progress import Progress
from lmstudio.core.runtime.intrinsics import copy_bytes, prefetch
from lmstudio.core.runtime.kernels import kernel
from lmstudio.core.runtime.memory_mapping import iter_arrays, release_pages
from lmstudio.core.runtime.threads import map_parallel, split_range
from lmstudio.core.tokenization.vocabulary import END, START

Chunk = bytes | memoryview

_LINES_PER_CHUNK, _CHUNKS_PER_RELEASE = 1 << 15, 32
_DECIMALS = 7
_ZERO_PROBABILITY = 1e-99
# The digits of 0000 to 9999. Seven decimals are two entries, with the point replacing the leading 0.
_FOUR_DIGITS = (np.arange(10_000)[:, None] // [1000, 100, 10, 1] % 10 + ord("0")).astype(np.uint8).ravel()
# The bytes reserved per line for its two numbers, and per word.
_NUMBER_BYTES, _SLOT_BYTES = 32, 16


def iter_arpa_chunks(
    source: LanguageModel, compress: Callable[[Chunk], Chunk], progress: Progress
) -> Iterator[Chunk]:
    """Return an iterator over the ARPA bytes of `source`. `compress` runs on each chunk's worker thread."""
    require_static(source)
    model = source.flattened(progress)
    assert isinstance(model, NgramModel)
    tables = model.tables if model.order > 1 else pad_to_bigram(model.tables)
    words = model.vocabulary.words
    offsets = lengths_to_offsets(words.str.len_bytes().to_numpy() + 1, np.int64)
    word_bytes = np.frombuffer((words.str.join(" ")[0] + " " * (1 + _SLOT_BYTES)).encode(), np.uint8)
    # A slot holds a word and a space, with their length in its last byte, or 0 if they do not fit. Most words
    # then need one memory access.
    slots, lengths = sliding_window_view(word_bytes, _SLOT_BYTES)[offsets[:-1]], np.diff(offsets)
    slots[:, -1] = np.where(lengths < _SLOT_BYTES, lengths, 0)

    def format_chunk(chunk: str | tuple[int, int, int]) -> Chunk:
        if isinstance(chunk, str):
            return compress(chunk.encode())
        order, start, stop = chunk
        if start % (_CHUNKS_PER_RELEASE * _LINES_PER_CHUNK) == 0:
            for array in iter_arrays(tables):
                release_pages(array)
        columns = get_ngram_rows(tables.trie, order, start, stop).T
        probabilities = np.minimum(compute_log10(tables.probabilities[order - 1][start:stop]), 0)
        weights = (
            compute_log10(tables.weights[order][start:stop]) if order < len(tables.trie) else np.empty(0)
        )
        capacity, size = (stop - start) * (_NUMBER_BYTES + _SLOT_BYTES * order), -1
        while size < 0:
            out, capacity = np.empty(capacity, np.uint8), 2 * capacity
            size = _format_lines(columns, probabilities, weights, slots.ravel(), word_bytes, offsets, out)
        return compress(out[:size].data)

    count_lines = "".join(f"ngram {order}={len(level)}\n" for order, level in enumerate(tables.trie, 1))
    chunks: list[str | tuple[int, int, int]] = [f"{format_header(model.tokenizer)}\\data\\\n{count_lines}"]
    for order, level in enumerate(tables.trie, 1):
        chunks += [
            f"\n\\{order}-grams:\n",
            *((order, *index_range) for index_range in split_range(len(level), _LINES_PER_CHUNK)),
        ]
    return map_parallel(format_chunk, [*chunks, "\n\\end\\\n"], progress, "Writing ARPA")


def compute_log10(values: FloatArray) -> FloatArray:
    """Return the log10 of `values`, with -99 for 0."""
    logs = values.astype(np.float64)
    logs[values == 0] = _ZERO_PROBABILITY
    return np.log10(logs, out=logs)


def pad_to_bigram(tables: ProbabilityTables) -> ProbabilityTables:
    """Add the bigram `<s> </s>` at its backed-off probability, because KenLM rejects unigram models."""
    size = len(tables.trie[0])
    bigram = Level((np.arange(size + 1) > START).astype(np.int32), np.array([END], np.int32))
    probabilities = (*tables.probabilities, tables.probabilities[0][[END]])
    weights = (*tables.weights, np.ones(size, np.float32))
    return ProbabilityTables((*tables.trie, bigram), probabilities, weights, tables.vocabulary_size)


@kernel
def _format_lines(
    columns: IntArray,
    probabilities: FloatArray,
    weights: FloatArray,
    slots: ByteArray,
    word_bytes: ByteArray,
    offsets: IntArray,
    out: ByteArray,
) -> int:
    """Write one line per n-gram to `out`. Return the byte count, or -1 if `out` is too small."""
    end, one, (order, line_count) = np.uint64(0), np.uint64(1), columns.shape
    slack_bytes = len(out) - line_count * (_NUMBER_BYTES + _SLOT_BYTES * order)
    for line in range(line_count):
        for column in range(max(order - 2, 0), order):
            prefetch(slots, _SLOT_BYTES * np.int64(columns[column, min(line + 8, line_count - 1)]))
        end = _write_number(probabilities[line], out, end)
        out[end] = ord("\t")
        end += one
        for column in range(order):
            word = np.uint64(columns[column, line])
            # A fixed-size copy, partly overwritten later, is faster than a variable-length loop.
            copy_bytes(out, end, slots, word * np.uint64(_SLOT_BYTES), _SLOT_BYTES)
            length = np.uint64(slots[word * np.uint64(_SLOT_BYTES) + np.uint64(_SLOT_BYTES - 1)])
            if length == 0:
                length = np.uint64(offsets[word + one] - offsets[word])
                if np.int64(end + length) > slack_bytes + line * (_NUMBER_BYTES + _SLOT_BYTES * order):
                    return -1
                copy_bytes(out, end, word_bytes, offsets[word], length)
            end += length
        if len(weights):
            out[end - one] = ord("\t")
            end = _write_number(weights[line], out, end) + one
        out[end - one] = ord("\n")
    return int(np.int64(end))


@kernel
def _write_number(value: float, out: ByteArray, end: np.uint64) -> np.uint64:
    """Write `value` to `out` at `end`, with seven decimals unless it is an integer. Return the new end."""
    one, ten = np.uint64(1), np.uint64(10)
    scaled = np.uint64(abs(value) * 10**_DECIMALS + 0.5)
    integer_part, fraction = scaled // np.uint64(10**_DECIMALS), scaled % np.uint64(10**_DECIMALS)
    out[end] = ord("-")
    end += np.uint64(value < 0 and scaled > 0)
    if integer_part >= 100:
        out[end] = ord("0") + integer_part // np.uint64(100)
        end += one
    if integer_part >= 10:
        out[end] = ord("0") + integer_part // ten % ten
        end += one
    out[end] = ord("0") + integer_part % ten
    if fraction == 0:
        return end + one
    copy_bytes(out, end + one, _FOUR_DIGITS, fraction // np.uint64(10_000) * np.uint64(4), 4)
    copy_bytes(out, end + np.uint64(5), _FOUR_DIGITS, fraction % np.uint64(10_000) * np.uint64(4), 4)
    out[end + one] = ord(".")
    return end + np.uint64(_DECIMALS + 2)
