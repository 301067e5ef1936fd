"""LVFd: a Las Vegas search for a small ensemble as diverse as the whole (Liu, Mandvikar and Mody, 2004)."""

import numpy as np
from numpy.typing import ArrayLike

from egeria_al.core.tiles import Array
from egeria_al.ensemble.pruners.greedy import Seed, Selection


def lvfd(
    votes: ArrayLike,
    y: ArrayLike,
    *,
    sample_weight: ArrayLike | None = None,
    max_size: int | None = None,
    seed: Seed = None,
    tolerance: float = 0.01,
    patience: int = 15,
) -> Array:
    """Choose members by LVFd, a Las Vegas search for a small subset that is as diverse as the whole ensemble.

    Diversity is measured on the rows where `y` is true. If no random subset of at most `max_size` members matches the
    whole ensemble's diversity, the one that comes nearest is returned.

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
        The same seed gives the same random subsets.
    tolerance : float, default=0.01
        How near a subset's diversity must come to that of all members.
    patience : int, default=15
        The search ends after this many draws in a row without a smaller match.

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
    Huan Liu, Amit Mandvikar and Jigar Mody, "An Empirical Study of Building Compact Ensembles", 2004.
    """
    selection, rng = Selection(votes, y, sample_weight), np.random.default_rng(seed)
    own = selection.truth > 0 if (selection.truth > 0).any() else slice(None)
    members, weight = selection.votes[:, own], selection.weight[own]

    def diversity(subset: Array) -> float:
        return float(np.average(1 - abs(members[subset].mean(axis=0)), weights=weight)) / 2

    best = np.arange(len(members))
    wanted, largest = diversity(best), min(max_size or len(members), len(members))
    nearest, nearest_gap, idle = best[:largest], np.inf, 0
    while idle < patience:
        subset = np.sort(rng.choice(len(members), rng.integers(1, largest + 1), replace=False))
        gap = abs(diversity(subset) - wanted)
        idle += 1
        if gap < nearest_gap:
            nearest, nearest_gap = subset, gap
        if gap < tolerance and len(subset) < len(best):
            best, idle = subset, 0
    return best if len(best) <= largest else nearest
