"""Run lmstudio and a peer alternately, and report the ratio of their median times."""

import json
import os
import shutil
import statistics
import subprocess
import sys
import tempfile
import time
from dataclasses import dataclass
from pathlib import Path

from support.public_data import extract_corpus


@dataclass
class Run:
    seconds: float
    peak_bytes: int = 0
    result: object = None


class BenchmarkRunner:
    def __init__(self, scratch, repeats):
        self.scratch, self.repeats = Path(scratch), repeats

    def data(self, name):
        """Return the directory of the public corpus `name`."""
        return extract_corpus(name, self.scratch)

    def process(self, *arguments, stdin=None, stdout=None):
        """Time the command `arguments`. The result is its standard output, unless `stdout` names a file."""
        program = shutil.which(str(arguments[0]))
        if program is None:
            sys.exit(f"{arguments[0]} is not on PATH")
        with (
            Path(stdin or os.devnull).open("rb") as stdin_file,
            Path(stdout).open("w+b") if stdout else tempfile.TemporaryFile() as stdout_file,
            tempfile.TemporaryFile() as stderr_file,
            tempfile.NamedTemporaryFile("r") as usage,
        ):
            # Use GNU time, because a direct child would inherit this process's peak memory.
            command = ["/usr/bin/time", "-f", "%M", "-o", usage.name, program, *map(str, arguments[1:])]
            started = time.perf_counter()
            status = subprocess.run(
                command, stdin=stdin_file, stdout=stdout_file, stderr=stderr_file, check=False
            ).returncode
            seconds = time.perf_counter() - started
            stdout_file.seek(0)
            stderr_file.seek(0)
            if status:
                sys.exit(f"{' '.join(map(str, arguments))} failed:\n{stderr_file.read().decode()[-2000:]}")
            return Run(seconds, 1024 * int(usage.read()), None if stdout else stdout_file.read().decode())

    def lmstudio(self, *arguments):
        """Time an lmstudio command. If `arguments` includes --json, the result is the parsed object."""
        run = self.process(sys.executable, "-m", "lmstudio", *arguments)
        if "--json" in arguments:
            run.result = json.loads(run.result)
        return run

    def call(self, function):
        """Time `function` in this process."""
        started = time.perf_counter()
        result = function()
        return Run(time.perf_counter() - started, 0, result)

    def measure_medians(self, *contenders):
        """Return the median time and maximum memory of `contenders`, which each return a `Run`.

        They run alternately, after one warm-up run of the first.
        """
        contenders[0]()
        rounds = [[contender() for contender in contenders] for _ in range(self.repeats)]
        return [
            Run(
                statistics.median(run.seconds for run in runs),
                max(run.peak_bytes for run in runs),
                runs[-1].result,
            )
            for runs in zip(*rounds, strict=True)
        ]

    def compare_speed(self, title, run_lmstudio, peer_name, run_peer, results_match=None):
        """Report the speedup over the peer. Exit if `results_match` is false for the two results."""
        lmstudio_run, peer_run = self.measure_medians(run_lmstudio, run_peer)
        if results_match and not results_match(lmstudio_run.result, peer_run.result):
            sys.exit(
                f"{title}: the answers differ: {lmstudio_run.result!s:.300} against {peer_run.result!s:.300}"
            )
        speedup = peer_run.seconds / lmstudio_run.seconds
        self.report(
            title,
            f"{speedup:.2f}x  us {format_run(lmstudio_run)}; {peer_name} {format_run(peer_run)}",
        )
        return lmstudio_run, peer_run

    def report(self, title, summary):
        print(f"{title:<48} {summary}", flush=True)


def format_run(run):
    duration = f"{run.seconds:.2f} s" if run.seconds >= 0.1 else f"{1000 * run.seconds:.3g} ms"
    return duration + (f", {run.peak_bytes / 1e6:,.0f} MB" if run.peak_bytes else "")
