"""How an image is cut into tiles, and into the blocks of work that hold them."""

import math
from dataclasses import dataclass

from egeria_al.core.digest import json_digest
from egeria_al.core.tiles import TileWindow, Window
from egeria_al.features.recipe import BY_ROLE, Recipe
from egeria_al.imagery.image import Image

BLOCK = 4096
SMALLEST_BLOCK = 256
BLOCK_TILES = 256  # the most across a block, however small they are


@dataclass(frozen=True)
class Tiling:
    """`size` is a tile's side in this image's own pixels; `block` a power of two, in pixels."""

    image: Image
    recipe: Recipe
    size: int
    block: int

    @classmethod
    def of(cls, image: Image, recipe: Recipe, size: int, block: int = BLOCK) -> "Tiling":
        largest = BLOCK_TILES << int(math.log2(size))
        return cls(image, recipe, size, max(min(block, largest), SMALLEST_BLOCK))

    @property
    def grid(self) -> TileWindow:
        return self.tiles_of(self.image.bounds)

    @property
    def chunk_shape(self) -> tuple[int, int]:
        """Columns and rows of the tiles that are described together. Strips are decoded once, whole."""
        side = max(self.block // self.size, 1)
        if self.image.striped:
            return self.grid.width, max(side * side // self.grid.width, 1)
        return side, side

    def chunks(self, tiles: TileWindow | None = None) -> list[TileWindow]:
        """The chunks that hold these tiles, by default all."""
        cols, rows = self.chunk_shape
        wanted = (tiles or self.grid).clipped(self.grid)
        col, row = wanted.col_off // cols * cols, wanted.row_off // rows * rows
        return [
            TileWindow(left, top, cols, rows).clipped(self.grid)
            for top in range(row, wanted.row_off + wanted.height, rows)
            for left in range(col, wanted.col_off + wanted.width, cols)
        ]

    def tiles_of(self, pixels: Window) -> TileWindow:
        """The tiles that a window of pixels touches."""
        return TileWindow(*pixels.covering(self.size))

    def pixels_of(self, tiles: TileWindow) -> Window:
        return tiles.scaled(self.size).clipped(self.image.bounds)

    def tile_pixels(self, col: int, row: int) -> Window:
        return self.pixels_of(TileWindow(col, row, 1, 1))

    @property
    def key(self) -> str:
        """A hash of all that shapes the cached tiles, except the pixels themselves.

        Stored models record it, so a change to this list would make each of them count as out of date.
        """
        values = [self.image.reading, self.recipe.version, self.recipe.tile_size, self.size, self.block]
        if self.recipe.version == BY_ROLE:
            values.append(self.recipe.ranges)
        if self.image.has_mask:
            values.append("every level of the mask")
        return json_digest(values)
