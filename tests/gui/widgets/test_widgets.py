from dataclasses import dataclass
from typing import Literal

import polars as pl
import pytest
from PySide6.QtCore import QPointF, Qt
from PySide6.QtGui import QAction, QPainter, QTextDocument
from PySide6.QtWidgets import QApplication, QMenu

from lmstudio.charts.style import DARK, LIGHT
from lmstudio.core.errors import OptionError
from lmstudio.core.options import Settings, option
from lmstudio.gui.session.workspace import Workspace
from lmstudio.gui.widgets.buttons import MenuButton
from lmstudio.gui.widgets.chart import Chart
from lmstudio.gui.widgets.form import SettingsForm
from lmstudio.gui.widgets.labels import Label
from lmstudio.gui.widgets.layout import ViewSwitcher
from lmstudio.gui.widgets.picker import ItemPicker
from lmstudio.gui.widgets.table import DataTable
from lmstudio.gui.widgets.table_model import Column
from lmstudio.gui.widgets.user_text import Utf16Offsets, format_tooltip


def test_utf16_offsets_round_trip():
    text = "😀a שלום𝔸😀 b"
    for index in range(len(text) + 1):
        units = len(text[:index].encode("utf-16-le")) // 2
        assert (Utf16Offsets(text).to_qt(index), Utf16Offsets(text).from_qt(units)) == (units, index)


def test_tooltip_escapes_markup(qapp):
    document = QTextDocument()
    document.setHtml(format_tooltip("<s> a & <b>x</b>"))
    assert document.toPlainText() == "<s> a & <b>x</b>"


@pytest.fixture
def table(qtbot):
    view = DataTable("Words", [Column("word"), Column("count", bar=True)], multi_select=True)
    qtbot.addWidget(view)
    view.set_frame(pl.DataFrame({"word": ["b", "<s>", "a", "c"], "count": [2000, 30, None, 100]}))
    view.show()
    return view


def get_column_texts(view, column):
    return [view.model().index(row, column).data() for row in range(view.model().rowCount())]


def test_table_sorts_numerically_and_reports_frame_rows(table, qtbot):
    table.select_row(3)
    table.sortByColumn(1, Qt.SortOrder.DescendingOrder)
    assert get_column_texts(table, 1) == ["2,000", "100", "30", ""]
    assert table.get_selected_rows() == [3]
    with qtbot.waitSignal(table.row_selected) as selected:
        qtbot.keyClick(table, Qt.Key.Key_Down)
    with qtbot.waitSignal(table.row_activated) as activated:
        qtbot.keyClick(table, Qt.Key.Key_Return)
    assert selected.args == activated.args == [1]


def test_table_copies_rows_in_sort_order(table, qtbot):
    table.sortByColumn(0, Qt.SortOrder.AscendingOrder)
    table.selectAll()
    qtbot.keyClick(table, Qt.Key.Key_C, Qt.KeyboardModifier.ControlModifier)
    assert QApplication.clipboard().text() == "Word\tCount\n<s>\t30\na\t\nb\t2000\nc\t100\n"


def test_table_formats_only_visible_rows(table):
    formatted = []
    column = Column("n", format=lambda number: formatted.append(number) or str(number))
    table.set_frame(pl.DataFrame({"n": range(200_000)}), [column])
    table.sortByColumn(0, Qt.SortOrder.DescendingOrder)
    table.selectAll()
    table.grab()
    assert 199_999 in formatted
    assert len(formatted) < 500


@pytest.mark.parametrize("values", [[float("nan"), float("inf"), 0.0], [None, None], []])
def test_table_paints_bars_for_non_finite_and_null_values(table, values):
    table.set_frame(pl.DataFrame({"x": pl.Series(values, dtype=pl.Float64)}), [Column("x", bar=True)])
    assert not table.grab().isNull()
    assert len(get_column_texts(table, 0)) == len(values)


@dataclass(frozen=True)
class Options(Settings):
    order: int = option(3, "How long.", least=1)
    weights: tuple[float, ...] | None = option(None, "By hand.")
    form: Literal["a", "b"] | None = option(None, "Which.")
    tune: bool = option(False, "Whether.")


def test_form_round_trips_values_and_reports_invalid_field(qtbot):
    form = SettingsForm(Options)
    qtbot.addWidget(form)
    assert (form.get_values(), form.get_changed_values()) == (vars(Options()), {})
    expected = Options(5, (0.25, 0.75), "b", True)
    form.set_values(vars(expected))
    assert form.get_changed_values() == vars(expected)
    form.fields["order"].setText("0")
    with pytest.raises(OptionError, match="Order must be at least 1"):
        form.get_values()


def test_picker_tracks_workspace(qtbot):
    workspace = Workspace()
    current, other = ItemPicker(workspace, "model"), ItemPicker(workspace, "model", none_text="none")
    a, b = (workspace.add("model", name, object()) for name in "ab")
    assert (current.currentText(), other.get_item()) == ("b", None)
    current.select_item(a.id)
    other.select_item(b.id)
    assert (workspace.current("model"), other.get_item()) == (a, b)
    with qtbot.assertNotEmitted(other.picked):
        workspace.rename(b.id, "c")
    with qtbot.waitSignal(other.picked):
        workspace.remove(b.id)
    assert (current.currentText(), other.currentText()) == ("a", "none")


def test_chart_applies_theme_maps_coordinates_and_exports(app, qtbot, tmp_path):
    chart = Chart(app.shell, "Curve")
    qtbot.addWidget(chart)
    chart.resize(400, 300)
    chart.plot(lambda axes: (axes.set(xlim=(10, 20), ylim=(0, 1)), axes.set_axis_off()))
    chart.show()
    for action_text, theme in (("Dark", DARK), ("Light", LIGHT)):
        app.trigger(action_text)
        assert chart.grab().toImage().pixelColor(1, 1).name() == theme.card
    point = chart.map_to_data(QPointF(200, 75))
    assert (point.x, point.y) == pytest.approx((15, 0.75), abs=0.02)
    assert point.x_per_pixel == pytest.approx(10 / 400, rel=0.05)
    app.queue_answers(tmp_path / "curve.png")
    chart.export()
    app.wait_until_idle()
    assert (tmp_path / "curve.png").read_bytes().startswith(b"\x89PNG")


def test_select_row_scrolls_after_set_frame(qtbot):
    table = DataTable("Numbers")
    qtbot.addWidget(table)
    table.show()
    for rows in (300, 3000):
        table.set_frame(pl.DataFrame({"number": range(rows)}))
        table.select_row(rows - 1)
        qtbot.wait(10)
        assert table.viewport().rect().intersects(table.visualRect(table.currentIndex()))


def test_menu_button_updates_enabled_state_on_show(qtbot):
    action = QAction("Export", enabled=False)
    menu_button = MenuButton("More", [action], lambda: action.setEnabled(True))
    qtbot.addWidget(menu_button)
    menu_button.findChild(QMenu).aboutToShow.emit()
    assert action.isEnabled()


def test_notice_replaces_option_names_with_labels(app):
    app.window.notice.show_error("give `held_out`, lower `min_count=2`, or use `markers=False`, not `zzz`")
    assert app.window.notice.text() == (
        "Give “Held-out text”, lower “Minimum count: 2”, or use “Sentence markers: off”, not `zzz`"
    )


def test_cell_direction_follows_majority_script(app, monkeypatch):
    drawn = {}

    def record_draw_text(painter, _area, flags, text):
        drawn[text] = bool(flags & Qt.AlignmentFlag.AlignRight), painter.layoutDirection().name

    monkeypatch.setattr(QPainter, "drawText", record_draw_text)
    table = DataTable("texts")
    table.set_frame(pl.DataFrame({"text": ["COVID הגיע לארץ.", "The word שלום means peace.", "It is so."]}))
    table.grab()
    assert drawn["COVID הגיע לארץ."] == (True, "RightToLeft")
    assert drawn["The word שלום means peace."] == (False, "LeftToRight")


def test_table_gives_extra_width_to_truncated_columns_first(app):
    table, long_text = DataTable("t", [Column("a", stretch=True), Column("b", stretch=True)]), "word " * 15
    table.set_frame(pl.DataFrame({"a": [long_text], "b": ["x"]}))
    table.resize(table.fontMetrics().horizontalAdvance(long_text) + 120, 100)
    table.grab()
    assert table.columnWidth(0) > table.fontMetrics().horizontalAdvance(long_text)


def test_view_switcher_syncs_buttons_with_current_view(app):
    views, first, second = ViewSwitcher(), Label("a"), Label("b")
    buttons = views.add_view("A", first), views.add_view("B", second)
    assert buttons[0].isChecked()
    buttons[1].click()
    assert views.currentWidget() is second
    views.setCurrentWidget(first)
    assert [button.isChecked() for button in buttons] == [True, False]
