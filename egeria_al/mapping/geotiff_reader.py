"""Read the pixels of a map that `geotiff` wrote.

GDAL takes a millisecond to open a file, and a survey of thousands of small frames opens each map many times. These
files all have one layout, so a window can be read directly. Other TIFFs cannot be read here: callers first check, by a
checksum or a receipt, that the file is still as it was written.
"""

import struct
from pathlib import Path
from typing import IO

import numpy as np
from zlib_ng import zlib_ng as zlib

from egeria_al.core.tiles import Array, Window
from egeria_al.mapping.geotiff import DTYPES, HEIGHT, TILE_BYTES, TILE_OFFSETS, TILE_WIDTH, WIDTH

Directory = dict[int, tuple[np.dtype, int]]  # by a tag's code: the type of its values, and where in the file they begin


def read_window(path: Path, window: Window, out: Array) -> None:
    """Copy a window of a map into `out`. Pixels for which the file has no tile are left as they are."""
    with path.open("rb") as file:
        tags = _first_directory(file)
        width, height, side = (_read_values(file, tags, code, 0, 1)[0] for code in (WIDTH, HEIGHT, TILE_WIDTH))
        bounds = Window(0, 0, width, height)
        wanted = window.clipped(bounds)
        if not (wanted.width and wanted.height):
            return
        tiles, across = wanted.covering(side), bounds.covering(side).width
        for row in range(tiles.row_off, tiles.row_off + tiles.height):
            first = row * across + tiles.col_off
            offsets, sizes = (_read_values(file, tags, code, first, tiles.width) for code in (TILE_OFFSETS, TILE_BYTES))
            for col, (offset, size) in enumerate(zip(offsets, sizes, strict=True), tiles.col_off):
                if size:
                    file.seek(offset)
                    pixels = np.frombuffer(zlib.decompress(file.read(size), bufsize=side * side), np.uint8)
                    tile = Window(col, row, 1, 1).scaled(side)
                    part = tile.clipped(wanted)
                    out[part.relative_to(window).slices] = pixels.reshape(side, side)[part.relative_to(tile).slices]


def _first_directory(file: IO[bytes]) -> Directory:
    """Find the whole-number tags of the full-size image, in a classic TIFF or a BigTIFF."""
    header = file.read(16)
    count, pointer = ("<Q", "Q") if header[2:3] == b"+" else ("<H", "I")
    room, entry = struct.calcsize(f"<{pointer}"), struct.Struct(f"<HH{pointer}{pointer}")
    file.seek(struct.unpack_from(f"<{pointer}", header, room)[0])
    (length,) = struct.unpack(count, file.read(struct.calcsize(count)))
    end, tags = file.tell(), {}
    for code, kind, values, where in entry.iter_unpack(file.read(length * entry.size)):
        end += entry.size
        if kind in DTYPES:
            dtype = np.dtype(DTYPES[kind])
            tags[code] = dtype, end - room if values * dtype.itemsize <= room else where  # few values lie in the entry
    return tags


def _read_values(file: IO[bytes], tags: Directory, code: int, first: int, count: int) -> list[int]:
    """Read `count` of a tag's values, beginning with the one at index `first`."""
    dtype, start = tags[code]
    file.seek(start + first * dtype.itemsize)
    return list(np.frombuffer(file.read(count * dtype.itemsize), dtype).tolist())
