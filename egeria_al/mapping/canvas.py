"""Put the image maps of a survey on one pixel grid, and compute percent cover on a coarser grid."""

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

# A TIFF has an index entry for every tile, even an empty one. With more pixels across than this, the index alone takes
# too much memory.
MAX_PIXELS_ACROSS = 8_000_000
SIZE_TOLERANCE = 0.002  # lengths that differ by less than this fraction count as equal


@dataclass(frozen=True, eq=False)
class Canvas:
    """A survey's mosaic on one pixel grid that holds all its images, ready to be exported as one map."""

    mosaic: Mosaic
    recode: Array  # the code that is written for each value of the mosaic
    georeference: Georeference
    bounds: Window
    covered: list[Window]  # the window of this grid that each image map covers
    resampled: int  # how many image maps lie on another grid, and so are resampled

    @classmethod
    def of(cls, mosaic: Mosaic, recode: Array) -> "Canvas":
        """Create a canvas on the pixel grid that the largest area of imagery already uses.

        Raises `InputError` if the images lie too far apart to share one grid.
        """
        base, aligned_count = _find_main_grid(mosaic.image_maps)
        grid = base.georeference.without_drift
        covered = [grid.around(image_map.georeference, image_map.bounds) for image_map in mosaic.image_maps]
        left, top = min(w.col_off for w in covered), min(w.row_off for w in covered)
        right, bottom = max(w.col_off + w.width for w in covered), max(w.row_off + w.height for w in covered)
        whole = Window(left, top, right - left, bottom - top)
        if max(whole[2:]) > MAX_PIXELS_ACROSS or not all(window.width for window in covered):
            raise InputError(
                f"{base.image}: other images of its survey lie too far from it to share one grid. "
                "Give distant places surveys of their own, or map each image with `Project.classify_all`."
            )
        georeference = grid.regridded(Affine.translation(left, top))
        covered = [window.relative_to(whole) for window in covered]
        return cls(mosaic, recode, georeference, whole.relative_to(whole), covered, len(covered) - aligned_count)

    @cached_property
    def windows(self) -> list[Window]:
        """The blocks of the canvas that any image map touches, in reading order."""
        return occupied_blocks(self.covered, self.bounds, BLOCK)

    @property
    def run_windows(self) -> list[Window]:
        """The blocks that `runs` can be asked for."""
        return self.windows

    def runs(self, window: Window) -> Runs:
        """Return one block as runs of pixels, for tracing patches. They are cut at the borders of the sites."""
        return runs_of(self.read(window, confidence=True), self.mosaic.zone_numbers(self.georeference, window))

    def class_tiles(self, workers: Workers, progress: ProgressCallback) -> Iterator[Tiles]:
        """Yield the compressed blocks of the class map."""
        return compress_blocks(lambda window: self.read(window)[0], self.windows, BLOCK, self.bounds, workers, progress)

    def read(self, window: Window, confidence: bool = False) -> Array:
        """Read a window as planes: the class codes after `recode`, then the confidence if that is wanted."""
        planes = self.mosaic.on_grid(self.georeference, window, confidence)
        if self._changes_codes:
            planes[0] = self.recode[planes[0]]
        return planes

    @cached_property
    def _changes_codes(self) -> bool:
        """Whether `recode` changes any value. It has `NO_DATA` for values that cannot occur, so those are ignored."""
        return bool(((self.recode != np.arange(len(self.recode))) & (self.recode != NO_DATA)).any())


def occupied_blocks(covered: list[Window], bounds: Window, side: int) -> list[Window]:
    """Cut `bounds` into squares of `side` pixels, and return those that touch a `covered` window, in reading order."""

    def corners() -> Iterator[tuple[int, int]]:
        for window in covered:
            yield from ((block.row_off, block.col_off) for block in window.covering(side).split(1, 1))

    return [Window(col, row, 1, 1).scaled(side).clipped(bounds) for row, col in sorted(set(corners()))]


def _find_main_grid(image_maps: list[ImageMap]) -> tuple[ImageMap, int]:
    """Find the pixel grid that covers the most ground. Return one image map on it, and how many lie on it."""
    groups: dict[object, list[ImageMap]] = {}
    for image_map in image_maps:
        groups.setdefault(image_map.georeference.alignment, []).append(image_map)

    def square_metres(group: list[ImageMap]) -> float:
        return sum(
            float(s.georeference.pixel_areas(*s.bounds.centre)) * s.bounds.width * s.bounds.height for s in group
        )

    base = max(groups.values(), key=square_metres)[0]
    grid = base.georeference.without_drift
    return base, sum(grid.offset_of(each.georeference, each.bounds) is not None for each in image_maps)


@dataclass(frozen=True, eq=False)
class CoverGrid:
    """A coarse grid that gives the percent cover of one class in each cell.

    A cell holds the pixels whose centres lie in it, so its side need not be a whole number of pixels.
    """

    canvas: Canvas
    code: int
    across: float  # a cell's width, in pixels of the canvas
    down: float  # a cell's height

    @classmethod
    def of(cls, canvas: Canvas, code: int, metres: float) -> "CoverGrid":
        """Create a grid of cells that are `metres` wide. Raise `ArgumentError` if that is smaller than a pixel."""
        sides = canvas.georeference.pixel_sides(*canvas.covered[0].centre)
        if not sides.max() * (1 - SIZE_TOLERANCE) <= metres < math.inf:
            raise ArgumentError(
                f"A cover cell of {metres:g} m is smaller than a pixel. Ask for {sides.max():.2g} m or more."
            )
        # Round sizes that are nearly whole. A projection stretches the ground a little, but 10 m on a grid of 0.5 m
        # should still be 20 pixels.
        across, down = (
            round(n) if math.isclose(n, round(n), rel_tol=SIZE_TOLERANCE) else n for n in (metres / sides).tolist()
        )
        return cls(canvas, code, across, down)

    @property
    def georeference(self) -> Georeference:
        return self.canvas.georeference.regridded(Affine.scale(self.across, self.down))

    @property
    def bounds(self) -> Window:
        return self._cells_of(self.canvas.bounds)

    @property
    def windows(self) -> list[Window]:
        """The blocks of cells that may hold imagery, in reading order."""
        return occupied_blocks([self._cells_of(window) for window in self.canvas.windows], self.bounds, BLOCK)

    def read(self, window: Window) -> Array:
        """Return the percentage of each cell's surveyed pixels that have the class; `NO_DATA` if none is surveyed.

        A cell with any of the class gets at least 1, so that a small new bed is never rounded to 0.
        """
        found, surveyed = np.zeros((2, window.height, window.width), np.int64)
        for block in self.canvas.windows:
            if math.prod(self._cells_of(block).clipped(window)[2:]):
                codes = self.canvas.read(block)[0]
                self._add_counts(found, codes == self.code, block, window)
                self._add_counts(surveyed, codes != NO_DATA, block, window)
        percent = np.maximum(np.rint(100 * found / np.maximum(surveyed, 1)), found > 0)
        return np.where(surveyed > 0, percent, NO_DATA).astype(np.uint8)

    def _add_counts(self, totals: Array, is_counted: Array, block: Window, window: Window) -> None:
        """Count the `is_counted` pixels of a canvas block by cell, and add them to the `totals` of `window`."""
        (rows, tops), (cols, lefts) = (np.unique(cells, return_index=True) for cells in self._cell_numbers(block))
        sums = np.add.reduceat(np.add.reduceat(is_counted, lefts, axis=1, dtype=np.int32), tops, axis=0)
        cells = Window(int(cols[0]), int(rows[0]), len(cols), len(rows))
        shared = cells.clipped(window)
        totals[shared.relative_to(window).slices] += sums[shared.relative_to(cells).slices]

    def _cell_numbers(self, pixels: Window) -> list[Array]:
        """Return the cell row of each pixel row in a window, and the cell column of each pixel column."""
        sides = zip(pixels.slices, (self.down, self.across), strict=True)
        return [((np.arange(side.start, side.stop) + 0.5) / size).astype(int) for side, size in sides]

    def _cells_of(self, pixels: Window) -> Window:
        """Return the window of cells that holds a window of pixels."""
        rows, cols = self._cell_numbers(pixels)
        return Window(int(cols[0]), int(rows[0]), int(cols[-1] - cols[0]) + 1, int(rows[-1] - rows[0]) + 1)
