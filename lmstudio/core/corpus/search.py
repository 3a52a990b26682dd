"""Search for words and phrases in tokenized text, with wildcards and lemmas."""

import re
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
import polars as pl

from lmstudio.core.arrays import BoolArray, IntArray
from lmstudio.core.corpus.corpus import Corpus
from lmstudio.core.progress import Progress, ignore_progress
from lmstudio.core.runtime.threads import map_ranges_parallel
from lmstudio.core.tokenization.lemmatizer import (
    ELISION_PATTERNS,
    lemmatize_vocabulary,
    lemmatize_words,
    strip_elisions,
)
from lmstudio.core.tokenization.options import UNSPACED_SCRIPTS, TokenOptions
from lmstudio.core.tokenization.sentences import Sentences
from lmstudio.core.tokenization.tokenizer import locate_typed_tokens
from lmstudio.core.tokenization.vocabulary import END, MARKERS, START, Vocabulary

_START_MARKER, _END_MARKER = MARKERS[START], MARKERS[END]
# Wildcards are replaced by rare letters, so that the tokenizer does not split words at them.
_ANY_STRING, _ANY_CHARACTER, _ALTERNATION = "ᶐᶑᶒ"
_WILDCARDS = (
    (r"(?<!\\)\*", _ANY_STRING),
    (r"(?<!\\)\?(?=\?*\w)", _ANY_CHARACTER),
    (r"(?<=\w)\|(?=\w)", _ALTERNATION),
    (r"\\([*?|])", r"\1"),
)


@dataclass(frozen=True)
class Matches:
    """Match i is the `length` tokens from `positions[i]`, in the sentence `sentence_indices[i]`."""

    positions: IntArray
    sentence_indices: IntArray
    length: int


def find_query(
    sentences: Sentences,
    phrase: str,
    options: TokenOptions,
    languages: Sequence[str] = (),
    progress: Progress = ignore_progress,
) -> Matches:
    """Find the query `phrase` within sentences. The query may start with <s> and end with </s>.

    In a word, * matches any string, ? matches one character, and | separates alternatives. With `languages`,
    a word matches every form of its lemma.
    """
    phrase = phrase.strip()
    for wildcard, placeholder in _WILDCARDS:
        phrase = re.sub(wildcard, placeholder, phrase)
    words = _tokenize_query(phrase, options)
    masks = [_match_vocabulary(sentences.vocabulary, word, options, tuple(languages)) for word in words]
    return _find_sequences(
        sentences, masks, phrase.startswith(_START_MARKER), phrase.endswith(_END_MARKER), progress
    )


def find_tokens(sentences: Sentences, words: Sequence[str], progress: Progress = ignore_progress) -> Matches:
    """Find the exact token sequence `words` within sentences. It may start with <s> and end with </s>."""
    at_start, at_end = list(words[:1]) == [_START_MARKER], list(words[-1:]) == [_END_MARKER]
    masks = [
        (sentences.vocabulary.words == word).to_numpy() for word in words[at_start : len(words) - at_end]
    ]
    return _find_sequences(sentences, masks, at_start, at_end, progress)


def count_matches_by_document(corpus: Corpus, phrase: str, languages: Sequence[str] = ()) -> IntArray:
    """Return the number of matches of the query `phrase` in each document."""
    matches = find_query(corpus.sentences, phrase, corpus.options, languages)
    return np.diff(np.searchsorted(matches.sentence_indices, corpus.sentences.document_starts))


def format_query(words: Sequence[str], options: TokenOptions) -> str:
    """Return a query that matches `words` literally, with wildcard characters escaped."""
    return re.sub(r"([*?|])", r"\\\1", options.kind.separator.join(words))


def _tokenize_query(phrase: str, options: TokenOptions) -> list[str]:
    """Tokenize `phrase`, or split it at whitespace if it has both wildcards and an unspaced script.

    The tokenizer would separate a wildcard placeholder from Chinese or Thai letters.
    """
    if (
        re.search(f"[{_ANY_STRING}{_ANY_CHARACTER}{_ALTERNATION}]", phrase)
        and pl.Series([phrase]).str.contains(f"[{UNSPACED_SCRIPTS}]")[0]
    ):
        return phrase.removeprefix(_START_MARKER).removesuffix(_END_MARKER).split()
    sentences = locate_typed_tokens(phrase, options).sentences
    return sentences.vocabulary.words.gather(sentences.tokens).to_list()


def _match_vocabulary(
    vocabulary: Vocabulary, word: str, options: TokenOptions, languages: tuple[str, ...]
) -> BoolArray:
    """Return a mask of the `vocabulary` entries that match `word`, ignoring an elided article."""
    alternatives = word.split(_ALTERNATION)
    pattern = (
        pl.escape_regex(word)
        .replace(_ANY_STRING, ".*")
        .replace(_ANY_CHARACTER, ".")
        .replace(_ALTERNATION, "|")
    )
    mask: BoolArray = vocabulary.words.str.contains(f"^(?:{pattern})$").to_numpy().copy()
    if not options.kind.verbatim:
        elided_ids = vocabulary.words.str.contains("'", literal=True).arg_true()
        stems = strip_elisions(vocabulary.words.gather(elided_ids), ELISION_PATTERNS)
        mask[elided_ids.to_numpy()] |= stems.str.contains(f"^(?:{pattern})$").to_numpy()
    if languages and (
        literals := [
            alternative
            for alternative in alternatives
            if _ANY_STRING not in alternative and _ANY_CHARACTER not in alternative
        ]
    ):
        lemmas = lemmatize_vocabulary(vocabulary, languages)
        query_lemmas = pl.concat(
            [lemmatize_words(pl.Series(literals), languages), lemmas.filter(vocabulary.words.is_in(literals))]
        )
        mask |= lemmas.is_in(query_lemmas.implode()).to_numpy()
    return mask


def _find_sequences(
    sentences: Sentences, masks: list[BoolArray], at_start: bool, at_end: bool, progress: Progress
) -> Matches:
    """Find the token sequences within a sentence whose i-th token is in the vocabulary mask `masks[i]`."""
    tokens, starts = sentences.tokens, sentences.sentence_starts

    def search_range(start: int, stop: int) -> IntArray:
        positions = start + np.flatnonzero(masks[0].take(tokens[start:stop]))
        for offset in range(1, len(masks)):
            positions = positions[masks[offset][tokens[positions + offset]]]
        return positions

    if masks:
        size = max(len(tokens) - len(masks) + 1, 0)
        positions = np.concatenate(
            [np.empty(0, np.int64), *map_ranges_parallel(search_range, size, progress, "Searching", 1 << 20)]
        )
        sentence_indices = np.searchsorted(starts, positions, "right") - 1
    else:
        sentence_indices = np.arange(sentences.sentence_count * (at_start or at_end))
        positions = starts[sentence_indices + (not at_start)]
    trailing_counts = starts[sentence_indices + 1] - positions - len(masks)
    is_match = (trailing_counts == 0 if at_end else trailing_counts >= 0) & (
        (positions == starts[sentence_indices]) | (not at_start)
    )
    return Matches(positions[is_match], sentence_indices[is_match], len(masks))
