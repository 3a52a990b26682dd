"""Split a download from Nexis Uni, or from the earlier LexisNexis, into its articles."""

import re

import polars as pl

from lmstudio.builtin.readers.records import Record, build_record_table
from lmstudio.core.text.raw_file import RawFile

END_MARKERS = ("End of Document", "Ende des Dokuments", "Fin du document", "Einde van document")
# Nexis Uni ends each article with a marker. The earlier format numbers each at its start.
_ARTICLE_END = re.compile(rf"^[^\S\n]*(?:{'|'.join(END_MARKERS)})[^\S\n]*$", re.MULTILINE)
_ARTICLE_START = re.compile(
    r"^[^\S\n]*(?:\d+ of \d+ DOCUMENTS?|Do[ck]ument \d+ (?:von|de|sur|of) \d+)[^\S\n]*$", re.MULTILINE
)
_LENGTH_OR_LOAD_DATE = re.compile(r"\nL(?i:(?:ength|änge|ongueur|engte)\s?:\s*\d|oad-date:)")
_BODY_HEADING = re.compile(r"^(?:Body|Text|Texte|Textkörper|Corps)$", re.MULTILINE)
_TRAILER = re.compile(
    r"^(?:(?:Classification|Graphic|Klassifikation)$|Load-Date\s?:"
    r"|(?:LOAD-DATE|LANGUAGE|GRAPHIC|PUBLICATION-TYPE|UPDATE|SPRACHE|GRAFIK|DATE-CHARGEMENT|LANGUE):\s)",
    re.MULTILINE,
)
_FIELD = re.compile(r"^([^\W\d][\w-]+)\s?:\s+(.+)", re.MULTILINE)
_COLUMN_BY_FIELD = {
    **dict.fromkeys(("byline", "autor", "auteur"), "author"),
    **dict.fromkeys(("section", "rubrik", "rubrique"), "section"),
    **dict.fromkeys(("language", "sprache", "langue"), "language"),
}
_UPPERCASE_FIELD = re.compile(r"[A-ZÄ-]{4,}:\s")
# A month's name, with the day before or after it, and a year.
_DATE = re.compile(r"(?:\d\d?\.? (?:de )?)?[^\W\d]{3,}\.? (?:\d\d?, |de )?[12]\d{3}\b")
_COPYRIGHT = re.compile(r"copyright\b|©", re.IGNORECASE)


def split_nexis_articles(text: str, file: RawFile) -> str | pl.DataFrame:
    """Return a row for each article if `text` is a Nexis download, and otherwise `text`."""
    return (
        parse_nexis_articles(text, file) if file.options.documents == "files" and has_markers(text) else text
    )


def has_markers(text: str) -> bool:
    """Return whether `text` has Nexis's length or load date field, and a line that delimits articles."""
    has_fields = _LENGTH_OR_LOAD_DATE.search(text)
    return bool(has_fields and (_ARTICLE_END.search(text) or _ARTICLE_START.search(text)))


def parse_nexis_articles(text: str, file: RawFile) -> pl.DataFrame:
    """Return a row for each article in `text`, with its headline and body as the text."""
    text = "\n".join(line.replace("\xa0", " ").strip() for line in text.split("\n"))
    if _ARTICLE_END.search(text):
        articles = [_parse_uni_article(block) for block in _ARTICLE_END.split(text) if block.strip()]
    else:
        articles = [_parse_numbered_article(block) for block in _ARTICLE_START.split(text)[1:]]
    return build_record_table(articles, file, "article")


def _parse_uni_article(block: str) -> Record:
    """Parse a headline, source, date, copyright and fields, followed by the heading Body and the body."""
    head, *bodies = _BODY_HEADING.split(block, maxsplit=1)
    # A cover page, with a numbered list of the results, may precede the first article.
    head = re.sub(r"(?s)\A.*\n(?:Narrowed by|Search Type|Client/Matter)\b[^\n]*", "", head)
    lines = [line for line in head.split("\n") if line]
    copyright_index = next(
        (index for index, line in enumerate(lines) if index and _COPYRIGHT.match(line)), None
    )
    date_indices = [index for index, line in enumerate(lines[:copyright_index]) if _match_date(line)]
    if not (bodies and date_indices):
        # The fields of this article are in an unknown layout, so all of it is text.
        return {"text": block.strip()}
    date_index = date_indices[-1]
    source, title = [*reversed(lines[:date_index]), "", ""][:2]
    return _create_article(title, source, lines[date_index], "\n".join(lines[date_index:]), bodies[0])


def _parse_numbered_article(block: str) -> Record:
    """Parse paragraphs of source, date, headline and uppercase fields, followed by the body."""
    source, date, *paragraphs = [*re.split(r"\n{2,}", block.strip()), ""]
    title = "" if not paragraphs or _UPPERCASE_FIELD.match(paragraphs[0]) else paragraphs.pop(0)
    body_index = next((index for index, text in enumerate(paragraphs) if not _UPPERCASE_FIELD.match(text)), 0)
    fields = "\n".join(paragraph.replace("\n", " ") for paragraph in paragraphs[:body_index])
    return _create_article(
        " ".join(title.split()), source, date, fields, "\n\n".join(paragraphs[body_index:])
    )


def _match_date(line: str) -> re.Match[str] | None:
    return _DATE.search(line, 0, 40) if len(line) < 80 else None


def _create_article(title: str, source: str, date_line: str, fields: str, body: str) -> Record:
    body_end = trailer.start() if (trailer := _TRAILER.search(body)) else len(body)
    date = _DATE.search(date_line)
    columns = {
        _COLUMN_BY_FIELD[name.lower()]: value
        for name, value in _FIELD.findall(f"{fields}\n{body[body_end:]}")
        if name.lower() in _COLUMN_BY_FIELD
    }
    text = f"{title}\n\n{body[:body_end].strip()}".strip()
    return {"title": title, "publication": source, "date": date[0] if date else "", **columns, "text": text}
