"""List and install sentence encoders. Only `fetch` uses the network."""

from pathlib import Path

from lmstudio.core.files import PathLike
from lmstudio.core.progress import Progress, ignore_progress
from lmstudio.core.topics.encoder_registry import (
    EncoderStatus,
    get_encoder_directory,
    install_encoder,
    list_encoders,
)


def encoder_home() -> Path:
    """Return the directory that has a subdirectory for each installed revision."""
    return get_encoder_directory()


def encoders() -> list[EncoderStatus]:
    """Return the encoders that can be requested by name, whether installed or not."""
    return list_encoders()


def fetch(name: PathLike, *, progress: Progress = ignore_progress) -> EncoderStatus:
    """Install the encoder `name`, by download or from a directory. A failure leaves nothing behind."""
    return install_encoder(name, progress=progress)
