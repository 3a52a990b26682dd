"""Kernels for matrices in compressed sparse row (CSR) form.

Row r has the entries `offsets[r]:offsets[r + 1]` of `columns` and `values`.
"""

import numpy as np

from lmstudio.core.arrays import FloatArray, IntArray
from lmstudio.core.runtime.kernels import kernel


@kernel
def multiply_rows(
    offsets: IntArray,
    columns: IntArray,
    values: FloatArray,
    dense: FloatArray,
    out: FloatArray,
    start: int,
    stop: int,
) -> None:
    """Add `matrix[start:stop] @ dense` to `out[start:stop]`."""
    for row in range(start, stop):
        for entry in range(offsets[row], offsets[row + 1]):
            column, value = columns[entry], values[entry]
            for index in range(dense.shape[1]):
                out[row, index] += value * dense[column, index]


@kernel
def multiply_transposed_rows(
    offsets: IntArray,
    columns: IntArray,
    values: FloatArray,
    dense: FloatArray,
    out: FloatArray,
    start: int,
    stop: int,
) -> None:
    """Add `matrix[start:stop].T @ dense[start:stop]` to `out`.

    The leading and trailing zeros of each row of `dense` are skipped, so one-hot rows are fast.
    """
    for row in range(start, stop):
        first, end = 0, dense.shape[1]
        while first < end and dense[row, first] == 0:
            first += 1
        while first < end and dense[row, end - 1] == 0:
            end -= 1
        for entry in range(offsets[row], offsets[row + 1]):
            column, value = columns[entry], values[entry]
            for index in range(np.uint64(first), np.uint64(end)):
                out[column, index] += value * dense[row, index]


@kernel
def hash_column_order(offsets: IntArray, columns: IntArray) -> IntArray:
    """Return a hash of each row's sequence of columns, with the constants of 64-bit FNV-1a."""
    hashes = np.full(len(offsets) - 1, np.uint64(0xCBF29CE484222325))
    for row in range(len(hashes)):
        for entry in range(offsets[row], offsets[row + 1]):
            hashes[row] = (hashes[row] ^ np.uint64(columns[entry])) * np.uint64(0x100000001B3)
    return hashes
