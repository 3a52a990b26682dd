"""The Codebook panel's layout, and its synchronization with the workspace."""

from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import Any
from weakref import ref

from PySide6.QtGui import QAction
from PySide6.QtWidgets import QStackedWidget

from lmstudio.core.coding.codebook import parse_codebook_text
from lmstudio.core.coding.coding import Coding
from lmstudio.core.corpus.corpus import Corpus
from lmstudio.core.errors import OptionError
from lmstudio.core.messages import format_count
from lmstudio.core.project import Item, ItemKind
from lmstudio.gui.panel import Panel
from lmstudio.gui.panels.codebook.actions import CodingActions
from lmstudio.gui.panels.codebook.code_commands import CodeCommands
from lmstudio.gui.panels.codebook.codebook_forms import StartPage
from lmstudio.gui.panels.codebook.coding_views import CodingViews
from lmstudio.gui.panels.codebook.editor import CodingEditor
from lmstudio.gui.panels.codebook.view_model import CodingViewModel
from lmstudio.gui.shell.menus import MenuId
from lmstudio.gui.shell.services import Shell
from lmstudio.gui.widgets.buttons import ActionButton, MenuButton, create_button
from lmstudio.gui.widgets.layout import WrappingRow, create_group, row
from lmstudio.gui.widgets.notice import Notice
from lmstudio.gui.widgets.picker import ItemPicker


class CodebookPanel(Panel):
    """Shows the current coding, or else the page that starts one. `advice` reports a stale result."""

    def __init__(self, shell: Shell) -> None:
        super().__init__(shell)
        self._loaded_state: object = None
        self._checked_state: object = None
        # The coding that is hidden while the user starts another codebook.
        self._hidden_item_id: str | None = None
        self.editor, self.advice, self.start_page = CodingEditor(shell), Notice(), StartPage()
        self.views, self._pages = CodingViews(shell, self.editor), QStackedWidget()
        self.commands = CodeCommands(shell, self.editor, self.views.review.codes.list)
        start_actions = self._add_start_actions()
        shell.menus.get_menu(MenuId.CODEBOOK).addSeparator()
        self.coding_actions = CodingActions(self, self.views, self.commands)
        self._build_layout(start_actions)
        self.views.state_changed.connect(self._update_controls)
        self.views.review.codes.code_requested.connect(self.commands.add_code)
        self.views.review.codes.list.itemDoubleClicked.connect(self.coding_actions.edit_code.trigger)
        # Decisions are learned from even if the user leaves the panel at once.
        self.workspace.changed.connect(self._refit_if_loaded)
        self._update_controls()

    def refresh(self) -> None:
        item, view_model = self.workspace.current("coding"), self.views.view_model
        if (state := item and (item.id, ref(item.value.corpus), item.value.encoder)) != self._loaded_state:
            self._loaded_state = state
            self.jobs.cancel_key(self)
            self._hidden_item_id = None
            self.editor.notice.clear()
            self.editor.encoder_notice.clear()
            self._show_result(None)
            if item:
                self.jobs.run(
                    "Opening the coding",
                    lambda _: CodingViewModel.from_item(item),
                    self._on_loaded,
                    key=self,
                    quiet=True,
                )
        elif item and view_model and item.value is not view_model.coding:
            self._show_result(replace(view_model, coding=item.value))
        self._check_corpus(item)
        self._update_controls()

    def handle_request(self, request: dict[str, Any]) -> None:
        if "codebook_path" in request:
            self._code_from_file(request["codebook_path"])
        elif "decisions_path" in request:
            self.commands.import_decisions(request["decisions_path"])
        elif "new_code" in request:
            self.commands.add_code_with_examples(
                request["new_code"], request.get("description", ""), request.get("example_ids", ())
            )

    def restyle(self) -> None:
        self.views.restyle()

    def _add_start_actions(self) -> list[QAction]:
        add, get_items = partial(self.add_action, MenuId.CODEBOOK), self.workspace.items

        def has_corpus() -> bool:
            return self.workspace.current("corpus") is not None

        self._code_action = add(
            "Code with the &Typed Codebook",
            self._code_typed_text,
            "Ctrl+Return",
            lambda: has_corpus() and self._is_starting(),
        )
        return [
            add("&New Codebook", self._show_start_page, "", has_corpus),
            add("&Open a Codebook…", self._ask_for_codebook, "", has_corpus),
            add(
                "Start from To&pics",
                partial(self._code_from_item, "clustering"),
                "",
                lambda: has_corpus() and get_items("clustering"),
            ),
            add(
                "Apply an Earlier Co&ding",
                partial(self._code_from_item, "coding"),
                "",
                lambda: has_corpus() and get_items("coding"),
            ),
        ]

    def _build_layout(self, start_actions: list[QAction]) -> None:
        actions, views = self.coding_actions, self.views
        _, open_action, topics_action, coding_action = start_actions
        self._cancel_button = create_button("Cancel", partial(self._set_hidden_item, None))
        start_buttons = (
            ActionButton(self._code_action, "Code the texts", "primary"),
            ActionButton(open_action, "Open a table…", tip="With the columns code and description"),
            ActionButton(topics_action, "Start from topics", tip="One code for each topic of a clustering"),
            ActionButton(
                coding_action, "Apply an earlier coding", tip="With what it learned from your decisions"
            ),
            self._cancel_button,
        )
        for index, button in enumerate(start_buttons):
            self.start_page.buttons.insertWidget(index, button)
        for index, action, text in ((1, actions.skip, "Skip"), (2, actions.back, "Back")):
            views.review.document.buttons.insertWidget(index, ActionButton(action, text))
        views.review.codes.footer.insertWidget(0, ActionButton(actions.add_code, "+ Add a code", "link"))
        views.compare.drilldown.body.insertLayout(
            0,
            row(
                ActionButton(actions.add_to_report, "Add to report"),
                ActionButton(actions.export_report, "Export report…"),
            ),
        )
        views.report.footer.addWidget(ActionButton(actions.export_report, "Export the report…", "primary"))
        views.compare.card.body.insertWidget(0, views.compare.controls)
        menu_buttons = create_group(
            MenuButton("Codebook", [*actions.codebook_actions, *start_actions], self.update_actions),
            MenuButton("Export", actions.export_actions, self.update_actions),
        )
        self._pages.addWidget(self.start_page)
        self._pages.addWidget(views)
        self.body.addWidget(
            WrappingRow(
                create_group("Corpus", ItemPicker(self.workspace, "corpus")), views.buttons, menu_buttons
            )
        )
        for notice in (self.editor.notice, self.editor.encoder_notice, self.advice):
            self.body.addWidget(notice)
        self.body.addWidget(self._pages, 1)

    def _is_starting(self) -> bool:
        item = self.workspace.current("coding")
        return item is None or item.id == self._hidden_item_id

    def _set_hidden_item(self, item_id: str | None) -> None:
        self._hidden_item_id = item_id
        self._update_controls()

    def _show_start_page(self) -> None:
        item = self.workspace.current("coding")
        self._set_hidden_item(item.id if item else None)
        self.start_page.editor.setFocus()

    def _update_controls(self) -> None:
        is_starting = self._is_starting()
        self._pages.setCurrentWidget(self.start_page if is_starting else self.views)
        self.views.buttons.setVisible(not is_starting)
        self._cancel_button.setVisible(self._hidden_item_id is not None)
        self.setFocusProxy(self.start_page.editor if is_starting else self.views.review.document.text)
        self.update_actions()

    def _on_loaded(self, view_model: CodingViewModel) -> None:
        if item := self.workspace.get(view_model.item_id):
            self._show_result(replace(view_model, coding=item.value))
            self._refit_if_loaded()
            if encoder := view_model.recommended_encoder:
                self.editor.encoder_notice.show_recommended(
                    encoder, partial(self.editor.recode_corpus, item.id), "code"
                )

    def _show_result(self, view_model: CodingViewModel | None) -> None:
        self.views.show_result(view_model)
        self.set_status(_format_status(view_model) if view_model else "")

    def _refit_if_loaded(self) -> None:
        item, view_model = self.workspace.current("coding"), self.views.view_model
        if item and view_model and item.id == view_model.item_id:
            self.editor.refit_if_stale()

    def _code_corpus(self, codebook: object, *, use_options: bool = True) -> None:
        if item := self.workspace.current("corpus"):
            try:
                options = self.start_page.form.get_values() if use_options else {}
            except OptionError as error:
                self.editor.notice.show_error(error)
            else:
                self.editor.code_corpus(item, codebook, **options)

    def _code_typed_text(self) -> None:
        if entries := parse_codebook_text(self.start_page.editor.toPlainText()):
            self._code_corpus(entries)
        else:
            self.editor.notice.show_error("The codebook is empty. Type a theme on each line")

    def _code_from_file(self, path: Path) -> None:
        self.workspace.protect_paths(path)
        self._code_corpus(path, use_options=path.suffix.lower() != ".lmproject")

    def _ask_for_codebook(self) -> None:
        if paths := self.dialogs.ask_open_paths("Open a Codebook"):
            self._code_from_file(paths[0])

    def _code_from_item(self, kind: ItemKind) -> None:
        """Take the codes from an item of `kind`, and ask which if there are several."""
        names = {item.id: item.name for item in reversed(self.workspace.items(kind))}
        item_id = (
            self.dialogs.choose("Codebook", "Take the codes from", names)
            if len(names) > 1
            else next(iter(names))
        )
        if item := self.workspace.get(item_id):
            self._code_corpus(item.value, use_options=kind != "coding")

    def _check_corpus(self, item: Item | None) -> None:
        """Give the coding `item` the new columns of its corpus, or offer to code the changed documents."""
        source = self.workspace.get(item.extras.get("corpus")) if item else None
        state = item and source and (ref(item.value.corpus), ref(source.value))
        if state == self._checked_state:
            return
        self._checked_state = state
        self.advice.clear()
        self.jobs.cancel_key(self.advice)
        if not (item and source):
            return

        def apply_result(is_current: bool) -> None:
            if is_current or not (current_item := self.workspace.get(item.id)):
                return
            if (coding := current_item.value.with_corpus_columns(source.value)) is not current_item.value:
                self.workspace.update(item.id, value=coding)
            else:
                hint = "The corpus has changed since it was coded. Coding it again keeps your decisions."
                self.advice.show_hint(hint, "Code again", partial(self.editor.recode_corpus, item.id))

        self.jobs.run(
            "Checking the coding",
            lambda _: _has_corpus(item.value, source.value),
            apply_result,
            key=self.advice,
            quiet=True,
        )


def _has_corpus(coding: Coding, corpus: Corpus) -> bool:
    """Return whether `coding` was made from the documents and the columns of `corpus`."""
    coded = coding.source_corpus or coding.corpus
    return coded is corpus or (
        coded.documents.equals(corpus.documents) and coded.metadata.equals(corpus.metadata)
    )


def _format_status(view_model: CodingViewModel) -> str:
    coding, unit = view_model.coding, view_model.unit
    coded_count = int(coding.is_counted.sum())
    blank_count = len(coding.is_counted) - coded_count
    parts = [f"{format_count(coded_count, unit)} coded", *[f"{blank_count:,} blank"] * bool(blank_count)]
    if not coding.options.single_code:
        parts.append(f"{coding.assignments.sum() / max(coded_count, 1):.1f} codes per {unit}")
    return " · ".join(
        [*parts, f"{Path(coding.encoder).name} encoder" if coding.encoder else "by words alone"]
    )
