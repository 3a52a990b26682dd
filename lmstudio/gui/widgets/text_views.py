"""Read-only text widgets with highlighted words."""

from bisect import bisect_left, bisect_right
from collections.abc import Sequence
from dataclasses import dataclass
from html import escape

from PySide6.QtCore import QEvent, QPoint, QPointF, QRectF, Qt, QUrl, Signal
from PySide6.QtGui import QColor, QHelpEvent, QPainter, QPaintEvent, QPen, QTextBlockFormat, QTextCursor
from PySide6.QtWidgets import QTextBrowser, QTextEdit, QToolTip

from lmstudio.core.comparison.excerpts import Excerpt
from lmstudio.gui.widgets.theme import blend_with_background, create_scaled_font, get_theme
from lmstudio.gui.widgets.user_text import format_tooltip, is_right_to_left, isolate_direction


class ExcerptList(QTextBrowser):
    """A list of excerpts, each with a link to its source and its highlighted words."""

    source_clicked = Signal(int)  # row index of the excerpt's document

    def __init__(self, name: str) -> None:
        super().__init__(openLinks=False)
        self.setAccessibleName(name)
        self.excerpts: Sequence[Excerpt] = ()
        self._color = ""
        self.anchorClicked.connect(self._on_anchor_clicked)

    def show_excerpts(self, excerpts: Sequence[Excerpt], color: str = "") -> None:
        self.excerpts, self._color = excerpts, color
        self.restyle()

    def restyle(self) -> None:
        self.setHtml("".join(map(self._format_excerpt, self.excerpts)))

    def _format_excerpt(self, excerpt: Excerpt) -> str:
        background = blend_with_background(self._color, 0.3).name(QColor.NameFormat.HexArgb)
        text = "".join(
            f'<span style="background: {background}; font-weight: 600">{escape(segment)}</span>'
            if is_highlighted
            else escape(segment)
            for segment, is_highlighted in excerpt.segments
        )
        direction = "rtl" if is_right_to_left("".join(segment for segment, _ in excerpt.segments)) else "ltr"
        link = f'<a href="row:{excerpt.row}" style="color: {get_theme().accent}; text-decoration: none">'
        source = escape(isolate_direction(excerpt.id)) + " (borderline)" * excerpt.is_borderline
        return (
            f'<p dir="{direction}" style="margin: 0"><small>{link}{source}</a></small></p>'
            f'<p dir="{direction}" style="margin: 1px 0 10px 0">{text}</p>'
        )

    def _on_anchor_clicked(self, url: QUrl) -> None:
        self.source_clicked.emit(int(url.path()))


@dataclass(frozen=True)
class Highlight:
    """A colored span, with `start` and `end` in UTF-16 code units.

    If `is_runner_up`, the span is also underlined, so that color is not the only indicator.
    """

    start: int
    end: int
    color: str
    opacity: float
    is_runner_up: bool
    word: str = ""
    tooltip_text: str = ""


class HighlightedText(QTextEdit):
    """Read-only text with highlights painted under some words."""

    def __init__(self, name: str, scale: float = 1) -> None:
        super().__init__(readOnly=True, tabChangesFocus=True)
        self.setAccessibleName(name)
        self.highlights: Sequence[Highlight] = ()
        font = create_scaled_font(scale)
        font.setWordSpacing(2)
        self.setFont(font)
        self.setUndoRedoEnabled(False)
        self.setMinimumHeight(2 * self.fontMetrics().height())

    def show_text(self, text: str, highlights: Sequence[Highlight] = ()) -> None:
        self.highlights = highlights
        self.clear()
        block_format = QTextBlockFormat()
        block_format.setLineHeight(5, QTextBlockFormat.LineHeightTypes.LineDistanceHeight.value)
        cursor = QTextCursor(self.document())
        cursor.beginEditBlock()
        cursor.setBlockFormat(block_format)
        cursor.insertText(text)
        # Blank lines get a reduced height, so that they do not fill a small card.
        block_format.setLineHeight(7, QTextBlockFormat.LineHeightTypes.FixedHeight.value)
        block = self.document().begin()
        while block.isValid():
            if block.length() == 1:
                QTextCursor(block).setBlockFormat(block_format)
            block = block.next()
        cursor.endEditBlock()
        self.setTextCursor(QTextCursor(self.document()))

    def get_highlight_at(self, point: QPoint) -> Highlight | None:
        return next(
            (
                highlight
                for highlight in self._get_highlights_between([point])
                if any(rect.contains(point) for rect in self.get_rects(highlight))
            ),
            None,
        )

    def get_rects(self, highlight: Highlight) -> list[QRectF]:
        block = self.document().findBlock(highlight.start)
        origin = block.layout().position() - QPointF(0, self.verticalScrollBar().value())
        runs = block.layout().glyphRuns(highlight.start - block.position(), highlight.end - highlight.start)
        return [run.boundingRect().translated(origin).adjusted(-2, -1, 2, 1) for run in runs]

    def paintEvent(self, event: QPaintEvent) -> None:
        area = self.viewport().rect().adjusted(0, -20, 0, 20)
        visible = self._get_highlights_between(
            [area.topLeft(), area.topRight(), area.bottomLeft(), area.bottomRight()]
        )
        with QPainter(self.viewport()) as painter:
            painter.setRenderHint(QPainter.RenderHint.Antialiasing)
            for highlight in (candidate for candidate in visible if candidate.opacity):
                rects = self.get_rects(highlight)
                painter.setPen(Qt.PenStyle.NoPen)
                painter.setBrush(blend_with_background(highlight.color, highlight.opacity))
                for rect in rects:
                    painter.drawRoundedRect(rect, 3.5, 3.5)
                if highlight.is_runner_up:
                    painter.setPen(
                        QPen(QColor(highlight.color), 1.5, Qt.PenStyle.DashLine, Qt.PenCapStyle.FlatCap)
                    )
                    for rect in rects:
                        painter.drawLine(rect.bottomLeft(), rect.bottomRight())
        super().paintEvent(event)

    def viewportEvent(self, event: QEvent) -> bool:
        if isinstance(event, QHelpEvent):
            highlight = self.get_highlight_at(event.pos())
            QToolTip.showText(
                event.globalPos(), format_tooltip(highlight.tooltip_text) if highlight else "", self
            )
            return True
        return super().viewportEvent(event)

    def _get_highlights_between(self, points: list[QPoint]) -> Sequence[Highlight]:
        positions = [self.cursorForPosition(point).position() for point in points]
        first = bisect_left(self.highlights, min(positions), key=lambda highlight: highlight.end)
        return self.highlights[
            first : bisect_right(self.highlights, max(positions), key=lambda highlight: highlight.start)
        ]
