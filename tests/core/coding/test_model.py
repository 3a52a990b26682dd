import numpy as np
import pytest
from sklearn.linear_model import LogisticRegression

from lmstudio.core.coding.model import fit_threshold, minimize_convex


def test_fit_threshold_separates_components_and_never_lowers_likelihood():
    rng = np.random.default_rng(0)
    strengths = rng.normal(np.where(rng.random((2000, 2)) < 0.5, 0.1, 0.5), 0.09)
    threshold, likelihoods = fit_threshold(strengths)
    assert threshold == pytest.approx(0.3, abs=0.01)
    assert len(likelihoods) > 2 and (np.diff(likelihoods) > -1e-9).all()


def test_fit_threshold_accepts_constant_strengths():
    threshold, likelihoods = fit_threshold(np.zeros((5, 2)))
    assert np.isfinite([threshold, *likelihoods]).all()


def test_minimize_convex_matches_scikit_learn_logistic_regression():
    rng = np.random.default_rng(0)
    features = rng.standard_normal((60, 5))
    targets = features[:, 0] + rng.standard_normal(60) > 0

    def compute_loss(weights):
        scores = features @ weights
        loss = np.logaddexp(0, scores).sum() - scores @ targets + weights @ weights / 2
        return loss, features.T @ (1 / (1 + np.exp(-scores)) - targets) + weights

    expected = LogisticRegression(fit_intercept=False, tol=1e-10).fit(features, targets).coef_[0]
    assert minimize_convex(compute_loss, np.zeros(5)) == pytest.approx(expected, abs=0.02)
