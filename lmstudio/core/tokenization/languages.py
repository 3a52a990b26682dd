"""Detect the languages of a text from its scripts and function words."""

import unicodedata
from collections import Counter
from collections.abc import Collection, Iterable, Mapping

import numpy as np

from lmstudio.core.arrays import BoolArray, FloatArray, IntArray
from lmstudio.core.tokenization.forms import normalize_for_matching
from lmstudio.core.tokenization.sentences import Sentences
from lmstudio.core.tokenization.vocabulary import MARKERS

_CODES = """
    af afrikaans  sq albanian  ar arabic  hy armenian  eu basque  bn bengali  br breton  bg bulgarian
    ca catalan  zh chinese  hr croatian  cs czech  da danish  nl dutch  en english  eo esperanto
    et estonian  fi finnish  fr french  gl galician  ka georgian  de german  el greek  gu gujarati
    ha hausa  he hebrew  hi hindi  hu hungarian  is icelandic  id indonesian  ga irish  it italian
    ja japanese  ko korean  ku kurdish  la latin  lv latvian  lt lithuanian  mk macedonian  ms malay
    mr marathi  no norwegian  fa persian  pl polish  pt portuguese  ro romanian  ru russian  sr serbian
    sk slovak  sl slovenian  so somali  st sotho  es spanish  sw swahili  sv swedish  tl tagalog  th thai
    tr turkish  uk ukrainian  ur urdu  vi vietnamese  cy welsh  yo yoruba  zu zulu
"""
# Each language's ISO 639-1 code, by its name.
LANGUAGES = dict(zip(_CODES.split()[1::2], _CODES.split()[::2], strict=True))

# The default language of each shared script, for text without function words, such as headlines.
_DEFAULT_LANGUAGES = ("english", "russian", "arabic", "hindi", "chinese")
_SAMPLE_BLOCK_COUNT, _SAMPLE_BLOCK_LENGTH = 400, 100  # the block length is in tokens
_CONTENT_VOCABULARY_SIZE = 20_000  # approximate number of words outside a stop list
_MIN_SCRIPT_FRACTION = 0.002  # a rarer script is assumed to be symbols and names
# A list's script is that of about this many of its words. For its weight, its length is clipped to a range.
_SCRIPT_SAMPLE_WORDS = 20
_MIN_LIST_LENGTH, _MAX_LIST_LENGTH = 100, 2000
# A language needs this fraction of function words in its text, and this many distinct ones.
_MIN_FUNCTION_WORD_FRACTION = 0.04
_MIN_DISTINCT_WORDS, _MIN_DISTINCT_WORDS_OF_FURTHER_LANGUAGE = 4, 8
# Above this fraction of tokens with letters that English lacks, one function word suffices.
_ACCENTED_FRACTION = 0.04
# A script with at most this fraction of the tokens may be quoted names, and needs more distinct words.
_MINOR_SCRIPT_FRACTION, _MINOR_SCRIPT_FACTOR = 0.2, 3
# A sentence is in another language if that has _SWITCH_FACTOR * hits + _SWITCH_MARGIN function words.
_SWITCH_FACTOR, _SWITCH_MARGIN = 2, 2
# No further language is sought in at most this fraction of a script's tokens.
_MIN_REMAINDER_FRACTION = 0.02


def resolve_language_name(name: str) -> str:
    """Return the language name for an ISO 639-1 code such as pt, and otherwise `name` in lowercase."""
    name = name.strip().lower()
    return next((language for language, code in LANGUAGES.items() if code == name), name)


def detect_script(word: str) -> str:
    """Return the Unicode script of the first character of `word`, or "" if that is not a letter."""
    script = unicodedata.name(word[0], "").partition(" ")[0] if word[:1].isalpha() else ""
    return "CJK" if script in ("HIRAGANA", "KATAKANA") else script


def find_majority_script(words: Iterable[str]) -> str:
    """Return the most frequent script among `words`, or "" if none starts with a letter."""
    scripts = Counter(filter(None, map(detect_script, words)))
    return scripts.most_common(1)[0][0] if scripts else ""


def detect_main_script(sentences: Sentences) -> str:
    """Return the most frequent script in a sample of the tokens of `sentences`."""
    return find_majority_script(sentences.vocabulary.words.gather(_sample_tokens(sentences)[0]))


def detect_languages(sentences: Sentences, stop_lists: Mapping[str, Collection[str]]) -> tuple[str, ...]:
    """Return the languages of `sentences`, most frequent first, given the function words in `stop_lists`.

    Each script in the text contributes at least one language.
    """
    ids, sentence_indices = _sample_tokens(sentences)
    ids, tokens = np.unique(ids, return_inverse=True)
    words = normalize_for_matching(sentences.vocabulary.words.gather(ids))
    scripts = np.array([detect_script(word) for word in words], str)
    is_accented = words.str.contains(r"[\p{Latin}--a-z]").to_numpy()
    sizes: Counter[str] = Counter()
    for script, candidates in _group_by_script(stop_lists).items():
        is_in_script = (scripts == script)[tokens]
        if is_in_script.sum() <= _MIN_SCRIPT_FRACTION * len(tokens):
            continue
        is_listed = np.column_stack(
            [words.is_in(normalize_for_matching(stop_lists[name]).implode()) for name in candidates]
        )
        # Single ASCII letters are initials and list markers, and many lists hold the whole alphabet.
        is_listed[(words.str.len_bytes() == 1).to_numpy()] = False
        list_lengths = np.array([len(stop_lists[name]) for name in candidates])
        weights = np.log(_CONTENT_VOCABULARY_SIZE / list_lengths.clip(_MIN_LIST_LENGTH, _MAX_LIST_LENGTH))
        min_distinct = (
            1 if is_accented[tokens[is_in_script]].mean() > _ACCENTED_FRACTION else _MIN_DISTINCT_WORDS
        )
        if is_in_script.mean() <= _MINOR_SCRIPT_FRACTION:
            min_distinct *= _MINOR_SCRIPT_FACTOR
        token_counts = _select_languages(
            tokens[is_in_script], sentence_indices[is_in_script], is_listed, weights, min_distinct
        )
        default_language = next((name for name in candidates if name in _DEFAULT_LANGUAGES), candidates[0])
        sizes.update(
            {candidates[candidate]: size for candidate, size in token_counts.items()}
            or {default_language: int(is_in_script.sum())}
        )
    return tuple(name for name, _ in sizes.most_common())


def _sample_tokens(sentences: Sentences) -> tuple[IntArray, IntArray]:
    """Return word ids from evenly spaced blocks of `sentences`, and their renumbered sentence indices."""
    size = len(sentences.tokens)
    indices = np.arange(min(size, _SAMPLE_BLOCK_COUNT * _SAMPLE_BLOCK_LENGTH))
    if size > len(indices):
        indices = (
            indices // _SAMPLE_BLOCK_LENGTH * (size // _SAMPLE_BLOCK_COUNT) + indices % _SAMPLE_BLOCK_LENGTH
        )
    indices = indices[sentences.tokens[indices] >= len(MARKERS)]
    sentence_indices = np.searchsorted(sentences.sentence_starts, indices, "right")
    return sentences.tokens[indices], np.unique(sentence_indices, return_inverse=True)[1]


def _group_by_script(stop_lists: Mapping[str, Collection[str]]) -> dict[str, list[str]]:
    candidates: dict[str, list[str]] = {}
    for name, words in stop_lists.items():
        if script := find_majority_script(list(words)[:: len(words) // _SCRIPT_SAMPLE_WORDS + 1]):
            candidates.setdefault(script, []).append(name)
    return candidates


def _select_languages(
    tokens: IntArray, sentence_indices: IntArray, is_listed: BoolArray, weights: FloatArray, min_distinct: int
) -> dict[int, int]:
    """Return the token count of each detected language, keyed by its column in `is_listed` (words by
    languages).

    A language scores the sum of weight * sqrt(count) over its listed words, where a word of a short list
    weighs more, as in naive Bayes. The best language is assigned every sentence in which no other has clearly
    more hits, and the search repeats on the remainder. One language's function word can be another's content
    word (die, war, son), so each needs several distinct words and a minimum fraction of its tokens.
    """
    hits = np.column_stack([np.bincount(sentence_indices, column[tokens]) for column in is_listed.T])
    is_remaining = np.ones(len(tokens), np.bool_)
    token_counts: dict[int, int] = {}
    while is_remaining.sum() > _MIN_REMAINDER_FRACTION * len(tokens):
        counts = np.bincount(tokens[is_remaining], minlength=len(is_listed))
        best = int(np.argmax(np.sqrt(counts) @ is_listed * weights))
        function_word_counts = counts[is_listed[:, best]]
        if best in token_counts or function_word_counts.sum() < _MIN_FUNCTION_WORD_FRACTION * counts.sum():
            break
        if np.count_nonzero(function_word_counts) < (
            _MIN_DISTINCT_WORDS_OF_FURTHER_LANGUAGE if token_counts else min_distinct
        ):
            break
        is_assigned = (
            is_remaining
            & (hits.max(axis=1) < _SWITCH_FACTOR * hits[:, best] + _SWITCH_MARGIN)[sentence_indices]
        )
        token_counts[best], is_remaining = int(is_assigned.sum()), is_remaining & ~is_assigned
    return token_counts
