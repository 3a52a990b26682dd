"""Exports a matplotlib figure at print resolution."""

from typing import BinaryIO

from matplotlib.figure import Figure

from lmstudio.charts.style import RENDER_LOCK
from lmstudio.core.progress import Progress

_PRINT_DPI = 300


def write_svg(figure: Figure, file: BinaryIO, progress: Progress) -> None:
    with RENDER_LOCK:
        figure.savefig(file, format="svg", dpi=_PRINT_DPI, metadata={"Date": None})


def write_png(figure: Figure, file: BinaryIO, progress: Progress) -> None:
    with RENDER_LOCK:
        figure.savefig(file, format="png", dpi=_PRINT_DPI)


def write_pdf(figure: Figure, file: BinaryIO, progress: Progress) -> None:
    with RENDER_LOCK:
        figure.savefig(file, format="pdf", dpi=_PRINT_DPI, metadata={"CreationDate": None})
