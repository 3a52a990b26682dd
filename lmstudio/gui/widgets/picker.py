"""A drop-down list of the workspace's items of one kind."""

from PySide6.QtCore import QSize, Qt, Signal
from PySide6.QtWidgets import QComboBox

from lmstudio.core.project import Item, ItemKind
from lmstudio.gui.session.workspace import Workspace
from lmstudio.gui.widgets.user_text import format_tooltip


def get_question(item: Item) -> str:
    """Return the survey question of a corpus, or of the corpus of a result, or else an empty string."""
    return getattr(getattr(item.value, "corpus", item.value), "question", None) or ""


class ItemPicker(QComboBox):
    """A combo box that shows and sets the workspace's current item of `kind`.

    A non-empty `none_text` adds a first entry for no item, and makes the selection independent of the
    workspace's, as for a model to compare with.
    """

    picked = Signal()  # the selected item, or its value, changed

    def __init__(self, workspace: Workspace, kind: ItemKind, *, none_text: str = "") -> None:
        super().__init__()
        self._workspace, self._kind, self._none_text = workspace, kind, none_text
        self._last_item: Item | None = None
        self.setSizeAdjustPolicy(QComboBox.SizeAdjustPolicy.AdjustToContents)
        self.setMaximumWidth(30 * self.fontMetrics().averageCharWidth() + 40)
        self.setPlaceholderText("none yet")
        self._populate()
        workspace.changed.connect(self._populate)
        self.currentIndexChanged.connect(self._on_index_changed)

    def get_item(self) -> Item | None:
        return (
            self._workspace.get(self.currentData())
            if self._none_text
            else self._workspace.current(self._kind)
        )

    def select_item(self, item_id: str | None) -> None:
        self.setCurrentIndex(max(self.findData(item_id), 0))

    def minimumSizeHint(self) -> QSize:
        return super().minimumSizeHint().boundedTo(QSize(70, 1000))

    def _populate(self) -> None:
        selected_item = self.get_item()
        self.blockSignals(True)
        self.clear()
        if self._none_text:
            self.addItem(self._none_text)
        for item in self._workspace.items(self._kind):
            self.addItem(item.name, item.id)
            self.setItemData(
                self.count() - 1, format_tooltip(get_question(item)), Qt.ItemDataRole.ToolTipRole
            )
        self.select_item(selected_item.id if selected_item else None)
        self.blockSignals(False)
        self._emit_if_changed()

    def _on_index_changed(self) -> None:
        if not self._none_text and self.currentData():
            self._workspace.set_current(self.currentData())
        self._emit_if_changed()

    def _emit_if_changed(self) -> None:
        previous, self._last_item = self._last_item, self.get_item()
        current = self._last_item
        if not (
            previous is current
            or (previous and current and previous.id == current.id and previous.value is current.value)
        ):
            self.picked.emit()
