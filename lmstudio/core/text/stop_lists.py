"""Stop lists, and the languages that they detect in a corpus. A user's list overrides the built-in one."""

import re
from collections.abc import Sequence
from contextlib import suppress
from importlib.resources import files
from pathlib import Path
from weakref import WeakKeyDictionary

import platformdirs

from lmstudio.core.arrays import BoolArray
from lmstudio.core.corpus.corpus import Corpus
from lmstudio.core.errors import InputError, OptionError, translate_os_errors
from lmstudio.core.files import APPLICATION_NAME, atomic_write
from lmstudio.core.text.decoding import decode_bytes
from lmstudio.core.tokenization.forms import normalize_for_matching
from lmstudio.core.tokenization.languages import (
    LANGUAGES,
    detect_languages,
    find_majority_script,
    resolve_language_name,
)
from lmstudio.core.tokenization.lemmatizer import has_lemmas, strip_elisions
from lmstudio.core.tokenization.sentences import Sentences
from lmstudio.core.tokenization.vocabulary import Vocabulary

# Keyed by the tokenized text, and then by the user's lists for additional languages.
_LANGUAGE_CACHE: WeakKeyDictionary[Sentences, dict[object, tuple[str, ...]]] = WeakKeyDictionary()


def get_user_list_directory() -> Path:
    """Return the directory of the user's stop lists, each named <language>.txt, after migrating any legacy
    lists.
    """
    directory, legacy_directory = (
        platformdirs.user_config_path(name, appauthor=False) / "stop_words"
        for name in (APPLICATION_NAME, "lmstudio")
    )
    try:
        _migrate_lists(legacy_directory, directory)
    except OSError, InputError:
        return legacy_directory
    return directory


def list_languages() -> list[str]:
    """Return the names of the languages that have a stop list."""
    return sorted({*LANGUAGES, *get_stop_list_paths()})


def detect_corpus_languages(corpus: Corpus) -> tuple[str, ...]:
    """Return the languages of `corpus`, most frequent first. Edits to a built-in list do not affect the
    result.
    """
    user_lists = tuple(
        (name, read_list_file(path)) for name, path in get_stop_list_paths().items() if name not in LANGUAGES
    )
    detected = _LANGUAGE_CACHE.setdefault(corpus.sentences, {})
    if user_lists not in detected:
        lists = {name: _load_builtin_list(name) for name in LANGUAGES} | {
            name: parse_stop_list(text) for name, text in user_lists
        }
        detected[user_lists] = detect_languages(corpus.sentences, lists)
    return detected[user_lists]


def get_language_script(language: str) -> str:
    """Return the script of the stop list of `language`."""
    return find_majority_script(
        parse_stop_list(read_stop_list_text(language))
        if language not in LANGUAGES
        else _load_builtin_list(language)
    )


def resolve_lemma_languages(corpus: Corpus, lemmas: str = "auto") -> tuple[str, ...]:
    """Return the languages for `lemmatize_words`. `lemmas` is auto, none, or a language name or code."""
    name = resolve_language_name(lemmas)
    if name in ("auto", "none"):
        return tuple(filter(has_lemmas, detect_corpus_languages(corpus))) if name == "auto" else ()
    if not has_lemmas(name):
        supported_names = ", ".join(filter(has_lemmas, LANGUAGES))
        raise OptionError(
            f"there are no lemmas for {lemmas}: `lemmas` is auto, none or one of {supported_names}"
        )
    return (name,)


def read_stop_list_text(language: str) -> str:
    """Return the unparsed stop list of `language`, for editing."""
    path = get_stop_list_paths().get(language)
    return read_list_file(path) if path else " ".join(_load_builtin_list(language))


def compute_stop_word_mask(
    vocabulary: Vocabulary, languages: Sequence[str], extra_words: Sequence[str] = ()
) -> BoolArray:
    """Mark the words of `vocabulary` in the lists of `languages` or in `extra_words`, ignoring case and
    elision.
    """
    stop_words = normalize_for_matching(
        [*extra_words, *(word for name in languages for word in parse_stop_list(read_stop_list_text(name)))]
    ).implode()
    normalized_words = normalize_for_matching(vocabulary.words)
    return (
        normalized_words.is_in(stop_words) | strip_elisions(normalized_words, languages).is_in(stop_words)
    ).to_numpy()


def _load_builtin_list(language: str) -> list[str]:
    """Return the bundled function word list for `language`, or else its Stopwords ISO list."""
    from stopwordsiso import stopwords

    path = _get_builtin_list_directory() / f"{language}.txt"
    if path.is_file():
        return parse_stop_list(path.read_text("utf-8"))
    # Phrases and hyphenated words are not single tokens, and their parts may be content words.
    return sorted(word for word in stopwords(LANGUAGES[language]) if not re.search(r"[\s\d!-&(-@]", word))


def _get_builtin_list_directory() -> Path:
    return Path(str(files("lmstudio_resources"))) / "stop_words"


def get_stop_list_paths() -> dict[str, Path]:
    """Return the path of each stop list file by language. A user's file overrides a bundled one."""
    directories = _get_builtin_list_directory(), get_user_list_directory()
    return {
        path.stem.lower(): path for directory in directories for path in sorted(directory.glob("[!.]*.txt"))
    }


def _migrate_lists(legacy_directory: Path, directory: Path) -> None:
    """Move the lists from `legacy_directory`, where version 0.1 stored them, to `directory`.

    `legacy_directory` belongs to another program. A list that exists in both gets the union of their words.
    """
    for source in sorted(legacy_directory.glob("[!.]*.txt")):
        directory.mkdir(parents=True, exist_ok=True)
        target, data = directory / source.name, source.read_bytes()
        if target.exists():
            text = read_list_file(target)
            data = " ".join(
                [text + "\n", *sorted({*parse_stop_list(read_list_file(source))} - {*parse_stop_list(text)})]
            ).encode()
        with atomic_write(target) as file:
            file.write(data)
        source.unlink()
        with suppress(OSError):
            legacy_directory.rmdir()


def read_list_file(path: Path) -> str:
    with translate_os_errors(path, "read"):
        data = path.read_bytes()
    try:
        return decode_bytes(data).text if data else ""
    except InputError as error:
        raise InputError(f"{path}: {error}") from error


def parse_stop_list(text: str) -> list[str]:
    """Split `text` at whitespace and commas, ignoring lines that start with #."""
    lines = [line for line in text.splitlines() if not line.lstrip().startswith("#")]
    return " ".join(lines).replace(",", " ").split()
