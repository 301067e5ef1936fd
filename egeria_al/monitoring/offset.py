"""How far apart two flights' georeferencing puts the same ground."""

from typing import NamedTuple

import numpy as np

from egeria_al.core.errors import EgeriaError
from egeria_al.core.tiles import Array, Window
from egeria_al.imagery.image import Image
from egeria_al.imagery.reader import open_image
from egeria_al.mapping.mosaic import Mosaic
from egeria_al.store.workspace import Workspace

SIDE, LEAST_SIDE = 256, 64  # of a compared square, in pixels
TRIED, ENOUGH, FEWEST = 40, 12, 3  # squares
# Detail finer than this many pixels is compared, since the light changes what is coarser.
DETAIL = 4
# Squares whose detail correlates less than this, once aligned, show open water or ground that has changed.
LEAST_CORRELATION = 0.3
MOST_PIXELS_READ = 20_000_000


class Offset(NamedTuple):
    metres: float
    pixels: float  # of the later survey
    tiles: float

    @property
    def is_large(self) -> bool:
        """Whether the two crosshairs of a place would plainly show other ground."""
        return self.tiles >= 0.5


def measure_offset(workspace: Workspace, earlier: Mosaic, later: Mosaic) -> Offset | None:
    """The median over squares spread across the later survey; None if too few have detail on both dates."""
    images = [[workspace.record(image_map.number) for image_map in maps.image_maps] for maps in (earlier, later)]
    basis = images, workspace.area_wkt, workspace.spec
    return workspace.memo.get("offset", lambda: _median_offset(workspace, earlier, later), basis)


def _median_offset(workspace: Workspace, earlier: Mosaic, later: Mosaic) -> Offset | None:
    rng = np.random.default_rng(0)
    sizes = np.array([image_map.bounds.width * image_map.bounds.height for image_map in later.image_maps], float)
    found: list[Offset] = []
    for index in rng.choice(len(sizes), TRIED, p=sizes / sizes.sum()).tolist():
        image_map = later.image_maps[index]
        side = min(SIDE, *image_map.bounds[2:])
        col, row = (int(rng.integers(length - side + 1)) for length in image_map.bounds[2:])
        square = Window(col, row, side, side)
        twin = earlier.locate(image_map.georeference, *square.centre)
        if side < LEAST_SIDE or twin is None:
            continue
        old, new = workspace.record(twin[0].number), workspace.record(image_map.number)
        if workspace.problem(old) or workspace.problem(new):
            continue
        if (shift := _shift(old.image, new.image, square)) is not None:
            metres = float(np.hypot(*(shift * image_map.georeference.pixel_sides(*square.centre))))
            pixels = float(np.hypot(*shift))
            found.append(Offset(metres, pixels, pixels / workspace.tiling(new).size))
        if len(found) == ENOUGH:
            break
    return Offset(*np.median(found, axis=0).tolist()) if len(found) >= FEWEST else None


def _shift(old: Image, new: Image, square: Window) -> Array | None:
    """Across and down, in the later image's pixels, by phase correlation."""
    from scipy import ndimage
    from skimage.registration import phase_cross_correlation

    span = old.georeference.around(new.georeference, square).grown(1).clipped(old.bounds)
    if not 0 < span.width * span.height <= MOST_PIXELS_READ:
        return None
    try:
        source, after = _brightness(old, span), _brightness(new, square)
    except EgeriaError:
        return None
    rows, cols = np.mgrid[square.slices] + 0.5
    x, y = old.georeference.from_grid(new.georeference, cols, rows)
    before = ndimage.map_coordinates(source, [y - 0.5 - span.row_off, x - 0.5 - span.col_off], order=1, cval=np.nan)
    before, after = _detail(before), _detail(after)
    if not (before.any() and after.any()):
        return None
    shift = phase_cross_correlation(after, before, upsample_factor=4)[0]
    moved = ndimage.shift(before, shift, order=1)
    correlation = np.sum(moved * after) / max(np.linalg.norm(moved) * np.linalg.norm(after), 1e-12)
    return np.asarray(shift[::-1]) if correlation >= LEAST_CORRELATION else None


def _brightness(image: Image, window: Window) -> Array:
    with open_image(image) as reader:
        bands, valid = reader.read(window)
    return np.where(valid, bands[: image.light].mean(axis=0, dtype=float) / image.white, np.nan)


def _detail(brightness: Array) -> Array:
    """Zero near what was not surveyed, and fading towards the sides: those edges are no part of the ground."""
    from scipy.ndimage import uniform_filter

    is_seen = np.isfinite(brightness)
    levels = np.where(is_seen, brightness, 0)
    side = 2 * DETAIL + 1
    is_clear = uniform_filter(is_seen.astype(float), side) > 1 - 1e-6
    fade = np.hanning(len(brightness))
    return np.asarray((levels - uniform_filter(levels, side)) * is_clear * np.outer(fade, fade))
