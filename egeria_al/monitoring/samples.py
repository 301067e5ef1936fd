"""What the answers of an audit say about one date, or about the change between two."""

import math
from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import Self

import numpy as np

from egeria_al.core.tiles import Array
from egeria_al.monitoring.intervals import Interval, Outcomes, part_of_sum, stratified_mean

MOST_POINTS = 1_000_000
# One date's answer about one class is no, yes, or lacking.
IS_CLASS = Outcomes(np.array([0.0, 1, 0]), np.array([0.0, 1, 1]))
# The nine pairs of those, with the earlier date's changing slowest.
BEFORE = Outcomes(np.repeat(IS_CLASS.least, 3), np.repeat(IS_CLASS.most, 3))
AFTER = Outcomes(np.tile(IS_CLASS.least, 3), np.tile(IS_CLASS.most, 3))
NET = Outcomes(AFTER.least - BEFORE.most, AFTER.most - BEFORE.least)
GAIN = Outcomes(NET.least.clip(0), NET.most.clip(0))
LOSS = Outcomes((-NET.most).clip(0), (-NET.least).clip(0))


FELL, GREW, CANNOT_TELL = "fell", "grew", "cannot tell yet"
DOUBTFUL_MEANS = "the maps are unsure about much of this change"
MOST_MORE_ANSWERS = 10_000  # beyond what anyone would give for one site


@dataclass(frozen=True, eq=False)
class Sample:
    """For each stratum: its share of the area, its mapped class, the answers by class, and points with none."""

    weights: Array
    mapped: Array
    counts: Array
    unknown: Array

    @property
    def size(self) -> int:
        return round(float(self.counts.sum() + self.unknown.sum()))

    def within(self, strata: Array) -> Self:
        weights = self.weights[strata]
        return type(self)(weights / weights.sum(), self.mapped[strata], self.counts[strata], self.unknown[strata])

    def grown(self, factor: float) -> Self:
        """As it would be with so many times the points, answered alike."""
        return replace(self, counts=self.counts * factor, unknown=self.unknown * factor)

    def share(self, code: int) -> Interval:
        return self._part(self.weights, np.full(len(self.weights), code))

    def standard_error(self, code: int) -> float:
        """The textbook one, for comparison with other reports."""
        answered = self.counts.sum(axis=1)
        rate = self.counts[:, code] / np.maximum(answered, 1)
        return math.sqrt(np.sum(self.weights**2 * rate * (1 - rate) / np.maximum(answered - 1, 1)))

    def overall_accuracy(self) -> Interval:
        return self._part(self.weights, self.mapped)

    def users_accuracy(self, code: int) -> Interval | None:
        """Of what the map calls this class, the part that is. None if no such point was answered."""
        strata = self.mapped == code
        return self.within(strata).overall_accuracy() if self.counts[strata].any() else None

    def producers_accuracy(self, code: int) -> Interval | None:
        """Of this class, the part that the map found. None if the class was never met."""
        if not self.counts[:, code].any():
            return None
        wanted, own = np.full(len(self.weights), code), self.mapped == code
        return part_of_sum(self._part(self.weights * own, wanted), self._part(self.weights * ~own, wanted))

    def more_points(self, code: int, margin: float) -> int | None:
        """Further points after which the share's interval should be within `margin` of it, as a part of it.

        None if no number will do: the class was never met, or too many points have no answer.
        """
        wanted = 2 * margin * self.share(code).value

        def suffices(more: int) -> bool:
            share = self.grown(1 + more / self.size).share(code)
            return share.high - share.low <= wanted

        return smallest_sufficient(suffices, MOST_POINTS) if self.size else None

    def _part(self, weights: Array, wanted: Array) -> Interval:
        """The weighted share of points whose class is `wanted`."""
        hits = self.counts[np.arange(len(wanted)), wanted]
        counts = np.column_stack([self.counts.sum(axis=1) - hits, hits, self.unknown])
        return stratified_mean(weights, counts, IS_CLASS, wanted == self.mapped)


@dataclass(frozen=True, eq=False)
class PairedSample:
    """One class at the same points on two dates.

    For each stratum: its share of the area, its count of each of the nine pairs of answers, and the pair that
    stands in if it has no answer.
    """

    weights: Array
    counts: Array
    mapped: Array

    @property
    def size(self) -> int:
        return round(float(self.counts.sum()))

    def grown(self, factor: float) -> Self:
        """As it would be with so many times the points, answered alike."""
        return replace(self, counts=self.counts * factor)

    def mean(self, outcomes: Outcomes) -> Interval:
        """Of `BEFORE`, `AFTER`, `GAIN`, `LOSS` or `NET`, as a share of the area.

        Only pairs with both answers make the estimate, so that the five figures add up.
        """
        interval = stratified_mean(self.weights, self.counts, outcomes, outcomes.least[self.mapped])
        complete = self.counts * (NET.least == NET.most)
        sizes = complete.sum(axis=1)
        means = np.where(sizes > 0, complete @ outcomes.least / np.maximum(sizes, 1e-12), outcomes.least[self.mapped])
        value = float(self.weights @ means)
        return Interval(value, min(interval.low, value), max(interval.high, value))


def pair_index(before: Array, after: Array) -> Array:
    """The column in `PairedSample.counts`, from answers that are 0 for no, 1 for yes and 2 for lacking."""
    return np.asarray(3 * before + after)


def smallest_sufficient(suffices: Callable[[int], bool], most: int) -> int | None:
    """The least count that suffices, to within a fiftieth; None if `most` does not."""
    low, high = -1, most
    if not suffices(high):
        return None
    while high - low > max(1, high // 50):
        middle = (low + high) // 2 if high < 4 * (low + 2) else math.isqrt((low + 2) * high)
        low, high = (low, middle) if suffices(middle) else (middle, high)
    return high


def verdict_of(net: Interval | None) -> str:
    if net is None or net.low <= 0 <= net.high:
        return CANNOT_TELL
    return FELL if net.high < 0 else GREW


def answers_to_settle(net_with: Callable[[float], Interval], answers: int) -> int | None:
    """The further answers after which there should be a verdict, if they are like those so far.

    `net_with` gives the net change for so many times the present `answers`. None if it is too small to settle.
    """
    return smallest_sufficient(lambda more: verdict_of(net_with(1 + more / answers)) != CANNOT_TELL, MOST_MORE_ANSWERS)
