"""Computing estimates with 95% intervals from stratified samples."""

import math
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from egeria_al.core.tiles import Array

TAIL = 0.025  # the probability beyond each bound
# The pseudo-count that is added on the unfavourable side of each bound, in all strata together.
# With one stratum, the bound then lies between Jeffreys' and the exact one.
PSEUDO_COUNT = 0.5
# A bound allows for ground that no point found, up to the amount that the sample would miss with this probability.
MISS_CHANCE = 0.05
# A stratum with one point has no sample variance, so it gets the variance of a fair coin.
SINGLE_POINT_VARIANCE = 0.25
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


class Outcomes(NamedTuple):
    """The lowest and the highest value of each kind of answer. The two differ where an answer is missing."""

    least: Array
    most: Array


def stratified_mean(weights: Array, counts: Array, outcomes: Outcomes, assumed: Array) -> Interval:
    """Estimate the weighted mean of a stratified sample, with its 95% interval.

    `counts` has a row for each stratum, and a column for each of the `outcomes`. The estimate uses the complete
    answers, and `assumed` for a stratum that has none. A missing answer could be anything, so it counts as its lowest
    value for the lower bound and as its highest value for the upper bound.
    """
    is_known = outcomes.least == outcomes.most
    answered = counts[:, is_known].sum(axis=1)
    sums = counts[:, is_known] @ outcomes.least[is_known]
    value = float(weights @ np.where(answered > 0, sums / np.maximum(answered, EPSILON), assumed))
    low = -_upper_bound(weights, counts, -outcomes.least, -outcomes.least.min())
    high = _upper_bound(weights, counts, outcomes.most, outcomes.most.max())
    value = min(value, float(outcomes.most.max()))
    return Interval(value, min(low, value) + 0.0, max(high, value))


def difference(after: Interval, before: Interval) -> Interval:
    """Return `after` minus `before` for two independent estimates. The distances to the bounds add in quadrature."""
    value = after.value - before.value
    down = math.hypot(after.value - after.low, before.high - before.value)
    up = math.hypot(after.high - after.value, before.value - before.low)
    return Interval(value, value - down, value + up)


def part_of_sum(part: Interval, rest: Interval) -> Interval:
    """Return `part / (part + rest)` for two independent estimates. The bounds are combined as in `difference`."""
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


def _upper_bound(weights: Array, counts: Array, values: Array, top: float) -> float:
    """Return the upper bound of a stratified mean. `values` are those of the outcomes, and `top` is the largest.

    The bound is the larger of a quantile of the mean's distribution and the most that all points could have missed. A
    stratum without points counts as `top`.
    """
    is_sampled = counts.any(axis=1) & (weights > 0)
    unsampled = top * weights[~is_sampled].sum()
    ceiling = top * weights.sum()
    weights, counts = weights[is_sampled], counts[is_sampled]
    sizes = counts.sum(axis=1)
    means = counts @ values / sizes
    squares = (counts * (values - means[:, None]) ** 2).sum(axis=1)
    steps = np.minimum(top - means, 1)  # how much a different answer could raise one point's value
    is_uniform = (squares < EPSILON) & (steps > EPSILON)
    undetected_bound = weights @ means + _most_undetected((weights * steps)[is_uniform], sizes[is_uniform])

    # The pseudo-count goes mostly to the strata where one real point weighs most and the answers vary least.
    priorities = (weights * steps / sizes) ** 2 / (1 + squares)
    pseudo_counts = PSEUDO_COUNT * priorities / max(priorities.sum(), 1e-300)
    masses = np.column_stack([counts, pseudo_counts])
    support = np.column_stack([np.broadcast_to(values, counts.shape), means + steps])
    # Each stratum's shares have a Dirichlet distribution, under which the mean has these cumulants.
    totals = sizes + pseudo_counts
    centres = (masses * support).sum(axis=1) / totals
    second, third = ((masses * (support - centres[:, None]) ** power).sum(axis=1) / totals for power in (2, 3))
    # That variance is lower than the unbiased one. Correct it, or the error would add up over many small strata.
    shortfall = np.where(sizes > 1, 2 * squares / np.maximum(sizes * (sizes**2 - 1), EPSILON), SINGLE_POINT_VARIANCE)
    variance = weights**2 @ (second / (totals + 1) + shortfall)
    third_cumulant = weights**3 @ (2 * third / ((totals + 1) * (totals + 2)))
    quantile = _upper_quantile(weights @ centres, variance, third_cumulant)
    return float(min(unsampled + max(quantile, undetected_bound), ceiling))


def _upper_quantile(mean: float, variance: float, third_cumulant: float) -> float:
    """Return the 97.5% quantile of the shifted gamma distribution (Pearson type III) with these cumulants."""
    from scipy.special import gammaincinv  # here, so that commands which only map do not load it

    if variance < EPSILON**2:
        return mean
    skew = third_cumulant / variance**1.5
    shape = 4 / max(abs(skew), LEAST_SKEW) ** 2
    deviation = (gammaincinv(shape, 1 - TAIL if skew >= 0 else TAIL) - shape) / math.sqrt(shape)
    return float(mean + math.sqrt(variance) * (deviation if skew >= 0 else -deviation))


def _most_undetected(weights: Array, sizes: Array) -> float:
    """Return the largest share that could lie in these strata and be missed by all points with `MISS_CHANCE`.

    It is most easily missed where one point represents the most ground. So those strata are filled first, up to a
    common level. With one stratum, this is the exact binomial bound.
    """
    if len(weights) == 0:
        return 0.0
    order = np.argsort(sizes / weights)
    weights, sizes = weights[order], sizes[order]
    log_weight_per_point = np.log(weights / sizes)
    levels = (np.cumsum(sizes * log_weight_per_point) + math.log(MISS_CHANCE)) / np.cumsum(sizes)
    level = levels[log_weight_per_point > levels][-1]
    return float(weights @ -np.expm1(np.minimum(level - log_weight_per_point, 0)))
