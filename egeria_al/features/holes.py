"""Finding the holes that a sample of a large image missed. Its cached cell colours show where to look."""

from dataclasses import replace

import numpy as np

from egeria_al.core.tiles import CELLS, TileWindow, Window
from egeria_al.features.cache import FeatureCache
from egeria_al.features.tiling import Tiling
from egeria_al.imagery.inspect import with_holes_in

# The brightness, from 1 to 255, that a cell of pure fill can have. It is 0 where nothing was surveyed.
BRIGHTNESS = {"black": (1, 20), "white": (254, 255)}
MARGIN = 64  # pixels around such cells, in which a hole's border is examined


def with_missed_holes(cache: FeatureCache, needed: list[TileWindow] | None = None) -> Tiling | None:
    """Return a tiling that leaves out further holes in the `needed` tiles, or None if they have none.

    Only the windows around pure black or white cells are decoded again, so most images cost next to nothing.
    """
    tiling = cache.tiling
    if not tiling.image.unsearched:
        return None
    chunks = dict.fromkeys(chunk for tiles in needed or [tiling.grid] for chunk in tiling.chunks(tiles))
    windows: dict[str, list[Window]] = {colour: [] for colour, _ in tiling.image.unsearched}
    for chunk in chunks:
        brightness = cache.brightness(chunk)
        for colour, found in windows.items():
            low, high = BRIGHTNESS[colour]
            if (is_pure := (brightness >= low) & (brightness <= high)).any():
                tiles = is_pure.reshape(chunk.height, CELLS, chunk.width, CELLS).any(axis=(1, 3))
                for row, col in np.argwhere(tiles).tolist():
                    found.append(tiling.tile_pixels(chunk.col_off + col, chunk.row_off + row).grown(MARGIN))
    image = with_holes_in(tiling.image, windows)
    return None if image is tiling.image else replace(tiling, image=image)
