"""Detect character encodings and decode bytes to text."""

import codecs
import re
from collections.abc import Sequence
from functools import cache
from typing import NamedTuple

from lmstudio.core.errors import InputError
from lmstudio.core.messages import format_count, format_examples
from lmstudio.core.text.ambiguity import AmbiguousInputError

# Without this restriction, chardet assigns rare code pages to short Western texts.
DETECTABLE_ENCODINGS = (
    *("ascii", "utf-8", "utf-8-sig", "utf-16", "utf-16-le", "utf-16-be", "utf-32", "utf-32-le", "utf-32-be"),
    *(f"windows-{page}" for page in range(1250, 1259)),
    *("iso-8859-1", "iso-8859-2", "iso-8859-5", "iso-8859-6", "iso-8859-7", "koi8-r", "koi8-u"),
    *("mac-roman", "mac-cyrillic", "cp855", "cp862", "cp866", "cp874", "cp932", "cp949", "johab"),
    *("gb18030", "big5hkscs", "euc-jis-2004", "iso2022-jp-2", "iso2022-kr"),
)
# The encodings that the user can select from a preview.
SELECTABLE_ENCODINGS = (
    *DETECTABLE_ENCODINGS[1:],
    "cp437",
    "cp850",
    "cp852",
    "iso-8859-8",
    "iso-8859-13",
    "iso-8859-15",
)
# Below this confidence, detection is no better than chance. UTF-8 with an invalid byte scores lower, and a
# few valid words score higher.
_MIN_CONFIDENCE = 0.017
# Confidence reflects the ASCII text when there are this few other bytes, of this few distinct values.
_MAX_SPARSE_BYTES, _MAX_SPARSE_VALUES = 200, 12
_MAX_EXAMPLE_WORDS = 3
_ASCII_BYTES = bytes(range(128))
_NON_ASCII_WORD = re.compile(r"[!-~]{0,20}[^\x00-\x7f]\S{0,20}")
_END_OF_FILE = "\x1a"
_NON_ASCII_OR_ESCAPE = re.compile(rb"[\x1b\x80-\xff]")


class NotTextError(InputError):
    """The input is binary data in an unsupported format."""

    def __init__(self) -> None:
        super().__init__("the file is not text or another supported format. If it is text, give `encoding`")


class EncodingDetection(NamedTuple):
    encoding: str | None
    confidence: float
    is_uncertain: bool


class DecodedText(NamedTuple):
    text: str
    encoding: str


def detect_encoding(data: bytes, candidates: Sequence[str] = DETECTABLE_ENCODINGS) -> EncodingDetection:
    """Return the most probable of the `candidates` for the encoding of `data`."""
    import chardet

    detection = chardet.detect(
        data, max_bytes=len(data) or 1, prefer_superset=False, include_encodings=candidates
    )
    name = (detection["encoding"] or "").lower().replace("mac", "mac-").replace("--", "-")
    return EncodingDetection(
        name or None, detection["confidence"], detection["confidence"] < chardet.MINIMUM_THRESHOLD
    )


def create_encoding_previews(data: bytes) -> dict[str, str]:
    """Decode an excerpt of `data`, around its first non-ASCII byte, in each selectable encoding.

    UTF-8 comes first, then the others by decreasing confidence.
    """
    import chardet

    if not (match := _NON_ASCII_OR_ESCAPE.search(data)):
        return {}
    detections = chardet.detect_all(
        _sample_for_detection(data),
        ignore_threshold=True,
        prefer_superset=False,
        include_encodings=DETECTABLE_ENCODINGS,
    )
    ranks = {
        codecs.lookup(detection["encoding"] or "ascii").name: -detection["confidence"]
        for detection in detections[::-1]
    }
    start = max(match.start() - 20, 0) // 4 * 4
    previews_by_encoding = {}
    for name in sorted(
        SELECTABLE_ENCODINGS, key=lambda name: (name != "utf-8", ranks.get(codecs.lookup(name).name, 1))
    ):
        words = data[start : start + 240].decode(name, "replace").split()
        previews_by_encoding[name] = "".join(
            character if character.isprintable() else "\ufffd" for character in " ".join(words)[:56]
        )
    return previews_by_encoding


class TextDecoder:
    """Decode one file incrementally. The encoding is detected from the first block that is not plain
    ASCII.
    """

    def __init__(self, encoding: str | None = None) -> None:
        self.encoding, self._is_explicit = encoding, bool(encoding)
        self._codec: codecs.IncrementalDecoder | None = None
        self._is_uncertain = self._is_sparse = False
        self._example_words: list[str] = []
        self._length = self._damaged_count = self._replaced_count = 0

    @property
    def notes(self) -> list[str]:
        if not (self._is_uncertain or self._is_sparse or self._damaged_count):
            return []
        examples = format_examples(self._example_words) if self._example_words else ""
        encoding_note = f"its encoding is doubtful{examples}: if it is not {self.encoding}, give `encoding`"
        damage_note = f"{format_count(self._damaged_count, 'damaged character')}, shown as \ufffd"
        return [encoding_note] * (self._is_uncertain or self._is_sparse) + [damage_note] * bool(
            self._damaged_count
        )

    def decode_block(self, block: bytes, is_last: bool) -> str:
        """Decode the next `block`. Raise `InputError` if it is binary or has too many invalid bytes."""
        if self._codec is None and (
            self._is_explicit or not block.isascii() or b"\0" in block or b"\x1b" in block
        ):
            self._codec = self._create_codec(block)
        self.encoding = self.encoding or "ascii"
        text = self._decode_and_count_errors(self._codec, block, is_last) if self._codec else block.decode()
        if self._is_sparse and not self._example_words:
            words = (re.sub(r"\s", "␣", word) for word in _NON_ASCII_WORD.findall(text))
            self._example_words = [*dict.fromkeys(words)][:_MAX_EXAMPLE_WORDS]
        if not self._length:
            text = text.removeprefix("\ufeff")
            if "\0" in text and text.count("\0", 0, 4096) > max(min(len(text), 4096) // 50, 1):
                raise NotTextError
        self._length += len(text)
        if self._replaced_count and self._replaced_count > min(self._length / 4, 3 + self._length / 100):
            raise InputError(
                f"the file is not {self.encoding}: {self._replaced_count:,} of its characters would be lost. "
                "Give the correct `encoding`"
            )
        return text.rstrip(_END_OF_FILE)

    def flush(self) -> str:
        """Decode the incomplete character, if any, at the end of the last block."""
        return self.decode_block(b"", is_last=True) if self._codec and self._codec.getstate()[0] else ""

    def _create_codec(self, block: bytes) -> codecs.IncrementalDecoder:
        if not self._is_explicit:
            detection = detect_encoding(_sample_for_detection(block))
            self.encoding = detection.encoding or ("ascii" if block.isascii() else None)
            if not self.encoding:
                raise NotTextError
            self._is_uncertain = detection.is_uncertain and not block.isascii()
            non_ascii_bytes = block.translate(None, _ASCII_BYTES)
            self._is_sparse = (
                not self.encoding.startswith("utf")
                and 0 < len(non_ascii_bytes) <= _MAX_SPARSE_BYTES
                and len(set(non_ascii_bytes)) <= _MAX_SPARSE_VALUES
            )
            if detection.confidence < _MIN_CONFIDENCE and 50 * len(non_ascii_bytes) > len(block):
                self.encoding, previews_by_encoding = None, create_encoding_previews(block)
                raise AmbiguousInputError(
                    "the file's encoding is uncertain, or it has invalid bytes. "
                    "Give `encoding`, such as utf-8",
                    list(previews_by_encoding),
                    "encoding",
                    [f"{name}:  {preview}" for name, preview in previews_by_encoding.items()],
                )
        name = _get_canonical_name(self.encoding or "")
        if name in ("utf-16", "utf-32") and b"\xff\xfe" not in block[:2] and b"\xfe\xff" not in block[:4]:
            name += "-le"
        # A block of ASCII with control characters may be followed by non-ASCII blocks.
        return codecs.getincrementaldecoder("utf-8" if name == "ascii" and not self._is_explicit else name)(
            "replace"
        )

    def _decode_and_count_errors(self, codec: codecs.IncrementalDecoder, block: bytes, is_last: bool) -> str:
        state = codec.getstate()
        text = codec.decode(block, is_last)
        if "\ufffd" in text:
            # A U+FFFD that is already in the file is not a decoding error.
            ignoring_codec = type(codec)("ignore")
            ignoring_codec.setstate(state)
            self._replaced_count += len(text) - len(ignoring_codec.decode(block, is_last))
            self._damaged_count += text.count("\ufffd")
        return text


@cache
def _get_canonical_name(encoding: str) -> str:
    return codecs.lookup(encoding).name


def _sample_for_detection(block: bytes) -> bytes:
    """Return a 16 kB sample of `block` that includes its first non-ASCII byte. chardet scores only that many
    bytes.
    """
    match = _NON_ASCII_OR_ESCAPE.search(block)
    skip_count = max(match.start() - 4096, 0) // 4 * 4 if match else 0
    # chardet would classify a short file with a DOS end-of-file character as binary.
    return (block[:2048] + block[2048 + skip_count : 16384 + skip_count]).rstrip(_END_OF_FILE.encode())


def decode_bytes(data: bytes, encoding: str | None = None) -> DecodedText:
    """Decode `data` in `encoding`, or in the detected encoding if that is None, and normalize its
    newlines.
    """
    decoder = TextDecoder(encoding)
    return DecodedText(
        normalize_newlines(decoder.decode_block(data, is_last=True)), decoder.encoding or "ascii"
    )


def normalize_newlines(text: str, lone_returns: bool = True) -> str:
    """Replace CRLF and CR CR LF in `text` with LF, and also a lone CR if `lone_returns`."""
    if "\r" not in text:
        return text
    text = text.replace("\r\r\n", "\n").replace("\r\n", "\n")
    return text.replace("\r", "\n") if lone_returns else text
