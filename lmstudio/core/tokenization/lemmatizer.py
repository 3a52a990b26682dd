"""Lemmatize word types with simplemma, whose dictionaries are cached on disk as sorted arrays.

simplemma loads a dictionary into a Python dict, which for Finnish takes seconds and half a gigabyte. That
cost is paid once per language and simplemma version. simplemma is imported lazily because a cached English
dictionary does not need it.
"""

import re
import zipfile
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from compression.zstd import ZstdError
from contextlib import suppress
from functools import cache, lru_cache
from importlib.metadata import version
from itertools import batched, chain
from pathlib import Path
from weakref import WeakKeyDictionary

import numpy as np
import polars as pl

from lmstudio.core.arrays import ByteArray, FloatArray, IntArray, lengths_to_offsets
from lmstudio.core.errors import InputError
from lmstudio.core.files import atomic_write, get_user_directories
from lmstudio.core.progress import Progress, ignore_progress
from lmstudio.core.runtime.kernels import kernel
from lmstudio.core.runtime.threads import split_range
from lmstudio.core.tokenization.forms import normalize_for_matching
from lmstudio.core.tokenization.languages import LANGUAGES
from lmstudio.core.tokenization.vocabulary import Vocabulary

_BATCH_SIZE = 50_000
# The elided forms of articles, pronouns and conjunctions, by language.
ELISION_PATTERNS = {
    "french": "[cdjlmnst]|qu|jusqu|lorsqu|puisqu|quoiqu",
    "italian": "[cdlmnstv]|un|(?:a|da|de|ne|su|co|que)ll|quest|nessun|tutt|anch|dov|com|cos|senz",
    "catalan": "[dlmnst]",
}
_DICTIONARY_CODES = {"croatian": "hbs", "serbian": "hbs", "norwegian": "nb"}
# The Hebrew clitics in order: conjunction, subordinator, preposition, definite article.
_HEBREW_PREFIX = re.compile("ו?(?:ש|כש|מש|לכש)?(?:[בכל]|מ?ה?)")
_MIN_STEM_LENGTH = 3
_LEMMA_CACHE: WeakKeyDictionary[Vocabulary, dict[tuple[str, ...], pl.Series]] = WeakKeyDictionary()


class LemmaDictionary(Mapping[str, str]):
    """A mapping from word forms to lemmas for the language `code`.

    `_text` holds UTF-8 forms and lemmas alternately, sorted by form, and `_offsets` their boundaries.
    """

    def __init__(self, code: str) -> None:
        path = _get_cache_path(code)
        try:
            with zipfile.ZipFile(path) as archive:
                text, offsets = archive.read("text"), archive.read("offsets")
        except OSError, EOFError, KeyError, zipfile.BadZipFile, ZstdError:
            text, offsets = _build_arrays(code)
            # Without a writable cache directory, each process builds the arrays again.
            with suppress(OSError, InputError):
                path.parent.mkdir(parents=True, exist_ok=True)
                with atomic_write(path) as file, zipfile.ZipFile(file, "w", zipfile.ZIP_ZSTANDARD) as archive:
                    archive.writestr("text", text)
                    archive.writestr("offsets", offsets)
        self._text, self._offsets = np.frombuffer(text, np.uint8), np.frombuffer(offsets, np.int32)

    def __len__(self) -> int:
        return len(self._offsets) // 2

    def __iter__(self) -> Iterator[str]:
        return (self._decode_string(2 * entry) for entry in range(len(self)))

    def __getitem__(self, form: str) -> str:
        entry = _find_entry(self._text, self._offsets, form.encode())
        if entry < 0:
            raise KeyError(form)
        return self._decode_string(2 * entry + 1)

    def _decode_string(self, index: int) -> str:
        return self._text[self._offsets[index] : self._offsets[index + 1]].tobytes().decode()


class LemmaDictionaryFactory:
    """An implementation of simplemma's `DictionaryFactory` protocol."""

    @staticmethod
    @lru_cache(2)
    def get_dictionary(lang: str) -> LemmaDictionary:
        return LemmaDictionary(lang)


def has_dictionary(code: str) -> bool:
    """Return whether simplemma has a dictionary for the language `code`."""
    if _get_cache_path(code).is_file():
        return True
    from simplemma.strategies.dictionaries.dictionary_factory import SUPPORTED_LANGUAGES

    return code in SUPPORTED_LANGUAGES


@cache
def _get_cache_path(code: str) -> Path:
    return get_user_directories().user_cache_path / "lemmas" / f"{code}-{version('simplemma')}.zip"


def _build_arrays(code: str) -> tuple[bytes, bytes]:
    """Return the bytes of the text and offset arrays of a `LemmaDictionary` for the language `code`."""
    from simplemma.strategies import DefaultDictionaryFactory

    dictionary = DefaultDictionaryFactory(cache_max_size=0).get_dictionary(code)
    # Batches keep the strings out of Python objects and let other threads run in between.
    batches = [
        pl.Series(list(chain.from_iterable(batch)), dtype=pl.String)
        for batch in batched(dictionary.items(), _BATCH_SIZE, strict=False)
    ]
    del dictionary
    strings = pl.concat(batches, rechunk=True)
    order = strings.gather_every(2).arg_sort().to_numpy()
    strings = strings.gather((2 * order[:, None] + np.arange(2, dtype=order.dtype)).ravel())
    offsets = lengths_to_offsets(strings.str.len_bytes().to_numpy(), np.int32)
    return strings.str.join().cast(pl.Binary).item(), offsets.tobytes()


@kernel
def _find_entry(text: ByteArray, offsets: IntArray, form: bytes) -> int:
    """Return the index of the entry for `form` by binary search, or -1 if there is none."""
    low, high = 0, len(offsets) // 2
    while low < high:
        middle = (low + high) // 2
        start, size, match_length = offsets[2 * middle], offsets[2 * middle + 1] - offsets[2 * middle], 0
        while match_length < min(size, len(form)) and text[start + match_length] == form[match_length]:
            match_length += 1
        if match_length == size == len(form):
            return middle
        if match_length == size or (
            match_length < len(form) and text[start + match_length] < form[match_length]
        ):
            low = middle + 1
        else:
            high = middle
    return -1


def strip_elisions(words: pl.Series, languages: Iterable[str]) -> pl.Series:
    """Remove the elided prefixes of `languages` from the normalized `words`: l'école becomes école."""
    pattern = "|".join(ELISION_PATTERNS[language] for language in languages if language in ELISION_PATTERNS)
    return words.str.replace(rf"^(?:(?:{pattern})')+(\p{{L}})", "$1") if pattern else words


def lemmatize_words(
    words: pl.Series, languages: Sequence[str], progress: Progress = ignore_progress
) -> pl.Series:
    """Return the normalized lemma of each of `words`, from the first of `languages` that has one.

    A word without a lemma is only normalized. Lemmas are counting keys; for display, use
    `find_most_frequent_forms`. A lemma depends on its word alone, except that an ambiguous Hebrew prefix is
    removed if the stem is in `words`.
    """
    normalized = strip_elisions(normalize_for_matching(words), languages)
    distinct = normalized.filter(normalized.str.contains(r"^\p{L}")).unique().to_list()
    lookups = [_create_lookup(language, set(distinct)) for language in languages if has_lemmas(language)]
    if not lookups:
        return normalized

    @cache
    def lemmatize_word(word: str) -> str:
        for find_lemma in lookups:
            if lemma := find_lemma(word):
                return lemma.lower()
        return word

    lemmas: list[str] = []
    for start, stop in split_range(len(distinct), 2000):
        progress("Finding lemmas", start / len(distinct))
        # Apply twice, since meetings maps to meeting, which maps to meet.
        lemmas += [lemmatize_word(lemmatize_word(word)) for word in distinct[start:stop]]
    return normalized.replace(distinct, normalize_for_matching(lemmas))


def lemmatize_vocabulary(vocabulary: Vocabulary, languages: tuple[str, ...]) -> pl.Series:
    """Return `lemmatize_words` for `vocabulary`, cached for the lifetime of `vocabulary`."""
    cached_lemmas = _LEMMA_CACHE.setdefault(vocabulary, {})
    if languages not in cached_lemmas:
        cached_lemmas[languages] = lemmatize_words(vocabulary.words, languages)
    return cached_lemmas[languages]


def find_most_frequent_forms(words: pl.Series, lemmas: pl.Series, counts: FloatArray | IntArray) -> IntArray:
    """Return, for each of `words`, the index of its lemma's most frequent form, preferring one without an
    apostrophe.
    """
    forms = pl.DataFrame({"word": words, "lemma": lemmas, "rarity": -counts.astype(np.float64)})
    order = pl.col("rarity") == 0, pl.col("word").str.contains("'", literal=True), "rarity", "word"
    ranked = forms.with_row_index("place").sort(order)
    representatives = ranked.select(pl.col("place").first().over("lemma").sort_by("place"))
    return representatives["place"].to_numpy().astype(np.int64)


def has_lemmas(language: str) -> bool:
    return has_dictionary(_get_dictionary_code(language))


def _get_dictionary_code(language: str) -> str:
    return _DICTIONARY_CODES.get(language) or LANGUAGES.get(language, "")


def _create_lookup(language: str, words: set[str]) -> Callable[[str], str | None]:
    code = _get_dictionary_code(language)
    if language == "english":
        # simplemma's English rules add few lemmas, and would dominate the time on a large vocabulary.
        dictionary = LemmaDictionaryFactory.get_dictionary(code)
        return lambda word: (
            dictionary.get(word.removesuffix("'s")) or (word[:-2] if word.endswith("'s") else None)
        )
    from simplemma.strategies import DefaultStrategy

    strategy = DefaultStrategy(dictionary_factory=LemmaDictionaryFactory())

    def find_lemma(word: str) -> str | None:
        return strategy.get_lemma(word, code)

    return _create_hebrew_lookup(find_lemma, words) if language == "hebrew" else find_lemma


def _create_hebrew_lookup(
    find_lemma: Callable[[str], str | None], words: set[str]
) -> Callable[[str], str | None]:
    dictionary = LemmaDictionaryFactory.get_dictionary("he")

    def find_hebrew_lemma(word: str) -> str | None:
        if lemma := find_lemma(word):
            # The dictionary prefers verb readings: it maps המלך to "crowned" even if מלך is in the text.
            stem = word[1:] if word[0] in "הלב" and len(word) > _MIN_STEM_LENGTH else ""
            return stem if lemma != word and stem in words and dictionary.get(stem) == stem else lemma
        prefix_lengths = [
            length
            for length in range(1, len(word) - _MIN_STEM_LENGTH + 1)
            if _HEBREW_PREFIX.fullmatch(word[:length])
        ]
        dictionary_lemma = next(
            (dictionary[word[length:]] for length in prefix_lengths if word[length:] in dictionary), None
        )
        return dictionary_lemma or next(
            (word[length:] for length in reversed(prefix_lengths) if word[length:] in words), None
        )

    return find_hebrew_lemma
