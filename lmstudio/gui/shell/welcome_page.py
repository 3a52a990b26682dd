"""The page that is shown while the workspace is empty."""

from collections.abc import Callable
from functools import partial

from PySide6.QtCore import Qt
from PySide6.QtGui import QIcon
from PySide6.QtWidgets import QLabel, QVBoxLayout, QWidget

from lmstudio.gui.shell.file_opener import FileOpener
from lmstudio.gui.widgets.buttons import ActionButton, create_button
from lmstudio.gui.widgets.labels import Label
from lmstudio.gui.widgets.layout import SPACING, Card, row
from lmstudio.gui.widgets.theme import ICON_DIRECTORY

_INTRODUCTION = """Text files, PDF, Word, web pages, tables, or a folder or zip of them.
Saved models, ARPA and KenLM files, and projects open too.

Train a model and see why each word got its probability, or group the documents by topic.
Nothing leaves this computer."""


class WelcomePage(QWidget):
    def __init__(self, opener: FileOpener, go_to: Callable[..., object]) -> None:
        super().__init__()
        icon = QLabel(pixmap=QIcon(str(ICON_DIRECTORY / "lmstudio.svg")).pixmap(72))
        card = Card()
        card.body.setSpacing(14)
        card.body.addStretch(2)
        for label in (icon, Label("Drop some text here", "title"), Label(_INTRODUCTION, "muted", wrap=True)):
            label.setAlignment(Qt.AlignmentFlag.AlignCenter)
            card.body.addWidget(label)
        sample_button = ActionButton(
            opener.sample_action, "Try the sample", "primary", "Short articles on five topics"
        )
        open_buttons = (
            ActionButton(opener.open_files_action, "Open files…"),
            ActionButton(opener.open_directory_action, "Open a folder…"),
        )
        card.body.addLayout(row(None, sample_button, *open_buttons, None))
        hebrew_button = ActionButton(opener.hebrew_sample_action, "Try the Hebrew sample", "link")
        blackboard_button = create_button(
            "Open the Blackboard", lambda: go_to("blackboard"), "link", "Worked examples, with no corpus"
        )
        card.body.addLayout(row(None, hebrew_button, blackboard_button, None))
        tour_buttons = (
            create_button(
                text, partial(go_to, "blackboard", tour=language), "link", "A lecture, one line at a time"
            )
            for text, language in (("Take the guided tour", "english"), ("Take the tour in Hebrew", "hebrew"))
        )
        card.body.addLayout(row(None, *tour_buttons, None))
        card.body.addStretch(3)
        layout = QVBoxLayout(self)
        layout.setContentsMargins(0, SPACING, 0, 0)
        layout.addWidget(card)
