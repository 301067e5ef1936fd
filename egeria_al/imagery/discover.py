"""From the files and folders that a user names to a list of images."""

import hashlib
import os
import re
from collections import defaultdict
from collections.abc import Iterable
from pathlib import Path

from egeria_al.errors import EgeriaError, notify
from egeria_al.files import PathLike, as_paths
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
    sources = {source for kind, parts in kinds.values() for source in parts}
    has_colour = any(kind == "colour" for kind, _ in kinds.values())
    kept = []
    for path, (kind, _) in kinds.items():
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


def _kind(path: Path) -> tuple[str, list[Path]]:
    """What a file seems to be, and for a VRT the files that it stands for."""
    if path.suffix.lower() in (".jpg", ".jpeg"):
        return "colour", []
    try:
        with open_raster(path) as dataset:
            parts = [Path(name).resolve() for name in dataset.files[1:]] if dataset.driver == "VRT" else []
            if MAP_TAG in dataset.tags():
                return "map", []
            if dataset.count != 1:
                return "colour", parts
            if ELEVATION.search(path.stem.lower()):
                return "elevation", parts
            return "grey" if dataset.dtypes[0] in ("uint8", "uint16") else "measure", parts
    except EgeriaError:
        return "unreadable", []


def _refuse_split_bands(paths: list[Path]) -> None:
    groups = defaultdict(list)
    for path in paths:
        rest = CAMERA_BAND.sub("", BAND_NAME.sub("", f"_{path.stem.lower()}").removeprefix("_"))
        if rest != path.stem.lower():
            groups[path.parent, rest].append(path)
    for group in groups.values():
        if len(group) > 1 and all(_kind(path)[0] in ("grey", "measure") for path in group):
            raise EgeriaError(
                f"{group[0].parent}: {', '.join(path.name for path in group)} look like the bands of one image. "
                "Stack them first (rio stack FILES -o stacked.tif), and give their order with --bands."
            )


def source_files(path: Path) -> list[Path]:
    """The files that hold an image's pixels."""
    if path.suffix.lower() != ".vrt":
        return [path]
    return [path, *_kind(path)[1]]


def fingerprint(path: Path) -> str:
    """Identifies an image by its content, wherever it lies and whatever it is called."""
    whole = hashlib.sha256()
    for source in source_files(path):
        with source.open("rb") as file:
            whole.update(hashlib.file_digest(file, "sha256").digest())
    return whole.hexdigest()[:32]


def glance(path: Path) -> str:
    """Tells most images apart from their size and first bytes alone."""
    with path.open("rb") as file:
        return f"{path.stat().st_size}:{hashlib.sha256(file.read(1 << 18)).hexdigest()[:16]}"


def stamp(path: Path) -> str:
    """Changes when an image is written to, and costs nothing to take."""
    return " ".join(f"{status.st_size}:{status.st_mtime_ns}" for status in map(Path.stat, source_files(path)))
