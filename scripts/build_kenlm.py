"""Install KenLM's Python module, for the tests and benchmarks that compare against it.

The generated C++ in KenLM 0.3.0 does not compile for Python 3.13 or later, so Cython regenerates it.
"""

import subprocess
import sys
import tarfile
import tempfile
from importlib.util import find_spec
from pathlib import Path


def run_module(module, *arguments):
    subprocess.run([sys.executable, "-m", module, *arguments], check=True)


if not find_spec("kenlm"):
    with tempfile.TemporaryDirectory() as directory:
        run_module(
            "pip",
            "download",
            "--quiet",
            "--no-deps",
            "--no-binary=kenlm",
            "--dest",
            directory,
            "kenlm==0.3.0",
        )
        source = Path(directory, "kenlm-0.3.0")
        with tarfile.open(f"{source}.tar.gz") as archive:
            archive.extractall(directory)
        run_module("cython", "--cplus", source / "python" / "kenlm.pyx")
        run_module("pip", "install", "--quiet", source)
