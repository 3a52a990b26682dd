"""Build small test files in each supported format."""

import io
import zipfile
from itertools import pairwise

import xlsxwriter

import lmstudio


def format_sentences(sentences):
    """Return each of `sentences` as a string of space-separated tokens."""
    words = sentences.vocabulary.words.gather(sentences.tokens).to_list()
    return [" ".join(words[start:stop]) for start, stop in pairwise(sentences.sentence_starts)]


def write_files(directory, files):
    """Write `files`, a mapping from relative paths to text or bytes, under `directory`, and return
    `directory`.
    """
    for name, content in files.items():
        (directory / name).parent.mkdir(parents=True, exist_ok=True)
        (directory / name).write_bytes(content if isinstance(content, bytes) else content.encode())
    return directory


def write_and_read(directory, name, content, **options):
    """Write `content` to the file `name` in `directory`, and read it as a corpus."""
    return lmstudio.read(write_files(directory, {name: content}) / name, **options)


def build_zip(members):
    data = io.BytesIO()
    with zipfile.ZipFile(data, "w", zipfile.ZIP_DEFLATED) as archive:
        for name, content in members.items():
            archive.writestr(name, content)
    return data.getvalue()


def build_xlsx(**sheets):
    data = io.BytesIO()
    with xlsxwriter.Workbook(data, {"strings_to_formulas": False}) as book:
        for name, rows in sheets.items():
            sheet = book.add_worksheet(name)
            for index, row in enumerate(rows):
                sheet.write_row(index, 0, row)
    return data.getvalue()


def build_docx(body, footnotes=""):
    schemas = "http://schemas.openxmlformats.org"
    office = f"{schemas}/officeDocument/2006/relationships"

    def build_relationships(entry):
        return f'<Relationships xmlns="{schemas}/package/2006/relationships">{entry}</Relationships>'

    return build_zip(
        {
            "_rels/.rels": build_relationships(
                f'<Relationship Id="a" Type="{office}/officeDocument" Target="word/document.xml"/>'
            ),
            "word/_rels/document.xml.rels": build_relationships(
                f'<Relationship Id="link" Type="{office}/hyperlink" Target="https://example.org/page"/>'
                f'<Relationship Id="notes" Type="{office}/footnotes" Target="footnotes.xml"/>'
            ),
            "word/footnotes.xml": f'<w:footnotes xmlns:w="{schemas}/wordprocessingml/2006/main">'
            f"{footnotes}</w:footnotes>",
            "word/document.xml": f'<w:document xmlns:w="{schemas}/wordprocessingml/2006/main" '
            f'xmlns:r="{office}"><w:body>{body}</w:body></w:document>',
        }
    )


def build_odt(body):
    names = " ".join(
        f'xmlns:{name}="urn:oasis:names:tc:opendocument:xmlns:{name}:1.0"' for name in ("office", "text")
    )
    content = f"<office:body><office:text>{body}</office:text></office:body>"
    return build_zip(
        {
            "mimetype": "application/vnd.oasis.opendocument.text",
            "content.xml": f"<office:document-content {names}>{content}</office:document-content>",
        }
    )


def build_epub(chapters):
    """Return an EPUB that stores `chapters` in reverse, so that only the spine gives their order."""
    numbers = range(len(chapters))
    items = "".join(f'<item id="c{number}" href="part%20{number}.xhtml"/>' for number in reversed(numbers))
    spine = "".join(f'<itemref idref="c{number}"/>' for number in numbers)
    page = "<html><head><title/></head><body><p>{}</p></body></html>"
    return build_zip(
        {
            "META-INF/container.xml": '<container><rootfile full-path="book/index.opf"/></container>',
            "book/index.opf": f"<package><manifest>{items}</manifest><spine>{spine}</spine></package>",
            **{f"book/part {number}.xhtml": page.format(chapters[number]) for number in reversed(numbers)},
        }
    )


def build_pdf(*pages, encrypted=False):
    """Return a PDF of `pages`, each a list of lines whose characters are drawn from left to right."""
    non_ascii_characters = sorted(
        {character for page in pages for line in page for character in line if not character.isascii()}
    )
    codes = {character: 192 + index for index, character in enumerate(non_ascii_characters)}
    pairs = " ".join(f"<{code:02x}> <{ord(character):04x}>" for character, code in codes.items())

    def build_stream(text):
        return f"<< /Length {len(text)} >>\nstream\n{text}\nendstream"

    kids = " ".join(f"{5 + 2 * index} 0 R" for index in range(len(pages)))
    objects = [
        "<< /Type /Catalog /Pages 2 0 R >>",
        f"<< /Type /Pages /Kids [{kids}] /Count {len(pages)} >>",
        "<< /Type /Font /Subtype /Type1 /BaseFont /Helvetica /Encoding /WinAnsiEncoding /ToUnicode 4 0 R >>",
        build_stream(f"begincmap {len(codes)} beginbfchar {pairs} endbfchar endcmap"),
    ]
    for page in pages:
        lines = (bytes(codes.get(character, ord(character)) for character in line).hex() for line in page)
        objects.append(
            f"<< /Type /Page /Parent 2 0 R /MediaBox [0 0 612 792] /Contents {len(objects) + 2} 0 R "
            "/Resources << /Font << /F 3 0 R >> >> >>"
        )
        objects.append(
            build_stream(
                f"BT /F 10 Tf 12 TL 50 750 Td {' '.join(f'<{line_hex}> Tj T*' for line_hex in lines)} ET"
            )
        )
    objects.append(f"<< /Filter /Standard /V 1 /R 2 /P -4 /O <{'ab' * 32}> /U <{'cd' * 32}> >>")
    text, table = "%PDF-1.4\n", f"xref\n0 {len(objects) + 1}\n0000000000 65535 f \n"
    for number, content in enumerate(objects, 1):
        table += f"{len(text):010} 00000 n \n"
        text += f"{number} 0 obj\n{content}\nendobj\n"
    encryption = f"/Encrypt {len(objects)} 0 R /ID [<01> <01>]" * encrypted
    trailer = (
        f"trailer\n<< /Size {len(objects) + 1} /Root 1 0 R {encryption} >>\nstartxref\n{len(text)}\n%%EOF\n"
    )
    return (text + table + trailer).encode()
