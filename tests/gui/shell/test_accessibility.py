"""Checks on every panel: accessible names, keyboard access and small screens."""

from collections import Counter

import pytest
from PySide6 import QtWidgets as widgets
from PySide6.QtCore import Qt
from PySide6.QtGui import QAccessible
from PySide6.QtTest import QTest

import lmstudio

INPUT_TYPES = (widgets.QAbstractButton, widgets.QComboBox, widgets.QAbstractSpinBox, widgets.QLineEdit)
INPUT_TYPES += (widgets.QTextEdit, widgets.QAbstractItemView)
# The children of these widgets are internal to Qt.
COMPOUND_TYPES = (
    widgets.QComboBox,
    widgets.QAbstractSpinBox,
    widgets.QLineEdit,
    widgets.QTabBar,
    widgets.QMenuBar,
)
COMPOUND_TYPES += (widgets.QAbstractItemView,)


@pytest.fixture
def populated_app(app, tmp_path):
    """Return a window with an item of each kind, and text in the editor."""
    corpus = app.open_sample("hebrew").value
    lmstudio.export(lmstudio.train(corpus), tmp_path / "a.lmmodel")
    lmstudio.export(lmstudio.cluster(corpus, 3), tmp_path / "a.lmtopics")
    app.drop(tmp_path / "a.lmmodel", tmp_path / "a.lmtopics")
    app.workspace.set_editor_text("שלום עולם")
    return app


def find_input_widgets(window):
    internal_widgets = {
        child
        for parent in window.findChildren(widgets.QWidget)
        if isinstance(parent, COMPOUND_TYPES)
        for child in parent.findChildren(widgets.QWidget)
    }
    return [
        widget
        for widget in window.findChildren(widgets.QWidget)
        if isinstance(widget, INPUT_TYPES) and widget not in internal_widgets
    ]


def test_inputs_have_accessible_names_and_tab_focus(populated_app):
    for name in populated_app.window.pages.names:
        populated_app.show_panel(name)
    unnamed, unreachable = [], []
    for widget in find_input_widgets(populated_app.window):
        button_text = widget.text() if isinstance(widget, widgets.QAbstractButton) else ""
        label = QAccessible.queryAccessibleInterface(widget).text(QAccessible.Text.Name)
        if not (widget.accessibleName() or button_text):
            unnamed.append(f"{widget} in {widget.parent()}")
        if not widget.focusPolicy() & Qt.FocusPolicy.TabFocus:
            unreachable.append(label)
        if isinstance(widget, widgets.QTextEdit) and not (widget.isReadOnly() or widget.tabChangesFocus()):
            unreachable.append(f"whatever follows {label}")
    assert (unnamed, unreachable) == ([], [])


def test_shortcuts_are_unique(app):
    keys = Counter(key.toString() for action in app.shell.menus.get_actions() for key in action.shortcuts())
    assert [key for key, count in keys.items() if count > 1] == []


def test_shortcuts_avoid_keys_reserved_by_macos(app):
    """Qt maps Ctrl to Command, so these are Hide, Hide Others, Minimize, Spotlight and Log Out."""
    reserved = {"Ctrl+H", "Ctrl+Alt+H", "Ctrl+M", "Ctrl+Space", "Ctrl+Shift+Q"}
    for name in app.window.pages.names:
        app.show_panel(name)
    keys = {key.toString() for action in app.shell.menus.get_actions() for key in action.shortcuts()}
    assert "Ctrl+L" in keys
    assert keys & reserved == set()


def test_editors_do_not_intercept_drops(populated_app):
    for name in populated_app.window.pages.names:
        populated_app.show_panel(name)
    editors = [
        widget
        for widget in find_input_widgets(populated_app.window)
        if isinstance(widget, widgets.QTextEdit | widgets.QLineEdit)
    ]
    assert editors
    populated_app.window.ensurePolished()
    assert [widget.accessibleName() for widget in editors if widget.acceptDrops()] == []


def test_panels_fit_small_screen_without_scrolling(populated_app):
    populated_app.window.resize(1024, 640)
    scrolling = []
    for name in populated_app.window.pages.names:
        panel = populated_app.show_panel(name)
        if panel.size() != panel.parentWidget().size():
            scrolling.append((name, panel.size().toTuple(), panel.parentWidget().size().toTuple()))
    assert (populated_app.window.size().toTuple(), scrolling) == ((1024, 640), [])


def test_activating_explain_panel_focuses_editor(populated_app):
    editor, tabs = populated_app.show_panel("explain").editor, populated_app.window.pages.tabs
    for activate in (
        lambda: populated_app.trigger("Explain Panel"),
        lambda: QTest.mouseClick(tabs, Qt.MouseButton.LeftButton, pos=tabs.tabRect(2).center()),
    ):
        populated_app.show_panel("train").notes.setFocus()
        activate()
        assert populated_app.window.focusWidget() is editor
