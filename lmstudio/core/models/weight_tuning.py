"""Fit interpolation weights by EM, and record the progress of a parameter search.

The E and M steps use only arithmetic operators, so they accept arrays of fractions as well as floats.
"""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Literal

import numpy as np

from lmstudio.core.arrays import FloatArray
from lmstudio.core.progress import Progress, ignore_progress
from lmstudio.core.runtime.threads import map_parallel, split_range
from lmstudio.core.serialization.stored_names import stored
from lmstudio.core.serialization.validation import require_equal, require_range

_CHUNK_WORD_COUNT = 1 << 16


@stored("Curve", "kind label places perplexities")
@dataclass(frozen=True)
class TuningCurve:
    """Held-out perplexity at each of `x_values`: parameter values ("grid") or iterations ("search")."""

    kind: Literal["grid", "search"]
    label: str
    x_values: tuple[float, ...]
    perplexities: tuple[float, ...]

    @classmethod
    def from_iterations(cls, label: str, perplexities: list[float]) -> TuningCurve:
        return cls("search", label, tuple(range(len(perplexities))), tuple(perplexities))

    @property
    def best_x(self) -> float:
        return self.x_values[self.perplexities.index(min(self.perplexities))]

    def validate(self) -> None:
        require_range(self, "len(places)", len(self.x_values), gt=0)
        require_equal(self, "len(perplexities)", len(self.perplexities), len(self.x_values))


def run_em[Weights, Expected](
    weights: Weights,
    e_step: Callable[[Weights], tuple[Expected, float]],
    m_step: Callable[[Weights, Expected], Weights],
    progress: Progress = ignore_progress,
    *,
    stage: str = "Fitting weights by EM",
    label: str = "EM iteration",
    tolerance: float = 1e-8,
    max_iterations: int = 200,
) -> tuple[Weights, TuningCurve]:
    """Alternate `e_step` and `m_step` from `weights`, and return the final weights and the curve.

    `e_step` returns the expectations and the held-out perplexity. Iteration stops when the relative decrease
    in perplexity is below `tolerance`, or after `max_iterations`. `progress` receives the curve as its
    partial result.
    """
    history: list[float] = []
    while True:
        expectations, perplexity = e_step(weights)
        has_converged = bool(history) and not history[-1] - perplexity >= tolerance * perplexity
        history.append(perplexity)
        curve = TuningCurve.from_iterations(label, history)
        progress(stage, min(len(history) / min(max_iterations, 30), 1), curve)
        if has_converged or len(history) > max_iterations:
            return weights, curve
        weights = m_step(weights, expectations)


def mix_estimates(weights: FloatArray, estimates: FloatArray) -> FloatArray:
    """Return p = sum_i l_i p_i, with l_i in `weights` and p_i along the last axis of `estimates`."""
    return (weights * estimates).sum(axis=-1)


def compute_responsibilities(weights: FloatArray, estimates: FloatArray) -> FloatArray:
    """Run the E step: q_i = l_i p_i / p. `estimates` and the result have shape (words, parts)."""
    return weights * estimates / mix_estimates(weights, estimates)[:, None]


def reestimate_weights(responsibilities: FloatArray) -> FloatArray:
    """Run the M step: l_i is the mean of `responsibilities[:, i]`."""
    return responsibilities.sum(axis=0) / len(responsibilities)


def fit_weights(
    estimates: FloatArray, progress: Progress = ignore_progress
) -> tuple[FloatArray, TuningCurve]:
    """Fit mixture weights to the held-out `estimates` of shape (words, parts), from a uniform start."""
    # The floor keeps a word with probability 0 in all parts neutral. Column-major order speeds up sums.
    estimates = np.asfortranarray(np.maximum(estimates, 1e-300))
    chunks = [estimates[start:stop] for start, stop in split_range(len(estimates), _CHUNK_WORD_COUNT)]

    def run_iteration(weights: FloatArray) -> tuple[FloatArray, float]:
        """Return the updated `weights` and the perplexity. Both come from means, computed by chunk."""

        def compute_means(chunk: FloatArray) -> FloatArray:
            return np.append(
                reestimate_weights(compute_responsibilities(weights, chunk)),
                np.log(mix_estimates(weights, chunk)).mean(),
            )

        means = np.average(list(map_parallel(compute_means, chunks)), axis=0, weights=list(map(len, chunks)))
        return means[:-1], float(np.exp(-means[-1]))

    uniform_weights: FloatArray = np.full(estimates.shape[1], 1 / estimates.shape[1])
    return run_em(uniform_weights, run_iteration, lambda _, new_weights: new_weights, progress)


def compute_perplexity(probabilities: FloatArray) -> float:
    """Return exp(-mean(ln `probabilities`)), which is infinite if any probability is 0."""
    with np.errstate(divide="ignore", over="ignore"):
        return float(np.exp(-np.log(probabilities).mean()))
