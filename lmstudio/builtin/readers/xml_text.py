"""Parse possibly malformed XML, and extract the readable text of an element."""

import html
import re
from html.entities import html5
from xml.etree.ElementTree import Element
from xml.sax.saxutils import escape

from lxml import etree  # type: ignore[import-untyped, unused-ignore]

from lmstudio.core.text.html_text import extract_visible_text, normalize_whitespace
from lmstudio.core.text.raw_file import RawFile

_PROLOGUE = re.compile(
    r"<\?xml\b[^<]*?\?>|<!DOCTYPE\b[^\[<>]*(?:\[(?:(?!<!DOCTYPE).)*?\]\s*)?>", re.DOTALL | re.IGNORECASE
)
_ENTITY_DECLARATION = re.compile(r"""<!ENTITY\s+([\w.-]+)\s+(["'])([^"'<]{0,1000})\2""")
_UNESCAPED_MARKUP = re.compile(
    r"<!\[CDATA\[.*?(?:\]\]>|\Z)|&(#?[\w.-]+;)?|<(?![^\W\d]|[/!?])|[\x00-\x08\x0b\x0c\x0e-\x1f]", re.DOTALL
)
_HTML_MARKUP = re.compile(
    r"</(?:p|a|b|i|div|span|li|em|strong|font)>|<(?:p|br|img|hr)\b[^<>]*>|&#?\w+;", re.IGNORECASE
)

_IGNORED_TAGS = {
    "teiHeader",
    "fw",
    "del",
    "figDesc",
    "facsimile",
    "standOff",
    "rdg",
    "rt",
    "script",
    "style",
    "incident",
    "vocal",
    "kinesic",
}
_UNEDITED_TAGS = {"sic", "abbr", "orig", "am"}
_BLOCK_TAGS = {
    "p",
    "para",
    "div",
    "head",
    "ab",
    "lg",
    "sp",
    "u",
    "item",
    "li",
    "row",
    "cell",
    "stage",
    "speaker",
}
_LINE_TAGS = {"l", "line", "s", "br"}
_INLINE_TAGS = {
    "hi",
    "emph",
    "c",
    "pc",
    "choice",
    "subst",
    "add",
    "supplied",
    "unclear",
    "g",
    "ex",
    "i",
    "b",
    "em",
}
_WORD_TAGS = {
    "w",
    "mw",
    "tok",
    "word",
    "name",
    "persName",
    "placeName",
    "orgName",
    "rs",
    "ref",
    "seg",
    "foreign",
    "app",
}


def parse_xml(file: RawFile) -> Element:
    """Parse `file` under a synthetic root, since corpora often have several roots, and strip tag
    namespaces.
    """
    text = file.text()
    entities = html5 | {
        f"{name};": html.unescape(value) for name, _, value in _ENTITY_DECLARATION.findall(text[:100_000])
    }

    def repair_markup(match: re.Match[str]) -> str:
        if match[0].startswith("<![") or match[0] in ("&lt;", "&amp;"):
            return match[0]
        if match[1]:
            return escape(entities.get(match[1]) or html.unescape(match[0]), {'"': "&quot;", "'": "&apos;"})
        return escape(match[0]) if match[0] in "&<" else " "

    parser = etree.XMLParser(
        recover=True, huge_tree=True, resolve_entities=False, remove_comments=True, remove_pis=True
    )
    root: Element = etree.fromstring(
        f"<root>{_UNESCAPED_MARKUP.sub(repair_markup, _PROLOGUE.sub('', text))}</root>".encode(), parser
    )
    if any(error.level_name == "FATAL" for error in parser.error_log):
        file.notes.append("it is not well-formed XML, so some text may be missing")
    for element in root.iter():
        element.tag = re.sub(r"^.*[}:]", "", element.tag)
    return root


def extract_element_text(element: Element, file: RawFile) -> str:
    """Return the text of `element`, with a blank line between blocks. Notes come last, to keep sentences
    intact.
    """
    if not len(element):
        # RSS and Atom entries contain escaped HTML.
        text = element.text or ""
        return (
            extract_visible_text(text, file.pause)
            if _HTML_MARKUP.search(text)
            else normalize_whitespace(text)
        )
    file.pause()
    fragments: list[str] = []
    notes = [element]
    for node in notes:
        _collect_fragments(node, fragments, notes)
        fragments.append("\n\n")
    text = re.sub(r"(?:-\s*|(?<!\s)\s+)?\0\s*", "", "".join(fragments))
    return normalize_whitespace(re.sub(r" +\x01|\x01", "", re.sub(" +", " ", text)))


def _collect_fragments(element: Element, fragments: list[str], notes: list[Element]) -> None:
    """Append the text of `element` to `fragments`, and its note elements to `notes`.

    U+0000 marks a line break inside a word, and U+0001 marks punctuation that attaches to the previous word.
    """
    has_mixed_content = bool((element.text or "").strip()) or any(
        (child.tail or "").strip() for child in element
    )
    fragments.append(re.sub(r"\s+", " ", element.text or ""))
    children = list(element)
    if element.tag == "choice":
        children = ([child for child in children if child.tag not in _UNEDITED_TAGS] or children)[:1]
        fragments.pop()
    for child in children:
        if child.get("break") == "no":
            fragments.append("\0")
        elif child.tag == "note":
            notes.append(child)
        elif child.tag not in _IGNORED_TAGS:
            prefix, suffix = _get_separators(
                child, has_mixed_content or element.tag in _INLINE_TAGS or element.tag in _WORD_TAGS
            )
            fragments.append(prefix)
            _collect_fragments(child, fragments, notes)
            fragments.append(suffix)
        fragments.append("" if element.tag == "choice" else re.sub(r"\s+", " ", child.tail or ""))


def _get_separators(element: Element, is_inline: bool) -> tuple[str, str]:
    """Return the strings to insert before and after `element`."""
    tag = element.tag
    if tag in ("pc", "c") and (element.text or "x")[0] in ".,;:!?)":
        return "\x01", ""
    if tag in ("lb", "pb", "cb", "gap", "space", "pause"):
        return " ", ""
    if tag in _LINE_TAGS:
        return "", "\n"
    if tag not in _BLOCK_TAGS and (is_inline or tag in _INLINE_TAGS):
        return "", ""
    return (" ", "") if tag in _WORD_TAGS else ("\n\n", "\n\n")
