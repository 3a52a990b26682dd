"""The Documents view: a filtered table of documents, whose codes can be corrected."""

from collections.abc import Sequence

import numpy as np
import polars as pl
from PySide6.QtCore import QSignalBlocker
from PySide6.QtGui import QShowEvent
from PySide6.QtWidgets import QComboBox, QLineEdit, QVBoxLayout, QWidget

from lmstudio.core.arrays import IntArray
from lmstudio.core.coding.codebook import OTHER
from lmstudio.core.coding.coding import Coding
from lmstudio.core.messages import format_count
from lmstudio.gui.panels.codebook.document_card import DocumentCard
from lmstudio.gui.panels.codebook.editor import CodingEditor
from lmstudio.gui.panels.codebook.view_model import CodingViewModel
from lmstudio.gui.session.jobs import Jobs
from lmstudio.gui.widgets.labels import Label
from lmstudio.gui.widgets.layout import Card, create_splitter, row
from lmstudio.gui.widgets.table import Column, DataTable
from lmstudio.gui.widgets.user_text import isolate_direction

_COLUMNS = (
    Column("text", stretch=True),
    Column("codes", align="left"),
    Column("decided_by", "By", muted=True),
)
_DECIDER_FILTERS = {"Reviewed": "review", "Audited": "audit", "Blank": "blank"}
_MAX_CELL_LENGTH = 300


class DocumentsView(QWidget):
    """Lists documents. The rows change with the filter, never with a decision, so the table does not jump."""

    def __init__(self, jobs: Jobs, editor: CodingEditor) -> None:
        super().__init__()
        self._jobs, self._editor = jobs, editor
        self._view_model: CodingViewModel | None = None
        self._rows: IntArray | None = None
        self._subset_rows: Sequence[int] = ()
        self._selected_row: int | None = None
        self.filter, self.count_label = QComboBox(), Label("", "muted")
        self.filter.setSizeAdjustPolicy(QComboBox.SizeAdjustPolicy.AdjustToMinimumContentsLengthWithIcon)
        self.filter.setMinimumContentsLength(16)
        self.search = QLineEdit(placeholderText="Find text", clearButtonEnabled=True)
        self.search.setAccessibleName("Find text")
        self.table = DataTable("Coded documents", _COLUMNS, empty="Nothing matches.")
        self.document = DocumentCard(jobs, QWidget())
        table_card = Card("", row("Show", self.filter, self.search, self.count_label), self.table)
        layout = QVBoxLayout(self)
        layout.setContentsMargins(0, 0, 0, 0)
        layout.addWidget(create_splitter((table_card, 58), (self.document, 42)))
        self.filter.currentIndexChanged.connect(self._apply_filter)
        self.search.textChanged.connect(self._apply_filter)
        self.table.row_selected.connect(self._select_table_row)
        self.document.decided.connect(self._record_decision)

    def show_result(self, view_model: CodingViewModel | None) -> None:
        previous, self._view_model = self._view_model, view_model
        if not (previous and view_model and previous.coding.evidence is view_model.coding.evidence):
            self._jobs.cancel_key(self)
            self._rows = self._selected_row = None
            self.table.set_frame(None)
            self.document.show_document(None, None)
            self._list_filters()
        self._load_table()

    def show_code(self, index: int) -> None:
        """List the documents that `coding.shares[index]` counts."""
        self.search.clear()
        self.filter.setCurrentIndex(index + 1)

    def show_subset(self, description: str, rows: Sequence[int]) -> None:
        self._subset_rows = rows
        self._list_filters()
        self.search.clear()
        self.filter.addItem(description, "subset")
        self.filter.setCurrentIndex(self.filter.count() - 1)

    def showEvent(self, event: QShowEvent) -> None:
        if not event.spontaneous():
            self._apply_filter()

    def _list_filters(self) -> None:
        with QSignalBlocker(self.filter):
            self.filter.clear()
            self.filter.addItem("All", "all")
            for index, share in enumerate(self._view_model.coding.shares if self._view_model else ()):
                self.filter.addItem(isolate_direction(share.name), index)
            for caption, decider in _DECIDER_FILTERS.items():
                self.filter.addItem(caption, decider)

    def _apply_filter(self) -> None:
        self._rows = None
        self._load_table()

    def _load_table(self) -> None:
        if not (self._view_model and self.isVisible()):
            return
        coding, rows, query = self._view_model.coding, self._rows, self.search.text()
        selection = self.filter.currentData()
        selection = np.array(self._subset_rows, np.int64) if selection == "subset" else selection
        self._jobs.run(
            "Listing the documents",
            lambda _: _build_frame(coding, _filter_rows(coding, selection, query) if rows is None else rows),
            self._show_frame,
            key=self,
            quiet=True,
        )

    def _show_frame(self, frame: pl.DataFrame) -> None:
        scroll_bar, is_filtered_anew = self.table.verticalScrollBar(), self._rows is None
        scroll_position, self._rows = scroll_bar.value(), frame["row"].to_numpy()
        index = None if self._selected_row is None else frame["row"].index_of(self._selected_row)
        self.table.set_frame(frame)
        self.table.select_row(index or 0)
        if not is_filtered_anew:
            scroll_bar.setValue(scroll_position)
        self.count_label.setText(
            format_count(frame.height, self._view_model.unit) if self._view_model else ""
        )
        self._select_table_row(self.table.get_selected_row())

    def _select_table_row(self, index: int | None) -> None:
        self._selected_row = None if index is None else int(self.table.frame["row"][index])
        self.document.show_document(self._view_model, self._selected_row)

    def _record_decision(self, row: int, code_ids: list[int]) -> None:
        self._editor.record_decision(row, code_ids)
        self.table.selectRow(self.table.currentIndex().row() + 1)


def _filter_rows(coding: Coding, selection: IntArray | int | str, query: str) -> IntArray:
    """Return the rows that contain `query`, among given rows, those of a share's index or of a decider."""
    rows: IntArray
    if isinstance(selection, str):
        is_match = coding.is_counted if selection == "all" else coding.documents["decided_by"] == selection
        rows = np.flatnonzero(is_match)
    elif not isinstance(selection, int):
        rows = selection
    elif selection < len(coding.codes):
        rows = np.flatnonzero(coding.assignments[:, selection])
        rows = rows[np.argsort(-coding.probabilities[rows, selection], kind="stable")]
    else:
        rows = np.flatnonzero(coding.is_other)
    if query := query.strip().lower():
        texts = coding.corpus.documents["text"].gather(rows).str.to_lowercase()
        rows = rows[texts.str.contains(query, literal=True).to_numpy()]
    return rows


def _build_frame(coding: Coding, rows: IntArray) -> pl.DataFrame:
    is_other = (pl.col("codes").list.len() == 0) & (pl.col("decided_by") != "blank")
    return coding.documents[rows].with_columns(
        row=pl.Series(rows),
        text=coding.corpus.documents["text"].gather(rows).str.head(_MAX_CELL_LENGTH),
        codes=pl.when(is_other).then(pl.lit(OTHER)).otherwise(pl.col("codes").list.join("; ")),
    )
