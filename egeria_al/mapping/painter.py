"""Turn the scores of tiles into a class map, which is called painting.

`classify`, audits, reports and the screen all make their maps with this module.

An image uses the imagery of its neighbours as context at its edges. But the neighbours' tiles are cut at other places,
so two images that meet still give slightly different scores. Near the join, both therefore use the same weighted mean
of their scores (feathering).
"""

import math
from collections.abc import Callable
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from egeria_al.core.compiled import kernel
from egeria_al.core.tiles import CELLS, NO_DATA, Array, TileWindow, Window
from egeria_al.features.cache import FeatureCache
from egeria_al.features.describe import HALF_VALID, blur
from egeria_al.features.joins import tile_grid
from egeria_al.mapping import borders
from egeria_al.mapping.colours import ColourTable
from egeria_al.mapping.summary import Standing

STRIP_TILES = 64  # rows of tiles that are painted at a time
TILES_TESTED_FOR_NOVELTY = 4000  # in each image, at most about this many

BLUR_STEPS = (1, 2, 4)
FEATHER = sum(BLUR_STEPS)  # cells on each side of an edge over which an image's weight fades
SMALL_FRAME = 64  # an image of at most this many tiles across counts as a small frame

CellScores = Callable[[FeatureCache, Window], Array]  # computes a window of cells, shaped (classes, rows, cols)


class Painted(NamedTuple):
    """The map of one window, and how many of its sampled tiles are unlike anything labelled."""

    planes: Array  # uint8 (1 or 2, height, width): class codes, then confidence in percent
    tested: int  # tiles that were compared with the labelled ones
    unfamiliar: int


class _Scored(NamedTuple):
    """The class scores of a window of tiles, their cells' colours, and the test for unfamiliar tiles."""

    tiles: TileWindow
    scores: Array
    colours: Array
    is_tested: Array
    is_unfamiliar: Array

    @property
    def nbytes(self) -> int:
        return sum(array.nbytes for array in self[1:])


@dataclass(frozen=True, eq=False)
class Painter:
    """The parts of a model that are needed to make a map.

    `score` and `is_unfamiliar` both take features shaped (columns, tiles).
    """

    score: Callable[[Array], Array]
    is_unfamiliar: Callable[[Array], Array]
    colours: ColourTable
    border_weights: borders.BorderWeights
    codes: Array  # the map's code for each row of the scores
    standing: Standing | None
    adaptation: str  # how the light was matched, in words, for the map's tags
    shift: Callable[[Array], Array] | None = None  # converts tiles' own features to the labelled light

    def paint(self, cache: FeatureCache, window: Window, confidence: bool = False) -> Painted:
        """Compute the class map of a window of pixels, with the confidence if that is wanted.

        Unsurveyed pixels get `NO_DATA`. A sample of the window's tiles is also tested for being unfamiliar.
        """
        tiling = cache.tiling
        scored = self._scored(cache, tiling.tiles_of(window).grown(borders.MARGIN))
        planes = np.empty((2 if confidence else 1, window.height, window.width), np.uint8)
        for strip in window.split(window.width, STRIP_TILES * tiling.size):
            around = tiling.tiles_of(strip).grown(borders.MARGIN)
            cells = self._sharpened(scored, around)
            feather(cells, cache, around.scaled(CELLS).grown(-1), self._cell_scores)
            rows = strip.relative_to(window).slices[0]
            borders.paint(cells, around, tiling.size, strip, self.codes, planes[:, rows])
        if (valid := cache.valid(window)) is not None:
            np.copyto(planes, NO_DATA, where=~valid)
        is_tested = _novelty_sample_mask(cache, window, scored.tiles) & scored.is_tested
        return Painted(planes, int(is_tested.sum()), int(scored.is_unfamiliar[is_tested].sum()))

    def _scored(self, cache: FeatureCache, tiles: TileWindow) -> _Scored:
        """Score at least these tiles. A small frame is scored once, for its own map and for those of its neighbours."""
        whole = TileWindow(*_shared_cells(cache).covering(CELLS)).grown(borders.MARGIN)
        if cache.neighbours is None or cache.neighbours.is_aligned or not _is_part_of_small_frame(cache, tiles, whole):
            return self._score_tiles(cache, tiles)
        return cache.neighbours.kept(self._score_tiles, lambda: self._score_tiles(cache, whole))

    def _score_tiles(self, cache: FeatureCache, tiles: TileWindow) -> _Scored:
        """Score a window of tiles, and test a sample of them for being unfamiliar."""
        features = cache.features(tiles, self.shift)
        description = cache.read_with_neighbours(tiles, with_features=False)
        scores = self.score(features.reshape(len(features), -1)).reshape(-1, tiles.height, tiles.width)
        is_surveyed = description.valid_fraction > HALF_VALID
        is_tested = is_surveyed & _novelty_sample_mask(cache, cache.tiling.image.bounds, tiles)
        is_unfamiliar = np.zeros_like(is_tested)
        is_unfamiliar[is_tested] = self.is_unfamiliar(features[:, is_tested])
        return _Scored(tiles, scores, description.colours, is_tested, is_unfamiliar)

    def _sharpened(self, scored: _Scored, tiles: TileWindow) -> Array:
        """Return the class scores of the cells of some of the scored tiles, without the outermost cells."""
        inside = tiles.relative_to(scored.tiles)
        colours = scored.colours[:, *inside.scaled(CELLS).slices]
        return borders.cell_scores(scored.scores[:, *inside.slices], colours, self.colours, self.border_weights)

    def _cell_scores(self, cache: FeatureCache, cells: Window) -> Array:
        """Return the class scores of a window of an image's cells, before feathering."""
        tiles = TileWindow(*cells.covering(CELLS)).grown(borders.MARGIN)
        sharpened = self._sharpened(self._scored(cache, tiles), tiles)
        return sharpened[:, *cells.relative_to(tiles.scaled(CELLS).grown(-1)).slices]

    def tile_codes(self, features: Array) -> Array:
        """Return the winning class code of each tile, for a zoomed-out map in which exact borders would not show."""
        return np.asarray(self.codes[self.score(features).argmax(axis=0)])


def _novelty_sample_mask(cache: FeatureCache, window: Window, tiles: TileWindow) -> Array:
    """Mark the `tiles` to test for novelty: those on a coarse lattice over the image that begin inside `window`."""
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
    """Blend the `scores` of a window of cells, in place, with the scores of neighbouring images near the joins.

    Nothing changes if the tiles of all those images line up. `scores_of` computes another image's cell scores.
    """
    if cache.neighbours is None or cache.neighbours.is_aligned:
        return
    grid = tile_grid(cache, CELLS)
    images, own_place = cache.neighbours.find_intersecting(grid, cells.grown(FEATHER))
    is_aligned = [tile_grid(other).alignment == tile_grid(cache).alignment for other in images]
    if all(is_aligned):
        return
    # As in the mosaic, an image gets only the weight that the images before it have left over.
    unclaimed = np.ones(scores.shape[1:], np.float32)
    weights = []
    for other in images:
        part = grid.around(tile_grid(other, CELLS), other.tiling.grid.scaled(CELLS).grown(FEATHER)).clipped(cells)
        where = part.relative_to(cells).slices
        rows, cols = np.nonzero(unclaimed[where])
        rows, cols = rows + where[0].start, cols + where[1].start
        x, y = tile_grid(other, CELLS).from_grid(grid, cols + cells.col_off + 0.5, rows + cells.row_off + 0.5)
        weight = unclaimed[rows, cols] * _sample_bilinear(_feather_weights, other, x, y)[0] if len(x) else x
        unclaimed[rows, cols] = np.maximum(unclaimed[rows, cols] - weight, 0)
        has_weight = np.flatnonzero(weight > 0)
        weights.append([values[has_weight] for values in (rows, cols, x, y, weight)])

    is_shown = np.zeros(unclaimed.shape, bool)
    is_shown[*weights[own_place][:2]] = True
    moves = np.zeros_like(scores)
    for other, has_same_tiles, weighted in zip(images, is_aligned, weights, strict=True):
        if not has_same_tiles and len(shown := np.flatnonzero(is_shown[*weighted[:2]])):
            rows, cols, x, y, weight = (values[shown] for values in weighted)
            share = weight / np.maximum(1 - unclaimed[rows, cols], weight)
            moves[:, rows, cols] += share * (_sample_bilinear(scores_of, other, x, y) - scores[:, rows, cols])
    scores += moves


def _is_part_of_small_frame(cache: FeatureCache, part: Window, whole: Window) -> bool:
    """Tell whether an image is a small frame, and `part` can be cut from a result that is kept for `whole`."""
    return max(cache.tiling.grid[2:]) <= SMALL_FRAME and part.clipped(whole) == part


def _shared_cells(cache: FeatureCache) -> Window:
    """Return the cells, in and around an image, whose scores its neighbours may need."""
    return cache.tiling.grid.scaled(CELLS).grown(2 * FEATHER)


def _compute_planes(planes_of: CellScores, cache: FeatureCache, cells: Window) -> Array:
    """Return `planes_of(cache, cells)`, from a cached result for the whole image if that is a small frame.

    For a small frame, the context costs more than the frame's own tiles. So its planes are computed once, and all its
    neighbours use them.
    """
    whole = _shared_cells(cache)
    if cache.neighbours is None or not _is_part_of_small_frame(cache, cells, whole):
        return planes_of(cache, cells)
    planes = cache.neighbours.kept(planes_of, lambda: np.ascontiguousarray(planes_of(cache, whole)))
    return planes[:, *cells.relative_to(whole).slices]


def _feather_weights(cache: FeatureCache, cells: Window) -> Array:
    """Return an image's weight at each cell: 1 well inside its surveyed ground, 0.5 on the edge, 0 well outside."""
    around = cells.grown(FEATHER)
    tiles = TileWindow(*around.covering(CELLS))
    is_surveyed = cache.read(tiles, with_features=False).colours[0] > 0
    presence = is_surveyed[around.relative_to(tiles.scaled(CELLS)).slices].astype(np.float32)
    for step in BLUR_STEPS:
        presence = blur(presence, step)
    return np.asarray(presence[None])


def _sample_bilinear(planes_of: CellScores, cache: FeatureCache, x: Array, y: Array) -> Array:
    """Interpolate the planes that `planes_of` computes, bilinearly, at positions `x` and `y` counted in cells."""
    left, top, right, bottom = (math.floor(end - 0.5) for end in (x.min(), y.min(), x.max(), y.max()))
    planes = _compute_planes(planes_of, cache, Window(left, top, right - left + 2, bottom - top + 2))
    return _interpolate(planes, left, top, x, y)


@kernel
def _interpolate(planes: Array, left: int, top: int, x: Array, y: Array) -> Array:
    """Interpolate planes that begin at the cell `left`, `top`. The result is shaped (planes, positions)."""
    values = np.empty((len(planes), len(x)))
    for i in range(len(x)):
        col, row = math.floor(x[i] - 0.5), math.floor(y[i] - 0.5)
        across, down = x[i] - 0.5 - col, y[i] - 0.5 - row
        col, row = col - left, row - top
        for k in range(len(planes)):
            upper = planes[k, row, col] + across * (planes[k, row, col + 1] - planes[k, row, col])
            lower = planes[k, row + 1, col] + across * (planes[k, row + 1, col + 1] - planes[k, row + 1, col])
            values[k, i] = upper + down * (lower - upper)
    return values
