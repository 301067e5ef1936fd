"""One run of each paper's experiment. No choice ever sees a test row."""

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
ORDERING = ("reduce-error", "kappa", "complementarity", "margin-distance", "drep")
SIZES = (5, 7, 9, 11, *range(21, 152, 10))
FOLDS_FOR_SIZES = 10


@dataclass
class Trial:
    """For each method: the test error, the distinct members, and the test error at each size along its order."""

    errors: dict[str, float] = field(default_factory=dict)
    sizes: dict[str, int] = field(default_factory=dict)
    curves: dict[str, Array] = field(default_factory=dict)
    committees: list[int] = field(default_factory=list)  # LVFd's size for each class

    def record(self, method: str, votes: Array, y: Array) -> None:
        self.errors[method], self.sizes[method] = float(error_curve(votes, y)[-1]), len(votes)


def error_curve(votes: Array, y: Array) -> Array:
    """The error of the first member, the first two, and so on. A tie that includes the right class is partly right."""
    counts = np.stack([np.cumsum(votes == code, axis=0) for code in range(max(votes.max(), y.max()) + 1)])
    is_top = counts == counts.max(axis=0)
    return np.asarray(1 - (is_top[y, :, np.arange(len(y))].T / is_top.sum(axis=0)).mean(axis=1))


def _bag(tree: DecisionTreeClassifier, data: Dataset, train: Array, size: int, rng: np.random.Generator) -> Array:
    """Every member's vote on every row."""
    with warnings.catch_warnings(action="ignore", category=UserWarning):
        members = fit_members(tree, rng.integers(2**31, size=size), data.X[train], data.y[train], None, bootstrap=True)
    return cast_votes(members, [None] * size, data.X)


def drep_run(data: Dataset, seed: int, run: int) -> list[Trial]:
    """Random thirds: grow on the first, prune on the second, test on the third."""
    rng, classes = np.random.default_rng([seed, run]), len(data.classes)
    train, check, test = np.array_split(rng.permutation(len(data.y)), 3)
    # CART prunes its trees; here a split has to pay for two rows.
    votes = _bag(DecisionTreeClassifier(ccp_alpha=2 / len(train)), data, train, BAG, rng)
    known, truth, trial = votes[:, check], data.y[check], Trial()
    tested, answers = votes[:, test], data.y[test]
    trial.record(BAGGING, tested, answers)
    trial.curves[BAGGING] = error_curve(tested, answers)
    trial.record("best-individual", tested[[(known == truth).sum(axis=1).argmax()]], answers)
    for method in ORDERING:
        pruner = PRUNERS[method]
        if classes == 2:
            members = pruner(known, truth)
        else:
            members = np.unique(
                np.concatenate(choose_committees(known, truth, classes, pruner, default_budget(classes), rng))
            )
        trial.record(method, tested[members], answers)
        orders = [
            pruner(known == code, truth == code, max_size=None, stop="never")
            for code in range(int(classes == 2), classes)
        ]
        trial.curves[method] = error_curve(tested[list(dict.fromkeys(chain(*zip(*orders, strict=True))))], answers)
    return [trial]


def _folds(data: Dataset, count: int, rng: np.random.Generator) -> Iterator[tuple[Array, Array]]:
    with warnings.catch_warnings(action="ignore"):  # a class with fewer rows than folds
        count = min(count, np.bincount(data.y).max())
        yield from list(
            StratifiedKFold(count, shuffle=True, random_state=int(rng.integers(2**31))).split(data.X, data.y)
        )


def _unpruned_tree() -> DecisionTreeClassifier:
    """The nearest that scikit-learn has to C4.5 without pruning."""
    return DecisionTreeClassifier(criterion="entropy", min_samples_leaf=2)


def lvfd_run(data: Dataset, seed: int, run: int) -> list[Trial]:
    """Three folds. Each class's ensemble is chosen on that class's training rows, and all vote together."""
    rng, trials = np.random.default_rng([seed, run]), []
    for train, test in _folds(data, 3, rng):
        votes = _bag(_unpruned_tree(), data, train, BAG, rng)
        committees = [
            lvfd(votes[:, train] == code, data.y[train] == code, seed=rng) for code in range(len(data.classes))
        ]
        members, trial = np.unique(np.concatenate(committees)), Trial(committees=[len(seats) for seats in committees])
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
    """Test error and diversity at each of LVFd's 18 sizes, for one of ten folds; nothing if there are fewer."""
    results = []
    for train, test in list(_folds(data, FOLDS_FOR_SIZES, np.random.default_rng(seed)))[fold : fold + 1]:
        votes = _bag(_unpruned_tree(), data, train, max(SIZES), np.random.default_rng([seed, fold]))[:, test]
        errors = error_curve(votes, data.y[test])[np.array(SIZES) - 1]
        results.append((errors, np.array([vote_diversity(votes[:size]) for size in SIZES])))
    return results


@dataclass(frozen=True)
class Protocol:
    run: Callable[[Dataset, int, int], list[Trial]]
    runs: int
    ranked: tuple[str, ...]


PROTOCOLS = {"drep": Protocol(drep_run, 30, ORDERING), "lvfd": Protocol(lvfd_run, 5, (BAGGING, "random", "lvfd"))}
