"""Read the body and notes of an OpenDocument text, without comments and tracked deletions."""

import io

from odfdo import Document

from lmstudio.core.text.limits import open_package
from lmstudio.core.text.raw_file import RawFile

_IGNORED_XPATH = (
    "//office:annotation | //text:tracked-changes | //text:note-citation | //svg:title | //svg:desc"
)
_TEXT_NODES_XPATH = ".//text() | .//text:s | .//text:tab | .//text:line-break"


def read_odt(file: RawFile) -> str:
    """Return the paragraphs of `file`, separated by blank lines."""
    open_package(file.data, "ODT").close()
    body = Document(io.BytesIO(file.data)).body
    for element in body.get_elements(_IGNORED_XPATH):
        element.delete()
    paragraphs = []
    # Iterate in reverse, so that a nested note or text box is removed before its parent is read.
    for paragraph in reversed(body.get_elements("//text:p | //text:h")):
        file.pause()
        paragraphs.append("".join(map(_get_node_text, paragraph.xpath(_TEXT_NODES_XPATH))).strip())
        paragraph.delete()
    return "\n\n".join(filter(None, reversed(paragraphs)))


def _get_node_text(node: object) -> str:
    return node if isinstance(node, str) else "\n" if getattr(node, "tag", "") == "text:line-break" else " "
