"""The Documents view: a filterable table of the documents and the skipped files."""

from dataclasses import replace

import polars as pl
from PySide6.QtCore import QStringListModel, Qt, Signal
from PySide6.QtWidgets import QComboBox, QCompleter, QLineEdit

from lmstudio.core.arrays import BoolArray
from lmstudio.core.corpus.corpus import Corpus
from lmstudio.core.corpus.document_table import (
    METADATA_PREFIX,
    DocumentTable,
    build_document_table,
    build_export_table,
    create_document_mask,
    filter_rows,
)
from lmstudio.core.errors import LmstudioError
from lmstudio.gui.shell.services import Shell
from lmstudio.gui.widgets.labels import ElidedLabel
from lmstudio.gui.widgets.layout import Card, row
from lmstudio.gui.widgets.notice import replace_option_names
from lmstudio.gui.widgets.table import DataTable
from lmstudio.gui.widgets.table_model import Column
from lmstudio.gui.widgets.user_text import format_tooltip

_STATUS_COLORS = {
    "read": "#009e73",
    "duplicate": "#e69f00",
    "doubtful": "#cc79a7",
    "empty": "#999999",
    "skipped": "#d55e00",
    "left out": "#999999",
    "joined": "#0072b2",
}
_LEADING_COLUMNS = (Column("document", elide="left"), Column("status", "Read or not", color="colour"))
_TRAILING_COLUMNS = (
    Column("tokens", tip="Words and punctuation marks, as the reading options cut them."),
    Column("sentences"),
    Column("split", muted=True, tip="How its sentences were found. Change that under Options."),
    Column("encoding", muted=True),
    Column("about", "Note or opening", stretch=True),
)


class DocumentsView(Card):
    entry_selected = Signal(object, object)  # (document id, None), or (None, file name) for a skipped file
    status_changed = Signal(str)
    changed = Signal()
    failed = Signal(object)

    def __init__(self, shell: Shell) -> None:
        super().__init__()
        self.corpus_name = ""
        self._shell, self._selected_document = shell, ""
        self._corpus: Corpus | None = None
        self._document_table: DocumentTable | None = None
        self.column, self.status = QComboBox(), QComboBox()
        for combo_box, name in (
            (self.column, "Which column to filter by"),
            (self.status, "Which documents to show"),
        ):
            combo_box.setAccessibleName(name)
            combo_box.setSizeAdjustPolicy(QComboBox.SizeAdjustPolicy.AdjustToContents)
            combo_box.setMaximumWidth(28 * self.fontMetrics().averageCharWidth())
        self.filter = QLineEdit(clearButtonEnabled=True)
        self.filter.setAccessibleName("Filter the documents")
        self.filter.setToolTip(
            format_tooltip("For a column: north, north|south, draft*, >=1990, !=spam or 1990..1999.")
        )
        self._suggestions = QStringListModel(self)
        self.filter.setCompleter(
            QCompleter(self._suggestions, self, caseSensitivity=Qt.CaseSensitivity.CaseInsensitive)
        )
        self.totals = ElidedLabel("", "heading")
        self.table = DataTable("Documents", (*_LEADING_COLUMNS, *_TRAILING_COLUMNS), multi_select=True)
        self.toolbar = row(self.status, self.column, self.filter)
        self.body.addWidget(self.totals)
        self.body.addLayout(self.toolbar)
        self.body.addWidget(self.table)
        self.filter.textChanged.connect(self._apply_filter)
        self.status.activated.connect(self._apply_filter)
        self.column.activated.connect(self._on_column_changed)
        self.table.row_selected.connect(self._on_row_selected)

    def set_corpus(self, corpus: Corpus | None) -> None:
        self._corpus, self._document_table = corpus, None
        self.filter.clear()
        self.status.clear()
        self.column.clear()
        self.totals.setText("")
        self.table.empty = "Listing…" if corpus else "Drop a file or a folder to see what is in it."
        self.table.set_frame(None)
        self._shell.jobs.cancel_key(self)
        self._shell.jobs.cancel_key(self.table)
        if corpus:
            self._shell.jobs.run(
                "Listing",
                lambda _: _build_display_table(corpus),
                self._set_document_table,
                key=self,
                quiet=True,
            )

    def select_document(self, document: str) -> None:
        self._selected_document = document
        self.table.select_row(self._find_row(document))

    def has_selection(self) -> bool:
        row_index = self.table.get_selected_row()
        return row_index is not None and self.table.frame["index"][row_index] is not None

    def is_filtered(self) -> bool:
        visible_count = self.table.frame["index"].count() if self.table.frame.height else 0
        return self._corpus is not None and 0 < visible_count < self._corpus.documents.height

    def get_filter_mask(self) -> BoolArray:
        """Return a mask of the documents that pass the filter."""
        return self._create_mask(self.table.frame["index"])

    def pop_selection_mask(self) -> BoolArray:
        """Return a mask of the selected documents, and set the adjacent row as the next selection."""
        rows = self.table.get_selected_rows()
        frame = self.table.frame
        self._selected_document = frame["document"][
            max(rows) + 1 if max(rows) + 1 < frame.height else max(min(rows) - 1, 0)
        ]
        return self._create_mask(frame["index"].gather(rows))

    def export_table(self) -> None:
        if corpus := self._corpus:
            name = f"{self.corpus_name} documents"
            self._shell.export(pl.DataFrame, name, first=".csv", make=lambda _: build_export_table(corpus))

    def _create_mask(self, indices: pl.Series) -> BoolArray:
        return create_document_mask(self._corpus.documents.height if self._corpus else 0, indices)

    def _find_row(self, document: str) -> int | None:
        return self.table.frame["document"].index_of(document) if self.table.frame.height else None

    def _set_document_table(self, document_table: DocumentTable) -> None:
        self._document_table = document_table
        self.status.addItem(f"All ({document_table.rows.height:,})")
        counts = dict(document_table.rows["status"].value_counts().rows())
        for status in filter(counts.get, _STATUS_COLORS):
            self.status.addItem(f"{status.capitalize()} ({counts[status]:,})", status)
        self.column.addItem("Anywhere")
        for name in document_table.suggestions:
            self.column.addItem(name, name)
        self.status_changed.emit(document_table.details)
        self._on_column_changed()

    def _on_column_changed(self) -> None:
        values = (
            self._document_table.suggestions.get(self.column.currentData(), ())
            if self._document_table
            else ()
        )
        self._suggestions.setStringList(list(values))
        hint = f"Such as {values[0][:40]}, or {values[0][:20]}|{values[-1][:20]}" if values else "A value"
        self.filter.setPlaceholderText(
            hint if self.column.currentData() else "Filter by name, label or words"
        )
        self._apply_filter()

    def _apply_filter(self) -> None:
        document_table, corpus = self._document_table, self._corpus
        if document_table and corpus:
            criteria = self.status.currentData(), self.column.currentData(), self.filter.text().strip()
            self._shell.jobs.run(
                "Filtering",
                lambda _: filter_rows(corpus, document_table.rows, *criteria),
                self._show_rows,
                on_error=self._show_error,
                key=self.table,
                quiet=True,
            )

    def _show_error(self, error: LmstudioError) -> None:
        self._show_rows(pl.DataFrame())
        self.table.empty = replace_option_names(str(error))
        self.failed.emit(error)

    def _show_rows(self, rows: pl.DataFrame) -> None:
        if not (document_table := self._document_table):
            return
        names = dict.fromkeys(filter(None, [*document_table.default_columns, self.column.currentData()]))
        metadata_columns = [Column(METADATA_PREFIX + name, name[:1].upper() + name[1:]) for name in names]
        self.table.empty = "Nothing matches."
        self.table.set_frame(rows, (*_LEADING_COLUMNS, *metadata_columns, *_TRAILING_COLUMNS))
        prefix = f"{rows.height:,} listed of " if rows.height < document_table.rows.height else ""
        self.totals.setText(prefix + document_table.totals)
        if rows.height:
            row_index = self._find_row(self._selected_document) or 0
            self.table.select_row(row_index)
            self._on_row_selected(row_index)
        self.changed.emit()

    def _on_row_selected(self, row_index: int) -> None:
        entry = self.table.frame.row(row_index, named=True)
        self._selected_document = entry["document"]
        self.entry_selected.emit(
            *((None, entry["file"]) if entry["index"] is None else (self._selected_document, None))
        )
        self.changed.emit()


def _build_display_table(corpus: Corpus) -> DocumentTable:
    """Build the document table of `corpus` with status colors, and form labels for option keywords."""
    table = build_document_table(corpus)
    reasons = table.rows["reason"]
    notes = reasons.filter(reasons.str.contains("`", literal=True)).unique()
    # A note is about the file, so only its first row shows it.
    shows_reason = pl.col("file").is_first_distinct() | ~pl.col("status").is_in(["read", "doubtful"])
    reason = pl.col("reason").replace(notes, list(map(replace_option_names, notes)))
    rows = table.rows.with_columns(
        colour=pl.col("status").replace(_STATUS_COLORS),
        about=pl.coalesce(pl.when(shows_reason).then(reason), "opening"),
    )
    return replace(table, rows=rows)
