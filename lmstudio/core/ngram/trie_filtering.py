"""Trie construction from a subset of another trie, for cutoffs and pruning.

A filtered trie uses the same storage as its source, in memory or in scratch files.
"""

from collections.abc import Sequence
from typing import Any

import numpy as np

from lmstudio.core.arrays import BoolArray, IntArray
from lmstudio.core.ngram.trie import Level, Trie
from lmstudio.core.progress import Progress, create_subrange
from lmstudio.core.runtime.scratch import get_allocator, take_elements
from lmstudio.core.runtime.threads import map_ranges_parallel, split_range

DROPPING_STAGE = "Dropping n-grams"


class NgramSelection:
    """A `mask` over one order's n-grams. `ranks[node]` counts the selected nodes before it: its new index."""

    def __init__(self, mask: BoolArray, progress: Progress) -> None:
        self.mask, self.progress = mask, get_allocator(mask).wrap_progress(create_subrange(progress, 0, 0))
        self.ranks: IntArray = get_allocator(mask).zeros(len(mask) + 1, np.int32)
        for start, stop in split_range(len(mask)):
            self.progress(DROPPING_STAGE)
            np.cumsum(mask[start:stop], out=self.ranks[start + 1 : stop + 1])
            self.ranks[start + 1 : stop + 1] += self.ranks[start]

    @classmethod
    def from_min_count(cls, counts: IntArray, min_count: int, progress: Progress) -> NgramSelection:
        mask = get_allocator(counts).zeros(len(counts), np.bool_)

        def compare_range(start: int, stop: int) -> None:
            mask[start:stop] = counts[start:stop] >= min_count

        map_ranges_parallel(
            compare_range,
            len(mask),
            get_allocator(mask).wrap_progress(create_subrange(progress, 0, 0)),
            DROPPING_STAGE,
        )
        return cls(mask, progress)

    def apply(self, values: np.ndarray) -> Any:
        """Return `values[mask]`, followed by any trailing items, such as the last of a level's `starts`."""
        size = int(self.ranks[-1])
        selected = get_allocator(values).zeros(
            (size + len(values) - len(self.mask), *values.shape[1:]), values.dtype
        )
        selected[size:] = values[len(self.mask) :]

        def copy_range(start: int, stop: int) -> None:
            selected[self.ranks[start] : self.ranks[stop]] = values[start:stop].compress(
                self.mask[start:stop], 0
            )

        map_ranges_parallel(copy_range, len(self.mask), self.progress, DROPPING_STAGE)
        return selected


def filter_trie(
    trie: Trie, suffixes: Sequence[IntArray], selections: Sequence[NgramSelection]
) -> tuple[Trie, tuple[IntArray, ...]]:
    """Return the trie and suffix links of the n-grams in `selections`.

    The selections must include all unigrams, and the prefix and suffix of every selected n-gram.
    """
    levels, links = [trie[0]], [suffixes[0]]
    for level, level_suffixes, contexts, ngrams in zip(
        trie[1:], suffixes[1:], selections, selections[1:], strict=False
    ):
        links.append(
            take_elements(
                contexts.ranks,
                ngrams.apply(level_suffixes),
                ngrams.progress,
                DROPPING_STAGE,
                overwrite_indices=True,
            )
        )
        starts = take_elements(
            ngrams.ranks,
            contexts.apply(level.starts),
            ngrams.progress,
            DROPPING_STAGE,
            overwrite_indices=True,
        )
        levels.append(Level(starts, ngrams.apply(level.words)))
    return tuple(levels), tuple(links)
