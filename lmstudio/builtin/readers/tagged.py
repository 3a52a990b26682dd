"""Parse articles under headers such as `<TRAIN 5 grain wheat>`: a tab-separated set, id and labels."""

import re

import polars as pl

from lmstudio.core.text.raw_file import RawFile

_HEADER = re.compile(r"<(TRAIN|TEST)[\t ]+([^\s<>]+)([\t ][^<>\r\n]*)?>")
_SCHEMA = pl.Schema(
    {"set": pl.String(), "id": pl.String(), "labels": pl.List(pl.String), "text": pl.String()}
)


def has_tagged_header(text: str) -> bool:
    return bool(_HEADER.match(text[:4096].lstrip()))


def parse_tagged_articles(text: str, file: RawFile) -> pl.DataFrame:
    """Return a row for each article in `text`, which must start with a header."""
    file.is_plain_text = True
    articles: list[tuple[str, str, list[str], list[str]]] = []
    for line in re.finditer(r"\S[^\r\n]*", text):
        remainder = line[0]
        # Accept a truncated header. Only the first header of a file must be complete.
        if header := _HEADER.match(remainder + ">"):
            file.pause()
            labels = (header[3] or "").split("\t" if "\t" in header[0] else None)
            articles.append((header[1], header[2], [label.strip() for label in labels if label.strip()], []))
            remainder = remainder[len(header[0]) :]
        if remainder.strip():
            articles[-1][3].append(remainder.strip())
    return pl.DataFrame(
        [(*header_fields, "\n".join(lines)) for *header_fields, lines in articles], _SCHEMA, orient="row"
    )
