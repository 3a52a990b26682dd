"""Tests that an encoder directory's configuration is applied, or rejected with the name of the setting."""

import hashlib
import json
from dataclasses import replace

import ctranslate2
import numpy as np
import pytest
from safetensors.numpy import save_file
from support.tiny_encoder import sample_short_texts, write_tiny_encoder
from tokenizers import Tokenizer

import lmstudio
from lmstudio.api import encoders
from lmstudio.api.topics import explain_document
from lmstudio.core.errors import InputError
from lmstudio.core.progress import ignore_progress
from lmstudio.core.topics.encoder_registry import load_encoder

TEXT = "foodbb sportcc the starsdd"
SETTINGS = "config_sentence_transformers.json"
PROMPT = {"prompts": {"query": "healthbb ", "other": "the "}, "default_prompt_name": "query"}


@pytest.fixture
def directory(tmp_path):
    path = write_tiny_encoder(tmp_path / "encoder")
    write_modules(path, "Transformer", "Pooling", "Normalize")
    write_json(path / "1_Pooling/config.json", {"pooling_mode_mean_tokens": True})
    return path


def write_json(path, content):
    path.parent.mkdir(exist_ok=True)
    path.write_text(json.dumps(content))


def write_modules(directory, *types):
    modules = [
        {"path": f"{index}_{name}" if index else "", "type": f"sentence_transformers.models.{name}"}
        for index, name in enumerate(types)
    ]
    write_json(directory / "modules.json", modules)


def add_dense_layer(directory, seed=0, **config):
    rng = np.random.default_rng(seed)
    weight, bias = rng.standard_normal((8, 32), np.float32) / 6, rng.standard_normal(8, np.float32)
    write_modules(directory, "Transformer", "Pooling", "Dense")
    write_json(
        directory / "2_Dense/config.json",
        {"activation_function": "torch.nn.modules.activation.Tanh"} | config,
    )
    save_file({"linear.weight": weight, "linear.bias": bias}, directory / "2_Dense/model.safetensors")
    return weight, bias


def encode_text(directory, text=TEXT):
    return load_encoder(encoders.fetch(directory)).encode([text], ignore_progress)[0]


def compute_token_states(directory):
    ids = Tokenizer.from_file(str(directory / "tokenizer.json")).compile().encode(TEXT).ids
    model = ctranslate2.Encoder(str(encoders.fetch(directory).directory))
    return np.array(model.forward_batch([ids]).last_hidden_state)[0]


def approximate_unit_vector(vector):
    return pytest.approx(vector / np.linalg.norm(vector), abs=1e-5)


@pytest.mark.parametrize(
    ("config", "pool"),
    [
        ({"pooling_mode_cls_token": True, "pooling_mode_mean_tokens": False}, lambda states: states[0]),
        ({"pooling_mode": "max"}, lambda states: states.max(axis=0)),
        ({"pooling_mode": ["mean"]}, lambda states: states.sum(axis=0)),
    ],
)
def test_pooling_is_applied(directory, config, pool):
    write_json(directory / "1_Pooling/config.json", config)
    assert encode_text(directory) == approximate_unit_vector(pool(compute_token_states(directory)))


def test_dense_layer_and_truncation_are_applied(directory):
    mean = compute_token_states(directory).mean(axis=0)
    weight, bias = add_dense_layer(directory)
    assert encode_text(directory) == approximate_unit_vector(np.tanh(weight @ mean + bias))
    write_json(directory / SETTINGS, {"truncate_dim": 5})
    assert encode_text(directory) == approximate_unit_vector(np.tanh(weight @ mean + bias)[:5])


def test_explanation_with_a_dense_layer_adds_up(directory):
    add_dense_layer(directory)
    clustering = lmstudio.cluster(lmstudio.from_texts(sample_short_texts(30)[0]), 3, encoder=str(directory))
    assert explain_document(clustering, 0).lead == pytest.approx(clustering.documents["lead"][0])


@pytest.mark.parametrize(
    ("name", "content", "text", "equivalent_text"),
    [
        (SETTINGS, PROMPT, TEXT, f"healthbb {TEXT}"),
        ("sentence_bert_config.json", {"max_seq_length": 4}, TEXT, "foodbb sportcc"),
        ("tokenizer_config.json", {"model_max_length": 3}, TEXT, "foodbb"),
        ("tokenizer_config.json", {"model_max_length": 10**30}, "the " * 99, "the " * 62),
        ("sentence_bert_config.json", {"do_lower_case": True}, TEXT.upper(), TEXT),
    ],
)
def test_text_settings_are_applied(directory, name, content, text, equivalent_text):
    expected = encode_text(directory, equivalent_text)
    write_json(directory / name, content)
    assert encode_text(directory, text) == approximate_unit_vector(expected)


def test_word_shares_skip_the_prompt(directory):
    plain = load_encoder(encoders.fetch(directory))
    expected = plain.parts(f"healthbb {TEXT}", np.array([9, 16]), np.array([15, 23]))
    write_json(directory / SETTINGS, PROMPT)
    actual = load_encoder(encoders.fetch(directory)).parts(TEXT, np.array([0, 7]), np.array([6, 14]))
    assert actual == pytest.approx(expected) and actual.any(axis=1).all()


@pytest.mark.parametrize(
    ("name", "content", "cause"),
    [
        ("1_Pooling/config.json", {"pooling_mode_lasttoken": True}, "lasttoken"),
        ("1_Pooling/config.json", {"pooling_mode": ["cls", "mean"]}, r"cls \+ mean"),
        ("1_Pooling/config.json", {"include_prompt": False}, "include_prompt=False"),
        ("2_Dense/config.json", {"activation_function": "torch.nn.GELU"}, "activation GELU"),
        ("2_Dense/config.json", {"use_residual": True}, "use_residual=True"),
        ("modules.json", [{"path": "", "type": "sentence_transformers.models.LSTM"}], "lists LSTM"),
        ("2_Dense/model.safetensors", None, r"2_Dense.model\.safetensors: cannot read"),
        ("1_Pooling/config.json", None, r"1_Pooling.config\.json: cannot read"),
    ],
)
def test_unsupported_configuration_error_names_setting(directory, name, content, cause):
    add_dense_layer(directory)
    write_json(directory / SETTINGS, PROMPT)
    write_json(directory / name, content) if content else (directory / name).unlink()
    with pytest.raises(InputError, match=cause):
        encoders.fetch(directory)


def test_revision_covers_every_file_that_affects_the_vectors(directory):
    add_dense_layer(directory)
    for name in (SETTINGS, "sentence_bert_config.json", "tokenizer_config.json"):
        write_json(directory / name, {})
    revisions = {encoders.fetch(directory).revision}
    for path in directory.rglob("*.json"):
        path.write_text(path.read_text() + " ")
        revisions.add(encoders.fetch(directory).revision)
    add_dense_layer(directory, seed=1)
    revisions.add(encoders.fetch(directory).revision)
    (directory / "README.md").write_text("About the model.")
    assert encoders.fetch(directory).revision in revisions and len(revisions) == 10


def test_classify_accepts_encoder_installed_by_earlier_release(directory):
    corpus = lmstudio.from_texts(sample_short_texts(30)[0])
    clustering = lmstudio.cluster(corpus, 3, encoder=str(directory))
    expected = lmstudio.classify(clustering, corpus).documents
    # Earlier releases hashed the weights alone, and wrote no pipeline file.
    revision = hashlib.sha256((directory / "model.safetensors").read_bytes()).hexdigest()[:40]
    installed = encoders.fetch(directory).directory.rename(encoders.encoder_home() / revision)
    (installed / "pipeline.json").unlink()
    model = replace(
        clustering.model, encoder_reference=replace(clustering.model.encoder_reference, revision=revision)
    )
    assert lmstudio.classify(model, corpus).documents.equals(expected)
