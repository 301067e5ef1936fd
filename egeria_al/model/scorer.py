"""Compute class scores from the features of tiles.

Features of the wide context improve the map of the labelled survey. But they also make the model memorise places: a new
bed in open water is mapped as water, because all its surroundings are water. So a second scorer sees only the tile and
its neighbours. It takes over where the two disagree and no labelled example of the first scorer's class resembles the
tile.
"""

from dataclasses import dataclass

import numpy as np

from egeria_al.core.compiled import kernel, summing_kernel
from egeria_al.core.tiles import Array
from egeria_al.ensemble.forest import Forest

# Trees cannot extrapolate beyond the values that they were trained on, so a paler sandbar on the next flight would get
# the commonest class. A linear model can extrapolate, and gets this share of the score.
LINEAR_SHARE = 0.3
TILES_AT_ONCE = 2048

NEAR_SHARE = 0.15  # the near scorer's share of the score, where the two agree or an example supports the wide one
# The distance to the nearest example at which the wide scorer has full support, and the one at which it has none. A
# distance is the mean squared difference of the standardised features.
SUPPORT = (0.4, 0.75)


@dataclass(frozen=True, eq=False)
class Scorer:
    """A scorer that blends the committees' pooled vote with a logistic regression.

    It scores only the classes that have labels.
    """

    forest: Forest
    slopes: Array  # float32 (classes, columns)
    offsets: Array  # float32 (classes)
    balance: Array  # float32 (classes): factors that slightly raise the scores of classes with few labels
    codes: Array  # uint8 (classes): the project's code of each
    linear_share: float = LINEAR_SHARE

    def __post_init__(self) -> None:
        classes, floats = self.forest.n_classes, (self.slopes, self.offsets, self.balance)
        if not (
            [array.shape for array in (*floats, self.codes)] == [(classes, self.forest.n_features), *[(classes,)] * 3]
            and all(array.dtype == np.float32 and (abs(array) < 1e12).all() for array in floats)
            and (self.balance > 1e-6).all()
            and 0 <= self.linear_share <= 1
            and self.codes.dtype == np.uint8
            and len(set(self.codes.tolist())) == classes
        ):
            raise ValueError("the linear model does not fit the trees")

    def __call__(self, features: Array) -> Array:
        """Return scores (classes, tiles) for features (columns, tiles). Each tile's scores add up to 1."""
        features = np.ascontiguousarray(features, np.float32)
        linear = _weighted_sums(features, self.slopes, self.offsets)
        linear = np.exp(linear - linear.max(axis=0))
        linear *= self.linear_share / sum(linear)
        scores = (self.forest.predict_proba(features.T).T * (1 - self.linear_share) + linear) * self.balance[:, None]
        return np.asarray(scores / sum(scores))


@kernel
def _weighted_sums(features: Array, slopes: Array, offsets: Array) -> Array:
    """Compute `slopes @ features` plus `offsets`. Unlike in BLAS, rounding does not depend on the number of tiles."""
    sums = np.empty((len(slopes), features.shape[1]), np.float32)
    in_fours = len(features) // 4 * 4
    for first in range(0, features.shape[1], TILES_AT_ONCE):
        stop = first + TILES_AT_ONCE
        for code in range(len(slopes)):
            sums[code, first:stop] = offsets[code]
        # Add four columns in each pass, since loading and storing the sums costs more than adding to them.
        for column in range(0, in_fours, 4):
            a, b = features[column, first:stop], features[column + 1, first:stop]
            c, d = features[column + 2, first:stop], features[column + 3, first:stop]
            for code in range(len(slopes)):
                total = sums[code, first:stop]
                of_a, of_b, of_c, of_d = slopes[code, column : column + 4]
                for i in range(len(total)):
                    total[i] = total[i] + of_a * a[i] + of_b * b[i] + of_c * c[i] + of_d * d[i]
        for column in range(in_fours, len(features)):
            for code in range(len(slopes)):
                total, values, slope = sums[code, first:stop], features[column, first:stop], slopes[code, column]
                for i in range(len(total)):
                    total[i] += slope * values[i]
    return sums


@dataclass(frozen=True, eq=False)
class Examples:
    """Some of the rows that a scorer was trained on, sorted by class."""

    rows: Array  # float32 (examples, columns)
    classes: Array  # uint8 (examples): each example's class, as an index into the scorer's `codes`
    scale: Array  # float32 (columns): one over each column's spread

    def __post_init__(self) -> None:
        if not (
            self.rows.shape == (*self.classes.shape, *self.scale.shape)
            and self.rows.ndim == 2
            and self.classes.ndim == 1
            and all(array.dtype == np.float32 and (abs(array) < 1e9).all() for array in (self.rows, self.scale))
            and self.classes.dtype == np.uint8
            and (np.diff(self.classes.astype(int)) >= 0).all()
        ):
            raise ValueError("the labelled examples have the wrong shapes or values")

    def distances(self, features: Array, classes: Array) -> Array:
        """Return each tile's distance to the nearest example of the class that `classes` gives for that tile.

        `features` is shaped (columns, tiles). A distance is the mean squared difference of the scaled features.
        """
        starts = np.searchsorted(self.classes, np.arange(int(classes.max(initial=0)) + 2))
        tiles = np.ascontiguousarray(features.T * self.scale)
        return _nearest_of_class(tiles, classes, self.rows * self.scale, starts) / len(self.scale)


@dataclass(frozen=True, eq=False)
class GatedScorer:
    """A blend of two scorers: `wide` uses all the context, and `near` only the tile and its neighbours.

    Where they disagree, the share of `near` grows with the distance to the nearest example of the class that `wide`
    chose. Without `near`, as in a model of format 1 or a recipe without context, `wide` gives the whole score.
    """

    wide: Scorer
    near: Scorer | None = None  # reads the first columns only
    examples: Examples | None = None
    near_share: float = NEAR_SHARE
    support: tuple[float, float] = SUPPORT
    factors: Array | None = None  # float32 (classes): they weigh the blended scores, so that scarce classes are mapped

    def __post_init__(self) -> None:
        columns = self.wide.forest.n_features
        examples_fit = self.examples is None or (
            len(self.examples.scale) == columns and (self.examples.classes < len(self.codes)).all()
        )
        near_fits = self.near is None or (
            self.examples is not None
            and np.array_equal(self.near.codes, self.codes)
            and self.near.forest.n_features <= columns
        )
        factors_fit = self.factors is None or (
            (self.factors.dtype.name, self.factors.shape) == ("float32", self.codes.shape)
            and ((self.factors > 1e-3) & (self.factors < 1e3)).all()
        )
        shares_fit = 0 <= self.near_share <= 1 and 0 <= self.support[0] < self.support[1] < 1e6
        if not (examples_fit and near_fits and factors_fit and shares_fit):
            raise ValueError("the two scorers do not fit together")

    @property
    def codes(self) -> Array:
        return self.wide.codes

    @property
    def n_trees(self) -> int:
        return len(self.wide.forest) + (len(self.near.forest) if self.near else 0)

    def __call__(self, features: Array) -> Array:
        """Return scores (classes, tiles) for features (columns, tiles). Each tile's scores add up to 1."""
        scores = self.blended(features)
        if self.factors is None:
            return scores
        scores *= self.factors[:, None]
        return np.asarray(scores / sum(scores))

    def blended(self, features: Array) -> Array:
        """Return the scores without `factors`. The highest is then the class most likely to cover most of the tile."""
        features = np.ascontiguousarray(features, np.float32)
        wide = self.wide(features)
        if self.near is None or self.examples is None:
            return wide
        near = self.near(features[: self.near.forest.n_features])
        winners = _best_classes(wide)
        disputed = np.flatnonzero(winners != _best_classes(near))
        distances = self.examples.distances(features[:, disputed], winners[disputed])
        share = np.full(len(winners), self.near_share, np.float32)
        share[disputed] = np.interp(distances, self.support, (self.near_share, 1))
        return np.asarray(wide + share * (near - wide))


def _best_classes(scores: Array) -> Array:
    """Return the index of each tile's highest score. This is `argmax(axis=0)`, which NumPy is slow at for few rows."""
    winners, best = np.zeros(scores.shape[1], np.uint8), scores[0]
    for place in range(1, len(scores)):
        winners = np.maximum(winners, (scores[place] > best) * np.uint8(place))
        best = np.maximum(best, scores[place])
    return winners


@summing_kernel
def _nearest_of_class(tiles: Array, classes: Array, examples: Array, starts: Array) -> Array:
    """Return each tile's squared distance to the nearest example of its class. Class c begins at row `starts[c]`."""
    nearest = np.full(len(tiles), np.float32(1e30))
    for i in range(len(tiles)):
        tile = tiles[i]
        for j in range(starts[classes[i]], starts[classes[i] + 1]):
            example, total = examples[j], np.float32(0)
            for column in range(len(tile)):
                total += (tile[column] - example[column]) * (tile[column] - example[column])
            nearest[i] = min(nearest[i], total)
    return nearest
