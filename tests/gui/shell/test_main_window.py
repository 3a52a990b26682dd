import gc
import sys
import weakref

import pytest
from PySide6.QtCore import Qt
from PySide6.QtWidgets import QApplication, QSplitter, QTextBrowser
from support import end_to_end
from support.driver import WindowDriver

import lmstudio
from lmstudio.gui.shell.exception_handler import ExceptionHandler
from lmstudio.gui.widgets.theme import get_theme


def list_items(app):
    return [(item.kind, item.name) for item in app.workspace.items()]


def write_file(directory, name, text="The cat sat. The dog sat.\n"):
    (directory / name).write_text(text, encoding="utf-8")
    return directory / name


def test_welcome_page_opens_sample(app):
    app.click("Try the sample")
    assert app.workspace.current("corpus").value.documents.height >= 100
    assert app.window.pages.panels["corpus"].isVisible()


def test_end_to_end_workflow(app, tmp_path):
    end_to_end.run_window_workflow(app, tmp_path)


def test_drop_detects_file_kinds_and_reports_corrupt_files(app, tmp_path):
    text = write_file(tmp_path, "a.txt")
    lmstudio.export(lmstudio.train(text, 2), tmp_path / "m.arpa")
    renamed_model = (tmp_path / "m.arpa").rename(tmp_path / "model.txt")
    app.drop(text, renamed_model, write_file(tmp_path, "bad.lmmodel"), write_file(tmp_path, "worse.lmtopics"))
    assert sorted(list_items(app)) == [("corpus", "a.txt"), ("model", "model.txt")]
    assert "bad.lmmodel: damaged" in app.window.notice.text()
    assert "worse.lmtopics: damaged" in app.window.notice.text()


def test_multi_file_drop_creates_one_separable_corpus(app, tmp_path):
    app.drop(write_file(tmp_path, "a.txt"), write_file(tmp_path, "b.txt"))
    assert app.workspace.current("corpus").value.documents.height == 2
    app.click("Open each on its own")
    assert sorted(list_items(app)) == [("corpus", "a.txt"), ("corpus", "b.txt")]


def test_ambiguous_text_column_prompts_user(app, tmp_path):
    rows = "".join(f"the bus was late on day {n},the driver was rude on day {n}\n" for n in range(5))
    app.queue_answers("second")
    app.drop(write_file(tmp_path, "survey.csv", "first,second\n" + rows))
    assert app.dialogs.prompts[0][-1] == {"first": "first", "second": "second"}
    assert app.workspace.current("corpus").value.documents["text"][0] == "the driver was rude on day 0"


def test_paste_creates_corpus(app):
    QApplication.clipboard().setText("שלום עולם")
    app.trigger("Paste as a Corpus")
    assert app.workspace.current("corpus").value.documents["text"].to_list() == ["שלום עולם"]


@pytest.mark.parametrize("name", ["survey.csv", "model.arpa"])
def test_export_never_overwrites_workspace_input(app, tmp_path, name):
    table = write_file(tmp_path, "survey.csv", "id,text\n1,the bus was late\n2,the driver was rude\n")
    model = lmstudio.train(table, 2)
    lmstudio.export(model, tmp_path / "model.arpa")
    app.drop(table, tmp_path / "model.arpa")
    original_bytes = (tmp_path / name).read_bytes()
    app.queue_answers(tmp_path / name)
    app.shell.export(lmstudio.predict(model) if name == "survey.csv" else model, "result")
    app.wait_until_idle()
    assert "one of the inputs" in app.window.notice.text()
    assert (tmp_path / name).read_bytes() == original_bytes


def test_sidebar_rename_remove_and_undo(app, qtbot, tmp_path):
    app.drop(write_file(tmp_path, "a.txt"))
    app.drop(write_file(tmp_path, "b.txt"))
    qtbot.keyClick(app.window.sidebar.list, Qt.Key.Key_Up)
    app.queue_answers("<b>x</b> & y")
    app.trigger("Rename…")
    app.trigger("Remove")
    assert list_items(app) == [("corpus", "b.txt")]
    app.workspace.undo_stack.undo()
    assert list_items(app) == [("corpus", "<b>x</b> & y"), ("corpus", "b.txt")]


def test_removed_model_is_freed_and_restored_by_undo(app):
    item_id = app.workspace.add("model", "Bigram", lmstudio.train(lmstudio.from_texts("a b a c"), 2)).id
    model = weakref.ref(app.workspace.get(item_id).value)
    expected = lmstudio.predict(model(), "a")
    app.show_panel("explain")
    app.trigger("Remove")
    gc.collect()
    assert model() is None
    app.trigger("Undo Remove Bigram")
    assert lmstudio.predict(app.workspace.get(item_id).value, "a").equals(expected)
    app.trigger("Redo Remove Bigram")
    assert app.workspace.items() == []


def test_unhandled_exception_is_shown_once_and_logged(app, monkeypatch, caplog, tmp_path):
    monkeypatch.setattr(sys, "excepthook", ExceptionHandler(app.shell, tmp_path / "the.log").handle_exception)
    corpus, ended = app.open_sample("hebrew"), []
    for _ in range(2):
        app.jobs.run("Dividing", lambda _: 1 / 0, on_end=lambda: ended.append(True))
        app.wait_until_idle()
    ((message,),) = app.dialogs.prompts
    assert "ZeroDivisionError" in message and "the.log" in message and "Traceback" not in message
    assert "Traceback" in caplog.text
    assert (ended, app.workspace.items()) == ([True, True], [corpus])


def test_active_panel_splitters_and_theme_persist(app):
    app.open_sample("hebrew")
    splitter = app.show_panel("topics").findChild(QSplitter)
    splitter.moveSplitter(400, 1)
    sizes = splitter.sizes()
    app.trigger("Dark")
    app.queue_answers("Discard")
    app.window.close()
    reopened = WindowDriver(app.directory)
    assert (reopened.shell.active_panel, reopened.get_action("Dark").isChecked()) == ("topics", True)
    assert get_theme().dark
    reopened.open_sample("hebrew")
    assert reopened.show_panel("topics").findChild(QSplitter).sizes() == sizes
    reopened.trigger("Colours of the System")
    reopened.close()


def test_guide_covers_key_terms(app):
    app.trigger("Guide")
    guide = app.window.help.pages["guide"].findChild(QTextBrowser).toPlainText()
    assert all(
        term in guide for term in ("Back-off", "Alpha", "Interpolation", "Perplexity", "E step", "<s>")
    )


def test_selecting_clustering_selects_its_corpus(app):
    first = app.open_sample("hebrew")
    app.trigger("Cluster")
    app.open_sample("hebrew")
    app.shell.show_item(app.workspace.items("clustering")[0])
    assert app.workspace.current("corpus").id == first.id


def test_sidebar_elision_preserves_end_of_name(app):
    wrap_name = app.window.sidebar.list.itemDelegate().wrap_name
    assert wrap_name("Short") == ["Short"]
    first, second = wrap_name("Kneser-Ney trigram of a corpus with a very long name indeed, minimum count 2")
    assert first.startswith("Kneser-Ney") and second.endswith("count 2")


def test_welcome_page_opens_blackboard(app):
    app.click("Open the Blackboard")
    assert app.window.pages.panels["blackboard"].isVisible()
