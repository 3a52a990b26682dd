"""Remove the lines that repeat at the edges of pages: running heads, footers and page numbers."""

import re
from collections import defaultdict
from collections.abc import Collection, Iterator, Sequence
from itertools import groupby, islice
from typing import NamedTuple

# A head or footer has at most this many rows. A longer repeated block is body text, as on copies of a form.
_MAX_EDGE_ROWS = 4
# A head that changes with the chapter, or alternates between odd and even pages, recurs within this distance.
_MAX_PAGE_DISTANCE = 2
# Above this page count, a head must be on three pages. Otherwise two suffice.
_SHORT_DOCUMENT_PAGES = 6
_HEIGHT_TOLERANCE = 2.0
_NUMBER = re.compile(r"\d{1,6}")
_ROMAN_NUMERAL = re.compile(r"\W*(?=[ivx])x{0,3}(?:ix|iv|v?i{0,3})\W*")

# The words of a line without its page number, and that number's offset from the page index.
_Key = tuple[str, int | None]


class Line(NamedTuple):
    """A line of a page. `height` is its baseline in points, and increases towards the top."""

    text: str
    height: float
    is_in_side_margin: bool = False


def remove_running_heads(pages: list[list[Line]], delimiters: Collection[str]) -> list[list[Line]]:
    """Return `pages` without their repeated edge lines, or unchanged if nothing else would remain.

    A line that is one of `delimiters` ends a record, and is retained however often it repeats.
    """
    edges = [_list_edges(lines) for lines in pages]
    occurrences: dict[_Key, dict[int, float]] = defaultdict(dict)
    for page_index, page_edges in enumerate(edges):
        for line in {line for rows in page_edges for row in rows for line in row}:
            for key in _create_keys(line.text, page_index):
                occurrences[key][page_index] = line.height

    def is_repeated(line: Line, page_index: int, require_number: bool = False) -> bool:
        return line.text.strip() not in delimiters and any(
            _is_running_head(occurrences[key], page_index, line.height, len(pages), key[1] is not None)
            for key in _create_keys(line.text, page_index)
            if not (require_number and key[1] is None)
        )

    bodies = []
    for page_index, (lines, page_edges) in enumerate(zip(pages, edges, strict=True)):
        heads: set[Line] = set()
        for rows in page_edges:
            edge_heads = []
            for row in rows:
                row_heads = [line for line in row if is_repeated(line, page_index)]
                edge_heads += row_heads
                if len(row_heads) < len(row):
                    break
            else:
                if len(rows) > _MAX_EDGE_ROWS:
                    edge_heads = [line for line in rows[0] if is_repeated(line, page_index, True)]
            heads.update(edge_heads)
        bodies.append([line for line in lines if line not in heads])
    return bodies if any(bodies) else pages


def _list_edges(lines: list[Line]) -> list[Sequence[list[Line]]]:
    """Return the rows of lines at the top, at the bottom and in the side margins, outermost first."""
    ordered_lines = sorted(lines, key=lambda line: line.height)
    edges: list[Sequence[list[Line]]] = [
        [list(row) for _, row in islice(groupby(edge, lambda line: round(line.height)), _MAX_EDGE_ROWS + 1)]
        for edge in (ordered_lines[::-1], ordered_lines)
    ]
    # Many lines there mean that the page has narrow margins.
    margin_lines = [line for line in lines if line.is_in_side_margin]
    return [*edges, [margin_lines]] if 0 < 4 * len(margin_lines) < len(lines) else edges


def _create_keys(text: str, page_index: int) -> Iterator[_Key]:
    """Yield a key for `text` itself, and one for each number in it that could be the page number."""
    text = " ".join(text.lower().split())
    yield "" if _ROMAN_NUMERAL.fullmatch(text) else text, None
    for match in _NUMBER.finditer(text):
        # The number changes sides between odd and even pages.
        yield f"{text[: match.start()]} {text[match.end() :]}".strip(" |-–—·•"), int(match[0]) - page_index


def _is_running_head(
    heights: dict[int, float], page_index: int, height: float, page_count: int, has_page_number: bool
) -> bool:
    """Return whether a line at `height` is a head, given the `heights` of its occurrences by page index."""
    if len(heights) < (3 if page_count > _SHORT_DOCUMENT_PAGES else 2):
        return False
    # On the first page, the same words at another height are the title.
    if 2 * len(heights) > page_count and (has_page_number or (page_index and len(heights) > 2)):
        return True
    return any(
        abs(heights[other] - height) <= _HEIGHT_TOLERANCE
        for other in range(page_index - _MAX_PAGE_DISTANCE, page_index + _MAX_PAGE_DISTANCE + 1)
        if other != page_index and other in heights
    )
