"""Tiny random checkpoints of both architectures, and their forward pass from the published definitions."""

import json

import numpy as np
import polars as pl
from safetensors.numpy import save_file

from lmstudio.core.tokenization.bpe_training import train_bpe

END_TOKEN = "<|endoftext|>"
CONTEXT_LENGTH, WIDTH, HEAD_COUNT, LAYER_COUNT = 96, 16, 4, 2
_WORDS = "the doctor said that patient was well and a nurse gave him her dose שלום עולם"


class TinyTransformer:
    """Writes a checkpoint to `directory`. `compute_distributions` is the reference, in float64."""

    def __init__(self, directory, architecture="gpt2", seed=0):
        words = pl.Series(_WORDS.split())
        definition = json.loads(train_bpe(words, np.full(len(words), 2), 300)) | {"normalizer": None}
        self.end_id = len(definition["model"]["vocab"])
        flags = dict.fromkeys(("single_word", "lstrip", "rstrip", "normalized"), False)
        definition["added_tokens"] = [{"id": self.end_id, "content": END_TOKEN, "special": True, **flags}]
        self.directory, self.architecture, self.definition = directory, architecture, json.dumps(definition)
        config, shapes = _describe_gpt2() if architecture == "gpt2" else _describe_llama()
        rng = np.random.default_rng(seed)
        self.weights = {
            name: rng.normal(0, 0.4, [size or self.end_id + 1 for size in shape]).astype(np.float32)
            for name, shape in shapes.items()
        }
        config |= {"model_type": architecture, "bos_token_id": self.end_id, "eos_token_id": self.end_id}
        directory.mkdir()
        save_file(self.weights, directory / "model.safetensors")
        (directory / "config.json").write_text(json.dumps(config))
        (directory / "tokenizer.json").write_text(self.definition)

    def encode(self, text):
        import tokenizers

        return tokenizers.Tokenizer.from_str(self.definition).compile().encode(text).ids

    def compute_distributions(self, ids):
        """Return the distribution after the start token and after each of `ids`."""
        weights = {name: values.astype(float) for name, values in self.weights.items()}
        run = _run_gpt2 if self.architecture == "gpt2" else _run_llama
        return _softmax(run(weights, [self.end_id, *ids]))


def _describe_gpt2():
    shapes = {"wte.weight": (0, WIDTH), "wpe.weight": (CONTEXT_LENGTH, WIDTH)}
    matrices = {"attn.c_attn": (1, 3), "attn.c_proj": (1, 1), "mlp.c_fc": (1, 4), "mlp.c_proj": (4, 1)}
    for name in ("ln_f", *(f"h.{layer}.ln_{index}" for layer in range(LAYER_COUNT) for index in (1, 2))):
        shapes |= {f"{name}.weight": (WIDTH,), f"{name}.bias": (WIDTH,)}
    for layer in range(LAYER_COUNT):
        for name, (rows, columns) in matrices.items():
            shapes[f"h.{layer}.{name}.weight"] = (rows * WIDTH, columns * WIDTH)
            shapes[f"h.{layer}.{name}.bias"] = (columns * WIDTH,)
    return {"n_layer": LAYER_COUNT, "n_head": HEAD_COUNT}, shapes


def _describe_llama():
    shapes = {
        "model.embed_tokens.weight": (0, WIDTH),
        "lm_head.weight": (0, WIDTH),
        "model.norm.weight": (WIDTH,),
    }
    layer_shapes = {
        **dict.fromkeys(("input_layernorm", "post_attention_layernorm"), (WIDTH,)),
        **dict.fromkeys(("self_attn.q_proj", "self_attn.o_proj"), (WIDTH, WIDTH)),
        **dict.fromkeys(("self_attn.k_proj", "self_attn.v_proj"), (WIDTH // 2, WIDTH)),
        **dict.fromkeys(("mlp.gate_proj", "mlp.up_proj"), (24, WIDTH)),
        "mlp.down_proj": (WIDTH, 24),
    }
    for layer in range(LAYER_COUNT):
        shapes |= {f"model.layers.{layer}.{name}.weight": shape for name, shape in layer_shapes.items()}
    config = {
        "num_hidden_layers": LAYER_COUNT,
        "num_attention_heads": HEAD_COUNT,
        "num_key_value_heads": HEAD_COUNT // 2,
        "max_position_embeddings": CONTEXT_LENGTH,
        "rope_parameters": {"rope_theta": 500, "rope_type": "default"},
    }
    return config, shapes


def _softmax(values):
    exponentials = np.exp(values - values.max(axis=-1, keepdims=True))
    return exponentials / exponentials.sum(axis=-1, keepdims=True)


def _split_heads(values):
    """Return (heads, tokens, head width), repeating each head that several queries share."""
    heads = values.reshape(len(values), -1, WIDTH // HEAD_COUNT).swapaxes(0, 1)
    return np.repeat(heads, HEAD_COUNT // len(heads), axis=0)


def _attend(queries, keys, values):
    scores = queries @ keys.swapaxes(1, 2) / np.sqrt(queries.shape[2])
    attention = _softmax(np.where(np.tri(queries.shape[1]), scores, -np.inf))
    return (attention @ values).swapaxes(0, 1).reshape(-1, WIDTH)


def _run_gpt2(weights, ids):
    def normalize(x, name):
        x = (x - x.mean(axis=1, keepdims=True)) / np.sqrt(x.var(axis=1, keepdims=True) + 1e-5)
        return x * weights[f"{name}.weight"] + weights[f"{name}.bias"]

    def project(x, name):
        return x @ weights[f"{name}.weight"] + weights[f"{name}.bias"]

    x = weights["wte.weight"][ids] + weights["wpe.weight"][: len(ids)]
    for prefix in (f"h.{layer}" for layer in range(LAYER_COUNT)):
        parts = np.split(project(normalize(x, f"{prefix}.ln_1"), f"{prefix}.attn.c_attn"), 3, axis=1)
        x = x + project(_attend(*map(_split_heads, parts)), f"{prefix}.attn.c_proj")
        hidden = project(normalize(x, f"{prefix}.ln_2"), f"{prefix}.mlp.c_fc")
        hidden = hidden * (1 + np.tanh(np.sqrt(2 / np.pi) * (hidden + 0.044715 * hidden**3))) / 2
        x = x + project(hidden, f"{prefix}.mlp.c_proj")
    return normalize(x, "ln_f") @ weights["wte.weight"].T


def _run_llama(weights, ids):
    def normalize(x, name):
        return x / np.sqrt((x**2).mean(axis=1, keepdims=True) + 1e-6) * weights[f"{name}.weight"]

    def project(x, name):
        return x @ weights[f"{name}.weight"].T

    def rotate(heads):
        first, second = np.split(heads, 2, axis=2)
        angles = np.outer(np.arange(len(ids)), 500.0 ** -(np.arange(first.shape[2]) / first.shape[2]))
        rotated = (first + 1j * second) * np.exp(1j * angles)
        return np.concatenate([rotated.real, rotated.imag], axis=2)

    x = weights["model.embed_tokens.weight"][ids]
    for prefix in (f"model.layers.{layer}" for layer in range(LAYER_COUNT)):
        inputs = normalize(x, f"{prefix}.input_layernorm")
        queries, keys, values = (
            _split_heads(project(inputs, f"{prefix}.self_attn.{part}_proj")) for part in "qkv"
        )
        x = x + project(_attend(rotate(queries), rotate(keys), values), f"{prefix}.self_attn.o_proj")
        inputs = normalize(x, f"{prefix}.post_attention_layernorm")
        gate = project(inputs, f"{prefix}.mlp.gate_proj")
        x = x + project(
            gate / (1 + np.exp(-gate)) * project(inputs, f"{prefix}.mlp.up_proj"), f"{prefix}.mlp.down_proj"
        )
    return project(normalize(x, "model.norm"), "lm_head")
