"""Text editors of a board: highlighted input texts, and overlays for sentences, cells, documents and
answers.
"""

from collections.abc import Callable, Mapping
from itertools import groupby
from typing import cast

from PySide6.QtCore import QEvent, QObject, QRect, Qt, Signal
from PySide6.QtGui import (
    QColor,
    QFocusEvent,
    QFontMetricsF,
    QKeyEvent,
    QResizeEvent,
    QTextBlockFormat,
    QTextCharFormat,
    QTextCursor,
)
from PySide6.QtWidgets import QApplication, QLineEdit, QTextEdit, QWidget

from lmstudio.charts.typeset.draw_commands import resolve_color
from lmstudio.core.notation.nodes import ColorRole
from lmstudio.gui.widgets.theme import create_scaled_font, get_theme, get_zoom
from lmstudio.gui.widgets.user_text import Utf16Offsets

_TEMPORARY_FOCUS_REASONS = (Qt.FocusReason.PopupFocusReason, Qt.FocusReason.ActiveWindowFocusReason)


class HighlightTextEdit(QTextEdit):
    text_edited = Signal(str)

    def __init__(self, name: str) -> None:
        super().__init__()
        self._is_updating = False
        self._highlight_state: object = None
        self.setAccessibleName(name)
        self.setAcceptRichText(False)
        self.setAcceptDrops(False)
        self.setTabChangesFocus(True)
        self.setHorizontalScrollBarPolicy(Qt.ScrollBarPolicy.ScrollBarAlwaysOff)
        self.document().setDocumentMargin(2)
        self.textChanged.connect(self._on_text_changed)

    def show_text(self, text: str) -> None:
        if text != self.toPlainText():
            self._is_updating = True
            self.set_highlights({})
            self.setPlainText(text)
            self._is_updating = False

    def set_highlights(self, highlights: Mapping[int, ColorRole]) -> None:
        """Underline and color characters. `highlights` maps character offsets to colors."""
        if (state := (highlights, self.toPlainText(), get_theme())) == self._highlight_state:
            return
        self._highlight_state = state
        offsets, selections = Utf16Offsets(self.toPlainText()), []
        for (color, _), run in groupby(
            enumerate(sorted(highlights)), lambda pair: (highlights[pair[1]], pair[1] - pair[0])
        ):
            run_offsets, style = [offset for _, offset in run], QTextCharFormat()
            style.setForeground(QColor(resolve_color(color, get_theme(), for_text=True)))
            style.setFontUnderline(True)
            selection, cursor = QTextEdit.ExtraSelection(), QTextCursor(self.document())
            cursor.setPosition(offsets.to_qt(run_offsets[0]))
            cursor.setPosition(offsets.to_qt(run_offsets[-1] + 1), QTextCursor.MoveMode.KeepAnchor)
            selection.cursor, selection.format = cursor, style
            selections.append(selection)
        self.setExtraSelections(selections)
        y_positions = [self.cursorRect(selection.cursor).center().y() for selection in selections]
        if (
            y_positions
            and not self.hasFocus()
            and not any(0 < y < self.viewport().height() for y in y_positions)
        ):
            bar = self.verticalScrollBar()
            bar.setValue(bar.value() + y_positions[0] - self.viewport().height() // 2)

    def _on_text_changed(self) -> None:
        if not self._is_updating:
            self.text_edited.emit(self.toPlainText())


class RowAlignedTextEdit(HighlightTextEdit):
    """An editor whose lines align with the rows of a table."""

    def __init__(self, name: str) -> None:
        super().__init__(name)
        self.setLineWrapMode(QTextEdit.LineWrapMode.NoWrap)
        self.setVerticalScrollBarPolicy(Qt.ScrollBarPolicy.ScrollBarAlwaysOff)
        self.setStyleSheet("RowsBox { border: 1px solid palette(link); }")

    def set_row_metrics(self, em: float, pitch: float) -> None:
        font, spacing, cursor = self.font(), QTextBlockFormat(), QTextCursor(self.document())
        font.setPixelSize(round(em))
        spacing.setLineHeight(pitch, QTextBlockFormat.LineHeightTypes.FixedHeight.value)
        cursor.select(QTextCursor.SelectionType.Document)
        if font != self.document().defaultFont() or cursor.blockFormat().lineHeight() != pitch:
            self._is_updating = True
            self.document().setDefaultFont(font)
            cursor.joinPreviousEditBlock()
            cursor.mergeBlockFormat(spacing)
            cursor.endEditBlock()
            self._is_updating = False


class AutoFitTextEdit(HighlightTextEdit):
    """An editor whose font scales to fit, up to `max_scale` times the application font."""

    def __init__(self, name: str, max_scale: float) -> None:
        super().__init__(name)
        self._max_scale = max_scale
        self.textChanged.connect(self._fit_font)

    def _fit_font(self) -> None:
        metrics, lines = QFontMetricsF(QApplication.font()), self.toPlainText().split("\n")
        max_line_width = 1.04 * max(metrics.horizontalAdvance(line[:200]) for line in lines[:50]) + 1
        available_size = self.maximumViewportSize()
        scale = min(
            (available_size.width() - 14) / max_line_width,
            (available_size.height() - 6) / (metrics.height() + 1) / len(lines),
        )
        font = create_scaled_font(min(max(scale // 0.05 * 0.05, min(1.15 / get_zoom(), 1)), self._max_scale))
        if font != self.document().defaultFont():
            self.document().setDefaultFont(font)

    def resizeEvent(self, event: QResizeEvent) -> None:
        super().resizeEvent(event)
        self._fit_font()

    def changeEvent(self, event: QEvent) -> None:
        super().changeEvent(event)
        if event.type() == QEvent.Type.FontChange:
            self._fit_font()


class InlineEditor(QObject):
    """An overlay editor that closes on Escape, on loss of focus and, if single-line, on Enter."""

    def __init__(self, parent: QWidget) -> None:
        super().__init__(parent)
        self.line_edit, self.rows_edit = QLineEdit(parent), RowAlignedTextEdit("Documents")
        self.line_edit.setAccessibleName("Type in place")
        self.rows_edit.setParent(parent)
        self._on_edit: Callable[[str], object] | None = None
        self._on_submit: Callable[[str], object] | None = None
        self._owner = parent
        for editor in (self.line_edit, self.rows_edit):
            editor.hide()
            editor.installEventFilter(self)
        self.line_edit.textEdited.connect(self._notify_edit)
        self.rows_edit.text_edited.connect(self._notify_edit)
        self.line_edit.returnPressed.connect(self._submit)

    def open_line_edit(
        self,
        owner: QWidget,
        rect: QRect,
        text: str,
        name: str,
        on_edit: Callable[[str], object] | None = None,
        on_submit: Callable[[str], object] | None = None,
    ) -> None:
        self.close()
        font = self.line_edit.font()
        font.setPixelSize(max(round(0.55 * rect.height()), 8))
        self.line_edit.setFont(font)
        self.line_edit.setText(text)
        self.line_edit.selectAll()
        self.line_edit.setAccessibleName(name)
        self.line_edit.setGeometry(rect)
        self._show_editor(self.line_edit, owner, on_edit)
        self._on_submit = on_submit

    def open_rows_edit(self, owner: QWidget, text: str, row: int, on_edit: Callable[[str], object]) -> None:
        self.close()
        self.rows_edit.show_text(text)
        cursor, block = self.rows_edit.textCursor(), self.rows_edit.document().findBlockByNumber(row)
        block = block if block.isValid() else self.rows_edit.document().lastBlock()
        cursor.setPosition(block.position() + block.length() - 1)
        self.rows_edit.setTextCursor(cursor)
        self._show_editor(self.rows_edit, owner, on_edit)

    def close(self) -> None:
        self._on_edit = self._on_submit = None
        for editor in (self.line_edit, self.rows_edit):
            if editor.hasFocus():
                self._owner.setFocus()
            editor.hide()

    def eventFilter(self, watched: QObject, event: QEvent) -> bool:
        if isinstance(event, QKeyEvent) and event.key() == Qt.Key.Key_Escape:
            event.accept()
            if event.type() == QEvent.Type.KeyPress:
                self.close()
            return True
        if (
            event.type() == QEvent.Type.FocusOut
            and cast(QFocusEvent, event).reason() not in _TEMPORARY_FOCUS_REASONS
        ):
            self.close()
        return False

    def _show_editor(self, editor: QWidget, owner: QWidget, on_edit: Callable[[str], object] | None) -> None:
        self._owner, self._on_edit = owner, on_edit
        editor.show()
        editor.raise_()
        editor.setFocus()

    def _notify_edit(self, text: str) -> None:
        if self._on_edit:
            self._on_edit(text)

    def _submit(self) -> None:
        on_submit = self._on_submit
        self.close()
        if on_submit:
            on_submit(self.line_edit.text())
