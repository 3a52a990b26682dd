"""Exports the native .lmmodel and .lmtopics formats."""

from typing import BinaryIO

from lmstudio.core.progress import Progress
from lmstudio.core.serialization import container


def write_model(model: object, file: BinaryIO, progress: Progress) -> None:
    container.write_container(file, "lmmodel", model, progress)


def write_topics(topics: object, file: BinaryIO, progress: Progress) -> None:
    """Write only the model of `topics`, so that the file contains no document text."""
    container.write_container(file, "lmtopics", getattr(topics, "model", topics), progress)
