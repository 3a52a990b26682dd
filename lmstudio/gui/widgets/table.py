"""A sortable view of a polars table of any length."""

from collections.abc import Sequence

import polars as pl
from PySide6.QtCore import QEvent, QItemSelection, QItemSelectionModel, QModelIndex, Qt, Signal
from PySide6.QtGui import QColor, QKeyEvent, QKeySequence, QPainter, QPaintEvent, QResizeEvent
from PySide6.QtWidgets import QApplication, QHeaderView, QTableView

from lmstudio.gui.widgets.table_model import CellDelegate, Column, TableModel
from lmstudio.gui.widgets.theme import get_theme, get_zoom

__all__ = ["Column", "DataTable"]

_HEADER_PADDING, _MIN_STRETCH_WIDTH, _MAX_COLUMN_WIDTH = 32, 90, 330


class DataTable(QTableView):
    """A table whose row indices always refer to the frame, whatever the sort order.

    `name` is the accessible name, `empty` is the placeholder text, and `multi_select` allows several rows to
    be selected.
    """

    row_selected = Signal(int)  # by the user, not by `select_row`
    row_activated = Signal(int)  # a double click, or Enter

    def __init__(
        self,
        name: str,
        columns: Sequence[Column] = (),
        *,
        empty: str = "",
        multi_select: bool = False,
        row_height: float = 1.55,
    ) -> None:
        super().__init__()
        self.empty, self._line_height = empty, self.fontMetrics().height()
        self._columns, self._preferred_widths, self._is_selecting = list(columns), list[int](), False
        self._model = TableModel(self)
        self._delegate = CellDelegate(self._model)
        self.setModel(self._model)
        self.setItemDelegate(self._delegate)
        self.setAccessibleName(name)
        self.setShowGrid(False)
        self.setTabKeyNavigation(False)
        self.setSelectionBehavior(QTableView.SelectionBehavior.SelectRows)
        modes = QTableView.SelectionMode
        self.setSelectionMode(modes.ExtendedSelection if multi_select else modes.SingleSelection)
        self.setHorizontalScrollMode(QTableView.ScrollMode.ScrollPerPixel)
        self.verticalHeader().hide()
        self.verticalHeader().setSectionResizeMode(QHeaderView.ResizeMode.Fixed)
        self.verticalHeader().setDefaultSectionSize(round(row_height * self.fontMetrics().height()))
        header = self.horizontalHeader()
        # If it shared the table's selection model, the header would scan every selected row on each paint.
        header.setSelectionModel(QItemSelectionModel(self._model, self))
        header.setSortIndicator(-1, Qt.SortOrder.AscendingOrder)
        # Qt's default minimum grows with the zoom, beyond the widths that `_fit_columns` assigns.
        header.setMinimumSectionSize(_HEADER_PADDING)
        header.setSortIndicatorShown(True)
        header.setSortIndicatorClearable(True)
        header.sortIndicatorChanged.connect(self._on_sort_changed)
        self.selectionModel().selectionChanged.connect(self._on_selection_changed)
        self.doubleClicked.connect(self._activate_row)

    @property
    def frame(self) -> pl.DataFrame:
        return self._model.frame

    def set_frame(self, frame: pl.DataFrame | None, columns: Sequence[Column] | None = None) -> None:
        """Display `frame`. If no `columns` were ever specified, all are shown.

        The sort order is preserved if the column names are unchanged.
        """
        frame = pl.DataFrame() if frame is None else frame
        self._columns = self._columns if columns is None else list(columns)
        visible_columns = self._columns or [Column(name) for name in frame.columns]
        if [column.name for column in visible_columns] != [column.name for column in self._model.columns]:
            self.horizontalHeader().setSortIndicator(-1, Qt.SortOrder.AscendingOrder)
        self._load_model(frame, visible_columns)
        self._measure_columns()

    def get_selected_rows(self) -> list[int]:
        selection = self.selectionModel().selection()
        ranges = sorted({(part.top(), part.bottom()) for part in map(selection.at, range(selection.count()))})
        rows = (row for top, bottom in ranges for row in self._model.row_order[top : bottom + 1].to_list())
        return list(dict.fromkeys(rows))

    def get_selected_row(self) -> int | None:
        selection = self.selectionModel().selection()
        return None if selection.isEmpty() else int(self._model.row_order[selection.first().top()])

    def select_row(self, row: int | None) -> None:
        """Select `row` and scroll to it. None or an out-of-range index clears the selection."""
        self._is_selecting = True
        self.clearSelection()
        if row is not None and 0 <= row < self.frame.height:
            # Until a new frame is laid out, the scroll bar has the old one's range.
            self.executeDelayedItemsLayout()
            self.setCurrentIndex(self._model.index(self._model.row_order.index_of(int(row)) or 0, 0))
        self._is_selecting = False

    def copy_rows(self) -> None:
        """Copy the selected rows, or else all rows, to the clipboard as tab-separated text."""
        if not self.frame.height:
            return
        rows = self.frame[self.get_selected_rows() or self._model.row_order]
        cells = rows.select(
            _join_list_cells(rows[column.name]).alias(str(i)) for i, column in enumerate(self._model.columns)
        )
        heading = "\t".join(column.heading for column in self._model.columns)
        QApplication.clipboard().setText(
            f"{heading}\n{cells.write_csv(separator=chr(9), include_header=False)}"
        )

    def keyPressEvent(self, event: QKeyEvent) -> None:
        if event.matches(QKeySequence.StandardKey.Copy):
            self.copy_rows()
        elif event.key() in (Qt.Key.Key_Return, Qt.Key.Key_Enter):
            self._activate_row(self.currentIndex())
        else:
            super().keyPressEvent(event)

    def keyboardSearch(self, search: str) -> None:
        """Disable keyboard search, for which Qt would call into Python for every row."""

    def paintEvent(self, event: QPaintEvent) -> None:
        self._delegate.theme = get_theme()
        super().paintEvent(event)
        if not self._model.rowCount():
            with QPainter(self.viewport()) as painter:
                painter.setPen(QColor(get_theme().muted))
                flags = Qt.AlignmentFlag.AlignCenter | Qt.TextFlag.TextWordWrap
                painter.drawText(self.viewport().rect(), flags, self.empty)

    def resizeEvent(self, event: QResizeEvent) -> None:
        super().resizeEvent(event)
        self._fit_columns()

    def changeEvent(self, event: QEvent) -> None:
        super().changeEvent(event)
        if event.type() == QEvent.Type.FontChange and self._line_height != self.fontMetrics().height():
            rows, previous_line_height, self._line_height = (
                self.verticalHeader(),
                self._line_height,
                self.fontMetrics().height(),
            )
            rows.setMinimumSectionSize(0)
            rows.setDefaultSectionSize(
                round(rows.defaultSectionSize() * self._line_height / previous_line_height)
            )
            self._delegate.update_fonts()
            self._measure_columns()

    def _measure_columns(self) -> None:
        metrics = self.fontMetrics()
        self._preferred_widths = [
            max(
                self._delegate.measure_column(column),
                metrics.horizontalAdvance(column.heading) + _HEADER_PADDING,
            )
            for column in self._model.columns
        ]
        self._fit_columns()

    def _fit_columns(self) -> None:
        """Set the column widths to fill the viewport.

        Extra width goes to the stretch columns, or else the bar columns, or else the last text column.
        """
        columns = self._model.columns
        if not columns or len(columns) != len(self._preferred_widths):
            return
        indices = range(len(columns))
        text_indices = [
            i for i in indices if not self._model.is_numeric(columns[i]) and columns[i].align in ("", "left")
        ]
        stretch_indices = [i for i in indices if columns[i].stretch] or [i for i in indices if columns[i].bar]
        stretch_indices = stretch_indices or text_indices[-1:] or list(indices)
        max_width = int(_MAX_COLUMN_WIDTH * get_zoom())
        preferred_widths = [
            width
            if column.max_fraction == 1
            else min(width, int(column.max_fraction * self.viewport().width()))
            for column, width in zip(columns, self._preferred_widths, strict=True)
        ]
        widths = [
            min(preferred_widths[i], _MIN_STRETCH_WIDTH if i in stretch_indices else max_width)
            for i in indices
        ]
        extra_width = max(self.viewport().width() - sum(widths), 0)
        # Truncated columns share the extra width first, each up to its preferred width.
        truncated_indices = sorted(
            (i for i in indices if preferred_widths[i] > widths[i]),
            key=lambda i: preferred_widths[i] - widths[i],
        )
        for rank, index in enumerate(truncated_indices):
            increment = min(
                preferred_widths[index] - widths[index], extra_width // (len(truncated_indices) - rank)
            )
            widths[index], extra_width = widths[index] + increment, extra_width - increment
        for index, width in enumerate(widths):
            self.setColumnWidth(
                index, width + (extra_width // len(stretch_indices) if index in stretch_indices else 0)
            )

    def _load_model(self, frame: pl.DataFrame, columns: Sequence[Column]) -> None:
        header = self.horizontalHeader()
        descending = header.sortIndicatorOrder() == Qt.SortOrder.DescendingOrder
        self._model.load(frame, columns, header.sortIndicatorSection(), descending)

    def _on_sort_changed(self) -> None:
        row = self.get_selected_row()
        self._load_model(self.frame, self._model.columns)
        self._fit_columns()
        self.select_row(row)
        self.scrollToTop()

    def _on_selection_changed(self, _: QItemSelection) -> None:
        if not self._is_selecting and (row := self.get_selected_row()) is not None:
            self.row_selected.emit(row)

    def _activate_row(self, index: QModelIndex) -> None:
        if index.isValid():
            self.row_activated.emit(self._model.row_order[index.row()])


def _join_list_cells(values: pl.Series) -> pl.Series:
    return values.cast(pl.List(pl.String)).list.join(" ") if isinstance(values.dtype, pl.List) else values
