import configparser
import importlib.util
import os
import shlex
import subprocess
import sys
from pathlib import Path

import pytest

linux_only = pytest.mark.skipif(sys.platform != "linux", reason="this is how Linux desktops work")

EMPTY_WINDOW_SCRIPT = """
import pathlib, sys
import lmstudio.gui.app as program
application = program.QApplication([])
directory = pathlib.Path(sys.argv[1])
settings = program.QSettings(str(directory / "window.ini"), program.QSettings.Format.IniFormat)
window = program.MainWindow(settings, program.Dialogs(settings), directory)
window.show()
window.grab()
print(*{"numpy", "numba", "polars", "matplotlib", "scipy", "sklearn"} & set(sys.modules))
"""


def test_empty_window_imports_no_heavy_library(tmp_path):
    assert (
        subprocess.check_output([sys.executable, "-c", EMPTY_WINDOW_SCRIPT, tmp_path], text=True).split()
        == []
    )


OPEN_AND_QUIT_SCRIPT = """
from lmstudio.cli import main
from lmstudio.gui.shell.main_window import MainWindow

def quit_once_opened(window, paths, start=MainWindow.start):
    def report():
        print(*(item.name for item in window.shell.workspace.items()))
        window.shell.workspace.mark_saved(window.shell.workspace.revision)
        window.close()

    window.shell.workspace.changed.connect(report)
    start(window, paths)

MainWindow.start = quit_once_opened
main()
"""


@linux_only
def test_application_opens_argument_paths_and_exits_cleanly(tmp_path):
    (tmp_path / "notes.txt").write_text("The cat sat.")
    xdg_environment = {"XDG_CONFIG_HOME": str(tmp_path), "XDG_STATE_HOME": str(tmp_path)}
    arguments = [sys.executable, "-c", OPEN_AND_QUIT_SCRIPT, tmp_path / "notes.txt"]
    assert (
        subprocess.check_output(arguments, env=os.environ | xdg_environment, text=True, timeout=300)
        == "notes.txt\n"
    )
    assert "Traceback" not in (tmp_path / "lmstudio-ngram" / "log" / "lmstudio.log").read_text()


@linux_only
def test_missing_display_error_suggests_cli(tmp_path):
    environment = {"HOME": str(tmp_path), "LANG": "C.UTF-8"}
    environment |= {name: os.environ.get(name, "") for name in ("PATH", "PYTHONPATH")}
    process = subprocess.run(
        [sys.executable, "-m", "lmstudio"], env=environment, capture_output=True, text=True
    )
    (line,) = process.stderr.splitlines()
    assert process.returncode == 1
    assert "there is no display" in line and "lmstudio --help" in line


@linux_only
def test_desktop_entry_is_added_and_removed(command, monkeypatch, tmp_path):
    monkeypatch.setenv("XDG_DATA_HOME", str(tmp_path))
    monkeypatch.setattr(sys, "executable", "/my 100% tools/python")
    assert command("desktop").status == 0
    entry = configparser.RawConfigParser()
    entry.read(tmp_path / "applications" / "lmstudio-ngram.desktop")
    assert shlex.split(entry["Desktop Entry"]["Exec"])[0] == "/my 100%% tools/python"
    (icon,) = tmp_path.glob(f"icons/hicolor/scalable/apps/{entry['Desktop Entry']['Icon']}.svg")
    assert icon.read_text().startswith("<svg")
    assert command("desktop", "--remove").status == 0
    assert not any(path.is_file() for path in tmp_path.rglob("*"))


@pytest.fixture
def script(monkeypatch, tmp_path):
    """Load start.py for an empty checkout. `script.commands` records the commands instead of running them."""
    spec = importlib.util.spec_from_file_location("start", Path(__file__).parents[2] / "start.py")
    module = importlib.util.module_from_spec(spec)
    spec.loader.exec_module(module)
    module.ROOT = module.VENV = tmp_path
    module.PYTHON, module.commands, module.failing_argument = sys.executable, [], "nothing"
    (tmp_path / "pyproject.toml").write_text("first")
    module.run_command = lambda *command: (
        module.commands.append(" ".join(command)) or module.failing_argument not in command
    )
    module.can_load_library = lambda library: True
    monkeypatch.setenv("PYTHONPATH", "")
    monkeypatch.setattr(os, "execv", lambda _, command: module.run_command(*command))
    monkeypatch.chdir(tmp_path)
    return module


@linux_only
def test_setup_is_skipped_until_dependencies_change(script):
    script.main([])
    assert any("pip install" in command for command in script.commands)
    script.commands.clear()
    script.main(["eval", "a b"])
    assert script.commands == [f"{sys.executable} -P -m lmstudio eval a b"]
    (script.ROOT / "pyproject.toml").write_text("second")
    script.main([])
    assert any("pip install" in command for command in script.commands)


@linux_only
def test_failed_setup_is_retried_and_kenlm_is_optional(script):
    script.failing_argument = "."
    with pytest.raises(SystemExit, match="installation failed"):
        script.main(["test"])
    script.failing_argument = "scripts/build_kenlm.py"
    script.main(["test", "-x"])
    assert sum(command.endswith("--editable .") for command in script.commands) == 2
    assert script.commands[-1].endswith("-m pytest -x")


@linux_only
@pytest.mark.parametrize(
    ("user_id", "answer", "expected_install"), [(0, "", True), (1000, "y", True), (1000, "", False)]
)
def test_system_package_install_prompts_unless_root(script, monkeypatch, user_id, answer, expected_install):
    script.can_load_library = lambda library: library != "libEGL.so.1"
    script.input = lambda _: answer
    monkeypatch.setattr(os, "geteuid", lambda: user_id)
    monkeypatch.setattr(script.shutil, "which", lambda name: name)
    monkeypatch.setattr(sys.stdin, "isatty", lambda: True)
    script.install_system_packages()
    assert (
        any("apt-get install" in command and "libegl1" in command for command in script.commands)
        == expected_install
    )


@linux_only
def test_setup_marker_requires_warm_up_but_not_encoder(script):
    script.failing_argument = "lmstudio.warm_up"
    script.main([])
    assert not (script.VENV / "set_up.done").exists()
    script.failing_argument = "encoders"
    script.main([])
    assert (script.VENV / "set_up.done").exists()


@linux_only
def test_start_adds_checkout_to_pythonpath(script, tmp_path):
    script.ROOT = tmp_path / "דנה"
    script.ROOT.mkdir()
    (script.ROOT / "pyproject.toml").touch()
    script.main([])
    expected_directories = [script.ROOT, script.ROOT / "resources", script.ROOT / "icons"]
    assert list(map(Path, os.environ["PYTHONPATH"].split(os.pathsep))) == expected_directories


@linux_only
def test_unsupported_platform_is_rejected_before_install(script, monkeypatch):
    monkeypatch.setattr(script.platform, "libc_ver", lambda: ("glibc", "2.17"))
    with pytest.raises(SystemExit, match=r"^start.py: lmstudio needs glibc 2\.\d+ or later, [^\n]*2.17$"):
        script.main([])
    assert script.commands == []
    assert "Intel Macs" in script.get_unsupported_reason("Darwin", "x86_64", "14.1")
    assert script.get_unsupported_reason("Linux", "aarch64", "2.41") == ""


@linux_only
@pytest.mark.parametrize(
    ("cpu_info", "expected"),
    [
        ("flags\t: sse4_2 avx pclmulqdq", True),
        ("flags\t: sse4_2 avx avx2 fma bmi1 bmi2 abm movbe pclmulqdq\nvmx flags\t: ept", False),
        ("Features\t: fp asimd", False),
    ],
)
def test_set_up_installs_compatible_polars_only_without_avx2(script, tmp_path, cpu_info, expected):
    script.CPU_INFO = tmp_path / "cpuinfo"
    script.CPU_INFO.write_text(f"processor\t: 0\n{cpu_info}\n")
    script.main([])
    assert any(command.endswith("polars[rtcompat]") for command in script.commands) == expected


def test_other_python_version_is_rejected(script, monkeypatch):
    monkeypatch.setattr(script.platform, "python_version", lambda: "3.11.7")
    with pytest.raises(SystemExit, match=r"needs Python 3\.1\d, and this is 3\.11\.7$"):
        script.main([])
    assert script.commands == []


@pytest.mark.parametrize(
    ("venv_version", "expected_clear"), [("3.11.7", True), (sys.version.split()[0], False)]
)
def test_venv_is_cleared_only_for_other_python_version(script, venv_version, expected_clear):
    (script.VENV / "pyvenv.cfg").write_text(f"home = /usr/bin\nversion = {venv_version}\n")
    script.create_venv()
    assert ("--clear" in script.commands[0]) == expected_clear


def test_gui_launcher_configures_allocator():
    program = "import os, lmstudio.gui.app as a; a.run_application = lambda _: print(*os.environ); a.main()"
    environment = {name: value for name, value in os.environ.items() if name != "_RJEM_MALLOC_CONF"}
    assert b"_RJEM_MALLOC_CONF" in subprocess.check_output([sys.executable, "-c", program], env=environment)


FIRST_JOB_SCRIPT = """
import sys, threading
from PySide6.QtCore import QCoreApplication
from lmstudio.gui.session.jobs import Jobs

importers = []
def record_import(event, details):
    if event == "import" and details[0].startswith("polars"):
        importers.append(threading.current_thread())

sys.addaudithook(record_import)
application, jobs = QCoreApplication([]), Jobs()
jobs.run("First", lambda _: __import__("polars"), on_end=application.quit)
application.exec()
print(importers[0].is_alive(), importers[0] is threading.main_thread())
"""


def test_polars_is_imported_on_persistent_background_thread():
    assert subprocess.check_output([sys.executable, "-c", FIRST_JOB_SCRIPT], text=True).split() == [
        "True",
        "False",
    ]
