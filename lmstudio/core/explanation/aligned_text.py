"""The alignment of a text's words with its characters and with a model's token stream."""

from dataclasses import dataclass, field
from functools import cached_property

import numpy as np
import polars as pl

from lmstudio.core.arrays import IntArray, ReadOnlyArrays
from lmstudio.core.models.language_model import (
    LanguageModel,
)
from lmstudio.core.models.token_stream import TokenStream
from lmstudio.core.runtime.threads import split_range
from lmstudio.core.tokenization.sentences import Sentences
from lmstudio.core.tokenization.subwords import LocatedSubwords
from lmstudio.core.tokenization.tokenizer import LocatedText

_CONTEXT_WORD_COUNT = 3


@dataclass(frozen=True, eq=False, repr=False)
class AlignedText(ReadOnlyArrays):
    """A text in the tokens of `model`. Word indices start at 0 and exclude sentence markers.

    `positions` maps a word index to its position in `stream`. `documents` has the `id` and `text` of each
    document; offsets count code points within that text.

    Under a subword model, `located` has the words between whitespace, and `subwords` their tokens. A word's
    position is that of its first token.
    """

    model: LanguageModel
    name: str
    documents: pl.DataFrame
    located: LocatedText
    stream: TokenStream
    subwords: LocatedSubwords | None = field(default=None, kw_only=True)

    def __len__(self) -> int:
        return len(self.located.starts)

    @cached_property
    def sentence_indices(self) -> IntArray:
        starts = self.located.sentences.sentence_starts
        return np.repeat(np.arange(len(starts) - 1), np.diff(starts))

    @cached_property
    def document_indices(self) -> IntArray:
        return np.searchsorted(self.located.sentences.document_starts, self.sentence_indices, "right") - 1

    @cached_property
    def indices_in_sentence(self) -> IntArray:
        return np.arange(len(self)) - self.located.sentences.sentence_starts[self.sentence_indices]

    @property
    def _tokens(self) -> Sentences:
        return (self.subwords or self.located).sentences

    @cached_property
    def token_counts(self) -> IntArray:
        return np.diff(self.subwords.token_offsets) if self.subwords else np.ones(len(self), np.int8)

    @cached_property
    def positions(self) -> IntArray:
        offsets = self.subwords.token_offsets[:-1] if self.subwords else np.arange(len(self))
        return offsets + self.sentence_indices * (1 + self.model.markers) + 1

    @cached_property
    def end_positions(self) -> IntArray:
        """The position after each word's last token."""
        return self.positions + self.token_counts

    def _reduce_tokens(self, function: np.ufunc, values: np.ndarray) -> np.ndarray:
        """Reduce `values`, which has an entry for each position of `stream`, over each word's tokens."""
        if not (self.subwords and len(self)):
            return np.take(values, self.positions)
        bounds = np.column_stack([self.positions, self.end_positions]).ravel()
        return function.reduceat(np.append(values, values[:1]), bounds)[::2]

    @cached_property
    def words(self) -> pl.Series:
        """Each word as it is spelled in the source text."""
        lengths = self.documents["text"].str.len_chars().to_numpy().astype(np.int64)
        document_offsets = (np.cumsum(lengths) - lengths)[self.document_indices]
        text, starts, ends = (
            "".join(self.documents["text"]),
            self.located.starts + document_offsets,
            self.located.ends + document_offsets,
        )
        chunks = [pl.Series(dtype=pl.String)]
        for first, last in split_range(len(self), 1 << 16):
            offsets = zip(starts[first:last].tolist(), ends[first:last].tolist(), strict=True)
            chunks.append(pl.Series([text[start:end] for start, end in offsets]))
        return pl.concat(chunks)

    def get_context_words(self, stop: int) -> tuple[str, ...]:
        """Return the last few words before the index `stop`, after an ellipsis if the text has more."""
        start = max(stop - _CONTEXT_WORD_COUNT, 0)
        return ("…",) * (start > 0) + tuple(self.words[start:stop])
