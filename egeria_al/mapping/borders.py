"""From the scores of tiles to a class for each pixel.

Scores are interpolated between tile centres. Each cell then gains or loses by how much more its own
colour speaks for a class than the colours around it do, as in pan-sharpening. Borders thereby follow
the pixels, and a patch smaller than a tile can win its cells.
"""

from dataclasses import dataclass

import numpy as np

from egeria_al.core.compiled import kernel
from egeria_al.core.tiles import CELLS, Array, TileWindow, Window
from egeria_al.features.describe import blur
from egeria_al.mapping.colours import UNSURVEYED, ColourTable, colour_index, project_colours

MARGIN = 3  # tiles around a window that shape its pixels
LARGEST_WEIGHT = 100


@dataclass(frozen=True)
class BorderWeights:
    """How far a cell's own colour moves its score. They shape a map, so they are stored with a model."""

    detail: float
    # Colour that speaks for a class by `stands_out` more than the nine tiles around do counts `emphasis` times over.
    # That keeps a lone patch, which the context features would otherwise outvote.
    stands_out: float
    emphasis: float

    def __post_init__(self) -> None:
        if not all(0 <= weight <= LARGEST_WEIGHT for weight in (self.detail, self.stands_out, self.emphasis)):
            raise ValueError("the weights of borders are impossible")


USUAL_BORDERS = BorderWeights(detail=0.9, stands_out=0.3, emphasis=3.0)


def cell_scores(scores: Array, colours: Array, table: ColourTable, weights: BorderWeights) -> Array:
    """Scores (classes, rows, cols) for each cell, less a rim of one cell."""
    index = colour_index(project_colours(colours, table.axes), table.bins)
    out = np.empty((len(scores), index.shape[0] - 2, index.shape[1] - 2), np.float32)
    factors = np.array([weights.detail, weights.stands_out, weights.emphasis], np.float32)
    for code in range(len(scores)):
        cells, tiles, seen = _look_up(index, table.shares[code])
        own = np.ascontiguousarray(scores[code])
        if not seen.all():
            own, tiles = _fill_in(own, seen), _fill_in(tiles, seen)
            rows, cols = np.nonzero(seen == 0)
            cells.reshape(len(tiles), CELLS, -1, CELLS)[rows, :, cols] = tiles[rows, cols, None, None]
        _sharpen(own, tiles, _around(tiles, seen), blur(cells, 1), factors, out[code])
    return out


def _fill_in(values: Array, seen: Array) -> Array:
    """Unsurveyed tiles take their neighbours' mean, so that they pull no border towards a class."""
    return np.where(seen > 0, values, _around(values, seen))


@kernel
def _around(values: Array, seen: Array) -> Array:
    """The mean over the surveyed ones of the nine tiles around each."""
    padded = np.zeros((2, values.shape[0] + 2, values.shape[1] + 2), np.float32)
    for y in range(values.shape[0]):
        for x in range(values.shape[1]):
            padded[0, y + 1, x + 1], padded[1, y + 1, x + 1] = values[y, x] * seen[y, x], seen[y, x]
    return blur(padded[0], 1) / np.maximum(blur(padded[1], 1), np.float32(1e-6))


@kernel
def _look_up(index: Array, shares: Array) -> tuple[Array, Array, Array]:
    """A class's share for each cell, its mean for each tile, and 1 for tiles that have a surveyed cell."""
    cells = np.empty(index.shape, np.float32)
    tiles = np.empty((index.shape[0] // CELLS, index.shape[1] // CELLS), np.float32)
    seen = np.empty_like(tiles)
    for row in range(tiles.shape[0]):
        for col in range(tiles.shape[1]):
            total, count = np.float32(0), 0
            for i in range(CELLS):
                for j in range(CELLS):
                    y, x = np.uint32(row * CELLS + i), np.uint32(col * CELLS + j)
                    if index[y, x] != UNSURVEYED:
                        cells[y, x] = shares[index[y, x]]
                        total, count = total + cells[y, x], count + 1
            tiles[row, col], seen[row, col] = total / np.float32(max(count, 1)), count > 0
            if count < CELLS * CELLS:
                for i in range(row * CELLS, (row + 1) * CELLS):
                    for j in range(col * CELLS, (col + 1) * CELLS):
                        if index[i, j] == UNSURVEYED:
                            cells[i, j] = tiles[row, col]
    return cells, tiles, seen


@kernel
def _between_tiles(tiles: int) -> tuple[Array, Array, Array]:
    """For each cell but the outermost: the tile centres before and after it, and the weight of the latter."""
    position = (np.arange(1, tiles * CELLS - 1) + 0.5) / CELLS - 0.5
    before = np.floor(position)
    part = position - before
    # Eased, so that the middle of a tile keeps the tile's own score and a patch of one tile survives.
    eased = (part * part * (3 - 2 * part)).astype(np.float32)
    return np.maximum(before, 0).astype(np.uint32), np.minimum(before + 1, tiles - 1).astype(np.uint32), eased


@kernel
def _widen(values: Array) -> Array:
    left, right, weight = _between_tiles(values.shape[1])
    out = np.empty((len(values), len(weight)), np.float32)
    for row in range(len(values)):
        for x in range(len(weight)):
            out[row, x] = values[row, left[x]] + weight[x] * (values[row, right[x]] - values[row, left[x]])
    return out


@kernel
def _sharpen(
    scores: Array, tile_colour: Array, wide_colour: Array, cell_colour: Array, factors: Array, out: Array
) -> None:
    detail_weight, stands_out, emphasis = factors[0], factors[1], factors[2]
    above, below, weights = _between_tiles(len(scores))
    scores, tile_colour, wide_colour = _widen(scores), _widen(tile_colour), _widen(wide_colour)
    for y in range(len(out)):
        top, bottom, weight = above[y], below[y], weights[y]
        for x in range(out.shape[1]):
            score = scores[top, x] + weight * (scores[bottom, x] - scores[top, x])
            usual = tile_colour[top, x] + weight * (tile_colour[bottom, x] - tile_colour[top, x])
            wide = wide_colour[top, x] + weight * (wide_colour[bottom, x] - wide_colour[top, x])
            detail = cell_colour[y, x] - usual
            excess = max(cell_colour[y, x] - wide - stands_out, np.float32(0))
            out[y, x] = score + detail_weight * detail + emphasis * excess


def paint(cells: Array, tiles: TileWindow, size: int, window: Window, codes: Array, planes: Array) -> None:
    """Write the winning code of each pixel of `window` into planes[0], and its score in percent into planes[1].

    `cells` are the `cell_scores` of `tiles`, which reach `MARGIN` beyond the window.
    """
    axes = []
    for start, length, origin in (
        (window.row_off, window.height, tiles.row_off),
        (window.col_off, window.width, tiles.col_off),
    ):
        # In whole numbers, so that a pixel's weight is the same in every block.
        before, rest = np.divmod((2 * np.arange(start, start + length) + 1) * CELLS - size, 2 * size)
        axes.append(((before - origin * CELLS - 1).astype(np.uint32), (rest / (2 * size)).astype(np.float32)))
    _paint(cells, axes[0], axes[1], codes, planes[0])
    if len(planes) > 1:
        rows, cols = (before + (weight >= 0.5) for before, weight in axes)
        _paint_confidence(cells, rows, cols, codes, planes[0], planes[1])


@kernel
def _winners(cells: Array, codes: Array) -> Array:
    winners, best = np.zeros(cells.shape[1:], np.uint8), np.empty(cells.shape[2], np.float32)
    for y in range(len(winners)):
        best[:] = -np.inf
        winner = winners[y]
        for place in range(len(cells)):
            scores, code = cells[place, y], codes[place]
            for x in range(len(best)):
                score, old, held = scores[x], best[x], winner[x]
                winner[x] = code if score > old else held
                best[x] = score if score > old else old
    return winners


@kernel
def _paint(cells: Array, down: tuple[Array, Array], across: tuple[Array, Array], codes: Array, out: Array) -> None:
    (rows, row_weights), (cols, _) = down, across
    winners, is_mixed = _winners(cells, codes), np.zeros(cells.shape[2], np.uint8)
    starts = np.searchsorted(cols, np.arange(cells.shape[2] + 1)).astype(np.uint32)
    line, mixed = np.empty(len(cols), np.uint8), np.empty(len(cols), np.uint32)
    tops, lows = np.empty((len(cells), len(cols)), np.float32), np.empty((len(cells), len(cols)), np.float32)
    best, won = np.empty(len(cols), np.float32), np.zeros(len(cols), np.uint8)
    count = 0
    for y in range(len(rows)):
        row, below = rows[y], rows[y] + np.uint32(1)
        if y == 0 or row != rows[y - 1]:
            # Between four cells with one winner, every pixel has that winner.
            upper, lower, count = winners[row], winners[below], 0
            for x in range(len(upper) - 1):
                is_mixed[x] = (upper[x] ^ upper[x + 1]) | (upper[x] ^ lower[x]) | (upper[x] ^ lower[x + 1])
            run = 0
            for x in range(len(upper)):
                if is_mixed[x] or x == len(upper) - 1:
                    line[starts[run] : starts[x]] = upper[run]
                    run = x + 1
                    for pixel in range(starts[x], starts[x + 1]):
                        mixed[count] = pixel
                        count += 1
            _along(cells, row, across, mixed[:count], tops)
            _along(cells, below, across, mixed[:count], lows)
        best[:count] = -np.inf
        for place in range(len(cells)):
            top, low, weight, code = tops[place], lows[place], row_weights[y], codes[place]
            for i in range(count):
                score, old, held = top[i] + weight * (low[i] - top[i]), best[i], won[i]
                won[i] = code if score > old else held
                best[i] = score if score > old else old
        target = out[y]
        for x in range(len(line)):
            target[x] = line[x]
        for i in range(count):
            target[mixed[i]] = won[i]


@kernel
def _along(cells: Array, row: int, across: tuple[Array, Array], pixels: Array, out: Array) -> None:
    """Each class's score at these pixels of one row of cells."""
    cols, weights = across
    for place in range(len(cells)):
        scores = cells[place, row]
        for i in range(len(pixels)):
            col = cols[pixels[i]]
            out[place, i] = scores[col] + weights[pixels[i]] * (scores[col + np.uint32(1)] - scores[col])


def _paint_confidence(cells: Array, rows: Array, cols: Array, codes: Array, classes: Array, out: Array) -> None:
    """A pixel has the score that its class has in its cell. Except along borders, that is the cell's highest."""
    # No row is out of range, but in its default mode `take` would fill a copy of `out` first.
    np.take(_percent(cells.max(axis=0)).take(cols, axis=1), rows, axis=0, out=out, mode="clip")
    winners = _winners(cells, codes).take(cols, axis=1).take(rows, axis=0)
    ys, xs = np.divmod(np.flatnonzero(classes != winners), len(cols))
    places = np.zeros(256, np.uint8)
    places[codes] = np.arange(len(codes))
    out[ys, xs] = _percent(cells[places[classes[ys, xs]], rows[ys], cols[xs]])


def _percent(scores: Array) -> Array:
    return np.asarray(scores.clip(0, 1) * np.float32(100) + np.float32(0.5), np.uint8)
