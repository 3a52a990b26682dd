"""The part of a report that topics and codes share: the user's choices, and the text on data and tests."""

from abc import ABC, abstractmethod
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from importlib.metadata import version
from pathlib import Path, PureWindowsPath
from typing import Any

from lmstudio.core.comparison.comparison import Comparison
from lmstudio.core.comparison.findings import isolate_text, join_phrases, quote_text
from lmstudio.core.corpus.corpus import Corpus
from lmstudio.core.corpus.selection import count_excluded_documents
from lmstudio.core.errors import OptionError
from lmstudio.core.messages import format_count
from lmstudio.core.options import get_option_specs
from lmstudio.core.text.file_options import FileOptions
from lmstudio.core.topics.encoder_registry import find_encoder_by_revision
from lmstudio.core.topics.topic_model import EncoderReference

# The caption of each section by name, in the order of the report.
SECTIONS = {
    "findings": "Findings",
    "summary": "Summary table",
    "comparisons": "Comparisons",
    "topics": "Words and quotations",
    "subtopics": "Words and quotations of subtopics",
    "map": "Map",
    "labels": "Agreement with labels",
    "documents": "List of all documents (HTML only)",
    "settings": "Settings, fit and files left out",
    "methods": "Methods paragraph",
}
# A section for each subtopic would make a report several times as long.
DEFAULT_SECTIONS = tuple(name for name in SECTIONS if name != "subtopics")
DEFAULT_QUOTATION_COUNT = 3
MAX_QUOTATION_COUNT = 20


def parse_sections(sections: str | Iterable[str] | None) -> tuple[str, ...]:
    """Validate `sections`, a collection or a comma-separated string of names. None is the default."""
    if sections is None:
        return DEFAULT_SECTIONS
    names = [name.strip() for name in (sections.split(",") if isinstance(sections, str) else sections)]
    if unknown_names := [name for name in names if name not in SECTIONS]:
        raise OptionError(f"`sections` must be among {', '.join(SECTIONS)}, got {unknown_names[0]!r}")
    return tuple(name for name in SECTIONS if name in names)


def parse_quotations(quotations: int | str | Iterable[str]) -> int | tuple[str, ...]:
    """Validate `quotations`, a count per topic or the ids of the documents to quote."""
    if isinstance(quotations, Iterable):
        return (quotations,) if isinstance(quotations, str) else tuple(dict.fromkeys(map(str, quotations)))
    if not isinstance(quotations, int) or not 0 <= quotations <= MAX_QUOTATION_COUNT:
        raise OptionError(
            f"`quotations` must be an integer from 0 to {MAX_QUOTATION_COUNT}, got {quotations!r}"
        )
    return quotations


def describe_encoder(reference: EncoderReference) -> str:
    """Return the published name of the encoder, or else the name of its directory, and its revision."""
    description = find_encoder_by_revision(reference.encoder, reference.revision).description
    name = description.rpartition(": ")[2] or PureWindowsPath(reference.encoder).name
    return f"{name} (revision {reference.revision[:12]})"


@dataclass(frozen=True, eq=False, kw_only=True)
class ReportBase(ABC):
    """A report's options. `quotations` is a count per topic, or the ids of the documents to quote."""

    comparisons: tuple[Comparison, ...] = ()
    title: str = ""
    notes: str = ""
    sections: tuple[str, ...] = DEFAULT_SECTIONS
    quotations: int | tuple[str, ...] = DEFAULT_QUOTATION_COUNT

    def __repr__(self) -> str:
        comparisons = format_count(len(self.comparisons), "comparison")
        return f"<{type(self).__name__} {self.heading!r}: {comparisons}>"

    @property
    @abstractmethod
    def corpus(self) -> Corpus: ...

    @property
    @abstractmethod
    def default_heading(self) -> str: ...

    @property
    @abstractmethod
    def findings(self) -> list[str]:
        """The opening sentences. A difference is stated only if it is significant."""

    @abstractmethod
    def describe_model(self) -> list[str]:
        """Return the sentences of `methods` on the model. Empty strings are skipped."""

    @abstractmethod
    def iter_settings(self) -> Iterator[tuple[str, object]]:
        """Yield the label and display value of every setting needed to reproduce the run."""

    @property
    def heading(self) -> str:
        return self.title.strip() or self.default_heading

    @property
    def input_files(self) -> tuple[Path, ...]:
        return self.corpus.input_files

    @property
    def source_text(self) -> str:
        """The name of the corpus, preceded by its survey question if it has one."""
        name, question = self._format_corpus_name(), self.corpus.question
        return f"answers to {quote_text(question)} in {name}" if question else name

    @property
    def read_options(self) -> dict[str, Any]:
        """The read options that took effect on the corpus."""
        corpus, column_options = self.corpus, ("text_column", "label_column", "sheet")
        column_values = {
            name: ", ".join(corpus.files[name].drop_nulls().unique(maintain_order=True))
            for name in column_options
        }
        options = column_values | corpus.segmentation_options | {"date_order": corpus.date_order}
        options["where"] = "; ".join(corpus.conditions)
        return {name: value for name, value in options.items() if value not in ("", "auto")}

    @property
    def methods(self) -> str:
        """A paragraph on the data, the model and the tests, with the settings that took effect."""
        return " ".join(
            filter(None, [*self._describe_data(), *self.describe_model(), self._describe_tests()])
        )

    def iter_read_settings(self) -> Iterator[tuple[str, object]]:
        """Yield the label and value of each of `read_options`."""
        read_options = self.read_options
        for option in get_option_specs(FileOptions):
            if option.name in read_options:
                yield option.label, read_options[option.name]

    def _format_corpus_name(self) -> str:
        """Return the corpus's name. If that is a file's, append the number of files that were added to it."""
        name, files = self.corpus.name, self.corpus.documents["file"].drop_nulls().unique()
        other_count = len(files) - 1 if name in files else 0
        return isolate_text(name) + f" and {format_count(other_count, 'other file')}" * (other_count > 0)

    def _describe_data(self) -> Iterator[str]:
        corpus = self.corpus
        name, count = self._format_corpus_name(), corpus.documents.height
        if corpus.question:
            source = f"{format_count(count, 'answer')} to {quote_text(corpus.question)} in {name}"
        else:
            source = f"{format_count(count, 'document')} from {name}"
        yield f"We analysed {source} with lmstudio {version('lmstudio-ngram')}."
        if corpus.conditions:
            yield f"The data were filtered by {join_phrases(list(map(quote_text, corpus.conditions)))}."
        if excluded_count := count_excluded_documents(corpus):
            yield f"We excluded {format_count(excluded_count, 'document')} before the analysis."
        if skipped_count := corpus.skipped.height:
            yield f"No text was read from {format_count(skipped_count, 'file')}."

    def _describe_tests(self) -> str:
        if not self.comparisons:
            return ""
        columns: dict[str, list[str]] = {}
        for comparison in self.comparisons:
            step = f" (step: {comparison.grouping.step})" * bool(comparison.grouping.step)
            columns.setdefault(comparison.subject, []).append(isolate_text(comparison.column) + step)
        family_size = max(comparison.family_size for comparison in self.comparisons)
        subjects = ", and ".join(f"{subject} by {join_phrases(names)}" for subject, names in columns.items())
        return (
            f"We compared {subjects}, using permutation tests over the source documents, counting "
            "duplicates once, at a family-wise error rate of 5% in each comparison (Westfall and Young's "
            "method)"
            + f", and corrected each p-value's threshold for {family_size} columns (Bonferroni)"
            * (family_size > 1)
            + ". Shares in the comparisons have 95% Wilson intervals."
        )
