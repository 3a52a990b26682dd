"""Keyness: the words and phrases that are more frequent in one set of documents than in another."""

from dataclasses import dataclass
from statistics import NormalDist

import numpy as np
import polars as pl

from lmstudio.core.arrays import BoolArray, FloatArray, IntArray
from lmstudio.core.corpus.duplicates import group_duplicate_sources, sample_independent_sources
from lmstudio.core.corpus.statistics import count_words
from lmstudio.core.progress import Progress, create_subrange
from lmstudio.core.runtime.kernels import kernel
from lmstudio.core.runtime.threads import map_parallel
from lmstudio.core.tokenization.sentences import Sentences

NO_TERM = -1
_MIN_PHRASE_COUNT = 3
_HASH_MULTIPLIER = np.uint64(0x9E3779B97F4A7C15)

_SIGNIFICANCE_LEVEL, _MIN_TESTED_COUNT = 0.05, 5


@dataclass(frozen=True, eq=False)
class TermIndex:
    """An index of the words, or of the phrases of one `length`.

    `term_ids[i]` is the term that starts at token i, or NO_TERM. `first_positions` has the first occurrence
    of each phrase.
    """

    length: int
    term_ids: IntArray
    term_count: int
    first_positions: IntArray

    def format_terms(self, term_ids: IntArray, sentences: Sentences, display_ids: IntArray) -> pl.Series:
        """Return the text of `term_ids`: `display_ids` for words, and the first occurrence for phrases."""
        words = sentences.vocabulary.words
        if self.length == 1:
            return words.gather(display_ids[term_ids])
        parts = [
            words.gather(sentences.tokens[self.first_positions[term_ids] + offset])
            for offset in range(self.length)
        ]
        return pl.select(pl.concat_str(list(map(pl.lit, parts)), separator=" ")).to_series()

    def count_terms(
        self, offsets: IntArray, documents: IntArray, unit_ids: IntArray, unit_sizes: FloatArray
    ) -> FloatArray:
        """Return four rows of statistics for each term, over `documents`.

        The rows are the count, the document frequency, sum_u n_u^2 and sum_u n_u `unit_sizes[u]`. A unit u is
        a run of documents with equal `unit_ids`, and n_u is the term's count in u.
        """
        counts = np.zeros((self.term_count, 4))
        _count_terms(self.term_ids, offsets, documents, unit_ids, unit_sizes, counts)
        return counts.T


def index_terms(
    sentences: Sentences, display_ids: IntArray, is_stop_word: BoolArray, max_length: int, progress: Progress
) -> list[TermIndex]:
    """Index the words that contain letters, mapped through `display_ids`, and phrases up to `max_length`.

    A phrase is within one sentence, is frequent, and neither starts nor ends with a stop word.
    """
    has_letters = sentences.vocabulary.has_letters
    words = np.where(has_letters, display_ids, NO_TERM).astype(np.int32)[sentences.tokens]
    is_frequent = (
        np.bincount(display_ids, count_words(sentences), len(display_ids))[display_ids] >= _MIN_PHRASE_COUNT
    )
    is_phrase_word = np.zeros(len(display_ids), np.bool_)
    is_phrase_word[display_ids] = has_letters & is_frequent
    is_boundary_word = is_phrase_word & ~is_stop_word

    def index_phrases(length: int) -> TermIndex:
        positions, hashes = _hash_candidate_phrases(
            words, sentences.sentence_starts, length, is_phrase_word, is_boundary_word
        )
        term_ids = np.full(len(words), NO_TERM, np.int32)
        first_positions = _assign_phrase_ids(positions, hashes, term_ids)
        return TermIndex(length, term_ids, len(first_positions), first_positions)

    phrase_indexes = map_parallel(index_phrases, range(2, max_length + 1), progress, "Finding phrases")
    return [TermIndex(1, words, len(display_ids), np.empty(0, np.int64)), *phrase_indexes]


@kernel
def _hash_candidate_phrases(
    words: IntArray, starts: IntArray, length: int, is_phrase_word: BoolArray, is_boundary_word: BoolArray
) -> tuple[IntArray, IntArray]:
    """Return the start position and the 64-bit hash of each candidate phrase of `length` words."""
    positions, hashes, count = np.empty(len(words), np.int32), np.empty(len(words), np.uint64), 0
    for sentence in range(len(starts) - 1):
        run_length = 0
        for last in range(starts[sentence], starts[sentence + 1]):
            run_length = run_length + 1 if words[last] != NO_TERM and is_phrase_word[words[last]] else 0
            if (
                run_length >= length
                and is_boundary_word[words[last]]
                and is_boundary_word[words[last - length + 1]]
            ):
                phrase_hash = np.uint64(0)
                for index in range(last - length + 1, last + 1):
                    phrase_hash = (phrase_hash + np.uint64(words[index])) * _HASH_MULTIPLIER
                positions[count], hashes[count] = last - length + 1, phrase_hash
                count += 1
    return positions[:count], hashes[:count]


@kernel
def _assign_phrase_ids(positions: IntArray, hashes: IntArray, term_ids: IntArray) -> IntArray:
    """Write an id for each frequent hash to `term_ids`, and return the first position of each id.

    `hashes` are counted in an open-addressing table.
    """
    bits = 1
    while 1 << bits < 2 * len(hashes):
        bits += 1
    table = np.full(1 << bits, -1, np.int32)
    first_indices, counts = np.empty(len(hashes), np.int32), np.zeros(len(hashes), np.int32)
    for index in range(len(hashes)):
        slot = np.int64(hashes[index] >> np.uint64(64 - bits))
        while table[slot] >= 0 and hashes[table[slot]] != hashes[index]:
            slot = (slot + 1) & (len(table) - 1)
        if table[slot] < 0:
            table[slot] = index
        first_indices[index] = table[slot]
        counts[table[slot]] += 1
    phrase_ids = np.cumsum(counts >= _MIN_PHRASE_COUNT) - 1
    for index in range(len(hashes)):
        if counts[first_indices[index]] >= _MIN_PHRASE_COUNT:
            term_ids[positions[index]] = phrase_ids[first_indices[index]]
    return positions[counts >= _MIN_PHRASE_COUNT]


@kernel
def _count_terms(
    term_ids: IntArray,
    offsets: IntArray,
    documents: IntArray,
    unit_ids: IntArray,
    unit_sizes: FloatArray,
    counts: FloatArray,
) -> None:
    """Accumulate the statistics of `TermIndex.count_terms` in `counts`, using (n + 1)^2 = n^2 + 2n + 1."""
    # For each term: the last document and unit that contained it, and its count in that unit.
    last_seen = np.full((len(counts), 3), -1, np.int32)
    for document in documents:
        unit = unit_ids[document]
        for position in range(offsets[document], offsets[document + 1]):
            term = term_ids[position]
            if term != NO_TERM:
                unit_count = last_seen[term, 2] if last_seen[term, 1] == unit else 0
                counts[term, 0] += 1
                counts[term, 1] += last_seen[term, 0] != document
                counts[term, 2] += 2 * unit_count + 1
                counts[term, 3] += unit_sizes[unit]
                last_seen[term, 0], last_seen[term, 1], last_seen[term, 2] = document, unit, unit_count + 1


def compute_log_likelihood_ratio(a: FloatArray, c: float, b: FloatArray, d: float) -> FloatArray:
    """Return G2 = 2 (a ln(a / E1) + b ln(b / E2)), for `a` occurrences in `c` tokens against `b` in `d`.

    E1 = c (a + b) / (c + d), and E2 = d (a + b) / (c + d) (Rayson and Garside 2000).
    """
    rate = (a + b) / (c + d)
    g2: FloatArray = 2 * (a * np.log(a.clip(1) / (c * rate)) + b * np.log(b.clip(1) / (d * rate)))
    return g2.clip(0)


def compute_log_ratio(a: FloatArray, c: float, b: FloatArray, d: float) -> FloatArray:
    """Return log2((a / c) / (b / d)), with 0.5 substituted for a count of 0."""
    ratio: FloatArray = np.log2((a.clip(0.5) / c) / (b.clip(0.5) / d))
    return ratio


def compute_burstiness(
    counts: FloatArray, squares: FloatArray, products: FloatArray, sizes: FloatArray
) -> FloatArray:
    """Return the overdispersion max(1, sum_u (n_u - rate size_u)^2 / sum_u n_u) of each term over units u."""
    rate = counts / sizes.sum()
    residuals: FloatArray = squares - 2 * rate * products + rate**2 * np.square(sizes).sum()
    return (residuals / counts).clip(1)


@dataclass(frozen=True, eq=False)
class Contrast:
    """A partition of documents for comparison. `sides[d]` is the side of document d, or -1 if excluded.

    `source_ids` is the result of `get_source_ids`.
    """

    sentences: Sentences
    terms: list[TermIndex]
    display_ids: IntArray
    sides: IntArray
    source_ids: IntArray

    def find_keywords(self, sides: list[int], top: int | None, progress: Progress) -> list[pl.DataFrame]:
        """Return, for each of `sides`, the terms that it uses more than the other sides, ranked by G2.

        G2 assumes independent occurrences, which overrates a word that one document repeats. A term is
        `beyond_chance` only if, with duplicates removed, G2 / burstiness exceeds the Bonferroni threshold.
        """
        is_included = self.sides >= 0
        duplicate_ids = group_duplicate_sources(
            self.sentences, self.source_ids, create_subrange(progress, 0, 0.3)
        )
        is_tested = sample_independent_sources(duplicate_ids, self.source_ids, is_included)
        full_sample = _Sample(self, is_included)
        test_sample = full_sample if np.array_equal(is_tested, is_included) else _Sample(self, is_tested)
        test_count = sum(np.count_nonzero(totals[0] >= _MIN_TESTED_COUNT) for totals in test_sample.totals)
        threshold = NormalDist().inv_cdf(_SIGNIFICANCE_LEVEL / 2 / max(test_count * len(sides), 1)) ** 2
        tables = []
        for index, side in enumerate(sides):
            progress("Comparing words", 0.3 + 0.7 * index / len(sides))
            table = pl.concat(
                self._build_table(terms_index, side, full_sample, test_sample, threshold, top)
                for terms_index in range(len(self.terms))
            )
            tables.append(
                _drop_subsumed_phrases(table).sort("g2", descending=True, maintain_order=True)[:top]
            )
        return tables

    def _build_table(
        self,
        terms_index: int,
        side: int,
        full_sample: _Sample,
        test_sample: _Sample,
        threshold: float,
        top: int | None,
    ) -> pl.DataFrame:
        terms = self.terms[terms_index]
        counts, size, other_size = full_sample.count_side(terms, side)
        other_counts = full_sample.totals[terms_index][:2] - counts[:2]
        selected = np.flatnonzero(counts[0] * other_size > other_counts[0] * size)
        g2 = compute_log_likelihood_ratio(counts[0, selected], size, other_counts[0, selected], other_size)
        order = np.argsort(-g2, kind="stable")[: None if top is None else 3 * top]
        selected, g2 = selected[order], g2[order]
        counts, other_counts = counts[:, selected], other_counts[:, selected]
        return pl.DataFrame(
            {
                "word": terms.format_terms(selected, self.sentences, self.display_ids),
                "count": counts[0].astype(np.int64),
                "count_against": other_counts[0].astype(np.int64),
                "g2": g2,
                "log_ratio": compute_log_ratio(counts[0], size, other_counts[0], other_size),
                "documents": counts[1].astype(np.int64),
                "documents_against": other_counts[1].astype(np.int64),
                "beyond_chance": test_sample.compute_statistics(terms_index, side, selected) > threshold,
            }
        )


class _Sample:
    """Term counts over the `is_included` documents of a contrast. A unit is one source on one side."""

    def __init__(self, contrast: Contrast, is_included: BoolArray) -> None:
        self._terms, self._sides = contrast.terms, np.where(is_included, contrast.sides, -1)
        self._offsets = contrast.sentences.document_token_offsets
        self._lengths = np.diff(self._offsets) * is_included
        self._unit_ids = np.cumsum(
            (np.diff(contrast.sides, prepend=-2) != 0) | (np.diff(contrast.source_ids, prepend=-1) != 0)
        )
        self._unit_sizes = np.bincount(self._unit_ids, self._lengths).astype(np.float64)
        self.totals = [self._count_terms(terms, is_included) for terms in self._terms]

    def count_side(self, terms: TermIndex, side: int) -> tuple[FloatArray, float, float]:
        """Return the term statistics of `side`, its token count, and the token count of the other sides."""
        is_on_side = self._sides == side
        size = float(self._lengths[is_on_side].sum())
        return self._count_terms(terms, is_on_side), size, float(self._lengths.sum()) - size

    def compute_statistics(self, terms_index: int, side: int, term_ids: IntArray) -> FloatArray:
        """Return G2 / burstiness for `term_ids`, or 0 if a term is too rare or not overused on `side`."""
        side_counts, size, other_size = self.count_side(self._terms[terms_index], side)
        counts, totals = side_counts[0, term_ids], self.totals[terms_index][:, term_ids]
        is_tested = (totals[0] >= _MIN_TESTED_COUNT) & (counts * other_size > (totals[0] - counts) * size)
        statistics = np.zeros(len(term_ids))
        if is_tested.any():
            counts, totals = counts[is_tested], totals[:, is_tested]
            g2 = compute_log_likelihood_ratio(counts, size, totals[0] - counts, other_size)
            statistics[is_tested] = g2 / compute_burstiness(totals[0], totals[2], totals[3], self._unit_sizes)
        return statistics

    def _count_terms(self, terms: TermIndex, is_included: BoolArray) -> FloatArray:
        return terms.count_terms(self._offsets, np.flatnonzero(is_included), self._unit_ids, self._unit_sizes)


def _drop_subsumed_phrases(table: pl.DataFrame) -> pl.DataFrame:
    """Drop each phrase of `table` that occurs only inside a longer phrase."""
    long_phrases = table.filter(pl.col("word").str.count_matches(" ", literal=True) > 1)
    subphrases = [
        long_phrases.with_columns(pl.col("word").str.replace(pattern, ""))
        for pattern in ("^[^ ]+ ", " [^ ]+$")
    ]
    return table.join(
        pl.concat(subphrases), on=["word", "count", "count_against"], how="anti", maintain_order="left"
    )
