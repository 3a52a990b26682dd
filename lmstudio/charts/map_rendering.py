"""The colors and labels of the document map, and a rasterizer that draws it at interactive rates."""

from dataclasses import dataclass

import numpy as np

from lmstudio.charts.style import LIGHT, PALETTE, get_series_color
from lmstudio.core.arrays import BoolArray, ByteArray, FloatArray, IntArray
from lmstudio.core.corpus.grouping import build_coarse_grouping
from lmstudio.core.runtime.kernels import kernel
from lmstudio.core.topics.clustering import Clustering
from lmstudio.core.topics.projection import DocumentMap
from lmstudio.core.topics.topic_model import Topic

# The offsets from its anchor at which a label is tried, as fractions of its width and height.
LABEL_OFFSETS = (
    *((0, 0), (0, -0.55), (0, 0.55), (0, -1.1), (0, 1.1)),
    *((-0.5, 0), (0.5, 0), (0, -1.7), (0, 1.7)),
)
_OPACITY, _DIMMED_OPACITY = 0.8, 0.16
# The ends of the viridis scale are too close to the dark and the light background.
_SEQUENTIAL_RANGE = (0.12, 0.92)


@dataclass(frozen=True, eq=False)
class MapColoring:
    """Point i has the color `colors[codes[i]]`. `legend` names each color, and is empty for topics."""

    codes: IntArray
    colors: tuple[str, ...]
    legend: tuple[str, ...] = ()
    is_sequential: bool = False


@dataclass(frozen=True, eq=False)
class MapLabel:
    """The label of `topic`, anchored at `center`, where its `point_count` points are densest."""

    topic: Topic
    center: FloatArray
    point_count: int


def color_by_topic(clustering: Clustering, layout: DocumentMap) -> MapColoring:
    colors = tuple(get_series_color(topic.color_index) for topic in clustering.topics)
    return MapColoring(clustering.fitted.assignments[layout.rows], colors)


def color_by_column(clustering: Clustering, layout: DocumentMap, column: str) -> MapColoring:
    """Color by `column`: dates and numbers on a sequential scale, and the largest categories by palette."""
    from matplotlib import colormaps
    from matplotlib.colors import to_hex

    grouping = build_coarse_grouping(clustering.corpus, column, None, len(PALETTE))
    sources = clustering.passage_sources
    codes = grouping.codes[layout.rows if sources is None else sources[layout.rows]]
    sizes = np.bincount(codes[codes >= 0], minlength=len(grouping.values))
    indices = np.sort(np.argsort(-sizes, kind="stable")[: min(np.count_nonzero(sizes), 2 * len(PALETTE))])
    if grouping.kind == "group":
        colors = [get_series_color(index) for index in range(len(indices))]
    else:
        colors = [to_hex(colormaps["viridis"](x)) for x in np.linspace(*_SEQUENTIAL_RANGE, len(indices))]
    new_codes = np.full(len(sizes) + 1, len(indices))
    new_codes[indices] = np.arange(len(indices))
    legend = [grouping.values[index] for index in indices]
    if (new_codes[codes] == len(indices)).any():
        legend.append("(other)" if np.count_nonzero(sizes) > len(indices) else "(blank)")
        colors.append(LIGHT.disabled)
    return MapColoring(new_codes[codes], tuple(colors), tuple(legend), grouping.kind != "group")


def create_map_labels(clustering: Clustering, layout: DocumentMap) -> list[MapLabel]:
    """Return a label for each non-empty topic and subtopic: new ones first, then by descending size."""
    labels = {}
    for level in {clustering, clustering.finest}:
        centers = DocumentMap.from_points(layout.rows, layout.points, level).centers
        for topic, center, size in zip(level.topics, centers, level.fitted.sizes, strict=True):
            if size:
                labels[topic.id] = MapLabel(topic, center, int(size))
    return sorted(
        labels.values(), key=lambda label: (not label.topic.is_new, -label.point_count, label.topic.id)
    )


def rasterize_points(
    positions: FloatArray,
    coloring: MapColoring,
    is_highlighted: BoolArray | None,
    radius: float,
    size: tuple[int, int],
    background: str,
) -> ByteArray:
    """Return an RGBX image of `size` (width, height), with a disc of `radius` at each of `positions`.

    Points outside the mask `is_highlighted` are dimmed, and drawn below the others.
    """
    palette = np.array([_parse_color(color) for color in (*coloring.colors, background)], np.uint8)
    pixels = np.full((size[1], size[0]), palette[-1].view(np.uint32)[0]).view(np.uint8)
    image = pixels.reshape(size[1], size[0], 4)
    # A fixed pseudorandom order keeps the last documents from hiding the first.
    order = np.arange(len(positions)) * 1_000_003 % max(len(positions), 1)
    codes = coloring.codes.astype(np.int64, copy=False)
    if is_highlighted is not None:
        # Dimming blends the colors and not each disc, since many translucent discs add up to an opaque one.
        dimmed = (_DIMMED_OPACITY * palette + (1 - _DIMMED_OPACITY) * palette[-1]).astype(np.uint8)
        _draw_discs(image, positions, order[~is_highlighted[order]], codes, dimmed, radius, 1.0)
        order = order[is_highlighted[order]]
        # A few highlighted points among many need larger discs to be visible.
        radius = max(radius, min(0.08 * np.sqrt(size[0] * size[1] / (len(order) + 1)), size[0] / 200))
    _draw_discs(image, positions, order, codes, palette, radius, _OPACITY)
    return image


def _parse_color(color: str) -> list[int]:
    return [*bytes.fromhex(color[1:]), 255]


@kernel
def _draw_discs(
    image: ByteArray,
    positions: FloatArray,
    order: IntArray,
    codes: IntArray,
    palette: ByteArray,
    radius: float,
    opacity: float,
) -> None:
    """Blend an antialiased disc of color `palette[codes[i]]` into `image`, for each point i of `order`."""
    height, width = image.shape[:2]
    for point in order:
        x, y = positions[point, 0], positions[point, 1]
        for row in range(max(int(y - radius), 0), min(int(y + radius) + 1, height)):
            for column in range(max(int(x - radius), 0), min(int(x + radius) + 1, width)):
                distance = np.sqrt((column + 0.5 - x) ** 2 + (row + 0.5 - y) ** 2)
                alpha = int(256 * opacity * min(radius + 0.5 - distance, 1.0))
                if alpha > 0:
                    for channel in range(3):
                        source = alpha * np.int64(palette[codes[point], channel])
                        blended = source + (256 - alpha) * np.int64(image[row, column, channel])
                        image[row, column, channel] = blended >> 8
