"""Computing each tile's features from its pixels and from its neighbours."""

from typing import NamedTuple

import numpy as np

from egeria_al.core.compiled import kernel
from egeria_al.core.tiles import CELLS, Array
from egeria_al.features import sums
from egeria_al.features.recipe import INDICES, Recipe
from egeria_al.imagery.bands import Range, Role, role_of

# Features are kept as 16-bit multiples of this step.
STEP = 1 / 2048
# Small values, as fractions of white, that are added to keep ratios and logarithms stable in dark or flat tiles.
DARK, FLAT = 2 / 255, 1 / 512
# A tile's valid fraction runs from 0 to 255. Above this, most of it was surveyed.
HALF_VALID = 127
# The metres or kelvins above the local level that are treated as white, so that `DARK` is near a survey's noise.
FULL_SCALES = {Role.HEIGHT: 10.0, Role.THERMAL: 25.0}
# A band of unknown meaning is clipped at this many times the width of its usual range.
FURTHEST = 8
# A tile with a valid fraction under this, out of 255, has too few pixels for a texture. Its features are blended with
# those of its neighbours.
SLIVER = 96


class TileFeatures(NamedTuple):
    """The features of a grid of tiles, without context, with their surveyed fractions and their cells' colours."""

    own: Array  # int16 (features, rows, cols): each of `Recipe.tile_columns`, in multiples of `STEP`
    valid_fraction: Array  # uint8 (rows, cols): the surveyed part of each tile, from 0 for none to 255
    # uint8 (planes, rows * CELLS, cols * CELLS): brightness, which is 0 where unsurveyed; two hues; and one more
    # for each further band
    colours: Array


def compute_features(pixels: Array, valid: Array, recipe: Recipe, white: float, size: int) -> TileFeatures:
    """Compute the features, valid fractions and cell colours of the tiles in an array of pixels.

    `pixels` is shaped (bands, height, width), `valid` marks the surveyed pixels, and `white` is the value of full
    brightness. Tiles are `size` pixels wide, and are first resampled if the recipe has another tile size.
    """
    height, width = valid.shape
    if height % size or width % size:
        padding = [(0, -height % size), (0, -width % size)]
        pixels, valid = np.pad(pixels, [(0, 0), *padding]), np.pad(valid, padding)
    if size != recipe.tile_size:
        pixels, valid = _resample(pixels, valid, size, recipe.tile_size)
    bands = recipe.light
    first = pixels[:3] if bands >= 3 else pixels[[0, bands - 1, bands - 1]]
    cells, totals, moments = sums.tile_sums(first, valid, recipe.tile_size, 1 / white)
    colours = np.empty((recipe.colour_planes, *cells.shape[1:]), np.uint8)
    _encode_colours(cells, colours)
    columns = _own_features(totals, moments, colour=bands > 1)
    count = np.maximum(totals[3], 1)
    means = list(totals[: min(bands, 3)] / count) if bands > 3 or recipe.indices else []
    for band in range(3, bands):
        band_cells, band_totals, band_moments = sums.tile_sums(pixels[[band] * 3], valid, recipe.tile_size, 1 / white)
        if band < len(colours):
            colours[band] = _against_red(band_cells[0], cells)
        mean, red, green = band_totals[0] / count, means[0], means[1]
        means.append(mean)
        columns += [_ratio(mean, red), _ratio(mean, green), np.log(np.sqrt(band_moments[sums.GREY2] / count) + FLAT)]
    for index in recipe.indices:
        columns.append(_ratio(*(means[recipe.bands.index(name)] for name in INDICES[index])))
    ranges = dict(zip(recipe.other_bands, recipe.ranges, strict=True))
    for name, band, plane in zip(recipe.bands[bands:], pixels[bands:], colours[max(bands, 3) :], strict=False):
        if name in ranges:
            columns += _other_features(band / np.float32(white), valid, recipe.tile_size, ranges[name], totals, plane)
        else:
            columns += _relative_features(band, valid, recipe.tile_size, FULL_SCALES[role_of(name)], plane)
    valid_fraction = np.ceil(totals[3] * 255 / recipe.tile_size**2).clip(0, 255).astype(np.uint8)
    own = np.empty((len(columns), *valid_fraction.shape), np.int16)
    for column, steps in zip(columns, own, strict=True):
        _round_to_steps(column.ravel(), valid_fraction.ravel(), steps.ravel())
    return TileFeatures(own, valid_fraction, colours)


def _own_features(totals: Array, moments: Array, colour: bool) -> list[Array]:
    """Compute each tile's brightness and texture features from its sums, and with `colour` its colour features.

    They are returned in the order of `Recipe.tile_columns`.
    """
    count = np.maximum(totals[3], 1)
    red, green, blue = totals[:3] / count
    grey = (red + green + blue) / 3
    brightness, darkest, brightest = _log_level(grey), _log_level(totals[4]), _log_level(totals[5])
    grey_spread, red_green_spread, green_blue_spread = (
        np.sqrt(moments[moment] / count) + FLAT for moment in (sums.GREY2, sums.RED_GREEN2, sums.GREEN_BLUE2)
    )
    xx, yy, xy = moments[sums.XX : sums.PAIRS] / np.maximum(moments[sums.PAIRS], 1)
    spread, gradient = np.log(grey_spread), np.log(np.sqrt(xx + yy) + FLAT)
    laplacian = np.log(moments[sums.LAPLACIAN] / np.maximum(moments[sums.CROSSES], 1) + FLAT)
    coherence = np.sqrt((xx - yy) ** 2 + 4 * xy * xy) / (xx + yy + 1e-5)
    skew = np.tanh(moments[sums.GREY3] / count / (2 * grey_spread * grey_spread * grey_spread))
    columns = [brightness, darkest, brightest, darkest - brightness, brightest - brightness]
    columns += [spread, gradient, laplacian, spread - brightness, gradient - brightness, gradient - spread]
    columns += [coherence, skew]
    if colour:
        red_green, green_blue = _ratio(red, green), _ratio(green, blue)
        saturation = np.sqrt(red_green**2 + green_blue**2) + 0.02
        excess_green = (2 * green - red - blue) / (3 * (abs(grey) + DARK))
        chroma = [np.log(red_green_spread), np.log(green_blue_spread)]
        columns += [red_green, _ratio(red, blue), green_blue, excess_green]
        columns += [red_green / saturation, green_blue / saturation, *chroma, chroma[0] - spread, chroma[1] - spread]
    return columns


def _relative_features(band: Array, valid: Array, size: int, full_scale: float, plane: Array) -> list[Array]:
    """Compute the features of a height or thermal band, in the order of `RELATIVE_BAND`.

    `band` is in metres or kelvins above the local level. The band's value for each cell is written into `plane`.
    """
    cells, totals, moments = sums.tile_sums(np.stack([band] * 3), valid, size, 1 / full_scale)
    plane[:] = np.sqrt((cells[0] / np.maximum(cells[3], 1)).clip(0, 1)) * 255
    count = np.maximum(totals[3], 1)
    return [_log_level(totals[0] / count), _log_level(totals[5]), np.log(np.sqrt(moments[sums.GREY2] / count) + FLAT)]


def _other_features(band: Array, valid: Array, size: int, usual: Range, light: Array, plane: Array) -> list[Array]:
    """Compute the features of a band of unknown meaning, in the order of `OTHER_BAND`.

    `usual` is the band's usual range, and `light` holds the tile totals of the first three bands. The band's value for
    each cell is written into `plane`.
    """
    low, high = usual
    within = ((band - np.float32(low)) / np.float32(high - low)).clip(-FURTHEST, FURTHEST)
    cells, totals, moments = sums.tile_sums(np.stack([within] * 3), valid, size, 1)
    plane[:] = (cells[0] / np.maximum(cells[3], 1)).clip(0, 1) * 255
    count = np.maximum(totals[3], 1)
    level = totals[0] / count
    mean = np.float32(low) + level * np.float32(high - low)
    spread = np.log(np.sqrt(moments[sums.GREY2] / count) + FLAT)
    return [level, _ratio(mean, light[0] / count), _ratio(mean, light[1] / count), spread]


def _log_level(level: Array) -> Array:
    """Return a signed logarithm that is also defined at and below zero, where reflectances and indices can lie."""
    return np.asarray(np.sign(level) * np.log(abs(level) / DARK + 1))


def _ratio(a: Array, b: Array) -> Array:
    """Return the normalised difference of two bands, with `DARK` added to each in the divisor to limit noise."""
    return np.asarray((a - b) / (abs(a) + abs(b) + 2 * DARK))


@kernel
def _round_to_steps(values: Array, valid_fraction: Array, steps: Array) -> None:
    """Write values into `steps` as multiples of `STEP`. Unsurveyed tiles and values beyond int16 become 0."""
    for i in range(len(values)):
        value = np.rint(values[i] * np.float32(1 / STEP))
        steps[i] = np.int32(value if (valid_fraction[i] > 0) & (abs(value) < np.float32(32767)) else np.float32(0))


@kernel
def _encode_colours(cells: Array, colours: Array) -> None:
    """Write each cell's brightness and two hues, as bytes, into the first three planes of `colours`."""
    # Square roots give more of the 256 levels to the colours that are common in imagery: dark and near grey.
    zero, one, half = np.float32(0), np.float32(1), np.float32(127)
    for y in range(cells.shape[1]):
        for x in range(cells.shape[2]):
            n = cells[3, y, x]
            r, g, b = max(cells[0, y, x], zero), max(cells[1, y, x], zero), max(cells[2, y, x], zero)
            level = np.sqrt(min((r + g + b) / (np.float32(3) * max(n, one)), one))
            colours[0, y, x] = np.int32(level * np.float32(254) + min(n, one))
            floor = np.float32(2 * DARK) * max(n, one)
            first, second = (r - g) / (r + g + floor), (g - b) / (g + b + floor)
            colours[1, y, x] = np.int32(np.float32(128.5) + np.copysign(half * np.sqrt(abs(first)), first))
            colours[2, y, x] = np.int32(np.float32(128.5) + np.copysign(half * np.sqrt(abs(second)), second))


def _against_red(band: Array, cells: Array) -> Array:
    """Return each cell's normalised difference between a further band and the first, scaled to 256 levels.

    For near infrared against red, that is NDVI.
    """
    count = np.maximum(cells[3], 1)
    return np.asarray(128 + 127 * _ratio(band / count, cells[0] / count))


def cell_colours(colours: Array, cols: Array, rows: Array) -> Array:
    """Return the cell colours of the tiles at these columns and rows, shaped (planes, tiles, cells)."""
    by_tile = colours.reshape(len(colours), -1, CELLS, colours.shape[2] // CELLS, CELLS).swapaxes(2, 3)
    return np.asarray(by_tile[:, rows, cols].reshape(len(colours), len(rows), CELLS**2))


def decode_colours(colours: Array) -> Array:
    """Convert cell colours back to approximate values of the first three bands, as fractions of white."""
    hues = (colours[1:3].astype(np.float32) - 128) / 127
    first, second = (hues * abs(hues)).clip(-0.95, 0.95)
    relative = np.stack([(1 + first) / (1 - first), np.ones_like(first), (1 - second) / (1 + second)])
    return np.asarray(relative / relative.mean(axis=0) * (np.maximum(colours[0] - 0.5, 0) / 254) ** 2, np.float32)


def _resample(pixels: Array, valid: Array, size: int, wanted: int) -> tuple[Array, Array]:
    """Resample each tile from `size` to `wanted` pixels across. Return the new pixels and their mask.

    Each new pixel is the area-weighted mean of the valid pixels that it covers.
    """
    planes = np.concatenate([np.where(valid, pixels, 0), valid[None]], dtype=np.float32)
    edges = np.arange(wanted + 1) * size / wanted
    for _ in range(2):
        tiles = planes.reshape(len(planes), -1, size, planes.shape[2])
        out = np.zeros((len(planes), tiles.shape[1], wanted, planes.shape[2]), np.float32)
        for new in range(wanted):
            for old in range(int(edges[new]), min(int(np.ceil(edges[new + 1])), size)):
                out[:, :, new] += tiles[:, :, old] * np.float32(min(edges[new + 1], old + 1) - max(edges[new], old))
        planes = np.ascontiguousarray(out.reshape(len(planes), -1, planes.shape[2]).swapaxes(1, 2))
    return planes[:-1] / np.maximum(planes[-1], np.float32(1e-6)), planes[-1] > 0


def with_context(tiles: TileFeatures, recipe: Recipe) -> Array:
    """Add context, which is each feature averaged over the neighbouring tiles, and return all the recipe's features.

    The result is shaped (columns, rows, cols), and leaves out a margin of `recipe.reach` tiles on each side. Neighbours
    are weighted by their surveyed fraction, so collars and image edges do not affect the averages.
    """
    own, reach = tiles.own, recipe.reach
    rows, cols = (side - 2 * reach for side in tiles.valid_fraction.shape)
    features = np.empty((1 + len(recipe.levels), len(own), rows, cols), np.float32)
    np.multiply(own[:, reach : reach + rows, reach : reach + cols], np.float32(STEP), out=features[0])
    valid_fraction = tiles.valid_fraction.astype(np.float32)
    factors = [np.float32(STEP) / np.maximum(weight, np.float32(1e-6)) for weight in _blurs(valid_fraction, recipe)]
    for column, values in enumerate(own if recipe.levels else ()):
        for level, (total, factor) in enumerate(zip(_blurs(values * valid_fraction, recipe), factors, strict=True), 1):
            np.multiply(total, factor, out=features[level, column])
    if recipe.levels:
        inner = tiles.valid_fraction[reach : reach + rows, reach : reach + cols]
        thin = np.nonzero((inner > 0) & (inner < SLIVER))
        alone, around = features[0][:, *thin], features[1][:, *thin]
        features[0][:, *thin] = around + (alone - around) * (inner[thin] / np.float32(SLIVER)) ** 2
    return features.reshape(-1, rows, cols)


def _blurs(grid: Array, recipe: Recipe) -> list[Array]:
    """Blur a grid repeatedly with doubling steps, and return the result at each of `recipe.levels`.

    Each result is cropped by a margin of `recipe.reach`, so that all have one shape.
    """
    kept = []
    for level in range(1, max(recipe.levels, default=0) + 1):
        grid = blur(grid, 2 ** (level - 1))
        if level in recipe.levels:
            rim = recipe.reach - (2**level - 1)
            kept.append(grid[rim : grid.shape[0] - rim, rim : grid.shape[1] - rim])
    return kept


@kernel
def blur(grid: Array, step: int) -> Array:
    """Blur a grid along both axes, with weights 1, 2, 1 at a distance of `step`. A margin of `step` is lost."""
    rows, cols = grid.shape
    out, line = np.empty((rows - 2 * step, cols - 2 * step), np.float32), np.empty(cols, np.float32)
    middle, right = line[step:], line[2 * step :]
    for y in range(len(out)):
        above, here, below, target = grid[y], grid[y + step], grid[y + 2 * step], out[y]
        for x in range(cols):
            line[x] = (above[x] + below[x]) + (here[x] + here[x])
        for x in range(len(target)):
            target[x] = ((line[x] + right[x]) + (middle[x] + middle[x])) * np.float32(1 / 16)
    return out
