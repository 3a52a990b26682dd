"""Read one table or word list verbatim, without making a corpus of it."""

import os
import re
from dataclasses import replace
from pathlib import Path
from typing import Any, cast

import polars as pl

from lmstudio.core.errors import InputError, LmstudioError, OptionError
from lmstudio.core.files import PathLike
from lmstudio.core.messages import normalize_name
from lmstudio.core.options import expand_signature, pop_options, reject_unknown_options
from lmstudio.core.text.batching import concatenate_frames
from lmstudio.core.text.cells import Frame, is_frame, to_text_frame
from lmstudio.core.text.columns import Table
from lmstudio.core.text.discovery import InputFile
from lmstudio.core.text.file_options import FileOptions
from lmstudio.core.text.loading import prefix_error, run_reader
from lmstudio.core.text.raw_file import Document, RawFile

_TABLE_SUFFIXES = (
    *("csv", "tsv", "tab", "xlsx", "xlsm", "xlsb", "xls", "ods", "jsonl", "ndjson", "json"),
    *("parquet", "arrow", "arrows", "feather"),
)
_TABLE_OPTIONS = {"encoding", "text_column", "label_column", "sheet", "header"}
_WORD_COLUMNS = ("word", "words", "token", "term", "מילה")
_NUMBERS = re.compile(r"(?>[-+]?[\d.]*\d(?:[eE][-+]?\d+)?\s*)+")
_KALDI_SYMBOL = re.compile(r"<eps>|#\d+|</?s>")


def is_table(source: object) -> bool:
    """Return whether `source` is a data frame, or a path with the suffix of a table format."""
    if not isinstance(source, str | os.PathLike):
        return is_frame(source)
    return InputFile((Path(source).name,), "").suffix in _TABLE_SUFFIXES and not Path(source).is_dir()


@expand_signature(FileOptions)
def read_table(source: PathLike | Frame, **options: Any) -> Table:
    """Read every column of `source` verbatim, and identify the text column."""
    file_options = pop_options(FileOptions, options)
    reject_unknown_options(options, "Reading a table")
    if unsupported := sorted(file_options.non_default_values.keys() - _TABLE_OPTIONS):
        raise OptionError(f"`{unsupported[0]}` applies to a corpus, not to a table that is read whole")
    cells, raw = read_cells(source, file_options)
    try:
        return replace(
            Table.from_frame(cells, file_options), cell_types=cast(Any, raw.properties.get("cell_types"))
        )
    except InputError as error:
        raise prefix_error("the frame" if is_frame(source) else source, error) from None


def read_cells(source: PathLike | Frame, options: FileOptions) -> tuple[pl.DataFrame, RawFile]:
    """Read a table that needs no text column. The `RawFile` has the reader's `properties` and `notes`."""
    if is_frame(source):
        return to_text_frame(source), RawFile("", b"", options)
    content, raw = _read_content(cast(PathLike, source), options)
    if isinstance(content, str):
        raise InputError(f"{source}: the file is not a table")
    return content, raw


def read_word_list(path: PathLike, encoding: str | None = None) -> tuple[str, ...]:
    """Read the distinct words of a stop list or a vocabulary, ignoring any counts or ids."""
    content, _ = _read_content(path, FileOptions(encoding=encoding, header="no"))
    if isinstance(content, str):
        # Split on ASCII whitespace only: a word may contain a no-break space.
        rows = [[word.decode() for word in line.split()] for line in content.encode().split(b"\n")]
    else:
        rows = [[str(cell) for cell in row if cell] for row in content.iter_rows()]
        rows = rows if content.columns[0].startswith("column ") else [content.columns, *rows]
    cells = _select_word_cells([*filter(None, rows)])
    return tuple(dict.fromkeys(word.decode() for word in " ".join(cells).encode().split()))


def _select_word_cells(rows: list[list[str]]) -> list[str]:
    """Return the word column if the other columns are numeric, and otherwise every cell."""
    header = [normalize_name(name) for name in rows[0]] if rows else []
    has_numbers = any(_NUMBERS.fullmatch(cell) for row in rows[1:2] for cell in row)
    for name in _WORD_COLUMNS:
        if name in header and len(header) > 1 and has_numbers:
            return [row[header.index(name)] for row in rows[1:] if len(row) == len(header)]
    if rows and all(len(row) > 1 for row in rows):
        if all(_NUMBERS.fullmatch(" ".join(row[1:])) for row in rows):
            return [row[0] for row in rows if not _KALDI_SYMBOL.fullmatch(row[0])]
        if all(_NUMBERS.fullmatch(" ".join(row[:-1])) for row in rows):
            return [row[-1] for row in rows]
    return [cell for row in rows for cell in row]


def _read_content(path: PathLike, options: FileOptions) -> tuple[str | pl.DataFrame, RawFile]:
    file = InputFile.from_path(path)
    raw = RawFile(file.suffix, b"", options)
    try:
        contents = list(run_reader(file, raw, reject_counts=False))
        if tables := [content for content in contents if isinstance(content, pl.DataFrame) and content.width]:
            return concatenate_frames(tables), raw
        text = "".join(
            content.text if isinstance(content, Document) else content
            for content in contents
            if not isinstance(content, pl.DataFrame)
        )
        if not text.strip():
            raise InputError("the file is empty")
        return text, raw
    except LmstudioError as error:
        raise prefix_error(path, error) from None
