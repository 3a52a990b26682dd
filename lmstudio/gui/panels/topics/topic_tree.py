"""The tree of topics and subtopics, in which dragging one onto another regroups them."""

from dataclasses import dataclass

from PySide6.QtCore import QItemSelectionModel, QPoint, QPointF, QRectF, QSignalBlocker, QSize, Qt, Signal
from PySide6.QtGui import QColor, QFontMetricsF, QKeyEvent, QMouseEvent, QPainter, QPaintEvent, QPen
from PySide6.QtWidgets import (
    QApplication,
    QStyle,
    QStyledItemDelegate,
    QStyleOptionViewItem,
    QTreeWidget,
    QTreeWidgetItem,
)

from lmstudio.core.comparison.document_query import UNASSIGNED_ID
from lmstudio.gui.widgets.table_model import ModelIndex
from lmstudio.gui.widgets.theme import blend_with_background, create_scaled_font, get_theme
from lmstudio.gui.widgets.user_text import format_tooltip, isolate_direction

_ID_ROLE = Qt.ItemDataRole.UserRole
# Horizontal measures, in line heights.
_ARROW_WIDTH, _INDENT, _DOT_WIDTH, _BAR_WIDTH = 1.0, 1.1, 0.9, 3.2
_ROW_HEIGHT, _SUBTOPIC_OPACITY = 1.8, 0.6
_LEFT_ALIGNMENT = Qt.AlignmentFlag.AlignLeft | Qt.AlignmentFlag.AlignAbsolute | Qt.AlignmentFlag.AlignVCenter


@dataclass(frozen=True)
class TreeRow:
    """One topic, subtopic or the unassigned documents. `badge` is a short marker, such as "new"."""

    id: int
    parent: int | None
    name: str
    color: str
    size: int
    words: str = ""
    badge: str = ""
    tooltip: str = ""


class TopicTree(QTreeWidget):
    """`rows` maps ids to rows in display order, and `selected_ids` is in order of selection."""

    selection_changed = Signal()  # by the user
    topic_dropped = Signal(int, object)  # the dragged id, and the new parent's id or None for the top level
    topic_activated = Signal()

    def __init__(self) -> None:
        super().__init__()
        self.rows: dict[int, TreeRow] = {}
        self.selected_ids: list[int] = []
        self.placeholder, self.is_editable = "", False
        self.counts: dict[int, int] | None = None
        self.total_size = self.max_size = 1
        self._items: dict[int, QTreeWidgetItem] = {}
        self._press: tuple[QPoint, TreeRow] | None = None
        self._drag_position: QPoint | None = None
        self.setAccessibleName("Topics and subtopics")
        self.setHeaderHidden(True)
        self.setIndentation(0)
        self.setUniformRowHeights(True)
        self.setExpandsOnDoubleClick(False)
        self.setSelectionMode(QTreeWidget.SelectionMode.ExtendedSelection)
        self.setHorizontalScrollBarPolicy(Qt.ScrollBarPolicy.ScrollBarAlwaysOff)
        self.setItemDelegate(_RowDelegate(self))
        self.itemSelectionChanged.connect(self._on_selection_changed)
        self.itemDoubleClicked.connect(lambda *_: self.topic_activated.emit())

    def show_rows(self, rows: list[TreeRow]) -> None:
        """Show `rows`, parents first. A topic stays expanded, and expands if it has gained subtopics."""
        expanded_ids = {topic_id for topic_id, item in self._items.items() if item.isExpanded()}
        previous_parents = {row.id: row.parent for row in self.rows.values()}
        if previous_parents:
            expanded_ids |= {row.parent or 0 for row in rows if previous_parents.get(row.id) != row.parent}
        scroll_position, self.rows = self.verticalScrollBar().value(), {row.id: row for row in rows}
        with QSignalBlocker(self):
            self._items = {}
            self.clear()
            for row in rows:
                parent = self._items[row.parent] if row.parent else self.invisibleRootItem()
                self._items[row.id] = item = QTreeWidgetItem(parent, [row.name])
                item.setData(0, _ID_ROLE, row.id)
                item.setToolTip(0, format_tooltip(row.tooltip))
                parent.setExpanded(row.parent in expanded_ids)
        self.executeDelayedItemsLayout()
        self.verticalScrollBar().setValue(scroll_position)
        self.select_topics(self.selected_ids)
        self.show_counts(None)

    def show_counts(self, counts: dict[int, int] | None) -> None:
        """Show `counts`, a subset's size in each topic, in place of the shares. Hide the other topics."""
        self.counts = counts
        with QSignalBlocker(self):
            for topic_id, item in self._items.items():
                item.setHidden(counts is not None and topic_id not in counts)
        sizes = {row.id: row.size for row in self.rows.values()} if counts is None else counts
        self.max_size = max([1, *sizes.values()])
        self.total_size = max(sum(row.size for row in self.rows.values() if row.id and not row.parent), 1)
        self.viewport().update()

    def select_topics(self, topic_ids: list[int]) -> None:
        """Select and reveal `topic_ids`, without a signal."""
        self.selected_ids = list(topic_ids)
        with QSignalBlocker(self):
            self.clearSelection()
            for item in filter(None, map(self._items.get, topic_ids)):
                self.setCurrentItem(item, 0, QItemSelectionModel.SelectionFlag.Select)
                self.scrollToItem(item)

    def get_row_rect(self, topic_id: int) -> QRectF:
        return QRectF(self.visualItemRect(self._items[topic_id]))

    def is_expanded(self, topic_id: int) -> bool | None:
        """Return whether `topic_id` shows its subtopics, or None if it has none."""
        item = self._items[topic_id]
        return item.isExpanded() if item.childCount() else None

    def keyPressEvent(self, event: QKeyEvent) -> None:
        if event.key() in (Qt.Key.Key_Return, Qt.Key.Key_Enter):
            self.topic_activated.emit()
        elif event.key() == Qt.Key.Key_Escape and self._drag_position is not None:
            self._end_drag()
        else:
            super().keyPressEvent(event)

    def mousePressEvent(self, event: QMouseEvent) -> None:
        position, is_left = event.position().toPoint(), event.button() == Qt.MouseButton.LeftButton
        row = self._find_row(position)
        if row and is_left and self._is_on_arrow(row, position):
            self._items[row.id].setExpanded(not self.is_expanded(row.id))
            return
        super().mousePressEvent(event)
        self._press = (position, row) if row and row.id and is_left and self.is_editable else None

    def mouseDoubleClickEvent(self, event: QMouseEvent) -> None:
        position = event.position().toPoint()
        if (row := self._find_row(position)) and self._is_on_arrow(row, position):
            self.mousePressEvent(event)
        else:
            super().mouseDoubleClickEvent(event)

    def mouseMoveEvent(self, event: QMouseEvent) -> None:
        """Track a drag. Qt's drag and drop is not used, because the main window takes every drop."""
        position = event.position().toPoint()
        if self._press is None or not event.buttons() & Qt.MouseButton.LeftButton:
            return
        distance = (position - self._press[0]).manhattanLength()
        if self._drag_position is not None or distance >= QApplication.startDragDistance():
            self._drag_position, scroll_bar = position, self.verticalScrollBar()
            scroll_bar.setValue(scroll_bar.value() + (position.y() > self.height()) - (position.y() < 0))
            self.viewport().setCursor(Qt.CursorShape.ClosedHandCursor)
            self.viewport().update()

    def mouseReleaseEvent(self, event: QMouseEvent) -> None:
        press, target_id = self._press, self._find_drop_target()
        if self._drag_position is None:
            super().mouseReleaseEvent(event)
        self._end_drag()
        if press and target_id is not None:
            self.topic_dropped.emit(press[1].id, target_id or None)

    def paintEvent(self, event: QPaintEvent) -> None:
        super().paintEvent(event)
        theme = get_theme()
        with QPainter(self.viewport()) as painter:
            painter.setRenderHint(QPainter.RenderHint.Antialiasing)
            if not self.rows:
                painter.setPen(QColor(theme.muted))
                flags = Qt.AlignmentFlag.AlignCenter | Qt.TextFlag.TextWordWrap
                painter.drawText(self.viewport().rect(), flags, self.placeholder)
            if self._press and self._drag_position is not None:
                self._paint_drag(painter, self._press[1], self._drag_position)

    def _paint_drag(self, painter: QPainter, row: TreeRow, position: QPoint) -> None:
        theme, target_id, text = get_theme(), self._find_drop_target(), isolate_direction(row.name)
        painter.setPen(QPen(QColor(theme.accent), 1.5))
        if target_id:
            painter.drawRoundedRect(self.get_row_rect(target_id).adjusted(1, 1, -1, -1), 5, 5)
        text += " → top level" * (target_id == 0)
        rect = QRectF(self.fontMetrics().boundingRect(text)).adjusted(-8, -3, 8, 3)
        rect.moveTopLeft(QPointF(min(position.x() + 12, self.width() - rect.width() - 2), position.y() + 10))
        painter.setBrush(QColor(theme.card))
        painter.drawRoundedRect(rect, 5, 5)
        painter.setPen(QColor(theme.text))
        painter.drawText(rect, Qt.AlignmentFlag.AlignCenter, text)

    def _find_row(self, position: QPoint) -> TreeRow | None:
        item = self.itemAt(position) if self.viewport().rect().contains(position) else None
        return self.rows[item.data(0, _ID_ROLE)] if item else None

    def _is_on_arrow(self, row: TreeRow, position: QPoint) -> bool:
        return self.is_expanded(row.id) is not None and position.x() < 1.3 * self.fontMetrics().height()

    def _find_drop_target(self) -> int | None:
        """Return the id of the new parent, 0 for the top level, or None if a drop would change nothing."""
        if self._press is None or (position := self._drag_position) is None:
            return None
        source, target = self._press[1], self._find_row(position)
        if target is None:
            return 0 if source.parent and 0 <= position.x() < self.width() and position.y() > 0 else None
        target_id = target.parent or target.id
        return None if target_id in (source.id, source.parent, UNASSIGNED_ID) else target_id

    def _end_drag(self) -> None:
        self._press = self._drag_position = None
        self.viewport().unsetCursor()
        self.viewport().update()

    def _on_selection_changed(self) -> None:
        current_ids = [item.data(0, _ID_ROLE) for item in self.selectedItems()]
        retained_ids = [topic_id for topic_id in self.selected_ids if topic_id in current_ids]
        self.selected_ids = list(dict.fromkeys([*retained_ids, *current_ids]))
        self.selection_changed.emit()


class _RowDelegate(QStyledItemDelegate):
    """Paints a row's arrow, dot, name, badge, words, bar and share."""

    def __init__(self, tree: TopicTree) -> None:
        super().__init__(tree)
        self._tree = tree

    def sizeHint(self, option: QStyleOptionViewItem, index: ModelIndex) -> QSize:
        return QSize(0, round(_ROW_HEIGHT * self._tree.fontMetrics().height()))

    def paint(self, painter: QPainter, option: QStyleOptionViewItem, index: ModelIndex) -> None:
        tree, theme, area = self._tree, get_theme(), QRectF(option.rect)
        row, unit, center_y = tree.rows[index.data(_ID_ROLE)], tree.fontMetrics().height(), area.center().y()
        size = row.size if tree.counts is None else tree.counts.get(row.id, 0)
        painter.save()
        painter.setRenderHint(QPainter.RenderHint.Antialiasing)
        painter.setLayoutDirection(Qt.LayoutDirection.LeftToRight)
        painter.fillRect(area, QColor(theme.card))
        is_selected = bool(option.state & QStyle.StateFlag.State_Selected)
        has_focus = option.state & QStyle.StateFlag.State_HasFocus and tree.selected_ids
        painter.setPen(QColor(theme.bar) if has_focus else Qt.PenStyle.NoPen)
        painter.setBrush(QColor(theme.selection) if is_selected else Qt.BrushStyle.NoBrush)
        painter.drawRoundedRect(area.adjusted(0.5, 0.5, -0.5, -0.5), 4, 4)
        painter.setFont(create_scaled_font(1))
        painter.setPen(QColor(theme.text))
        if (is_expanded := tree.is_expanded(row.id)) is not None:
            painter.drawText(area.adjusted(4, 0, 0, 0), _LEFT_ALIGNMENT, "▾" if is_expanded else "▸")
        number = _format_share(size / tree.total_size) if tree.counts is None and row.id else f"{size:,}"
        area.setRight(area.right() - 4)
        painter.drawText(area, Qt.AlignmentFlag.AlignRight | Qt.AlignmentFlag.AlignVCenter, number)
        number_width = tree.fontMetrics().horizontalAdvance(
            "100%" if tree.counts is None else f"{tree.max_size:,}"
        )
        bar_width = min(_BAR_WIDTH * unit, area.width() / 6)
        area.setRight(area.right() - number_width - bar_width - 7)
        area.setLeft(area.left() + unit * (_ARROW_WIDTH + _INDENT * bool(row.parent)))
        painter.setPen(Qt.PenStyle.NoPen)
        painter.setBrush(blend_with_background(row.color, _SUBTOPIC_OPACITY if row.parent else 1))
        painter.drawEllipse(QPointF(area.left() + 0.28 * unit, center_y), 0.28 * unit, 0.28 * unit)
        if size:
            length = max(bar_width * size / tree.max_size, 2)
            painter.drawRoundedRect(QRectF(area.right(), center_y - 0.28 * unit, length, 0.56 * unit), 2, 2)
        self._paint_texts(painter, area.adjusted(_DOT_WIDTH * unit, 0, -8, 0), row)
        painter.restore()

    def _paint_texts(self, painter: QPainter, area: QRectF, row: TreeRow) -> None:
        """Paint the name, then the badge, then as many whole words as fit in `area`."""
        theme, small_font = get_theme(), create_scaled_font(0.85)
        font, small_metrics = create_scaled_font(1, bold=not row.parent), QFontMetricsF(small_font)
        metrics, badge_width = QFontMetricsF(font), small_metrics.horizontalAdvance(row.badge) + 12
        name_width = area.width() - (badge_width + 6) * bool(row.badge)
        name = isolate_direction(metrics.elidedText(row.name, Qt.TextElideMode.ElideRight, name_width))
        painter.setFont(font)
        painter.setPen(QColor(theme.text))
        painter.drawText(area, _LEFT_ALIGNMENT, name)
        area = area.adjusted(metrics.horizontalAdvance(name) + 8, 0, 0, 0)
        painter.setFont(small_font)
        if row.badge:
            height = small_metrics.height() + 2
            badge_rect = QRectF(area.left(), area.center().y() - height / 2, badge_width, height)
            painter.setPen(QColor(theme.border))
            painter.setBrush(blend_with_background("#f5c518" if row.badge == "new" else theme.border, 0.3))
            painter.drawRoundedRect(badge_rect, 5, 5)
            painter.setPen(QColor(theme.text))
            painter.drawText(badge_rect, Qt.AlignmentFlag.AlignCenter, row.badge)
            area.setLeft(badge_rect.right() + 8)
        words = row.words.split()
        while words and small_metrics.horizontalAdvance(", ".join(words)) > area.width():
            words.pop()
        painter.setPen(QColor(theme.muted))
        painter.drawText(area, _LEFT_ALIGNMENT, isolate_direction(", ".join(words)))


def _format_share(share: float) -> str:
    return "<1%" if 0 < share < 0.005 else f"{share:.0%}"
