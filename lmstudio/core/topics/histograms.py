"""The sparse document-term matrix."""

from dataclasses import dataclass, replace
from functools import cached_property
from itertools import pairwise
from typing import Any

import numpy as np

from lmstudio.core.arrays import (
    BoolArray,
    FloatArray,
    IntArray,
    ReadOnlyArrays,
    are_valid_indices,
    lengths_to_offsets,
)
from lmstudio.core.errors import InputError
from lmstudio.core.progress import Progress, ignore_progress
from lmstudio.core.runtime.kernels import kernel
from lmstudio.core.runtime.sparse import hash_column_order, multiply_rows, multiply_transposed_rows
from lmstudio.core.runtime.threads import map_parallel
from lmstudio.core.tokenization.sentences import Sentences

# Multiply-add operations per batch: about 50 ms.
_BATCH_OPERATIONS = 1 << 26


@dataclass(frozen=True, eq=False)
class Histograms(ReadOnlyArrays):
    """Word counts in CSR form: document d has the entries `starts[d]:starts[d + 1]` of `words` and `counts`.

    `starts` is int64, `words` is uint32 and below `word_count`, and `counts` is float32. With an encoder,
    `vectors[d]` is the document's float32 sentence vector, with a norm of 1 or 0.
    """

    starts: IntArray
    words: IntArray
    counts: FloatArray
    word_count: int
    vectors: FloatArray | None = None

    @classmethod
    def from_sentences(cls, sentences: Sentences, progress: Progress = ignore_progress) -> Histograms:
        """Count the tokens of each document of `sentences`, with one column per vocabulary word."""
        bounds = sentences.sentence_starts[sentences.document_starts].astype(np.int64)
        size = len(sentences.vocabulary)

        def count_batch(row_range: tuple[int, int]) -> tuple[IntArray, IntArray, FloatArray]:
            return _count_words(sentences.tokens, bounds[row_range[0] : row_range[1] + 1], size)

        parts = map_parallel(
            count_batch, _split_offsets(bounds, 1 << 21) or [(0, 0)], progress, "Counting words"
        )
        distinct_counts, words, counts = map(np.concatenate, zip(*parts, strict=True))
        return cls(lengths_to_offsets(distinct_counts), words, counts, size)

    @classmethod
    def of_matrix(cls, matrix: Any) -> Histograms:
        """Convert `matrix`, a SciPy sparse matrix of counts with shape (documents, words)."""
        matrix = matrix.tocsr().astype(np.float32)
        matrix.sum_duplicates()
        matrix.eliminate_zeros()
        if not (
            np.all(np.isfinite(matrix.data) & (matrix.data > 0))
            and are_valid_indices(matrix.indices, matrix.shape[1])
        ):
            raise InputError("counts must be finite and not negative")
        return cls(
            matrix.indptr.astype(np.int64), matrix.indices.astype(np.uint32), matrix.data, matrix.shape[1]
        )

    def __len__(self) -> int:
        return len(self.starts) - 1

    @cached_property
    def lengths(self) -> FloatArray:
        """n_t: the number of tokens in each document."""
        return self.multiply(np.ones((self.word_count, 1)))[:, 0]

    @cached_property
    def is_usable(self) -> BoolArray:
        """A mask of the documents that have a word or a vector."""
        return (self.lengths > 0) | (self.vectors is not None and self.vectors.any(axis=1))

    @cached_property
    def word_totals(self) -> FloatArray:
        return self.multiply_transposed(np.ones((len(self), 1)))[:, 0]

    @cached_property
    def document_frequencies(self) -> FloatArray:
        """The number of documents that contain each word."""
        return replace(self, counts=np.ones_like(self.counts)).word_totals

    def repeat_per_entry(self, values: FloatArray) -> FloatArray:
        """Repeat each document's element of `values` once per stored entry."""
        return np.repeat(values.astype(np.float32), np.diff(self.starts))

    def scale_rows(self, factors: FloatArray) -> Histograms:
        return replace(self, counts=self.counts * self.repeat_per_entry(factors))

    def normalize_rows(self) -> Histograms:
        """Return a copy whose rows have unit L2 norm."""
        return self.scale_rows(1 / np.maximum(np.sqrt(replace(self, counts=self.counts**2).lengths), 1e-30))

    def select_rows(self, documents: IntArray) -> Histograms:
        selected = self._extract_submatrix(documents, np.arange(self.word_count), self.word_count)
        return selected if self.vectors is None else replace(selected, vectors=self.vectors[documents])

    def clear_rows(self, documents: BoolArray) -> Histograms:
        """Return a copy with no entries in the rows where the mask `documents` is true."""
        if not documents.any():
            return self
        sizes = np.diff(self.starts)
        is_retained = np.repeat(~documents, sizes)
        starts = lengths_to_offsets(sizes * ~documents)
        return replace(self, starts=starts, words=self.words[is_retained], counts=self.counts[is_retained])

    def map_words(self, columns: IntArray, word_count: int) -> Histograms:
        """Move word w to `columns[w]`, summing collisions. A negative column drops the word."""
        return replace(
            self._extract_submatrix(np.arange(len(self)), columns, word_count), vectors=self.vectors
        )

    def select_words(self, is_retained: BoolArray) -> Histograms:
        return self.map_words(np.where(is_retained, np.cumsum(is_retained) - 1, -1), int(is_retained.sum()))

    def merge_rows(self, sources: IntArray) -> Histograms:
        """Sum the counts and vectors of consecutive rows that have the same value in `sources`."""
        first_rows = np.flatnonzero(np.diff(sources, prepend=-1))
        vectors = None if self.vectors is None else np.add.reduceat(self.vectors, first_rows)
        runs = replace(self, starts=np.append(self.starts[first_rows], self.starts[-1]), vectors=vectors)
        return runs.map_words(np.arange(self.word_count), self.word_count)

    def shuffle_tokens(self, rng: np.random.Generator) -> Histograms:
        """Permute all tokens across documents with `rng`, preserving the document lengths."""
        tokens = rng.permutation(np.repeat(self.words.astype(np.int32), self.counts.astype(np.int64)))
        distinct_counts, words, counts = _count_words(
            tokens, lengths_to_offsets(self.lengths.astype(np.int64)), self.word_count
        )
        return Histograms(lengths_to_offsets(distinct_counts), words, counts, self.word_count)

    def split_batches(self, width: int) -> list[tuple[int, int]]:
        """Return row ranges of bounded cost for a product with a matrix of `width` columns."""
        return _split_offsets(self.starts + 4 * np.arange(len(self) + 1), _BATCH_OPERATIONS // (width + 8))

    def multiply(self, matrix: FloatArray, progress: Progress = ignore_progress) -> FloatArray:
        """Return out[t, x] = sum over w of n_tw matrix[w, x]."""
        matrix = np.array(matrix, order="C")
        out = np.zeros((len(self), matrix.shape[1]), matrix.dtype)

        def multiply_batch(row_range: tuple[int, int]) -> None:
            multiply_rows(self.starts, self.words, self.counts, matrix, out, *row_range)

        list(map_parallel(multiply_batch, self.split_batches(matrix.shape[1]), progress, "Scoring documents"))
        return out

    def multiply_transposed(self, weights: FloatArray, progress: Progress = ignore_progress) -> FloatArray:
        """Return out[w, x] = sum over t of n_tw weights[t, x]."""
        weights = np.array(weights, order="C")
        out = np.zeros((self.word_count, weights.shape[1]), weights.dtype)
        for start, stop in self.split_batches(weights.shape[1]):
            progress("Counting words by topic")
            multiply_transposed_rows(self.starts, self.words, self.counts, weights, out, start, stop)
        return out

    def sort_by_content(self, seed: int) -> IntArray:
        """Return the non-empty rows in a pseudorandom order that depends only on their content and `seed`."""
        keys = np.random.default_rng(seed).integers(1 << 30, size=(self.word_count, 2)).astype(np.float64)
        # Integer sums are exact, so the hash is independent of the order of a row's entries.
        first, second = (self.multiply(keys) % (1 << 30)).T
        # Rows with equal counts can list their words in different orders, which changes float32 rounding.
        column_order = hash_column_order(self.starts, self.words)
        order = np.lexsort(
            (column_order, *(() if self.vectors is None else self.vectors.T[:2]), second, first)
        )
        return order[self.lengths[order] > 0]

    def _extract_submatrix(self, documents: IntArray, columns: IntArray, word_count: int) -> Histograms:
        max_entry_count = int(np.diff(self.starts)[documents].sum())
        starts = np.zeros(len(documents) + 1, np.int64)
        words, counts = np.empty(max_entry_count, np.uint32), np.empty(max_entry_count, np.float32)
        selection = documents.astype(np.int64), columns.astype(np.int32)
        _copy_submatrix(self.starts, self.words, self.counts, *selection, word_count, starts, words, counts)
        return Histograms(starts, words[: starts[-1]], counts[: starts[-1]], word_count)


def _split_offsets(offsets: IntArray, size: int) -> list[tuple[int, int]]:
    """Return ranges of rows that have about `size` entries each."""
    inner = np.searchsorted(offsets, np.arange(size, offsets[-1], size))
    boundaries = sorted({0, *inner.tolist(), len(offsets) - 1})
    return list(pairwise(boundaries))


@kernel
def _count_words(
    tokens: IntArray, bounds: IntArray, word_count: int
) -> tuple[IntArray, IntArray, FloatArray]:
    """Return each document's number of distinct words, and the concatenated word ids and counts."""
    distinct_counts = np.empty(len(bounds) - 1, np.int64)
    words = np.empty(bounds[-1] - bounds[0] + 1, np.uint32)
    counts = np.empty(len(words), np.float32)
    word_counts = np.zeros(word_count, np.int32)
    size = 0
    for document in range(len(distinct_counts)):
        first = size
        for position in range(bounds[document], bounds[document + 1]):
            word = tokens[position]
            words[size] = word
            size += word_counts[word] == 0
            word_counts[word] += 1
        for entry in range(first, size):
            counts[entry] = word_counts[words[entry]]
            word_counts[words[entry]] = 0
        distinct_counts[document] = size - first
    return distinct_counts, words[:size], counts[:size]


@kernel
def _copy_submatrix(
    starts: IntArray,
    words: IntArray,
    counts: FloatArray,
    documents: IntArray,
    columns: IntArray,
    word_count: int,
    new_starts: IntArray,
    new_words: IntArray,
    new_counts: FloatArray,
) -> None:
    """Compute new[i, c] = sum of n[documents[i], w] over the words w with columns[w] = c."""
    size, last_entry = 0, np.full(word_count, -1)
    for row in range(len(documents)):
        for entry in range(starts[documents[row]], starts[documents[row] + 1]):
            column = columns[words[entry]]
            if column < 0:
                continue
            if last_entry[column] >= new_starts[row]:
                new_counts[last_entry[column]] += counts[entry]
            else:
                new_words[size], new_counts[size], last_entry[column] = column, counts[entry], size
                size += 1
        new_starts[row + 1] = size
