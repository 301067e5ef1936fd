"""Diversity Regularized Ensemble Pruning (Li, Yu and Zhou, 2012)."""

import math
from functools import partial

import numpy as np
from numpy.typing import ArrayLike

from egeria_al.core.tiles import Array
from egeria_al.ensemble.pruners.greedy import Seed, Selection, Stop

RHOS = (0.2, 0.25, 0.3, 0.35, 0.4, 0.45, 0.5)


def drep(
    votes: ArrayLike,
    y: ArrayLike,
    *,
    sample_weight: ArrayLike | None = None,
    max_size: int | None = 25,
    seed: Seed = None,
    rho: float | None = None,
    stop: Stop = "best",
) -> Array:
    """Choose members by Diversity Regularized Ensemble Pruning (DREP).

    Each step adds, from the members least like those chosen, the one that lowers the error most.

    Parameters
    ----------
    votes : array-like of shape (n_members, n_rows)
        Each member's yes-or-no vote on each row: True/False, 1/0 or +1/-1.
    y : array-like of shape (n_rows,)
        The right answers.
    sample_weight : array-like of shape (n_rows,), optional
        How much each row counts.
    max_size : int or None
        The most members to choose.
    seed : int or numpy.random.Generator, optional
        Ignored. It is accepted so that all pruners can be called in the same way.
    rho : float, optional
        The share of the members that count as least alike. By default, the value from 0.2 to 0.5 with the
        lowest error on these rows.
    stop : {"best", "printed", "never"}, default="best"
        "best" orders `max_size` members, and keeps the first ones: the odd number of them with the lowest error.
        "printed" stops as soon as a member does not lower the error. "never" keeps all `max_size` members.

    Returns
    -------
    ndarray of int
        The chosen members, as indices into `votes`.

    Raises
    ------
    ValueError
        If the votes are not yes or no, or the shapes do not fit.

    References
    ----------
    Nan Li, Yang Yu and Zhi-Hua Zhou, "Diversity Regularized Ensemble Pruning", 2012.

    Examples
    --------
    >>> drep([[1, 0, 0], [1, 1, 0], [0, 0, 1]], [1, 1, 0], stop="printed")
    array([1])
    """
    if rho is not None and not 0 < rho <= 1:
        raise ValueError(f"rho must be above 0 and at most 1, not {rho}.")
    selection = Selection(votes, y, sample_weight)
    results = []
    for share in RHOS if rho is None else (rho,):
        selection.restart()
        members = selection.grow(partial(_next_by_drep, rho=share), max_size, stop)
        results.append((min(selection.errors) if stop == "never" else selection.errors[len(members) - 1], members))
    return min(results, key=lambda result: result[0])[1]


def _next_by_drep(selection: Selection, rho: float) -> int:
    """Return the member that lowers the error most, from the share `rho` of candidates least like those chosen."""
    left = np.flatnonzero(selection.left)
    if selection.chosen:
        likeness = selection.right @ (selection.margin * selection.weight)
        left = left[np.argsort(likeness[left], kind="stable")[: math.ceil(round(rho * len(left), 9))]]
    return selection.best(selection.gains(), left)
