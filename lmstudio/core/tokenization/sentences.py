"""Tokenized text, the input to counting, scoring and clustering."""

from dataclasses import dataclass

import numpy as np
import polars as pl

from lmstudio.core.arrays import BoolArray, IntArray, ReadOnlyArrays, lengths_to_offsets
from lmstudio.core.serialization.stored_names import stored
from lmstudio.core.serialization.validation import (
    require_array,
    require_equal,
    require_offsets,
    require_range,
)
from lmstudio.core.tokenization.vocabulary import END, MARKERS, START, Vocabulary, find_word_indices


@stored("Sentences", "vocabulary tokens sentence_starts document_starts")
@dataclass(frozen=True, eq=False)
class Sentences(ReadOnlyArrays):
    """Word ids, partitioned into sentences and documents.

    `tokens` (int32) never holds `<s>` or `</s>`, and a literal `<unk>` is UNKNOWN. No sentence is empty,
    but a document may have none. Sentence i is tokens[sentence_starts[i]:sentence_starts[i + 1]], and
    document d is the sentences from document_starts[d] up to document_starts[d + 1]; both are int64.
    """

    vocabulary: Vocabulary
    tokens: IntArray
    sentence_starts: IntArray
    document_starts: IntArray

    @property
    def sentence_count(self) -> int:
        return len(self.sentence_starts) - 1

    @property
    def document_count(self) -> int:
        return len(self.document_starts) - 1

    @property
    def document_token_offsets(self) -> IntArray:
        """The index of each document's first token, followed by the token count."""
        return self.sentence_starts[self.document_starts]

    def select_documents(self, mask: BoolArray) -> Sentences:
        """Return the documents selected by `mask`, with the vocabulary reduced to their words."""
        sizes, lengths = np.diff(self.document_starts), np.diff(self.sentence_starts)
        is_selected = np.repeat(mask, sizes)
        tokens = self.tokens[np.repeat(is_selected, lengths)]
        is_used = np.arange(len(self.vocabulary)) < len(MARKERS)
        is_used[tokens] = True
        ids = (np.cumsum(is_used) - 1).astype(np.int32)
        vocabulary = Vocabulary(self.vocabulary.words.filter(is_used).rechunk())
        return Sentences(
            vocabulary, ids[tokens], lengths_to_offsets(lengths[is_selected]), lengths_to_offsets(sizes[mask])
        )

    def concatenate(self, other: Sentences) -> Sentences:
        """Return these documents followed by those of `other`, over the union of the vocabularies."""
        vocabulary = Vocabulary.from_words(pl.concat([self.vocabulary.words, other.vocabulary.words]))
        return Sentences(
            vocabulary,
            np.concatenate(
                [
                    find_word_indices(vocabulary.words, part.vocabulary.words)[part.tokens]
                    for part in (self, other)
                ]
            ),
            np.append(self.sentence_starts, len(self.tokens) + other.sentence_starts[1:]),
            np.append(self.document_starts, self.sentence_count + other.document_starts[1:]),
        )

    def validate(self) -> None:
        require_array(self, "tokens", self.tokens, np.int32, (self.tokens.size,))
        require_range(self, "tokens", self.tokens, ge=0, lt=len(self.vocabulary))
        marker_count = np.count_nonzero((self.tokens == START) | (self.tokens == END))
        require_equal(self, "count(<s> or </s> in tokens)", marker_count, 0)
        require_offsets(self, "sentence_starts", self.sentence_starts, len(self.tokens))
        require_offsets(self, "document_starts", self.document_starts, self.sentence_count)
