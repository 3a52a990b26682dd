"""Pretrained and subword models in the Train and Explain panels."""

import shutil

import pytest
from PySide6.QtGui import QTextCursor

import lmstudio


@pytest.fixture
def train_panel(app):
    texts = lmstudio.sample().documents["text"]
    app.workspace.add("corpus", "test", lmstudio.from_texts([texts[30][:300]]))
    app.workspace.add("corpus", "main", lmstudio.from_texts(texts.head(12)))
    return app.show_panel("train")


def select_checkpoint(app, checkpoint, action):
    def fill_dialog(dialog):
        assert (
            dialog.accept_button.text().startswith("Download and") and "549 MB" in dialog.state_label.text()
        )
        dialog.name_box.setCurrentText(str(checkpoint.directory))
        assert dialog.accept_button.text() == action.split()[0]
        return True

    app.queue_answers(fill_dialog)
    app.trigger(action)


def type_text(app, text):
    panel = app.show_panel("explain")
    panel.editor.set_text(text)
    app.wait_until_idle()
    return panel


def test_adapting_takes_one_action(app, train_panel, tiny_checkpoint):
    select_checkpoint(app, tiny_checkpoint, "Adapt a Pretrained Model…")
    assert train_panel.table.frame["model"].to_list() == ["tiny", "tiny + 6-gram of main"]
    assert train_panel.table.frame["base"][1] > train_panel.table.frame["known"][1]
    assert train_panel.diagnostics.get_visible_chart() is train_panel.diagnostics.curves["search"]
    token_level = type_text(app, "doctors said").path_cards[0].ladder.levels[0]
    assert [level.title for level in token_level.inner.levels] == ["tiny", "Counts", "Longest match"]
    assert token_level.inner.levels[1].inner.levels[0].title == "Unigram"


def test_table_compares_different_tokens_in_bits(app, train_panel, tiny_checkpoint):
    app.click("Train")
    train_panel.form.subword_form.set_values({"tokenizer": str(tiny_checkpoint.directory)})
    app.click("Train")
    select_checkpoint(app, tiny_checkpoint, "Add a Pretrained Model…")
    train_panel.form.test.setCurrentText("test")
    app.wait_until_idle()
    _, *models = (item.value for item in app.workspace.items("model"))
    test = train_panel.form.test.get_item().value
    expected = [None, *(pytest.approx(lmstudio.evaluate(model, test).bits_per_character) for model in models)]
    assert train_panel.table.frame["bits"].to_list() == expected
    for action in ("Prune…", "Export as ARPA…"):
        train_panel.notice.clear()
        app.trigger(action)
        assert "Tiny cannot be converted" in train_panel.notice.text()


def test_explain_groups_tokens_into_words(app, train_panel, tiny_checkpoint):
    app.click("Train")
    select_checkpoint(app, tiny_checkpoint, "Add a Pretrained Model…")
    panel = type_text(app, "the doctors said.")
    assert (panel.scale.currentText(), len(panel.editor.starts)) == ("Surprisal", 3)
    assert panel.word_table.table.frame["tokens"][2] == "▁s ai d ."
    panel.scale.setCurrentText("Rank")
    app.wait_until_idle()
    assert panel.editor.classes.min() >= 0
    panel.other_picker.setCurrentText("Kneser-Ney trigram of main")
    app.wait_until_idle()
    panel.editor.go_to_word(2)
    app.wait_until_idle()
    assert panel.path_cards[0].ladder.heading == "p(said. | the doctors)"
    assert panel.path_cards[1].ladder.heading.startswith("p(said |")
    assert "perplexities cannot be compared" in panel.analysis.status

    panel.editor.set_text("the doctor ")
    panel.editor.moveCursor(QTextCursor.MoveOperation.End)
    app.wait_until_idle()
    panel.predictions_card.word_selected.emit("▁said")
    app.wait_until_idle()
    assert panel.editor.toPlainText() == "the doctor said"
    app.click("Continue text")
    assert len(panel.editor.toPlainText()) > len("the doctor said")


def test_missing_model_says_how_to_get_it(app, tiny_checkpoint):
    model = lmstudio.fetch_model(tiny_checkpoint.directory)
    shutil.rmtree(model.source.directory)
    app.workspace.add("model", "tiny", model)
    assert "Add a Pretrained Model" in type_text(app, "the doctor").notice.text()
    app.show_panel("train")
    app.queue_answers(lambda dialog: dialog.name_box.setCurrentText(str(tiny_checkpoint.directory)) or True)
    app.trigger("Add a Pretrained Model…")
    panel = app.show_panel("explain")
    app.wait_until_idle()
    assert (len(app.workspace.items("model")), len(panel.editor.starts)) == (1, 2)
