"""Groups added documents that fit no existing topic into new topics."""

from dataclasses import replace

import numpy as np
import polars as pl

from lmstudio.core.arrays import BoolArray, FloatArray, IntArray
from lmstudio.core.errors import InputError
from lmstudio.core.progress import Progress, create_fixed_progress
from lmstudio.core.tokenization.vocabulary import MARKERS, Vocabulary
from lmstudio.core.topics.clustering import Clustering
from lmstudio.core.topics.fitting import fit_mixture
from lmstudio.core.topics.histograms import Histograms
from lmstudio.core.topics.mixture import (
    NO_TOPIC,
    TopicMixture,
    compute_leave_one_out_cosines,
    encode_one_hot,
    estimate_mixture,
)
from lmstudio.core.topics.naming import name_topics
from lmstudio.core.topics.passage_aggregation import (
    aggregate_passages,
    match_documents,
    propagate_to_documents,
    transfer_assignments,
)
from lmstudio.core.topics.search.partition import partition_documents
from lmstudio.core.topics.search.structure import has_count_structure, select_representatives
from lmstudio.core.topics.topic_model import Topic, TopicModel
from lmstudio.core.topics.topic_options import MAX_TOPICS, TopicOptions
from lmstudio.core.topics.training import predict_leaves
from lmstudio.core.topics.vectorized_corpus import VectorizedCorpus
from lmstudio.core.topics.word_selection import WordForms, find_stop_words

_MIN_TOPIC_SIZE = 5
# The added documents are first divided into candidate groups of about this size.
_CANDIDATE_SIZE = 15
_MAX_CANDIDATES = 60
# A candidate is new if its median document is this many standard deviations below the training documents.
_MIN_MEDIAN_DEVIATION = 0.85
# Its documents must also fit it better than their existing topic, by this mean cosine or these nats per word.
_MIN_COSINE_GAIN = 0.14
_MIN_WORD_GAIN = 0.4
_REFINEMENT_PASSES = 3
_DOCUMENTS_PER_TOPIC = 20
_MAX_NEW_TOPICS = 20
_TEST_KS = [2, 3, 5]
_STAGE = "Finding new topics"


def is_extension(previous: Clustering, vectorized: VectorizedCorpus) -> bool:
    """Return whether `vectorized` has most documents of `previous`, divided as before, and further ones."""
    rows, previous_count = (
        match_documents(previous.fitted.corpus, vectorized.corpus),
        len(previous.fitted.assignments),
    )
    retained_rows = np.unique(rows[rows >= 0])
    has_topic = (
        (previous.fitted.assignments[rows] != NO_TOPIC) & (rows >= 0) & (vectorized.histograms.lengths > 0)
    )
    return (
        not vectorized.options.textbook
        and bool(vectorized.passage_split) == bool(previous.passages)
        and bool(has_topic.any())
        and 2 * len(retained_rows) >= previous_count
        and (bool((rows < 0).any()) or len(rows) > previous_count)
    )


def add_documents(vectorized: VectorizedCorpus, previous: Clustering, progress: Progress) -> Clustering:
    """Extend `previous` to the documents of `vectorized`. Those that it already has keep their topics."""
    corpus, histograms, split = vectorized.corpus, vectorized.histograms, vectorized.passage_split
    progress, fitted = create_fixed_progress(progress, _STAGE, 0.5), previous.fitted
    transferred = transfer_assignments(previous, corpus, split)
    pins, leaves = np.where(histograms.lengths > 0, transferred[:2], NO_TOPIC)
    previous_rows = match_documents(fitted.corpus, corpus)
    lambda_ = vectorized.options.lambda_ or previous.model.mixture.lambda_

    def build_model(nodes: tuple[Topic, ...], leaf_count: int) -> TopicModel:
        return vectorized.build_model(
            estimate_mixture(histograms, leaves, leaf_count, lambda_, progress), nodes, leaves
        )

    nodes = tuple(replace(node, is_new=False) for node in previous.model.nodes)
    model, is_added = build_model(nodes, len(previous.model.leaves)), previous_rows < 0
    groups = _group_novel_documents(model, vectorized, histograms, is_added, progress)
    leaves = np.where(is_added, predict_leaves(model, corpus, histograms, progress), leaves)
    leaves = np.where(groups == NO_TOPIC, leaves, len(model.leaves) + groups)
    new_topics = _create_topics(model, groups)
    model = build_model((*nodes, *new_topics), len(model.leaves) + len(new_topics))
    result = fitted.with_leaves(
        model,
        leaves,
        corpus=corpus,
        pinned=pins != NO_TOPIC,
        options=vectorized.options,
        stop_words=vectorized.stop_words,
        starts=None
        if fitted.starts is None
        else np.where(is_added, NO_TOPIC, fitted.starts[:, previous_rows]),
        vectors=histograms.vectors,
        moved_count=0,
        added_count=len(leaves) - len(np.unique(previous_rows[~is_added])),
    ).precompute_documents(histograms, progress)
    return aggregate_passages(result, split.source_corpus, split.source_rows) if split else result


def add_new_topics(classified: Clustering, progress: Progress) -> Clustering:
    """Return `classified` with new topics for its documents that fit none. Its model gains their words."""
    fitted, model, progress = (
        classified.fitted,
        classified.model,
        create_fixed_progress(progress, _STAGE, 0.5),
    )
    corpus, options = fitted.corpus, TopicOptions()
    try:
        languages = model.forms.languages if model.forms else ()
        vectorized = VectorizedCorpus.from_corpus(
            corpus, options, find_stop_words(corpus, options), languages, progress, shared_only=False
        )
    except InputError:
        # No document has a content word.
        return classified
    vectorized = replace(vectorized, histograms=replace(vectorized.histograms, vectors=fitted.vectors))
    is_added = np.ones(len(fitted.assignments), bool)
    groups = _group_novel_documents(model, vectorized, fitted.histograms, is_added, progress)
    if not (new_topics := _create_topics(model, groups)):
        return classified
    is_new_word = vectorized.histograms.clear_rows(groups == NO_TOPIC).word_totals > 0
    known_columns = vectorized.word_columns[model.lookup_rows(corpus.sentences.vocabulary) >= 0]
    is_new_word[known_columns[known_columns >= 0]] = False
    model = _extend_vocabulary(model, vectorized.select_words(is_new_word))
    histograms, existing = replace(model.count_words(corpus), vectors=fitted.vectors), model.finest.mixture
    added = estimate_mixture(histograms, groups, len(new_topics), existing.lambda_, progress)
    leaves = np.where(groups == NO_TOPIC, fitted.leaf_assignments, len(model.leaves) + groups)
    model = name_topics(
        model.with_tree((*model.nodes, *new_topics), existing.concatenate(added)), corpus, leaves
    )
    return propagate_to_documents(
        classified, fitted.with_leaves(model, leaves).precompute_documents(histograms, progress)
    )


def _create_topics(model: TopicModel, groups: IntArray) -> tuple[Topic, ...]:
    first_id = max(node.id for node in model.nodes) + 1
    return tuple(Topic(first_id + group, is_new=True) for group in range(int(groups.max()) + 1))


def _group_novel_documents(
    model: TopicModel,
    vectorized: VectorizedCorpus,
    known: Histograms,
    is_added: BoolArray,
    progress: Progress,
) -> IntArray:
    """Return each document's new topic, from 0 by decreasing size, or NO_TOPIC.

    `vectorized` has all words of the documents, and `known` their counts over the vocabulary of `model`.
    """
    corpus, groups = vectorized.corpus, np.full(len(known), NO_TOPIC)
    rows, representatives = select_representatives(vectorized.histograms, corpus.sentences)
    rows = rows[is_added[rows]]
    max_k = min(_MAX_NEW_TOPICS, MAX_TOPICS - len(model.leaves))
    if len(rows) < _MIN_TOPIC_SIZE or max_k < 1 or model.outlier_thresholds is None:
        return groups
    documents, known = _drop_unused_words(vectorized.histograms.select_rows(rows)), known.select_rows(rows)
    deviations = model.outlier_thresholds.compute_deviations(
        model.mixture, known, corpus.document_lengths[rows]
    )[:, 1]
    k = min(max(len(rows) // _CANDIDATE_SIZE, 1), _MAX_CANDIDATES)
    candidates = fit_mixture(
        documents, k, TopicOptions(starts=2), progress=progress, neighbours=len(rows) < 2000
    ).assignments
    min_gain = _MIN_WORD_GAIN if documents.vectors is None else _MIN_COSINE_GAIN
    for _ in range(_REFINEMENT_PASSES):
        gains = _compute_gains(model.finest.mixture, known, documents, encode_one_hot(candidates, k))
        is_novel = np.array(
            [
                len(members) >= _MIN_TOPIC_SIZE
                and np.median(deviations[members]) > _MIN_MEDIAN_DEVIATION
                and gains[members, candidate].mean() > min_gain
                for candidate in range(k)
                for members in [np.flatnonzero(candidates == candidate)]
            ]
        )
        gains = np.where(is_novel, gains, -np.inf)
        candidates = np.where(gains.max(axis=1) > 0, gains.argmax(axis=1), NO_TOPIC)
    is_grouped = candidates != NO_TOPIC
    if is_grouped.sum() >= _MIN_TOPIC_SIZE:
        novel = _drop_unused_words(documents.select_rows(np.flatnonzero(is_grouped)))
        groups[rows[is_grouped]] = _cluster_documents(
            novel, min(max_k, len(novel) // _DOCUMENTS_PER_TOPIC), progress
        )
    return np.where(is_added & (representatives >= 0), groups[representatives], NO_TOPIC)


def _compute_gains(
    mixture: TopicMixture, known: Histograms, documents: Histograms, responsibilities: FloatArray
) -> FloatArray:
    """Return how much better each document fits each group, without itself, than its best topic of `mixture`.

    The measure is the cosine or, without vectors, the log-likelihood per word.
    """
    if documents.vectors is not None and mixture.directions is not None:
        best_cosines = (documents.vectors @ mixture.directions).max(axis=1, keepdims=True)
        cosine_gains: FloatArray = (
            compute_leave_one_out_cosines(documents.vectors, responsibilities) - best_cosines
        )
        return cosine_gains
    # Both sides mix a topic equally with its corpus, and give an unknown word the probability of a rare one.
    totals = mixture.word_counts.sum(axis=1, keepdims=True)
    floor = 0.5 / (totals.sum() + documents.lengths.sum())
    topic_probabilities = mixture.word_counts / np.maximum(mixture.word_counts.sum(axis=0), 1)
    existing = known.multiply(np.log1p((topic_probabilities + totals / totals.sum()) / 2 / floor)).max(axis=1)
    rows, counts = np.repeat(np.arange(len(documents)), np.diff(documents.starts)), documents.counts
    background = (documents.word_totals[documents.words] - counts) / np.maximum(
        documents.lengths.sum() - documents.lengths[rows], 1
    )
    group_counts, scores = documents.multiply_transposed(responsibilities), []
    for group, weights in zip(group_counts.T, responsibilities[rows].T, strict=True):
        held_out = (group[documents.words] - weights * counts) / np.maximum(
            group.sum() - weights * documents.lengths[rows], 1
        )
        scores.append(np.bincount(rows, counts * np.log1p((held_out + background) / 2 / floor)))
    gains: FloatArray = (np.column_stack(scores) - existing[:, None]) / documents.lengths[:, None]
    return gains


def _cluster_documents(documents: Histograms, max_k: int, progress: Progress) -> IntArray:
    """Return a topic for each of `documents`, from 0 by decreasing size. Without structure, all get 0."""
    if max_k < 2 or not has_count_structure(documents, _TEST_KS, progress):
        return np.zeros(len(documents), np.int64)
    return partition_documents(documents, max_k, progress)


def _drop_unused_words(histograms: Histograms) -> Histograms:
    return histograms.select_words(histograms.word_totals > 0)


def _extend_vocabulary(model: TopicModel, vectorized: VectorizedCorpus) -> TopicModel:
    """Return `model` with counts of 0 for the words of `vectorized`, none of whose forms it has."""
    word_lists = [source.vocabulary.words[len(MARKERS) :] for source in (model, vectorized)]
    vocabulary = Vocabulary.from_words(pl.concat(word_lists))
    old_rows, new_rows = (vocabulary.get_ids(words).astype(np.int64) - len(MARKERS) for words in word_lists)
    mixture = model.finest.mixture
    word_counts = np.zeros((len(vocabulary) - len(MARKERS), mixture.topic_count))
    word_counts[old_rows] = mixture.word_counts
    forms = model.forms
    if forms and vectorized.forms:
        all_forms = Vocabulary.from_words(pl.concat([forms.forms.words, vectorized.forms.forms.words]))
        rows, lemmas = (
            np.full(len(all_forms), -1),
            pl.repeat(None, len(word_counts), dtype=pl.String, eager=True),
        )
        for source, source_rows in ((vectorized.forms, new_rows), (forms, old_rows)):
            rows[all_forms.get_ids(source.forms.words)] = np.append(source_rows, -1)[source.rows]
            lemmas = lemmas.scatter(source_rows, source.lemmas)
        forms = WordForms(forms.languages, all_forms, rows, lemmas.set(~lemmas.is_first_distinct(), None))
    extended = replace(model, vocabulary=vocabulary, forms=forms)
    return extended.with_tree(model.nodes, replace(mixture, word_counts=word_counts))
