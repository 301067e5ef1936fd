"""Reading windows of an image: its pixels in the usual band order, and which of them were surveyed."""

import threading
import warnings
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager
from functools import cache, lru_cache
from pathlib import Path
from typing import Any

import numpy as np
import rasterio
from affine import Affine
from rasterio.enums import MaskFlags
from rasterio.env import get_gdal_config, set_gdal_config
from rasterio.errors import NotGeoreferencedWarning, RasterioError
from rasterio.warp import Resampling, reproject

from egeria_al.core.errors import InputError
from egeria_al.core.tiles import Array, Window
from egeria_al.imagery.bands import Role, role_of
from egeria_al.imagery.image import ExtraFile, Image

MAP_TAG = "EGERIA_MODEL"  # marks a raster as a map of our own
NO_DRIVER = {".ecw", ".sid", ".heic", ".heif", ".dng"}
LOSSY = ("JPEG", "WEBP", "JP2OPENJPEG")
CACHE_BYTES = 64 << 20
# For each EXIF orientation: whether to swap the stored axes, then whether to flip rows and columns.
ORIENTATIONS = {
    1: (0, 0, 0),
    2: (0, 0, 1),
    3: (0, 1, 1),
    4: (0, 1, 0),
    5: (1, 0, 0),
    6: (1, 0, 1),
    7: (1, 1, 1),
    8: (1, 1, 0),
}
BARE = {"GDAL_GEOREF_SOURCES": "NONE", "GDAL_DISABLE_READDIR_ON_OPEN": "EMPTY_DIR"}

# Plain photographs are ordinary input here. A filter around each call would not be safe between threads.
warnings.filterwarnings("ignore", category=NotGeoreferencedWarning)


# No imagery goes this low or high, but -9999, -10000, -32768 and 3.4e38 are common fills.
LOWEST, HIGHEST = -9999, 1e30
IMPOSSIBLE = -0.5  # as a reflectance
MARGIN = 2  # pixels that interpolation looks beyond a window
ANY_SYSTEM = "EPSG:3857"  # GDAL wants one named, even between grids that share theirs


_lock = threading.Lock()
_wishes: list[int] = []
_original: list[int] = []


@contextmanager
def open_raster(path: Path, cache_bytes: int = CACHE_BYTES, pixels_only: bool = False) -> Iterator[Any]:
    """A rasterio dataset whose failures, on opening or reading, become our own errors.

    A GeoTIFF opens several times as fast `pixels_only`: without its georeferencing, or a look at the files beside it.
    """
    if not path.is_file():
        raise InputError(f"{path}: no such file. Check the name and that its drive is connected.")
    # Without this option, a truncated PNG gives wrong pixels and no error.
    with block_cache(cache_bytes), rasterio.Env(GDAL_PNG_WHOLE_IMAGE_OPTIM="NO", **(BARE if pixels_only else {})):
        try:
            dataset = rasterio.open(path.absolute())
        except UnicodeError as error:
            raise InputError(f"{path}: its name or folder has letters that GDAL cannot take. Rename it.") from error
        except RasterioError as error:
            cause = "this format cannot be read" if path.suffix.lower() in NO_DRIVER else "not a readable image"
            raise InputError(f"{path}: {cause}. Convert it to GeoTIFF, JPEG or PNG, or copy it again.") from error
        with dataset:
            try:
                yield dataset
            except RasterioError as error:
                raise damaged(path, error) from error


def has_mask(dataset: Any) -> bool:
    flags = dataset.mask_flag_enums[0]
    return MaskFlags.per_dataset in flags and MaskFlags.alpha not in flags


def is_lossy(dataset: Any) -> bool:
    return bool({dataset.driver.upper(), getattr(dataset.compression, "name", "").upper()} & set(LOSSY))


class Reader:
    """Reads one open image. Not for two threads."""

    def __init__(self, image: Image, dataset_of: Callable[[int], Any]) -> None:
        dataset = dataset_of(0)
        if image.has_mask and not has_mask(dataset):
            raise InputError(f"{image.path}: its mask is gone. Put its .msk file back beside it.")
        self.image, self._dataset = image, dataset
        self._stack = Stack(image, dataset_of) if image.encodings else None
        self._whole: tuple[Array, Array] | None = None
        self._palette = None
        if image.has_palette:
            self._palette = np.zeros((4, np.iinfo(dataset.dtypes[0]).max + 1), np.uint8)
            for index, colour in dataset.colormap(1).items():
                self._palette[:, index] = colour

    @property
    def block_side(self) -> int:
        return int(min(self._dataset.block_shapes[0]))

    @property
    def is_lossy(self) -> bool:
        return is_lossy(self._dataset)

    def read(self, window: Window) -> tuple[Array, Array]:
        """Pixels (bands, height, width) as uint8, uint16 or float32, and their validity. `window` lies inside."""
        pixels, valid = self.read_stored(window)
        return true_values(self.image, pixels, window) if self._stack else pixels, valid

    def read_stored(self, window: Window) -> tuple[Array, Array]:
        """As `read`, but before any scale, offset or surroundings."""
        image = self.image
        if image.orientation != 1 and image.sequential:
            # Turned, its rows are the file's columns, and each would cost a decoding of the whole.
            self._whole = self._whole or self._read_turned(image.bounds)
            pixels, valid = self._whole[0][:, *window.slices], self._whole[1][window.slices]
        else:
            pixels, valid = self._read_turned(window)
        for collar in image.collars:
            if (fill := collar.covers(pixels[: image.light], window)) is not None:
                valid = valid & ~fill
        return pixels, valid

    def _read_turned(self, window: Window) -> tuple[Array, Array]:
        swap, flip_rows, flip_cols = ORIENTATIONS[self.image.orientation]
        col, row, width, height = window
        col = self.image.width - col - width if flip_cols else col
        row = self.image.height - row - height if flip_rows else row
        read = self._stack.read if self._stack else self._read_plain
        stored = read(Window(row, col, height, width) if swap else Window(col, row, width, height))
        pixels, valid = (apply_orientation(array, self.image.orientation) for array in stored)
        return pixels, valid

    def _read_plain(self, window: Window) -> tuple[Array, Array]:
        image, box = self.image, rasterio.windows.Window(*window)
        planes = self._dataset.read([*image.indexes, *([image.alpha] if image.alpha else [])], window=box)
        pixels = planes[: len(image.indexes)]
        valid = planes[-1] > 0 if image.alpha else _all_valid(planes.shape[1:])
        if image.has_mask:
            valid = valid & (self._dataset.read_masks(1, window=box) > 0)
        with np.errstate(over="ignore", invalid="ignore"):
            if image.nodata is not None:
                whole = pixels.dtype.kind != "f" and image.nodata.is_integer()
                valid = valid & (pixels != (int(image.nodata) if whole else image.nodata)).any(axis=0)
            if self._palette is not None:
                return self._palette[:3, pixels[0]], valid & (self._palette[3, pixels[0]] > 0)
            if pixels.dtype in (np.uint8, np.uint16):
                return pixels, valid
            pixels = pixels.astype(np.float32, copy=False)
            valid = (
                valid
                & (pixels.min(axis=0) > (LOWEST if image.drops_fill else -HIGHEST))
                & (pixels.max(axis=0) < HIGHEST)
            )
        return pixels, valid


@lru_cache(maxsize=4)
def _all_valid(shape: tuple[int, int]) -> Array:
    """Shared between reads, so nobody may write to it."""
    return np.ones(shape, bool)


def apply_orientation(array: Array, orientation: int) -> Array:
    """Stored pixels as they are displayed."""
    swap, flip_rows, flip_cols = ORIENTATIONS[orientation]
    upright = array.swapaxes(-1, -2) if swap else array
    return np.ascontiguousarray(upright[..., :: -1 if flip_rows else 1, :: -1 if flip_cols else 1])


@contextmanager
def open_image(image: Image, rows_at_once: int = 0) -> Iterator[Reader]:
    """`rows_at_once` says that the image will be read once, in bands of that height."""
    with open_raster(image.path, 0) as dataset:
        # Blocks that are needed only once decode a sixth faster past a cache that fits the processor's.
        is_once = rows_at_once and dataset.driver == "GTiff" and not (image.sequential or image.has_mask)
        wish = 0 if is_once and rows_at_once % dataset.block_shapes[0][0] == 0 else CACHE_BYTES
        # It must hold what one read touches, or a giant strip is decoded again for every window.
        with block_cache(max(wish, 2 * block_bytes(dataset))), ExitStack() as parts:

            @cache
            def dataset_of(part: int) -> Any:
                return parts.enter_context(_open_part(image, image.parts[part - 1])) if part else dataset

            yield Reader(image, dataset_of)


@contextmanager
def _open_part(image: Image, part: ExtraFile) -> Iterator[Any]:
    with open_raster(image.path_of(part)) as dataset, block_cache(2 * (len(image.parts) + 1) * block_bytes(dataset)):
        if part.has_mask and not has_mask(dataset):
            raise InputError(f"{image.path_of(part)}: its mask is gone. Put its .msk file back beside it.")
        yield dataset


def block_bytes(dataset: Any) -> int:
    height, width = dataset.block_shapes[0]
    return int(height * width * dataset.count * np.dtype(dataset.dtypes[0]).itemsize)


class Stack:
    """`dataset_of` opens the image's own file for 0, and its parts from 1 on."""

    def __init__(self, image: Image, dataset_of: Callable[[int], Any]) -> None:
        self._image = image
        self._dataset_of = dataset_of

    def read(self, window: Window) -> tuple[Array, Array]:
        """Stored values as float32, with NaN for a missing height; and which pixels were surveyed."""
        image = self._image
        pixels = np.empty((len(image.bands), window.height, window.width), np.float32)
        for part in {encoding.part for encoding in image.encodings}:
            places = [place for place, encoding in enumerate(image.encodings) if encoding.part == part]
            try:
                pixels[places] = self._from_part(part, places, window) if part else self._from_file(0, places, window)
            except RasterioError as error:  # any of the open files would take the blame
                raise damaged(image.path_of(image.parts[part - 1]) if part else image.path, error) from error
        # Surface models often have gaps over water, which is no less surveyed for that.
        needed = [place < image.light or role_of(band) != Role.HEIGHT for place, band in enumerate(image.bands)]
        valid = np.asarray(~np.isnan(pixels[needed]).any(axis=0))
        if image.nodata is not None:
            valid &= (pixels[: image.light] != np.float32(image.nodata)).any(axis=0)
        return pixels, valid

    def _from_file(self, part: int, places: list[int], window: Window) -> Array:
        """In a window of the file's own pixels, with NaN for what is missing."""
        image, dataset, box = self._image, self._dataset_of(part), rasterio.windows.Window(*window)
        file = image.parts[part - 1] if part else image
        stored = dataset.read([image.indexes[place] for place in places], window=box)
        with np.errstate(over="ignore", invalid="ignore"):
            planes = stored.astype(np.float32)
            for place, values, plane in zip(places, stored, planes, strict=True):
                encoding = image.encodings[place]
                if encoding.nodata is not None:
                    plane[values == encoding.nodata] = np.nan
                # With an offset, low numbers can stand for real ground.
                lowest = min(LOWEST, (IMPOSSIBLE - encoding.offset) / abs(encoding.scale))
                plane[(plane <= (lowest if image.drops_fill else -HIGHEST)) | (plane >= HIGHEST)] = np.nan
        if file.alpha:
            planes[:, ~(dataset.read(file.alpha, window=box) > 0)] = np.nan
        if file.has_mask:
            planes[:, dataset.read_masks(1, window=box) == 0] = np.nan
        return np.asarray(planes)

    def _from_part(self, part: int, places: list[int], window: Window) -> Array:
        image, dataset = self._image, self._dataset_of(part)
        grid, own = image.georeference, image.parts[part - 1].georeference
        bounds = Window(0, 0, dataset.width, dataset.height)
        planes = np.full((len(places), window.height, window.width), np.nan, np.float32)
        if corner := own.offset_of(grid, image.bounds):
            wanted = Window(window.col_off + corner[0], window.row_off + corner[1], window.width, window.height)
            held = wanted.clipped(bounds)
            if held.width and held.height:
                planes[:, *held.relative_to(wanted).slices] = self._from_file(part, places, held)
            return planes
        held = own.around(grid, window).grown(MARGIN).clipped(bounds)
        if not (held.width and held.height):
            return planes
        source = self._from_file(part, places, held)
        if image.nodata is not None:  # fill must not be blended into the ground beside it
            source[(source == image.nodata) & np.less(places, image.light)[:, None, None]] = np.nan
        is_same_system = own.crs == grid.crs or None in (own.crs, grid.crs)
        for values, plane in zip(source, planes, strict=True):
            reproject(
                values,
                plane,
                src_transform=own.affine * Affine.translation(held.col_off, held.row_off),
                dst_transform=grid.affine * Affine.translation(window.col_off, window.row_off),
                src_crs=ANY_SYSTEM if is_same_system else own.crs,
                dst_crs=ANY_SYSTEM if is_same_system else grid.crs,
                src_nodata=np.nan,
                dst_nodata=np.nan,
                resampling=Resampling.bilinear,
                # Left to GDAL, the kernel's width would vary with the window.
                XSCALE=1,
                YSCALE=1,
            )
        return planes


def damaged(path: Path, error: Exception) -> InputError:
    cause = str(error.__cause__ or error).splitlines()[0][:200]
    return InputError(f"{path}: damaged or cut short ({cause}). Copy or export it again.")


def true_values(image: Image, stored: Array, window: Window) -> Array:
    """Heights and temperatures come as metres and kelvins above their surroundings."""
    values = stored.copy()
    for plane, encoding in zip(values, image.encodings, strict=True):
        if encoding.is_scaled:
            plane *= np.float32(encoding.scale)
            plane += np.float32(encoding.offset)
        if encoding.surroundings:
            plane -= encoding.surroundings.at(window)
    values[np.isnan(values)] = 0
    return values


@contextmanager
def block_cache(size: int) -> Iterator[None]:
    """While readers are at work the largest wish, in bytes, holds. After the last, the old size is back."""
    with _lock:
        if not _wishes:
            _original[:] = [get_gdal_config("GDAL_CACHEMAX")]
        _wishes.append(size)
        set_gdal_config("GDAL_CACHEMAX", max(_wishes))
    try:
        yield
    finally:
        with _lock:
            _wishes.remove(size)
            set_gdal_config("GDAL_CACHEMAX", max(_wishes or _original))
