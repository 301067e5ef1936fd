"""Measure how much the members of an ensemble differ. Votes are shaped (members, rows)."""

import numpy as np
from numpy.typing import ArrayLike

from egeria_al.core.tiles import Array


def signs(votes: ArrayLike) -> Array:
    """Convert yes-or-no votes (True/False, 1/0 or +1/-1) to +1 and -1. Raise `ValueError` for other values."""
    values = np.asarray(votes)
    if values.dtype != bool and not (np.isin(values, (0, 1)).all() or np.isin(values, (-1, 1)).all()):
        raise ValueError("Votes and labels must be True/False, 1/0 or +1/-1. Compare them with one class first.")
    return (values > 0).astype(np.float32) * 2 - 1


def vote_diversity(votes: ArrayLike) -> float:
    """Measure diversity as LVFd does: by how often members disagree with the ensemble's winning class.

    Parameters
    ----------
    votes : array-like of shape (n_members, n_rows)
        Each member's class for each row.

    Returns
    -------
    float
        The share of all votes that differ from the winning vote on their row.
    """
    values = np.asarray(votes)
    if values.size == 0:
        return 0.0
    winning = np.max([(values == name).sum(axis=0) for name in np.unique(values)], axis=0)
    return float(1 - winning.mean() / len(values))


def pairwise_diversity(votes: ArrayLike) -> float:
    """Measure diversity as DREP does: by how often two members disagree with each other.

    Parameters
    ----------
    votes : array-like of shape (n_members, n_rows)
        Yes-or-no votes: True/False, 1/0 or +1/-1.

    Returns
    -------
    float
        One minus the mean product of two members' +1/-1 votes. It is 0 for a single member.

    Raises
    ------
    ValueError
        If the votes are not yes or no.
    """
    members = signs(votes)
    count = len(members)
    if count < 2:
        return 0.0
    squared_total = np.mean(members.sum(axis=0, dtype=np.float64) ** 2)
    return float(1 - (squared_total - count) / (count * (count - 1)))


def difference(candidate: ArrayLike, votes: ArrayLike) -> float:
    """Measure how similar a candidate's votes are to an ensemble's. The DREP paper calls this diff.

    Parameters
    ----------
    candidate : array-like of shape (n_rows,)
        The candidate's votes.
    votes : array-like of shape (n_members, n_rows)
        Yes-or-no votes: True/False, 1/0 or +1/-1.

    Returns
    -------
    float
        The mean product of the candidate's vote and the ensemble's mean vote, from -1 (opposite) to 1 (the same).

    Raises
    ------
    ValueError
        If the votes are not yes or no.
    """
    return float(np.mean(signs(candidate) * signs(votes).mean(axis=0, dtype=np.float64)))
