"""Jelinek-Mercer: p_d = lambda(h) c / C(h)."""

from dataclasses import dataclass
from typing import Literal

from lmstudio.core.errors import OptionError
from lmstudio.core.ngram.formulas import to_flat_weights, to_recursive_lambdas
from lmstudio.core.ngram.mixture_weights import normalize_weights
from lmstudio.core.ngram.ngram_model import format_order
from lmstudio.core.ngram.rules import Rule
from lmstudio.core.ngram.smoother import FitResult, Smoother, TrainingContext
from lmstudio.core.ngram.tuning.lambda_em import fit_lambdas
from lmstudio.core.ngram.tuning.search import parse_grid
from lmstudio.core.options import option


@dataclass(frozen=True)
class JelinekMercer(Smoother):
    """Mixes the estimates of all orders. Unless lambda is given, EM fits it on held-out text."""

    title = "Jelinek-Mercer"
    forms = ("interpolated",)

    lambda_: float | None = option(None, "One lambda for all orders, by hand.", least=0, most=1)
    weights: tuple[float, ...] = option(
        (), "Flat weights by hand, top order first, summing to 1; one more goes to the uniform.", least=0
    )
    grid: str = option("", "FROM:TO:STEP: try these lambdas on held-out text.")
    buckets: Literal["average", "count", "none"] = option(
        "average",
        "EM fits a lambda for contexts of like average count, of like count, or one for each order.",
    )

    def fit(self, training: TrainingContext) -> FitResult:
        order = training.text.order

        def create_rules(value: float) -> list[Rule]:
            return [Rule(lambdas=(value,))] * order

        if (self.lambda_ is not None) + bool(self.weights) + bool(self.grid) > 1:
            raise OptionError("`lambda_`, `weights` and `grid` are mutually exclusive. Give only one")
        grid_values = parse_grid(self.grid, 0, 1) if self.grid else []
        rules, curves = create_rules(0.5 if self.lambda_ is None else self.lambda_), []
        if self.weights:
            flat_weights = normalize_weights(self.weights, order + (len(self.weights) > order))
            rules = [
                Rule(lambdas=(float(value),))
                for value in reversed(to_recursive_lambdas(flat_weights)[:order])
            ]
        elif self.lambda_ is None and (evaluator := training.create_evaluator()):
            if grid_values:
                curve = evaluator.search_grid("lambda", grid_values, create_rules)
                rules = create_rules(curve.best_x)
            else:
                rules, curve = fit_lambdas(evaluator, self.buckets)
            curves.append(curve)
            del evaluator
        return FitResult(training.get_statistics(), rules, _describe_rules(rules), curves)


def _describe_rules(rules: list[Rule]) -> list[str]:
    if any(rule.bucket_edges for rule in rules):
        return [
            f"Order {order}: lambda {min(rule.lambdas):.3f}"
            + (f" to {max(rule.lambdas):.3f} in {len(rule.lambdas)} buckets." if rule.bucket_edges else ".")
            for order, rule in enumerate(rules, 1)
        ]
    lambdas = [rule.lambdas[0] for rule in reversed(rules)]

    def format_values(values: list[float]) -> str:
        return ", ".join(f"{format_order(len(rules) - n)} {value:.4g}" for n, value in enumerate(values))

    return [
        f"Lambdas: {format_values(lambdas)}.",
        f"As flat weights: {format_values(to_flat_weights(lambdas))}.",
    ]
