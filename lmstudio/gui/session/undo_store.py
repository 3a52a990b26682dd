"""Store removed items on disk until undo, so that their memory is released."""

import weakref
from pathlib import Path
from tempfile import TemporaryFile
from threading import Lock
from typing import Any, BinaryIO, cast

from lmstudio.core.errors import translate_os_errors
from lmstudio.core.progress import Progress, ignore_progress

_FORMAT = "lmremoved"


class RemovedValue:
    """The value of a removed item. Its anonymous file is deleted with this object, or on a crash."""

    def __init__(self, value: Any) -> None:
        self._value = value
        self._offloaded: tuple[BinaryIO, weakref.ref[Any]] | None = None
        self._read_lock = Lock()

    @property
    def in_memory(self) -> bool:
        return self._value is not None

    def offload(self, directory: Path, progress: Progress) -> None:
        """Write the value to a temporary file in `directory`, and keep only a weak reference to it."""
        from lmstudio.core.serialization import container

        with translate_os_errors(directory, "write"):
            directory.mkdir(mode=0o700, parents=True, exist_ok=True)
            file = cast(BinaryIO, TemporaryFile(dir=directory))  # noqa: SIM115 - open while this object lives
            weakref.finalize(self, file.close)
            container.write_container(file, _FORMAT, self._value, progress)
            file.flush()
        self._offloaded, self._value = (file, weakref.ref(self._value)), None

    def load_value(self, progress: Progress = ignore_progress) -> Any:
        """Return the value, reading it from disk unless another object, such as a clustering, still holds
        it.
        """
        from lmstudio.core.serialization import container

        with self._read_lock:
            if (value := self._value) is None and self._offloaded:
                file, weak_reference = self._offloaded
                if (value := weak_reference()) is None:
                    value = container.read_container(file, "the removed item", _FORMAT, object, progress)
                self._value = value
            return value
