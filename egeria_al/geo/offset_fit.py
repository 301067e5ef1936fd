"""Fitting a smooth field to offsets that were measured at scattered places, some of them wrongly.

All lengths are in the pixels at which the offsets were measured. The field is a constant, or else the mean of a
Gaussian process. The choice between them, and of the process's smoothness, goes by how well each predicts a match that
was left out, so noise does not become a drift.
"""

from collections.abc import Iterator
from dataclasses import dataclass
from itertools import product

import numpy as np

from egeria_al.core.tiles import Array

FEWEST_MATCHES, FEWEST_FOR_DRIFT = 3, 8
NEIGHBOURS = 8
# Two neighbouring matches agree within a fixed distance, plus a little for the drift between them.
AGREEMENT, AGREEMENT_SLOPE, MOST_AGREEMENT = 1.5, 0.02, 6
LENGTHS = (2, 1, 1 / 2, 1 / 4, 1 / 8, 1 / 16)  # the ranges of the processes, as shares of the ground's extent
NOISES = (0.001, 0.01, 0.1, 1)  # the variance of a match, as a share of the drift's
# A more complex model must cut the error to this share, and by this many pixels.
BETTER_SHARE, BETTER_PIXELS = 0.85, 0.1
LARGEST_ERROR = 3  # a larger error counts as this, so that a wrong match does not choose the model
LEAST_MOVE = 0.5  # a smaller offset changes no pixel of a map


@dataclass(frozen=True, eq=False)
class OffsetField:
    """The offset at any place: `shift`, plus a drift if there is a `length`."""

    points: Array  # the places of the matches that it rests on, shaped (n, 2)
    shift: Array
    errors: Array  # how far each match lies from what the others predict
    length: float | None = None
    weights: Array | None = None
    limits: Array | None = None  # the least and the greatest drift, which hold far from all matches too

    def at(self, points: Array) -> Array:
        """Return the offset at these places, shaped (n, 2)."""
        if self.length is None or self.limits is None:
            return np.broadcast_to(self.shift, points.shape)
        drift = _kernel(points, self.points, self.length) @ self.weights
        return np.asarray(self.shift + drift.clip(*self.limits))

    @property
    def error(self) -> float:
        """The usual size of `errors`."""
        return float(np.minimum(self.errors, LARGEST_ERROR).mean())

    @property
    def is_nothing(self) -> bool:
        """Whether the offset is too small to matter, or to be told from the scatter of the matches."""
        noise = 3 * self.error / np.sqrt(len(self.points))
        return bool(_lengths(self.at(self.points)).max() < max(LEAST_MOVE, noise))


def supported(points: Array, moves: Array) -> Array:
    """Tell which matches agree with at least two of their neighbours."""
    is_near, agrees = _neighbours(points, moves)
    return np.asarray((is_near & agrees).sum(axis=1) >= FEWEST_MATCHES - 1)


def fit_field(points: Array, moves: Array, spacing: float) -> OffsetField | None:
    """Fit a field to `supported` matches, or return None if too few agree. It has no detail finer than `spacing`."""
    if len(points) < FEWEST_MATCHES:
        return None
    is_kept = _on_firm_ground(points, moves)
    field = _best_field(points[is_kept], moves[is_kept], spacing)
    is_kept[is_kept] = field.errors <= max(AGREEMENT, 3 * float(np.median(field.errors)))
    if is_kept.sum() < FEWEST_MATCHES:
        return None
    return field if is_kept.all() else _best_field(points[is_kept], moves[is_kept], spacing)


def differs_by_image(points: Array, moves: Array, images: Array, spacing: float) -> bool:
    """Tell whether each image has an offset of its own, so that no smooth field fits them all."""
    parts = [rows for image in np.unique(images) if len(rows := np.flatnonzero(images == image)) >= FEWEST_MATCHES]
    if len(parts) < 2:
        return False
    apart = np.average([_best_field(points[r], moves[r], spacing).error for r in parts], weights=list(map(len, parts)))
    rows = np.concatenate(parts)
    return _is_better(float(apart) + BETTER_PIXELS, _best_field(points[rows], moves[rows], spacing).error)


def _on_firm_ground(points: Array, moves: Array) -> Array:
    """Tell which matches are not in a patch that moved by itself, such as a floating mat or a shadow.

    Such a patch is a group of matches that agree with each other, but with none of a larger group beside it.
    """
    from scipy.sparse.csgraph import connected_components

    is_near, agrees = _neighbours(points, moves)
    _, groups = connected_components(is_near & agrees, directed=False)
    sizes = np.bincount(groups)[groups]
    return ~np.isin(groups, groups[((is_near | is_near.T) & (sizes > sizes[:, None])).any(axis=1)])


def _neighbours(points: Array, moves: Array) -> tuple[Array, Array]:
    """Return two square matrices: which matches are among each match's nearest, and which agree with it."""
    distances = _lengths(points[:, None] - points)
    agrees = _lengths(moves[:, None] - moves) <= np.minimum(AGREEMENT + AGREEMENT_SLOPE * distances, MOST_AGREEMENT)
    ranks = distances.argsort(axis=1).argsort(axis=1)
    return (ranks > 0) & (ranks <= NEIGHBOURS), agrees


def _best_field(points: Array, moves: Array, spacing: float) -> OffsetField:
    """Return the constant field, unless one with a drift is clearly better."""
    shift = np.median(moves, axis=0)
    constant = OffsetField(points, shift, _lengths(moves - shift) * len(moves) / max(len(moves) - 1, 1))
    if len(points) < FEWEST_FOR_DRIFT or constant.error < BETTER_PIXELS:
        return constant
    best = min(_drifting_fields(points, moves, shift, spacing), key=lambda field: field.error, default=constant)
    matters = _lengths(best.at(points) - shift).max() >= LEAST_MOVE
    return best if matters and _is_better(best.error, constant.error) else constant


def _drifting_fields(points: Array, moves: Array, shift: Array, spacing: float) -> Iterator[OffsetField]:
    """Yield the field of a Gaussian process for each smoothness and level of noise."""
    rest = moves - shift
    margin = np.ptp(rest, axis=0) / 4
    limits = np.array([rest.min(axis=0) - margin, rest.max(axis=0) + margin])
    lengths = [length for length in np.ptp(points, axis=0).max() * np.array(LENGTHS) if length >= spacing]
    for length, noise in product(lengths, NOISES):
        inverse = np.linalg.inv(_kernel(points, points, length) + noise * np.eye(len(points)))
        weights = inverse @ rest
        # This is the closed form of the leave-one-out error (Rasmussen and Williams 2006, equation 5.12).
        yield OffsetField(points, shift, _lengths(weights) / inverse.diagonal(), length, weights, limits)


def _is_better(error: float, simpler: float) -> bool:
    """Tell whether a model's error is clearly less than that of a simpler model."""
    return error < min(BETTER_SHARE * simpler, simpler - BETTER_PIXELS)


def _kernel(points: Array, others: Array, length: float) -> Array:
    """Return the correlation of the drift between each of `points` and each of `others`."""
    return np.asarray(np.exp(-0.5 * (_lengths(points[:, None] - others) / length) ** 2))


def _lengths(vectors: Array) -> Array:
    """Return the lengths of vectors whose x and y are in the last axis."""
    return np.asarray(np.hypot(vectors[..., 0], vectors[..., 1]))
