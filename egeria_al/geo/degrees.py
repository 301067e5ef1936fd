"""Parsing longitudes and latitudes as people write them.

They may be in decimal degrees or have minutes and seconds, and may have a sign or a hemisphere letter.
"""

import re
import unicodedata
from typing import NamedTuple


class Axis(NamedTuple):
    """The rules for writing a longitude or a latitude: its two hemisphere letters and its largest value."""

    name: str
    positive: str
    negative: str
    most: int
    digits: int  # the digits of whole degrees, where they are written together with the minutes, as in NMEA


LONGITUDE = Axis("longitude", "E", "W", 360, 3)
LATITUDE = Axis("latitude", "N", "S", 90, 2)

# Keyboards and word processors offer many marks that look alike.
MARKS = str.maketrans(
    dict.fromkeys("\N{MASCULINE ORDINAL INDICATOR}\N{RING ABOVE}\N{SUPERSCRIPT ZERO}*", "°")
    | dict.fromkeys("\N{PRIME}\N{RIGHT SINGLE QUOTATION MARK}\N{LEFT SINGLE QUOTATION MARK}\N{ACUTE ACCENT}`", "'")
    | dict.fromkeys("\N{DOUBLE PRIME}\N{RIGHT DOUBLE QUOTATION MARK}\N{LEFT DOUBLE QUOTATION MARK}", '"')
    | dict.fromkeys("\N{MINUS SIGN}\N{EN DASH}", "-")
    | {"\N{MODIFIER LETTER PRIME}": "'", "\N{MODIFIER LETTER DOUBLE PRIME}": '"', ",": "."}
)
WORDS = {"NORTH": "N", "SOUTH": "S", "EAST": "E", "WEST": "W", "DEGREES": "°", "DEG": "°", "MIN": "'", "SEC": '"'}
LONGEST = 60  # characters in one angle
NUMBER = r"\d+(?:\.\d+)?"
ANGLE = re.compile(
    rf"""(?P<before>[NSEW])?\ ?(?P<sign>[+-])?\ ?
    (?P<degrees>{NUMBER})
    (?:
        (?:\ ?[°DO:-]\ ?|\ )(?P<minutes>{NUMBER})
        (?:(?:\ ?['M:-]\ ?|\ )(?P<seconds>{NUMBER})\ ?"?|\ ?['M])?
        |\ ?[°D]
    )?
    \ ?(?P<after>[NSEW])?""",
    re.VERBOSE,
)
# The "s" in 38d02m13s stands for seconds, and not for south.
SECONDS_AS_A_LETTER = re.compile(rf"(m ?{NUMBER} ?)s|(M ?{NUMBER} ?)S(?= ?[NSEW])")
TWO_ANGLES = re.compile(r"([NSEW].+?)[,;/ ]*([NSEW].+)|(.+?[NSEW])[,;/ ]*(.+[NSEW])", re.IGNORECASE)


def parse_degrees(text: str, axis: Axis, hemisphere: str = "") -> float | None:
    """Parse a longitude or a latitude into signed decimal degrees. Return None if the text is not one.

    `hemisphere` is the letter (N, S, E or W) to use if the text has none.
    """
    if len(text) > LONGEST or (match := ANGLE.fullmatch(_normalise_angle(text))) is None:
        return None
    letter = match["before"] or match["after"] or _normalise_angle(hemisphere)
    if (match["before"] and match["after"]) or letter not in ("", axis.positive, axis.negative):
        return None
    if match["sign"] == "-" and letter == axis.positive:
        return None
    parts = [part for part in match.group("degrees", "minutes", "seconds") if part]
    if letter and len(parts) == 1 and len(parts[0].partition(".")[0]) == axis.digits + 2:  # NMEA's 3802.225N
        parts = [parts[0][: axis.digits], parts[0][axis.digits :]]
    # Allow 60 minutes or seconds, since 59.996 can be rounded to 60.
    if any(not float(part).is_integer() for part in parts[:-1]) or any(float(part) > 60 for part in parts[1:]):
        return None
    angle = sum(float(part) / 60.0**place for place, part in enumerate(parts))
    if angle > axis.most:
        return None
    return -angle if match["sign"] == "-" or letter == axis.negative else angle


def parse_position(text: str, order: tuple[Axis, ...] | None) -> tuple[float, float] | None:
    """Parse a text that holds two angles into (longitude, latitude). Return None if it cannot be read.

    If the angles have no hemisphere letters, `order` must say which comes first.
    """
    text = text.strip("()[] ")
    if len(text) <= 2 * LONGEST and (match := TWO_ANGLES.fullmatch(text)):
        halves = [half for half in match.groups() if half]
        readings = [halves, halves[::-1]]
    elif order:
        splits = (text.split(mark) for mark in (";", ", ", ",", None))
        halves = next((split for split in splits if len(split) == 2), ["", ""])
        readings = [halves if order[0] == LONGITUDE else halves[::-1]]
    else:
        return None
    for first, second in readings:
        lon, lat = parse_degrees(first, LONGITUDE), parse_degrees(second, LATITUDE)
        if lon is not None and lat is not None:
            return lon, lat
    return None


def _normalise_angle(text: str) -> str:
    """Return the text of an angle in upper case, with standard marks for degrees, minutes and seconds."""
    text = " ".join(unicodedata.normalize("NFKC", text.translate(MARKS)).split())
    text = SECONDS_AS_A_LETTER.sub(r'\1\2"', text).upper().replace("''", '"')
    for word, mark in WORDS.items():
        text = text.replace(word, mark)
    return text
