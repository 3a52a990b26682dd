"""Read the body, text boxes and notes of an RTF file, without hidden or deleted text."""

import codecs
import re
from dataclasses import dataclass, replace

import polars as pl

from lmstudio.builtin.readers.nexis import split_nexis_articles
from lmstudio.builtin.readers.symbol_font import decode_symbol_font, is_symbol_font
from lmstudio.core.errors import InputError
from lmstudio.core.text.raw_file import RawFile

_TOKEN = re.compile(
    rb"\\([a-zA-Z]+)(-?\d{1,10})? ?|\\'([0-9a-fA-F]{2})|\\(.)|([{}])|([^\\{}\r\n]+)|[\r\n]+", re.DOTALL
)
_FONT_DEFINITION = re.compile(rb"\\f(\d+)((?:\\[a-z]+-?\d* ?|\s|\{\\\*[^{}]*\})*)([^;{}]*)")
_IGNORED_DESTINATION = re.compile(
    rb"(?:header|footer)[lrf]?|(?:font|color|file|rev)tbl|stylesheet|info|pict|nonshppict|shprslt|sp|listtext"
    rb"|pntext|fldinst|annotation|xe|tc|objdata|nonesttables|list(?:override)?table"
)
_NOTE_DESTINATIONS = (b"footnote", b"shptxt", b"dptxbxtext")
# The destinations after \* with visible text: notes, shapes, drawing objects and Unicode alternatives.
_TEXT_DESTINATION = re.compile(rb"\s*\\(?:footnote|shpinst|do|dptxbxtext|ud)(?![a-z])")
_CHARACTER_SET = re.compile(rb"\\(mac|pca?)(?![a-z])")
_CODE_PAGE_BY_CHARACTER_SET = {b"mac": 10000, b"pc": 437, b"pca": 850}
_MAC_CODECS = {
    10000: "mac-roman",
    10006: "mac-greek",
    10007: "mac-cyrillic",
    10029: "mac-latin2",
    10081: "mac-turkish",
}
_SYMBOL_FIELD = re.compile(rb'[^}]{0,200}?SYMBOL (\d{1,5}) [^}"]*"([^"]*)"')
_TEXT_BY_CONTROL_WORD = {
    **dict.fromkeys((b"par", b"sect", b"page", b"cell", b"nestcell", b"row", b"\n", b"\r"), "\n\n"),
    **dict(
        zip(
            b"line tab emdash endash bullet lquote rquote ldblquote rdblquote".split(),
            "\n\t—–•‘’“”",
            strict=True,
        )
    ),
    **dict(zip(b"emspace enspace qmspace ~ _ zwj zwnj".split(), "   \xa0-\u200d\u200c", strict=True)),
}
_CODE_PAGES = {
    0: 1252,
    77: 10000,
    85: 10006,
    86: 10081,
    88: 10029,
    89: 10007,
    128: 932,
    129: 949,
    134: 936,
    136: 950,
    161: 1253,
    162: 1254,
    163: 1258,
    177: 1255,
    178: 1256,
    186: 1257,
    204: 1251,
    222: 874,
    238: 1250,
    254: 437,
    255: 850,
}


@dataclass
class _GroupState:
    """The formatting state inside one pair of braces. `output` receives the text, and is None if it is
    ignored.
    """

    output: list[str] | None
    unicode_output: list[str] | None = None  # the output of \ud, while the ANSI half of \upr is ignored
    font: int = 0
    associated_font: int = 0  # for Hebrew and Arabic
    is_right_to_left: bool = False
    is_hidden: bool = False
    is_deleted: bool = False
    fallback_length: int = 1  # number of fallback bytes that follow a Unicode escape


def read_rtf(file: RawFile) -> str | pl.DataFrame:
    """Return the paragraphs of `file`, followed by its notes and text boxes."""
    data = file.data.lstrip(codecs.BOM_UTF8 + b" \t\r\n")
    if not data.startswith(b"{\\rtf"):
        raise InputError("the file is not a valid RTF file")
    file.properties["encoding"] = file.options.encoding
    text = _Interpreter(data, file).extract_text()
    # RTF encodes a character outside the Basic Multilingual Plane as a surrogate pair.
    text = text.encode("utf-16", "surrogatepass").decode("utf-16", "replace")
    return split_nexis_articles("\n\n".join(filter(None, map(str.strip, text.split("\n\n")))), file)


class _Interpreter:
    """Interpret RTF control words and collect the visible text."""

    def __init__(self, data: bytes, file: RawFile) -> None:
        self._data, self._file, self._offset = data, file, 0
        self._texts: list[list[str]] = [[]]
        self._groups = [_GroupState(self._texts[0])]
        self._pending_bytes, self._skip_count, self._default_font = bytearray(), 0, 0
        code_page = re.search(rb"\\ansicpg(\d+)", data[:1000])
        character_set = _CHARACTER_SET.search(data[:100])
        default_page = _CODE_PAGE_BY_CHARACTER_SET[character_set[1]] if character_set else 1252
        self._default_codec = file.options.encoding or _get_codec_name(
            int(code_page[1]) if code_page else default_page
        )
        self._fonts: dict[int, tuple[str, str]] = {}
        table = re.search(rb"\\fonttbl(.*?(?:;\s*\}\s*\}|;\s*\}(?!\s*\{\\f)|\Z))", data, re.DOTALL)
        for number, control_words, name in _FONT_DEFINITION.findall(table[1] if table else b""):
            charset = re.search(rb"\\fcharset(\d+)", control_words)
            font_page = re.search(rb"\\cpg(\d+)", control_words)
            page = int(font_page[1]) if font_page else _CODE_PAGES.get(int(charset[1])) if charset else None
            codec = _get_codec_name(page) if page and not file.options.encoding else self._default_codec
            self._fonts[int(number)] = name.decode("latin-1").strip(), codec

    def extract_text(self) -> str:
        while self._groups and (token := _TOKEN.match(self._data, self._offset)):
            self._offset = token.end()
            word, number, hex_code, symbol, brace, plain_bytes = token.groups()
            if (
                literal := plain_bytes
                or (hex_code and bytes.fromhex(hex_code.decode()))
                or (symbol in (b"\\", b"{", b"}") and symbol)
            ):
                self._pending_bytes += literal[self._skip_count :]
                self._skip_count = max(self._skip_count - len(literal), 0)
            elif word or symbol or brace:
                self._flush_bytes()
                self._skip_count = 0
                if brace == b"{":
                    self._groups.append(replace(self._groups[-1]))
                elif brace:
                    del self._groups[-1 if len(self._groups) > 2 else 0 :]
                else:
                    self._apply_control_word(word or symbol, int(number) if number else None)
        self._flush_bytes()
        return "\n\n".join(map("".join, self._texts))

    def _apply_control_word(self, word: bytes, number: int | None) -> None:
        group = self._groups[-1]
        if word == b"*":
            # The next control word starts a destination that readers may ignore.
            if not _TEXT_DESTINATION.match(self._data, self._offset):
                group.output = None
        elif word == b"upr":
            group.unicode_output, group.output = group.output, None
        elif word == b"ud":
            group.output = group.unicode_output
        elif word in _NOTE_DESTINATIONS and group.output is not None:
            group.output = []
            self._texts.append(group.output)
        elif word in _TEXT_BY_CONTROL_WORD:
            self._file.pause()
            self._write_text(_TEXT_BY_CONTROL_WORD[word])
        elif word == b"u" and number:
            self._write_text(decode_symbol_font(chr(number % 65536), self._resolve_font()[0]))
            self._skip_count = group.fallback_length
        elif word == b"bin":
            self._offset += max(number or 0, 0)
        elif word == b"plain":
            group.is_hidden, group.is_deleted, group.font = False, False, self._default_font
        elif word == b"v":
            group.is_hidden = number != 0
        elif word in (b"deleted", b"mvf"):
            group.is_deleted = number != 0
        elif word in (b"f", b"deff"):
            group.font = number or 0
            self._default_font = group.font if word == b"deff" else self._default_font
        elif word == b"af":
            group.associated_font = number or 0
        elif word in (b"rtlch", b"ltrch"):
            group.is_right_to_left = word == b"rtlch"
        elif word == b"uc":
            group.fallback_length = number or 0
        elif _IGNORED_DESTINATION.fullmatch(word):
            # Word stores a symbol as a SYMBOL field without a result.
            if symbol := _SYMBOL_FIELD.match(self._data, self._offset):
                self._write_text(
                    decode_symbol_font(chr(int(symbol[1])), symbol[2].decode("latin-1")), self._groups[-2]
                )
            group.output = None

    def _resolve_font(self) -> tuple[str, str]:
        """Return the name and the codec of the current font."""
        group = self._groups[-1]
        name, codec = self._fonts.get(group.font, ("", self._default_codec))
        candidate_codecs = (
            codec,
            self._fonts.get(group.associated_font, ("", ""))[1],
            self._default_codec,
        ) * group.is_right_to_left
        return name, next(
            (candidate for candidate in candidate_codecs if candidate in ("cp1255", "cp1256")), codec
        )

    def _flush_bytes(self) -> None:
        if self._pending_bytes and self._groups:
            name, codec = self._resolve_font()
            self._write_text(
                decode_symbol_font(
                    self._pending_bytes.decode("latin-1" if is_symbol_font(name) else codec, "replace"), name
                )
            )
            self._pending_bytes.clear()

    def _write_text(self, text: str, group: _GroupState | None = None) -> None:
        group = group or self._groups[-1]
        if group.output is not None and not (group.is_hidden or group.is_deleted):
            group.output.append(text)


def _get_codec_name(code_page: int) -> str:
    try:
        return codecs.lookup(f"cp{code_page}").name
    except LookupError:
        return _MAC_CODECS.get(code_page, "cp1252")
