"""Tests of the Topics panel's Explore view: the linked tree, map, document list and search."""

import itertools

import numpy as np
import polars as pl
import pytest
from PySide6.QtCore import QPoint, QPointF, Qt
from PySide6.QtTest import QTest
from support.synthetic_corpora import LIKED, WORDS, write_topic_directory
from support.topics_panel import (
    click_first_document,
    click_topic,
    cluster_path,
    get_clustering_item,
    get_topic_rows,
    search_text,
)

import lmstudio
from lmstudio.charts.map_rendering import MapColoring, MapLabel, rasterize_points
from lmstudio.core.topics.topic_model import Topic

LEFT, NO_MODIFIER = Qt.MouseButton.LeftButton, Qt.KeyboardModifier.NoModifier


@pytest.fixture
def panel(app, tmp_path):
    return cluster_path(app, write_topic_directory(tmp_path / "texts"), 3)


@pytest.fixture
def explore(panel):
    return panel.views.explore


def drag_mouse(app, widget, points, modifiers=NO_MODIFIER):
    QTest.mousePress(widget, LEFT, modifiers, points[0])
    for point in points[1:]:
        QTest.mouseMove(widget, point)
    QTest.mouseRelease(widget, LEFT, modifiers, points[-1])
    app.wait_until_idle()


def get_listed_labels(explore):
    return explore.documents.table.frame["label"].to_list()


def test_topic_selection_filters_list_and_map(app, panel, explore):
    assert (get_listed_labels(explore)[:3], explore.map.canvas.is_highlighted) == ([*WORDS], None)
    click_topic(app, panel, 2)
    assert get_listed_labels(explore) == ["health"] * 10
    assert np.flatnonzero(explore.map.canvas.is_highlighted).tolist() == list(range(12, 22))
    QTest.keyClick(explore.tree, Qt.Key.Key_Escape)
    app.wait_until_idle()
    assert (len(get_listed_labels(explore)), explore.tree.selected_ids) == (30, [])


def test_search_spans_topics_and_becomes_topic(app, panel, explore, tmp_path):
    click_topic(app, panel, 1)
    search_text(app, panel, "nurses")
    assert (set(get_listed_labels(explore)), explore.tree.counts) == ({"health"}, {2: 10})
    app.queue_answers(tmp_path / "hits.csv")
    app.click("Export")
    assert pl.read_csv(tmp_path / "hits.csv")["id"].to_list() == explore.documents.table.frame["id"].to_list()
    app.queue_answers("Nursing")
    app.click("Make a topic")
    assert app.dialogs.prompts[-1][-1] == "Nurses"
    assert ("Nursing", 10) in get_topic_rows(panel, "name", "size")
    QTest.keyClick(explore.search, Qt.Key.Key_Escape)
    app.wait_until_idle()
    assert (len(get_listed_labels(explore)), explore.tree.counts) == (30, None)


def test_more_like_this_lists_other_similar_documents(app, panel, explore):
    click_topic(app, panel, 3)
    click_first_document(app, panel)
    row = explore.documents.get_selected_row()
    app.click("More like this")
    assert get_listed_labels(explore) == ["sport"] * 7 and row not in explore.documents.get_rows()


def test_lasso_selects_exactly_the_enclosed_points(app, explore):
    canvas = explore.map.canvas
    x = canvas.to_pixels(canvas.points)[:, 0]
    sorted_x = np.sort(x)
    gap_index = np.diff(sorted_x).argmax()
    edge, bottom = round(sorted_x[gap_index : gap_index + 2].mean()), canvas.height() - 1
    drag_mouse(app, canvas, [QPoint(1, 1), QPoint(edge, 1), QPoint(edge, bottom), QPoint(1, bottom)])
    assert explore.documents.get_rows().tolist() == np.flatnonzero(x < edge).tolist()
    assert explore.documents.heading.text().endswith("selected on the map")


def test_zoom_keeps_anchor_and_pan_follows_mouse(app, explore):
    canvas = explore.map.canvas
    anchor = canvas.to_pixels(canvas.points[5])
    canvas.zoom_by(8, QPointF(*anchor))
    assert canvas.to_pixels(canvas.points[5]) == pytest.approx(anchor)
    offset = np.sign([canvas.width() / 2, canvas.height() / 2] - anchor).astype(int) * 9
    drag_mouse(app, canvas, [QPoint(50, 50), QPoint(*(50 + offset))], Qt.KeyboardModifier.ShiftModifier)
    assert canvas.to_pixels(canvas.points[5]) == pytest.approx(anchor + offset)
    app.click("Reset zoom")
    assert canvas.to_pixels(canvas.points[5]) == pytest.approx(anchor)


def test_clicked_point_is_listed_and_explained(app, panel, explore):
    click_topic(app, panel, 1)
    explore.map.canvas.point_clicked.emit(25)
    app.wait_until_idle()
    assert (explore.tree.selected_ids, explore.map.canvas.selected_index) == ([3], 25)
    assert explore.attribution.heading.text().startswith("Why sport/03.txt is in")


def test_coloring_by_column_has_clickable_legend_and_exports(app, explore, tmp_path):
    explore.map.color_by.setCurrentIndex(1)
    app.wait_until_idle()
    canvas = explore.map.canvas
    assert (canvas.coloring.legend, np.bincount(canvas.coloring.codes).tolist()) == ((*WORDS,), [12, 10, 8])
    QTest.mouseClick(canvas, LEFT, pos=canvas.get_legend_rects()[2].center().toPoint())
    app.wait_until_idle()
    assert get_listed_labels(explore) == ["sport"] * 8
    app.queue_answers(True, tmp_path / "map.svg")
    app.trigger("Export the Chart in Front…")
    assert "health" in (tmp_path / "map.svg").read_text("utf-8")


def test_labels_never_overlap(explore):
    rng, canvas = np.random.default_rng(0), explore.map.canvas
    points = rng.standard_normal((500, 2))
    labels = [
        MapLabel(Topic(index + 1, "שם" * (index % 9) + "name"), points[index], 1) for index in range(200)
    ]
    canvas.show_points(points, MapColoring(np.zeros(500, np.int64), ("#000000",)), labels)
    for factor in (1, 1.5, 2):
        canvas.zoom_by(factor)
        canvas.grab()
        rects = [rect for rect, _ in canvas.label_rects]
        assert len(rects) > 10
        assert not any(first.intersects(second) for first, second in itertools.combinations(rects, 2))


def test_rasterizer_dims_points_and_clips_outside_ones():
    positions = np.array([[2.5, 2.5], [7.5, 2.5], [-1e7, 1e7]])
    coloring = MapColoring(np.zeros(3, np.int64), ("#ff0000",))
    image = rasterize_points(positions, coloring, np.array([True, False, True]), 1.5, (10, 9), "#ffffff")
    assert image[2, 2, 1] < 60 < 200 < image[2, 7, 1] < 255 and (image[5:] == 255).all()


def test_split_keeps_parent_and_dragging_regroups(app, panel, explore):
    points, tree = explore.map.canvas.points, explore.tree

    def drag_topic(topic_id, target):
        drag_mouse(app, tree.viewport(), [tree.get_row_rect(topic_id).center().toPoint(), target])

    drag_topic(3, tree.get_row_rect(1).center().toPoint())
    assert get_topic_rows(panel, "id", "parent", "size")[0] == (1, None, 20) and tree.rows[3].parent == 1
    assert tree.is_expanded(1) and not tree.rows[1].badge
    drag_topic(3, QPoint(50, tree.viewport().height() - 5))
    assert get_topic_rows(panel, "id", "parent", "size") == [(1, None, 12), (2, None, 10), (3, None, 8)]
    click_topic(app, panel, 1)
    app.trigger("Split Topic")
    assert [parent for (parent,) in get_topic_rows(panel, "parent")] == [None, 1, 1, None, None]
    assert tree.rows[1].size == 12 and explore.map.canvas.points is points


def test_level_applies_to_compare_and_exports(app, panel, tmp_path):
    click_topic(app, panel, 1)
    app.trigger("Split Topic")
    app.click("Compare")
    assert len(panel.views.compare.comparison.topics) == 3
    app.trigger("Compare and Export by Subtopic")
    assert (len(panel.views.compare.comparison.topics), panel.views.level_box.currentText()) == (
        4,
        "Subtopics",
    )
    app.queue_answers(tmp_path / "words.csv", tmp_path / "a.lmtopics")
    app.trigger("Export Topics by Words…")
    app.trigger("Save the Topics for Classifying…")
    assert pl.read_csv(tmp_path / "words.csv").width == 2 + 4
    assert len(lmstudio.load_topics(tmp_path / "a.lmtopics").subtopics) == 2


def test_rerun_lists_added_documents(app, explore, tmp_path):
    (tmp_path / "new.txt").write_text(WORDS["sport"])
    item = app.workspace.current("corpus")
    app.workspace.update(item.id, value=lmstudio.combine(item.value, tmp_path / "new.txt"))
    app.wait_until_idle()
    app.click("Run again")
    app.click("List them")
    assert explore.documents.table.frame.select("topic", "note").rows() == [(3, "added")]
    assert len(get_clustering_item(app).value.assignments) == 31


def test_sidebar_names_survey_question(app, tmp_path):
    pl.DataFrame({LIKED: [*WORDS.values()] * 3}).write_csv(tmp_path / "survey.csv")
    cluster_path(app, tmp_path / "survey.csv", 3)
    entries = app.window.sidebar.list
    assert sum(LIKED in entries.item(index).toolTip() for index in range(entries.count())) == 2


def test_search_preview_starts_near_match(app, tmp_path):
    directory = write_topic_directory(tmp_path / "texts")
    (directory / "food" / "00.txt").write_text("שלום oven " * 30 + "one two Kumquats three", encoding="utf-8")
    panel = cluster_path(app, directory, 3)
    search_text(app, panel, "kumquat")
    assert panel.views.explore.documents.table.frame["text"].to_list() == ["…one two Kumquats three"]


def test_classified_documents_can_form_new_topic(app, tmp_path):
    documents = lmstudio.sample().documents
    documents.filter(pl.col("label") != "Sport").select("text").write_csv(tmp_path / "old.csv")
    documents.filter(pl.col("label") == "Sport").select("text").write_csv(tmp_path / "new.csv")
    panel = cluster_path(app, tmp_path / "old.csv", 4)
    app.queue_answers([tmp_path / "new.csv"])
    app.trigger("Classify Files…")
    app.click("Find new topics")
    assert sum(size for badge, size in get_topic_rows(panel, "badge", "size") if badge == "new") > 10


def test_search_becomes_code(app, panel):
    search_text(app, panel, "nurse")
    click_first_document(app, panel)
    app.queue_answers(True)
    app.click("Make a code")
    (code,) = app.workspace.current("coding").value.codes
    assert (app.shell.active_panel, code.name, code.description) == ("codebook", "Nurse", "nurse")
