import gzip
import math
import os
import random
import re

import numpy as np
import pytest
from support.small_models import (
    FORMS,
    FOUR_LINES,
    METHODS,
    create_corpus,
    generate_lines,
    score_tokens,
    train_model,
)

import lmstudio
from lmstudio.core.errors import InputError
from lmstudio.core.ngram.formats import arpa_reader

LINES, TEST_LINES = generate_lines(1), [*generate_lines(2, line_count=8), "w1 zzz w2"]
ARPA = """\\data\\
ngram 1=5
ngram 2=3

\\1-grams:
-1.5\t<unk>\t0
-99\t<s>\t-0.25
-0.75\t</s>\t0
-0.5\ta\t-0.000042
-0.625\tb\t0

\\2-grams:
-0.125\t<s> a
-0.25\ta b
-0.375\tb </s>

\\end\\
"""
DIALECTS = {
    "unchanged": ARPA,
    "preamble": "Made by a toolkit, whose \\data\\ mark follows.\n" + ARPA,
    "spaces": ARPA.replace("\t", "   ").replace("=", " = ").replace("\n", " \n "),
    "CRLF": "\ufeff" + ARPA.replace("\n", "\r\n"),
    "CR": ARPA.replace("\n", "\r"),
    "exponent": ARPA.replace("-0.000042", "-4.2e-05").replace("-0.125", "-1.25E-1"),
    "missing weights": ARPA.replace("\t0\n", "\n"),
    "capitals": ARPA.replace("<unk>", "<UNK>"),
    "infinity": ARPA.replace("-99", "-inf"),
    "empty order": ARPA.replace("2=3\n", "2=3\nngram 3=0\n").replace("\\end", "\\3-grams:\n\n\\end"),
    "no blank lines": ARPA.replace("\n\n", "\n").strip(),
}


def load_arpa(tmp_path, text, name="model.arpa"):
    (tmp_path / name).write_bytes(text if isinstance(text, bytes) else text.encode())
    return lmstudio.load_model(tmp_path / name)


@pytest.mark.parametrize("packed", [False, True])
@pytest.mark.parametrize("text", DIALECTS.values(), ids=DIALECTS)
def test_arpa_dialects_give_same_scores(tmp_path, text, packed):
    model = load_arpa(tmp_path, gzip.compress(text.encode()) if packed else text, "model.lm")
    expected = [-0.125, -0.25, -0.375, -0.875, -0.5, -1.500042, -0.75]
    assert np.log10(score_tokens(model, ["a b", "b a zzz"])) == pytest.approx(expected, abs=1e-7)


def test_missing_unk_scores_minus_100_with_note(tmp_path):
    model = load_arpa(tmp_path, ARPA.replace("-1.5\t<unk>\t0\n", "").replace("1=5", "1=4"))
    result = lmstudio.evaluate(model, create_corpus(["zzz"]))
    assert (result.log10, result.unknown) == (pytest.approx(-101), 1)
    assert any("-100" in note for note in model.notes)


def test_reader_adds_missing_prefixes_and_suffixes(tmp_path):
    text = ARPA.replace("2=3\n", "2=3\nngram 3=0\nngram 4=1\n").replace(
        "\\end", "\\4-grams:\n-0.0625 b a a b\n\\end"
    )
    actual = np.log10(score_tokens(load_arpa(tmp_path, text), ["b a a b"]))
    assert actual == pytest.approx([-0.875, -0.5, -0.500042, -0.0625, -0.375], abs=1e-7)


@pytest.mark.parametrize("seed", range(5))
def test_shuffled_arpa_with_missing_ngrams_follows_backoff_recursion(tmp_path, seed, monkeypatch):
    monkeypatch.setattr(arpa_reader, "_BLOCK_BYTES", 300)
    rng = random.Random(seed)
    words = ["a", "b", "seven_7", "eight__8", "eight__9", "eight__8+", "x\1y", "x\2y", "שלום-עולם"]
    values = {(word,): (-1.0, -0.5) for word in (*words, "<s>", "</s>", "<unk>")}
    for order in rng.choices(range(2, 7), k=400):
        values[tuple(rng.choices(words, k=order))] = (-rng.random(), -rng.random())
    sections = [[ngram for ngram in values if len(ngram) == order] for order in range(1, 7)]
    text = "\\data\\\n" + "".join(f"ngram {n}={len(ngrams)}\n" for n, ngrams in enumerate(sections, 1))
    for n, ngrams in enumerate(sections, 1):
        text += f"\\{n}-grams:\n"
        text += "".join(f"{values[ngram][0]}\t{' '.join(ngram)}\t{values[ngram][1]}\n" for ngram in ngrams)

    def compute_score(ngram):
        if ngram in values:
            return values[ngram][0]
        return values.get(ngram[:-1], (0, 0))[1] + compute_score(ngram[1:])

    model = load_arpa(tmp_path, text + "\\end\\")
    model.tables.validate()
    for ngram in rng.sample(list(values)[12:], 40):
        tokens = ("<s>", *ngram, rng.choice(words), "</s>")
        expected = [compute_score(tokens[:stop][-6:]) for stop in range(2, len(tokens) + 1)]
        assert np.log10(score_tokens(model, [" ".join(tokens[1:-1])])) == pytest.approx(expected, abs=1e-6)


@pytest.mark.parametrize(
    "number",
    ["-1", "-1.", "-.5", "+0.5", "-12.5", "-1.25e+1", "-0.000000000000000000125e19", "-125E-2"]
    + ["-1.23456789012345678"[:length] for length in range(4, 21)],
)
def test_numbers_parse_like_float(tmp_path, number):
    model = load_arpa(tmp_path, ARPA.replace("-0.000042", number))
    assert model.tables.weights[1][3] == pytest.approx(10 ** float(number), rel=1e-7, abs=0)


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("", "empty"),
        ("just a text\n", "not a model"),
        ("iARPA\n" + ARPA, "iARPA"),
        ("qARPA 2 256 256\n" + ARPA, "qARPA"),
        (ARPA[: ARPA.index("-0.375")], "line 14: the file is truncated"),
        (ARPA[: ARPA.index("</s>\n\n\\end")], "line 15: the file is truncated"),
        (ARPA.replace("\\end\\", ""), "truncated"),
        (gzip.compress(ARPA.encode())[:-20], "line .*truncated"),
        (ARPA.replace("2=3", "2=4"), "declares 4 2-grams, but the section has 3"),
        (ARPA.replace("2=3", "2=99999999999"), "too short"),
        (ARPA.replace("-0.25\ta b", "-0,25\ta b"), "line 14: a number"),
        *(
            (ARPA.replace("-0.25\ta", f"{text}\ta"), "line 14: a number")
            for text in ("-", "-.", "-1e", "-1.2.3")
        ),
        (ARPA.replace("a b", "a"), "line 14: the line has the wrong number of fields"),
        (ARPA.replace("a b", "a b 0 0"), "line 14: the line has the wrong number of fields"),
        (ARPA.replace("-0.25\ta b", "nan\ta b"), "line 14: a number"),
        (ARPA.replace("-0.25\ta b", "0.25\ta b"), "line 14: a log probability is above 0"),
        (ARPA.replace("a b", "a c"), "line 14: a word is not among"),
        (ARPA.replace("a b", "<s> a"), "'<s> a' is listed twice"),
        (ARPA.replace("\tb\t", "\ta\t"), "line 10: 'a' is listed twice, here and on line 9"),
    ],
)
def test_invalid_arpa_raises_descriptive_errors(tmp_path, text, message):
    with pytest.raises(InputError, match=f"model.arpa.*{message}"):
        load_arpa(tmp_path, text)


def test_fuzzed_arpa_loads_or_raises_input_error(tmp_path):
    rng = random.Random(int(os.environ.get("FUZZ_SEED", 0)))
    lmstudio.export(train_model(FOUR_LINES), tmp_path / "sound.arpa")
    valid_bytes, loaded_count = (tmp_path / "sound.arpa").read_bytes(), 0
    fragments = [
        b"\n",
        b" ",
        b"\\",
        b"-",
        b"e",
        b"9" * 400,
        b"\xff",
        b"\0",
        b"<s>",
        b"</s>",
        b"-99",
        b"e-400",
        b"25",
        b"\r",
    ]
    for _ in range(int(os.environ.get("FUZZ_ROUNDS", 300))):
        data = bytearray(valid_bytes)
        for _ in range(rng.randint(1, 3)):
            offset, source_offset = rng.randrange(len(data)), rng.randrange(len(data))
            data[offset : offset + rng.choice([0, 1, 1, 9])] = rng.choice(
                [*fragments, b"", data[source_offset : source_offset + 12]]
            )
        try:
            model = load_arpa(tmp_path, bytes(data))
        except InputError:
            continue
        loaded_count += 1
        model.validate()
        model.tables.validate()
        assert math.isfinite(lmstudio.evaluate(model, create_corpus(FOUR_LINES)).log10)
        assert lmstudio.explain(model, "a b zzz")
        lmstudio.export(model, tmp_path / "again.arpa")
    assert loaded_count > 5


@pytest.mark.parametrize("suffix", [".arpa", ".arpa.gz"])
@pytest.mark.parametrize("options", [{}, {"markers": False}, {"order": 1}, {"method": "katz", "order": 6}])
def test_arpa_round_trip_preserves_scores(tmp_path, suffix, options, monkeypatch):
    monkeypatch.setattr(arpa_reader, "_BLOCK_BYTES", 200)
    model = train_model([*LINES, "שלום a-word-of-more-than-sixteen-bytes"], **options)
    lmstudio.export(model, tmp_path / f"model{suffix}")
    reloaded = lmstudio.load_model(tmp_path / f"model{suffix}")
    assert reloaded.vocabulary.words.equals(model.vocabulary.words)
    assert score_tokens(reloaded, TEST_LINES) == pytest.approx(score_tokens(model, TEST_LINES), rel=1e-6)


@pytest.mark.parametrize("length", [14, 15, 16, 17, 5000])
def test_writer_preserves_long_words(tmp_path, length):
    model = train_model([" ".join(letter * length for letter in "abcabd")], 4)
    lmstudio.export(model, tmp_path / "m.arpa")
    reloaded = lmstudio.load_model(tmp_path / "m.arpa")
    assert (reloaded.vocabulary.words.to_list(), reloaded.size) == (
        model.vocabulary.words.to_list(),
        model.size,
    )


def test_writer_output_format(tmp_path):
    lmstudio.export(train_model(FOUR_LINES, 2, "absolute", discount=0.5, form="backoff"), tmp_path / "m.arpa")
    head, unigrams, bigrams, end = (tmp_path / "m.arpa").read_bytes().decode().split("\n\n")
    assert (head, end) == ("\\data\\\nngram 1=8\nngram 2=9", "\\end\\\n")
    assert all(re.fullmatch(r"-[\d.]+\t\S+\t-?[\d.]+", line) for line in unigrams.split("\n")[1:])
    assert all(re.fullmatch(r"-[\d.]+\t\S+ \S+", line) for line in bigrams.split("\n")[1:])
    assert "\n-99\t<s>\t" in unigrams
    assert f"\tb\t{math.log10(45 / 76):.6f}" in unigrams


def score_with_kenlm(kenlm, path, lines):
    model = kenlm.Model(str(path))
    return [score for line in lines for score, _, _ in model.full_scores(line)]


@pytest.mark.parametrize("form", FORMS)
@pytest.mark.parametrize("method", METHODS)
def test_exported_arpa_scores_match_kenlm(kenlm, tmp_path, method, form):
    model = train_model(LINES, 4, method, form=form)
    flat = lmstudio.mix([model, train_model(FOUR_LINES)], weights=[0.6, 0.4]).model.flattened()
    short = train_model(["w1", "w2"], 5, method, form=form)
    for variant in (model, lmstudio.prune(model, 1e-3), flat, short):
        lmstudio.export(variant, tmp_path / "model.arpa")
        expected = score_with_kenlm(kenlm, tmp_path / "model.arpa", TEST_LINES)
        assert np.log10(score_tokens(variant, TEST_LINES)) == pytest.approx(expected, abs=1e-5)


def test_uppercase_unk_matches_kenlm(kenlm, tmp_path):
    lines = ["the <UNK> sat on the mat", "the cat sat on the <UNK>", "a <UNK> ran", "the dog ran"]
    model, test = train_model(lines), [*lines, "the zzz sat", "a <unk> ran"]
    assert model.unknown_is_word
    lmstudio.export(model, tmp_path / "model.arpa")
    expected = score_with_kenlm(kenlm, tmp_path / "model.arpa", test)
    assert np.log10(score_tokens(model, test)) == pytest.approx(expected, abs=1e-5)


@pytest.mark.parametrize("tokens", ["words", "whitespace", "characters"])
def test_unicode_whitespace_exports_valid_arpa(kenlm, tmp_path, tokens):
    text = "a\u00a0b c\vd e\ff g\u2003h i\x1cj k\x85l m\0n\na b c"
    model = lmstudio.train(lmstudio.from_texts([text], tokens=tokens))
    lmstudio.export(model, tmp_path / "model.arpa")
    table = lmstudio.score_text(model, text).table()
    lines = table.group_by("sentence", maintain_order=True).agg("token")["token"].list.join(" ")
    actual = [math.log10(word.probability) for word in lmstudio.explain(model, text)]
    assert actual == pytest.approx(score_with_kenlm(kenlm, tmp_path / "model.arpa", lines), abs=1e-5)
