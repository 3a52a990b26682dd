"""The formulas that the kernels use, evaluated on exact fractions."""

from fractions import Fraction as F

import pytest
from support.small_models import FORMS, predict_next_words, score_tokens, train_model

import lmstudio
from lmstudio.core.ngram import formulas
from lmstudio.core.ngram.rules import Rule, compute_context_terms

HALF = F(1, 2)


def test_backoff_weight_is_exact_on_fractions():
    probabilities = [formulas.compute_discounted_probability(count, HALF, 3) for count in (2, 1)]
    lower_probabilities = [formulas.compute_discounted_probability(count, HALF, 24) for count in (4, 2)]
    assert formulas.compute_backoff_weight(
        formulas.compute_reserved_mass(probabilities), formulas.compute_reserved_mass(lower_probabilities)
    ) == F(8, 19)


@pytest.mark.parametrize(
    ("rule", "vocabulary_size", "denominator", "reserved_mass"),
    [
        (Rule((HALF,), F(0), F(0)), 0, 3, F(1, 3)),
        (Rule((F(0),), F(0), F(1)), 0, 5, F(2, 5)),
        (Rule((F(0),), F(0), F(0), (HALF,)), 0, 3, HALF),
        (Rule((F(0),), F(0), F(0)), 0, 4, F(1, 4)),
        (Rule((F(0),), F(0), F(0), keeps_zeros=True), 0, 3, 0),
        (Rule((HALF,), F(0), F(0)), 2, 2, 0),
    ],
)
def test_context_terms_are_exact_on_fractions(rule, vocabulary_size, denominator, reserved_mass):
    terms = compute_context_terms(rule, [2, 1], 0, 0, vocabulary_size)
    assert (terms.denominator, terms.reserved_mass) == (denominator, reserved_mass)
    assert isinstance(terms.reserved_mass, F)


def test_lambda_e_step_computes_order_posteriors():
    emitted, reached = [0, 0], [0, 0]
    probability = formulas.run_lambda_e_step([HALF, HALF], [F(1, 4), HALF], [0, 0], F(1, 8), emitted, reached)
    # In flat form: 1/2 * 1/2 + 1/4 * 1/4 + 1/4 * 1/8.
    assert (probability, emitted, reached) == (F(11, 32), [F(2, 11), F(8, 11)], [F(3, 11), 1])
    assert formulas.run_lambda_m_step(emitted[0], reached[0]) == F(2, 3)


def test_flat_and_recursive_weights_round_trip():
    flat = [F(6, 10), F(3, 10), F(1, 10)]
    assert formulas.to_recursive_lambdas(flat) == [F(3, 5), F(3, 4), 1]
    assert formulas.to_flat_weights(formulas.to_recursive_lambdas(flat)) == [*flat, 0]


@pytest.mark.parametrize("form", FORMS)
def test_maximum_likelihood_preserves_zero_probabilities(form, tmp_path):
    lines = ["boy ate", "boy ate", "boy drank water"]
    model = train_model(lines, 2, "mle", form=form)
    assert predict_next_words(model, "boy") == pytest.approx({"ate": 2 / 3, "drank": 1 / 3})
    assert score_tokens(model, ["boy water", "new"]).tolist() == pytest.approx([1, 0, 1, 0, 0.3])
    assert set(lmstudio.generate(model, sentences=30)) == set(lines)
    lmstudio.export(model, tmp_path / "m.arpa")
    assert score_tokens(lmstudio.load_model(tmp_path / "m.arpa"), ["boy water"])[1] < 1e-98
