import pickle
import subprocess
import sys

import pytest
from support.small_models import FOUR_LINES, generate_lines, train_model

import lmstudio
from lmstudio.core.runtime.memory_mapping import iter_arrays

FORK_HARNESS = """
import os, signal, sys
import polars as pl
from lmstudio import LmstudioError, from_texts, predict, score_lines, score_text, train

def run_in_child(function):
    if not (process_id := os.fork()):
        signal.alarm(120)
        try:
            function()
        except LmstudioError as error:
            os._exit(3 if "spawn" in str(error) else 1)
        os._exit(0)
    print(os.waitstatus_to_exitcode(os.waitpid(process_id, 0)[1]), flush=True)

def train_model():
    return train(from_texts(["the cat sat on the mat", "the dog sat"]))
"""


def run_forking_script(body):
    """Return the exit status of each child: 0 if it worked, 3 if the guard raised, negative if it hung."""
    return list(map(int, subprocess.check_output([sys.executable, "-c", FORK_HARNESS + body]).split()))


@pytest.mark.skipif(sys.platform == "win32", reason="Windows has no fork")
def test_forked_child_raises_where_polars_would_deadlock():
    body = """
model = train_model()
scored = score_text(model, "the cat")
run_in_child(lambda: score_lines(model, ["the cat"]))
run_in_child(lambda: predict(model))
run_in_child(scored.table)
run_in_child(lambda: model.step(model.start(), "The"))
run_in_child(lambda: model.step(model.start(), "the"))
run_in_child(lambda: pl.Series([1, 2]).sum())
"""
    assert run_forking_script(body) == [3, 3, 3, 3, 0, 0]


@pytest.mark.skipif(sys.platform != "linux", reason="only Linux shows whether polars has started its threads")
def test_child_forked_before_first_use_works():
    assert run_forking_script('run_in_child(lambda: score_lines(train_model(), ["the cat"]))') == [0]


@pytest.mark.parametrize("kind", ["trained", "loaded", "mixed", "adapted"])
def test_model_can_be_pickled_after_step(kind, tmp_path):
    model = train_model(FOUR_LINES)
    if kind == "loaded":
        lmstudio.export(model, tmp_path / "model.lmmodel")
        model = lmstudio.load_model(tmp_path / "model.lmmodel")
    elif kind == "mixed":
        model = lmstudio.mix([model, train_model(FOUR_LINES[:2])], weights=[0.5, 0.5]).model
    elif kind == "adapted":
        model = lmstudio.adapt(lmstudio.from_texts(generate_lines(0, 300)))
    expected = model.step(model.start(), "a")[0]
    restored = pickle.loads(pickle.dumps(model))
    assert restored.step(restored.start(), "a")[0] == expected
    assert not any(array.flags.writeable for array in iter_arrays(restored))
