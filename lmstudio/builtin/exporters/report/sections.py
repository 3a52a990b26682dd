"""Assembles the sections of a report, and builds those that topics and codes share."""

from collections.abc import Iterator

from lmstudio.builtin.exporters.report import code_sections, topic_sections
from lmstudio.builtin.exporters.report.blocks import (
    Block,
    BulletList,
    Cell,
    Image,
    Paragraph,
    Row,
    Section,
    SettingList,
    Table,
)
from lmstudio.builtin.exporters.report.cross_tables import convert_cross_table
from lmstudio.charts.comparison_charts import SmallMultiples
from lmstudio.charts.cross_table import ShareTable
from lmstudio.core.coding.coding import Coding
from lmstudio.core.comparison.coding_report import CodingReport
from lmstudio.core.comparison.report import Report
from lmstudio.core.corpus.selection import count_excluded_documents, redact_names
from lmstudio.core.messages import format_count
from lmstudio.core.progress import Progress
from lmstudio.core.topics.clustering import Clustering

type ReportSubject = Clustering | Coding | Report | CodingReport


def to_report(subject: ReportSubject) -> Report | CodingReport:
    if isinstance(subject, Coding | CodingReport):
        return CodingReport.from_subject(subject)
    return Report.from_subject(subject)


def build_sections(report: Report | CodingReport, max_columns: int, progress: Progress) -> list[Section]:
    """Return the selected, non-empty sections. A table shows at most `max_columns` values of a column."""
    content = (
        topic_sections.TopicSections(report, max_columns, progress)
        if isinstance(report, Report)
        else code_sections.CodeSections(report, progress)
    )
    notes = [Paragraph(line, "user") for line in report.notes.splitlines() if line.strip()]
    sections = [Section("notes", "", notes)]
    for name in report.sections:
        match name:
            case "findings":
                findings = report.findings
                sections.append(Section(name, "Findings", [BulletList(findings)] if findings else []))
            case "summary":
                sections.append(Section(name, "Summary", [*content.iter_summary(), *_iter_notes(report)]))
            case "comparisons":
                sections += _iter_comparisons(report, max_columns)
            case "settings":
                settings = SettingList(list(report.iter_settings()))
                sections.append(Section(name, "Settings and fit", [settings, *content.iter_fit()]))
                sections.append(Section("left-out", "Files left out", list(_iter_skipped_files(report))))
                sections.append(Section("file-notes", "Notes on files", list(_iter_file_notes(report))))
            case "methods":
                sections.append(Section("method", "Methods", [Paragraph(report.methods)]))
            case _:
                sections += content.iter_sections(name)
    return [section for section in sections if section.blocks]


def _iter_notes(report: Report | CodingReport) -> Iterator[Block]:
    if excluded_count := count_excluded_documents(report.corpus):
        yield Paragraph(f"{format_count(excluded_count, 'document')} left out by choice.", "note")
    if file_count := report.corpus.skipped.height:
        yield Paragraph(f"No text was read from {format_count(file_count, 'file')}.", "note")
    if file_count := report.corpus.notes.height:
        yield Paragraph(f"{format_count(file_count, 'file')} read only in part, or with a warning.", "note")


def _iter_comparisons(report: Report | CodingReport, max_columns: int) -> Iterator[Section]:
    for index, comparison in enumerate(report.comparisons):
        charts = SmallMultiples(comparison)
        caption = f"{comparison.measure}, on one scale. {charts.legend_text}"
        if comparison.is_of_codes:
            caption += " These shares count the codes as given, without an audit's correction."
        blocks: list[Block] = [
            Paragraph(comparison.verdict, "verdict"),
            Image(charts.draw, charts.page_size, comparison.measure, caption),
            convert_cross_table(ShareTable.from_comparison(comparison), "All", max_columns),
        ]
        yield Section(f"comparison-{index + 1}", comparison.title, blocks)


def _iter_skipped_files(report: Report | CodingReport) -> Iterator[Block]:
    corpus = redact_names(report.corpus)
    if excluded_count := count_excluded_documents(corpus):
        yield Paragraph(f"{format_count(excluded_count, 'document')} left out by choice. Names are withheld.")
    if files := corpus.skipped.rows():
        yield Table("files", ["File", "Reason"], [Row([Cell(file), Cell(reason)]) for file, reason in files])


def _iter_file_notes(report: Report | CodingReport) -> Iterator[Block]:
    if files := redact_names(report.corpus).notes.rows():
        yield Table("files", ["File", "Note"], [Row([Cell(file), Cell(note)]) for file, note in files])
