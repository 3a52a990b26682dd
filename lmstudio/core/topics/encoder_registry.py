"""Finds, installs and opens sentence encoders, and caches the vectors of recent corpora."""

import hashlib
import os
import re
from contextlib import suppress
from dataclasses import dataclass
from functools import lru_cache
from pathlib import Path

import polars as pl

from lmstudio.core import plugins
from lmstudio.core.arrays import FloatArray
from lmstudio.core.downloads import install_directory
from lmstudio.core.errors import Cancelled, InputError, LmstudioError, OptionError
from lmstudio.core.files import PathLike, get_user_directories
from lmstudio.core.progress import Progress, ignore_progress
from lmstudio.core.serialization.stored_names import serialized
from lmstudio.core.tokenization.languages import LANGUAGES
from lmstudio.core.topics.sentence_encoder import EncoderPlugin, SentenceEncoder

# The name of the plugin that imports an encoder from a user's directory.
_DIRECTORY_PLUGIN = "folder"
_VECTOR_CACHE_SIZE = 4
_vector_cache: dict[tuple[Path, bytes], FloatArray] = {}


@serialized("name revision description download_size languages")
@dataclass(frozen=True)
class EncoderStatus:
    """The identity and installation state of an encoder.

    `download_size` is in bytes, and 0 if the encoder cannot be downloaded. `languages` has the BCP 47 tags
    that its publisher lists.
    """

    name: str
    revision: str
    description: str = ""
    download_size: int = 0
    languages: tuple[str, ...] = ()

    def supports_language(self, language: str) -> bool:
        """Return whether the publisher lists `language`, a name such as "hebrew", in any regional variant."""
        codes = {tag.partition("-")[0].lower() for tag in self.languages}
        # Bokmål is the usual written form of the macrolanguage Norwegian.
        return LANGUAGES.get(language) in {"no" if code == "nb" else code for code in codes}

    @property
    def directory(self) -> Path:
        return get_encoder_directory() / re.sub(r"\W", "_", self.revision)

    @property
    def installed(self) -> bool:
        return self.directory.is_dir()

    @property
    def size_text(self) -> str:
        return f"{self.download_size / 1e6:,.0f} MB"


class MissingEncoderError(LmstudioError):
    """The encoder `status` is required but not installed."""

    def __init__(self, status: EncoderStatus) -> None:
        fetch_argument = (
            f"{status.name} ({status.size_text})" if status.download_size else "with the encoder's folder"
        )
        super().__init__(
            f"the sentence encoder {status.name!r}, revision {status.revision:.8}, is required but not "
            f"installed. Run lmstudio encoders --fetch {fetch_argument}"
        )
        self.status = status


def list_encoders() -> list[EncoderStatus]:
    """Return the status of every named encoder plugin, installed or not."""
    statuses = []
    for name in _list_plugin_names():
        with suppress(plugins.PluginError):
            statuses.append(_build_status(*_load_plugin(name)))
    return statuses


def get_encoder_directory() -> Path:
    """Return the directory that has a subdirectory for each installed revision."""
    return Path(os.environ.get("LMSTUDIO_ENCODERS") or get_user_directories().user_data_path / "encoders")


def install_encoder(name: PathLike, *, progress: Progress = ignore_progress) -> EncoderStatus:
    """Download the encoder `name`, or import it from that directory, unless it is installed.

    A failure leaves no files.
    """
    name, plugin = _load_plugin(os.fspath(name))
    status = _build_status(name, plugin)
    if not status.installed:
        install_directory(status.directory, lambda directory: plugin.fetch(directory, progress))
    return status


def resolve_encoder(name: str, progress: Progress = ignore_progress) -> EncoderStatus:
    """Return the installed encoder for `name`, a plugin name or a directory. Nothing is downloaded."""
    status = next(
        (candidate for candidate in list_encoders() if candidate.name == name), None
    ) or install_encoder(name, progress=progress)
    if not status.installed:
        raise MissingEncoderError(status)
    return status


def find_encoder_by_revision(name: str, revision: str) -> EncoderStatus:
    """Return the status of the encoder that a saved result identifies by `name` and `revision`."""
    by_revision = {status.revision: status for status in list_encoders()}
    return by_revision.get(revision, EncoderStatus(name, revision))


def load_encoder(status: EncoderStatus) -> SentenceEncoder:
    """Open the encoder `status`. Raise MissingEncoderError if it is not installed."""
    if not status.installed:
        raise MissingEncoderError(status)
    return _open_encoder(status.name if status.description else _DIRECTORY_PLUGIN, status.directory)


def encode_texts(texts: pl.Series, status: EncoderStatus, progress: Progress = ignore_progress) -> FloatArray:
    """Return a vector for each of `texts`. Recent corpora are cached in memory, never on disk."""
    distinct = texts.unique().sort()
    key = status.directory, hashlib.sha256(distinct.hash().to_numpy().tobytes()).digest()
    vectors = _vector_cache.pop(key, None)
    if vectors is None:
        progress("Opening the encoder", 0)
        vectors = load_encoder(status).encode(distinct.to_list(), progress)
    if len(texts) > 1:
        _vector_cache[key] = vectors
    for oldest in list(_vector_cache)[:-_VECTOR_CACHE_SIZE]:
        _vector_cache.pop(oldest, None)
    return vectors.take(distinct.search_sorted(texts).to_numpy(), axis=0)


@lru_cache(2)
def _open_encoder(plugin_name: str, directory: Path) -> SentenceEncoder:
    try:
        encoder: SentenceEncoder = plugins.load_plugin("encoders", plugin_name).open(directory)
    except Cancelled, LmstudioError, MemoryError:
        raise
    except Exception as error:
        raise InputError(
            f"{directory}: cannot open the encoder ({error}). "
            "Delete the folder and fetch the encoder again, or use `encoder=none`"
        ) from error
    return encoder


def _list_plugin_names() -> list[str]:
    return [name for name in plugins.list_plugins("encoders") if name != _DIRECTORY_PLUGIN]


def _load_plugin(name: str) -> tuple[str, EncoderPlugin]:
    if name in _list_plugin_names():
        return name, plugins.load_plugin("encoders", name)
    if not (name and Path(name).is_dir()):
        raise OptionError(
            f"the encoder {name!r} is not a folder, and none of: {', '.join(_list_plugin_names())}"
        )
    directory = Path(name).resolve()
    return directory.name, plugins.load_plugin("encoders", _DIRECTORY_PLUGIN)(directory)


def _build_status(name: str, plugin: EncoderPlugin) -> EncoderStatus:
    languages = tuple(getattr(plugin, "languages", ()))
    return EncoderStatus(name, plugin.revision, plugin.description, plugin.download_size, languages)
