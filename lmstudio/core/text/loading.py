"""Run the reader plugins over files and collect their documents. A file that fails is skipped."""

__lazy_modules__ = [
    "lmstudio.core.corpus.corpus",
    "lmstudio.core.text.batching",
    "lmstudio.core.text.table_shapes",
]

import mimetypes
import os
from collections import Counter
from collections.abc import Callable, Iterator, Sequence
from contextlib import ExitStack, closing, suppress
from dataclasses import dataclass
from functools import cache, partial
from pathlib import Path
from typing import cast

import polars as pl

from lmstudio.core import plugins
from lmstudio.core.corpus.corpus import FILES_SCHEMA
from lmstudio.core.errors import Cancelled, InputError, LmstudioError
from lmstudio.core.files import PathLike
from lmstudio.core.messages import format_count
from lmstudio.core.progress import Progress, ignore_progress
from lmstudio.core.text import limits
from lmstudio.core.text.ambiguity import AmbiguousInputError
from lmstudio.core.text.batching import BatchBuilder, FileBuffer
from lmstudio.core.text.decoding import NotTextError, create_encoding_previews
from lmstudio.core.text.discovery import (
    READ_ERRORS,
    InputFile,
    NeighborReader,
    convert_read_error,
    find_files,
)
from lmstudio.core.text.file_options import FileOptions
from lmstudio.core.text.file_types import NON_CORPUS_MESSAGES, detect_content_type
from lmstudio.core.text.raw_file import Content, RawFile, Reader
from lmstudio.core.text.table_shapes import TableShapeChecker

_MEDIA_SUFFIXES = {
    suffix[1:]
    for suffix, mime_type in mimetypes.types_map.items()
    if mime_type.startswith(("image/", "audio/", "video/"))
}
_UNSUPPORTED_FORMAT_MESSAGES = {
    **dict.fromkeys(("tar", "tgz", "7z", "rar"), "the file is an archive other than zip. Extract it first"),
    "doc": "the file is in Word's legacy format. Save it as .docx",
    **dict.fromkeys(("ppt", "pps", "odp"), "the presentation's format is not supported. Save it as .pptx"),
}
# The text and label columns are inferred from a table's first slice.
_MIN_SLICE_ROWS = 100


@dataclass(frozen=True)
class DocumentBatch:
    """The untokenized tables of one shard, with an error for each skipped file.

    `is_truncated` is true if the last document is a text that continues in the next batch.
    """

    documents: pl.DataFrame
    metadata: pl.DataFrame
    files: pl.DataFrame
    errors: list[LmstudioError]
    is_truncated: bool = False


def load_documents(
    files: Sequence[InputFile],
    file_names: pl.DataFrame,
    options: FileOptions,
    progress: Progress,
    *,
    is_single_file: bool,
    batch_bytes: int | None = None,
    find_split_offset: Callable[[str, bool], int] = lambda *_: 0,
) -> Iterator[DocumentBatch]:
    """Yield the documents of `files` in batches of about `batch_bytes`, or in one batch if that is None.

    `file_names` has the `file` and `folder` of each file. `is_single_file` is true if the corpus has no
    other file. A text longer than a batch is split at the offset that `find_split_offset` returns.
    """
    readable_files = [
        file for file in files if not file.error and (batch_bytes or file.size <= limits.MAX_FILE_BYTES)
    ]
    if not batch_bytes:
        limits.check_total_size(sum(file.size for file in readable_files if file.suffix in ("", "txt")))
    completed_bytes, total_bytes = 0, sum(file.size for file in readable_files) + 1
    builder, flushed_file_count = BatchBuilder(), 0
    file_records: list[dict[str, object]] = []
    errors: list[LmstudioError] = []
    neighbors, shapes = NeighborReader(files), TableShapeChecker(options)

    def report_progress(stage: str, fraction: float | None = None, partial: object = None) -> None:
        progress(stage, min((completed_bytes + file.bytes_read) / total_bytes, 1))

    def flush_batch(is_truncated: bool) -> DocumentBatch:
        nonlocal builder, flushed_file_count, file_records, errors
        shapes.check_batch(builder, dict(enumerate(file_records, flushed_file_count)))
        names = file_names.slice(flushed_file_count, len(file_records))["file", "folder"]
        file_table = pl.DataFrame(file_records, FILES_SCHEMA).with_columns(*names)
        batch = DocumentBatch(
            *builder.build_tables(file_names, is_single_file), file_table, errors, is_truncated
        )
        flushed_file_count += len(file_records)
        builder, file_records, errors = BatchBuilder(), [], []
        return batch

    for file_index, file in enumerate(files):
        report_progress("Reading files")
        raw = RawFile(file.suffix, b"", options, report_progress, read_neighbor=partial(neighbors.read, file))
        buffer = FileBuffer(file_index, raw)
        skip_reason, flush_threshold = None, batch_bytes or 0
        try:
            if not (batch_bytes or file.error):
                limits.check_file_size(file.size)
            contents = run_reader(file, raw, reject_counts=not options.text_column)
            for content in _slice_contents(contents, batch_bytes) if batch_bytes else contents:
                if batch_bytes and builder.size + buffer.size >= flush_threshold:
                    buffer.flush_prefix(builder, find_split_offset)
                    if builder.size:
                        yield flush_batch(is_truncated=buffer.is_partly_flushed and not buffer.table)
                    # Doubling keeps the search linear in a text that has no split offset.
                    flush_threshold = max(batch_bytes, 2 * buffer.size)
                buffer.append(content)
                builder.check_limits(buffer.size)
            buffer.flush(builder)
        except LmstudioError as error:
            if buffer.is_partly_flushed:
                raise prefix_error(file_names[file_index, "file"], error) from None
            errors.append(error.with_traceback(None))
            skip_reason = str(error)
        file_records.append(_create_file_record(file, raw, buffer, skip_reason))
        completed_bytes += file.size
    yield flush_batch(is_truncated=False)


def _slice_contents(contents: Iterator[Content], batch_bytes: int) -> Iterator[Content]:
    """Yield slices of about `batch_bytes / 4`, which bounds how far a batch exceeds `batch_bytes`."""
    for content in contents:
        if isinstance(content, str):
            length = batch_bytes // 4 + 1
            yield from (content[start : start + length] for start in range(0, len(content), length))
        elif isinstance(content, pl.DataFrame) and content.height:
            row_count = content.height * batch_bytes // int(4 * content.estimated_size() + 1)
            yield from content.iter_slices(max(row_count, _MIN_SLICE_ROWS))
        else:
            yield content


def _create_file_record(
    file: InputFile, raw: RawFile, buffer: FileBuffer, skip_reason: str | None
) -> dict[str, object]:
    """Return the row of `Corpus.files` for `file`."""
    notes = [file.note] if file.note else []
    notes += (raw.decoder.notes if raw.decoder and not skip_reason else []) + raw.notes
    if buffer.html_cell_count:
        notes.append(f"HTML tags in {format_count(buffer.html_cell_count, 'cell')} left out")
    return {
        "path": os.fsencode(file.path),
        "members": list(file.members) or None,
        "encoding": raw.decoder.encoding if raw.decoder else None,
        "columns": buffer.column_names,
        "text_column": buffer.table and buffer.table.text_column,
        "label_column": buffer.table and buffer.table.label_column,
        "note": "; ".join(dict.fromkeys(notes)) if notes else None,
        "reason": skip_reason,
        **{name: value for name, value in raw.properties.items() if name in FILES_SCHEMA},
    }


def run_reader(
    file: InputFile,
    raw: RawFile,
    reader: Reader | None = None,
    *,
    unbuffered: bool = False,
    reject_counts: bool = True,
) -> Iterator[Content]:
    """Yield the output of `reader`, by default the plugin for the file's suffix or else that for `txt`."""
    if file.error:
        raise file.error
    raw.name, raw.path = file.parts[-1], file.path if file.is_seekable else None
    if raw.suffix in _MEDIA_SUFFIXES and not _has_reader(raw.suffix):
        raise NotTextError
    try:
        with closing(file.read_blocks(raw.progress, unbuffered)) as blocks:
            raw.head, raw.remaining_blocks = next(blocks, b""), blocks
            if (kind := detect_content_type(raw.head)) in NON_CORPUS_MESSAGES and (
                reject_counts or kind != "counts"
            ):
                raise InputError(NON_CORPUS_MESSAGES[kind])
            if raw.head:
                content = (reader or _load_reader(raw.suffix if _has_reader(raw.suffix) else "txt"))(raw)
                yield from [content] if isinstance(content, Content) else content
    except NotTextError as error:
        message = _UNSUPPORTED_FORMAT_MESSAGES.get(raw.suffix)
        raise InputError(message) if message else error from None
    except Cancelled, MemoryError, LmstudioError:
        raise
    except (Exception, pl.exceptions.PanicException) as error:
        # A reader plugin may raise any exception on malformed input.
        raise convert_read_error(error) from None
    finally:
        raw.head = b""


@cache
def _has_reader(suffix: str) -> bool:
    return suffix in plugins.list_plugins("readers")


@cache
def _load_reader(suffix: str) -> Reader:
    return cast(Reader, plugins.load_plugin("readers", suffix))


def read_lines(
    path: PathLike, *, encoding: str | None = None, progress: Progress = ignore_progress
) -> Iterator[pl.Series]:
    """Yield every line of `path`, empty ones included, in blocks. A pipe's lines come as they arrive."""
    file = InputFile.from_path(path)

    def report_progress(stage: str, fraction: float | None = None, partial: object = None) -> None:
        progress("Reading lines", file.bytes_read / file.size if file.size else None)

    raw = RawFile("txt", b"", FileOptions(encoding=encoding), report_progress)
    try:
        for text_block in run_reader(
            file, raw, lambda raw: raw.stretches(lone_returns=False), unbuffered=True, reject_counts=False
        ):
            # The empty second row avoids polars' slow path for a column of one row.
            lines = pl.Series("line", [str(text_block).removesuffix("\n"), ""]).str.split("\n")
            yield lines[0].rename("line")
    except LmstudioError as error:
        raise prefix_error(file.parts[0] if file.is_pipe else path, error) from None


def preview_encodings(
    path: bytes, members: list[str] | None, progress: Progress = ignore_progress
) -> dict[str, str]:
    """Return a sample of a file, decoded in each candidate encoding; empty for a pipe or a missing file.

    `path` and `members` are from the file's row in `Corpus.files`.
    """
    file_path = Path(os.fsdecode(path))
    with ExitStack() as archives:
        for file in find_files(file_path, archives, progress) if file_path.is_file() else []:
            if file.members == tuple(members or ()) and not file.is_pipe:
                with suppress(*READ_ERRORS), closing(file.read_blocks(progress)) as blocks:
                    return create_encoding_previews(
                        next((block for block in blocks if not block.isascii()), b"")
                    )
    return {}


def prefix_error(source_name: object, error: LmstudioError) -> LmstudioError:
    """Return a copy of `error` whose message starts with `source_name`."""
    if isinstance(error, AmbiguousInputError):
        return type(error)(f"{source_name}: {error}", error.choices, error.option, error.labels)
    if isinstance(error, NotTextError):
        return InputError(f"{source_name}: {error}. {_describe_supported_formats()}")
    return type(error)(f"{source_name}: {error}")


def create_no_documents_error(source_name: object, batch: DocumentBatch) -> LmstudioError:
    """Return the error for a `batch` in which every file was skipped."""
    if ambiguities := [error for error in batch.errors if isinstance(error, AmbiguousInputError)]:
        return prefix_error(source_name, ambiguities[0])
    first_file_by_reason = dict(batch.files.select("reason", "file").reverse().rows())
    summaries = [
        f"{first_file_by_reason[reason]}{f' and {count - 1:,} more' * (count > 1)}: {reason}"
        for reason, count in Counter(batch.files["reason"]).most_common(3)
    ]
    return InputError(
        f"{source_name}: no file could be read ({'; '.join(summaries)}). {_describe_supported_formats()}"
    )


def _describe_supported_formats() -> str:
    suffixes = ", ".join(sorted(plugins.list_plugins("readers")))
    return f"Supported formats: plain text, {suffixes}, and the same in zip, gz, bz2, xz or zst"
