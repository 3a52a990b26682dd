import csv
import random
import zipfile
from pathlib import Path

import numpy as np
import polars as pl
import pytest

import lmstudio
from lmstudio.core.corpus.categories import sort_naturally
from lmstudio.core.corpus.dates import AmbiguousDatesError
from lmstudio.core.corpus.grouping import group_documents, list_grouping_columns
from lmstudio.core.corpus.selection import find_boilerplate_files, select_documents
from lmstudio.core.errors import OptionError
from lmstudio.core.project import Item, Project

INPUTS = Path(__file__).parents[2] / "inputs"


@pytest.fixture
def read_table(tmp_path):
    def read(**columns):
        with (tmp_path / "t.csv").open("w", newline="", encoding="utf-8") as file:
            rows = zip(*columns.values(), strict=True)
            csv.writer(file).writerows(
                [("text", *columns), *((f"word{n} here", *row) for n, row in enumerate(rows))]
            )
        return lmstudio.read(tmp_path / "t.csv", text_column="text", header="yes")

    return read


@pytest.fixture
def read_files(tmp_path):
    def read(*names, **options):
        for number, name in enumerate(names):
            (tmp_path / "f" / name).parent.mkdir(parents=True, exist_ok=True)
            (tmp_path / "f" / name).write_text(f"Secret{number} is here. " * 4)
        return lmstudio.read(tmp_path / "f", **options)

    return read


def get_group_values(corpus, *args, **kwargs):
    result = group_documents(corpus, *args, **kwargs)
    return [result.values[code] if code >= 0 else None for code in result.codes]


def test_group_documents_parses_common_date_formats(read_table):
    date_texts = [
        *("2021-03-25", "2021/3/25", "25.3.2021", "25/03/21", "20210325", "25 March 2021", "25-Mar-21"),
        *(
            "March 25th, 2021",
            "Thu, 25 Mar 2021 10:00:00 +0200 (IST)",
            "2021-03-25T23:59:59.5Z",
            "25 במרץ 2021",
        ),
        *(
            "25/3/2021 9:05 PM",
            "25 de marzo de 2021",
            "2021年3月25日",
            "44280",
            "1616630400000",
            "Thursday, 25 March 2021",
        ),
    ]
    assert (
        get_group_values(read_table(date=[*date_texts, "", "n/a"]), "date")
        == ["2021-03-25"] * len(date_texts) + [None] * 2
    )
    assert get_group_values(
        read_table(when=["Mar 2021", "2021-01", "2/2021", "Apr-21"]), "when", "quarter"
    ) == [
        *["2021 Q1"] * 3,
        "2021 Q2",
    ]


def test_date_order_is_required_only_for_ambiguous_dates(read_table):
    corpus = read_table(date=["03/04/2021", "05/04/2021"])
    with pytest.raises(AmbiguousDatesError, match="'03/04/2021' could have the day or the month first"):
        group_documents(corpus, "date")
    assert get_group_values(corpus, "year") == ["2021", "2021"]
    assert get_group_values(corpus, "date", "month", "day-first") == ["2021-04", "2021-04"]
    assert get_group_values(select_documents(corpus, date_order="month-first"), "date", "month") == [
        "2021-03",
        "2021-05",
    ]
    assert get_group_values(read_table(date=["03/04/2021", "05/14/2021"]), "date", "month") == [
        "2021-03",
        "2021-05",
    ]


def test_year_and_directory_columns_derive_from_paths(read_files):
    corpus = read_files("a/x/1961-Kennedy.txt", "a/y/talk_1969.txt", "b/x/1999/t.txt", "b/x/v12.txt")
    assert get_group_values(corpus, "year") == ["1961", "1969", "1999", None]
    assert get_group_values(corpus, "Year", "10 years") == ["1961–1969", "1961–1969", "1990–1999", None]
    assert group_documents(corpus, "year", "10 years").positions.tolist() == [1960, 1990]
    assert get_group_values(corpus, "folder 2") == ["x", "y", "x", "x"]
    assert list(list_grouping_columns(corpus).values())[:3] == [
        "year (from the file names)",
        "folder",
        "folder 2",
    ]


def test_passages_inherit_file_date_and_source(read_files):
    corpus = read_files("a 01-02-2020.txt", "b 13-01-2020.txt", "c_20200301.txt", passage_words=6)
    assert get_group_values(corpus, "date", "month") == ["2020-02"] * 2 + ["2020-01"] * 2 + ["2020-03"] * 2
    assert group_documents(corpus, "source").codes.tolist() == [0, 0, 1, 1, 2, 2]


def test_column_name_distinguishes_years_from_amounts(read_table):
    corpus = read_table(
        Year=["1599", "c. 2003", "2004?", "lost"], candidate_votes=["1500", "1999", "1650", "2000"]
    )
    assert get_group_values(corpus, "year", "1 year") == ["1599", "2003", "2004", None]
    assert group_documents(corpus, "candidate_votes").kind == "number"


@pytest.mark.parametrize(
    "names",
    [
        ("case1523_2019.txt", "20200306123000.txt"),
        ("a 5.3.19.txt", "b 15.3.20.txt"),
        ("2019/1.txt", "2020/1.txt", "notes 001.txt"),
    ],
)
def test_year_column_parses_file_name_variants(read_files, names):
    assert group_documents(read_files(*names), "year").values == ("2019", "2020")


def test_year_column_ignores_sequential_file_numbers(read_files):
    with pytest.raises(OptionError, match="No file's name has a year"):
        group_documents(read_files("1398.txt", "1399.txt", "1400.txt", "1401.txt"), "year")


def test_grouping_bins_numbers_and_omits_id_columns(read_table):
    ages = random.Random(0).choices(range(18, 76), k=200)
    corpus = read_table(number=range(200), age=[*ages[1:], "no answer"], stars=["10", "9", "2", ""] * 50)
    assert list(list_grouping_columns(corpus)) == ["age", "stars"]
    assert group_documents(corpus, "stars").values == ("2", "9", "10")
    for age, name in zip(ages[1:], get_group_values(corpus, "age"), strict=False):
        low, high = map(int, name.split("–"))
        assert low <= age <= high
        assert high - low < 12
    assert group_documents(corpus, "age").values[-3:] == ("60–69", "70–75", "no answer")


@pytest.mark.parametrize(
    "values",
    [
        "1960s,1980s,1990s",
        "week 2,Week 10",
        "Under 18,18-24,25-64,65+,Prefer not to say",
        "Jan,Feb,Mar,Apr",
        "Strongly disagree,Disagree,Neutral,Agree,Don't know",
        "east,North,west",
    ],
)
def test_sort_naturally_orders_numbers_and_scales(values):
    assert sort_naturally(sorted(values.split(","), reverse=True)) == values.split(",")


@pytest.mark.parametrize(
    ("where", "rows"),
    [
        (["region=north"], [0, 2]),
        (["Region != North|s*"], [3]),
        (["region="], [3]),
        (["age>=30", "age<100"], [1]),
        (["age=9"], [0]),
        (["age=9..30"], [0, 1]),
        (["date=2020..2021-01"], [1, 2]),
        (["year>2020"], [2]),
        (["date<=2020"], [0, 1]),
        (["date>=2020-12"], [1, 2]),
        (["date=31/12/2020"], [1]),
    ],
)
def test_select_documents_applies_conditions(read_table, where, rows):
    corpus = read_table(
        region=["North", "South", "north ", ""],
        age=["9.0", "30", "100", ""],
        date=["2019-05-01", "2020-12-31", "2021-01-01", ""],
    )
    selection = select_documents(corpus, where)
    assert selection.documents["text"].to_list() == [f"word{row} here" for row in rows]
    assert selection.metadata.equals(corpus.metadata[rows])
    selection.validate()


def test_select_documents_rejects_invalid_conditions(read_table):
    corpus = read_table(region=["a", "b"])
    for where, message in {
        "region": "invalid condition",
        "x=1": "no column",
        "region>3": "numbers",
        "region=c": "no document",
    }.items():
        with pytest.raises(OptionError, match=message):
            select_documents(corpus, [where])
    with pytest.raises(OptionError, match="is named 'zzz'"):
        select_documents(corpus, leave_out=["zzz"])


def test_leave_out_removes_text_from_saved_project(read_files, tmp_path, monkeypatch):
    corpus = read_files("README.md", "a.txt", "b.txt", "old/c.txt", passage_words=6)
    assert find_boilerplate_files(corpus) == ["README.md"]
    selection = select_documents(corpus, leave_out=["readme", "old", "a.txt#2"])
    assert selection.documents["id"].to_list() == ["a.txt#1", "b.txt#1", "b.txt#2"]
    expected = lmstudio.from_texts(selection.documents["text"]).sentences
    assert selection.sentences.vocabulary.words.equals(expected.vocabulary.words)
    for name in ("tokens", "sentence_starts", "document_starts"):
        assert np.array_equal(getattr(selection.sentences, name), getattr(expected, name))
    assert selection.skipped.is_empty()
    write_ipc = pl.DataFrame.write_ipc
    monkeypatch.setattr(
        pl.DataFrame, "write_ipc", lambda *args, **kwargs: write_ipc(*args, **kwargs | {"compression": None})
    )
    lmstudio.save_project(Project((Item("1", "corpus", "kept", "", selection),)), tmp_path / "p.lmproject")
    with zipfile.ZipFile(tmp_path / "p.lmproject") as project:
        content = b"".join(map(project.read, project.namelist())).lower()
    assert b"secret1" in content
    assert b"secret0" not in content
    assert b"secret3" not in content


def test_list_grouping_columns_omits_text_column():
    frame = pl.DataFrame({"answer": ["the bus was late", "a kind driver"] * 3, "side": list("aaabbb")})
    assert list(list_grouping_columns(lmstudio.read(frame, text_column="answer"))) == ["side"]


def test_spelling_variants_form_one_group_in_keywords_comparisons_and_filters():
    path = INPUTS / "one-group-spelt-three-ways.csv"
    assert set(lmstudio.keywords(path, by="region")["group"]) == {"Lyon", "Orléans"}
    comparison = lmstudio.compare_words(path, "bus", "region")
    assert comparison.values == ("Lyon", "Orléans")
    for spelling in ("Orléans", "orle\u0301ans", "Orléans."):
        assert lmstudio.read(path, where=[f"region={spelling}"]).documents.height == comparison.sizes[1]
        assert lmstudio.read(path, where=[f"region!={spelling}"]).documents.height == comparison.sizes[0]
        assert set(lmstudio.keywords(path, by="region", group=spelling)["group"]) == {"Orléans"}


@pytest.mark.parametrize(
    ("cells", "group_count"),
    [
        (["Tel Aviv", "tel\u00a0 aviv", "Tel Aviv\u200f", "Tel Aviv!"], 1),
        (["Don't know", "Don’t know."], 1),
        (["כיתה א׳", "כיתה א'"], 1),
        (["C", "C++", "C#", "A-", "A+", "A", "?", "."], 8),
    ],
)
def test_only_insignificant_spelling_differences_are_ignored(read_table, cells, group_count):
    assert len(group_documents(read_table(answer=cells), "answer").values) == group_count


def test_unix_seconds_are_grouped_by_month():
    path = INPUTS / "unix-seconds-in-column-ts.csv"
    months = lmstudio.keywords(path, by="ts", step="month")["group"].unique(maintain_order=True)
    assert months.to_list()[:3] == ["2024-01", "2024-02", "2024-03"]
    assert group_documents(lmstudio.read(path), "ts").kind == "time"


def test_step_is_applied_or_rejected_but_never_ignored(read_table):
    corpus = read_table(sent=["1705000000", "1707100000"], tshirts=["30000", "40000"])
    assert group_documents(corpus, "sent").kind == "number"
    assert group_documents(corpus, "sent", "month").values == ("2024-01", "2024-02")
    with pytest.raises(OptionError, match="years and dates"):
        lmstudio.keywords(corpus, by="tshirts", step="month")
