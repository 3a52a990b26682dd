"""The `Corpus` class: documents with their text, tokens, metadata and source files."""

import os
import re
from dataclasses import dataclass, field, replace
from pathlib import Path

import numpy as np
import polars as pl

from lmstudio.core.arrays import BoolArray, IntArray
from lmstudio.core.messages import EXAMPLES_PATTERN, deduplicate_names, format_count
from lmstudio.core.progress import Progress, ignore_progress
from lmstudio.core.serialization.stored_names import stored
from lmstudio.core.serialization.validation import require_equal
from lmstudio.core.tokenization.layouts import LAYOUTS
from lmstudio.core.tokenization.options import TokenOptions
from lmstudio.core.tokenization.sentences import Sentences
from lmstudio.core.tokenization.tokenizer import tokenize_with_layouts

DOCUMENTS_SCHEMA = pl.Schema(
    {
        "id": pl.String(),
        "label": pl.String(),
        "labels": pl.List(pl.String),
        "text": pl.String(),
        "file": pl.String(),
        "part": pl.Int64(),
    }
)
FILES_SCHEMA = pl.Schema(
    {
        "file": pl.String(),
        "path": pl.Binary(),
        "members": pl.List(pl.String),
        "folder": pl.String(),
        "encoding": pl.String(),
        "columns": pl.List(pl.String),
        "text_column": pl.String(),
        "label_column": pl.String(),
        "note": pl.String(),
        "reason": pl.String(),
        "sheet": pl.String(),
        "sheets": pl.List(pl.String),
        "cell_types": pl.List(pl.String),
    }
)

EXCLUDED_REASON = "left out by choice"


@stored(
    "Corpus",
    "name options sentences documents metadata files date_order cutting excluded_document_count conditions",
)
@dataclass(frozen=True, eq=False)
class Corpus:
    """A self-contained collection of tokenized documents, independent of its input files.

    `documents` has a row for each document of `sentences`: a unique `id`, its `labels` and the first of them
    as `label`, its `text`, its `file`, the row or passage number in that file as `part` (null for a whole
    file), and the sentence `split` mode. `metadata` has the same rows, with the columns of an input table as
    unparsed text, or no columns.

    `files` has a row for each input file: its unique name as `file`, its `path` as file system bytes, the
    `members` that lead to it inside an archive, the `folder` that labels it, its `encoding`, a table's
    `columns` with its `text_column` and `label_column`, a `note` on any omitted part, and the `reason` if it
    was skipped. A workbook also has the `sheet` that was read, all `sheets`, and the `cell_types` that
    restore numbers and dates on export.

    `date_order` specifies whether 03/04/2021 has the day or the month first. `segmentation_options` has the
    non-default options that split the files into documents. `excluded_document_count` is the number of
    documents that `filter_documents` has removed, and `conditions` are the `where` filters that were applied,
    without any value that identifies a document.
    """

    name: str
    options: TokenOptions
    sentences: Sentences
    documents: pl.DataFrame
    metadata: pl.DataFrame
    files: pl.DataFrame
    date_order: str = "auto"
    segmentation_options: dict[str, str | int] = field(default_factory=dict)
    excluded_document_count: int = 0
    conditions: tuple[str, ...] = ()

    @classmethod
    def from_documents(
        cls,
        name: str,
        options: TokenOptions,
        documents: pl.DataFrame,
        metadata: pl.DataFrame,
        files: pl.DataFrame,
        progress: Progress = ignore_progress,
    ) -> Corpus:
        """Tokenize `documents` into a corpus. The table may be modified in place, to avoid copying long
        texts.
        """
        sentences, layouts = tokenize_with_layouts(documents["text"], options, progress)
        if documents["id"].n_unique() < documents.height:
            documents = documents.with_columns(id=pl.Series(deduplicate_names(documents["id"].to_list())))
        documents = documents.drop("split") if "split" in documents else documents
        documents.insert_column(documents.width, pl.Series("split", LAYOUTS).gather(layouts))
        return cls(name, options, sentences, documents, metadata, files)

    def __repr__(self) -> str:
        return f"<Corpus {self.name!r}: {self.summary}>"

    def retokenize(self, options: TokenOptions, progress: Progress = ignore_progress) -> Corpus:
        """Return the corpus tokenized with `options`, or the same object if they are unchanged."""
        if options == self.options:
            return self
        return replace(self, options=options).with_documents(
            self.documents, self.metadata, self.files, progress
        )

    def with_documents(
        self,
        documents: pl.DataFrame,
        metadata: pl.DataFrame,
        files: pl.DataFrame,
        progress: Progress = ignore_progress,
    ) -> Corpus:
        """Return a corpus of `documents` with the same name and options."""
        other = self.from_documents(self.name, self.options, documents, metadata, files, progress)
        return replace(
            other,
            date_order=self.date_order,
            segmentation_options=self.segmentation_options,
            excluded_document_count=self.excluded_document_count,
            conditions=self.conditions,
        )

    def filter_documents(self, mask: BoolArray) -> Corpus:
        """Return the documents where `mask` is true, with all text of the others removed.

        A file that loses all of its documents is marked as excluded.
        """
        if mask.all():
            return self
        documents = self.documents.filter(mask)
        had_documents, has_documents = (
            pl.col("file").is_in(table["file"].implode()) for table in (self.documents, documents)
        )
        # A note may quote the text of an excluded file, or the words of an excluded row.
        note = pl.col("note")
        lost_documents = pl.col("file").is_in(self.documents["file"].filter(~mask).implode())
        note = pl.when(lost_documents).then(note.str.replace(EXAMPLES_PATTERN, "")).otherwise(note)
        files = self.files.with_columns(
            reason=pl.when(had_documents & ~has_documents).then(pl.lit(EXCLUDED_REASON)).otherwise("reason"),
            note=pl.when(has_documents | ~had_documents).then(note),
        )
        metadata = self.metadata.filter(mask) if self.metadata.width else self.metadata
        return replace(
            self,
            name=_redact_corpus_name(self.name, files),
            sentences=self.sentences.select_documents(mask),
            documents=documents,
            metadata=metadata,
            files=files,
            excluded_document_count=self.excluded_document_count + int(np.count_nonzero(~mask)),
        )

    @property
    def summary(self) -> str:
        documents, tokens = self.documents.height, len(self.sentences.tokens)
        return f"{format_count(documents, 'document')}, {format_count(tokens, 'token')}"

    @property
    def skipped(self) -> pl.DataFrame:
        """The `path` and `reason` of each file that produced no document."""
        return self.files.filter(pl.col("reason") != EXCLUDED_REASON).select(path="file", reason="reason")

    @property
    def notes(self) -> pl.DataFrame:
        """The `path` and `note` of each file that was read partially or with a warning."""
        return self.files.filter(pl.col("reason").is_null()).select(path="file", note="note").drop_nulls()

    @property
    def text_columns(self) -> list[str]:
        """The names of the `metadata` columns that supplied the text of the documents."""
        column_names, text = set(self.files["text_column"]), self.documents["text"]
        return [cells.name for cells in self.metadata if cells.name in column_names or cells.equals(text)]

    @property
    def question(self) -> str | None:
        """The text column's header if it reads like a survey question: several words, or an id such as Q7."""
        headers = self.files["text_column"].drop_nulls().unique()
        header = " ".join(headers[0].split()) if len(headers) == 1 else ""
        return header if re.search(r"\s(?!\d+$)|[?？]|^[Qq]\d", header) else None

    @property
    def input_files(self) -> tuple[Path, ...]:
        return tuple(Path(os.fsdecode(path)) for path in self.files["path"].unique(maintain_order=True))

    @property
    def document_lengths(self) -> IntArray:
        """The token count of each document."""
        return np.diff(self.sentences.document_token_offsets)

    def find_shared_documents(self, other: Corpus) -> BoolArray:
        """Return a mask of the documents whose file is also an input of `other`, under any name or link."""
        if other is self or self.documents["text"].equals(other.documents["text"]):
            return np.ones(self.documents.height, np.bool_)
        other_identities = set(other._get_file_identities().values())
        shared_files = [
            file for file, identity in self._get_file_identities().items() if identity in other_identities
        ]
        return self.documents["file"].is_in(shared_files).fill_null(False).to_numpy()

    def _get_file_identities(self) -> dict[str, tuple[object, ...]]:
        identities: dict[str, tuple[object, ...]] = {}
        read_files = self.files.filter(pl.col("reason").is_null())
        for file, path, members in read_files.select("file", "path", "members").iter_rows():
            try:
                file_stat = Path(os.fsdecode(path)).stat()
                identities[file] = (file_stat.st_dev, file_stat.st_ino or path, *(members or ()))
            except OSError, ValueError:
                identities[file] = (path, *(members or ()))
        return identities

    def validate(self) -> None:
        document_count = self.sentences.document_count
        require_equal(
            self, "documents.schema", dict(self.documents.schema), {**DOCUMENTS_SCHEMA, "split": pl.String}
        )
        require_equal(self, "files.schema", self.files.schema, FILES_SCHEMA)
        require_equal(self, "documents.height", self.documents.height, document_count)
        require_equal(
            self, "documents.id.n_unique()", self.documents["id"].drop_nulls().n_unique(), document_count
        )
        require_equal(self, "documents.text.null_count()", self.documents["text"].null_count(), 0)
        require_equal(self, "files.path.null_count()", self.files["path"].null_count(), 0)
        for column in self.metadata:
            require_equal(self, "metadata.height", len(column), document_count)
            require_equal(self, f"metadata[{column.name!r}].dtype", column.dtype, pl.String)


def _redact_corpus_name(name: str, files: pl.DataFrame) -> str:
    """Replace a name of the form "FIRST and N more" if no document of the input FIRST is retained."""
    if not (match := re.fullmatch(r"(.+) and (\d+) more", name)):
        return name
    reasons = files.filter(pl.col("file").str.split("/").list.contains(pl.lit(match[1])))["reason"]
    return f"{int(match[2]) + 1} inputs" if EXCLUDED_REASON in reasons and not reasons.has_nulls() else name
