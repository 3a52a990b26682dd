"""The base class of built-in and plugin panels."""

from collections.abc import Callable
from typing import Any

from PySide6.QtCore import Signal
from PySide6.QtGui import QAction
from PySide6.QtWidgets import QVBoxLayout, QWidget

from lmstudio.gui.shell.menus import Shortcut
from lmstudio.gui.shell.services import Shell
from lmstudio.gui.widgets.layout import SPACING


class Panel(QWidget):
    """A tab of the main window. A subclass adds its widgets to `self.body` and populates them in `refresh`.

    The tab's title comes from the entry point's name. Every panel is constructed just after the window opens,
    to register its menu actions, so the constructor must be fast. Slow work belongs in `refresh` or in a job.
    """

    activation_requested = Signal()
    status_changed = Signal()

    def __init__(self, shell: Shell) -> None:
        super().__init__()
        self.shell = shell
        self.workspace, self.jobs, self.dialogs = shell.workspace, shell.jobs, shell.dialogs
        self.status = ""
        self.body = QVBoxLayout(self)
        self.body.setContentsMargins(0, SPACING, 0, 0)
        self.body.setSpacing(SPACING)

    def refresh(self) -> None:
        """Update the widgets when the panel is activated, and on each workspace change while it is active.

        A hidden panel is also refreshed after an item is removed, so that it releases its references to the
        item.
        """

    def handle_request(self, request: dict[str, Any]) -> None:
        """Handle the keywords `request` that were passed to `shell.go_to`. Called after `refresh`."""

    def restyle(self) -> None:
        """Update the widgets after a change of theme or zoom."""

    def set_status(self, text: str) -> None:
        """Show `text` at the left of the status bar while this panel is active."""
        self.status = text
        self.status_changed.emit()

    def add_action(
        self,
        menu: str,
        text: str,
        slot: Callable[[], object],
        shortcut: Shortcut = "",
        enabled: Callable[[], object] | None = None,
    ) -> QAction:
        """Add an action to `menu` that activates this panel and then calls `slot`.

        `enabled` is evaluated when the workspace or the jobs change, and on `update_actions`.
        """

        def activate_and_call() -> None:
            self.activation_requested.emit()
            if enabled is None or enabled():
                slot()

        return self.shell.menus.add(self, menu, text, activate_and_call, shortcut, enabled)

    def update_actions(self) -> None:
        self.shell.menus.update_enabled()

    def heightForWidth(self, width: int) -> int:
        """Return the minimum height at `width`, so that a wrapped label alone does not cause scrolling."""
        return self.body.totalMinimumHeightForWidth(width)
