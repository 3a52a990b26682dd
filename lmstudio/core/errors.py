"""User-facing errors. Each message is one line that names the cause and, if there is one, the fix."""

import os
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path


class LmstudioError(Exception):
    """Base class of the errors that the user can correct."""


class InputError(LmstudioError):
    """A file or a text cannot be used."""


class OptionError(LmstudioError):
    """An option is out of range, or conflicts with another option."""


class LimitError(LmstudioError):
    """A task exceeds a documented limit or the available memory."""


class Cancelled(Exception):
    """Raised by a progress callback to cancel the task."""


@contextmanager
def translate_os_errors(path: Path, action: str) -> Iterator[None]:
    """Re-raise an OSError as InputError("`path`: cannot `action`: <cause>")."""
    try:
        yield
    except OSError as error:
        raise InputError(f"{path}: cannot {action}: {describe_os_error(error)}") from error


def describe_os_error(error: OSError) -> str:
    """Return the platform-independent description of `error`, such as "no such file or directory"."""
    return (os.strerror(error.errno) if error.errno else str(error)).lower()
