"""The list of the workspace's items."""

from PySide6.QtCore import QModelIndex, QPersistentModelIndex, QPoint, QSize, Qt
from PySide6.QtGui import QColor, QFontMetrics, QKeySequence, QPainter
from PySide6.QtWidgets import (
    QFrame,
    QListWidget,
    QListWidgetItem,
    QMenu,
    QStyle,
    QStyledItemDelegate,
    QStyleOptionViewItem,
    QVBoxLayout,
)

from lmstudio.api.exporting import get_exporters
from lmstudio.core.project import Item, ItemKind
from lmstudio.gui.shell.services import PANELS_BY_KIND, Shell
from lmstudio.gui.widgets.labels import Label
from lmstudio.gui.widgets.picker import get_question
from lmstudio.gui.widgets.theme import create_scaled_font, get_theme
from lmstudio.gui.widgets.user_text import format_tooltip, isolate_direction

_HEADINGS: dict[ItemKind, str] = {
    "corpus": "Corpora",
    "model": "Models",
    "clustering": "Clusterings",
    "coding": "Codings",
}
_ID_ROLE, _SUBTITLE_ROLE = Qt.ItemDataRole.UserRole, Qt.ItemDataRole.AccessibleDescriptionRole
_QUESTION_ROLE = Qt.ItemDataRole.UserRole + 1
_LEFT_PADDING, _RIGHT_PADDING, _MARGIN = 8, 6, 5


class Sidebar(QFrame):
    def __init__(self, shell: Shell) -> None:
        super().__init__()
        self.setObjectName("sidebar")
        self.setMaximumWidth(50 * self.fontMetrics().averageCharWidth())
        self._shell, self._workspace = shell, shell.workspace
        self._displayed_rows: list[tuple[str, str, str, str]] = []
        self.list = QListWidget()
        self.list.setAccessibleName("Workspace")
        self.list.setItemDelegate(_ItemDelegate(self.list))
        self.list.setResizeMode(QListWidget.ResizeMode.Adjust)
        self.list.setWordWrap(True)
        self.list.setHorizontalScrollBarPolicy(Qt.ScrollBarPolicy.ScrollBarAlwaysOff)
        self.list.setContextMenuPolicy(Qt.ContextMenuPolicy.CustomContextMenu)
        drop_hint = Label("Drop files, folders\nor models anywhere", "drop")
        drop_hint.setAlignment(Qt.AlignmentFlag.AlignCenter)
        layout = QVBoxLayout(self)
        layout.setContentsMargins(10, 6, 10, 9)
        layout.addWidget(self.list, 1)
        layout.addWidget(drop_hint)
        add = shell.menus.add
        self._actions = [
            add(self, "Edit", "Re&name…", self._rename_item, "Shift+F2", self.get_selected_item),
            add(self, "Edit", "&Export Item…", self._export_item, "", self._can_export),
            add(
                self,
                "Edit",
                "Re&move",
                self._remove_item,
                QKeySequence.StandardKey.Delete,
                self.get_selected_item,
            ),
        ]
        # Restrict Delete to the list, because tables and editors use the key too.
        self._actions[-1].setShortcutContext(Qt.ShortcutContext.WidgetShortcut)
        self.list.addAction(self._actions[-1])
        self.list.itemSelectionChanged.connect(self._on_selection_changed)
        self.list.itemClicked.connect(self._on_selection_changed)
        self.list.itemDoubleClicked.connect(self._rename_item)
        self.list.customContextMenuRequested.connect(self._show_context_menu)
        self._workspace.changed.connect(self._refresh_list)
        self._workspace.current_changed.connect(self._on_current_changed)
        self._kind: ItemKind = "corpus"
        self._refresh_list()

    def get_selected_item(self) -> Item | None:
        return self._workspace.current(self._kind)

    def sync_with_panel(self) -> None:
        """Highlight the item that the active panel displays."""
        panel = self._shell.active_panel
        kinds = [
            kind for kind in _HEADINGS if panel in PANELS_BY_KIND[kind] and self._workspace.current(kind)
        ]
        if kinds:
            self._kind = kinds[-1]
            self._refresh_list()

    def _on_current_changed(self, kind: ItemKind) -> None:
        if self._workspace.current(kind):
            self._kind = kind

    def _refresh_list(self) -> None:
        items = self._workspace.items()
        rows = [(item.id, item.name, item.subtitle, get_question(item)) for item in items]
        if not self.get_selected_item():
            kinds = (item.kind for item in reversed(items) if self._workspace.current(item.kind))
            self._kind = next(kinds, self._kind)
        self.list.blockSignals(True)
        if rows != self._displayed_rows or not self.list.count():
            self._displayed_rows = rows
            self._populate_list()
        selected = self.get_selected_item()
        for entry in map(self.list.item, range(self.list.count())):
            if selected and entry.data(_ID_ROLE) == selected.id:
                self.list.setCurrentItem(entry)
        self.list.blockSignals(False)
        self.list.viewport().update()
        self._shell.menus.update_enabled()

    def _populate_list(self) -> None:
        self.list.clear()
        for kind, heading in _HEADINGS.items():
            QListWidgetItem(heading, self.list).setFlags(Qt.ItemFlag.NoItemFlags)
            for item in self._workspace.items(kind):
                entry = QListWidgetItem(item.name, self.list)
                entry.setData(_ID_ROLE, item.id)
                entry.setData(_SUBTITLE_ROLE, item.subtitle)
                entry.setData(_QUESTION_ROLE, question := get_question(item))
                entry.setToolTip(
                    format_tooltip("\n".join(filter(None, (item.name, question, item.subtitle))))
                )

    def _on_selection_changed(self) -> None:
        entry = self.list.currentItem()
        if item := self._workspace.get(entry.data(_ID_ROLE) if entry else None):
            self._shell.show_item(item)
            self._kind = item.kind
            self._refresh_list()

    def _show_context_menu(self, position: QPoint) -> None:
        if (entry := self.list.itemAt(position)) and entry.data(_ID_ROLE):
            menu = QMenu(self)
            menu.setAttribute(Qt.WidgetAttribute.WA_DeleteOnClose)
            menu.addActions(self._actions)
            menu.popup(self.list.viewport().mapToGlobal(position))

    def _rename_item(self) -> None:
        if item := self.get_selected_item():
            name = self._shell.dialogs.ask_text("Rename", "Name", item.name)
            if name and self._workspace.get(item.id):
                self._workspace.rename(item.id, name)

    def _can_export(self) -> bool:
        item = self.get_selected_item()
        return bool(item and get_exporters(item.value))

    def _export_item(self) -> None:
        if item := self.get_selected_item():
            self._shell.export(item.value, item.name)

    def _remove_item(self) -> None:
        if item := self.get_selected_item():
            self._workspace.remove(item.id)
            self._shell.show_status(f"Removed {item.name}. Edit > Undo brings it back")


class _ItemDelegate(QStyledItemDelegate):
    """Paints a section heading, or an item's name, survey question and subtitle."""

    def __init__(self, view: QListWidget) -> None:
        super().__init__(view)
        self._view = view

    def sizeHint(self, option: QStyleOptionViewItem, index: QModelIndex | QPersistentModelIndex) -> QSize:
        line_count = 0.9 + len(self._get_lines(index)) if index.data(_ID_ROLE) else 1.5
        return QSize(0, round(QFontMetrics(create_scaled_font(1)).lineSpacing() * line_count) + 2 * _MARGIN)

    def paint(
        self, painter: QPainter, option: QStyleOptionViewItem, index: QModelIndex | QPersistentModelIndex
    ) -> None:
        theme, area = get_theme(), option.rect
        align_left = Qt.AlignmentFlag.AlignLeft | Qt.AlignmentFlag.AlignAbsolute
        if not index.data(_ID_ROLE):
            painter.setFont(create_scaled_font(0.9, bold=True))
            painter.setPen(QColor(theme.muted))
            painter.drawText(
                area.adjusted(0, 0, 0, -_MARGIN), align_left | Qt.AlignmentFlag.AlignBottom, index.data()
            )
            return
        if option.state & QStyle.StateFlag.State_Selected:
            focused = option.state & QStyle.StateFlag.State_HasFocus
            painter.setRenderHint(QPainter.RenderHint.Antialiasing)
            painter.setPen(QColor(theme.bar if focused else theme.selection))
            painter.setBrush(QColor(theme.selection))
            painter.drawRoundedRect(area.toRectF().adjusted(0.5, 0.5, -0.5, -0.5), 6, 6)
        area = area.adjusted(_LEFT_PADDING, _MARGIN, -_RIGHT_PADDING, -_MARGIN)
        painter.setFont(create_scaled_font(1))
        painter.setPen(QColor(theme.text))
        painter.drawText(area, align_left | Qt.AlignmentFlag.AlignTop, "\n".join(self._get_lines(index)))
        painter.setFont(create_scaled_font(0.85))
        painter.setPen(QColor(theme.muted))
        subtitle = painter.fontMetrics().elidedText(
            index.data(_SUBTITLE_ROLE), Qt.TextElideMode.ElideRight, area.width()
        )
        painter.drawText(
            area, align_left | Qt.AlignmentFlag.AlignBottom | Qt.TextFlag.TextSingleLine, subtitle
        )

    def _get_lines(self, index: QModelIndex | QPersistentModelIndex) -> list[str]:
        question = index.data(_QUESTION_ROLE)
        question_lines = map(isolate_direction, self.wrap_name(question) if question else ())
        return [*self.wrap_name(index.data()), *question_lines]

    def wrap_name(self, name: str) -> list[str]:
        """Wrap `name` to at most two lines, preserving its end, which often distinguishes it."""
        metrics, width = (
            QFontMetrics(create_scaled_font(1)),
            self._view.viewport().width() - _LEFT_PADDING - _RIGHT_PADDING,
        )
        words, word_count = name.split(), 1
        while (
            word_count < len(words) and metrics.horizontalAdvance(" ".join(words[: word_count + 1])) <= width
        ):
            word_count += 1
        for count in range(word_count - 1, 0, -1) if word_count < len(words) else ():
            # Prefer a break after a comma, which keeps "24 subtopics" on one line.
            has_comma = words[count - 1].endswith(",") and not words[word_count - 1].endswith(",")
            if has_comma and metrics.horizontalAdvance(" ".join(words[count:])) <= width:
                word_count = count
        first_line = metrics.elidedText(" ".join(words[:word_count]), Qt.TextElideMode.ElideMiddle, width)
        second_line = metrics.elidedText(" ".join(words[word_count:]), Qt.TextElideMode.ElideLeft, width)
        return [first_line, second_line] if second_line else [first_line]
