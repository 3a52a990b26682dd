import random
from fractions import Fraction as F

import numpy as np
import pytest
from support.reference_model import ReferenceModel
from support.small_models import (
    FORMS,
    FOUR_LINES,
    METHODS,
    assert_valid_distributions,
    create_corpus,
    generate_lines,
    predict_next_words,
    score_tokens,
    train_model,
)

import lmstudio
from lmstudio.core.errors import Cancelled, OptionError
from lmstudio.core.ngram.model_tables import build_discounts_table
from lmstudio.core.ngram.training import train_ngram_model

WORKED_EXAMPLES = [
    ("absolute", {"discount": 0.5, "form": "backoff"}, [F(1, 2), F(1, 12), F(1, 76), F(3, 38), F(1, 8)]),
    ("absolute", {"discount": 0.5}, [F(359, 560), F(83, 1680), F(13, 1680), F(1, 280), F(83, 560)]),
    ("witten-bell", {"form": "backoff"}, [F(2, 5), F(1, 10), F(3, 140), F(9, 70), F(1, 7)]),
    ("witten-bell", {}, [F(922, 1715), F(124, 1715), F(26, 1715), F(12, 1715), F(62, 343)]),
    ("lidstone", {"lambda_": 1}, [F(3, 10), F(1, 6), F(1, 18), F(1, 36), F(2, 11)]),
    ("jelinek-mercer", {"lambda_": 0.5}, [F(69, 140), F(149, 1680), F(11, 420), F(1, 56), F(149, 840)]),
]
EDGE_CASE_CORPORA = {
    "one word": ["word"],
    "two symbols": [" ".join(f"{number:b}") for number in range(200)],
    "short sentences": ["a", "b", "a", "c d"],
    "one successor": ["hong kong"] * 9 + ["a b"],
    "every word follows": ["a a", "a <unk>", "a", "<unk> a"],
    "random": generate_lines(0),
}


@pytest.mark.parametrize(("method", "options", "expected"), WORKED_EXAMPLES)
def test_probabilities_match_worked_examples(method, options, expected):
    model = train_model(FOUR_LINES, 3, method, **options)
    distribution = predict_next_words(model, "a b")
    actual = [
        distribution["c"],
        distribution["e"],
        distribution["d"],
        distribution["<unk>"],
        predict_next_words(model, "c b")["e"],
    ]
    assert actual == pytest.approx([float(value) for value in expected], rel=3e-7)


@pytest.mark.parametrize("form", FORMS)
@pytest.mark.parametrize("method", [method for method in METHODS if method != "held-out"])
@pytest.mark.parametrize(("seed", "cutoffs"), [(0, [1]), (1, [1]), (2, [1]), (1, [2]), (2, [2, 3])])
def test_probabilities_match_reference_model(method, form, seed, cutoffs):
    lines = generate_lines(seed, line_count=[15, 150, 300][seed], vocabulary_size=[4, 12, 40][seed]) + [
        "w0 <unk>"
    ] * (seed == 0)
    options = {"lambda_": 0.5} if method in ("lidstone", "jelinek-mercer") else {}
    model = train_model(lines, 3, method, form=form, cutoffs=cutoffs, **options)
    reference = ReferenceModel(lines, 3, method, form, cutoffs=cutoffs)
    test = generate_lines(seed + 50, line_count=4, vocabulary_size=4)
    expected = [
        float(reference.compute_probability(words[i], words[max(i - 2, 0) : i]))
        for words in (("<s>", *line.split(), "</s>") for line in test)
        for i in range(1, len(words))
    ]
    assert score_tokens(model, test) == pytest.approx(expected, rel=2e-6)


@pytest.mark.parametrize("form", FORMS)
@pytest.mark.parametrize("method", METHODS)
@pytest.mark.parametrize("lines", EDGE_CASE_CORPORA.values(), ids=EDGE_CASE_CORPORA)
def test_edge_case_corpora_give_normalized_models(method, form, lines):
    for options in ({}, {"tune": True}, {"markers": False}, {"cutoffs": [1, 2]}, {"min_count": 3}):
        model = train_model(lines, 4, method, form=form, **options)
        assert_valid_distributions(model, [*lines[:3], "hong a zzz 0 1 w0"])


def test_kneser_ney_reports_fallback_discounts():
    model = train_model(["x y", "x y"], 2)
    assert any("fixed discounts" in note for note in model.notes)
    assert predict_next_words(model, "zzz")["x"] == pytest.approx(0.291667, abs=1e-6)
    assert predict_next_words(model, "zzz")["<unk>"] == pytest.approx(0.125)
    assert predict_next_words(model, "x")["y"] == pytest.approx(0.645833, abs=1e-6)


@pytest.mark.parametrize("seed", range(12))
def test_katz_discounted_counts_are_increasing(seed):
    model = train_model(generate_lines(seed, line_count=8 + 4 * seed, vocabulary_size=15), 3, "katz")
    for rule in model.rules:
        discounted_counts = [count - rule.get_discount(count) for count in range(1, 10)]
        assert discounted_counts == sorted(set(discounted_counts))


def test_backoff_is_normalized_with_near_zero_denominator():
    model = train_model(["x hong kong"] * 300_000 + ["y hong kong", "z z"], 3, "katz")
    assert_valid_distributions(model, ["y hong z"])


@pytest.mark.parametrize("method", ["katz", "kneser-ney", "witten-bell"])
def test_model_file_is_independent_of_line_order(method, tmp_path):
    lines = generate_lines(4)
    for name in ("a.lmmodel", "b.lmmodel"):
        lmstudio.export(train_model(lines, 3, method), tmp_path / name)
        random.Random(0).shuffle(lines)
    assert (tmp_path / "a.lmmodel").read_bytes() == (tmp_path / "b.lmmodel").read_bytes()


def test_held_out_method_matches_worked_example():
    # First half: a a b c. Second half: a b d d. With |V| = 10, N_0 = 7, N_1 = 2 and N_2 = 1.
    model = train_model(["a a b c a b d d"], method="held-out", markers=False, vocabulary_size=10)
    expected = {"a": 1 / 4, "b": 1 / 8, "c": 1 / 8, "d": 2 / 28, "<unk>": 2 / 28}
    assert predict_next_words(model, "") == pytest.approx(expected)


def test_held_out_method_splits_by_predictions_excluding_start_marker():
    # First half: a a </s> b </s>. Second half: a c </s> b </s>. With |V| = 5, N_0 = 2, N_1 = 1 and N_2 = 2.
    model = train_model(["a a", "b", "a c", "b"], method="held-out")
    expected = {"a": 3 / 10, "</s>": 3 / 10, "b": 1 / 5, "c": 1 / 10, "<unk>": 1 / 10}
    assert predict_next_words(model, "") == pytest.approx(expected)
    assert "never recurred" in train_model(["a b", "a b"], method="held-out").notes[-1]


def test_discounts_table_lists_discounted_counts():
    # Nine bigrams are discounted by 1/2 each, and 6 * 7 - 9 bigrams are unseen after the six contexts.
    table = build_discounts_table(train_model(FOUR_LINES, 2, "absolute", discount=0.5)).filter(order=2)
    assert dict(table.drop("order").iter_rows()) == pytest.approx({0: 4.5 / 33, 1: 0.5, 2: 1.5, 3: 2.5})


def test_cutoffs_and_pruning_preserve_context_totals():
    lines = generate_lines(2, line_count=300, vocabulary_size=40)
    model = lmstudio.prune(train_model(lines, 2, "witten-bell", cutoffs=[2]), 1e-3)
    assert (
        model.count_tables[1].raw.sum() + model.count_tables[1].dropped[:, 0].sum()
        == model.count_tables[0].raw.sum()
    )


def test_assumed_vocabulary_sets_unseen_word_probability():
    model = train_model(FOUR_LINES, 2, "lidstone", lambda_=0.5, vocabulary_size=100, markers=False)
    assert predict_next_words(model, "")["<unk>"] == pytest.approx(0.5 / (11 + 50))
    distribution = predict_next_words(model, "b")
    assert sum(distribution.values()) + 94 * distribution["<unk>"] == pytest.approx(1)


def test_vocabulary_is_limited_by_count_size_or_list():
    def get_words(**options):
        return set(predict_next_words(train_model(FOUR_LINES, **options), "")) - {"<unk>", "</s>"}

    assert get_words(min_count=2) == {"a", "b", "c"}
    assert get_words(max_words=2) == {"a", "b"}
    assert get_words(vocabulary=["a", "new"]) == {"a", "new"}


def test_cutoffs_drop_rare_ngrams_and_preserve_totals():
    model = train_model(FOUR_LINES, 3, "absolute", discount=0.5, form="backoff", cutoffs=[1, 2])
    assert len(model.tables.trie[2]) == 3
    assert predict_next_words(model, "a b")["c"] == pytest.approx(1.5 / 3)


def test_character_model_supports_order_ten():
    model = lmstudio.train(lmstudio.from_texts(["the theory of the thing. " * 5], tokens="characters"), 10)
    assert lmstudio.predict(model, "the theor", 1)["word"][0] == "y"


@pytest.mark.parametrize(
    ("options", "cause"),
    [
        ({"order": 21}, "1 to 20"),
        ({"order": 0}, "1 to 20"),
        ({"method": "magic"}, "kneser-ney"),
        ({"method": "held-out", "order": 2}, "order 1"),
        ({"method": "katz", "discount": 0.5}, "no option discount"),
        ({"discount": 1.5}, "at most 1"),
        ({"method": "lidstone", "lambda_": float("nan")}, "a number"),
        ({"method": "lidstone", "grid": "0:1"}, "FROM:TO:STEP"),
        ({"method": "lidstone", "grid": "0.1:1:1e-9"}, "values at most"),
        ({"method": "jelinek-mercer", "weights": [0.5, 0.3, 0.1]}, "sum to 1"),
        ({"method": "jelinek-mercer", "lambda_": 0, "form": "backoff"}, "no probability"),
        ({"vocabulary_size": 3}, "`max_words`"),
        ({"cutoffs": [3, 2]}, "non-decreasing, not 3,2"),
    ],
)
def test_invalid_options_raise_descriptive_errors(options, cause):
    with pytest.raises(OptionError, match=cause):
        lmstudio.train(create_corpus(FOUR_LINES), **options)


def test_training_is_cancellable_at_every_stage():
    corpus, stages = create_corpus(generate_lines(0)), []
    lmstudio.train(corpus, 3, "jelinek-mercer", progress=lambda stage, *_: stages.append(stage))
    assert {"Counting order 3", "Fitting lambdas by EM", "Estimating order 3"} <= set(stages)
    for last in set(stages):

        def cancel(stage, *_, last=last):
            if stage == last:
                raise Cancelled

        with pytest.raises(Cancelled):
            lmstudio.train(corpus, 3, "jelinek-mercer", progress=cancel)


@pytest.mark.parametrize("method", ["kneser-ney", "jelinek-mercer"])
def test_single_use_text_gives_same_probabilities(method):
    plan = lmstudio.plan(create_corpus(generate_lines(3, 200)), 4, method)
    shared = train_ngram_model(plan.create_training_text(plan.sentences, 4), plan.smoother)
    for actual, expected in zip(plan.train().tables.probabilities, shared.tables.probabilities, strict=True):
        assert np.array_equal(actual, expected)
