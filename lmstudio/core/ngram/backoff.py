"""Back-off weights: alpha(h) = g(h) / (1 - sum of p(w|h') over S(h))."""

from collections.abc import Callable, Sequence
from itertools import pairwise

import numpy as np

from lmstudio.core.arrays import FloatArray, IntArray
from lmstudio.core.ngram.formulas import compute_backoff_weight, compute_reserved_mass
from lmstudio.core.ngram.trie import Trie
from lmstudio.core.progress import Progress, create_subrange, ignore_progress
from lmstudio.core.runtime.kernels import kernel
from lmstudio.core.runtime.scratch import get_allocator, take_elements
from lmstudio.core.runtime.threads import CHUNK_SIZE, map_parallel, split_range

_MIN_RESERVED_MASS = 1e-9
_STAGE = "Weighing contexts"


def compute_backoff_weights(
    trie: Trie,
    suffixes: Sequence[IntArray],
    probabilities: Sequence[FloatArray],
    reserved_masses: Sequence[FloatArray],
    unigram_mass: float,
    progress: Progress = ignore_progress,
) -> list[FloatArray]:
    """Return alpha(h) for the contexts of each order from 2, given g(h) in `reserved_masses`.

    The 1 in the denominator is replaced by the actual sum of the stored lower-order distribution. Otherwise
    float32 rounding would dominate a denominator near 0, as after a word with one dominant successor.
    """

    def compute_order(
        n: int, lower_masses: FloatArray, step_progress: Progress
    ) -> tuple[FloatArray, FloatArray]:
        starts = trie[n].starts
        weights = get_allocator(starts).zeros(trie[n].context_count, np.float32)
        lower_probabilities = take_elements(
            probabilities[n - 1], suffixes[n], create_subrange(step_progress, 0, 0.3), _STAGE
        )
        masses = take_elements(
            lower_masses, suffixes[n - 1], create_subrange(step_progress, 0.3, 0.5), _STAGE
        )

        def compute_range(first: int, last: int) -> None:
            contexts, edges = slice(first, last), starts[first : last + 1]
            seen_probabilities = lower_probabilities[edges[0] : edges[-1]].astype(np.float64)
            _fill_backoff_weights(
                edges,
                seen_probabilities,
                reserved_masses[n][contexts].astype(np.float64),
                masses[contexts],
                weights[contexts],
            )
            if n + 1 < len(trie):
                masses[contexts] = (
                    _sum_context_range(edges, probabilities[n]) + weights[contexts] * masses[contexts]
                )

        map_context_ranges(compute_range, starts, create_subrange(step_progress, 0.5, 1), _STAGE)
        return weights, masses

    masses: FloatArray = np.array([unigram_mass])
    result = []
    for n in range(1, len(trie)):
        weights, masses = compute_order(
            n, masses, create_subrange(progress, n / len(trie), (n + 1) / len(trie))
        )
        result.append(weights)
    return result


def compute_reserved_masses(
    trie: Trie, probabilities: Sequence[FloatArray], progress: Progress = ignore_progress
) -> list[FloatArray]:
    """Return g(h) = 1 - sum of p(w|h) over S(h), floored so that no word has probability 0."""
    return [
        np.maximum(
            1 - sum_by_context(level.starts, level_probabilities, progress=progress), _MIN_RESERVED_MASS
        )
        for level, level_probabilities in zip(trie, probabilities, strict=True)
    ]


def sum_by_context(starts: IntArray, values: np.ndarray, progress: Progress = ignore_progress) -> FloatArray:
    """Return the sum of `values` over the n-grams of each context in `starts`."""
    sums = np.empty(len(starts) - 1)

    def sum_range(first: int, last: int) -> None:
        sums[first:last] = _sum_context_range(starts[first : last + 1], values)

    map_context_ranges(sum_range, starts, progress, "Summing over contexts")
    return sums


def map_context_ranges(
    function: Callable[[int, int], None], starts: IntArray, progress: Progress, stage: str
) -> None:
    """Call `function(first, last)` in parallel on context ranges whose n-grams fit the CPU cache."""
    progress, boundaries = get_allocator(starts).wrap_progress(progress), {len(starts) - 1}
    for first, last in split_range(len(starts) - 1, 16 * CHUNK_SIZE):
        progress(stage, 0)
        chunk_starts = np.array(range(starts[first], starts[last], CHUNK_SIZE), np.int32)
        boundaries.update(
            range(first, last, CHUNK_SIZE), (first + starts[first:last].searchsorted(chunk_starts)).tolist()
        )
    list(
        map_parallel(
            lambda index_range: function(*index_range), pairwise(sorted(boundaries)), progress, stage
        )
    )


def _sum_context_range(starts: IntArray, values: np.ndarray) -> FloatArray:
    """Return the sum of `values` for each of the consecutive contexts in `starts`."""
    sums = np.empty(len(starts) - 1)
    _sum_segments(starts, values[starts[0] : starts[-1]].astype(np.float64), sums)
    return sums


@kernel
def _fill_backoff_weights(
    starts: IntArray,
    lower_probabilities: FloatArray,
    reserved_masses: FloatArray,
    unseen_masses: FloatArray,
    weights: FloatArray,
) -> None:
    """Write alpha(h) to `weights`.

    `unseen_masses` holds the total of p(.|h') on entry, and alpha's denominator on return.
    """
    for context in range(len(weights)):
        seen_probabilities = lower_probabilities[
            starts[context] - starts[0] : starts[context + 1] - starts[0]
        ]
        unseen_masses[context] = compute_reserved_mass(seen_probabilities, unseen_masses[context])
        weights[context] = compute_backoff_weight(reserved_masses[context], unseen_masses[context])


@kernel
def _sum_segments(starts: IntArray, terms: FloatArray, sums: FloatArray) -> None:
    """Compute sums[h] = the sum of `terms` over the n-grams of context h."""
    for context in range(len(sums)):
        total = 0.0
        for node in range(starts[context] - starts[0], starts[context + 1] - starts[0]):
            total += terms[node]
        sums[context] = total
