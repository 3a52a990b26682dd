"""Buffer the output of the readers until it becomes the tables of a shard."""

from collections.abc import Callable
from dataclasses import replace

import numpy as np
import polars as pl

from lmstudio.core.errors import InputError
from lmstudio.core.messages import normalize_name
from lmstudio.core.text import limits
from lmstudio.core.text.columns import Table, to_label_lists, to_string_cells
from lmstudio.core.text.decoding import normalize_newlines
from lmstudio.core.text.file_types import COUNT_TABLE_COLUMNS, NON_CORPUS_MESSAGES
from lmstudio.core.text.headers import get_requested_columns
from lmstudio.core.text.raw_file import Content, Document, RawFile

# Python strings are converted to a polars column whenever they reach this total length.
_MAX_PENDING_CHARACTERS = 1 << 22
_LIMIT_CHECK_INTERVAL = 16 * _MAX_PENDING_CHARACTERS


class BatchBuilder:
    """Accumulate the documents of several files, each identified by its file index."""

    def __init__(self) -> None:
        self.size = self.text_size = 0
        self._text_file_indices: list[int] = []
        self._fields_by_text: dict[int, dict[str, str]] = {}
        # For each file index, its table and the number of its rows in previous batches.
        self.tables: dict[int, tuple[Table, int]] = {}
        self._pending_texts: list[str] = []
        self._text_chunks: list[pl.Series] = []
        self._size_at_conversion = self._size_at_limit_check = 0

    @property
    def text_count(self) -> int:
        """The number of documents that are not table rows."""
        return len(self._text_file_indices)

    def add_text(self, file_index: int, text: str, fields: dict[str, str]) -> None:
        if fields:
            self._fields_by_text[len(self._text_file_indices)] = fields
        self._pending_texts.append(normalize_newlines(text))
        self._text_file_indices.append(file_index)
        self.size += len(text)
        self.text_size += len(text)
        if self.size - self._size_at_conversion > _MAX_PENDING_CHARACTERS:
            self._convert_pending_texts()

    def add_table(self, file_index: int, table: Table, row_offset: int) -> None:
        self.tables[file_index] = table, row_offset
        self.size += int(table.cells.estimated_size())

    def check_limits(self, buffered_size: int) -> None:
        """Enforce the size limits while reading: a compressed file or a pipe has no size in advance."""
        if (size := self.size + buffered_size) - self._size_at_limit_check > _LIMIT_CHECK_INTERVAL:
            limits.check_file_size(buffered_size, resident_bytes=buffered_size)
            limits.check_total_size(size, resident_bytes=size)
            self._size_at_limit_check = size

    def build_tables(
        self, file_names: pl.DataFrame, is_single_file: bool
    ) -> tuple[pl.DataFrame, pl.DataFrame]:
        """Return the documents and their metadata in the order of `file_names` (`file` and `folder`)."""
        self._convert_pending_texts()
        names, directories = file_names[self._text_file_indices]["file", "folder"]
        frames = [
            create_document_table(
                names, pl.concat(self._text_chunks), to_label_lists(directories), names, None
            )
        ]
        for file_index, (table, row_offset) in self.tables.items():
            name, directory = file_names[file_index, "file"], file_names[file_index, "folder"]
            row_numbers = pl.int_range(row_offset + 1, row_offset + table.cells.height + 1, eager=True)
            ids, labels = table.ids, table.labels
            if ids is None or not is_single_file:
                ids = f"{name}:" + (row_numbers.cast(pl.String) if ids is None else ids)
            if directory and not labels.list.len().sum():
                labels = to_label_lists(pl.repeat(directory, len(row_numbers), eager=True))
            frames.append(create_document_table(ids, table.texts, labels, name, row_numbers))
        if not (self.tables or self._fields_by_text):
            return frames[0], pl.DataFrame()

        cells = [table.cells for table, _ in self.tables.values()]
        field_names = [name for fields in self._fields_by_text.values() for name in fields] or cells[
            0
        ].columns
        records = [self._fields_by_text.get(row, {}) for row in range(len(names))]
        text_metadata = pl.DataFrame(records, dict.fromkeys(field_names, pl.String))
        row_file_indices = np.repeat(list(self.tables), np.array([frame.height for frame in cells], np.int64))
        order = np.argsort(np.concatenate([self._text_file_indices, row_file_indices]), kind="stable")
        return pl.concat(frames)[order], pl.concat([text_metadata, *cells], how="diagonal").fill_null("")[
            order
        ]

    def _convert_pending_texts(self) -> None:
        self._text_chunks.append(pl.Series(self._pending_texts, dtype=pl.String))
        self._pending_texts, self._size_at_conversion = [], self.size


class FileBuffer:
    """Hold the output of one file's reader. `is_partly_flushed` once some of it is in a batch."""

    def __init__(self, file_index: int, raw: RawFile) -> None:
        self.size, self.is_partly_flushed = 0, False
        self.html_cell_count, self._raw = 0, raw
        self.table: Table | None = None
        self.column_names: list[str] | None = None
        self._file_index, self._options, self._row_offset = file_index, raw.options, 0
        self._texts: list[str] = []
        self._frames: list[pl.DataFrame] = []
        self._fields: dict[str, str] = {}

    def append(self, content: Content) -> None:
        if isinstance(content, Document):
            self._fields = content.columns
            is_field_requested = get_requested_columns(self._options) & {
                *map(normalize_name, content.to_row())
            }
            content = pl.DataFrame([content.to_row()]) if is_field_requested else content.text
        if isinstance(content, str):
            self._texts.append(content)
            self.size += len(content)
        elif not content.is_empty():
            self._frames.append(content)
            self.size += int(content.estimated_size())

    def flush_prefix(self, builder: BatchBuilder, find_split_offset: Callable[[str, bool], int]) -> None:
        """Move the buffered rows, or the text before `find_split_offset`, to `builder`."""
        if self._frames:
            try:
                self.flush(builder)
            except InputError:
                # The text column may be one that is blank so far, so decide when more rows have been read.
                cells = to_string_cells(concatenate_frames(self._frames))
                if self.is_partly_flushed or all(column.str.contains(r"\S").any() for column in cells):
                    raise
            else:
                self.size, self.is_partly_flushed = 0, True
        elif offset := find_split_offset(text := "".join(self._texts), self.is_partly_flushed):
            builder.add_text(self._file_index, text[:offset], self._fields)
            self._texts, self.size, self.is_partly_flushed = [text[offset:]], len(text) - offset, True

    def flush(self, builder: BatchBuilder) -> None:
        """Move all the buffered content to `builder`."""
        if self._frames:
            self._flush_rows(builder)
            return
        text, self._texts = "".join(self._texts), []
        if text and not text.isspace():
            builder.add_text(self._file_index, text, self._fields)
        elif not self.is_partly_flushed:
            raise InputError("the file is empty")

    def _flush_rows(self, builder: BatchBuilder) -> None:
        # A later batch of JSON records may lack a column of the earlier ones.
        known_columns = [self.table.cells.clear()] if self.table else []
        frame = concatenate_frames([*known_columns, *self._frames])
        self._frames, self.column_names = [frame], frame.columns
        if frame.columns[:3] == COUNT_TABLE_COLUMNS and not self._options.text_column:
            raise InputError(NON_CORPUS_MESSAGES["counts"])
        self.table = Table.from_frame(
            frame,
            self._options,
            require_text=not self.is_partly_flushed,
            pause=self._raw.pause,
            is_plain_text=self._raw.is_plain_text,
        )
        self.html_cell_count += self.table.html_cell_count
        self._options = replace(
            self._options, text_column=self.table.text_column, label_column=self.table.label_column or "none"
        )
        builder.add_table(self._file_index, self.table, self._row_offset)
        self._frames, self._row_offset = [], self._row_offset + frame.height


def concatenate_frames(frames: list[pl.DataFrame]) -> pl.DataFrame:
    """Concatenate `frames` by column name. A column that holds lists in one frame does so in the result."""
    list_columns = {name for frame in frames for name, dtype in frame.schema.items() if dtype == pl.List}
    aligned_frames = [
        frame.with_columns(
            to_label_lists(frame[name].replace("", None))
            for name in list_columns
            if frame.schema.get(name) == pl.String
        )
        for frame in frames
    ]
    return pl.concat(aligned_frames, how="diagonal")


def create_document_table(
    ids: pl.Series, texts: pl.Series, labels: pl.Series, file: pl.Series | str | None, part: pl.Series | None
) -> pl.DataFrame:
    """Return a table with the `DOCUMENTS` schema. A scalar `file` or `part` applies to every row."""
    count = len(ids)
    columns = {
        "id": ids,
        "label": labels.list.first(),
        "labels": labels,
        "text": texts,
        "file": file if isinstance(file, pl.Series) else pl.repeat(file, count, dtype=pl.String, eager=True),
        "part": pl.repeat(None, count, dtype=pl.Int64, eager=True) if part is None else part,
    }
    return pl.DataFrame(columns)
