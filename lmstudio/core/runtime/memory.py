"""Estimate the available memory, and reject tasks that would exceed it."""

__lazy_modules__ = ["psutil"]

import ctypes
import sys

import psutil

from lmstudio.core.errors import LimitError
from lmstudio.core.runtime.allocator import get_address_space_limit, limit_malloc_arenas
from lmstudio.core.runtime.threads import THREAD_COUNT

# Under `ulimit -v`, reserve space for kernels and thread stacks, and for over-allocated buffers.
_RESERVED_ADDRESS_SPACE, _ADDRESS_SPACE_PER_BYTE = 150e6 + 32e6 * THREAD_COUNT, 1.6


def trim_heap() -> None:
    """Return glibc's free heap memory to the system. Its fragments are too small for large arrays."""
    if sys.platform == "linux" and (malloc_trim := getattr(ctypes.CDLL(None), "malloc_trim", None)):
        malloc_trim(0)


def get_available_bytes() -> int:
    """Return the available memory in bytes, reduced by any address-space limit."""
    system, process = psutil.virtual_memory(), psutil.Process()
    available = system.available
    if sys.platform == "darwin":
        # macOS reports little free memory, but can compress or swap all memory that is not wired.
        available = max(available, system.total - system.wired - process.memory_info().rss)
    if limit := get_address_space_limit():
        # polars aborts the process when an allocation fails, so the estimate must be conservative.
        limit_malloc_arenas()
        unused_address_space = limit - process.memory_info().vms - _RESERVED_ADDRESS_SPACE
        available = min(available, unused_address_space / _ADDRESS_SPACE_PER_BYTE)
    return max(int(available), 0)


def require_memory(task_name: str, unit_count: int, unit: str, bytes_per_unit: float, hint: str = "") -> None:
    """Raise LimitError if `unit_count * bytes_per_unit` exceeds the available memory.

    The message names `task_name`, states how many of `unit` (such as "words") would fit, and ends with
    `hint`.
    """
    available = get_available_bytes()
    if unit_count * bytes_per_unit > available:
        raise LimitError(
            f"{task_name} needs about {unit_count * bytes_per_unit / 1e9:.2f} GB for {unit_count:,} {unit}, "
            f"and {available / 1e9:.2f} GB is free: about {int(available / bytes_per_unit):,} {unit} "
            f"would fit. {hint}".strip()
        )
