import json
import os
import shutil
from dataclasses import dataclass
from importlib import import_module
from pathlib import Path

import pytest
from support.public_data import ARCHIVE_DIRECTORY, extract_corpus

from lmstudio import cli

os.environ.setdefault("QT_QPA_PLATFORM", "offscreen")
ENCODER_DIRECTORY = os.environ.get("LMSTUDIO_ENCODERS")
MODEL_DIRECTORY = os.environ.get("LMSTUDIO_MODELS")
# Also set at import time, so that module- and session-scoped fixtures see no encoder either.
os.environ["LMSTUDIO_ENCODERS"] = str(Path(__file__).parent / "no encoders")
OFFLINE_FLAGS = (
    *("headless", "disable-gpu", "disable-quic", "no-first-run"),
    *("disable-background-networking", "disable-component-update", "disable-sync"),
)


def pytest_collection_modifyitems(items):
    for item in items:
        if "data" in item.fixturenames:
            item.add_marker(pytest.mark.corpora)
        if "real_encoders" in item.fixturenames:
            item.add_marker(pytest.mark.encoders)
        if "real_models" in item.fixturenames:
            item.add_marker(pytest.mark.pretrained)


@pytest.fixture
def browser(tmp_path):
    """Return a headless Chromium for local files, with its background networking off."""
    binary, driver = (
        shutil.which("chromium") or shutil.which("chromium-browser"),
        shutil.which("chromedriver"),
    )
    if not (binary and driver):
        pytest.skip("Chromium and its driver are not installed")
    webdriver = import_module("selenium.webdriver")
    options = webdriver.ChromeOptions()
    options.binary_location = binary
    as_root = hasattr(os, "geteuid") and os.geteuid() == 0
    for flag in [*OFFLINE_FLAGS, f"user-data-dir={tmp_path / 'profile'}", *["no-sandbox"] * as_root]:
        options.add_argument(f"--{flag}")
    options.set_capability("goog:loggingPrefs", {"browser": "ALL"})
    with webdriver.Chrome(options, webdriver.ChromeService(driver)) as chromium:
        yield chromium


@pytest.fixture(scope="session")
def data(tmp_path_factory):
    """Return a function that maps a public corpus's name to its directory. Marks the test as `corpora`."""
    if not ARCHIVE_DIRECTORY.is_dir():
        if os.environ.get("LMSTUDIO_REQUIRE_DATA"):
            pytest.fail(f"the public corpora are not in {ARCHIVE_DIRECTORY}")
        pytest.skip("the public corpora are not here")
    scratch_directory = tmp_path_factory.mktemp("corpora")
    return lambda name: extract_corpus(name, scratch_directory)


@dataclass
class CommandResult:
    status: int
    out: str
    err: str

    @property
    def json(self):
        assert self.status == 0, self.err
        return json.loads(self.out)


@pytest.fixture
def command(capsys):
    """Return a function that runs a command line in this process: `command("eval", model, text)`."""

    def run(*arguments):
        capsys.readouterr()
        status = cli.run_command([str(argument) for argument in arguments])
        return CommandResult(status, *capsys.readouterr())

    return run


@pytest.fixture
def kenlm():
    """Return KenLM's module. It needs a C++ compiler, so the test is skipped without it, except in CI."""
    if os.environ.get("LMSTUDIO_REQUIRE_DATA"):
        return import_module("kenlm")
    return pytest.importorskip("kenlm")


@pytest.fixture(autouse=True)
def isolated_stop_lists(tmp_path, monkeypatch):
    """Redirect the user's stop lists to a temporary directory."""
    monkeypatch.setattr(
        "lmstudio.core.text.stop_lists.get_user_list_directory", lambda: tmp_path / "user stop lists"
    )


@pytest.fixture(autouse=True)
def isolated_directories(tmp_path, monkeypatch):
    """Redirect installed encoders and models, and the records of validated files, to `tmp_path`."""
    monkeypatch.setenv("LMSTUDIO_ENCODERS", str(tmp_path / "user encoders"))
    monkeypatch.setenv("LMSTUDIO_MODELS", str(tmp_path / "user models"))
    monkeypatch.setattr(
        "lmstudio.core.serialization.mapped_file.get_validation_cache_directory",
        lambda: tmp_path / "checked files",
    )


@pytest.fixture
def real_encoders(isolated_directories, monkeypatch):
    """Use the encoders installed in LMSTUDIO_ENCODERS. Marks the test as `encoders`."""
    if not ENCODER_DIRECTORY:
        (pytest.fail if os.environ.get("LMSTUDIO_REQUIRE_DATA") else pytest.skip)("no LMSTUDIO_ENCODERS")
    monkeypatch.setenv("LMSTUDIO_ENCODERS", ENCODER_DIRECTORY)


@pytest.fixture
def real_models(isolated_directories, monkeypatch):
    """Use the pretrained models installed in LMSTUDIO_MODELS. Marks the test as `pretrained`."""
    if not MODEL_DIRECTORY:
        (pytest.fail if os.environ.get("LMSTUDIO_REQUIRE_DATA") else pytest.skip)("no LMSTUDIO_MODELS")
    monkeypatch.setenv("LMSTUDIO_MODELS", MODEL_DIRECTORY)


@pytest.fixture
def tiny_checkpoint(tmp_path):
    """Return a random GPT-2 checkpoint in a directory named `tiny`."""
    return import_module("support.tiny_transformer").TinyTransformer(tmp_path / "tiny")
