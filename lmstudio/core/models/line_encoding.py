"""Convert lines of text to a model's word ids, with each line as one sentence and one document.

A rule-based tokenizer gives a chunk the same tokens in any context, so they are cached by chunk. A line whose
chunks are all cached needs no Unicode processing and no vocabulary lookup.
"""

from array import array
from collections.abc import Sequence
from threading import Lock
from typing import NamedTuple

import numpy as np
import polars as pl

from lmstudio.core.arrays import ByteArray, IntArray, lengths_to_offsets
from lmstudio.core.errors import InputError
from lmstudio.core.models.token_stream import TokenStream
from lmstudio.core.models.unknown_words import UNKNOWN_SPELLINGS, find_unknown_words
from lmstudio.core.progress import Progress, ignore_progress
from lmstudio.core.runtime.kernels import kernel
from lmstudio.core.tokenization.chunks import (
    ESCAPED_MARKERS,
    NEW_DOCUMENT,
    NO_GAP,
    SPACE,
    ChunkIndex,
    join_documents,
    replace_inner_marker,
)
from lmstudio.core.tokenization.options import SPACE_TOKEN
from lmstudio.core.tokenization.tokenizer import RuleTokenizer, Tokenizer
from lmstudio.core.tokenization.vocabulary import END, MARKERS, START, UNKNOWN, Vocabulary

# A cache is emptied once it has grown by this many bytes of chunks.
_MAX_ADDED_BYTES = 4 << 20


class EncodedLines(NamedTuple):
    """Word ids, with the out-of-vocabulary word `unknown_words[unknown_ids[i]]` at `unknown_positions[i]`."""

    stream: TokenStream
    unknown_positions: IntArray
    unknown_ids: IntArray
    unknown_words: Sequence[str] | pl.Series


class LineEncoder:
    """Encodes lines with the tokens of `tokenizer` and the ids of `vocabulary`. Threads may share it."""

    def __init__(self, tokenizer: Tokenizer, vocabulary: Vocabulary, markers: bool) -> None:
        self._tokenizer, self._vocabulary, self._markers = tokenizer, vocabulary, markers
        self._is_cacheable, self._lock = isinstance(tokenizer, RuleTokenizer), Lock()
        self._cache: _ChunkCache | None = None

    def encode(self, lines: Sequence[str | None], progress: Progress) -> EncodedLines:
        """Encode `lines`, in which None is an empty line."""
        try:
            encoded_lines = [b"" if line is None else str.encode(line) for line in lines]
        except TypeError, UnicodeError:
            raise InputError("every line must be a string of valid text") from None
        if not self._is_cacheable:
            sentences = self._tokenizer.tokenize_lines(
                pl.Series(lines, dtype=pl.String).fill_null(""), progress
            )
            stream = TokenStream.from_sentences(sentences, self._vocabulary, self._markers)
            unknown = find_unknown_words(sentences, stream, self._markers)
            return EncodedLines(stream, *unknown, sentences.vocabulary.words)
        text, bounds = join_documents(encoded_lines)
        with self._lock:
            # An exception may leave the cache partly updated, so it is put back only on success.
            cache, self._cache = self._cache or _ChunkCache(self._tokenizer, self._vocabulary), None
            result = cache.encode(text, bounds, self._markers, progress)
            self._cache = None if cache.is_full else cache
        return result


class _ChunkCache:
    """The tokens of each chunk seen: those of chunk c are `_word_ids[_offsets[c]:_offsets[c + 1]]`.

    A negative id i is the out-of-vocabulary word `_unknown_words[~i]`. A marker's chunk id is its word id.
    """

    def __init__(self, tokenizer: Tokenizer, vocabulary: Vocabulary) -> None:
        self._tokenizer, self._vocabulary, kind = tokenizer, vocabulary, tokenizer.options.kind
        self._unknown_words: list[str] = []
        # A verbatim chunk is its own token, so the whole vocabulary is cached in advance.
        self._has_vocabulary = kind.verbatim and self._start_with_words(vocabulary.words)
        if not self._has_vocabulary:
            self._start_with_words(vocabulary.words[: len(MARKERS)])
        self._max_spelling_length = self._index.spelling_length + _MAX_ADDED_BYTES
        self._space_id = (
            int(self._find_word_ids(pl.Series([SPACE_TOKEN]))[0]) if kind.is_character_level else START
        )
        escaped_markers = join_documents([" ".join(ESCAPED_MARKERS.values()).encode()])
        _, escaped_ids, _ = self._index_text(*escaped_markers, ignore_progress)
        self._escaped_start, self._escaped_end = escaped_ids.tolist()

    @property
    def is_full(self) -> bool:
        return self._index.spelling_length > self._max_spelling_length

    def encode(self, text: ByteArray, bounds: IntArray, markers: bool, progress: Progress) -> EncodedLines:
        """Encode the lines of `text` that start at `bounds`, as `join_documents` returns them."""
        starts, chunks, gaps = self._index_text(text, bounds, progress)
        tokens, unknown = _write_lines(
            starts,
            chunks,
            gaps,
            self._offsets,
            self._word_ids,
            self._escaped_start,
            self._escaped_end,
            self._space_id,
            markers,
        )
        return EncodedLines(TokenStream(tokens, starts), unknown[0], unknown[1], self._unknown_words)

    def _start_with_words(self, words: pl.Series) -> bool:
        """Cache the first `words` of the vocabulary as chunks. Return False if one is not exactly a chunk."""
        spellings = words.str.join(" ").cast(pl.Binary).item()
        self._index = ChunkIndex(len(words))
        self._index.index_text(*join_documents([spellings]))
        has_token = np.ones(len(words), np.bool_)
        has_token[[START, END]] = False
        self._offsets = array("i", lengths_to_offsets(has_token, np.int32).tobytes())
        self._word_ids = array("i", np.arange(len(words), dtype=np.int32)[has_token].tobytes())
        return self._index.count == len(words) and self._index.get_spellings()[:-1] == spellings

    def _index_text(
        self, text: ByteArray, bounds: IntArray, progress: Progress
    ) -> tuple[IntArray, IntArray, ByteArray]:
        """Return the result of `ChunkIndex.index_text`, after caching the tokens of the new chunks."""
        cached_length = self._index.spelling_length
        result = self._index.index_text(text, bounds)
        if self._index.spelling_length > cached_length:
            self._add_chunks(self._index.get_spellings(cached_length).decode().split(" ")[:-1], progress)
        return result

    def _add_chunks(self, chunks: list[str], progress: Progress) -> None:
        first = len(self._word_ids)
        if self._has_vocabulary:
            self._word_ids.extend(map(self._add_unknown_word, chunks))
            self._offsets.extend(range(first + 1, first + len(chunks) + 1))
        else:
            sentences = self._tokenizer.tokenize_lines(pl.Series(chunks), progress)
            self._word_ids.frombytes(
                self._find_word_ids(sentences.vocabulary.words)[sentences.tokens].tobytes()
            )
            self._offsets.frombytes((first + sentences.sentence_starts[1:]).astype(np.int32).tobytes())

    def _find_word_ids(self, words: pl.Series) -> IntArray:
        word_ids = self._vocabulary.get_ids(words)
        indices = np.flatnonzero(word_ids == UNKNOWN)
        word_ids[indices] = list(map(self._add_unknown_word, words.gather(indices).to_list()))
        return word_ids

    def _add_unknown_word(self, word: str) -> int:
        """Return the id of `word`, which is not in the vocabulary."""
        if word in UNKNOWN_SPELLINGS:
            return UNKNOWN
        self._unknown_words.append(word)
        return -len(self._unknown_words)


@kernel
def _write_lines(
    starts: IntArray,
    chunks: IntArray,
    gaps: ByteArray,
    offsets: Sequence[int],
    word_ids: Sequence[int],
    escaped_start: int,
    escaped_end: int,
    space_id: int,
    markers: bool,
) -> tuple[IntArray, IntArray]:
    """Return the tokens of all lines, and two rows with the position and the id of each unknown word.

    `starts` is converted in place from chunk offsets to token offsets. `space_id` is the token for a space
    between chunks, or START for none.
    """
    replace_inner_marker(starts, chunks, gaps, START, END, escaped_start)
    replace_inner_marker(starts, chunks, gaps, END, START, escaped_end)
    max_token_count = 2 * len(starts) + len(chunks) * (space_id != START)
    for chunk in chunks:
        max_token_count += offsets[chunk + 1] - offsets[chunk]
    tokens, position = np.empty(max_token_count, np.int32), 0
    for line in range(len(starts) - 1):
        first, starts[line] = starts[line], position
        tokens[position] = START
        position += 1
        gap = NEW_DOCUMENT
        for index in range(first, starts[line + 1]):
            gap = max(gap, gaps[index])
            for token_index in range(offsets[chunks[index]], offsets[chunks[index] + 1]):
                if space_id != START and gap == SPACE:
                    tokens[position] = space_id
                    position += 1
                tokens[position] = word_ids[token_index]
                position, gap = position + 1, NO_GAP
        if markers:
            tokens[position] = END
            position += 1
    starts[-1] = position
    unknown_count = 0
    for index in range(position):
        unknown_count += tokens[index] < 0
    unknown = np.empty((2, unknown_count), np.int64)
    while unknown_count:
        position -= 1
        if tokens[position] < 0:
            unknown_count -= 1
            unknown[0, unknown_count], unknown[1, unknown_count] = position, ~tokens[position]
            tokens[position] = UNKNOWN
    return tokens[: starts[-1]], unknown
