"""A matplotlib chart that is rendered on a worker thread, so that it never blocks the GUI."""

from dataclasses import dataclass
from typing import TYPE_CHECKING

from PySide6.QtCore import QEvent, QPointF, QSize, Qt, Signal
from PySide6.QtGui import QColor, QImage, QMouseEvent, QPainter, QPaintEvent
from PySide6.QtWidgets import QSizePolicy, QWidget

from lmstudio.charts.style import FIGURE_INCHES, RENDER_LOCK, DrawFunction, Theme, create_figure
from lmstudio.gui.session.session import Session
from lmstudio.gui.widgets.theme import get_theme, get_zoom

if TYPE_CHECKING:
    from matplotlib.transforms import Bbox, Transform

_PIXELS_PER_INCH = 96
_MIN_SIZE = QSize(200, 130)


@dataclass(frozen=True)
class DataPoint:
    """A point in data coordinates, with the data units per pixel at that point, for hit testing."""

    x: float
    y: float
    x_per_pixel: float
    y_per_pixel: float


@dataclass(frozen=True)
class _RenderRequest:
    draw: DrawFunction
    size_inches: tuple[float, float]
    dpi: float
    theme: Theme


@dataclass(frozen=True)
class _RenderedChart:
    image: QImage
    plot_area: Bbox
    to_data: Transform


class Chart(QWidget):
    """A chart. `name` is its accessible name and default file name, and `empty` is its placeholder text."""

    hovered = Signal(object)  # a DataPoint, or None outside the axes
    clicked = Signal(object)  # a DataPoint

    def __init__(self, session: Session, name: str, *, empty: str = "") -> None:
        super().__init__()
        self.empty = empty
        self._session = session
        self._draw: DrawFunction | None = None
        self._last_request: _RenderRequest | None = None
        self._rendered: _RenderedChart | None = None
        self.setAccessibleName(name)
        self.setMouseTracking(True)
        self.setMinimumSize(_MIN_SIZE)
        self.setSizePolicy(QSizePolicy.Policy.Expanding, QSizePolicy.Policy.Expanding)
        self.setContextMenuPolicy(Qt.ContextMenuPolicy.ActionsContextMenu)
        self.addAction("Export Chart…").triggered.connect(lambda: self.export())

    @property
    def has_plot(self) -> bool:
        return self._draw is not None

    def plot(self, draw: DrawFunction | None) -> None:
        """Set the function `draw(axes)`, or clear the chart if it is None.

        It runs on a worker, possibly many times, so it may access only immutable data and no widget.
        """
        self._draw = draw
        if draw is None:
            self._session.jobs.cancel_key(id(self))
            self._rendered = self._last_request = None
        self.update()

    def export(self, name: str = "") -> None:
        """Ask for a path, and export the chart in the light theme at no less than its on-screen size."""
        from matplotlib.figure import Figure

        if draw := self._draw:
            width, height = map(max, self._get_size_inches(), FIGURE_INCHES, strict=True)
            self._session.export(
                Figure, name or self.accessibleName(), make=lambda _: create_figure(draw, (width, height))
            )

    def paintEvent(self, event: QPaintEvent) -> None:
        with QPainter(self) as painter:
            if self._rendered:
                painter.drawImage(self.rect(), self._rendered.image)
            elif self._draw is None:
                painter.setPen(QColor(get_theme().muted))
                painter.drawText(
                    self.rect(), Qt.AlignmentFlag.AlignCenter | Qt.TextFlag.TextWordWrap, self.empty
                )
        # Render one request at a time and then only the latest, so a live plot drops frames instead of
        # lagging.
        if self._draw and not self._session.jobs.is_running(id(self)):
            request = _RenderRequest(self._draw, self._get_size_inches(), self._get_dpi(), get_theme())
            if request != self._last_request:
                self._last_request = request
                self._session.jobs.run(
                    "Drawing", lambda _: _render_chart(request), self._on_rendered, key=id(self), quiet=True
                )

    def mouseMoveEvent(self, event: QMouseEvent) -> None:
        self.hovered.emit(self.map_to_data(event.position()))

    def leaveEvent(self, event: QEvent) -> None:
        self.hovered.emit(None)

    def mousePressEvent(self, event: QMouseEvent) -> None:
        if event.button() == Qt.MouseButton.LeftButton and (point := self.map_to_data(event.position())):
            self.clicked.emit(point)

    def map_to_data(self, position: QPointF) -> DataPoint | None:
        """Convert the widget `position` to data coordinates, or return None if it is outside the axes."""
        if self._rendered is None:
            return None
        image = self._rendered.image
        x_scale, y_scale = image.width() / self.width(), image.height() / self.height()
        left, bottom = position.x() * x_scale, (self.height() - position.y()) * y_scale
        if not self._rendered.plot_area.contains(left, bottom):
            return None
        corners = self._rendered.to_data.transform([(left, bottom), (left + x_scale, bottom + y_scale)])
        (x, y), (next_x, next_y) = corners.tolist()
        return DataPoint(x, y, abs(next_x - x), abs(next_y - y))

    def _get_size_inches(self) -> tuple[float, float]:
        """Return the figure size, which shrinks as the zoom grows so that text and lines are enlarged."""
        pixels = _PIXELS_PER_INCH * get_zoom()
        return self.width() / pixels, self.height() / pixels

    def _get_dpi(self) -> float:
        return _PIXELS_PER_INCH * get_zoom() * self.devicePixelRatioF()

    def _on_rendered(self, rendered: _RenderedChart) -> None:
        self._rendered = rendered
        self.update()


def _render_chart(request: _RenderRequest) -> _RenderedChart:
    with RENDER_LOCK:
        from matplotlib.backends.backend_agg import FigureCanvasAgg

        chart_figure = create_figure(request.draw, request.size_inches, request.theme)
        chart_figure.set_dpi(request.dpi)
        pixels, (width, height) = FigureCanvasAgg(chart_figure).print_to_buffer()  # type: ignore[no-untyped-call]
    image = QImage(pixels, width, height, QImage.Format.Format_RGBA8888).copy()
    axes = chart_figure.axes[0]
    return _RenderedChart(image, axes.bbox.frozen(), axes.transData.inverted())
