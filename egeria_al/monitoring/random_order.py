"""The fixed random order of all places on the ground, which lets every audit meet the places of earlier ones.

Survey statisticians call this permanent random numbers. Each place has a *time*, and a square metre has on average as
many places up to a time as that time says. The ground is cut into ever finer grids, and each cell of each grid holds
one random place. So the first places are spread more evenly than independent ones would be.
"""

import hashlib
import math
from typing import NamedTuple

import numpy as np

from egeria_al.core.tiles import Array, Window
from egeria_al.geo.georeference import LONLAT, Georeference, window_points, wrap_longitude

RADIUS = 6_371_007.2  # of the sphere that has the Earth's area, in metres
WORLD = 2 * math.pi * RADIUS  # the side of the coarsest cell


class Places(NamedTuple):
    """Some places: their positions in a grid's pixels, their times, and the (grid, column, row) that name them."""

    x: Array
    y: Array
    times: Array
    cells: Array


def places_on_earth(order: str, grid: Georeference, window: Window, until: float) -> Places:
    """Return the places in a window of a georeferenced grid, up to a time. `order` names the random order."""
    lon, lat = grid.to_map(*window_points(window.grown(1 + max(window[2:]) // 50)), LONLAT)
    lon = lon.flat[0] + wrap_longitude(lon - lon.flat[0])
    # Lambert's cylindrical projection keeps areas, and is the same for every image of every date.
    east, north, times, cells = _places_in_box(order, RADIUS * np.radians(lon), RADIUS * np.sin(np.radians(lat)), until)
    lon, lat = np.degrees(east / RADIUS), np.degrees(np.arcsin((north / RADIUS).clip(-1, 1)))
    return _within(window, Places(*grid.to_pixels(wrap_longitude(lon), lat, LONLAT), times, cells))


def places_in_image(order: str, pixel_size: float, window: Window, until: float) -> Places:
    """Return the same for an image that has no place on Earth. `order` must name the image too."""
    x, y = window_points(window)
    east, north, times, cells = _places_in_box(order, x * pixel_size, y * pixel_size, until)
    return _within(window, Places(east / pixel_size, north / pixel_size, times, cells))


def _within(window: Window, places: Places) -> Places:
    """Keep the places that lie in a window."""
    x, y = places.x - window.col_off, places.y - window.row_off
    is_inside = (x >= 0) & (x < window.width) & (y >= 0) & (y < window.height)
    return Places(*(values[is_inside] for values in places))


def _places_in_box(order: str, east: Array, north: Array, until: float) -> Places:
    """Return the places up to a time in all cells that touch the bounding box of some positions in a plane."""
    seed = int.from_bytes(hashlib.sha256(order.encode()).digest()[:8])
    grids, start, level = [], 0.0, 0
    while start < until:
        side = WORLD / 2**level
        cols, rows = (
            np.arange(values.min() // side, values.max() // side + 1, dtype=np.int64) for values in (east, north)
        )
        col, row = (values.ravel() for values in np.meshgrid(cols, rows))
        grids.append(np.column_stack([np.full(len(col), level), col, row]))
        start, level = start + side**-2, level + 1
    cells = np.vstack(grids)
    levels, cols, rows = cells.T.copy()
    cells[:, 1] %= 2**levels  # the columns go round the Earth
    state = np.full(len(cells), seed, np.uint64)
    for values in cells.T:
        state = _mixed(state + values.astype(np.uint64))
    across, down, wait = ((_mixed(state + np.uint64(draw)) >> np.uint64(11)) / 2.0**53 for draw in range(3))
    sides = WORLD / 2.0**levels
    times = ((4.0**levels - 1) / 3 + wait * 4.0**levels) / WORLD**2
    return Places(
        *(values[times <= until] for values in ((cols + across) * sides, (rows + down) * sides, times, cells))
    )


def _mixed(values: Array) -> Array:
    """Scramble 64-bit integers with the SplitMix64 function.

    NumPy's generators cannot give the numbers of many scattered cells at once. Stored audits depend on this result.
    """
    values = values + np.uint64(0x9E3779B97F4A7C15)
    values = (values ^ (values >> np.uint64(30))) * np.uint64(0xBF58476D1CE4E5B9)
    values = (values ^ (values >> np.uint64(27))) * np.uint64(0x94D049BB133111EB)
    return np.asarray(values ^ (values >> np.uint64(31)))
