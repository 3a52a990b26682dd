import shutil
from importlib.resources import files

import polars as pl
import pytest

import lmstudio


@pytest.fixture
def corpus_directory(tmp_path):
    return shutil.copytree(files("lmstudio_resources") / "sample" / "english", tmp_path / "english")


def test_adapted_model_works_with_every_command(command, corpus_directory, tmp_path):
    model, test = tmp_path / "best.lmmodel", corpus_directory / "Sport" / "relay.txt"
    trained = command("adapt", corpus_directory, "-o", model, "--test", test, "--json").json
    assert {name.split(":")[0] for name in lmstudio.load_model(trained["model"]).topics.names} >= {
        "Cooking",
        "Economy",
    }
    evaluation = command("eval", model, test, "--json").json
    assert evaluation["perplexity"] == pytest.approx(trained["perplexity"])

    assert command("score", model, test, "-o", tmp_path / "words.csv").status == 0
    assert pl.read_csv(tmp_path / "words.csv").height > 100
    predictions = command("predict", model, "The bank", "--top", 0, "--json").json["next"]
    assert sum(word["probability"] for word in predictions) == pytest.approx(1, abs=1e-6)
    assert "seen 3 words ago" in command("explain", model, "The comet and the comet").out
    assert command("generate", model, "--seed", 1).out == command("generate", model, "--seed", 1).out != ""

    assert "ARPA cannot hold" in command("export", model, "-o", tmp_path / "best.arpa").err
    assert command("export", model, "-o", tmp_path / "best.arpa", "--static").status == 0
    static = lmstudio.evaluate(lmstudio.load_model(model).ngram, test)
    as_arpa = command("eval", tmp_path / "best.arpa", test, "--tokens", "words", "--json").json
    assert as_arpa["perplexity"] == pytest.approx(static.perplexity, rel=1e-4)


def test_adapt_evaluates_and_reports_excluded_components(command, corpus_directory, tmp_path):
    result = command(
        "adapt", corpus_directory, "-o", tmp_path / "m.lmmodel", "--evaluate", "--without", "pairs,triples"
    )
    assert "Left out: pairs, triples." in result.out
    assert "held back" in result.out
    assert "Recent pairs" not in command("explain", tmp_path / "m.lmmodel", "The sun").out


def test_adapt_rejects_arpa_output_before_training(command, tmp_path):
    result = command("adapt", tmp_path / "missing", "-o", tmp_path / "best.arpa")
    assert result.status == 1
    assert "ARPA cannot hold" in result.err
    assert not list(tmp_path.iterdir())
