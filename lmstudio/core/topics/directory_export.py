"""Copies the documents of a clustering into one directory per topic."""

import os
import re
import shutil
from itertools import count
from pathlib import Path, PurePosixPath

from lmstudio.core.errors import InputError, translate_os_errors
from lmstudio.core.files import PathLike, create_staging_directory, find_abandoned_staging_directories
from lmstudio.core.progress import Progress, ignore_progress
from lmstudio.core.topics.clustering import Clustering

_UNASSIGNED_DIRECTORY = "no topic"
_MAX_NAME_BYTES = 160
_UNSAFE_CHARACTERS = re.compile(r'[\x00-\x1f<>:"/\\|?*]')
_RESERVED_NAMES = re.compile(r"(con|prn|aux|nul|com\d|lpt\d)(\.|$)", re.IGNORECASE)


def validate_output_directory(output_directory: PathLike) -> None:
    """Raise InputError unless `output_directory` is empty or can be created."""
    output_directory = Path(output_directory)
    with translate_os_errors(output_directory, "write"):
        if output_directory.exists() and (
            not output_directory.is_dir()
            or {*output_directory.iterdir()} - {*find_abandoned_staging_directories(output_directory)}
        ):
            raise InputError(
                f"{output_directory}: the path exists and is not an empty folder. Name a new folder"
            )
        if not output_directory.parent.is_dir():
            raise InputError(
                f"{output_directory}: cannot write: the folder {output_directory.parent} does not exist"
            )


def find_unused_directory(parent: Path) -> Path:
    """Return the first of "Topics", "Topics (2)", ... that does not exist in `parent`."""
    names = ("Topics" if number == 1 else f"Topics ({number})" for number in count(1))
    return next(parent / name for name in names if not (parent / name).exists())


def copy_into_folders(
    clustering: Clustering, folder: PathLike, *, progress: Progress = ignore_progress
) -> int:
    """Copy the documents into `folder`, which must be new or empty, and return the number of files.

    A document that is a whole file is copied. A row, a passage, an archive member, or a document whose file
    is missing is written as text. A failure or cancellation leaves `folder` unchanged.
    """
    validate_output_directory(folder)
    target = Path(folder).resolve()
    is_new = not target.exists()
    with translate_os_errors(Path(folder), "write"):
        try:
            with create_staging_directory(target) as staging:
                _write_documents(staging, clustering, progress)
                for topic_directory in list(staging.iterdir()):
                    topic_directory.rename(target / topic_directory.name)
        finally:
            if is_new and target.is_dir() and not any(target.iterdir()):
                target.rmdir()
    return len(clustering.assignments)


def _write_documents(staging: Path, clustering: Clustering, progress: Progress) -> None:
    corpus, digits = clustering.corpus, len(str(max(topic.id for topic in clustering.topics)))
    directory_names = [
        _sanitize_file_name(f"{topic.id:0{digits}} {topic.name}") for topic in clustering.topics
    ] + [_UNASSIGNED_DIRECTORY]
    files = corpus.files.select("file", "path", "members").iter_rows()
    source_paths = {file: Path(os.fsdecode(path)) for file, path, members in files if not members}
    used_paths: set[str] = set()
    for row, (name, text, file, part) in enumerate(
        corpus.documents.select("id", "text", "file", "part").iter_rows()
    ):
        progress("Copying documents", row / len(clustering.assignments))
        source = source_paths.get(file) if part is None else None
        source = source if source and source.is_file() else None
        # The id includes the subdirectory, which distinguishes sport/001.txt from tech/001.txt.
        file_name = PurePosixPath(_sanitize_file_name(name if source else name.removesuffix(".txt") + ".txt"))
        topic_directory = staging / directory_names[clustering.assignments[row]]
        output_path = topic_directory / file_name
        if str(output_path).casefold() in used_paths:
            output_path = topic_directory / f"{file_name.stem} ({row + 1}){file_name.suffix}"
        used_paths.add(str(output_path).casefold())
        topic_directory.mkdir(exist_ok=True)
        with output_path.open("xb") as output:
            if source is None:
                output.write(text.encode())
            else:
                with translate_os_errors(source, "copy"), source.open("rb") as original:
                    shutil.copyfileobj(original, output)


def _sanitize_file_name(name: str) -> str:
    """Return `name` made valid on all common file systems. A long name is truncated in the middle."""
    encoded = _UNSAFE_CHARACTERS.sub("_", name).strip(". ").encode()
    if len(encoded) > _MAX_NAME_BYTES:
        encoded = encoded[: _MAX_NAME_BYTES // 2] + b"~" + encoded[-_MAX_NAME_BYTES // 2 :]
    name = encoded.decode(errors="ignore")
    return name if name and not _RESERVED_NAMES.match(name) else f"_{name}"
