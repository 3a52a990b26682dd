"""Parses and runs comparison requests, and finds the documents that a cell of the result counts."""

from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np

from lmstudio.core.arrays import IntArray
from lmstudio.core.coding.coding import Coding
from lmstudio.core.comparison import group_comparison
from lmstudio.core.comparison.comparison import Comparison
from lmstudio.core.comparison.excerpts import (
    Excerpt,
    extract_code_excerpt,
    extract_phrase_excerpts,
    extract_topic_excerpts,
)
from lmstudio.core.corpus.corpus import Corpus
from lmstudio.core.corpus.grouping import Grouping, group_documents
from lmstudio.core.corpus.search import count_matches_by_document
from lmstudio.core.errors import OptionError
from lmstudio.core.progress import Progress, ignore_progress
from lmstudio.core.serialization.stored_names import serialized
from lmstudio.core.topics.clustering import Clustering


@serialized("by step words date_order")
@dataclass(frozen=True)
class ComparisonRequest:
    """A request to compare `words`, or the topics if it is empty, by the column `by`. Projects store it."""

    by: str
    step: str | None = None
    words: tuple[str, ...] = ()
    date_order: str | None = None

    def run(self, clustering: Clustering | Coding, progress: Progress = ignore_progress) -> Comparison:
        groups = group_documents(clustering.corpus, self.by, self.step, self.date_order)
        if self.words:
            return compare_phrase_usage(clustering.corpus, self.words, groups, progress)
        if isinstance(clustering, Coding):
            return group_comparison.compare_code_shares(clustering, groups, progress)
        return group_comparison.compare_topic_shares(clustering, groups, progress)


def build_requests(
    corpus: Corpus, columns: Sequence[str], step: str | None = None, words: tuple[str, ...] = ()
) -> list[ComparisonRequest]:
    """Return requests for each of `columns`: one for `words`, if any, then one for the topics.

    `step` applies to the columns that support steps. Raise OptionError if a column does not exist, or if none
    supports `step`.
    """
    step_columns = [column for column in columns if step and group_documents(corpus, column).steps] or columns
    column_steps = [(column, step if column in step_columns else None) for column in columns]
    for column, column_step in column_steps:
        group_documents(corpus, column, column_step)
    return [
        ComparisonRequest(column, column_step, phrases)
        for column, column_step in column_steps
        for phrases in dict.fromkeys([words, ()])
    ]


def with_updated_metadata(clustering: Clustering, corpus: Corpus) -> Clustering:
    """Return `clustering` with `corpus` if only the metadata differs, so new columns need no rerun."""
    previous = clustering.corpus
    is_same = corpus.options == previous.options and corpus.documents["id", "text"].equals(
        previous.documents["id", "text"]
    )
    return (
        replace(clustering, corpus=corpus)
        if is_same and not corpus.metadata.equals(previous.metadata)
        else clustering
    )


def find_cell_rows(
    result: Clustering | Coding, comparison: Comparison, value_index: int, topic_index: int
) -> IntArray:
    """Return the rows of a coding, or of a clustering's `fitted`, that a cell counts, most typical first."""
    fitted, selected_topic = (
        result if isinstance(result, Coding) else result.fitted,
        comparison.topics[topic_index],
    )
    if comparison.unit == "word":
        phrase_counts = count_matches_by_document(fitted.corpus, selected_topic.name)
        rows = np.argsort(-phrase_counts, kind="stable")[: np.count_nonzero(phrase_counts)]
    elif not isinstance(fitted, Coding):
        rows = fitted.get_typical_documents(selected_topic.id, len(fitted.assignments))["row"].to_numpy()
    elif topic_index < len(fitted.codes):
        rows = np.flatnonzero(fitted.assignments[:, topic_index])
        rows = rows[np.argsort(-fitted.probabilities[rows, topic_index], kind="stable")]
    else:
        rows = np.flatnonzero(fitted.is_other)
    source_rows = rows if isinstance(result, Coding) else group_comparison.get_source_rows(result)[rows]
    return np.extract(comparison.grouping.codes[source_rows] == value_index, rows)


def find_cell_excerpts(
    result: Clustering | Coding, comparison: Comparison, value_index: int, topic_index: int, count: int
) -> tuple[IntArray, list[Excerpt]]:
    """Return the rows that a cell counts, and excerpts of the first `count` of them."""
    fitted, selected_topic = (
        result if isinstance(result, Coding) else result.fitted,
        comparison.topics[topic_index],
    )
    rows = find_cell_rows(result, comparison, value_index, topic_index)
    excerpt_rows = rows[:count].tolist()
    if comparison.unit == "word":
        return rows, extract_phrase_excerpts(fitted.corpus, selected_topic.name, excerpt_rows)
    if isinstance(fitted, Coding):
        return rows, [extract_code_excerpt(fitted, topic_index, row) for row in excerpt_rows]
    return rows, extract_topic_excerpts(fitted, selected_topic, excerpt_rows)


def parse_phrases(text: str) -> tuple[str, ...]:
    """Return the distinct, non-empty phrases of the comma-separated `text`."""
    return tuple(dict.fromkeys(filter(None, map(str.strip, text.split(",")))))


def compare_phrase_usage(
    corpus: Corpus, phrases: tuple[str, ...], groups: Grouping, progress: Progress
) -> Comparison:
    """Count `phrases` in `corpus`, and compare their rates across `groups`."""
    if not phrases:
        raise OptionError("give at least one word or phrase to compare")
    phrase_counts = {phrase: count_matches_by_document(corpus, phrase) for phrase in phrases}
    return group_comparison.compare_phrase_counts(corpus, phrase_counts, groups, progress)
