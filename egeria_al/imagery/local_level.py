"""The level around each place, of height or temperature. Beside water it is the water's, whatever the tide."""

import base64
import math
import zlib
from collections.abc import Iterable
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np

from egeria_al.core.tiles import Array, Window

# Whatever is narrower than twice the reach stands out from its surroundings.
REACH_METRES = 25
LEAST_REACH, UNKNOWN_REACH = 32, 256  # pixels: where they are coarse, and where their size is unknown
CELLS_A_REACH = 4
MOST_CELLS = 100_000
SAMPLES_ACROSS = 32  # a cell
LOW = 0.1  # the quantile that stands for a cell, since surface models have pits over water
STEP = 0.01  # metres or kelvins


@dataclass(frozen=True)
class LocalLevel:
    """A coarse grid of levels, in `STEP`s."""

    cell: int
    columns: int
    packed: str

    def to_json(self) -> dict[str, Any]:
        return {"cell": self.cell, "columns": self.columns, "packed": self.packed}

    @cached_property
    def _levels(self) -> Array:
        steps = np.frombuffer(zlib.decompress(base64.b64decode(self.packed)), "<i4")
        return np.asarray(steps.cumsum().reshape(-1, self.columns) * STEP, np.float32)

    def at(self, window: Window) -> Array:
        """For each pixel, interpolated between the cells' centres."""
        top, bottom, down = self._between(window.row_off, window.height, len(self._levels))
        left, right, across = self._between(window.col_off, window.width, self.columns)
        rows = self._levels[top] + (self._levels[bottom] - self._levels[top]) * down[:, None]
        return np.asarray(rows[:, left] + (rows[:, right] - rows[:, left]) * across)

    def _between(self, start: int, length: int, cells: int) -> tuple[Array, Array, Array]:
        places = ((np.arange(start, start + length) + 0.5) / self.cell - 0.5).clip(0, cells - 1)
        before = places.astype(int)
        return before, np.minimum(before + 1, cells - 1), (places - before).astype(np.float32)


def reach_of(resolution: float | None) -> float:
    return UNKNOWN_REACH if resolution is None else max(REACH_METRES / resolution, LEAST_REACH)


def level_cell_size(bounds: Window, reach: float) -> int:
    return math.ceil(max(reach / CELLS_A_REACH, math.sqrt(bounds.width * bounds.height / MOST_CELLS)))


def find_surroundings(blocks: Iterable[tuple[Window, Array]], bounds: Window, reach: float) -> LocalLevel | None:
    """From windows on the cell grid, with NaN for no value. None if there is no value at all.

    A morphological opening takes off what is narrow and high, and leaves slopes as they are.
    """
    from scipy import ndimage

    cell = level_cell_size(bounds, reach)
    grid = bounds.covering(cell)
    lows = np.full((grid.height, grid.width), np.nan)
    for window, values in blocks:
        lows[window.covering(cell).slices] = _lows(values, cell)
    if np.isnan(lows).all():
        return None
    nearest = ndimage.distance_transform_edt(np.isnan(lows), return_distances=False, return_indices=True)
    filled = ndimage.median_filter(lows[*nearest], 3, mode="nearest")
    radius = max(round(reach / cell), 1)
    opened = ndimage.grey_opening(np.pad(filled, radius, "edge"), 2 * radius + 1, mode="nearest")
    levels = opened[radius:-radius, radius:-radius]
    steps = np.diff(np.rint(levels / STEP).ravel(), prepend=0).astype("<i4")  # differences pack well
    return LocalLevel(cell, grid.width, base64.b64encode(zlib.compress(steps.tobytes())).decode())


def _lows(values: Array, cell: int) -> Array:
    padded = np.pad(values, [(0, -side % cell) for side in values.shape], constant_values=np.nan)
    step = math.ceil(cell / SAMPLES_ACROSS)
    cells = padded.reshape(len(padded) // cell, cell, -1, cell)[:, ::step, :, ::step].swapaxes(1, 2)
    ordered = np.sort(cells.reshape(*cells.shape[:2], -1))  # NaN comes last
    places = (np.isfinite(ordered).sum(axis=-1, keepdims=True) * LOW).astype(int)
    return np.take_along_axis(ordered, places, axis=-1)[..., 0]
