import ctypes
import os

import numpy as np
import psutil
import pytest

from lmstudio.core.errors import LimitError
from lmstudio.core.progress import ignore_progress
from lmstudio.core.runtime import scratch as scratch_module
from lmstudio.core.runtime.scratch import (
    IN_MEMORY,
    ScratchAllocator,
    get_allocator,
    require_disk_space,
    take_elements,
)
from lmstudio.core.runtime.threads import map_ranges_parallel


@pytest.mark.parametrize("block_bytes", [None, 1, 1000, 10**9])
@pytest.mark.parametrize("overwrite_indices", [False, True])
@pytest.mark.parametrize("size", [0, 5000])
def test_take_elements_equals_indexing_for_any_block_size(block_bytes, overwrite_indices, size):
    rng, scratch = np.random.default_rng(0), ScratchAllocator(block_bytes)
    table, indices = scratch.zeros(999, np.float32), scratch.zeros(size, np.int32)
    table[:], indices[:] = rng.random(999), rng.integers(999, size=size)
    expected = table[indices]
    actual = take_elements(table, indices, overwrite_indices=overwrite_indices)
    assert np.array_equal(actual, expected)
    assert get_allocator(actual[1:]) is (scratch if block_bytes else IN_MEMORY)


@pytest.mark.skipif(
    os.name == "nt" and hasattr(ctypes.CDLL("ntdll"), "wine_get_version"), reason="Wine releases no pages"
)
def test_wrap_progress_releases_pages_and_preserves_values():
    scratch, process, rss_samples = ScratchAllocator(1 << 20), psutil.Process(), []
    array, initial_rss = scratch.zeros(200 << 20, np.uint8), process.memory_info().rss

    def fill_range(start, stop):
        array[start:stop] = 7
        rss_samples.append(process.memory_info().rss)

    map_ranges_parallel(fill_range, len(array), scratch.wrap_progress(ignore_progress), chunk_size=1 << 19)
    assert max(rss_samples) - initial_rss < 80 << 20
    assert array[:: 1 << 20].tolist() == [7] * 200


@pytest.mark.skipif(os.name != "posix", reason="Windows shows the name until the file is closed")
def test_scratch_file_is_unlinked(tmp_path, monkeypatch):
    monkeypatch.setattr(scratch_module, "get_scratch_directory", lambda: str(tmp_path))
    array = ScratchAllocator(1).zeros((100, 3), np.int32)
    assert (array.shape, list(tmp_path.iterdir())) == ((100, 3), [])


def test_scratch_errors_mention_tmpdir(tmp_path, monkeypatch):
    with pytest.raises(LimitError, match=r"GB free.*TMPDIR"):
        require_disk_space("Training", 1e18)
    monkeypatch.setattr(scratch_module, "get_scratch_directory", lambda: str(tmp_path / "gone"))
    with pytest.raises(LimitError, match=r"cannot make a scratch file.*TMPDIR"):
        ScratchAllocator(1).zeros(1, np.int32)
