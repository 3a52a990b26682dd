"""Tests the choice of a report's sections and quotations, and the figure editor."""

import pytest
from PySide6.QtCore import Qt
from selectolax.lexbor import LexborHTMLParser
from support.synthetic_corpora import write_topic_directory

from lmstudio.charts.style import PALETTE


@pytest.fixture
def views(app, tmp_path):
    app.drop(write_topic_directory(tmp_path / "texts"))
    panel = app.show_panel("topics")
    app.trigger("Cluster")
    return panel.views


def test_report_view_selects_sections_and_quotations(app, views, tmp_path):
    app.trigger("Topics: Report")
    view = views.report
    view.quotations.count_box.setValue(0)
    app.wait_until_idle()
    item = view.quotations.tree.topLevelItem(0).child(0)
    item.setCheckState(0, Qt.CheckState.Checked)
    document_id = item.data(0, Qt.ItemDataRole.UserRole)
    view.sections["documents"].click()
    app.queue_answers(tmp_path / "work.lmproject")
    app.trigger("Save Project")
    app.drop(tmp_path / "work.lmproject")
    app.show_panel("topics")
    app.queue_answers(tmp_path / "report.html")
    app.trigger("Export the Report…")
    page = LexborHTMLParser((tmp_path / "report.html").read_text("utf-8"))
    assert [node.text() for node in page.css(".source")] == [document_id]
    assert page.css("#findings") and not page.css("#documents")


@pytest.mark.parametrize("page", ["Compare", "Explore"])
def test_figure_dialog_exports_the_edited_figure(app, views, tmp_path, page):
    def edit_figure(dialog):
        dialog.text_fields["title"].setText("Edited title")
        dialog.width_box.setValue(12.7)
        dialog.topic_list.item(0).setCheckState(Qt.CheckState.Unchecked)
        dialog.greyscale.click()
        return True

    app.trigger(f"Topics: {page}")
    app.queue_answers(edit_figure, tmp_path / "figure.svg")
    app.click("Figure…")
    svg, topics = (tmp_path / "figure.svg").read_text("utf-8"), views.view_model.model.topics
    assert "Edited title" in svg and 'width="360pt"' in svg and PALETTE[2] not in svg
    assert [f"<!-- {topic.name} -->" in svg for topic in topics] == [False, True, True]
