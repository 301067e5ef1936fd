"""Single runs of each paper's experiment. Test rows are never used for training or pruning."""

import warnings
from collections.abc import Callable, Iterator
from dataclasses import dataclass, field
from itertools import chain

import numpy as np
from sklearn.model_selection import StratifiedKFold
from sklearn.tree import DecisionTreeClassifier

from egeria_al.core.tiles import Array
from egeria_al.ensemble import lvfd, vote_diversity
from egeria_al.ensemble.committees import choose_committees, default_budget
from egeria_al.ensemble.members import cast_votes, fit_members
from egeria_al.ensemble.pruners import PRUNERS
from egeria_al.experiments.datasets import Dataset

BAG, BAGGING = 100, "bagging"
# The pruners that put members in order.
ORDERING = ("reduce-error", "kappa", "complementarity", "margin-distance", "drep")
SIZES = (5, 7, 9, 11, *range(21, 152, 10))
FOLDS_FOR_SIZES = 10


@dataclass
class Trial:
    """The results of one split into training and test rows, by method.

    `errors` holds the test error, and `sizes` the number of distinct members. `curves` holds the test error at each
    ensemble size, as members are added in the method's order.
    """

    errors: dict[str, float] = field(default_factory=dict)
    sizes: dict[str, int] = field(default_factory=dict)
    curves: dict[str, Array] = field(default_factory=dict)
    committees: list[int] = field(default_factory=list)  # the size of LVFd's committee for each class

    def record(self, method: str, votes: Array, y: Array) -> None:
        """Store a method's test error and size, from its members' votes, shaped (members, rows)."""
        self.errors[method], self.sizes[method] = float(error_curve(votes, y)[-1]), len(votes)


def error_curve(votes: Array, y: Array) -> Array:
    """Return the majority vote's error for the first member, the first two, and so on.

    `votes` is shaped (members, rows). A tie among k classes that includes the right one counts as 1/k right.
    """
    counts = np.stack([np.cumsum(votes == code, axis=0) for code in range(max(votes.max(), y.max()) + 1)])
    is_top = counts == counts.max(axis=0)
    return np.asarray(1 - (is_top[y, :, np.arange(len(y))].T / is_top.sum(axis=0)).mean(axis=1))


def _bagged_votes(
    tree: DecisionTreeClassifier, data: Dataset, train: Array, size: int, rng: np.random.Generator
) -> Array:
    """Fit `size` trees to bootstrap samples of the `train` rows. Return their votes on all rows, as (members, rows)."""
    with warnings.catch_warnings(action="ignore", category=UserWarning):
        members = fit_members(tree, rng.integers(2**31, size=size), data.X[train], data.y[train], None, bootstrap=True)
    return cast_votes(members, [None] * size, data.X)


def drep_run(data: Dataset, seed: int, run: int) -> list[Trial]:
    """Run the DREP paper's experiment once.

    The rows are split into random thirds: one to grow the trees, one to prune the bag, and one to test.
    """
    rng, classes = np.random.default_rng([seed, run]), len(data.classes)
    train, prune, test = np.array_split(rng.permutation(len(data.y)), 3)
    # The paper uses CART, which prunes its trees. Here a split must reduce the impurity by as much as two rows are
    # worth.
    votes = _bagged_votes(DecisionTreeClassifier(ccp_alpha=2 / len(train)), data, train, BAG, rng)
    prune_votes, prune_y, trial = votes[:, prune], data.y[prune], Trial()
    test_votes, test_y = votes[:, test], data.y[test]
    trial.record(BAGGING, test_votes, test_y)
    trial.curves[BAGGING] = error_curve(test_votes, test_y)
    trial.record("best-individual", test_votes[[(prune_votes == prune_y).sum(axis=1).argmax()]], test_y)
    for method in ORDERING:
        pruner = PRUNERS[method]
        if classes == 2:
            members = pruner(prune_votes, prune_y)
        else:
            members = np.unique(
                np.concatenate(choose_committees(prune_votes, prune_y, classes, pruner, default_budget(classes), rng))
            )
        trial.record(method, test_votes[members], test_y)
        orders = [
            pruner(prune_votes == code, prune_y == code, max_size=None, stop="never")
            for code in range(int(classes == 2), classes)
        ]
        trial.curves[method] = error_curve(test_votes[list(dict.fromkeys(chain(*zip(*orders, strict=True))))], test_y)
    return [trial]


def _folds(data: Dataset, count: int, rng: np.random.Generator) -> Iterator[tuple[Array, Array]]:
    """Yield the training and test rows of `count` stratified folds, or fewer if no class has that many rows."""
    with warnings.catch_warnings(action="ignore"):  # scikit-learn warns about a class with fewer rows than folds
        count = min(count, np.bincount(data.y).max())
        yield from list(
            StratifiedKFold(count, shuffle=True, random_state=int(rng.integers(2**31))).split(data.X, data.y)
        )


def _unpruned_tree() -> DecisionTreeClassifier:
    """Create the scikit-learn tree that is most like C4.5 without pruning."""
    return DecisionTreeClassifier(criterion="entropy", min_samples_leaf=2)


def lvfd_run(data: Dataset, seed: int, run: int) -> list[Trial]:
    """Run the LVFd paper's experiment once, and return a trial for each of three folds.

    Each class's committee is chosen on the training rows, for that class against the rest. All the chosen members then
    vote together.
    """
    rng, trials = np.random.default_rng([seed, run]), []
    for train, test in _folds(data, 3, rng):
        votes = _bagged_votes(_unpruned_tree(), data, train, BAG, rng)
        committees = [
            lvfd(votes[:, train] == code, data.y[train] == code, seed=rng) for code in range(len(data.classes))
        ]
        members, trial = (
            np.unique(np.concatenate(committees)),
            Trial(committees=[len(committee) for committee in committees]),
        )
        for method, chosen in {
            BAGGING: np.arange(BAG),
            "random": rng.permutation(BAG)[: len(members)],
            "lvfd": members,
        }.items():
            trial.record(method, votes[chosen][:, test], data.y[test])
        trial.curves[BAGGING] = error_curve(votes[:, test], data.y[test])
        trials.append(trial)
    return trials


def sizes_fold(data: Dataset, seed: int, fold: int) -> list[tuple[Array, Array]]:
    """Measure test error and diversity at each of the LVFd paper's 18 sizes, on one of ten folds.

    Return a list with that one pair of arrays, or an empty list if the data has too few rows for this fold.
    """
    results = []
    for train, test in list(_folds(data, FOLDS_FOR_SIZES, np.random.default_rng(seed)))[fold : fold + 1]:
        votes = _bagged_votes(_unpruned_tree(), data, train, max(SIZES), np.random.default_rng([seed, fold]))[:, test]
        errors = error_curve(votes, data.y[test])[np.array(SIZES) - 1]
        results.append((errors, np.array([vote_diversity(votes[:size]) for size in SIZES])))
    return results


@dataclass(frozen=True)
class Protocol:
    """A paper's experiment: the function for one run, the default number of runs, and the methods to rank."""

    run: Callable[[Dataset, int, int], list[Trial]]
    runs: int
    ranked: tuple[str, ...]


PROTOCOLS = {"drep": Protocol(drep_run, 30, ORDERING), "lvfd": Protocol(lvfd_run, 5, (BAGGING, "random", "lvfd"))}
