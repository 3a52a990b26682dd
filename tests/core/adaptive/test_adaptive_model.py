"""The adaptive model is normalized and causal, and its scores, distributions and explanations agree."""

import re
from dataclasses import fields, replace

import numpy as np
import pytest

import lmstudio
from lmstudio.core.adaptive.history import BLOCK_SIZE, DEFAULT_CONSTANTS
from lmstudio.core.models.token_stream import TokenStream
from lmstudio.core.serialization.validation import ValidationError
from lmstudio.core.tokenization.vocabulary import START


@pytest.fixture(scope="module")
def corpus():
    return lmstudio.sample()


@pytest.fixture(scope="module")
def model(corpus):
    return lmstudio.adapt(corpus)


@pytest.fixture(scope="module")
def stream(model, corpus):
    """Return a document longer than a block, an empty one and two short ones, with unknown words."""
    texts = corpus.documents["text"].to_list()
    documents = ["\n\n".join(texts[::2]).replace(" water", " zzyx"), "", texts[1], texts[3]]
    stream = model.encode(lmstudio.from_texts(documents).sentences)
    assert stream.document_starts[1] > BLOCK_SIZE
    return stream


@pytest.fixture(scope="module")
def positions(stream):
    edges = [0, DEFAULT_CONSTANTS.horizon, BLOCK_SIZE, *stream.document_starts[1:]]
    boundary_positions = [edge + step for edge in edges for step in range(-4, 6)]
    random_positions = np.random.default_rng(0).integers(len(stream.tokens), size=150).tolist()
    return [int(index) for index in boundary_positions + random_positions if 0 <= index <= len(stream.tokens)]


def encode_text(model, text):
    return model.encode(lmstudio.from_texts([text]).sentences)


def explain_last_occurrence(model, text, word):
    """Return the explanation parts, by name, of the last occurrence of `word` in `text`."""
    stream = encode_text(model, text)
    index = max(index for index, token in enumerate(stream.tokens) if model.vocabulary[token] == word)
    return {part.name: part for part in model.explain(stream, index).parts}


def test_distribution_is_normalized_at_every_position(model, stream, positions):
    for position in positions:
        distribution = model.predict_distribution(stream, position)
        assert distribution.sum() == pytest.approx(1, abs=1e-6)
        assert np.flatnonzero(distribution <= 0).tolist() == [START]


def test_score_distribution_and_explanation_agree(model, stream, positions):
    scores, weights = model.score_stream(stream).probabilities, model.compute_token_weights(stream)
    for position in positions:
        if position == len(scores) or stream.tokens[position] == START:
            continue
        expected = pytest.approx(scores[position], rel=1e-12)
        explanation = model.explain(stream, position)
        assert model.predict_distribution(stream, position)[stream.tokens[position]] == expected
        assert sum(explanation.terms) == expected
        assert [part.weight for part in explanation.parts] == pytest.approx(weights[position])
        assert weights[position].sum() == pytest.approx(1)
        for part in explanation.parts[:3]:
            assert sum(part.explanation.terms) == pytest.approx(part.probability)


def test_scores_sum_to_one_over_vocabulary():
    model = lmstudio.adapt(lmstudio.from_texts(["a b c a b d. c a b. d d a.", "b c d a. a b c."] * 6))
    history = encode_text(model, "a b c. zzyx a b d a b").tokens[:-1]
    words = [word for word in range(len(model.vocabulary)) if word != START]
    scores = [
        model.score_stream(TokenStream.from_tokens(np.append(history, word))).probabilities[-1]
        for word in words
    ]
    assert sum(scores) == pytest.approx(1, abs=1e-6)


@pytest.mark.parametrize("cut", [2, 57, DEFAULT_CONSTANTS.horizon + 9, BLOCK_SIZE + 1])
def test_scores_are_causal(model, stream, cut):
    changed = stream.tokens.copy()
    later = cut + np.flatnonzero(changed[cut:] > 2)
    changed[later] = np.random.default_rng(cut).integers(3, len(model.vocabulary), len(later))
    before = model.score_stream(stream).probabilities[:cut]
    for other in (TokenStream(changed, stream.document_starts), TokenStream.from_tokens(stream.tokens[:cut])):
        assert np.array_equal(model.score_stream(other).probabilities[:cut], before)
        assert np.array_equal(model.predict_distribution(other, cut), model.predict_distribution(stream, cut))
        assert np.array_equal(
            model.compute_topic_posteriors(other).posteriors[:cut],
            model.compute_topic_posteriors(stream).posteriors[:cut],
        )


def test_history_resets_between_documents(model, stream):
    start = stream.document_starts[-2]
    expected = model.score_stream(TokenStream.from_tokens(stream.tokens[start:])).probabilities
    assert np.array_equal(model.score_stream(stream).probabilities[start:], expected)


def test_empty_text_has_no_scores(model):
    assert len(model.score_stream(encode_text(model, "")).probabilities) == 0


def test_cache_raises_probability_of_repeated_word(model):
    def compute_probability(text):
        return sum(
            part.weight * part.probability for part in explain_last_occurrence(model, text, "comet").values()
        )

    assert compute_probability("We saw a comet today. I like the comet") > 5 * compute_probability(
        "We saw a planet today. I like the comet"
    )


def test_explanation_notes_describe_component_history(model):
    parts = explain_last_occurrence(
        model, "The bank raised interest rates. Prices rose, so it cut interest rates", "rates"
    )
    assert parts["Recent words"].note == "seen 9 words ago"
    assert parts["Recent pairs"].note == "seen 9 words ago, after “interest”"
    assert parts["Recent pairs"].probability == pytest.approx(1)
    assert parts["Recent triples"].note == "“cut interest” has not come up lately"
    assert parts["Recent triples"].weight == 0
    assert parts["Topics and word classes"].note.startswith("this reads like Economy")
    assert parts["Kneser-Ney 5-gram"].explanation.steps


def test_class_factors_multiply_to_component_probability(model):
    word = lmstudio.explain(model, "The doctor saw the patient, and the patient")[-2]
    class_parts = [inner for part in word.parts[1:3] for inner in part.explanation.parts]
    assert len(class_parts) == 10
    for inner in class_parts:
        class_probability, emission = re.fullmatch(
            r"(\S+) for its class .* × (\S+) within it", inner.note
        ).groups()
        assert float(class_probability) * float(emission) == pytest.approx(inner.probability, rel=0.011)


def test_topic_posteriors_track_topic_change(model, corpus):
    texts = dict(zip(corpus.documents["label"], corpus.documents["text"], strict=True))
    strip = model.compute_topic_posteriors(encode_text(model, texts["Cooking"] + "\n\n" + texts["Astronomy"]))
    middle = len(encode_text(model, texts["Cooking"]).tokens)
    top_topics = [strip.names[strip.posteriors[index].argmax()].split(":")[0] for index in (middle, -1)]
    assert top_topics == ["Cooking", "Astronomy"]
    assert strip.posteriors.sum(axis=1) == pytest.approx(1, abs=1e-5)


def test_serialization_preserves_scores(model, stream, tmp_path):
    lmstudio.export(model, tmp_path / "best.lmmodel")
    loaded = lmstudio.load_model(tmp_path / "best.lmmodel")
    assert np.array_equal(loaded.score_stream(stream).probabilities, model.score_stream(stream).probabilities)
    assert loaded.topics.names == model.topics.names


@pytest.mark.parametrize("name", [member.name for member in fields(DEFAULT_CONSTANTS)])
def test_loaded_model_uses_stored_constants(model, stream, tmp_path, name):
    other = replace(
        model, constants=replace(DEFAULT_CONSTANTS, **{name: getattr(DEFAULT_CONSTANTS, name) * 2})
    )
    lmstudio.export(other, tmp_path / "other.lmmodel")
    loaded = lmstudio.load_model(tmp_path / "other.lmmodel").score_stream(stream).probabilities
    assert np.array_equal(loaded, other.score_stream(stream).probabilities)
    assert not np.allclose(loaded, model.score_stream(stream).probabilities, rtol=1e-3, atol=0)


def test_validate_rejects_inconsistent_components(model):
    first = model.class_models[0]
    invalid_instances = [
        replace(model, class_models=model.class_models[1:]),
        replace(model, topics=replace(model.topics, probabilities=model.topics.probabilities[1:])),
        replace(model.topics, names=model.topics.names[1:]),
        replace(model.weighting, factors=model.weighting.factors[:, 1:]),
        replace(first, classes=first.classes + 1),
        replace(first, contexts=first.contexts[::-1]),
        replace(first, weights=first.weights[::-1]),
        replace(first, features=(replace(first.features[0], distance=9), *first.features[1:])),
    ]
    for instance in invalid_instances:
        with pytest.raises(ValidationError, match=f"Invalid {type(instance).__name__}: .+=.+, expected "):
            instance.validate()
