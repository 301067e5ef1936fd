"""Finding the finished imagery in a delivery: the output folder of a photogrammetry program or a satellite archive."""

import re
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import NamedTuple

from egeria_al.imagery.bands import IGNORED, satellite_names
from egeria_al.imagery.file_names import band_in_name, by_product, natural_order

RASTERS = (".tif", ".tiff", ".jp2")
DEEPEST = 5  # the most folder levels between an image file and the top folder of its delivery
PIXEL_SIZE = re.compile(r"_\d\dm$")


class Layout(NamedTuple):
    """Where one program or archive puts its files, as glob patterns without a suffix.

    In each list of patterns, the first that matches any file is used.
    """

    maker: str
    bands: tuple[str, ...] = ()  # patterns of imagery with one file for each band
    mosaics: tuple[str, ...] = ()
    surfaces: tuple[str, ...] = ()
    sign: str = ""  # a file that must also exist, for a layout whose other names are common ones


class Delivery(NamedTuple):
    """The finished imagery and the surface models in an output folder, and the name of what wrote them."""

    maker: str
    imagery: list[Path]
    surfaces: list[Path]


def _patterns_in(folders: Sequence[str], names: Sequence[str]) -> tuple[str, ...]:
    """Return the pattern for each name in each folder."""
    return tuple(folder + name for name in names for folder in folders)


# Pix4Dmapper writes each map with and without transparency, and only in tiles if it is told not to merge them.
REFLECTANCE = ("*_transparent_reflectance_*", "*_noalpha_reflectance_*", "*_reflectance_*", "tiles/*_reflectance_*")
MOSAIC = ("*_transparent_mosaic_*", "*_mosaic_*", "tiles/*_mosaic_*")
LAYOUTS = (
    Layout(
        "OpenDroneMap",
        mosaics=_patterns_in(("", "assets/"), ["odm_orthophoto/odm_orthophoto"]),
        surfaces=_patterns_in(("", "assets/"), ["odm_dem/dsm"]),
    ),
    Layout(
        "Pix4Dmapper",
        bands=_patterns_in(("4_index/reflectance/", "reflectance/", "*/4_index/reflectance/"), REFLECTANCE),
        mosaics=_patterns_in(("3_dsm_ortho/2_mosaic/", "2_mosaic/", "*/3_dsm_ortho/2_mosaic/"), MOSAIC),
        surfaces=_patterns_in(("3_dsm_ortho/1_dsm/", "1_dsm/", "*/3_dsm_ortho/1_dsm/"), ["*_dsm"]),
    ),
    Layout("PIX4Dmatic", mosaics=("exports/*orthomosaic*",), surfaces=("exports/*-dsm",)),
    Layout("PIX4Dfields", mosaics=("Orthomosaic*.data",), surfaces=("Surface model*.data",)),
    Layout("DJI Terra", bands=("map/result_*",), mosaics=("map/result",), surfaces=("map/dsm",)),
    Layout("DJI Terra", bands=("result_*",), mosaics=("result",), surfaces=("dsm",), sign="gsddsm.tif"),
    Layout("DJI Terra", mosaics=("lidars/terra_dom/dom*",), surfaces=("lidars/terra_dsm/dsm*",)),
    Layout(
        "Sentinel-2",
        bands=_patterns_in(("GRANULE/*/IMG_DATA/", "*.SAFE/GRANULE/*/IMG_DATA/", "IMG_DATA/"), ["R??m/T*_B*", "T*_B*"]),
    ),
    Layout("Sentinel-2", bands=("R??m/T*_B*",)),
    Layout("Landsat", bands=("L[COTE]0?_L2*_SR_B*", "L[COTE]0?_L1*_[TR][12T]_B*")),
    Layout(
        "Planet",
        mosaics=_patterns_in(("", "PSScene/", "files/", "files/PSScene/*/*/"), ["*_AnalyticMS*_SR*", "*_AnalyticMS*"]),
    ),
    Layout("Maxar", mosaics=("*_PSH/*", "*_MUL/*")),
    Layout("Airbus", mosaics=("IMG_*_PMS*/IMG_*", "IMG_*_MS*/IMG_*")),
)


def find_delivery(folder: Path, bands: Sequence[str] = ()) -> Delivery | None:
    """Recognise a folder as the output of a known program or archive, and return its files; or return None.

    Band files are preferred to a colour mosaic, unless the needed `bands` are only red, green, blue and height.
    """
    for layout in LAYOUTS:
        if layout.sign and not any(folder.glob(layout.sign)):
            continue
        band_files = _each_band_once(_first_match(folder, layout.bands))
        mosaics = _first_match(folder, layout.mosaics)
        if imagery := (mosaics or band_files) if needs_only_colour(bands) or len(band_files) < 2 else band_files:
            return Delivery(layout.maker, imagery, _first_match(folder, layout.surfaces))
    return None


def needs_only_colour(bands: Sequence[str]) -> bool:
    """Tell whether the needed bands are known, and are all among red, green, blue and height."""
    return bool(bands) and set(bands) <= {"red", "green", "blue", "height"}


def delivery_containing(path: Path) -> Delivery | None:
    """Return the delivery whose finished imagery includes this file, or None. Its parent folders are searched."""
    for folder in path.parents[:DEEPEST]:
        for bands in ((), ("red",)):
            if (delivery := find_delivery(folder, bands)) and path in delivery.imagery:
                return delivery
    return None


def is_unused_satellite_band(path: Path) -> bool:
    """Tell whether a file's name shows it to be a satellite band that is of no use for mapping.

    These are the bands for haze and cloud, and the coastal, panchromatic and thermal bands.
    """
    satellite = satellite_names([band_in_name(path)], path, are_files=True)
    return satellite is not None and satellite[0][0].word in (IGNORED, "coastal", "pan", "thermal", "thermal2")


def _first_match(folder: Path, patterns: Sequence[str]) -> list[Path]:
    """Return the rasters that match the first pattern that matches any, in natural order."""
    return next(filter(None, (sorted(_rasters(folder, pattern), key=natural_order) for pattern in patterns)), [])


def _rasters(folder: Path, pattern: str) -> Iterator[Path]:
    """Yield the raster files that match a pattern, without hidden files and by-products."""
    for path in folder.glob(f"{pattern}.*"):
        if path.suffix.lower() in RASTERS and not path.name.startswith(".") and not by_product(path):
            yield path


def _each_band_once(paths: list[Path]) -> list[Path]:
    """Keep one file for each useful band: the one with the finest pixels, which comes first in the sorted `paths`."""
    finest: dict[str, Path] = {}
    for path in paths:
        if band_in_name(path) and not is_unused_satellite_band(path):
            finest.setdefault(PIXEL_SIZE.sub("", path.stem), path)
    return list(finest.values())
