"""Remove the header, the licence and the italics markup from a Project Gutenberg book."""

import re
from collections.abc import Iterable, Iterator

from lmstudio.core.text.raw_file import RawFile

_START_MARKER = re.compile(
    r"^ *(?:\*{3} ?START OF (?:THE|THIS) (?:COPYRIGHTED )?PROJECT GUTENBERG[^*]{0,300}\*{3}"
    r"|\*END\*? ?THE SMALL PRINT!.*)"
    r"(?:\s*(?:Produced|E-?text prepared|Transcribed|This e-?(?:book|text) was produced)"
    r" (?:by|from).*(?:\n.+){0,5})?\s*",
    re.IGNORECASE | re.MULTILINE,
)
_END_MARKER = re.compile(
    r"^ *(?:\*{3} ?)?END OF (?:THE |THIS )?(?:COPYRIGHTED )?PROJECT GUTENBERG", re.IGNORECASE | re.MULTILINE
)
_ITALICS = re.compile(r"(?<![^\W_])_(?=\S)((?:[^_\n]|\n(?!\n))+)_")
_MAX_HEADER_LENGTH = 30_000  # characters


def has_gutenberg_header(text: str) -> bool:
    """Return whether a Project Gutenberg start marker occurs near the start of `text`."""
    prefix = text[:_MAX_HEADER_LENGTH]
    is_candidate = "*" in prefix and ("Gutenberg" in prefix or "GUTENBERG" in prefix)
    return is_candidate and bool(_START_MARKER.search(prefix))


def extract_book_text(text_blocks: Iterable[str], file: RawFile) -> Iterator[str]:
    """Yield the parts of `text_blocks` between start and end markers. A file may contain several books."""
    file.notes.append("Project Gutenberg's heading and licence left out")
    is_inside_book = False
    for text in text_blocks:
        while text:
            marker = (_END_MARKER if is_inside_book else _START_MARKER).search(text)
            if is_inside_book:
                yield _ITALICS.sub(r"\1", text[: marker.start()] if marker else text)
            text, is_inside_book = text[marker.end() :] if marker else "", is_inside_book != bool(marker)


def strip_gutenberg_boilerplate(text: str, file: RawFile) -> str:
    """Return the book in `text`, or `text` unchanged if it has no Project Gutenberg header."""
    return "".join(extract_book_text([text], file)).strip() if has_gutenberg_header(text) else text
