"""The memory budget of training, and the choice between memory and scratch files."""

import math
import re
from dataclasses import dataclass

import psutil

from lmstudio.core.errors import OptionError
from lmstudio.core.runtime.memory import get_available_bytes
from lmstudio.core.runtime.scratch import IN_MEMORY, ScratchAllocator, get_free_disk_bytes, require_disk_space

# The memory of the interpreter and libraries before any text is read.
_BASELINE_BYTES = 300e6
# Peak memory of reading, as a multiple of the shard size, including the prefetched shard.
_READING_FACTOR = 16
_SIZE_PATTERN = re.compile(r"(\d+\.?\d*|\.\d+)\s*(?:([KMGT])I?B?|(%)|B?)")


@dataclass(frozen=True)
class MemoryBudget:
    """Memory limits: `working_bytes` for the training arrays, and `total_bytes` for the process."""

    working_bytes: int
    total_bytes: float

    @classmethod
    def from_limit(cls, memory: str | None) -> MemoryBudget:
        """Create a budget from the optional process limit `memory` and the available memory."""
        total_bytes = parse_memory(memory) if memory else math.inf
        working_bytes = min(max(total_bytes - _BASELINE_BYTES, total_bytes / 4), 0.85 * get_available_bytes())
        return cls(max(int(working_bytes), 1), total_bytes)

    @property
    def shard_bytes(self) -> int:
        return max(self.working_bytes // _READING_FACTOR, 1 << 20)

    @property
    def block_bytes(self) -> int:
        """The size of a randomly accessed block: half of the remaining budget.

        A large vocabulary reduces the remainder. The other half is for sequentially accessed ranges.
        """
        remaining_bytes = min(self.working_bytes, self.total_bytes - psutil.Process().memory_info().rss)
        return int(max(remaining_bytes / 2, self.working_bytes / 8, 1))

    def select_storage(
        self, task_name: str, expected_bytes: int, text_storage: ScratchAllocator
    ) -> ScratchAllocator:
        """Return the storage for arrays of `expected_bytes`, given that the text is in `text_storage`.

        A text without repeated n-grams needs twice `expected_bytes`. Memory is used without that margin only
        if disk space is insufficient.
        """
        if (
            not text_storage.is_on_disk
            and expected_bytes <= self.working_bytes
            and (2 * expected_bytes <= self.working_bytes or expected_bytes > get_free_disk_bytes())
        ):
            return IN_MEMORY
        require_disk_space(task_name, expected_bytes)
        scratch = text_storage if text_storage.is_on_disk else ScratchAllocator(self.block_bytes)
        scratch.block_bytes = self.block_bytes
        return scratch


def parse_memory(text: str) -> int:
    """Return the bytes that `text` specifies, such as 1G, 500M, 1.5 GiB or 50%.

    A number below 1e6 without a unit is rejected, since the unit was probably omitted by mistake.
    """
    match = _SIZE_PATTERN.fullmatch(text.strip().upper())
    if match and match[3]:
        byte_count = float(match[1]) / 100 * psutil.virtual_memory().total
    elif match and (match[2] or float(match[1]) >= 1e6):
        byte_count = float(match[1]) * 1024 ** " KMGT".index(match[2] or " ")
    else:
        byte_count = 0
    if not 1 <= byte_count < 1e18:
        raise OptionError(f"`memory` must be a size with its unit, such as 500M, 4G or 50%, not {text!r}")
    return int(byte_count)
