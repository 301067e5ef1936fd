"""Accepting NumPy arrays and open rasterio datasets as imagery.

They are written to a temporary GeoTIFF, so that they are read exactly as a file is.
"""

import shutil
import tempfile
import weakref
from pathlib import Path
from typing import Any

import numpy as np
import rasterio
import rasterio.shutil
from rasterio.errors import RasterioError

from egeria_al.core import limits
from egeria_al.core.errors import ArgumentError, InputError
from egeria_al.core.tiles import Array
from egeria_al.imagery.header import read_header
from egeria_al.imagery.options import ReadOptions
from egeria_al.imagery.reader import open_raster

LAYOUT = {"tiled": True, "bigtiff": "if_safer"}


class TemporaryImage:
    """The path of a temporary GeoTIFF, which is deleted when this object is.

    `name` stands for the image in messages, and `original` is the file that it was made from, if there is one.
    """

    def __init__(self, name: str, original: Path | None = None) -> None:
        folder = tempfile.mkdtemp(prefix="egeria-")
        weakref.finalize(self, shutil.rmtree, folder, ignore_errors=True)
        self.path = Path(folder, "image.tif")
        self.name = name
        self.original = original


def from_array(array: Array, transform: Any, bands_expected: int) -> TemporaryImage:
    """Write an array to a temporary GeoTIFF. A pixel that is masked in all bands is marked as missing.

    `bands_expected` is the model's number of bands, which helps to tell which axis holds the bands.
    """
    pixels = _bands_first(array, bands_expected)
    if pixels.dtype.kind not in "iuf":
        raise ArgumentError(f"The array: holds {pixels.dtype} values. Give whole or floating-point numbers.")
    # GDAL needs the native byte order and has no half floats, so convert such arrays.
    dtype = np.dtype("float32" if pixels.dtype.name == "float16" else pixels.dtype.name)
    bands, height, width = pixels.shape
    image = TemporaryImage("The array")
    # Without this, GDAL would tag a fourth band as alpha.
    layout = LAYOUT | {"photometric": "rgb" if bands in (3, 4) else "minisblack"}
    with (
        rasterio.Env(GDAL_TIFF_INTERNAL_MASK=True),
        rasterio.open(image.path, "w", "GTiff", width, height, bands, None, transform, dtype, **layout) as file,
    ):
        file.write(np.ma.getdata(pixels).astype(dtype, copy=False))
        if np.ma.is_masked(pixels):
            file.write_mask(~np.ma.getmaskarray(pixels).all(axis=0))
    return image


def _bands_first(array: Array, expected: int) -> Array:
    """Return an array shaped (bands, rows, columns). Raise `ArgumentError` if its band axis is not clear.

    rasterio puts the bands first, and Pillow and scikit-image put them last. `expected` is the likely number of bands.
    """
    if array.ndim not in (2, 3) or array.size == 0:
        raise ArgumentError(
            f"The array: is shaped {array.shape}. Give (bands, rows, columns) or (rows, columns, bands)."
        )
    if array.ndim == 2:
        return array[None]
    first, last = array.shape[0], array.shape[-1]
    with_or_without_alpha = (expected, expected + 1)
    could_be_first, could_be_last = first in with_or_without_alpha, last in with_or_without_alpha
    if not (could_be_first or could_be_last):
        could_be_first, could_be_last = first <= limits.BANDS, last <= limits.BANDS
    if could_be_first == could_be_last:
        raise ArgumentError(
            f"The array: is shaped {array.shape}, so it is not clear where its bands are. The model expects "
            f"{expected}. Keep just those, or write the array to a GeoTIFF."
        )
    return array if could_be_first else np.moveaxis(array, -1, 0)


def from_dataset(dataset: Any) -> Path | TemporaryImage:
    """Return the path of an open rasterio dataset, or a temporary copy if reading that path would give another image.

    The dataset's own file is preferred, because its sidecar files are then used too.
    """
    if dataset.closed:
        raise ArgumentError(f"{dataset.name}: is closed. Classify it inside the `with` block, or give its path.")
    if _is_plain_file(dataset):
        return Path(dataset.name)
    original = Path(getattr(dataset, "src_dataset", dataset).name)  # a WarpedVRT has its file in `src_dataset`
    image = TemporaryImage(dataset.name, original if original.is_file() else None)
    try:
        with rasterio.Env(GDAL_TIFF_INTERNAL_MASK=True):
            rasterio.shutil.copy(dataset, image.path, driver="GTiff", **LAYOUT)
    except RasterioError as error:
        raise InputError(f"{dataset.name}: cannot be read ({error}). Save it as a GeoTIFF first.") from error
    return image


def _is_plain_file(dataset: Any) -> bool:
    """Tell whether reading a dataset's file gives the same grid and orientation as the open dataset has."""
    path = Path(dataset.name)
    if not (isinstance(dataset, rasterio.DatasetReader) and path.is_file()):
        return False
    with open_raster(path) as file:
        is_same_view = (file.shape, file.transform, file.crs) == (dataset.shape, dataset.transform, dataset.crs)
    # rasterio ignores a photograph's EXIF orientation, and the map must line up with what rasterio shows.
    return is_same_view and read_header(path, ReadOptions()).orientation == 1
