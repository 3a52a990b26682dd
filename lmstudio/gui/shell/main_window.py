"""The main window, which assembles the shell, accepts drops and persists its layout."""

from collections.abc import Sequence
from pathlib import Path

from PySide6.QtCore import QByteArray, QEvent, QSettings, Qt, QTimer
from PySide6.QtGui import QCloseEvent, QDragEnterEvent, QDropEvent, QKeyEvent, QKeySequence
from PySide6.QtWidgets import QMainWindow, QSplitter, QVBoxLayout, QWidget

from lmstudio.core.errors import LmstudioError
from lmstudio.gui.session.project_files import ProjectManager
from lmstudio.gui.session.recovery import RecoveryManager
from lmstudio.gui.session.session import UndoHistory
from lmstudio.gui.shell.appearance import ThemeController, ZoomController
from lmstudio.gui.shell.dialogs import Dialogs
from lmstudio.gui.shell.file_opener import FileOpener
from lmstudio.gui.shell.help_menu import HelpMenu
from lmstudio.gui.shell.menus import MenuId, MenuRegistry, add_history_actions, add_project_actions
from lmstudio.gui.shell.panel_host import PanelHost
from lmstudio.gui.shell.services import Shell
from lmstudio.gui.shell.sidebar import Sidebar
from lmstudio.gui.shell.status_bar import StatusBar
from lmstudio.gui.shell.welcome_page import WelcomePage
from lmstudio.gui.widgets.notice import Notice, replace_option_names
from lmstudio.gui.widgets.theme import get_zoom


class MainWindow(QMainWindow):
    """The application's window. Snapshots of unsaved work are written to `recovery_directory`."""

    def __init__(self, settings: QSettings, dialogs: Dialogs, recovery_directory: Path) -> None:
        super().__init__()
        self.setAcceptDrops(True)
        self._can_close = False
        # Menu actions appear in the order in which these components are created.
        self.shell = shell = Shell(self, settings, dialogs, MenuRegistry(self.menuBar()))
        self.zoom = ZoomController(shell)
        theme_controller = ThemeController(shell)
        self.notice = Notice()
        self.projects = ProjectManager(shell)
        self.opener = opener = FileOpener(shell, self.projects, self.notice)
        add_project_actions(shell.menus, self.projects)
        self.recovery = RecoveryManager(shell, self.projects, recovery_directory)
        add_history_actions(shell.menus, UndoHistory(shell, recovery_directory))
        self.sidebar = Sidebar(shell)
        self.status = StatusBar(shell)
        welcome = WelcomePage(opener, shell.go_to)
        self.pages = PanelHost(shell, welcome)
        shell.menus.add(self, MenuId.VIEW, "Sidebar or &Panel", self._toggle_focus, "F6")
        self.zoom.add_actions()
        self._full_screen_action = shell.menus.add(
            self, MenuId.VIEW, "&Full Screen", self._toggle_full_screen
        )
        self._full_screen_action.setShortcuts([QKeySequence("F11"), QKeySequence("Ctrl+Shift+F")])
        self._full_screen_action.setCheckable(True)
        theme_controller.add_actions()
        self.help = HelpMenu(shell, self)
        shell.menus.add(self, MenuId.FILE, "&Quit", self.close, "Ctrl+Q")
        self._build_layout()
        self._update_title()

        theme_controller.changed.connect(self.pages.restyle)
        self.zoom.changed.connect(self.pages.restyle)
        shell.jobs.failed.connect(self._show_error)
        shell.workspace.unsaved_changed.connect(self._update_title)
        self.projects.path_changed.connect(self._update_title)
        self.projects.opened.connect(self.notice.clear)
        self.pages.status_changed.connect(self.status.summary.setText)
        for signal in (self.pages.tabs.currentChanged, self.projects.opened):
            signal.connect(self.sidebar.sync_with_panel)
        for signal in (self.pages.tabs.currentChanged, self.zoom.changed):
            signal.connect(self._update_sidebar_visibility)
        self._update_sidebar_visibility()
        QTimer.singleShot(0, self, self.pages.load_panels)

    def start(self, paths: Sequence[Path]) -> None:
        """Offer crash recovery, then open the command-line `paths`."""
        self.recovery.offer_recovery(lambda: self.shell.open_paths(paths))

    def dragEnterEvent(self, event: QDragEnterEvent) -> None:
        data = event.mimeData()
        is_external_text = data.hasText() and not data.hasUrls() and event.source() is None
        if is_external_text or any(url.isLocalFile() for url in data.urls()):
            # Accepting a move would tell the file manager to delete the file.
            event.setDropAction(Qt.DropAction.CopyAction)
            event.accept()

    def dropEvent(self, event: QDropEvent) -> None:
        event.setDropAction(Qt.DropAction.CopyAction)
        event.accept()
        self.opener.open_mime_data(event.mimeData())

    def changeEvent(self, event: QEvent) -> None:
        """Track the full-screen state, which the window manager can change too."""
        if event.type() == QEvent.Type.WindowStateChange:
            self._full_screen_action.setChecked(self.isFullScreen())
            self._update_sidebar_visibility()
        super().changeEvent(event)

    def keyPressEvent(self, event: QKeyEvent) -> None:
        if event.key() == Qt.Key.Key_Escape and self.isFullScreen():
            self._toggle_full_screen()
        else:
            super().keyPressEvent(event)

    def closeEvent(self, event: QCloseEvent) -> None:
        if not self._can_close and self._confirm_abort_writes():
            # This may first save in a job, and then close the window again.
            self.projects.confirm_discard(self._allow_closing)
        event.setAccepted(self._can_close)
        if self._can_close:
            self.shell.settings.setValue("geometry", self.saveGeometry())
            if self.sidebar.isVisible():
                self.shell.settings.setValue("sidebar", self._splitter.saveState())
            self.shell.settings.setValue("panel", self.shell.active_panel)
            self.shell.settings.sync()
            self.hide()
            self.shell.jobs.close()
            self.recovery.close()
            self.shell.workspace.undo_stack.clear()

    def _update_sidebar_visibility(self) -> None:
        """Hide the sidebar in full screen, and beside a zoomed Blackboard, whose cards need the width."""
        is_projected = self.pages.current_name == "blackboard" and get_zoom() > 1
        self.sidebar.setVisible(not (self.isFullScreen() or is_projected))

    def _confirm_abort_writes(self) -> bool:
        names = [job.key.name for job in self.shell.jobs.get_visible_jobs() if isinstance(job.key, Path)]
        question = (
            f"{', '.join(names)}: still being written. Quitting leaves the earlier file, if any, as it is."
        )
        return not names or bool(self.shell.dialogs.ask(question, {True: "Quit"}))

    def _allow_closing(self) -> None:
        self._can_close = True
        QTimer.singleShot(0, self, lambda: self.isVisible() and self.close())

    def _show_error(self, error: LmstudioError) -> None:
        """Show `error` above those still displayed, since several files can fail in one drop."""
        previous_lines = self.notice.text().splitlines() if self.notice.property("role") == "error" else []
        lines = [line for line in previous_lines if line.lower() != replace_option_names(str(error)).lower()]
        self.notice.show_error("\n".join([str(error), *lines[:3]]))

    def _update_title(self) -> None:
        self.setWindowTitle(f"{self.projects.name.replace('[*]', '[*][*]')}[*] – lmstudio")
        self.setWindowModified(self.shell.workspace.has_unsaved_changes)

    def _toggle_full_screen(self) -> None:
        self.setWindowState(self.windowState() ^ Qt.WindowState.WindowFullScreen)
        if self.isFullScreen():
            self.shell.show_status("Esc or F11 leaves the full screen")

    def _toggle_focus(self) -> None:
        (self.pages.tabs if self.sidebar.list.hasFocus() else self.sidebar.list).setFocus()

    def _build_layout(self) -> None:
        content = QWidget()
        column = QVBoxLayout(content)
        column.setContentsMargins(8, 2, 12, 9)
        column.addWidget(self.pages, 1)
        column.addWidget(self.notice)
        self._splitter = QSplitter(childrenCollapsible=False)
        self._splitter.addWidget(self.sidebar)
        self._splitter.addWidget(content)
        self._splitter.setSizes([220, 1060])
        self.setCentralWidget(self._splitter)
        self.setStatusBar(self.status)
        # Reserve height for the title bar, or the status bar would be off screen.
        available_size = self.screen().availableSize()
        self.resize(min(1280, available_size.width()), min(800, available_size.height() - 40))
        for key, restore in (("geometry", self.restoreGeometry), ("sidebar", self._splitter.restoreState)):
            if isinstance(state := self.shell.settings.value(key), QByteArray):
                restore(state)
        # Full-screen mode is not restored, because it would hide the sidebar without explanation.
        self.setWindowState(self.windowState() & ~Qt.WindowState.WindowFullScreen)
        self.pages.show_panel(str(self.shell.settings.value("panel", "")))
