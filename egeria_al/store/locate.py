"""Finding the image of a project that a name or path means, and the tile that a position falls on."""

import math
from pathlib import Path

import numpy as np
from numpy.typing import ArrayLike

from egeria_al.core.errors import ArgumentError, warn
from egeria_al.core.files import PathLike
from egeria_al.core.names import normalise_name
from egeria_al.core.tiles import Array, Tile, Window
from egeria_al.geo.georeference import Georeference, parse_crs
from egeria_al.imagery.grouping import image_name
from egeria_al.imagery.identity import has_content, header_hash
from egeria_al.imagery.image import Image
from egeria_al.store.catalog import ImageRecord
from egeria_al.store.label_log import Place
from egeria_al.store.workspace import Workspace

OUTSIDE = "outside the imagery"
UNSURVEYED = "on the collar, a cloud or no data"


def find_record(workspace: Workspace, image: PathLike) -> ImageRecord:
    """Return the image that has this path or this file's content. Raise unless exactly one image matches.

    If `image` is a relative path and not an existing file, it is matched with the ends of the images' paths.
    """
    path = Path(image)
    matches = records_of_file(workspace, path)
    if not (matches or path.is_file() or path.is_absolute()):
        matches = records_named(workspace, str(image))
    if not matches:
        raise ArgumentError(f"{image}: is not in the project. Add it with `Project.add`.")
    if len(matches) > 1:
        several = " and ".join(str(record.image.path) for record in matches[:3])
        raise ArgumentError(f"{image}: fits {several}. Give more of its path.")
    return matches[0]


def find_records(workspace: Workspace, place: Path) -> list[ImageRecord]:
    """Return the images below a folder, or the one image that a file or a name means. Raise if there are none."""
    if not place.is_dir():
        return [find_record(workspace, place)]
    below = [record for record in workspace.records() if record.image.path.resolve().is_relative_to(place.resolve())]
    if not below:
        raise ArgumentError(f"{place}: holds none of the project's images. `Project.images` shows them.")
    return below


def records_of_file(workspace: Workspace, path: Path) -> list[ImageRecord]:
    """Return a list of at most one image: the one at this path, or else the one with this file's content.

    A file that only has the same name as an image does not match.
    """
    records = workspace.records()
    matches = [record for record in records if record.image.path == path]
    if not matches:
        resolved = path.resolve()
        matches = [record for record in records if resolved in map(Path.resolve, record.image.files)]
    if not matches and path.is_file():
        header_digest = header_hash(path)
        matches = [
            record
            for record in records
            if record.header_hash == header_digest and has_content(path, record.fingerprint)
        ]
    return matches[-1:]


def records_named(workspace: Workspace, name: str) -> list[ImageRecord]:
    """Return the images with this file name whose folders match the most folders at the end of `name`.

    Case is ignored, and `name` may lack its suffix.
    """
    *folders, file = (_casefold_name(part) for part in name.replace("\\", "/").split("/"))

    def shared_parts(image: Image) -> int:
        path = image.path
        # An image of several files also matches the name of any of those files, and the name that its maps get.
        names = (image_name(path, image.files), *image.files) if image.parts else (path,)
        if file not in {_casefold_name(text) for name in names for text in (name.name, name.stem)}:
            return 0
        for count, (wanted, own) in enumerate(zip(reversed(folders), reversed(path.parent.parts), strict=False), 1):
            if wanted != _casefold_name(own):
                return count
        return 1 + len(folders)

    fits = [(shared_parts(record.image), record) for record in workspace.records()]
    best = max((count for count, _ in fits), default=0)
    return [record for count, record in fits if count == best > 0]


def place_of(workspace: Workspace, tile: Tile) -> Place:
    """Convert a public `Tile` to an image id and a window. Raise if it does not lie in an image of the project."""
    record = find_record(workspace, tile.image)
    window = Window(*map(int, tile.window))
    if not window_is_inside(window, record):
        raise ArgumentError(f"{tile.image}: {window} lies outside it. Take tiles from `query` or `tile_at`.")
    return record.id, window


def window_is_inside(window: Window, record: ImageRecord) -> bool:
    """Tell whether a window is not empty and lies wholly inside an image."""
    return window.clipped(record.image.bounds) == window and window.width * window.height > 0


def pixels_are_inside(record: ImageRecord, x: Array, y: Array) -> Array:
    """Tell, for each position in pixels, whether it lies inside an image's bounds."""
    return np.asarray((x >= 0) & (x < record.image.width) & (y >= 0) & (y < record.image.height))


def is_drawn_on_files(workspace: Workspace, survey: str, path: Path, aligned: bool | None) -> bool:
    """Tell whether a file's coordinates are those of a survey's own files, before the survey was lined up.

    Only the user knows, so warn if they did not say and the survey has moved by half a tile or more.
    """
    if aligned is None:
        for record in workspace.records(survey):
            metres = math.hypot(*record.alignment.metres) + record.alignment.drift_metres if record.alignment else 0
            if metres and metres >= (record.image.resolution or 0) * workspace.tiling(record).size / 2:
                warn(
                    f"{path}: is taken to fit the maps of {survey}, which was moved by about {metres:.1f} m to "
                    "align it. If it was drawn on that survey's own image files, take it back and import it with "
                    "`aligned=False`. `aligned=True` leaves out this note."
                )
                break
    return aligned is not None and not aligned


class Locator:
    """Finds the tiles of one survey that positions fall on. With `as_filed`, the images lie where their files say."""

    def __init__(self, workspace: Workspace, survey: str, as_filed: bool = False) -> None:
        self.as_filed = as_filed
        self.workspace = workspace
        self.records = workspace.records(survey)

    def grid(self, record: ImageRecord) -> Georeference:
        """Return the georeference by which map coordinates are placed on an image."""
        return record.image.georeference.as_filed if self.as_filed else record.image.georeference

    def in_pixels(self, record: ImageRecord, x: ArrayLike, y: ArrayLike) -> list[Place | str]:
        """Return the tile at each pixel position of an image, or the reason why there is none."""
        x, y = np.asarray(x, float), np.asarray(y, float)
        found: list[Place | str] = [OUTSIDE] * len(x)
        for i in np.flatnonzero(pixels_are_inside(record, x, y)).tolist():
            col, row = int(x[i]), int(y[i])
            valid = self.workspace.cache(record).valid(Window(col, row, 1, 1))
            is_surveyed = valid is None or valid.all()
            found[i] = (record.id, self.workspace.tile_window(record, col, row)) if is_surveyed else UNSURVEYED
        return found

    def on_map(
        self, east: ArrayLike, north: ArrayLike, crs: str | None, only: ImageRecord | None = None
    ) -> list[Place | str]:
        """Return the tile at each position in map coordinates, or the reason why there is none.

        The first image that surveyed a position is used. If `crs` is None, the coordinates are in each image's own
        system. `only` limits the search to one image.
        """
        east, north = np.asarray(east, float), np.asarray(north, float)
        found: list[Place | str] = [OUTSIDE] * len(east)
        for record in self.images_for_crs(crs, only):
            rows = np.flatnonzero([isinstance(place, str) for place in found])
            pixels = self.grid(record).to_pixels(east[rows], north[rows], crs)
            for row, place in zip(rows.tolist(), self.in_pixels(record, *pixels), strict=True):
                if place != OUTSIDE:
                    found[row] = place
        return found

    def images_for_crs(self, crs: str | None, only: ImageRecord | None = None) -> list[ImageRecord]:
        """Return the images on which coordinates in `crs` can be located. None means each image's own system."""
        records = [only] if only else self.records
        if crs is None:
            return [record for record in records if record.image.georeference.transform]
        if parse_crs(crs).geodetic_crs is None:
            return [record for record in records if record.image.georeference.has_local_system(crs)]
        return [record for record in records if record.image.georeference.on_earth]


def _casefold_name(part: str) -> str:
    """Normalise one part of a path, so that it can be compared without regard to case."""
    return normalise_name(part).casefold()
