"""Absolute discounting: p_d = (c - D) / C(h)."""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from itertools import islice

from lmstudio.core.errors import OptionError
from lmstudio.core.models.weight_tuning import TuningCurve
from lmstudio.core.ngram.rules import Rule
from lmstudio.core.ngram.smoother import FitResult, OrderCounts, Smoother, TrainingContext
from lmstudio.core.ngram.tuning.search import HeldOutEvaluator, parse_grid
from lmstudio.core.options import option


@dataclass(frozen=True)
class Absolute(Smoother):
    """Takes the same amount off every count."""

    title = "Absolute discounting"

    discount: float | None = option(
        None, "Take this off every count, in place of the estimate from the counts.", least=1e-6, most=1
    )
    grid: str = option("", "FROM:TO:STEP: try these discounts on held-out text.")

    def rule(self, counts: OrderCounts) -> Rule:
        return Rule(discounts=(self.discount,) if self.discount else self.estimate_discounts(counts))

    def estimate_discounts(self, counts: OrderCounts) -> tuple[float, ...]:
        """Return the closed-form discounts for the order that `counts` describes."""
        return (estimate_absolute_discount(counts),)

    def fit(self, training: TrainingContext) -> FitResult:
        if self.discount and self.grid:
            raise OptionError("give `discount` or `grid`, not both")
        grid_values = parse_grid(self.grid, 1e-6, 1) if self.grid else []
        evaluator = training.create_evaluator() if grid_values or training.text.options.tune else None
        if evaluator is None:
            return super().fit(training)
        rules, curve = (
            self._search_grid(grid_values, evaluator) if grid_values else self._search_coordinates(evaluator)
        )
        del evaluator
        notes = [
            f"Order {order}: tuned discounts {', '.join(f'{value:.3g}' for value in rule.discounts)}."
            for order, rule in enumerate(rules, 1)
        ]
        return FitResult(training.get_statistics(), rules, notes, [curve])

    def _search_grid(
        self, grid_values: list[float], evaluator: HeldOutEvaluator
    ) -> tuple[list[Rule], TuningCurve]:
        """Return the rules of the best discount in `grid_values`, shared by all orders, and the curve."""
        curve = evaluator.search_grid(
            "discount", grid_values, lambda value: [Rule((value,))] * len(evaluator.order_counts)
        )
        return [Rule((curve.best_x,))] * len(evaluator.order_counts), curve

    def _search_coordinates(self, evaluator: HeldOutEvaluator) -> tuple[list[Rule], TuningCurve]:
        """Tune each order's discounts by coordinate descent, starting from the closed-form estimates."""
        initial_rules = self.fit_rules(evaluator.statistics).rules

        def create_rules(logits: Sequence[float]) -> list[Rule]:
            logit_iterator = iter(logits)
            return [_from_logits(islice(logit_iterator, len(rule.discounts))) for rule in initial_rules]

        best_logits, curve = evaluator.search_coordinates(
            [logit for rule in initial_rules for logit in _to_logits(rule)], create_rules
        )
        return create_rules(best_logits), curve


def estimate_absolute_discount(counts: OrderCounts) -> float:
    """Return D = n_1 / (n_1 + 2 n_2) for `counts`, or 0.5 if n_1 or n_2 is 0."""
    if counts.n[1] and counts.n[2]:
        return counts.n[1] / (counts.n[1] + 2 * counts.n[2])
    counts.note("too few rare n-grams to estimate the discount, so it is fixed at 0.5.")
    return 0.5


def _to_logits(rule: Rule) -> list[float]:
    """Return logit(D_j / j) for each discount of `rule`, which maps 0 < D_j < j to the real line."""
    return [math.log(value / max(j - value, 1e-3)) for j, value in enumerate(rule.discounts, 1)]


def _from_logits(logits: islice[float]) -> Rule:
    """Invert `_to_logits`, clipping `logits` to [-5, 5]."""
    return Rule(tuple(j / (1 + math.exp(-min(max(logit, -5), 5))) for j, logit in enumerate(logits, 1)))
