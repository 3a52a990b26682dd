"""Exports a scored text as a self-contained HTML page without scripts."""

from collections.abc import Iterator
from typing import BinaryIO

import numpy as np
from jinja2 import Environment, PackageLoader

from lmstudio.core.errors import LimitError
from lmstudio.core.explanation.scored_text import ScoredText
from lmstudio.core.explanation.word_styles import SCALE_TITLES, get_word_styles
from lmstudio.core.progress import Progress

_MAX_WORDS = 300_000


def write_html(scored: ScoredText, file: BinaryIO, progress: Progress) -> None:
    if len(scored) > _MAX_WORDS:
        raise LimitError(
            f"the text has {len(scored):,} words, over the HTML limit of {_MAX_WORDS:,}. Export as CSV"
        )
    shadings = {
        shading.scale: shading
        for shading in (scored.shading, scored.default_shading, scored.surprisal_shading)
        if shading
    }

    def iter_segments(document: int, text: str) -> Iterator[tuple[str, str, str, str]]:
        """Yield (preceding text, word, CSS classes, tooltip) for each word, then the trailing text."""
        offset = 0
        for word in range(*np.searchsorted(scored.document_indices, [document, document + 1])):
            if word % 2000 == 0:
                progress("Writing the page", word / len(scored))
            start, end = scored.located.starts[word], scored.located.ends[word]
            classes = " ".join(f"{scale}{shading.classes[word]}" for scale, shading in shadings.items())
            yield text[offset:start], text[start:end], classes, scored.describe(word)
            offset = end
        yield text[offset:], "", "", ""

    template = Environment(loader=PackageLoader("lmstudio_resources", "."), autoescape=True).get_template(
        "scored.html"
    )
    rows = enumerate(scored.documents.select("id", "text").iter_rows())
    page = template.generate(
        scored=scored,
        scales=[
            (scale, SCALE_TITLES[scale], get_word_styles(shading)) for scale, shading in shadings.items()
        ],
        documents=((name, iter_segments(document, text)) for document, (name, text) in rows),
    )
    file.writelines(chunk.encode() for chunk in page)
