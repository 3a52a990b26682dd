"""Installing pretrained models, and rejecting unsupported ones."""

import json
import shutil

import pytest
from safetensors.numpy import save_file

import lmstudio
from lmstudio.builtin.models import sources
from lmstudio.core.downloads import HubFile, compute_digest
from lmstudio.core.errors import InputError
from lmstudio.core.neural.registry import get_model_directory


@pytest.fixture
def downloaded_names(tiny_checkpoint, monkeypatch):
    """Serve the tiny checkpoint in place of the hub, and return the list of the files downloaded."""
    names = []

    def describe_file(repository, revision, name):
        if not (path := tiny_checkpoint.directory / name).exists():
            return None
        with path.open("rb") as stream:
            return HubFile(
                name, path.stat().st_size, compute_digest(stream, name.endswith("tensors"))
            ), "c" * 40

    def copy_files(repository, revision, files, output_directory, progress):
        for file in files:
            names.append(file.name)
            shutil.copy(tiny_checkpoint.directory / file.name, output_directory)

    monkeypatch.setattr(sources, "describe_hub_file", describe_file)
    monkeypatch.setattr(sources, "download_files", copy_files)
    return names


def update_config(checkpoint, **changes):
    path = checkpoint.directory / "config.json"
    path.write_text(json.dumps(json.loads(path.read_text()) | changes))


def test_nothing_is_downloaded_unasked(command, downloaded_names):
    listed = command("models", "--json").json["models"]
    assert [(model["name"], model["installed"]) for model in listed] == [
        ("gpt2", False),
        ("smollm2-135m", False),
    ]
    for name in ("gpt2", "openai-community/gpt2"):
        message = command("predict", name).err
        assert "(549 MB)" in message and message.endswith("models --fetch openai-community/gpt2\n")
    assert "no such file" in command("predict", "someone/Tiny").err
    assert downloaded_names == []


def test_hub_model_and_its_copy_are_one_revision(command, tiny_checkpoint, downloaded_names):
    assert command("models", "--fetch", "someone/Tiny", "--json").json["models"][2]["name"] == "tiny"
    downloaded_names.clear()
    models = [lmstudio.fetch_model(name) for name in ("someone/Tiny", "tiny", tiny_checkpoint.directory)]
    assert ({model.source for model in models}, downloaded_names) == ({models[0].source}, [])


@pytest.mark.parametrize(
    ("changes", "message"),
    [
        ({"model_type": "t5"}, "its architecture is t5"),
        ({"architectures": ["GPT2ForSequenceClassification"]}, "does not predict the next token"),
        ({"scale_attn_by_inverse_layer_idx": True}, "scale_attn_by_inverse_layer_idx=True"),
        ({"model_type": "llama", "rope_scaling": {"type": "linear"}}, "rope_type='linear'"),
    ],
)
def test_unsupported_model_is_rejected_before_its_weights(
    tiny_checkpoint, downloaded_names, changes, message
):
    update_config(tiny_checkpoint, **changes)
    for source in ("someone/tiny", tiny_checkpoint.directory):
        with pytest.raises(InputError, match=message):
            lmstudio.fetch_model(source)
    assert downloaded_names == ["config.json"]


def test_sharded_weights_give_the_same_model(tiny_checkpoint, downloaded_names):
    expected, directory = lmstudio.predict(tiny_checkpoint.directory), tiny_checkpoint.directory
    (directory / "model.safetensors").unlink()
    with pytest.raises(InputError, match=r"has no model\.safetensors"):
        lmstudio.fetch_model(directory)
    weight_map = {name: f"part-{len(name) % 2}.safetensors" for name in tiny_checkpoint.weights}
    for part in set(weight_map.values()):
        save_file(
            {name: values for name, values in tiny_checkpoint.weights.items() if weight_map[name] == part},
            directory / part,
        )
    (directory / "model.safetensors.index.json").write_text(json.dumps({"weight_map": weight_map}))
    assert lmstudio.predict(lmstudio.fetch_model("someone/sharded")).equals(expected)


def test_damaged_files_are_reported(tiny_checkpoint):
    model = lmstudio.fetch_model(tiny_checkpoint.directory)
    (model.source.directory / "model.bin").write_bytes(b"")
    with pytest.raises(InputError, match="the installed model is damaged"):
        lmstudio.predict(model)
    (tiny_checkpoint.directory / "model.safetensors").write_bytes(b"truncated")
    with pytest.raises(InputError, match="cannot use it as a language model"):
        lmstudio.fetch_model(tiny_checkpoint.directory)
    assert list(get_model_directory().iterdir()) == [model.source.directory]
