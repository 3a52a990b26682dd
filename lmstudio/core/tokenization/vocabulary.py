"""The mapping between words and integer ids."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np
import polars as pl

from lmstudio.core.arrays import BoolArray, IntArray
from lmstudio.core.runtime.kernels import kernel
from lmstudio.core.serialization.stored_names import stored
from lmstudio.core.serialization.validation import require_equal

UNKNOWN, START, END = 0, 1, 2
MARKERS = ("<unk>", "<s>", "</s>")


@stored("Vocabulary", "words")
@dataclass(frozen=True, eq=False)
class Vocabulary:
    """The three markers followed by the words in code point order, so that ids are independent of token
    order.
    """

    words: pl.Series

    @classmethod
    def from_words(cls, words: pl.Series) -> Vocabulary:
        """Build a vocabulary from `words`, which may be unsorted and contain duplicates and markers."""
        words = words.cast(pl.String).unique()
        regular_words = words.filter(~words.is_in(MARKERS)).sort()
        return cls(pl.concat([pl.Series(MARKERS), regular_words], rechunk=True).rename("word"))

    def __len__(self) -> int:
        return len(self.words)

    def __getitem__(self, word_id: int | np.integer) -> str:
        return str(self.words[int(word_id)])

    @cached_property
    def _index(self) -> _WordIndex:
        return _WordIndex(self.words)

    @cached_property
    def has_letters(self) -> BoolArray:
        """A mask that excludes punctuation, numbers and markers."""
        letters: BoolArray = self.words.str.contains(r"\p{L}").to_numpy() & (
            np.arange(len(self)) >= len(MARKERS)
        )
        letters.flags.writeable = False
        return letters

    def get_ids(self, words: pl.Series) -> IntArray:
        """Return the int32 id of each of `words`, or `UNKNOWN`."""
        return self._index.find_indices(words.cast(pl.String))

    def validate(self) -> None:
        require_equal(self, "words.dtype", self.words.dtype, pl.String)
        require_equal(self, "words.null_count()", self.words.null_count(), 0)
        require_equal(self, f"words[:{len(MARKERS)}]", tuple(self.words[: len(MARKERS)]), MARKERS)
        regular_words = self.words[len(MARKERS) :]
        require_equal(
            self, "count(words[i] >= words[i + 1])", (regular_words[:-1] >= regular_words[1:]).sum(), 0
        )


def find_word_indices(distinct: pl.Series, words: pl.Series) -> IntArray:
    """Return the index of each of `words` in `distinct`, which must contain them all."""
    return _WordIndex(distinct).find_indices(words)


class _WordIndex:
    """A hash table of distinct words. It builds in milliseconds, and is faster than a join or a binary
    search.
    """

    def __init__(self, distinct: pl.Series) -> None:
        self._words, self._hashes = distinct, _hash_words(distinct)
        self._table = np.zeros(1 << (len(distinct) * 3 // 2).bit_length(), np.int32)
        _probe_table(self._table, self._hashes, self._hashes, True)

    def find_indices(self, words: pl.Series) -> IntArray:
        """Return the int32 index of each of `words`, or 0 for a missing word."""
        indices = _probe_table(self._table, self._hashes, _hash_words(words), False)
        indices *= self._words.gather(indices).eq_missing(words).to_numpy()
        return indices


def _hash_words(words: pl.Series) -> IntArray:
    hashes = words.hash().to_numpy().view(np.int64)
    hashes.flags.writeable = False
    return hashes


@kernel
def _probe_table(table: IntArray, stored_hashes: IntArray, query_hashes: IntArray, insert: bool) -> IntArray:
    """Insert `query_hashes` into `table`, or return their indices in `stored_hashes` (0 if missing).

    `table` uses linear probing. A slot holds 1 + an index into `stored_hashes`, or 0 if it is empty.
    """
    indices, mask = np.zeros(0 if insert else len(query_hashes), np.int32), len(table) - 1
    for query_index in range(len(query_hashes)):
        slot = query_hashes[query_index] & mask
        while table[slot] and (insert or stored_hashes[table[slot] - 1] != query_hashes[query_index]):
            slot = (slot + 1) & mask
        if insert:
            table[slot] = query_index + 1
        else:
            indices[query_index] = max(table[slot] - 1, 0)
    return indices
