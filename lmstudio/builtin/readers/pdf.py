"""Read the text layer and the form fields of a PDF file."""

import ctypes
import re
import threading
from collections.abc import Iterator
from contextlib import closing

import polars as pl
import pypdfium2
from pypdfium2 import raw as pdfium

from lmstudio.builtin.readers.nexis import END_MARKERS, split_nexis_articles
from lmstudio.builtin.readers.running_heads import Line, remove_running_heads
from lmstudio.core.errors import InputError
from lmstudio.core.messages import format_count
from lmstudio.core.text.raw_file import RawFile

# PDFium is not thread-safe, even across documents.
_PDFIUM_LOCK = threading.Lock()
# PDFium replaces the hyphen and the line break inside a word with one of these characters.
_HYPHENATION_MARKERS = "\x02\ufffe"
_LINE = re.compile(rf"\S[^\r\n{_HYPHENATION_MARKERS}]*[{_HYPHENATION_MARKERS}]?")
_HYPHEN_AT_PAGE_BREAK = re.compile(r"-\n\f(?<=[^\W\d]-\n\f)(?=[a-zß-ÿа-я])")
_UNRELIABLE_CHARACTER = re.compile("[\u05b0-\u05bc\u0621-\u064a]")
_TEXT_FIELD_TYPES = (
    pdfium.FPDF_FORMFIELD_TEXTFIELD,
    pdfium.FPDF_FORMFIELD_COMBOBOX,
    pdfium.FPDF_FORMFIELD_LISTBOX,
)
_PASSWORD_FIELD_FLAG = 1 << 13
# The baseline of a field's label is at most this many points below the top of the field.
_LABEL_OFFSET = 18


def read_pdf(file: RawFile) -> str | pl.DataFrame:
    """Return the text of all the pages of `file`, without running heads and page numbers."""
    pages, answers = [], []
    with _PDFIUM_LOCK, closing(_open_document(file.data)) as document:
        document.init_forms()
        for page in document:
            file.pause()
            with closing(page):
                pages.append(list(_extract_lines(page)))
                answers.append(list(_extract_answers(page)))
    blank_page_count = sum(not (lines or fields) for lines, fields in zip(pages, answers, strict=True))
    if blank_page_count == len(pages):
        raise InputError("the file has images but no text layer. Run OCR first")
    if blank_page_count:
        file.notes.append(f"no text on {blank_page_count:,} of its {len(pages):,} pages")
    bodies = remove_running_heads(pages, END_MARKERS)
    if removed_count := sum(map(len, pages)) - sum(map(len, bodies)):
        file.notes.append(f"{format_count(removed_count, 'line')} of running heads and page numbers left out")
    text = "\f".join(map(_join_lines, bodies, answers, strict=True))
    text = _HYPHEN_AT_PAGE_BREAK.sub("", text).replace("\f", "")
    for marker in _HYPHENATION_MARKERS:
        text = text.replace(f"{marker}\n", "")
    if not text.isascii() and len(_UNRELIABLE_CHARACTER.findall(text, 0, 5000)) > len(text[:5000]) / 20:
        file.notes.append("Arabic and pointed Hebrew often come out of a PDF broken: check the text")
    return split_nexis_articles(text.rstrip("\n"), file)


def _open_document(data: bytes) -> pypdfium2.PdfDocument:
    try:
        return pypdfium2.PdfDocument(data)
    except pypdfium2.PdfiumError as error:
        if error.err_code == pdfium.FPDF_ERR_PASSWORD:
            raise InputError("the file is password-protected") from None
        raise InputError("the file is not a valid PDF file, or is damaged") from None


def _extract_lines(page: pypdfium2.PdfPage) -> Iterator[Line]:
    """Yield the lines of `page` in content order, except those that lie outside it."""
    text_page, rotation = page.get_textpage(), page.get_rotation()
    left, bottom, right, top = page.get_bbox()
    text = text_page.get_text_range()
    x, y = ctypes.c_double(), ctypes.c_double()
    for match in _LINE.finditer(text):
        index = pdfium.FPDFText_GetCharIndexFromTextIndex(text_page.raw, match.start())
        pdfium.FPDFText_GetCharOrigin(text_page.raw, index, x, y)
        if x.value <= right and bottom <= y.value <= top:
            height = (y.value, -x.value, -y.value, x.value)[rotation // 90]
            yield Line(match[0], height, not 0.04 < (x.value - left) / (right - left) < 0.95)


def _extract_answers(page: pypdfium2.PdfPage) -> Iterator[Line]:
    """Yield the text of each visible form field and typewriter annotation, at the height of its top."""
    form = page.formenv
    for index in range(pdfium.FPDFPage_GetAnnotCount(page)):
        annotation = pdfium.FPDFPage_GetAnnot(page, index)
        try:
            if pdfium.FPDFAnnot_GetFlags(annotation) & pdfium.FPDF_ANNOT_FLAG_HIDDEN:
                continue
            if pdfium.FPDFAnnot_GetSubtype(annotation) == pdfium.FPDF_ANNOT_FREETEXT:
                get_value, arguments = pdfium.FPDFAnnot_GetStringValue, (annotation, b"Contents")
            elif (
                form
                and pdfium.FPDFAnnot_GetFormFieldType(form, annotation) in _TEXT_FIELD_TYPES
                and not pdfium.FPDFAnnot_GetFormFieldFlags(form, annotation) & _PASSWORD_FIELD_FLAG
            ):
                get_value, arguments = pdfium.FPDFAnnot_GetFormFieldValue, (form, annotation)
            else:
                continue
            buffer = (ctypes.c_ushort * (get_value(*arguments, None, 0) // 2))()
            get_value(*arguments, buffer, ctypes.sizeof(buffer))
            pdfium.FPDFAnnot_GetRect(annotation, rectangle := pdfium.FS_RECTF())
            if value := bytes(buffer).decode("utf-16-le", "replace").rstrip("\0").strip():
                yield Line(value, rectangle.top)
        finally:
            pdfium.FPDFPage_CloseAnnot(annotation)


def _join_lines(lines: list[Line], answers: list[Line]) -> str:
    """Join `lines`, with each of `answers` as a paragraph after the nearest line beside or above it."""
    texts = ["", *(f"{line.text}\n" for line in lines)]
    for answer in sorted(answers, key=lambda answer: -answer.height):
        labels = [
            (line.height, index)
            for index, line in enumerate(lines, 1)
            if line.height >= answer.height - _LABEL_OFFSET
        ]
        texts[min(labels, default=(0, 0))[1]] += f"\n{answer.text}\n\n"
    return "".join(texts)
