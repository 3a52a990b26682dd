"""Tables with long ids, commas in values, empty columns, many columns or early dates."""

from datetime import date, datetime, timedelta
from pathlib import Path

import polars as pl
import pytest
from python_calamine import CalamineWorkbook

import lmstudio
from lmstudio.core.corpus.grouping import group_documents
from lmstudio.core.errors import InputError, OptionError

INPUTS = Path(__file__).parents[1] / "inputs"
LONG_ID = 1234567890123456780


def read_workbook_rows(path):
    with CalamineWorkbook.from_path(path) as workbook:
        return workbook.get_sheet_by_index(0, load_merged_cells=False).to_python()


@pytest.mark.parametrize(
    ("condition", "expected_offsets"),
    [
        (f"author={LONG_ID + 1}", [1]),
        (f"author!={LONG_ID + 1}", [0, 2, 3, 4, 5]),
        (f"author>{LONG_ID + 3}", [4, 5]),
        (f"author={LONG_ID + 1}..{LONG_ID + 2}", [1, 2]),
    ],
)
def test_where_compares_long_integers_exactly(condition, expected_offsets):
    corpus = lmstudio.read(INPUTS / "long-ids.csv", where=condition)
    assert [int(cell) - LONG_ID for cell in corpus.metadata["author"]] == expected_offsets


def test_where_finds_long_integer_among_short_ones():
    authors = [*range(1, 40), LONG_ID, LONG_ID + 1]
    frame = pl.DataFrame({"author": authors, "text": "one short post"})
    assert lmstudio.read(frame, where=f"author={LONG_ID}").metadata["author"].to_list() == [str(LONG_ID)]
    assert lmstudio.read(frame, where="author>38").documents.height == 3


def test_grouping_keeps_long_integers_apart():
    groups = group_documents(lmstudio.read(INPUTS / "long-ids.csv"), "author")
    assert groups.values == tuple(str(LONG_ID + offset) for offset in range(6))


@pytest.mark.parametrize(
    ("condition", "expected_count"),
    [
        ("region=Washington, DC", 1),
        ("region!=Washington, DC", 3),
        ("region=north|Washington, DC|south,consent=no", 2),
        ("consent=no, region=washington,dc", 1),
    ],
)
def test_where_accepts_comma_in_value(command, condition, expected_count):
    result = command("corpus", INPUTS / "comma-in-value.csv", "--where", condition, "--json")
    assert result.json["documents"] == expected_count


def test_where_rejects_comma_between_alternatives():
    with pytest.raises(OptionError, match=r"'north\|south'"):
        lmstudio.read(INPUTS / "comma-in-value.csv", where="region!=north,south")


def test_leave_out_accepts_comma_in_name(command, tmp_path):
    for name in ("Smith, John.txt", "Levi, Dana.txt", "notes.txt"):
        (tmp_path / name).write_text("The bus was late.", encoding="utf-8")
    assert (
        command("corpus", tmp_path, "--leave-out", "Smith, John.txt,notes", "--json").json["documents"] == 1
    )
    assert "'Smith'" in command("corpus", tmp_path, "--leave-out", "Smith, Jane.txt").err


def test_read_rejects_empty_text_column():
    with pytest.raises(InputError, match="comment is empty"):
        lmstudio.read(INPUTS / "text-column-wholly-blank.csv")
    assert lmstudio.read(INPUTS / "text-column-wholly-blank.csv", text_column="region").documents.height == 12


def test_read_rejects_empty_question_beside_categories():
    frame = pl.DataFrame({"region": ["north", "south"] * 5, "מה דעתך?": ""})
    with pytest.raises(InputError, match=r"מה דעתך\? is empty"):
        lmstudio.read(frame)


@pytest.mark.parametrize(
    ("name", "texts", "empty_name"),
    [
        ("word", ["cat", "cat", "dog", "dog"], "comment"),
        ("prime", ["cat", "dog", "hen", "fox"], "rating"),
        ("Q1", ["the bus was late", "the soup was cold", "we walked home again"], "comment"),
    ],
)
def test_read_ignores_empty_column_beside_text(name, texts, empty_name):
    assert lmstudio.read(pl.DataFrame({name: texts, empty_name: ""})).documents["text"].to_list() == texts


def test_read_and_export_table_with_1001_columns(tmp_path):
    texts = ["the bus was late", "the bus was full", "the soup was cold", "the soup was salty"]
    frame = pl.DataFrame({"text": texts} | {f"q{index}": [1, 2, 3, 4] for index in range(1000)})
    assert lmstudio.read(frame).metadata.shape == (4, 1001)
    lmstudio.export(frame, tmp_path / "wide.xlsx")
    lmstudio.export(lmstudio.cluster(tmp_path / "wide.xlsx", k=2), tmp_path / "rows.xlsx")
    header, first_row, *_ = read_workbook_rows(tmp_path / "rows.xlsx")
    assert first_row[header.index("q999")] == 1


def test_export_keeps_early_date_of_workbook(command, tmp_path):
    assert command("cluster", INPUTS / "dates-before-1900.ods", "-o", tmp_path / "rows.xlsx").status == 0
    assert any("1861-03-04" in row for row in read_workbook_rows(tmp_path / "rows.xlsx"))


@pytest.mark.parametrize(
    ("value", "expected"),
    [
        (datetime(1861, 3, 4, 12, 30), "1861-03-04 12:30:00"),
        (date(1900, 2, 28), "1900-02-28"),
        (date(1900, 3, 1), date(1900, 3, 1)),
        (timedelta(minutes=-90), "-1:30:00"),
        (LONG_ID + 1, str(LONG_ID + 1)),
        (10**15 - 1, 10**15 - 1),
    ],
)
def test_export_writes_value_outside_excel_range_as_text(tmp_path, value, expected):
    lmstudio.export(pl.DataFrame({"value": [value]}), tmp_path / "value.xlsx")
    assert read_workbook_rows(tmp_path / "value.xlsx") == [["value"], [expected]]
