"""Each adaptive component matches a naive implementation of its definition."""

import math
from collections import Counter
from itertools import pairwise

import numpy as np
import pytest

import lmstudio
from lmstudio.builtin.smoothing.kneser_ney import KneserNey
from lmstudio.core.adaptive.class_model import ContextFeature, train_class_model
from lmstudio.core.adaptive.exchange_clustering import WordNeighbors, run_exchange_clustering
from lmstudio.core.adaptive.history import (
    DEFAULT_CONSTANTS,
    TokenBlock,
    compute_caches,
    compute_lagged_tokens,
)
from lmstudio.core.adaptive.topic_tracking import TopicUnigrams
from lmstudio.core.adaptive.weighting import fit_bucket_factors
from lmstudio.core.models.token_stream import TokenStream
from lmstudio.core.ngram.counting import count_ngrams
from lmstudio.core.progress import ignore_progress
from lmstudio.core.tokenization.vocabulary import END, START


def generate_stream(sentences, words, seed=0):
    rng = np.random.default_rng(seed)
    token_lists = [[START, *(3 + rng.zipf(1.5, rng.integers(1, 12)) % words), END] for _ in range(sentences)]
    return TokenStream.from_tokens(np.concatenate(token_lists))


def test_cache_counts_decay_up_to_horizon():
    stream = generate_stream(400, 6)
    tokens, first = stream.tokens.tolist(), len(stream.tokens) - 40
    assert first > DEFAULT_CONSTANTS.horizon
    words, caches = compute_caches(TokenBlock.from_stream(stream, first, len(tokens)), 9)

    def get_context(index, length):
        return stream.get_context(index, length - 1).tolist()

    for index in (index for index in range(first, len(tokens)) if tokens[index] != START):
        history_weights = {
            j: (1 + (index - j) / 40) ** -1.2
            for j in range(index - DEFAULT_CONSTANTS.horizon + 1, index)
            if tokens[j] != START
        }
        assert words[index - first] == pytest.approx(
            sum(history_weights[j] for j in history_weights if tokens[j] == tokens[index])
        )
        for cache in caches:
            same_context = [
                j for j in history_weights if get_context(j, cache.order) == get_context(index, cache.order)
            ]
            same_ngram = [j for j in same_context if tokens[j] == tokens[index]]
            assert cache.context_counts[index - first] == pytest.approx(
                sum(map(history_weights.get, same_context))
            )
            assert cache.counts[index - first] == pytest.approx(sum(map(history_weights.get, same_ngram)))


def test_topic_posterior_matches_bayes_rule_with_decay():
    table = np.array([[0.1, 0.3]] * 3 + [[0.5, 0.125], [0.125, 0.25]], np.float32)
    stream = TokenStream.from_tokens(np.array([START, 3, 4, END]))
    posteriors = TopicUnigrams(("x", "y"), table).compute_posteriors(TokenBlock.from_stream(stream, 0, 4))
    odds = [1, 1, 4**0.35, (4 ** math.exp(-1 / 50) / 2) ** 0.35]
    assert posteriors[:, 0] / posteriors[:, 1] == pytest.approx(odds)


def test_class_model_with_singleton_classes_equals_kneser_ney_bigram():
    corpus = lmstudio.sample()
    bigram = lmstudio.train(corpus, 2)
    stream, words = bigram.encode(corpus.sentences), np.arange(len(bigram.vocabulary), dtype=np.int32)
    model = train_class_model(
        compute_lagged_tokens(stream.tokens), words, (ContextFeature(1, words),), KneserNey(), ignore_progress
    )
    other = generate_stream(200, 50)
    predicted = other.tokens != START
    actual = model.predict(compute_lagged_tokens(other.tokens), other.tokens)
    assert actual[predicted] == pytest.approx(bigram.score_stream(other).probabilities[predicted], rel=1e-5)


def compute_class_log_likelihood(stream, classes):
    tokens = classes[stream.tokens].tolist()
    pairs = Counter(pair for pair in pairwise(tokens) if pair[1] != START)
    totals = Counter(token for token in tokens if token > END)
    return sum(n * math.log(n) for n in pairs.values()) - 2 * sum(n * math.log(n) for n in totals.values())


@pytest.mark.parametrize("seed", range(3))
def test_exchange_clustering_maximizes_likelihood_per_word(seed):
    stream = generate_stream(60, 14, seed)
    neighbors = WordNeighbors.from_counts(count_ngrams(stream, 17, 2, True))
    classes = neighbors.assign_by_frequency(4)
    for word in [*neighbors.words_by_frequency[::-1], *neighbors.words_by_frequency]:
        is_singleton = np.count_nonzero(classes == classes[word]) == 1
        choices = [classes[word]] if is_singleton else range(3, 7)
        best = max(
            compute_class_log_likelihood(stream, np.where(np.arange(17) == word, c, classes)) for c in choices
        )
        classes = run_exchange_clustering(neighbors, classes, np.array([word]), 1, ignore_progress)
        assert compute_class_log_likelihood(stream, classes) == pytest.approx(best)
    assert set(classes) == set(range(7))


def test_em_recovers_bucket_weights():
    rng = np.random.default_rng(0)
    buckets = rng.integers(2, size=(2, 40_000)).astype(np.uint8)
    odds = np.array([0.25, 2])[buckets[0]] * np.array([1, 3])[buckets[1]]
    from_first = rng.random(len(odds)) < odds / (1 + odds)
    probabilities = np.stack([from_first, ~from_first], 1).astype(float)
    is_active = np.ones(probabilities.shape, bool)
    weighting, curve = fit_bucket_factors(
        np.array([0.5, 0.5]), probabilities, buckets, is_active, ignore_progress
    )
    assert weighting.compute_weights(buckets, is_active)[:, 0] == pytest.approx(odds / (1 + odds), abs=0.015)
    assert np.all(np.diff(curve.perplexities) < 1e-6)
