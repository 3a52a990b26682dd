"""Parse an IRaMuTeQ or Alceste corpus, where a line of starred variables starts each text."""

import re

import polars as pl

from lmstudio.builtin.readers.records import Record, build_record_table, report_preamble
from lmstudio.core.text.raw_file import RawFile

# Alceste also accepts a number in place of the four stars.
HEADER_PATTERN = r"[ \t]*(?:\*{4}|\d{4,})[ \t]+\*\w[^\s*]*(?:[ \t]*\*[^\s*]+)*[ \t]*\n"
_HEADER = re.compile(r"^[ \t]*(?:\*{4}(?!\*)|\d{4,}(?=[ \t]+\*\w))([ \t]*\*\w.*|[ \t]*)$", re.MULTILINE)
_THEME = re.compile(r"^[ \t]*-\*(\S+)[ \t]*$", re.MULTILINE)


def parse_iramuteq_corpus(text: str, file: RawFile) -> pl.DataFrame:
    """Return a row for each text, or for each of its themes. `*age_2` gives the value 2 in the column age."""
    preamble, *parts = _HEADER.split(text)
    report_preamble(preamble, file)
    records = []
    for header, body in zip(parts[::2], parts[1::2], strict=True):
        file.pause()
        variables = _parse_variables(header)
        introduction, *sections = _THEME.split(body)
        if introduction.strip() or not sections:
            records.append(variables | {"text": introduction.strip()})
        records += [
            variables | {"theme": theme, "text": section.strip()}
            for theme, section in zip(sections[::2], sections[1::2], strict=True)
        ]
    return build_record_table(records, file, "record")


def _parse_variables(header: str) -> Record:
    """Return the value of each starred variable in `header`. A variable without one has the value yes."""
    variables = (variable.partition("_") for variable in re.findall(r"\*([^\s*]+)", header))
    # A variable named text must not replace the text.
    return {"*text" if name.lower() == "text" else name: value or "yes" for name, _, value in variables}
