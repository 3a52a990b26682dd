"""The sample texts are model-written."""

import numpy as np
import polars as pl
import pytest
from simplemma.strategies import DefaultDictionaryFactory

import lmstudio
from lmstudio.core.errors import OptionError
from lmstudio.core.text.stop_lists import (
    detect_corpus_languages,
    get_user_list_directory,
    list_languages,
    read_stop_list_text,
    resolve_lemma_languages,
)
from lmstudio.core.tokenization import lemmatizer
from lmstudio.core.tokenization.lemmatizer import LemmaDictionary, find_most_frequent_forms, lemmatize_words
from lmstudio.core.topics.topic_options import TopicOptions
from lmstudio.core.topics.word_selection import find_stop_words

TEXTS = {
    "portuguese": "Ele não quis dizer que um dia lhe daria a casa, mas foi isso que ela ouviu na rua.",
    "spanish": "Él no quiso decir que un día le daría la casa, pero eso fue lo que ella oyó en la calle.",
    "galician": "El non quixo dicir que unha vez lle daría a casa, pero iso foi o que ela oíu xa.",
    "catalan": "Ell no va voler dir que li donaria la casa, però això és el que ella va sentir.",
    "italian": "Lui non voleva dire che un giorno le avrebbe dato la casa, ma è quello che lei ha sentito.",
    "dutch": "Hij wilde niet zeggen dat hij haar het huis zou geven, maar dat is wat zij heeft gehoord.",
    "afrikaans": "Hy wou nie sê dat hy die huis vir haar sou gee nie, maar dit is wat sy gehoor het.",
    "swedish": "Han ville inte säga att han skulle ge henne huset, men det är vad hon hörde och trodde.",
    "czech": "Nechtěl říct, že jí ten dům dá, ale právě to jsem slyšel, když jsme byli ještě doma.",
    "slovak": "Nechcel povedať, že jej ten dom dá, ale práve to som počul, keď sme boli ešte doma.",
    "russian": "Он не хотел сказать, что отдаст ей дом, но это было то, что она услышала.",
    "ukrainian": "Він не хотів сказати, що віддасть їй будинок, але це було те, що вона почула.",
    "persian": "او نمی خواست بگوید که این خانه را به ما می دهد اما آن را از همه شنیدیم",
    "japanese": "彼はその家をあげるとは言いたくなかったが、彼女はそれを聞いたのです。",
    "english": "bush war son die plan tax",
}


@pytest.mark.parametrize("language", TEXTS)
def test_detection_separates_related_languages(language):
    assert detect_corpus_languages(lmstudio.from_texts([TEXTS[language]])) == (language,)


def test_detection_finds_all_languages_of_mixed_corpus():
    texts = ["The bus was late and it is not the first time"] * 9 + [TEXTS["spanish"], "זה היה טוב"]
    assert detect_corpus_languages(lmstudio.from_texts(texts)) == ("english", "spanish", "hebrew")


def test_stop_lists_cover_over_sixty_languages():
    assert sum(len(read_stop_list_text(name).split()) > 20 for name in list_languages()) > 60


def test_elided_stop_words_are_excluded():
    corpus = lmstudio.from_texts(["Il parle de l'école, et l'on sait qu'elles sont dans la ville"])
    assert {"l'on", "qu'elles"} < set(actual := find_stop_words(corpus, TopicOptions()))
    assert "l'école" not in actual


@pytest.mark.parametrize(
    ("language", "groups"),
    [
        ("hebrew", ["פלזמה בפלזמה הפלזמה", "מלך המלך", "בית לבית ושבבית", "זלנסקי לזלנסקי", "שלום"]),
        ("french", ["école l'école d’école Écoles", "macron qu'macron", "aujourd'hui"]),
        ("english", ["meet meeting meetings", "obama obama's", "news", "new", "3", "."]),
        ("finnish", ["talo talossa taloissa", "kissa kissan"]),
    ],
)
def test_inflected_forms_share_lemma(language, groups):
    lemmas = iter(lemmatize_words(pl.Series(" ".join(groups).split()), [language]))
    actual = [{next(lemmas) for _ in group.split()} for group in groups]
    assert [len(lemma_set) for lemma_set in actual] == [1] * len(groups)
    assert len(set.union(*actual)) == len(groups)


def test_find_most_frequent_forms():
    words = pl.Series(["cat", "cats", "l'école", "école", "dog"])
    lemmas = pl.Series(["cat", "cat", "école", "école", "dog"])
    assert find_most_frequent_forms(words, lemmas, np.array([1, 2, 5, 1, 1])).tolist() == [1, 1, 3, 3, 4]


@pytest.fixture
def lemma_cache_path(tmp_path, monkeypatch):
    path = tmp_path / "lemmas" / "ms.zip"
    monkeypatch.setattr(lemmatizer, "_get_cache_path", lambda code: path)
    return path


def test_lemma_dictionary_matches_simplemma(lemma_cache_path, monkeypatch):
    expected = dict(DefaultDictionaryFactory().get_dictionary("ms"))
    assert dict(LemmaDictionary("ms")) == expected
    monkeypatch.setattr(DefaultDictionaryFactory, "get_dictionary", None)
    assert dict(LemmaDictionary("ms")) == expected
    assert "" not in LemmaDictionary("ms")


def test_lemma_dictionary_rebuilds_corrupt_cache(lemma_cache_path):
    expected = dict(LemmaDictionary("ms"))
    content = lemma_cache_path.read_bytes()
    for corrupt in (b"", content[: len(content) // 2], content[:100] + bytes(50) + content[150:]):
        lemma_cache_path.write_bytes(corrupt)
        assert dict(LemmaDictionary("ms")) == expected
        assert lemma_cache_path.read_bytes() != corrupt


def test_lemma_dictionary_works_without_writable_cache(lemma_cache_path):
    lemma_cache_path.parent.touch()
    assert len(LemmaDictionary("ms")) == len(DefaultDictionaryFactory().get_dictionary("ms"))


def test_resolve_lemma_languages_accepts_name_or_code():
    corpus = lmstudio.from_texts([TEXTS["portuguese"]])
    choices = [resolve_lemma_languages(corpus, choice) for choice in ("auto", "none", "fr", "Hebrew")]
    assert choices == [("portuguese",), (), ("french",), ("hebrew",)]
    with pytest.raises(OptionError, match="no lemmas for klingon"):
        resolve_lemma_languages(corpus, "klingon")


def test_stop_lists_migrate_from_legacy_directory(tmp_path, monkeypatch):
    monkeypatch.setattr("platformdirs.user_config_path", lambda name, appauthor: tmp_path / name)
    for path, text in {
        "lmstudio/stop_words/english.txt": "old both",
        "lmstudio/stop_words/mine.txt": "# kept\nword",
        "lmstudio/theirs.json": "{}",
        "lmstudio-ngram/stop_words/english.txt": "new both\n# note",
    }.items():
        (tmp_path / path).parent.mkdir(parents=True, exist_ok=True)
        (tmp_path / path).write_bytes(text.encode())
    assert get_user_list_directory() == tmp_path / "lmstudio-ngram/stop_words"
    assert (get_user_list_directory() / "mine.txt").read_text() == "# kept\nword"
    assert (get_user_list_directory() / "english.txt").read_text() == "new both\n# note\n old"
    assert [path.name for path in (tmp_path / "lmstudio").iterdir()] == ["theirs.json"]
