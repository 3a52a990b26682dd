"""Log unhandled exceptions and report them in a dialog, without closing the window."""

import faulthandler
import logging
import sys
import threading
import traceback
from contextlib import suppress
from pathlib import Path
from types import TracebackType

from PySide6.QtCore import QObject, Qt, Signal

from lmstudio.core.errors import LmstudioError
from lmstudio.gui.shell.services import Shell

LOGGER = logging.getLogger("lmstudio")
_MAX_LOG_BYTES = 1 << 20


def configure_logging(path: Path) -> None:
    """Send log records, warnings and crash tracebacks to `path`. Do nothing if it cannot be opened."""
    with suppress(OSError):
        path.parent.mkdir(parents=True, exist_ok=True)
        is_too_large = path.exists() and path.stat().st_size > _MAX_LOG_BYTES
        handler = logging.FileHandler(path, "w" if is_too_large else "a", "utf-8", errors="backslashreplace")
        logging.basicConfig(format="%(asctime)s %(process)d %(name)s: %(message)s", handlers=[handler])
        logging.captureWarnings(True)
        faulthandler.enable(handler.stream or sys.stderr)


class ExceptionHandler(QObject):
    """Handles uncaught exceptions on all threads, and shows each distinct traceback once."""

    _exception_raised = Signal(str)

    def __init__(self, shell: Shell, log_path: Path) -> None:
        super().__init__(shell)
        self._shell, self._log_path = shell, log_path
        self._seen_tracebacks: set[str] = set()
        self._is_dialog_open = False
        # Queued, because a dialog must not open on a worker thread or during painting.
        self._exception_raised.connect(self._show_dialog, Qt.ConnectionType.QueuedConnection)

    def install(self) -> None:
        sys.excepthook = self.handle_exception
        threading.excepthook = lambda hook_arguments: self.handle_exception(
            hook_arguments.exc_type, hook_arguments.exc_value, hook_arguments.exc_traceback
        )

    def handle_exception(
        self,
        exception_type: type[BaseException],
        error: BaseException | None,
        traceback_object: TracebackType | None,
    ) -> None:
        if isinstance(error, LmstudioError):
            self._shell.jobs.failed.emit(error)
            return
        # An exception in a paint handler recurs on every repaint.
        formatted_traceback = "".join(traceback.format_exception(exception_type, error, traceback_object))
        if formatted_traceback in self._seen_tracebacks:
            self._shell.show_status(f"The same fault again: {exception_type.__name__}")
            return
        self._seen_tracebacks.add(formatted_traceback)
        LOGGER.error("unexpected exception\n%s", formatted_traceback)
        self._exception_raised.emit(f"{exception_type.__name__}: {' '.join(str(error).split()):.200}")

    def _show_dialog(self, summary: str) -> None:
        if self._is_dialog_open:
            return
        self._is_dialog_open = True
        self._shell.dialogs.show_message(
            "Something went wrong inside lmstudio, and that step was not finished. Your corpora, models "
            f"and clusterings are still here.\n\n{summary}\n\nThe details are in {self._log_path}"
        )
        self._is_dialog_open = False
