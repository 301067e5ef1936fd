"""Resampling a map onto another grid. Unlike GDAL, this can follow a drift."""

from collections.abc import Callable

import numpy as np

from egeria_al.core.tiles import Array, Window
from egeria_al.geo.georeference import Georeference

STEP = 16  # pixels between the positions that are converted exactly; those between them are interpolated
MOST_PIXELS = 1 << 20  # in one piece of the target, and four times as many in its source


def resample(
    read: Callable[[Window], Array],
    source: Georeference,
    bounds: Window,
    grid: Georeference,
    window: Window,
    out: Array,
) -> None:
    """Fill `out`, whose last two axes cover `window` of `grid`, from the nearest pixels of another raster.

    `read` returns a window within that raster's `bounds`. Pixels that it does not cover stay as they are.
    """
    span = source.around(grid, window).grown(1).clipped(bounds)
    pixels = window.width * window.height
    if not (pixels and span.width and span.height):
        return
    if pixels > MOST_PIXELS or (pixels > 1 and span.width * span.height > 4 * MOST_PIXELS):
        for part in window.split((window.width + 1) // 2, (window.height + 1) // 2):
            resample(read, source, bounds, grid, part, out[..., *part.relative_to(window).slices])
        return
    # The nodes are fixed in the grid, so that a pixel's result does not depend on the window.
    nodes = window.covering(STEP)
    x, y = (np.arange(first, first + count + 1) * STEP + 0.5 for first, count in (nodes[::2], nodes[1::2]))
    inside = window.relative_to(nodes.scaled(STEP)).slices
    with np.errstate(invalid="ignore"):
        cols, rows = (
            np.floor(_refined(_refined(side - start).T).T[inside]).astype(np.int32)
            for side, start in zip(source.from_grid(grid, *np.meshgrid(x, y)), span[:2], strict=True)
        )
    is_covered = (cols >= 0) & (cols < span.width) & (rows >= 0) & (rows < span.height)
    values = read(span)
    flat = values.reshape(*values.shape[:-2], -1)
    np.copyto(out, flat.take(rows * span.width + cols, axis=-1, mode="clip"), where=is_covered)


def _refined(nodes: Array) -> Array:
    """Interpolate `STEP` rows from each row of nodes towards the next."""
    shares = (np.arange(STEP) / STEP)[:, None]
    return np.asarray(nodes[:-1, None] + shares * np.diff(nodes, axis=0)[:, None]).reshape(-1, nodes.shape[1])
