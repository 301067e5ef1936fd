"""Judging from a survey's labels whether its map of the target class can be trusted, as a whole and at each site.

The same rules say which ground still needs answers, so the questions go to the ground that keeps a map unchecked.
"""

import math
from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np

from egeria_al.core.groups import groups_of
from egeria_al.core.tiles import Array
from egeria_al.features.joins import tile_grid
from egeria_al.geo.zones import Zones, zone_outlines
from egeria_al.learning.calibration import share_against_rival
from egeria_al.learning.carry_over import UNKNOWN, CarriedOver
from egeria_al.learning.dataset import FeatureStore
from egeria_al.learning.pool import Pool

# An area matters if it is over this share of the target's area there, and also over both of the floors.
LARGE_SHARE = 1 / 4
LEAST_TILES, LEAST_GROUND = 5, 0.005
# This many answers must bear out a large difference between two maps. One could be a slip.
CONFIRMATIONS = 2
ON_TARGET = 3  # this many answers must lie where the target is, was or seemed to be, since dry land checks nothing
# A map is unsure of a tile where the target's share against its rival is within `UNSURE` of one half. Two bags of
# random trees differ within `NEAR_TIE` of it even with the same labels. Beyond `SURE` of it, a prediction is sure.
UNSURE, NEAR_TIE, SURE = 0.1, 0.05, 0.25
LATEST = 10  # the map is compared with the one that it had before this many latest answers
# Labels may contradict this many sure predictions, or this share of them, since people slip and tiles are mixed.
SLIPS, WRONG_SHARE = 2, 0.15


@dataclass(frozen=True, eq=False)
class TargetMap:
    """A map of the target class on the tiles of a pool, with the answers and the earlier maps to compare it with."""

    pool: Pool
    target: int
    shares: Array  # the target's share against its strongest rival in each tile; it is mapped above one half
    answers: Array  # each tile's label, or `UNKNOWN`
    carried: CarriedOver

    @classmethod
    def of(
        cls, pool: Pool, target: int, scores: Array, codes: Array, labels: Array, carried: CarriedOver
    ) -> "TargetMap":
        """Build the map from the `scores` of all tiles, which have a row for each of `codes`.

        `labels` has a row for each label, which begins with the tile's key and its class.
        """
        answers = np.full(len(pool), UNKNOWN)
        rows = pool.rows_of(labels[:, 0])
        answers[rows[rows >= 0]] = labels[rows >= 0, 1]
        return cls(pool, target, target_shares(scores, codes, target), answers, carried)

    def unconfirmed(self, rows: Array) -> Iterator[Array]:
        """Yield the tiles of each large gain or loss among `rows` that too few answers there bear out.

        A gain or loss is counted against the earlier survey's map, and against this survey's map before it had labels.
        So a bed that labels from elsewhere took off the map is found too.
        """
        for other in (self.carried.before, self.carried.unlabelled):
            if other is None:
                continue
            known = rows[other[rows] != UNKNOWN]
            was, now = other[known] == self.target, self.shares[known] > 0.5
            is_gain = self._area(known[now]) > self._area(known[was])
            changed = known[(now != was) & (now == is_gain)]
            net = self._area(changed) - self._area(known[(now != was) & (now != is_gain)])
            answers = self.answers[changed]
            confirmed = np.count_nonzero((answers != UNKNOWN) & ((answers == self.target) == is_gain))
            if confirmed < CONFIRMATIONS and net > self._margin(known, was if is_gain else was | now):
                yield changed

    def is_unsure(self, rows: Array) -> bool:
        """Tell whether so many of these tiles are near ties that the target's area could be much larger or smaller."""
        shares = self.shares[rows]
        is_unsure = (abs(shares - 0.5) < UNSURE) & (self.answers[rows] == UNKNOWN)
        return self._area(rows[is_unsure]) / 2 > self._margin(rows, shares > 0.5)

    def has_moved(self, rows: Array, older: Array) -> bool:
        """Tell whether much of the target among these tiles differs from a map with the shares `older`."""
        then, now = older[rows] - 0.5, self.shares[rows] - 0.5
        moved = ((then > 0) != (now > 0)) & (np.maximum(abs(then), abs(now)) > NEAR_TIE)
        return self._area(rows[moved]) > self._margin(rows, (then > 0) | (now > 0))

    def lacks_answers_on_target(self, rows: Array, labelled: int) -> bool:
        """Tell whether too few answers lie where the target is, was or seemed to be. `labelled` of them name it."""
        is_near = self.shares[rows] > 0.5
        for other in (self.carried.before, self.carried.unlabelled):
            if other is not None:
                is_near |= other[rows] == self.target
        refuted = np.count_nonzero(~np.isin(self.answers[rows[is_near]], [UNKNOWN, self.target]))
        return bool(labelled + refuted < min(ON_TARGET, math.ceil(np.count_nonzero(is_near) / LEAST_TILES)))

    def _area(self, rows: Array) -> float:
        """Return the number of the survey's tiles that these rows of the pool stand for."""
        return float(self.pool.weight[rows].sum())

    def _margin(self, rows: Array, is_target: Array) -> float:
        """Return the least area that matters among these tiles, of which `is_target` marks the target's."""
        floor = self._area(rows) * max(LEAST_GROUND, LEAST_TILES / max(len(rows), 1))
        return max(LARGE_SHARE * self._area(rows[is_target]), floor)


def target_shares(scores: Array, codes: Array, target: int) -> Array:
    """Return the target's share against its strongest rival for each tile, or zeros if it is not among `codes`."""
    if target not in codes:
        return np.zeros(scores.shape[1], np.float32)
    return share_against_rival(scores, codes.tolist().index(target))


def is_often_wrong(shares: Array, is_target: Array) -> bool:
    """Tell whether labels often contradict sure predictions. `shares` come from models that did not see the label."""
    is_sure = abs(shares - 0.5) > SURE
    wrong = np.count_nonzero(is_sure & ((shares > 0.5) != is_target))
    return bool(wrong > max(SLIPS, WRONG_SHARE * np.count_nonzero(is_sure)))


def ground_rows(pool: Pool) -> Array:
    """Return the rows of the pool that can be asked about: mostly surveyed tiles in the area of interest."""
    return np.flatnonzero(pool.is_in_area & pool.is_mostly_valid)


def site_rows(store: FeatureStore, survey: str, zones: Zones | None) -> dict[str, Array]:
    """Return, for each site that has any, the `ground_rows` of a survey's pool whose centres lie in it."""
    if zones is None:
        return {}
    pool = store.pool(survey)

    def find() -> dict[str, Array]:
        names, outlines = list(zones.outlines), zone_outlines(zones)
        found: dict[int, list[Array]] = {}
        on_ground = ground_rows(pool)
        for group in groups_of(pool.image[on_ground]):
            rows = on_ground[group]
            cache = store.cache(int(pool.image[rows[0]]))
            if cache.tiling.image.georeference.crs is None:
                continue
            for index, part, mask in outlines.masks(tile_grid(cache), cache.tiling.grid):
                x, y = pool.col[rows] - part.col_off, pool.row[rows] - part.row_off
                near = np.flatnonzero((x >= 0) & (x < part.width) & (y >= 0) & (y < part.height))
                found.setdefault(index, []).append(rows[near[mask[y[near], x[near]]]])
        sites = {names[index]: np.sort(np.concatenate(found[index])) for index in sorted(found)}
        return {name: rows for name, rows in sites.items() if len(rows)}

    return store.cached(("sites", survey), (zones.identity, store.workspace.catalog.now), find)
