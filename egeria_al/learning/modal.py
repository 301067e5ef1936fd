"""Connecting to modAL: our ensemble and query strategy work in modAL, and its strategies work in a project."""

import warnings
from collections.abc import Callable, Iterator
from importlib import import_module
from typing import Any, Self
from unittest.mock import patch

import numpy as np
from sklearn.exceptions import NotFittedError
from sklearn.pipeline import Pipeline
from sklearn.utils import check_consistent_length
from sklearn.utils.validation import check_is_fitted

from egeria_al.core.errors import ArgumentError
from egeria_al.core.tiles import Array
from egeria_al.features.embedding import PCAEmbedding, subsample
from egeria_al.learning.strategies import STRATEGIES, Candidates, committees_conflict, disagreement, doubt, draw

with warnings.catch_warnings(action="ignore"):  # modAL's source raises SyntaxWarnings
    from modAL import models
    from modAL.utils.data import data_vstack

MODULES = ("uncertainty", "disagreement", "batch", "expected_error")
# modAL's strategies get only a shortlist, since they loop over rows in Python, and one of them retrains for each row.
SHORTLIST, RETRAINING_SHORTLIST = 1000, 12
EMBEDDED_ROWS = 10_000
SMOOTHING = 0.01


def committee_disagreement_sampling(
    learner: Any, X: Any, n_instances: int = 1, random_state: int | None = None
) -> tuple[Array, Array]:
    """Choose a varied batch of rows on which the committees conflict or are unsure. A modAL query strategy.

    Parameters
    ----------
    learner : modAL learner
        Its estimator is a `CompactEnsembleClassifier`, or a pipeline that ends in one.
    X : array-like of shape (n_samples, n_features)
        The unlabelled rows.
    n_instances : int, default=1
        How many rows to choose.
    random_state : int, optional
        The same value gives the same batch.

    Returns
    -------
    rows : ndarray
        Indices into `X`. They are random while the estimator is not fitted.
    doubt : ndarray
        For each chosen row, 1 where the two best classes tie and 0 where the vote is unanimous.
    """
    rng = np.random.default_rng(random_state)
    ensemble = _last_step(learner.estimator)
    try:
        check_is_fitted(ensemble)
    except NotFittedError:
        rows = rng.permutation(len(X))[:n_instances]
        return rows, np.ones(len(rows))
    X = _transformed(learner.estimator, X)
    scores = ensemble.predict_proba(X)
    conflict = committees_conflict(ensemble.votes(X), ensemble.committees_)

    pool = np.asarray(X, float)
    known = pool[:0]
    if learner.X_training is not None:
        known = np.asarray(_transformed(learner.estimator, learner.X_training), float)
    usual = np.ma.masked_invalid(pool).mean(axis=0).filled(0)
    pool, known = (np.where(np.isfinite(table), table, usual) for table in (pool, known))
    embedding = PCAEmbedding.fit(subsample(pool, EMBEDDED_ROWS))
    candidates = Candidates(embedding(pool), scores, conflict.__getitem__, embedding(known), np.ones(len(pool)))
    rows = disagreement(candidates, n_instances, rng)
    return rows, doubt(scores[rows])


def _last_step(estimator: Any) -> Any:
    """Return the final estimator of a pipeline, even a nested one, or the estimator itself if it is no pipeline."""
    return _last_step(estimator[-1]) if isinstance(estimator, Pipeline) else estimator


def _transformed(estimator: Any, X: Any) -> Any:
    """Pass rows through the transformers of a fitted pipeline. For any other estimator, return them unchanged."""
    if not isinstance(estimator, Pipeline):
        return X
    if len(estimator) > 1:
        X = estimator[:-1].transform(X)
    return _transformed(estimator[-1], X)


class ActiveLearner(models.ActiveLearner):
    """modAL's `ActiveLearner`, fixed for scikit-learn 1.8 and later. It takes the same arguments.

    With a `CompactEnsembleClassifier`, alone or at the end of a pipeline, it also serves as a modAL committee
    of that ensemble's members.

    Examples
    --------
    >>> from sklearn.datasets import load_iris
    >>> X, y = load_iris(return_X_y=True)
    >>> learner = ActiveLearner(CompactEnsembleClassifier(), committee_disagreement_sampling, X[::10], y[::10])
    >>> rows, instances = learner.query(X, n_instances=5)
    >>> learner.teach(instances, y[rows], quick=True)
    >>> len(learner.y_training)
    20
    """

    X_training: Any
    y_training: Any
    _is_up_to_date = False  # true when the estimator has learned exactly the stored training rows

    def fit(self, X: Any, y: Any, bootstrap: bool = False, **fit_kwargs: Any) -> Self:
        """Forget the earlier training rows, and fit the estimator to the given ones.

        Parameters
        ----------
        X : array-like of shape (n_samples, n_features)
            The rows.
        y : array-like of shape (n_samples,)
            Their classes.
        bootstrap : bool, default=False
            Fit to a bootstrap sample of them.
        **fit_kwargs
            Passed on to the estimator.

        Returns
        -------
        ActiveLearner
            This learner.
        """
        self.X_training = self.y_training = None
        self.teach(X, y, bootstrap, **fit_kwargs)
        return self

    def teach(
        self, X: Any, y: Any, bootstrap: bool = False, only_new: bool = False, quick: bool = False, **fit_kwargs: Any
    ) -> None:
        """Add rows to the training data, and fit the estimator again.

        Parameters
        ----------
        X : array-like of shape (n_samples, n_features)
            The new rows.
        y : array-like of shape (n_samples,)
            Their classes.
        bootstrap : bool, default=False
            Fit to a bootstrap sample.
        only_new : bool, default=False
            Fit to these rows alone, and do not keep them.
        quick : bool, default=False
            Update only the chosen members, by the ensemble's `partial_fit`, unless a class is new. A pipeline's
            transformers stay as they are.
        **fit_kwargs
            Passed on to the estimator.
        """
        if only_new:
            self._fit_on_new(X, y, bootstrap=bootstrap, **fit_kwargs)
            self._is_up_to_date = False
            return
        self._add_training_data(X, y)
        ensemble = _last_step(self.estimator)
        if not (quick and np.isin(self.y_training, getattr(ensemble, "classes_", [])).all()):
            self._fit_to_known(bootstrap=bootstrap, **fit_kwargs)
        elif self._is_up_to_date and not fit_kwargs:  # arguments such as weights are given for all training rows
            ensemble.partial_fit(_transformed(self.estimator, X), y)
        else:
            ensemble.refit(_transformed(self.estimator, self.X_training), self.y_training, **fit_kwargs)
            self._is_up_to_date = True

    # modAL's constructor and its committees call these private methods, so overriding public ones is not enough.

    def _fit_to_known(self, bootstrap: bool = False, **fit_kwargs: Any) -> Self:
        """Fit the estimator to all the stored training rows."""
        super()._fit_to_known(bootstrap=bootstrap, **fit_kwargs)
        self._is_up_to_date = True
        return self

    def _add_training_data(self, X: Any, y: Any) -> None:
        """Append rows to the stored training data."""
        # modAL's own version passes force_all_finite, which scikit-learn no longer takes.
        check_consistent_length(X, y)
        if self.X_training is not None:
            X, y = data_vstack((self.X_training, X)), data_vstack((self.y_training, y))
        self.X_training, self.y_training = X, y

    @property
    def classes_(self) -> Array:
        """The estimator's classes."""
        return np.asarray(self.estimator.classes_)

    def __iter__(self) -> Iterator[Any]:
        return iter(getattr(_last_step(self.estimator), "estimators_", [self.estimator]))

    def __len__(self) -> int:
        return sum(1 for _ in self)

    def vote(self, X: Any) -> Array:
        """Return the class that each member of the ensemble predicts for each row.

        Parameters
        ----------
        X : array-like of shape (n_samples, n_features)
            The rows.

        Returns
        -------
        ndarray of shape (n_samples, n_members)
            Values of `classes_`.
        """
        votes = _last_step(self.estimator).votes(_transformed(self.estimator, X))
        return np.asarray(self.classes_[votes.T])

    def vote_proba(self, X: Any) -> Array:
        """Return each member's vote as class probabilities.

        Parameters
        ----------
        X : array-like of shape (n_samples, n_features)
            The rows.

        Returns
        -------
        ndarray of shape (n_samples, n_members, n_classes)
            Nearly 1 for the class that the member predicts. No value is 0, so that logarithms can be taken.
        """
        is_chosen = self.vote(X)[..., None] == self.classes_
        return np.where(is_chosen, 1 - SMOOTHING, 0) + SMOOTHING / len(self.classes_)


def find_strategy(name: str) -> Callable[..., Any]:
    """Import a query strategy: one of modAL's by its function's name, or any other as `module:function`."""
    module, _, function = name.rpartition(":")
    for place in [module] if module else [f"modAL.{part}" for part in MODULES]:
        try:
            # One of modAL's modules still names np.float in an annotation.
            with warnings.catch_warnings(action="ignore"), patch.object(np, "float", float, create=True):
                found = getattr(import_module(place), function, None)
        except (ImportError, TypeError):
            break
        if callable(found) and (module or function.endswith(("_sampling", "_reduction"))):
            return found  # type: ignore[no-any-return]
    raise ArgumentError(
        f"There is no strategy {name!r}. Choose from {', '.join(STRATEGIES)}, one of modAL's such as "
        "entropy_sampling, or your own as module:function."
    )


def ask_modal(
    strategy: Callable[..., Any],
    estimator: Any,
    training: tuple[Array, Array],
    rows: Array,
    candidates: Candidates,
    count: int,
    rng: np.random.Generator,
) -> Array:
    """Let a modAL strategy choose up to `count` of `rows`, and return their indices.

    The strategy sees a random shortlist, in which uncertain rows are more likely. `training` holds the features and
    classes that the estimator has learned.
    """
    name = getattr(strategy, "__name__", repr(strategy))
    size = max(RETRAINING_SHORTLIST if name == "expected_error_reduction" else SHORTLIST, count)
    shortlist = draw((doubt(candidates.scores) + 0.05) ** 2 * candidates.priority, size, rng)
    learner = ActiveLearner(estimator, strategy)
    learner.X_training, learner.y_training = training
    try:
        result = strategy(learner, rows[shortlist], n_instances=min(count, len(shortlist)))
        picked = np.ravel(result[0] if isinstance(result, tuple) else result)
        return shortlist[list(dict.fromkeys(picked.tolist()))][:count]
    except (TypeError, IndexError, AttributeError) as error:
        raise ArgumentError(
            f"The strategy {name} failed ({error}). It must take (classifier, X, n_instances) and return rows of X."
        ) from error
