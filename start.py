"""Install lmstudio into .venv on the first run, then start it.

python3 start.py              open the window
python3 start.py test         run the tests; further arguments go to pytest
python3 start.py train ...    any other arguments go to the lmstudio command
"""

import ctypes
import hashlib
import importlib.util
import os
import platform
import shutil
import signal
import subprocess
import sys
import sysconfig
from pathlib import Path

ROOT = Path(__file__).resolve().parent
VENV = ROOT / ".venv"
PYTHON = str(VENV / ("Scripts/python.exe" if os.name == "nt" else "bin/python"))
PYTHON_VERSION = (ROOT / ".python-version").read_text().strip()
SOURCE_DIRECTORIES = (".", "resources", "icons")
PIP_INSTALL = (PYTHON, "-m", "pip", "install", "--disable-pip-version-check", "--quiet", "--prefer-binary")

# Qt's dependencies on Debian and Ubuntu: each package, and a shared library that it provides.
QT_LIBRARIES = {
    "libdbus-1-3": "libdbus-1.so.3",
    "libegl1": "libEGL.so.1",
    "libfontconfig1": "libfontconfig.so.1",
    "libgl1": "libGL.so.1",
    "libglib2.0-0": "libglib-2.0.so.0",
    "libxcb-cursor0": "libxcb-cursor.so.0",
    "libxcb-icccm4": "libxcb-icccm.so.4",
    "libxcb-image0": "libxcb-image.so.0",
    "libxcb-keysyms1": "libxcb-keysyms.so.1",
    "libxcb-randr0": "libxcb-randr.so.0",
    "libxcb-render-util0": "libxcb-render-util.so.0",
    "libxcb-shape0": "libxcb-shape.so.0",
    "libxcb-xkb1": "libxcb-xkb.so.1",
    "libxkbcommon-x11-0": "libxkbcommon-x11.so.0",
    "libxkbcommon0": "libxkbcommon.so.0",
}
# The CPU flags that the default build of polars requires, as named in /proc/cpuinfo.
POLARS_CPU_FLAGS = {"avx2", "fma", "bmi1", "bmi2", "abm", "movbe", "pclmulqdq"}
CPU_INFO = Path("/proc/cpuinfo")
PF_AVX2_INSTRUCTIONS_AVAILABLE = 40


def log_message(message: str) -> None:
    print(f"start.py: {message}", file=sys.stderr, flush=True)


def run_command(*command: str) -> bool:
    """Run `command` and return whether it succeeded. Its output goes to stderr, since stdout is
    lmstudio's.
    """
    return subprocess.call(command, cwd=ROOT, stdout=sys.stderr) == 0


def can_load_library(library: str) -> bool:
    try:
        ctypes.CDLL(library)
    except OSError:
        return False
    return True


def install_system_packages() -> None:
    """Install the missing Debian packages, asking first if that requires sudo."""
    missing_packages = [package for package, library in QT_LIBRARIES.items() if not can_load_library(library)]
    if not any(Path("/usr/share/fonts").rglob("*.[ot]tf")):
        missing_packages.append("fonts-dejavu-core")
    if not importlib.util.find_spec("ensurepip"):
        missing_packages.append(f"python3.{sys.version_info.minor}-venv")
    if not missing_packages:
        return
    sudo = ["sudo"] if os.geteuid() else []
    install_command = [*sudo, "apt-get", "install", "--yes", "--no-install-recommends", *missing_packages]
    log_message(f"some system packages are missing: {' '.join(install_command)}")
    if sudo and not (
        shutil.which("sudo") and sys.stdin.isatty() and input("Run that now? [y/N] ") in ("y", "Y")
    ):
        log_message("continuing without them. Run that command before you open the window")
        return
    run_command(*sudo, "apt-get", "update")
    if not run_command(*install_command):
        log_message("the system packages could not be installed, so the window may not open")


def get_unsupported_reason(system: str, machine: str, release: str) -> str:
    """Return why the dependencies have no wheels for this platform, or "" if it is supported.

    `release` is the version of macOS, or of glibc on Linux. .ci/wheels.py checks these rules against the
    index.
    """
    version = tuple(int(part) for part in release.split(".")[:2] if part.isdigit())
    is_arm, is_x86 = machine.lower() in ("arm64", "aarch64"), machine.lower() in ("amd64", "x86_64")
    if system not in ("Windows", "Darwin", "Linux") or not (is_arm or is_x86):
        return f"needs a 64-bit Python on Windows, macOS or Linux, and this is {system} on {machine}"
    if system == "Windows" and is_arm:
        return "needs the x64 Python, which Windows on ARM can run, since numba has no wheel for this one"
    if system == "Darwin" and is_x86:
        return "needs Apple silicon and its own Python, since numba has no wheel for Intel Macs"
    if system == "Darwin" and () < version < (14,):
        return f"needs macOS 14 or later, since Qt has no wheel for macOS {release}"
    minor = 39 if is_arm else 34
    if system == "Linux" and version < (2, minor):
        return f"needs glibc 2.{minor} or later, since Qt has no wheel for {release or 'other C libraries'}"
    return ""


def check_platform() -> None:
    """Exit with an error message if the platform is unsupported."""
    system, machine = platform.system(), platform.machine()
    if system == "Windows":  # An x64 Python on an ARM computer takes the x64 wheels.
        machine = sysconfig.get_platform().removeprefix("win-")
    elif sys.maxsize < 1 << 32:
        machine = "32 bits"
    release = platform.mac_ver()[0] if system == "Darwin" else platform.libc_ver()[1]
    if reason := get_unsupported_reason(system, machine, release):
        sys.exit(f"start.py: lmstudio {reason}")


def is_avx2_missing() -> bool:
    """Return whether this is an x86-64 processor on which the default build of polars would crash."""
    if sys.platform == "win32":
        return not ctypes.windll.kernel32.IsProcessorFeaturePresent(PF_AVX2_INSTRUCTIONS_AVAILABLE)
    # macOS has no such file, and ARM lists "Features" in it.
    lines = CPU_INFO.read_text().splitlines() if CPU_INFO.exists() else []
    return any(line.startswith("flags") and not POLARS_CPU_FLAGS.issubset(line.split()) for line in lines)


def install_compatible_polars() -> bool:
    """Install the slower build of polars only where needed, since polars prefers it once it is present."""
    if not is_avx2_missing():
        return True
    log_message("this processor lacks AVX2, so installing the build of polars for older processors")
    return run_command(*PIP_INSTALL, "polars[rtcompat]")


def create_venv() -> bool:
    """Create the virtual environment, clearing one from another Python version, whose scripts would run
    it.
    """
    config_path = VENV / "pyvenv.cfg"
    is_stale = config_path.exists() and f" = {PYTHON_VERSION}".encode() not in config_path.read_bytes()
    return run_command(sys.executable, "-m", "venv", *(["--clear"] if is_stale else []), str(VENV))


def install_editable(requirement: str) -> bool:
    return run_command(*PIP_INSTALL, "--editable", requirement)


def set_up() -> bool:
    """Install lmstudio and compile its kernels. Return False if the step must be repeated on the next
    start.
    """
    check_platform()
    if shutil.which("apt-get") and shutil.which("dpkg"):
        install_system_packages()
    log_message(f"installing into {VENV}, which takes a few minutes, once")
    if not (create_venv() and install_editable(".") and install_compatible_polars()):
        sys.exit("start.py: the installation failed: see above. Fix the error and run start.py again")
    log_message("fetching the English sentence encoder, which finds better topics in short texts")
    if not run_command(PYTHON, "-P", "-m", "lmstudio", "encoders", "--fetch", "english"):
        log_message("continuing without the encoder. To retry: start.py encoders --fetch english")
    log_message("compiling the inner loops")
    # pip precompiles only the dependencies. With bytecode caching off, each start would recompile lmstudio.
    run_command(PYTHON, "-m", "compileall", "-q", "lmstudio")
    if not (compiled := run_command(PYTHON, "-P", "-m", "lmstudio.warm_up")):
        log_message("compilation failed: see above. Continuing, and the next start will retry")
    return compiled


def set_up_tests() -> bool:
    """Install the test dependencies, and build KenLM if there is a C++ compiler."""
    log_message("installing the test dependencies")
    if not install_editable(".[test]"):
        sys.exit("start.py: the test tools could not be installed: see above")
    has_compiler = any(map(shutil.which, ("c++", "g++", "clang++", "cl")))
    if not (has_compiler and run_command(PYTHON, "scripts/build_kenlm.py")):
        log_message(
            "KenLM needs a C++ compiler and was not built, so the tests that compare with it are skipped"
        )
    return True


def main(arguments: list[str]) -> None:
    if not platform.python_version().startswith(f"{PYTHON_VERSION}."):
        sys.exit(f"start.py: lmstudio needs Python {PYTHON_VERSION}, and this is {platform.python_version()}")
    # PYTHONPATH is set because macOS skips .pth files in an iCloud directory.
    sources = [str(ROOT / source) for source in SOURCE_DIRECTORIES]
    os.environ["PYTHONPATH"] = os.pathsep.join(filter(None, [*sources, os.environ.get("PYTHONPATH")]))
    is_test_run = arguments[:1] == ["test"]
    # A step is repeated if the dependencies change or the checkout moves.
    expected_digest = hashlib.sha256((ROOT / "pyproject.toml").read_bytes() + os.fsencode(ROOT)).hexdigest()
    for step in (set_up, set_up_tests) if is_test_run else (set_up,):
        marker_path = VENV / f"{step.__name__}.done"
        if not (
            marker_path.exists() and Path(PYTHON).exists() and marker_path.read_text() == expected_digest
        ):
            marker_path.unlink(missing_ok=True)
            if step():
                marker_path.write_text(expected_digest)
    if is_test_run:
        os.chdir(ROOT)
    command = [PYTHON, "-P", "-m", *(["pytest", *arguments[1:]] if is_test_run else ["lmstudio", *arguments])]
    if os.name == "nt":
        # Windows has no exec. Ctrl+C reaches both processes, and only the child should handle it.
        signal.signal(signal.SIGINT, lambda *_: None)
        sys.exit(subprocess.call(command))
    os.execv(PYTHON, command)


if __name__ == "__main__":
    main(sys.argv[1:])
