"""Create, open and save projects, with confirmation before unsaved changes are discarded."""

from collections.abc import Callable
from contextlib import suppress
from pathlib import Path

from PySide6.QtCore import QObject, Signal

from lmstudio.core.progress import Progress
from lmstudio.core.project import Project
from lmstudio.gui.session.session import Session
from lmstudio.gui.session.workspace import has_content

Callback = Callable[[], object]
FileSignature = tuple[int, int] | None


class ProjectManager(QObject):
    """Manages the open project. `path` is its file, or None if it has never been saved."""

    path_changed = Signal()
    path_used = Signal(object)  # the path that was opened or saved
    opened = Signal()

    def __init__(self, session: Session) -> None:
        super().__init__(session)
        self._session, self._workspace, self._jobs = session, session.workspace, session.jobs
        self.path: Path | None = None
        self._signature: FileSignature = None

    @property
    def name(self) -> str:
        return self.path.stem if self.path else "Untitled"

    def new_project(self) -> None:
        self.confirm_discard(lambda: self.replace(Project()))

    def replace(self, project: Project, path: Path | None = None, signature: FileSignature = None) -> None:
        """Replace the workspace with `project`, which was loaded from `path` with the file `signature`."""
        # Exports are self-contained and may finish. Other jobs would add their results to the wrong project.
        for job in self._jobs.get_visible_jobs():
            if not isinstance(job.key, Path) or job.key.suffix.lower() == ".lmproject":
                self._jobs.cancel(job)
        self._workspace.restore(project)
        self._set_path(path, signature)
        self.opened.emit()

    def open(self, path: Path, on_done: Callback = lambda: None) -> None:
        """Load the project at `path` in a job, then call `on_done`."""

        def read(progress: Progress) -> tuple[FileSignature, Project]:
            from lmstudio.api.projects import open_project

            return _get_file_signature(path), open_project(path, progress=progress)

        def start_loading() -> None:
            confirmed_revision = self._workspace.revision

            def on_loaded(signature: FileSignature, project: Project) -> None:
                def apply_project() -> None:
                    self.replace(project, path, signature)
                    on_done()

                # The workspace may have changed while the file was loading.
                apply_project() if self._workspace.revision == confirmed_revision else self.confirm_discard(
                    apply_project
                )

            self._jobs.run(
                f"Opening {path.name}", read, lambda result: on_loaded(*result), key="open project"
            )

        self.confirm_discard(start_loading)

    def save(self, on_done: Callback = lambda: None) -> None:
        """Save the project, then call `on_done`. Ask first if another process has modified the file."""
        if self.path is None:
            self.save_as(on_done)
        elif self._jobs.is_running(self.path) or _get_file_signature(self.path) in (self._signature, None):
            self._write_project(self.path, on_done)
        else:
            question = f"Another window or program has changed {self.path.name} since you opened it."
            answer = self._session.dialogs.ask(question, {"save_as": "Save As…", "overwrite": "Overwrite"})
            if answer == "overwrite":
                self._write_project(self.path, on_done)
            elif answer:
                self.save_as(on_done)

    def save_as(self, on_done: Callback = lambda: None) -> None:
        if path := self._session.dialogs.ask_save_path("Save Project", self.name, [".lmproject"]):
            self._write_project(path, on_done)

    def confirm_discard(self, on_confirmed: Callback) -> None:
        """Call `on_confirmed` once there are no unsaved changes, or the user chooses to discard them."""
        if not (self._workspace.has_unsaved_changes and self.can_save()):
            on_confirmed()
            return
        answer = self._session.dialogs.ask(
            f"Save the changes to {self.name}?", {"save": "Save", "discard": "Discard"}
        )
        if answer == "save":
            # Confirm again, since the workspace may change during the save.
            self.save(lambda: self.confirm_discard(on_confirmed))
        elif answer == "discard":
            on_confirmed()

    def can_save(self) -> bool:
        return bool(has_content(self._workspace.create_snapshot()) or self.path)

    def _write_project(self, path: Path, on_done: Callback) -> None:
        project, revision = self._workspace.create_snapshot(), self._workspace.revision

        def write(progress: Progress) -> FileSignature:
            from lmstudio.api.projects import save_project

            save_project(project, path, progress=progress)
            return _get_file_signature(path)

        def on_saved(signature: FileSignature) -> None:
            self._workspace.mark_saved(revision)
            self._set_path(path, signature)
            self._session.show_status(f"Saved {path.name}")
            on_done()

        self._jobs.run(f"Saving {path.name}", write, on_saved, key=path)

    def _set_path(self, path: Path | None, signature: FileSignature) -> None:
        self.path, self._signature = path, signature
        self.path_changed.emit()
        if path:
            self.path_used.emit(path)


def _get_file_signature(path: Path) -> FileSignature:
    """Return the modification time and size of `path`, or None if they cannot be read."""
    with suppress(OSError):
        stat_result = path.stat()
        return stat_result.st_mtime_ns, stat_result.st_size
    return None
