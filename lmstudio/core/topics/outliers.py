"""Detects documents that fit no topic, with thresholds estimated from the training documents."""

from dataclasses import dataclass

import numpy as np

from lmstudio.core.arrays import BoolArray, FloatArray, IntArray
from lmstudio.core.serialization.stored_names import stored
from lmstudio.core.topics.histograms import Histograms
from lmstudio.core.topics.mixture import (
    TopicMixture,
    compute_leave_one_out_cosines,
    encode_one_hot,
    sample_leave_one_out_counts,
)

_THRESHOLD_QUANTILE = 0.02
# The thresholds are scaled by these factors, because new text scores lower than training text.
_WORD_SCORE_FACTOR = 0.6
_COSINE_FACTOR = 0.4
# This many tokens of a document may be unknown by chance.
_TOLERATED_TOKEN_COUNT = 12
# The quantile of a normal distribution at one standard deviation below its median.
_SPREAD_QUANTILE = 0.159
# The spread is at least this fraction of the median, for training documents that are nearly identical.
_MIN_RELATIVE_SPREAD = 0.05
# The odds that a text with typical scores belongs to no topic.
_OUTLIER_ODDS = 0.03
_DEGREES_OF_FREEDOM = 5


@stored("Familiarity", "words meaning medians spreads")
@dataclass(frozen=True)
class OutlierThresholds:
    """Low quantiles of two leave-one-out scores over the training documents.

    `word_score` is the mean of log(1 + the word's training count) over all of a document's tokens, so an
    unknown word scores 0. `cosine` is that of the document's vector with its topic's direction.

    `medians` and `spreads` describe the word score and the topic score. The latter is the cosine or, without
    vectors, the mean of log((1 + p(w|x) / p(w)) / 2). They are empty in files of format version 2 or older.
    """

    word_score: float
    cosine: float
    medians: tuple[float, ...] = ()
    spreads: tuple[float, ...] = ()

    @classmethod
    def from_training_data(
        cls, mixture: TopicMixture, histograms: Histograms, assignments: IntArray, token_counts: IntArray
    ) -> OutlierThresholds:
        """Estimate the thresholds. `token_counts` has each document's length before word filtering."""
        totals = mixture.word_counts.sum(axis=1, keepdims=True)
        sample_rows, sample, held_out_counts = sample_leave_one_out_counts(
            histograms, np.minimum(assignments, 0), totals
        )
        documents = np.repeat(np.arange(len(sample_rows)), np.diff(sample.starts))
        word_scores = (
            np.bincount(documents, sample.counts * np.log1p(held_out_counts), len(sample_rows))
            / token_counts[sample_rows]
        )
        topics, lengths = assignments[sample_rows][documents], sample.lengths[documents]
        topic_counts = np.maximum(mixture.word_counts[sample.words, topics] - sample.counts, 0)
        topic_rates = topic_counts / np.maximum(mixture.word_counts.sum(axis=0)[topics] - lengths, 1)
        affinities = _compute_affinities(topic_rates, held_out_counts / np.maximum(totals.sum() - lengths, 1))
        topic_scores: FloatArray = (
            np.bincount(documents, sample.counts * affinities, len(sample_rows)) / token_counts[sample_rows]
        )
        cosines: FloatArray = np.zeros(1)
        if histograms.vectors is not None:
            responsibilities = encode_one_hot(assignments, mixture.topic_count, np.float32)
            topic_scores = cosines = compute_leave_one_out_cosines(histograms.vectors, responsibilities)[
                responsibilities > 0
            ]
        word_score, cosine = (
            float(np.quantile(scores, _THRESHOLD_QUANTILE)) for scores in (word_scores, cosines)
        )
        medians, lows = np.array(
            [np.quantile(scores, [0.5, _SPREAD_QUANTILE]) for scores in (word_scores, topic_scores)]
        ).T
        spreads = np.maximum(medians - lows, np.maximum(_MIN_RELATIVE_SPREAD * medians, 1e-3))
        return cls(word_score, cosine, tuple(medians.tolist()), tuple(spreads.tolist()))

    def compute_deviations(
        self, mixture: TopicMixture, histograms: Histograms, token_counts: IntArray
    ) -> FloatArray:
        """Return how many spreads each document's word score and topic score lie below their `medians`."""
        totals, token_counts = mixture.word_counts.sum(axis=1, keepdims=True), np.maximum(token_counts, 1)
        word_scores = histograms.multiply(np.log1p(totals))[:, 0] / token_counts
        if histograms.vectors is not None and mixture.directions is not None:
            topic_scores = (histograms.vectors @ mixture.directions).max(axis=1)
        else:
            topic_rates = mixture.word_counts / np.maximum(mixture.word_counts.sum(axis=0), 1)
            affinities = _compute_affinities(topic_rates, totals / totals.sum())
            topic_scores = histograms.multiply(affinities).max(axis=1) / token_counts
        deviations: FloatArray = (self.medians - np.column_stack([word_scores, topic_scores])) / self.spreads
        return deviations

    def compute_membership(
        self, mixture: TopicMixture, histograms: Histograms, token_counts: IntArray
    ) -> FloatArray:
        """Return the probability that each document belongs to any topic.

        The scores of members follow Student's t below their median, and those of outliers are uniform.
        """
        deviations: FloatArray = np.zeros((len(histograms), 1))
        if self.medians:
            deviations = self.compute_deviations(mixture, histograms, token_counts)
        # The cosine alone decides where there is one, as for a document in another language.
        deviations = deviations.max(axis=1) if histograms.vectors is None else deviations[:, -1]
        density_ratios = (1 + np.maximum(deviations, 0) ** 2 / _DEGREES_OF_FREEDOM) ** (
            (_DEGREES_OF_FREEDOM + 1) / 2
        )
        membership: FloatArray = 1 / (1 + _OUTLIER_ODDS * density_ratios)
        return membership

    def detect_outliers(
        self, mixture: TopicMixture, histograms: Histograms, token_counts: IntArray
    ) -> BoolArray:
        """Return a mask of the outliers in `histograms`.

        A high cosine overrides a low word score, as for a document in another language.
        """
        word_scores = histograms.multiply(np.log1p(mixture.word_counts.sum(axis=1, keepdims=True)))[:, 0]
        is_outlier: BoolArray = word_scores < _WORD_SCORE_FACTOR * self.word_score * (
            token_counts - _TOLERATED_TOKEN_COUNT
        )
        if histograms.vectors is not None and mixture.directions is not None:
            cosines = (histograms.vectors @ mixture.directions).max(axis=1)
            is_outlier = (cosines < self.cosine * np.where(is_outlier, 1, _COSINE_FACTOR)) & (self.cosine > 0)
        return is_outlier


def _compute_affinities(topic_rates: FloatArray, corpus_rates: FloatArray) -> FloatArray:
    """Return log((1 + topic_rates / corpus_rates) / 2), or 0 for a word that the corpus lacks."""
    return np.where(corpus_rates > 0, np.log((1 + topic_rates / np.maximum(corpus_rates, 1e-30)) / 2), 0)
