"""Diagnostic charts of the current model, and the ranking of smoothing methods."""

from collections.abc import Sequence
from functools import partial

import polars as pl
from PySide6.QtCore import Signal
from PySide6.QtWidgets import QTabWidget, QVBoxLayout, QWidget

from lmstudio.charts.tuning_charts import draw_discounts, draw_lambdas, draw_perplexity_curve
from lmstudio.core.models.weight_tuning import TuningCurve
from lmstudio.core.ngram.model_tables import build_discounts_table
from lmstudio.core.ngram.rules import FORM_NAMES
from lmstudio.core.ngram.training import Ranked
from lmstudio.core.project import Item
from lmstudio.gui.panels.train.model_table import SCORE_COLUMNS, get_score_cells
from lmstudio.gui.shell.services import Shell
from lmstudio.gui.widgets.chart import Chart
from lmstudio.gui.widgets.labels import ElidedLabel
from lmstudio.gui.widgets.layout import row
from lmstudio.gui.widgets.table import DataTable
from lmstudio.gui.widgets.table_model import Column

_METHOD_COLUMNS = [Column("model", stretch=True), Column("form"), *SCORE_COLUMNS[:3], SCORE_COLUMNS[-1]]


class DiagnosticsTabs(QTabWidget):
    method_activated = Signal(object)  # the activated row's Ranked

    def __init__(self, shell: Shell, measure_button: QWidget) -> None:
        super().__init__()
        self._shell, self._model_id = shell, ""
        self._ranking: Sequence[Ranked] = ()
        self.setAccessibleName("Charts")
        self.discounts = Chart(
            shell, "Discounts", empty="What each count is worth, for a model trained here."
        )
        self.curves = {
            "search": Chart(
                shell, "Convergence", empty="Train Jelinek-Mercer, tune, or mix, to watch the fit converge."
            ),
            "grid": Chart(
                shell,
                "Grid",
                empty="Give a grid under Options, or mix two models, to see each value's perplexity.",
            ),
        }
        self.lambdas = Chart(
            shell, "Lambdas", empty="Jelinek-Mercer's lambda against how often the context was seen."
        )
        self.orders = Chart(shell, "Perplexity by order", empty="Trains the chosen method at each order.")
        self.methods = DataTable(
            "Methods", _METHOD_COLUMNS, empty="Press Compare methods to rank them all.", row_height=1.4
        )
        self._methods_note, self._orders_note = ElidedLabel("", "muted"), ElidedLabel("", "muted")
        self._methods_page = _create_page(self.methods, self._methods_note)
        self._orders_page = _create_page(self.orders, self._orders_note, measure_button)
        for chart in (self.discounts, *self.curves.values(), self.lambdas):
            self.addTab(chart, chart.accessibleName())
        self.addTab(self._orders_page, "By order")
        self.addTab(self._methods_page, "Methods")
        self.methods.row_activated.connect(lambda index: self.method_activated.emit(self._ranking[index]))

    def get_visible_chart(self) -> Chart | None:
        """Return the chart of the current tab, or None if there is none or it is empty."""
        current_tab = self.orders if self.currentWidget() is self._orders_page else self.currentWidget()
        return current_tab if isinstance(current_tab, Chart) and current_tab.has_plot else None

    def show_model(self, item: Item | None) -> None:
        if (item.id if item else "") == self._model_id:
            return
        self._model_id = item.id if item else ""
        curves = {curve.kind: curve for curve in item.value.curves} if item else {}
        for kind, chart in self.curves.items():
            chart.plot(partial(draw_perplexity_curve, curve=curves[kind]) if kind in curves else None)
        rules = getattr(item.value, "rules", ()) if item else ()
        self.lambdas.plot(
            partial(draw_lambdas, rules=rules) if rules and all(rule.lambdas for rule in rules) else None
        )
        self.discounts.plot(None)
        self._shell.jobs.cancel_key("discounts")
        if item and rules:
            self._shell.jobs.run(
                "Measuring discounts",
                partial(build_discounts_table, item.value),
                lambda table: self.discounts.plot(partial(draw_discounts, discounts=table)),
                key="discounts",
                quiet=True,
            )
        if isinstance(self.currentWidget(), Chart) and not self.get_visible_chart():
            self.setCurrentWidget(self.curves[next(iter(curves))] if curves else self.discounts)

    def show_live(self, curve: object) -> None:
        """Plot the partial result `curve` of a running fit, until the next call of `show_model`."""
        if isinstance(curve, TuningCurve):
            if self._model_id != "live":
                self._model_id = "live"
                self.setCurrentWidget(self.curves[curve.kind])
            self.curves[curve.kind].plot(partial(draw_perplexity_curve, curve=curve))

    def show_orders(self, caption: str, curve: TuningCurve) -> None:
        self.orders.plot(partial(draw_perplexity_curve, curve=curve))
        self._orders_note.setText(caption)
        self.setCurrentWidget(self._orders_page)

    def clear_corpus_results(self) -> None:
        """Clear the method ranking and the perplexity by order, which describe one corpus."""
        self._set_ranking(())
        self.orders.plot(None)
        self._orders_note.setText("")

    def show_ranking(self, ranking: Sequence[Ranked]) -> None:
        self._set_ranking(ranking)
        self.setCurrentWidget(self._methods_page)

    def _set_ranking(self, ranking: Sequence[Ranked]) -> None:
        self._ranking = ranking
        rows = [
            {
                "model": entry.title,
                "form": FORM_NAMES[entry.form],
                **get_score_cells(entry.evaluation),
                "seconds": entry.seconds,
            }
            for entry in ranking
        ]
        self.methods.set_frame(pl.DataFrame(rows) if rows else None)
        self._methods_note.setText(
            f"Double-click one to train it. Scored on {ranking[0].evaluation.text_name}." if rows else ""
        )


def _create_page(content: QWidget, note: QWidget, *tools: QWidget) -> QWidget:
    page = QWidget()
    layout = QVBoxLayout(page)
    layout.setContentsMargins(0, 0, 0, 0)
    layout.addWidget(content, 1)
    footer = row(note, *tools)
    footer.setStretch(0, 1)
    layout.addLayout(footer)
    return page
