"""Compare each value that a ladder displays with an independently computed one."""

from dataclasses import replace

from support.small_models import FOUR_LINES, train_model

import lmstudio
from lmstudio.core.explanation.ladder import Ladder
from lmstudio.core.explanation.text_analysis import create_prediction_table
from lmstudio.core.ngram.rules import Rule
from lmstudio.core.notation.renderers import render_text


def get_levels(model, text, word):
    return Ladder.from_explanation(lmstudio.explain(model, text)[word]).levels


def test_context_count_includes_ngrams_below_cutoff():
    model = train_model(FOUR_LINES, 2, "jelinek-mercer", lambda_=0.5, cutoffs=[2])
    retained, dropped = get_levels(model, "b c", 1)[0], get_levels(model, "b e", 1)[0]
    assert (retained.observation, render_text(retained.arithmetic)) == (
        "seen twice in 4",
        "0.5 × 2 ÷ 4 = 0.25",
    )
    assert dropped.observation == "never seen, or dropped as rare; “b” occurs 4 times, before 3 other words"
    assert render_text(dropped.lower_order_weight) == "pass down 0.75"


def test_kneser_ney_uses_raw_counts_at_sentence_start():
    first, lower_level = get_levels(train_model(FOUR_LINES), "a", 0)[:2]
    assert (first.observation, lower_level.observation) == (
        "seen 3 times in 4",
        "follows 1 different word (seen 3 times)",
    )


def test_ladder_displays_adjusted_denominator():
    level = get_levels(train_model(FOUR_LINES, 2, "witten-bell"), "b c", 1)[0]
    assert render_text(level.arithmetic) == "2 ÷ 7 = 0.2857"
    assert level.comment.startswith("maximum likelihood 2 ÷ 4 = 0.5;")
    assert (
        "1 is added"
        in get_levels(train_model(FOUR_LINES, 2, "jelinek-mercer", lambda_=1), "b c", 1)[0].comment
    )
    full_vocabulary_model = train_model(["a <unk>"], 1, "absolute", discount=0.5, form="backoff")
    assert "scaled to sum to 1" in get_levels(full_vocabulary_model, "a", 0)[0].comment


def test_ladder_displays_lambda_bucket_and_uniform_level():
    model = train_model(FOUR_LINES, 2, "jelinek-mercer", lambda_=0.5)
    bucketed = Rule(lambdas=(0.5, 0.5, 0.5), bucket_edges=(2.0, 5.0))
    top, _, uniform = get_levels(replace(model, rules=(model.rules[0], bucketed)), "b c", 1)
    assert top.comment.endswith("λ = 0.5 (bucket: count from 2 to under 5)")
    assert (render_text(top.lower_order_weight), render_text(uniform.arithmetic)) == (
        "pass down 1 − λ = 0.5",
        "1 ÷ 7 = 0.1429",
    )
    assert Ladder.from_explanation(lmstudio.explain(model, "a c")[1]).text.endswith(
        "0.5 × (0.06667 + 0.5 × 0.1429) = 0.06905"
    )


def test_mixture_ladder_displays_weighted_terms():
    parts = [train_model(lines, 1, "mle") for lines in (["a"], ["a a a"])]
    first, second = get_levels(lmstudio.mix(parts, weights=[0.2, 0.8]).model, "a", 0)
    assert [render_text(level.arithmetic) for level in (first, second)] == [
        "weight 0.2 × 0.5 = 0.1",
        "weight 0.8 × 0.75 = 0.6",
    ]


def test_scored_text_has_backoff_paths_and_surprisal_classes():
    model = train_model(FOUR_LINES, 3, "absolute", discount=0.5, form="backoff")
    assert create_prediction_table(lmstudio.score_text(model, "d")).select("context", "path").rows() == [
        ("<s>", "2"),
        ("<s> d", "3 → 2 → 1"),
    ]
    rare = lmstudio.score_text(train_model(["a " * 4000 + "b " * 200 + "c " * 5 + "d"], 1, "mle"), "a b c d")
    assert rare.surprisal_shading.classes.tolist() == [0, 1, 2, 3]
