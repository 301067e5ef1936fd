"""The files and folders that cameras, photogrammetry programs and satellite archives hand over."""

import re
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import NamedTuple

from egeria_al.imagery.bands import IGNORED, satellite_names
from egeria_al.imagery.file_names import band_in_name, by_product, natural_order

RASTERS = (".tif", ".tiff", ".jp2")
DEEPEST = 5  # folders from a finished file up to the one that its maker wrote
PIXEL_SIZE = re.compile(r"_\d\dm$")


class Layout(NamedTuple):
    """Patterns without a suffix. The first of the imagery that matches anything is taken."""

    maker: str
    bands: tuple[str, ...] = ()  # a file for each
    mosaics: tuple[str, ...] = ()
    surfaces: tuple[str, ...] = ()
    sign: str = ""  # what else must be there, if the names are common ones


class Delivery(NamedTuple):
    maker: str
    imagery: list[Path]
    surfaces: list[Path]


def _inside(folders: Sequence[str], names: Sequence[str]) -> tuple[str, ...]:
    return tuple(folder + name for name in names for folder in folders)


# Pix4Dmapper writes each map with and without transparency, and only in tiles if it is told not to merge them.
REFLECTANCE = ("*_transparent_reflectance_*", "*_noalpha_reflectance_*", "*_reflectance_*", "tiles/*_reflectance_*")
MOSAIC = ("*_transparent_mosaic_*", "*_mosaic_*", "tiles/*_mosaic_*")
LAYOUTS = (
    Layout(
        "OpenDroneMap",
        mosaics=_inside(("", "assets/"), ["odm_orthophoto/odm_orthophoto"]),
        surfaces=_inside(("", "assets/"), ["odm_dem/dsm"]),
    ),
    Layout(
        "Pix4Dmapper",
        bands=_inside(("4_index/reflectance/", "reflectance/", "*/4_index/reflectance/"), REFLECTANCE),
        mosaics=_inside(("3_dsm_ortho/2_mosaic/", "2_mosaic/", "*/3_dsm_ortho/2_mosaic/"), MOSAIC),
        surfaces=_inside(("3_dsm_ortho/1_dsm/", "1_dsm/", "*/3_dsm_ortho/1_dsm/"), ["*_dsm"]),
    ),
    Layout("PIX4Dmatic", mosaics=("exports/*orthomosaic*",), surfaces=("exports/*-dsm",)),
    Layout("PIX4Dfields", mosaics=("Orthomosaic*.data",), surfaces=("Surface model*.data",)),
    Layout("DJI Terra", bands=("map/result_*",), mosaics=("map/result",), surfaces=("map/dsm",)),
    Layout("DJI Terra", bands=("result_*",), mosaics=("result",), surfaces=("dsm",), sign="gsddsm.tif"),
    Layout("DJI Terra", mosaics=("lidars/terra_dom/dom*",), surfaces=("lidars/terra_dsm/dsm*",)),
    Layout(
        "Sentinel-2",
        bands=_inside(("GRANULE/*/IMG_DATA/", "*.SAFE/GRANULE/*/IMG_DATA/", "IMG_DATA/"), ["R??m/T*_B*", "T*_B*"]),
    ),
    Layout("Sentinel-2", bands=("R??m/T*_B*",)),
    Layout("Landsat", bands=("L[COTE]0?_L2*_SR_B*", "L[COTE]0?_L1*_[TR][12T]_B*")),
    Layout(
        "Planet",
        mosaics=_inside(("", "PSScene/", "files/", "files/PSScene/*/*/"), ["*_AnalyticMS*_SR*", "*_AnalyticMS*"]),
    ),
    Layout("Maxar", mosaics=("*_PSH/*", "*_MUL/*")),
    Layout("Airbus", mosaics=("IMG_*_PMS*/IMG_*", "IMG_*_MS*/IMG_*")),
)


def find_delivery(folder: Path, bands: Sequence[str] = ()) -> Delivery | None:
    """Band files are preferred to a mosaic in colour, unless the `bands` that are needed are only those."""
    for layout in LAYOUTS:
        if layout.sign and not any(folder.glob(layout.sign)):
            continue
        band_files = _each_band_once(_first_match(folder, layout.bands))
        mosaics = _first_match(folder, layout.mosaics)
        if imagery := (mosaics or band_files) if wants_colour(bands) or len(band_files) < 2 else band_files:
            return Delivery(layout.maker, imagery, _first_match(folder, layout.surfaces))
    return None


def wants_colour(bands: Sequence[str]) -> bool:
    return bool(bands) and set(bands) <= {"red", "green", "blue", "height"}


def delivery_around(path: Path) -> Delivery | None:
    """The one that a file is finished imagery of."""
    for folder in path.parents[:DEEPEST]:
        for bands in ((), ("red",)):
            if (delivery := find_delivery(folder, bands)) and path in delivery.imagery:
                return delivery
    return None


def is_atmospheric(path: Path) -> bool:
    """Whether a satellite's band is one for haze and cloud. Its sharp grey band is no help either."""
    satellite = satellite_names([band_in_name(path)], path, are_files=True)
    return satellite is not None and satellite[0][0].word in (IGNORED, "coastal", "pan", "thermal", "thermal2")


def _first_match(folder: Path, patterns: Sequence[str]) -> list[Path]:
    return next(filter(None, (sorted(_rasters(folder, pattern), key=natural_order) for pattern in patterns)), [])


def _rasters(folder: Path, pattern: str) -> Iterator[Path]:
    for path in folder.glob(f"{pattern}.*"):
        if path.suffix.lower() in RASTERS and not path.name.startswith(".") and not by_product(path):
            yield path


def _each_band_once(paths: list[Path]) -> list[Path]:
    """At its finest pixel size, which sorts first."""
    finest: dict[str, Path] = {}
    for path in paths:
        if band_in_name(path) and not is_atmospheric(path):
            finest.setdefault(PIXEL_SIZE.sub("", path.stem), path)
    return list(finest.values())
