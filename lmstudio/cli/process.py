"""Configure the standard streams and the signal handlers of a command's process, and end it."""

import atexit
import errno
import gc
import io
import os
import signal
import sys
from contextlib import suppress
from typing import Any, NoReturn

from lmstudio.core.errors import InputError, describe_os_error


class _StandardOutput(io.FileIO):
    """Raw standard output that exits on a broken pipe and raises InputError on any other failure."""

    def write(self, data: Any) -> int:
        try:
            return super().write(data)
        except OSError as error:
            # Discard buffered data, or flushing would fail again at interpreter shutdown.
            os.dup2(os.open(os.devnull, os.O_WRONLY), self.fileno())
            # The reader closed the pipe, as `head` does. Windows reports that as EINVAL.
            if error.errno in (errno.EPIPE, errno.EINVAL):
                sys.exit(1)
            raise InputError(f"standard output: cannot write: {describe_os_error(error)}") from error


def configure_streams() -> None:
    """Switch stdout and stderr to UTF-8 in any locale, and report write errors without a traceback."""
    if sys.stdout and not sys.stdout.isatty() and sys.stdout is sys.__stdout__:
        sys.stdout = io.TextIOWrapper(io.BufferedWriter(_StandardOutput(1, "w", closefd=False)), "utf-8")
    for stream in (sys.stdout, sys.stderr):
        if isinstance(stream, io.TextIOWrapper):
            stream.reconfigure(encoding="utf-8", errors="backslashreplace")


def install_signal_handlers() -> None:
    """Raise SystemExit on termination signals, so that partially written files are removed.

    A signal that is already ignored, such as SIGHUP under nohup, stays ignored.
    """
    for name in ("SIGTERM", "SIGHUP", "SIGBREAK"):
        if (signal_number := getattr(signal, name, None)) and signal.getsignal(
            signal_number
        ) == signal.SIG_DFL:
            signal.signal(signal_number, lambda received_signal, _: sys.exit(128 + received_signal))


def exit_process(status: int) -> NoReturn:
    """Run the exit handlers and exit with `status`, without the slow destruction of every module."""
    if "PySide6" in sys.modules:
        # Qt's destructors write the settings.
        gc.freeze()
        sys.exit(status)
    atexit._run_exitfuncs()
    for stream in filter(None, (sys.stdout, sys.stderr)):
        with suppress(OSError, InputError):
            stream.flush()
    os._exit(status)
