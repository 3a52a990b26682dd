import csv
import json
import os
import subprocess
import sys
from importlib.resources import files
from pathlib import Path

import pytest
from support.synthetic_corpora import (
    LIKED,
    WORDS,
    write_survey,
    write_topic_directory,
    write_yearly_directory,
)

INPUTS = Path(__file__).parents[1] / "inputs"


def read_csv_rows(path):
    return list(csv.reader(path.read_text("utf-8-sig").splitlines()))


@pytest.fixture
def corpus_directory(tmp_path):
    return write_topic_directory(tmp_path / "texts")


def test_classify_reproduces_cluster_assignments(command, corpus_directory, tmp_path):
    model, table = tmp_path / "a.lmtopics", tmp_path / "a.csv"
    report = command(
        "cluster", corpus_directory, "-o", model, "-o", table, "--folders", tmp_path / "sorted", "--json"
    ).json
    assert [(topic["id"], topic["size"]) for topic in report["topics"]] == [(1, 12), (2, 10), (3, 8)]
    assert set(report["topics"][2]["words"]) == {"goal", "match", "team", "coach", "score", "league"}
    first = report["documents"][0]
    assert (first["id"], first["label"], first["topic"], first["lead"] > 0) == (
        "food/00.txt",
        "food",
        1,
        True,
    )
    assert (report["nmi"], report["sweep"]["suggested"]) == (pytest.approx(1), 3)
    assert len(table.read_text().splitlines()) == 31
    assert len(list(tmp_path.glob("sorted/*/*.txt"))) == 30
    classified = command("classify", model, corpus_directory, "--json").json
    assert [topic | {"stability": 1} for topic in classified["topics"]] == report["topics"]
    for actual, expected in zip(classified["documents"], report["documents"], strict=True):
        assert actual["posterior"] < 0.99
        assert actual | {"posterior": expected["posterior"]} == expected
    assert "sport/07.txt" in command("classify", model, corpus_directory).out


def test_cluster_prints_contingency_table(command, corpus_directory):
    lines = [
        line.split()
        for line in command(
            "cluster", corpus_directory, "-k", 3, "--pin", "food/00.txt=Baking"
        ).out.splitlines()
    ]
    assert ["1", "Baking", "12"] in [line[:3] for line in lines]
    assert ["2", "0", "10", "0"] in lines


def test_learn_reports_its_confusion_table(command, corpus_directory):
    validation = command("learn", corpus_directory, "--json").json["cross_validation"]
    assert (validation["accuracy"], validation["confusion"]) == (1, [[12, 0, 0], [0, 10, 0], [0, 0, 8]])
    assert "Cross-validated accuracy 1.0000" in command("learn", corpus_directory).out


@pytest.mark.parametrize(
    ("arguments", "cause"),
    [
        (["-k", "0"], "whole number from 1"),
        (["-k", "many"], "whole number from 1"),
        (["-k", "31"], "at least 31 documents"),
        (["--lambda", "0"], "textbook"),
        (["--start", "random"], "textbook mode only"),
        (["--min-count", "9999"], "no word is left"),
        (["--stop-words", "klingon"], "klingon is"),
        (["--pin", "nobody=A"], "no document 'nobody'"),
        (["--pin", "food/00.txt"], "--pin takes"),
        (["--steps"], "give --textbook too"),
        (["--words", "oven"], "give --by too"),
        (["--by", "colour"], "colour"),
        (["-o", "out.doc"], "suffix picks the format"),
    ],
)
def test_cluster_error_is_one_line(command, corpus_directory, arguments, cause):
    result = command("cluster", corpus_directory, *arguments)
    assert (result.status, result.out, result.err.count("\n")) == (1, "", 1)
    assert cause in result.err


def test_cluster_is_independent_of_thread_count_and_hash_seed():
    def run_cluster(threads):
        names = ("PYTHONHASHSEED", "NUMBA_NUM_THREADS", "POLARS_MAX_THREADS", "OPENBLAS_NUM_THREADS")
        sample = files("lmstudio_resources") / "sample" / "english"
        arguments = [sys.executable, "-m", "lmstudio", "cluster", str(sample), "-k", "11", "--json"]
        environment = os.environ | dict.fromkeys(names, threads)
        return json.loads(subprocess.run(arguments, env=environment, capture_output=True, check=True).stdout)

    assert run_cluster("1") == run_cluster("3")


@pytest.mark.parametrize(("lambda_", "accuracy"), [(1, 0.7764), (0.061, 0.6332)])
def test_textbook_mode_reproduces_reference_results(command, data, lambda_, accuracy):
    options = ["-k", 9, "--textbook", "--tokens", "whitespace", "--lambda", lambda_, "--json"]
    report = command("cluster", data("course") / "develop.txt", *options).json
    assert (report["vocabulary"], report["accuracy"]) == (6800, pytest.approx(accuracy, abs=0.002))
    assert lambda_ == 1 or report["perplexity"] == pytest.approx(581.8, abs=0.1)


@pytest.mark.parametrize(
    ("name", "path", "k", "min_nmi"),
    [("bbc", "", 5, 0.89), ("mishnah", "", 6, 0.40), ("tables", "search-snippets.tsv", 8, 0.58)],
)
def test_cluster_reaches_minimum_nmi_on_labeled_corpora(command, data, name, path, k, min_nmi):
    runs = [
        command("cluster", data(name) / path, "-k", k, "--seed", seed, "--json").json for seed in range(3)
    ]
    assert sum(run["nmi"] for run in runs) / 3 >= min_nmi


def test_cluster_by_year_parses_file_names(command, tmp_path):
    corpus_directory, image_path = write_yearly_directory(tmp_path / "years"), tmp_path / "a.svg"
    flags = ["-k", 3, "--by", "year", "--step", "10 years", "--words", "nurse"]
    report = command(
        "cluster", corpus_directory, *flags, "-o", image_path, "-o", tmp_path / "a.json", "--json"
    ).json
    (by,), (words,) = report["by"], report["words_by"]
    assert (by["column"], by["values"][1], by["shares"][3]) == ("year", "1990–1999", [0.5, 0, 0.5])
    assert by["p"] < 0.01 and [row[0] > 0 for row in words["counts"]] == [False, False, True, True]
    assert report == json.loads((tmp_path / "a.json").read_bytes()) and "nmi" not in report
    assert "Uses in 10,000 words" in image_path.read_text("utf-8")
    assert "The topics change over time" in command("cluster", corpus_directory, *flags).out


def test_cluster_compares_by_column_and_preserves_cells(command, tmp_path):
    table, output_path = write_survey(tmp_path / "survey.csv"), tmp_path / "out.csv"
    report = command(
        "cluster", table, "--text-column", 3, "-k", 3, "--by", "Region", "-o", output_path, "--json"
    ).json
    (by,) = report["by"]
    assert (by["values"], by["sizes"], by["p"]) == (["East", "North", "South"], [18] * 3, 1)
    assert by["shares"] == [pytest.approx([4 / 9, 3 / 9, 2 / 9])] * 3
    assert (report["settings"]["text_column"], "nmi" in report) == (LIKED, False)
    assert [row[:4] for row in read_csv_rows(output_path)] == read_csv_rows(table)


def test_passage_export_does_not_repeat_document_text(command, tmp_path):
    table, output_path = tmp_path / "long.csv", tmp_path / "out.csv"
    table.write_text(
        "who,speech\n" + "".join(f"{speaker},{f'{words}. ' * 1500}\n" for speaker, words in WORDS.items())
    )
    flags = ["-k", 3, "--text-column", "speech", "--passage-words", 100]
    command("cluster", table, *flags, "-o", output_path, "-o", tmp_path / "out.xlsx")
    assert output_path.stat().st_size < 1.3 * table.stat().st_size and (tmp_path / "out.xlsx").is_file()


def test_cluster_outputs_omit_absolute_paths(command, corpus_directory, tmp_path):
    (private := tmp_path / "private").mkdir()
    (private / "mine.txt").write_text("oven")
    (corpus_directory / "food" / "broken.docx").write_text("no zip")
    outputs = [tmp_path / name for name in ("a.html", "a.json", "a.csv", "a.svg")]
    flags = [part for output in outputs for part in ("-o", output)]
    command("cluster", corpus_directory, "-k", 3, "--stop-words", private / "mine.txt", *flags)
    html, *others = (output.read_text("utf-8") for output in outputs)
    assert "mine.txt" in html and not [text for text in (html, *others) if tmp_path.name in text]


@pytest.mark.parametrize(
    ("lambda_", "first", "likelihoods"),
    [
        (0, [9 / 11, 3 / 4, 2 / 3, 2 / 11, 1 / 4, 1 / 3], [-42.1298, -39.1983, -35.6714, -35.0342]),
        (1, [8 / 11, 2 / 3, 3 / 5, 3 / 11, 1 / 3, 2 / 5], [-42.3902, -41.6811, -40.2952, -38.9072]),
    ],
)
def test_em_steps_match_reference_values(command, lambda_, first, likelihoods):
    flags = ["-k", 2, "--documents", "lines", "--textbook", "--lambda", lambda_, "--steps"]
    steps = command("cluster", INPUTS / "six-documents.txt", *flags, "--json").json["steps"]
    assert (steps[0]["priors"], [row[0] for row in steps[0]["posteriors"]]) == (
        [0.5, 0.5],
        pytest.approx(first),
    )
    assert [step["log_likelihood"] for step in steps[:4]] == pytest.approx(likelihoods, abs=1e-4)
    assert f"Log-likelihood {likelihoods[1]}" in command("cluster", INPUTS / "six-documents.txt", *flags).out


def test_year_directories_are_not_treated_as_labels(command, corpus_directory):
    for year, name in enumerate(WORDS, 2001):
        (corpus_directory / name).rename(corpus_directory / str(year))
    report = command("cluster", corpus_directory, "-k", 3, "--by", "year", "--json").json
    assert ("nmi" in report, report["by"][0]["values"]) == (False, ["2001", "2002", "2003"])
    assert "NMI" not in command("cluster", corpus_directory, "-k", 3).out


@pytest.mark.parametrize("name", ["cluster", "learn", "classify"])
def test_unknown_by_column_is_rejected_before_topics_are_assigned(
    command, corpus_directory, tmp_path, monkeypatch, name
):
    model_arguments = [tmp_path / "a.lmtopics"] * (name == "classify")
    if model_arguments:
        command("learn", corpus_directory, "-o", *model_arguments)
    monkeypatch.setattr(f"lmstudio.cli.{name}.{name}", lambda *_, **__: pytest.fail("topics were assigned"))
    assert (
        "there is no column 'lable'" in command(name, *model_arguments, corpus_directory, "--by", "lable").err
    )
