"""The pixels of an image that clouds hide, packed so that they can be stored with the image."""

import base64
import zlib
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np
from affine import Affine
from rasterio.warp import Resampling, reproject

from egeria_al.core.digest import json_digest
from egeria_al.core.tiles import Array, Window
from egeria_al.geo.georeference import Georeference

BLOCK = 256  # the side of the squares that are packed one by one, so that a read unpacks little more than it needs
ANY_SYSTEM = "EPSG:3857"  # GDAL needs a CRS to resample, even between grids that share one


@dataclass(frozen=True)
class Clouds:
    """The surveyed pixels of an image that a cloud mask hides. Reading them needs the mask's file no more."""

    blocks: tuple[tuple[int, int, str], ...]  # the column, the row and the packed bits of each square that has any

    @cached_property
    def identity(self) -> str:
        """A hash of the hidden pixels, for use in stored hashes."""
        return json_digest(self.blocks)

    @cached_property
    def _packed(self) -> dict[tuple[int, int], str]:
        return {(col, row): packed for col, row, packed in self.blocks}

    @classmethod
    def from_json(cls, stored: list[Any]) -> "Clouds":
        return cls(tuple((col, row, packed) for col, row, packed in stored))

    def covers(self, window: Window) -> Array:
        """Return a mask of a window's hidden pixels."""
        hidden = np.zeros((window.height, window.width), bool)
        for square in window.covering(BLOCK).scaled(BLOCK).split(BLOCK, BLOCK):
            if packed := self._packed.get((square.col_off, square.row_off)):
                bits = np.unpackbits(np.frombuffer(zlib.decompress(base64.b64decode(packed)), np.uint8))
                part = square.clipped(window)
                hidden[part.relative_to(window).slices] = bits.reshape(BLOCK, BLOCK)[part.relative_to(square).slices]
        return hidden


def pack_blocks(hidden: Array, window: Window) -> Iterator[tuple[int, int, str]]:
    """Yield the `Clouds.blocks` for the hidden pixels of a window, which must begin at a multiple of `BLOCK`."""
    for part in window.split(BLOCK, BLOCK):
        if (bits := hidden[part.relative_to(window).slices]).any():
            square = np.pad(bits, ((0, BLOCK - part.height), (0, BLOCK - part.width)))
            yield part.col_off, part.row_off, base64.b64encode(zlib.compress(np.packbits(square).tobytes())).decode()


def mask_on_grid(
    read: Callable[[Window], Array],
    source: tuple[Georeference, Window],
    target: tuple[Georeference, Window],
    outside: bool,
    resampling: Resampling,
) -> Array:
    """Resample a boolean mask onto a window of another grid. Pixels that it does not reach get the value `outside`.

    `read` returns a window of the mask, and `source` holds the mask's grid and its bounds.
    """
    (own, bounds), (grid, window) = source, target
    result = np.full((window.height, window.width), outside, np.uint8)
    needed = own.around(grid, window).grown(1).clipped(bounds)
    if needed.width and needed.height:
        is_same_system = own.crs == grid.crs or None in (own.crs, grid.crs)
        reproject(
            read(needed).view(np.uint8),
            result,
            src_transform=own.affine * Affine.translation(needed.col_off, needed.row_off),
            dst_transform=grid.affine * Affine.translation(window.col_off, window.row_off),
            src_crs=ANY_SYSTEM if is_same_system else own.crs,
            dst_crs=ANY_SYSTEM if is_same_system else grid.crs,
            resampling=resampling,
            init_dest_nodata=False,
        )
    return result.view(bool)
