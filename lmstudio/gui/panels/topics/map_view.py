"""The card with the document map and its coloring."""

from collections.abc import Collection
from dataclasses import dataclass

import numpy as np
from PySide6.QtCore import QSignalBlocker, Signal
from PySide6.QtGui import QCursor, QShowEvent
from PySide6.QtWidgets import QComboBox, QToolTip

from lmstudio.charts.map_figure import MAP_CAPTION, MapFigure
from lmstudio.charts.map_rendering import (
    MapColoring,
    MapLabel,
    color_by_column,
    color_by_topic,
    create_map_labels,
    rasterize_points,
)
from lmstudio.charts.style import LIGHT
from lmstudio.core.arrays import IntArray
from lmstudio.core.comparison.document_query import Subset
from lmstudio.core.errors import LmstudioError
from lmstudio.core.progress import Progress
from lmstudio.core.topics.clustering import Clustering
from lmstudio.core.topics.projection import DocumentMap, compute_document_map
from lmstudio.gui.panels.topics.map_canvas import MapCanvas
from lmstudio.gui.panels.topics.view_model import TopicsViewModel
from lmstudio.gui.shell.services import Shell
from lmstudio.gui.widgets.buttons import create_button
from lmstudio.gui.widgets.figure_dialog import edit_figure
from lmstudio.gui.widgets.labels import Label
from lmstudio.gui.widgets.layout import Card
from lmstudio.gui.widgets.notice import replace_option_names
from lmstudio.gui.widgets.user_text import format_tooltip, isolate_direction, quote_name

_TOOLTIP_LENGTH = 200
_HEADING, _ZOOMED_HEADING = "Map: scroll to zoom, drag to select", "Map: Shift+drag to pan"
# The entries of the combo box for the two levels. Those for columns are their names.
_BY_TOPIC, _BY_SUBTOPIC = 0, 1


@dataclass(frozen=True, eq=False)
class _MapContent:
    figure: MapFigure
    labels: list[MapLabel]


class MapView(Card):
    """Shows the projection, which is computed while the view is visible and survives edits of the topics."""

    document_selected = Signal(int)
    subset_selected = Signal(object)

    def __init__(self, shell: Shell) -> None:
        super().__init__("Map")
        self._shell, self._jobs = shell, shell.jobs
        self._clustering: Clustering | None = None
        self._is_stale = False
        self._highlight: tuple[IntArray | None, Collection[int], int | None] = None, (), None
        self.projection: DocumentMap | None = None
        self.figure: MapFigure | None = None
        self.canvas = MapCanvas()
        self.color_by = QComboBox(sizeAdjustPolicy=QComboBox.SizeAdjustPolicy.AdjustToContents)
        self.color_by.setAccessibleName("Colour by")
        self.color_by.setMaximumWidth(26 * self.fontMetrics().averageCharWidth())
        self._reset_button = create_button("Reset zoom", self.canvas.reset_zoom, "link")
        self._reset_button.hide()
        tip = "Edit the title, size and topics, and export the map."
        self._figure_button = create_button("Figure…", self.edit_figure, "link", tip)
        self._figure_button.setEnabled(False)
        self.add_heading_widgets(self._reset_button, Label("Colour by"), self.color_by, self._figure_button)
        self.color_by.setToolTip(format_tooltip(MAP_CAPTION))
        self.body.addWidget(self.canvas, 1)
        self.color_by.currentIndexChanged.connect(self._invalidate)
        self.canvas.zoom_changed.connect(self._update_heading)
        self.canvas.point_hovered.connect(self._show_tooltip)
        self.canvas.point_clicked.connect(self._on_point_clicked)
        self.canvas.points_selected.connect(self._on_points_selected)

    def show_result(self, view_model: TopicsViewModel | None) -> None:
        previous, clustering = self._clustering, view_model.clustering if view_model else None
        self._clustering, previous_choice = clustering, self.color_by.currentData()
        self._jobs.cancel_key(self)
        if not (previous and clustering and _has_same_points(previous.fitted, clustering.fitted)):
            self.projection, self._highlight = None, (None, (), None)
            self._clear_canvas("" if clustering else "A clustering's documents are mapped here.")
        with QSignalBlocker(self.color_by):
            self.color_by.clear()
            self.color_by.addItem("Topic", _BY_TOPIC)
            if clustering and clustering.subtopics:
                self.color_by.addItem("Subtopic", _BY_SUBTOPIC)
            for name, title in view_model.columns.items() if view_model else ():
                self.color_by.addItem(isolate_direction(title), name)
            self.color_by.setCurrentIndex(max(self.color_by.findData(previous_choice), 0))
        self.color_by.setEnabled(clustering is not None)
        self._update_heading()
        self._invalidate()

    def set_highlight(self, rows: IntArray | None, topic_ids: Collection[int]) -> None:
        """Dim all but `rows` of `clustering.fitted`, which the selection `topic_ids` lists, if any."""
        self._highlight = rows, topic_ids, self._highlight[2]
        if rows is None:
            self.canvas.set_highlight(None, (), ())
        elif self.projection and self._clustering:
            documents = self._clustering.fitted.documents.select("topic", "subtopic")[rows]
            highlighted_ids = {*documents["topic"].unique(), *documents["subtopic"].unique()}
            self.canvas.set_highlight(np.isin(self.projection.rows, rows), highlighted_ids, topic_ids)

    def select_row(self, row: int | None) -> None:
        self._highlight = *self._highlight[:2], row
        indices = (
            np.flatnonzero(self.projection.rows == row)
            if self.projection and row is not None
            else np.empty(0)
        )
        self.canvas.selected_index = int(indices[0]) if len(indices) and len(self.canvas.points) else None
        self.canvas.update()

    def edit_figure(self) -> None:
        if self.figure:
            edit_figure(self._shell, self.figure, "map")

    def showEvent(self, event: QShowEvent) -> None:
        self._start_job()

    def _update_heading(self) -> None:
        is_zoomed = self.canvas.zoom > 1
        self._reset_button.setVisible(is_zoomed)
        self.set_heading(_ZOOMED_HEADING if is_zoomed else _HEADING if self._clustering else "Map")

    def _invalidate(self) -> None:
        self._jobs.cancel_key(self)
        self._is_stale = True
        self._start_job()

    def _start_job(self) -> None:
        clustering, projection, color_by = self._clustering, self.projection, self.color_by.currentData()
        if clustering and self._is_stale and self.isVisible() and not self._jobs.is_running(self):
            self._set_placeholder("Placing the documents…")
            self._jobs.run(
                "Placing documents",
                lambda progress: _compute_content(clustering, projection, color_by, progress),
                self._show_content,
                on_error=self._show_error,
                on_cancelled=lambda: self._set_placeholder("Cancelled."),
                key=self,
                quiet=projection is not None,
            )

    def _show_content(self, content: _MapContent) -> None:
        self.projection, self._is_stale = content.figure.layout, False
        self.canvas.placeholder = "No document has a topic."
        self.canvas.show_points(self.projection.points, content.figure.coloring, content.labels)
        self._set_figure(content.figure if len(self.projection.rows) else None)
        self.set_highlight(*self._highlight[:2])
        self.select_row(self._highlight[2])

    def _show_error(self, error: LmstudioError) -> None:
        self._clear_canvas(replace_option_names(str(error)))

    def _clear_canvas(self, placeholder: str) -> None:
        self.canvas.placeholder = placeholder
        self.canvas.show_points(np.empty((0, 2)), MapColoring(np.empty(0, np.int64), ()), ())
        self._set_figure(None)

    def _set_placeholder(self, text: str) -> None:
        self.canvas.placeholder = text
        self.canvas.update()

    def _set_figure(self, figure: MapFigure | None) -> None:
        self.figure = figure
        self._figure_button.setEnabled(figure is not None)

    def _show_tooltip(self, index: int | None) -> None:
        if index is None or self._clustering is None or self.projection is None:
            QToolTip.hideText()
            return
        fitted, row, coloring = (
            self._clustering.fitted,
            int(self.projection.rows[index]),
            self.canvas.coloring,
        )
        names = [
            name for name in fitted.documents.select("id", "topic_name", "subtopic_name").row(row) if name
        ]
        names += [coloring.legend[coloring.codes[index]]] if coloring.legend else []
        text = " ".join(
            fitted.corpus.documents["text"].slice(row, 1).str.head(_TOOLTIP_LENGTH).item().split()
        )
        tooltip = f"{' · '.join(map(isolate_direction, names))}\n{isolate_direction(text)}"
        QToolTip.showText(QCursor.pos(), format_tooltip(tooltip), self.canvas)

    def _on_point_clicked(self, index: int) -> None:
        if self.projection:
            self.document_selected.emit(int(self.projection.rows[index]))

    def _on_points_selected(self, indices: IntArray, legend_entry: str) -> None:
        if self.projection:
            column_text = f"with {self.color_by.currentText()} {quote_name(legend_entry)}"
            description = column_text if legend_entry else "selected on the map"
            self.subset_selected.emit(Subset(description, self.projection.rows[indices]))


def _has_same_points(previous: Clustering, current: Clustering) -> bool:
    return (
        previous.corpus.sentences is current.corpus.sentences
        and previous.model.encoder == current.model.encoder
        and np.array_equal(previous.assignments < 0, current.assignments < 0)
    )


def _compute_content(
    clustering: Clustering, projection: DocumentMap | None, color_by: int | str, progress: Progress
) -> _MapContent:
    level = clustering.finest if color_by == _BY_SUBTOPIC else clustering
    layout = projection or compute_document_map(clustering, progress)
    coloring = (
        color_by_column(level, layout, color_by)
        if isinstance(color_by, str)
        else color_by_topic(level, layout)
    )
    # Loading the kernel here keeps it from blocking the first paint.
    rasterize_points(np.zeros((len(layout.rows), 2)), coloring, None, 0.0, (1, 1), LIGHT.card)
    return _MapContent(MapFigure(level, layout, coloring), create_map_labels(level, layout))
