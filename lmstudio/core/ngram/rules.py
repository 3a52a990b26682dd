"""Discounting rules: the discounts, denominator and interpolation weights of one order."""

from dataclasses import dataclass
from typing import Any, Literal, NamedTuple

import numpy as np

from lmstudio.core.arrays import FloatArray
from lmstudio.core.ngram.formulas import Number, Numbers, compute_discounted_probability, register_formula
from lmstudio.core.serialization.stored_names import stored
from lmstudio.core.serialization.validation import require_equal, require_range

Form = Literal["backoff", "interpolated"]
FORM_NAMES = {"backoff": "back-off", "interpolated": "interpolated"}


class KernelRule(NamedTuple):
    """A `Rule` converted to the types that kernels accept."""

    discounts: FloatArray
    added: float
    added_per_follower: float
    lambdas: FloatArray
    bucket_edges: FloatArray
    by_average: bool
    keeps_zeros: bool


class ContextTerms(NamedTuple):
    """A rule's terms for one context: p_d(w|h) = lambda_ (c - D_c) / denominator, g(h) = reserved_mass.

    `nominal_denominator` is the rule's denominator before `adjust_denominator`.
    """

    bucket: int
    lambda_: Number
    nominal_denominator: Number
    denominator: Number
    reserved_mass: Number


@stored("Rule", "discounts added added_per_follower lambdas bucket_edges bucket_key keeps_zeros")
@dataclass(frozen=True)
class Rule:
    """p_d(w|h) = lambda(h) (c - D_c) / (C(h) + added + added_per_follower |S(h)|)

    `discounts` holds D_1, D_2, ...; the last applies to all higher counts. Without `lambdas`, lambda is 1.
    With several, a context uses `lambdas[i]`, where i is the number of `bucket_edges` at or below its key:
    its count C(h), or its average count C(h) / |S(h)|. The reserved mass can be 0 only with `keeps_zeros`.

    A rule is plain data, so a saved model can be explained without its smoother plugin.
    """

    discounts: tuple[float, ...] = (0.0,)
    added: float = 0.0
    added_per_follower: float = 0.0
    lambdas: tuple[float, ...] = ()
    bucket_edges: tuple[float, ...] = ()
    bucket_key: Literal["count", "average"] = "count"
    keeps_zeros: bool = False

    @property
    def by_average(self) -> bool:
        return self.bucket_key == "average"

    def get_discount(self, count: int) -> Number:
        return get_discount(self.discounts, count)

    def to_kernel_rule(self) -> KernelRule:
        return KernelRule(
            np.array(self.discounts, float),
            float(self.added),
            float(self.added_per_follower),
            np.array(self.lambdas, float),
            np.array(self.bucket_edges, float),
            self.by_average,
            self.keeps_zeros,
        )

    def validate(self) -> None:
        """Require that the rule can be applied and that no discount exceeds its count."""
        require_range(self, "len(discounts)", len(self.discounts), gt=0)
        # A held-out model has a discount for every count, so only the worst one is checked individually.
        index = int(np.argmax(np.subtract(self.discounts, np.arange(len(self.discounts)))))
        require_range(self, f"discounts[{index}]", self.discounts[index], le=index + 1)
        require_range(self, "discounts", self.discounts, gt=-np.inf)
        require_range(self, "added", self.added, ge=0, lt=np.inf)
        require_range(self, "added_per_follower", self.added_per_follower, ge=0, lt=np.inf)
        require_range(self, "lambdas", self.lambdas, ge=0, le=1)
        require_range(self, "bucket_edges", self.bucket_edges, gt=-np.inf, lt=np.inf)
        require_equal(self, "len(bucket_edges)", len(self.bucket_edges), max(len(self.lambdas) - 1, 0))


@register_formula
def get_discount(discounts: Numbers, count: int) -> Number:
    """Return D_c for `count`: 0 for a count of 0, and the last of `discounts` for all higher counts."""
    return discounts[min(count, len(discounts)) - 1] * (count > 0)


@register_formula
def find_bucket(rule: Any, total: int, successor_count: int) -> int:
    """Return the number of `rule.bucket_edges` at or below the context's key."""
    bucket = 0
    for edge in rule.bucket_edges:
        if edge > (total / successor_count if rule.by_average else total):
            break
        bucket += 1
    return bucket


@register_formula
def adjust_denominator(nominal_denominator: Number, numerator_sum: Number, all_words_seen: bool) -> Number:
    """Return a context's denominator, given the rule's `nominal_denominator` and `numerator_sum`.

    If `all_words_seen` in back-off form, the probabilities are scaled to sum to 1. Otherwise, if no mass
    would be reserved, the denominator is `numerator_sum` + 1.
    """
    if all_words_seen:
        return numerator_sum
    return numerator_sum + 1 if numerator_sum >= nominal_denominator * (1 - 1e-12) else nominal_denominator


@register_formula
def compute_context_terms(
    rule: Any, counts: Numbers, dropped_total: int, dropped_successors: int, backoff_vocabulary_size: int
) -> ContextTerms:
    """Apply `rule`, a `Rule` or a `KernelRule`, to the `counts` of one context's successors.

    N-grams removed by cutoffs remain in C(h) and |S(h)|. `backoff_vocabulary_size` is |V| in back-off form,
    and otherwise 0.
    """
    total, stored_count, discount_sum = 0, 0, rule.discounts[0] * 0
    for count in counts:
        total += count
        stored_count += count > 0
        discount_sum += get_discount(rule.discounts, count)
    return compute_terms_from_sums(
        rule, total, stored_count, discount_sum, dropped_total, dropped_successors, backoff_vocabulary_size
    )


@register_formula
def compute_terms_from_sums(
    rule: Any,
    total: int,
    stored_count: int,
    discount_sum: Number,
    dropped_total: int,
    dropped_successors: int,
    backoff_vocabulary_size: int,
) -> ContextTerms:
    """Apply `rule` to a context's total count, number of successors and sum of discounts.

    A context without counts reserves all of its mass.
    """
    if stored_count == 0:
        return ContextTerms(0, discount_sum, discount_sum + 1, discount_sum + 1, discount_sum + 1)
    successor_count = stored_count + dropped_successors
    bucket = find_bucket(rule, total + dropped_total, successor_count)
    lambda_ = rule.lambdas[bucket] if len(rule.lambdas) else 1
    nominal_denominator = denominator = (
        total + dropped_total + rule.added + rule.added_per_follower * successor_count
    )
    if not rule.keeps_zeros:
        denominator = adjust_denominator(
            nominal_denominator, lambda_ * (total - discount_sum), stored_count == backoff_vocabulary_size
        )
    reserved_mass = max(1 - lambda_ * compute_discounted_probability(total, discount_sum, denominator), 0)
    return ContextTerms(bucket, lambda_, nominal_denominator, denominator, reserved_mass)
