"""Allocate large working arrays in memory or in memory-mapped scratch files.

The same algorithms serve both cases. Sequentially accessed arrays release their pages as they are processed.
A randomly accessed array is processed in blocks that fit the memory budget; an in-memory array is one block.
"""

import errno
import math
import mmap
import os
import shutil
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from functools import partial
from itertools import count
from typing import Any, BinaryIO
from weakref import WeakSet

import numpy as np

from lmstudio.core.arrays import IntArray
from lmstudio.core.errors import LimitError
from lmstudio.core.progress import Progress, create_subrange, ignore_progress
from lmstudio.core.runtime.intrinsics import prefetch
from lmstudio.core.runtime.kernels import kernel
from lmstudio.core.runtime.memory_mapping import get_memory_map, release_pages
from lmstudio.core.runtime.threads import CHUNK_SIZE, map_ranges_parallel, split_range

# Each block costs a pass over the data, so a very small budget is exceeded instead.
_MAX_BLOCKS = 16
_REPORTS_PER_RELEASE = 4
_DISK_SPACE_HINT = "Free some space, or set the environment variable TMPDIR to a directory on a larger disk"


class _ScratchMap(mmap.mmap):
    scratch: ScratchAllocator


class ScratchAllocator:
    """Allocates arrays in memory or, if `block_bytes` is set, in scratch files.

    `block_bytes` is the memory budget of a randomly accessed array. The files are unlinked, so none remains
    even if the process is killed.
    """

    def __init__(self, block_bytes: int | None = None) -> None:
        self.is_on_disk, self.block_bytes = block_bytes is not None, block_bytes
        self._memory_maps: WeakSet[_ScratchMap] = WeakSet()
        self._active_map: mmap.mmap | None = None
        self._report_counter = count(1)

    def zeros(self, shape: int | tuple[int, ...], dtype: Any) -> Any:
        """Return a zero-filled array of `shape` and `dtype`, as `np.zeros` does."""
        if not self.is_on_disk:
            return np.zeros(shape, dtype)
        item_count = int(np.prod(shape))
        size = max(item_count * np.dtype(dtype).itemsize, 1)
        with open_scratch_file() as file:
            # Reserve the space now: on a full disk, a write to a mapped page would kill the process.
            if hasattr(os, "posix_fallocate"):
                os.posix_fallocate(file.fileno(), 0, size)
            file.truncate(size)
            memory_map = _ScratchMap(file.fileno(), size)
        # Huge pages, where supported for files, make writes several times faster.
        with suppress(AttributeError, OSError):
            memory_map.madvise(mmap.MADV_HUGEPAGE)
        memory_map.scratch = self
        self._memory_maps.add(memory_map)
        return np.frombuffer(memory_map, dtype, item_count).reshape(shape)

    def prefault_pages(self, array: np.ndarray, progress: Progress, stage: str) -> None:
        """Touch each page of the new `array`, reporting `stage` to `progress`.

        With scattered writes, all page faults would otherwise occur between two progress reports.
        """
        step = mmap.PAGESIZE // array.itemsize
        map_ranges_parallel(
            lambda start, stop: array[start:stop:step].fill(0), len(array), progress, stage, 4 * CHUNK_SIZE
        )

    def release_inactive_pages(self) -> None:
        """Release the pages of every array except the one that `iter_blocks` is using."""
        for memory_map in list(self._memory_maps):
            if memory_map is not self._active_map:
                release_pages(np.frombuffer(memory_map, np.uint8))

    def wrap_progress(self, progress: Progress) -> Progress:
        """Wrap `progress` so that it periodically releases pages, which bounds resident memory."""

        def report_progress(stage: str, fraction: float | None = None, partial: object = None) -> None:
            if next(self._report_counter) % _REPORTS_PER_RELEASE == 0:
                self.release_inactive_pages()
            progress(stage, fraction, partial)

        return report_progress if self.is_on_disk else progress

    def split_into_blocks(self, table: np.ndarray) -> list[tuple[int, int]]:
        """Return the bounds of equal blocks of `table` that each fit in `block_bytes`."""
        block_count = min(math.ceil(table.nbytes / (self.block_bytes or math.inf)), _MAX_BLOCKS)
        return (
            split_range(len(table), math.ceil(len(table) / block_count))
            if block_count > 1
            else [(0, len(table))]
        )

    def iter_blocks(self, table: np.ndarray, progress: Progress) -> Iterator[tuple[slice, Progress]]:
        """Yield a slice and a subrange of `progress` for each block of `table`.

        The pages of a block stay resident until the next block is requested.
        """
        block_ranges = self.split_into_blocks(table)
        try:
            for block_index, block_range in enumerate(block_ranges):
                self._active_map = None
                self.release_inactive_pages()
                self._active_map = get_memory_map(table) if self.is_on_disk else None
                yield (
                    slice(*block_range),
                    self.wrap_progress(
                        create_subrange(
                            progress, block_index / len(block_ranges), (block_index + 1) / len(block_ranges)
                        )
                    ),
                )
        finally:
            self._active_map = None
            self.release_inactive_pages()


IN_MEMORY = ScratchAllocator()


def get_allocator(array: np.ndarray) -> ScratchAllocator:
    """Return the allocator of `array`. Arrays derived from it should use the same one."""
    return getattr(get_memory_map(array), "scratch", IN_MEMORY)


def get_scratch_directory() -> str:
    """Return the directory for scratch files. Without TMPDIR, prefer /var/tmp: /tmp is often in RAM."""
    uses_var_tmp = os.name == "posix" and not os.environ.get("TMPDIR") and os.access("/var/tmp", os.W_OK)
    return "/var/tmp" if uses_var_tmp else tempfile.gettempdir()


@contextmanager
def open_scratch_file() -> Iterator[BinaryIO]:
    """Yield an unlinked temporary file. An OSError is raised as LimitError."""
    try:
        with tempfile.TemporaryFile(prefix="lmstudio-", dir=get_scratch_directory()) as file:
            yield file
    except OSError as error:
        if error.errno == errno.ENOMEM:
            raise LimitError("the scratch files do not fit in the process's address space") from None
        raise LimitError(
            f"cannot make a scratch file in {get_scratch_directory()} ({error.strerror}). {_DISK_SPACE_HINT}"
        ) from None


def get_free_disk_bytes() -> int:
    return shutil.disk_usage(get_scratch_directory()).free


def require_disk_space(task_name: str, size: float) -> None:
    """Raise LimitError for `task_name` if the scratch directory has fewer than `size` bytes free."""
    if size > (free_bytes := get_free_disk_bytes()):
        raise LimitError(
            f"{task_name} needs about {size / 1e9:.2f} GB of scratch files, and {get_scratch_directory()} "
            f"has {free_bytes / 1e9:.2f} GB free. {_DISK_SPACE_HINT}"
        )


def take_elements(
    table: np.ndarray,
    indices: IntArray,
    progress: Progress = ignore_progress,
    stage: str = "",
    overwrite_indices: bool = False,
) -> Any:
    """Return `table[indices]`, allocated like `indices`.

    With `overwrite_indices`, the result may reuse the buffer of `indices`, whose item size must equal that of
    `table`.
    """
    scratch = get_allocator(indices)
    overwrites = overwrite_indices and len(scratch.split_into_blocks(table)) == 1
    if overwrites:
        indices.flags.writeable = True
    result = indices.view(table.dtype) if overwrites else scratch.zeros(len(indices), table.dtype)
    # View the items as integers, so that the kernel is compiled once per item size.
    integer_dtype = f"i{table.itemsize}"
    source, index_view, target = (
        as_read_only(table.view(integer_dtype)),
        as_read_only(indices),
        result.view(integer_dtype),
    )

    def take_range(block: slice, start: int, stop: int) -> None:
        _take_from_block(source[block], block.start, index_view[start:stop], target[start:stop])

    for block, block_progress in scratch.iter_blocks(table, progress):
        map_ranges_parallel(partial(take_range, block), len(indices), block_progress, stage, 2 * CHUNK_SIZE)
    return result


def as_read_only(array: np.ndarray) -> Any:
    """Return a read-only view of `array`. numba recompiles a kernel for each mix of writable arguments."""
    view = array.view()
    view.flags.writeable = False
    return view


@kernel
def _take_from_block(block: IntArray, block_start: int, indices: IntArray, result: IntArray) -> None:
    """Set result[i] = block[indices[i] - block_start] for the indices that fall in `block`."""
    size = np.uint64(len(block))
    for i in range(len(indices)):
        prefetch(block, min(np.uint64(np.int64(indices[min(i + 32, len(indices) - 1)]) - block_start), size))
        index = np.uint64(np.int64(indices[i]) - block_start)
        if index < size:
            result[i] = block[index]
