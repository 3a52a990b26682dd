"""BPE training, subword tokenizers, and n-gram models over subwords."""

import json
from collections import Counter
from itertools import pairwise

import numpy as np
import polars as pl
import pytest
import tokenizers

import lmstudio
from lmstudio.core.errors import InputError, OptionError
from lmstudio.core.tokenization.bpe_training import train_bpe
from lmstudio.core.tokenization.subwords import VERBATIM_OPTIONS, DocumentTokenizer, SubwordTokenizer

TEXT = "The doctor saw the patient. The patient thanked the doctor.\n\nהרופא ראה את החולה. החולה הודה לרופא."
UNUSUAL_TEXT = "Zażółć 今天 😀 ▁x <0x41> <unk> שָׁלוֹם don’t"


@pytest.fixture(scope="module")
def model():
    return lmstudio.train(lmstudio.from_texts([TEXT]), tokens="subwords", keep_case=True, keep_points=True)


@pytest.mark.parametrize("seed", range(5))
def test_each_merge_is_a_most_frequent_pair(seed):
    rng = np.random.default_rng(seed)
    # Without adjacent equal letters or repeated pairs, occurrences of a pair never overlap.
    words = sorted({"".join(rng.permutation(list("abcdef"))[: rng.integers(1, 7)]) for _ in range(80)})
    counts = rng.integers(1, 9, len(words))
    merges = json.loads(train_bpe(pl.Series(words), counts, 320))["model"]["merges"]
    segments = [" ".join(f"Ġ{word}") for word in words]
    for merge in merges:
        pair_counts = Counter()
        for segment, count in zip(segments, counts, strict=True):
            pair_counts.update({" ".join(pair): count for pair in pairwise(segment.split())})
        assert pair_counts[merge] == max(pair_counts.values())
        segments = [f" {text} ".replace(f" {merge} ", f" {merge.replace(' ', '')} ") for text in segments]
    assert len(merges) == 64


def test_repeated_letters_are_merged():
    definition = train_bpe(pl.Series(["a" * 16, "abababab"]), np.array([5, 5]), 400)
    tokens = SubwordTokenizer(VERBATIM_OPTIONS, definition).tokenize(pl.Series(["a" * 16 + " abababab"]))
    assert len(tokens.tokens) == 2


def test_any_text_is_known_and_restored(model):
    (tokens,) = lmstudio.tokenize_text(model, UNUSUAL_TEXT)
    assert model.tokenizer.detokenize(tokens) == f" {UNUSUAL_TEXT}"
    evaluation = lmstudio.evaluate(model, lmstudio.from_texts([UNUSUAL_TEXT]))
    assert (evaluation.unknown, evaluation.character_count) == (0, len(UNUSUAL_TEXT))
    assert evaluation.as_json()["bits_per_character"] == -evaluation.log10 * np.log2(10) / len(UNUSUAL_TEXT)


@pytest.mark.parametrize("tokens", ["words", "whitespace", "characters", "subwords"])
def test_character_count_is_independent_of_tokens(tokens):
    text = "a well-known doctor, too.\nthe patient (here) is well."
    corpus = lmstudio.from_texts([text, text], tokens=tokens)
    assert lmstudio.evaluate(lmstudio.train(corpus), corpus).character_count == 2 * len(text)


def test_unknown_word_has_no_bits_per_character():
    evaluation = lmstudio.evaluate(lmstudio.train(lmstudio.from_texts([TEXT])), lmstudio.from_texts(["zzz"]))
    assert "bits_per_character" not in evaluation.as_json()


def test_words_and_sentences_are_located(model):
    text = "Dr. Who came.  He\u00a0left\u200f. 😀"
    scored = lmstudio.score_text(model, text)
    assert scored.words.to_list() == ["Dr.", "Who", "came.", "He", "left\u200f.", "😀"]
    assert scored.sentence_indices.tolist()[:5] == [0, 0, 0, 1, 1]
    table = scored.table()
    total = table["token_bits"].sum() + table["end_bits"].sum()
    assert total == pytest.approx(-scored.evaluation.log10 * np.log2(10))
    for empty_text in ("", " \n", "<s>"):
        assert lmstudio.score_text(model, empty_text).table().is_empty()


def test_word_probability_includes_its_boundaries(model):
    def get_distribution(text):
        return dict(lmstudio.predict(model, text, 0).iter_rows())

    def compute_boundary_mass(text):
        starts = ("▁", "</s>", *(f"<0x{byte:02X}>" for byte in range(9, 14)))
        return sum(value for token, value in get_distribution(text).items() if token.startswith(starts))

    explanation = lmstudio.explain(model, "The doctors saw")[1]
    assert [subword.token for subword in explanation.subwords] == ["▁doctor", "s"]
    product = get_distribution("The")["▁doctor"] * get_distribution("The doctor")["s"]
    expected = product * compute_boundary_mass("The doctors") / compute_boundary_mass("The")
    assert explanation.probability == pytest.approx(expected)
    assert explanation.subwords[0].explanation.steps[0].context == ("<s>", "▁The")


def test_saved_model_keeps_its_vocabulary(command, tmp_path):
    (text := tmp_path / "text.txt").write_text(TEXT, "utf-8")
    first, second = tmp_path / "first.lmmodel", tmp_path / "second.lmmodel"
    assert not command("train", text, "--tokens", "subwords", "--subword-count", 270, "-o", first).status
    assert not command("train", text, "--tokenizer", first, "--order", 20, "-o", second).status
    models = [lmstudio.load_model(path) for path in (first, second)]
    assert models[0].tokenizer == models[1].tokenizer
    assert (len(models[1].vocabulary), models[1].order) == (273, 20)
    tokens = command("tokenize", first, text).out.split()
    assert command("eval", second, text, "--json").json["predictions"] == len(tokens) + 4
    assert lmstudio.generate(models[1], sentences=1, temperature=0)[0] in TEXT.lower()


def test_tokenizer_file_gives_the_library_tokens(tiny_checkpoint):
    corpus = lmstudio.from_texts([TEXT])
    model = lmstudio.train(corpus, tokenizer=tiny_checkpoint.directory / "tokenizer.json")
    line = "The doctor gave 12 שלומות, <|endoftext|>"
    (tokens,) = lmstudio.tokenize_text(model, line)
    library = tokenizers.Tokenizer.from_str(tiny_checkpoint.definition).compile()
    assert len(tokens) == len(library.encode(line, encode_special_tokens=True))
    assert model.tokenizer.detokenize(tokens) == line


@pytest.mark.parametrize(
    ("config", "expected"),
    [
        (
            {
                "pre_tokenizer": {"type": "BertPreTokenizer"},
                "model": {
                    "type": "WordPiece",
                    "unk_token": "[UNK]",
                    "continuing_subword_prefix": "##",
                    "max_input_chars_per_word": 100,
                    "vocab": {"[UNK]": 0, "a": 1, "##b": 2},
                },
            },
            ["▁a", "b", "▁a", "<unk>"],
        ),
        (
            {
                "pre_tokenizer": {
                    "type": "Metaspace",
                    "replacement": "▁",
                    "prepend_scheme": "first",
                    "split": False,
                },
                "model": {
                    "type": "BPE",
                    "unk_token": "<unk>",
                    "vocab": {"<unk>": 0, "▁": 1, "a": 2, "b": 3, "▁a": 4},
                    "merges": ["▁ a"],
                },
            },
            ["▁a", "b", "▁a", "▁", "<unk>"],
        ),
    ],
)
def test_other_conventions_are_spelled_alike(config, expected):
    definition = json.dumps({"version": "1.0", "added_tokens": [], **config})
    sentences = SubwordTokenizer(VERBATIM_OPTIONS, definition).tokenize(pl.Series(["ab a z"]))
    assert sentences.vocabulary.words.gather(sentences.tokens).to_list() == expected


def test_document_tokenizer_keeps_inner_whitespace(tiny_checkpoint):
    tokenizer = DocumentTokenizer(VERBATIM_OPTIONS, tiny_checkpoint.definition)
    text = "The  doctor.\n\n\tA <s> nurse\u00a0said"
    for variant in (text, f"\n {text}\n".replace("\n", "\r\n")):
        sentences = tokenizer.tokenize(pl.Series(["", variant, " "]))
        assert sentences.tokens.tolist() == tokenizer.codec.word_ids[tiny_checkpoint.encode(text)].tolist()


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"tokens": "subwords", "min_count": 2}, "subwords fix the vocabulary"),
        ({"tokens": "words", "subword_count": 300}, "need `tokens=subwords`"),
        ({"subword_count": 300, "tokenizer": "gpt2"}, "not both"),
        ({"subword_count": 10}, "at least 256"),
    ],
)
def test_conflicting_options_are_rejected(options, message):
    with pytest.raises(OptionError, match=message):
        lmstudio.train(lmstudio.from_texts([TEXT]), **options)


def test_invalid_tokenizer_file_is_named(tmp_path):
    (path := tmp_path / "tokenizer.json").write_text("{}")
    with pytest.raises(InputError, match=r"tokenizer\.json: .*'model' is missing"):
        lmstudio.train(lmstudio.from_texts([TEXT]), tokenizer=path)


def test_different_tokenizers_are_not_mixed(model):
    with pytest.raises(OptionError, match="same tokenizer"):
        lmstudio.mix([model, lmstudio.train(lmstudio.from_texts([TEXT]))], weights=[0.5, 0.5])


def test_subwords_apply_to_every_kind_of_training():
    corpus = lmstudio.sample("hebrew", tokens="subwords")
    plan = lmstudio.plan(corpus, method="jelinek-mercer", subword_count=500)
    assert plan.evaluate(plan.train()).unknown == 0
    assert {row.evaluation.unknown for row in plan.compare_methods()} == {0}
    assert lmstudio.explain(lmstudio.adapt(corpus, subword_count=500), "שלום רב")[0].subwords
