"""Benchmark writing and scoring KenLM's trie files against KenLM's own programs."""

import math
import re
from functools import partial

from harness import Run
from texts import count_words, prepare_large_text


def run(bench):
    text, test = prepare_large_text(bench)
    trie, peer_trie, arpa = (bench.scratch / name for name in ("ours.klm", "kenlm.trie", "kenlm.arpa"))

    def run_lmstudio():
        trie.unlink(missing_ok=True)
        return bench.lmstudio(
            "train", text, "--tokens", "whitespace", "--order", 5, "--quantize", 8, "-o", trie
        )

    def run_kenlm():
        peer_trie.unlink(missing_ok=True)
        runs = (
            bench.process("lmplz", "-o", 5, "-S", "1G", "-T", bench.scratch, stdin=text, stdout=arpa),
            bench.process("build_binary", "-q", 8, "-b", 8, "-a", 22, "trie", arpa, peer_trie),
        )
        return Run(sum(step.seconds for step in runs), max(step.peak_bytes for step in runs))

    def run_query(model, source):
        measurement = bench.process("query", "-v", "summary", model, stdin=source)
        measurement.result = float(re.search(r"including OOVs:\s*(\S+)", measurement.result)[1])
        return measurement

    bench.compare_speed("large text to an 8-bit trie", run_lmstudio, "lmplz, build_binary", run_kenlm)
    for path in (trie, peer_trie):
        bench.report(
            path.name, f"{path.stat().st_size:,} bytes, perplexity {run_query(path, test).result:.4f}"
        )
    bench.compare_speed(
        f"eval of {count_words(text):,} words with KenLM's trie",
        partial(bench.lmstudio, "eval", peer_trie, text, "--json"),
        "query",
        partial(run_query, peer_trie, text),
        lambda actual, expected: math.isclose(actual["perplexity"], expected, rel_tol=1e-4),
    )
