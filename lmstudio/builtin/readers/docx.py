"""Read the visible body, text boxes and notes of a Word document, without page headers and comments."""

from xml.etree.ElementTree import Element, fromstring

import polars as pl

from lmstudio.builtin.readers.nexis import split_nexis_articles
from lmstudio.builtin.readers.office_package import get_attribute, read_relationships
from lmstudio.builtin.readers.symbol_font import decode_symbol_font
from lmstudio.core.text.limits import open_package
from lmstudio.core.text.raw_file import RawFile

_IGNORED_TAGS = {"del", "moveFrom", "rt", "pPr", "rPr", "sdtPr", "sectPr"}
_CHARACTER_BY_TAG = {"tab": "\t", "ptab": "\t", "br": "\n", "cr": "\n", "noBreakHyphen": "-"}
_FALSE_VALUES = ("0", "false", "off")


def read_docx(file: RawFile) -> str | pl.DataFrame:
    """Return the paragraphs of `file`, followed by its referenced footnotes and endnotes."""
    with open_package(file.data, "DOCX") as package:
        main_part = read_relationships(package, "")["officeDocument"]
        relationships = read_relationships(package, main_part)
        parts: dict[str, Element] = {
            part_type: fromstring(package.read(relationships[part_type]))
            for part_type in ("styles", "footnotes", "endnotes")
            if part_type in relationships
        }
        collector = _ParagraphCollector(parts.get("styles", Element("styles")), file)
        collector.visit_element(fromstring(package.read(main_part)), [])
    for part_type in ("footnote", "endnote"):
        for note in parts.get(f"{part_type}s", ()):
            if (f"{part_type}Reference", get_attribute(note, "id")) in collector.references:
                collector.visit_element(note, [])
    paragraphs = ("".join(fragments).strip() for fragments in collector.paragraphs)
    return split_nexis_articles("\n\n".join(filter(None, paragraphs)), file)


class _ParagraphCollector:
    """Collect paragraph texts. A nested paragraph, as in a text box, follows its parent."""

    def __init__(self, styles: Element, file: RawFile) -> None:
        self.paragraphs: list[list[str]] = []
        self.references: set[tuple[str, str]] = set()
        self._file = file
        self._hidden_styles = _resolve_hidden_styles(styles)
        self._open_paragraph: list[str] | None = None
        self._in_field_code: list[bool] = []

    def visit_element(
        self, element: Element, fragments: list[str], is_hidden: bool = False, font: str = ""
    ) -> None:
        """Append the visible text of `element` to `fragments`, which belong to the current paragraph."""
        name = element.tag.rpartition("}")[2]
        if name == "p":
            self._visit_paragraph(element)
        elif name == "r":
            vanish, style = element.find("{*}rPr/{*}vanish"), get_attribute(element.find("{*}rPr/{*}rStyle"))
            # vanish toggles between the paragraph style and the character style (ECMA-376, 17.7.3).
            is_hidden = (
                _is_enabled(vanish) if vanish is not None else is_hidden != (style in self._hidden_styles)
            )
            for child in element:
                self.visit_element(
                    child, fragments, is_hidden, get_attribute(element.find("{*}rPr/{*}rFonts"), "ascii")
                )
        elif name == "AlternateContent":
            # The children are equivalent representations for different Word versions.
            for alternative in [
                alternative for alternative in element if alternative.find(".//{*}t") is not None
            ][:1]:
                self.visit_element(alternative, fragments, is_hidden)
        elif name == "fldChar":
            field_char_type = get_attribute(element, "fldCharType")
            self._in_field_code[len(self._in_field_code) - (field_char_type != "begin") :] = [
                field_char_type == "begin"
            ] * (field_char_type != "end")
        elif name == "sdt" and _is_enabled(element.find("{*}sdtPr/{*}showingPlcHdr")):
            # An empty content control displays a prompt, which is not the author's text.
            return
        elif name == "altChunk":
            self._file.notes.append("an embedded file is left out: save the document in Word to take it in")
        elif len(element):
            if name not in _IGNORED_TAGS and element.find("{*}trPr/{*}del") is None:
                for child in element:
                    self.visit_element(child, fragments, is_hidden, font)
        elif not (is_hidden or any(self._in_field_code)):
            fragments.append(self._extract_leaf_text(element, name, font))

    def _visit_paragraph(self, element: Element) -> None:
        self._file.pause()
        fragments, self._open_paragraph = self._open_paragraph, None
        if fragments is None:
            self.paragraphs.append(fragments := [])
        # Reset the field state in each paragraph, since a damaged file may leave a field open.
        is_hidden, self._in_field_code = (
            get_attribute(element.find("{*}pPr/{*}pStyle")) in self._hidden_styles,
            [],
        )
        for child in element:
            self.visit_element(child, fragments, is_hidden)
        # A drop cap is a paragraph of its own, and a deleted paragraph mark ends nothing.
        is_drop_cap = get_attribute(element.find("{*}pPr/{*}framePr"), "dropCap") in ("drop", "margin")
        if is_drop_cap or element.find("{*}pPr/{*}rPr/{*}del") is not None:
            self._open_paragraph = fragments

    def _extract_leaf_text(self, element: Element, name: str, font: str) -> str:
        if name == "t":
            return decode_symbol_font(element.text or "", font).replace("\u2011", "-")
        if name == "sym":
            symbol = decode_symbol_font(
                chr(int(get_attribute(element, "char") or "20", 16)), get_attribute(element, "font")
            )
            return symbol if symbol.isprintable() else " "
        if name.endswith("noteReference"):
            self.references.add((name, get_attribute(element, "id")))
        return _CHARACTER_BY_TAG.get(name, "")


def _resolve_hidden_styles(styles: Element) -> set[str]:
    """Return the ids of the `styles` that hide text, directly or by inheritance."""
    styles_by_id = {get_attribute(style, "styleId"): style for style in styles.iterfind("{*}style")}
    hidden_ids = set()
    for style_id, style in styles_by_id.items():
        ancestor: Element | None = style
        # The bound ends a cycle of basedOn references.
        for _ in styles_by_id:
            if ancestor is None or ancestor.find("{*}rPr/{*}vanish") is not None:
                break
            ancestor = styles_by_id.get(get_attribute(ancestor.find("{*}basedOn")))
        if ancestor is not None and _is_enabled(ancestor.find("{*}rPr/{*}vanish")):
            hidden_ids.add(style_id)
    return hidden_ids


def _is_enabled(toggle: Element | None) -> bool:
    return toggle is not None and get_attribute(toggle) not in _FALSE_VALUES
