"""A text has the same tokens and perplexity under a model, its ARPA export and KenLM."""

import json
from pathlib import Path

import pytest

import lmstudio
from lmstudio.core.errors import InputError

TRANSCRIPT_PATH = Path(__file__).parents[1] / "inputs" / "upper-case-transcripts.txt"
TRANSCRIPT = TRANSCRIPT_PATH.read_text("utf-8")
TRAINING_TEXT = "The cat sat, and slept. The dog didn’t sit!\nA cat saw the Dog. שָׁלוֹם, cat."
TEST_TEXT = "The Cat sat. A dog saw the zebra, and slept!\nשָׁלוֹם."


@pytest.fixture
def text_path(tmp_path):
    (tmp_path / "test.txt").write_text(TEST_TEXT, "utf-8")
    return tmp_path / "test.txt"


def export_arpa(path, **options):
    model = lmstudio.train(lmstudio.from_texts([TRAINING_TEXT], **options))
    lmstudio.export(model, path)
    return model


@pytest.mark.parametrize("suffix", [".arpa", ".arpa.gz"])
@pytest.mark.parametrize(
    "options", [{}, {"keep_case": True, "split": "lines"}, {"tokens": "characters"}, {"tokens": "whitespace"}]
)
def test_arpa_export_keeps_perplexity(command, tmp_path, text_path, options, suffix):
    path = tmp_path / f"model{suffix}"
    model = export_arpa(path, **options)
    expected = lmstudio.evaluate(model, text_path)
    actual = json.loads(command("eval", path, text_path, "--json").out)
    assert (actual["predictions"], actual["unknown"]) == (expected.predictions, expected.unknown)
    assert actual["perplexity_known"] == pytest.approx(expected.perplexity_known, rel=1e-5)
    if options.get("tokens") != "whitespace":
        assert lmstudio.tokenize_text(path, TEST_TEXT) == lmstudio.tokenize_text(model, TEST_TEXT)


@pytest.mark.parametrize("options", [{}, {"tokens": "characters"}])
def test_tokenize_output_gives_kenlm_the_same_score(command, tmp_path, text_path, options):
    kenlm = pytest.importorskip("kenlm")
    model = export_arpa(tmp_path / "model.arpa", **options)
    lines = command("tokenize", tmp_path / "model.arpa", text_path).out.splitlines()
    reference = kenlm.Model(str(tmp_path / "model.arpa"))
    known_scores = [
        score for line in lines for score, _, is_unknown in reference.full_scores(line) if not is_unknown
    ]
    assert sum(known_scores) == pytest.approx(lmstudio.evaluate(model, text_path).log10_known, rel=1e-5)


def test_tokenize_prints_one_sentence_per_line(command, tmp_path, text_path):
    model = export_arpa(tmp_path / "model.arpa")
    expected = ["the cat sat .", "a dog saw the zebra , and slept !", "שלום ."]
    assert command("tokenize", tmp_path / "model.arpa", text_path).out == "\n".join(expected) + "\n"
    assert lmstudio.tokenize_text(model, TEST_TEXT) == [line.split() for line in expected]
    assert lmstudio.tokenize_text(model, " ") == []


@pytest.mark.parametrize("comment", ["{", "[]", '{"colour": 1}', '{"tokens": "morphemes"}'])
def test_invalid_arpa_header_is_rejected(tmp_path, comment):
    path = tmp_path / "model.arpa"
    export_arpa(path, tokens="whitespace")
    path.write_bytes(f"# lmstudio token options: {comment}\n".encode() + path.read_bytes())
    with pytest.raises(InputError, match="invalid token options"):
        lmstudio.load_model(path)


def test_kenlm_vocabulary_covers_transcript(command, tmp_path):
    kenlm = pytest.importorskip("kenlm")
    command("train", TRANSCRIPT_PATH, "-o", tmp_path / "model.arpa")
    reference = kenlm.Model(str(tmp_path / "model.arpa"))
    assert [word for word in TRANSCRIPT.split() if word not in reference] == []


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        (TRANSCRIPT, "whitespace"),
        (TRANSCRIPT.replace("\n", "\r\n"), "whitespace"),
        (TRANSCRIPT.lower(), "whitespace"),
        (TRANSCRIPT.replace("[", "").replace("]", ""), "whitespace"),
        ("שלום [noise] אני רוצה להזמין חדר לשני לילות\n" * 4, "whitespace"),
        ("שלום אני רוצה להזמין חדר עם TV לשני לילות\n" * 4, "words"),
        (TRANSCRIPT.lower().replace("[", "").replace("]", ""), "words"),
        (TRANSCRIPT.title(), "words"),
        (TRANSCRIPT.replace("\n", ".\n"), "words"),
        ("A B C\nA B\nB C", "words"),
    ],
)
def test_training_detects_tokenized_transcripts(tmp_path, text, expected):
    path = tmp_path / "text.txt"
    path.write_bytes(text.encode())
    assert (
        lmstudio.train(path).options.tokens == lmstudio.train(lmstudio.read(path)).options.tokens == expected
    )
    assert lmstudio.train(path, tokens="words").options.tokens == "words"


def test_transcript_detection_applies_to_every_shard(tmp_path, monkeypatch):
    monkeypatch.setattr("lmstudio.core.ngram.memory_budget.MemoryBudget.shard_bytes", 30_000)
    for index in range(3):
        (tmp_path / f"{index}.txt").write_text(TRANSCRIPT * 200 + "Well, bye." * index, "utf-8")
    words = set(lmstudio.train(tmp_path).vocabulary.words)
    assert {"[NOISE]", "Well,"} <= words
    assert not {"noise", "well"} & words


def test_typed_text_is_matched_to_an_upper_case_model():
    assert lmstudio.tokenize_text(lmstudio.train(TRANSCRIPT_PATH), "Book a room.") == [["BOOK", "A", "ROOM"]]
