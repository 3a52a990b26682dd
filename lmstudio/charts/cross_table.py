"""Contingency tables of topics against labels or a column, shared by the GUI and the report."""

from dataclasses import dataclass

import numpy as np
import polars as pl

from lmstudio.charts.style import get_series_color
from lmstudio.core.arrays import IntArray
from lmstudio.core.comparison.comparison import Comparison
from lmstudio.core.comparison.group_comparison import compute_label_agreement
from lmstudio.core.corpus.corpus import Corpus
from lmstudio.core.messages import deduplicate_names, format_count
from lmstudio.core.topics.clustering import Clustering
from lmstudio.core.topics.topic_model import Topic

# The highest background opacity on which text remains readable.
_MAX_OPACITY = 0.55


@dataclass(frozen=True, eq=False)
class CrossTable:
    """A contingency table: `counts[r, c]` documents are in `topics[r]` and have the value `columns[c]`."""

    corner: str
    topics: tuple[Topic, ...]
    columns: tuple[str, ...]
    counts: IntArray
    caption: str

    def get_color(self, row: int) -> str:
        return get_series_color(self.topics[row].color_index)

    def get_heading_lines(self, column: int) -> tuple[str, ...]:
        return (self.columns[column],)

    def format_cell(self, row: int, column: int) -> str:
        return f"{self.counts[row, column]:,}" if self.counts[row, column] else "·"

    def describe(self, row: int, column: int) -> str:
        return format_count(int(self.counts[row, column]), "document")

    def format_total(self, row: int) -> str:
        return f"{self.counts[row].sum():,}"

    def get_opacity(self, row: int, column: int) -> float:
        """Return the background opacity of a cell, which increases with its share of `row`."""
        return float(_MAX_OPACITY * (self.counts[row, column] / max(self.counts[row].sum(), 1)) ** 0.6)

    def table(self) -> pl.DataFrame:
        names = deduplicate_names(["id", self.corner, *self.columns, "total"])
        ids, topics = [topic.id for topic in self.topics], [topic.name for topic in self.topics]
        return pl.DataFrame(
            dict(zip(names, [ids, topics, *self.counts.T, self.counts.sum(axis=1)], strict=True))
        )


@dataclass(frozen=True, eq=False)
class ShareTable(CrossTable):
    """The shares of a comparison, shaded on one scale. Each heading includes the document count."""

    comparison: Comparison
    max_share: float

    @classmethod
    def from_comparison(cls, comparison: Comparison) -> ShareTable:
        corner, max_share = comparison.subject.removesuffix("s"), float(comparison.shares.max())
        parts = comparison.topics, comparison.values, comparison.counts.T, comparison.verdict
        return cls(corner, *parts, comparison, max_share or 1)

    def get_heading_lines(self, column: int) -> tuple[str, ...]:
        return self.columns[column], f"({self.comparison.sizes[column]:,})"

    def format_cell(self, row: int, column: int) -> str:
        return self.comparison.format_cell(column, row)

    def describe(self, row: int, column: int) -> str:
        return self.comparison.describe_cell(column, row)

    def format_total(self, row: int) -> str:
        return self.comparison.share_formatter(self.counts[row].sum() / self.comparison.totals.sum())

    def get_opacity(self, row: int, column: int) -> float:
        return float(_MAX_OPACITY * self.comparison.shares[column, row] / self.max_share)


def get_label_name(corpus: Corpus) -> str:
    """Return the display name of the labels of `corpus`: a column name, "folder" or "label"."""
    columns = corpus.files["label_column"].drop_nulls()
    if len(columns):
        return str(columns[0])
    return "folder" if corpus.files["folder"].is_not_null().any() else "label"


def build_label_table(clustering: Clustering) -> CrossTable | None:
    """Return the table of topics against labels, or None if `clustering` has no labels.

    Supervised topics give the confusion matrix, with true labels as rows. Otherwise the label columns are
    ordered by their majority topic, so agreement appears as a diagonal.
    """
    if validation := clustering.validation:
        topics = tuple(Topic(index + 1, label) for index, label in enumerate(validation.labels))
        caption = f"Cross-validated accuracy {validation.accuracy:.2%}, in {validation.fold_count} folds"
        return CrossTable("label", topics, validation.labels, validation.confusion, caption)
    if (agreement := compute_label_agreement(clustering)) is None:
        return None
    counts, name = agreement.counts, get_label_name(clustering.corpus)
    order = np.lexsort((-counts.max(axis=0), counts.argmax(axis=0)))
    caption = f"Agreement with {name}: NMI {agreement.nmi:.3f} · accuracy {agreement.accuracy:.2%}"
    values = tuple(agreement.values[index] for index in order)
    return CrossTable("topic", clustering.topics, values, counts[:, order], caption)
