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
ELEVATION = re.compile(
    r"(?<![a-z])(n?dsm|dtm|dem|chm|elevation|heights?|surface([_\- ]?model)?)(?![a-z])", re.IGNORECASE
)
TERRAIN = re.compile(r"(?<![a-z])dtm(?![a-z])", re.IGNORECASE)

# The files that programs and archives write beside their finished imagery. A name such as "preview" may be the user's
# own, so these files are left out only if other imagery remains.
BY_PRODUCTS = {
    "masks": r"(^|_)udm2?(_|$)|_qa_(pixel|radsat|aerosol)$|_(st|cloud)_qa$|^msk_|[_\-]mask$"
    r"|(^|_)(scl|aot|wvp)(_\d\dm)?$|_gm_b\d|_[vs][az]a$"
    r"|_st_(trad|urad|drad|atran|emis|emsd|cdist)$|_atmos_opacity$",
    "previews": r"[_\-](preview|browse|ql|pvi|thumb(nail|_large|_small)?)$|^(preview|icon)_|\.(rgb|legend)$"
    r"|(^|_)tci(_\d\dm)?$",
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
    return next((kind for kind, pattern in BY_PRODUCTS.items() if re.search(pattern, path.stem.lower())), None)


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
