"""Finding the cloud masks that belong to an image, and recording them in its options."""

import os
import re
import time
from collections import defaultdict
from collections.abc import Sequence
from dataclasses import replace
from functools import lru_cache
from pathlib import Path

from egeria_al.core.errors import InputError
from egeria_al.core.files import missing_file
from egeria_al.imagery.bands import normalise_words
from egeria_al.imagery.cloud_codes import MAKERS, MaskKind, mask_bands
from egeria_al.imagery.file_names import band_in_name, dates_in_name, name_without_band, natural_order
from egeria_al.imagery.identity import fingerprint, has_content
from egeria_al.imagery.image import paths_from_names, relative_name
from egeria_al.imagery.options import AUTO, NONE, ReadOptions
from egeria_al.imagery.reader import open_raster

MAKERS_SUFFIXES = (".tif", ".tiff", ".jp2", ".img", ".vrt")
PHOTOGRAPHS = (".jpg", ".jpeg", ".png", ".webp", ".bmp")
# The words that tell the files of one scene apart. All other words of their names say which scene it is.
PRODUCT_WORDS = re.compile(r"\b(\d\dm|sr|dn|toar|8b|analytic(ms)?|visual|pansharpened|tci|harmonized|clip)\b")
SETTLED = 3  # seconds; a folder can change again within its clock's step, and keep its modification time
OTHER_CHOICES = "give `clouds=FILE`, `clouds='auto'` or `clouds='none'`"


def kind_in_name(path: Path) -> MaskKind | None:
    """Return the kind of maker's mask that a file's name mentions, or None."""
    words = normalise_words(path.stem)
    kinds = (kind for kind in MAKERS if re.search(rf"\b{kind.word}\b", words))
    return next(kinds, None) if path.suffix.lower() in MAKERS_SUFFIXES else None


def is_mask_file(path: Path) -> bool:
    """Tell whether a file is a maker's mask.

    Imagery may have such a word in its name too. It then has more bands than that mask, or its name gives its band.
    """
    if (kind := kind_in_name(path)) is None or band_in_name(path).upper() not in ("", "B00"):
        return False
    try:
        with open_raster(path) as dataset:
            return bool(dataset.count == 1 or len(kind.bands) > 1)
    except InputError:
        return True  # the error is reported when the mask is read


def is_raster(path: Path) -> bool:
    """Tell by its suffix whether a mask is a raster. Any other holds polygons."""
    return path.suffix.lower() in (*MAKERS_SUFFIXES, *PHOTOGRAPHS)


def own_mask(path: Path, files: Sequence[Path]) -> Path | None:
    """Return the file that holds the maker's mask of an image, or None. It may be one of the image's own files.

    A file of its own belongs to the image if their names differ only in the band, the mask and `PRODUCT_WORDS`.
    """
    common = None
    for file in files or [path]:
        if file.suffix.lower() not in PHOTOGRAPHS:
            with open_raster(file) as dataset:
                if dataset.count > 1 and any(mask_bands(dataset.descriptions).values()):
                    return file
                if file == path and dataset.count == 1:
                    common = name_without_band(path)
    scene = _scene(normalise_words(path.stem if common is None else common))
    folder = Path(os.path.abspath(path.parent))  # noqa: PTH100 - `resolve` would replace a link by its target
    folders = [folder]
    if re.fullmatch(r"R\d\dm", folder.name):  # Sentinel-2 has a folder for each pixel size
        folder = folder.parent
        folders += [folder / "R20m", folder / "R60m"]
    found = [mask for place in folders for mask in _masks_in(place).get(scene, ())]
    if folder.name == "IMG_DATA":  # a granule is one scene, so its mask is not named after that
        found += _masks_in(folder.parent / "QI_DATA").get("", ())

    def preference(mask: Path) -> tuple[int, bool, list[str | int]]:
        rank = MAKERS.index(kind_in_name(mask))
        return rank, ("clip" in mask.stem) != ("clip" in path.stem), natural_order(Path(mask.name))

    return min((mask for mask in found if mask != folders[0] / path.name), key=preference, default=None)


def with_masks_found(options: ReadOptions, path: Path, files: Sequence[Path]) -> ReadOptions:
    """Return the options of one image with `cloud_files` in place of a `clouds` that is "auto" or a file.

    A raster that the user names replaces the maker's mask, and polygons are added to it.
    """
    if options.clouds in (None, NONE):
        return options
    named = None if options.clouds == AUTO else Path(str(options.clouds))
    if named:
        _check_named(named, path)
    masks = [named] if named and is_raster(named) else [own_mask(path, files), named]
    try:
        found = tuple(
            ("" if mask == path else relative_name(mask, path), "" if mask in (path, *files) else fingerprint(mask))
            for mask in filter(None, masks)
        )
    except OSError as error:
        raise InputError(
            f"{path}: its cloud mask cannot be read ({error}). Copy it again, or {OTHER_CHOICES}."
        ) from error
    return replace(options, clouds=None, cloud_files=found or None)


def recorded_masks(options: ReadOptions, path: Path) -> list[Path]:
    """Return the paths of an image's `cloud_files`. Raise `InputError` if one is gone or has changed."""
    masks = []
    for name, content in options.cloud_files or ():
        (mask,) = paths_from_names(path, [name])
        if not mask.is_file() or (content and not has_content(mask, content)):
            state = "has changed" if mask.is_file() else "is gone"
            raise InputError(f"{path}: its cloud mask {mask} {state}. Put it back, or for this image {OTHER_CHOICES}.")
        masks.append(mask)
    return masks


def for_copy(options: ReadOptions, path: Path, copy: Path) -> ReadOptions:
    """Return the options of an image for a copy of it in another folder, so that they lead to the same masks."""
    moved = ((name and relative_name(path.parent / name, copy), content) for name, content in options.cloud_files or ())
    return replace(options, cloud_files=tuple(moved) or None)


def _check_named(mask: Path, image: Path) -> None:
    """Raise `InputError` if a mask that the user named is missing, or is by its name of another day than the image."""
    if not mask.is_file():
        raise missing_file(mask, fix=f"For the cloud mask, {OTHER_CHOICES}")
    days = [{date for date in dates_in_name(file) if date.day} for file in (mask, image)]
    if all(days) and not days[0] & days[1]:
        raise InputError(
            f"{mask}: has another date in its name than {image.name}. Give each scene its own mask, or rename it."
        )


def _scene(words: str) -> str:
    """Return the words of a name that say which scene it is."""
    return " ".join(PRODUCT_WORDS.sub("", words).split())


def _masks_in(folder: Path) -> dict[str, list[Path]]:
    """Return the makers' masks in a folder, by scene. A folder of many images is listed only once."""
    try:
        changed = folder.stat().st_mtime
        return (_list_masks if abs(time.time() - changed) > SETTLED else _list_masks.__wrapped__)(folder, changed)
    except (FileNotFoundError, NotADirectoryError):
        return {}
    except OSError as error:
        raise InputError(
            f"{folder}: cannot be searched for cloud masks ({error.strerror}). "
            "Check its permissions, or give `clouds='none'`."
        ) from error


@lru_cache(maxsize=64)
def _list_masks(folder: Path, changed: float) -> dict[str, list[Path]]:
    """List the makers' masks in a folder, by scene. The modification time only keys the cache."""
    masks = defaultdict(list)
    for path in folder.iterdir():
        if (kind := kind_in_name(path)) and not path.name.startswith(".") and is_mask_file(path):
            masks[_scene(re.sub(rf"\b{kind.word}\b", "", normalise_words(path.stem)))].append(path)
    return masks
