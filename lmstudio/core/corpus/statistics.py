"""Corpus statistics: the document list, word counts and vocabulary growth."""

import numpy as np
import polars as pl

from lmstudio.core.arrays import IntArray
from lmstudio.core.corpus.corpus import EXCLUDED_REASON, Corpus
from lmstudio.core.corpus.duplicates import hash_documents
from lmstudio.core.progress import Progress, ignore_progress
from lmstudio.core.runtime.kernels import kernel
from lmstudio.core.runtime.threads import split_range
from lmstudio.core.tokenization.chunks import append_empty_row
from lmstudio.core.tokenization.sentences import Sentences


def list_documents(corpus: Corpus) -> pl.DataFrame:
    """Return a row for each document and for each file without documents, in reading order."""
    hashes = pl.Series("same", hash_documents(corpus.sentences))
    documents = corpus.documents["id", "labels", "file", "split"].with_columns(
        hashes,
        opening=append_empty_row(corpus.documents["text"])
        .str.slice(0, 120)[:-1]
        .str.replace_all(r"\s+", " ")
        .str.strip_chars(),
        tokens=pl.Series(corpus.document_lengths),
        sentences=pl.Series(np.diff(corpus.sentences.document_starts)),
    )
    documents = documents.with_columns(original=pl.col("id").first().over("same")).with_row_index("row")
    files = corpus.files.select("file", "encoding", "note", "reason").with_row_index("order")
    rows = documents.join(files, "file", how="full", coalesce=True).sort("order", "row", nulls_last=True)
    is_skipped = pl.col("id").is_null()
    is_empty = pl.col("tokens").eq(0)
    is_duplicate = pl.col("original") != pl.col("id")
    has_doubtful_encoding = (
        pl.col("note").str.contains("encoding is doubtful", literal=True) & ~is_empty & ~is_duplicate
    )
    return rows.select(
        document=pl.coalesce("id", "file"),
        status=pl.when(pl.col("reason") == EXCLUDED_REASON).then(pl.lit("left out"))
        .when(is_skipped & pl.col("reason").is_null()).then(pl.lit("joined"))
        .when(is_skipped).then(pl.lit("skipped"))
        .when(has_doubtful_encoding).then(pl.lit("doubtful"))
        .when(is_empty).then(pl.lit("empty"))
        .when(is_duplicate).then(pl.lit("duplicate"))
        .otherwise(pl.lit("read")),
        reason=pl.when(is_skipped).then(pl.coalesce("reason", "note"))
        .when(is_empty).then(pl.lit("no words"))
        .when(is_duplicate).then("the same words as " + pl.col("original"))
        .otherwise("note"),
        label=pl.col("labels").list.join(", "),
        tokens="tokens",
        sentences="sentences",
        split=pl.when(~is_empty).then("split"),
        encoding="encoding",
        file="file",
        opening="opening",
    )  # fmt: skip


def count_words(sentences: Sentences) -> IntArray:
    """Return the count of each vocabulary word in `sentences`."""
    counts = np.zeros(len(sentences.vocabulary), np.int64)
    for start, stop in split_range(len(sentences.tokens), 1 << 22):
        counts += np.bincount(sentences.tokens[start:stop], minlength=len(counts))
    return counts


def count_types(sentences: Sentences) -> int:
    return int(np.count_nonzero(count_words(sentences)))


def compute_vocabulary_growth(
    sentences: Sentences, point_count: int = 200, progress: Progress = ignore_progress
) -> pl.DataFrame:
    """Return the number of `types` in the first `tokens` tokens, at up to `point_count` + 1 sizes."""
    tokens = sentences.tokens
    first_positions = np.full(len(sentences.vocabulary), len(tokens), np.int64)
    for start, stop in split_range(len(tokens), 1 << 23):
        progress("Counting types", start / len(tokens))
        _update_first_positions(tokens, start, stop, first_positions)
    sizes = np.unique(np.linspace(0, len(tokens), point_count + 1).round().astype(np.int64))
    return pl.DataFrame({"tokens": sizes, "types": np.searchsorted(np.sort(first_positions), sizes)})


@kernel
def _update_first_positions(tokens: IntArray, start: int, stop: int, first_positions: IntArray) -> None:
    """Lower `first_positions[w]` to the first position of word w in `tokens[start:stop]`."""
    for position in range(start, stop):
        first_positions[tokens[position]] = min(first_positions[tokens[position]], position)
