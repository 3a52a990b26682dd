"""Identify out-of-vocabulary words, and give each its probability: p(w | h) = p(`<unk>` | h) / N.

A literal `<unk>` is the class itself, so its probability is not divided.
"""

import numpy as np

from lmstudio.core.arrays import FloatArray, IntArray
from lmstudio.core.models.token_stream import TokenStream
from lmstudio.core.tokenization.options import SPACE_TOKEN
from lmstudio.core.tokenization.sentences import Sentences
from lmstudio.core.tokenization.tokenizer import Tokenizer
from lmstudio.core.tokenization.vocabulary import END, UNKNOWN, Vocabulary

# KenLM reads both spellings as the unknown-word class.
UNKNOWN_SPELLINGS = ("<unk>", "<UNK>")
OUT_OF_VOCABULARY = -1

_MAX_CACHED_SPELLINGS = 200_000
# A character model has seen a few dozen of the thousands of characters in common use.
_MIN_UNKNOWN_CHARACTERS = 10_000
# ARPA writes a probability of 0 as 1e-99.
MIN_PREDICTED_PROBABILITY = 2e-99


class WordIdCache(dict[str, int]):
    """Maps a word to its id after the tokenizer's normalization, or to OUT_OF_VOCABULARY."""

    def __init__(self, vocabulary: Vocabulary, tokenizer: Tokenizer) -> None:
        super().__init__(zip(vocabulary.words.to_list(), range(len(vocabulary)), strict=True))
        self._tokenizer = tokenizer
        self._max_size = len(self) + _MAX_CACHED_SPELLINGS
        for spelling in UNKNOWN_SPELLINGS:
            self.setdefault(spelling, UNKNOWN)
        if tokenizer.options.kind.is_character_level:
            self[" "] = self.get(SPACE_TOKEN, OUT_OF_VOCABULARY)

    def __missing__(self, word: str) -> int:
        if not isinstance(word, str):
            raise TypeError(f"`word` must be a string, not {word!r}")
        word_id = self.get(self._tokenizer.normalize_token(word), OUT_OF_VOCABULARY)
        if len(self) < self._max_size:
            self[word] = word_id
        return word_id


def compute_unknown_divisor(unigrams: FloatArray, unknown_word_count: int, is_character_level: bool) -> float:
    """Return N, such that no unknown word outranks a known word of the probabilities `unigrams`."""
    known_probabilities = unigrams[END:]
    smallest = known_probabilities.min(initial=1, where=known_probabilities > MIN_PREDICTED_PROBABILITY)
    minimum = _MIN_UNKNOWN_CHARACTERS / unknown_word_count if is_character_level else 1
    return max(1.0, minimum, float(unigrams[UNKNOWN]) / float(smallest))


def find_unknown_words(sentences: Sentences, stream: TokenStream, markers: bool) -> tuple[IntArray, IntArray]:
    """Return the positions of the out-of-vocabulary words in `stream`, and their ids in `sentences`.

    `stream` is a model's encoding of `sentences`, with `</s>` if `markers` is set.
    """
    positions = np.flatnonzero(stream.tokens == UNKNOWN)
    source_ids = TokenStream.from_sentences(sentences, sentences.vocabulary, markers).tokens[positions]
    is_word = ~sentences.vocabulary.words.is_in(UNKNOWN_SPELLINGS).to_numpy()[source_ids]
    return positions[is_word], source_ids[is_word]


def divide_unknown_probabilities(
    probabilities: FloatArray, uncached: FloatArray, positions: IntArray, divisor: float
) -> FloatArray:
    """Return a copy of `probabilities` that has `uncached / divisor` at the unknown words' `positions`."""
    word_probabilities = probabilities.copy()
    word_probabilities[positions] = uncached[positions] / divisor
    word_probabilities.flags.writeable = False
    return word_probabilities
