"""Dates that are written in words, in any language, and Unix times."""

from datetime import date, datetime
from pathlib import Path

import polars as pl
import pytest
from icu4py.messageformat import MessageFormat

import lmstudio
from lmstudio.core.corpus.grouping import group_documents
from lmstudio.core.corpus.metadata import DocumentColumn
from lmstudio.core.tokenization.languages import LANGUAGES


def parse_column(cells, name="column"):
    column = DocumentColumn(name, pl.Series(cells))
    return column.to_datetime64("auto").tolist() if column.dates else None


@pytest.mark.parametrize(
    "cell",
    [
        "Dienstag, 3. Januar 2023 um 09:12:05 Mitteleuropäische Normalzeit",
        "mardi 3 janvier 2023 à 09 h 12",
        "3-janv.-23",
        "mar, 3 ene 2023",
        "martes, 3 de enero de 2023, 9:12:05 (hora estándar de Europa central)",
        "יום שלישי, 3 בינואר 2023 בשעה 9:12:05 GMT+2",
        "3 stycznia 2023",
        "вторник, 3 января 2023 г.",
        "tiistai 3. tammikuuta 2023 klo 9.12.05",
        "2023. január 3., kedd",
        "3 Ocak 2023 Salı",
        "٣ يناير ٢٠٢٣",
        "2023年1月3日火曜日 9時12分05秒",
        "2023년 1월 3일 화요일",
        "Tuesday, January 3rd, 2023 at 9:12:05 AM Central European Standard Time",
    ],
)
def test_written_date_is_parsed(cell):
    assert parse_column([cell]) == [date(2023, 1, 3)]


def test_full_dates_of_all_languages_are_parsed():
    dates = [datetime(2023, month, month + 2, 12) for month in range(1, 13)]
    failed_languages = [
        language
        for language, code in LANGUAGES.items()
        for formatter in [MessageFormat("{day,date,full}", f"{code}@calendar=gregorian")]
        if parse_column([formatter.format({"day": day}) for day in dates]) != [day.date() for day in dates]
    ]
    assert not failed_languages


@pytest.mark.parametrize(
    "cells",
    [["Report of 3 März 2023", "Minutes of 4 Mai 2023"], ["set 2019 b", "model 2020 x"], ["room 1204"]],
)
def test_other_text_is_not_date(cells):
    assert parse_column(cells) is None


@pytest.mark.parametrize("fraction", ["", ".25", "000", "000000", "000000000"])
def test_unix_time_units(fraction):
    assert parse_column([f"1672737125{fraction}"], "created") == [date(2023, 1, 3)]


def test_german_timestamps_group_by_month():
    corpus = lmstudio.read(Path(__file__).parents[2] / "inputs" / "forms-long-german-timestamps.csv")
    assert list(group_documents(corpus, "Zeitstempel", "month").values) == ["2023-01", "2023-02", "2023-03"]
