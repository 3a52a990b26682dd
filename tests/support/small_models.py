"""Small corpora and models for n-gram tests."""

import random

import numpy as np

import lmstudio
from lmstudio.core.models.token_stream import TokenStream

FOUR_LINES = ["a b c", "a b c", "d b e", "a b"]
METHODS = ["katz", "lidstone", "held-out", "absolute", "witten-bell", "kneser-ney", "jelinek-mercer"]
FORMS = ["backoff", "interpolated"]


def create_corpus(lines):
    return lmstudio.from_texts(["\n".join(lines)], tokens="whitespace")


def train_model(lines, order=3, method="kneser-ney", **options):
    return lmstudio.train(create_corpus(lines), 1 if method == "held-out" else order, method, **options)


def generate_lines(seed, line_count=60, vocabulary_size=12, max_length=9):
    rng = random.Random(seed)
    names = [f"w{index}" for index in range(vocabulary_size)]
    weights = [1 / (rank + 1) for rank in range(vocabulary_size)]
    return [" ".join(rng.choices(names, weights, k=rng.randint(1, max_length))) for _ in range(line_count)]


def predict_next_words(model, text):
    return dict(lmstudio.predict(model, text, top=0).iter_rows())


def encode_lines(model, lines):
    return model.encode(create_corpus(lines).sentences)


def score_tokens(model, lines):
    stream = encode_lines(model, lines)
    return model.score_stream(stream).probabilities[stream.tokens != 1]


def assert_valid_distributions(model, lines):
    """Assert that the distribution at each token of `lines` is normalized, positive and matches `score`."""
    stream = encode_lines(model, lines)
    scores = model.score_stream(stream).probabilities
    for position in np.flatnonzero(stream.tokens != 1):
        distribution = model.predict_distribution(TokenStream.from_tokens(stream.tokens[:position]), position)
        assert abs(distribution.sum() - 1) < 2e-6
        assert np.count_nonzero(distribution > 0) == len(distribution) - (1 if model.markers else 2)
        assert abs(distribution[stream.tokens[position]] / scores[position] - 1) < 1e-12
