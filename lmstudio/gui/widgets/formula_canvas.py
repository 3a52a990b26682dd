"""Paint typeset formulas with Qt, scaled to fit, with mouse and keyboard interaction."""

from collections.abc import Callable
from functools import lru_cache

from PySide6.QtCore import QEvent, QPointF, QRectF, Qt, Signal
from PySide6.QtGui import (
    QColor,
    QFocusEvent,
    QFont,
    QFontInfo,
    QFontMetricsF,
    QImage,
    QKeyEvent,
    QMouseEvent,
    QPainter,
    QPainterPath,
    QPaintEvent,
    QPen,
    QPolygonF,
    QResizeEvent,
)
from PySide6.QtWidgets import QAbstractScrollArea, QApplication

from lmstudio.charts.style import Theme
from lmstudio.charts.typeset.block_layout import BlockTypesetter
from lmstudio.charts.typeset.boxes import Box, DrawList, fit_font_size
from lmstudio.charts.typeset.draw_commands import (
    Area,
    DragHandler,
    DrawCommand,
    Heatmap,
    HitRegion,
    Polyline,
    Rectangle,
    TextRun,
    rasterize_heatmap,
    resolve_color,
)
from lmstudio.core.notation.nodes import Blank, Node
from lmstudio.core.notation.renderers import render_text
from lmstudio.gui.widgets.theme import get_theme, get_zoom

# These fonts have lining digits, unlike Georgia.
_SERIF_FAMILIES = ["Cambria", "DejaVu Serif", "Charter", "Noto Serif", "Times New Roman"]
# Fonts are created unhinted at this size and scaled, so that a text's width in ems is size-independent.
_REFERENCE_PIXEL_SIZE = 64
# Called with the available width and height in ems.
LayoutFunction = Callable[[float, float], Box]
_MARGIN = 3
_HORIZONTAL_STEPS = {Qt.Key.Key_Left: -1, Qt.Key.Key_Right: 1}
_VERTICAL_STEPS = {Qt.Key.Key_Up: -1, Qt.Key.Key_Down: 1}


@lru_cache(4)
def _get_font(serif: bool, bold: bool) -> QFont:
    font = QFont(_SERIF_FAMILIES if serif else [QApplication.font().family()])
    font.setPixelSize(_REFERENCE_PIXEL_SIZE)
    font.setHintingPreference(QFont.HintingPreference.PreferNoHinting)
    font.setBold(bold)
    return font


@lru_cache(8192)
def measure_text_width(text: str, serif: bool, bold: bool) -> float:
    """Return the width of `text` in ems."""
    return QFontMetricsF(_get_font(serif, bold)).horizontalAdvance(text) / _REFERENCE_PIXEL_SIZE


def to_pixel_rect(area: Area, em: float) -> QRectF:
    return QRectF(area.x * em, area.y * em, area.width * em, area.height * em)


def paint_commands(painter: QPainter, commands: DrawList, em: float, theme: Theme) -> None:
    """Paint `commands` with `painter`, at a scale of `em` pixels per em."""
    painter.setRenderHints(QPainter.RenderHint.Antialiasing | QPainter.RenderHint.SmoothPixmapTransform)
    painter.setLayoutDirection(Qt.LayoutDirection.LeftToRight)
    visible = painter.clipBoundingRect().adjusted(0, -2 * em, 0, 2 * em)
    top, bottom = visible.top() / em, visible.bottom() / em
    for command in commands:
        match command:
            case TextRun(x, y, text, size, serif, bold, color_role) if top < y < bottom:
                painter.save()
                painter.translate(x * em, round(y * em))
                painter.scale(size * em / _REFERENCE_PIXEL_SIZE, size * em / _REFERENCE_PIXEL_SIZE)
                painter.setFont(_get_font(serif, bold))
                painter.setPen(QColor(resolve_color(color_role, theme, for_text=True)))
                painter.drawText(0, 0, text)
                painter.restore()
            case Polyline(points, color_role, width, dashed):
                painter.setPen(
                    pen := _create_pen(
                        QColor(resolve_color(color_role, theme, for_text=True)), width * em, dashed
                    )
                )
                pixel_points = [QPointF(x * em, y * em) for x, y in points]
                if len(points) == 2 and points[0][1] == points[1][1]:
                    # Align a horizontal line to the pixel grid, or antialiasing would blur it.
                    for point in pixel_points:
                        point.setY(round(point.y()) + pen.width() % 2 / 2)
                painter.drawPolyline(pixel_points)
            case Rectangle(area, color_role, opacity, radius, outline, dashed):
                color = QColor(resolve_color(color_role, theme))
                color.setAlphaF(opacity)
                painter.setPen(
                    _create_pen(color, outline * em, dashed) if outline else QPen(Qt.PenStyle.NoPen)
                )
                painter.setBrush(Qt.BrushStyle.NoBrush if outline else color)
                painter.drawRoundedRect(to_pixel_rect(area, em), radius * em, radius * em)
            case Heatmap():
                _paint_heatmap(painter, command, em, theme)


def _create_pen(color: QColor, width: float, dashed: bool) -> QPen:
    style = Qt.PenStyle.DashLine if dashed else Qt.PenStyle.SolidLine
    return QPen(color, max(round(width), 1), style, Qt.PenCapStyle.FlatCap, Qt.PenJoinStyle.RoundJoin)


def _paint_heatmap(painter: QPainter, heatmap: Heatmap, em: float, theme: Theme) -> None:
    pixels, outline = rasterize_heatmap(heatmap, theme), QPainterPath()
    outline.addPolygon(QPolygonF([QPointF(x * em, y * em) for x, y in heatmap.clip_polygon]))
    painter.save()
    painter.setClipPath(outline, Qt.ClipOperation.IntersectClip)
    image = QImage(pixels.data, pixels.shape[1], pixels.shape[0], QImage.Format.Format_RGBA8888)
    painter.drawImage(to_pixel_rect(heatmap.area, em), image)
    painter.restore()


def _get_min_em(font_size: float) -> float:
    return min(0.8 * font_size, 14)


class FormulaCanvas(QAbstractScrollArea):
    """Displays typeset content at up to `max_scale` times the application's font size.

    Content that does not fit at the minimum size, which `min_em` can raise, scrolls. While `shrink_only` is
    true, as during a slider drag, the font does not grow, which prevents flicker.
    """

    activated = Signal(object)  # the clicked hit region, or None for a click outside all regions
    dragged = Signal(object)  # the result of the drag target's action

    def __init__(self, name: str, max_scale: float) -> None:
        super().__init__()
        self.max_scale, self.em, self.min_em = max_scale, 1.0, 0.0
        self.hit_regions: list[HitRegion] = []
        self.shrink_only = False
        self._layout: LayoutFunction | None = None
        self._commands: DrawList = []
        self._highlighted_label = ""
        self._hovered_region: HitRegion | None = None
        self._dragged_region: HitRegion | None = None
        self._focused_index: int | None = None
        self.setAccessibleName(name)
        self.setFocusPolicy(Qt.FocusPolicy.StrongFocus)
        self.viewport().setMouseTracking(True)

    def show_layout(
        self, layout: LayoutFunction | None, description: str = "", highlighted_label: str = ""
    ) -> None:
        """Display `layout` with the accessible `description`, highlighting regions with
        `highlighted_label`.
        """
        self._layout, self._highlighted_label = layout, highlighted_label
        self.setAccessibleDescription(description)
        self._update_layout()

    def show_notation(self, node: Node, highlighted_label: str = "") -> None:
        typesetter = BlockTypesetter(measure_text_width)
        self.show_layout(
            lambda width, _: typesetter.layout_block(node, width), render_text(node), highlighted_label
        )

    @property
    def is_dragging(self) -> bool:
        return self._dragged_region is not None

    def compute_unzoomed_em(self, layout: LayoutFunction, width: float, height: float) -> float:
        """Return the font size of `layout` on a canvas of `width` and `height` at 100% zoom."""
        font_size = round(QFontInfo(QApplication.font()).pixelSize() / get_zoom())
        size = max(width - 2 * _MARGIN, font_size), max(height - 2 * _MARGIN, font_size)
        return fit_font_size(layout, *size, _get_min_em(font_size), font_size * self.max_scale)[0]

    def get_region_rect(self, region: HitRegion) -> QRectF:
        """Return the rectangle of `region` in viewport coordinates."""
        return to_pixel_rect(region.area, self.em).translated(self._get_origin())

    def focus_region(self, region: HitRegion) -> None:
        """Move the keyboard focus frame to `region`, and scroll it into view."""
        self._focused_index, rect = self.hit_regions.index(region), self.get_region_rect(region)
        if rect.top() < 0 or rect.bottom() > self.viewport().height():
            self.verticalScrollBar().setValue(round(region.area.y * self.em - self.viewport().height() / 2))
        self.viewport().update()

    def _update_layout(self) -> None:
        # The size excludes the effect of scroll bars, so that their visibility does not change the layout.
        available_size, font_size = self.maximumViewportSize(), QFontInfo(QApplication.font()).pixelSize()
        width, height, extent = (
            available_size.width() - 2 * _MARGIN,
            available_size.height() - 2 * _MARGIN,
            (0.0, 0.0),
        )
        self._commands = []
        if self._layout and min(width, height) > font_size:
            max_em = (
                min(self.em, font_size * self.max_scale) if self.shrink_only else font_size * self.max_scale
            )
            scroll_bar_width = self.verticalScrollBar().sizeHint().width()
            self.em, box = fit_font_size(
                self._layout,
                width,
                height,
                max(_get_min_em(font_size), min(self.min_em, max_em)),
                max_em,
                scroll_bar_width,
            )
            self._commands, extent = box.render(), (box.width * self.em, box.height * self.em)
        self.hit_regions, self._hovered_region = (
            [command for command in self._commands if isinstance(command, HitRegion)],
            None,
        )
        overflows = int(extent[0] - width), int(extent[1] - height)
        for scroll_bar, overflow in zip(
            (self.horizontalScrollBar(), self.verticalScrollBar()), overflows, strict=True
        ):
            scroll_bar.setRange(0, max(overflow, 0))
            scroll_bar.setSingleStep(round(self.em))
            scroll_bar.setPageStep(height)
        self.viewport().update()

    def _get_origin(self) -> QPointF:
        return QPointF(
            _MARGIN - self.horizontalScrollBar().value(), _MARGIN - self.verticalScrollBar().value()
        )

    def _find_region_at(self, position: QPointF) -> HitRegion | None:
        return next(
            (
                region
                for region in reversed(self.hit_regions)
                if self.get_region_rect(region).contains(position)
            ),
            None,
        )

    def resizeEvent(self, event: QResizeEvent) -> None:
        self._update_layout()

    def changeEvent(self, event: QEvent) -> None:
        if event.type() == QEvent.Type.FontChange:
            self._update_layout()
        super().changeEvent(event)

    def paintEvent(self, event: QPaintEvent) -> None:
        highlights: list[DrawCommand] = [
            Rectangle(region.area, "link", 0.2 if region.label == self._highlighted_label else 0.1, 0.2)
            for region in self.hit_regions
            if region.label and (region.label == self._highlighted_label or region is self._hovered_region)
        ]
        focused_regions = (
            self.hit_regions[self._focused_index :][:1]
            if self._focused_index is not None and self.hasFocus()
            else []
        )
        focus_frames: list[DrawCommand] = [
            Rectangle(region.area, "link", 1, 0.2, 0.09) for region in focused_regions
        ]
        with QPainter(self.viewport()) as painter:
            painter.setClipRect(event.rect())
            painter.translate(self._get_origin())
            paint_commands(painter, highlights + self._commands + focus_frames, self.em, get_theme())

    def mousePressEvent(self, event: QMouseEvent) -> None:
        region, self._focused_index = self._find_region_at(event.position()), None
        if event.button() != Qt.MouseButton.LeftButton:
            return
        if region and isinstance(region.target, DragHandler):
            self._dragged_region = region
            self.mouseMoveEvent(event)
        else:
            self.activated.emit(region)

    def mouseMoveEvent(self, event: QMouseEvent) -> None:
        if self._dragged_region and isinstance(self._dragged_region.target, DragHandler):
            area = self.get_region_rect(self._dragged_region)
            offset = event.position() - area.topLeft()
            self.dragged.emit(
                self._dragged_region.target.action(offset.x() / area.width(), offset.y() / area.height())
            )
        elif (region := self._find_region_at(event.position())) is not self._hovered_region:
            self._hovered_region = region
            self.viewport().setCursor(
                Qt.CursorShape.PointingHandCursor if region else Qt.CursorShape.ArrowCursor
            )
            self.viewport().update()

    def mouseReleaseEvent(self, event: QMouseEvent) -> None:
        self._dragged_region = None

    def leaveEvent(self, event: QEvent) -> None:
        self._hovered_region = None
        self.viewport().update()

    def focusInEvent(self, event: QFocusEvent) -> None:
        if event.reason() in (Qt.FocusReason.TabFocusReason, Qt.FocusReason.BacktabFocusReason):
            self._focused_index = self._focused_index or 0
        self.viewport().update()

    def focusOutEvent(self, event: QFocusEvent) -> None:
        self.viewport().update()

    def keyPressEvent(self, event: QKeyEvent) -> None:
        """Move between regions with the arrow keys, and activate one with Enter or Space."""
        key, regions = Qt.Key(event.key()), self.hit_regions
        index = min(self._focused_index or 0, len(regions) - 1)
        if regions and key in (Qt.Key.Key_Return, Qt.Key.Key_Enter, Qt.Key.Key_Space):
            self.activated.emit(regions[index])
        elif (
            regions
            and isinstance(regions[index].target, Blank)
            and event.text()
            and event.text() in "0123456789."
        ):
            # Typing a number on a focused blank opens its editor and forwards the key.
            self.activated.emit(regions[index])
            if (focus := self.window().focusWidget()) is not self:
                QApplication.sendEvent(focus, event)
        elif regions and key in _HORIZONTAL_STEPS:
            self.focus_region(
                regions[0 if self._focused_index is None else (index + _HORIZONTAL_STEPS[key]) % len(regions)]
            )
        elif regions and key in _VERTICAL_STEPS:
            center = self.get_region_rect(regions[index]).center()
            offsets = [(self.get_region_rect(region).center() - center, region) for region in regions]
            candidates = [pair for pair in offsets if pair[0].y() * _VERTICAL_STEPS[key] > 0.8 * self.em]
            nearest = min(
                candidates, key=lambda pair: 4 * abs(pair[0].y()) + abs(pair[0].x()), default=offsets[index]
            )
            self.focus_region(nearest[1])
        else:
            super().keyPressEvent(event)
