"""The five methods that the DREP paper compares itself with, and chance."""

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
    """Add the member that lowers the error most.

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
        For pruners that draw at random; the others ignore it.
    stop : {"best", "printed", "never"}, default="best"
        Keep the best odd prefix of the order; stop once a member does not lower the error; or keep all `max_size`.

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
    """Add the member that is right most often where those chosen are not.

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
        For pruners that draw at random; the others ignore it.
    stop : {"best", "printed", "never"}, default="best"
        Keep the best odd prefix of the order; stop once a member does not lower the error; or keep all `max_size`.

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
    """Add the member that brings the rows' margins nearest to a small positive value.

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
        For pruners that draw at random; the others ignore it.
    stop : {"best", "printed", "never"}, default="best"
        Keep the best odd prefix of the order; stop once a member does not lower the error; or keep all `max_size`.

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
    # Every member's +1/-1 vector is equally long, so the nearest has the largest product with the shortfall.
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
    """Start from the pair with the lowest kappa; add the member with the lowest kappa against those chosen.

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
        For pruners that draw at random; the others ignore it.
    stop : {"best", "printed", "never"}, default="best"
        Keep the best odd prefix of the order; stop once a member does not lower the error; or keep all `max_size`.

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
    if selection.chosen:
        joint_vote = np.sign(selection.margin * selection.truth)
        return selection.best(-_kappas(selection, joint_vote[None])[:, 0])
    pairs = _kappas(selection, selection.votes)
    np.fill_diagonal(pairs, np.inf)
    return selection.best(-pairs.min(axis=1))


def _kappas(selection: Selection, others: Array) -> Array:
    """Cohen's kappa of each member with each of `others`; 1 where both always vote the same way."""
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
        The most members to choose.
    seed : int or numpy.random.Generator, optional
        For pruners that draw at random; the others ignore it.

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
    """Pick `max_size` members at random: what a pruner has to beat.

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
        For pruners that draw at random; the others ignore it.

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
