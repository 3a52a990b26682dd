"""Load a language model from a file of any supported format."""

__lazy_modules__ = [
    "lmstudio.api.pretrained",
    "lmstudio.core.ngram.formats.arpa_reader",
    "lmstudio.core.ngram.formats.kenlm_model",
]

from pathlib import Path

from lmstudio.api.pretrained import find_pretrained_model
from lmstudio.core.errors import translate_os_errors
from lmstudio.core.files import PathLike
from lmstudio.core.models.language_model import LanguageModel
from lmstudio.core.ngram.formats.arpa_reader import read_arpa
from lmstudio.core.ngram.formats.kenlm_model import read_kenlm
from lmstudio.core.ngram.mixture_weights import Mixed
from lmstudio.core.progress import Progress, ignore_progress
from lmstudio.core.serialization import container
from lmstudio.core.text.file_types import KENLM_SIGNATURE

ModelSource = LanguageModel | Mixed | PathLike


def load_model(path: PathLike, progress: Progress = ignore_progress) -> LanguageModel:
    """Load `path`: a .lmmodel file or, with any suffix, a KenLM binary or a plain or gzipped ARPA file.

    It may also be the name of an installed pretrained model, such as gpt2, or a checkpoint's directory.
    """
    path = Path(path)
    if not path.is_file() and (pretrained_model := find_pretrained_model(path, progress)):
        return pretrained_model
    with translate_os_errors(path, "open"), path.open("rb") as file:
        signature = file.read(len(KENLM_SIGNATURE))
    if signature == KENLM_SIGNATURE:
        return read_kenlm(path)
    if not (signature.startswith(b"PK") or path.suffix.lower() == ".lmmodel"):
        return read_arpa(path, progress)
    return container.load_container(path, "lmmodel", LanguageModel, progress, memory_map=True)  # type: ignore[type-abstract]


def as_model(model: ModelSource, progress: Progress = ignore_progress) -> LanguageModel:
    """Return `model` as a `LanguageModel`, loading it if it is a path."""
    source = model.model if isinstance(model, Mixed) else model
    if not isinstance(source, LanguageModel):
        return load_model(source, progress)
    source.require_unmodified()
    return source
