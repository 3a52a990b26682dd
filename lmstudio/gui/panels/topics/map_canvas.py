"""An interactive scatter plot with zoom, pan, lasso selection and non-overlapping labels."""

import math
from collections.abc import Collection, Sequence
from functools import lru_cache

import numpy as np
from PySide6.QtCore import QEvent, QPointF, QRectF, Qt, Signal
from PySide6.QtGui import (
    QColor,
    QFontMetricsF,
    QImage,
    QKeyEvent,
    QMouseEvent,
    QPainter,
    QPaintEvent,
    QPen,
    QPolygonF,
    QTransform,
    QWheelEvent,
)
from PySide6.QtWidgets import QApplication, QSizePolicy, QWidget

from lmstudio.charts.map_rendering import LABEL_OFFSETS, MapColoring, MapLabel, rasterize_points
from lmstudio.charts.style import Theme
from lmstudio.core.arrays import BoolArray, FloatArray, IntArray
from lmstudio.gui.widgets.theme import create_scaled_font, get_theme, get_zoom
from lmstudio.gui.widgets.user_text import isolate_direction

_MARGIN, _HIT_RADIUS, _PAN_STEP = 14, 12, 40
_MAX_ZOOM, _ZOOM_STEP = 200.0, 1.25
# From this zoom on, subtopics are labeled in place of their topics.
_SUBTOPIC_ZOOM = 1.9
_MAX_LABELS, _MAX_LABEL_CHARACTERS = 60, 36
_HALO_OFFSETS = [(x, y) for x in range(-2, 3) for y in range(-2, 3) if abs(x) + abs(y) < 3]
_ARROW_DIRECTIONS = {
    Qt.Key.Key_Left: (1, 0),
    Qt.Key.Key_Right: (-1, 0),
    Qt.Key.Key_Up: (0, 1),
    Qt.Key.Key_Down: (0, -1),
}


class MapCanvas(QWidget):
    """Draws `points`. Signals identify a point by its index in `points`."""

    point_hovered = Signal(object)  # an index, or None
    point_clicked = Signal(int)
    points_selected = Signal(object, str)  # indices, and the legend entry or an empty string for a lasso
    label_clicked = Signal(int)  # a topic id
    selection_cleared = Signal()
    zoom_changed = Signal()

    def __init__(self) -> None:
        super().__init__()
        self.placeholder, self.zoom = "", 1.0
        self.points: FloatArray = np.empty((0, 2))
        self.is_highlighted: BoolArray | None = None
        self.selected_index: int | None = None
        self.coloring = MapColoring(np.empty(0, np.int64), ())
        self._labels: Sequence[MapLabel] = ()
        self._selected_topic_ids: Collection[int] = ()
        self._highlighted_topic_ids: Collection[int] = ()
        self._bounds, self._center = np.zeros((2, 2)), np.zeros(2)
        self._lasso: list[QPointF] = []
        self._pan_position: QPointF | None = None
        self._image, self._image_key = QImage(), tuple[object, ...]()
        self.label_rects: list[tuple[QRectF, MapLabel]] = []
        self.setAccessibleName("Map of documents")
        self.setMouseTracking(True)
        self.setFocusPolicy(Qt.FocusPolicy.StrongFocus)
        self.setMinimumSize(200, 90)
        self.setSizePolicy(QSizePolicy.Policy.Expanding, QSizePolicy.Policy.Expanding)

    def show_points(self, points: FloatArray, coloring: MapColoring, labels: Sequence[MapLabel]) -> None:
        """Show `points`. The viewport and the highlight are preserved if they are the current array."""
        self.coloring, self._labels = coloring, labels
        if points is not self.points:
            self.points, self.is_highlighted, self.selected_index = points, None, None
            self._bounds = np.array([points.min(0), points.max(0)]) if len(points) else np.zeros((2, 2))
            self.reset_zoom()
        self._invalidate()

    def set_highlight(
        self,
        is_highlighted: BoolArray | None,
        highlighted_ids: Collection[int],
        selected_ids: Collection[int],
    ) -> None:
        """Dim the points outside `is_highlighted`, and the labels of the topics outside `highlighted_ids`.

        The topics `selected_ids` are labeled by their subtopics.
        """
        self.is_highlighted = is_highlighted
        self._highlighted_topic_ids, self._selected_topic_ids = highlighted_ids, selected_ids
        self._invalidate()

    def reset_zoom(self) -> None:
        self._center = self._bounds.mean(axis=0)
        self.zoom_by(1 / self.zoom)

    def zoom_by(self, factor: float, anchor: QPointF | None = None) -> None:
        """Multiply the zoom by `factor`, keeping the widget position `anchor` fixed."""
        offset = np.zeros(2) if anchor is None else np.array([anchor.x(), anchor.y()]) - self._get_origin()
        previous_scale = self._get_scale()
        self.zoom = min(max(round(self.zoom * factor, 6), 1), _MAX_ZOOM)
        self._pan_by(offset * (1 - self._get_scale() / previous_scale))
        self.zoom_changed.emit()

    def to_pixels(self, points: FloatArray) -> FloatArray:
        scale = self._get_scale()
        return np.asarray(points * scale + (self._get_origin() - self._center * scale))

    def find_nearest_point(self, position: QPointF) -> int | None:
        """Return the index of the point nearest to `position`, or None if none is within the hit radius."""
        x, y = self.to_pixels(self.points).T
        distances = (x - position.x()) ** 2 + (y - position.y()) ** 2
        return int(distances.argmin()) if len(distances) and distances.min() <= _HIT_RADIUS**2 else None

    def get_legend_rects(self) -> list[QRectF]:
        """Return the rectangle of each legend entry, in rows along the bottom edge."""
        metrics, rects, left, top = QFontMetricsF(create_scaled_font(0.9)), [], 0.0, 0.0
        for name in self.coloring.legend:
            width = metrics.horizontalAdvance(_elide_text(name, metrics)) + 1.7 * metrics.height()
            if left and left + width > self.width():
                left, top = 0, top + metrics.height() + 2
            rects.append(QRectF(left, top, width, metrics.height() + 2))
            left += width
        return [rect.translated(0, self.height() - rects[-1].bottom()) for rect in rects]

    def paintEvent(self, event: QPaintEvent) -> None:
        theme = get_theme()
        with QPainter(self) as painter:
            if not len(self.points):
                painter.setPen(QColor(theme.muted))
                flags = Qt.AlignmentFlag.AlignCenter | Qt.TextFlag.TextWordWrap
                painter.drawText(self.rect(), flags, self.placeholder)
                return
            if self._image_key != (key := (self.size(), self.devicePixelRatioF(), theme, get_zoom())):
                self._image, self._image_key = self._render_image(), key
            painter.drawImage(0, 0, self._image)
            painter.setRenderHint(QPainter.RenderHint.Antialiasing)
            if self.selected_index is not None:
                painter.setPen(QPen(QColor(theme.text), 2))
                painter.drawEllipse(QPointF(*self.to_pixels(self.points[self.selected_index])), 7, 7)
            if len(self._lasso) > 2:
                fill = QColor(theme.accent)
                fill.setAlpha(24)
                painter.setBrush(fill)
                painter.setPen(QPen(QColor(theme.accent), 1.2, Qt.PenStyle.DashLine))
                painter.drawPolygon(QPolygonF(self._lasso), Qt.FillRule.WindingFill)

    def wheelEvent(self, event: QWheelEvent) -> None:
        self.zoom_by(_ZOOM_STEP ** (event.angleDelta().y() / 120), event.position())

    def keyPressEvent(self, event: QKeyEvent) -> None:
        match Qt.Key(event.key()):
            case Qt.Key.Key_Plus | Qt.Key.Key_Equal:
                self.zoom_by(_ZOOM_STEP)
            case Qt.Key.Key_Minus:
                self.zoom_by(1 / _ZOOM_STEP)
            case Qt.Key.Key_0 | Qt.Key.Key_Home:
                self.reset_zoom()
            case key if key in _ARROW_DIRECTIONS:
                self._pan_by(np.array(_ARROW_DIRECTIONS[key]) * _PAN_STEP)
            case _:
                super().keyPressEvent(event)

    def mousePressEvent(self, event: QMouseEvent) -> None:
        has_shift = event.modifiers() & Qt.KeyboardModifier.ShiftModifier
        if event.button() == Qt.MouseButton.LeftButton and not has_shift:
            self._lasso = [event.position()]
        else:
            self._pan_position = event.position()
            self.setCursor(Qt.CursorShape.ClosedHandCursor)

    def mouseMoveEvent(self, event: QMouseEvent) -> None:
        position = event.position()
        if self._pan_position is not None:
            offset, self._pan_position = position - self._pan_position, position
            self._pan_by(np.array([offset.x(), offset.y()]))
        elif self._lasso:
            self._lasso.append(position)
            self.update()
        else:
            is_on_text = self._find_label(position) or self._find_legend_entry(position) is not None
            index = None if is_on_text else self.find_nearest_point(position)
            is_clickable = is_on_text or index is not None
            self.setCursor(Qt.CursorShape.PointingHandCursor if is_clickable else Qt.CursorShape.CrossCursor)
            self.point_hovered.emit(index)

    def mouseReleaseEvent(self, event: QMouseEvent) -> None:
        polygon = QPolygonF(self._lasso and [*self._lasso, event.position()])
        self._lasso, self._pan_position = [], None
        self.unsetCursor()
        self.update()
        if polygon.isEmpty() or not len(self.points):
            return
        extent = polygon.boundingRect()
        if extent.width() + extent.height() < QApplication.startDragDistance():
            self._handle_click(event.position())
            return
        is_selected = self._find_enclosed_points(polygon)
        if event.modifiers() & Qt.KeyboardModifier.ControlModifier and self.is_highlighted is not None:
            is_selected |= self.is_highlighted
        if is_selected.any():
            self.points_selected.emit(np.flatnonzero(is_selected), "")

    def leaveEvent(self, event: QEvent) -> None:
        self.point_hovered.emit(None)

    def _handle_click(self, position: QPointF) -> None:
        if (code := self._find_legend_entry(position)) is not None:
            self.points_selected.emit(np.flatnonzero(self.coloring.codes == code), self.coloring.legend[code])
        elif label := self._find_label(position):
            self.label_clicked.emit(label.topic.id)
        elif (index := self.find_nearest_point(position)) is not None:
            self.point_clicked.emit(index)
        else:
            self.selection_cleared.emit()

    def _find_label(self, position: QPointF) -> MapLabel | None:
        return next((label for rect, label in self.label_rects if rect.contains(position)), None)

    def _find_legend_entry(self, position: QPointF) -> int | None:
        return next(
            (code for code, rect in enumerate(self.get_legend_rects()) if rect.contains(position)), None
        )

    def _find_enclosed_points(self, polygon: QPolygonF) -> BoolArray:
        """Return a mask of the visible points inside `polygon`, by a lookup in its rasterized image."""
        image = QImage(self.width() + 2, self.height() + 2, QImage.Format.Format_Grayscale8)
        image.fill(0)
        with QPainter(image) as painter:
            painter.setClipRect(1, 1, self.width(), self._get_plot_height())
            painter.setTransform(QTransform.fromTranslate(1, 1))
            painter.setPen(Qt.PenStyle.NoPen)
            painter.setBrush(Qt.GlobalColor.white)
            painter.drawPolygon(polygon, Qt.FillRule.WindingFill)
        mask = np.frombuffer(image.constBits(), np.uint8).reshape(image.height(), -1)
        upper_bounds = (image.width() - 1, image.height() - 1)
        pixels: IntArray = np.clip(self.to_pixels(self.points) + 1, 0, upper_bounds).astype(np.int64)
        return np.asarray(mask[pixels[:, 1], pixels[:, 0]] > 0)

    def _get_plot_height(self) -> int:
        return max(int(rects[0].top()), 1) if (rects := self.get_legend_rects()) else self.height()

    def _get_origin(self) -> FloatArray:
        return np.array([self.width() / 2, self._get_plot_height() / 2])

    def _get_scale(self) -> FloatArray:
        """Return the pixels per unit on each axis. One is stretched by up to 2 to fill the widget."""
        scales = 2 * np.maximum(self._get_origin() - _MARGIN, 1) / np.maximum(np.ptp(self._bounds, axis=0), 1)
        return np.asarray(np.minimum(scales, 2 * scales.min()) * self.zoom)

    def _pan_by(self, offset: FloatArray) -> None:
        """Move the points by `offset` pixels, as far as some of their bounding box remains in view."""
        self._center = np.clip(self._center - offset / self._get_scale(), *self._bounds)
        if self.zoom == 1 and self._pan_position is None:
            self._center = self._bounds.mean(axis=0)
        self._invalidate()

    def _invalidate(self) -> None:
        self._image_key = ()
        self.update()

    def _render_image(self) -> QImage:
        ratio, theme, plot_height = self.devicePixelRatioF(), get_theme(), self._get_plot_height()
        spacing = math.sqrt(self.width() * plot_height * self.zoom / len(self.points))
        radius = min(max(0.18 * spacing, 0.8), 4 * get_zoom()) * ratio
        size = math.ceil(self.width() * ratio), math.ceil(self.height() * ratio)
        positions = self.to_pixels(self.points) * ratio
        pixels = rasterize_points(positions, self.coloring, self.is_highlighted, radius, size, theme.card)
        image = QImage(pixels.data, *size, QImage.Format.Format_RGBX8888)
        image = image.convertToFormat(QImage.Format.Format_RGB32)
        image.setDevicePixelRatio(ratio)
        with QPainter(image) as painter:
            painter.setRenderHint(QPainter.RenderHint.Antialiasing)
            painter.setLayoutDirection(Qt.LayoutDirection.LeftToRight)
            self._draw_labels(painter, QRectF(0, 0, self.width(), plot_height))
            painter.fillRect(QRectF(0, plot_height, self.width(), self.height()), QColor(theme.card))
            self._draw_legend(painter)
        return image

    def _select_labels(self) -> list[MapLabel]:
        """Return the labels for the current zoom, those of highlighted topics first."""
        selected_ids = {*self._selected_topic_ids}
        topic_ids = {label.topic.id for label in self._labels}
        parent_ids = {label.topic.parent for label in self._labels} & topic_ids
        selected_parent_ids = {label.topic.parent for label in self._labels if label.topic.id in selected_ids}
        expanded_ids = parent_ids
        if self.zoom < _SUBTOPIC_ZOOM:
            expanded_ids = parent_ids & (selected_ids | selected_parent_ids)
        labels = [
            label
            for label in self._labels
            if label.topic.id not in expanded_ids and label.topic.parent not in parent_ids - expanded_ids
        ]
        return sorted(labels, key=self._is_dimmed)

    def _is_dimmed(self, label: MapLabel) -> bool:
        return self.is_highlighted is not None and label.topic.id not in self._highlighted_topic_ids

    def _draw_labels(self, painter: QPainter, area: QRectF) -> None:
        """Draw each label at or next to its anchor. A label that would overlap an earlier one is omitted."""
        labels, self.label_rects = self._select_labels(), []
        anchors = self.to_pixels(np.array([label.center for label in labels]).reshape(-1, 2)).tolist()
        style = get_theme(), QApplication.font().toString(), self.devicePixelRatioF()
        for label, anchor in zip(labels, anchors, strict=True):
            if len(self.label_rects) == _MAX_LABELS or not area.contains(*anchor):
                continue
            image = _render_label(label.topic.name, self._is_dimmed(label), *style)
            rect = QRectF(QPointF(), image.deviceIndependentSize())
            rect.moveCenter(QPointF(*anchor))
            rect.moveLeft(max(min(rect.left(), area.right() - rect.width()), 0))
            search_area = rect.adjusted(-rect.width(), -2 * rect.height(), rect.width(), 2 * rect.height())
            neighbors = [other for other, _ in self.label_rects if search_area.intersects(other)]
            for x_fraction, y_fraction in LABEL_OFFSETS:
                candidate = rect.translated(x_fraction * rect.width(), y_fraction * rect.height())
                if area.contains(candidate) and not any(map(candidate.intersects, neighbors)):
                    self.label_rects.append((candidate, label))
                    painter.drawImage(candidate.topLeft(), image)
                    break

    def _draw_legend(self, painter: QPainter) -> None:
        painter.setFont(font := create_scaled_font(0.9))
        metrics, coloring = QFontMetricsF(font), self.coloring
        for rect, name, color in zip(self.get_legend_rects(), coloring.legend, coloring.colors, strict=False):
            radius = 0.27 * rect.height()
            painter.setPen(Qt.PenStyle.NoPen)
            painter.setBrush(QColor(color))
            painter.drawEllipse(QPointF(rect.left() + radius, rect.center().y()), radius, radius)
            painter.setPen(QColor(get_theme().text))
            text_rect = rect.adjusted(2.8 * radius, 0, 0, 0)
            painter.drawText(text_rect, Qt.AlignmentFlag.AlignVCenter, _elide_text(name, metrics))


@lru_cache(1024)
def _render_label(name: str, is_dimmed: bool, theme: Theme, _font_key: str, pixel_ratio: float) -> QImage:
    """Return an image of `name` with a halo. `_font_key` invalidates the cache when the font changes."""
    metrics = QFontMetricsF(font := create_scaled_font(0.92, bold=not is_dimmed))
    text = _elide_text(name, metrics)
    rect = QRectF(0, 0, metrics.horizontalAdvance(text) + 10, metrics.height() + 2)
    image = QImage((rect.size() * pixel_ratio).toSize(), QImage.Format.Format_ARGB32_Premultiplied)
    image.setDevicePixelRatio(pixel_ratio)
    image.fill(0)
    with QPainter(image) as painter:
        painter.setFont(font)
        painter.setPen(QColor(theme.card))
        for offset in _HALO_OFFSETS:
            painter.drawText(rect.translated(*offset), Qt.AlignmentFlag.AlignCenter, text)
        painter.setPen(QColor(theme.muted if is_dimmed else theme.text))
        painter.drawText(rect, Qt.AlignmentFlag.AlignCenter, text)
    return image


def _elide_text(text: str, metrics: QFontMetricsF) -> str:
    width = _MAX_LABEL_CHARACTERS * metrics.averageCharWidth()
    return isolate_direction(metrics.elidedText(" ".join(text.split()), Qt.TextElideMode.ElideRight, width))
