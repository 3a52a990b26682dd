"""Benchmark clustering on small collections against BERTopic, and on long speeches.

Both encoders are downloaded if missing. BERTOPIC_PYTHON names an interpreter that has BERTopic. For quality,
BERTopic receives lmstudio's embeddings. For speed, it runs with its defaults and the same encoder, already
downloaded, in PyTorch.
"""

import json
import os
from collections import defaultdict

import numpy as np
from scipy.sparse import csr_matrix
from sklearn.decomposition import NMF, LatentDirichletAllocation
from sklearn.feature_extraction.text import TfidfTransformer
from sklearn.linear_model import LogisticRegression
from sklearn.metrics import normalized_mutual_info_score as nmi

import lmstudio
from lmstudio.api import encoders
from lmstudio.core.topics.encoder_registry import encode_texts, resolve_encoder

DATASETS = """
headlines-500 snippets-300 banking-400 banking-3080 abstracts-300 bbc-100 sib-english sib-hebrew sib-finnish
"""
BERTOPIC_QUALITY_SCRIPT = """
import json, sys, numpy
from bertopic import BERTopic
from sklearn.cluster import KMeans
from umap import UMAP
for path in sys.argv[1:]:
    rows, vectors = [json.loads(line) for line in open(path + ".jsonl")], numpy.load(path + ".npy")
    texts, k = [row["text"] for row in rows], len({row["label"] for row in rows})
    umap = UMAP(n_neighbors=15, n_components=5, min_dist=0, metric="cosine", random_state=0)
    fixed_k = BERTopic(language=None, umap_model=umap, hdbscan_model=KMeans(k, n_init=10, random_state=0))
    default = BERTopic(language=None, umap_model=umap)
    print(json.dumps([model.fit_transform(texts, vectors)[0] for model in (fixed_k, default)]))
"""
BERTOPIC_DEFAULT_SCRIPT = """
import json, sys
from bertopic import BERTopic
BERTopic().fit_transform([json.loads(line)["text"] for line in open(sys.argv[1])])
"""


def run(bench):
    for name in ("english", "multilingual"):
        encoders.fetch(name)
    python, rows = os.environ.get("BERTOPIC_PYTHON"), defaultdict(list)
    datasets = {name: lmstudio.read(bench.data("small") / f"{name}.jsonl") for name in DATASETS.split()}
    for name, corpus in datasets.items():
        labels, seeds = corpus.documents["label"].to_numpy(), range(bench.repeats)
        k = len(set(labels))
        runs = [[lmstudio.cluster(corpus, count, seed=seed) for seed in seeds] for count in (k, "auto")]
        runs.append([lmstudio.cluster(corpus, k, seed=seed, encoder="none") for seed in seeds])
        rows[name] += [
            np.mean([nmi(labels, clustering.assignments) for clustering in seed_runs]) for seed_runs in runs
        ]
        clustering = runs[0][0]
        vectors = encode_texts(corpus.documents["text"], resolve_encoder(clustering.model.encoder))
        rows[name] += list(
            np.mean([compute_few_shot_accuracy(corpus, vectors, seed) for seed in seeds], axis=0)
        )
        corpus.documents.select("text", "label").write_ndjson(bench.scratch / f"{name}.jsonl")
        np.save(bench.scratch / f"{name}.npy", vectors)
        finest_nmi = np.mean([nmi(labels, clustering.leaf_assignments) for clustering in runs[1]])
        bench.report(name, f"auto k with subtopics: {runs[1][0].model.size_text}, NMI {finest_nmi:.3f}")
        structure = [sum(clustering.structure for clustering in seed_runs) for seed_runs in runs]
        bench.report(name, f"k {k}, auto {len(runs[1][0].topics)}; runs with structure {structure}")
    headings = ["true k", "auto", "no encoder", "learn", "logistic regression"]
    if python:
        output = bench.process(
            python, "-c", BERTOPIC_QUALITY_SCRIPT, *(bench.scratch / name for name in datasets)
        ).result
        for name, line in zip(datasets, output.splitlines(), strict=True):
            rows[name] += [nmi(datasets[name].documents["label"], topics) for topics in json.loads(line)]
        headings += ["BERTopic, true k", "BERTopic, default"]
    for name, scores in (rows | {"mean": np.mean(list(rows.values()), axis=0)}).items():
        bench.report(
            name, "; ".join(f"{heading} {value:.3f}" for heading, value in zip(headings, scores, strict=True))
        )
    if python:
        measure_speed(bench, python)
    measure_shuffled(bench, datasets["bbc-100"])
    measure_speeches(bench)


def compute_few_shot_accuracy(corpus, vectors, seed):
    """Return the accuracy of lmstudio and of logistic regression, trained on 10 examples per label.

    A document with no topic counts as an error.
    """
    texts, labels = corpus.documents["text"], corpus.documents["label"].to_numpy()
    rng = np.random.default_rng(seed)
    train_rows = np.concatenate(
        [rng.permutation(np.flatnonzero(labels == label))[:10] for label in np.unique(labels)]
    )
    train_labels = [label if row in train_rows else None for row, label in enumerate(labels)]
    test_rows = np.setdiff1d(np.arange(len(labels)), train_rows)
    predicted = (
        lmstudio.learn(lmstudio.from_texts(texts, train_labels)).documents["topic_name"].to_numpy()[test_rows]
    )
    peer_predicted = (
        LogisticRegression().fit(vectors[train_rows], labels[train_rows]).predict(vectors[test_rows])
    )
    return np.mean(predicted == labels[test_rows]), np.mean(peer_predicted == labels[test_rows])


def measure_speed(bench, python):
    path = bench.scratch / "sib-english.jsonl"
    peer_command = python, "-c", BERTOPIC_DEFAULT_SCRIPT, path
    bench.process(*peer_command)
    bench.compare_speed(
        "1,004 short texts, as a whole process",
        lambda: bench.lmstudio("cluster", path, "--json"),
        "BERTopic",
        lambda: bench.process("env", "HF_HUB_OFFLINE=1", *peer_command),
    )
    path = bench.scratch / "banking-3080.jsonl"
    bench.compare_speed(
        "3,080 short texts with subtopics, as a whole process",
        lambda: bench.lmstudio("cluster", path, "--json"),
        "BERTopic",
        lambda: bench.process("env", "HF_HUB_OFFLINE=1", python, "-c", BERTOPIC_DEFAULT_SCRIPT, path),
    )


def measure_shuffled(bench, articles):
    words = [text.split() for text in articles.documents["text"]]
    pool = np.random.default_rng(0).permutation([word for document_words in words for word in document_words])
    shuffled_corpus = lmstudio.from_texts(
        map(" ".join, np.split(pool, np.cumsum(list(map(len, words)))[:-1]))
    )
    for name, corpus in (
        ("shuffled.csv", bench.data("small") / "shuffled.csv"),
        ("shuffled bbc-100", shuffled_corpus),
    ):
        has_structure = [lmstudio.cluster(corpus, seed=seed).structure for seed in range(bench.repeats)]
        bench.report(f"structure, {name}", str(has_structure))


def measure_speeches(bench):
    corpus = lmstudio.read(sorted(bench.data("speeches").glob("*.txt")))
    runs = [lmstudio.cluster(corpus, 15, seed=seed).passages for seed in range(bench.repeats)]
    histograms = runs[0].histograms
    counts = csr_matrix((histograms.counts, histograms.words, histograms.starts), copy=True).astype(float)
    npmi = np.mean(
        [compute_coherence(counts, [run.model.rank_word_rows(x, 10) for x in range(15)]) for run in runs]
    )
    nmf = NMF(15, init="nndsvda", max_iter=500).fit(TfidfTransformer().fit_transform(counts))
    lda = LatentDirichletAllocation(15, random_state=0).fit(counts)
    nmf, lda = (compute_coherence(counts, np.argsort(-peer.components_)[:, :10]) for peer in (nmf, lda))
    smallest = min(run.sizes.min() for run in runs) / len(histograms)
    bench.report(
        "speeches",
        f"auto {len(lmstudio.cluster(corpus).topics)} topics; at 15, the smallest has {smallest:.1%} of "
        f"{len(histograms):,} passages; NPMI us {npmi:.3f}; NMF {nmf:.3f}; LDA {lda:.3f}",
    )


def compute_coherence(counts, topics):
    """Return the mean NPMI over the word pairs of each of `topics`, from passage co-occurrence in
    `counts`.
    """
    scores = []
    for words in topics:
        present = (counts[:, words] > 0).toarray().astype(float)
        joint = present.T @ present / len(present) + 1e-12
        npmi = np.log(joint / np.outer(joint.diagonal(), joint.diagonal())) / -np.log(joint)
        scores.append(npmi[np.triu_indices(len(words), 1)].mean())
    return np.mean(scores)
