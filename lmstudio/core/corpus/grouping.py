"""Grouping of documents by a metadata column: time periods, numeric bins or categories."""

from dataclasses import dataclass, replace
from itertools import pairwise

import numpy as np
import polars as pl

from lmstudio.core.arrays import FloatArray, IntArray
from lmstudio.core.corpus.categories import sort_naturally, unify_spellings
from lmstudio.core.corpus.corpus import Corpus
from lmstudio.core.corpus.dates import DAY, MONTH, QUARTER, YEAR
from lmstudio.core.corpus.metadata import DocumentColumn, find_column, list_columns
from lmstudio.core.errors import OptionError

# For each step: its length, its datetime64 unit, and the date precision that it requires.
_STEPS = {
    "day": (1, "D", DAY),
    "week": (7, "D", DAY),
    "month": (1, "M", MONTH),
    "quarter": (3, "M", QUARTER),
    "1 year": (1, "Y", YEAR),
    **{f"{years} years": (years, "Y", YEAR) for years in (2, 5, 10, 25, 50, 100)},
}
# The origin of the periods of each unit. Weeks start on a Monday, and multi-year periods at year 0.
_ORIGINS = {"D": np.datetime64("1970-01-05"), "M": np.datetime64("1970-01"), "Y": np.datetime64("0000")}
_MAX_PERIODS, _MAX_YEAR_PERIODS, _MAX_SELECTABLE_PERIODS = 36, 100, 400
_MAX_UNBINNED_VALUES, _TARGET_BIN_COUNT = 12, 6


@dataclass(frozen=True, eq=False)
class Grouping:
    """An assignment of document d to `values[codes[d]]`, or to no group if its code is -1.

    `kind` is "time", "number" or "group". For time, `positions` has the start of each period in years,
    `steps` has the suitable period lengths, and `time_ranks` orders the documents by exact date,
    independently of `step`.
    """

    column: str
    title: str
    kind: str
    values: tuple[str, ...]
    codes: IntArray
    positions: FloatArray | None = None
    step: str = ""
    steps: tuple[str, ...] = ()
    time_ranks: IntArray | None = None


def list_grouping_columns(corpus: Corpus) -> dict[str, str]:
    """Map the name of each column that is useful for grouping to its title, with date columns first."""
    columns: list[DocumentColumn] = []
    for column in list_columns(corpus):
        if _is_groupable(column) and not any(column.cells.equals(other.cells) for other in columns):
            columns.append(column)
    return {column.name: column.title for column in sorted(columns, key=lambda column: not column.dates)}


def group_documents(
    corpus: Corpus, column: str, step: str | None = None, date_order: str | None = None
) -> Grouping:
    """Group `corpus` by `column`, with only the non-empty groups, in natural order.

    `step` is the period length for dates. Raise AmbiguousDatesError if `date_order` is needed and not set.
    """
    document_column = find_column(corpus, column)
    if step and not document_column.dates:
        document_column = replace(document_column, allows_unix_times=True)
        if not document_column.dates:
            raise OptionError(
                f"`step` is for years and dates, and the column {document_column.name!r} has neither"
            )
    if document_column.dates:
        return _group_by_time(document_column, step, date_order or corpus.date_order)
    numbers = document_column.numbers
    if numbers is None:
        return Grouping(
            document_column.name, document_column.title, "group", *encode_categories(document_column.cells)
        )
    values, codes = _bin_numbers(numbers, document_column.cells)
    text_values, text_codes = encode_categories(document_column.cells.set(pl.Series(codes >= 0), ""))
    codes = np.where(text_codes >= 0, len(values) + text_codes, codes)
    return Grouping(document_column.name, document_column.title, "number", (*values, *text_values), codes)


def build_coarse_grouping(corpus: Corpus, column: str, step: str | None, max_periods: int) -> Grouping:
    """Group by `column`. If `step` is None, try each step until there are at most `max_periods` groups."""
    groups = group_documents(corpus, column, step)
    for candidate_step in () if step else groups.steps:
        if len(groups.values) > max_periods:
            groups = group_documents(corpus, column, candidate_step)
    return groups


def encode_categories(cells: pl.Series) -> tuple[tuple[str, ...], IntArray]:
    """Return the distinct values in natural order, and each cell's index among them or -1 if it is blank."""
    cells = unify_spellings(cells.str.strip_chars())
    values = sort_naturally(cells.filter(cells != "").unique())
    codes = cells.replace_strict(values, list(range(len(values))), default=-1, return_dtype=pl.Int64)
    return tuple(values), codes.to_numpy()


def _is_groupable(column: DocumentColumn) -> bool:
    non_blank = column.cells.filter(column.cells.str.strip_chars() != "")
    unique_count = non_blank.n_unique()
    if unique_count < 2:
        return False
    if 2 * unique_count <= len(non_blank):
        return True
    if column.name.casefold() in ("id", "source", "file"):
        return unique_count < len(non_blank)
    if column.dates:
        return True
    if column.numbers is None:
        return unique_count < len(non_blank) <= 2 * _MAX_UNBINNED_VALUES
    # Strictly increasing numbers are row ids.
    return unique_count < len(non_blank) or not np.all(np.diff(column.numbers) > 0)


def _group_by_time(column: DocumentColumn, step: str | None, date_order: str) -> Grouping:
    days = column.to_datetime64(date_order)
    has_date = ~np.isnat(days)
    date_range = np.array([days[has_date].min(), days[has_date].max()])
    valid_steps = [name for name, (_, _, precision) in _STEPS.items() if precision <= column.date_precision]
    period_counts = {name: int(np.ptp(_compute_period_indices(date_range, name))) + 1 for name in valid_steps}
    if step is None:
        step = next(
            name
            for name in valid_steps
            if period_counts[name] <= (_MAX_YEAR_PERIODS if "year" in name else _MAX_PERIODS)
        )
    elif step not in valid_steps:
        raise OptionError(f"for the column {column.name!r}, `step` is one of {', '.join(valid_steps)}")
    periods, inverse = np.unique(_compute_period_indices(days[has_date], step), return_inverse=True)
    codes = np.full(len(days), -1)
    codes[has_date] = inverse
    length, unit, _ = _STEPS[step]
    starts = _ORIGINS[unit] + (periods * length).astype(f"m8[{unit}]")
    values = tuple(_format_period(start, step, *date_range.astype("M8[Y]")) for start in starts)
    positions = 1970 + starts.astype(np.int64) / {"D": 365.25, "M": 12, "Y": 1}[unit]
    steps = tuple(
        name for name in valid_steps if name == step or 3 <= period_counts[name] <= _MAX_SELECTABLE_PERIODS
    )
    time_ranks = np.unique(days, return_inverse=True)[1]
    return Grouping(column.name, column.title, "time", values, codes, positions, step, steps, time_ranks)


def _compute_period_indices(days: IntArray, step: str) -> IntArray:
    length, unit, _ = _STEPS[step]
    periods: IntArray = (days.astype(f"M8[{unit}]") - _ORIGINS[unit]).astype(np.int64) // length
    return periods


def _format_period(
    start: np.datetime64, step: str, first_year: np.datetime64, last_year: np.datetime64
) -> str:
    """Format the period at `start`. A range of years is clipped to [`first_year`, `last_year`]."""
    length, unit, _ = _STEPS[step]
    if step == "quarter":
        return f"{str(start)[:4]} Q{int(str(start)[5:]) // 3 + 1}"
    if unit == "Y":
        return _format_range(
            str(max(start, first_year)), str(min(start + np.timedelta64(length - 1, "Y"), last_year))
        )
    return str(start)


def _bin_numbers(numbers: FloatArray, cells: pl.Series) -> tuple[list[str], IntArray]:
    """Return the bin labels and each number's bin index, or -1 for NaN.

    A few distinct `numbers` get one bin each. Otherwise the edges are round, and the outer bins absorb
    outliers.
    """
    number_indices = np.flatnonzero(~np.isnan(numbers))
    codes = np.full(len(numbers), -1)
    unique_values, first_indices, codes[number_indices] = np.unique(
        numbers[number_indices], return_index=True, return_inverse=True
    )
    if len(unique_values) <= _MAX_UNBINNED_VALUES:
        return cells.gather(number_indices[first_indices]).str.strip_chars().to_list(), codes
    is_integer = bool(np.all(unique_values % 1 == 0))
    low, high = np.quantile(numbers[number_indices], [0.02, 0.98])
    low, high = (low, high) if low < high else unique_values[[0, -1]]
    target_width = max((high - low) / _TARGET_BIN_COUNT, is_integer)
    widths = np.array([1, 2, 5, 10]) * 10 ** np.floor(np.log10(target_width))
    width = widths[np.argmin(np.abs(np.log(widths / target_width)))]
    inner_edges = [
        float(f"{index * width:.12g}") for index in range(int(low // width) + 1, int(high // width) + 1)
    ]
    edges = [unique_values[0], *inner_edges, unique_values[-1] + is_integer]
    names = [_format_range(f"{start:.12g}", f"{stop - is_integer:.12g}") for start, stop in pairwise(edges)]
    used_bins, codes[number_indices] = np.unique(
        np.searchsorted(inner_edges, numbers[number_indices], "right"), return_inverse=True
    )
    return [names[index] for index in used_bins], codes


def _format_range(first: str, last: str) -> str:
    return first if first == last else f"{first} to {last}" if first[0] == "-" else f"{first}–{last}"
