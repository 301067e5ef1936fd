"""An image's tile descriptions, chunk by chunk, in memory or in a folder.

Pixels are decoded once, here. Everything later reads these chunks, with as wide a margin as it
needs, which is why a map has no seams.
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
    """The rest of an image's survey, from `tiling.joins`."""

    @property
    def is_aligned(self) -> bool:
        """Whether the tiles of all the images line up."""

    def forget(self) -> None:
        """Free all that is kept for the survey."""

    def fill(self, description: TileFeatures, tiles: TileWindow) -> TileFeatures:
        """With what other images have where this one has nothing."""

    def meeting(self, grid: Georeference, window: Window) -> tuple[list["FeatureCache"], int]:
        """In their order, the images that a window of any grid meets; and this one's place among them."""

    def kept(self, key: Hashable, make: Callable[[], Array]) -> Array:
        """Something about this image that its neighbours will ask for again."""


@dataclass(frozen=True, eq=False)
class FeatureCache:
    """A chunk is a checksum, the arrays of a `TileFeatures`, and a bit for each pixel unless all are valid.

    With a `source`, no chunk is kept unless the file was still that one when its pixels had been read.
    """

    tiling: Tiling
    folder: Path | None = None
    source: FileVersion | None = None
    surroundings: Neighbours | None = None
    _memory: dict[TileWindow, Array] = field(default_factory=dict)

    def complete(self, workers: Workers, progress: ProgressStep, needed: list[TileWindow] | None = None) -> None:
        """Describe the absent or damaged chunks that hold these tiles, or any. Progress adds up to all pixels."""
        windows = [self.tiling.grid] if needed is None else needed
        chunks = {chunk for tiles in windows for chunk in self.tiling.chunks(tiles)}
        missing = [chunk for chunk in self.tiling.chunks() if chunk in chunks and not self._is_whole(chunk)]
        progress(self.tiling.image.pixels - sum(map(self._pixel_count, missing)))
        self.describe(missing, workers, progress)

    def missing(self) -> list[TileWindow]:
        return [chunk for chunk in self.tiling.chunks() if not self._is_whole(chunk)]

    def describe(self, missing: list[TileWindow], workers: Workers, progress: ProgressStep) -> None:
        if not missing:
            return
        if self.tiling.image.sequential or self.folder is None:
            with open_image(self.tiling.image) as reader:
                for chunk in missing:
                    progress(self._describe(chunk, reader))
        else:
            for pixels in workers.run(self._describe_alone, missing):
                progress(pixels)

    def read(self, tiles: TileWindow, with_colours: bool = True, with_features: bool = True) -> TileFeatures:
        """Tiles beyond the image are unsurveyed."""
        out = self._blank(tiles, with_colours, with_features)
        for chunk in self.tiling.chunks(tiles):
            stored, _ = self._unpack(chunk, self._bytes(chunk))
            shared = chunk.clipped(tiles)
            _copy(stored, shared.relative_to(chunk), out, shared.relative_to(tiles))
        return out

    def read_across_joins(
        self, tiles: TileWindow, with_colours: bool = True, with_features: bool = True
    ) -> TileFeatures:
        if self.surroundings is None:
            return self.read(tiles, with_colours, with_features)
        return self.surroundings.fill(self.read(tiles, with_colours), tiles)

    def features(self, tiles: TileWindow, adjust: Callable[[Array], Array] | None = None) -> Array:
        """All the recipe's columns, shaped (columns, rows, cols). `adjust` changes own features before context."""
        recipe = self.tiling.recipe
        description = self.read_across_joins(tiles.grown(recipe.reach), with_colours=False)
        if adjust and description.valid_fraction.any():
            # Around a small frame, most of the margin is empty.
            rows, cols = (np.flatnonzero(description.valid_fraction.any(axis=axis)) for axis in (1, 0))
            surveyed = description.own[:, rows[0] : rows[-1] + 1, cols[0] : cols[-1] + 1]
            surveyed[:] = adjust(surveyed)
        return with_context(description, recipe)

    def sample(self, count: int) -> TileFeatures:
        """About so many tiles on an even lattice, as a grid of their own.

        Those of chunks that are not described yet are read one by one, so a window's map costs little of a mosaic.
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
                    stored, _ = self._unpack(chunk, self._bytes(chunk))
                    _copy_lattice(stored, rows[down] - chunk.row_off, cols[across] - chunk.col_off, out, down, across)
                    continue
                reader = reader or opened.enter_context(open_image(self.tiling.image))
                for y, x in product(down.tolist(), across.tolist()):
                    tile = self._described(TileWindow(int(cols[x]), int(rows[y]), 1, 1), reader)[0]
                    _copy(tile, TileWindow(0, 0, 1, 1), out, TileWindow(x, y, 1, 1))
        return out

    def valid(self, window: Window) -> Array | None:
        """Which pixels of a window were surveyed; None if all were."""
        valid = None
        for chunk in self.tiling.chunks(self.tiling.tiles_of(window)):
            _, bits = self._unpack(chunk, self._bytes(chunk))
            if bits.size:
                held = self.tiling.pixels_of(chunk)
                shared = held.clipped(window)
                inside = shared.relative_to(held)
                octets = inside.covering(8)
                rows = bits.reshape(held.height, -1)[inside.slices[0], octets.slices[1]]
                valid = np.ones((window.height, window.width), bool) if valid is None else valid
                unpacked = np.unpackbits(rows, axis=1)[:, inside.col_off % 8 :][:, : inside.width]
                valid[shared.relative_to(window).slices] = unpacked
        return valid

    def valid_pixels(self) -> int:
        counts = ((chunk, self._unpack(chunk, self._bytes(chunk))[1]) for chunk in self.tiling.chunks())
        return sum(int(np.bitwise_count(bits).sum()) if bits.size else self._pixel_count(c) for c, bits in counts)

    def checksums(self) -> list[bytes]:
        return [self._bytes(chunk)[:CHECKSUM_BYTES].tobytes() for chunk in self.tiling.chunks()]

    def sampled_colours(self, cols: Array, rows: Array) -> Array:
        """The first three planes of the cells at these rising columns and rows, without reading those between."""
        out = np.zeros((3, len(rows), len(cols)), np.uint8)
        for chunk in self.tiling.chunks():
            cells = chunk.scaled(CELLS)
            down = slice(*np.searchsorted(rows, [cells.row_off, cells.row_off + cells.height]))
            across = slice(*np.searchsorted(cols, [cells.col_off, cells.col_off + cells.width]))
            if len(rows[down]) and len(cols[across]):
                colours = self._unpack(chunk, self._bytes(chunk))[0].colours
                out[:, down, across] = colours[:3, rows[down, None] - cells.row_off, cols[across] - cells.col_off]
        return out

    def _describe_alone(self, chunk: TileWindow) -> int:
        with open_image(self.tiling.image, next(self._pieces(chunk)).height * self.tiling.size) as reader:
            return self._describe(chunk, reader)

    def _describe(self, chunk: TileWindow, reader: Reader) -> int:
        tiling, held = self.tiling, self.tiling.pixels_of(chunk)
        out, valid = self._blank(chunk), None
        for piece in self._pieces(chunk):
            window = tiling.pixels_of(piece)
            described, seen = self._described(piece, reader)
            if not seen.all():
                valid = np.ones((held.height, held.width), bool) if valid is None else valid
                valid[window.relative_to(held).slices] = seen
            _copy(described, piece.relative_to(piece), out, piece.relative_to(chunk))
        self.check_source()
        arrays = [*out, *([] if valid is None else [np.packbits(valid, axis=1)])]
        parts = [array.ravel().view(np.uint8) for array in arrays]
        parts.insert(0, np.frombuffer(_checksum(parts), np.uint8))
        if self.folder is None:
            self._memory[chunk] = np.concatenate(parts)
        else:
            with atomic_write(self._path(chunk), durable=False) as draft, draft.open("wb") as file:
                file.writelines(part.data for part in parts)
        return held.width * held.height

    def _described(self, tiles: TileWindow, reader: Reader) -> tuple[TileFeatures, Array]:
        """Fresh from the file, with which pixels were surveyed."""
        tiling = self.tiling
        pixels, seen = reader.read(tiling.pixels_of(tiles))
        return compute_features(pixels, seen, tiling.recipe, tiling.image.white, tiling.size), seen

    def check_source(self) -> None:
        if self.source and (changed := self.source.changed()):
            raise InputError(
                f"{changed}: was replaced or edited while it was in use. "
                "Put the old file back, or begin again with the new one."
            )

    def _pieces(self, chunk: TileWindow) -> Iterator[TileWindow]:
        tiling = self.tiling
        per_tile = max(tiling.size, tiling.recipe.tile_size) ** 2 * max(len(tiling.image.bands), 3)
        tiles = max(READ_SAMPLES // per_tile, 1)
        return chunk.split(min(tiles, chunk.width), max(tiles // chunk.width, 1))

    def _blank(self, tiles: TileWindow, with_colours: bool = True, with_features: bool = True) -> TileFeatures:
        own, valid_fraction, colours = self._shapes(tiles)
        own = own if with_features else (0, *own[1:])
        colours = colours if with_colours else (0, *colours[1:])
        return TileFeatures(np.zeros(own, np.int16), np.zeros(valid_fraction, np.uint8), np.zeros(colours, np.uint8))

    def _shapes(self, tiles: TileWindow) -> tuple[tuple[int, ...], ...]:
        rows, cols = tiles.height, tiles.width
        recipe = self.tiling.recipe
        return (len(recipe.tile_columns), rows, cols), (rows, cols), (recipe.colour_planes, rows * CELLS, cols * CELLS)

    def _unpack(self, chunk: TileWindow, data: Array) -> tuple[TileFeatures, Array]:
        shapes = self._shapes(chunk)
        sizes = [CHECKSUM_BYTES, 2 * math.prod(shapes[0]), math.prod(shapes[1]), math.prod(shapes[2])]
        _, own, valid_fraction, colours, bits = np.split(data, np.cumsum(sizes))
        arrays = (own.view(np.int16), valid_fraction, colours)
        return TileFeatures(*(array.reshape(shape) for array, shape in zip(arrays, shapes, strict=True))), bits

    def _is_whole(self, chunk: TileWindow) -> bool:
        if self.folder is None:
            return chunk in self._memory
        try:
            data = np.fromfile(self._path(chunk), np.uint8)
        except OSError:
            return False
        return len(data) > CHECKSUM_BYTES and data[:CHECKSUM_BYTES].tobytes() == _checksum([data[CHECKSUM_BYTES:]])

    def _bytes(self, chunk: TileWindow) -> Array:
        # It may lie outside the area that is mapped, or the cache was cleared while in use.
        if not (exists_on_any_drive(self._path(chunk)) if self.folder else chunk in self._memory):
            self._describe_alone(chunk)
        if self.folder is None:
            return self._memory[chunk]
        return np.asarray(np.memmap(self._path(chunk), np.uint8, "r"))

    def _path(self, chunk: TileWindow) -> Path:
        assert self.folder is not None
        return self.folder / f"{chunk.row_off}-{chunk.col_off}.tiles"

    def _pixel_count(self, chunk: TileWindow) -> int:
        held = self.tiling.pixels_of(chunk)
        return held.width * held.height


def _checksum(parts: list[Array]) -> bytes:
    return reduce(lambda value, part: crc32(part.data, value), parts, 0).to_bytes(CHECKSUM_BYTES)


def _copy(source: TileFeatures, part: TileWindow, target: TileFeatures, place: TileWindow) -> None:
    if len(target.own):
        target.own[:, *place.slices] = source.own[:, *part.slices]
    target.valid_fraction[place.slices] = source.valid_fraction[part.slices]
    if len(target.colours):
        target.colours[:, *place.scaled(CELLS).slices] = source.colours[:, *part.scaled(CELLS).slices]


def _copy_lattice(
    source: TileFeatures, rows: Array, cols: Array, target: TileFeatures, down: Array, across: Array
) -> None:
    """The tiles where `rows` and `cols` cross go to where `down` and `across` do."""

    def cells(tiles: Array) -> Array:
        return np.asarray(tiles[:, None] * CELLS + np.arange(CELLS)).ravel()

    target.own[:, down[:, None], across] = source.own[:, rows[:, None], cols]
    target.valid_fraction[down[:, None], across] = source.valid_fraction[rows[:, None], cols]
    target.colours[:, cells(down)[:, None], cells(across)] = source.colours[:, cells(rows)[:, None], cells(cols)]
