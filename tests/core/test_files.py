import mmap
import os
import subprocess
import sys
from contextlib import suppress
from pathlib import Path

import psutil
import pytest

from lmstudio.core.errors import InputError
from lmstudio.core.files import atomic_write
from lmstudio.core.runtime.memory_mapping import open_for_mapping


@pytest.fixture
def target(tmp_path):
    (tmp_path / "words.csv").write_bytes(b"earlier")
    return tmp_path / "words.csv"


@pytest.fixture
def hold_open(monkeypatch, request):
    """Return a function that holds a file open. Outside Windows, the denied rename is mocked."""

    def hold_file(locked_path):
        if sys.platform == "win32":
            request.addfinalizer(locked_path.open("rb").close)
            return

        def move(source, destination, original_rename=os.rename):
            if locked_path in (source, destination):
                raise PermissionError(13, "Access is denied")
            original_rename(source, destination)
            return destination

        monkeypatch.setattr(Path, "rename", move)
        monkeypatch.setattr(Path, "replace", move)

    return hold_file


def test_atomic_write_keeps_both_files_if_target_becomes_locked(target, hold_open):
    expected = r"words.csv: cannot write: the file is open in another program.* words \(2\).csv"
    with pytest.raises(InputError, match=expected), atomic_write(target) as file:
        file.write(b"result")
        hold_open(target)
    contents = {path.name: path.read_bytes() for path in target.parent.iterdir()}
    assert contents == {"words.csv": b"earlier", "words (2).csv": b"result"}


@pytest.mark.skipif(sys.platform != "win32", reason="only Windows locks a file that is open")
def test_locked_target_is_rejected_before_processing(command, target):
    import _winapi

    share_reading_only = 1
    handle = _winapi.CreateFile(str(target), _winapi.GENERIC_WRITE, share_reading_only, 0, 3, 0, 0)
    message = command("cluster", "no such corpus", "-o", target).err
    _winapi.CloseHandle(handle)
    assert "open in another program" in message and "Close it" in message


def test_atomic_write_replaces_mapped_file_and_preserves_mapping(target):
    with (
        open_for_mapping(target) as opened,
        mmap.mmap(opened.fileno(), 0, access=mmap.ACCESS_READ) as memory_map,
    ):
        with atomic_write(target) as file:
            file.write(b"later")
        assert (memory_map[:], target.read_bytes()) == (b"earlier", b"later")
    with atomic_write(target) as file:
        file.write(b"last")
    assert list(target.parent.iterdir()) == [target]


BLOCKED_WRITER = """
import pathlib, sys
from lmstudio.core.files import atomic_write

with atomic_write(pathlib.Path(sys.argv[1])) as file:
    file.write(b"from the child")
    print("writing", flush=True)
    sys.stdin.read()
"""


@pytest.fixture
def writer(target):
    """Yield a child process that is writing `target`, and that finishes when its input is closed."""
    arguments = [sys.executable, "-c", BLOCKED_WRITER, target]
    with subprocess.Popen(arguments, stdin=subprocess.PIPE, stdout=subprocess.PIPE) as process:
        process.stdout.readline()
        yield process


def test_atomic_write_removes_file_of_killed_writer(target, writer):
    # On Windows the interpreter is a child of the virtual environment's launcher.
    processes = [psutil.Process(writer.pid), *psutil.Process(writer.pid).children()]
    for process in processes:
        # The interpreter may exit with its launcher.
        with suppress(psutil.NoSuchProcess):
            process.kill()
    psutil.wait_procs(processes)
    assert len(list(target.parent.iterdir())) == 2
    unrelated = target.with_name(".words.csv.notes.tmp")
    unrelated.touch()
    with atomic_write(target) as file:
        file.write(b"later")
    assert set(target.parent.iterdir()) == {target, unrelated}


@pytest.mark.parametrize("is_process_visible", [True, False])
def test_atomic_write_keeps_file_of_live_writer(target, writer, monkeypatch, is_process_visible):
    monkeypatch.setattr(psutil, "pid_exists", lambda _: is_process_visible)
    with atomic_write(target) as file:
        file.write(b"later")
    writer.communicate()
    assert (writer.returncode, target.read_bytes()) == (0, b"from the child")


def test_atomic_write_renames_target_if_replace_is_denied(target, monkeypatch):
    def deny_access(*_):
        raise PermissionError(13, "Access is denied")

    monkeypatch.setattr(Path, "replace", deny_access)
    with atomic_write(target) as file:
        file.write(b"later")
    assert {path.name: path.read_bytes() for path in target.parent.iterdir()} == {"words.csv": b"later"}
