"""A table view of a CrossTable, with each cell shaded by its share of the row."""

from typing import Any

from PySide6.QtCore import QAbstractTableModel, QModelIndex, QPersistentModelIndex, QRect, Qt
from PySide6.QtGui import QColor, QPainter, QResizeEvent
from PySide6.QtWidgets import QHeaderView, QTableView

from lmstudio.charts.cross_table import CrossTable
from lmstudio.gui.widgets.theme import blend_with_background, get_theme
from lmstudio.gui.widgets.user_text import format_tooltip, isolate_direction

Index = QModelIndex | QPersistentModelIndex
Role = Qt.ItemDataRole
_ROOT_INDEX = QModelIndex()
_PADDING, _MIN_HEIGHT_FOR_ROTATION = 12, 340
_HEADER_STYLE_SHEET = """
QHeaderView::section { padding: 3px 2px; }
QHeaderView::section:vertical, QTableCornerButton::section { border: none; background: transparent; }
QAbstractScrollArea::corner { border: none; }
"""


class _CrossTableModel(QAbstractTableModel):
    """The Qt model of a CrossTable, with the row totals as the last column."""

    table: CrossTable | None = None
    total_caption = ""

    def rowCount(self, parent: Index = _ROOT_INDEX) -> int:
        return len(self.table.topics) if self.table and not parent.isValid() else 0

    def columnCount(self, parent: Index = _ROOT_INDEX) -> int:
        return len(self.table.columns) + 1 if self.table and not parent.isValid() else 0

    def data(self, index: Index, role: int = Role.DisplayRole) -> Any:
        if role == Role.TextAlignmentRole:
            return Qt.AlignmentFlag.AlignCenter.value
        if not (table := self.table) or role not in (Role.DisplayRole, Role.BackgroundRole, Role.ToolTipRole):
            return None
        row, column = index.row(), index.column()
        if column == len(table.columns):
            return table.format_total(row) if role == Role.DisplayRole else None
        if role == Role.BackgroundRole:
            return blend_with_background(table.get_color(row), table.get_opacity(row, column))
        if role == Role.ToolTipRole:
            names = f"{isolate_direction(table.topics[row].name)}, {isolate_direction(table.columns[column])}"
            return format_tooltip(f"{names}\n{table.describe(row, column)}")
        return table.format_cell(row, column)

    def get_heading(self, column: int) -> str:
        is_value = self.table and column < len(self.table.columns)
        return (
            "\n".join(self.table.get_heading_lines(column)) if self.table and is_value else self.total_caption
        )

    def headerData(self, section: int, orientation: Qt.Orientation, role: int = Role.DisplayRole) -> Any:
        is_horizontal = orientation == Qt.Orientation.Horizontal
        if not (table := self.table) or not 0 <= section < (
            self.columnCount() if is_horizontal else self.rowCount()
        ):
            return None
        if role == Role.TextAlignmentRole:
            return (Qt.AlignmentFlag.AlignCenter if is_horizontal else Qt.AlignmentFlag.AlignVCenter).value
        if role not in (Role.DisplayRole, Role.ToolTipRole):
            return None
        name = self.get_heading(section) if is_horizontal else table.topics[section].name
        return name if role == Role.DisplayRole else format_tooltip(name)


class _RotatableHeader(QHeaderView):
    """A header whose labels can be rotated by 90 degrees, so that many columns fit."""

    is_rotated = False

    def paintSection(self, painter: QPainter, rect: QRect, section: int) -> None:
        if not self.is_rotated:
            super().paintSection(painter, rect, section)
            return
        name, length = self.model().headerData(section, self.orientation()), rect.height() - _PADDING
        painter.translate(rect.bottomLeft())
        painter.rotate(-90)
        painter.setPen(QColor(get_theme().muted))
        elided_text = self.fontMetrics().elidedText(
            " ".join(map(isolate_direction, name.splitlines())), Qt.TextElideMode.ElideMiddle, length
        )
        painter.drawText(
            QRect(_PADDING // 2, 0, length, rect.width()), Qt.AlignmentFlag.AlignVCenter, elided_text
        )


class CrossTableView(QTableView):
    """Displays a CrossTable. `total_caption` is the heading of the column of row totals."""

    def __init__(self, name: str, total_caption: str) -> None:
        super().__init__(showGrid=False, wordWrap=False, cornerButtonEnabled=False)
        self._model, self._header = _CrossTableModel(self), _RotatableHeader(Qt.Orientation.Horizontal)
        self._model.total_caption = total_caption
        self.setHorizontalHeader(self._header)
        self.setModel(self._model)
        self.setAccessibleName(name)
        self.setTabKeyNavigation(False)
        self.setTextElideMode(Qt.TextElideMode.ElideNone)
        self.setStyleSheet(_HEADER_STYLE_SHEET)
        self.setSelectionMode(QTableView.SelectionMode.SingleSelection)
        self.setHorizontalScrollMode(QTableView.ScrollMode.ScrollPerPixel)
        self._header.setTextElideMode(Qt.TextElideMode.ElideMiddle)
        self._header.setMinimumSectionSize(1)
        row_header = self.verticalHeader()
        row_header.setHighlightSections(False)
        row_header.setTextElideMode(Qt.TextElideMode.ElideRight)
        row_header.setSectionResizeMode(QHeaderView.ResizeMode.Fixed)
        row_header.setMinimumSectionSize(1)

    @property
    def table(self) -> CrossTable | None:
        return self._model.table

    def set_table(self, table: CrossTable | None) -> None:
        self._model.beginResetModel()
        self._model.table = table
        self._model.endResetModel()
        self._resize_sections()

    def resizeEvent(self, event: QResizeEvent) -> None:
        super().resizeEvent(event)
        self._resize_sections()

    def _resize_sections(self) -> None:
        if not (table := self.table):
            return
        metrics, column_count = self.fontMetrics(), len(table.columns) + 1
        text_width, line_height = metrics.horizontalAdvance, metrics.height()
        header_width = min(
            max(text_width(topic.name[:60]) for topic in table.topics) + _PADDING, self.width() // 3
        )
        self.verticalHeader().setFixedWidth(header_width)
        self.verticalHeader().setDefaultSectionSize(
            round(line_height * (1.9 if len(table.topics) <= 8 else 1.35))
        )
        min_width = max(
            text_width("100% ▲"), *(text_width(table.format_total(row)) for row in range(len(table.topics)))
        )
        lines = [self._model.get_heading(column)[:60].split("\n") for column in range(column_count)]
        heading_widths = [
            min(max(map(text_width, heading_lines)), 9 * line_height) for heading_lines in lines
        ]
        unrotated_widths = [max(width, min_width) + _PADDING for width in heading_widths]
        available_width = self.width() - header_width - line_height
        is_rotated = (
            sum(unrotated_widths) > available_width
            and self.height() > _MIN_HEIGHT_FOR_ROTATION
            and max(heading_widths) > 1.5 * min_width
        )
        self._header.is_rotated = is_rotated
        self._header.setFixedHeight(
            (
                min(max(text_width(" ".join(heading_lines)) for heading_lines in lines), 9 * line_height)
                if is_rotated
                else line_height * len(lines[0])
            )
            + _PADDING
        )
        widths = [min_width + _PADDING // 2] * column_count if is_rotated else unrotated_widths
        extra_width = min(max(available_width - sum(widths), 0) // column_count, 4 * line_height)
        for index, width in enumerate(widths):
            self.setColumnWidth(index, width + extra_width)
