"""What a band's stored values mean: its scale, offset, no-data value and white level."""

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
from egeria_al.core.tiles import Array
from egeria_al.imagery.bands import LIGHT, Range, Role, role_of
from egeria_al.imagery.file_names import band_in_name
from egeria_al.imagery.local_level import LocalLevel
from egeria_al.imagery.options import AUTO, ReadOptions, parse_numbers

METRES = {"ft": 0.3048, "foot": 0.3048, "feet": 0.3048, "us survey foot": 1200 / 3937, "cm": 0.01, "mm": 0.001}
# No ground is this hot in Celsius or in kelvins. Thermal cameras count in hundredths of a kelvin.
HOTTEST, CENTIKELVIN = 1000, 0.01
# A single band of real ground can be this dark, or in eight bits this bright.
DARKEST, BRIGHTEST_BYTE = 0, 255


BRIGHT = 99.5  # percentile
REFLECTANCE, BYTE, FULL_16_BITS = 1.0, 255.0, 65535.0
# Reflectance can pass 1, but outside glint not this far. A flight that stays below the other is in some other unit.
HIGHEST_REFLECTANCE, LOWEST_REFLECTANCE = 2, 0.02
# Glint is what lies above this multiple of this percentile.
GLINT_FACTOR, GLINT_PERCENTILE = 4, 95
USUAL = (0.5, 99.5)  # percentiles


class PublishedScale(NamedTuple):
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
SENTINEL_DEPTH = 5  # folders from a band's file up to its product's
SENTINEL_BANDS = ["B01", "B02", "B03", "B04", "B05", "B06", "B07", "B08", "B8A", "B09", "B10", "B11", "B12"]
FILL = 0.0  # of all three archives


def published_scale(path: Path) -> PublishedScale | None:
    if landsat := LANDSAT.search(path.stem):
        product, kind, band = landsat.groups()
        return LANDSAT_LEVEL_2[kind.upper()] if kind else _landsat_level_1(path.with_name(f"{product}_MTL.txt"), band)
    if PLANET.search(path.stem):
        return PLANET_REFLECTANCE
    if (band := band_in_name(path).upper()) in SENTINEL_BANDS:
        for folder in path.absolute().parents[:SENTINEL_DEPTH]:
            if file := next(filter(Path.is_file, (folder / name for name in SENTINEL_FILES)), None):
                scale, offsets = _sentinel(file, file.stat().st_mtime_ns)
                return PublishedScale(scale, offsets.get(SENTINEL_BANDS.index(band), 0) * scale, f"from {file.name}")
    return None


def _landsat_level_1(file: Path, band: str) -> PublishedScale | None:
    text = file.read_text("ascii", "replace") if file.is_file() else ""
    scale, offset = (re.search(rf"REFLECTANCE_{key}_BAND_{band} = ([-+.\dE]+)", text) for key in ("MULT", "ADD"))
    return PublishedScale(float(scale[1]), float(offset[1]), f"from {file.name}") if scale and offset else None


@lru_cache(maxsize=4)
def _sentinel(file: Path, written: int) -> tuple[float, dict[int, float]]:
    """The scale, and the counts to add to each band. Products before baseline 04.00 list none."""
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

    part: int = 0  # 0 for the image's own file, else one more than a place in its parts
    scale: float = 1.0
    offset: float = 0.0
    nodata: float | None = None  # which by itself marks a pixel as missing
    surroundings: LocalLevel | None = None  # taken off the true value

    @property
    def is_scaled(self) -> bool:
        return (self.scale, self.offset) != (1, 0)

    def to_json(self) -> dict[str, Any]:
        around = self.surroundings and self.surroundings.to_json()
        return {"part": self.part, "scale": self.scale, "offset": self.offset, "nodata": self.nodata, "around": around}

    @classmethod
    def from_json(cls, stored: dict[str, Any]) -> "Encoding":
        around = stored["around"] and LocalLevel(**stored["around"])
        return cls(stored["part"], stored["scale"], stored["offset"], stored["nodata"], around)


class StoredBand(NamedTuple):
    name: str
    path: Path
    dataset: Any
    number: int  # in its file, from 1
    part: int
    place: int  # among the bands of all the files, without their alpha

    @property
    def dtype(self) -> str:
        return str(self.dataset.dtypes[self.number - 1])


def storage_of(band: StoredBand) -> str:
    """What a file says of its values, in short."""
    scale, offset, _ = _own_units(band)
    return f"{band.dtype} {scale:g} {offset:g}"


def encodings_of(bands: Sequence[StoredBand], count: int, options: ReadOptions) -> tuple[list[Encoding], list[str]]:
    """Each band's scale and offset, and remarks on them. `count` is that of all bands, used or not."""
    is_mixed = len({band.dtype for band in bands if role_of(band.name) in LIGHT}) > 1
    encodings = []
    said: dict[str, list[str]] = {}
    for band in bands:
        scale, offset, source = (1.0, 0.0, "") if options.as_stored else _own_units(band)
        if is_mixed and not source and role_of(band.name) in LIGHT and "int" in band.dtype:
            scale, source = 1 / np.iinfo(band.dtype).max, "to go with files of another number type"
        given = [
            _given(name, text, band, count) for name, text in (("scale", options.scale), ("offset", options.offset))
        ]
        if given != [None, None]:
            scale, offset = (old if new is None else new for old, new in zip((scale, offset), given, strict=True))
            source = "as was set with `scale=` or `offset=`"
        encodings.append(Encoding(band.part, float(scale), float(offset)))
        if encodings[-1].is_scaled:
            said.setdefault(f"scale {scale:g} and offset {offset:g}, {source}", []).append(band.name)
    everything = [band.name for band in bands]
    remarks = [f"{'values' if names == everything else ','.join(names)} read with {how}" for how, names in said.items()]
    return encodings, remarks


def in_kelvins(encoding: Encoding, typical: float) -> Encoding:
    """For a thermal band, given a typical true value. Only differences count, so Celsius is as good."""
    return replace(encoding, scale=CENTIKELVIN) if typical > HOTTEST and not encoding.is_scaled else encoding


def nodata_of(bands: Sequence[StoredBand], count: int, options: ReadOptions) -> list[float | None]:
    """Each band's no-data value. NaN always is one, and is not listed."""
    values = []
    for band in bands:
        value = band.dataset.nodatavals[band.number - 1]
        if value is None and not options.as_stored and "int" in band.dtype and published_scale(band.path):
            value = FILL
        if options.nodata == "none":
            value = None
        elif options.nodata not in (None, AUTO):
            given = _given("nodata", options.nodata, band, count, for_all=options.as_stored)
            value = value if given is None else given
        values.append(float(value) if value is not None and math.isfinite(value) else None)
    return values


def shared_nodata(values: Sequence[float | None], dtype: str, encoding: Encoding) -> float | None:
    """The value that must be in all bands of light to count, since dark water or glint can have it in one."""
    value = values[0]
    could_be_ground = (value == DARKEST and encoding.offset >= 0) or (value == BRIGHTEST_BYTE and dtype == "uint8")
    return value if len(set(values)) == 1 and (could_be_ground or len(values) == 1) else None


def _given(name: str, text: str | None, band: StoredBand, count: int, for_all: bool = False) -> float | None:
    """One number is meant for the picture, and not for heights or temperatures beside it."""
    given = parse_numbers(name, text)
    if len(given) == 1:
        is_meant = for_all or count == 1 or role_of(band.name) not in (Role.HEIGHT, Role.THERMAL)
        return given[0] if is_meant else None
    if given and len(given) != count:
        raise InputError(
            f"{band.path}: has {count} bands besides alpha, but `{name}={text!r}` gives {len(given)} numbers. "
            "Give one for all, or one for each, with a point before any decimals."
        )
    return given[band.place] if given else None


def _own_units(band: StoredBand) -> tuple[float, float, str]:
    """Scale and offset, and where they come from; nowhere if none is stated."""
    dataset, index = band.dataset, band.number - 1
    scale, offset, source = dataset.scales[index], dataset.offsets[index], "from its tags"
    if (scale, offset) == (1, 0):
        scale, offset, source = _in_other_tags(band) or _stated(band) or (1.0, 0.0, "")
    if not (math.isfinite(scale) and math.isfinite(offset) and scale):
        raise InputError(f"{band.path}: its scale tag is {scale:g}. Correct it with `rio edit-info` or gdal_edit.")
    if role_of(band.name) == Role.HEIGHT:
        # Heights without a unit of their own are in that of the map.
        unit = (dataset.units[index] or (dataset.crs.linear_units if dataset.crs else "")).casefold()
        if unit in METRES:
            return scale * METRES[unit], offset * METRES[unit], f"from {unit} to metres"
    return scale, offset, source


def _in_other_tags(band: StoredBand) -> tuple[float, float, str] | None:
    """As netCDF's conventions and ENVI state them."""
    tags = band.dataset.tags() | band.dataset.tags(ns="ENVI") | band.dataset.tags(band.number)
    try:
        if "reflectance_scale_factor" in tags:
            return 1 / float(tags["reflectance_scale_factor"]), 0.0, "from its header"
        if "int" in band.dtype and ("scale_factor" in tags or "add_offset" in tags):
            return float(tags.get("scale_factor", 1)), float(tags.get("add_offset", 0)), "from its tags"
    except (ValueError, ZeroDivisionError):
        raise InputError(f"{band.path}: its scale tag is no number. Correct or remove it.") from None
    return None


def _stated(band: StoredBand) -> tuple[float, float, str] | None:
    """A file that was converted to floats, or to a picture, may keep its name but no longer has the maker's counts."""
    stated = published_scale(band.path) if "int" in band.dtype else None
    return stated if stated and (band.dtype != "uint8" or stated.source.endswith("_MTL.txt")) else None


def white_level(samples: Sequence[Array], is_float: bool) -> float:
    """255 times a power of two, so that 8-bit data shifted into more bits reads the same; 1 for reflectance."""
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
    low, high = map(float, np.percentile(values, USUAL) if values.size else (0, 1))
    return low, high if high > low else low + max(abs(low), 1)
