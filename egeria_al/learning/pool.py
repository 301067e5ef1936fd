"""A random sample of a survey's tiles, held in memory with their features."""

from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np

from egeria_al.core.tiles import CELLS, Array, TileWindow
from egeria_al.features.cache import FeatureCache
from egeria_al.features.describe import HALF_VALID, cell_colours
from egeria_al.features.embedding import PCAEmbedding
from egeria_al.features.joins import spatial_order, tile_grid
from egeria_al.features.recipe import Recipe
from egeria_al.geo.outlines import Outlines
from egeria_al.store.catalog import ImageRecord

# Every tile is mapped, but only about this many can be asked about. They are fewer if they have more features than
# usual.
MOST_TILES = 200_000
USUAL_COLUMNS = 92
# This share of the pool is divided equally among the images, so that a small image beside a huge one is still sampled.
EQUAL_SHARE = 1 / 4
AREA_TILES = 20_000  # the pool holds at least about this many tiles of the area of interest, if it has them
BLOCK_TILES = 256  # the side of the blocks of tiles that are read at a time
EMBEDDED_TILES = 20_000  # how many tiles the embedding is fitted to
INDEX_BITS = 22  # the bits for a column or a row in a `tile_key`


def tile_key(image: Any, col: Any, row: Any) -> Any:
    """Pack a tile's image, column and row into one integer. Arrays work too.

    Stored digests depend on these numbers, so the packing must not change.
    """
    return image << 2 * INDEX_BITS | row << INDEX_BITS | col


class _Sample(NamedTuple):
    """The tiles drawn for a pool, without their features. The fields are those of `Pool`."""

    image: Array
    col: Array
    row: Array
    valid_fraction: Array
    weight: Array
    is_in_area: Array
    is_extra: Array


@dataclass(frozen=True, eq=False)
class Pool:
    """A random sample of a survey's tiles in random order, so that any slice of it is a random sample too.

    The last rows are an exception. There a large survey has extra tiles of its area of interest, which can be asked
    about. They are not used for fitting, so setting an area does not change the map inside it.
    """

    features: Array  # (columns, tiles)
    colours: Array  # (planes, tiles, cells)
    image: Array
    col: Array
    row: Array
    valid_fraction: Array
    weight: Array  # how many of the survey's tiles each one represents
    is_in_area: Array
    is_extra: Array
    recipe: Recipe

    @classmethod
    def draw(
        cls, images: list[tuple[ImageRecord, FeatureCache]], recipe: Recipe, seed: int, area: Outlines | None
    ) -> "Pool":
        """Draw a random sample of the images' surveyed tiles, and read their features and colours."""
        sizes = [record.valid_pixels / cache.tiling.size**2 for record, cache in images]
        columns = len(recipe.columns)
        capacity = MOST_TILES * USUAL_COLUMNS / max(columns, USUAL_COLUMNS)
        common_rate = capacity / max(sum(sizes), 1)
        area_rate = AREA_TILES / max(sum(_count_tiles_in(area, cache) for _, cache in images), 1) if area else 0
        drawn = []
        for image_index, ((record, cache), size) in enumerate(zip(images, sizes, strict=True)):
            rate = min(max(common_rate, capacity * EQUAL_SHARE / len(images) / max(size, 1)), 1)
            rates = rate, min(max(rate, area_rate), 1)
            rng = np.random.default_rng([seed, record.id])
            blocks = cache.tiling.grid.split(BLOCK_TILES, BLOCK_TILES) if size else ()
            drawn += [
                (image_index, block, _sample_block(record.id, cache, block, area, rates, rng)) for block in blocks
            ]
        samples = [sample for _, _, sample in drawn]
        tiles = _Sample(*map(np.concatenate, zip(_no_tiles(), *samples, strict=True)))
        kinds = (np.flatnonzero(tiles.is_extra == is_extra) for is_extra in (False, True))
        order = np.concatenate([np.random.default_rng(seed).permutation(rows) for rows in kinds])

        # The order is chosen first, so that each block's features go straight to their final rows without a second
        # copy.
        features = np.empty((columns, len(order)), np.float32)
        colours = np.empty((recipe.colour_planes, len(order), CELLS**2), np.uint8)
        destinations = np.split(np.argsort(order), np.cumsum([len(sample.image) for sample in samples], dtype=int))
        read_rank = np.argsort(spatial_order([cache for _, cache in images]))
        for index in sorted(range(len(drawn)), key=lambda index: read_rank[drawn[index][0]]):
            image_index, block, sample = drawn[index]
            cache = images[image_index][1]
            rows, cols = sample.row - block.row_off, sample.col - block.col_off
            features[:, destinations[index]] = cache.features(block)[:, rows, cols]
            colours[:, destinations[index]] = cell_colours(cache.read(block, with_features=False).colours, cols, rows)
        return cls(
            features, colours, recipe=recipe, **{name: values[order] for name, values in tiles._asdict().items()}
        )

    def __len__(self) -> int:
        return len(self.image)

    @cached_property
    def is_mostly_valid(self) -> Array:
        """A boolean for each tile: whether more than half of it is surveyed."""
        return np.asarray(self.valid_fraction > HALF_VALID)

    @cached_property
    def embedding(self) -> PCAEmbedding:
        """The PCA embedding in which distances between tiles are measured."""
        return PCAEmbedding.fit(self.features[:, :EMBEDDED_TILES].T, len(self.recipe.tile_columns))

    @cached_property
    def points(self) -> Array:
        """Each tile's coordinates in the embedding."""
        return self.embedding(self.features.T)

    def sample(self, count: int) -> Array:
        """Return up to `count` random rows whose tiles are mostly surveyed, or any rows if there are no such tiles."""
        rows = np.flatnonzero(self.is_mostly_valid & ~self.is_extra)
        return (rows if len(rows) else np.arange(len(self)))[:count]

    def without_context(self) -> "Pool":
        """Return a copy without the context features and the colours, which takes a fifth of the memory."""
        own = self.features[: len(self.recipe.tile_columns)].copy()
        return replace(self, features=own, colours=self.colours[:0].copy())

    def rows_of(self, keys: Array) -> Array:
        """Return the row of each `tile_key`, or -1 for a tile that is not in the pool."""
        ordered, rows = self._by_key
        nearest = np.minimum(np.searchsorted(ordered, keys), len(self) - 1)
        return np.where(ordered[nearest] == keys, rows[nearest], -1)

    @cached_property
    def _by_key(self) -> tuple[Array, Array]:
        """The sorted tile keys, and the row of each."""
        keys = tile_key(self.image, self.col, self.row)
        order = np.argsort(keys)
        return keys[order], order


def sample_by_class(classes: Array, count: int, seed: int) -> tuple[Array, Array]:
    """Draw about `count` rows, from each class in proportion to the square root of its size.

    Return the rows, and how many rows each one represents.
    """
    if len(classes) == 0:
        return np.zeros(0, int), np.zeros(0)
    sizes = np.bincount(classes)
    chance = np.minimum(count / np.sqrt(sizes).sum() / np.sqrt(sizes[classes]), 1)
    rows = np.flatnonzero(np.random.default_rng(seed).random(len(classes)) < chance)
    return rows, 1 / chance[rows]


def _no_tiles() -> _Sample:
    """Return an empty sample."""
    none = np.zeros(0, np.int64)
    return _Sample(none, none, none, none, np.zeros(0), none > 0, none > 0)


def _count_tiles_in(area: Outlines, cache: FeatureCache) -> int:
    """Count an image's tiles inside the area of interest."""
    blocks = cache.tiling.grid.split(BLOCK_TILES, BLOCK_TILES)
    return sum(int(area.inside(tile_grid(cache), block).sum()) for block in blocks)


def _sample_block(
    image: int,
    cache: FeatureCache,
    block: TileWindow,
    area: Outlines | None,
    rates: tuple[float, float],
    rng: np.random.Generator,
) -> _Sample:
    """Draw random surveyed tiles from one block of an image.

    `rates` holds two probabilities of being drawn: for a tile outside the area of interest, and for one inside it.
    """
    tiles = cache.read(block, with_colours=False, with_features=False)
    is_in_area = np.ones(tiles.valid_fraction.shape, bool)
    if area:
        # A tile is in the area if its centre is. For a tile cut by the image's edge, use the centre of what is left.
        size, bounds = cache.tiling.size, cache.tiling.image.bounds
        starts = np.mgrid[block.slices].reshape(2, -1) * size
        y, x = (starts + np.minimum(starts + size, [[bounds.height], [bounds.width]])) / 2
        held = area.contains_points(cache.tiling.image.georeference, cache.tiling.pixels_of(block), x, y)
        is_in_area = held.reshape(is_in_area.shape)
    draws = rng.random(is_in_area.shape)
    chances = np.where(is_in_area, rates[1], rates[0])
    rows, cols = np.nonzero((tiles.valid_fraction > 0) & (draws < chances))
    return _Sample(
        image=np.full(len(rows), image),
        col=cols + block.col_off,
        row=rows + block.row_off,
        valid_fraction=tiles.valid_fraction[rows, cols],
        weight=1 / chances[rows, cols],
        is_in_area=is_in_area[rows, cols],
        is_extra=draws[rows, cols] >= rates[0],
    )
