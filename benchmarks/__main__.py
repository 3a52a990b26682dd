"""Time lmstudio against other tools, and check that the results agree: python benchmarks [PART...]."""

import argparse
import os
import platform
import sys
import tempfile
from importlib import import_module
from pathlib import Path

sys.path.append(str(Path(__file__).resolve().parents[1] / "tests"))

from harness import BenchmarkRunner

from lmstudio.core.runtime.allocator import configure_allocator

PARTS = [
    "ngrams",
    "scoring",
    "binaries",
    "reading",
    "corpus",
    "topics",
    "coding",
    "search",
    "document_map",
    "adaptive",
    "window",
    "review",
    "blackboard",
    "breadth",
]
# Each of these takes many minutes, and gigabytes of disk.
LARGE_PARTS = ["growth", "bounded", "huge", "neural"]

parser = argparse.ArgumentParser(description=__doc__)
parser.add_argument(
    "parts", nargs="*", metavar="PART", help=f"{', '.join(PARTS)} by default; or {', '.join(LARGE_PARTS)}"
)
parser.add_argument("--repeats", type=int, default=3, help="runs of each contender")
parser.add_argument("--scratch", help="a directory that caches the prepared texts between runs")
arguments = parser.parse_args()

# The GUI benchmarks run in this process, which must use the application's allocator settings.
configure_allocator()
print(f"{platform.platform()}, {os.cpu_count()} cores, Python {platform.python_version()}")
with tempfile.TemporaryDirectory() as temporary:
    scratch = Path(arguments.scratch or temporary)
    scratch.mkdir(parents=True, exist_ok=True)
    for part in arguments.parts or PARTS:
        print(f"\n== {part}", flush=True)
        import_module(part).run(BenchmarkRunner(scratch, arguments.repeats))
