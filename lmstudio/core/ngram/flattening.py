"""Conversion of a mixture to one back-off model.

The union of the components' n-grams gets exact mixture probabilities, and the back-off weights are
recomputed.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import partial

import numpy as np

from lmstudio.core.arrays import FloatArray, IntArray
from lmstudio.core.models.language_model import (
    LanguageModel,
    as_ngram_convertible,
)
from lmstudio.core.ngram.backoff import compute_backoff_weights, compute_reserved_masses
from lmstudio.core.ngram.ngram_model import NgramModel, count_predictable_words
from lmstudio.core.ngram.probability_tables import ProbabilityTables, downcast_to_float32
from lmstudio.core.ngram.trie import MISSING, Trie, compute_suffix_links, get_ngram_rows
from lmstudio.core.ngram.trie_assembly import assemble_trie
from lmstudio.core.progress import Progress, create_subrange
from lmstudio.core.runtime.memory import require_memory
from lmstudio.core.runtime.threads import map_ranges_parallel
from lmstudio.core.tokenization.vocabulary import UNKNOWN


@dataclass(frozen=True, eq=False)
class MixtureLeaf:
    """An n-gram model within a mixture.

    For each word of the union vocabulary, `ids` has the model's word id and `factors` the multiplier of its
    probability.
    """

    model: NgramModel
    ids: IntArray
    factors: FloatArray

    @classmethod
    def from_model(cls, model: NgramModel) -> MixtureLeaf:
        return cls(model, np.arange(len(model.vocabulary)), np.ones(len(model.vocabulary)))


def flatten_mixture(mixture: LanguageModel, leaves: Sequence[MixtureLeaf], progress: Progress) -> NgramModel:
    """Return the back-off model that approximates `mixture`, whose n-gram models are `leaves`."""
    ngram_count = as_ngram_convertible(mixture).size
    require_memory("Flattening the mixture", ngram_count, "n-grams", 70, "Prune its parts first.")
    rows = [
        _collect_ngrams(mixture, leaves, order, create_subrange(progress, 0, 0.1))
        for order in range(2, mixture.order + 1)
    ]
    union = assemble_trie(rows, len(mixture.vocabulary), create_subrange(progress, 0.1, 0.4))
    del rows
    suffixes = compute_suffix_links(union, create_subrange(progress, 0.4, 0.5))
    mixture_probabilities: list[FloatArray] = [np.zeros(len(level)) for level in union]
    for leaf in leaves:
        _add_leaf_probabilities(
            leaf, union, suffixes, mixture_probabilities, create_subrange(progress, 0.5, 0.8)
        )
    probabilities = tuple(map(downcast_to_float32, mixture_probabilities))
    del mixture_probabilities
    backoff_progress = create_subrange(progress, 0.8, 1)
    assumed_count = mixture.unknown_word_count - 1
    mass = float(probabilities[0].sum(dtype=np.float64)) + assumed_count * float(probabilities[0][UNKNOWN])
    weights = compute_backoff_weights(
        union,
        suffixes,
        probabilities,
        compute_reserved_masses(union, probabilities, backoff_progress),
        mass,
        backoff_progress,
    )
    vocabulary_size = count_predictable_words(len(mixture.vocabulary), mixture.markers) + assumed_count
    return NgramModel(
        title=f"{mixture.title}, flattened",
        vocabulary=mixture.vocabulary,
        tokenizer=mixture.tokenizer,
        markers=mixture.markers,
        unknown_is_word=mixture.unknown_is_word,
        notes=(
            *mixture.notes,
            "Flattened: listed n-grams have their true mixed values, and the rest are close.",
        ),
        tables=ProbabilityTables(union, probabilities, (np.zeros(1, np.float32), *weights), vocabulary_size),
        form="backoff",
        origin="flattened",
    )


def _collect_ngrams(
    mixture: LanguageModel, leaves: Sequence[MixtureLeaf], order: int, progress: Progress
) -> IntArray:
    """Return the n-grams of `order` in all `leaves`, as rows of the word ids of `mixture`."""
    chunks: list[IntArray] = [np.empty((0, order), np.int32)]
    for model in (leaf.model for leaf in leaves if leaf.model.order >= order):
        trie, ids = model.tables.trie, mixture.vocabulary.get_ids(model.vocabulary.words)
        get_rows = partial(get_ngram_rows, trie, order)
        chunks += [
            ids[rows]
            for rows in map_ranges_parallel(get_rows, len(trie[order - 1]), progress, "Listing n-grams")
        ]
    return np.concatenate(chunks)


def _add_leaf_probabilities(
    leaf: MixtureLeaf,
    union: Trie,
    suffixes: Sequence[IntArray],
    mixture_probabilities: list[FloatArray],
    progress: Progress,
) -> None:
    """Add the p(w|h) of `leaf` for each n-gram of `union`: the stored value, or weight(h) p(w|h')."""
    tables = leaf.model.tables
    nodes, values = leaf.ids, tables.probabilities[0][leaf.ids] * leaf.factors
    mixture_probabilities[0] += values
    for n, level in enumerate(union[1:], 1):
        progress("Mixing n-grams", n / len(union))
        values = values[suffixes[n]]
        if n < len(tables.trie):
            contexts = nodes[level.find_parents(np.arange(len(level), dtype=np.int32))]
            values[contexts != MISSING] *= tables.weights[n][contexts[contexts != MISSING]]
            nodes = tables.trie[n].find_nodes(contexts, leaf.ids[level.words])
            progress("Mixing n-grams", (n + 0.5) / len(union))
            stored_indices = np.flatnonzero(nodes != MISSING)
            values[stored_indices] = (
                tables.probabilities[n][nodes[stored_indices]] * leaf.factors[level.words[stored_indices]]
            )
        mixture_probabilities[n] += values
