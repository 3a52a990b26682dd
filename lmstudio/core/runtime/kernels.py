"""The `kernel` decorator, which compiles a function with numba, and its disk cache.

The cache differs from numba's in three ways. It is invalidated by changes to callees and constants in other
files, which are compiled into the kernel. It verifies the checksum of each entry. And it loads an entry
without initializing or importing the rest of the compiler, which would take most of a short run.
"""

import hashlib
import io
import pickle
import sys
import threading
import zlib
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from functools import cache, cached_property
from pathlib import Path
from types import CodeType, FunctionType, ModuleType
from typing import Any, cast

import numba
import numpy as np
from llvmlite.binding import add_symbol
from numba.core.caching import FunctionCache, IndexDataCacheFile, NullCache
from numba.core.compiler_lock import global_compiler_lock
from numba.core.environment import _rebuild_env
from numba.core.runtime import _nrt_python
from numba.extending import register_jitable

_LIBRARY_PREFIXES = ("llvmlite", "numba", "numpy")

# Do not add `parallel=True`: two concurrent callers can abort the process.
_JIT_OPTIONS = {"nogil": True, "error_model": "numpy"}


def kernel[Function: Callable[..., Any]](function: Function) -> Function:
    """Compile `function` with numba. The compiled code releases the GIL and is cached on disk."""
    if numba.config.DISABLE_JIT:
        # Match compiled code, which overflows and divides by zero without a warning.
        return np.errstate(all="ignore")(function)
    compiled = numba.njit(**_JIT_OPTIONS)(function)
    compile_signature = compiled.compile

    @_reraise_interrupts()
    def compile_with_cache(signature: object) -> object:
        open_cache(compiled)
        return compile_signature(signature)

    compiled.compile = compile_with_cache
    # The hook searches every installed package for numba extensions, and kernels use none.
    compiled._compilation_chain_init_hook = lambda: None
    return cast(Function, compiled)


def open_cache(compiled: Any) -> str | None:
    """Open the cache of the kernel `compiled`, and return its directory, or None if none is writable.

    Opening writes a test file, so it is deferred until the kernel is used.
    """
    # Without the lock, a second thread could replace the cache between the first one's load and save. numba
    # raises if neither the source directory nor the user's cache directory is writable.
    with global_compiler_lock, suppress(RuntimeError):
        if isinstance(compiled._cache, NullCache):
            compiled._cache = KernelCache(compiled.py_func, _JIT_OPTIONS)
    return cast(str | None, compiled._cache.cache_path)


def inline[Function: Callable[..., Any]](function: Function) -> Function:
    """Compile `function` into the kernels that call it, without reference counting."""
    return cast(Function, register_jitable(_nrt=False, forceinline=True)(function))


@contextmanager
def _reraise_interrupts() -> Iterator[None]:
    """Re-raise a KeyboardInterrupt or SystemExit that a compiler callback or finalizer swallowed."""
    if threading.current_thread() is not threading.main_thread():
        yield
        return
    interrupts: list[BaseException] = []
    previous_hook = sys.unraisablehook

    def record_interrupt(unraisable: Any) -> None:
        if isinstance(unraisable.exc_value, KeyboardInterrupt | SystemExit):
            interrupts.append(unraisable.exc_value)
        else:
            previous_hook(unraisable)

    sys.unraisablehook = record_interrupt
    try:
        yield
    finally:
        sys.unraisablehook = previous_hook
        if interrupts:
            raise interrupts[0]


class KernelCache(FunctionCache):  # type: ignore[misc]
    """A numba function cache that is keyed by the fingerprint of the kernel and its dependencies."""

    def __init__(self, function: Callable[..., Any], options: dict[str, Any]) -> None:
        super().__init__(function)
        self._options = options

    @cached_property
    def _verified_file(self) -> _VerifiedCacheFile:
        """The cache file. It is created on the first call, when all callees are defined."""
        name = self._impl.filename_base + (".checked" if numba.config.BOUNDSCHECK else "")
        return _VerifiedCacheFile(self._cache_path, name, (compute_fingerprint(self._py_func), self._options))

    def load_overload(self, signature: object, context: object) -> object:
        _register_runtime_symbols()
        self._cache_file = self._verified_file
        with suppress(Exception):  # A corrupt entry is a cache miss.
            return self._load_overload(signature, context)
        return None

    def save_overload(self, signature: object, compiled: object) -> None:
        with suppress(OSError):  # A failed write only causes a recompilation.
            self._save_overload(signature, compiled)


class _VerifiedCacheFile(IndexDataCacheFile):  # type: ignore[misc]
    """A cache file whose entries include their checksum, source stamp and key.

    Two processes may interleave their writes, so the index alone does not identify an entry.
    """

    def save(self, key: object, data: object) -> None:
        super().save(key, ((self._source_stamp, key), data))

    def load(self, key: object) -> object:
        entry_key, data = super().load(key) or (None, None)
        return data if entry_key == (self._source_stamp, key) else None

    def _load_index(self) -> Any:
        with suppress(Exception):
            return super()._load_index()
        return {}

    def _dump(self, value: object) -> bytes:
        content: bytes = super()._dump(value)
        return content + _compute_checksum(content)

    def _load_data(self, name: str) -> object:
        content = Path(self._data_path(name)).read_bytes()
        is_intact = content[-4:] == _compute_checksum(content[:-4])
        return _EntryUnpickler(io.BytesIO(content)).load() if is_intact else None


class _EntryUnpickler(pickle.Unpickler):
    """Loads an entry without importing the modules that implement NumPy's functions for the compiler.

    numba imports them for their globals, which only object mode reads.
    """

    def find_class(self, module_name: str, name: str) -> Any:
        value = super().find_class(module_name, name)
        if value is _rebuild_env:
            return lambda _module_name, *arguments: _rebuild_env("builtins", *arguments)
        return value


@cache
def _register_runtime_symbols() -> None:
    """Make the C functions of numba's runtime available to cached code.

    `rtsys.initialize` would also compile the runtime's LLVM functions, which each entry already contains.
    """
    for name, address in _nrt_python.c_helpers.items():
        add_symbol(name if name.startswith("_") else f"NRT_{name}", address)


def _compute_checksum(content: bytes) -> bytes:
    return zlib.crc32(content).to_bytes(4)


def compute_fingerprint(function: Callable[..., Any]) -> str:
    """Return a hash of `function` and its dependencies.

    It hashes the loaded code objects, because the source files may have changed since the import.
    """
    digest = hashlib.sha256()
    for dependency in _iter_dependencies(function, (), set()):
        digest.update(dependency if isinstance(dependency, bytes) else repr(dependency).encode())
    return digest.hexdigest()


def _iter_dependencies(value: Any, names: tuple[str, ...], visited_ids: set[int]) -> Iterator[object]:
    """Yield everything that the compiler reads from `value`, when used by code that references `names`."""
    # Unwrap a kernel or an intrinsic.
    value = getattr(value, "py_func", None) or getattr(value, "_defn", value)
    if isinstance(value, np.ndarray):
        yield from (value.dtype, value.shape, value.tobytes())
    elif isinstance(value, tuple | frozenset):
        yield getattr(value, "_fields", len(value))
        for item in sorted(value, key=repr) if isinstance(value, frozenset) else value:
            yield from _iter_dependencies(item, names, visited_ids)
    elif isinstance(value, CodeType):
        yield from (value.co_code, value.co_names, value.co_varnames)
        yield from _iter_dependencies(value.co_consts, names, visited_ids)
    elif isinstance(value, FunctionType) and not value.__module__.startswith(_LIBRARY_PREFIXES):
        if id(value) not in visited_ids:
            visited_ids.add(id(value))
            names = tuple(_iter_referenced_names(value.__code__))
            cells = tuple(cell.cell_contents for cell in value.__closure__ or ())
            referenced_globals = _look_up_names(value.__globals__, names)
            yield from _iter_dependencies(
                (value.__code__, value.__defaults__, cells, referenced_globals), names, visited_ids
            )
    elif isinstance(value, ModuleType) and not value.__name__.startswith(_LIBRARY_PREFIXES):
        members = tuple(
            member for member in _look_up_names(vars(value), names) if not isinstance(member, ModuleType)
        )
        yield from _iter_dependencies(members, names, visited_ids)
    else:
        yield getattr(value, "__name__", value), getattr(value, "_fields", None)


def _iter_referenced_names(code: CodeType) -> Iterator[str]:
    """Yield the global and attribute names in `code` and its nested code objects."""
    yield from code.co_names
    for inner in code.co_consts:
        if isinstance(inner, CodeType):
            yield from _iter_referenced_names(inner)


def _look_up_names(namespace: dict[str, Any], names: tuple[str, ...]) -> tuple[object, ...]:
    return tuple(namespace[name] for name in names if name in namespace)
