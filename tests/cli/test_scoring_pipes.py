import gzip
import json
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor

import pytest
from support.small_models import FOUR_LINES, create_corpus, generate_lines, train_model

import lmstudio
from lmstudio.api.line_scoring import score_lines
from lmstudio.core.errors import Cancelled, LmstudioError
from lmstudio.core.models.corpus_scoring import read_shards_for_model
from lmstudio.core.progress import ignore_progress
from lmstudio.core.runtime.pipelining import map_pipelined

LINES = ["a b c", "", "zzz b yyy", "<s> a b c </s>"]


@pytest.fixture
def model_path(tmp_path):
    lmstudio.export(train_model(FOUR_LINES), tmp_path / "model.lmmodel")
    return tmp_path / "model.lmmodel"


@pytest.mark.parametrize("name", ["lines.txt", "lines.csv", "lines.txt.gz"])
def test_score_prints_one_line_per_input_line(command, model_path, tmp_path, name):
    data = "\r\n".join(LINES).encode("utf-8-sig")
    (tmp_path / name).write_bytes(gzip.compress(data) if name.endswith("gz") else data)
    rows = [
        line.split("\t")
        for line in command("score", model_path, tmp_path / name, "--rows", "lines").out.splitlines()
    ]
    assert [row[1:] for row in rows] == [["4", "0"], ["1", "0"], ["4", "2"], ["4", "0"]]
    first, third = (lmstudio.score_text(model_path, LINES[index]).evaluation.log10 for index in (0, 2))
    end_probability = dict(lmstudio.predict(model_path, top=0).iter_rows())["</s>"]
    assert [10 ** float(row[0]) for row in rows] == pytest.approx(
        [10**first, end_probability, 10**third, 10**first], rel=1e-5
    )


def test_score_exports_line_table_and_otherwise_requires_output(command, model_path, tmp_path):
    (tmp_path / "lines.txt").write_text("\n".join(LINES), "utf-8")
    result = command(
        "score", model_path, tmp_path / "lines.txt", "--rows", "lines", "-o", tmp_path / "out.json", "--json"
    )
    rows = json.loads((tmp_path / "out.json").read_text("utf-8"))
    assert [row["line"] for row in rows] == LINES
    assert [row["log10"] for row in rows] == pytest.approx(score_lines(model_path, iter(LINES)))
    assert json.loads(result.out)["predictions"] == 13
    assert "--output" in command("score", model_path, tmp_path / "lines.txt").err


def test_score_flushes_result_before_next_input_line(model_path):
    arguments = [sys.executable, "-m", "lmstudio", "score", model_path, "-", "--rows", "lines"]
    with (
        subprocess.Popen(arguments, stdin=subprocess.PIPE, stdout=subprocess.PIPE) as process,
        ThreadPoolExecutor(1) as pool,
    ):
        try:
            for line, expected in zip(LINES, score_lines(model_path, LINES), strict=True):
                process.stdin.write(f"{line}\n".encode())
                process.stdin.flush()
                output_line = pool.submit(process.stdout.readline).result(120)
                assert float(output_line.split()[0]) == pytest.approx(expected, abs=1e-6)
        finally:
            process.stdin.close()
    assert process.returncode == 0


@pytest.mark.parametrize("lines", ["a b c", [1, 2], ["a", "\ud800"]])
def test_score_lines_rejects_invalid_input(model_path, lines):
    with pytest.raises(LmstudioError):
        score_lines(model_path, lines)


def test_score_lines_preserves_order_and_accepts_empty_input(model_path):
    assert score_lines(model_path, LINES * 2000).tolist() == score_lines(model_path, LINES).tolist() * 2000
    assert score_lines(model_path, []).shape == (0,)


@pytest.mark.parametrize("train", [lmstudio.train, lmstudio.adapt])
def test_evaluate_is_independent_of_shard_size(monkeypatch, tmp_path, train):
    model = train(create_corpus(generate_lines(1, line_count=300, vocabulary_size=40)), order=2)
    for seed in (2, 3):
        (tmp_path / f"{seed}.txt").write_text(
            "\n".join(generate_lines(seed, line_count=9000, vocabulary_size=50)), "utf-8"
        )
    expected = lmstudio.evaluate(model, tmp_path)
    monkeypatch.setattr("lmstudio.core.models.corpus_scoring._SHARD_BYTES", 30_000)
    assert sum(shard.is_continuation for shard in read_shards_for_model(model, tmp_path, ignore_progress)) > 1
    actual = lmstudio.evaluate(model, tmp_path)
    assert actual.log10 == pytest.approx(expected.log10, rel=1e-12)
    assert (actual.hits, actual.unknown) == (expected.hits, expected.unknown)


def test_map_pipelined_cancels_running_task():
    def run_until_cancelled(shard, progress):
        while True:
            progress("Scoring")

    def cancel(stage, fraction=None, partial=None):
        raise Cancelled

    with pytest.raises(Cancelled):
        map_pipelined(range(9), run_until_cancelled, pytest.fail, cancel)


LOADED_MODULES_SCRIPT = """
import sys
from lmstudio.cli import run_command
run_command(sys.argv[1:])
print(*sys.modules)
"""


@pytest.mark.skipif(sys.version_info < (3, 15), reason="earlier versions have no lazy imports")
def test_scoring_lines_imports_no_unused_subsystem(model_path, tmp_path):
    (tmp_path / "line.txt").write_text("a b c")
    arguments = ["score", model_path, tmp_path / "line.txt", "--rows", "lines"]
    output = subprocess.check_output([sys.executable, "-c", LOADED_MODULES_SCRIPT, *arguments], text=True)
    module_names = set(output.splitlines()[-1].split())
    assert "lmstudio.core.models.line_encoding" in module_names
    unused = ("text.pipeline", "ngram.training", "ngram.formats", "notation", "neural", "topics")
    assert not module_names & {f"lmstudio.core.{name}" for name in unused}
