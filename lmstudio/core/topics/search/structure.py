"""Tests for topic structure by comparing a corpus with copies whose tokens are shuffled."""

from collections.abc import Callable
from dataclasses import replace

import numpy as np
import polars as pl
from threadpoolctl import threadpool_limits

from lmstudio.core.arrays import FloatArray, IntArray
from lmstudio.core.corpus.corpus import Corpus
from lmstudio.core.corpus.duplicates import group_duplicates, hash_documents
from lmstudio.core.progress import Progress
from lmstudio.core.tokenization.sentences import Sentences
from lmstudio.core.topics.histograms import Histograms
from lmstudio.core.topics.mixture import NO_TOPIC, compute_leave_one_out_cosines, encode_one_hot
from lmstudio.core.topics.noise_filter import mask_noise
from lmstudio.core.topics.search.initialization import normalize_vectors, run_kmeans
from lmstudio.core.topics.search.sweep import compute_gains
from lmstudio.core.topics.search.weighted_counts import WeightedCounts
from lmstudio.core.topics.sentence_encoder import SentenceEncoder

_MAX_DOCUMENTS = 2000
_MAX_TOKENS = 40_000
_MAX_ENCODED_DOCUMENTS = 300
_MAX_ENCODED_TOKENS = 6000
MIN_DISTINCT_DOCUMENTS = 10
_MIN_SAMPLE_DOCUMENTS = 40
# Maps a number of shuffles to the z-score at which the test accepts.
_Z_THRESHOLDS = {3: 20.0, 5: 8.0, 8: 4.0}
_STAGE = "Comparing with shuffled words"


def select_distinct_documents(histograms: Histograms, sentences: Sentences) -> IntArray:
    """Return the indices of one non-empty document from each group of duplicates, in content order.

    A duplicate predicts its original perfectly, so it would invalidate any leave-one-out estimate.
    """
    return select_representatives(histograms, sentences)[0]


def select_representatives(histograms: Histograms, sentences: Sentences) -> tuple[IntArray, IntArray]:
    """Return `select_distinct_documents`, and the one of those that represents each document, or -1."""
    order = histograms.sort_by_content(0)
    groups = group_duplicates(sentences, sentences.document_token_offsets)
    _, first_indices, group_indices = np.unique(groups[order], return_index=True, return_inverse=True)
    representatives = np.full(len(histograms), -1)
    representatives[order] = order[first_indices[group_indices]]
    return order[np.sort(first_indices)], representatives


def has_structure(
    histograms: Histograms, corpus: Corpus, k: int, encoder: SentenceEncoder | None, progress: Progress
) -> bool | None:
    """Test a sample without duplicates, by its counts and then by its vectors.

    Return None if there are too few distinct documents for the test.
    """
    if np.count_nonzero(histograms.lengths) < MIN_DISTINCT_DOCUMENTS:
        return None
    progress(_STAGE)
    order, rng = select_distinct_documents(histograms, corpus.sentences), np.random.default_rng(0)
    # Only common answers still repeat. A single one is no evidence that the other documents have topics.
    text_hashes, texts = pl.Series(hash_documents(corpus.sentences)[order]), corpus.documents["text"]
    if text_hashes.filter(text_hashes.is_duplicated()).n_unique() == 1:
        order = order[text_hashes.is_first_distinct().to_numpy()]
    if len(order) < MIN_DISTINCT_DOCUMENTS:
        return False if len(order) == 1 else None

    def report_progress(stage: str, fraction: float | None = None, partial: object = None) -> None:
        progress(_STAGE)

    if has_count_structure(
        _sample_documents(histograms, order, _MAX_DOCUMENTS, _MAX_TOKENS), [k], report_progress
    ):
        return True
    with threadpool_limits(1, "blas"):
        vectors = _sample_documents(histograms, order, _MAX_ENCODED_DOCUMENTS, _MAX_ENCODED_TOKENS).vectors
        if vectors is None or encoder is None:
            return False
        words = [text.split()[:200] for text in mask_noise(texts.gather(order[: len(vectors)]))]
        tokens = np.array([word for document_tokens in words for word in document_tokens], object)
        ends = np.cumsum(list(map(len, words)))

        def score_tokens(tokens: np.ndarray) -> float:
            return _compute_mean_cosine(
                encoder.encode(
                    [" ".join(document_tokens) for document_tokens in np.split(tokens, ends[:-1])],
                    report_progress,
                ),
                k,
            )

        return _exceeds_null(score_tokens(tokens), lambda: score_tokens(rng.permutation(tokens)))


def has_count_structure(histograms: Histograms, ks: list[int], progress: Progress) -> bool:
    """Test the counts of distinct, randomly ordered `histograms` by their mean gain over `ks`."""
    sample = _sample_documents(histograms, np.arange(len(histograms)), _MAX_DOCUMENTS, _MAX_TOKENS)
    counts, rng = replace(sample, vectors=None), np.random.default_rng(0)
    ks = [_clip_topic_count(k, len(sample)) for k in ks]

    def compute_gain(documents: Histograms) -> float:
        data = WeightedCounts.from_histograms(documents, np.full(len(documents), NO_TOPIC), 1)
        return float(compute_gains(data, ks, np.random.default_rng(0), progress)[0].mean())

    with threadpool_limits(1, "blas"):
        return _exceeds_null(compute_gain(counts), lambda: compute_gain(counts.shuffle_tokens(rng)))


def _sample_documents(
    histograms: Histograms, order: IntArray, max_documents: int, max_tokens: int
) -> Histograms:
    """Return the first documents in `order`, up to `max_documents` and about `max_tokens`."""
    row_count = int(np.searchsorted(np.cumsum(histograms.lengths[order]), max_tokens, "right"))
    rows = histograms.select_rows(order[: min(max(row_count, _MIN_SAMPLE_DOCUMENTS), max_documents)])
    return rows.select_words(rows.word_totals > 0)


def _exceeds_null(observed: float, sample_null: Callable[[], float]) -> bool:
    """Return whether `observed` is significantly above the scores that `sample_null` draws."""
    scores: list[float] = []
    for count, z_threshold in _Z_THRESHOLDS.items():
        scores += [sample_null() for _ in range(count - len(scores))]
        if observed - np.mean(scores) > z_threshold * max(float(np.std(scores, ddof=1)), 1e-6):
            return True
        if observed <= max(scores):
            break
    return False


def _compute_mean_cosine(vectors: FloatArray, k: int) -> float:
    """Return the mean leave-one-out cosine of centered `vectors` with their clusters, over k-means runs."""
    points, k = normalize_vectors(vectors - vectors.mean(axis=0)), _clip_topic_count(k, len(vectors))
    rng, pins = np.random.default_rng(0), np.full(len(points), NO_TOPIC)
    runs = (encode_one_hot(run_kmeans(points, k, pins, rng), k, np.float32) for _ in range(8))
    return float(
        np.mean(
            [
                compute_leave_one_out_cosines(points, responsibilities)[responsibilities > 0].mean()
                for responsibilities in runs
            ]
        )
    )


def _clip_topic_count(k: int, document_count: int) -> int:
    return max(min(k, document_count // 3), 2)
