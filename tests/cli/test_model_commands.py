import subprocess
import sys

import polars as pl
import pytest
from support.small_models import FOUR_LINES, generate_lines


@pytest.fixture(autouse=True)
def working_directory(tmp_path, monkeypatch, command):
    monkeypatch.chdir(tmp_path)
    for name, lines in {
        "four": FOUR_LINES,
        "many": generate_lines(1, 300),
        "held": [*generate_lines(2), "a b c"],
    }.items():
        (tmp_path / f"{name}.txt").write_text("\n".join(lines))
    (tmp_path / "empty.txt").touch()
    options = "--tokens whitespace --method absolute --discount 0.5 --form backoff"
    assert command("train", "four.txt", "-o", "four.lmmodel", *options.split()).status == 0
    return tmp_path


def test_eval_explain_and_predict_agree(command, working_directory):
    (working_directory / "test.txt").write_text("a b d")
    words = command("explain", "four.lmmodel", "a b d", "--json").json["words"]
    assert [(word["word"], word["order"]) for word in words] == [("a", 2), ("b", 3), ("d", 1), ("</s>", 1)]
    top_step = words[2]["steps"][0]
    assert [top_step[key] for key in ("order", "count", "context_count", "share", "weight")] == pytest.approx(
        [3, 0, 3, 0, 2 / 3]
    )
    result = command("eval", "four.lmmodel", "test.txt", "--json").json
    assert 10 ** result["log10"] == pytest.approx(
        pl.Series([word["probability"] for word in words]).product()
    )
    assert (result["predictions"], result["unknown"]) == (4, 0)
    predictions = command("predict", "four.lmmodel", "a b", "--top", 0, "--json").json["next"]
    assert predictions[0] == {"word": "c", "probability": 0.5}
    assert {entry["word"] for entry in predictions} == {*"abcde", "<unk>", "</s>"}
    assert "α(a b) = 0.3333 left over" in command("explain", "four.lmmodel", "a b d").out


def test_train_evaluates_only_on_request(command):
    train = "train", "many.txt", "-o", "many.arpa.gz", "--method", "jelinek-mercer"
    assert "perplexity" not in command(*train, "--json").json
    assert "held back" in command(*train, "--evaluate").out
    tested = command(*train, "--test", "held.txt", "--json").json
    assert tested["log10"] == pytest.approx(
        command("eval", "many.arpa.gz", "held.txt", "--json").json["log10"]
    )


def test_mix_and_export_report_their_costs(command, working_directory):
    command("train", "many.txt", "-o", "many.arpa", "--tokens", "whitespace")
    mixed = command(
        "mix", "many.arpa", "four.lmmodel", "-o", "mix.lmmodel", "--held-out", "held.txt", "--json"
    ).json
    assert mixed["weights"][0] > 0.9
    assert mixed["perplexity_known"] < min(mixed["parts"])
    cost = command(
        "export", "mix.lmmodel", "-o", "mix.arpa", "--prune", 1e-3, "--test", "held.txt", "--json"
    ).json["cost"]
    assert cost["before"]["perplexity_known"] == pytest.approx(mixed["perplexity_known"])
    assert cost["after"]["log10"] == pytest.approx(
        command("eval", "mix.arpa", "held.txt", "--json").json["log10"]
    )
    fixed_weights_result = command(
        "mix", "many.arpa", "four.lmmodel", "-o", "flat.arpa", "--weights", "0.7,0.3"
    )
    assert "Perplexity on text sampled from the model goes from" in fixed_weights_result.out


def test_commands_write_tables_images_and_samples(command, working_directory):
    command("score", "four.lmmodel", "four.txt", "-o", "words.csv")
    assert pl.read_csv("words.csv")["word"].to_list() == " ".join(FOUR_LINES).split()
    command("export", "four.lmmodel", "-o", "counts.csv")
    assert pl.read_csv("counts.csv").filter(ngram="a b c")["count"].item() == 2
    command("export", "four.lmmodel", "-o", "words.xlsx", "--table", "vocabulary")
    assert pl.read_excel("words.xlsx").height == 7
    command("explain", "four.lmmodel", "a b d", "--word", 3, "-o", "ladder.png")
    assert (working_directory / "ladder.png").read_bytes().startswith(b"\x89PNG")
    assert command("generate", "four.lmmodel", "--temperature", 0, "--sentences", 1).out == "a b c\n"
    assert command("compare", "many.txt", "--order", 2).out.count("bigram") == 11


@pytest.mark.parametrize(
    ("line", "message"),
    [
        ("train missing.txt -o m.lmmodel", "missing.txt"),
        ("train empty.txt -o m.lmmodel", "empty.txt: .*empty"),
        ("train four.txt -o m.lm", r"m\.lm: .*\.arpa"),
        ("train four.txt -o nowhere/m.lmmodel", "nowhere does not exist"),
        ("train four.txt -o m.lmmodel --order x", "--order"),
        ("train four.txt -o m.lmmodel --lambda 0.5", "no option lambda"),
        ("train four.txt -o m.lmmodel --min-count many", "whole number"),
        ("train four.txt -o m.lmmodel --test four.txt", "never counted"),
        ("eval four.txt four.txt", "four.txt: not a model"),
        ("eval missing.lmmodel four.txt", "missing.lmmodel: cannot open"),
        ("eval . four.txt", "cannot open"),
        ("export four.lmmodel -o four.lmmodel", "one of the inputs"),
        ("export four.lmmodel -o m.arpa --prune -1", "at least 0"),
        ("mix four.lmmodel -o m.lmmodel --weights 1", "two models"),
    ],
)
def test_command_error_is_one_line_and_writes_nothing(command, working_directory, line, message):
    paths_before = set(working_directory.iterdir())
    result = command(*line.split())
    assert (result.status > 0, result.out, result.err.count("\n")) == (True, "", 1)
    assert pl.Series([result.err]).str.contains(message).item()
    assert set(working_directory.iterdir()) == paths_before


def test_help_loads_no_heavy_library():
    process = subprocess.run(
        [sys.executable, "-X", "importtime", "-m", "lmstudio", "--help"], capture_output=True, text=True
    )
    assert "explain" in process.stdout
    assert not any(name in process.stderr for name in ("numpy", "numba", "polars", "PySide6", "matplotlib"))


def test_repeated_output_flag_is_rejected(command, working_directory):
    result = command("train", "four.txt", "-o", "both.lmmodel", "-o", "both.arpa")
    assert result.status != 0
    assert "only once" in result.err
    assert list(working_directory.glob("both.*")) == []


def test_misspelled_command_suggests_closest_match(command):
    result = command("trian", "four.txt", "-o", "m.lmmodel")
    assert (result.status, result.err.endswith("Did you mean train?\n")) == (2, True)
