from fractions import Fraction

import numpy as np
import pytest
from sklearn.metrics import cohen_kappa_score, precision_score, recall_score

from lmstudio.core.coding.audit import Agreement, Audit, estimate_share


def test_estimate_share_adds_mean_error_to_model_share():
    predicted, audit_rows = np.arange(200) < 60, np.arange(50, 70)
    actual = np.array([True] * 9 + [False] + [True] * 3 + [False] * 7)
    share, low, high = estimate_share(0, predicted, audit_rows, actual, 200)
    assert share == pytest.approx(Fraction(60, 200) + Fraction(3 - 1, 20))
    assert low < share < high


def test_estimate_share_corrects_only_unreviewed_documents():
    predicted, actual = np.arange(100) < 30, np.ones(10, bool)
    assert estimate_share(40, predicted, np.arange(21, 31), actual, 200)[0] == pytest.approx(
        (40 + 30 + 10) / 200
    )


def test_error_free_audit_has_positive_width():
    predicted, audit_rows = np.arange(1000) < 300, np.arange(0, 1000, 10)
    share, low, high = estimate_share(0, predicted, audit_rows, predicted[audit_rows], 1000)
    assert (share, low < 0.28, high > 0.32) == (0.3, True, True)


def test_complete_audit_is_exact():
    actual = np.arange(20) < 7
    assert estimate_share(0, ~actual, np.arange(20), actual, 20) == pytest.approx((0.35,) * 3)


@pytest.mark.parametrize(
    ("true_share", "miss_rate", "false_rate"), [(0.3, 0.1, 0.03), (0.05, 0.5, 0), (0.5, 0, 0.9)]
)
def test_interval_covers_true_share(true_share, miss_rate, false_rate):
    rng = np.random.default_rng(0)
    actual = rng.random(2000) < true_share
    predicted = np.where(actual, rng.random(2000) >= miss_rate, rng.random(2000) < false_rate)
    samples = [rng.choice(2000, 100, replace=False) for _ in range(1000)]
    shares, lows, highs = np.array(
        [estimate_share(0, predicted, rows, actual[rows], 2000) for rows in samples]
    ).T
    assert ((lows <= actual.mean()) & (actual.mean() <= highs)).mean() >= 0.93
    assert shares.mean() == pytest.approx(actual.mean(), abs=0.004)


def test_agreement_matches_scikit_learn():
    predicted, actual = np.random.default_rng(1).random((2, 80, 4)) < 0.3
    overall = Audit(tuple("abcd"), predicted, actual, np.ones_like(actual), False).overall
    expected = [
        metric(actual.ravel(), predicted.ravel())
        for metric in (precision_score, recall_score, cohen_kappa_score)
    ]
    assert [overall.precision, overall.recall, overall.kappa] == pytest.approx(expected)


def test_single_code_kappa_is_over_documents():
    predicted, actual = np.random.default_rng(2).integers(3, size=(2, 60))
    one_hot = np.eye(3, dtype=bool)
    audit = Audit(tuple("abc"), one_hot[predicted], one_hot[actual], np.ones((60, 3), bool), True)
    assert audit.overall.kappa == pytest.approx(cohen_kappa_score(actual, predicted))


def test_agreement_without_positives_is_undefined():
    assert Agreement.from_judgments(np.zeros(5, bool), np.zeros(5, bool)) == Agreement(None, None, None)
