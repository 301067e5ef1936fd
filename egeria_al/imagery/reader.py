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
from egeria_al.core.files import missing_file
from egeria_al.core.tiles import Array, Window
from egeria_al.imagery import netcdf
from egeria_al.imagery.bands import Role, role_of
from egeria_al.imagery.clouds import ANY_SYSTEM
from egeria_al.imagery.image import ExtraFile, Image

MAP_TAG = "EGERIA_MODEL"  # marks a raster as a map that this package wrote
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

# No imagery goes this low or high, but -9999, -10000, -32768 and 3.4e38 are common fills.
LOWEST, HIGHEST = -9999, 1e30
IMPOSSIBLE = -0.5  # no real reflectance is this low
MARGIN = 2  # pixels that interpolation looks beyond a window

# Photographs without georeferencing are ordinary input here. A filter around each call would not be thread-safe.
warnings.filterwarnings("ignore", category=NotGeoreferencedWarning)

# The state of `block_cache`: the sizes that open readers ask for, and the size that GDAL had before.
_lock = threading.Lock()
_requested_sizes: list[int] = []
_original_size: list[int] = []


class Reader:
    """A reader of windows from one open image. It must not be shared between threads."""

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
        """The shorter side, in pixels, of the blocks in which the main file is stored."""
        return int(min(self._dataset.block_shapes[0]))

    @property
    def is_lossy(self) -> bool:
        return is_lossy(self._dataset)

    def read(self, window: Window) -> tuple[Array, Array]:
        """Read a window, which must lie inside the image. Return its true values and a mask of its surveyed pixels.

        The values are shaped (bands, height, width), and are uint8, uint16 or float32.
        """
        pixels, valid = self.read_stored(window)
        return true_values(self.image, pixels, window) if self._stack else pixels, valid

    def read_stored(self, window: Window) -> tuple[Array, Array]:
        """Read a window as `read` does, but without applying any scale, offset or local level."""
        image = self.image
        if image.orientation != 1 and image.sequential:
            # The displayed rows of a rotated image are the file's columns, and each read would decode the whole file.
            # So read it once and keep it.
            self._whole = self._whole or self._read_oriented(image.bounds)
            pixels, valid = self._whole[0][:, *window.slices], self._whole[1][window.slices]
        else:
            pixels, valid = self._read_oriented(window)
        for collar in image.collars:
            is_own = [collar.band in (None, band) for band in image.bands[: image.light]]
            planes = pixels[: image.light] if collar.band is None else pixels[: image.light][is_own]
            if len(planes) and (fill := collar.covers(planes, window)) is not None:
                valid = valid & ~fill
        if image.clouds:
            valid = valid & ~image.clouds.covers(window)
        return pixels, valid

    def _read_oriented(self, window: Window) -> tuple[Array, Array]:
        """Read the stored values and the mask of a window of the displayed image, applying its EXIF orientation."""
        swap, flip_rows, flip_cols = ORIENTATIONS[self.image.orientation]
        col, row, width, height = window
        col = self.image.width - col - width if flip_cols else col
        row = self.image.height - row - height if flip_rows else row
        read = self._stack.read if self._stack else self._read_plain
        stored = read(Window(row, col, height, width) if swap else Window(col, row, width, height))
        pixels, valid = (apply_orientation(array, self.image.orientation) for array in stored)
        return pixels, valid

    def _read_plain(self, window: Window) -> tuple[Array, Array]:
        """Read the values and the mask of a window of the file, for an image that has no encodings."""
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


class Stack:
    """A reader for an image with encodings, whose bands may be scaled or lie in several files.

    `dataset_of` returns the open main file for 0, and the further files for 1 and up.
    """

    def __init__(self, image: Image, dataset_of: Callable[[int], Any]) -> None:
        self._image = image
        self._dataset_of = dataset_of

    def read(self, window: Window) -> tuple[Array, Array]:
        """Read a window's stored values as float32, with NaN for missing values, and a mask of its surveyed pixels.

        A pixel that lacks only its height still counts as surveyed.
        """
        image = self._image
        pixels = np.empty((len(image.bands), window.height, window.width), np.float32)
        for part in {encoding.part for encoding in image.encodings}:
            places = [place for place, encoding in enumerate(image.encodings) if encoding.part == part]
            try:
                pixels[places] = (
                    self._read_onto_grid(part, places, window) if part else self._read_file(0, places, window)
                )
            # name the right file here, or the error would be blamed on the last one opened
            except RasterioError as error:
                raise damaged_error(image.path_of(image.parts[part - 1]) if part else image.path, error) from error
        # Surface models often have gaps over water, but that water was still surveyed.
        needed = [place < image.light or role_of(band) != Role.HEIGHT for place, band in enumerate(image.bands)]
        valid = np.asarray(~np.isnan(pixels[needed]).any(axis=0))
        if image.nodata is not None:
            valid &= (pixels[: image.light] != np.float32(image.nodata)).any(axis=0)
        return pixels, valid

    def _read_file(self, part: int, places: list[int], window: Window) -> Array:
        """Read the bands at the indices `places` from one file, with NaN for missing values.

        `window` is in that file's own pixels.
        """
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

    def _read_onto_grid(self, part: int, places: list[int], window: Window) -> Array:
        """Read the bands at the indices `places` from a further file, for a window of the image's grid.

        They are resampled bilinearly unless the two grids coincide. Pixels that the file does not cover are NaN.
        """
        image, dataset = self._image, self._dataset_of(part)
        grid, own = image.georeference.as_filed, image.parts[part - 1].georeference
        bounds = Window(0, 0, dataset.width, dataset.height)
        planes = np.full((len(places), window.height, window.width), np.nan, np.float32)
        if corner := own.offset_of(grid, image.bounds):
            wanted = Window(window.col_off + corner[0], window.row_off + corner[1], window.width, window.height)
            covered = wanted.clipped(bounds)
            if covered.width and covered.height:
                planes[:, *covered.relative_to(wanted).slices] = self._read_file(part, places, covered)
            return planes
        covered = own.around(grid, window).grown(MARGIN).clipped(bounds)
        if not (covered.width and covered.height):
            return planes
        source = self._read_file(part, places, covered)
        if image.nodata is not None:  # fill must not be blended into the ground beside it
            source[(source == image.nodata) & np.less(places, image.light)[:, None, None]] = np.nan
        is_same_system = own.crs == grid.crs or None in (own.crs, grid.crs)
        for values, plane in zip(source, planes, strict=True):
            reproject(
                values,
                plane,
                src_transform=own.affine * Affine.translation(covered.col_off, covered.row_off),
                dst_transform=grid.affine * Affine.translation(window.col_off, window.row_off),
                src_crs=ANY_SYSTEM if is_same_system else own.crs,
                dst_crs=ANY_SYSTEM if is_same_system else grid.crs,
                src_nodata=np.nan,
                dst_nodata=np.nan,
                resampling=Resampling.bilinear,
                # Without these, the width of GDAL's resampling kernel would vary with the window.
                XSCALE=1,
                YSCALE=1,
            )
        return planes


@contextmanager
def open_image(image: Image, rows_at_once: int = 0) -> Iterator[Reader]:
    """Open an image and yield a `Reader` for it. Its further files are opened when they are first needed.

    `rows_at_once` says that the image will be read only once, in strips of that height, so a small cache may be enough.
    """
    with open_raster(image.path, 0) as dataset:
        # Blocks that are needed only once decode a sixth faster if GDAL's cache is small enough to fit in the CPU's.
        is_read_once = rows_at_once and dataset.driver == "GTiff" and not (image.sequential or image.has_mask)
        cache_bytes = 0 if is_read_once and rows_at_once % dataset.block_shapes[0][0] == 0 else CACHE_BYTES
        # The cache must hold what one read touches, or a giant strip is decoded again for every window.
        with block_cache(max(cache_bytes, 2 * block_bytes(dataset))), ExitStack() as parts:

            @cache
            def dataset_of(part: int) -> Any:
                return parts.enter_context(_open_part(image, image.parts[part - 1])) if part else dataset

            yield Reader(image, dataset_of)


@contextmanager
def _open_part(image: Image, part: ExtraFile) -> Iterator[Any]:
    """Open a further file of an image, with enough block cache for all its files. Raise if its mask is gone."""
    with open_raster(image.path_of(part)) as dataset, block_cache(2 * (len(image.parts) + 1) * block_bytes(dataset)):
        if part.has_mask and not has_mask(dataset):
            raise InputError(f"{image.path_of(part)}: its mask is gone. Put its .msk file back beside it.")
        yield dataset


@contextmanager
def open_raster(path: Path, cache_bytes: int = CACHE_BYTES, pixels_only: bool = False) -> Iterator[Any]:
    """Open a raster with rasterio, and turn any failure to open or read it into an `InputError`.

    With `pixels_only`, GDAL ignores the georeferencing and the sidecar files, and a GeoTIFF opens several times as
    fast.
    """
    if not path.is_file():
        raise missing_file(path)
    # Without this option, a truncated PNG gives wrong pixels and no error.
    with block_cache(cache_bytes), rasterio.Env(GDAL_PNG_WHOLE_IMAGE_OPTIM="NO", **(BARE if pixels_only else {})):
        try:
            dataset = rasterio.open(path.absolute())
            if dataset.driver == netcdf.DRIVER:
                dataset = netcdf.as_one_raster(path, dataset)
        except UnicodeError as error:
            raise InputError(f"{path}: its name or folder has letters that GDAL cannot take. Rename it.") from error
        except RasterioError as error:
            cause = "this format cannot be read" if path.suffix.lower() in NO_DRIVER else "not a readable image"
            raise InputError(f"{path}: {cause}. Convert it to GeoTIFF, JPEG or PNG, or copy it again.") from error
        with dataset:
            try:
                yield dataset
            except RasterioError as error:
                raise damaged_error(path, error) from error


@contextmanager
def block_cache(size: int) -> Iterator[None]:
    """Ask for a size in bytes for GDAL's block cache, for the length of the block.

    The cache is global, so the largest size that any open reader asks for applies. The original size is restored after
    the last reader ends.
    """
    with _lock:
        if not _requested_sizes:
            _original_size[:] = [get_gdal_config("GDAL_CACHEMAX")]
        _requested_sizes.append(size)
        set_gdal_config("GDAL_CACHEMAX", max(_requested_sizes))
    try:
        yield
    finally:
        with _lock:
            _requested_sizes.remove(size)
            set_gdal_config("GDAL_CACHEMAX", max(_requested_sizes or _original_size))


def block_bytes(dataset: Any) -> int:
    """Return the size in bytes of one decoded block of a dataset, with all its bands."""
    height, width = dataset.block_shapes[0]
    return int(height * width * dataset.count * np.dtype(dataset.dtypes[0]).itemsize)


def has_mask(dataset: Any) -> bool:
    """Tell whether a dataset has a mask band, internal or in a .msk file, that is not just its alpha band."""
    flags = dataset.mask_flag_enums[0]
    return MaskFlags.per_dataset in flags and MaskFlags.alpha not in flags


def is_lossy(dataset: Any) -> bool:
    """Tell whether a dataset's format or compression can be lossy: JPEG, WebP or JPEG 2000."""
    return bool({dataset.driver.upper(), getattr(dataset.compression, "name", "").upper()} & set(LOSSY))


def true_values(image: Image, stored: Array, window: Window) -> Array:
    """Convert a window's stored values to true values, by each band's scale and offset. Missing values become 0.

    Heights and temperatures become metres and kelvins above their local level.
    """
    values = stored.copy()
    for plane, encoding in zip(values, image.encodings, strict=True):
        if encoding.is_scaled:
            plane *= np.float32(encoding.scale)
            plane += np.float32(encoding.offset)
        if encoding.local_level:
            plane -= encoding.local_level.at(window)
    values[np.isnan(values)] = 0
    return values


def apply_orientation(array: Array, orientation: int) -> Array:
    """Rotate and flip the last two axes of an array of stored pixels, as an EXIF orientation says to display them."""
    swap, flip_rows, flip_cols = ORIENTATIONS[orientation]
    upright = array.swapaxes(-1, -2) if swap else array
    return np.ascontiguousarray(upright[..., :: -1 if flip_rows else 1, :: -1 if flip_cols else 1])


@lru_cache(maxsize=4)
def _all_valid(shape: tuple[int, int]) -> Array:
    """Return a mask of this shape that is true everywhere. It is shared between reads, so never write to it."""
    return np.ones(shape, bool)


def damaged_error(path: Path, error: Exception) -> InputError:
    """Return an `InputError` that says that a file is damaged, with the cause that GDAL gave."""
    cause = str(error.__cause__ or error).splitlines()[0][:200]
    return InputError(f"{path}: damaged or cut short ({cause}). Copy or export it again.")
