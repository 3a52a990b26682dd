"""The result of comparing topics or phrases over time or between groups."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property
from html import escape
from pathlib import Path
from typing import Any, ClassVar, Literal

import numpy as np
import polars as pl

from lmstudio.core.arrays import BoolArray, FloatArray, IntArray, ReadOnlyArrays
from lmstudio.core.comparison.significance import SIGNIFICANCE_LEVEL, is_significant
from lmstudio.core.corpus.corpus import Corpus
from lmstudio.core.corpus.grouping import Grouping
from lmstudio.core.messages import format_count
from lmstudio.core.topics.topic_model import Topic

_MARK_SYMBOLS = {1: " ▲", -1: " ▼", 0: ""}
_RATE_BASE = 10_000
_MAX_NOTEBOOK_ROWS = 60


@dataclass(frozen=True, eq=False)
class Comparison(ReadOnlyArrays):
    """Of the `totals[v]` documents, passages or words with `values[v]`, `counts[v, j]` belong to `topics[j]`.

    A phrase is represented as a topic of that name. `sizes[v]` is the number of source documents. `low` and
    `high` are each share's 95% confidence interval. `marks` is +1 or -1 for a significantly high or low
    share. A comparison over time has no marks, and `differs` flags the topics that change. `p` is
    uncorrected; `marks`, `differs` and `verdict` allow for tests of `family_size` columns.
    """

    export_kind: ClassVar[str] = "comparison"

    corpus: Corpus
    grouping: Grouping
    topics: tuple[Topic, ...]
    unit: Literal["document", "passage", "word"]
    counts: IntArray
    totals: IntArray
    sizes: IntArray
    low: FloatArray
    high: FloatArray
    marks: IntArray
    differs: BoolArray
    p: float
    family_size: int = 1
    is_of_codes: bool = False

    def __repr__(self) -> str:
        return f"<Comparison {self.title!r}: {format_count(len(self.values), 'value')}, {self.p_text}>"

    def _repr_html_(self) -> str:
        head = "".join(f"<th><bdi>{escape(topic.name)}</bdi></th>" for topic in self.topics)
        rows = "".join(
            f"<tr><th><bdi>{escape(value)}</bdi></th><td>{self.sizes[index]:,}</td>"
            + "".join(
                f"<td>{escape(self.format_cell(index, topic))}</td>" for topic in range(len(self.topics))
            )
            + "</tr>"
            for index, value in enumerate(self.values[:_MAX_NOTEBOOK_ROWS])
        )
        return (
            f"<table><caption>{escape(self.measure)}</caption><tr><th></th><th>Documents</th>{head}</tr>"
            f"{rows}</table><p>{escape(self.verdict)}</p>"
        )

    @property
    def column(self) -> str:
        return self.grouping.column

    @property
    def values(self) -> tuple[str, ...]:
        return self.grouping.values

    @property
    def is_temporal(self) -> bool:
        return self.grouping.kind == "time"

    @property
    def input_files(self) -> tuple[Path, ...]:
        return self.corpus.input_files

    @cached_property
    def shares(self) -> FloatArray:
        """The matrix `counts / totals`, values by topics."""
        shares: FloatArray = self.counts / self.totals[:, None]
        return shares

    @property
    def subject(self) -> str:
        """What is compared, as a plural noun."""
        return "words" if self.unit == "word" else "codes" if self.is_of_codes else "topics"

    @property
    def title(self) -> str:
        return f"{self.subject.capitalize()} by {self.grouping.title}"

    @property
    def measure(self) -> str:
        amount = f"Uses in {_RATE_BASE:,} words" if self.unit == "word" else f"Share of the {self.unit}s"
        return f"{amount}, by {self.grouping.title}"

    @property
    def p_text(self) -> str:
        return "p < 0.001" if self.p < 0.001 else f"p = {self.p:.{3 if self.p < 0.1 else 2}f}"

    @property
    def verdict(self) -> str:
        """The conclusion of the significance test, in one or two sentences."""
        subject, by = self.subject, self.grouping.title
        if len(self.values) < 2:
            return f"There is nothing to compare: {by} has only one value."
        if self.sizes.max() == 1 and not self.is_temporal:
            return f"No two documents have the same {by}, so a difference cannot be told from chance."
        if self.p >= SIGNIFICANCE_LEVEL:
            no_effect = "No change over time" if self.is_temporal else f"No difference by {by}"
            return f"{no_effect} beyond what chance would give ({self.p_text})."
        effect = "change over time" if self.is_temporal else f"differ by {by}"
        if not is_significant(self.p, self.family_size):
            return (
                f"It is not established that the {subject} {effect}: {self.p_text} may be chance, "
                f"allowing for {self.family_size} columns to compare by."
            )
        caveat = "" if self.differs.any() else " No one share stands out on its own."
        return f"The {subject} {effect} more than chance would give ({self.p_text}).{caveat}"

    @property
    def share_formatter(self) -> Callable[[float], str]:
        """The function that formats a share: as a rate for words, and otherwise as a percentage."""
        return _format_rate if self.unit == "word" else _format_percentage

    def format_cell(self, value_index: int, topic_index: int) -> str:
        """Return the formatted share at `value_index` and `topic_index`, with its significance mark."""
        return (
            self.share_formatter(self.shares[value_index, topic_index])
            + _MARK_SYMBOLS[self.marks[value_index, topic_index]]
        )

    def describe_cell(self, value_index: int, topic_index: int) -> str:
        """Return a cell's share, counts and confidence interval as text."""
        low = self.share_formatter(self.low[value_index, topic_index])
        high = self.share_formatter(self.high[value_index, topic_index])
        sources = (
            "" if self.unit == "document" else f" in {format_count(int(self.sizes[value_index]), 'document')}"
        )
        return (
            f"{self.format_cell(value_index, topic_index)}: {self.counts[value_index, topic_index]:,} of "
            f"{format_count(int(self.totals[value_index]), self.unit)}{sources}; 95% interval {low} to {high}"
        )

    def table(self) -> pl.DataFrame:
        """Return a table with one row per value and topic."""
        values, topics = np.divmod(np.arange(self.counts.size), len(self.topics))
        names = pl.Series([topic.name for topic in self.topics]).gather(topics)
        ids = np.array([topic.id for topic in self.topics])[topics]
        name_column = "code" if self.is_of_codes else "phrase"
        columns = {
            **({"topic": ids, "topic_name": names} if self.subject == "topics" else {name_column: names}),
            "documents": self.sizes[values],
            "count": self.counts.ravel(),
            "out_of": self.totals[values],
            "share": self.shares.ravel(),
            "low": self.low.ravel(),
            "high": self.high.ravel(),
            "mark": pl.Series([None, "higher", "lower"]).gather(self.marks.ravel() % 3),
        }
        name = "value" if self.column in columns else self.column
        return pl.DataFrame({name: pl.Series(self.values).gather(values), **columns})

    def as_json(self) -> dict[str, Any]:
        phrases = {} if self.subject == "topics" else {self.subject: [topic.name for topic in self.topics]}
        arrays = ("shares", "counts", "totals", "sizes", "low", "high", "marks", "differs")
        header = {"column": self.column, "step": self.grouping.step or None, "unit": self.unit}
        return {
            **header,
            **phrases,
            "values": list(self.values),
            **{name: getattr(self, name).tolist() for name in arrays},
            "p": self.p,
            "family_size": self.family_size,
        }


def _format_percentage(share: float) -> str:
    return "<1%" if 0 < share < 0.005 else f"{share:.0%}"


def _format_rate(share: float) -> str:
    rate = share * _RATE_BASE
    return f"{rate:,.0f}" if rate >= 10 else f"{rate:.2g}"
