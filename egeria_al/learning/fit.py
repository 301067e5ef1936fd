"""Fitting the committees, the linear model and the colour table to a training set."""

import warnings
from contextlib import AbstractContextManager
from dataclasses import dataclass, replace
from functools import cache, partial
from typing import TYPE_CHECKING, Any

import numpy as np
from threadpoolctl import ThreadpoolController

from egeria_al.core import limits
from egeria_al.core.errors import ArgumentError
from egeria_al.core.tiles import Array
from egeria_al.ensemble.pruners import PRUNERS
from egeria_al.features.embedding import squared_distances, subsample
from egeria_al.learning.carry_over import CHECKED, Carried
from egeria_al.learning.dataset import TrainingSet
from egeria_al.learning.pool import Pool, of_every_class
from egeria_al.mapping.colours import ColourTable
from egeria_al.model.scorer import Examples, GatedScorer, Scorer
from egeria_al.store.workspace import Workspace

if TYPE_CHECKING:
    from egeria_al.ensemble.classifier import CompactEnsembleClassifier


WHOLE_BAG = "none"
FEATURES_A_SPLIT = 0.3
LINEAR_STRENGTH = 0.1
# Scores are multiplied by each class's share of the examples, to the power of minus this.
BALANCE = 0.1
# Stand-ins hold more of rare classes than the flight does, so those would spread until labels fix their borders.
STAND_IN_BALANCE = -0.2
# A class of small patches loses the tiles that it shares, and more to smoothing, so it would be mapped too small.
SMALL_CLASS_LIFT = 1.5
SELECTION_ROWS = 3000
COLOUR_TILES = 12_000
SCANNED_ROWS = 60_000
# Trying seven values of rho for every class costs seconds, and the maps are no better.
DREP_RHO = 0.5
BAG = 100  # trees
# The smallest budgets that came within 0.001 F1 of 50 trees on each task that was measured.
USUAL_TREES, TREES_FOR_MANY_CLASSES, FEW_CLASSES = 25, 50, 3
NEAR_PART = 1 / 3  # of the bag and of the budget of trees, for the scorer without wide context
OWN_WEIGHT = 4.0  # of a label, beside 1 for an example that was carried over
# Of a mixed label's weight, for its second class. At a half, a tree's leaf would tie and go to the lower code.
SECOND_PART = 0.4
KEPT_EXAMPLES = 600


NOISE = 0.1
GROUP = 600  # the cost is cubic, so more labels than this are judged in groups
# A label this strongly contradicted sits out of training, once there is enough to judge by.
CONTRADICTED = -0.6
ENOUGH_IN_ALL, ENOUGH_A_CLASS = 60, 10


@dataclass(frozen=True)
class Pruning:
    """How the committees are chosen. `trees` is the most that a class gets; the classes share them."""

    pruner: str
    trees: int | None = None

    def __post_init__(self) -> None:
        if self.pruner not in (*PRUNERS, WHOLE_BAG):
            raise ArgumentError(f"There is no pruner {self.pruner!r}. Choose from: {', '.join(PRUNERS)}, {WHOLE_BAG}.")
        if self.trees is not None and self.trees not in limits.TREES:
            raise ArgumentError(f"`trees=` must be a whole number from {limits.TREES[0]} to {BAG}, not {self.trees!r}.")

    @classmethod
    def of(cls, workspace: Workspace, pruner: str | None = None, trees: int | None = None) -> "Pruning":
        """The project's own, but for what is given."""
        return cls(workspace.pruner if pruner is None else pruner, workspace.trees if trees is None else trees)


@cache
def _thread_pools() -> Any:
    import sklearn.linear_model  # noqa: F401 - loads the libraries that are to be limited

    return ThreadpoolController()


def one_thread() -> AbstractContextManager[object]:
    """On matrices this small, more BLAS threads only wait for each other, and change the rounding."""
    return _thread_pools().limit(limits=1)  # type: ignore[no-any-return]


def member() -> Any:
    from sklearn.tree import ExtraTreeClassifier

    return ExtraTreeClassifier(max_features=FEATURES_A_SPLIT)


@dataclass(frozen=True, eq=False)
class _Lesson:
    """The rows that train, with weights if some are mixed or were carried over."""

    X: Array
    y: Array
    weight: Array | None
    balance: float

    @classmethod
    def of(cls, examples: TrainingSet, carried: Carried, pool: Pool) -> "_Lesson":
        # Likely slips sit out. They stay in the project, and `review` offers them.
        own = examples.subset(examples.is_sure | is_credible(pool.embedding.standardised(examples.X), examples.y))
        more = carried.rows(own, pool)
        # A mixed tile trains twice, once as each class, and the two share one label's weight.
        also = own.also
        is_mixed = np.isin(also, np.concatenate([own.y, more.y]))
        parts = np.concatenate([1 - SECOND_PART * is_mixed, np.full(is_mixed.sum(), SECOND_PART)])
        weight = np.concatenate([parts * (OWN_WEIGHT if len(more) else 1), np.ones(len(more))])
        balance = np.interp(len(own), (0, CHECKED), (STAND_IN_BALANCE, BALANCE)) if carried.teacher else BALANCE
        X, y = np.vstack([own.X, own.X[is_mixed], more.X]), np.concatenate([own.y, also[is_mixed], more.y])
        return cls(X, y, weight if len(y) > len(own) else None, float(balance))

    def within(self, columns: int) -> "_Lesson":
        return replace(self, X=self.X[:, :columns])


@dataclass(frozen=True, eq=False)
class FittedModel:
    """One survey's trees, with all that they were grown on."""

    ensembles: list["CompactEnsembleClassifier"]  # on all features, then on those without wide context
    scorer: GatedScorer
    examples: TrainingSet  # the survey's own labels
    carried: Carried
    pool: Pool

    @classmethod
    def grow(
        cls, examples: TrainingSet, carried: Carried, pool: Pool, pruning: Pruning, seed: int, small_class: int | None
    ) -> "FittedModel":
        """A new bag of trees, pruned on unlabelled tiles so that every label trains."""
        from egeria_al.ensemble.classifier import CompactEnsembleClassifier

        lesson = _Lesson.of(examples, carried, pool)
        views = _views(pool)
        linear = [_fit_linear(lesson.within(columns), pool) for columns, _ in views]
        scanned = pool.features[:, :SCANNED_ROWS]
        # The linear model is enough to find rows of each class, rare ones too.
        slopes, offsets = linear[0]
        rows, _ = of_every_class((slopes @ scanned + offsets[:, None]).argmax(axis=0), SELECTION_ROWS, seed)
        pruner = pruning.pruner
        choice: Any = {WHOLE_BAG: None, "drep": partial(PRUNERS["drep"], rho=DREP_RHO)}.get(pruner, pruner)
        budget = pruning.trees or (USUAL_TREES if len(slopes) <= FEW_CLASSES else TREES_FOR_MANY_CLASSES)
        ensembles = []
        for columns, part in views:
            ensemble = CompactEnsembleClassifier(
                member(),
                n_estimators=round(BAG * part),
                pruner=choice,
                max_members=round(budget * part),
                bootstrap=False,
                random_state=seed % 2**32,
            )
            with warnings.catch_warnings(action="ignore", category=UserWarning):  # "many classes for so few rows"
                ensemble.fit(lesson.X[:, :columns], lesson.y, lesson.weight, X_select=scanned[:columns, rows].T)
            ensembles.append(ensemble)
        return cls(ensembles, _scorer(ensembles, linear, lesson, pool, small_class), examples, carried, pool)

    @property
    def committees(self) -> dict[int, list[int]]:
        """For each class code, its trees. Those without wide context are numbered after the others."""
        seats: dict[int, list[int]] = {code: [] for code in self.scorer.codes.tolist()}
        first = 0
        for ensemble in self.ensembles:
            for trees, committee in zip(seats.values(), ensemble.committees_, strict=True):
                trees += sorted((first + committee).tolist())
            first += len(ensemble.estimators_)
        return seats

    def colours(self) -> ColourTable:
        pool = self.pool
        examples = self.examples
        scores = self.scorer(pool.features[:, :SCANNED_ROWS])
        rows, weight = of_every_class(scores.argmax(axis=0), COLOUR_TILES, 0)
        known = examples.y == self.scorer.codes[:, None]
        weight = np.concatenate([weight / weight.mean(), np.ones(len(examples))])
        colours = np.concatenate([pool.colours[:, rows], examples.colours], axis=1)
        return ColourTable.fit(colours, np.hstack([scores[:, rows], known]), weight)


def classes_taught(examples: TrainingSet, carried: Carried, pool: Pool) -> int:
    return len(np.union1d(examples.y, carried.rows(examples, pool).y))


def _views(pool: Pool) -> list[tuple[int, float]]:
    """For each scorer: the columns that it reads, and its part of the trees."""
    recipe = pool.recipe
    if recipe.near_columns == len(recipe.columns):
        return [(len(recipe.columns), 1)]
    return [(len(recipe.columns), 1 - NEAR_PART), (recipe.near_columns, NEAR_PART)]


def _fit_linear(lesson: _Lesson, pool: Pool) -> tuple[Array, Array]:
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


def _scorer(
    ensembles: list["CompactEnsembleClassifier"],
    linear: list[tuple[Array, Array]],
    lesson: _Lesson,
    pool: Pool,
    small_class: int | None,
) -> GatedScorer:
    codes, classes = np.unique(lesson.y, return_inverse=True)
    counts = np.bincount(classes, lesson.weight)
    balance = ((counts / counts.sum()) ** -lesson.balance).astype(np.float32)
    balance[codes == small_class] *= SMALL_CLASS_LIFT
    wide, *near = (
        Scorer(ensemble.to_forest(), slopes, offsets, balance, codes.astype(np.uint8))
        for ensemble, (slopes, offsets) in zip(ensembles, linear, strict=True)
    )
    most = max(KEPT_EXAMPLES // len(codes), 1)
    kept = np.concatenate([subsample(np.flatnonzero(classes == place), most) for place in range(len(codes))])
    examples = Examples(lesson.X[kept], classes[kept].astype(np.uint8), 1 / pool.embedding.spread)
    return GatedScorer(wide, near[0] if near else None, examples)


def left_out_shares(standardised: Array, own: Array) -> Array:
    """Each row's share of each class, about 0 to 1, in a kernel regression on all the other rows.

    `own` marks each row's class. Leaving each row out in turn takes only one matrix inverse.
    """
    groups, shares = -(-len(own) // GROUP), np.zeros(own.shape)
    for group in range(groups):
        rows, targets = standardised[group::groups].astype(float), own[group::groups]
        alike = np.exp(-0.5 * np.sqrt(squared_distances(rows, rows) / rows.shape[1]))
        inverse = np.linalg.inv(alike + NOISE * np.eye(len(rows)))
        shares[group::groups] = targets - inverse @ (targets - 1 / own.shape[1]) / inverse.diagonal()[:, None]
    return shares


def own_class(y: Array) -> Array:
    """A column for each class present, true in the rows that have it."""
    return np.asarray(y[:, None] == np.unique(y))


def lead(shares: Array, own: Array) -> Array:
    """The share of each row's own class, less that of the strongest other."""
    return np.asarray(shares[own] - np.where(own, -np.inf, shares).max(axis=1))


def is_credible(standardised: Array, y: Array) -> Array:
    """False for likely slips. A class keeps all its labels unless enough of them remain."""
    if len(y) < ENOUGH_IN_ALL:
        return np.ones(len(y), bool)
    own = own_class(y)
    credible = lead(left_out_shares(standardised, own), own) > CONTRADICTED
    return np.asarray(credible | (np.bincount(y, credible)[y] < ENOUGH_A_CLASS))
