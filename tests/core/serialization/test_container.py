import io
import json
import os
import random
import zipfile
from dataclasses import replace

import numpy as np
import pytest
from support.small_models import FOUR_LINES, create_corpus, train_model

import lmstudio
from lmstudio.core.errors import InputError, LmstudioError, OptionError
from lmstudio.core.files import atomic_write
from lmstudio.core.serialization import container

ROUNDS, SEED = int(os.environ.get("FUZZ_ROUNDS", 250)), int(os.environ.get("FUZZ_SEED", 0))


@pytest.fixture
def model_path(tmp_path):
    parts = [
        train_model(FOUR_LINES, 3, cutoffs=[1, 2]),
        train_model(FOUR_LINES * 9, 2, "jelinek-mercer", form="backoff"),
    ]
    lmstudio.export(lmstudio.mix(parts, weights=[0.5, 0.5]).model, tmp_path / "model.lmmodel")
    return tmp_path / "model.lmmodel"


def read_members(path):
    with zipfile.ZipFile(path) as archive:
        return {name: archive.read(name) for name in archive.namelist()}


def write_members(path, members):
    with zipfile.ZipFile(path, "w") as archive:
        for name, data in members.items():
            archive.writestr(name, data)


@pytest.mark.parametrize(
    "change",
    [
        lambda manifest: manifest.update(version=99),
        lambda manifest: manifest["objects"][-1]["fields"].update(novelty=1),
        lambda manifest: manifest["objects"][0].update(type="Novelty"),
    ],
)
def test_newer_format_error_suggests_upgrade(model_path, change):
    members = read_members(model_path)
    manifest = json.loads(members["manifest.json"])
    change(manifest)
    write_members(model_path, members | {"manifest.json": json.dumps(manifest)})
    with pytest.raises(InputError, match=r"model\.lmmodel: the file was saved by a newer lmstudio"):
        lmstudio.load_model(model_path)


@pytest.mark.parametrize("change", [{"names": ("one",)}, {"title": None}, {"notes": (object(),)}])
def test_export_rejects_invalid_object(model_path, change):
    original = model_path.read_bytes()
    with pytest.raises(InputError, match="cannot be saved"):
        lmstudio.export(replace(lmstudio.load_model(model_path), **change), model_path)
    assert model_path.read_bytes() == original


@pytest.mark.parametrize("min_mapped_bytes", [0, container.MIN_MAPPED_BYTES])
def test_corrupt_bytes_are_detected_or_harmless(model_path, min_mapped_bytes, monkeypatch):
    monkeypatch.setattr(container, "MIN_MAPPED_BYTES", min_mapped_bytes)
    original, expected, rng = (
        model_path.read_bytes(),
        lmstudio.explain(model_path, "a b e"),
        random.Random(SEED),
    )
    for round_index in range(ROUNDS):
        data, offset = bytearray(original), rng.randrange(len(original))
        data[offset:] = rng.choice([b"", bytes([data[offset] ^ 1 << rng.randrange(8)]) + data[offset + 1 :]])
        model_path = model_path.with_name(f"{round_index}-model.lmmodel")
        model_path.write_bytes(data)
        try:
            assert lmstudio.explain(model_path, "a b e") == expected
        except InputError as error:
            assert "model.lmmodel" in str(error)


def iter_json_slots(value):
    for key, item in value.items() if isinstance(value, dict) else enumerate(value):
        yield value, key
        if isinstance(item, dict | list):
            yield from iter_json_slots(item)


@pytest.mark.filterwarnings("ignore::RuntimeWarning")
def test_invalid_contents_are_rejected_before_kernels_run(model_path):
    original, rng, rejected_count = read_members(model_path), random.Random(SEED), 0
    arrays = [name for name in original if name.endswith(".npy")]
    for _ in range(ROUNDS):
        members = dict(original)
        if rng.random() < 0.5:
            name = rng.choice(arrays)
            array, buffer = np.load(io.BytesIO(original[name])), io.BytesIO()
            array.flat[rng.randrange(max(array.size, 1)) : array.size] = rng.choice([-1, 0, 3, 2**30])
            np.save(
                buffer,
                rng.choice([array, array, array[:-1], array[None], array.astype("f4"), array.astype("i1")]),
            )
            members[name] = buffer.getvalue()
        else:
            manifest = json.loads(original["manifest.json"])
            slots = list(iter_json_slots(manifest))
            (parent, key), (other, other_key) = rng.choice(slots), rng.choice(slots)
            parent[key] = rng.choice(
                [None, -1, 0, 1e300, "x", [], True, json.loads(json.dumps(other[other_key]))]
            )
            members["manifest.json"] = json.dumps(manifest)
        write_members(model_path, members)
        try:
            model = lmstudio.load_model(model_path)
            lmstudio.evaluate(model, create_corpus(["a b e zzz"]))
            lmstudio.explain(model, "a b e zzz")
            lmstudio.predict(model, "a b")
            lmstudio.export(lmstudio.prune(model, 1e-3), model_path.with_suffix(".arpa"))
        except LmstudioError:
            rejected_count += 1
    assert rejected_count > ROUNDS / 2


def test_failed_write_preserves_target_and_removes_temporary_file(tmp_path):
    (tmp_path / "out.csv").write_text("earlier")
    with (
        pytest.raises(InputError, match=r"out\.csv: cannot write: no space"),
        atomic_write(tmp_path / "out.csv") as file,
    ):
        file.write(b"half")
        raise OSError(28, "No space left on device")
    assert [path.read_text() for path in tmp_path.iterdir()] == ["earlier"]


def test_export_rejects_unknown_suffix_and_input_path(tmp_path):
    with pytest.raises(OptionError, match=r"\.lmmodel"):
        lmstudio.export(train_model(FOUR_LINES), tmp_path / "model.lm")
    (tmp_path / "words.csv").write_text("text\na b c\nd b e\n")
    os.link(tmp_path / "words.csv", tmp_path / "link.csv")
    with pytest.raises(InputError, match="one of the inputs"):
        lmstudio.export(
            lmstudio.score(train_model(FOUR_LINES), tmp_path / "words.csv"), tmp_path / "link.csv"
        )
