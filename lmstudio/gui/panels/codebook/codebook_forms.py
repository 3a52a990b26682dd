"""The page on which a codebook is typed, and the dialog that edits one code."""

from collections.abc import Callable

from PySide6.QtWidgets import QApplication, QDialog, QDialogButtonBox, QFormLayout, QLineEdit, QTextEdit

from lmstudio.core.coding.codebook import CodingOptions
from lmstudio.core.errors import LmstudioError
from lmstudio.gui.widgets.form import CollapsibleCard, SettingsForm
from lmstudio.gui.widgets.labels import Label
from lmstudio.gui.widgets.layout import Card, row
from lmstudio.gui.widgets.notice import Notice
from lmstudio.gui.widgets.theme import create_scaled_font

_INSTRUCTIONS = (
    "Type or paste your themes, one on each line. A few words after a colon describe a theme and improve the "
    "result. Or drop a table with the columns code and description. No examples are needed."
)
_PLACEHOLDER = "Price: cost, value for money"


class StartPage(Card):
    """The editor of a new codebook. The panel adds its buttons to `buttons`."""

    def __init__(self) -> None:
        super().__init__()
        self.editor = QTextEdit(acceptRichText=False, tabChangesFocus=True, placeholderText=_PLACEHOLDER)
        self.editor.setAccessibleName("Codebook")
        self.editor.setFont(create_scaled_font(1.15))
        self.editor.setStyleSheet(
            "QTextEdit { border: 1px solid palette(mid); border-radius: 6px; padding: 6px }"
        )
        self.form = SettingsForm(CodingOptions, columns=4)
        options = CollapsibleCard(self.form)
        self.buttons = row(None, options.button)
        self.body.setContentsMargins(20, 16, 20, 16)
        self.body.setSpacing(10)
        self.body.addWidget(Label("What are your themes?", "title"))
        self.body.addWidget(Label(_INSTRUCTIONS, "muted", wrap=True))
        self.body.addWidget(self.editor, 1)
        self.body.addWidget(options)
        self.body.addLayout(self.buttons)


class CodeDialog(QDialog):
    """Asks for a code's name and description. It stays open while `validate(name, description)` raises."""

    def __init__(
        self, title: str, name: str, description: str, validate: Callable[[str, str], object]
    ) -> None:
        super().__init__(QApplication.activeWindow())
        self.setWindowTitle(title)
        self._validate, self.notice = validate, Notice()
        self.name = QLineEdit(name)
        self.description = QLineEdit(description, placeholderText="A few words that such a text would use")
        self.description.setMinimumWidth(56 * self.fontMetrics().averageCharWidth())
        buttons = QDialogButtonBox(
            QDialogButtonBox.StandardButton.Ok | QDialogButtonBox.StandardButton.Cancel
        )
        buttons.accepted.connect(self.accept)
        buttons.rejected.connect(self.reject)
        layout = QFormLayout(self)
        layout.addRow("&Name", self.name)
        layout.addRow("&Description", self.description)
        layout.addRow(self.notice)
        layout.addRow(buttons)
        self.name.selectAll()

    def accept(self) -> None:
        try:
            self._validate(self.name.text(), self.description.text())
        except LmstudioError as error:
            self.notice.show_error(error)
            self.adjustSize()
        else:
            super().accept()
