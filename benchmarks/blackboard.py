"""Benchmark the Blackboard's latency from a slider move, a drag or a keystroke to the repaint."""

import random
import statistics
import tempfile
import time
from dataclasses import replace
from pathlib import Path

from PySide6.QtCore import QCoreApplication, QEventLoop
from PySide6.QtWidgets import QApplication
from support.driver import WindowDriver

from lmstudio.core.blackboard.board_text import MAX_WORDS
from lmstudio.core.blackboard.interpolation_board import on_triangle_drag
from lmstudio.core.blackboard.setups import SetupChange
from lmstudio.gui.session.idle_tasks import IdleTasks


def generate_max_length_text():
    """Return random text with nearly the maximum number of words that a board accepts."""
    rng, words = random.Random(0), [f"w{rank}" for rank in range(400)]
    weights = [1 / (rank + 3) for rank in range(400)]
    return "\n".join(" ".join(rng.choices(words, weights, k=8)) for _ in range(MAX_WORDS // 8 - 4))


def run(bench):
    application = QApplication.instance() or QApplication([])
    with tempfile.TemporaryDirectory() as scratch:
        app = WindowDriver(Path(scratch))
        panel = app.show_panel("blackboard")
        controls = panel.toolbar.controls
        IdleTasks(app.shell).start_warm_up()
        app.wait_until_idle()

        def measure(title, interact):
            times, cpu_seconds = [], 0.0
            for step in range(1, 20):
                started, cpu_seconds = time.perf_counter(), cpu_seconds - time.process_time()
                interact(step)
                while panel.view.board.setup != panel.setup:
                    QCoreApplication.processEvents(QEventLoop.ProcessEventsFlag.WaitForMoreEvents)
                panel.repaint()
                times.append(1000 * (time.perf_counter() - started))
                cpu_seconds += time.process_time()
                app.wait_until_idle()
            summary = f"median {statistics.median(times):.0f} ms, longest {max(times):.0f} ms"
            bench.report(title, f"{summary}; {1000 * cpu_seconds / len(times):.0f} ms of processor time")

        interactions = {
            "back-off": ("discount slider", controls.discount_slider.setValue),
            "interpolation": (
                "drag in the triangle",
                lambda n: panel.view.changed.emit(on_triangle_drag(0.5, n / 20)),
            ),
            "one-lambda": ("bigram weight slider", lambda n: controls.weight_slider.setValue(5 * n - 1)),
            "domains": ("medical weight slider", lambda n: controls.weight_slider.setValue(5 * n - 1)),
        }
        for name, (title, interact) in interactions.items():
            panel.show_board(name)
            app.wait_until_idle()
            example = panel.setup
            measure(f"{title}, example", interact)
            measure(
                f"keystroke on {name}",
                lambda n: panel.view.text_cards["text"].editor.insertPlainText("ab "[n % 3]),
            )
            large_setup = replace(example, text=generate_max_length_text(), sentence="w0 w300 w1 w2")
            if name != "back-off":
                large_setup = replace(
                    large_setup, held_out="\n".join(large_setup.text.replace("w1 ", "w2 ").split("\n")[:20])
                )
            panel.view.changed.emit(SetupChange(vars(large_setup)))
            app.wait_until_idle()
            measure(f"{title}, {MAX_WORDS} words", interact)
        panel.show_board("back-off")
        panel.toggle_formula()
        for method, slider in (
            ("absolute", controls.discount_slider),
            ("kneser-ney", controls.discount_slider),
            ("add-lambda", controls.constant_slider),
        ):
            panel.view.changed.emit(SetupChange({"method": method}))
            for percent in (150, 100):
                app.window.zoom.set_percent(percent)
                app.wait_until_idle()
                measure(f"{method} slider with the formula, {MAX_WORDS} words, {percent}%", slider.setValue)
        panel.toggle_formula()
        panel.show_board("em")
        app.wait_until_idle()
        measure("a step of EM", lambda _: app.trigger("Step Forward", wait=False))
        app.close()
    application.processEvents()
