"""Export a result to a file, in the format that the file's suffix selects."""

import sys
from collections.abc import Iterable
from contextlib import nullcontext
from pathlib import Path
from typing import Any

from lmstudio.core import plugins
from lmstudio.core.errors import InputError, OptionError
from lmstudio.core.files import PathLike, atomic_write, require_not_input, require_writable
from lmstudio.core.progress import Progress, ignore_progress

KENLM_SUFFIXES = (".klm", ".binary", ".bin")
# The formats that hold one back-off model, to which a mixture is flattened.
FLAT_FORMATS = ("arpa", "arpa.gz", "klm")
STANDARD_OUTPUT = Path("-")

# Types are matched by name because matplotlib is slow to import.
_KIND_BY_TYPE_NAME = {"DataFrame": "table", "Figure": "chart"}


def get_exporters(subject: Any) -> dict[str, str]:
    """Map each suffix to which `subject`, a result or its class, can be exported to the exporter's name.

    A result class declares its `export_kind`. A class with a `table()` method also supports the table
    formats.
    """
    cls = subject if isinstance(subject, type) else type(subject)
    kinds = [_KIND_BY_TYPE_NAME.get(cls.__name__) or getattr(cls, "export_kind", "")]
    if hasattr(cls, "table"):
        kinds.append("table")
    exporters: dict[str, str] = {}
    for kind in kinds:
        for name in plugins.list_plugins("exporters"):
            if name.startswith(f"{kind}."):
                exporters.setdefault(name.removeprefix(kind), name)
    return exporters


def get_file_format(exporter_name: str) -> str:
    """Return the suffix of `exporter_name` without its dot, and "klm" for any suffix of a KenLM binary."""
    suffix = exporter_name.partition(".")[2]
    return "klm" if f".{suffix}" in KENLM_SUFFIXES else suffix


def validate_export_path(
    subject: Any, path: PathLike, inputs: Iterable[PathLike] = (), quantize: int | None = None
) -> str:
    """Check that `subject` can be written to `path`, and return the exporter's name.

    `subject` may be a class, so that an invalid path is rejected before the result is computed. `path` must
    not be one of `inputs`, and must be a KenLM binary if `quantize` is set.
    """
    path, exporters = Path(path), get_exporters(subject)
    if quantize is not None and path.suffix.lower() not in KENLM_SUFFIXES:
        raise OptionError(f"`quantize` needs a KenLM binary ({', '.join(KENLM_SUFFIXES)}), not {path}")
    if path == STANDARD_OUTPUT and ".arpa" in exporters:
        return exporters[".arpa"]
    matching_suffixes = [suffix for suffix in exporters if path.name.lower().endswith(suffix)]
    if not matching_suffixes:
        raise OptionError(f"{path}: the suffix picks the format, and must be one of {', '.join(exporters)}")
    if not path.parent.is_dir():
        raise InputError(f"{path}: cannot write: the directory {path.parent} does not exist")
    require_not_input(path, inputs)
    require_writable(path)
    return exporters[max(matching_suffixes, key=len)]


def export(
    subject: Any,
    path: PathLike,
    *,
    inputs: Iterable[PathLike] = (),
    quantize: int | None = None,
    progress: Progress = ignore_progress,
) -> None:
    """Write `subject` to `path` atomically: a model, a clustering, a scored text, a table or a chart.

    Raise an error if `path` is one of `inputs`, or a file from which `subject` was computed. `quantize`
    is the number of bits for each value of a KenLM binary. A `path` of `-` writes ARPA to standard output.
    """
    name = validate_export_path(subject, path, [*inputs, *getattr(subject, "input_files", ())], quantize)
    subject = getattr(subject, "exported", subject)
    if name.startswith("table.") and hasattr(subject, "table"):
        use_typed_table = name == "table.xlsx" and hasattr(subject, "workbook_table")
        subject = subject.workbook_table() if use_typed_table else subject.table()
    write = plugins.load_plugin("exporters", name)
    with (
        nullcontext(sys.stdout.buffer) if Path(path) == STANDARD_OUTPUT else atomic_write(Path(path)) as file
    ):
        write(subject, file, progress, **({} if quantize is None else {"quantize": quantize}))
