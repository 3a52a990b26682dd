"""Parsing of numbers that the user enters, and checking of exercise answers."""

import re
import unicodedata
from fractions import Fraction

from lmstudio.core.errors import InputError
from lmstudio.core.notation.nodes import Value, is_short_fraction

_DECIMAL = r"(-?(?:[0-9]{1,15}\.?[0-9]{0,15}|\.[0-9]{1,15})(?:e-?[0-9]{1,2})?)"
_NUMBER = re.compile(rf"{_DECIMAL}(?:/{_DECIMAL}|(%))?")
_SYMBOL_TRANSLATION = str.maketrans({",": ".", "−": "-", "⁄": "/", "÷": "/", " ": ""})


def _normalize_text(text: str) -> str:
    return unicodedata.normalize("NFKC", text).lower().translate(_SYMBOL_TRANSLATION).strip()


def parse_number(text: str) -> Fraction | None:
    """Parse `text` in the form 3/8, ⅜, 1.5/4, 0.375, 0,375, 3.75e-1 or 37.5%, or return None."""
    match = _NUMBER.fullmatch(_normalize_text(text))
    if match is None:
        return None
    denominator = Fraction(match[2] or (100 if match[3] else 1))
    return Fraction(match[1]) / denominator if denominator else None


def parse_parameter(text: str, name: str, maximum: int = 1) -> Fraction:
    """Parse `text` as a number in [0, `maximum`]. Empty `text` is 0, and `name` is for the error message."""
    value = parse_number(text.strip() or "0")
    if value is None or not 0 <= value <= maximum:
        raise InputError(f"{name} must be a fraction or a decimal from 0 to {maximum}, not {text!r:.40}")
    return value


def is_correct_answer(text: str, answer: Value) -> bool:
    """Return whether `text` matches `answer`.

    A fraction must be exact if `answer` is a short fraction. A decimal may be rounded to two or more
    significant digits, or truncated to three or more.
    """
    value, normalized = parse_number(text), _normalize_text(text)
    if value is None or value == answer:
        return value is not None
    exact = Fraction(answer)
    if "/" in normalized:
        return not is_short_fraction(answer) and abs(value - exact) <= 5e-4 * abs(exact)
    digits = re.sub("[-.%]|e.*", "", normalized).lstrip("0")
    if len(digits) < 2:
        return False
    last_digit_unit = abs(value) / int(digits)
    is_truncated = len(digits) > 2 and 0 < abs(exact) - abs(value) < last_digit_unit and value * exact > 0
    return is_truncated or 2 * abs(value - exact) <= last_digit_unit
