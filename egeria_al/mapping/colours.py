"""Which colours go with which class, learned from whole tiles and applied to the cells inside them."""

from dataclasses import dataclass

import numpy as np

from egeria_al.core.compiled import kernel
from egeria_al.core.tiles import Array

BINS = 24
UNSURVEYED = BINS**3
REFINEMENTS = 2
BLUR, BLUR_REACH = 0.7, 3  # in bins
UNIT = 1024  # axes are whole multiples of one over this, so that a cell's colour is the same in every block
LEVELS_A_SPREAD = 30
# Two classes differ along one axis only. The others then follow the colours' own spread, which counts this much.
SPREAD_WEIGHT = 0.01


@dataclass(frozen=True, eq=False)
class ColourTable:
    bins: Array  # uint8 (3, 256): the bin of each level of each channel
    shares: Array  # float32 (classes, BINS ** 3): how likely each class is, given a colour
    # With more than three planes: int32 (3, planes + 1), the weights and the offset that make three channels of them.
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
        return 3 if self.axes is None else self.axes.shape[1] - 1

    @classmethod
    def fit(cls, colours: Array, scores: Array, weight: Array) -> "ColourTable":
        """Learn from the cells (planes, tiles, cells) of tiles whose class scores (classes, tiles) are known.

        A tile's scores say only which classes it holds. Each round hands every cell to the one among
        them that its colour suits, which takes the water's colour out of a small patch of weed.
        That is expectation-maximisation (EM) of one histogram for each class.
        """
        seen = colours[0] > 0
        tile = np.nonzero(seen)[0]
        held = (scores**3 / (scores**3).sum(axis=0))[:, tile]
        axes = _discriminants(colours[:, seen], held) if len(colours) > 3 else None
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
        # Halfway between the classes' true shares and equal ones, so that a rare class keeps its colours.
        shares = (counts + 0.3 * prior) / np.sqrt(prior)
        return cls(bins, (shares / shares.sum(axis=0)).astype(np.float32), axes)


def _smoothed(counts: Array) -> Array:
    """A Gaussian blur of histograms (classes, colours) along each channel, mirrored at the ends.

    As a matrix product it takes a tenth of the time of SciPy's filter, and is done for every frame that is matched.
    """
    steps = np.arange(-BLUR_REACH, BLUR_REACH + 1)
    bell = np.exp(-0.5 * (steps / BLUR) ** 2)
    mirrored = np.pad(np.eye(BINS), [(BLUR_REACH, BLUR_REACH), (0, 0)], "symmetric")
    matrix = np.lib.stride_tricks.sliding_window_view(mirrored, len(steps), axis=0) @ (bell / bell.sum())
    cubes = matrix @ counts.reshape(-1, BINS, BINS) @ matrix.T
    return np.asarray(matrix @ cubes.reshape(len(counts), BINS, -1)).reshape(len(counts), -1)


def project_colours(colours: Array, axes: Array | None) -> Array:
    """Three channels, of which the first is 0 only where a cell is unsurveyed."""
    if axes is None:
        return np.ascontiguousarray(colours)
    channels = np.empty((3, *colours.shape[1:]), np.uint8)
    for channel, (*weights, offset) in zip(channels, axes, strict=True):
        total = sum((weight * plane.astype(np.int32) for weight, plane in zip(weights, colours, strict=True)), offset)
        channel[:] = np.clip(total // UNIT, 1, 255)
    channels[0, colours[0] == 0] = 0
    return channels


def _discriminants(cells: Array, held: Array) -> Array:
    """Linear discriminant analysis of cells (planes, cells), given how far each class holds each."""
    from scipy.linalg import eigh

    count = max(cells.shape[1], 1)
    mean = cells.sum(axis=1) / count
    centred = cells - mean[:, None]
    total = centred @ centred.T / count + np.eye(len(cells))  # a level's rounding keeps it invertible
    class_means = centred @ held.T / np.maximum(held.sum(axis=1), 1)
    between = class_means @ class_means.T / len(held)
    spread = total @ total / np.trace(total)
    weights = eigh(between + SPREAD_WEIGHT * spread, total)[1][:, :-4:-1].T * LEVELS_A_SPREAD
    return np.asarray(np.rint(np.column_stack([weights, 128 - weights @ mean]) * UNIT), np.int32)


@kernel
def colour_index(colours: Array, bins: Array) -> Array:
    index = np.empty(colours.shape[1:], np.uint16)
    for y in range(colours.shape[1]):
        for x in range(colours.shape[2]):
            level = colours[0, y, x]
            place = (bins[0, level] * BINS + bins[1, colours[1, y, x]]) * BINS + bins[2, colours[2, y, x]]
            index[y, x] = place if level > 0 else UNSURVEYED
    return index
