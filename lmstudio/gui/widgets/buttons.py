"""Push buttons, standalone or bound to menu actions."""

from collections.abc import Callable, Iterable
from typing import Literal

from PySide6.QtGui import QAction, QKeySequence
from PySide6.QtWidgets import QMenu, QPushButton

from lmstudio.gui.widgets.user_text import escape_mnemonics, format_tooltip

ButtonRole = Literal["", "primary", "link"]


def create_button(text: str, slot: Callable[[], object], role: ButtonRole = "", tip: str = "") -> QPushButton:
    button = QPushButton(escape_mnemonics(text))
    button.setProperty("role", role)
    button.setToolTip(format_tooltip(tip))
    button.clicked.connect(lambda: slot())
    return button


class ActionButton(QPushButton):
    """A button that triggers `action` and mirrors its enabled state. `text` overrides the action's text."""

    def __init__(self, action: QAction, text: str = "", role: ButtonRole = "", tip: str = "") -> None:
        super().__init__(text or action.text().replace("&", ""))
        shortcut = action.shortcut().toString(QKeySequence.SequenceFormat.NativeText)
        self.setProperty("role", role)
        self.setToolTip(format_tooltip(f"{tip or action.iconText()} ({shortcut})" if shortcut else tip))
        self.setEnabled(action.isEnabled())
        action.enabledChanged.connect(self.setEnabled)
        self.clicked.connect(action.trigger)


class MenuButton(QPushButton):
    """A button with a popup menu of `actions`. `update_enabled` is called before the menu is shown."""

    def __init__(self, text: str, actions: Iterable[QAction], update_enabled: Callable[[], None]) -> None:
        super().__init__(f"{text} ▾")
        self.setAccessibleName(text)
        menu = QMenu(self)
        menu.addActions(list(actions))
        menu.aboutToShow.connect(update_enabled)
        self.clicked.connect(lambda: menu.popup(self.mapToGlobal(self.rect().bottomLeft())))
