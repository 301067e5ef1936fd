"""Measuring the offset between the georeferencing of two flights."""

from typing import NamedTuple

import numpy as np

from egeria_al.core.errors import EgeriaError
from egeria_al.core.tiles import Array, Window
from egeria_al.imagery.image import Image
from egeria_al.imagery.reader import open_image
from egeria_al.mapping.mosaic import Mosaic
from egeria_al.store.workspace import Workspace

SIDE, LEAST_SIDE = 256, 64  # the usual and the smallest side of a compared square, in pixels
# How many squares are tried, how many matches end the search, and how many matches a result needs.
SQUARES_TRIED, ENOUGH_MATCHES, FEWEST_MATCHES = 40, 12, 3
# Only detail finer than this many pixels is compared, because coarser patterns change with the light.
DETAIL_PIXELS = 4
# Squares whose detail correlates less than this, once aligned, show open water or ground that has changed.
LEAST_CORRELATION = 0.3
MOST_PIXELS_READ = 20_000_000


class Offset(NamedTuple):
    """The distance between the positions of the same ground in two surveys, in metres, pixels and tiles."""

    metres: float
    pixels: float  # of the later survey
    tiles: float

    @property
    def is_large(self) -> bool:
        """Whether the offset is at least half a tile, so that an audit would show different ground on each date."""
        return self.tiles >= 0.5


def measure_offset(workspace: Workspace, earlier: Mosaic, later: Mosaic) -> Offset | None:
    """Return the median offset between two surveys, or None if too few squares have detail on both dates.

    The result is kept until the images, the area of interest or the project's spec change.
    """
    images = [[workspace.record(image_map.number) for image_map in maps.image_maps] for maps in (earlier, later)]
    basis = images, workspace.area_wkt, workspace.spec
    return workspace.memo.get("offset", lambda: _median_offset(workspace, earlier, later), basis)


def _median_offset(workspace: Workspace, earlier: Mosaic, later: Mosaic) -> Offset | None:
    """Measure the offset in random squares of the later survey. Return the median, or None if too few match."""
    rng = np.random.default_rng(0)
    sizes = np.array([image_map.bounds.width * image_map.bounds.height for image_map in later.image_maps], float)
    found: list[Offset] = []
    for index in rng.choice(len(sizes), SQUARES_TRIED, p=sizes / sizes.sum()).tolist():
        image_map = later.image_maps[index]
        side = min(SIDE, *image_map.bounds[2:])
        col, row = (int(rng.integers(length - side + 1)) for length in image_map.bounds[2:])
        square = Window(col, row, side, side)
        counterpart = earlier.locate(image_map.georeference, *square.centre)
        if side < LEAST_SIDE or counterpart is None:
            continue
        old, new = workspace.record(counterpart[0].number), workspace.record(image_map.number)
        if workspace.problem(old) or workspace.problem(new):
            continue
        if (shift := _measure_shift(old.image, new.image, square)) is not None:
            metres = float(np.hypot(*(shift * image_map.georeference.pixel_sides(*square.centre))))
            pixels = float(np.hypot(*shift))
            found.append(Offset(metres, pixels, pixels / workspace.tiling(new).size))
        if len(found) == ENOUGH_MATCHES:
            break
    return Offset(*np.median(found, axis=0).tolist()) if len(found) >= FEWEST_MATCHES else None


def _measure_shift(old: Image, new: Image, square: Window) -> Array | None:
    """Measure the shift between two images in a square of the later one, by phase correlation.

    Return the shift across and down, in the later image's pixels, or None if the square cannot be read or matched.
    """
    from scipy import ndimage
    from skimage.registration import phase_cross_correlation

    span = old.georeference.around(new.georeference, square).grown(1).clipped(old.bounds)
    if not 0 < span.width * span.height <= MOST_PIXELS_READ:
        return None
    try:
        source, after = _read_brightness(old, span), _read_brightness(new, square)
    except EgeriaError:
        return None
    rows, cols = np.mgrid[square.slices] + 0.5
    x, y = old.georeference.from_grid(new.georeference, cols, rows)
    before = ndimage.map_coordinates(source, [y - 0.5 - span.row_off, x - 0.5 - span.col_off], order=1, cval=np.nan)
    before, after = _high_pass(before), _high_pass(after)
    if not (before.any() and after.any()):
        return None
    shift = phase_cross_correlation(after, before, upsample_factor=4)[0]
    moved = ndimage.shift(before, shift, order=1)
    correlation = np.sum(moved * after) / max(np.linalg.norm(moved) * np.linalg.norm(after), 1e-12)
    return np.asarray(shift[::-1]) if correlation >= LEAST_CORRELATION else None


def _read_brightness(image: Image, window: Window) -> Array:
    """Read the mean of an image's light bands as a fraction of white, with NaN where it was not surveyed."""
    with open_image(image) as reader:
        bands, valid = reader.read(window)
    return np.where(valid, bands[: image.light].mean(axis=0, dtype=float) / image.white, np.nan)


def _high_pass(brightness: Array) -> Array:
    """Keep only the fine detail of a square of brightness values.

    The result is zero near unsurveyed pixels and fades towards the sides, because those edges are not features of the
    ground.
    """
    from scipy.ndimage import uniform_filter

    is_seen = np.isfinite(brightness)
    levels = np.where(is_seen, brightness, 0)
    side = 2 * DETAIL_PIXELS + 1
    is_clear = uniform_filter(is_seen.astype(float), side) > 1 - 1e-6
    fade = np.hanning(len(brightness))
    return np.asarray((levels - uniform_filter(levels, side)) * is_clear * np.outer(fade, fade))
