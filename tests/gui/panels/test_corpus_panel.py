"""Tests of the Corpus panel, driven through the GUI."""

import csv

import pytest
from support.file_builders import write_files

TABLE = "liked,disliked\nthe seats were clean,it was very late\na kind driver,far too cold inside\n"
FILES = {
    "pets/a.txt": "😀 The cat sat. The cat ran.",
    "pets/b.txt": "",
    "pets/c.txt": "😀 the cat sat. The cat ran.",
    "wild/d.csv": TABLE,
    "wild/e.txt": "да нет".encode("koi8-r"),
}


@pytest.fixture
def panel(app, tmp_path):
    app.drop(write_files(tmp_path / "in", FILES))
    return app.show_panel("corpus")


def click_row(app, table, row):
    table.setCurrentIndex(table.model().index(row, 0))
    app.wait_until_idle()


def select_option(app, combo_box, text):
    combo_box.setCurrentIndex(combo_box.findText(text))
    combo_box.activated.emit(combo_box.currentIndex())
    app.wait_until_idle()


def get_texts(app):
    return app.workspace.current("corpus").value.documents["text"].to_list()


def test_document_table_lists_and_filters_files(app, panel):
    table = panel.documents.table
    assert table.frame["status"].to_list() == ["read", "skipped", "duplicate", "skipped", "doubtful"]
    assert panel.documents.totals.text().startswith("3 documents · 5 sentences")
    assert panel.preview.text.toPlainText() == FILES["pets/a.txt"]
    assert panel.preview.tokens.toPlainText().splitlines()[1].split()[1:] == ["the", "cat", "ran", "."]
    select_option(app, panel.documents.status, "Skipped (2)")
    panel.documents.filter.setText("PETS")
    app.wait_until_idle()
    assert table.frame["document"].to_list() == ["pets/b.txt"]
    assert panel.preview.text.toPlainText() == "Skipped: the file is empty"


def test_encoding_and_column_changes_are_undoable(app, panel):
    click_row(app, panel.documents.table, 4)
    select_option(app, panel.preview.file_options.combo_boxes["encoding"], "koi8-r")
    assert panel.preview.text.toPlainText() == "да нет"
    click_row(app, panel.documents.table, 3)
    select_option(app, panel.preview.file_options.combo_boxes["text_column"], "disliked")
    assert get_texts(app)[2:] == ["it was very late", "far too cold inside", "да нет"]
    app.workspace.undo_stack.undo()
    assert get_texts(app)[2:] == ["да нет"]


def test_invalid_encoding_leaves_corpus_unchanged(app, panel):
    before = get_texts(app)
    click_row(app, panel.documents.table, 4)
    select_option(app, panel.preview.file_options.combo_boxes["encoding"], "utf-8")
    assert "is not utf-8" in panel.notice.text()
    assert get_texts(app) == before


def test_apply_reading_options_retokenizes_corpus(app, panel):
    panel.token_form.set_values({"split": "lines", "keep_case": True})
    app.trigger("Apply Reading Options")
    assert panel.documents.table.frame["sentences"][0] == 1
    assert "The" in panel.words.table.frame["words"]


def test_activating_phrase_opens_concordance_and_preview(app, panel):
    panel.words.order.setCurrentText("2-grams")
    panel.words.filter.setText("Cat R")
    app.wait_until_idle()
    assert panel.words.table.frame.select("words", "count").rows() == [("cat ran", 2)]
    panel.words.table.row_activated.emit(0)
    app.wait_until_idle()
    click_row(app, panel.concordance.table, 1)
    assert panel.preview.title.text() == "pets/c.txt"
    assert panel.preview.text.extraSelections()[0].cursor.selectedText() == "cat ran"


def test_preview_highlights_match_at_end_of_long_file(app, tmp_path):
    app.drop(write_files(tmp_path, {"a.txt": "filler words\n" * 5000 + "a Needle here"}) / "a.txt")
    app.shell.go_to("corpus", search="needle")
    panel = app.show_panel("corpus")
    click_row(app, panel.concordance.table, 0)
    assert panel.preview.text.extraSelections()[0].cursor.selectedText() == "Needle"


def test_concordance_reverses_columns_for_hebrew(app):
    app.open_sample("hebrew")
    app.shell.go_to("corpus", search="של")
    columns = app.show_panel("corpus").concordance.table.model().columns
    assert [column.name for column in columns] == ["document", "after", "match", "before"]


def test_add_actions_append_files_and_corpora(app, panel, tmp_path):
    first = app.workspace.current("corpus")
    write_files(tmp_path, {"more.csv": TABLE, "other.txt": "Another drop."})
    app.queue_answers([tmp_path / "more.csv"], "liked")
    app.trigger("Add Files…")
    app.drop(tmp_path / "other.txt")
    app.shell.go_to("corpus", first.id)
    app.queue_answers("other.txt")
    app.trigger("Add Another Corpus…")
    assert get_texts(app)[3:] == ["the seats were clean", "a kind driver", "Another drop."]


def test_export_actions_write_tables_and_plots(app, panel, tmp_path):
    panel.search_phrase("cat")
    app.wait_until_idle()
    for caption, rows in (
        ("Document List", 5),
        ("Concordance", 4),
        ("Frequency List", panel.words.table.frame.height),
    ):
        app.queue_answers(tmp_path / "out.csv")
        app.trigger(f"Export the {caption}…")
        assert len(list(csv.reader((tmp_path / "out.csv").read_text("utf-8-sig").splitlines()))) == rows + 1
    for caption, label in (("Zipf", "rank"), ("Growth", "tokens read")):
        app.queue_answers(tmp_path / "out.svg")
        app.trigger(f"Export the {caption} Plot…")
        assert label in (tmp_path / "out.svg").read_text("utf-8")


def test_removing_corpus_clears_views(app, panel):
    app.workspace.remove(app.workspace.current("corpus").id)
    app.wait_until_idle()
    assert panel.documents.table.frame.is_empty()
    assert panel.words.table.frame.is_empty()
    assert not panel.preview.text.toPlainText()


@pytest.fixture
def speeches(app, tmp_path):
    files = {
        f"{year}-x.txt": ("We need peace. " if year < 2000 else "Fight the terror. ") * 3
        for year in (1990, 1991, 2002)
    }
    app.drop(write_files(tmp_path / "in", files | {"README": "About these."}))
    return app.show_panel("corpus")


def get_document_ids(app):
    return app.workspace.current("corpus").value.documents["id"].to_list()


def test_exported_document_list_omits_excluded_names(app, speeches, tmp_path):
    speeches.notice.action_button.click()
    app.wait_until_idle()
    app.queue_answers(tmp_path / "out.csv")
    app.trigger("Export the Document List…")
    exported = (tmp_path / "out.csv").read_text("utf-8-sig")
    assert "left out" in exported and "README" not in exported


def test_document_exclusion_is_undoable(app, speeches):
    speeches.notice.action_button.click()
    app.wait_until_idle()
    assert get_document_ids(app) == ["1990-x.txt", "1991-x.txt", "2002-x.txt"]
    assert speeches.documents.table.frame["status"][-1] == "left out"
    select_option(app, speeches.documents.column, "year")
    speeches.documents.filter.setText("<2000")
    app.wait_until_idle()
    app.trigger("Keep Only the Listed Documents")
    assert get_document_ids(app) == ["1990-x.txt", "1991-x.txt"]
    click_row(app, speeches.documents.table, 1)
    app.trigger("Leave Out the Selected Documents")
    assert get_document_ids(app) == ["1990-x.txt"]
    assert "terror" not in speeches.words.table.frame["words"]
    for _ in range(3):
        app.workspace.undo_stack.undo()
    assert len(get_document_ids(app)) == 4


def test_dropped_table_is_joined_only_if_keys_match(app, speeches, tmp_path):
    write_files(
        tmp_path,
        {"about.csv": "file,party\n1990-x,red\n1991-x,blue\n1800-y,red\n", "other.csv": "text\nlate bus\n"},
    )
    app.drop(tmp_path / "about.csv")
    assert app.workspace.current("corpus").value.metadata["party"].to_list() == ["red", "blue", None, None]
    assert "1800-y" in speeches.notice.text()
    app.drop(tmp_path / "other.csv")
    assert get_texts(app) == ["late bus"]


@pytest.mark.parametrize("is_dropped", [False, True])
def test_join_table_asks_for_ambiguous_key(app, speeches, tmp_path, is_dropped):
    write_files(tmp_path, {"about.csv": "file,reply_to,party\n1990-x,1991-x,red\n1991-x,1990-x,blue\n"})
    if is_dropped:
        app.queue_answers("reply_to")
        app.drop(tmp_path / "about.csv")
    else:
        app.queue_answers([tmp_path / "about.csv"], "reply_to")
        speeches.corpus_editor.join_metadata_table()
    app.wait_until_idle()
    assert app.workspace.current("corpus").value.metadata["party"].to_list() == ["blue", "red", None, None]
    assert "joined by reply_to" in speeches.notice.text()


def test_keyword_opens_concordance_and_collocate_filters_lines(app, speeches):
    app.trigger("Show the Keywords")
    select_option(app, speeches.keywords.step, "5 years")
    speeches.keywords.step.activated.emit(speeches.keywords.step.findText("5 years"))
    app.wait_until_idle()
    assert speeches.keywords.group.currentText() == "1990–1994"
    select_option(app, speeches.keywords.group, "2000–2002")
    assert speeches.keywords.table.frame["word"].to_list() == ["fight", "terror", "the", "fight the terror"]
    speeches.keywords.table.row_activated.emit(0)
    app.wait_until_idle()
    assert speeches.concordance.table.frame["document"].to_list() == ["2002-x.txt"] * 3
    speeches.search_phrase("fight|need")
    app.wait_until_idle()
    click_row(app, speeches.concordance.collocates, 0)
    assert speeches.concordance.count_label.text() == "6 occurrences near “peace”"


def test_keywords_view_asks_for_ambiguous_date_order(app, tmp_path):
    app.drop(
        write_files(tmp_path, {"t.csv": "date,text\n01/02/2020,the bus was late\n01/03/2020,a kind driver\n"})
        / "t.csv"
    )
    panel = app.show_panel("corpus")
    app.trigger("Show the Keywords")
    assert panel.notice.text() == "Does 01/02/2020 have the day or the month first?"
    app.queue_answers("Month first")
    panel.notice.action_button.click()
    app.wait_until_idle()
    assert panel.keywords.group.currentText() == "2020-01-02"
