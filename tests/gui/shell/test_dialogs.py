"""The real dialogs, which the other tests replace."""

import pytest
from PySide6.QtCore import QSettings, Qt
from PySide6.QtWidgets import QDialog, QLineEdit, QListView, QMessageBox

from lmstudio.gui.shell.dialogs import Dialogs


@pytest.fixture
def dialogs(qapp, tmp_path):
    return Dialogs(QSettings(str(tmp_path / "settings.ini"), QSettings.Format.IniFormat))


def click_button(box, text):
    next(button for button in box.buttons() if button.text().endswith(text)).click()


@pytest.mark.parametrize(("clicked", "answer"), [("Discard", "discard"), ("Cancel", None)])
def test_ask_uses_plain_text_and_returns_clicked_key(dialogs, clicked, answer):
    def run(box):
        assert box.textFormat() == Qt.TextFormat.PlainText
        click_button(box, clicked)

    dialogs.run = run
    assert dialogs.ask("Save <b>x</b>?", {"save": "Save", "discard": "Discard"}) == answer


@pytest.mark.parametrize(("row", "expected"), [(None, 7), (1, 8), (2, 9)])
def test_choose_returns_key_of_selected_row_when_captions_repeat(dialogs, row, expected):
    def run(dialog):
        dialog.show()
        (view,) = (child for child in dialog.findChildren(QListView) if child.isVisible())
        if row is not None:
            view.setCurrentIndex(view.model().index(row, 0))
        dialog.accept()
        return True

    dialogs.run = run
    assert dialogs.choose("Add", "Corpus", {7: "notes", 8: "notes", 9: "other"}) == expected


@pytest.mark.parametrize(
    ("typed", "expected"), [("a.CSV", "a.CSV"), ("a.1", "a.1.html"), ("taken", None), ("a", "a.html")]
)
def test_ask_save_path_appends_suffix_and_confirms_overwrite(dialogs, tmp_path, typed, expected):
    def run(dialog: QDialog):
        if isinstance(dialog, QMessageBox):
            return click_button(dialog, "Cancel")
        dialog.setOption(dialog.Option.DontUseNativeDialog)
        dialog.findChild(QLineEdit).setText(str(tmp_path / typed))
        return True

    (tmp_path / "taken.html").touch()
    dialogs.run = run
    assert dialogs.ask_save_path("Export", "a/b", [".html", ".csv"]) == (expected and tmp_path / expected)
