"""Tables with missing, repeated or multi-row headers, with footers, or in JSON layouts."""

import json
from datetime import date

import pandas as pd
import polars as pl
import pytest
from support.file_builders import build_xlsx, write_and_read, write_files

import lmstudio
from lmstudio.core.errors import InputError
from lmstudio.core.text.cells import restore_cell_types
from lmstudio.core.text.table_reading import read_word_list

A, B, C = TEXTS = ["the bus was late again", "a rude driver shouted", "clean seats and a quiet ride"]
FRAME = pd.DataFrame({"text": TEXTS, "label": ["x", "y", "x"]})
RECORDS = FRAME.to_dict("records")


def serialize_rows(suffix, rows):
    return build_xlsx(S=rows) if suffix == "xlsx" else "".join(";".join(map(str, row)) + "\n" for row in rows)


@pytest.mark.parametrize("suffix", ["csv", "xlsx"])
@pytest.mark.parametrize(
    ("rows", "note"),
    [
        ([["a1f3", A], ["77bc", B], ["e09d", C]], None),
        ([["dana", A], ["omer", B], ["noa", C]], "taken as data"),
        ([[A, "", ""], [B, "", ""], [C, 3, "north"]], "taken as data"),
        ([["review", A], ["rant", B], ["review", C]], None),
        ([[1, A], [2, B], [3, C, "checked"]], None),
        ([["When", "Tell us about your last trip"], *(["2024-05-01 10:00", text] for text in TEXTS)], None),
        ([["who", "story", 2019, 2020], *(["x", text, 1, 2] for text in TEXTS)], None),
        ([["text", "stars"], [A], [B], [C]], None),
        ([["What did you like? (optional)"], [A], [B], [C]], "taken as names"),
        ([["n", "text", "stars"], [1, A, 1], [2, B, 2], [3, C, 3], ["", "", 6]], "1 row of totals"),
        ([["Customer feedback"], [A], [B], [C]], "taken as names"),
        (
            [
                ["Riders"],
                ["Exported", "2024-05-01"],
                ["n", "who", "story"],
                *([1, "x", text] for text in TEXTS),
            ],
            "2 rows above",
        ),
        ([["Riders of May"], [1, "x", A], [2, "y", B], [3, "z", C]], "1 row above"),
        ([["n", "text"], [1, A], [], [2, B], [3, C]], "1 blank row"),
        ([["n", "text"], [1, A], ["n", "text"], [2, B], [3, C]], "1 further header row"),
        (
            [["n", "text", "stars"], [1, A, 1], [2, B, 2], [3, C, 3], ["Total", "", 6], ["Average", "", 2]],
            "2 rows of totals",
        ),
        ([["text", "stars"], [A, 1], [B, 2], [C, 3], ['סה"כ', 6]], "1 row of totals"),
        (
            [["n", "text"], [1, A], [2, B], [3, C], [], ["Source: the riders' survey"]],
            "1 row of totals or notes",
        ),
        (
            [
                ["StartDate", "EndDate", "Q1"],
                ["Start Date", "End Date", "Why did you go?"],
                *([1, 2, text] for text in TEXTS),
            ],
            "1 further",
        ),
        (
            [
                ["Respondent ID", "Why did you go?"],
                ["", "Open-Ended Response"],
                *([1, text] for text in TEXTS),
            ],
            "1 further",
        ),
        (
            [["kind", "story"], ["d", "string"], ["class", "meta"], *(["x", text] for text in TEXTS)],
            "2 further",
        ),
    ],
)
def test_read_extracts_exactly_the_data_rows(tmp_path, suffix, rows, note):
    corpus = write_and_read(tmp_path, f"a.{suffix}", serialize_rows(suffix, rows))
    assert corpus.documents["text"].to_list() == TEXTS
    assert note in corpus.files["note"][0] if note else corpus.files["note"][0] is None


@pytest.mark.parametrize(
    ("content", "texts"),
    [
        ("word,count\nthe,9\nmean,3\ntotal,2\n", ["the", "mean", "total"]),
        (f"text,stars\n{A},1\nTotal disaster,1\n", [A, "Total disaster"]),
        (f'n,text\n1,"Hello\nwell, bye"\n2,{A}\n', ["Hello\nwell, bye", A]),
        (f'n,text\n1,"Hello\nwell,bye"\n2,{A}\n', ["Hello\nwell,bye", A]),
        ('label,text\nx,"Oh\nwell,bye"\ny,"Hi, you"\n', ["Oh\nwell,bye", "Hi, you"]),
        (f'n,text\n1,"{A}\n2,{B}\n3,{C}"\n', [f'"{A}', B, f'{C}"']),
        (f'text\tn\n"{A}\t1"\n{B}\t2\n', [f'"{A}', B]),
        (f'"id"\t"text"\n"1"\t7\t"{A}"\n"2"\t8\t"{B}"\n', [A, B]),
        (f"text\n\n{A}\n\n{B}\n\n{C}\n\n", TEXTS),
        (f'text\n{A}\n""\n', [A, ""]),
        (f"1,,\n2,x,{A}\n3,y,{B}\n", ["", A, B]),
        (f"text,stars\n{A},1\n{B},2\n,3\n", [A, B, ""]),
        (f"text,stars\n{A},1\nNote the delay,\n", [A, "Note the delay"]),
        ("דנה,השירות היה מצוין\nעומר,חיכיתי שעה בתור\n", ["השירות היה מצוין", "חיכיתי שעה בתור"]),
        (f"0,1\nx,{A}\ny,{B}\n", [A, B]),
        (f"n,text\n1,'- {A}\n2,- {B}\n".encode("utf-8-sig"), [f"'- {A}", f"- {B}"]),
        (f"n,text\n1,'- {A}\n", [f"'- {A}"]),
    ],
)
def test_data_rows_resembling_headers_or_footers_are_retained(tmp_path, content, texts):
    assert write_and_read(tmp_path, "a.csv", content).documents["text"].to_list() == texts


def test_cell_may_span_blocks(tmp_path, monkeypatch):
    monkeypatch.setattr("lmstudio.core.text.discovery.BLOCK_BYTES", 1000)
    long_text = 'It rained; so, "we" stayed.\n' * 900
    content = pd.DataFrame({"year": [1, 2], "text": [long_text, A]}).to_csv(index=False)
    assert write_and_read(tmp_path, "a.csv", content).documents["text"].to_list() == [long_text, A]


@pytest.mark.parametrize(
    "content",
    [
        *(
            FRAME.to_json(orient=orient, indent=2)
            for orient in ("columns", "index", "split", "table", "records")
        ),
        FRAME.set_axis(["a", "b", "c"]).to_json(),
        FRAME.set_axis(["a", "b", "c"]).to_json(orient="index"),
        json.dumps(FRAME.to_dict("list")),
        json.dumps({"status": "ok", "response": {"found": 3, "docs": RECORDS}}),
        json.dumps({"train": RECORDS[:2], "test": RECORDS[2:]}),
        json.dumps([["label", "text"], *FRAME[["label", "text"]].values.tolist()]),
        "\n".join(json.dumps({"tokens": row["text"].split(), "label": row["label"]}) for row in RECORDS),
        "\n".join(json.dumps(row, indent=1) for row in RECORDS),
    ],
)
def test_json_orientations_are_equivalent(tmp_path, content):
    assert write_and_read(tmp_path, "a.json", content).documents["text", "label"].to_dicts() == RECORDS


@pytest.mark.parametrize(
    "value",
    [
        TEXTS,
        {"texts": TEXTS},
        {"a": A, "b": B, "c": C},
        {"bus": [A, B], "tram": [C]},
        list(enumerate(TEXTS)),
        [{"n": 1, "messages": [{"role": "user", "content": text}]} for text in TEXTS],
    ],
)
def test_json_without_column_names_is_read(tmp_path, value):
    assert write_and_read(tmp_path, "a.json", json.dumps(value)).documents["text"].to_list() == TEXTS


def test_json_record_is_one_document(tmp_path):
    record = {"title": "Bus", "content": A, "tags": ["bus", "late"]}
    assert write_and_read(tmp_path, "a.json", json.dumps(record)).documents["text"].to_list() == [A]


def test_html_with_workbook_suffix_is_read(tmp_path):
    page = "<html><table><tr><th>n<th>text" + "".join(f"<tr><td>1<td>{text}" for text in TEXTS)
    assert write_and_read(tmp_path, "a.xls", page).documents["text"].to_list() == TEXTS
    with pytest.raises(InputError, match=r"save it as \.xlsx"):
        write_and_read(tmp_path, "a.xls", '<?xml version="1.0"?><Workbook/>')


def test_restore_cell_types_is_per_cell(tmp_path):
    rows = [["text", "code"], [A, 7], [], [B, "007"], [C, "7"], ["more words", True]]
    write_files(tmp_path, {"a.xlsx": build_xlsx(S=rows), "b.csv": f"text,code\n{A},8\n"})
    corpus = lmstudio.read(tmp_path, leave_out="a.xlsx:2")
    assert restore_cell_types(corpus.metadata, corpus.documents, corpus.files)["code"].to_list() == [
        7,
        "7",
        True,
        "8",
    ]


@pytest.mark.parametrize("constructor", [pd.DataFrame, pl.DataFrame, pl.LazyFrame])
def test_read_accepts_data_frame(constructor):
    columns = {"id": [7, 8, 9], "story": [A, None, C], "label": ["x", "y", None], "n": [1.5, None, 2.0]}
    corpus = lmstudio.read(constructor(columns | {"day": [date(2024, 5, 1)] * 3}))
    assert corpus.documents["id", "label", "text"].rows() == [("7", "x", A), ("8", "y", ""), ("9", None, C)]
    assert corpus.metadata["n", "day"].rows() == [(number, "2024-05-01") for number in ("1.5", "", "2")]
    corpus.validate()


@pytest.mark.parametrize("constructor", [pd.Series, pl.Series])
def test_read_accepts_series(constructor):
    assert lmstudio.read(constructor([A, None])).documents["text"].to_list() == [A, ""]
    corpus = lmstudio.from_texts(constructor([A, None]), constructor(["x", None]))
    assert corpus.documents["text", "label"].rows() == [(A, "x"), ("", None)]


@pytest.mark.parametrize("suffix", ["csv", "tsv", "xlsx", "json"])
def test_read_word_list_accepts_exported_vocabulary(tmp_path, suffix):
    words = ("word", "-", "1990", "=", "'", '"', ",", "<unk>", "total")
    table = pl.DataFrame({"word": words, "count": range(len(words)), "frequency": 0.5})
    lmstudio.export(table, tmp_path / f"words.{suffix}")
    assert read_word_list(tmp_path / f"words.{suffix}") == words


@pytest.mark.parametrize("content", ["a\t9\nb\t3\n", "   9 a\n   3 b\n", "a b", "a -1.5 0.2\nb -2 0\n"])
def test_read_word_list_ignores_numeric_columns(tmp_path, content):
    assert read_word_list(write_files(tmp_path, {"words.txt": content}) / "words.txt") == ("a", "b")


@pytest.mark.parametrize("name", ["q8", "What did you dislike?"])
def test_text_column_matches_question_number_or_wording(tmp_path, name):
    content = f"Q7. What did you like?,Q8. What did you dislike?\n{C},{A}\n"
    assert write_and_read(tmp_path, "a.csv", content, text_column=name).documents["text"].to_list() == [A]
