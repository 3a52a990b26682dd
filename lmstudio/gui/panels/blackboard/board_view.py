"""The widgets of a board's cards, their layout, and the handling of clicks."""

from collections.abc import Mapping
from functools import partial
from itertools import pairwise

from PySide6.QtCore import QPoint, QRect, QRectF, QSize, Signal
from PySide6.QtGui import QColor, QFontMetricsF, QPainter, QPaintEvent, QPen, QResizeEvent
from PySide6.QtWidgets import QWidget

from lmstudio.charts.board_charts import compute_card_areas, create_card_layout
from lmstudio.charts.typeset.block_layout import ROW_PITCH
from lmstudio.charts.typeset.draw_commands import Area, HitRegion
from lmstudio.core.blackboard.board import BoardCard, WorkedBoard
from lmstudio.core.blackboard.setups import EditTarget, Setup, SetupChange
from lmstudio.core.notation.nodes import Blank, ColorRole, Number
from lmstudio.core.notation.renderers import render_text
from lmstudio.gui.panels.blackboard.editors import AutoFitTextEdit, InlineEditor
from lmstudio.gui.widgets.formula_canvas import FormulaCanvas, measure_text_width
from lmstudio.gui.widgets.layout import SPACING, Card
from lmstudio.gui.widgets.theme import create_scaled_font, get_theme, get_zoom

# Maximum font sizes, as multiples of the application font. Formula cards get the larger one.
_MAX_FONT_SCALE, _HEADING_SCALE = 1.7, 1.05
_MAX_FORMULA_FONT_SCALE, _FORMULA_CARDS = (
    2.0,
    ("working", "sentence", "document", "bayes", "formula"),
)


class _BoardFrame(Card):
    def __init__(self) -> None:
        super().__init__()
        self.body.setContentsMargins(12, 8, 10, 5)
        self.body.setSpacing(3)
        # Headings are part of the explanation, so they must be legible on a projector.
        self.heading.setFont(create_scaled_font(_HEADING_SCALE, bold=True))
        self.heading.setFixedHeight(self.heading.fontMetrics().height())
        # BoardView sets the geometry.
        self.body.setSizeConstraint(self.body.SizeConstraint.SetNoConstraint)

    def show_heading(self, card: BoardCard) -> None:
        heading, font = render_text(card.heading), create_scaled_font(_HEADING_SCALE, bold=True)
        # A heading that would be elided uses as much of the zoom as fits.
        fit_ratio = (self.width() - 30) / max(QFontMetricsF(font).horizontalAdvance(heading), 1)
        font.setPointSizeF(font.pointSizeF() * min(max(fit_ratio, 1 / get_zoom()), 1))
        if font.pointSizeF() != self.heading.font().pointSizeF():
            self.heading.setFont(font)
        has_hint_space = self.heading.fontMetrics().horizontalAdvance(heading + card.hint) < self.width() - 24
        self.set_heading(heading + card.hint * has_hint_space)


class TextCard(_BoardFrame):
    def __init__(self, name: str) -> None:
        super().__init__()
        self.editor = AutoFitTextEdit(name, _MAX_FONT_SCALE)
        self.body.addWidget(self.editor, 1)

    def show_card(self, card: BoardCard, highlights: Mapping[int, ColorRole]) -> None:
        self.show_heading(card)
        self.editor.setAccessibleName(render_text(card.heading))
        self.editor.set_highlights(highlights)


class CanvasCard(_BoardFrame):
    def __init__(self, name: str) -> None:
        super().__init__()
        self.canvas = FormulaCanvas(
            name.capitalize(), _MAX_FORMULA_FONT_SCALE if name in _FORMULA_CARDS else _MAX_FONT_SCALE
        )
        self._is_active = False
        self.body.addWidget(self.canvas, 1)

    def show_card(
        self, card: BoardCard, selected_key: str, is_active: bool, unzoomed_area: Area | None
    ) -> None:
        """Show `card`. Its font is at least the size that it has in `unzoomed_area` at 100% zoom."""
        self.show_heading(card)
        # Apply the layout now, so that the content is fitted to the size under the new heading.
        self.body.activate()
        layout = create_card_layout(card.content, measure_text_width)
        self.canvas.min_em = 0.0
        if unzoomed_area:
            margins = self.body.contentsMargins()
            heading_height = (self.heading.height() / get_zoom() + self.body.spacing()) * bool(card.heading)
            self.canvas.min_em = self.canvas.compute_unzoomed_em(
                layout,
                unzoomed_area.width - margins.left() - margins.right(),
                unzoomed_area.height - margins.top() - margins.bottom() - heading_height,
            )
        self.canvas.show_layout(layout, render_text(card.content), selected_key)
        if is_active != self._is_active:
            self._is_active = is_active
            self.update()

    def paintEvent(self, event: QPaintEvent) -> None:
        super().paintEvent(event)
        if self._is_active:
            with QPainter(self) as painter:
                painter.setRenderHint(QPainter.RenderHint.Antialiasing)
                painter.setPen(QPen(QColor(get_theme().accent), 2))
                painter.drawRoundedRect(QRectF(self.rect()).adjusted(1, 1, -1, -1), 7, 7)


class BoardView(QWidget):
    changed = Signal(object)  # a SetupChange
    text_edited = Signal(object, str)  # an EditTarget, and its new text
    selection_changed = Signal(object)  # the selection path, empty to deselect
    answer_submitted = Signal(str, str)  # a blank's key, and the entered text

    def __init__(self) -> None:
        super().__init__()
        self.board: WorkedBoard | None = None
        self.toolbar: QWidget | None = None
        self.text_cards: dict[str, TextCard] = {}
        self.canvas_cards: dict[str, CanvasCard] = {}
        self.inline_editor = InlineEditor(self)
        self._setup: Setup | None = None
        self._is_compact = False
        self._visible_names: list[str] = []

    def show_setup(self, setup: Setup) -> None:
        """Show the texts of `setup` immediately, before its board has been built."""
        if type(setup) is not type(self._setup):
            self.inline_editor.close()
        self._setup = setup
        for name, card in self.text_cards.items():
            card.editor.show_text(getattr(setup, name, ""))

    def show_board(self, board: WorkedBoard, keep_font_size: bool = False) -> None:
        self.board = board
        self._layout_cards()
        selected_key = (
            board.focus_quantity.key
            if board.focus_quantity is not None and (board.selection_path or board.active_card)
            else ""
        )
        unzoomed_areas = self._compute_unzoomed_areas(board)
        for name in self._visible_names:
            card = board.cards[name]
            if card.is_editable:
                is_current = getattr(board.setup, name) == self.text_cards[name].editor.toPlainText()
                self.text_cards[name].show_card(card, board.highlights.get(name, {}) if is_current else {})
            else:
                self.canvas_cards[name].canvas.shrink_only = keep_font_size or any(
                    other_card.canvas.is_dragging for other_card in self.canvas_cards.values()
                )
                self.canvas_cards[name].show_card(
                    card, selected_key, name == board.active_card, unzoomed_areas.get(name)
                )
        self._align_documents_editor()

    def set_compact(self, is_compact: bool) -> None:
        if is_compact != self._is_compact:
            self._is_compact = is_compact
            if self.board:
                self.show_board(self.board)

    def get_hit_regions(self) -> list[tuple[str, HitRegion]]:
        """Return (card name, region) for each clickable region of the visible cards."""
        names = (
            name for name in self._visible_names if self.board and not self.board.cards[name].is_editable
        )
        return [(name, region) for name in names for region in self.canvas_cards[name].canvas.hit_regions]

    def edit_primary_field(self) -> None:
        """Open the editor of the first text field outside a table, such as the sentence."""
        editable_regions = [
            entry
            for entry in self.get_hit_regions()
            if isinstance(entry[1].target, EditTarget) and not entry[1].target.cell
        ]
        if editable_regions:
            self.activate(*editable_regions[0])

    def focus_blank(self, key: str) -> None:
        """Focus the blank `key`, or the first remaining blank if `key` is solved."""
        blanks = [entry for entry in self.get_hit_regions() if isinstance(entry[1].target, Blank)]
        for name, region in sorted(blanks, key=lambda entry: (entry[1].label != key, entry[0] == "sentence"))[
            :1
        ]:
            self.canvas_cards[name].canvas.setFocus()
            self.canvas_cards[name].canvas.focus_region(region)

    def activate(self, name: str, region: HitRegion | None) -> None:
        # After a switch of boards, the previous one remains visible until the new one is built.
        if self.board is None or self._setup is None or self.board.setup.name != self._setup.name:
            return
        canvas = self.canvas_cards[name].canvas
        match region:
            case None:
                self.selection_changed.emit(())
            case HitRegion(target=Number(key=key)):
                self.selection_changed.emit(self.board.toggle_selection(name, key))
            case HitRegion(target=SetupChange()):
                self.changed.emit(region.target)
            case HitRegion(target=Blank(key=key)):
                rect = self._get_editor_rect(canvas, region, 4.5)
                self.inline_editor.open_line_edit(
                    canvas, rect, "", f"Answer: {key}", on_submit=partial(self.answer_submitted.emit, key)
                )
            case HitRegion(target=EditTarget() as target):
                self._open_editor(canvas, region, target, target.get_text(self._setup))

    def _open_editor(self, canvas: FormulaCanvas, region: HitRegion, target: EditTarget, text: str) -> None:
        on_edit, region_rect = partial(self.text_edited.emit, target), canvas.get_region_rect(region)
        if target.field == "text":
            row = [other for other in canvas.hit_regions if other.target == target].index(region) - 1
            self.inline_editor.open_rows_edit(canvas, text, row, on_edit)
            self._align_documents_editor()
            return
        rect, left = self._get_editor_rect(canvas, region, 6), canvas.mapTo(self, QPoint()).x()
        if target.cell is None:
            rect.setLeft(left)
            rect.setWidth(
                max(canvas.width() // 3, min(round(region_rect.right() + canvas.em), canvas.width()))
            )
        elif target.cell[1]:
            rect.setWidth(round(3.2 * canvas.em))
            rect.moveRight(left + round(region_rect.right() + 0.4 * canvas.em))
        self.inline_editor.open_line_edit(canvas, rect, text, target.field.capitalize(), on_edit)

    def _align_documents_editor(self) -> None:
        """Position the open documents editor over the text column of the table, row for row."""
        if self.inline_editor.rows_edit.isHidden() or "documents" not in self._visible_names:
            return
        canvas = self.canvas_cards["documents"].canvas
        left_edges = [
            canvas.get_region_rect(region).left()
            for region in canvas.hit_regions
            if not isinstance(region.target, EditTarget)
        ]
        left = 2 * canvas.em
        top = (ROW_PITCH - 0.2) * canvas.em
        right = min(left_edges, default=canvas.width())
        rect = QRect(
            QPoint(round(left), round(top)), QPoint(round(right - 0.3 * canvas.em), canvas.height() - 1)
        )
        self.inline_editor.rows_edit.setGeometry(rect.translated(canvas.mapTo(self, QPoint())))
        self.inline_editor.rows_edit.set_row_metrics(canvas.em, ROW_PITCH * canvas.em)

    def _get_editor_rect(self, canvas: FormulaCanvas, region: HitRegion, width_ems: float) -> QRect:
        rect = QRect(QPoint(), QSize(round(width_ems * canvas.em), round(1.85 * canvas.em)))
        rect.moveCenter(canvas.viewport().mapTo(self, canvas.get_region_rect(region).center().toPoint()))
        rect.moveLeft(min(max(rect.left(), 0), self.width() - rect.width()))
        return rect

    def _compute_unzoomed_areas(self, board: WorkedBoard) -> dict[str, Area]:
        """Return the area that each card of `board` has at 100% zoom, or no areas unless zoomed in."""
        if get_zoom() <= 1 or self.toolbar is None:
            return {}
        # The rest of the window scales with the zoom, except for the rows into which the toolbar has wrapped.
        wrapped_height = self.toolbar.height() - self.toolbar.heightForWidth(round(self.width() * get_zoom()))
        window_height = self.window().height()
        height = window_height - (window_height - self.height() - wrapped_height) / get_zoom()
        return compute_card_areas(board.get_layout(False), Area(0, 0, self.width(), height), SPACING)

    def _layout_cards(self) -> None:
        if self.board is None:
            return
        areas = compute_card_areas(
            self.board.get_layout(self._is_compact), Area(0, 0, self.width(), self.height()), SPACING
        )
        visible_cards = [self._get_or_create_card(name, self.board.cards[name].is_editable) for name in areas]
        for card in (*self.text_cards.values(), *self.canvas_cards.values()):
            if card not in visible_cards:
                card.hide()
        for card, (x, y, width, height) in zip(visible_cards, areas.values(), strict=True):
            card.setGeometry(
                QRect(QPoint(round(x), round(y)), QPoint(round(x + width) - 1, round(y + height) - 1))
            )
            card.show()
        if list(areas) != self._visible_names:
            self._visible_names = list(areas)
            for previous, following in pairwise(
                card.editor if isinstance(card, TextCard) else card.canvas for card in visible_cards
            ):
                QWidget.setTabOrder(previous, following)

    def _get_or_create_card(self, name: str, is_editable: bool) -> TextCard | CanvasCard:
        if is_editable and name not in self.text_cards:
            self.text_cards[name] = text_card = TextCard(name)
            text_card.editor.show_text(getattr(self._setup, name, ""))
            text_card.editor.text_edited.connect(partial(self.text_edited.emit, EditTarget(name)))
        elif not is_editable and name not in self.canvas_cards:
            self.canvas_cards[name] = canvas_card = CanvasCard(name)
            canvas_card.canvas.activated.connect(partial(self.activate, name))
            canvas_card.canvas.dragged.connect(self.changed)
        card = self.text_cards[name] if is_editable else self.canvas_cards[name]
        if card.parent() is None:
            card.setParent(self)
            card.lower()
        return card

    def resizeEvent(self, event: QResizeEvent) -> None:
        if self.board:
            self.show_board(self.board)
