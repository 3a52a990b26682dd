"""Drive the Topics panel."""

from PySide6.QtCore import Qt
from PySide6.QtTest import QTest


def cluster_path(app, path, k):
    app.drop(path)
    panel = app.show_panel("topics")
    panel.settings.topic_count.setValue(k)
    app.click("Cluster")
    return panel


def get_clustering_item(app):
    return app.workspace.current("clustering")


def get_topic_rows(panel, *fields):
    """Return `fields` of each row of the topic tree, in display order."""
    return [tuple(getattr(row, name) for name in fields) for row in panel.views.explore.tree.rows.values()]


def click_row(app, table, row_index, modifiers=Qt.KeyboardModifier.NoModifier, column_index=0):
    point = table.visualRect(table.model().index(row_index, column_index)).center()
    QTest.mouseClick(table.viewport(), Qt.MouseButton.LeftButton, modifiers, point)
    app.wait_until_idle()


def click_topic(app, panel, topic_id, modifiers=Qt.KeyboardModifier.NoModifier):
    tree = panel.views.explore.tree
    point = tree.get_row_rect(topic_id).center().toPoint()
    QTest.mouseClick(tree.viewport(), Qt.MouseButton.LeftButton, modifiers, point)
    app.wait_until_idle()


def click_first_document(app, panel):
    click_row(app, panel.views.explore.documents.table, 0)


def search_text(app, panel, text):
    panel.views.explore.search.setText(text)
    QTest.keyClick(panel.views.explore.search, Qt.Key.Key_Return)
    app.wait_until_idle()
