"""Trees as flat arrays, and the compiled kernel in which they vote."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from egeria_al.compiled import kernel
from egeria_al.tiles import Array

LEAF = -1
BLOCK = 256
FEW_ROWS = 12


@dataclass(frozen=True, eq=False)
class Forest:
    """Tree t owns the nodes from `starts[t]` up to `starts[t + 1]`; a child follows its parent.

    All fields but `n_features` and `n_classes` are one-dimensional arrays, checked on construction.
    """

    starts: Array
    feature: Array
    threshold: Array
    missing_left: Array
    left: Array
    right: Array
    vote: Array
    n_features: int
    n_classes: int

    def __post_init__(self) -> None:
        # The kernel checks no bounds, so nothing may reach it that has not passed here.
        nodes = self.feature.size
        indices = (self.feature, self.left, self.right, self.vote)
        if not (
            all(array.dtype == np.int32 for array in (self.starts, *indices))
            and (self.threshold.dtype, self.missing_left.dtype) == (np.float32, np.bool_)
            and all(array.shape == (nodes,) for array in (*indices, self.threshold, self.missing_left))
            and self.starts.ndim == 1
            and len(self.starts) > 1
            and (self.starts[0], self.starts[-1]) == (0, nodes)
            and (np.diff(self.starts.astype(np.int64)) > 0).all()
        ):
            raise ValueError("the tree arrays have the wrong types or lengths")
        inner = np.flatnonzero(self.feature != LEAF)
        end = np.repeat(self.starts[1:], np.diff(self.starts))[inner]
        if not (
            all(((child[inner] > inner) & (child[inner] < end)).all() for child in (self.left, self.right))
            and ((self.feature >= LEAF) & (self.feature < self.n_features)).all()
            and ((self.vote >= 0) & (self.vote < self.n_classes)).all()
        ):
            raise ValueError("a tree points outside its nodes, the features or the classes")

    @classmethod
    def from_trees(
        cls, trees: Sequence[Any], columns: Sequence[Array | None], n_features: int, n_classes: int
    ) -> "Forest":
        """Flatten fitted scikit-learn trees whose classes are indices, each reading `columns` or all."""
        starts = np.cumsum([0] + [tree.tree_.node_count for tree in trees])
        parts = []
        for start, tree, subset in zip(starts, trees, columns, strict=False):
            nodes = tree.tree_
            feature = np.maximum(nodes.feature, 0)
            feature = np.where(nodes.children_left < 0, LEAF, feature if subset is None else subset[feature])
            vote = tree.classes_[nodes.value[:, 0].argmax(axis=1)]
            parts.append(np.stack([feature, nodes.children_left + start, nodes.children_right + start, vote]))
        feature, left, right, vote = np.concatenate(parts, axis=1).astype(np.int32)
        exact = np.concatenate([tree.tree_.threshold for tree in trees])
        # scikit-learn compares float32 values with float64 thresholds; rounding down keeps every outcome.
        threshold = exact.astype(np.float32)
        threshold = np.where(threshold > exact, np.nextafter(threshold, np.float32(-np.inf)), threshold)
        missing_left = np.concatenate([tree.tree_.missing_go_to_left for tree in trees]).astype(bool)
        return cls(starts.astype(np.int32), feature, threshold, missing_left, left, right, vote, n_features, n_classes)

    def __len__(self) -> int:
        return len(self.starts) - 1

    def votes(self, X: ArrayLike) -> Array:
        """Each tree's class index for each row of X, shaped (trees, rows). Fastest for Fortran-ordered float32."""
        columns = self._columns(X)
        votes = np.empty((len(self), columns.shape[1]), np.int32)
        _write_votes(self._nodes(), self.starts, self.vote, columns, votes)
        return votes

    def predict_proba(self, X: ArrayLike) -> Array:
        """The share of the trees that vote for each class, shaped (rows, classes)."""
        columns = self._columns(X)
        counts = np.zeros((self.n_classes, columns.shape[1]), np.float32)
        _count_votes(self._nodes(), self.starts, self.vote, columns, counts)
        counts /= len(self)
        return counts.T

    def _nodes(self) -> tuple[Array, ...]:
        return self.feature, self.threshold, self.missing_left, self.left, self.right

    def _columns(self, X: ArrayLike) -> Array:
        columns = np.ascontiguousarray(np.asarray(X).T, np.float32)
        if columns.ndim != 2 or len(columns) != self.n_features:
            raise ValueError(f"Expected rows of {self.n_features} features, got an array shaped {np.shape(X)}.")
        return columns


@kernel
def _descend(nodes: tuple[Array, ...], root: int, end: int, columns: Array, first: int, at: Array, load: Array) -> None:
    """Set `at` to the leaf that each row of a block reaches.

    A node that many rows reach is applied to the whole block without branches, so that the loop
    vectorises. Rows that stray into quiet parts of the tree finish one by one.
    """
    feature, threshold, missing_left, left, right = nodes
    rows, strays = len(at), False
    at[:] = root
    load[root:end] = 0
    load[root] = rows
    for node in range(root, end):
        if feature[node] == LEAF or load[node] == 0:
            continue
        if load[node] < FEW_ROWS:
            strays = True
            continue
        values, here, limit = columns[feature[node], first : first + rows], np.int32(node), threshold[node]
        low, high, missing_low, went_low = left[node], right[node], missing_left[node], np.int32(0)
        for i in range(rows):
            value, place = values[i], at[i]
            is_low = (value <= limit) | (missing_low & (value != value))
            at[i] = (low if is_low else high) if place == here else place
            went_low = np.int32(went_low + np.int32(is_low & (place == here)))
        load[low], load[high] = went_low, load[node] - went_low
    for i in range(rows if strays else 0):
        node = at[i]
        while feature[node] != LEAF:
            value = columns[feature[node], first + i]
            is_low = (value <= threshold[node]) | (missing_left[node] & (value != value))
            node = left[node] if is_low else right[node]
        at[i] = node


@kernel
def _write_votes(nodes: tuple[Array, ...], starts: Array, vote: Array, columns: Array, votes: Array) -> None:
    leaves, load = np.empty(BLOCK, np.int32), np.empty(len(vote), np.int32)
    for first in range(0, columns.shape[1], BLOCK):
        at = leaves[: min(BLOCK, columns.shape[1] - first)]
        for tree in range(len(starts) - 1):
            _descend(nodes, starts[tree], starts[tree + 1], columns, first, at, load)
            for i in range(len(at)):
                votes[tree, first + i] = vote[at[i]]


@kernel
def _count_votes(nodes: tuple[Array, ...], starts: Array, vote: Array, columns: Array, counts: Array) -> None:
    leaves, load = np.empty(BLOCK, np.int32), np.empty(len(vote), np.int32)
    for first in range(0, columns.shape[1], BLOCK):
        at, block = leaves[: min(BLOCK, columns.shape[1] - first)], counts[:, first : first + BLOCK]
        for tree in range(len(starts) - 1):
            _descend(nodes, starts[tree], starts[tree + 1], columns, first, at, load)
            for i in range(len(at)):
                block[np.uint32(vote[np.uint32(at[i])]), i] += 1
