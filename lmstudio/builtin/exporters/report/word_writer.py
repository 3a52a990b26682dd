"""Exports a report as a Word document."""

import re
import unicodedata
from datetime import UTC, datetime
from io import BytesIO
from itertools import groupby
from typing import Any, BinaryIO

import docx
import numpy as np
from docx.enum.text import WD_ALIGN_PARAGRAPH
from docx.oxml import OxmlElement
from docx.oxml.ns import qn
from docx.shared import Cm, Emu, Pt, RGBColor

from lmstudio.builtin.exporters.report import blocks
from lmstudio.builtin.exporters.report.sections import ReportSubject, build_sections, to_report
from lmstudio.charts.style import LIGHT
from lmstudio.core.arrays import FloatArray
from lmstudio.core.comparison.findings import replace_isolates
from lmstudio.core.progress import Progress, create_subrange

_MAX_COLUMNS = 10
# Arial covers Hebrew and Arabic, and LibreOffice ships a substitute with the same metrics.
_FONT = "Arial"
_PAGE_WIDTH, _PAGE_HEIGHT, _MARGIN = Cm(21), Cm(29.7), Cm(2)
_TEXT_WIDTH, _MAX_IMAGE_HEIGHT = _PAGE_WIDTH - 2 * _MARGIN, Cm(21)
_QUOTE_INDENT = Cm(0.8)
_MAX_UNBROKEN_ROWS = 12
_MAX_COLUMN_CHARACTERS = 40
_CHARACTER_WIDTH, _CELL_PADDING = Cm(0.23), Cm(0.45)
_MAX_PROPERTY_LENGTH = 255
_INVALID_XML = re.compile("[\x00-\x08\x0b\x0c\x0e-\x1f\ud800-\udfff\ufffe\uffff]")


def write_docx(subject: ReportSubject, file: BinaryIO, progress: Progress) -> None:
    report = to_report(subject)
    sections = build_sections(report, _MAX_COLUMNS, create_subrange(progress, 0, 0.6))
    document = _create_document(report.heading)
    _add_text(document.add_paragraph(style="Title"), report.heading, detect_direction=True)
    if report.title.strip():
        _add_text(document.add_paragraph(style="Subtitle"), report.default_heading)
    for index, section in enumerate(sections):
        if section.title and section.blocks != [blocks.DocumentList()]:
            _add_text(document.add_paragraph(style="Heading 1"), section.title)
        for block in section.blocks:
            progress("Writing the report", 0.6 + 0.4 * index / len(sections))
            _add_block(document, block)
    document.save(file)


def _create_document(title: str) -> Any:
    """Create an A4 document with page numbers, and replace the template's author and dates."""
    document = docx.Document()
    properties, page = document.core_properties, document.sections[0]
    properties.title = _INVALID_XML.sub(" ", title)[:_MAX_PROPERTY_LENGTH]
    properties.author = properties.comments = ""
    properties.created = properties.modified = datetime.now(UTC)
    page.page_width, page.page_height = _PAGE_WIDTH, _PAGE_HEIGHT
    page.left_margin = page.right_margin = page.top_margin = page.bottom_margin = _MARGIN
    styles: Any = document.styles
    for name in ("Normal", "Title", "Subtitle", "Heading 1", "Heading 2", "Heading 3"):
        fonts = styles[name].element.get_or_add_rPr().get_or_add_rFonts()
        fonts.attrib.clear()
        fonts.attrib.update({qn(f"w:{script}"): _FONT for script in ("ascii", "hAnsi", "cs")})
    styles["Normal"].font.size = Pt(10)
    styles["Normal"].paragraph_format.space_after = Pt(6)
    styles["Title"].font.size = Pt(20)
    styles["Quote"].font.italic = styles["Quote"].font.cs_italic = False
    styles["Caption"].font.bold = styles["Caption"].font.cs_bold = False
    styles["Quote"].paragraph_format.left_indent = styles["Quote"].paragraph_format.right_indent = (
        _QUOTE_INDENT
    )
    styles["Caption"].paragraph_format.space_after = Pt(6)
    styles["Caption"].font.color.rgb = _parse_color(LIGHT.muted)
    table_text = styles.add_style("Table Text", styles["Normal"].type)
    table_text.base_style, table_text.font.size = styles["Normal"], Pt(9)
    table_text.paragraph_format.space_before = table_text.paragraph_format.space_after = Pt(1.5)
    for style in (styles["Normal"], styles["Title"], table_text):
        _copy_size_to_complex_scripts(style)
    footer = page.footer.paragraphs[0]
    footer.alignment = WD_ALIGN_PARAGRAPH.CENTER
    footer._p.append(_create_element("fldSimple", instr="PAGE"))
    return document


def _copy_size_to_complex_scripts(style: Any) -> None:
    """Give Hebrew and Arabic text the font size of `style`. Word has a separate property for them."""
    properties = style.element.rPr
    properties.remove_all("w:szCs")
    properties.sz.addnext(_create_element("szCs", val=properties.sz.get(qn("w:val"))))


def _add_block(document: Any, block: blocks.Block) -> None:
    match block:
        case blocks.Paragraph(text, style):
            paragraph = document.add_paragraph(style="Caption" if style == "muted" else None)
            _add_text(paragraph, text, detect_direction=style == "user", is_bold=style == "verdict")
            paragraph.paragraph_format.keep_with_next = style == "verdict"
        case blocks.BulletList(items):
            for item in items:
                _add_text(document.add_paragraph(style="List Bullet"), item)
        case blocks.KeyFigures(items):
            _add_text(document.add_paragraph(), " · ".join(" ".join(item) for item in items))
        case blocks.SettingList(items):
            rows = [blocks.Row([blocks.Cell(name), blocks.Cell(str(value))]) for name, value in items]
            _add_table(document, blocks.Table("settings", ["Setting", "Value"], rows))
        case blocks.Table():
            _add_table(document, block)
        case blocks.Image(size=(width, height)):
            paragraph = document.add_paragraph()
            paragraph.paragraph_format.keep_with_next = True
            image_width = Emu(min(_TEXT_WIDTH, int(_MAX_IMAGE_HEIGHT * width / height)))
            picture = paragraph.add_run().add_picture(BytesIO(block.render_bytes("png")), image_width)
            # Without these, LibreOffice adds a margin that pushes the picture beyond the text.
            picture._inline.attrib.update({"distL": "0", "distR": "0"})
            picture._inline.docPr.set("descr", _INVALID_XML.sub(" ", block.description))
            _add_text(document.add_paragraph(style="Caption"), block.caption)
        case blocks.Entry():
            _add_entry(document, block)


def _add_entry(document: Any, entry: blocks.Entry) -> None:
    heading = document.add_paragraph(style="Heading 3" if entry.is_subtopic else "Heading 2")
    _add_text(heading, entry.name, detect_direction=True)
    detail = document.add_paragraph(style="Caption")
    _add_text(detail, entry.detail)
    detail.paragraph_format.keep_with_next = bool(entry.words or entry.quotations)
    if _is_right_to_left(entry.name):
        detail.alignment = WD_ALIGN_PARAGRAPH.RIGHT
    if entry.description:
        _add_text(document.add_paragraph(), entry.description, detect_direction=True)
    if entry.words:
        rows = (row.cells for row in entry.words.rows)
        words = " · ".join(
            f"{word.text}\xa0({count.text},\xa0{share.text})" for word, _, count, share in rows
        )
        _add_text(document.add_paragraph(), words, detect_direction=True)
    if entry.subtopic_text:
        _add_text(document.add_paragraph(), entry.subtopic_text)
    for quotation in entry.quotations:
        paragraph = document.add_paragraph(style="Quote")
        is_right_to_left = _set_direction(paragraph, quotation.text)
        for text, is_highlighted in quotation.segments:
            _add_runs(paragraph, re.sub(r"\s+", " ", text), is_right_to_left, is_bold=is_highlighted)
        paragraph.paragraph_format.keep_with_next, paragraph.paragraph_format.space_after = True, 0
        source = document.add_paragraph(style="Caption")
        source.paragraph_format.left_indent = source.paragraph_format.right_indent = _QUOTE_INDENT
        source.alignment = WD_ALIGN_PARAGRAPH.RIGHT if is_right_to_left else None
        _add_text(source, quotation.source_text)


def _add_table(document: Any, content: blocks.Table) -> None:
    if not content.rows:
        return
    indices = [index for index, cell in enumerate(content.rows[0].cells) if cell.kind != "bar"]
    table = document.add_table(0, len(indices))
    table.autofit = False
    for column, width in zip(table.columns, _compute_column_widths(content, indices), strict=True):
        column.width = Emu(int(width))
    headings = [
        blocks.Cell(text, "number" if cell.kind == "number" else "text")
        for text, cell in zip(content.header, content.rows[0].cells, strict=True)
    ]
    is_unbroken = len(content.rows) <= _MAX_UNBROKEN_ROWS
    for row in (header := blocks.Row(headings), *content.rows):
        table_row = table.add_row()
        properties = table_row._tr.get_or_add_trPr()
        properties.extend(map(_create_element, ["cantSplit", *["tblHeader"] * (row is header)]))
        for table_cell, index in zip(table_row.cells, indices, strict=True):
            _fill_cell(table_cell, row.cells[index], row.color, is_header=row is header)
            if row is header or (is_unbroken and row is not content.rows[-1]):
                table_cell.paragraphs[0].paragraph_format.keep_with_next = True
    document.add_paragraph(style="Table Text")


def _compute_column_widths(content: blocks.Table, indices: list[int]) -> FloatArray:
    """Return the widths of the columns `indices`, in EMU.

    Each column fits the longest word of its heading. The rest is shared in proportion to the cells.
    """
    word_lengths = np.array([max(map(len, content.header[index].split()), default=1) for index in indices])
    cell_lengths = np.array([max(len(row.cells[index].text) for row in content.rows) for index in indices])
    minimum_widths = _CELL_PADDING + _CHARACTER_WIDTH * np.maximum(word_lengths, np.minimum(cell_lengths, 6))
    weights = np.clip(cell_lengths - word_lengths, 1, _MAX_COLUMN_CHARACTERS)
    widths = minimum_widths + max(_TEXT_WIDTH - minimum_widths.sum(), 0) * weights / weights.sum()
    return np.asarray(widths * _TEXT_WIDTH / widths.sum())


def _fill_cell(table_cell: Any, cell: blocks.Cell, color: str, *, is_header: bool) -> None:
    paragraph, properties = table_cell.paragraphs[0], table_cell._tc.get_or_add_tcPr()
    # Assigning `paragraph.style` searches all styles, which dominates the time for a large table.
    paragraph._p.style = "TableText"
    borders = _create_element("tcBorders")
    borders.append(_create_element("bottom", val="single", sz="4", color=LIGHT.border[1:]))
    properties.append(borders)
    match cell.kind:
        case "topic":
            _add_runs(paragraph, "● ", False, color=color)
        case "subtopic":
            paragraph.paragraph_format.left_indent = Cm(0.6)
        case "number":
            paragraph.alignment = WD_ALIGN_PARAGRAPH.RIGHT
            if cell.fraction:
                tint = RGBColor(
                    *(round(255 - cell.fraction * (255 - value)) for value in _parse_color(color))
                )
                properties.append(_create_element("shd", val="clear", fill=str(tint)))
    is_bold = is_header or cell.kind == "topic"
    _add_text(paragraph, cell.text, detect_direction=cell.kind == "text" and not is_header, is_bold=is_bold)


def _add_text(paragraph: Any, text: str, *, detect_direction: bool = False, is_bold: bool = False) -> None:
    _add_runs(paragraph, text, detect_direction and _set_direction(paragraph, text), is_bold=is_bold)


def _set_direction(paragraph: Any, text: str) -> bool:
    """Make `paragraph` right-to-left if `text` is, and return whether it is."""
    if is_right_to_left := _is_right_to_left(text):
        successors = ("w:spacing", "w:ind", "w:jc")
        paragraph._p.get_or_add_pPr().insert_element_before(_create_element("bidi"), *successors)
    return is_right_to_left


def _add_runs(
    paragraph: Any, text: str, is_right_to_left: bool, *, is_bold: bool = False, color: str = ""
) -> None:
    """Add `text` with one run per direction, since Word takes the direction from the run's properties.

    A neutral character continues the preceding direction, which is initially `is_right_to_left`.
    """

    def update_direction(character: str) -> bool:
        nonlocal is_right_to_left
        if (category := unicodedata.bidirectional(character)) in ("L", "R", "AL"):
            is_right_to_left = category != "L"
        return is_right_to_left

    text = replace_isolates(_INVALID_XML.sub(" ", text))
    for is_run_right_to_left, characters in groupby(text, update_direction):
        font = paragraph.add_run("".join(characters)).font
        if is_bold:
            font.bold = font.cs_bold = True
        if color:
            font.color.rgb = _parse_color(color)
        if is_run_right_to_left:
            font.rtl = True


def _is_right_to_left(text: str) -> bool:
    """Return whether the first strongly directional character of `text` is right-to-left."""
    categories = map(unicodedata.bidirectional, text)
    return next((category != "L" for category in categories if category in ("L", "R", "AL")), False)


def _parse_color(color: str) -> RGBColor:
    return RGBColor.from_string(color.removeprefix("#"))


def _create_element(tag: str, **attributes: str) -> Any:
    return OxmlElement(f"w:{tag}", {qn(f"w:{name}"): value for name, value in attributes.items()})
