"""Distances between tiles in feature space, and the detection of tiles unlike any labelled one."""

from dataclasses import dataclass

import numpy as np

from egeria_al.core.tiles import Array

DIMENSIONS = 24
LEAST_SPREAD = 0.4
MOST_REFERENCES = 1000

# This fraction of the tiles of the labelled images counts as familiar.
FAMILIAR_SHARE = 0.99
LEAST_REACH = 1e-3


def squared_distances(a: Array, b: Array) -> Array:
    """Return the squared Euclidean distance from each row of `a` to each row of `b`, shaped (len(a), len(b))."""
    distances = a @ (-2 * b.T)
    distances += (a * a).sum(axis=1)[:, None]
    distances += (b * b).sum(axis=1)
    return np.asarray(np.maximum(distances, 0, out=distances))


def nearest_distances(points: Array, others: Array) -> Array:
    """Return each point's squared distance to the nearest of `others`, or infinity if there are none.

    At most `MOST_REFERENCES` evenly spaced rows of `others` are used.
    """
    if len(others) == 0 or len(points) == 0:
        return np.full(len(points), np.inf, np.float32)
    others = subsample(others, MOST_REFERENCES)
    return np.concatenate(
        [squared_distances(points[i : i + 1024], others).min(axis=1) for i in range(0, len(points), 1024)]
    )


def subsample(rows: Array, most: int) -> Array:
    """Return all the rows, or `most` evenly spaced ones if there are more than that."""
    return rows if len(rows) <= most else rows[np.linspace(0, len(rows) - 1, most).astype(int)]


def common_prefix_length(old: Array, new: Array) -> int:
    """Count the rows at the start of two arrays that are equal in both."""
    shorter = min(len(old), len(new))
    differing = np.flatnonzero((old[:shorter] != new[:shorter]).any(axis=1))
    return int(differing[0]) if len(differing) else shorter


@dataclass(frozen=True, eq=False)
class PCAEmbedding:
    """Principal component analysis (PCA) of standardised features. A typical point lies 1 from the centre."""

    mean: Array
    spread: Array
    axes: Array

    @classmethod
    def fit(cls, rows: Array, own_columns: int | None = None) -> "PCAEmbedding":
        """Fit the standardisation and the first `DIMENSIONS` principal axes to rows of features.

        If `own_columns` is given, the columns after the first `own_columns` are context: blurred copies of those.
        """
        mean, spread = rows.mean(axis=0, dtype=float), rows.std(axis=0, dtype=float)
        if own_columns is None:
            spread = np.where(spread > 0, spread, 1)
        else:
            # In a small or uniform image a wide blur hardly varies, and standardising it would amplify noise.
            spread = np.maximum(spread, np.maximum(LEAST_SPREAD * np.resize(spread[:own_columns], len(spread)), 1e-3))
        standard = (rows - mean) / spread
        axes = np.linalg.eigh(standard.T @ standard)[1][:, -DIMENSIONS:] / np.sqrt(rows.shape[1])
        return cls(mean.astype(np.float32), spread.astype(np.float32), np.ascontiguousarray(axes, np.float32))

    def standardised(self, rows: Array) -> Array:
        """Subtract each feature's mean from the rows, and divide by its spread."""
        return np.asarray((rows - self.mean) / self.spread)

    def __call__(self, rows: Array) -> Array:
        """Standardise rows of features and project them onto the principal axes."""
        axes = self.axes / self.spread[:, None]
        return np.asarray(rows @ axes - self.mean @ axes)


@dataclass(frozen=True, eq=False)
class NoveltyDetector:
    """A detector of unfamiliar tiles: those further than `reach`, a squared distance, from every labelled tile."""

    embedding: PCAEmbedding
    labelled: Array
    reach: float

    @classmethod
    def fit(cls, embedding: PCAEmbedding, labelled: Array, seen: Array) -> "NoveltyDetector":
        """Fit a detector whose reach makes the fraction `FAMILIAR_SHARE` of the `seen` tiles familiar.

        `labelled` and `seen` are rows of features. `seen` is a sample of the images that the labels came from.
        """
        points = subsample(embedding(labelled), MOST_REFERENCES)
        reach = float(np.quantile(nearest_distances(embedding(seen), points), FAMILIAR_SHARE))
        return cls(embedding, points, max(reach, LEAST_REACH))

    def fits(self, columns: int) -> bool:
        """Tell whether the arrays, which may come from a file, are valid for rows with this many features."""
        mean, spread, axes = self.embedding.mean, self.embedding.spread, self.embedding.axes
        return bool(
            mean.shape == spread.shape == (columns,)
            and self.labelled.ndim == 2
            and axes.shape == (columns, self.labelled.shape[1])
            and all(array.dtype == np.float32 and (abs(array) < 1e9).all() for array in (mean, axes, self.labelled))
            and (spread > 1e-6).all()
            and 0 < self.reach < 1e30
        )

    def is_unfamiliar(self, features: Array) -> Array:
        """Tell for each tile whether it is unlike every labelled one. `features` is shaped (columns, tiles)."""
        return nearest_distances(self.embedding(features.T), self.labelled) > self.reach
