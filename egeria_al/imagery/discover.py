"""From the files and folders that a user names to a list of images."""

import os
import re
from collections import defaultdict
from collections.abc import Iterable
from pathlib import Path

from egeria_al.errors import EgeriaError, notify
from egeria_al.files import PathLike, as_paths
from egeria_al.imagery.identity import source_files
from egeria_al.imagery.reader import NO_DRIVER, open_raster

SUFFIXES = {".tif", ".tiff", ".jpg", ".jpeg", ".png", ".jp2", ".vrt", ".img", ".webp", ".bmp", *NO_DRIVER}
MAP_TAG = "EGERIA_MODEL"
ELEVATION = re.compile(r"(?<![a-z])(dsm|dtm|dem|chm|elevation)(?![a-z])")
BAND_NAME = re.compile(r"[_\-. ](red[_\- ]?edge|red|green|blue|nir|re|[rgb]|b(and)?[_ ]?\d\d?a?)(?=$|[_\-. ])")
CAMERA_BAND = re.compile(r"(?<=^img_\d{4})_\d$")


def find_images(places: PathLike | Iterable[PathLike]) -> list[Path]:
    """Files as given and the images directly inside folders, each once. Missing files are left for the reader."""
    found: dict[Path, Path] = {}
    for place in as_paths(places):
        for path in _in_folder(place) if place.is_dir() else [place]:
            found.setdefault(path.resolve(), path)
    _refuse_split_bands(list(found.values()))
    return list(found.values())


def image_files(folder: Path) -> list[Path]:
    return sorted(
        path
        for path in folder.iterdir()
        if path.suffix.lower() in SUFFIXES and not path.name.startswith(".") and not path.is_dir()
    )


def _in_folder(folder: Path) -> list[Path]:
    try:
        paths = image_files(folder)
        inner = [p.name for p in sorted(folder.iterdir()) if p.name[0] != "." and p.is_dir() and _holds_images(p)]
    except OSError as error:
        raise EgeriaError(f"{folder}: cannot be listed ({error.strerror}). Check its permissions.") from error
    kinds = {path: _kind(path) for path in paths}
    sources = {source for path in paths for source in source_files(path)[1:]}
    has_colour = "colour" in kinds.values()
    kept = []
    for path, kind in kinds.items():
        if kind == "map" or path.resolve() in sources:
            continue
        if kind == "elevation" or (kind == "measure" and has_colour):
            notify(f"{path}: looks like an elevation model or an index and is left out. Name it by itself to use it.")
        else:
            kept.append(path)
    if not kept:
        fix = f"Name the folders inside it: {', '.join(inner[:5])}." if inner else "GeoTIFF, JPEG and PNG are read."
        raise EgeriaError(f"{folder}: holds no images. {fix}")
    if inner:
        notify(f"{folder}: the images in {', '.join(inner[:5])} are left out. Name those folders to use them.")
    return kept


def _holds_images(folder: Path) -> bool:
    return os.access(folder, os.R_OK | os.X_OK) and bool(image_files(folder))


def _kind(path: Path) -> str:
    """What a file seems to be."""
    if path.suffix.lower() in (".jpg", ".jpeg"):
        return "colour"
    try:
        with open_raster(path) as dataset:
            if MAP_TAG in dataset.tags():
                return "map"
            if dataset.count != 1:
                return "colour"
            if ELEVATION.search(path.stem.lower()):
                return "elevation"
            return "grey" if dataset.dtypes[0] in ("uint8", "uint16") else "measure"
    except EgeriaError:
        return "unreadable"


def _refuse_split_bands(paths: list[Path]) -> None:
    groups = defaultdict(list)
    for path in paths:
        rest = CAMERA_BAND.sub("", BAND_NAME.sub("", f"_{path.stem.lower()}").removeprefix("_"))
        if rest != path.stem.lower():
            groups[path.parent, rest].append(path)
    for group in groups.values():
        if len(group) > 1 and all(_kind(path) in ("grey", "measure") for path in group):
            raise EgeriaError(
                f"{group[0].parent}: {', '.join(path.name for path in group)} look like the bands of one image. "
                "Stack them first (rio stack FILES -o stacked.tif), and give their order with --bands."
            )
