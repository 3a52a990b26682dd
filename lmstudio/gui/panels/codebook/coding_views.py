"""The views of one coding, and the navigation between them."""

from collections.abc import Sequence
from functools import partial

from PySide6.QtCore import Signal

from lmstudio.charts.coding_charts import CONVERGENCE_CAPTION, draw_coding_convergence
from lmstudio.core.comparison.coding_report import CodingReport
from lmstudio.gui.panels.codebook.documents_view import DocumentsView
from lmstudio.gui.panels.codebook.editor import CodingEditor
from lmstudio.gui.panels.codebook.review_view import ReviewView
from lmstudio.gui.panels.codebook.view_model import CodingViewModel
from lmstudio.gui.shell.services import Shell
from lmstudio.gui.widgets.chart import Chart
from lmstudio.gui.widgets.compare_view import CompareView
from lmstudio.gui.widgets.labels import Label
from lmstudio.gui.widgets.layout import Card, ViewSwitcher
from lmstudio.gui.widgets.report_view import ReportView


class CodingViews(ViewSwitcher):
    """Updates only the current view, so that a decision does not wait for the others."""

    state_changed = Signal()

    def __init__(self, shell: Shell, editor: CodingEditor) -> None:
        super().__init__()
        self.view_model: CodingViewModel | None = None
        self.review, self.documents = ReviewView(shell.jobs, editor), DocumentsView(shell.jobs, editor)
        self.compare, self.report = CompareView(shell, "code"), ReportView(shell)
        self.convergence = Chart(shell, "Convergence")
        self.fit = Card("Convergence of EM", self.convergence, Label(CONVERGENCE_CAPTION, "muted", wrap=True))
        self.view_buttons = [
            self.add_view("Review", self.review, "The shares, the doubtful documents and the audit"),
            self.add_view("Documents", self.documents, "Read and correct the documents of each code"),
            self.add_view("Compare", self.compare, "Codes or words between groups, or over time"),
            self.add_view("Fit", self.fit, "How the model converged"),
            self.add_view("Report", self.report, "Your title, notes and comparisons"),
        ]
        self.currentChanged.connect(self._update_current_view)
        self.review.state_changed.connect(self.state_changed)
        self.review.codes.list.itemSelectionChanged.connect(self.state_changed)
        self.review.codes.rows_requested.connect(self._list_rows)
        self.compare.changed.connect(self.state_changed)
        self.compare.drilldown.rows_requested.connect(self._list_rows)
        self.compare.drilldown.excerpts.source_clicked.connect(lambda row: self._list_rows("Selected", [row]))

    def show_result(self, view_model: CodingViewModel | None) -> None:
        self.view_model = view_model
        if view_model is None:
            for view in (self.review, self.documents, self.compare):
                view.show_result(None)
            self.convergence.plot(None)
            self.report.show_item(None)
        self._update_current_view()

    def list_selected_code(self) -> None:
        index = self.review.codes.list.currentRow()
        self.setCurrentWidget(self.documents)
        self.documents.show_code(index)

    def restyle(self) -> None:
        self.review.codes.list.update_metrics()
        self.compare.drilldown.excerpts.restyle()

    def _list_rows(self, description: str, rows: Sequence[int]) -> None:
        self.setCurrentWidget(self.documents)
        self.documents.show_subset(description, rows)

    def _update_current_view(self) -> None:
        if view_model := self.view_model:
            view = self.currentWidget()
            if isinstance(view, ReviewView | DocumentsView):
                view.show_result(view_model)
            elif view is self.compare:
                self.compare.show_result(view_model.comparison_source)
            elif view is self.fit:
                self.convergence.plot(partial(draw_coding_convergence, coding=view_model.coding))
            else:
                self.report.show_item(view_model.item_id, CodingReport(view_model.coding).heading)
        self.state_changed.emit()
