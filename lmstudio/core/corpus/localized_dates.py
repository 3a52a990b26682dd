"""Parse dates that are written in words, with the month and weekday names of ICU's locale data."""

import re
import unicodedata
from collections import Counter
from collections.abc import Sequence
from datetime import datetime
from functools import cache
from typing import NamedTuple

from lmstudio.core.corpus.dates import ParsedDate, parse_date
from lmstudio.core.tokenization.languages import LANGUAGES

_LOCALES = (*LANGUAGES.values(), "ar_SY", "de_AT", "es_MX", "fr_CA", "pt_PT", "sr_Latn", "zh_Hant")
_DATE_FORMATS = "{date,date,full} {date,date,long} {date,date,medium} {date,date,MMMM LLLL MMM LLL}"
_ENGLISH_MONTHS = ("jan", "feb", "mar", "apr", "may", "jun", "jul", "aug", "sep", "oct", "nov", "dec")
# `\w` would split a word at each combining mark.
_TOKEN = re.compile(r"\d+|[^\s\d!-@\[-`{-~’،׳״\u200e\u200f]+")
_ORDINAL_SUFFIX = re.compile(r"(?<=\d)(?:st|nd|rd|th|er|º|\.º)(?!\w)")
_TIME_OF_DAY = re.compile(r"\d\d?(?::| h |時|时|시 )\d\d(?::\d\d(?:[.,]\d+)?)?|(?:gmt|utc) ?[-+−][\d:]+")
_CANDIDATE = re.compile(r"(?=.*[^\W\d])(?:.*\d{4}|\d\d?\W+[^\W\d]+\W+\d\d$)")
_MAX_LENGTH = 120


class DateVocabulary(NamedTuple):
    """A locale's words: the English name of each of its `months`, and the `other_words` of its dates."""

    months: dict[str, str]
    other_words: frozenset[str]
    has_numbered_months: bool


def select_vocabularies(texts: Sequence[str]) -> list[DateVocabulary]:
    """Return the vocabularies that parse any of `texts`. The one that parses the most comes first.

    The order resolves a word such as listopad, which is October in Croatian and November in Polish.
    """
    candidates = [text for text in texts if len(text) <= _MAX_LENGTH and _CANDIDATE.match(text)]
    if 2 * len(candidates) <= len(texts):
        return []
    scores = Counter[str]()
    token_lists = [_tokenize(text) for text in candidates]
    for locale in _LOCALES:
        vocabulary = _load_vocabulary(locale)
        for tokens, has_time in token_lists:
            if _parse_tokens(tokens, has_time, vocabulary):
                scores[locale] += sum(token in vocabulary.other_words for token in tokens) + _MAX_LENGTH
    return [_load_vocabulary(locale) for locale, _ in scores.most_common()]


def parse_localized_date(text: str, vocabularies: Sequence[DateVocabulary]) -> ParsedDate | None:
    """Parse `text` with the first of `vocabularies` under which it is a date, or return None."""
    tokens, has_time = _tokenize(text[:_MAX_LENGTH]) if vocabularies else ([], False)
    return next(filter(None, (_parse_tokens(tokens, has_time, words) for words in vocabularies)), None)


def _tokenize(text: str) -> tuple[list[str], bool]:
    """Return the words and numbers of `text` without its time of day, and whether it has one."""
    text, time_count = _TIME_OF_DAY.subn(" ", unicodedata.normalize("NFC", text).lower())
    tokens = _TOKEN.findall(_ORDINAL_SUFFIX.sub("", text))
    return [str(int(token)).zfill(2) if token.isdecimal() else token for token in tokens], time_count > 0


def _parse_tokens(tokens: list[str], has_time: bool, vocabulary: DateVocabulary) -> ParsedDate | None:
    # A weekday can share an abbreviation with a month, as mar does in Spanish. The month comes later.
    month_index = max((index for index, token in enumerate(tokens) if token in vocabulary.months), default=-1)
    fields = [
        vocabulary.months.get(token, token)
        for index, token in enumerate(tokens)
        if index == month_index or token.isdecimal()
    ]
    unknown_words = {
        token for token in tokens if not (token.isdecimal() or token in vocabulary.months)
    } - vocabulary.other_words
    if month_index < 0:
        # Chinese, Japanese, Korean and Vietnamese number their months.
        if not (vocabulary.has_numbered_months and vocabulary.other_words.intersection(tokens)):
            return None
        fields = fields[::-1] if len(fields) == 3 and len(fields[2]) == 4 else fields
    elif len(fields) > 2 and len(fields[0]) == 4 and fields[2].isalpha():
        # Latvian has the order year, day, month.
        fields[1:3] = fields[2], fields[1]
    # Only a timestamp has further words, such as the name of its zone. Some locales write 09.12 for 09:12.
    if unknown_words and not (has_time or len(fields) > 4):
        return None
    return parse_date(" ".join(fields[:3]), full_match=True) if len(fields) > 1 else None


@cache
def _load_vocabulary(locale: str) -> DateVocabulary:
    """Format dates in `locale`. A word that occurs in only one month is a name of that month."""
    from icu4py.messageformat import MessageFormat

    def format_words(pattern: str, dates: list[datetime]) -> list[set[str]]:
        formatter = MessageFormat(pattern, f"{locale}@calendar=gregorian")
        token_lists = (_tokenize(formatter.format({"date": date}))[0] for date in dates)
        return [{token for token in tokens if not token.isdecimal()} for tokens in token_lists]

    # The same weekday in each month, so that its name is not mistaken for a month's.
    dates = [datetime(2024, month, 14 - datetime(2024, month, 7).weekday(), 12) for month in range(1, 13)]
    words_by_month = format_words(_DATE_FORMATS, dates)
    month_counts = Counter(word for words in words_by_month for word in words)
    months = {
        word: name
        for name, words in zip(_ENGLISH_MONTHS, words_by_month, strict=True)
        for word in words
        if month_counts[word] == 1
    }
    week = [datetime(2024, 1, day, 12) for day in range(1, 8)]
    weekdays = set[str]().union(*format_words("{date,date,full} {date,date,EEE}", week))
    has_numbered_months = not format_words("{date,date,long}", dates[:1])[0] & months.keys()
    return DateVocabulary(
        months, frozenset((month_counts.keys() | weekdays) - months.keys()), has_numbered_months
    )
