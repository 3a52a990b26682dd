"""Tests of document search, in the library and on the command line."""

import math

import numpy as np
import polars as pl
import pytest
from support.synthetic_corpora import write_topic_directory
from support.tiny_encoder import WORDS, sample_short_texts, write_tiny_encoder

import lmstudio
from lmstudio.core.topics.document_search import SearchIndex

TICKETS = [
    "The browser crashed when I opened a tab",
    "It crashes on start, with error 404",
    "I lost my card on the bus",
    "The card that I lost was found",
    "To be or not to be",
    "",
]


def search_ids(texts, query, **options):
    return lmstudio.search_documents(lmstudio.from_texts(texts), query, **options)["id"].to_list()


def test_index_weights_equal_okapi_bm25():
    index = SearchIndex.from_corpus(lmstudio.from_texts(["oven oven salt", "salt", "goal team"]))
    selector = (index.terms == "oven").to_numpy().astype(np.float32)[:, None]
    expected = math.log(1 + 2.5 / 1.5) * 2 * 2.2 / (2 + 1.2 * (0.25 + 0.75 * 3 / 2))
    assert index.weights.multiply(selector)[:, 0] == pytest.approx([expected, 0, 0])


@pytest.mark.parametrize(
    ("query", "expected"),
    [
        ("CRASH", ["1", "2"]),
        ("cras", ["1", "2"]),
        ("ash", []),
        ("404", ["2"]),
        ("lost cards", ["3", "4"]),
        ('"lost my  card"', ["3"]),
        ("or not", ["5"]),
        ("kumquat", []),
        ("?! (", []),
    ],
)
def test_lexical_search_matches_lemmas_parts_and_phrases(query, expected):
    assert sorted(search_ids(TICKETS, query)) == expected


def test_hebrew_search_ignores_prefixes_and_vowel_points():
    texts = ["הוא הלך לבֵּית החולים עם אמא שלו", "הרופא של הילדים עובד גם בשבת", "זה לא היה משחק טוב"]
    assert (search_ids(texts, "רופא"), search_ids(texts, '"לבית החולים"')) == (["2"], ["1"])


@pytest.mark.parametrize("texts", [[""], ["!!!"], ["one"], ["same text"] * 30])
def test_degenerate_corpora_return_every_literal_match(texts):
    assert len(search_ids(texts, "same")) == texts.count("same text")


def test_encoder_finds_documents_without_query_words(tmp_path):
    write_tiny_encoder(encoder := tmp_path / "encoder")
    texts, labels = sample_short_texts(90)
    query = next(word for word in WORDS["sport"] if word not in " ".join(texts))
    corpus = lmstudio.from_texts(texts)
    assert lmstudio.search_documents(corpus, query).is_empty()
    for source, options in (
        (corpus, {"encoder": str(encoder)}),
        (lmstudio.cluster(corpus, 3, encoder=str(encoder)), {}),
    ):
        table = lmstudio.search_documents(source, query, top=10, **options)
        assert [labels[row] for row in table["row"]] == ["sport"] * 10
        assert table["score"].is_sorted(descending=True)


def test_like_excludes_its_example(tmp_path):
    corpus = lmstudio.read(write_topic_directory(tmp_path / "texts"))
    ids = lmstudio.search_documents(corpus, like="sport/00.txt")["id"]
    assert sorted(ids) == [f"sport/{number:02}.txt" for number in range(1, 8)]


def test_long_document_is_listed_once_with_its_best_passage():
    texts = ["The oven is hot. " * 500 + "A goal was scored. " * 50, "The nurse came in. " * 500]
    table = lmstudio.search_documents(lmstudio.from_texts(texts), "goal")
    assert table["id"].to_list() == ["1"] and "goal" in table["text"][0] and len(table["text"][0]) < 1500


@pytest.mark.parametrize("options", [{"query": " "}, {"query": "a", "like": 0}, {"query": "a", "top": 0}])
def test_invalid_arguments_raise(options):
    with pytest.raises(lmstudio.LmstudioError):
        lmstudio.search_documents(lmstudio.from_texts(TICKETS), **options)


def test_search_command_prints_and_exports(command, tmp_path):
    pl.DataFrame({"id": list("abcdef"), "text": TICKETS}).write_csv(path := tmp_path / "tickets.csv")
    documents = command("search", path, "card on a bus", "--top", 2, "--json").json["documents"]
    assert [document["id"] for document in documents] == ["c", "d"]
    assert documents[0]["score"] > documents[1]["score"]
    result = command("search", path, "crash?", "-o", tmp_path / "hits.csv")
    assert "Found 2 of" in result.out and "by words only" in result.err
    assert sorted(pl.read_csv(tmp_path / "hits.csv")["id"]) == ["a", "b"]
    assert command("search", path).status == 2
