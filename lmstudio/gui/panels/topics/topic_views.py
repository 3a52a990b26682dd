"""The pages of the Topics panel, and the level at which topics are compared and exported."""

from enum import Enum, auto

from PySide6.QtCore import Signal
from PySide6.QtWidgets import QComboBox, QWidget

from lmstudio.core.arrays import IntArray
from lmstudio.core.comparison.document_query import Subset, find_rows_with_label
from lmstudio.core.comparison.report import Report
from lmstudio.core.topics.clustering import LEVELS, Level
from lmstudio.gui.panels.topics.explore_view import ExploreView
from lmstudio.gui.panels.topics.fit_view import FitView
from lmstudio.gui.panels.topics.view_model import TopicsViewModel
from lmstudio.gui.shell.services import Shell
from lmstudio.gui.widgets.chart import Chart
from lmstudio.gui.widgets.compare_view import CompareView
from lmstudio.gui.widgets.layout import ViewSwitcher
from lmstudio.gui.widgets.report_view import ReportView
from lmstudio.gui.widgets.user_text import format_tooltip, isolate_direction, quote_name


class Page(Enum):
    EXPLORE = auto()
    COMPARE = auto()
    FIT = auto()
    REPORT = auto()


class TopicViews(ViewSwitcher):
    """The stacked pages. `state_changed` is emitted when the set of available actions may have changed."""

    state_changed = Signal()

    def __init__(self, shell: Shell) -> None:
        super().__init__()
        self.view_model: TopicsViewModel | None = None
        self._previous_page: QWidget | None = None
        self.explore, self.compare = ExploreView(shell), CompareView(shell)
        self.fit, self.report = FitView(shell), ReportView(shell)
        self.level_box = QComboBox(sizeAdjustPolicy=QComboBox.SizeAdjustPolicy.AdjustToContents)
        self.level_box.addItems([level.capitalize() for level in LEVELS])
        self.level_box.setAccessibleName("Level")
        self.level_box.setToolTip(format_tooltip("The level of Compare, the report and the exports."))
        self.pages: dict[Page, QWidget] = {}
        for page, widget, tip in (
            (Page.EXPLORE, self.explore, "The topics, the map and the documents"),
            (Page.COMPARE, self.compare, "Topics or words over time, or between groups"),
            (Page.FIT, self.fit, "Convergence, the number of topics, and agreement with labels"),
            (Page.REPORT, self.report, "Your title, notes and comparisons"),
        ):
            self.pages[page] = widget
            self.add_view(page.name.capitalize(), widget, tip)
        self.currentChanged.connect(self._on_page_changed)
        self.level_box.currentIndexChanged.connect(self._show_level)
        self.explore.changed.connect(self.state_changed)
        self.explore.activation_requested.connect(lambda: self.show_page(Page.EXPLORE))
        self.fit.labels.cell_selected.connect(self._list_label_rows)
        self.compare.changed.connect(self.state_changed)
        self.compare.drilldown.rows_requested.connect(self._list_rows)
        self.compare.drilldown.excerpts.source_clicked.connect(self.explore.open_document)

    @property
    def level(self) -> Level:
        return LEVELS[self.level_box.currentIndex()]

    @property
    def has_subtopics(self) -> bool:
        return bool(self.view_model and self.view_model.model.subtopics)

    def show_result(self, view_model: TopicsViewModel | None) -> None:
        self.view_model = view_model
        clustering = view_model.clustering if view_model else None
        self.explore.show_result(view_model)
        self.fit.show_result(view_model)
        self.report.show_item(
            *(view_model.item_id, Report(clustering).heading) if view_model and clustering else (None,)
        )
        self._show_level()

    def show_page(self, page: Page) -> None:
        self.setCurrentWidget(self.pages[page])

    def show_fit_tab(self, tab: QWidget) -> None:
        """Show `tab` of the Fit page during a run, until `restore_page` or the user changes the page."""
        previous_page = self._previous_page or self.currentWidget()
        self.fit.tabs.setCurrentWidget(tab)
        self.show_page(Page.FIT)
        self._previous_page = previous_page

    def restore_page(self) -> None:
        if self._previous_page:
            self.setCurrentWidget(self._previous_page)
        self._previous_page = None

    def get_visible_chart(self) -> Chart | None:
        """Return the chart of the current page, or None if there is none or it is empty."""
        current_view = (
            self.fit.tabs.currentWidget() if self.currentWidget() is self.fit else self.currentWidget()
        )
        chart = current_view.findChild(Chart) if current_view else None
        return chart if chart and chart.has_plot else None

    def hasHeightForWidth(self) -> bool:
        """Return False, so that a wrapped label does not force each page's preferred height."""
        return False

    def restyle(self) -> None:
        self.explore.details.examples.restyle()
        self.compare.drilldown.excerpts.restyle()

    def _on_page_changed(self) -> None:
        self._previous_page = None
        self.state_changed.emit()

    def _show_level(self) -> None:
        self.report.set_level(self.level)
        self.compare.show_result(
            self.view_model.get_comparison_source(self.level) if self.view_model else None
        )
        self.state_changed.emit()

    def _list_rows(self, description: str, rows: IntArray) -> None:
        self.explore.show_subset(Subset(f"for {description}", rows))

    def _list_label_rows(self, topic_id: int, label: str) -> None:
        if self.view_model and (clustering := self.view_model.clustering):
            rows = find_rows_with_label(clustering, topic_id, label)
            self._list_rows(
                f"{quote_name(clustering.model.get_topic(topic_id).name)}, {isolate_direction(label)}", rows
            )
