"""Write a map as a cloud-optimised GeoTIFF (COG), from blocks that workers have compressed.

GDAL would compress the map and build its overviews in the single thread that writes. It would also visit every tile of
the extent, and nearly all of those are empty when sites lie far apart. So GDAL supplies only the georeferencing tags
here. The layout is that of GDAL's COG driver: a declaration of the layout, all the image file directories, and then the
tiles, from the smallest overview to the full size.
"""

import io
import math
import struct
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from contextlib import nullcontext
from dataclasses import dataclass
from functools import cache, lru_cache
from pathlib import Path
from tempfile import SpooledTemporaryFile
from typing import IO, Any, NamedTuple
from xml.etree import ElementTree
from xml.sax.saxutils import escape

import numpy as np
import rasterio
from affine import Affine
from zlib_ng import zlib_ng as zlib

from egeria_al.core.files import atomic_write
from egeria_al.core.parallel import ProgressCallback, Workers, no_progress
from egeria_al.core.tiles import NO_DATA, Array, Window
from egeria_al.geo.georeference import Georeference
from egeria_al.imagery.reader import MAP_TAG
from egeria_al.mapping.legend import Legend

# The tags that are copied from GDAL: GeoTIFF's six, then GDAL's no-data value.
GEO_TAGS = (33550, 33922, 34264, 34735, 34736, 34737, 42113)
ORIGIN_AT = {33922: [3, 4], 34264: [3, 7]}  # where the tie point and the transformation matrix hold the origin

# A TIFF has an index entry for every tile, even an empty one. So a raster uses the first tile side here that gives it
# no more than the stated number of tiles.
MOST_TILES = {256: 250_000, 512: 1_000_000, 1024: 1_000_000, 2048: math.inf}
SPOOLED_BYTES = 4 << 20  # compressed tiles wait in memory up to this size, and then in a temporary file
LARGEST_CLASSIC = 3_000_000_000  # bytes of tiles; beyond that, offsets need BigTIFF
LAYOUT = (
    b"LAYOUT=IFDS_BEFORE_DATA\nBLOCK_ORDER=ROW_MAJOR\nBLOCK_LEADER=SIZE_AS_UINT4\n"
    b"BLOCK_TRAILER=LAST_4_BYTES_REPEATED\nKNOWN_INCOMPATIBLE_EDITION=NO\n "
)
LEADER = TRAILER = 4  # bytes before and after each tile

# The numbers of the TIFF data types, tags and tag values that are written here.
ASCII, SHORT, LONG, LONG8 = 2, 3, 4, 16
DTYPES = {SHORT: "<u2", LONG: "<u4", LONG8: "<u8"}
SUBFILE, WIDTH, HEIGHT, BITS, COMPRESSION, PHOTOMETRIC, SAMPLES, COLOURS = 254, 256, 257, 258, 259, 262, 277, 320
TILE_WIDTH, TILE_HEIGHT, TILE_OFFSETS, TILE_BYTES = 322, 323, 324, 325
GDAL_METADATA, GDAL_NODATA = 42112, 42113
DEFLATE, GREY, PALETTE = 8, 1, 3

Tiles = dict[tuple[int, int, int], bytes]  # compressed TIFF tiles by level, row and column

Level = dict[tuple[int, int], tuple[int, int]]  # by a tile's row and column: its offset in the spool, and its size


class _Tag(NamedTuple):
    """One entry of a TIFF directory: the tag's code, its data type, the number of values, and their bytes."""

    code: int
    kind: int
    values: int
    data: bytes


def compress_block(values: Array, window: Window, block: int, bounds: Window) -> Tiles:
    """Compress one block of a raster into TIFF tiles, with every overview level at which it still fills whole tiles.

    `window` is one of `bounds.split(block, block)`, and `block` is a power of two.
    """
    side, tiles = _tile_side(bounds), {}
    for level in range(min((block // side).bit_length(), _level_count(bounds))):
        values = halved(values) if level else np.ascontiguousarray(values)
        top, left = (window.row_off >> level) // side, (window.col_off >> level) // side
        for row, start in enumerate(range(0, len(values), side)):
            strip, lefts = values[start : start + side], np.arange(0, values.shape[1], side)
            lowest, highest = (extreme.reduceat(extreme.reduce(strip), lefts) for extreme in (np.minimum, np.maximum))
            for col, (low, high) in enumerate(zip(lowest.tolist(), highest.tolist(), strict=True)):
                tile = strip[:, col * side : (col + 1) * side]
                tiles[level, top + row, left + col] = (
                    _uniform_tile(low, side) if low == high else compress_tile(tile, side)
                )
    return tiles


def compress_blocks(
    read: Callable[[Window], Array],
    windows: Sequence[Window],
    block: int,
    bounds: Window,
    workers: Workers,
    progress: ProgressCallback = no_progress,
) -> Iterator[Tiles]:
    """Read and compress these blocks of a raster on the workers, and yield each as it is done."""
    for done, tiles in enumerate(workers.run(lambda w: compress_block(read(w), w, block, bounds), windows), 1):
        yield tiles
        progress(done, len(windows))


def _tile_side(bounds: Window) -> int:
    """Choose the side of the TIFF tiles for a raster of this size, from `MOST_TILES`."""
    return next(side for side, most in MOST_TILES.items() if math.prod(bounds.covering(side)[2:]) <= most)


def _level_count(bounds: Window) -> int:
    """Count the resolution levels: the full size, and overviews down to one that fits in a single tile."""
    return (max(bounds.covering(_tile_side(bounds))[2:]) - 1).bit_length() + 1


def halved(values: Array) -> Array:
    """Return every second row and column. This is `values[::2, ::2]`, which NumPy copies slowly, byte by byte."""
    if values.shape[1] % 2:
        return np.ascontiguousarray(values[::2, ::2])
    return np.asarray(values[::2].view("<u2").astype(np.uint8))


def compress_tile(tile: Array, side: int) -> bytes:
    """Compress one TIFF tile with Deflate. A tile at the edge is first padded with `NO_DATA`."""
    if tile.shape != (side, side):
        tile = np.pad(tile, [(0, side - own) for own in tile.shape], constant_values=NO_DATA)
    # A map has long runs of one value. On those, this strategy is faster and gives half the size.
    packer = zlib.compressobj(1, memLevel=4, strategy=zlib.Z_RLE)
    return packer.compress(np.ascontiguousarray(tile).data) + packer.flush()


@cache
def _uniform_tile(value: int, side: int) -> bytes:
    """Return the compressed bytes of a TIFF tile in which all pixels have this value."""
    return zlib.compress(bytes([value]) * side**2)


@dataclass(frozen=True)
class Raster:
    """A one-band raster to be written. With class names it gets a colour table."""

    bounds: Window
    georeference: Georeference
    legend: Legend
    description: str
    tags: Mapping[str, str]

    def write(self, path: Path, blocks: Iterable[Tiles], durable: bool = True) -> None:
        """Write the raster from results of `compress_block`, in any order. Blocks that are left out hold no data.

        `durable` is as for `atomic_write`.
        """
        geo_tags, keeps_crs = _geo_tags(self.georeference, self.description, self._tags())
        sidecar, needs_sidecar = sidecar_of(path), bool(self.legend.names) or not keeps_crs
        # Both files are written under temporary names. The sidecar gets its real name only after the map does.
        with (
            atomic_write(sidecar, durable=False) if needs_sidecar else nullcontext() as names,
            atomic_write(path, durable) as draft,
            SpooledTemporaryFile(SPOOLED_BYTES, dir=str(draft.parent)) as spool,
        ):
            levels = _spool_levels(blocks, self.bounds, spool)
            with draft.open("wb") as file:
                _write(file, self, geo_tags, _tile_side(self.bounds), levels, spool)
            if names:
                names.write_bytes(self._sidecar_xml(keeps_crs))
            for stale in (Path(f"{path}.ovr"), *([] if names else [sidecar])):
                stale.unlink(missing_ok=True)

    def _tags(self) -> dict[str, str]:
        """Return the metadata to store: the model's id, the class names and the raster's own tags."""
        names = {f"CLASS_{code}": name for code, name in self.legend.names.items()}
        return {MAP_TAG: self.legend.model, **names, **self.tags}

    def colour_table(self) -> Array:
        """Return the TIFF colour table of the classes, as 16-bit values shaped (3, 256)."""
        colours = np.zeros((3, 256), np.uint16)
        for code in self.legend.names:
            colours[:, code] = np.array(self.legend.colour(code)) * 257
        return colours

    def _sidecar_xml(self, keeps_crs: bool) -> bytes:
        """Return the .aux.xml content: the class names, and the CRS if the GeoTIFF's tags cannot hold it.

        GeoTIFF has no place for class names, so GDAL, QGIS and ArcGIS look for them in this file.
        """
        root = ElementTree.Element("PAMDataset")
        if not keeps_crs:
            ElementTree.SubElement(root, "SRS").text = self.georeference.crs
        categories = ElementTree.SubElement(ElementTree.SubElement(root, "PAMRasterBand", band="1"), "CategoryNames")
        for code in range(max(self.legend.names, default=-1) + 1):
            ElementTree.SubElement(categories, "Category").text = self.legend.names.get(code, "")
        return bytes(ElementTree.tostring(root, "utf-8"))


def sidecar_of(raster: Path) -> Path:
    """Return the path of the file in which GDAL looks for a raster's class names."""
    return Path(f"{raster}.aux.xml")


def _geo_tags(georeference: Georeference, description: str, tags: dict[str, str]) -> tuple[list[_Tag], bool]:
    """Return the TIFF tags for this georeference and metadata, and whether they preserve the CRS.

    Asking GDAL takes longer than writing a small map. So it is asked once for each kind of grid, and the origin is then
    put into its answer.
    """
    affine = georeference.affine if georeference.transform else None
    template, keeps_crs = _grid_tags(georeference.crs, affine and Affine(affine.a, affine.b, 1, affine.d, affine.e, 1))
    found = [_metadata_tag(description, tags)]
    for tag in template:
        if affine and tag.code in ORIGIN_AT:
            values = np.frombuffer(tag.data, "<f8").copy()
            values[ORIGIN_AT[tag.code]] = affine.c, affine.f
            tag = tag._replace(data=values.tobytes())
        found.append(tag)
    return found, keeps_crs


@lru_cache(maxsize=16)
def _grid_tags(crs: str | None, transform: Affine | None) -> tuple[list[_Tag], bool]:
    """Return the TIFF tags that GDAL writes for a grid, and whether they preserve the CRS."""
    import tifffile

    place = {"transform": transform, "crs": crs and rasterio.crs.CRS.from_wkt(crs)}
    with rasterio.Env(GDAL_PAM_ENABLED="NO"), rasterio.MemoryFile() as memory:
        memory.open("GTiff", 1, 1, 1, dtype="uint8", nodata=NO_DATA, **place).close()
        with memory.open() as template:
            keeps_crs = crs is None or template.crs == place["crs"]
        with tifffile.TiffFile(io.BytesIO(memory.read())) as tiff:
            return [_copy_tag(tag) for tag in tiff.pages.first.tags if tag.code in GEO_TAGS], keeps_crs


def _metadata_tag(description: str, tags: dict[str, str]) -> _Tag:
    """Return GDAL's tag for a raster's metadata and its band's description."""
    root = ElementTree.Element("GDALMetadata")
    for name, value in tags.items():
        ElementTree.SubElement(root, "Item", name=name).text = escape(value)  # GDAL escapes each value twice
    ElementTree.SubElement(root, "Item", name="DESCRIPTION", sample="0", role="description").text = escape(description)
    data = ElementTree.tostring(root, "unicode").encode() + b"\0"
    return _Tag(GDAL_METADATA, ASCII, len(data), data)


def _copy_tag(tag: Any) -> _Tag:
    """Convert one of tifffile's tags to ours."""
    code, kind, count, data, _ = tag.astuple()
    if kind == ASCII:
        data = data.rstrip(b"\0") + b"\0"
    return _Tag(code, kind, len(data) if kind == ASCII else count, data)


def _spool_levels(blocks: Iterable[Tiles], bounds: Window, spool: IO[bytes]) -> list[Level]:
    """Write all tiles to `spool`, add the overviews that the blocks were too small for, and return the levels."""
    levels: list[Level] = [{} for _ in range(_level_count(bounds))]
    for tiles in blocks:
        for (level, row, col), data in tiles.items():
            levels[level][row, col] = _append_to_spool(spool, data)
    for level in range(1, len(levels)):
        levels[level] = levels[level] or _halved_level(spool, levels[level - 1], _tile_side(bounds))
    return levels


def _append_to_spool(spool: IO[bytes], data: bytes) -> tuple[int, int]:
    """Append bytes to the spool, and return their offset and size."""
    return spool.seek(0, 2), spool.write(data)


def _read_from_spool(spool: IO[bytes], start: int, size: int) -> bytes:
    spool.seek(start)
    return spool.read(size)


def _halved_level(spool: IO[bytes], level: Level, side: int) -> Level:
    """Build the next smaller overview in the spool. It takes every second pixel, since classes cannot be averaged."""
    smaller = {}
    for row, col in sorted({(row // 2, col // 2) for row, col in level}):
        tile = np.full((2, side // 2, 2, side // 2), NO_DATA, np.uint8)
        for down, across in np.ndindex(2, 2):
            if stored := level.get((2 * row + down, 2 * col + across)):
                values = np.frombuffer(zlib.decompress(_read_from_spool(spool, *stored)), np.uint8)
                tile[down, :, across] = values.reshape(side, side)[::2, ::2]
        smaller[row, col] = _append_to_spool(spool, compress_tile(tile.reshape(side, side), side))
    return smaller


def _write(
    file: IO[bytes], raster: Raster, geo_tags: list[_Tag], side: int, levels: list[Level], spool: IO[bytes]
) -> None:
    """Write the TIFF file: the header, the directories of all levels, and then the tiles from the spool."""
    is_big = spool.seek(0, 2) > LARGEST_CLASSIC
    pointer = "<Q" if is_big else "<I"
    start = b"II+\0\x08\0\0\0" if is_big else b"II*\0"
    declaration = b"GDAL_STRUCTURAL_METADATA_SIZE=%06d bytes\n" % len(LAYOUT) + LAYOUT
    declaration += b"\0" * (len(declaration) % 2)  # a directory begins at an even offset
    first = len(start) + struct.calcsize(pointer) + len(declaration)

    def directories(data_start: int) -> list[bytes]:
        """Return the bytes of all directories, for tile data that begins at offset `data_start`."""
        tags: list[list[_Tag]] = []
        for number, level in reversed(list(enumerate(levels))):
            grid = raster.bounds.covering(side << number)
            offsets, sizes = np.zeros((2, grid.height, grid.width), "<u8" if is_big else "<u4")
            for place in sorted(level):
                offsets[place], sizes[place] = data_start + LEADER, level[place][1]
                data_start += LEADER + level[place][1] + TRAILER
            listed = [
                _numeric_tag(TILE_OFFSETS, LONG8 if is_big else LONG, offsets),
                _numeric_tag(TILE_BYTES, LONG, sizes),
            ]
            tags.insert(0, sorted(listed + _level_tags(raster, geo_tags, side, number)))
        return _pack_directories(tags, first, is_big)

    # The size of the directories does not depend on the offsets in them, so a trial run can measure it.
    data_start = first + sum(map(len, directories(0)))
    file.writelines([start, struct.pack(pointer, first), declaration, *directories(data_start)])
    for level in reversed(levels):
        for place in sorted(level):
            data = _read_from_spool(spool, *level[place])
            file.writelines([struct.pack("<I", len(data)), data, data[-TRAILER:]])


def _level_tags(raster: Raster, geo_tags: list[_Tag], side: int, level: int) -> list[_Tag]:
    """Return the tags that describe one resolution level, except for the offsets and sizes of its tiles."""
    size = raster.bounds.covering(1 << level)
    longs = {SUBFILE: min(level, 1), WIDTH: size.width, HEIGHT: size.height, TILE_WIDTH: side, TILE_HEIGHT: side}
    shorts = {BITS: 8, COMPRESSION: DEFLATE, PHOTOMETRIC: PALETTE if raster.legend.names else GREY, SAMPLES: 1}
    tags = [
        _numeric_tag(code, kind, value)
        for kind, group in ((LONG, longs), (SHORT, shorts))
        for code, value in group.items()
    ]
    if raster.legend.names:
        tags.append(_numeric_tag(COLOURS, SHORT, raster.colour_table()))
    return tags + [tag for tag in geo_tags if level == 0 or tag.code == GDAL_NODATA]


def _numeric_tag(code: int, kind: int, values: Any) -> _Tag:
    """Create a tag that holds one number or an array of them, of the TIFF data type `kind`."""
    array = np.asarray(values, DTYPES[kind])
    return _Tag(code, kind, array.size, array.tobytes())


def _pack_directories(directories: list[list[_Tag]], first: int, is_big: bool) -> list[bytes]:
    """Encode the directories from file offset `first`, followed by the values that are too long to fit in an entry."""
    count, pointer = ("<Q", "<Q") if is_big else ("<H", "<I")
    room = struct.calcsize(pointer)
    sizes = [struct.calcsize(count) + len(tags) * (4 + 2 * room) + room for tags in directories]
    heads, values = [], []
    following, free = first, first + sum(sizes)
    for number, (tags, size) in enumerate(zip(directories, sizes, strict=True), 1):
        heads.append(struct.pack(count, len(tags)))
        for tag in tags:
            heads += [struct.pack("<HH", tag.code, tag.kind), struct.pack(pointer, tag.values)]
            if len(tag.data) <= room:
                heads.append(tag.data.ljust(room, b"\0"))
                continue
            heads.append(struct.pack(pointer, free))
            values += [tag.data, b"\0" * (len(tag.data) % 2)]
            free += len(tag.data) + len(tag.data) % 2
        following += size
        heads.append(struct.pack(pointer, following if number < len(directories) else 0))
    return heads + values
