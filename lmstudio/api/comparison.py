"""Compare topics or words across the values of a column, and build reports."""

from collections.abc import Iterable
from typing import Any, overload

import polars as pl

from lmstudio.core.coding.coding import Coding
from lmstudio.core.comparison.coding_report import CodingReport
from lmstudio.core.comparison.comparison import Comparison
from lmstudio.core.comparison.keywords import find_subset_keywords
from lmstudio.core.comparison.report import Report
from lmstudio.core.comparison.report_base import DEFAULT_QUOTATION_COUNT, parse_quotations, parse_sections
from lmstudio.core.comparison.requests import ComparisonRequest, compare_phrase_usage, parse_phrases
from lmstudio.core.corpus.grouping import group_documents
from lmstudio.core.options import expand_signature
from lmstudio.core.progress import Progress, create_subrange, ignore_progress
from lmstudio.core.text.file_options import FileOptions
from lmstudio.core.text.pipeline import Source, read_corpus
from lmstudio.core.tokenization.options import TokenOptions
from lmstudio.core.topics.clustering import Clustering
from lmstudio.core.topics.mixture import NO_TOPIC

ReportColumns = str | Comparison | Iterable[str | Comparison | ComparisonRequest]


def compare_topics(
    clustering: Clustering | Coding,
    by: str,
    *,
    step: str | None = None,
    date_order: str | None = None,
    progress: Progress = ignore_progress,
) -> Comparison:
    """Compute the share of each topic or code for each value of column `by`, with intervals and a test.

    `by` may be "year", which is also parsed from file names. `step` is the length of a period, such as "10
    years".
    """
    return ComparisonRequest(by, step, (), date_order).run(clustering, progress)


@expand_signature(TokenOptions, FileOptions)
def compare_words(
    source: Source,
    words: str | Iterable[str],
    by: str,
    *,
    step: str | None = None,
    progress: Progress = ignore_progress,
    **options: Any,
) -> Comparison:
    """Compute the frequency of each of `words` for each value of column `by`.

    An entry may be a phrase, and `*` matches any letters.
    """
    corpus = read_corpus(source, progress=create_subrange(progress, 0, 0.6), **options)
    phrases = parse_phrases(words) if isinstance(words, str) else tuple(words)
    return compare_phrase_usage(
        corpus, phrases, group_documents(corpus, by, step), create_subrange(progress, 0.6, 1)
    )


@overload
def report(
    clustering: Clustering,
    by: ReportColumns = (),
    *,
    title: str = "",
    notes: str = "",
    sections: str | Iterable[str] | None = None,
    quotations: int | str | Iterable[str] = DEFAULT_QUOTATION_COUNT,
    progress: Progress = ignore_progress,
) -> Report: ...


@overload
def report(
    clustering: Coding,
    by: ReportColumns = (),
    *,
    title: str = "",
    notes: str = "",
    sections: str | Iterable[str] | None = None,
    quotations: int | str | Iterable[str] = DEFAULT_QUOTATION_COUNT,
    progress: Progress = ignore_progress,
) -> CodingReport: ...


def report(
    clustering: Clustering | Coding,
    by: ReportColumns = (),
    *,
    title: str = "",
    notes: str = "",
    sections: str | Iterable[str] | None = None,
    quotations: int | str | Iterable[str] = DEFAULT_QUOTATION_COUNT,
    progress: Progress = ignore_progress,
) -> Report | CodingReport:
    """Build a report of a clustering or a coding, for export as .html, .docx or .json.

    `by` lists the columns to compare the topics or codes by, or precomputed comparisons. `sections` names the
    sections to include, by default all but "subtopics". `quotations` is a count per topic, or the ids of
    documents to quote.
    """
    options: dict[str, Any] = {
        "sections": parse_sections(sections),
        "quotations": parse_quotations(quotations),
    }
    requests = [by] if isinstance(by, str | Comparison) else list(by)
    queries = [ComparisonRequest(request) if isinstance(request, str) else request for request in requests]
    comparisons = (
        request.run(clustering, progress) if isinstance(request, ComparisonRequest) else request
        for request in queries
    )
    if isinstance(clustering, Coding):
        return CodingReport(clustering, comparisons=tuple(comparisons), title=title, notes=notes, **options)
    return Report(clustering, comparisons=tuple(comparisons), title=title, notes=notes, **options)


def topic_keywords(
    clustering: Clustering, topic: int | str, *, top: int = 100, progress: Progress = ignore_progress
) -> pl.DataFrame:
    """Return the `top` words and phrases that distinguish the documents of `topic` from the other topics'."""
    fitted = clustering.fitted
    in_topic = fitted.assignments == clustering.model.get_topic_index(topic)
    in_other_topics = ~in_topic & (fitted.assignments != NO_TOPIC)
    lemmas = "auto" if clustering.model.language else "none"
    return find_subset_keywords(
        fitted.corpus, in_topic, in_other_topics, top=top, lemmas=lemmas, progress=progress
    )
