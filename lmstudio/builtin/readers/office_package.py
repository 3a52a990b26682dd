"""Resolve the relationships and attributes of an Office Open XML package, such as DOCX or PPTX."""

import posixpath
import zipfile
from typing import NamedTuple
from xml.etree.ElementTree import Element, fromstring


class Relationship(NamedTuple):
    """A reference to the part at `path`. `type` is the last segment of the relationship type's URI."""

    id: str
    type: str
    path: str


def list_relationships(package: zipfile.ZipFile, part: str) -> list[Relationship]:
    """Return the references from `part` to other parts of `package`. The package root is the part ""."""
    directory, name = posixpath.split(part)
    relationships_path, members = posixpath.join(directory, "_rels", f"{name}.rels"), set(package.namelist())
    relationships = [
        Relationship(
            entry.get("Id", ""),
            entry.get("Type", "").rpartition("/")[2],
            posixpath.normpath(posixpath.join("/", directory, entry.get("Target", "")))[1:],
        )
        for entry in (fromstring(package.read(relationships_path)) if relationships_path in members else ())
    ]
    return [relationship for relationship in relationships if relationship.path in members]


def read_relationships(package: zipfile.ZipFile, part: str) -> dict[str, str]:
    """Return the paths in `package` that `part` references, by relationship type."""
    return {relationship.type: relationship.path for relationship in list_relationships(package, part)}


def get_attribute(element: Element | None, name: str = "val") -> str:
    """Return the attribute `name` of `element` in the transitional or strict namespace, or "" if absent."""
    attributes = {} if element is None else element.attrib
    return next((value for key, value in attributes.items() if key.endswith("}" + name)), "")
