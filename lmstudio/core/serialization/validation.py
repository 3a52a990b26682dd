"""Assertions for the `validate()` methods of stored classes.

Each takes the `instance` being validated and a `name` for the value, written with the stored field names.
"""

import operator
from collections.abc import Sequence
from typing import Any

import numpy as np
from numpy.typing import ArrayLike, DTypeLike, NDArray


class ValidationError(ValueError):
    """A field of a stored object is out of range or inconsistent with another field."""

    def __init__(self, instance: object, name: str, value: object, expected: object) -> None:
        super().__init__(f"Invalid {type(instance).__name__}: {name}={value}, expected {expected}")


def require_equal(instance: object, name: str, value: object, expected: object) -> None:
    """Require that `value` equals `expected`."""
    require_one_of(instance, name, value, [expected])


def require_one_of(instance: object, name: str, value: object, choices: Sequence[object]) -> None:
    """Require that `value` equals one of `choices`."""
    if value not in choices:
        raise ValidationError(instance, name, value, " or ".join(map(str, choices)))


def require_range(
    instance: object,
    name: str,
    values: ArrayLike,
    *,
    gt: float | None = None,
    ge: float | None = None,
    lt: float | None = None,
    le: float | None = None,
) -> None:
    """Require that a number, or every element of an array, satisfies the given bounds. NaN never does."""
    array = np.asarray(values)
    for bound, compare, symbol, reduce in (
        (gt, operator.gt, ">", np.min),
        (ge, operator.ge, ">=", np.min),
        (lt, operator.lt, "<", np.max),
        (le, operator.le, "<=", np.max),
    ):
        if bound is not None and array.size and not compare(extreme := reduce(array), bound):
            label = f"{reduce.__name__}({name})" if array.ndim else name
            raise ValidationError(instance, label, extreme, f"{symbol} {bound}")


def require_array(
    instance: object, name: str, array: NDArray[Any], dtype: DTypeLike, shape: tuple[int, ...]
) -> None:
    """Require that `array` has exactly this `dtype` and `shape`."""
    require_equal(instance, f"{name}.dtype", array.dtype, np.dtype(dtype))
    require_equal(instance, f"{name}.shape", array.shape, shape)


def require_offsets(instance: object, name: str, offsets: NDArray[Any], total: int) -> None:
    """Require that `offsets` partitions `total` items into consecutive ranges."""
    require_equal(instance, f"{name}.ndim", offsets.ndim, 1)
    require_range(instance, f"len({name})", len(offsets), gt=0)
    require_equal(instance, f"{name}[0]", offsets[0], 0)
    require_equal(instance, f"{name}[-1]", offsets[-1], total)
    decrease_count = np.count_nonzero(offsets[:-1] > offsets[1:])
    require_equal(instance, f"count({name}[i] > {name}[i + 1])", decrease_count, 0)
