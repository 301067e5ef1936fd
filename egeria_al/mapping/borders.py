"""Turn the scores of tiles into a class for each pixel, so that class borders follow the imagery.

Scores are interpolated between tile centres. Each cell's score for a class then rises or falls, depending on whether
the cell's colour suggests that class more or less than the colours around it do. This is like pan-sharpening. It also
lets a patch that is smaller than a tile appear on the map.
"""

from dataclasses import dataclass

import numpy as np

from egeria_al.core.compiled import kernel
from egeria_al.core.tiles import CELLS, Array, TileWindow, Window
from egeria_al.features.describe import blur
from egeria_al.mapping.colours import UNSURVEYED, ColourTable, colour_index, project_colours

MARGIN = 3  # the margin of tiles around a window that affects its pixels
LARGEST_WEIGHT = 100


@dataclass(frozen=True)
class BorderWeights:
    """How strongly a cell's own colour changes its score. They affect the map, so they are stored with a model."""

    detail: float  # the weight of the difference between a cell's colour evidence and that of its tile
    # Where a cell's colour evidence for a class exceeds that of the nine tiles around it by more than `stands_out`, the
    # excess is multiplied by `emphasis` and added. That keeps an isolated patch, which the context features would
    # otherwise remove.
    stands_out: float
    emphasis: float

    def __post_init__(self) -> None:
        if not all(0 <= weight <= LARGEST_WEIGHT for weight in (self.detail, self.stands_out, self.emphasis)):
            raise ValueError("the weights of borders are impossible")


USUAL_BORDERS = BorderWeights(detail=0.9, stands_out=0.3, emphasis=3.0)


def cell_scores(scores: Array, colours: Array, table: ColourTable, weights: BorderWeights) -> Array:
    """Interpolate tile scores to cells, and sharpen them with the cells' colours.

    `scores` is shaped (classes, rows, cols) in tiles. The result is shaped likewise in cells, but lacks the outermost
    cell on every side.
    """
    index = colour_index(project_colours(colours, table.axes), table.bins)
    out = np.empty((len(scores), index.shape[0] - 2, index.shape[1] - 2), np.float32)
    factors = np.array([weights.detail, weights.stands_out, weights.emphasis], np.float32)
    for code in range(len(scores)):
        cells, tiles, is_surveyed = _look_up_shares(index, table.shares[code])
        own = np.ascontiguousarray(scores[code])
        if not is_surveyed.all():
            own, tiles = _fill_unsurveyed(own, is_surveyed), _fill_unsurveyed(tiles, is_surveyed)
            rows, cols = np.nonzero(is_surveyed == 0)
            cells.reshape(len(tiles), CELLS, -1, CELLS)[rows, :, cols] = tiles[rows, cols, None, None]
        _sharpen(own, tiles, _neighbourhood_mean(tiles, is_surveyed), blur(cells, 1), factors, out[code])
    return out


def _fill_unsurveyed(values: Array, seen: Array) -> Array:
    """Give unsurveyed tiles the mean of their neighbours, so that they do not move a border in favour of a class."""
    return np.where(seen > 0, values, _neighbourhood_mean(values, seen))


@kernel
def _neighbourhood_mean(values: Array, seen: Array) -> Array:
    """Return the weighted mean of each 3 x 3 neighbourhood of tiles, using only surveyed tiles (`seen` is 1)."""
    padded = np.zeros((2, values.shape[0] + 2, values.shape[1] + 2), np.float32)
    for y in range(values.shape[0]):
        for x in range(values.shape[1]):
            padded[0, y + 1, x + 1], padded[1, y + 1, x + 1] = values[y, x] * seen[y, x], seen[y, x]
    return blur(padded[0], 1) / np.maximum(blur(padded[1], 1), np.float32(1e-6))


@kernel
def _look_up_shares(index: Array, shares: Array) -> tuple[Array, Array, Array]:
    """Look up one class's probability for each cell, by the cell's colour `index`.

    Returns the probability for each cell, its mean for each tile, and 1 for each tile that has a surveyed cell.
    Unsurveyed cells get their tile's mean.
    """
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
def _interpolation_weights(tiles: int) -> tuple[Array, Array, Array]:
    """Return what is needed to interpolate from tiles to cells along one axis.

    For each cell except the first and the last, that is the tile whose centre lies before it, the tile whose centre
    lies after it, and the weight of the second tile.
    """
    position = (np.arange(1, tiles * CELLS - 1) + 0.5) / CELLS - 0.5
    before = np.floor(position)
    part = position - before
    # Smoothstep, so that the middle of a tile keeps the tile's own score and a patch of one tile survives.
    eased = (part * part * (3 - 2 * part)).astype(np.float32)
    return np.maximum(before, 0).astype(np.uint32), np.minimum(before + 1, tiles - 1).astype(np.uint32), eased


@kernel
def _interpolate_columns(values: Array) -> Array:
    """Interpolate each row from one value per tile to one per cell, without the first and the last cell."""
    left, right, weight = _interpolation_weights(values.shape[1])
    out = np.empty((len(values), len(weight)), np.float32)
    for row in range(len(values)):
        for x in range(len(weight)):
            out[row, x] = values[row, left[x]] + weight[x] * (values[row, right[x]] - values[row, left[x]])
    return out


@kernel
def _sharpen(
    scores: Array, tile_colour: Array, wide_colour: Array, cell_colour: Array, factors: Array, out: Array
) -> None:
    """Write one class's cell scores into `out`: the interpolated tile scores plus the detail from the colours.

    The three colour arrays hold the class's probability by colour: for each tile, for each 3 x 3 neighbourhood of
    tiles, and for each cell. `factors` holds the three `BorderWeights`.
    """
    detail_weight, stands_out, emphasis = factors[0], factors[1], factors[2]
    above, below, weights = _interpolation_weights(len(scores))
    scores, tile_colour, wide_colour = (
        _interpolate_columns(scores),
        _interpolate_columns(tile_colour),
        _interpolate_columns(wide_colour),
    )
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
        # Computed with integers, so that a pixel's weight is the same whichever block it is painted in.
        before, rest = np.divmod((2 * np.arange(start, start + length) + 1) * CELLS - size, 2 * size)
        axes.append(((before - origin * CELLS - 1).astype(np.uint32), (rest / (2 * size)).astype(np.float32)))
    _paint(cells, axes[0], axes[1], codes, planes[0])
    if len(planes) > 1:
        rows, cols = (before + (weight >= 0.5) for before, weight in axes)
        _paint_confidence(cells, rows, cols, codes, planes[0], planes[1])


@kernel
def _winning_codes(cells: Array, codes: Array) -> Array:
    """Return the code of the class with the highest score in each cell."""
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
    """Interpolate cell scores bilinearly to pixels, and write each pixel's winning class code into `out`.

    `down` and `across` give, for each row and each column of pixels, the cell before it and the weight of the next
    cell.
    """
    (rows, row_weights), (cols, _) = down, across
    winners, is_mixed = _winning_codes(cells, codes), np.zeros(cells.shape[2], np.uint8)
    starts = np.searchsorted(cols, np.arange(cells.shape[2] + 1)).astype(np.uint32)
    line, mixed = np.empty(len(cols), np.uint8), np.empty(len(cols), np.uint32)
    tops, lows = np.empty((len(cells), len(cols)), np.float32), np.empty((len(cells), len(cols)), np.float32)
    best, won = np.empty(len(cols), np.float32), np.zeros(len(cols), np.uint8)
    count = 0
    for y in range(len(rows)):
        row, below = rows[y], rows[y] + np.uint32(1)
        if y == 0 or row != rows[y - 1]:
            # Where four neighbouring cells have the same winner, so has every pixel between them. Only the other
            # pixels, called mixed here, need interpolation.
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
            _interpolate_row(cells, row, across, mixed[:count], tops)
            _interpolate_row(cells, below, across, mixed[:count], lows)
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
def _interpolate_row(cells: Array, row: int, across: tuple[Array, Array], pixels: Array, out: Array) -> None:
    """Interpolate each class's scores along one row of cells, at the given pixel columns, into `out`."""
    cols, weights = across
    for place in range(len(cells)):
        scores = cells[place, row]
        for i in range(len(pixels)):
            col = cols[pixels[i]]
            out[place, i] = scores[col] + weights[pixels[i]] * (scores[col + np.uint32(1)] - scores[col])


def _paint_confidence(cells: Array, rows: Array, cols: Array, codes: Array, classes: Array, out: Array) -> None:
    """Write each pixel's confidence into `out`: the score of the pixel's class in the nearest cell, in percent.

    That is the cell's highest score, except along class borders.
    """
    # No row is out of range. Mode "clip" is used because in its default mode `take` would fill a copy of `out` first.
    np.take(_percent(cells.max(axis=0)).take(cols, axis=1), rows, axis=0, out=out, mode="clip")
    winners = _winning_codes(cells, codes).take(cols, axis=1).take(rows, axis=0)
    ys, xs = np.divmod(np.flatnonzero(classes != winners), len(cols))
    places = np.zeros(256, np.uint8)
    places[codes] = np.arange(len(codes))
    out[ys, xs] = _percent(cells[places[classes[ys, xs]], rows[ys], cols[xs]])


def _percent(scores: Array) -> Array:
    """Convert scores to whole percentages from 0 to 100, as uint8."""
    return np.asarray(scores.clip(0, 1) * np.float32(100) + np.float32(0.5), np.uint8)
