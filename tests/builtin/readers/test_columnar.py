"""Read Parquet and Arrow tables, and export Parquet and JSON Lines."""

import gzip
import io
import json
from datetime import date

import polars as pl
import pytest
from support.file_builders import build_zip, write_and_read

import lmstudio
from lmstudio.core.text.pipeline import read_shards

TABLE = pl.DataFrame(
    {
        "text": ["The bus was late.", None, "המרק היה קר"],
        "user": [{"name": "ana", "photo": b"\xff"}] * 3,
        "day": [date(2024, 3, 1)] * 3,
        "score": [1.0, 2.5, None],
        "labels": [["bus", "late"], [], ["food"]],
        "embedding": [[0.5, 0.25]] * 3,
    }
)


def serialize(method, table=TABLE, **options):
    getattr(table, method)(buffer := io.BytesIO(), **options)
    return buffer.getvalue()


@pytest.mark.parametrize(
    ("name", "content"),
    {
        "a [1].parquet": serialize("write_parquet"),
        "part-0": serialize("write_parquet"),
        "a.parquet.gz": gzip.compress(serialize("write_parquet")),
        "a.zip": build_zip({"a.parquet": serialize("write_parquet", compression="snappy")}),
        "file.arrow": serialize("write_ipc"),
        "a.feather": serialize("write_ipc", compression="lz4"),
        "stream.arrow": serialize("write_ipc_stream"),
    }.items(),
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_columnar_formats_read_alike(tmp_path, name, content):
    corpus = write_and_read(tmp_path, name, content)
    assert corpus.documents["labels"].to_list() == [["bus", "late"], [], ["food"]]
    assert corpus.metadata.select("text", "user.name", "day", "score").rows() == [
        ("The bus was late.", "ana", "2024-03-01", "1"),
        ("", "ana", "2024-03-01", "2.5"),
        ("המרק היה קר", "ana", "2024-03-01", ""),
    ]
    assert corpus.notes["note"][0].endswith("left out: user.photo, embedding")


def test_class_indices_become_names(tmp_path):
    features = {"label": {"names": ["bus", "food"], "_type": "ClassLabel"}, "text": {"dtype": "string"}}
    table = pl.DataFrame({"text": ["cold soup", "late bus"], "label": [1, 0]})
    content = serialize(
        "write_parquet", table, metadata={"huggingface": json.dumps({"info": {"features": features}})}
    )
    assert write_and_read(tmp_path, "a.parquet", content).documents["label"].to_list() == ["food", "bus"]


def test_parquet_is_read_in_shards(tmp_path):
    texts = [f"the bus {index} was late" for index in range(3000)]
    pl.DataFrame({"text": texts}).write_parquet(tmp_path / "a.parquet", row_group_size=500)
    shards = [shard.corpus.documents["text"] for shard in read_shards(tmp_path / "a.parquet", 20_000)]
    assert len(shards) > 2
    assert pl.concat(shards).to_list() == texts


@pytest.mark.parametrize(("name", "read_back"), [("a.parquet", pl.read_parquet), ("a.jsonl", pl.read_ndjson)])
def test_table_export_round_trips(tmp_path, name, read_back):
    table = TABLE.select("text", "score", "labels")
    lmstudio.export(table, tmp_path / name)
    assert read_back(tmp_path / name).equals(table)


@pytest.mark.parametrize("name", ["counts.parquet", "counts.jsonl"])
def test_exported_counts_train_same_model(tmp_path, command, name):
    model = lmstudio.train(lmstudio.from_texts(["The bus was late.", "The soup was cold."]))
    lmstudio.export(model, tmp_path / "a.lmmodel")
    assert command("export", tmp_path / "a.lmmodel", "-o", tmp_path / name).status == 0
    for path, source in (
        ("expected.arpa", model),
        ("actual.arpa", lmstudio.train(tmp_path / name, counts=True)),
    ):
        lmstudio.export(source, tmp_path / path)
    assert (tmp_path / "actual.arpa").read_text() == (tmp_path / "expected.arpa").read_text()
