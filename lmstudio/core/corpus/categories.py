"""Normalization and natural ordering of categorical values, for labels, groups and filters."""

import re
from collections.abc import Iterable

import polars as pl

from lmstudio.core.corpus.dates import MONTHS

_ORDINAL_SCALES = (
    "monday|mon,tuesday|tue,wednesday|wed,thursday|thu,friday|fri,saturday|sat,sunday|sun",
    "ראשון,שני,שלישי,רביעי,חמישי,שישי,שבת",
    "spring,summer,autumn|fall,winter",
    "morning,afternoon,evening,night",
    "first,second,third,fourth,fifth,sixth",
    "before|pre,during,after|post",
    "never,rarely|seldom,occasionally,sometimes,often,usually|very often,always",
    "very low,low|small,medium|mid|middle|moderate,high|large,very high",
    "very poor|very bad,poor|bad,fair,average|ok,good,very good,excellent",
    "very negative,negative,neutral|mixed,positive,very positive",
    "strongly disagree,disagree,somewhat disagree,neutral|neither agree nor disagree,somewhat agree,agree,"
    "strongly agree",
    "very dissatisfied,dissatisfied,somewhat dissatisfied,neutral|neither satisfied nor dissatisfied,"
    "somewhat satisfied,satisfied,very satisfied",
    "נמוך|נמוכה,בינוני|בינונית,גבוה|גבוהה",
)
_SCALE_RANKS = [
    MONTHS,
    *(
        {name: rank for rank, names in enumerate(scale.split(",")) for name in names.split("|")}
        for scale in _ORDINAL_SCALES
    ),
]
_UPPER_BOUND_PREFIX = re.compile(r"(?:under|below|less than|up to|<=?|≤|עד|מתחת ל-?) *(?=\W?\d)")
_LOWER_BOUND_PREFIX = re.compile(r"(?:over|above|more than|>=?|≥|מעל(?: ל-?)?) *(?=\W?\d)")


def normalize_categories(values: pl.Series) -> pl.Series:
    """Return keys that ignore case, Unicode form, spacing, quote and dash style, and final punctuation."""
    return (
        values.str.normalize("NFKC")
        .str.to_lowercase()
        .str.replace_all(r"[\u00ad\u200b-\u200f\u202a-\u202e\u2060\u2066-\u2069\ufeff]", "")
        .str.replace_many(["’", "׳", "״", "‐", "–"], ["'", "'", '"', "-", "-"])
        .str.replace_all(r"\s+", " ")
        .str.strip_chars()
        .str.replace(r"(\w|\)) ?[.,;!。]+$", "${1}")
    )


def unify_spellings(values: pl.Series) -> pl.Series:
    """Replace each value with the most frequent spelling among those with the same normalized key."""
    spellings = values.str.normalize("NFC").alias("spelling")
    counts = spellings.value_counts().sort("count", "spelling", descending=[True, False])
    canonical = counts.with_columns(key=normalize_categories(counts["spelling"])).select(
        pl.col("spelling").first().over("key")
    )
    return spellings.replace(counts["spelling"], canonical.to_series()).alias(values.name)


def sort_naturally(values: Iterable[str]) -> list[str]:
    """Sort `values` by embedded numbers (week 2, week 10), or by a known ordinal scale (low, high).

    A scale applies if it contains most of `values`. The others, such as "don't know", come last.
    """
    sorted_values = sorted(values, key=_get_sort_key)
    normalized = {value: value.strip().casefold() for value in sorted_values}
    ranks = max(_SCALE_RANKS, key=lambda scale: sum(name in scale for name in normalized.values()))
    if 2 * sum(name in ranks for name in normalized.values()) > len(sorted_values):
        sorted_values.sort(key=lambda value: ranks.get(normalized[value], len(ranks)))
    return sorted_values


def _get_sort_key(value: str) -> tuple[object, ...]:
    text = value.strip().casefold()
    direction = 1 if _LOWER_BOUND_PREFIX.match(text) else -1 if _UPPER_BOUND_PREFIX.match(text) else 0
    text = re.sub(
        r"(?<=\d),(?=\d{3})|[$€£₪]",
        "",
        _LOWER_BOUND_PREFIX.sub("", _UPPER_BOUND_PREFIX.sub("", text)) if direction else text,
    )
    parts = re.split(r"(\d+)", text)
    segments = [float(part) if index % 2 else part for index, part in enumerate(parts)]
    return segments[:2], direction, segments, value
