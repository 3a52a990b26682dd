"""Benchmark training on 130M words within 1 GB, against lmplz with the same limit. Each runs once."""

import math
import re

from harness import Run, format_run
from texts import count_words, prepare_large_text, prepare_replicated_text, prepare_small_text

import lmstudio


def run(bench):
    text, test = prepare_replicated_text(bench, 10), prepare_large_text(bench)[1]
    model, arpa, probing = (bench.scratch / f"bounded.{suffix}" for suffix in ("lmmodel", "arpa", "probing"))
    compile_kernels(bench)
    arpa_run = run_training(bench, text, "1G", arpa)
    arpa.unlink()
    model_run = run_training(bench, text, "1G", model)
    # Replication skews the counts of counts. If an order has no valid discounts, both use the same fallback.
    settings = ("-o", 5, "-S", "1G", "-T", bench.scratch, "--discount_fallback")
    lmplz = bench.process("lmplz", *settings, stdin=text, stdout=arpa)
    build_run = bench.process("build_binary", "probing", arpa, probing)
    query_output = bench.process("query", "-v", "summary", probing, stdin=test).result
    peer_perplexity = float(re.search(r"including OOVs:\s*(\S+)", query_output)[1])
    assert math.isclose(lmstudio.evaluate(model, test).perplexity, peer_perplexity, rel_tol=1e-4)

    combined_run = Run(lmplz.seconds + build_run.seconds, max(lmplz.peak_bytes, build_run.peak_bytes))
    for target, lmstudio_run, name, peer in (
        ("ARPA", arpa_run, "lmplz", lmplz),
        ("a model", model_run, "lmplz, build_binary", combined_run),
    ):
        speedup = peer.seconds / lmstudio_run.seconds
        summary = f"{speedup:.2f}x  us {format_run(lmstudio_run)}; {name} {format_run(peer)}"
        bench.report(f"{count_words(text):,} words in 1G to {target}", summary)
    for path in (model, arpa, probing):
        path.unlink()


def run_training(bench, text, memory, output):
    return bench.lmstudio(
        "train", text, "--tokens", "whitespace", "--order", 5, "--memory", memory, "-o", output
    )


def compile_kernels(bench):
    for name in ("warm.lmmodel", "warm.arpa"):
        run_training(bench, prepare_small_text(bench)[0], "10M", bench.scratch / name)
