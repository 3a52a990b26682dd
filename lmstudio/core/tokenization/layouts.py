"""Classify a text as a list of lines, prose or wrapped prose, from statistics of its lines.

A stop is a sentence terminator. A line that is not its paragraph's last is stopped if a stop ends it, and
broken otherwise. A paragraph is closed if a stop ends it. An inner stop is a stop inside a line.
"""

import numpy as np

from lmstudio.core.arrays import ByteArray, IntArray
from lmstudio.core.runtime.kernels import kernel
from lmstudio.core.tokenization.chunks import NEW_LINE
from lmstudio.core.tokenization.terminators import CAPITALIZED, LOWER, PERIOD, is_sentence_end

# In PROSE a line is a paragraph; in WRAPPED, lines are joined.
LAYOUTS = ("lines", "prose", "wrapped prose")
LINES, PROSE, WRAPPED = range(3)

# Widths are in characters. A line over _MAX_WRAP_WIDTH is an unwrapped paragraph.
_MAX_WRAP_WIDTH = 160
_MIN_TYPICAL_WIDTH, _MAX_TYPICAL_WIDTH = 30, 110
# A margin may be wider than a line and its next word by 1 in this many, since glyph widths vary.
_MARGIN_TOLERANCE_DIVISOR = 8

# Unwrapped prose has this many inner stops, or else more paragraphs than this.
_PROSE_MAX_LINES_PER_INNER_STOP = 4
_PROSE_LINES_PER_PARAGRAPH = 2
# Required of all wrapped prose.
_MAX_STOPPED_PER_BROKEN_LINE = 2

# Evidence from letter case. A continuation is a broken line followed by a lowercase word.
_MAX_STOPPED_PER_CONTINUATION = 3
_CASE_BROKEN_PER_CONTINUATION = 3
_CASE_MIN_CAPITAL_PER_LOWER_START = 10
_CASE_MAX_LINES_PER_STOP = 5
# Weaker evidence suffices in a message, whose paragraphs include headers, quotations and a signature.
_MESSAGE_LINES_PER_PARAGRAPH = 40
_MESSAGE_MAX_HEADER_LINES = 15
_MESSAGE_CONTINUATIONS_PER_LOWER_START = 2
_MESSAGE_MAX_BROKEN_PER_CONTINUATION = 12
_MESSAGE_MIN_CAPITAL_PER_LOWER_START = 3
_MESSAGE_MAX_LINES_PER_STOP = 12

# Evidence from a common margin. It is ignored in verse and lists of titles, whose lines are capitalised.
_VERSE_CAPITALS_PER_CONTINUATION = 3
_VERSE_MAX_BROKEN_PER_CAPITAL = 2
# Numbers of broken lines. A few lines can have one width by chance.
_LARGE_SAMPLE, _MEDIUM_SAMPLE, _SMALL_SAMPLE = 10, 6, 3
_STRONG_AGREEMENT, _WEAK_AGREEMENT = 0.75, 0.4
_STRONG_MAX_LINES_PER_STOP = 10
_FRAGMENT_MAX_LINES_PER_STOP = 4
_WEAK_MAX_LINES_PER_STOP = 3

# Indices into the array of line statistics.
(
    _INNER_STOPS,
    _INNER_STOPS_BEFORE_LOWER,
    _STOPPED,
    _BROKEN,
    _BROKEN_BEFORE_LOWER,
    _BROKEN_BEFORE_CAPITAL,
    _PARAGRAPHS,
    _CLOSED_PARAGRAPHS,
    _LOWER_STARTS,
    _CAPITAL_STARTS,
    _BROKEN_CHARACTERS,
    _NARROW_CHARACTERS,
    _NARROW_SQUARES,
    _WIDE_CHARACTERS,
    _MARGINS,  # The start of a difference array: its prefix sums are the characters that agree with a margin.
) = range(15)
STATISTICS_SIZE = _MARGINS + _MAX_WRAP_WIDTH + 2


@kernel
def record_sentence_start(statistics: IntArray, kind: int) -> None:
    """Count the case of a word that is known to start a sentence."""
    statistics[_LOWER_STARTS] += kind & LOWER > 0
    statistics[_CAPITAL_STARTS] += kind & CAPITALIZED > 0


@kernel
def record_inner_stop(
    statistics: IntArray, forms: IntArray, gaps: ByteArray, kinds: IntArray, terminator: int, token: int
) -> None:
    """Count a stop inside a line, if it could end a sentence."""
    if is_sentence_end(forms, gaps, kinds, terminator, token, False):
        kind = kinds[forms[token]]
        statistics[_INNER_STOPS_BEFORE_LOWER if kind & LOWER else _INNER_STOPS] += 1
        # A lowercase word after ? or ! often continues the sentence, even in cased text.
        if kinds[forms[terminator]] & PERIOD:
            record_sentence_start(statistics, kind)


@kernel
def record_line(
    statistics: IntArray, width: int, is_stopped: bool, gap: int, next_kind: int, next_length: int
) -> None:
    """Count a line of `width` characters, given the gap and the word that follow it.

    A broken line agrees with each margin that it fits and that its next word would have crossed. Any line
    counts against each margin that it crosses.
    """
    if width > _MAX_WRAP_WIDTH:
        statistics[_WIDE_CHARACTERS] += width
    else:
        statistics[_NARROW_CHARACTERS] += width
        statistics[_NARROW_SQUARES] += width * width
    first_margin = min(width, _MAX_WRAP_WIDTH + 1)
    statistics[_MARGINS] -= width
    statistics[_MARGINS + first_margin] += width
    if is_stopped or gap > NEW_LINE:
        record_sentence_start(statistics, next_kind)
    if gap > NEW_LINE:
        statistics[_PARAGRAPHS] += 1
        statistics[_CLOSED_PARAGRAPHS] += is_stopped
    elif is_stopped:
        statistics[_STOPPED] += 1
    else:
        statistics[_BROKEN] += 1
        statistics[_BROKEN_BEFORE_LOWER] += next_kind & LOWER > 0
        statistics[_BROKEN_BEFORE_CAPITAL] += next_kind & CAPITALIZED > 0
        statistics[_BROKEN_CHARACTERS] += width
        extended_width = width + 1 + next_length
        last_margin = min(extended_width + extended_width // _MARGIN_TOLERANCE_DIVISOR, _MAX_WRAP_WIDTH)
        statistics[_MARGINS + first_margin] += width
        statistics[_MARGINS + last_margin + 1] -= width


@kernel
def classify_layout(statistics: IntArray, is_complete: bool) -> tuple[int, bool, float]:
    """Return the layout, whether sentences are capitalised, and the length-weighted mean line width.

    `is_complete` is false for text that is still being typed, whose stops may be yet to come.
    """
    is_cased = statistics[_CAPITAL_STARTS] > statistics[_LOWER_STARTS] or not statistics[_LOWER_STARTS]
    inner_stops = statistics[_INNER_STOPS] + (0 if is_cased else statistics[_INNER_STOPS_BEFORE_LOWER])
    line_count = statistics[_STOPPED] + statistics[_BROKEN] + statistics[_PARAGRAPHS]
    stop_count = inner_stops + statistics[_STOPPED] + statistics[_CLOSED_PARAGRAPHS]
    width = statistics[_NARROW_SQUARES] / max(statistics[_NARROW_CHARACTERS], 1)
    is_stop_pending = not is_complete and width >= _MIN_TYPICAL_WIDTH
    if (
        _MAX_STOPPED_PER_BROKEN_LINE * statistics[_BROKEN] >= max(statistics[_STOPPED], 1)
        and statistics[_NARROW_CHARACTERS] > statistics[_WIDE_CHARACTERS]
        and (
            _has_continuations(statistics, line_count, stop_count + is_stop_pending)
            or _has_margin(statistics, line_count, stop_count, inner_stops, width, is_complete)
        )
    ):
        return WRAPPED, is_cased, width
    is_prose = (
        _PROSE_MAX_LINES_PER_INNER_STOP * inner_stops >= line_count
        or _PROSE_LINES_PER_PARAGRAPH * statistics[_PARAGRAPHS] > line_count
    )
    return PROSE if is_prose else LINES, is_cased, width


@kernel
def _has_continuations(statistics: IntArray, line_count: int, stop_count: int) -> bool:
    """Return whether sentences start with a capital while enough lines start in lowercase."""
    continuations, broken_count = statistics[_BROKEN_BEFORE_LOWER], statistics[_BROKEN]
    lower_starts, capital_starts = statistics[_LOWER_STARTS], statistics[_CAPITAL_STARTS]
    if _MAX_STOPPED_PER_CONTINUATION * continuations < statistics[_STOPPED]:
        return False
    if (
        statistics[_PARAGRAPHS] > 1 + line_count // _MESSAGE_LINES_PER_PARAGRAPH
        and continuations > _MESSAGE_CONTINUATIONS_PER_LOWER_START * lower_starts
        and statistics[_BROKEN_BEFORE_CAPITAL] <= continuations + _MESSAGE_MAX_HEADER_LINES
    ):
        return bool(
            _MESSAGE_MIN_CAPITAL_PER_LOWER_START * lower_starts <= capital_starts
            and _MESSAGE_MAX_BROKEN_PER_CONTINUATION * continuations >= broken_count
            and _MESSAGE_MAX_LINES_PER_STOP * stop_count >= line_count
        )
    return bool(
        _CASE_MIN_CAPITAL_PER_LOWER_START * lower_starts <= capital_starts
        and _CASE_BROKEN_PER_CONTINUATION * continuations > broken_count
        and _CASE_MAX_LINES_PER_STOP * stop_count >= line_count
    )


@kernel
def _has_margin(
    statistics: IntArray, line_count: int, stop_count: int, inner_stops: int, width: float, is_complete: bool
) -> bool:
    """Return whether lines break at one margin while stops fall inside them, in text that is not verse."""
    broken_count, capitals = statistics[_BROKEN], statistics[_BROKEN_BEFORE_CAPITAL]
    is_verse = (
        capitals > _VERSE_CAPITALS_PER_CONTINUATION * statistics[_BROKEN_BEFORE_LOWER]
        and _VERSE_MAX_BROKEN_PER_CAPITAL * capitals >= broken_count
        and inner_stops < broken_count
    )
    if is_verse or inner_stops < statistics[_STOPPED]:
        return False
    is_large, is_closed = broken_count >= _LARGE_SAMPLE, statistics[_CLOSED_PARAGRAPHS] > 0
    if not (is_large or _MIN_TYPICAL_WIDTH <= width <= _MAX_TYPICAL_WIDTH):
        return False
    if not is_closed and broken_count < (_MEDIUM_SAMPLE if is_complete else _SMALL_SAMPLE):
        return False
    agreeing_characters = np.cumsum(statistics[_MARGINS : _MARGINS + _MAX_WRAP_WIDTH + 1]).max()
    agreement = agreeing_characters / statistics[_BROKEN_CHARACTERS]
    if agreement >= _STRONG_AGREEMENT:
        lines_per_stop = _STRONG_MAX_LINES_PER_STOP if is_closed or is_large else _FRAGMENT_MAX_LINES_PER_STOP
        return bool(lines_per_stop * stop_count >= line_count)
    return bool(
        agreement >= _WEAK_AGREEMENT
        and _WEAK_MAX_LINES_PER_STOP * stop_count >= line_count
        and broken_count >= _MEDIUM_SAMPLE
    )
