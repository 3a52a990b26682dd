"""The result of clustering: a corpus, a topic model, and a topic for each document."""

from dataclasses import dataclass, replace
from functools import cached_property
from pathlib import Path
from typing import Any, ClassVar, Literal

import numpy as np
import polars as pl

from lmstudio.core.arrays import BoolArray, FloatArray, IntArray, ReadOnlyArrays
from lmstudio.core.corpus.corpus import Corpus
from lmstudio.core.errors import OptionError
from lmstudio.core.messages import format_count
from lmstudio.core.progress import Progress, ignore_progress
from lmstudio.core.serialization.stored_names import stored
from lmstudio.core.serialization.validation import require_array, require_equal, require_range
from lmstudio.core.topics import result_tables
from lmstudio.core.topics.convergence import Convergence
from lmstudio.core.topics.histograms import Histograms
from lmstudio.core.topics.metrics import Agreement, CrossValidation, compute_agreement, compute_stability
from lmstudio.core.topics.mixture import NO_TOPIC, e_step, encode_one_hot
from lmstudio.core.topics.passages import compute_passage_shares
from lmstudio.core.topics.result_tables import build_workbook_table, join_source_columns, render_topic_table
from lmstudio.core.topics.search.sweep import Sweep
from lmstudio.core.topics.topic_model import Topic, TopicModel
from lmstudio.core.topics.topic_options import MAX_TOPICS, TopicOptions

Level = Literal["topics", "subtopics"]
LEVELS: tuple[Level, ...] = ("topics", "subtopics")
MAX_COLUMN_VALUES = 1000
NO_STRUCTURE_NOTE = (
    "No structure: these topics are no better than those found when the words are shuffled among the "
    "documents, so do not read anything into them."
)


@stored(
    "Clustering",
    "corpus model assignments pinned origin options stop_words convergence sweep validation edits starts "
    "structure passages passage_sources vectors subtopic_assignments moved_count added_count",
)
@dataclass(frozen=True, eq=False)
class Clustering(ReadOnlyArrays):
    """A corpus with topic assignments. `assignments[d]` is an index into `model.topics`, or NO_TOPIC.

    A `pinned` document keeps its topic in later runs. `stop_words` are the words of the corpus that were
    excluded by stop lists or ignored. Methods identify a document by row or id, and a topic by id or name.

    `starts` has the final assignments of each start. `structure` is False if the topics are no better than
    those of shuffled words. If documents were split, `passages` is the clustering of the passages,
    `passage_sources` has each passage's document row, and a document's assignment is its main topic.

    If there are subtopics, `subtopic_assignments[d]` is an index into `model.leaves`. After `run_again`,
    `added_count` documents or passages were added, and `moved_count` of the others changed their topic.
    """

    export_kind: ClassVar[str] = "topics"

    corpus: Corpus
    model: TopicModel
    assignments: IntArray
    pinned: BoolArray
    origin: Literal["clustered", "learnt", "classified"]
    options: TopicOptions
    stop_words: tuple[str, ...] = ()
    convergence: Convergence | None = None
    sweep: Sweep | None = None
    validation: CrossValidation | None = None
    edits: tuple[str, ...] = ()
    starts: IntArray | None = None
    structure: bool | None = None
    passages: Clustering | None = None
    passage_sources: IntArray | None = None
    vectors: FloatArray | None = None
    subtopic_assignments: IntArray | None = None
    moved_count: int | None = None
    added_count: int = 0

    def __repr__(self) -> str:
        return f"<Clustering {self.title!r}: {self.summary}>"

    def _repr_html_(self) -> str:
        return render_topic_table(self.title, self.model, self.sizes, self.notes)

    @property
    def title(self) -> str:
        return f"{self.corpus.name}, {self.model.size_text}"

    @property
    def summary(self) -> str:
        if self.edits:
            return "edited"
        if self.origin == "learnt":
            return "learnt from labels" + (
                f", {self.validation.accuracy:.1%} right" if self.validation else ""
            )
        return self.convergence.outcome if self.convergence else f"classified by {self.model.name}"

    @property
    def input_files(self) -> tuple[Path, ...]:
        return self.corpus.input_files

    @property
    def topics(self) -> tuple[Topic, ...]:
        return self.model.topics

    @property
    def subtopics(self) -> tuple[Topic, ...]:
        return self.model.subtopics

    @property
    def leaf_assignments(self) -> IntArray:
        """Each document's index in `model.leaves`, or NO_TOPIC."""
        return self.assignments if self.subtopic_assignments is None else self.subtopic_assignments

    @cached_property
    def finest(self) -> Clustering:
        """A flat, read-only view whose `topics` are the subtopics and the topics without any."""
        if not self.subtopics:
            return self
        view = replace(
            self,
            model=self.model.finest,
            assignments=self.leaf_assignments,
            subtopic_assignments=None,
            passages=self.passages and self.passages.finest,
            starts=None,
            sweep=None,
        )
        vars(view).update(histograms=self.histograms, membership=self.membership)
        return view

    def at_level(self, level: Level) -> Clustering:
        """Return `self` for the level "topics", and `finest` for "subtopics"."""
        if level not in LEVELS:
            raise OptionError(f"`level` must be topics or subtopics, got {level!r}")
        return self if level == "topics" else self.finest

    def with_leaves(self, model: TopicModel, leaf_assignments: IntArray, **changes: Any) -> Clustering:
        """Return a copy with `model`, `changes`, and both levels of assignments from `leaf_assignments`."""
        return replace(
            self,
            model=model,
            assignments=model.leaf_parents[leaf_assignments],
            subtopic_assignments=leaf_assignments if model.subtopics else None,
            **changes,
        )

    @cached_property
    def sizes(self) -> IntArray:
        """The number of documents in each of `topics`."""
        return np.bincount(self.assignments[self.assignments != NO_TOPIC], minlength=len(self.topics))

    @property
    def pins(self) -> IntArray:
        """Each pinned document's index in `topics`, and NO_TOPIC for the others."""
        return np.where(self.pinned, self.assignments, NO_TOPIC)

    @property
    def fitted(self) -> Clustering:
        """The clustering that the mixture was fitted to: `passages` if documents were split, else `self`."""
        return self.passages or self

    @cached_property
    def shares(self) -> FloatArray:
        """Each topic's fraction of each document's passages. An unsplit document is one passage."""
        if self.passages is None or self.passage_sources is None:
            return encode_one_hot(self.assignments, len(self.topics))
        return compute_passage_shares(self.passages.assignments, self.passage_sources, len(self.topics))

    @cached_property
    def stability(self) -> FloatArray | None:
        """Each topic's mean Jaccard index with its best match in the other starts, from 0 to 1.

        It is NaN for an edited or new topic, which the starts did not search for.
        """
        others = self.fitted.other_starts
        if not len(others):
            return None
        stability = compute_stability(self.fitted.assignments, len(self.topics), others)
        return np.where([topic.is_edited or topic.is_new for topic in self.topics], np.nan, stability)

    @property
    def other_starts(self) -> IntArray:
        if self.starts is None or self.convergence is None:
            return np.empty((0, len(self.assignments)), np.int64)
        return np.delete(self.starts, self.convergence.best_index, axis=0)

    @property
    def notes(self) -> list[str]:
        """Warnings about the reliability of the result."""
        notes = [NO_STRUCTURE_NOTE] * (self.structure is False)
        empty_ids = [
            str(topic.id) for topic, size in zip(self.topics, self.fitted.sizes, strict=True) if not size
        ]
        if empty_ids and self.origin != "classified":
            id_list = f": {', '.join(empty_ids)}" if len(empty_ids) <= 5 else ""
            notes.append(f"{len(empty_ids):,} of the {len(self.topics):,} topics came out empty{id_list}.")
        outlier_count = int((self.documents["reason"] == result_tables.OUTLIER_REASON).sum())
        if empty_count := len(self.assignments) - int(self.sizes.sum()) - outlier_count:
            notes.append(f"{empty_count:,} of the documents had no usable word, and so got no topic.")
        if outlier_count:
            notes.append(f"{outlier_count:,} of the documents got no topic, being like none of these.")
        if self.origin == "learnt" and self.validation is None:
            notes.append(
                "Accuracy cannot be estimated: that needs two labels with two distinct documents each."
            )
        elif self.validation and (untested := self.validation.untested_labels):
            notes.append(
                f"The accuracy excludes {format_count(len(untested), 'label')} with too few distinct "
                f"documents to cross-validate: {', '.join(untested[:5])}{', …' * (len(untested) > 5)}."
            )
        notes += self._describe_changes()
        if self.convergence and self.convergence.outcome != "converged":
            notes.append(f"The run {self.convergence.outcome}, before it converged.")
        return notes

    def _describe_changes(self) -> list[str]:
        """Return sentences on the added and moved documents, and on the new topics."""
        fitted, unit, notes = self.fitted, "passage" if self.passages else "document", []
        if self.added_count:
            notes.append(f"Added {format_count(self.added_count, unit)}; the earlier ones kept their topics.")
        elif self.moved_count is not None:
            notes.append(f"Running again moved {format_count(self.moved_count, unit)} to another topic.")
        is_new = np.array([topic.is_new for topic in self.topics])
        if is_new.any() and (self.added_count or self.origin == "classified"):
            size_text = format_count(int(fitted.sizes[is_new].sum()), unit)
            notes.append(f"Found {format_count(int(is_new.sum()), 'new topic')}, with {size_text}.")
        return notes

    @cached_property
    def membership(self) -> FloatArray:
        """The probability that each document belongs to any topic. It is 1 for the training documents."""
        thresholds = self.model.outlier_thresholds
        if self.passages and self.passage_sources is not None:
            return np.bincount(self.passage_sources, self.passages.membership) / np.bincount(
                self.passage_sources
            )
        if self.origin == "clustered" or thresholds is None:
            return np.ones(len(self.assignments))
        membership = thresholds.compute_membership(
            self.model.mixture, self.histograms, self.corpus.document_lengths
        )
        return np.where(self.pinned, 1, membership)

    @cached_property
    def histograms(self) -> Histograms:
        if self.passages and self.passage_sources is not None:
            return self.passages.histograms.merge_rows(self.passage_sources)
        return replace(self.model.count_words(self.corpus), vectors=self.vectors)

    @cached_property
    def documents(self) -> pl.DataFrame:
        """A table with one row per document, in input order. See `build_document_table` for the columns."""
        return self._build_documents(self.histograms, ignore_progress)

    def precompute_documents(
        self, histograms: Histograms, progress: Progress = ignore_progress
    ) -> Clustering:
        """Cache `histograms` and the `documents` table, so that display does not block. Return `self`."""
        vars(self).update(histograms=histograms)
        vars(self).update(documents=self._build_documents(histograms, progress))
        return self

    def with_fields(self, **changes: Any) -> Clustering:
        """Return a copy with `changes` to run metadata such as `sweep`, applied to the passages too."""
        clustering = replace(self, **changes, passages=self.passages and self.passages.with_fields(**changes))
        vars(clustering).update(histograms=self.histograms, documents=self.documents)
        return clustering

    def _build_documents(self, histograms: Histograms, progress: Progress) -> pl.DataFrame:
        table = result_tables.build_document_table(
            self.corpus, self.model, histograms, self.leaf_assignments, self.pinned, progress
        ).with_columns(pl.col("posterior") * pl.Series(self.membership))
        return table.with_columns(shares=pl.Series(self.shares.tolist())) if self.passages else table

    @cached_property
    def perplexity(self) -> float | None:
        """The perplexity per token in the model's vocabulary."""
        token_count = self.documents["words"].sum()
        return (
            float(np.exp(-float(self.documents["log_probability"].sum()) / float(token_count)))
            if token_count
            else None
        )

    def compute_posteriors(self) -> FloatArray:
        """Return p(x | y_t), documents by topics, times `membership`. An empty document gets the prior."""
        leaf_posteriors = e_step(self.model.finest.mixture.compute_log_joint(self.histograms))[0]
        return self.model.sum_by_topic(leaf_posteriors) * self.membership[:, None]

    def members(self, topic: int | str) -> pl.DataFrame:
        """Return the rows of `documents` in a topic or subtopic, in descending order of `lead`."""
        if self.model.get_topic(topic) in self.subtopics:
            return self.documents[self.finest.members(topic)["row"]]
        rows = self.documents.filter(pl.col("topic") == self.model.get_topic(topic).id)
        return rows.sort("lead", descending=True, maintain_order=True)

    def get_typical_documents(self, topic: int | str, count: int = 5) -> pl.DataFrame:
        """Return the `count` members of `topic` with the highest `lead`.

        Documents under half the median length rank last, because their margins are noisy.
        """
        words = pl.col("words")
        return self.members(topic).sort(words < words.median() / 2, maintain_order=True).head(count)

    def get_borderline_documents(self, topic: int | str, count: int = 5) -> pl.DataFrame:
        """Return the `count` members of `topic` with the lowest `lead`."""
        return self.members(topic).reverse().head(count)

    def against(self, column: str = "label") -> Agreement | None:
        """Compare the topics with the labels or a metadata `column`.

        Return None if the column has no values, or too many.
        """
        metadata = self.corpus.metadata
        if column == "label":
            values = self.corpus.documents["labels"]
        elif column in metadata.columns:
            values = metadata.select(pl.concat_list(metadata[column])).to_series()
        else:
            column_names = ", ".join(["label", *metadata.columns])
            raise OptionError(f"{self.corpus.name} has no column {column!r}; there are: {column_names}")
        if values.explode().n_unique() > MAX_COLUMN_VALUES + 1:
            return None
        return compute_agreement(self.assignments, len(self.topics), values)

    def table(self) -> pl.DataFrame:
        """Return the source rows with their topic, lead and runner-up, or the reason for having no topic."""
        return join_source_columns(self.corpus, self.documents)

    def workbook_table(self) -> pl.DataFrame:
        """Return `table()` with the source cells in their original types."""
        passages = (self.passages.corpus, self.passages.documents) if self.passages else None
        return build_workbook_table(self.corpus, self.documents, passages)

    def validate(self) -> None:
        count, vector_sums = self.corpus.documents.height, self.model.mixture.vector_sums
        require_array(self, "assignments", self.assignments, np.int64, (count,))
        require_range(self, "assignments", self.assignments, ge=-1, lt=len(self.topics))
        require_array(self, "subtopic_assignments", self.leaf_assignments, np.int64, (count,))
        require_range(self, "subtopic_assignments", self.leaf_assignments, ge=-1, lt=len(self.model.leaves))
        mismatch_count = np.count_nonzero(self.model.leaf_parents[self.leaf_assignments] != self.assignments)
        require_equal(self, "count(subtopic_assignments outside their topic)", mismatch_count, 0)
        require_equal(self, "pinned.shape", self.pinned.shape, (count,))
        if self.starts is not None:
            require_equal(self, "starts.shape[1:]", self.starts.shape[1:], (count,))
            require_range(self, "starts", self.starts, ge=-1, lt=MAX_TOPICS)
        if self.passages is None:
            expected_shape = None if vector_sums is None else (count, len(vector_sums))
            require_equal(
                self, "vectors.shape", None if self.vectors is None else self.vectors.shape, expected_shape
            )
            return
        require_equal(self, "(passages.model is model)", self.passages.model is self.model, True)
        sources = np.empty(0, np.int64) if self.passage_sources is None else self.passage_sources
        require_equal(self, "passage_sources.shape", sources.shape, self.passages.assignments.shape)
        require_range(self, "passage_sources", sources, ge=0, lt=count)
        require_range(self, "diff(passage_sources)", np.diff(sources), ge=0)
        require_equal(self, "len(unique(passage_sources))", len(np.unique(sources)), count)


def get_document_row(corpus: Corpus, document: int | str) -> int:
    """Return the row in `corpus` of `document`, an id or a row."""
    row = corpus.documents["id"].index_of(document) if isinstance(document, str) else document
    if row is None or not 0 <= row < corpus.documents.height:
        raise OptionError(f"{corpus.name} has no document {document!r}")
    return int(row)
