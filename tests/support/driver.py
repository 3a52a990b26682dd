"""Drive the main window as a user would. The `app` fixture is a `WindowDriver`."""

import time
from collections import deque

from PySide6.QtCore import QCoreApplication, QEvent, QLibraryInfo, QMimeData, QPointF, QSettings, Qt, QUrl
from PySide6.QtGui import QDragEnterEvent, QDropEvent
from PySide6.QtTest import QTest
from PySide6.QtWidgets import QAbstractButton, QApplication

from lmstudio.gui.shell.dialogs import Dialogs
from lmstudio.gui.shell.main_window import MainWindow


def run_until_cancelled(progress):
    """Call `progress` in a loop until the job is cancelled."""
    while True:
        progress("Waiting", 0.5)
        time.sleep(0.001)


class ScriptedDialogs(Dialogs):
    """Returns the queued `answers` in order, and cancels when there is none. `prompts` records the calls."""

    def __init__(self, settings):
        super().__init__(settings)
        self.answers, self.prompts = deque(), []

    def _pop_answer(self, *question):
        self.prompts.append(question)
        return self.answers.popleft() if self.answers else None

    def _select_caption(self, *question):
        """Return the key of the queued caption. The last argument maps keys to captions."""
        caption = self._pop_answer(*question)
        return None if caption is None else {text: key for key, text in question[-1].items()}[caption]

    ask_directory = ask_save_path = ask_text = _pop_answer
    ask = choose = _select_caption

    def ask_open_paths(self, *question):
        return self._pop_answer(*question) or []

    def show_message(self, message):
        self.prompts.append((message,))

    def run(self, dialog):
        """Return the next answer. A callable answer receives `dialog` and returns whether to accept it."""
        answer = self._pop_answer(dialog.windowTitle())
        accepted = answer(dialog) if callable(answer) else answer
        dialog.deleteLater()
        return bool(accepted)


class WindowDriver:
    def __init__(self, directory):
        self.directory = directory
        self.settings = QSettings(str(directory / "window.ini"), QSettings.Format.IniFormat)
        self.dialogs = ScriptedDialogs(self.settings)
        self.window = MainWindow(self.settings, self.dialogs, directory / "recovery")
        self.shell = self.window.shell
        self.workspace, self.jobs = self.shell.workspace, self.shell.jobs
        self.window.resize(1280, 800)
        self.window.show()
        self.wait_until_idle()

    def wait_until_idle(self):
        """Process events until no job has run for three consecutive iterations."""
        idle_turns = 0
        while idle_turns < 3:
            QCoreApplication.processEvents()
            idle_turns = idle_turns + 1 if self.jobs.is_idle else 0
            time.sleep(0.002)

    def queue_answers(self, *answers):
        self.dialogs.answers.extend(answers)

    def show_panel(self, name):
        """Activate the panel `name` and return it."""
        assert name in self.window.pages.panels, self.window.notice.text()
        self.shell.go_to(name)
        self.wait_until_idle()
        return self.window.pages.panels[name]

    def drop(self, *paths, on=None, wait=True):
        data = QMimeData()
        data.setUrls([QUrl.fromLocalFile(str(path)) for path in paths])
        input_state = Qt.MouseButton.LeftButton, Qt.KeyboardModifier.NoModifier
        # QDragEnterEvent takes a QPoint before Qt 6.12, which deprecates that overload.
        enter_position = (
            QPointF(5, 5) if QLibraryInfo.version().segments() >= [6, 12] else QPointF(5, 5).toPoint()
        )
        for event_type, position in ((QDragEnterEvent, enter_position), (QDropEvent, QPointF(5, 5))):
            QApplication.sendEvent(
                on or self.window, event_type(position, Qt.DropAction.CopyAction, data, *input_state)
            )
        if wait:
            self.wait_until_idle()

    def open_sample(self, language="english"):
        self.trigger("Open the Sample" if language == "english" else "Open the Hebrew Sample")
        return self.workspace.current("corpus")

    def get_action(self, text):
        (action,) = (
            candidate
            for candidate in self.shell.menus.get_actions()
            if candidate.text().replace("&", "") == text
        )
        return action

    def trigger(self, text, wait=True):
        """Trigger the menu action with the caption `text`."""
        self.shell.menus.update_enabled()
        assert self.get_action(text).isEnabled(), f"{text} is disabled"
        self.get_action(text).trigger()
        if wait:
            self.wait_until_idle()

    def click(self, text, wait=True):
        """Click the visible button with the caption `text`."""
        buttons = self.window.findChildren(QAbstractButton)
        (button,) = (candidate for candidate in buttons if candidate.isVisible() and candidate.text() == text)
        assert button.isEnabled(), f"{text} is disabled"
        QTest.mouseClick(button, Qt.MouseButton.LeftButton)
        if wait:
            self.wait_until_idle()

    def cancel_jobs(self):
        for job in self.jobs.get_visible_jobs():
            self.jobs.cancel(job)

    def close(self):
        self.cancel_jobs()
        self.workspace.mark_saved(self.workspace.revision)
        assert self.window.close()
        self.window.deleteLater()
        QCoreApplication.sendPostedEvents(None, QEvent.Type.DeferredDelete)
