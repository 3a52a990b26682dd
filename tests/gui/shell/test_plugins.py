"""Tests of the plugin guide's example package, installed with pip, and of broken plugins."""

import subprocess
import sys
from pathlib import Path

import pytest
from PySide6.QtWidgets import QTreeWidget

from lmstudio.core import plugins

PLUGIN_DIRECTORY = Path(__file__).parents[2] / "outside_plugin"
SUBTITLES = "1\n00:00:01,000 --> 00:00:02,500\nwell well\n\n2\n00:00:03,000 --> 00:00:04,000\nwell then\n"


@pytest.fixture(scope="module")
def plugin_site(tmp_path_factory):
    target = tmp_path_factory.mktemp("site")
    offline = ["--no-index", "--no-deps", "--no-build-isolation"]
    subprocess.run(
        [sys.executable, "-m", "pip", "install", *offline, "--target", target, PLUGIN_DIRECTORY], check=True
    )
    return target


@pytest.fixture
def add_site_directory(monkeypatch):
    """Return a function that makes the packages in a directory appear installed for this test."""

    def add(directory):
        monkeypatch.syspath_prepend(directory)
        plugins._get_entry_points.cache_clear()
        # The command's flags are created at import time, and an earlier test may have imported it.
        monkeypatch.delitem(sys.modules, "lmstudio.cli.train", raising=False)

    yield add
    plugins._get_entry_points.cache_clear()


@pytest.fixture
def subtitle_path(add_site_directory, plugin_site, tmp_path):
    add_site_directory(plugin_site)
    (tmp_path / "film.srt").write_text(SUBTITLES)
    return tmp_path / "film.srt"


def test_cli_uses_plugin_reader_smoother_and_exporter(subtitle_path, command, tmp_path):
    assert dict(command("corpus", subtitle_path, "--json").json["top"]) == {"well": 3, "then": 1}
    model, table = tmp_path / "m.lmmodel", tmp_path / "words.md"
    result = command(
        "train", subtitle_path, "-o", model, "--order", 1, "--method", "linear", "--given-up", 0.5
    )
    assert result.status == 0, result.err
    # Half of 3 in 6, with two </s>, and half spread evenly over well, then, </s> and <unk>.
    first = command("predict", model, "", "--json").json["next"][0]
    assert (first["word"], first["probability"]) == ("well", pytest.approx(0.5 * 3 / 6 + 0.5 / 4))
    assert command("score", model, subtitle_path, "-o", table).status == 0
    assert "| then |" in table.read_text()


def test_window_loads_plugin_panel(subtitle_path, app, tmp_path):
    app.drop(subtitle_path)
    assert app.show_panel("lengths").table.frame.height == 1, app.window.notice.text()
    app.queue_answers(tmp_path / "lengths.md")
    app.trigger("Export Lengths…")
    assert (tmp_path / "lengths.md").read_text() == "| id | tokens |\n|---|---|\n| film.srt | 4 |\n"


def test_plugin_guide_matches_example_package():
    guide = (PLUGIN_DIRECTORY.parents[1] / "docs" / "plugins.md").read_text("utf-8")
    for path in (PLUGIN_DIRECTORY / "pyproject.toml", *PLUGIN_DIRECTORY.glob("*/[a-z]*.py")):
        assert path.read_text("utf-8") in guide, path.name


FAILING_PANEL_SOURCE = """
from lmstudio.gui.panel import Panel

class HalfBuilt(Panel):
    def __init__(self, shell):
        super().__init__(shell)
        self.add_action("View", "Half an Entry", print)
        raise ValueError("no such luck")
"""


@pytest.fixture
def broken_plugins(add_site_directory, tmp_path):
    dist_info = tmp_path / "faulty-1.dist-info"
    dist_info.mkdir()
    (dist_info / "METADATA").write_text("Name: faulty\nVersion: 1\n")
    (dist_info / "entry_points.txt").write_text(
        "[lmstudio.panels]\nabsent = nowhere:P\nhalf = half_built:HalfBuilt\n"
        "[lmstudio.smoothing]\nlost = nowhere:S\n"
    )
    (tmp_path / "half_built.py").write_text(FAILING_PANEL_SOURCE)
    add_site_directory(tmp_path)


def test_broken_plugins_are_reported_and_skipped(broken_plugins, app):
    assert app.window.pages.names == ["corpus", "train", "explain", "topics", "codebook", "blackboard"]
    assert "absent from faulty is broken" in app.window.notice.text()
    assert "lost from faulty is broken" in app.window.notice.text()
    assert "half is broken (ValueError: no such luck)" in app.window.notice.text()
    assert "Half an Entry" not in {action.text() for action in app.shell.menus.get_actions()}
    app.trigger("Plugins")
    first_row = app.window.help.pages["plugins"].findChild(QTreeWidget).topLevelItem(0)
    assert [first_row.text(column) for column in range(3)] == ["smoothing", "lost", "faulty"]
