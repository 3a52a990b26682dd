"""Helpers for arrays that are backed by memory-mapped files, whose pages are read on demand."""

import ctypes
import mmap
import os
import sys
from collections.abc import Iterator
from dataclasses import fields, is_dataclass
from pathlib import Path
from typing import Any, BinaryIO

import numpy as np


def open_for_mapping(path: Path) -> BinaryIO:
    """Open `path` for reading, in a mode that lets Windows rename and thus replace the open file."""
    if sys.platform == "win32":
        import msvcrt

        create_file = ctypes.WinDLL("kernel32", use_last_error=True).CreateFileW
        create_file.restype = ctypes.c_ssize_t
        generic_read, share_read_delete, open_existing = ctypes.c_uint32(1 << 31), 5, 3
        handle = create_file(str(path), generic_read, share_read_delete, None, open_existing, 0, None)
        if handle == -1:
            raise ctypes.WinError(ctypes.get_last_error())
        return os.fdopen(msvcrt.open_osfhandle(handle, os.O_RDONLY), "rb")
    return path.open("rb")


def get_memory_map(array: np.ndarray) -> mmap.mmap | None:
    """Return the memory map that `array` is a view of, or None."""
    owner: Any = array
    while isinstance(owner, np.ndarray | memoryview):
        owner = owner.base if isinstance(owner, np.ndarray) else owner.obj
    return owner if isinstance(owner, mmap.mmap) else None


def iter_arrays(value: Any) -> Iterator[np.ndarray]:
    """Yield the arrays in `value`, recursing into dataclasses and tuples."""
    if isinstance(value, np.ndarray):
        yield value
    elif isinstance(value, tuple):
        for item in value:
            yield from iter_arrays(item)
    elif is_dataclass(value):
        for field in fields(value):
            yield from iter_arrays(getattr(value, field.name))


def release_pages(array: np.ndarray) -> None:
    """Drop the pages of the contiguous mapped `array` from resident memory.

    The values remain in the file and are paged in on access. An array that is not mapped is unaffected.
    """
    if not array.size or (memory_map := get_memory_map(array)) is None:
        return
    address = array.ctypes.data
    if sys.platform == "win32":
        # On Windows, unlocking pages that are not locked removes them from the working set.
        ctypes.windll.kernel32.VirtualUnlock(ctypes.c_void_p(address), ctypes.c_size_t(array.nbytes))
    else:
        start = address - np.frombuffer(memory_map, np.uint8).ctypes.data
        page_offset = start % mmap.PAGESIZE
        memory_map.madvise(mmap.MADV_DONTNEED, start - page_offset, array.nbytes + page_offset)
