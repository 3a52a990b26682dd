"""Tests of model naming and of the selection of comparable evaluations."""

import pytest

import lmstudio
from lmstudio.api.model_summaries import create_mixture_name, create_model_name, select_comparable_evaluations

TEXTS = ["The cat sat.", "A dog ran.", "The dog sat."]


def test_create_model_name_appends_qualifiers_only_on_collision():
    plan = lmstudio.plan(lmstudio.from_texts(TEXTS, keep_case=True), 2, "witten-bell")
    model, names = plan.train(), []
    for _ in range(2):
        names.append(create_model_name(model, plan, names, corpus_name="pets", settings=["minimum count 2"]))
    assert names == [
        "Witten-Bell bigram of pets, minimum count 2",
        "Witten-Bell bigram of pets, minimum count 2, keep case",
    ]


def test_create_mixture_name_appends_components_then_weights():
    names = []
    for _ in range(3):
        names.append(create_mixture_name(["a", "b"], [0.25, 0.75], names))
    assert names == ["Mixture", "Mixture, a + b", "Mixture, a + b, weights 0.25, 0.75"]


@pytest.mark.parametrize(
    ("selected_index", "expected"),
    [(0, ["test", None, None]), (2, [None, "test", None]), (None, [None, "test", None])],
)
def test_select_comparable_evaluations_drops_other_tokenizations(selected_index, expected):
    corpora = [lmstudio.from_texts(TEXTS, tokens=tokens) for tokens in ("words", "characters", "words")]
    models = [lmstudio.train(corpus, 2, "witten-bell") for corpus in corpora]
    evaluations = [*map(lmstudio.evaluate, models[:2], corpora[:2], strict=True), None]
    actual = select_comparable_evaluations(models, evaluations, selected_index, "test")
    assert [evaluation and evaluation.text_name for evaluation in actual] == expected
