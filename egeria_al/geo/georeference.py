"""Where pixels lie on the Earth, and how much ground they cover."""

import math
from collections.abc import Iterable
from dataclasses import dataclass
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

LONLAT = "EPSG:4326"
WGS84 = Geod(ellps="WGS84")
SQUARE_METRES_A_HECTARE = 10_000
SAME_PLACE = 0.02  # pixels; world files round their coordinates
WEST_OF_ORIGIN = 0.25  # of the way round the Earth
CYLINDRICAL = ("Mercator", "Popular Visualisation", "Equidistant Cylindrical", "Lambert Cylindrical")
NAMELESS = {"", "unknown", "unnamed", "local", "localcs", "localcoordinates", "arbitrary", "unknownengineeringcrs"}
DOWN, ACROSS = np.mgrid[0:1:5j, 0:1:5j]  # points of a square, with one in its middle


@dataclass(frozen=True)
class Georeference:
    """A grid's place on Earth, as far as it is known. Pixel (0, 0) spans from 0 to 1."""

    transform: tuple[float, ...] | None = None
    crs: str | None = None
    pixel_size: float | None = None  # metres, for a grid without a place

    @classmethod
    def from_json(cls, stored: dict[str, Any]) -> "Georeference":
        return cls(stored["transform"] and tuple(stored["transform"]), stored["crs"], stored["pixel_size"])

    def to_json(self) -> dict[str, Any]:
        return {"transform": self.transform, "crs": self.crs, "pixel_size": self.pixel_size}

    @property
    def identity(self) -> NamedValues:
        return NamedValues("Ground", transform=self.transform, crs=self.crs, pixel_size=self.pixel_size)

    @cached_property
    def affine(self) -> Affine:
        return Affine(*self.transform) if self.transform else Affine.identity()

    @cached_property
    def _inverse(self) -> Affine:
        return ~self.affine

    @property
    def has_area(self) -> bool:
        return self.crs is not None or self.pixel_size is not None

    @cached_property
    def on_earth(self) -> bool:
        return self.crs is not None and parse_crs(self.crs).geodetic_crs is not None

    def has_local_system(self, crs: str) -> bool:
        return self.crs is not None and _local_scale(crs, self.crs) is not None

    def to_map(self, x: ArrayLike, y: ArrayLike, crs: str | None = None) -> tuple[Array, Array]:
        """Pixel positions in the grid's own coordinates, or in those of `crs`."""
        east, north = _apply(self.affine, x, y)
        east, north = reproject(east, north, self.crs, crs)
        return (wrap_longitude(east) if crs == LONLAT else east), north

    def to_pixels(self, east: ArrayLike, north: ArrayLike, crs: str | None = None) -> tuple[Array, Array]:
        east, north = reproject(east, north, crs, self.crs)
        if self.crs and (turn := _full_turn(self.crs)):
            # A grid may run on past the 180th meridian. Most of it lies east of its origin.
            with np.errstate(invalid="ignore"):
                east = east - turn * np.floor((east - self.affine.c) / turn + WEST_OF_ORIGIN)
        return _apply(self._inverse, east, north)

    def ring_to_pixels(self, points: Array, crs: str | None) -> Array:
        """`to_pixels` for rows of x and y, as shapely has them."""
        return np.column_stack(self.to_pixels(points[:, 0], points[:, 1], crs))

    def pixel_areas(self, x: ArrayLike, y: ArrayLike) -> Array:
        """Square metres, on the ellipsoid, of the pixels centred at these positions; NaN if that is unknown."""
        x, y = np.broadcast_arrays(np.asarray(x, float), np.asarray(y, float))
        if self.crs is None:
            return np.full(x.shape, (self.pixel_size or math.nan) ** 2)
        crs = parse_crs(self.crs)
        if crs.geodetic_crs is None:
            return np.full(x.shape, abs(self.affine.determinant) * crs.axis_info[0].unit_conversion_factor ** 2)
        return np.asarray(np.linalg.norm(np.cross(*self._pixel_edges(x, y)), axis=-1))

    def pixel_sides(self, x: ArrayLike, y: ArrayLike) -> Array:
        """Metres across and down the pixels at these positions, in a last axis. Only for a grid `on_earth`."""
        edges = self._pixel_edges(np.asarray(x, float), np.asarray(y, float))
        return np.stack([np.linalg.norm(edge, axis=-1) for edge in edges], axis=-1)

    def _pixel_edges(self, x: Array, y: Array) -> tuple[Array, Array]:
        across = self._in_space(x + 0.5, y) - self._in_space(x - 0.5, y)
        return across, self._in_space(x, y + 0.5) - self._in_space(x, y - 0.5)

    def from_grid(self, other: "Georeference", x: ArrayLike, y: ArrayLike) -> tuple[Array, Array]:
        """Positions in another grid's pixels, in this one's."""
        return self.to_pixels(*other.to_map(x, y), other.crs)

    @cached_property
    def alignment(self) -> tuple[object, ...]:
        """Equal for grids whose pixels line up: they have the same sides, and the origin at one place within them."""
        phases = (round(place % 1 / SAME_PLACE) % round(1 / SAME_PLACE) for place in self._inverse * (0, 0))
        sides = (f"{side:.9g}" for side in (self.affine.a, self.affine.b, self.affine.d, self.affine.e))
        return self.crs, *sides, *phases

    def around(self, other: "Georeference", window: Window) -> Window:
        """The pixels of this grid that hold a window of another; none if it cannot be carried over."""
        cols, rows = self.from_grid(other, *window_points(window))
        if not (np.isfinite(cols).all() and np.isfinite(rows).all()):
            return Window(0, 0, 0, 0)
        left, top = (math.floor(side.min() + SAME_PLACE) for side in (cols, rows))
        right, bottom = (math.ceil(side.max() - SAME_PLACE) for side in (cols, rows))
        return Window(left, top, right - left, bottom - top)

    def offset_of(self, other: "Georeference", bounds: Window) -> tuple[int, int] | None:
        """The column and row at which another grid begins, if within `bounds` it has the very same pixels."""
        x, y = window_points(bounds)
        cols, rows = self.from_grid(other, x, y)
        moves = np.stack([cols - x, rows - y]).reshape(2, -1)
        whole = np.rint(moves[:, :1])
        return (int(whole[0, 0]), int(whole[1, 0])) if (abs(moves - whole) < SAME_PLACE).all() else None

    def resolution(self, width: int, height: int) -> float | None:
        """The side in metres of a square as large as the middle pixel."""
        side = math.sqrt(_middle_area(self, width, height))
        return side if math.isfinite(side) and side > 0 else None

    def enclosing_sphere(self, bounds: Window) -> Array:
        """Its centre in Earth-centred metres and its radius; NaN for a grid without a place."""
        if not self.on_earth:
            return np.full(4, np.nan)
        points = self._in_space(*window_points(bounds))
        middle = points[len(DOWN) // 2, len(DOWN) // 2]
        return np.append(middle, np.linalg.norm(points - middle, axis=-1).max())

    def _in_space(self, x: Array, y: Array) -> Array:
        """Earth-centred coordinates, which have no seam at the poles or the date line."""
        geodetic, to_radians, major, minor = _datum(self.crs)
        with np.errstate(invalid="ignore"):
            lon, lat = (angle * to_radians for angle in self.to_map(x, y, geodetic))
            lat = np.where(abs(lat) <= math.pi / 2 + 1e-9, lat, np.nan)
            radius = major**2 / np.hypot(major * np.cos(lat), minor * np.sin(lat))
            ring = radius * np.cos(lat)
            return np.stack([ring * np.cos(lon), ring * np.sin(lon), radius * (minor / major) ** 2 * np.sin(lat)], -1)


def window_points(window: Window) -> tuple[Array, Array]:
    """The x and y of points all over a window, its corners among them. Straight sides bend in another system."""
    return window.col_off + ACROSS * window.width, window.row_off + DOWN * window.height


def overlapping_spheres(spheres: Array, sphere: Array) -> Array:
    """The rows of `spheres` that meet one more, all from `Georeference.enclosing_sphere`."""
    return np.flatnonzero(np.linalg.norm(spheres[:, :3] - sphere[:3], axis=1) < spheres[:, 3] + sphere[3])


@lru_cache(maxsize=4096)
def _middle_area(georeference: Georeference, width: int, height: int) -> float:
    return float(georeference.pixel_areas(width / 2, height / 2))


def _apply(affine: Affine, x: ArrayLike, y: ArrayLike) -> tuple[Array, Array]:
    x, y = np.asarray(x, float), np.asarray(y, float)
    with np.errstate(invalid="ignore", over="ignore"):
        return affine.a * x + affine.b * y + affine.c, affine.d * x + affine.e * y + affine.f


@lru_cache(maxsize=64)
def parse_crs(text: str) -> CRS:
    try:
        return CRS.from_user_input(text)
    except ProjError:
        raise ArgumentError(f"{text[:60]!r} is not a coordinate system. Give one such as EPSG:32610.") from None


@lru_cache(maxsize=64)
def _datum(crs: str) -> tuple[str, float, float, float]:
    geodetic = parse_crs(crs).geodetic_crs
    assert geodetic is not None and geodetic.ellipsoid is not None
    to_radians, shape = geodetic.axis_info[0].unit_conversion_factor, geodetic.ellipsoid
    return geodetic.to_wkt(), to_radians, shape.semi_major_metre, shape.semi_minor_metre


def wrap_longitude(lon: Array) -> Array:
    """From -180 to 180."""
    with np.errstate(invalid="ignore"):
        return np.where(abs(lon) > 180, (lon + 180) % 360 - 180, lon)


@lru_cache(maxsize=64)
def _full_turn(crs: str) -> float | None:
    """How far east it is round the Earth, in a system whose map repeats itself there."""
    system = parse_crs(crs)
    if system.is_geographic:
        return round(math.tau / system.axis_info[0].unit_conversion_factor, 6)
    method = system.coordinate_operation.method_name if system.coordinate_operation else ""
    if not (system.is_projected and method.startswith(CYLINDRICAL)):
        return None
    east, _ = reproject([0, 1, 2, 3], 0, LONLAT, crs)
    return float(360 * np.median(np.diff(east)))  # the map's own edge may lie in one of the steps


@lru_cache(maxsize=64)
def _local_scale(source: str, target: str) -> float | None:
    """The factor from one local system's units to another's; None unless they are one system.

    Each format spells such a system in its own way, and some lose its name.
    """
    systems = parse_crs(source), parse_crs(target)
    names = {normalise_heading(system.name) for system in systems} - NAMELESS
    if len(names) > 1 or any(system.geodetic_crs for system in systems):
        return None
    return systems[0].axis_info[0].unit_conversion_factor / systems[1].axis_info[0].unit_conversion_factor


@lru_cache(maxsize=64)
def _transformer(source: str, target: str) -> Transformer:
    try:
        return Transformer.from_crs(parse_crs(source), parse_crs(target), always_xy=True)
    except ProjError:
        names = f"{parse_crs(source).name} to {parse_crs(target).name}"
        raise InputError(f"No way is known from {names}. Save both in one coordinate system.") from None


def reproject(x: ArrayLike, y: ArrayLike, source: str | None, target: str | None) -> tuple[Array, Array]:
    """Longitude comes first. Without both systems the coordinates stay as they are."""
    x, y = np.asarray(x, float), np.asarray(y, float)
    if x.shape != y.shape:
        x, y = np.broadcast_arrays(x, y)
    if source is None or target is None or source == target:
        return x, y
    if scale := _local_scale(source, target):
        return x * scale, y * scale
    flat = (x.item(), y.item()) if x.size == 1 else (x.ravel(), y.ravel())
    east, north = _transformer(source, target).transform(flat[0], flat[1])
    return np.reshape(east, x.shape), np.reshape(north, y.shape)


class Footprints:
    """Each is an `enclosing_sphere`, so that grids in any coordinate systems can be compared."""

    def __init__(self, places: Iterable[tuple[Georeference, Window]]) -> None:
        self.spheres = np.reshape([grid.enclosing_sphere(bounds) for grid, bounds in places], (-1, 4))
        placed = np.flatnonzero(np.isfinite(self.spheres).all(axis=1))
        spheres = self.spheres[placed]
        # Sorted along the axis on which they spread most, so that a search tests only a slice of them.
        self._axis = int(np.ptp(spheres[:, :3], axis=0).argmax()) if len(placed) else 0
        self._order = placed[np.argsort(spheres[:, self._axis])]
        self._along = self.spheres[self._order, self._axis]
        self._largest = spheres[:, 3].max(initial=0)

    def near(self, sphere: Array, metres: float = 0) -> list[int]:
        """In their first order, those that may come within so many metres of a sphere."""
        reach = sphere[3] + metres
        first, last = np.searchsorted(self._along, sphere[self._axis] + np.array([-1, 1]) * (reach + self._largest))
        rows = self._order[first:last]
        gaps = np.linalg.norm(self.spheres[rows, :3] - sphere[:3], axis=1) - self.spheres[rows, 3]
        return sorted(rows[gaps < reach].tolist())
