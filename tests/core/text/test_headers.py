"""A case on each side of every condition and threshold in headers.py and table_body.py.

A table is written as text, with / between rows and a comma between cells. The texts are model-written.
"""

import polars as pl
import pytest

from lmstudio.core.text import headers
from lmstudio.core.text.file_options import FileOptions
from lmstudio.core.text.headers import count_extra_header_rows, find_header
from lmstudio.core.text.table_body import TableBody

A, B, C = TEXTS = ["the bus was late again", "a rude driver shouted", "clean seats and a quiet ride"]
DATA = f"1,x,{A}/2,y,{B}/3,z,{C}"
PHRASES = f"{A}/{B}/{C}"


def parse_rows(table):
    return [row.split(",") for row in table.split("/")]


@pytest.mark.parametrize(
    ("cell", "column", "expected"),
    [
        ("7", ["12", "north"], -2),
        ("7", ["123", "x"], 0),
        ("north", ["north", "south"], -3),
        ("user 7", ["user 1", "user 22", "user 3", "admin"], -3),
        ("Q1", ["1", "2", "3", "none"], 2),
        ("age", ["1", "2", "none"], 0),
        ("distance", ["3km", "12km"], 2),
        ("5mi", ["3km", "12km"], 0),
        ("Why did you go there?", TEXTS, 2),
        ("Why did you go there?", ["Who was it?", "When was it?"], -2),
        ("story", TEXTS, 1),
        ("your story", ["late bus", "rude driver"], 0),
        ("your own story", ["late bus", "one two three four", "a b c d"], -1),
        ("your own story", TEXTS, 0),
        ("your very own story", ["word " * 10], -1),
        ("It was late.", TEXTS, 0),
        ("It was very late.", TEXTS, -2),
        ("word " * 50, TEXTS, -1),
        ("word " * 51, TEXTS, -2),
        ("a1f3", ["77bc", "e09d"], -2),
        ("code", ["b77c", "e09d"], 0),
        ("a 13", ["77bc", "e09d"], 0),
        ("a1f3", ["dana", "omer"], 0),
        ("region", ["north", "south"] * 4, 1),
        ("region", ["north", "south"] * 3 + ["north"], 0),
    ],
)
def test_score_cell(cell, column, expected):
    assert headers._score_cell(cell, column) == expected


@pytest.mark.parametrize(
    ("table", "expected"),
    [
        ("0,1/5,6", 1),
        (",0,1/5,6,7", 1),
        ("0/5", -2),
        ("0,7/5,6", -4),
        (",1/5,6", -2),
        ("age,size/age,size/5,6", 4),
        ("age,,size/5,6,", 2),
    ],
)
def test_score_row(table, expected):
    assert headers._score_row(parse_rows(table), 0) == expected


@pytest.mark.parametrize(
    ("table", "options", "expected"),
    [
        # The header option.
        (f"Survey/n,text,label/{DATA}", {"header": "no"}, (1, False, True)),
        (f"Survey/{DATA}", {"header": "yes"}, (1, True, True)),
        ("dana,cat/omer,dog", {"header": "yes"}, (0, True, True)),
        ("dana,cat", {"header": "yes"}, (0, True, True)),
        (f"story/{PHRASES}", {"header": "yes"}, (0, True, True)),
        (PHRASES, {"header": "yes"}, (0, True, True)),
        # One row, or one column.
        (",cat", {}, (0, False, True)),
        ("dana,cat", {}, (0, False, True)),
        (PHRASES, {}, (0, False, True)),
        (f"story/{PHRASES}/fine", {}, (0, True, False)),
        (f"story/{A}/{B}/fine", {}, (0, False, True)),
        (f"my story/{PHRASES}", {}, (0, False, True)),
        (f"Your own comments/{PHRASES}", {}, (0, True, False)),
        (f"We liked your comments/{PHRASES}", {}, (0, False, True)),
        (f"Why not?/{PHRASES}/{A}/{B}/Who?", {}, (0, True, False)),
        (f"Why not?/{PHRASES}/{A}/Who?", {}, (0, False, True)),
        # Contrast with the rows below.
        (f"n,who,story/{DATA}", {}, (0, True, True)),
        ("dana,cat/omer,dog", {}, (0, True, False)),
        (f"who,story/dana,{A}/omer,{B}", {}, (0, True, True)),
        (f"Printed,today/n,who,story/{DATA}", {}, (1, True, True)),
        (f"n,who/{DATA}", {}, (0, True, True)),
        ("7,8/dana,cat,red/omer,dog,tan/noa,9,sky", {}, (1, True, False)),
        (f",story/dana,{A}/omer,{B}", {}, (0, True, True)),
        (f"Survey,/dana,{A}/omer,{B}/noa,{C}", {}, (1, False, False)),
        (f",Survey/,{A}/dana,{B}/omer,{C}/noa,{A}", {}, (0, False, False)),
        (f"{A},dana/{B},omer", {}, (0, False, False)),
        (DATA, {}, (0, False, True)),
        ("1,dana/2,omer", {}, (0, False, True)),
        (f"9,,/{DATA}", {}, (0, False, True)),
        (f"Survey,, /{DATA}", {}, (1, False, True)),
        ("Survey/" * 19 + "n,who,story" + f"/{DATA}" * 9, {}, (19, True, True)),
        ("Survey/" * 20 + "n,who,story" + f"/{DATA}" * 9, {}, (20, False, False)),
        # Names that are common, or that the user gave.
        ('7,8/3,4/{"ImportId":1},x/5,6', {}, (0, True, True)),
        (f"{DATA}/id,label,text/{DATA}", {}, (3, True, True)),
        (f"{DATA}/id,who,text/{DATA}", {}, (3, True, True)),
        (f"{DATA}/n,who,text/{DATA}", {}, (0, False, True)),
        (f"{DATA}/n,who,story/{DATA}", {"text_column": "story"}, (3, True, True)),
        (f"Text/n,who,story/{DATA}", {}, (1, True, True)),
        ("text,2019/cat,2020/dog,2021", {}, (0, True, True)),
        ("review,2019/review,2020/rant,2021", {}, (0, False, True)),
        ("May survey/" * 4 + f"text/{PHRASES}", {}, (4, True, True)),
        ("May survey/" * 5 + f"text/{PHRASES}", {}, (0, False, True)),
        ("cat/text/dog/hen", {}, (0, False, True)),
        (f"{A}/text", {}, (0, False, True)),
        (f"1,{A}/n,text/2,{B}/3,{C}/4,{A}", {}, (0, False, True)),
        (f"V1,V2/ResponseID,text/1,{A}", {"text_column": "text"}, (0, True, True)),
        ('Q1,Q2/id,text/{"ImportId":1},{"ImportId":2}/1,cat', {}, (0, True, True)),
    ],
)
def test_find_header(table, options, expected):
    assert find_header(parse_rows(table), FileOptions(**options)) == expected


@pytest.mark.parametrize(
    ("table", "expected"),
    [
        ("a,b/discrete,string/x,y", 1),
        ("a,b/discrete,string", 1),
        ("a,b/d,s/class,meta include=True", 2),
        ("a,b/d,s/x,y", 0),
        ("a,b/string,cat/class,meta", 0),
        ('a,b/{"ImportId":1},x', 1),
        ('a,b/Why?,When?/{"ImportId":1},x', 2),
        ("StartDate,EndDate/Start Date,End Date", 1),
        ("StartDate,EndDate/Start Date,today", 0),
        ("1,2/3,4", 0),
        ("a,b/,Open-Ended Response", 1),
        ("V1,V2/ResponseID,Name", 1),
        ("V1,V2/cat,dog", 0),
        ("a,b/ResponseID,Name", 0),
        ("a,b/---,:--:", 1),
        ("a,b,c/,(kg),[cm]", 1),
        ("a/---", 0),
        ("a,b", 0),
    ],
)
def test_count_extra_header_rows(table, expected):
    header, *following_rows = parse_rows(table)
    assert count_extra_header_rows(header, following_rows) == expected


def extract_body(table, *, is_last=True, **options):
    """Return the `TableBody` and its table. A blank line has null cells, as in a CSV file."""
    rows = parse_rows(table)
    body = TableBody(rows, FileOptions(**options))
    width = max(map(len, rows))
    cells = [
        [None] * width if row == [""] else row + [None] * (width - len(row)) for row in rows[body.start :]
    ]
    grid = pl.DataFrame(cells, {str(index): pl.String for index in range(width)}, orient="row")
    return body, body.extract_table(grid, is_last)[0]


@pytest.mark.parametrize(
    ("last_row", "is_footer"),
    [
        (",,3", True),
        (",,4", False),
        ("3,,3", False),
        ("Source: the survey,,", True),
        ("Source: the survey,,3", False),
        ("Another remark,,", False),
        ("Total,,3", True),
        ("Total,3,3", True),
        ("total,,3", True),
        ("total,3,3", False),
        ('סה"כ,3,3', True),
        ("Total,recall,3", False),
        ("3,Total,", False),
        ("Mean,,1.5", True),
        ("Mean,3,1.5", False),
    ],
)
def test_footer_is_excluded(last_row, is_footer):
    body, table = extract_body(f"id,text,stars/1,{A},1/2,{B},2/{last_row}")
    assert table.height == 3 - is_footer
    assert body.notes == ["1 row of totals or notes below the table left out"] * is_footer


@pytest.mark.parametrize(
    "table",
    [
        f"id,text,stars/1,{A},3/,,3",
        f"text,stars/{A},1/{B},2/,3",
        f"text,stars/{A},1/Note the delay,",
        "id,text/,cat/,dog/Note the delay,",
        "id,text,stars/,,1/,,2/,,3",
        f"id,text,stars/1,{A},0/2,{B},0/,,0",
        f"id,text/Total,/1,{A}",
    ],
)
def test_row_that_resembles_footer_is_kept(table):
    assert extract_body(table)[1].height == table.count("/")


def test_footer_is_kept_before_last_batch():
    assert extract_body(f"id,text,stars/1,{A},1/2,{B},2/Total,,3", is_last=False)[1].height == 3


@pytest.mark.parametrize(
    ("table", "expected"),
    [
        (f"text/{A}//{B}//{C}", TEXTS),
        (f"text/{A}//{B}", [A, "", B]),
        (f"text/{A}//{B}/{C}//", [A, "", B, C]),
        (f"text/{A}/text/{B}", [A, "text", B]),
        (f"text,/{A},/text,/{B},3", [A, "text", B]),
        (f"text,label,/{A},x,1/text,label,2/{B},y,3", [A, B]),
        (f"text,label/{A},x//{B},y", [A, B]),
    ],
)
def test_blank_and_repeated_rows(table, expected):
    assert extract_body(table)[1]["text"].to_list() == expected


@pytest.mark.parametrize(
    ("table", "options", "expected"),
    [
        (f"id,,text,label,/1,,{A},,x", {}, ["id", "text", "label", "column 4"]),
        (DATA, {}, ["column 1", "column 2", "column 3"]),
        (f"V1,V2/ResponseID,Why?/1,{A}", {"text_column": "why?"}, ["V1", "Why?"]),
        (f"V1,text/ResponseID,TEXT/1,{A}", {"text_column": "text"}, ["V1", "text"]),
        (f"id,text/1,story/2,{A}", {"text_column": "story"}, ["id", "text"]),
        ("id,text", {}, []),
        (",/,", {}, []),
    ],
)
def test_column_names(table, options, expected):
    assert extract_body(table, **options)[1].columns == expected


@pytest.mark.parametrize(
    ("table", "expected"),
    [
        ("dana,cat/omer,dog", ["its first row was taken as names: if that is wrong, give `header=no`"]),
        (f"{A},dana/{B},omer", ["its first row was taken as data: if that is wrong, give `header=yes`"]),
        (f"Survey/id,text/1,{A}///2,{B}", ["1 row above the table left out", "2 blank rows left out"]),
        ("id,text/,", []),
    ],
)
def test_notes(table, expected):
    assert extract_body(table)[0].notes == expected
