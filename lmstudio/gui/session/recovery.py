"""Keep a snapshot of unsaved work, and offer to restore it after a crash.

Each window locks a separate directory. Each item's value is written once to its own file, and a small index
references those files, so typing in the editor never rewrites the models.
"""

import shutil
from collections.abc import Callable
from contextlib import suppress
from dataclasses import replace
from datetime import datetime
from pathlib import Path
from uuid import uuid4

from PySide6.QtCore import QLockFile, QObject, QTimer

from lmstudio.core.errors import InputError, LmstudioError, translate_os_errors
from lmstudio.core.files import atomic_write
from lmstudio.core.progress import Progress
from lmstudio.core.project import Project
from lmstudio.gui.session.project_files import ProjectManager
from lmstudio.gui.session.session import Session
from lmstudio.gui.session.workspace import has_content

ValuesByFile = dict[str, object]  # the value that each file holds

_FORMAT, _INDEX = "lmrecovery", "index"
_DELAY_MS, _URGENT_DELAY_MS = 2000, 100


class RecoveryManager(QObject):
    """Writes this window's snapshots to a subdirectory of `root_directory`."""

    def __init__(self, session: Session, projects: ProjectManager, root_directory: Path) -> None:
        super().__init__(session)
        self._session, self._workspace, self._projects, self._root_directory = (
            session,
            session.workspace,
            projects,
            root_directory,
        )
        self._directory = root_directory / uuid4().hex
        self._lock = _create_lock(self._directory)
        self._files: ValuesByFile = {}
        self._error_reported = self._is_urgent = False
        self._timer = QTimer(self, singleShot=True)
        self._timer.timeout.connect(self.write_snapshot)
        self._workspace.unsaved_changed.connect(self._schedule_snapshot)
        self._workspace.snapshot_requested.connect(self._expedite_snapshot)

    def offer_recovery(self, on_done: Callable[[], object]) -> None:
        """Offer each orphaned snapshot until one is recovered, then call `on_done`. Cancel keeps a
        snapshot.
        """
        for modified_time, directory in self._list_directories():
            lock = _create_lock(directory)
            if not lock.tryLock(0):
                continue
            # Without an index, the crash happened before the first snapshot was complete.
            answer = self._ask_to_recover(modified_time) if modified_time else "discard"
            if answer == "recover":
                self._recover(directory, lock, on_done)
                return
            if answer == "discard":
                shutil.rmtree(directory, ignore_errors=True)
            lock.unlock()
        on_done()

    def write_snapshot(self) -> None:
        """Update the snapshot, or delete it if there are no unsaved changes."""
        if self._session.jobs.is_running(self):
            self._schedule_snapshot()
            return
        self._is_urgent = False
        project = self._workspace.create_snapshot() if self._workspace.has_unsaved_changes else Project()
        directory, files = self._directory, self._files
        if has_content(project) and not self._lock.isLocked():
            with suppress(OSError):  # The write then fails too, and reports the cause.
                self._root_directory.mkdir(mode=0o700, parents=True, exist_ok=True)
                self._lock.tryLock(0)
        self._session.jobs.run(
            "Keeping a copy",
            lambda progress: _write_snapshot(directory, project, files, progress),
            self._on_snapshot_written,
            on_error=self._on_snapshot_error,
            key=self,
            quiet=True,
        )

    def close(self) -> None:
        """Delete the snapshot and release its lock. The jobs must have stopped."""
        self._timer.stop()
        shutil.rmtree(self._directory, ignore_errors=True)
        self._lock.unlock()

    def _list_directories(self) -> list[tuple[float, Path]]:
        """Return (index modification time or 0, directory) for running and crashed windows, newest first."""
        modified_times = {path.with_suffix(""): 0.0 for path in self._root_directory.glob("*")}
        for directory in modified_times:
            with suppress(OSError):
                modified_times[directory] = (directory / _INDEX).stat().st_mtime
        return sorted(
            ((modified_time, directory) for directory, modified_time in modified_times.items()), reverse=True
        )

    def _ask_to_recover(self, modified_time: float) -> str | None:
        formatted_time = f"{datetime.fromtimestamp(modified_time):%d %B at %H:%M}".lstrip("0")
        question = f"lmstudio did not close properly, and kept your unsaved work of {formatted_time}."
        return self._session.dialogs.ask(question, {"recover": "Recover", "discard": "Discard"})

    def _recover(self, directory: Path, lock: QLockFile, on_done: Callable[[], object]) -> None:
        def apply_snapshot(project: Project, files: ValuesByFile) -> None:
            # Reusing the directory keeps the work on disk at all times.
            self._session.jobs.cancel_key(self)
            self.close()
            self._directory, self._lock, self._files = directory, lock, files
            self._projects.replace(project)
            self._workspace.mark_unsaved()
            self._session.show_status("Recovered. Save the project to keep it")
            on_done()

        def on_error(error: LmstudioError) -> None:
            lock.unlock()
            on_done()
            self._session.jobs.failed.emit(InputError(f"The work could not be recovered: {error}"))

        self._session.jobs.run(
            "Recovering",
            lambda progress: _read_snapshot(directory, progress),
            lambda result: self._projects.confirm_discard(lambda: apply_snapshot(*result)),
            on_error=on_error,
        )

    def _schedule_snapshot(self) -> None:
        if not self._timer.isActive():
            self._timer.start(_URGENT_DELAY_MS if self._is_urgent else _DELAY_MS)

    def _expedite_snapshot(self) -> None:
        if not self._is_urgent:
            self._is_urgent = True
            self._timer.start(_URGENT_DELAY_MS)

    def _on_snapshot_written(self, files: ValuesByFile) -> None:
        self._files, self._error_reported = files, False

    def _on_snapshot_error(self, error: LmstudioError) -> None:
        self._files = {}
        if not self._error_reported:
            self._error_reported = True
            self._session.jobs.failed.emit(InputError(f"Your work is not protected against a crash: {error}"))


def _create_lock(directory: Path) -> QLockFile:
    lock = QLockFile(f"{directory}.lock")
    lock.setStaleLockTime(0)  # Stale only when its process has exited, whatever its age.
    return lock


def _write_snapshot(
    directory: Path, project: Project, existing_files: ValuesByFile, progress: Progress
) -> ValuesByFile:
    """Write the index of `project` and the values not in `existing_files`, and delete unused files."""
    from lmstudio.core.serialization import container

    if not has_content(project):
        shutil.rmtree(directory, ignore_errors=True)
        return {}
    names = {id(value): name for name, value in existing_files.items()}
    files = {names.setdefault(id(item.value), uuid4().hex): item.value for item in project.items}
    index = replace(
        project, items=tuple(replace(item, value=names[id(item.value)]) for item in project.items)
    )
    with translate_os_errors(directory, "write"):
        directory.mkdir(parents=True, exist_ok=True)
        for name, value in {**files, _INDEX: index}.items():
            if name not in existing_files:
                with atomic_write(directory / name) as file:
                    container.write_container(file, _FORMAT, value, progress)
        for path in directory.iterdir():
            if path.name not in (*files, _INDEX):
                path.unlink()
    return files


def _read_snapshot(directory: Path, progress: Progress) -> tuple[Project, ValuesByFile]:
    from lmstudio.core.serialization import container

    index = container.load_container(directory / _INDEX, _FORMAT, Project, progress)
    files = {
        item.value: container.load_container(directory / item.value, _FORMAT, object, progress)
        for item in index.items
    }
    return replace(index, items=tuple(replace(item, value=files[item.value]) for item in index.items)), files
