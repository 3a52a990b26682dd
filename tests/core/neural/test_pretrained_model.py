"""Pretrained models, against a reference forward pass and against figures from transformers."""

import numpy as np
import polars as pl
import pytest
from support.tiny_transformer import CONTEXT_LENGTH, TinyTransformer

import lmstudio
from lmstudio.builtin.models.transformer import Transformer
from lmstudio.core.errors import OptionError
from lmstudio.core.explanation.text_analysis import create_prediction_table

TEXT = "The doctor said that the patient was well.\n\nשלום, nurse."
LONG_TEXT = " ".join(f"the nurse gave her dose {number}." for number in range(40))


@pytest.fixture
def model(tiny_checkpoint):
    return lmstudio.fetch_model(tiny_checkpoint.directory)


def get_token_probabilities(model, text):
    return np.concatenate(lmstudio.score_text(model, text).table()["token_probabilities"].to_list())


def compute_expected_probabilities(checkpoint, ids):
    return checkpoint.compute_distributions(ids[:-1])[np.arange(len(ids)), ids]


@pytest.mark.parametrize("architecture", ["gpt2", "llama"])
def test_probabilities_match_the_reference(tmp_path, architecture):
    checkpoint = TinyTransformer(tmp_path / "tiny", architecture)
    model, texts = lmstudio.fetch_model(checkpoint.directory), [TEXT, "a nurse", "", "a nurse", "x"]
    expected = [
        compute_expected_probabilities(checkpoint, checkpoint.encode(text)) for text in filter(None, texts)
    ]
    assert get_token_probabilities(model, TEXT) == pytest.approx(expected[0], rel=1e-4)
    evaluation = lmstudio.evaluate(model, lmstudio.from_texts(texts))
    assert evaluation.log10 == pytest.approx(np.log10(np.concatenate(expected)).sum(), rel=1e-5)
    assert (evaluation.predictions, evaluation.character_count) == (
        sum(map(len, expected)),
        len("".join(texts)),
    )
    assert lmstudio.score_lines(model, ["a nurse", ""]) == pytest.approx([np.log10(expected[1]).sum(), 0])
    state, total = model.start(), 0
    for token in lmstudio.tokenize_text(model, "a nurse")[0]:
        log10, state = model.step(state, token)
        total += log10
    assert total == pytest.approx(np.log10(expected[1]).sum())


def test_long_text_is_scored_in_overlapping_windows(tiny_checkpoint, model):
    ids, stride = tiny_checkpoint.encode(LONG_TEXT), CONTEXT_LENGTH // 2
    expected = list(compute_expected_probabilities(tiny_checkpoint, ids[:CONTEXT_LENGTH]))
    for start in range(stride, len(ids) - stride, stride):
        expected += list(
            compute_expected_probabilities(tiny_checkpoint, ids[start : start + CONTEXT_LENGTH])[stride:]
        )
    assert len(ids) > 3 * CONTEXT_LENGTH
    assert get_token_probabilities(model, LONG_TEXT) == pytest.approx(expected, rel=1e-4)
    explained = [
        subword.probability for word in lmstudio.explain(model, LONG_TEXT) for subword in word.subwords
    ]
    assert explained == pytest.approx(expected, rel=1e-4)


@pytest.mark.parametrize("block_size", [37, 1024])
def test_word_probability_rank_and_entropy(tiny_checkpoint, model, monkeypatch, block_size):
    monkeypatch.setattr("lmstudio.core.neural.evaluator._VOCABULARY_BLOCK_SIZE", block_size)
    text, first_count = "the doctors said", len(tiny_checkpoint.encode("the"))
    ids, stop = tiny_checkpoint.encode(text), len(tiny_checkpoint.encode("the doctors"))
    distributions, codec = tiny_checkpoint.compute_distributions(ids), model.tokenizer.codec
    tokens = [model.tokenizer.detokenize([codec.vocabulary[word_id]]) for word_id in codec.word_ids]
    masses = distributions @ [token[0] in " \t\n\v\f\r" or token == "<|endoftext|>" for token in tokens]
    probabilities = compute_expected_probabilities(tiny_checkpoint, ids)
    table = lmstudio.score_text(model, text, entropy=True).table()
    expected = [
        probabilities[:first_count].prod() * masses[first_count] / (1 - masses[0]),
        probabilities[first_count:stop].prod() * masses[stop] / masses[first_count],
    ]
    assert table["probability"][:2].to_list() == pytest.approx(expected, rel=1e-4)
    distribution = distributions[first_count]
    assert table["entropy"][1] == pytest.approx(-distribution @ np.log2(distribution), rel=1e-4)
    subword = lmstudio.explain(model, text)[1].subwords[0]
    assert (subword.rank, subword.explanation) == (
        1 + (distribution > probabilities[first_count]).sum(),
        None,
    )
    assert lmstudio.predict(model, "the ", 3)["probability"].to_list() == pytest.approx(
        np.sort(distribution)[:-4:-1], rel=1e-4
    )

    rows = lmstudio.score(model, pl.DataFrame({"item": [1, 1, 1], "word": text.split()})).table()
    assert rows["probability"][:2].to_list() == pytest.approx(expected, rel=1e-4)
    sentence = lmstudio.score(model, pl.DataFrame({"sentence": [text]})).table()
    assert sentence.select("tokens", "bits").row(0) == pytest.approx(
        (len(ids), -np.log2(probabilities).sum())
    )


@pytest.fixture
def forward_token_counts(monkeypatch):
    """A list that receives the number of tokens of each whole forward pass."""
    counts, compute_states = [], Transformer.compute_states

    def record_call(network, sequences):
        counts.append(sum(map(len, sequences)))
        return compute_states(network, sequences)

    monkeypatch.setattr(Transformer, "compute_states", record_call)
    return counts


def test_edit_does_not_rescore_earlier_windows(model, forward_token_counts):
    original = get_token_probabilities(model, LONG_TEXT)
    forward_token_counts.clear()
    assert get_token_probabilities(model, LONG_TEXT).tolist() == original.tolist()
    assert forward_token_counts == []
    get_token_probabilities(model, LONG_TEXT.replace("dose 38", "a dose 38"))
    assert 0 < sum(forward_token_counts) <= 2 * CONTEXT_LENGTH


@pytest.mark.parametrize("architecture", ["gpt2", "llama"])
def test_edit_rescores_only_what_follows_it(tmp_path, architecture, forward_token_counts, monkeypatch):
    checkpoint = TinyTransformer(tmp_path / "tiny", architecture)
    model = lmstudio.fetch_model(checkpoint.directory)
    # The context is so short that a whole forward pass would otherwise be the cheapest.
    monkeypatch.setattr("lmstudio.builtin.models.transformer._STEP_COST", 2)
    prefix = LONG_TEXT[:120].strip()
    get_token_probabilities(model, f"{prefix} the dose")
    forward_token_counts.clear()
    for suffix in ("a dose", "a nurse dose", "a nurse dose the", "a nurse dose the doctor", "her"):
        text = f"{prefix} {suffix}"
        expected = compute_expected_probabilities(checkpoint, checkpoint.encode(text))
        assert get_token_probabilities(model, text) == pytest.approx(expected, rel=1e-4)
    assert forward_token_counts == []


def test_generation_follows_the_distribution(tiny_checkpoint, model, monkeypatch):
    monkeypatch.setattr("lmstudio.builtin.models.transformer._MAX_PROMPT_TOKENS", 70)
    prompt = LONG_TEXT[:100].strip()
    ids = tiny_checkpoint.encode(prompt)
    prompt_length = len(ids)
    for _ in range(30):
        ids.append(int(tiny_checkpoint.compute_distributions(ids)[-1].argmax()))
    tokens = model.vocabulary.words.gather(model.tokenizer.codec.word_ids[ids[prompt_length:]])
    (line,) = lmstudio.generate(model, prompt, temperature=0, sentences=1, max_words=30)
    assert line.split() == model.tokenizer.detokenize(tokens).split()
    assert lmstudio.generate(model, seed=1, max_words=9) == lmstudio.generate(model, seed=1, max_words=9)


def test_tokens_of_a_hebrew_word_are_listed_right_to_left(model):
    scored = lmstudio.score_text(model, "the ש")
    assert scored.table()["token"][1] == "▁<0xD7> <0xA9>"
    assert create_prediction_table(scored)["tokens"].to_list() == [
        scored.table()["token"][0],
        "\u2067\u2066▁<0xD7>\u2069 \u2066<0xA9>\u2069\u2069",
    ]


def test_commands_take_the_name(command, model, tmp_path):
    (text := tmp_path / "text.txt").write_text(TEXT, "utf-8")
    assert command("eval", "tiny", text, "--json").json["bits_per_character"] > 0
    assert len(command("predict", "TINY", "the", "--json").json["next"]) == 10
    output = command("explain", "tiny", "the doctors").out
    assert "rank" in output and "B(h word)" in output and "back off" not in output
    for suffix in ("csv", "xlsx", "html"):
        assert not command("score", "tiny", text, "-o", tmp_path / f"scored.{suffix}").status
    assert "cannot be converted to n-gram tables" in command("export", "tiny", "-o", tmp_path / "x.arpa").err
    with pytest.raises(OptionError, match="`tokens` cannot be words"):
        lmstudio.evaluate(model, text, tokens="words")


@pytest.mark.parametrize(
    ("name", "expected"),
    [
        ("gpt2", [4.729, 14.04, 5.304, 12.71, 0.371, 0.456, 1.037, 3.564, 2.341, 30.054, 1.407, 4.672]),
        ("smollm2-135m", [5.131, 14.082, 7.089, 18.819, 3.917, 2.645, 23.87, 1.946, 1.904]),
    ],
)
def test_real_model_matches_transformers(real_models, name, expected):
    """The expected surprisals are from transformers 5.9 in float32."""
    actual = -np.log2(get_token_probabilities(name, "The patient had thrombosis.\nשם"))
    assert actual == pytest.approx(expected, abs=0.01)
