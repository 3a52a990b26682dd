"""Shared output has the number, and never the names, of excluded documents and unmatched rows."""

import zipfile

import polars as pl
import pytest
from selectolax.lexbor import LexborHTMLParser

import lmstudio

TEXTS = ("ball goal match team. " * 4, "vote law court judge. " * 4)


@pytest.fixture
def arguments(tmp_path):
    """Return the arguments that read ten consenting participants. Every other name contains "secret"."""
    directory = tmp_path / "interviews"
    directory.mkdir()
    names = [f"p{index}.txt" for index in range(10)]
    for index, name in enumerate([*names, "a_secret_refused.txt", "secret_without_row.txt"]):
        (directory / name).write_text(TEXTS[index % 2] + f"word{index}")
    (directory / "secret_unreadable.txt").touch()
    rows = [f"{name},yes" for name in names]
    rows += [f"{name}.txt,no" for name in ("a_secret_refused", "secret_withdrew", "secret_unreadable")]
    (tmp_path / "meta.csv").write_text("\n".join(["file,consent", *rows]))
    return [*sorted(directory.iterdir()), "--metadata", tmp_path / "meta.csv", "--where", "consent=yes"]


def read_content(path):
    if not zipfile.is_zipfile(path):
        return path.read_bytes()
    with zipfile.ZipFile(path) as archive:
        return b"".join(map(archive.read, archive.namelist()))


def test_cluster_outputs_have_counts_and_no_names(command, arguments, tmp_path):
    paths = [tmp_path / f"out.{suffix}" for suffix in ("html", "json", "csv", "xlsx", "svg", "lmtopics")]
    result = command("cluster", *arguments, "-k", 2, "--json", *(f"--output={path}" for path in paths))
    assert (result.json["excluded"], result.json["unmatched_metadata_rows"]) == (2, 2)
    assert [path.name for path in paths if b"secret" in read_content(path)] == []
    page = LexborHTMLParser(paths[0].read_bytes())
    assert "2 documents left out by choice." in [note.text() for note in page.css("#summary .note")]
    assert "no document for 2 rows" in page.css_first("#file-notes").text()


def test_model_file_is_not_named_after_an_excluded_input(command, arguments, tmp_path):
    result = command("train", *arguments, "-o", tmp_path / "out.lmmodel", "--json")
    assert result.status == 0
    assert "secret" not in result.out
    assert b"secret" not in read_content(tmp_path / "out.lmmodel")


def test_corpus_command_shows_names_only_in_plain_output(command, arguments, tmp_path):
    result = command("corpus", *arguments, "--json", "-o", tmp_path / "out.csv")
    assert result.json["excluded"] == 2
    assert "secret" not in result.out + (tmp_path / "out.csv").read_text("utf-8")
    assert (pl.read_csv(tmp_path / "out.csv")["status"] == "left out").sum() == 2
    assert "secret_withdrew" in command("corpus", *arguments).out


def test_skipped_files_are_named_without_unmatched_rows(command, arguments, tmp_path):
    result = command("corpus", tmp_path / "interviews", "--leave-out", "p0", "--json")
    assert [entry["path"] for entry in result.json["skipped"]] == ["secret_unreadable.txt"]


def test_excluded_table_rows_are_counted_across_selections():
    frame = pl.DataFrame({"text": TEXTS * 3, "age": range(6)})
    corpus = lmstudio.read(frame, text_column="text", where="age>1")
    assert lmstudio.cluster(corpus, 2, where="age<5", keep_case=True).corpus.excluded_document_count == 3
