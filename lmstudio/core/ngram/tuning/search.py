"""Grid search and coordinate descent on held-out perplexity."""

import math
from collections.abc import Callable, Sequence

import numpy as np

from lmstudio.core.arrays import BoolArray
from lmstudio.core.errors import OptionError
from lmstudio.core.models.token_stream import TokenStream
from lmstudio.core.models.weight_tuning import TuningCurve, compute_perplexity
from lmstudio.core.ngram.estimation import NgramStatistics
from lmstudio.core.ngram.rules import Form, Rule
from lmstudio.core.ngram.tuning.scoring import RuleScorer, lookup_held_out_counts
from lmstudio.core.progress import Progress
from lmstudio.core.tokenization.vocabulary import START

MAX_GRID_VALUES = 2000
_MAX_SWEEPS = 6
# A parameter has converged when its update reduces perplexity by less than this fraction.
_CONVERGENCE_TOLERANCE = 1e-4
# Replaces infinity, which a curve cannot store or plot.
_MAX_PERPLEXITY = 1e300


class HeldOutEvaluator:
    """Evaluates rules for `statistics` on the words of the held-out `stream` marked in `is_scored`."""

    def __init__(
        self,
        statistics: NgramStatistics,
        stream: TokenStream,
        is_scored: BoolArray,
        form: Form,
        progress: Progress,
    ) -> None:
        self.statistics, self.progress = statistics, progress
        self.positions = np.flatnonzero(is_scored[stream.tokens] & (stream.tokens != START))
        self.order_counts = lookup_held_out_counts(statistics, stream.tokens, self.positions, progress)
        self._scorer = RuleScorer(statistics, self.order_counts, form, progress)

    def compute_perplexity(self, rules: Sequence[Rule]) -> float:
        return min(compute_perplexity(self._scorer.compute_probabilities(list(rules))), _MAX_PERPLEXITY)

    def search_grid(
        self, label: str, values: Sequence[float], create_rules: Callable[[float], Sequence[Rule]]
    ) -> TuningCurve:
        """Return the perplexity of `create_rules(value)` for each of `values`."""
        return run_grid_search(
            label, values, lambda value: self.compute_perplexity(create_rules(value)), self.progress
        )

    def search_coordinates(
        self, initial_parameters: Sequence[float], create_rules: Callable[[Sequence[float]], Sequence[Rule]]
    ) -> tuple[list[float], TuningCurve]:
        """Minimize perplexity by coordinate descent with three-point parabolic interpolation.

        The parameters must be unbounded, such as the logit of a discount, and nearly independent. Return the
        best parameters and the search curve.
        """
        best = list(initial_parameters)
        history = [self.compute_perplexity(create_rules(best))]

        def evaluate_candidate(index: int, value: float) -> float:
            fraction = len(history) / (3 * len(best) + 1)
            self.progress("Tuning", min(fraction, 1), TuningCurve.from_iterations("step", history))
            return self.compute_perplexity(create_rules([*best[:index], value, *best[index + 1 :]]))

        active_indices = list(range(len(best)))
        for _ in range(_MAX_SWEEPS):
            for index in active_indices.copy():
                value = best[index]
                left, right = evaluate_candidate(index, value - 0.3), evaluate_candidate(index, value + 0.3)
                curvature = max(left + right - 2 * history[-1], 1e-12)
                vertex = value + min(max(0.15 * (left - right) / curvature, -2), 2)
                candidates = [(history[-1], value), (left, value - 0.3), (right, value + 0.3)]
                if abs(vertex - value) > 0.02:
                    candidates.append((evaluate_candidate(index, vertex), vertex))
                lowest, best[index] = min(candidates, key=lambda pair: pair[0])
                if lowest > history[-1] * (1 - _CONVERGENCE_TOLERANCE):
                    active_indices.remove(index)
                history.append(lowest)
        return best, TuningCurve.from_iterations("step", history)


def run_grid_search(
    label: str, values: Sequence[float], objective: Callable[[float], float], progress: Progress
) -> TuningCurve:
    """Return the curve of `objective` over `values`, reporting each partial curve to `progress`."""
    perplexities: list[float] = []
    for value in values:
        perplexities.append(objective(value))
        curve = TuningCurve("grid", label, tuple(values[: len(perplexities)]), tuple(perplexities))
        progress(f"Trying {label} = {value:g}", len(perplexities) / len(values), curve)
    return curve


def parse_grid(text: str, minimum: float, maximum: float = math.inf) -> list[float]:
    """Parse `text` as "FROM:TO:STEP", inclusive. All values must be within [`minimum`, `maximum`]."""
    try:
        start, stop, step = map(float, text.split(":"))
        step_count = math.floor((stop - start) / step + 1e-9)
    except ValueError, ZeroDivisionError, OverflowError:
        raise OptionError(f"`grid` must be FROM:TO:STEP, such as 0.1:0.9:0.1, not {text!r}") from None
    if not (0 < step < math.inf and 0 <= step_count < MAX_GRID_VALUES):
        raise OptionError(f"the grid {text} must be increasing, with {MAX_GRID_VALUES:,} values at most")
    values = [float(f"{start + step * index:.12g}") for index in range(step_count + 1)]
    if values[0] < minimum or values[-1] > maximum:
        constraint = (
            f"be at least {minimum:g}" if maximum == math.inf else f"lie from {minimum:g} to {maximum:g}"
        )
        raise OptionError(f"the values of the grid {text} must {constraint}")
    return values
