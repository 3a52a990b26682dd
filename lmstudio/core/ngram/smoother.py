"""The interface of a smoothing plugin."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from functools import cached_property
from typing import ClassVar

import numpy as np

from lmstudio.core.arrays import IntArray
from lmstudio.core.models.weight_tuning import TuningCurve
from lmstudio.core.ngram.counting import NgramCounts
from lmstudio.core.ngram.estimation import NgramStatistics
from lmstudio.core.ngram.rules import Form, Rule
from lmstudio.core.ngram.training_text import TrainingText
from lmstudio.core.ngram.tuning.search import HeldOutEvaluator
from lmstudio.core.options import Settings
from lmstudio.core.progress import Progress, create_subrange, ignore_progress
from lmstudio.core.runtime.kernels import kernel
from lmstudio.core.runtime.scratch import get_allocator
from lmstudio.core.runtime.threads import map_ranges_parallel

_MAX_COUNT_CLASS = 31


@dataclass
class OrderCounts:
    """The counts of one order, as passed to `Smoother.rule`. `notes` collects messages for the user."""

    order: int
    counts: IntArray
    vocabulary_size: int
    notes: list[str] = field(default_factory=list)

    @cached_property
    def n(self) -> list[int]:
        """The counts of counts: n[r] is the number of n-grams with count r, for r up to 30."""
        counts, progress = self.counts, get_allocator(self.counts).wrap_progress(ignore_progress)
        chunks = map_ranges_parallel(
            lambda start, stop: _compute_counts_of_counts(counts[start:stop]),
            len(counts),
            progress,
            chunk_size=1 << 20,
        )
        return [sum(int(chunk[:, r].sum()) for chunk in chunks) for r in range(_MAX_COUNT_CLASS)]

    def note(self, text: str) -> None:
        self.notes.append(f"Order {self.order}: {text}")


@dataclass(frozen=True)
class FitResult:
    """A rule for each order, and the statistics to which the rules apply."""

    statistics: NgramStatistics
    rules: Sequence[Rule]
    notes: Sequence[str] = ()
    curves: Sequence[TuningCurve] = ()


@dataclass(frozen=True)
class Smoother(Settings):
    """The base class of smoothing methods: a frozen dataclass whose fields are the method's options.

    Most smoothers define only `rule`. A smoother that tunes on held-out text overrides `fit`.
    """

    title: ClassVar[str]
    # The method's conventional forms, default first. The user can request either form.
    forms: ClassVar[tuple[Form, ...]] = ("interpolated", "backoff")
    only_order: ClassVar[int | None] = None
    uses_continuation_counts: ClassVar[bool] = False
    # False if perplexity on new text can be infinite, which excludes the method from comparisons.
    smooths: ClassVar[bool] = True

    def rule(self, counts: OrderCounts) -> Rule:
        """Return the discounting rule for the order that `counts` describes."""
        raise NotImplementedError

    def fit(self, training: TrainingContext) -> FitResult:
        """Return the rules for all orders of `training.text`."""
        return self.fit_rules(training.get_statistics())

    def fit_rules(self, statistics: NgramStatistics) -> FitResult:
        """Call `rule` on each order of `statistics`."""
        notes: list[str] = []
        rules = [
            self.rule(OrderCounts(n + 1, count_table.used, statistics.vocabulary_size, notes))
            for n, count_table in enumerate(statistics.count_tables)
        ]
        return FitResult(statistics, rules, notes)


@dataclass(eq=False)
class TrainingContext:
    """The argument of `Smoother.fit`: the training text, with its statistics and held-out evaluator."""

    text: TrainingText
    smoother: Smoother
    form: Form
    progress: Progress
    notes: list[str] = field(default_factory=list)
    is_tuned: bool = False
    _full_statistics: NgramStatistics | None = field(default=None, init=False)

    def get_statistics(self, counts: NgramCounts | None = None) -> NgramStatistics:
        """Return the statistics of `counts`, or by default the cached statistics of the whole text."""
        if counts:
            return self._compute_statistics(counts, create_subrange(self.progress, 0.35, 0.4))
        if not self._full_statistics:
            counts = self.text.get_counts(create_subrange(self.progress, 0.55 if self.is_tuned else 0, 0.9))
            self._full_statistics = self._compute_statistics(counts, create_subrange(self.progress, 0.9, 1))
        return self._full_statistics

    def create_evaluator(self) -> HeldOutEvaluator | None:
        """Return an evaluator of rules on held-out text, or None if there is too little text.

        The evaluator holds counts as large as the model's, so delete it before calling `get_statistics`.
        """
        self.is_tuned, text = True, self.text
        if tuning_data := text.get_tuning_data(create_subrange(self.progress, 0, 0.35, "Tuning: ")):
            counts, stream = tuning_data
            statistics, step_progress = self.get_statistics(counts), create_subrange(self.progress, 0.4, 0.55)
            self._full_statistics = statistics if text.held_out else None
            # Unseen words would reward a large p(<unk>), except with an assumed vocabulary size.
            is_scored = (counts.raw[0] > 0) | (text.options.vocabulary_size is not None)
            evaluator = HeldOutEvaluator(
                statistics.apply_cutoffs(text.options.cutoffs, step_progress),
                stream,
                is_scored,
                self.form,
                step_progress,
            )
            if len(evaluator.positions):
                source = "the tenth held back" if text.held_out is None else "the held-out text"
                self.notes.append(f"Tuned on {len(evaluator.positions):,} words of {source}.")
                return evaluator
        self.notes.append(
            "There was too little text to tune on, so the default values stand. Give `held_out`."
        )
        return None

    def _compute_statistics(self, counts: NgramCounts, progress: Progress) -> NgramStatistics:
        vocabulary_size, markers = self.text.vocabulary_size, self.text.options.markers
        return NgramStatistics.from_counts(
            counts, self.smoother.uses_continuation_counts, vocabulary_size, markers, progress
        )


@kernel
def _compute_counts_of_counts(counts: IntArray) -> IntArray:
    """Return four partial histograms of `counts`, which sum to n_r."""
    # Most counts are 1, so four rows avoid a store-to-load dependency between iterations.
    histograms = np.zeros((4, _MAX_COUNT_CLASS + 1), np.int64)
    for i in range(len(counts)):
        histograms[i & 3, np.uint32(min(counts[i], _MAX_COUNT_CLASS))] += 1
    return histograms
