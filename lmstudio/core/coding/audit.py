"""Shares corrected by a random audit, their intervals, and the accuracy of the model on that audit."""

from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np

from lmstudio.core.arrays import BoolArray, FloatArray, IntArray, ReadOnlyArrays
from lmstudio.core.messages import format_count

_NORMAL_QUANTILE = 1.959964


@dataclass(frozen=True)
class CodeShare:
    """`count` documents have the code. `low` and `high` bound `share`; they are None until it is audited."""

    name: str
    count: int
    share: float
    low: float | None = None
    high: float | None = None

    @property
    def is_checked(self) -> bool:
        return self.low is not None

    def describe(self) -> str:
        """Return the share as a percentage, with its interval or the word unchecked."""
        interval = f"{self.low:.1%} to {self.high:.1%}" if self.is_checked else "unchecked"
        return f"{self.share:.1%} ({interval})"

    def as_json(self) -> dict[str, Any]:
        interval = {"share_low": self.low, "share_high": self.high} if self.is_checked else {}
        return {"code": self.name, "count": self.count, "share": self.share, **interval}


@dataclass(frozen=True)
class Agreement:
    """The model against a person, over yes-or-no judgments. A figure with a denominator of 0 is None."""

    precision: float | None
    recall: float | None
    kappa: float | None

    @classmethod
    def from_judgments(cls, predicted: BoolArray, actual: BoolArray) -> Agreement:
        """Compute precision, recall and Cohen's kappa over all elements of the two arrays."""
        hit_count, predicted_count, actual_count = (
            int(mask.sum()) for mask in (predicted & actual, predicted, actual)
        )
        size = predicted.size
        chance_disagreement = predicted_count * (size - actual_count) + actual_count * (
            size - predicted_count
        )
        return cls(
            hit_count / predicted_count if predicted_count else None,
            hit_count / actual_count if actual_count else None,
            1 - size * int((predicted != actual).sum()) / chance_disagreement
            if chance_disagreement
            else None,
        )


@dataclass(frozen=True, eq=False)
class Audit(ReadOnlyArrays):
    """Audited documents by codes: what the model `predicted`, and the `actual` codes where `is_checked`."""

    names: tuple[str, ...]
    predicted: BoolArray
    actual: BoolArray
    is_checked: BoolArray
    single_code: bool

    @property
    def size(self) -> int:
        return len(self.actual)

    @property
    def overall(self) -> Agreement:
        """Micro-averages over the codes. With a single code per document, kappa is over the documents."""
        pooled = Agreement.from_judgments(self.predicted[self.is_checked], self.actual[self.is_checked])
        if not self.single_code:
            return pooled
        chance = float(self.predicted.mean(axis=0) @ self.actual.mean(axis=0))
        accuracy = float((self.predicted & self.actual).sum()) / self.size
        return Agreement(accuracy, accuracy, (accuracy - chance) / (1 - chance) if chance < 1 else None)

    @cached_property
    def by_code(self) -> list[Agreement]:
        columns = zip(self.predicted.T, self.actual.T, self.is_checked.T, strict=True)
        return [
            Agreement.from_judgments(predicted[mask], actual[mask]) for predicted, actual, mask in columns
        ]

    @property
    def weakest_code(self) -> str | None:
        """The name of the code with the lowest kappa, among those with at least two errors."""
        error_counts = ((self.predicted != self.actual) & self.is_checked).sum(axis=0)
        candidates = [
            (agreement.kappa or 0, -error_count, name)
            for agreement, error_count, name in zip(self.by_code, error_counts, self.names, strict=True)
            if error_count > 1
        ]
        return min(candidates)[-1] if candidates else None

    def describe(self, unit: str = "document") -> str:
        """Return the result in one or two sentences."""
        overall, sample = self.overall, f"On a random sample of {format_count(self.size, unit)}"
        clauses = [
            f"{value:.0%} of the {text}"
            for value, text in (
                (overall.precision, "codes given were right"),
                (None if self.single_code else overall.recall, "right codes were found"),
            )
            if value is not None
        ]
        kappa = "" if overall.kappa is None else f" Kappa {overall.kappa:.2f}."
        return f"{sample}, {', and '.join(clauses) or 'no code was given or expected'}.{kappa}"


def estimate_share(
    known_count: int, predicted: BoolArray, audit_rows: IntArray, actual: BoolArray, total: int
) -> tuple[float, float, float]:
    """Return a code's share of `total` documents, and the bounds of its 95% interval.

    `known_count` reviewed documents have the code. `predicted` is the model's output f for the unreviewed
    documents, and `actual` is a person's judgment y of the random sample `audit_rows` of those. Their share
    is mean(f) + mean(y - f), which is unbiased for any model (Angelopoulos and others 2023). The variance
    is that of a paired difference with one error of each sign added (Bonett and Price 2012), so a sample
    without errors does not give a width of 0. It has the finite population correction.
    """
    errors = actual.astype(int) - predicted[audit_rows]
    size, population_size = len(errors), len(predicted)
    variance = (np.abs(errors).sum() + 2 - errors.sum() ** 2 / (size + 2)) / (size + 2) ** 2
    # The adjusted variance is centered on a shrunken mean, so the interval also covers the shrinkage.
    margin = _NORMAL_QUANTILE * np.sqrt(variance * (1 - size / population_size))
    rate = predicted.mean() + errors.mean()
    shrunken_rate = rate - errors.mean() * 2 / (size + 2) * (1 - size / population_size)
    rates: FloatArray = np.array([rate, min(rate, shrunken_rate - margin), max(rate, shrunken_rate + margin)])
    # The audited documents are known, which bounds the count in the population.
    counts = np.clip(rates * population_size, actual.sum(), population_size - size + actual.sum())
    share, low, high = ((known_count + counts) / total).tolist()
    return share, low, high
