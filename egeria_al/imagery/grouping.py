"""Grouping files into images. An image may have a file for each band, or be a mosaic with its surface model."""

import re
from collections import defaultdict
from collections.abc import Collection, Sequence
from difflib import SequenceMatcher
from enum import Enum, auto
from functools import lru_cache
from pathlib import Path
from typing import NamedTuple

import numpy as np

from egeria_al.core.errors import EgeriaError, InputError, warn
from egeria_al.core.tiles import Window
from egeria_al.geo.georeference import Georeference
from egeria_al.imagery.band_order import camera_band
from egeria_al.imagery.bands import TRUE_COLOUR, parse_name, wavelength_series
from egeria_al.imagery.file_names import (
    BAND_LIST,
    TERRAIN,
    band_in_name,
    bands_in_name,
    dates_in_name,
    is_named_as_heights,
    name_without_band,
    natural_order,
)
from egeria_al.imagery.georeferencing import LEAST_COVERED, covered_share, read_georeference
from egeria_al.imagery.reader import MAP_TAG, open_raster

Files = tuple[Path, ...]  # in the order in which `bands=` names them
# Only these words mark an 8-bit file as an elevation model, since a grey picture may be of Citrus Heights.
ELEVATION_MODEL = re.compile(r"dsm|dtm|dem|chm|elevation", re.IGNORECASE)


class Kind(Enum):
    """What a raster file holds, as far as its header and its name show."""

    COLOUR = auto()
    GREY = auto()
    MEASURE = auto()  # one band of floats or signed numbers
    ELEVATION = auto()
    MAP = auto()  # a map that this package wrote
    UNREADABLE = auto()


class _Summary(NamedTuple):
    """The facts from a file's header that are needed to group it."""

    kind: Kind
    grid: Georeference = Georeference()
    bounds: Window = Window(0, 0, 1, 1)
    band: str = ""  # the band that a single-band file says that it holds


def kind_of(path: Path) -> Kind:
    """Return what a raster file holds. A JPEG file is taken to be in colour without being opened."""
    return Kind.COLOUR if path.suffix.lower() in (".jpg", ".jpeg") else _summary(path).kind


def is_one_band(path: Path) -> bool:
    """Tell whether a file holds a single band that is not elevation. It may also have an alpha band."""
    return kind_of(path) in (Kind.GREY, Kind.MEASURE)


def group_into_images(paths: list[Path], named: Collection[Path], expects_bands: bool) -> dict[Path, Files]:
    """Group files into images. Return each image's main file with all its files, in the order of `paths`.

    `named` are the files that the user named one by one. With `expects_bands`, those can form one image whatever their
    names are.
    """
    sets = band_sets(paths, named if expects_bands else ()) + colour_sets(paths)
    stacked = {file for files in sets for file in files}
    sets += [(path,) for path in paths if path not in stacked and kind_of(path) != Kind.ELEVATION]
    images = {primary_file(files): files for files in sets}
    mosaics = [path for path in images if kind_of(path) == Kind.COLOUR]
    # Attach an extra band, such as near infrared or thermal, to the colour mosaics that it covers.
    for path, files in list(images.items()):
        is_band = is_one_band(path) and all(map(_band_of, files)) and not holds_colour(files)
        if is_band and (hosts := _images_covered_by(path, mosaics)):
            images |= {host: (*images[host], *files) for host in hosts}
            del images[path]
    surfaces = [path for path in paths if kind_of(path) == Kind.ELEVATION]
    images = with_surfaces(images, surfaces)
    used = {file for files in images.values() for file in files}
    for surface in (surface for surface in surfaces if surface not in used):
        if images and not _images_covered_by(surface, list(images)):
            if any(kind_of(path) == Kind.COLOUR or len(files) > 1 for path, files in images.items()):
                raise InputError(f"{surface}: lies on none of the images. Check its georeferencing, or leave it out.")
            images[surface] = (surface,)
        elif all(kind_of(path) == Kind.ELEVATION for path in images):
            images[surface] = (surface,)
        else:
            warn(f"{surface}: is left out, as a mosaic takes one surface model. Merge tiles first, with `rio merge`.")
    order = {path: place for place, path in enumerate(paths)}
    return dict(sorted(images.items(), key=lambda image: order[image[0]]))


def band_sets(paths: Sequence[Path], named: Collection[Path]) -> list[Files]:
    """Find the sets of single-band files that each make one image.

    Files belong together if their names differ only in the band, or else if they have the same extent. `named` are
    files that may be grouped by extent whatever their names and folders are.
    """
    by_name = defaultdict(list)
    rest = []
    series = wavelength_sets(paths)
    in_series = {file for files in series for file in files}
    for path in (path for path in paths if is_one_band(path) and path not in in_series):
        if (common := name_without_band(path)) is not None:
            by_name[_product_folder(path), common.casefold()].append(path)
        elif _summary(path).band and _summary(path).grid.transform is None:
            by_name[path.parent, path.stem[:-1]].append(path)  # a camera that counts the bands in the last digit
        else:
            rest.append(path)
    sets = [*series, *(files for files in by_name.values() if len(files) > 1 and not _are_plots(files))]
    rest += [files[0] for files in by_name.values() if len(files) == 1]
    by_place = defaultdict(list)
    for path in sorted(rest, key=paths.index):
        if _summary(path).grid.transform is not None:
            pattern = "" if path in named or _summary(path).band else re.sub(r"(?<!\d)\d{1,3}(?!\d)", "0", path.stem)
            by_place[path in named or path.parent, pattern, _extent_key(path)].append(path)
    sets += [files for files in by_place.values() if len(files) > 1 and not _are_flights(files)]
    return [tuple(files if set(files) <= set(named) else sorted(files, key=natural_order)) for files in sets]


def wavelength_sets(paths: Sequence[Path]) -> list[list[Path]]:
    """Find the sets of single-band files of one extent whose names differ only in a wavelength, the best first."""
    by_place = defaultdict(list)
    for path in paths:
        if is_one_band(path) and _summary(path).grid.transform and name_without_band(path) is None:
            by_place[path.parent, _extent_key(path)].append(path)
    return [
        [files[index] for index in series]
        for files in by_place.values()
        for series in wavelength_series([file.stem for file in files])
    ]


def colour_sets(paths: Sequence[Path]) -> list[Files]:
    """Find each true colour file that has its further bands in files of the same name, as _RGB_ and _NED_ are."""
    by_name = defaultdict(list)
    for path in paths:
        if len(bands_in_name(path)) == len(TRUE_COLOUR) and kind_of(path) == Kind.COLOUR:
            by_name[path.parent, BAND_LIST.sub("", path.name)].append(path)
    sets = (sorted(files, key=lambda file: bands_in_name(file) != TRUE_COLOUR) for files in by_name.values())
    return [
        (first, *others)
        for first, *others in sets
        if others and bands_in_name(first) == TRUE_COLOUR and all(have_same_extent(first, file) for file in others)
    ]


def has_known_band(path: Path) -> bool:
    """Tell whether a single-band file's tags or name say which band it holds."""
    return bool(_summary(path).band or band_in_name(path))


def holds_colour(files: Files) -> bool:
    """Tell whether band files include red, green or blue. A file of unknown band is assumed to be one of those."""
    return any(_band_of(file) in ("", *TRUE_COLOUR) for file in files)


def primary_file(files: Files) -> Path:
    """Return the file that gives an image its path and its grid, which is the one with the finest pixels."""

    def coarseness(path: Path) -> tuple[float, bool, list[str | int]]:
        summary = _summary(path)
        size = summary.grid.resolution(summary.bounds.width, summary.bounds.height) or 1 / summary.bounds.width
        return float(f"{size:.2g}"), bands_in_name(path) != TRUE_COLOUR, natural_order(path)

    return files[0] if len(files) == 1 else min(files, key=coarseness)


def with_surfaces(images: dict[Path, Files], surfaces: Sequence[Path], are_named: bool = True) -> dict[Path, Files]:
    """Add to each image the surface model that covers it, unless it has one already.

    A model of another date, or a terrain model (DTM), is used only if the user named it, which `are_named` says.
    """
    completed = {}
    for path, files in images.items():
        covering = [surface for surface in surfaces if surface != path and _images_covered_by(surface, [path])]
        covering = [surface for surface in covering if are_named or _may_belong_to(surface, path)]
        has_one = any(kind_of(file) == Kind.ELEVATION for file in files)
        completed[path] = (*files, _best_surface(path, covering)) if covering and not has_one else files
    return completed


def _may_belong_to(surface: Path, image: Path) -> bool:
    """Tell whether a surface model may belong to an image: it is no DTM, and the dates in their names do not differ."""
    dates = dates_in_name(surface), dates_in_name(image)
    return not TERRAIN.search(surface.stem) and (dates[0] == dates[1] or not all(dates))


def _best_surface(image: Path, surfaces: list[Path]) -> Path:
    """Choose an image's surface model among several. Raise `InputError` if the best two are equally good.

    Prefer one that is no DTM, then one of the image's date, then the nearest folder, then the most similar name.
    """

    def fit(surface: Path) -> tuple[bool, bool, int, float]:
        is_of_date = dates_in_name(surface) == dates_in_name(image)
        folders = len(set(surface.absolute().parents) & set(image.absolute().parents))
        likeness = SequenceMatcher(None, surface.stem.lower(), image.stem.lower()).ratio()
        return not TERRAIN.search(surface.stem), is_of_date, folders, likeness

    best, *others = sorted(surfaces, key=fit, reverse=True)
    if others and fit(others[0]) == fit(best):
        raise InputError(
            f"{image}: both {best.name} and {others[0].name} could be its surface model. "
            "Name just one with it, or if they are tiles of one, merge them first with `rio merge`."
        )
    return best


def image_name(path: Path, files: Sequence[Path]) -> Path:
    """Return the path after which an image's maps are named: its main file, without the band if it has band files."""
    if len(files) < 2 or not is_one_band(path) or (common := name_without_band(path)) is None:
        return path
    return path.with_stem(common or path.absolute().parent.name)


def _product_folder(path: Path) -> Path:
    """Return a file's folder, or the folder above it for Sentinel-2, which has a folder for each pixel size."""
    return path.parent.parent if re.fullmatch(r"R\d\dm", path.parent.name) else path.parent


def _band_of(path: Path) -> str:
    """Return the standard name of a single-band file's band, from its tags or its name. It is empty if unknown."""
    return _summary(path).band or parse_name(band_in_name(path)).word


def _are_plots(files: list[Path]) -> bool:
    """Tell whether files with names such as B1 and B2 are numbered plots, not bands, because their extents differ."""
    is_placed = _summary(files[0]).grid.transform is not None
    return is_placed and not any(map(_band_of, files)) and not have_same_extent(*files[:2])


def _are_flights(files: list[Path]) -> bool:
    """Tell whether files of one extent are separate flights, because their dates differ or two hold the same band."""
    bands = [band for band in map(_band_of, files) if band]
    return len(set(map(dates_in_name, files))) > 1 or len(set(bands)) < len(bands)


def _extent_key(path: Path) -> tuple[object, ...]:
    """Return a key that is equal for files with the same extent, whatever their pixel sizes."""
    summary = _summary(path)
    corners = np.ravel(summary.grid.to_map([0, summary.bounds.width], [0, summary.bounds.height]))
    return summary.grid.crs, *(f"{value:.9g}" for value in corners)


def _images_covered_by(path: Path, images: Sequence[Path]) -> list[Path]:
    """Return the images of which the file `path` covers at least the fraction `LEAST_COVERED`.

    A file without georeferencing covers an image only if that is the only image, and has no georeferencing either.
    """
    own = _summary(path)
    if own.grid.transform is None:
        return [image for image in images if _summary(image).grid.transform is None and len(images) == 1]
    summaries = {image: _summary(image) for image in images}
    return [
        image
        for image, other in summaries.items()
        if other.grid.transform and covered_share(other.grid, other.bounds, own.grid, own.bounds) >= LEAST_COVERED
    ]


def _summary(path: Path) -> _Summary:
    """Return the summary of a file's header. Its kind is `UNREADABLE` if the file cannot be read."""
    try:
        return _read_summary(path.absolute(), path.stat().st_mtime_ns, path.stat().st_size)
    except (EgeriaError, OSError):
        return _Summary(Kind.UNREADABLE)  # the error is reported when the file is read in full


@lru_cache(maxsize=16_384)
def _read_summary(path: Path, mtime: int, size: int) -> _Summary:
    """Read the summary of a file's header. The modification time and the size only key the cache."""
    with open_raster(path) as dataset:
        if MAP_TAG in dataset.tags():
            return _Summary(Kind.MAP)
        grid = read_georeference(path, dataset, None, None)[0]
        if grid.crs is None and grid.affine * (0, 0) == (0, 0):
            grid = Georeference()  # a placeholder, which is the same for every file and so says nothing
        bounds = Window(0, 0, dataset.width, dataset.height)
        tags = [interpretation.name for interpretation in dataset.colorinterp]
        has_alpha = dataset.count == 2 and (tags[1] == "alpha" or bool(band_in_name(path)))
        if dataset.count != 1 + has_alpha or tags[0] == "palette":
            return _Summary(Kind.COLOUR, grid, bounds)
        band = parse_name(dataset.descriptions[0] or "").word or parse_name(camera_band(dataset)).word
        is_named_as_elevation = is_named_as_heights(path) and (
            dataset.dtypes[0] != "uint8" or ELEVATION_MODEL.search(path.stem)
        )
        if band == "height" or is_named_as_elevation:
            return _Summary(Kind.ELEVATION, grid, bounds)
        kind = Kind.GREY if dataset.dtypes[0] in ("uint8", "uint16") else Kind.MEASURE
        return _Summary(kind, grid, bounds, "" if band == "grey" else band)


def have_same_extent(first: Path, second: Path) -> bool:
    """Tell whether two files are both georeferenced and each covers at least half of the other."""
    return _summary(first).grid.transform is not None and bool(
        _images_covered_by(first, [second]) and _images_covered_by(second, [first])
    )


def is_beside(path: Path, scene: Path) -> bool:
    """Tell whether a file may be a by-product of a georeferenced scene: it has the scene's extent, or no place."""
    is_placed = [_summary(file).grid.transform is not None for file in (path, scene)]
    return is_placed[1] and (not is_placed[0] or have_same_extent(path, scene))
