"""The plugins for GPT-2 and Llama checkpoints: two pinned models, and any hub id or directory."""

import hashlib
import json
import re
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from tempfile import TemporaryDirectory

from lmstudio.core.downloads import HubFile, compute_digest, describe_hub_file, download_files
from lmstudio.core.errors import InputError, translate_os_errors
from lmstudio.core.neural.network import TOKENIZER, Network, NetworkConfig
from lmstudio.core.progress import Progress, create_subrange, ignore_progress

_CONFIG, _WEIGHTS, _WEIGHT_INDEX = "config.json", "model.safetensors", "model.safetensors.index.json"
_HUB_ID = re.compile(r"\w[\w.-]*/\w[\w.-]*", re.ASCII)


@dataclass(frozen=True)
class Checkpoint:
    """The `files` of the hub repository `source` at `commit`, or of a local `directory`."""

    title: str
    source: str
    files: tuple[HubFile, ...]
    commit: str = ""
    directory: Path | None = None

    @property
    def revision(self) -> str:
        """A hash of the configuration and the weights, which a copy in a directory shares with the hub's."""
        digests = [file.digest for file in self.files if file.name != TOKENIZER]
        return hashlib.sha256(" ".join(digests).encode()).hexdigest()[:40]

    @property
    def download_size(self) -> int:
        return 0 if self.directory else sum(file.size for file in self.files)

    def fetch(self, directory: Path, progress: Progress) -> NetworkConfig:
        from lmstudio.builtin.models.conversion import convert_checkpoint

        weight_files = [file.name for file in self.files if file.name not in (_CONFIG, TOKENIZER)]
        if self.directory:
            return convert_checkpoint(self.directory, weight_files, self.source, directory, progress)
        with TemporaryDirectory(dir=directory.parent, ignore_cleanup_errors=True) as staging:
            download_files(
                self.source, self.commit, self.files, Path(staging), create_subrange(progress, 0, 0.9)
            )
            subrange = create_subrange(progress, 0.9, 1)
            return convert_checkpoint(Path(staging), weight_files, self.source, directory, subrange)

    @staticmethod
    def open(directory: Path) -> Network:
        from lmstudio.builtin.models.transformer import Transformer

        return Transformer(directory)


class CheckpointFinder:
    """The plugin `custom`. It rejects an unsupported architecture before any weights are downloaded."""

    open = staticmethod(Checkpoint.open)

    def __call__(self, source: str) -> Checkpoint:
        if Path(source).is_dir():
            return _find_in_directory(Path(source))
        if not _HUB_ID.fullmatch(source):
            raise InputError(
                f"{source} is not a listed model, a directory or a hub id such as distilbert/distilgpt2. "
                "To list the models, run lmstudio models"
            )
        return _find_on_hub(source)


def _find_in_directory(directory: Path) -> Checkpoint:
    from lmstudio.builtin.models.conversion import read_config

    read_config(directory, str(directory))
    files = []
    for name in (_CONFIG, TOKENIZER, *_list_weight_files(directory)):
        if not (path := directory / name).is_file():
            raise _create_missing_file_error(str(directory), name)
        with translate_os_errors(path, "read"), path.open("rb") as stream:
            files.append(HubFile(name, path.stat().st_size, compute_digest(stream, name != _CONFIG)))
    name = directory.resolve().name
    return Checkpoint(name, name, tuple(files), directory=directory)


def _find_on_hub(repository: str) -> Checkpoint:
    from lmstudio.builtin.models.conversion import read_config

    def describe_required_file(name: str, revision: str) -> tuple[HubFile, str]:
        if (description := describe_hub_file(repository, revision, name)) is None:
            raise _create_missing_file_error(repository, name)
        return description

    config, commit = describe_required_file(_CONFIG, "main")
    with TemporaryDirectory() as staging:
        download_files(repository, commit, [config], Path(staging), ignore_progress)
        read_config(Path(staging), repository)
        if not describe_hub_file(repository, commit, _WEIGHTS) and (
            index := describe_hub_file(repository, commit, _WEIGHT_INDEX)
        ):
            download_files(repository, commit, index[:1], Path(staging), ignore_progress)
        names = (TOKENIZER, *_list_weight_files(Path(staging)))
    files = (config, *(describe_required_file(name, commit)[0] for name in names))
    return Checkpoint(repository.partition("/")[2], repository, files, commit)


def _list_weight_files(directory: Path) -> Sequence[str]:
    """Return the names of the safetensors files: the shards that an index lists, or else the single file."""
    if (directory / _WEIGHTS).is_file() or not (directory / _WEIGHT_INDEX).is_file():
        return [_WEIGHTS]
    try:
        names = sorted(set(json.loads((directory / _WEIGHT_INDEX).read_bytes())["weight_map"].values()))
        if not all(re.fullmatch(r"[\w.-]+\.safetensors", name) for name in names):
            raise ValueError("it must list only safetensors files in its own directory")
    except (OSError, ValueError, KeyError, TypeError, AttributeError) as error:
        raise InputError(f"{_WEIGHT_INDEX} is invalid: {error}") from error
    return names


def _create_missing_file_error(source: str, name: str) -> InputError:
    reason = " Weights in other formats can contain code, and are not read." * name.endswith(".safetensors")
    return InputError(f"{source}: cannot use it as a language model: it has no {name}.{reason}")


CUSTOM = CheckpointFinder()
GPT2 = Checkpoint(
    "GPT-2",
    "openai-community/gpt2",
    (
        HubFile(_CONFIG, 665, "10c66461e4c109db5a2196bff4bb59be30396ed8"),
        HubFile(TOKENIZER, 1_355_256, "4b988bccc9dc5adacd403c00b4704976196548f8"),
        HubFile(_WEIGHTS, 548_105_171, "248dfc3911869ec493c76e65bf2fcf7f615828b0254c12b473182f0f81d3a707"),
    ),
    "607a30d783dfa663caf39e06633721c8d4cfcd7e",
)
SMOLLM2 = Checkpoint(
    "SmolLM2-135M",
    "HuggingFaceTB/SmolLM2-135M",
    (
        HubFile(_CONFIG, 704, "ccf3dac2f33905d152adbdf3886b5e38a4eb7579"),
        HubFile(TOKENIZER, 2_104_556, "f922b1797f0c88e71addc8393787831f2477a4bd"),
        HubFile(_WEIGHTS, 269_060_552, "80521b40281d6ce74e35c9282c22539e75aa0ac8578892b2a59955ef78d55da1"),
    ),
    "93efa2f097d58c2a74874c7e644dbc9b0cee75a2",
)
