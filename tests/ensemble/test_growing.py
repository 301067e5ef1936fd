import numpy as np
from hypothesis import given, strategies as st
from sklearn.tree import ExtraTreeClassifier

from egeria_al.ensemble.forest import LEAF
from egeria_al.ensemble.growing import FOREST_FIELDS, GrowingForest

FIRST, MORE = 30, 25
cases = given(st.integers(0, 10_000), st.sampled_from([0, 0.1]))


def started(seed, missing):
    """Five trees on the first rows of a random table."""
    rng = np.random.default_rng(seed)
    X = rng.normal(size=(300, 6)).astype(np.float32)
    y = (X[:, 0] + rng.normal(size=300) > 0) + (X[:, 1] > 1).astype(int)
    X[:, 1:][rng.random((300, 5)) < missing] = np.nan
    trees = [ExtraTreeClassifier(max_features=2, random_state=i).fit(X[:FIRST], y[:FIRST]) for i in range(5)]
    return GrowingForest(trees, X[:FIRST], y[:FIRST], np.ones(FIRST), 3, False, seed), X, y


def arrays(forest):
    return [getattr(forest.to_forest(), name).tolist() for name in ("starts", *FOREST_FIELDS)]


def plain_path(forest, tree, row):
    """The tests that a row meets, and its leaf."""
    node, tests = forest.starts[tree], []
    while forest.feature[node] != LEAF:
        value = row[forest.feature[node]]
        tests.append((forest.feature[node], forest.threshold[node]))
        goes_left = forest.missing_left[node] if np.isnan(value) else value <= forest.threshold[node]
        node = forest.left[node] if goes_left else forest.right[node]
    return tests, node


@cases
def test_every_tree_learns_each_row_and_keeps_its_splits(seed, missing):
    forest, X, y = started(seed, missing)
    before = forest.to_forest()
    for row in range(FIRST, FIRST + MORE):
        forest.add(X[row], y[row], 1)
    after = forest.to_forest()
    assert (after.votes(X[FIRST : FIRST + MORE]) == y[FIRST : FIRST + MORE]).all()
    was_right = before.votes(X[:FIRST]) == y[:FIRST]
    assert (after.votes(X[:FIRST]) == y[:FIRST])[was_right].all()
    assert np.array_equal(after.votes(X), forest.view().votes(X))
    for tree, row in np.ndindex(5, 20):
        old, new = plain_path(before, tree, X[-row])[0], plain_path(after, tree, X[-row])[0]
        assert new[: len(old)] == old


@cases
def test_undo_leaves_no_trace(seed, missing):
    (straight, X, y), (erring, _, _) = started(seed, missing), started(seed, missing)
    for row in range(FIRST, FIRST + MORE):
        erring.add(X[-row], (y[-row] + 1) % 3, 1)
        erring.add(X[row - 1], (y[row - 1] + 1) % 3, 1)
        erring.undo()
        erring.undo()
        assert arrays(erring) == arrays(straight)
        for forest in (straight, erring):
            forest.add(X[row], y[row], 1)


@cases
def test_the_swayed_rows_are_those_that_share_a_changed_leaf(seed, missing):
    forest, X, y = started(seed, missing)
    among = np.arange(0, 300, 3)
    for row in range(FIRST, FIRST + 4):
        before = forest.view().votes(X)
        forest.add(X[row], y[row], 1)
        after = forest.to_forest()
        changed = np.flatnonzero(before[:, row] != y[row])
        leaves = {tree: plain_path(after, tree, X[row])[1] for tree in changed}
        plain = [i for i in among if any(plain_path(after, tree, X[i])[1] == leaves[tree] for tree in changed)]
        is_swayed = forest.affected_rows(np.ascontiguousarray(X.T), np.isin(np.arange(300), among))
        assert np.flatnonzero(is_swayed).tolist() == plain
        assert among[(after.votes(X) != before).any(axis=0)[among]].tolist() == plain


def test_identical_rows_go_by_weight_and_then_to_the_newer():
    forest, X, y = started(0, 0)
    other = (y[0] + 1) % 3
    forest.add(X[0], other, 0.5)
    assert (forest.view().votes(X[:1]) == y[0]).all()
    forest.add(X[0], other, 0.5)
    assert (forest.view().votes(X[:1]) == other).all()
