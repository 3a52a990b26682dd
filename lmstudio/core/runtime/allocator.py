"""Configure the memory allocators of the process. This module imports no heavy library."""

import ctypes
import gc
import os
import sys

_M_ARENA_MAX = -8


def configure_allocator() -> None:
    """Tune the allocators and the garbage collector. Call it before importing NumPy or polars.

    The settings are process-wide, so only the application's entry points call it.
    """
    # By default, polars retains freed memory for over a second, which is when training needs it.
    os.environ["_RJEM_MALLOC_CONF"] = "dirty_decay_ms:0,muzzy_decay_ms:0"
    # Imports create many long-lived objects, and repeated collections would dominate a short run.
    gc.set_threshold(200_000)
    # OpenBLAS threads spin for 2**N cycles before they sleep. The default occupies a core during start-up.
    os.environ.setdefault("OPENBLAS_THREAD_TIMEOUT", "20")
    if get_address_space_limit():
        limit_malloc_arenas()
        # Make polars unmap freed memory, which would otherwise count against the limit.
        os.environ["_RJEM_MALLOC_CONF"] += ",retain:false"
        # Each OpenBLAS thread reserves a buffer when NumPy loads, and aborts the process on failure.
        os.environ.setdefault("OPENBLAS_NUM_THREADS", "1")


def get_address_space_limit() -> int | None:
    """Return the `ulimit -v` limit in bytes, or None if there is none. Only Linux enforces it."""
    if sys.platform == "linux":
        import resource

        if (limit := resource.getrlimit(resource.RLIMIT_AS)[0]) != resource.RLIM_INFINITY:
            return limit
    return None


def limit_malloc_arenas() -> None:
    """Restrict glibc to one arena. Each thread's arena reserves 64 MB of address space."""
    if mallopt := getattr(ctypes.CDLL(None), "mallopt", None):
        mallopt(_M_ARENA_MAX, 1)
