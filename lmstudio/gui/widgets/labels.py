"""Labels that render their text as plain text, never as markup."""

from typing import Literal

from PySide6.QtCore import QSize, Qt
from PySide6.QtGui import QPainter, QPaintEvent
from PySide6.QtWidgets import QLabel

from lmstudio.gui.widgets.theme import create_scaled_font
from lmstudio.gui.widgets.user_text import format_tooltip

LabelRole = Literal["", "muted", "heading", "title", "warning", "drop"]


class Label(QLabel):
    def __init__(self, text: str = "", role: LabelRole = "", *, wrap: bool = False) -> None:
        super().__init__()
        self.setTextFormat(Qt.TextFormat.PlainText)
        self.setWordWrap(wrap)
        self.setProperty("role", role)
        if role in ("heading", "title"):
            self.setFont(create_scaled_font(0.9 if role == "heading" else 1.7, bold=True))
        self.setText(text)


class ElidedLabel(Label):
    """A single-line label that elides its text to fit, and then shows the full text as a tooltip."""

    def minimumSizeHint(self) -> QSize:
        return QSize(0, super().minimumSizeHint().height())

    def paintEvent(self, event: QPaintEvent) -> None:
        area, line = self.contentsRect(), " ".join(self.text().splitlines())
        elided_text = self.fontMetrics().elidedText(line, Qt.TextElideMode.ElideRight, area.width())
        self.setToolTip("" if elided_text == line else format_tooltip(self.text()))
        with QPainter(self) as painter:
            painter.setLayoutDirection(Qt.LayoutDirection.LeftToRight)
            painter.drawText(area, self.alignment(), elided_text)
