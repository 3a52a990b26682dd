"""Monkey test of the main window. An exception, a Qt warning or a leaked thread fails the test.

LMSTUDIO_RANDOM_RUNS sets the number of seeds, for a longer search.
"""

import gc
import os
import random
import time
import weakref

import pytest
from PySide6 import QtWidgets as widgets
from PySide6.QtCore import QCoreApplication, QEvent, QPoint, Qt, QTimer
from PySide6.QtGui import QContextMenuEvent
from PySide6.QtTest import QTest
from support.tiny_encoder import mock_hub, write_tiny_encoder

import lmstudio
from lmstudio.gui.widgets.chart import Chart

STEP_COUNT = 150
TEXTS = [
    "",
    "the",
    "0",
    "2",
    "0.5",
    "-1",
    "<s>",
    "$a_$",
    "שלום עולם",
    "😀 The doctor said so.",
    "a\nb",
    "(",
    "0.1:0.9:0.4",
]
TOPICS = ["doctor patient dose fever nurse", "goal match team coach score", "oven flour bake salt dough"]


@pytest.fixture(scope="module")
def input_paths(tmp_path_factory):
    """Return valid and invalid files to drop on the window."""
    directory, rng = tmp_path_factory.mktemp("files"), random.Random(0)
    for number in range(24):
        words = [*TOPICS[number % 3].split(), "the", "a", "."]
        path = directory / "texts" / f"topic {number % 3}" / f"{number}.txt"
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_text(" ".join(rng.choices(words, k=60)))
    (directory / "one word.txt").write_text("שלום", encoding="utf-8")
    (directory / "table.csv").write_text("id,text\n1,late bus\n2,!!!\n3,rude driver\n4,=1+1\n5,late driver\n")
    (directory / "empty.txt").touch()
    (directory / "damaged.lmmodel").write_text("PK")
    lmstudio.export(lmstudio.train(directory / "texts", 2, "katz"), directory / "katz.arpa")
    lmstudio.export(lmstudio.train(directory / "texts"), directory / "saved.lmmodel")
    lmstudio.export(lmstudio.cluster(directory / "texts", 3), directory / "saved.lmtopics")
    return sorted(directory.iterdir())


class MonkeyTester:
    """Uses random enabled actions and widgets, and answers dialogs at random."""

    def __init__(self, app, seed, input_paths, output_directory):
        self.app, self.rng, self.paths = app, random.Random(seed), list(input_paths)
        pick, dialogs = self.rng.choice, app.dialogs
        dialogs.ask_open_paths = lambda *_: self.rng.sample(self.paths, pick([0, 1, 1, 2]))
        dialogs.ask_directory = lambda *_: pick([None, input_paths[0].parent / "texts"])
        dialogs.ask_save_path = lambda _title, _name, suffixes: self.register_output(
            output_directory / f"out{pick(suffixes)}"
        )
        dialogs.ask = dialogs.choose = lambda *question: pick([None, *question[-1]])
        dialogs.ask_text = lambda *_: pick([None, *TEXTS])
        dialogs.run = self.fill_dialog

    def register_output(self, path):
        self.paths.append(path)
        return path

    def fill_dialog(self, dialog):
        dialog.show()
        for _ in range(self.rng.randrange(4)):
            self.use_random_widget(dialog)
        dialog.hide()
        dialog.deleteLater()
        return self.rng.random() < 0.8

    def step(self):
        operation_weights = {
            self.drop: 1,
            self.trigger_menu_action: 5,
            self.use_random_widget: 12,
            self.cancel: 1,
            self.app.wait_until_idle: 4,
        }
        if not self.app.workspace.items("corpus"):
            self.app.drop(self.paths[0].parent / "texts")
        self.rng.choices(list(operation_weights), list(operation_weights.values()))[0]()
        time.sleep(0.001)
        QCoreApplication.processEvents()
        QCoreApplication.sendPostedEvents(None, QEvent.Type.DeferredDelete)

    def drop(self):
        self.app.drop(self.rng.choice(self.paths), wait=False)

    def cancel(self):
        self.app.get_action("Cancel the Work").trigger()

    def trigger_menu_action(self):
        self.app.shell.menus.update_enabled()
        actions = [
            action for action in self.app.shell.menus.get_actions() if action.isEnabled() and action.text()
        ]
        actions = [action for action in actions if action is not self.app.get_action("Quit")]
        self.trigger_random_action(sorted(actions, key=lambda action: action.text()))

    def trigger_random_action(self, actions):
        if actions:
            action = self.rng.choice(actions)
            print("entry", action.text())
            action.trigger()

    def use_random_widget(self, root=None):
        widget_types = (
            widgets.QAbstractButton,
            widgets.QComboBox,
            widgets.QAbstractSpinBox,
            widgets.QLineEdit,
        )
        widget_types += (widgets.QTabBar, widgets.QTextEdit, widgets.QAbstractItemView, Chart)
        candidates = (root or self.app.window).findChildren(widgets.QWidget)
        candidates = [
            widget
            for widget in candidates
            if isinstance(widget, widget_types) and widget.isVisible() and widget.isEnabled()
        ]
        if candidates:
            # On a timer, since some menus block until they are closed.
            timer = QTimer(interval=1)
            timer.timeout.connect(self.use_open_menus)
            timer.start()
            self.use_widget(self.rng.choice(candidates))
            timer.stop()
            self.use_open_menus()

    def use_open_menus(self):
        while menu := widgets.QApplication.activePopupWidget():
            menu.close()
            self.trigger_random_action([action for action in menu.actions() if action.isEnabled()])

    def use_widget(self, widget):
        rng = self.rng
        print(type(widget).__name__, widget.accessibleName() or widget.property("text"))
        if isinstance(widget, widgets.QAbstractButton):
            widget.click()
        elif isinstance(widget, widgets.QComboBox | widgets.QTabBar):
            widget.setCurrentIndex(rng.randrange(widget.count() or 1))
        elif isinstance(widget, widgets.QAbstractSpinBox):
            widget.stepBy(rng.choice([-2, -1, 1]))
        elif isinstance(widget, widgets.QLineEdit):
            if not isinstance(widget.parent(), widgets.QAbstractSpinBox):
                widget.setText(rng.choice([*TEXTS, *[""] * len(TEXTS)]))
                QTest.keyClick(widget, Qt.Key.Key_Return)
        elif isinstance(widget, widgets.QTextEdit) and not widget.isReadOnly() and rng.random() < 0.6:
            widget.insertPlainText(rng.choice(TEXTS) + " ")
        else:
            self.click_random_position(
                widget.viewport() if isinstance(widget, widgets.QAbstractScrollArea) else widget
            )

    def click_random_position(self, area):
        position = QPoint(
            self.rng.randrange(area.width() or 1), self.rng.randrange(min(area.height(), 250) or 1)
        )
        QTest.mouseMove(area, position)
        QTest.mouseClick(area, Qt.MouseButton.LeftButton, pos=position)
        if (draw := self.rng.random()) < 0.2:
            QTest.mouseDClick(area, Qt.MouseButton.LeftButton, pos=position)
        elif draw < 0.4:
            event = QContextMenuEvent(QContextMenuEvent.Reason.Mouse, position, area.mapToGlobal(position))
            QCoreApplication.sendEvent(area, event)


@pytest.mark.parametrize("seed", range(int(os.environ.get("LMSTUDIO_RANDOM_RUNS", 2))))
def test_random_input_raises_no_error_and_leaks_no_values(app, input_paths, tmp_path, monkeypatch, seed):
    # The monkey may accept the offer of an encoder.
    mock_hub(write_tiny_encoder(tmp_path / "hub"), monkeypatch)
    values = []
    app.workspace.changed.connect(lambda: values.extend(weakref.ref(i.value) for i in app.workspace.items()))
    monkey = MonkeyTester(app, seed, input_paths, tmp_path)
    for _ in range(STEP_COUNT):
        monkey.step()
    app.cancel_jobs()
    for item_id in [item.id for item in app.workspace.items()]:
        app.workspace.remove(item_id)
    app.wait_until_idle()
    app.workspace.undo_stack.clear()
    app.window.recovery.write_snapshot()
    app.wait_until_idle()
    QCoreApplication.sendPostedEvents(None, QEvent.Type.DeferredDelete)
    gc.collect()
    assert values
    assert {repr(value())[:80] for value in values if value() is not None} == set()
