"""Extract a table from a grid of cells, excluding titles, extra header rows, blank rows and totals."""

import re
from collections import Counter
from itertools import islice

import numpy as np
import polars as pl

from lmstudio.core.arrays import BoolArray, IntArray
from lmstudio.core.messages import deduplicate_names, format_count, normalize_name
from lmstudio.core.text.file_options import FileOptions
from lmstudio.core.text.headers import (
    NUMBER,
    Rows,
    count_extra_header_rows,
    find_header,
    get_requested_columns,
)

# The header is detected from this many rows at the top.
HEADER_SAMPLE_ROWS = 2000
# A single column with this many answers, each on every other line, is double-spaced.
_MIN_DOUBLE_SPACED_ROWS = 3
# An unlabelled total sums at least this many rows. Below one row, an equal number is a coincidence.
_MIN_SUMMED_ROWS = 2

_TOTAL = re.compile(
    r"(?:(?:grand |sub-?)?totals?|gesamt|summe|totale|итого|סה[\"״]?כ|סך הכו?ל)"
    r"(?: (?:responses|respondents|rows|records|count|answers))?(?::? ?\d+(?: \w+)?|:)?"
)
_AMOUNT = re.compile(rf"{NUMBER.pattern}(?: \w+)?")
_STATISTIC = re.compile(r"(?:sum|average|mean|median|count|ממוצע):?")
_FOOTNOTE = re.compile(
    r"(?i)(?:source|notes?|exported|generated|downloaded|printed|מקור)\b[^ \n]* .*|[*#©][^ \n]* .*"
)


class TableBody:
    """The layout detected from a grid's `first_rows`: data starts at row `start`, and `header` may be
    empty.
    """

    def __init__(self, first_rows: Rows, options: FileOptions) -> None:
        filled_indices = (index for index, row in enumerate(first_rows) if any(map(str.strip, row)))
        indices = list(islice(filled_indices, HEADER_SAMPLE_ROWS))
        rows = [first_rows[index] for index in indices]
        first, has_header, self._is_certain = find_header(rows, options) if rows else (0, False, True)
        extra_row_count = count_extra_header_rows(rows[first], rows[first + 1 :]) if has_header else 0
        self.header = [" ".join(name.split()) for name in rows[first]] if has_header else []
        self._raw_header = [name.strip() for name in rows[first]] if has_header else []
        for column, question in enumerate(rows[first + 1][: len(self.header)] if extra_row_count else ()):
            if normalize_name(question) in get_requested_columns(options) - set(
                map(normalize_name, self.header)
            ):
                self.header[column] = " ".join(question.split())
        self.start = indices[first + extra_row_count] + has_header if rows else len(first_rows)
        self._excluded_counts = Counter(
            {"row@ above the table": first, "further header row@": extra_row_count}
        )
        self.retained_columns: list[int] = []

    @property
    def notes(self) -> list[str]:
        exclusion_notes = [
            f"{format_count(count, template.replace('@', ''), template.replace('@', 's'))} left out"
            for template, count in self._excluded_counts.items()
            if count
        ]
        interpretation, alternative = ("names", "`header=no`") if self.header else ("data", "`header=yes`")
        return exclusion_notes + [
            f"its first row was taken as {interpretation}: if that is wrong, give {alternative}"
        ] * (not self._is_certain)

    def extract_table(self, grid: pl.DataFrame, is_last: bool = True) -> tuple[pl.DataFrame, IntArray]:
        """Return the data rows of the batch `grid`, and their indices in `grid`. A null cell is absent from
        the file.
        """
        is_filled = grid.select(pl.all().str.contains(r"\S").fill_null(False)).to_numpy()
        named_indices = [index for index, name in enumerate(self.header[: grid.width]) if name]
        self.retained_columns += sorted(
            {*named_indices, *np.flatnonzero(is_filled.any(axis=0)).tolist()} - {*self.retained_columns}
        )
        if not (self.retained_columns and grid.height):
            return pl.DataFrame(), np.empty(0, np.int64)
        header = [*self.header, *[""] * grid.width]
        names = [header[index] or f"column {count}" for count, index in enumerate(self.retained_columns, 1)]
        table = pl.DataFrame(dict(zip(deduplicate_names(names), grid[:, self.retained_columns], strict=True)))
        is_retained = (
            self._select_single_column_rows(table, is_filled.sum(axis=1) > 0)
            if table.width == 1
            else self._select_data_rows(grid, is_filled, is_last)
        )
        return table.fill_null("").filter(is_retained), np.flatnonzero(is_retained)

    def _select_single_column_rows(self, table: pl.DataFrame, is_filled: BoolArray) -> BoolArray:
        """Return the mask of rows to retain. A blank row is an empty response, unless the file is
        double-spaced.
        """
        indices = np.flatnonzero(is_filled)
        if len(indices) >= _MIN_DOUBLE_SPACED_ROWS and (np.diff(indices) == 2).all():
            return is_filled
        present_indices = np.flatnonzero(table.to_series().is_not_null().to_numpy())
        return np.arange(len(is_filled)) <= int(present_indices.max(initial=-1))

    def _select_data_rows(self, grid: pl.DataFrame, is_filled: BoolArray, is_last: bool) -> BoolArray:
        """Return a mask that excludes blank rows, repeated headers and, if `is_last`, footers."""
        is_retained: BoolArray = is_filled.sum(axis=1) > 0
        indices = np.flatnonzero(is_retained)
        self._excluded_counts["blank row@"] += int(np.ptp(indices)) + 1 - len(indices) if len(indices) else 0
        if sum(map(bool, self._raw_header)) > 1:
            header_indices = np.arange(grid.height)
            for cells, name in zip(grid, self._raw_header, strict=False):
                if name and len(header_indices):
                    matches = cells.gather(header_indices).str.strip_chars() == name
                    header_indices = header_indices[matches.fill_null(False).to_numpy()]
            self._excluded_counts["further header row@"] += len(header_indices)
            is_retained[header_indices] = False
        for index in map(int, indices[:0:-1]) if is_last else ():
            if not _is_footer(grid[: index + 1, self.retained_columns].fill_null("")[int(indices[0]) :]):
                break
            is_retained[index] = False
            self._excluded_counts["row@ of totals or notes below the table"] += 1
        return is_retained


def _is_footer(table: pl.DataFrame) -> bool:
    """Return whether the last row of `table` is a total or a footnote."""
    first, row = ([cell.strip() for cell in table.row(index)] for index in (0, -1))
    cells = [cell for cell in row if cell]
    words = [normalize_name(cell) for cell in cells if not _AMOUNT.fullmatch(cell)]
    is_sparse = len(cells) < sum(map(bool, first))
    if not words:
        # An unlabelled row is a total if each of its cells is the sum of its column.
        numbers = table.select(pl.all().cast(pl.Float64, strict=False))
        sums = (
            np.isclose(column[-1] or np.nan, float(column[:-1].sum()))
            for column, cell in zip(numbers, row, strict=True)
            if cell
        )
        return (
            is_sparse and not row[0] and table.height > _MIN_SUMMED_ROWS and " " not in first[0] and all(sums)
        )
    if len(cells) == 1 and _FOOTNOTE.fullmatch(row[0]):
        return is_sparse and " " not in first[0]
    if len(words) > 1 or _AMOUNT.fullmatch(cells[0]):
        return False
    # In a word frequency table, lowercase "total" and "mean" are ordinary entries.
    is_label = cells[0] != words[0] or not words[0].isascii()
    return bool(
        (_TOTAL.fullmatch(words[0]) and (is_sparse or is_label))
        or (_STATISTIC.fullmatch(words[0]) and is_sparse)
    )
