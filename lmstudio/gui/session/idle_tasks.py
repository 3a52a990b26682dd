"""Background maintenance: precompilation, preloading and garbage collection on the GUI thread."""

import gc
import sys
from importlib import import_module

from PySide6.QtCore import QObject, QTimer

import lmstudio
from lmstudio.charts.style import RENDER_LOCK
from lmstudio.core.progress import Progress
from lmstudio.gui.session.session import Session

_PRELOADED_MODULES = ("matplotlib.backends.backend_agg", "matplotlib.figure")
_GC_INTERVAL_MS, _COLLECTIONS_PER_GENERATION = 500, 4
_MIN_NEW_MODULES_TO_FREEZE = 20
# The interval after which a worker releases the GIL. The default of 5 ms accumulates during a repaint.
_SWITCH_INTERVAL_SECONDS = 0.0005


class IdleTasks(QObject):
    """Changes process-wide settings, so the application creates it rather than the window."""

    def __init__(self, session: Session) -> None:
        super().__init__(session)
        self._session = session
        # Automatic collection could run on a worker thread and destroy Qt objects there.
        gc.disable()
        sys.setswitchinterval(_SWITCH_INTERVAL_SECONDS)
        self._timer = QTimer(self, interval=_GC_INTERVAL_MS)
        self._timer.timeout.connect(self._collect_garbage)
        self._timer.start()
        self._frozen_module_count, self._has_pending_removal = 0, False
        session.workspace.removed.connect(self._on_item_removed)

    def start_warm_up(self) -> None:
        """Compile the kernels if their cache is stale, then preload the libraries."""
        self._session.jobs.run(
            "Loading",
            _needs_compilation,
            lambda needs_compilation: (
                self._start_compilation() if needs_compilation else self._start_preload()
            ),
            quiet=True,
        )

    def _start_compilation(self) -> None:
        from lmstudio.warm_up import warm_up_in_subprocess

        self._session.show_status(
            "First start: compiling in the background, so the first results may be slow"
        )
        self._session.jobs.run(
            "Compiling", warm_up_in_subprocess, lambda _: self._start_preload(), quiet=True
        )

    def _start_preload(self) -> None:
        self._session.jobs.run("Loading", _preload_libraries, quiet=True)

    def _on_item_removed(self) -> None:
        self._has_pending_removal = True

    def _collect_garbage(self) -> None:
        young, middle, old = gc.get_count()
        if len(sys.modules) > self._frozen_module_count + _MIN_NEW_MODULES_TO_FREEZE:
            # Freeze imported libraries, which never become garbage and are slow to traverse. Collect first,
            # so that garbage that references a model is not frozen with them.
            if self._session.workspace.items():
                gc.collect()
            self._frozen_module_count = len(sys.modules)
            gc.freeze()
        elif self._has_pending_removal and self._session.jobs.is_idle:
            self._has_pending_removal = False
            gc.collect()
            self._session.jobs.run("Freeing memory", _release_memory, quiet=True)
        elif young > gc.get_threshold()[0]:
            gc.collect(
                2 if old >= _COLLECTIONS_PER_GENERATION else 1 if middle >= _COLLECTIONS_PER_GENERATION else 0
            )


def _preload_libraries(progress: Progress) -> None:
    """Import the libraries and load the first kernels, which would otherwise delay the first result."""
    lmstudio.train(lmstudio.sample("hebrew", progress=progress), progress=progress)
    for module in _PRELOADED_MODULES:
        progress(module)
        with RENDER_LOCK:
            import_module(module)


def _release_memory(_: Progress) -> None:
    from lmstudio.core.runtime.memory import trim_heap

    trim_heap()


def _needs_compilation(_: Progress) -> bool:
    from lmstudio.warm_up import needs_warm_up

    return needs_warm_up()
