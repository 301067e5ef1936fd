"""Finding the images among the files and folders that a user names."""

import os
import re
from collections import defaultdict
from collections.abc import Callable, Collection, Iterable, Sequence
from itertools import product
from pathlib import Path

from egeria_al.core.errors import InputError, warn
from egeria_al.core.files import PathLike, as_paths
from egeria_al.core.names import abbreviate_list
from egeria_al.imagery import grouping, netcdf
from egeria_al.imagery.cloud_files import is_mask_file, own_mask
from egeria_al.imagery.deliveries import delivery_containing, find_delivery, is_unused_satellite_band, needs_only_colour
from egeria_al.imagery.file_names import (
    bands_in_name,
    by_product,
    dates_in_name,
    is_named_as_heights,
    name_without_band,
    natural_order,
)
from egeria_al.imagery.grouping import Files, Kind
from egeria_al.imagery.identity import source_files
from egeria_al.imagery.options import AUTO
from egeria_al.imagery.reader import NO_DRIVER

SUFFIXES = {".tif", ".tiff", ".jpg", ".jpeg", ".png", ".jp2", ".vrt", ".img", ".webp", ".bmp", *netcdf.SUFFIXES}
SUFFIXES |= NO_DRIVER
ENVI_SUFFIXES = {"", ".dat", ".bsq", ".bil", ".bip", ".raw", ".bin", ".envi"}  # with a .hdr file beside them
SAME_AGAIN = "other forms of the same"
MOST_NAMED = 5  # in one message


def find_images(
    places: PathLike | Iterable[PathLike], bands: Sequence[str] = (), given: str | None = None, clouds: object = None
) -> dict[Path, Files]:
    """Find the images in some files and folders. Return each image's main file, with all the files of that image.

    A named file that does not exist is returned too, so that the reader reports it. `bands` are the bands that a
    project or a model needs, and decide whether a surface model is looked for. `given` and `clouds` are the user's
    `bands=` and `clouds=` options. A cloud mask is never an image or a band.
    """
    places = as_paths(places)
    found: dict[Path, Path] = {}
    surfaces: list[Path] = []
    named_mask = Path(clouds).resolve() if isinstance(clouds, str | os.PathLike) else None

    def is_mask(path: Path) -> bool:
        return is_mask_file(path) or (named_mask is not None and path.resolve() == named_mask)

    masks: list[Path] = []
    for place in places:
        paths, beside = _scan_folder(place, bands, is_mask) if place.is_dir() else ([place], [])
        surfaces += beside
        masks += filter(is_mask, image_files(place)) if place.is_dir() else ()
        for path in paths:
            if path.exists() and is_mask(path):
                masks.append(path)
            else:
                found.setdefault(path.resolve(), path)
    if masks and not found:
        raise InputError(f"{masks[0]}: is taken for a cloud mask. Name its scene, or rename it if it is imagery.")
    named = dict.fromkeys(place for place in places if not place.is_dir())
    for path in _named_by_products(list(named)):
        found.pop(path.resolve(), None)
    expected = len(bands) if given in (None, AUTO) else len(str(given).split(","))
    if expected != 1 and len(found) > 1:
        images = grouping.group_into_images(list(found.values()), named, expects_bands=expected > 1)
    else:
        images = {path: (path,) for path in found.values()}
    if len(bands) > 1:
        images = _with_other_bands(images, named, len(set(bands) - {"height"}) > 3)
    if masks and clouds in (None, AUTO):
        _refuse_stray_masks(masks, images)
    if "height" in bands:
        surfaces += [surface for path in named for surface in _surfaces_near(path)]
        return grouping.with_surfaces(images, list(dict.fromkeys(surfaces)), are_named=False)
    used = {file.resolve() for files in images.values() for file in files}
    for path in (path for path in surfaces if not bands and path.resolve() not in used):
        warn(f"{path}: looks like an elevation model and is left out. Name it as well to use its heights.")
    return images


def image_files(folder: Path) -> list[Path]:
    """List the image files directly in a folder, sorted by name."""
    return sorted(path for path in folder.iterdir() if is_image_name(path) and not path.is_dir())


def is_image_name(path: Path) -> bool:
    """Tell whether a file is an image, by its suffix or by an ENVI header beside it. Hidden files never are."""
    if path.name.startswith("."):
        return False
    if path.suffix.lower() in ENVI_SUFFIXES:
        return any(header.is_file() for header in (path.with_suffix(".hdr"), path.with_name(f"{path.name}.hdr")))
    return path.suffix.lower() in SUFFIXES


def _refuse_stray_masks(masks: list[Path], images: dict[Path, Files]) -> None:
    """Raise `InputError` if a cloud mask belongs to no image by its name, but may be that of one that has none."""
    try:
        own = {path: own_mask(path, files) for path, files in images.items()}
    except InputError:
        return  # the error is reported later, when the image is read
    used = {mask.resolve() for mask in own.values() if mask}
    for mask, image in product(masks, [path for path in own if own[path] is None]):
        dates = [set(dates_in_name(file)) for file in (mask, image)]
        is_of_other_day = all(dates) and not dates[0] & dates[1]
        if mask.resolve() not in used and not is_of_other_day and grouping.have_same_extent(mask, image):
            raise InputError(
                f"{mask}: may be the cloud mask of {image.name}, but their names differ. "
                "If it is, give it with `clouds=FILE`. If not, give `clouds='none'` or move it away."
            )


def _named_by_products(paths: list[Path]) -> list[Path]:
    """Return the by-products among files that were named together with their scene, as by a shell's *. Warn of them."""
    scenes = [path for path in paths if not by_product(path) and path.is_file()]
    others = [path for path in paths if by_product(path) and path.is_file() and not is_mask_file(path)]
    left_out = [path for path in others if any(grouping.is_beside(path, scene) for scene in scenes)]
    left_out += _repeated_series(scenes)
    if left_out:
        names = _name_list([path.name for path in left_out])
        warn(f"{left_out[0].parent}: left out as by-products of a scene: {names}. Name one by itself to use it.")
    return left_out


def _repeated_series(paths: list[Path]) -> list[Path]:
    """Return the band files that repeat a better series of the same scene, as rhot_492 does beside rhos_492."""
    kept: list[Path] = []
    repeated = []
    for files in grouping.wavelength_sets(paths):
        first = files[0]
        # The names of two series of one scene differ in words, and those of two scenes in numbers.
        if any(_scene_numbers(first) == _scene_numbers(o) and grouping.have_same_extent(first, o) for o in kept):
            repeated += files
        else:
            kept.append(first)
    return repeated


def _scene_numbers(path: Path) -> list[str]:
    """Return the numbers of two digits or more in the name of a band's file, without the last, its wavelength."""
    return re.findall(r"\d\d+", path.stem)[:-1]


def _scan_folder(folder: Path, bands: Sequence[str], is_mask: Callable[[Path], bool]) -> tuple[list[Path], list[Path]]:
    """Return the imagery files and the surface models in a folder, and warn of what is left out.

    Raise `InputError` if the folder cannot be listed or holds no images.
    """
    try:
        if delivery := find_delivery(folder, bands):
            names = _name_list([path.relative_to(folder).as_posix() for path in delivery.imagery])
            others = [path.name for path in image_files(folder) if path not in delivery.imagery and not is_mask(path)]
            rest = f"{_name_list(others)} and any other" if others else "the rest"
            warn(f"{folder}: is output of {delivery.maker}. Took {names}, and left out {rest}.")
            return delivery.imagery, delivery.surfaces
        paths = [path for path in image_files(folder) if not is_mask(path)]
        inner = [p.name for p in sorted(folder.iterdir()) if p.name[0] != "." and p.is_dir() and _holds_images(p)]
    except OSError as error:
        raise InputError(f"{folder}: cannot be listed ({error.strerror}). Check its permissions.") from error
    sources = {source for path in paths for source in source_files(path)[1:]}
    kinds = {path: grouping.kind_of(path) for path in paths if path.resolve() not in sources}
    surfaces = [path for path, kind in kinds.items() if kind == Kind.ELEVATION and not by_product(path)]
    kept = _keep_finished_imagery(
        [path for path, kind in kinds.items() if kind not in (Kind.MAP, Kind.ELEVATION)], kinds, bands
    )
    if not kept:
        fix = f"Name the folders inside it: {_name_list(inner)}." if inner else "GeoTIFF, JPEG and PNG are read."
        fix = f"To map {surfaces[0].name} alone, name it." if surfaces else fix
        raise InputError(f"{folder}: holds no images. {fix}")
    if inner:
        warn(f"{folder}: the images in {_name_list(inner)} are left out. Name those folders to use them.")
    return kept, surfaces


def _keep_finished_imagery(paths: list[Path], kinds: dict[Path, Kind], bands: Sequence[str]) -> list[Path]:
    """Return the paths that are finished imagery, and warn of the others.

    Left out are by-products, indices, satellite bands of no use, and a second form of the same imagery.
    """
    reasons = {path: "NetCDF files" if path.suffix.lower() in netcdf.SUFFIXES else by_product(path) for path in paths}
    rest = [path for path in paths if not reasons[path]] or [path for path in paths if not by_product(path)] or paths
    reasons |= dict.fromkeys(_repeated_series(rest), SAME_AGAIN)
    sets = grouping.band_sets([path for path in rest if reasons[path] != SAME_AGAIN], ())
    stacked = {file for files in sets for file in files}
    scenes = [files[0] for files in sets] + [path for path in rest if kinds[path] == Kind.COLOUR]
    # A colour mosaic beside its own band files shows the same ground twice. Keep the band files, unless only colour is
    # needed.
    for files, mosaic in product(sets, [path for path in rest if kinds[path] == Kind.COLOUR]):
        if grouping.holds_colour(files) and grouping.have_same_extent(files[0], mosaic):
            reasons |= dict.fromkeys(files if needs_only_colour(bands) else [mosaic], SAME_AGAIN)
    rest = [path for path in rest if reasons[path] != SAME_AGAIN]
    has_colour = bool(stacked) or Kind.COLOUR in map(kinds.get, rest)
    left_out = defaultdict(list)
    for path in paths:
        if path not in rest:
            left_out[reasons[path]].append(path)
        elif kinds[path] == Kind.MEASURE and has_colour and path not in stacked:
            left_out["elevation models or indices"].append(path)
        elif (
            kinds[path] == Kind.GREY
            and path not in stacked
            and not grouping.has_known_band(path)
            and any(grouping.have_same_extent(path, scene) for scene in scenes)
        ):
            left_out["layers of unknown meaning"].append(path)
        elif path in stacked and is_unused_satellite_band(path):
            left_out["bands that show little of the ground"].append(path)
    for reason, alike in left_out.items():
        warn(
            f"{alike[0].parent}: left out as {reason}: {_name_list([file.name for file in alike])}. Name one to use it."
        )
    gone = {file for alike in left_out.values() for file in alike}
    return [path for path in paths if path not in gone]


def _with_other_bands(images: dict[Path, Files], named: Collection[Path], needs_more: bool) -> dict[Path, Files]:
    """Complete each image that the user named by one band's file, with the files of its other bands.

    One file then stands for its whole image, as it does in a project's lists. A colour file is completed only if the
    caller `needs_more` than its three bands.
    """
    completed = {}
    for path, files in images.items():
        if files == (path,) and path in named and path.is_file() and grouping.is_one_band(path):
            delivery = delivery_containing(path)
            beside = delivery.imagery if delivery else image_files(path.parent)
            beside = [file for file in beside if not (by_product(file) or is_unused_satellite_band(file))]
            beside = [file for file in beside if name_without_band(file) == name_without_band(path)]
            files = next((files for files in grouping.band_sets(beside, ()) if path in files), files)
        elif files == (path,) and path in named and path.is_file() and bands_in_name(path) and needs_more:
            files = next((files for files in grouping.colour_sets(image_files(path.parent)) if path in files), files)
        completed[grouping.primary_file(files) if len(images[path]) == 1 else path] = files
    return completed


def _surfaces_near(path: Path) -> list[Path]:
    """List the possible surface models of an image: those of its delivery, or files beside it named as heights."""
    if delivery := delivery_containing(path):
        return delivery.surfaces
    beside = image_files(path.parent) if path.is_file() else []
    return sorted((file for file in beside if is_named_as_heights(file) and not by_product(file)), key=natural_order)


def _holds_images(folder: Path) -> bool:
    """Tell whether a folder can be read and has image files directly in it."""
    return os.access(folder, os.R_OK | os.X_OK) and bool(image_files(folder))


def _name_list(names: Sequence[object]) -> str:
    """Join a few names for a message, and count the rest."""
    return abbreviate_list(names, MOST_NAMED)
