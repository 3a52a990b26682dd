"""The Concordance view: keyword-in-context lines and collocates of a word or phrase."""

from dataclasses import replace
from functools import partial

import polars as pl
from PySide6.QtCore import Signal
from PySide6.QtWidgets import QCheckBox, QComboBox, QLineEdit, QVBoxLayout, QWidget

from lmstudio.core.comparison.phrase_search import SearchOptions, search_phrase
from lmstudio.core.corpus.concordance import build_concordance, compute_collocates, filter_by_collocate
from lmstudio.core.corpus.corpus import Corpus
from lmstudio.core.corpus.search import Matches
from lmstudio.core.messages import format_count
from lmstudio.core.progress import Progress
from lmstudio.gui.shell.services import Shell
from lmstudio.gui.widgets.buttons import create_button
from lmstudio.gui.widgets.labels import Label
from lmstudio.gui.widgets.layout import Card, create_splitter, row
from lmstudio.gui.widgets.table import DataTable
from lmstudio.gui.widgets.table_model import Column
from lmstudio.gui.widgets.user_text import format_tooltip, is_right_to_left

_MAX_LINES = 10_000
_COLLOCATION_SPAN = SearchOptions().window
_HELP_TEXT = (
    "Type a word or a phrase.\n\nterror* finds every word that starts so, wom?n leaves one letter open, and "
    "tax|taxes finds either.\nA lone * is any word. <s> and </s> are a sentence's edges."
)
_SORT_CAPTIONS = {"text": "In the text's order", "left": "By the words before", "right": "By the words after"}
_SOURCE_COLUMN = Column("document", "Source", muted=True, elide="left")
_BEFORE_COLUMN = Column("before", stretch=True, align="right", elide="left")
_MATCH_COLUMN = Column("match", bold=True, align="centre")
_AFTER_COLUMN = Column("after", stretch=True, align="left")
_COLLOCATE_COLUMNS = (
    Column("word", stretch=True, tip="Click a word for the lines that have it."),
    Column("count", "Times", tip=f"Within {_COLLOCATION_SPAN} tokens of a match, in the same sentence."),
    Column("log_dice", "logDice", ".1f", tip="14 if the two always go together; one less is half as often."),
)


def _add_rtl_marks(text: str) -> str:
    """Wrap `text` in right-to-left marks, so that its direction is preserved if either end is elided."""
    return f"\u200f{text}\u200f"


_LTR_COLUMNS = (_SOURCE_COLUMN, _BEFORE_COLUMN, _MATCH_COLUMN, _AFTER_COLUMN)
_RTL_COLUMNS = (
    _SOURCE_COLUMN,
    replace(_AFTER_COLUMN, align="right", format=_add_rtl_marks),
    replace(_MATCH_COLUMN, format=_add_rtl_marks),
    replace(_BEFORE_COLUMN, align="left", format=_add_rtl_marks),
)


def create_all_forms_checkbox() -> QCheckBox:
    checkbox = QCheckBox("All forms")
    checkbox.setToolTip(
        format_tooltip("Take the forms of a word as one: tax, taxes and taxed, or בית and בבית.")
    )
    return checkbox


class ConcordanceView(QWidget):
    match_selected = Signal(str, object, object)  # document id, first token index, token count
    changed = Signal()

    def __init__(self, shell: Shell) -> None:
        super().__init__()
        self.corpus_name = ""
        self._shell = shell
        self._corpus: Corpus | None = None
        self._matches: Matches | None = None
        self._filtered_matches: Matches | None = None
        self.query = QLineEdit(placeholderText="A word or a phrase, such as terror*", clearButtonEnabled=True)
        self.query.setAccessibleName("Word or phrase to find")
        self.all_forms, self.sort = create_all_forms_checkbox(), QComboBox()
        self.sort.setAccessibleName("The order of the lines")
        for order, title in _SORT_CAPTIONS.items():
            self.sort.addItem(title, order)
        self.count_label = Label("", "muted")
        self.show_all_button = create_button("Show all", self._clear_collocate_filter, "link")
        self.table = DataTable("Concordance", _LTR_COLUMNS)
        self.collocates = DataTable("Collocates", _COLLOCATE_COLUMNS)
        lines_card = Card(
            "",
            row(self.query, self.all_forms, self.sort),
            self.table,
            row(self.count_label, self.show_all_button, None),
        )
        layout = QVBoxLayout(self)
        layout.setContentsMargins(0, 0, 0, 0)
        layout.addWidget(create_splitter((lines_card, 8), (Card("Collocates", self.collocates), 3)))
        self.query.textChanged.connect(self._start_search)
        self.all_forms.toggled.connect(self._start_search)
        self.sort.currentIndexChanged.connect(self._load_lines)
        self.table.row_selected.connect(self._on_row_selected)
        self.collocates.row_selected.connect(self._load_lines)

    def set_corpus(self, corpus: Corpus | None) -> None:
        self._corpus = corpus
        self._show_matches((None, None))
        self._start_search()

    def has_lines(self) -> bool:
        return self.table.frame.height > 0

    def export_lines(self) -> None:
        if self._corpus and self._filtered_matches:
            build_table = partial(
                build_concordance, self._corpus, self._filtered_matches, self.sort.currentData(), None
            )
            self._shell.export(
                pl.DataFrame, f"{self.corpus_name} {self.query.text()[:40]}", first=".csv", make=build_table
            )

    def export_collocates(self) -> None:
        self._shell.export(
            self.collocates.frame, f"{self.corpus_name} {self.query.text()[:40]} collocates", first=".csv"
        )

    def _start_search(self) -> None:
        corpus = self._corpus
        phrase = self.query.text()
        lemmas = "auto" if self.all_forms.isChecked() else "none"
        if corpus is None or not phrase.strip():
            self._shell.jobs.cancel_key(self)
            self._show_matches((None, None))
            return

        def find_matches(progress: Progress) -> tuple[Matches, pl.DataFrame]:
            matches = search_phrase(corpus, phrase, lemmas, progress)
            return matches, compute_collocates(corpus, matches, _COLLOCATION_SPAN)

        self._shell.jobs.run("Searching", find_matches, self._show_matches, key=self, quiet=True)

    def _show_matches(self, result: tuple[Matches | None, pl.DataFrame | None]) -> None:
        self._matches, collocates = result
        self.collocates.set_frame(collocates)
        self.collocates.scrollToTop()
        self._clear_collocate_filter()

    def _clear_collocate_filter(self) -> None:
        self.collocates.select_row(None)
        self._load_lines()

    def _load_lines(self) -> None:
        corpus, matches, sort = self._corpus, self._matches, self.sort.currentData()
        if corpus is None or matches is None:
            self._shell.jobs.cancel_key(self.table)
            self._show_lines("", (None, pl.DataFrame()))
            return
        row_index = self.collocates.get_selected_row()
        word = "" if row_index is None else self.collocates.frame["word"][row_index]

        def build_lines(progress: Progress) -> tuple[Matches, pl.DataFrame]:
            filtered_matches = (
                filter_by_collocate(corpus, matches, word, _COLLOCATION_SPAN) if word else matches
            )
            return filtered_matches, build_concordance(corpus, filtered_matches, sort, _MAX_LINES, progress)

        self._shell.jobs.run(
            "Searching", build_lines, partial(self._show_lines, word), key=self.table, quiet=True
        )

    def _show_lines(self, collocate: str, result: tuple[Matches | None, pl.DataFrame]) -> None:
        self._filtered_matches, lines = result
        self.table.empty = "Not in this corpus." if self._filtered_matches else _HELP_TEXT
        # The direction is detected from the context too, so that a number or an English word in Hebrew text
        # is displayed right to left.
        is_rtl = is_right_to_left(" ".join(" ".join(line[:3]) for line in lines.head(20).iter_rows()))
        self.table.set_frame(lines, _RTL_COLUMNS if is_rtl else _LTR_COLUMNS)
        self.table.scrollToTop()
        total = len(self._filtered_matches.positions) if self._filtered_matches else 0
        prefix = f"the first {lines.height:,} of " if lines.height < total else ""
        suffix = f" near “{collocate}”" if collocate else ""
        self.count_label.setText(
            prefix + format_count(total, "occurrence") + suffix if self._filtered_matches else ""
        )
        self.show_all_button.setVisible(bool(collocate))
        self.changed.emit()

    def _on_row_selected(self, row_index: int) -> None:
        line = self.table.frame.row(row_index, named=True)
        self.match_selected.emit(
            line["document"],
            line["position"] - 1,
            self._filtered_matches.length if self._filtered_matches else 0,
        )
