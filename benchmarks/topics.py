"""Benchmark clustering against sIB and scikit-learn's k-means: NMI with the labels, then speed."""

import re
import sys

import numpy as np
import small_topics
from scipy.sparse import save_npz
from sib import SIB
from sklearn.cluster import KMeans
from sklearn.feature_extraction.text import CountVectorizer, TfidfTransformer
from sklearn.metrics import normalized_mutual_info_score as nmi

import lmstudio

HEBREW_POINTS = re.compile("[\u0591-\u05bd\u05bf-\u05c7]")

LMSTUDIO_MATRIX_SCRIPT = """
import sys, scipy.sparse
from lmstudio.core.topics.fitting import fit_mixture
from lmstudio.core.topics.histograms import Histograms
print(*fit_mixture(Histograms.of_matrix(scipy.sparse.load_npz(sys.argv[1])), 20).assignments)
"""
SIB_MATRIX_SCRIPT = """
import sys, scipy.sparse, sib
counts = scipy.sparse.load_npz(sys.argv[1])
print(*sib.SIB(20, n_init=10, max_iter=15, n_jobs=2, random_state=0).fit(counts).labels_)
"""
SIB_DIRECTORY_SCRIPT = """
import pathlib, sys, sib
from sklearn.feature_extraction.text import CountVectorizer
texts = [path.read_text("latin-1") for path in sorted(pathlib.Path(sys.argv[1]).glob("*/*"))]
counts = CountVectorizer(stop_words="english", max_features=10_000).fit_transform(texts)
print(*sib.SIB(20, n_init=10, max_iter=15, n_jobs=2, random_state=0).fit(counts).labels_)
"""


def run(bench):
    small_topics.run(bench)
    datasets = load_datasets(bench)
    measure_quality(bench, datasets)
    for name in ("bbc", "20news"):
        measure_suggested_k(bench, name, datasets[name])
    measure_speed(bench, datasets["20news"])


def load_datasets(bench):
    """Return a list of (text, label) for each public data set, by name."""
    tables = bench.data("tables")
    corpora = {name: lmstudio.read(bench.data(name)) for name in ("bbc", "20news", "mishnah")} | {
        "news-titles": lmstudio.read(tables / "news-titles.jsonl", label_column="cluster"),
        "search-snippets": lmstudio.read(tables / "search-snippets.tsv"),
        "medical-abstracts": lmstudio.read(tables / "medical-abstracts.csv"),
        "Reuters, by first label": lmstudio.read(bench.data("course") / "develop.txt"),
    }
    return {name: corpus.documents.select("text", "label").rows() for name, corpus in corpora.items()}


def measure_quality(bench, datasets):
    """Report the NMI on each of `datasets`. The peers are slow, so they run with one seed."""
    for name, rows in datasets.items():
        texts, labels = zip(*rows, strict=True)
        corpus, counts, k = lmstudio.from_texts(texts), build_count_matrix(texts), len(set(labels))
        runs = {"us": [lmstudio.cluster(corpus, k, seed=seed) for seed in range(bench.repeats)]}
        if runs["us"][0].model.encoder:
            runs["with no encoder"] = [
                lmstudio.cluster(corpus, k, seed=seed, encoder="none") for seed in range(bench.repeats)
            ]
        scores = {
            method: np.mean([nmi(labels, run.assignments) for run in seed_runs])
            for method, seed_runs in runs.items()
        }
        scores |= {
            "sIB": nmi(labels, cluster_with_sib(counts, k, 0)),
            "k-means": nmi(labels, cluster_with_kmeans(counts, k, 0)),
        }
        bench.report(f"NMI, {name}", "; ".join(f"{method} {value:.3f}" for method, value in scores.items()))


def measure_suggested_k(bench, name, rows):
    texts, labels = zip(*rows, strict=True)
    corpus = lmstudio.from_texts(texts)
    suggested, true = (lmstudio.cluster(corpus, k) for k in ("auto", len(set(labels))))
    nmi_ratio = nmi(labels, suggested.assignments) / nmi(labels, true.assignments)
    bench.report(f"suggested k, {name}", f"{len(suggested.topics)}, with {nmi_ratio:.0%} of the true k's NMI")


def measure_speed(bench, rows):
    texts, labels = zip(*rows, strict=True)
    matrix, directory = bench.scratch / "20news.npz", bench.data("20news")
    save_npz(matrix, build_count_matrix(texts), compressed=False)
    directory_labels = [path.parent.name for path in sorted(directory.glob("*/*"))]
    bench.compare_speed(
        "20news count matrix to 20 topics",
        lambda: bench.process(sys.executable, "-c", LMSTUDIO_MATRIX_SCRIPT, matrix),
        "sIB",
        lambda: bench.process(sys.executable, "-c", SIB_MATRIX_SCRIPT, matrix),
        lambda result, peer_result: nmi(labels, result.split()) >= nmi(labels, peer_result.split()),
    )
    bench.compare_speed(
        "20news folder to assignments",
        lambda: bench.lmstudio("cluster", directory, "-k", 20, "--json"),
        "CountVectorizer and sIB",
        lambda: bench.process(sys.executable, "-c", SIB_DIRECTORY_SCRIPT, directory),
        lambda result, peer_result: result["nmi"] >= nmi(directory_labels, peer_result.split()),
    )


def build_count_matrix(texts):
    """Vectorize `texts` as sIB's benchmark does, after removing Hebrew vowel points, which would split
    words.
    """
    vectorizer = CountVectorizer(stop_words="english", max_features=10_000)
    return vectorizer.fit_transform(HEBREW_POINTS.sub("", text) for text in texts)


def cluster_with_sib(counts, k, seed):
    assignments, usable = np.full(counts.shape[0], -1), counts.getnnz(axis=1) > 0
    assignments[usable] = (
        SIB(k, n_init=10, max_iter=15, n_jobs=1, random_state=seed).fit(counts[usable]).labels_
    )
    return assignments


def cluster_with_kmeans(counts, k, seed):
    return KMeans(k, n_init=3, random_state=seed).fit_predict(
        TfidfTransformer(sublinear_tf=True).fit_transform(counts)
    )
