"""Reading an image's cloud masks onto its grid, once, when the image is inspected."""

from collections.abc import Callable, Sequence
from contextlib import ExitStack
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
import rasterio
from affine import Affine
from rasterio.errors import RasterioError
from rasterio.warp import Resampling

from egeria_al.core.errors import InputError
from egeria_al.core.tiles import Array, Window
from egeria_al.geo.georeference import Georeference
from egeria_al.imagery.cloud_codes import PLAIN, MaskKind, mask_bands
from egeria_al.imagery.cloud_files import is_raster, kind_in_name, own_mask, recorded_masks, with_masks_found
from egeria_al.imagery.clouds import BLOCK, Clouds, mask_on_grid, pack_blocks
from egeria_al.imagery.georeferencing import LEAST_COVERED, SAME_SHAPE, covered_share, read_georeference
from egeria_al.imagery.image import Image
from egeria_al.imagery.options import AUTO, NONE, ReadOptions
from egeria_al.imagery.reader import damaged_error, open_image, open_raster

READ_SIDE = 4 * BLOCK  # as large as Sentinel-2's own blocks, so that each is decoded once
FIX = "Name the right mask with `clouds=FILE`, or give `clouds='none'`"


def find_clouds(image: Image, options: ReadOptions) -> tuple[Clouds | None, list[str]]:
    """Return the surveyed pixels that an image's masks hide, or None if there are none, and remarks for the user.

    Raise `InputError` if a mask cannot be used, or hides the whole image.
    """
    masks = recorded_masks(with_masks_found(options, image.path, image.files), image.path)
    if not masks:
        unused = options.clouds is None and own_mask(image.path, image.files)
        return None, [f"its cloud mask in {unused.name} is not applied (`clouds='auto'` applies it)"] if unused else []
    blocks: list[tuple[int, int, str]] = []
    count, is_any_clear = 0, False
    with ExitStack() as opened:
        reader = opened.enter_context(open_image(image))
        readers = [_mask_reader(mask, image, options, opened) for mask in masks]
        for window in image.bounds.split(*((image.width, BLOCK) if image.striped else (READ_SIDE, READ_SIDE))):
            hidden = np.any([read(window) for read in readers], axis=0)
            if hidden.any() or not is_any_clear:
                try:
                    surveyed = reader.read_stored(window)[1]
                except RasterioError as error:  # or the error would be blamed on the mask, which was opened last
                    raise damaged_error(image.path, error) from error
                is_any_clear |= bool((surveyed & ~hidden).any())
                count += int(np.count_nonzero(hidden & surveyed))
                blocks += pack_blocks(hidden & surveyed, window)
    names = " and ".join("among its bands" if mask == image.path else mask.name for mask in masks)
    if count and not is_any_clear:
        raise InputError(
            f"{image.path}: is wholly hidden by the cloud mask {names}. Use a scene of another day, or if the mask is "
            "wrong, give `clouds='none'`."
        )
    share = count / image.pixels
    amount = "none" if count == 0 else "under 0.1%" if share < 0.001 else f"{share:.1%}"
    remark = f"the cloud mask {names} hides {amount} of it (`clouds=` overrides)"
    return Clouds(tuple(blocks)) if blocks else None, [remark]


def refuse_stray_polygons(images: Sequence[Image], clouds: str | None) -> None:
    """Raise `InputError` if the user named polygons as the cloud mask, and they lie on none of the images."""
    if clouds in (None, AUTO, NONE) or is_raster(mask := Path(str(clouds))) or not images:
        return
    outlines = _read_polygons(mask)
    if not any(outlines.span(image.georeference, image.bounds) for image in images):
        raise InputError(f"{mask}: its polygons do not lie on {images[0].path.name}. Check the place of both. {FIX}.")


def _read_polygons(mask: Path, imagery_crs: str | None = None) -> Any:
    """Read a file of polygons as `Outlines`."""
    import shapely  # it is loaded only where it is needed

    from egeria_al.geo.outlines import Outlines
    from egeria_al.geo.zones import read_area

    return Outlines(shapely.get_parts(read_area(mask, None, None, imagery_crs)))


def _mask_reader(mask: Path, image: Image, options: ReadOptions, opened: ExitStack) -> Callable[[Window], Array]:
    """Open a mask, and return a function that tells which pixels it hides in a window of the image."""
    grid = image.georeference
    if not (is_raster(mask) or mask in image.files):
        if grid.crs is None:
            raise InputError(f"{image.path}: is not georeferenced, so {mask.name} cannot be laid over it. {FIX}.")
        return partial(_read_polygons(mask, grid.crs).inside, grid)
    dataset = opened.enter_context(open_raster(mask))
    read = partial(_read_hidden, mask, dataset, _bands_to_read(mask, dataset))
    if mask == image.path:
        return read
    bounds = Window(0, 0, dataset.width, dataset.height)
    own = read_georeference(mask, dataset, options.crs, None)[0]
    if own.transform and grid.transform:
        own = own if own.crs else replace(own, crs=grid.crs)
        fits = covered_share(grid, image.bounds, own, bounds) >= LEAST_COVERED
    else:  # without two places, both are taken to show the same ground from edge to edge
        across, down = image.width / bounds.width, image.height / bounds.height
        own = Georeference(tuple(grid.affine * Affine.scale(across, down))[:6], grid.crs)
        fits = abs(across / down - 1) <= SAME_SHAPE
    if not fits:
        raise InputError(f"{mask}: does not lie on {image.path.name}, so it is not its cloud mask. {FIX}.")
    # A pixel is hidden if any finer pixel of the mask in it is. Ground beyond the mask is not known to be clear.
    is_finer = own.around(grid, image.bounds).width > 1.5 * image.width
    resampling = Resampling.max if is_finer else Resampling.nearest
    return lambda window: mask_on_grid(read, (own, bounds), (grid, window), True, resampling)


def _bands_to_read(mask: Path, dataset: Any) -> list[tuple[int, MaskKind]]:
    """Return the number and the kind of each band of a file that is read as a mask."""
    named = kind_in_name(mask)
    described = [(number, kind) for number, kind in mask_bands(dataset.descriptions).items() if kind]
    if described:
        return described
    kind = named or PLAIN
    if dataset.count < max(kind.bands) or (dataset.count > 1 and len(kind.bands) == 1):
        count = f"{dataset.count} band{'s' * (dataset.count > 1)}"
        raise InputError(f"{mask}: has {count}, so it is not {kind.title}. {FIX}.")
    return [(number, kind) for number in kind.bands]


def _read_hidden(mask: Path, dataset: Any, bands: list[tuple[int, MaskKind]], window: Window) -> Array:
    """Read which pixels a mask hides in a window of its own grid. Raise `InputError` for an impossible value."""
    hidden = np.zeros((window.height, window.width), bool)
    try:
        planes = dataset.read([number for number, _ in bands], window=rasterio.windows.Window(*window))
    except RasterioError as error:
        raise damaged_error(mask, error) from error
    for (number, kind), values in zip(bands, planes, strict=True):
        with np.errstate(invalid="ignore"):
            codes = values.astype(np.int32)
        is_code = (codes == values) & kind.allows(codes)
        # The file's no-data value counts as 0, unless it is a code: many masks declare their 0 or 255 as no data.
        if (is_wrong := ~is_code & np.isfinite(values) & (values != dataset.nodatavals[number - 1])).any():
            advice = ". A maker's mask must keep its name, such as SCL" if kind is PLAIN else ""
            raise InputError(
                f"{mask}: holds the value {values[is_wrong][0]:g}, so it is not {kind.title}{advice}. {FIX}."
            )
        hidden |= kind.hides(np.where(is_code, codes, 0))
    return hidden
