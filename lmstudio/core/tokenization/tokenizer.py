"""The `Tokenizer` interface, and the rule-based tokenizer used for training, scoring and the editor."""

from abc import ABC, abstractmethod
from collections.abc import Iterable
from dataclasses import dataclass, replace
from typing import Any, Self

import numpy as np
import polars as pl

from lmstudio.core.arrays import ByteArray, IntArray, ReadOnlyArrays, lengths_to_offsets
from lmstudio.core.errors import LimitError, OptionError
from lmstudio.core.progress import Progress, create_subrange, ignore_progress
from lmstudio.core.runtime.kernels import kernel
from lmstudio.core.runtime.threads import map_parallel, map_ranges_parallel
from lmstudio.core.serialization.stored_names import serialized, stored
from lmstudio.core.tokenization.chunks import (
    NEW_DOCUMENT,
    NO_GAP,
    SPACE,
    ChunkBatch,
    escape_inner_markers,
    is_separator,
    remap_ids,
    split_into_chunks,
)
from lmstudio.core.tokenization.forms import BLANK, Forms, extract_forms, normalize_words
from lmstudio.core.tokenization.options import SPACE_TOKEN, TokenOptions
from lmstudio.core.tokenization.sentence_splitting import (
    find_sentence_starts,
    find_sentence_starts_incrementally,
)
from lmstudio.core.tokenization.sentences import Sentences
from lmstudio.core.tokenization.spaced_words import label_spaced_words, merge_spaced_words
from lmstudio.core.tokenization.vocabulary import END, MARKERS, START, Vocabulary

MAX_TOTAL_TOKENS = 2_000_000_000


@dataclass(frozen=True, eq=False)
class LocatedText(ReadOnlyArrays):
    """Tokens with offsets: token i of `sentences` spans [starts[i], ends[i]) in the text of its document."""

    sentences: Sentences
    starts: IntArray
    ends: IntArray


def tokenize_texts(
    texts: pl.Series, options: TokenOptions, progress: Progress = ignore_progress
) -> Sentences:
    """Tokenize each of `texts` as a document."""
    return tokenize_with_layouts(texts, options, progress)[0]


def tokenize_with_layouts(
    texts: pl.Series, options: TokenOptions, progress: Progress
) -> tuple[Sentences, ByteArray]:
    """Tokenize `texts`, and also return each document's layout as an index into `LAYOUTS`."""
    chunks, batches = split_into_chunks(texts, create_subrange(progress, 0, 0.5))
    forms = _extract_batch_forms(chunks, batches, options, create_subrange(progress, 0.5, 0.8))
    sentences, layouts, _ = _assemble_sentences(
        batches, forms, len(texts), options, create_subrange(progress, 0.8, 1)
    )
    return merge_spaced_words(sentences)[0] if options.uses_subwords else sentences, layouts


def locate_typed_tokens(text: str, options: TokenOptions) -> LocatedText:
    """Tokenize `text` with code point offsets, such that later text never changes an earlier sentence
    boundary.
    """
    return tokenize_with_offsets(to_typed_series(text), options, typed=True)


def to_typed_series(text: str) -> pl.Series:
    """Wrap typed `text` in a series. A lone surrogate, which an editor can hold, becomes a question mark."""
    return pl.Series([text.encode(errors="replace").decode()])


def tokenize_with_offsets(
    texts: pl.Series, options: TokenOptions, progress: Progress = ignore_progress, *, typed: bool = False
) -> LocatedText:
    """Tokenize each of `texts` as a document, with code point offsets. `typed` requires exactly one text."""
    chunks, batches = split_into_chunks(texts, create_subrange(progress, 0, 0.4))
    forms = _extract_batch_forms(chunks, batches, options, create_subrange(progress, 0.4, 0.7))
    sentences, _, space_indices = _assemble_sentences(
        batches, forms, len(texts), options, create_subrange(progress, 0.7, 0.9), typed
    )
    spans = np.empty((len(sentences.tokens) - len(space_indices), 2), np.int64)
    document_lengths = np.zeros(len(texts), np.int64)
    span_count = 0
    for batch in batches:
        progress("Placing words", 0.9)
        arrays = (
            batch.chunks,
            forms.chunk_offsets,
            forms.words,
            forms.lengths,
            document_lengths[batch.first_document :],
        )
        span_count += _find_spans(*batch.get_text(), *arrays, spans[span_count:])
    starts, ends = spans.T
    if options.uses_subwords:
        sentences, first_forms = merge_spaced_words(sentences)
        starts, ends = starts[first_forms], ends[np.append(first_forms, len(ends))[1:] - 1]
    return LocatedText(
        sentences,
        np.insert(starts, space_indices, ends[space_indices - 1]),
        np.insert(ends, space_indices, starts[space_indices]),
    )


def join_words(words: Iterable[str], options: TokenOptions) -> str:
    """Detokenize `words`, omitting the sentence markers."""
    retained_words = [word for word in words if word not in (MARKERS[START], MARKERS[END])]
    return str(options.kind.join(pl.Series([retained_words], dtype=pl.List(pl.String))).item())


def _extract_batch_forms(
    chunks: pl.Series, batches: list[ChunkBatch], options: TokenOptions, progress: Progress
) -> Forms:
    chunks = escape_inner_markers(chunks, batches)
    forms = extract_forms(chunks, options, progress)
    return label_spaced_words(forms, chunks, options) if options.uses_subwords else forms


def _assemble_sentences(
    batches: list[ChunkBatch],
    forms: Forms,
    document_count: int,
    options: TokenOptions,
    progress: Progress,
    typed: bool = False,
) -> tuple[Sentences, ByteArray, IntArray]:
    """Return the sentences, the document layouts, and the indices at which space tokens were inserted."""
    tokens, gaps, documents = _expand_chunks(
        batches, forms, document_count, create_subrange(progress, 0, 0.4)
    )
    split = "lines" if options.kind.verbatim and options.split == "auto" else options.split
    token_arrays = tokens, gaps, forms.kinds, forms.lengths
    if typed:
        is_sentence_start, layouts = (
            find_sentence_starts_incrementally(*token_arrays, split),
            np.empty(0, np.uint8),
        )
    else:
        is_sentence_start, layouts = find_sentence_starts(
            *token_arrays, documents, split, create_subrange(progress, 0.4, 0.8)
        )

    def map_to_word_ids(start: int, stop: int) -> IntArray:
        remap_ids(tokens[start:stop], forms.words)
        return start + np.flatnonzero(is_sentence_start[start:stop])

    start_blocks = map_ranges_parallel(
        map_to_word_ids, len(tokens), create_subrange(progress, 0.8, 1), "Numbering words", 1 << 21
    )
    starts = np.concatenate([*start_blocks, [len(tokens)]])
    document_starts = np.searchsorted(starts, documents)
    space_indices = np.empty(0, np.int64)
    if options.kind.is_character_level:
        space_indices = np.flatnonzero((gaps != NO_GAP) & ~is_sentence_start)
        tokens = np.insert(tokens, space_indices, forms.vocabulary.get_ids(pl.Series([SPACE_TOKEN]))[0])
        starts += np.searchsorted(space_indices, starts)
    return Sentences(forms.vocabulary, tokens, starts, document_starts), layouts, space_indices


def _expand_chunks(
    batches: list[ChunkBatch], forms: Forms, document_count: int, progress: Progress
) -> tuple[IntArray, ByteArray, IntArray]:
    """Return each token's form index, the gap before each token, and the token offsets of the documents."""
    tokens_per_chunk = np.diff(np.append(0, np.cumsum(forms.words >= 0))[forms.chunk_offsets]).astype(
        np.int32
    )
    sizes = np.zeros(document_count, np.int64)
    batch_offsets = [0]
    for batch in batches:
        progress("Placing words", 0)
        batch_offsets.append(
            batch_offsets[-1]
            + _count_tokens(batch.chunks, batch.starts, tokens_per_chunk, sizes[batch.first_document :])
        )
    if batch_offsets[-1] > MAX_TOTAL_TOKENS:
        raise LimitError(
            f"the text has {batch_offsets[-1]:,} tokens, and the limit for one corpus is {MAX_TOTAL_TOKENS:,}"
        )
    tokens, gaps = np.empty(batch_offsets[-1], np.int32), np.zeros(batch_offsets[-1] + 1, np.uint8)

    def write_batch(index: int) -> int:
        batch, offset = batches[index], batch_offsets[index]
        return _write_tokens(
            batch.chunks, batch.gaps, forms.chunk_offsets, forms.words, tokens[offset:], gaps[offset:]
        )

    trailing_gaps = list(map_parallel(write_batch, range(len(batches)), progress, "Placing words"))
    for offset, gap in zip(batch_offsets[1:], trailing_gaps, strict=True):
        gaps[offset] = max(gaps[offset], gap)
    documents = lengths_to_offsets(sizes)
    gaps[documents] = NEW_DOCUMENT
    return tokens, gaps[:-1], documents


@kernel
def _count_tokens(chunks: IntArray, starts: IntArray, tokens_per_chunk: IntArray, sizes: IntArray) -> int:
    """Add each document's token count to `sizes`, and return the total."""
    total = 0
    for document in range(len(starts) - 1):
        size = 0
        for index in range(starts[document], starts[document + 1]):
            size += tokens_per_chunk[chunks[index]]
        sizes[document] += size
        total += size
    return total


@kernel
def _write_tokens(
    chunks: IntArray,
    chunk_gaps: ByteArray,
    chunk_offsets: IntArray,
    words: IntArray,
    tokens: IntArray,
    gaps: ByteArray,
) -> int:
    """Fill `tokens` and `gaps` from `chunks`, and return the trailing gap.

    The gap before a form that is not a token carries over to the next token.
    """
    count, gap = 0, NO_GAP
    for index in range(len(chunks)):
        gap = max(gap, chunk_gaps[index])
        for form in range(chunk_offsets[chunks[index]], chunk_offsets[chunks[index] + 1]):
            if words[form] >= 0:
                tokens[count], gaps[count] = form, gap
                count, gap = count + 1, NO_GAP
            elif words[form] == BLANK:
                gap = max(gap, SPACE)
    return gap


@kernel
def _find_spans(
    text: ByteArray,
    bounds: IntArray,
    chunks: IntArray,
    chunk_offsets: IntArray,
    words: IntArray,
    lengths: IntArray,
    document_lengths: IntArray,
    spans: IntArray,
) -> int:
    """Fill `spans` with each token's start and end, and return the token count.

    `document_lengths` has the code points of each document in earlier batches, and is updated in place.
    """
    count = chunk = 0
    for document in range(len(bounds) - 1):
        offset, is_inside_chunk = document_lengths[document], False
        for index in range(bounds[document], bounds[document + 1]):
            if is_separator(text[index]):
                offset, is_inside_chunk = offset + 1, False
            elif not is_inside_chunk:
                for form in range(chunk_offsets[chunks[chunk]], chunk_offsets[chunks[chunk] + 1]):
                    if words[form] >= 0:
                        spans[count, 0], spans[count, 1] = offset, offset + lengths[form]
                        count += 1
                    offset += lengths[form]
                chunk, is_inside_chunk = chunk + 1, True
        document_lengths[document] = offset
    return count


@serialized("options")
@dataclass(frozen=True)
class Tokenizer(ABC):
    """Convert between text and tokens. A model owns its tokenizer, and is saved with it.

    Files are read under `options`. A subclass adds its trained state, such as subword merges, as stored
    fields. Equal tokenizers produce equal tokens.
    """

    options: TokenOptions

    @abstractmethod
    def locate_tokens(
        self, texts: pl.Series, progress: Progress = ignore_progress, *, typed: bool = False
    ) -> LocatedText:
        """Tokenize each of `texts` as a document, with each token's span in code points.

        With `typed`, there is one text, and later text never changes an earlier sentence boundary.
        """

    @abstractmethod
    def normalize_token(self, token: str) -> str:
        """Return `token` in the spelling under which it is counted."""

    @abstractmethod
    def detokenize(self, tokens: Iterable[str]) -> str:
        """Join `tokens` into readable text, without sentence markers."""

    def tokenize(self, texts: pl.Series, progress: Progress = ignore_progress) -> Sentences:
        """Tokenize each of `texts` as a document."""
        return self.locate_tokens(texts, progress).sentences

    def tokenize_lines(self, lines: pl.Series, progress: Progress = ignore_progress) -> Sentences:
        """Tokenize each of `lines` as a document of exactly one sentence, which may be empty."""
        result = self.replace_options(split="lines").tokenize(lines, progress)
        return Sentences(
            result.vocabulary, result.tokens, result.document_token_offsets, np.arange(len(lines) + 1)
        )

    def retokenize(
        self, texts: pl.Series, sentences: Sentences, progress: Progress = ignore_progress
    ) -> Sentences:
        """Tokenize `texts`, given the `sentences` that reading them under `options` produced."""
        return self.tokenize(texts, progress)

    def split_words(self, sentences: Sentences, progress: Progress = ignore_progress) -> Sentences:
        """Return the subwords of `sentences`, which were read under `options`; or `sentences` themselves."""
        return sentences

    def count_characters(self, vocabulary: Vocabulary, counts: IntArray, document_count: int) -> int:
        """Return the length of `document_count` texts that have each word of `vocabulary` `counts` times.

        The count of `<s>` is that of the sentences, which are separated by one character.
        """
        kind, words = self.options.kind, vocabulary.words[len(MARKERS) :]
        lengths = words.str.len_chars().to_numpy().astype(np.int64) + len(kind.separator)
        for pattern in kind.attachment_patterns:
            lengths -= words.str.contains(pattern).to_numpy()
        sentence_separator_count = 0 if kind.separator else int(counts[START])
        return int(counts[len(MARKERS) :] @ lengths) + sentence_separator_count - document_count

    def replace_options(self, **changes: Any) -> Self:
        """Return a tokenizer with the same trained state, and `changes` applied to `options`."""
        return replace(self, options=replace(self.options, **changes))


@stored("RuleTokenizer", "")
@dataclass(frozen=True)
class RuleTokenizer(Tokenizer):
    """Split text into words, whitespace tokens or characters by `options` alone."""

    def locate_tokens(
        self, texts: pl.Series, progress: Progress = ignore_progress, *, typed: bool = False
    ) -> LocatedText:
        return tokenize_with_offsets(texts, self.options, progress, typed=typed)

    def replace_options(self, **changes: Any) -> Self:
        if changes.get("tokens") == "subwords":
            raise OptionError("the model has no subword vocabulary, so `tokens` cannot be subwords")
        return super().replace_options(**changes)

    def normalize_token(self, token: str) -> str:
        # Normalization costs about 100 scoring steps, and leaves a lowercase ASCII word unchanged.
        if self.options.kind.verbatim or (token.isascii() and token.isalnum() and token == token.lower()):
            return token
        return str(normalize_words(pl.Series([token]), self.options).item())

    def detokenize(self, tokens: Iterable[str]) -> str:
        return join_words(tokens, self.options)

    def tokenize(self, texts: pl.Series, progress: Progress = ignore_progress) -> Sentences:
        return tokenize_texts(texts, self.options, progress)

    def retokenize(
        self, texts: pl.Series, sentences: Sentences, progress: Progress = ignore_progress
    ) -> Sentences:
        return sentences
