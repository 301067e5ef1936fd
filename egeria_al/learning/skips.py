"""Asking less about tiles like those that the expert could not tell."""

import numpy as np

from egeria_al.core.compiled import summing_kernel
from egeria_al.core.tiles import Array
from egeria_al.features.embedding import MOST_REFERENCES, common_prefix_length

# Within this squared distance, a skipped tile lowers another's priority.
REACH = 1.05
LEAST_RATIO = 0.1


class SkipPriority:
    """For the points of a `PCAEmbedding`. Distances are kept, so that one more answer costs one more comparison."""

    def __init__(self, points: Array) -> None:
        self._to_skip, self._to_label = _NearestDistances(points), _NearestDistances(points)

    def __call__(self, rows: Array, skipped: Array, labelled: Array) -> Array:
        """Near 0 for rows much more like a skipped tile than a labelled one, else 1."""
        priority = np.ones(len(rows), np.float32)
        to_skip = self._to_skip(rows, skipped)
        near = np.flatnonzero(to_skip < REACH)
        to_label = np.minimum(self._to_label(rows[near], labelled), REACH)
        priority[near] = np.clip(to_skip[near] / np.maximum(to_label, 1e-6), LEAST_RATIO, 1) ** 3
        return priority


def strided(rows: Array) -> Array:
    """If they are too many to compare with: every second, fourth and so on, so that the same stay as more come."""
    return rows[:: 1 << (max(len(rows) - 1, 0) // MOST_REFERENCES).bit_length()]


class _NearestDistances:
    def __init__(self, points: Array) -> None:
        self._points = np.ascontiguousarray(points, np.float32)
        self._others = self._points[:0]
        self._distances = np.full(len(points), np.inf, np.float32)
        self._nearest = np.full(len(points), -1, np.int32)
        self._compared = np.zeros(len(points), np.int32)  # with so many of the first others

    def __call__(self, rows: Array, others: Array) -> Array:
        """From some of the points to the nearest of `others`, squared."""
        kept = common_prefix_length(self._others, others)
        if kept < len(self._others):
            is_void = self._nearest >= kept
            self._distances[is_void], self._nearest[is_void] = np.inf, -1
            self._compared = np.where(is_void, 0, np.minimum(self._compared, kept))
        self._others = others.copy()
        _compare(self._points, rows, others, self._distances, self._nearest, self._compared)
        return np.asarray(self._distances[rows])


@summing_kernel
def _compare(points: Array, rows: Array, others: Array, distances: Array, nearest: Array, compared: Array) -> None:
    for row in rows:
        for other in range(compared[row], len(others)):
            total = np.float32(0)
            for axis in range(points.shape[1]):
                gap = points[row, axis] - others[other, axis]
                total += gap * gap
            if total < distances[row]:
                distances[row], nearest[row] = total, other
        compared[row] = len(others)
