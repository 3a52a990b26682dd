"""Chart labels from user text: truncation, font fallback and disabled math parsing."""

import logging
from functools import cache
from typing import TYPE_CHECKING, Any

import numpy as np

from lmstudio.core.arrays import IntArray

if TYPE_CHECKING:
    from matplotlib.axes import Axes

# DejaVu Sans, bundled with matplotlib, covers Latin, Greek, Cyrillic, Hebrew and Arabic. The others are
# system fonts for the remaining scripts.
_FONT_FAMILIES = (
    *("DejaVu Sans", "Noto Sans CJK SC", "Droid Sans Fallback", "Noto Sans Devanagari", "Noto Sans Thai"),
    *("Microsoft YaHei", "Malgun Gothic", "Nirmala UI", "Leelawadee UI", "Arial Unicode MS"),
)


def truncate_label(text: str, max_length: int = 18) -> str:
    """Return `text` as one line of at most `max_length` characters."""
    line = " ".join(text.split())
    return line if len(line) <= max_length else line[: max_length - 1].rstrip(" ,") + "…"


def sanitize_label(text: str, max_length: int) -> str:
    """Truncate `text` to `max_length`, and replace each character that no installed font has with "?"."""
    line = truncate_label(text, max_length)
    if line.isascii() and line.isprintable():
        return line
    return "".join(
        character
        if any(ord(character) in _get_code_points(family) for family in _list_installed_families())
        else "?"
        for character in line
    )


def get_label_kwargs() -> dict[str, Any]:
    """Return the matplotlib text properties for a result of `sanitize_label`."""
    return {"parse_math": False, "fontfamily": _list_installed_families()}


def estimate_axes_inches(axes: Axes) -> tuple[float, float]:
    """Estimate the final width and height of `axes`. Constrained layout runs only at draw time."""
    width, height = axes.bbox.size
    return 1.29 * width / axes.figure.dpi, 1.29 * height / axes.figure.dpi


def select_largest(sizes: IntArray, count: int) -> IntArray:
    """Return the indices of the `count` largest `sizes`, in ascending index order."""
    return np.sort(np.argsort(-sizes, kind="stable")[:count])


@cache
def _list_installed_families() -> list[str]:
    from matplotlib.font_manager import fontManager

    # Some families have no bold face, for which matplotlib logs a warning at every size.
    logging.getLogger("matplotlib.font_manager").setLevel(logging.ERROR)
    regular_families = {font.name for font in fontManager.ttflist if font.weight == 400}
    return [family for family in _FONT_FAMILIES if family in regular_families]


@cache
def _get_code_points(family: str) -> frozenset[int]:
    from matplotlib.font_manager import FontProperties, findfont, get_font

    return frozenset(get_font(findfont(FontProperties(family=[family]))).get_charmap())
