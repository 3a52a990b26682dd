"""Per-word views of the explained text: the surprisal table and chart, and the topic posterior chart."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np
import polars as pl
from PySide6.QtCore import QLineF, QRectF, Qt, Signal
from PySide6.QtGui import QColor, QMouseEvent, QPainter, QPaintEvent, QPen
from PySide6.QtWidgets import QSizePolicy, QVBoxLayout, QWidget

from lmstudio.charts.style import get_series_color
from lmstudio.core.arrays import FloatArray
from lmstudio.core.models.language_model import TopicPosteriors
from lmstudio.gui.widgets.labels import ElidedLabel
from lmstudio.gui.widgets.layout import Card, row
from lmstudio.gui.widgets.table import DataTable
from lmstudio.gui.widgets.table_model import Column
from lmstudio.gui.widgets.theme import get_theme

_MAX_COLUMNS, _MAX_COLUMN_WIDTH = 240, 26
_COLUMNS = [
    Column("word"),
    Column("context", muted=True, elide="left"),
    Column("path", tip="The orders that were tried, down to the one that answered."),
    Column("probability", format=".3g"),
    Column("bits", format=".1f", bar=True, tip="Surprisal: minus the base-2 logarithm of the probability."),
]
_TOKENS_COLUMN = Column(
    "tokens", muted=True, max_fraction=0.35, tip="The subwords of the word. ▁ is a space."
)
_OTHER_MODEL_COLUMN = Column("other", "Bits, second model", format=".1f", bar=True)
# An ARPA file with no <unk> gives an unknown word 332 bits, which would dominate the chart's scale.
_MAX_BAR_BITS = 32


class WordBarChart(QWidget):
    """A stacked bar chart with one column per word, or per block of words in a long text.

    A block's column shows its word with the highest total. Clicking a column selects its word.
    """

    word_selected = Signal(int)

    def __init__(self, name: str, height: int) -> None:
        super().__init__()
        self._heights: FloatArray = np.empty((0, 0))
        self._colors: Sequence[str] = ()
        self._word_indices: list[int] = []
        self._words_per_column = 1
        self._marked_word: int | None = None
        self.setAccessibleName(name)
        self.setFixedHeight(height)
        self.setSizePolicy(QSizePolicy.Policy.Expanding, QSizePolicy.Policy.Fixed)
        self.setCursor(Qt.CursorShape.PointingHandCursor)

    def show_values(self, values: FloatArray, colors: Sequence[str] = ()) -> None:
        """Plot `values`, which has a row for each word and a column for each of `colors`."""
        totals = values.sum(axis=1).round(6)
        self._words_per_column = -(-len(values) // _MAX_COLUMNS) or 1
        self._word_indices = [
            start + int(totals[start : start + self._words_per_column].argmax())
            for start in range(0, len(values), self._words_per_column)
        ]
        self._heights, self._colors = values[self._word_indices] / totals.max(initial=1e-9), colors
        self.update()

    def mark_word(self, word: int | None) -> None:
        self._marked_word = word
        self.update()

    def paintEvent(self, event: QPaintEvent) -> None:
        theme, width, height = get_theme(), self._get_column_width(), self.height() - 4
        gap = 1.5 if width > 6 and not self._colors else 0
        with QPainter(self) as painter:
            for series, name in enumerate(self._colors or [theme.bar] * self._heights.shape[1]):
                sizes = self._heights[:, series] * height
                tops = (1 - self._heights[:, : series + 1].sum(axis=1)) * height
                fill_color = QColor(name)
                for column in np.flatnonzero(sizes > 0.2).tolist():
                    painter.fillRect(
                        QRectF(column * width, tops[column], width - gap, sizes[column]), fill_color
                    )
            if self._marked_word is not None and self._word_indices:
                left = self._marked_word // self._words_per_column * width
                painter.setPen(QPen(QColor(theme.text), 3, c=Qt.PenCapStyle.FlatCap))
                painter.drawLine(QLineF(left, height + 2.5, left + max(width - gap, 3), height + 2.5))

    def mousePressEvent(self, event: QMouseEvent) -> None:
        column = int(event.position().x() / self._get_column_width())
        if 0 <= column < len(self._word_indices):
            self.word_selected.emit(self._word_indices[column])

    def _get_column_width(self) -> float:
        max_width = self.width() if self._colors else _MAX_COLUMN_WIDTH
        return max(min(self.width() / max(len(self._word_indices), 1), max_width), 1e-3)


class TopicPosteriorChart(QWidget):
    """Plots an adaptive model's topic posterior at each word. Hidden for a model without topics."""

    def __init__(self) -> None:
        super().__init__()
        self._topics: TopicPosteriors | None = None
        self.chart, self._note = WordBarChart("Topic of the text so far", 24), ElidedLabel("", "muted")
        layout = QVBoxLayout(self)
        layout.setContentsMargins(0, 0, 0, 0)
        layout.setSpacing(0)
        layout.addWidget(self.chart)
        layout.addWidget(self._note)
        self.hide()

    def show_topics(self, topics: TopicPosteriors | None) -> None:
        """Plot `topics`, which has a posterior for each word, or hide the chart if it is None."""
        self._topics = topics
        self.setVisible(topics is not None)
        if topics:
            self.chart.show_values(
                topics.posteriors, [get_series_color(index) for index in range(len(topics.names))]
            )

    def mark_word(self, word: int | None) -> None:
        self.chart.mark_word(word)
        if self._topics and word is not None and word < len(self._topics.posteriors):
            posterior = self._topics.posteriors[word]
            names = (
                f"{self._topics.names[topic]} ({posterior[topic]:.0%})"
                for topic in np.argsort(-posterior)[:3]
            )
            is_uniform = posterior.max() < 1.05 * posterior.min()
            self._note.setText(
                "No topic stands out yet"
                if is_uniform
                else f"Up to here, this reads like {' · '.join(names)}"
            )


class WordTable(Card):
    """A table with a row for each word and each `</s>`, under a chart of their surprisal."""

    word_selected = Signal(int, bool)  # word index, whether the `</s>` after it is selected

    def __init__(self, jump_button: QWidget) -> None:
        super().__init__()
        self.table = DataTable("Words", _COLUMNS, row_height=1.4)
        self.chart = WordBarChart("Surprisal along the text", 30)
        self.body.addLayout(row("Surprisal", self.chart, jump_button))
        self.body.addWidget(self.table, 1)
        self.table.row_selected.connect(self._on_row_selected)
        self.chart.word_selected.connect(self._on_row_selected)

    def show_rows(self, rows: pl.DataFrame | None) -> None:
        has_other_model = rows is not None and "other" in rows.columns
        columns = [*_COLUMNS, _OTHER_MODEL_COLUMN] if has_other_model else list(_COLUMNS)
        if rows is not None and "tokens" in rows.columns:
            columns[1:3] = [_TOKENS_COLUMN]
        elif rows is not None and rows["context"].str.starts_with("\u2067").any():
            columns[:2] = [replace(column, align="right") for column in columns[:2]]
        self.table.set_frame(rows, columns)
        bits = np.empty(0) if rows is None else rows["bits"].to_numpy()
        self.chart.show_values(np.minimum(bits, _MAX_BAR_BITS)[:, None])

    def mark_word(self, word: int | None, is_sentence_end: bool) -> None:
        rows, row_index = self.table.frame, None
        if word is not None and rows.height:
            row_index = min(int(rows["place"].search_sorted(word, "left")) + is_sentence_end, rows.height - 1)
        if row_index != self.table.get_selected_row():
            self.table.select_row(row_index)
        self.chart.mark_word(row_index)

    def _on_row_selected(self, row_index: int) -> None:
        self.word_selected.emit(*self.table.frame.select("place", "ending").row(row_index))
