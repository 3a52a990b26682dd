"""Parse a Slack export, which has a JSON file for each channel and day."""

import html
import json
import re
from datetime import UTC, datetime
from functools import lru_cache
from typing import Any

import polars as pl

from lmstudio.builtin.readers.records import build_message_table
from lmstudio.core.errors import InputError
from lmstudio.core.text.raw_file import RawFile

_WORKSPACE_FILE = re.compile(
    r"(?:(?:org_)?users|channels|groups|dms|mpims|integration_logs|canvases|lists|file_conversations"
    r"|huddle_transcripts|content_flags)\.json"
)
# Every other subtype is a notice, or a message from a bot.
_HUMAN_SUBTYPES = (None, "thread_broadcast", "reply_broadcast", "me_message", "file_share", "file_comment")
_MENTION = re.compile(r"<@(\w+)")
_REFERENCE = re.compile(r"<([@#!]|(?=\w+:))([^<>|]*)(?:\|([^<>]*))?>")
_EMOJI_CODES = re.compile(r"(?<![\d:/])(?::(?:[a-z][a-z0-9_'+-]*|[+-]1|100):)+")
_EMPHASIS = re.compile(r"(?<![\w/])([*_~])(?=\S)([^\n*_~]+)(?<=\S)\1(?!\w)")


def reject_workspace_file(file: RawFile) -> None:
    """Raise `InputError` if `file` is one of the lists at the root of a Slack export."""
    if _WORKSPACE_FILE.fullmatch(file.name) and all(map(file.read_neighbor, ("users.json", "channels.json"))):
        raise InputError("the file describes a Slack workspace, and has no messages")


def parse_slack_messages(messages: Any, file: RawFile) -> pl.DataFrame | None:
    """Return a row for each of `messages` that a person wrote, or None if they are not from Slack."""
    first = messages[0] if isinstance(messages, list) and messages else None
    if not (isinstance(first, dict) and first.get("type") == "message" and "ts" in first):
        return None
    names = _parse_user_names(file.read_neighbor("../users.json")) | {
        message.get("user"): name
        for message in messages
        if (name := (message.get("user_profile") or {}).get("real_name"))
    }
    records = [
        {
            "sender": names.get(user := message.get("user") or "", user),
            "date": f"{datetime.fromtimestamp(float(message['ts']), UTC):%Y-%m-%d %H:%M:%S}",
            "mentions": "; ".join(
                names.get(user, user) for user in _MENTION.findall(message.get("text") or "")
            ),
            "text": _convert_markup(message.get("text") or "") if _is_human(message) else "",
        }
        for message in messages
    ]
    return build_message_table(records, file)


def _is_human(message: dict[str, Any]) -> bool:
    return message.get("subtype") in _HUMAN_SUBTYPES and not message.get("bot_id")


@lru_cache(maxsize=1)
def _parse_user_names(users_json: bytes) -> dict[str, str]:
    """Map each id in `users_json` to the user's name. A missing or damaged list names nobody."""
    try:
        return {user["id"]: user.get("real_name") or user["name"] for user in json.loads(users_json)}
    except ValueError, KeyError, TypeError, AttributeError:
        return {}


def _convert_markup(text: str) -> str:
    """Return `text` without emoji codes, emphasis and mentions, and with links as Slack displays them."""

    def format_reference(match: re.Match[str]) -> str:
        prefix, target, label = match.groups()
        if prefix == "#" and label:
            return f"#{label}"
        return "" if prefix else label or target

    text = _EMPHASIS.sub(r"\2", _EMOJI_CODES.sub("", text).replace("`", ""))
    return html.unescape(_REFERENCE.sub(format_reference, text)).strip()
