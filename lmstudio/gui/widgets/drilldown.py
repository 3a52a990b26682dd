"""The drilldown into one point or cell of a comparison."""

from dataclasses import dataclass

import numpy as np
import polars as pl
from PySide6.QtCore import Signal
from PySide6.QtWidgets import QVBoxLayout, QWidget

from lmstudio.charts.style import get_series_color
from lmstudio.core.arrays import IntArray
from lmstudio.core.coding.coding import Coding
from lmstudio.core.comparison.comparison import Comparison
from lmstudio.core.comparison.excerpts import Excerpt
from lmstudio.core.comparison.requests import find_cell_excerpts
from lmstudio.core.messages import format_count
from lmstudio.core.topics.clustering import Clustering
from lmstudio.gui.session.jobs import run_lookup
from lmstudio.gui.session.session import Session
from lmstudio.gui.widgets.buttons import create_button
from lmstudio.gui.widgets.labels import Label
from lmstudio.gui.widgets.layout import Card, create_splitter, row
from lmstudio.gui.widgets.table import DataTable
from lmstudio.gui.widgets.table_model import Column
from lmstudio.gui.widgets.text_views import ExcerptList
from lmstudio.gui.widgets.user_text import isolate_direction, quote_name

_MAX_EXCERPTS = 20


@dataclass(frozen=True, eq=False)
class ComparisonSource:
    """The `result` to compare, the titles of its grouping `columns` by name, and its `unit`."""

    result: Clustering | Coding
    columns: dict[str, str]
    unit: str


class DrilldownView(QWidget):
    """Ranks the column's values by a topic's share, and lists excerpts for the selected value."""

    cell_selected = Signal(int, int)  # value index, topic index
    rows_requested = Signal(str, object)  # description of the subset, row indices

    def __init__(self, session: Session) -> None:
        super().__init__()
        self._jobs = session.jobs
        self._topic_index, self._description = 0, ""
        self.rows: IntArray = np.empty(0, np.int64)
        self.ranking = DataTable("Where it is strongest")
        self.ranking.horizontalHeader().hide()
        self.excerpts, self.count_label = ExcerptList("Passages"), Label("", "muted", wrap=True)
        self._list_button = create_button(
            "List them", lambda: self.rows_requested.emit(self._description, self.rows), "link"
        )
        self.ranking_card = Card("", self.ranking)
        self.passages_card = Card("", self.count_label, self.excerpts)
        self.passages_card.body.addLayout(row(self._list_button, None))
        self.body = QVBoxLayout(self)
        self.body.setContentsMargins(0, 0, 0, 0)
        self.body.addWidget(
            create_splitter((self.ranking_card, 3), (self.passages_card, 7), vertical=True), 1
        )
        self.ranking.row_selected.connect(self._on_row_selected)
        self.clear()

    def clear(self) -> None:
        self._jobs.cancel_key(self)
        self.ranking_card.set_heading("Where it is strongest")
        self.passages_card.set_heading("Passages behind the selected point")
        self.ranking.set_frame(None)
        self.count_label.clear()
        self.excerpts.show_excerpts(())
        self._list_button.hide()

    def show_cell(
        self, source: ComparisonSource, comparison: Comparison, value_index: int, topic_index: int
    ) -> None:
        selected_topic, name = comparison.topics[topic_index], quote_name(comparison.topics[topic_index].name)
        self._topic_index = topic_index
        self._description = f"{name}, {isolate_direction(comparison.values[value_index])}"
        self.ranking_card.set_heading(f"Strongest: {name}")
        self.passages_card.set_heading(self._description)
        self.count_label.setText(comparison.describe_cell(value_index, topic_index))
        self._show_ranking(comparison, value_index, topic_index)

        def find_excerpts(_: object) -> tuple[IntArray, list[Excerpt]]:
            return find_cell_excerpts(source.result, comparison, value_index, topic_index, _MAX_EXCERPTS)

        def show_excerpts(result: tuple[IntArray, list[Excerpt]]) -> None:
            self.rows = result[0]
            self.excerpts.show_excerpts(result[1], get_series_color(selected_topic.color_index))
            self._list_button.setText(f"List the {format_count(len(self.rows), source.unit)}")
            self._list_button.setVisible(len(self.rows) > 0)

        run_lookup(self._jobs, self, find_excerpts, show_excerpts)

    def _show_ranking(self, comparison: Comparison, value_index: int, topic_index: int) -> None:
        frame = pl.DataFrame({"value": comparison.values, "share": comparison.shares[:, topic_index]})
        frame = frame.with_columns(
            colour=pl.lit(get_series_color(comparison.topics[topic_index].color_index))
        )
        frame = frame.with_row_index("place").sort("share", descending=True, maintain_order=True)
        if not frame.equals(self.ranking.frame):
            share_column = Column(
                "share", format=comparison.share_formatter, bar=True, stretch=True, color="colour"
            )
            self.ranking.set_frame(frame, [Column("value", stretch=True), share_column])
        self.ranking.select_row(frame["place"].index_of(value_index))

    def _on_row_selected(self, row_index: int) -> None:
        self.cell_selected.emit(self.ranking.frame["place"][row_index], self._topic_index)
