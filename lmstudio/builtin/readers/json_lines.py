"""Read JSON Lines and common JSON layouts as a table with a row per record. Values are kept verbatim."""

import json
import re
from collections.abc import Iterable, Iterator
from itertools import chain
from typing import Any

import polars as pl

from lmstudio.builtin.readers.slack import parse_slack_messages, reject_workspace_file
from lmstudio.builtin.readers.telegram import parse_telegram_json
from lmstudio.core.errors import InputError
from lmstudio.core.messages import deduplicate_names, format_name_list, normalize_name
from lmstudio.core.text.columns import is_common_column_name
from lmstudio.core.text.headers import NUMBER
from lmstudio.core.text.raw_file import RawFile
from lmstudio.core.text.table_body import TableBody

_DECODER = json.JSONDecoder(parse_int=str, parse_float=str, parse_constant=str, strict=False)
_VALUE_SEPARATOR = re.compile(r"[\s,]*(?:```\w*\s*)?")
_BATCH_ROWS = 20_000


def read_json(file: RawFile) -> Iterator[pl.DataFrame]:
    """Yield the records of `file` in batches of rows."""
    reject_workspace_file(file)
    batches = _parse_values(file.stretches())
    first_batch, second_batch = next(batches, []), next(batches, [])
    if len(first_batch) == 1 and not second_batch:
        for parse_messages in (parse_slack_messages, parse_telegram_json):
            if (messages := parse_messages(first_batch[0], file)) is not None:
                yield messages
                return
        first_batch = _extract_records(first_batch[0], file)
    for records in chain([first_batch, second_batch], batches):
        for start in range(0, len(records), _BATCH_ROWS):
            file.pause()
            yield _build_table(records[start : start + _BATCH_ROWS])


def _parse_values(text_blocks: Iterator[str]) -> Iterator[list[Any]]:
    """Yield the top-level JSON values of each of `text_blocks`."""
    line_count = 0
    for text in text_blocks:
        values, offset = [], 0
        while (separator := _VALUE_SEPARATOR.match(text, offset)) and separator.end() < len(text):
            try:
                value, offset = _DECODER.raw_decode(text, separator.end())
                values.append(value)
            except json.JSONDecodeError as error:
                if error.pos >= len(text.rstrip()) and (remaining_text := "".join(text_blocks)):
                    text += remaining_text
                    continue
                line = (
                    line_count
                    + text.count("\n", 0, error.pos if text[separator.end()] == "[" else separator.end())
                    + 1
                )
                raise InputError(f"line {line:,} is not valid JSON, or is truncated") from None
        line_count += text.count("\n")
        yield from filter(None, [values])


def _extract_records(value: Any, file: RawFile) -> list[Any]:
    """Return the records of a file whose only top-level value is `value`."""
    if isinstance(value, list):
        return _convert_rows_to_records(value, file) if _are_rows_of_cells(value) else value
    if not isinstance(value, dict) or not value:
        return [value]
    names, values = list(value), list(value.values())
    if isinstance(value.get("columns"), list) and _is_list_of(list, value.get("data")):
        return [dict(zip(map(_format_value, value["columns"]), row, strict=False)) for row in value["data"]]
    common_names = [name for name in names if is_common_column_name(name)]
    if _is_list_of(dict, values) and (len(values) > 1 or common_names):
        inner_keys = list(values[0])
        is_column_oriented = all(list(member) == inner_keys for member in values) and not any(
            map(is_common_column_name, inner_keys)
        )
        if is_column_oriented and (common_names or all(map(str.isdigit, inner_keys))):
            return [{name: value[name][key] for name in names} for key in inner_keys]
        if all(set(member) & set(inner_keys) for member in values) and len(values) > 1:
            return [{"id": name, **record} for name, record in value.items()]
    if (
        _is_list_of(list, values)
        and not any(_is_list_of(dict, member) for member in values)
        and len(values) > 1
    ):
        if len(set(map(len, values))) == 1 and (common_names or any(map(_are_numbers, values))):
            return [dict(zip(names, row, strict=True)) for row in zip(*values, strict=True)]
        if not any(" " in _format_value(item) for member in values for item in member):
            return [{"id": name, "text": tokens} for name, tokens in value.items()]
        return [{"label": name, "text": text} for name, texts in value.items() for text in texts]
    if (
        _is_list_of(str, values)
        and not common_names
        and len(values) > 1
        and all(" " in member or not member for member in values)
    ):
        return [{"id": name, "text": text} for name, text in value.items()]
    return _unwrap_records(value, file)


def _unwrap_records(value: dict[str, Any], file: RawFile) -> list[Any]:
    """Return the records nested under `data` or the largest key of `value`, or else `value` as one record."""
    sizes = {name: len(str(member)) for name, member in value.items()}
    main_key = "data" if _is_list_of(dict, value.get("data")) else max(sizes, key=sizes.__getitem__)
    record_keys = [
        name
        for name in value
        if _is_list_of(dict, value[name]) and value[name][0].keys() == _get_record_keys(value[main_key])
    ]
    is_single_record = isinstance(value.get("text"), str) or normalize_name(main_key) in ("tokens", "words")
    if is_single_record or not isinstance(value[main_key], list | dict) or not value[main_key]:
        return [value]
    if len(record_keys) > 1:
        records = [{**record, "group": name} for name in record_keys for record in value[name]]
    elif len(records := _extract_records(value[main_key], file)) == 1 and not record_keys:
        return [value]
    if ignored_keys := [name for name in value if name != main_key and name not in record_keys]:
        file.notes.append(f"left out beside the records: {format_name_list(ignored_keys)}")
    return records


def _get_record_keys(records: Any) -> Any:
    return records[0].keys() if _is_list_of(dict, records) else None


def _is_list_of(item_type: type, values: Any) -> bool:
    return isinstance(values, list) and bool(values) and all(isinstance(value, item_type) for value in values)


def _are_rows_of_cells(rows: list[Any]) -> bool:
    """Return whether `rows` are table rows, as opposed to a token list for each text."""
    if not _is_list_of(list, rows) or len(set(map(len, rows))) > 1:
        return False
    has_phrases = any(isinstance(cell, str) and " " in cell.strip() for row in rows for cell in row)
    return has_phrases or any(map(_are_numbers, zip(*rows, strict=True)))


def _are_numbers(cells: Iterable[Any]) -> bool:
    return all(isinstance(cell, str) and NUMBER.fullmatch(cell) for cell in cells)


def _convert_rows_to_records(rows: list[list[Any]], file: RawFile) -> list[Any]:
    body = TableBody([[_format_value(cell) for cell in row] for row in rows[:2000]], file.options)
    file.notes += body.notes
    header = body.header or [""] * len(rows[0])
    names = deduplicate_names([name or f"column {index}" for index, name in enumerate(header, 1)])
    return [dict(zip(names, row, strict=True)) for row in rows[body.start :]]


def _build_table(records: list[Any]) -> pl.DataFrame:
    columns: dict[str, dict[int, str | list[str]]] = {}
    for row, record in enumerate(records):
        for name, value in _flatten_record(record if isinstance(record, dict) else {"text": record}, ""):
            columns.setdefault(name, {})[row] = value
    return pl.DataFrame([_build_column(name, cells, len(records)) for name, cells in columns.items()])


def _flatten_record(record: dict[str, Any], prefix: str) -> Iterator[tuple[str, str | list[str]]]:
    """Yield (column, cell) pairs. Nested objects give names such as user.name, and lists of objects give list
    cells.
    """
    for key, value in record.items():
        if type(value) is str and value.isascii():
            yield prefix + key, value
        elif isinstance(value, dict):
            yield from _flatten_record(value, f"{prefix}{key}.")
        elif not isinstance(value, list):
            yield prefix + key, _format_value(value)
        elif _is_list_of(dict, value):
            lists: dict[str, list[str]] = {}
            for name, cells in chain.from_iterable(
                _flatten_record(item, f"{prefix}{key}.") for item in value
            ):
                lists.setdefault(name, []).extend([cells] if isinstance(cells, str) else cells)
            yield from lists.items()
        else:
            yield (
                prefix + key,
                [
                    " ".join(map(_format_value, item)) if isinstance(item, list) else _format_value(item)
                    for item in value
                ],
            )


def _format_value(value: Any) -> str:
    text = value if isinstance(value, str) else "" if value is None else json.dumps(value, ensure_ascii=False)
    # JSON can encode a lone surrogate, as in a truncated message.
    return text if text.isascii() else text.encode(errors="replace").decode()


def _build_column(name: str, cells: dict[int, str | list[str]], row_count: int) -> pl.Series:
    values = [cells.get(row, "") for row in range(row_count)]
    if list not in set(map(type, values)):
        return pl.Series(name, values, pl.String)
    lists = [value if isinstance(value, list) else [value] * bool(value) for value in values]
    return pl.Series(name, lists, pl.List(pl.String))
