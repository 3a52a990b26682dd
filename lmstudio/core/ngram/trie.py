"""A trie of n-grams, stored as one pair of sorted integer arrays per order.

A node is an n-gram's index within its order. The empty context is node 0 of order 0, and a unigram's node is
its word id. A trie contains the prefix and the suffix of each of its n-grams.
"""

from dataclasses import dataclass
from itertools import pairwise

import numpy as np

from lmstudio.core.arrays import IntArray, ReadOnlyArrays
from lmstudio.core.ngram.formulas import register_formula
from lmstudio.core.progress import Progress, ignore_progress
from lmstudio.core.runtime.intrinsics import prefetch, select_branchless
from lmstudio.core.runtime.kernels import kernel
from lmstudio.core.runtime.threads import map_ranges_parallel
from lmstudio.core.serialization.stored_names import stored
from lmstudio.core.serialization.validation import require_array, require_offsets
from lmstudio.core.tokenization.vocabulary import START

MISSING = -1


@stored("Level", "starts words")
@dataclass(frozen=True, eq=False)
class Level(ReadOnlyArrays):
    """One order in CSR format: context h's successors are `words[starts[h]:starts[h + 1]]`, ascending.

    Both arrays are int32.
    """

    starts: IntArray
    words: IntArray

    @classmethod
    def create_unigrams(cls, size: int) -> Level:
        return cls(np.array([0, size], np.int32), np.arange(size, dtype=np.int32))

    def __len__(self) -> int:
        return len(self.words)

    @property
    def context_count(self) -> int:
        return len(self.starts) - 1

    def get_children(self, context: int) -> slice:
        return slice(int(self.starts[context]), int(self.starts[context + 1]))

    def find_nodes(self, contexts: IntArray, words: IntArray) -> IntArray:
        """Return the node of each of `words` after the corresponding entry of `contexts`, or MISSING."""
        nodes = np.array(contexts, np.int32)
        _find_children(self.starts, self.words, nodes, np.array(words, np.int32))
        return nodes

    def find_parents(self, nodes: IntArray) -> IntArray:
        """Return the context of each of `nodes`, which must be ascending."""
        parents = np.array(nodes, np.int32)
        if len(parents):
            _find_parents(self.starts, parents, int(np.searchsorted(self.starts, parents[0], "right")) - 1)
        return parents


Trie = tuple[Level, ...]


def require_level(instance: object, name: str, level: Level, context_count: int) -> None:
    """Require that kernels can follow the offsets of `level`, which is the field `name` of `instance`."""
    require_array(instance, f"{name}.starts", level.starts, np.int32, (context_count + 1,))
    require_array(instance, f"{name}.words", level.words, np.int32, (level.words.size,))
    require_offsets(instance, f"{name}.starts", level.starts, len(level))


def match_ngrams(trie: Trie, tokens: IntArray) -> IntArray:
    """Return nodes[n - 1, i], the n-gram that ends at `tokens[i]`, or MISSING. None extends past `<s>`."""
    nodes = np.empty((len(trie), len(tokens)), np.int32)
    nodes[0] = tokens
    for lower_index, level in enumerate(trie[1:]):
        extend_matches(level.starts, level.words, nodes, lower_index)
    return nodes


def find_ngram_nodes(trie: Trie, rows: IntArray) -> IntArray:
    """Return the node of each of `rows` of word ids, or MISSING."""
    nodes = rows[:, 0]
    for column in range(1, rows.shape[1]):
        nodes = trie[column].find_nodes(nodes, rows[:, column])
    return nodes


def get_ngram_rows(trie: Trie, order: int, start: int, stop: int) -> IntArray:
    """Return the word ids of nodes `start` to `stop` of `order`, one row per n-gram."""
    rows = np.empty((order, stop - start), np.int32)
    nodes: IntArray = np.arange(start, stop, dtype=np.int32)
    for column in range(order - 1, 0, -1):
        trie[column].words.take(nodes, out=rows[column], mode="wrap")
        nodes = trie[column].find_parents(nodes)
    rows[0] = nodes
    return rows.T


def compute_suffix_links(trie: Trie, progress: Progress = ignore_progress) -> tuple[IntArray, ...]:
    """Return, for each n-gram of `trie`, the node of the n-gram without its first word."""
    links: list[IntArray] = [np.zeros(len(trie[0]), np.int32)]
    for lower, level in pairwise(trie):

        def link_range(start: int, stop: int, lower: Level = lower, level: Level = level) -> IntArray:
            return lower.find_nodes(
                links[-1][level.find_parents(np.arange(start, stop))], level.words[start:stop]
            )

        chunks = map_ranges_parallel(link_range, len(level), progress, "Linking n-grams")
        links.append(np.concatenate([np.empty(0, np.int32), *chunks]))
    return tuple(links)


@register_formula
def find_child(starts: IntArray, words: IntArray, context: int, word: int) -> int:
    """Return the node of `word` after `context`, or MISSING, by binary search."""
    low, size = np.int64(starts[context]), np.int64(starts[context + 1] - starts[context])
    while size > 1:
        half = size >> 1
        prefetch(words, low + (half >> 1))
        prefetch(words, low + half + (half >> 1))
        low += half * (words[np.uint64(low + half)] <= word)
        size -= half
    return int(low) if size and words[low] == word else MISSING


@kernel
def _find_children(starts: IntArray, words: IntArray, nodes: IntArray, target_words: IntArray) -> None:
    """Replace each context in `nodes` by its child for `target_words`, or MISSING.

    A batch of branchless binary searches advances in lockstep, so that their cache misses overlap.
    """
    if len(words) == 0:
        nodes[:] = MISSING
        return
    batch_size, one = 128, np.uint64(1)
    work = np.empty((4, batch_size), np.uint32)
    query_indices, lows, sizes, active = work[0], work[1], work[2], work[3]
    targets = np.empty(batch_size, np.int32)
    for first in range(0, len(nodes), batch_size):
        search_count = active_count = np.uint64(0)
        for i in range(np.uint64(first), np.uint64(min(first + batch_size, len(nodes)))):
            prefetch(starts, nodes[i])
            query_indices[search_count] = i
            search_count += np.uint64(nodes[i] != MISSING)
        for k in range(search_count):
            context = np.uint64(nodes[query_indices[k]])
            low, size = np.uint64(starts[context]), np.uint64(starts[context + one] - starts[context])
            prefetch(words, low + (size >> one))
            lows[k], sizes[k], targets[k], active[active_count] = low, size, target_words[query_indices[k]], k
            active_count += np.uint64(size > one)
        while active_count:
            next_count = np.uint64(0)
            for slot in range(active_count):
                k = active[slot]
                low, half = np.uint64(lows[k]), np.uint64(sizes[k]) >> one
                low, size = (
                    select_branchless(words[low + half] <= targets[k], low + half, low),
                    sizes[k] - half,
                )
                prefetch(words, low + (size >> one))
                lows[k], sizes[k], active[next_count] = low, size, k
                next_count += np.uint64(size > one)
            active_count = next_count
        for k in range(search_count):
            # A context without children may start at the end of `words`.
            low = min(np.uint64(lows[k]), np.uint64(len(words) - 1))
            is_match = (words[low] == targets[k]) & (sizes[k] > 0)
            nodes[query_indices[k]] = select_branchless(is_match, np.int64(low), MISSING)


@kernel
def extend_matches(starts: IntArray, words: IntArray, nodes: IntArray, lower_index: int) -> None:
    """Fill row `lower_index` + 1 of `nodes`: the child, by token i, of the match that ends at i - 1."""
    tokens, contexts, extended = nodes[0], nodes[lower_index], nodes[lower_index + 1]
    extended[:1] = MISSING
    for i in range(np.uint64(1), np.uint64(len(tokens))):
        # A stored n-gram's suffix is also stored, so most long n-grams of a new text need no search.
        context = contexts[i - np.uint64(1)]
        extended[i] = context if (tokens[i] != START) & (contexts[i] != MISSING) else MISSING
    _find_children(starts, words, extended, tokens)


@kernel
def _find_parents(starts: IntArray, nodes: IntArray, parent: int) -> None:
    """Replace each of the ascending `nodes` by the h for which starts[h] <= node < starts[h + 1]."""
    for i in range(len(nodes)):
        while starts[parent + 1] <= nodes[i]:
            parent += 1
        nodes[i] = parent
