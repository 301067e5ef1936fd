"""The five pruners that the DREP paper compares DREP with, and a random choice of members."""

import numpy as np
from numpy.typing import ArrayLike

from egeria_al.core.tiles import Array
from egeria_al.ensemble.pruners.greedy import Seed, Selection, Stop

# Margin distance aims at this mean margin on every row.
TARGET_MARGIN = 0.075


def reduce_error(
    votes: ArrayLike,
    y: ArrayLike,
    *,
    sample_weight: ArrayLike | None = None,
    max_size: int | None = 25,
    seed: Seed = None,
    stop: Stop = "best",
) -> Array:
    """Choose members one at a time, always adding the one that lowers the error most.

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
    """
    return Selection(votes, y, sample_weight).grow(_next_by_reduce_error, max_size, stop)


def _next_by_reduce_error(selection: Selection) -> int:
    """Return the member that lowers the error most."""
    return selection.best(selection.gains())


def complementarity(
    votes: ArrayLike,
    y: ArrayLike,
    *,
    sample_weight: ArrayLike | None = None,
    max_size: int | None = 25,
    seed: Seed = None,
    stop: Stop = "best",
) -> Array:
    """Choose members one at a time, always adding the one that is most often right where those chosen are not.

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
    """
    return Selection(votes, y, sample_weight).grow(_next_by_complementarity, max_size, stop)


def _next_by_complementarity(selection: Selection) -> int:
    """Return the member that is most often right on the rows where the combined vote is wrong or tied."""
    return selection.best(selection.right @ ((selection.margin <= 0) * selection.weight))


def margin_distance(
    votes: ArrayLike,
    y: ArrayLike,
    *,
    sample_weight: ArrayLike | None = None,
    max_size: int | None = 25,
    seed: Seed = None,
    stop: Stop = "best",
) -> Array:
    """Choose members one at a time, always adding the one that brings the margins nearest to a small positive value.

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
    """
    return Selection(votes, y, sample_weight).grow(_next_by_margin_distance, max_size, stop)


def _next_by_margin_distance(selection: Selection) -> int:
    """Return the member that brings the rows' margins nearest to the target margin."""
    # All members' +1/-1 vectors have the same length, so the one nearest to the shortfall has the largest dot product
    # with it.
    shortfall = TARGET_MARGIN * len(selection.votes) - selection.margin
    return selection.best(selection.right @ (shortfall * selection.weight))


def kappa(
    votes: ArrayLike,
    y: ArrayLike,
    *,
    sample_weight: ArrayLike | None = None,
    max_size: int | None = 25,
    seed: Seed = None,
    stop: Stop = "best",
) -> Array:
    """Choose members one at a time, always adding the one that agrees least with those chosen, by Cohen's kappa.

    The first member is one of the pair with the lowest kappa.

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
    """
    return Selection(votes, y, sample_weight).grow(_next_by_kappa, max_size, stop)


def _next_by_kappa(selection: Selection) -> int:
    """Return the member with the lowest kappa against the combined vote; at first, one of the lowest-kappa pair."""
    if selection.chosen:
        joint_vote = np.sign(selection.margin * selection.truth)
        return selection.best(-_kappas(selection, joint_vote[None])[:, 0])
    pairs = _kappas(selection, selection.votes)
    np.fill_diagonal(pairs, np.inf)
    return selection.best(-pairs.min(axis=1))


def _kappas(selection: Selection, others: Array) -> Array:
    """Return Cohen's kappa of each member with each of `others`. It is 1 if both give the same constant vote."""
    weight = selection.weight / selection.weight.sum()
    observed = (selection.votes * weight) @ others.T
    chance = np.outer(selection.votes @ weight, others @ weight)
    return np.where(chance < 1 - 1e-6, (observed - chance) / np.maximum(1 - chance, 1e-6), 1.0)


def best_individual(
    votes: ArrayLike,
    y: ArrayLike,
    *,
    sample_weight: ArrayLike | None = None,
    max_size: int | None = None,
    seed: Seed = None,
) -> Array:
    """Choose the one member with the lowest error.

    Parameters
    ----------
    votes : array-like of shape (n_members, n_rows)
        Each member's yes-or-no vote on each row: True/False, 1/0 or +1/-1.
    y : array-like of shape (n_rows,)
        The right answers.
    sample_weight : array-like of shape (n_rows,), optional
        How much each row counts.
    max_size : int or None
        Ignored, since only one member is chosen.
    seed : int or numpy.random.Generator, optional
        Ignored. It is accepted so that all pruners can be called in the same way.

    Returns
    -------
    ndarray of int
        The chosen members, as indices into `votes`.

    Raises
    ------
    ValueError
        If the votes are not yes or no, or the shapes do not fit.
    """
    return reduce_error(votes, y, sample_weight=sample_weight, max_size=1)


def random_members(
    votes: ArrayLike,
    y: ArrayLike,
    *,
    sample_weight: ArrayLike | None = None,
    max_size: int | None = 25,
    seed: Seed = None,
) -> Array:
    """Choose `max_size` members at random. This is the baseline that a pruner has to beat.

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
        The same seed gives the same members.

    Returns
    -------
    ndarray of int
        The chosen members, as indices into `votes`.

    Raises
    ------
    ValueError
        If the votes are not yes or no, or the shapes do not fit.
    """
    count = len(Selection(votes, y, sample_weight).votes)
    return np.random.default_rng(seed).permutation(count)[:max_size]
