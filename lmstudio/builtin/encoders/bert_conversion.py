"""Converts a sentence-transformers directory to the files that BertEncoder opens. No code of it is run."""

import hashlib
import json
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import numpy as np
from ctranslate2 import specs
from safetensors import safe_open
from safetensors.numpy import load, save
from tokenizers import Tokenizer, Truncation

from lmstudio.builtin.encoders.bert_encoder import (
    ACTIVATIONS,
    DENSE_WEIGHTS,
    PIPELINE,
    POOLING_FUNCTIONS,
    TOKENIZER,
    BertEncoder,
    EncoderPipeline,
)
from lmstudio.core.arrays import FloatArray
from lmstudio.core.errors import InputError, translate_os_errors
from lmstudio.core.progress import Progress
from lmstudio.core.serialization.stored_names import get_field_values

_CONFIG = "config.json"
_WEIGHTS = "model.safetensors"
_DEFAULT_MAX_LENGTH = 256
# Older versions of sentence-transformers save a flag for each pooling mode.
_POOLING_FLAGS = {
    "pooling_mode_mean_tokens": "mean",
    "pooling_mode_cls_token": "cls",
    "pooling_mode_max_tokens": "max",
}


class DirectoryEncoder:
    """The plugin for an encoder in a user's directory. Its revision is a hash of every file that is read."""

    description, download_size, open = "", 0, BertEncoder

    def __init__(self, source: Path) -> None:
        self._source, hasher = source, hashlib.sha256()
        for name in sorted(_SourceModel(source).file_names):
            with translate_os_errors(source / name, "read"), (source / name).open("rb") as file:
                hasher.update(name.encode() + hashlib.file_digest(file, "sha256").digest())
        self.revision = hasher.hexdigest()[:40]

    def fetch(self, folder: Path, progress: Progress) -> None:
        convert_encoder(self._source, folder, progress)


class _SourceModel:
    """The validated configuration of a directory. `file_names` has every file that affects the vectors."""

    def __init__(self, directory: Path) -> None:
        if missing := [name for name in (_CONFIG, TOKENIZER, _WEIGHTS) if not (directory / name).is_file()]:
            raise InputError(f"{directory}: not a sentence encoder: the folder lacks {', '.join(missing)}")
        self._directory, self.file_names = directory, {TOKENIZER, _WEIGHTS}
        self.dense_weights: dict[str, FloatArray] = {}
        with _report_unsupported(directory):
            self.config = self._read_json(_CONFIG)
            _require_values(
                _CONFIG,
                self.config,
                model_type="bert",
                hidden_act="gelu",
                position_embedding_type="absolute",
                is_decoder=False,
            )
            transformer = self._read_optional_json("sentence_bert_config.json")
            _require_values(
                "sentence_bert_config.json",
                transformer,
                transformer_task="feature-extraction",
                processing_kwargs={},
            )
            tokenizer = self._read_optional_json("tokenizer_config.json")
            _require_values("tokenizer_config.json", tokenizer, truncation_side="right")
            max_length = transformer.get("max_seq_length") or tokenizer.get("model_max_length")
            self.max_length = int(
                min(max_length or _DEFAULT_MAX_LENGTH, self.config["max_position_embeddings"])
            )
            settings = self._read_optional_json("config_sentence_transformers.json")
            prompt_name = settings.get("default_prompt_name")
            prompt = (prompt_name and settings["prompts"][prompt_name]) or ""
            pooling, activations = self._read_modules(has_prompt=bool(prompt))
            lowercase = bool(transformer.get("do_lower_case"))
            self.pipeline = EncoderPipeline(
                prompt, lowercase, pooling, activations, settings.get("truncate_dim")
            )

    def _read_modules(self, has_prompt: bool) -> tuple[str, list[str]]:
        """Return the pooling mode and the dense layers' activations, and load those layers' weights."""
        modules = self._read_optional_json("modules.json")
        if not modules:
            # A directory that was copied in part may still have its pooling module.
            return self._read_pooling("1_Pooling", has_prompt), []
        types = [module["type"].rpartition(".")[2] for module in modules]
        paths = [module["path"] for module in modules]
        dense_count = types.count("Dense")
        supported = ["Transformer", "Pooling", *["Dense"] * dense_count]
        if types not in (supported, [*supported, "Normalize"]):
            raise ValueError(
                f"modules.json lists {', '.join(types)}; expected Transformer, Pooling, "
                "any Dense layers and an optional Normalize"
            )
        for module in modules:
            if not module["type"].startswith("sentence_transformers."):
                raise ValueError(f"modules.json has the custom module {module['type']}")
        _require_values("modules.json", modules[0], path="")
        self._read_json(f"{paths[1]}/{_CONFIG}")
        activations = [self._read_dense_layer(paths[2 + index], index) for index in range(dense_count)]
        return self._read_pooling(paths[1], has_prompt), activations

    def _read_pooling(self, path: str, has_prompt: bool) -> str:
        name = f"{path}/{_CONFIG}"
        config = self._read_optional_json(name)
        if has_prompt:
            _require_values(name, config, include_prompt=True)
        flags = [key for key, value in config.items() if key.startswith("pooling_mode_") and value]
        modes = config.get("pooling_mode") or [_POOLING_FLAGS.get(flag, flag) for flag in flags] or "mean"
        mode = modes if isinstance(modes, str) else " + ".join(modes)
        if mode not in POOLING_FUNCTIONS:
            raise ValueError(f"{name} has the pooling {mode}; expected one of {', '.join(POOLING_FUNCTIONS)}")
        return mode

    def _read_dense_layer(self, path: str, index: int) -> str:
        """Add the layer's weights to `dense_weights`, and return the name of its activation."""
        name = f"{path}/{_CONFIG}"
        config = self._read_json(name)
        _require_values(
            name,
            config,
            use_residual=False,
            module_input_name="sentence_embedding",
            module_output_name="sentence_embedding",
        )
        activation: str = config.get("activation_function", "Tanh").rpartition(".")[2]
        if activation not in ACTIVATIONS:
            raise ValueError(f"{name} has the activation {activation}; expected {' or '.join(ACTIVATIONS)}")
        tensors = load(self._read_file(f"{path}/{_WEIGHTS}"))
        weight = tensors["linear.weight"].astype(np.float32)
        previous = self.dense_weights.get(f"{index - 1}.weight")
        input_size = self.config["hidden_size"] if previous is None else len(previous)
        if weight.shape[1] != input_size:
            raise ValueError(f"{path} takes {weight.shape[1]} inputs; expected {input_size}")
        bias = tensors.get("linear.bias", np.zeros(len(weight))).astype(np.float32)
        self.dense_weights |= {f"{index}.weight": weight, f"{index}.bias": bias}
        return activation

    def _read_optional_json(self, name: str) -> Any:
        return self._read_json(name) if (self._directory / name).exists() else {}

    def _read_json(self, name: str) -> Any:
        try:
            return json.loads(self._read_file(name))
        except ValueError as error:
            raise ValueError(f"{name} is not valid JSON: {error}") from error

    def _read_file(self, name: str) -> bytes:
        self.file_names.add(name)
        with translate_os_errors(self._directory / name, "read"):
            return (self._directory / name).read_bytes()


def convert_encoder(source: Path, target: Path, progress: Progress) -> None:
    """Write the encoder in the directory `source` to the empty directory `target`, with 8-bit weights."""
    progress("Preparing the encoder", 0)
    model = _SourceModel(source)
    with _report_unsupported(source):
        tokenizer = Tokenizer.from_str((source / TOKENIZER).read_text(encoding="utf-8"))
        tokenizer.padding, tokenizer.truncation = None, Truncation(model.max_length)
        with safe_open(source / _WEIGHTS, "numpy") as weights:
            spec = _build_model_spec(model.config, weights)
        # Tokens arrive as ids, so their names are never looked up.
        spec.register_vocabulary([str(token_id) for token_id in range(model.config["vocab_size"])])
        spec.validate()
    progress("Preparing the encoder", 0.4)
    spec.optimize("int8")
    progress("Preparing the encoder", 0.8)
    spec.save(str(target))
    (target / TOKENIZER).write_text(tokenizer.to_str(), encoding="utf-8")
    (target / PIPELINE).write_text(json.dumps(get_field_values(model.pipeline)), encoding="utf-8")
    if model.dense_weights:
        (target / DENSE_WEIGHTS).write_bytes(save(model.dense_weights))


@contextmanager
def _report_unsupported(directory: Path) -> Iterator[None]:
    """Raise any failure to interpret the files in `directory` as an InputError."""
    try:
        yield
    except InputError, MemoryError:
        raise
    except Exception as error:
        cause = f"the key {error} is missing" if isinstance(error, KeyError) else error
        raise InputError(f"{directory}: cannot use the folder as a BERT sentence encoder: {cause}") from error


def _require_values(file_name: str, config: dict[str, Any], **expected: object) -> None:
    """Raise ValueError if a key of `config` is set to anything but its `expected` value."""
    for key, value in expected.items():
        if config.get(key) not in (None, value):
            raise ValueError(f"{file_name} has {key}={config[key]!r}; only {value!r} is supported")


def _build_model_spec(config: dict[str, Any], weights: Any) -> Any:
    def read_tensor(*names: str) -> Any:
        return np.concatenate([weights.get_tensor(name) for name in names], dtype=np.float32)

    def set_linear(spec: Any, *names: str) -> None:
        spec.weight, spec.bias = (
            read_tensor(*(f"{name}.{part}" for name in names)) for part in ("weight", "bias")
        )

    def set_layer_norm(spec: Any, name: str) -> None:
        spec.gamma, spec.beta = read_tensor(f"{name}.LayerNorm.weight"), read_tensor(f"{name}.LayerNorm.bias")

    encoder = specs.TransformerEncoderSpec(
        config["num_hidden_layers"],
        config["num_attention_heads"],
        pre_norm=False,
        activation=specs.Activation.GELU,
        layernorm_embedding=True,
    )
    encoder.scale_embeddings = False
    encoder.embeddings[0].weight = read_tensor("embeddings.word_embeddings.weight")
    # Every token has type 0, so that type's embedding is added to the position embeddings.
    segment = read_tensor("embeddings.token_type_embeddings.weight")[0]
    encoder.position_encodings.encodings = read_tensor("embeddings.position_embeddings.weight") + segment
    set_layer_norm(encoder.layernorm_embedding, "embeddings")
    for number, layer in enumerate(encoder.layer):
        name, attention = f"encoder.layer.{number}", layer.self_attention
        set_linear(
            attention.linear[0], *(f"{name}.attention.self.{part}" for part in ("query", "key", "value"))
        )
        set_linear(attention.linear[1], f"{name}.attention.output.dense")
        set_layer_norm(attention.layer_norm, f"{name}.attention.output")
        set_linear(layer.ffn.linear_0, f"{name}.intermediate.dense")
        set_linear(layer.ffn.linear_1, f"{name}.output.dense")
        set_layer_norm(layer.ffn.layer_norm, f"{name}.output")
    model = specs.TransformerEncoderModelSpec(encoder)
    model.config.layer_norm_epsilon = config["layer_norm_eps"]
    return model
