"""The input of a model: one array of word ids that includes the sentence markers."""

from dataclasses import dataclass

import numpy as np

from lmstudio.core.arrays import IntArray, ReadOnlyArrays
from lmstudio.core.errors import LimitError
from lmstudio.core.progress import Progress, ignore_progress
from lmstudio.core.runtime.kernels import kernel
from lmstudio.core.runtime.scratch import IN_MEMORY, ScratchAllocator
from lmstudio.core.runtime.threads import map_ranges_parallel
from lmstudio.core.tokenization.sentences import Sentences
from lmstudio.core.tokenization.vocabulary import END, START, Vocabulary

MAX_STREAM_TOKENS = 2**31 - 2


@dataclass(frozen=True, eq=False)
class TokenStream(ReadOnlyArrays):
    """Word ids as int32, in the form `<s> w w </s> <s> w </s>`. Every token but `<s>` is predicted.

    Without markers there is no `</s>`, and `<s>` only separates the sentences.
    Document d is tokens[document_starts[d]:document_starts[d + 1]].
    """

    tokens: IntArray
    document_starts: IntArray

    @classmethod
    def from_sentences(
        cls,
        sentences: Sentences,
        vocabulary: Vocabulary,
        markers: bool,
        scratch: ScratchAllocator = IN_MEMORY,
        progress: Progress = ignore_progress,
    ) -> TokenStream:
        """Encode `sentences` with the ids of `vocabulary`, adding `</s>` if `markers` is set."""
        if vocabulary is sentences.vocabulary:
            ids: IntArray = np.arange(len(vocabulary), dtype=np.int32)
        else:
            ids = vocabulary.get_ids(sentences.vocabulary.words)
        first_sentences = sentences.document_starts
        starts = sentences.sentence_starts[first_sentences] + first_sentences * (1 + markers)
        if starts[-1] > MAX_STREAM_TOKENS:
            raise LimitError(
                f"the text has {starts[-1]:,} tokens, and a model takes {MAX_STREAM_TOKENS:,} at most"
            )
        tokens = scratch.zeros(int(starts[-1]), np.int32)
        source = (sentences.tokens, sentences.sentence_starts, ids, markers)
        map_ranges_parallel(
            lambda *bounds: _write_marked_sentences(*source, tokens, *bounds),
            sentences.sentence_count,
            scratch.wrap_progress(progress),
            "Marking sentences",
            1 << 16,
        )
        return cls(tokens, starts)

    @classmethod
    def from_tokens(cls, tokens: IntArray) -> TokenStream:
        """Return `tokens` as a stream of one document."""
        return cls(np.array(tokens, np.int32), np.array([0, len(tokens)]))

    def remap_ids(self, ids: IntArray) -> TokenStream:
        """Return the stream with each token t replaced by `ids[t]`."""
        return TokenStream(ids[self.tokens], self.document_starts)

    def prepend_history(self, history: IntArray) -> TokenStream:
        """Return the stream with the tokens `history` prepended to its first document."""
        if not len(history):
            return self
        return TokenStream(
            np.append(history, self.tokens), np.append(0, self.document_starts[1:] + len(history))
        )

    def get_history(self, length: int) -> IntArray:
        """Return up to `length` tokens from the end of the last document."""
        return self.tokens[max(len(self.tokens) - length, self.document_starts[-2]) :].copy()

    def get_context(self, position: int, length: int) -> IntArray:
        """Return up to `length` tokens before `position`, starting at the sentence's `<s>` or later."""
        context = self.tokens[max(position - length, 0) : position]
        starts = np.flatnonzero(context == START)
        return context[starts[-1] :] if len(starts) else context


def compute_sentence_positions(sentences: Sentences, markers: bool) -> IntArray:
    """Return the stream position of the `<s>` of each of `sentences`, then the stream's length."""
    return sentences.sentence_starts + np.arange(sentences.sentence_count + 1) * (1 + markers)


@kernel
def _write_marked_sentences(
    words: IntArray, starts: IntArray, ids: IntArray, markers: bool, tokens: IntArray, first: int, last: int
) -> None:
    """Write `<s> ids[w] ... ids[w] </s>` for each sentence from `first` up to `last`."""
    position = starts[first] + first * (1 + markers)
    for sentence in range(first, last):
        tokens[position] = START
        position += 1
        for index in range(starts[sentence], starts[sentence + 1]):
            tokens[position] = ids[words[index]]
            position += 1
        if markers:
            tokens[position] = END
            position += 1
