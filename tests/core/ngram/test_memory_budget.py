"""Training gives the same model under any memory budget."""

import gc
import gzip
import json
import os
import subprocess
import sys

import psutil
import pytest
from support.small_models import FORMS, METHODS, create_corpus, generate_lines, score_tokens, train_model

import lmstudio
from lmstudio.core.errors import Cancelled, LimitError, OptionError
from lmstudio.core.ngram import backoff, counting, memory_budget, order_counter
from lmstudio.core.ngram.memory_budget import MemoryBudget, parse_memory
from lmstudio.core.ngram.tuning import scoring
from lmstudio.core.runtime import scratch
from lmstudio.core.runtime.scratch import get_allocator

LINES = generate_lines(3, line_count=400, vocabulary_size=40)


def export_bytes(model, directory):
    lmstudio.export(model, directory / "m.lmmodel")
    lmstudio.export(model, directory / "m.arpa")
    return (directory / "m.lmmodel").read_bytes(), (directory / "m.arpa").read_bytes()


def is_on_disk(model):
    return get_allocator(model.tables.probabilities[-1]).is_on_disk


@pytest.mark.parametrize("form", FORMS)
@pytest.mark.parametrize("method", [*METHODS, "mle"])
@pytest.mark.parametrize(
    "options", [{}, {"tune": True, "cutoffs": [1, 2], "min_count": 12}, {"markers": False, "order": 6}]
)
def test_model_files_are_independent_of_memory_budget(method, form, options, tmp_path, monkeypatch):
    expected_bytes = export_bytes(train_model(LINES, method=method, form=form, **options), tmp_path)
    for module in (backoff, counting, order_counter, scoring):
        monkeypatch.setattr(module, "CHUNK_SIZE", 150)
    model = train_model(LINES, method=method, form=form, memory="24K", **options)
    assert is_on_disk(model) or method == "held-out"
    assert export_bytes(model, tmp_path) == expected_bytes


@pytest.mark.parametrize(
    "options", [{}, {"tokens": "characters"}, {"documents": "lines"}, {"passage_words": 50}]
)
def test_sharded_reading_gives_same_model_files(options, tmp_path, monkeypatch):
    directory = tmp_path / "texts"
    directory.mkdir()
    for n in range(6):
        text = "".join(
            f"{line.capitalize()} in{n}.\n" for line in generate_lines(n, 3000 if n == 2 else 100, 300)
        )
        (directory / f"{n}.txt.gz").write_bytes(gzip.compress(text.encode()))
    options |= {"method": "jelinek-mercer", "test": directory / "4.txt.gz"}
    expected_bytes = export_bytes(lmstudio.train(directory, **options), tmp_path)
    monkeypatch.setattr(MemoryBudget, "shard_bytes", 9000)
    plan = lmstudio.plan(directory, **options)
    assert get_allocator(plan.corpus.sentences.tokens).is_on_disk
    assert export_bytes(plan.train(), tmp_path) == expected_bytes


def test_train_command_reads_stdin(tmp_path):
    arguments = ["train", "-", "--tokens", "whitespace", "--memory", "20K", "-o", tmp_path / "piped.arpa"]
    line = [sys.executable, "-m", "lmstudio", *arguments, "--json"]
    stdout = subprocess.check_output(line, input="\n".join(LINES).encode())
    assert json.loads(stdout)["model"] == str(tmp_path / "piped.arpa")
    assert (tmp_path / "piped.arpa").read_bytes() == export_bytes(train_model(LINES), tmp_path)[1]


def test_budget_defaults_to_available_memory(monkeypatch):
    assert not is_on_disk(train_model(LINES))
    monkeypatch.setattr(memory_budget, "get_available_bytes", lambda: 20_000)
    assert is_on_disk(train_model(LINES))
    assert is_on_disk(train_model(LINES, memory="500G"))


def test_insufficient_disk_space_raises_before_counting(monkeypatch):
    stages, usage = [], scratch.shutil.disk_usage(".")
    monkeypatch.setattr(scratch.shutil, "disk_usage", lambda _: usage._replace(free=1000))
    with pytest.raises(LimitError, match=r"trigram model needs about .* of scratch files"):
        train_model(LINES, memory="20K", progress=lambda stage, *_: stages.append(stage))
    assert not any("order" in stage for stage in stages)


@pytest.mark.skipif(sys.platform != "linux", reason="reads the process's maps")
def test_cancellation_releases_scratch_files():
    def count_scratch_mappings():
        gc.collect()
        return sum(
            scratch.get_scratch_directory() + "/#" in mapping.path
            for mapping in psutil.Process().memory_maps(False)
        )

    corpus, stages, before = create_corpus(LINES), [], count_scratch_mappings()
    options = {"tune": True, "form": "backoff", "cutoffs": [1, 2], "memory": "24K"}
    model = lmstudio.train(corpus, progress=lambda stage, *_: stages.append(stage), **options)
    assert count_scratch_mappings() > before
    del model
    for last in set(stages):

        def cancel(stage, *_, last=last):
            if stage == last:
                raise Cancelled

        with pytest.raises(Cancelled):
            lmstudio.train(corpus, progress=cancel, **options)
    assert count_scratch_mappings() == before


@pytest.mark.parametrize(
    ("text", "size"), [("1G", 2**30), ("1.5 GiB", 3 * 2**29), ("500mb", 500 * 2**20), ("2000000", 2e6)]
)
def test_parse_memory_accepts_units(text, size):
    assert parse_memory(text) == size


@pytest.mark.parametrize("memory", ["4", "0G", "-1G", "lots", "1,5G"])
def test_invalid_memory_size_is_rejected(memory):
    with pytest.raises(OptionError, match="with its unit"):
        train_model(LINES, memory=memory)


def test_training_runs_with_jit_disabled(tmp_path):
    """Uncompiled kernels, as used in a debugger, give the same model in memory and on disk."""
    (tmp_path / "text.txt").write_text("\n".join(LINES[:80]))
    script = """if True:
        import lmstudio, sys
        for n, options in enumerate(eval(sys.argv[1])):
            lmstudio.export(lmstudio.train("text.txt", tokens="whitespace", **options), f"{n}.arpa")
    """
    option_sets = [
        {"tune": True, "memory": "8K"},
        {"method": "jelinek-mercer"},
        {"method": "katz", "cutoffs": [1, 2]},
    ]
    line = [sys.executable, "-W", "error", "-c", script, repr(option_sets)]
    subprocess.run(line, cwd=tmp_path, env=os.environ | {"NUMBA_DISABLE_JIT": "1"}, check=True)
    for n, options in enumerate(option_sets):
        expected = score_tokens(train_model(LINES[:80], **options), LINES[80:99])
        assert score_tokens(lmstudio.load_model(tmp_path / f"{n}.arpa"), LINES[80:99]) == pytest.approx(
            expected, rel=1e-4
        )
