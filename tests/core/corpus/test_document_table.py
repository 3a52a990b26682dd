import polars as pl
import pytest

import lmstudio
from lmstudio.core.corpus.document_table import (
    build_document_table,
    build_export_table,
    extract_preview,
    filter_rows,
)
from lmstudio.core.corpus.file_corrections import plan_correction


@pytest.fixture
def corpus(tmp_path):
    path = tmp_path / "survey.csv"
    path.write_text("text,index,year\nThe bus is late.,7,1990\nA rude driver.,8,2001\nLate again.,9,2005\n")
    return lmstudio.read(path, text_column="text")


@pytest.mark.parametrize(
    ("column", "query", "expected"),
    [(None, "LATE", [0, 2]), (None, "200", [1, 2]), ("year", "2001", [1]), ("year", ">2001", [2])],
)
def test_filter_rows_matches_text_and_metadata(corpus, column, query, expected):
    rows = build_document_table(corpus).rows
    assert filter_rows(corpus, rows, None, column, query)["index"].to_list() == expected


def test_export_table_keeps_metadata_column_named_index(corpus):
    assert build_export_table(corpus)["index"].to_list() == ["7", "8", "9"]


def test_extract_preview_skips_ahead_to_highlight():
    corpus = lmstudio.from_texts(["filler " * 5000 + "target word"])
    preview = extract_preview(corpus, 0, (5000, 2))
    assert (preview.text[slice(*preview.highlight)], preview.is_truncated) == ("target word", True)


@pytest.mark.parametrize(
    ("changed_option", "include_similar", "expected"),
    [
        ("encoding", False, (["a"], {"encoding": "cp1255", "sheet": "May"})),
        ("encoding", True, (["a", "b"], {"encoding": "cp1255"})),
        ("sheet", False, (["a"], {"sheet": "May"})),
        ("text_column", True, (["a", "c"], {"text_column": "תשובה"})),
    ],
)
def test_plan_correction_selects_files_and_options(changed_option, include_similar, expected):
    files = pl.DataFrame(
        {"file": ["a", "b", "c"], "encoding": ["cp1252", "cp1252", "utf-8"], "columns": [["x"], ["y"], ["x"]]}
    )
    options = {"encoding": "cp1255", "sheet": "May", "text_column": "תשובה"}
    file_row = files.row(0, named=True)
    assert (
        plan_correction(files, file_row, options, changed_option, include_similar=include_similar) == expected
    )
