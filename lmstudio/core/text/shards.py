"""Filter and concatenate the shards of a corpus, with the text and the tokens kept on disk."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, replace
from typing import BinaryIO

import numpy as np
import polars as pl

from lmstudio.core.arrays import IntArray
from lmstudio.core.corpus.corpus import Corpus
from lmstudio.core.messages import deduplicate_names, normalize_name
from lmstudio.core.progress import Progress
from lmstudio.core.runtime.memory import trim_heap
from lmstudio.core.runtime.scratch import ScratchAllocator, open_scratch_file
from lmstudio.core.tokenization.sentences import Sentences
from lmstudio.core.tokenization.vocabulary import MARKERS, Vocabulary

# Stands for the text where only the other columns are needed. It must equal no metadata cell.
_TEXT_PLACEHOLDER = "\0"


@dataclass(frozen=True)
class CorpusShard:
    """A run of whole sentences, as a corpus with its own vocabulary. Each file is listed in one shard.

    `is_continuation` is true if its first document continues the last document of the previous shard.
    """

    corpus: Corpus
    is_continuation: bool = False
    is_last: bool = True


def concatenate_shards(
    shards: Iterator[CorpusShard], scratch: ScratchAllocator, progress: Progress
) -> Corpus:
    """Return one corpus with the tokens of all `shards`, in `scratch`, and without text or metadata."""
    shard = next(shards)
    if shard.is_last:
        return replace(shard.corpus, documents=_clear_text(shard.corpus.documents), metadata=pl.DataFrame())
    template = _remove_content(shard.corpus)
    document_tables, file_tables = [], []
    words = pl.DataFrame(schema={"word": pl.String})
    with open_scratch_file() as file:
        spool = _Spool(file)
        while True:
            spool.append_sentences(shard.corpus.sentences)
            words = _merge_words(words, shard.corpus.sentences.vocabulary)
            document_tables.append((shard.corpus.documents.drop("text"), shard.is_continuation))
            file_tables.append(shard.corpus.files)
            if shard.is_last:
                break
            del shard
            trim_heap()
            shard = next(shards)
        del shard
        vocabulary = Vocabulary(pl.concat([pl.Series("word", MARKERS), words["word"]], rechunk=True))
        continuations = [is_continuation for _, is_continuation in document_tables]
        sentences = _concatenate_sentences(spool, continuations, vocabulary, scratch, progress)
    documents = pl.concat(table[int(is_continuation) :] for table, is_continuation in document_tables)
    documents = _deduplicate_ids(_clear_text(documents))
    return replace(template, sentences=sentences, documents=documents, files=pl.concat(file_tables))


def _merge_words(words: pl.DataFrame, vocabulary: Vocabulary) -> pl.DataFrame:
    """Return the sorted union of `words` and the words of `vocabulary`, without the markers."""
    merged = words.merge_sorted(vocabulary.words.to_frame("word")[len(MARKERS) :], "word")
    return merged.filter(pl.col("word").ne_missing(pl.col("word").shift())).rechunk()


def _concatenate_sentences(
    spool: _Spool,
    continuations: Sequence[bool],
    vocabulary: Vocabulary,
    scratch: ScratchAllocator,
    progress: Progress,
) -> Sentences:
    """Read the spooled sentences back, and map each shard's token ids to those of `vocabulary`."""
    tokens = scratch.zeros(spool.token_count, np.int32)
    sentence_starts = scratch.zeros(spool.sentence_count + 1, np.int64)
    document_starts: list[IntArray] = []
    token_offset = sentence_offset = 0
    for shard_index, is_continuation in enumerate(continuations):
        progress("Joining the shards", token_offset / max(spool.token_count, 1))
        shard = spool.read_sentences(shard_index)
        token_end, sentence_end = token_offset + len(shard.tokens), sentence_offset + shard.sentence_count
        tokens[token_offset:token_end] = vocabulary.get_ids(shard.vocabulary.words)[shard.tokens]
        sentence_starts[sentence_offset:sentence_end] = token_offset + shard.sentence_starts[:-1]
        document_starts.append(sentence_offset + shard.document_starts[int(is_continuation) : -1])
        token_offset, sentence_offset = token_end, sentence_end
        scratch.release_inactive_pages()
    sentence_starts[-1] = token_offset
    return Sentences(
        vocabulary, tokens, sentence_starts, np.concatenate([*document_starts, [sentence_offset]])
    )


def filter_shards(
    shards: Iterator[CorpusShard], select_documents: Callable[[Corpus], Corpus], progress: Progress
) -> Iterator[CorpusShard]:
    """Yield `shards` with the documents and the metadata that `select_documents` gives the whole corpus.

    Column types, date order, the join key and the validation of names all depend on every document. So
    the shards are spooled to disk, and `select_documents` is called once, on a corpus without text.
    """
    shard = next(shards)
    if shard.is_last:
        yield CorpusShard(select_documents(shard.corpus))
        return
    template, continuations, file_tables = _remove_content(shard.corpus), [], []
    with open_scratch_file() as file:
        spool = _Spool(file)
        while True:
            spool.append_sentences(shard.corpus.sentences)
            spool.append_tables(shard.corpus.documents, shard.corpus.metadata)
            continuations.append(shard.is_continuation)
            file_tables.append(shard.corpus.files)
            if shard.is_last:
                break
            del shard
            trim_heap()
            shard = next(shards)
        del shard
        template = replace(template, files=pl.concat(file_tables))
        catalog, row_ranges = _build_catalog(template, spool, continuations, progress)
        selection = select_documents(catalog)
        selected_rows = selection.documents["_row"].to_numpy()
        # A shard with no selected document is dropped, unless all are.
        slices = {
            shard_index: slice(*bounds)
            for shard_index, rows in enumerate(row_ranges)
            if (bounds := np.searchsorted(selected_rows, [rows.start, rows.stop]).tolist())[0] < bounds[1]
        } or {0: slice(0, 0)}
        last_index = max(slices)
        for shard_index, selected_slice in slices.items():
            progress("Selecting documents")
            rows, is_last = row_ranges[shard_index], shard_index == last_index
            mask = np.isin(np.arange(rows.start, rows.stop), selected_rows[selected_slice])
            texts = spool.read_tables(shard_index)[0]["text"].filter(mask)
            corpus = replace(
                selection,
                sentences=spool.read_sentences(shard_index).select_documents(mask),
                documents=selection.documents[selected_slice].drop("_row").with_columns(texts),
                metadata=selection.metadata[selected_slice].drop(selection.text_columns),
                files=selection.files if is_last else selection.files.clear(),
            )
            yield CorpusShard(corpus, continuations[shard_index] and bool(mask[0]), is_last)


def _build_catalog(
    template: Corpus, spool: _Spool, continuations: Sequence[bool], progress: Progress
) -> tuple[Corpus, list[range]]:
    """Return all the documents without their text or tokens, numbered by `_row`; and each shard's rows."""
    text_columns = set(template.files["text_column"])
    tables, row_ranges, row_count = [], [], 0
    for shard_index, is_continuation in enumerate(continuations):
        progress("Selecting documents")
        documents, metadata = spool.read_tables(shard_index)
        row_ranges.append(range(row_count - is_continuation, row_count - is_continuation + documents.height))
        row_count = row_ranges[-1].stop
        documents = documents.with_columns(text=pl.lit(_TEXT_PLACEHOLDER))
        metadata = metadata.with_columns(
            pl.lit("").alias(name) for name in text_columns & {*metadata.columns}
        )
        tables.append((documents[int(is_continuation) :], metadata[int(is_continuation) :]))
    documents, metadata = concatenate_tables(tables)
    documents = _deduplicate_ids(_renumber_table_rows(documents, metadata, template.files))
    catalog = replace(
        template,
        sentences=replace(template.sentences, document_starts=np.zeros(row_count + 1, np.int64)),
        documents=documents.with_columns(_row=pl.int_range(pl.len())),
        metadata=metadata,
    )
    return catalog, row_ranges


def _renumber_table_rows(
    documents: pl.DataFrame, metadata: pl.DataFrame, files: pl.DataFrame
) -> pl.DataFrame:
    """Identify a table's rows by number if its `id` column is unique within a shard but not overall."""
    id_columns = [pl.lit(column) for column in metadata if normalize_name(column.name) == "id"]
    if not id_columns:
        return documents
    has_unique_ids = pl.any_horizontal(
        ((column != "").all() & (column.n_unique() == pl.col("part").n_unique())).over("file")
        for column in id_columns
    )
    is_table_row = pl.col("file").is_in(files.filter(pl.col("text_column").is_not_null())["file"].implode())
    passage_suffix = pl.when(pl.len() > 1).then(pl.format("#{}", pl.cum_count("id"))).otherwise(pl.lit(""))
    numbered_id = pl.format("{}:{}{}", "file", "part", passage_suffix.over("file", "part"))
    return documents.with_columns(
        id=pl.when(is_table_row & ~has_unique_ids).then(numbered_id).otherwise("id")
    )


def concatenate_tables(
    tables: Sequence[tuple[pl.DataFrame, pl.DataFrame]], nullable_columns: Sequence[str] = ()
) -> tuple[pl.DataFrame, pl.DataFrame]:
    """Concatenate (documents, metadata) pairs. Missing cells are blank, or null in `nullable_columns`."""
    documents = pl.concat(documents for documents, _ in tables)
    schema = {name: pl.String for _, metadata in tables for name in metadata.columns}
    if not schema:
        return documents, pl.DataFrame()
    empty = pl.DataFrame(schema=schema)
    metadata = pl.concat(
        [metadata if metadata.width else empty.clear(rows.height) for rows, metadata in tables],
        how="diagonal",
    )
    return documents, metadata.with_columns(
        column.fill_null("") for column in metadata if column.name not in nullable_columns
    )


def _remove_content(corpus: Corpus) -> Corpus:
    """Return a corpus with the name and options of `corpus`, and no reference to its text or tokens."""
    no_offsets = np.zeros(1, np.int64)
    sentences = Sentences(
        Vocabulary(pl.Series("word", MARKERS)), np.zeros(0, np.int32), no_offsets, no_offsets
    )
    return replace(corpus, sentences=sentences, documents=pl.DataFrame(), metadata=pl.DataFrame())


def _clear_text(documents: pl.DataFrame) -> pl.DataFrame:
    """Blank the `text` column, which would add a tenth to the peak memory of training."""
    blank = pl.repeat("", documents.height, eager=True).alias("text")
    return pl.DataFrame([*(column for column in documents if column.name != "text"), blank])


def _deduplicate_ids(documents: pl.DataFrame) -> pl.DataFrame:
    if documents["id"].n_unique() == documents.height:
        return documents
    return documents.with_columns(id=pl.Series(deduplicate_names(documents["id"].to_list())))


class _Spool:
    """Store each shard's sentences, and optionally its tables, in a scratch file. Write, then read."""

    def __init__(self, file: BinaryIO) -> None:
        self.token_count = self.sentence_count = 0
        self._file = file
        # The (offset, size) of each buffer of each shard.
        self._sentence_extents: list[list[tuple[int, int]]] = []
        self._table_extents: list[list[tuple[int, int]]] = []

    def append_sentences(self, sentences: Sentences) -> None:
        words = sentences.vocabulary.words.to_frame("word").write_ipc(None).getbuffer()
        arrays = sentences.tokens, sentences.sentence_starts, sentences.document_starts
        self._sentence_extents.append(self._write_buffers(words, *(array.data for array in arrays)))
        self.token_count += len(sentences.tokens)
        self.sentence_count += sentences.sentence_count

    def read_sentences(self, shard_index: int) -> Sentences:
        words, tokens, *offsets = self._read_buffers(self._sentence_extents[shard_index])
        return Sentences(
            Vocabulary(pl.read_ipc(words)["word"].rechunk()),
            np.frombuffer(tokens, np.int32),
            *(np.frombuffer(buffer, np.int64) for buffer in offsets),
        )

    def append_tables(self, *tables: pl.DataFrame) -> None:
        self._table_extents.append(
            self._write_buffers(*(table.write_ipc(None).getbuffer() for table in tables))
        )

    def read_tables(self, shard_index: int) -> list[pl.DataFrame]:
        return [pl.read_ipc(buffer) for buffer in self._read_buffers(self._table_extents[shard_index])]

    def _write_buffers(self, *buffers: memoryview) -> list[tuple[int, int]]:
        return [(self._file.tell(), self._file.write(buffer)) for buffer in buffers]

    def _read_buffers(self, extents: list[tuple[int, int]]) -> list[bytes]:
        self._file.seek(extents[0][0])
        return [self._file.read(size) for _, size in extents]
