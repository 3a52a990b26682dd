import numpy as np
import polars as pl
import pytest
from sklearn.metrics import normalized_mutual_info_score
from sklearn.naive_bayes import MultinomialNB
from support.synthetic_counts import create_histograms, sample_counts

from lmstudio.core.errors import InputError
from lmstudio.core.topics.fitting import fit_mixture
from lmstudio.core.topics.metrics import compute_agreement
from lmstudio.core.topics.mixture import NO_TOPIC, e_step, estimate_mixture
from lmstudio.core.topics.topic_options import TopicOptions


def test_e_step_matches_worked_example():
    mixture = estimate_mixture(create_histograms([[3, 0], [0, 1], [0, 2]]), np.array([0, 1, 1]), 2, 1.0)
    assert mixture.priors == pytest.approx([1 / 3, 2 / 3])
    assert mixture.word_probabilities == pytest.approx(np.array([[4, 1], [1, 4]]) / 5)
    responsibilities, log_probabilities = e_step(mixture.compute_log_joint(create_histograms([[2, 1]])))
    # 1/3 x 16/125 against 2/3 x 4/125.
    assert responsibilities[0] == pytest.approx([2 / 3, 1 / 3])
    assert np.exp(log_probabilities[0]) == pytest.approx(24 / 375)


def test_estimate_mixture_matches_naive_bayes():
    counts, true_labels = sample_counts(0)
    joint = estimate_mixture(create_histograms(counts), true_labels, 3, 0.3).compute_log_joint(
        create_histograms(counts)
    )
    assert joint == pytest.approx(
        MultinomialNB(alpha=0.3).fit(counts, true_labels).predict_joint_log_proba(counts)
    )


@pytest.mark.parametrize("seed", range(25))
def test_em_objective_is_monotonic(seed):
    rng = np.random.default_rng(seed)
    counts, _ = sample_counts(seed, length=int(rng.integers(1, 12)), word_count=int(rng.integers(2, 60)))
    k, lambda_ = int(rng.integers(1, 9)), float(10 ** rng.uniform(-3, 1))
    pins = np.where(rng.random(len(counts)) < 0.1 * (seed % 2), rng.integers(k, size=len(counts)), NO_TOPIC)
    options = TopicOptions(
        lambda_=lambda_, seed=seed, textbook=True, start="random", tolerance=0, max_iterations=40
    )
    objective = fit_mixture(create_histograms(counts), k, options, pins).convergence.traces[0].objective
    assert np.diff(objective).min() >= -1e-8


def test_textbook_em_matches_dense_reference():
    counts, _ = sample_counts(1, length=6)
    responsibilities = np.eye(3)[np.arange(len(counts)) % 3]
    for _ in range(4):
        words = (responsibilities.T @ counts + 0.5) / (
            responsibilities.T @ counts.sum(axis=1) + 0.5 * counts.shape[1]
        )[:, None]
        joint = responsibilities.mean(axis=0) * (words ** counts[:, None]).prod(axis=2)
        responsibilities = joint / joint.sum(axis=1, keepdims=True)
    options = TopicOptions(lambda_=0.5, textbook=True, tolerance=0, max_iterations=4)
    fit = fit_mixture(create_histograms(counts), 3, options)
    assert pytest.approx(words) == fit.mixture.word_probabilities.T
    assert fit.assignments.tolist() == responsibilities.argmax(axis=1).tolist()
    assert fit.convergence.traces[0].log_likelihood[-1] == pytest.approx(np.log(joint.sum(axis=1)).sum())
    assert fit.convergence.outcome == "reached the iteration limit"


def test_selected_lambda_increases_with_topic_overlap():
    def select_lambda(overlap):
        counts, true_labels = sample_counts(2, overlap=overlap)
        return estimate_mixture(create_histograms(counts), true_labels, 3, None).lambda_

    assert select_lambda(0.0) < select_lambda(0.9)


@pytest.mark.parametrize("invalid_count", [-1, np.nan, np.inf])
def test_histograms_reject_invalid_counts(invalid_count):
    with pytest.raises(InputError, match="finite and not negative"):
        create_histograms([[1, invalid_count]])


@pytest.mark.parametrize("seed", range(5))
def test_nmi_agrees_with_scikit_learn(seed):
    topics, labels = np.random.default_rng(seed).integers(1 + seed, size=(2, 50))
    result = compute_agreement(topics, 6, pl.Series([[str(label)] for label in labels]))
    assert result.nmi == pytest.approx(normalized_mutual_info_score(labels, topics))


def test_agreement_accepts_any_of_multiple_labels():
    labels = pl.Series([["corn"], ["wheat", "corn"], ["oil"], ["oil"], [], ["corn"]])
    result = compute_agreement(np.array([0, 0, 0, 1, 1, NO_TOPIC]), 3, labels)
    assert result.values == ("corn", "oil", "wheat")
    assert result.counts.tolist() == [[2, 1, 1], [0, 1, 0], [0, 0, 0]]
    assert (result.majority_values, result.document_count, result.accuracy) == (
        ("corn", "oil", None),
        4,
        0.75,
    )
