"""Check that the manual's examples run and its links resolve."""

import re
import shlex
import shutil
from importlib.resources import files
from pathlib import Path

import pytest

import lmstudio
from lmstudio.cli import COMMANDS

ROOT = Path(__file__).resolve().parents[1]
PAGES = {path.name: path for path in [ROOT / "README.md", *sorted((ROOT / "docs").glob("*.md"))]}
CODE_BLOCK = re.compile(r"^```(python|sh)\n(.*?)^```", re.MULTILINE | re.DOTALL)


@pytest.mark.parametrize(
    "name", [name for name, path in PAGES.items() if CODE_BLOCK.search(path.read_text("utf-8"))]
)
def test_doc_examples_run(name, tmp_path, monkeypatch, command):
    shutil.copytree(files("lmstudio_resources") / "sample", tmp_path / "sample")
    monkeypatch.chdir(tmp_path)
    namespace = {}
    for language, code in CODE_BLOCK.findall(PAGES[name].read_text("utf-8")):
        if language == "python":
            exec(compile(code, name, "exec"), namespace)
            continue
        for program, *arguments in filter(
            None, (shlex.split(line, comments=True) for line in code.replace("\\\n", "").splitlines())
        ):
            result = command(*arguments)
            assert (program, result.status) == ("lmstudio", 0), result.err


@pytest.mark.parametrize("name", PAGES)
def test_doc_links_resolve(name):
    targets = re.findall(r"\]\((?!https?:)([^)#]+)", PAGES[name].read_text("utf-8"))
    assert [target for target in targets if not (PAGES[name].parent / target).exists()] == []


def test_docs_list_every_page_command_and_function():
    readme, commands, python = (
        PAGES[name].read_text("utf-8") for name in ("README.md", "commands.md", "python.md")
    )
    assert [name for name in PAGES if f"docs/{name}" not in readme] == ["README.md"]
    assert [name for name in COMMANDS if f"`{name}" not in commands] == ["window"]
    assert [name for name in lmstudio.__all__ if not (name in python and getattr(lmstudio, name))] == []
