"""The document map as a matplotlib figure, for reports and export."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING

import numpy as np

from lmstudio.charts.labels import estimate_axes_inches, get_label_kwargs, sanitize_label
from lmstudio.charts.map_rendering import MapColoring, color_by_topic
from lmstudio.charts.style import get_axes_theme, get_series_color
from lmstudio.core.comparison.group_comparison import get_unit
from lmstudio.core.corpus.corpus import Corpus
from lmstudio.core.progress import Progress, ignore_progress
from lmstudio.core.topics.clustering import Clustering
from lmstudio.core.topics.projection import DocumentMap, compute_document_map
from lmstudio.core.topics.topic_model import Topic

if TYPE_CHECKING:
    from matplotlib.axes import Axes

MAP_CAPTION = "Similar texts lie near each other. Positions depend on the texts alone, not on their topics."
_MAX_LABELS, _MAX_LABEL_LENGTH = 60, 36
_MAX_VECTOR_POINTS = 5000
# matplotlib holds the GIL while it draws all markers of one collection.
_POINTS_PER_BATCH = 5000
# The lengths are coprime, so 36 series differ in their shape or their grey.
_GREYSCALE_MARKERS, _GREYS = "os^DvPX<>", ("#000000", "#8c8c8c", "#3c3c3c", "#6a6a6a")


@dataclass(frozen=True, eq=False)
class MapFigure:
    """The points of `layout` in the colors of `coloring`, labeled with the topics of `clustering`."""

    clustering: Clustering
    layout: DocumentMap
    coloring: MapColoring

    @classmethod
    def from_clustering(cls, clustering: Clustering, progress: Progress = ignore_progress) -> MapFigure:
        layout = compute_document_map(clustering, progress)
        return cls(clustering, layout, color_by_topic(clustering, layout))

    @property
    def corpus(self) -> Corpus:
        return self.clustering.corpus

    @property
    def topics(self) -> tuple[Topic, ...]:
        return self.clustering.topics

    @property
    def caption(self) -> str:
        return f"Each point is a {get_unit(self.clustering)}. {MAP_CAPTION}"

    def draw(self, axes: Axes, topic_indices: Sequence[int] | None = None, greyscale: bool = False) -> None:
        """Draw the map, oriented as in the window. The topics outside `topic_indices` are a pale background.

        With `greyscale`, series differ in shape and shade. The caller converts a sequential scale to grey.
        """
        indices = list(range(len(self.topics)) if topic_indices is None else topic_indices)
        points, codes, colors = self.layout.points, self.coloring.codes, np.array(self.coloring.colors)
        is_selected = np.isin(self.clustering.fitted.assignments[self.layout.rows], indices)
        markers = _GREYSCALE_MARKERS if greyscale else "o"
        if greyscale and not self.coloring.is_sequential:
            colors = np.resize(_GREYS, len(colors))
        diameter = np.clip(36 * min(estimate_axes_inches(axes)) / np.sqrt(len(points) + 1), 1.2, 6)
        is_rasterized = len(points) > _MAX_VECTOR_POINTS
        # A random order keeps the last documents from hiding the first.
        order = np.random.default_rng(0).permutation(len(points))
        for batch in np.split(order, range(_POINTS_PER_BATCH, len(order), _POINTS_PER_BATCH)):
            layers = [(batch[~is_selected[batch]], "o", 0)] + [
                (batch[is_selected[batch] & (codes[batch] % len(markers) == index)], marker, 1)
                for index, marker in enumerate(markers)
            ]
            for rows, marker, zorder in layers:
                color = colors[codes[rows]] if zorder else get_axes_theme(axes).line
                x, y = points[rows].T
                axes.scatter(
                    x, y, diameter**2, color, marker=marker, lw=0, zorder=zorder, rasterized=is_rasterized
                )
        self._draw_labels(axes, indices, has_colors=not (greyscale or self.coloring.legend))
        if self.coloring.legend:
            self._draw_legend(axes, markers, colors.tolist())
        axes.margins(0.02)
        axes.invert_yaxis()
        axes.set(xticks=[], yticks=[], frame_on=False)

    def _draw_labels(self, axes: Axes, topic_indices: Sequence[int], has_colors: bool) -> None:
        """Label the non-empty topics of `topic_indices`. New topics take precedence, then large ones."""
        from matplotlib.text import Annotation

        from lmstudio.charts.map_labels import LabelLayer

        sizes, theme, labels = self.clustering.fitted.sizes, get_axes_theme(axes), []
        centers = DocumentMap.from_points(self.layout.rows, self.layout.points, self.clustering).centers
        indices = sorted(topic_indices, key=lambda index: (not self.topics[index].is_new, -sizes[index]))
        for index in [index for index in indices if sizes[index]][:_MAX_LABELS]:
            topic = self.topics[index]
            edge_color = get_series_color(topic.color_index) if has_colors else _GREYS[1]
            label = Annotation(
                sanitize_label(topic.name, _MAX_LABEL_LENGTH),
                tuple(centers[index]),
                (0, 0),
                xycoords=axes.transData,
                textcoords="offset pixels",
                bbox={"boxstyle": "round,pad=0.2", "fc": theme.card, "ec": edge_color, "alpha": 0.9},
                ha="center",
                va="center",
                size=8.5,
                **get_label_kwargs(),
            )
            label.set_figure(axes.figure)
            labels.append(label)
        axes.add_artist(LabelLayer(labels, axes.bbox))

    def _draw_legend(self, axes: Axes, markers: str, colors: Sequence[str]) -> None:
        from matplotlib.lines import Line2D

        handles = [
            Line2D([], [], marker=markers[code % len(markers)], linestyle="", color=color)
            for code, color in enumerate(colors)
        ]
        names = [sanitize_label(name, _MAX_LABEL_LENGTH) for name in self.coloring.legend]
        for text in axes.legend(
            handles, names, loc="upper left", bbox_to_anchor=(1, 1), fontsize=8
        ).get_texts():
            text.set(**get_label_kwargs())
