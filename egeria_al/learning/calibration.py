"""Weighing each class's score, so that a scarce class is mapped at its true size.

A class that is both scarce and hard to recognise seldom gets the highest score, even where it is. So the plain map has
too little of it. Whether that is so, and by how much, is read from how well the labels are predicted by trees that did
not see them. The class is then mapped down to the score that gives it the best expected F1 score (Lipton, Elkan and
Narayanaswamy, 2014), but not beyond the area that mixed answers show it to have.
"""

import numpy as np

from egeria_al.core.tiles import Array
from egeria_al.learning.carry_over import LABELS_TO_CHECK, CarriedOver
from egeria_al.learning.dataset import SKIP, TrainingSet
from egeria_al.learning.fit import ENOUGH_A_CLASS, NO_PRUNING, FittedModel, Pruning
from egeria_al.learning.pool import Pool

FOLDS = 5
FOLD_TREES = 24
ENOUGH_HELD_OUT = 1000  # no further fold is trained once this many labels have been predicted
COMPARED_TILES = 30_000
SECOND_COVER = 0.3  # about how much of a mixed tile its second class covers

# Labels are asked for near the borders between classes, so they say little about tiles with a low score. Where a class
# has less than this share against its strongest rival, it is not mapped. That also limits its factor, to 2.3.
LEAST_SHARE = 0.3
LEAST_COUNTED = 0.15  # tiles with this share still count towards the area, though they are never mapped
# Before any label, the log odds of a class are taken to be twice those of its score, since the vote of random trees is
# less sure than it could be. The slope and the intercept each have a normal prior, with a variance of 1.
PRIOR = np.array([2.0, 0.0])
NEWTON_STEPS = 8
EXTREME = 0.003  # shares are kept this far from 0 and 1


def score_factors(fitted: FittedModel, seed: int) -> Array:
    """Return the factor by which to multiply each class's score, in the order of the scorer's classes.

    A survey that is carried over has few labels, and its map is compared with the earlier one. So it takes the earlier
    map's factors. They come in with its labels, since pseudo-labels alone leave a scarce class room enough.
    """
    codes, examples, pool = fitted.scorer.codes, fitted.examples, fitted.pool
    if teacher := fitted.carried.teacher:
        return np.asarray(teacher.factors(codes) ** min(len(examples) / LABELS_TO_CHECK, 1))
    factors = np.ones(len(codes), np.float32)
    rows = pool.sample(COMPARED_TILES)
    scores, weight = fitted.scorer(pool.features.take(rows, axis=1)), pool.weight[rows]
    is_scarce = np.bincount(scores.argmax(axis=0), weight, len(codes)) < weight.sum() / len(codes)
    is_known = (examples.y == codes[:, None]).sum(axis=1) >= ENOUGH_A_CLASS
    if not (is_scarce & is_known).any():
        return factors
    labels, held_out = held_out_scores(examples, fitted.carried, pool, codes, seed)
    main, second = examples.y[labels], examples.also[labels]
    for index in np.flatnonzero(is_scarce & is_known).tolist():
        cover = (main == codes[index]) * (1 - SECOND_COVER * (second != SKIP)) + (second == codes[index]) * SECOND_COVER
        shares = share_against_rival(scores, index)
        expected = cautious_probabilities(share_against_rival(held_out, index), cover, shares)
        threshold = threshold_for_best_f1(shares, expected, weight)
        # Only mixed answers say how much of the class lies in tiles that are mainly another, and so give its area.
        if np.count_nonzero(second == codes[index]) >= ENOUGH_A_CLASS:
            threshold = max(threshold, threshold_for_area(shares, expected, weight))
        factors[index] = max((1 - threshold) / threshold, 1)
    return factors


def held_out_scores(
    examples: TrainingSet, carried: CarriedOver, pool: Pool, codes: Array, seed: int
) -> tuple[Array, Array]:
    """Score labels by cross-validation. Return the labels' indices, and their scores shaped (codes, labels)."""
    # Each class is dealt out over the folds, so that none is missing from a training set for that reason alone.
    order = np.lexsort((np.random.default_rng(seed).random(len(examples)), examples.y))
    folds = [order[fold::FOLDS] for fold in range(min(FOLDS, len(order)))][
        : -(-ENOUGH_HELD_OUT * FOLDS // len(examples))
    ]
    parts = []
    for fold in folds:
        others = examples.subset(np.setdiff1d(order, fold))
        scorer = FittedModel.grow(others, carried, pool, Pruning(NO_PRUNING), seed, FOLD_TREES).scorer
        scores = np.zeros((len(codes), len(fold)), np.float32)
        scores[np.searchsorted(codes, scorer.codes)] = scorer(examples.X[fold].T)
        parts.append(scores)
    return np.concatenate(folds), np.hstack(parts)


def cautious_probabilities(labelled: Array, cover: Array, shares: Array) -> Array:
    """Estimate how much of a tile with each of these `shares` the class covers, erring on the low side.

    This is Platt scaling, fitted to the shares of `labelled` tiles and their true `cover`. The result is one standard
    error below the fit, so that a few labels cannot raise a class far.
    """
    from scipy.special import expit, logit

    known, wanted = (
        np.column_stack([logit(values.clip(EXTREME, 1 - EXTREME)), np.ones(len(values))])
        for values in (labelled, shares)
    )
    line = np.zeros(2)
    for _ in range(NEWTON_STEPS):
        fitted = expit(known @ line)
        covariance = np.linalg.inv(known.T * (fitted * (1 - fitted)) @ known + np.eye(2))
        line += covariance @ (known.T @ (cover - fitted) + PRIOR - line)
    error = np.sqrt((wanted @ covariance * wanted).sum(axis=1))
    return np.asarray(expit(wanted @ line - error))


def threshold_for_best_f1(shares: Array, expected: Array, weight: Array) -> float:
    """Return the least share to map for the best F1 score, if the class's cover in each tile is `expected`."""
    order = np.argsort(-shares, kind="stable")[: np.count_nonzero(shares > LEAST_SHARE)]
    if len(order) == 0:
        return 0.5
    found = np.cumsum((expected * weight)[order])
    return float(shares[order[np.argmax(found / (np.cumsum(weight[order]) + found[-1]))]])


def threshold_for_area(shares: Array, expected: Array, weight: Array) -> float:
    """Return the least share to map for the class to get the area that its `expected` cover adds up to."""
    order = np.argsort(-shares, kind="stable")
    area = (expected * weight)[shares > LEAST_COUNTED].sum()
    return float(shares[order[min(np.searchsorted(np.cumsum(weight[order]), area), len(order) - 1)]])


def share_against_rival(scores: Array, index: int) -> Array:
    """Return a class's score as a share of its own and the best other score. Above one half, the class is mapped."""
    return np.asarray(scores[index] / (scores[index] + np.delete(scores, index, axis=0).max(axis=0)))
