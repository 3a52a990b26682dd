import math
from dataclasses import replace
from fractions import Fraction

import numpy as np
import pytest
from support.reference_model import ReferenceModel
from support.small_models import FOUR_LINES, generate_lines, predict_next_words, train_model

import lmstudio
from lmstudio.core.explanation import shading
from lmstudio.core.explanation.ladder import Ladder
from lmstudio.core.explanation.ladder_layout import ExplainedText
from lmstudio.core.explanation.text_analysis import create_prediction_table
from lmstudio.core.notation.renderers import render_text

LINES, TEST = (
    generate_lines(1, line_count=40),
    "\n".join([*generate_lines(2, line_count=8, vocabulary_size=14), "zzz w1"]),
)


@pytest.mark.parametrize("method", ["katz", "absolute", "witten-bell", "kneser-ney"])
def test_backoff_weight_terms_match_oracle(method):
    oracle, checked_orders = ReferenceModel(LINES, 3, method, "backoff"), set()
    for word in lmstudio.explain(train_model(LINES, 3, method, form="backoff"), TEST):
        for step in (successor for successor in word.steps if successor.reserved_mass is not None):
            shares = oracle.compute_discounted(step.context)
            lower_order_probabilities = {
                successor: oracle.compute_probability(successor, step.context[1:])
                if step.context
                else Fraction(1, len(oracle.words))
                for successor in shares
            }
            assert step.reserved_mass == pytest.approx(1 - sum(shares.values()), rel=1e-12)
            assert step.lower_order_unseen_mass == pytest.approx(
                1 - sum(lower_order_probabilities.values()), rel=1e-5
            )
            assert step.term_count == len(shares)
            assert step.top_successors[0].probability == pytest.approx(max(shares.values()))
            for candidate in step.top_successors:
                assert candidate.probability == pytest.approx(shares[candidate.word])
                assert candidate.lower_order_probability == pytest.approx(
                    lower_order_probabilities[candidate.word], rel=1e-5
                )
            checked_orders.add(step.order)
    assert checked_orders == {1, 2, 3}


def test_reserved_mass_is_independent_of_stored_weight():
    model = train_model(FOUR_LINES, 3, "absolute", discount=0.5, form="backoff")
    doubled = replace(model.tables, weights=tuple(2 * weights for weights in model.tables.weights))
    step = lmstudio.explain(replace(model, tables=doubled), "a b d")[2].steps[0]
    assert (step.weight, step.reserved_mass) == pytest.approx((4 / 3, 1 / 3))


def test_backoff_sums_aggregate_rare_successors():
    model = train_model([f"a w{n}" for n in range(10)], 2, "absolute", discount=0.5, form="backoff")
    sums = render_text(Ladder.from_explanation(lmstudio.explain(model, "a a")[1]).levels[0].backoff_sums[0])
    assert sums.endswith("p(w3 | a) − 6 more = 1" + " − 0.05" * 4 + " − 0.3 = 0.5")


def test_interpolated_ladder_matches_reference_values():
    word = lmstudio.explain(train_model(FOUR_LINES, 3, "jelinek-mercer", lambda_=0.5), "a b c")[2]
    ladder = Ladder.from_explanation(word)
    assert word.flat_weights == pytest.approx([1 / 2, 1 / 4, 1 / 8, 1 / 8])
    assert ladder.text == "p(c | a b) = 0.3333 + 0.5 × (0.25 + 0.5 × (0.06667 + 0.5 × 0.1429)) = 0.4929"
    assert [level.fraction for level in ladder.levels] == pytest.approx(
        np.array([1 / 3, 1 / 8, 1 / 60, 1 / 56]) * 140 / 69
    )
    assert render_text(ladder.levels[0].arithmetic) == "0.5 × 2 ÷ 3 = 0.3333"
    assert (word.order, word.steps[0].successor_count, word.steps[1].raw_context_count) == (3, 2, 4)


def test_zero_probability_is_displayed_as_infinite_surprisal(tmp_path):
    model = train_model(FOUR_LINES, 2, "mle")
    ladder = Ladder.from_explanation(lmstudio.explain(model, "a d")[1])
    assert (ladder.text, render_text(ladder.levels[0].arithmetic)) == ("p(d | a) = 0", "0 ÷ 3 = 0")
    scored = lmstudio.score_text(model, "a d b zzz")
    assert scored.bits[1:].tolist() == [math.inf, 0, math.inf]
    assert "∞ bits" in scored.describe(1)
    assert shading.align_word_values(scored, scored, scored.bits).tolist() == scored.bits.tolist()
    assert shading.shade_by_better_model(scored, scored).classes[:3].tolist() == [2, 2, 2]
    for suffix in ("csv", "xlsx", "json", "html"):
        lmstudio.export(scored, tmp_path / f"words.{suffix}")
    assert "∞ bits" in (tmp_path / "words.html").read_text("utf-8")


def test_results_have_short_repr_and_escaped_html():
    model, text = train_model(FOUR_LINES), "a <b>x</b> b c"
    words, scored = (
        ExplainedText.from_explanations(lmstudio.explain(model, text)),
        lmstudio.score_text(model, text),
    )
    assert repr(words[0]) == f"<p(a | <s>) = {words[0].probability:.4g}, longest match 2>"
    assert max(len(repr(words)), len(repr(scored))) < 400
    assert len(repr(ExplainedText.from_explanations(lmstudio.explain(model, "a " * 500)))) < 2500
    assert "Bigram" in words[0]._repr_html_()
    assert words._repr_html_().count("<details>") == 5
    page = scored._repr_html_()
    assert ("&lt;b&gt;x&lt;/b&gt;" in page, "<b>" in page, "<s>" in words._repr_html_()) == (
        True,
        False,
        False,
    )


def test_entropy_matches_predictive_distribution():
    model = train_model(FOUR_LINES)
    table = lmstudio.score_text(model, "a b c\na d").with_entropy().table()
    contexts = ["", "a", "a b", "", "a"]
    expected = [-sum(p * math.log2(p) for p in predict_next_words(model, text).values()) for text in contexts]
    assert table["entropy"].to_list() == pytest.approx(expected)


def test_entropy_counts_every_word_of_an_assumed_vocabulary():
    model = train_model(["a"], 1, "lidstone", lambda_=1, vocabulary_size=10)
    expected = -(2 * 2 / 12 * math.log2(2 / 12) + 8 / 12 * math.log2(1 / 12))
    assert lmstudio.score_text(model, "a").with_entropy().entropy[0] == pytest.approx(expected)


def test_prediction_table_isolates_right_to_left_contexts():
    rows = create_prediction_table(lmstudio.score_text(train_model(["הילד אכל תפוח"]), "הילד אכל"))
    start = "\u2067\u2066<s>\u2069"
    assert rows["context"].to_list() == [f"{start}\u2069", f"{start} הילד\u2069", "\u2067הילד אכל\u2069"]
