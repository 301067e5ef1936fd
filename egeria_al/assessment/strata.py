"""Dividing a map into strata, and the points among them."""

import heapq

import numpy as np

from egeria_al.tiles import NO_DATA, Array

# Confidence, in percent, at which each class's pixels are divided: the finest that the sample can fill.
CUTS: tuple[list[int], ...] = ([65, 82], [75], [])
POINTS_A_STRATUM = 12
FEWEST = 2
# No stratum is taken to be purer than this, whatever the map says.
SURPRISE = 0.02


def choose_cuts(classes: int, points: int) -> list[int]:
    fitting = (cuts for cuts in CUTS if classes * (len(cuts) + 1) * POINTS_A_STRATUM <= points)
    return next(fitting, CUTS[-1])


def stratum_table(classes: int, cuts: list[int]) -> Array:
    """The stratum for each map code and confidence, shaped (256, 256). Unsurveyed pixels get one beyond the last."""
    bands = len(cuts) + 1
    table = np.arange(256)[:, None] * bands + np.searchsorted(cuts, np.arange(256), side="right")
    table[NO_DATA] = classes * bands
    return np.asarray(np.minimum(table, classes * bands), np.uint16)


def allocate(weights: Array, confidence: Array, classes: int, held: Array, total: int) -> Array:
    """How many points each stratum should have, given those that it holds already.

    Each next point goes where it narrows the intervals most, summed over the classes, each against
    what a simple random sample would give. The map's confidence stands in for the unknown truth.
    """
    mapped = np.arange(len(weights)) // (len(weights) // classes)
    own = mapped[:, None] == np.arange(classes)
    shares = weights @ own
    others = np.where(own, 0, shares + 0.01)
    # Scores are less sure than the map is right, by about this power.
    wrong = np.clip((2 * (1 - confidence)) ** 2 / 2, SURPRISE, 0.5)[:, None]
    expected = np.where(own, 1 - wrong, np.maximum(wrong * others / others.sum(axis=1, keepdims=True), SURPRISE / 2))
    truth = weights @ expected
    need = weights**2 * (expected * (1 - expected) / (truth * (1 - truth))).sum(axis=1)
    counts = held.copy()

    def urgency(stratum: int) -> tuple[float, float, int]:
        count = counts[stratum]
        return min(count, FEWEST), -need[stratum] / max(count * (count + 1), 1), stratum

    queue = sorted(urgency(stratum) for stratum in np.flatnonzero(weights > 0).tolist())
    for _ in range(total - held.sum()):
        stratum = queue[0][2]
        counts[stratum] += 1
        heapq.heapreplace(queue, urgency(stratum))
    return counts
