"""Read the chapters of an EPUB e-book."""

import posixpath
from urllib.parse import unquote
from xml.etree import ElementTree

from lmstudio.builtin.readers.gutenberg import strip_gutenberg_boilerplate
from lmstudio.core.errors import InputError
from lmstudio.core.text.decoding import decode_bytes
from lmstudio.core.text.html_text import extract_visible_text
from lmstudio.core.text.limits import open_package
from lmstudio.core.text.raw_file import RawFile


def read_epub(file: RawFile) -> str:
    """Return the text of the chapters of `file`, in spine order."""
    with open_package(file.data, "EPUB") as book:
        container = ElementTree.fromstring(book.read("META-INF/container.xml"))
        package_path = next(container.iterfind(".//{*}rootfile")).attrib["full-path"]
        package = ElementTree.fromstring(book.read(package_path))
        href_by_id = {item.get("id"): item.attrib["href"] for item in package.iterfind(".//{*}item")}
        encryption_manifest = (
            book.read("META-INF/encryption.xml") if "META-INF/encryption.xml" in book.namelist() else b""
        )
        chapters = []
        for reference in package.iterfind(".//{*}itemref"):
            href = href_by_id[reference.get("idref")]
            if href.encode() in encryption_manifest:
                raise InputError("the file is encrypted with DRM")
            path = posixpath.normpath(posixpath.join(posixpath.dirname(package_path), unquote(href)))
            chapters.append(extract_visible_text(decode_bytes(book.read(path)).text, file.pause))
    return strip_gutenberg_boilerplate("\n\n".join(filter(None, chapters)), file)
