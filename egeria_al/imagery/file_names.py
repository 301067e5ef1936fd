"""Reading what a file's name says: its band, its date, or that it is a by-product and not finished imagery."""

import re
from pathlib import Path

from egeria_al.core.dates import Date, find_date

JOINT = "/"  # marks a word boundary in a name; no file name can contain it
WORD = r"(?:(?:red[_\- ]?edge|red|green|blue|nir)(?:[_\- ]?\d{3}(?:nm)?)?|lwir|thermal(?:[_\- ]ir)?|pan(?:chro)?"
WORD += r"|coastal|yellow|swir[_\- ]?\d{0,2}|nir\d\d?|rededge\d|\d{3,4}nm|reg?|gre|[rgb])"
NUMBERED = r"(?:s[rt]_)?b(?:and)?[_ ]?\d\d?a?(?:_vcid_\d)?"
BAND = re.compile(rf"(?:^|[_\-. /])({WORD}|{NUMBERED})(?:_\d\dm)?(?=$|[_\-. (/])", re.IGNORECASE)
# MicaSense numbers the files of a capture. From the sixth on, the numbers differ from camera to camera.
CAPTURE = re.compile(r"(img_\d{4})_(\d\d?)", re.IGNORECASE)
CAPTURE_BANDS = {"1": "blue", "2": "green", "3": "red", "4": "nir", "5": "rededge"}
# The letters by which a name lists a file's bands in order. Airbus's NED is near infrared, red edge and deep blue.
BAND_LISTS = {
    "RGB": ("red", "green", "blue"),
    "NED": ("nir", "rededge", "coastal"),
    **dict.fromkeys(("CIR", "NRG", "IRC"), ("nir", "red", "green")),
    "RGN": ("red", "green", "nir"),
    "NGB": ("nir", "green", "blue"),
    **dict.fromkeys(("RGBN", "RGBI", "RGBNIR"), ("red", "green", "blue", "nir")),
    **dict.fromkeys(("BGRN", "BGRNIR"), ("blue", "green", "red", "nir")),
}
# NED and IRC must be in capitals, since they are also people's and places' names.
BAND_LIST = re.compile(rf"(?<![a-z])(?!(?-i:[Nn]ed|[Ii]rc))({'|'.join(BAND_LISTS)})(?![a-z])", re.IGNORECASE)
ELEVATION = re.compile(
    r"(?<![a-z])(n?dsm|dtm|dem|chm|elevation|heights?|surface([_\- ]?model)?)(?![a-z])", re.IGNORECASE
)
TERRAIN = re.compile(r"(?<![a-z])dtm(?![a-z])", re.IGNORECASE)

# The files that programs and archives write beside their finished imagery. A name such as "preview" may be the user's
# own, so these files are left out only if other imagery remains.
BY_PRODUCTS = {
    "masks": r"(^|_)udm2?(_|$)|_qa_(pixel|radsat|aerosol)$|^msk_|_(f?mask|b?qa|quality|flags)$"
    r"|(^|_)(scl|aot|wvp)(_\d\dm)?$|_gm_b\d"
    r"|_st_(trad|urad|drad|atran|emis|emsd|cdist)$|_atmos_opacity$",
    "angles": r"(^|_)([vs][az]a|raa|zenith|azimuth|angles?)(_angles?)?$",
    "previews": r"_(preview|browse|ql|quick_?look|pvi|thumb(nail|_large|_small)?)$|^(preview|icon)_|\.(rgb|legend)$"
    r"|^(browse|quick_?look|thumb(nail)?|preview)$|(^|_)tci(_\d\dm)?$",
    "intermediates": r"\.(original|unfilled|tmp|euclideand)$|^odm_orthophoto_(render|cut|feathered)$|^gsddsm$",
}


def band_in_name(path: Path) -> str:
    """Return the band that a file's name mentions, as it is written there, or an empty string if there is none.

    MicaSense's band numbers are translated to names, and the name of an elevation model gives "height".
    """
    if capture := CAPTURE.fullmatch(path.stem):
        return CAPTURE_BANDS.get(capture[2], "")
    if found := _last_band(path):
        return re.sub(r"(?i)_vcid_\d", "", found[1])
    return "height" if is_named_as_heights(path) else ""


def bands_in_name(path: Path) -> tuple[str, ...]:
    """Return the bands that a file's name lists, as CIR or RGBN does, or nothing."""
    found = BAND_LIST.findall(path.stem)
    return BAND_LISTS[found[-1].upper()] if found else ()


def is_named_as_heights(path: Path) -> bool:
    """Tell whether a file's name says that it is an elevation model, with no band named after that word."""
    return ELEVATION.search(_split_camel_case(path)) is not None and _last_band(path) is None


def name_without_band(path: Path) -> str | None:
    """Return a file's stem without its band, which is what the files of one image share; or None if it has no band."""
    if capture := CAPTURE.fullmatch(path.stem):
        return capture[1]
    found = _last_band(path)
    if found is None:
        return None
    return (found.string[: found.start()] + found.string[found.end() :]).replace(JOINT, "").strip("_-. ")


def dates_in_name(path: Path) -> tuple[Date, ...]:
    """Return the ways to read the date in a file's name, or nothing if it has none."""
    return find_date(path.stem, is_file_name=True)


def by_product(path: Path) -> str | None:
    """Return the kind of by-product that a file's name indicates, which is a key of `BY_PRODUCTS`, or None."""
    if path.name.lower() in ("odm_orthophoto.png", "odm_orthophoto.jpg"):
        return "previews"
    spellings = path.stem.lower(), re.sub(r"[-. ]", "_", path.stem.lower())
    return next((kind for kind, words in BY_PRODUCTS.items() if any(re.search(words, s) for s in spellings)), None)


def natural_order(path: Path) -> list[str | int]:
    """Return a key that sorts paths by the value of the numbers in them, so that 2 comes before 10."""
    return [int(part) if part.isdecimal() else part for part in re.split(r"(\d+)", str(path).casefold())]


def _split_camel_case(path: Path) -> str:
    """Return a file's stem with `JOINT` between the words of a name such as OrthoBlue or SiteDSM."""
    return re.sub(r"(?<=[a-z])(?!(?<=[Rr]ed)Edge)(?=[A-Z][A-Za-z])", JOINT, path.stem)


def _last_band(path: Path) -> re.Match[str] | None:
    """Find the last band name in a file's name. Return None if there is none, or if a word for elevation follows it.

    The last one counts, because an earlier one may be part of a place name such as Green Lake.
    """
    words = _split_camel_case(path)
    found = max(BAND.finditer(words), key=re.Match.start, default=None)
    return None if found is None or ELEVATION.search(words, found.end()) else found
