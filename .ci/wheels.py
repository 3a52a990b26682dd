"""Resolve the dependencies to wheels for each platform, and check start.py's platform rules against that."""

import os
import runpy
import subprocess
import sys
from pathlib import Path

ROOT = Path(__file__).resolve().parents[1]
# uv's target name, then the values that start.py detects: the oldest supported release and its predecessor.
SYSTEMS = [
    ("x86_64-pc-windows-msvc", "Windows", "amd64", ""),
    ("aarch64-pc-windows-msvc", "Windows", "arm64", ""),
    ("aarch64-apple-darwin", "Darwin", "arm64", "14.0"),
    ("aarch64-apple-darwin", "Darwin", "arm64", "13.0"),
    ("x86_64-apple-darwin", "Darwin", "x86_64", "14.0"),
    ("x86_64-manylinux_2_34", "Linux", "x86_64", "2.34"),
    ("x86_64-manylinux_2_33", "Linux", "x86_64", "2.33"),
    ("aarch64-manylinux_2_39", "Linux", "aarch64", "2.39"),
    ("aarch64-manylinux_2_38", "Linux", "aarch64", "2.38"),
]
start = runpy.run_path(str(ROOT / "start.py"))
UV_FLAGS = f"--quiet --only-binary :all: --prerelease disallow --python-version {start['PYTHON_VERSION']}"

errors = ""
for target, system, machine, release in SYSTEMS:
    process = subprocess.run(
        [sys.executable, *f"-m uv pip compile {UV_FLAGS} --python-platform {target} pyproject.toml".split()],
        cwd=ROOT,
        env=os.environ | ({"MACOSX_DEPLOYMENT_TARGET": release} if system == "Darwin" else {}),
        capture_output=True,
        text=True,
    )
    unsupported_reason = start["get_unsupported_reason"](system, machine, release)
    print(system, machine, release, unsupported_reason or "supported", flush=True)
    if process.returncode and not unsupported_reason:
        errors += f"{target} {release}: {process.stderr}\n"
    elif unsupported_reason and not process.returncode:
        print("    Wheels are now available, so start.py can accept this platform.")
sys.exit(errors or None)
