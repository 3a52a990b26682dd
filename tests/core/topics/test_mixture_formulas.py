from fractions import Fraction as F

import numpy as np
import pytest

import lmstudio
from lmstudio.api.topics import em_steps
from lmstudio.core.comparison.report import serialize_report
from lmstudio.core.errors import OptionError
from lmstudio.core.topics import mixture_formulas as formulas

EXAMPLE_PATH = "tests/inputs/six-documents.txt"
WORDS = ["ball", "goal", "team", "vote", "law", "party"]
EXPECTED_BY_LAMBDA = {
    0: ("1/4 1/6 1/6 1/6 1/12 1/6", "9/11 3/4 2/3 2/11 1/4 1/3", [-42.1298, -39.1983, -35.6714, -35.0342]),
    1: ("2/9 1/6 1/6 1/6 1/9 1/6", "8/11 2/3 3/5 3/11 1/3 2/5", [-42.3902, -41.6811, -40.2952, -38.9072]),
}


@pytest.fixture
def lines(request):
    return (request.config.rootpath / EXAMPLE_PATH).read_text(encoding="utf-8").splitlines()


@pytest.mark.parametrize("lambda_", EXPECTED_BY_LAMBDA)
def test_formulas_give_exact_fractions(lines, lambda_):
    counts = np.array([[line.split().count(word) for word in WORDS] for line in lines], object)
    responsibilities = np.array([[F(row % 2 == topic) for topic in range(2)] for row in range(6)])
    words = formulas.estimate_word_probabilities(counts.T @ responsibilities, lambda_)
    joint = formulas.compute_joint(
        formulas.estimate_priors(responsibilities.sum(axis=0)), formulas.compute_likelihoods(words, counts)
    )
    responsibilities, marginals = formulas.compute_posteriors(joint)
    assert [" ".join(map(str, part[:, 0])) for part in (words, responsibilities)] == list(
        EXPECTED_BY_LAMBDA[lambda_][:2]
    )
    assert lambda_ or marginals[0] == F(11, 10368)


@pytest.mark.parametrize("lambda_", EXPECTED_BY_LAMBDA)
def test_textbook_steps_match_worked_example(lines, lambda_):
    clustering = lmstudio.cluster(lmstudio.from_texts(lines), 2, textbook=True, lambda_=lambda_)
    steps, (_, posteriors, likelihoods) = em_steps(clustering), EXPECTED_BY_LAMBDA[lambda_]
    assert steps[0].posteriors[:, 0] == pytest.approx([float(F(fraction)) for fraction in posteriors.split()])
    assert [step.log_likelihood for step in steps[:4]] == pytest.approx(likelihoods, abs=1e-4)
    assert steps[-1].posteriors == pytest.approx(clustering.compute_posteriors())
    assert np.isfinite([document["lead"] for document in serialize_report(clustering)["documents"]]).all()


def test_em_steps_use_sorted_topic_order():
    texts = ["a a", "b b", "", "b b", "a", "b b b", "a a a", "b", "b b"]
    clustering = lmstudio.cluster(lmstudio.from_texts(texts), 2, textbook=True, lambda_=0)
    assert clustering.documents["topic"].to_list()[:3] == [2, 1, None]
    assert em_steps(clustering)[-1].posteriors == pytest.approx(clustering.compute_posteriors())


def test_zero_lambda_and_em_steps_require_textbook_mode(lines):
    with pytest.raises(OptionError, match="textbook"):
        lmstudio.cluster(lmstudio.from_texts(lines), 2, lambda_=0)
    with pytest.raises(OptionError, match="textbook"):
        em_steps(lmstudio.cluster(lmstudio.from_texts(lines), 2))


def test_sample_document_matches_distribution():
    rng, words = np.random.default_rng(0), np.array([[1, 0.25], [0, 0.75]])
    samples = [formulas.sample_document(np.array([0.2, 0.8]), words, 10, rng) for _ in range(1000)]
    assert np.mean([topic for topic, _ in samples]) == pytest.approx(0.8, abs=0.04)
    for topic in range(2):
        topic_documents = [document for sampled_topic, document in samples if sampled_topic == topic]
        assert np.mean(topic_documents) == pytest.approx(words[1, topic], abs=0.02)
