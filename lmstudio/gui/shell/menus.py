"""The menu bar, and the actions for projects, undo and redo."""

from collections.abc import Callable, Iterable
from enum import StrEnum

from PySide6.QtCore import QObject
from PySide6.QtGui import QAction, QKeySequence
from PySide6.QtWidgets import QMenu, QMenuBar

from lmstudio.gui.session.project_files import ProjectManager
from lmstudio.gui.session.session import UndoHistory
from lmstudio.gui.widgets.user_text import escape_mnemonics

Shortcut = str | QKeySequence.StandardKey
_STANDARD_KEYS = QKeySequence.StandardKey


class MenuId(StrEnum):
    """The built-in menus. Plugins pass these values to `Panel.add_action` as plain strings."""

    FILE = "File"
    EDIT = "Edit"
    CORPUS = "Corpus"
    MODEL = "Model"
    EXPLAIN = "Explain"
    TOPICS = "Topics"
    CODEBOOK = "Codebook"
    BOARD = "Board"
    VIEW = "View"
    HELP = "Help"


_CAPTIONS = {
    MenuId.FILE: "&File",
    MenuId.EDIT: "&Edit",
    MenuId.CORPUS: "&Corpus",
    MenuId.MODEL: "&Model",
    MenuId.EXPLAIN: "E&xplain",
    MenuId.TOPICS: "&Topics",
    MenuId.CODEBOOK: "C&odebook",
    MenuId.BOARD: "&Board",
    MenuId.VIEW: "&View",
    MenuId.HELP: "&Help",
}


class MenuRegistry(QObject):
    """Adds actions to the menu bar, and keeps their enabled state up to date."""

    def __init__(self, menu_bar: QMenuBar) -> None:
        super().__init__(menu_bar)
        self._menu_bar = menu_bar
        self._menus: dict[str, QMenu] = {key: menu_bar.addMenu(caption) for key, caption in _CAPTIONS.items()}
        self._enabled_predicates: dict[QAction, Callable[[], object]] = {}
        self._last_owner: dict[str, QObject] = {}
        for menu in self._menus.values():
            menu.aboutToShow.connect(self.update_enabled)

    def get_menu(self, name: str) -> QMenu:
        """Return the menu `name`, creating it if it does not exist."""
        if name not in self._menus:
            self._menus[name] = QMenu(name, self._menu_bar)
            self._menus[name].aboutToShow.connect(self.update_enabled)
            self._menu_bar.insertMenu(self._menus[MenuId.VIEW].menuAction(), self._menus[name])
        return self._menus[name]

    def add(
        self,
        owner: QObject,
        menu: str,
        text: str,
        slot: Callable[[], object],
        shortcut: Shortcut = "",
        enabled: Callable[[], object] | None = None,
    ) -> QAction:
        """Add an action that calls `slot` and is enabled while `enabled()` is true.

        Separators group the actions by `owner`.
        """
        action = QAction(text, owner)
        if isinstance(shortcut, str):
            action.setShortcut(QKeySequence(shortcut))
        else:
            action.setShortcuts(shortcut)
        # Check again, because a button can be clicked before its enabled state is updated.
        action.triggered.connect(lambda: slot() if enabled is None or enabled() else None)
        if self._last_owner.get(menu, owner) is not owner:
            self.get_menu(menu).addSeparator()
        self._last_owner[menu] = owner
        self.get_menu(menu).addAction(action)
        if enabled:
            self._enabled_predicates[action] = enabled
        return action

    def move_to_submenu(self, name: str, caption: str, actions: Iterable[QAction]) -> None:
        """Move `actions` from the menu `name` to a new submenu at its end."""
        menu = self.get_menu(name)
        submenu = self._menus[f"{name}/{caption}"] = menu.addMenu(caption)
        for action in actions:
            menu.removeAction(action)
            submenu.addAction(action)

    def remove_actions_except(self, retained_actions: set[QAction]) -> None:
        """Remove the actions not in `retained_actions`, such as those of a panel whose constructor failed."""
        for menu in self._menus.values():
            for action in set(menu.actions()) - retained_actions:
                menu.removeAction(action)
                self._enabled_predicates.pop(action, None)

    def get_actions(self) -> set[QAction]:
        return {action for menu in self._menus.values() for action in menu.actions()}

    def update_enabled(self) -> None:
        for action, enabled in self._enabled_predicates.items():
            action.setEnabled(bool(enabled()))


def add_project_actions(menus: MenuRegistry, projects: ProjectManager) -> None:
    menus.add(projects, MenuId.FILE, "&New Project", projects.new_project, _STANDARD_KEYS.New)
    menus.add(projects, MenuId.FILE, "&Save Project", projects.save, _STANDARD_KEYS.Save, projects.can_save)
    menus.add(projects, MenuId.FILE, "Save Project &As…", projects.save_as, "Ctrl+Shift+S", projects.can_save)


def add_history_actions(menus: MenuRegistry, history: UndoHistory) -> None:
    stack = history.stack
    undo = menus.add(history, MenuId.EDIT, "&Undo", history.undo, _STANDARD_KEYS.Undo, stack.canUndo)
    redo = menus.add(history, MenuId.EDIT, "&Redo", stack.redo, _STANDARD_KEYS.Redo, stack.canRedo)
    stack.undoTextChanged.connect(
        lambda command_text: undo.setText(f"&Undo {escape_mnemonics(command_text)}".strip())
    )
    stack.redoTextChanged.connect(
        lambda command_text: redo.setText(f"&Redo {escape_mnemonics(command_text)}".strip())
    )
    for signal in (stack.undoTextChanged, stack.redoTextChanged):
        signal.connect(menus.update_enabled)
