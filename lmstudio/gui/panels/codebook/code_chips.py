"""Toggle buttons for the codes of one document, and the number keys that operate them."""

from collections.abc import Collection, Sequence

from PySide6.QtCore import QEvent, QRect, QRectF, QSize, Qt, Signal
from PySide6.QtGui import QColor, QFontMetrics, QPainter, QPaintEvent, QPen, QResizeEvent
from PySide6.QtWidgets import QAbstractButton, QScrollArea, QWidget

from lmstudio.charts.style import get_series_color
from lmstudio.core.coding.codebook import Code
from lmstudio.gui.widgets.theme import blend_with_background, create_scaled_font, get_theme
from lmstudio.gui.widgets.user_text import escape_mnemonics, format_tooltip, isolate_direction

_GAP, _PADDING, _MAX_VISIBLE_LINES = 7, 7, 4


def format_key(number: int, code_count: int) -> str:
    """Return the digits that toggle code `number`, where 0 is Other.

    All keys of a codebook have equal length, so that none is a prefix of another.
    """
    return str(number).zfill(len(str(code_count)))


def get_badge_size(key: str) -> QSize:
    metrics = QFontMetrics(create_scaled_font(0.9))
    return QSize(metrics.horizontalAdvance("0" * len(key)) + 11, metrics.height() + 2)


def paint_key_badge(painter: QPainter, left: float, center_y: float, key: str) -> float:
    """Draw `key` as a key cap, and return the x coordinate of its right edge."""
    theme, size = get_theme(), get_badge_size(key)
    area = QRectF(left + 0.5, round(center_y - size.height() / 2) + 0.5, size.width(), size.height())
    painter.setPen(QColor(theme.border))
    painter.setBrush(QColor(theme.window))
    painter.drawRoundedRect(area, 4, 4)
    painter.setFont(create_scaled_font(0.9))
    painter.setPen(QColor(theme.muted))
    painter.drawText(area, Qt.AlignmentFlag.AlignCenter, key)
    return area.right()


class CodeChip(QAbstractButton):
    """A toggle for `code`. Its size does not depend on its state, so toggling moves nothing."""

    def __init__(self, parent: QWidget, code: Code, key: str) -> None:
        super().__init__(parent, checkable=True, text=escape_mnemonics(code.name))
        self.code, self.key, self.is_possible = code, key, False
        self.setToolTip(format_tooltip(code.description))
        self.setFocusPolicy(Qt.FocusPolicy.TabFocus)

    def sizeHint(self) -> QSize:
        metrics = QFontMetrics(create_scaled_font(1, bold=True))
        text_width = metrics.horizontalAdvance(self.code.name) + metrics.height()
        return QSize(get_badge_size(self.key).width() + text_width + 3 * _PADDING, metrics.height() + 12)

    def paintEvent(self, event: QPaintEvent) -> None:
        theme, color, is_checked = get_theme(), get_series_color(self.code.color_index), self.isChecked()
        area = QRectF(self.rect()).adjusted(0.5, 0.5, -0.5, -0.5)
        pen = QPen(
            QColor(
                theme.text if self.hasFocus() else color if is_checked or self.is_possible else theme.border
            )
        )
        if self.is_possible and not is_checked:
            pen.setStyle(Qt.PenStyle.DashLine)
        with QPainter(self) as painter:
            painter.setRenderHint(QPainter.RenderHint.Antialiasing)
            painter.setPen(pen)
            painter.setBrush(blend_with_background(color, 0.16 * is_checked))
            painter.drawRoundedRect(area, 6, 6)
            area.setLeft(paint_key_badge(painter, _PADDING, area.center().y(), self.key) + _PADDING - 1)
            painter.setFont(create_scaled_font(1, is_checked))
            painter.setPen(QColor(theme.text))
            painter.setLayoutDirection(Qt.LayoutDirection.LeftToRight)
            metrics = painter.fontMetrics()
            area.adjust(0, 0, -_PADDING, 0)
            mark = "✓" if is_checked else "?" * self.is_possible
            painter.drawText(area, Qt.AlignmentFlag.AlignVCenter | Qt.AlignmentFlag.AlignRight, mark)
            name_width = int(area.width()) - metrics.height() + 4
            name = metrics.elidedText(self.code.name, Qt.TextElideMode.ElideRight, name_width)
            painter.drawText(area, Qt.AlignmentFlag.AlignVCenter, isolate_direction(name))


class CodeChips(QScrollArea):
    """A wrapping row of chips, which scrolls if it needs more than a few lines."""

    changed = Signal()

    def __init__(self) -> None:
        super().__init__()
        self.chips: list[CodeChip] = []
        self._suggested_ids: Collection[int] = ()
        self._single_code, self._typed_digits = False, ""
        self._content = QWidget()
        self.setWidget(self._content)
        self.setFocusPolicy(Qt.FocusPolicy.NoFocus)
        self.setHorizontalScrollBarPolicy(Qt.ScrollBarPolicy.ScrollBarAlwaysOff)
        self.viewport().setAutoFillBackground(False)
        self._content.setAutoFillBackground(False)

    def set_codes(self, codes: Sequence[Code], single_code: bool) -> None:
        self._single_code = single_code
        if list(codes) == [chip.code for chip in self.chips]:
            return
        for chip in self.chips:
            chip.hide()
            chip.deleteLater()
        self.chips = [
            CodeChip(self._content, code, format_key(number, len(codes)))
            for number, code in enumerate(codes, 1)
        ]
        for chip in self.chips:
            chip.clicked.connect(lambda _=False, chip=chip: self._on_chip_clicked(chip))
            chip.show()
        self._arrange_chips()

    def get_selected_ids(self) -> list[int]:
        return [chip.code.id for chip in self.chips if chip.isChecked()]

    def set_selection(self, selected_ids: Collection[int], possible_ids: Collection[int] = ()) -> None:
        self._typed_digits = ""
        for chip in self.chips:
            chip.setChecked(chip.code.id in selected_ids)
            chip.is_possible = chip.code.id in possible_ids
            chip.update()
        self._suggested_ids = {*selected_ids, *possible_ids}
        self._arrange_chips()
        self.verticalScrollBar().setValue(0)
        self.changed.emit()

    def type_digit(self, digit: str) -> None:
        """Append `digit` to the key being typed, and toggle its code once the key is complete."""
        key = self._typed_digits + digit
        matches = [chip for chip in self.chips if chip.key.startswith(key)]
        self._typed_digits = key if matches and matches[0].key != key else ""
        if key == format_key(0, len(self.chips)) and not self._single_code:
            self.set_selection((), [chip.code.id for chip in self.chips if chip.is_possible])
        elif matches and not self._typed_digits:
            self.ensureWidgetVisible(matches[0], 0, 0)
            matches[0].click()

    def resizeEvent(self, event: QResizeEvent) -> None:
        super().resizeEvent(event)
        self._arrange_chips()

    def changeEvent(self, event: QEvent) -> None:
        super().changeEvent(event)
        if event.type() == QEvent.Type.FontChange:
            self._arrange_chips()

    def _on_chip_clicked(self, clicked_chip: CodeChip) -> None:
        if self._single_code:
            for chip in self.chips:
                chip.setChecked(chip is clicked_chip)
        self.changed.emit()

    def _arrange_chips(self) -> None:
        """Lay out the chips in order or, if they need scrolling, with the suggested ones first."""
        self._set_chip_geometries(self.chips)
        if self._content.height() > self.maximumHeight():
            self._set_chip_geometries(
                sorted(self.chips, key=lambda chip: chip.code.id not in self._suggested_ids)
            )

    def _set_chip_geometries(self, chips: Sequence[CodeChip]) -> None:
        # The scroll bar's width is always reserved, so that its appearance cannot change the wrapping.
        width, left, top, height = self.width() - self.verticalScrollBar().sizeHint().width(), 0, 0, 0
        for chip in chips:
            size = chip.sizeHint()
            height = size.height()
            if left and left + size.width() > width:
                left, top = 0, top + height + _GAP
            chip.setGeometry(QRect(left, top, min(size.width(), width), height))
            left += size.width() + _GAP
        self._content.resize(width, top + height)
        self.setFixedHeight(min(top, (_MAX_VISIBLE_LINES - 1) * (height + _GAP)) + height)
