"""The document history of the adaptive model: decay constants, token blocks and n-gram caches."""

import math
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from lmstudio.core.arrays import BoolArray, FloatArray, IntArray, ReadOnlyArrays
from lmstudio.core.models.token_stream import TokenStream
from lmstudio.core.runtime.kernels import kernel
from lmstudio.core.serialization.stored_names import get_field_values, stored
from lmstudio.core.serialization.validation import require_range
from lmstudio.core.tokenization.vocabulary import END, START

MAX_FEATURE_DISTANCE = 3
# Tokens per block: small enough to parallelize one chapter, and large relative to the history.
BLOCK_SIZE = 1 << 13


@stored("AdaptiveConstants", "horizon fading_scale fading_power topic_span topic_temper topic_prior")
@dataclass(frozen=True)
class AdaptiveConstants:
    """The hyperparameters that scores depend on. Each saved model stores its own values."""

    # The maximum history length, in tokens.
    horizon: int = 2048
    # Power-law decay fits both short articles and long books.
    decay_scale: float = 40.0
    decay_exponent: float = 1.2
    # The time constant of the topic likelihood's decay, in tokens. It is negligible at the horizon.
    topic_time_constant: float = 50.0
    # Scales each word's log-likelihood down, because words are not independent.
    topic_likelihood_scale: float = 0.35
    # The pseudocount of the topic estimate in the cache estimate of p(word | class).
    topic_prior: float = 0.1

    @cached_property
    def decay_weights(self) -> FloatArray:
        """The weight of an occurrence at distance d: (1 + d / decay_scale)^-decay_exponent."""
        weights = (1 + np.arange(self.horizon) / self.decay_scale) ** -self.decay_exponent
        weights.flags.writeable = False
        return weights

    @property
    def topic_decay(self) -> float:
        return math.exp(-1 / self.topic_time_constant)

    def validate(self) -> None:
        for name, value in get_field_values(self).items():
            require_range(self, name, value, gt=0, le=1e6)


DEFAULT_CONSTANTS = AdaptiveConstants()


@dataclass(frozen=True, eq=False)
class TokenBlock(ReadOnlyArrays):
    """The tokens to predict, `tokens[history_length:]`, preceded by their history.

    Token i is preceded by `document_offsets[i]` tokens of its own document. The history is bounded by the
    horizon, so blocks can be scored independently.
    """

    tokens: IntArray
    document_offsets: IntArray
    history_length: int
    constants: AdaptiveConstants

    @classmethod
    def from_stream(
        cls, stream: TokenStream, start: int, stop: int, constants: AdaptiveConstants = DEFAULT_CONSTANTS
    ) -> TokenBlock:
        """Return the block for positions `start` to `stop` of `stream`.

        A position past the end is padded with `</s>`, so that the next token can be predicted.
        """
        clipped_start = max(min(start, len(stream.tokens) - 1), 0)
        document_start = stream.document_starts[
            np.searchsorted(stream.document_starts[:-1], clipped_start, "right") - 1
        ]
        first = max(start - constants.horizon - MAX_FEATURE_DISTANCE, int(document_start))
        tokens = np.full(stop - first, END, np.int32)
        tokens[: len(stream.tokens) - first] = stream.tokens[first:stop]
        indices, start_indices = np.arange(len(tokens)), np.zeros(len(tokens), np.int64)
        inner_starts = stream.document_starts[slice(*np.searchsorted(stream.document_starts, [start, stop]))]
        inner_starts = inner_starts[inner_starts < len(stream.tokens)] - first
        start_indices[inner_starts] = inner_starts
        return cls(tokens, indices - np.maximum.accumulate(start_indices), start - first, constants)

    @property
    def words(self) -> IntArray:
        return self.tokens[self.history_length :]

    @property
    def history(self) -> IntArray:
        return self.tokens[: self.history_length]

    @cached_property
    def lagged_tokens(self) -> list[IntArray]:
        return compute_lagged_tokens(self.tokens)

    @cached_property
    def history_weights(self) -> FloatArray:
        """The decay weight of each history token, relative to the first predicted token."""
        weights = np.zeros(self.history_length)
        weighted_length = min(self.history_length, self.constants.horizon - 1)
        weights[self.history_length - weighted_length :] = self.constants.decay_weights[weighted_length:0:-1]
        return weights

    def count_history_keys(self, keys: IntArray, key_count: int) -> FloatArray:
        """Return each key's decayed count at the first predicted token. `keys` has one per history token."""
        return np.bincount(keys, self.history_weights, key_count).astype(np.float64, copy=False)

    def compute_decayed_counts(self, keys: IntArray) -> tuple[FloatArray, IntArray]:
        """Return the decayed count of earlier tokens with the same key, and `keys` as dense ids."""
        index_bits = len(keys).bit_length()
        packed_keys = keys.astype(np.int64) << index_bits | np.arange(len(keys))
        packed_keys.sort()
        return _sum_decayed_counts(
            packed_keys >> index_bits,
            packed_keys & ((1 << index_bits) - 1),
            self.document_offsets,
            self.constants.decay_weights,
            self.history_length - 1,
        )


def compute_lagged_tokens(tokens: IntArray) -> list[IntArray]:
    """Return arrays where [d][i] is `tokens[i - d]`, or `<s>` if that precedes the sentence of token i."""
    lagged_tokens, is_sentence_start = [tokens], tokens[1:] == START
    for _ in range(MAX_FEATURE_DISTANCE):
        shifted = np.full(len(tokens), START, np.int32)
        np.copyto(shifted[1:], lagged_tokens[-1][:-1], where=~is_sentence_start)
        lagged_tokens.append(shifted)
    return lagged_tokens


@kernel
def _sum_decayed_counts(
    keys: IntArray, indices: IntArray, document_offsets: IntArray, decay_weights: FloatArray, first: int
) -> tuple[FloatArray, IntArray]:
    """Compute r_i = sum of decay_weights[i - j] over earlier j with the same key and document.

    Only i >= `first` is computed. `keys` and `indices` are sorted by key, then by index.
    """
    counts, key_ids = np.zeros(len(keys)), np.empty(len(keys), np.int64)
    key_id, oldest_entry = -1, 0
    for entry in range(len(keys)):
        index = indices[entry]
        if entry == 0 or keys[entry] != keys[entry - 1]:
            key_id, oldest_entry = key_id + 1, entry
        key_ids[index] = key_id
        while index - indices[oldest_entry] > min(document_offsets[index], len(decay_weights) - 1):
            oldest_entry += 1
        if index >= first:
            total = 0.0
            for previous_entry in range(oldest_entry, entry):
                total += decay_weights[np.uint64(index - indices[np.uint64(previous_entry)])]
            counts[index] = total
    return counts, key_ids


@dataclass(frozen=True, eq=False)
class NgramCache(ReadOnlyArrays):
    """Decayed counts at each token of a block: p = r(hw) / r(h) = `counts` / `context_counts`."""

    order: int
    counts: FloatArray
    context_counts: FloatArray

    @property
    def is_active(self) -> BoolArray:
        """Whether the context occurs in the history. If not, the cache is undefined and has weight 0."""
        return self.context_counts > 0

    @property
    def probabilities(self) -> FloatArray:
        return self.counts / np.where(self.is_active, self.context_counts, 1)

    def compute_distribution(self, block: TokenBlock, vocabulary_size: int) -> FloatArray:
        """Return the distribution over the vocabulary at the first predicted token of `block`."""
        counts = np.zeros(vocabulary_size)
        if self.is_active[0]:
            probabilities = block.history_weights * match_context(block, self.order) / self.context_counts[0]
            np.add.at(counts, block.history, probabilities)
        return counts


def compute_caches(block: TokenBlock, vocabulary_size: int) -> tuple[FloatArray, tuple[NgramCache, ...]]:
    """Return the decayed unigram counts of `block`, and its bigram and trigram caches."""
    lower_counts, ngram_ids = block.compute_decayed_counts(block.tokens)
    word_counts, caches = lower_counts[block.history_length :], []
    for order in (2, 3):
        counts, ngram_ids = block.compute_decayed_counts(
            ngram_ids * vocabulary_size + block.lagged_tokens[order - 1]
        )
        # A context's count is the lower order's count at the previous token. Only `<s>` follows `</s>`.
        context_counts = np.append(0, np.where(block.tokens == END, 0, lower_counts)[:-1])
        caches.append(
            NgramCache(order, counts[block.history_length :], context_counts[block.history_length :])
        )
        lower_counts = counts
    return word_counts, tuple(caches)


def match_context(block: TokenBlock, order: int) -> BoolArray:
    """Return a mask of the history tokens whose `order - 1` predecessors match the first prediction's."""
    # Padding makes `<s>` follow `<s>`, but it is never predicted.
    matches: BoolArray = block.history != START
    for tokens in block.lagged_tokens[1:order]:
        matches &= tokens[: block.history_length] == tokens[block.history_length]
    return matches
