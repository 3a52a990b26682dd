"""Extract the text that a browser would render from HTML."""

__lazy_modules__ = ["selectolax.lexbor"]

import html
import re
from collections.abc import Callable
from contextlib import suppress
from itertools import accumulate

import polars as pl
from selectolax.lexbor import LexborHTMLParser, LexborNode, SelectolaxError

from lmstudio.core.errors import LimitError
from lmstudio.core.text.limits import MAX_HTML_DEPTH

_NON_RENDERED_TAG = re.compile(
    "head|title|script|style|template|noscript|noembed|noframes|svg|iframe|select|datalist|rt|rp|video|audio"
    "|canvas|object|meter|progress|annotation(?:-xml)?"
)
_BLOCK_TAG = re.compile(
    "address|article|aside|blockquote|button|caption|center|dd|details|div|dl|dt|fieldset|figcaption|figure"
    "|footer|form|h[1-6]|header|hr|legend|li|main|nav|ol|p|pre|section|summary|table|td|th|tr|ul"
)
_NESTING_TAG = re.compile(r"<(/?)(?:div|section|article|blockquote|ul|ol|dl|table)\b", re.IGNORECASE)
_HIDDEN_STYLE = re.compile(
    r"display\s*:\s*none|visibility\s*:\s*(?:hidden|collapse)|mso-hide\s*:\s*all", re.IGNORECASE
)
_VISIBLE_STYLE = re.compile(r"display\s*:|visibility\s*:\s*visible", re.IGNORECASE)
# At-rules are ignored because they apply only to some screens or to print.
_CSS_COMMENT_OR_AT_RULE = re.compile(
    r"/\*.*?(?:\*/|\Z)|<!--|-->|@[^{};]*+(?:;|(?=\})|\Z|\{(?:[^{}]|\{[^{}]*\})*\})", re.DOTALL
)
# Requiring a value for each attribute distinguishes a tag from the comparison in "a<b and c>d".
TAG_ATTRIBUTES = r"""(?:\s+[\w:.-]+\s*=\s*(?:"[^"]*"|'[^']*'|[^\s"'<>]+))"""
# A closing tag, a tag with attributes, or a tag that needs neither. </s> is the sentence marker.
_MARKUP_EVIDENCE = (
    rf"(?i)</(?:[a-rt-z]|[a-z][\w:-]+)\s*>|<[a-z][\w:-]*{TAG_ATTRIBUTES}+\s*/?>|<(?:br|hr|p|li)\s*/?>"
)
_ENTITY = r"&(?:[A-Za-z][A-Za-z0-9]{1,31}|#[0-9]{1,7}|#[xX][0-9A-Fa-f]{1,6});"
_OPENING_TAG = re.compile(r"<([a-zA-Z][\w:-]*)(?=([^<>]*>)?)")
_UNPAIRED_TAG = re.compile(r"(?i:br|hr|p|li|img|wbr|td|tr|input) ?/?>")
_VALID_ATTRIBUTES = re.compile(rf"(?:\s+\w+)?{TAG_ATTRIBUTES}")


def render_html_cells(cells: pl.Series, pause: Callable[[], object]) -> tuple[pl.Series, int]:
    """Return the visible text of each of `cells`, and the number of cells that have tags.

    A cell without tags retains its white space, and only has its character references decoded.
    """
    candidate_indices = cells.str.contains("[<&]").arg_true()
    candidates = cells.gather(candidate_indices)
    has_tags = candidates.str.contains(_MARKUP_EVIDENCE)
    is_changed = has_tags | candidates.str.contains(_ENTITY)
    texts = [
        extract_visible_text(_escape_literal_brackets(cell), pause)
        if is_markup
        else re.sub(_ENTITY, lambda match: html.unescape(match[0]), cell)
        for cell, is_markup in zip(candidates.filter(is_changed), has_tags.filter(is_changed), strict=True)
    ]
    if not texts:
        return cells, 0
    return cells.clone().scatter(candidate_indices.filter(is_changed), texts), int(has_tags.sum())


def _escape_literal_brackets(markup: str) -> str:
    """Escape each < in `markup` that is followed by a letter but starts no tag, as in a<b or <unk>."""
    closed_names = set(re.findall(r"</([\w:-]+)", markup.lower()))

    def escape(match: re.Match[str]) -> str:
        name, remainder = match[1], match[2] or ""
        is_tag = (
            _VALID_ATTRIBUTES.match(markup, match.end())
            or _UNPAIRED_TAG.fullmatch(name + remainder)
            or (name.lower() in closed_names and len(remainder.split()) == 1 and remainder[0] in " />")
        )
        return match[0] if is_tag else f"&lt;{name}"

    return _OPENING_TAG.sub(escape, markup)


def extract_visible_text(markup: str, pause: Callable[[], object]) -> str:
    """Return the rendered text of `markup`, with a blank line between block elements.

    `pause` is called for each element, and raises to cancel.
    """
    # An HTML parser treats XHTML's <title/> or <script/> as an element that is never closed.
    markup = re.sub(r"<(?:title|script|style|iframe)\b[^<>]*/>", "", markup)
    # Parsing time is quadratic in the nesting depth.
    if (
        max(accumulate(-1 if slash else 1 for slash in _NESTING_TAG.findall(markup)), default=0)
        > MAX_HTML_DEPTH
    ):
        raise LimitError(f"HTML elements are nested more than {MAX_HTML_DEPTH:,} deep, which is the limit")
    fragments, page = [], LexborHTMLParser(markup)
    hidden_ids = _find_hidden_nodes(page)
    stack: list[tuple[LexborNode | str | None, bool]] = [(page.body, False)]
    while stack:
        node, is_preformatted = stack.pop()
        if node is None or isinstance(node, str):
            fragments.append(node or "")
        elif node.is_text_node:
            text = node.text_content or ""
            fragments.append(text if is_preformatted else re.sub(r"[ \t\n\f]+", " ", text))
        elif node.tag == "br":
            fragments.append("\n")
        elif (
            node.is_element_node
            and not _NON_RENDERED_TAG.fullmatch(node.tag or "")
            and node.mem_id not in hidden_ids
        ):
            pause()
            separator = "\n\n" if _BLOCK_TAG.fullmatch(node.tag or "") else ""
            children: list[LexborNode | str] = [separator, *node.iter(include_text=True), separator]
            stack += ((child, is_preformatted or node.tag == "pre") for child in reversed(children))
    return normalize_whitespace("".join(fragments))


def normalize_whitespace(text: str) -> str:
    """Strip each line of `text`, and collapse consecutive blank lines into one."""
    return re.sub(r"\n{3,}", "\n\n", "\n".join(line.strip() for line in text.split("\n"))).strip()


def _find_hidden_nodes(page: LexborHTMLParser) -> set[int]:
    """Return the ids of the nodes that attributes or styles of `page` hide. A later rule overrides an earlier
    one.
    """
    hidden_ids = {node.mem_id for node in page.css("[hidden], dialog:not([open])")}
    sheets = [sheet.text() for sheet in page.css("style:not([media=print]):not(noscript *)")]
    for rule in _CSS_COMMENT_OR_AT_RULE.sub("", "".join(sheets)).split("}"):
        selectors, _, style = rule.partition("{")
        if _HIDDEN_STYLE.search(style) or (hidden_ids and _VISIBLE_STYLE.search(style)):
            for selector in selectors.split(","):
                # A bare type selector has too little specificity to override a rule that hides.
                if _HIDDEN_STYLE.search(style) or re.search(r"[.#\[]", selector):
                    with suppress(SelectolaxError):
                        nodes = {node.mem_id for node in page.css(selector.strip() or ":not(*)")}
                        hidden_ids = hidden_ids | nodes if _HIDDEN_STYLE.search(style) else hidden_ids - nodes
    for node in page.css("[style]"):
        if _HIDDEN_STYLE.search(style := node.attributes["style"] or ""):
            hidden_ids.add(node.mem_id)
        elif _VISIBLE_STYLE.search(style):
            hidden_ids.discard(node.mem_id)
    # A hidden body is made visible by a script after loading.
    return hidden_ids - {page.body.mem_id} if page.body else hidden_ids
