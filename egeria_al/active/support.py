"""How far each label is borne out by the others."""

import numpy as np

from egeria_al.active.space import squared_distances
from egeria_al.tiles import Array

NOISE = 0.1
GROUP = 600  # the cost is cubic, so more labels than this are judged in groups
# A label this strongly contradicted sits out of training, once there is enough to judge by.
CONTRADICTED = -0.6
ENOUGH_IN_ALL, ENOUGH_A_CLASS = 60, 10


def support(standardised: Array, y: Array) -> Array:
    """From about -1 to 1: the lead of a row's own class in a kernel regression on all the other rows.

    Leaving each row out in turn takes only one matrix inverse.
    """
    own = y[:, None] == np.unique(y)
    groups, lead = -(-len(y) // GROUP), np.zeros(len(y))
    for group in range(groups):
        rows, targets = standardised[group::groups].astype(float), own[group::groups]
        alike = np.exp(-0.5 * np.sqrt(squared_distances(rows, rows) / rows.shape[1]))
        inverse = np.linalg.inv(alike + NOISE * np.eye(len(rows)))
        without = targets - inverse @ (targets - 1 / own.shape[1]) / inverse.diagonal()[:, None]
        lead[group::groups] = without[targets] - np.where(targets, -np.inf, without).max(axis=1)
    return lead


def is_credible(standardised: Array, y: Array) -> Array:
    """False for likely slips. A class keeps all its labels unless enough of them remain."""
    if len(y) < ENOUGH_IN_ALL:
        return np.ones(len(y), bool)
    credible = support(standardised, y) > CONTRADICTED
    return np.asarray(credible | (np.bincount(y, credible)[y] < ENOUGH_A_CLASS))
