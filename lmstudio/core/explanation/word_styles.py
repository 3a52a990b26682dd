"""Word classes and their styles: a color, and an underline that distinguishes the class without color."""

from collections.abc import Sequence
from dataclasses import dataclass
from html import escape
from typing import Any, Literal

import numpy as np

from lmstudio.core.arrays import BoolArray, FloatArray, IntArray

UNKNOWN_WORD, PENDING = -1, -2
_SURPRISAL_EDGES = (4, 8, 12, 16)
_SURPRISAL_LABELS = ("under 4 bits", "4 to 8", "8 to 12", "12 to 16", "16 bits or more")
_BACKOFF_LEVEL_LABELS = ("full context", "backed off once", "backed off twice", "three times or more")
_MATCH_LABELS = ("full context seen", "seen 1 word shorter", "seen 2 words shorter", "3 or more shorter")


@dataclass(frozen=True, eq=False)
class Shading:
    """The class of each word: an index into `legend`, UNKNOWN_WORD, or PENDING until its rank is computed."""

    scale: str
    legend: tuple[str, ...]
    classes: IntArray


@dataclass(frozen=True)
class WordStyle:
    """The legend label, background color and underline of one class of words."""

    label: str
    color: str
    underline: Literal["none", "solid", "dashed", "dotted", "double", "wavy"]
    opacity: float = 0.22

    @property
    def css(self) -> str:
        line = (
            f";text-decoration:underline {self.underline} {self.color} 1.5px"
            if self.underline != "none"
            else ""
        )
        return f"background:{self.color}{round(255 * self.opacity):02x}{line}"


_BLUE, _GREEN, _YELLOW, _ORANGE, _RED, _GRAY = (
    "#2b8fc4",
    "#2aa889",
    "#d4a500",
    "#e0662b",
    "#c9306b",
    "#8a93a0",
)
_SEQUENTIAL_STYLES = (
    (_BLUE, "solid"),
    (_GREEN, "none"),
    (_YELLOW, "dashed"),
    (_ORANGE, "dotted"),
    (_RED, "double"),
)
_STYLES_BY_SCALE: dict[str, tuple[Any, ...]] = {
    "level": (_SEQUENTIAL_STYLES[0], *_SEQUENTIAL_STYLES[2:]),
    "surprisal": _SEQUENTIAL_STYLES,
    "rank": _SEQUENTIAL_STYLES,
    "winner": (
        (_BLUE, "double", 0.4),
        (_BLUE, "solid"),
        (_GRAY, "none", 0.12),
        (_ORANGE, "dotted"),
        (_ORANGE, "dashed", 0.4),
    ),
}
SCALE_TITLES = {"level": "Longest match", "surprisal": "Surprisal", "rank": "Rank", "winner": "Better model"}


def shade_by_surprisal(bits: FloatArray, is_unknown: BoolArray) -> Shading:
    classes = np.searchsorted(_SURPRISAL_EDGES, bits, "right")
    return Shading("surprisal", _SURPRISAL_LABELS, np.where(is_unknown, UNKNOWN_WORD, classes))


def shade_by_backoff_level(levels: IntArray, is_unknown: BoolArray, order: int, is_backoff: bool) -> Shading:
    """Classify words by `levels`, the number of orders by which the longest match is below the full context.

    Only a back-off model backs off. Any other uses all orders for every word, so it gets neutral labels.
    """
    labels = _BACKOFF_LEVEL_LABELS if is_backoff else _MATCH_LABELS
    classes = np.where(is_unknown, UNKNOWN_WORD, np.clip(levels, 0, len(labels) - 1))
    return Shading("level", labels[: max(order, 1)], classes)


def get_word_styles(shading: Shading) -> dict[int, WordStyle]:
    """Return the style of each class of `shading`, in legend order."""
    styles = zip(shading.legend, _STYLES_BY_SCALE[shading.scale], strict=False)
    class_styles = {index: WordStyle(label, *style) for index, (label, style) in enumerate(styles)}
    return class_styles | {UNKNOWN_WORD: WordStyle("unknown word", "#8a5cd0", "wavy")}


def render_shaded_html(heading: str, words: Sequence[tuple[str, str, bool]], shading: Shading) -> str:
    """Render `words` as HTML for a notebook. Each is (text, tooltip, whether it starts a sentence)."""
    styles = get_word_styles(shading)

    def render_word(text: str, word_style: WordStyle, tooltip: str = "") -> str:
        style = f"border-radius:4px;padding:1px 2px;text-underline-offset:5px;{word_style.css}"
        return f'<span style="{style}" title="{escape(tooltip)}">{escape(text)}</span> '

    sentences: list[str] = []
    for (word, tooltip, starts_sentence), class_index in zip(words, shading.classes.tolist(), strict=False):
        sentences += [""] * bool(starts_sentence)
        sentences[-1] += render_word(word, styles[class_index], tooltip)
    omitted_count = len(shading.classes) - len(words)
    lines = [escape(heading), *sentences, *[f"… and {omitted_count:,} more"] * bool(omitted_count)]
    legend = "".join(render_word(word_style.label, word_style) for word_style in styles.values())
    return "".join(
        f'<div dir="auto" style="line-height:2">{line}</div>' for line in [*lines, f"<small>{legend}</small>"]
    )
