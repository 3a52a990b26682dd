import polars as pl
import pytest
from PySide6.QtCore import Qt
from PySide6.QtTest import QTest
from PySide6.QtWidgets import QApplication, QWidget
from support.driver import WindowDriver

from lmstudio.gui.widgets.chart import Chart
from lmstudio.gui.widgets.labels import Label
from lmstudio.gui.widgets.table import DataTable


def press_key(app, key, modifier=Qt.KeyboardModifier.ControlModifier):
    app.window.activateWindow()
    assert QTest.qWaitForWindowActive(app.window)
    QTest.keyClick(app.window, key, modifier)
    app.wait_until_idle()


def test_zoom_shortcuts_scale_and_restore_all_fonts(app):
    widgets = [widget for widget in app.window.findChildren(QWidget) if not widget.isWindow()]
    original_sizes = [widget.font().pointSizeF() for widget in widgets]
    for key in (Qt.Key.Key_Plus, Qt.Key.Key_Equal, Qt.Key.Key_Plus, Qt.Key.Key_Plus, Qt.Key.Key_Minus):
        press_key(app, key)
    app.trigger("Dark")
    app.trigger("Light")
    assert [widget.font().pointSizeF() / 1.5 for widget in widgets] == pytest.approx(original_sizes)
    press_key(app, Qt.Key.Key_0)
    final_sizes = [widget.font().pointSizeF() for widget in widgets]
    assert [
        widget
        for widget, original, final in zip(widgets, original_sizes, final_sizes, strict=True)
        if abs(original - final) > 1e-6
    ] == []


def test_zoom_scales_rows_fixed_sizes_and_charts(app):
    table, label, chart, inches = DataTable("t"), Label("x"), Chart(app.shell, "c"), []
    for widget in (table, label, chart):
        widget.setParent(app.window)
        widget.show()
    label.setFixedHeight(21)
    table.set_frame(pl.DataFrame({"word": ["something"], "count": [1]}))
    row_height = table.rowHeight(0)
    app.window.zoom.set_percent(200)
    chart.resize(960, 480)
    chart.plot(lambda axes: inches.extend(axes.figure.get_size_inches()))
    app.wait_until_idle()
    assert table.rowHeight(0) == pytest.approx(2 * row_height, abs=4)
    assert (label.height(), inches) == (42, [5, 2.5])
    for percent in (70, 110, 100):
        app.window.zoom.set_percent(percent)
    assert label.minimumHeight() == label.maximumHeight() == 21


def test_zoom_persists(app):
    base_size = QApplication.font().pointSizeF()
    app.window.zoom.set_percent(150)
    app.window.zoom.set_percent(100)
    app.settings.setValue("zoom", 150)
    reopened = WindowDriver(app.directory)
    assert reopened.window.pages.tabs.font().pointSizeF() == pytest.approx(1.5 * base_size)
    reopened.window.zoom.set_percent(100)
    reopened.close()


def test_full_screen_hides_sidebar_and_exits_on_escape(app):
    press_key(app, Qt.Key.Key_F11, Qt.KeyboardModifier.NoModifier)
    assert app.window.isFullScreen() and not app.window.sidebar.isVisible()
    press_key(app, Qt.Key.Key_Escape, Qt.KeyboardModifier.NoModifier)
    assert not app.window.isFullScreen() and app.window.sidebar.isVisible()
