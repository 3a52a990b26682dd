"""Write and read arrays and tables as members of a zip archive."""

import io
import struct
import zipfile
from collections.abc import Iterator
from typing import IO, Any

import numpy as np
import polars as pl
from numpy.lib import format as npy

from lmstudio.core.runtime.memory_mapping import release_pages
from lmstudio.core.runtime.threads import split_range
from lmstudio.core.serialization.mapped_file import MappedFile

Member = np.ndarray | pl.DataFrame | pl.Series

_CHUNK_BYTES = 1 << 20
_ALIGNMENT = 64
# The sizes of the fixed part of a local file header, and of the ZIP64 extra field for members over 4 GB.
_LOCAL_HEADER_BYTES, _ZIP64_FIELD_BYTES = 30, 20
_PADDING_FIELD = 0xD935


def write_member(archive: zipfile.ZipFile, name: str, member: Member) -> Iterator[None]:
    """Write `member` to `archive` as `name`, yielding before each chunk.

    The data starts at an aligned offset, so that it can be memory-mapped.
    """
    info = zipfile.ZipInfo(name)
    padding = -(archive.start_dir + _LOCAL_HEADER_BYTES + len(name) + 4 + _ZIP64_FIELD_BYTES) % _ALIGNMENT
    info.extra = struct.pack("<HH", _PADDING_FIELD, padding) + bytes(padding)
    with archive.open(info, "w", force_zip64=True) as output:
        if isinstance(member, np.ndarray):
            array = np.ascontiguousarray(member)
            npy.write_array_header_1_0(output, npy.header_data_from_array_1_0(array))
            data = array.reshape(-1).view(np.uint8)
        else:
            data = np.frombuffer(_serialize_table(pl.DataFrame(member)), np.uint8)
        for start, stop in split_range(len(data), _CHUNK_BYTES):
            yield
            output.write(data[start:stop].data)
            # The system maps pages in large groups, which may extend back into the previous chunk.
            release_pages(data[max(start - 2 * _CHUNK_BYTES, 0) : stop])


def open_member(archive: zipfile.ZipFile, name: str) -> IO[bytes]:
    """Open the member `name` of `archive`, after checking its size."""
    # Members are never compressed, so a small file cannot expand into a huge one.
    info = archive.getinfo(name)
    if info.compress_type or info.file_size != info.compress_size or info.file_size > archive.start_dir:
        raise ValueError(f"{name} is compressed, or has a wrong size")
    return archive.open(name)


def read_member(archive: zipfile.ZipFile, name: str, mapped_file: MappedFile | None) -> Any:
    """Return the table or array `name` of `archive`.

    An array is a view of `mapped_file` if its offset is aligned, as it is since format version 2.
    """
    info = archive.getinfo(name)
    with open_member(archive, name) as member:
        if not name.endswith(".npy"):
            return pl.read_ipc(io.BytesIO(member.read()))
        npy.read_magic(member)
        shape, fortran_order, dtype = npy.read_array_header_1_0(member)
        if fortran_order or dtype.kind not in "biuf" or not dtype.isnative:
            raise ValueError(f"{name} is not an array of plain numbers")
        start = info.header_offset + _LOCAL_HEADER_BYTES + len(name) + len(info.extra) + _ZIP64_FIELD_BYTES
        if mapped_file and start % _ALIGNMENT == 0:
            data = mapped_file.map_member(start, info)[member.tell() :]
        else:
            data = np.empty(info.file_size - member.tell(), np.uint8)
            for start, stop in split_range(len(data), _CHUNK_BYTES):
                data[start:stop] = np.frombuffer(member.read(stop - start), np.uint8)
        return data.view(dtype).reshape(shape)


def _serialize_table(table: pl.DataFrame) -> memoryview:
    """Return `table` in Arrow IPC format, with no data other than its visible values.

    A filtered or nulled column shares buffers with its source. Arrow's older layout copies only the strings
    in use, and the values under nulls are cleared first.
    """
    compacted = pl.DataFrame([_clear_null_slots(column) for column in table])
    return compacted.write_ipc(None, compression="lz4", compat_level=pl.CompatLevel.oldest()).getbuffer()


def _clear_null_slots(column: pl.Series) -> pl.Series:
    """Return a copy of `column` whose null entries hide no data."""
    if not column.has_nulls() or column.dtype == pl.Null:
        return column
    values = column.drop_nulls()
    indices = pl.select(pl.when(column.is_not_null()).then(column.is_not_null().cum_sum() - 1)).to_series()
    return values.gather(indices) if len(values) else column.clear(len(column))
