"""Run a network on sliding windows of token ids, and cache its results by prefix."""

from collections import OrderedDict
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from itertools import islice
from threading import Lock

import numpy as np
from threadpoolctl import ThreadpoolController

from lmstudio.core.arrays import BoolArray, FloatArray, IntArray
from lmstudio.core.neural.network import Network, NetworkConfig
from lmstudio.core.progress import Progress
from lmstudio.core.runtime.threads import map_ranges_parallel, split_range

# The columns of a token's statistics: its probability, B(h), and the highest probability of any token.
PROBABILITY, BOUNDARY_MASS, TOP_PROBABILITY = range(3)

_BATCH_TOKEN_COUNT = 512
# The logits of this many tokens take 26 MB for GPT-2.
_PROJECTION_ROW_COUNT = 128
# Statistics take the logits in blocks of this many token ids, which stay in the CPU's cache.
_VOCABULARY_BLOCK_SIZE = 1024
_MAX_CACHED_STATES, _MAX_CACHED_STATISTICS = 30_000, 1_000_000
_MAX_COMPARED_ENTRIES = 16


@dataclass(frozen=True, eq=False)
class Window:
    """Consecutive `ids`, of which those from the index `first_target` onwards are predicted."""

    ids: IntArray
    first_target: int


def create_window(ids: IntArray, target_index: int, config: NetworkConfig) -> tuple[Window, int]:
    """Return the window of the document `ids` that predicts `ids[target_index]`, and its offset in `ids`.

    Windows overlap by half of the context length, and each begins with the start token.
    """
    length, stride = config.context_length, config.context_length // 2
    offset = max(0, -((length - target_index) // stride)) * stride
    window_ids = ids[offset : offset + length + 1].copy()
    window_ids[0] = config.start_id
    return Window(window_ids, length - stride + 1 if offset else 1), offset


class _PrefixCache:
    """An LRU cache of arrays, in which row i depends only on the first i + 1 ids of the key."""

    def __init__(self, max_row_count: int) -> None:
        self._entries: OrderedDict[bytes, FloatArray] = OrderedDict()
        self._free_row_count = max_row_count

    def find_rows(self, ids: IntArray) -> FloatArray | None:
        """Return the rows of the longest prefix of `ids` in an equal or recent key, or None."""
        if (key := ids.tobytes()) in self._entries:
            self._entries.move_to_end(key)
            return self._entries[key]
        prefixes = []
        for other_key, rows in islice(reversed(self._entries.items()), _MAX_COMPARED_ENTRIES):
            length = min(len(ids), len(rows))
            is_equal = np.frombuffer(other_key, ids.dtype, length) == ids[:length]
            prefixes.append(rows[: np.append(is_equal, False).argmin()])
        return max(prefixes, key=len, default=None)

    def store_rows(self, ids: IntArray, rows: FloatArray) -> None:
        self._free_row_count += len(self._entries.pop(ids.tobytes(), ())) - len(rows)
        self._entries[ids.tobytes()] = rows
        while self._free_row_count < 0:
            self._free_row_count += len(self._entries.popitem(last=False)[1])


class NetworkEvaluator:
    """Computes the predictions of `network`. `boundary_mask` marks the token ids that B(h) sums over.

    Threads take turns by batch, so a short request does not wait for the end of a long one.
    """

    def __init__(self, network: Network, boundary_mask: BoolArray) -> None:
        self._network, self._lock, self._thread_pools = network, Lock(), ThreadpoolController()
        self._boundary_weights = np.zeros(len(network.output_embeddings), np.float32)
        self._boundary_weights[: len(boundary_mask)] = boundary_mask
        self._states, self._statistics = (
            _PrefixCache(_MAX_CACHED_STATES),
            _PrefixCache(_MAX_CACHED_STATISTICS),
        )

    def compute_statistics(self, windows: Sequence[Window], progress: Progress) -> list[FloatArray]:
        """Return the statistics of each window, with a row for each of its predicted ids."""
        distinct = {(window.ids.tobytes(), window.first_target): window for window in windows}
        keys = sorted(distinct, key=lambda key: len(key[0]))
        results: dict[tuple[bytes, int], FloatArray] = {}
        batch, completed_size, total_size = [], 0, sum(len(key[0]) for key in keys)
        for key, next_key in zip(keys, [*keys[1:], None], strict=False):
            batch.append(key)
            if next_key and sum(len(distinct[key].ids) for key in (*batch, next_key)) <= _BATCH_TOKEN_COUNT:
                continue
            progress("Scoring", completed_size / total_size)
            with self._lock:
                results |= dict(zip(batch, self._score_batch([distinct[key] for key in batch]), strict=True))
            completed_size += sum(len(key[0]) for key in batch)
            batch.clear()
        return [results[window.ids.tobytes(), window.first_target] for window in windows]

    def iter_distributions(self, window: Window, target_indices: IntArray) -> Iterator[FloatArray]:
        """Yield the distribution over the network's token ids at each of `target_indices` in `window`."""
        with self._lock:
            states = self._compute_states([window.ids[:-1]])[0][target_indices - 1]
        for start, stop in split_range(len(states), _PROJECTION_ROW_COUNT):
            yield from self._project_states(states[start:stop])

    def _score_batch(self, windows: list[Window]) -> list[FloatArray]:
        # A key starts with `first_target`, so that row i is that of ids[i], and is NaN before the first.
        keys = [np.append(np.int32(window.first_target), window.ids[1:]) for window in windows]
        tables, pending = [], []
        for window, key in zip(windows, keys, strict=True):
            table, cached = np.full((len(key), 3), np.nan, np.float32), self._statistics.find_rows(key)
            cached_count = 0 if cached is None else len(cached)
            table[:cached_count] = cached
            tables.append(table)
            if cached_count < len(key):
                pending.append((window.ids, max(cached_count, window.first_target), table))
        if pending:
            all_states = self._compute_states([ids[:-1] for ids, _, _ in pending])
            states = np.concatenate(
                [states[first - 1 :] for states, (_, first, _) in zip(all_states, pending, strict=True)]
            )
            rows = self._summarize_states(states, np.concatenate([ids[first:] for ids, first, _ in pending]))
            for _, first, table in pending:
                table[first:], rows = np.split(rows, [len(table) - first])
        for key, table in zip(keys, tables, strict=True):
            self._statistics.store_rows(key, table)
        return [table[window.first_target :] for window, table in zip(windows, tables, strict=True)]

    def _compute_states(self, sequences: list[IntArray]) -> list[FloatArray]:
        """Return the state after each id of `sequences`. A single sequence extends a cached prefix."""
        results = {}
        for index, ids in enumerate(sequences):
            cached = self._states.find_rows(ids)
            if cached is not None and len(cached) == len(ids):
                results[index] = cached
            elif cached is not None and len(sequences) == 1:
                results[index] = np.vstack([cached, self._network.compute_suffix_states(ids, len(cached))])
        if pending := [index for index in range(len(sequences)) if index not in results]:
            new_states = self._network.compute_states([sequences[index] for index in pending])
            results.update(zip(pending, new_states, strict=True))
        for index, ids in enumerate(sequences):
            self._states.store_rows(ids, results[index])
        return [results[index] for index in range(len(sequences))]

    def _summarize_states(self, states: FloatArray, targets: IntArray) -> FloatArray:
        """Return the statistics of `targets` under softmax(`states` E^T), without storing its rows."""
        embeddings = np.asarray(self._network.output_embeddings)

        def summarize_block(start: int, stop: int) -> FloatArray:
            """Return the highest logit, and exp(logit - highest) in total, at the targets and over B."""
            values = states @ embeddings[start:stop].T
            maxima = values.max(axis=1)
            values -= maxima[:, None]
            np.exp(values, out=values)
            target_values = values[np.arange(len(values)), np.clip(targets - start, 0, stop - start - 1)]
            target_values *= (start <= targets) & (targets < stop)
            return np.array(
                [maxima, values.sum(axis=1), target_values, values @ self._boundary_weights[start:stop]]
            )

        # The idle threads of BLAS would spin while the network runs.
        with self._thread_pools.limit(limits=1, user_api="blas"):
            blocks = map_ranges_parallel(summarize_block, len(embeddings), chunk_size=_VOCABULARY_BLOCK_SIZE)
        maxima, *sums = np.stack(blocks, axis=1)
        total, target, boundary = (np.exp(maxima - maxima.max(axis=0)) * sums).sum(axis=1, dtype=np.float64)
        return np.column_stack([target / total, boundary / total, 1 / total])

    def _project_states(self, states: FloatArray) -> FloatArray:
        """Return softmax(`states` E^T), where E has the output embeddings."""
        values: FloatArray = states @ np.asarray(self._network.output_embeddings).T
        values -= values.max(axis=1, keepdims=True)
        np.exp(values, out=values)
        values /= values.sum(axis=1, keepdims=True)
        return values
