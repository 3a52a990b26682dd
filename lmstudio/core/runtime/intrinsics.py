"""LLVM intrinsics that numba does not expose, for use in kernels."""

from collections.abc import Callable
from typing import Any, cast

import numba
import numpy as np
from llvmlite import ir
from numba import types
from numba.core import cgutils
from numba.extending import intrinsic


def _define_intrinsic(python_implementation: Callable[..., Any]) -> Callable[[Any], Any]:
    """Return numba's `intrinsic` decorator, or one that substitutes `python_implementation`.

    The substitute is used under NUMBA_DISABLE_JIT=1, and under NUMBA_BOUNDSCHECK=1 so that indices are
    checked.
    """
    if numba.config.DISABLE_JIT or numba.config.BOUNDSCHECK:
        return lambda _: numba.njit(python_implementation)
    return cast(Callable[[Any], Any], intrinsic)


def _copy_elements(target: Any, target_start: Any, source: Any, source_start: Any, size: Any) -> None:
    for offset in range(np.int64(size)):
        target[np.int64(target_start) + offset] = source[np.int64(source_start) + offset]


@_define_intrinsic(lambda array, index: None)
def prefetch(_typing_context: Any, array: Any, index: Any) -> Any:
    """Prefetch `array[index]` into the CPU cache. It is only a hint, so any `index` is safe."""

    def generate_code(context: Any, builder: Any, signature: Any, arguments: Any) -> None:
        int32 = ir.IntType(32)
        function_type = ir.FunctionType(ir.VoidType(), [cgutils.voidptr_t, int32, int32, int32])
        function = cgutils.get_or_insert_function(builder.module, function_type, "llvm.prefetch.p0")
        address = builder.bitcast(
            _get_element_pointer(context, builder, signature.args, arguments), cgutils.voidptr_t
        )
        # The arguments mean: read access, maximum locality, data cache.
        builder.call(function, [address, int32(0), int32(3), int32(1)])

    return types.void(array, index), generate_code


@_define_intrinsic(_copy_elements)
def copy_bytes(
    _typing_context: Any, target: Any, target_start: Any, source: Any, source_start: Any, size: Any
) -> Any:
    """Copy `size` bytes from `source` at `source_start` to `target` at `target_start`.

    Bounds are not checked. A small constant `size` compiles to a single move instruction.
    """

    def generate_code(context: Any, builder: Any, signature: Any, arguments: Any) -> None:
        pointers = (
            _get_element_pointer(context, builder, signature.args[index:], arguments[index:])
            for index in (0, 2)
        )
        cgutils.raw_memcpy(builder, *pointers, context.cast(builder, arguments[4], size, types.intp), 1)

    return types.void(target, target_start, source, source_start, size), generate_code


def _assemble_int64(data: Any, offset: Any) -> Any:
    value = np.int64(0)
    for index in range(8):
        value |= np.int64(data[np.int64(offset) + index]) << (8 * index)
    return value


@_define_intrinsic(_assemble_int64)
def load_int64(_typing_context: Any, data: Any, offset: Any) -> Any:
    """Return the little-endian int64 at the unaligned `offset` of `data`, without a bounds check."""

    def generate_code(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        pointer = _get_element_pointer(context, builder, signature.args, arguments)
        return builder.load(builder.bitcast(pointer, ir.IntType(64).as_pointer()), align=1)

    return types.int64(data, offset), generate_code


def _find_lowest_set_bit(value: Any) -> Any:
    index = np.uint64(0)
    while index < 64 and not value >> index & np.uint64(1):
        index += np.uint64(1)
    return index


@_define_intrinsic(_find_lowest_set_bit)
def count_trailing_zeros(_typing_context: Any, value: Any) -> Any:
    """Return the number of 0 bits below the lowest 1 bit of the uint64 `value`, or 64 for 0."""

    def generate_code(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        return builder.cttz(arguments[0], ir.IntType(1)(0))

    return types.uint64(types.uint64), generate_code


@_define_intrinsic(lambda condition, if_true, if_false: if_true if condition else if_false)
def select_branchless(_typing_context: Any, condition: Any, if_true: Any, if_false: Any) -> Any:
    """Return `if_true` or `if_false`, of one type, by a conditional move that never becomes a branch."""

    def generate_code(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        result = builder.select(*arguments)
        result.set_metadata("unpredictable", builder.module.add_metadata([]))
        return result

    return if_true(types.boolean, if_true, if_true), generate_code


def _get_element_pointer(context: Any, builder: Any, argument_types: Any, values: Any) -> Any:
    """Return a pointer to element `values[1]` of the array `values[0]`."""
    data = context.make_array(argument_types[0])(context, builder, values[0]).data
    return builder.gep(data, [context.cast(builder, values[1], argument_types[1], types.intp)])
