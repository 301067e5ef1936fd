"""Estimating shares, accuracies and change from the counted answers of an audit."""

import math
from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import Self

import numpy as np

from egeria_al.core.tiles import Array
from egeria_al.monitoring.intervals import Interval, Outcomes, part_of_sum, stratified_mean

MOST_POINTS = 1_000_000
# For one class on one date, an answer is no (0), yes (1), or missing (anything from 0 to 1).
IS_CLASS = Outcomes(np.array([0.0, 1, 0]), np.array([0.0, 1, 1]))
# For two dates there are nine pairs of such answers, in the order of `pair_index`.
BEFORE = Outcomes(np.repeat(IS_CLASS.least, 3), np.repeat(IS_CLASS.most, 3))
AFTER = Outcomes(np.tile(IS_CLASS.least, 3), np.tile(IS_CLASS.most, 3))
NET = Outcomes(AFTER.least - BEFORE.most, AFTER.most - BEFORE.least)
GAIN = Outcomes(NET.least.clip(0), NET.most.clip(0))
LOSS = Outcomes((-NET.most).clip(0), (-NET.least).clip(0))

FELL, GREW, CANNOT_TELL = "fell", "grew", "cannot tell yet"
MOST_FURTHER_ANSWERS = 10_000  # more answers than anyone would give for one site


@dataclass(frozen=True, eq=False)
class Sample:
    """The counted answers of a stratified sample on one date.

    For each stratum, `weights` is its share of the area, `mapped` is its class on the map, `counts` has its answers by
    class, and `unknown` is the number of its points without a class.
    """

    weights: Array
    mapped: Array
    counts: Array
    unknown: Array

    @property
    def size(self) -> int:
        """The number of points, including those without a class."""
        return round(float(self.counts.sum() + self.unknown.sum()))

    def within(self, strata: Array) -> Self:
        """Return the sample of only these strata, with weights that add up to 1."""
        weights = self.weights[strata]
        return type(self)(weights / weights.sum(), self.mapped[strata], self.counts[strata], self.unknown[strata])

    def extrapolated(self, factor: float) -> Self:
        """Return the sample with `factor` times as many points, answered in the same proportions."""
        return replace(self, counts=self.counts * factor, unknown=self.unknown * factor)

    def share(self, code: int) -> Interval:
        """Estimate a class's share of the area."""
        return self._estimate_share(self.weights, np.full(len(self.weights), code))

    def standard_error(self, code: int) -> float:
        """Return the textbook standard error of a class's share, for comparison with other reports."""
        answered = self.counts.sum(axis=1)
        rate = self.counts[:, code] / np.maximum(answered, 1)
        return math.sqrt(np.sum(self.weights**2 * rate * (1 - rate) / np.maximum(answered - 1, 1)))

    def overall_accuracy(self) -> Interval:
        """Estimate the share of the area on which the map is right."""
        return self._estimate_share(self.weights, self.mapped)

    def users_accuracy(self, code: int) -> Interval | None:
        """Estimate how much of the area mapped as a class truly is that class. None if it has no answered point."""
        strata = self.mapped == code
        return self.within(strata).overall_accuracy() if self.counts[strata].any() else None

    def producers_accuracy(self, code: int) -> Interval | None:
        """Estimate how much of a class's true area the map found. None if no point was answered with the class."""
        if not self.counts[:, code].any():
            return None
        wanted, is_mapped = np.full(len(self.weights), code), self.mapped == code
        return part_of_sum(
            self._estimate_share(self.weights * is_mapped, wanted),
            self._estimate_share(self.weights * ~is_mapped, wanted),
        )

    def more_points(self, code: int, margin: float) -> int | None:
        """Estimate how many more points would narrow the interval of a class's share to plus or minus `margin`.

        `margin` is a fraction of the share. Return None if no number is enough: no point was answered with the class,
        or too many points have no answer.
        """
        wanted = 2 * margin * self.share(code).value

        def suffices(more: int) -> bool:
            share = self.extrapolated(1 + more / self.size).share(code)
            return share.high - share.low <= wanted

        return smallest_sufficient(suffices, MOST_POINTS) if self.size else None

    def _estimate_share(self, weights: Array, wanted: Array) -> Interval:
        """Estimate the weighted share of points whose class is `wanted`, which gives a class for each stratum."""
        hits = self.counts[np.arange(len(wanted)), wanted]
        counts = np.column_stack([self.counts.sum(axis=1) - hits, hits, self.unknown])
        return stratified_mean(weights, counts, IS_CLASS, wanted == self.mapped)


@dataclass(frozen=True, eq=False)
class PairedSample:
    """The counted answers about one class, at the same places on two dates.

    For each stratum, `weights` is its share of the area, `counts` has its count of each of the nine pairs of answers,
    and `mapped` is the pair that is assumed if it has no answer.
    """

    weights: Array
    counts: Array
    mapped: Array

    @property
    def size(self) -> int:
        """The number of places, each of which has two points."""
        return round(float(self.counts.sum()))

    def extrapolated(self, factor: float) -> Self:
        """Return the sample with `factor` times as many places, answered in the same proportions."""
        return replace(self, counts=self.counts * factor)

    def mean(self, outcomes: Outcomes) -> Interval:
        """Estimate `BEFORE`, `AFTER`, `GAIN`, `LOSS` or `NET` as a share of the area.

        The estimate uses only the pairs that have both answers, so that the five figures are consistent.
        """
        interval = stratified_mean(self.weights, self.counts, outcomes, outcomes.least[self.mapped])
        complete = self.counts * (NET.least == NET.most)
        sizes = complete.sum(axis=1)
        means = np.where(sizes > 0, complete @ outcomes.least / np.maximum(sizes, 1e-12), outcomes.least[self.mapped])
        value = float(self.weights @ means)
        return Interval(value, min(interval.low, value), max(interval.high, value))


def pair_index(before: Array, after: Array) -> Array:
    """Return the column of `PairedSample.counts` for two answers, each 0 for no, 1 for yes or 2 for missing."""
    return np.asarray(3 * before + after)


def smallest_sufficient(suffices: Callable[[int], bool], most: int) -> int | None:
    """Find the smallest count for which `suffices` is true, to within 2%. Return None if `most` is not enough."""
    low, high = -1, most
    if not suffices(high):
        return None
    while high - low > max(1, high // 50):
        middle = (low + high) // 2 if high < 4 * (low + 2) else math.isqrt((low + 2) * high)
        low, high = (low, middle) if suffices(middle) else (middle, high)
    return high


def verdict_of(net: Interval | None) -> str:
    """Return "fell" or "grew" if a net change's interval lies below or above zero, and otherwise "cannot tell yet"."""
    if net is None or net.low <= 0 <= net.high:
        return CANNOT_TELL
    return FELL if net.high < 0 else GREW


def answers_to_settle(net_with: Callable[[float], Interval], answers: int) -> int | None:
    """Estimate how many more answers would give a verdict, if they are like the answers so far.

    `net_with(factor)` gives the net change with `factor` times the current `answers`. Return None if the change is too
    small for `MOST_FURTHER_ANSWERS` to settle.
    """
    return smallest_sufficient(
        lambda more: verdict_of(net_with(1 + more / answers)) != CANNOT_TELL, MOST_FURTHER_ANSWERS
    )
