"""Exports a coding, or a report on one, as JSON, a chart or a project."""

from typing import BinaryIO

from lmstudio.builtin.exporters import chart_files
from lmstudio.builtin.exporters.topic_files import write_json_object
from lmstudio.charts.figures import create_subject_figure
from lmstudio.core.coding.coding import Coding
from lmstudio.core.comparison.coding_report import CodingReport
from lmstudio.core.progress import Progress
from lmstudio.core.project import Item, Project
from lmstudio.core.serialization.container import write_container


def write_json(subject: Coding | CodingReport, file: BinaryIO, progress: Progress) -> None:
    write_json_object(CodingReport.from_subject(subject).as_json(), file, progress)


def write_svg(coding: Coding, file: BinaryIO, progress: Progress) -> None:
    chart_files.write_svg(create_subject_figure(coding), file, progress)


def write_png(coding: Coding, file: BinaryIO, progress: Progress) -> None:
    chart_files.write_png(create_subject_figure(coding), file, progress)


def write_pdf(coding: Coding, file: BinaryIO, progress: Progress) -> None:
    chart_files.write_pdf(create_subject_figure(coding), file, progress)


def write_project(coding: Coding, file: BinaryIO, progress: Progress) -> None:
    """Write a project that holds `coding` and its corpus."""
    corpus = coding.source_corpus or coding.corpus
    items = (
        Item("corpus", "corpus", corpus.name, corpus.summary, corpus),
        Item("coding", "coding", f"Codes in {corpus.name}", coding.summary, coding, {"corpus": "corpus"}),
    )
    write_container(
        file, "lmproject", Project(items, current={item.kind: item.id for item in items}), progress
    )
