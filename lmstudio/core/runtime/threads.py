"""Run a function over items or index ranges on a thread pool."""

import os
from collections import deque
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import contextmanager
from itertools import pairwise
from threading import Event

import numba

from lmstudio.core.errors import Cancelled
from lmstudio.core.progress import Progress, ignore_progress

THREAD_COUNT = min(numba.config.NUMBA_NUM_THREADS, os.process_cpu_count() or 1, 16)
CHUNK_SIZE = 1 << 18


def map_parallel[Item, Result](
    function: Callable[[Item], Result],
    items: Iterable[Item],
    progress: Progress = ignore_progress,
    stage: str = "",
) -> Iterator[Result]:
    """Yield `function(item)` for each of `items` in order, computed on worker threads.

    The number of pending results is bounded. `stage` is reported to `progress` before each result.
    """
    items = list(items)
    if len(items) == 1:
        progress(stage, 0)
        yield function(items[0])
        return
    # With a pool per call, no thread outlives the call and a short job never queues behind a long one.
    with ThreadPoolExecutor(THREAD_COUNT) as pool:
        pending: deque[Future[Result]] = deque()
        try:
            for index in range(len(items)):
                while len(pending) < 3 * THREAD_COUNT and index + len(pending) < len(items):
                    pending.append(pool.submit(function, items[index + len(pending)]))
                progress(stage, index / len(items))
                yield pending.popleft().result()
        finally:
            pool.shutdown(cancel_futures=True)


@contextmanager
def open_worker_pool(worker_count: int) -> Iterator[tuple[ThreadPoolExecutor, Progress]]:
    """Yield a thread pool and the `Progress` callback to pass to its tasks.

    The callback raises `Cancelled` once the block exits, so an exception on the calling thread, such as
    `Cancelled` from its own callback, also stops the tasks.
    """
    exited = Event()

    def raise_if_exited(stage: str, fraction: float | None = None, partial: object = None) -> None:
        if exited.is_set():
            raise Cancelled

    pool = ThreadPoolExecutor(worker_count)
    try:
        yield pool, raise_if_exited
    finally:
        exited.set()
        pool.shutdown(cancel_futures=True)


def split_range(size: int, chunk_size: int = CHUNK_SIZE) -> list[tuple[int, int]]:
    """Split `range(size)` into (start, stop) pairs of `chunk_size`, independent of the thread count."""
    return list(pairwise([*range(0, size, chunk_size), size]))


def map_ranges_parallel[Result](
    function: Callable[[int, int], Result],
    size: int,
    progress: Progress = ignore_progress,
    stage: str = "",
    chunk_size: int = CHUNK_SIZE,
) -> list[Result]:
    """Return `function(start, stop)` for each chunk of `range(size)`, computed on worker threads."""
    if 0 < size <= chunk_size:
        progress(stage, 0)
        return [function(0, size)]
    return list(
        map_parallel(lambda bounds: function(*bounds), split_range(size, chunk_size), progress, stage)
    )
