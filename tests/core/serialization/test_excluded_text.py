"""Excluded text appears in no written file, including the bytes that readers do not display."""

import gzip
import io
import zipfile

import polars as pl
import pytest

import lmstudio
from lmstudio.core.project import Item, Project

SECRETS = ("zq.private@example.org", "zqzqzq", "zqzqzqzqzqzqzqzqzqzqzq")
# Long enough that polars stores them in a shared buffer and does not compact it.
RETAINED_WORDS = " ".join(f"averylongkeptword{letter}" for letter in "abcdefgh")
TEXTS = [
    f"{RETAINED_WORDS} ball goal",
    f"{RETAINED_WORDS} vote law",
    f"ball goal {RETAINED_WORDS}",
    f"vote law {RETAINED_WORDS}",
    " ".join(SECRETS),
]


@pytest.fixture(autouse=True)
def disable_table_compression(monkeypatch):
    write = pl.DataFrame.write_ipc
    monkeypatch.setattr(
        pl.DataFrame, "write_ipc", lambda *args, **kwargs: write(*args, **kwargs | {"compression": None})
    )


def read_decompressed(path):
    data = path.read_bytes()
    if path.suffix == ".gz":
        return gzip.decompress(data)
    if not data.startswith(b"PK"):
        return data
    with zipfile.ZipFile(io.BytesIO(data)) as archive:
        return b"".join(map(archive.read, archive.namelist()))


def assert_secrets_absent(path, retained_word=b"averylongkeptworda"):
    data = read_decompressed(path)
    assert retained_word in data
    assert b"zqzq" not in data and b"zq.private" not in data


@pytest.mark.parametrize("suffix", [".lmmodel", ".arpa", ".arpa.gz"])
@pytest.mark.parametrize(
    "limit", [{"min_count": 2}, {"max_words": 10}, {"vocabulary": RETAINED_WORDS.split()}]
)
@pytest.mark.parametrize("tokens", ["words", "whitespace"])
def test_model_file_omits_excluded_words(suffix, limit, tokens, tmp_path):
    model = lmstudio.train(lmstudio.from_texts(TEXTS, tokens=tokens), **limit)
    lmstudio.export(model, tmp_path / f"model{suffix}")
    assert_secrets_absent(tmp_path / f"model{suffix}")


def test_adaptive_model_file_omits_excluded_words(tmp_path):
    lmstudio.export(lmstudio.adapt(lmstudio.from_texts(TEXTS), min_count=2), tmp_path / "model.lmmodel")
    assert_secrets_absent(tmp_path / "model.lmmodel")


def test_topics_file_omits_unused_words(tmp_path):
    lmstudio.export(lmstudio.cluster(lmstudio.from_texts(TEXTS), 2, min_count=2), tmp_path / "found.lmtopics")
    assert_secrets_absent(tmp_path / "found.lmtopics", b"goal")


def test_project_file_omits_nulled_and_filtered_cells(tmp_path):
    table = pl.DataFrame({"text": TEXTS, "words": [text.split() for text in TEXTS]})
    is_public = ~pl.col("text").str.contains("zq")
    tables = {"blanked": table.select(pl.when(is_public).then(pl.all())), "filtered": table.filter(is_public)}
    model = lmstudio.train(lmstudio.from_texts(TEXTS[:1]))
    lmstudio.save_project(Project((Item("a", "model", "", "", model, tables),)), tmp_path / "work.lmproject")
    assert_secrets_absent(tmp_path / "work.lmproject")
    opened = lmstudio.open_project(tmp_path / "work.lmproject").items[0].extras
    assert all(opened[name].equals(tables[name]) for name in tables)
