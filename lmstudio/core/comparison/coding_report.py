"""A report on a coding: its shares, its comparisons, a title and notes."""

from collections.abc import Iterator
from dataclasses import dataclass
from functools import partial
from pathlib import PureWindowsPath
from typing import Any, ClassVar

import numpy as np

from lmstudio.core.coding.coding import Coding
from lmstudio.core.comparison.excerpts import DuplicateFilter, Excerpt, extract_code_excerpt
from lmstudio.core.comparison.findings import describe_comparisons, format_largest_shares
from lmstudio.core.comparison.report_base import ReportBase, describe_encoder
from lmstudio.core.corpus.corpus import Corpus
from lmstudio.core.corpus.selection import count_excluded_documents, redact_names
from lmstudio.core.messages import format_count
from lmstudio.core.progress import Progress, ignore_progress
from lmstudio.core.topics.clustering import get_document_row
from lmstudio.core.topics.topic_model import Topic


@dataclass(frozen=True, eq=False)
class CodingReport(ReportBase):
    """The content of an exported report on `coding`."""

    export_kind: ClassVar[str] = "coding-report"

    coding: Coding

    @classmethod
    def from_subject(cls, subject: CodingReport | Coding) -> CodingReport:
        return subject if isinstance(subject, CodingReport) else cls(subject)

    @property
    def corpus(self) -> Corpus:
        return self.coding.corpus

    @property
    def default_heading(self) -> str:
        return f"Codes in {self.source_text}"

    @property
    def findings(self) -> list[str]:
        return [self.describe_shares(), *describe_comparisons(self.comparisons)]

    def select_quotations(self, progress: Progress = ignore_progress) -> dict[Topic, list[Excerpt]]:
        """Return the quotations for each of `coding.shares`. A text occurs only under its first code."""
        coding, duplicate_filter, quotations = self.coding, DuplicateFilter(), {}
        for index, share in enumerate(coding.shares):
            progress("Choosing quotations", index / len(coding.shares))
            if isinstance(self.quotations, tuple):
                has_code = coding.assignments[:, index] if index < len(coding.codes) else coding.is_other
                rows = [get_document_row(self.corpus, document_id) for document_id in self.quotations]
                rows, count = [row for row in rows if has_code[row]], len(rows)
            else:
                count = self.quotations
                rows = self.select_example_rows(index, 2 * count + 1)
            excerpts = map(partial(extract_code_excerpt, coding, index), rows)
            quotations[Topic(index + 1, share.name)] = duplicate_filter.select_distinct(excerpts, count)
        return quotations

    def select_example_rows(self, code_index: int, count: int) -> list[int]:
        """Return up to `count` rows with distinct texts that are counted in `coding.shares[code_index]`.

        They are spread over the more probable half of the code's documents.
        """
        coding, is_code = self.coding, code_index < len(self.coding.codes)
        rows = np.flatnonzero(coding.assignments[:, code_index] if is_code else coding.is_other)
        rows = rows[np.unique(coding.text_indices[rows], return_index=True)[1]]
        scores = coding.scores[coding.text_indices[rows]]
        rows = rows[np.argsort(-scores[:, code_index] if is_code else scores.max(axis=1), kind="stable")]
        example_rows: list[int] = rows[:: max(len(rows) // (2 * count), 1)][:count].tolist()
        return example_rows

    def describe_shares(self) -> str:
        """Return the most frequent codes and the base of the shares, in words."""
        coding = self.coding
        listing = format_largest_shares(
            [(share.name, share.share) for share in coding.shares[: len(coding.codes)]]
        )
        sentences = [f"Most frequent: {listing}." if listing else f"No {coding.unit} has a code."]
        sentences += ["No audit has checked these shares."] * (coding.audit is None)
        if not coding.options.single_code:
            sentences.append(
                f"A {coding.unit} can have several codes, so the shares can exceed 100% in total."
            )
        if blank_count := int((~coding.is_counted).sum()):
            sentences.append(f"The shares leave out {format_count(blank_count, 'blank answer')}.")
        return " ".join(sentences)

    def describe_model(self) -> list[str]:
        coding, reference = self.coding, self.coding.evidence.encoded.encoder_reference
        review_count = len(coding.decisions) - (coding.audit.size if coding.audit else 0)
        return [
            f"Each {coding.unit} received {'exactly one' if coding.options.single_code else 'any number'} of "
            f"{format_count(len(coding.codes), 'code')}.",
            "Each code is a hidden variable, anchored at its name and description and fitted by EM to the "
            f"documents' words{' and sentence embeddings' if coding.encoder else ''}.",
            f"The encoder was {describe_encoder(reference)}." if reference else "",
            f"A person reviewed {format_count(review_count, coding.unit)}, from which the model learned."
            * (review_count > 0),
            "The audit is a separate random sample, from which the model did not learn. Each share is the "
            "model's share plus its mean error in that sample (prediction-powered inference)."
            * (coding.audit is not None),
            coding.describe_accuracy() if coding.audit else "The shares were not audited.",
        ]

    def iter_settings(self) -> Iterator[tuple[str, object]]:
        coding, reference = self.coding, self.coding.evidence.encoded.encoder_reference
        yield from self.iter_read_settings()
        yield f"Codes per {coding.unit}", "exactly one" if coding.options.single_code else "any number"
        yield (
            "Encoder",
            f"{PureWindowsPath(reference.encoder).name}, revision {reference.revision}"
            if reference
            else "none",
        )
        yield "Seed of the audit", coding.options.seed

    def as_json(self) -> dict[str, Any]:
        """Return the JSON object of `--json` and of .json exports."""
        corpus = self.coding.corpus
        output = {"corpus": corpus.name, **self.coding.as_json()}
        output |= {
            "findings": self.findings,
            "methods": self.methods,
            "skipped": redact_names(corpus).skipped.to_dicts(),
            "excluded": count_excluded_documents(corpus),
        }
        for comparison in self.comparisons:
            output.setdefault("words_by" if comparison.unit == "word" else "by", []).append(
                comparison.as_json()
            )
        return output
