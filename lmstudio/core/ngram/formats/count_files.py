"""Read files of n-gram counts: an exported counts table, or SRILM's lines of words and a count."""

import os
from collections.abc import Iterator
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any, cast

import numpy as np
import polars as pl

from lmstudio.core.arrays import IntArray
from lmstudio.core.corpus.corpus import FILES_SCHEMA, Corpus
from lmstudio.core.errors import InputError, OptionError
from lmstudio.core.ngram.counting import NgramCounts
from lmstudio.core.ngram.training_text import assemble_counts
from lmstudio.core.progress import Progress, create_subrange
from lmstudio.core.runtime.threads import split_range
from lmstudio.core.text.cells import is_frame
from lmstudio.core.text.file_options import FileOptions
from lmstudio.core.text.loading import read_lines
from lmstudio.core.text.pipeline import Source, read_texts
from lmstudio.core.text.table_reading import read_cells
from lmstudio.core.tokenization.options import TokenOptions
from lmstudio.core.tokenization.tokenizer import tokenize_texts
from lmstudio.core.tokenization.vocabulary import END, START, UNKNOWN, Vocabulary, find_word_indices

_TABLE_SUFFIXES = (".csv", ".json", ".jsonl", ".parquet", ".xlsx")
_MAX_INCOMPATIBLE_TOKEN_FRACTION = 0.001


@dataclass(frozen=True, eq=False)
class _NgramBlock:
    """A block of n-grams: their concatenated words as indices into `words`, their orders and counts."""

    words: pl.Series
    word_indices: IntArray
    orders: IntArray
    counts: IntArray
    is_from_table: bool


def read_counts(
    source: Source, max_order: int, markers: bool, options: dict[str, Any], progress: Progress
) -> tuple[Corpus, NgramCounts]:
    """Return a corpus with only a name, files and a vocabulary, and the counts up to `max_order`."""
    if isinstance(source, Corpus):
        raise OptionError("`counts` requires count files or a table, but the source is a text corpus")
    is_single_source = isinstance(source, str | os.PathLike) or is_frame(source)
    sources: list[Any] = [source] if is_single_source else list(cast(Any, source))
    paths = [Path(file) for file in sources if not is_frame(file)]
    reading_progress, encoding = create_subrange(progress, 0, 0.6), options.get("encoding")
    blocks = [block for file in sources for block in _read_blocks(file, encoding, reading_progress)]
    name = ", ".join(path.name for path in paths[:3]) + " and others" * (len(paths) > 3) or "a table"
    if not any(block.counts.any() for block in blocks):
        raise InputError(f"{name}: no counts found")

    vocabulary = Vocabulary.from_words(pl.concat([block.words for block in blocks]))
    orders = range(1, 1 + min(max_order, max(int(block.orders.max(initial=0)) for block in blocks)))
    groups = [_group_by_order(block, vocabulary, orders, markers) for block in blocks]
    ngrams = [np.concatenate([group[order - 1][0] for group in groups]) for order in orders]
    ngram_counts = [np.concatenate([group[order - 1][1] for group in groups]) for order in orders]
    counts = assemble_counts(ngrams, ngram_counts, len(vocabulary), create_subrange(progress, 0.6, 1))

    token_kwargs = {name: value for name, value in options.items() if name in vars(TokenOptions())}
    token_options = TokenOptions(**token_kwargs)
    is_exported = all(block.is_from_table for block in blocks) and _is_compatible(
        token_options, vocabulary, counts.raw[0]
    )
    if "tokens" not in token_kwargs and not is_exported:
        token_options = replace(token_options, tokens="whitespace")
    corpus = read_texts([""], name=f"the counts in {name}", **vars(token_options))
    files = pl.DataFrame([{"file": path.name, "path": os.fsencode(path)} for path in paths], FILES_SCHEMA)
    return replace(corpus, sentences=replace(corpus.sentences, vocabulary=vocabulary), files=files), counts


def _read_blocks(source: Any, encoding: str | None, progress: Progress) -> Iterator[_NgramBlock]:
    name, line_count = "the table" if is_frame(source) else str(source), 0
    if not is_frame(source) and not name.lower().removesuffix(".gz").endswith(_TABLE_SUFFIXES):
        for lines in read_lines(source, encoding=encoding, progress=progress):
            if not line_count and lines[0].replace(",", "\t").startswith("order\tngram\tcount"):
                break
            yield _parse_lines(lines, f"{name}, line", line_count + 1, is_from_table=False)
            line_count += len(lines)
        else:
            return
    table = read_cells(source, FileOptions(encoding=encoding))[0]
    if not {"ngram", "count"} <= set(table.columns):
        raise InputError(f"{name}: a table of counts needs the columns ngram and count")
    lines = table.select(pl.concat_str("ngram", "count", separator=" ", ignore_nulls=True)).to_series()
    for start, stop in split_range(len(lines)):
        progress("Reading counts", start / len(lines))
        yield _parse_lines(lines[start:stop], f"{name}, row", start + 1, is_from_table=True)


def _parse_lines(lines: pl.Series, location: str, first_line_number: int, is_from_table: bool) -> _NgramBlock:
    """Parse lines of words followed by a count. `location` precedes the line number in an error."""
    fields = lines.str.replace_all("\t", " ", literal=True).str.split(" ")
    split_counts, fields = fields.list.len().to_numpy(), fields.explode()
    is_nonempty = (fields != "").to_numpy()
    line_indices = np.repeat(np.arange(len(lines)), split_counts)[is_nonempty]
    field_counts = np.bincount(line_indices, minlength=len(lines))
    fields, nonempty_lines = fields.filter(is_nonempty), np.flatnonzero(field_counts)
    field_counts = field_counts[nonempty_lines]
    is_count = np.zeros(len(fields), np.bool_)
    is_count[np.cumsum(field_counts) - 1] = True
    counts = fields.filter(is_count).cast(pl.Float64, strict=False).fill_null(-1).to_numpy()
    if not (is_valid := (counts >= 0) & (counts == np.floor(counts)) & (field_counts > 1)).all():
        index = int(nonempty_lines[is_valid.argmin()])
        raise InputError(
            f"{location} {first_line_number + index}: "
            f"{lines[index][:60]!r} is not an n-gram and its whole count"
        )
    words = fields.filter(~is_count)
    distinct_words = words.unique()
    # Copy the strings, so that they do not keep the buffers of `lines` alive.
    copied_words = pl.Series(distinct_words.to_list(), dtype=pl.String)
    return _NgramBlock(
        copied_words, find_word_indices(distinct_words, words), field_counts - 1, counts, is_from_table
    )


def _group_by_order(
    block: _NgramBlock, vocabulary: Vocabulary, orders: range, markers: bool
) -> list[tuple[IntArray, IntArray]]:
    """Return the n-grams and counts of each order, without n-grams that cross a sentence boundary."""
    token_ids, groups = vocabulary.get_ids(block.words)[block.word_indices], []
    for order in orders:
        has_order = block.orders == order
        ngrams = token_ids[np.repeat(has_order, block.orders)].reshape(-1, order)
        counts = block.counts[has_order]
        has_inner_start = (ngrams[:, int(markers) :] == START).any(axis=1)
        has_inner_end = (ngrams[:, : order - markers] == END).any(axis=1)
        mask = (counts > 0) & ~has_inner_start & ~has_inner_end
        groups.append((ngrams[mask], counts[mask]))
    return groups


def _is_compatible(options: TokenOptions, vocabulary: Vocabulary, unigram_counts: IntArray) -> bool:
    """Return whether tokenizing with `options` can produce nearly all the counted words."""
    tokenized_vocabulary = tokenize_texts(vocabulary.words.str.join("\n"), options).vocabulary
    incompatible_count = unigram_counts[1:][
        tokenized_vocabulary.get_ids(vocabulary.words[1:]) == UNKNOWN
    ].sum()
    return bool(incompatible_count <= _MAX_INCOMPATIBLE_TOKEN_FRACTION * unigram_counts.sum())
