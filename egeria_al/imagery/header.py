"""Reading the headers of an image's files: its size, bands, scales, no-data values and georeferencing."""

import struct
from collections.abc import Mapping, Sequence
from contextlib import ExitStack
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np
import rasterio
from affine import Affine
from rasterio.enums import ColorInterp

from egeria_al.core import limits
from egeria_al.core.errors import ArgumentError, InputError
from egeria_al.core.tiles import Array, Window
from egeria_al.geo.georeference import Georeference
from egeria_al.imagery import netcdf
from egeria_al.imagery.band_order import BandFile, name_bands
from egeria_al.imagery.band_values import (
    SENTINEL_USUAL,
    StoredBand,
    encodings_of,
    nodata_of,
    shared_nodata,
    storage_key,
)
from egeria_al.imagery.bands import ALPHA, IGNORED, SENTINEL_TITLE, TRUE_COLOUR, band_sort_key, count_light
from egeria_al.imagery.cloud_masks import refuse_stray_polygons
from egeria_al.imagery.georeferencing import LEAST_COVERED, NOT_USED, SAME_SHAPE, covered_share, read_georeference
from egeria_al.imagery.identity import size_and_mtime
from egeria_al.imagery.image import ExtraFile, Image, relative_name
from egeria_al.imagery.options import ReadOptions
from egeria_al.imagery.reader import ORIENTATIONS, block_bytes, has_mask, open_raster

SAMPLE_SIDE = 128
SAMPLES_ACROSS = 8
ORIENTATION_TAG = 274
SEQUENTIAL = ("JPEG", "PNG", "GIF", "WEBP")


def read_header(path: Path, options: ReadOptions, files: Sequence[Path] = ()) -> Image:
    """Build an `Image` from its files' headers. This is the quick first part of `inspect_image`.

    For an image with several files, `files` lists them all, including `path`.
    """
    files = files or [path]
    with ExitStack() as opened:
        band_files = [_band_file(file, opened.enter_context(open_raster(file)), options) for file in files]
        dataset = band_files[files.index(path)].dataset
        georeference, remarks = read_georeference(path, dataset, options.crs, options.pixel_size)
        orientation, one_strip = _read_orientation_and_strip(path, dataset)
        orientation = orientation if orientation in ORIENTATIONS and georeference.transform is None else 1
        width, height = dataset.shape if ORIENTATIONS[orientation][0] else dataset.shape[::-1]
        header = Image(
            path=path,
            width=width,
            height=height,
            dtype="uint8",
            bands=TRUE_COLOUR,
            indexes=(1,),
            alpha=2 if dataset.count > 1 else None,
            has_mask=has_mask(dataset),
            has_palette=dataset.colorinterp[0] == ColorInterp.palette,
            nodata=None,
            drops_fill=options.nodata != "none",
            white=255.0,
            orientation=orientation,
            striped=dataset.block_shapes[0][1] >= dataset.width,
            sequential=one_strip or any(file.dataset.driver in SEQUENTIAL for file in band_files),
            georeference=georeference,
            remarks=tuple(remarks),
        )
        if len(files) == 1 and header.has_palette:
            (nodata,) = nodata_of([StoredBand("grey", path, dataset, 1, 0, 0)], 1, options)
            return replace(header, nodata=nodata, remarks=(*remarks, *_nodata_remarks(dataset, [nodata], options)))
        return _with_bands(header, band_files, options)


def refuse_unused_options(headers: Sequence[Image], given: Mapping[str, Any]) -> None:
    """Raise if the user gave `crs=`, `pixel_size=` or polygons as `clouds=`, and that applies to none of the images."""
    refuse_stray_polygons(headers, ReadOptions().overridden(clouds=given.get("clouds")).clouds)
    for name in ("crs", "pixel_size"):
        start = f"`{name}=` {NOT_USED}"
        causes = [next((remark for remark in header.remarks if remark.startswith(start)), None) for header in headers]
        if given.get(name) is not None and causes and all(causes):
            fix = "Leave it out, or correct the file with `rio edit-info`"
            if "no real coordinates" in str(causes[0]):
                fix = "Give `pixel_size=` for hectares, or georeference the file in a GIS"
            raise ArgumentError(f"{headers[0].path}: {str(causes[0]).replace('is not', 'cannot be', 1)}. {fix}.")


def _band_file(path: Path, dataset: Any, options: ReadOptions) -> BandFile:
    """Check that an open file is usable and return it as a `BandFile`. Sample its last band if that could be alpha."""
    _check_usable(path, dataset)
    if dataset.count == 1 or (dataset.count == 3 and not (options.bands or options.band_names)):
        return BandFile(path, dataset, np.zeros(0))
    return BandFile(path, dataset, sample_last_band(dataset))


def sample_last_band(dataset: Any) -> Array:
    """Read values from all over a file's last band, which show whether it is alpha."""
    windows = sample_windows(Window(0, 0, dataset.width, dataset.height))
    return np.concatenate([dataset.read(dataset.count, window=rasterio.windows.Window(*w)).ravel() for w in windows])


def _with_bands(header: Image, files: list[BandFile], options: ReadOptions) -> Image:
    """Add to a header its bands in the usual order, their encodings and no-data values, and its further files."""
    naming = name_bands(files, options)
    listed, alphas = _list_bands(header.path, files, naming.names)
    bands = sorted((band for band in listed if band.name != IGNORED), key=lambda band: band_sort_key(band.name))
    if len(bands) == 1:
        bands = [bands[0]._replace(name="grey")]
    # The Copernicus Browser's "raw" downloads are stretched to fill their number type.
    if options.strict and naming.satellite == SENTINEL_TITLE and "(raw)" not in header.path.stem.lower():
        bands = [band._replace(usual=SENTINEL_USUAL) if band.dtype in ("int16", "uint16") else band for band in bands]
    names = [band.name for band in bands]
    light = len(bands) if options.as_stored else count_light(names)

    own_units = storage_key(bands[0])
    if options.units_for not in (None, own_units):
        options = replace(options, scale=None, offset=None)
    encodings, scaling = encodings_of(bands, len(listed), options)
    values = nodata_of(bands, len(listed), options)
    if options.as_stored:
        shared, first_with_own_nodata = nodata_of(listed[:1], len(listed), options)[0], len(bands)
    else:
        shared = shared_nodata(values[:light], bands[0].dtype, encodings[0])
        first_with_own_nodata = 0 if shared is None else light
    for place in range(first_with_own_nodata, len(bands)):
        encodings[place] = replace(encodings[place], nodata=values[place])

    others = [(place, file) for place, file in enumerate(files) if file.path != header.path]
    parts = tuple(_extra_file(header, place, file, alphas.get(file.path), options) for place, file in others)
    remarks = [*naming.remarks, *scaling, *header.remarks, *_nodata_remarks(bands[0].dataset, values, options)]
    image = replace(
        header,
        dtype=bands[0].dtype,
        bands=tuple(names),
        indexes=tuple(band.number for band in bands),
        alpha=alphas.get(header.path),
        nodata=shared,
        remarks=tuple(remarks),
        encodings=tuple(encodings),
        parts=parts,
        by_role=light < len(bands),
        own_bands=naming.own,
        own_units=own_units,
    )
    return image.with_bands(names)  # this drops the encodings if all are the default


def _list_bands(own: Path, files: list[BandFile], names: list[str]) -> tuple[list[StoredBand], dict[Path, int]]:
    """List the bands of an image's files, without alpha. Also return the number of each file's alpha band, by path."""
    others = [file.path for file in files if file.path != own]
    numbered = [(file, number) for file in files for number in range(1, file.dataset.count + 1)]
    bands: list[StoredBand] = []
    alphas = {}
    for (file, number), name in zip(numbered, names, strict=True):
        if file.dataset.colorinterp[0] == ColorInterp.palette:
            raise InputError(f"{file.path}: has a palette, and cannot be one of several files. Save it as RGB.")
        if name == ALPHA:
            alphas[file.path] = number
        else:
            part = 0 if file.path == own else others.index(file.path) + 1
            bands.append(StoredBand(name, file.path, file.dataset, number, part, len(bands)))
    limits.check(own, "bands", len(bands), limits.BANDS, "Name fewer files.")
    return bands, alphas


def _extra_file(image: Image, place: int, file: BandFile, alpha: int | None, options: ReadOptions) -> ExtraFile:
    """Describe a further file of an image as an `ExtraFile`. Raise `InputError` if it does not cover the image."""
    dataset, grid = file.dataset, image.georeference
    own = read_georeference(file.path, dataset, options.crs, options.pixel_size)[0]
    bounds = Window(0, 0, dataset.width, dataset.height)
    if not (own.crs or grid.crs) and (own.transform is None or own.transform == grid.transform):
        # Neither file has real coordinates, so they are taken to show the same ground from edge to edge.
        width, height = (
            (image.height, image.width) if ORIENTATIONS[image.orientation][0] else (image.width, image.height)
        )
        covers_image = abs(bounds.width * height / (bounds.height * width) - 1) <= SAME_SHAPE
        own = Georeference(tuple(grid.affine * Affine.scale(width / bounds.width, height / bounds.height))[:6])
    else:
        covers_image = own.transform is not None and covered_share(grid, image.bounds, own, bounds) >= LEAST_COVERED
    if not covers_image:
        raise InputError(
            f"{file.path}: does not lie on {image.path.name}, so the two are not one image. "
            "Check their georeferencing, or leave one out."
        )
    return ExtraFile(
        relative_name(file.path, image.path), place, own, alpha, has_mask(dataset), size_and_mtime(file.path)
    )


def _nodata_remarks(dataset: Any, used: list[float | None], options: ReadOptions) -> list[str]:
    """Return a list with a remark if `nodata=` overrides the file's own no-data value, and otherwise an empty list."""
    if dataset.nodata is None or not np.isfinite(dataset.nodata) or dataset.nodata in used:
        return []
    said = f"its own nodata value, {dataset.nodata:g}, counts as surveyed under `nodata={options.nodata!r}`"
    return [f"{said} (`nodata='auto'` follows the file)"] if options.nodata else []


def _check_usable(path: Path, dataset: Any) -> None:
    """Raise `InputError` if a file has unusable band types, is beyond a size limit, or is a VRT that lacks a source."""
    if dataset.count == 0 or len(set(dataset.dtypes)) > 1 or "complex" in dataset.dtypes[0]:
        raise InputError(f"{path}: holds no bands of one real number type. Export the imagery as a GeoTIFF.")
    if ColorInterp.cyan in dataset.colorinterp:
        raise InputError(f"{path}: holds printing inks (CMYK) that cannot be converted. Save it as RGB.")
    limits.check(path, "pixels", dataset.width * dataset.height, limits.PIXELS, "Split it with gdal_retile.")
    limits.check(path, "bands", dataset.count, limits.BANDS, "Pick some with gdal_translate -b.")
    retile = "Retile it: gdal_translate -co TILED=YES -co COMPRESS=DEFLATE."
    limits.check(path, "bytes in one block", block_bytes(dataset), limits.BLOCK_BYTES, retile)
    if dataset.driver == "VRT" and path.suffix.lower() not in netcdf.SUFFIXES:
        from xml.etree import ElementTree

        for source in ElementTree.fromstring(dataset.tags(ns="xml:VRT")["xml:VRT"]).iter("SourceFilename"):
            place = (path.parent if source.get("relativeToVRT") == "1" else Path()) / (source.text or "")
            if not place.exists() and not str(place).startswith("/vsi"):
                raise InputError(f"{path}: its source {place} is missing. Put that back, or build the VRT again.")


def _read_orientation_and_strip(path: Path, dataset: Any) -> tuple[int, bool]:
    """Read a file's EXIF orientation, and whether it is a TIFF of one compressed strip. GDAL hides both."""
    try:
        if dataset.driver == "GTiff":
            import tifffile

            with tifffile.TiffFile(path) as tiff:
                page = tiff.pages.first
                one_strip = not page.is_tiled and page.rowsperstrip >= page.imagelength and page.compression != 1
                return int(page.tags.valueof(ORIENTATION_TAG, 1)), one_strip
        if dataset.driver == "PNG":
            from PIL import Image as Picture
            from PIL.PngImagePlugin import PngImageFile

            exif = Picture.Exif()
            with PngImageFile(path) as png:
                exif.load(png.info.get("exif", b""))
            return int(exif.get(ORIENTATION_TAG, 1)), False
        return int(dataset.tags().get("EXIF_Orientation", 1)), False
    except (ValueError, TypeError, SyntaxError, OSError, IndexError, struct.error):
        return 1, False  # GDAL reads the pixels all the same


def sample_windows(bounds: Window, side: int = SAMPLE_SIDE, across: int = SAMPLES_ACROSS) -> list[Window]:
    """Return up to `across` x `across` small windows, spread evenly over an image and including its corners.

    Images are sampled in this way, and not from their overviews, because overviews may be out of date.
    """
    cols, rows = _spread(bounds.width, side, across), _spread(bounds.height, side, across)
    return [Window(col, row, side, side).clipped(bounds) for row in rows for col in cols]


def _spread(length: int, side: int, count: int) -> list[int]:
    """Return up to `count` evenly spread offsets for windows of size `side` along one axis.

    They are multiples of `side`, so that a window needs only one of the file's blocks. The last window ends at the
    edge.
    """
    last = max(length - side, 0)
    return sorted({int(start) // side * side for start in np.linspace(0, last, count - 1, endpoint=False)} | {last})
