"""Read the image maps of one survey as one mosaic, in which each piece of ground counts once."""

import json
from collections.abc import Iterator
from dataclasses import dataclass
from functools import cached_property, partial
from pathlib import Path
from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np
import rasterio
from affine import Affine
from rasterio.warp import reproject

from egeria_al.core.digest import digest
from egeria_al.core.errors import InputError, NoGroundError
from egeria_al.core.tiles import NO_DATA, Array, Window
from egeria_al.geo.georeference import LONLAT, Footprints, Georeference, are_placed
from egeria_al.imagery.reader import open_raster
from egeria_al.mapping.geotiff_reader import read_window
from egeria_al.mapping.resample import resample
from egeria_al.mapping.summary import count_values

if TYPE_CHECKING:
    from egeria_al.geo.outlines import Outlines
    from egeria_al.geo.zones import Zones

BLOCK = 2048
POINT_SIZE = 1e-8  # in degrees, about a millimetre: the side of the pixel that stands for one position
TOTALS_TAG = "EGERIA_TOTALS"  # an image map's `count_values`, as JSON
EDIT_CONFIDENCE = 100  # the confidence of a hand edit, in percent


@dataclass(frozen=True)
class ImageMap:
    """The map of one image, as GeoTIFF files on the image's own pixel grid."""

    image: Path
    georeference: Georeference
    bounds: Window
    classes: Path
    confidence: Path | None = None
    number: int = 0  # the image's id in its project

    def read(self, window: Window, confidence: bool = False) -> Array:
        """Read a window as planes (1 or 2, height, width): the class values, then the confidence if that is wanted."""
        planes = _empty_planes(window, confidence)
        for plane, path in zip(planes, self._paths, strict=False):
            read_window(path, window, plane)
        return planes

    def tags(self) -> dict[str, str]:
        """Read the GeoTIFF tags of the class map."""
        return read_tags(self.classes)

    def totals(self) -> Array | None:
        """Return the `count_values` of the whole map from its tags, or None if they were not stored."""
        text = self.tags().get(TOTALS_TAG)
        return None if text is None else np.array(json.loads(text))

    def touches(self, georeference: Georeference, window: Window) -> bool:
        """Tell whether a window of another grid may overlap this map. Sharing only an edge does not count."""
        cols, rows = self.georeference.window_from_grid(georeference, window)
        sides = ((cols, self.bounds.width), (rows, self.bounds.height))
        return all(np.isfinite(side).all() and side.max() > 0.25 and side.min() < size - 0.25 for side, size in sides)

    def on_grid(self, georeference: Georeference, window: Window, confidence: bool) -> tuple[Window, Array]:
        """Read this map onto a window of another grid, with nearest-neighbour resampling if the grids differ.

        Returns the part of the window that the map reaches, and the planes of that part.
        """
        if offset := georeference.offset_of(self.georeference, self.bounds):
            placed = Window(*offset, *self.bounds[2:])
            part = placed.clipped(window)
            return part, self.read(part.relative_to(placed), confidence)
        part = georeference.around(self.georeference, self.bounds).grown(1).clipped(window)
        planes = _empty_planes(part, confidence)
        if georeference.drift != self.georeference.drift or georeference.is_local:
            read = partial(self.read, confidence=confidence)
            resample(read, self.georeference, self.bounds, georeference, part, planes)
            return part, planes
        corner = georeference.affine * Affine.translation(part.col_off, part.row_off)
        for plane, path in zip(planes if planes.size else (), self._paths, strict=False):
            with open_raster(path) as dataset:
                source = rasterio.band(dataset, 1)
                reproject(source, plane, dst_transform=corner, dst_crs=georeference.crs, dst_nodata=NO_DATA)
        return part, planes

    @property
    def _paths(self) -> list[Path]:
        """The file of each plane. The class map takes the place of a missing confidence file."""
        return [self.classes, self.confidence or self.classes]


class EditOverlay(NamedTuple):
    """Hand edits to lay over a map: polygons, each with a map value or `NO_DATA`. In overlaps, the last wins."""

    outlines: "Outlines"
    values: list[int]

    @property
    def identity(self) -> str:
        """A hash that changes with the polygons and their values."""
        return digest(self.outlines.identity, self.values)

    def apply(self, planes: Array, georeference: Georeference, window: Window) -> Array:
        """Apply the edits to the surveyed pixels of `planes`, in place. Return a mask of the edited pixels."""
        painted = self.outlines.painted(georeference, window, np.add(self.values, 1).astype(np.uint16))
        if painted is None:
            return np.zeros(planes.shape[1:], bool)
        is_edited = (painted > 0) & (planes[0] != NO_DATA)
        planes[0][is_edited] = painted[is_edited] - 1
        planes[1:, is_edited] = EDIT_CONFIDENCE
        return np.asarray(is_edited)


@dataclass(frozen=True, eq=False)
class AreaCounts:
    """The `count_values` of a whole mosaic, of each site, and of the pixels whose class was set by hand edits."""

    whole: Array
    zones: dict[str, Array]
    edited: Array
    not_surveyed: float  # the square metres that hand edits took off the map

    def to_json(self) -> dict[str, Any]:
        """Return the counts as plain values, without the many values that no pixel has."""
        used = int(np.flatnonzero(self.whole[0]).max(initial=0)) + 1
        counts = [totals[:, :used].tolist() for totals in (self.whole, self.edited, *self.zones.values())]
        return {"zones": list(self.zones), "counts": counts, "not_surveyed": self.not_surveyed}

    @classmethod
    def from_json(cls, stored: dict[str, Any]) -> "AreaCounts":
        counts = np.array(stored["counts"])
        whole, edited, *zones = np.pad(counts, [(0, 0), (0, 0), (0, NO_DATA - counts.shape[2])])
        return cls(whole, dict(zip(stored["zones"], zones, strict=True)), edited, stored["not_surveyed"])


@dataclass(frozen=True, eq=False)
class Mosaic:
    """The image maps of one survey, with its sites and hand edits. Where images overlap, the first one counts.

    Each site gets figures of its own. With `keeps_to_zones`, ground outside all sites does not count.
    """

    image_maps: list[ImageMap]
    zones: "Zones | None" = None
    keeps_to_zones: bool = True
    edits: EditOverlay | None = None
    lease: object = None  # a lock that keeps the files from being deleted while this object exists

    def __post_init__(self) -> None:
        for image_map in self.image_maps if self.zones or self.edits else ():
            require_georeference(image_map.image, image_map.georeference, "sites" if self.zones else "hand edits")

    @property
    def has_area(self) -> bool:
        """Whether the ground area of the pixels is known for every image."""
        return all(image_map.georeference.has_area for image_map in self.image_maps)

    @cached_property
    def is_placed(self) -> bool:
        """Whether the images all lie on the Earth, or all in one local coordinate system."""
        return are_placed([(image_map.georeference, image_map.bounds) for image_map in self.image_maps])

    @property
    def bounding_zones(self) -> "Zones | None":
        """The sites that the mosaic is limited to, or None if all its ground counts."""
        return self.zones if self.keeps_to_zones else None

    def earlier_overlapping(self, index: int) -> list[ImageMap]:
        """Return the image maps that come before the one at `index` and may overlap it."""
        image_map = self.image_maps[index]
        if image_map.georeference.is_local and not self.is_placed:
            return []
        near = self._footprints.near(self._footprints.spheres[index])
        return [
            self.image_maps[i]
            for i in near
            if i < index and self.image_maps[i].touches(image_map.georeference, image_map.bounds)
        ]

    @property
    def overlaps(self) -> bool:
        """Whether any two of the image maps may overlap."""
        return any(map(self.earlier_overlapping, range(len(self.image_maps))))

    def blocks(self) -> Iterator[tuple[int, Window]]:
        """Yield every block of every image map, as the image map's index and a window."""
        return (
            (i, window)
            for i, image_map in enumerate(self.image_maps)
            for window in image_map.bounds.split(BLOCK, BLOCK)
        )

    def read(self, index: int, window: Window, confidence: bool = False) -> Array:
        """Read a window of one image map as planes, with the hand edits applied.

        The first plane has `NO_DATA` where an earlier image map covers the ground, and outside `bounding_zones`.
        """
        planes = self._read_unedited(index, window, confidence)
        if self.edits:
            self.edits.apply(planes, self.image_maps[index].georeference, window)
        return planes

    def near(self, georeference: Georeference, window: Window) -> list[ImageMap]:
        """Return the image maps that may meet a window of any grid, in their order."""
        return [self.image_maps[i] for i in self._footprints.near(georeference.enclosing_sphere(window))]

    def on_grid(self, georeference: Georeference, window: Window, confidence: bool = False) -> Array:
        """Read all image maps onto a window of any grid, as planes, with the hand edits applied. Zones are ignored."""
        planes = _merge_first_wins(self.near(georeference, window), georeference, window, confidence)
        if self.edits:
            self.edits.apply(planes, georeference, window)
        return planes

    def zone_masks(self, index: int, window: Window) -> Iterator[tuple[str, Window, Array]]:
        """Yield each site that meets a window of an image map: its name, the part that it spans, and its mask there."""
        for place, part, mask in self.numbered_zone_masks(index, window):
            yield self.zone_names[place], part, mask

    def numbered_zone_masks(self, index: int, window: Window) -> Iterator[tuple[int, Window, Array]]:
        """Yield the same as `zone_masks`, but with each site's index in `zone_names` instead of its name."""
        if self._zone_outlines:
            yield from self._zone_outlines.masks(self.image_maps[index].georeference, window)

    def zone_numbers(self, georeference: Georeference, window: Window) -> Array | None:
        """Return each pixel's site in a window of any grid, counted from 1, or 0. Return None if no site meets it.

        A pixel that lies in several sites gets the smallest.
        """
        if not (outlines := self._zone_outlines) or not (masks := list(outlines.masks(georeference, window))):
            return None
        numbers = np.zeros((window.height, window.width), np.int32)
        for index, part, mask in sorted(masks, key=lambda each: -outlines.shapes[each[0]].area):
            numbers[part.relative_to(window).slices][mask] = index + 1
        return numbers

    def image_map_near(self, lon: float, lat: float) -> ImageMap | None:
        """Return the image map that counts at a longitude and latitude, or else one close by, or else None."""
        found = self.locate(
            Georeference((POINT_SIZE, 0, lon - POINT_SIZE / 2, 0, -POINT_SIZE, lat + POINT_SIZE / 2), LONLAT), 0, 0
        )
        return found[0] if found else None

    def locate(self, georeference: Georeference, x: int, y: int) -> tuple[ImageMap, int, int] | None:
        """Find the image map that counts at pixel `x`, `y` of any grid. Return it, with its own column and row there.

        If none has surveyed that place, the nearest pixel of a nearby image map is returned, a surveyed one if
        possible. Returns None if no image map is near.
        """
        found: list[tuple[bool, float, int, ImageMap, int, int]] = []
        for image_map in self.near(georeference, Window(x, y, 1, 1)):
            place = np.array(image_map.georeference.from_grid(georeference, x + 0.5, y + 0.5), float)
            col, row = np.floor(place).clip(0, np.subtract(image_map.bounds[2:], 1)).astype(int).tolist()
            distance = abs(place - (col + 0.5, row + 0.5)).max()
            is_surveyed = image_map.read(Window(col, row, 1, 1))[0, 0, 0] != NO_DATA
            if distance <= 0.5 and is_surveyed:
                return image_map, col, row
            found.append((not is_surveyed, distance, len(found), image_map, col, row))
        return min(found)[3:] if found else None

    @cached_property
    def zone_names(self) -> list[str]:
        return list(self.zones.outlines) if self.zones else []

    def tally(self) -> AreaCounts:
        """Count the pixels and square metres of each value: in the whole mosaic, in each site, and under hand edits.

        Raises `NoGroundError` if no surveyed pixel counts.
        """
        whole, edited, removed = np.zeros((3, 2, NO_DATA))
        zones = {name: np.zeros((2, NO_DATA)) for name in self.zone_names}
        is_plain = self.edits is None and self.zones is None
        stored_totals = [
            image_map.totals() if is_plain and not self.earlier_overlapping(i) else None
            for i, image_map in enumerate(self.image_maps)
        ]
        whole += sum(totals for totals in stored_totals if totals is not None)
        for index, window in self.blocks():
            if stored_totals[index] is not None:
                continue
            georeference = self.image_maps[index].georeference
            planes = self._read_unedited(index, window, confidence=False)
            codes = planes[0]
            if self.edits:
                before = codes.copy()
                is_edited = self.edits.apply(planes, georeference, window)
                edited += count_values(masked(codes, is_edited), window, georeference)
                removed += count_values(masked(before, is_edited & (codes == NO_DATA)), window, georeference)
            whole += count_values(codes, window, georeference)
            for name, part, mask in self.zone_masks(index, window):
                zones[name] += count_values(masked(codes[part.relative_to(window).slices], mask), part, georeference)
        if not whole[0].any():
            raise self.no_ground_error()
        return AreaCounts(whole, zones, edited, float(removed[1].sum()))

    def no_ground_error(self) -> NoGroundError:
        """Return the error to raise when the mosaic has no surveyed pixel that counts."""
        if self.bounding_zones:
            return NoGroundError(
                "The sites lie outside the surveyed imagery, so there is no area to give. "
                "Check their position and coordinate system."
            )
        return NoGroundError(
            "The survey holds no surveyed pixel, so there is no area to give. "
            "Add imagery to it, or check its area of interest and hand edits."
        )

    def _read_unedited(self, index: int, window: Window, confidence: bool) -> Array:
        """Read a window as `read` does, but without the hand edits."""
        image_map = self.image_maps[index]
        inside = None
        if self.keeps_to_zones and self._zone_outlines:
            inside = self._zone_outlines.inside(image_map.georeference, window)
            if not inside.any():
                return _empty_planes(window, confidence)
        planes = image_map.read(window, confidence)
        if overlapping := self.earlier_overlapping(index):
            planes[0, _merge_first_wins(overlapping, image_map.georeference, window, False)[0] != NO_DATA] = NO_DATA
        if inside is not None:
            planes[0, ~inside] = NO_DATA
        return planes

    @cached_property
    def _footprints(self) -> Footprints:
        return Footprints((image_map.georeference, image_map.bounds) for image_map in self.image_maps)

    @cached_property
    def _zone_outlines(self) -> "Outlines | None":
        if self.zones is None:
            return None
        from egeria_al.geo.zones import zone_outlines  # shapely is loaded only where it is needed

        return zone_outlines(self.zones)


def read_tags(path: Path) -> dict[str, str]:
    """Read the tags of a map that this package wrote."""
    with open_raster(path, pixels_only=True) as dataset:
        return dict(dataset.tags())


def require_georeference(image: Path, georeference: Georeference, polygons: str) -> None:
    """Raise `InputError` if an image is not georeferenced. `polygons` names what was to be laid over it."""
    if georeference.crs is None:
        raise InputError(f"{image}: is not georeferenced, so {polygons} cannot be laid over it. Georeference it.")


def masked(codes: Array, where: Array) -> Array:
    """Return a copy of `codes` that has `NO_DATA` wherever `where` is false."""
    return np.where(where, codes, np.uint8(NO_DATA))


def _empty_planes(window: Window, confidence: bool) -> Array:
    """Return one or two planes of the window's size, filled with `NO_DATA`."""
    return np.full((2 if confidence else 1, window.height, window.width), NO_DATA, np.uint8)


def _merge_first_wins(
    image_maps: list[ImageMap], georeference: Georeference, window: Window, confidence: bool
) -> Array:
    """Read image maps onto a window of one grid. Each pixel comes from the first map that has data there."""
    touching = [image_map for image_map in image_maps if image_map.touches(georeference, window)]
    planes = _empty_planes(window, confidence)
    for image_map in touching:
        part, own = image_map.on_grid(georeference, window, confidence)
        if len(touching) == 1 and part == window:
            return own
        target = planes[:, *part.relative_to(window).slices]
        np.copyto(target, own, where=target[0] == NO_DATA)
    return planes
