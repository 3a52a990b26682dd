"""Tests of the Topics panel's Compare and Report views and its table exports."""

import csv

import pytest
from PySide6.QtCore import QPoint, Qt
from PySide6.QtTest import QTest
from selectolax.lexbor import LexborHTMLParser
from support.synthetic_corpora import LIKED, write_survey, write_yearly_directory

from lmstudio.charts.style import PALETTE


def open_compare_view(app, path):
    app.drop(path)
    panel = app.show_panel("topics")
    panel.settings.topic_count.setValue(3)
    app.click("Cluster")
    app.click("Compare")
    return panel.views


@pytest.fixture
def yearly_views(app, tmp_path):
    return open_compare_view(app, write_yearly_directory(tmp_path / "years"))


@pytest.fixture
def survey_views(app, tmp_path):
    app.queue_answers(LIKED)
    return open_compare_view(app, write_survey(tmp_path / "survey.csv"))


def select_option(app, combo_box, text):
    assert combo_box.findText(text) >= 0
    combo_box.setCurrentText(text)
    app.wait_until_idle()


def test_compare_view_defaults_to_year_and_exports_figure(app, yearly_views, tmp_path):
    comparison = yearly_views.compare.comparison
    assert (comparison.values[0], comparison.values[-1]) == ("1981", "2010")
    assert (comparison.differs[0], comparison.differs[2]) == (False, True)
    assert "change over time" in yearly_views.compare.conclusion_label.text()
    app.queue_answers(True, tmp_path / "years.svg")
    app.trigger("Export the Chart in Front…")
    assert PALETTE[2] in (tmp_path / "years.svg").read_text("utf-8")
    select_option(app, yearly_views.compare.controls.step, "10 years")
    assert yearly_views.compare.comparison.shares[:, 2].tolist() == [0, 0, 0.45, 0.5]


def test_clicking_point_or_cell_shows_drilldown(app, yearly_views):
    view = yearly_views.compare
    app.wait_until_idle()
    QTest.mouseClick(
        view.chart,
        Qt.MouseButton.LeftButton,
        pos=QPoint(view.chart.width() // 2 - 15, view.chart.height() * 2 // 3),
    )
    app.wait_until_idle()
    assert [excerpt.id for excerpt in view.drilldown.excerpts.excerpts] == ["2010-health.txt"]
    assert view.drilldown.ranking.frame["value"][0] == "2001"
    app.click("Table")
    cell = view.grid.visualRect(view.grid.model().index(1, 2)).center()
    QTest.mouseClick(view.grid.viewport(), Qt.MouseButton.LeftButton, pos=cell)
    app.wait_until_idle()
    app.click("List the 1 document")
    assert (
        yearly_views.explore.documents.table.frame["id"].to_list() == ["1983-sport.txt"]
        and yearly_views.explore.isVisible()
    )


def test_compare_view_charts_typed_words(app, yearly_views):
    view = yearly_views.compare
    QTest.keyClicks(view.controls.words, "nurse, zebra")
    QTest.keyClick(view.controls.words, Qt.Key.Key_Return)
    app.wait_until_idle()
    assert [entry.name for entry in view.comparison.topics] == ["nurse", "zebra"]
    assert int(view.comparison.values[view.selected_cell[0]]) > 2000
    assert {
        text
        for entry in view.drilldown.excerpts.excerpts
        for text, is_highlighted in entry.segments
        if is_highlighted
    } == {"nurse"}


def test_compare_view_asks_for_ambiguous_date_order(app, survey_views):
    view = survey_views.compare
    assert view.comparison is None and "the day or the month first" in view.chart.empty
    select_option(app, view.controls.date_order, "day first")
    assert view.comparison.values[-1].startswith("2024-06")


def test_report_settings_are_saved_and_exported(app, survey_views, tmp_path):
    select_option(app, survey_views.compare.controls.column, "Region")
    app.click("Add to report")
    assert not app.get_action("Add the Comparison to the Report").isEnabled()
    app.click("Report")
    QTest.keyClicks(survey_views.report.title, "Likes")
    QTest.keyClicks(survey_views.report.notes, "A <first> look")
    app.queue_answers(tmp_path / "work.lmproject")
    app.trigger("Save Project")
    app.drop(tmp_path / "work.lmproject")
    assert app.show_panel("topics").views.report.comparisons.item(0).text() == "Topics by Region"
    app.queue_answers(tmp_path / "report.html")
    app.trigger("Export the Report…")
    page = LexborHTMLParser((tmp_path / "report.html").read_text("utf-8"))
    title, notes, conclusion = (
        page.css_first(selector).text() for selector in ("h1", "#notes p", ".verdict")
    )
    assert (title, notes) == ("Likes", "A <first> look")
    assert conclusion == "No difference by Region beyond what chance would give (p = 1.00)."


def test_export_actions_write_word_and_share_tables(app, survey_views, tmp_path):
    for entry, name in (
        ("Export Topics by Words…", "words.csv"),
        ("Export Documents by Topics…", "rows.csv"),
    ):
        app.queue_answers(tmp_path / name)
        app.trigger(entry)
    words, rows = (
        list(csv.reader((tmp_path / name).read_text("utf-8-sig").splitlines()))
        for name in ("words.csv", "rows.csv")
    )
    assert [sum(float(row[column]) for row in words[1:]) for column in (2, 3, 4)] == pytest.approx([1] * 3)
    assert (rows[0][-3:], LIKED in rows[0]) == (words[0][2:], False)
    assert [float(share) for share in rows[1][-3:]] == pytest.approx([1, 0, 0], abs=1e-3)
