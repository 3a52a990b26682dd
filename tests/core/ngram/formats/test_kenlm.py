"""KenLM's `build_binary` made the files in inputs/kenlm from source.arpa.gz, a model of sample text.

rest-probing.bin has rest costs (`-r`), from the lower orders of the same file.
"""

import gzip
import os
import random
from importlib.resources import files
from operator import attrgetter
from pathlib import Path

import numpy as np
import pytest

import lmstudio
from lmstudio import LmstudioError
from lmstudio.core.errors import InputError, OptionError
from lmstudio.core.models.token_stream import TokenStream
from lmstudio.core.runtime.memory_mapping import get_memory_map

INPUTS = Path(__file__).parents[3] / "inputs" / "kenlm"
EXACT_FILES = ["probing.bin", "rest-probing.bin", "trie.bin", "array-trie.bin"]
get_numbers = attrgetter("share", "weight", "probability", "is_listed", "is_context_listed")
ALL_FILES = [*EXACT_FILES, "quantized-trie.bin", "quantized-array-trie.bin"]


@pytest.fixture(scope="module")
def arpa_model():
    return lmstudio.load_model(INPUTS / "source.arpa.gz")


@pytest.fixture(scope="module")
def lines(arpa_model):
    """Return sampled sentences, which match long n-grams, with some words replaced at random."""
    generator = random.Random(0)
    words = [*arpa_model.vocabulary.words[3:], "zzz"]
    return [
        " ".join(generator.choice(words) if generator.random() < 0.15 else word for word in sentence.split())
        for sentence in lmstudio.generate(arpa_model, sentences=60, seed=1)
    ] + ["zzz zzz"]


def score_tokens(model, lines):
    stream = model.encode(lmstudio.from_texts(lines, tokens="whitespace").sentences)
    scores = model.score_stream(stream)
    return np.log10(scores.probabilities[scores.orders > 0]), scores.orders[scores.orders > 0]


def assert_matches_kenlm(kenlm, path, lines):
    peer = kenlm.Model(str(path))
    expected = np.array([score[:2] for line in lines for score in peer.full_scores(line)])
    log10s, orders = score_tokens(lmstudio.load_model(path), lines)
    assert log10s == pytest.approx(expected[:, 0], abs=1e-4)
    assert orders.tolist() == expected[:, 1].tolist()


@pytest.mark.parametrize("name", ALL_FILES)
def test_scores_match_kenlm(name, kenlm, lines):
    assert_matches_kenlm(kenlm, INPUTS / name, lines)


@pytest.mark.parametrize("name", EXACT_FILES)
def test_binary_behaves_like_its_arpa_file(name, arpa_model, lines):
    model = lmstudio.load_model(INPUTS / name)
    assert lmstudio.score_lines(model, lines) == pytest.approx(
        lmstudio.score_lines(arpa_model, lines), abs=1e-4
    )
    stream = arpa_model.encode(lmstudio.from_texts(lines[:4], tokens="whitespace").sentences)
    np.testing.assert_allclose(
        model.compute_token_weights(stream)[stream.tokens != 1],
        arpa_model.compute_token_weights(stream)[stream.tokens != 1],
        1e-5,
    )
    for position in np.flatnonzero(stream.tokens != 1).tolist():
        actual, expected = model.explain(stream, position), arpa_model.explain(stream, position)
        assert (actual.order, actual.context) == (expected.order, expected.context)
        for step, expected_step in zip(actual.steps, expected.steps, strict=True):
            assert step.context == expected_step.context
            assert get_numbers(step) == pytest.approx(get_numbers(expected_step), rel=1e-5)
        np.testing.assert_allclose(
            model.predict_distribution(stream, position),
            arpa_model.predict_distribution(stream, position),
            1e-5,
        )


@pytest.mark.parametrize("name", ["probing.bin", "quantized-array-trie.bin"])
def test_step_sums_to_line_score(name, lines):
    model = lmstudio.load_model(INPUTS / name)
    state, total = model.start(), 0
    for word in " </s> ".join([*lines[:10], ""]).split():
        log10, state = model.step(state, word)
        total += log10
    assert total == pytest.approx(lmstudio.score_lines(model, lines[:10]).sum())
    assert state == model.start()


@pytest.mark.parametrize("name", [name for name in ALL_FILES if "trie" in name])
def test_trie_converts_to_arpa(name, lines, tmp_path, command):
    assert command("export", INPUTS / name, "-o", tmp_path / "m.arpa").status == 0
    expected = lmstudio.score_lines(INPUTS / name, lines)
    assert lmstudio.score_lines(tmp_path / "m.arpa", lines) == pytest.approx(expected, abs=1e-4)


def test_probing_file_cannot_list_ngrams(tmp_path):
    with pytest.raises(OptionError, match="stores hashes instead of n-grams"):
        lmstudio.export(lmstudio.load_model(INPUTS / "probing.bin"), tmp_path / "m.arpa")
    assert not list(tmp_path.iterdir())


def test_mixture_with_binary_is_saved_whole(arpa_model, lines, tmp_path):
    mixture = lmstudio.mix([INPUTS / "probing.bin", INPUTS / "trie.bin"], weights=[0.4, 0.6]).model
    lmstudio.export(mixture, tmp_path / "m.lmmodel")
    expected = lmstudio.score_lines(arpa_model, lines)
    assert lmstudio.score_lines(tmp_path / "m.lmmodel", lines) == pytest.approx(expected, abs=1e-4)


@pytest.mark.parametrize("quantize", [None, 2, 8])
@pytest.mark.parametrize(
    ("order", "method"), [(1, "katz"), (2, "kneser-ney"), (3, "katz"), (5, "kneser-ney")]
)
def test_kenlm_reads_exported_trie(order, method, quantize, kenlm, tmp_path):
    sample = files("lmstudio_resources") / "sample" / "english"
    model = lmstudio.train([sample / "Sport", sample / "Medicine"], order, method)
    lmstudio.export(model, tmp_path / "m.klm", quantize=quantize)
    text = (sample / "Sport" / "relay.txt").read_text("utf-8") + (
        sample / "Cooking" / "risotto.txt"
    ).read_text("utf-8")
    lines = [" ".join(tokens) for tokens in lmstudio.tokenize_text(model, text)]
    assert_matches_kenlm(kenlm, tmp_path / "m.klm", lines)
    actual, expected = (
        lmstudio.evaluate(source, sample / "Cooking") for source in (tmp_path / "m.klm", model)
    )
    assert actual.unknown == expected.unknown
    assert actual.perplexity == pytest.approx(
        expected.perplexity, rel={None: 1e-5, 2: 0.5, 8: 0.05}[quantize]
    )


def test_export_equals_build_binary_output(arpa_model, lines, tmp_path):
    lmstudio.export(arpa_model, tmp_path / "m.bin", quantize=8)
    reference = INPUTS / "quantized-array-trie.bin"
    assert (tmp_path / "m.bin").stat().st_size == reference.stat().st_size
    assert lmstudio.score_lines(tmp_path / "m.bin", lines) == pytest.approx(
        lmstudio.score_lines(reference, lines), abs=0.02
    )


@pytest.mark.parametrize("name", ["m.klm", "m.arpa"])
@pytest.mark.parametrize("tokens", ["subwords", "characters", "words"])
def test_reopened_subword_model_warns_and_scores_tokenized_text(name, tokens, tmp_path, caplog):
    model = lmstudio.train(lmstudio.sample("hebrew", tokens=tokens))
    lmstudio.export(model, tmp_path / name)
    reopened, text = lmstudio.load_model(tmp_path / name), "הרופאה בדקה אותו."
    assert ("model of subwords" in caplog.text) == (tokens == "subwords")
    assert ("model of subwords" in reopened.notes[-1]) == (tokens == "subwords")
    line = " ".join(lmstudio.tokenize_text(model, text)[0]) if tokens == "subwords" else text
    assert lmstudio.score_lines(reopened, [line]) == pytest.approx(
        lmstudio.score_lines(model, [text]), abs=1e-4
    )


def test_mix_writes_quantized_trie(command, tmp_path):
    paths = INPUTS / "trie.bin", INPUTS / "source.arpa.gz"
    command("mix", *paths, "--weights", "0.5,0.5", "-o", tmp_path / "m.klm", "--quantize", 7)
    assert lmstudio.load_model(tmp_path / "m.klm").summary == "KenLM 7-bit trie"


def test_prune_megabytes_requires_model_file(command, tmp_path):
    outcome = command("export", INPUTS / "trie.bin", "-o", tmp_path / "m.csv", "--prune-megabytes", 1)
    assert "--prune-megabytes limits the size of a model file" in outcome.err


def test_quantize_requires_kenlm_suffix(command, tmp_path):
    outcome = command("export", INPUTS / "trie.bin", "-o", tmp_path / "m.arpa", "--quantize", 8)
    assert outcome.status == 1
    assert "--quantize needs a KenLM binary" in outcome.err


@pytest.mark.parametrize("name", ALL_FILES)
def test_truncated_file_is_rejected(name, tmp_path):
    content, path = (INPUTS / name).read_bytes(), tmp_path / "m.bin"
    for size in [40, 100, 120, 200, *range(500, len(content), 1777), len(content) - 1]:
        path.write_bytes(content[:size])
        with pytest.raises(InputError, match="truncated"):
            lmstudio.load_model(path)
        path = tmp_path / f"{size}.bin"


@pytest.mark.parametrize(
    ("transform", "message"),
    [
        (lambda content: content.replace(b"version 5", b"version 4"), "format version 5"),
        (lambda content: content.replace(b"format version 5", b"incomplete\n\0\0\0\0\0"), "did not finish"),
        (lambda content: content[:100] + b"\0" + content[101:], "no word strings"),
        (gzip.compress, "Unpack the file first"),
    ],
)
def test_foreign_file_error_names_cause(transform, message, tmp_path):
    (tmp_path / "m.bin").write_bytes(transform((INPUTS / "trie.bin").read_bytes()))
    with pytest.raises(InputError, match=message):
        lmstudio.load_model(tmp_path / "m.bin")


@pytest.mark.parametrize("name", ALL_FILES)
def test_damaged_file_scores_or_raises_input_error(name, arpa_model, lines, tmp_path):
    generator = random.Random(int(os.environ.get("FUZZ_SEED", "0")))
    content, outcomes = (INPUTS / name).read_bytes(), set()
    tokens = arpa_model.encode(lmstudio.from_texts(lines, tokens="whitespace").sentences).tokens
    for index in range(int(os.environ.get("FUZZ_ROUNDS", "60"))):
        damaged, path = bytearray(content), tmp_path / f"{index}.bin"
        start, stop = generator.choice([(88, 150), (150, len(content) - 3000), (0, len(content))])
        for _ in range(generator.choice([1, 5, 500])):
            damaged[generator.randrange(start, stop)] = generator.choice([0, 255, generator.randrange(256)])
        path.write_bytes(damaged)
        try:
            model = lmstudio.load_model(path)
            assert np.isfinite(model.score_stream(TokenStream.from_tokens(tokens)).probabilities).all()
            lmstudio.predict(model, "the")
            outcomes.add("scored")
            model.flattened()
        except LmstudioError:
            outcomes.add("rejected")
    assert outcomes == {"scored", "rejected"}


@pytest.mark.parametrize(("name", "flags"), [("m.klm", ["--quantize", 8]), ("m.arpa", []), ("m.lmmodel", [])])
def test_prune_megabytes_limits_file_size(name, flags, command, tmp_path):
    lmstudio.export(lmstudio.train(lmstudio.sample(), 4), tmp_path / "full.lmmodel")
    outcome = command(
        "export",
        tmp_path / "full.lmmodel",
        "-o",
        tmp_path / name,
        "--prune-megabytes",
        0.25,
        *flags,
        "--json",
    )
    assert 0.245e6 < (tmp_path / name).stat().st_size <= 0.25e6
    assert outcome.json["cost"]["after"] != outcome.json["cost"]["before"]


def test_prune_megabytes_below_unigram_size_is_rejected(arpa_model):
    with pytest.raises(OptionError, match=r"cannot fit in 0\.001 MB"):
        lmstudio.prune(arpa_model, megabytes=0.001)


def test_export_vocabulary_retains_scores_of_listed_words(arpa_model, lines, command, tmp_path):
    words = set(" ".join(lines[:5]).split())
    (tmp_path / "words.txt").write_text(
        "\n".join(f"{word} {index}" for index, word in enumerate(["<eps>", *words])), "utf-8"
    )
    path = tmp_path / "m.arpa"
    outcome = command("export", INPUTS / "source.arpa.gz", "--vocabulary", tmp_path / "words.txt", "-o", path)
    assert f"retains {len(words - {'zzz'})} of the model's 233 words" in outcome.out
    model = lmstudio.load_model(path)
    assert set(model.vocabulary.words[3:]) == words - {"zzz"}
    assert score_tokens(model, lines[:5])[0] == pytest.approx(
        score_tokens(arpa_model, lines[:5])[0], abs=1e-5
    )


def test_dash_writes_only_arpa_to_standard_output(command, tmp_path):
    command("export", INPUTS / "trie.bin", "-o", tmp_path / "m.arpa")
    assert command("export", INPUTS / "trie.bin", "-o", "-").out == (tmp_path / "m.arpa").read_text("utf-8")


def test_large_file_is_mapped(lines, monkeypatch):
    small_model = lmstudio.load_model(INPUTS / "trie.bin")
    monkeypatch.setattr("lmstudio.core.serialization.container.MIN_MAPPED_BYTES", 0)
    mapped_model = lmstudio.load_model(INPUTS / "trie.bin")
    assert [get_memory_map(model.data) is None for model in (small_model, mapped_model)] == [True, False]
    assert np.array_equal(lmstudio.score_lines(mapped_model, lines), lmstudio.score_lines(small_model, lines))
