"""Learn from whole tiles which colours go with which class, so that the cells inside a tile can be told apart."""

from dataclasses import dataclass

import numpy as np

from egeria_al.core.compiled import kernel
from egeria_al.core.tiles import Array

BINS = 24  # along each of the three channels
UNSURVEYED = BINS**3  # the colour index of an unsurveyed cell
REFINEMENTS = 2  # rounds of expectation-maximisation
BLUR, BLUR_REACH = 0.7, 3  # the standard deviation and the radius of the Gaussian blur, in bins
UNIT = 1024  # axes are integers in units of 1 / UNIT, so that a cell's colour is the same in every block
LEVELS_A_SPREAD = 30  # 8-bit levels for one standard deviation along an axis
# Two classes give only one discriminant axis. The other axes then follow the variance of the colours themselves, which
# gets this weight.
SPREAD_WEIGHT = 0.01


@dataclass(frozen=True, eq=False)
class ColourTable:
    """A lookup table that gives the probability of each class for a cell's colour."""

    bins: Array  # uint8 (3, 256): the bin of each level of each channel
    shares: Array  # float32 (classes, BINS ** 3): how likely each class is, given a colour
    # Only with more than three planes: int32 (3, planes + 1), the weights and the offset that reduce the planes to
    # three channels.
    axes: Array | None = None

    def __post_init__(self) -> None:
        if not (
            (self.bins.dtype.name, self.bins.shape, self.shares.dtype.name) == ("uint8", (3, 256), "float32")
            and self.shares.shape[1:] == (UNSURVEYED,)
            and self.bins.max() < BINS
            and ((self.shares >= 0) & (self.shares <= 1)).all()
            and (self.axes is None or (self.axes.dtype == np.int32 and self.axes.shape[:-1] == (3,)))
        ):
            raise ValueError("the colour table has the wrong shape or values")

    @property
    def planes(self) -> int:
        """The number of colour planes that the table expects."""
        return 3 if self.axes is None else self.axes.shape[1] - 1

    @classmethod
    def fit(cls, colours: Array, scores: Array, weight: Array) -> "ColourTable":
        """Learn the table from cell colours (planes, tiles, cells), and their tiles' scores (classes, tiles).

        `weight` has one value for each tile. A tile's scores say which classes it holds, but not in which cells. So
        each round assigns every cell to those of the tile's classes that suit its colour. In this way, the water around
        a small patch of weed is not learned as a colour of weed. The method is expectation-maximisation (EM) of one
        histogram for each class.
        """
        seen = colours[0] > 0
        tile = np.nonzero(seen)[0]
        held = (scores**3 / (scores**3).sum(axis=0))[:, tile]
        axes = _fit_discriminant_axes(colours[:, seen], held) if len(colours) > 3 else None
        colours = project_colours(colours, axes)
        low, high = (
            np.percentile(colours[:, seen], [0.1, 99.9], axis=1)[..., None] if seen.any() else np.zeros((2, 3, 1))
        )
        bins = ((np.arange(256) - low) / (high - low + 1) * BINS).clip(0, BINS - 1).astype(np.uint8)
        index = colour_index(colours, bins)[seen].astype(np.intp)

        weight = weight[tile]

        def histograms(claims: Array) -> Array:
            claims = claims * (weight / claims.sum(axis=0))
            return _smoothed(np.stack([np.bincount(index, claim, UNSURVEYED) for claim in claims])) + 1e-9

        counts = histograms(held)
        prior = counts.sum(axis=1, keepdims=True) / counts.sum()
        for _ in range(REFINEMENTS):
            counts = histograms((held + 0.002) * (counts / counts.sum(axis=1, keepdims=True)).take(index, axis=1))
        # Use a prior halfway between the classes' true shares and equal shares, so that a rare class keeps its colours.
        shares = (counts + 0.3 * prior) / np.sqrt(prior)
        return cls(bins, (shares / shares.sum(axis=0)).astype(np.float32), axes)


def _smoothed(counts: Array) -> Array:
    """Blur histograms (classes, colours) with a Gaussian along each channel, mirrored at the ends.

    This runs for every frame whose light is matched. As a matrix product it takes a tenth of the time of SciPy's
    filter.
    """
    steps = np.arange(-BLUR_REACH, BLUR_REACH + 1)
    bell = np.exp(-0.5 * (steps / BLUR) ** 2)
    mirrored = np.pad(np.eye(BINS), [(BLUR_REACH, BLUR_REACH), (0, 0)], "symmetric")
    matrix = np.lib.stride_tricks.sliding_window_view(mirrored, len(steps), axis=0) @ (bell / bell.sum())
    cubes = matrix @ counts.reshape(-1, BINS, BINS) @ matrix.T
    return np.asarray(matrix @ cubes.reshape(len(counts), BINS, -1)).reshape(len(counts), -1)


def project_colours(colours: Array, axes: Array | None) -> Array:
    """Reduce colour planes to three channels with `axes`, or keep them as they are if `axes` is None.

    The first channel is 0 only where a cell is unsurveyed.
    """
    if axes is None:
        return np.ascontiguousarray(colours)
    channels = np.empty((3, *colours.shape[1:]), np.uint8)
    for channel, (*weights, offset) in zip(channels, axes, strict=True):
        total = sum((weight * plane.astype(np.int32) for weight, plane in zip(weights, colours, strict=True)), offset)
        channel[:] = np.clip(total // UNIT, 1, 255)
    channels[0, colours[0] == 0] = 0
    return channels


def _fit_discriminant_axes(cells: Array, held: Array) -> Array:
    """Find the three axes that best separate the classes, by linear discriminant analysis.

    `cells` is shaped (planes, cells), and `held` (classes, cells) is each cell's membership of each class. The result
    has the form of `ColourTable.axes`.
    """
    from scipy.linalg import eigh

    count = max(cells.shape[1], 1)
    mean = cells.sum(axis=1) / count
    centred = cells - mean[:, None]
    # The identity stands for rounding to whole levels, and keeps the matrix invertible.
    total = centred @ centred.T / count + np.eye(len(cells))
    class_means = centred @ held.T / np.maximum(held.sum(axis=1), 1)
    between = class_means @ class_means.T / len(held)
    spread = total @ total / np.trace(total)
    weights = eigh(between + SPREAD_WEIGHT * spread, total)[1][:, :-4:-1].T * LEVELS_A_SPREAD
    return np.asarray(np.rint(np.column_stack([weights, 128 - weights @ mean]) * UNIT), np.int32)


@kernel
def colour_index(colours: Array, bins: Array) -> Array:
    """Return each cell's index in the colour table, from three channels (3, rows, cols); or `UNSURVEYED`."""
    index = np.empty(colours.shape[1:], np.uint16)
    for y in range(colours.shape[1]):
        for x in range(colours.shape[2]):
            level = colours[0, y, x]
            place = (bins[0, level] * BINS + bins[1, colours[1, y, x]]) * BINS + bins[2, colours[2, y, x]]
            index[y, x] = place if level > 0 else UNSURVEYED
    return index
