"""Turning the scores of tiles into a map. `classify`, audits, reports and the screen all paint through this.

Each image sees across its edges, but through tiles that are cut at other places, so two that meet still differ a
little. Near the join both paint the same weighted mean of their scores.
"""

import math
from collections.abc import Callable
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from egeria_al.core.tiles import CELLS, NO_DATA, Array, TileWindow, Window
from egeria_al.features.cache import FeatureCache
from egeria_al.features.describe import HALF_VALID, blur
from egeria_al.features.joins import tile_grid
from egeria_al.mapping import borders
from egeria_al.mapping.colours import ColourTable
from egeria_al.mapping.summary import Standing

STRIP_TILES = 64
TILES_TESTED_FOR_NOVELTY = 4000


BLUR_STEPS = (1, 2, 4)
FEATHER = sum(BLUR_STEPS)  # cells on each side of an edge over which an image's weight fades
SMALL_FRAME = 64  # tiles across

CellScores = Callable[[FeatureCache, Window], Array]  # for a window of cells, shaped (classes, rows, cols)


class Painted(NamedTuple):
    planes: Array  # uint8 (1 or 2, height, width): class codes, then confidence in percent
    tested: int  # tiles that were compared with the labelled ones
    unfamiliar: int


@dataclass(frozen=True, eq=False)
class Painter:
    """What mapping needs of a model. Both functions take features shaped (columns, tiles)."""

    score: Callable[[Array], Array]
    is_unfamiliar: Callable[[Array], Array]
    colours: ColourTable
    border_weights: borders.BorderWeights
    codes: Array  # the map's code for each row of the scores
    standing: Standing | None
    adaptation: str  # in words, for the map's tags
    shift: Callable[[Array], Array] | None = None  # takes own features to the labelled light

    def paint(self, cache: FeatureCache, window: Window, confidence: bool = False) -> Painted:
        tiling = cache.tiling
        tiles = tiling.tiles_of(window).grown(borders.MARGIN)
        features = cache.features(tiles, self.shift)
        description = cache.read_across_joins(tiles, with_features=False)
        scores = self.score(features.reshape(len(features), -1)).reshape(-1, tiles.height, tiles.width)
        sample = features[:, _lattice(cache, window, tiles) & (description.valid_fraction > HALF_VALID)]
        del features  # larger than the planes, which can then take its memory
        planes = np.empty((2 if confidence else 1, window.height, window.width), np.uint8)
        for strip in window.split(window.width, STRIP_TILES * tiling.size):
            around = tiling.tiles_of(strip).grown(borders.MARGIN)
            inside = around.relative_to(tiles)
            colours = description.colours[:, *inside.scaled(CELLS).slices]
            cells = borders.cell_scores(scores[:, *inside.slices], colours, self.colours, self.border_weights)
            feather(cells, cache, around.scaled(CELLS).grown(-1), self._cell_scores)
            rows = strip.relative_to(window).slices[0]
            borders.paint(cells, around, tiling.size, strip, self.codes, planes[:, rows])
        if (valid := cache.valid(window)) is not None:
            np.copyto(planes, NO_DATA, where=~valid)
        return Painted(planes, sample.shape[1], int(self.is_unfamiliar(sample).sum()))

    def _cell_scores(self, cache: FeatureCache, cells: Window) -> Array:
        tiles = TileWindow(*cells.covering(CELLS)).grown(borders.MARGIN)
        features = cache.features(tiles, self.shift)
        scores = self.score(features.reshape(len(features), -1)).reshape(-1, tiles.height, tiles.width)
        colours = cache.read_across_joins(tiles, with_features=False).colours
        sharpened = borders.cell_scores(scores, colours, self.colours, self.border_weights)
        return sharpened[:, *cells.relative_to(tiles.scaled(CELLS).grown(-1)).slices]

    def tile_codes(self, features: Array) -> Array:
        """The class of each whole tile: the map as seen from too far for its borders to show."""
        return np.asarray(self.codes[self.score(features).argmax(axis=0)])


def _lattice(cache: FeatureCache, window: Window, tiles: TileWindow) -> Array:
    """Which of `tiles` lie on the image's own coarse lattice and begin inside the window."""
    grid, size = cache.tiling.grid, cache.tiling.size
    step = math.ceil(math.sqrt(grid.width * grid.height / TILES_TESTED_FOR_NOVELTY))
    rows, cols = (
        (index % step == 0) & (index * size >= pixels.start) & (index * size < pixels.stop)
        for index, pixels in zip(
            (np.arange(side.start, side.stop) for side in tiles.slices), window.slices, strict=True
        )
    )
    return np.outer(rows, cols)


def feather(scores: Array, cache: FeatureCache, cells: Window, scores_of: CellScores) -> None:
    """Change the scores of a window of an image's cells where other images come near."""
    if cache.surroundings is None or cache.surroundings.is_aligned:
        return
    grid = tile_grid(cache, CELLS)
    images, own_place = cache.surroundings.meeting(grid, cells.grown(FEATHER))
    is_aligned = [tile_grid(other).alignment == tile_grid(cache).alignment for other in images]
    if all(is_aligned):
        return
    # As in the map itself, an image counts only where those before it have nothing.
    unclaimed = np.ones(scores.shape[1:], np.float32)
    weights = []
    for other in images:
        part = grid.around(tile_grid(other, CELLS), other.tiling.grid.scaled(CELLS).grown(FEATHER)).clipped(cells)
        where = part.relative_to(cells).slices
        rows, cols = np.nonzero(unclaimed[where])
        rows, cols = rows + where[0].start, cols + where[1].start
        x, y = tile_grid(other, CELLS).from_grid(grid, cols + cells.col_off + 0.5, rows + cells.row_off + 0.5)
        weight = unclaimed[rows, cols] * _sampled(_presence, other, x, y)[0] if len(x) else x
        unclaimed[rows, cols] = np.maximum(unclaimed[rows, cols] - weight, 0)
        weights.append([values[weight > 0] for values in (rows, cols, x, y, weight)])

    is_shown = np.zeros(unclaimed.shape, bool)
    is_shown[*weights[own_place][:2]] = True
    moves = np.zeros_like(scores)
    for other, has_same_tiles, weighted in zip(images, is_aligned, weights, strict=True):
        rows, cols, x, y, weight = (values[is_shown[*weighted[:2]]] for values in weighted)
        if len(rows) and not has_same_tiles:
            share = weight / np.maximum(1 - unclaimed[rows, cols], weight)
            moves[:, rows, cols] += share * (_sampled(scores_of, other, x, y) - scores[:, rows, cols])
    scores += moves


def _planes_in(planes_of: CellScores, cache: FeatureCache, cells: Window) -> Array:
    """A small frame's context costs more than its own tiles, so its planes are made once for all its neighbours."""
    whole = cache.tiling.grid.scaled(CELLS).grown(2 * FEATHER)
    if cache.surroundings is None or max(cache.tiling.grid[2:]) > SMALL_FRAME or cells.clipped(whole) != cells:
        return planes_of(cache, cells)
    planes = cache.surroundings.kept(planes_of, lambda: np.ascontiguousarray(planes_of(cache, whole)))
    return planes[:, *cells.relative_to(whole).slices]


def _presence(cache: FeatureCache, cells: Window) -> Array:
    """1 well inside an image's surveyed ground, a half on its edge, and 0 well outside."""
    around = cells.grown(FEATHER)
    tiles = TileWindow(*around.covering(CELLS))
    is_surveyed = cache.read(tiles, with_features=False).colours[0] > 0
    presence = is_surveyed[around.relative_to(tiles.scaled(CELLS)).slices].astype(np.float32)
    for step in BLUR_STEPS:
        presence = blur(presence, step)
    return np.asarray(presence[None])


def _sampled(planes_of: CellScores, cache: FeatureCache, x: Array, y: Array) -> Array:
    """Bilinearly, at positions among an image's cells."""
    (cols, across), (rows, down) = (np.divmod(side - 0.5, 1) for side in (x, y))
    cells = Window(int(cols.min()), int(rows.min()), int(np.ptp(cols)) + 2, int(np.ptp(rows)) + 2)
    planes = _planes_in(planes_of, cache, cells)
    cols, rows = (cols - cells.col_off).astype(int), (rows - cells.row_off).astype(int)
    upper, lower = (
        planes[:, r, cols] + across * (planes[:, r, cols + 1] - planes[:, r, cols]) for r in (rows, rows + 1)
    )
    return np.asarray(upper + down * (lower - upper))
