"""Update a corpus that has been read: append documents, join a table, or read some files again."""

import os
from collections.abc import Collection
from contextlib import ExitStack, suppress
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
import polars as pl

from lmstudio.core.arrays import BoolArray
from lmstudio.core.corpus.corpus import DOCUMENTS_SCHEMA, Corpus
from lmstudio.core.errors import InputError, LmstudioError, OptionError
from lmstudio.core.files import PathLike
from lmstudio.core.messages import deduplicate_names
from lmstudio.core.options import expand_signature, pop_options, reject_unknown_options
from lmstudio.core.progress import Progress, create_subrange, ignore_progress
from lmstudio.core.text.ambiguity import AmbiguousInputError
from lmstudio.core.text.discovery import InputFile, find_files
from lmstudio.core.text.file_options import FileOptions
from lmstudio.core.text.loading import create_no_documents_error, load_documents, prefix_error
from lmstudio.core.text.metadata_join import MetadataTable
from lmstudio.core.text.pipeline import Source, read_corpus
from lmstudio.core.text.shards import concatenate_tables
from lmstudio.core.text.splitting import split_documents
from lmstudio.core.text.table_reading import is_table


def append_documents(corpus: Corpus, source: Source, options: dict[str, Any], progress: Progress) -> Corpus:
    """Return `corpus` followed by the documents of `source`, except those from files that it has read."""
    addition = _read_addition(corpus, source, options, create_subrange(progress, 0, 0.4))
    is_new = ~addition.find_shared_documents(corpus)
    if not is_new.any():
        raise InputError(f"{addition.name}: all its documents are already in {corpus.name}")
    documents, metadata = _filter_tables(addition, is_new)
    files = addition.files.filter(
        pl.col("file").is_in(documents["file"].implode()) | pl.col("reason").is_not_null()
    )
    if documents["id"].is_in(corpus.documents["id"].implode()).any():
        documents = documents.with_columns(id=f"{addition.name}/" + pl.col("id"))
    file_names = deduplicate_names([*corpus.files["file"], *files["file"]])[corpus.files.height :]
    documents = documents.with_columns(pl.col("file").replace(files["file"].to_list(), file_names))
    files = pl.concat([corpus.files, files.with_columns(file=pl.Series(file_names, dtype=pl.String))])
    tables = concatenate_tables(
        [(corpus.documents.select(*DOCUMENTS_SCHEMA), corpus.metadata), (documents, metadata)],
        [*_list_joined_columns(corpus), *_list_joined_columns(addition)],
    )
    return corpus.with_documents(*tables, files, create_subrange(progress, 0.4, 1))


def _read_addition(corpus: Corpus, source: Source, options: dict[str, Any], progress: Progress) -> Corpus:
    """Read `source` with the splitting options of `corpus`, and with its text column if present."""
    splitting: dict[str, Any] = (
        {} if isinstance(source, Corpus) and source.segmentation_options else corpus.segmentation_options
    )
    read_source = partial(read_corpus, source, shared_options=True, progress=progress)
    if not isinstance(source, Corpus):
        for column in corpus.files["text_column"].drop_nulls().unique(maintain_order=True):
            with suppress(InputError, OptionError):
                addition = read_source(**{"text_column": column} | splitting | options)
                if addition.skipped.is_empty() or (addition.files["text_column"] == column).any():
                    return addition
    return read_source(**splitting | options)


def join_table(corpus: Corpus, path: PathLike, metadata_key: str | None = None) -> Corpus:
    """Return `corpus` joined with the table at `path`. The last of its `notes` describes the join."""
    return MetadataTable.from_path(path, metadata_key).join(corpus)


def try_join_table(corpus: Corpus, path: Path, metadata_key: str | None = None) -> Corpus | None:
    """Return `corpus` joined with `path`, or None if that is not a metadata table for its documents.

    Raise `AmbiguousInputError` if it is one, but its key column is ambiguous.
    """
    if not is_table(path) or path in corpus.input_files:
        return None
    try:
        table = MetadataTable.from_path(path, metadata_key)
        return None if set(table.frame.columns) & set(corpus.files["text_column"]) else table.join(corpus)
    except LmstudioError as error:
        if isinstance(error, AmbiguousInputError) and error.option == "metadata_key":
            raise
        return None


@expand_signature(FileOptions)
def reread_files(
    corpus: Corpus, file_names: Collection[str], *, progress: Progress = ignore_progress, **options: Any
) -> Corpus:
    """Return `corpus` with the files in `file_names` read again with `options`, in their original order."""
    file_options = pop_options(FileOptions, options)
    reject_unknown_options(options, "Reading again")
    selected_files = corpus.files.filter(pl.col("file").is_in(list(file_names)))
    if selected_files.is_empty():
        raise InputError(f"{corpus.name} has no such file")
    with ExitStack() as archives:
        (batch,) = load_documents(
            _locate_files(selected_files, archives, create_subrange(progress, 0, 0)),
            selected_files,
            file_options,
            create_subrange(progress, 0, 0.5),
            is_single_file=corpus.files.height == 1,
        )
    if batch.documents.is_empty():
        if selected_files.height == 1:
            raise prefix_error(selected_files[0, "file"], batch.errors[0])
        raise create_no_documents_error(corpus.name, batch)
    # A file that fails now retains its previous documents.
    updated_files = batch.files.filter(pl.col("reason").is_null())
    is_retained = ~corpus.documents["file"].is_in(updated_files["file"].implode()).fill_null(False).to_numpy()
    splitting = pop_options(FileOptions, dict(corpus.segmentation_options))
    documents, metadata = split_documents(
        batch.documents, batch.metadata, splitting, create_subrange(progress, 0.5, 0.5)
    )
    documents, metadata = concatenate_tables(
        [
            _filter_tables(corpus, is_retained),
            (documents, _restore_joined_cells(corpus, documents, metadata)),
        ],
        _list_joined_columns(corpus),
    )
    file_indices = {name: index for index, name in enumerate(corpus.files["file"])}
    order = np.argsort(
        [file_indices.get(name, len(file_indices)) for name in documents["file"]], kind="stable"
    )
    files = corpus.files.update(updated_files, on="file", include_nulls=True)
    metadata = metadata[order] if metadata.width else metadata
    return corpus.with_documents(documents[order], metadata, files, create_subrange(progress, 0.5, 1))


def _locate_files(file_records: pl.DataFrame, archives: ExitStack, progress: Progress) -> list[InputFile]:
    """Return the file for each of `file_records`, which are rows of `Corpus.files`."""
    files = {
        (path, file.members): file
        for path in file_records["path"].unique()
        for file in find_files(Path(os.fsdecode(path)), archives, progress)
        if os.fsencode(file.path) == path
    }
    missing_file = InputFile(("",), "", error=InputError("the file no longer exists"))
    return [
        files.get((path, tuple(members or ())), missing_file)
        for path, members in file_records["path", "members"].iter_rows()
    ]


def _restore_joined_cells(corpus: Corpus, documents: pl.DataFrame, metadata: pl.DataFrame) -> pl.DataFrame:
    """Return `metadata` with the columns that `corpus` had for the same non-table files."""
    text_files = corpus.files.filter(pl.col("text_column").is_null())["file"].implode()
    first_rows = (
        corpus.documents.with_row_index()
        .filter(pl.col("file").is_in(text_files))
        .unique("file", keep="first")
    )
    rows = documents.select("file").join(first_rows, "file", how="left", maintain_order="left")["index"]
    restored_columns = [column.gather(rows) for column in corpus.metadata if column.name not in metadata]
    return pl.DataFrame([*metadata, *restored_columns])


def _list_joined_columns(corpus: Corpus) -> list[str]:
    """Return the names of the metadata columns that came from a joined table."""
    is_document_table = pl.col("text_column").is_not_null()
    document_columns, table_columns = (
        set(corpus.files.filter(mask)["columns"].explode(empty_as_null=False))
        for mask in (is_document_table, ~is_document_table & pl.col("reason").is_null())
    )
    return [
        column.name
        for column in corpus.metadata
        if column.has_nulls() or column.name in table_columns - document_columns
    ]


def _filter_tables(corpus: Corpus, mask: BoolArray) -> tuple[pl.DataFrame, pl.DataFrame]:
    metadata = corpus.metadata.filter(mask) if corpus.metadata.width and mask.any() else pl.DataFrame()
    return corpus.documents.select(*DOCUMENTS_SCHEMA).filter(mask), metadata
