"""The services that the main window provides to panels."""

from collections.abc import Sequence
from pathlib import Path
from typing import Any

from PySide6.QtCore import QObject, QSettings, Signal

from lmstudio.core.project import Item
from lmstudio.gui.session.session import Session
from lmstudio.gui.shell.dialogs import Dialogs
from lmstudio.gui.shell.menus import MenuRegistry

# For each item kind, its primary panel followed by the other panels that use it.
PANELS_BY_KIND = {
    "corpus": ("corpus", "train", "topics", "codebook"),
    "model": ("explain", "train"),
    "clustering": ("topics",),
    "coding": ("codebook",),
}


class Shell(Session):
    """A session extended with the menus, the settings and navigation requests."""

    panel_requested = Signal(str, object)
    open_requested = Signal(object)
    dialogs: Dialogs

    def __init__(self, parent: QObject, settings: QSettings, dialogs: Dialogs, menus: MenuRegistry) -> None:
        super().__init__(parent, dialogs)
        self.settings, self.menus = settings, menus
        self.active_panel = ""
        self.workspace.changed.connect(menus.update_enabled)
        self.jobs.changed.connect(menus.update_enabled)

    def go_to(self, panel: str, item_id: str | None = None, **request: Any) -> None:
        """Select the item `item_id` and show `panel`. Any keywords are passed to its `handle_request`."""
        if item_id and self.workspace.get(item_id):
            self.workspace.set_current(item_id)
        self.panel_requested.emit(panel, request)

    def show_item(self, item: Item) -> None:
        """Select `item`, and show its primary panel unless the active panel also uses it."""
        panels = PANELS_BY_KIND[item.kind]
        self.go_to(self.active_panel if self.active_panel in panels else panels[0], item.id)

    def open_paths(self, paths: Sequence[Path]) -> None:
        """Open `paths` as if they had been dropped on the window."""
        self.open_requested.emit(list(paths))
