"""Benchmark the interaction with a map of 100,000 documents, in a 1280 x 800 window."""

import statistics
import tempfile
from pathlib import Path

import numpy as np
from PySide6.QtCore import QPoint, Qt
from PySide6.QtTest import QTest
from PySide6.QtWidgets import QApplication
from support.driver import WindowDriver

import lmstudio

DOCUMENT_COUNT, TOPIC_COUNT = 100_000, 20


def run(bench):
    rng = np.random.default_rng(0)
    labels = rng.integers(TOPIC_COUNT, size=DOCUMENT_COUNT)
    word_ids = (40 * labels[:, None] + rng.integers(60, size=(DOCUMENT_COUNT, 10))).tolist()
    corpus = lmstudio.from_texts([" ".join(f"w{word_id}" for word_id in row) for row in word_ids], labels)
    clustering = lmstudio.learn(corpus, encoder="none")
    _application = QApplication.instance() or QApplication([])
    with tempfile.TemporaryDirectory() as scratch:
        app = WindowDriver(Path(scratch))
        app.workspace.add("clustering", clustering.title, clustering, "")
        canvas = app.show_panel("topics").views.explore.map.canvas
        corners = [QPoint(50, 50), QPoint(400, 50), QPoint(400, 300), QPoint(50, 300)]

        def drag_lasso():
            QTest.mousePress(canvas, Qt.MouseButton.LeftButton, pos=corners[0])
            for corner in corners[1:]:
                QTest.mouseMove(canvas, corner)
            QTest.mouseRelease(canvas, Qt.MouseButton.LeftButton, pos=corners[-1])
            app.wait_until_idle()

        actions = {
            "zoom": lambda: canvas.zoom_by(1.05),
            "pan": lambda: QTest.keyClick(canvas, Qt.Key.Key_Left),
            "lasso, until the list shows": lambda: (canvas.reset_zoom(), drag_lasso()),
        }
        for name, action in actions.items():
            seconds = [
                bench.call(lambda action=action: (action(), canvas.repaint())).seconds for _ in range(20)
            ]
            summary = f"median {1000 * statistics.median(seconds):.0f} ms, worst {1000 * max(seconds):.0f} ms"
            bench.report(f"map of {len(canvas.points):,} points: {name}", summary)
        app.close()
