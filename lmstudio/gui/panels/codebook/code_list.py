"""The list of codes with their shares, and the codes that are suggested for documents in Other."""

from functools import partial

from PySide6.QtCore import QLineF, QRectF, QSize, Qt, QTimer, Signal
from PySide6.QtGui import QColor, QFontMetrics, QPainter, QPen
from PySide6.QtWidgets import (
    QListWidget,
    QStyle,
    QStyledItemDelegate,
    QStyleOptionViewItem,
    QVBoxLayout,
    QWidget,
)

from lmstudio.charts.style import get_series_color
from lmstudio.core.coding.codebook import Code
from lmstudio.core.coding.coding import Coding
from lmstudio.core.coding.explanation import CodeSuggestion, suggest_codes
from lmstudio.core.messages import format_count
from lmstudio.gui.panels.codebook.code_chips import format_key, paint_key_badge
from lmstudio.gui.panels.codebook.view_model import CodingViewModel
from lmstudio.gui.session.jobs import Jobs
from lmstudio.gui.widgets.buttons import create_button
from lmstudio.gui.widgets.labels import ElidedLabel, Label
from lmstudio.gui.widgets.layout import Card, row
from lmstudio.gui.widgets.table_model import ModelIndex
from lmstudio.gui.widgets.theme import create_scaled_font, get_theme
from lmstudio.gui.widgets.user_text import format_tooltip, isolate_direction

_OTHER_DESCRIPTION = "none of the codes"
_DOT_SIZE, _BAR_HEIGHT, _PADDING = 10, 10, 8
_MAX_SUGGESTIONS = 3
# Suggestions are searched for again after this many decisions, once the user has paused.
_DECISIONS_PER_SEARCH, _SEARCH_DELAY_MS = 20, 1500


class CodeList(QListWidget):
    """A row for each code and for Other, with its key, description and share."""

    def __init__(self) -> None:
        super().__init__()
        self.coding: Coding | None = None
        self.max_name_width = 0
        self.setAccessibleName("Codes")
        self.setItemDelegate(_CodeDelegate(self))
        self.setUniformItemSizes(True)
        self.setSelectionMode(QListWidget.SelectionMode.ExtendedSelection)
        self.setVerticalScrollMode(QListWidget.ScrollMode.ScrollPerPixel)
        self.setHorizontalScrollBarPolicy(Qt.ScrollBarPolicy.ScrollBarAlwaysOff)
        self.setContextMenuPolicy(Qt.ContextMenuPolicy.ActionsContextMenu)

    def show_coding(self, coding: Coding | None) -> None:
        previous, self.coding = self.coding, coding
        if not (
            previous and coding and previous.codes == coding.codes and self.count() == len(coding.shares)
        ):
            self.clear()
            self.addItems([share.name for share in coding.shares] if coding else [])
        for index, share in enumerate(coding.shares if coding else ()):
            summary = f"{share.describe()}, {share.count:,} coded"
            self.item(index).setData(Qt.ItemDataRole.AccessibleDescriptionRole, summary)
            self.item(index).setToolTip(
                format_tooltip(f"{share.name}\n{self.get_description(index)}\n{summary}")
            )
        self.update_metrics()
        self.viewport().update()

    def update_metrics(self) -> None:
        metrics, codes = (
            QFontMetrics(create_scaled_font(1, bold=True)),
            self.coding.codes if self.coding else (),
        )
        self.max_name_width = max((metrics.horizontalAdvance(code.name) for code in codes), default=0)
        self.setMaximumHeight(self.count() * _get_row_height() + 2)

    def get_description(self, index: int) -> str:
        codes = self.coding.codes if self.coding else ()
        return codes[index].description if index < len(codes) else _OTHER_DESCRIPTION

    def get_selected_codes(self) -> list[Code]:
        codes = self.coding.codes if self.coding else ()
        indices = sorted(index.row() for index in self.selectedIndexes())
        return [codes[index] for index in indices if index < len(codes)]


def _get_row_height() -> int:
    return round(3 * QFontMetrics(create_scaled_font(1)).height())


class _CodeDelegate(QStyledItemDelegate):
    def __init__(self, view: CodeList) -> None:
        super().__init__(view)
        self._view = view

    def sizeHint(self, option: QStyleOptionViewItem, index: ModelIndex) -> QSize:
        return QSize(0, _get_row_height())

    def paint(self, painter: QPainter, option: QStyleOptionViewItem, index: ModelIndex) -> None:
        if not (coding := self._view.coding):
            return
        theme, area, share = get_theme(), QRectF(option.rect), coding.shares[index.row()]
        is_code = index.row() < len(coding.codes)
        color = QColor(get_series_color(coding.codes[index.row()].color_index) if is_code else theme.disabled)
        painter.setRenderHint(QPainter.RenderHint.Antialiasing)
        painter.setLayoutDirection(Qt.LayoutDirection.LeftToRight)
        if option.state & QStyle.StateFlag.State_Selected:
            painter.setPen(Qt.PenStyle.NoPen)
            painter.setBrush(QColor(theme.selection))
            painter.drawRoundedRect(area, 6, 6)
        key, center_y = format_key((index.row() + 1) * is_code, len(coding.codes)), area.center().y()
        left = paint_key_badge(painter, area.left() + 4, center_y, key) + 1.5 * _PADDING
        line_height = QFontMetrics(create_scaled_font(1)).height()
        bar_right = area.right() - 4 - line_height * (4.6 if coding.audit else 2.4)
        free_width = bar_right - left - _DOT_SIZE - 3 * _PADDING - self._view.max_name_width
        bar_width = min(max(free_width, 0.1 * area.width()), 0.22 * area.width())
        bar_left = bar_right - bar_width

        def draw_text(
            text: str, bounds: QRectF, scale: float, *, bold: bool = False, align_right: bool = False
        ) -> None:
            painter.setFont(create_scaled_font(scale, bold))
            painter.setPen(QColor(theme.text if scale == 1 else theme.muted))
            text = painter.fontMetrics().elidedText(text, Qt.TextElideMode.ElideRight, int(bounds.width()))
            alignment = Qt.AlignmentFlag.AlignRight if align_right else Qt.AlignmentFlag.AlignLeft
            painter.drawText(bounds, alignment | Qt.AlignmentFlag.AlignVCenter, isolate_direction(text))

        description = self._view.get_description(index.row())
        name_area = QRectF(
            left + _DOT_SIZE + _PADDING, center_y - line_height * (1 if description else 0.5), 0, line_height
        )
        name_area.setRight(bar_left - _PADDING)
        draw_text(share.name, name_area, 1, bold=True)
        draw_text(description, name_area.translated(0, line_height), 0.87)
        painter.setPen(Qt.PenStyle.NoPen)
        painter.setBrush(color)
        painter.drawEllipse(QRectF(left, name_area.center().y() - _DOT_SIZE / 2, _DOT_SIZE, _DOT_SIZE))
        scale = bar_width / (max(entry.high or entry.share for entry in coding.shares) or 1)
        painter.drawRoundedRect(
            QRectF(bar_left, center_y - _BAR_HEIGHT / 2, scale * share.share, _BAR_HEIGHT), 2, 2
        )
        number_area = QRectF(bar_left + bar_width, area.top(), 2.4 * line_height, area.height())
        draw_text(
            "<1%" if 0 < share.share < 0.005 else f"{share.share:.0%}", number_area, 1, align_right=True
        )
        margin_area = QRectF(number_area.right() + 4, area.top(), 2.2 * line_height, area.height())
        if share.low is not None and share.high is not None:
            painter.setPen(QPen(QColor(theme.text), 1.3))
            painter.drawLine(
                QLineF(bar_left + scale * share.low, center_y, bar_left + scale * share.high, center_y)
            )
            margin = max(share.high - share.share, share.share - share.low)
            draw_text(f"± {100 * margin:.0f}", margin_area, 0.87)
        elif coding.audit:
            draw_text("unchecked", QRectF(bar_left, center_y + _BAR_HEIGHT / 2, bar_width, line_height), 0.8)


class _SuggestionRow(QWidget):
    def __init__(self, card: CodesCard, index: int) -> None:
        super().__init__()
        self.name = ElidedLabel()
        self.name.setFont(create_scaled_font(1, bold=True))
        self.list_button = create_button("List", partial(card.list_suggestion, index), "link", "List them")
        self.add_button = create_button("Make it a code", partial(card.accept_suggestion, index), "link")
        layout = row(self.name, self.list_button, None, self.add_button)
        layout.setContentsMargins(4, 0, 0, 0)
        layout.setSpacing(2)
        self.setLayout(layout)


class CodesCard(Card):
    """The code list, above the themes that recur in Other."""

    code_requested = Signal(str, str)  # name, description
    rows_requested = Signal(str, object)  # description of the subset, row indices

    def __init__(self, jobs: Jobs) -> None:
        super().__init__()
        self._jobs = jobs
        self._view_model: CodingViewModel | None = None
        self._searched_state: object = None
        self.suggestions: list[CodeSuggestion] = []
        self.list, self.footer = CodeList(), row(None)
        self._suggestion_heading = Label("Recurring in Other", "heading")
        self._suggestion_rows = [_SuggestionRow(self, index) for index in range(_MAX_SUGGESTIONS)]
        self._timer = QTimer(self, singleShot=True, interval=_SEARCH_DELAY_MS)
        self._timer.timeout.connect(self._search_suggestions)
        suggestions = QVBoxLayout()
        suggestions.setSpacing(7)
        for widget in (self._suggestion_heading, *self._suggestion_rows):
            suggestions.addWidget(widget)
        self.body.addWidget(self.list, 1000)
        self.body.addLayout(self.footer)
        self.body.addSpacing(6)
        self.body.addLayout(suggestions)
        self.body.addStretch(1)

    def show_result(self, view_model: CodingViewModel | None) -> None:
        previous, self._view_model = self._view_model, view_model
        coding = view_model.coding if view_model else None
        self.list.show_coding(coding)
        if not (previous and coding and previous.coding.evidence is coding.evidence):
            self._jobs.cancel_key(self)
            self.suggestions, self._searched_state = [], None
            self._search_suggestions()
        else:
            self._timer.start()
        if view_model and coding:
            measure = "Share" if coding.audit else "Unchecked share"
            self.set_heading(f"{measure} of {view_model.unit}s with each code")
        self._show_suggestions(self.suggestions)

    def accept_suggestion(self, index: int) -> None:
        self.code_requested.emit(self.suggestions[index].name, self.suggestions[index].description)

    def list_suggestion(self, index: int) -> None:
        self.rows_requested.emit(f"Other: {self.suggestions[index].name}", self._get_other_rows(index))

    def _get_other_rows(self, index: int) -> list[int]:
        view_model, rows = self._view_model, self.suggestions[index].rows
        return [row for row in rows if view_model and view_model.coding.is_other[row]]

    def _search_suggestions(self) -> None:
        if not self._view_model:
            return
        coding = self._view_model.coding
        if self._searched_state != (state := len(coding.decisions) // _DECISIONS_PER_SEARCH):
            self._searched_state = state
            self._jobs.run(
                "Reading Other", partial(suggest_codes, coding), self._show_suggestions, key=self, quiet=True
            )

    def _show_suggestions(self, suggestions: list[CodeSuggestion]) -> None:
        self.suggestions = suggestions[:_MAX_SUGGESTIONS]
        self._suggestion_heading.setVisible(bool(suggestions))
        for index, widget in enumerate(self._suggestion_rows):
            widget.setVisible(index < len(self.suggestions))
            if self._view_model and index < len(self.suggestions):
                suggestion = self.suggestions[index]
                widget.name.setText(
                    isolate_direction(", ".join(filter(None, (suggestion.name, suggestion.description))))
                )
                widget.list_button.setText(
                    format_count(len(self._get_other_rows(index)), self._view_model.unit)
                )
