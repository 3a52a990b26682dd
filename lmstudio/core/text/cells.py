"""Convert table cells to and from text: typed workbook values, escaped formulas and data frames.

pandas objects are recognized by their type names, so pandas is never imported.
"""

import re
from collections.abc import Callable, Iterable, Sequence
from datetime import date, datetime, time, timedelta
from functools import partial
from itertools import cycle
from operator import ne
from typing import Any, Protocol, TypeGuard

import polars as pl

from lmstudio.core.messages import deduplicate_names

_TEXT_TYPE_CODE = "s"
_TYPE_CODES = {float: "n", int: "n", bool: "b", date: "d", datetime: "m", time: "t", timedelta: "l"}
_STRING_COLUMNS = pl.col(pl.String)
_SIGNED_NUMBER = r"^'*\s*[+-]?(\d+([.,]\d+)*|[.,]\d+)([eE][+-]?\d+)?%?\s*$"


def format_cell(value: object) -> str:
    """Format `value` as a spreadsheet displays an unformatted cell, at full precision."""
    if isinstance(value, float) and value.is_integer() and -1e16 < value < 1e16:
        return str(int(value))
    if value is None or value != value:
        return ""
    if isinstance(value, float):
        return repr(float(value))
    if isinstance(value, bool):
        return str(value).lower()
    if isinstance(value, timedelta):
        minutes, seconds = divmod(abs(value).total_seconds(), 60)
        formatted = f"{minutes // 60:.0f}:{minutes % 60:02.0f}:{seconds:06.3f}".removesuffix(".000")
        return "-" * (value < timedelta()) + formatted
    return str(value).removesuffix(" 00:00:00") if isinstance(value, datetime) else str(value)


def encode_cell_types(values: Sequence[object]) -> str:
    """Return a one-character type code for each of `values`, or a single code if all non-blank values share
    it.
    """
    types = set(map(type, filter(partial(ne, ""), values)))
    if len(distinct := {_TYPE_CODES.get(value_type, _TEXT_TYPE_CODE) for value_type in types}) <= 1:
        return "".join(distinct) or _TEXT_TYPE_CODE
    return "".join(" " if value == "" else _TYPE_CODES.get(type(value), _TEXT_TYPE_CODE) for value in values)


def restore_cell_types(cells: pl.DataFrame, documents: pl.DataFrame, files: pl.DataFrame) -> pl.DataFrame:
    """Convert the metadata `cells` back to Python objects, using the `cell_types` column of `files`.

    A joined table has no rows in `documents`, so only its columns of uniform type are converted.
    """
    codes_by_column: dict[str, dict[str | None, str]] = {}
    document_files = set(documents["file"].unique())
    typed_files = files.filter(pl.col("cell_types").is_not_null())
    for file, names, types in typed_files["file", "columns", "cell_types"].iter_rows():
        for name, type_codes in zip(names, types, strict=True):
            if type_codes != _TEXT_TYPE_CODE and (file in document_files or len(type_codes) == 1):
                codes_by_column.setdefault(name, {})[file if file in document_files else None] = type_codes
    document_rows = documents["file", "part"].rows() if codes_by_column else []

    def restore_column(column: pl.Series) -> pl.Series:
        codes_by_file = codes_by_column[column.name]
        type_codes = (
            (codes_by_file.get(file) or codes_by_file.get(None, _TEXT_TYPE_CODE), part or 0)
            for file, part in document_rows
        )
        return parse_column(column, (codes[(part - 1) % len(codes)] for codes, part in type_codes))

    return pl.DataFrame(
        [restore_column(column) if column.name in codes_by_column else column for column in cells]
    )


def parse_column(column: pl.Series, type_codes: Iterable[str]) -> pl.Series:
    """Parse each cell of `column` by its entry in `type_codes`. A single code applies to every cell."""
    values = []
    for cell, type_code in zip(column, cycle(type_codes)):
        try:
            values.append(_PARSERS.get(type_code, str)(cell) if cell else None)
        except KeyError, ValueError:
            values.append(cell)
    return pl.Series(column.name, values, pl.Object)


def _parse_duration(cell: str) -> timedelta:
    hours, minutes, seconds = map(float, re.findall(r"[\d.]+", cell))
    return timedelta(hours=hours, minutes=minutes, seconds=seconds) * (-1 if cell[0] == "-" else 1)


_PARSERS: dict[str, Callable[[str], Any]] = {
    "n": float,
    "b": {"true": True, "false": False}.__getitem__,
    "d": date.fromisoformat,
    "m": datetime.fromisoformat,
    "t": time.fromisoformat,
    "l": _parse_duration,
}


def _is_formula(apostrophes: str) -> pl.Expr:
    return _STRING_COLUMNS.str.contains(rf"^{apostrophes}\s*[=+\-@]") & ~_STRING_COLUMNS.str.contains(
        _SIGNED_NUMBER
    )


def escape_formulas(table: pl.DataFrame) -> pl.DataFrame:
    """Prefix an apostrophe to each cell of `table` that a spreadsheet would evaluate as a formula.

    A cell that already looks escaped gets another apostrophe, so that `unescape_formulas` is the inverse.
    """
    return table.with_columns(
        pl.when(_is_formula("'*")).then("'" + _STRING_COLUMNS).otherwise(_STRING_COLUMNS).name.keep()
    )


def unescape_formulas(table: pl.DataFrame) -> pl.DataFrame:
    """Invert `escape_formulas`. A `table` with an unescaped formula was never escaped, and is returned
    unchanged.
    """
    if table.is_empty() or any(table.select(_is_formula("").any()).row(0)):
        return table
    return table.with_columns(
        pl.when(_is_formula("'+")).then(_STRING_COLUMNS.str.slice(1)).otherwise(_STRING_COLUMNS).name.keep()
    )


class Frame(Protocol):
    """A DataFrame or a Series, of pandas or of polars."""

    @property
    def shape(self) -> tuple[int, ...]: ...


def is_frame(source: object) -> bool:
    return any(
        cls.__name__ in ("DataFrame", "Series", "LazyFrame")
        and cls.__module__.startswith(("pandas", "polars"))
        for cls in type(source).__mro__
    )


def to_text_frame(frame: Any) -> pl.DataFrame:
    """Convert each column of `frame` to strings or lists of strings.

    A Series becomes the column `text`, and a named pandas index becomes a column.
    """
    if isinstance(frame, pl.Series):
        frame = frame.to_frame("text")
    if isinstance(frame, pl.DataFrame | pl.LazyFrame):
        return pl.DataFrame(list(map(_format_polars_column, frame.lazy().collect())))
    frame = frame.to_frame("text") if frame.ndim == 1 else frame
    if any(name is not None and name not in frame.columns for name in frame.index.names):
        frame = frame.reset_index(allow_duplicates=True)
    names = deduplicate_names([str(name) for name in frame.columns])
    columns = (column.astype(object).where(column.notna(), None) for _, column in frame.items())
    return pl.DataFrame(list(map(_format_column, names, columns, strict=True)))


def _format_polars_column(column: pl.Series) -> pl.Series:
    is_castable = (
        column.dtype in (pl.String, pl.Categorical, pl.Enum, pl.Boolean, pl.Date) or column.dtype.is_integer()
    )
    return column.cast(pl.String) if is_castable else _format_column(column.name, column.to_list())


def _format_column(name: str, values: Iterable[Any]) -> pl.Series:
    cells = list(values)
    if any(map(_is_list, cells)):
        lists = [
            [_format_frame_cell(item) for item in cell]
            if _is_list(cell)
            else [_format_frame_cell(cell)] * bool(cell)
            for cell in cells
        ]
        return pl.Series(name, lists, pl.List(pl.String))
    return pl.Series(name, list(map(_format_frame_cell, cells)), pl.String)


def _is_list(cell: object) -> TypeGuard[Iterable[Any]]:
    return isinstance(cell, list | tuple | set) or getattr(cell, "ndim", 0) == 1


def _format_frame_cell(cell: object) -> str:
    if isinstance(cell, str):
        return cell if cell.isascii() else cell.encode(errors="replace").decode()
    return format_cell(cell)
