"""Memory-mapped model files. Kernels do not check bounds, so a file must not change after validation."""

import hashlib
import mmap
import os
import weakref
import zipfile
import zlib
from contextlib import suppress
from pathlib import Path
from typing import BinaryIO, Self

import numpy as np

from lmstudio.core.arrays import ByteArray
from lmstudio.core.errors import InputError
from lmstudio.core.files import get_user_directories
from lmstudio.core.progress import Progress, ignore_progress
from lmstudio.core.runtime.memory_mapping import get_memory_map, iter_arrays, release_pages
from lmstudio.core.runtime.threads import map_parallel, split_range
from lmstudio.core.serialization.migrations import FORMAT_VERSION

_CHECKSUM_CHUNK_BYTES = 16 << 20


class MappedFile(mmap.mmap):
    """A read-only map of a model file. It keeps the file open while any array references it."""

    def __new__(cls, file: BinaryIO, path: Path) -> Self:
        return super().__new__(cls, file.fileno(), 0, access=mmap.ACCESS_READ)

    def __init__(self, file: BinaryIO, path: Path) -> None:
        self._path = path
        self._descriptor = os.dup(file.fileno())
        weakref.finalize(self, os.close, self._descriptor)
        self._verified_state = self._get_file_state()
        self._members: list[tuple[int, int, int]] = []

    def map_member(self, start: int, info: zipfile.ZipInfo) -> ByteArray:
        """Return the bytes of the member `info` at offset `start`, and register it for verification."""
        self._members.append((start, info.file_size, info.CRC))
        return np.frombuffer(self, np.uint8, info.file_size, start)

    def verify_checksums(self, progress: Progress = ignore_progress) -> None:
        """Raise ValueError if the CRC of any mapped member is wrong."""
        if not all(map_parallel(self._has_valid_checksum, self._members, progress, "Checking")):
            raise ValueError("checksum mismatch")

    def require_unmodified(self) -> None:
        """Raise InputError if the contents have changed. Reading a truncated map would crash.

        A change of name or owner is accepted, and so is a new modification time if checksums confirm the
        contents.
        """
        if (state := self._get_file_state()) == self._verified_state:
            return
        has_new_time = not self._members and state[2] != self._verified_state[2]
        if (
            state[0] < len(self)
            or has_new_time
            or not all(map_parallel(self._has_valid_checksum, self._members))
        ):
            raise InputError(f"{self._path}: another program changed the open file. Open the file again")
        self._verified_state = state

    def was_validated(self) -> bool:
        """Return whether `mark_validated` was called for the file in its current state."""
        try:
            return self._get_record_path().read_bytes() == self._get_signature()
        except OSError:
            return False

    def mark_validated(self) -> None:
        """Record in the cache that the file is valid. If that fails, it is validated on each load."""
        release_pages(np.frombuffer(self, np.uint8))
        with suppress(OSError):
            self._get_record_path().parent.mkdir(parents=True, exist_ok=True)
            self._get_record_path().write_bytes(self._get_signature())

    def _has_valid_checksum(self, member: tuple[int, int, int]) -> bool:
        start, size, expected = member
        data, checksum = np.frombuffer(self, np.uint8, size, start), 0
        for first, stop in split_range(size, _CHECKSUM_CHUNK_BYTES):
            checksum = zlib.crc32(data[first:stop].data, checksum)
            release_pages(data[first:stop])
        return checksum == expected

    def _get_file_state(self) -> tuple[int, ...]:
        status = os.fstat(self._descriptor)
        return status.st_size, status.st_ino, status.st_mtime_ns, status.st_ctime_ns

    def _get_signature(self) -> bytes:
        return repr((FORMAT_VERSION, self._verified_state, sorted(self._members))).encode()

    def _get_record_path(self) -> Path:
        return (
            get_validation_cache_directory()
            / hashlib.sha256(os.fsencode(os.path.realpath(self._path))).hexdigest()
        )


def get_validation_cache_directory() -> Path:
    return get_user_directories().user_cache_path / "checked"


def find_mapped_files(result: object) -> list[MappedFile]:
    """Return the distinct files that back the arrays of `result`."""
    memory_maps = {id(memory_map): memory_map for memory_map in map(get_memory_map, iter_arrays(result))}
    return [memory_map for memory_map in memory_maps.values() if isinstance(memory_map, MappedFile)]


def require_unmodified_files(result: object) -> None:
    """Raise InputError if another program has modified a file that backs an array of `result`."""
    for mapped_file in find_mapped_files(result):
        mapped_file.require_unmodified()
