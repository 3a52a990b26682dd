"""Tests of the Explain panel, driven through the GUI."""

from dataclasses import replace

import polars as pl
import pytest
from PySide6.QtCore import QEvent, Qt
from PySide6.QtGui import QHelpEvent, QTextCursor
from PySide6.QtTest import QTest
from PySide6.QtWidgets import QApplication, QLabel, QToolTip
from support.board_assertions import is_scrollable
from support.small_models import FOUR_LINES, create_corpus, train_model

import lmstudio
from lmstudio.core.explanation.word_styles import UNKNOWN_WORD
from lmstudio.gui.panels.explain.editor import MAX_CHARACTERS


@pytest.fixture
def panel(app):
    corpus = app.workspace.add("corpus", "four", create_corpus(FOUR_LINES))
    app.workspace.add("model", "other", train_model(["a b d"] * 5))
    katz = train_model(FOUR_LINES, 3, "absolute", discount=0.5, form="backoff")
    app.workspace.add("model", "back-off", katz, extras={"corpus": corpus.id})
    return app.show_panel("explain")


def insert_text(app, panel, text):
    panel.editor.insertPlainText(text)
    app.wait_until_idle()


def click_word(app, panel, word):
    QTest.mouseClick(
        panel.editor.viewport(),
        Qt.MouseButton.LeftButton,
        pos=panel.editor.get_word_rects(word)[0].center().toPoint(),
    )
    app.wait_until_idle()


def get_card_text(card):
    return card.canvas.accessibleDescription()


def click_link(app, card, link, link_index=0):
    region = [candidate for candidate in card.canvas.hit_regions if candidate.label.startswith(link)][
        link_index
    ]
    card.canvas.focus_region(region)
    position = card.canvas.get_region_rect(region).center().toPoint()
    QTest.mouseClick(card.canvas.viewport(), Qt.MouseButton.LeftButton, pos=position)
    app.wait_until_idle()


def test_unknown_word_ladder_shows_division(app, panel):
    insert_text(app, panel, "a b zzz")
    click_word(app, panel, 2)
    assert "0.07895 ÷ 6 = 0.01316" in get_card_text(panel.path_cards[0])
    assert panel.word_table.table.frame["probability"][2] == pytest.approx(1 / 76)


def test_status_separates_own_and_union_perplexity(app, panel):
    insert_text(app, panel, "a b c d")
    own_perplexity = panel.analysis.scored.evaluation.perplexity_known
    panel.other_picker.setCurrentText("other")
    app.wait_until_idle()
    models = [item.value for item in reversed(app.workspace.items("model"))]
    first, second = (
        result.perplexity_known for result in lmstudio.compare_models(models, create_corpus(["a b c d"]))
    )
    assert f"0 against 1 unknown · perplexity {own_perplexity:,.1f} against" in panel.status
    assert panel.status.endswith(f"{first:,.1f} against {second:,.1f} over the union vocabulary")


def test_typing_highlights_words_and_click_shows_ladder(app, panel):
    QTest.keyClicks(panel.editor, "a b d zzz")
    app.wait_until_idle()
    assert panel.editor.classes.tolist() == [0, 0, 2, UNKNOWN_WORD]
    assert "5 predictions · 1 unknown" in panel.status
    click_word(app, panel, 2)
    assert "0.6667 × 0.5921 × 0.03333 = 0.01316" in get_card_text(panel.path_cards[0])
    assert (list(panel.editor.dropped_words), panel.word_table.table.get_selected_row()) == ([0, 1], 2)
    QTest.keyClick(panel.editor, Qt.Key.Key_Home)
    app.wait_until_idle()
    assert panel.path_cards[0].ladder.heading == "p(a | <s>)"
    assert app.workspace.editor_text == "a b d zzz"


def test_table_and_jump_action_move_selection(app, panel):
    insert_text(app, panel, "a b d")
    panel.word_table.table.selectRow(1)
    app.wait_until_idle()
    assert panel.editor.selected_word == 1
    app.trigger("Next Most Surprising Word")
    assert panel.editor.selected_word == 2
    app.trigger("Copy the Formula as LaTeX")
    assert QApplication.clipboard().text().startswith(r"p(\text{d} \mid \text{a b})")


def test_color_scales_classify_words_and_tooltip_shows_probability(app, panel):
    insert_text(app, panel, "a b d")
    for scale, expected in (("Surprisal", [0, 0, 1]), ("Rank", [0, 0, 1])):
        panel.scale.setCurrentText(scale)
        app.wait_until_idle()
        assert panel.editor.classes.tolist() == expected
    position = panel.editor.get_word_rects(2)[0].center().toPoint()
    QApplication.sendEvent(panel.editor.viewport(), QHelpEvent(QEvent.Type.ToolTip, position, position))
    assert "p = 0.01316" in QToolTip.text()
    assert "&lt;/s&gt;" in QToolTip.text()
    QToolTip.hideText()


def test_highlight_offsets_handle_bidi_text_and_emoji(app, panel):
    words = ["שלום", "😀", "hello", "2024", "עולם", "b"]
    insert_text(app, panel, " ".join(words))
    editor = panel.editor
    for word, text in enumerate(words):
        cursor = QTextCursor(editor.document())
        cursor.setPosition(int(editor.starts[word]))
        cursor.setPosition(int(editor.ends[word]), QTextCursor.MoveMode.KeepAnchor)
        assert cursor.selectedText() == text
        click_word(app, panel, word)
        assert editor.selected_word == word
    centers = [editor.get_word_rects(word)[0].center().x() for word in range(6)]
    assert sorted(range(6), key=centers.__getitem__) == [5, 4, 2, 3, 1, 0]
    assert centers[0] > 0.9 * editor.viewport().width()


def test_sentence_markers_render_as_plain_text(app, panel):
    insert_text(app, panel, "a")
    assert "<s> a" in get_card_text(panel.path_cards[0])
    assert all(label.textFormat() == Qt.TextFormat.PlainText for label in panel.findChildren(QLabel))


def test_predictions_and_continuation_are_inserted(app, panel):
    insert_text(app, panel, "a b d")
    assert panel.predictions_card.predictions.frame["word"][0] == "c"
    panel.predictions_card.predictions.row_activated.emit(0)
    app.wait_until_idle()
    assert panel.editor.toPlainText() == "a b c"
    panel.editor.set_text("")
    insert_text(app, panel, "d ")
    panel.predictions_card.predictions.row_activated.emit(0)
    app.wait_until_idle()
    assert panel.editor.toPlainText() == "d b "
    app.click("Continue text")
    assert len(panel.editor.toPlainText().split()) > 2


def test_show_in_corpus_lists_matching_sentences(app, panel):
    insert_text(app, panel, "a b c")
    click_link(app, panel.path_cards[0], "show in corpus")
    sentences = panel.predictions_card.sentences
    assert [sentences.item(index).text() for index in range(sentences.count())] == ["a b c"] * 2


def test_second_model_shows_second_ladder(app, panel):
    insert_text(app, panel, "a b d")
    panel.other_picker.setCurrentText("other")
    app.wait_until_idle()
    assert panel.editor.classes[2] == 4
    assert [card.ladder.is_additive for card in panel.path_cards if card.isVisible()] == [False, True]
    app.workspace.remove(panel.other_picker.get_item().id)
    app.wait_until_idle()
    assert (panel.path_cards[1].isVisible(), panel.scale.currentData()) == (False, "level")


def test_mixture_ladder_expands_components(app, panel):
    models = [item.value for item in app.workspace.items("model")]
    app.workspace.add("model", "mixed", lmstudio.mix(models, weights=[0.5, 0.5]).model)
    insert_text(app, panel, "a b d")
    assert "α(a b)" not in get_card_text(panel.path_cards[0])
    click_link(app, panel.path_cards[0], "its path", 1)
    assert "α(a b)" in get_card_text(panel.path_cards[0])


def test_ladder_expands_backoff_sums_and_notes(app, panel):
    insert_text(app, panel, "a b d")
    assert "p(c | a b)" not in get_card_text(panel.path_cards[0])
    assert "maximum likelihood" not in get_card_text(panel.path_cards[0])
    click_link(app, panel.path_cards[0], "its sums")
    app.click("notes ▸")
    assert "1 − p(c | a b) − p(</s> | a b) = 1 − 0.5 − 0.1667 = 0.3333" in get_card_text(panel.path_cards[0])
    assert "maximum likelihood 1 ÷ 15" in get_card_text(panel.path_cards[0])


def test_word_table_matches_status_and_includes_end_markers(app, panel):
    insert_text(app, panel, "a b d\nd b")
    rows = panel.word_table.table.frame
    assert rows["word"].to_list() == ["a", "b", "d", "</s>", "d", "b", "</s>"]
    assert f"7 predictions · 0 unknown · perplexity {2 ** rows['bits'].mean():.1f}" == panel.status
    panel.word_table.table.selectRow(3)
    app.wait_until_idle()
    assert (panel.path_cards[0].ladder.heading, panel.word_table.table.get_selected_row()) == (
        "p(</s> | b d)",
        3,
    )
    assert list(panel.editor.context_words) == [1, 2]
    click_word(app, panel, 3)
    assert (panel.path_cards[0].ladder.heading, panel.word_table.table.get_selected_row()) == (
        "p(d | <s>)",
        4,
    )


def test_status_flags_training_text(app, panel):
    insert_text(app, panel, "\n".join(FOUR_LINES))
    assert "training text" in panel.status


def test_zero_probability_shows_infinite_perplexity(app, panel):
    app.workspace.add("model", "mle", train_model(FOUR_LINES, 2, "mle"))
    panel.other_picker.setCurrentText("other")
    insert_text(app, panel, "a d")
    assert "perplexity ∞" in panel.status
    assert "p(d | a) = 0  ∞ bits" in get_card_text(panel.path_cards[0])


def test_zoom_hides_secondary_cards_and_fits_ladder(app, panel):
    app.workspace.add("model", "smooth", train_model(FOUR_LINES))
    insert_text(app, panel, "a b c")
    assert panel.word_table.isVisible()
    for _ in range(3):
        app.trigger("Zoom In")
    assert (is_scrollable(panel.path_cards[0].canvas), panel.word_table.isVisible()) == (False, False)
    assert panel.size() == panel.parentWidget().size()
    app.click("More cards")
    assert panel.word_table.isVisible()
    app.trigger("Actual Size")


def test_removing_model_during_scoring_discards_analysis(app, panel):
    first, second = app.workspace.items("model")
    panel.editor.insertPlainText("a b c d e\n" * 3000)
    app.workspace.set_current(first.id)
    app.workspace.remove(first.id)
    app.wait_until_idle()
    assert panel.analysis.scored.model is second.value
    panel.editor.insertPlainText("a")
    app.workspace.remove(second.id)
    app.wait_until_idle()
    assert (panel.analysis, len(panel.editor.starts), panel.word_table.table.frame.height) == (None, 0, 0)


def test_input_is_normalized_for_imported_model(app, panel, tmp_path):
    lmstudio.export(train_model(["A B C"]), tmp_path / "capitals.arpa")
    app.drop(tmp_path / "capitals.arpa")
    app.show_panel("explain")
    insert_text(app, panel, "a b, c.")
    assert panel.editor.classes.tolist() == [0, 0, 0]
    app.click("notes ▸")
    assert "no counts" in get_card_text(panel.path_cards[0])


def test_export_actions_write_table_page_and_ladder(app, panel, tmp_path):
    insert_text(app, panel, "a b d")
    panel.scale.setCurrentText("Rank")
    app.wait_until_idle()
    for entry, name in (
        ("Word Table", "words.csv"),
        ("Coloured Text", "page.html"),
        ("Ladder", "ladder.svg"),
    ):
        app.queue_answers(tmp_path / name)
        app.trigger(f"Export the {entry}…")
    assert pl.read_csv(tmp_path / "words.csv")["probability"][2] == pytest.approx(1 / 76)
    assert 'id="rank" checked' in (tmp_path / "page.html").read_text("utf-8")
    assert "0.01316" in (tmp_path / "ladder.svg").read_text("utf-8")


def test_score_file_adds_columns_to_stimulus_table(app, panel, tmp_path):
    (tmp_path / "stimuli.csv").write_text("id,sentence\n1,a b c\n2,d b e\n")
    app.queue_answers([tmp_path / "stimuli.csv"], tmp_path / "scored.csv")
    app.trigger("Score a File to a Table…")
    assert pl.read_csv(tmp_path / "scored.csv").select("id", "tokens").rows() == [(1, 3), (2, 3)]


def test_oversized_text_is_scored_to_file(app, panel, tmp_path):
    text = "a b c\n" * (MAX_CHARACTERS // 5)
    QApplication.clipboard().setText(text)
    panel.editor.paste()
    QApplication.clipboard().clear()
    assert (panel.editor.toPlainText(), "Nothing was pasted" in panel.notice.text()) == ("", True)
    app.queue_answers(tmp_path / "pasted.csv")
    app.click("Score it to a table…")
    (tmp_path / "long.txt").write_text(text)
    app.queue_answers([tmp_path / "long.txt"], tmp_path / "opened.csv")
    app.click("Open…")
    app.click("Score it to a table…")
    assert [pl.read_csv(tmp_path / name).height for name in ("pasted.csv", "opened.csv")] == [
        len(text.split())
    ] * 2


def test_restoring_text_leaves_workspace_unmodified(app, panel):
    insert_text(app, panel, "a b")
    app.workspace.restore(replace(app.workspace.create_snapshot(), editor_text="d b\ne"))
    app.wait_until_idle()
    assert (panel.editor.toPlainText(), app.workspace.has_unsaved_changes) == ("d b\ne", False)
    assert len(panel.editor.starts) == 3


@pytest.mark.parametrize("first", [None, Qt.Key.Key_Backspace, Qt.Key.Key_Delete, Qt.Key.Key_X])
@pytest.mark.parametrize("paste", [True, False])
def test_replacing_all_text_preserves_line_spacing(app, panel, first, paste):
    insert_text(app, panel, "a b\nc d")
    panel.editor.selectAll()
    if first:
        QTest.keyClick(panel.editor, first)
    if paste:
        QApplication.clipboard().setText("a\r\nb")
        panel.editor.paste()
    else:
        for key in (Qt.Key.Key_A, Qt.Key.Key_Return, Qt.Key.Key_Return, Qt.Key.Key_Backspace, Qt.Key.Key_B):
            QTest.keyClick(panel.editor, key)
    app.wait_until_idle()
    document = panel.editor.document()
    heights = {document.findBlockByNumber(n).blockFormat().lineHeight() for n in range(document.blockCount())}
    assert panel.editor.toPlainText().endswith("a\nb")
    assert 0 not in heights


def test_undo_reverts_only_continuation(app, panel):
    QTest.keyClicks(panel.editor, "a ")
    app.wait_until_idle()
    app.trigger("Continue Text")
    assert panel.editor.toPlainText() != "a "
    panel.editor.undo()
    assert panel.editor.toPlainText() == "a "
