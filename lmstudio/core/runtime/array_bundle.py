"""Pass many arrays to a kernel as one argument. Unboxing twenty arrays costs more than scoring a word."""

from types import SimpleNamespace
from typing import Any

from numba import typeof, types
from numba.experimental import structref

from lmstudio.core.runtime.kernels import kernel


@structref.register
class _BundleType(types.StructRef):  # type: ignore[misc]
    pass


class _Bundle(structref.StructRefProxy):  # type: ignore[misc]
    def __new__(cls, contents: Any) -> Any:
        """Return a plain namespace under NUMBA_DISABLE_JIT. Compiled code uses its own constructor."""
        return SimpleNamespace(contents=contents)


structref.define_proxy(_Bundle, _BundleType, ["contents"])


@kernel
def create_bundle(contents: Any) -> Any:
    """Return an object whose attribute `contents` can be read in a kernel."""
    return _Bundle(contents)


def compile_for_arguments(function: Any, *arguments: Any) -> Any:
    """Return `function` compiled for the types of `arguments`, without per-call type dispatch."""
    return function.compile(tuple(map(typeof, arguments))) if hasattr(function, "compile") else function
