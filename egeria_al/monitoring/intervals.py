"""Estimates with 95% intervals, from stratified samples."""

import math
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from egeria_al.core.tiles import Array

TAIL = 0.025
# Points imagined on the unfavourable side of each bound, in all strata together.
# With one stratum, the bound then lies between Jeffreys' and the exact one.
IMAGINED = 0.5
# What no point met is allowed for up to the amount that the sample would miss this often.
MISS_CHANCE = 0.05
# A stratum's only point shows no spread, so it gets that of a coin.
LONE_VARIANCE = 0.25
LEAST_SKEW = 1e-3
NOTHING = 1e-12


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
        """Convert to another unit.

        Parameters
        ----------
        factor : float
            What all three numbers are multiplied by.

        Returns
        -------
        Interval
            In the new unit.
        """
        return Interval(self.value * factor, self.low * factor, self.high * factor)


def difference(after: Interval, before: Interval) -> Interval:
    """Of two independent estimates, combining the distances to their bounds in squares."""
    value = after.value - before.value
    down = math.hypot(after.value - after.low, before.high - before.value)
    up = math.hypot(after.high - after.value, before.value - before.low)
    return Interval(value, value - down, value + up)


def part_of_sum(part: Interval, rest: Interval) -> Interval:
    """`part` over `part` plus `rest`, from the distances to their bounds as for a `difference`."""
    value = part.value / (part.value + rest.value)
    return Interval(value, min(_least_part(part, rest), value), max(1 - _least_part(rest, part), value))


def _least_part(part: Interval, rest: Interval) -> float:
    """The odds r at which the lower bound of `part - r * rest` is zero, as a share."""
    little = part.low * (2 * part.value - part.low)
    much = rest.high * (2 * rest.value - rest.high)
    product = part.value * rest.value
    if little == 0:
        return 0.0
    return little / (little + product + math.sqrt(max(product**2 - little * much, 0)))


class Outcomes(NamedTuple):
    """The least and the most that each kind of answer can be worth. They differ where an answer is lacking."""

    least: Array
    most: Array


def stratified_mean(weights: Array, counts: Array, outcomes: Outcomes, assumed: Array) -> Interval:
    """`counts` has a row for each stratum, and a column for each of the `outcomes`.

    The estimate rests on the full answers, and on `assumed` for a stratum that has none. A point that lacks an
    answer counts against each bound in turn, for it may have been anything.
    """
    is_known = outcomes.least == outcomes.most
    answered = counts[:, is_known].sum(axis=1)
    sums = counts[:, is_known] @ outcomes.least[is_known]
    value = float(weights @ np.where(answered > 0, sums / np.maximum(answered, NOTHING), assumed))
    low = -_upper_bound(weights, counts, -outcomes.least, -outcomes.least.min())
    high = _upper_bound(weights, counts, outcomes.most, outcomes.most.max())
    value = min(value, float(outcomes.most.max()))
    return Interval(value, min(low, value) + 0.0, max(high, value))


def _upper_bound(weights: Array, counts: Array, values: Array, top: float) -> float:
    is_sampled = counts.any(axis=1) & (weights > 0)
    unsampled = top * weights[~is_sampled].sum()
    ceiling = top * weights.sum()
    weights, counts = weights[is_sampled], counts[is_sampled]
    sizes = counts.sum(axis=1)
    means = counts @ values / sizes
    squares = (counts * (values - means[:, None]) ** 2).sum(axis=1)
    steps = np.minimum(top - means, 1)  # by how much one other answer would raise a point
    is_uniform = (squares < NOTHING) & (steps > NOTHING)
    unseen = weights @ means + _unseen((weights * steps)[is_uniform], sizes[is_uniform])

    # The imagined points go where one real point would weigh most, and the answers vary least.
    claims = (weights * steps / sizes) ** 2 / (1 + squares)
    imagined = IMAGINED * claims / max(claims.sum(), 1e-300)
    masses = np.column_stack([counts, imagined])
    places = np.column_stack([np.broadcast_to(values, counts.shape), means + steps])
    # Each stratum's shares have a Dirichlet distribution, under which the mean has these cumulants.
    totals = sizes + imagined
    centres = (masses * places).sum(axis=1) / totals
    second, third = ((masses * (places - centres[:, None]) ** power).sum(axis=1) / totals for power in (2, 3))
    # Its variance falls short of the unbiased one, which would add up over many small strata.
    shortfall = np.where(sizes > 1, 2 * squares / np.maximum(sizes * (sizes**2 - 1), NOTHING), LONE_VARIANCE)
    variance = weights**2 @ (second / (totals + 1) + shortfall)
    third_cumulant = weights**3 @ (2 * third / ((totals + 1) * (totals + 2)))
    likely = _upper_quantile(weights @ centres, variance, third_cumulant)
    return float(min(unsampled + max(likely, unseen), ceiling))


def _upper_quantile(mean: float, variance: float, third_cumulant: float) -> float:
    """Of the shifted gamma distribution (Pearson's type III) that has these cumulants."""
    from scipy.special import gammaincinv  # here, so that commands which only map do not load it

    if variance < NOTHING**2:
        return mean
    skew = third_cumulant / variance**1.5
    shape = 4 / max(abs(skew), LEAST_SKEW) ** 2
    deviation = (gammaincinv(shape, 1 - TAIL if skew >= 0 else TAIL) - shape) / math.sqrt(shape)
    return float(mean + math.sqrt(variance) * (deviation if skew >= 0 else -deviation))


def _unseen(weights: Array, sizes: Array) -> float:
    """The most that can lie in these strata and still be missed by all their points with `MISS_CHANCE`.

    It hides best where a point stands for most ground, so those strata fill first, all to one level.
    With one stratum this is the exact binomial bound.
    """
    if len(weights) == 0:
        return 0.0
    order = np.argsort(sizes / weights)
    weights, sizes = weights[order], sizes[order]
    ground = np.log(weights / sizes)
    levels = (np.cumsum(sizes * ground) + math.log(MISS_CHANCE)) / np.cumsum(sizes)
    level = levels[ground > levels][-1]
    return float(weights @ -np.expm1(np.minimum(level - ground, 0)))
