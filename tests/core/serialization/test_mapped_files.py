import os
import shutil
import sys

import numpy as np
import pytest
from formats.format_fixtures import FIXTURE_DIRECTORY
from support.small_models import FOUR_LINES, train_model

import lmstudio
from lmstudio.core.errors import InputError
from lmstudio.core.models.language_model import LanguageModel
from lmstudio.core.ngram.ngram_model import NgramModel
from lmstudio.core.runtime.memory_mapping import get_memory_map, iter_arrays, release_pages
from lmstudio.core.serialization import container
from lmstudio.core.serialization.mapped_file import require_unmodified_files

skip_on_windows = pytest.mark.skipif(sys.platform == "win32", reason="Windows locks an open model")


@pytest.fixture(autouse=True)
def map_every_file(monkeypatch):
    monkeypatch.setattr(container, "MIN_MAPPED_BYTES", 0)


@pytest.fixture
def model_path(tmp_path):
    lmstudio.export(train_model(FOUR_LINES, 3), tmp_path / "model.lmmodel")
    return tmp_path / "model.lmmodel"


def load_mapped(path):
    return container.load_container(path, "lmmodel", LanguageModel, memory_map=True)


def corrupt_array(path):
    """Overwrite one array byte in `path`, preserving the file's size and modification time."""
    status, data = path.stat(), path.read_bytes()
    with path.open("r+b") as file:
        file.seek(data.rindex(b"\x93NUMPY") + 128)
        file.write(b"\x7f")
    os.utime(path, ns=(status.st_atime_ns, status.st_mtime_ns))


def test_mapped_model_maps_all_arrays_and_scores_identically(model_path):
    model = load_mapped(model_path)
    arrays = list(iter_arrays(model))
    assert len(arrays) > 10
    assert all(array.flags.aligned and get_memory_map(array) is not None for array in arrays if array.size)
    assert lmstudio.explain(model, "a b e") == lmstudio.explain(train_model(FOUR_LINES, 3), "a b e")


def test_unchanged_file_is_validated_once(model_path, monkeypatch):
    checks = []
    monkeypatch.setattr(NgramModel, "validate", lambda model: checks.append(model.title))
    load_mapped(model_path), load_mapped(model_path)
    assert len(checks) == 1
    os.utime(model_path, (1, 1))
    load_mapped(model_path), load_mapped(model_path)
    assert len(checks) == 2


@pytest.mark.skipif(sys.platform == "win32", reason="Windows keeps no time of the last change")
def test_corruption_after_validation_is_detected(model_path):
    load_mapped(model_path)
    corrupt_array(model_path)
    for _ in range(2):
        with pytest.raises(InputError, match=r"model\.lmmodel: damaged"):
            load_mapped(model_path)


@skip_on_windows
@pytest.mark.parametrize("change", [corrupt_array, lambda path: os.truncate(path, 100)])
def test_file_modified_while_open_is_rejected(model_path, change, tmp_path):
    model = load_mapped(model_path)
    mixture = lmstudio.mix([model, train_model(["x y"])], weights=[0.5, 0.5]).model
    change(model_path)
    for subject in (model, mixture):
        with pytest.raises(InputError, match=r"model\.lmmodel: another program changed"):
            lmstudio.export(subject, tmp_path / "copy.lmmodel")


@skip_on_windows
def test_mapped_model_survives_touch_rename_and_unlink(model_path):
    model, expected = load_mapped(model_path), lmstudio.explain(model_path, "a b e")
    for change in (
        model_path.touch,
        lambda: model_path.rename(model_path.with_name("b")),
        model_path.with_name("b").unlink,
    ):
        change()
        require_unmodified_files(model)
        assert lmstudio.explain(model, "a b e") == expected


def test_overwriting_open_model_preserves_both_models(model_path):
    model, expected = load_mapped(model_path), lmstudio.explain(model_path, "a b e")
    lmstudio.export(model, model_path)
    other = train_model(["a b", "b e"], 2)
    lmstudio.export(other, model_path)
    require_unmodified_files(model)
    assert lmstudio.explain(model, "a b e") == expected
    assert lmstudio.explain(load_mapped(model_path), "a b e") == lmstudio.explain(other, "a b e")


def test_version_1_file_loads_with_mapping_enabled(tmp_path):
    path = tmp_path / "katz.lmmodel"
    shutil.copy(FIXTURE_DIRECTORY / "version-1" / "katz.lmmodel", path)
    expected = lmstudio.explain(container.load_container(path, "lmmodel", LanguageModel), "the doctor saw")
    assert [lmstudio.explain(load_mapped(path), "the doctor saw") for _ in range(2)] == [expected] * 2


def test_released_pages_keep_their_values(tmp_path):
    array = np.memmap(tmp_path / "scratch", np.int32, "w+", shape=100_000)
    array[:] = np.arange(100_000)
    release_pages(array[777:90_001])
    release_pages(np.ones(5))
    assert np.array_equal(array, np.arange(100_000))
