import shutil
import subprocess
import sys
from pathlib import Path

import pytest
from support.driver import WindowDriver, run_until_cancelled

from lmstudio.api.projects import open_project, save_project
from lmstudio.core.project import Project


@pytest.fixture
def notes_path(tmp_path):
    path = tmp_path / "notes.txt"
    path.write_text("The cat sat. The dog sat.\n", encoding="utf-8")
    return path


@pytest.fixture
def second_app(app):
    """Yield a second window that shares the settings and the recovery directory."""
    driver = WindowDriver(app.directory)
    yield driver
    driver.close()


def get_item_names(app):
    return [item.name for item in app.workspace.items()]


def save_project_as(app, path):
    app.queue_answers(path)
    app.trigger("Save Project")
    return path


def test_project_opens_without_source_files(app, second_app, notes_path, tmp_path):
    app.drop(notes_path)
    app.workspace.set_editor_text("שלום 😀")
    assert app.window.isWindowModified()
    project = save_project_as(app, tmp_path / "עבודה שלי.lmproject")
    assert not app.window.isWindowModified()
    notes_path.unlink()
    second_app.drop(project)
    assert second_app.workspace.current("corpus").value.documents["text"][0].startswith("The cat sat.")
    assert (get_item_names(second_app), second_app.workspace.editor_text) == (["notes.txt"], "שלום 😀")
    assert second_app.window.windowTitle().startswith("עבודה שלי")
    assert not second_app.workspace.has_unsaved_changes
    assert second_app.window.opener.recent.get_paths() == [project, notes_path]


@pytest.mark.parametrize(("answers", "expected_count"), [((), 1), (("Save", None), 1), (("Discard",), 0)])
def test_new_project_discards_changes_only_if_confirmed(app, notes_path, answers, expected_count):
    app.drop(notes_path)
    app.queue_answers(*answers)
    app.trigger("New Project")
    assert len(get_item_names(app)) == expected_count


def test_close_is_aborted_if_save_fails(app, notes_path, tmp_path):
    app.drop(notes_path)
    app.queue_answers("Save", tmp_path / "missing" / "a.lmproject")
    app.window.close()
    app.wait_until_idle()
    assert app.window.isVisible()
    assert "cannot write" in app.window.notice.text()
    app.queue_answers("Save", tmp_path / "a.lmproject")
    app.window.close()
    app.wait_until_idle()
    assert not app.window.isVisible()
    assert [item.name for item in open_project(tmp_path / "a.lmproject").items] == ["notes.txt"]


def test_close_prompts_during_write(app, tmp_path):
    app.jobs.run("Writing", run_until_cancelled, key=tmp_path / "big.arpa")
    assert not app.window.close()
    assert "big.arpa" in app.dialogs.prompts[-1][0]


def test_corrupt_project_leaves_workspace_unchanged(app, notes_path, tmp_path):
    app.drop(notes_path)
    project = save_project_as(app, tmp_path / "a.lmproject")
    project.write_bytes(project.read_bytes()[:-100])
    app.drop(project)
    assert "a.lmproject: damaged" in app.window.notice.text()
    assert get_item_names(app) == ["notes.txt"]


def test_save_confirms_overwrite_of_external_changes(app, second_app, notes_path, tmp_path):
    project = tmp_path / "a.lmproject"
    save_project(Project(), project)
    for window, text in ((app, "first"), (second_app, "the second")):
        window.drop(project)
        window.workspace.set_editor_text(text)
    app.trigger("Save Project")
    second_app.trigger("Save Project")
    assert open_project(project).editor_text == "first"
    second_app.queue_answers("Overwrite")
    second_app.trigger("Save Project")
    assert open_project(project).editor_text == "the second"


CRASH_SCRIPT = """
import os, pathlib, sys
from support.driver import WindowDriver
from PySide6.QtWidgets import QApplication
application = QApplication([])
app = WindowDriver(pathlib.Path(sys.argv[1]))
app.drop(sys.argv[2])
app.workspace.set_editor_text("not saved")
app.window.recovery.write_snapshot()
app.wait_until_idle()
os._exit(9)
"""


def test_recovery_is_offered_until_accepted(app, notes_path):
    process = subprocess.run(
        [sys.executable, "-c", CRASH_SCRIPT, app.directory, notes_path], cwd=Path(__file__).parents[2]
    )
    assert process.returncode == 9
    notes_path.unlink()
    app.window.start([])
    app.wait_until_idle()
    assert (len(app.dialogs.prompts), get_item_names(app)) == (1, [])
    app.queue_answers("Recover")
    app.window.start([])
    app.wait_until_idle()
    assert (get_item_names(app), app.workspace.editor_text, app.workspace.has_unsaved_changes) == (
        ["notes.txt"],
        "not saved",
        True,
    )
    app.queue_answers("Discard")
    assert app.window.close()
    assert list((app.directory / "recovery").iterdir()) == []


def write_recovery_snapshot(app):
    app.window.recovery.write_snapshot()
    app.wait_until_idle()
    return {
        path.name: path.stat().st_mtime_ns
        for path in app.directory.glob("recovery/*/*")
        if path.name != "index"
    }


def test_recovery_writes_values_once_and_skips_locked_directories(app, second_app, notes_path, tmp_path):
    app.drop(notes_path)
    first = write_recovery_snapshot(app)
    app.workspace.set_editor_text("typing")
    assert len(first) == 1
    assert write_recovery_snapshot(app) == first
    second_app.window.start([])
    assert second_app.dialogs.prompts == []
    save_project_as(app, tmp_path / "a.lmproject")
    assert write_recovery_snapshot(app) == {}


def test_recovery_write_error_is_reported_and_retried(app, notes_path):
    app.drop(notes_path)
    shutil.rmtree(app.directory / "recovery", ignore_errors=True)
    (app.directory / "recovery").write_text("in the way")
    assert write_recovery_snapshot(app) == {}
    assert "not protected against a crash" in app.window.notice.text()
    (app.directory / "recovery").unlink()
    assert len(write_recovery_snapshot(app)) == 1


def test_recovery_deletes_partial_and_reports_corrupt_snapshot(app, notes_path):
    for name in ("half/1.tmp", "damaged/index"):
        (app.directory / "recovery" / name).parent.mkdir(parents=True)
        (app.directory / "recovery" / name).write_text("PK")
    app.window.start([])
    assert [path.name for path in (app.directory / "recovery").iterdir()] == ["damaged"]
    app.queue_answers("Recover")
    app.window.start([notes_path])
    app.wait_until_idle()
    assert "could not be recovered" in app.window.notice.text()
    assert get_item_names(app) == ["notes.txt"]


def test_new_project_cancels_jobs_except_exports(app, tmp_path):
    app.jobs.run("Training", run_until_cancelled)
    export = app.jobs.run("Writing", run_until_cancelled, key=tmp_path / "big.arpa")
    app.trigger("New Project", wait=False)
    assert app.jobs.get_visible_jobs() == [export]


def test_project_with_only_boards_is_saved_and_recoverable(app, tmp_path):
    app.workspace.set_board("back-off", ("a b a", 2))
    app.window.recovery.write_snapshot()
    app.wait_until_idle()
    assert list((app.directory / "recovery").glob("*/index"))
    app.queue_answers(tmp_path / "lecture.lmproject")
    app.trigger("Save Project")
    app.trigger("New Project")
    assert app.workspace.boards == {}
    app.drop(tmp_path / "lecture.lmproject")
    assert app.workspace.boards == {"back-off": ("a b a", 2)}
