"""Benchmark the context-aware model: perplexity, ablations, and speed against lmplz."""

from functools import partial

from harness import format_run
from texts import prepare_small_text

import lmstudio
from lmstudio.core.adaptive.training import OPTIONAL_COMPONENTS
from lmstudio.core.corpus.duplicates import find_duplicates_in
from lmstudio.core.models.token_stream import TokenStream


def run(bench):
    measure_speed(bench)
    measure_ablations(bench)


def measure_speed(bench):
    train, valid, _ = get_penn_treebank_paths(bench)
    path, lmplz_input = bench.scratch / "adaptive.lmmodel", prepare_small_text(bench)[0]
    lmplz = ("lmplz", "-o", 5, "-S", "200M", "-T", bench.scratch)
    lmstudio_run, peer_run = bench.measure_medians(
        lambda: bench.lmstudio("adapt", train, "--held-out", valid, "--tokens", "whitespace", "-o", path),
        lambda: bench.process(*lmplz, stdin=lmplz_input, stdout=bench.scratch / "kenlm.arpa"),
    )
    ratio = lmstudio_run.seconds / peer_run.seconds
    bench.report(
        "adapt on Penn Treebank",
        f"{ratio:.1f} times lmplz's time: {format_run(lmstudio_run)}; lmplz {format_run(peer_run)}",
    )

    model = lmstudio.load_model(path)
    tokens = model.encode(lmstudio.read(train, tokens="whitespace").sentences).tokens
    stream = TokenStream.from_tokens(tokens[:20_000])
    calls = {
        **{
            f"scoring {size:,} tokens": partial(model.score, TokenStream.from_tokens(tokens[:size]))
            for size in (20_000, 90_000, 900_000)
        },
        "next words after 20,000 tokens": partial(model.predict_distribution, stream, 20_000),
        "explaining the last of 20,000 tokens": partial(model.explain, stream, 19_999),
    }
    for title, call in calls.items():
        bench.report(title, format_run(*bench.measure_medians(partial(bench.call, call))))


def measure_ablations(bench):
    """Report perplexity on known words without each component, retraining and refitting every time."""
    for name, (training, test, options) in load_corpora(bench).items():

        def report(row, model, name=name, test=test):
            bench.report(f"{name}: {row}", f"{lmstudio.evaluate(model, test).perplexity_known:.1f}")

        report("Kneser-Ney 5-gram", lmstudio.train(training, 5))
        full_model = lmstudio.adapt(training, **options)
        report("tuned Kneser-Ney 5-gram", full_model.ngram)
        report("the whole model", full_model)
        for part in OPTIONAL_COMPONENTS:
            report(f"without {part}", lmstudio.adapt(training, without=[part], **options))


def get_penn_treebank_paths(bench):
    return [bench.data("ptb") / f"ptb.{part}.txt" for part in ("train", "valid", "test")]


def load_corpora(bench):
    """Return (training corpus, test corpus, options) by name.

    BBC's test set is every tenth article, whose duplicates are excluded from training. Reuters' is its last
    tenth.
    """
    train, valid, test = get_penn_treebank_paths(bench)
    articles = sorted(bench.data("bbc").glob("*/*"))
    lines = (bench.data("course") / "develop.txt").read_text().splitlines()
    lines = [line for line in lines if line and not line.startswith("<TRAIN")]
    split_index = len(lines) * 9 // 10
    long_file, long_file_test = (
        lmstudio.from_texts(["\n\n".join(part)]) for part in (lines[:split_index], lines[split_index:])
    )
    bbc, bbc_test = (
        lmstudio.read([file for n, file in enumerate(articles) if n % 10]),
        lmstudio.read(articles[::10]),
    )
    unique_texts = bbc.documents["text"].filter(~find_duplicates_in(bbc, bbc_test))
    return {
        "Penn Treebank": (lmstudio.read(train, tokens="whitespace"), test, {"held_out": valid}),
        "BBC": (lmstudio.from_texts(unique_texts), bbc_test, {}),
        "one long file": (long_file, long_file_test, {}),
    }
