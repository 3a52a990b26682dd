"""A case on each side of every condition in languages.py, with synthetic lists of function words."""

from itertools import islice, product

import polars as pl
import pytest

from lmstudio.core.tokenization.languages import detect_languages, detect_script, find_majority_script
from lmstudio.core.tokenization.options import TokenOptions
from lmstudio.core.tokenization.tokenizer import tokenize_texts


def make_words(prefix, count):
    return [prefix + "".join(letters) for letters in islice(product("abcdefghij", repeat=4), count)]


# English is the default for the Latin script, so a result of English alone means that nothing was detected.
LISTS = {
    "french": make_words("fr", 100),
    "english": make_words("en", 100),
    "hebrew": ["של", "את"],
    "symbols": ["1", "+"],
}


def make_sentence(*, french=0, english=0, content=0, accented=0, hebrew=0):
    """Return a sentence with these numbers of distinct function words, and of other tokens."""
    words = [*make_words("fr", french), *make_words("en", english)]
    return " ".join(words + ["word"] * content + ["café"] * accented + ["שלום"] * hebrew)


def detect_sentence_languages(*sentences, lists=LISTS):
    return detect_languages(tokenize_texts(pl.Series(sentences), TokenOptions(tokens="words")), lists)


@pytest.mark.parametrize(
    ("detected", "change"),
    [
        ({"french": 4}, {"french": 3}),
        ({"french": 4, "content": 96}, {"content": 97}),
        ({"french": 1, "accented": 1, "content": 22}, {"content": 23}),
        ({"french": 4, "hebrew": 15}, {"hebrew": 16}),
        ({"french": 12, "hebrew": 100}, {"french": 11}),
    ],
)
def test_first_language_threshold(detected, change):
    assert "french" in detect_sentence_languages(make_sentence(**detected))
    languages = detect_sentence_languages(make_sentence(**detected | change))
    assert "english" in languages and "french" not in languages


@pytest.mark.parametrize(
    ("english", "french", "expected"),
    [
        ({"english": 40}, {"french": 8}, ("english", "french")),
        ({"english": 40}, {"french": 7}, ("english",)),
        ({"english": 40}, {"french": 8, "english": 3}, ("english", "french")),
        ({"english": 40}, {"french": 9, "english": 4}, ("english",)),
        ({"english": 40, "content": 351}, {"french": 8}, ("english", "french")),
        ({"english": 40, "content": 352}, {"french": 8}, ("english",)),
        ({"english": 40}, {"french": 8, "content": 50}, ("french", "english")),
    ],
)
def test_further_language_threshold(english, french, expected):
    assert detect_sentence_languages(make_sentence(**english), make_sentence(**french)) == expected


def test_search_ends_when_remainder_has_same_best_language():
    repetitive_sentence = f"{make_sentence(english=8)} {' '.join(make_words('fr', 1) * 18)}"
    assert detect_sentence_languages(make_sentence(english=40), repetitive_sentence) == ("english",)


@pytest.mark.parametrize(("content", "expected"), [(498, ("english", "hebrew")), (499, ("english",))])
def test_stray_script_is_ignored(content, expected):
    assert detect_sentence_languages(make_sentence(content=content, hebrew=1)) == expected


def test_single_letters_are_function_words_only_outside_latin_script():
    assert detect_sentence_languages("a b c d", lists=LISTS | {"french": list("abcd")}) == ("english",)
    assert detect_sentence_languages("в к с у", lists={"russian": ["это"], "ukrainian": list("вксу")}) == (
        "ukrainian",
    )


@pytest.mark.parametrize(
    ("first_length", "second_length", "expected"),
    [(101, 100, "second"), (100, 50, "first"), (2000, 1999, "second"), (4000, 2000, "first")],
)
def test_shorter_list_wins_within_clipped_range(first_length, second_length, expected):
    lists = {"first": make_words("fr", first_length), "second": make_words("fr", second_length)}
    assert detect_sentence_languages(make_sentence(french=4), lists=lists) == (expected,)


def test_long_text_is_sampled_to_its_end():
    assert detect_sentence_languages(make_sentence(content=41_000), make_sentence(hebrew=1000)) == (
        "english",
        "hebrew",
    )


def test_list_without_letters_is_ignored():
    assert detect_sentence_languages("1 + 1") == ()
    assert find_majority_script(["1", "שלום", "של", "cat"]) == "HEBREW"


@pytest.mark.parametrize(
    ("word", "expected"), [("cat", "LATIN"), ("ねこ", "CJK"), ("猫", "CJK"), ("3rd", "")]
)
def test_detect_script(word, expected):
    assert detect_script(word) == expected
