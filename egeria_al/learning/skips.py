"""Lowering the priority of tiles that are similar to those the labeller skipped."""

import numpy as np

from egeria_al.core.compiled import summing_kernel
from egeria_al.core.tiles import Array
from egeria_al.features.embedding import MOST_REFERENCES, common_prefix_length

# Within this squared distance, a skipped tile lowers another's priority.
REACH = 1.05
LEAST_RATIO = 0.1  # the lowest priority is the cube of this


class SkipPriority:
    """A function that gives the priority of points in a `PCAEmbedding`, from the skipped and labelled tiles.

    Distances are cached, so that one more answer costs only one more comparison for each point.
    """

    def __init__(self, points: Array) -> None:
        self._to_skip, self._to_label = _NearestDistances(points), _NearestDistances(points)

    def __call__(self, rows: Array, skipped: Array, labelled: Array) -> Array:
        """Return nearly 0 for rows that are much nearer to a skipped tile than to a labelled one, rising to 1."""
        priority = np.ones(len(rows), np.float32)
        to_skip = self._to_skip(rows, skipped)
        near = np.flatnonzero(to_skip < REACH)
        to_label = np.minimum(self._to_label(rows[near], labelled), REACH)
        priority[near] = np.clip(to_skip[near] / np.maximum(to_label, 1e-6), LEAST_RATIO, 1) ** 3
        return priority


def strided(rows: Array) -> Array:
    """Return every second, fourth, eighth or later row, if there are more than `MOST_REFERENCES` to compare with.

    The step is a power of two, so that mostly the same rows are kept as more are appended.
    """
    return rows[:: 1 << (max(len(rows) - 1, 0) // MOST_REFERENCES).bit_length()]


class _NearestDistances:
    """A cache of each point's distance to the nearest of some other points, whose list changes at its end."""

    def __init__(self, points: Array) -> None:
        self._points = np.ascontiguousarray(points, np.float32)
        self._others = self._points[:0]
        self._distances = np.full(len(points), np.inf, np.float32)
        self._nearest = np.full(len(points), -1, np.int32)
        self._compared = np.zeros(len(points), np.int32)  # how many of the others each point was compared with

    def __call__(self, rows: Array, others: Array) -> Array:
        """Return the squared distance from the points at `rows` to the nearest of `others`."""
        kept = common_prefix_length(self._others, others)
        if kept < len(self._others):
            is_stale = self._nearest >= kept
            self._distances[is_stale], self._nearest[is_stale] = np.inf, -1
            self._compared = np.where(is_stale, 0, np.minimum(self._compared, kept))
        self._others = others.copy()
        _compare(self._points, rows, others, self._distances, self._nearest, self._compared)
        return np.asarray(self._distances[rows])


@summing_kernel
def _compare(points: Array, rows: Array, others: Array, distances: Array, nearest: Array, compared: Array) -> None:
    """Update `distances`, `nearest` and `compared` in place, with the `others` that each row has not yet met."""
    for row in rows:
        for other in range(compared[row], len(others)):
            total = np.float32(0)
            for axis in range(points.shape[1]):
                gap = points[row, axis] - others[other, axis]
                total += gap * gap
            if total < distances[row]:
                distances[row], nearest[row] = total, other
        compared[row] = len(others)
