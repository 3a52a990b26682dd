"""The formulas of smoothing, one per function.

Kernels call these functions on floats. In plain Python they accept any numeric type, and are exact on
`fractions.Fraction`.

Notation: h is a context, h' is h without its first word, c is the count of hw, C(h) is the total count of h's
successors, and S(h) is the set of its successors.
"""

from collections.abc import Callable, Sequence
from typing import Any, cast

from numba.extending import register_jitable

# A float, a Fraction or another type with arithmetic operators; and a sequence of those.
Number = Any
Numbers = Any

# A smaller difference between sums near 1 is rounding error.
MASS_EPSILON = 1e-13


def register_formula[Function: Callable[..., Any]](function: Function) -> Function:
    """Make `function` inlinable in kernels, while it remains a plain Python function."""
    # Formulas allocate no arrays, and reference counting would cost ten times their arithmetic.
    return cast(Function, register_jitable(error_model="numpy", forceinline=True, _nrt=False)(function))


@register_formula
def compute_discounted_probability(count: Number, discount: Number, denominator: Number) -> Number:
    """Return p_d(w|h) = (c - D) / C(h), which is the maximum likelihood estimate if D = 0.

    Some methods use a `denominator` larger than C(h).
    """
    return (count - discount) / denominator


@register_formula
def compute_reserved_mass(seen_probabilities: Numbers, total: Number = 1) -> Number:
    """Return `total` minus the sum of `seen_probabilities`, which range over S(h).

    For p_d(w|h) this is g(h), the numerator of alpha. For p(w|h') it is the denominator.
    """
    for probability in seen_probabilities:
        total = total - probability
    return total


@register_formula
def compute_backoff_weight(reserved_mass: Number, lower_unseen_mass: Number) -> Number:
    """Return alpha(h) = g(h) / (1 - sum of p(w|h') over S(h)), or 1 if no word is unseen."""
    return reserved_mass / lower_unseen_mass if lower_unseen_mass > MASS_EPSILON else 1


@register_formula
def interpolate(local_term: Number, reserved_mass: Number, lower_probability: Number) -> Number:
    """Return p(w|h) = p_d(w|h) + g(h) p(w|h')."""
    return local_term + reserved_mass * lower_probability


@register_formula
def run_lambda_e_step(
    lambdas: Numbers,
    estimates: Numbers,
    dropped_fractions: Numbers,
    uniform: Number,
    emitted: Numbers,
    reached: Numbers,
) -> Number:
    """Run the E step for one held-out word and return p(w|h). Sequences start at the lowest order.

         p_n = lambda_n p_ML,n + (1 - lambda_n) p_n-1
         q_n = lambda_n p_ML,n / p_n

    `reached[n]` receives the posterior probability of reaching order n: 1 at the highest order, multiplied by
    1 - q_n at each step down. `emitted[n]` receives reached[n] q_n. An unseen context has lambda 0. The
    fraction of a context's count in `dropped_fractions` counts toward lambda and also passes to the lower
    order.
    """
    probability = uniform
    for n in range(len(lambdas)):
        local_term, dropped_term = lambdas[n] * estimates[n], lambdas[n] * dropped_fractions[n] * probability
        probability = interpolate(local_term + dropped_term, 1 - lambdas[n], probability)
        emitted[n], reached[n] = (local_term + dropped_term) / probability, local_term / probability
    reach_probability = uniform / uniform
    for n in range(len(lambdas) - 1, -1, -1):
        q = reached[n]
        emitted[n], reached[n] = reach_probability * emitted[n], reach_probability
        reach_probability = reach_probability * (1 - q)
    return probability


def run_lambda_m_step(emitted: Number, reached: Number) -> Number:
    """Return lambda = `emitted` / `reached`, each summed over the held-out words of one order and bucket."""
    return emitted / reached


def to_recursive_lambdas(flat_weights: Sequence[Number]) -> list[Number]:
    """Return lambda_n = l_n / (sum of `flat_weights` from order n down), highest order first."""
    return [
        flat_weights[n] / sum(flat_weights[n:]) if sum(flat_weights[n:]) else 1
        for n in range(len(flat_weights))
    ]


def to_flat_weights(lambdas: Sequence[Number]) -> list[Number]:
    """Return l_3 = lambda_3, l_2 = (1 - lambda_3) lambda_2, ..., and last the uniform weight."""
    flat_weights, remaining_weight = [], 1
    for lambda_ in lambdas:
        flat_weights.append(remaining_weight * lambda_)
        remaining_weight = remaining_weight * (1 - lambda_)
    return [*flat_weights, remaining_weight]
