"""Tests shares by column, their confidence intervals, and the permutation tests."""

import itertools
import math

import numpy as np
import polars as pl
import pytest
from support.synthetic_corpora import WORDS

import lmstudio
from lmstudio.api import comparison
from lmstudio.core.comparison import group_comparison, significance
from lmstudio.core.comparison.requests import find_cell_rows
from lmstudio.core.comparison.significance import (
    UnitCounts,
    compute_intervals,
    run_group_test,
    run_trend_test,
)
from lmstudio.core.corpus.grouping import Grouping
from lmstudio.core.errors import InputError, OptionError

FOOD, HEALTH, SPORT = (words.capitalize() for words in WORDS.values())


@pytest.fixture(scope="module")
def learned():
    return lmstudio.learn(lmstudio.from_texts([FOOD, HEALTH, SPORT] * 2, [*WORDS] * 2))


def classify_rows(learned, rows, columns, **options):
    table = pl.DataFrame(rows, ["text", *columns], orient="row")
    return lmstudio.classify(
        learned, lmstudio.read(table, text_column="text", label_column="none", **options)
    )


def create_single_topic_units(topics, topic_count=2):
    ones = np.ones(len(topics))
    return UnitCounts(ones, topic_count, np.arange(len(topics)), np.array(topics), ones)


def test_shares_exclude_blank_answers_and_values(learned):
    rows = [(FOOD, "north")] * 3 + [
        (SPORT, "north"),
        ("!!!", "north"),
        (SPORT, "east"),
        (HEALTH, ""),
        ("", "centre"),
    ]
    result = comparison.compare_topics(classify_rows(learned, rows, ["region"]), "region")
    assert (result.values, result.sizes.tolist()) == (("east", "north"), [1, 4])
    assert result.shares.tolist() == [[0, 0, 1], [0.75, 0, 0.25]]
    assert result.table().row(3)[:7] == ("north", 1, "food", 4, 3, 4, 0.75)


def test_intervals_match_published_wilson_values():
    # Newcombe (1998) gives 0.2553 to 0.3662 for 81 of 263, and 0 to 0.1611 for 0 of 20.
    low, high = compute_intervals(
        create_single_topic_units([0] * 81 + [1] * 202), np.repeat([0, 1], [263, 20])
    )
    assert [*low[:, 0], *high[:, 0]] == pytest.approx([0.2553, 0, 0.3662, 0.1611], abs=5e-5)


def test_identical_passages_do_not_narrow_intervals():
    topics, groups = [0, 0, 1, 0, 1, 1, 1, 0], np.repeat([0, 1], 4)
    tenfold = UnitCounts(np.full(8, 10.0), 2, np.arange(8), np.array(topics), np.full(8, 10.0))
    assert np.allclose(
        compute_intervals(tenfold, groups), compute_intervals(create_single_topic_units(topics), groups)
    )


def test_interval_coverage_with_correlated_passages():
    rng = np.random.default_rng(0)
    groups, true_shares, is_covered = np.repeat([0, 1], 15), np.array([0.1, 0.5]), []
    for _ in range(300):
        sizes = rng.integers(10, 60, 30)
        hits = rng.binomial(sizes, rng.beta(4 * true_shares[groups], 4 * (1 - true_shares[groups])))
        low, high = compute_intervals(
            UnitCounts(1.0 * sizes, 1, np.arange(30), 0 * groups, 1.0 * hits), groups
        )
        is_covered += list((low[:, 0] <= true_shares) & (true_shares <= high[:, 0]))
    assert 0.92 < np.mean(is_covered) < 0.99


def test_p_value_matches_exact_permutation_test():
    topics = [0, 0, 0, 0, 1, 0, 1, 1, 1, 1]
    success_counts = [
        sum(topics[index] for index in combination) for combination in itertools.combinations(range(10), 5)
    ]
    exact = sum(ones in (0, 1, 4, 5) for ones in success_counts) / math.comb(10, 5)
    assert run_group_test(create_single_topic_units(topics), np.repeat([0, 1], 5))[0] == pytest.approx(
        exact, abs=0.04
    )


def test_marks_flag_only_true_difference(learned):
    rows = [(text, region) for region in "abc" for text in (FOOD, HEALTH, SPORT) for _ in range(30)]
    result = comparison.compare_topics(
        classify_rows(learned, [*rows, *[(SPORT, "c")] * 45], ["region"]), "region"
    )
    assert (result.p < 0.05, result.marks[2, 2], result.format_cell(2, 2)) == (True, 1, "56% ▲")
    assert not result.marks[:2, :2].any() and "differ by region" in result.verdict


@pytest.mark.parametrize(("passages", "kind"), [(1, "group"), (8, "group"), (8, "time")])
def test_false_positive_rate_on_random_columns(learned, passages, kind):
    """Passages of one document are correlated, so a test that treated them as independent would fail."""
    rng = np.random.default_rng(0)
    texts = [
        " ".join(
            f"{text} {number}." for text in rng.choice([FOOD, HEALTH, SPORT], passages, p=topic_probabilities)
        )
        for number, topic_probabilities in enumerate(rng.dirichlet([0.3] * 3, 48))
    ]
    result = lmstudio.classify(learned, lmstudio.from_texts(texts, passage_words=7))
    assert len(result.assignments) == 48 * passages
    comparisons = []
    for count in rng.integers(2, 9, 1000):
        codes, values = np.repeat(rng.integers(count, size=48), passages), tuple("abcdefgh"[:count])
        grouping = Grouping("x", "x", kind, values, codes, time_ranks=codes if kind == "time" else None)
        comparisons.append(group_comparison.compare_topic_shares(result, grouping))
    assert 0.02 < np.mean([comparison.p < 0.05 for comparison in comparisons]) <= 0.07
    assert not any(
        comparison.differs.any() or "more than" in comparison.verdict
        for comparison in comparisons
        if comparison.p >= 0.05
    )


def test_trend_is_detected_with_one_document_per_year(learned):
    rows = [
        (f"{SPORT if year > 1990 else FOOD} {year}. {HEALTH} {year}. " * 3, str(year))
        for year in range(1960, 2010)
    ]
    clustering = classify_rows(learned, rows[::-1], ["year"], passage_words=7)
    result = comparison.compare_topics(clustering, "year")
    assert (result.p < 0.01, result.differs.tolist(), result.unit) == (True, [True, False, True], "passage")
    decades = comparison.compare_topics(clustering, "year", step="10 years")
    assert decades.shares[:, 2].tolist() == [0, 0, 0, 0.45, 0.5]
    cell_rows = find_cell_rows(clustering, decades, 4, 2)
    assert (len(cell_rows), set(clustering.corpus.documents["text"][cell_rows])) == (
        30,
        {f"{SPORT} {year}." for year in range(2000, 2010)},
    )


def test_singleton_groups_are_not_significant(learned):
    rows = [(f"{text}. " * 50, name) for text, name in zip((FOOD, SPORT), "ab", strict=True)]
    result = comparison.compare_topics(classify_rows(learned, rows, ["author"], passage_words=6), "author")
    assert (result.p, result.marks.any()) == (1, False) and "cannot be told from chance" in result.verdict


def test_duplicates_do_not_add_significance(learned):
    rows = [(f"{FOOD}. " * 6, "a"), (f"{SPORT}. " * 6, "b"), (f"{HEALTH}. " * 6, "b")] * 20
    result = comparison.compare_topics(classify_rows(learned, rows, ["side"]), "side")
    assert (result.sizes.tolist(), result.p > 0.2) == ([20, 40], True)


def test_compare_words_reports_rates():
    corpus = lmstudio.from_texts(["cold war, and cold tea!", "terror and terrorists came"], ["old", "new"])
    result = comparison.compare_words(corpus, "cold war, Terror*, zebra", "label")
    assert (result.values, result.counts.tolist()) == (("new", "old"), [[0, 2, 0], [1, 0, 0]])
    assert (result.format_cell(0, 1), result.format_cell(1, 0), result.high[0, 2] > 0) == (
        "5,000",
        "2,000",
        True,
    )


def test_comparison_repr_is_short_and_escaped(learned):
    result = comparison.compare_topics(
        classify_rows(learned, [(FOOD, "<b>"), (SPORT, "x")] * 6, ["who"]), "who"
    )
    assert repr(result).startswith("<Comparison 'Topics by who': 2 values, p = 0.")
    assert "&lt;b&gt;" in result._repr_html_() and "<b>" not in result._repr_html_()


def test_compare_topics_rejects_invalid_columns(learned):
    clustering = classify_rows(learned, [(FOOD, ""), ("!!!", "north")], ["region"])
    with pytest.raises(InputError, match="no document has both"):
        comparison.compare_topics(clustering, "region")
    with pytest.raises(OptionError, match="years and dates"):
        comparison.compare_topics(clustering, "region", step="1 year")
    with pytest.raises(OptionError, match="region"):
        comparison.compare_topics(clustering, "regoin")


@pytest.mark.parametrize("permutation_count", [19, 20, 1999])
def test_p_value_counts_the_observed_order_as_one_permutation(monkeypatch, permutation_count):
    monkeypatch.setattr(significance, "_MIN_PERMUTATIONS", permutation_count)
    monkeypatch.setattr(significance, "_MAX_PERMUTATIONS", permutation_count)
    groups = np.repeat([0, 1], 30)
    p_value, marks = run_group_test(create_single_topic_units(groups), groups)
    assert p_value == 1 / (permutation_count + 1)
    assert marks.tolist() == ([[0, 0], [0, 0]] if permutation_count == 19 else [[1, -1], [-1, 1]])


@pytest.mark.parametrize("kind", ["group", "time"])
@pytest.mark.parametrize("is_shared_by_duplicates", [True, False])
def test_false_positive_rate_with_near_duplicates(learned, kind, is_shared_by_duplicates):
    rng = np.random.default_rng(0)
    articles = [" ".join(rng.choice(text.split(), 60)) for text in rng.choice([FOOD, HEALTH, SPORT], 60)]
    article_indices = np.repeat(np.arange(60), [25 if "goal" in text else 3 for text in articles])
    texts = [f"{articles[article]} reference {index}" for index, article in enumerate(article_indices)]
    clustering = lmstudio.classify(learned, lmstudio.from_texts(texts))
    p_values = []
    for _ in range(200):
        codes = rng.choice(3, len(texts), p=[0.1, 0.2, 0.7])
        codes = codes[article_indices] if is_shared_by_duplicates else codes
        grouping = Grouping("x", "x", kind, tuple("abc"), codes, time_ranks=codes if kind == "time" else None)
        p_values.append(group_comparison.compare_topic_shares(clustering, grouping).p)
    assert np.mean(np.array(p_values) < 0.05) <= 0.07


def test_common_short_answers_are_independent_evidence(learned):
    clustering = classify_rows(learned, [(FOOD, "north"), (SPORT, "south")] * 10, ["region"])
    assert comparison.compare_topics(clustering, "region").p < 0.01


def test_trend_test_does_not_depend_on_the_step(learned):
    rng = np.random.default_rng(0)
    rows = [
        (f"{SPORT if rng.random() < share else FOOD} {year}", str(year))
        for year, share in zip(range(1945, 2004), np.linspace(0.7, 0, 59), strict=True)
    ]
    clustering = classify_rows(learned, rows, ["year"])
    comparisons = [
        comparison.compare_topics(clustering, "year", step=f"{years} years") for years in (2, 5, 25)
    ]
    assert len({comparison.p for comparison in comparisons}) == 1
    assert all(comparison.differs.tolist() == [True, False, True] for comparison in comparisons)


def test_trend_test_detects_a_gradual_decline_and_a_temporary_peak():
    rng, times = np.random.default_rng(0), np.arange(59)
    declines = rng.random((50, 59)) < np.linspace(0.58, 0, 59)
    assert (
        np.mean([run_trend_test(create_single_topic_units(row * 1), times)[0] < 0.05 for row in declines])
        > 0.6
    )
    assert run_trend_test(create_single_topic_units((abs(times - 29) < 7) * 1), times)[0] < 0.01
