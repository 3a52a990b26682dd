"""A Qt table model and delegate for a polars frame. Only visible rows are converted to Python objects."""

import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any, Literal

import polars as pl
from PySide6.QtCore import QAbstractTableModel, QModelIndex, QObject, QPersistentModelIndex, QRectF, Qt
from PySide6.QtGui import QColor, QFontMetrics, QPainter
from PySide6.QtWidgets import QStyle, QStyledItemDelegate, QStyleOptionViewItem

from lmstudio.gui.widgets.theme import create_scaled_font, get_theme
from lmstudio.gui.widgets.user_text import format_tooltip, is_right_to_left

ModelIndex = QModelIndex | QPersistentModelIndex

_MAX_CELL_LENGTH = 400
_MAX_CACHED_ROWS = 1000
_SAMPLED_ROWS = 40
_ROOT_INDEX = QModelIndex()
_PADDING, _DOT_SIZE, _BAR_HEIGHT, _MIN_BAR_WIDTH = 7, 10, 9, 56


@dataclass(frozen=True)
class Column:
    """The display settings of the frame's column `name`.

    `format` is a format specification or a function. `bar` also draws the number as a bar. `color` names a
    column of colors for the bar, or else for a dot before the text. Columns with `stretch` share the extra
    width. `elide` is the side on which long text is truncated. `max_fraction` limits the column's part of the
    table's width.
    """

    name: str
    title: str = ""
    format: str | Callable[[Any], str] = ""
    bar: bool = False
    color: str = ""
    stretch: bool = False
    muted: bool = False
    bold: bool = False
    align: Literal["", "left", "right", "centre"] = ""
    elide: Literal["left", "right"] = "right"
    tip: str = ""
    max_fraction: float = 1

    @property
    def heading(self) -> str:
        return self.title or self.name.replace("_", " ").capitalize()

    def format_value(self, value: Any) -> str:
        if value is None:
            return ""
        if callable(self.format):
            return self.format(value)
        if isinstance(value, bool):
            return "yes" if value else "no"
        if isinstance(value, int | float):
            return format(value, self.format or ("," if isinstance(value, int) else ".4g"))
        return " ".join(map(str, value)) if isinstance(value, list) else str(value)


class TableModel(QAbstractTableModel):
    """A read-only model. `row_order` maps each displayed row to its index in `frame`."""

    def __init__(self, parent: QObject) -> None:
        super().__init__(parent)
        self.frame = pl.DataFrame()
        self.columns: list[Column] = []
        self.row_order = pl.Series(dtype=pl.UInt32)
        self.bar_maxima: dict[str, float] = {}
        self.alignments: list[Qt.AlignmentFlag] = []
        self._row_cache: dict[int, dict[str, Any]] = {}
        self._row_count = 0

    def load(
        self, frame: pl.DataFrame, columns: Sequence[Column], sort_column: int, descending: bool
    ) -> None:
        """Display `frame`, sorted by the column at index `sort_column`, or unsorted if that is negative."""
        self.beginResetModel()
        self.frame, self.columns, self._row_cache, self._row_count = frame, list(columns), {}, frame.height
        self.row_order = pl.int_range(frame.height, dtype=pl.UInt32, eager=True)
        if 0 <= sort_column < len(columns) and frame.height:
            key = frame[columns[sort_column].name]
            self.row_order = key.arg_sort(descending=descending, nulls_last=True)
        self.alignments = [self._get_alignment(column) for column in columns]
        self.bar_maxima = {}
        for name in (column.name for column in columns if column.bar and frame.height):
            magnitudes = frame[name].cast(pl.Float64).abs()
            self.bar_maxima[name] = magnitudes.filter(magnitudes.is_finite()).to_frame().max().item() or 1.0
        self.endResetModel()

    def get_row_values(self, row: int) -> dict[str, Any]:
        if row not in self._row_cache:
            if len(self._row_cache) > _MAX_CACHED_ROWS:
                self._row_cache.clear()
            self._row_cache[row] = self.frame.row(self.row_order[row], named=True)
        return self._row_cache[row]

    def get_cell_text(self, row: int, column: Column) -> str:
        text = column.format_value(self.get_row_values(row)[column.name])
        text = text[-_MAX_CELL_LENGTH:] if column.elide == "left" else text[:_MAX_CELL_LENGTH]
        return " ".join(text.splitlines())

    def is_numeric(self, column: Column) -> bool:
        return column.name in self.frame.columns and self.frame[column.name].dtype.is_numeric()

    def rowCount(self, parent: ModelIndex = _ROOT_INDEX) -> int:
        return 0 if parent.isValid() else self._row_count

    def columnCount(self, parent: ModelIndex = _ROOT_INDEX) -> int:
        return 0 if parent.isValid() else len(self.columns)

    def data(self, index: ModelIndex, role: int = Qt.ItemDataRole.DisplayRole) -> Any:
        if role not in (Qt.ItemDataRole.DisplayRole, Qt.ItemDataRole.ToolTipRole) or not index.isValid():
            return None
        text = self.get_cell_text(index.row(), self.columns[index.column()])
        return text if role == Qt.ItemDataRole.DisplayRole else format_tooltip(text)

    def headerData(
        self, section: int, orientation: Qt.Orientation, role: int = Qt.ItemDataRole.DisplayRole
    ) -> Any:
        if orientation != Qt.Orientation.Horizontal or not 0 <= section < len(self.columns):
            return None
        column = self.columns[section]
        if role == Qt.ItemDataRole.DisplayRole:
            return column.heading
        if role == Qt.ItemDataRole.TextAlignmentRole:
            alignment = Qt.AlignmentFlag.AlignLeft if column.bar else self.alignments[section]
            return (alignment | Qt.AlignmentFlag.AlignVCenter).value
        return format_tooltip(column.tip) if role == Qt.ItemDataRole.ToolTipRole else None

    def _get_alignment(self, column: Column) -> Qt.AlignmentFlag:
        return {
            "left": Qt.AlignmentFlag.AlignLeft,
            "right": Qt.AlignmentFlag.AlignRight,
            "centre": Qt.AlignmentFlag.AlignHCenter,
        }[column.align or ("right" if self.is_numeric(column) or self._is_right_to_left(column) else "left")]

    def _is_right_to_left(self, column: Column) -> bool:
        rows = range(min(self._row_count, _SAMPLED_ROWS))
        return is_right_to_left(" ".join(self.get_cell_text(row, column)[:80] for row in rows))


class CellDelegate(QStyledItemDelegate):
    """Paints a cell's text with an optional dot or bar.

    It reads the model's rows directly, because Qt's default painting calls into Python eight times per cell.
    """

    def __init__(self, model: TableModel) -> None:
        super().__init__(model)
        self._model = model
        self._text_widths: dict[Column, int] = {}
        self.theme = get_theme()
        self.update_fonts()

    def update_fonts(self) -> None:
        self._fonts = {bold: create_scaled_font(1, bold) for bold in (False, True)}
        self._metrics = {bold: QFontMetrics(font) for bold, font in self._fonts.items()}

    def measure_column(self, column: Column) -> int:
        """Estimate the width of `column` from its first rows and, if it is numeric, its extreme values."""
        model, metrics = self._model, self._metrics[column.bold]
        texts = [model.get_cell_text(row, column) for row in range(min(model.rowCount(), _SAMPLED_ROWS))]
        if texts and (values := model.frame[column.name]).dtype.is_numeric():
            texts += [column.format_value(values.min()), column.format_value(values.max())]
        width = max((metrics.horizontalAdvance(text[:120]) for text in texts), default=0) + 2
        self._text_widths[column] = width
        return (
            width
            + 2 * _PADDING
            + (_MIN_BAR_WIDTH if column.bar else _DOT_SIZE + _PADDING if column.color else 0)
        )

    def paint(self, painter: QPainter, option: QStyleOptionViewItem, index: ModelIndex) -> None:
        model, theme, row = self._model, self.theme, index.row()
        column, values = model.columns[index.column()], model.get_row_values(row)
        if option.state & QStyle.StateFlag.State_Selected:
            painter.fillRect(option.rect, QColor(theme.selection))
        area = QRectF(option.rect.adjusted(_PADDING, 0, -_PADDING, 0))
        text, alignment = model.get_cell_text(row, column), model.alignments[index.column()]
        right_to_left = is_right_to_left(text)
        if right_to_left and not column.align:
            alignment = Qt.AlignmentFlag.AlignRight
        center_y, color = area.center().y(), values.get(column.color)
        painter.setRenderHint(QPainter.RenderHint.Antialiasing)
        painter.setPen(Qt.PenStyle.NoPen)
        painter.setBrush(QColor(color or theme.bar))
        if column.bar:
            start = area.left() + self._text_widths.get(column, 0) + _PADDING
            magnitude = abs(values[column.name] or 0)
            if magnitude and math.isfinite(magnitude) and area.right() > start:
                length = max((area.right() - start) * magnitude / model.bar_maxima[column.name], 1.5)
                painter.drawRoundedRect(QRectF(start, center_y - _BAR_HEIGHT / 2, length, _BAR_HEIGHT), 2, 2)
            area.setRight(min(start - _PADDING, area.right()))
        elif color and alignment == Qt.AlignmentFlag.AlignRight and not model.is_numeric(column):
            painter.drawEllipse(
                QRectF(area.right() - _DOT_SIZE, center_y - _DOT_SIZE / 2, _DOT_SIZE, _DOT_SIZE)
            )
            area.setRight(area.right() - _DOT_SIZE - _PADDING)
        elif color:
            painter.drawEllipse(QRectF(area.left(), center_y - _DOT_SIZE / 2, _DOT_SIZE, _DOT_SIZE))
            area.setLeft(area.left() + _DOT_SIZE + _PADDING)
        elide_mode = Qt.TextElideMode.ElideLeft if column.elide == "left" else Qt.TextElideMode.ElideRight
        text = self._metrics[column.bold].elidedText(text, elide_mode, int(area.width()))
        directions = Qt.LayoutDirection
        painter.setLayoutDirection(directions.RightToLeft if right_to_left else directions.LeftToRight)
        painter.setFont(self._fonts[column.bold])
        painter.setPen(QColor(theme.muted if column.muted else theme.text))
        painter.drawText(
            area, alignment | Qt.AlignmentFlag.AlignAbsolute | Qt.AlignmentFlag.AlignVCenter, text
        )
