"""Extracts highlighted excerpts that illustrate a topic, a code or a phrase."""

import re
from collections.abc import Iterable
from dataclasses import dataclass, replace
from itertools import islice

import numpy as np

from lmstudio.core.arrays import IntArray
from lmstudio.core.coding.coding import Coding
from lmstudio.core.coding.explanation import find_highlights
from lmstudio.core.comparison.findings import isolate_text
from lmstudio.core.corpus.corpus import Corpus
from lmstudio.core.corpus.search import find_query
from lmstudio.core.tokenization.tokenizer import locate_typed_tokens, tokenize_with_offsets
from lmstudio.core.topics.clustering import Clustering
from lmstudio.core.topics.topic_model import Topic

_HIGHLIGHTED_WORD_COUNT = 60
_EXCERPT_LENGTH = 240
_CONTEXT_LENGTH, _SENTENCE_CONTEXT_LENGTH = 50, 110
_SENTENCE_GAP = re.compile(r"(?<=[.!?])\s+")
_MAX_SEARCH_LENGTH = 50_000
_MAX_WORD_OVERLAP = 0.8
_MAX_BORDERLINE_CANDIDATES = 5


@dataclass(frozen=True)
class Excerpt:
    """An excerpt of the document in `row`. `segments` are (text, is_highlighted) pairs."""

    row: int
    id: str
    segments: tuple[tuple[str, bool], ...]
    is_borderline: bool = False

    @property
    def text(self) -> str:
        return "".join(text for text, _ in self.segments)

    @property
    def source_text(self) -> str:
        return "Borderline: " * self.is_borderline + isolate_text(self.id)

    @property
    def distinct_highlight_count(self) -> int:
        """The number of distinct highlighted words."""
        return len({text.lower() for text, highlighted in self.segments if highlighted})


class DuplicateFilter:
    """Rejects an excerpt whose word set has a Jaccard index of 0.8 or more with an accepted one's."""

    def __init__(self) -> None:
        self._word_sets: list[set[str]] = []

    def select_distinct(self, excerpts: Iterable[Excerpt], count: int | None = None) -> list[Excerpt]:
        """Accept and return the first `count` of `excerpts` that duplicate no accepted excerpt."""
        return list(islice(filter(self._accept_excerpt, excerpts), count))

    def _accept_excerpt(self, excerpt: Excerpt) -> bool:
        words = set(re.findall(r"\w+", excerpt.text.casefold()))
        if any(len(words & other) >= _MAX_WORD_OVERLAP * len(words | other) for other in self._word_sets):
            return False
        self._word_sets.append(words)
        return True


def extract_topic_excerpts(clustering: Clustering, topic: Topic, rows: Iterable[int]) -> list[Excerpt]:
    """Return, for each of `rows`, the excerpt with the most top words of `topic`, highlighted."""
    model, rows = clustering.model, list(rows)
    documents = clustering.corpus.documents["id", "text"][rows]
    located = tokenize_with_offsets(documents["text"].str.head(_MAX_SEARCH_LENGTH), model.options)
    sentences = located.sentences
    top_rows = model.rank_word_rows(model.get_topic_index(topic.id), _HIGHLIGHTED_WORD_COUNT)
    highlighted = np.flatnonzero(np.isin(model.lookup_rows(sentences.vocabulary), top_rows)[sentences.tokens])
    by_document = np.split(
        highlighted, highlighted.searchsorted(sentences.sentence_starts[sentences.document_starts[1:]])
    )
    return [
        Excerpt(row, name, build_segments(text, located.starts[token_indices], located.ends[token_indices]))
        for row, (name, text), token_indices in zip(rows, documents.iter_rows(), by_document, strict=False)
    ]


def extract_code_excerpt(coding: Coding, code_index: int, row: int) -> Excerpt:
    """Return the part of document `row` that best supports the code of `coding.shares[code_index]`."""
    codes, documents = coding.codes[code_index : code_index + 1], coding.corpus.documents
    highlights = find_highlights(coding, row) if codes else []
    spans = [(span.start, span.end) for span in highlights if span.code in codes]
    starts, ends = np.array(spans, np.int64).reshape(-1, 2).T
    return Excerpt(row, documents["id"][row], build_segments(documents["text"][row], starts, ends))


def extract_phrase_excerpts(corpus: Corpus, phrase: str, rows: Iterable[int]) -> list[Excerpt]:
    """Return, for each of `rows`, the excerpt with the most matches of `phrase`."""
    excerpts = []
    for row in rows:
        located = locate_typed_tokens(text := corpus.documents["text"][row], corpus.options)
        matches = find_query(located.sentences, phrase, corpus.options)
        segments = build_segments(
            text, located.starts[matches.positions], located.ends[matches.positions + matches.length - 1]
        )
        excerpts.append(Excerpt(row, corpus.documents["id"][row], segments))
    return excerpts


def select_examples(
    clustering: Clustering,
    topic: Topic,
    count: int,
    duplicate_filter: DuplicateFilter | None = None,
    *,
    borderline_count: int = 1,
) -> list[Excerpt]:
    """Return distinct excerpts of `topic`: up to `count` typical and `borderline_count` borderline ones.

    The highest margins often belong to lists of names, so candidates are sampled from the whole upper half
    and ranked by their number of distinct top words.
    """
    if topic in clustering.subtopics:
        clustering = clustering.finest
    duplicate_filter = duplicate_filter or DuplicateFilter()
    rows = clustering.get_typical_documents(topic.id, len(clustering.assignments))["row"]
    rows = rows.filter(clustering.corpus.documents["text"].gather(rows).is_first_distinct())
    candidate_count = max(count, 3) ** 2
    upper_half = rows.head(max(len(rows) // 2, 2 * count))
    candidate_rows = upper_half.gather_every(max(len(upper_half) // candidate_count, 1)).head(candidate_count)
    excerpts = extract_topic_excerpts(clustering, topic, candidate_rows)
    excerpts.sort(key=lambda excerpt: -excerpt.distinct_highlight_count)
    selected = duplicate_filter.select_distinct(excerpts, count)
    if borderline_count and len(rows) > count and len(clustering.topics) > 1:
        borderline_rows = clustering.get_borderline_documents(topic.id, _MAX_BORDERLINE_CANDIDATES)["row"]
        excerpts = extract_topic_excerpts(clustering, topic, borderline_rows)
        selected += [
            replace(excerpt, is_borderline=True)
            for excerpt in duplicate_filter.select_distinct(excerpts, borderline_count)
        ]
    return selected


def build_segments(text: str, starts: IntArray, ends: IntArray) -> tuple[tuple[str, bool], ...]:
    """Return the segments of the range of `text` with the most spans, plus some context.

    The context reaches a sentence boundary if one is near, and otherwise a word boundary.
    """
    first = (
        int((ends.searchsorted(starts + _EXCERPT_LENGTH) - np.arange(len(starts))).argmax())
        if len(starts)
        else 0
    )
    start = min(int(starts[first]) if len(starts) else 0, max(len(text) - _EXCERPT_LENGTH, 0))
    end = start + _EXCERPT_LENGTH
    segments, offset = list[tuple[str, bool]](), 0
    if start > _CONTEXT_LENGTH:
        gaps = list(_SENTENCE_GAP.finditer(text, max(start - _SENTENCE_CONTEXT_LENGTH, 0), start))
        offset = gaps[-1].end() if gaps else text.find(" ", start - _CONTEXT_LENGTH, start) + 1 or start
        segments = [("… ", False)]
    for left, right in zip(starts.tolist(), ends.tolist(), strict=True):
        if left >= offset and right <= end:
            segments += [(text[offset:left], False), (text[left:right], True)]
            offset = right
    if end + _CONTEXT_LENGTH >= len(text):
        return (*segments, (text[offset:], False))
    gap = _SENTENCE_GAP.search(text, end, end + _SENTENCE_CONTEXT_LENGTH)
    end = gap.start() if gap else max(text.rfind(" ", end, end + _CONTEXT_LENGTH), end)
    return (*segments, (text[offset:end] + " …", False))
