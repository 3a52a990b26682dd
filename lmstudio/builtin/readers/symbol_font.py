"""Decode the Symbol font, in which Word and RTF store Greek letters and signs under 8-bit codes."""

import string

_SYMBOL_BY_CHARACTER = dict(
    zip(string.ascii_letters, "αβχδεφγηιϕκλµνοπθρστυϖωξψζΑΒΧΔΕΦΓΗΙϑΚΛΜΝΟΠΘΡΣΤΥςΩΞΨΖ", strict=True)
)
_SYMBOL_BY_CHARACTER |= zip("\"$'*@\\^~", "∀∃∋∗≅∴⊥∼", strict=True)
_SYMBOL_BY_CHARACTER |= zip(map(chr, range(0xA1, 0xBD)), "ϒ′≤⁄∞ƒ♣♦♥♠↔←↑→↓°±″≥×∝∂•÷≠≡≈…", strict=True)
_SYMBOL_BY_CHARACTER |= zip(
    map(chr, range(0xC0, 0xE6)), "ℵℑℜ℘⊗⊕∅∩∪⊃⊇⊄⊂⊆∈∉∠∇®©™∏√⋅¬∧∨⇔⇐⇑⇒⇓◊⟨®©™∑", strict=True
)
_PRIVATE_USE_CODES = range(0xF020, 0xF100)  # the same codes, offset by 0xF000
_SYMBOL_TRANSLATION = {
    code: _SYMBOL_BY_CHARACTER.get(chr(code & 255), chr(code & 255))
    for code in (*range(32, 256), *_PRIVATE_USE_CODES)
}
_DINGBAT_TRANSLATION = dict.fromkeys((*range(32, 256), *_PRIVATE_USE_CODES), " ")


def is_symbol_font(font: str) -> bool:
    return font == "Symbol" or font.startswith(("Wingdings", "Webdings"))


def decode_symbol_font(text: str, font: str) -> str:
    """Return the Unicode equivalent of `text` as rendered in `font`. Dingbats become spaces."""
    return (
        text.translate(_SYMBOL_TRANSLATION if font == "Symbol" else _DINGBAT_TRANSLATION)
        if is_symbol_font(font)
        else text
    )
