"""The entry point of the desktop application."""

import os
import signal
import sys
from collections.abc import Sequence
from pathlib import Path

from PySide6.QtCore import QMessageLogContext, QSettings, QTimer, QtMsgType, qInstallMessageHandler
from PySide6.QtGui import QIcon
from PySide6.QtWidgets import QApplication

from lmstudio.core.files import APPLICATION_NAME, get_user_directories
from lmstudio.core.runtime.allocator import configure_allocator
from lmstudio.gui.session.idle_tasks import IdleTasks
from lmstudio.gui.session.jobs import Jobs
from lmstudio.gui.shell.dialogs import Dialogs
from lmstudio.gui.shell.exception_handler import LOGGER, ExceptionHandler, configure_logging
from lmstudio.gui.shell.main_window import MainWindow
from lmstudio.gui.widgets.theme import ICON_DIRECTORY


def run_application(paths: Sequence[Path]) -> int:
    """Show the main window, open `paths`, run the event loop and return the exit status."""
    directories = get_user_directories()
    log_path = directories.user_log_path / "lmstudio.log"
    configure_logging(log_path)
    qInstallMessageHandler(_handle_startup_message)
    app = QApplication([APPLICATION_NAME])
    qInstallMessageHandler(lambda _kind, _context, message: LOGGER.warning("Qt: %s", message))
    app.setDesktopFileName(APPLICATION_NAME)
    app.setWindowIcon(QIcon(str(ICON_DIRECTORY / "lmstudio.svg")))
    settings = QSettings(str(directories.user_config_path / "window.ini"), QSettings.Format.IniFormat)
    window = MainWindow(settings, Dialogs(settings), directories.user_state_path / "recovery")
    ExceptionHandler(window.shell, log_path).install()
    window.pages.loaded.connect(IdleTasks(window.shell).start_warm_up)
    for signal_number in (signal.SIGINT, signal.SIGTERM):
        signal.signal(
            signal_number,
            lambda received_signal, _: _handle_termination_signal(received_signal, window.shell.jobs),
        )
    window.show()
    QTimer.singleShot(0, window, lambda: window.start(paths))
    exit_status = app.exec()
    qInstallMessageHandler(None)
    return exit_status


def main() -> None:
    """Start the application from the GUI launcher, which opens no console on Windows."""
    configure_allocator()
    sys.exit(run_application([Path(argument) for argument in sys.argv[1:]]))


def _handle_termination_signal(signal_number: int, jobs: Jobs) -> None:
    """Stop `jobs`, which removes partially written files, then re-raise `signal_number`.

    Unsaved work is offered for recovery on the next start.
    """

    def terminate() -> None:
        jobs.close()
        signal.raise_signal(signal_number)

    signal.signal(signal_number, signal.SIG_DFL)
    # Deferred to the event loop, because a signal handler can run while a lock that the jobs need is held.
    QTimer.singleShot(0, jobs, terminate)


def _handle_startup_message(kind: QtMsgType, _context: QMessageLogContext, message: str) -> None:
    """Log a Qt `message`. If it is fatal, print the real cause and exit.

    Without a display, Qt would abort with misleading advice to reinstall.
    """
    LOGGER.warning("Qt: %s", message)
    if kind != QtMsgType.QtFatalMsg:
        return
    display = os.environ.get("WAYLAND_DISPLAY") or os.environ.get("DISPLAY")
    cause = (
        f"the display {display} does not answer, or Qt lacks a library such as libxcb-cursor0"
        if display
        else "there is no display"
    )
    hint = "The commands work without it: see lmstudio --help"
    print(f"lmstudio: the window cannot open: {cause}. {hint}", file=sys.stderr, flush=True)
    os._exit(1)
