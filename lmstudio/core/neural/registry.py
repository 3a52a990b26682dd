"""List, install and find pretrained models. Only `install_model` downloads anything."""

import json
import os
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path

from lmstudio.core import plugins
from lmstudio.core.downloads import install_directory
from lmstudio.core.errors import InputError, LmstudioError
from lmstudio.core.files import PathLike, get_user_directories
from lmstudio.core.neural.network import ModelPlugin, Network, NetworkConfig
from lmstudio.core.progress import Progress, ignore_progress
from lmstudio.core.serialization.stored_names import create_instance, get_field_values, stored
from lmstudio.core.serialization.validation import require_equal

# The plugin that takes any hub id or directory: a class that is called with it.
_CUSTOM_PLUGIN = "custom"
_RECORD_NAME = "installation.json"


@stored("PretrainedSource", "name title source revision download_size")
@dataclass(frozen=True)
class ModelStatus:
    """A pretrained model, installed or not. `revision` identifies its weights.

    `source` is its hub id or the name of its directory, in which case `download_size` is 0.
    """

    name: str
    title: str
    source: str
    revision: str
    download_size: int

    @property
    def directory(self) -> Path:
        return get_model_directory() / self.revision

    @property
    def installed(self) -> bool:
        return self.directory.is_dir()

    @property
    def size_text(self) -> str:
        return f"{self.download_size / 1e6:,.0f} MB"

    def validate(self) -> None:
        require_equal(self, "revision.isalnum()", self.revision.isalnum(), True)


class MissingModelError(LmstudioError):
    def __init__(self, status: ModelStatus) -> None:
        size = f" ({status.size_text})" if status.download_size else ""
        argument = status.source if status.download_size else f"with the directory {status.source}"
        super().__init__(
            f"the pretrained model {status.title}, revision {status.revision:.8}, is not installed. To get it"
            f"{size}, choose Model > Add a Pretrained Model, or run lmstudio models --fetch {argument}"
        )
        self.status = status


def get_model_directory() -> Path:
    """Return the directory that has a subdirectory for each installed revision."""
    return Path(os.environ.get("LMSTUDIO_MODELS") or get_user_directories().user_data_path / "models")


def list_models() -> list[ModelStatus]:
    """Return the models that plugins offer, then the other installed models, the newest first."""
    statuses = {plugin.revision: _build_status(name, plugin) for name, plugin in _load_plugins().items()}
    records = get_model_directory().glob(f"*/{_RECORD_NAME}")
    for path in sorted(records, key=lambda record: -record.stat().st_mtime_ns):
        with suppress(InputError):
            statuses.setdefault(path.parent.name, _read_record(path.parent)[0])
    return list(statuses.values())


def find_model(name: PathLike) -> ModelStatus | None:
    """Return the model with the name or hub id `name`, in any case, preferring an installed one."""
    key = Path(name).as_posix().lower()
    matches = [status for status in list_models() if key in (status.name.lower(), status.source.lower())]
    return min(matches, key=lambda status: not status.installed, default=None)


def install_model(name: PathLike, progress: Progress = ignore_progress) -> ModelStatus:
    """Install `name`: a listed model, a hub id or a directory. A failure leaves nothing behind."""
    is_directory = Path(name, "config.json").is_file()
    status = None if is_directory else find_model(name)
    if status and status.installed:
        return status
    if status:
        plugin_name, plugin = status.name, _load_plugins()[status.name]
    else:
        progress("Checking the model", 0)
        plugin_name, plugin = _CUSTOM_PLUGIN, plugins.load_plugin("models", _CUSTOM_PLUGIN)(os.fspath(name))
        status = _build_status(plugin.title.lower(), plugin)
    record = {"status": get_field_values(status), "plugin": plugin_name}

    def populate_directory(directory: Path) -> None:
        config = get_field_values(plugin.fetch(directory, progress))
        (directory / _RECORD_NAME).write_text(json.dumps(record | {"config": config}), encoding="utf-8")

    if not status.installed:
        install_directory(status.directory, populate_directory)
    return next((listed for listed in list_models() if listed.revision == status.revision), status)


def read_network_config(status: ModelStatus) -> NetworkConfig:
    """Return the configuration of the installed model `status`, or raise MissingModelError."""
    if not status.installed:
        raise MissingModelError(status)
    return _read_record(status.directory)[1]


def open_network(directory: Path) -> Network:
    """Load the weights of the model that is installed in `directory`."""
    plugin_name = _read_record(directory)[2]
    if plugin_name not in plugins.list_plugins("models"):
        raise InputError(f"{directory}: the model needs the plugin {plugin_name}, which is not installed")
    try:
        network: Network = plugins.load_plugin("models", plugin_name).open(directory)
    except (OSError, RuntimeError, ValueError, EOFError) as error:
        raise _create_damage_error(directory, error) from error
    return network


def _load_plugins() -> dict[str, ModelPlugin]:
    loaded = plugins.load_plugins("models")[0]
    return {name: plugin for name, plugin in loaded.items() if name != _CUSTOM_PLUGIN}


def _build_status(name: str, plugin: ModelPlugin) -> ModelStatus:
    return ModelStatus(name, plugin.title, plugin.source, plugin.revision, plugin.download_size)


def _read_record(directory: Path) -> tuple[ModelStatus, NetworkConfig, str]:
    """Return the status, the configuration and the plugin name that `install_model` recorded."""
    try:
        record = json.loads((directory / _RECORD_NAME).read_bytes())
        status = create_instance(ModelStatus, record["status"])
        return status, create_instance(NetworkConfig, record["config"]), record["plugin"]
    except (OSError, ValueError, KeyError, TypeError) as error:
        raise _create_damage_error(directory, error) from error


def _create_damage_error(directory: Path, cause: Exception) -> InputError:
    return InputError(
        f"{directory}: the installed model is damaged ({cause}). Delete this directory, and fetch it again"
    )
