"""Finding gaps in one band: ground where that band holds fill while the others hold imagery.

Dark water can be exactly 0 in a band too. But water fades to 0 through scattered pixels, or begins at a shore, where
the other bands change as well. A gap begins all at once, on ground that goes on unchanged in the other bands.
"""

from collections.abc import Iterable, Sequence

import numpy as np

from egeria_al.core.tiles import Array, Window
from egeria_al.imagery.collar import Collar, count_per_cell

PATCH = 8  # the side of the smallest square of fill that starts a search, in pixels
SMALLEST_CELLS = 9
MOST_SCATTERED = 0.02  # the share of the pixels around a gap that may have the fill value
SAME_LEVEL = 0.15  # the most by which a band that goes on may differ across a gap's border, as a share
LEAST_UNCHANGED = 0.5  # the share of a gap's border across which all the other bands must go on
STEP = 2  # cells from a gap to the first that is surely outside it


def could_have_gap(pixels: Array, valid: Array, fill: float) -> bool:
    """Tell whether a sample has a patch in which some bands hold the fill value and others do not."""
    is_fill = pixels == fill
    if np.count_nonzero(is_fill) < PATCH**2:
        return False
    partial = is_fill & (valid & ~is_fill.all(axis=0))
    return any((count_per_cell(band, PATCH) == PATCH**2).any() for band in partial if band.any())


def find_gaps(
    blocks: Iterable[tuple[Window, Array, Array]], bounds: Window, cell: int, bands: Sequence[str], fill: float
) -> list[Collar]:
    """Search a whole image for gaps, and return a mask for each band that has any. See `find_fill` for `blocks`."""
    from scipy import ndimage

    grid = bounds.covering(cell)
    seen = np.zeros((grid.height, grid.width), np.int32)
    filled, levels = np.zeros((2, len(bands), *seen.shape), np.float32)
    for window, pixels, valid in blocks:
        part = window.covering(cell).slices
        seen[part] = count_per_cell(valid, cell)
        starts = [np.arange(0, side, cell) for side in valid.shape]
        for band, plane in enumerate(pixels):
            filled[band][part] = count_per_cell(valid & (plane == fill), cell)
            rows = np.add.reduceat(np.where(valid, plane, 0), starts[0], axis=0, dtype=np.float32)
            levels[band][part] = np.add.reduceat(rows, starts[1], axis=1) / np.maximum(seen[part], 1)
    levels[(filled > 0) | (seen == 0)] = np.nan
    gaps = []
    for band, name in enumerate(bands):
        regions, _ = ndimage.label((seen > 0) & (filled[band] == seen))
        sizes, marked = np.bincount(regions.ravel()), np.zeros(seen.shape, bool)
        for number, sides in enumerate(ndimage.find_objects(regions), 1):
            box = tuple(slice(max(side.start - STEP - 1, 0), side.stop + STEP + 1) for side in sides)
            if sizes[number] >= SMALLEST_CELLS:
                region = regions[box] == number
                if _is_gap(region, seen[box], filled[band][box], np.delete(levels[:, *box], band, axis=0)):
                    marked[box] |= ndimage.maximum_filter(region, 2 * STEP + 1)
        if marked.any():
            gaps.append(Collar.of(marked, "white" if fill else "black", fill or 1, -0.5, cell, name))
    return gaps


def _is_gap(region: Array, seen: Array, filled: Array, others: Array) -> bool:
    """Tell whether a region of cells is a gap. `others` holds the other bands' mean in each cell, or NaN."""
    from scipy import ndimage

    distance, nearest = ndimage.distance_transform_edt(~region, return_indices=True)
    ring = (distance >= STEP) & (distance < STEP + 1) & (seen > 0)
    if not ring.any() or filled[ring].sum() > MOST_SCATTERED * seen[ring].sum():
        return False
    outside, inside = others[:, ring], others[:, *nearest[:, ring]]
    is_known = np.isfinite(outside + inside).any(axis=0)
    has_changed = (abs(outside - inside) > SAME_LEVEL * np.fmax(abs(outside), abs(inside))).any(axis=0)
    return bool(is_known.any() and np.mean(~has_changed[is_known]) >= LEAST_UNCHANGED)
