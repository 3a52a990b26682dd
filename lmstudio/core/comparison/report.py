"""A report (a clustering with comparisons, a title and notes) and its JSON form."""

import math
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import PureWindowsPath
from typing import Any, ClassVar

from lmstudio.core.comparison.excerpts import (
    DuplicateFilter,
    Excerpt,
    extract_topic_excerpts,
    select_examples,
)
from lmstudio.core.comparison.findings import (
    describe_comparisons,
    format_largest_shares,
    isolate_text,
    join_phrases,
    quote_text,
)
from lmstudio.core.comparison.group_comparison import compute_label_agreement, get_source_rows, get_unit
from lmstudio.core.comparison.report_base import ReportBase, describe_encoder
from lmstudio.core.corpus.corpus import Corpus
from lmstudio.core.corpus.selection import count_excluded_documents, count_unmatched_rows, redact_names
from lmstudio.core.errors import OptionError
from lmstudio.core.messages import format_count
from lmstudio.core.options import get_option_specs
from lmstudio.core.progress import Progress, ignore_progress
from lmstudio.core.serialization.stored_names import to_serialized
from lmstudio.core.topics.clustering import NO_STRUCTURE_NOTE, Clustering, get_document_row
from lmstudio.core.topics.em import EmStep
from lmstudio.core.topics.mixture import NO_TOPIC
from lmstudio.core.topics.topic_model import Topic

_PATH_OPTIONS = ("stop_words", "encoder")
_CLUSTERING_ONLY_OPTIONS = {
    "starts",
    "start",
    "textbook",
    "tolerance",
    "max_iterations",
    "whole_documents",
    "subtopics",
    "keep_names",
}
_JSON_WORD_COUNT = 20


@dataclass(frozen=True, eq=False)
class Report(ReportBase):
    """The content of an exported report. `steps` are textbook EM iterations, used only in the JSON."""

    export_kind: ClassVar[str] = "report"

    clustering: Clustering
    steps: tuple[EmStep, ...] = ()

    @classmethod
    def from_subject(cls, subject: Report | Clustering) -> Report:
        return subject if isinstance(subject, Report) else cls(subject)

    @property
    def corpus(self) -> Corpus:
        return self.clustering.corpus

    @property
    def default_heading(self) -> str:
        return f"Topics in {self.source_text}"

    @property
    def topic_outline(self) -> list[Topic]:
        """The topics, each followed by its subtopics if `sections` has "subtopics"."""
        model = self.clustering.model
        if "subtopics" not in self.sections:
            return list(model.topics)
        return [node for topic in model.topics for node in (topic, *model.get_subtopics(topic.id))]

    @property
    def findings(self) -> list[str]:
        """The opening sentences. Topics without structure give none, and a difference must be significant."""
        clustering, unit = self.clustering, get_unit(self.clustering)
        if clustering.structure is False:
            word_comparisons = [comparison for comparison in self.comparisons if comparison.unit == "word"]
            return [NO_STRUCTURE_NOTE, *describe_comparisons(word_comparisons)]
        sizes = dict(zip(clustering.topics, clustering.fitted.sizes.tolist(), strict=True))
        sentences, total = [], sum(sizes.values())
        if total and len(sizes) > 1:
            listing = format_largest_shares([(topic.name, size / total) for topic, size in sizes.items()])
            sentences.append(f"Most frequent in the {format_count(total, unit)} with a topic: {listing}.")
        if new_topics := [
            f"{quote_text(topic.name)} ({format_count(size, unit)})"
            for topic, size in sizes.items()
            if topic.is_new
        ]:
            sentences.append(f"New in the added documents: {join_phrases(new_topics)}.")
        return sentences + describe_comparisons(self.comparisons)

    def select_quotations(self, progress: Progress = ignore_progress) -> dict[Topic, list[Excerpt]]:
        """Return the quotations of each topic of `topic_outline`. No text occurs twice.

        With a count, a subtopic gets one quotation, and a topic one borderline quotation in addition.
        """
        fitted, duplicate_filter = self.clustering.fitted, DuplicateFilter()
        quotations: dict[Topic, list[Excerpt]] = {topic: [] for topic in self.topic_outline}
        if isinstance(self.quotations, tuple):
            level = fitted.finest if "subtopics" in self.sections else fitted
            for row in map(self._find_quoted_row, self.quotations):
                topic = level.topics[level.assignments[row]]
                quotations[topic] += duplicate_filter.select_distinct(
                    extract_topic_excerpts(level, topic, [row])
                )
        elif self.quotations:
            for index, topic in enumerate(quotations):
                progress("Choosing quotations", index / len(quotations))
                is_top_level = topic in fitted.topics
                count = self.quotations if is_top_level else 1
                quotations[topic] = select_examples(
                    fitted, topic, count, duplicate_filter, borderline_count=int(is_top_level and count > 1)
                )
        return quotations

    def _find_quoted_row(self, document_id: str) -> int:
        """Return the row in `clustering.fitted` of a passage, or of a document's most typical passage."""
        clustering, fitted = self.clustering, self.clustering.fitted
        row = fitted.corpus.documents["id"].index_of(document_id)
        if row is None:
            is_passage = get_source_rows(clustering) == get_document_row(clustering.corpus, document_id)
            passages = fitted.documents.filter(is_passage).sort("lead", descending=True, nulls_last=True)
            row = int(passages["row"][0])
        if fitted.assignments[row] == NO_TOPIC:
            raise OptionError(f"invalid `quotations`: the document {document_id!r} has no topic")
        return row

    def describe_model(self) -> list[str]:
        clustering, model, options = self.clustering, self.clustering.model, self.options
        unit, reference = get_unit(clustering), model.encoder_reference
        passage_words = model.passage_words or self.read_options.get("passage_words")
        preprocessing = [f"words were lemmatised ({model.language})"] * bool(model.language)
        if clustering.stop_words:
            preprocessing.append(f"we removed {format_count(len(clustering.stop_words), 'stop word')}")
        if options["ignore"]:
            preprocessing.append(f"we ignored {join_phrases(list(map(quote_text, options['ignore'])))}")
        if min_count := options["min_count"]:
            preprocessing.append(f"the minimum word count was {min_count}")
        elif (frequency := clustering.fitted.histograms.document_frequencies.min()) > 1 and not options[
            "textbook"
        ]:
            preprocessing.append(f"we kept the words that occur in at least {frequency:.0f} {unit}s")
        vocabulary = format_count(len(model.mixture.word_counts), "distinct word")
        unassigned_count = int((clustering.fitted.assignments == NO_TOPIC).sum())
        subtopics = clustering.subtopics or [topic for topic in clustering.topics if topic.parent is not None]
        parent_count = len({topic.parent for topic in subtopics})
        named_count = sum(topic.has_user_name for topic in model.nodes)
        topic_count = len({topic.parent or topic.id for topic in clustering.topics})
        return [
            f"Documents were split into {format_count(len(clustering.fitted.assignments), 'passage')} of "
            f"about {passage_words} words." * bool(passage_words and unit == "passage"),
            f"In preprocessing, {join_phrases(preprocessing)}." * bool(preprocessing),
            f"Each {unit} was assigned to one topic by a multinomial mixture model over {vocabulary} "
            f"(additive smoothing, λ = {model.mixture.lambda_:.3g})"
            + (
                f", combined with sentence embeddings from {describe_encoder(reference)}."
                if reference
                else "."
            ),
            *self._describe_fit(),
            f"The result was then changed by {format_count(len(clustering.edits), 'manual edit')}."
            * bool(clustering.edits),
            f"The final model has {format_count(topic_count, 'topic')}"
            + f", and divides {format_count(parent_count, 'topic')} into {len(subtopics)} subtopics"
            * bool(subtopics)
            + ".",
            f"Shares exclude {format_count(unassigned_count, unit)} without a topic."
            * bool(unassigned_count),
            f"We named {format_count(named_count, 'topic')} manually."
            * bool(named_count and clustering.origin == "clustered"),
        ]

    def _describe_fit(self) -> Iterator[str]:
        """Yield the sentences on how the topics were fitted, and on any documents that were added later."""
        clustering, options, sweep = self.clustering, self.clustering.options, self.clustering.sweep
        unit = get_unit(clustering)
        if clustering.origin == "classified":
            yield f"The model was fitted earlier, to {isolate_text(clustering.model.name)}."
        elif clustering.origin == "learnt":
            accuracy = clustering.validation.accuracy if clustering.validation else None
            yield "Its topics came from the documents' labels" + (
                "." if accuracy is None else f", with a cross-validated accuracy of {accuracy:.1%}."
            )
        else:
            start_count = len(clustering.convergence.traces) if clustering.convergence else 1
            start = f"the best of {start_count} starts" if start_count > 1 else "one start"
            start += f" (textbook mode, {options.start} start)" * options.textbook
            if clustering.moved_count is not None and not clustering.added_count:
                start = "the topics of an earlier run"
            yield f"It was fitted by expectation-maximisation from {start}, with seed {options.seed}."
            if sweep and len(sweep.ks) > 1:
                yield f"Of {sweep.ks[0]} to {sweep.ks[-1]} topics, {sweep.suggested} had the best evidence."
        if clustering.added_count:
            yield (
                f"We added {format_count(clustering.added_count, unit)} after the fit, and the earlier ones "
                "kept their topics."
            )
        if new_count := len({topic.parent or topic.id for topic in clustering.topics if topic.is_new}):
            yield f"Added {unit}s that fitted no topic formed {format_count(new_count, 'new topic')}."

    @property
    def options(self) -> dict[str, Any]:
        """The clustering options, with paths reduced to file names so that no directory is disclosed."""
        options = dict(vars(self.clustering.options))
        for name in _PATH_OPTIONS:
            value = options[name]
            options[name] = (
                tuple(map(_strip_directory, value)) if isinstance(value, tuple) else _strip_directory(value)
            )
        return options

    def iter_settings(self) -> Iterator[tuple[str, object]]:
        clustering, model = self.clustering, self.clustering.model
        is_suggested = clustering.sweep and clustering.sweep.suggested == len(model.topics)
        yield "Topics", f"{len(model.topics)}" + " (as suggested)" * bool(is_suggested)
        yield from self.iter_read_settings()
        if clustering.passages:
            yield "Words in a passage, chosen automatically", model.passage_words
        yield "Lambda", f"{model.mixture.lambda_:g}"
        yield (
            "Encoder",
            f"{model.encoder}, revision {model.encoder_reference.revision}"
            if model.encoder_reference
            else "none",
        )
        yield "Lemmas", model.language or "none"
        values = vars(model.options) | self.options
        unused = {"lambda_", "encoder", "lemmas", "starts" if values["textbook"] else "start"}
        unused |= set() if clustering.origin == "clustered" else _CLUSTERING_ONLY_OPTIONS
        option_classes = [type(clustering.options)] * (clustering.origin != "classified") + [
            type(model.options)
        ]
        for option in (
            field
            for option_class in option_classes
            for field in get_option_specs(option_class)
            if field.name not in unused
        ):
            value = values[option.name]
            if isinstance(value, tuple):
                is_automatic = option.name == "stop_words" and not values["textbook"]
                value = ", ".join(value) or (None if is_automatic else "none")
            elif isinstance(value, bool):
                value = "yes" if value else "no"
            yield option.label, "automatic" if value is None else value


def _strip_directory(path: str | None) -> str | None:
    """Return the file name of `path`. PureWindowsPath accepts both kinds of separator."""
    return path and PureWindowsPath(path).name


def serialize_report(subject: Report | Clustering) -> dict[str, Any]:
    """Return the JSON object of `subject`, as in `--json` and .json exports. Logarithms are natural."""
    report = Report.from_subject(subject)
    clustering, model = report.clustering, report.clustering.model
    settings = {name.rstrip("_"): value for name, value in (report.options | report.read_options).items()}
    output: dict[str, Any] = {
        "corpus": clustering.corpus.name,
        "k": len(model.topics),
        "structure": clustering.structure,
        "encoder": model.encoder,
        "encoder_revision": model.encoder_reference.revision if model.encoder_reference else None,
        "passage_words": model.passage_words,
        "topics": [_serialize_topic(clustering, index) for index in range(len(model.topics))],
        "subtopics": [
            _serialize_topic(clustering.finest, index)
            for index, leaf in enumerate(model.leaves)
            if leaf in model.subtopics
        ],
        "documents": clustering.documents.drop(
            "row", "topic_name", "subtopic_name", "runner_up_name"
        ).to_dicts(),
        "findings": report.findings,
        "methods": report.methods,
        "perplexity": clustering.perplexity,
        "vocabulary": len(model.mixture.word_counts),
        "settings": settings | {"lambda": model.mixture.lambda_},
        "notes": [*clustering.notes, *clustering.edits],
        "skipped": redact_names(clustering.corpus).skipped.to_dicts(),
        "excluded": count_excluded_documents(clustering.corpus),
        "unmatched_metadata_rows": count_unmatched_rows(clustering.corpus),
    }
    if agreement := compute_label_agreement(clustering):
        output |= {"nmi": agreement.nmi, "accuracy": agreement.accuracy}
        output["by_label"] = {"labels": agreement.values, "counts": agreement.counts.tolist()}
    for comparison in report.comparisons:
        output.setdefault("words_by" if comparison.unit == "word" else "by", []).append(comparison.as_json())
    if clustering.convergence:
        output["convergence"] = to_serialized(clustering.convergence)
    if report.steps:
        output["steps"] = [
            {
                "priors": step.priors.tolist(),
                "posteriors": step.posteriors.tolist(),
                "log_likelihood": step.log_likelihood,
            }
            for step in report.steps
        ]
    if clustering.sweep:
        output["sweep"] = to_serialized(clustering.sweep) | {"suggested": clustering.sweep.suggested}
    if validation := clustering.validation:
        output["cross_validation"] = {
            "accuracy": validation.accuracy,
            "folds": validation.fold_count,
            "labels": validation.labels,
            "confusion": validation.confusion.tolist(),
        }
    return output


def _serialize_topic(clustering: Clustering, index: int) -> dict[str, Any]:
    model, topic, stability = clustering.model, clustering.topics[index], clustering.stability
    return {
        "id": topic.id,
        **({"parent": topic.parent} if topic.parent else {}),
        "name": topic.name,
        "is_new": topic.is_new,
        "size": int(clustering.sizes[index]),
        **({"passages": int(clustering.passages.sizes[index])} if clustering.passages else {}),
        "prior": float(model.mixture.priors[index]),
        "stability": None if stability is None or math.isnan(stability[index]) else float(stability[index]),
        "words": [entry.word for entry in model.get_top_words(topic.id, _JSON_WORD_COUNT)],
    }
