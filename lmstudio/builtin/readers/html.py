"""Read HTML pages, and the tables in them."""

import re

import polars as pl
from selectolax.lexbor import LexborHTMLParser

from lmstudio.builtin.readers.gutenberg import strip_gutenberg_boilerplate
from lmstudio.builtin.readers.telegram import parse_telegram_page
from lmstudio.core.text.html_text import extract_visible_text, normalize_whitespace
from lmstudio.core.text.raw_file import RawFile


def read_html(file: RawFile) -> str | pl.DataFrame:
    """Return the visible text of `file`, or a row for each message if it is a Telegram export."""
    markup = file.text()
    if (messages := parse_telegram_page(markup, file)) is not None:
        return messages
    return strip_gutenberg_boilerplate(extract_visible_text(markup, file.pause), file)


def extract_tables(markup: str) -> list[list[list[str]]]:
    """Return the rows of each innermost table in `markup`, padded to an equal cell count."""
    tables = []
    for table in LexborHTMLParser(re.sub(r"(?i)<br\b[^<>]*>", "\n", markup)).css("table:not(:has(table))"):
        rows = [[normalize_whitespace(cell.text()) for cell in row.css("td, th")] for row in table.css("tr")]
        width = max(map(len, rows), default=0)
        tables.append([row + [""] * (width - len(row)) for row in rows])
    return tables
