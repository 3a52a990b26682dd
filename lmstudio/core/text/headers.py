"""Detect which of a table's first rows, if any, is its header."""

import re
from collections import Counter
from collections.abc import Callable, Sequence
from itertools import chain
from statistics import median
from typing import NamedTuple

from lmstudio.core.messages import normalize_name
from lmstudio.core.text.columns import TEXT_COLUMN_NAME, is_common_column_name
from lmstudio.core.text.file_options import FileOptions

Rows = Sequence[Sequence[str]]

NUMBER = re.compile(r"[-+]?[$£€₪]?[\d.,/:-]*\d(?:[eE][-+]?\d+|[ T][\d:.+Z-]+(?: ?[AP]M)?| ?%)?")
_QUESTION = re.compile(r"\?|:$|^(?:Please|Describe|Tell us) ")
_WORD = re.compile(r"[\u3040-\u9fff]{1,2}|\S+")
_IMPORT_ID = re.compile(r"""\{["']ImportId""")
_ORANGE_TYPE = re.compile(r"discrete|continuous|string|time|text|[dcst]|")
_ORANGE_ROLE = re.compile(r"(?:class|meta|ignore|weight|[cmiw])+|\w+=\S+")
_RULE_OR_UNIT = re.compile(r"|:?-+:?|\([^()]{1,20}\)|\[[^][]{1,20}\]")

# How many rows may precede the header, and in a table of one column.
_MAX_TITLE_ROWS, _MAX_SINGLE_COLUMN_TITLE_ROWS = 19, 4
# A candidate is compared with this many rows below it, and this many characters of each cell.
_SAMPLE_ROWS, _SAMPLE_CHARACTERS = 499, 100
# The fraction of a column's cells that makes a property typical of the column.
_MAJORITY_FRACTION = 0.75
# A single column is headed by a question if it has more than this many rows for each other question.
_ROWS_PER_QUESTION = 5
_MIN_ROWS_PER_CATEGORY = 4
# A cell of up to _SHORT_NAME_WORDS can be a name. So can one of up to _MAX_NAME_WORDS, if it has at most
# _NAME_LENGTH_FRACTION of the column's median number of words. Over _PARAGRAPH_WORDS, a cell is text.
_SHORT_NAME_WORDS, _MAX_NAME_WORDS, _PARAGRAPH_WORDS = 2, 3, 50
_NAME_LENGTH_FRACTION = 0.6
_MAX_NUMBER_LENGTH_DIFFERENCE = 1
# The evidence from one cell. A row's score is the sum: positive for a header, and negative for data.
_STRONG_NAME, _WEAK_NAME, _NEUTRAL, _WEAK_DATA, _STRONG_DATA, _REPEATED_DATA = 2, 1, 0, -1, -2, -3


def get_requested_columns(options: FileOptions) -> set[str]:
    """Return the normalized column names in `options`, excluding column numbers."""
    names = filter(None, (options.text_column, options.label_column))
    return {normalize_name(name) for name in names if not name.isdigit()} - {"none"}


class TableStart(NamedTuple):
    """The index of a table's first row, whether that row is a header, and whether the decision is certain."""

    row: int
    has_header: bool
    is_certain: bool = True


def find_header(rows: Rows, options: FileOptions) -> TableStart:
    """Return where the table starts in `rows`, none of which is blank."""
    cell_counts = [sum(bool(cell.strip()) for cell in row) for row in rows]
    modal_count = max(Counter(cell_counts).items(), key=lambda pair: (pair[1], pair[0]))[0]
    # pandas leaves its index column unnamed.
    cell_counts[0] += len(rows) > 1 and not rows[0][0].strip() and bool(rows[1][0].strip())
    full_index, half_full_index = (
        next(index for index, count in enumerate(cell_counts) if count >= minimum)
        for minimum in (modal_count, modal_count // 2 + 1)
    )
    if options.header == "no":
        return TableStart(_find_first_data_row(rows, half_full_index), False)
    if (
        index := _find_row_with_known_names(rows, cell_counts, modal_count, get_requested_columns(options))
    ) is not None:
        return TableStart(index, True)
    is_declared = options.header == "yes"
    if len(rows) == 1:
        return TableStart(0, is_declared)
    if max(cell_counts) == 1:
        is_inferred = not is_declared and _is_single_column_header("".join(rows[0]).strip(), rows[1:])
        return TableStart(0, is_declared or is_inferred, not is_inferred)
    for index, min_score in ((full_index, _WEAK_NAME), (half_full_index, _NEUTRAL), (full_index, _NEUTRAL)):
        if index <= _MAX_TITLE_ROWS and (score := _score_row(rows, index)) >= min_score:
            return TableStart(index, True, is_declared or score >= _WEAK_NAME)
    if is_declared:
        return TableStart(half_full_index, True)
    is_certain = _score_row(rows, full_index) <= _STRONG_DATA
    return TableStart(_find_first_data_row(rows, half_full_index), False, is_certain)


def _find_row_with_known_names(
    rows: Rows, cell_counts: list[int], modal_count: int, requested_names: set[str]
) -> int | None:
    """Return the index of the first row with one of `requested_names`, or with common column names."""
    if any(map(_IMPORT_ID.match, chain.from_iterable(rows[1:3]))):
        return 0
    for index, row in enumerate(rows[: _MAX_TITLE_ROWS + 1]):
        names = [normalize_name(cell) for cell in row]
        common_count = sum(name == "id" or is_common_column_name(name) for name in names)
        # Below a row with as many cells, a single common name is more likely to be data.
        is_distinct = all(count < cell_counts[index] for count in cell_counts[:index]) or (
            modal_count == 1
            and index <= _MAX_SINGLE_COLUMN_TITLE_ROWS
            and _is_word_above_phrases("".join(row), rows[index + 1 :])
        )
        is_title = cell_counts[index] == 1 < modal_count
        if not is_title and (
            common_count > 1
            or requested_names.intersection(names)
            or (common_count and is_distinct and _score_row(rows, index) >= _STRONG_DATA)
        ):
            # It may be the second row of a header.
            return index - (index > 0 and count_extra_header_rows(rows[index - 1], rows[index:]) > 0)
    return None


def _find_first_data_row(rows: Rows, full_index: int) -> int:
    """Skip titles. A sparse row above `full_index` is data if it has a text cell or resembles the rest."""
    column_sizes = Counter[int]()
    for row in rows[full_index:]:
        column_sizes.update({index: len(cell) for index, cell in enumerate(row)})
    text_index = column_sizes.most_common(1)[0][0]
    for index in range(full_index):
        if (
            "".join(rows[index][text_index : text_index + 1]).strip()
            or _score_row(rows, index) <= _STRONG_DATA
        ):
            return index
    return full_index


def count_extra_header_rows(header: Sequence[str], following_rows: Rows) -> int:
    """Return how many of `following_rows` describe the columns of `header` instead of holding data."""
    first, second, *_ = [[cell.strip() for cell in row] for row in following_rows[:2]] + [[], []]
    # Orange writes a row of types and an optional row of roles.
    if all(map(_ORANGE_TYPE.fullmatch, first)):
        has_roles = any(second) and all(map(_ORANGE_ROLE.fullmatch, " ".join(second).split()))
        if has_roles or {"discrete", "continuous", "string"} & set(first):
            return 1 + has_roles
    # Qualtrics ends its header with a row of import ids.
    for count, row in enumerate((first, second), 1):
        if any(map(_IMPORT_ID.match, row)):
            return count
    repeat_count = sum(
        _extract_letters(name) == _extract_letters(cell) != ""
        for name, cell in zip(header, first, strict=False)
    )
    is_survey_monkey = "Open-Ended Response" in first
    is_legacy_qualtrics = header[0] == "V1" and "ResponseID" in first
    is_rule_or_units = len(header) > 1 and any(first) and all(map(_RULE_OR_UNIT.fullmatch, first))
    return int(repeat_count > 1 or is_survey_monkey or is_legacy_qualtrics or is_rule_or_units)


def _extract_letters(name: str) -> str:
    return re.sub(r"[\W\d_]", "", name.casefold())


def _is_typical(predicate: Callable[[str], object], cells: list[str]) -> bool:
    return sum(map(bool, map(predicate, cells))) >= _MAJORITY_FRACTION * len(cells) > 0


def _is_word_above_phrases(name: str, following_rows: Rows) -> bool:
    """Return whether `name` is one word, and `following_rows` typically have several."""
    cells = ["".join(row).strip() for row in following_rows]
    return name.strip().isidentifier() and _is_typical(lambda cell: " " in cell, cells)


def _is_single_column_header(name: str, following_rows: Rows) -> bool:
    if _QUESTION.search(name):
        question_count = sum(bool(_QUESTION.search("".join(row).strip())) for row in following_rows)
        return _ROWS_PER_QUESTION * question_count < len(following_rows)
    words = name.casefold().split()
    is_text_name = len(words) <= _MAX_NAME_WORDS and bool(TEXT_COLUMN_NAME.fullmatch(words[-1]))
    return is_text_name or _is_word_above_phrases(name, following_rows)


def _score_row(rows: Rows, index: int) -> int:
    """Return the evidence that `rows[index]` is a header, from its contrast with the rows below it."""
    cells = [cell.strip() for cell in rows[index]]
    # pandas numbers unnamed columns from 0, after an optional index column.
    if (
        len(cells) > 1
        and all(cell in (str(column), str(column - 1), "") for column, cell in enumerate(cells))
        and "0" in cells[:2]
    ):
        return _WEAK_NAME
    sample = [row for row in rows[index + 1 : index + 1 + _SAMPLE_ROWS] if row != rows[index]]
    columns = (
        [cell for row in sample if (cell := "".join(row[column : column + 1]).strip())]
        for column in range(len(cells))
    )
    return sum(
        _score_cell(cell, column) for cell, column in zip(cells, columns, strict=True) if cell and column
    )


def _score_cell(cell: str, column: list[str]) -> int:
    """Return the evidence that `cell` names `column`, the non-blank cells below it."""
    if NUMBER.fullmatch(cell):
        differences = (abs(len(other) - len(cell)) for other in column if NUMBER.fullmatch(other))
        has_similar = any(difference <= _MAX_NUMBER_LENGTH_DIFFERENCE for difference in differences)
        return _STRONG_DATA if has_similar else _NEUTRAL
    template = _mask_digits(cell)
    has_digits = "0" in template
    if cell in column or _is_typical(lambda other: _mask_digits(other) == template, column):
        return _REPEATED_DATA
    if _is_typical(NUMBER.fullmatch, column) or (
        not has_digits and _is_typical(lambda other: other[0].isdigit(), column)
    ):
        return _STRONG_NAME
    if _QUESTION.search(cell) and not _is_typical(_QUESTION.search, column):
        return _STRONG_NAME
    if _is_typical(lambda other: _count_leading_words(other) > 1, column):
        return _score_cell_above_text(cell, median(map(_count_leading_words, column)))
    is_code = has_digits and len(cell.split()) == 1
    if is_code and _is_typical(lambda other: len(other) == len(cell) and re.search(r"\d", other), column):
        return _STRONG_DATA
    is_categorical = _MIN_ROWS_PER_CATEGORY * len(set(column)) <= len(column)
    return _WEAK_NAME if is_categorical else _NEUTRAL


def _score_cell_above_text(cell: str, median_word_count: float) -> int:
    word_count = len(_WORD.findall(cell))
    if word_count > _MAX_NAME_WORDS:
        return _STRONG_DATA if cell[-1] in ".!?" or word_count > _PARAGRAPH_WORDS else _WEAK_DATA
    if word_count > max(_SHORT_NAME_WORDS, _NAME_LENGTH_FRACTION * median_word_count):
        return _WEAK_DATA
    return _WEAK_NAME if word_count == 1 else _NEUTRAL


def _mask_digits(cell: str) -> str:
    return re.sub(r"\d+", "0", cell[:_SAMPLE_CHARACTERS])


def _count_leading_words(cell: str) -> int:
    return len(_WORD.findall(cell, 0, _SAMPLE_CHARACTERS))
