"""A corpus coded to a codebook: the immutable result, with its queues, shares and tables."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from html import escape
from itertools import compress
from pathlib import Path
from typing import Any, ClassVar, Literal

import numpy as np
import polars as pl
from numpy.typing import NDArray

from lmstudio.core.arrays import BoolArray, FloatArray, IntArray, ReadOnlyArrays
from lmstudio.core.coding.audit import Audit, CodeShare, estimate_share
from lmstudio.core.coding.codebook import CODE_SEPARATOR, OTHER, Code, CodingOptions, Decision
from lmstudio.core.coding.features import CodeEvidence
from lmstudio.core.coding.model import CodingConvergence, TrainingSet, compute_probabilities
from lmstudio.core.corpus.corpus import Corpus
from lmstudio.core.errors import InputError
from lmstudio.core.messages import deduplicate_names, format_count
from lmstudio.core.serialization.stored_names import stored
from lmstudio.core.serialization.validation import require_array, require_equal, require_range
from lmstudio.core.text.cells import restore_cell_types
from lmstudio.core.topics.result_tables import join_source_columns

NO_TEXT = -1


@stored(
    "Coding",
    "corpus options evidence text_indices scores convergence decisions inherited_decisions queue_head "
    "skipped_rows source_corpus source_rows",
)
@dataclass(frozen=True, eq=False)
class Coding(ReadOnlyArrays):
    """The codes of each document of `corpus`, from a person's decisions or else from the model.

    The model scores distinct texts: the document in row r has `scores[text_indices[r]]`, unless it is blank
    (NO_TEXT). `inherited_decisions` were made in another corpus; their `row` is a text index.
    `queue_head` is the start of the review queue, which keeps its order when the model changes.
    If long documents were split, `corpus` has the passages, and passage r is from row `source_rows[r]` of
    `source_corpus`.
    """

    export_kind: ClassVar[str] = "coding"

    corpus: Corpus
    options: CodingOptions
    evidence: CodeEvidence
    text_indices: IntArray
    scores: FloatArray
    convergence: CodingConvergence
    decisions: tuple[Decision, ...] = ()
    inherited_decisions: tuple[Decision, ...] = ()
    queue_head: tuple[int, ...] = ()
    skipped_rows: tuple[int, ...] = ()
    source_corpus: Corpus | None = None
    source_rows: IntArray | None = None

    def __repr__(self) -> str:
        return f"<Coding {self.corpus.name!r}: {self.summary}>"

    def _repr_html_(self) -> str:
        rows = "".join(
            f"<tr><th><bdi>{escape(share.name)}</bdi></th><td>{share.count:,}</td><td>{share.describe()}</td></tr>"
            for share in self.shares
        )
        return f"<table><caption>{escape(self.describe_accuracy())}</caption>{rows}</table>"

    @property
    def codes(self) -> tuple[Code, ...]:
        return self.evidence.codes

    @property
    def encoder(self) -> str | None:
        reference = self.evidence.encoded.encoder_reference
        return reference.encoder if reference else None

    @property
    def unit(self) -> Literal["document", "passage"]:
        return "passage" if "passage_words" in self.corpus.segmentation_options else "document"

    @property
    def input_files(self) -> tuple[Path, ...]:
        return self.corpus.input_files

    @property
    def summary(self) -> str:
        return f"{format_count(len(self.codes), 'code')}, {len(self.decisions):,} checked"

    @cached_property
    def decisions_by_row(self) -> dict[int, Decision]:
        return {decision.row: decision for decision in self.decisions}

    @cached_property
    def is_counted(self) -> BoolArray:
        """Which documents are in the shares: all but blank answers that no person has decided."""
        is_counted: BoolArray = self.text_indices != NO_TEXT
        is_counted[list(self.decisions_by_row)] = True
        return is_counted

    @cached_property
    def probabilities(self) -> FloatArray:
        """The model's probabilities, documents by codes; 0 for a blank document."""
        probabilities = compute_probabilities(self.scores, self.options.single_code)
        return self._expand_to_documents(probabilities)

    @cached_property
    def training_set(self) -> TrainingSet:
        """The latest review of each text. Audit decisions are excluded, so that they stay a fair test."""
        by_text = {decision.row: decision for decision in self.inherited_decisions}
        by_text |= {int(self.text_indices[decision.row]): decision for decision in self._reviews}
        rows = sorted(by_text.keys() - {NO_TEXT})
        targets, is_checked = self._to_masks([by_text[row] for row in rows])
        return TrainingSet(np.array(rows, np.int64), targets.astype(np.float32), is_checked)

    @cached_property
    def predictions(self) -> BoolArray:
        """The model's codes, documents by codes. A copy of a reviewed text gets the codes of that review."""
        predictions, training = self._predict_texts(), self.training_set
        predictions[training.rows] = training.targets > 0
        return self._expand_to_documents(predictions)

    @cached_property
    def assignments(self) -> BoolArray:
        """The final codes, documents by codes."""
        assignments = self.predictions.copy()
        assignments[[decision.row for decision in self.decisions]] = self._to_masks(self.decisions)[0]
        return assignments

    @cached_property
    def is_other(self) -> BoolArray:
        is_other: BoolArray = self.is_counted & ~self.assignments.any(axis=1)
        return is_other

    @cached_property
    def review_priorities(self) -> FloatArray:
        """For each document, the expected number of wrong codes in all copies of its text."""
        if self.options.single_code:
            top_scores = np.sort(self.scores, axis=1)[:, -2:]
            margins = top_scores[:, -1:] - top_scores[:, :1]
        else:
            margins = np.abs(self.scores)
        errors: FloatArray = np.exp(-np.logaddexp(0, margins.astype(float))).sum(axis=1)
        errors *= np.bincount(self.text_indices + 1, minlength=len(errors) + 1)[1:]
        return self._expand_to_documents(errors)

    @cached_property
    def review_rows(self) -> IntArray:
        """The review queue: one row for each undecided text, most useful first, and skipped rows last.

        A reviewed text comes back, at the front, if the model suggests a code that was added since.
        """
        training = self.training_set
        is_closed = np.zeros(len(self.scores) + 1, bool)
        is_closed[[NO_TEXT, *training.rows]] = True
        is_open = ~is_closed[self.text_indices]
        is_open[list(self.decisions_by_row)] = False
        rows = np.flatnonzero(is_open)
        rows = rows[np.unique(self.text_indices[rows], return_index=True)[1]]
        rows = rows[np.argsort(-self.review_priorities[rows], kind="stable")]
        rows = np.concatenate([self._find_outdated_reviews(), rows])
        head, tail = (np.array(part, np.int64) for part in (self.queue_head, self.skipped_rows))
        middle = rows[~np.isin(rows, [*head, *tail])]
        return np.concatenate([head[np.isin(head, rows)], middle, tail[np.isin(tail, rows)]])

    @cached_property
    def audit_rows(self) -> IntArray:
        """The audit queue: the undecided documents in a random order that depends only on `options.seed`.

        An audited document comes back if a code was added since.
        """
        order = np.random.default_rng(self.options.seed).permutation(len(self.text_indices))
        is_open = self.text_indices != NO_TEXT
        is_open[[entry.row for entry in self.decisions if not (entry.is_audit and entry.unchecked_ids)]] = (
            False
        )
        rows: IntArray = order[is_open[order]]
        return rows

    @property
    def review_queue(self) -> list[str]:
        return self.corpus.documents["id"].gather(self.review_rows).to_list()

    @property
    def audit_queue(self) -> list[str]:
        return self.corpus.documents["id"].gather(self.audit_rows).to_list()

    @cached_property
    def audit(self) -> Audit | None:
        """The comparison of the model with the audit decisions, or None if there are none."""
        if not self._audits:
            return None
        predicted = self.predictions[[decision.row for decision in self._audits]]
        names = tuple(code.name for code in self.codes)
        return Audit(names, predicted, *self._to_masks(self._audits), self.options.single_code)

    @cached_property
    def shares(self) -> list[CodeShare]:
        """The share of each code, followed by that of Other unless `options.single_code` is set."""
        total, audit_rows = (
            max(int(self.is_counted.sum()), 1),
            np.array([entry.row for entry in self._audits], int),
        )
        is_unreviewed = self.is_counted.copy()
        is_unreviewed[[decision.row for decision in self._reviews]] = False
        sample_rows, is_checked = (np.cumsum(is_unreviewed) - 1)[audit_rows], self._to_masks(self._audits)[1]
        names = [code.name for code in self.codes]
        columns = list(zip(names, self.assignments.T, self.predictions.T, is_checked.T, strict=True))
        if not self.options.single_code:
            columns.append((OTHER, self.is_other, ~self.predictions.any(axis=1), is_checked.all(axis=1)))
        shares = []
        for name, assigned, predicted, mask in columns:
            count = int(assigned.sum())
            estimate: tuple[float, ...] = (count / total,)
            if mask.any():
                known_count, actual = int(assigned[~is_unreviewed].sum()), assigned[audit_rows[mask]]
                estimate = estimate_share(
                    known_count, predicted[is_unreviewed], sample_rows[mask], actual, total
                )
            shares.append(CodeShare(name, count, *estimate))
        return shares

    @cached_property
    def documents(self) -> pl.DataFrame:
        """The columns `id`, `codes` (a list) and `decided_by` (model, review, audit or blank)."""
        decided_by = pl.Series(["blank", "model"]).gather(self.is_counted.astype(int))
        for name, decisions in (("review", self._reviews), ("audit", self._audits)):
            decided_by.scatter(np.array([decision.row for decision in decisions], np.int64), name)
        codes = self._list_code_names(self.assignments)
        return pl.DataFrame({"id": self.corpus.documents["id"], "codes": codes, "decided_by": decided_by})

    def find_rows(self, documents: Iterable[int | str]) -> list[int]:
        """Return the row of each of `documents`, which are given by row or by id."""
        ids, documents = self.corpus.documents["id"], list(documents)
        has_ids = any(isinstance(document, str) for document in documents)
        rows_by_id = {name: row for row, name in enumerate(ids)} if has_ids else {}
        rows = [
            rows_by_id.get(document, -1) if isinstance(document, str) else int(document)
            for document in documents
        ]
        for document, row in zip(documents, rows, strict=True):
            if not 0 <= row < len(ids):
                raise InputError(
                    f"no {self.unit} has the id {document!r}. The first in {self.corpus.name} is {ids[0]!r}"
                )
        return rows

    def describe_accuracy(self) -> str:
        """Return the result of the audit in words, or a warning that there is none."""
        if self.audit is None:
            return "The shares are unchecked: audit a random sample to measure and correct them."
        weakest = f" Weakest code: {self.audit.weakest_code}." if self.audit.weakest_code else ""
        return f"{self.audit.describe(self.unit)} The shares are corrected by this sample.{weakest}"

    def table(self) -> pl.DataFrame:
        """Return the user's rows, with their codes, a 0/1 column for each code, and who decided them."""
        return self._join_results(None)

    def workbook_table(self) -> pl.DataFrame:
        """Return `table()` with the user's cells in their original types."""
        corpus = self.corpus
        return self._join_results(restore_cell_types(corpus.metadata, corpus.documents, corpus.files))

    def build_decision_table(self, audit: bool = False) -> pl.DataFrame:
        """Return the review decisions, or those of the `audit`, in the format that `lmstudio code` reads."""
        rows = self.documents.filter(pl.col("decided_by") == ("audit" if audit else "review"))
        return rows.select("id", pl.col("codes").list.join(CODE_SEPARATOR))

    def build_codebook_table(self) -> pl.DataFrame:
        """Return the codebook in the format that `lmstudio code` reads."""
        return pl.DataFrame(
            [(code.name, code.description) for code in self.codes], ["code", "description"], orient="row"
        )

    def as_json(self) -> dict[str, Any]:
        """Return the result as `lmstudio code --json` prints it."""
        entries = [share.as_json() for share in self.shares]
        result: dict[str, Any] = {"codes": entries[: len(self.codes)]}
        for index, code in enumerate(self.codes):
            entries[index] |= {"description": code.description} | (
                vars(self.audit.by_code[index]) if self.audit else {}
            )
        if not self.options.single_code:
            result["other"] = entries[-1]
        result |= {"encoder": self.encoder, "checked": self.audit is not None}
        if self.audit:
            result |= {"audit_size": self.audit.size, **vars(self.audit.overall)}
        result["documents"] = self.documents.to_dicts()
        if self.source_corpus is not None:
            result["passages"], result["documents"] = (
                result["documents"],
                self._list_source_documents().to_dicts(),
            )
        return result | {"review_queue": self.review_queue, "audit_queue": self.audit_queue}

    def with_corpus_columns(self, corpus: Corpus) -> Coding:
        """Return this coding with the columns of `corpus`, if that has the same documents."""
        is_same = corpus.documents["id", "text"].equals(self.corpus.documents["id", "text"])
        return replace(self, corpus=corpus) if is_same and corpus is not self.corpus else self

    def validate(self) -> None:
        document_count, text_count = self.corpus.documents.height, len(self.evidence.encoded)
        code_ids = {code.id for code in self.codes}
        require_range(self, "len(codes)", len(self.codes), gt=0)
        require_equal(self, "len(unique(codes.id))", len(code_ids), len(self.codes))
        require_array(self, "text_indices", self.text_indices, np.int64, (document_count,))
        require_range(self, "text_indices", self.text_indices, ge=NO_TEXT, lt=text_count)
        require_array(self, "scores", self.scores, np.float32, (text_count, len(self.codes)))
        require_range(self, "scores", self.scores, gt=-np.inf, lt=np.inf)
        rows = [*self.decisions_by_row, *self.queue_head, *self.skipped_rows]
        require_range(self, "decisions.row", rows, ge=0, lt=document_count)
        inherited_rows = [decision.row for decision in self.inherited_decisions]
        require_range(self, "inherited_decisions.row", inherited_rows, ge=0, lt=text_count)
        for decision in (*self.decisions, *self.inherited_decisions):
            require_equal(
                self, "unknown code ids", {*decision.code_ids, *decision.unchecked_ids} - code_ids, set()
            )
        require_equal(self, "(source_rows is None)", self.source_rows is None, self.source_corpus is None)
        if self.source_corpus is not None and self.source_rows is not None:
            require_equal(self, "source_rows.shape", self.source_rows.shape, (document_count,))
            require_range(self, "source_rows", self.source_rows, ge=0, lt=self.source_corpus.documents.height)

    @cached_property
    def _reviews(self) -> list[Decision]:
        return [decision for decision in self.decisions if not decision.is_audit]

    @cached_property
    def _audits(self) -> list[Decision]:
        return [decision for decision in self.decisions if decision.is_audit]

    def _predict_texts(self) -> BoolArray:
        if self.options.single_code:
            return np.equal.outer(self.scores.argmax(axis=1), np.arange(len(self.codes)))
        return self.scores > 0

    def _expand_to_documents[Scalar: np.generic](self, values: NDArray[Scalar]) -> NDArray[Scalar]:
        """Return the row of `values` for each document's text, or zeros for a blank document."""
        return np.concatenate([values, np.zeros_like(values[:1])])[self.text_indices]

    def _to_masks(self, decisions: Sequence[Decision]) -> tuple[BoolArray, BoolArray]:
        """Return which codes each decision gave, and which it checked."""
        columns = {code.id: index for index, code in enumerate(self.codes)}
        is_assigned, is_unchecked = np.zeros((2, len(decisions), len(columns)), bool)
        for index, decision in enumerate(decisions):
            for code_id in decision.code_ids:
                is_assigned[index, columns[code_id]] = True
            for code_id in decision.unchecked_ids:
                is_unchecked[index, columns[code_id]] = True
        return is_assigned, ~is_unchecked

    def _find_outdated_reviews(self) -> IntArray:
        reviews = [decision for decision in self._reviews if decision.unchecked_ids]
        rows = np.array([decision.row for decision in reviews], np.int64)
        if not reviews:
            return rows
        is_suggested = self._expand_to_documents(self._predict_texts())[rows]
        is_assigned, is_checked = self._to_masks(reviews)
        return np.extract((is_suggested & ~is_checked & ~is_assigned).any(axis=1), rows)

    def _list_code_names(self, assignments: BoolArray) -> pl.Series:
        names = [code.name for code in self.codes]
        return pl.Series(
            [list(compress(names, row)) for row in assignments.tolist()], dtype=pl.List(pl.String)
        )

    def _list_source_documents(self) -> pl.DataFrame:
        """Return each whole document with the codes of its passages, or their most frequent single code."""
        assert self.source_corpus is not None and self.source_rows is not None
        counts = np.zeros((self.source_corpus.documents.height, len(self.codes)), np.int64)
        np.add.at(counts, self.source_rows, self.assignments)
        is_assigned = counts > 0
        if self.options.single_code:
            is_assigned &= np.equal.outer(counts.argmax(axis=1), np.arange(len(self.codes)))
        return pl.DataFrame(
            {"id": self.source_corpus.documents["id"], "codes": self._list_code_names(is_assigned)}
        )

    def _join_results(self, cells: pl.DataFrame | None) -> pl.DataFrame:
        masks = [*self.assignments.T, *([] if self.options.single_code else [self.is_other])]
        is_blank = np.flatnonzero(~self.is_counted)
        indicators = [pl.Series(mask.astype(np.int8)).scatter(is_blank, None) for mask in masks]
        columns = [
            self.documents["codes"].list.join(CODE_SEPARATOR),
            self.documents["decided_by"],
            *indicators,
        ]
        names = deduplicate_names(["codes", "decided_by", *(share.name for share in self.shares)])
        return join_source_columns(
            self.corpus, pl.DataFrame(dict(zip(names, columns, strict=True))), cells, names
        )
