"""Per-user directories, and atomic file writes that preserve the previous file on any failure."""

__lazy_modules__ = ["psutil"]

import atexit
import glob
import os
import re
import secrets
import shutil
import sys
from collections.abc import Iterable, Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager, suppress
from itertools import count
from pathlib import Path
from threading import Event
from typing import BinaryIO

import psutil
from platformdirs import PlatformDirs

from lmstudio.core.errors import InputError, translate_os_errors

PathLike = str | os.PathLike[str]


_FILE_IN_USE_MESSAGE = "the file is open in another program, such as Excel"
_SYNC_BYTES = 4 << 20
_STAGING_NAME = "lmstudio-staging"
# Not "lmstudio": an unrelated program has that name.
APPLICATION_NAME = "lmstudio-ngram"


def get_user_directories() -> PlatformDirs:
    """Return the current user's directories for settings, data, caches and logs."""
    return PlatformDirs(APPLICATION_NAME, appauthor=False)


@contextmanager
def atomic_write(path: Path) -> Iterator[BinaryIO]:
    """Yield a temporary file in the directory of `path`. On success, sync it and rename it to `path`."""
    require_writable(path)
    with translate_os_errors(path, "write"):
        target = Path(os.path.realpath(path))
        _remove_abandoned_files(target)
        temporary = _create_hidden_path(target, "tmp")
        try:
            with temporary.open("xb") as file, _sync_in_background(file):
                # Some file systems have no locks.
                with suppress(OSError):
                    _lock_file(file)
                if target.exists():
                    shutil.copymode(target, temporary)
                yield file
            _replace_file(temporary, target, path)
        finally:
            temporary.unlink(missing_ok=True)


def _remove_abandoned_files(target: Path) -> None:
    """Remove the temporary files of earlier writers of `target` that were killed.

    A file is abandoned if the process id in its name is unused and no process holds its lock. The lock
    protects a writer on another computer or in a container, whose process id means nothing here.
    """
    for path, process_id in _find_hidden_files(target, "tmp"):
        if not psutil.pid_exists(process_id):
            with suppress(OSError):
                with path.open("r+b") as file:
                    _lock_file(file)
                path.unlink()


@contextmanager
def create_staging_directory(parent: Path) -> Iterator[Path]:
    """Yield a new hidden directory in `parent`, and remove it afterwards, like those of killed processes."""
    for path in find_abandoned_staging_directories(parent):
        shutil.rmtree(path)
    staging = _create_hidden_path(parent / _STAGING_NAME, "tmp")
    try:
        staging.mkdir(parents=True)
        yield staging
    finally:
        shutil.rmtree(staging, ignore_errors=True)


def find_abandoned_staging_directories(parent: Path) -> list[Path]:
    """Return the results of `create_staging_directory` in `parent` whose process no longer exists."""
    directories = _find_hidden_files(parent / _STAGING_NAME, "tmp")
    return [path for path, process_id in directories if not psutil.pid_exists(process_id)]


def _lock_file(file: BinaryIO) -> None:
    """Lock `file` until it is closed, or raise OSError. Windows needs no lock: it deletes no open file."""
    if sys.platform != "win32":
        import fcntl

        fcntl.flock(file, fcntl.LOCK_EX | fcntl.LOCK_NB)


@contextmanager
def _sync_in_background(file: BinaryIO) -> Iterator[None]:
    """Sync `file` as it grows, so that the final sync is short."""
    finished = Event()

    def sync_periodically() -> None:
        synced_size = 0
        while not finished.wait(0.005):
            if (size := os.fstat(file.fileno()).st_size) >= synced_size + _SYNC_BYTES:
                os.fsync(file.fileno())
                synced_size = size

    with ThreadPoolExecutor(1) as pool:
        sync_task = pool.submit(sync_periodically)
        try:
            yield
        finally:
            finished.set()
    # The system reports a failed write only once, so propagate the background thread's error.
    sync_task.result()
    file.flush()
    os.fsync(file.fileno())


def require_writable(path: Path) -> None:
    """Raise InputError if `path` is known to be unwritable. Call it before a long computation."""
    with translate_os_errors(path, "write"):
        if not path.exists():
            return
        if not path.is_file():
            raise InputError(f"{path}: cannot write: the path is a directory or a device, not a file")
        if not os.access(path, os.W_OK):
            raise InputError(f"{path}: cannot write: the file is read-only")
        try:
            os.close(os.open(path, os.O_WRONLY))
        except PermissionError:
            # A model that this process has mapped is not writable either, but it can be renamed.
            if not _can_rename(path):
                raise InputError(
                    f"{path}: cannot write: {_FILE_IN_USE_MESSAGE}. Close it there, and try again"
                ) from None


def _can_rename(path: Path) -> bool:
    try:
        path.rename(path)
    except PermissionError:
        return False
    return True


def _replace_file(temporary: Path, target: Path, display_path: Path) -> None:
    """Replace `target` with `temporary`. Error messages refer to `display_path`.

    Windows, and a share that it serves, cannot replace an open or mapped file, so such a target is renamed
    first.
    """
    try:
        temporary.replace(target)
    except PermissionError:
        if not target.exists():
            raise
        backup = _create_hidden_path(target, "old")
        try:
            target.rename(backup)
        except PermissionError:
            fallback_path = _rename_to_unused_name(temporary, target)
            raise InputError(
                f"{display_path}: cannot write: {_FILE_IN_USE_MESSAGE}. "
                f"The result is in {fallback_path.name} instead"
            ) from None
        try:
            temporary.rename(target)
        except BaseException:
            backup.rename(target)
            raise
        _try_remove(backup)
        atexit.register(_try_remove, backup)
    if sys.platform == "win32":
        for stale_backup, _ in _find_hidden_files(target, "old"):
            _try_remove(stale_backup)


def _rename_to_unused_name(temporary: Path, target: Path) -> Path:
    """Rename `temporary` to an unused variant of `target`, such as "words (2).csv"."""
    stem, dot, suffixes = target.name.partition(".")
    names = (target.with_name(f"{stem} ({number}){dot}{suffixes}") for number in count(2))
    return temporary.rename(next(name for name in names if not name.exists()))


def _create_hidden_path(target: Path, suffix: str) -> Path:
    return target.with_name(f".{target.name[:40]}.{os.getpid()}-{secrets.token_hex(4)}.{suffix}")


def _find_hidden_files(target: Path, suffix: str) -> Iterator[tuple[Path, int]]:
    """Yield each existing file that `_create_hidden_path` named, with its writer's process id."""
    prefix = f".{target.name[:40]}."
    for path in target.parent.glob(f"{glob.escape(prefix)}*.{suffix}"):
        if match := re.fullmatch(r"([0-9]{1,9})-[0-9a-f]{8}", path.stem[len(prefix) :]):
            yield path, int(match[1])


def _try_remove(path: Path) -> None:
    with suppress(OSError):
        path.unlink()


def require_not_input(target: Path, inputs: Iterable[PathLike]) -> None:
    """Raise InputError if `target` is the same file as one of `inputs`, under any name or link."""
    if not os.path.exists(target):  # noqa: PTH110 - Path.exists raises on a name that is too long
        return
    for source in map(Path, inputs):
        if source.exists() and target.samefile(source):
            raise InputError(
                f"{target}: the file is one of the inputs, so it is not overwritten. Use another name"
            )
