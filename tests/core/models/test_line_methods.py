import math
import random
from concurrent.futures import ThreadPoolExecutor
from functools import partial

import numpy as np
import polars as pl
import pytest
from support.small_models import FOUR_LINES, train_model

import lmstudio
from lmstudio.core.models import line_encoding
from lmstudio.core.models.corpus_scoring import LineScores
from lmstudio.core.models.line_encoding import LineEncoder
from lmstudio.core.models.log_sums import sum_log10
from lmstudio.core.models.unknown_words import find_unknown_words
from lmstudio.core.progress import ignore_progress
from lmstudio.core.tokenization.options import TokenOptions
from lmstudio.core.tokenization.tokenizer import RuleTokenizer
from lmstudio.core.tokenization.vocabulary import Vocabulary


@pytest.fixture(scope="module")
def model():
    return train_model(FOUR_LINES, 3, "absolute", form="backoff", discount=0.5)


def test_score_words_gives_worked_probabilities_and_orders(model):
    scores = model.score_words("a b e")
    assert [(score.word, score.order) for score in scores] == [("a", 2), ("b", 3), ("e", 2), ("</s>", 3)]
    assert scores[2].log10 == pytest.approx(math.log10(1 / 12))


@pytest.mark.parametrize("line", ["a b c", "a zzz b", ""])
def test_score_equals_score_lines(model, line):
    assert model.score(line) == pytest.approx(lmstudio.score_lines(model, [line])[0])
    assert [score.word for score in model.score_words(line) if score.unknown] == ["zzz"] * ("zzz" in line)


def test_score_rejects_list(model):
    with pytest.raises(lmstudio.LmstudioError, match="score_lines"):
        model.score(["a b"])


def test_contains_normalizes_word():
    model = lmstudio.train(lmstudio.from_texts("The fever rose."), 2)
    assert [word in model for word in ("fever", "THE", "zzz", "<unk>")] == [True, True, False, False]


def test_start_without_marker_gives_unigram_probability(model, tmp_path):
    lmstudio.export(model, tmp_path / "m.klm")
    mixture = lmstudio.mix([model, tmp_path / "m.klm"], weights=[0.5, 0.5]).model
    for candidate in (model, lmstudio.load_model(tmp_path / "m.klm"), mixture):
        # "a" is 3 of the 15 predictions, less the discount.
        assert candidate.step(candidate.start(marker=False), "a")[0] == pytest.approx(math.log10(2.5 / 15))


FRAGMENTS = [
    *("the", "The", "cat", "sat", "a", "zzz", "extraordinarily", "extraordinarilx", "don't", "U.S.", "שָׁלוֹם"),
    *("<s>", "</s>", "<unk>", "<UNK>", "‹s›", "▁", ",", "\x01", "\xa0", "\u200b", "我们走", "\t", "\n", "\0"),
    *[" "] * 14,
]


def create_random_lines(seed, count=120):
    generator = random.Random(seed)
    return ["".join(generator.choices(FRAGMENTS, k=generator.randrange(14))) for _ in range(count)]


@pytest.mark.parametrize("tokens", ["words", "whitespace", "characters"])
@pytest.mark.parametrize("markers", [True, False])
@pytest.mark.parametrize("max_added_bytes", [100, 1 << 20])
def test_cached_encoding_equals_tokenizer_output(monkeypatch, tokens, markers, max_added_bytes):
    monkeypatch.setattr(line_encoding, "_MAX_ADDED_BYTES", max_added_bytes)
    model = lmstudio.train(
        lmstudio.from_texts(["the cat sat, a <s> cat"] * 2, tokens=tokens), markers=markers
    )
    for seed in range(3):
        lines = create_random_lines(seed)
        sentences = model.tokenizer.tokenize_lines(pl.Series(lines))
        expected_stream = model.encode(sentences)
        expected_positions, source_ids = find_unknown_words(sentences, expected_stream, markers)
        actual = model.encode_lines(lines, model.tokenizer)
        assert actual.stream.tokens.tolist() == expected_stream.tokens.tolist()
        assert actual.stream.document_starts.tolist() == expected_stream.document_starts.tolist()
        assert actual.unknown_positions.tolist() == expected_positions.tolist()
        actual_words = [actual.unknown_words[index] for index in actual.unknown_ids]
        assert actual_words == sentences.vocabulary.words.gather(source_ids).to_list()


@pytest.mark.parametrize("tokens", ["words", "whitespace", "characters", "subwords"])
def test_single_line_score_is_identical_to_batch_score(tokens):
    model = lmstudio.train(lmstudio.from_texts(create_random_lines(0)), tokens=tokens)
    lines = create_random_lines(1, 25)
    expected = [model.score(line) for line in lines]
    assert lmstudio.score_lines(model, lines).tolist() == expected
    assert [sum(word.log10 for word in model.score_words(line)) for line in lines] == pytest.approx(expected)


def test_threads_share_line_encoder():
    model = train_model(FOUR_LINES, 2)
    batches = [[f"a w{seed}x{index} b" + " c" * seed for index in range(400)] for seed in range(8)]
    with ThreadPoolExecutor(4) as pool:
        results = list(pool.map(partial(lmstudio.score_lines, model), batches))
    assert [set(result) for result in results] == [{model.score("a zzz b" + " c" * n)} for n in range(8)]


def test_cancelled_encoding_leaves_no_partial_cache():
    def cancel(*_):
        raise lmstudio.Cancelled

    model = lmstudio.train(lmstudio.from_texts("The fever rose."), 2)
    expected = model.score("the fever rose")
    with pytest.raises(lmstudio.Cancelled):
        model.encode_lines(["THE FEVER ROSE"], model.tokenizer, cancel)
    assert model.score("THE FEVER ROSE") == expected


def test_vocabulary_word_with_separator_matches_no_chunk():
    vocabulary = Vocabulary.from_words(pl.Series(["a", "a\fb", "c", ""]))
    encoder = LineEncoder(RuleTokenizer(TokenOptions(tokens="whitespace")), vocabulary, markers=False)
    tokens = encoder.encode(["c a\fb"], ignore_progress).stream.tokens
    assert [vocabulary[token] for token in tokens] == ["<s>", "c", "a", "<unk>"]


@pytest.mark.parametrize("spelling", ["<unk>", "<UNK>"])
def test_literal_unknown_word_is_known_if_training_text_has_it(spelling):
    model = lmstudio.train(lmstudio.from_texts(f"a {spelling} b\nb a", tokens="whitespace"), 2)
    text = f"a {spelling} zzz"
    assert lmstudio.evaluate(model, lmstudio.from_texts(text, tokens="whitespace")).unknown == 1
    assert LineScores(model, [text], model.tokenizer, "word").to_table()["unknown"].to_list() == [1]


def test_sum_log10_survives_underflow_and_zero():
    probabilities = np.array([*[1e-99] * 50, *[0.5] * 2000, 0.1, 0, 0.1])
    totals = sum_log10(probabilities, np.array([0, 50, 2050, 2050, 2053]))
    assert totals.tolist() == pytest.approx([-4950, 2000 * math.log10(0.5), 0, -math.inf], rel=1e-13)
