"""Decide whether a terminator ends a sentence, by Unicode's rules (UAX 29) and lists of abbreviations."""

from lmstudio.core.arrays import ByteArray, IntArray
from lmstudio.core.runtime.kernels import kernel
from lmstudio.core.tokenization.chunks import BLANK_LINE, NEW_DOCUMENT, NO_GAP

# The bit flags that make up a form's kind.
(
    TERMINATOR,
    PERIOD,
    FULLWIDTH_TERMINATOR,
    CLOSE_PUNCTUATION,
    QUOTE,
    CONTINUATION_PUNCTUATION,
    LOWER,
    CAPITAL,
    CAPITALIZED,
    TITLE,
    ABBREVIATION,
    NUMBER,
    BULLET,
) = (1 << n for n in range(13))
SENTENCE_FINAL = TERMINATOR | CLOSE_PUNCTUATION | QUOTE

# Closing quotation marks and brackets between a terminator and the next sentence.
_MAX_CLOSING_MARKS = 4

_TITLES = "mr|mrs|ms|messrs|dr|prof|st|mt|sgt|capt|lt|col|gov|sen|rev|hon|vs|cf|mme|mlle|sra|srta|bzw"
_ABBREVIATIONS = (
    "etc|inc|corp|co|cos|ltd|bros|jr|sr|no|nos|nr|fig|figs|eq|vol|pp|ch|al|approx|ca|dept|ave|rep|gen"
    "|jan|feb|aug|sep|sept|oct|nov|dec|calif|mass|fla|conn|usw"
)
KIND_PATTERNS = {
    TERMINATOR: r"^[\p{Sentence_Terminal}…׃]",
    PERIOD: r"^\.$",
    FULLWIDTH_TERMINATOR: r"^[。！？｡]",
    CLOSE_PUNCTUATION: r"^[\p{Pe}”]",
    QUOTE: r"^[\p{Quotation_Mark}--[\p{Pe}”「『]]",
    CONTINUATION_PUNCTUATION: r"^[,;:،、，；：]",
    LOWER: r"^\p{Ll}",
    CAPITAL: r"^\p{Lu}",
    # Excludes I, initials and acronyms, which are uppercase even in otherwise lowercase text.
    CAPITALIZED: r"^\p{Lu}\p{Ll}",
    # A period after a TITLE never ends a sentence; after an ABBREVIATION, only before a capital.
    TITLE: rf"^(?:(?i:{_TITLES})|[\p{{Lu}}--I]|(?:\p{{L}}{{1,2}}\.)+\p{{L}})$",
    ABBREVIATION: rf"^(?:(?i:{_ABBREVIATIONS})|[\p{{Ll}}--i])$",
    NUMBER: r"^\d{1,2}$",
    BULLET: r"^[•◦▪‣●*-]$",
}


@kernel
def find_preceding_terminator(forms: IntArray, gaps: ByteArray, kinds: IntArray, token: int) -> int:
    """Return the index of the terminator before `token` with only closing punctuation between, or -1."""
    for index in range(token - 1, max(token - 2 - _MAX_CLOSING_MARKS, -1), -1):
        kind = kinds[forms[index]]
        if kind & TERMINATOR:
            return index
        if gaps[index] == NEW_DOCUMENT or not (
            kind & CLOSE_PUNCTUATION or (kind & QUOTE and gaps[index] == NO_GAP)
        ):
            break
    return -1


@kernel
def is_sentence_end(
    forms: IntArray, gaps: ByteArray, kinds: IntArray, terminator: int, token: int, is_cased: bool
) -> bool:
    """Return whether the token at index `terminator` ends a sentence before `token`. Later tokens are
    ignored.
    """
    kind, terminator_kind = kinds[forms[token]], kinds[forms[terminator]]
    if kind & (TERMINATOR | CLOSE_PUNCTUATION | CONTINUATION_PUNCTUATION):
        return False
    if terminator_kind & FULLWIDTH_TERMINATOR:
        return True
    if gaps[token] == NO_GAP:
        return False
    if is_cased and kind & LOWER:
        return False
    if terminator_kind & PERIOD and gaps[terminator] == NO_GAP and terminator == token - 1:
        word_kind = kinds[forms[terminator - 1]]
        if word_kind & TITLE or (word_kind & ABBREVIATION and not kind & (CAPITAL | QUOTE)):
            return False
        # A number that starts a paragraph is a list marker.
        return not (word_kind & NUMBER and gaps[terminator - 1] >= BLANK_LINE)
    return True
