"""Array type aliases and helpers, and the base class of results that threads may share."""

from functools import cached_property
from typing import Any

import numpy as np
from numpy.typing import NDArray

IntArray = NDArray[np.integer[Any]]
FloatArray = NDArray[np.floating[Any]]
BoolArray = NDArray[np.bool_]
ByteArray = NDArray[np.uint8]


class ReadOnlyArrays:
    """Base class of frozen dataclasses that makes their arrays read-only, including those in tuples."""

    def __post_init__(self) -> None:
        for value in vars(self).values():
            for item in value if isinstance(value, tuple) else (value,):
                if isinstance(item, np.ndarray):
                    item.setflags(write=False)

    def __getstate__(self) -> dict[str, Any]:
        """Omit cached properties, which can be recomputed and may hold closures that cannot be pickled."""
        return {
            name: value
            for name, value in vars(self).items()
            if not isinstance(getattr(type(self), name, None), cached_property)
        }

    def __setstate__(self, state: dict[str, Any]) -> None:
        vars(self).update(state)
        ReadOnlyArrays.__post_init__(self)


def lengths_to_offsets(lengths: IntArray | BoolArray, dtype: type[np.integer[Any]] = np.int64) -> IntArray:
    """Return the start offset of each run in `lengths`, followed by the total length."""
    offsets = np.zeros(len(lengths) + 1, dtype)
    np.cumsum(lengths, out=offsets[1:])
    return offsets


def are_valid_indices(indices: IntArray, size: int) -> bool:
    """Return whether `indices` is one-dimensional and within `range(size)`."""
    return indices.ndim == 1 and (len(indices) == 0 or bool(indices.min() >= 0 and indices.max() < size))
