"""Classify the words of a scored text for color coding in the editor and the exported page."""

import numpy as np

from lmstudio.core.arrays import FloatArray, IntArray
from lmstudio.core.explanation.scored_text import ScoredText
from lmstudio.core.explanation.word_styles import PENDING, UNKNOWN_WORD, Shading

_RANK_EDGES = (1, 10, 100, 1000)
_MARGIN_EDGES = (-2, -0.25, 0.25, 2)


def shade_by_rank(scored: ScoredText, ranks: IntArray) -> Shading:
    """Classify the words of `scored` by `ranks`, where 0 marks a rank that is not computed yet."""
    legend = ("likeliest word", "top 10", "top 100", "top 1,000", "beyond 1,000")
    return _create_shading(
        scored, "rank", legend, np.where(ranks > 0, np.searchsorted(_RANK_EDGES, ranks), PENDING)
    )


def shade_by_better_model(scored: ScoredText, other: ScoredText) -> Shading:
    """Classify each word by the difference between its surprisals in `scored` and `other`.

    A word that is unknown to either model is classified as unknown.
    """
    legend = ("first much better", "first better", "about the same", "second better", "second much better")
    # If both probabilities are 0, the margin is NaN and counts as a tie.
    with np.errstate(invalid="ignore"):
        # Where `other` reads several words of `scored` as one, they are compared together.
        bits = align_word_values(scored, other, align_word_values(other, scored, scored.bits))
        margin = bits - align_word_values(scored, other, other.bits)
    classes = np.where(np.isnan(margin), 2, np.searchsorted(_MARGIN_EDGES, margin))
    return _create_shading(
        scored,
        "winner",
        legend,
        np.where(align_word_values(scored, other, other.unknown) > 0, UNKNOWN_WORD, classes),
    )


def align_word_values(scored: ScoredText, other: ScoredText, values: FloatArray | np.ndarray) -> FloatArray:
    """Return, for each word of `scored`, the sum of `values` over the overlapping words of `other`.

    The result is NaN where no word overlaps.
    """
    first = np.searchsorted(other.located.ends, scored.located.starts, "right")
    last = np.searchsorted(other.located.starts, scored.located.ends)
    sums = np.add.reduceat(np.append(values, 0.0), np.column_stack([first, last]).ravel())[::2]
    return np.where(last > first, sums, np.nan)


def _create_shading(scored: ScoredText, scale: str, legend: tuple[str, ...], classes: IntArray) -> Shading:
    return Shading(scale, legend, np.where(scored.unknown, UNKNOWN_WORD, classes))
