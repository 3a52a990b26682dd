import csv
import io
import json

import pytest
from support.file_builders import build_xlsx, write_and_read, write_files

import lmstudio
from lmstudio.core.errors import InputError, LimitError
from lmstudio.core.text.columns import AmbiguousTableError
from lmstudio.core.text.table_reading import is_table, read_table, read_word_list

HEADER = ["id", "label", "answer"]
ROWS = [
    ["007", "bus", "The bus was late, again; near the café."],
    ["008", "train", 'She said "never"\nand paid £3.'],
    ["009", "bus", "=1+1"],
    ["010", "tram", "Clean seats and a quiet ride."],
]
IRREGULAR_ROWS = [
    ["Survey of riders"],
    ["Exported", "2024-05-01"],
    [],
    [" ID", "Label ", "ANSWER"],
    *ROWS[:2],
    ["", "", ""],
    *ROWS[2:],
    [],
]


def format_delimited(rows, **dialect):
    buffer = io.StringIO()
    csv.writer(buffer, **dialect).writerows(rows)
    return buffer.getvalue()


def format_json_lines(rows, end="\n"):
    return end.join(json.dumps(dict(zip(HEADER, row, strict=True)), ensure_ascii=False) for row in rows)


def read_document_texts(directory, name, content, **options):
    return write_and_read(directory, name, content, **options).documents["text"].to_list()


@pytest.mark.parametrize(
    ("name", "content"),
    [
        ("a.csv", format_delimited([HEADER, *ROWS])),
        ("a.CSV", format_delimited(IRREGULAR_ROWS, delimiter=";").encode("cp1252")),
        (
            "a.csv",
            format_delimited(IRREGULAR_ROWS, lineterminator="\r", quoting=csv.QUOTE_ALL).encode("utf-8-sig"),
        ),
        ("a.csv", "sep=|\n" + format_delimited([HEADER, *ROWS], delimiter="|")),
        ("a.csv", format_delimited([[*row, "", ""] for row in (["Title", "", ""], HEADER, *ROWS)])),
        ("a.tsv", format_delimited(IRREGULAR_ROWS, delimiter="\t").encode("utf-16")),
        ("a.xlsx", build_xlsx(Data=[HEADER, *ROWS])),
        (
            "a.xlsx",
            build_xlsx(About=[["A survey"]], Data=[[], *(["", *row] for row in IRREGULAR_ROWS)], Blank=[]),
        ),
        ("a.jsonl", format_json_lines(ROWS)),
        ("a.jsonl", format_json_lines(ROWS, "\r\n\r\n").encode("utf-16")),
    ],
    ids=lambda value: value if len(value) < 12 else "",
)
def test_table_is_independent_of_file_format(tmp_path, name, content):
    corpus = write_and_read(tmp_path, name, content)
    assert corpus.documents.select("id", "label", "text").rows() == list(map(tuple, ROWS))
    assert corpus.metadata.rows() == list(map(tuple, ROWS))


@pytest.mark.parametrize("separator", [",", "\t"])
@pytest.mark.parametrize(
    "cells",
    [
        ['a 5" nail', "plain words", 'a 6" nail'],
        ['"never again', "plain words", "more words"],
        ["plain words", '"never again', '"Stop" she said'],
    ],
)
def test_unbalanced_quote_retains_rows(tmp_path, separator, cells):
    content = "".join(
        f"{number}{separator}{cell}\n" for number, cell in zip(["n", 1, 2, 3], ["text", *cells], strict=True)
    )
    assert read_document_texts(tmp_path, "a.csv", content) == cells


@pytest.mark.parametrize("name", ["a.csv", "a.xlsx", "a.jsonl"])
def test_cells_are_read_verbatim(tmp_path, name):
    rows = [["007", "x", ""], ["2", "x", 42], ["3", "NA", "NA"], ["4", "x", "None"], ["5", "x", "!!!"]]
    content = {
        "a.csv": format_delimited([HEADER, *rows]),
        "a.xlsx": build_xlsx(S=[HEADER, *rows]),
        "a.jsonl": format_json_lines(rows),
    }
    corpus = write_and_read(tmp_path, name, content[name])
    assert corpus.metadata.rows() == [tuple(map(str, row)) for row in rows]
    assert corpus.document_lengths.tolist() == [0, 1, 1, 1, 3]


def test_two_text_columns_are_ambiguous(tmp_path):
    content = (
        "n,liked,disliked\n1,the seats were clean,it was very late\n2,a kind driver,far too cold inside\n"
    )
    with pytest.raises(AmbiguousTableError, match=r"a\.csv: the columns liked and disliked") as raised:
        write_and_read(tmp_path, "a.csv", content)
    assert raised.value.choices == ("liked", "disliked")
    assert read_document_texts(tmp_path, "a.csv", content, text_column="LIKED")[1] == "a kind driver"
    assert read_document_texts(tmp_path, "a.csv", content, text_column="3")[0] == "it was very late"
    assert read_document_texts(tmp_path, "a.csv", content, label_column="liked")[0] == "it was very late"
    with pytest.raises(InputError, match=r"no column body\. Its columns are n, liked, disliked"):
        write_and_read(tmp_path, "a.csv", content, text_column="body")
    with pytest.raises(InputError, match="both the text and the label"):
        write_and_read(tmp_path, "a.csv", content, text_column="liked", label_column="liked")


@pytest.mark.parametrize(
    ("content", "cells"),
    [
        ("sentence\nIt rains.\nIt pours.\n", ["It rains.", "It pours."]),
        ("It rains.\nIt pours.\n", ["It rains.", "It pours."]),
        ("word\nwell-known,\ncat\n", ["well-known,", "cat"]),
        ('sentence,\n"Late, again.",\nIt pours.,\n', ["Late, again.", "It pours."]),
        ("```csv\nn,text\n1,late bus\n```\n", ["late bus"]),
        ("cat\ndog\nhorse\n", ["cat", "dog", "horse"]),
        (
            "Well, it rains.\nOh, it pours.\nYes, it does.\n",
            ["Well, it rains.", "Oh, it pours.", "Yes, it does."],
        ),
        (
            "text\nWell, it rains.\nOh, it pours.\nYes, it does.\n",
            ["Well, it rains.", "Oh, it pours.", "Yes, it does."],
        ),
        ("My survey\n\nanswer\nlate bus\nrude driver\n", ["late bus", "rude driver"]),
        ('What went wrong?\nlate bus\n""\nrude driver\n', ["late bus", "", "rude driver"]),
        ("1,late bus today\n2,a rude driver\n", ["late bus today", "a rude driver"]),
        (
            "ham\tsee you soon\nspam\twin a prize\nham\ton my way\n",
            ["see you soon", "win a prize", "on my way"],
        ),
        (",text\n0,late bus\n1,rude driver\n", ["late bus", "rude driver"]),
        (
            "n,text\n1,late bus\n2,rude, rude driver\n3,cold, wet seat\n",
            ["late bus", "rude, rude driver", "cold, wet seat"],
        ),
        ('n, text\n1, "late, late bus"\n2, "rude driver"\n', ["late, late bus", "rude driver"]),
    ],
)
def test_header_and_separator_are_detected(tmp_path, content, cells):
    assert read_document_texts(tmp_path, "a.csv", content) == cells


def test_label_spellings_are_unified(tmp_path):
    corpus = write_and_read(tmp_path, "a.csv", "label,text\nCAFÉ,a\ncafé,b\ncafe\u0301 ,c\ncafé,d\n,e\n")
    assert corpus.documents["label"].to_list() == [*["café"] * 4, None]
    assert corpus.metadata["label"][0] == "CAFÉ"


def test_txt_with_requested_column_is_table(tmp_path):
    content = format_delimited([HEADER, *ROWS], delimiter="\t").encode("utf-16")
    assert read_document_texts(tmp_path, "a.txt", content, text_column="answer") == [row[2] for row in ROWS]
    write_files(tmp_path, {"b.txt": "No answer, they said."})
    assert lmstudio.read(tmp_path, text_column="answer").documents["text"][-1] == "No answer, they said."


def test_header_option_overrides_detection(tmp_path):
    assert read_document_texts(tmp_path, "a.csv", "animal\ncat\ndog\n", header="yes") == ["cat", "dog"]
    assert read_document_texts(tmp_path, "a.csv", "word\ncat\n", header="no") == ["word", "cat"]


def test_malformed_row_error_has_row_number(tmp_path):
    with pytest.raises(InputError, match="row 2 has 3 cells"):
        write_and_read(tmp_path, "a.csv", "text,n\nlate bus,1\nrude, rude driver,2\ncold seat,3\n")
    with pytest.raises(InputError, match="line 2 is not valid JSON"):
        write_and_read(tmp_path, "a.jsonl", '{"text": "a"}\n{"text": \n{"text": "b"}\n')


def test_json_preserves_numbers_lists_and_nested_values(tmp_path):
    content = (
        '{"text": "a b", "labels": ["x", "y"], "user": {"age": 1.50}}\n{"text": "c \\ud83d", "labels": "z"}'
    )
    corpus = write_and_read(tmp_path, "a.jsonl", content)
    assert corpus.documents["labels"].to_list() == [["x", "y"], ["z"]]
    assert corpus.metadata["user.age"].to_list() == ["1.50", ""]


def test_workbook_sheets_are_merged_or_ambiguous(tmp_path):
    corpus = write_and_read(tmp_path, "a.xlsx", build_xlsx(May=[HEADER, *ROWS[:2]], June=[HEADER, *ROWS[2:]]))
    assert corpus.metadata["sheet"].to_list() == ["May", "May", "June", "June"]
    ambiguous_workbook = build_xlsx(May=[HEADER, *ROWS], June=[["n", "label", "text"], *ROWS[:3]])
    with pytest.raises(AmbiguousTableError, match="May and June"):
        write_and_read(tmp_path, "a.xlsx", ambiguous_workbook)
    assert len(read_document_texts(tmp_path, "a.xlsx", ambiguous_workbook, sheet="june")) == 3


def test_oversized_sheet_is_rejected(tmp_path):
    with pytest.raises(LimitError, match="stray cell"):
        write_and_read(tmp_path, "a.xlsx", build_xlsx(Data=[HEADER, *[[]] * 10_000, [*[None] * 16_000, "x"]]))


def test_read_table_returns_cells(tmp_path):
    write_files(tmp_path, {"a.csv": format_delimited(IRREGULAR_ROWS), "a.txt": "words"})
    table = read_table(tmp_path / "a.csv")
    assert (table.cells.columns, table.text_column) == (["ID", "Label", "ANSWER"], "ANSWER")
    assert is_table(tmp_path / "a.csv")
    assert not is_table(tmp_path / "a.txt")
    with pytest.raises(InputError, match=r"a\.txt: the file is not a table"):
        read_table(tmp_path / "a.txt")


@pytest.mark.parametrize("encoding", ["utf-8-sig", "utf-16"])
def test_read_word_list_returns_distinct_words(tmp_path, encoding):
    write_files(tmp_path, {"stop.txt": "The \r\nשל\r\n\r\nAND\t\r\nThe".encode(encoding)})
    assert read_word_list(tmp_path / "stop.txt") == ("The", "של", "AND")
    with pytest.raises(InputError, match=r"gone\.txt: cannot read: no such file"):
        read_word_list(tmp_path / "gone.txt")
