"""Read the references of a BibTeX or BibLaTeX file."""

import logging
import re

import polars as pl
from bibtexparser.entrypoint import parse_string
from bibtexparser.model import Entry
from pylatexenc.latex2text import LatexNodes2Text  # type: ignore[import-untyped, unused-ignore]

from lmstudio.builtin.readers.records import Record, build_record_table
from lmstudio.builtin.readers.references import create_reference
from lmstudio.core.messages import format_count
from lmstudio.core.text.raw_file import RawFile

_FIELD_NAMES = (
    "title",
    "abstract",
    "author editor",
    "year date",
    "journal journaltitle booktitle",
    "keywords author_keywords",
    "doi",
)
_RETAINED_FIELDS = set(" ".join(_FIELD_NAMES).split())
_LATEX_SYNTAX = re.compile(r"[\\{}$~]|--|``|''")
# Exporters leave these characters unescaped in abstracts. In LaTeX, % would hide the rest of the line.
_UNESCAPED_CHARACTER = re.compile(r"(?<!\\)([%&#]|\$(?= ?\d[\d.,]*(?:[ )]|$)))")
_CONVERTER = LatexNodes2Text()

# Both libraries log each syntax error, which is reported in a note instead.
for _library in ("bibtexparser", "pylatexenc"):
    logging.getLogger(_library).addHandler(logging.NullHandler())


def read_bibtex(file: RawFile) -> pl.DataFrame:
    """Return a row for each entry of `file`."""
    return parse_bibtex(file.text(), file)


def parse_bibtex(text: str, file: RawFile) -> pl.DataFrame:
    """Return a row for each entry in `text`. An entry with a duplicate key or field is retained."""
    library = parse_string(text)
    recovered_blocks = [block.ignore_error_block for block in library.failed_blocks]
    if damaged_count := recovered_blocks.count(None):
        file.notes.append(f"{format_count(damaged_count, 'damaged entry', 'damaged entries')} left out")
    duplicates = [block for block in recovered_blocks if isinstance(block, Entry)]
    # The parser removes the enclosing braces and quotes only from valid entries.
    for field in (field for entry in duplicates for field in entry.fields):
        field.value = re.sub(r'(?s)\A"(.*)"\Z', r"\1", field.value)
    entries = sorted([*library.entries, *duplicates], key=lambda entry: entry.start_line or 0)
    return build_record_table([_convert_entry(entry, file) for entry in entries], file, "reference")


def _convert_entry(entry: Entry, file: RawFile) -> Record:
    file.pause()
    fields = {}
    for field in entry.fields:
        if (name := field.key.lower()) in _RETAINED_FIELDS:
            value = str(field.value)
            values = re.split(r"\sand\s", value) if name in ("author", "editor") else [value]
            fields[name] = [_convert_latex(item).strip() for item in values]
    return create_reference(fields, _FIELD_NAMES)


def _convert_latex(value: str) -> str:
    if not _LATEX_SYNTAX.search(value):
        return value
    return str(_CONVERTER.latex_to_text(_UNESCAPED_CHARACTER.sub(r"\\\1", value)))
