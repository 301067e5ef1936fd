"""Standard names for bands, their roles, and the parsing of band descriptions into those names."""

import re
from collections import defaultdict
from collections.abc import Sequence
from enum import StrEnum
from pathlib import Path
from typing import NamedTuple

ALPHA = "alpha"
IGNORED = "skip"
# The pattern for each name. They are tried in this order, on the text that `normalise_words` returns.
WORDS = {
    ALPHA: r"^a$|\balpha\b|^(data ?)?mask$|^transparency$",
    IGNORED: r"\b(skip|qa|qa60|quality|scl|udm\d?|cloud\w*|cirrus|vapou?r|aot|wvp)\b",
    "rededge": r"\bred ?edge|^reg? ?\d*$",
    "coastal": r"\b(coastal|aerosol|(deep|ultra) ?blue)",
    "thermal": r"\b(lwir|tirs?|thermal|temperature|temp|lst)(?![a-z])",
    "swir": r"\b(swir|short ?wave)",
    "nir": r"\bnir(?![a-z])|\bnear ?(infra ?red|ir)|^(n|ir|infra ?red)$",
    "height": r"\b(n?dsm|dtm|dem|chm|height|elevation|surface ?model)(?![a-z])",
    "pan": r"\bpan(chro(matic)?)?(?![a-z])",
    "yellow": r"\byellow(?![a-z])",
    "red": r"\bred(?![a-z])|^r$",
    "green": r"\bgreen(?![a-z])|^g(re)?$",
    "blue": r"\bblue(?![a-z])|^b$",
    "grey": r"^gr[ae]y$",
}
# The layers that describe a scene and do not show its ground: quality flags, angles and positions.
AUXILIARY = re.compile(
    r"\b([sv][za]a|raa|zenith|azimuth|angles?|flags?|fmask|msk|bqa|lat(itude)?|lon(gitude)?)\b|\b(qa|quality|cloud)"
)
TOP_OF_ATMOSPHERE = re.compile(r"\b(rhot|toa|lt|l1[a-z]?)\b")
LAST_NUMBER = re.compile(r"(?<![\d.])\d{3,4}(?:\.\d+)?(?!.*\d{3})(?!\d)")
LEAST_SPAN = 50  # nanometres; numbers that lie closer together count something
INDEX = re.compile(r"\b(g?nd[a-z]{2,3}|m?[mo]?savi|evi|vari|lci|mcari|sipi\d?|index|ratio)\b")
# For each band, in nanometres: the upper end of its part of the spectrum, and its centre in most cameras.
SPECTRUM = {
    "coastal": (450, 443),
    "blue": (515, 480),
    "green": (590, 560),
    "yellow": (625, 610),
    "red": (695, 665),
    "rededge": (790, 717),
    "nir": (1100, 842),
    "swir": (2600, 1610),
    "thermal": (15_000, 11_000),
}
SHORTEST = 350
NANOMETRES = re.compile(r"(?<![\d.])(\d{3,5}(?:\.\d+)?)(?!\d)")
MICROMETRES = re.compile(r"(?<![\d.])(\d{1,2}\.\d+)(?!\d)")
WITH_UNIT = re.compile(r"\d ?(nm|[uµμ]m|nanomet|micromet)|^[\d.]+$")
# The names that Planet, Maxar and satellite catalogues give to a second band of one kind.
SECOND = {"green i": "green2", "swir22": "swir2", "nir08": "nir2", "nir narrow": "nir2", "narrow nir": "nir2"}
ORDINAL = re.compile(r"(?:^|\b(?!band)[a-z]{2,} ?)([2-9])$")

# The band names by band number, which differ from satellite to satellite.
SENTINEL_2 = {"1": "coastal", "2": "blue", "3": "green", "4": "red", "5": "rededge", "6": "rededge2", "7": "rededge3"}
SENTINEL_2 |= {"8": "nir", "8a": "nir2", "9": IGNORED, "10": IGNORED, "11": "swir", "12": "swir2"}
LANDSAT_8 = {"1": "coastal", "2": "blue", "3": "green", "4": "red", "5": "nir", "6": "swir", "7": "swir2"}
LANDSAT_8 |= {"8": "pan", "9": IGNORED, "10": "thermal", "11": "thermal2"}
LANDSAT_7 = {"1": "blue", "2": "green", "3": "red", "4": "nir", "5": "swir", "6": "thermal", "7": "swir2", "8": "pan"}
SENTINEL_TITLE = "Sentinel-2"
SATELLITES = {
    r"l[cot]0?[89]|landsat ?[89]|hls l30": ("Landsat 8 and 9", LANDSAT_8),
    r"l[et]0?[457]|landsat ?[457]": ("Landsat 4 to 7", LANDSAT_7),
    r"s2[a-d]?|sentinel ?2[a-d]?|t\d\d[a-z]{3}": (SENTINEL_TITLE, SENTINEL_2),
}
WHOLE_SCENE = 7  # a file with at least this many bands may be a whole satellite scene
BAND_NUMBER = re.compile(r"(?:s[rt] )?b(?:and)? ?0?(\d\d?a?)")


Range = tuple[float, float]


class Role(StrEnum):
    """What a band measures, which decides how it is used."""

    COLOUR = "colour"
    RED_EDGE = "red edge"
    NEAR_INFRARED = "near infrared"
    SHORTWAVE_INFRARED = "shortwave infrared"
    OTHER = "other"
    THERMAL = "thermal"
    HEIGHT = "height"
    MASK = "mask"


ROLES = {
    **dict.fromkeys(("grey", "red", "green", "blue", "coastal", "yellow", "pan"), Role.COLOUR),
    "rededge": Role.RED_EDGE,
    "nir": Role.NEAR_INFRARED,
    "swir": Role.SHORTWAVE_INFRARED,
    "thermal": Role.THERMAL,
    "height": Role.HEIGHT,
    ALPHA: Role.MASK,
}
# Reflected light. These bands share one white level, so that their ratios mean something.
LIGHT = (Role.COLOUR, Role.RED_EDGE, Role.NEAR_INFRARED, Role.SHORTWAVE_INFRARED)
# These are read as differences from the local level, which removes the day's weather, the tide and the datum.
RELATIVE = (Role.THERMAL, Role.HEIGHT)
FIRST = ("grey", "red", "green", "blue", "nir", "rededge")
TRUE_COLOUR, FALSE_COLOUR = ("red", "green", "blue"), ("nir", "red", "green")
PICTURE_BANDS = 3


def role_of(band: str) -> Role:
    """Return the role of the band with this name. A number at the end of the name is ignored."""
    return ROLES.get(band.rstrip("0123456789"), Role.OTHER)


def band_sort_key(band: str) -> tuple[int, int]:
    """Return a key that sorts bands: red, green, blue, nir, red edge, other light, other bands, thermal, height."""
    role = role_of(band)
    if role in LIGHT:
        return 0, FIRST.index(band) if band in FIRST else len(FIRST)
    return 1, list(Role).index(role)


def count_light(bands: Sequence[str]) -> int:
    """Count the bands that are treated as reflected light. They come first in the usual order.

    If there are none, up to three bands of unknown meaning are used in their place. The count is always at least 1.
    """
    roles = [role_of(band) for band in bands]
    light = sum(role in LIGHT for role in roles)
    return light or min(max(roles.count(Role.OTHER), 1), PICTURE_BANDS)


class Name(NamedTuple):
    """A band's name and wavelength, as its file describes them. `word` is empty if the name is unknown."""

    word: str = ""
    nanometres: float | None = None


def normalise_words(text: str) -> str:
    """Return text in lower case, with one space in place of each run of spaces, punctuation and underscores."""
    return re.sub(r"[\W_]+", " ", text.casefold()).strip()


def parse_name(text: str) -> Name:
    """Parse a band's description, such as "Red edge 717 nm", into a standard name and a wavelength.

    An index such as NDVI keeps its own name. The name is empty if the text is not recognised.
    """
    words, nanometres = normalise_words(text), wavelength(text)
    if INDEX.search(words):
        return Name(words.replace(" ", ""))
    if words in SECOND:
        return Name(SECOND[words])
    for word, pattern in WORDS.items():
        if re.search(pattern, words):
            ordinal = ORDINAL.search(words)
            return Name(word + ordinal[1] if ordinal and word in SPECTRUM else word, nanometres)
    return name_at_wavelength(nanometres) if WITH_UNIT.search(text.casefold().strip()) else Name()


def wavelength(text: str) -> float | None:
    """Return the wavelength in a text, in nanometres, or None if it holds no number that could be one."""
    found = [float(number) for number in NANOMETRES.findall(text)]
    found += [1000 * float(number) for number in MICROMETRES.findall(text)]
    return next((number for number in found if SHORTEST <= number <= SPECTRUM["thermal"][0]), None)


def name_at_wavelength(nanometres: float | None) -> Name:
    """Return the name of the band at this wavelength, or an empty name for None."""
    if nanometres is None:
        return Name()
    return Name(next(word for word, (end, _) in SPECTRUM.items() if nanometres <= end), nanometres)


def wavelength_series(texts: Sequence[str]) -> list[dict[int, float]]:
    """Find the series of texts that differ only in a wavelength, such as rhos_492, rhos_560 and rhos_665.

    Return the wavelengths of each series by the texts' indexes. Surface reflectance comes before other series.
    """
    by_pattern: dict[str, dict[int, float]] = defaultdict(dict)
    for index, text in enumerate(texts):
        if number := LAST_NUMBER.search(text):
            by_pattern[normalise_words(f"{text[: number.start()]} 0 {text[number.end() :]}")][index] = float(number[0])
    found = []
    for pattern, series in by_pattern.items():
        low, high = min(series.values()), max(series.values())
        is_light = SHORTEST <= low <= SPECTRUM["red"][0] and low + LEAST_SPAN <= high <= SPECTRUM["swir"][0]
        if is_light and len(set(series.values())) == len(series) >= PICTURE_BANDS:
            found.append((bool(TOP_OF_ATMOSPHERE.search(pattern)), "rhos" not in pattern, -len(series), series))
    return [series for *_, series in sorted(found, key=lambda entry: entry[:3])]


def make_names_unique(names: Sequence[Name]) -> list[str]:
    """Return the bands' names, with a wavelength or a number added to those that are repeated.

    Of several bands of one kind, the one nearest the usual wavelength keeps the plain name.
    """
    positions = defaultdict(list)
    for position, name in enumerate(names):
        positions[name.word].append(position)
    words = [name.word for name in names]
    for word in positions.keys() - {"", IGNORED, ALPHA}:
        usual = SPECTRUM.get(word, (0, 0))[1]
        by_nearness = sorted(positions[word], key=lambda position: abs((names[position].nanometres or usual) - usual))
        for position in by_nearness[1:]:
            numbers = [round(names[position].nanometres or 2), *range(2, len(names) + 2)]
            words[position] = next(f"{word}{number}" for number in numbers if f"{word}{number}" not in words)
    return words


def satellite_names(texts: Sequence[str], path: Path, are_files: bool) -> tuple[list[Name], str] | None:
    """Translate satellite band numbers, such as B2 or SR_B4, into band names.

    Return the names and the satellite's name, or None if the texts are not the band numbers of a known satellite.
    `are_files` says that each text comes from a file of its own.
    """
    matches = [BAND_NUMBER.fullmatch(normalise_words(text)) for text in texts]
    numbers = [match[1] for match in matches if match]
    has_marks = all(
        normalise_words(text).startswith(("b", "s")) and "band" not in text.casefold() for text in texts if text
    )
    satellite = _satellite_in_path(path) if numbers else None
    if satellite and satellite[1] is SENTINEL_2 and any(normalise_words(text).startswith("sr ") for text in texts):
        satellite = None  # only Landsat's bands begin with SR_
    # Many programs call any file's bands B1, B2 and so on.
    is_counting = numbers == [str(number) for number in range(1, len(numbers) + 1)]
    if is_counting and not (satellite and (are_files or len(numbers) >= WHOLE_SCENE)):
        return None
    satellite = satellite or (_guess_satellite(set(numbers)) if has_marks else None)
    if satellite is None:
        return None
    title, words = satellite
    found = zip(matches, texts, strict=True)
    return [Name(words.get(match[1], "")) if match else parse_name(text) for match, text in found], title


def _satellite_in_path(path: Path) -> tuple[str, dict[str, str]] | None:
    """Return the name and band table of the satellite that a file's name or folder mentions, or None."""
    for text in (path.stem, path.parent.name):
        for pattern, satellite in SATELLITES.items():
            if re.search(rf"\b({pattern})\b", normalise_words(text)):
                return satellite
    return None


def _guess_satellite(numbers: set[str]) -> tuple[str, dict[str, str]] | None:
    """Guess the satellite from the band numbers that people usually pick. Return its name and band table, or None."""
    landsat_8, _, sentinel_2 = SATELLITES.values()
    if numbers & {"8a", "12"} or ("8" in numbers and numbers & {"2", "3", "4"}):
        return sentinel_2
    if numbers == {"2", "3", "4"}:
        return "Sentinel-2 or Landsat 8", SENTINEL_2
    return landsat_8 if {"2", "3", "4", "5"} <= numbers and "1" not in numbers else None
