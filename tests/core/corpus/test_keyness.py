import math
import random
from collections import Counter

import numpy as np
import pytest

import lmstudio
from lmstudio.api.corpora import keywords
from lmstudio.core.comparison.keywords import find_subset_keywords
from lmstudio.core.errors import LmstudioError

WORDS = [f"w{letter}{other}" for letter in "abcdefghijkl" for other in "abcdefghijkl"]


def test_keywords_match_reference_values():
    target, reference = (lmstudio.from_texts("rare " * 10 + "word " * (size - 10)) for size in (1000, 9000))
    (row,) = keywords(target, reference, longest=1).to_dicts()
    assert [row[key] for key in ("word", "count", "count_against", "documents")] == ["rare", 10, 10, 1]
    assert (row["g2"], row["log_ratio"]) == pytest.approx((20.433, 3.170), abs=5e-4)


def test_keyword_counts_match_brute_force():
    rng = random.Random(0)
    lines = [rng.choices(["cat", "dog", "hen", "of", ","], k=rng.randint(1, 9)) for _ in range(300)]
    counts, documents = (Counter(), Counter()), (Counter(), Counter())
    for index, line in enumerate(lines):
        ngrams = [line[i : i + n] for n in (1, 2, 3) for i in range(len(line) - n + 1)]
        ngrams = [
            " ".join(ngram)
            for ngram in ngrams
            if "," not in ngram and (len(ngram) == 1 or "of" not in (ngram[0], ngram[-1]))
        ]
        counts[index >= 100].update(ngrams)
        documents[index >= 100].update(set(ngrams))
    c, d = sum(map(len, lines[:100])), sum(map(len, lines[100:]))
    table = find_subset_keywords(lmstudio.from_texts(map(" ".join, lines)), np.arange(300) < 100, top=None)
    overused = {
        ngram for ngram, a in counts[0].items() if a / c > counts[1][ngram] / d and a + counts[1][ngram] >= 3
    }
    assert set(table["word"]) == overused
    assert table["g2"].is_sorted(descending=True)
    for word, a, b, g2, ratio, document_count, other_document_count, _ in table.rows():
        assert (a, b, document_count, other_document_count) == tuple(
            counter[word] for counter in (*counts, *documents)
        )
        expected = 2 * sum(n * math.log(n * (c + d) / (size * (a + b))) for n, size in ((a, c), (b, d)) if n)
        assert (g2, ratio) == pytest.approx((expected, math.log2(a / c / ((b or 0.5) / d))))


def test_keyword_significance_is_robust_to_burstiness():
    rng = random.Random(1)
    # Each document repeats one word, which G2 alone would report as significant.
    texts = [" ".join(rng.choices(WORDS, k=30) + [rng.choice(WORDS), ","] * 25) for _ in range(200)]
    corpus, sides = lmstudio.from_texts(texts), np.random.default_rng(0).random((20, 200)) < 0.3
    tables = [find_subset_keywords(corpus, is_inside) for is_inside in sides]
    assert all(table["g2"][0] > 20 for table in tables)
    assert sum(table["beyond_chance"].any() for table in tables) <= 1
    injected = lmstudio.from_texts(
        [text + " planted" * int(is_inside) for text, is_inside in zip(texts, sides[0], strict=True)]
    )
    assert find_subset_keywords(injected, sides[0]).filter("beyond_chance")["word"].to_list() == ["planted"]


def test_keywords_support_groups_lemmas_and_maximal_phrases():
    texts = ["New York City taxes"] * 3 + ["a tax", "the farm", "the farms", "farms and a tax"]
    corpus = lmstudio.from_texts(texts, list("aaaabbc"))
    assert keywords(corpus, by="label", top=1)["group", "word"].rows() == [
        ("a", "city"),
        ("b", "the"),
        ("c", "and"),
    ]
    words = keywords(corpus, by="label", group="A", against_group="b", lemmas="english")
    assert words["word", "count", "count_against"].row(0) == ("taxes", 4, 0)
    assert "new york city" in words["word"]
    assert "new york" not in words["word"]


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({}, "either"),
        ({"by": "label", "group": "z"}, "no group 'z'"),
        ({"by": "label"}, "nothing to compare"),
    ],
)
def test_keywords_reject_invalid_comparisons(options, message):
    with pytest.raises(LmstudioError, match=message):
        keywords(lmstudio.from_texts(["a", "b", ""], ["x", "x", "y"]), **options)


@pytest.mark.parametrize("suffix", ["", " reference {}"])
def test_repeated_article_yields_no_significant_keywords(suffix):
    rng = np.random.default_rng(0)
    texts = [" ".join(rng.choice(WORDS, 60)) for _ in range(200)]
    article = " ".join(rng.choice([f"rare{word}" for word in WORDS], 60))
    corpus = lmstudio.from_texts(texts + [article + suffix.format(index) for index in range(30)])
    is_inside = np.append(rng.random(200) < 0.3, np.ones(30, bool))
    table = find_subset_keywords(corpus, is_inside)
    assert table["documents"][0] == 30
    assert not table["beyond_chance"].any()
    assert not keywords(corpus.filter_documents(is_inside), corpus.filter_documents(~is_inside))[
        "beyond_chance"
    ].any()
