"""The frequency list, the Zipf plot and the vocabulary growth plot of a corpus."""

from functools import partial

import polars as pl
from PySide6.QtCore import Signal
from PySide6.QtWidgets import QComboBox, QLineEdit, QVBoxLayout, QWidget

from lmstudio.charts.corpus_charts import draw_vocabulary_growth, draw_zipf
from lmstudio.core.corpus.corpus import Corpus
from lmstudio.core.corpus.search import format_query
from lmstudio.core.corpus.statistics import compute_vocabulary_growth
from lmstudio.core.errors import LmstudioError
from lmstudio.core.ngram.frequency_lists import MAX_PHRASE_LENGTH, build_frequency_list, filter_frequency_list
from lmstudio.core.progress import Progress
from lmstudio.gui.shell.services import Shell
from lmstudio.gui.widgets.chart import Chart
from lmstudio.gui.widgets.layout import Card, create_splitter, row
from lmstudio.gui.widgets.table import DataTable
from lmstudio.gui.widgets.table_model import Column

# Row limit for n-grams of order 2 and above. Unigrams and exports are not limited.
_MAX_PHRASES = 200_000
_COLUMNS = (
    Column("rank", muted=True),
    Column("words", stretch=True, tip="Double-click a row to see it in its contexts."),
    Column("count", bar=True, stretch=True),
    Column("per_million", format=",.1f", muted=True),
)


class VocabularyPlots(QWidget):
    changed = Signal()

    def __init__(self, shell: Shell) -> None:
        super().__init__()
        self._shell = shell
        self.zipf, self.growth = Chart(shell, "Zipf plot"), Chart(shell, "Vocabulary growth")
        cards = (
            Card("Each word's count, by its rank", self.zipf),
            Card("How the vocabulary grows", self.growth),
        )
        layout = QVBoxLayout(self)
        layout.setContentsMargins(0, 0, 0, 0)
        layout.addWidget(create_splitter((cards[0], 1), (cards[1], 1)))

    def set_corpus(self, corpus: Corpus | None) -> None:
        self._shell.jobs.cancel_key(self)
        self.zipf.plot(None)
        self.growth.plot(None)
        if corpus is None or not len(corpus.sentences.tokens):
            return

        def compute_statistics(progress: Progress) -> tuple[pl.Series, pl.DataFrame]:
            counts = build_frequency_list(corpus.sentences, progress=progress)["count"]
            return counts, compute_vocabulary_growth(corpus.sentences, progress=progress)

        self._shell.jobs.run(
            "Counting words", compute_statistics, self._plot_statistics, key=self, quiet=True
        )

    def _plot_statistics(self, statistics: tuple[pl.Series, pl.DataFrame]) -> None:
        self.zipf.plot(partial(draw_zipf, counts=statistics[0]))
        self.growth.plot(partial(draw_vocabulary_growth, growth=statistics[1]))
        self.changed.emit()


class FrequencyListView(Card):
    phrase_activated = Signal(str)

    def __init__(self, shell: Shell) -> None:
        super().__init__()
        self.corpus_name = ""
        self._shell, self._rows = shell, pl.DataFrame()
        self._corpus: Corpus | None = None
        self.order = QComboBox()
        self.order.setAccessibleName("What to count")
        self.order.addItems(["Words", *(f"{n}-grams" for n in range(2, MAX_PHRASE_LENGTH + 1))])
        self.filter = QLineEdit(placeholderText="Containing", clearButtonEnabled=True)
        self.filter.setAccessibleName("Filter the frequency list")
        self.table = DataTable("Frequency list", _COLUMNS)
        self.body.addLayout(row(self.order, self.filter))
        self.body.addWidget(self.table)
        self.order.currentIndexChanged.connect(self._count_ngrams)
        self.filter.textChanged.connect(self._apply_filter)
        self.table.row_activated.connect(self._on_row_activated)

    def set_corpus(self, corpus: Corpus | None) -> None:
        self._corpus = corpus
        self._count_ngrams()

    def export_table(self) -> None:
        if corpus := self._corpus:
            order = self.order.currentIndex() + 1
            name = f"{self.corpus_name} {self.order.currentText().lower()}"
            build_table = partial(build_frequency_list, corpus.sentences, order, None)
            self._shell.export(pl.DataFrame, name, first=".csv", make=build_table)

    def _count_ngrams(self) -> None:
        self._shell.jobs.cancel_key(self)
        self._shell.jobs.cancel_key(self.table)
        self._rows = pl.DataFrame()
        self._show_placeholder("Counting…" if self._corpus else "")
        if corpus := self._corpus:
            order = self.order.currentIndex() + 1
            self._shell.jobs.run(
                f"Counting {self.order.currentText().lower()}",
                partial(build_frequency_list, corpus.sentences, order, _MAX_PHRASES if order > 1 else None),
                self._set_rows,
                on_error=self._show_placeholder,
                on_cancelled=lambda: self._show_placeholder("Cancelled."),
                key=self,
                quiet=order == 1,
            )

    def _show_placeholder(self, message: str | LmstudioError) -> None:
        self.table.empty = str(message)
        self.table.set_frame(None)

    def _set_rows(self, rows: pl.DataFrame) -> None:
        self._rows = rows
        is_truncated = self.order.currentIndex() and rows.height == _MAX_PHRASES
        self.table.empty = f"None among the commonest {_MAX_PHRASES:,}." if is_truncated else "None."
        self._apply_filter()

    def _apply_filter(self) -> None:
        if self._corpus and (rows := self._rows).width:
            work = partial(filter_frequency_list, rows, self.filter.text(), self._corpus.options)
            self._shell.jobs.run(
                "Filtering", lambda _: work(), self.table.set_frame, key=self.table, quiet=True
            )

    def _on_row_activated(self, row_index: int) -> None:
        if self._corpus:
            self.phrase_activated.emit(
                format_query(self.table.frame["words"][row_index].split(" "), self._corpus.options)
            )
