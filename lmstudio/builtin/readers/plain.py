"""Read plain text, which is also the default for an unknown suffix."""

__lazy_modules__ = [
    "lmstudio.builtin.readers.bibtex",
    "lmstudio.builtin.readers.columnar",
]

import re
from collections.abc import Callable, Iterable
from itertools import chain

import polars as pl

from lmstudio.builtin.readers import delimited, gutenberg, iramuteq, nexis, references, tagged, whatsapp
from lmstudio.builtin.readers.bibtex import parse_bibtex
from lmstudio.builtin.readers.columnar import read_parquet
from lmstudio.core.errors import InputError
from lmstudio.core.text.raw_file import RawFile

# The formats that the start of a text identifies. One match tests them all.
_MARKUP_STARTS = [
    ("HTML or XML", r"<(?i:\?xml|!doctype|html)"),
    ("RTF", r"\{\\rtf"),
    ("JSON", r'(?:\[\s*)?\{\s*"[^"\n]*":'),
    ("subtitles", r"\[Script Info\]|WEBVTT|(?:\d+\s+)?[\d:]+[.,]\d+ --> \d"),
    ("a mailbox", r"From .*\n[\w-]+: "),
    ("a list of contacts", "BEGIN:VCARD"),
    ("a list of PubMed abstracts", r"1\. (?s:.*)\nAuthor information:"),
    ("a Praat TextGrid", 'File type = "ooTextFile'),
    ("a CHAT transcript", r"(?:@.*\n)*@Begin\n"),
]
_MARKUP_START = re.compile(rf"\s*+(?:{'|'.join(f'({pattern})' for _, pattern in _MARKUP_STARTS)})")
# Each entry has a format name, a substring for a fast check, and a pattern that confirms the format.
_MARKUP_SIGNATURES = [
    (name, substring, re.compile(pattern, re.IGNORECASE | re.MULTILINE))
    for name, substring, pattern in (
        ("HTML or XML", "</", r"</(?:html|body)>|(?:</(?!s>)[a-z][\w:.-]*>(?s:.*?)){3}"),
        ("LaTeX", "\\", r"\\(?:documentclass|begin\{document\}|section\{)"),
        ("CoNLL", "\t_", r"\t[^\t\n]+(?:\t[^\t\n]+){8}\n2\t"),
        ("e-mail", "Transfer-Encoding: ", r"^Content-Transfer-Encoding: (?:base64|quoted)"),
    )
]
_SIGNATURE_SEARCH_LENGTH = 1500

_RecordParser = Callable[[str, RawFile], pl.DataFrame | None]
# Each entry has a format name, a pattern for the start of a line, and a parser that may return None.
_RECORD_FORMATS: list[tuple[str, str, _RecordParser]] = [
    (
        "a list of references",
        r"TY {1,2}- [A-Za-z]+ *\n\s*[A-Z]\w {1,2}- |PMID- \d+\s+[A-Z]{2,4} *- "
        r"|PT [A-Z] *\n\s*[A-Z]{2} |%0 \w.*\n\s*%\w ",
        references.parse_tagged_references,
    ),
    ("a list of references", r"PT\t(?:\w\w\t)*TI\t", references.parse_tabbed_references),
    ("BibTeX", r"@[A-Za-z]+ ?\{[^\s,]*,\s*[\w-]+\s*=", lambda text, file: parse_bibtex(text, file)),
    ("a WhatsApp chat", whatsapp.TIMESTAMP_PATTERN, whatsapp.parse_whatsapp_chat),
    ("an IRaMuTeQ corpus", iramuteq.HEADER_PATTERN, iramuteq.parse_iramuteq_corpus),
]
# One search serves all the formats, since a directory may have a million short files. The lookahead has
# the characters that can start a record.
_RECORD_START = re.compile(
    "|".join(rf"(?P<format{index}>{pattern})" for index, (_, pattern, _) in enumerate(_RECORD_FORMATS)).join(
        (r"\n(?=[TP%@\[\d\u200e\u200f\u202a-\u202e\ufeff]| *\*)(?:", ")")
    )
)
# Database exports start with a few lines about the search. Further down, a record is a quotation.
_MAX_PREAMBLE_LENGTH, _MAX_SIGNATURE_LENGTH = 300, 400


def read_plain_text(file: RawFile) -> Iterable[str] | Iterable[pl.DataFrame] | pl.DataFrame:
    """Return the text of `file` in blocks, or a table if it has records or the requested columns."""
    if file.head.startswith(b"PAR1\x15"):
        return read_parquet(file)
    if file.suffix in ("css", "js") and file.read_neighbor("../messages.html"):
        raise InputError("the file is a style sheet or script of a Telegram export")
    text_blocks = file.stretches()
    # Include the second block, which in a short file is the unterminated last line.
    first_block = next(text_blocks, "") + next(text_blocks, "")
    all_blocks = chain([first_block], text_blocks)
    if tagged.has_tagged_header(first_block):
        return tagged.parse_tagged_articles("".join(all_blocks), file)
    prefix = first_block[:_SIGNATURE_SEARCH_LENGTH]
    format_name, parse_records = _detect_record_format(prefix, first_block)
    if parse_records and file.options.documents == "files" and not _is_tag_column_requested(prefix, file):
        text = "".join(all_blocks)
        return [text] if (table := parse_records(text, file)) is None else table
    if delimited.has_requested_columns(first_block, file):
        return delimited.parse_tables(all_blocks, file)
    if gutenberg.has_gutenberg_header(first_block):
        return gutenberg.extract_book_text(all_blocks, file)
    if format_name := format_name or _detect_markup(prefix):
        file.notes.append(f"it looks like {format_name}, and its markup is read as words")
    elif file.options.documents == "files" and _is_tab_delimited(prefix):
        file.notes.append("it looks like a table, and is read as one document: for rows, give `header`")
    return all_blocks


def _detect_record_format(prefix: str, text: str) -> tuple[str, _RecordParser | None]:
    """Return the name and the parser of the format of `text`, which starts with `prefix`."""
    match = _RECORD_START.search(f"\n{prefix[: _MAX_PREAMBLE_LENGTH + _MAX_SIGNATURE_LENGTH]}")
    if match and match.lastgroup and match.start() < _MAX_PREAMBLE_LENGTH:
        name, _, parser = _RECORD_FORMATS[int(match.lastgroup.removeprefix("format"))]
        return name, parser
    return ("a Nexis download", nexis.parse_nexis_articles) if nexis.has_markers(text) else ("", None)


def _is_tag_column_requested(prefix: str, file: RawFile) -> bool:
    """Return whether `text_column` is a column of Web of Science's table, such as AB."""
    return (file.options.text_column or "\n").upper() in prefix.partition("\n")[0].split("\t")


def _detect_markup(prefix: str) -> str:
    if (start := _MARKUP_START.match(prefix)) and start.lastindex:
        return _MARKUP_STARTS[start.lastindex - 1][0]
    for name, substring, pattern in _MARKUP_SIGNATURES:
        # A search for one character is several times faster.
        if substring[0] in prefix and substring in prefix and pattern.search(prefix):
            return name
    return ""


def _is_tab_delimited(prefix: str) -> bool:
    """Return whether the first lines of `prefix` have equally many tabs, which are not indentation."""
    if prefix.find("\t", 0, prefix.find("\n")) < 1:
        return False
    lines = prefix.split("\n")[:-1][:10]
    return len(lines) > 1 and len({line.rstrip("\t").count("\t") for line in lines}) == 1
