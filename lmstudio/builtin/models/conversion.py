"""Convert a GPT-2 or Llama checkpoint to the files that `Transformer` opens. No code of it is run."""

import json
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import numpy as np
from ctranslate2 import specs
from safetensors import deserialize

from lmstudio.builtin.models.transformer import OUTPUT_EMBEDDINGS
from lmstudio.core.arrays import FloatArray
from lmstudio.core.errors import Cancelled, InputError, translate_os_errors
from lmstudio.core.neural.network import TOKENIZER, NetworkConfig
from lmstudio.core.progress import Progress
from lmstudio.core.tokenization.subwords import compile_codec

CONFIG = "config.json"
# Attention takes memory in the square of the window: 150 MB at this length, with 9 heads.
_MAX_CONTEXT_LENGTH = 2048
_STAGE = "Preparing the model"
# For each architecture, the settings that change the computation and the only value implemented for each.
_SUPPORTED_SETTINGS: dict[str, dict[str, object]] = {
    "gpt2": {
        "scale_attn_weights": True,
        "scale_attn_by_inverse_layer_idx": False,
        "add_cross_attention": False,
    },
    "llama": {"attention_bias": False, "mlp_bias": False, "rope_type": "default"},
}
_ACTIVATIONS = {
    "gelu_new": specs.Activation.GELUTanh,
    "gelu_fast": specs.Activation.GELUTanh,
    "gelu_pytorch_tanh": specs.Activation.GELUTanh,
    "gelu": specs.Activation.GELU,
    "relu": specs.Activation.RELU,
    "silu": specs.Activation.SWISH,
}

type Tensors = dict[str, FloatArray]


def read_config(directory: Path, source_name: str) -> dict[str, Any]:
    """Return the configuration in `directory`, or raise InputError if its architecture is unsupported."""
    with _report_unsupported(source_name):
        with translate_os_errors(directory / CONFIG, "read"):
            config: dict[str, Any] = json.loads((directory / CONFIG).read_bytes())
        if (model_type := config["model_type"]) not in _SUPPORTED_SETTINGS:
            raise ValueError(f"its architecture is {model_type}; only gpt2 and llama are supported")
        for class_name in config.get("architectures") or ():
            if not class_name.endswith(("LMHeadModel", "ForCausalLM", "GPT2Model")):
                raise ValueError(f"it is a {class_name}, which does not predict the next token")
        rope = config.get("rope_parameters") or config.get("rope_scaling") or {}
        config |= {"rope_type": rope.get("type")} | rope
        for key, value in (_SUPPORTED_SETTINGS[model_type] | {"quantization_config": None}).items():
            if config.get(key) not in (None, value):
                raise ValueError(f"{CONFIG} has {key}={config[key]!r:.60}; only {value!r} is supported")
    return config


def convert_checkpoint(
    source: Path, weight_files: Sequence[str], source_name: str, target: Path, progress: Progress
) -> NetworkConfig:
    """Write the checkpoint in the directory `source` to the empty directory `target`.

    The weights stay in float32: 8-bit weights raise GPT-2's perplexity about 70 times.
    """
    config = read_config(source, source_name)
    with _report_unsupported(source_name):
        definition = (source / TOKENIZER).read_text(encoding="utf-8")
        token_count, tensors = len(compile_codec(definition).word_ids), dict[str, FloatArray]()
        for index, name in enumerate(weight_files):
            progress(_STAGE, 0.5 * index / len(weight_files))
            tensors |= _read_tensors(source / name)
        build_spec = _build_gpt2_spec if config["model_type"] == "gpt2" else _build_llama_spec
        spec, context_length = build_spec(config, tensors)
        decoder = spec.decoder
        is_tied = config.get("tie_word_embeddings", config["model_type"] == "gpt2")
        embeddings = decoder.embeddings.weight if is_tied else tensors["lm_head.weight"]
        if token_count > len(embeddings):
            raise ValueError(f"{TOKENIZER} has {token_count:,} tokens, but the weights {len(embeddings):,}")
        # With an identity projection, CTranslate2 returns the final hidden states.
        decoder.projection.weight = np.eye(embeddings.shape[1], dtype=np.float32)
        decoder.scale_embeddings = False
        spec.register_vocabulary([str(token_id) for token_id in range(len(embeddings))])
        spec.config.bos_token = spec.config.eos_token = spec.config.unk_token = "0"
        spec.validate()
        end_id = int(np.ravel(config["eos_token_id"])[0])
        start_id = end_id if config.get("bos_token_id") is None else int(config["bos_token_id"])
        if not 0 <= min(start_id, end_id) <= max(start_id, end_id) < token_count:
            raise ValueError(f"bos_token_id={start_id} and eos_token_id={end_id} must be below {token_count}")
    progress(_STAGE, 0.6)
    spec.save(str(target))
    np.save(target / OUTPUT_EMBEDDINGS, embeddings)
    (target / TOKENIZER).write_text(definition, encoding="utf-8")
    return NetworkConfig(start_id, end_id, min(context_length, _MAX_CONTEXT_LENGTH))


@contextmanager
def _report_unsupported(source_name: str) -> Iterator[None]:
    """Raise any failure to interpret the checkpoint as an InputError."""
    try:
        yield
    except Cancelled, MemoryError:
        raise
    except Exception as error:
        cause = f"{error} is missing or unsupported" if isinstance(error, KeyError) else error
        raise InputError(f"{source_name}: cannot use it as a language model: {cause}") from error


def _read_tensors(path: Path) -> Tensors:
    """Return the floating-point tensors of the safetensors file `path`, as float32."""
    tensors = {}
    for name, tensor in deserialize(path.read_bytes()):  # type: ignore[no-untyped-call]
        if tensor["dtype"] == "BF16":
            # NumPy has no bfloat16, which is the upper half of a float32.
            values = (np.frombuffer(tensor["data"], "<u2").astype(np.uint32) << 16).view(np.float32)
        elif tensor["dtype"] in ("F16", "F32"):
            values = np.frombuffer(tensor["data"], "<f2" if tensor["dtype"] == "F16" else "<f4")
        else:
            continue
        short_name = name.removeprefix("transformer.").removeprefix("model.")
        tensors[short_name] = values.astype(np.float32, copy=False).reshape(tensor["shape"])
    return tensors


def _build_gpt2_spec(config: dict[str, Any], tensors: Tensors) -> tuple[Any, int]:
    """Return the CTranslate2 specification and the context length."""

    def set_layer_norm(spec: Any, name: str) -> None:
        spec.gamma, spec.beta = tensors[f"{name}.weight"], tensors[f"{name}.bias"]

    def set_linear(spec: Any, name: str) -> None:
        spec.weight, spec.bias = tensors[f"{name}.weight"].T, tensors[f"{name}.bias"]

    model = specs.TransformerDecoderModelSpec.from_config(
        config["n_layer"],
        config["n_head"],
        activation=_ACTIVATIONS[config.get("activation_function", "gelu_new")],
    )
    model.config.layer_norm_epsilon = config.get("layer_norm_epsilon", 1e-5)
    model.decoder.embeddings.weight = tensors["wte.weight"]
    model.decoder.position_encodings.encodings = tensors["wpe.weight"]
    set_layer_norm(model.decoder.layer_norm, "ln_f")
    for index, layer in enumerate(model.decoder.layer):
        set_layer_norm(layer.self_attention.layer_norm, f"h.{index}.ln_1")
        set_linear(layer.self_attention.linear[0], f"h.{index}.attn.c_attn")
        set_linear(layer.self_attention.linear[1], f"h.{index}.attn.c_proj")
        set_layer_norm(layer.ffn.layer_norm, f"h.{index}.ln_2")
        set_linear(layer.ffn.linear_0, f"h.{index}.mlp.c_fc")
        set_linear(layer.ffn.linear_1, f"h.{index}.mlp.c_proj")
    return model, len(tensors["wpe.weight"])


def _build_llama_spec(config: dict[str, Any], tensors: Tensors) -> tuple[Any, int]:
    """Return the CTranslate2 specification and the context length."""
    head_count = config["num_attention_heads"]
    key_head_count = config.get("num_key_value_heads") or head_count
    model = specs.TransformerDecoderModelSpec.from_config(
        config["num_hidden_layers"],
        head_count,
        activation=_ACTIVATIONS[config.get("hidden_act", "silu")],
        ffn_glu=True,
        rms_norm=True,
        rotary_dim=0,
        rotary_interleave=False,
        rotary_base=config.get("rope_theta", 10_000),
        num_heads_kv=None if key_head_count == head_count else key_head_count,
        head_dim=config.get("head_dim"),
    )
    model.config.layer_norm_epsilon = config.get("rms_norm_eps", 1e-6)
    model.decoder.embeddings.weight = tensors["embed_tokens.weight"]
    model.decoder.layer_norm.gamma = tensors["norm.weight"]
    for index, layer in enumerate(model.decoder.layer):
        prefix, attention = f"layers.{index}", layer.self_attention
        attention.layer_norm.gamma = tensors[f"{prefix}.input_layernorm.weight"]
        attention.linear[0].weight = np.concatenate(
            [tensors[f"{prefix}.self_attn.{part}_proj.weight"] for part in "qkv"]
        )
        attention.linear[1].weight = tensors[f"{prefix}.self_attn.o_proj.weight"]
        layer.ffn.layer_norm.gamma = tensors[f"{prefix}.post_attention_layernorm.weight"]
        layer.ffn.linear_0.weight = tensors[f"{prefix}.mlp.gate_proj.weight"]
        layer.ffn.linear_0_noact.weight = tensors[f"{prefix}.mlp.up_proj.weight"]
        layer.ffn.linear_1.weight = tensors[f"{prefix}.mlp.down_proj.weight"]
    return model, config["max_position_embeddings"]
