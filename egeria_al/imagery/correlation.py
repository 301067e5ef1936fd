"""Finding a square of one picture in another, by masked normalised cross-correlation of their fine detail."""

import numpy as np
from scipy import fft, ndimage

from egeria_al.core.tiles import Array

DETAIL = 9  # pixels; coarser patterns change with the light
LEAST_OVERLAP = 0.3  # the share of a square that both pictures must show
# A peak must stand this many standard deviations above the other correlations, and no rival may reach this share of
# it. A straight shore or rows of crops give rivals, since they match in many places.
LEAST_SIGMAS, RIVAL_SHARE = 4.5, 0.75
PEAK_RADIUS = 3


def find_square(square: Array, around: Array) -> Array | None:
    """Return how far across and down from the middle of `around` a square matches it, or None if that is unclear.

    Both hold brightness, with NaN where there is none. `around` is larger by the distance to search on every side.
    """
    scores = correlate(detail(square), detail(around))
    if np.isnan(scores).all():
        return None
    row, col = np.unravel_index(np.nanargmax(scores), scores.shape)
    rows, cols = np.indices(scores.shape)
    others = scores[(np.hypot(rows - row, cols - col) > PEAK_RADIUS) & np.isfinite(scores)]
    top = np.pad(scores, 1, constant_values=np.nan)[row : row + 3, col : col + 3]
    if np.isnan(top).any() or len(others) < 100:  # at the edge of the search, the true peak may lie beyond
        return None
    if not top[1, 1] > max(LEAST_SIGMAS * np.sqrt(np.mean(others**2)), others.max() / RIVAL_SHARE):
        return None
    between = [(line[0] - line[2]) / (2 * (line[0] - 2 * line[1] + line[2])) for line in (top[1], top[:, 1])]
    return np.asarray(np.add([col, row], between) - len(scores) // 2)


def detail(brightness: Array) -> Array:
    """Keep a picture's fine detail, at the same contrast everywhere. NaN stays NaN.

    So a glint, or the edge of a bed that has changed, counts for no more than the grain of the ground.
    """
    is_seen = np.isfinite(brightness)
    weights = is_seen.astype(float)

    def mean(values: Array, side: int) -> Array:
        sums = ndimage.uniform_filter(np.where(is_seen, values, 0.0), side)
        return np.asarray(sums / np.maximum(ndimage.uniform_filter(weights, side), 1e-6))

    brightness = brightness.astype(float)
    fine = (brightness + 2 * mean(brightness, 3)) / 3 - mean(brightness, DETAIL)
    floor = 1e-4 * np.abs(brightness[is_seen]).mean() if is_seen.any() else 0  # rounding errors are no detail
    contrast = mean(np.abs(fine), DETAIL)
    return np.asarray(np.tanh(fine / (contrast + 1e-30)) * (contrast > floor), np.float32)


def correlate(square: Array, around: Array) -> Array:
    """Correlate a square with each place in a larger picture, leaving out NaN. Both must have a mean near zero.

    Each result is scaled by the root of the share that overlaps, which gives all the same noise. It is NaN where that
    share is too small.
    """
    shape = [fft.next_fast_len(side, real=True) for side in around.shape]
    rows, cols = np.subtract(around.shape, square.shape) + 1

    def spectra(picture: Array) -> Array:
        values = np.nan_to_num(picture)
        return np.asarray(fft.rfft2(np.stack([values, values**2, np.isfinite(picture)]), shape))

    products = spectra(square).conj()[[0, 1, 2, 2]] * spectra(around)[[0, 2, 1, 2]]
    both, ours, theirs, count = fft.irfft2(products, shape)[:, :rows, :cols]
    share = count.clip(0) / square.size
    scores = both * np.sqrt(share / (ours.clip(1) * theirs.clip(1)))
    return np.where(share >= LEAST_OVERLAP, scores, np.nan)
