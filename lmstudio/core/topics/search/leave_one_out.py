"""Leave-one-out EM: each document is scored against topic counts that exclude its own contribution."""

import numpy as np

from lmstudio.core.arrays import FloatArray, IntArray
from lmstudio.core.progress import Progress, ignore_progress
from lmstudio.core.runtime.kernels import kernel
from lmstudio.core.topics.mixture import NO_TOPIC, compute_leave_one_out_cosines, encode_one_hot
from lmstudio.core.topics.search.weighted_counts import WeightedCounts

# The weight of a document's cosine with a topic, in nats per word.
_COSINE_WEIGHT = 2.0
# The number of float32 values in a 256-bit vector register.
_SIMD_WIDTH = 8
# The sharpness is calibrated on the scores of the first documents, by bisection on a log scale.
_CALIBRATION_DOCUMENTS = 512
_SHARPNESS_RANGE = (0.5, 200.0)
_BISECTION_STEPS = 8
# At this sharpness or more, well-separated topics stay separated.
MIN_STABLE_SHARPNESS = 5.0
# A topic whose log-odds against the best topic are at or below this gets a posterior of 0.
_MIN_LOG_ODDS = -12
# The counts are not updated for a document whose posteriors change by less than this, in L1 norm.
_MIN_POSTERIOR_CHANGE = 0.002
single = np.float32


def encode_padded_one_hot(assignments: IntArray, k: int) -> FloatArray:
    """One-hot encode `assignments`, with `k` padded to a multiple of the SIMD width."""
    return encode_one_hot(assignments, -(-k // _SIMD_WIDTH) * _SIMD_WIDTH, single)


class LeaveOneOutEm:
    """Incremental EM that updates soft assignments in place. The documents must be in random order.

    Posteriors are tempered: the sharpness is the effective length of an average document. `smoothing`
    multiplies each word's lambda.
    """

    def __init__(
        self,
        data: WeightedCounts,
        responsibilities: FloatArray,
        word_weights: FloatArray,
        k: int,
        smoothing: float,
    ) -> None:
        self.data, self.k, self.smoothing = data, k, smoothing
        self._responsibilities, self._word_weights = responsibilities, word_weights
        self._totals = word_weights.sum(axis=0, dtype=np.float64)
        self._log_likelihoods = np.zeros(len(responsibilities))
        self._sample_scores = np.zeros((min(len(responsibilities), _CALIBRATION_DOCUMENTS), k), single)
        self._mean_length = float(data.weights.lengths.mean())
        self._cosines = self._compute_cosines()
        self._update_range((0, len(self._sample_scores)), 0.0, np.zeros(k))

    @classmethod
    def from_assignments(
        cls,
        data: WeightedCounts,
        assignments: IntArray,
        k: int,
        smoothing: float,
        progress: Progress = ignore_progress,
    ) -> LeaveOneOutEm:
        responsibilities = encode_padded_one_hot(assignments, k)
        return cls(
            data, responsibilities, data.weights.multiply_transposed(responsibilities, progress), k, smoothing
        )

    @property
    def assignments(self) -> IntArray:
        best: IntArray = self._responsibilities.argmax(axis=1)
        return best

    @property
    def score(self) -> float:
        """The mean leave-one-out log-likelihood per word in the best topic, plus the cosine term."""
        return float(self._log_likelihoods.mean()) + _COSINE_WEIGHT * self.mean_cosine

    @property
    def mean_cosine(self) -> float:
        """The mean leave-one-out cosine of a document with its topic, or 0 with no vectors."""
        if self.data.points is None:
            return 0.0
        return float(np.take_along_axis(self._cosines, self.assignments[:, None], axis=1).mean())

    def run_pass(
        self, confidence: float, progress: Progress, size_weight: float = 0.0, min_sharpness: float = 0.0
    ) -> None:
        """Update every document once, at the sharpness that gives the posteriors this `confidence`."""
        sharpness = max(
            _calibrate_sharpness(self._sample_scores, self._mean_length, confidence), min_sharpness
        )
        log_priors = size_weight * np.log(
            self._responsibilities[:, : self.k].sum(axis=0, dtype=np.float64) + 1
        )
        for row_range in self.data.weights.split_batches(2 * self.k):
            progress("Reassigning documents")
            self._update_range(row_range, sharpness / self._mean_length, log_priors)
        self._cosines = self._compute_cosines()

    def _compute_cosines(self) -> FloatArray:
        if self.data.points is None:
            return np.zeros((0, self.k), single)
        return compute_leave_one_out_cosines(
            self.data.points, self._responsibilities[:, : self.k] * self.data.sample_weights[:, None]
        )

    def _update_range(self, row_range: tuple[int, int], scale: float, log_priors: FloatArray) -> None:
        weights, lambdas = self.data.weights, self.data.lambdas * single(self.smoothing)
        documents = weights.starts, weights.words, weights.counts, lambdas, lambdas.sum(), self.data.pins
        state = (
            self._responsibilities,
            self._word_weights,
            self._totals,
            self._log_likelihoods,
            self._sample_scores,
        )
        _update_responsibilities(
            *documents,
            *state,
            self._cosines,
            _COSINE_WEIGHT * self._mean_length,
            log_priors,
            scale,
            *row_range,
        )


@kernel
def _calibrate_sharpness(scores: FloatArray, mean_length: float, confidence: float) -> float:
    """Find by bisection the sharpness that gives `confidence` to the documents with these `scores`.

    Confidence is the mean of the largest posterior, rescaled so that 1 / k maps to 0.
    """
    (low, high), (document_count, k) = _SHARPNESS_RANGE, scores.shape
    for _ in range(_BISECTION_STEPS):
        middle, posterior_sum = (low * high) ** 0.5, 0.0
        scale = single(middle / mean_length)
        for document in range(document_count):
            best, total = scores[document, 0], single(0)
            for topic in range(k):
                best = max(best, scores[document, topic])
            for topic in range(k):
                log_odds = (scores[document, topic] - best) * scale
                total += np.exp(log_odds) if log_odds > _MIN_LOG_ODDS else single(0)
            posterior_sum += 1 / float(total)
        is_too_flat = k * posterior_sum / document_count - 1 < confidence * (k - 1)
        low, high = (middle, high) if is_too_flat else (low, middle)
    return float((low * high) ** 0.5)


@kernel
def approximate_log(value: np.float32) -> np.float32:
    """Return ln(`value`) to 1e-4, from the exponent bits and a polynomial, which allows SIMD."""
    bits = single(value).view(np.int32)
    exponent = np.int32(np.int32(bits - np.int32(0x3F3504F3)) >> np.int32(23))
    mantissa_offset = np.int32(bits - np.int32(exponent << np.int32(23))).view(np.float32) - single(1)
    series = (single(0.99935) + mantissa_offset * single(-0.50247)) + mantissa_offset * mantissa_offset * (
        single(0.35866) + mantissa_offset * single(-0.22848)
    )
    return single(exponent) * single(0.6931472) + mantissa_offset * series


@kernel
def _update_responsibilities(
    starts: IntArray,
    words: IntArray,
    weights: FloatArray,
    lambdas: FloatArray,
    smoothing: float,
    pins: IntArray,
    responsibilities: FloatArray,
    word_weights: FloatArray,
    totals: FloatArray,
    log_likelihoods: FloatArray,
    sample_scores: FloatArray,
    cosines: FloatArray,
    cosine_weight: float,
    log_priors: FloatArray,
    scale: float,
    start: int,
    stop: int,
) -> None:
    """Score the documents `start:stop`, and update their responsibilities r and the counts N.

        score_tx = sum over w of n_tw log((N_wx - r_tx n_tw + lambda_w) / (N_x - r_tx n_t + sum of lambda))

    `smoothing` is the sum of `lambdas`. With `cosines`, score_tx gains cosine_weight * cosines[t, x]. r_tx
    becomes proportional to exp(scale score_tx + log_priors[x]), and N is updated after each document. If
    `scale` is 0, documents are only scored. The scores of the first documents are stored in `sample_scores`.
    """
    k, width = len(log_priors), responsibilities.shape[1]
    scores, current, change = np.zeros(width, single), np.zeros(width, single), np.zeros(width, single)
    for document in range(start, stop):
        entries = range(starts[document], starts[document + 1])
        length = 0.0
        for topic in range(width):
            scores[topic], current[topic] = 0, responsibilities[document, topic]
        for entry in entries:
            word, weight = words[entry], weights[entry]
            lambda_ = lambdas[word]
            length += weight
            for topic in range(width):
                held_out_weight = max(word_weights[word, topic] - current[topic] * weight, single(0))
                scores[topic] += weight * approximate_log(held_out_weight + lambda_)
        for topic in range(k):
            held_out_weight = max(totals[topic] - current[topic] * length, 0)
            scores[topic] -= length * np.log(held_out_weight + smoothing)
            if len(cosines):
                scores[topic] += cosine_weight * cosines[document, topic]
            if document < len(sample_scores):
                sample_scores[document, topic] = scores[topic]
        best = pins[document]
        if best == NO_TOPIC:
            best = 0
            for topic in range(k):
                if scale * (scores[topic] - scores[best]) > log_priors[best] - log_priors[topic]:
                    best = topic
        log_likelihoods[document] = (
            scores[best] - (cosine_weight * cosines[document, best] if len(cosines) else 0)
        ) / length
        if scale == 0 or pins[document] != NO_TOPIC:
            continue
        total = total_change = 0.0
        for topic in range(k):
            log_odds = scale * (scores[topic] - scores[best]) + log_priors[topic] - log_priors[best]
            change[topic] = np.exp(single(log_odds)) if log_odds > _MIN_LOG_ODDS else 0
            total += change[topic]
        for topic in range(k):
            change[topic] = change[topic] / total - current[topic]
            total_change += abs(change[topic])
        if total_change < _MIN_POSTERIOR_CHANGE:
            continue
        for topic in range(k):
            responsibilities[document, topic] += change[topic]
            totals[topic] += change[topic] * length
        for entry in entries:
            word, weight = words[entry], weights[entry]
            for topic in range(width):
                word_weights[word, topic] += change[topic] * weight
