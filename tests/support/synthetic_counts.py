"""Count matrices sampled from a known mixture."""

import numpy as np
from scipy.sparse import csr_matrix

from lmstudio.core.topics.histograms import Histograms


def create_histograms(dense):
    return Histograms.of_matrix(csr_matrix(np.asarray(dense)))


def sample_counts(seed, sizes=(30, 20, 10), word_count=120, length=40, overlap=0.5):
    """Return dense counts and the true labels. `overlap` is the weight of a uniform background."""
    rng = np.random.default_rng(seed)
    topics = rng.dirichlet(np.full(word_count, 0.1), len(sizes)) * (1 - overlap) + overlap / word_count
    true_labels = rng.permutation(np.repeat(np.arange(len(sizes)), sizes))
    return np.array([rng.multinomial(length, topics[topic]) for topic in true_labels]), true_labels


def is_same_partition(first, second):
    return len(set(zip(first, second, strict=True))) == len(set(first)) == len(set(second))
