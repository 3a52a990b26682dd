from itertools import pairwise

import pytest
from support.small_models import (
    FORMS,
    FOUR_LINES,
    create_corpus,
    generate_lines,
    predict_next_words,
    train_model,
)

import lmstudio
from lmstudio.core.ngram.smoother import TrainingContext
from lmstudio.core.progress import ignore_progress

TRAINING_LINES = generate_lines(1, line_count=1500, vocabulary_size=60) + ["w1 w2 w3 w4"] * 100
HELD_OUT_LINES = generate_lines(2, line_count=500, vocabulary_size=60) + ["w1 w2 w3 w4"] * 30


def train_and_evaluate(method, **options):
    model = train_model(TRAINING_LINES, 3, method, held_out=create_corpus(HELD_OUT_LINES), **options)
    return model, lmstudio.evaluate(model, create_corpus(HELD_OUT_LINES)).perplexity_known


@pytest.mark.parametrize("form", FORMS)
@pytest.mark.parametrize("method", ["lidstone", "absolute", "kneser-ney"])
def test_tuning_lowers_perplexity_and_records_curve(method, form):
    _, baseline = train_and_evaluate(method, form=form)
    model, tuned = train_and_evaluate(method, form=form, tune=True)
    assert tuned < baseline
    assert model.curves[0].perplexities[0] == pytest.approx(baseline, rel=1e-5)
    assert model.curves[0].perplexities[-1] == pytest.approx(tuned, rel=1e-5)


@pytest.mark.parametrize("form", FORMS)
@pytest.mark.parametrize("method", ["katz", "kneser-ney", "witten-bell", "jelinek-mercer", "lidstone"])
@pytest.mark.parametrize("options", [{}, {"cutoffs": [2, 3], "markers": False}, {"vocabulary_size": 500}])
def test_held_out_evaluator_matches_trained_model(method, form, options):
    plan = lmstudio.plan(
        create_corpus(TRAINING_LINES), 4, method, held_out=create_corpus(HELD_OUT_LINES), form=form, **options
    )
    evaluator = TrainingContext(
        plan.create_training_text(plan.sentences, 4), plan.smoother, form, ignore_progress
    ).create_evaluator()
    model = plan.train()
    expected = lmstudio.evaluate(model, create_corpus(HELD_OUT_LINES)).perplexity_known
    assert evaluator.compute_perplexity(model.rules) == pytest.approx(expected, rel=1e-6)


def test_coordinate_search_matches_fine_grid():
    _, searched = train_and_evaluate("lidstone", tune=True)
    _, best = train_and_evaluate("lidstone", grid="0.02:6:0.02")
    assert searched == pytest.approx(best, rel=1e-3)


def test_more_flexible_lambdas_do_not_increase_perplexity():
    option_sets = [{"lambda_": 0.5}, {"grid": "0.1:0.9:0.1"}, {"buckets": "none"}, {"buckets": "count"}]
    results = [train_and_evaluate("jelinek-mercer", **options)[1] for options in option_sets]
    assert results == sorted(results, reverse=True)


@pytest.mark.parametrize("options", [{"buckets": "average"}, {"buckets": "count"}, {"cutoffs": [1, 2]}])
def test_lambda_em_is_monotonic_and_matches_model_perplexity(options):
    model, perplexity = train_and_evaluate("jelinek-mercer", **options)
    history = model.curves[0].perplexities
    assert all(later <= earlier * (1 + 1e-12) for earlier, later in pairwise(history))
    assert history[-1] == pytest.approx(perplexity, rel=1e-5)
    assert len(model.rules[2].lambdas) > 1


@pytest.mark.parametrize(("options", "words"), [({}, 3), ({"vocabulary_size": 100}, 5)])
def test_tuning_scores_unseen_words_only_with_assumed_vocabulary(options, words):
    model = train_model(FOUR_LINES, tune=True, held_out=create_corpus(["a new b newer"]), **options)
    assert f"Tuned on {words} words of the held-out text." in model.notes


def test_small_held_out_text_gives_one_bucket_per_order():
    model = train_model(TRAINING_LINES, 3, "jelinek-mercer", held_out=create_corpus(HELD_OUT_LINES[:30]))
    assert [len(rule.lambdas) for rule in model.rules] == [1, 1, 1]


def test_flat_weights_convert_to_lambdas():
    model = train_model(FOUR_LINES, 3, "jelinek-mercer", weights=[0.5, 0.25, 0.125, 0.125])
    assert predict_next_words(model, "a b")["c"] == pytest.approx(69 / 140)
    assert lmstudio.explain(model, "a b c")[2].flat_weights == pytest.approx([0.5, 0.25, 0.125, 0.125])
    without_uniform = train_model(FOUR_LINES, 3, "jelinek-mercer", weights=[0.6, 0.3, 0.1])
    assert [rule.lambdas[0] for rule in without_uniform.rules] == pytest.approx([1, 0.75, 0.6])
    assert predict_next_words(without_uniform, "a b")["<unk>"] > 0


def test_compare_methods_sorts_by_perplexity():
    rows = lmstudio.compare_methods(create_corpus(TRAINING_LINES), 2, test=create_corpus(HELD_OUT_LINES))
    assert len({row.method for row in rows}) == 7
    perplexities = [row.evaluation.perplexity_known for row in rows]
    assert perplexities == sorted(perplexities)
    for row in rows:
        model = train_model(TRAINING_LINES, 2, row.method, form=row.form)
        assert lmstudio.evaluate(model, create_corpus(HELD_OUT_LINES)).log10 == row.evaluation.log10
