"""The Compare view: topic, code or word shares by a metadata column, as small multiples or as a table."""

from dataclasses import replace

from PySide6.QtCore import QModelIndex, QSignalBlocker, Qt, QTimer, Signal
from PySide6.QtGui import QShowEvent
from PySide6.QtWidgets import QComboBox, QLineEdit, QPushButton, QScrollArea, QVBoxLayout, QWidget

from lmstudio.charts.comparison_charts import SmallMultiples
from lmstudio.charts.cross_table import ShareTable
from lmstudio.core.comparison.comparison import Comparison
from lmstudio.core.comparison.requests import ComparisonRequest, parse_phrases
from lmstudio.core.corpus.dates import AmbiguousDatesError
from lmstudio.core.corpus.grouping import Grouping
from lmstudio.core.errors import LmstudioError
from lmstudio.gui.session.session import Session
from lmstudio.gui.widgets.chart import Chart, DataPoint
from lmstudio.gui.widgets.cross_table_view import CrossTableView
from lmstudio.gui.widgets.drilldown import ComparisonSource, DrilldownView
from lmstudio.gui.widgets.figure_dialog import edit_figure
from lmstudio.gui.widgets.labels import Label
from lmstudio.gui.widgets.layout import Card, create_splitter, row
from lmstudio.gui.widgets.notice import replace_option_names
from lmstudio.gui.widgets.theme import get_zoom
from lmstudio.gui.widgets.user_text import format_tooltip, isolate_direction

_DEBOUNCE_MS = 400
_PIXELS_PER_INCH = 96
_NO_RESULT_TEXT = "Once there are {noun}s, they are compared here: over time, or between groups."
_NO_COLUMN_TEXT = (
    "These documents have no column to compare by. Put years in their file names, sort them into "
    "folders, or drop a table about them on the corpus, and then run again."
)


class CompareControls(QWidget):
    """The controls that define a comparison: column, period length, date order and words."""

    changed = Signal()

    def __init__(self, noun: str) -> None:
        super().__init__()
        self._step: str | None = None
        self.column, self.step, self.date_order = (
            self._create_combo_box(name) for name in ("By", "Step", "Dates are")
        )
        self.column.setPlaceholderText("no column")
        self.date_order.setPlaceholderText("Day or month first?")
        for order in ("day-first", "month-first"):
            self.date_order.addItem(order.replace("-", " "), order)
        self.words = QLineEdit(placeholderText=f"Words in place of {noun}s", clearButtonEnabled=True)
        self.words.setAccessibleName("Words to compare")
        self.words.setToolTip(
            format_tooltip("Words or phrases, with commas between them. * stands for any letters.")
        )
        self.table_button = QPushButton("Table")
        self.table_button.setCheckable(True)
        self.table_button.setToolTip(format_tooltip("Show the numbers in place of the chart."))
        self.figure_button = QPushButton("Figure…")
        self.figure_button.setToolTip(
            format_tooltip("Edit the title, size and colours, and export the figure.")
        )
        self._step_label = Label("Step")
        layout = row(
            "By",
            self.column,
            self._step_label,
            self.step,
            self.date_order,
            self.words,
            self.table_button,
            self.figure_button,
        )
        layout.setContentsMargins(0, 0, 0, 0)
        self.setLayout(layout)
        self._debounce_timer = QTimer(self, singleShot=True, interval=_DEBOUNCE_MS)
        self._debounce_timer.timeout.connect(self.changed)
        self.words.textChanged.connect(lambda: self._debounce_timer.start())
        self.words.returnPressed.connect(self.changed)
        self.column.currentIndexChanged.connect(self._reset_choices)
        self.step.currentIndexChanged.connect(self._on_step_changed)
        self.date_order.currentIndexChanged.connect(self.changed)
        self.set_columns({})

    def get_query(self) -> ComparisonRequest | None:
        if not (column := self.column.currentData()):
            return None
        return ComparisonRequest(
            column, self._step, parse_phrases(self.words.text()), self.date_order.currentData()
        )

    def set_columns(self, columns: dict[str, str]) -> None:
        """List `columns`, preserving the current choices if the selected column is among them."""
        previous_column = self.column.currentData()
        with QSignalBlocker(self), QSignalBlocker(self.column):
            self.column.clear()
            for name, title in columns.items():
                self.column.addItem(isolate_direction(title), name)
            self.column.setCurrentIndex(max(self.column.findData(previous_column), 0))
            if previous_column not in columns:
                self._reset_choices()
        self.setEnabled(bool(columns))

    def show_steps(self, grouping: Grouping | None) -> None:
        with QSignalBlocker(self.step):
            self.step.clear()
            if grouping:
                for step in grouping.steps:
                    self.step.addItem(step, step)
                self.step.setCurrentIndex(self.step.findData(grouping.step))
        for widget in (self._step_label, self.step):
            widget.setVisible(self.step.count() > 1)

    def _reset_choices(self) -> None:
        self._step = None
        self.show_steps(None)
        with QSignalBlocker(self.date_order):
            self.date_order.setCurrentIndex(-1)
        self.date_order.hide()
        self.changed.emit()

    def _on_step_changed(self) -> None:
        self._step = self.step.currentData()
        self.changed.emit()

    def _create_combo_box(self, name: str) -> QComboBox:
        combo_box, character_width = QComboBox(), self.fontMetrics().averageCharWidth()
        combo_box.setAccessibleName(name)
        combo_box.setSizeAdjustPolicy(QComboBox.SizeAdjustPolicy.AdjustToContents)
        combo_box.setMinimumWidth(10 * character_width)
        combo_box.setMaximumWidth(34 * character_width)
        return combo_box


class CompareView(QWidget):
    """Computes and shows a comparison, only while visible. The parent adds `controls` to its toolbar."""

    changed = Signal()

    def __init__(self, session: Session, noun: str = "topic") -> None:
        super().__init__()
        self._session, self._jobs = session, session.jobs
        self._no_result_text = _NO_RESULT_TEXT.format(noun=noun)
        self._source: ComparisonSource | None = None
        self._request: tuple[ComparisonSource | None, ComparisonRequest | None] = None, None
        self.charts: SmallMultiples | None = None
        self.selected_cell: tuple[int, int] | None = None
        self.controls, self.drilldown = CompareControls(noun), DrilldownView(session)
        self.chart = Chart(session, "Comparison", empty=self._no_result_text)
        self.grid = CrossTableView("Shares", "All")
        self._scroll_area = QScrollArea(widgetResizable=True)
        self._scroll_area.setWidget(self.chart)
        self._scroll_area.setAccessibleName("Comparison")
        self._scroll_area.setHorizontalScrollBarPolicy(Qt.ScrollBarPolicy.ScrollBarAlwaysOff)
        self._scroll_area.viewport().setAutoFillBackground(False)
        self.chart.setAutoFillBackground(False)
        self.conclusion_label, self.legend_label = Label(wrap=True), Label("", "muted", wrap=True)
        self.card = Card("", self.conclusion_label, self._scroll_area, self.grid, self.legend_label)
        layout = QVBoxLayout(self)
        layout.setContentsMargins(0, 0, 0, 0)
        layout.addWidget(create_splitter((self.card, 7), (self.drilldown, 3)))
        self.controls.changed.connect(self._start_comparison)
        self.controls.table_button.toggled.connect(self._update_visibility)
        self.controls.figure_button.clicked.connect(self.edit_figure)
        self.chart.clicked.connect(self._on_chart_clicked)
        self.chart.hovered.connect(self._on_chart_hovered)
        self.grid.clicked.connect(self._on_cell_clicked)
        self.grid.activated.connect(self._on_cell_clicked)
        self.drilldown.cell_selected.connect(self.select_cell)
        self._update_visibility()

    @property
    def comparison(self) -> Comparison | None:
        return self.charts.comparison if self.charts else None

    @property
    def query(self) -> ComparisonRequest | None:
        """The query that produced `comparison`, with `step` set to the period length that was used."""
        query, comparison = self._request[1], self.comparison
        return replace(query, step=comparison.grouping.step or None) if query and comparison else None

    def show_result(self, source: ComparisonSource | None) -> None:
        previous, self._source, self._request = self._source, source, (None, None)
        self._jobs.cancel_key(self)
        if not (previous and source and previous.columns == source.columns):
            self.selected_cell = None
            self.controls.set_columns({})
        self.controls.set_columns(source.columns if source else {})
        self._show_charts(None, _NO_COLUMN_TEXT * (not source.columns) if source else self._no_result_text)
        self._start_comparison()

    def select_cell(self, value_index: int, topic_index: int) -> None:
        """Select the comparison's cell at `value_index` and `topic_index`, and show its drilldown."""
        if (charts := self.charts) and self._source:
            self.selected_cell = value_index, topic_index
            self.chart.plot(lambda axes: charts.draw(axes, (value_index, topic_index)))
            self.grid.setCurrentIndex(self.grid.model().index(topic_index, value_index))
            self.drilldown.show_cell(self._source, charts.comparison, value_index, topic_index)

    def edit_figure(self) -> None:
        if comparison := self.comparison:
            edit_figure(self._session, comparison, comparison.title)

    def showEvent(self, event: QShowEvent) -> None:
        self._start_comparison()

    def _start_comparison(self) -> None:
        source, query = request = self._source, self.controls.get_query()
        if self.isVisible() and request != self._request and query and source:
            self._request, self.charts, result = request, None, source.result
            self._jobs.run(
                "Comparing",
                lambda progress: SmallMultiples(query.run(result, progress)),
                self._show_charts,
                on_error=self._show_error,
                on_cancelled=lambda: self._show_charts(None, "Cancelled."),
                key=self,
            )

    def _show_error(self, error: LmstudioError) -> None:
        if isinstance(error, AmbiguousDatesError):
            self.controls.date_order.show()
            self._show_charts(
                None, f"In dates such as {error.example}, is the day or the month first? Choose above."
            )
        else:
            self._show_charts(None, replace_option_names(str(error)))

    def _show_charts(self, charts: SmallMultiples | None, placeholder: str = "") -> None:
        self.charts, self.chart.empty, comparison = charts, placeholder, charts.comparison if charts else None
        self.card.set_heading(f"{comparison.measure}, on one scale" if comparison else "")
        self.conclusion_label.setText(comparison.verdict if comparison else "")
        self.grid.set_table(ShareTable.from_comparison(comparison) if comparison else None)
        height = charts.min_height if charts else 1
        self.chart.setMinimumHeight(round(height * _PIXELS_PER_INCH * get_zoom()))
        if comparison:
            self.controls.show_steps(comparison.grouping)
            topic_index = (
                self.selected_cell[1]
                if self.selected_cell and self.selected_cell[1] < len(comparison.topics)
                else 0
            )
            self.select_cell(int(comparison.shares[:, topic_index].argmax()), topic_index)
        else:
            self.chart.plot(None)
            self.drilldown.clear()
        self._update_visibility()
        self.changed.emit()

    def _update_visibility(self) -> None:
        self.controls.figure_button.setEnabled(self.charts is not None)
        as_table = self.charts is not None and self.controls.table_button.isChecked()
        self.grid.setVisible(as_table)
        self._scroll_area.setVisible(not as_table)
        marks = "▲ and ▼ mark shares beyond chance. " * bool(self.comparison and self.comparison.marks.any())
        legend = f"Documents are in brackets. {marks}Point at a cell for its interval."
        self.legend_label.setText(legend if as_table else self.charts.legend_text if self.charts else "")

    def _on_chart_hovered(self, point: DataPoint | None) -> None:
        cell = self.charts.find_cell(point.x, point.y) if point and self.charts else None
        self.chart.setCursor(Qt.CursorShape.PointingHandCursor if cell else Qt.CursorShape.ArrowCursor)
        if cell and (comparison := self.comparison):
            topic_name, value = comparison.topics[cell[1]].name, comparison.values[cell[0]]
            names = f"{isolate_direction(topic_name)}, {isolate_direction(value)}"
            self.chart.setToolTip(format_tooltip(f"{names}\n{comparison.describe_cell(*cell)}"))
        else:
            self.chart.setToolTip("")

    def _on_chart_clicked(self, point: DataPoint) -> None:
        if self.charts and (cell := self.charts.find_cell(point.x, point.y)):
            self.select_cell(*cell)

    def _on_cell_clicked(self, index: QModelIndex) -> None:
        if self.comparison and index.column() < len(self.comparison.values):
            self.select_cell(index.column(), index.row())
