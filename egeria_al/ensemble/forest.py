"""Store decision trees as flat arrays, and compute their votes in a compiled kernel."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from egeria_al.core.compiled import kernel
from egeria_al.core.tiles import Array

LEAF = -1
BLOCK = 2048


@dataclass(frozen=True, eq=False)
class Forest:
    """Decision trees stored as flat arrays. Get one from `CompactEnsembleClassifier.to_forest`.

    The constructor checks that the arrays are consistent.

    Attributes
    ----------
    starts : ndarray
        Tree t has the nodes from `starts[t]` up to `starts[t + 1]`. A child always comes after its parent.
    feature, threshold, missing_left : ndarray
        For each node: the column that it tests, or -1 for a leaf; the largest value that goes left; and whether a
        missing value goes left.
    left, right, vote : ndarray
        For each node: its children, and its class index.
    n_features, n_classes : int
        The number of feature columns, and the number of classes.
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
        # The kernel does not check array bounds, so all that it is given must be checked here.
        nodes = self.feature.size
        indices = (self.feature, self.left, self.right, self.vote)
        if not (
            all(array.dtype == np.int32 for array in (self.starts, *indices))
            and (self.threshold.dtype, self.missing_left.dtype) == (np.dtype("float32"), np.dtype("bool"))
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
        """Convert fitted scikit-learn trees to a forest.

        Parameters
        ----------
        trees : list of DecisionTreeClassifier
            Trees that were fitted to class indices.
        columns : list of ndarray or None
            The columns that each tree reads; None for all.
        n_features, n_classes : int
            The number of columns, and of classes, of the whole ensemble.

        Returns
        -------
        Forest
            It gives the same votes as the trees.
        """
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
        """Return each tree's vote for each row.

        Parameters
        ----------
        X : array-like of shape (n_samples, n_features)
            The rows. Fortran-ordered float32 is fastest.

        Returns
        -------
        ndarray of shape (n_trees, n_samples)
            Class indices.

        Raises
        ------
        ValueError
            If the rows do not have `n_features` columns.
        """
        columns = self._columns(X)
        votes = np.zeros((len(self), columns.shape[1]), np.int32)
        _vote(self._nodes(), self.starts, columns, votes, False)
        return votes

    def predict_proba(self, X: ArrayLike) -> Array:
        """Return the share of the trees that vote for each class.

        Parameters
        ----------
        X : array-like of shape (n_samples, n_features)
            The rows. Fortran-ordered float32 is fastest.

        Returns
        -------
        ndarray of shape (n_samples, n_classes)
            Each row adds up to 1.

        Raises
        ------
        ValueError
            If the rows do not have `n_features` columns.
        """
        columns = self._columns(X)
        counts = np.zeros((self.n_classes, columns.shape[1]), np.int32)
        _vote(self._nodes(), self.starts, columns, counts, True)
        return np.divide(counts, len(self), dtype=np.float32).T

    def _nodes(self) -> tuple[Array, ...]:
        """Return the node arrays in the order that the kernel takes them."""
        return self.feature, self.threshold, self.missing_left, self.left, self.right, self.vote

    def _columns(self, X: ArrayLike) -> Array:
        """Return the rows transposed, as contiguous float32 (features, rows). Raise if the shape is wrong."""
        columns = np.ascontiguousarray(np.asarray(X).T, np.float32)
        if columns.ndim != 2 or len(columns) != self.n_features:
            raise ValueError(f"Expected rows of {self.n_features} features, got an array shaped {np.shape(X)}.")
        return columns


@kernel
def _vote(nodes: tuple[Array, ...], starts: Array, columns: Array, out: Array, tally: bool) -> None:
    """Write the trees' votes into `out`, which must be zero: counts for each class if `tally`, else each tree's vote.

    Each node splits a list of rows in two, as quicksort does. That loop has no branch to mispredict, and reads only one
    column. It is several times faster than walking down the tree for one row at a time.
    """
    feature, threshold, missing_left, left, right, vote = nodes
    lists, pending = np.empty(2 * BLOCK, np.uint32), np.empty((BLOCK + 2, 4), np.int64)
    one = np.uint64(1)
    for first in range(0, columns.shape[1], BLOCK):
        rows, offset = min(BLOCK, columns.shape[1] - first), np.uint64(first)
        for tree in range(len(starts) - 1):
            for i in range(rows):
                lists[i] = i
            pending[0, 0], pending[0, 1], pending[0, 2], pending[0, 3] = starts[tree], 0, rows, 0
            waiting = 1
            while waiting:
                waiting -= 1
                node, half = pending[waiting, 0], pending[waiting, 3]
                start, stop = pending[waiting, 1], pending[waiting, 2]
                if feature[node] == LEAF:
                    line, amount = (np.uint64(vote[node]), np.int32(1)) if tally else (np.uint64(tree), vote[node])
                    for i in range(half + start, half + stop):
                        out[line, offset + lists[np.uint64(i)]] += amount
                    continue
                # Rows that go left fill the other half of `lists` from the front, the rest from the back.
                column, limit, other = np.uint64(feature[node]), threshold[node], BLOCK - half
                low, high = np.uint64(other + start), np.uint64(other + stop - 1)
                if missing_left[node]:
                    for i in range(half + start, half + stop):
                        row = lists[low] = lists[high] = lists[np.uint64(i)]
                        is_high = np.uint64(columns[column, offset + row] > limit)
                        low, high = low + one - is_high, high - is_high
                else:
                    for i in range(half + start, half + stop):
                        row = lists[low] = lists[high] = lists[np.uint64(i)]
                        is_low = np.uint64(columns[column, offset + row] <= limit)
                        low, high = low + is_low, high + is_low - one
                middle = np.int64(low) - other
                for child, begin, end in ((right[node], middle, stop), (left[node], start, middle)):
                    pending[waiting, 0], pending[waiting, 1] = child, begin
                    pending[waiting, 2], pending[waiting, 3] = end, other
                    waiting += begin < end
