from fractions import Fraction

import numpy as np
import pytest

from lmstudio.core.models.weight_tuning import (
    compute_responsibilities,
    fit_weights,
    mix_estimates,
    reestimate_weights,
)


def test_em_steps_are_exact_on_fractions():
    weights = np.array([Fraction(6, 10), Fraction(3, 10), Fraction(1, 10)])
    estimates = np.array([[Fraction(1, 2), Fraction(2, 4), Fraction(2, 24)], [0, 0, Fraction(1, 4)]])
    assert mix_estimates(weights, estimates[0]) == Fraction(11, 24)
    responsibilities = compute_responsibilities(weights, estimates)
    assert responsibilities.tolist() == [[Fraction(36, 55), Fraction(18, 55), Fraction(1, 55)], [0, 0, 1]]
    assert reestimate_weights(responsibilities).tolist() == [
        Fraction(18, 55),
        Fraction(9, 55),
        Fraction(28, 55),
    ]


def test_fit_weights_reaches_analytic_optimum():
    # 3 ln(0.1 + 0.4 l) + ln(0.5 - 0.4 l) is greatest at l = 7/8.
    weights, curve = fit_weights(np.array([[0.5, 0.1]] * 3 + [[0.1, 0.5]]))
    assert weights == pytest.approx([7 / 8, 1 / 8], abs=1e-3)
    assert list(curve.perplexities) == sorted(curve.perplexities, reverse=True)
    assert curve.perplexities[0] == pytest.approx(1 / 0.3)
