"""Parse a WhatsApp chat, as Android and iOS export it in any locale."""

import re
import unicodedata
from itertools import pairwise

import polars as pl

from lmstudio.builtin.readers.records import build_message_table, report_preamble
from lmstudio.core.corpus.dates import DATE_ORDERS, ParsedDate, parse_date
from lmstudio.core.text.raw_file import RawFile

_LEFT_TO_RIGHT_MARK, _RIGHT_TO_LEFT_MARK = _DIRECTION_MARKS = ("\u200e", "\u200f")
_BIDI = "\u200e\u200f\u061c\u202a-\u202e\u2066-\u2069\ufeff"
_BIDI_CHARACTER = re.compile(f"[{_BIDI}]")
_DATE_SEPARATOR = rf"[{_BIDI}]*[-./] ?"
_DATE = rf"\d{{1,4}}{_DATE_SEPARATOR}\d\d?{_DATE_SEPARATOR}\d{{1,4}}"
# Words such as "PM", "klo" or "à" may precede or follow the digits.
_TIME = r"[^\d\n\]]{0,12}\d\d?[:.]\d\d(?:[:.]\d\d)?[^\d\n\]:-]{0,16}?"
# iOS writes "[date, time] " and Android "date, time - ". A few locales put the time first.
TIMESTAMP_PATTERN = (
    rf"(?P<mark>[{_BIDI}]*)(?P<bracket>\[)?[{_BIDI}]*"
    rf"(?:(?P<date>{_DATE})(?P<time>(?=\D){_TIME})"
    rf"|(?P<leading_time>\d\d?:\d\d(?::\d\d)?[ APM]*),? (?P<trailing_date>{_DATE}))"
    rf"(?(bracket)\]|[ \xa0][-–])[ \xa0]"
)
_TIMESTAMP = re.compile(f"^{TIMESTAMP_PATTERN}", re.MULTILINE)
# A notice can contain a colon too, but only inside a quoted group name.
_SENDER = re.compile(r'((?:[^\n"“„«]|["“„«][^\n:"”“»]*["”“»]){1,80}?) ?:(?:\s|\Z)')
# The patterns below apply to a message without its direction marks.
_PLACEHOLDER = re.compile(
    r"<[^<>\n]*>|null|(?:\w+: )?https://maps\.google\.com/\?q=\S+|POLL:\n(?s:.*)"
    r"|(?:.* • .*|(?:image|video|video note|audio|sticker|GIF|document|Contact card) )omitted"
    r"|.{0,24}הושמטה?|(?:Missed )?(?:group )?(?:voice|video) call|Waiting for this message.*"
    r"|שיח(?:ה קולית|ת וידאו)(?: שלא נענתה)?"
    r"|Messages (?:and calls are|to this \w+ (?:and calls )?are now secured with) end-to-end encrypt.*"
    r"|ה?הודעות וה?שיחות .{0,20}מקצה לקצה.*"
    # Android marks a deleted message by its wording alone.
    r"|(?:This message was deleted|You deleted this message|ה?הודעה ה?זו נמחקה|ההודעה נמחקה"
    r"|מחקת (?:את ההודעה הזו|הודעה זו)|Diese Nachricht wurde gelöscht|Du hast diese Nachricht gelöscht"
    r"|Ce message a été supprimé|Vous avez supprimé ce message|Se eliminó este mensaje"
    r"|Eliminaste este mensaje"
    r"|Este mensaje fue eliminado|Mensagem apagada|Esta mensagem foi apagada|Você apagou esta mensagem"
    r"|Questo messaggio è stato eliminato|Hai eliminato questo messaggio|Dit bericht is verwijderd"
    r"|Данное сообщение удалено|Вы удалили (?:данное|это) сообщение|Bu mesaj silindi|تم حذف هذه الرسالة)\.?",
    re.IGNORECASE,
)
_DOCUMENT_NAME = re.compile(r"[^\n/]{1,200}\.[a-z]{3,4}(?: • .*)?\s*")
_HEBREW_NOTICE = re.compile(r".{0,60}(?:(?:צירפ?ף?|הצטרפ?ף?|יצא|הסיר|הוסיף|יצר|שינה|הוסר|צורף)/ת?ה).*")
# Android's "name.jpg (file attached)" precedes a caption. "<attached: name.jpg>" and "<edited>" follow one.
_ATTACHMENT_OR_EDIT = re.compile(
    r"\A.{1,200}\.(?:jpe?g|png|webp|gif|mp[34]|m4a|opus|aac|pdf|docx?|xlsx?|pptx?|txt|zip|vcf)"
    r" \([^\d()\n]+\)$"
    r"|\A<[^<>\n]*>$|<(?:[^\W\d]+ ?: |[^\W\d]+ )[^<>\n]+>\Z",
    re.MULTILINE,
)


def parse_whatsapp_chat(text: str, file: RawFile) -> pl.DataFrame | None:
    """Return a row for each message that a person wrote, or None if `text` is not a chat."""
    timestamps = list(_TIMESTAMP.finditer(text))
    ends = [timestamp.start() for timestamp in timestamps[1:]] + [len(text)]
    bodies = [text[timestamp.end() : end].rstrip() for timestamp, end in zip(timestamps, ends, strict=False)]
    senders = [_SENDER.match(body) for body in bodies]
    # A log or a diary has timestamps too, but few senders.
    if 4 * sum(map(bool, senders)) < max(len(senders), 1) or timestamps[0].start() > len(text) / 4:
        return None
    report_preamble(text[: timestamps[0].start()], file)
    bodies = [body[sender.end() :] if sender else "" for body, sender in zip(bodies, senders, strict=True)]
    notice_mark = next((body[0] for body in bodies if body.startswith(_DIRECTION_MARKS)), "")
    dates = _format_dates([timestamp["date"] or timestamp["trailing_date"] for timestamp in timestamps])
    messages = []
    for timestamp, date, sender, body in zip(timestamps, dates, senders, bodies, strict=True):
        file.pause()
        time = _normalize_spaces(timestamp["time"] or timestamp["leading_time"])
        messages.append(
            {
                "sender": _normalize_spaces(sender[1]).removeprefix("~ ") if sender else "",
                "date": date,
                "time": re.sub(r"^\W+", "", time),
                "text": _extract_message(body, timestamp, notice_mark),
            }
        )
    return build_message_table(messages, file)


def _normalize_spaces(text: str) -> str:
    return " ".join(_BIDI_CHARACTER.sub("", text).split())


def _extract_message(body: str, timestamp: re.Match[str], notice_mark: str) -> str:
    """Return the part of `body` that its sender wrote.

    iOS starts its own wording with `notice_mark`, the direction mark of its locale, and starts the line of
    an attachment with it too. A right-to-left mark alone is no evidence, since keyboards insert it.
    """
    if timestamp["bracket"] and notice_mark:
        if timestamp["mark"].endswith(notice_mark) and notice_mark in body:
            caption, _, placeholder = body.rpartition(notice_mark)
            if notice_mark == _LEFT_TO_RIGHT_MARK or _PLACEHOLDER.fullmatch(placeholder):
                # A document's name and page count precede its placeholder.
                body = "" if _DOCUMENT_NAME.fullmatch(caption) else caption
        elif body.startswith(notice_mark) and (
            notice_mark == _LEFT_TO_RIGHT_MARK or _HEBREW_NOTICE.fullmatch(body)
        ):
            return ""
    body = _ATTACHMENT_OR_EDIT.sub("", _BIDI_CHARACTER.sub("", body).strip()).strip()
    return "" if _PLACEHOLDER.fullmatch(body) else body


def _format_dates(raw_dates: list[str]) -> list[str]:
    """Return `raw_dates` in ISO format, or as written if the order of day and month is ambiguous."""
    texts = {
        raw_date: "".join(
            str(unicodedata.digit(character, character))
            for character in _BIDI_CHARACTER.sub("", raw_date).replace(" ", "")
        )
        for raw_date in dict.fromkeys(raw_dates)
    }
    dates = {
        raw_date: date for raw_date, text in texts.items() if (date := parse_date(text, full_match=True))
    }
    if order := _infer_date_order(list(dates.values()), "." in raw_dates[0]):
        texts |= {raw_date: str(date.resolve(order)) for raw_date, date in dates.items()}
    return [texts[raw_date] for raw_date in raw_dates]


def _infer_date_order(dates: list[ParsedDate], has_dots: bool) -> str | None:
    """Return the only order under which `dates` are valid, or else chronological."""
    orders = [order for index, order in enumerate(DATE_ORDERS) if all(date[index] for date in dates)]
    if len(orders) > 1 and (has_dots or all(date.day_first == date.month_first for date in dates)):
        return "day-first"
    if len(orders) > 1:
        orders = [
            order
            for order in orders
            if all(first.resolve(order) <= second.resolve(order) for first, second in pairwise(dates))
        ]
    return orders[0] if len(orders) == 1 else None
