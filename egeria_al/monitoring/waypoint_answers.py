"""Finding a person's answer among the texts of a waypoint that has been through a GPS unit."""

import re
from collections.abc import Iterator, Mapping
from difflib import get_close_matches
from typing import NamedTuple

from egeria_al.core.names import name_key
from egeria_al.geo.kml_gpx import strip_html
from egeria_al.geo.readers import Records

ANSWER = ("answer", "class", "label")
REMARKS = ("answer", "cmt", "desc", "description", "comment", "notes")
SYMBOLS = ("sym", "symbol", "type")
NUMBERED = re.compile(r"(\d{1,15}+)[\s:,;=_-]*+(?![./]\d)(.*)", re.DOTALL)
USUAL_NAME_LENGTH = 10  # where most plotters cut a name
FEWEST_LETTERS = 3  # a shorter start of a class could be the start of any word
INNER_VOWEL = re.compile(r"(?<=\S)[aeiou]")

MONTH = (
    r"(?:jan(?:uary)?|feb(?:ruary)?|mar(?:ch)?|apr(?:il)?|may|june?|july?|aug(?:ust)?|sep(?:t|tember)?|oct(?:ober)?"
    r"|nov(?:ember)?|dec(?:ember)?)"
)
READING = r"(?:(?:water )?(?:depth|dpt|temp|temperature)|elevation|elev|ele|altitude|alt)"
UNIT = r"(?:m|met(?:er|re)s?|ft|feet|fm|fathoms?|°? ?[cf])"
# What a unit may add to a person's own words. A bare number is not among it, since "egeria 0" does not mean egeria.
STAMP = re.compile(
    rf"\b\d{{1,2}}[- ]?{MONTH}[- ]?\d{{2,4}}\b|\b{MONTH} \d{{1,2}},? \d{{4}}\b"
    r"|\b\d{1,4}([-/.])\d{1,2}\1\d{2,4}(?:t(?=\d)|\b)"
    r"|\d{1,2}:\d\d(?::\d\d(?:\.\d+)?)?(?: ?(?:[ap]m|z|utc|gmt)\b)?"
    rf"|\b{READING}[ :=]*-?\d+(?:[.,]\d+)?(?: ?{UNIT})?\b"
)
# The words of a remark that a unit wrote by itself.
UNIT_WORD = re.compile(
    rf"{MONTH}|{READING}|{UNIT}|d|[ap]m|utc|gmt|crtd|created|waypoint|wpt|osm|id|mon|tue|wed|thu|fri|sat|sun"
)

Meanings = Mapping[str, int | None]  # the class code, or None for "can't tell", by the `name_key` of each answer


class Remark(NamedTuple):
    """A text of a waypoint. In its name or a copy of that, `text` is what follows the number."""

    text: str
    start: int = 0  # how many letters the number and its separator take
    cuts: tuple[int, ...] = ()  # the lengths at which a unit may have cut it


class Waypoint(NamedTuple):
    """The number that a waypoint's name begins with, if any, its texts, and the names of its symbol."""

    number: int | None
    remarks: list[Remark]
    symbols: list[str]


class Reading(NamedTuple):
    """The answer of a waypoint in full, or nothing, and the text that was completed to it if it was cut short."""

    answer: str = ""
    cut: str = ""


def read_waypoints(source: Records) -> list[Waypoint]:
    """Return the number and the texts of each row of a file whose rows have names."""
    names = source.texts(["name"]) or []
    numbers = [match[1] if (match := NUMBERED.fullmatch(name)) else None for name in names]
    headings = dict.fromkeys((*REMARKS, *ANSWER) if source.is_table else REMARKS)
    columns = [names, *(texts for heading in headings if (texts := source.texts([heading])))]
    remarks = zip(*(_column_remarks(column, numbers) for column in columns), strict=True)
    symbols = [texts for heading in SYMBOLS if (texts := source.texts([heading]))]
    return [
        Waypoint(
            int(number) if number else None, [one for one in own if one.text], [name_key(each[row]) for each in symbols]
        )
        for row, (number, own) in enumerate(zip(numbers, remarks, strict=True))
    ]


def _column_remarks(texts: list[str], numbers: list[str | None]) -> Iterator[Remark]:
    """Yield each row's remark in one field. A unit cuts all names alike, so the longest shows where it may have."""
    texts = [strip_html(text) for text in texts]
    matches = [
        match if (match := NUMBERED.fullmatch(text)) and match[1] == number else None
        for text, number in zip(texts, numbers, strict=True)
    ]
    cuts = USUAL_NAME_LENGTH, max((len(match[0]) for match in matches if match), default=0)
    for text, match in zip(texts, matches, strict=True):
        yield Remark(match[2], match.start(2), cuts) if match else Remark(text)


def read_answer(waypoint: Waypoint, meanings: Meanings) -> Reading:
    """Return the one answer that all of a waypoint's texts allow. Raise `ValueError` if there is any doubt.

    A text that is no answer is returned as it is, for the caller to refuse, unless a unit wrote it or it is a free note
    beside an answer.
    """
    known = [(remark, found) for remark in waypoint.remarks if (found := _candidates(remark, meanings))]
    unknown = [
        remark
        for remark in waypoint.remarks
        if not _candidates(remark, meanings) and not _is_from_unit(remark.text, waypoint.symbols, meanings)
    ]
    if not known:
        return Reading(unknown[0].text if unknown else "")
    codes = set.intersection(*({meanings[name] for name in found} for _, found in known))
    if not codes:
        texts = " and ".join(dict.fromkeys(repr(remark.text) for remark, _ in known))
        raise ValueError(f"has two different answers, {texts}. Keep one.")
    remark, found = known[0]
    names = [name for name in found if meanings[name] in codes]
    if len(codes) > 1:
        raise ValueError(
            f"has {remark.text!r} in a name that may be cut short, so it could be {' or '.join(names)}. "
            "Write the whole class in the waypoint's comment."
        )
    for other in unknown:
        if _may_correct(other, names[0], meanings):
            return Reading(other.text)
    is_whole = any(_squeezed(name) == _without_stamps(one.text) for one, found in known for name in found)
    return Reading(names[0], "" if is_whole else remark.text)


def _candidates(remark: Remark, meanings: Meanings) -> list[str]:
    """Return the answers that a remark could be: as typed, or after a unit dropped its spaces or cut it short."""
    key, typed = name_key(remark.text), _without_stamps(remark.text)
    whole = [key] if key in meanings else [name for name in meanings if _squeezed(name) == typed]
    if not whole and len(typed) < FEWEST_LETTERS:
        return []
    lengths = [cut - remark.start for cut in remark.cuts if cut > remark.start]
    return whole + [name for name in meanings if name not in whole and any(key in _shortened(name, n) for n in lengths)]


def _shortened(name: str, length: int) -> set[str]:
    """Return what GPS software makes of a name to fit a length: it cuts it, and may first drop spaces or vowels."""
    forms = {name, _squeezed(name)}
    for form in list(forms):
        for vowel in reversed(list(INNER_VOWEL.finditer(form))):
            if len(form) > length:
                form = form[: vowel.start()] + form[vowel.end() :]
        forms.add(form)
    return {form[:length].strip() for form in forms}


def _is_from_unit(text: str, symbols: list[str], meanings: Meanings) -> bool:
    """Tell whether a text holds only what units write: dates, times, readings, signs and the name of the symbol."""
    key = name_key(text)
    if key.isdecimal() and 0 < int(key[:9]) < len(set(meanings.values())):  # it may be a class's key on the screen
        return False
    words = re.findall(r"[^\W\d_]+|\?", STAMP.sub(" ", key))
    is_start = len(words) == 1 and words[0] == key and any(name.startswith(key) for name in meanings)
    return key in symbols or (not is_start and all(UNIT_WORD.fullmatch(word) for word in words))


def _may_correct(remark: Remark, answer: str, meanings: Meanings) -> bool:
    """Tell whether a text that is no answer may be a mistyped attempt to replace `answer`, and not a note beside it."""
    key, letters = _without_stamps(remark.text), iter(answer)
    rivals = [name for name, code in meanings.items() if code != meanings[answer]]
    if any(name.startswith(key) for name in rivals):
        return True
    is_shortening = all(letter in letters for letter in key)
    return not is_shortening and bool(remark.start or get_close_matches(key, rivals))


def _without_stamps(text: str) -> str:
    """Return the key of a text without its spaces, and without the dates, times and readings that a unit added."""
    return _squeezed(STAMP.sub(" ", name_key(text)).strip(" ,;|"))


def _squeezed(key: str) -> str:
    """Remove the spaces, as some formats do."""
    return key.replace(" ", "")
