"""History-dependent interpolation weights, and their estimation by EM."""

from dataclasses import dataclass

import numpy as np

from lmstudio.core.arrays import BoolArray, FloatArray, IntArray, ReadOnlyArrays
from lmstudio.core.models.weight_tuning import TuningCurve, compute_perplexity, run_em
from lmstudio.core.progress import Progress
from lmstudio.core.runtime.kernels import kernel
from lmstudio.core.serialization.stored_names import stored
from lmstudio.core.serialization.validation import require_array, require_range

BUCKET_COUNT = 64
# The pseudocount that shrinks each factor toward 1, which regularizes buckets with little data.
PRIOR_COUNT = 6.0


@stored("Weighting", "overall factors")
@dataclass(frozen=True, eq=False)
class ComponentWeights(ReadOnlyArrays):
    """l_i(h) is proportional to base_weights[i] times the product over f of factors[f, bucket_f(h), i].

    The weights are factored by feature f, because a table over all bucket combinations would need far more
    held-out text.
    """

    base_weights: FloatArray
    factors: FloatArray

    def compute_weights(self, buckets: IntArray, is_active: BoolArray) -> FloatArray:
        """Return normalized weights of shape (tokens, components), which are 0 where not `is_active`.

        `buckets` has shape (features, tokens).
        """
        weights = is_active * self.base_weights
        for factors, feature_buckets in zip(self.factors, buckets, strict=False):
            _scale_weights(weights, factors, feature_buckets)
        weights /= np.einsum("ik->i", weights)[:, None]
        return weights

    def validate(self) -> None:
        size = self.base_weights.size
        require_range(self, "overall.size", size, gt=0)
        require_array(self, "overall", self.base_weights, np.float64, (size,))
        require_array(self, "factors", self.factors, np.float64, (len(self.factors), BUCKET_COUNT, size))
        require_range(self, "overall[0]", self.base_weights[0], gt=1e-12)
        require_range(self, "overall", self.base_weights, ge=0, le=1)
        require_range(self, "factors", self.factors, gt=1e-12, lt=1e12)


def fit_bucket_factors(
    base_weights: FloatArray,
    probabilities: FloatArray,
    buckets: IntArray,
    is_active: BoolArray,
    progress: Progress,
    prior_count: float = PRIOR_COUNT,
) -> tuple[ComponentWeights, TuningCurve]:
    """Fit the bucket factors by generalized EM, one feature at a time.

    Each factor is multiplied by its component's total responsibility in the bucket, the sum of l_i p_i / p,
    over its total weight, the sum of l_i.
    """

    def run_e_step(factors: FloatArray) -> tuple[FloatArray, float]:
        weights = ComponentWeights(base_weights, factors).compute_weights(buckets, is_active)
        return weights, compute_perplexity(np.einsum("ik,ik->i", weights, probabilities))

    def run_m_step(factors: FloatArray, weights: FloatArray) -> FloatArray:
        multipliers = []
        for table, feature_buckets in zip(factors, buckets, strict=True):
            responsibilities, weight_sums = _accumulate_responsibilities(
                weights, probabilities, feature_buckets
            )
            multipliers.append((responsibilities + prior_count) / (weight_sums + prior_count * table))
            multipliers[-1].flags.writeable = False
            _scale_weights(weights, multipliers[-1], feature_buckets)
        return np.asarray(factors * multipliers)

    initial_factors: FloatArray = np.ones((len(buckets), BUCKET_COUNT, len(base_weights)))
    label = "EM iteration over buckets"
    factors, curve = run_em(
        initial_factors, run_e_step, run_m_step, progress, label=label, tolerance=1e-4, max_iterations=20
    )
    return ComponentWeights(base_weights, factors), curve


@kernel
def _scale_weights(weights: FloatArray, factors: FloatArray, buckets: IntArray) -> None:
    """Compute weights[i] *= factors[buckets[i]] in place."""
    for i in range(len(weights)):
        bucket = np.uint64(buckets[i])
        for component in range(weights.shape[1]):
            weights[i, component] *= factors[bucket, component]


@kernel
def _accumulate_responsibilities(
    weights: FloatArray, probabilities: FloatArray, buckets: IntArray
) -> tuple[FloatArray, FloatArray]:
    """Return the E step's sums of l_i p_i / p and of l_i, for each bucket and component."""
    component_count = weights.shape[1]
    responsibilities, weight_sums = (
        np.zeros((BUCKET_COUNT, component_count)),
        np.zeros((BUCKET_COUNT, component_count)),
    )
    for i in range(len(weights)):
        total, mixture_probability, bucket = 0.0, 0.0, np.uint64(buckets[i])
        for component in range(component_count):
            total += weights[i, component]
            mixture_probability += weights[i, component] * probabilities[i, component]
        inverse_total, inverse_probability = 1 / total, 1 / mixture_probability
        for component in range(component_count):
            responsibilities[bucket, component] += (
                weights[i, component] * probabilities[i, component] * inverse_probability
            )
            weight_sums[bucket, component] += weights[i, component] * inverse_total
    return responsibilities, weight_sums
