"""Benchmark pretrained models against transformers, their adaptation, and subword n-grams against lmplz.

Both models must be installed. TRANSFORMERS_PYTHON names a Python with transformers and PyTorch, which takes
the checkpoints from the hub, or from subdirectories of TRANSFORMERS_MODELS.
"""

import json
import os
import sys
from pathlib import Path

import numpy as np
import polars as pl
from harness import Run, format_run
from texts import prepare_large_text

import lmstudio

TEST_TOKEN_COUNT = 12_000
ENCODE_LINES = """
import sys, tokenizers
tokenizer = tokenizers.Tokenizer.from_file(sys.argv[1]).compile()
names = {token_id: token for token, token_id in tokenizer.get_vocab().items()}
while lines := sys.stdin.readlines(1 << 22):
    encodings = tokenizer.encode_batch([" ".join(line.split()) for line in lines], add_special_tokens=False)
    sys.stdout.writelines(" ".join(map(names.get, line.ids)) + "\\n" for line in encodings if len(line))
"""


def run(bench):
    measure_agreement(bench)
    measure_stimuli(bench)
    measure_adaptation_gain(bench)
    measure_adaptation_speed(bench)
    measure_subword_training(bench)


def run_transformers(bench, name, table_path):
    source = next(status.source for status in lmstudio.list_models() if status.name == name)
    if directory := os.environ.get("TRANSFORMERS_MODELS"):
        source = Path(directory, Path(source).name)
    python = os.environ.get("TRANSFORMERS_PYTHON", sys.executable)
    peer_run = bench.process(python, Path(__file__).with_name("transformers_peer.py"), source, table_path)
    peer_run.result = json.loads(peer_run.result)
    return peer_run


def read_abstracts(bench):
    return lmstudio.read(bench.data("tables") / "medical-abstracts.csv").documents["text"]


def measure_agreement(bench):
    """Report the largest difference in any token's surprisal, on an article, an abstract and Hebrew."""
    texts = [
        lmstudio.read(bench.data("bbc") / "tech" / "001.txt").documents["text"][0].strip(),
        read_abstracts(bench)[0].strip(),
        "הרופא אמר: 12.5 מ״ג  ביום 😀\n\tfine.",
    ]
    pl.DataFrame({"sentence": texts}).write_csv(path := bench.scratch / "agreement.csv")
    for name in ("gpt2", "smollm2-135m"):
        expected = np.concatenate(run_transformers(bench, name, path).result)
        table = lmstudio.score(name, lmstudio.from_texts(texts)).table()
        difference = np.abs(-np.log2(np.concatenate(table["token_probabilities"].to_list())) - expected).max()
        bench.report(
            f"{name} against transformers", f"{difference:.5f} bit at most, in {len(expected):,} tokens"
        )


def measure_stimuli(bench):
    sentences = (
        read_abstracts(bench).str.extract(r"^([A-Z][^.]{40,90}\.)").drop_nulls().unique(maintain_order=True)
    )
    path, output = bench.scratch / "stimuli.csv", bench.scratch / "scored stimuli.csv"
    sentences.head(200).to_frame("sentence").write_csv(path)

    def score_table():
        result = bench.lmstudio("score", "gpt2", path, "-o", output)
        result.result = pl.read_csv(output)["bits"].to_list()
        return result

    bench.compare_speed(
        "200 stimulus sentences",
        score_table,
        "transformers",
        lambda: run_transformers(bench, "gpt2", path),
        lambda actual, expected: np.allclose(actual, list(map(sum, expected)), atol=0.01),
    )


def split_test_texts(texts):
    """Return the training and test corpora. The test texts are evenly spaced."""
    test_count = round(TEST_TOKEN_COUNT / (1.3 * texts.str.count_matches(r"\S+").mean()))
    is_test = np.isin(np.arange(len(texts)), np.arange(test_count) * len(texts) // test_count)
    return lmstudio.from_texts(texts.filter(~is_test)), lmstudio.from_texts(texts.filter(is_test))


def measure_adaptation_gain(bench):
    base = lmstudio.load_model("gpt2")
    corpora = {
        "medical abstracts": read_abstracts(bench),
        "BBC": lmstudio.read(bench.data("bbc")).documents["text"],
    }
    for name, texts in corpora.items():
        training, test = split_test_texts(texts)
        adapted, base_only = (
            lmstudio.evaluate(model, test) for model in (lmstudio.adapt(training, base=base, test=test), base)
        )
        bench.report(
            f"adapt --base gpt2 on {name}",
            f"{1 - adapted.perplexity / base_only.perplexity:.1%} lower: {adapted.perplexity:.2f} against "
            f"{base_only.perplexity:.2f}, on {base_only.predictions:,} tokens",
        )


def measure_adaptation_speed(bench):
    texts = pl.concat([lmstudio.read(bench.data("bbc")).documents["text"], read_abstracts(bench)])
    word_counts = texts.str.count_matches(r"\S+").cum_sum()
    training, test = bench.scratch / "million words.csv", bench.scratch / "test tokens.csv"
    texts.filter(word_counts <= 1_000_000).to_frame("text").write_csv(training)
    token_counts = lmstudio.load_model("gpt2").tokenizer.tokenize(texts.head(100)).document_token_offsets
    texts.head(np.searchsorted(token_counts, TEST_TOKEN_COUNT, "right") - 1).to_frame("text").write_csv(test)
    bench.compare_speed(
        "adapt --base gpt2 on 1M words",
        lambda: bench.lmstudio("adapt", training, "--base", "gpt2", "-o", bench.scratch / "adapted.lmmodel"),
        f"scoring {TEST_TOKEN_COUNT:,} tokens",
        lambda: bench.lmstudio("eval", "gpt2", test),
    )


def measure_subword_training(bench):
    training, tokens = prepare_large_text(bench)[0], bench.scratch / "subwords.txt"
    (definition := bench.scratch / "tokenizer.json").write_text(
        lmstudio.load_model("gpt2").tokenizer.definition, "utf-8"
    )
    arguments = (
        "train",
        training,
        "--order",
        6,
        "--split",
        "lines",
        "-o",
        bench.scratch / "subwords.lmmodel",
    )

    def run_peer():
        runs = (
            bench.process(sys.executable, "-c", ENCODE_LINES, definition, stdin=training, stdout=tokens),
            bench.process(
                "lmplz",
                "-o",
                6,
                "-S",
                "2G",
                "-T",
                bench.scratch,
                stdin=tokens,
                stdout=bench.scratch / "kenlm.arpa",
            ),
        )
        return Run(sum(run.seconds for run in runs), max(run.peak_bytes for run in runs))

    bench.compare_speed(
        "a 6-gram of GPT-2's subwords",
        lambda: bench.lmstudio(*arguments, "--tokenizer", definition),
        "tokenizers and lmplz",
        run_peer,
    )
    bench.report(
        "a 6-gram, with BPE training", format_run(bench.lmstudio(*arguments, "--tokens", "subwords"))
    )
