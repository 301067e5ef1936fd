"""Filling in the tiles beyond an image's edges from the other images of its survey.

The survey's tiles are first copied onto one common grid, piece by piece. An image then looks up its surroundings at the
same cost whether it has two neighbours or a thousand.
"""

import math
from collections.abc import Callable, Hashable, Sequence
from dataclasses import dataclass, replace
from functools import lru_cache
from itertools import product
from typing import Any

import numpy as np
from affine import Affine

from egeria_al.core.compiled import kernel
from egeria_al.core.memo import Memo, Result
from egeria_al.core.tiles import CELLS, Array, TileWindow, Window
from egeria_al.features.cache import FeatureCache
from egeria_al.features.describe import TileFeatures
from egeria_al.geo.georeference import Footprints, Georeference

PIECE = 64  # tiles across one piece of the common grid
KEPT_BYTES = 96 << 20
SPARE_TILES = 16  # added to a recipe's reach, because borders and feathering need margins too


def join_neighbours(caches: Sequence[FeatureCache]) -> list[FeatureCache]:
    """Return the caches linked to each other, so that each can read the others' tiles where it has no imagery.

    Where several images have a tile, the first one's is used. A cache stays as it is if its image has no place on the
    Earth or no neighbours.
    """
    placed = [cache for cache in caches if cache.tiling.image.georeference.on_earth]
    if len(placed) < 2:
        return list(caches)
    survey = _Survey(placed, tile_grid(placed[0]))
    places = {id(cache): place for place, cache in enumerate(placed)}
    return [
        replace(cache, neighbours=_SurveyNeighbours(survey, places[id(cache)]))
        if id(cache) in places and len(survey.within_reach(places[id(cache)])) > 1
        else cache
        for cache in caches
    ]


def spatial_order(caches: Sequence[FeatureCache]) -> list[int]:
    """Return the indices of the caches in an order in which neighbours follow each other.

    The pieces of the common grid that they share are then built only once.
    """

    def piece(index: int) -> tuple[float, float]:
        around = caches[index].neighbours
        if not isinstance(around, _SurveyNeighbours):
            return 0, 0
        image = caches[index].tiling.image
        col, row = around.survey.common_grid.from_grid(image.georeference, *image.bounds.centre)
        return float(row // PIECE), float(col // PIECE)

    return sorted(range(len(caches)), key=piece)


def tile_grid(cache: FeatureCache, parts: int = 1) -> Georeference:
    """Return the georeference of a grid whose pixels are an image's tiles, or with `parts` pixels across each tile."""
    return _scale_grid(cache.tiling.image.georeference, cache.tiling.size / parts)


@lru_cache(maxsize=1024)
def _scale_grid(grid: Georeference, factor: float) -> Georeference:
    """Return a grid with the same origin, whose pixels are `factor` times as wide."""
    return grid.regridded(Affine.scale(factor))


class _Survey:
    """The caches of a survey's images, and a common grid onto which their tiles are copied.

    The methods work on planes of tiles if `parts` is 1, and on planes of cells if it is `CELLS`. In both, 0 in the
    first plane means unsurveyed.
    """

    def __init__(self, caches: list[FeatureCache], common: Georeference) -> None:
        self.caches = caches
        self.common_grid = common
        self.footprints = Footprints((c.tiling.image.georeference, c.tiling.image.bounds) for c in caches)
        self.is_aligned = len({tile_grid(cache).alignment for cache in caches}) == 1
        self.memo = Memo(KEPT_BYTES)

    def within_reach(self, place: int) -> list[int]:
        """Return the indices of the images near enough to affect the map of image `place`, including itself."""
        tiling = self.caches[place].tiling
        metres = (tiling.recipe.reach + SPARE_TILES) * tiling.size * (tiling.image.resolution or 0)
        return self.footprints.near(self.footprints.spheres[place], math.sqrt(2) * metres)

    def fill(self, planes: Array, grid: Georeference, window: Window, parts: int) -> None:
        """Fill the unsurveyed tiles or cells of `planes`, in place, each from the nearest one of the common grid.

        `planes` covers `window` of `grid`.
        """
        rows, cols = np.nonzero(planes[0] == 0)
        x, y = _scale_grid(self.common_grid, 1 / parts).from_grid(grid, *_centres(window, cols, rows))
        is_placed = np.isfinite(x) & np.isfinite(y)
        if not is_placed.all():
            rows, cols, x, y = (values[is_placed] for values in (rows, cols, x, y))
        x, y, side = np.floor(x).astype(np.int64), np.floor(y).astype(np.int64), PIECE * parts
        for col, row in product(_pieces_along(x, side), _pieces_along(y, side)):
            _copy_from_piece(self._piece(col, row, parts, planes), col * side, row * side, x, y, planes, cols, rows)

    def _piece(self, col: int, row: int, parts: int, like: Array) -> Array:
        """Return one piece of the common grid, with the planes and data type of `like`. Build it unless cached."""

        def build() -> Array:
            piece = np.zeros((len(like), PIECE * parts, PIECE * parts), like.dtype)
            self._fill_piece(piece, Window(col, row, 1, 1).scaled(PIECE * parts), parts)
            return piece

        return self.memo.get((col, row, parts), build)

    def _fill_piece(self, piece: Array, window: Window, parts: int) -> None:
        """Copy the images' tiles or cells into `piece`, which covers `window` of the common grid.

        Where images overlap, the first one is used.
        """
        grid = _scale_grid(self.common_grid, 1 / parts)
        for place in self.footprints.near(grid.enclosing_sphere(window)):
            cache = self.caches[place]
            image = cache.tiling.image
            covered = grid.around(image.georeference, image.bounds).clipped(window)
            target = piece[:, *covered.relative_to(window).slices]
            rows, cols = np.nonzero(target[0] == 0)
            x, y = image.georeference.from_grid(grid, *_centres(covered, cols, rows))
            is_inside = (x >= 0) & (x < image.width) & (y >= 0) & (y < image.height)
            if is_inside.any():
                x, y = ((side[is_inside] * parts / cache.tiling.size).astype(int) for side in (x, y))
                box = Window(int(x.min()), int(y.min()), int(np.ptp(x)) + 1, int(np.ptp(y)) + 1).covering(parts)
                tiles = cache.read(TileWindow(*box), with_colours=parts > 1, with_features=parts == 1)
                source = tiles.colours if parts > 1 else _tile_planes(tiles)
                across, down = x - box.col_off * parts, y - box.row_off * parts
                target[:, rows[is_inside], cols[is_inside]] = source[:, down, across]


@dataclass(frozen=True, eq=False)
class _SurveyNeighbours:
    """The `Neighbours` of the image at index `place` in a survey. That protocol describes the methods."""

    survey: _Survey
    place: int

    @property
    def is_aligned(self) -> bool:
        return self.survey.is_aligned

    def forget(self) -> None:
        self.survey.memo.clear()

    def fill(self, description: TileFeatures, tiles: TileWindow) -> TileFeatures:
        own = self.survey.caches[self.place]
        if len(description.own) and not description.valid_fraction.all():
            planes = _tile_planes(description)
            self.survey.fill(planes, tile_grid(own), tiles, 1)
            description = description._replace(valid_fraction=planes[0].astype(np.uint8), own=planes[1:])
        if len(description.colours) and not description.colours[0].all():
            self.survey.fill(description.colours, tile_grid(own, CELLS), tiles.scaled(CELLS), CELLS)
            # A tile without features has no scores for its cells to refine, so mark those cells as unsurveyed.
            description.colours[:, np.kron(description.valid_fraction == 0, np.ones((CELLS, CELLS), bool))] = 0
        return description

    def find_intersecting(self, grid: Georeference, window: Window) -> tuple[list[FeatureCache], int]:
        survey = self.survey

        def meets(place: int) -> bool:
            image = survey.caches[place].tiling.image
            return math.prod(grid.around(image.georeference, image.bounds).clipped(window)[2:]) > 0

        places = sorted({self.place, *filter(meets, survey.footprints.near(grid.enclosing_sphere(window)))})
        images = [replace(survey.caches[place], neighbours=_SurveyNeighbours(survey, place)) for place in places]
        return images, places.index(self.place)

    def kept(self, key: Hashable, make: Callable[[], Result]) -> Result:
        return self.survey.memo.get((key, self.place), make)

    def __reduce__(self) -> tuple[Any, ...]:
        """Pickle only the images within reach, so that a cluster's worker is sent only those that it may need."""
        near = self.survey.within_reach(self.place)
        return _unpickle_neighbours, (
            [self.survey.caches[place] for place in near],
            self.survey.common_grid,
            near.index(self.place),
        )


def _unpickle_neighbours(caches: list[FeatureCache], common: Georeference, place: int) -> _SurveyNeighbours:
    """Rebuild an image's neighbours when they are unpickled."""
    return _SurveyNeighbours(_Survey(caches, common), place)


def _tile_planes(tiles: TileFeatures) -> Array:
    """Stack the tiles' valid fractions and their features into one array, with the valid fractions first."""
    return np.concatenate([tiles.valid_fraction[None].astype(tiles.own.dtype), tiles.own])


def _centres(window: Window, cols: Array, rows: Array) -> tuple[Array, Array]:
    """Return the x and y, in the whole grid, of the centres of the pixels at these columns and rows of a window."""
    return cols + window.col_off + 0.5, rows + window.row_off + 0.5


def _pieces_along(positions: Array, side: int) -> range:
    """Return the indices of the pieces, each `side` wide, from the lowest of these positions to the highest."""
    return range(positions.min() // side, positions.max() // side + 1) if len(positions) else range(0)


@kernel
def _copy_from_piece(
    piece: Array, left: int, top: int, x: Array, y: Array, out: Array, cols: Array, rows: Array
) -> None:
    """Copy a piece's values at `x`, `y` to `cols`, `rows` of `out`. Skip the positions outside the piece."""
    side = piece.shape[1]
    inside = np.flatnonzero((x >= left) & (x < left + side) & (y >= top) & (y < top + side))
    # Unsigned indices need no test for negative ones.
    taken = ((y[inside] - top) * side + x[inside] - left).astype(np.uint64)
    given = (rows[inside] * out.shape[2] + cols[inside]).astype(np.uint64)
    for plane in range(len(piece)):
        source, target = piece[plane].reshape(-1), out[plane].reshape(-1)
        for i in range(len(taken)):
            target[given[i]] = source[taken[i]]
