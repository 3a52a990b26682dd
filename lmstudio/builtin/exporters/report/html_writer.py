"""Exports a report as a self-contained, searchable and printable HTML page."""

import re
from base64 import b64encode
from collections.abc import Iterator
from typing import Any, BinaryIO

import polars as pl
from jinja2 import Environment, PackageLoader, StrictUndefined
from markupsafe import Markup, escape

from lmstudio.builtin.exporters.report.blocks import Image
from lmstudio.builtin.exporters.report.sections import ReportSubject, build_sections, to_report
from lmstudio.charts.style import get_series_color
from lmstudio.core.comparison.report import Report
from lmstudio.core.comparison.topic_tables import build_main_topic_table
from lmstudio.core.progress import Progress, create_subrange
from lmstudio.core.topics.clustering import Clustering

_MAX_COLUMNS = 20
# Each listed document has a text preview. Previews shrink in a large corpus to limit the file size.
_MAX_PREVIEW_LENGTH = 400
_MIN_PREVIEW_LENGTH = 60
_TOTAL_PREVIEW_LENGTH = 4_000_000
_BATCH_SIZE = 2000


def write_html(subject: ReportSubject, file: BinaryIO, progress: Progress) -> None:
    report = to_report(subject)

    def render_data_uri(image: Image) -> str:
        """Render `image` as an SVG data URI. Loaded through <img>, the SVG cannot run scripts."""
        progress("Drawing charts")
        return "data:image/svg+xml;base64," + b64encode(image.render_bytes("svg")).decode()

    loader = PackageLoader("lmstudio_resources", "topic_report")
    environment = Environment(loader=loader, autoescape=True, undefined=StrictUndefined, trim_blocks=True)
    environment.policies["json.dumps_kwargs"] = {"ensure_ascii": False, "separators": (",", ":")}
    environment.filters |= {
        "isolate": _convert_isolates,
        "data_uri": render_data_uri,
        "type_name": lambda block: type(block).__name__,
    }
    sections = build_sections(report, _MAX_COLUMNS, create_subrange(progress, 0, 0.8))
    context: dict[str, Any] = {"report": report, "sections": sections}
    if isinstance(report, Report):
        clustering = report.clustering
        preview_length = _TOTAL_PREVIEW_LENGTH // max(len(clustering.assignments), 1)
        preview_length = min(max(preview_length, _MIN_PREVIEW_LENGTH), _MAX_PREVIEW_LENGTH)
        context |= {
            "topics": [
                (topic.id, topic.name, get_series_color(topic.color_index)) for topic in clustering.topics
            ],
            "preview_length": preview_length,
            "batches": _iter_document_batches(clustering, preview_length, create_subrange(progress, 0.8, 1)),
        }
    file.writelines(chunk.encode() for chunk in environment.get_template("page.html").generate(context))


def _convert_isolates(text: str) -> Markup:
    """Escape `text`, and replace each pair of Unicode isolates with a <bdi> element."""
    return Markup(re.sub("\u2068([^\u2068\u2069]*)\u2069", r"<bdi>\1</bdi>", str(escape(text))))


def _iter_document_batches(
    clustering: Clustering, preview_length: int, progress: Progress
) -> Iterator[list[tuple[Any, ...]]]:
    """Yield the rows of the document list. A split document has its main topic's share instead of `lead`."""
    documents, texts = clustering.documents, clustering.corpus.documents["text"]
    if clustering.passages:
        documents = documents.with_columns(
            build_main_topic_table(clustering).select(lead="share", runner_up="second")
        )
    for offset in range(0, documents.height, _BATCH_SIZE):
        progress("Listing documents", offset / documents.height)
        text = texts.slice(offset, _BATCH_SIZE)
        preview = text.str.head(preview_length).str.replace_all(r"\s+", " ").str.strip_chars()
        yield (
            documents.slice(offset, _BATCH_SIZE)
            .select("id", "label", "topic", pl.col("lead").round(3), "runner_up", "reason")
            .with_columns(
                text=pl.when(text.str.len_chars() > preview_length).then(preview + "…").otherwise(preview)
            )
            .rows()
        )
