"""Find sentence boundaries at terminators and line breaks, according to each document's layout."""

import numpy as np

from lmstudio.core.arrays import BoolArray, ByteArray, FloatArray, IntArray
from lmstudio.core.progress import Progress
from lmstudio.core.runtime.kernels import kernel
from lmstudio.core.runtime.threads import map_ranges_parallel
from lmstudio.core.tokenization.chunks import BLANK_LINE, NEW_DOCUMENT, NEW_LINE, NO_GAP
from lmstudio.core.tokenization.layouts import (
    LINES,
    PROSE,
    STATISTICS_SIZE,
    WRAPPED,
    classify_layout,
    record_inner_stop,
    record_line,
    record_sentence_start,
)
from lmstudio.core.tokenization.terminators import (
    BULLET,
    CONTINUATION_PUNCTUATION,
    LOWER,
    SENTENCE_FINAL,
    find_preceding_terminator,
    is_sentence_end,
)

# A document's layout is classified from this many tokens at its start.
LAYOUT_SAMPLE_TOKENS = 50_000
# The lower bound on the typical line width, in characters, against which short lines are measured.
_MIN_LINE_WIDTH = 45
# A line is short if, with the next word, it is under this fraction of the typical width.
_SHORT_LINE_FRACTION = 0.6
_DOCUMENTS_PER_TASK, _TOKENS_PER_TASK = 512, 1 << 20


def find_sentence_starts(
    forms: IntArray,
    gaps: ByteArray,
    kinds: IntArray,
    lengths: IntArray,
    document_offsets: IntArray,
    split: str,
    progress: Progress,
) -> tuple[BoolArray, ByteArray]:
    """Return a mask of the tokens that start a sentence, and the layout of each document.

    `forms` and `gaps` are indexed by token, and `kinds` and `lengths` by form. `document_offsets` has the
    first token of each document, and then the token count.
    """
    layouts = np.full(len(document_offsets) - 1, LINES, np.uint8)
    if split == "lines":
        return gaps >= NEW_LINE, layouts
    is_cased, widths = np.empty(len(layouts), np.bool_), np.empty(len(layouts))
    is_sentence_start = np.empty(len(forms), np.bool_)

    def classify_range(start: int, stop: int) -> None:
        _classify_documents(
            forms, gaps, kinds, lengths, document_offsets, start, stop, layouts, is_cased, widths
        )

    def mark_range(start: int, stop: int) -> None:
        first = int(np.searchsorted(document_offsets, start, "right")) - 1
        _mark_sentence_starts(
            forms,
            gaps,
            kinds,
            lengths,
            document_offsets,
            first,
            start,
            stop,
            layouts,
            is_cased,
            widths,
            is_sentence_start,
        )

    map_ranges_parallel(classify_range, len(layouts), progress, "Finding sentences", _DOCUMENTS_PER_TASK)
    if split == "prose":
        layouts[:], widths[:] = WRAPPED, 0
    map_ranges_parallel(mark_range, len(forms), progress, "Finding sentences", _TOKENS_PER_TASK)
    return is_sentence_start, layouts


def find_sentence_starts_incrementally(
    forms: IntArray, gaps: ByteArray, kinds: IntArray, lengths: IntArray, split: str
) -> BoolArray:
    """Return the sentence start mask for one text that is being typed. No decision depends on later
    tokens.
    """
    is_sentence_start: BoolArray = gaps >= NEW_LINE
    if split != "lines" and len(forms):
        _mark_incrementally(forms, gaps, kinds, lengths, split == "prose", is_sentence_start)
    return is_sentence_start


@kernel
def _record_boundary(
    statistics: IntArray,
    forms: IntArray,
    gaps: ByteArray,
    kinds: IntArray,
    lengths: IntArray,
    token: int,
    gap: int,
    width: int,
) -> None:
    """Add to `statistics` the terminator, or the end of a line of `width` characters, that precedes
    `token`.
    """
    terminator = find_preceding_terminator(forms, gaps, kinds, token)
    if gap == NEW_DOCUMENT:
        record_line(statistics, width, terminator >= 0, gap, 0, 0)
    elif gap >= NEW_LINE:
        record_line(statistics, width, terminator >= 0, gap, kinds[forms[token]], lengths[forms[token]])
    elif terminator >= 0:
        record_inner_stop(statistics, forms, gaps, kinds, terminator, token)


@kernel
def _classify_documents(
    forms: IntArray,
    gaps: ByteArray,
    kinds: IntArray,
    lengths: IntArray,
    document_offsets: IntArray,
    first: int,
    last: int,
    layouts: ByteArray,
    is_cased: BoolArray,
    widths: FloatArray,
) -> None:
    """Fill `layouts`, `is_cased` and `widths` for the documents in [first, last), from their leading
    tokens.
    """
    statistics = np.empty(STATISTICS_SIZE, np.int64)
    for document in range(first, last):
        start = document_offsets[document]
        end = min(document_offsets[document + 1], start + LAYOUT_SAMPLE_TOKENS)
        statistics[:], width = 0, 0
        record_sentence_start(statistics, kinds[forms[start]] if start < end else 0)
        for token in range(start + 1, end + 1):
            gap = gaps[token] if token < end else NEW_DOCUMENT
            width += lengths[forms[token - 1]] + (width > 0 and gaps[token - 1] != NO_GAP)
            if gap >= NEW_LINE or kinds[forms[token - 1]] & SENTENCE_FINAL:
                _record_boundary(statistics, forms, gaps, kinds, lengths, token, int(gap), width)
                width *= gap < NEW_LINE
        layouts[document], is_cased[document], mean_width = classify_layout(statistics, True)
        widths[document] = max(mean_width, _MIN_LINE_WIDTH)


@kernel
def _mark_sentence_starts(
    forms: IntArray,
    gaps: ByteArray,
    kinds: IntArray,
    lengths: IntArray,
    document_offsets: IntArray,
    document: int,
    start: int,
    end: int,
    layouts: ByteArray,
    is_cased: BoolArray,
    widths: FloatArray,
    is_sentence_start: BoolArray,
) -> None:
    """Fill `is_sentence_start` for the tokens in [start, end). `document` contains the token `start`."""
    for token in range(start, end):
        while token >= document_offsets[document + 1]:
            document += 1
        gap, layout = gaps[token], layouts[document]
        is_sentence_start[token] = gap >= (BLANK_LINE if layout == WRAPPED else NEW_LINE)
        if (
            not is_sentence_start[token]
            and layout != LINES
            and (gap == NEW_LINE or kinds[forms[token - 1]] & SENTENCE_FINAL)
        ):
            is_sentence_start[token] = _is_sentence_start(
                forms, gaps, kinds, lengths, token, is_cased[document], widths[document]
            )


@kernel
def _mark_incrementally(
    forms: IntArray,
    gaps: ByteArray,
    kinds: IntArray,
    lengths: IntArray,
    join_lines: bool,
    is_sentence_start: BoolArray,
) -> None:
    """Fill `is_sentence_start`, reclassifying the layout at each boundary from the preceding tokens.

    A terminator inside a line can end a sentence in every layout.
    """
    statistics, width = np.zeros(STATISTICS_SIZE, np.int64), 0
    layout, is_cased, mean_width = PROSE, False, 0.0
    record_sentence_start(statistics, kinds[forms[0]])
    for token in range(1, len(forms)):
        gap = gaps[token]
        width += lengths[forms[token - 1]] + (width > 0 and gaps[token - 1] != NO_GAP)
        if gap < NEW_LINE and not kinds[forms[token - 1]] & SENTENCE_FINAL:
            continue
        if token < LAYOUT_SAMPLE_TOKENS:
            _record_boundary(statistics, forms, gaps, kinds, lengths, token, int(gap), width)
            layout, is_cased, mean_width = classify_layout(statistics, False)
        width *= gap < NEW_LINE
        if gap < (BLANK_LINE if join_lines or layout == WRAPPED else NEW_LINE):
            typical_width = 0 if join_lines else max(mean_width, _MIN_LINE_WIDTH)
            is_sentence_start[token] = _is_sentence_start(
                forms, gaps, kinds, lengths, token, is_cased, typical_width
            )


@kernel
def _is_sentence_start(
    forms: IntArray,
    gaps: ByteArray,
    kinds: IntArray,
    lengths: IntArray,
    token: int,
    is_cased: bool,
    typical_width: float,
) -> bool:
    """Return whether `token`, inside a paragraph, follows a terminator, a heading or a list item.

    Headings and list items are short lines. In cased text, a lowercase `token` continues a short line, unless
    the line before that is short too, or the paragraph starts in lowercase.
    If `typical_width` is 0, line breaks are ignored.
    """
    terminator = find_preceding_terminator(forms, gaps, kinds, token)
    if terminator >= 0 and is_sentence_end(forms, gaps, kinds, terminator, token, is_cased):
        return True
    if gaps[token] != NEW_LINE or not typical_width:
        return False
    kind = kinds[forms[token]]
    first, width = _measure_previous_line(forms, gaps, lengths, token)
    if kind & kinds[forms[first]] & BULLET:
        return True
    short_width = _SHORT_LINE_FRACTION * typical_width
    if not (is_cased and kind & LOWER):
        return bool(width < short_width)
    if (
        width >= short_width
        or typical_width == _MIN_LINE_WIDTH
        or kinds[forms[token - 1]] & CONTINUATION_PUNCTUATION
    ):
        return False
    if gaps[first] > NEW_LINE:
        return bool(kinds[forms[first]] & LOWER)
    return bool(_measure_previous_line(forms, gaps, lengths, first)[1] < short_width)


@kernel
def _measure_previous_line(
    forms: IntArray, gaps: ByteArray, lengths: IntArray, token: int
) -> tuple[int, int]:
    """Return the first token of the line before `token`, and the width of that line with `token` appended."""
    width, index = int(lengths[forms[token]]), token
    while index == token or gaps[index] < NEW_LINE:
        index -= 1
        width += lengths[forms[index]] + (gaps[index] != NO_GAP)
    return index, width
