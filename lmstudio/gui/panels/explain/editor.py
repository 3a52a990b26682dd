"""The Explain panel's text editor and its legend.

Highlights are painted under the visible words rather than set as character formats, so changing them causes
no text layout.
"""

from collections import defaultdict
from collections.abc import Callable
from functools import reduce

import numpy as np
from PySide6.QtCore import QEvent, QLineF, QMimeData, QPoint, QPointF, QRectF, QSize, QSizeF, Qt, Signal
from PySide6.QtGui import (
    QColor,
    QHelpEvent,
    QKeyEvent,
    QKeySequence,
    QPainter,
    QPaintEvent,
    QPen,
    QTextBlockFormat,
    QTextCursor,
)
from PySide6.QtWidgets import QSizePolicy, QTextEdit, QToolTip, QWidget

from lmstudio.core.arrays import IntArray
from lmstudio.core.explanation.text_analysis import TextAnalysis
from lmstudio.core.explanation.word_styles import WordStyle, get_word_styles
from lmstudio.gui.widgets.theme import blend_with_background, create_scaled_font, get_theme
from lmstudio.gui.widgets.user_text import Utf16Offsets, format_tooltip

_PEN_STYLES = {"dashed": Qt.PenStyle.DashLine, "dotted": Qt.PenStyle.DotLine}
_LEGEND_PADDING, _LEGEND_GAP = 5, 6
MAX_CHARACTERS = 250_000
_LINE_SPACING = 9


def paint_highlights(painter: QPainter, rects: list[QRectF], shade: WordStyle) -> None:
    """Fill `rects` with the color of `shade`, and underline them in its line style."""
    painter.setPen(Qt.PenStyle.NoPen)
    painter.setBrush(blend_with_background(shade.color, shade.opacity * (1.5 if get_theme().dark else 1)))
    for rect in rects:
        painter.drawRoundedRect(rect, 4, 4)
    if shade.underline == "none":
        return
    width = 1.1 if shade.underline in ("wavy", "double") else 1.8
    painter.setPen(
        QPen(
            QColor(shade.color),
            width,
            _PEN_STYLES.get(shade.underline, Qt.PenStyle.SolidLine),
            Qt.PenCapStyle.FlatCap,
        )
    )
    for rect in rects:
        left, right, bottom = rect.left() + 1.5, rect.right() - 1.5, rect.bottom() - 1
        if shade.underline == "wavy":
            steps = range(int((right - left) / 3) + 1)
            painter.drawPolyline([QPointF(left + 3 * step, bottom - 2.5 * (step % 2)) for step in steps])
            continue
        painter.drawLine(QPointF(left, bottom), QPointF(right, bottom))
        if shade.underline == "double":
            painter.drawLine(QPointF(left, bottom - 2.5), QPointF(right, bottom - 2.5))


class Legend(QWidget):
    def __init__(self) -> None:
        super().__init__()
        self.shades: list[WordStyle] = []
        self.setAccessibleName("Legend")
        self.setSizePolicy(QSizePolicy.Policy.Expanding, QSizePolicy.Policy.Fixed)

    def sizeHint(self) -> QSize:
        return QSize(100, self.fontMetrics().height() + 7)

    def set_shades(self, shades: list[WordStyle]) -> None:
        if shades != self.shades:
            self.shades = shades
            self.setAccessibleDescription(", ".join(shade.label for shade in shades))
            self.update()

    def paintEvent(self, event: QPaintEvent) -> None:
        with QPainter(self) as painter:
            painter.setRenderHint(QPainter.RenderHint.Antialiasing)
            left = 0.0
            for shade in self.shades:
                rect = QRectF(
                    left,
                    0,
                    self.fontMetrics().horizontalAdvance(shade.label) + 2 * _LEGEND_PADDING,
                    self.height(),
                )
                paint_highlights(painter, [rect], shade)
                painter.setPen(QColor(get_theme().text))
                painter.drawText(rect.adjusted(0, 0, 0, -3), Qt.AlignmentFlag.AlignCenter, shade.label)
                left = rect.right() + _LEGEND_GAP


class HighlightingEditor(QTextEdit):
    """A plain-text editor that highlights each word by its class.

    `starts` and `ends` are the words' offsets in UTF-16 code units. They are updated on each edit.
    """

    edited = Signal()
    paste_rejected = Signal(str)  # pasted text that would exceed MAX_CHARACTERS

    def __init__(self) -> None:
        super().__init__()
        self.starts: IntArray = np.empty(0, np.int64)
        self.ends: IntArray = np.empty(0, np.int64)
        self.classes: IntArray = np.empty(0, np.int64)
        self.shades: dict[int, WordStyle] = {}
        self.selected_word: int | None = None
        self.context_words = self.dropped_words = range(0)
        self._describe_word: Callable[[int], str] | None = None
        font = create_scaled_font(1.45)
        font.setWordSpacing(4)
        self.setFont(font)
        self.setAcceptRichText(False)
        self.setAcceptDrops(False)
        self.setTabChangesFocus(True)
        self.setAccessibleName("Text to explain")
        self._max_lines, self._text_height = 1, 0
        self.document().setDocumentMargin(6)
        self.set_text("")
        self.document().contentsChange.connect(self._shift_offsets)
        self.document().documentLayout().documentSizeChanged.connect(self._on_document_resized)

    def set_max_lines(self, line_count: int) -> None:
        """Let the minimum height grow with the text, up to `line_count` lines."""
        self._max_lines = line_count
        self.updateGeometry()

    def _on_document_resized(self, size: QSizeF) -> None:
        """Cache the height from `size`, since QTextDocument.size() would lay out the entire text."""
        self._text_height = round(size.height())
        self.updateGeometry()

    def minimumSizeHint(self) -> QSize:
        line_height = self.fontMetrics().height() + _LINE_SPACING
        return QSize(100, min(max(self._text_height, line_height), self._max_lines * line_height + 12) + 2)

    def set_text(self, text: str) -> None:
        """Replace the contents with `text`, and clear the undo history."""
        self.setUndoRedoEnabled(False)
        block_format = QTextBlockFormat()
        block_format.setLineHeight(_LINE_SPACING, QTextBlockFormat.LineHeightTypes.LineDistanceHeight.value)
        cursor = QTextCursor(self.document())
        # A single edit block, so that `edited` is never emitted with the old text.
        cursor.beginEditBlock()
        cursor.setBlockFormat(block_format)
        cursor.select(QTextCursor.SelectionType.Document)
        cursor.insertText(text)
        cursor.endEditBlock()
        self.setUndoRedoEnabled(True)
        self.moveCursor(QTextCursor.MoveOperation.Start)

    def replace_range(self, start: int, end: int, text: str) -> None:
        cursor = QTextCursor(self.document())
        cursor.setPosition(start)
        cursor.setPosition(end, QTextCursor.MoveMode.KeepAnchor)
        # A separate edit block, so that Undo does not also revert the preceding typing.
        cursor.beginEditBlock()
        cursor.insertText(text)
        cursor.endEditBlock()
        self.setTextCursor(cursor)

    def show_analysis(self, analysis: TextAnalysis | None) -> None:
        if analysis is None:
            self.starts = self.ends = self.classes = np.empty(0, np.int64)
            self.shades, self._describe_word = {}, None
            self.mark_word(None)
        else:
            offsets, located = Utf16Offsets(analysis.text), analysis.scored.located
            self.starts, self.ends = (
                _to_qt_offsets(offsets, positions, analysis.text)
                for positions in (located.starts, located.ends)
            )
            self.classes, self.shades = analysis.shading.classes, get_word_styles(analysis.shading)
            self._describe_word = analysis.scored.describe
        self.viewport().update()

    def mark_word(
        self,
        word: int | None,
        context_length: int = 0,
        matched_length: int = 0,
        is_sentence_end: bool = False,
    ) -> None:
        """Outline `word` and the `context_length` words of its context.

        Context words before the last `matched_length` are struck out. If `is_sentence_end`, the predicted
        token is the `</s>` after `word`, so `word` is part of the context.
        """
        self.selected_word, last = word, (word or 0) + is_sentence_end
        self.context_words = range(last - context_length, last)
        self.dropped_words = range(last - context_length, last - matched_length)
        self.viewport().update()

    def get_word_at_cursor(self) -> tuple[int, bool] | None:
        """Return the index of the word at or before the cursor, and whether the cursor is after it."""
        position = self.textCursor().selectionStart()
        word = int(np.searchsorted(self.starts, position, "right")) - 1
        return (max(word, 0), word >= 0 and bool(position > self.ends[word])) if len(self.starts) else None

    def go_to_word(self, word: int) -> None:
        if word < len(self.starts):
            cursor = self.textCursor()
            cursor.setPosition(min(int(self.starts[word]), self.document().characterCount() - 1))
            self.setTextCursor(cursor)

    def get_visible_range(self) -> tuple[int, int]:
        """Return the first and last visible text positions, for either text direction."""
        bottom, right = self.viewport().height(), self.viewport().width()
        positions = [
            self.cursorForPosition(QPoint(x, y)).position() for x in (0, right) for y in (-20, bottom + 20)
        ]
        return min(positions), max(positions)

    def get_word_rects(self, word: int) -> list[QRectF]:
        """Return the viewport rectangles of `word`, one for each line that it spans."""
        start, end = int(self.starts[word]), int(self.ends[word])
        block = self.document().findBlock(start)
        if not block.isValid():
            return []
        layout, rects = block.layout(), []
        origin = layout.position() - QPointF(
            self.horizontalScrollBar().value(), self.verticalScrollBar().value()
        )
        start, end = start - block.position(), min(end - block.position(), block.length() - 1)
        while start < end and (line := layout.lineForTextPosition(start)).isValid():
            stop = max(min(end, line.textStart() + line.textLength()), start + 1)
            # Glyph runs are used because a cursor position is ambiguous at a change of direction.
            runs = line.glyphRuns(start, stop - start)
            extent = reduce(QRectF.united, (run.boundingRect() for run in runs), QRectF())
            rect = QRectF(extent.left(), line.y() - 1, extent.width(), line.height() + 3).translated(origin)
            touches_before = word > 0 and self.ends[word - 1] == self.starts[word]
            touches_after = word + 1 < len(self.starts) and self.starts[word + 1] == self.ends[word]
            left, right = (touches_before, touches_after)[:: -1 if runs and runs[0].isRightToLeft() else 1]
            rects += [rect.adjusted(0.4 if left else -3, 0, -0.4 if right else 3, 0)] if runs else []
            start = stop
        return rects

    def paintEvent(self, event: QPaintEvent) -> None:
        rects_by_class: defaultdict[int, list[QRectF]] = defaultdict(list)
        first, last = self.get_visible_range()
        if event.rect().width() < self.viewport().width() // 4:
            # A narrow region means a cursor blink, so only the words near the cursor are painted.
            first = max(first, self.textCursor().position() - 200)
            last = min(last, self.textCursor().position() + 200)
        for word in range(np.searchsorted(self.ends, first), np.searchsorted(self.starts, last, "right")):
            rects_by_class[int(self.classes[word])] += self.get_word_rects(word)
        with QPainter(self.viewport()) as painter:
            painter.setRenderHint(QPainter.RenderHint.Antialiasing)
            for key in rects_by_class.keys() & self.shades.keys():
                paint_highlights(painter, rects_by_class[key], self.shades[key])
            self._paint_selection(painter)
        super().paintEvent(event)

    def viewportEvent(self, event: QEvent) -> bool:
        if isinstance(event, QHelpEvent) and self._describe_word:
            nearest_word = int(np.searchsorted(self.ends, self.cursorForPosition(event.pos()).position()))
            words = range(nearest_word, min(nearest_word + 2, len(self.starts)))
            hovered_words = [
                word
                for word in words
                if any(rect.contains(event.pos()) for rect in self.get_word_rects(word))
            ]
            QToolTip.showText(
                event.globalPos(),
                format_tooltip(self._describe_word(hovered_words[0])) if hovered_words else "",
                self,
            )
            return True
        return super().viewportEvent(event)

    def insertFromMimeData(self, source: QMimeData) -> None:
        remaining_length = self.document().characterCount() - len(self.textCursor().selectedText())
        if remaining_length + len(source.text()) > MAX_CHARACTERS:
            self.paste_rejected.emit(source.text())
        else:
            self._insert_text(source.text())

    def keyPressEvent(self, event: QKeyEvent) -> None:
        if event.matches(QKeySequence.StandardKey.InsertParagraphSeparator):
            self._insert_text("\n")
        else:
            super().keyPressEvent(event)

    def _insert_text(self, text: str) -> None:
        """Insert `text` at the cursor, preserving the line spacing.

        Qt's paste discards the block format, and its Enter on an empty line only clears the format.
        """
        self.insertPlainText(text)
        self.ensureCursorVisible()

    def _paint_selection(self, painter: QPainter) -> None:
        if self.selected_word is None or self.selected_word >= len(self.starts):
            return
        color = QColor(get_theme().text)
        painter.setBrush(Qt.BrushStyle.NoBrush)
        for word in {*self.context_words, self.selected_word}:
            painter.setPen(
                QPen(color, 2) if word not in self.context_words else QPen(color, 1, Qt.PenStyle.DashLine)
            )
            for rect in self.get_word_rects(word):
                painter.drawRoundedRect(rect, 4, 4)
        painter.setPen(QPen(QColor(get_theme().warning), 2))
        for rect in (rect for word in self.dropped_words for rect in self.get_word_rects(word)):
            painter.drawLine(
                QLineF(rect.left() + 1, rect.center().y() + 1, rect.right() - 1, rect.center().y() + 1)
            )

    def _shift_offsets(self, position: int, removed: int, added: int) -> None:
        """Shift the word offsets after an edit at `position`, until the text is scored again."""
        self.starts, self.ends = (
            np.where(positions < position, positions, np.maximum(positions - removed, position) + added)
            for positions in (self.starts, self.ends)
        )
        self.edited.emit()


def _to_qt_offsets(offsets: Utf16Offsets, positions: IntArray, text: str) -> IntArray:
    if offsets.to_qt(len(text)) == len(text):
        return positions.astype(np.int64)
    return np.array([offsets.to_qt(position) for position in positions.tolist()], np.int64)
