"""Lidstone: p_d = (c + lambda) / (C(h) + lambda |V|)."""

import math
from dataclasses import dataclass

from lmstudio.core.errors import OptionError
from lmstudio.core.ngram.rules import Rule
from lmstudio.core.ngram.smoother import FitResult, Smoother, TrainingContext
from lmstudio.core.ngram.tuning.search import parse_grid
from lmstudio.core.options import option

_DEFAULT_LAMBDA, _MIN_LAMBDA, _MAX_LAMBDA = 0.01, 1e-9, 1e6


@dataclass(frozen=True)
class Lidstone(Smoother):
    """Adds a little to every count. With lambda 1 it is Laplace's add-one."""

    title = "Lidstone"
    forms = ("backoff", "interpolated")

    lambda_: float | None = option(
        None,
        f"What to add to every count; {_DEFAULT_LAMBDA} unless tuned.",
        least=_MIN_LAMBDA,
        most=_MAX_LAMBDA,
    )
    grid: str = option("", "FROM:TO:STEP: try these lambdas on held-out text.")

    def fit(self, training: TrainingContext) -> FitResult:
        def create_rules(value: float) -> list[Rule]:
            return [
                Rule(discounts=(-value,), added=value * training.text.vocabulary_size)
            ] * training.text.order

        def to_lambda(log_lambda: float) -> float:
            return min(max(math.exp(log_lambda), _MIN_LAMBDA), _MAX_LAMBDA)

        if self.lambda_ and self.grid:
            raise OptionError("give `lambda_` or `grid`, not both")
        best_lambda, curves = self.lambda_ or _DEFAULT_LAMBDA, []
        grid_values = parse_grid(self.grid, _MIN_LAMBDA, _MAX_LAMBDA) if self.grid else []
        evaluator = training.create_evaluator() if grid_values or training.text.options.tune else None
        if evaluator and grid_values:
            curves.append(evaluator.search_grid("lambda", grid_values, create_rules))
            best_lambda = curves[0].best_x
        elif evaluator:
            (log_lambda,), curve = evaluator.search_coordinates(
                [math.log(best_lambda)], lambda logs: create_rules(to_lambda(logs[0]))
            )
            best_lambda, curves = to_lambda(log_lambda), [curve]
        del evaluator
        return FitResult(
            training.get_statistics(), create_rules(best_lambda), [f"Lambda is {best_lambda:.4g}."], curves
        )
