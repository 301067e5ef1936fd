"""Estimating a share, or a difference of shares, from weighted places. This is arithmetic only."""

import math
from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np

from egeria_al.core.tiles import Array
from egeria_al.monitoring.intervals import ALPHA, EPSILON, Figure, Interval, UpperBound, sequential_tail

NOT_STOPPED = -1
# A stratum with one place has no sample variance, so it gets the variance of a fair coin.
SINGLE_PLACE_VARIANCE = 0.25
# A mean that is stopped when it is z standard errors from a boundary is biased by up to 2 / z of them (Siegmund, 1978).
# A confidence sequence allows for that at one site. Over many sites the bias adds up, while the noise averages out.
STOPPING_BIAS = 2 / 3
LARGEST_RATIO, RATIO_TOLERANCE = 1000, 1e-8


@dataclass(frozen=True, eq=False)
class Sample:
    """The places that stand for some ground on one date. It includes the places of their strata that lie elsewhere."""

    places: Array  # numbers that identify the places on every date
    weights: Array  # the area that each place stands for
    factors: Array  # how much of that counts: 0 off the ground, and under 1 where independent samples are combined
    strata: Array  # the stratum of each place
    stops: Array  # a number for the site of each place, if that was stopped at its verdict, or `NOT_STOPPED`
    is_fixed: Array  # for each stratum, whether its area is known, so that its number of places adds no error
    empty_areas: Array  # for each stratum, its area if it has no place, and otherwise 0
    uncovered: float = 0  # the share of the ground that no audit sampled

    @property
    def is_inside(self) -> Array:
        """Whether each place lies on the ground."""
        return np.asarray(self.factors > 0)

    @property
    def area(self) -> float:
        """The area of the ground that the places and the empty strata stand for."""
        return float(self.weights @ self.factors + self.empty_areas.sum())

    def sums(self, values: Array) -> Array:
        """Add up a value of each place by stratum."""
        return np.bincount(self.strata, values, len(self.is_fixed))

    def means(self, values: Array, weights: Array, otherwise: Array | float = 0) -> Array:
        """Return the weighted mean of each stratum's values, or `otherwise` for a stratum that has no weight."""
        totals = self.sums(weights)
        return np.where(totals > 0, self.sums(weights * values) / np.maximum(totals, 1e-300), otherwise)

    def within(self, is_kept: Array) -> "Sample":
        """Return the sample of the part of the ground on which the places `is_kept` lie."""
        is_met = self.sums(is_kept * self.factors) > 0
        weights = self.weights * is_met[self.strata]
        return replace(self, weights=weights, factors=self.factors * is_kept, empty_areas=0 * self.empty_areas)


class Variable(NamedTuple):
    """Whether something is so at each place of a sample: 1 or 0, or NaN where the answer is missing."""

    sample: Sample
    values: Array
    assumed: Array | float = 0  # the mean of each stratum that has no answer
    ceiling: Array | float = 1  # 0 at the places where it cannot be so

    def opposite(self) -> "Variable":
        """Return the variable that is 1 where this one is 0."""
        return Variable(self.sample, 1 - self.values, 1 - self.assumed)

    def mean(self) -> float:
        """Estimate its share of the ground. A missing answer counts as the mean of its stratum."""
        sample, is_known = self.sample, ~np.isnan(self.values)
        means = sample.means(np.nan_to_num(self.values), sample.weights * is_known, self.assumed)
        values = np.where(is_known, self.values, means[sample.strata])
        return min(float((sample.weights * sample.factors) @ values + sample.empty_areas @ means) / sample.area, 1)


def share(variable: Variable) -> Figure:
    """Estimate the share of the ground on which a variable is 1."""
    places = np.count_nonzero(variable.sample.is_inside)
    above, below = _upper_bound([variable], [1]), _upper_bound([variable], [-1])
    return Figure(variable.mean(), above, below, int(places))


def difference(after: Variable, before: Variable) -> Figure:
    """Estimate one share minus another. The errors of places that are in both samples cancel as far as they agree."""
    above, below = _upper_bound([after, before], [1, -1]), _upper_bound([after, before], [-1, 1])
    return Figure(after.mean() - before.mean(), above, below, _fewer_places(after, before), least=-1)


def ratio(after: Variable, before: Variable) -> Interval | None:
    """Estimate one share over another, with an interval that holds at every look.

    This is Fieller's method: the interval has each ratio r for which that of `after - r * before` includes zero. Return
    None if it has no upper end, because the share `before` may be zero.
    """
    from scipy.optimize import brentq

    tail = sequential_tail(_fewer_places(after, before))

    def bound(factor: float, side: int) -> float:
        return _upper_bound([after, before], [side, -side * factor]).value(tail, ALPHA / 2, 1)

    if before.mean() == 0 or (value := after.mean() / before.mean()) >= LARGEST_RATIO or bound(LARGEST_RATIO, 1) > 0:
        return None
    low = brentq(bound, 0, value, (-1,), RATIO_TOLERANCE) if bound(0, -1) < 0 < bound(value, -1) else 0
    high = brentq(bound, value, LARGEST_RATIO, (1,), RATIO_TOLERANCE) if bound(value, 1) > 0 else value
    return Interval(value, float(low), float(high))


def _fewer_places(*variables: Variable) -> int:
    """Count the places on the ground in the smallest of some variables' samples."""
    return int(min(np.count_nonzero(variable.sample.is_inside) for variable in variables))


def standard_error(variable: Variable) -> float:
    """Return the textbook standard error of a share, from the places that have an answer."""
    sample, is_known = variable.sample, ~np.isnan(variable.values)
    growth = sample.sums(sample.weights) / np.maximum(sample.sums(sample.weights * is_known), 1e-300)
    known = replace(sample, weights=sample.weights * is_known * growth[sample.strata])
    return float(np.linalg.norm(_errors(known, np.nan_to_num(variable.values))))


def _errors(sample: Sample, values: Array) -> Array:
    """Return each place's part in the error of the estimated share. Their squares add up to its variance.

    This is the Taylor linearisation of a ratio of weighted sums.
    """
    counted = sample.weights * sample.factors
    deviations = sample.factors * (values - counted @ values / max(counted.sum(), 1e-300))
    sizes = sample.sums(sample.weights > 0)
    centres = sample.means(deviations, sample.weights) * sample.is_fixed
    unbiasing = np.where(sample.is_fixed, np.sqrt(sizes / np.maximum(sizes - 1, 1)), 1)
    return np.asarray(sample.weights * (deviations - centres[sample.strata]) * unbiasing[sample.strata] / sample.area)


def _upper_bound(variables: list[Variable], coefficients: list[float]) -> UpperBound:
    """Describe the upper bound of a weighted sum of shares. What is unknown counts in the way that raises the sum."""
    # Minus a share is the share of the opposite, less 1.
    variables = [each.opposite() if c < 0 else each for each, c in zip(variables, coefficients, strict=True)]
    centre, scales = sum(min(c, 0) for c in coefficients), np.abs(coefficients)
    places, positions = np.unique(np.concatenate([each.sample.places for each in variables]), return_inverse=True)
    rows = np.split(positions, np.cumsum([len(each.values) for each in variables])[:-1])
    highest = [np.where(np.isnan(each.values), each.ceiling, each.values) for each in variables]
    errors, room, lone_weights, weights = np.zeros((4, len(places)))
    shrinking, stops, is_inside = np.ones(len(places)), np.full(len(places), NOT_STOPPED), np.zeros(len(places), bool)
    for (sample, _, _, ceiling), scale, own, values in zip(variables, scales, rows, highest, strict=True):
        counted = scale * sample.weights * sample.factors / sample.area
        centre += (1 - sample.uncovered) * (counted @ values + scale * sample.empty_areas.sum() / sample.area)
        centre += scale * sample.uncovered
        sizes = np.where(sample.is_fixed, sample.sums(sample.weights > 0), len(own))[sample.strata]
        errors[own] += scale * _errors(sample, values)
        room[own] += ceiling - values
        weights[own] = np.maximum(weights[own], counted)
        lone_weights[own] = np.maximum(lone_weights[own], counted * (sizes == 1))
        # This turns the cube of an error into its part in the third cumulant of a Dirichlet-weighted mean.
        shrinking[own] = 2 * np.sqrt(np.maximum(sizes - 1, 0) ** 3 * sizes) / ((sizes + 1) * (sizes + 2))
        stops[own] = np.maximum(stops[own], sample.stops)
        is_inside[own] |= sample.is_inside
    strata = [
        _room_in_strata(each.sample, each.ceiling - values, room[own]) * [[scale], [1], [1], [1]]
        for each, scale, own, values in zip(variables, scales, rows, highest, strict=True)
    ]
    return UpperBound(
        float(centre),
        float(errors @ errors + SINGLE_PLACE_VARIANCE * lone_weights @ lone_weights),
        float(shrinking @ errors**3),
        _stopping_bias(stops[is_inside], errors[is_inside], weights[is_inside]),
        *np.hstack(strata),
    )


def _room_in_strata(sample: Sample, own_room: Array, room: Array) -> Array:
    """Return the weights, sizes, steps and squares of `UpperBound` for a sample's strata, as the rows of an array.

    `own_room` is how far each place's value could rise on this date, and `room` how far on all dates together.
    """
    counted = sample.weights * sample.factors
    usual_room = counted @ own_room / max(counted.sum(), 1e-300)
    means = sample.means(room, counted, usual_room)
    steps = np.minimum(means, 1) * (sample.means(own_room, counted, usual_room) > EPSILON)
    squares = sample.sums(sample.is_inside * (room - means[sample.strata]) ** 2)
    usual_factor = sample.factors[sample.is_inside].mean() if sample.is_inside.any() else 1
    weights = sample.sums(sample.weights) * sample.means(sample.factors, counted, usual_factor) / sample.area
    sizes = sample.sums(sample.weights > 0)
    return np.array([weights, sizes, steps, squares])[:, sizes > 0]


def _stopping_bias(stops: Array, errors: Array, weights: Array) -> float:
    """Return the most by which an estimate over several sites is biased, since some stopped at their own verdicts."""
    sites, numbers = np.unique(stops, return_inverse=True)
    if len(sites) < 2:
        return 0
    # A site whose answers all agree may have stopped for that very reason, so it counts as if half a place did not.
    heaviest = np.zeros(len(sites))
    np.maximum.at(heaviest, numbers, weights)
    standard_errors = np.sqrt(np.bincount(numbers, errors**2) + heaviest**2 / 2)
    return STOPPING_BIAS * float(standard_errors[sites != NOT_STOPPED].sum())


def smallest_sufficient(suffices: Callable[[int], bool], most: int) -> int | None:
    """Find the smallest count for which `suffices` is true, to within 2%. Return None if `most` is not enough."""
    low, high = -1, most
    if not suffices(high):
        return None
    while high - low > max(1, high // 50):
        middle = (low + high) // 2 if high < 4 * (low + 2) else math.isqrt((low + 2) * high)
        low, high = (low, middle) if suffices(middle) else (middle, high)
    return high
