"""Prepare user text for Qt: UTF-16 offsets, text direction and escaping."""

import html
import re
from bisect import bisect_left

_ASTRAL = re.compile("[\U00010000-\U0010ffff]")

_RIGHT_TO_LEFT = re.compile("[\u0590-\u08ff\ufb1d-\ufdff\ufe70-\ufefc]")
_WORD = re.compile(r"[^\W\d_]+")


class Utf16Offsets:
    """Converts offsets in `text` between Python's code points and Qt's UTF-16 code units."""

    def __init__(self, text: str) -> None:
        self._astral_indices = [match.start() for match in _ASTRAL.finditer(text)]
        self._astral_positions = [
            index + preceding_count for preceding_count, index in enumerate(self._astral_indices)
        ]

    def to_qt(self, index: int) -> int:
        return index + bisect_left(self._astral_indices, index)

    def from_qt(self, position: int) -> int:
        return position - bisect_left(self._astral_positions, position)


def is_right_to_left(text: str) -> bool:
    """Return whether at least half of the words of `text` are in a right-to-left script.

    The first word is not decisive, because a Hebrew sentence may start with a Latin name.
    """
    if text.isascii():
        return False
    word_is_right_to_left = [bool(_RIGHT_TO_LEFT.search(word)) for word in _WORD.findall(text)]
    return any(word_is_right_to_left) and 2 * sum(word_is_right_to_left) >= len(word_is_right_to_left)


def isolate_direction(text: str) -> str:
    """Wrap `text` in bidi isolates, so that it does not reorder the surrounding punctuation."""
    if text.isascii():
        return text
    return f"\u2067{text}\u2069" if is_right_to_left(text) else f"\u2066{text}\u2069"


def format_tooltip(text: str) -> str:
    """Return `text` as an HTML tooltip that wraps, with markup such as `<s>` escaped."""
    return f'<p style="white-space: pre-wrap">{html.escape(text)}</p>' if text else ""


def escape_mnemonics(text: str) -> str:
    """Escape each & in `text`, which a menu, a tab or a button would treat as a mnemonic marker."""
    return text.replace("&", "&&")


def quote_name(name: str) -> str:
    """Quote and bidi-isolate `name`, which may contain commas, for use in a sentence."""
    return f"“{isolate_direction(name)}”"
