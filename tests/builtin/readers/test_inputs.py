"""Read the files in tests/inputs, each of which covers an edge case of its format."""

import csv
from pathlib import Path

import pytest
from python_calamine import CalamineWorkbook

import lmstudio
from lmstudio.core.errors import InputError, OptionError
from lmstudio.core.text.pipeline import read_corpus
from lmstudio.core.text.table_reading import read_word_list

INPUTS = Path(__file__).parents[2] / "inputs"
ANSWERS = [
    "The bus was late and the driver was rude.",
    "Cold soup, but the bread was very good.",
    "My train left early so I waited an hour.",
    "We liked the fish and the fresh salad.",
]


def read_input(name, **options):
    return lmstudio.read(INPUTS / name, **options)


def read_input_texts(name, **options):
    return [text.strip() for text in read_input(name, **options).documents["text"]]


@pytest.mark.parametrize(
    ("name", "expected"),
    [
        (
            "french-mac-roman.csv",
            [
                "Le café était fermé à midi hier",
                "Très bon accueil et élèves ravis",
                "La crème brûlée était délicieuse",
            ],
        ),
        ("dos-end-of-file-mark.txt", ["The bus was late again today.\nWe walked home."]),
        (
            "lone-quotes.tsv",
            ['"We will win.', "The team lost again.", 'We always do."', "Phones are cheap now."],
        ),
        (
            "no-header-id-and-text.tsv",
            ["the bus was late again", "the soup was cold today", "we walked home in the rain"],
        ),
        ("one-column-blank-answer.csv", ["late bus", "", "rude driver"]),
        ("qualtrics-three-header-rows.csv", ANSWERS),
        ("orange-three-header-rows.tab", ANSWERS),
        ("json-wrapped-records.json", ANSWERS),
        ("pandas-default-to_json.json", ANSWERS),
        ("json-token-lists.json", ANSWERS),
        ("csv-named-xls.xls", ["The bus was late again", "The soup was cold"]),
        ("docx-no-break-hyphen.docx", ["A well-known fact, pages 10-12."]),
        ("docx-symbol-becomes-html.docx", ["Take 5 µg daily."]),
        ("docx-text-box-twice.docx", ["Body words.\n\nBoxed words."]),
        ("docx-tracked-move-twice.docx", ["Moved words.\n\nBody words."]),
        ("rtf-deleted-and-hidden-kept.rtf", ["Kept words."]),
        ("rtf-footnote-lost.rtf", ["Body words. More body.\n\nNote words."]),
        ("hidden-text.html", ["Seen."]),
        ("tei.xml", ["The café was closed.\n\nWe walked home."]),
        ("subtitles.srt", ["\n".join(ANSWERS)]),
        ("mail-quoted-printable.eml", ["The café was closed, so we went to the restaurant."]),
        ("treebank.conllu", ["The bus left."]),
        ("gutenberg-frame-and-underscores.txt", ["It was very cold, and very dark. I will not go, he said."]),
    ],
)
def test_read_extracts_expected_text(name, expected):
    assert read_input_texts(name) == expected


@pytest.mark.parametrize(
    ("name", "count"), [("one-very-long-cell.csv", 3), ("xlsx-first-rows-dropped.xlsx", 5)]
)
def test_read_retains_every_row(name, count):
    assert len(read_input_texts(name)) == count


@pytest.mark.parametrize(
    "name", ["russian-koi8r.txt", "html-declares-koi8r.html", "utf8-cut-mid-character.txt"]
)
def test_read_decodes_russian(name):
    assert read_input_texts(name)[0].startswith("Вчера вечером мы долго гуляли")


@pytest.mark.parametrize(
    ("name", "note"),
    [
        ("utf8-cut-mid-character.txt", "1 damaged character"),
        ("gutenberg-frame-and-underscores.txt", "licence left out"),
        ("qualtrics-three-header-rows.csv", "2 further header rows left out"),
        ("json-wrapped-records.json", "left out beside the records: meta"),
    ],
)
def test_excluded_content_adds_note(name, note):
    assert note in read_input(name).files["note"][0]


def test_invalid_byte_requires_explicit_encoding():
    with pytest.raises(InputError, match=r"uncertain.*`encoding`"):
        read_input("utf8-with-one-bad-byte.txt")
    corpus = read_input("utf8-with-one-bad-byte.txt", encoding="utf-8")
    assert corpus.documents["text"][0] == (INPUTS / "utf8-with-one-bad-byte.txt").read_text(
        "utf-8", "replace"
    )
    assert corpus.files["note"][0].startswith("1 damaged character")


def test_legacy_zip_names_are_decoded():
    assert read_input("hebrew-names-cp862.zip").documents["label"].to_list() == ["ספורט", "רפואה"]
    explicit_corpus = read_input("hebrew-names-cp862.zip", name_encoding="cp866")
    assert explicit_corpus.documents["label"][0] == "ספורט".encode("cp862").decode("cp866")


def test_read_extracts_labels():
    assert read_input("pandas-default-to_json.json").documents["label"].to_list() == ["t", "f", "t", "f"]
    corpus = read_input("mallet-three-columns.txt", text_column="3", label_column="2", header="no")
    assert corpus.documents["text"].to_list() == ANSWERS
    assert corpus.documents["label"].to_list() == ["staff", "food", "travel", "food"]


@pytest.mark.parametrize("name", ["Q2", "what could we do better next time?"])
def test_text_column_matches_question(name):
    assert read_input_texts("qualtrics-three-header-rows.csv", text_column=name) == ANSWERS


@pytest.mark.parametrize(
    ("name", "option", "value"),
    [
        ("mallet-three-columns.txt", "text_column", "answer"),
        ("six-lines.txt", "text_column", "2"),
        ("six-lines.txt", "label_column", "genre"),
        ("six-lines.txt", "header", "yes"),
        ("regions.csv", "sheet", "May"),
        ("regions.csv", "documents", "lines"),
        ("numbers.xlsx", "encoding", "utf-8"),
    ],
)
def test_inapplicable_option_is_rejected(name, option, value):
    with pytest.raises(OptionError, match=f"{name}: `{option}` is for"):
        read_input(name, **{option: value})
    read_corpus(INPUTS / name, shared_options=True, **{option: value}).validate()


def test_workbook_round_trip_preserves_types(tmp_path):
    def read_typed_cells(path):
        rows = CalamineWorkbook.from_path(path).get_sheet_by_index(0, load_merged_cells=False).to_python()
        return [[(type(cell), cell) for cell in row[:10] + row[11:12]] for row in rows]

    lmstudio.export(lmstudio.cluster(INPUTS / "numbers.xlsx", k=2), tmp_path / "out.xlsx")
    assert read_typed_cells(tmp_path / "out.xlsx") == read_typed_cells(INPUTS / "numbers.xlsx")
    row = read_input("numbers.xlsx").metadata.row(0)
    assert row[1:10] == (
        "1.5e-10",
        "123456789012345",
        repr(1 / 3),
        "0.25",
        "2024-03-01",
        "09:30:00",
        "36:00:00",
        "2134",
        "true",
    )


def test_formula_escaping_round_trips(tmp_path):
    expected = read_input("leading-signs.csv").metadata
    lmstudio.export(expected, tmp_path / "out.csv")
    with (tmp_path / "out.csv").open(encoding="utf-8-sig", newline="") as file:
        assert not any(cell.startswith(tuple("=+-@")) for row in csv.reader(file) for cell in row)
    assert lmstudio.read(tmp_path / "out.csv").metadata.equals(expected)


def test_read_word_list_accepts_kaldi_symbol_table():
    assert read_word_list(INPUTS / "kaldi-words.txt") == ("a", "b", "c")
