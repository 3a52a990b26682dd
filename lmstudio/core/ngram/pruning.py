"""Entropy pruning (Stolcke 1998): removal of the n-grams that change the model least."""

import math
from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import partial
from typing import Literal

import numpy as np
import polars as pl

from lmstudio.core.arrays import BoolArray, FloatArray, IntArray
from lmstudio.core.errors import OptionError
from lmstudio.core.messages import format_count
from lmstudio.core.ngram.backoff import compute_backoff_weights, compute_reserved_masses
from lmstudio.core.ngram.estimation import filter_count_tables
from lmstudio.core.ngram.formulas import MASS_EPSILON
from lmstudio.core.ngram.ngram_model import NgramModel
from lmstudio.core.ngram.probability_tables import ProbabilityTables
from lmstudio.core.ngram.trie import Level, compute_suffix_links
from lmstudio.core.ngram.trie_filtering import NgramSelection, filter_trie
from lmstudio.core.options import Settings, option
from lmstudio.core.progress import Progress, create_subrange, ignore_progress
from lmstudio.core.runtime.kernels import kernel
from lmstudio.core.runtime.memory import require_memory
from lmstudio.core.runtime.threads import map_ranges_parallel
from lmstudio.core.tokenization.vocabulary import END, MARKERS, START, Vocabulary

RESTRICTION_PREFIX = "The word list retains"
# A file that is within this fraction of its target size ends the search.
_SIZE_TOLERANCE = 0.02
_MAX_SIZE_TRIALS = 12


@dataclass(frozen=True)
class PruneOptions(Settings):
    threshold: float | None = option(
        None,
        "Drop n-grams that change the perplexity by less than this share, such as 1e-7.",
        placeholder="none",
        least=0,
    )
    size: int | None = option(
        None,
        "Keep at most this many n-grams, unigrams included.",
        label="Target size",
        placeholder="none",
        least=1,
    )
    megabytes: float | None = option(
        None,
        "Keep as many n-grams as fit in a file of this many megabytes.",
        label="Target megabytes",
        placeholder="none",
        least=0,
    )
    file_format: Literal["klm", "arpa", "arpa.gz", "lmmodel"] = option(
        "klm", "The format of the file that must fit; klm is KenLM's binary.", label="File format"
    )


def prune_model(
    model: NgramModel,
    options: PruneOptions,
    measure_file: Callable[[NgramModel], int],
    progress: Progress = ignore_progress,
) -> NgramModel:
    """Prune `model` to the target in `options`. `measure_file` returns the bytes of a model's file."""
    if [options.threshold, options.size, options.megabytes].count(None) != 2:
        raise OptionError(
            "pruning requires exactly one of a threshold, a target size and a size in megabytes"
        )
    if options.size is not None and options.size < len(model.vocabulary):
        raise OptionError(
            f"pruning keeps all {len(model.vocabulary):,} unigrams, so the target size cannot be "
            f"{options.size:,}"
        )
    require_memory("Pruning", model.size, "n-grams", 36)
    suffixes = compute_suffix_links(model.tables.trie, create_subrange(progress, 0, 0.2))
    importance = _compute_importance(model.tables, suffixes, create_subrange(progress, 0.2, 0.6))
    progress = create_subrange(progress, 0.6, 1)

    def prune_to_size(size: int) -> NgramModel:
        progress("Choosing n-grams", 0)
        excess_count = model.size - size
        highest_dropped = (
            np.partition(np.concatenate(importance), excess_count - 1)[excess_count - 1]
            if excess_count > 0
            else -np.inf
        )
        return _retain_ngrams(model, suffixes, [values > highest_dropped for values in importance], progress)

    if options.size is not None:
        return prune_to_size(options.size)
    if options.megabytes is not None:
        return _fit_file_size(prune_to_size, measure_file, model, options.megabytes * 1e6)
    masks = [values >= min(options.threshold or 0, 1e30) for values in importance]
    return _retain_ngrams(model, suffixes, masks, progress)


def restrict_vocabulary(model: NgramModel, words: pl.Series) -> NgramModel:
    """Return `model` with only the n-grams of `words` and the markers. Their values are unchanged."""
    is_retained = np.zeros(len(model.vocabulary), np.bool_)
    is_retained[model.vocabulary.get_ids(words)] = is_retained[: len(MARKERS)] = True
    if is_retained.sum() == len(MARKERS):
        raise OptionError(f"none of the {len(words):,} words of `vocabulary` is in {model.title}")
    tables, new_ids = model.tables, np.cumsum(is_retained, dtype=np.int32) - 1
    levels, probabilities, weights, context_mask = [], [], [], np.ones(1, np.bool_)
    for level, level_probabilities, level_weights in zip(
        tables.trie, tables.probabilities, tables.weights, strict=True
    ):
        mask = context_mask.repeat(np.diff(level.starts)) & is_retained[level.words]
        starts = NgramSelection(mask, ignore_progress).ranks[level.starts[np.append(context_mask, True)]]
        levels.append(Level(starts, new_ids[level.words[mask]]))
        probabilities.append(level_probabilities[mask])
        weights.append(level_weights[context_mask])
        context_mask = mask
    dropped_count = len(is_retained) - len(levels[0])
    return replace(
        model,
        vocabulary=Vocabulary(model.vocabulary.words.filter(is_retained)),
        notes=(
            *model.notes,
            f"{RESTRICTION_PREFIX} {len(levels[0]) - len(MARKERS):,} of the model's "
            f"{format_count(len(is_retained) - len(MARKERS), 'word')}, and {sum(map(len, levels)):,} of its "
            f"{model.size:,} n-grams.",
        ),
        tables=ProbabilityTables(
            tuple(levels), tuple(probabilities), tuple(weights), tables.vocabulary_size - dropped_count
        ),
        form="backoff",
        origin="imported" if model.origin == "imported" else "flattened",
        count_tables=(),
        rules=(),
    )


def _fit_file_size(
    prune_to_size: Callable[[int], NgramModel],
    measure_file: Callable[[NgramModel], int],
    model: NgramModel,
    max_bytes: float,
) -> NgramModel:
    """Prune `model` to just under `max_bytes`, finding the n-gram count by false position."""
    low, high = len(model.vocabulary), model.size
    if (high_bytes := measure_file(model)) <= max_bytes:
        return model
    best = prune_to_size(low)
    if (low_bytes := measure_file(best)) > max_bytes:
        raise OptionError(
            f"pruning keeps all {low:,} unigrams, which take {low_bytes / 1e6:,.3g} MB, so the file cannot "
            f"fit in {max_bytes / 1e6:,g} MB. Limit the vocabulary first"
        )
    target_bytes = max_bytes * (1 - _SIZE_TOLERANCE / 2)
    for _ in range(_MAX_SIZE_TRIALS):
        if low_bytes >= max_bytes * (1 - _SIZE_TOLERANCE):
            break
        size = low + int((high - low) * (target_bytes - low_bytes) / (high_bytes - low_bytes))
        candidate = prune_to_size(size)
        if (candidate_bytes := measure_file(candidate)) <= max_bytes:
            best, low, low_bytes = candidate, size, candidate_bytes
        else:
            high, high_bytes = size, candidate_bytes
    return best


def _retain_ngrams(
    model: NgramModel, suffixes: tuple[IntArray, ...], masks: list[BoolArray], progress: Progress
) -> NgramModel:
    """Return `model` with the n-grams in `masks`, and recomputed back-off weights."""
    tables = model.tables
    selections = [NgramSelection(mask, create_subrange(progress, 0.2, 0.5)) for mask in masks]
    trie, suffixes = filter_trie(tables.trie, suffixes, selections)
    probabilities = tuple(
        selection.apply(stored_probabilities)
        for stored_probabilities, selection in zip(tables.probabilities, selections, strict=True)
    )
    assumed_mass = model.assumed_word_count * float(tables.weights[0][0]) / tables.vocabulary_size
    mass = float(probabilities[0].sum(dtype=np.float64)) + assumed_mass
    backoff_progress = create_subrange(progress, 0.5, 1)
    weights = compute_backoff_weights(
        trie,
        suffixes,
        probabilities,
        compute_reserved_masses(trie, probabilities, backoff_progress),
        mass,
        backoff_progress,
    )
    return replace(
        model,
        title=f"{model.title}, pruned",
        notes=(*model.notes, f"Pruned from {model.size:,} to {sum(map(len, trie)):,} n-grams."),
        tables=ProbabilityTables(trie, probabilities, (tables.weights[0], *weights), tables.vocabulary_size),
        form="backoff",
        count_tables=filter_count_tables(tables.trie, model.count_tables, selections),
        rules=(),
    )


def _compute_importance(
    tables: ProbabilityTables, suffixes: tuple[IntArray, ...], progress: Progress
) -> list[FloatArray]:
    """Return the relative perplexity change from removing each n-gram.

    An n-gram's value is at least that of any longer n-gram that depends on it.
    """
    importance: list[FloatArray] = [np.full(len(tables.trie[0]), np.inf, np.float32)]
    joint = tables.probabilities[0].astype(np.float32)
    # A sentence starts as often as one ends.
    joint[START] = joint[END]
    for n, level in enumerate(tables.trie[1:], 1):
        next_joint, changes = np.empty((2, len(level)), np.float32)
        lower_probabilities, stored_probabilities = tables.probabilities[n - 1 : n + 1]
        compute_changes = partial(
            _compute_perplexity_changes,
            level.starts,
            stored_probabilities,
            suffixes[n],
            lower_probabilities,
            joint,
            next_joint,
            changes,
        )
        step_progress = create_subrange(progress, n / len(tables.trie), (n + 1) / len(tables.trie))
        map_ranges_parallel(compute_changes, level.context_count, step_progress, "Weighing n-grams", 1 << 16)
        joint = next_joint
        importance.append(changes)
    for n in range(len(importance) - 1, 1, -1):
        progress("Weighing n-grams", 1)
        _propagate_importance(tables.trie[n].starts, suffixes[n], importance[n], importance[n - 1])
    return importance


@kernel
def _compute_perplexity_changes(
    starts: IntArray,
    stored_probabilities: FloatArray,
    suffixes: IntArray,
    lower_probabilities: FloatArray,
    context_joint: FloatArray,
    joint: FloatArray,
    changes: FloatArray,
    first: int,
    last: int,
) -> None:
    """Compute exp(dH) - 1, where dH = -P(h) [p (log q + log alpha' - log p) + N (log alpha' - log alpha)].

    N and M are alpha's numerator and denominator, p = p(w|h), q = p(w|h') and alpha' = (N + p) / (M + q).
    """
    for context in range(first, last):
        numerator = denominator = 1.0
        for node in range(starts[context], starts[context + 1]):
            numerator -= stored_probabilities[node]
            denominator -= lower_probabilities[suffixes[node]]
        numerator, denominator = max(numerator, MASS_EPSILON), max(denominator, MASS_EPSILON)
        for node in range(starts[context], starts[context + 1]):
            p, q = max(stored_probabilities[node], 1e-100), max(lower_probabilities[suffixes[node]], 1e-100)
            alpha = (numerator + p) / (denominator + q)
            change = p * math.log(q * alpha / p) + numerator * math.log(alpha * denominator / numerator)
            changes[node] = min(max(math.expm1(-context_joint[context] * change), 0.0), 1e29)
            joint[node] = context_joint[context] * p


@kernel
def _propagate_importance(
    starts: IntArray, suffixes: IntArray, importance: FloatArray, lower_importance: FloatArray
) -> None:
    """Raise `lower_importance` so that a retained n-gram retains its prefix and, for KenLM, its suffix."""
    for context in range(len(starts) - 1):
        for node in range(starts[context], starts[context + 1]):
            lower_importance[context] = max(lower_importance[context], importance[node])
            lower_importance[suffixes[node]] = max(lower_importance[suffixes[node]], importance[node])
