"""Output of the `cluster`, `learn` and `classify` commands: comparisons, files and terminal tables."""

from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass, fields, replace
from pathlib import Path
from typing import Any

import click
import polars as pl

from lmstudio.api.comparison import report as create_report
from lmstudio.api.exporting import export, get_exporters, validate_export_path
from lmstudio.api.topics import em_steps, get_recommended_encoder
from lmstudio.cli.flags import PATH, create_path_flag, json_flag
from lmstudio.cli.output import (
    open_progress_bar,
    print_json,
    print_line,
    print_note,
    print_table,
    warn_skipped,
)
from lmstudio.cli.report_flags import add_report_flags, pop_report_options
from lmstudio.core.arrays import IntArray
from lmstudio.core.comparison.comparison import Comparison
from lmstudio.core.comparison.group_comparison import compute_label_agreement
from lmstudio.core.comparison.report import Report, serialize_report
from lmstudio.core.comparison.requests import ComparisonRequest, build_requests, parse_phrases
from lmstudio.core.comparison.topic_tables import share_table, word_table
from lmstudio.core.corpus.corpus import Corpus
from lmstudio.core.errors import OptionError
from lmstudio.core.messages import format_count
from lmstudio.core.progress import Progress, create_subrange
from lmstudio.core.tokenization.vocabulary import MARKERS
from lmstudio.core.topics.clustering import LEVELS, Clustering, Level
from lmstudio.core.topics.directory_export import copy_into_folders, validate_output_directory

_WORDS_PER_TOPIC = 8
_MAX_TABLE_COLUMNS = 25
_MAX_STEP_ROWS = 30

_IMAGE_SUFFIXES = (".svg", ".png", ".pdf")
_OUTPUT_FLAGS = (
    click.option(
        "-o",
        "--output",
        "files",
        multiple=True,
        type=PATH,
        help="A file to write: .html, .docx, .xlsx, .csv, .json, .svg, .png, .pdf or .lmtopics; repeatable.",
    ),
    click.option(
        "--by",
        multiple=True,
        metavar="COLUMN",
        help="Compare the topics by a column, or by year; repeatable. A picture then shows the first.",
    ),
    click.option(
        "--step", metavar="TEXT", help="The length of a period, for --by over time, such as '10 years'."
    ),
    click.option(
        "--words", default="", metavar="A,B,...", help="Compare these words or phrases too, and first."
    ),
    click.option(
        "--level",
        type=click.Choice(LEVELS),
        default="topics",
        help="The level that is listed, compared and exported. A .lmtopics file has both.  [default: topics]",
    ),
    add_report_flags,
    create_path_flag("--word-table", help="A table to write, of topics by words."),
    create_path_flag("--share-table", help="A table to write, of documents by topics."),
    create_path_flag("--passage-table", help="A table to write, with a row for each passage that was cut."),
    create_path_flag("--folders", help="A new folder for a copy of the files, sorted by topic."),
    json_flag,
)


def add_output_flags(function: Callable[..., Any]) -> Callable[..., Any]:
    for flag in reversed(_OUTPUT_FLAGS):
        function = flag(function)
    return function


@dataclass(frozen=True)
class TopicOutputs:
    """The values of the output flags. The field names are click's parameter names."""

    files: tuple[Path, ...]
    by: tuple[str, ...]
    step: str | None
    words: str
    report_options: dict[str, Any]
    word_table: Path | None
    share_table: Path | None
    passage_table: Path | None
    folders: Path | None
    as_json: bool
    steps: bool = False
    level: Level = "topics"

    @classmethod
    def from_options(cls, options: dict[str, Any]) -> TopicOutputs:
        """Create an instance from `options`, and remove the keys that were used."""
        options["report_options"] = pop_report_options(options)
        return cls(**{field.name: options.pop(field.name) for field in fields(cls) if field.name in options})

    def run_and_export(
        self,
        read_corpus: Callable[[Progress], Corpus],
        assign_topics: Callable[[Corpus, Progress], Clustering],
        inputs: Iterable[Path],
    ) -> Clustering:
        """Validate the targets and `by` columns, assign topics, write the files, and print the result."""
        if (self.step or self.words) and not self.by:
            raise OptionError("`step` and `words` are for a comparison: give `by` too")
        self._validate_targets(list(inputs))
        if self.folders:
            validate_output_directory(self.folders)
        with open_progress_bar() as progress:
            corpus = read_corpus(create_subrange(progress, 0, 0.2))
            questions = build_requests(corpus, self.by, self.step, parse_phrases(self.words))
            tree = assign_topics(corpus, create_subrange(progress, 0.2, 1))
            clustering = tree.at_level(self.level)
            report = self._create_report(clustering, questions, progress)
            self._validate_targets(clustering.input_files)
            if self.folders:
                copy_into_folders(clustering, self.folders, progress=progress)
            for file in self.files:
                suffix = file.suffix.lower()
                subject = tree if suffix == ".lmtopics" else _select_export_subject(report, suffix)
                export(subject, file, progress=progress)
            for file, build_table in self._get_table_builders().items():
                export(build_table(clustering), file, progress=progress)
        warn_skipped(clustering.corpus)
        if self.as_json:
            print_json(serialize_report(report))
            return clustering
        print_report(report)
        if encoder := get_recommended_encoder(clustering):
            fetch_command = f"lmstudio encoders --fetch {encoder.name} ({encoder.size_text})"
            print_note(f"a sentence encoder is likely to give better topics here: {fetch_command}", err=True)
        return clustering

    def _get_table_builders(self) -> dict[Path, Callable[[Clustering], Any]]:
        builders = (
            (self.word_table, word_table),
            (self.share_table, share_table),
            (self.passage_table, _create_passage_table),
        )
        return {file: build_table for file, build_table in builders if file}

    def _validate_targets(self, inputs: Iterable[Path]) -> None:
        for file in self.files:
            validate_export_path(Clustering, file, inputs)
        for file in self._get_table_builders():
            validate_export_path(pl.DataFrame, file, inputs)

    def _create_report(
        self, clustering: Clustering, questions: list[ComparisonRequest], progress: Progress
    ) -> Report:
        report = create_report(clustering, questions, progress=progress, **self.report_options)
        return replace(report, steps=tuple(em_steps(clustering))) if self.steps else report


def _create_passage_table(clustering: Clustering) -> pl.DataFrame:
    return clustering.fitted.table()


def _select_export_subject(report: Report, suffix: str) -> object:
    """Return the part of `report` that a file with `suffix` receives."""
    if suffix in _IMAGE_SUFFIXES and report.comparisons:
        return report.comparisons[0]
    return report if suffix in get_exporters(Report) else report.clustering


def print_report(report: Report) -> None:
    """Print the EM steps, the topics, the label agreement and the comparisons of `report`."""
    _print_em_steps(report)
    _print_topics(report.clustering)
    _print_label_agreement(report.clustering)
    for comparison in report.comparisons:
        print_comparison(comparison)


def _print_em_steps(report: Report) -> None:
    """Print each EM step of `report` for the first words and documents. The JSON has all documents."""
    clustering = report.clustering
    words = clustering.model.vocabulary.words[len(MARKERS) :].head(_MAX_STEP_ROWS)
    ids = clustering.corpus.documents["id"].head(_MAX_STEP_ROWS)
    for iteration, step in enumerate(report.steps, 1):
        rows = [
            ("M step", "p(x)", step.priors),
            *(("", f"p({word} | x)", row) for word, row in zip(words, step.word_probabilities, strict=False)),
            *(
                ("" if index else "E step", f"p(x | {name})", step.posteriors[index])
                for index, name in enumerate(ids)
            ),
        ]
        header = (f"Iteration {iteration}", "", *(f"x = {topic.id}" for topic in clustering.topics))
        body = [(phase, name, *(f"{value:.4f}" for value in row)) for phase, name, row in rows]
        print_table([header, *body], "ll" + "r" * len(clustering.topics))
        print_line(f"Log-likelihood {step.log_likelihood:,.4f}")
        print_line()


def _print_topics(clustering: Clustering) -> None:
    model, convergence, passages = clustering.model, clustering.convergence, clustering.passages
    details = [format_count(len(clustering.assignments), "document")]
    details += [f"cut into {format_count(len(passages.assignments), 'passage')}"] if passages else []
    details += [f"{len(model.mixture.word_counts):,} distinct words"]
    details += [f"the {model.encoder} encoder"] if model.encoder else []
    if convergence:
        iterations = format_count(convergence.traces[convergence.best_index].iterations, "iteration")
        details.append(f"{convergence.outcome} after {iterations} of plain EM")
    if clustering.perplexity:
        details.append(f"perplexity {clustering.perplexity:,.1f}")
    print_line(f"{clustering.title}: {', '.join(details)}")
    if (sweep := clustering.sweep) and len(sweep.ks) > 1 and clustering.structure is not False:
        print_line(f"Of {sweep.ks[0]} to {sweep.ks[-1]} topics, the evidence is best for {sweep.suggested}.")
    print_line()
    rows, leaf_rows = _format_topic_rows(clustering), _format_topic_rows(clustering.finest)
    table = []
    for topic in clustering.topics:
        subtopic_rows = [leaf_rows[subtopic.id] for subtopic in model.get_subtopics(topic.id)]
        table += [rows[topic.id], *(row | {"topic": f"  {row['topic']}"} for row in subtopic_rows)]
    header = list(table[0])
    print_table(
        [header, *([row.get(name, "") for name in header] for row in table)], "rl" + "r" * (len(header) - 3)
    )
    for note in clustering.notes:
        print_note(note)


def _format_topic_rows(clustering: Clustering) -> dict[int, dict[str, str]]:
    """Return the cells of each topic by column heading, keyed by topic id."""
    rows, passages, stability = {}, clustering.passages, clustering.stability
    for index, topic in enumerate(clustering.topics):
        row = {"id": str(topic.id), "topic": topic.name + " (new)" * topic.is_new}
        if passages:
            row["passages"] = f"{passages.sizes[index]:,}"
        row["main topic of" if passages else "documents"] = f"{clustering.sizes[index]:,}"
        if stability is not None:
            row["stability"] = f"{stability[index]:.2f}"
        top_words = clustering.model.get_top_words(topic.id, _WORDS_PER_TOPIC)
        rows[topic.id] = row | {"distinctive words": " ".join(entry.word for entry in top_words)}
    return rows


def _print_label_agreement(clustering: Clustering) -> None:
    if validation := clustering.validation:
        _print_contingency_table(
            "label \\ classified as", validation.labels, validation.labels, validation.confusion
        )
        print_line(f"Cross-validated accuracy {validation.accuracy:.4f}, in {validation.fold_count} folds")
    elif agreement := compute_label_agreement(clustering):
        ids = [str(topic.id) for topic in clustering.topics]
        _print_contingency_table("topic \\ label", ids, agreement.values, agreement.counts)
        print_line(f"Against the labels: NMI {agreement.nmi:.4f}, accuracy {agreement.accuracy:.4f}")
        if clustering.subtopics and (agreement := compute_label_agreement(clustering.finest)):
            print_line(f"With subtopics: NMI {agreement.nmi:.4f}, accuracy {agreement.accuracy:.4f}")


def _print_contingency_table(
    corner: str, rows: Sequence[str], columns: Sequence[str], counts: IntArray
) -> None:
    print_line()
    if len(columns) <= _MAX_TABLE_COLUMNS:
        body = [(name, *row) for name, row in zip(rows, counts.tolist(), strict=True)]
        print_table([(corner, *columns), *body], "l" + "r" * len(columns))


def print_comparison(comparison: Comparison) -> None:
    print_line()
    print_line(comparison.measure)
    names = [
        f"topic {topic.id}" if comparison.subject == "topics" else topic.name for topic in comparison.topics
    ]
    rows = [
        (value, f"{size:,}", *(comparison.format_cell(index, topic) for topic in range(len(names))))
        for index, (value, size) in enumerate(zip(comparison.values, comparison.sizes, strict=True))
    ]
    if len(names) <= _MAX_TABLE_COLUMNS:
        print_table([("", "documents", *names), *rows], "l" + "r" * (len(names) + 1))
    print_line(comparison.verdict)
    if differing := [name for name, differs in zip(names, comparison.differs, strict=True) if differs]:
        print_line(f"Beyond chance: {', '.join(differing)}")
