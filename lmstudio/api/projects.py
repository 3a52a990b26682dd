"""Save and load project files, which hold a whole workspace and do not depend on its source files."""

from pathlib import Path

from lmstudio.core.coding.coding import Coding
from lmstudio.core.corpus.corpus import Corpus
from lmstudio.core.errors import InputError
from lmstudio.core.files import PathLike, atomic_write
from lmstudio.core.models.language_model import LanguageModel
from lmstudio.core.progress import Progress, ignore_progress
from lmstudio.core.project import ItemKind, Project
from lmstudio.core.serialization import container
from lmstudio.core.topics.clustering import Clustering
from lmstudio.core.topics.topic_model import TopicModel

_FORMAT = "lmproject"
_TYPES_BY_KIND: dict[ItemKind, tuple[type, ...]] = {
    "corpus": (Corpus,),
    "model": (LanguageModel,),
    "clustering": (Clustering, TopicModel),
    "coding": (Coding,),
}


def save_project(project: Project, path: PathLike, *, progress: Progress = ignore_progress) -> None:
    """Write `project` to `path` atomically. A value that several items share is stored once."""
    _validate_item_types(project, f"{path}: cannot be saved")
    with atomic_write(Path(path)) as file:
        container.write_container(file, _FORMAT, project, progress)


def open_project(path: PathLike, *, progress: Progress = ignore_progress) -> Project:
    """Load the project at `path`.

    Each of its `items` has a `kind`, a `name`, and a `value` that the other functions accept.
    """
    project = container.load_container(Path(path), _FORMAT, Project, progress)
    _validate_item_types(project, f"{path}: damaged")
    return project


def _validate_item_types(project: Project, error_prefix: str) -> None:
    for item in project.items:
        if not isinstance(item.value, _TYPES_BY_KIND.get(item.kind, ())):
            raise InputError(
                f"{error_prefix}: the {item.kind} {item.name!r:.60} has type {type(item.value).__name__}"
            )
