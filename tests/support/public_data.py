"""Access to the public corpora for tests and benchmarks. They are not distributed with the project."""

import os
import tarfile
from pathlib import Path

ARCHIVE_DIRECTORY = Path(
    os.environ.get("LMSTUDIO_DATA", Path(__file__).resolve().parents[3] / "shared" / "data")
)


def extract_corpus(name, scratch_directory):
    """Extract the corpus `name` into `scratch_directory` unless it is there, and return its directory."""
    directory = Path(scratch_directory) / name
    if not directory.exists():
        with tarfile.open(ARCHIVE_DIRECTORY / f"{name}.tar.xz") as archive:
            archive.extractall(scratch_directory, filter="data")
    return directory
