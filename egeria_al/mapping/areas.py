"""Pixels and ground area of each value in a block of a raster."""

import math
from collections.abc import Iterator

import numpy as np

from egeria_al.imagery.ground import Ground
from egeria_al.tiles import NO_DATA, Array, Window

# Over this many metres, a pixel's area may be taken as that of the middle one.
EVEN_GROUND = 25_000
LARGEST_SQUARE = 256


def even_squares(window: Window, ground: Ground) -> Iterator[tuple[Window, float]]:
    """Cut a window into squares within which pixels are equally large; give each with a pixel's square metres."""
    metres = ground.resolution(1, 1) or 1
    side = 1 << min(max(int(math.log2(EVEN_GROUND / metres)), 2), int(math.log2(LARGEST_SQUARE)))
    squares = list(window.split(side, side))
    col, row, width, height = np.array(squares).T
    areas = ground.pixel_areas(col + width / 2, row + height / 2)
    return zip((square.relative_to(window) for square in squares), areas.tolist(), strict=True)


def count_values(values: Array, window: Window, ground: Ground) -> Array:
    """Shaped (2, 255): the pixels, and the square metres, of each value below `NO_DATA`."""
    totals = np.zeros((2, NO_DATA))
    for square, area in even_squares(window, ground):
        part = np.ascontiguousarray(values[square.slices])
        # A square holds few values, and comparing with each is several times faster than a histogram.
        lowest, highest = int(part.min()), int((part + np.uint8(1)).max()) - 1
        for value in range(lowest, highest + 1):
            if count := np.count_nonzero(part == value):
                totals[:, value] += count, count * area
    return totals
