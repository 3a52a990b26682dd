"""Counts topics or phrases for each value of a column, and tests the differences."""

from collections.abc import Mapping
from dataclasses import replace
from typing import Literal

import numpy as np

from lmstudio.core.arrays import BoolArray, IntArray
from lmstudio.core.coding.codebook import OTHER
from lmstudio.core.coding.coding import Coding
from lmstudio.core.comparison.comparison import Comparison
from lmstudio.core.comparison.significance import (
    MAX_FAMILY_SIZE,
    UnitCounts,
    compute_intervals,
    is_significant,
    run_group_test,
    run_trend_test,
)
from lmstudio.core.corpus.corpus import Corpus
from lmstudio.core.corpus.duplicates import (
    get_source_ids,
    group_duplicate_sources,
    sample_independent_sources,
)
from lmstudio.core.corpus.grouping import Grouping, list_grouping_columns
from lmstudio.core.corpus.metadata import find_column
from lmstudio.core.errors import InputError
from lmstudio.core.progress import Progress, create_subrange, ignore_progress
from lmstudio.core.topics.clustering import Clustering
from lmstudio.core.topics.metrics import Agreement, compute_nmi
from lmstudio.core.topics.mixture import NO_TOPIC
from lmstudio.core.topics.topic_model import Topic


def compare_topic_shares(
    clustering: Clustering, grouping: Grouping, progress: Progress = ignore_progress
) -> Comparison:
    """Compare the topic shares of `clustering` across `grouping`. Unassigned documents are excluded."""
    corpus, assignments = clustering.corpus, clustering.fitted.assignments
    assigned_rows = np.flatnonzero(assignments != NO_TOPIC)
    rows = get_source_rows(clustering)[assigned_rows]
    sizes = np.bincount(rows, minlength=corpus.documents.height)
    entries = (rows, assignments[assigned_rows], 1)
    return _build_comparison(
        corpus, grouping, clustering.topics, get_unit(clustering), sizes, entries, progress
    )


def compare_code_shares(
    coding: Coding, grouping: Grouping, progress: Progress = ignore_progress
) -> Comparison:
    """Compare across `grouping` the share of documents that have each code. A document may have several."""
    topics, assignments = [Topic(code.id, code.name) for code in coding.codes], coding.assignments
    if not coding.options.single_code:
        topics.append(Topic(max(topic.id for topic in topics) + 1, OTHER))
        assignments = np.column_stack([assignments, coding.is_other])
    rows, code_indices = np.nonzero(assignments)
    sizes, entries = coding.is_counted.astype(np.int64), (rows, code_indices, 1)
    comparison = _build_comparison(
        coding.corpus, grouping, tuple(topics), coding.unit, sizes, entries, progress
    )
    return replace(comparison, is_of_codes=True)


def compare_phrase_counts(
    corpus: Corpus,
    phrase_counts: Mapping[str, IntArray],
    grouping: Grouping,
    progress: Progress = ignore_progress,
) -> Comparison:
    """Compare phrase rates across `grouping`. `phrase_counts` maps each phrase to its count per document."""
    topics = tuple(Topic(number, phrase) for number, phrase in enumerate(phrase_counts, 1))
    counts = np.column_stack(list(phrase_counts.values()))
    rows, phrase_indices = np.nonzero(counts)
    entries = rows, phrase_indices, counts[rows, phrase_indices]
    sentences = corpus.sentences
    is_word = sentences.vocabulary.words.str.contains(r"\w").to_numpy()[sentences.tokens]
    edges = sentences.sentence_starts[sentences.document_starts]
    # A phrase may be punctuation, such as "?", and its count must not exceed the total.
    word_counts = np.maximum(np.diff(np.flatnonzero(is_word).searchsorted(edges)), counts.max(axis=1))
    return _build_comparison(corpus, grouping, topics, "word", word_counts, entries, progress)


def compute_label_agreement(clustering: Clustering) -> Agreement | None:
    """Return the NMI and accuracy of the topics against the labels, or None if they would be meaningless.

    That is so if the labels are all equal, all different, or directories named for dates. Learnt topics
    equal their labels by construction, so their figures come from cross-validation.
    """
    corpus, result, validation = clustering.corpus, clustering.against(), clustering.validation
    if result is None or len(result.values) < 2 or result.counts.sum(axis=0).max() < 2:
        return None
    if corpus.files["label_column"].is_null().all() and find_column(corpus, "label").dates:
        return None
    if validation:
        nmi = compute_nmi(validation.confusion)
        return replace(result, nmi=nmi, accuracy=validation.accuracy)
    return None if clustering.origin == "learnt" else result


def get_unit(clustering: Clustering) -> Literal["document", "passage"]:
    """Return the unit of `clustering` that has exactly one topic."""
    has_passages = len(np.unique(get_source_ids(clustering.corpus))) < len(clustering.fitted.assignments)
    return "passage" if has_passages else "document"


def get_source_rows(clustering: Clustering) -> IntArray:
    """Return the row in `clustering.corpus` of each fitted document or passage."""
    if clustering.passage_sources is None:
        return np.arange(len(clustering.assignments))
    return clustering.passage_sources


def _build_comparison(
    corpus: Corpus,
    grouping: Grouping,
    topics: tuple[Topic, ...],
    unit: Literal["document", "passage", "word"],
    sizes: IntArray,
    entries: tuple[IntArray, IntArray, IntArray | int],
    progress: Progress,
) -> Comparison:
    """Count and test `entries`, which are (document index, topic index, count) arrays.

    The shares count every document. The test counts one source from each group of duplicates.
    """
    is_counted = (grouping.codes >= 0) & (sizes > 0)
    if not is_counted.any():
        raise InputError(f"{corpus.name}: no document has both text to count and a value in {grouping.title}")
    grouping = _select_values(grouping, np.unique(grouping.codes[is_counted]))
    codes, value_count, source_ids = grouping.codes, len(grouping.values), get_source_ids(corpus)
    duplicate_ids = group_duplicate_sources(corpus.sentences, source_ids, create_subrange(progress, 0, 0.2))

    def aggregate_units(
        ids: IntArray, values: IntArray, is_included: BoolArray
    ) -> tuple[UnitCounts, IntArray]:
        """Return the counts and the value of each distinct (id, value) pair."""
        base = int(values.max()) + 1
        document_keys = ids.astype(np.int64) * base + values
        keys, unit_indices = np.unique(document_keys[is_included], return_inverse=True)
        rows, columns, counts = (array[is_included[entries[0]]] for array in np.broadcast_arrays(*entries))
        cells, cell_indices = np.unique(
            keys.searchsorted(document_keys[rows]) * len(topics) + columns, return_inverse=True
        )
        unit_sizes = np.bincount(unit_indices, sizes[is_included]).astype(np.float64)
        cell_counts = np.bincount(cell_indices, counts).astype(np.float64)
        return UnitCounts(unit_sizes, len(topics), *np.divmod(cells, len(topics)), cell_counts), keys % base

    units, groups = aggregate_units(duplicate_ids, codes, is_counted)
    (counts,), (totals,) = units.sum_by_group(groups[None])
    low, high = compute_intervals(units, groups)
    is_tested = sample_independent_sources(duplicate_ids, source_ids, is_counted)
    marks, progress = np.zeros(counts.shape, np.int64), create_subrange(progress, 0.2, 1)
    if grouping.time_ranks is None:
        p_value, test_marks = run_group_test(*aggregate_units(source_ids, codes, is_tested), progress)
        marks[: len(test_marks)] = test_marks
        # Duplicates can move a displayed share to the other side of the mean, which would contradict a mark.
        marks *= marks == np.sign(counts - units.overall_shares * totals)
        differs = np.abs(marks).max(axis=0) > 0
    else:
        test_units, times = aggregate_units(source_ids, grouping.time_ranks, is_tested)
        p_value, differs = run_trend_test(test_units, times, progress)
    # Users tend to try each column and report the one that is significant, so all columns count as tests.
    family_size = min(max(len(list_grouping_columns(corpus)), 1), MAX_FAMILY_SIZE)
    if not is_significant(p_value, family_size):
        marks, differs = np.zeros_like(marks), np.zeros_like(differs)
    return Comparison(
        corpus,
        grouping,
        topics,
        unit,
        counts=counts.astype(np.int64),
        totals=totals[:, 0].astype(np.int64),
        sizes=np.bincount(np.unique((source_ids * value_count + codes)[is_counted]) % value_count),
        low=low,
        high=high,
        marks=marks,
        differs=differs,
        p=p_value,
        family_size=family_size,
    )


def _select_values(grouping: Grouping, value_indices: IntArray) -> Grouping:
    """Return `grouping` restricted to the sorted `value_indices`."""
    return replace(
        grouping,
        values=tuple(grouping.values[index] for index in value_indices),
        codes=np.where(
            np.isin(grouping.codes, value_indices), value_indices.searchsorted(grouping.codes), -1
        ),
        positions=None if grouping.positions is None else grouping.positions[value_indices],
    )
