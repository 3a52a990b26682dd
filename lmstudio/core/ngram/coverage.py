"""N-gram coverage of sentences, from which `training_overlap` detects training text."""

from collections.abc import Sequence

import numpy as np

from lmstudio.core.arrays import FloatArray, IntArray
from lmstudio.core.models.token_stream import TokenStream
from lmstudio.core.models.training_overlap import NOT_COVERED, sample_sentences
from lmstudio.core.ngram.counting import count_words
from lmstudio.core.ngram.estimation import OrderCountTable
from lmstudio.core.ngram.probability_tables import ProbabilityTables
from lmstudio.core.ngram.trie import MISSING, match_ngrams
from lmstudio.core.tokenization.vocabulary import START, UNKNOWN


def compute_coverage_evidence(
    tables: ProbabilityTables, count_tables: Sequence[OrderCountTable], markers: bool, stream: TokenStream
) -> FloatArray:
    """Return the evidence of each sampled sentence of `stream`. `count_tables` may be empty."""
    starts, lengths = sample_sentences(stream)
    if count_tables and _has_word_counts(stream, count_tables[0].raw):
        return np.full(len(starts), np.inf)
    sentence_indices = np.repeat(np.arange(len(starts)), lengths)
    offsets = np.arange(lengths.sum()) - (np.cumsum(lengths) - lengths)[sentence_indices]
    tokens = stream.tokens[starts[sentence_indices] + offsets]
    nodes = match_ngrams(tables.trie, tokens)
    # The longest n-gram that ends at a token reaches back to `<s>`, or without `markers` to the first word.
    levels = np.clip(offsets - (not markers), 0, len(tables.trie) - 1)
    is_covered = np.ones(len(starts), np.bool_)
    is_covered[sentence_indices[nodes[levels, np.arange(len(tokens))] == MISSING]] = False
    # `<unk>` matches every unknown word, so it is no evidence.
    is_informative = is_covered[sentence_indices] & (tokens != UNKNOWN)
    statistics = np.where(is_covered, 0.0, NOT_COVERED)
    for level in range(1, len(tables.trie)):
        indices = np.flatnonzero(is_informative & (levels == level))
        contexts, inverse = np.unique(nodes[level - 1, indices - 1], return_inverse=True)
        novelty = _estimate_novelty(tables, count_tables, level, contexts)
        np.add.at(statistics, sentence_indices[indices], -np.log1p(-novelty)[inverse])
    return statistics


def _has_word_counts(stream: TokenStream, counts: IntArray) -> bool:
    """Return whether each word occurs in `stream` as often as in the training text, which has `counts`."""
    if np.count_nonzero(stream.tokens != START) != counts.sum() - counts[START]:
        return False
    is_equal = count_words(stream.tokens, len(counts)) == counts
    return bool(np.delete(is_equal, START).all())


def _estimate_novelty(
    tables: ProbabilityTables, count_tables: Sequence[OrderCountTable], level: int, contexts: IntArray
) -> FloatArray:
    """Return P(an unlisted word follows h) for each of `contexts`: n1(h) / (C(h) + 1), as in Good-Turing.

    Without counts, use Witten-Bell's T(h) / (T(h) + C(h)) with a count of 1 for the least probable successor,
    bounded by the probability that the model leaves to unlisted words.
    """
    starts = tables.trie[level].starts
    type_counts = starts[contexts + 1] - starts[contexts]
    boundaries = np.cumsum(type_counts) - type_counts
    successors = np.repeat(starts[contexts] - boundaries, type_counts) + np.arange(type_counts.sum())
    if count_tables:
        counts = count_tables[level].raw[successors]
        singleton_counts = np.add.reduceat(counts == 1, boundaries, dtype=np.int64)
        novelty = singleton_counts / (np.add.reduceat(counts, boundaries, dtype=np.int64) + 1)
    else:
        probabilities = np.maximum(tables.probabilities[level][successors], 1e-30, dtype=np.float64)
        stored_mass = np.add.reduceat(probabilities, boundaries)
        type_mass = type_counts * np.minimum.reduceat(probabilities, boundaries)
        novelty = np.clip(1 - stored_mass, 0, type_mass / (type_mass + stored_mass))
    return np.asarray(novelty, np.float64)
