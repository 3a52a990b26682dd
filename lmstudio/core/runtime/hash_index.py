"""A hash table from 64-bit hashes to integers, for batches of lookups."""

import numpy as np

from lmstudio.core.arrays import IntArray
from lmstudio.core.runtime.intrinsics import prefetch
from lmstudio.core.runtime.kernels import inline, kernel

_MULTIPLIER = np.uint64(0x9E3779B97F4A7C15)
_HALF_BITS, _ONE = np.uint64(32), np.uint64(1)
_BATCH_SIZE, _PREFETCH_DISTANCE = np.uint64(2048), np.uint64(32)


class HashIndex:
    """Maps up to `size` results of `update_hash` to values in `range(size)`, by linear probing.

    The high bits of a hash select a slot, which holds its low bits and value + 1. As in KenLM's probing
    format, the keys are not stored: about 64 bits of hash identify one.
    """

    def __init__(self, size: int) -> None:
        self._table, self._value_bits = np.zeros(2 * size + 1, np.uint64), np.uint64(size.bit_length())

    def insert(self, hashes: IntArray, values: IntArray) -> None:
        """Add `hashes` with their int32 `values`. Only one thread may insert at a time."""
        _probe_table(self._table, self._value_bits, hashes, values, True)

    def find_values(self, hashes: IntArray) -> IntArray:
        """Return the int32 value of each of `hashes`, or -1."""
        values = np.empty(len(hashes), np.int32)
        _probe_table(self._table, self._value_bits, hashes, values, False)
        return values


@inline
def update_hash(state: np.uint64, item: np.uint64) -> np.uint64:
    """Return the hash of a sequence whose last `item` follows items with the hash `state`, initially 0."""
    state = ((state ^ item) + _MULTIPLIER) * _MULTIPLIER
    return (state ^ state >> _HALF_BITS) * _MULTIPLIER


@kernel
def _probe_table(
    table: IntArray, value_bits: np.uint64, hashes: IntArray, values: IntArray, is_insertion: bool
) -> None:
    """Insert `hashes` and `values` into `table`, or write the value of each of `hashes` to `values`.

    Each round probes one slot for every unresolved hash of a batch, so no branch depends on the table.
    """
    slot_count, value_mask = np.uint64(len(table)), (_ONE << value_bits) - _ONE
    slots, indices = np.zeros(_BATCH_SIZE + _PREFETCH_DISTANCE, np.uint32), np.empty(_BATCH_SIZE, np.uint64)
    for first in range(np.uint64(0), np.uint64(len(hashes)), _BATCH_SIZE):
        pending_count = min(_BATCH_SIZE, np.uint64(len(hashes)) - np.uint64(first))
        for position in range(pending_count):
            indices[position] = first + position
            slots[position] = (hashes[first + position] >> _HALF_BITS) * slot_count >> _HALF_BITS
        while pending_count:
            next_count = np.uint64(0)
            for position in range(pending_count):
                prefetch(table, slots[position + _PREFETCH_DISTANCE])
                index, slot = indices[position], slots[position]
                entry, fingerprint = table[slot], hashes[index] << value_bits
                is_occupied = np.uint64(entry != 0)
                if is_insertion:
                    table[slot] = entry | (fingerprint | np.uint64(values[index] + 1)) & is_occupied - _ONE
                else:
                    values[index] = np.int64(entry & value_mask) - 1
                    is_occupied &= np.uint64(entry ^ fingerprint > value_mask)
                indices[next_count], slots[next_count] = (
                    index,
                    (slot + _ONE) * np.uint64(slot + _ONE < slot_count),
                )
                next_count += is_occupied
            pending_count = next_count
