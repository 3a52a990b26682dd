"""The container of all native files: a zip of one JSON manifest, NumPy arrays and Arrow tables.

It holds any `@stored` dataclass. Nothing is pickled, the zip's checksums detect corruption, and each object
is checked against its annotations and its `validate` method before a kernel uses it.
"""

import json
import os
import zipfile
from pathlib import Path
from typing import BinaryIO

import polars as pl

from lmstudio.core.errors import Cancelled, InputError, translate_os_errors
from lmstudio.core.progress import Progress, ignore_progress
from lmstudio.core.runtime.memory_mapping import open_for_mapping
from lmstudio.core.runtime.threads import map_parallel
from lmstudio.core.serialization import members
from lmstudio.core.serialization.manifest import ManifestReader, ManifestWriter, NewerFormatError
from lmstudio.core.serialization.mapped_file import MappedFile, require_unmodified_files
from lmstudio.core.serialization.migrations import FORMAT_VERSION

_MANIFEST_NAME = "manifest.json"
# A smaller file is read in milliseconds, and later changes to it then cannot affect the model.
MIN_MAPPED_BYTES = 8 << 20


def write_container(
    file: BinaryIO, format_name: str, root: object, progress: Progress = ignore_progress
) -> None:
    """Write `root` and the objects that it references to `file`. A shared object is stored once."""
    require_unmodified_files(root)
    writer = ManifestWriter()
    manifest = {"format": format_name, "version": FORMAT_VERSION, "root": writer.encode(root)}
    manifest["objects"] = writer.objects
    with zipfile.ZipFile(file, "w") as archive:
        archive.writestr(zipfile.ZipInfo(_MANIFEST_NAME), json.dumps(manifest))
        for index, (name, member) in enumerate(writer.members.items()):
            for _ in members.write_member(archive, name, member):
                progress("Saving", index / len(writer.members))


def load_container[Loaded](
    path: Path,
    format_name: str,
    root_type: type[Loaded],
    progress: Progress = ignore_progress,
    *,
    memory_map: bool = False,
) -> Loaded:
    """Load the `root_type` object from the `format_name` file at `path`, or raise InputError.

    With `memory_map`, the arrays of a large file stay on disk, and the file is revalidated only if it has
    changed.
    """
    with translate_os_errors(path, "open"), open_for_mapping(path) as file:
        should_map = memory_map and os.fstat(file.fileno()).st_size >= MIN_MAPPED_BYTES
        return read_container(
            file, str(path), format_name, root_type, progress, MappedFile(file, path) if should_map else None
        )


def read_container[Loaded](
    file: BinaryIO,
    name: str,
    format_name: str,
    root_type: type[Loaded],
    progress: Progress = ignore_progress,
    mapped_file: MappedFile | None = None,
) -> Loaded:
    """Read the `root_type` object from the open `file`. Error messages refer to the file as `name`."""
    try:
        with zipfile.ZipFile(file) as archive:
            manifest = json.loads(members.open_member(archive, _MANIFEST_NAME).read())
            if (actual_format := manifest["format"]) != format_name:
                raise InputError(f"the format is .{actual_format!s:.20}, not .{format_name}")
            if manifest["version"] > FORMAT_VERSION:
                raise NewerFormatError(
                    f"format {manifest['version']}; this version reads up to {FORMAT_VERSION}"
                )
            names = [member_name for member_name in archive.namelist() if member_name != _MANIFEST_NAME]
            contents = map_parallel(
                lambda member_name: members.read_member(archive, member_name, mapped_file),
                names,
                progress,
                "Opening",
            )
            reader = ManifestReader(dict(zip(names, contents, strict=True)))
        needs_validation = mapped_file is None or not mapped_file.was_validated()
        if mapped_file and needs_validation:
            mapped_file.verify_checksums(progress)
        root = reader.build_root(manifest, validate=needs_validation)
        if not isinstance(root, root_type):
            raise ValueError(f"the root object is a {type(root).__name__}, expected {root_type.__name__}")
    except NewerFormatError as format_error:
        raise InputError(
            f"{name}: the file was saved by a newer lmstudio ({format_error}). Upgrade lmstudio to open it"
        ) from None
    except InputError as input_error:
        raise InputError(f"{name}: {input_error}") from None
    except Cancelled, MemoryError:
        raise
    except (Exception, pl.exceptions.PanicException) as error:
        # The zip, JSON, NumPy and Arrow parsers raise different exceptions, which all indicate corruption.
        detail = " ".join(str(error).split())[:120]
        raise InputError(f"{name}: damaged, or not a .{format_name} file ({detail})") from error
    if mapped_file and needs_validation:
        mapped_file.mark_validated()
    return root
