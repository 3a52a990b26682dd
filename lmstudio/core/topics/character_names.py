"""Detects the names of characters, which would make a topic of each novel or interview in a small corpus."""

import re

import numpy as np
import polars as pl

from lmstudio.core.arrays import FloatArray
from lmstudio.core.corpus.corpus import Corpus
from lmstudio.core.tokenization.forms import normalize_for_matching
from lmstudio.core.topics.histograms import Histograms

_TITLES = ["mr", "mrs", "ms", "miss", "mister", "missus", "sir"]
# These precede a name too, but are words in their own right.
_RANKS = ["dr", "lady", "lord", "captain", "colonel", "uncle", "aunt"]
_SPEECH_VERBS = ["said", "asked", "cried", "replied", "answered", "אמר", "אמרה", "שאל", "שאלה", "ענה", "ענתה"]
_DETERMINERS = ["the", "a", "an", "his", "her", "my", "our", "their"]
_MIN_COUNT = 5
# A proper noun is capitalized in this fraction of its occurrences.
_MIN_CAPITALIZED_FRACTION = 0.9
# If more of the tokens are capitalized, as in German, capitals do not mark proper nouns.
_MAX_CAPITALIZED_TOKENS = 0.2
# A word is local if one document has this fraction of its occurrences.
_MIN_LOCAL_FRACTION = 0.8
# A word denotes a person if it follows a title or adjoins a verb of speech this often, and seldom follows
# a determiner.
_MIN_CUE_FRACTION = 0.05
_MIN_CUE_COUNT = 3
_MAX_DETERMINER_FRACTION = 0.15


def find_character_names(corpus: Corpus, stop_words: tuple[str, ...]) -> tuple[str, ...]:
    """Return the normalized words of `corpus` that name characters, with their possessives and titles.

    A name has two of three signs: it is a proper noun, it is local to one document, and it denotes a person.
    """
    sentences = corpus.sentences
    words, tokens = normalize_for_matching(sentences.vocabulary.words), sentences.tokens
    # The full stop of an abbreviated title is a token of its own.
    is_abbreviation = words.is_in(["mr", "mrs", "ms", "dr"]).to_numpy()[tokens[:-1]]
    tokens = tokens[~np.append(False, is_abbreviation & (words == ".").to_numpy()[tokens[1:]])]
    counts = Histograms.from_sentences(sentences)
    totals = counts.word_totals

    def count_neighbors(cues: list[str], *, follows: bool) -> FloatArray:
        is_cue = words.is_in(cues).to_numpy()[tokens]
        neighbors = tokens[1:][is_cue[:-1]] if follows else tokens[:-1][is_cue[1:]]
        return np.bincount(neighbors, minlength=len(words)).astype(float)

    cue_counts = count_neighbors(_TITLES + _RANKS + _SPEECH_VERBS, follows=True) + count_neighbors(
        _SPEECH_VERBS, follows=False
    )
    is_person = (cue_counts >= np.maximum(_MIN_CUE_FRACTION * totals, _MIN_CUE_COUNT)) & (
        count_neighbors(_DETERMINERS, follows=True) <= _MAX_DETERMINER_FRACTION * totals
    )
    max_counts = np.zeros(len(words))
    np.maximum.at(max_counts, counts.words, counts.counts)
    is_local = max_counts >= _MIN_LOCAL_FRACTION * totals
    capitalized = (
        corpus.documents["text"]
        .str.extract_all(r"\b\p{Lu}\w*(?:['’]\w+)?")
        .explode()
        .drop_nulls()
        .value_counts()
    )
    capitalized_counts = np.bincount(
        sentences.vocabulary.get_ids(capitalized["text"].str.to_lowercase().str.replace("’", "'")),
        capitalized["count"],
        len(words),
    )
    is_proper = capitalized_counts >= _MIN_CAPITALIZED_FRACTION * totals
    is_proper &= capitalized_counts.sum() <= _MAX_CAPITALIZED_TOKENS * len(tokens)
    # With one document, every word is local.
    is_name = (is_person & (is_proper | is_local)) | (is_proper & is_local & (len(counts) > 1))
    is_content = sentences.vocabulary.has_letters & ~words.is_in(stop_words).to_numpy()
    names = words.filter(is_name & is_content & (totals >= _MIN_COUNT)).to_list()
    if not names:
        return ()
    return tuple(sorted({*words.filter(words.is_in([*names, *(f"{name}'s" for name in names), *_TITLES]))}))


def mask_words(texts: pl.Series, words: tuple[str, ...]) -> pl.Series:
    """Return `texts` without `words`, in any case."""
    word_set = set(words)
    return pl.Series(
        [
            re.sub(
                r"\w+(?:['’]s\b)?",
                lambda match: "" if match[0].lower().replace("’", "'") in word_set else match[0],
                text,
            )
            for text in texts
        ]
    )
