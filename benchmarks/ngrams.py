"""Benchmark training, conversion and scoring against KenLM."""

import math
import re
from functools import partial

import kenlm
import numpy as np
from harness import Run, format_run
from texts import count_words, prepare_large_text, prepare_small_text

import lmstudio
from lmstudio.core.models.prediction import create_prompt

MEMORY_SETTINGS = ("200M", "1G", "2G", "4G")


def run(bench):
    model, arpa = bench.scratch / "ours.lmmodel", bench.scratch / "ours.arpa"
    peer_arpa, probing = bench.scratch / "kenlm.arpa", bench.scratch / "kenlm.probing"

    def run_lmstudio(text, output):
        # Deleting the previous output is excluded from the timing, for both tools.
        output.unlink(missing_ok=True)
        return bench.lmstudio("train", text, "--tokens", "whitespace", "--order", 5, "-o", output)

    def run_lmplz(text, memory):
        return bench.process(
            "lmplz", "-o", 5, "-S", memory, "-T", bench.scratch, stdin=text, stdout=peer_arpa
        )

    def build_binary():
        probing.unlink(missing_ok=True)
        return bench.process("build_binary", "probing", peer_arpa, probing)

    def run_kenlm_pipeline(text, memory):
        runs = run_lmplz(text, memory), build_binary()
        return Run(
            sum(measurement.seconds for measurement in runs),
            max(measurement.peak_bytes for measurement in runs),
        )

    def run_query(test):
        measurement = bench.process("query", "-v", "summary", probing, stdin=test)
        measurement.result = float(re.search(r"including OOVs:\s*(\S+)", measurement.result)[1])
        return measurement

    def create_perplexity_check(path, test):
        return lambda *_: math.isclose(
            lmstudio.evaluate(path, test).perplexity, run_query(test).result, rel_tol=1e-4
        )

    for name, (text, test) in (("small", prepare_small_text(bench)), ("large", prepare_large_text(bench))):
        memory = min(MEMORY_SETTINGS, key=lambda memory, text=text: run_lmplz(text, memory).seconds)
        words = count_words(text)
        bench.report(f"{name} text", f"{words:,} words; lmplz is quickest with -S {memory}")
        training_run, _ = bench.compare_speed(
            f"{name} text to a saved 5-gram",
            partial(run_lmstudio, text, model),
            "lmplz, build_binary",
            partial(run_kenlm_pipeline, text, memory),
            create_perplexity_check(model, test),
        )
    bench.report("peak memory of training", f"{training_run.peak_bytes / words:.1f} bytes a word")
    sizes = [f"{path.stat().st_size / 1e6:,.0f} MB" for path in (model, probing)]
    bench.report("model file", f"{sizes[0]}; KenLM's probing file {sizes[1]}")
    bench.compare_speed(
        "large text to ARPA",
        partial(run_lmstudio, text, arpa),
        "lmplz",
        partial(run_lmplz, text, memory),
        create_perplexity_check(arpa, test),
    )

    _measure_tuning(bench)

    loaded_model = lmstudio.load_model(model)
    bench.compare_speed(
        f"scoring {count_words(test):,} words, model open",
        lambda: bench.call(lambda: lmstudio.evaluate(loaded_model, test).perplexity),
        "query",
        partial(run_query, test),
        partial(math.isclose, rel_tol=1e-4),
    )
    bench.compare_speed(
        "the same as a command",
        lambda: bench.lmstudio("eval", model, test),
        "query",
        partial(run_query, test),
    )
    _measure_prediction(bench, loaded_model, kenlm.Model(str(probing)))
    convert = partial(bench.lmstudio, "export", peer_arpa, "-o", model)
    bench.compare_speed(
        "large ARPA file to a saved model",
        convert,
        "build_binary",
        build_binary,
        create_perplexity_check(model, test),
    )


def _measure_tuning(bench):
    for name, (text, _) in (("small", prepare_small_text(bench)), ("large", prepare_large_text(bench))):
        corpus = lmstudio.read(text, tokens="whitespace")

        def time_training(tune, corpus=corpus):
            return bench.call(lambda: lmstudio.train(corpus, 5, tune=tune).size)

        tuned, plain = bench.measure_medians(partial(time_training, True), partial(time_training, False))
        ratio = f"{tuned.seconds / plain.seconds:.2f} times plain training"
        bench.report(
            f"tuning on the {name} text, once read",
            f"{ratio}: {format_run(tuned)}, {format_run(plain)}",
        )


def _measure_prediction(bench, model, peer):
    context, words = "it is one of the", model.vocabulary.words.to_list()

    def run_lmstudio():
        stream = create_prompt(lmstudio.score_text(model, context).stream)
        return model.predict_distribution(stream, len(stream.tokens))

    def run_peer():
        state, next_state = kenlm.State(), kenlm.State()
        peer.BeginSentenceWrite(state)
        for word in context.split():
            peer.BaseScore(state, word, next_state)
            state, next_state = next_state, state
        return [peer.BaseScore(state, word, next_state) for word in words]

    def is_close(actual, expected):
        return np.allclose(np.log10(actual[2:]), expected[2:], atol=1e-3)

    bench.compare_speed(
        "all next words after a context",
        partial(bench.call, run_lmstudio),
        "kenlm module",
        partial(bench.call, run_peer),
        is_close,
    )
    run_predict = partial(bench.call, lambda: lmstudio.predict(model, context, top=0))
    bench.compare_speed(
        "the same, as a sorted table of words", run_predict, "kenlm module", partial(bench.call, run_peer)
    )
