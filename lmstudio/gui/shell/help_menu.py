"""The Help menu: the guide, the plugin list and the About box."""

from importlib.metadata import version
from importlib.resources import files

from PySide6.QtCore import QObject
from PySide6.QtGui import QKeySequence
from PySide6.QtWidgets import (
    QDialog,
    QDialogButtonBox,
    QTextBrowser,
    QTreeWidget,
    QTreeWidgetItem,
    QVBoxLayout,
    QWidget,
)

from lmstudio.core import plugins
from lmstudio.core.progress import Progress
from lmstudio.gui.shell.menus import MenuId
from lmstudio.gui.shell.services import Shell
from lmstudio.gui.widgets.layout import Card
from lmstudio.gui.widgets.theme import create_scaled_font
from lmstudio.gui.widgets.user_text import format_tooltip


class HelpMenu(QObject):
    """Shows help pages as modeless dialogs, so that the guide can stay open during work."""

    def __init__(self, shell: Shell, window: QWidget) -> None:
        super().__init__(shell)
        self._shell, self._window = shell, window
        self.pages: dict[str, QDialog] = {}
        shell.menus.add(self, MenuId.HELP, "&Guide", self._show_guide, QKeySequence.StandardKey.HelpContents)
        shell.menus.add(self, MenuId.HELP, "&Plugins", self._find_plugins)
        shell.menus.add(self, MenuId.HELP, "&About lmstudio", self._show_about)

    def _show_guide(self) -> None:
        browser = QTextBrowser()
        browser.setFont(create_scaled_font(1.1))
        browser.setMarkdown(files("lmstudio_resources").joinpath("guide.md").read_text("utf-8"))
        self._show_page("guide", "Guide", browser)

    def _find_plugins(self) -> None:
        def load_plugins(progress: Progress) -> list[plugins.PluginStatus]:
            records = []
            for group in plugins.GROUPS:
                progress(group)
                records += plugins.load_plugins(group)[1]
            return records

        self._shell.jobs.run("Checking the plugins", load_plugins, self._show_plugins, key=self)

    def _show_plugins(self, records: list[plugins.PluginStatus]) -> None:
        tree = QTreeWidget()
        tree.setRootIsDecorated(False)
        tree.setHeaderLabels(["Kind", "Name", "Package", "State"])
        for record in sorted(records, key=lambda record: not record.error_message):
            cells = [record.group, record.name, record.package, record.error_message or "loaded"]
            QTreeWidgetItem(tree, cells).setToolTip(3, format_tooltip(record.error_message))
        for column in range(3):
            tree.resizeColumnToContents(column)
            tree.setColumnWidth(column, tree.columnWidth(column) + 20)
        self._show_page("plugins", "Plugins", tree)

    def _show_about(self) -> None:
        self._shell.dialogs.show_message(
            f"lmstudio {version('lmstudio-ngram')}\n\nN-gram language models and topic clustering that show "
            "their arithmetic. Your text never leaves this computer.\n\nMIT licence. It uses Qt through "
            "PySide6, under the LGPL. The sample is model-written and model-labelled."
        )

    def _show_page(self, page_id: str, title: str, content: QWidget) -> None:
        if page_id not in self.pages:
            page = self.pages[page_id] = QDialog(self._window)
            page.setWindowTitle(title)
            content.setAccessibleName(title)
            buttons = QDialogButtonBox(QDialogButtonBox.StandardButton.Close)
            buttons.rejected.connect(page.reject)
            layout = QVBoxLayout(page)
            layout.addWidget(Card("", content))
            layout.addWidget(buttons)
            page.resize(min(700, self._window.width()), min(680, self._window.height()))
        self.pages[page_id].show()
        self.pages[page_id].raise_()
