"""Builds a `Clustering`: by unsupervised EM, from labeled documents, or by applying an existing model."""

import functools
from collections.abc import Callable, Mapping
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import polars as pl

from lmstudio.core.arrays import IntArray
from lmstudio.core.corpus.corpus import Corpus
from lmstudio.core.corpus.duplicates import group_documents_for_split
from lmstudio.core.errors import InputError, OptionError
from lmstudio.core.progress import Progress, create_subrange, ignore_progress
from lmstudio.core.topics.clustering import Clustering
from lmstudio.core.topics.convergence import Convergence, Trace
from lmstudio.core.topics.em import MixtureFit, Snapshot
from lmstudio.core.topics.fitting import fit_mixture, require_fitting_memory
from lmstudio.core.topics.histograms import Histograms
from lmstudio.core.topics.metrics import cross_validate
from lmstudio.core.topics.mixture import NO_TOPIC, estimate_mixture
from lmstudio.core.topics.passage_aggregation import aggregate_passages, transfer_assignments
from lmstudio.core.topics.passages import compute_passage_length, is_line_list
from lmstudio.core.topics.search.structure import MIN_DISTINCT_DOCUMENTS, select_distinct_documents
from lmstudio.core.topics.search.sweep import Sweep, run_sweep
from lmstudio.core.topics.subtopics import restore_subtopics
from lmstudio.core.topics.topic_model import Topic, TopicModel
from lmstudio.core.topics.topic_options import MAX_TOPICS, TopicOptions
from lmstudio.core.topics.vectorized_corpus import VectorizedCorpus

# Neighbor smoothing helps most on small corpora, and prevents empty topics among passages.
_MAX_DOCUMENTS_WITH_NEIGHBORS = 2000
_MAX_PASSAGES_WITH_NEIGHBORS = 25_000
_MAX_BASELINE_COST = 1e7


class TooFewDocumentsError(InputError):
    """The corpus has fewer usable documents than the requested number of topics.

    `suggested_options` has read options that would give enough documents. It is empty if there are none.
    """

    def __init__(self, message: str, suggested_options: dict[str, Any]) -> None:
        super().__init__(message)
        self.suggested_options = suggested_options


@dataclass(frozen=True)
class PartialClustering:
    """The state of a run in progress.

    `finalize(progress)` builds a clustering from the best assignments so far, also after cancellation.
    """

    convergence: Convergence
    finalize: Callable[[Progress], Clustering]


def sweep_topic_counts(vectorized: VectorizedCorpus, progress: Progress = ignore_progress) -> Sweep:
    """Score each candidate number of topics for `vectorized`, with duplicate documents removed.

    `progress` receives the intermediate `Sweep` as its partial result.
    """
    _require_documents(vectorized, 2)
    require_fitting_memory(vectorized.histograms, 40, vectorized.options)
    histograms = vectorized.histograms
    distinct_indices = select_distinct_documents(histograms, vectorized.corpus.sentences)
    if len(distinct_indices) >= MIN_DISTINCT_DOCUMENTS:
        histograms = histograms.select_rows(distinct_indices)
    return run_sweep(histograms, progress, passages=vectorized.has_passages)


def fit_clustering(
    vectorized: VectorizedCorpus, k: int | None, pins: Mapping[int, str], progress: Progress = ignore_progress
) -> Clustering:
    """Cluster `vectorized` into `k` topics, or into the suggested number if `k` is None.

    `pins` maps the row of a source document to a topic name. Topic ids are in order of decreasing size.
    """
    names, sweep_result, passage_split = sorted(set(pins.values())), None, vectorized.passage_split
    if k is None:
        sweep_result = sweep_topic_counts(vectorized, create_subrange(progress, 0, 0.5))
        progress = create_subrange(progress, 0.5, 1)
        k = max(sweep_result.suggested, len(names))
    if len(names) > k:
        raise OptionError(f"documents are pinned to {len(names)} topics, and only {k} were asked for")
    topic_pins = np.full(
        (passage_split.source_corpus if passage_split else vectorized.corpus).documents.height, NO_TOPIC
    )
    topic_pins[list(pins)] = [names.index(name) for name in pins.values()]
    topics = [Topic(0, name, has_user_name=True) for name in names] + [Topic(0)] * (k - len(names))
    return _fit_clustering(
        vectorized,
        tuple(topics),
        topic_pins[passage_split.source_rows] if passage_split else topic_pins,
        None,
        sweep_result,
        progress,
    )


def refit_clustering(
    vectorized: VectorizedCorpus, previous: Clustering, progress: Progress = ignore_progress
) -> Clustering:
    """Cluster `vectorized` from the topics, pins and assignments of `previous`.

    The documents may have changed since that run.
    """
    transferred = transfer_assignments(previous, vectorized.corpus, vectorized.passage_split)
    model, (pinned_leaves, leaves) = (
        previous.model.map_nodes(Topic.without_generated_name),
        transferred[:2].copy(),
    )
    before, has_subtopics = model.leaf_parents[leaves], model.subtopics and vectorized.options.subtopics
    # Unless held, a moved subtopic would return to its former topic, and the search would merge small new
    # topics and reuse their ids.
    is_held = [leaf.is_new or (leaf in model.subtopics and leaf.is_edited) for leaf in model.leaves]
    pins = np.where(np.array([*is_held, False])[leaves], before, model.leaf_parents[pinned_leaves])
    transferred[1] = before

    def finish_clustering(flat: Clustering, progress: Progress) -> Clustering:
        clustering = restore_subtopics(flat, model.subtopics, leaves, progress) if has_subtopics else flat
        return clustering.with_fields(pinned=flat.pinned & (pinned_leaves != NO_TOPIC))

    result = _fit_clustering(
        vectorized, model.topics, pins, transferred[1:], previous.sweep, progress, finish_clustering
    )
    is_moved = (before != NO_TOPIC) & (before != result.fitted.assignments)
    return result.with_fields(moved_count=int(is_moved.sum()))


def _fit_clustering(
    vectorized: VectorizedCorpus,
    topics: tuple[Topic, ...],
    pins: IntArray,
    previous: IntArray | None,
    sweep_result: Sweep | None,
    progress: Progress,
    finish_clustering: Callable[[Clustering, Progress], Clustering] = lambda clustering, _: clustering,
) -> Clustering:
    """Run the search and EM for `topics`, and apply `finish_clustering` before passages are aggregated.

    For a warm start, row 0 of `previous` has the initial assignments, and the other rows those of other
    starts.
    """
    histograms, options, k = vectorized.histograms, vectorized.options, len(topics)
    pins = np.where(histograms.lengths > 0, pins, NO_TOPIC)
    _require_documents(vectorized, k)

    def build_clustering(fit: MixtureFit, progress: Progress) -> Clustering:
        fit, sorted_topics = _sort_topics_by_size(fit, topics) if previous is None else (fit, topics)
        model, starts = vectorized.build_model(fit.mixture, sorted_topics, fit.assignments), fit.starts
        if previous is not None and not options.textbook:
            starts = np.vstack([starts, previous[1:]])
        clustering = Clustering(
            vectorized.corpus,
            model,
            fit.assignments,
            pins != NO_TOPIC,
            "clustered",
            options,
            vectorized.stop_words,
            fit.convergence,
            sweep_result,
            starts=starts,
            vectors=histograms.vectors,
        )
        clustering = finish_clustering(clustering.precompute_documents(histograms, progress), progress)
        split = vectorized.passage_split
        return aggregate_passages(clustering, split.source_corpus, split.source_rows) if split else clustering

    def finalize_snapshot(snapshot: Snapshot, progress: Progress) -> Clustering:
        mixture = estimate_mixture(histograms, snapshot.assignments, k, options.fixed_lambda, progress)
        convergence = replace(snapshot.convergence, outcome="stopped early")
        return build_clustering(
            MixtureFit(snapshot.assignments, convergence, snapshot.starts, mixture), progress
        )

    def report_progress(stage: str, fraction: float | None = None, partial: object = None) -> None:
        if isinstance(partial, Snapshot):
            partial = PartialClustering(partial.convergence, functools.partial(finalize_snapshot, partial))
        progress(stage, fraction, partial)

    initial_assignments = None if previous is None else previous[0]
    use_neighbors = len(histograms) <= (
        _MAX_PASSAGES_WITH_NEIGHBORS if vectorized.has_passages else _MAX_DOCUMENTS_WITH_NEIGHBORS
    )
    fit = fit_mixture(
        histograms,
        k,
        options,
        pins,
        create_subrange(report_progress, 0, 0.97),
        initial_assignments,
        neighbours=use_neighbors,
    )
    return build_clustering(fit, create_subrange(progress, 0.97, 1))


def _require_documents(vectorized: VectorizedCorpus, k: int) -> None:
    """Raise TooFewDocumentsError if `vectorized` has fewer than `k` non-empty documents."""
    usable_count, corpus = int(np.count_nonzero(vectorized.histograms.lengths)), vectorized.corpus
    if usable_count >= k:
        return
    suggested_options: dict[str, Any] = {}
    hint = "Add documents"
    if is_line_list(corpus):
        suggested_options, hint = {"documents": "lines"}, "Make each line a document (`documents=lines`)"
    elif not vectorized.passage_split and (passage_words := compute_passage_length(corpus, k)):
        suggested_options = {"passage_words": passage_words}
        hint = f"Split them into passages (`passage_words={passage_words}`)"
    raise TooFewDocumentsError(
        f"{corpus.name}: {k} topics need at least {k} documents, since a document has one topic, "
        f"and the corpus has {usable_count} with usable words. {hint}, or ask for fewer topics",
        suggested_options,
    )


def _sort_topics_by_size(fit: MixtureFit, topics: tuple[Topic, ...]) -> tuple[MixtureFit, tuple[Topic, ...]]:
    """Return `fit` and `topics`, renumbered in order of decreasing size."""
    order = np.argsort(-np.bincount(fit.assignments + 1, minlength=len(topics) + 1)[1:], kind="stable")
    new_indices = np.append(order.argsort(), NO_TOPIC)
    return (
        MixtureFit(
            new_indices[fit.assignments],
            fit.convergence,
            new_indices[fit.starts],
            fit.mixture.map_topics(new_indices[:-1]),
        ),
        tuple(replace(topics[column], id=index + 1) for index, column in enumerate(order)),
    )


def _encode_labels(vectorized: VectorizedCorpus) -> tuple[tuple[str, ...], IntArray]:
    """Return the sorted labels of `vectorized`, and each document's label index or NO_TOPIC."""
    document_labels = vectorized.corpus.documents["label"].set(
        pl.Series(vectorized.histograms.lengths == 0), None
    )
    labels = tuple(document_labels.drop_nulls().unique().sort())
    if not 2 <= len(labels) <= MAX_TOPICS:
        raise InputError(
            f"{vectorized.corpus.name}: learning needs 2 to {MAX_TOPICS:,} labels, got {len(labels):,}. "
            "Put the documents in a folder for each topic, or name a table's column of labels"
        )
    label_indices = {label: index for index, label in enumerate(labels)}
    return labels, document_labels.replace_strict(
        label_indices, default=NO_TOPIC, return_dtype=pl.Int64
    ).to_numpy()


def learn_topics(
    vectorized: VectorizedCorpus, progress: Progress = ignore_progress, previous: Clustering | None = None
) -> Clustering:
    """Train a naive Bayes topic for each label of `vectorized`, and classify the unlabeled documents.

    The vocabulary comes from the labeled documents only. If `previous` was trained on the same labels, its
    topic names are preserved.
    """
    labels, true_labels = _encode_labels(vectorized)
    vectorized = vectorized.select_words(
        vectorized.histograms.clear_rows(true_labels == NO_TOPIC).word_totals > 0
    )
    corpus, histograms, options = vectorized.corpus, vectorized.histograms, vectorized.options
    require_fitting_memory(histograms, len(labels), options)
    groups = group_documents_for_split(corpus)
    validation = cross_validate(
        histograms, true_labels, labels, groups, options, create_subrange(progress, 0, 0.7)
    )
    order = histograms.sort_by_content(options.seed)
    order = order[true_labels[order] != NO_TOPIC]
    mixture = estimate_mixture(
        histograms.select_rows(order), true_labels[order], len(labels), options.lambda_
    )
    topics = tuple(Topic(index + 1, label, has_user_name=True) for index, label in enumerate(labels))
    if previous and set(previous.corpus.documents["label"].filter(previous.pinned)) == set(labels):
        topics = previous.topics
    model = vectorized.build_model(mixture, topics, true_labels)
    predicted = predict_leaves(model, corpus, histograms, create_subrange(progress, 0.8, 0.9))
    return Clustering(
        corpus,
        model,
        np.where(true_labels == NO_TOPIC, predicted, true_labels),
        true_labels != NO_TOPIC,
        "learnt",
        options,
        vectorized.stop_words,
        validation=validation,
        vectors=histograms.vectors,
    ).precompute_documents(histograms, create_subrange(progress, 0.9, 1))


def apply_topics(
    model: TopicModel, corpus: Corpus, histograms: Histograms, progress: Progress = ignore_progress
) -> Clustering:
    """Classify `corpus` with `model`. `histograms` are its counts over the model's vocabulary."""
    assignments = predict_leaves(model, corpus, histograms, create_subrange(progress, 0, 0.5))
    pinned = np.zeros(len(assignments), bool)
    clustering = Clustering(
        corpus, model, assignments, pinned, "classified", TopicOptions(), vectors=histograms.vectors
    ).with_leaves(model, assignments)
    return clustering.precompute_documents(histograms, create_subrange(progress, 0.5, 1))


def predict_leaves(
    model: TopicModel, corpus: Corpus, histograms: Histograms, progress: Progress = ignore_progress
) -> IntArray:
    """Return each document's most probable leaf of `model`, or NO_TOPIC if it is empty or an outlier."""
    is_assigned = histograms.is_usable
    if model.outlier_thresholds:
        is_assigned = is_assigned & ~model.outlier_thresholds.detect_outliers(
            model.mixture, histograms, corpus.document_lengths
        )
    return np.where(
        is_assigned, model.finest.mixture.compute_log_joint(histograms, progress).argmax(axis=1), NO_TOPIC
    )


def run_random_baseline(
    clustering: Clustering, seed: int = 0, *, progress: Progress = ignore_progress
) -> Trace:
    """Return the trace of plain EM from a random start drawn with `seed`.

    The run uses the vocabulary, vectors, pins and lambda of `clustering`, so the two objectives are
    comparable.
    """
    options = TopicOptions(lambda_=clustering.model.mixture.lambda_, seed=seed, textbook=True, start="random")
    fitted = clustering.fitted
    return fit_mixture(
        fitted.histograms, len(fitted.topics), options, fitted.pins, progress
    ).convergence.traces[0]


def run_baseline_if_cheap(clustering: Clustering, progress: Progress = ignore_progress) -> Trace | None:
    """Return a random baseline for a chart, or None if `clustering` is too large, edited, or not from EM."""
    convergence = clustering.convergence
    if (
        convergence is None
        or clustering.edits
        or convergence.token_count * len(clustering.topics) > _MAX_BASELINE_COST
    ):
        return None
    return run_random_baseline(clustering, clustering.options.seed + 1, progress=progress)
