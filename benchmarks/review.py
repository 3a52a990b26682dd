"""Benchmark the Codebook panel: the time from a decision to the next answer on screen."""

import statistics
import tempfile
import time
from pathlib import Path

from coding import write_answers
from PySide6.QtCore import QCoreApplication, Qt
from PySide6.QtTest import QTest
from PySide6.QtWidgets import QApplication
from support.driver import WindowDriver
from window import run_event_loop_until

from lmstudio.api import encoders
from lmstudio.gui.session.idle_tasks import IdleTasks

ANSWER_COUNT, DECISION_COUNT = 5000, 60
# Short enough that a key often arrives during a refit or a recovery snapshot.
KEY_INTERVAL_SECONDS = 0.15


def run(bench):
    encoders.fetch("english")
    directory = bench.data("coding")
    _application = QApplication.instance() or QApplication([])
    with tempfile.TemporaryDirectory() as scratch:
        app = WindowDriver(Path(scratch))
        IdleTasks(app.shell)
        try:
            app.drop(write_answers(bench, directory, ANSWER_COUNT))
            card = app.show_panel("codebook").views.review.document
            app.drop(directory / "bank-requests.codebook.csv")
            app.window.activateWindow()
            app.wait_until_idle()
            timings = [measure_decision(app, card) for _ in range(DECISION_COUNT)]
            assert len(app.workspace.current("coding").value.decisions) == DECISION_COUNT
        finally:
            app.close()
    for name, times in zip(
        ("next answer on screen", "with highlights"), zip(*timings, strict=True), strict=True
    ):
        bench.report(name, f"median {statistics.median(times):.0f} ms, worst {max(times):.0f} ms")


def measure_decision(app, card):
    """Press Enter, and return the milliseconds until the next answer and its highlights are painted."""
    previous_row, started = card.row, time.perf_counter()
    QTest.keyClick(card.text, Qt.Key.Key_Return)
    QCoreApplication.processEvents()
    text_seconds = time.perf_counter() - started
    assert card.row != previous_row
    run_event_loop_until(lambda: None, lambda: not app.jobs.is_running(card))
    QCoreApplication.processEvents()
    highlight_seconds = time.perf_counter() - started
    run_event_loop_until(
        lambda: None, lambda: time.perf_counter() > started + highlight_seconds + KEY_INTERVAL_SECONDS
    )
    return 1000 * text_seconds, 1000 * highlight_seconds
