"""Tests of the Topics panel, driven through the GUI."""

import csv
import json
import math
import random
import re
import threading
from dataclasses import replace

import polars as pl
import pytest
from PySide6.QtCore import QCoreApplication, QPoint, Qt
from PySide6.QtGui import QContextMenuEvent
from PySide6.QtTest import QTest
from PySide6.QtWidgets import QApplication
from support.driver import run_until_cancelled
from support.synthetic_corpora import WORDS, write_topic_directory
from support.topics_panel import (
    click_first_document,
    click_row,
    click_topic,
    cluster_path,
    get_clustering_item,
    get_topic_rows,
    search_text,
)

import lmstudio
from lmstudio.api import topics
from lmstudio.charts.style import PALETTE, create_figure
from lmstudio.core.topics.training import PartialClustering
from lmstudio.gui.widgets.chart import DataPoint


@pytest.fixture
def corpus_directory(tmp_path):
    return write_topic_directory(tmp_path / "texts")


@pytest.fixture
def panel(app, corpus_directory):
    return cluster_path(app, corpus_directory, 3)


def test_cluster_with_defaults_lists_topics(app, corpus_directory):
    app.drop(corpus_directory)
    panel = app.show_panel("topics")
    app.click("Cluster")
    assert get_topic_rows(panel, "id", "size")[:2] == [(1, 12), (2, 10)]
    assert get_topic_rows(panel, "name")[0][0].lower().split()[0] in WORDS["food"].split()
    assert set(panel.views.explore.documents.table.frame["label"]) == set(WORDS)
    assert panel.views.fit.sweep.sweep.suggested == len(get_topic_rows(panel, "id"))
    assert panel.views.fit.convergence.chart.has_plot and panel.views.explore.isVisible()
    assert (
        panel.status.startswith("30 documents · 3 topics · 18 words") and "accuracy 100.00%" in panel.status
    )


def test_suggest_sets_topic_count_and_run_reuses_sweep(app, corpus_directory):
    app.drop(corpus_directory)
    panel = app.show_panel("topics")
    app.trigger("Suggest How Many Topics")
    sweep = panel.views.fit.sweep.sweep
    assert (panel.settings.topic_count.value(), get_clustering_item(app)) == (sweep.suggested, None)
    panel.views.fit.sweep.chart.clicked.emit(DataPoint(2.1, 0, 1, 1))
    app.click("Cluster")
    assert (len(get_clustering_item(app).value.topics), get_clustering_item(app).value.sweep) == (2, sweep)


def test_rename_and_export_preserve_ids_and_colors(app, panel, tmp_path):
    click_topic(app, panel, 3)
    app.queue_answers("$a_$")
    app.trigger("Rename Topic…")
    assert get_topic_rows(panel, "id", "name", "color")[2] == (3, "$a_$", PALETTE[2])
    assert panel.views.explore.documents.heading.text() == "8 documents in “$a_$”"
    for entry, name in (
        ("Export Documents with Topics…", "rows.csv"),
        ("Export the Topics as JSON…", "all.json"),
        ("Export the Report…", "report.html"),
    ):
        app.queue_answers(tmp_path / name)
        app.trigger(entry)
    app.queue_answers(True, tmp_path / "map.svg")
    app.trigger("Export the Chart in Front…")
    rows = csv.DictReader((tmp_path / "rows.csv").read_text("utf-8-sig").splitlines())
    assert {(row["topic"], row["topic_name"]) for row in rows if row["label"] == "sport"} == {("3", "$a_$")}
    assert json.loads((tmp_path / "all.json").read_bytes())["topics"][2]["name"] == "$a_$"
    assert f'[3,"$a_$","{PALETTE[2]}"]' in (tmp_path / "report.html").read_text("utf-8")
    assert "$a_$" in (tmp_path / "map.svg").read_text("utf-8")


def test_merge_and_split_support_undo_and_redo(app, panel):
    click_topic(app, panel, 3)
    click_topic(app, panel, 1, Qt.KeyboardModifier.ControlModifier)
    app.trigger("Merge Topics…")
    assert (get_topic_rows(panel, "id", "size"), get_clustering_item(app).name) == (
        [(2, 10), (3, 20)],
        "texts, 2 topics",
    )
    app.trigger("Split Topic")
    assert get_topic_rows(panel, "id", "size") == [(2, 10), (3, 20), (4, 12), (5, 8)]
    app.workspace.undo_stack.undo()
    app.workspace.undo_stack.undo()
    app.wait_until_idle()
    assert (get_topic_rows(panel, "id", "size"), get_clustering_item(app).name) == (
        [(1, 12), (2, 10), (3, 8)],
        "texts, 3 topics",
    )
    app.workspace.undo_stack.redo()
    app.wait_until_idle()
    assert get_topic_rows(panel, "id", "size") == [(2, 10), (3, 20)]


def test_moved_document_stays_pinned_after_rerun(app, panel):
    click_topic(app, panel, 1)
    click_first_document(app, panel)
    moved, following = panel.views.explore.documents.table.frame["row"][:2]
    app.queue_answers(f"3. {get_clustering_item(app).value.topics[2].name}")
    app.trigger("Move Documents To…")
    assert get_topic_rows(panel, "size") == [(11,), (10,), (9,)]
    assert (
        panel.views.explore.documents.get_selected_rows()["row"].to_list() != [moved]
        and following in panel.views.explore.documents.table.frame["row"]
    )
    app.click("Run again")
    assert get_clustering_item(app).value.documents.select("topic", "pinned").row(moved) == (3, True)
    app.trigger("Clear the Selection")
    panel.views.explore.documents.scope.setCurrentText("Pinned")
    app.wait_until_idle()
    click_first_document(app, panel)
    assert panel.views.explore.attribution.heading.text().endswith("(pinned)")
    app.trigger("Unpin Documents")
    assert not get_clustering_item(app).value.pinned.any()


def test_move_documents_creates_named_topic(app, panel):
    click_first_document(app, panel)
    app.queue_answers("A new topic…", "Baking")
    app.trigger("Move Documents To…")
    assert get_topic_rows(panel, "id", "name", "size")[3] == (4, "Baking", 1)


def test_duplicate_topic_name_is_rejected(app, panel):
    before = get_clustering_item(app).value
    app.queue_answers(before.topics[1].name)
    click_topic(app, app.show_panel("topics"), 1)
    app.trigger("Rename Topic…")
    assert "already named" in panel.notice.text()
    assert get_clustering_item(app).value is before


def test_attribution_highlights_log_ratios_at_utf16_offsets(app, corpus_directory):
    (corpus_directory / "food" / "00.txt").write_text("😀 Oven <b> dough salt and a goal", encoding="utf-8")
    panel = cluster_path(app, corpus_directory, 3)
    panel.views.explore.documents.scope.setCurrentText("Borderline first")
    app.wait_until_idle()
    click_first_document(app, panel)
    text, model = panel.views.explore.attribution.text, get_clustering_item(app).value.model
    assert text.toPlainText() == "😀 Oven <b> dough salt and a goal"
    first, last = text.highlights[0], text.highlights[-1]
    assert (first.start, first.end, first.color, first.is_runner_up) == (3, 7, PALETTE[0], False)
    assert (last.word, last.color, last.is_runner_up) == ("goal", PALETTE[2], True)
    food, sport = (
        model.mixture.word_probabilities[model.vocabulary.words[3:].index_of("goal"), x] for x in (0, 2)
    )
    assert f"{math.log(food / sport):+.2f}" in last.tooltip_text
    assert (
        f"= {panel.views.explore.documents.get_selected_rows()['lead'][0]:.2f} "
        in panel.views.explore.attribution.formula_label.text()
    )

    point = text.get_rects(last)[0].center().toPoint()
    QCoreApplication.sendEvent(
        text.viewport(), QContextMenuEvent(QContextMenuEvent.Reason.Mouse, point, QPoint())
    )
    menu = QApplication.activePopupWidget()
    menu.close()
    next(action for action in menu.actions() if action.text() == "Ignore “goal”").trigger()
    app.wait_until_idle()
    assert "goal" not in [highlight.word for highlight in text.highlights]
    assert (get_clustering_item(app).subtitle, panel.settings.get_options()["ignore"]) == (
        "edited",
        ("goal",),
    )


def test_attribution_paginates_long_document(app, corpus_directory):
    full_text = "oven flour " * 700
    (corpus_directory / "food" / "long.txt").write_text(full_text)
    panel = cluster_path(app, corpus_directory, 3)
    search_text(app, panel, "LONG")
    click_first_document(app, panel)
    first = panel.views.explore.attribution.text.toPlainText()
    app.click("Part 2 of 2 ›")
    assert (first + panel.views.explore.attribution.text.toPlainText()).strip() == full_text.strip()


def test_label_table_lists_documents(app, panel):
    labels = panel.views.fit.labels
    app.click("Fit")
    panel.views.fit.tabs.setCurrentWidget(labels)
    assert labels.table.counts.tolist() == [[12, 0, 0], [0, 10, 0], [0, 0, 8]]
    click_row(app, labels.grid, 1, column_index=1)
    assert panel.views.explore.documents.heading.text().startswith("10 documents for")
    assert panel.views.explore.documents.isVisible()
    app.click("Fit")
    click_row(app, labels.grid, 0, column_index=1)
    assert panel.views.explore.documents.heading.text().startswith("0 documents for")


def test_random_start_baseline_is_computed_lazily(app, panel):
    view = panel.views.fit.convergence
    assert (view.baseline_trace, view.measure.currentData()) == (None, "objective")
    app.click("Fit")
    assert view.baseline_trace.iterations > 1 and "From a random start" in view.caption.text()
    (axes,) = create_figure(view.chart._draw).axes
    curve, reference_line = axes.lines
    assert len(curve.get_ydata()) == view.baseline_trace.iterations
    assert curve.get_ydata()[0] < reference_line.get_ydata()[0]
    app.click("Show the search")
    assert len(create_figure(view.chart._draw).axes) == 2


def test_stop_list_dialog_selects_corpus_language(app):
    app.open_sample("hebrew")
    app.show_panel("topics").settings.topic_count.setValue(3)
    app.click("Cluster")
    languages = []
    app.queue_answers(lambda dialog: languages.append(dialog.language.currentText()))
    app.trigger("Edit the Stop Lists…")
    assert languages == ["hebrew"]


def test_project_round_trip_preserves_edits(app, panel, tmp_path):
    app.queue_answers("Food", tmp_path / "work.lmproject")
    click_topic(app, app.show_panel("topics"), 1)
    app.trigger("Rename Topic…")
    app.trigger("Save Project")
    before, view_model = get_topic_rows(panel, "id", "name", "size"), panel.views.view_model
    app.drop(tmp_path / "work.lmproject")
    assert app.show_panel("topics").views.view_model is not view_model
    click_first_document(app, panel)
    assert (
        get_topic_rows(panel, "id", "name", "size") == before
        and panel.views.explore.attribution.text.highlights
    )


def test_new_stop_word_marks_result_stale(app, panel):
    def add_word(dialog):
        dialog.editor.append("Oven")
        return True

    app.queue_answers(add_word)
    app.trigger("Edit the Stop Lists…")
    assert get_clustering_item(app).subtitle == "out of date" and "out of date" in panel.advice.text()
    app.click("Run again")
    assert get_clustering_item(app).subtitle == "converged" and "moved 0 documents" in panel.advice.text()
    assert "oven" not in get_clustering_item(app).value.model.vocabulary.words
    for word, subtitle in (("flour", "out of date"), ("zebra", "converged")):
        panel.settings.form.fields["ignore"].setText(word)
        app.wait_until_idle()
        assert get_clustering_item(app).subtitle == subtitle


def test_stop_stores_partial_result_and_cancel_discards_it(app, panel, monkeypatch, qtbot):
    original_cluster, first, started = topics.cluster, get_clustering_item(app).value, threading.Event()

    def cluster_and_block(*arguments, progress, **options):
        def report_progress(stage, fraction=None, partial=None):
            progress(stage, fraction, partial)
            if isinstance(partial, PartialClustering):
                started.set()
                run_until_cancelled(progress)

        return original_cluster(*arguments, progress=report_progress, **options)

    def start_run():
        started.clear()
        app.click("Cluster", wait=False)
        qtbot.waitUntil(
            lambda: started.is_set() and "Searching" in panel.views.fit.convergence.caption.text()
        )

    monkeypatch.setattr(topics, "cluster", cluster_and_block)
    for _ in range(2):
        start_run()
        app.trigger("Cancel the Work")
    assert [item.value for item in app.workspace.items("clustering")] == [first]
    assert panel.views.fit.convergence.caption.text().count("converged")
    start_run()
    app.click("Stop")
    assert [item.subtitle for item in app.workspace.items("clustering")] == ["converged", "stopped early"]
    assert sum(size for (size,) in get_topic_rows(panel, "size")) == 30


def test_single_document_offers_split_into_lines(app):
    QApplication.clipboard().setText("\n".join([*WORDS.values()] * 3))
    app.trigger("Paste as a Corpus")
    panel = app.show_panel("topics")
    app.click("Cluster")
    assert "--" not in panel.notice.text() and "`" not in panel.notice.text()
    app.click("Take each line as a document")
    assert app.workspace.current("corpus").name.endswith(", in lines")
    assert len(get_clustering_item(app).value.assignments) == 9


def test_long_documents_list_passages_and_shares(app, tmp_path):
    (tmp_path / "two").mkdir()
    food, health, sport = (f"{words.capitalize()}. " * 100 for words in WORDS.values())
    (tmp_path / "two" / "a.txt").write_text(food * 3 + sport)
    (tmp_path / "two" / "b.txt").write_text(health * 2)
    panel = cluster_path(app, tmp_path / "two", 3)
    views = panel.views.explore
    click_first_document(app, panel)
    assert views.documents.table.frame["id"][0].startswith("a.txt#")
    app.trigger("Pin Documents Here")
    assert get_clustering_item(app).value.passages.pinned.sum() == 1
    views.documents.scope.setCurrentText("Whole documents")
    app.wait_until_idle()
    assert views.documents.table.frame.select("id", "topic", "runner_up").rows() == [
        ("a.txt", 1, 3),
        ("b.txt", 2, None),
    ]
    assert views.documents.table.frame["share"][0] == pytest.approx(0.75, abs=0.05)
    click_first_document(app, panel)
    assert len(views.attribution.text.highlights) == 2


def test_added_documents_mark_result_stale_until_rerun(app, panel, tmp_path):
    (tmp_path / "new.txt").write_text(WORDS["sport"])
    item = app.workspace.current("corpus")
    app.show_panel("corpus")
    app.workspace.update(item.id, value=lmstudio.combine(item.value, tmp_path / "new.txt"))
    app.wait_until_idle()
    assert get_clustering_item(app).subtitle == "out of date"
    app.show_panel("topics")
    app.click("Run again")
    assert (get_clustering_item(app).subtitle, get_topic_rows(panel, "size")) == (
        "converged",
        [(12,), (10,), (9,)],
    )


def test_added_column_is_comparable_without_rerun(app, panel):
    item = app.workspace.current("corpus")
    app.workspace.update(item.id, value=replace(item.value, metadata=pl.DataFrame({"side": ["a", "b"] * 15})))
    app.wait_until_idle()
    assert (get_clustering_item(app).subtitle, "side" in panel.views.view_model.columns) == (
        "converged",
        True,
    )


def test_keywords_tab_lists_distinctive_words(app, panel):
    details = panel.views.explore.details
    click_topic(app, panel, 1)
    app.click("Details")
    details.tabs.setCurrentWidget(details.keywords)
    app.wait_until_idle()
    assert set(details.keywords.frame["word"][:6]) == set(WORDS["food"].split())


def test_encoder_download_is_opt_in_and_cancellable(app, corpus_directory, monkeypatch):
    requested_names = []

    def fetch(name, progress):
        requested_names.append(name)
        return run_until_cancelled(progress) if len(requested_names) == 1 else None

    monkeypatch.setattr("lmstudio.gui.widgets.encoder_notice.fetch", fetch)
    notice = cluster_path(app, corpus_directory, 3).runs.encoder_notice
    assert (requested_names, "stays on this computer" in notice.text()) == ([], True)
    assert app.show_panel("topics").height() <= app.show_panel("topics").parentWidget().height()
    download = notice.action_button.text()
    assert re.fullmatch(r"Download \d+ MB", download)
    app.click(download, wait=False)
    while not requested_names:
        QTest.qWait(5)
    app.trigger("Cancel the Work")
    app.click(download)
    assert (requested_names, len(app.workspace.items("clustering"))) == (["english"] * 2, 2)


def test_embedding_term_is_displayed_and_missing_encoder_is_offered(
    app, real_encoders, tmp_path, monkeypatch
):
    app.open_sample()
    panel = app.show_panel("topics")
    panel.settings.topic_count.setValue(5)
    app.click("Cluster")
    click_first_document(app, panel)
    margin = panel.views.explore.documents.get_selected_rows()["lead"][0]
    assert re.search(
        rf"meaning of the rest .* = {margin:.2f} ", panel.views.explore.attribution.formula_label.text()
    )
    assert panel.runs.encoder_notice.text() == "" and "english encoder" in panel.status
    app.queue_answers("Era uma vez uma menina que morava numa casa pequena perto do rio, com a sua avó. " * 3)
    app.trigger("Classify a Typed Text…")
    assert "like none of these topics" in panel.views.explore.attribution.heading.text()
    lmstudio.export(get_clustering_item(app).value, tmp_path / "a.lmtopics")
    monkeypatch.setenv("LMSTUDIO_ENCODERS", str(tmp_path / "none"))
    app.drop(tmp_path / "a.lmtopics")
    assert (
        len(get_topic_rows(panel, "name")) == 5
        and "needs a sentence encoder (english)" in panel.runs.encoder_notice.text()
    )
    panel.runs.encoder_notice.clear()
    app.queue_answers("The striker scored.")
    app.trigger("Classify a Typed Text…")
    assert panel.runs.encoder_notice.action_button.text().startswith("Download")


def test_random_words_report_no_structure(app, tmp_path):
    rng, words = random.Random(0), " ".join(WORDS.values()).split()
    (tmp_path / "a.csv").write_text(
        "text\n" + "".join(" ".join(rng.choices(words, k=8)) + "\n" for _ in range(150))
    )
    assert cluster_path(app, tmp_path / "a.csv", 3).advice.text().startswith("No structure")


def test_unassigned_rows_are_listed_with_reason(app, tmp_path):
    (tmp_path / "a.csv").write_text("answer\nlate bus\nthe of\n!!!\nrude driver\n")
    panel = cluster_path(app, tmp_path / "a.csv", 2)
    assert get_topic_rows(panel, "name", "size")[-1] == ("No topic", 2)
    click_topic(app, panel, 0)
    assert panel.views.explore.documents.table.frame["text"].to_list() == ["the of", "!!!"]
    click_first_document(app, panel)
    assert "only stop words" in panel.views.explore.attribution.heading.text()
    assert not app.get_action("Move Documents To…").isEnabled()


def test_learn_shows_confusion_matrix_and_classifies_files(app, corpus_directory, tmp_path):
    app.drop(corpus_directory)
    app.trigger("Learn from Labels")
    panel = app.show_panel("topics")
    assert panel.views.fit.tabs.currentWidget() is panel.views.fit.labels
    assert panel.views.fit.labels.caption.text() == "Cross-validated accuracy 100.00%, in 5 folds"
    (tmp_path / "new.txt").write_text("The nurse saw a patient.")
    app.queue_answers([tmp_path / "new.txt"])
    app.trigger("Classify Files…")
    assert get_topic_rows(panel, "name", "size") == [("food", 0), ("health", 1), ("sport", 0)]


def test_rerun_of_learned_topics_preserves_names_and_validation(app, corpus_directory):
    app.drop(corpus_directory)
    app.trigger("Learn from Labels")
    app.queue_answers("Baking")
    click_topic(app, app.show_panel("topics"), 1)
    app.trigger("Rename Topic…")
    app.trigger("Run Again")
    assert [topic.name for topic in get_clustering_item(app).value.topics] == ["Baking", "health", "sport"]
    assert (get_clustering_item(app).value.validation.accuracy, app.workspace.undo_stack.undoText()) == (
        1,
        "Run Again",
    )


def test_topics_file_lists_words_and_classifies(app, corpus_directory, tmp_path):
    lmstudio.export(lmstudio.learn(corpus_directory), tmp_path / "a.lmtopics")
    app.drop(tmp_path / "a.lmtopics")
    panel = app.show_panel("topics")
    assert get_topic_rows(panel, "name", "size") == [("food", 12), ("health", 10), ("sport", 8)]
    assert set(panel.views.explore.details.words.frame["word"]) == set(WORDS["food"].split())
    assert not app.get_action("Export the Report…").isEnabled()
    app.queue_answers("a goal for the team")
    app.trigger("Classify a Typed Text…")
    assert panel.views.explore.attribution.heading.text().startswith("Why this text is in “sport”")
    app.queue_answers(write_topic_directory(tmp_path / "more", seed=1))
    app.trigger("Classify a Folder…")
    assert get_clustering_item(app).value.against().accuracy == 1


def test_textbook_mode_exports_table_and_histograms(app, corpus_directory, tmp_path):
    app.drop(corpus_directory)
    panel = app.show_panel("topics")
    panel.settings.form.set_values({"starts": 5, "lambda_": 0.5})
    panel.settings.form.fields["textbook"].setChecked(True)
    panel.settings.topic_count.setValue(3)
    app.click("Cluster")
    assert panel.settings.summary.text() == "lambda: 0.5 · textbook"
    assert [trace.name for trace in get_clustering_item(app).value.convergence.traces] == ["modulo start"]
    app.click("Fit")
    panel.views.fit.tabs.setCurrentWidget(panel.views.fit.labels)
    app.click("Histograms")
    app.queue_answers(tmp_path / "bars.png", tmp_path / "table.csv")
    app.trigger("Export the Chart in Front…")
    app.trigger("Export the Table by Label…")
    assert (tmp_path / "bars.png").read_bytes().startswith(b"\x89PNG")
    rows = list(csv.DictReader((tmp_path / "table.csv").read_text("utf-8-sig").splitlines()))
    assert [sum(int(row[name]) for row in rows) for name in (*WORDS, "total")] == [12, 10, 8, 30]


def test_invalid_option_shows_error_and_starts_no_run(app, panel):
    panel.settings.form.fields["seed"].setText("x")
    app.click("Cluster")
    assert panel.notice.text() == "Seed takes a whole number, not 'x'"
    assert len(app.workspace.items("clustering")) == 1


def test_repeated_copy_creates_new_directory(app, panel, tmp_path):
    for _ in range(2):
        app.queue_answers(tmp_path)
        app.trigger("Copy the Files into Topic Folders…")
    assert [len(list((tmp_path / name).rglob("*.txt"))) for name in ("Topics", "Topics (2)", "texts")] == [
        30
    ] * 3


def test_export_from_hidden_panel_uses_current_result(app, panel, tmp_path):
    app.queue_answers("Food")
    click_topic(app, app.show_panel("topics"), 1)
    app.trigger("Rename Topic…")
    app.show_panel("corpus")
    app.workspace.undo_stack.undo()
    app.queue_answers(tmp_path / "a.json")
    app.trigger("Export the Topics as JSON…")
    assert json.loads((tmp_path / "a.json").read_bytes())["topics"][0]["name"] != "Food"


def test_opening_another_corpus_clears_results_and_topic_count(app, panel, tmp_path):
    first_corpus, first_result = app.workspace.current("corpus"), get_clustering_item(app)
    app.drop(write_topic_directory(tmp_path / "other"))
    app.show_panel("topics")
    assert (panel.views.view_model, panel.settings.get_topic_count(), panel.status) == (None, None, "")
    assert not app.get_action("Export the Report…").isEnabled()
    project = app.workspace.create_snapshot()
    app.workspace.set_current(first_corpus.id)
    app.wait_until_idle()
    assert (panel.views.view_model.item_id, panel.settings.get_topic_count()) == (first_result.id, 3)
    app.workspace.restore(project)
    app.wait_until_idle()
    assert (app.workspace.current("corpus").name, panel.views.view_model) == ("other", None)


def test_classify_uses_topics_of_previous_corpus(app, panel, tmp_path):
    model = get_clustering_item(app).value.model
    app.drop(write_topic_directory(tmp_path / "other"))
    app.queue_answers("other")
    app.trigger("Classify a Corpus…")
    assert (panel.views.view_model.model, panel.views.view_model.clustering.corpus.name) == (model, "other")


@pytest.mark.parametrize(("button", "result_count"), [("Cluster", 1), ("Suggest How Many Topics", 0)])
def test_run_ending_after_corpus_change_keeps_selection(app, corpus_directory, button, result_count):
    app.drop(corpus_directory)
    panel = app.show_panel("topics")
    app.trigger(button, wait=False)
    other = app.workspace.add("corpus", "other", lmstudio.from_texts(["one text"]))
    app.wait_until_idle()
    assert (app.workspace.current("corpus"), panel.views.view_model, panel.settings.get_topic_count()) == (
        other,
        None,
        None,
    )
    assert (len(app.workspace.items("clustering")), panel.views.fit.sweep.sweep) == (result_count, None)


@pytest.mark.parametrize(("typed", "expected"), [("auto", None), ("Auto", None), ("a", None), ("x12", 12)])
def test_topic_count_accepts_typed_auto(panel, typed, expected):
    panel.settings.topic_count.selectAll()
    QTest.keyClicks(panel.settings.topic_count, typed)
    assert panel.settings.get_topic_count() == expected
