"""Benchmark the GUI: startup time, editor latency, event loop stalls and cancellation latency."""

import statistics
import sys
import tempfile
import time
from functools import partial
from itertools import pairwise
from pathlib import Path

from PySide6.QtCore import QCoreApplication, QEventLoop, Qt, QTimer
from PySide6.QtTest import QTest
from PySide6.QtWidgets import QApplication, QLineEdit
from support.driver import WindowDriver
from texts import prepare_large_text

from lmstudio.gui.session.idle_tasks import IdleTasks

# Both scripts exit after the window's first paint.
EXIT_AFTER_PAINT_SCRIPT = """
import os
from PySide6.QtCore import QEvent, QTimer
from PySide6.QtWidgets import QApplication, QMainWindow
def event(self, what, inherited=QMainWindow.event):
    if what.type() == QEvent.Type.Paint:
        QTimer.singleShot(0, lambda: os._exit(0))
    return inherited(self, what)
"""
EMPTY_WINDOW_SCRIPT = """
app = QApplication([])
window = type("Empty", (QMainWindow,), {"event": event})()
window.resize(1280, 800)
window.show()
app.exec()
"""
LMSTUDIO_WINDOW_SCRIPT = """
from lmstudio import cli
from lmstudio.gui.shell.main_window import MainWindow
MainWindow.event = event
cli.main()
"""


def run(bench):
    with tempfile.TemporaryDirectory() as scratch:
        home = [f"XDG_{name}_HOME={scratch}" for name in ("CONFIG", "STATE")]
        lmstudio_run, empty_run = bench.measure_medians(
            *(
                lambda code=code: bench.process(
                    "env", *home, sys.executable, "-c", EXIT_AFTER_PAINT_SCRIPT + code
                )
                for code in (LMSTUDIO_WINDOW_SCRIPT, EMPTY_WINDOW_SCRIPT)
            )
        )
        bench.report(
            "start to a usable window",
            f"{lmstudio_run.seconds / empty_run.seconds:.2f} times an empty one's: "
            f"{lmstudio_run.seconds:.2f} s",
        )
        _application = QApplication.instance() or QApplication([])
        app = WindowDriver(Path(scratch))
        IdleTasks(app.shell).start_warm_up()
        app.wait_until_idle()
        try:
            _measure_jobs(bench, app, Path(scratch))
        finally:
            app.close()


def _measure_jobs(bench, app, scratch):
    text, test = prepare_large_text(bench)

    def measure(name, start, *answers):
        app.queue_answers(*answers)
        cancel = _measure_cancellation(app, start)
        app.dialogs.answers.clear()
        app.queue_answers(*answers)
        seconds, stall = run_event_loop_until(start, lambda: app.jobs.is_idle)
        bench.report(name, f"{seconds:.2f} s; longest stall {1000 * stall:.0f} ms; {cancel}")

    def create_trigger(name):
        return lambda: app.trigger(name, wait=False)

    app.drop(test)
    measure("drop the large text", lambda: app.drop(text, wait=False))
    train = app.show_panel("train")
    train.form.order.setCurrentText("5")
    measure("train a 5-gram, and its score", create_trigger("Train"))
    first = app.workspace.current("model")
    _measure_editor(bench, app, " ".join(test.read_text()[:400_000].replace("\n", ". ").split()[:20_000]))
    app.show_panel("train")
    measure("save it", create_trigger("Save Model…"), scratch / "model.lmmodel")
    measure("export it as ARPA", create_trigger("Export as ARPA…"), scratch / "model.arpa")
    quantize = _create_dialog_filler("Quantize", "8")
    measure(
        "export an 8-bit trie", create_trigger("Export as KenLM Binary…"), quantize, scratch / "model.klm"
    )
    for name in ("model.arpa", "model.klm"):
        measure(f"open {name}", partial(app.drop, scratch / name, wait=False))
        app.workspace.remove(app.workspace.current("model").id)
        app.wait_until_idle()
    app.show_panel("train")
    app.workspace.set_current(first.id)
    measure("prune it", create_trigger("Prune…"), _create_dialog_filler("Threshold", "1e-7"))
    train.form.order.setCurrentText("3")
    measure("compare methods at order 3", create_trigger("Compare Methods"))
    measure("mix two models", create_trigger("Mix Models…"), True)
    measure("save the project", create_trigger("Save Project As…"), scratch / "work.lmproject")
    measure("drop 20news", lambda: app.drop(bench.data("20news"), wait=False))
    app.show_panel("topics")
    measure("cluster it, k suggested", create_trigger("Cluster"))
    for name in ("report.html", "report.docx"):
        measure(f"export {name}", create_trigger("Export the Report…"), scratch / name)
    app.drop(bench.data("bbc"))
    app.show_panel("train")
    measure("the best model of bbc, and its score", create_trigger("Build the Best Model"))
    _measure_editor(
        bench,
        app,
        " ".join(" ".join(app.workspace.current("corpus").value.documents["text"][:80]).split()[:20_000]),
    )


def _measure_editor(bench, app, text):
    panel = app.show_panel("explain")
    sentences = text.split(". ")
    panel.editor.set_text(
        "\n\n".join(". ".join(sentences[i : i + 6]) + "." for i in range(0, len(sentences), 6))
    )
    app.wait_until_idle()
    panel.editor.go_to_word(10_000)
    app.wait_until_idle()

    def time_action(act, result):
        initial_ids = result()
        seconds, _ = run_event_loop_until(act, lambda: result() is not initial_ids)
        started = time.perf_counter()
        QCoreApplication.processEvents()
        seconds += time.perf_counter() - started
        app.wait_until_idle()
        return 1000 * seconds

    def report(name, times):
        bench.report(f"  {name}", f"median {statistics.median(times):.0f} ms, worst {max(times):.0f} ms")

    for scale in ("Longest match", "Rank"):
        panel.scale.setCurrentText(scale)
        app.wait_until_idle()
        keys = (lambda key=key: QTest.keyClick(panel.editor, key) for key in "one of the words in it ")
        report(
            f"keystroke recoloured by {scale.lower()}",
            [time_action(key, lambda: panel.analysis) for key in keys],
        )
    panel.scale.setCurrentIndex(0)
    app.wait_until_idle()
    moves = (lambda word=word: panel.editor.go_to_word(word) for word in range(10_020, 10_040))
    report("selection explained", [time_action(move, lambda: panel.path_cards[0].ladder) for move in moves])


def run_event_loop_until(start, is_finished):
    """Call `start`, and run the event loop until `is_finished()`.

    Return the elapsed time and the longest interval between two iterations.
    """
    loop, timer = QEventLoop(), QTimer(interval=1, timerType=Qt.TimerType.PreciseTimer)
    tick_times = [time.perf_counter()]

    def on_tick():
        tick_times.append(time.perf_counter())
        if is_finished():
            loop.quit()

    timer.timeout.connect(on_tick)
    timer.start()
    start()
    loop.exec()
    timer.stop()
    return tick_times[-1] - tick_times[0], max(later - earlier for earlier, later in pairwise(tick_times))


def _measure_cancellation(app, start):
    """Call `start`, cancel its jobs after 0.4 s, and describe how long the workers take to exit."""
    initial_ids, deadline = {item.id for item in app.workspace.items()}, time.perf_counter() + 0.4
    run_event_loop_until(start, lambda: time.perf_counter() > deadline)
    # Quiet jobs, such as the recovery snapshot, continue and are not awaited.
    threads = [app.jobs._threads[job][0] for job in app.jobs.get_visible_jobs()]
    seconds, _ = run_event_loop_until(
        app.cancel_jobs, lambda: not any(thread.is_alive() for thread in threads)
    )
    for item in app.workspace.items():
        if item.id not in initial_ids:
            app.workspace.remove(item.id)
    app.wait_until_idle()
    return f"stops {1000 * seconds:.0f} ms after Cancel" if threads else "done before Cancel"


def _create_dialog_filler(name, text):
    def fill(dialog):
        next(field for field in dialog.findChildren(QLineEdit) if field.accessibleName() == name).setText(
            text
        )
        return True

    return fill
