"""Update decision trees one row at a time while keeping their structure, so that a pruner's choice stays valid.

A randomised tree that is fitted again on other rows becomes a different tree. Here, a new row changes only the leaf
that it falls in, and only in the trees that classify it wrongly. That leaf is split as an extremely randomised tree
would split it, until the row is separated from the rows of other classes.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import ArrayLike

from egeria_al.core.compiled import kernel
from egeria_al.core.tiles import Array
from egeria_al.ensemble.forest import BLOCK, LEAF, Forest

FOREST_FIELDS = ("feature", "threshold", "missing_left", "left", "right", "vote")
SPARE_ROOM = 1.25  # arrays are enlarged by this factor, so that few rows cause a copy


class _Split(NamedTuple):
    """A test that is added to a tree to separate a new row from rows of other classes."""

    column: int
    threshold: np.float32
    goes_left: bool  # whether the new row goes to the left child


class _Step(NamedTuple):
    """The record that is needed to undo the addition of one row."""

    nodes: int  # the number of nodes before the row was added
    trees: Array  # the trees that the row changed
    leaves: Array  # the leaf that the row fell in, in each of those trees
    votes: Array  # the earlier vote of each of those leaves


class _ScatteredForest(Forest):
    """A forest in which the nodes that were added to a tree come after the nodes of all the original trees.

    The voting kernel needs only the position of each root, so it works with this layout too.
    """

    def __post_init__(self) -> None:
        """Skip the checks of `Forest`. Checking every node would take longer than learning a row."""


class GrowingForest:
    """A forest that can learn one row at a time, and undo that.

    It starts from scikit-learn trees, and the rows, class indices and weights that they were fitted to.
    """

    def __init__(
        self, trees: Sequence[Any], X: Array, y: Array, weight: Array, n_classes: int, bootstrap: bool, seed: int
    ) -> None:
        self.n_features, self.n_classes = X.shape[1], n_classes
        forest = Forest.from_trees(trees, [None] * len(trees), self.n_features, n_classes)
        self._tried_columns, self._bootstrap, self._seed = int(trees[0].max_features_), bootstrap, seed
        self._starts = forest.starts
        self._nodes = {name: np.array(getattr(forest, name)) for name in FOREST_FIELDS}
        self._nodes["tree"] = np.repeat(np.arange(len(forest), dtype=np.int32), np.diff(forest.starts))
        self._node_count = int(forest.starts[-1])
        self._X, self._y, self._weight = np.array(X, np.float32, order="C"), np.array(y), np.array(weight, float)
        # For each tree and row, the node in which the row ends.
        self._leaves = np.array([tree.tree_.apply(self._X) for tree in trees], np.int32) + forest.starts[:-1, None]
        self._steps: list[_Step] = []
        self.row_count = len(y)

    def __len__(self) -> int:
        return len(self._starts) - 1

    def add(self, row: Array, code: int, weight: float) -> None:
        """Learn one row of class index `code`.

        The result depends only on the rows so far and their order. Rows that were undone have no effect on it.
        """
        rng = np.random.default_rng([self._seed, self.row_count])
        # In online bagging (Oza and Russell, 2001), a row enters each sample a Poisson number of times.
        is_drawn = (rng.poisson(weight, len(self)) if self._bootstrap else weight) > 0
        row = np.asarray(row, np.float32)
        leaves = self._leaves_of(row)
        self._store_row(row, code, weight, leaves)
        votes = self._nodes["vote"][leaves]
        trees = np.flatnonzero((votes != code) & is_drawn)
        self._steps.append(_Step(self._node_count, trees, leaves[trees], votes[trees]))
        for tree in trees.tolist():
            self._isolate_latest_row(tree, rng)

    def undo(self) -> None:
        """Forget the latest row that was added. The trees are then exactly as they were before it."""
        step = self._steps.pop()
        self._nodes["feature"][step.leaves] = LEAF
        self._nodes["vote"][step.leaves] = step.votes
        self._node_count = step.nodes
        self.row_count -= 1
        for tree, leaf in zip(step.trees, step.leaves, strict=True):
            leaves = self._leaves[tree, : self.row_count]
            leaves[leaves >= step.nodes] = leaf

    def affected_rows(self, columns: Array, among: Array) -> Array:
        """Return a mask of the rows whose votes the latest added row may have changed.

        Those are the rows that share its leaf in a tree that it changed. `columns` is shaped (features, rows), and only
        the rows marked in `among` are examined.
        """
        is_affected = np.zeros(len(among), bool)
        splits = tuple(self._nodes[name] for name in FOREST_FIELDS[:-1])
        roots = self._starts[self._steps[-1].trees]
        _mark_same_leaf(splits, roots, self._X[self.row_count - 1], columns, among, is_affected)
        return is_affected

    def view(self) -> Forest:
        """Return the trees as a `Forest`, without copying their arrays.

        It is valid only until the next `add` or `undo`, and cannot be saved.
        """
        nodes = {name: self._nodes[name] for name in FOREST_FIELDS}
        return _ScatteredForest(self._starts, **nodes, n_features=self.n_features, n_classes=self.n_classes)

    def to_forest(self) -> Forest:
        """Return a copy of the trees as they are now, as an ordinary `Forest` that can be saved."""
        owners = self._nodes["tree"][: self._node_count]
        order = np.argsort(owners, kind="stable")
        nodes = {name: self._nodes[name][order] for name in FOREST_FIELDS}
        places = np.argsort(order).astype(np.int32)
        is_leaf = nodes["feature"] == LEAF
        for side in ("left", "right"):
            nodes[side] = np.where(is_leaf, np.int32(LEAF), places[np.where(is_leaf, 0, nodes[side])])
        nodes["threshold"][is_leaf] = 0
        nodes["missing_left"][is_leaf] = False
        starts = np.searchsorted(owners[order], np.arange(len(self) + 1)).astype(np.int32)
        return Forest(starts, **nodes, n_features=self.n_features, n_classes=self.n_classes)

    def _leaves_of(self, row: Array) -> Array:
        """Return the leaf that a row falls in, for each tree."""
        nodes = self._nodes
        reached = self._starts[:-1].copy()
        while len(going := np.flatnonzero(nodes["feature"][reached] != LEAF)):
            at = reached[going]
            values = row[nodes["feature"][at]]
            goes_left = np.where(np.isnan(values), nodes["missing_left"][at], values <= nodes["threshold"][at])
            reached[going] = np.where(goes_left, nodes["left"][at], nodes["right"][at])
        return reached

    def _store_row(self, row: Array, code: int, weight: float, leaves: Array) -> None:
        """Append a row to the training data, with its class, its weight, and its leaf in each tree."""
        place = self.row_count
        if place == len(self._y):
            self._X, self._y, self._weight = map(_enlarged, (self._X, self._y, self._weight))
            self._leaves = _enlarged(self._leaves, axis=1)
        self._X[place], self._y[place], self._weight[place] = row, code, weight
        self._leaves[:, place] = leaves
        self.row_count += 1

    def _isolate_latest_row(self, tree: int, rng: np.random.Generator) -> None:
        """Split the latest row's leaf in one tree until no other class shares it, then give it the row's class."""
        latest = self.row_count - 1
        row, code = self._X[latest], self._y[latest]
        node = int(self._leaves[tree, latest])
        members = np.flatnonzero(self._leaves[tree, : self.row_count] == node)
        values, weight = self._X[members], self._weight[members]
        # No split can separate identical rows from the new row, so their weights decide the class. In a tie, the new
        # row wins.
        is_identical = ~((values < row) | (values > row)).any(axis=1)
        class_weights = np.bincount(self._y[members], weight * is_identical, self.n_classes)
        if class_weights[code] < class_weights.max():
            return
        is_rival = (self._y[members] != code) & (weight > 0) & ~is_identical
        while is_rival.any():
            split = _draw_split(row, values[is_rival], weight[is_rival], self._tried_columns, rng)
            node, other = self._split(node, split)
            stays = _is_on_side(values[:, split.column], split.threshold, split.goes_left)
            self._leaves[tree, members] = np.where(stays, node, other)
            members, values, weight, is_rival = members[stays], values[stays], weight[stays], is_rival[stays]
        self._nodes["vote"][node] = code

    def _split(self, leaf: int, split: _Split) -> tuple[int, int]:
        """Split a leaf, and return the child that the new row goes to, then the other. Both vote as the leaf did."""
        left, right = self._node_count, self._node_count + 1
        if right >= len(self._nodes["tree"]):
            self._nodes = {name: _enlarged(array) for name, array in self._nodes.items()}
        self._node_count += 2
        nodes = self._nodes
        children = slice(left, right + 1)
        nodes["feature"][children] = LEAF
        nodes["vote"][children] = nodes["vote"][leaf]
        nodes["tree"][children] = nodes["tree"][leaf]
        nodes["feature"][leaf], nodes["threshold"][leaf] = split.column, split.threshold
        nodes["missing_left"][leaf] = not split.goes_left
        nodes["left"][leaf], nodes["right"][leaf] = left, right
        return (left, right) if split.goes_left else (right, left)


@dataclass(frozen=True, eq=False)
class GrowingTree:
    """One tree of a `GrowingForest`, as a classifier of class indices."""

    forest: GrowingForest
    index: int

    def predict(self, X: ArrayLike) -> Array:
        """Return this tree's class index for each row."""
        return np.asarray(self.forest.view().votes(X)[self.index])


def _draw_split(row: Array, rivals: Array, weight: Array, tried_columns: int, rng: np.random.Generator) -> _Split:
    """Draw a random threshold in each of some random columns, and return the best split for `row`.

    `rivals` are the rows of other classes in the same leaf. The best split leaves the least weight of them on the row's
    side.
    """
    low = np.minimum(np.fmin.reduce(rivals), row)
    high = np.maximum(np.fmax.reduce(rivals), row)
    columns = rng.permutation(np.flatnonzero(low < high))[:tried_columns]
    drawn = rng.uniform(low[columns], high[columns]).astype(np.float32)
    thresholds = np.where(drawn < high[columns], drawn, low[columns])  # rounding to float32 can give `high`
    goes_left = row[columns] <= thresholds
    best = int((weight @ _is_on_side(rivals[:, columns], thresholds, goes_left)).argmin())
    return _Split(int(columns[best]), thresholds[best], bool(goes_left[best]))


def _is_on_side(values: Array, threshold: ArrayLike, is_left: ArrayLike) -> Array:
    """Mark the values that are on the given side of the threshold. A missing value is on neither side."""
    return np.where(is_left, values <= threshold, values > threshold)


def _enlarged(array: Array, axis: int = 0) -> Array:
    """Return a copy of an array that is padded with zeros along one axis, to make room for more entries."""
    room = [(0, 0)] * array.ndim
    room[axis] = 0, round(array.shape[axis] * (SPARE_ROOM - 1)) + 2
    return np.pad(array, room)


@kernel
def _mark_same_leaf(
    splits: tuple[Array, ...], roots: Array, row: Array, columns: Array, among: Array, is_marked: Array
) -> None:
    """Set `is_marked` for those rows of `among` that reach the same leaf as `row` in any of the trees at `roots`.

    `columns` holds the rows to test, shaped (features, rows).
    """
    feature, threshold, missing_left, left, right = splits
    for first in range(0, len(among), BLOCK):
        wanted, marked = among[first : first + BLOCK], is_marked[first : first + BLOCK]
        if not wanted.any():
            continue
        for root in roots:
            node, is_kept = root, wanted.copy()
            while feature[node] != LEAF:
                values, limit = columns[feature[node], first : first + BLOCK], threshold[node]
                own, if_missing = row[feature[node]], missing_left[node]
                goes_left = if_missing if np.isnan(own) else own <= limit
                for i in range(len(values)):
                    is_kept[i] &= ((values[i] <= limit) | (np.isnan(values[i]) & if_missing)) == goes_left
                node = left[node] if goes_left else right[node]
            for i in range(len(marked)):
                marked[i] |= is_kept[i]
