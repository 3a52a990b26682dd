"""The mixture of multinomials, with its E step and M step."""

from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from lmstudio.core.arrays import FloatArray, IntArray, ReadOnlyArrays
from lmstudio.core.progress import Progress, ignore_progress
from lmstudio.core.serialization.stored_names import stored
from lmstudio.core.serialization.validation import require_array, require_equal, require_range
from lmstudio.core.topics.histograms import Histograms
from lmstudio.core.topics.mixture_formulas import (
    compute_posteriors,
    estimate_priors,
    estimate_word_probabilities,
)

NO_TOPIC = -1
# The prior of an empty topic, which keeps every logarithm finite.
_MIN_PRIOR = 1e-12
# Replaces a probability of 0 in logarithms. The E step maps it back to 0.
_MIN_PROBABILITY = 1e-300
_LAMBDA_GRID = (0.003, 0.01, 0.02, 0.05, 0.1, 0.2, 0.5, 1.0)
_MAX_SAMPLE_ENTRIES = 200_000
_KAPPA_SCALE = 20


@stored("TopicMixture", "document_counts word_counts lambda_ vector_sums kappa")
@dataclass(frozen=True, eq=False)
class TopicMixture(ReadOnlyArrays):
    """The sufficient statistics of p(x) and p(w|x).

    `document_counts[x]` is the sum of r_tx, and `word_counts[w, x]` the sum of r_tx n_tw; both are float64.
    With an encoder, `vector_sums[:, x]` is the sum of r_tx e_t over the documents' sentence vectors, and
    p(y_t | x) gains the factor exp(kappa e_t . mu_x), where mu_x is that sum's direction.
    """

    document_counts: FloatArray
    word_counts: FloatArray
    lambda_: float
    vector_sums: FloatArray | None = None
    kappa: float = 0.0

    @property
    def topic_count(self) -> int:
        return len(self.document_counts)

    @property
    def priors(self) -> FloatArray:
        """p(x)."""
        priors: FloatArray = np.maximum(estimate_priors(self.document_counts), _MIN_PRIOR)
        return priors

    @property
    def word_probabilities(self) -> FloatArray:
        """p(w|x), words by topics. With a lambda of 0, an empty topic is uniform."""
        counts = self.word_counts if self.lambda_ else self.word_counts + ~self.word_counts.any(axis=0)
        return estimate_word_probabilities(counts, self.lambda_)

    @cached_property
    def log_word_probabilities(self) -> FloatArray:
        return np.log(np.maximum(self.word_probabilities, _MIN_PROBABILITY))

    @cached_property
    def directions(self) -> FloatArray | None:
        """mu_x, dimensions by topics."""
        sums = self.vector_sums
        return None if sums is None else sums / np.maximum(np.linalg.norm(sums, axis=0), 1e-20)

    @property
    def penalty(self) -> float:
        """lambda times the sum of log p(w|x). The EM objective is the log-likelihood plus this term."""
        return self.lambda_ * float(self.log_word_probabilities.sum())

    def compute_log_joint(self, histograms: Histograms, progress: Progress = ignore_progress) -> FloatArray:
        """Return log p(x) + sum over w of n_tw log p(w|x) + kappa e_t . mu_x, documents by topics."""
        return self.compute_word_log_joint(histograms, progress) + self.compute_embedding_terms(
            histograms.vectors
        )

    def compute_embedding_terms(self, vectors: FloatArray | None) -> FloatArray:
        """Return kappa e_t . mu_x for `vectors`, documents by topics, or one row of zeros without vectors."""
        if vectors is None or self.directions is None:
            return np.zeros((1, self.topic_count))
        terms: FloatArray = vectors @ (self.kappa * self.directions)
        return terms

    def compute_word_log_joint(
        self, histograms: Histograms, progress: Progress = ignore_progress
    ) -> FloatArray:
        """Return log p(x) + sum over w of n_tw log p(w|x), documents by topics."""
        joint = histograms.multiply(self.log_word_probabilities, progress)
        joint += np.log(self.priors)
        return joint

    def map_topics(self, new_indices: IntArray) -> TopicMixture:
        """Move topic x to `new_indices[x]`. The statistics of topics with the same new index are summed."""

        def sum_by_new_index(counts: FloatArray) -> FloatArray:
            out = np.zeros((*counts.shape[:-1], new_indices.max() + 1))
            for topic, new_index in enumerate(new_indices):
                out[..., new_index] += counts[..., topic]
            return out

        sums = None if self.vector_sums is None else sum_by_new_index(self.vector_sums)
        return TopicMixture(
            sum_by_new_index(self.document_counts),
            sum_by_new_index(self.word_counts),
            self.lambda_,
            sums,
            self.kappa,
        )

    def concatenate(self, other: TopicMixture) -> TopicMixture:
        """Return a copy with the topics of `other`, which has the same words, after these."""
        sums, other_sums = self.vector_sums, other.vector_sums
        return replace(
            self,
            document_counts=np.append(self.document_counts, other.document_counts),
            word_counts=np.hstack([self.word_counts, other.word_counts]),
            vector_sums=None if sums is None or other_sums is None else np.hstack([sums, other_sums]),
        )

    def validate(self) -> None:
        topic_count = self.document_counts.size
        require_array(self, "document_counts", self.document_counts, np.float64, (topic_count,))
        require_range(self, "document_counts", self.document_counts, ge=0, lt=1e18)
        require_range(self, "sum(document_counts)", self.document_counts.sum(), gt=0)
        require_array(self, "word_counts", self.word_counts, np.float64, (len(self.word_counts), topic_count))
        require_range(self, "len(word_counts)", len(self.word_counts), gt=0)
        require_range(self, "word_counts", self.word_counts, ge=0, lt=1e18)
        require_range(self, "lambda_", self.lambda_, ge=0, le=1e6)
        require_range(self, "kappa", self.kappa, ge=0, lt=1e9)
        if self.vector_sums is not None:
            require_equal(self, "vector_sums.shape[1:]", self.vector_sums.shape[1:], (topic_count,))
            require_range(self, "vector_sums", self.vector_sums, gt=-np.inf, lt=np.inf)


def e_step(log_joint: FloatArray) -> tuple[FloatArray, FloatArray]:
    """Return the responsibilities r_tx = p(x | y_t) and log p(y_t), from `log_joint` by log-sum-exp."""
    max_log_joint = log_joint.max(axis=1)
    log_odds = log_joint - max_log_joint[:, None]
    # Smaller terms do not affect the sum, and values near underflow are slow.
    responsibilities, totals = compute_posteriors(
        np.exp(log_odds, out=np.zeros_like(log_odds), where=log_odds > -300)
    )
    return responsibilities, max_log_joint + np.log(totals)


def m_step(
    histograms: Histograms, responsibilities: FloatArray, lambda_: float, progress: Progress = ignore_progress
) -> TopicMixture:
    """Estimate the mixture from the `responsibilities` r_tx, with the additive smoothing `lambda_`."""
    mixture = TopicMixture(
        responsibilities.sum(axis=0), histograms.multiply_transposed(responsibilities, progress), lambda_
    )
    if histograms.vectors is None:
        return mixture
    sums = histograms.vectors.T @ responsibilities
    return replace(mixture, vector_sums=sums, kappa=_compute_kappa(histograms.vectors, histograms.lengths))


def _compute_kappa(vectors: FloatArray, lengths: FloatArray) -> float:
    """Return the concentration kappa of the embedding terms.

    It is proportional to the square root of the mean length, like the spread of the word terms, and inversely
    proportional to the variance of `vectors`.
    """
    mean = vectors[lengths > 0].mean(axis=0, dtype=np.float64)
    return round(
        float(_KAPPA_SCALE * lengths[lengths > 0].mean() ** 0.5 / max(1 - float(mean @ mean), 0.1)), 3
    )


def compute_leave_one_out_cosines(vectors: FloatArray, responsibilities: FloatArray) -> FloatArray:
    """Return e_t . (S_x - r_tx e_t) / |S_x - r_tx e_t|, where S_x is the sum of r_tx e_t and |e_t| = 1."""
    sums = responsibilities.T @ vectors
    products = vectors @ sums.T
    squares = (sums * sums).sum(axis=1) + responsibilities * (responsibilities - 2 * products)
    cosines: FloatArray = (products - responsibilities) / np.sqrt(np.maximum(squares, 0.01))
    return cosines


def encode_one_hot(assignments: IntArray, k: int, dtype: type[np.floating] = np.float64) -> FloatArray:
    """Return `assignments` as a 0/1 matrix with `k` columns. The row for NO_TOPIC is all zeros."""
    return np.equal.outer(assignments, np.arange(k)).astype(dtype)


def estimate_mixture(
    histograms: Histograms,
    assignments: IntArray,
    k: int,
    lambda_: float | None,
    progress: Progress = ignore_progress,
) -> TopicMixture:
    """Run one M step on hard `assignments`, which is naive Bayes training.

    If `lambda_` is None, it is selected by leave-one-out likelihood.
    """
    mixture = m_step(histograms, encode_one_hot(assignments, k), 1.0, progress)
    if lambda_ is None:
        lambda_ = _select_lambda(histograms, assignments, mixture.word_counts)
    return replace(mixture, lambda_=lambda_)


def sample_leave_one_out_counts(
    histograms: Histograms, assignments: IntArray, word_counts: FloatArray
) -> tuple[IntArray, Histograms, FloatArray]:
    """Return the rows and histograms of a sample of assigned documents, and N_wx - n_tw for each entry."""
    sample_rows = np.flatnonzero(assignments != NO_TOPIC)
    sample_rows = sample_rows[:: 1 + len(histograms.words) // _MAX_SAMPLE_ENTRIES]
    sample = histograms.select_rows(sample_rows)
    topics = np.repeat(assignments[sample_rows], np.diff(sample.starts))
    return sample_rows, sample, np.maximum(word_counts[sample.words, topics] - sample.counts, 0)


def _select_lambda(histograms: Histograms, assignments: IntArray, word_counts: FloatArray) -> float:
    """Return the grid value that maximizes the leave-one-out likelihood of documents under their topics."""
    sample_rows, sample, held_out_counts = sample_leave_one_out_counts(histograms, assignments, word_counts)
    totals = word_counts.sum(axis=0)[assignments[sample_rows]] - sample.lengths

    def compute_log_likelihood(lambda_: float) -> float:
        numerator = sample.counts * np.log(held_out_counts + lambda_)
        denominator = sample.lengths * np.log(np.maximum(totals, 0) + lambda_ * histograms.word_count)
        return round(float(numerator.sum() - denominator.sum()), 6)

    return max(_LAMBDA_GRID, key=compute_log_likelihood)
