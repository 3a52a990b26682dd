"""The Explain panel, which synchronizes the editor, the ladders and the word table with the analysis jobs."""

from functools import partial

import numpy as np
import polars as pl
from PySide6.QtCore import QSignalBlocker
from PySide6.QtGui import QResizeEvent
from PySide6.QtWidgets import QApplication, QCheckBox, QComboBox

from lmstudio.charts.ladder_chart import create_ladder_figure
from lmstudio.core.explanation.text_analysis import TextAnalysis, TextAnalyzer, WordAnalysis
from lmstudio.core.explanation.word_styles import SCALE_TITLES
from lmstudio.core.models.language_model import TopicPosteriors
from lmstudio.core.models.vocabulary_matching import can_match_vocabulary, should_match_vocabulary
from lmstudio.gui.panel import Panel
from lmstudio.gui.panels.explain.editor import HighlightingEditor, Legend
from lmstudio.gui.panels.explain.text_actions import TextFileActions, generate_continuation, insert_word
from lmstudio.gui.panels.explain.word_cards import PathCard, PredictionsCard
from lmstudio.gui.panels.explain.word_charts import TopicPosteriorChart, WordTable
from lmstudio.gui.shell.menus import MenuId
from lmstudio.gui.shell.services import Shell
from lmstudio.gui.widgets.buttons import ActionButton, MenuButton, create_button
from lmstudio.gui.widgets.layout import (
    Card,
    WrappingRow,
    create_group,
    create_splitter,
    needs_compact_layout,
    row,
)
from lmstudio.gui.widgets.notice import Notice
from lmstudio.gui.widgets.picker import ItemPicker
from lmstudio.gui.widgets.user_text import Utf16Offsets

_SCORE_JOB, _WORD_JOB, _TABLE_JOB = "explain: score", "explain: choose", "explain: table"


class ExplainPanel(Panel):
    def __init__(self, shell: Shell) -> None:
        super().__init__(shell)
        self.analyzer: TextAnalyzer | None = None
        self.analysis: TextAnalysis | None = None
        self._match: bool | None = None
        self._is_stale, self._is_sentence_end, self._seed, self._last_jump_index = False, False, 0, -1
        self.notice, self.editor, self.legend = Notice(), HighlightingEditor(), Legend()
        self.file_actions = TextFileActions(shell, self.editor, self.notice)
        self.model_picker = ItemPicker(self.workspace, "model")
        self.other_picker = ItemPicker(self.workspace, "model", none_text="none")
        self.scale = QComboBox()
        for key, title in SCALE_TITLES.items():
            self.scale.addItem(title, key)
        self.match = QCheckBox("Match case and punctuation to the model")
        self.match.setToolTip(
            "This model's text was tokenised elsewhere. Fit what you type to its vocabulary."
        )
        self.topic_posterior = TopicPosteriorChart()
        self.predictions_card = PredictionsCard(shell)
        self._build_layout()

        self.editor.edited.connect(self._on_text_edited)
        self.editor.cursorPositionChanged.connect(self._on_cursor_moved)
        self.editor.verticalScrollBar().valueChanged.connect(self._on_scrolled)
        self.workspace.editor_text_changed.connect(self._load_workspace_text)
        self.other_picker.picked.connect(self._on_other_model_changed)
        self.scale.currentIndexChanged.connect(self._score_text)
        self.match.clicked.connect(self._set_match)
        self.predictions_card.word_selected.connect(self._insert_token)
        self.word_table.word_selected.connect(self._select_word)
        self.topic_posterior.chart.word_selected.connect(self.editor.go_to_word)
        for card, picker in zip(self.path_cards, (self.model_picker, self.other_picker), strict=True):
            card.sentences_requested.connect(partial(self._show_sentences, picker))
        self._load_workspace_text()
        self._show_analysis(None)

    def _build_layout(self) -> None:
        add_action = partial(self.add_action, MenuId.EXPLAIN)

        def has_model() -> bool:
            return self.model_picker.get_item() is not None

        def has_words() -> bool:
            return bool(self.analysis and len(self.analysis.scored))

        open_text = add_action("Open a Text to Explain…", self.file_actions.open_text, "Ctrl+E")
        score = add_action("Score a File to a Table…", self.file_actions.score_files, "", has_model)
        continue_text = add_action("Continue Text", self._continue_text, "Ctrl+G", has_model)
        jump = add_action("Next Most Surprising Word", self._go_to_surprising_word, "Ctrl+J", has_words)
        as_text = add_action("Copy the Formula", lambda: self._copy_formula(latex=False), "", has_words)
        as_latex = add_action(
            "Copy the Formula as LaTeX", lambda: self._copy_formula(latex=True), "", has_words
        )
        exports = [
            add_action("Export the Word Table…", partial(self._export_text, ".csv"), "", has_words),
            add_action("Export the Coloured Text…", partial(self._export_text, ".html"), "", has_words),
            add_action("Export the Ladder…", self._export_ladder, "", has_words),
        ]
        export = MenuButton("Export", [*exports, score], self.update_actions)
        copy = ActionButton(as_text, "copy", "link"), ActionButton(as_latex, "LaTeX", "link")
        self.path_cards = PathCard("The word's path", *copy), PathCard("Its path in the second model")
        self.word_table = WordTable(ActionButton(jump, "Most surprising ▸"))
        self._more_button = create_button(
            "More cards",
            self._update_compact_layout,
            tip="Show the cards that were folded away to make room.",
        )
        self._more_button.setCheckable(True)
        tools = create_group(
            self._more_button,
            ActionButton(open_text, "Open…"),
            ActionButton(continue_text, "Continue text"),
            export,
        )
        pickers = ("Model", self.model_picker), ("Compare with", self.other_picker), ("Colour by", self.scale)
        self.body.addWidget(WrappingRow(*(create_group(*picker) for picker in pickers), tools))
        self.body.addWidget(self.notice)
        text = Card("", self.editor, self.topic_posterior, row(self.legend, self.match))
        self._middle_splitter = create_splitter(
            (self.path_cards[0], 7), (self.path_cards[1], 7), (self.predictions_card, 3)
        )
        self._bottom_splitter = create_splitter((self.word_table, 7))
        rows = create_splitter(
            (text, 1), (self._middle_splitter, 68), (self._bottom_splitter, 32), vertical=True
        )
        for index, factor in enumerate((0, 2, 1)):
            rows.setStretchFactor(index, factor)
        rows.setSizes([1, 6800, 3200])
        self.body.addWidget(rows, 1)
        self.setFocusProxy(self.editor)

    def refresh(self) -> None:
        model, other = (
            item.value if item else None
            for item in (self.model_picker.get_item(), self.other_picker.get_item())
        )
        models, previous = [candidate for candidate in (model, other) if candidate], self.analyzer
        same_models = previous is not None and previous.model is model and previous.other is other
        match = self._match = self._match if same_models else None
        self.match.setChecked(any(should_match_vocabulary(candidate, match) for candidate in models))
        self.match.setVisible(any(map(can_match_vocabulary, models)))
        self.path_cards[1].setVisible(other is not None)
        # Two ladders need the full width, so the predictions move to the bottom row.
        if self.predictions_card.parent() is not (
            target_splitter := self._bottom_splitter if other else self._middle_splitter
        ):
            target_splitter.addWidget(self.predictions_card)
            for splitter in (self._middle_splitter, self._bottom_splitter):
                splitter.setSizes(
                    [
                        3000 if splitter.widget(i) is self.predictions_card else 7000
                        for i in range(splitter.count())
                    ]
                )
        # A neural model does not back off.
        lacks_levels = model is not None and not model.order
        for scale, is_hidden in (("winner", other is None), ("level", lacks_levels)):
            self.scale.view().setRowHidden(self.scale.findData(scale), is_hidden)  # type: ignore[attr-defined]
        if lacks_levels and self.scale.currentData() == "level":
            with QSignalBlocker(self.scale):
                self.scale.setCurrentIndex(self.scale.findData("surprisal"))
        hint = (
            "Type or paste a text, then click a word."
            if model
            else "Train a model, or drop one here. Then type."
        )
        self.editor.setPlaceholderText(hint)
        if previous is not None and same_models and previous.match == match and not self._is_stale:
            return
        self.notice.clear()
        self.analyzer = TextAnalyzer(model, other, match) if model else None
        self._show_analysis(None)
        self._score_text()

    def handle_request(self, request: dict[str, object]) -> None:
        self.editor.setFocus()

    def restyle(self) -> None:
        self._update_compact_layout()

    def resizeEvent(self, event: QResizeEvent) -> None:
        self._update_compact_layout()

    def _update_compact_layout(self) -> None:
        """Hide the secondary cards when the panel is too small to show them with the ladder."""
        self._more_button.setVisible(needs_compact_layout(self))
        self.editor.set_max_lines(2 if needs_compact_layout(self) else 4)
        for secondary_widget in (self._bottom_splitter, self.predictions_card):
            secondary_widget.setVisible(self._more_button.isChecked() or not needs_compact_layout(self))

    def _set_match(self, match: bool) -> None:
        self._match = match
        self.refresh()

    def _load_workspace_text(self) -> None:
        if self.workspace.editor_text != self.editor.toPlainText():
            self.editor.set_text(self.workspace.editor_text)

    def _on_text_edited(self) -> None:
        self.workspace.set_editor_text(self.editor.toPlainText())
        self._score_text()

    def _on_scrolled(self) -> None:
        if self.scale.currentData() == "rank":
            self._score_text()

    def _on_other_model_changed(self) -> None:
        if self.other_picker.get_item() or self.scale.currentData() == "winner":
            self.scale.setCurrentIndex(
                self.scale.findData("winner" if self.other_picker.get_item() else "level")
            )
        self.refresh()

    def _score_text(self) -> None:
        for key in (_WORD_JOB, _TABLE_JOB, _SCORE_JOB):
            self.jobs.cancel_key(key)
        self._is_stale = True
        if self.analyzer and self.isVisible():
            text, offsets = self.workspace.editor_text, Utf16Offsets(self.workspace.editor_text)
            first, last = map(offsets.from_qt, self.editor.get_visible_range())
            work = partial(self.analyzer.analyze, text, self.scale.currentData(), (first, last))
            self.jobs.run(
                "Scoring",
                work,
                self._show_analysis,
                on_error=self.notice.show_error,
                key=_SCORE_JOB,
                quiet=not self.analyzer.is_slow(text),
            )

    def _show_analysis(self, analysis: TextAnalysis | None) -> None:
        self.analysis, self._is_stale = analysis, False
        self.editor.show_analysis(analysis)
        self.legend.set_shades(list(self.editor.shades.values()))
        self.set_status(analysis.status if analysis else "")
        self.update_actions()
        if analysis is None or not len(analysis.scored):
            self._show_selection(None)
            self._show_table((None, None))
            return
        self._explain_selected_word()
        self.jobs.run("Listing", analysis.create_table, self._show_table, key=_TABLE_JOB, quiet=True)

    def _show_table(self, result: tuple[pl.DataFrame | None, TopicPosteriors | None]) -> None:
        self.word_table.show_rows(result[0])
        self.topic_posterior.show_topics(result[1])
        self._mark_word(self.editor.selected_word)

    def _on_cursor_moved(self) -> None:
        self._is_sentence_end = False
        self._explain_selected_word()

    def _select_word(self, word: int, is_sentence_end: bool) -> None:
        self.editor.go_to_word(word)
        self._is_sentence_end = is_sentence_end
        self._explain_selected_word()

    def _explain_selected_word(self) -> None:
        analysis, cursor_word = self.analysis, self.editor.get_word_at_cursor()
        if analysis is None or cursor_word is None or self._is_stale:
            return
        (word, is_after_word), scored = cursor_word, analysis.scored
        is_sentence_end = self._is_sentence_end = self._is_sentence_end and not np.isnan(
            scored.end_bits[word]
        )
        self.editor.mark_word(word, *analysis.get_context_lengths(word, is_sentence_end), is_sentence_end)
        self._mark_word(word)
        self.jobs.run(
            "Explaining",
            lambda _: analysis.analyze_word(word, is_after_word, is_sentence_end),
            self._show_selection,
            key=_WORD_JOB,
            quiet=True,
        )

    def _mark_word(self, word: int | None) -> None:
        self.word_table.mark_word(word, self._is_sentence_end)
        self.topic_posterior.mark_word(word)

    def _show_selection(self, selection: WordAnalysis | None) -> None:
        items = self.model_picker.get_item(), self.other_picker.get_item()
        paths = selection.paths if selection else (None, None)
        for card, item, path in zip(self.path_cards, items, paths, strict=False):
            placeholder = (
                "This model has no word there."
                if selection
                else "Click a word to see how it got its probability."
            )
            card.show_path(path, f"{item.name}: " if item and items[1] else "", placeholder)
        self.predictions_card.show_selection(selection)

    def _show_sentences(self, picker: ItemPicker, words: tuple[str, ...]) -> None:
        if item := picker.get_item():
            self._more_button.setChecked(needs_compact_layout(self))
            self._update_compact_layout()
            self.predictions_card.show_sentences(item, words)

    def _insert_token(self, token: str) -> None:
        if self.analyzer and not self._is_stale:
            insert_word(self.editor, token, self.analyzer.model.tokenizer, self._is_sentence_end)

    def _continue_text(self) -> None:
        def append_text(words: str) -> None:
            end = self.editor.document().characterCount() - 1
            self.editor.replace_range(end, end, words)

        if self.analyzer and (item := self.model_picker.get_item()):
            self._seed += 1
            work = partial(generate_continuation, self.analyzer, self.workspace.editor_text, self._seed)
            self.jobs.run("Continuing", work, append_text, key="continue", items=[item.id])

    def _go_to_surprising_word(self) -> None:
        """Select the word of highest surprisal. Repeated calls step through the top 20."""
        if self.analysis:
            previous_index = (
                self._last_jump_index if self.editor.selected_word == self._last_jump_index else None
            )
            self._last_jump_index = self.analysis.find_surprising_word(previous_index)
            self.editor.go_to_word(self._last_jump_index)

    def _copy_formula(self, latex: bool) -> None:
        ladders = [card.ladder for card in self.path_cards if card.ladder and not card.isHidden()]
        QApplication.clipboard().setText(
            "\n".join(ladder.latex if latex else ladder.text for ladder in ladders)
        )
        self.shell.show_status("Copied the formula")

    def _export_text(self, default_suffix: str) -> None:
        if self.analyzer and self.analysis:
            self.file_actions.export_analysis(self.analyzer, self.analysis, default_suffix)

    def _export_ladder(self) -> None:
        from matplotlib.figure import Figure

        if ladder := self.path_cards[0].ladder:
            self.shell.export(Figure, "ladder", first=".svg", make=lambda _: create_ladder_figure(ladder))
