import random
from functools import partial

import numpy as np
import pytest
from support.small_models import assert_valid_distributions, encode_lines

import lmstudio
from lmstudio.core.errors import Cancelled, InputError, OptionError
from lmstudio.core.models.weight_tuning import TuningCurve


@pytest.fixture(scope="module")
def split():
    texts = lmstudio.sample().documents["text"].to_list()
    return lmstudio.from_texts([text for n, text in enumerate(texts) if n % 8]), lmstudio.from_texts(
        texts[::8]
    )


def compute_known_perplexity(model, text):
    return lmstudio.evaluate(model, text).perplexity_known


def assert_valid_model(model, lines):
    assert_valid_distributions(model, lines)
    stream = encode_lines(model, lines)
    assert model.explain(stream, 2).probability == pytest.approx(model.score_stream(stream).probabilities[2])


@pytest.mark.parametrize("order", [1, 2, 5])
@pytest.mark.parametrize(
    "texts",
    [
        ["x"],
        ["x y\nx y"],
        ["x", "y"],
        ["x", "", "x"],
        ["<unk>\n<unk>"],
        ["! ?"] * 30,
        ["0 1 1\n1 0\n" * 100],
        ["x " * 3000],
        ["x y", "x y", "p q", "p q", "z"],
    ],
    ids=lambda texts: texts[0][:8],
)
def test_adapt_trains_on_degenerate_corpora(texts, order, tmp_path):
    model = lmstudio.adapt(lmstudio.from_texts(texts, tokens="whitespace"), order=order)
    lmstudio.export(model, tmp_path / "tiny.lmmodel")
    assert_valid_model(lmstudio.load_model(tmp_path / "tiny.lmmodel"), ["x y new x y", "0 x"])


@pytest.mark.parametrize(
    "options",
    [
        {"tokens": "characters", "order": 8},
        {"min_count": 3},
        {"max_words": 1},
        {"vocabulary": ["the", "sun", "zzyx"]},
        {"topics": 200},
        {"held_out": lmstudio.from_texts(["zzyx qqq"])},
        {"without": ["topics", "classes", "words", "pairs", "triples", "buckets"]},
    ],
    ids=lambda options: next(iter(options)),
)
def test_adapt_options_preserve_normalization(split, options):
    assert_valid_model(lmstudio.adapt(split[1], **options), ["the sun is a zzyx .", "the sun is a t h e"])


def test_adapt_outperforms_kneser_ney_and_ablations(split):
    training, test = split
    full_model = lmstudio.adapt(training)
    assert compute_known_perplexity(full_model, test) < 0.8 * compute_known_perplexity(
        lmstudio.train(training, 5), test
    )
    for part in ("topics", "classes", "words"):
        assert compute_known_perplexity(full_model, test) < compute_known_perplexity(
            lmstudio.adapt(training, without=[part]), test
        )


def test_adapt_counts_tuning_split_but_not_held_out_text(split):
    training, test = split
    expected_counts = lmstudio.train(training, 5).count_tables[-1].raw
    tuned, other = (
        lmstudio.adapt(training, held_out=text) for text in (test, lmstudio.from_texts(["The sun."]))
    )
    for model in (tuned, lmstudio.adapt(training)):
        assert np.array_equal(model.ngram.count_tables[-1].raw, expected_counts)
    assert np.array_equal(tuned.topics.probabilities, other.topics.probabilities)
    for actual, expected in zip(tuned.class_models, other.class_models, strict=True):
        assert np.array_equal(actual.probabilities[-1], expected.probabilities[-1])


def test_adapt_is_deterministic(split):
    assert compute_known_perplexity(lmstudio.adapt(split[0]), split[1]) == compute_known_perplexity(
        lmstudio.adapt(split[0]), split[1]
    )


def test_adapt_reports_em_progress_and_cancels(split):
    reports = []
    lmstudio.adapt(
        split[0], progress=lambda stage, fraction=None, partial=None: reports.append((fraction, partial))
    )
    assert all(0 <= fraction <= 1 for fraction, _ in reports)
    assert {type(partial) for _, partial in reports} == {type(None), TuningCurve}

    def cancel(stage, fraction=None, partial=None):
        if "classes" in stage:
            raise Cancelled

    with pytest.raises(Cancelled):
        lmstudio.adapt(split[0], progress=cancel)


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"without": ["magic"]}, "`without` must be a list"),
        ({"without": ["topics"], "topics": 3}, "not both"),
        ({"markers": False}, "has no option markers"),
        ({"order": 21}, "the order must be 1 to 20"),
    ],
)
def test_adapt_rejects_invalid_options(split, options, message):
    with pytest.raises(OptionError, match=message):
        lmstudio.adapt(split[1], **options)


def test_adapt_rejects_training_text_as_held_out(split):
    with pytest.raises(InputError, match="never counted"):
        lmstudio.adapt(split[1], held_out=split[1])


def test_adapt_perplexity_on_penn_treebank(data):
    train, valid, test = (data("ptb") / f"ptb.{part}.txt" for part in ("train", "valid", "test"))
    result = lmstudio.evaluate(lmstudio.adapt(train, held_out=valid, tokens="whitespace"), test)
    assert result.predictions == 82_430
    assert result.perplexity < 100


def test_adapt_reduces_perplexity_by_20_percent_on_bbc(data):
    files = sorted(data("bbc").glob("*/*"))
    training = lmstudio.read([file for n, file in enumerate(files) if n % 10])
    assert compute_known_perplexity(lmstudio.adapt(training), files[::10]) < 0.8 * compute_known_perplexity(
        lmstudio.train(training, 5), files[::10]
    )


def test_adapt_reduces_perplexity_by_20_percent_on_single_file(data):
    lines = (data("ptb") / "ptb.train.txt").read_text().splitlines()
    training, test = (lmstudio.from_texts(["\n".join(part)]) for part in (lines[:9000], lines[9000:10_000]))
    assert compute_known_perplexity(lmstudio.adapt(training), test) < 0.8 * compute_known_perplexity(
        lmstudio.train(training, 5), test
    )


@pytest.mark.parametrize("one_file", [False, True])
@pytest.mark.parametrize(
    "train",
    [partial(lmstudio.train, method="jelinek-mercer"), partial(lmstudio.train, tune=True), lmstudio.adapt],
    ids=["jelinek-mercer", "tuned kneser-ney", "adapt"],
)
def test_tuning_is_robust_to_duplicated_articles(data, train, one_file):
    articles = lmstudio.read(data("bbc")).documents["text"].shuffle(1).to_list()
    once, test = articles[:600], lmstudio.from_texts(articles[600:800])
    twice = random.Random(1).sample(once * 2, 1200)
    corpora = (lmstudio.from_texts(["\n\n".join(texts)] if one_file else texts) for texts in (once, twice))
    before, after = (lmstudio.evaluate(train(corpus), test).perplexity_known for corpus in corpora)
    assert after < 1.2 * before
