"""Read byte streams from standard input and other pipes, and decompress gzip, bzip2, xz and Zstandard."""

import bz2
import gzip
import io
import lzma
import sys
import threading
from collections.abc import Callable
from compression import zstd
from contextlib import AbstractContextManager, nullcontext, suppress
from queue import Empty, Queue
from typing import IO, Any

from lmstudio.core.errors import InputError
from lmstudio.core.progress import Progress

STANDARD_INPUT = "-"

_DECOMPRESSORS: dict[bytes, Callable[[Any], io.BufferedIOBase]] = {
    b"\x1f\x8b\x08": gzip.open,
    b"\xfd7zXZ\0": lzma.open,
    b"\x28\xb5\x2f\xfd": zstd.open,
    **{b"BZh%d1AY&SY" % level: bz2.open for level in range(1, 10)},
}
COMPRESSION_SIGNATURES = tuple(_DECOMPRESSORS)


def open_decompressed(file: Any) -> io.BufferedIOBase:
    """Wrap the binary `file` in a decompressor if it starts with a known signature."""
    buffered = io.BufferedReader(file)
    head = buffered.peek(10)
    return next(
        (decompress(buffered) for magic, decompress in _DECOMPRESSORS.items() if head.startswith(magic)),
        buffered,
    )


def open_standard_input() -> AbstractContextManager[IO[bytes]]:
    """Return standard input in a context manager that leaves it open.

    The stream is unbuffered, because a thread that blocks on the buffer's lock prevents interpreter shutdown.
    """
    if not hasattr(sys.stdin, "buffer"):
        raise InputError("the stream is not available. Give the path of a file")
    return nullcontext(getattr(sys.stdin.buffer, "raw", sys.stdin.buffer))


class PipeReader(io.RawIOBase):
    """Drain `pipe` on a thread, so that a read returns the available bytes without waiting to fill its
    buffer.
    """

    def __init__(self, pipe: AbstractContextManager[IO[bytes]], progress: Progress) -> None:
        self._queue: Queue[bytes | OSError] = Queue(64)
        self._progress, self._pending_bytes, self._is_at_eof = progress, bytearray(), False
        threading.Thread(target=self._drain_pipe, args=[pipe], daemon=True).start()

    def readable(self) -> bool:
        return True

    def readinto(self, buffer: Any) -> int:
        while not self._is_at_eof and len(self._pending_bytes) < len(buffer):
            if self._pending_bytes and self._queue.empty():
                break
            self._progress("Reading files")
            with suppress(Empty):
                if isinstance(block := self._queue.get(timeout=0.1), OSError):
                    raise block
                self._pending_bytes += block
                self._is_at_eof = not block
        size = min(len(buffer), len(self._pending_bytes))
        buffer[:size] = self._pending_bytes[:size]
        del self._pending_bytes[:size]
        return size

    def _drain_pipe(self, pipe: AbstractContextManager[IO[bytes]]) -> None:
        try:
            with pipe as file:
                while not self.closed and (block := file.read(1 << 16)):
                    self._queue.put(block)
            self._queue.put(b"")
        except OSError as error:
            self._queue.put(error)
