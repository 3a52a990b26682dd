import random
import re
import textwrap
from pathlib import Path

import polars as pl
import pytest

import lmstudio
from lmstudio.core.tokenization.options import TokenOptions
from lmstudio.core.tokenization.tokenizer import locate_typed_tokens, tokenize_with_offsets

INPUTS = Path(__file__).parents[2] / "inputs"


def find_sentence_offsets(text, typed=False, **options):
    located = tokenize_with_offsets(pl.Series([text]), TokenOptions(**options), typed=typed)
    return set(located.starts[located.sentences.sentence_starts[:-1]].tolist())


def find_line_offsets(text):
    return {0, *(offset + 1 for offset, character in enumerate(text.rstrip()) if character == "\n")}


def load_paragraphs(language):
    lines = "\n".join(lmstudio.sample(language).documents["text"]).splitlines()
    return [line for line in lines if line.endswith(".")]


@pytest.mark.parametrize("typed", [False, True])
def test_stimulus_lines_are_sentences(typed):
    text = (INPUTS / "stimuli-lines.txt").read_text()
    assert find_line_offsets(text) <= find_sentence_offsets(text, typed)


@pytest.mark.parametrize("typed", [False, True])
def test_lowercase_text_with_capitals_is_split(typed):
    assert len(find_sentence_offsets((INPUTS / "lower-case-and-I.txt").read_text(), typed)) == 4
    assert len(find_sentence_offsets("we saw John. he left. it rained in Paris. so what", typed)) == 4


@pytest.mark.parametrize("language", ["english", "hebrew"])
@pytest.mark.parametrize("capital_rate", [0, 0.6, 0.85, 1])
@pytest.mark.parametrize("terminator_rate", [0.03, 0.15])
def test_title_lines_are_not_joined(language, capital_rate, terminator_rate):
    rng = random.Random(1)
    words = " ".join(load_paragraphs(language)).lower().replace(".", "").split()

    def generate_phrase(max_word_count):
        text = " ".join(rng.choices(words, k=rng.randint(3, max_word_count)))
        return text.capitalize() if rng.random() < capital_rate else text

    titles = [
        generate_phrase(13) + f". {generate_phrase(4)}" * (rng.random() < terminator_rate)
        for _ in range(2000)
    ]
    text = "\n".join(title + "." * (rng.random() < terminator_rate / 2) for title in titles)
    assert find_line_offsets(text) <= find_sentence_offsets(text)
    sectioned_text = re.sub(r"((?:.*\n){15})", r"\1\n", text)
    assert {line.start() for line in re.finditer("(?m)^.", sectioned_text)} <= find_sentence_offsets(
        sectioned_text
    )


@pytest.mark.parametrize("convert_case", [str, str.lower, str.upper])
@pytest.mark.parametrize("separator", ["\n", "\n\n"])
def test_wrapped_prose_is_joined_regardless_of_case(convert_case, separator):
    prose = [convert_case(paragraph) for paragraph in load_paragraphs("english")[:20]]
    wrapped = separator.join(textwrap.fill(block, 64, break_on_hyphens=False) for block in prose)
    assert find_sentence_offsets(wrapped) == find_sentence_offsets(separator.join(prose))
    late_offsets = {offset for offset in find_sentence_offsets(wrapped) if offset > 700}
    assert {offset for offset in find_sentence_offsets(wrapped, typed=True) if offset > 700} == late_offsets


def test_list_in_wrapped_prose_is_split_by_line():
    prose = "\n\n".join(textwrap.fill(block, 70) for block in load_paragraphs("english")[:8]) + "\n\n"
    for items in ("buy milk\ncall the nurse\nfeed the cat", f"- {'long ' * 12}one\n- {'long ' * 12}two"):
        assert {len(prose) + offset for offset in find_line_offsets(items)} <= find_sentence_offsets(
            prose + items
        )


@pytest.mark.parametrize("options", [{}, {"split": "prose"}, {"tokens": "characters"}])
def test_incremental_splitting_is_prefix_stable(options):
    rng = random.Random(2)
    fragments = [
        "the",
        "The",
        "I",
        "doctor came",
        "Mr",
        "etc",
        "3",
        "שלום",
        "and so it went on for a long time",
        '"Yes"',
    ]
    gaps = [" ", " ", " ", ". ", "? ", ".\n", "\n", "\n", "\n\n", '. "', "\n- "]
    for _ in range(6):
        parts = [rng.choice(fragments) + rng.choice(gaps) for _ in range(20)]
        all_offsets = find_sentence_offsets("".join(parts), True, **options)
        for count in range(1, len(parts)):
            typed = "".join(parts[:count])
            assert find_sentence_offsets(typed, True, **options) == {
                offset for offset in all_offsets if offset < len(typed)
            }


def test_locate_typed_tokens_splits_incrementally():
    assert locate_typed_tokens("", TokenOptions()).sentences.sentence_count == 0
    assert locate_typed_tokens("a\nb\nc\nd\ne\nOne. Two", TokenOptions()).sentences.sentence_count == 7
