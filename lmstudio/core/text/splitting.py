"""Split documents into lines, paragraphs or passages, and split a long document across shards."""

from itertools import pairwise

import numpy as np
import polars as pl

from lmstudio.core.arrays import IntArray, lengths_to_offsets
from lmstudio.core.progress import Progress, create_subrange
from lmstudio.core.text.file_options import FileOptions
from lmstudio.core.tokenization.options import TokenOptions
from lmstudio.core.tokenization.sentence_splitting import LAYOUT_SAMPLE_TOKENS
from lmstudio.core.tokenization.sentences import Sentences
from lmstudio.core.tokenization.tokenizer import tokenize_texts, tokenize_with_offsets

# Far more than the context that can affect one sentence boundary.
_CONTEXT_CHARACTERS = 20_000


class LongDocumentSplitter:
    """Find offsets at which consecutive long texts can be split without changing their sentence boundaries.

    The tokenizer classifies a document's layout by its prefix, and a sentence boundary by the nearby lines.
    `context` holds both, and must be tokenized in front of the text that follows the last split.
    """

    def __init__(self, token_options: TokenOptions, file_options: FileOptions) -> None:
        self.context = ""
        self._token_options, self._file_options, self._prefix = token_options, file_options, ""

    def find_split_offset(self, text: str, is_continuation: bool) -> int:
        """Return the offset at which to split `text`, or 0 if more text is needed."""
        line_end = text.rstrip().rfind("\n") + 1
        if self._file_options.documents == "paragraphs":
            return max(text.rfind("\n\n", 0, line_end), 0)
        if self._file_options.documents == "lines":
            return line_end
        if self._file_options.passage_words:
            # Passage boundaries depend on the length of the whole document.
            return 0
        if self._token_options.split == "lines" or (
            self._token_options.kind.verbatim and self._token_options.split == "auto"
        ):
            return line_end
        if not is_continuation:
            self._prefix = self._extract_prefix(text[:line_end])
        start = text.rfind("\n", 0, max(line_end - _CONTEXT_CHARACTERS, 0)) + 1
        if not (self._prefix and start):
            return 0
        located = tokenize_with_offsets(
            pl.Series([f"{self._prefix}\n\n{text[start:line_end]}"]), self._token_options
        )
        sentence_offset = int(located.starts[located.sentences.sentence_starts[-2]]) - len(self._prefix) - 2
        if sentence_offset < _CONTEXT_CHARACTERS // 10 or (
            not is_continuation and start + sentence_offset < len(self._prefix)
        ):
            return 0
        self.context = f"{self._prefix}\n\n{text[start : start + sentence_offset]}"
        return start + sentence_offset

    def remove_context(self, context: str, sentences: Sentences) -> Sentences:
        """Return `sentences` without those of `context`, which prefixes the first document."""
        count = tokenize_texts(pl.Series([context]), self._token_options).sentence_count
        first = sentences.sentence_starts[count]
        return Sentences(
            sentences.vocabulary,
            sentences.tokens[first:],
            sentences.sentence_starts[count:] - first,
            (sentences.document_starts - count).clip(0),
        )

    def _extract_prefix(self, text: str) -> str:
        """Return the leading lines of `text` that exceed `LAYOUT_SAMPLE_TOKENS`, or "" if it is too short."""
        size = 6 * LAYOUT_SAMPLE_TOKENS
        while end := text.find("\n", size) + 1:
            # Space tokens do not count towards `LAYOUT_SAMPLE_TOKENS`.
            space_count = (
                text.count(" ", 0, end) + text.count("\n", 0, end)
            ) * self._token_options.kind.is_character_level
            if (
                len(tokenize_texts(pl.Series([text[:end]]), self._token_options).tokens) - space_count
                > LAYOUT_SAMPLE_TOKENS + 10
            ):
                return text[:end]
            size = 2 * end
        return ""


def split_documents(
    documents: pl.DataFrame,
    metadata: pl.DataFrame,
    options: FileOptions,
    progress: Progress,
    part_offset: int = 0,
    is_truncated: bool = False,
) -> tuple[pl.DataFrame, pl.DataFrame]:
    """Return a row for each part, with its document's labels and metadata. Table rows are not split by line.

    In a shard, the first document has `part_offset` parts in earlier shards, and the last document
    continues in the next shard if `is_truncated`.
    """
    if options.documents != "files":
        row = pl.int_range(pl.len())
        preceding_count = pl.when(row == 0).then(part_offset).otherwise(0)
        is_long = (preceding_count > 0) | ((row == pl.len() - 1) & is_truncated)
        text = pl.col("text").str.strip_chars()
        lines, paragraphs = text.str.split("\n"), text.str.replace_all(r"\n\s*\n", "\n\n").str.split("\n\n")
        if options.documents == "paragraphs":
            lines = pl.when(is_long | (paragraphs.list.len() > 1)).then(paragraphs).otherwise(lines)
        parts = lines.list.eval(pl.element().str.strip_chars()).list.filter(pl.element() != "")
        parts = pl.when(pl.col("part").is_null()).then(parts).otherwise(pl.concat_list("text"))
        splits = documents.select(
            parts=parts, before=preceding_count, numbered=is_long | (parts.list.len() > 1)
        )
        documents, metadata = _explode_parts(documents, metadata, splits, ":")
    if options.passage_words:
        passages = _split_texts(documents["text"], options.passage_words, progress)
        splits = pl.select(parts=passages, before=0, numbered=passages.list.len() > 1)
        documents, metadata = _explode_parts(documents, metadata, splits, "#")
    return documents, metadata


def _explode_parts(
    documents: pl.DataFrame, metadata: pl.DataFrame, splits: pl.DataFrame, separator: str
) -> tuple[pl.DataFrame, pl.DataFrame]:
    """Return a row for each of a document's `parts`. If `numbered`, their numbers start after `before`."""
    rows = np.repeat(np.arange(splits.height), splits["parts"].list.len().to_numpy().astype(np.int64))
    number = pl.lit(
        pl.Series(np.arange(len(rows)) - np.searchsorted(rows, rows) + 1) + splits["before"].gather(rows)
    )
    is_numbered = pl.lit(splits["numbered"].gather(rows))
    texts = splits["parts"].explode(empty_as_null=False)
    exploded = documents[rows].with_columns(
        id=pl.when(is_numbered).then(pl.col("id") + separator + number.cast(pl.String)).otherwise("id"),
        part=pl.coalesce("part", pl.when(is_numbered).then(number)),
        text=texts,
    )
    if not metadata.width:
        return exploded, metadata
    # Replace the source cell with the part, so that the whole text is not repeated in every row.
    sources = [(column == documents["text"]).gather(rows) for column in metadata]
    cells = [
        texts.zip_with(is_text, column).alias(column.name)
        for is_text, column in zip(sources, metadata[rows], strict=True)
    ]
    return exploded, pl.DataFrame(cells)


def split_into_passages(document_offsets: IntArray, passage_counts: IntArray) -> tuple[IntArray, IntArray]:
    """Divide each document into `passage_counts` passages of equal length in words.

    `document_offsets` has each document's first word, and then the total. Return the passages' offsets in
    the same form, and the document index of each passage.
    """
    documents = np.repeat(np.arange(len(passage_counts)), passage_counts)
    indices = np.arange(len(documents)) - lengths_to_offsets(passage_counts)[documents]
    lengths = np.diff(document_offsets)[documents]
    starts = document_offsets[documents] + lengths * indices // passage_counts[documents]
    return np.append(starts, document_offsets[-1]), documents


def _split_texts(texts: pl.Series, passage_words: int, progress: Progress) -> pl.Series:
    """Return each text as a list of passages. A boundary moves to a sentence start if one is near."""
    located = tokenize_with_offsets(texts, TokenOptions(), create_subrange(progress, 0, 0.8))
    sentences, starts = located.sentences, located.sentences.sentence_starts
    word_tokens = np.flatnonzero(sentences.vocabulary.words.str.contains(r"\w").to_numpy()[sentences.tokens])
    token_offsets = starts[sentences.document_starts]
    word_offsets = np.searchsorted(word_tokens, token_offsets)
    passage_counts = np.maximum(np.rint(np.diff(word_offsets) / passage_words).astype(np.int64), 1)
    passage_offsets, _ = split_into_passages(word_offsets, passage_counts)
    passages = []
    for index, (text, (first, stop)) in enumerate(
        zip(texts, pairwise(lengths_to_offsets(passage_counts)), strict=True)
    ):
        progress("Cutting passages", 0.8 + 0.2 * index / len(texts))
        if stop - first == 1:
            passages.append([text])
            continue
        targets = word_tokens[passage_offsets[first + 1 : stop]]
        next_indices = np.searchsorted(starts, targets)
        next_starts, previous_starts = starts[next_indices], starts[next_indices - 1]
        nearest = np.where(next_starts - targets < targets - previous_starts, next_starts, previous_starts)
        is_inside = (token_offsets[index] < nearest) & (nearest < token_offsets[index + 1])
        is_near = is_inside & (np.abs(nearest - targets) <= passage_words // 3)
        boundaries = located.starts[np.unique(np.where(is_near, nearest, targets))].tolist()
        passages.append([text[start:end].strip() for start, end in pairwise([0, *boundaries, len(text)])])
    return pl.Series(passages, dtype=pl.List(pl.String))
