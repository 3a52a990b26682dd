import math
from itertools import pairwise

import numpy as np
import pytest
from support.small_models import (
    FORMS,
    METHODS,
    assert_valid_distributions,
    create_corpus,
    generate_lines,
    predict_next_words,
    score_tokens,
    train_model,
)

import lmstudio
from lmstudio.core.errors import OptionError
from lmstudio.core.models.token_stream import TokenStream
from lmstudio.core.ngram.trie import get_ngram_rows

FIRST_LINES, SECOND_LINES = (
    generate_lines(1, vocabulary_size=8),
    [line.replace("w2", "x") for line in generate_lines(2, vocabulary_size=14)],
)
TEST_LINES = [*generate_lines(3, line_count=6, vocabulary_size=16), "x w2 x zzz"]


def create_mixture(method="kneser-ney", **options):
    return lmstudio.mix(
        [train_model(FIRST_LINES, 3, method, **options), train_model(SECOND_LINES, 2, "katz")],
        weights=[0.7, 0.3],
    ).model


def test_mixture_splits_half_of_unk_mass_among_missing_words():
    small, large = train_model(["a b"], 1, "lidstone", lambda_=3), train_model(["a b c d"], 1)
    assert predict_next_words(small, "")["<unk>"] == pytest.approx(0.2)
    mixed = predict_next_words(lmstudio.mix([small, large], weights=[0.5, 0.5]).model, "")
    assert sum(mixed.values()) == pytest.approx(1)
    assert mixed["c"] == pytest.approx(0.5 * 0.1 / 2 + 0.5 * predict_next_words(large, "")["c"])
    assert mixed["<unk>"] == pytest.approx(0.5 * 0.1 + 0.5 * predict_next_words(large, "")["<unk>"])


def test_exported_mixture_preserves_unk_probability(tmp_path):
    parts = [train_model([f"{letter}{number} x" for number in range(500)], 2) for letter in "ab"]
    lmstudio.export(lmstudio.mix(parts, weights=[0.5, 0.5]).model, tmp_path / "mixed.arpa")
    unknown = predict_next_words(lmstudio.load_model(tmp_path / "mixed.arpa"), "x")["<unk>"]
    assert unknown == pytest.approx(predict_next_words(parts[0], "x")["<unk>"] / 2, rel=0.01)


def test_missing_words_get_unk_probability_with_assumed_vocabulary():
    one, other = (train_model([line], 2, "lidstone", vocabulary_size=100) for line in ("a b a", "a c d"))
    mixed = lmstudio.mix([one, other], weights=[0.5, 0.5]).model
    first, second = predict_next_words(one, "a"), predict_next_words(other, "a")
    assert predict_next_words(mixed, "a")["c"] == pytest.approx((first["<unk>"] + second["c"]) / 2)
    assert predict_next_words(mixed, "a")["<unk>"] == pytest.approx((first["<unk>"] + second["<unk>"]) / 2)
    for model in (mixed, mixed.flattened()):
        distribution = predict_next_words(model, "a")
        assert sum(distribution.values()) + (100 - len(distribution)) * distribution[
            "<unk>"
        ] == pytest.approx(1)


@pytest.mark.parametrize("form", FORMS)
@pytest.mark.parametrize("method", METHODS)
def test_mixed_flattened_and_pruned_models_sum_to_one(method, form):
    mixed = create_mixture(method, form=form)
    nested = lmstudio.mix([mixed, train_model(["y z w1"], 4)], weights=[0.9, 0.1]).model
    pruned = lmstudio.prune(mixed.models[0], 1e-3)
    for model in (
        mixed,
        mixed.flattened(),
        nested,
        nested.flattened(),
        pruned,
        lmstudio.prune(mixed, size=40),
    ):
        assert_valid_distributions(model, TEST_LINES)


def test_mix_and_prune_support_assumed_vocabulary():
    assumed = train_model(FIRST_LINES, 2, "lidstone", vocabulary_size=1000)
    assert_valid_distributions(
        lmstudio.mix([assumed, train_model(SECOND_LINES)], weights=[0.5, 0.5]).model, TEST_LINES
    )
    distribution = predict_next_words(lmstudio.prune(assumed, 1e-3), "w1")
    assert sum(distribution.values()) + (1000 - len(distribution)) * distribution["<unk>"] == pytest.approx(1)


def test_flattening_stores_exact_mixture_probabilities():
    nested = lmstudio.mix([create_mixture(), train_model(["y z w1"], 2)], weights=[0.9, 0.1]).model
    flat = nested.flattened()
    for order in (2, 3):
        retained_words = flat.tables.probabilities[order - 1]
        for row, value in zip(
            get_ngram_rows(flat.tables.trie, order, 0, len(retained_words)), retained_words, strict=True
        ):
            assert nested.score_stream(TokenStream.from_tokens(row)).probabilities[-1] == pytest.approx(
                value, rel=1e-6
            )


def test_em_and_grid_weights_agree_and_outperform_components():
    models, held_out = (
        create_mixture().models,
        create_corpus([f"{a} {b}" for lines in (FIRST_LINES, SECOND_LINES) for a, b in pairwise(lines)]),
    )
    by_em, by_grid = (
        lmstudio.mix(models, held_out=held_out),
        lmstudio.mix(models, held_out=held_out, grid="0:1:0.002"),
    )
    assert by_em.model.weights == pytest.approx(by_grid.model.weights, abs=0.003)
    assert by_em.evaluation.perplexity_known < min(part.perplexity_known for part in by_em.parts)
    assert by_em.evaluation.log10 == pytest.approx(lmstudio.evaluate(by_em.model, held_out).log10)


def test_mixture_weights_ignore_unknown_words():
    models = [train_model(lines, 1, markers=False) for lines in (FIRST_LINES[:3], SECOND_LINES)]
    baseline, noisy = (
        lmstudio.mix(models, held_out=create_corpus([" ".join(TEST_LINES) + " zzz" * n])) for n in (0, 99)
    )
    assert baseline.model.weights == noisy.model.weights


def test_mixture_frequencies_sum_to_one():
    parts = [train_model(lines, 1, min_count=20) for lines in (FIRST_LINES, SECOND_LINES)]
    assert lmstudio.mix(parts, weights=[0.5, 0.5]).model.compute_frequencies().sum() == pytest.approx(1)


def test_compare_models_does_not_favor_smaller_vocabulary():
    lines, test = (
        generate_lines(1, line_count=900, vocabulary_size=200),
        create_corpus(generate_lines(2, vocabulary_size=200)),
    )
    full, small = train_model(lines, 2), train_model(lines, 2, max_words=3)
    assert lmstudio.evaluate(small, test).perplexity_known < lmstudio.evaluate(full, test).perplexity_known
    union_results = lmstudio.compare_models([full, small], test)
    assert union_results[0].perplexity_known < union_results[1].perplexity_known


@pytest.mark.parametrize(
    ("other", "options", "cause"),
    [
        ({}, {}, "held_out"),
        ({}, {"weights": [1]}, "2 weights"),
        ({}, {"weights": [0.7, 0.7]}, "sum to 1"),
        ({}, {"weights": [1.5, -0.5]}, "at least 0"),
        ({"markers": False}, {"weights": [0.5, 0.5]}, "markers"),
        ({"tokens": "characters"}, {"weights": [0.5, 0.5]}, "character"),
    ],
)
def test_mix_rejects_invalid_arguments(other, options, cause):
    with pytest.raises(OptionError, match=cause):
        lmstudio.mix([train_model(FIRST_LINES), train_model(SECOND_LINES, **other)], **options)


def test_prune_with_zero_threshold_is_identity():
    model = train_model(FIRST_LINES)
    pruned = lmstudio.prune(model, 0)
    assert pruned.size == model.size
    assert score_tokens(pruned, TEST_LINES) == pytest.approx(score_tokens(model, TEST_LINES), rel=1e-5)


def test_prune_respects_target_size():
    model = train_model(generate_lines(1, line_count=900, vocabulary_size=50), 4)
    for size in (60, 500, 3000):
        assert 0.95 * size <= lmstudio.prune(model, size=size).size <= size
    with pytest.raises(OptionError, match="keeps all 53 unigrams"):
        lmstudio.prune(model, size=10)


def test_prune_threshold_matches_relative_entropy():
    model = train_model(generate_lines(7, vocabulary_size=5), 2, "absolute", form="backoff")
    unigrams = model.tables.probabilities[0].astype(float)
    rows = get_ngram_rows(model.tables.trie, 2, 0, len(model.tables.trie[1]))
    changes = []
    for context, word in rows:
        original = model.predict_distribution(TokenStream.from_tokens([context]), 1)
        retained_words = [other for first, other in rows if first == context and other != word]
        distribution = unigrams * (1 - original[retained_words].sum()) / (1 - unigrams[retained_words].sum())
        distribution[retained_words] = original[retained_words]
        entropy = sum(p * math.log(p / q) for p, q in zip(original, distribution, strict=True) if p)
        changes.append(math.expm1(unigrams[2 if context == 1 else context] * entropy))
    for threshold in (1e-4, 1e-3, 3e-3):
        assert len(lmstudio.prune(model, threshold).tables.trie[1]) == np.sum(np.array(changes) >= threshold)
