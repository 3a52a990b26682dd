"""Splits long documents into passages, because the mixture assigns only one topic to each document."""

from dataclasses import dataclass, replace

import numpy as np
import polars as pl

from lmstudio.core.arrays import FloatArray, IntArray
from lmstudio.core.corpus.corpus import Corpus
from lmstudio.core.progress import Progress, create_subrange
from lmstudio.core.text.file_options import FileOptions
from lmstudio.core.text.splitting import split_documents
from lmstudio.core.topics.metrics import build_contingency_table
from lmstudio.core.topics.mixture import NO_TOPIC

_MAX_DOCUMENTS_TO_SPLIT = 500
_LONG_DOCUMENT_LENGTH = 1500
_DEFAULT_PASSAGE_LENGTH = 150
_MIN_PASSAGE_LENGTH = 10
_MAX_PASSAGES = 20_000
_PASSAGES_PER_TOPIC = 4


@dataclass(frozen=True, eq=False)
class PassageSplit:
    """`source_corpus` split into `passages` of about `passage_words` words.

    Passage i comes from the document in row `source_rows[i]`.
    """

    source_corpus: Corpus
    passages: Corpus
    source_rows: IntArray
    passage_words: int

    @classmethod
    def from_corpus(cls, corpus: Corpus, passage_words: int, progress: Progress) -> PassageSplit:
        numbered = corpus.documents.with_columns(_row=pl.int_range(pl.len()))
        options = FileOptions(passage_words=passage_words)
        documents, metadata = split_documents(
            numbered, corpus.metadata, options, create_subrange(progress, 0, 0.6)
        )
        passages = corpus.with_documents(
            documents.drop("_row"), metadata, corpus.files, create_subrange(progress, 0.6, 1)
        )
        passages = replace(
            passages, segmentation_options=corpus.segmentation_options | {"passage_words": passage_words}
        )
        return cls(corpus, passages, documents["_row"].to_numpy(), passage_words)


def select_passage_length(corpus: Corpus, k: int | None) -> int | None:
    """Return the passage length in words for `k` topics, or None if `corpus` should not be split."""
    lengths = corpus.document_lengths[corpus.document_lengths > 0]
    if not len(lengths):
        return None
    if len(lengths) < (k or 2) and not is_line_list(corpus):
        return compute_passage_length(corpus, k or 2)
    if len(lengths) < _MAX_DOCUMENTS_TO_SPLIT and np.median(lengths) >= _LONG_DOCUMENT_LENGTH:
        return compute_passage_length(corpus, k or 2)
    return None


def compute_passage_length(corpus: Corpus, k: int) -> int | None:
    """Return a length that gives enough passages for `k` topics, or None if that is below the minimum."""
    token_count = len(corpus.sentences.tokens)
    passage_words = min(
        token_count // (_PASSAGES_PER_TOPIC * k), max(_DEFAULT_PASSAGE_LENGTH, token_count // _MAX_PASSAGES)
    )
    return passage_words if passage_words >= _MIN_PASSAGE_LENGTH else None


def is_line_list(corpus: Corpus) -> bool:
    """Return whether `corpus` is one or two short texts of several short lines, such as pasted answers."""
    texts = corpus.documents["text"]
    if len(texts) > 2 or len(corpus.sentences.tokens) >= _LONG_DOCUMENT_LENGTH:
        return False
    line_count = int(texts.str.count_matches(r"(?m)^.*\S").sum())
    return (
        line_count >= 3 * len(texts) and len(corpus.sentences.tokens) <= 3 * _MIN_PASSAGE_LENGTH * line_count
    )


def compute_passage_shares(assignments: IntArray, source_rows: IntArray, k: int) -> FloatArray:
    """Return each topic's fraction of each document's assigned passages, documents by topics."""
    is_assigned = assignments != NO_TOPIC
    counts = build_contingency_table(
        source_rows[is_assigned], assignments[is_assigned], (int(source_rows.max()) + 1, k)
    )
    shares: FloatArray = counts / np.maximum(counts.sum(axis=1, keepdims=True), 1)
    return shares
