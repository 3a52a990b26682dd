"""The modal dialogs. Tests substitute an object with scripted answers."""

from collections.abc import Mapping, Sequence
from pathlib import Path

from PySide6.QtCore import QSettings, Qt
from PySide6.QtWidgets import QApplication, QDialog, QFileDialog, QInputDialog, QLabel, QListView, QMessageBox

from lmstudio.core.errors import LmstudioError
from lmstudio.gui.widgets.user_text import escape_mnemonics

_FORMAT_NAMES = {
    ".arpa": "ARPA model",
    ".arpa.gz": "Compressed ARPA model",
    ".docx": "Word document",
    ".html": "Web page",
    ".bin": "KenLM binary",
    ".binary": "KenLM binary",
    ".counts": "SRILM counts",
    ".klm": "KenLM binary",
    ".jsonl": "JSON Lines",
    ".lmmodel": "lmstudio model",
    ".lmproject": "lmstudio project",
    ".lmtopics": "lmstudio topics",
    ".parquet": "Parquet",
    ".xlsx": "Excel workbook",
}


class Dialogs:
    """Shows modal dialogs. Each method returns None, or an empty list, if the user cancels."""

    def __init__(self, settings: QSettings) -> None:
        self._settings = settings

    def ask_open_paths(self, title: str, suffixes: Sequence[str] = ()) -> list[Path]:
        dialog = self._create_file_dialog(title)
        dialog.setFileMode(QFileDialog.FileMode.ExistingFiles)
        dialog.setNameFilters([*map(_format_name_filter, suffixes), "All files (*)"])
        return self._run_file_dialog(dialog)

    def ask_directory(self, title: str) -> Path | None:
        dialog = self._create_file_dialog(title)
        dialog.setFileMode(QFileDialog.FileMode.Directory)
        dialog.setOption(QFileDialog.Option.ShowDirsOnly)
        return next(iter(self._run_file_dialog(dialog)), None)

    def ask_save_path(self, title: str, name: str, suffixes: Sequence[str]) -> Path | None:
        """Ask for a path that ends in one of `suffixes`, appending the selected format's if none was
        typed.
        """
        filters = {_format_name_filter(suffix): suffix for suffix in suffixes}
        dialog = self._create_file_dialog(title)
        dialog.setAcceptMode(QFileDialog.AcceptMode.AcceptSave)
        dialog.setNameFilters(list(filters))
        dialog.selectFile(
            "".join("_" if character in '\\/:*?"<>|' or character < " " else character for character in name)
            + suffixes[0]
        )
        path = next(iter(self._run_file_dialog(dialog)), None)
        if path is None or path.name.lower().endswith(tuple(suffixes)):
            return path
        path = path.with_name(path.name + filters.get(dialog.selectedNameFilter(), suffixes[0]))
        # The dialog's overwrite check covered only the name without the suffix.
        if path.exists() and not self.ask(f"{path.name} already exists. Replace it?", {True: "Replace"}):
            return None
        return path

    def ask[Key](self, question: str, answers: Mapping[Key, str]) -> Key | None:
        """Show Cancel and a button for each caption in `answers`, and return the clicked button's key."""
        box = self._create_message_box(QMessageBox.Icon.Question, question)
        buttons = [
            box.addButton(escape_mnemonics(caption), QMessageBox.ButtonRole.AcceptRole)
            for caption in answers.values()
        ]
        box.addButton(QMessageBox.StandardButton.Cancel)
        box.setDefaultButton(buttons[0])
        self.run(box)
        return next(
            (key for key, button in zip(answers, buttons, strict=True) if button is box.clickedButton()), None
        )

    def ask_text(self, title: str, label: str, text: str = "") -> str | None:
        dialog = self._create_input_dialog(title, label)
        dialog.setTextValue(text)
        return dialog.textValue() if self.run(dialog) else None

    def choose[Key](self, title: str, label: str, choices: Mapping[Key, str]) -> Key | None:
        """List the captions in `choices`, and return the selected row's key. Captions may repeat."""
        dialog = self._create_input_dialog(title, label)
        dialog.setOption(QInputDialog.InputDialogOption.UseListViewForComboBoxItems)
        dialog.setComboBoxItems(list(choices.values()))
        if not (choices and self.run(dialog)):
            return None
        (view,) = (child for child in dialog.findChildren(QListView) if child.parent() is dialog)
        return list(choices)[max(view.currentIndex().row(), 0)]

    def resolve_ambiguity(self, error: LmstudioError, title: str) -> dict[str, str] | None:
        """If `error` reports an ambiguous file, ask the user and return the read option that resolves it."""
        from lmstudio.core.text.ambiguity import AmbiguousInputError

        if not isinstance(error, AmbiguousInputError):
            return None
        choice = self.choose(title, error.question, dict(zip(error.choices, error.labels, strict=True)))
        return None if choice is None else {error.option: choice}

    def show_message(self, message: str) -> None:
        self.run(self._create_message_box(QMessageBox.Icon.Information, message))

    def run(self, dialog: QDialog) -> bool:
        """Execute `dialog`, schedule its deletion, and return whether it was accepted."""
        accepted = dialog.exec() == QDialog.DialogCode.Accepted
        dialog.deleteLater()
        return accepted

    def _create_message_box(self, icon: QMessageBox.Icon, text: str) -> QMessageBox:
        box = QMessageBox(icon, "lmstudio", text, parent=QApplication.activeWindow())
        box.setTextFormat(Qt.TextFormat.PlainText)
        box.setTextInteractionFlags(Qt.TextInteractionFlag.TextSelectableByMouse)
        return box

    def _create_input_dialog(self, title: str, label: str) -> QInputDialog:
        dialog = QInputDialog(QApplication.activeWindow())
        dialog.setWindowTitle(title)
        dialog.setLabelText(escape_mnemonics(label))
        for child in dialog.findChildren(QLabel):
            child.setTextFormat(Qt.TextFormat.PlainText)
        return dialog

    def _create_file_dialog(self, title: str) -> QFileDialog:
        return QFileDialog(QApplication.activeWindow(), title, str(self._settings.value("folder", "")))

    def _run_file_dialog(self, dialog: QFileDialog) -> list[Path]:
        paths = [Path(name) for name in dialog.selectedFiles()] if self.run(dialog) else []
        if paths:
            self._settings.setValue("folder", str(paths[0].parent))
        return paths


def _format_name_filter(suffix: str) -> str:
    return f"{_FORMAT_NAMES.get(suffix, suffix[1:].upper())} (*{suffix})"
