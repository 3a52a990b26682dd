"""Exports a clustering as JSON, and a clustering or a comparison as an image."""

import json
from itertools import islice
from typing import BinaryIO

from matplotlib.figure import Figure

from lmstudio.builtin.exporters import chart_files
from lmstudio.charts.figures import create_subject_figure
from lmstudio.charts.map_figure import MapFigure
from lmstudio.charts.topic_charts import create_overview_figure
from lmstudio.core.comparison.comparison import Comparison
from lmstudio.core.comparison.report import Report, serialize_report
from lmstudio.core.progress import Progress
from lmstudio.core.topics.clustering import Clustering
from lmstudio.core.topics.training import run_baseline_if_cheap

_CHUNKS_PER_WRITE = 50_000


def write_json(subject: Clustering | Report, file: BinaryIO, progress: Progress) -> None:
    write_json_object(serialize_report(subject), file, progress)


def write_json_object(value: object, file: BinaryIO, progress: Progress) -> None:
    # Encode incrementally, because a single call would hold the GIL throughout.
    chunks = json.JSONEncoder(ensure_ascii=False, allow_nan=False, indent=1).iterencode(value)
    while text := "".join(islice(chunks, _CHUNKS_PER_WRITE)):
        progress("Writing documents")
        file.write(text.encode())
    file.write(b"\n")


def write_svg(subject: Clustering | Comparison, file: BinaryIO, progress: Progress) -> None:
    chart_files.write_svg(_create_figure(subject, progress), file, progress)


def write_png(subject: Clustering | Comparison, file: BinaryIO, progress: Progress) -> None:
    chart_files.write_png(_create_figure(subject, progress), file, progress)


def write_pdf(subject: Clustering | Comparison, file: BinaryIO, progress: Progress) -> None:
    chart_files.write_pdf(_create_figure(subject, progress), file, progress)


def _create_figure(subject: Clustering | Comparison, progress: Progress) -> Figure:
    if isinstance(subject, Comparison):
        return create_subject_figure(subject)
    return create_overview_figure(
        MapFigure.from_clustering(subject, progress), run_baseline_if_cheap(subject, progress)
    )
