"""Transfers assignments between passages, their source documents, and an earlier clustering."""

from dataclasses import replace

import numpy as np

from lmstudio.core.arrays import IntArray
from lmstudio.core.corpus.corpus import Corpus
from lmstudio.core.topics.clustering import Clustering
from lmstudio.core.topics.mixture import NO_TOPIC
from lmstudio.core.topics.passages import PassageSplit, compute_passage_shares


def aggregate_passages(passages: Clustering, source_corpus: Corpus, source_rows: IntArray) -> Clustering:
    """Return the clustering of `source_corpus` that the clustering `passages` implies.

    A document gets the most frequent topic of its passages, with ties broken by probability, and that topic's
    most frequent subtopic. It gets no topic if most of its passages are outliers, and is pinned if all its
    assigned passages are.
    """
    is_assigned = passages.assignments != NO_TOPIC
    clustering = replace(
        passages,
        corpus=source_corpus,
        starts=None,
        vectors=None,
        passages=passages,
        passage_sources=source_rows,
    )
    model, histograms = passages.model, clustering.histograms
    log_joint, parents = model.finest.mixture.compute_log_joint(histograms), model.leaf_parents[:-1]
    shares = clustering.shares[:, parents]
    best_leaves = np.where(shares == shares.max(axis=1, keepdims=True), log_joint, -np.inf).argmax(axis=1)
    leaf_shares = compute_passage_shares(passages.leaf_assignments, source_rows, len(parents))
    leaf_shares = np.where(parents == parents[best_leaves, None], leaf_shares, -1)
    main_leaves = np.where(leaf_shares == leaf_shares.max(axis=1, keepdims=True), log_joint, -np.inf).argmax(
        axis=1
    )
    counts, usable, pinned = (
        np.bincount(source_rows, mask)
        for mask in (is_assigned, passages.histograms.is_usable, passages.pinned)
    )
    has_topic = (counts > 0) & (2 * counts >= usable)
    clustering = clustering.with_leaves(
        model, np.where(has_topic, main_leaves, NO_TOPIC), pinned=has_topic & (pinned == counts)
    )
    return clustering.precompute_documents(histograms)


def propagate_to_documents(clustering: Clustering, fitted: Clustering) -> Clustering:
    """Return `fitted`, a replacement for `clustering.fitted`, aggregated to the documents of `clustering`."""
    sources = clustering.passage_sources
    return fitted if sources is None else aggregate_passages(fitted, clustering.corpus, sources)


def transfer_assignments(
    previous: Clustering, corpus: Corpus, passage_split: PassageSplit | None
) -> IntArray:
    """Align the results of `previous` with `corpus`: rows of pinned leaves, leaves, and each other start.

    New texts get NO_TOPIC. If only `corpus` is split, each passage inherits from its source document.
    """

    def align_assignments(clustering: Clustering, corpus: Corpus, other_starts: IntArray) -> IntArray:
        stacked = np.vstack([clustering.finest.pins, clustering.leaf_assignments, other_starts])
        stacked = np.column_stack([stacked, np.full(len(stacked), NO_TOPIC)])
        return stacked[:, match_documents(clustering.corpus, corpus)]

    fitted = previous.fitted
    transferred = align_assignments(fitted, corpus, fitted.other_starts)
    if bool(passage_split) == bool(previous.passages):
        return transferred
    by_document = align_assignments(
        previous,
        passage_split.source_corpus if passage_split else corpus,
        np.empty((0, len(previous.assignments)), np.int64),
    )
    return by_document[:, passage_split.source_rows] if passage_split else by_document


def match_documents(previous: Corpus, corpus: Corpus) -> IntArray:
    """Return each document's row in `previous` with the same text, preferring the same id, or -1."""
    if previous.documents["text"].equals(corpus.documents["text"]):
        return np.arange(corpus.documents.height)
    previous_keys = previous.documents.select("id", "text").rows()
    by_id_and_text = {key: row for row, key in enumerate(previous_keys)}
    by_text = {key[1]: row for row, key in enumerate(previous_keys)}
    return np.array(
        [
            by_id_and_text.get(key, by_text.get(key[1], -1))
            for key in corpus.documents.select("id", "text").rows()
        ]
    )
