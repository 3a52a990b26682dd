"""The content of a report, independent of its file format."""

from collections.abc import Sequence
from dataclasses import dataclass
from io import BytesIO
from typing import Literal

from lmstudio.charts.style import RENDER_LOCK, DrawFunction, create_figure
from lmstudio.core.comparison.excerpts import Excerpt

_IMAGE_DPI = 170


@dataclass(frozen=True)
class Paragraph:
    """A paragraph. In the style "user", the text direction follows `text`."""

    text: str
    style: Literal["", "muted", "note", "verdict", "user"] = ""


@dataclass(frozen=True)
class BulletList:
    items: Sequence[str]


@dataclass(frozen=True)
class KeyFigures:
    """Headline numbers, as (value, caption) pairs."""

    items: Sequence[tuple[str, str]]


@dataclass(frozen=True)
class SettingList:
    items: Sequence[tuple[str, object]]


@dataclass(frozen=True)
class Cell:
    """A table cell. A "bar" has the length `fraction`, and a "number" that opacity of its row's color."""

    text: str = ""
    kind: Literal["text", "number", "bar", "topic", "subtopic"] = "text"
    fraction: float = 0
    tooltip: str = ""
    anchor: str = ""


@dataclass(frozen=True)
class Row:
    cells: Sequence[Cell]
    color: str = "#858585"


@dataclass(frozen=True)
class Table:
    """A table. `style` is its CSS class, and a newline in `header` separates the lines of a heading."""

    style: str
    header: Sequence[str]
    rows: Sequence[Row]


@dataclass(frozen=True)
class Image:
    """A chart of `size` inches."""

    draw: DrawFunction
    size: tuple[float, float]
    description: str
    caption: str

    def render_bytes(self, image_format: Literal["svg", "png"]) -> bytes:
        buffer = BytesIO()
        with RENDER_LOCK:
            figure = create_figure(self.draw, self.size)
            figure.savefig(buffer, format=image_format, dpi=_IMAGE_DPI, metadata={"Date": None})
        return buffer.getvalue()


@dataclass(frozen=True)
class Entry:
    """A topic, subtopic or code. `topic_id` is set if the document list can be filtered by it.

    `subtopic_text` lists the subtopics that have no entry of their own.
    """

    anchor: str
    name: str
    detail: str
    color: str
    quotations: Sequence[Excerpt]
    words: Table | None = None
    description: str = ""
    is_subtopic: bool = False
    topic_id: int | None = None
    subtopic_text: str = ""


@dataclass(frozen=True)
class DocumentList:
    """The position of the searchable list of documents, which only HTML has."""


type Block = Paragraph | BulletList | KeyFigures | SettingList | Table | Image | Entry | DocumentList


@dataclass(frozen=True)
class Section:
    anchor: str
    title: str
    blocks: Sequence[Block]
