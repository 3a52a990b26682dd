"""Read Parquet and Arrow tables in batches of rows."""

import io
import json
from collections.abc import Iterator

import polars as pl

from lmstudio.core.errors import InputError
from lmstudio.core.messages import format_name_list
from lmstudio.core.text.cells import to_text_frame
from lmstudio.core.text.raw_file import RawFile

PARQUET_SIGNATURE, ARROW_SIGNATURE = b"PAR1", b"ARROW1"
_BATCH_ROWS = 20_000


def read_parquet(file: RawFile) -> Iterator[pl.DataFrame]:
    """Yield the rows of `file`. Only a file that is compressed or in an archive is held whole."""
    if not file.head.startswith(PARQUET_SIGNATURE):
        raise InputError("the file is not a valid Parquet file")
    source = file.path or file.data
    class_names = _parse_class_names(pl.read_parquet_metadata(source).get("huggingface", "{}"))
    table = pl.scan_parquet(source, glob=False, hive_partitioning=False, low_memory=True)
    return _convert_batches(
        table.with_columns(
            pl.col(name).cast(pl.String).replace({str(index): label for index, label in enumerate(labels)})
            for name, labels in class_names.items()
            if name in table.collect_schema()
        ),
        file,
    )


def read_arrow(file: RawFile) -> Iterator[pl.DataFrame]:
    """Yield the rows of `file`, which is in Arrow's file format (Feather 2) or its stream format."""
    if file.head.startswith(ARROW_SIGNATURE):
        table = pl.scan_ipc(file.path or file.data, glob=False, hive_partitioning=False)
    elif file.head.startswith(b"\xff\xff\xff\xff"):
        table = pl.read_ipc_stream(io.BytesIO(file.data)).lazy()
    else:
        raise InputError("the file is not a valid Arrow file")
    return _convert_batches(table, file)


def _parse_class_names(metadata: str) -> dict[str, list[str]]:
    """Return the names of the integer labels in each column, from Hugging Face's `metadata`."""
    features = json.loads(metadata).get("info", {}).get("features", {})
    return {
        name: feature["names"]
        for name, feature in features.items()
        if isinstance(feature, dict) and feature.get("names")
    }


def _convert_batches(table: pl.LazyFrame, file: RawFile) -> Iterator[pl.DataFrame]:
    """Yield `table` as text. Structs become columns such as user.name. Bytes and vectors are omitted."""
    while structs := [name for name, dtype in table.collect_schema().items() if dtype == pl.Struct]:
        table = table.unnest(structs, separator=".")
    if omitted_names := [name for name, dtype in table.collect_schema().items() if _is_opaque(dtype)]:
        file.notes.append(f"columns of binary data or vectors left out: {format_name_list(omitted_names)}")
    for batch in table.drop(omitted_names).collect_batches(chunk_size=_BATCH_ROWS):
        file.pause()
        yield to_text_frame(batch)


def _is_opaque(dtype: pl.DataType) -> bool:
    return dtype == pl.Binary or (isinstance(dtype, pl.List | pl.Array) and dtype.inner.is_float())
