"""The table of the documents or passages of the selected topics, a search or a selection."""

from dataclasses import dataclass, replace

import numpy as np
import polars as pl
from PySide6.QtCore import QSignalBlocker, Signal
from PySide6.QtWidgets import QComboBox

from lmstudio.charts.cross_table import get_label_name
from lmstudio.charts.style import get_series_color
from lmstudio.core.arrays import IntArray
from lmstudio.core.comparison.document_query import (
    UNASSIGNED_ID,
    DocumentQuery,
    Scope,
    find_passage_rows,
    query_documents,
)
from lmstudio.core.messages import format_count
from lmstudio.core.topics.clustering import Clustering
from lmstudio.gui.panels.topics.view_model import TopicsViewModel
from lmstudio.gui.session.jobs import run_lookup
from lmstudio.gui.shell.services import Shell
from lmstudio.gui.widgets.layout import Card
from lmstudio.gui.widgets.table import DataTable
from lmstudio.gui.widgets.table_model import Column
from lmstudio.gui.widgets.user_text import quote_name

_SCOPE_CAPTIONS = {
    Scope.TYPICAL: "Typical first",
    Scope.BORDERLINE: "Borderline first",
    Scope.PINNED: "Pinned",
    Scope.WHOLE_DOCUMENTS: "Whole documents",
}
_MARGIN_TOOLTIP = (
    "The log-odds of the topic against the runner-up, divided by the words. Near 0, it could be either."
)


@dataclass(frozen=True, eq=False)
class _Listing:
    query: DocumentQuery
    heading: str
    frame: pl.DataFrame
    columns: list[Column]


class DocumentList(Card):
    """Lists the documents of `query`. Rows are those of `clustering.fitted` unless stated otherwise."""

    listing_changed = Signal()
    selection_changed = Signal()

    def __init__(self, shell: Shell) -> None:
        super().__init__("Documents")
        self._jobs = shell.jobs
        self._view_model: TopicsViewModel | None = None
        self.query = self.displayed_query = DocumentQuery()
        self._pending_row: int | None = None
        self._fallback_index: int | None = None
        self.table = DataTable("Documents", [Column("id", "Document")], multi_select=True)
        self.table.horizontalHeader().hide()
        self.scope = QComboBox(sizeAdjustPolicy=QComboBox.SizeAdjustPolicy.AdjustToContents)
        self.scope.setAccessibleName("Which documents")
        self.scope.setProperty("role", "link")
        self.add_heading_widgets(self.scope)
        self.body.addWidget(self.table, 1)
        self.body.setContentsMargins(12, 8, 12, 5)
        self.body.setSpacing(3)
        self.scope.currentIndexChanged.connect(
            lambda: self.show_query(replace(self.query, scope=self.scope.currentData()))
        )
        self.table.selectionModel().selectionChanged.connect(self.selection_changed)

    def get_selected_rows(self) -> pl.DataFrame:
        """Return the selected rows, with the columns of `Clustering.documents`."""
        return self.table.frame[self.table.get_selected_rows()]

    def get_selected_row(self) -> int | None:
        """Return the first selected row, which is a document's row if whole documents are listed."""
        index = self.table.get_selected_row()
        return None if index is None else int(self.table.frame["row"][index])

    def get_rows(self, *, min_selected: int | None = None) -> IntArray:
        """Return the listed rows, or the selected ones if there are at least `min_selected`."""
        if not (self.table.frame.height and self._view_model and self._view_model.clustering):
            return np.empty(0, np.int64)
        rows = self.table.frame["row"].to_numpy()
        if min_selected and len(indices := self.table.get_selected_rows()) >= min_selected:
            rows = rows[indices]
        is_whole = self.displayed_query.lists_whole_documents
        return find_passage_rows(self._view_model.clustering, rows) if is_whole else rows

    def show_result(self, view_model: TopicsViewModel | None, query: DocumentQuery, *, is_edit: bool) -> None:
        """List `query`. After an edit, select the same document, or the one that took its position."""
        index = self.table.get_selected_row() if is_edit else None
        row = self.get_selected_row() if is_edit else None
        self._view_model, clustering = view_model, view_model.clustering if view_model else None
        self.table.set_frame(None)
        with QSignalBlocker(self.scope):
            self.scope.clear()
            for scope, caption in _SCOPE_CAPTIONS.items():
                if scope is not Scope.WHOLE_DOCUMENTS or (clustering and clustering.passages):
                    self.scope.addItem(caption, scope)
        self.table.empty = (
            "These topics came from a file. Classify new documents with them." if view_model else ""
        )
        is_available = is_edit and self.scope.findData(query.scope) >= 0
        self.show_query(query if is_available else replace(query, scope=Scope.TYPICAL), row)
        self._fallback_index = index

    def show_query(self, query: DocumentQuery, selected_row: int | None = None) -> None:
        """List the results of `query`, and select `selected_row` if it is among them."""
        self.query, self._pending_row, self._fallback_index = query, selected_row, None
        view_model = self._view_model
        with QSignalBlocker(self.scope):
            self.scope.setCurrentIndex(self.scope.findData(query.scope))
        self.scope.setVisible(bool(view_model and view_model.clustering) and query.subset is None)
        self._jobs.cancel_key(self)
        if view_model and (clustering := view_model.clustering):
            self.table.empty = ""
            run_lookup(
                self._jobs,
                self,
                lambda _: _create_listing(clustering, view_model.unit, query),
                self._show_listing,
            )
        else:
            self.displayed_query = query
            self.set_heading("Documents")
            self.listing_changed.emit()

    def select_row(self, row: int) -> bool:
        """Select `row` and return True, or return False if it is not listed."""
        is_listable = self.table.frame.height and not self.displayed_query.lists_whole_documents
        index = self.table.frame["row"].index_of(row) if is_listable else None
        self.table.select_row(index)
        return index is not None

    def _show_listing(self, listing: _Listing) -> None:
        query, frame = listing.query, listing.frame
        self.displayed_query = query
        self.set_heading(listing.heading)
        self.table.empty = "No document matches." if query.subset else "There are none."
        self.table.set_frame(frame, listing.columns)
        self.table.horizontalHeader().setVisible(any(column.format for column in listing.columns))
        self.table.scrollToTop()
        index = None if self._pending_row is None else frame["row"].index_of(self._pending_row)
        if index is None and self._fallback_index is not None:
            index = min(self._fallback_index, frame.height - 1)
        self.table.select_row(index)
        self.listing_changed.emit()


def _create_listing(clustering: Clustering, unit: str, query: DocumentQuery) -> _Listing:
    source, unit = (clustering, "document") if query.lists_whole_documents else (clustering.fitted, unit)
    colors = {topic.id: get_series_color(topic.color_index) for topic in source.topics}
    frame = query_documents(clustering, query).with_columns(
        color=pl.col("topic").replace_strict(colors, default=None, return_dtype=pl.String),
        runner_up_color=pl.col("runner_up").replace_strict(colors, default=None, return_dtype=pl.String),
        leaf_name=pl.coalesce("subtopic_name", "topic_name", pl.lit("No topic")),
        pin_text=pl.when("pinned").then(pl.lit("pinned")),
    )
    is_pinned = query.scope is Scope.PINNED and query.subset is None
    heading = f"{format_count(frame.height, 'pinned ' * is_pinned + unit)} {_describe_query(source, query)}"
    return _Listing(query, heading.strip(), frame, _create_columns(source, unit, query, frame))


def _describe_query(clustering: Clustering, query: DocumentQuery) -> str:
    if query.subset:
        return query.subset.description
    if len(query.topic_ids) != 1:
        return f"in {len(query.topic_ids)} topics" if query.topic_ids else ""
    if query.topic_ids == (UNASSIGNED_ID,):
        return "with no topic"
    name = quote_name(clustering.model.get_topic(query.topic_ids[0]).name)
    return f"mainly in {name}" if query.lists_whole_documents else f"in {name}"


def _create_columns(
    clustering: Clustering, unit: str, query: DocumentQuery, frame: pl.DataFrame
) -> list[Column]:
    documents = clustering.corpus.documents
    # A table row is identified by its text, and a file or its passage by its name too.
    is_tabular = documents["file"].has_nulls() or (
        unit == "document" and documents["part"].is_not_null().any()
    )
    name_column = Column("name", unit.capitalize(), muted=True, max_fraction=0.24)
    columns = [name_column] * (not is_tabular)
    if query.lists_whole_documents:
        return [
            *(columns or [Column("text", stretch=True)]),
            Column("topic_name", "Topic", color="color", stretch=True),
            Column("share", format=".0%"),
            Column("runner_up_name", "Second topic", color="runner_up_color", stretch=True),
        ]
    columns.append(Column("text", stretch=True))
    if is_tabular and documents["label"].is_not_null().any():
        columns.append(
            Column("label", get_label_name(clustering.corpus).capitalize(), muted=True, max_fraction=0.16)
        )
    if query.topic_ids == (UNASSIGNED_ID,) and not query.subset:
        return [*columns, Column("reason", stretch=True, muted=True)]
    if query.subset or len(query.topic_ids) != 1 or frame["leaf_name"].n_unique() > 1:
        columns.append(Column("leaf_name", "Topic", color="color", muted=True, max_fraction=0.27))
    if query.subset and query.subset.notes is not None:
        columns.append(Column("note", muted=True, max_fraction=0.3))
    if query.scope is Scope.BORDERLINE and not query.subset:
        columns.append(Column("lead", "Lead", ".2f", tip=_MARGIN_TOOLTIP))
        columns.append(
            Column("runner_up_name", "Runner-up", color="runner_up_color", muted=True, max_fraction=0.22)
        )
    if clustering.origin != "learnt" and frame["pinned"].any():
        columns.append(Column("pin_text", "Pin", muted=True, tip="It keeps its topic in a new run."))
    return columns
