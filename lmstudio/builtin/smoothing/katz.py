"""Katz back-off: p_d = d_r r / C(h), with Good-Turing's d_r for counts up to k."""

from dataclasses import dataclass
from fractions import Fraction
from itertools import pairwise

from lmstudio.builtin.smoothing.absolute import estimate_absolute_discount
from lmstudio.core.ngram.rules import Rule
from lmstudio.core.ngram.smoother import OrderCounts, Smoother
from lmstudio.core.options import option


@dataclass(frozen=True)
class Katz(Smoother):
    """Discounts small counts by Good-Turing, and backs off only for unseen n-grams."""

    title = "Katz"
    forms = ("backoff", "interpolated")

    discount_up_to: int = option(7, "Katz's k: higher counts are trusted as they are.", least=2, most=29)

    def rule(self, counts: OrderCounts) -> Rule:
        for k in range(self.discount_up_to, 1, -1):
            if ratios := _compute_good_turing_ratios(counts.n, k):
                if k < self.discount_up_to:
                    counts.note(f"Good-Turing's discounts were out of range, so k was lowered to {k}.")
                return Rule(discounts=(*(float(r * (1 - ratio)) for r, ratio in enumerate(ratios, 1)), 0.0))
        counts.note("no k gave Good-Turing discounts in range, so it used absolute discounting.")
        return Rule(discounts=(estimate_absolute_discount(counts),))


def _compute_good_turing_ratios(n: list[int], k: int) -> list[Fraction] | None:
    """Return d_r = ((r + 1) n_{r+1} / (r n_r) - A) / (1 - A) for r = 1..`k`.

    A = (k + 1) n_{k+1} / n_1. Return None unless every d_r is in (0, 1] and the discounted count d_r r
    increases with r.
    """
    if not all(n[1 : k + 1]) or (k + 1) * n[k + 1] == n[1]:
        return None
    a = Fraction((k + 1) * n[k + 1], n[1])
    ratios = [(Fraction((r + 1) * n[r + 1], r * n[r]) - a) / (1 - a) for r in range(1, k + 1)]
    is_increasing = all(lower < higher for lower, higher in pairwise(r * d for r, d in enumerate(ratios, 1)))
    return ratios if is_increasing and all(0 < ratio <= 1 for ratio in ratios) else None
