"""Cards for the selected word: its backoff ladder, the top predictions and the matching corpus sentences."""

import polars as pl
from PySide6.QtCore import QModelIndex, Qt, Signal
from PySide6.QtWidgets import QHBoxLayout, QListWidget, QListWidgetItem, QStackedWidget, QWidget

from lmstudio.charts.typeset.draw_commands import HitRegion
from lmstudio.core.corpus.concordance import find_example_sentences
from lmstudio.core.explanation.ladder import Ladder
from lmstudio.core.explanation.ladder_layout import NOTES_SECTION, FindNgram, ToggleSection, layout_ladder
from lmstudio.core.explanation.text_analysis import WordAnalysis, WordPath
from lmstudio.core.messages import format_count
from lmstudio.core.notation.nodes import create_note
from lmstudio.core.notation.renderers import format_phrase
from lmstudio.core.progress import Progress
from lmstudio.core.project import Item
from lmstudio.gui.shell.services import Shell
from lmstudio.gui.widgets.buttons import create_button
from lmstudio.gui.widgets.formula_canvas import FormulaCanvas
from lmstudio.gui.widgets.labels import ElidedLabel
from lmstudio.gui.widgets.layout import Card
from lmstudio.gui.widgets.table import DataTable
from lmstudio.gui.widgets.table_model import Column
from lmstudio.gui.widgets.user_text import format_tooltip, isolate_direction

_PREDICTION_COLUMNS = [
    Column("rank", "#", muted=True),
    Column("word", stretch=True),
    Column("probability", format=".3g", bar=True, stretch=True),
]


class PredictionsCard(Card):
    """Shows the most probable words at the selected position, or the sentences that contain an n-gram."""

    word_selected = Signal(str)

    def __init__(self, shell: Shell) -> None:
        super().__init__()
        self._shell, self._heading = shell, ""
        self.predictions = DataTable("Expected words", _PREDICTION_COLUMNS, row_height=1.4)
        self.predictions.horizontalHeader().hide()
        self.predictions.setToolTip("Click a word to put it in the text.")
        self.predictions.clicked.connect(self._on_clicked)
        self.predictions.row_activated.connect(self._select_word)
        self.sentences = QListWidget()
        self.sentences.setAccessibleName("Sentences in the corpus")
        self.sentences.setWordWrap(True)
        self.sentences.setAlternatingRowColors(True)
        self.sentences.setLayoutMode(QListWidget.LayoutMode.Batched)
        self.sentences.setVerticalScrollMode(QListWidget.ScrollMode.ScrollPerPixel)
        self.sentences.setHorizontalScrollBarPolicy(Qt.ScrollBarPolicy.ScrollBarAlwaysOff)
        self._note = ElidedLabel("", "muted")
        self._back_button = create_button("back", self._show_predictions, "link")
        self._pages = QStackedWidget()
        self._pages.addWidget(self.predictions)
        self._pages.addWidget(self.sentences)
        header = QHBoxLayout()
        header.addWidget(self.heading, 1)
        header.addWidget(self._back_button)
        self.body.addLayout(header)
        self.body.addWidget(self._pages, 1)
        self.body.addWidget(self._note)
        self._rank_note = ""
        self.show_selection(None)

    def show_selection(self, selection: WordAnalysis | None) -> None:
        self._heading, self._rank_note = selection.heading if selection else "Expected here", ""
        self.predictions.set_frame(selection.predictions if selection else None)
        if selection and selection.actual_row is not None:
            self._rank_note = selection.rank_note
            self.predictions.select_row(selection.actual_row)
        self.predictions.scrollToTop()
        self._show_predictions()

    def show_sentences(self, model: Item, words: tuple[str, ...]) -> None:
        """List the sentences that contain the n-gram `words`.

        The training corpus of `model` is searched if it is in the workspace, and otherwise the current
        corpus.
        """
        workspace = self._shell.workspace
        training_corpus = workspace.get(model.extras.get("corpus"))
        corpus = training_corpus or workspace.current("corpus")
        self.set_heading(f"Sentences with “{format_phrase(words)}”")
        self.sentences.clear()
        self._note.setText("Searching…" if corpus else "Drop this model's text on the window to see them.")
        self._pages.setCurrentWidget(self.sentences)
        self._back_button.show()
        if corpus is None:
            return

        def find_sentences(progress: Progress) -> tuple[pl.DataFrame, int]:
            return find_example_sentences(corpus.value, model.value.tokenizer, words, progress)

        def show_matches(result: tuple[pl.DataFrame, int]) -> None:
            rows, total = result
            for sentence, document in rows.select("sentence", "document").iter_rows():
                item = QListWidgetItem(isolate_direction(sentence), self.sentences)
                item.setToolTip(format_tooltip(document))
                if format_phrase([sentence]) != sentence:
                    item.setTextAlignment(Qt.AlignmentFlag.AlignRight)
            prefix = f"the first {rows.height:,} of " if rows.height < total else ""
            source = corpus.name if training_corpus else f"{corpus.name}, which may not be this model's text"
            self._note.setText(f"{prefix}{format_count(total, 'occurrence')} in {source}")

        self._shell.jobs.run(
            "Searching the corpus", find_sentences, show_matches, key="evidence", items=[model.id, corpus.id]
        )

    def _show_predictions(self) -> None:
        self._shell.jobs.cancel_key("evidence")
        self.set_heading(self._heading)
        self._note.setText(self._rank_note)
        self._pages.setCurrentWidget(self.predictions)
        self._back_button.hide()

    def _on_clicked(self, index: QModelIndex) -> None:
        self._select_word(index.row())

    def _select_word(self, row_index: int) -> None:
        self.word_selected.emit(self.predictions.frame["word"][row_index])


class PathCard(Card):
    """Shows the ladder of one word under one model. Expanded sections persist across selections."""

    sentences_requested = Signal(object)  # the words of an n-gram

    def __init__(self, name: str, *tools: QWidget) -> None:
        super().__init__()
        self.ladder: Ladder | None = None
        self._figures = self._placeholder = ""
        self._expanded_sections: set[str] = set()
        self.canvas = FormulaCanvas(name, 1.55)
        self._notes_button = create_button(
            "",
            lambda: self._toggle_section(NOTES_SECTION),
            "link",
            "Say where the counts and weights come from.",
        )
        header = QHBoxLayout()
        header.addWidget(self.heading, 1)
        for tool in (self._notes_button, *tools):
            header.addWidget(tool)
        self.body.addLayout(header)
        self.body.addWidget(self.canvas, 1)
        self.canvas.activated.connect(self._on_link_activated)

    def show_path(self, path: WordPath | None, prefix: str = "", placeholder: str = "") -> None:
        self.ladder, self._figures = (path.ladder, path.statistics) if path else (None, "")
        self._placeholder = placeholder
        heading = (
            f"{prefix or 'Why '}{path.ladder.heading} = {path.ladder.probability}"
            if path
            else prefix or "Why"
        )
        self.set_heading(heading)
        self._render_ladder()

    def _render_ladder(self) -> None:
        self._notes_button.setText("notes " + "▸▾"[NOTES_SECTION in self._expanded_sections])
        self._notes_button.setEnabled(self.ladder is not None)
        page = (
            layout_ladder(self.ladder, self._expanded_sections, self._figures)
            if self.ladder
            else create_note(self._placeholder)
        )
        self.canvas.show_notation(page)

    def _toggle_section(self, name: str) -> None:
        self._expanded_sections ^= {name}
        self._render_ladder()

    def _on_link_activated(self, region: HitRegion | None) -> None:
        match region.target if region else None:
            case ToggleSection(name):
                self._toggle_section(name)
            case FindNgram(words):
                self.sentences_requested.emit(words)
