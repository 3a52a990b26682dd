"""Raise an error in a forked child process where polars would deadlock.

A child inherits the state of polars' thread pools but not their threads, so any operation that uses a pool
waits forever. The guard is installed only in such a child, and only on lmstudio's own calls into polars.
"""

import os
import re
import sys
from contextlib import suppress
from pathlib import Path
from types import CodeType

from lmstudio.core.errors import LmstudioError

# One of the `sys.monitoring` ids that are not reserved for debuggers, coverage tools or profilers.
_TOOL_ID = 4
_POOL_THREAD_NAME = re.compile(r"polars-\d|async-executor|tokio")
# These use no thread pool, and `LanguageModel.step` needs them.
_SINGLE_THREADED_METHODS = {"Series.__len__", "Series.to_list"}

_is_pool_running = False


def register_fork_guard() -> None:
    """Install the guard in every child that this process forks after polars has started a thread pool."""
    if sys.platform != "win32":
        os.register_at_fork(before=_record_pool_state, after_in_child=_install_guard)


def _record_pool_state() -> None:
    """Only Linux lists the names of threads. Elsewhere, an imported polars is assumed to have a pool."""
    global _is_pool_running
    if "polars" not in sys.modules:
        return
    thread_names = []
    for path in Path("/proc/self/task").glob("*/comm"):
        with suppress(OSError):
            thread_names.append(path.read_text(errors="replace"))
    _is_pool_running = not thread_names or any(map(_POOL_THREAD_NAME.match, thread_names))


def _install_guard() -> None:
    monitoring = sys.monitoring
    if _is_pool_running and monitoring.get_tool(_TOOL_ID) is None:
        monitoring.use_tool_id(_TOOL_ID, __name__)
        monitoring.register_callback(_TOOL_ID, monitoring.events.PY_START, _reject_polars_call)
        monitoring.set_events(_TOOL_ID, monitoring.events.PY_START)


def _reject_polars_call(code: CodeType, _offset: int) -> object:
    """Raise if `code` belongs to polars and its caller to lmstudio. Stop monitoring any other function."""
    frame = sys._getframe(1)
    is_polars = frame.f_globals.get("__name__", "").startswith("polars.")
    if not is_polars or code.co_qualname in _SINGLE_THREADED_METHODS:
        return sys.monitoring.DISABLE
    if frame.f_back and frame.f_back.f_globals.get("__name__", "").startswith("lmstudio."):
        raise LmstudioError(
            "lmstudio cannot run in a process that was forked after polars started its threads. "
            'Start the workers with multiprocessing.get_context("spawn"), or use threads'
        )
    return None
