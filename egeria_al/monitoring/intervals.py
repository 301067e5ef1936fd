"""Turning the moments of an estimate into a 95% interval, for one look at the sample or for any number of looks."""

import math
from dataclasses import dataclass

import numpy as np

from egeria_al.core.tiles import Array

ALPHA = 0.05
# The pseudo-count that is added on the unfavourable side of each bound, in all strata together.
# With one stratum, the bound then lies between Jeffreys' and the exact one.
PSEUDO_COUNT = 0.5
# The normal mixture's parameter, in places. With it, the boundary is tightest at about 60 places, and within 5% of
# that from 20 to 300.
MIXTURE_PLACES = 7
LEAST_SKEW = 1e-3
EPSILON = 1e-12


@dataclass(frozen=True)
class Interval:
    """An estimate with its 95% interval.

    Attributes
    ----------
    value : float
        The estimate.
    low, high : float
        The ends of the interval.
    """

    value: float
    low: float
    high: float

    def scaled(self, factor: float) -> "Interval":
        """Multiply the estimate and its bounds by a factor, for example to convert them to another unit.

        Parameters
        ----------
        factor : float
            The number by which all three values are multiplied.

        Returns
        -------
        Interval
            The scaled estimate and bounds.
        """
        return Interval(self.value * factor, self.low * factor, self.high * factor)


@dataclass(frozen=True, eq=False)
class UpperBound:
    """All that the upper bound of an estimate depends on. The arrays have a value for each stratum that has places."""

    centre: float  # the estimate, with everything that is unknown counted at its highest
    variance: float
    third_cumulant: float
    bias: float  # the most that the stopping of sites can have lowered the estimate
    weights: Array  # the stratum's share of the ground
    sizes: Array  # its number of places
    steps: Array  # how much another answer could raise a place above the stratum's mean
    squares: Array  # the sum of its places' squared deviations from that mean

    def value(self, tail: float, miss_chance: float, growth: float) -> float:
        """Return the bound, as if there were `growth` times as many places with the same answers.

        It is the larger of two. One is the quantile `tail` of the estimate's distribution. The other allows for as much
        as strata whose places all agree could hide, and still be missed with `miss_chance`.
        """
        sizes, squares, reach = self.sizes * growth, self.squares * growth, self.weights * self.steps
        is_uniform = (squares < EPSILON) & (reach > EPSILON)
        undetected = self.centre + _most_undetected(reach[is_uniform], sizes[is_uniform], miss_chance)
        # The pseudo-count goes mostly to the strata where one real place weighs most and the answers vary least.
        # Its share of such a stratum has a Beta distribution, whose cumulants are added to those of the answers.
        priorities = (reach / sizes) ** 2 / (1 + squares)
        counts = PSEUDO_COUNT * priorities / max(priorities.sum(), 1e-300)
        totals = sizes + counts
        spreads = counts * sizes / (totals**2 * (totals + 1))
        quantile = _upper_quantile(
            self.centre + reach @ (counts / totals),
            self.variance / growth + reach**2 @ spreads,
            self.third_cumulant / growth**2 + reach**3 @ (2 * spreads * (sizes - counts) / (totals * (totals + 2))),
            tail,
        )
        return float(max(quantile, undetected) + self.bias / math.sqrt(growth))


@dataclass(frozen=True, eq=False)
class Figure:
    """An estimate of a share, or of the difference of two shares, from which its intervals can be computed."""

    value: float
    above: UpperBound
    below: UpperBound  # the upper bound of minus the estimate
    places: int
    least: float = 0  # the lowest possible value; the highest is 1

    def interval(self, growth: float = 1) -> Interval:
        """Return the interval that holds if the size of the sample did not depend on its answers."""
        # Only the side on which a class can hide needs the allowance, so it can take all of `ALPHA`.
        return self._interval(ALPHA / 2, ALPHA, growth)

    def sequential_interval(self, growth: float = 1) -> Interval:
        """Return the interval of a confidence sequence, which holds at every look and whenever the sampling stops."""
        return self._interval(sequential_tail(self.places * growth), ALPHA / 2, growth)

    def _interval(self, tail: float, miss_chance: float, growth: float) -> Interval:
        """Return the interval between the two bounds, within the values that are possible."""
        low, high = (bound.value(tail, miss_chance, growth) for bound in (self.below, self.above))
        return Interval(self.value, min(max(-low, self.least), self.value) + 0.0, max(min(high, 1), self.value))


def sequential_tail(places: float) -> float:
    """Return the probability beyond each bound at one look, such that all looks together miss with `ALPHA`.

    This is the normal-mixture boundary of Robbins (1970), as Howard and others (2021) give it.
    """
    ratio = 1 + max(places, 1) / MIXTURE_PLACES
    deviations = math.sqrt(ratio / (ratio - 1) * math.log(ratio / ALPHA**2))
    return math.erfc(deviations / math.sqrt(2)) / 2


def difference_of(one: Interval, other: Interval) -> Interval:
    """Return `one - other` for two independent estimates. Their distances to the bounds add in quadrature.

    This is the method of variance estimates recovery (Zou and Donner, 2008).
    """
    value = one.value - other.value
    below = math.hypot(one.value - one.low, other.high - other.value)
    return Interval(value, value - below, value + math.hypot(one.high - one.value, other.value - other.low))


def part_of_sum(part: Interval, rest: Interval) -> Interval:
    """Return `part / (part + rest)` for two independent estimates. Their distances to the bounds add in quadrature."""
    value = part.value / (part.value + rest.value)
    return Interval(
        value, min(_lower_bound_of_share(part, rest), value), max(1 - _lower_bound_of_share(rest, part), value)
    )


def _lower_bound_of_share(part: Interval, rest: Interval) -> float:
    """Return the lower bound of `part / (part + rest)`.

    It is r / (1 + r), where r is the ratio at which the lower bound of `part - r * rest` is zero.
    """
    part_term = part.low * (2 * part.value - part.low)
    rest_term = rest.high * (2 * rest.value - rest.high)
    product = part.value * rest.value
    if part_term == 0:
        return 0.0
    return part_term / (part_term + product + math.sqrt(max(product**2 - part_term * rest_term, 0)))


def _upper_quantile(mean: float, variance: float, third_cumulant: float, tail: float) -> float:
    """Return the value that the shifted gamma distribution with these cumulants exceeds with probability `tail`."""
    from scipy.special import gammaincinv  # here, so that commands which only map do not load it

    if variance < EPSILON**2:
        return mean
    skew = third_cumulant / variance**1.5
    shape = 4 / max(abs(skew), LEAST_SKEW) ** 2
    deviation = (gammaincinv(shape, 1 - tail if skew >= 0 else tail) - shape) / math.sqrt(shape)
    return float(mean + math.sqrt(variance) * (deviation if skew >= 0 else -deviation))


def _most_undetected(weights: Array, sizes: Array, chance: float) -> float:
    """Return the largest share that could lie in these strata and be missed by all points with this `chance`.

    It is most easily missed where one point represents the most ground. So those strata are filled first, up to a
    common level. With one stratum, this is the exact binomial bound.
    """
    if len(weights) == 0:
        return 0.0
    order = np.argsort(sizes / weights)
    weights, sizes = weights[order], sizes[order]
    log_weight_per_point = np.log(weights / sizes)
    levels = (np.cumsum(sizes * log_weight_per_point) + math.log(chance)) / np.cumsum(sizes)
    level = levels[log_weight_per_point > levels][-1]
    return float(weights @ -np.expm1(np.minimum(level - log_weight_per_point, 0)))
