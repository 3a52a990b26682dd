"""Read the main sheet of a workbook, and any other sheets with the same columns."""

import io
import re
from collections.abc import Iterator
from itertools import chain
from typing import Any, NamedTuple

import numpy as np
import polars as pl
from python_calamine import CalamineWorkbook, CellError, PasswordError, SheetTypeEnum, SheetVisibleEnum

from lmstudio.builtin.readers import delimited, html
from lmstudio.core.errors import InputError, LimitError
from lmstudio.core.messages import format_name_list, normalize_name
from lmstudio.core.text.cells import encode_cell_types, format_cell
from lmstudio.core.text.columns import AmbiguousTableError
from lmstudio.core.text.headers import get_requested_columns
from lmstudio.core.text.limits import MAX_SHEET_CELLS, open_package
from lmstudio.core.text.raw_file import RawFile
from lmstudio.core.text.table_body import HEADER_SAMPLE_ROWS, TableBody

_OLE_SIGNATURE = b"\xd0\xcf\x11\xe0"
_SHEET_PATH = re.compile(r"xl/worksheets/[^/]+\.xml")
_DIMENSION = re.compile(rb'dimension ref="(?:\w+:)?([A-Z]+)(\d+)"')
_FILLED_CELL = re.compile(rb'c r="([A-Z]+)(\d+)"[^/>]*>')


class _Sheet(NamedTuple):
    """A parsed sheet. `values` has the typed cell values of each column of `table`."""

    table: pl.DataFrame
    values: list[list[Any]]
    notes: list[str]


def read_workbook(file: RawFile) -> pl.DataFrame | Iterator[pl.DataFrame]:
    """Return the table in `file`, and record its sheets and cell types in `file.properties`."""
    if file.head.startswith((b"PK", _OLE_SIGNATURE)):
        sheets = _read_sheets(file)
    else:
        # Web sites often export CSV or HTML with a workbook suffix.
        text = file.text()
        if not text.lstrip().startswith("<"):
            return delimited.parse_tables(iter([text]), file)
        sheets = {
            f"table {number}": _parse_sheet(rows, file)
            for number, rows in enumerate(html.extract_tables(text), 1)
        }
        if not sheets:
            raise InputError("the file is HTML or XML with a workbook suffix. Open it, and save it as .xlsx")
    sheets = {name: sheet for name, sheet in sheets.items() if not sheet.table.is_empty()}
    if not sheets:
        return pl.DataFrame()
    selected_names = _select_sheets(sheets, file)
    file.properties["sheet"] = selected_names[0] if len(selected_names) == 1 else None
    file.notes += [note for name in selected_names for note in sheets[name].notes]
    table = pl.concat(sheets[name].table for name in selected_names)
    types = [
        encode_cell_types([*chain.from_iterable(sheets[name].values[index] for name in selected_names)])
        for index in range(table.width)
    ]
    if len(selected_names) > 1 and "sheet" not in table.columns:
        table = table.with_columns(
            sheet=pl.Series([name for name in selected_names for _ in range(sheets[name].table.height)])
        )
        types.append(encode_cell_types(selected_names))
    file.properties["cell_types"] = types
    return table


def _read_sheets(file: RawFile) -> dict[str, _Sheet]:
    """Parse the sheet named by `file.options.sheet`, or else every visible sheet."""
    if file.head.startswith(b"PK"):
        with open_package(file.data, file.suffix.upper()) as package:
            for name in filter(_SHEET_PATH.fullmatch, package.namelist()):
                file.pause()
                _check_extent(package.read(name))
    try:
        workbook = CalamineWorkbook.from_filelike(io.BytesIO(file.data))
    except PasswordError:
        raise InputError("the file is password-protected") from None
    worksheets = [sheet for sheet in workbook.sheets_metadata if sheet.typ == SheetTypeEnum.WorkSheet]
    file.properties["sheets"] = names = [sheet.name for sheet in worksheets]
    selected_names = [sheet.name for sheet in worksheets if sheet.visible == SheetVisibleEnum.Visible]
    if requested_sheet := file.options.sheet:
        selected_names = [name for name in names if normalize_name(name) == normalize_name(requested_sheet)]
        selected_names = selected_names or [
            name for index, name in enumerate(names, 1) if str(index) == requested_sheet
        ]
        if not selected_names:
            raise InputError(
                f"the workbook has no sheet {requested_sheet!r}. Its sheets are {format_name_list(names)}"
            )
    elif hidden_names := [name for name in names if name not in selected_names]:
        file.notes.append(f"hidden sheets left out: {format_name_list(hidden_names)}")
    return {
        name: _parse_sheet(
            workbook.get_sheet_by_name(name, load_merged_cells=False).to_python(preserve_errors=True), file
        )
        for name in selected_names
    }


def _parse_sheet(rows: list[list[Any]], file: RawFile) -> _Sheet:
    flat_values, width = list(chain.from_iterable(rows)), len(rows[0]) if rows else 0
    values = [flat_values[index::width] for index in range(width)]
    columns = []
    for index, column in enumerate(values):
        file.pause()
        cells = [
            cell if type(cell) is str else cell.value if type(cell) is CellError else format_cell(cell)
            for cell in column
        ]
        columns.append(pl.Series(str(index), cells, pl.String).str.replace_all(r"(?:_x000D_|\r)\n?", "\n"))
    grid = pl.DataFrame(columns)
    body = TableBody(grid.head(HEADER_SAMPLE_ROWS).rows(), file.options)
    table, retained_rows = body.extract_table(grid[body.start :]) if columns else (grid, np.empty(0, int))
    indices = (retained_rows + body.start).tolist()
    return _Sheet(
        table,
        [list(map(values[column].__getitem__, indices)) for column in body.retained_columns],
        body.notes,
    )


def _select_sheets(sheets: dict[str, _Sheet], file: RawFile) -> list[str]:
    """Return the names of the sheet with the most letters and of any `sheets` with the same columns."""
    if len(sheets) == 1:
        return list(sheets)
    requested_columns = get_requested_columns(file.options)
    candidate_names = [
        name for name in sheets if requested_columns <= set(map(normalize_name, sheets[name].table.columns))
    ] or sheets
    sizes = {
        name: sum(column.str.count_matches(r"\p{L}").sum() for column in sheets[name].table)
        for name in candidate_names
    }
    main_name = max(sizes, key=sizes.__getitem__)
    matching_names = [
        name for name, sheet in sheets.items() if sheet.table.columns == sheets[main_name].table.columns
    ]
    other_names = [name for name in sheets if name not in matching_names]
    if ambiguous_names := [
        name for name in other_names if name in sizes and 2 * sizes[name] >= sizes[main_name]
    ]:
        message = (
            f"the sheets {main_name} and {format_name_list(ambiguous_names)} could each hold the text. "
            "Name one with `sheet`"
        )
        raise AmbiguousTableError(message, [main_name, *ambiguous_names], "sheet")
    if other_names:
        file.notes.append(f"sheets left out: {format_name_list(other_names)}")
    return matching_names


def _check_extent(sheet: bytes) -> None:
    """Raise `LimitError` if the XML `sheet` spans too many cells.

    calamine allocates the whole bounding rectangle, and aborts the process if that allocation fails.
    """
    dimension = _DIMENSION.search(sheet[:4096])
    if dimension and _count_spanned_cells([dimension.groups()]) <= MAX_SHEET_CELLS:
        return
    # The declared dimension includes empty formatted cells, which are not allocated.
    if _count_spanned_cells([cell.groups() for cell in _FILLED_CELL.finditer(sheet)]) > MAX_SHEET_CELLS:
        raise LimitError(
            f"a sheet spans more than {MAX_SHEET_CELLS:,} cells, which is the limit. "
            "Delete any stray cell far from the table"
        )


def _count_spanned_cells(references: list[tuple[bytes, ...]]) -> int:
    """Return the number of cells in the smallest rectangle from A1 that contains all `references`."""
    letters = max((column for column, _ in references), key=lambda name: (len(name), name), default=b"")
    column_count = sum((letter - 64) * 26**index for index, letter in enumerate(reversed(letters)))
    return column_count * max((int(row) for _, row in references), default=0)
