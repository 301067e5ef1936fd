"""Make 8-bit pictures of images and maps, for overlays, reports and the screen."""

import math
from pathlib import Path

import numpy as np
import rasterio
from PIL import Image as Picture
from PIL.PngImagePlugin import PngInfo

from egeria_al.core.files import atomic_write
from egeria_al.core.tiles import CELLS, NO_DATA, Array, Window
from egeria_al.features.cache import FeatureCache
from egeria_al.features.describe import decode_colours
from egeria_al.imagery.reader import MAP_TAG, open_image, open_raster
from egeria_al.mapping.legend import Colour, class_colour

USUAL_COLOURS = [class_colour(code) for code in range(256)]
OVERLAY_TINT = 0.45  # the opacity of class colours over imagery that must stay visible
MOST_PIXELS_READ = 12_000_000  # the picture of a larger image is made from its cached cell colours


def sample_positions(start: int, length: int, count: int) -> Array:
    """Divide a span of pixels into `count` equal steps, and return the pixel at the centre of each step."""
    return np.floor(start + (np.arange(count) + 0.5) * length / count).astype(np.int64)


def overview(cache: FeatureCache, window: Window, width: int, height: int) -> Array:
    """Return an RGBA picture of a window, made from the cached cell colours without opening the image.

    The window may reach beyond the image's edge.
    """
    return to_rgba(*cell_levels(cache, window, width, height))


def cell_levels(cache: FeatureCache, window: Window, width: int, height: int) -> tuple[Array, Array]:
    """Sample a window's cached cell colours. Return band levels and a mask of surveyed pixels, as `to_rgba` takes."""
    size = cache.tiling.size
    cols = sample_positions(window.col_off, window.width, width) * CELLS // size
    rows = sample_positions(window.row_off, window.height, height) * CELLS // size
    colours = cache.sampled_colours(cols, rows)
    shown = cache.tiling.image.shown
    return decode_colours(colours)[shown if len(shown) == len(colours) else slice(None)], colours[0] > 0


def to_rgba(levels: Array, valid: Array) -> Array:
    """Convert levels from 0 to 1, shaped (bands, height, width), to 8-bit RGBA that is opaque only where `valid`."""
    bands = levels[:3] if len(levels) >= 3 else levels[[0, -1, -1]]
    colour = (np.where(valid, bands, 0).clip(0, 1) * 255 + 0.5).astype(np.uint8)
    return np.dstack([*colour, valid.astype(np.uint8) * 255])


def stretch_contrast(rgba: Array, low: float, high: float) -> Array:
    """Stretch the levels between the percentiles `low` and `high` over the whole range, equally in all bands."""
    seen = rgba[::2, ::2][rgba[::2, ::2, 3] > 0, :3]
    if seen.size == 0:
        return rgba
    darkest, brightest = np.percentile(seen, [low, high])
    levels = ((np.arange(256) - darkest) * 255 / max(brightest - darkest, 8)).clip(0, 255).astype(np.uint8)
    return np.dstack([levels[rgba[..., :3]], rgba[..., 3]])


def fit_size(bounds: Window, longest: int) -> tuple[int, int]:
    """Return the width and height of `bounds`, scaled down if needed so that neither exceeds `longest`."""
    scale = min(longest / max(bounds.width, bounds.height), 1)
    return math.ceil(bounds.width * scale), math.ceil(bounds.height * scale)


def image_picture(cache: FeatureCache, longest: int, window: Window | None = None) -> Array:
    """Return an RGBA picture of an image, or of a window of it, at most `longest` pixels on a side."""
    image = cache.tiling.image
    window = window or image.bounds
    width, height = fit_size(window, longest)
    if window.width * window.height > MOST_PIXELS_READ:
        rgba = overview(cache, window, width, height)
    else:
        with open_image(image) as reader:
            pixels, valid = reader.read(window)
        full = Picture.fromarray(to_rgba(pixels[image.shown] / np.float32(image.white), valid))
        rgba = np.asarray(full.resize((width, height), Picture.Resampling.BOX))
    return stretch_contrast(rgba, 0.5, 99.5) if image.is_linear else rgba


def map_picture(path: Path, width: int, height: int, window: Window | None = None) -> Array:
    """Read the class codes of a written map, or of a window of it, at a reduced size, from its overviews."""
    with open_raster(path, pixels_only=True) as dataset:
        return np.asarray(
            dataset.read(1, out_shape=(height, width), window=window and rasterio.windows.Window(*window))
        )


def tint(rgba: Array, codes: Array, strength: float, colours: dict[int, Colour] | None) -> Array:
    """Blend class colours into a picture, with opacity `strength`. A class not in `colours` gets its default."""
    palette = np.array([(colours or {}).get(code, usual) for code, usual in enumerate(USUAL_COLOURS)], np.uint8)
    # The result for each class and level, which is quicker to look up than to compute for every pixel.
    blended = (np.arange(256) * (1 - strength) + palette.T[..., None] * strength).astype(np.uint8)
    blended[:, NO_DATA] = np.arange(256)
    tinted, rows = rgba.copy(), codes.astype(np.uint16) << 8
    for band, table in enumerate(blended):
        tinted[..., band] = table.take(rows | rgba[..., band])
    return tinted


def write_png(path: Path, rgba: Array, model: str) -> None:
    """Write an RGBA picture as a PNG that is tagged with the model's id."""
    notes = PngInfo()
    notes.add_text(MAP_TAG, model)
    with atomic_write(path) as draft:
        Picture.fromarray(rgba).save(draft, "PNG", pnginfo=notes)
