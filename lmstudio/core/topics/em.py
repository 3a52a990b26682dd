"""Plain EM on the unweighted counts."""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from itertools import islice

import numpy as np

from lmstudio.core.arrays import FloatArray, IntArray, ReadOnlyArrays
from lmstudio.core.progress import Progress, create_subrange, ignore_progress
from lmstudio.core.topics.convergence import Convergence
from lmstudio.core.topics.histograms import Histograms
from lmstudio.core.topics.mixture import (
    NO_TOPIC,
    TopicMixture,
    e_step,
    encode_one_hot,
    estimate_mixture,
    m_step,
)
from lmstudio.core.topics.topic_options import TopicOptions


@dataclass(frozen=True, eq=False)
class Snapshot(ReadOnlyArrays):
    """The best assignments so far, with their convergence history.

    `starts[s]` has the final assignments of search start s, or the initial assignments in textbook mode.
    """

    assignments: IntArray
    convergence: Convergence
    starts: IntArray


@dataclass(frozen=True, eq=False)
class MixtureFit(Snapshot):
    """A fitted `mixture`. Each unpinned document is assigned to its most probable topic."""

    mixture: TopicMixture


@dataclass(frozen=True, eq=False)
class EmStep(ReadOnlyArrays):
    """The `mixture` from one M step, and the `posteriors` (documents by topics) from the next E step.

    `log_likelihood` excludes the embedding terms.
    """

    mixture: TopicMixture
    posteriors: FloatArray
    log_likelihood: float
    objective: float

    @property
    def priors(self) -> FloatArray:
        return self.mixture.priors

    @property
    def word_probabilities(self) -> FloatArray:
        return self.mixture.word_probabilities


def iterate_em(
    histograms: Histograms, mixture: TopicMixture, pins: IntArray, progress: Progress = ignore_progress
) -> Iterator[EmStep]:
    """Yield EM iterations from `mixture` indefinitely. `pins` fixes the posteriors of some documents."""
    pinned, k = np.flatnonzero(pins != NO_TOPIC), mixture.topic_count

    def run_e_step(log_joint: FloatArray) -> tuple[FloatArray, float]:
        responsibilities, log_probabilities = e_step(log_joint)
        responsibilities[pinned] = encode_one_hot(pins[pinned], k)
        log_probabilities[pinned] = log_joint[pinned, pins[pinned]]
        return responsibilities, float(log_probabilities.sum())

    while True:
        word_log_joint = mixture.compute_word_log_joint(histograms, progress)
        responsibilities, log_likelihood = run_e_step(
            word_log_joint + mixture.compute_embedding_terms(histograms.vectors)
        )
        word_log_likelihood = log_likelihood if histograms.vectors is None else run_e_step(word_log_joint)[1]
        yield EmStep(mixture, responsibilities, word_log_likelihood, log_likelihood + mixture.penalty)
        mixture = m_step(histograms, responsibilities, mixture.lambda_, progress)


def run_em(
    histograms: Histograms, k: int, start: Snapshot, pins: IntArray, options: TopicOptions, progress: Progress
) -> MixtureFit:
    """Estimate a mixture from `start`, then run EM until convergence or the iteration limit."""
    assignments, convergence = start.assignments, replace(start.convergence, outcome="running")
    trace = convergence.traces[convergence.best_index]

    def report_progress(stage: str, fraction: float | None = None, partial: object = None) -> None:
        progress("Plain EM", trace.iterations / (trace.iterations + 5), partial)

    initial_mixture = estimate_mixture(
        histograms, assignments, k, options.fixed_lambda, create_subrange(progress, 0, 0)
    )
    for step in islice(
        iterate_em(histograms, initial_mixture, pins, report_progress), options.max_iterations
    ):
        previous_assignments, assignments = assignments, step.posteriors.argmax(axis=1)
        moved_count = int(np.count_nonzero(previous_assignments != assignments))
        trace = trace.with_iteration(step.log_likelihood, step.objective - step.log_likelihood, moved_count)
        convergence = convergence.with_best_trace(trace)
        report_progress("", None, Snapshot(assignments, convergence, start.starts))
        if (
            trace.iterations > 1
            and np.diff(trace.objective[-2:]) <= options.effective_tolerance * convergence.token_count
        ):
            return MixtureFit(
                assignments, replace(convergence, outcome="converged"), start.starts, step.mixture
            )
    convergence = replace(convergence, outcome="reached the iteration limit")
    return MixtureFit(assignments, convergence, start.starts, step.mixture)
