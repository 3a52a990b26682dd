"""Create a corpus from files, directories, a data frame or strings."""

from collections.abc import Iterable
from dataclasses import replace
from importlib.resources import files as resource_files
from pathlib import Path
from typing import Any

from lmstudio.core.corpus.corpus import Corpus
from lmstudio.core.errors import OptionError
from lmstudio.core.options import expand_signature
from lmstudio.core.progress import Progress, ignore_progress
from lmstudio.core.text.cells import Frame
from lmstudio.core.text.file_options import FileOptions
from lmstudio.core.text.pipeline import Paths, read_corpus, read_texts
from lmstudio.core.tokenization.options import TokenOptions


@expand_signature(TokenOptions, FileOptions)
def read(paths: Paths | Frame, *, progress: Progress = ignore_progress, **options: Any) -> Corpus:
    """Read files, directories and zip archives, `-` for standard input, or a pandas or polars frame.

    A file that cannot be read is listed in the corpus's `skipped`. An error is raised only if a path does
    not exist, or if no file could be read.
    """
    return read_corpus(paths, progress=progress, **options)


@expand_signature(TokenOptions, FileOptions)
def from_texts(
    texts: Iterable[str | None],
    labels: Iterable[object] | None = None,
    *,
    name: str = "text",
    progress: Progress = ignore_progress,
    **options: Any,
) -> Corpus:
    """Create a corpus with one document for each of `texts`. A single string is one document."""
    return read_texts(texts, labels, name=name, progress=progress, **options)


@expand_signature(TokenOptions, FileOptions)
def sample(language: str = "english", *, progress: Progress = ignore_progress, **options: Any) -> Corpus:
    """Read the built-in sample, in English or Hebrew. It is model-written and model-labelled."""
    if language not in ("english", "hebrew"):
        raise OptionError(f"the sample is in english or hebrew, not {language!r}")
    directory = Path(str(resource_files("lmstudio_resources"))) / "sample" / language
    corpus = read(directory, progress=progress, **options)
    return replace(corpus, name=f"{language.capitalize()} sample (model-written)")
