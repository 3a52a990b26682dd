import numpy as np
import pytest

from lmstudio.core.runtime.hash_index import HashIndex


@pytest.mark.parametrize("size", [0, 1, 7, 8, 5000])
@pytest.mark.parametrize("high_bits", [0, 0xFFFFFF << 40], ids=["uniform", "all in the last slot"])
def test_find_values_returns_inserted_values_or_minus_one(size, high_bits):
    rng = np.random.default_rng(size)
    hashes = rng.integers(2**64, size=size + 50, dtype=np.uint64) | np.uint64(high_bits)
    values, index = rng.permutation(size).astype(np.int32), HashIndex(size)
    index.insert(hashes[:size], values)
    assert index.find_values(hashes).tolist() == [*values, *[-1] * 50]
