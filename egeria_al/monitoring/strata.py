"""Forming an audit's strata, and sharing the points among them."""

import heapq
from collections import defaultdict
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Self

import numpy as np

from egeria_al.core.tiles import Array
from egeria_al.store.audit_log import StratumKey

FEWEST = 2
# A stratum that is less than this part of its zone can do with one point.
SLIVER = 0.01
# Levels of doubt that would get fewer points than this are joined to the next.
POINTS_A_STRATUM = 8
# For its user's accuracy, a mapped class gets at least this part of the points, up to a number that is enough.
# A class that is under `RARE` of the map gets half of that, since its own interval needs them elsewhere.
CLASS_PART, CLASS_POINTS, RARE = 1 / 8, 30, 0.01
# Where zones leave ground out, the whole claims as many points as this part of the zones, or as one.
WHOLE_PART = 0.25
# Each bound hangs on the points of one side, so the smaller side gets more than its area alone would give it.
SIDE_POWER = -0.25


# A pixel's doubt counts the signs against it: it is near a border of the class, and the map is unsure of it.
LEVELS = 3
UNSURE_BELOW = 75  # percent of confidence
# About how often a map is wrong about the class at each level. They steer an audit, and never enter its figures.
ERROR_RATES = np.array([0.01, 0.08, 0.3])
STEPS_A_REACH = 2


@dataclass(frozen=True, eq=False)
class Strata:
    """For each stratum: what it holds, its area, how often the map should be wrong there, and its side.

    The two sides are the target and the rest, or changed ground and the rest. No stratum is allotted points as
    if it were wrong less often than `surprise`: the interval must allow for what its points did not meet.
    """

    keys: list[StratumKey]
    areas: Array
    errors: Array
    sides: Array
    surprise: float
    serves_classes: bool

    @cached_property
    def zones(self) -> dict[int, Array]:
        return strata_of_zones(self.keys, self.areas)

    def without_zones(self) -> Self:
        return self._joined([key._replace(zones=()) for key in self.keys])

    def coarsened(self, points: int) -> Self:
        """With neighbouring levels of doubt joined, until each stratum is worth some points."""
        expected = points * self._claims / self._claims.sum()
        families: dict[tuple[object, ...], list[int]] = defaultdict(list)
        for index in sorted(range(len(self.keys)), key=lambda index: -self.keys[index].first):
            families[self.keys[index][:2]].append(index)
        keys = list(self.keys)
        for family in families.values():
            groups: list[list[int]] = [[]]
            for place, index in enumerate(family):
                if min(expected[groups[-1]].sum(), expected[family[place:]].sum()) >= POINTS_A_STRATUM:
                    groups.append([])
                groups[-1].append(index)
            for group in groups:
                joint = keys[group[0]]._replace(first=self.keys[group[-1]].first)
                for index in group:
                    keys[index] = joint
        return self._joined(keys)

    def allocate(self, held: Array, total: int) -> Array:
        """How many points each stratum should have, given those that it holds. No answer has a say in this."""
        counts = held.copy()
        present = np.flatnonzero(self.areas > 0)
        by_claim = present[np.argsort(-self._claims[present], kind="stable")]
        for least, strata in ((1, by_claim), (FEWEST, by_claim[~self._is_sliver[by_claim]])):
            counts[strata[counts[strata] < least][: max(total - counts.sum(), 0)]] += 1
        mapped = np.array([key.mapped for key in self.keys])
        classes = np.unique(mapped[present]).tolist() if self.serves_classes else []
        for value in classes:
            strata = present[mapped[present] == value]
            wanted = min(total * CLASS_PART, total / (2 * len(classes)), CLASS_POINTS)
            wanted /= 2 if self.areas[strata].sum() < RARE * self.areas.sum() else 1
            self._add(counts, strata, min(int(wanted) - counts[strata].sum(), total - counts.sum()))
        self._add(counts, present, total - counts.sum())
        return counts

    def _add(self, counts: Array, strata: Array, points: int) -> None:
        """Each next point goes where it takes most off the variance."""

        def urgency(stratum: int) -> tuple[float, int]:
            count = int(counts[stratum])
            return -(float(self._claims[stratum]) ** 2) / max(count * (count + 1), 1), stratum

        queue = sorted(map(urgency, strata.tolist()))
        for _ in range(points):
            stratum = queue[0][1]
            counts[stratum] += 1
            heapq.heapreplace(queue, urgency(stratum))

    @cached_property
    def _claims(self) -> Array:
        """Neyman's allocation within each zone, and an equal claim for each zone."""
        rates = np.maximum(self.errors, self.surprise)
        spreads = self.areas * np.sqrt(rates * (1 - rates))
        domains = [(strata, 1.0) for strata in self.zones.values()]
        if any(area > 0 and not key.zones for key, area in zip(self.keys, self.areas, strict=True)):
            domains.append((np.flatnonzero(self.areas > 0), max(WHOLE_PART * len(self.zones), 1)))
        squares = np.zeros(len(self.keys))
        for strata, claim in domains:
            sides = self.sides[strata].astype(int)
            own = spreads[strata] * np.bincount(sides, self.areas[strata])[sides] ** SIDE_POWER
            squares[strata] += (claim * own / own.sum()) ** 2
        return np.sqrt(squares)

    @cached_property
    def _is_sliver(self) -> Array:
        smallest = np.full(len(self.keys), self.areas.sum())
        for strata in self.zones.values():
            smallest[strata] = np.minimum(smallest[strata], self.areas[strata].sum())
        return np.asarray(self.areas < SLIVER * smallest)

    def _joined(self, keys: list[StratumKey]) -> Self:
        """Strata that are given the same key become one."""
        numbers = {key: number for number, key in enumerate(sorted(set(keys)))}
        joint = np.array([numbers[key] for key in keys])
        areas = np.bincount(joint, self.areas)
        errors = np.bincount(joint, self.areas * self.errors) / areas
        return replace(self, keys=list(numbers), areas=areas, errors=errors, sides=np.bincount(joint, self.sides) > 0)


def strata_of_zones(keys: list[StratumKey], areas: Array | list[float]) -> dict[int, Array]:
    """The strata of each zone that holds some ground, by the zone's place."""
    found = defaultdict(list)
    for index, key in enumerate(keys):
        for zone in key.zones if areas[index] > 0 else ():
            found[zone].append(index)
    return {zone: np.array(found[zone]) for zone in sorted(found)}


def near_border(is_class: Array, reach: int) -> Array:
    """Whether both the class and something else lie within about `reach` pixels."""
    from scipy.ndimage import maximum_filter, minimum_filter

    step = max(reach // STEPS_A_REACH, 1)
    coarse = is_class[::step, ::step]
    side = 2 * STEPS_A_REACH + 1
    is_near = maximum_filter(coarse, side, mode="nearest") != minimum_filter(coarse, side, mode="nearest")
    return np.asarray(is_near.repeat(step, axis=0).repeat(step, axis=1)[: len(is_class), : is_class.shape[1]])


def doubt_levels(is_near: Array, confidence: Array) -> Array:
    return np.asarray(is_near.view(np.uint8) + (confidence < UNSURE_BELOW))
