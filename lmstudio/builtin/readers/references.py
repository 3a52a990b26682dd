"""Read bibliographic exports with tagged fields: RIS, PubMed's MEDLINE, Web of Science and EndNote."""

import re
from collections.abc import Mapping, Sequence
from typing import NamedTuple
from xml.etree.ElementTree import Element

import polars as pl

from lmstudio.builtin.readers.records import Record, build_record_table, report_preamble
from lmstudio.core.errors import InputError
from lmstudio.core.text.raw_file import RawFile

Fields = Mapping[str, Sequence[str]]

REFERENCE_COLUMNS = ("title", "abstract", "authors", "year", "journal", "keywords", "doi")
_LIST_COLUMNS = ("authors", "keywords")
_YEAR = re.compile(r"(?<!\d)[12]\d{3}")
_DOI = re.compile(r"10\.\d{4,}/\S+")


class _Dialect(NamedTuple):
    """A tagged format. `tags` lists, for each of `REFERENCE_COLUMNS`, its tags in order of preference.

    `field_pattern` matches a tag and its value. A line without a tag continues the previous value, except
    under `list_tags`, where it is another value.
    """

    start_pattern: re.Pattern[str]
    field_pattern: re.Pattern[str]
    tags: tuple[str, ...]
    list_tags: tuple[str, ...] = ()


_RIS = _Dialect(
    re.compile(r"^\ufeff?(?=TY {1,2}[-–] )", re.MULTILINE),
    re.compile(r"([A-Z][A-Z0-9]) {1,2}[-–](?: |$)(.*)"),
    ("TI T1 CT BT", "AB N2", "AU A1 A2", "PY Y1 DA", "JF T2 JO JA", "KW", "DO"),
    ("KW", "AU"),
)
_MEDLINE = _Dialect(
    re.compile(r"^\ufeff?(?=PMID[-–] )", re.MULTILINE),
    re.compile(r"([A-Z]{2,4}) {0,2}[-–](?: |$)(.*)"),
    ("TI BTI TT", "AB OAB", "FAU AU CN", "DP", "JT TA", "OT MH", "LID AID"),
)
_WEB_OF_SCIENCE = _Dialect(
    re.compile(r"^(?=PT [A-Z]+ *$)", re.MULTILINE),
    re.compile(r"([A-Z][A-Z0-9])(?: |$)(.*)"),
    ("TI", "AB", "AU AF", "PY EA", "SO", "DE ID", "DI"),
    ("AU", "AF"),
)
_ENDNOTE = _Dialect(
    re.compile(r"^\ufeff?(?=%0 \w)", re.MULTILINE),
    re.compile(r"%(\S)(?: |$)(.*)"),
    ("T", "X", "A E", "D 8", "J B", "K", "R"),
    ("K",),
)
_PUBMED_XML_PATHS = (
    "ArticleTitle BookTitle",
    "Abstract/AbstractText",
    "Author",
    "PubDate",
    "Journal/Title",
    "Keyword DescriptorName",
    "ELocationID",
)


def read_references(file: RawFile) -> pl.DataFrame:
    """Return a row for each reference in `file`, whichever of the tagged formats it has."""
    if (table := parse_tagged_references(file.text(), file)) is None:
        raise InputError("the file has no RIS, PubMed, Web of Science or EndNote record")
    return table


def parse_tagged_references(text: str, file: RawFile) -> pl.DataFrame | None:
    """Return a row for each reference in `text`, or None if it has no record."""
    text = text.replace("\xa0", " ")
    starts = {
        dialect: match.start()
        for dialect in (_RIS, _MEDLINE, _WEB_OF_SCIENCE, _ENDNOTE)
        if (match := dialect.start_pattern.search(text))
    }
    if not starts:
        return None
    dialect = min(starts, key=starts.__getitem__)
    preamble, *blocks = dialect.start_pattern.split(text)
    report_preamble(re.sub(r"(?m)^(?:FN|VR) .*", "", preamble), file)
    references = []
    for block in blocks:
        file.pause()
        fields = _parse_fields(block, dialect)
        references.append(create_reference(fields, dialect.tags))
    if dialect in (_RIS, _WEB_OF_SCIENCE) and "ER" not in fields:
        file.notes.append("its last record has no end tag, so the file may be truncated")
    return build_record_table(references, file, "reference")


def parse_tabbed_references(text: str, file: RawFile) -> pl.DataFrame:
    """Return a row for each line of Web of Science's tab-delimited export, which quotes nothing."""
    header, *rows = (line.split("\t") for line in text.split("\n") if line.strip())
    # A spreadsheet program quotes some cells when it saves the file again.
    references = [
        create_reference(
            {
                tag.strip(): [cell[1:-1].replace('""', '"') if re.fullmatch(r'"([^"]|"")*+"', cell) else cell]
                for tag, cell in zip(header, row, strict=False)
            },
            _WEB_OF_SCIENCE.tags,
        )
        for row in rows
    ]
    return build_record_table(references, file, "reference")


def parse_pubmed_articles(article_set: Element, file: RawFile) -> pl.DataFrame:
    """Return a row for each child of the XML element PubmedArticleSet."""

    def extract_value(node: Element) -> str:
        if node.tag == "Author":
            return ", ".join(filter(None, map(node.findtext, ("LastName", "ForeName", "CollectiveName"))))
        return (" " if node.tag == "PubDate" else "").join(node.itertext())

    paths = " ".join(_PUBMED_XML_PATHS).split()
    references = [
        create_reference(
            {path: [*map(extract_value, article.iterfind(f".//{path}"))] for path in paths}, _PUBMED_XML_PATHS
        )
        for article in article_set
    ]
    return build_record_table(references, file, "reference")


def create_reference(fields: Fields, tags: Sequence[str]) -> Record:
    """Return `REFERENCE_COLUMNS`, each from the first of its `tags` in `fields`, and the `text`."""
    reference = {}
    for column, column_tags in zip(REFERENCE_COLUMNS, tags, strict=True):
        separator = "; " if column in _LIST_COLUMNS else " "
        values = (" ".join(separator.join(fields.get(tag, ())).split()) for tag in column_tags.split())
        if pattern := {"year": _YEAR, "doi": _DOI}.get(column):
            values = (match[0] for match in map(pattern.search, values) if match)
        reference[column] = next(filter(None, values), "")
    # Scopus writes this in place of a missing abstract.
    reference["abstract"] = reference["abstract"].removeprefix("[No abstract available]")
    return reference | {"text": f"{reference['title']}\n\n{reference['abstract']}".strip()}


def _parse_fields(block: str, dialect: _Dialect) -> dict[str, list[str]]:
    """Return the values of each tag in the record `block`."""
    fields: dict[str, list[str]] = {}
    tag = ""
    for line in filter(str.strip, block.split("\n")):
        if match := dialect.field_pattern.match(line):
            tag = match[1]
            fields.setdefault(tag, []).append(match[2].strip())
        elif tag in dialect.list_tags:
            fields[tag].append(line.strip())
        else:
            fields[tag][-1] += f" {line.strip()}"
    return fields
