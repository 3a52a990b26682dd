"""Process the items of a stream on worker threads while the next items are being produced."""

from collections import deque
from collections.abc import Callable, Iterable
from concurrent.futures import Future, wait

from lmstudio.core.progress import Progress
from lmstudio.core.runtime.memory import trim_heap
from lmstudio.core.runtime.threads import open_worker_pool

_MAX_PENDING_ITEMS = 2
_ITEMS_PER_HEAP_TRIM = 3


def map_pipelined[Item, Result](
    items: Iterable[Item],
    function: Callable[[Item, Progress], Result],
    on_result: Callable[[Result], object],
    progress: Progress,
) -> None:
    """Pass each item's result to `on_result` in order, as soon as it is ready, even while `items` blocks."""

    def process_item(item: Item, previous: Future[None] | None) -> None:
        result = function(item, worker_progress)
        if previous:
            previous.result()
        on_result(result)

    def wait_for_pending(max_pending: int) -> None:
        while len(pending) > max_pending:
            while wait([pending[0]], 0.05).not_done:
                progress("Scoring")
            pending.popleft().result()

    pending: deque[Future[None]] = deque()
    with open_worker_pool(_MAX_PENDING_ITEMS) as (pool, worker_progress):
        for item_count, item in enumerate(items, 1):
            wait_for_pending(_MAX_PENDING_ITEMS - 1)
            # Without trimming, heap fragmentation raises the peak memory with the number of items.
            if item_count % _ITEMS_PER_HEAP_TRIM == 0:
                trim_heap()
            pending.append(pool.submit(process_item, item, pending[-1] if pending else None))
        wait_for_pending(0)
