"""Agreement with published figures and with KenLM on the public corpora."""

import math
import re

import numpy as np
import pytest
from support.small_models import create_corpus, score_tokens

import lmstudio


@pytest.fixture(scope="module")
def ptb(data):
    parts = ("train", "valid", "test")
    return {part: lmstudio.read(data("ptb") / f"ptb.{part}.txt", tokens="whitespace") for part in parts}


@pytest.mark.parametrize(
    ("order", "method", "lowest", "highest"),
    [
        (5, "kneser-ney", 141.14, 141.24),
        (3, "kneser-ney", 148.23, 148.33),
        (3, "katz", 166, 167.5),
        (3, "jelinek-mercer", 150, 158),
    ],
)
def test_penn_treebank_perplexity_and_kenlm_token_scores(
    ptb, data, kenlm, tmp_path, order, method, lowest, highest
):
    model = lmstudio.train(ptb["train"], order, method)
    result = lmstudio.evaluate(model, ptb["test"])
    assert result.predictions == 82_430
    assert lowest < result.perplexity < highest
    lmstudio.export(model, tmp_path / "model.arpa")
    lines = (data("ptb") / "ptb.test.txt").read_text().splitlines()
    kenlm_model = kenlm.Model(str(tmp_path / "model.arpa"))
    expected = np.array([score for line in lines for score, _, _ in kenlm_model.full_scores(line)])
    assert np.abs(np.log10(score_tokens(model, lines)) - expected).max() < 1e-4


@pytest.mark.parametrize(
    ("order", "method", "options", "highest"),
    [
        (3, "jelinek-mercer", {"buckets": "none"}, 175),
        (3, "jelinek-mercer", {"buckets": "count"}, 165),
        (3, "jelinek-mercer", {}, 158),
        (5, "kneser-ney", {"tune": True}, 141.1),
    ],
)
def test_tuned_perplexity_on_penn_treebank(ptb, order, method, options, highest):
    model = lmstudio.train(ptb["train"], order, method, held_out=ptb["valid"], **options)
    assert lmstudio.evaluate(model, ptb["test"]).perplexity < highest


@pytest.mark.parametrize(
    ("name", "line", "total"),
    [
        ("kenlm-test.arpa", "looking on a little more loin", -1.56798),
        ("kenlm-test.arpa", "also would consider higher zzz looking", -44.19206),
        ("kaldi-input.arpa", "a b", -1.89388),
        ("kaldi-input.arpa", "b b b a", -25.7384),
    ],
)
def test_third_party_arpa_sentence_scores(data, name, line, total):
    assert lmstudio.evaluate(data("arpa") / name, create_corpus([line])).log10 == pytest.approx(
        total, abs=1e-4
    )


def test_third_party_arpa_perplexities_orders_and_sizes(data):
    directory = data("arpa")
    earnest = lmstudio.evaluate(directory / "earnest.arpa", directory / "earnest.txt")
    assert (earnest.log10, earnest.perplexity) == (
        pytest.approx(-7104.39, abs=0.01),
        pytest.approx(2.3054, abs=1e-4),
    )
    words = lmstudio.explain(directory / "kenlm-test.arpa", "looking on a little more loin")
    assert [word.order for word in words] == [2, 3, 4, 5, 5, 5, 2]
    daines = lmstudio.explain(directory / "sphinx-100.lm.gz", "david huggins daines")[2]
    assert math.log10(daines.probability) == pytest.approx(-0.4105, abs=1e-4)
    assert [
        lmstudio.load_model(directory / name).size for name in ("sphinx-turtle.lm", "sphinx-turtle.ug.lm")
    ] == [481, 92]


def test_unigram_perplexities_match_course_figures(data):
    develop, test = data("course") / "develop.txt", data("course") / "test.txt"
    options = {"tokens": "whitespace", "markers": False, "vocabulary_size": 300_000}
    words = re.sub(r"(?m)^<TRAIN.*$", "", develop.read_text()).split()
    first, rest = (create_corpus([" ".join(part)]) for part in (words[:373_633], words[373_633:]))
    lidstone = lmstudio.train(first, 1, "lidstone", held_out=rest, grid="0.01:2:0.01", **options)
    assert lidstone.curves[0].best_x == 0.06
    assert lmstudio.evaluate(lidstone, rest).perplexity == pytest.approx(1390.8377, abs=2e-4)
    assert lmstudio.evaluate(lidstone, test).perplexity == pytest.approx(1500.1407, abs=2e-4)
    held_out = lmstudio.train(develop, 1, "held-out", **options)
    assert lmstudio.evaluate(held_out, test).perplexity == pytest.approx(1610.1241, abs=2e-4)


def test_domain_mixture_outperforms_components(data):
    abstracts = lmstudio.read(data("tables") / "medical-abstracts.csv").documents["text"]
    train, tune, test = (
        lmstudio.from_texts(abstracts[start:stop]) for start, stop in ((0, 200), (200, 300), (300, 800))
    )
    parts = [lmstudio.train(train), lmstudio.train(data("bbc"))]
    mixture = lmstudio.mix(parts, held_out=tune).model
    medical, general, mixed = (
        result.perplexity_known for result in lmstudio.compare_models([*parts, mixture], test)
    )
    assert mixed < 0.95 * min(medical, general)
