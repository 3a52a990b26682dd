"""A case on each side of every condition and threshold in columns.py. The texts are model-written."""

import polars as pl
import pytest

from lmstudio.core.errors import InputError
from lmstudio.core.text.columns import Table, is_common_column_name
from lmstudio.core.text.file_options import FileOptions


def make_cells(word_count, row_count=2):
    """Return distinct cells of `word_count` words each."""
    return [f"{'word ' * word_count}{row}" for row in range(row_count)]


TEXTS, NAMES, NUMBERS, EMPTY = make_cells(6), make_cells(1), make_cells(0), ["", " "]


def make_table(columns, **options):
    return Table.from_frame(pl.DataFrame(columns), FileOptions(**options))


@pytest.mark.parametrize(
    ("columns", "options", "expected"),
    [
        ({"a": TEXTS, "Text": NAMES}, {}, "Text"),
        ({"a": TEXTS, "tokens": make_cells(2)}, {}, "tokens"),
        ({"a": TEXTS, "tokens": NUMBERS}, {}, "a"),
        ({"a": TEXTS, "title": make_cells(2)}, {}, "a"),
        ({"a": make_cells(2), "b": NAMES}, {}, "a"),
        ({"a": NAMES, "word": NAMES}, {}, "word"),
        ({"a": make_cells(6, 9), "b": ["one two three four five six"] * 9}, {}, "a"),
        ({"a": NUMBERS}, {}, "a"),
        ({"label": TEXTS}, {}, "label"),
        ({"a": make_cells(3), "comment": EMPTY}, {}, "a"),
        ({"word": NAMES, "comment": EMPTY}, {}, "word"),
        ({"a": ["cat", "cat", "dog"], "b": [""] * 3}, {}, "a"),
        ({"A": TEXTS, "a": TEXTS}, {"text_column": "a"}, "a"),
        ({"A": TEXTS, "b": TEXTS}, {"text_column": "a"}, "A"),
        ({"a": TEXTS, "b": TEXTS}, {"text_column": "2"}, "b"),
        ({"Q1. Why?": TEXTS, "b": TEXTS}, {"text_column": "why?"}, "Q1. Why?"),
    ],
)
def test_text_column_is_selected(columns, options, expected):
    assert make_table(columns, **options).text_column == expected


@pytest.mark.parametrize(
    ("columns", "options", "message"),
    [
        ({"a": []}, {}, "no rows"),
        ({"a": EMPTY}, {}, "nothing in the column a"),
        ({"comment": EMPTY}, {}, "nothing in the column comment"),
        ({"a": TEXTS, "title": make_cells(3)}, {}, "a and title could each"),
        ({"a": make_cells(2), "b": ["one two", "one"]}, {}, "a and b could each"),
        ({"word": NAMES, "item": NAMES, "a": NAMES}, {}, "word, item and a could each"),
        ({"a": make_cells(6, 8), "b": ["one two three four five six"] * 8}, {}, "a and b could each"),
        ({"a": NUMBERS, "b": NUMBERS}, {}, "none of a, b holds words"),
        ({"a": NAMES, "comment": EMPTY}, {}, "comment is empty"),
        ({"a": ["cat", "cat"], "b": EMPTY}, {}, "b is empty"),
        ({"a": TEXTS}, {"label_column": "a"}, "no column of text"),
        ({"a": TEXTS}, {"label_column": "a", "text_column": "a"}, "both the text and the label"),
        ({"a": TEXTS}, {"text_column": "0"}, "no column 0"),
        ({"Q1. Why?": TEXTS, "Q2. Why?": TEXTS}, {"text_column": "why?"}, "no column why"),
    ],
)
def test_text_column_is_rejected(columns, options, message):
    with pytest.raises(InputError, match=message):
        make_table(columns, **options)


@pytest.mark.parametrize(
    ("names", "options", "expected"),
    [
        (["main topic"], {}, "main topic"),
        (["topic", "label"], {}, "label"),
        (["topic", "genre"], {}, None),
        (["label", "labels"], {}, None),
        (["region"], {}, None),
        (["topic"], {"text_column": "topic"}, None),
        (["region"], {"label_column": "region"}, "region"),
        (["label"], {"label_column": "none"}, None),
        (["Region"], {"label_column": "region"}, "Region"),
        (["none"], {"label_column": "none"}, "none"),
    ],
)
def test_label_column_is_selected(names, options, expected):
    assert make_table({"text": TEXTS} | dict.fromkeys(names, NAMES), **options).label_column == expected


@pytest.mark.parametrize(
    ("name", "cells", "is_id"),
    [("ID", ["7", "8"], True), ("n", ["7", "8"], False), ("id", ["7", "7"], False), ("id", ["7", ""], False)],
)
def test_id_column_is_unique_and_complete(name, cells, is_id):
    assert (make_table({name: cells, "text": TEXTS}).ids is not None) == is_id


def test_later_shard_may_have_no_text():
    assert (
        Table.from_frame(pl.DataFrame({"text": EMPTY}), FileOptions(), require_text=False).cells.height == 2
    )


def test_labels_are_normalized_to_most_frequent_spelling():
    table = make_table({"text": make_cells(6, 4), "label": ["Bus", "bus.", " Bus", ""]})
    assert table.labels.to_list() == [["Bus"], ["Bus"], ["Bus"], []]


@pytest.mark.parametrize(("name", "expected"), [("Comments", True), ("main topic", True), ("region", False)])
def test_is_common_column_name(name, expected):
    assert is_common_column_name(name) == expected


def test_list_cells_are_joined():
    table = make_table({"text": [["a", "b"], ["One line.", "Two."]], "labels": [["x", "y"], None]})
    assert table.cells.rows() == [("a b", "x, y"), ("One line.\nTwo.", "")]
    assert table.labels.to_list() == [["x", "y"], []]
