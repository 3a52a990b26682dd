"""The commands that change the codebook of a coding, or apply it to other documents."""

from collections.abc import Callable, Sequence
from functools import partial
from pathlib import Path

from lmstudio.api.coding import apply_codebook, read_coding_corpus
from lmstudio.core.coding import editing
from lmstudio.core.coding.codebook import Code, CodingOptions, create_code, validate_codes
from lmstudio.core.coding.coding import Coding
from lmstudio.core.corpus.corpus import Corpus
from lmstudio.core.errors import LmstudioError
from lmstudio.core.progress import Progress
from lmstudio.gui.panels.codebook.code_list import CodeList
from lmstudio.gui.panels.codebook.codebook_forms import CodeDialog
from lmstudio.gui.panels.codebook.editor import CodingEditor
from lmstudio.gui.shell.services import Shell
from lmstudio.gui.widgets.user_text import quote_name


class CodeCommands:
    """Asks for the details of each command, and passes it to `editor`."""

    def __init__(self, shell: Shell, editor: CodingEditor, code_list: CodeList) -> None:
        self._shell, self._workspace, self._dialogs = shell, shell.workspace, shell.dialogs
        self._editor, self._code_list = editor, code_list

    def add_code(self, name: str = "", description: str = "") -> None:
        if entry := self._ask_code("Add a Code", Code(0, name, description)):
            self._editor.edit_coding(
                "Add a Code", lambda coding, progress: editing.add_code(coding, *entry, progress)
            )

    def add_code_with_examples(self, name: str, description: str, example_ids: Sequence[str]) -> None:
        """Add a code to the coding of the current corpus, which is created if there is none."""
        corpus_item = self._workspace.current("corpus")
        if not (corpus_item and (entry := self._ask_code("Make a Code", Code(0, name, description)))):
            return

        def add_examples(coding: Coding, progress: Progress) -> Coding:
            return editing.add_examples(coding, coding.codes[-1].id, example_ids, progress)

        if self._editor.get_coding():
            self._editor.edit_coding(
                "Add a Code",
                lambda coding, progress: add_examples(editing.add_code(coding, *entry, progress), progress),
            )
        else:
            self._editor.create_coding(
                corpus_item,
                lambda progress: add_examples(
                    apply_codebook(corpus_item.value, [entry], progress=progress), progress
                ),
            )

    def edit_code(self) -> None:
        code = self._code_list.get_selected_codes()[0]
        if (entry := self._ask_code("Edit the Code", code)) and entry != (code.name, code.description):
            self._editor.edit_coding(
                "Edit the Code", lambda coding, progress: editing.edit_code(coding, code.id, *entry, progress)
            )

    def merge_codes(self) -> None:
        """Merge the selected codes into one of them or, if only one is selected, into any other."""
        selected, coding = self._code_list.get_selected_codes(), self._editor.get_coding()
        targets = (
            selected
            if len(selected) > 1 or not coding
            else [code for code in coding.codes if code not in selected]
        )
        question = f"Merge {', '.join(quote_name(code.name) for code in selected)} into"
        if target_id := self._dialogs.choose(
            "Merge Codes", question, {code.id: code.name for code in targets}
        ):
            code_ids = [target_id, *(code.id for code in selected)]
            self._editor.edit_coding(
                "Merge Codes", lambda coding, progress: editing.merge_codes(coding, code_ids, progress)
            )

    def remove_codes(self) -> None:
        selected, coding = self._code_list.get_selected_codes(), self._editor.get_coding()
        code_ids = {code.id for code in selected}

        def remove_selected(coding: Coding, progress: Progress) -> Coding:
            for code_id in code_ids:
                coding = editing.remove_code(coding, code_id, progress)
            return coding

        decision_count = (
            sum(not code_ids.isdisjoint(entry.code_ids) for entry in coding.decisions) if coding else 0
        )
        names = ", ".join(quote_name(code.name) for code in selected)
        question = f"Remove {names} from the codebook, and from {decision_count:,} of your decisions?"
        if not decision_count or self._dialogs.ask(question, {True: "Remove"}):
            self._editor.edit_coding("Remove the Code", remove_selected)

    def import_decisions(self, path: Path | None = None) -> None:
        paths = [path] if path else self._dialogs.ask_open_paths("Import Decisions", (".csv", ".xlsx"))
        answers = {"review": "As a review", "audit": "As a random audit"}
        if paths and (
            role := self._dialogs.ask(f"How should the decisions in {paths[0].name} be used?", answers)
        ):
            self._editor.import_decisions(paths[0], audit=role == "audit")

    def apply_to_files(self) -> None:
        if (coding := self._editor.get_coding()) and (
            paths := self._dialogs.ask_open_paths("Apply the Codes to")
        ):
            self._read_and_code(paths, coding, {})

    def _read_and_code(self, paths: list[Path], coding: Coding, options: dict[str, str]) -> None:
        def code_corpus(corpus: Corpus) -> None:
            self._editor.code_corpus(
                self._workspace.add("corpus", corpus.name, corpus, corpus.summary), coding
            )

        def handle_error(error: LmstudioError) -> None:
            if answer := self._dialogs.resolve_ambiguity(error, paths[0].name):
                self._read_and_code(paths, coding, options | answer)
            else:
                self._editor.notice.show_error(error)

        work: Callable[[Progress], Corpus] = partial(read_coding_corpus, paths, options, coding)
        self._shell.jobs.run(f"Reading {paths[0].name}", work, code_corpus, on_error=handle_error)

    def _ask_code(self, title: str, code: Code) -> tuple[str, str] | None:
        """Return a valid new name and description for `code`, or None if the user cancels."""

        def validate_entry(name: str, description: str) -> None:
            coding = self._editor.get_coding()
            other_codes = [other for other in coding.codes if other.id != code.id] if coding else []
            validate_codes(
                [*other_codes, create_code(code.id, name, description)],
                coding.options if coding else CodingOptions(),
            )

        dialog = CodeDialog(title, code.name, code.description, validate_entry)
        return (dialog.name.text(), dialog.description.text()) if self._dialogs.run(dialog) else None
