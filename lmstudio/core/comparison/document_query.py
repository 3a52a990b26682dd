"""Selection and ordering of the documents or passages of a clustering."""

from dataclasses import dataclass
from enum import Enum, auto

import numpy as np
import polars as pl

from lmstudio.core.arrays import IntArray
from lmstudio.core.comparison.topic_tables import build_main_topic_table
from lmstudio.core.topics.clustering import Clustering

# Topic ids start at 1, so 0 identifies the documents that have no topic.
UNASSIGNED_ID = 0
_PREVIEW_LENGTH, _MIN_SKIPPED_LENGTH = 300, 100


class Scope(Enum):
    TYPICAL = auto()
    BORDERLINE = auto()
    PINNED = auto()
    WHOLE_DOCUMENTS = auto()


@dataclass(frozen=True, eq=False)
class Subset:
    """The `rows` of `clustering.fitted` that a search or a selection produced, in display order.

    `description` follows the count in a heading. `query` is the search text, if any. The preview of a long
    text starts near the first of `words`. `notes` has an optional remark on each row.
    """

    description: str
    rows: IntArray
    query: str = ""
    words: tuple[str, ...] = ()
    notes: pl.Series | None = None


@dataclass(frozen=True)
class DocumentQuery:
    """The documents of the topics or subtopics `topic_ids`, or of all. `subset` overrides both fields."""

    topic_ids: tuple[int, ...] = ()
    scope: Scope = Scope.TYPICAL
    subset: Subset | None = None

    @property
    def lists_whole_documents(self) -> bool:
        return self.scope is Scope.WHOLE_DOCUMENTS and self.subset is None


def query_documents(clustering: Clustering, query: DocumentQuery) -> pl.DataFrame:
    """Return the rows of `documents` that match `query`, with a `text` preview and a short `name`."""
    source = clustering if query.lists_whole_documents else clustering.fitted
    rows = source.documents[query.subset.rows] if query.subset else _select_rows(source, query)
    topic_names = {topic.id: topic.name for topic in source.topics}
    texts = source.corpus.documents["text"].gather(rows["row"])
    if query.subset and query.subset.words:
        texts = _skip_to_words(texts, query.subset.words)
    return rows.with_columns(
        text=texts.str.head(_PREVIEW_LENGTH).str.strip_chars(),
        note=query.subset.notes if query.subset else None,
        name=pl.col("id").str.strip_prefix(pl.col("label").fill_null("") + "/"),
        runner_up_name=pl.col("runner_up").replace_strict(topic_names, default=None, return_dtype=pl.String),
    )


def find_rows_with_label(clustering: Clustering, topic_id: int, label: str) -> IntArray:
    """Return the rows of `clustering.fitted` whose document has `label` and the main topic `topic_id`."""
    has_label = clustering.corpus.documents["labels"].list.contains(label)
    rows = np.flatnonzero((has_label & (clustering.documents["topic"] == topic_id)).fill_null(False))
    return find_passage_rows(clustering, rows)


def find_passage_rows(clustering: Clustering, document_rows: IntArray) -> IntArray:
    """Return the rows of `clustering.fitted` that belong to `document_rows`."""
    sources = clustering.passage_sources
    return document_rows if sources is None else np.flatnonzero(np.isin(sources, document_rows))


def find_changed_documents(previous: Clustering, current: Clustering) -> Subset:
    """Return the rows of `current.fitted` that are not in `previous`, or have another topic there."""
    previous_topics = previous.fitted.documents.select(
        "id",
        previous_topic="topic",
        note=pl.format("was in “{}”", "topic_name").fill_null("had no topic"),
    )
    table = current.fitted.documents.join(previous_topics, on="id", how="left", maintain_order="left")
    is_added = pl.col("note").is_null()
    table = table.filter(is_added | pl.col("topic").ne_missing(pl.col("previous_topic")))
    table = table.sort(is_added, maintain_order=True)
    verbs = ["moved"] * table["note"].is_not_null().any() + ["added"] * table["note"].has_nulls()
    return Subset(" or ".join(verbs), table["row"].to_numpy(), notes=table["note"].fill_null("added"))


def _skip_to_words(texts: pl.Series, words: tuple[str, ...]) -> pl.Series:
    """Cut each long text before the first of `words` and the two words that precede it."""
    alternatives = "|".join(r"\b" * word.isascii() + pl.escape_regex(word) for word in words)
    pattern = rf"(?is)((?:\S+\s+){{0,2}}\S*(?:{alternatives}).*)"
    text = pl.col(texts.name)
    excerpt = text.str.extract(pattern)
    is_skipped = (text.str.len_chars() > _MIN_SKIPPED_LENGTH) & (excerpt != text)
    return texts.to_frame().select(pl.when(is_skipped).then("…" + excerpt).otherwise(text)).to_series()


def _select_rows(clustering: Clustering, query: DocumentQuery) -> pl.DataFrame:
    rows = clustering.documents
    if query.scope is Scope.WHOLE_DOCUMENTS:
        rows = rows.with_columns(build_main_topic_table(clustering).rename({"second": "runner_up"}))
    if ids := query.topic_ids:
        rows = rows.filter(
            pl.col("topic").fill_null(UNASSIGNED_ID).is_in(ids) | pl.col("subtopic").is_in(ids)
        )
    match query.scope:
        case Scope.WHOLE_DOCUMENTS:
            return rows
        case Scope.PINNED:
            return rows.filter("pinned")
        case Scope.BORDERLINE:
            return rows.sort("lead", nulls_last=True, maintain_order=True)
        case Scope.TYPICAL:
            # Short documents have noisy margins, and repeated texts add nothing, so both rank last. The
            # topics or subtopics alternate, so that the first rows show them all.
            is_short = (pl.col("words") < pl.col("words").median() / 2).over("topic")
            is_repeated = ~clustering.corpus.documents["text"].gather(rows["row"]).is_first_distinct()
            keys = [is_repeated, is_short, -pl.col("lead")]
            rows = rows.sort(keys, nulls_last=True, maintain_order=True)
            rank = pl.int_range(pl.len()).over(["topic", "subtopic"] if len(ids) == 1 else "topic")
            return rows.sort(pl.col("topic").is_null(), rank, "topic", maintain_order=True)
