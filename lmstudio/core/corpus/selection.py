"""Selection of documents by condition or name, and redaction of excluded names from shareable output."""

import operator
import re
from collections.abc import Iterator, Sequence
from dataclasses import replace
from decimal import Decimal

import numpy as np
import polars as pl

from lmstudio.core.arrays import BoolArray
from lmstudio.core.corpus.categories import normalize_categories
from lmstudio.core.corpus.corpus import EXCLUDED_REASON, Corpus
from lmstudio.core.corpus.dates import DAY, infer_date_order, parse_date
from lmstudio.core.corpus.metadata import LONG_INTEGER, DocumentColumn, find_column, get_source_names
from lmstudio.core.errors import OptionError

_IS_EXCLUDED = pl.col("reason").eq_missing(EXCLUDED_REASON)
_IS_METADATA_TABLE = (
    pl.col("note").str.starts_with("joined by ").fill_null(False) & pl.col("text_column").is_null()
)
# The parts of a metadata table's note that hold only counts.
_JOIN_SUMMARY = pl.col("note").str.extract(r"^joined by .*? to [\d,]+ of [\d,]+ documents?", 0)
_UNMATCHED_SUMMARY = pl.col("note").str.extract(r"no document for [\d,]+ rows?", 0)

_CONDITION = re.compile(r"(.+?)(<=|>=|!=|==?|<|>)(.*)", re.DOTALL)
_COMPARISONS = {"<": operator.lt, "<=": operator.le, ">": operator.gt, ">=": operator.ge, "=": operator.eq}
_MAX_COMMAS_IN_NAME = 3
_MIN_ANONYMOUS_GROUP_SIZE = 5
_BOILERPLATE_FILE_NAME = r"(?i)(?:^|/)(?:read[-_ ]?me|licen[cs]e|copying|citation|changelog)(?:\.\w+)?$"


def count_excluded_documents(corpus: Corpus) -> int:
    """Return the number of documents that the user excluded.

    Format versions 1 and 2 record only the excluded files, so their number is the lower bound.
    """
    return max(corpus.excluded_document_count, corpus.files.filter(_IS_EXCLUDED).height)


def count_unmatched_rows(corpus: Corpus) -> int:
    """Return the number of metadata rows that matched no document."""
    counts = _UNMATCHED_SUMMARY.str.replace_all(r"\D", "").cast(pl.Int64)
    return int(corpus.files.filter(_IS_METADATA_TABLE).select(counts.sum()).item())


def redact_names(corpus: Corpus) -> Corpus:
    """Return `corpus` with no name of an excluded file or an unmatched metadata row in `files`.

    A skipped file has no document for a metadata row to match, so its name is withheld too if any row
    is unmatched. Every entry keeps its `path`, which protects the input from being overwritten.
    """
    is_withheld = pl.col("reason").is_not_null() if count_unmatched_rows(corpus) else _IS_EXCLUDED
    join_counts = pl.concat_str(_JOIN_SUMMARY, _UNMATCHED_SUMMARY, separator="; ", ignore_nulls=True)
    files = corpus.files.with_columns(
        pl.when(~is_withheld).then(pl.col("sheet", "text_column", "label_column")),
        file=pl.when(is_withheld)
        .then(pl.format("(unnamed file {})", is_withheld.cum_sum()))
        .otherwise("file"),
        note=pl.when(_IS_METADATA_TABLE).then(join_counts).when(~is_withheld).then("note"),
    )
    return replace(corpus, files=files)


def select_documents(
    corpus: Corpus,
    where: Sequence[str] = (),
    leave_out: Sequence[str] = (),
    date_order: str = "auto",
    *,
    strict: bool = True,
) -> Corpus:
    """Return the documents that match all conditions in `where` and no name in `leave_out`.

    With `strict`, raise OptionError if a name matches nothing or if no document remains.
    """
    corpus = corpus if date_order in ("auto", corpus.date_order) else replace(corpus, date_order=date_order)
    mask = np.ones(corpus.documents.height, np.bool_)
    for condition in join_conditions(where):
        matches = match_condition(corpus, condition)
        mask &= matches
        conditions = dict.fromkeys([*corpus.conditions, _redact_condition(corpus, condition, matches)])
        corpus = replace(corpus, conditions=tuple(conditions))
    for name in _join_names(corpus, leave_out):
        has_name = match_document_name(corpus, name)
        is_skipped_file = corpus.files["reason"].is_not_null() & _match_file_name(corpus.files["file"], name)
        if is_skipped_file.any():
            reason = pl.when(is_skipped_file).then(pl.lit(EXCLUDED_REASON)).otherwise("reason")
            files = corpus.files.with_columns(reason=reason, note=pl.when(~is_skipped_file).then("note"))
            corpus = replace(corpus, files=files)
        elif strict and not has_name.any():
            raise OptionError(f"invalid `leave_out`: no document or file is named {name!r}")
        mask &= ~has_name
    if strict and len(mask) and not mask.any():
        raise OptionError(
            f"no document remains after applying {' and '.join(map(repr, (*where, *leave_out)))}"
        )
    return corpus.filter_documents(mask)


def _redact_condition(corpus: Corpus, condition: str, matches: BoolArray) -> str:
    """Return `condition`, with its value withheld if that could identify an excluded document.

    That is so for = in a column of mostly unique values other than dates, and for != with a value that fewer
    than 5 source documents have.
    """
    name, sign, value = _CONDITION.findall(condition)[0]
    if sign not in ("=", "==", "!="):
        return condition
    column = find_column(corpus, name)
    rows = pl.DataFrame({"value": column.cells, "source": get_source_names(corpus), "matches": matches})
    if sign == "!=":
        group_sizes = (
            rows.filter(~pl.col("matches")).group_by("value").agg(pl.col("source").n_unique())["source"]
        )
        is_identifying = (
            len(group_sizes) <= value.count("|") or (group_sizes < _MIN_ANONYMOUS_GROUP_SIZE).any()
        )
    else:
        is_identifying = not column.dates and 2 * rows["value"].n_unique() > rows["source"].n_unique()
    return f"{name}{sign}(withheld)" if is_identifying else condition


def join_conditions(fragments: Sequence[str]) -> list[str]:
    """Rejoin conditions that were split at a comma inside a value or a column name.

    A fragment without an operator continues the previous condition, or else starts the first one.
    """
    conditions: list[str] = []
    for fragment in fragments:
        if conditions and not (_CONDITION.fullmatch(fragment) and _CONDITION.fullmatch(conditions[-1])):
            conditions[-1] += f", {fragment}"
        else:
            conditions.append(fragment)
    return conditions


def _join_names(corpus: Corpus, fragments: Sequence[str]) -> Iterator[str]:
    """Rejoin names that were split at a comma, such as "Smith, John.txt", taking the shortest that exists."""
    start = 0
    while start < len(fragments):
        stops = range(start + 1, min(start + 1 + _MAX_COMMAS_IN_NAME, len(fragments)) + 1)
        matching_stops = (
            stop for stop in stops if match_document_name(corpus, ", ".join(fragments[start:stop])).any()
        )
        stop = next(matching_stops, start + 1)
        yield ", ".join(fragments[start:stop])
        start = stop


def match_condition(corpus: Corpus, condition: str) -> BoolArray:
    """Return a mask of the documents that satisfy `condition`.

    Examples are year>=1990, age=18..24, region=north|south and file!=draft*.
    """
    parts = _CONDITION.fullmatch(condition)
    if not parts:
        raise OptionError(
            f"invalid condition {condition!r}. Use a form such as year>=1990 or region=north|south"
        )
    column, sign = find_column(corpus, parts[1]), parts[2].replace("==", "=")
    if sign not in ("=", "!="):
        comparison = _compare_column(column, sign, parts[3], corpus.date_order)
        if comparison is None:
            raise OptionError(f"{condition!r} needs a column of numbers or dates, and a number or a date")
        return comparison
    matches = np.zeros(corpus.documents.height, np.bool_)
    for value in parts[3].split("|"):
        low, range_operator, high = value.partition("..")
        comparison = _compare_column(column, ">=" if range_operator else "=", low, corpus.date_order)
        if range_operator and comparison is not None:
            comparison &= match_condition(corpus, f"{column.name}<={high}")
        matches |= _match_value(column, value) if comparison is None else comparison
        if column.name == "label":
            labels = corpus.documents["labels"].list.eval(
                pl.element().str.contains(_translate_wildcard(value))
            )
            matches |= labels.list.any().fill_null(False).to_numpy()
    return (matches if sign == "=" else ~matches) & _has_metadata_row(corpus, column)


def match_document_name(corpus: Corpus, name: str) -> BoolArray:
    """Return a mask of the documents whose id, directory or file is `name`. The suffix is optional."""
    in_file: BoolArray = _match_file_name(corpus.documents["file"], name).to_numpy()
    return (
        in_file
        | _match_wildcard(corpus.documents["id"], name)
        | _match_wildcard(get_source_names(corpus), name)
    )


def _match_file_name(files: pl.Series, name: str) -> pl.Series:
    pattern = _translate_wildcard(name.replace("\\", "/").rstrip("/"), "(?:^|/)", r"(?:\.\w+$|/|$)")
    return files.fill_null("").str.contains(pattern)


def _has_metadata_row(corpus: Corpus, column: DocumentColumn) -> BoolArray:
    """Return false for each document that has no row in the joined table that `column` derives from."""
    name = column.origin or column.name
    if name == "label" and name not in corpus.metadata:
        tables = corpus.files.filter(pl.col("text_column").is_null())
        name = str(tables["label_column"].drop_nulls().last() or name)
    if name not in corpus.metadata:
        return np.ones(corpus.documents.height, np.bool_)
    return corpus.metadata[name].is_not_null().to_numpy()


def find_boilerplate_files(corpus: Corpus) -> list[str]:
    """Return files such as README and LICENSE, unless they are the majority of the input."""
    files = corpus.documents["file"].drop_nulls().unique(maintain_order=True)
    boilerplate_files = files.filter(files.str.contains(_BOILERPLATE_FILE_NAME))
    return boilerplate_files.to_list() if 2 * len(boilerplate_files) <= len(files) else []


def _compare_column(column: DocumentColumn, sign: str, value: str, date_order: str) -> BoolArray | None:
    """Return the mask `column` `sign` `value`, or None unless both are dates or both are numbers.

    Dates are compared at the precision of `value`, so date<=2020 includes 2020-12-31.
    """
    value = value.strip().lower()
    if column.dates and (bound := parse_date(value, full_match=True)):
        if bound.day_first != bound.month_first:
            date_order = infer_date_order([*column.dates.items(), (value, bound)], column.name, date_order)
        # A comparison of years is independent of the day-month order.
        days = column.to_datetime64(date_order if bound.precision else "day-first")
        days_with_bound = np.append(days, np.datetime64(bound.resolve(date_order)))
        if bound.precision < DAY:
            days_with_bound = days_with_bound.astype("M8[M]")
        periods = days_with_bound.astype(np.int64) // (12, 3, 1, 1)[bound.precision]
        return np.asarray(_COMPARISONS[sign](periods[:-1], periods[-1]) & ~np.isnat(days))
    if not re.fullmatch(r"[-+]?\d*\.?\d+", value):
        return None
    compare, numbers = _COMPARISONS[sign], column.numbers
    is_long = column.normalized_cells.str.contains(LONG_INTEGER).to_numpy()
    if numbers is None and (sign == "=" or not is_long.any()):
        return None
    matches = np.zeros(len(is_long), np.bool_) if numbers is None else compare(numbers, float(value))
    matches[is_long] = [
        compare(Decimal(cell), Decimal(value)) for cell in column.normalized_cells.filter(is_long)
    ]
    return np.asarray(matches)


def _match_value(column: DocumentColumn, value: str) -> BoolArray:
    """Return which cells equal `value`. Raise if its commas evidently separate alternative values."""
    normalized_value = normalize_categories(pl.Series([value]))[0]
    matches = _match_wildcard(column.cells, value) | _match_wildcard(
        normalize_categories(column.cells), normalized_value
    )
    if "," in value and not matches.any():
        alternatives = [part.strip() for part in value.split(",")]
        if any(_match_wildcard(column.cells, part).any() for part in alternatives if part):
            raise OptionError(
                f"the column {column.name!r} has no value {value!r}. "
                f"In `where`, separate alternative values with |, as in {'|'.join(alternatives)!r}"
            )
    return matches


def _match_wildcard(cells: pl.Series, value: str) -> BoolArray:
    return cells.str.strip_chars().str.contains(_translate_wildcard(value)).fill_null(False).to_numpy()


def _translate_wildcard(value: str, prefix: str = "^", suffix: str = "$") -> str:
    """Return a regex for `value` that ignores case and spaces around commas. * matches any text."""
    parts = (".*".join(map(pl.escape_regex, part.strip().split("*"))) for part in value.split(","))
    return f"(?is){prefix}{r'\s*,\s*'.join(parts)}{suffix}"
