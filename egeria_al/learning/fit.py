"""Fitting the committees, the linear model and the colour table to a training set."""

import warnings
from contextlib import AbstractContextManager
from dataclasses import dataclass, replace
from functools import cache, partial
from typing import TYPE_CHECKING, Any

import numpy as np

from egeria_al.core import limits
from egeria_al.core.errors import ArgumentError
from egeria_al.core.tiles import Array
from egeria_al.ensemble.pruners import PRUNERS
from egeria_al.features.embedding import squared_distances, subsample
from egeria_al.learning.carry_over import LABELS_TO_CHECK, CarriedOver
from egeria_al.learning.dataset import TrainingSet
from egeria_al.learning.pool import Pool, sample_by_class
from egeria_al.mapping.colours import ColourTable
from egeria_al.model.scorer import Examples, GatedScorer, Scorer
from egeria_al.store.workspace import Workspace

if TYPE_CHECKING:
    from egeria_al.ensemble.classifier import CompactEnsembleClassifier


NO_PRUNING = "none"  # the name of the pruner that keeps every tree
FEATURES_PER_SPLIT = 0.3  # the share of the features that a tree tries at each split
LINEAR_STRENGTH = 0.1  # the logistic regression's C
# Scores are multiplied by each class's share of the examples, to the power of minus this.
BALANCE = 0.1
# Rare classes are more common among the pseudo-labels than on the ground. Without this correction they would be mapped
# too large until labels fix their borders.
PSEUDO_LABEL_BALANCE = -0.2
SELECTION_ROWS = 3000  # about how many unlabelled tiles the pruner sees
COLOUR_TILES = 12_000  # about how many tiles the colour table is fitted to
SCANNED_ROWS = 60_000  # both of those samples come from this many first rows of the pool
# Trying seven values of rho for every class costs seconds, and the maps are no better.
DREP_RHO = 0.5
BAG = 100  # trees
# These are the smallest budgets of trees that came within 0.001 F1 of 50 trees on each task that was measured.
USUAL_TREES, TREES_FOR_MANY_CLASSES, FEW_CLASSES = 25, 50, 3
NEAR_PART = 1 / 3  # the share of the bag and of the budget that goes to the scorer without wide context
OWN_WEIGHT = 4.0  # the weight of a survey's own label; an example that was carried over has a weight of 1
# The share of a mixed label's weight that goes to its second class. With one half, a tree's leaf would tie and take the
# lower class code.
SECOND_PART = 0.4
KEPT_EXAMPLES = 600  # how many training examples are stored in the model, at most

NOISE = 0.1  # the regularisation of the kernel regression
GROUP = 600  # the regression's cost is cubic, so more labels than this are split into groups
# A label whose `own_class_margin` is this low is left out of training, once there are enough labels to judge by.
CONTRADICTED = -0.6
ENOUGH_IN_ALL, ENOUGH_A_CLASS = 60, 10


@dataclass(frozen=True)
class Pruning:
    """The settings that choose the committees. `trees` is the most that one class gets; classes can share trees."""

    pruner: str
    trees: int | None = None

    def __post_init__(self) -> None:
        if self.pruner not in (*PRUNERS, NO_PRUNING):
            raise ArgumentError(f"There is no pruner {self.pruner!r}. Choose from: {', '.join(PRUNERS)}, {NO_PRUNING}.")
        if self.trees is not None and self.trees not in limits.TREES:
            raise ArgumentError(f"`trees=` must be a whole number from {limits.TREES[0]} to {BAG}, not {self.trees!r}.")

    @classmethod
    def of(cls, workspace: Workspace, pruner: str | None = None, trees: int | None = None) -> "Pruning":
        """Return the project's pruning settings, overridden by any that are given."""
        return cls(workspace.pruner if pruner is None else pruner, workspace.trees if trees is None else trees)


@cache
def _thread_pools() -> Any:
    """Return the controller of the BLAS and OpenMP thread pools."""
    import sklearn.linear_model  # noqa: F401 - loads the libraries that are to be limited
    from threadpoolctl import ThreadpoolController

    return ThreadpoolController()


def one_thread() -> AbstractContextManager[object]:
    """Return a context manager that limits BLAS and OpenMP to one thread.

    On matrices this small, more threads only wait for each other, and they change the rounding.
    """
    return _thread_pools().limit(limits=1)  # type: ignore[no-any-return]


def new_tree() -> Any:
    """Create an unfitted tree of the kind that the bag is made of."""
    from sklearn.tree import ExtraTreeClassifier

    return ExtraTreeClassifier(max_features=FEATURES_PER_SPLIT)


@dataclass(frozen=True, eq=False)
class _WeightedRows:
    """The rows that a model is fitted to.

    `weight` is None unless some rows are mixed labels or were carried over. `balance` is used as `BALANCE` describes.
    """

    X: Array
    y: Array
    weight: Array | None
    balance: float

    @classmethod
    def of(cls, examples: TrainingSet, carried: CarriedOver, pool: Pool) -> "_WeightedRows":
        """Combine a survey's credible labels with the examples that were carried over, and weight them."""
        # Labels that are probably mistakes are left out. They stay in the project, and `review` offers them.
        own = examples.subset(examples.is_sure | is_credible(pool.embedding.standardised(examples.X), examples.y))
        more = carried.rows(own, pool)
        # A mixed tile trains twice, once as each class, and the two share one label's weight.
        also = own.also
        is_mixed = np.isin(also, np.concatenate([own.y, more.y]))
        parts = np.concatenate([1 - SECOND_PART * is_mixed, np.full(is_mixed.sum(), SECOND_PART)])
        weight = np.concatenate([parts * (OWN_WEIGHT if len(more) else 1), np.ones(len(more))])
        balance = (
            np.interp(len(own), (0, LABELS_TO_CHECK), (PSEUDO_LABEL_BALANCE, BALANCE)) if carried.teacher else BALANCE
        )
        X, y = np.vstack([own.X, own.X[is_mixed], more.X]), np.concatenate([own.y, also[is_mixed], more.y])
        return cls(X, y, weight if len(y) > len(own) else None, float(balance))

    def first_columns(self, columns: int) -> "_WeightedRows":
        """Return the same rows with only their first `columns` features."""
        return replace(self, X=self.X[:, :columns])


@dataclass(frozen=True, eq=False)
class FittedModel:
    """One survey's fitted trees and scorer, with all the data that they were trained on."""

    ensembles: list["CompactEnsembleClassifier"]  # the first uses all features; a second omits the wide context
    scorer: GatedScorer
    examples: TrainingSet  # the survey's own labels
    carried: CarriedOver
    pool: Pool

    @classmethod
    def grow(
        cls,
        examples: TrainingSet,
        carried: CarriedOver,
        pool: Pool,
        pruning: Pruning,
        seed: int,
        bag: int = BAG,
    ) -> "FittedModel":
        """Grow a new bag of trees, prune it, and fit the linear model.

        The bag is pruned on unlabelled tiles, so that no label has to be held out of training.
        """
        from egeria_al.ensemble.classifier import CompactEnsembleClassifier

        lesson = _WeightedRows.of(examples, carried, pool)
        inputs = _scorer_inputs(pool)
        linear = [_fit_linear(lesson.first_columns(columns), pool) for columns, _ in inputs]
        scanned = pool.features[:, :SCANNED_ROWS]
        # The linear model is enough to find rows of each class, rare ones too.
        slopes, offsets = linear[0]
        rows, _ = sample_by_class((slopes @ scanned + offsets[:, None]).argmax(axis=0), SELECTION_ROWS, seed)
        pruner = pruning.pruner
        choice: Any = {NO_PRUNING: None, "drep": partial(PRUNERS["drep"], rho=DREP_RHO)}.get(pruner, pruner)
        budget = pruning.trees or (USUAL_TREES if len(slopes) <= FEW_CLASSES else TREES_FOR_MANY_CLASSES)
        ensembles = []
        for columns, part in inputs:
            ensemble = CompactEnsembleClassifier(
                new_tree(),
                n_estimators=round(bag * part),
                pruner=choice,
                max_members=round(budget * part),
                bootstrap=False,
                random_state=seed % 2**32,
            )
            # Scikit-learn warns when there are many classes for few rows.
            with warnings.catch_warnings(action="ignore", category=UserWarning):
                ensemble.fit(lesson.X[:, :columns], lesson.y, lesson.weight, X_select=scanned[:columns, rows].T)
            ensembles.append(ensemble)
        return cls(ensembles, _build_scorer(ensembles, linear, lesson, pool), examples, carried, pool)

    @property
    def committees(self) -> dict[int, list[int]]:
        """The tree numbers in each class's committee, by class code.

        Trees without wide context are numbered after the others.
        """
        by_class: dict[int, list[int]] = {code: [] for code in self.scorer.codes.tolist()}
        first = 0
        for ensemble in self.ensembles:
            for trees, committee in zip(by_class.values(), ensemble.committees_, strict=True):
                trees += sorted((first + committee).tolist())
            first += len(ensemble.estimators_)
        return by_class

    def with_factors(self, factors: Array) -> "FittedModel":
        """Return the same model, with each class's score multiplied by its factor."""
        return replace(self, scorer=replace(self.scorer, factors=None if (factors == 1).all() else factors))

    def colours(self) -> ColourTable:
        """Fit the table from cell colours to classes, on a scored sample of the pool and on the labelled tiles."""
        pool = self.pool
        examples = self.examples
        scores = self.scorer(pool.features[:, :SCANNED_ROWS])
        rows, weight = sample_by_class(scores.argmax(axis=0), COLOUR_TILES, 0)
        known = examples.y == self.scorer.codes[:, None]
        weight = np.concatenate([weight / weight.mean(), np.ones(len(examples))])
        colours = np.concatenate([pool.colours[:, rows], examples.colours], axis=1)
        return ColourTable.fit(colours, np.hstack([scores[:, rows], known]), weight)


def count_training_classes(examples: TrainingSet, carried: CarriedOver, pool: Pool) -> int:
    """Count the classes that training would see, among the labels and the examples that are carried over."""
    return len(np.union1d(examples.y, carried.rows(examples, pool).y))


def _scorer_inputs(pool: Pool) -> list[tuple[int, float]]:
    """Return, for each scorer, how many of the first feature columns it reads, and its share of the trees."""
    recipe = pool.recipe
    if recipe.near_columns == len(recipe.columns):
        return [(len(recipe.columns), 1)]
    return [(len(recipe.columns), 1 - NEAR_PART), (recipe.near_columns, NEAR_PART)]


def _fit_linear(lesson: _WeightedRows, pool: Pool) -> tuple[Array, Array]:
    """Fit a logistic regression, and return its slopes and offsets for raw features, with one row for each class."""
    from sklearn.linear_model import LogisticRegression

    columns = lesson.X.shape[1]
    mean, spread = pool.embedding.mean[:columns], pool.embedding.spread[:columns]
    with warnings.catch_warnings(action="ignore"):  # stopping short of convergence is intended
        fitted = LogisticRegression(C=LINEAR_STRENGTH, class_weight="balanced", tol=1e-3, max_iter=40)
        fitted.fit((lesson.X - mean) / spread.astype(float), lesson.y, lesson.weight)
    slopes = fitted.coef_ / spread
    offsets = fitted.intercept_ - slopes @ mean
    if len(slopes) == 1:
        slopes, offsets = np.vstack([-slopes, slopes]) / 2, np.hstack([-offsets, offsets]) / 2
    return np.ascontiguousarray(slopes, np.float32), offsets.astype(np.float32)


def _build_scorer(
    ensembles: list["CompactEnsembleClassifier"],
    linear: list[tuple[Array, Array]],
    lesson: _WeightedRows,
    pool: Pool,
) -> GatedScorer:
    """Combine the ensembles and linear models into one scorer, with class weights and a sample of the examples."""
    codes, classes = np.unique(lesson.y, return_inverse=True)
    counts = np.bincount(classes, lesson.weight)
    balance = ((counts / counts.sum()) ** -lesson.balance).astype(np.float32)
    wide, *near = (
        Scorer(ensemble.to_forest(), slopes, offsets, balance, codes.astype(np.uint8))
        for ensemble, (slopes, offsets) in zip(ensembles, linear, strict=True)
    )
    most = max(KEPT_EXAMPLES // len(codes), 1)
    kept = np.concatenate([subsample(np.flatnonzero(classes == place), most) for place in range(len(codes))])
    examples = Examples(lesson.X[kept], classes[kept].astype(np.uint8), 1 / pool.embedding.spread)
    return GatedScorer(wide, near[0] if near else None, examples)


def left_out_shares(standardised: Array, own: Array) -> Array:
    """Predict each row's share of each class, about 0 to 1, by kernel regression on all the other rows.

    `own` marks each row's class, as `one_hot` returns it. Leaving out each row in turn takes only one matrix inverse.
    """
    groups, shares = -(-len(own) // GROUP), np.zeros(own.shape)
    for group in range(groups):
        rows, targets = standardised[group::groups].astype(float), own[group::groups]
        alike = np.exp(-0.5 * np.sqrt(squared_distances(rows, rows) / rows.shape[1]))
        inverse = np.linalg.inv(alike + NOISE * np.eye(len(rows)))
        shares[group::groups] = targets - inverse @ (targets - 1 / own.shape[1]) / inverse.diagonal()[:, None]
    return shares


def one_hot(y: Array) -> Array:
    """Encode class codes as a one-hot boolean array, with a column for each class that is present."""
    return np.asarray(y[:, None] == np.unique(y))


def own_class_margin(shares: Array, own: Array) -> Array:
    """Return the share of each row's own class, minus the largest share of any other class."""
    return np.asarray(shares[own] - np.where(own, -np.inf, shares).max(axis=1))


def is_credible(standardised: Array, y: Array) -> Array:
    """Tell for each label whether to train on it: False if the other labels strongly contradict it.

    All labels are kept while there are fewer than `ENOUGH_IN_ALL`. A class also keeps all its labels if fewer than
    `ENOUGH_A_CLASS` would remain.
    """
    if len(y) < ENOUGH_IN_ALL:
        return np.ones(len(y), bool)
    own = one_hot(y)
    credible = own_class_margin(left_out_shares(standardised, own), own) > CONTRADICTED
    return np.asarray(credible | (np.bincount(y, credible)[y] < ENOUGH_A_CLASS))
