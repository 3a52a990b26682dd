"""Run work on background threads. Every callback runs on the GUI thread."""

import sys
import threading
from collections.abc import Callable, Hashable, Iterable
from contextlib import suppress
from dataclasses import dataclass, field
from importlib import import_module
from threading import Event, Lock, Thread
from typing import Any

from PySide6.QtCore import QObject, Qt, QTimer, Signal

from lmstudio.core.errors import Cancelled, LimitError, LmstudioError
from lmstudio.core.progress import Progress

_POLARS_IMPORT_LOCK = Lock()
_PROGRESS_INTERVAL_MS = 100


def import_polars() -> None:
    """Import polars on a daemon thread that never exits. Every job calls this first.

    The Windows build allocates with mimalloc, which crashes the process some time after the thread that
    loaded it has exited. Importing on the GUI thread would be safe too, but would block the event loop.
    """
    with _POLARS_IMPORT_LOCK:
        if "polars" not in sys.modules:
            imported = Event()
            Thread(target=_import_polars_and_block, args=(imported,), name="polars", daemon=True).start()
            imported.wait()


def _import_polars_and_block(imported: Event) -> None:
    with suppress(Exception):  # The job's import then fails too, and reports the error.
        import_module("polars")
    imported.set()
    Event().wait()


@dataclass(eq=False)
class Job:
    """The state of one background task. The worker writes its progress here, and a timer polls it."""

    title: str
    key: Hashable
    items: frozenset[str]
    quiet: bool
    exclusive: bool
    callbacks: dict[str, Callable[..., object] | None]
    stage: str = ""
    fraction: float | None = None
    cancelled: bool = False
    partial_results: list[object] = field(default_factory=list)
    result: Any = None
    exception: BaseException | None = None

    def report_progress(self, stage: str, fraction: float | None = None, partial: object = None) -> None:
        """Record `stage`, `fraction` and the latest `partial` result, or raise `Cancelled`."""
        if self.cancelled:
            raise Cancelled
        self.stage, self.fraction = stage, fraction
        if partial is not None:
            self.partial_results[:] = [partial]

    def invoke_callback(self, name: str, *arguments: object) -> None:
        if callback := self.callbacks.get(name):
            callback(*arguments)


class Jobs(QObject):
    """Starts, tracks and cancels the background jobs of one window."""

    changed = Signal()  # a job that is not quiet began or ended
    progressed = Signal()
    failed = Signal(object)  # an LmstudioError from a job with no `on_error`
    _worker_finished = Signal(object)

    def __init__(self, parent: QObject | None = None) -> None:
        super().__init__(parent)
        # The callable is referenced here too, so that widgets in its closure are never freed on a worker.
        self._threads: dict[Job, tuple[threading.Thread, object]] = {}
        self._closed = False
        self._timer = QTimer(self, interval=_PROGRESS_INTERVAL_MS, timerType=Qt.TimerType.PreciseTimer)
        self._timer.timeout.connect(self._publish_progress)
        self._worker_finished.connect(self._finish_job, Qt.ConnectionType.QueuedConnection)

    def run[Result](
        self,
        title: str,
        work: Callable[[Progress], Result],
        on_done: Callable[[Result], object] | None = None,
        *,
        on_partial: Callable[[Any], object] | None = None,
        on_error: Callable[[LmstudioError], object] | None = None,
        on_cancelled: Callable[[], object] | None = None,
        on_end: Callable[[], object] | None = None,
        key: Hashable = None,
        items: Iterable[str] = (),
        quiet: bool = False,
        exclusive: bool = False,
    ) -> Job:
        """Start `work(progress)` on a new thread. `work` must not access any widget.

        `on_end` is called after success, failure or cancellation. A running job with the same `key` is
        cancelled first, without any of its callbacks. The job is cancelled if one of `items` is removed. A
        `quiet` job is hidden from the status bar. If `exclusive` is true, jobs that start later wait for this
        one.
        """
        callbacks: dict[str, Callable[..., object] | None] = {
            "done": on_done,
            "partial": on_partial,
            "error": on_error or self.failed.emit,
            "cancelled": on_cancelled,
            "end": on_end,
        }
        job = Job(title, key, frozenset(items), quiet, exclusive, callbacks, cancelled=self._closed)
        if self._closed:
            return job
        superseded_jobs = [other for other in self._threads if key is not None and other.key == key]
        for other in superseded_jobs:
            other.cancelled, other.callbacks = True, {}
        predecessors = [
            thread
            for other, (thread, _) in self._threads.items()
            if other.exclusive or other in superseded_jobs
        ]
        thread = threading.Thread(
            target=self._run_worker, args=(job, work, predecessors), name=f"job: {title}"
        )
        self._threads[job] = thread, work
        thread.start()
        if not self._timer.isActive():
            self._timer.start()
        if not quiet:
            self.changed.emit()
        return job

    def cancel(self, job: Job) -> None:
        """Cancel `job` immediately, and discard whatever its worker still produces."""
        if job.cancelled or job not in self._threads:
            return
        job.cancelled = True
        job.invoke_callback("cancelled")
        job.invoke_callback("end")
        job.callbacks = {}
        self.changed.emit()

    def cancel_key(self, key: Hashable) -> None:
        self._cancel_where(lambda job: job.key == key)

    def cancel_item(self, item_id: str) -> None:
        self._cancel_where(lambda job: item_id in job.items)

    def is_running(self, key: Hashable) -> bool:
        return any(job.key == key and not job.cancelled for job in self._threads)

    def get_visible_jobs(self) -> list[Job]:
        """Return the jobs that are neither quiet nor cancelled, oldest first."""
        return [job for job in self._threads if not job.quiet and not job.cancelled]

    @property
    def is_idle(self) -> bool:
        return not self._threads

    def close(self) -> None:
        """Cancel all jobs without callbacks, join their threads, and reject new jobs."""
        self._closed = True
        self._timer.stop()
        for job in self._threads:
            job.cancelled, job.callbacks = True, {}
        for thread, _ in self._threads.values():
            thread.join()
        self._threads.clear()

    def _cancel_where(self, predicate: Callable[[Job], bool]) -> None:
        for job in list(filter(predicate, self._threads)):
            self.cancel(job)

    def _run_worker(
        self, job: Job, work: Callable[[Progress], object], predecessors: list[threading.Thread]
    ) -> None:
        try:
            # Waiting keeps two runs of one job from holding memory at once, and fast typing from queuing
            # work.
            for thread in predecessors:
                thread.join()
            import_polars()
            job.report_progress("")
            job.result = work(job.report_progress)
        except MemoryError:
            job.exception = LimitError(f"{job.title}: out of memory. Remove what you no longer need")
        except BaseException as exception:  # A panic in polars is not an Exception.
            job.exception = exception
        self._worker_finished.emit(job)

    def _publish_progress(self) -> None:
        for job in list(self._threads):
            if job.partial_results:
                job.invoke_callback("partial", job.partial_results.pop())
        self.progressed.emit()

    def _finish_job(self, job: Job) -> None:
        if job not in self._threads:
            return
        self._threads[job][0].join()
        del self._threads[job]
        if not self._threads:
            self._timer.stop()
        result, exception = job.result, job.exception
        job.result = job.exception = None
        job.partial_results.clear()
        try:
            if exception is None:
                job.invoke_callback("done", result)
            elif isinstance(exception, Cancelled):
                job.invoke_callback("cancelled")
            elif isinstance(exception, LmstudioError):
                job.invoke_callback("error", exception)
            elif not job.cancelled:
                sys.excepthook(type(exception), exception, exception.__traceback__)
        finally:
            job.invoke_callback("end")
            job.callbacks = {}
            if not job.quiet:
                self.changed.emit()


def run_lookup[Result](
    jobs: Jobs, view: object, work: Callable[[Progress], Result], on_done: Callable[[Result], object]
) -> None:
    """Run the short job `work` for `view`. Lookups run serially, so that they do not starve the GUI
    thread.
    """
    jobs.run("Looking up", work, on_done, key=view, quiet=True, exclusive=True)
