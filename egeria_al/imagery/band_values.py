"""Working out what a band's stored values mean: its scale, offset, no-data value and white level."""

import math
import re
from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import lru_cache
from pathlib import Path
from typing import Any, NamedTuple
from xml.etree import ElementTree

import numpy as np

from egeria_al.core.errors import InputError
from egeria_al.core.names import counted
from egeria_al.core.tiles import Array
from egeria_al.imagery.bands import LIGHT, Range, Role, role_of
from egeria_al.imagery.file_names import band_in_name
from egeria_al.imagery.local_level import LocalLevel
from egeria_al.imagery.options import AUTO, ReadOptions, parse_numbers

METRES = {"ft": 0.3048, "foot": 0.3048, "feet": 0.3048, "us survey foot": 1200 / 3937, "cm": 0.01, "mm": 0.001}
# No ground is this hot in Celsius or in kelvins. Higher values are hundredths of a kelvin, which thermal cameras store.
HOTTEST, CENTIKELVIN = 1000, 0.01
# Real ground can have these values in a single band: 0, or 255 in an 8-bit image.
DARKEST, BRIGHTEST_BYTE = 0, 255

BRIGHT = 99.5  # the percentile of a sample that counts as its brightest value
REFLECTANCE, BYTE, FULL_16_BITS = 1.0, 255.0, 65535.0
# Reflectance can exceed 1, but only glint exceeds the first limit. An image that stays below the second is in some
# other unit.
HIGHEST_REFLECTANCE, LOWEST_REFLECTANCE = 2, 0.02
# Values above `GLINT_FACTOR` times the percentile `GLINT_PERCENTILE` count as glint.
GLINT_FACTOR, GLINT_PERCENTILE = 4, 95
USUAL = (0.5, 99.5)  # the percentiles that bound a band's usual range


class PublishedScale(NamedTuple):
    """The scale and offset that a satellite product defines, with a phrase for the user on where they come from."""

    scale: float
    offset: float
    source: str


LANDSAT = re.compile(r"(L[COTE]0\d_\w+_\d{8}_\d{8}_02(?:_[RT][T12])?)_(SR_|ST_)?B(\d+)", re.IGNORECASE)
LANDSAT_LEVEL_2 = {
    "SR_": PublishedScale(2.75e-5, -0.2, "as Landsat Collection 2 stores reflectance"),
    "ST_": PublishedScale(0.00341802, 149.0, "as Landsat Collection 2 stores temperature"),
}
PLANET = re.compile(r"_AnalyticMS(_8b)?_SR(_|$)", re.IGNORECASE)
PLANET_REFLECTANCE = PublishedScale(1e-4, 0.0, "as Planet stores surface reflectance")
# Planet's and Maxar's files of four bands have them in the order of their wavelengths.
BLUE_FIRST = re.compile(r"_Analytic(MS)?(_|$)|-[MS][123][ABD]S[-_]", re.IGNORECASE)
SENTINEL_FILES = ("MTD_MSIL2A.xml", "MTD_MSIL1C.xml")
SENTINEL_DEPTH = 5  # the most folder levels between a band's file and its product's metadata
SENTINEL_BANDS = ["B01", "B02", "B03", "B04", "B05", "B06", "B07", "B08", "B8A", "B09", "B10", "B11", "B12"]
# Since January 2022, ESA adds 1000 to the counts, in reprocessed scenes too, and some archives take it off again. So
# without the metadata only the values can tell: no scene is as bright as this in its darkest band and place.
SENTINEL_USUAL = PublishedScale(1e-4, 0.0, "as Sentinel-2 stores reflectance")
SENTINEL_ADDED, SENTINEL_DARKEST = 1000, 800
FILL = 0.0  # the no-data value of Landsat, Sentinel-2 and Planet products


def published_scale(path: Path) -> PublishedScale | None:
    """Return the scale and offset of a Landsat, Planet or Sentinel-2 file, which is recognised by its name.

    Return None for any other file, or if the product's metadata file is needed and missing.
    """
    if landsat := LANDSAT.search(path.stem):
        _, kind, band = landsat.groups()
        if kind:
            return LANDSAT_LEVEL_2[kind.upper()]
        return next((_read_landsat_scale(file, band) for file in product_metadata(path)), None)
    if PLANET.search(path.stem):
        return PLANET_REFLECTANCE
    for file in product_metadata(path):
        scale, offsets = _read_sentinel_scale(file, file.stat().st_mtime_ns)
        number = SENTINEL_BANDS.index(band_in_name(path).upper())
        return PublishedScale(scale, offsets.get(number, 0) * scale, f"from {file.name}")
    return None


def product_metadata(path: Path) -> list[Path]:
    """Return a list with the file that states the scale of a Landsat or Sentinel-2 band, or an empty list."""
    files = []
    if landsat := LANDSAT.search(path.stem):
        files = [path.with_name(f"{landsat[1]}_MTL.txt")]
    elif band_in_name(path).upper() in SENTINEL_BANDS:
        files = [folder / name for folder in path.absolute().parents[:SENTINEL_DEPTH] for name in SENTINEL_FILES]
    return list(filter(Path.is_file, files))[:1]


def _read_landsat_scale(file: Path, band: str) -> PublishedScale | None:
    """Read a band's reflectance scale and offset from a Landsat MTL file. Return None if they are not there."""
    text = file.read_text("ascii", "replace")
    scale, offset = (re.search(rf"REFLECTANCE_{key}_BAND_{band} = ([-+.\dE]+)", text) for key in ("MULT", "ADD"))
    return PublishedScale(float(scale[1]), float(offset[1]), f"from {file.name}") if scale and offset else None


@lru_cache(maxsize=4)
def _read_sentinel_scale(file: Path, mtime: int) -> tuple[float, dict[int, float]]:
    """Read a Sentinel-2 metadata file. Return the scale, and the offset in stored counts for each band index.

    Products before baseline 04.00 list no offsets. `written` is the file's modification time, and only keys the cache.
    """
    try:
        root = ElementTree.parse(file).getroot()
        (counts,) = (*root.iter("BOA_QUANTIFICATION_VALUE"), *root.iter("QUANTIFICATION_VALUE"))
        added = (*root.iter("BOA_ADD_OFFSET"), *root.iter("RADIO_ADD_OFFSET"))
        return 1 / float(counts.text or ""), {int(node.attrib["band_id"]): float(node.text or "") for node in added}
    except (ElementTree.ParseError, ValueError, KeyError, ZeroDivisionError) as error:
        raise InputError(f"{file}: does not state the scale of the bands. Download it again.") from error


@dataclass(frozen=True)
class Encoding:
    """How one band is stored. Its true value is the stored one times `scale`, plus `offset`."""

    part: int = 0  # the band's file: 0 for the image's own, or n for `Image.parts[n - 1]`
    scale: float = 1.0
    offset: float = 0.0
    nodata: float | None = None  # this value in this band alone marks a pixel as missing
    local_level: LocalLevel | None = None  # the local level, which is subtracted from the true value

    @property
    def is_scaled(self) -> bool:
        return (self.scale, self.offset) != (1, 0)

    def to_json(self) -> dict[str, Any]:
        around = self.local_level and self.local_level.to_json()
        return {"part": self.part, "scale": self.scale, "offset": self.offset, "nodata": self.nodata, "around": around}

    @classmethod
    def from_json(cls, stored: dict[str, Any]) -> "Encoding":
        around = stored["around"] and LocalLevel(**stored["around"])
        return cls(stored["part"], stored["scale"], stored["offset"], stored["nodata"], around)


class StoredBand(NamedTuple):
    """One band of an image, with the open file that holds it."""

    name: str
    path: Path
    dataset: Any
    number: int  # the band's number in its file, from 1
    part: int
    place: int  # its index among the bands of all the files, not counting alpha bands
    usual: PublishedScale | None = None  # its satellite's scale, for when neither the file nor its product states one

    @property
    def dtype(self) -> str:
        return str(self.dataset.dtypes[self.number - 1])


def storage_key(band: StoredBand) -> str:
    """Return a short text with a band's data type, scale and offset, by which files of one kind are recognised."""
    scale, offset, _ = _file_scale(band)
    return f"{band.dtype} {scale:g} {offset:g}"


def encodings_of(bands: Sequence[StoredBand], count: int, options: ReadOptions) -> tuple[list[Encoding], list[str]]:
    """Return each band's `Encoding`, with its scale and offset, and remarks for the user on those that are scaled.

    The options override what the files state. `count` is the number of all bands but alpha, whether used or not.
    """
    is_mixed = len({band.dtype for band in bands if role_of(band.name) in LIGHT}) > 1
    encodings = []
    names_by_scaling: dict[str, list[str]] = {}
    for band in bands:
        scale, offset, source = (1.0, 0.0, "") if options.as_stored else _file_scale(band)
        if is_mixed and not source and role_of(band.name) in LIGHT and "int" in band.dtype:
            scale, source = 1 / np.iinfo(band.dtype).max, "to go with files of another number type"
        given = [
            _option_for_band(name, text, band, count)
            for name, text in (("scale", options.scale), ("offset", options.offset))
        ]
        if given != [None, None]:
            scale, offset = (old if new is None else new for old, new in zip((scale, offset), given, strict=True))
            source = "as was set with `scale=` or `offset=`"
        encodings.append(Encoding(band.part, float(scale), float(offset)))
        if encodings[-1].is_scaled:
            names_by_scaling.setdefault(f"scale {scale:g} and offset {offset:g}, {source}", []).append(band.name)
    everything = [band.name for band in bands]
    remarks = [
        f"{'values' if names == everything else ','.join(names)} read with {how}"
        for how, names in names_by_scaling.items()
    ]
    return encodings, remarks


def scale_to_kelvins(encoding: Encoding, typical: float) -> Encoding:
    """Return a thermal band's encoding, scaled to kelvins if its `typical` value shows it to be in centikelvins.

    Celsius is left as it is, because only differences in temperature are used.
    """
    return replace(encoding, scale=CENTIKELVIN) if typical > HOTTEST and not encoding.is_scaled else encoding


def sentinel_offset(samples: Sequence[Array]) -> float:
    """Return the offset of Sentinel-2 reflectance, judged by samples of its counts that are shaped (bands, pixels)."""
    darkest = (np.percentile(counts[counts > 0], USUAL[0]) for counts in np.hstack(samples) if (counts > 0).any())
    return -SENTINEL_ADDED * SENTINEL_USUAL.scale if min(darkest, default=0) >= SENTINEL_DARKEST else 0.0


def nodata_of(bands: Sequence[StoredBand], count: int, options: ReadOptions) -> list[float | None]:
    """Return each band's no-data value, or None for a band without one.

    The options override what the files state. NaN always means no data, and is not listed.
    """
    values = []
    for band in bands:
        value = band.dataset.nodatavals[band.number - 1]
        if (
            value is None
            and not options.as_stored
            and "int" in band.dtype
            and (published_scale(band.path) or band.usual)
        ):
            value = FILL
        if options.nodata == "none":
            value = None
        elif options.nodata not in (None, AUTO):
            given = _option_for_band("nodata", options.nodata, band, count, for_all=options.as_stored)
            value = value if given is None else given
        values.append(float(value) if value is not None and math.isfinite(value) else None)
    return values


def shared_nodata(values: Sequence[float | None], dtype: str, encoding: Encoding) -> float | None:
    """Return the no-data value that marks a pixel as missing only if all bands of light have it.

    This applies if the bands share a value that dark water or glint can have in a single band, or if there is only one
    band. Otherwise return None, and each band's own value is enough to mark a pixel.
    """
    value = values[0]
    could_be_ground = (value == DARKEST and encoding.offset >= 0) or (value == BRIGHTEST_BYTE and dtype == "uint8")
    return value if len(set(values)) == 1 and (could_be_ground or len(values) == 1) else None


def _option_for_band(name: str, text: str | None, band: StoredBand, count: int, for_all: bool = False) -> float | None:
    """Return the number that the option `name` gives for a band, or None if it gives none.

    `text` holds one number, or one for each of the `count` bands. A single number does not apply to a height or thermal
    band, unless that is the only band or `for_all` is true.
    """
    given = parse_numbers(name, text)
    if len(given) == 1:
        is_meant = for_all or count == 1 or role_of(band.name) not in (Role.HEIGHT, Role.THERMAL)
        return given[0] if is_meant else None
    if given and len(given) != count:
        raise InputError(
            f"{band.path}: has {counted(count, 'band')} besides alpha, but `{name}={text!r}` gives {len(given)} "
            "numbers. Give one for all, or one for each, with a point before any decimals."
        )
    return given[band.place] if given else None


def _file_scale(band: StoredBand) -> tuple[float, float, str]:
    """Return the scale and offset that a band's file states, and a phrase on where they come from.

    They are 1, 0 and an empty phrase if the file states none. For heights, they include the conversion to metres.
    """
    dataset, index = band.dataset, band.number - 1
    scale, offset, source = dataset.scales[index], dataset.offsets[index], "from its tags"
    if (scale, offset) == (1, 0):
        scale, offset, source = _scale_from_other_tags(band) or _product_scale(band) or (1.0, 0.0, "")
    if not (math.isfinite(scale) and math.isfinite(offset) and scale):
        raise InputError(f"{band.path}: its scale tag is {scale:g}. Correct it with `rio edit-info` or gdal_edit.")
    if role_of(band.name) == Role.HEIGHT:
        # Heights without a unit of their own are in the unit of the coordinate system.
        unit = (dataset.units[index] or (dataset.crs.linear_units if dataset.crs else "")).casefold()
        if unit in METRES:
            return scale * METRES[unit], offset * METRES[unit], f"from {unit} to metres"
    return scale, offset, source


def _scale_from_other_tags(band: StoredBand) -> tuple[float, float, str] | None:
    """Read a band's scale and offset from ENVI's or netCDF's tags, with a phrase on their source; or return None."""
    tags = band.dataset.tags() | band.dataset.tags(ns="ENVI") | band.dataset.tags(band.number)
    try:
        if "reflectance_scale_factor" in tags:
            return 1 / float(tags["reflectance_scale_factor"]), 0.0, "from its header"
        if "int" in band.dtype and ("scale_factor" in tags or "add_offset" in tags):
            return float(tags.get("scale_factor", 1)), float(tags.get("add_offset", 0)), "from its tags"
    except (ValueError, ZeroDivisionError):
        raise InputError(f"{band.path}: its scale tag is no number. Correct or remove it.") from None
    return None


def _product_scale(band: StoredBand) -> tuple[float, float, str] | None:
    """Return a band's `published_scale` if its data type shows that it still holds the product's counts, or None.

    A file that was converted to floats or to an 8-bit picture may keep its name, but the scale no longer applies.
    """
    stated = (published_scale(band.path) or band.usual) if "int" in band.dtype else None
    return stated if stated and (band.dtype != "uint8" or stated.source.endswith("_MTL.txt")) else None


def white_level(samples: Sequence[Array], is_float: bool) -> float:
    """Estimate the value that stands for full brightness, from samples of an image's bands of light.

    It is 1 for reflectance. Otherwise it is 255 times a power of two, so that 8-bit data that was shifted into more
    bits reads the same, or 65535 for data that fills 16 bits. Floats too small to be reflectance get a power of two.
    """
    levels = [abs(sample.astype(np.float32)).ravel() for sample in samples]
    levels = [values[values != FULL_16_BITS] for values in levels]  # may be a white fill around 12-bit data
    bright = max((float(np.percentile(values, BRIGHT)) for values in levels if values.size), default=0.0)
    if bright:
        pooled = np.concatenate(levels)
        most = float(np.percentile(pooled[pooled > 0], GLINT_PERCENTILE))
        bright = most if is_float and most <= HIGHEST_REFLECTANCE < bright else min(bright, GLINT_FACTOR * most)
        if is_float and bright < LOWEST_REFLECTANCE:
            return float(2 ** math.ceil(math.log2(bright) + 1))
    if is_float and bright <= HIGHEST_REFLECTANCE:
        return REFLECTANCE
    white = BYTE * 2 ** max(math.ceil(math.log2(max(bright, 1) / (BYTE + 1))), 0)
    return FULL_16_BITS if white == BYTE * (BYTE + 1) else float(white)


def usual_range(values: Array) -> Range:
    """Return the 0.5th and 99.5th percentiles of a band's values. If they are equal, the upper one is raised."""
    low, high = map(float, np.percentile(values, USUAL) if values.size else (0, 1))
    return low, high if high > low else low + max(abs(low), 1)
