"""Select the text column and the label column of a table."""

import re
from collections.abc import Callable
from dataclasses import dataclass

import polars as pl

from lmstudio.core.corpus.categories import unify_spellings
from lmstudio.core.errors import InputError
from lmstudio.core.messages import format_name_list, normalize_name
from lmstudio.core.text.ambiguity import AmbiguousInputError
from lmstudio.core.text.file_options import FileOptions
from lmstudio.core.text.html_text import render_html_cells

TEXT_COLUMN_NAME = re.compile(
    r"(text|content|body|document|sentence|stimul(us|i)|item|word|phrase|title|abstract|answer|response"
    r"|comment|review|message|tweet|description|feedback)s?|טקסט|תוכן|משפט|מילה|תשובה|תגובה|הערות|חוות דעת"
)
_LABEL_COLUMN_NAME = re.compile(r"(.*[ _.-])?(labels?|categor(y|ies)|class|topics?|genre)|תווית|קטגוריה|נושא")
_SAMPLE_CELLS = 2000
# A column could be the text if its cells average this many words, or this fraction of the best column's.
_MIN_SENTENCE_WORDS = 3
_CANDIDATE_FRACTION = 0.6
# A column's word count is scaled down if its values repeat more often than this.
_MAX_TEXT_REPEATS = 4
# Beside an empty column, one whose values repeat at least this often is taken as metadata.
_MIN_CATEGORY_REPEATS = 2


class AmbiguousTableError(AmbiguousInputError):
    """Several columns or sheets could each hold the text."""


@dataclass(frozen=True, eq=False)
class Table:
    """A table with its text and label columns identified.

    `cells` has every column verbatim, with "" for a blank cell. `labels` has a list for each row.
    `texts` is the text column as a browser displays it, where `html_cell_count` cells have HTML tags.
    `cell_types` is set for a workbook; see `encode_cell_types`.
    """

    cells: pl.DataFrame
    text_column: str
    label_column: str | None
    labels: pl.Series
    texts: pl.Series
    html_cell_count: int
    cell_types: list[str] | None = None

    @classmethod
    def from_frame(
        cls,
        frame: pl.DataFrame,
        options: FileOptions,
        require_text: bool = True,
        pause: Callable[[], object] = lambda: None,
        is_plain_text: bool = False,
    ) -> Table:
        """Identify the columns of `frame`. Pass `require_text=False` for a later batch of rows, which may be
        blank. HTML in the text column is rendered unless `is_plain_text` is set.
        """
        if frame.is_empty():
            raise InputError("the table is empty: it has no rows")
        cells = to_string_cells(frame)
        text_column = resolve_column(cells, options.text_column) if options.text_column else None
        label_column = select_label_column(cells, options.label_column, text_column)
        text_column = text_column or _infer_text_column(cells, label_column)
        if text_column == label_column:
            raise InputError(f"the column {text_column} cannot be both the text and the label")
        if frame[text_column].dtype == pl.List:
            # A list of tokens, or of sentences or paragraphs.
            items = frame[text_column].fill_null([])
            has_phrases = items.list.join("").str.contains(r"\S \S")
            cells = cells.with_columns(items.list.join("\n").zip_with(has_phrases, items.list.join(" ")))
        if require_text and not cells[text_column].str.contains(r"\S").any():
            raise InputError(f"the table is empty: there is nothing in the column {text_column}")
        labels = extract_labels(frame, label_column)
        rendered = (cells[text_column], 0) if is_plain_text else render_html_cells(cells[text_column], pause)
        return cls(cells, text_column, label_column, labels, *rendered)

    @property
    def has_prose(self) -> bool:
        """Whether the text column holds sentences, has a text column's name, or is the only column."""
        return bool(
            self.cells.width == 1
            or TEXT_COLUMN_NAME.fullmatch(normalize_name(self.text_column))
            or _compute_mean_word_count(_sample_filled_cells(self.texts)) >= _MIN_SENTENCE_WORDS
        )

    @property
    def ids(self) -> pl.Series | None:
        """The column named id, if its values are unique and non-blank."""
        for column in self.cells:
            if (
                normalize_name(column.name) == "id"
                and column.n_unique() == len(column)
                and (column != "").all()
            ):
                return column
        return None


def is_common_column_name(name: str) -> bool:
    """Return whether `name` is a common name for a text or label column."""
    return bool(
        TEXT_COLUMN_NAME.fullmatch(normalize_name(name)) or _LABEL_COLUMN_NAME.fullmatch(normalize_name(name))
    )


def to_string_cells(frame: pl.DataFrame) -> pl.DataFrame:
    """Cast every column of `frame` to strings, joining lists with commas and replacing nulls with ""."""
    # A list, not a generator: polars reads an iterator in chunks of 1,000, which it treats as rows.
    cells = [
        column.list.join(", ") if column.dtype == pl.List else column.cast(pl.String) for column in frame
    ]
    return pl.DataFrame(cells).fill_null("")


def extract_labels(frame: pl.DataFrame, column: str | None) -> pl.Series:
    """Return the list of labels in `column` for each row of `frame`."""
    if column and frame[column].dtype == pl.List:
        return frame[column].fill_null([])
    if not column:
        return pl.repeat([], frame.height, dtype=pl.List(pl.String), eager=True)
    names = frame[column].cast(pl.String).fill_null("")
    return to_label_lists(unify_spellings(names.str.strip_chars()).replace("", None))


def to_label_lists(labels: pl.Series) -> pl.Series:
    """Wrap each of `labels` in a list. A null becomes an empty list."""
    lists = labels.cast(pl.String).reshape((len(labels), 1)).arr.to_list()
    return lists.list.drop_nulls() if labels.has_nulls() else lists


def resolve_column(cells: pl.DataFrame, name: str) -> str:
    """Return the column that `name` identifies: by its name, its question, or its number from 1."""
    matches = [column for column in cells.columns if normalize_name(column) == normalize_name(name)]
    if matches:
        return name if name in matches else matches[0]
    # "Q8. What did you dislike?" also matches its number alone or its question alone.
    question_matches = [column for column in cells.columns if normalize_name(name) in _split_question(column)]
    if len(question_matches) == 1:
        return question_matches[0]
    if name.isdecimal() and 1 <= int(name) <= cells.width:
        return cells.columns[int(name) - 1]
    raise InputError(f"the table has no column {name}. Its columns are {format_name_list(cells.columns)}")


def _split_question(column: str) -> tuple[str, ...]:
    parts = re.fullmatch(r"([a-z]{1,2}\d\w*)[.:)]? (?:- )?(.+)", normalize_name(column))
    return parts.groups() if parts else ()


def select_label_column(cells: pl.DataFrame, name: str | None, text_column: str | None) -> str | None:
    """Return the column `name`, or else the only column besides `text_column` with a label-like name."""
    if name:
        return (
            None
            if normalize_name(name) == "none" and name not in cells.columns
            else resolve_column(cells, name)
        )
    candidates = [
        column
        for column in cells.columns
        if column != text_column and _LABEL_COLUMN_NAME.fullmatch(normalize_name(column))
    ]
    if len(candidates) > 1:
        candidates = [column for column in candidates if normalize_name(column) in ("label", "labels")]
    return candidates[0] if len(candidates) == 1 and cells.width > 1 else None


def _infer_text_column(cells: pl.DataFrame, label_column: str | None) -> str:
    """Return the column named text, or else the only column with a high enough mean word count."""
    columns = [_sample_filled_cells(column) for column in cells if column.name != label_column]
    if not columns:
        raise InputError(f"the table has no column of text beside the labels in {label_column}")
    for standard_name in ("text", "טקסט", "tokens"):
        for column in columns:
            if normalize_name(column.name) == standard_name and (
                standard_name != "tokens" or _compute_mean_word_count(column) > 1
            ):
                return column.name
    word_counts = {column.name: _compute_mean_word_count(column) for column in columns}
    max_word_count = max(word_counts.values())
    if max_word_count < _MIN_SENTENCE_WORDS:
        _reject_empty_text_column(columns, max(columns, key=lambda column: word_counts[column.name]))
    if not max_word_count and len(word_counts) > 1:
        raise AmbiguousTableError(
            f"none of {format_name_list(list(word_counts))} holds words. Name one with `text_column`",
            list(word_counts),
        )
    min_words = min(_MIN_SENTENCE_WORDS, _CANDIDATE_FRACTION * max_word_count)
    candidates = [name for name, count in word_counts.items() if count >= min_words]
    text_names = [name for name in candidates if TEXT_COLUMN_NAME.fullmatch(normalize_name(name))]
    if max_word_count < _MIN_SENTENCE_WORDS and len(text_names) == 1:
        return text_names[0]
    if len(candidates) > 1:
        formatted_names = f"{format_name_list(candidates[:-1])} and {format_name_list(candidates[-1:])}"
        raise AmbiguousTableError(
            f"the columns {formatted_names} could each be the text. Name one with `text_column`", candidates
        )
    return candidates[0]


def _sample_filled_cells(column: pl.Series) -> pl.Series:
    """Return an evenly spaced sample of the non-blank cells of `column`."""
    indices = column.str.contains(r"\S").arg_true()
    return column.gather(indices.gather_every(len(indices) // _SAMPLE_CELLS + 1))


def _reject_empty_text_column(columns: list[pl.Series], best_column: pl.Series) -> None:
    """Raise if the text belongs in an empty column, so that `best_column`, which has short cells, is
    metadata.

    That is the case if the empty column has a text column's name, or if `best_column` is categorical.
    """
    empty_names = [column.name for column in columns if column.is_empty()]
    if best_column.is_empty() or TEXT_COLUMN_NAME.fullmatch(normalize_name(best_column.name)):
        return
    text_names = [name for name in empty_names if TEXT_COLUMN_NAME.fullmatch(normalize_name(name))]
    is_categorical = _MIN_CATEGORY_REPEATS * best_column.n_unique() <= len(best_column)
    if names := text_names or (empty_names if is_categorical else []):
        raise AmbiguousTableError(
            f"the column {names[0]} is empty, and no other column holds sentences. "
            "To read another column, name it with `text_column`",
            [column.name for column in columns if not column.is_empty()],
        )


def _compute_mean_word_count(cells: pl.Series) -> float:
    """Return the mean word count of `cells`, scaled down if they have few distinct values, as categories
    do.
    """
    if cells.is_empty():
        return 0
    words = cells.str.count_matches(r"[\p{Han}\p{Hiragana}\p{Thai}]{1,2}|\p{L}\S*").to_numpy().mean()
    return float(words * min(1, _MAX_TEXT_REPEATS * cells.n_unique() / len(cells)))
