"""Compiled loops over the pixels, which compute the few sums for each tile from which all its features follow."""

from typing import NamedTuple

import numpy as np

from egeria_al.core.compiled import kernel, summing_kernel
from egeria_al.core.tiles import CELLS, Array

# The planes of `Sums.moments`. The first four sum the squares and the cubes of grey, and the squares of two colour
# differences, all about the tile's own mean. XX, YY and XY sum the products of grey's gradients over PAIRS pixels, and
# LAPLACIAN sums the absolute Laplacian over CROSSES pixels.
GREY2, GREY3, RED_GREEN2, GREEN_BLUE2, XX, YY, XY, PAIRS, LAPLACIAN, CROSSES = range(10)
MOMENTS = 10
EVEN_BYTES = np.uint32(0x00FF00FF)


class Sums(NamedTuple):
    """The sums over the valid pixels of each cell and each tile. Each array is shaped (planes, rows, cols)."""

    cells: Array  # for each cell: the sums of the three bands, and the pixel count
    totals: Array  # for each tile: the same four, then the grey of its darkest and its brightest cell
    moments: Array  # for each tile: the sums named above


def tile_sums(pixels: Array, valid: Array, size: int, gain: float) -> Sums:
    """Sum the valid pixels, multiplied by `gain`, over each cell and each tile of `size` pixels.

    `pixels` is shaped (3, height, width), and its height and width must be multiples of `size`.
    """
    rows, cols = valid.shape[0] // size, valid.shape[1] // size
    is_whole = valid.all()
    pixels = np.ascontiguousarray(pixels if is_whole else np.where(valid, pixels, pixels.dtype.type(0)))
    seen = np.ascontiguousarray(valid).view(np.uint8)
    cells = np.empty((4, rows * CELLS, cols * CELLS), np.float32)
    moments = np.empty((MOMENTS, rows, cols), np.float32)
    if is_whole and size % CELLS == 0:
        cells[3] = (size // CELLS) ** 2
    else:
        _sum_cells(seen, size, np.float32(1), cells[3])
    totals = np.empty((6, rows, cols), np.float32)
    _sum_rows(pixels, size, np.float32(gain), cells, totals)
    words = pixels.view(np.uint64 if size * pixels.itemsize % 8 == 0 else np.uint8)
    # Each tile is copied into contiguous memory, so that a loop over it is long enough to vectorise.
    regrouped = np.empty((3, cols, size, words.shape[2] // cols), words.dtype)
    tiles = regrouped.reshape(3, cols, -1).view(pixels.dtype)
    for row in range(rows):
        _regroup(words, row, regrouped)
        _sum_moments(tiles, seen, row, np.float32(gain), totals, moments)
    return Sums(cells, totals, moments)


@kernel
def _sum_rows(pixels: Array, size: int, gain: np.float32, cells: Array, totals: Array) -> None:
    """Sum three bands into `cells`, and then the cells into each tile's `totals`.

    It does one row of tiles at a time, so that the cells are still in the processor's cache when they are added up.
    """
    for row in range(totals.shape[1]):
        top = row * size
        for band in range(3):
            _sum_cells(pixels[band, top : top + size], size, gain, cells[band, row * CELLS : (row + 1) * CELLS])
        _fold(cells, row, totals)


@kernel
def _regroup(words: Array, row: int, out: Array) -> None:
    """Copy one row of tiles into `out`, so that each tile's pixels are contiguous in each band."""
    _, cols, size, across = out.shape
    for band, tiles in enumerate(out):
        for y in range(size):
            line = words[band, row * size + y]
            if across == 2:  # the usual size, spelled out for speed
                for col in range(cols):
                    tiles[col, y, 0], tiles[col, y, 1] = line[2 * col], line[2 * col + 1]
            else:
                for col in range(cols):
                    for word in range(across):
                        tiles[col, y, word] = line[np.uint64(col * across + word)]


@kernel
def _sum_byte_cells(quads: Array, gain: np.float32, cells: Array) -> None:
    """Sum cells of 4 x 4 bytes, multiplied by `gain`, into `cells`. This is the fast path of `_sum_cells`.

    Each 32-bit value in `quads` holds one row of a cell, whose bytes are added two at a time.
    """
    for row in range(len(cells)):
        out = cells[row]
        for col in range(len(out)):
            halves = np.uint32(0)
            for y in range(4):
                quad = quads[4 * row + y, col]
                halves = np.uint32(halves + (quad & EVEN_BYTES) + (quad >> 8 & EVEN_BYTES))
            out[col] = np.float32(np.int32((halves & 0xFFFF) + (halves >> 16))) * gain


@kernel
def _sum_cells(plane: Array, size: int, gain: np.float32, cells: Array) -> None:
    """Sum one plane over each cell, multiplied by `gain`, into `cells`. `size` is a tile's side in pixels."""
    if plane.itemsize == 1 and size == 4 * CELLS:
        _sum_byte_cells(plane.view(np.uint32), gain, cells)
        return
    column = np.empty(plane.shape[1], np.float32)
    edges = (np.arange(cells.shape[1] + 1) * size // CELLS).astype(np.uint32)
    for row in range(len(cells)):
        column[:] = 0
        for y in range(row * size // CELLS, (row + 1) * size // CELLS):
            values = plane[y]
            for x in range(len(column)):
                column[x] += np.float32(values[x])
        out = cells[row]
        if size == 4 * CELLS:  # the usual size, spelled out for speed
            for col in range(len(out)):
                out[col] = (column[4 * col] + column[4 * col + 1] + column[4 * col + 2] + column[4 * col + 3]) * gain
        else:
            for col in range(len(out)):
                total = np.float32(0)
                for x in range(edges[col], edges[col + 1]):
                    total += column[x]
                out[col] = total * gain


@kernel
def _fold(cells: Array, row: int, totals: Array) -> None:
    """Add up the cells of one row of tiles into `totals`, with the grey of each tile's darkest and brightest cell."""
    cols, zero, far = totals.shape[2], np.float32(0), np.float32(np.inf)
    for plane in range(4):
        total = totals[plane, row]
        total[:] = 0
        for y in range(row * CELLS, (row + 1) * CELLS):
            line = cells[plane, y]
            for col in range(cols):
                value = total[col]
                for x in range(CELLS):
                    value += line[col * CELLS + x]
                total[col] = value
    lows, highs = np.full(cols * CELLS, far), np.full(cols * CELLS, -far)
    for y in range(row * CELLS, (row + 1) * CELLS):
        red, green, blue, count = cells[0, y], cells[1, y], cells[2, y], cells[3, y]
        for x in range(len(lows)):
            grey, low, high = (red[x] + green[x] + blue[x]) / (np.float32(3) * count[x]), lows[x], highs[x]
            lows[x] = grey if (count[x] > 0) & (grey < low) else low
            highs[x] = grey if (count[x] > 0) & (grey > high) else high
    for col in range(cols):
        low, high = far, -far
        for x in range(CELLS):
            low, high = min(low, lows[col * CELLS + x]), max(high, highs[col * CELLS + x])
        is_seen = totals[3, row, col] > 0
        totals[4, row, col], totals[5, row, col] = low if is_seen else zero, high if is_seen else zero


@summing_kernel
def _sum_moments(pixels: Array, valid: Array, row: int, gain: np.float32, totals: Array, moments: Array) -> None:
    """Compute the sums for spread, skew, gradients and Laplacian for one row of tiles, into `moments`.

    `pixels` holds that row, shaped (3, tiles, pixels of a tile).
    """
    size, area, zero = len(valid) // totals.shape[1], pixels.shape[2], np.float32(0)
    # The plane is padded with zeros, so that the differences at a tile's lower edge stay within the array.
    grey = np.zeros(area + 2 * size + 2, np.float32)
    grey1, grey2 = grey[size:], grey[2 * size :]
    weights, was_whole = np.empty((3, area), np.float32), False
    seen, paired, crossed = weights[0], weights[1], weights[2]
    pairs = crosses = zero
    for col in range(pixels.shape[1]):
        is_whole = totals[3, row, col] == area
        if not (is_whole and was_whole):
            _weigh(valid[row * size : (row + 1) * size, col * size : (col + 1) * size], weights)
            pairs, crosses, was_whole = paired.sum(), crossed.sum(), is_whole
        count = max(totals[3, row, col], np.float32(1))
        red, green, blue = totals[0, row, col] / count, totals[1, row, col] / count, totals[2, row, col] / count

        squares = cubes = red_green = green_blue = zero
        for i in range(area):
            r = (np.float32(pixels[0, col, i]) * gain - red) * seen[i]
            g = (np.float32(pixels[1, col, i]) * gain - green) * seen[i]
            b = (np.float32(pixels[2, col, i]) * gain - blue) * seen[i]
            d = (r + g + b) * np.float32(1 / 3)
            grey[i] = d
            squares, cubes = squares + d * d, cubes + d * d * d
            red_green, green_blue = red_green + (r - g) * (r - g), green_blue + (g - b) * (g - b)

        xx = yy = xy = laplacian = zero
        for i in range(area):
            across, down = (grey[i + 1] - grey[i]) * paired[i], (grey1[i] - grey[i]) * paired[i]
            xx, yy, xy = xx + across * across, yy + down * down, xy + across * down
            ring = grey[i + 1] + grey1[i] + grey1[i + 2] + grey2[i + 1]
            laplacian += abs(np.float32(4) * grey1[i + 1] - ring) * crossed[i]

        for moment, total in enumerate((squares, cubes, red_green, green_blue, xx, yy, xy, pairs, laplacian, crosses)):
            moments[moment, row, col] = total


@kernel
def _weigh(valid: Array, weights: Array) -> None:
    """Write three planes of 0 and 1 into `weights`, which say for which sums each pixel of a tile can be used.

    The first marks the valid pixels. The second marks those whose right and lower neighbours are valid too, for
    gradients. The third marks the top left corner of each 3 x 3 square whose central cross is valid, for the Laplacian.
    """
    size = len(valid)
    weights[:] = 0
    for y in range(size):
        for x in range(size):
            weights[0, y * size + x] = valid[y, x]
            if max(x, y) < size - 1:
                weights[1, y * size + x] = valid[y, x] & valid[y, x + 1] & valid[y + 1, x]
            if max(x, y) < size - 2:
                across = valid[y + 1, x] & valid[y + 1, x + 1] & valid[y + 1, x + 2]
                weights[2, y * size + x] = across & valid[y, x + 1] & valid[y + 2, x + 1]
