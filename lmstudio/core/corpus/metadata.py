"""Metadata columns of documents: table cells, labels, and values derived from file paths."""

import re
from collections.abc import Iterator
from dataclasses import dataclass
from functools import cached_property

import numpy as np
import polars as pl

from lmstudio.core.arrays import FloatArray, IntArray
from lmstudio.core.corpus.corpus import Corpus
from lmstudio.core.corpus.dates import (
    WEEKDAY_OR_TIME,
    YEAR,
    ParsedDate,
    infer_date_order,
    parse_date,
    parse_timestamp,
)
from lmstudio.core.corpus.localized_dates import parse_localized_date, select_vocabularies
from lmstudio.core.errors import OptionError

_MIN_PARSED_FRACTION, _SAMPLE_SIZE = 0.9, 200
_MISSING_VALUES = ("", "-", "?", "na", "n/a", "nan", "nat", "null", "none", "unknown", "n.d.")
_TIME_COLUMN_NAME = re.compile(
    r"(?:(?<![A-Za-z])|(?<=[a-z])(?=[A-Z]))"
    r"(?i:date|datum|time|year|created|posted|published|fecha|jahr|année|año|תאריך|שנה|שנת"
    r"|zeit|horodat|marca temporal|carimbo|tijd|tarih|дата|врем|חותמת"
    r"|(?:ts|epoch|unix|utc)(?![a-z]))"
)
# A float cannot distinguish all integers of 16 digits or more, such as the ids of posts and accounts.
LONG_INTEGER = r"^[-+]?[1-9][0-9]{15,}$"
_NUMBER = r"^[$€£₪]? ?([-+]?(?:(?:0|[1-9][\d,]*)(?:\.\d+)?|\.\d+)(?:e[-+]?\d+)?) ?[%$€£₪]?$"


@dataclass(frozen=True, eq=False)
class DocumentColumn:
    """A text cell for each document. A blank cell is a missing value.

    With `allows_unix_times`, Unix timestamps are dates even if `name` does not suggest a time.
    """

    name: str
    cells: pl.Series
    origin: str = ""
    allows_unix_times: bool = False

    @property
    def title(self) -> str:
        return f"{self.name} (from {self.origin})" if self.origin else self.name

    @cached_property
    def dates(self) -> dict[str, ParsedDate]:
        """The parsed date of each valid value of `normalized_cells`. Empty unless this is a date column."""
        has_time_name = bool(_TIME_COLUMN_NAME.search(self.name))
        cells = pl.DataFrame({"text": self.normalized_cells, "cell": self.cells})
        cells = cells.filter(~pl.col("text").is_in(_MISSING_VALUES))
        sample = cells.gather_every(cells.height // _SAMPLE_SIZE + 1).rows()
        vocabularies = select_vocabularies(
            [cell for text, cell in sample if not parse_date(text, full_match=True)]
        )

        def parse_cell(text: str, cell: str) -> ParsedDate | None:
            parsed_date = parse_date(text, full_match=True) or parse_localized_date(cell, vocabularies)
            if self.allows_unix_times and re.match(r"\d{9}", text):
                return parsed_date or parse_timestamp(text)
            if not has_time_name:
                # Without a time-like column name, a number such as 1500 is an amount and not a year.
                return None if text.isdigit() and int(text) < 1800 else parsed_date
            return (
                parsed_date
                or parse_timestamp(text)
                or (parse_date(text, full_match=False) if len(text) < 40 else None)
            )

        parsed_count = sum(parse_cell(*row) is not None for row in sample)
        if parsed_count < (0.6 if has_time_name else _MIN_PARSED_FRACTION) * len(sample):
            return {}
        return {
            text: parsed_date
            for text, cell in cells.unique("text", keep="first", maintain_order=True).iter_rows()
            if (parsed_date := parse_cell(text, cell))
        }

    @cached_property
    def normalized_cells(self) -> pl.Series:
        """The cells in lowercase, without weekday and time of day."""
        cells = self.cells.str.strip_chars().str.to_lowercase()
        return (
            cells.str.replace_all(WEEKDAY_OR_TIME, "") if cells.str.contains(r"\d{4}|\d:\d").any() else cells
        )

    @cached_property
    def numbers(self) -> FloatArray | None:
        """The number in each cell or NaN, or None unless this is a numeric column.

        Values with leading zeros, such as 007, and those that match `LONG_INTEGER` are identifiers.
        """
        digits = self.normalized_cells.str.replace(LONG_INTEGER, "").str.extract(_NUMBER)
        has_thousands_separators = digits.str.contains(
            r"^[-+]?(?:[1-9]\d{0,2}(?:,\d{3})+|\d*)(?:[.e].*)?$"
        ).all()
        numbers = digits.str.replace_all(",", "" if has_thousands_separators else ".").cast(
            pl.Float64, strict=False
        )
        parsed_count = int(numbers.is_finite().sum())
        if not parsed_count or parsed_count < _MIN_PARSED_FRACTION * int(
            (~self.normalized_cells.is_in(_MISSING_VALUES)).sum()
        ):
            return None
        return np.where(numbers.is_finite().fill_null(False), numbers.to_numpy(), np.nan)

    def to_datetime64(self, date_order: str) -> IntArray:
        """Return the first day of each cell's period under `date_order`, or NaT."""
        order = infer_date_order(self.dates.items(), self.name, date_order)
        days = [parsed_date.resolve(order) for parsed_date in self.dates.values()]
        return self.normalized_cells.replace_strict(
            list(self.dates), days, default=None, return_dtype=pl.Date
        ).to_numpy()

    @property
    def date_precision(self) -> int:
        """The median precision of the dates, which is robust to one bare year among full dates."""
        return sorted(parsed_date.precision for parsed_date in self.dates.values())[len(self.dates) // 2]


def list_columns(corpus: Corpus) -> list[DocumentColumn]:
    """Return all columns of `corpus` except the text. A table column overrides a derived one of its name."""
    text_columns = corpus.text_columns
    table_columns = [
        DocumentColumn(cells.name, cells.fill_null(""))
        for cells in corpus.metadata
        if cells.name not in text_columns
    ]
    columns = {column.name: column for column in table_columns}
    for column in (
        *_iter_year_column(table_columns),
        *_iter_file_date_columns(corpus),
        *_iter_builtin_columns(corpus),
    ):
        is_duplicate = column.name in (name.strip().casefold() for name in columns)
        if not is_duplicate and (column.cells != "").any():
            columns[column.name] = column
    return list(columns.values())


def find_column(corpus: Corpus, name: str) -> DocumentColumn:
    """Return the column that matches `name` exactly, ignoring case, or as a unique prefix."""
    columns = list_columns(corpus)
    normalized_name = name.strip().casefold()
    for candidates in (
        [column for column in columns if name in (column.name, column.title)],
        [column for column in columns if column.name.strip().casefold() == normalized_name],
        [
            column
            for column in columns
            if normalized_name and re.match(rf"{re.escape(normalized_name)}\b", column.name.casefold())
        ],
    ):
        if len(candidates) == 1:
            return candidates[0]
    hint = " No file's name has a year in it." * (normalized_name == "year")
    names = ", ".join(repr(column.name) for column in columns[:20]) or "none"
    raise OptionError(f"there is no column {name!r}.{hint} The documents have {names}")


def get_source_names(corpus: Corpus) -> pl.Series:
    """Return the name of the file or table row that each document of `corpus` comes from."""
    tables = corpus.files.filter(pl.col("columns").list.len() > 0)["file"].implode()
    unsplit_id = pl.col("id").str.replace(r"#\d+( \(\d+\))?$", "")
    is_row = pl.col("file").is_in(tables).fill_null(True)
    return corpus.documents.select(source=pl.when(is_row).then(unsplit_id).otherwise("file")).to_series()


def _iter_file_date_columns(corpus: Corpus) -> Iterator[DocumentColumn]:
    files = corpus.documents["file"].fill_null("")
    unique_files = files.unique()
    file_dates = _parse_file_dates(unique_files)
    if not file_dates:
        return

    def create_column(name: str, cells: list[str]) -> DocumentColumn:
        return DocumentColumn(
            name, files.replace_strict(list(file_dates), cells, default=""), "the file names"
        )

    yield create_column("year", [str(parsed_date.year) for parsed_date in file_dates.values()])
    if 2 * sum(parsed_date.precision > YEAR for parsed_date in file_dates.values()) > len(file_dates):
        yield create_column("date", list(map(_format_date, file_dates.values())))


def _parse_file_dates(files: pl.Series) -> dict[str, ParsedDate]:
    """Return the date of each of `files`, or an empty dict if their numbers appear to be serial numbers."""
    numbered_files = files.filter(files.str.contains(r"(?:^|\D)(?:\d{3,4}|\d{8}|\d{12,14})(?:\D|$)"))
    file_dates = {
        file: parsed_date for file in numbered_files if (parsed_date := _parse_file_date(file, False))
    }
    templates = numbered_files.str.replace_all(r"\d+", "0")
    has_dated_template = templates.is_in(templates.filter(numbered_files.is_in(list(file_dates))).implode())
    if 3 * len(file_dates) >= len(files) and len(file_dates) >= _MIN_PARSED_FRACTION * int(
        has_dated_template.sum()
    ):
        return file_dates
    # A name such as 5.3.21 may be a version or a chapter, so nearly all files must match.
    short_year_files = files.filter(files.str.contains(r"\d[-._]\d\d?[-._]\d\d"))
    file_dates = {
        file: parsed_date for file in short_year_files if (parsed_date := _parse_file_date(file, True))
    }
    return file_dates if len(file_dates) >= _MIN_PARSED_FRACTION * len(files) else {}


def _parse_file_date(file: str, allow_short_years: bool) -> ParsedDate | None:
    """Parse the date in the base name of `file`, or else in its directories, as in 2021/03/.

    If `file` contains a year such as 2019, a number such as 1523 is ignored.
    """
    if re.search(r"(?<!\d)(?:19|20)\d\d", file):
        file = re.sub(r"(?<!\d)1[4-7]\d\d(?!\d)", "#", file)
    path_parts = reversed(file.lower().rpartition("/"))
    return next(
        filter(
            None,
            (parse_date(part, full_match=False, allow_short_years=allow_short_years) for part in path_parts),
        ),
        None,
    )


def _format_date(parsed_date: ParsedDate) -> str:
    """Format `parsed_date` so that parsing it again preserves its precision and day-month ambiguity."""
    day = parsed_date.resolve("day-first")
    if parsed_date.day_first != parsed_date.month_first:
        return day.strftime("%d-%m-%Y" if parsed_date.day_first else "%m-%d-%Y")
    return (f"{day.year}", f"{day.year} Q{(day.month + 2) // 3}", f"{day:%Y-%m}", f"{day}")[
        parsed_date.precision
    ]


def _iter_year_column(table_columns: list[DocumentColumn]) -> Iterator[DocumentColumn]:
    """Yield a year column derived from the first date column of `table_columns`, if any."""
    if date_column := next((column for column in table_columns if column.dates), None):
        years = [str(parsed_date.year) for parsed_date in date_column.dates.values()]
        yield DocumentColumn(
            "year",
            date_column.normalized_cells.replace_strict(list(date_column.dates), years, default=""),
            date_column.name,
        )


def _iter_builtin_columns(corpus: Corpus) -> Iterator[DocumentColumn]:
    files = corpus.documents["file"].fill_null("")
    directories = files.str.extract("(?s)^(.*)/").str.split("/")
    for level in range(int(directories.list.len().fill_null(0).to_numpy().max(initial=0))):
        cells = directories.list.get(level, null_on_oob=True).fill_null("")
        yield DocumentColumn(f"folder {level + 1}" if level else "folder", cells)
    yield DocumentColumn("label", corpus.documents["label"].fill_null(""))
    yield DocumentColumn("source", get_source_names(corpus))
    yield DocumentColumn("file", files)
    yield DocumentColumn("id", corpus.documents["id"])
