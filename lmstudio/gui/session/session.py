"""The state of one window: its workspace, jobs, dialogs and undo history."""

from collections.abc import Callable, Mapping, Sequence
from pathlib import Path
from typing import Any, Protocol

from PySide6.QtCore import QObject, Signal
from PySide6.QtWidgets import QDialog

from lmstudio.api.exporting import export, get_exporters, validate_export_path
from lmstudio.core.progress import Progress
from lmstudio.gui.session.jobs import Jobs
from lmstudio.gui.session.undo_store import RemovedValue
from lmstudio.gui.session.workspace import Workspace


class SessionDialogs(Protocol):
    """The dialogs that a session requires. Each method returns None if the user cancels."""

    def ask[Key](self, question: str, answers: Mapping[Key, str]) -> Key | None: ...

    def ask_save_path(self, title: str, name: str, suffixes: Sequence[str]) -> Path | None: ...

    def run(self, dialog: QDialog) -> bool: ...


class Session(QObject):
    """The workspace and the jobs of one window."""

    status_posted = Signal(str)

    def __init__(self, parent: QObject, dialogs: SessionDialogs) -> None:
        super().__init__(parent)
        self.dialogs = dialogs
        self.workspace = Workspace(self)
        self.jobs = Jobs(self)
        self.workspace.removed.connect(self.jobs.cancel_item)

    def show_status(self, message: str) -> None:
        """Show `message` in the status bar for a few seconds."""
        self.status_posted.emit(message)

    def export(
        self,
        subject: Any,
        name: str,
        *,
        first: str = "",
        make: Callable[[Progress], Any] | None = None,
        quantize: int | None = None,
    ) -> None:
        """Ask for a path, with `first` as the default suffix, and export `subject` in a job.

        For a result that is expensive to compute, `subject` is its class and `make` computes it in the same
        job.
        """
        suffixes = sorted(get_exporters(subject), key=lambda suffix: suffix != first)
        path = self.dialogs.ask_save_path("Export", name, suffixes)
        if path is None:
            return
        list_inputs = self.workspace.create_input_lister()

        def write(progress: Progress) -> None:
            validate_export_path(subject, path, list_inputs(), quantize)
            export(make(progress) if make else subject, path, quantize=quantize, progress=progress)

        self.jobs.run(f"Writing {path.name}", write, lambda _: self.show_status(f"Wrote {path}"), key=path)


class UndoHistory(QObject):
    """Offloads removed items to `directory`, and reloads them in a job on undo."""

    def __init__(self, session: Session, directory: Path) -> None:
        super().__init__(session)
        self._jobs, self._workspace, self._directory = session.jobs, session.workspace, directory
        self.stack = session.workspace.undo_stack
        self._workspace.value_removed.connect(self._offload_value)

    def undo(self) -> None:
        removed_value = self._workspace.peek_removed_value()
        if removed_value is None or removed_value.in_memory:
            self.stack.undo()
            return

        def finish_undo(_: object) -> None:
            if self._workspace.peek_removed_value() is removed_value:
                self.stack.undo()

        self._jobs.run("Bringing it back", removed_value.load_value, finish_undo, key=self)

    def _offload_value(self, removed_value: RemovedValue) -> None:
        # If the write fails, the value stays in memory.
        self._jobs.run(
            "Putting away",
            lambda progress: removed_value.offload(self._directory, progress),
            on_error=lambda _: None,
            quiet=True,
        )
