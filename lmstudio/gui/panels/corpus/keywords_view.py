"""The Keywords view: words and phrases that are overrepresented relative to a reference group or corpus."""

from collections.abc import Callable
from typing import Any

import polars as pl
from PySide6.QtCore import Signal
from PySide6.QtGui import QShowEvent
from PySide6.QtWidgets import QComboBox

from lmstudio.api.corpora import keywords
from lmstudio.core.comparison.keywords import summarize_keywords
from lmstudio.core.corpus.corpus import Corpus
from lmstudio.core.corpus.grouping import Grouping, build_coarse_grouping, list_grouping_columns
from lmstudio.core.errors import LmstudioError
from lmstudio.core.progress import Progress
from lmstudio.core.project import Item
from lmstudio.gui.panels.corpus.concordance_view import create_all_forms_checkbox
from lmstudio.gui.shell.services import Shell
from lmstudio.gui.widgets.labels import Label
from lmstudio.gui.widgets.layout import Card, row
from lmstudio.gui.widgets.notice import replace_option_names
from lmstudio.gui.widgets.table import DataTable
from lmstudio.gui.widgets.table_model import Column

_MAX_KEYWORDS, _MAX_PERIODS = 1000, 8
_NO_REFERENCE_TEXT = (
    "Keywords set one text against another. Open a second corpus, or drop a table about these documents here."
)
KEYWORD_COLUMNS = (
    Column("word", "Word or phrase", stretch=True, tip="Double-click a row to see it in its contexts."),
    Column("g2", "G²", ",.1f", bar=True, stretch=True, tip="How much evidence there is of a difference."),
    Column("log_ratio", format=".1f", tip="The size of the difference: 1 is twice as often, 2 four times."),
    Column("count"),
    Column("count_against", "Against", muted=True),
    Column("documents"),
    Column("documents_against", "Against", muted=True),
    Column("beyond_chance", tip="Allowing for the many words tested, and for documents that repeat a word."),
)


class KeywordsView(Card):
    """A keyword table with its group selectors. Keywords are computed only while the view is visible."""

    keyword_activated = Signal(str, bool)  # keyword, whether to match all its inflected forms
    changed = Signal()
    failed = Signal(object)

    def __init__(self, shell: Shell) -> None:
        super().__init__()
        self.corpus_name = ""
        self._shell, self._is_stale = shell, False
        self._corpus: Corpus | None = None
        self._other_corpora: list[Item] = []
        self.by, self.step, self.group, self.against = combo_boxes = [QComboBox() for _ in range(4)]
        self.step.setAccessibleName("The length of a period")
        self.step.hide()
        for combo_box in combo_boxes:
            combo_box.setSizeAdjustPolicy(QComboBox.SizeAdjustPolicy.AdjustToContents)
            combo_box.setMaximumWidth(36 * self.fontMetrics().averageCharWidth())
        self.all_forms, self.conclusion_label = create_all_forms_checkbox(), Label("", "muted")
        self.table = DataTable("Keywords", KEYWORD_COLUMNS)
        self.body.addLayout(
            row("By", self.by, self.step, "Set", self.group, "against", self.against, self.all_forms, None)
        )
        self.body.addWidget(self.table)
        self.body.addWidget(self.conclusion_label)
        self.by.activated.connect(lambda _: self._load_groups())
        self.step.activated.connect(lambda index: self._load_groups(self.step.itemData(index)))
        self.group.activated.connect(self._update_reference_choices)
        self.against.activated.connect(self._compute_keywords)
        self.all_forms.toggled.connect(self._compute_keywords)
        self.table.row_activated.connect(self._on_row_activated)

    def set_corpora(self, corpus: Corpus | None, other_corpora: list[Item]) -> None:
        if corpus is self._corpus and other_corpora == self._other_corpora:
            return
        self._corpus, self._other_corpora, self._is_stale = corpus, other_corpora, True
        self._shell.jobs.cancel_key(self)
        for combo_box in (self.group, self.against):
            combo_box.clear()
        self._show_placeholder("")
        if self.isVisible():
            self._load_columns()

    def showEvent(self, event: QShowEvent) -> None:
        super().showEvent(event)
        if self._is_stale:
            self._load_columns()

    def export_table(self) -> None:
        self._shell.export(self.table.frame, f"{self.corpus_name} keywords", first=".csv")

    def _load_columns(self) -> None:
        self._is_stale = False
        if corpus := self._corpus:
            self._run_job(lambda _: list_grouping_columns(corpus), self._set_columns)

    def _set_columns(self, titles: dict[str, str]) -> None:
        _set_choices(
            self.by,
            [
                *((title, name) for name, title in titles.items()),
                *[("corpus", None)] * bool(self._other_corpora),
            ],
        )
        self._load_groups()

    def _load_groups(self, step: str | None = None) -> None:
        corpus, column = self._corpus, self.by.currentData()
        if corpus and column:
            self._run_job(
                lambda _: build_coarse_grouping(corpus, column, step, _MAX_PERIODS), self._set_groups
            )
        else:
            self._set_groups(None)

    def _set_groups(self, grouping: Grouping | None) -> None:
        steps, values = (
            (grouping.steps, grouping.values)
            if grouping
            else ((), (self.corpus_name,) * bool(self._other_corpora))
        )
        _set_choices(self.step, [(step, step) for step in steps])
        self.step.setCurrentIndex(self.step.findData(grouping.step if grouping else None))
        self.step.setVisible(bool(steps))
        _set_choices(self.group, [(value, value) for value in values])
        self._update_reference_choices()

    def _update_reference_choices(self) -> None:
        if self.by.currentData():
            values = [
                self.group.itemData(index)
                for index in range(self.group.count())
                if index != self.group.currentIndex()
            ]
            _set_choices(self.against, [("all the others", None), *((value, value) for value in values)])
        else:
            _set_choices(self.against, [(item.name, item.id) for item in self._other_corpora])
        self._compute_keywords()

    def _compute_keywords(self) -> None:
        corpus, column, against = self._corpus, self.by.currentData(), self.against.currentData()
        if corpus is None or not self.group.count():
            self._show_placeholder(_NO_REFERENCE_TEXT)
            return
        options: dict[str, Any] = {
            "top": _MAX_KEYWORDS,
            "lemmas": "auto" if self.all_forms.isChecked() else "none",
        }
        if column:
            options |= {"by": column, "group": self.group.currentData(), "against_group": against}
            options["step"] = self.step.currentData()
        else:
            options["against"] = next(item.value for item in self._other_corpora if item.id == against)
        self._run_job(lambda progress: keywords(corpus, progress=progress, **options), self._show_keywords)

    def _run_job(self, work: Callable[[Progress], Any], on_done: Callable[[Any], object]) -> None:
        self._show_placeholder("Counting…")
        self._shell.jobs.run(
            "Finding keywords",
            work,
            on_done,
            on_error=self._show_error,
            on_cancelled=lambda: self._show_placeholder("Cancelled."),
            key=self,
        )

    def _show_error(self, error: LmstudioError) -> None:
        self._show_placeholder(replace_option_names(str(error)))
        self.failed.emit(error)

    def _show_placeholder(self, message: str) -> None:
        self.table.empty = message
        self.table.set_frame(None)
        self.conclusion_label.setText("")
        self.changed.emit()

    def _show_keywords(self, rows: pl.DataFrame) -> None:
        self.table.empty = "No word is used more here."
        self.table.set_frame(rows)
        self.table.scrollToTop()
        self.conclusion_label.setText(summarize_keywords(rows))
        self.changed.emit()

    def _on_row_activated(self, row_index: int) -> None:
        self.keyword_activated.emit(self.table.frame["word"][row_index], self.all_forms.isChecked())


def _set_choices(combo_box: QComboBox, choices: list[tuple[str, str | None]]) -> None:
    """Fill `combo_box` with `choices`, preserving the selected value if `choices` contains it."""
    selected_value, had_selection = combo_box.currentData(), combo_box.currentIndex() >= 0
    combo_box.clear()
    for title, value in choices:
        combo_box.addItem(title, value)
    values = [value for _, value in choices]
    combo_box.setCurrentIndex(
        values.index(selected_value) if had_selection and selected_value in values else 0
    )
    combo_box.setEnabled(bool(choices))
