"""The Fit view: EM convergence, the sweep over topic counts, and agreement with labels."""

from dataclasses import replace

from PySide6.QtCore import QModelIndex, Signal
from PySide6.QtGui import QShowEvent
from PySide6.QtWidgets import QCheckBox, QComboBox, QTabWidget, QVBoxLayout, QWidget

from lmstudio.charts.cross_table import CrossTable
from lmstudio.charts.topic_charts import (
    MEASURE_LABELS,
    PHASES_CAPTION,
    SWEEP_CAPTION,
    draw_convergence,
    draw_histograms,
    draw_random_start,
    draw_sweep,
)
from lmstudio.core.topics.clustering import Clustering
from lmstudio.core.topics.convergence import Convergence, Trace
from lmstudio.core.topics.em import Snapshot
from lmstudio.core.topics.search.sweep import Sweep
from lmstudio.core.topics.training import run_random_baseline
from lmstudio.gui.panels.topics.view_model import TopicsViewModel
from lmstudio.gui.shell.services import Shell
from lmstudio.gui.widgets.chart import Chart, DataPoint
from lmstudio.gui.widgets.cross_table_view import CrossTableView
from lmstudio.gui.widgets.labels import Label
from lmstudio.gui.widgets.layout import Card, row
from lmstudio.gui.widgets.user_text import format_tooltip

_NO_LABELS_TEXT = "These documents have no labels. Put them in folders, or name a table's column of labels."


class CaptionedView(QWidget):
    """Base class of the Fit view's tabs, with `caption` below the content."""

    def __init__(self, shell: Shell) -> None:
        super().__init__()
        self.jobs = shell.jobs
        self.caption = Label(wrap=True)
        self.body = QVBoxLayout(self)
        self.body.setContentsMargins(0, 6, 0, 0)
        self.body.setSpacing(3)
        self.body.addWidget(self.caption)

    def add_widget(self, widget: QWidget) -> None:
        self.body.insertWidget(self.body.count() - 1, widget, 1)


class ConvergenceView(CaptionedView):
    """Plots plain EM from a random start against the result, or on request the search that found it.

    The baseline is computed when the view first becomes visible, so it does not delay the result.
    """

    def __init__(self, shell: Shell) -> None:
        super().__init__(shell)
        self._clustering: Clustering | None = None
        self._live_convergence: Convergence | None = None
        self.baseline_trace: Trace | None = None
        self.chart = Chart(shell, "Convergence", empty="A run is drawn here as it goes.")
        self.measure = QComboBox()
        for measure, title in MEASURE_LABELS.items():
            self.measure.addItem(title, measure)
        self.measure.setToolTip(format_tooltip("EM never lowers its objective. The other measures may dip."))
        self.search_checkbox = QCheckBox("Show the search")
        self.search_checkbox.setToolTip(
            format_tooltip("How the start of the result was found, and EM from there.")
        )
        self._phases_caption = Label(PHASES_CAPTION, "muted", wrap=True)
        self._partial_trace = Trace("")
        self.body.insertLayout(0, row(None, "EM's measure", self.measure, self.search_checkbox))
        self.add_widget(self.chart)
        self.body.addWidget(self._phases_caption)
        self.measure.currentIndexChanged.connect(self._update_chart)
        self.search_checkbox.toggled.connect(self._update_chart)

    def show_result(self, clustering: Clustering | None) -> None:
        is_same_run = (
            clustering and self._clustering and clustering.convergence is self._clustering.convergence
        )
        self._clustering = clustering
        if not is_same_run:
            self.jobs.cancel_key(self)
            self.baseline_trace, self._partial_trace = None, Trace("")
        self._update_chart()

    def show_live(self, convergence: Convergence | None) -> None:
        """Plot the running fit's `convergence` instead of the result. None restores the result."""
        self._live_convergence = convergence
        self._update_chart()

    def showEvent(self, event: QShowEvent) -> None:
        self._update_chart()

    def _set_baseline(self, trace: Trace) -> None:
        self.baseline_trace = trace
        self._update_chart()

    def _show_partial_baseline(self, snapshot: object) -> None:
        if isinstance(snapshot, Snapshot):
            self._partial_trace = snapshot.convergence.traces[0]
            self._update_chart()

    def _update_chart(self) -> None:
        result, measure = None if self._live_convergence else self._clustering, self.measure.currentData()
        convergence = result.convergence if result else self._live_convergence
        has_search = convergence is not None and any(
            trace.search or trace.search_steps for trace in convergence.traces
        )
        # An edit changes the topics or the vocabulary, so a new baseline would not be comparable.
        can_compare = bool(has_search and result and (self.baseline_trace or not result.edits))
        baseline = self.baseline_trace if can_compare else None
        shows_search = has_search and self.search_checkbox.isChecked()
        self.measure.setEnabled(convergence is not None)
        self.search_checkbox.setEnabled(has_search)
        self._phases_caption.setVisible(shows_search)
        if convergence is None:
            self.chart.plot(None)
        elif shows_search or not has_search:
            self.chart.plot(lambda axes: draw_convergence(axes, convergence, measure, baseline))
        elif can_compare:
            random_trace = baseline or self._partial_trace
            self.chart.plot(lambda axes: draw_random_start(axes, convergence, measure, random_trace))
        else:
            without_search = convergence.with_best_trace(
                replace(convergence.traces[convergence.best_index], search=())
            )
            self.chart.plot(lambda axes: draw_convergence(axes, without_search, measure))
        self.caption.setText(
            convergence.describe(baseline)
            if convergence
            else "No run: these topics were given." * bool(result)
        )
        if not can_compare:
            self.jobs.cancel_key(self)
        elif result and not baseline and self.isVisible() and not self.jobs.is_running(self):
            self.jobs.run(
                "Running plain EM from a random start",
                lambda progress: run_random_baseline(result, result.options.seed + 1, progress=progress),
                self._set_baseline,
                on_partial=self._show_partial_baseline,
                key=self,
            )


class SweepView(CaptionedView):
    topic_count_selected = Signal(int)

    def __init__(self, shell: Shell) -> None:
        super().__init__(shell)
        self.sweep: Sweep | None = None
        self.chart = Chart(shell, "How many topics")
        self.add_widget(self.chart)
        self.chart.clicked.connect(self._on_chart_clicked)

    def show_sweep(self, sweep: Sweep | None, selected_k: int | None = None) -> None:
        self.sweep, self.chart.empty = sweep, "Press Suggest to weigh each number of topics."
        self.chart.plot((lambda axes: draw_sweep(axes, sweep, selected_k)) if sweep else None)
        self.caption.setText("Higher is better. Click a number to use it in the next run." if sweep else "")
        self.chart.setToolTip(format_tooltip(SWEEP_CAPTION) if sweep else "")

    def show_waiting(self) -> None:
        self.show_sweep(None)
        self.chart.empty = "Weighing each number of topics…"

    def _on_chart_clicked(self, point: DataPoint) -> None:
        if self.sweep:
            self.topic_count_selected.emit(min(self.sweep.ks, key=lambda k: max(k / point.x, point.x / k)))


class LabelView(CaptionedView):
    """Shows topics against labels, or the confusion matrix, as counts or as histograms."""

    cell_selected = Signal(int, str)  # topic id, label

    def __init__(self, shell: Shell) -> None:
        super().__init__(shell)
        self.histograms = QCheckBox("Histograms")
        self.chart = Chart(shell, "Histograms of labels", empty=_NO_LABELS_TEXT)
        self.grid = CrossTableView("Topics by label", "Total")
        self.body.insertLayout(0, row(None, self.histograms))
        self.add_widget(self.grid)
        self.add_widget(self.chart)
        self.histograms.toggled.connect(self._update_visibility)
        self.grid.clicked.connect(self._on_cell_clicked)
        self.grid.activated.connect(self._on_cell_clicked)

    @property
    def table(self) -> CrossTable | None:
        return self.grid.table

    def show_table(self, table: CrossTable | None) -> None:
        self.grid.set_table(table)
        self.chart.plot((lambda axes: draw_histograms(axes, table)) if table else None)
        self.caption.setText(table.caption if table else "")
        self._update_visibility()

    def _update_visibility(self) -> None:
        as_table = self.table is not None and not self.histograms.isChecked()
        self.histograms.setVisible(self.table is not None)
        self.grid.setVisible(as_table)
        self.chart.setVisible(not as_table)

    def _on_cell_clicked(self, index: QModelIndex) -> None:
        table = self.table
        if table and table.corner == "topic" and index.column() < len(table.columns):
            self.cell_selected.emit(table.topics[index.row()].id, table.columns[index.column()])


class FitView(Card):
    def __init__(self, shell: Shell) -> None:
        super().__init__()
        self.convergence, self.sweep, self.labels = ConvergenceView(shell), SweepView(shell), LabelView(shell)
        self.tabs = QTabWidget()
        self.tabs.setAccessibleName("Fit")
        self.tabs.addTab(self.convergence, "Convergence")
        self.tabs.addTab(self.sweep, "How many topics")
        self.tabs.addTab(self.labels, "Against the labels")
        self.body.setContentsMargins(12, 2, 12, 8)
        self.body.addWidget(self.tabs)

    def show_result(self, view_model: TopicsViewModel | None) -> None:
        clustering = view_model.clustering if view_model else None
        self.convergence.show_result(clustering)
        self.labels.show_table(view_model.label_table if view_model else None)
        self.show_result_sweep(view_model)
        title = "Confusion" if clustering and clustering.validation else "Against the labels"
        self.tabs.setTabText(self.tabs.indexOf(self.labels), title)
        if clustering and not clustering.convergence and self.labels.table:
            self.tabs.setCurrentWidget(self.labels)

    def show_result_sweep(self, view_model: TopicsViewModel | None) -> None:
        clustering = view_model.clustering if view_model else None
        self.sweep.show_sweep(*((clustering.sweep, len(clustering.topics)) if clustering else (None,)))
