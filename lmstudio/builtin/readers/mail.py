"""Read e-mail messages, with the sender, recipients, date and subject as columns."""

import re
from contextlib import suppress
from email import message_from_bytes, policy
from email.utils import parsedate_to_datetime
from itertools import chain
from typing import Any

import polars as pl

from lmstudio.core.errors import InputError
from lmstudio.core.messages import format_count
from lmstudio.core.text.decoding import TextDecoder, normalize_newlines
from lmstudio.core.text.html_text import extract_visible_text
from lmstudio.core.text.raw_file import Document, RawFile

# RFC 4155 puts an address and a time after "From ". Without them, a standard header must follow, because
# not every program escapes the "From " lines of a body.
_MESSAGE_SEPARATOR = re.compile(
    rb"^From(?: \S* .*\d:\d\d.*\n(?=[!-9;-~]+:)|(?: .*)?\n(?=(?:[!-9;-~]+:.*\n(?:[ \t].*\n)*+){0,50}?"
    rb"(?i:from|date|message-id|received|return-path):))",
    re.MULTILINE,
)
_TEXT_CONTENT_TYPES = ("text/plain", "text/html")
_QUOTE_PREFIX = re.compile(r"^(?:> ?)+", re.MULTILINE)


def read_message(file: RawFile) -> Document:
    """Return the message in the EML `file` as one document."""
    return _parse_messages([_read_message_bytes(file)], file)[0]


def read_mailbox(file: RawFile) -> pl.DataFrame:
    """Return a row for each message in the mbox `file`."""
    preamble, *messages = _MESSAGE_SEPARATOR.split(_read_message_bytes(file))
    documents = _parse_messages([preamble] * bool(preamble.strip()) + messages, file)
    return pl.DataFrame([document.to_row() for document in documents])


def _read_message_bytes(file: RawFile) -> bytes:
    """Return the bytes of `file` with normalized newlines.

    A byte-order mark means that an editor re-encoded the file, so it is transcoded to UTF-8.
    """
    has_bom = file.head.startswith((b"\xff\xfe", b"\xfe\xff", b"\xef\xbb\xbf"))
    return (file.text().encode() if has_bom else re.sub(rb"\r+\n?", b"\n", file.data)).lstrip()


def _parse_messages(sources: list[bytes], file: RawFile) -> list[Document]:
    documents, attachment_count = [], 0
    file.properties["encoding"] = file.options.encoding
    for source in sources:
        file.pause()
        # `email` does not ignore trailing spaces after a transfer encoding or a soft line break.
        source = re.sub(rb"(=|^Content-Transfer-Encoding: *\S+)[ \t]+$", rb"\1", source, flags=re.I | re.M)
        message = message_from_bytes(source, policy=policy.default)
        if not message.keys():
            raise InputError("the file has no e-mail headers, such as From and Subject")
        headers = {name.lower(): value for name, value in reversed([*message.raw_items()])}
        columns = {
            "sender": _decode_header(headers.get("from", "")),
            "recipients": _decode_header(headers.get("to", "")),
            "date": _format_date(headers.get("date", "")),
            "subject": _decode_header(headers.get("subject", "")),
        }
        bodies = _extract_bodies(message, file)
        attachment_count += bodies.count(None)
        documents.append(Document("\n\n".join(filter(None, bodies)), columns))
    if attachment_count:
        file.notes.append(f"{format_count(attachment_count, 'attachment')} left out")
    return documents


def _decode_header(value: str) -> str:
    """Decode `value` as an unstructured header, since the address parser of `email` rejects many real
    addresses.
    """
    text = str(policy.default.header_fetch_parse("Subject", value))
    return " ".join(text.encode(errors="surrogateescape").decode(errors="replace").split())


def _format_date(value: str) -> str:
    """Format the date header `value` in the sender's local time."""
    try:
        return str(parsedate_to_datetime(value).replace(tzinfo=None))
    except ValueError, OverflowError:
        return _decode_header(value)


def _extract_bodies(part: Any, file: RawFile) -> list[str | None]:
    """Return the text of each displayed subpart of `part`, and None for each attachment."""
    if part.is_attachment() or not (part.is_multipart() or part.get_content_type() in _TEXT_CONTENT_TYPES):
        return [None]
    if not part.is_multipart():
        return [_decode_body(part, file)]
    subpart_bodies = [_extract_bodies(subpart, file) for subpart in part.get_payload()]
    # Alternative parts are equivalent, and ordered from the plainest.
    return (
        next(filter(any, subpart_bodies), [])
        if part.get_content_subtype() == "alternative"
        else [*chain(*subpart_bodies)]
    )


def _decode_body(part: Any, file: RawFile) -> str:
    data: bytes = part.get_payload(decode=True) or b""
    text = None
    if (charset := part.get_content_charset()) and not file.options.encoding:
        # The declared charset is often invalid or wrong. The -i suffix only specifies text direction.
        with suppress(LookupError, ValueError):
            text = data.decode({"iso-8859-1": "cp1252"}.get(charset, charset.removesuffix("-i")))
    if text is None:
        decoder = TextDecoder(file.options.encoding)
        try:
            text = decoder.decode_block(data, is_last=True)
        except InputError:
            text = data.decode(errors="replace")
            file.notes.append("a message has damaged characters, shown as \ufffd")
        file.notes += decoder.notes[:1]
    text = normalize_newlines(text)
    if part.get_content_subtype() == "html":
        return extract_visible_text(text, file.pause)
    text = _QUOTE_PREFIX.sub("", text)
    if str(part.get_param("format")).lower() == "flowed":
        text = re.sub(
            r"(?<!^--) \n(?=.)",
            " " * (str(part.get_param("delsp")).lower() != "yes"),
            text,
            flags=re.MULTILINE,
        )
    return text.strip()
