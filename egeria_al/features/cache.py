"""A cache of an image's tile features, kept in chunks in memory or in a folder.

Pixels are decoded only once, here. All later steps read these chunks, with as wide a margin as they need, which is why
a map has no seams.
"""

import math
from collections.abc import Callable, Hashable, Iterator
from contextlib import ExitStack
from dataclasses import dataclass, field
from functools import reduce
from itertools import product
from pathlib import Path
from typing import Protocol

import numpy as np
from zlib_ng.zlib_ng import crc32

from egeria_al.core.errors import InputError
from egeria_al.core.files import atomic_write, exists_on_any_drive
from egeria_al.core.memo import Result
from egeria_al.core.parallel import ProgressStep, Workers
from egeria_al.core.tiles import CELLS, Array, TileWindow, Window
from egeria_al.features.describe import TileFeatures, compute_features, with_context
from egeria_al.features.tiling import Tiling
from egeria_al.geo.georeference import Georeference
from egeria_al.imagery.identity import FileVersion
from egeria_al.imagery.reader import Reader, open_image

READ_SAMPLES = 6_300_000
CHECKSUM_BYTES = 4


class Neighbours(Protocol):
    """The other images of an image's survey. `joins.join_neighbours` provides them."""

    @property
    def is_aligned(self) -> bool:
        """Whether the tiles of all the images line up."""

    def forget(self) -> None:
        """Free all the arrays that are cached for the survey."""

    def fill(self, description: TileFeatures, tiles: TileWindow) -> TileFeatures:
        """Fill the unsurveyed tiles and cells of a window of this image from the other images. Return the result."""

    def find_intersecting(self, grid: Georeference, window: Window) -> tuple[list["FeatureCache"], int]:
        """Return the images that overlap a window of any grid, in their order, and this image's index among them.

        This image is always included.
        """

    def kept(self, key: Hashable, make: Callable[[], Result]) -> Result:
        """Return arrays about this image that its neighbours will need again. Call `make` if it is not cached."""


@dataclass(frozen=True, eq=False)
class FeatureCache:
    """The features of one image's tiles, computed in chunks and kept in `folder`, or in memory if that is None.

    A chunk holds a checksum, the arrays of a `TileFeatures`, and a validity bit for each pixel unless all are valid.
    With a `source`, a chunk is kept only if the image's files were still unchanged after its pixels were read.
    """

    tiling: Tiling
    folder: Path | None = None
    source: FileVersion | None = None
    neighbours: Neighbours | None = None
    _memory: dict[TileWindow, Array] = field(default_factory=dict)

    def complete(self, workers: Workers, progress: ProgressStep, needed: list[TileWindow] | None = None) -> None:
        """Compute the missing or damaged chunks that hold the `needed` tiles, or by default any tiles.

        The progress that is reported adds up to all the image's pixels.
        """
        windows = [self.tiling.grid] if needed is None else needed
        chunks = {chunk for tiles in windows for chunk in self.tiling.chunks(tiles)}
        missing = [chunk for chunk in self.tiling.chunks() if chunk in chunks and not self._is_stored(chunk)]
        progress(self.tiling.image.pixels - sum(map(self._pixel_count, missing)))
        self.describe(missing, workers, progress)

    def missing(self) -> list[TileWindow]:
        """List the chunks that are not in the cache, or are damaged."""
        return [chunk for chunk in self.tiling.chunks() if not self._is_stored(chunk)]

    def describe(self, missing: list[TileWindow], workers: Workers, progress: ProgressStep) -> None:
        """Compute and store these chunks, and report progress in pixels.

        The workers are used unless the cache is in memory or the file can only be decoded from its start.
        """
        if not missing:
            return
        if self.tiling.image.sequential or self.folder is None:
            with open_image(self.tiling.image) as reader:
                for chunk in missing:
                    progress(self._compute_chunk(chunk, reader))
        else:
            for pixels in workers.run(self._open_and_compute_chunk, missing):
                progress(pixels)

    def read(self, tiles: TileWindow, with_colours: bool = True, with_features: bool = True) -> TileFeatures:
        """Read a window of tiles, and compute any chunk that is missing. Tiles beyond the image are unsurveyed.

        Without `with_colours` or `with_features`, that array of the result has no planes.
        """
        out = self._blank(tiles, with_colours, with_features)
        for chunk in self.tiling.chunks(tiles):
            stored, _ = self._unpack(chunk, self._chunk_bytes(chunk))
            overlap = chunk.clipped(tiles)
            _copy_tiles(stored, overlap.relative_to(chunk), out, overlap.relative_to(tiles))
        return out

    def read_with_neighbours(
        self, tiles: TileWindow, with_colours: bool = True, with_features: bool = True
    ) -> TileFeatures:
        """Read a window of tiles as `read` does, and fill its unsurveyed tiles from the survey's other images."""
        if self.neighbours is None:
            return self.read(tiles, with_colours, with_features)
        return self.neighbours.fill(self.read(tiles, with_colours), tiles)

    def features(self, tiles: TileWindow, adjust: Callable[[Array], Array] | None = None) -> Array:
        """Return all the recipe's features, with context, for a window of tiles, shaped (columns, rows, cols).

        `adjust` changes the tiles' own features before the context is computed from them.
        """
        recipe = self.tiling.recipe
        description = self.read_with_neighbours(tiles.grown(recipe.reach), with_colours=False)
        if adjust and description.valid_fraction.any():
            # Around a small image most of the margin is empty, so adjust only the surveyed part.
            rows, cols = (np.flatnonzero(description.valid_fraction.any(axis=axis)) for axis in (1, 0))
            surveyed = description.own[:, rows[0] : rows[-1] + 1, cols[0] : cols[-1] + 1]
            surveyed[:] = adjust(surveyed)
        return with_context(description, recipe)

    def sample(self, count: int) -> TileFeatures:
        """Return the features of about `count` evenly spaced tiles, as a small grid of their own.

        Tiles of chunks that are not cached yet are computed one by one, so that mapping a small window reads little of
        a large mosaic.
        """
        grid = self.tiling.grid
        step = max(math.sqrt(grid.width * grid.height / count), 1)
        cols, rows = (np.arange(min(step, side) / 2, side, step).astype(int) for side in (grid.width, grid.height))
        out = self._blank(TileWindow(0, 0, len(cols), len(rows)))
        with ExitStack() as opened:
            reader = None
            for chunk in self.tiling.chunks():
                down = np.flatnonzero((rows >= chunk.row_off) & (rows < chunk.row_off + chunk.height))
                across = np.flatnonzero((cols >= chunk.col_off) & (cols < chunk.col_off + chunk.width))
                if not (len(down) and len(across)):
                    continue
                if self._path(chunk).exists() if self.folder else chunk in self._memory:
                    stored, _ = self._unpack(chunk, self._chunk_bytes(chunk))
                    _copy_sampled_tiles(
                        stored, rows[down] - chunk.row_off, cols[across] - chunk.col_off, out, down, across
                    )
                    continue
                reader = reader or opened.enter_context(open_image(self.tiling.image))
                for y, x in product(down.tolist(), across.tolist()):
                    tile = self._compute_tiles(TileWindow(int(cols[x]), int(rows[y]), 1, 1), reader)[0]
                    _copy_tiles(tile, TileWindow(0, 0, 1, 1), out, TileWindow(x, y, 1, 1))
        return out

    def valid(self, window: Window) -> Array | None:
        """Return a mask of the surveyed pixels in a window, or None if the chunks that hold it are fully surveyed."""
        valid = None
        for chunk in self.tiling.chunks(self.tiling.tiles_of(window)):
            _, bits = self._unpack(chunk, self._chunk_bytes(chunk))
            if bits.size:
                chunk_pixels = self.tiling.pixels_of(chunk)
                shared = chunk_pixels.clipped(window)
                inside = shared.relative_to(chunk_pixels)
                octets = inside.covering(8)
                rows = bits.reshape(chunk_pixels.height, -1)[inside.slices[0], octets.slices[1]]
                valid = np.ones((window.height, window.width), bool) if valid is None else valid
                unpacked = np.unpackbits(rows, axis=1)[:, inside.col_off % 8 :][:, : inside.width]
                valid[shared.relative_to(window).slices] = unpacked
        return valid

    def valid_pixels(self) -> int:
        """Count the image's surveyed pixels."""
        counts = ((chunk, self._unpack(chunk, self._chunk_bytes(chunk))[1]) for chunk in self.tiling.chunks())
        return sum(int(np.bitwise_count(bits).sum()) if bits.size else self._pixel_count(c) for c, bits in counts)

    def checksums(self) -> list[bytes]:
        """Return the checksum of each chunk, by which the contents of two caches can be compared."""
        return [self._chunk_bytes(chunk)[:CHECKSUM_BYTES].tobytes() for chunk in self.tiling.chunks()]

    def brightness(self, chunk: TileWindow) -> Array:
        """Return the brightness of a chunk's cells, without a copy."""
        return np.asarray(self._unpack(chunk, self._chunk_bytes(chunk))[0].colours[0])

    def sampled_colours(self, cols: Array, rows: Array) -> Array:
        """Read the first three colour planes of the cells at these columns and rows, and of none between them.

        `cols` and `rows` must be ascending. The result is shaped (3, rows, cols).
        """
        out = np.zeros((3, len(rows), len(cols)), np.uint8)
        for chunk in self.tiling.chunks():
            cells = chunk.scaled(CELLS)
            down = slice(*np.searchsorted(rows, [cells.row_off, cells.row_off + cells.height]))
            across = slice(*np.searchsorted(cols, [cells.col_off, cells.col_off + cells.width]))
            if len(rows[down]) and len(cols[across]):
                colours = self._unpack(chunk, self._chunk_bytes(chunk))[0].colours
                out[:, down, across] = colours[:3, rows[down, None] - cells.row_off, cols[across] - cells.col_off]
        return out

    def _open_and_compute_chunk(self, chunk: TileWindow) -> int:
        """Open the image, then compute and store one chunk. Return its number of pixels."""
        with open_image(self.tiling.image, next(self._pieces(chunk)).height * self.tiling.size) as reader:
            return self._compute_chunk(chunk, reader)

    def _compute_chunk(self, chunk: TileWindow, reader: Reader) -> int:
        """Compute one chunk from an open image and store it. Return its number of pixels."""
        tiling, chunk_pixels = self.tiling, self.tiling.pixels_of(chunk)
        out, valid = self._blank(chunk), None
        for piece in self._pieces(chunk):
            window = tiling.pixels_of(piece)
            features, piece_valid = self._compute_tiles(piece, reader)
            if not piece_valid.all():
                valid = np.ones((chunk_pixels.height, chunk_pixels.width), bool) if valid is None else valid
                valid[window.relative_to(chunk_pixels).slices] = piece_valid
            _copy_tiles(features, piece.relative_to(piece), out, piece.relative_to(chunk))
        self.check_source()
        arrays = [*out, *([] if valid is None else [np.packbits(valid, axis=1)])]
        parts = [array.ravel().view(np.uint8) for array in arrays]
        parts.insert(0, np.frombuffer(_checksum(parts), np.uint8))
        if self.folder is None:
            self._memory[chunk] = np.concatenate(parts)
        else:
            with atomic_write(self._path(chunk), durable=False) as draft, draft.open("wb") as file:
                file.writelines(part.data for part in parts)
        return chunk_pixels.width * chunk_pixels.height

    def _compute_tiles(self, tiles: TileWindow, reader: Reader) -> tuple[TileFeatures, Array]:
        """Read some tiles' pixels from the image. Return their features and the mask of surveyed pixels."""
        tiling = self.tiling
        pixels, valid = reader.read(tiling.pixels_of(tiles))
        return compute_features(pixels, valid, tiling.recipe, tiling.image.white, tiling.size), valid

    def check_source(self) -> None:
        """Raise `InputError` if one of the image's files is no longer the version in `source`."""
        if self.source and (changed := self.source.changed()):
            raise InputError(
                f"{changed}: was replaced or edited while it was in use. "
                "Put the old file back, or begin again with the new one."
            )

    def _pieces(self, chunk: TileWindow) -> Iterator[TileWindow]:
        """Split a chunk into windows of about `READ_SAMPLES` band values, which are read one at a time."""
        tiling = self.tiling
        per_tile = max(tiling.size, tiling.recipe.tile_size) ** 2 * max(len(tiling.image.bands), 3)
        tiles = max(READ_SAMPLES // per_tile, 1)
        return chunk.split(min(tiles, chunk.width), max(tiles // chunk.width, 1))

    def _blank(self, tiles: TileWindow, with_colours: bool = True, with_features: bool = True) -> TileFeatures:
        """Return a `TileFeatures` of zeros, which means unsurveyed, for a window of tiles."""
        own, valid_fraction, colours = self._shapes(tiles)
        own = own if with_features else (0, *own[1:])
        colours = colours if with_colours else (0, *colours[1:])
        return TileFeatures(np.zeros(own, np.int16), np.zeros(valid_fraction, np.uint8), np.zeros(colours, np.uint8))

    def _shapes(self, tiles: TileWindow) -> tuple[tuple[int, ...], ...]:
        """Return the shapes of the three arrays of a `TileFeatures` for a window of tiles."""
        rows, cols = tiles.height, tiles.width
        recipe = self.tiling.recipe
        return (len(recipe.tile_columns), rows, cols), (rows, cols), (recipe.colour_planes, rows * CELLS, cols * CELLS)

    def _unpack(self, chunk: TileWindow, data: Array) -> tuple[TileFeatures, Array]:
        """Split a chunk's bytes into its `TileFeatures` and its packed validity bits.

        There are no bits if all the chunk's pixels are valid.
        """
        shapes = self._shapes(chunk)
        sizes = [CHECKSUM_BYTES, 2 * math.prod(shapes[0]), math.prod(shapes[1]), math.prod(shapes[2])]
        _, own, valid_fraction, colours, bits = np.split(data, np.cumsum(sizes))
        arrays = (own.view(np.int16), valid_fraction, colours)
        return TileFeatures(*(array.reshape(shape) for array, shape in zip(arrays, shapes, strict=True))), bits

    def _is_stored(self, chunk: TileWindow) -> bool:
        """Tell whether a chunk is in the cache and, if it is a file, has the right checksum."""
        if self.folder is None:
            return chunk in self._memory
        try:
            data = np.fromfile(self._path(chunk), np.uint8)
        except OSError:
            return False
        return len(data) > CHECKSUM_BYTES and data[:CHECKSUM_BYTES].tobytes() == _checksum([data[CHECKSUM_BYTES:]])

    def _chunk_bytes(self, chunk: TileWindow) -> Array:
        """Return a chunk's bytes. Compute the chunk first if it is not in the cache."""
        # A chunk can be missing because it lies outside the mapped area, or the cache was cleared while in use.
        if not (exists_on_any_drive(self._path(chunk)) if self.folder else chunk in self._memory):
            self._open_and_compute_chunk(chunk)
        if self.folder is None:
            return self._memory[chunk]
        return np.asarray(np.memmap(self._path(chunk), np.uint8, "r"))

    def _path(self, chunk: TileWindow) -> Path:
        """Return the path of a chunk's file."""
        assert self.folder is not None
        return self.folder / f"{chunk.row_off}-{chunk.col_off}.tiles"

    def _pixel_count(self, chunk: TileWindow) -> int:
        """Count the image's pixels in a chunk, whether surveyed or not."""
        window = self.tiling.pixels_of(chunk)
        return window.width * window.height


def _checksum(parts: list[Array]) -> bytes:
    """Return the CRC-32 of the bytes of these arrays, taken in order."""
    return reduce(lambda value, part: crc32(part.data, value), parts, 0).to_bytes(CHECKSUM_BYTES)


def _copy_tiles(source: TileFeatures, part: TileWindow, target: TileFeatures, place: TileWindow) -> None:
    """Copy the tiles in the window `part` of `source` to the window `place` of `target`."""
    if len(target.own):
        target.own[:, *place.slices] = source.own[:, *part.slices]
    target.valid_fraction[place.slices] = source.valid_fraction[part.slices]
    if len(target.colours):
        target.colours[:, *place.scaled(CELLS).slices] = source.colours[:, *part.scaled(CELLS).slices]


def _copy_sampled_tiles(
    source: TileFeatures, rows: Array, cols: Array, target: TileFeatures, down: Array, across: Array
) -> None:
    """Copy the tiles at `rows` x `cols` of `source` to the rows `down` and the columns `across` of `target`."""

    def cells(tiles: Array) -> Array:
        return np.asarray(tiles[:, None] * CELLS + np.arange(CELLS)).ravel()

    target.own[:, down[:, None], across] = source.own[:, rows[:, None], cols]
    target.valid_fraction[down[:, None], across] = source.valid_fraction[rows[:, None], cols]
    target.colours[:, cells(down)[:, None], cells(across)] = source.colours[:, cells(rows)[:, None], cells(cols)]
