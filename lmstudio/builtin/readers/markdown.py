"""Read Markdown without its syntax, link targets and front matter."""

import re

from markdown_it import MarkdownIt

from lmstudio.core.text.html_text import extract_visible_text
from lmstudio.core.text.raw_file import RawFile

_FRONT_MATTER = re.compile(r"\A---\n\w+:.*?\n(?:---|\.\.\.)\n", re.DOTALL)


def read_markdown(file: RawFile) -> str:
    """Render `file` to HTML and return the visible text."""
    # Preserve line breaks, which the tokenizer uses to find sentence boundaries.
    markdown = MarkdownIt("commonmark", {"breaks": True, "maxNesting": 100}).enable(
        ["table", "strikethrough"]
    )
    markup = markdown.render(_FRONT_MATTER.sub("", file.text()))
    return extract_visible_text(markup.replace("<br />\n", "<br />"), file.pause)
