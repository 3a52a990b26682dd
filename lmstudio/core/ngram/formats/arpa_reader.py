"""ARPA import, for the dialects that the common toolkits write."""

import gzip
import re
import zlib
from dataclasses import dataclass
from mmap import ACCESS_READ, mmap
from pathlib import Path
from typing import Any

import numpy as np
import polars as pl

from lmstudio.core.arrays import FloatArray, IntArray
from lmstudio.core.errors import InputError, OptionError, translate_os_errors
from lmstudio.core.ngram.formats import arpa_syntax
from lmstudio.core.ngram.formats.arpa_syntax import (
    PADDING_BYTES,
    join_words,
    parse_header,
    parse_lines,
)
from lmstudio.core.ngram.formats.importing import OrderValues, build_tables, warn_if_subwords
from lmstudio.core.ngram.ngram_model import NgramModel
from lmstudio.core.ngram.probability_tables import downcast_to_float32
from lmstudio.core.ngram.trie import MISSING, get_ngram_rows
from lmstudio.core.ngram.trie_assembly import NgramIndex, TrieAssembler
from lmstudio.core.progress import Progress, create_subrange, ignore_progress
from lmstudio.core.runtime.hash_index import HashIndex
from lmstudio.core.runtime.memory import require_memory
from lmstudio.core.runtime.memory_mapping import release_pages
from lmstudio.core.runtime.threads import map_parallel, split_range
from lmstudio.core.text.decoding import decode_bytes
from lmstudio.core.text.file_types import KENLM_SIGNATURE, NON_CORPUS_MESSAGES, detect_content_type
from lmstudio.core.tokenization.options import TokenOptions
from lmstudio.core.tokenization.tokenizer import RuleTokenizer
from lmstudio.core.tokenization.vocabulary import END, MARKERS, UNKNOWN, Vocabulary, find_word_indices

MAX_ARPA_ORDER = 20
_BLOCK_BYTES = 1 << 20
_MAX_PREAMBLE_BYTES = 1 << 20
_DATA_PATTERN = re.compile(rb"(?:\A(?:\xef\xbb\xbf)?|[\r\n])[ \t]*\\data\\[ \t]*(?=[\r\n]|\Z)")
_COUNT_PATTERN = re.compile(rb"\s*ngram\s+(\d{1,9})\s*=\s*(\d{1,18})")
_HEADING_PATTERN = re.compile(rb"\s*\\(?:(\d{1,9})-grams:|end\\)")
_LINE_END_PATTERN = re.compile(rb"[\r\n]|\Z")
_ERROR_MESSAGES = {
    arpa_syntax.INVALID_NUMBER: "a number cannot be read, or the line has too many words",
    arpa_syntax.INVALID_FIELD_COUNT: "the line has the wrong number of fields for its order",
    arpa_syntax.POSITIVE_LOG_PROBABILITY: "a log probability is above 0",
    arpa_syntax.UNDECLARED_WORD: "a word is not among the unigrams",
}


@dataclass(frozen=True, eq=False)
class _ParsedLines:
    """Consecutive lines of one order.

    For unigrams, `columns` has each word's start, end and hash. For other orders, it has the arguments of
    `TrieAssembler.add_level`: the parents and the last words.
    """

    columns: list[IntArray]
    unlinked_rows: IntArray
    values: list[FloatArray]


def read_arpa(path: Path, progress: Progress = ignore_progress) -> NgramModel:
    """Read the ARPA file at `path`, which may be gzip-compressed."""
    parser = _Parser(
        path, _read_content(path, create_subrange(progress, 0, 0.1)), create_subrange(progress, 0.1, 0.95)
    )
    ngram_counts, options = parser.parse_ngram_counts(), parser.parse_token_options()
    require_memory(f"{path}: importing it", sum(ngram_counts), "n-grams", 32)
    vocabulary, ids = parser.parse_unigrams(ngram_counts[0])
    assembler = TrieAssembler(len(vocabulary))
    for size in ngram_counts[1:]:
        parser.parse_next_order(size, assembler, vocabulary)
    parser.consume_heading(None)
    tables = build_tables(assembler, ids, parser.values, create_subrange(progress, 0.95, 1))

    notes = [f"Imported from {path.name}.", *warn_if_subwords(vocabulary, path.name)]
    if UNKNOWN not in ids:
        notes.append("The file has no <unk>, so unknown words score -100, as in KenLM.")
    if added_count := sum(map(len, tables.trie[1:])) - sum(ngram_counts[1:]):
        notes.append(f"{added_count:,} missing prefixes and suffixes were added, at their backed-off values.")
    return NgramModel(
        title=path.name,
        vocabulary=vocabulary,
        tokenizer=RuleTokenizer(options),
        markers=bool(tables.probabilities[0][END] > 0),
        unknown_is_word=len(tables.trie) > 1 and bool(tables.trie[1].starts[UNKNOWN + 1]),
        notes=tuple(notes),
        tables=tables,
        form="backoff",
        origin="imported",
    )


def _read_content(path: Path, progress: Progress) -> mmap | bytearray:
    """Return the bytes of `path`: a memory map, or a buffer if the file is compressed."""
    with translate_os_errors(path, "open"), path.open("rb") as file:
        size = path.stat().st_size
        if not size:
            raise InputError(f"{path}: the file is empty")
        if not file.peek(2).startswith(b"\x1f\x8b"):
            return mmap(file.fileno(), 0, access=ACCESS_READ)
        content, gzip_file = bytearray(), gzip.GzipFile(fileobj=file)
        try:
            while chunk := gzip_file.read1(_BLOCK_BYTES):
                content += chunk
                if len(content) % _BLOCK_BYTES < len(chunk):
                    progress("Unpacking", file.tell() / size)
                    require_memory(f"{path}: importing it", len(content), "bytes unpacked so far", 1)
                    if (
                        not _DATA_PATTERN.search(content, 0, _MAX_PREAMBLE_BYTES)
                        and len(content) > _MAX_PREAMBLE_BYTES
                    ):
                        break
        except EOFError, zlib.error, gzip.BadGzipFile:
            line = content.count(b"\n") + 1
            raise InputError(f"{path}, line {line}: the gzip file is truncated or damaged") from None
        return content


class _Parser:
    def __init__(self, path: Path, content: mmap | bytearray, progress: Progress) -> None:
        self._path, self._buffer, self._progress = path, content, progress
        self._data = np.frombuffer(content, np.uint8)
        self._data.flags.writeable = False
        self._offset = 0
        self._word_index, self._word_hashes = HashIndex(0), np.empty(0, np.uint64)
        self.values = list[OrderValues]()

    def parse_token_options(self) -> TokenOptions:
        """Return the token options of the header. Call this directly after `parse_ngram_counts`."""
        try:
            return parse_header(bytes(self._buffer[: self._offset]))
        except (ValueError, KeyError, AttributeError, OptionError) as error:
            raise InputError(
                f"{self._path}: invalid token options in the comment before \\data\\ ({error}). "
                "Delete that line to read text as whitespace tokens"
            ) from None

    def parse_ngram_counts(self) -> list[int]:
        """Parse the header and return the declared number of n-grams of each order."""
        if dialect := re.match(rb"\s*(iARPA|qARPA)\b", self._buffer):
            raise InputError(
                f"{self._path}: this is IRSTLM's {dialect[1].decode()} format, not ARPA. "
                "Convert it with compile-lm --text=yes"
            )
        data = _DATA_PATTERN.search(self._buffer, 0, _MAX_PREAMBLE_BYTES)
        if self._buffer[: len(KENLM_SIGNATURE)] == KENLM_SIGNATURE:
            raise InputError(
                f"{self._path}: a compressed KenLM binary cannot be mapped. Unpack the file first"
            )
        if not data and detect_content_type(bytes(self._buffer[:_BLOCK_BYTES])) == "counts":
            raise InputError(f"{self._path}: {NON_CORPUS_MESSAGES['counts']}")
        if not data:
            raise InputError(
                f"{self._path}: not a model: expected an .lmmodel file, a KenLM binary, "
                "or ARPA with a \\data\\ line"
            )
        self._offset, ngram_counts = data.end(), list[int]()
        while (size := _COUNT_PATTERN.match(self._buffer, self._offset)) and int(size[1]) == len(
            ngram_counts
        ) + 1:
            ngram_counts.append(int(size[2]))
            self._offset = size.end()
        if not ngram_counts or not ngram_counts[0] or len(ngram_counts) > MAX_ARPA_ORDER:
            raise self._create_error(f"the header must list 1 to {MAX_ARPA_ORDER} orders, and some unigrams")
        if sum(size * (2 * order + 1) for order, size in enumerate(ngram_counts, 1)) > len(self._buffer):
            raise self._create_error(
                "the file is truncated: it is too short for its header's counts", len(self._buffer)
            )
        return ngram_counts

    def consume_heading(self, order: int | None, required: bool = True) -> bool:
        """Advance past the heading of `order`, or the end marker for None. Return whether it was present."""
        match = _HEADING_PATTERN.match(self._buffer, self._offset)
        if match and (int(match[1]) if match[1] else None) == order:
            self._offset = match.end()
            return True
        if required:
            expected_heading = f"\\{order}-grams:" if order else "\\end\\"
            raise self._create_error(f"expected {expected_heading}")
        return False

    def parse_next_order(self, size: int, assembler: TrieAssembler, vocabulary: Vocabulary) -> None:
        """Parse the `size` n-grams of the next order into `assembler` and `values`."""
        order = len(assembler.trie) + 1
        (parents, words), unlinked_rows = self._parse_section(
            order, size, NgramIndex(assembler.trie, self._report_position, self._word_hashes)
        )
        assembler.add_level(parents, words, unlinked_rows, self._report_position)
        if len(assembler.trie[-1]) < size:
            row = np.setdiff1d(np.arange(size), assembler.source_rows[-1])[0]
            context = get_ngram_rows(assembler.trie, order - 1, parents[row], parents[row] + 1)[0]
            ngram = " ".join(vocabulary[word] for word in (*context, words[row]))
            raise InputError(f"{self._path}: {ngram!r} is listed twice")

    def parse_unigrams(self, size: int) -> tuple[Vocabulary, IntArray]:
        """Parse the `size` unigrams into `values`. Return the vocabulary and each line's word id."""
        (starts, ends, hashes), _ = self._parse_section(1, size, None)
        word_bytes = np.full(int((ends - starts).sum()) + size - 1, ord("\n"), np.uint8)
        join_words(self._data, starts, ends, word_bytes)
        try:
            words = pl.Series([decode_bytes(word_bytes.tobytes()).text]).str.split("\n").explode()
        except InputError as error:
            raise InputError(f"{self._path}: {error}") from None
        for marker in MARKERS:
            if not (words == marker).any():
                words = words.replace(marker.upper(), marker)
        if len(words) != size:
            raise InputError(f"{self._path}: the unigrams cannot be decoded as text")
        if len(duplicates := (~words.is_first_distinct()).arg_true()):
            word = words[duplicates[0]]
            first = self._get_line_number(int(starts[(words == word).arg_true()[0]]))
            message = (
                f"{word!r} is listed twice, here and on line {first}. Remove one, and correct the header"
            )
            raise self._create_error(message, int(starts[duplicates[0]]))
        vocabulary = Vocabulary.from_words(words)
        ids = find_word_indices(vocabulary.words, words)
        self._word_index = HashIndex(len(vocabulary))
        self._word_index.insert(hashes, ids)
        # A marker that the file lacks retains its id, which is not the hash of any word.
        self._word_hashes = np.arange(len(vocabulary), dtype=np.uint64)
        self._word_hashes[ids] = hashes
        return vocabulary, ids

    def _parse_section(
        self, order: int, size: int, index: NgramIndex | None
    ) -> tuple[list[IntArray], IntArray]:
        """Parse the `size` lines of `order` in parallel blocks, and append their numbers to `values`.

        Return the `columns` and `unlinked_rows` of `_ParsedLines`. `index` is None for unigrams.
        """
        arrays: list[Any] = [np.empty(size, np.float32) for _ in range(2)]
        arrays += [np.empty(size, dtype) for dtype in ([np.int32] * 2 if index else [np.uint64] * 3)]
        unlinked_rows: list[IntArray] = [np.empty((0, order), np.int32)]
        has_heading = self.consume_heading(order, required=size > 0)
        section_start, row_count = self._offset, 0

        def parse_block(offset: int) -> tuple[_ParsedLines, int, int]:
            start = self._find_line_end(offset) if offset > section_start else offset
            return self._parse_block(order, index, start, self._find_line_end(offset + _BLOCK_BYTES))

        offsets = range(section_start, len(self._buffer) + 1, _BLOCK_BYTES) if has_heading else ()
        for lines, status, end in map_parallel(parse_block, offsets):
            release_pages(self._data[max(end - 8 * _BLOCK_BYTES, 0) : end])
            self._offset = end
            self._report_position(f"Reading order {order}")
            if status in _ERROR_MESSAGES:
                raise self._create_error(_ERROR_MESSAGES[status])
            row_slice = slice(row_count, row_count := row_count + len(lines.columns[0]))
            if row_count <= size:
                unlinked_rows.append(lines.unlinked_rows)
                for column, block_values in enumerate([*lines.values, *lines.columns]):
                    if block_values.itemsize > arrays[column].itemsize:
                        # The rest of the array is uninitialized, and may hold NaN.
                        with np.errstate(invalid="ignore"):
                            arrays[column] = arrays[column].astype(np.float64)
                    arrays[column][row_slice] = block_values
            if status != arpa_syntax.END_OF_BLOCK:
                break
        if row_count != size:
            raise self._create_error(
                f"the header declares {size:,} {order}-grams, but the section has {row_count:,}"
            )
        self.values.append(OrderValues(*arrays[:2]))
        return arrays[2:], np.concatenate(unlinked_rows)

    def _parse_block(
        self, order: int, index: NgramIndex | None, start: int, stop: int
    ) -> tuple[_ParsedLines, int, int]:
        """Return the lines from byte `start` to the line end at `stop`, a status code and its offset."""
        data = self._data[start : stop + PADDING_BYTES]
        if len(data) < stop + PADDING_BYTES - start:
            data = np.frombuffer(data.tobytes().ljust(stop + PADDING_BYTES - start, b"\n"), np.uint8)
        max_lines = len(data) // (2 * order + 1) + 1
        hashes, word_ranges = np.empty((order, max_lines), np.uint64), np.empty((max_lines, 2), np.uint64)
        numbers = np.empty((2, max_lines))
        line_count, status, end = parse_lines(data, hashes, word_ranges, numbers)
        values = [downcast_to_float32(column[:line_count]) for column in numbers]
        if index is None:
            columns = [*(word_ranges[:line_count] + start).T, hashes[0, :line_count]]
            return _ParsedLines(columns, np.empty((0, 1), np.int32), values), status, start + end
        parents = index.find_parents(hashes, line_count)
        words = self._word_index.find_values(hashes[-1, :line_count])
        # The words of a linked n-gram are in its prefix or suffix, and so are declared.
        unlinked_lines = np.flatnonzero(parents == MISSING)
        rows = self._word_index.find_values(hashes.T[unlinked_lines].ravel()).reshape(-1, order)
        if rows.min(initial=0) == MISSING:
            line = unlinked_lines[rows.min(axis=1).argmin()]
            status, end = arpa_syntax.UNDECLARED_WORD, int(word_ranges[line, 0])
        return _ParsedLines([parents, words], rows, values), status, start + end

    def _report_position(self, stage: str, fraction: float | None = None, partial: object = None) -> None:
        """Report `stage` with the fraction of the file that is parsed."""
        self._progress(stage, self._offset / len(self._buffer))

    def _find_line_end(self, offset: int) -> int:
        return next(_LINE_END_PATTERN.finditer(self._buffer, offset)).start()

    def _create_error(self, message: str, offset: int | None = None) -> InputError:
        offset = self._offset if offset is None else offset
        whitespace = re.compile(rb"\s*").match(self._buffer, offset)
        offset = min(whitespace.end() if whitespace else offset, len(self._buffer) - 1)
        if (
            b"\\end\\" not in self._buffer[-_MAX_PREAMBLE_BYTES:]
            and self._find_line_end(offset) >= len(self._buffer) - 2
        ):
            message = f"the file is truncated: {message}" if "truncated" not in message else message
        return InputError(f"{self._path}, line {self._get_line_number(offset)}: {message}")

    def _get_line_number(self, offset: int) -> int:
        blocks = [self._data[start:stop] for start, stop in split_range(offset, _BLOCK_BYTES)]
        return 1 + max(sum(int(np.count_nonzero(chunk == end)) for chunk in blocks) for end in b"\n\r")
