"""Laying the maps of a survey's images on one grid, and summing that into percent cover."""

import math
from collections.abc import Iterator
from dataclasses import dataclass
from functools import cached_property

import numpy as np
from affine import Affine

from egeria_al.core.errors import ArgumentError, InputError
from egeria_al.core.parallel import ProgressCallback, Workers
from egeria_al.core.tiles import NO_DATA, Array, Window
from egeria_al.geo.georeference import Georeference
from egeria_al.mapping.geotiff import Tiles, compress_blocks
from egeria_al.mapping.mosaic import BLOCK, ImageMap, Mosaic
from egeria_al.mapping.runs import Runs, runs_of

# A TIFF lists even its empty tiles, and beyond this many pixels across the list alone takes too much memory.
WIDEST = 8_000_000


SAME_SIZE = 0.002


@dataclass(frozen=True, eq=False)
class Canvas:
    mosaic: Mosaic
    recode: Array  # the code that is written for each value of the mosaic
    georeference: Georeference
    bounds: Window
    covered: list[Window]  # by each sheet
    resampled: int  # how many sheets lie on another grid

    @classmethod
    def of(cls, mosaic: Mosaic, recode: Array) -> "Canvas":
        """On the grid that the most ground shares."""
        base, on_it = _commonest_grid(mosaic.image_maps)
        grid = base.georeference
        covered = [grid.around(image_map.georeference, image_map.bounds) for image_map in mosaic.image_maps]
        left, top = min(w.col_off for w in covered), min(w.row_off for w in covered)
        right, bottom = max(w.col_off + w.width for w in covered), max(w.row_off + w.height for w in covered)
        whole = Window(left, top, right - left, bottom - top)
        if max(whole[2:]) > WIDEST or not all(window.width for window in covered):
            raise InputError(
                f"{base.image}: other images of its survey lie too far from it to share one grid. "
                "Give distant places surveys of their own, or map each image with `Project.classify_all`."
            )
        georeference = Georeference(tuple((grid.affine * Affine.translation(left, top))[:6]), grid.crs)
        covered = [window.relative_to(whole) for window in covered]
        return cls(mosaic, recode, georeference, whole.relative_to(whole), covered, len(covered) - on_it)

    @cached_property
    def windows(self) -> list[Window]:
        return occupied_blocks(self.covered, self.bounds, BLOCK)

    @property
    def run_windows(self) -> list[Window]:
        return self.windows

    def runs(self, window: Window) -> Runs:
        """Return one block as runs of pixels, for tracing patches."""
        return runs_of(self.read(window, confidence=True))

    def class_tiles(self, workers: Workers, progress: ProgressCallback) -> Iterator[Tiles]:
        """Yield the compressed blocks of the class map."""
        return compress_blocks(lambda window: self.read(window)[0], self.windows, BLOCK, self.bounds, workers, progress)

    def read(self, window: Window, confidence: bool = False) -> Array:
        planes = self.mosaic.on_grid(self.georeference, window, confidence)
        if self._changes_codes:
            planes[0] = self.recode[planes[0]]
        return planes

    @cached_property
    def _changes_codes(self) -> bool:
        """The values that a map cannot hold have `NO_DATA`."""
        return bool(((self.recode != np.arange(len(self.recode))) & (self.recode != NO_DATA)).any())


def occupied_blocks(covered: list[Window], bounds: Window, side: int) -> list[Window]:
    """Of the square blocks of `bounds`, those that any of the windows touches, in reading order."""

    def corners() -> Iterator[tuple[int, int]]:
        for window in covered:
            yield from ((block.row_off, block.col_off) for block in window.covering(side).split(1, 1))

    return [Window(col, row, 1, 1).scaled(side).clipped(bounds) for row, col in sorted(set(corners()))]


def _commonest_grid(image_maps: list[ImageMap]) -> tuple[ImageMap, int]:
    """A sheet that lies on it, and how many do."""
    groups: dict[object, list[ImageMap]] = {}
    for image_map in image_maps:
        groups.setdefault(image_map.georeference.alignment, []).append(image_map)

    def square_metres(group: list[ImageMap]) -> float:
        return sum(
            float(s.georeference.pixel_areas(*s.bounds.centre)) * s.bounds.width * s.bounds.height for s in group
        )

    base = max(groups.values(), key=square_metres)[0]
    return base, sum(
        base.georeference.offset_of(image_map.georeference, image_map.bounds) is not None for image_map in image_maps
    )


@dataclass(frozen=True, eq=False)
class CoverGrid:
    """A cell holds the pixels whose centres lie in it, so its side need not be a whole number of them."""

    canvas: Canvas
    code: int
    across: float  # pixels to a cell
    down: float

    @classmethod
    def of(cls, canvas: Canvas, code: int, metres: float) -> "CoverGrid":
        sides = canvas.georeference.pixel_sides(*canvas.covered[0].centre)
        if not sides.max() * (1 - SAME_SIZE) <= metres < math.inf:
            raise ArgumentError(
                f"A cover cell of {metres:g} m is smaller than a pixel. Ask for {sides.max():.2g} m or more."
            )
        # A projection stretches the ground a little, and 10 m on a grid of 0.5 m should still be 20 pixels.
        across, down = (
            round(n) if math.isclose(n, round(n), rel_tol=SAME_SIZE) else n for n in (metres / sides).tolist()
        )
        return cls(canvas, code, across, down)

    @property
    def georeference(self) -> Georeference:
        grid = self.canvas.georeference
        return Georeference(tuple((grid.affine * Affine.scale(self.across, self.down))[:6]), grid.crs)

    @property
    def bounds(self) -> Window:
        return self._cells_of(self.canvas.bounds)

    @property
    def windows(self) -> list[Window]:
        return occupied_blocks([self._cells_of(window) for window in self.canvas.windows], self.bounds, BLOCK)

    def read(self, window: Window) -> Array:
        """Percent of each cell's surveyed part. Any of the class at all makes 1, so that no new bed reads as none."""
        found, surveyed = np.zeros((2, window.height, window.width), np.int64)
        for block in self.canvas.windows:
            if math.prod(self._cells_of(block).clipped(window)[2:]):
                codes = self.canvas.read(block)[0]
                self._add(found, codes == self.code, block, window)
                self._add(surveyed, codes != NO_DATA, block, window)
        percent = np.maximum(np.rint(100 * found / np.maximum(surveyed, 1)), found > 0)
        return np.where(surveyed > 0, percent, NO_DATA).astype(np.uint8)

    def _add(self, totals: Array, is_counted: Array, block: Window, window: Window) -> None:
        (rows, tops), (cols, lefts) = (np.unique(cells, return_index=True) for cells in self._cell_numbers(block))
        sums = np.add.reduceat(np.add.reduceat(is_counted, lefts, axis=1, dtype=np.int32), tops, axis=0)
        cells = Window(int(cols[0]), int(rows[0]), len(cols), len(rows))
        shared = cells.clipped(window)
        totals[shared.relative_to(window).slices] += sums[shared.relative_to(cells).slices]

    def _cell_numbers(self, pixels: Window) -> list[Array]:
        """Of each row, and of each column."""
        sides = zip(pixels.slices, (self.down, self.across), strict=True)
        return [((np.arange(side.start, side.stop) + 0.5) / size).astype(int) for side, size in sides]

    def _cells_of(self, pixels: Window) -> Window:
        rows, cols = self._cell_numbers(pixels)
        return Window(int(cols[0]), int(rows[0]), int(cols[-1] - cols[0]) + 1, int(rows[-1] - rows[0]) + 1)
