"""Exports a table as CSV, TSV, JSON or XLSX. Text is never interpreted as a formula."""

import io
import traceback
from contextlib import suppress
from datetime import date, datetime, time, timedelta
from tempfile import TemporaryDirectory
from typing import Any, BinaryIO

import polars as pl

from lmstudio.core.errors import LimitError
from lmstudio.core.progress import Progress
from lmstudio.core.runtime.threads import map_parallel, split_range
from lmstudio.core.text.cells import escape_formulas, format_cell

_BATCH_SIZE = 100_000
_EXCEL_MAX_ROWS = 1_048_575
_EXCEL_MAX_COLUMNS = 16_384
_EXCEL_MAX_CELL_LENGTH = 32_767
# Excel has no date before 1900, and it counts a 29 February 1900 that other spreadsheets do not.
_EXCEL_MIN_DATE = date(1900, 3, 1)
_EXCEL_MAX_INTEGER = 10**15 - 1
_TIME_FORMATS = {
    date: "yyyy-mm-dd",
    datetime: "yyyy-mm-dd hh:mm:ss",
    time: "hh:mm:ss",
    timedelta: "[h]:mm:ss",
}


def write_csv(table: pl.DataFrame, file: BinaryIO, progress: Progress) -> None:
    _write_delimited(table, file, progress, ",")


def write_tsv(table: pl.DataFrame, file: BinaryIO, progress: Progress) -> None:
    _write_delimited(table, file, progress, "\t")


def write_json(table: pl.DataFrame, file: BinaryIO, progress: Progress) -> None:
    file.write(b"[")
    for start, stop in split_range(table.height, _BATCH_SIZE):
        progress("Writing rows", start / table.height)
        file.write((b"," if start else b"") + table[start:stop].write_json().encode()[1:-1])
    file.write(b"]\n")


def write_json_lines(table: pl.DataFrame, file: BinaryIO, progress: Progress) -> None:
    for start, stop in split_range(table.height, _BATCH_SIZE):
        progress("Writing rows", start / table.height)
        file.write(table[start:stop].write_ndjson().encode())


def write_parquet(table: pl.DataFrame, file: BinaryIO, progress: Progress) -> None:
    progress("Writing rows")
    # Serialized in memory, because polars would replace the OSError of a full disk with its own error.
    table.write_parquet(buffer := io.BytesIO(), row_group_size=_BATCH_SIZE)
    file.write(buffer.getbuffer())


def write_xlsx(table: pl.DataFrame, file: BinaryIO, progress: Progress) -> None:
    import xlsxwriter

    if table.height > _EXCEL_MAX_ROWS or table.width > _EXCEL_MAX_COLUMNS:
        raise LimitError(
            f"Excel holds {_EXCEL_MAX_ROWS:,} rows and {_EXCEL_MAX_COLUMNS:,} columns, and the table has "
            f"{table.height:,} and {table.width:,}. Export as CSV"
        )
    table = _flatten_columns(table)
    # The archive is built in memory, so that a full disk cannot leave XlsxWriter's zip file open.
    buffer = io.BytesIO()
    with TemporaryDirectory(ignore_cleanup_errors=True) as temporary_directory:
        settings = {"constant_memory": True, "nan_inf_to_errors": True, "remove_timezone": True}
        workbook = xlsxwriter.Workbook(buffer, settings | {"tmpdir": temporary_directory})
        sheet = workbook.add_worksheet()
        try:
            _write_sheet(workbook, sheet, table, progress)
            workbook.close()
        except xlsxwriter.exceptions.FileCreateError as error:
            # Release the ZipFile before its buffer is closed.
            traceback.clear_frames(error.args[0].__traceback__)
            raise error.args[0] from None
        finally:
            with suppress(OSError):
                sheet.row_data_fh.close()
    file.write(buffer.getbuffer())


def _write_sheet(workbook: Any, sheet: Any, table: pl.DataFrame, progress: Progress) -> None:
    sheet.freeze_panes(1, 0)
    sheet.autofilter(0, 0, table.height, table.width - 1)
    bold = workbook.add_format({"bold": True})
    formats = {
        value_type: workbook.add_format({"num_format": number_format})
        for value_type, number_format in _TIME_FORMATS.items()
    }
    for column_index, column in enumerate(table):
        has_datetime = column.dtype == pl.Datetime or (
            column.dtype == pl.Object and datetime in map(type, column.to_list())
        )
        sheet.set_column(column_index, column_index, max(20 if has_datetime else 12, len(column.name) + 4))
        sheet.write_string(0, column_index, column.name, bold)
    for row, values in enumerate(table.iter_rows(), 1):
        if row % 500 == 0:
            progress("Writing rows", row / table.height)
        for column_index, value in enumerate(values):
            if isinstance(value, str):
                if len(value) > _EXCEL_MAX_CELL_LENGTH:
                    raise LimitError(
                        f"an Excel cell holds {_EXCEL_MAX_CELL_LENGTH:,} characters, and one in the column "
                        f"{table.columns[column_index]} is longer. Export as CSV"
                    )
                # write_string prevents a text such as =1+1 from becoming a formula.
                sheet.write_string(row, column_index, value)
            elif _is_outside_excel_range(value):
                sheet.write_string(row, column_index, format_cell(value))
            elif value is not None:
                sheet.write(row, column_index, value, formats.get(type(value)))


def _is_outside_excel_range(value: object) -> bool:
    """Return whether Excel would round `value` or display it as ####."""
    if isinstance(value, date):
        return value.toordinal() < _EXCEL_MIN_DATE.toordinal()
    if isinstance(value, timedelta):
        return value < timedelta()
    return isinstance(value, int) and abs(value) > _EXCEL_MAX_INTEGER


def _write_delimited(table: pl.DataFrame, file: BinaryIO, progress: Progress, separator: str) -> None:
    # Excel needs the byte-order mark to detect UTF-8.
    file.write("\ufeff".encode())
    header = pl.DataFrame([table.columns], orient="row")

    def encode_batch(batch: pl.DataFrame) -> bytes:
        return (
            escape_formulas(_flatten_columns(batch))
            .write_csv(separator=separator, include_header=False)
            .encode()
        )

    file.writelines(
        map_parallel(encode_batch, [header, *table.iter_slices(_BATCH_SIZE)], progress, "Writing rows")
    )


def _flatten_columns(table: pl.DataFrame) -> pl.DataFrame:
    """Convert the list and categorical columns of `table` to strings, since a cell holds one value."""
    columns = []
    for column in table:
        if isinstance(column.dtype, pl.List):
            column = column.cast(pl.List(pl.String)).list.join(" ")
        columns.append(column.cast(pl.String) if column.dtype in (pl.Categorical, pl.Enum) else column)
    return pl.DataFrame(columns)
