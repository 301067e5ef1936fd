"""The public `ClassMap` class: one image's map, which is computed when it is written or read."""

from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from functools import cached_property
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

import numpy as np
import rasterio.windows

from egeria_al.core.errors import ArgumentError, EgeriaError, OutputExistsError, warn
from egeria_al.core.files import PathLike
from egeria_al.core.parallel import ProgressCallback, Workers, no_progress, progress_counter, start_workers
from egeria_al.core.tiles import NO_DATA, Array, Window
from egeria_al.features.cache import FeatureCache
from egeria_al.features.holes import with_missed_holes
from egeria_al.imagery.arrays import TemporaryImage
from egeria_al.imagery.band_order import GUESSED_ORDER
from egeria_al.imagery.header import refuse_unused_options
from egeria_al.imagery.identity import FileVersion, find_overwritten_input, size_and_mtime
from egeria_al.imagery.inspect import HOLES_KEPT
from egeria_al.mapping import borders
from egeria_al.mapping.export import PatchOptions
from egeria_al.mapping.painter import Painter
from egeria_al.mapping.summary import Summary
from egeria_al.model.batch import PATCH_FORMATS
from egeria_al.model.request import ImageRequest, Outputs, map_warnings

USUAL_BANDS = 3


class ClassMap:
    """One image's map, on the image's own pixel grid. Made by `Model.classify`.

    Nothing is computed until it is written or read. `numpy.asarray` gives the same as `to_pixels`.
    """

    def __init__(
        self, request: ImageRequest, temporary: TemporaryImage | None = None, given: Mapping[str, Any] | None = None
    ) -> None:
        self._request = request
        self._temporary = temporary
        self._name = temporary.name if temporary else str(request.image)
        with self._named_errors():
            request.check()
            inspected = request.inspect()
            refuse_unused_options([inspected], given or {})
            tiling = request.tiling(inspected)
        self._file = FileVersion.of(inspected, size_and_mtime(request.image))
        self._cache = FeatureCache(tiling, source=self._file)
        if temporary and len(inspected.bands) > USUAL_BANDS:
            for guess in (remark for remark in inspected.remarks if remark.startswith(GUESSED_ORDER)):
                warn(f"{self._name}: {guess}.")
        warnings = [remark for remark in inspected.remarks if remark.endswith(HOLES_KEPT)]
        for difference in (*warnings, *tiling.image.remarks[len(inspected.remarks) :]):
            warn(f"{self._name}: {difference}.")

    def write(self, path: PathLike, *, jobs: int | None = None, progress: ProgressCallback = no_progress) -> Summary:
        """Write the map as a GeoTIFF, in bounded memory.

        Parameters
        ----------
        path : path
            The file to write. If it exists, it is replaced.
        jobs : int, optional
            The cores to use; by default all.
        progress : callable, optional
            Called as `progress(done, total)`, in pixels.

        Returns
        -------
        Summary
            Each class's pixels and hectares.

        Raises
        ------
        InputError
            If the image is damaged, has changed, or holds no surveyed pixel.
        OutputError
            If the file cannot be written, or would replace the image itself.

        Examples
        --------
        >>> model = Model.load("june.model")
        >>> summary = model.classify("sample_images/june/june-west.tif").write("west.tif")
        >>> round(summary.classes["egeria"].hectares)
        1
        """
        return self._write(Outputs(Path(path), is_standalone=True), jobs, progress)

    def write_patches(
        self,
        path: PathLike,
        classes: Sequence[str] = (),
        *,
        min_patch: float = 0,
        jobs: int | None = None,
        progress: ProgressCallback = no_progress,
    ) -> Summary:
        """Write the map's patches as polygons. Pixels that share a side and a class form a patch.

        Parameters
        ----------
        path : path
            The file to write, ending in .gpkg or .geojson. If it exists, it is replaced.
        classes : list of str, optional
            The classes to make patches of; by default all.
        min_patch : float, default=0
            The smallest patch kept, in square metres, or in pixels without georeferencing.
        jobs : int, optional
            The cores to use; by default all.
        progress : callable, optional
            Called as `progress(done, total)`, in pixels.

        Returns
        -------
        Summary
            The summary of the whole map, including patches that were too small to be written.

        Raises
        ------
        ArgumentError
            If a class or the file's suffix is unknown.
        InputError, OutputError
            As for `write`.

        Examples
        --------
        >>> west = Model.load("june.model").classify("sample_images/june/june-west.tif")
        >>> summary = west.write_patches("beds.gpkg", ["egeria"], min_patch=4)
        """
        path = Path(path)
        if path.suffix.lower().removeprefix(".") not in PATCH_FORMATS:
            raise ArgumentError(f"{path}: its format is unknown. End the name in .gpkg or .geojson.")
        options = PatchOptions.of_classes(self._request.model.legend, classes, min_patch)
        with TemporaryDirectory() as scratch:
            outputs = Outputs(Path(scratch, "map.tif"), patches=path, patch_options=options, is_standalone=True)
            return self._write(outputs, jobs, progress)

    def to_pixels(self, window: Any = None) -> Array:
        """Compute the map, or a window of it, and return it as an array.

        Parameters
        ----------
        window : Window, rasterio window or (col_off, row_off, width, height), optional
            The pixels wanted; by default all.

        Returns
        -------
        ndarray of uint8, shaped (rows, columns)
            Indices into `Model.classes`, and 255 where nothing was surveyed.

        Raises
        ------
        ArgumentError
            If the window reaches beyond the image, or is not made of whole pixels.
        InputError
            If the image is damaged or has changed.
        """
        tiling = self._cache.tiling
        wanted = tiling.image.bounds if window is None else _as_window(window)
        if wanted.clipped(tiling.image.bounds) != wanted:
            raise ArgumentError(f"{self._name}: {wanted} reaches beyond the image. Choose one inside it.")
        needed = tiling.tiles_of(wanted).grown(borders.MARGIN + tiling.recipe.reach)
        self._cache.complete(Workers(), no_progress, [needed])
        if revised := with_missed_holes(self._cache, [needed]):
            self._cache = FeatureCache(revised, source=self._file)
        pixels = np.empty((wanted.height, wanted.width), np.uint8)
        for part in wanted.split(tiling.block, tiling.block):
            pixels[part.relative_to(wanted).slices] = self._painter.paint(self._cache, part).planes[0]
        if window is None and pixels.min() == NO_DATA:
            warn(f"{self._name}: holds no surveyed pixel, so its map is empty.")
        return pixels

    @cached_property
    def _painter(self) -> Painter:
        return self._request.painter(self._cache)

    def __array__(self, dtype: Any = None, copy: bool | None = None) -> Array:
        return np.asarray(self.to_pixels(), dtype)

    def _write(self, outputs: Outputs, jobs: int | None, progress: ProgressCallback) -> Summary:
        """Paint the map, write these outputs, and issue its warnings. Raise if an output would replace the image."""
        original = self._temporary.original if self._temporary else None
        if clash := find_overwritten_input(
            outputs.paths, [original] if original else list(self._cache.tiling.image.files)
        ):
            raise OutputExistsError(f"{clash}: the map would replace its own image. Choose another name.")
        self._cache.check_source()
        tiling = self._cache.tiling
        with self._named_errors(), start_workers(jobs) as workers:
            summary = self._request.write(tiling, outputs, workers, progress_counter(progress, tiling.image.pixels))
        for remark in map_warnings(summary):
            warn(f"{self._name}: {remark}.")
        return summary

    @contextmanager
    def _named_errors(self) -> Iterator[None]:
        """Replace a temporary file's path in error messages with a name for the array or dataset that the user gave."""
        try:
            yield
        except EgeriaError as error:
            if self._temporary is None:
                raise
            raise type(error)(str(error).replace(str(self._request.image), self._name)) from None


def _as_window(window: Any) -> Window:
    """Convert a rasterio window or four numbers to a `Window`. Raise `ArgumentError` unless they are whole numbers."""
    sides = window.flatten() if isinstance(window, rasterio.windows.Window) else window
    if any(side != int(side) for side in sides):
        raise ArgumentError(f"{window} is not of whole pixels. Round its offsets and lengths.")
    return Window(*map(int, sides))
