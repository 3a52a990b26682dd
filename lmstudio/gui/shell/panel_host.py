"""The tab container. After the window opens, panels are imported on a worker and built one at a time."""

from importlib import import_module
from typing import Any

from PySide6.QtCore import QByteArray, Qt, Signal
from PySide6.QtGui import QAction
from PySide6.QtWidgets import QFrame, QScrollArea, QSplitter, QStackedWidget, QTabBar, QVBoxLayout, QWidget

from lmstudio.core import plugins
from lmstudio.gui.panel import Panel
from lmstudio.gui.shell.exception_handler import LOGGER
from lmstudio.gui.shell.menus import MenuId
from lmstudio.gui.shell.services import Shell
from lmstudio.gui.widgets.labels import Label
from lmstudio.gui.widgets.user_text import escape_mnemonics

_PANELS_REQUIRING_TEXT = ("corpus", "train", "explain", "topics", "codebook")
_BUILTIN_PANELS = (*_PANELS_REQUIRING_TEXT, "blackboard")


class PanelHost(QWidget):
    """Hosts the panels. While the workspace is empty, `welcome` replaces those that require a text."""

    status_changed = Signal(str)
    loaded = Signal()

    def __init__(self, shell: Shell, welcome: QWidget) -> None:
        super().__init__()
        installed = plugins.list_plugins("panels")
        self.names = [name for name in _BUILTIN_PANELS if name in installed] + sorted(
            set(installed) - set(_BUILTIN_PANELS)
        )
        self.panels: dict[str, Panel] = {}
        self._shell, self._welcome = shell, welcome
        self._scroll_areas: dict[str, QScrollArea] = {}
        self._pending_requests: dict[str, Any] = {}
        self._is_refreshing = self._needs_refresh = False
        self._loading_label = Label("Loading…", "muted")
        self._loading_label.setAlignment(Qt.AlignmentFlag.AlignCenter)
        self.tabs = QTabBar(expanding=False)
        self.tabs.setAccessibleName("Panels")
        self._stack = QStackedWidget()
        self._stack.addWidget(welcome)
        self._stack.addWidget(self._loading_label)
        separator = QFrame()
        separator.setObjectName("rule")
        layout = QVBoxLayout(self)
        layout.setContentsMargins(0, 0, 0, 0)
        layout.setSpacing(0)
        layout.addWidget(self.tabs)
        layout.addWidget(separator)
        layout.addWidget(self._stack, 1)
        self._actions = {name: self._add_tab(name, index) for index, name in enumerate(self.names, 1)}
        self.tabs.currentChanged.connect(self._refresh)
        self.tabs.tabBarClicked.connect(
            lambda index: self._activate_panel(self.names[index] if index >= 0 else "")
        )
        shell.workspace.changed.connect(self._refresh)
        shell.workspace.removed.connect(self._refresh_hidden_panels)
        shell.panel_requested.connect(self.show_panel)
        self._refresh()

    @property
    def current_name(self) -> str:
        return self.names[self.tabs.currentIndex()] if self.names else ""

    def show_panel(self, name: str, request: dict[str, Any] | None = None) -> None:
        """Switch to the panel `name`, and pass `request` to its `handle_request`."""
        if name not in self.names:
            return
        self.tabs.setCurrentIndex(self.names.index(name))
        if request:
            self._pending_requests = {name: request}
            self._refresh()

    def load_panels(self) -> None:
        """Load the remaining panels in sequence, starting with the active one."""
        pending_names = [
            name for name in (self.current_name, *self.names) if name and name not in self.panels
        ]
        if not pending_names:
            self._report_broken_smoothers()
            self.loaded.emit()
            return
        name = pending_names[0]
        self._shell.jobs.run(
            "Loading",
            lambda _: _import_panel(name),
            lambda panel_class: self._build_panel(name, panel_class),
            on_error=lambda error: self._skip_panel(name, error),
            on_end=self.load_panels,
            quiet=True,
            exclusive=True,
        )

    def restyle(self) -> None:
        for panel in self.panels.values():
            panel.restyle()

    def _add_tab(self, name: str, index: int) -> QAction:
        title = escape_mnemonics(name.replace("_", " ").replace("-", " ").capitalize())
        self.tabs.addTab(title)
        shortcut = f"Ctrl+{index}" if index < 10 else ""
        return self._shell.menus.add(
            self, MenuId.VIEW, f"{title} Panel", lambda: self._activate_panel(name), shortcut
        )

    def _activate_panel(self, name: str) -> None:
        """Show the panel `name` at the user's request, and focus its text input if it has one."""
        self.show_panel(name)
        if (panel := self.panels.get(name)) and panel.isVisible() and panel.focusProxy():
            panel.setFocus()

    def _build_panel(self, name: str, panel_class: type[Panel]) -> None:
        existing_actions = self._shell.menus.get_actions()
        try:
            panel = panel_class(self._shell)
            panel.activation_requested.connect(lambda: self.show_panel(name))
        except Exception as error:
            LOGGER.exception("the panel %s is broken", name)
            self._shell.menus.remove_actions_except(existing_actions)
            self._skip_panel(
                name, plugins.PluginError(f"the panel {name} is broken ({type(error).__name__}: {error})")
            )
            return
        panel.status_changed.connect(self._emit_status)
        self._persist_splitters(name, panel)
        scroll_area = QScrollArea(widgetResizable=True)
        scroll_area.setFrameShape(QFrame.Shape.NoFrame)
        scroll_area.setFocusPolicy(Qt.FocusPolicy.NoFocus)
        self.panels[name], self._scroll_areas[name] = panel, scroll_area
        self._stack.addWidget(scroll_area)
        scroll_area.setWidget(panel)
        self._shell.menus.update_enabled()
        if name == self.current_name:
            self._refresh()

    def _persist_splitters(self, name: str, panel: Panel) -> None:
        settings, splitters = self._shell.settings, panel.findChildren(QSplitter)
        for index, splitter in enumerate(splitters, 1):
            key = f"{name}/splitter-{index}-of-{len(splitters)}"
            if isinstance(state := settings.value(key), QByteArray):
                splitter.restoreState(state)
            splitter.splitterMoved.connect(lambda *_, k=key, s=splitter: settings.setValue(k, s.saveState()))

    def _report_broken_smoothers(self) -> None:
        """Report the smoothers that failed to load, which unlike readers and exporters raise no later
        error.
        """
        for record in plugins.load_plugins("smoothing")[1]:
            if record.error_message:
                self._report_broken_plugin(record.error_message)

    def _report_broken_plugin(self, error: object) -> None:
        self._shell.jobs.failed.emit(plugins.PluginError(f"{error}, so it is left out"))

    def _skip_panel(self, name: str, error: Exception) -> None:
        index = self.names.index(name)
        del self.names[index]
        self.tabs.removeTab(index)
        self._actions[name].setVisible(False)
        self._report_broken_plugin(error)

    def _refresh(self) -> None:
        # If a panel modifies the workspace during its refresh, refresh it again rather than reentrantly.
        self._needs_refresh = True
        if self._is_refreshing:
            return
        self._is_refreshing = True
        try:
            while self._needs_refresh:
                self._needs_refresh = False
                self._display_panel(self.current_name)
        finally:
            self._is_refreshing = False
        self._emit_status()
        self._shell.menus.update_enabled()

    def _display_panel(self, name: str) -> None:
        workspace, self._shell.active_panel = self._shell.workspace, name
        show_welcome = name in _PANELS_REQUIRING_TEXT and not workspace.items() and not workspace.editor_text
        self._stack.setCurrentWidget(
            self._welcome if show_welcome else self._scroll_areas.get(name, self._loading_label)
        )
        if panel := self.panels.get(name):
            panel.refresh()
            if request := self._pending_requests.pop(name, None):
                panel.handle_request(request)

    def _refresh_hidden_panels(self) -> None:
        """Refresh the hidden panels, so that they release their references to removed items."""
        for name in self.panels.keys() - {self.current_name}:
            self.panels[name].refresh()

    def _emit_status(self) -> None:
        panel = self.panels.get(self.current_name)
        self.status_changed.emit(panel.status if panel else "")


def _import_panel(name: str) -> Any:
    # Concurrent imports of a large library can see it partially initialized, so this job is exclusive.
    import_module("lmstudio.api.reading")
    plugins.load_plugins("smoothing")
    return plugins.load_plugin("panels", name)
