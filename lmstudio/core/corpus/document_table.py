"""A filterable table of the documents and skipped files of a corpus, and previews of single documents."""

from dataclasses import dataclass
from itertools import pairwise

import numpy as np
import polars as pl

from lmstudio.core.arrays import BoolArray
from lmstudio.core.corpus.corpus import Corpus
from lmstudio.core.corpus.grouping import encode_categories, list_grouping_columns
from lmstudio.core.corpus.metadata import list_columns
from lmstudio.core.corpus.selection import match_condition, redact_names
from lmstudio.core.corpus.statistics import count_types, list_documents
from lmstudio.core.messages import format_count
from lmstudio.core.progress import Progress, ignore_progress
from lmstudio.core.tokenization.chunks import append_empty_row
from lmstudio.core.tokenization.tokenizer import tokenize_with_offsets

# Qt lays out text on the GUI thread, so the size of a preview is limited.
_MAX_CHARACTERS = 12_000
_MAX_TOKENS = 2_000
# A preview that must skip ahead to a highlight starts this many tokens before it.
_LEADING_TOKENS = 200

# Prevents name collisions between metadata columns and built-in columns.
METADATA_PREFIX = "metadata:"
_SEARCHED_COLUMNS = ("document", "label", "split", "encoding", "reason", "opening")
_MAX_SEARCH_LENGTH = 200
_MAX_DEFAULT_COLUMNS = 3
_MAX_SUGGESTIONS = 300
_SUGGESTION_SAMPLE_SIZE = 10_000


@dataclass(frozen=True)
class DocumentPreview:
    """`tokens` has one line per sentence, and `highlight` is a range of characters in `text`."""

    text: str
    tokens: str
    highlight: tuple[int, int] = (0, 0)
    is_truncated: bool = False


def extract_preview(
    corpus: Corpus, index: int, highlight: tuple[int, int] | None, progress: Progress = ignore_progress
) -> DocumentPreview:
    """Return the start of document `index`, or the part around `highlight`: (first token, token count)."""
    document = corpus.documents["text"].slice(index, 1)
    first_character, first_token, character_range = 0, 0, (0, 0)
    if highlight:
        spans = tokenize_with_offsets(document, corpus.options, progress)
        token = min(highlight[0], len(spans.starts) - 1)
        start, end = int(spans.starts[token]), int(spans.ends[token + max(highlight[1], 1) - 1])
        if end > _MAX_CHARACTERS:
            first_token = max(token - _LEADING_TOKENS, 0)
            first_character = max(int(spans.starts[first_token]), start - _MAX_CHARACTERS // 2)
        character_range = start - first_character, min(end - first_character, _MAX_CHARACTERS)
    text = str(append_empty_row(document).str.slice(first_character, _MAX_CHARACTERS + 1)[0])
    is_truncated = first_character > 0 or len(text) > _MAX_CHARACTERS
    return DocumentPreview(
        text[:_MAX_CHARACTERS], _format_tokens(corpus, index, first_token), character_range, is_truncated
    )


def _format_tokens(corpus: Corpus, index: int, first_token: int) -> str:
    sentences = corpus.sentences
    offsets = sentences.sentence_starts[
        sentences.document_starts[index] : sentences.document_starts[index + 1] + 1
    ]
    start = first_token + int(offsets[0])
    stop = min(start + _MAX_TOKENS, int(offsets[-1]))
    words = sentences.vocabulary.words.gather(sentences.tokens[start:stop]).to_list()
    inner_offsets = offsets[offsets.searchsorted(start, "right") : offsets.searchsorted(stop)] - start
    bounds = pairwise([0, *inner_offsets.tolist(), len(words)])
    return "\n".join(
        f"¶ {'  '.join(words[line_start:line_stop])}"[:_MAX_CHARACTERS]
        for line_start, line_stop in bounds
        if line_start < line_stop
    )


@dataclass(frozen=True)
class DocumentTable:
    """`rows["index"]` is each row's index in `corpus.documents`, or null for a file without documents.

    `suggestions` has sample values of each metadata column. `totals` and `details` are one-line summaries.
    """

    rows: pl.DataFrame
    suggestions: dict[str, tuple[str, ...]]
    default_columns: list[str]
    totals: str
    details: str


def build_document_table(corpus: Corpus) -> DocumentTable:
    """Join the listing of `corpus` with its metadata columns, and summarize it."""
    document_id = pl.when(pl.col("tokens").is_not_null()).then(pl.col("document"))
    indices = np.arange(corpus.documents.height)
    rows = list_documents(corpus).with_columns(
        index=document_id.replace_strict(corpus.documents["id"], indices, default=None)
    )
    columns = list_columns(corpus)
    rows = rows.with_columns(
        column.cells.gather(rows["index"]).alias(METADATA_PREFIX + column.name) for column in columns
    )
    suggestions = {
        column.name: encode_categories(
            column.cells.head(_SUGGESTION_SAMPLE_SIZE).unique().head(_MAX_SUGGESTIONS)
        )[0]
        for column in columns
    }
    names = [name for name in list_grouping_columns(corpus) if name not in ("source", "file")]
    return DocumentTable(
        rows, suggestions, names[:_MAX_DEFAULT_COLUMNS], _format_totals(corpus), _format_details(corpus, rows)
    )


def filter_rows(
    corpus: Corpus, rows: pl.DataFrame, status: str | None, column: str | None, query: str
) -> pl.DataFrame:
    """Return the `rows` with `status` that match `query`: a condition on `column`, or else a substring."""
    predicate = pl.col("status") == status if status else pl.lit(True)
    if column and query:
        matches = match_condition(corpus, column + ("" if query[0] in "<>=!" else "=") + query)
        predicate &= pl.lit(pl.Series(matches).gather(rows["index"]))
    elif query:
        pattern = f"(?i){pl.escape_regex(query[:_MAX_SEARCH_LENGTH])}"
        in_text = corpus.documents["text"].str.contains(pattern).gather(rows["index"])
        in_cells = pl.col(*_SEARCHED_COLUMNS, f"^{METADATA_PREFIX}.*$").str.contains(pattern)
        predicate &= pl.any_horizontal(in_cells, pl.lit(in_text))
    return rows.filter(predicate)


def create_document_mask(document_count: int, indices: pl.Series) -> BoolArray:
    """Return a mask that is true at the non-null `indices`."""
    mask = np.zeros(document_count, np.bool_)
    mask[indices.drop_nulls().to_numpy()] = True
    return mask


def build_export_table(corpus: Corpus) -> pl.DataFrame:
    """Return the document list with the metadata columns, and without the names of excluded files."""
    rows = build_document_table(redact_names(corpus)).rows.drop("index")
    names = {
        name: name.removeprefix(METADATA_PREFIX) for name in rows.columns if name.startswith(METADATA_PREFIX)
    }
    renames = {prefixed: name for prefixed, name in names.items() if name not in rows}
    return rows.drop(names.keys() - renames.keys()).rename(renames)


def _format_totals(corpus: Corpus) -> str:
    sentences = corpus.sentences
    totals = [
        format_count(sentences.document_count, "document"),
        format_count(sentences.sentence_count, "sentence"),
        format_count(len(sentences.tokens), "token"),
        format_count(count_types(sentences), "type"),
    ]
    if corpus.skipped.height:
        totals.append(f"{format_count(corpus.skipped.height, 'file')} skipped")
    return " · ".join(totals)


def _format_details(corpus: Corpus, rows: pl.DataFrame) -> str:
    splits = rows["split"].drop_nulls().value_counts(sort=True)["split"]
    details = [f"tokens: {corpus.options.tokens}", f"split as {', '.join(splits) or 'lines'}"]
    if label_count := corpus.documents["labels"].explode(empty_as_null=False).n_unique():
        details.append(format_count(label_count, "label"))
    if duplicate_count := int((rows["status"] == "duplicate").sum()):
        details.append(format_count(duplicate_count, "duplicate"))
    return " · ".join(details)
