"""Fit the members of an ensemble and collect their votes, without the overhead of a scikit-learn meta-estimator."""

from copy import copy
from typing import Any

import numpy as np
from sklearn import clone, config_context
from sklearn.tree import DecisionTreeClassifier
from sklearn.utils.validation import has_fit_parameter

from egeria_al.core.tiles import Array


def fit_members(template: Any, seeds: Array, X: Array, y: Array, weight: Array | None, bootstrap: bool) -> list[Any]:
    """Fit one clone of `template` for each seed, and return the clones. `y` holds class indices."""
    seeded = [name for name in template.get_params() if name.rpartition("__")[2] == "random_state"]
    takes_weights = has_fit_parameter(template, "sample_weight")
    if weight is not None and not takes_weights and not bootstrap:
        raise ValueError(f"{type(template).__name__} takes no sample weights. Set bootstrap=True to resample by them.")
    options = {}
    is_tree = isinstance(template, DecisionTreeClassifier)
    if is_tree and not np.isnan(X).any():
        X, options = np.asfortranarray(X, np.float32), {"check_input": False}
    blank, members = clone(template), list[Any]()
    for seed in seeds:
        if is_tree:  # cloning would take as long as fitting
            member = copy(blank)
            member.random_state = int(seed)
        else:
            member = clone(blank).set_params(**dict.fromkeys(seeded, int(seed)))
        counts = draw_counts(y, weight, np.random.default_rng(seed)) if bootstrap else weight
        with config_context(skip_parameter_validation=bool(members)):
            if counts is None or takes_weights:
                member.fit(X, y, **options, **({} if counts is None else {"sample_weight": counts}))
            else:
                rows = np.repeat(np.arange(len(y)), counts)
                member.fit(X[rows], y[rows])
        members.append(member)
    return members


def draw_counts(y: Array, weight: Array | None, rng: np.random.Generator) -> Array:
    """Draw a bootstrap sample, and return how often each row is in it. Even a very rare class gets at least one row."""
    chance = np.ones(len(y)) if weight is None else weight
    counts = rng.multinomial(len(y), chance / chance.sum())
    for code in np.flatnonzero((np.bincount(y, counts) == 0) & (np.bincount(y, chance) > 0)):
        counts[rng.choice(np.flatnonzero((y == code) & (chance > 0)))] = 1
    return counts


def cast_votes(members: list[Any], columns: list[Array | None], X: Array) -> Array:
    """Return the class index that each member predicts for each row, shaped (members, rows).

    `columns` gives the columns that each member reads, or None for all.
    """
    votes = np.empty((len(members), len(X)), np.intp)
    X_float32 = None
    for i, (member, subset) in enumerate(zip(members, columns, strict=True)):
        if isinstance(member, DecisionTreeClassifier) and subset is None:
            X_float32 = np.ascontiguousarray(X, np.float32) if X_float32 is None else X_float32
            votes[i] = node_classes(member)[member.tree_.apply(X_float32)]
        else:
            votes[i] = member.predict(X if subset is None else X[:, subset])
    return votes


def node_classes(tree: Any) -> Array:
    """Return the class index that each node of a fitted scikit-learn tree votes for."""
    return np.asarray(tree.classes_[tree.tree_.value[:, 0].argmax(axis=1)], np.intp)


def out_of_bag_shares(template: Any, X: Array, y: Array, classes: int, seeds: Array) -> Array:
    """Fit a bag, and return each row's vote shares (rows, classes) among the members that did not train on that row.

    The shares are all zero for a row that every member trained on.
    """
    members = fit_members(template, seeds, X, y, None, bootstrap=True)
    votes = cast_votes(members, [None] * len(members), X)
    unseen = np.array([draw_counts(y, None, np.random.default_rng(seed)) == 0 for seed in seeds])
    counts = np.stack([((votes == code) & unseen).sum(axis=0) for code in range(classes)], axis=1)
    shares: Array = counts / np.maximum(counts.sum(axis=1, keepdims=True), 1)
    return shares
