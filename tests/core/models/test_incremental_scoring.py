import math
import sys
from fractions import Fraction

import numpy as np
import pytest
from support.small_models import FOUR_LINES, create_corpus, generate_lines, score_tokens, train_model

import lmstudio
from lmstudio.api.line_scoring import score_lines
from lmstudio.core.ngram.probability_tables import apply_backoff
from lmstudio.core.ngram.trie import MISSING, Level, match_ngrams
from lmstudio.core.serialization import container, mapped_file

LINES, TEST = generate_lines(1, line_count=200), generate_lines(2, line_count=20, vocabulary_size=15)
MODEL_BUILDERS = {
    "unigram": lambda: train_model(LINES, 1),
    "katz": lambda: train_model(LINES, 3, "katz"),
    "5-gram": lambda: train_model(LINES, 5),
    "no markers": lambda: train_model(LINES, 3, markers=False),
    "pruned": lambda: lmstudio.prune(train_model(LINES, 3), size=60),
    "empty orders": lambda: lmstudio.prune(train_model(LINES, 5), 10),
    "mle": lambda: train_model(LINES, 3, "mle"),
    "mixture": lambda: (
        lmstudio.mix([train_model(LINES), train_model(["w13 w0 x"], 5)], weights=[0.7, 0.3]).model
    ),
    "adaptive": lambda: lmstudio.adapt(create_corpus(LINES), order=3),
    "adaptive in a mixture": lambda: (
        lmstudio.mix([MODEL_BUILDERS["adaptive"](), train_model(FOUR_LINES)], weights=[0.7, 0.3]).model
    ),
}


def score_incrementally(model, words):
    state, log_probabilities = model.start(), []
    for word in words:
        log10, state = model.step(state, word)
        log_probabilities.append(log10)
    return log_probabilities, state


@pytest.mark.parametrize("kind", MODEL_BUILDERS)
def test_step_and_score_lines_match_batch_scoring(kind):
    model = MODEL_BUILDERS[kind]()
    vocabulary = set(model.vocabulary.words)
    encoded = [" ".join(word if word in vocabulary else "<unk>" for word in line.split()) for line in TEST]
    words = [word for line in encoded for word in (*line.split(), "</s>")]
    log_probabilities, state = score_incrementally(model, words)
    log_probabilities = [
        log10 for log10, word in zip(log_probabilities, words, strict=True) if model.markers or word != "</s>"
    ]
    assert 10 ** np.array(log_probabilities) == pytest.approx(score_tokens(model, TEST), rel=1e-9)
    assert {state} == {score_incrementally(model, words)[1]}
    lines = ["", *encoded[:5], " ", "", encoded[0]]
    expected = [sum(score_incrementally(model, [*line.split(), "</s>"])[0]) for line in lines]
    assert score_lines(model, lines) == pytest.approx(expected, rel=1e-9)


def test_step_matches_reference_backoff_values():
    assert apply_backoff(None, Fraction(8, 19), Fraction(3, 48)) == Fraction(1, 38)
    model = train_model(FOUR_LINES, 3, "absolute", discount=0.5, form="backoff")
    for words, expected in (("a b c", 1 / 2), ("a b d", 1 / 76), ("a b <unk>", 3 / 38), ("c b e", 1 / 8)):
        assert score_incrementally(model, words.split())[0][-1] == pytest.approx(
            math.log10(expected), abs=1e-6
        )


def test_equivalent_histories_have_equal_states():
    model = train_model(FOUR_LINES)
    states = [
        score_incrementally(model, words.split())[1]
        for words in ("a b", "d e a b", "d b", "c b", "e b", "a </s>", "")
    ]
    assert [states.index(state) for state in states] == [0, 0, 2, 3, 3, 5, 5]


def test_step_normalizes_word():
    words = lmstudio.train(lmstudio.from_texts(["the cat שלום"]))
    assert (
        score_incrementally(words, ["The", "CAT", "שָׁלוֹם"])
        == score_incrementally(words, ["the", "cat", "שלום"])
        != score_incrementally(words, "xyz")
    )
    character_model = lmstudio.train(lmstudio.from_texts(["ab ba"], tokens="characters"))
    assert sum(score_incrementally(character_model, [*"Ab b", "</s>"])[0]) == pytest.approx(
        lmstudio.score_text(character_model, "ab b").evaluation.log10
    )


def test_step_returns_nan_for_foreign_state():
    assert math.isnan(train_model(FOUR_LINES).step((10**6, -5), "a")[0])


def test_trie_lookup_skips_empty_order():
    """Under NUMBA_BOUNDSCHECK=1, which CI sets, a read of the last level's offsets would raise."""
    empty = np.empty(0, np.int32)
    trie = (
        Level.create_unigrams(4),
        Level(np.zeros(5, np.int32), empty),
        Level(np.zeros(1, np.int32), empty),
    )
    assert match_ngrams(trie, np.array([1, 3, 0, 2], np.int32))[1:].tolist() == [[MISSING] * 4] * 2


@pytest.mark.skipif(sys.platform == "win32", reason="Windows lets no program change a mapped file")
@pytest.mark.parametrize("kind", ["katz", "mixture", "adaptive"])
def test_modified_model_file_is_detected_before_use(kind, tmp_path, monkeypatch):
    monkeypatch.setattr(container, "MIN_MAPPED_BYTES", 0)
    monkeypatch.setattr(mapped_file, "get_validation_cache_directory", lambda: tmp_path)
    lmstudio.export(MODEL_BUILDERS[kind](), tmp_path / "model.lmmodel")
    model = lmstudio.load_model(tmp_path / "model.lmmodel")
    scored = lmstudio.score_text(model, "w0 w1")
    with (tmp_path / "model.lmmodel").open("r+b") as file:
        file.truncate(100)
    for operation in (
        model.start,
        lambda: scored.explain(1),
        lambda: scored.compute_word_rank(1),
        lambda: lmstudio.prune(model, 0),
    ):
        with pytest.raises(lmstudio.LmstudioError, match="another program"):
            operation()
