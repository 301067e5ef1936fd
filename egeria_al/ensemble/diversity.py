"""How much the members of an ensemble differ. Votes are shaped (members, rows)."""

import numpy as np
from numpy.typing import ArrayLike

from egeria_al.core.tiles import Array


def signs(votes: ArrayLike) -> Array:
    """Yes-or-no votes (True/False, 1/0 or +1/-1) as +1 and -1."""
    values = np.asarray(votes)
    if values.dtype != bool and not (np.isin(values, (0, 1)).all() or np.isin(values, (-1, 1)).all()):
        raise ValueError("Votes and labels must be True/False, 1/0 or +1/-1. Compare them with one class first.")
    return (values > 0).astype(np.float32) * 2 - 1


def vote_diversity(votes: ArrayLike) -> float:
    """Measure diversity as LVFd does.

    Parameters
    ----------
    votes : array-like of shape (n_members, n_rows)
        Each member's class for each row.

    Returns
    -------
    float
        The share of the votes that differ from the ensemble's own.
    """
    values = np.asarray(votes)
    if values.size == 0:
        return 0.0
    winning = np.max([(values == name).sum(axis=0) for name in np.unique(values)], axis=0)
    return float(1 - winning.mean() / len(values))


def pairwise_diversity(votes: ArrayLike) -> float:
    """Measure diversity as DREP does.

    Parameters
    ----------
    votes : array-like of shape (n_members, n_rows)
        Yes-or-no votes: True/False, 1/0 or +1/-1.

    Returns
    -------
    float
        One less the mean product of two members' +1/-1 votes; 0 for one member.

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
    """Measure how like an ensemble a candidate votes: DREP's diff.

    Parameters
    ----------
    candidate : array-like of shape (n_rows,)
        The candidate's votes.
    votes : array-like of shape (n_members, n_rows)
        Yes-or-no votes: True/False, 1/0 or +1/-1.

    Returns
    -------
    float
        The mean product of its votes and the ensemble's mean vote, from -1 to 1.

    Raises
    ------
    ValueError
        If the votes are not yes or no.
    """
    return float(np.mean(signs(candidate) * signs(votes).mean(axis=0, dtype=np.float64)))
