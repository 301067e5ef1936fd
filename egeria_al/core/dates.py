"""Finding dates in names and tags, and comparing dates that are partial or can be read in two ways."""

import re
from collections.abc import Iterator
from contextlib import suppress
from datetime import date, datetime
from functools import cache, lru_cache
from itertools import product
from typing import NamedTuple

from dateutil import parser

from egeria_al.core.errors import ArgumentError

# A name has other numbers too, which the parser would take for days and years. So it gets only the part of the name
# that has one of these shapes. The most complete shapes come first.
PIECES = {
    "Y": r"(?:19|20)\d\d",
    "N": r"\d\d?",
    "D": r"\d\d?(?:st|nd|rd|th)?",
    "M": f"(?<![a-z])(?:{'|'.join(name for names in parser.parserinfo.MONTHS for name in names)})(?![a-z])",
    "_": r"[-_./: ]",
    "~": r"[-_./, ]{0,2}",
}
# Each is marked by whether it counts in a file's name too, where lake_2024_8 and june-2 number bands and tiles.
SHAPES = {
    "(Y)[-./:](N)[-./:](N)": True,
    r"(Y)_(\d\d)_(\d\d)": True,
    r"(Y)(\d\d)(\d\d)(?:\d{4}|\d{6})?": True,
    "(N)[-./](N)[-./](Y)": True,
    r"(\d\d)_(\d\d)_(Y)": True,
    r"(\d\d)(\d\d)(Y)": True,
    "(Y)_(N)_(N)": False,
    "(N)_(N)_(Y)": False,
    "(?<![a-z])(D)~(M)~(Y)": True,
    "(M)~(D)~(Y)": True,
    "(Y)~(M)~(D)": True,
    r"(D)~(M)~(\d\d)": False,
    "(M)~(Y)": True,
    "(Y)~(M)": True,
    r"(Y)-(\d\d)": True,
    "(Y)_(N)": False,
    r"(Y)(\d\d)": False,
    r"(\d\d)[-./](Y)": False,
    r"(\d\d)[-./](\d\d)[-./](\d\d)": False,
    "(Y)": True,
    "(D)~(M)": False,
    "(M)~(D)": False,
    "(M)": True,
}
# The parser fills missing parts from a default. A part that differs between these two defaults was missing.
DEFAULTS = datetime(2000, 1, 1), datetime(2004, 3, 2)

# Where a date came from. A file is often saved long after the flight, so that date is never certain.
GIVEN, NAME, FILES, SAVED = "given", "name", "files", "saved"


class Date(NamedTuple):
    """A date of which any part may be unknown."""

    year: int | None
    month: int | None
    day: int | None

    def __str__(self) -> str:
        if self.year is None:
            return f"{self.day or ''} {parser.parserinfo.MONTHS[(self.month or 1) - 1][-1]}".strip()
        return "-".join(f"{part:02}" for part in self if part)

    def is_before(self, other: "Date") -> bool:
        """Tell whether this date is the earlier, by the parts that both have."""
        shared = [(ours, theirs) for ours, theirs in zip(self, other, strict=True) if ours and theirs]
        return [ours for ours, _ in shared] < [theirs for _, theirs in shared]

    def fits(self, other: "Date") -> bool:
        """Tell whether the two dates agree in the parts that both have."""
        return not (self.is_before(other) or other.is_before(self))


class Dating(NamedTuple):
    """The dates that a flight may have, and where they came from."""

    dates: tuple[Date, ...]
    source: str

    def __str__(self) -> str:
        return (" or " if self.source == NAME else " to ").join(map(str, self.dates))

    def may_be_before(self, other: "Dating") -> bool:
        """Tell whether some reading of the two dates makes this one the earlier."""
        return any(ours.is_before(theirs) for ours, theirs in self._pairs(other))

    def is_before(self, other: "Dating") -> bool:
        """Tell whether this date is certainly the earlier. Without both years, it never is."""
        is_certain = SAVED not in (self.source, other.source) and all(d.year for d in (*self.dates, *other.dates))
        return is_certain and all(ours.is_before(theirs) for ours, theirs in self._pairs(other))

    def _pairs(self, other: "Dating") -> Iterator[tuple[Date, Date]]:
        """Pair the readings of two dates. Two names are taken to put the day and the month in the same order."""
        is_alike = self.source == other.source == NAME and len(self.dates) == len(other.dates)
        return zip(self.dates, other.dates, strict=True) if is_alike else product(self.dates, other.dates)


@lru_cache(maxsize=4096)
def find_date(text: str, is_file_name: bool = False) -> tuple[Date, ...]:
    """Return every way to read the most complete date in a text, or nothing if it has none.

    "03.04.2027" has two readings, the third of April and the fourth of March.
    """
    words = re.sub(r"(?<=[a-z])(?=[A-Z])", " ", text)
    shapes = (shape for shape, is_in_files in SHAPES.items() if is_in_files or not is_file_name)
    readings = (_parse(match.groups()) for shape in shapes for match in _pattern(shape).finditer(words))
    return next(filter(None, readings), ())


@cache
def _pattern(shape: str) -> re.Pattern[str]:
    """Compile one of `SHAPES`."""
    return re.compile(rf"(?<!\d){''.join(PIECES.get(letter, letter) for letter in shape)}(?!\d)", re.IGNORECASE)


def _parse(parts: tuple[str, ...]) -> tuple[Date, ...]:
    """Parse the numbers and words of one date, in each order in which people write them."""
    orders = [{"yearfirst": True}] if re.fullmatch(PIECES["Y"], parts[0]) else [{"dayfirst": True}, {}]
    if len(parts) == 3 and all(len(part) == 2 and part.isdecimal() for part in parts):
        orders.append({"yearfirst": True})
    found = []
    for order in orders:
        with suppress(ValueError, OverflowError):
            one, other = (parser.parse(" ".join(parts), default=d, **order).timetuple()[:3] for d in DEFAULTS)
            reading = Date(*(a if a == b else None for a, b in zip(one, other, strict=True)))
            if sum(map(bool, reading)) == len(parts) and (reading.month or not reading.day):
                found.append(reading)
    return tuple(dict.fromkeys(found))


def find_day(text: str) -> date | None:
    """Return the day that a text names, or None unless it is complete and can be read in only one way."""
    match find_date(text):
        case [(int(year), int(month), int(day))]:
            return date(year, month, day)
    return None


def checked_date(given: date | str) -> Date:
    """Parse a date that the user gave. Raise `ArgumentError` unless it has a year and can be read in only one way."""
    text = given.isoformat()[:10] if isinstance(given, date) else str(given)
    readings = find_date(text)
    # Counting the parts refuses 2027-02-30, in which the search would find February.
    parts = len(re.findall(r"\d+(?:st|nd|rd|th)?|[^\W\d_]+", text))
    if len(readings) != 1 or readings[0].year is None or sum(map(bool, readings[0])) < parts:
        cause = f"can be {' or '.join(map(str, readings))}" if len(readings) > 1 else "is not a date with a year"
        raise ArgumentError(f"{text!r} {cause}. Write it as 2027-06-30, 2027-06 or 2027.")
    return readings[0]
