"""Parse Telegram Desktop's exports: a chat or a whole account as JSON, and a chat as HTML."""

__lazy_modules__ = ["selectolax.lexbor"]

import re
from typing import Any

import polars as pl
from selectolax.lexbor import LexborHTMLParser

from lmstudio.builtin.readers.records import build_message_table
from lmstudio.core.text.html_text import extract_visible_text
from lmstudio.core.text.raw_file import RawFile


def parse_telegram_json(export: Any, file: RawFile) -> pl.DataFrame | None:
    """Return a row for each message in the JSON value `export`, or None if it is not from Telegram."""
    if not isinstance(export, dict):
        return None
    groups = [group for name in ("chats", "left_chats") if isinstance(group := export.get(name), dict)]
    chats = [chat for group in groups for chat in group.get("list", ())] or [export]
    if not any(map(_is_chat, chats)):
        return None
    messages = [
        {
            "chat": (chat.get("name") or chat.get("type", "")) if groups else "",
            "sender": message.get("from") or message.get("from_id") or "",
            "date": message.get("date", "").replace("T", " "),
            "text": _join_entities(message.get("text", "")) if message.get("type") == "message" else "",
        }
        for chat in chats
        for message in chat.get("messages", ())
    ]
    return build_message_table(messages, file)


def _is_chat(chat: Any) -> bool:
    messages = chat.get("messages") if isinstance(chat, dict) else None
    return isinstance(messages, list) and any(
        isinstance(message, dict) and message.get("type") in ("message", "service") and "date" in message
        for message in messages[:1]
    )


def _join_entities(text: str | list[Any]) -> str:
    """Concatenate the plain strings and the formatted entities of `text`."""
    if isinstance(text, str):
        return text
    return "".join(entity if isinstance(entity, str) else entity.get("text", "") for entity in text)


def parse_telegram_page(markup: str, file: RawFile) -> pl.DataFrame | None:
    """Return a row for each message in `markup`, or None if it is not a page of Telegram's HTML export."""
    if 'class="message default' not in markup:
        return None
    messages, sender = [], ""
    for body in LexborHTMLParser(markup).css(".history > .message.default > .body"):
        children = {
            name: child for child in body.iter() for name in (child.attributes.get("class") or "").split()
        }
        # Consecutive messages of one sender name the sender once.
        if "from_name" in children:
            sender = children["from_name"].text(deep=False).strip()
        date = (children["date"].attributes.get("title") or "") if "date" in children else ""
        text = body.css_first(".text")
        messages.append(
            {
                "sender": sender,
                "date": re.sub(r"(\d\d)\.(\d\d)\.(\d{4})( \S+).*", r"\3-\2-\1\4", date),
                "text": extract_visible_text(text.html or "", file.pause) if text else "",
            }
        )
    return build_message_table(messages, file) if messages else None
