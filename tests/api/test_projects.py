import errno
import os
import subprocess
import sys

import pytest

import lmstudio
from lmstudio.core.errors import Cancelled, InputError
from lmstudio.core.project import Item, Project
from lmstudio.core.serialization import container


@pytest.fixture(scope="module")
def project():
    corpus = lmstudio.from_texts(["The cat sat.", "שלום עולם"])
    model = Item("m", "model", "Bigram", "", lmstudio.train(corpus, 2), {"corpus": "c", "kept": corpus})
    return Project((Item("c", "corpus", "<b>x</b>", "two", corpus), model), "The cat", {"model": "m"})


@pytest.fixture
def existing_path(tmp_path):
    path = tmp_path / "work.lmproject"
    lmstudio.save_project(Project(editor_text="earlier"), path)
    return path


def test_project_round_trip_preserves_shared_values(project, existing_path):
    lmstudio.save_project(project, existing_path)
    loaded = lmstudio.open_project(existing_path)
    corpus, model = loaded.items
    assert (loaded.editor_text, loaded.current, corpus.name) == ("The cat", {"model": "m"}, "<b>x</b>")
    assert model.extras == {"corpus": "c", "kept": corpus.value}
    assert lmstudio.predict(model.value, "the").equals(lmstudio.predict(project.items[1].value, "the"))


@pytest.mark.parametrize(
    "invalid_project",
    [
        Project((Item("a", "model", "a", "", 7),)),
        Project((Item("a", "corpus", "a", "", Project()),)),
        Project(current={"model": "gone"}),
    ],
)
def test_inconsistent_project_is_rejected(invalid_project, existing_path, monkeypatch):
    with pytest.raises(InputError, match="cannot be saved"):
        lmstudio.save_project(invalid_project, existing_path)
    with monkeypatch.context() as patch, existing_path.open("wb") as file:
        patch.setattr(Project, "validate", lambda _: None)
        container.write_container(file, "lmproject", invalid_project)
    with pytest.raises(InputError, match=r"work\.lmproject: damaged"):
        lmstudio.open_project(existing_path)


def test_cancelled_save_preserves_existing_file(project, existing_path):
    def cancel(*_):
        raise Cancelled

    with pytest.raises(Cancelled):
        lmstudio.save_project(project, existing_path, progress=cancel)
    assert lmstudio.open_project(existing_path).editor_text == "earlier"
    assert list(existing_path.parent.iterdir()) == [existing_path]


@pytest.mark.parametrize(("function_name", "error_code"), [("fsync", errno.ENOSPC), ("replace", errno.EROFS)])
def test_write_error_preserves_existing_file(project, existing_path, monkeypatch, function_name, error_code):
    def raise_os_error(*_):
        raise OSError(error_code, os.strerror(error_code))

    monkeypatch.setattr(os, function_name, raise_os_error)
    with pytest.raises(InputError, match=f"work.lmproject: cannot write: {os.strerror(error_code).lower()}"):
        lmstudio.save_project(project, existing_path)
    assert lmstudio.open_project(existing_path).editor_text == "earlier"
    assert list(existing_path.parent.iterdir()) == [existing_path]


INTERRUPTED_SAVE_SCRIPT = """
import sys
import lmstudio
from lmstudio.core.project import Item, Project

def wait_half_way(stage, fraction):
    if fraction > 0.5:
        print("half way", flush=True)
        sys.stdin.read()

item = Item("c", "corpus", "c", "", lmstudio.sample())
lmstudio.save_project(Project((item,)), sys.argv[1], progress=wait_half_way)
"""


def test_killed_save_preserves_existing_file(existing_path):
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE}
    with subprocess.Popen([sys.executable, "-c", INTERRUPTED_SAVE_SCRIPT, existing_path], **pipes) as process:
        assert process.stdout.readline().strip() == b"half way"
        process.kill()
    assert lmstudio.open_project(existing_path).editor_text == "earlier"
