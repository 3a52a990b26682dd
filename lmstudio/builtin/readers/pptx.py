"""Read the slides of a PowerPoint presentation, each followed by its speaker notes."""

import zipfile
from collections.abc import Iterator
from xml.etree.ElementTree import Element, fromstring

from lmstudio.builtin.readers.office_package import get_attribute, list_relationships, read_relationships
from lmstudio.core.messages import format_count
from lmstudio.core.text.limits import open_package
from lmstudio.core.text.raw_file import RawFile

# The placeholder types for the slide number, date, header and footer.
_MARGIN_PLACEHOLDERS = ("sldNum", "dt", "hdr", "ftr")


def read_pptx(file: RawFile) -> str:
    """Return the paragraphs of the visible slides of `file`, in the order of presentation."""
    paragraphs: list[str] = []
    hidden_count = 0
    with open_package(file.data, "PPTX") as package:
        main_part = read_relationships(package, "")["officeDocument"]
        paths = {
            relationship.id: relationship.path for relationship in list_relationships(package, main_part)
        }
        for entry in fromstring(package.read(main_part)).iterfind("{*}sldIdLst/{*}sldId"):
            file.pause()
            path = paths[get_attribute(entry, "id")]
            slide = fromstring(package.read(path))
            if slide.get("show") in ("0", "false"):
                hidden_count += 1
            else:
                for part in (slide, *_read_related_parts(package, path)):
                    paragraphs += _extract_paragraphs(part)
    if hidden_count:
        file.notes.append(f"{format_count(hidden_count, 'hidden slide')} left out")
    return "\n\n".join(filter(None, paragraphs))


def _read_related_parts(package: zipfile.ZipFile, slide_path: str) -> list[Element]:
    """Return the SmartArt diagrams of a slide, and then its notes."""
    relationships = list_relationships(package, slide_path)
    return [
        fromstring(package.read(relationship.path))
        for part_type in ("diagramData", "notesSlide")
        for relationship in relationships
        if relationship.type == part_type
    ]


def _extract_paragraphs(element: Element) -> Iterator[str]:
    name = element.tag.rpartition("}")[2]
    placeholder = element.find("{*}nvSpPr/{*}nvPr/{*}ph")
    if name == "p":
        yield "".join(
            "\n" if child.tag.endswith("}br") else child.findtext("{*}t", "") for child in element
        ).strip()
    elif placeholder is None or placeholder.get("type") not in _MARGIN_PLACEHOLDERS:
        # The children of AlternateContent are equivalent representations.
        for child in element[:1] if name == "AlternateContent" else element:
            yield from _extract_paragraphs(child)
