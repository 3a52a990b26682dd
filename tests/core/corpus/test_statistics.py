import random
from collections import Counter

import pytest

import lmstudio
from lmstudio.core.comparison.phrase_search import search_phrase
from lmstudio.core.corpus.concordance import find_example_sentences
from lmstudio.core.corpus.statistics import compute_vocabulary_growth, count_types, list_documents
from lmstudio.core.ngram.frequency_lists import build_frequency_list
from lmstudio.core.tokenization.tokenizer import RuleTokenizer

_RNG = random.Random(0)
LINES = [_RNG.choices(["a", "b", "c", "<unk>"], k=_RNG.randint(1, 7)) for _ in range(150)]


@pytest.fixture(scope="module")
def corpus():
    return lmstudio.from_texts([" ".join(line) for line in LINES], tokens="whitespace")


@pytest.mark.parametrize("order", [1, 2, 3, 6])
def test_ngram_frequencies_match_counter(corpus, order):
    expected = Counter(" ".join(line[i : i + order]) for line in LINES for i in range(len(line) - order + 1))
    table = build_frequency_list(corpus.sentences, order)
    assert dict(table.select("words", "count").rows()) == expected
    assert table["count"].is_sorted(descending=True)
    assert table["per_million"].sum() == pytest.approx(1e6)
    assert build_frequency_list(corpus.sentences, order, 3).equals(table.head(3))


def test_ngram_frequencies_are_empty_above_sentence_length():
    assert build_frequency_list(lmstudio.from_texts("a b").sentences, 4, 10).is_empty()


@pytest.mark.parametrize(
    "phrase",
    ["a", "a a", "<s> b", "c </s>", "<s> a </s>", "<s>", "</s>", "a <unk> b", "z", "a z", "<s> </s>"],
)
def test_phrase_search_finds_every_occurrence(corpus, phrase):
    words = phrase.split()
    padded_lines = [["<s>", *line, "</s>"] for line in LINES]
    expected = [
        n
        for n, line in enumerate(padded_lines)
        for i in range(len(line))
        if line[i : i + len(words)] == words
    ]
    assert search_phrase(corpus, phrase).sentence_indices.tolist() == expected
    rows, total = find_example_sentences(corpus, RuleTokenizer(corpus.options), words)
    assert (rows["sentence"].to_list(), total) == ([" ".join(LINES[n]) for n in expected], len(expected))


def test_concordance_folds_case_and_respects_document_bounds():
    corpus = lmstudio.from_texts(["Tea, strong tea.", "Strong Tea is good."])
    lines = lmstudio.concordance(corpus, "STRONG tea")
    assert lines.rows() == [("tea,", "strong tea", ".", "1", 3), ("", "strong tea", "is good.", "2", 1)]


def test_vocabulary_growth_counts_types_per_prefix():
    sentences = lmstudio.from_texts("a b a c c").sentences
    assert compute_vocabulary_growth(sentences).rows() == [(0, 0), (1, 1), (2, 2), (3, 2), (4, 3), (5, 3)]
    assert count_types(sentences) == 3


def test_list_documents_flags_duplicate_and_empty_rows():
    rows = list_documents(lmstudio.from_texts(["It rains.", "", "rains It.", "it  rains .", ""]))
    assert rows["status"].to_list() == ["read", "empty", "read", "duplicate", "empty"]
    assert rows["reason"][3] == "the same words as 1"
