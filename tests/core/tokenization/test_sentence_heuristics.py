"""A case on each side of every condition and threshold in the sentence splitting modules.

The texts are model-written. In a text, | marks where a sentence is expected to start.
"""

from itertools import pairwise

import numpy as np
import polars as pl
import pytest

from lmstudio.core.progress import ignore_progress
from lmstudio.core.tokenization import layouts
from lmstudio.core.tokenization.chunks import BLANK_LINE, NEW_LINE
from lmstudio.core.tokenization.layouts import LAYOUTS, LINES, PROSE, WRAPPED
from lmstudio.core.tokenization.options import TokenOptions
from lmstudio.core.tokenization.terminators import CAPITALIZED, LOWER
from lmstudio.core.tokenization.tokenizer import tokenize_with_layouts, tokenize_with_offsets

WRAPPED_PARAGRAPH = """\
The morning bus was late again. |We waited by the road for almost an
hour before it came. |The driver said that the bridge was closed and
that he had gone round by the mill. |Nobody believed him, because the
same thing had happened on Monday. |We paid our fares and sat down at
the back. |The heating did not work, and the windows would not close.

|"""


def assert_sentence_starts(marked_text, typed=False, **options):
    text = marked_text.replace("|", "")
    located = tokenize_with_offsets(pl.Series([text]), TokenOptions(**options), typed=typed)
    starts = located.starts[located.sentences.sentence_starts[1:-1]].tolist()
    assert "|".join(text[start:stop] for start, stop in pairwise([0, *starts, len(text)])) == marked_text


def detect_layout(text):
    return LAYOUTS[tokenize_with_layouts(pl.Series([text]), TokenOptions(), ignore_progress)[1][0]]


@pytest.mark.parametrize(
    "marked_text",
    [
        "It rained. |We left.",
        'He said "Go." |We left.',
        'It rained. |"Go," he said.',
        'It rained. |" Go now',
        "It rained. )))) |We left.",
        "It rained. ))))) We left.",
        "It rained. , We left.",
        'It rained.x" We left.',
        "It rained. ! |We left.",
        "下雨了。|我们走了。",
        "It costs 5.Then we left.",
        "It rained. |We left. and then it stopped",
        "it rained. |we left. |then it stopped",
        "We met Dr. Smith there.",
        "We met the Dr? |Smith was there.",
        "We met the Dr . |Smith was there.",
        "We met (the Dr.) |Smith was there.",
        "See fig. 3 for that.",
        "We sold pens etc. |Then we left.",
        'We sold pens etc. |"Go," he said.',
        "We sold pens. |3 were red.",
        "1. Buy milk\n\n|2. Call home",
        "We counted 12. |Then we left.",
        "Yes. |We left.",
    ],
)
@pytest.mark.parametrize("typed", [False, True])
def test_terminator_ends_sentence(marked_text, typed):
    assert_sentence_starts(marked_text, typed, split="prose")


@pytest.mark.parametrize(
    "marked_text",
    [
        "A Short Heading\n|The text under it.",
        "A line just under the limit\n|The rest.",
        "A line that is long enough to be wrapped at\nThe Hague.",
        "A short line\nthat goes on.",
        "Things to do\nbuy milk\n|call the nurse",
        "buy milk\n|call the nurse",
        "buy milk,\ncall the nurse",
        "a line that is long enough to have been wrapped at this\nword and\nanother",
        "- an item that is long enough to have been wrapped at the margin\n|- another item",
        "A line that is long enough to have been wrapped just before a dash\n- like this.",
        "- an item that is long enough to have been wrapped at the margin, and\nhas been.",
        'A "short" One.',
    ],
)
@pytest.mark.parametrize("typed", [False, True])
def test_short_line_ends_sentence_in_wrapped_prose(marked_text, typed):
    assert_sentence_starts(WRAPPED_PARAGRAPH + marked_text, typed)


def test_short_line_ends_sentence_in_lowercase_prose():
    assert_sentence_starts(WRAPPED_PARAGRAPH.lower() * 2 + "a heading,\n|and its text.")


def test_narrow_column_has_no_lowercase_list_items():
    assert_sentence_starts(
        "The bus was late\nagain. |We sat\nand waited for\nan hour.\n\n|Then\nit was\ncold."
    )


@pytest.mark.parametrize("typed", [False, True])
@pytest.mark.parametrize(
    ("split", "marked_text"),
    [
        ("prose", "A Heading\nThe text. |More text\n- one\n\n|- two\n- three"),
        ("lines", "It rained. We left and\n|went home."),
    ],
)
def test_split_option_overrides_layout(split, marked_text, typed):
    assert_sentence_starts(marked_text, typed, split=split)


@pytest.mark.parametrize("typed", [False, True])
@pytest.mark.parametrize(("width", "boundary"), [(160, ""), (161, "|")])
def test_line_width_counts_characters_and_spaces(width, boundary, typed):
    start = "It rained, so we left. |Then, "
    first_line, last_word = start + "a" * (width - len(start) + 1), "b" * (width - 3)
    assert_sentence_starts(f"{first_line}\n{boundary}c, {last_word}\n{boundary}and slept.", typed)


def test_heading_is_measured_against_minimum_width():
    assert_sentence_starts("The bus was late\nagain. |We sat\nand waited.\n\n|A later note\n|Then we left.")


def test_typed_list_keeps_its_lines():
    assert_sentence_starts("a first item that is as long as a line of prose\n|a second item", typed=True)


def test_empty_document_has_no_sentence():
    assert (
        tokenize_with_layouts(pl.Series(["It rained.", ""]), TokenOptions(), ignore_progress)[
            0
        ].sentence_count
        == 1
    )
    assert_sentence_starts("", typed=True)


def test_list_of_lines_is_not_split_at_inner_terminator():
    assert_sentence_starts("Cats\n|Dogs\n|Hens\n|Cows\n|Pigs. And more")


def test_terminator_of_previous_document_is_ignored():
    sentences, _ = tokenize_with_layouts(
        pl.Series(["It rained.", ") We left"]), TokenOptions(split="prose"), ignore_progress
    )
    assert sentences.sentence_count == 2


@pytest.mark.parametrize(
    "marked_text",
    [
        "It rained. |We left. |Why? asked Tom. |Why? asked Ann. |Why? asked Bo! said he! said she! said I",
        "It rained.\n\n|we left\n\n|it stopped. |so we sat",
        "It rained\n\n|we left\n\n|so. |we sat",
        "1 fell\n\n|2 rose? asked Tom",
        "It rained.\n|we left.\n|it stopped. |so we sat",
        "It rained\nand\nrained\nand\nrained. |We left. so we sat",
    ],
)
def test_case_is_inferred_from_certain_sentence_starts(marked_text):
    assert_sentence_starts(marked_text, split="auto" if ".\n|" in marked_text else "prose")


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("Dr. Smith\nDr. Jones\nDr. Brown", "lines"),
        ("It rained. We left\nCats\nDogs", "prose"),
        ("It rained. we left.\nCats.\nDogs.", "lines"),
        ("it rained. we left.\ncats.\ndogs.", "prose"),
        ("Cats\n\nDogs", "prose"),
        ("Cats (big) Dogs\nHens\nCows", "lines"),
    ],
)
def test_layout_of_text(text, expected):
    assert detect_layout(text) == expected


def classify_lines(
    *,
    lower=0,
    capital=0,
    caseless=0,
    stopped=0,
    closed=0,
    unclosed=0,
    inner_stops=0,
    lower_starts=0,
    capital_starts=0,
    widths=(60,),
    is_complete=True,
):
    """Return the layout of a text with these numbers of lines, whose widths cycle through `widths`.

    `lower`, `capital` and `caseless` count broken lines by the next word, which has three letters. `closed`
    and `unclosed` count paragraphs' last lines, which like stopped lines are given no width.
    """
    statistics = np.zeros(layouts.STATISTICS_SIZE, np.int64)
    for index, kind in enumerate([LOWER] * lower + [CAPITALIZED] * capital + [0] * caseless):
        layouts.record_line(statistics, widths[index % len(widths)], False, NEW_LINE, kind, 3)
    for count, is_stopped, gap in (
        (stopped, True, NEW_LINE),
        (closed, True, BLANK_LINE),
        (unclosed, False, BLANK_LINE),
    ):
        for _ in range(count):
            layouts.record_line(statistics, 0, is_stopped, gap, 0, 3)
    statistics[layouts._INNER_STOPS] = inner_stops
    for kind in [LOWER] * lower_starts + [CAPITALIZED] * capital_starts:
        layouts.record_sentence_start(statistics, kind)
    return layouts.classify_layout(statistics, is_complete)[0]


# No margin fits lines of these widths, so only letter case can show that they are wrapped.
RAGGED = {"widths": (10, 25, 40, 55, 70, 90)}
MESSAGE = RAGGED | {"unclosed": 2}


@pytest.mark.parametrize(
    ("wrapped", "change"),
    [
        (RAGGED | {"lower": 10, "stopped": 20}, {"stopped": 21}),
        (RAGGED | {"lower": 10, "capital": 10, "stopped": 30}, {"stopped": 31}),
        (RAGGED | {"lower": 10, "capital": 19, "inner_stops": 6}, {"capital": 20}),
        (RAGGED | {"lower": 10, "inner_stops": 2}, {"lower": 11}),
        (
            RAGGED | {"lower": 10, "inner_stops": 2, "lower_starts": 1, "capital_starts": 10},
            {"capital_starts": 9},
        ),
        ({"lower": 2, "widths": (30,), "is_complete": False}, {"is_complete": True}),
        ({"lower": 2, "widths": (30,), "is_complete": False}, {"widths": (29,)}),
        ({"lower": 4, "inner_stops": 1, "widths": (160,)}, {"widths": (161,)}),
        ({"lower": 4, "inner_stops": 1, "widths": (100, 100, 100, 299)}, {"widths": (100, 100, 100, 300)}),
    ],
)
def test_continuation_threshold(wrapped, change):
    assert classify_lines(**wrapped) == WRAPPED
    assert classify_lines(**wrapped | change) != WRAPPED


@pytest.mark.parametrize(
    ("wrapped", "change"),
    [
        ({"lower": 10, "inner_stops": 1}, {"lower": 11}),
        ({"lower": 10, "inner_stops": 1}, {"unclosed": 1}),
        ({"lower": 37, "inner_stops": 4}, {"lower": 38}),
        ({"lower": 3, "inner_stops": 1, "lower_starts": 1, "capital_starts": 3}, {"lower": 2}),
        ({"lower": 3, "inner_stops": 1, "lower_starts": 1, "capital_starts": 3}, {"capital_starts": 2}),
        ({"lower": 2, "capital": 17, "inner_stops": 2}, {"capital": 18}),
        ({"lower": 1, "capital": 11, "inner_stops": 2}, {"capital": 12}),
    ],
)
def test_message_threshold(wrapped, change):
    assert classify_lines(**MESSAGE | wrapped) == WRAPPED
    assert classify_lines(**MESSAGE | wrapped | change) != WRAPPED


@pytest.mark.parametrize(
    ("wrapped", "change"),
    [
        # Verse.
        ({"lower": 3, "capital": 9, "inner_stops": 2}, {"capital": 10}),
        ({"caseless": 7, "capital": 6, "inner_stops": 2}, {"caseless": 6}),
        ({"capital": 10, "inner_stops": 10}, {"inner_stops": 9}),
        # Stops that fall at the ends of lines.
        ({"caseless": 10, "stopped": 2, "inner_stops": 2}, {"inner_stops": 1}),
        # Small samples.
        ({"caseless": 10, "inner_stops": 3, "widths": (20,)}, {"caseless": 9}),
        ({"caseless": 9, "inner_stops": 3, "widths": (30,)}, {"widths": (29,)}),
        ({"caseless": 9, "inner_stops": 3, "widths": (110,)}, {"widths": (111,)}),
        ({"caseless": 6, "inner_stops": 2}, {"caseless": 5}),
        ({"caseless": 3, "inner_stops": 1, "is_complete": False}, {"caseless": 2}),
        ({"caseless": 1, "closed": 1}, {"closed": 0, "inner_stops": 1}),
        # Stops per line, under strong agreement.
        ({"caseless": 20, "inner_stops": 2}, {"caseless": 21}),
        ({"caseless": 8, "inner_stops": 2}, {"caseless": 9}),
        ({"caseless": 8, "closed": 1}, {"closed": 0, "inner_stops": 1}),
        # A line agrees with margins up to (width + 4) * 9 // 8, and counts against narrower ones.
        ({"caseless": 10, "inner_stops": 1, "widths": (60, 72)}, {"widths": (60, 73)}),
        (
            {"caseless": 12, "inner_stops": 2, "widths": (60, 30, 30, 60, 60, 60)},
            {"widths": (60, 31, 30, 60, 60, 60, 40)},
        ),
        # Weak agreement.
        ({"caseless": 12, "inner_stops": 4, "widths": (40, 60)}, {"inner_stops": 3}),
        ({"caseless": 6, "closed": 1, "inner_stops": 4, "widths": (40, 60)}, {"caseless": 4}),
        ({"caseless": 12, "inner_stops": 4, "widths": (80, 40, 40, 40)}, {"widths": (80, 40, 40, 41)}),
    ],
)
def test_margin_threshold(wrapped, change):
    assert classify_lines(**wrapped) == WRAPPED
    assert classify_lines(**wrapped | change) != WRAPPED


@pytest.mark.parametrize(
    ("prose", "change"),
    [
        ({"stopped": 8, "inner_stops": 2}, {"stopped": 9}),
        ({"stopped": 4, "closed": 5}, {"stopped": 5}),
    ],
)
def test_prose_threshold(prose, change):
    assert classify_lines(**prose) == PROSE
    assert classify_lines(**prose | change) == LINES
