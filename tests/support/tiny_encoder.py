"""Generates a tiny sentence encoder in which the words of each field have similar embeddings."""

import hashlib
import json
import random
from dataclasses import replace

import httpx2
import numpy as np
from safetensors.numpy import save_file

from lmstudio.builtin.encoders import minilm
from lmstudio.core.downloads import HubFile

FIELDS = ("food", "health", "sport", "stars")
WORDS = {field: [f"{field}{a}{b}" for a in "bcdfghjklm" for b in "bcdfghjklmnpqrstvwxz"] for field in FIELDS}
_HIDDEN_SIZE = 32


def sample_short_texts(count, fields=FIELDS[:3], seed=0):
    """Return `count` three-word texts, too sparse to cluster by word counts, and their labels."""
    rng, labels = random.Random(seed), [fields[number % len(fields)] for number in range(count)]
    return [f"the {' '.join(rng.sample(WORDS[label], 3))}" for label in labels], labels


def write_tiny_encoder(directory, seed=0):
    """Write a one-layer BERT to `directory`, in the sentence-transformers format."""
    rng = np.random.default_rng(seed)
    tokens = ["[UNK]", "[CLS]", "[SEP]", "the", *(word for field in FIELDS for word in WORDS[field])]
    vectors = rng.standard_normal((len(tokens), _HIDDEN_SIZE))
    vectors[4:] += np.repeat(
        1.5 * rng.standard_normal((len(FIELDS), _HIDDEN_SIZE)), len(WORDS["food"]), axis=0
    )
    vectors[2] = -vectors[1]
    weights = {
        "embeddings.word_embeddings.weight": vectors,
        "embeddings.position_embeddings.weight": 0.1 * rng.standard_normal((64, _HIDDEN_SIZE)),
        "embeddings.token_type_embeddings.weight": 0.1 * rng.standard_normal((2, _HIDDEN_SIZE)),
    }
    attention = [f"attention.self.{part}" for part in ("query", "key", "value")]
    for name in (*attention, "attention.output.dense", "intermediate.dense", "output.dense"):
        weights[f"encoder.layer.0.{name}.weight"] = 0.05 * rng.standard_normal((_HIDDEN_SIZE, _HIDDEN_SIZE))
        weights[f"encoder.layer.0.{name}.bias"] = np.zeros(_HIDDEN_SIZE)
    for name in ("embeddings", "encoder.layer.0.attention.output", "encoder.layer.0.output"):
        weights[f"{name}.LayerNorm.weight"], weights[f"{name}.LayerNorm.bias"] = (
            np.ones(_HIDDEN_SIZE),
            np.zeros(_HIDDEN_SIZE),
        )
    config = {"model_type": "bert", "hidden_act": "gelu", "layer_norm_eps": 1e-12, "vocab_size": len(tokens)}
    config |= {"num_hidden_layers": 1, "num_attention_heads": 2, "max_position_embeddings": 64}
    config["hidden_size"] = _HIDDEN_SIZE
    tokenizer = {
        "version": "1.0",
        "added_tokens": [],
        "pre_tokenizer": {"type": "BertPreTokenizer"},
        "post_processor": {"type": "BertProcessing", "cls": ["[CLS]", 1], "sep": ["[SEP]", 2]},
        "model": {
            "type": "WordPiece",
            "vocab": {token: number for number, token in enumerate(tokens)},
            "unk_token": "[UNK]",
            "continuing_subword_prefix": "##",
            "max_input_chars_per_word": 100,
        },
    }
    directory.mkdir(parents=True)
    save_file(
        {name: tensor.astype(np.float32) for name, tensor in weights.items()}, directory / "model.safetensors"
    )
    for name, content in (("config.json", config), ("tokenizer.json", tokenizer)):
        (directory / name).write_text(json.dumps(content), encoding="utf-8")
    return directory


def pin_hub_encoders(directory, monkeypatch):
    """Make both hub encoders expect the files in `directory`. Their stated download sizes do not change."""
    files = tuple(
        HubFile(path.name, path.stat().st_size, hashlib.sha256(path.read_bytes()).hexdigest())
        for path in sorted(directory.iterdir())
    )
    sizes = {encoder.revision: encoder.download_size for encoder in (minilm.ENGLISH, minilm.MULTILINGUAL)}
    monkeypatch.setattr(minilm.HubEncoder, "download_size", property(lambda self: sizes[self.revision]))
    for name in ("ENGLISH", "MULTILINGUAL"):
        monkeypatch.setattr(minilm, name, replace(getattr(minilm, name), files=files))


def mock_hub(directory, monkeypatch):
    """Mock the hub with the encoder in `directory`. Return the list of requested (repository, file) pairs."""
    requests = []

    def respond(request):
        repository, _, path = request.url.path.partition("/resolve/")
        requests.append((repository[1:], name := path.partition("/")[2]))
        file = directory / name
        return httpx2.Response(200, content=file.read_bytes()) if file.exists() else httpx2.Response(404)

    pin_hub_encoders(directory, monkeypatch)
    client = httpx2.Client(transport=httpx2.MockTransport(respond))
    monkeypatch.setattr("huggingface_hub.get_session", lambda: client)
    return requests
