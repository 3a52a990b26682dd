"""The Corpus panel's layout, reading options and menu actions."""

from collections.abc import Callable
from dataclasses import fields
from typing import Any

from PySide6.QtCore import Qt
from PySide6.QtGui import QAction, QKeySequence, QShortcut

from lmstudio.core.corpus.corpus import Corpus
from lmstudio.core.errors import LmstudioError
from lmstudio.core.text.file_options import FileOptions
from lmstudio.core.tokenization.options import TokenOptions
from lmstudio.gui.panel import Panel
from lmstudio.gui.panels.corpus.concordance_view import ConcordanceView
from lmstudio.gui.panels.corpus.corpus_editor import CorpusEditor
from lmstudio.gui.panels.corpus.documents_view import DocumentsView
from lmstudio.gui.panels.corpus.frequency_views import FrequencyListView, VocabularyPlots
from lmstudio.gui.panels.corpus.keywords_view import KeywordsView
from lmstudio.gui.panels.corpus.preview import PreviewCard
from lmstudio.gui.shell.menus import MenuId
from lmstudio.gui.shell.services import Shell
from lmstudio.gui.widgets.buttons import ActionButton, MenuButton
from lmstudio.gui.widgets.form import CollapsibleCard, SettingsForm
from lmstudio.gui.widgets.layout import ViewSwitcher, create_splitter, row
from lmstudio.gui.widgets.notice import Notice
from lmstudio.gui.widgets.picker import ItemPicker

_CORPUS_LEVEL_OPTIONS = ("documents", "passage_words", "date_order")


class CorpusPanel(Panel):
    def __init__(self, shell: Shell) -> None:
        super().__init__(shell)
        self._corpus: Corpus | None = None
        self._advised_item_id = ""
        self.notice, self.views, self.preview = Notice(), ViewSwitcher(), PreviewCard(shell)
        self.corpus_editor = CorpusEditor(shell, self.notice)
        self.documents = DocumentsView(shell)
        self.words = FrequencyListView(shell)
        self.concordance = ConcordanceView(shell)
        self.keywords, self.plots = KeywordsView(shell), VocabularyPlots(shell)
        for title, view, tip in (
            ("Documents", self.documents, "What was read, and what was not."),
            ("Words", self.words, "The commonest words and phrases."),
            ("Concordance", self.concordance, "A word in its contexts, and the words that go with it."),
            ("Keywords", self.keywords, "The words that set a group, or this corpus, apart from another."),
            ("Plots", self.plots, "Zipf's law, and the growth of the vocabulary."),
        ):
            self._add_corpus_action(f"Show the {title}", self.views.add_view(title, view, tip).click)
        self._add_corpus_action("&Find a Word or Phrase", lambda: self.search_phrase(None), "Ctrl+F")
        self.options_section = self._create_options_section()
        picker = ItemPicker(self.workspace, "corpus")
        picker.setAccessibleName("Corpus")
        self.body.addLayout(
            row(
                self.views.buttons,
                None,
                picker,
                self.options_section.button,
                self._create_add_menu(),
                self._create_export_menu(),
            )
        )
        self.body.addWidget(self.options_section)
        self.body.addWidget(self.notice)
        self.body.addWidget(create_splitter((self.views, 5), (self.preview, 3), vertical=True), 1)
        self._add_exclusion_actions()
        self.views.currentChanged.connect(self._on_view_changed)
        self.documents.entry_selected.connect(self.preview.show_entry)
        self.documents.status_changed.connect(self.set_status)
        self.preview.file_options.reload_requested.connect(self.corpus_editor.reload_files)
        self.words.phrase_activated.connect(lambda phrase: self.search_phrase(phrase, False))
        self.keywords.keyword_activated.connect(self.search_phrase)
        self.concordance.match_selected.connect(self._show_occurrence)
        for error_source in (self.documents, self.keywords):
            error_source.failed.connect(self.corpus_editor.offer_error_resolution)
        for change_source in (self.documents, self.concordance, self.keywords, self.plots):
            change_source.changed.connect(self.update_actions)

    def refresh(self) -> None:
        item = self.workspace.current("corpus")
        corpus = item.value if item else None
        for view in (self.documents, self.words, self.concordance, self.keywords):
            view.corpus_name = item.name if item else ""
        self.keywords.set_corpora(corpus, self.corpus_editor.get_other_corpora())
        if corpus is self._corpus:
            return
        self._corpus = corpus
        self.notice.clear()
        self.set_status("")
        for child_view in (self.preview, self.documents, self.words, self.concordance, self.plots):
            child_view.set_corpus(corpus)
        self._on_view_changed()
        self.token_form.set_values(vars(corpus.options if corpus else TokenOptions()))
        self.split_form.set_values(
            vars(FileOptions())
            | ({"date_order": corpus.date_order, **corpus.segmentation_options} if corpus else {})
        )
        if item and item.id != self._advised_item_id:
            self._advised_item_id = item.id
            self.corpus_editor.suggest_exclusions(item.value)

    def handle_request(self, request: dict[str, Any]) -> None:
        if "dropped" in request:
            self.corpus_editor.handle_drop(request["dropped"])
        else:
            self.search_phrase(request.get("search"), request.get("all_forms"))

    def restyle(self) -> None:
        self.preview.restyle()

    def search_phrase(self, phrase: str | None, all_forms: bool | None = None) -> None:
        """Show the Concordance view and search for `phrase`. An argument of None leaves its field
        unchanged.
        """
        self.views.setCurrentWidget(self.concordance)
        if all_forms is not None:
            self.concordance.all_forms.setChecked(all_forms)
        if phrase is not None:
            self.concordance.query.setText(phrase)
        self.concordance.query.setFocus()
        self.concordance.query.selectAll()

    def _create_options_section(self) -> CollapsibleCard:
        file_level_options = [
            field.name for field in fields(FileOptions) if field.name not in _CORPUS_LEVEL_OPTIONS
        ]
        self.token_form = SettingsForm(TokenOptions, columns=4)
        self.split_form = SettingsForm(FileOptions, omit=file_level_options, columns=4)
        self.split_form.fields["passage_words"].setProperty("placeholderText", "no passages")
        apply_action = self._add_corpus_action("A&pply Reading Options", self._apply_options, "Ctrl+R")
        section = CollapsibleCard(self.token_form)
        section.body.addLayout(row(self.split_form, ActionButton(apply_action, "Apply", "primary")))
        return section

    def _create_add_menu(self) -> MenuButton:
        editor = self.corpus_editor
        actions = (
            self._add_corpus_action(
                "Add F&iles…", lambda: editor.add_source(self.dialogs.ask_open_paths("Add Files"))
            ),
            self._add_corpus_action(
                "Add a F&older…", lambda: editor.add_source(self.dialogs.ask_directory("Add a Folder"))
            ),
            self._add_corpus_action(
                "Add Another &Corpus…", editor.add_corpus, enabled=editor.get_other_corpora
            ),
            self._add_corpus_action("&Join a Table about the Documents…", editor.join_metadata_table),
        )
        return MenuButton("Add", actions, self.update_actions)

    def _add_exclusion_actions(self) -> None:
        documents, filter_documents = self.documents, self.corpus_editor.filter_documents
        keep_action = self._add_corpus_action(
            "&Keep Only the Listed Documents",
            lambda: filter_documents(documents.get_filter_mask()),
            enabled=documents.is_filtered,
        )
        exclude_action = self._add_corpus_action(
            "&Leave Out the Selected Documents",
            lambda: filter_documents(~documents.pop_selection_mask()),
            enabled=lambda: self.views.currentWidget() is documents and documents.has_selection(),
        )
        documents.toolbar.addWidget(
            ActionButton(keep_action, "Keep only these", tip="Leave out all that the filter hides.")
        )
        documents.toolbar.addWidget(
            ActionButton(exclude_action, "Leave out", tip="Leave out the selected documents (Delete).")
        )
        delete_shortcut = QShortcut(QKeySequence.StandardKey.Delete, documents.table)
        delete_shortcut.setContext(Qt.ShortcutContext.WidgetShortcut)
        delete_shortcut.activated.connect(exclude_action.trigger)

    def _create_export_menu(self) -> MenuButton:
        concordance, plots = self.concordance, self.plots
        entries: dict[str, tuple[Callable[[], object], Callable[[], object] | None]] = {
            "&Document List": (self.documents.export_table, None),
            "Fre&quency List": (self.words.export_table, None),
            "Co&ncordance": (concordance.export_lines, concordance.has_lines),
            "Colloca&tes": (concordance.export_collocates, lambda: concordance.collocates.frame.height),
            "Key&words": (self.keywords.export_table, lambda: self.keywords.table.frame.height),
            "&Zipf Plot": (plots.zipf.export, lambda: plots.zipf.has_plot),
            "&Growth Plot": (plots.growth.export, lambda: plots.growth.has_plot),
        }
        actions = [
            self._add_corpus_action(f"Export the {caption}…", slot, enabled=enabled)
            for caption, (slot, enabled) in entries.items()
        ]
        return MenuButton("Export", actions, self.update_actions)

    def _add_corpus_action(
        self,
        text: str,
        slot: Callable[[], object],
        shortcut: str = "",
        enabled: Callable[[], object] | None = None,
    ) -> QAction:
        return self.add_action(
            MenuId.CORPUS, text, slot, shortcut, enabled or (lambda: self.workspace.current("corpus"))
        )

    def _on_view_changed(self) -> None:
        self.preview.setVisible(self.views.currentWidget() is self.documents)
        self.update_actions()

    def _show_occurrence(self, document: str, first_token: int, token_count: int) -> None:
        self.documents.select_document(document)
        self.preview.show()
        self.preview.show_entry(document, None, (first_token, token_count))

    def _apply_options(self) -> None:
        try:
            options = self.token_form.get_values() | self.split_form.get_values()
        except LmstudioError as error:
            self.notice.show_error(error)
        else:
            split_options = self._corpus.segmentation_options if self._corpus else {}
            self.corpus_editor.apply_options(
                {name: value for name, value in options.items() if split_options.get(name, ...) != value}
            )
