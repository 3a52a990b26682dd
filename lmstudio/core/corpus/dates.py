"""Parsing of dates in table cells and file names."""

import re
from collections.abc import Iterable
from contextlib import suppress
from datetime import date, timedelta
from typing import NamedTuple

from lmstudio.core.errors import OptionError

DATE_ORDERS = ("day-first", "month-first")
# Precision levels of a date.
YEAR, QUARTER, MONTH, DAY = range(4)

_MONTH_NAMES = (
    "january jan janvier januar enero janeiro gennaio januari ינואר январь января",
    "february feb février februar febrero fevereiro febbraio februari פברואר февраль февраля",
    "march mar mars märz marzo março maart מרץ מרס март марта",
    "april apr avril abril aprile אפריל апрель апреля",
    "may mai mayo maio maggio mei מאי май мая",
    "june jun juin juni junio junho giugno יוני июнь июня",
    "july jul juillet juli julio julho luglio יולי июль июля",
    "august aug août agosto augustus אוגוסט август августа",
    "september sep sept septembre septiembre setembro settembre ספטמבר сентябрь сентября",
    "october oct octobre oktober octubre outubro ottobre אוקטובר октябрь октября",
    "november nov novembre noviembre novembro נובמבר ноябрь ноября",
    "december dec décembre dezember diciembre dezembro dicembre דצמבר декабрь декабря",
)
MONTHS = {name: month for month, names in enumerate(_MONTH_NAMES, 1) for name in names.split()}

_FORMAT_FIELDS = {
    "Y": r"(?P<year>1[4-9]\d\d|20[0-6]\d)",
    "Z": r"(?P<year>1[4-9]\d\d|20[0-6]\d|\d\d)",
    "M": r"(?P<month>0?[1-9]|1[0-2])",
    "D": r"(?P<day>[0-3]?\d)(?:st|nd|rd|th|er)?",
    "N": rf"(?<![^\W\d_])[בל]?(?P<name>{'|'.join(MONTHS)})(?![^\W\d_])",
    "Q": r"q(?P<quarter>[1-4])",
    "~": r"(?:[-/._, ]|of |de )*",
    "=": r"[-/._ ]",
}
# Ordered by decreasing precision. `either` and `other` are the day and the month in unknown order.
_FORMATS = (
    "Y(?:=|年)M(?:=|月)D日?",
    r"Y(?P<month>[01]\d)(?P<day>[0-3]\d)(?:\d{4}|\d{6})?",
    r"(?P<either>[0-3]?\d)=(?P<other>[0-3]?\d)=Z",
    "D~N~Z",
    "N~D[-/._, ]+Z",
    "Y~N~D",
    "N~Y",
    r"N[-'](?P<year>\d\d)",
    "Y~N",
    r"Y(?:=|年)(?P<month>0[1-9]|1[0-2]|[1-9](?=月))月?",
    "M[-/.]Y",
    "Y~Q",
    "Q~Y",
    r"Y(?:\.0|[-/–]\d\d(?:\d\d)?)?",
)
_PATTERNS = [
    re.compile(
        r"(?<!\d)"
        + re.sub(r"(?<!\?)[YZMDNQ~=]", lambda match: _FORMAT_FIELDS[match[0]], date_format)
        + r"(?!\d)"
    )
    for date_format in _FORMATS
]
# A polars regex for lowercase text: a weekday prefix, or a time of day with its zone.
WEEKDAY_OR_TIME = (
    r"^(?:mon|tue|wed|thu|fri|sat|sun)[a-z]*\.?,? +"
    r"|(?:,? +(?:at )?|t)\d\d?:\d\d(?::\d\d(?:[.,]\d+)?)? ?(?:[ap]\.?m\.?)?"
    r"(?: ?(?:[-+]\d\d:?\d*|\(?[a-z]{1,4}\b\)?))*"
)


class AmbiguousDatesError(OptionError):
    """Raised if the order of day and month is ambiguous. `example` is the text of such a date."""

    def __init__(self, column: str, example: str) -> None:
        super().__init__(
            f"in the column {column!r}, {example!r} could have the day or the month first. "
            "Give `date_order=day-first` or `date_order=month-first`"
        )
        self.example = example


class ParsedDate(NamedTuple):
    """The first day of a period under each day-month order, or None where that order is invalid."""

    day_first: date | None
    month_first: date | None
    precision: int

    @property
    def year(self) -> int:
        return self.resolve("day-first").year

    def resolve(self, order: str) -> date:
        """Return the date under `order`, or under the other order if that is the only valid one."""
        first, second = self[:2] if order == "day-first" else self[1::-1]
        return first or second or date.min


def parse_date(text: str, *, full_match: bool, allow_short_years: bool = True) -> ParsedDate | None:
    """Parse lowercase `text` as a date, or return None. Without `full_match`, search for a substring."""
    for pattern in _PATTERNS:
        match = pattern.fullmatch(text) if full_match else pattern.search(text)
        if (
            match
            and (allow_short_years or len(match["year"]) == 4)
            and (parsed := _create_parsed_date(match.groupdict()))
        ):
            return parsed
    return None


def parse_timestamp(text: str) -> ParsedDate | None:
    """Parse `text` as a spreadsheet serial day, or a Unix time in seconds, or down to nanoseconds."""
    if not re.fullmatch(r"(?:[2-5]\d{4}|\d{9,10}(?:\d{3}){0,3})(?:\.\d+)?", text):
        return None
    number = float(text)
    while number >= 1e10:
        number /= 1000
    days = number - 25569 if number < 1e5 else number / 86_400
    day = date(1970, 1, 1) + timedelta(days)
    return ParsedDate(day, day, DAY)


def infer_date_order(dates: Iterable[tuple[str, ParsedDate]], column: str, default_order: str) -> str:
    """Return the day-month order that `dates` imply, or else `default_order`.

    Raise AmbiguousDatesError if a date is ambiguous and neither determines the order.
    """
    implied_orders, example = set(), ""
    for text, (day_first, month_first, _) in dates:
        if not (day_first and month_first):
            implied_orders.add(DATE_ORDERS[day_first is None])
        elif day_first != month_first:
            example = example or text
    if len(implied_orders) == 1:
        return implied_orders.pop()
    if example and default_order not in DATE_ORDERS:
        raise AmbiguousDatesError(column, example)
    return default_order


def _create_parsed_date(groups: dict[str, str]) -> ParsedDate | None:
    year = int(groups["year"])
    year += 0 if year > 99 else 2000 if year < 35 else 1900
    if "either" in groups:
        first_number, second_number = int(groups["either"]), int(groups["other"])
        parsed = ParsedDate(
            _create_date(year, second_number, first_number),
            _create_date(year, first_number, second_number),
            DAY,
        )
        return parsed if any(parsed[:2]) else None
    month = MONTHS.get(groups.get("name", "")) or int(groups.get("month", 0))
    precision = DAY if "day" in groups else MONTH if month else QUARTER if "quarter" in groups else YEAR
    if precision < MONTH:
        month = 3 * int(groups.get("quarter", 1)) - 2
    day = _create_date(year, month, int(groups.get("day", 1)))
    return ParsedDate(day, day, precision) if day else None


def _create_date(year: int, month: int, day: int) -> date | None:
    with suppress(ValueError):
        return date(year, month, day)
    return None
