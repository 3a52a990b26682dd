"""List the files under a path, including the members of zip archives, in a deterministic order."""

import io
import lzma
import os
import stat
import zipfile
import zlib
from collections.abc import Callable, Generator, Iterable, Iterator, Sequence
from compression import zstd
from contextlib import ExitStack, suppress
from dataclasses import dataclass
from functools import cached_property, partial
from itertools import takewhile
from pathlib import Path
from typing import IO

from lmstudio.core.errors import InputError, LimitError, LmstudioError, translate_os_errors
from lmstudio.core.files import PathLike
from lmstudio.core.messages import decode_system_name
from lmstudio.core.progress import Progress, ignore_progress
from lmstudio.core.text import limits
from lmstudio.core.text.decoding import detect_encoding
from lmstudio.core.text.streams import (
    COMPRESSION_SIGNATURES,
    STANDARD_INPUT,
    PipeReader,
    open_decompressed,
    open_standard_input,
)

BLOCK_BYTES = 1 << 22
# Without the UTF-8 flag, member names are in UTF-8 or in the DOS code page of the source system.
_NAME_ENCODINGS = (
    *("ascii", "utf-8", "cp437", "cp850", "cp852", "cp857", "cp737", "cp862", "cp866", "cp720", "cp874"),
    *("cp932", "cp949", "gb18030", "big5hkscs", "windows-1252", "windows-1251", "windows-1255"),
)
_COMPRESSION_SUFFIXES = ("gz", "bz2", "xz", "zst")
_SYSTEM_FILE_PREFIXES = (".", "~$", "__macosx", "thumbs.db", "desktop.ini")
# The exceptions that the operating system and the decompressors raise for an unreadable file.
READ_ERRORS = (
    OSError,
    EOFError,
    zipfile.BadZipFile,
    zlib.error,
    lzma.LZMAError,
    zstd.ZstdError,
    RuntimeError,
    UnicodeError,
)


@dataclass(slots=True)
class InputFile:
    """A file to read, or the `error` that prevents reading it.

    `parts` are its path components, starting with the input path's name. In a zip, `path` is the outermost
    archive and `members` has the member name at each nesting level.
    """

    parts: tuple[str, ...]
    path: str
    members: tuple[str, ...] = ()
    size: int = 0
    error: LmstudioError | None = None
    opener: Callable[[], IO[bytes]] | None = None
    is_pipe: bool = False
    note: str | None = None
    bytes_read: int = 0  # counted before decompression

    @classmethod
    def from_path(cls, path: PathLike) -> InputFile:
        """Describe the input `path`, where "-" is standard input."""
        if str(path) == STANDARD_INPUT:
            return cls(("standard input",), STANDARD_INPUT, is_pipe=True)
        path = Path(path)
        with translate_os_errors(path, "read"):
            status = path.stat()
        name = decode_system_name(Path(os.path.abspath(path)).name)  # noqa: PTH100 - keeps links
        is_pipe = not (stat.S_ISREG(status.st_mode) or stat.S_ISDIR(status.st_mode))
        return cls((name,), str(path.absolute()), size=status.st_size, is_pipe=is_pipe)

    @property
    def suffix(self) -> str:
        """The lowercase suffix without the dot, ignoring a compression suffix such as .gz."""
        suffixes = self.parts[-1].lower().split(".")[1:]
        if suffixes and suffixes[-1] in _COMPRESSION_SUFFIXES:
            suffixes.pop()
        return suffixes[-1] if suffixes else ""

    @property
    def is_seekable(self) -> bool:
        """Whether `path` itself holds the content: the file is not a member, a pipe or compressed."""
        is_compressed = self.parts[-1].rpartition(".")[2].lower() in _COMPRESSION_SUFFIXES
        return not (self.members or self.is_pipe or is_compressed)

    def open(self) -> IO[bytes]:
        return self.opener() if self.opener else open(self.path, "rb", buffering=0)  # noqa: PTH123 - faster

    def read_blocks(self, progress: Progress, unbuffered: bool = False) -> Generator[bytes]:
        """Yield the decompressed bytes. If `unbuffered`, a pipe does not wait to fill a block."""
        pipe = self.is_pipe and (open_standard_input() if self.path == STANDARD_INPUT else self.open())
        with PipeReader(pipe, progress) if pipe else self.open() as file:
            content = None if pipe or self.size > BLOCK_BYTES else file.read()
            if content is not None and not content.startswith(COMPRESSION_SIGNATURES):
                yield content
                return
            total_bytes, stream = 0, open_decompressed(file if content is None else io.BytesIO(content))
            while block := (stream.read1 if unbuffered and pipe else stream.read)(BLOCK_BYTES):
                if block[-1] > 127:
                    # A block that ends inside a multibyte character would distort encoding detection.
                    block += stream.readline(4096)
                total_bytes += len(block)
                if not pipe:
                    self.bytes_read = file.tell()
                    limits.check_decompressed_size(total_bytes, limits.compute_decompression_limit(self.size))
                progress("Reading files")
                yield block


class NeighborReader:
    """Read one of `files` by its path relative to another, as exports of several files require."""

    def __init__(self, files: Sequence[InputFile]) -> None:
        self._files = files
        self._contents: dict[tuple[str, ...], bytes] = {}

    @cached_property
    def _files_by_parts(self) -> dict[tuple[str, ...], InputFile]:
        return {file.parts: file for file in self._files if not (file.error or file.is_pipe)}

    def read(self, origin: InputFile, relative_path: str) -> bytes:
        """Return the file at `relative_path` from `origin`, or b"" if it is absent or unreadable."""
        *parents, name = relative_path.split("/")
        parts = (*origin.parts[: -1 - len(parents)], name)
        if parts not in self._contents:
            self._contents[parts] = b""
            with suppress(KeyError, *READ_ERRORS):
                self._contents[parts] = b"".join(self._files_by_parts[parts].read_blocks(ignore_progress))
        return self._contents[parts]


def convert_read_error(error: BaseException) -> LmstudioError:
    """Convert `error` to an `LmstudioError` whose message omits the file name."""
    if isinstance(error, LmstudioError):
        return error
    if isinstance(error, OSError) and error.strerror:
        return InputError(f"cannot read: {error.strerror.lower()}")
    return InputError("the file is damaged, or its format does not match its suffix")


def find_files(
    path: Path, archives: ExitStack, progress: Progress, name_encoding: str | None = None
) -> list[InputFile]:
    """List the files under `path`. Zip archives remain open until `archives` is closed."""
    root = InputFile.from_path(path)
    files: list[InputFile] = []
    for entry in _walk_directory(root) if not root.is_pipe and path.is_dir() else [root]:
        remaining_bytes = [limits.compute_decompression_limit(entry.size)]
        for file in (
            _list_zip_members(entry, archives, remaining_bytes, name_encoding) if _is_zip(entry) else [entry]
        ):
            if len(files) % 256 == 0:
                progress("Finding files")
            files.append(file)
            if len(files) > limits.MAX_FILE_COUNT:
                raise LimitError(
                    f"{path} contains more than {limits.MAX_FILE_COUNT:,} files, which is the limit"
                )
    return files


def compute_common_depth(paths: Iterable[tuple[str, ...]]) -> int:
    """Return the number of leading components that all `paths` share."""
    return len(list(takewhile(lambda names: len(set(names)) == 1, zip(*paths, strict=False))))


def infer_directory_labels(files: Sequence[InputFile], has_other_inputs: bool) -> list[str | None]:
    """Return the subdirectory name of each of `files`, below the directories that contain them all.

    If `has_other_inputs`, an input directory without subdirectories is itself the label.
    """
    directories = {file.parts[:-1] for file in files if not file.error}
    depth = compute_common_depth(directories)
    if len(directories) == 1:
        depth = max(depth - 1, 0 if has_other_inputs else 1)
    return [file.parts[depth] if depth < len(file.parts) - 1 else None for file in files]


def _is_zip(file: InputFile) -> bool:
    return not file.error and file.parts[-1].lower().endswith(".zip")


def _get_system_file_error(name: str) -> InputError | None:
    return InputError("hidden or system file") if name.lower().startswith(_SYSTEM_FILE_PREFIXES) else None


def _walk_directory(root: InputFile) -> Iterator[InputFile]:
    # Use an explicit stack, since the directory depth may exceed the recursion limit.
    stack: list[tuple[InputFile, tuple[str, ...] | None]] = [(root, ())]
    while stack:
        current, ancestors = stack.pop()
        if ancestors is None:
            yield current
            continue
        try:
            real_path = os.path.realpath(current.path)
            if real_path in ancestors:
                raise InputError("the path is a link to one of its parent directories")
            with os.scandir(current.path) as listing:
                entries = sorted(listing, key=lambda entry: decode_system_name(entry.name), reverse=True)
        except (OSError, InputError) as error:
            yield InputFile(current.parts, current.path, error=convert_read_error(error))
            continue
        for entry in entries:
            child = InputFile(
                (*current.parts, decode_system_name(entry.name)),
                entry.path,
                error=_get_system_file_error(entry.name),
            )
            stack.append(
                (child, (*ancestors, real_path) if not child.error and _is_directory(entry, child) else None)
            )


def _is_directory(entry: os.DirEntry[str], file: InputFile) -> bool:
    """Return whether `entry` is a directory. If not, set the `size` or the `error` of `file`."""
    try:
        if entry.is_dir():
            return True
        file.size = entry.stat().st_size
        if not entry.is_file():
            file.error = InputError("the path is a device or a pipe, not a file")
    except OSError as error:
        file.error = (
            InputError("the path is a broken link") if entry.is_symlink() else convert_read_error(error)
        )
    return False


def _list_zip_members(
    archive_file: InputFile, archives: ExitStack, remaining_bytes: list[int], name_encoding: str | None
) -> list[InputFile]:
    """List the members of `archive_file` recursively. `remaining_bytes[0]` is the outermost archive's
    remaining decompression budget.
    """
    try:
        if len(archive_file.members) >= limits.MAX_ARCHIVE_DEPTH:
            raise LimitError(f"zips are nested more than {limits.MAX_ARCHIVE_DEPTH} deep, which is the limit")
        if archive_file.members:
            limits.check_file_size(archive_file.size)
        source = (
            io.BytesIO(b"".join(archive_file.read_blocks(ignore_progress)))
            if archive_file.members
            else archive_file.path
        )
        archive = archives.enter_context(zipfile.ZipFile(source))
        members = [member for member in archive.infolist() if not member.is_dir()]
        remaining_bytes[0] -= sum(member.file_size for member in members)
        limits.check_decompressed_size(0, remaining_bytes[0])
        if not members:
            raise InputError("the zip archive is empty")
    except (*READ_ERRORS, LmstudioError) as error:
        return [
            InputFile(
                archive_file.parts, archive_file.path, archive_file.members, error=convert_read_error(error)
            )
        ]
    files, (names, note) = [], _decode_member_names(members, name_encoding)
    for parts, member in sorted(
        zip(map(_split_member_path, names), members, strict=True), key=lambda pair: pair[0]
    ):
        member_error = next(filter(None, map(_get_system_file_error, parts)), None)
        if member.flag_bits & 1:
            member_error = member_error or InputError("the file is password-protected")
        member_path = (*archive_file.members, member.filename)
        file = InputFile(
            archive_file.parts + parts,
            archive_file.path,
            member_path,
            member.file_size,
            member_error,
            partial(archive.open, member),
        )
        if note and not "".join(parts).isascii():
            file.note, note = note, None
        files += (
            _list_zip_members(file, archives, remaining_bytes, name_encoding) if _is_zip(file) else [file]
        )
    return files


def _decode_member_names(
    members: list[zipfile.ZipInfo], encoding: str | None
) -> tuple[list[str], str | None]:
    """Return the decoded names of `members`, and a note if their detected encoding is uncertain."""
    raw_names = {
        member.filename: member.filename.encode("cp437", "replace")
        for member in members
        if not (member.flag_bits & 0x800 or member.filename.isascii())
    }
    note = None
    if raw_names and not encoding:
        parts = {part for name in raw_names.values() for part in name.split(b"/") if not part.isascii()}
        detection = detect_encoding(b" ".join(sorted(parts)), _NAME_ENCODINGS)
        encoding = detection.encoding
        if detection.is_uncertain:
            note = f"the names in its zip were read as {encoding}: if they look wrong, give `name_encoding`"
    decoded_names = {name: data.decode(encoding or "cp437", "replace") for name, data in raw_names.items()}
    return [decoded_names.get(member.filename, member.filename) for member in members], note


def _split_member_path(name: str) -> tuple[str, ...]:
    return tuple(part for part in name.replace("\\", "/").split("/") if part not in ("", ".", "..")) or ("_",)
