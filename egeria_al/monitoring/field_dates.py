"""Reading the dates of field points, and choosing those that belong to a flight."""

import re
from collections.abc import Sequence
from contextlib import suppress
from datetime import date, datetime, timedelta

from dateutil import parser

from egeria_al.core.dates import SAVED, Dating, find_day
from egeria_al.core.names import heading_words
from egeria_al.geo.readers import Records

DATE = ("date", "sampledate", "surveydate", "eventdate", "datetime", "time", "timestamp", "when")
DATE_WORDS = {"date", "fecha"}
ONE_SEASON = timedelta(days=60)
IN_UTC = re.compile(r"\d:\d\d(:[\d.]+)? ?(Z|UTC|GMT|[+-]00(:?00)?)$", re.IGNORECASE)
IN_NUMBERS = re.compile(r"(?<![\d:./-])(\d\d?)([-./] ?)(\d\d?)\2(\d{4}|\d\d)(?![\d/-])")

Span = tuple[date, date]


def date_texts(rows: Records) -> list[str]:
    """Return each row's date as it is written, or an empty text."""
    table = rows.table
    dated = [column for column, heading in enumerate(table.headings) if DATE_WORDS & set(heading_words(heading))]
    if (texts := rows.texts(DATE[:5])) is None and len(dated) == 1:
        texts = [cells[dated[0]] for cells in table.rows]
    parts = [rows.texts([name]) for name in ("year", "month", "day")]
    if texts is None and all(parts):
        texts = ["-".join(cells) if all(cells) else "" for cells in zip(*filter(None, parts), strict=True)]
    return texts or rows.texts(DATE) or [""] * len(table.rows)


def flight_season(dating: Dating | None) -> Span | None:
    """Return the days within `ONE_SEASON` of a flight, or None unless its year and month are known."""
    if dating is None or dating.source == SAVED or not all(own.year and own.month for own in dating.dates):
        return None
    days = [date(own.year or 1, own.month or 1, own.day or usual) for own in dating.dates for usual in (1, 28)]
    return min(days) - ONE_SEASON, max(days) + ONE_SEASON


def read_days(texts: Sequence[str], longitudes: Sequence[float], season: Span | None) -> list[date | None]:
    """Read a column of dates. A cell that cannot be read in only one way gives None.

    All cells have the day and the month in one order, so one such as 6/14/2027 settles it for the others. If none does,
    the flight's `season` may. A time in UTC gives the day by the sun at the point's longitude.
    """
    numbered = {text: match for text in set(texts) if (match := IN_NUMBERS.search(text))}
    readings = [_in_order(numbered, is_day_first) for is_day_first in (True, False)]
    fitting = [days for days in readings if days is not None]
    if season and len(fitting) > 1:
        fitting = [days for days in fitting if all(season[0] <= day <= season[1] for day in days.values())] or fitting
    settled = {text: days[text] for days in fitting[:1] for text in days if days[text] == fitting[-1][text]}
    return [
        _local_day(text, longitude)
        if IN_UTC.search(text) and text not in numbered
        else settled.get(text) or find_day(text)
        for text, longitude in zip(texts, longitudes, strict=True)
    ]


def _in_order(numbered: dict[str, re.Match[str]], is_day_first: bool) -> dict[str, date] | None:
    """Parse dates that are all in numbers with the day first or second. Return None if one does not fit that order."""
    days = {}
    for text, match in numbered.items():
        try:
            days[text] = parser.parse(" ".join(match.group(1, 3, 4)), dayfirst=is_day_first).date()
        except ValueError:
            return None
        if days[text].day != int(match[1 if is_day_first else 3]):  # the parser changes the order where it must
            return None
    return days


def _local_day(text: str, longitude: float) -> date | None:
    """Return the day that a time in UTC is at a longitude. No crew works near midnight, so the sun's time will do."""
    with suppress(ValueError, OverflowError):
        local: datetime = parser.parse(text) + timedelta(hours=longitude / 15)
        return local.date()
    return find_day(text)
