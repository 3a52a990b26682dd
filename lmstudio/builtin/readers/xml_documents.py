"""Read XML as TEI texts, a transcript or play, a list of records, or a generic document."""

import re
from collections import Counter
from collections.abc import Iterator
from itertools import chain
from xml.etree.ElementTree import Element

import polars as pl

from lmstudio.builtin.readers import html
from lmstudio.builtin.readers.references import parse_pubmed_articles
from lmstudio.builtin.readers.transcripts import Utterance, build_transcript, concatenate_contents
from lmstudio.builtin.readers.xml_text import extract_element_text, parse_xml
from lmstudio.core.text.raw_file import Content, Document, RawFile

_TEI_TAGS = ("TEI", "TEI.2", "tei", "bncDoc")
_UTTERANCE_TAGS = ("sp", "u", "SPEECH", "speech", "Turn")
_TITLE_TAGS = ("title", "headline")
_SPEAKER_TAGS = ("speaker", "SPEAKER")
_TEI_METADATA_PATHS = {
    "title": (".//titleStmt/title",),
    "author": (".//titleStmt/author", ".//sourceDesc//author"),
    "sender": (".//correspAction[@type='sent']/persName",),
    "date": (".//correspAction//date", ".//creation//date", ".//settingDesc//date"),
}
_DATE_ATTRIBUTES = ("when", "when-iso", "from", "notBefore")
# These elements subdivide one text, and are not records even if repeated.
_STRUCTURAL_TAGS = {
    *(
        "p",
        "para",
        "paragraph",
        "s",
        "sentence",
        "w",
        "l",
        "line",
        "lg",
        "verse",
        "div",
        "sec",
        "section",
        "sect1",
    ),
    *("chapter", "page", "li", "ref", "tr", "body", "text"),
}


def read_xml(file: RawFile) -> Content:
    """Return `file` as one document, or as a row for each TEI text, speaker turn or record."""
    root = parse_xml(file)
    if len(root) and root[0].tag == "html":
        return html.read_html(file)
    if len(root) and root[0].tag == "PubmedArticleSet":
        return parse_pubmed_articles(root[0], file)
    texts = [
        _extract_content(tei, _extract_tei_metadata(tei, file), file)
        for tei in _find_outermost(root, _TEI_TAGS)
    ]
    if not texts:
        records = [] if _is_transcript(root) else _find_records(root)
        if not records:
            return _extract_content(root, {}, file)
        table = _build_table(records, file)
        for record in records:
            _clear_element(record)
        if extract_element_text(root, file):
            file.notes.append("the text around its records left out")
        return table
    return texts[0] if len(texts) == 1 else concatenate_contents(texts)


def _extract_tei_metadata(tei: Element, file: RawFile) -> dict[str, str]:
    """Return columns from the header of `tei`. The publication date of the electronic edition is ignored."""
    columns = {}
    for name, paths in _TEI_METADATA_PATHS.items():
        matches = chain.from_iterable(tei.iterfind(f"teiHeader/{path}") for path in paths)
        if value := next(filter(None, (_extract_header_value(node, file) for node in matches)), ""):
            columns[name] = value
    if "date" not in columns and (date := _find_first_edition_date(tei, file)):
        columns["date"] = date
    return columns


def _extract_header_value(node: Element, file: RawFile) -> str:
    attribute = next(filter(None, map(node.get, _DATE_ATTRIBUTES)), "") if node.tag == "date" else ""
    return attribute or " ".join(extract_element_text(node, file).split())


def _find_first_edition_date(tei: Element, file: RawFile) -> str:
    """Return the earliest date of the sources of `tei`, preferring those marked as the first edition."""
    sources = [node for source in tei.iterfind("teiHeader//sourceDesc") for node in source.iter()]
    first_editions = [node for node in sources if node.get("type", "").lower().startswith("first")]
    # A person's years of birth and death are not dates of the text.
    life_dates = {
        date
        for node in sources
        if node.tag in ("author", "editor", "person", "persName", "title")
        for date in node.iter("date")
    }
    for nodes in ([date for node in first_editions for date in node.iter("date")], sources):
        dates = [
            _extract_header_value(node, file)
            for node in nodes
            if node.tag == "date" and node not in life_dates
        ]
        if dates := [*filter(None, dates)]:
            return min(dates, key=lambda date: re.findall(r"\d{4}", date)[:1] or ["9999"])
    return ""


def _find_outermost(element: Element, tags: tuple[str, ...]) -> Iterator[Element]:
    for child in element:
        yield from [child] if child.tag in tags else _find_outermost(child, tags)


def _clear_element(element: Element) -> None:
    element.tag, element.text, element[:] = "space", None, []


def _count_characters(element: Element) -> int:
    values = chain.from_iterable(node.attrib.values() for node in element.iter())
    return sum(len(text.strip()) for text in chain(element.itertext(), values))


def _is_transcript(element: Element) -> bool:
    """Return whether utterances make up most of `element`, which excludes a novel that quotes a scene."""
    utterance_size = sum(
        _count_characters(utterance)
        for utterance in _find_outermost(element, _UTTERANCE_TAGS)
        if utterance.get("who") or utterance.get("speaker") or len(utterance)
    )
    return utterance_size > 0 and 2 * utterance_size > _count_characters(element) - sum(
        map(_count_characters, element.iter("teiHeader"))
    )


def _extract_content(element: Element, columns: dict[str, str], file: RawFile) -> Document | pl.DataFrame:
    if not _is_transcript(element):
        return Document(extract_element_text(element, file), columns)
    utterances = []
    for utterance in _find_outermost(element, _UTTERANCE_TAGS):
        names = [
            extract_element_text(name, file).rstrip(".:")
            for name in _find_outermost(utterance, _SPEAKER_TAGS)
        ]
        for annotation in _find_outermost(utterance, (*_SPEAKER_TAGS, "stage", "STAGEDIR")):
            _clear_element(annotation)
        speaker_id = (utterance.get("who") or utterance.get("speaker") or "").replace("#", "")
        utterances.append(Utterance(speaker_id or " ".join(names), extract_element_text(utterance, file)))
        _clear_element(utterance)
    if extract_element_text(element, file):
        file.notes.append("headings and stage directions between the speeches left out")
    return build_transcript([utterance for utterance in utterances if utterance.text], columns)


def _find_records(element: Element) -> list[Element]:
    """Return the sibling elements of one tag that contain most of `element`, or [] if those are
    structural.
    """
    while len(element):
        sizes = Counter[str]()
        for child in element:
            sizes[child.tag] += _count_characters(child)
        tag, size = sizes.most_common(1)[0]
        siblings = [child for child in element if child.tag == tag]
        if 2 * size <= _count_characters(element):
            break
        if len(siblings) > 1:
            has_ids = tag == "text" and all(node.attrib for node in siblings)
            return siblings if has_ids or tag.lower() not in _STRUCTURAL_TAGS else []
        element = siblings[0]
    return []


def _build_table(records: list[Element], file: RawFile) -> pl.DataFrame:
    """Return a row for each of `records`. Unless a text column exists or is requested, `text` joins the prose
    fields.
    """
    rows = [_extract_fields(record, file) for record in records]
    table = pl.DataFrame(rows, dict.fromkeys(chain.from_iterable(rows), pl.String)).fill_null("")
    if {"text", (file.options.text_column or "").lower()} & set(map(str.lower, table.columns)):
        return table
    mean_word_counts = {
        column.name: column.filter(column != "")
        .str.count_matches(r"(?:^|\s)\p{L}{2}|[\p{Han}\p{Kana}\p{Hira}\p{Thai}]{2}")
        .to_numpy()
        .mean()
        for column in table
        if (column != "").any()
    }
    prose_columns = [
        name
        for name, word_count in mean_word_counts.items()
        if word_count >= min(4, max(mean_word_counts.values())) or name.lower() in _TITLE_TAGS
    ]
    # RSS and Atom entries contain both a summary and the full text.
    summary_columns = ("description", "summary") if {"encoded", "content"} & set(prose_columns) else ()
    text = pl.concat_str(
        [name for name in prose_columns if name not in summary_columns] or pl.lit(""), separator="\n\n"
    )
    body_columns = [name for name in prose_columns if name.lower() not in _TITLE_TAGS]
    return table.with_columns(text=text.str.strip_chars()).drop(body_columns)


def _extract_fields(record: Element, file: RawFile) -> dict[str, str]:
    fields = {name.rpartition("}")[2]: value for name, value in record.items()}
    is_prose = (record.text or "").strip() or any((child.tail or "").strip() for child in record)
    if is_prose or (
        len(record) and all(child.tag in _STRUCTURAL_TAGS - {"text", "body"} for child in record)
    ):
        return fields | {"text": extract_element_text(record, file)}
    for child in record:
        fields[child.tag] = "\n\n".join(
            filter(None, (fields.get(child.tag), extract_element_text(child, file)))
        )
    return fields
