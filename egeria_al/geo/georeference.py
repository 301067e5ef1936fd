"""Converting between pixels and map coordinates, and measuring the ground that pixels cover."""

import math
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, replace
from functools import cached_property, lru_cache
from typing import Any

import numpy as np
from affine import Affine
from numpy.typing import ArrayLike
from pyproj import CRS, Geod, Transformer
from pyproj.exceptions import ProjError

from egeria_al.core.digest import NamedValues
from egeria_al.core.errors import ArgumentError, InputError
from egeria_al.core.names import normalise_heading
from egeria_al.core.tiles import Array, Window
from egeria_al.geo.drift import Drift

LONLAT = "EPSG:4326"
WGS84 = Geod(ellps="WGS84")
SQUARE_METRES_A_HECTARE = 10_000
SAME_PLACE = 0.02  # pixels; positions this close count as equal, since world files round their coordinates
WEST_OF_ORIGIN = 0.25  # the fraction of the way around the Earth that counts as west of a grid's origin
CYLINDRICAL = ("Mercator", "Popular Visualisation", "Equidistant Cylindrical", "Lambert Cylindrical")
NAMELESS = {"", "unknown", "unnamed", "local", "localcs", "localcoordinates", "arbitrary", "unknownengineeringcrs"}
# Polygons and sampled places are kept in degrees. So a local system is given a stand-in place, far from any land and
# with true areas. No file or message shows these degrees.
STAND_IN = "+proj=laea +lon_0=-125 +lat_0=-45 +datum=WGS84 +units=m"
DOWN, ACROSS = np.mgrid[0:1:5j, 0:1:5j]  # a 5 x 5 grid of points on the unit square, with one in its middle
FINE_DOWN, FINE_ACROSS = np.mgrid[0:1:33j, 0:1:33j]  # enough to follow a drift


@dataclass(frozen=True)
class Georeference:
    """The transform and coordinate system of a pixel grid, as far as they are known.

    Pixel positions count from the grid's corner, so pixel (0, 0) spans from 0 to 1 on both axes. A grid that was
    lined up with another flight has the shift in its `transform`, and may have a `drift`, which every conversion of
    positions applies. Areas leave the drift out.
    """

    transform: tuple[float, ...] | None = None
    crs: str | None = None
    pixel_size: float | None = None  # metres, for a grid without a coordinate system
    drift: Drift | None = None
    filed_transform: tuple[float, ...] | None = None  # the file's own, if the grid was moved

    @classmethod
    def from_json(cls, stored: dict[str, Any]) -> "Georeference":
        return cls(stored["transform"] and tuple(stored["transform"]), stored["crs"], stored["pixel_size"])

    def to_json(self) -> dict[str, Any]:
        """Return the stored form of what the file says. A project stores any move separately."""
        return {"transform": self.as_filed.transform, "crs": self.crs, "pixel_size": self.pixel_size}

    @property
    def identity(self) -> NamedValues:
        """The values that stand for this georeference in stored hashes."""
        drift = {"drift": self.drift.identity} if self.drift else {}
        return NamedValues("Ground", transform=self.transform, crs=self.crs, pixel_size=self.pixel_size, **drift)

    @property
    def position(self) -> tuple[object, ...]:
        """The values that stand for the grid's place in stored hashes: its transform, its CRS and any drift."""
        return self.transform, self.crs, *([self.drift.identity] if self.drift else [])

    @property
    def as_filed(self) -> "Georeference":
        """The georeference as the file gives it, without any move."""
        return Georeference(self.filed_transform, self.crs, self.pixel_size) if self.filed_transform else self

    @property
    def without_drift(self) -> "Georeference":
        """The nearest grid that a GeoTIFF can describe."""
        return replace(self, drift=None) if self.drift else self

    def moved(self, shift: tuple[float, float], drift: Drift | None) -> "Georeference":
        """Return the file's grid, shifted by some map units and then given a drift."""
        filed = self.as_filed
        if not (any(shift) or drift):
            return filed
        transform = tuple((Affine.translation(*shift) * filed.affine)[:6])
        return replace(filed, transform=transform, drift=drift, filed_transform=filed.transform)

    def regridded(self, pixels: Affine) -> "Georeference":
        """Return another grid on the same ground. `pixels` converts its pixel positions to those of this one."""
        return Georeference(tuple((self.affine * pixels)[:6]), self.crs, drift=self.drift)

    @cached_property
    def affine(self) -> Affine:
        return Affine(*self.transform) if self.transform else Affine.identity()

    @cached_property
    def _inverse(self) -> Affine:
        return ~self.affine

    @property
    def has_area(self) -> bool:
        """Whether the ground area of a pixel is known, from a coordinate system or a given pixel size."""
        return self.crs is not None or self.pixel_size is not None

    @cached_property
    def on_earth(self) -> bool:
        """Whether the grid has a coordinate system that is tied to the Earth, and not a local one."""
        return self.crs is not None and not is_local(self.crs)

    @property
    def is_local(self) -> bool:
        """Whether the grid has a coordinate system that is not tied to the Earth, such as a site's own."""
        return is_local(self.crs)

    @property
    def shown_crs(self) -> str:
        """The system in which people are given positions: longitude and latitude, or else the local one."""
        return self.crs if self.crs and self.is_local else LONLAT

    def has_local_system(self, crs: str) -> bool:
        """Tell whether `crs` is a local coordinate system and is the grid's own, possibly in other units."""
        return self.crs is not None and _local_scale(crs, self.crs) is not None

    def to_map(self, x: ArrayLike, y: ArrayLike, crs: str | None = None) -> tuple[Array, Array]:
        """Convert pixel positions to map coordinates, in `crs` or by default in the grid's own system."""
        east, north = _apply_affine(self.affine, x, y)
        if self.drift:
            east, north = self.drift.apply(east, north)
        east, north = reproject(east, north, self.crs, crs)
        return (wrap_longitude(east) if crs == LONLAT else east), north

    def to_pixels(self, east: ArrayLike, north: ArrayLike, crs: str | None = None) -> tuple[Array, Array]:
        """Convert map coordinates, in `crs` or by default in the grid's own system, to pixel positions."""
        east, north = reproject(east, north, crs, self.crs)
        if self.crs and (turn := _x_period(self.crs)):
            # A grid may continue past the 180th meridian. Of the x values that mean the same place, take the one that
            # suits a grid that lies mostly east of its origin.
            with np.errstate(invalid="ignore"):
                east = east - turn * np.floor((east - self.affine.c) / turn + WEST_OF_ORIGIN)
        if self.drift:
            east, north = self.drift.undo(east, north)
        return _apply_affine(self._inverse, east, north)

    def ring_to_pixels(self, points: Array, crs: str | None) -> Array:
        """Convert map coordinates to pixel positions, both as rows of x and y, which is the form that shapely uses."""
        return _as_ring(*self.to_pixels(points[:, 0], points[:, 1], crs))

    def ring_to_map(self, pixels: Array, crs: str | None) -> Array:
        """Convert pixel positions to map coordinates. This is the inverse of `ring_to_pixels`."""
        return _as_ring(*self.to_map(pixels[:, 0], pixels[:, 1], crs))

    def pixel_areas(self, x: ArrayLike, y: ArrayLike) -> Array:
        """Return the areas in square metres of the pixels centred at these positions, or NaN if they are unknown.

        For a grid on the Earth, they are measured on the ellipsoid.
        """
        x, y = np.broadcast_arrays(np.asarray(x, float), np.asarray(y, float))
        if self.crs is None:
            return np.full(x.shape, (self.pixel_size or math.nan) ** 2)
        if self.is_local:
            return np.full(x.shape, abs(self.affine.determinant) * _metres_a_unit(self.crs) ** 2)
        return np.asarray(np.linalg.norm(np.cross(*self._pixel_edges(x, y)), axis=-1))

    def pixel_sides(self, x: ArrayLike, y: ArrayLike) -> Array:
        """Return the width and height in metres of the pixels at these positions, in a last axis of length 2.

        The grid must have a coordinate system.
        """
        if self.crs and self.is_local:
            sides = np.hypot([self.affine.a, self.affine.b], [self.affine.d, self.affine.e]) * _metres_a_unit(self.crs)
            return np.broadcast_to(sides, (*np.broadcast(x, y).shape, 2))
        edges = self._pixel_edges(np.asarray(x, float), np.asarray(y, float))
        return np.stack([np.linalg.norm(edge, axis=-1) for edge in edges], axis=-1)

    def _pixel_edges(self, x: Array, y: Array) -> tuple[Array, Array]:
        """Return the Earth-centred vectors, in metres, across and down the pixels centred at these positions."""
        x, y = np.broadcast_arrays(x, y)
        across, down = [x + 0.5, x - 0.5, x, x], [y, y, y + 0.5, y - 0.5]
        right, left, below, above = self.without_drift._to_geocentric(np.array(across), np.array(down))
        return right - left, below - above

    def from_grid(self, other: "Georeference", x: ArrayLike, y: ArrayLike) -> tuple[Array, Array]:
        """Convert pixel positions in another grid to pixel positions in this one."""
        if self.drift and self.drift == other.drift:
            return self.without_drift.from_grid(other.without_drift, x, y)
        return self.to_pixels(*other.to_map(x, y), other.crs)

    def window_from_grid(self, other: "Georeference", window: Window) -> tuple[Array, Array]:
        """Return the positions in this grid of enough points of another grid's window to show its extent."""
        if self.drift == other.drift:
            return self.from_grid(other, *window_points(window))
        x, y = window.col_off + FINE_ACROSS * window.width, window.row_off + FINE_DOWN * window.height
        return self.from_grid(other, x, y)

    @cached_property
    def alignment(self) -> tuple[object, ...]:
        """A key that is equal for grids whose pixels line up.

        Such grids have the same coordinate system and pixel sides, and are offset by a whole number of pixels.
        """
        phases = (round(place % 1 / SAME_PLACE) % round(1 / SAME_PLACE) for place in self._inverse * (0, 0))
        sides = (f"{side:.9g}" for side in (self.affine.a, self.affine.b, self.affine.d, self.affine.e))
        return self.crs, self.drift, *sides, *phases

    def around(self, other: "Georeference", window: Window) -> Window:
        """Return the smallest window of this grid that contains a window of another grid.

        The result is empty if the window cannot be transformed to this grid.
        """
        cols, rows = self.window_from_grid(other, window)
        if not (np.isfinite(cols).all() and np.isfinite(rows).all()):
            return Window(0, 0, 0, 0)
        left, top = (math.floor(side.min() + SAME_PLACE) for side in (cols, rows))
        right, bottom = (math.ceil(side.max() - SAME_PLACE) for side in (cols, rows))
        return Window(left, top, right - left, bottom - top)

    def offset_of(self, other: "Georeference", bounds: Window) -> tuple[int, int] | None:
        """Return the column and row of this grid at which another grid begins, if their pixels coincide.

        They must coincide everywhere in `bounds`, a window of the other grid. Otherwise return None.
        """
        if self.drift != other.drift:
            return None
        x, y = window_points(bounds)
        cols, rows = self.from_grid(other, x, y)
        moves = np.stack([cols - x, rows - y]).reshape(2, -1)
        whole = np.rint(moves[:, :1])
        return (int(whole[0, 0]), int(whole[1, 0])) if (abs(moves - whole) < SAME_PLACE).all() else None

    def resolution(self, width: int, height: int) -> float | None:
        """Return the pixel size in metres of an image of this width and height, or None if it is unknown.

        The size is the side of a square with the same area as the image's middle pixel.
        """
        side = math.sqrt(_middle_area(self, width, height))
        return side if math.isfinite(side) and side > 0 else None

    def enclosing_sphere(self, bounds: Window) -> Array:
        """Return a sphere around a window, as the Earth-centred x, y and z of its centre and its radius, in metres.

        All four are NaN for a grid without a coordinate system.
        """
        if self.crs is None:
            return np.full(4, np.nan)
        points = self._to_geocentric(*window_points(bounds))
        middle = points[len(DOWN) // 2, len(DOWN) // 2]
        return np.append(middle, np.linalg.norm(points - middle, axis=-1).max())

    def _to_geocentric(self, x: Array, y: Array) -> Array:
        """Convert pixel positions to Earth-centred x, y and z in metres, in a last axis of length 3.

        These coordinates have no discontinuity at the poles or at the 180th meridian.
        """
        geodetic, to_radians, major, minor = _datum(self.crs)
        with np.errstate(invalid="ignore"):
            lon, lat = (angle * to_radians for angle in self.to_map(x, y, geodetic))
            lat = np.where(abs(lat) <= math.pi / 2 + 1e-9, lat, np.nan)
            radius = major**2 / np.hypot(major * np.cos(lat), minor * np.sin(lat))
            ring = radius * np.cos(lat)
            return np.stack([ring * np.cos(lon), ring * np.sin(lon), radius * (minor / major) ** 2 * np.sin(lat)], -1)


def window_points(window: Window) -> tuple[Array, Array]:
    """Return the x and y of a 5 x 5 grid of points that covers a window, including its corners.

    The corners alone are not enough, because straight sides bend in another coordinate system.
    """
    return window.col_off + ACROSS * window.width, window.row_off + DOWN * window.height


@lru_cache(maxsize=4096)
def _middle_area(georeference: Georeference, width: int, height: int) -> float:
    """Return the area in square metres of the middle pixel of an image of this size."""
    return float(georeference.pixel_areas(width / 2, height / 2))


def _apply_affine(affine: Affine, x: ArrayLike, y: ArrayLike) -> tuple[Array, Array]:
    """Apply an affine transform to arrays of x and y."""
    x, y = np.asarray(x, float), np.asarray(y, float)
    with np.errstate(invalid="ignore", over="ignore"):
        return affine.a * x + affine.b * y + affine.c, affine.d * x + affine.e * y + affine.f


@lru_cache(maxsize=64)
def parse_crs(text: str) -> CRS:
    """Parse a coordinate system in any form that pyproj accepts. Raise `ArgumentError` if the text is not one."""
    try:
        return CRS.from_user_input(text)
    except ProjError:
        raise ArgumentError(f"{text[:60]!r} is not a coordinate system. Give one such as EPSG:32610.") from None


@lru_cache(maxsize=64)
def is_local(crs: str | None) -> bool:
    """Tell whether a coordinate system is given and is not tied to the Earth."""
    return crs is not None and parse_crs(crs).geodetic_crs is None


@lru_cache(maxsize=64)
def _metres_a_unit(crs: str) -> float:
    """Return the length of a local system's unit."""
    return float(parse_crs(crs).axis_info[0].unit_conversion_factor)


def are_placed(places: Sequence[tuple[Georeference, Window]]) -> bool:
    """Tell whether the grids of one flight all lie on the Earth, or all in one local system.

    Programs give each mosaic without control points an origin of its own, in a system without a name. So such grids
    are unrelated if they overlap and their pixels do not line up.
    """
    grids = [grid for grid, _ in places]
    if not any(grid.is_local for grid in grids):
        return all(grid.on_earth for grid in grids)
    systems = {grid.crs for grid in grids}
    if None in systems or not all(grid.has_local_system(str(crs)) for grid in grids for crs in systems):
        return False
    if all(map(is_named, grids)):
        return True
    footprints = Footprints(places)
    pairs = ((places[i], places[j]) for i, sphere in enumerate(footprints.spheres) for j in footprints.near(sphere))
    return not any(
        grid.alignment != other.alignment and min(grid.around(other, theirs).clipped(bounds)[2:]) > 1
        for (grid, bounds), (other, theirs) in pairs
    )


def is_named(grid: Georeference) -> bool:
    """Tell whether a grid is on the Earth, or in a local system that has a name by which other files can share it."""
    return grid.on_earth or (grid.crs is not None and normalise_heading(parse_crs(grid.crs).name) not in NAMELESS)


@lru_cache(maxsize=64)
def _datum(crs: str) -> tuple[str, float, float, float]:
    """Return a system's geodetic CRS as WKT, its radians per angular unit, and its ellipsoid's semi-axes in metres."""
    geodetic = parse_crs(STAND_IN if is_local(crs) else crs).geodetic_crs
    assert geodetic is not None and geodetic.ellipsoid is not None
    to_radians, shape = geodetic.axis_info[0].unit_conversion_factor, geodetic.ellipsoid
    return geodetic.to_wkt(), to_radians, shape.semi_major_metre, shape.semi_minor_metre


def wrap_longitude(lon: Array) -> Array:
    """Shift longitudes by multiples of 360 degrees into the range from -180 to 180."""
    with np.errstate(invalid="ignore"):
        return np.where(abs(lon) > 180, (lon + 180) % 360 - 180, lon)


@lru_cache(maxsize=64)
def _x_period(crs: str) -> float | None:
    """Return the change in x, in a system's own units, that corresponds to 360 degrees of longitude.

    Return None unless the system is geographic or cylindrical, since only there does the map repeat itself along x.
    """
    system = parse_crs(crs)
    if system.is_geographic:
        return round(math.tau / system.axis_info[0].unit_conversion_factor, 6)
    method = system.coordinate_operation.method_name if system.coordinate_operation else ""
    if not (system.is_projected and method.startswith(CYLINDRICAL)):
        return None
    east, _ = reproject([0, 1, 2, 3], 0, LONLAT, crs)
    return float(360 * np.median(np.diff(east)))  # the median, since one step may cross the edge of the map


@lru_cache(maxsize=64)
def _local_scale(source: str, target: str) -> float | None:
    """Return the factor from the units of one local coordinate system to those of another.

    Return None unless both are local and are the same system. They are compared by name only, and a missing name
    matches any, because each file format writes such a system in its own way and some lose its name.
    """
    systems = parse_crs(source), parse_crs(target)
    names = {normalise_heading(system.name) for system in systems} - NAMELESS
    if len(names) > 1 or any(system.geodetic_crs for system in systems):
        return None
    return _metres_a_unit(source) / _metres_a_unit(target)


@lru_cache(maxsize=64)
def _transformer(source: str, target: str) -> Transformer:
    """Return a transformer between two coordinate systems, x first. Raise `InputError` if PROJ knows none."""
    try:
        return Transformer.from_crs(parse_crs(source), parse_crs(target), always_xy=True)
    except ProjError:
        names = f"{parse_crs(source).name} to {parse_crs(target).name}"
        raise InputError(f"No transformation is known from {names}. Save both in one coordinate system.") from None


def reproject(x: ArrayLike, y: ArrayLike, source: str | None, target: str | None) -> tuple[Array, Array]:
    """Transform coordinates from the system `source` to `target`. Longitude comes before latitude.

    If either system is None, the coordinates are returned unchanged.
    """
    x, y = np.asarray(x, float), np.asarray(y, float)
    if x.shape != y.shape:
        x, y = np.broadcast_arrays(x, y)
    if source is None or target is None or source == target:
        return x, y
    if scale := _local_scale(source, target):
        return x * scale, y * scale
    if is_local(source) and is_local(target):
        return x + np.inf, y + np.inf  # as PROJ marks a position that it cannot transform
    if is_local(source):
        return reproject(x * _metres_a_unit(source), y * _metres_a_unit(source), STAND_IN, target)
    if is_local(target):
        east, north = reproject(x, y, source, STAND_IN)
        return east / _metres_a_unit(target), north / _metres_a_unit(target)
    flat = (x.item(), y.item()) if x.size == 1 else (x.ravel(), y.ravel())
    east, north = _transformer(source, target).transform(flat[0], flat[1])
    return np.reshape(east, x.shape), np.reshape(north, y.shape)


class Footprints:
    """A spatial index of windows of pixel grids, for finding those near a place.

    Each window is held as its `enclosing_sphere`, so that grids in any coordinate systems can be compared.
    """

    def __init__(self, places: Iterable[tuple[Georeference, Window]]) -> None:
        self.spheres = np.reshape([grid.enclosing_sphere(bounds) for grid, bounds in places], (-1, 4))
        placed = np.flatnonzero(np.isfinite(self.spheres).all(axis=1))
        spheres = self.spheres[placed]
        # Sort the spheres along the axis on which they spread most, so that a search tests only a slice of them.
        self._axis = int(np.ptp(spheres[:, :3], axis=0).argmax()) if len(placed) else 0
        self._order = placed[np.argsort(spheres[:, self._axis])]
        self._along = self.spheres[self._order, self._axis]
        self._largest = spheres[:, 3].max(initial=0)

    def near(self, sphere: Array, metres: float = 0) -> list[int]:
        """Return the sorted indices of the windows whose spheres come within `metres` of a sphere."""
        reach = sphere[3] + metres
        first, last = np.searchsorted(self._along, sphere[self._axis] + np.array([-1, 1]) * (reach + self._largest))
        rows = self._order[first:last]
        gaps = np.linalg.norm(self.spheres[rows, :3] - sphere[:3], axis=1) - self.spheres[rows, 3]
        return sorted(rows[gaps < reach].tolist())


def _as_ring(x: Array, y: Array) -> Array:
    """Stack coordinates as rows. Unknown ones become infinite, since shapely cannot close a ring that starts at NaN."""
    ring = np.column_stack([x, y])
    return np.where(np.isnan(ring), np.inf, ring)
