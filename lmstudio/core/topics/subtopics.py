"""Finds subtopics: clusters each topic's documents again, where they pass the structure test."""

from collections.abc import Sequence
from functools import partial

import numpy as np
from threadpoolctl import threadpool_limits

from lmstudio.core.arrays import BoolArray, IntArray
from lmstudio.core.progress import Progress, create_fixed_progress, create_subrange, ignore_progress
from lmstudio.core.runtime.threads import map_parallel
from lmstudio.core.topics.clustering import Clustering
from lmstudio.core.topics.histograms import Histograms
from lmstudio.core.topics.mixture import (
    NO_TOPIC,
    estimate_mixture,
)
from lmstudio.core.topics.naming import name_topics
from lmstudio.core.topics.passage_aggregation import propagate_to_documents
from lmstudio.core.topics.search.leave_one_out import MIN_STABLE_SHARPNESS, LeaveOneOutEm
from lmstudio.core.topics.search.partition import is_compact, partition_documents
from lmstudio.core.topics.search.structure import has_count_structure, select_distinct_documents
from lmstudio.core.topics.search.weighted_counts import WeightedCounts
from lmstudio.core.topics.topic_model import Topic, index_leaf_parents, list_leaves
from lmstudio.core.topics.topic_options import MAX_TOPICS

# Both count distinct documents.
_MIN_TOPIC_SIZE = 60
_MIN_SUBTOPIC_SIZE = 8
# A topic has at most one subtopic for this many distinct documents, and at most _MAX_SUBTOPICS.
_DOCUMENTS_PER_SUBTOPIC = 12
_MAX_SUBTOPICS = 20
# The numbers of clusters in the structure test. Their mean gain varies less among shuffles than one gain.
_TEST_KS = [3, 5, 8]
# A topic is clustered on a sample of at most this size.
_MAX_SAMPLE_DOCUMENTS = 2000
_MAX_SAMPLE_TOKENS = 40_000
# Limits the size of the table of words by leaves, and so the time and memory on a large vocabulary.
_MAX_TABLE_CELLS = 6_000_000
# The leave-one-out passes over all leaves, as in `multistart`.
_CONFIDENCES = (0.9, 0.95, 0.99)
_SMOOTHING = 0.3
_SIZE_WEIGHT = 0.3
_MAX_REFINED_DOCUMENTS = 25_000
_EM_ITERATIONS = 5
_STAGE = "Finding subtopics"


def add_subtopics(clustering: Clustering, progress: Progress) -> Clustering:
    """Return the flat `clustering` with subtopics in each topic that has structure.

    Compact subtopics locate a boundary better than their topic's single direction does, so documents can move
    between topics that have them. All other documents keep their topics.
    """
    fitted, topics = clustering.fitted, clustering.topics
    order, leaves = _select_distinct_members(fitted), np.full(len(fitted.assignments), NO_TOPIC)
    topic_rows = [order[fitted.assignments[order] == index] for index in range(len(topics))]
    with threadpool_limits(1, "blas"):
        subrange = create_subrange(progress, 0, 0.8)
        partitions = list(map_parallel(partial(_cluster_topic, fitted), topic_rows, subrange, _STAGE))
    parent_list: list[int] = []
    for index, (rows, clusters) in enumerate(zip(topic_rows, partitions, strict=True)):
        leaves[rows[: len(clusters)]] = len(parent_list) + clusters
        parent_list += [index] * (int(clusters.max(initial=0)) + 1)
    if len(parent_list) == len(topics):
        return clustering
    parents, progress = np.array(parent_list), create_fixed_progress(progress, _STAGE, 0.9)
    leaves, is_active = _refine_leaves(fitted, leaves, parents, order, progress, _MIN_SUBTOPIC_SIZE)
    ranking = np.lexsort((-np.bincount(leaves + 1, minlength=len(parents) + 1)[1:], parents))
    ranking, new_indices = ranking[is_active[ranking]], np.full(len(parents) + 1, NO_TOPIC)
    new_indices[ranking], parents = np.arange(len(ranking)), parents[ranking]
    if len(parents) == len(topics):
        return clustering
    first_id = max(topic.id for topic in topics) + 1
    subtopics = [
        Topic(first_id + offset, parent=topics[parent].id)
        for offset, parent in enumerate(parents[np.bincount(parents)[parents] > 1])
    ]
    return propagate_to_documents(
        clustering, _attach_subtopics(fitted, subtopics, new_indices[leaves], progress)
    )


def restore_subtopics(
    fitted: Clustering, subtopics: Sequence[Topic], previous_leaves: IntArray, progress: Progress
) -> Clustering:
    """Return the flat `fitted` with the `subtopics` that its topics had before they were fitted again.

    A document that kept its topic starts in its entry of `previous_leaves`, and stays there if pinned.
    """
    parents = index_leaf_parents(fitted.topics, list_leaves(fitted.topics, subtopics))
    leaves = np.where(parents[previous_leaves] == fitted.assignments, previous_leaves, NO_TOPIC)
    leaves, _ = _refine_leaves(fitted, leaves, parents[:-1], _select_distinct_members(fitted), progress)
    return _attach_subtopics(fitted, subtopics, leaves, progress)


def _select_distinct_members(fitted: Clustering) -> IntArray:
    order = select_distinct_documents(fitted.histograms, fitted.corpus.sentences)
    members: IntArray = order[fitted.assignments[order] != NO_TOPIC]
    return members


def _attach_subtopics(
    fitted: Clustering, subtopics: Sequence[Topic], leaves: IntArray, progress: Progress
) -> Clustering:
    """Return the flat `fitted` with `subtopics`, estimated from `leaves` and named."""
    model, order = fitted.model, fitted.histograms.sort_by_content(0)
    leaf_count = len(list_leaves(model.topics, subtopics))
    mixture = estimate_mixture(
        fitted.histograms.select_rows(order), leaves[order], leaf_count, model.mixture.lambda_, progress
    )
    model = name_topics(model.with_tree([*model.topics, *subtopics], mixture), fitted.corpus, leaves)
    return fitted.with_leaves(model, leaves).precompute_documents(fitted.histograms, progress)


def _cluster_topic(clustering: Clustering, rows: IntArray) -> IntArray:
    """Return a cluster index for a prefix of `rows`, the distinct documents of one topic.

    All are 0 if the topic is too small or has no structure.
    """
    max_leaves = min(MAX_TOPICS, _MAX_TABLE_CELLS // clustering.histograms.word_count)
    max_k = min(len(rows) // _DOCUMENTS_PER_SUBTOPIC, _MAX_SUBTOPICS, max_leaves // len(clustering.topics))
    if len(rows) < _MIN_TOPIC_SIZE or max_k < 2:
        return np.zeros(len(rows), np.int64)
    sample_size = int(np.searchsorted(np.cumsum(clustering.histograms.lengths[rows]), _MAX_SAMPLE_TOKENS))
    sample = clustering.histograms.select_rows(
        rows[: np.clip(sample_size, _MIN_TOPIC_SIZE, _MAX_SAMPLE_DOCUMENTS)]
    )
    sample = sample.select_words(sample.word_totals > 0)
    if not has_count_structure(sample, _TEST_KS, ignore_progress):
        return np.zeros(len(rows), np.int64)
    has_passages = "passage_words" in clustering.corpus.segmentation_options
    return partition_documents(sample, max_k, ignore_progress, passages=has_passages)


def _refine_leaves(
    clustering: Clustering,
    leaves: IntArray,
    parents: IntArray,
    order: IntArray,
    progress: Progress,
    min_size: int = 0,
) -> tuple[IntArray, BoolArray]:
    """Assign every document to its most probable leaf, starting from `leaves`, where pinned ones stay.

    `parents` has each leaf's topic index, and `order` the distinct documents. A subtopic with fewer than
    `min_size` of those is emptied. Return the new leaves, and a mask of the leaves that were not emptied.
    """
    histograms, topics = clustering.histograms, clustering.assignments
    distinct, is_active = histograms.select_rows(order), np.ones(len(parents), bool)
    is_free, pins = np.zeros(len(topics), bool), np.where(clustering.pinned, leaves, NO_TOPIC)

    def assign_leaves(documents: Histograms, rows: IntArray) -> IntArray:
        lambda_ = clustering.model.mixture.lambda_
        mixture = estimate_mixture(distinct, leaves[order], len(parents), lambda_, progress)
        is_reachable = is_free[rows, None] & np.isin(parents, topics[is_free])
        is_allowed = is_active & ((parents == topics[rows, None]) | is_reachable)
        best = np.where(is_allowed, mixture.compute_log_joint(documents, progress), -np.inf).argmax(axis=1)
        return np.where(np.append(is_active, False)[pins[rows]], pins[rows], best)

    with threadpool_limits(1, "blas"):
        rows = order[leaves[order] == NO_TOPIC]
        leaves[rows] = assign_leaves(histograms.select_rows(rows), rows)
        if distinct.vectors is not None and len(order) <= _MAX_REFINED_DOCUMENTS:
            for topic in np.intersect1d(np.flatnonzero(np.bincount(parents) > 1), topics[order]):
                is_member = topics[order] == topic
                if is_compact(distinct.vectors[is_member], leaves[order[is_member]]):
                    is_free |= (topics == topic) & ~clustering.pinned
        if len(rows := order[is_free[order]]) > 1:
            leaves[rows] = _run_leave_one_out_passes(histograms.select_rows(rows), leaves[rows], progress)
        for _ in range(_EM_ITERATIONS if is_free.any() else 1):
            sizes = np.bincount(leaves[order], minlength=len(parents))
            ranking = np.lexsort((-sizes, parents))
            is_active = sizes >= min_size
            is_active[ranking[np.unique(parents[ranking], return_index=True)[1]]] = True
            previous, leaves[order] = leaves[order], assign_leaves(distinct, order)
            if np.array_equal(previous, leaves[order]):
                break
        best_leaves = assign_leaves(histograms, np.arange(len(topics)))
    return np.where(topics == NO_TOPIC, NO_TOPIC, best_leaves), is_active


def _run_leave_one_out_passes(histograms: Histograms, leaves: IntArray, progress: Progress) -> IntArray:
    """Return `leaves` after a few passes in which each document is scored without its own counts."""
    distinct_leaves, assignments = np.unique(leaves, return_inverse=True)
    histograms = histograms.select_words(histograms.word_totals > 0)
    data = WeightedCounts.from_histograms(histograms, np.full(len(leaves), NO_TOPIC), 1, progress)
    optimizer = LeaveOneOutEm.from_assignments(data, assignments, len(distinct_leaves), _SMOOTHING, progress)
    for confidence in _CONFIDENCES:
        optimizer.run_pass(confidence, progress, _SIZE_WEIGHT, MIN_STABLE_SHARPNESS)
    return distinct_leaves[optimizer.assignments]
