"""Forming an audit's strata, and allocating the points among them."""

import heapq
from collections import defaultdict
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Self

import numpy as np

from egeria_al.core.tiles import Array
from egeria_al.store.audit_log import StratumKey

FEWEST_POINTS = 2  # the usual minimum of points in a stratum
# A stratum that is less than this share of its site needs only one point.
SLIVER_SHARE = 0.01
# A level of doubt that would get fewer points than this is merged with its neighbour.
POINTS_PER_STRATUM = 8
# So that its user's accuracy can be estimated, each mapped class gets at least `CLASS_PART` of the points, up to
# `CLASS_POINTS`. A class that covers less than `RARE_SHARE` of the map gets half of that, because the interval of
# its area depends more on the points outside it.
CLASS_PART, CLASS_POINTS, RARE_SHARE = 1 / 8, 30, 0.01
# If some ground lies outside all sites, the whole survey also gets points. It has the weight of this share of the
# number of sites, and at least that of one site.
WHOLE_PART = 0.25
# Each bound of an area depends on the points of one side (see `Strata`). The weights are multiplied by the
# side's area to this power, so the smaller side gets more points than its area alone would give it.
SIDE_POWER = -0.25

# A pixel's level of doubt is 0, 1 or 2: one for being near a border of the target, and one for low confidence.
LEVELS = 3
UNSURE_BELOW = 75  # percent of confidence
# The typical error rate of a map at each level. The rates guide the sampling, and are never used in the estimates.
ERROR_RATES = np.array([0.01, 0.08, 0.3])
STEPS_PER_REACH = 2  # `near_border` works on a coarser grid, with this many steps within its reach


@dataclass(frozen=True, eq=False)
class Strata:
    """The strata of an audit: for each, its key, its area, the map's expected error rate there, and its side.

    `sides` is true for the strata that are mapped as the target, or as changed in an audit of change. The allocation
    assumes an error rate of at least `least_error_rate`, because the interval must allow for errors that no point
    found. In an audit of areas (`is_of_areas`), scarce classes get more points than their areas would give them.
    """

    keys: list[StratumKey]
    areas: Array
    errors: Array
    sides: Array
    least_error_rate: float
    is_of_areas: bool

    @cached_property
    def zones(self) -> dict[int, Array]:
        """The indexes of the strata in each site, by the site's index."""
        return strata_of_zones(self.keys, self.areas)

    def without_zones(self) -> Self:
        """Return the strata with those that differ only in their sites merged."""
        return self._merge_by_key([key._replace(zones=()) for key in self.keys])

    def coarsened(self, points: int) -> Self:
        """Return the strata with neighbouring levels of doubt merged where they would get too few of `points`."""
        expected = points * self._allocation_weights / self._allocation_weights.sum()
        families: dict[tuple[object, ...], list[int]] = defaultdict(list)
        for index in sorted(range(len(self.keys)), key=lambda index: -self.keys[index].first):
            families[self.keys[index][:2]].append(index)
        keys = list(self.keys)
        for family in families.values():
            groups: list[list[int]] = [[]]
            for position, index in enumerate(family):
                if min(expected[groups[-1]].sum(), expected[family[position:]].sum()) >= POINTS_PER_STRATUM:
                    groups.append([])
                groups[-1].append(index)
            for group in groups:
                joint = keys[group[0]]._replace(first=self.keys[group[-1]].first)
                for index in group:
                    keys[index] = joint
        return self._merge_by_key(keys)

    def allocate(self, held: Array, total: int, most: Array | None = None) -> Array:
        """Return how many of `total` points each stratum should have, given the points `held` that it has already.

        Each stratum gets its minimum first, then each mapped class, and the rest go where they reduce the variance
        most. No stratum gets more than `most`, so the result may have fewer points than `total`.
        """
        counts = held.copy()
        most = np.full(len(held), total) if most is None else most
        present = np.flatnonzero(self.areas > 0)
        by_weight = present[np.argsort(-self._allocation_weights[present], kind="stable")]
        for least, strata in ((1, by_weight), (FEWEST_POINTS, by_weight[~self._is_sliver[by_weight]])):
            counts[strata[counts[strata] < np.minimum(least, most[strata])][: max(total - counts.sum(), 0)]] += 1
        mapped = np.array([key.mapped for key in self.keys])
        classes = np.unique(mapped[present]).tolist() if self.is_of_areas else []
        for value in classes:
            strata = present[mapped[present] == value]
            wanted = min(total * CLASS_PART, total / (2 * len(classes)), CLASS_POINTS)
            wanted /= 2 if self.areas[strata].sum() < RARE_SHARE * self.areas.sum() else 1
            self._add_points(counts, strata, min(int(wanted) - counts[strata].sum(), total - counts.sum()), most)
        self._add_points(counts, present, total - counts.sum(), most)
        return counts

    def _add_points(self, counts: Array, strata: Array, points: int, most: Array) -> None:
        """Add `points` to the `counts` of these strata in place, each where it reduces the variance most."""

        def priority(stratum: int) -> tuple[float, int]:
            count = int(counts[stratum])
            return -(float(self._allocation_weights[stratum]) ** 2) / max(count * (count + 1), 1), stratum

        queue = sorted(map(priority, strata[counts[strata] < most[strata]].tolist()))
        while queue and points > 0:
            stratum = heapq.heappop(queue)[1]
            counts[stratum] += 1
            points -= 1
            if counts[stratum] < most[stratum]:
                heapq.heappush(queue, priority(stratum))

    @cached_property
    def _allocation_weights(self) -> Array:
        """The relative number of points for each stratum: Neyman allocation in each site, with all sites equal."""
        rates = np.maximum(self.errors, self.least_error_rate)
        spreads = self.areas * np.sqrt(rates * (1 - rates))
        domains = [(strata, 1.0) for strata in self.zones.values()]
        if any(area > 0 and not key.zones for key, area in zip(self.keys, self.areas, strict=True)):
            domains.append((np.flatnonzero(self.areas > 0), max(WHOLE_PART * len(self.zones), 1)))
        squares = np.zeros(len(self.keys))
        for strata, weight in domains:
            sides = self.sides[strata].astype(int)
            own = spreads[strata] * np.bincount(sides, self.areas[strata])[sides] ** (SIDE_POWER * self.is_of_areas)
            squares[strata] += (weight * own / own.sum()) ** 2
        return np.sqrt(squares)

    @cached_property
    def _is_sliver(self) -> Array:
        """Whether each stratum is less than `SLIVER_SHARE` of its smallest site, or of the whole if it is in none."""
        smallest = np.full(len(self.keys), self.areas.sum())
        for strata in self.zones.values():
            smallest[strata] = np.minimum(smallest[strata], self.areas[strata].sum())
        return np.asarray(self.areas < SLIVER_SHARE * smallest)

    def _merge_by_key(self, keys: list[StratumKey]) -> Self:
        """Return the strata under new keys, one for each stratum. Strata that get the same key are merged."""
        numbers = {key: number for number, key in enumerate(sorted(set(keys)))}
        joint = np.array([numbers[key] for key in keys])
        areas = np.bincount(joint, self.areas)
        errors = np.bincount(joint, self.areas * self.errors) / areas
        return replace(self, keys=list(numbers), areas=areas, errors=errors, sides=np.bincount(joint, self.sides) > 0)


def strata_of_zones(keys: list[StratumKey], areas: Array | list[float]) -> dict[int, Array]:
    """Return the indexes of the strata in each site, by the site's index. Strata without area are left out."""
    found = defaultdict(list)
    for index, key in enumerate(keys):
        for zone in key.zones if areas[index] > 0 else ():
            found[zone].append(index)
    return {zone: np.array(found[zone]) for zone in sorted(found)}


def near_border(is_class: Array, reach: int) -> Array:
    """Find the pixels that have both the class and something else within about `reach` pixels."""
    from scipy.ndimage import maximum_filter, minimum_filter

    step = max(reach // STEPS_PER_REACH, 1)
    coarse = is_class[::step, ::step]
    side = 2 * STEPS_PER_REACH + 1
    is_near = maximum_filter(coarse, side, mode="nearest") != minimum_filter(coarse, side, mode="nearest")
    return np.asarray(is_near.repeat(step, axis=0).repeat(step, axis=1)[: len(is_class), : is_class.shape[1]])


def doubt_levels(is_near: Array, confidence: Array) -> Array:
    """Return each pixel's level of doubt, 0 to 2: one for being near a border, and one for low confidence."""
    return np.asarray(is_near.view(np.uint8) + (confidence < UNSURE_BELOW))
