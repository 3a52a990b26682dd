"""Generated topic names, and the words that must not make topics."""

from pathlib import Path

import numpy as np
import polars as pl
import pytest

import lmstudio
from lmstudio.core.topics.noise_filter import detect_non_answers

INPUTS = Path(__file__).parents[1] / "inputs"


def get_names(source, k, **options):
    return {topic.name for topic in lmstudio.cluster(source, k, encoder="none", **options).topics}


@pytest.mark.parametrize(
    ("texts", "expected"),
    [
        (["I have a lost card", "Report a lost card", "What about my lost card?"], "Lost card"),
        (["The iPhone screen broke", "My iPhone screen is dark", "iPhone screen, again"], "iPhone screen"),
        (["Is the PIN wrong?", "I forgot my PIN", "A new PIN, please"], "PIN"),
        (["חיכיתי בתחנת האוטובוס", "אין צל בתחנת האוטובוס", "עמדנו ליד תחנת האוטובוס"], "תחנת האוטובוס"),
        (["버스가 늦었습니다", "버스를 기다렸습니다", "버스는 너무 느립니다"], "버스"),
    ],
)
def test_name_is_phrase_in_original_case(texts, expected):
    assert get_names(lmstudio.from_texts(texts), 1) == {expected}


def test_word_shared_by_all_topics_names_none():
    names = get_names(INPUTS / "retweets-rt-in-topic-names.csv", 3)
    assert "rt" not in " ".join(names).lower().split()


def test_japanese_names_have_no_endings():
    names = get_names(INPUTS / "japanese-endings-in-topic-names.csv", 3)
    assert not any(pl.Series(list(names)).str.replace("と", "").str.contains(r"\p{Hiragana}"))


def test_polite_non_answers_get_no_topic():
    documents = lmstudio.cluster(INPUTS / "survey-non-answers.csv", encoder="none").documents
    assert (documents["reason"] == "it is a non-answer").sum() == 30
    non_answers = ["No, thank you!", "Thanks", "Nothing for now, thanks", "לא, תודה רבה", "Prefer not to say"]
    assert detect_non_answers(pl.Series(non_answers)).all()
    assert not detect_non_answers(pl.Series(["Thanks for the soup", "No buses, sorry", "תודה על המרק"])).any()


def test_character_names_make_no_topics():
    rng = np.random.default_rng(0)
    subjects = [["ship", "sail", "wave", "harbour"], ["dance", "gown", "waltz", "fiddle"]]
    novels = [
        " ".join(
            f"{hero} and Mr. {friend} were there for some of the time that they had to be at the "
            f"{' and the '.join(rng.choice(subjects[index // 40 % 2], 2))}."
            for index in range(240)
        )
        for hero, friend in (("Odalys", "Brandreth"), ("Tamsin", "Quillon"))
    ]
    default, with_names = (
        lmstudio.cluster(lmstudio.from_texts(novels), 2, encoder="none", keep_names=keep)
        for keep in (False, True)
    )
    assert not {"odalys", "brandreth", "tamsin", "mr"} & set(default.model.vocabulary.words)
    assert default.shares.min() > 0.3
    assert "odalys" in with_names.model.vocabulary.words
    assert not lmstudio.api.topics.is_stale(default)
