"""The public scikit-learn estimator `CompactEnsembleClassifier`: a bag of classifiers that is pruned to committees."""

from collections.abc import Callable
from copy import deepcopy
from typing import TYPE_CHECKING, Any, Self

import numpy as np
from numpy.typing import ArrayLike
from sklearn.base import BaseEstimator, ClassifierMixin, clone
from sklearn.ensemble import BaggingClassifier, ExtraTreesClassifier, RandomForestClassifier
from sklearn.pipeline import Pipeline
from sklearn.tree import DecisionTreeClassifier
from sklearn.utils import check_random_state, get_tags
from sklearn.utils.multiclass import check_classification_targets
from sklearn.utils.validation import check_consistent_length, check_is_fitted, validate_data

from egeria_al.core.tiles import Array
from egeria_al.ensemble.arguments import check_parameters, checked_weights
from egeria_al.ensemble.committees import blend_rows, choose_committees, default_budget, most_like_the_bag, tally
from egeria_al.ensemble.diversity import vote_diversity
from egeria_al.ensemble.members import cast_votes, fit_members
from egeria_al.ensemble.pruners import PRUNERS

if TYPE_CHECKING:
    from egeria_al.ensemble.forest import Forest
    from egeria_al.ensemble.growing import GrowingForest

MADE_UP_ROWS = 2000
FLOATS = (np.float64, np.float32)


class CompactEnsembleClassifier(ClassifierMixin, BaseEstimator):
    """A bag of classifiers, pruned to one small committee per class.

    A prediction is the pooled vote of all members that are on any committee. The estimator keeps a copy of its training
    rows, which `partial_fit` needs.

    Parameters
    ----------
    estimator : classifier, default=None
        The classifier that each member is a clone of. None means a `DecisionTreeClassifier`.
    n_estimators : int, default=100
        The size of the bag before pruning.
    pruner : str, callable or None, default="drep"
        "drep", "lvfd", "best-individual", "reduce-error", "kappa", "complementarity",
        "margin-distance", "random", or a function like `egeria_al.ensemble.drep`. None keeps the whole bag.
    max_members : int, default=None
        The most distinct members in all committees together. None means 33, or 50 with more than three classes. If it
        is given, "lvfd" searches only among that many members: those whose pooled vote is most like the bag's.
    bootstrap : bool, default=True
        Whether each member trains on a bootstrap sample. Turn it off only for a randomised `estimator`.
    random_state : int, RandomState or None, default=None
        The same value gives the same bag and committees.

    Attributes
    ----------
    estimators_ : list of classifiers
        The members that were kept. They predict indices into `classes_`.
    committees_ : list of arrays
        For each class, indices into `estimators_`.
    diversity_, bag_diversity_ : arrays, one value a class
        `vote_diversity` of the class's committee, and of the whole bag, on the class's own selection rows.
    classes_, n_features_in_, feature_names_in_
        As for any scikit-learn classifier.

    Examples
    --------
    >>> from sklearn.datasets import load_iris
    >>> X, y = load_iris(return_X_y=True)
    >>> compact = CompactEnsembleClassifier(random_state=0).fit(X, y)
    >>> len(compact.committees_), len(compact.estimators_) <= 33
    (3, True)
    """

    _taught: tuple[Array, Array, Array] | None  # the training rows, class indices and weights, for `partial_fit`
    _growing: "GrowingForest | None"  # holds the trees and the rows once `partial_fit` has changed the trees

    def __init__(
        self,
        estimator: Any = None,
        *,
        n_estimators: int = 100,
        pruner: str | Callable[..., Array] | None = "drep",
        max_members: int | None = None,
        bootstrap: bool = True,
        random_state: int | np.random.RandomState | None = None,
    ) -> None:
        self.estimator = estimator
        self.n_estimators = n_estimators
        self.pruner = pruner
        self.max_members = max_members
        self.bootstrap = bootstrap
        self.random_state = random_state

    def fit(
        self,
        X: ArrayLike,
        y: ArrayLike,
        sample_weight: ArrayLike | None = None,
        *,
        X_select: ArrayLike | None = None,
        y_select: ArrayLike | None = None,
    ) -> Self:
        """Train the bag of members, and choose the committees from it.

        Parameters
        ----------
        X : array-like of shape (n_samples, n_features)
            The rows.
        y : array-like of shape (n_samples,)
            Their classes.
        sample_weight : array-like of shape (n_samples,), optional
            How much each row counts.
        X_select : array-like of shape (n_rows, n_features), optional
            The rows on which members are chosen; by default synthetic rows that are blended from those of `X`.
        y_select : array-like of shape (n_rows,), optional
            Their classes; by default the whole bag's vote, so that no label is held out.

        Returns
        -------
        CompactEnsembleClassifier
            This estimator, fitted.

        Raises
        ------
        ValueError
            If the data or a parameter is invalid.
        """
        if X_select is None and y_select is not None:
            raise ValueError("y_select needs X_select.")
        return self._fit(X, y, sample_weight, None, X_select, y_select)

    def partial_fit(
        self, X: ArrayLike, y: ArrayLike, classes: ArrayLike | None = None, sample_weight: ArrayLike | None = None
    ) -> Self:
        """Learn from more rows, and keep the committees. On an unfitted estimator this does the same as `fit`.

        A tree keeps its structure. Where it gets a new row wrong, the leaf is split at random thresholds until the row
        is separated from earlier rows of other classes. The tree's limits on depth and leaf size do not apply to that.
        Members that are not scikit-learn trees are refitted on all rows so far.

        Parameters
        ----------
        X : array-like of shape (n_samples, n_features)
            The new rows.
        y : array-like of shape (n_samples,)
            Their classes.
        classes : array-like of shape (n_classes,), optional
            On the first call, all classes that will come; by default those in `y`.
        sample_weight : array-like of shape (n_samples,), optional
            How much each row counts.

        Returns
        -------
        CompactEnsembleClassifier
            This estimator, fitted.

        Raises
        ------
        ValueError
            If a class is new (call `fit` instead), or if the estimator came from `from_ensemble` (call `refit` first).
        """
        if not hasattr(self, "estimators_"):
            return self._fit(X, y, sample_weight, classes, None, None)
        rows, names, weight = self._validate_training_data(X, y, sample_weight, reset=False)
        if classes is not None and not np.array_equal(np.unique(classes), self.classes_):
            raise ValueError(f"The classes are {self.classes_.tolist()}, and cannot change. Call fit instead.")
        if not (self._taught or self._growing):
            raise ValueError("This ensemble does not have the rows that it was trained on. Give them to refit first.")
        codes = self._class_indices(names)
        weight = np.ones(len(codes)) if weight is None else weight
        if self._taught and not self._has_trees():
            rows, codes, weight = map(np.concatenate, zip(self._taught, (rows, codes, weight), strict=True))
            self._fit_members(rows, codes, None if (weight == 1).all() else weight)
            return self
        forest = growing_forest(self)
        for row, code, amount in zip(rows, codes.tolist(), weight.tolist(), strict=True):
            forest.add(row, code, amount)
        return self

    def refit(self, X: ArrayLike, y: ArrayLike, sample_weight: ArrayLike | None = None) -> Self:
        """Train only the chosen members again, on these rows, and keep the committees.

        Parameters
        ----------
        X : array-like of shape (n_samples, n_features)
            The rows.
        y : array-like of shape (n_samples,)
            Their classes.
        sample_weight : array-like of shape (n_samples,), optional
            How much each row counts.

        Returns
        -------
        CompactEnsembleClassifier
            This estimator, fitted.

        Raises
        ------
        ValueError
            If a class is new. Call `fit` instead.
        """
        check_is_fitted(self)
        rows, names, weight = self._validate_training_data(X, y, sample_weight, reset=False)
        self._fit_members(rows, self._class_indices(names), weight)
        return self

    @classmethod
    def from_ensemble(cls, ensemble: Any, X: ArrayLike, y: ArrayLike | None = None, **params: Any) -> Self:
        """Create an estimator by pruning a fitted scikit-learn ensemble. That ensemble is left unchanged.

        Parameters
        ----------
        ensemble : BaggingClassifier, RandomForestClassifier or ExtraTreesClassifier
            It must be fitted, and have only one output.
        X : array-like of shape (n_samples, n_features)
            The rows on which members are chosen. Use rows that the ensemble was not trained on.
        y : array-like of shape (n_samples,), optional
            Their classes; by default the ensemble's own vote.
        **params
            As for the constructor.

        Returns
        -------
        CompactEnsembleClassifier
            A fitted estimator that has copies of the chosen members.

        Raises
        ------
        TypeError
            For any other kind of ensemble.
        """
        if not isinstance(ensemble, BaggingClassifier | RandomForestClassifier | ExtraTreesClassifier):
            raise TypeError(f"Expected a bagging, random forest or extra-trees classifier, got {ensemble!r}.")
        check_is_fitted(ensemble)
        if getattr(ensemble, "n_outputs_", 1) != 1:
            raise ValueError("An ensemble with several outputs cannot be pruned.")
        members = ensemble.estimators_
        inherited = {"estimator": clone(members[0]), "n_estimators": len(members), "bootstrap": ensemble.bootstrap}
        self = cls(**inherited | params)
        check_parameters(self)
        for name in ("classes_", "n_features_in_", "feature_names_in_"):
            if hasattr(ensemble, name):
                setattr(self, name, getattr(ensemble, name))
        self.estimators_ = members
        self._taught = self._growing = None
        self._columns = list(getattr(ensemble, "estimators_features_", [None] * len(members)))
        self._prune(self._validate_rows(X), y, self._draw_seeds(len(members)))
        self.estimators_ = deepcopy(self.estimators_)
        return self

    def votes(self, X: ArrayLike) -> Array:
        """Return each member's vote for each row.

        Parameters
        ----------
        X : array-like of shape (n_samples, n_features)
            The rows.

        Returns
        -------
        ndarray of shape (n_members, n_samples)
            Indices into `classes_`.
        """
        check_is_fitted(self)
        if self._growing:
            return self._growing.view().votes(self._validate_rows(X)).astype(np.intp)
        return cast_votes(self.estimators_, self._columns, self._validate_rows(X))

    def predict_proba(self, X: ArrayLike) -> Array:
        """Return the share of the members that vote for each class.

        Parameters
        ----------
        X : array-like of shape (n_samples, n_features)
            The rows.

        Returns
        -------
        ndarray of shape (n_samples, n_classes)
            In the order of `classes_`.
        """
        return tally(self.votes(X), len(self.classes_))

    def predict(self, X: ArrayLike) -> Array:
        """Return the class with the most votes for each row.

        Parameters
        ----------
        X : array-like of shape (n_samples, n_features)
            The rows.

        Returns
        -------
        ndarray of shape (n_samples,)
            Values of `classes_`.
        """
        winners = self.predict_proba(X).argmax(axis=1)
        return np.asarray(self.classes_[winners])

    def to_forest(self) -> "Forest":
        """Export tree members as plain arrays that vote in a compiled kernel.

        Returns
        -------
        Forest
            It gives the same votes, and can be stored without pickle.

        Raises
        ------
        TypeError
            If the members are not scikit-learn trees.
        """
        from egeria_al.ensemble.forest import Forest

        check_is_fitted(self)
        if self._growing:
            return self._growing.to_forest()
        if not self._has_trees():
            raise TypeError("Only an ensemble of scikit-learn trees can be exported as a forest.")
        return Forest.from_trees(self.estimators_, self._columns, self.n_features_in_, len(self.classes_))

    def _fit(
        self,
        X: ArrayLike,
        y: ArrayLike,
        sample_weight: ArrayLike | None,
        classes: ArrayLike | None,
        X_select: ArrayLike | None,
        y_select: ArrayLike | None,
    ) -> Self:
        """Validate the data, train the whole bag, and prune it. `classes` may list classes that `y` does not have."""
        check_parameters(self)
        rows, names, weight = self._validate_training_data(X, y, sample_weight, reset=True)
        self.classes_ = np.unique(names if classes is None else classes)
        rng = self._draw_seeds(self.n_estimators)
        self._fit_members(rows, self._class_indices(names), weight)
        if X_select is not None:
            return self._prune(self._validate_rows(X_select), y_select, rng)
        return self._prune(blend_rows(rows if weight is None else rows[weight > 0], MADE_UP_ROWS, rng), None, rng)

    def _fit_members(self, rows: Array, codes: Array, weight: Array | None) -> None:
        """Train one member for each stored seed, and keep a copy of the training data for `partial_fit`."""
        self.estimators_ = fit_members(self._template(), self._seeds, rows, codes, weight, self.bootstrap)
        self._columns: list[Array | None] = [None] * len(self.estimators_)
        self._taught = rows.copy(), codes, np.ones(len(codes)) if weight is None else weight.copy()
        self._growing = None

    def _has_trees(self) -> bool:
        """Tell whether all members are scikit-learn decision trees."""
        return all(isinstance(member, DecisionTreeClassifier) for member in self.estimators_)

    def _prune(self, X: Array, names: ArrayLike | None, rng: np.random.Generator) -> Self:
        """Choose the committees on the rows `X`, and drop the members that are on none.

        `names` holds the classes of the rows. If it is None, the whole bag's vote is used instead.
        """
        classes = len(self.classes_)
        votes = cast_votes(self.estimators_, self._columns, X)
        y = tally(votes, classes).argmax(axis=1) if names is None else self._class_indices(np.ravel(names))
        check_consistent_length(X, y)
        if self.pruner is None:
            committees = [np.arange(len(votes))] * classes
        else:
            pruner = PRUNERS[self.pruner] if isinstance(self.pruner, str) else self.pruner
            budget = self.max_members or default_budget(classes)
            # LVFd draws members at random and looks only at diversity. So with a small budget it needs a shortlist of
            # good members to draw from.
            is_shortlisted = self.pruner == "lvfd" and self.max_members is not None
            shortlist = most_like_the_bag(votes, classes, budget) if is_shortlisted else np.arange(len(votes))
            committees = [
                shortlist[seats] for seats in choose_committees(votes[shortlist], y, classes, pruner, budget, rng)
            ]
        self.diversity_ = np.array([vote_diversity(votes[seats][:, y == k]) for k, seats in enumerate(committees)])
        self.bag_diversity_ = np.array([vote_diversity(votes[:, y == k]) for k in range(classes)])
        kept = np.unique(np.concatenate(committees))
        self.committees_ = [np.searchsorted(kept, seats) for seats in committees]
        self.estimators_ = [self.estimators_[i] for i in kept]
        self._columns = [self._columns[i] for i in kept]
        self._seeds: Array = self._seeds[kept]
        return self

    def _draw_seeds(self, count: int) -> np.random.Generator:
        """Draw and store a seed for each of `count` members. Return a random generator for the pruning."""
        seeds = check_random_state(self.random_state).randint(2**31 - 1, size=count + 1)
        self._seeds = seeds[1:]
        return np.random.default_rng(seeds[0])

    def _template(self) -> Any:
        """Return the estimator that each member is a clone of."""
        return DecisionTreeClassifier() if self.estimator is None else self.estimator

    def _ensure_all_finite(self) -> bool | str:
        """Return the value for scikit-learn's `ensure_all_finite`: NaN is allowed only if the members accept it."""
        return "allow-nan" if get_tags(self).input_tags.allow_nan else True

    def _validate_rows(self, X: ArrayLike) -> Array:
        """Validate rows against the fitted features, and return them as an array of floats."""
        return np.asarray(
            validate_data(self, X, reset=False, dtype=FLOATS, ensure_all_finite=self._ensure_all_finite())
        )

    def _validate_training_data(
        self, X: ArrayLike, y: ArrayLike, weight: ArrayLike | None, reset: bool
    ) -> tuple[Array, Array, Array | None]:
        """Validate training data, and return its rows, classes and weights. `reset` records the features as new."""
        rows, names = validate_data(self, X, y, reset=reset, dtype=FLOATS, ensure_all_finite=self._ensure_all_finite())
        check_classification_targets(names)
        if weight is None:
            return rows, names, None
        return rows, names, checked_weights(weight, len(rows))

    def _class_indices(self, names: Array) -> Array:
        """Convert class values to indices into `classes_`. Raise `ValueError` if one is unknown."""
        if unknown := set(names.tolist()) - set(self.classes_.tolist()):
            raise ValueError(f"The classes {sorted(unknown)} are new to this ensemble. Call fit instead.")
        return np.asarray(np.searchsorted(self.classes_, names))

    def __sklearn_tags__(self) -> Any:
        tags, template = super().__sklearn_tags__(), self._template()
        # A pipeline's tags do not say whether it imputes. So allow NaN, and let its own steps refuse it.
        tags.input_tags.allow_nan = isinstance(template, Pipeline) or get_tags(template).input_tags.allow_nan
        return tags


def growing_forest(ensemble: CompactEnsembleClassifier) -> "GrowingForest":
    """Return the `GrowingForest` that holds an ensemble's trees, converting the trees on the first call.

    The ensemble votes with this forest from then on, so a row that is added or undone changes its predictions.
    """
    from egeria_al.ensemble.growing import GrowingForest, GrowingTree

    if ensemble._growing is None:
        assert ensemble._taught
        trees, seed = ensemble.estimators_, int(ensemble._seeds[0])
        forest = GrowingForest(trees, *ensemble._taught, len(ensemble.classes_), ensemble.bootstrap, seed)
        ensemble.estimators_ = [GrowingTree(forest, index) for index in range(len(trees))]
        ensemble._growing, ensemble._taught = forest, None
    return ensemble._growing
