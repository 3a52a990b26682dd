"""Benchmark coding to a codebook: accuracy on ten labelled sets, the audit's intervals, and speed."""

import json
import random
import statistics
from dataclasses import replace

import numpy as np
import polars as pl
from harness import format_run
from scipy.stats import binomtest
from sklearn.linear_model import LogisticRegression
from sklearn.metrics import f1_score

import lmstudio
from lmstudio.api import encoders
from lmstudio.core.coding.editing import record_decisions

SINGLE_CODE_SETS = (
    "headlines-500 banking-400 banking-3080 bbc-100 sib-english sib-hebrew sib-finnish abstracts-300"
)
MULTIPLE_CODE_SETS = "bank-requests restaurants"
ROUND_COUNT, AUDIT_SIZE, AUDIT_DRAW_COUNT = 5, 100, 500


def run(bench):
    for name in ("english", "multilingual"):
        encoders.fetch(name)
    directory = bench.data("coding")
    measure_accuracy(bench, directory)
    measure_speed(bench, directory)
    measure_growth(bench, directory)


def measure_accuracy(bench, directory):
    headings = (
        "nearest name",
        "names alone",
        "logistic regression",
        "reviewed",
        "coverage",
        "width",
        "Wilson",
    )
    for names, single_code in ((SINGLE_CODE_SETS, True), (MULTIPLE_CODE_SETS, False)):
        rows = {name: evaluate_set(directory / f"{name}.jsonl", single_code) for name in names.split()}
        for name, values in (rows | {"mean": np.mean(list(rows.values()), axis=0)}).items():
            bench.report(
                name,
                "; ".join(f"{heading} {value:.3f}" for heading, value in zip(headings, values, strict=True)),
            )


def evaluate_set(path, single_code):
    """Return micro-F1 (the accuracy, with one code) before and after review, and the audit's statistics.

    Each figure follows that of the usual method. Reviewed documents count as right for both.
    """
    coding = lmstudio.apply_codebook(path, path.with_suffix(".codebook.csv"), single_code=single_code)
    labels = [json.loads(line)["expected_codes"].split(";") for line in path.read_text("utf-8").splitlines()]
    expected = np.array([[code.name in names for code in coding.codes] for names in labels])
    review_count = 100 if not single_code else 200 if len(coding.codes) > 50 else 50
    vectors, one_hot = (
        coding.evidence.encoded.embeddings[coding.text_indices],
        np.eye(len(coding.codes), dtype=bool),
    )
    reviewed = coding
    for _ in range(ROUND_COUNT):
        rows = reviewed.review_rows[: review_count // ROUND_COUNT]
        reviewed = replace(record_decisions(reviewed, list_code_ids(expected, rows)), queue_head=())

    def score(assignments):
        return f1_score(expected, assignments, average="micro")

    peer_scores = [score(predict_by_regression(coding, expected, review_count, seed)) for seed in range(5)]
    return (
        score(one_hot[(vectors @ coding.evidence.anchors.T).argmax(axis=1)]),
        score(coding.assignments),
        np.mean(peer_scores),
        score(reviewed.assignments),
        *simulate_audits(coding, expected),
    )


def list_code_ids(expected, rows):
    return {int(row): (np.flatnonzero(expected[row]) + 1).tolist() for row in rows}


def predict_by_regression(coding, expected, review_count, seed):
    """Return the codes from logistic regression on `review_count` random documents and the codes' names."""
    vectors, one_hot = (
        coding.evidence.encoded.embeddings[coding.text_indices],
        np.eye(len(coding.codes), dtype=bool),
    )
    rows = np.random.default_rng(seed).permutation(len(vectors))[:review_count]
    inputs, targets = (
        np.vstack([vectors[rows], coding.evidence.anchors]),
        np.vstack([expected[rows], one_hot]),
    )
    model = LogisticRegression(alpha=0.1, class_weight="balanced", max_iter=1000)
    if coding.options.single_code:
        predicted = one_hot[model.fit(inputs, targets.argmax(axis=1)).predict(vectors)]
    else:
        predicted = np.column_stack([model.fit(inputs, column).predict(vectors) for column in targets.T])
    predicted[rows] = expected[rows]
    return predicted


def simulate_audits(coding, expected):
    """Return the intervals' coverage and mean width, and the mean width of Wilson's from the audit alone."""
    wilson_widths = np.array(
        [
            np.ptp(binomtest(count, AUDIT_SIZE).proportion_ci(method="wilson"))
            for count in range(AUDIT_SIZE + 1)
        ]
    )
    true_shares, rng, results = expected[coding.is_counted].mean(axis=0), np.random.default_rng(0), []
    for _ in range(AUDIT_DRAW_COUNT):
        rows = rng.choice(coding.audit_rows, AUDIT_SIZE, replace=False)
        shares = record_decisions(coding, list_code_ids(expected, rows), audit=True).shares[
            : len(coding.codes)
        ]
        low, high = np.array([(share.low, share.high) for share in shares]).T
        is_covered = (low <= true_shares + 1e-12) & (true_shares <= high + 1e-12)
        results.append(
            (is_covered.mean(), (high - low).mean(), wilson_widths[expected[rows].sum(axis=0)].mean())
        )
    return np.mean(results, axis=0)


def write_answers(bench, directory, count):
    """Write `count` answers, each made of two random bank requests, and return the path."""
    texts, rng = pl.read_ndjson(directory / "bank-requests.jsonl")["text"].to_list(), random.Random(0)
    path = bench.scratch / f"answers-{count}.csv"
    pl.DataFrame({"text": [" ".join(rng.sample(texts, 2)) for _ in range(count)]}).write_csv(path)
    return path


def measure_speed(bench, directory):
    path, codebook = directory / "bank-requests.jsonl", directory / "bank-requests.codebook.csv"
    bench.compare_speed(
        "1,000 answers, as a whole process",
        lambda: bench.lmstudio("code", path, "--codebook", codebook),
        "lmstudio cluster",
        lambda: bench.lmstudio("cluster", path),
    )
    corpus = lmstudio.read(write_answers(bench, directory, 5000))
    for single_code in (False, True):
        coding, seconds = lmstudio.apply_codebook(corpus, codebook, single_code=single_code), []
        for _ in range(100):
            run = bench.call(lambda coding=coding: accept_suggestion(coding))
            coding = run.result
            seconds.append(run.seconds)
        title = f"a decision among 5,000 answers, {'one code' if single_code else 'several codes'}"
        bench.report(
            title, f"median {1000 * statistics.median(seconds):.0f} ms, last {1000 * seconds[-1]:.0f} ms"
        )


def accept_suggestion(coding):
    """Review the first document of the queue, and compute all that the window shows for the next."""
    row = coding.review_rows[0]
    coding = lmstudio.review_document(coding, row, (np.flatnonzero(coding.assignments[row]) + 1).tolist())
    lmstudio.find_highlights(coding, coding.review_rows[0])
    assert coding.shares
    return coding


def measure_growth(bench, directory):
    for count in (10_000, 100_000):
        arguments = (
            write_answers(bench, directory, count),
            "--codebook",
            directory / "bank-requests.codebook.csv",
        )
        bench.report(f"{count:,} answers", format_run(bench.lmstudio("code", *arguments, "--json")))
