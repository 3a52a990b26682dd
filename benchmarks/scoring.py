"""Benchmark scoring against KenLM: a single line, a whole text, line by line and word by word."""

import math
import re
import sys
from functools import partial

import kenlm
import numpy as np
from harness import format_run
from texts import count_words, prepare_large_text, prepare_small_text

import lmstudio
from lmstudio.api.line_scoring import score_lines

SENTENCE_COUNT = 10_000


def run(bench):
    for name, (text, test) in (("small", prepare_small_text(bench)), ("large", prepare_large_text(bench))):
        model, probing = build_models(bench, name, text)
        lines = (text if name == "small" else test).read_text().splitlines()
        measure_library(bench, name, model, probing, lines[:: len(lines) // SENTENCE_COUNT][:SENTENCE_COUNT])
    measure_single_line(bench, model, lines[0])
    measure_commands(bench, model, probing, text)


def build_models(bench, name, text):
    """Train a model on `text` and convert it for KenLM through ARPA, so that the scores are comparable."""
    model, arpa, probing = (
        bench.scratch / f"scoring-{name}.{suffix}" for suffix in ("lmmodel", "arpa", "bin")
    )
    bench.lmstudio("train", text, "--tokens", "whitespace", "--order", 5, "-o", model)
    bench.lmstudio("export", model, "-o", arpa)
    bench.process("build_binary", "probing", arpa, probing)
    arpa.unlink()
    return model, probing


def measure_library(bench, name, path, probing, lines):
    model, peer, sentences = (
        lmstudio.load_model(path),
        kenlm.Model(str(probing)),
        [line.split() for line in lines],
    )
    bench.compare_speed(
        f"{name} model: score_lines, {len(lines):,} sentences",
        partial(bench.call, lambda: score_lines(model, lines)),
        "kenlm module",
        partial(bench.call, lambda: [peer.score(line) for line in lines]),
        partial(np.allclose, rtol=1e-4),
    )

    batch_run, single_run = bench.measure_medians(
        partial(bench.call, lambda: score_lines(model, lines)),
        partial(bench.call, lambda: [score_lines(model, [line])[0] for line in lines]),
    )
    assert batch_run.result.tolist() == single_run.result
    micros = [1e6 * run.seconds / len(lines) for run in (single_run, batch_run)]
    bench.report(
        f"{name} model: score_lines on one line",
        f"{micros[0] / micros[1]:.0f} times a line in a batch: {micros[0]:.0f} µs; {micros[1]:.1f} µs",
    )

    def step():
        total = 0.0
        for words in sentences:
            state = model.start()
            for word in words:
                log10, state = model.step(state, word)
                total += log10
        return total

    def score_with_kenlm():
        total, state, next_state = 0.0, kenlm.State(), kenlm.State()
        for words in sentences:
            peer.BeginSentenceWrite(state)
            for word in words:
                total += peer.BaseScore(state, word, next_state)
                state, next_state = next_state, state
        return total

    lmstudio_run, peer_run = bench.measure_medians(
        partial(bench.call, step), partial(bench.call, score_with_kenlm)
    )
    assert math.isclose(lmstudio_run.result, peer_run.result, rel_tol=1e-5)
    micros = [1e6 * run.seconds / sum(map(len, sentences)) for run in (lmstudio_run, peer_run)]
    bench.report(
        f"{name} model: step",
        f"{micros[0] / micros[1]:.1f} times BaseScore: {micros[0]:.2f} µs; {micros[1]:.2f} µs",
    )


def measure_single_line(bench, model, line):
    text, tiny = bench.scratch / "line.txt", bench.scratch / "tiny.lmmodel"
    text.write_text(line + "\n")
    bench.lmstudio("train", text, "--tokens", "whitespace", "--order", 5, "-o", tiny)
    large, small, baseline = bench.measure_medians(
        *(partial(bench.lmstudio, "score", path, text, "--rows", "lines") for path in (model, tiny)),
        partial(bench.process, sys.executable, "-c", "import numba"),
    )
    bench.report(
        "one line, against importing numba",
        f"{large.seconds / baseline.seconds:.2f} times as long: {format_run(large)}; {format_run(baseline)}",
    )
    time_overhead, memory_overhead = (
        large.seconds / small.seconds - 1,
        large.peak_bytes / small.peak_bytes - 1,
    )
    overhead = f"{time_overhead:+.0%} time, {memory_overhead:+.0%} memory"
    bench.report(
        "one line, large model against a tiny one",
        f"{overhead}: {format_run(large)}; {format_run(small)}",
    )


def measure_commands(bench, model, probing, text):
    def has_same_perplexity(actual, expected):
        return math.isclose(
            actual["perplexity"], float(re.search(r"including OOVs:\s*(\S+)", expected)[1]), rel_tol=1e-4
        )

    def has_same_totals(actual, expected):
        totals = np.array(re.findall(r"Total: (\S+)", expected), float)
        return np.allclose(np.array(actual.split()[::3], float), totals, rtol=1e-4, atol=1e-4)

    def query(detail):
        return bench.process("query", "-v", detail, probing, stdin=text)

    title = f"of {count_words(text):,} words"
    evaluate = partial(bench.lmstudio, "eval", model, text, "--json")
    bench.compare_speed(f"eval {title}", evaluate, "query", partial(query, "summary"), has_same_perplexity)
    lines = partial(bench.lmstudio, "score", model, text, "--rows", "lines")
    bench.compare_speed(
        f"score --rows lines {title}", lines, "query", partial(query, "sentence"), has_same_totals
    )
    bench.report(
        "eval of that text three times over",
        format_run(bench.lmstudio("eval", model, text, text, text)),
    )
