"""Tests of the encoding, sheet and column controls in the document preview."""

from pathlib import Path

import pytest
from support.file_builders import build_xlsx, write_files

INVALID_UTF8 = (Path(__file__).parents[2] / "inputs" / "utf8-with-one-bad-byte.txt").read_bytes()


@pytest.fixture
def preview(app, tmp_path):
    workbook = build_xlsx(May=[["text"], ["the bus was late again"]], Notes=[["n", "answer"], [1, "a day"]])
    app.drop(write_files(tmp_path / "in", {"a.txt": INVALID_UTF8, "b.xlsx": workbook}))
    return app.show_panel("corpus").preview


def select_option(app, combo_box, text):
    combo_box.setCurrentIndex(combo_box.findText(text))
    combo_box.activated.emit(combo_box.currentIndex())
    app.wait_until_idle()
    return app.workspace.current("corpus").value


def test_ambiguous_encoding_lists_previews(app, preview):
    preview.show_entry(None, "a.txt")
    app.wait_until_idle()
    combo_box = preview.file_options.combo_boxes["encoding"]
    assert "is uncertain" in preview.text.toPlainText()
    assert combo_box.currentIndex() == -1
    previews = {
        combo_box.itemText(row): combo_box.model().item(row, 1).text() for row in range(combo_box.count())
    }
    assert previews["utf-8"] in INVALID_UTF8.decode(errors="replace")
    assert previews["windows-1252"] not in INVALID_UTF8.decode(errors="replace")
    assert select_option(app, combo_box, "utf-8").skipped.is_empty()
    preview.show_entry("a.txt", None)
    assert preview.note.text().startswith("1 damaged character")


def test_column_change_preserves_selected_sheet(app, preview):
    preview.show_entry("b.xlsx:1", None)
    assert preview.file_options.combo_boxes["sheet"].currentText() == "May"
    assert preview.note.text() == "Sheets left out: Notes"
    assert select_option(app, preview.file_options.combo_boxes["sheet"], "Notes").documents[
        "text"
    ].to_list() == ["a day"]
    preview.show_entry("b.xlsx:1", None)
    assert select_option(app, preview.file_options.combo_boxes["label_column"], "n").documents[
        "label", "text"
    ].rows() == [("1", "a day")]


def test_note_hides_only_first_opening(app):
    app.drop(Path(__file__).parents[2] / "inputs" / "whatsapp-chat.txt")
    first, _, last = app.show_panel("corpus").documents.table.frame["about"]
    assert first.startswith("3 system notices")
    assert last == "Here is the plan for Friday"
