"""The CLI's interaction with the operating system: wildcards, pipes, a full disk and signals."""

import signal
import subprocess
import sys
from pathlib import Path

import pytest

posix_only = pytest.mark.skipif(sys.platform == "win32", reason="Windows has no such signal or device")


@pytest.fixture
def text_files(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    for name in ("a.txt", "b[1].txt", "c.md"):
        Path(name).write_text(f"The cat sat on {name[0]} mat. Did it?")


def test_wildcards_expand_only_in_input_paths(command, text_files):
    assert command("corpus", "*.txt", "--json").out == command("corpus", "a.txt", "b[1].txt", "--json").out
    assert command("corpus", "b[1]*").status == 0
    assert command("train", "?.*", "-o", "m.lmmodel").status == 0
    assert command("explain", "*.lmmodel", "*", "--json").json["words"][0]["word"] == "<unk>"
    original_bytes = Path("m.lmmodel").read_bytes()
    command("train", "a.txt", "-o", "*.lmmodel")
    assert Path("m.lmmodel").read_bytes() == original_bytes


def test_wildcard_with_wrong_match_count_reports_error(command, text_files):
    assert "none that matches" in command("corpus", "*.pdf").err
    assert "matches 2 files" in command("train", "c.md", "--test", "*.txt", "-o", "m.lmmodel").err


PRINT_SCRIPT = """
import lmstudio.cli, lmstudio.cli.desktop
lmstudio.cli.desktop.command.callback = lambda **_: [print("word" * 100) for _ in range({lines})] and None
lmstudio.cli.main()
"""


def test_broken_pipe_exits_silently():
    arguments = [sys.executable, "-c", PRINT_SCRIPT.format(lines=100_000), "desktop"]
    with subprocess.Popen(arguments, stdout=subprocess.PIPE, stderr=subprocess.PIPE) as process:
        process.stdout.read(4)
        process.stdout.close()
        assert process.stderr.read() == b""


@pytest.mark.skipif(sys.platform != "linux", reason="only Linux has a device that is always full")
@pytest.mark.parametrize("lines", [1, 1000])
def test_stdout_on_full_disk_reports_single_line_error(lines):
    with Path("/dev/full").open("w") as full_device:
        arguments = [sys.executable, "-c", PRINT_SCRIPT.format(lines=lines), "desktop"]
        process = subprocess.run(arguments, stdout=full_device, stderr=subprocess.PIPE, text=True)
    assert process.stderr == "lmstudio: standard output: cannot write: no space left on device\n"
    assert process.returncode == 1


WRITE_SCRIPT = """
import pathlib, sys, time
import lmstudio.cli, lmstudio.cli.desktop
from lmstudio.core.files import atomic_write
from lmstudio.gui.shell.main_window import MainWindow

def write(progress=lambda _: None, **_):
    with atomic_write(pathlib.Path("work", "result.csv")):
        print("writing", flush=True)
        while True:
            progress("")
            time.sleep(0.01)

lmstudio.cli.desktop.command.callback = write
MainWindow.start = lambda window, _: window.shell.jobs.run("Writing", write)
lmstudio.cli.main()
"""


@posix_only
@pytest.mark.parametrize("front_end", ["desktop", "window"])
def test_sigterm_removes_temporary_files(tmp_path, monkeypatch, front_end):
    for name in ("HOME", "XDG_CONFIG_HOME", "XDG_STATE_HOME"):
        monkeypatch.setenv(name, str(tmp_path))
    (tmp_path / "work").mkdir()
    arguments = [sys.executable, "-c", WRITE_SCRIPT, front_end]
    with subprocess.Popen(arguments, cwd=tmp_path, stdout=subprocess.PIPE) as process:
        assert process.stdout.readline() == b"writing\n"
        process.terminate()
        try:
            process.communicate(timeout=120)
        finally:
            process.kill()
    assert process.returncode in (-signal.SIGTERM, 128 + signal.SIGTERM)
    assert list((tmp_path / "work").iterdir()) == []


@pytest.mark.skipif(sys.platform != "linux", reason="only Linux enforces ulimit -v")
@pytest.mark.parametrize("megabytes", [500, 750, 1000, 1300])
def test_address_space_limit_never_aborts_process(tmp_path, megabytes):
    (tmp_path / "long.txt").write_text("the cat sat on the mat and the dog ran off\n" * 1_500_000)
    arguments = ["sh", "-c", f'ulimit -v {megabytes}000; exec "$@"', "sh", sys.executable, "-m", "lmstudio"]
    process = subprocess.run([*arguments, "corpus", tmp_path / "long.txt"], capture_output=True, text=True)
    assert (process.returncode, len(process.stderr.splitlines())) in ((0, 0), (1, 1)), process.stderr
    assert process.returncode == 0 or "GB" in process.stderr


def test_list_option_accepts_repeated_flags(command, text_files):
    separate_flags = command("corpus", ".", "--leave-out", "a.txt", "--leave-out", "c.md", "--json").json
    assert separate_flags == command("corpus", ".", "--leave-out", "a.txt,c.md", "--json").json
    assert separate_flags != command("corpus", ".", "--leave-out", "c.md", "--json").json


EXIT_SCRIPT = """
import atexit, lmstudio.cli, lmstudio.cli.desktop
atexit.register(print, "handler ran", end="")
lmstudio.cli.desktop.command.callback = lambda **_: 3
lmstudio.cli.main()
"""


def test_exit_runs_handlers_and_flushes_their_output():
    process = subprocess.run([sys.executable, "-c", EXIT_SCRIPT, "desktop"], capture_output=True, text=True)
    assert (process.returncode, process.stdout) == (3, "handler ran")
