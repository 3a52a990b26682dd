"""Read CSV and TSV files, detecting the separator and the quoting convention."""

import codecs
import csv
import io
import re
from collections import Counter
from collections.abc import Iterable, Iterator, Sequence
from itertools import chain, islice, tee

import numpy as np
import polars as pl

from lmstudio.core.errors import InputError
from lmstudio.core.messages import normalize_name
from lmstudio.core.text.cells import unescape_formulas
from lmstudio.core.text.columns import TEXT_COLUMN_NAME
from lmstudio.core.text.headers import get_requested_columns
from lmstudio.core.text.raw_file import RawFile
from lmstudio.core.text.table_body import TableBody

NO_SEPARATOR = "\x1f"
_SAMPLE_ROWS = 400
_BATCH_CHARACTERS = 1 << 21

csv.field_size_limit(2**31 - 1)


def split_lines(text_blocks: Iterable[str]) -> Iterator[str]:
    """Split `text_blocks` into lines, retaining the line feeds."""
    return chain.from_iterable(io.StringIO(text_block, newline="\n") for text_block in text_blocks)


def detect_separator(lines: Iterator[str], suffix: str) -> tuple[str, Iterator[str]]:
    """Return the separator that gives the most `lines` an equal cell count, and an iterator over the same
    lines.
    """
    first_line = next(lines, "")
    # Excel declares the separator in a first line such as sep=;
    if declaration := re.fullmatch(r'"?sep=(.)"?\W*', first_line, re.IGNORECASE):
        return declaration[1], lines
    is_fenced = first_line.startswith("```")
    lines = (
        (line for line in lines if not line.startswith("```")) if is_fenced else chain([first_line], lines)
    )
    best_separator, best_score = NO_SEPARATOR, 0.5
    for separator in "\t;,|":
        lines, sample = tee(lines)
        rows = list(islice(filter(any, parse_rows(sample, separator, [])), _SAMPLE_ROWS))
        if (score := _score_separator(rows, separator, suffix)) > best_score:
            best_separator, best_score = separator, score
    return best_separator, lines


def parse_rows(lines: Iterator[str], separator: str, notes: list[str]) -> Iterator[list[str]]:
    """Yield the cells of each row in `lines`, and append any warning to `notes`.

    A blank line yields an empty list. A quote that does not open a well-formed cell is a literal character.
    """
    sample_lines = list(islice(lines, _SAMPLE_ROWS))
    # Skip initial spaces only if quoted cells consistently follow a space.
    has_initial_spaces = any(f'{separator} "' in line for line in sample_lines) and not any(
        f'{separator}"' in line or line.startswith('"') for line in sample_lines
    )
    # A correctly quoted cell that contains the separator implies that all quoting is valid.
    quoted_cell = re.compile(rf'"(?<![^,;|]")(?>[^"\n]*?{re.escape(separator)})[^"\n]*"(?:[,;|]|$)')
    has_valid_quoting = separator != "\t" and any(
        quoted_cell.search(line) for line in sample_lines if separator in line
    )
    # `row_lines` trails the parser, and is at the first line of the current row.
    (row_lines,), width = tee(chain(sample_lines, lines), 1), 0
    while True:
        (parser_lines,), line_count = tee(row_lines, 1), 0
        parser = csv.reader(
            parser_lines, delimiter=separator, strict=True, skipinitialspace=has_initial_spaces
        )
        try:
            for row in parser:
                first_line = next(row_lines)
                line_count += 1
                if parser.line_num > line_count or len(row) != width:
                    (lookahead,) = tee(row_lines, 1)
                    further_lines = list(islice(lookahead, parser.line_num - line_count))
                    if (
                        not has_valid_quoting
                        and (further_lines or len(row) < width)
                        and _are_separate_rows([first_line, *further_lines], len(row), width, separator)
                    ):
                        notes.append(
                            "some quotes were read as plain characters, since each line is a full row"
                        )
                        break
                    row_lines, line_count, width = lookahead, parser.line_num, len(row) or width
                yield row
            else:
                return
        except csv.Error:
            first_line = next(row_lines)
        yield [_unquote_cell(cell) for cell in first_line.rstrip("\n").split(separator)]


def compute_modal_width(rows: list[list[str]]) -> int:
    """Return the most frequent cell count in `rows`, preferring the largest in a tie."""
    return max(Counter(map(len, rows)).items(), key=lambda pair: (pair[1], pair[0]))[0]


def _are_separate_rows(lines: list[str], cell_count: int, width: int, separator: str) -> bool:
    """Return whether `lines`, parsed as one row of `cell_count` cells, are complete rows with unbalanced
    quotes.
    """
    width, lines = width or cell_count, [line for line in lines if line != "\n"]
    if width < 2 or not lines or any(line.count(separator) != width - 1 for line in lines):
        return False
    if separator == "\t":
        return True
    # Commas inside a quoted text precede a space, group digits, or give lines different cell types.
    numeric_masks = {tuple(cell.strip().isdigit() for cell in line.split(separator)) for line in lines}
    has_uniform_types = len(numeric_masks) == 1 and not re.search(r"[,;|]\s|\d,\d{3}\b", "".join(lines))
    return len(lines) > 1 and (cell_count != width or has_uniform_types)


def _unquote_cell(cell: str) -> str:
    return cell[1:-1].replace('""', '"') if re.fullmatch(r'"(?:[^"]|"")*"', cell) else cell


def _score_separator(rows: list[list[str]], separator: str, suffix: str) -> float:
    """Return approximately the fraction of `rows` that have the table's cell count under `separator`."""
    multi_cell_rows = [row for row in rows if len(row) > 1]
    if not multi_cell_rows:
        return 0
    width = compute_modal_width(multi_cell_rows)
    first_index = next(index for index, row in enumerate(rows) if len(row) == width)
    if first_index and len(rows[first_index - 1]) > 1:
        width, first_index = len(rows[first_index - 1]), first_index - 1
    table = rows[first_index:]
    score = sum(1 if len(row) == width else 0.5 * (len(row) > 1) for row in table) / len(table)
    # In prose a space follows each comma, and every line may contain one.
    is_prose = separator != "\t" and not any(cell[:1].strip() for row in multi_cell_rows for cell in row[1:])
    has_header = all(re.fullmatch(r"\w+(?: \w+)?", cell.strip()) for cell in table[0])
    if is_prose and not has_header and any(row[-1].strip() for row in multi_cell_rows):
        return 0
    score -= 0.01 * first_index + 0.5 * (len(table) == 1 < len(rows))
    # Rows may omit trailing blank cells.
    is_declared = (has_header and not (first_index or is_prose)) or (
        separator == "\t" and suffix in ("tsv", "tab") and first_index < 5
    )
    return max(score, 0.6 * is_declared)


def read_delimited(file: RawFile) -> Iterator[pl.DataFrame]:
    """Yield the table in `file` in batches of rows."""
    return parse_tables(file.stretches(), file)


def has_requested_columns(text: str, file: RawFile) -> bool:
    """Return whether `text` is a table with the columns in `file.options`, for a file without a table
    suffix.
    """
    options = file.options
    columns = [name for name in (options.text_column, options.label_column) if name and name != "none"]
    if not columns and options.header == "auto":
        return False
    separator, lines = detect_separator(split_lines([text]), file.suffix)
    first_rows = list(
        islice(filter(any, parse_rows(lines, separator, [])), 1 if separator == NO_SEPARATOR else 20)
    )
    if requested_names := get_requested_columns(options):
        return any(normalize_name(cell) in requested_names for row in first_rows for cell in row)
    return separator != NO_SEPARATOR


def parse_tables(text_blocks: Iterator[str], file: RawFile) -> Iterator[pl.DataFrame]:
    """Parse `text_blocks` as one delimited table, and yield it in batches of rows."""
    separator, lines = detect_separator(split_lines(text_blocks), file.suffix)
    batches = _batch_rows(parse_rows(lines, separator, file.notes))
    first_rows = next(batches, [])
    body = TableBody(first_rows, file.options)
    rows, row_offset = first_rows[body.start :], 0
    if not any(map(any, rows)):
        return
    width = _infer_column_count(body, list(filter(any, rows)), separator)
    # CSV files exported by lmstudio start with a byte-order mark and have escaped formulas.
    has_bom = file.head.startswith(codecs.BOM_UTF8)
    for next_rows in chain(batches, [[]]):
        file.pause()
        cells = _align_rows(rows, width, separator, row_offset)
        grid = pl.DataFrame([pl.Series(str(index), column, pl.String) for index, column in enumerate(cells)])
        table = body.extract_table(grid, is_last=not next_rows)[0]
        if has_bom and table.width:
            names = unescape_formulas(pl.DataFrame([table.columns], orient="row")).row(0)
            table = unescape_formulas(table).rename(dict(zip(table.columns, names, strict=True)))
        yield table
        rows, row_offset = next_rows, row_offset + len(rows)
    file.notes += body.notes


def _batch_rows(rows: Iterator[list[str]]) -> Iterator[list[list[str]]]:
    batch, size = [], 0
    while row_group := list(islice(rows, 100)):
        batch += row_group
        size += sum(map(len, chain.from_iterable(row_group))) + 20 * len(row_group)
        if size > _BATCH_CHARACTERS:
            yield batch
            batch, size = [], 0
    yield from filter(None, [batch])


def _infer_column_count(body: TableBody, rows: list[list[str]], separator: str) -> int:
    """Return the header's width, unless `rows` have extra cells that cannot be part of an unquoted text."""
    header_width, modal_width = len(body.header), compute_modal_width(rows)
    width = header_width or modal_width
    extra_cells = [row[width] for row in rows if len(row) > width and row[width].strip()]
    if separator == "\t" and not header_width:
        return max(map(len, rows))
    if not extra_cells or (separator != "\t" and any(cell[0] == " " for cell in extra_cells)):
        return width
    if modal_width == header_width + 1 and all(len(row) == modal_width for row in rows):
        # R writes row names in the first column, without a header cell.
        sizes = [sum(map(len, column)) for column in zip(*rows, strict=True)]
        longest_index = sizes.index(max(sizes))
        if longest_index and (
            longest_index == header_width
            or TEXT_COLUMN_NAME.fullmatch(normalize_name(body.header[longest_index - 1]))
        ):
            body.header.insert(0, "")
    return max(map(len, rows)) if modal_width > width or not header_width else width


def _align_rows(rows: list[list[str]], width: int, separator: str, row_offset: int) -> list[list[str | None]]:
    """Pad or merge `rows` to `width` cells, and return the columns.

    Extra cells are joined into the last column if that is the text column, and are an error otherwise.
    `row_offset` is the number of rows in earlier batches.
    """
    text_is_last = None
    padded_rows: list[Sequence[str | None]] = list(rows)
    for index in np.flatnonzero(np.fromiter(map(len, rows), np.int64) != width).tolist():
        row = rows[index]
        while len(row) > width and not row[-1].strip():
            row.pop()
        if len(row) > width:
            if text_is_last is None:
                complete_rows = [other_row for other_row in rows if len(other_row) == width] or [row[:width]]
                sizes = [sum(map(len, column)) for column in zip(*complete_rows, strict=True)]
                text_is_last = sizes[-1] == max(sizes)
            if not text_is_last:
                raise InputError(
                    f"row {row_offset + index + 1:,} has {len(row)} cells and the others have {width}. "
                    f"Quote each text that contains {separator!r}"
                )
            row[width - 1 :] = [separator.join(row[width - 1 :])]
        elif len(row) < width:
            padded_rows[index] = [*row, *[None] * (width - len(row))]
    cells = list(chain.from_iterable(padded_rows))
    return [cells[index::width] for index in range(width)]
