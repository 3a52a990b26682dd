"""The mixture's formulas, for arrays of floats or exact fractions.

`counts` are documents by words, `word_probabilities` words by topics, and posteriors documents by topics.
"""

from typing import Any

import numpy as np
from numpy.typing import NDArray

from lmstudio.core.arrays import FloatArray, IntArray

NumberArray = NDArray[Any]


def compute_likelihoods(word_probabilities: NumberArray, counts: NumberArray) -> NumberArray:
    """Return p(y_t | x) = product over w of p(w|x)^n_tw.

    Floats underflow on long documents, for which `TopicMixture.compute_log_joint` is needed.
    """
    return np.array(
        [(word_probabilities[row > 0] ** row[row > 0, None]).prod(axis=0) for row in counts.astype(object)]
    )


def compute_joint(priors: NumberArray, likelihoods: NumberArray) -> NumberArray:
    """Return p(x, y_t) = p(x) p(y_t | x)."""
    products: NumberArray = priors * likelihoods
    return products


def compute_posteriors(joint: NumberArray) -> tuple[NumberArray, NumberArray]:
    """Return the E step's r_tx = p(x, y_t) / p(y_t), and p(y_t) = sum over x of p(x, y_t)."""
    marginals = joint.sum(axis=1)
    return joint / marginals[:, None], marginals


def estimate_priors(document_counts: NumberArray) -> NumberArray:
    """Return the M step's p(x) = sum_t r_tx / the number of documents. `document_counts[x]` is sum_t r_tx."""
    priors: NumberArray = document_counts / document_counts.sum()
    return priors


def estimate_word_probabilities(word_counts: NumberArray, lambda_: Any) -> NumberArray:
    """Return the M step's p(w|x) = (N_wx + lambda) / (sum_w N_wx + lambda |V|).

    `word_counts[w, x]` is N_wx = sum_t r_tx n_tw.
    """
    probabilities: NumberArray = (word_counts + lambda_) / (
        word_counts.sum(axis=0) + lambda_ * len(word_counts)
    )
    return probabilities


def sample_document(
    priors: FloatArray, word_probabilities: FloatArray, length: int, rng: np.random.Generator
) -> tuple[int, IntArray]:
    """Sample a topic from p(x), then `length` word indices from its p(w|x)."""
    topic = int(rng.choice(len(priors), p=priors / priors.sum()))
    column = word_probabilities[:, topic]
    return topic, rng.choice(len(column), length, p=column / column.sum())
