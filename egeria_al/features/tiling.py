"""Cutting an image into tiles, and grouping the tiles into chunks that are processed together."""

import math
from dataclasses import dataclass

from egeria_al.core.digest import json_digest
from egeria_al.core.tiles import TileWindow, Window
from egeria_al.features.recipe import BY_ROLE, Recipe
from egeria_al.imagery.image import Image

BLOCK = 4096
SMALLEST_BLOCK = 256
BLOCK_TILES = 256  # the most tiles across a block, however small the tiles are


@dataclass(frozen=True)
class Tiling:
    """The division of an image into tiles and chunks.

    `size` is a tile's side in this image's own pixels. `block` is the side in pixels of a block of work, a power of
    two.
    """

    image: Image
    recipe: Recipe
    size: int
    block: int

    @classmethod
    def of(cls, image: Image, recipe: Recipe, size: int, block: int = BLOCK) -> "Tiling":
        """Build a tiling, with `block` limited to at most `BLOCK_TILES` tiles and at least `SMALLEST_BLOCK` pixels."""
        largest = BLOCK_TILES << int(math.log2(size))
        return cls(image, recipe, size, max(min(block, largest), SMALLEST_BLOCK))

    @property
    def grid(self) -> TileWindow:
        """The window of all the image's tiles."""
        return self.tiles_of(self.image.bounds)

    @property
    def chunk_shape(self) -> tuple[int, int]:
        """The number of columns and rows of tiles in a chunk, whose features are computed together.

        If the file is stored in strips, a chunk spans the whole width, so that each strip is decoded only once.
        """
        side = max(self.block // self.size, 1)
        if self.image.striped:
            return self.grid.width, max(side * side // self.grid.width, 1)
        return side, side

    def chunks(self, tiles: TileWindow | None = None) -> list[TileWindow]:
        """List the chunks that hold these tiles, or by default all the chunks, row by row."""
        cols, rows = self.chunk_shape
        wanted = (tiles or self.grid).clipped(self.grid)
        col, row = wanted.col_off // cols * cols, wanted.row_off // rows * rows
        return [
            TileWindow(left, top, cols, rows).clipped(self.grid)
            for top in range(row, wanted.row_off + wanted.height, rows)
            for left in range(col, wanted.col_off + wanted.width, cols)
        ]

    def tiles_of(self, pixels: Window) -> TileWindow:
        """Return the window of tiles that a window of pixels touches."""
        return TileWindow(*pixels.covering(self.size))

    def pixels_of(self, tiles: TileWindow) -> Window:
        """Return the window of pixels that a window of tiles covers, clipped to the image."""
        return tiles.scaled(self.size).clipped(self.image.bounds)

    def tile_pixels(self, col: int, row: int) -> Window:
        """Return the window of pixels of the tile at this column and row, clipped to the image."""
        return self.pixels_of(TileWindow(col, row, 1, 1))

    @property
    def key(self) -> str:
        """A hash of everything that affects the cached features, except the pixels themselves.

        Stored models record it, so a change to this list would make each of them count as out of date.
        """
        values = [self.image.reading, self.recipe.version, self.recipe.tile_size, self.size, self.block]
        if self.recipe.version == BY_ROLE:
            values.append(self.recipe.ranges)
        if self.image.has_mask:
            values.append("every level of the mask")
        return json_digest(values)
