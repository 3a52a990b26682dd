"""List, install and open pretrained language models. Only `fetch_model` uses the network."""

from pathlib import Path

from lmstudio.core.files import PathLike
from lmstudio.core.neural import registry
from lmstudio.core.neural.pretrained_model import PretrainedModel
from lmstudio.core.neural.registry import ModelStatus
from lmstudio.core.progress import Progress, ignore_progress


def list_models() -> list[ModelStatus]:
    """Return the pretrained models that can be requested by name, whether installed or not."""
    return registry.list_models()


def fetch_model(name: PathLike, *, progress: Progress = ignore_progress) -> PretrainedModel:
    """Install and return the pretrained model `name`: a listed name, a hub id or a directory."""
    return PretrainedModel.from_status(registry.install_model(name, progress))


def find_pretrained_model(name: PathLike, progress: Progress = ignore_progress) -> PretrainedModel | None:
    """Return the pretrained model with the name or directory `name`, or None if there is none.

    Nothing is downloaded: a listed model that is not installed raises MissingModelError.
    """
    if Path(name, "config.json").is_file():
        return fetch_model(name, progress=progress)
    status = registry.find_model(name)
    return PretrainedModel.from_status(status) if status else None
