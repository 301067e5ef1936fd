"""Estimating the local level of a height or thermal band: the low background around each pixel.

Near water it is the level of the water, whatever the tide.
"""

import base64
import math
import zlib
from collections.abc import Iterable
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np

from egeria_al.core.tiles import Array, Window

# The reach is the radius of the filter. Anything narrower than twice the reach stands out from the local level.
REACH_METRES = 25
LEAST_REACH, UNKNOWN_REACH = 32, 256  # in pixels: the smallest reach, and the reach if the pixel size is unknown
CELLS_A_REACH = 4
MOST_CELLS = 100_000
SAMPLES_ACROSS = 32  # the most pixels that are sampled across one cell
LOW = 0.1  # a cell's level is this quantile and not its minimum, since surface models have pits over water
STEP = 0.01  # metres or kelvins


@dataclass(frozen=True)
class LocalLevel:
    """A band's local level on a coarse grid, whose cells are `cell` pixels wide.

    `packed` holds the levels in multiples of `STEP`, as compressed differences.
    """

    cell: int
    columns: int
    packed: str

    def to_json(self) -> dict[str, Any]:
        return {"cell": self.cell, "columns": self.columns, "packed": self.packed}

    @cached_property
    def _levels(self) -> Array:
        """The unpacked grid of levels, in metres or kelvins."""
        steps = np.frombuffer(zlib.decompress(base64.b64decode(self.packed)), "<i4")
        return np.asarray(steps.cumsum().reshape(-1, self.columns) * STEP, np.float32)

    def at(self, window: Window) -> Array:
        """Return the level at each pixel of a window, interpolated between the centres of the cells."""
        top, bottom, down = self._interpolation_weights(window.row_off, window.height, len(self._levels))
        left, right, across = self._interpolation_weights(window.col_off, window.width, self.columns)
        rows = self._levels[top] + (self._levels[bottom] - self._levels[top]) * down[:, None]
        return np.asarray(rows[:, left] + (rows[:, right] - rows[:, left]) * across)

    def _interpolation_weights(self, start: int, length: int, cells: int) -> tuple[Array, Array, Array]:
        """Return, for each pixel along one axis, the cells before and after it and the weight of the one after."""
        places = ((np.arange(start, start + length) + 0.5) / self.cell - 0.5).clip(0, cells - 1)
        before = places.astype(int)
        return before, np.minimum(before + 1, cells - 1), (places - before).astype(np.float32)


def local_level_radius(resolution: float | None) -> float:
    """Return the radius in pixels over which the local level is found, for a pixel size in metres or None."""
    return UNKNOWN_REACH if resolution is None else max(REACH_METRES / resolution, LEAST_REACH)


def level_cell_size(bounds: Window, reach: float) -> int:
    """Return the side in pixels of the cells of the grid of levels. It grows if there would be too many cells."""
    return math.ceil(max(reach / CELLS_A_REACH, math.sqrt(bounds.width * bounds.height / MOST_CELLS)))


def compute_local_level(blocks: Iterable[tuple[Window, Array]], bounds: Window, reach: float) -> LocalLevel | None:
    """Compute a band's local level, or return None if the band has no values at all.

    Each of `blocks` is a window that is aligned with the cell grid, with its values and NaN for missing ones. A
    morphological opening removes what is narrow and high, and leaves slopes as they are.
    """
    from scipy import ndimage

    cell = level_cell_size(bounds, reach)
    grid = bounds.covering(cell)
    lows = np.full((grid.height, grid.width), np.nan)
    for window, values in blocks:
        lows[window.covering(cell).slices] = _low_quantiles(values, cell)
    if np.isnan(lows).all():
        return None
    nearest = ndimage.distance_transform_edt(np.isnan(lows), return_distances=False, return_indices=True)
    filled = ndimage.median_filter(lows[*nearest], 3, mode="nearest")
    radius = max(round(reach / cell), 1)
    opened = ndimage.grey_opening(np.pad(filled, radius, "edge"), 2 * radius + 1, mode="nearest")
    levels = opened[radius:-radius, radius:-radius]
    steps = np.diff(np.rint(levels / STEP).ravel(), prepend=0).astype("<i4")  # differences compress well
    return LocalLevel(cell, grid.width, base64.b64encode(zlib.compress(steps.tobytes())).decode())


def _low_quantiles(values: Array, cell: int) -> Array:
    """Return the quantile `LOW` of a sample of the values in each cell, or NaN for a cell without values."""
    padded = np.pad(values, [(0, -side % cell) for side in values.shape], constant_values=np.nan)
    step = math.ceil(cell / SAMPLES_ACROSS)
    cells = padded.reshape(len(padded) // cell, cell, -1, cell)[:, ::step, :, ::step].swapaxes(1, 2)
    ordered = np.sort(cells.reshape(*cells.shape[:2], -1))  # NaN comes last
    places = (np.isfinite(ordered).sum(axis=-1, keepdims=True) * LOW).astype(int)
    return np.take_along_axis(ordered, places, axis=-1)[..., 0]
