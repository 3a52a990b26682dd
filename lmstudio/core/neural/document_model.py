"""The base class of models that read a document as one sequence, without sentence boundaries."""

import math
from abc import abstractmethod
from collections.abc import Iterator
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from lmstudio.core.arrays import FloatArray, IntArray, are_valid_indices, lengths_to_offsets
from lmstudio.core.models.language_model import IncrementalScorer, LanguageModel, Predictor
from lmstudio.core.models.token_stream import TokenStream
from lmstudio.core.serialization.stored_names import serialized
from lmstudio.core.tokenization.vocabulary import END, START


def join_sentences(stream: TokenStream) -> tuple[TokenStream, IntArray]:
    """Return `stream` with each document as `<s> tokens </s>`, and the new index of each position.

    A sentence boundary depends on the text after it, so a model that saw it would look better than it is.
    The positions include the end of `stream`. That of a `<s>` maps to the token after the preceding text.
    """
    is_token = stream.tokens != START
    token_counts = lengths_to_offsets(is_token)
    documents = np.searchsorted(stream.document_starts, np.arange(len(token_counts))) - 1
    indices = token_counts + 2 * np.maximum(documents, 0) + 1
    starts = token_counts[stream.document_starts] + 2 * np.arange(len(stream.document_starts))
    tokens = np.full(starts[-1], END, np.int32)
    tokens[starts[:-1]] = START
    tokens[indices[:-1][is_token]] = stream.tokens[is_token]
    return TokenStream(tokens, starts), indices


@serialized("")
@dataclass(frozen=True, eq=False, kw_only=True, repr=False)
class DocumentModel(LanguageModel, Predictor):
    """A subword model that scores no end marker. In its distributions, `</s>` ends the document."""

    @abstractmethod
    def iter_distributions(self, stream: TokenStream, positions: IntArray) -> Iterator[FloatArray]: ...

    @cached_property
    def unknown_divisor(self) -> float:
        return 1.0

    def predict_distribution(self, stream: TokenStream, position: int) -> FloatArray:
        return next(self.iter_distributions(stream, np.array([position])))

    def get_unigram_probabilities(self) -> FloatArray:
        return self.predict_distribution(TokenStream.from_tokens(np.array([START])), 1)

    @cached_property
    def stepper(self) -> IncrementalScorer:
        """The incremental scorer, whose state is the tokens so far. `</s>` starts a new document."""
        start_state = np.int32(START).tobytes()

        def advance(state: bytes, word_id: int) -> tuple[float, bytes]:
            if word_id in (START, END):
                return 0.0, start_state
            tokens = np.frombuffer(state, np.int32)
            if not are_valid_indices(tokens, len(self.vocabulary)):
                return math.nan, state
            probability = self.predict_distribution(TokenStream.from_tokens(tokens), len(tokens))[word_id]
            return math.log10(probability) if probability else -math.inf, state + np.int32(word_id).tobytes()

        return IncrementalScorer(start_state, advance)
