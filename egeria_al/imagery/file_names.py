"""What a file's name says of it: which band it holds, or that it is no finished imagery."""

import re
from pathlib import Path

JOINT = "/"  # which no name holds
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
MONTH = "jan(?:uary)?|feb(?:ruary)?|mar(?:ch)?|apr(?:il)?|may|june?|july?|aug(?:ust)?|sep(?:t|tember)?|oct(?:ober)?"
MONTH += "|nov(?:ember)?|dec(?:ember)?"
DATE = re.compile(rf"(?<!\d)(?:19|20)\d\d(?:-?\d\d-?\d\d|-\d\d)?(?!\d)|(?<![a-z])(?:{MONTH})(?![a-z])")
TERRAIN = re.compile(r"(?<![a-z])dtm(?![a-z])", re.IGNORECASE)

# What makers write beside their finished imagery. A name such as "preview" may be the user's own, so these
# files are left out only where something else remains.
BY_PRODUCTS = {
    "masks": r"(^|_)udm2?(_|$)|_qa_(pixel|radsat|aerosol)$|_(st|cloud)_qa$|^msk_|[_\-]mask$"
    r"|(^|_)(scl|aot|wvp)(_\d\dm)?$|_gm_b\d|_[vs][az]a$"
    r"|_st_(trad|urad|drad|atran|emis|emsd|cdist)$|_atmos_opacity$",
    "previews": r"[_\-](preview|browse|ql|pvi|thumb(nail|_large|_small)?)$|^(preview|icon)_|\.(rgb|legend)$"
    r"|(^|_)tci(_\d\dm)?$",
    "intermediates": r"\.(original|unfilled|tmp|euclideand)$|^odm_orthophoto_(render|cut|feathered)$|^gsddsm$",
}


def band_in_name(path: Path) -> str:
    """As it is written there; empty if there is none."""
    if capture := CAPTURE.fullmatch(path.stem):
        return CAPTURE_BANDS.get(capture[2], "")
    if found := _last_band(path):
        return re.sub(r"(?i)_vcid_\d", "", found[1])
    return "height" if is_named_as_heights(path) else ""


def is_named_as_heights(path: Path) -> bool:
    return ELEVATION.search(_in_words(path)) is not None and _last_band(path) is None


def name_without_band(path: Path) -> str | None:
    """What the files of one image have in common. None if the name holds no band."""
    if capture := CAPTURE.fullmatch(path.stem):
        return capture[1]
    found = _last_band(path)
    if found is None:
        return None
    return (found.string[: found.start()] + found.string[found.end() :]).replace(JOINT, "").strip("_-. ")


def dates_in_name(path: Path) -> tuple[str, ...]:
    return tuple(date.replace("-", "") if date[0].isdigit() else date[:3] for date in DATE.findall(path.stem.lower()))


def by_product(path: Path) -> str | None:
    """The kind of by-product that a file is, if it is one."""
    if path.name.lower() in ("odm_orthophoto.png", "odm_orthophoto.jpg"):
        return "previews"
    return next((kind for kind, pattern in BY_PRODUCTS.items() if re.search(pattern, path.stem.lower())), None)


def natural_order(path: Path) -> list[str | int]:
    """For sorting 2 before 10."""
    return [int(part) if part.isdecimal() else part for part in re.split(r"(\d+)", str(path).casefold())]


def _in_words(path: Path) -> str:
    """With the words of OrthoBlue or SiteDSM set apart."""
    return re.sub(r"(?<=[a-z])(?!(?<=[Rr]ed)Edge)(?=[A-Z][A-Za-z])", JOINT, path.stem)


def _last_band(path: Path) -> re.Match[str] | None:
    """The last word that tells what a file holds counts, since a place may be called Green Lake."""
    words = _in_words(path)
    found = max(BAND.finditer(words), key=re.Match.start, default=None)
    return None if found is None or ELEVATION.search(words, found.end()) else found
