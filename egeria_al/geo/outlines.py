"""Rasterising polygons in longitude and latitude onto windows of any pixel grid.

Only the polygons near a window are transformed, so the others cost almost nothing.
"""

import hashlib
from collections.abc import Iterable, Iterator
from functools import cached_property
from typing import Any

import numpy as np
import shapely
from affine import Affine
from rasterio.features import rasterize
from shapely.affinity import translate

from egeria_al.core.digest import LENGTH
from egeria_al.core.tiles import Array, Window
from egeria_al.geo.antimeridian import LONGITUDE_SHIFTS, cut_at_antimeridian, unwrap_longitude
from egeria_al.geo.georeference import LONLAT, Georeference, window_points
from egeria_al.geo.layers import POLYGONS, parts_of

WIDE = 90  # degrees; a wider outline is clipped first, since no grid's coordinate system covers it
# An outline with more vertices is clipped to a box around the window before it is reprojected.
MANY_CORNERS = 2000
METRES_A_DEGREE = 111_000


class Outlines:
    """Polygons in longitude and latitude, with a spatial index. A pixel is inside one if the pixel's centre is."""

    def __init__(self, shapes: Iterable[Any]) -> None:
        self.shapes = np.array(list(shapes), object)
        self._tree = shapely.STRtree(self.shapes)

    @cached_property
    def identity(self) -> str:
        """A short hash of the polygons, in their order."""
        return hashlib.sha256(b"".join(shapely.to_wkb(self.shapes))).hexdigest()[:LENGTH]

    def masks(self, grid: Georeference, window: Window) -> Iterator[tuple[int, Window, Array]]:
        """Rasterise each outline that intersects a window, in the order of the outlines.

        Yield the outline's index, the part of the window that its bounding box covers, and a mask of that part, which
        is true inside the outline.
        """
        for index, outline, part in self.in_pixels(grid, window):
            yield index, part, polygon_mask(outline, part)

    def inside(self, grid: Georeference, window: Window) -> Array:
        """Return a mask of the window's pixels that are inside any outline."""
        found = self.painted(grid, window, np.ones(len(self.shapes), np.uint8))
        return np.zeros((window.height, window.width), bool) if found is None else found.view(bool)

    def painted(self, grid: Georeference, window: Window, values: Array) -> Array | None:
        """Return a window in which each outline's pixels have its value, and others 0. In overlaps, the last wins.

        Return None if no outline meets the window.
        """
        if not (shapes := [(outline, values[index]) for index, outline, _ in self.in_pixels(grid, window)]):
            return None
        corner = Affine.translation(window.col_off, window.row_off)
        return np.asarray(rasterize(shapes, (window.height, window.width), transform=corner, dtype=values.dtype))

    def find_intersecting(self, grid: Georeference, window: Window) -> list[int]:
        """Return the indices of the outlines that intersect a window."""
        return [index for index, _, _ in self.in_pixels(grid, window)]

    def span(self, grid: Georeference, window: Window) -> Window | None:
        """Return the part of a window that the outlines' bounding box covers, or None if no outline intersects it."""
        parts = np.array([part for _, _, part in self.in_pixels(grid, window)])
        if len(parts) == 0:
            return None
        left, top = parts[:, :2].min(axis=0).tolist()
        right, bottom = (parts[:, :2] + parts[:, 2:]).max(axis=0).tolist()
        return Window(left, top, right - left, bottom - top)

    def contains_points(self, grid: Georeference, window: Window, x: Array, y: Array) -> Array:
        """Tell for each pixel position (x, y) whether it is inside any outline. All must lie within `window`."""
        inside = np.zeros(len(x), bool)
        for _, outline, _ in self.in_pixels(grid, window):
            shapely.prepare(outline)
            inside |= shapely.contains_xy(outline, x, y)
        return inside

    def in_pixels(self, grid: Georeference, window: Window) -> Iterator[tuple[int, Any, Window]]:
        """Yield the outlines that intersect a window, transformed to the grid's pixel coordinates.

        Each item holds the outline's index, the outline, and the part of the window that its bounding box covers. There
        are none if the grid has no coordinate system.
        """
        if grid.crs is None:
            return
        boxes = _boxes_around(grid, window)
        turns, indices = self._tree.query(boxes)
        if len(indices) == 0:
            return
        frame = shapely.box(window.col_off, window.row_off, *np.add(window[:2], window[2:]))
        indices, firsts, counts = np.unique(indices, return_index=True, return_counts=True)
        outlines = self.shapes[indices]
        is_wide = np.ptp(shapely.bounds(outlines)[:, ::2], axis=1) > WIDE
        is_long = (counts == 1) & (shapely.get_num_coordinates(outlines) > MANY_CORNERS)
        for row in np.flatnonzero(is_wide | is_long).tolist():
            box = boxes[turns[firsts[row]]].bounds
            outlines[row] = (
                _clip_to_boxes(outlines[row], boxes) if is_wide[row] else shapely.clip_by_rect(outlines[row], *box)
            )
        if grid.drift:  # it bends straight edges
            for row in np.flatnonzero(~shapely.contains(boxes[0], outlines)).tolist():
                outlines[row] = _clip_to_boxes(outlines[row], boxes)
            outlines = shapely.segmentize(outlines, _drift_step(grid))
        outlines = shapely.transform(outlines, lambda xy: grid.ring_to_pixels(xy, LONLAT))
        bounds = np.floor(shapely.bounds(outlines))
        rows = np.flatnonzero(np.isfinite(bounds).all(axis=1))
        for row in rows[shapely.intersects(outlines[rows], frame)].tolist():
            left, top, right, bottom = map(int, bounds[row])
            part = Window(left, top, right - left + 1, bottom - top + 1).clipped(window)
            if part.width and part.height:
                yield int(indices[row]), outlines[row], part


def polygon_mask(outline: Any, window: Window) -> Array:
    """Return a mask of the window's pixels whose centres lie inside valid polygons, which are given in pixels.

    GDAL follows the same rule, but takes about a millisecond a call. That is too slow for thousands of small frames.
    """
    corners, rings = shapely.get_coordinates(
        shapely.get_rings(shapely.get_parts(shapely.get_parts(outline))), return_index=True
    )
    x, y = (corners - np.add(window[:2], 0.5)).T  # pixel centres now lie at whole numbers
    starts = np.flatnonzero(rings[1:] == rings[:-1])  # each edge runs from such a corner to the next
    top, bottom = np.sort(np.ceil([y[starts], y[starts + 1]]).clip(0, window.height).astype(int), axis=0)
    # Find where each edge crosses each row of centres. Along a row, the crossings lead in and out by turns.
    counts = bottom - top
    edge = np.repeat(starts, counts)
    rows = np.arange(len(edge)) + np.repeat(top - (np.cumsum(counts) - counts), counts)
    crossings = x[edge] + (rows - y[edge]) * (x[edge + 1] - x[edge]) / (y[edge + 1] - y[edge])
    turns = np.sort(rows * window.width + (np.floor(crossings) + 1).clip(0, window.width).astype(int))
    lengths = np.diff(turns, prepend=0, append=window.width * window.height)
    return np.repeat(np.arange(len(lengths)) % 2 == 1, lengths).reshape(window.height, window.width)


def _drift_step(grid: Georeference) -> float:
    """Return a distance in degrees over which a grid's drift is nearly straight."""
    assert grid.drift is not None
    nodes = Georeference(tuple(grid.drift.lattice[:6]), grid.crs)
    return (nodes.resolution(1, 1) or 1) / METRES_A_DEGREE


def _boxes_around(grid: Georeference, window: Window) -> Array:
    """Return a box in longitude and latitude around a window, with a margin, once for each shift in `LONGITUDE_SHIFTS`.

    If the window has no such box, as around a pole, return one box for the whole Earth.
    """
    lon, lat = grid.to_map(*window_points(window.grown(max(window[2:]) // 8 + 1)), LONLAT)
    lon = unwrap_longitude(lon, lon.flat[0])
    if not (np.isfinite(lon).all() and np.isfinite(lat).all() and np.ptp(lon) < 180):
        return np.array([shapely.box(-360, -90, 360, 90)])
    return np.array(
        [shapely.box(lon.min() + turn, lat.min(), lon.max() + turn, lat.max()) for turn in LONGITUDE_SHIFTS]
    )


def _clip_to_boxes(outline: Any, boxes: Array) -> Any:
    """Clip an outline to the boxes from `_boxes_around`, and shift all the pieces into the first box."""
    pieces = (translate(outline & box, boxes[0].bounds[0] - box.bounds[0]) for box in boxes)
    return shapely.union_all([part for piece in pieces for part in parts_of(piece, POLYGONS)])


def intersect_outlines(*groups: Outlines | None) -> Outlines | None:
    """Return the area that all the groups of outlines have in common. None stands for the whole Earth."""
    given = [group for group in groups if group]
    if len(given) < 2:
        return next(iter(given), None)
    shared = shapely.get_parts(
        shapely.intersection_all([shapely.union_all(cut_at_antimeridian(group.shapes)) for group in given])
    )
    return Outlines(part for part in shapely.get_parts(shared) if part.area > 0)
