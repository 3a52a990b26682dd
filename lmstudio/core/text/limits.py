"""Input size limits. Each is far above realistic use, and is checked before the operation that it guards."""

import io
import zipfile

from lmstudio.core.errors import InputError, LimitError
from lmstudio.core.runtime.memory import require_memory

MAX_FILE_BYTES = 4_000_000_000
MAX_TOTAL_BYTES = 12_000_000_000
MAX_FILE_COUNT = 2_000_000
MAX_ARCHIVE_DEPTH = 3
MAX_HTML_DEPTH = 5000
MAX_SHEET_CELLS = 100_000_000
# Natural text compresses about 4:1. The ratio limit applies only above the allowance.
DECOMPRESSION_ALLOWANCE_BYTES = 256_000_000
MAX_COMPRESSION_RATIO = 200

_MEMORY_PER_BYTE = 4


def compute_decompression_limit(compressed_bytes: int) -> int:
    """Return the maximum decompressed size for an input of `compressed_bytes`."""
    return max(DECOMPRESSION_ALLOWANCE_BYTES, MAX_COMPRESSION_RATIO * compressed_bytes)


def check_decompressed_size(size: int, max_size: int) -> None:
    """Raise `LimitError` if `size` exceeds `max_size`."""
    if size > max_size:
        raise LimitError(
            f"the file decompresses to more than {DECOMPRESSION_ALLOWANCE_BYTES / 1e6:.0f} MB and more than "
            f"{MAX_COMPRESSION_RATIO} times its size, which is the limit. "
            "If the file is trusted, decompress it first"
        )


def check_file_size(size: int, resident_bytes: int = 0) -> None:
    """Raise `LimitError` if a file of `size` bytes, with `resident_bytes` already in memory, is too large."""
    if size > MAX_FILE_BYTES:
        raise LimitError(
            f"the file is larger than {MAX_FILE_BYTES / 1e9:g} GB, the limit for one file. Split it"
        )
    _check_memory(size - resident_bytes // _MEMORY_PER_BYTE)


def check_total_size(size: int, resident_bytes: int = 0) -> None:
    """Raise `LimitError` if a corpus of `size` bytes, with `resident_bytes` already in memory, is too
    large.
    """
    if size > MAX_TOTAL_BYTES:
        raise LimitError(
            f"the files hold more than {MAX_TOTAL_BYTES / 1e9:g} GB of text, the limit for one corpus"
        )
    _check_memory(size - resident_bytes // _MEMORY_PER_BYTE)


def open_package(data: bytes, format_name: str) -> zipfile.ZipFile:
    """Open `data` in a zip-based format such as DOCX, and check its decompressed size."""
    try:
        package = zipfile.ZipFile(io.BytesIO(data))
    except zipfile.BadZipFile:
        raise InputError(
            f"the file is not a valid {format_name} file, or is damaged or password-protected"
        ) from None
    size = sum(member.file_size for member in package.infolist())
    check_decompressed_size(size, compute_decompression_limit(len(data)))
    check_file_size(size)
    return package


def _check_memory(size: int) -> None:
    # Querying the available memory takes longer than reading a small file.
    if size > 10_000_000:
        require_memory("reading", size // 1_000_000, "MB of text", _MEMORY_PER_BYTE * 1e6)
