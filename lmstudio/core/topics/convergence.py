"""The per-iteration history of the search and of EM."""

import math
from dataclasses import dataclass, replace
from typing import Literal

from lmstudio.core.messages import format_count
from lmstudio.core.serialization.stored_names import stored
from lmstudio.core.serialization.validation import require_equal, require_range

Measure = Literal["perplexity", "log_likelihood", "objective", "moved"]
Outcome = Literal["running", "converged", "reached the iteration limit", "stopped early"]


@stored("Trace", "name search_steps log_likelihood objective moved search")
@dataclass(frozen=True)
class Trace:
    """The history of one start. Logarithms are natural.

    `search` has the search's score per word after each pass. `log_likelihood`, `objective` (non-decreasing)
    and `moved` have one value per EM iteration. In older files, their first `search_steps` values precede EM.
    """

    name: str
    search_steps: int = 0
    log_likelihood: tuple[float, ...] = ()
    objective: tuple[float, ...] = ()
    moved: tuple[int, ...] = ()
    search: tuple[float, ...] = ()

    @property
    def iterations(self) -> int:
        """The number of plain EM iterations."""
        return len(self.objective) - self.search_steps

    def with_search_score(self, score: float) -> Trace:
        return replace(self, search=(*self.search, score))

    def with_iteration(self, log_likelihood: float, penalty: float, moved: int) -> Trace:
        """Return a copy with one more EM iteration, in which `moved` documents changed topic."""
        return replace(
            self,
            log_likelihood=(*self.log_likelihood, log_likelihood),
            objective=(*self.objective, log_likelihood + penalty),
            moved=(*self.moved, moved),
        )

    def validate(self) -> None:
        step_count = len(self.log_likelihood)
        require_range(self, "search_steps", self.search_steps, ge=0, le=step_count)
        require_equal(self, "len(objective)", len(self.objective), step_count)
        require_equal(self, "len(moved)", len(self.moved), step_count)


@stored("Convergence", "traces best words outcome")
@dataclass(frozen=True)
class Convergence:
    """The traces of all starts. `traces[best_index]` has the best score, and is the one that EM continues."""

    traces: tuple[Trace, ...]
    best_index: int
    token_count: float
    outcome: Outcome = "running"

    def get_series(self, trace: Trace, measure: Measure) -> tuple[float, ...]:
        """Return `measure` at each EM iteration of `trace`. The objective is per word."""
        series = {"objective": trace.objective, "moved": trace.moved}
        points = series.get(measure, trace.log_likelihood)[trace.search_steps :]
        if measure == "perplexity":
            return tuple(math.exp(-point / self.token_count) for point in points)
        return tuple(point / self.token_count if measure == "objective" else point for point in points)

    def compute_gain_over(self, other: Trace) -> float:
        """Return the final objective per word minus that of `other`, a run on the same counts."""
        return (self.traces[self.best_index].objective[-1] - other.objective[-1]) / self.token_count

    def describe(self, baseline: Trace | None = None) -> str:
        """Summarize the outcome, and compare it with `baseline`, a run of plain EM from a random start."""
        best = self.traces[self.best_index]
        if not best.iterations:
            return "Searching for a start." if self.outcome == "running" else "Stopped during the search."
        origin = f"the best of {len(self.traces)} searched starts" if len(self.traces) > 1 else "one start"
        summary = (
            f"Plain EM from {origin}: {self.outcome}, after {format_count(best.iterations, 'iteration')}."
        )
        if baseline is None:
            return summary
        gain = self.compute_gain_over(baseline)
        direction = "lower" if gain > 0 else "higher"
        difference = "just as high" if abs(gain) < 5e-4 else f"{abs(gain):.3f} {direction} per word"
        return f"{summary} From a random start it took {baseline.iterations}, and ended {difference}."

    def with_best_trace(self, trace: Trace) -> Convergence:
        return replace(
            self, traces=(*self.traces[: self.best_index], trace, *self.traces[self.best_index + 1 :])
        )

    def validate(self) -> None:
        require_range(self, "best", self.best_index, ge=0, lt=len(self.traces))
        require_range(self, "words", self.token_count, gt=0)
