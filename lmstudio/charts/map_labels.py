"""A matplotlib artist whose labels never overlap, whatever the font and the size of the figure."""

from collections.abc import Sequence

from matplotlib.artist import Artist
from matplotlib.backend_bases import RendererBase
from matplotlib.text import Annotation
from matplotlib.transforms import Bbox

from lmstudio.charts.map_rendering import LABEL_OFFSETS

_PADDING_INCHES = 0.035


class LabelLayer(Artist):
    """Draws each of `labels` at or next to its anchor in `area`, and omits one that finds no free position.

    The labels have their offsets in pixels. They are positioned at draw time, when the layout is final.
    """

    zorder = 5

    def __init__(self, labels: Sequence[Annotation], area: Bbox) -> None:
        super().__init__()
        self._labels, self._area = labels, area
        self.set_in_layout(False)

    def get_children(self) -> list[Artist]:
        return list(self._labels)

    def draw(self, renderer: RendererBase) -> None:
        boxes, area = list[Bbox](), self._area
        for label in self._labels:
            label.set(position=(0, 0), visible=True)
            box = label.get_window_extent(renderer).padded(_PADDING_INCHES * label.figure.dpi)
            for x_fraction, y_fraction in LABEL_OFFSETS:
                x = min(max(x_fraction * box.width, area.x0 - box.x0), area.x1 - box.x1)
                y = min(max(-y_fraction * box.height, area.y0 - box.y0), area.y1 - box.y1)
                if not (candidate := box.translated(x, y)).count_overlaps(boxes):
                    boxes.append(candidate)
                    label.set_position((x, y))
                    label.draw(renderer)
                    break
            else:
                label.set_visible(False)
