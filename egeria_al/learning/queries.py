"""Choosing the next tiles to ask about."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from enum import Enum, auto
from functools import partial
from itertools import groupby
from typing import Any

import numpy as np

from egeria_al.core.errors import NoGroundError
from egeria_al.core.names import name_key
from egeria_al.core.tiles import Array
from egeria_al.features.embedding import MOST_REFERENCES, nearest_distances, subsample
from egeria_al.learning.carry_over import UNKNOWN
from egeria_al.learning.checks import CONFIRMATIONS, TargetMap, ground_rows, site_rows
from egeria_al.learning.dataset import FeatureStore, tile_keys
from egeria_al.learning.online import Answered, OnlineModel, Trainer, features_of
from egeria_al.learning.pool import Pool
from egeria_al.learning.skips import SkipPriority, strided
from egeria_al.learning.strategies import (
    STRATEGIES,
    Candidates,
    committees_conflict,
    farthest_first,
    most_typical,
    typical_rows,
)
from egeria_al.store.catalog import ImageRecord
from egeria_al.store.label_log import Place
from egeria_al.store.workspace import TileIndex

StrategyChoice = str | Callable[..., Any]

CANDIDATES = 40_000  # how many tiles a strategy chooses among
CLUSTERED = 20_000  # how many tiles are clustered to find the typical ones
EXPLORED = 2000  # candidates for exploring once the typical tiles have run out
NEIGHBOURHOOD = 3  # tiles within a square of this side are neighbours
# After `add`, this many answers come from the new images before the old ones have their turn again.
NEW_IMAGE_ANSWERS = 40
NEW_IMAGE_EXPLORING = 3  # on new images, one tile in this many is chosen to explore
# While a class has no example, every tile is chosen to explore. After this many answers, only one in `SLOW_SEARCH` is.
EAGER_SEARCH = 40
SLOW_SEARCH = 4
LAST_SEARCH = 160  # after this many answers, the class is taken to be absent
# A named labeller gets one of this many parts of the tiles, if each part would have at least `FEWEST_A_PART`.
LABELLER_PARTS, FEWEST_A_PART = 4, 500
REPRESENTED = 400  # how many tiles of one `Aim` are searched for the most typical ones


class Aim(Enum):
    """The reason why a tile is asked about."""

    DOUBTFUL = auto()  # chosen by the query strategy
    UNLIKE = auto()  # unlike anything answered
    OLD_BED = auto()  # the target was there, and seems to be still
    LOSS = auto()  # the target was there, and seems to have gone
    GAIN = auto()  # the target was not there, and seems to be now
    NEW_LOOK = auto()  # the look of the ground changed most, and it could be the target now
    UNCONFIRMED = auto()  # part of a large gain or loss, at a site or on the whole, that no answers bear out yet


# The questions on a survey that was carried over cycle through these aims. They show the target in its new light, and
# test the changes that the user is about to report. An aim that has no tiles gives its turn to a doubtful one.
FIRST_AIMS = (
    *(Aim.OLD_BED, Aim.LOSS, Aim.GAIN, Aim.NEW_LOOK, Aim.UNLIKE),
    *[Aim.UNCONFIRMED] * 3,
    *[Aim.DOUBTFUL] * 2,
)
LATER_AIMS = (Aim.NEW_LOOK, *[Aim.UNCONFIRMED] * 6, *[Aim.DOUBTFUL] * 3)


def resolve_strategy(choice: StrategyChoice) -> StrategyChoice:
    """Return a function or a built-in strategy's name unchanged.

    For any other name, import the modAL-style function.
    """
    if callable(choice) or choice in STRATEGIES:
        return choice
    from egeria_al.learning.modal import find_strategy

    return find_strategy(choice)


class QuerySelector:
    """An object that chooses the tiles to ask about, using the latest model."""

    def __init__(self, store: FeatureStore) -> None:
        self._store = store
        self._workspace = store.workspace
        self.trainer = Trainer(store)
        self._typical: tuple[Pool, bytes, Array] | None = None
        self._skip_priority: tuple[Pool, SkipPriority] | None = None

    def select(
        self,
        count: int,
        survey: str,
        strategy: StrategyChoice,
        shown: Sequence[Place] = (),
        may_regrow: bool = True,
        labeller: str | None = None,
    ) -> list[Place]:
        """Update the model, and choose up to `count` unanswered tiles of a survey.

        `shown` are tiles that are waiting for an answer; the batch avoids them and tiles like them. A named `labeller`
        is asked about their own random part of the tiles, so that two people seldom do the same work.
        """
        # Learn first, because carrying a survey over replaces its pool in memory with another survey's.
        model = self.trainer.learn(survey, may_regrow) if count > 0 else None
        answered = self.trainer.answered(survey)
        pool = answered.pool
        waiting = [self._workspace.tile_index(place) for place in shown]
        showable = self._readable_images(survey)
        rows = _askable_rows(survey, answered, showable, waiting, count)
        if count < 1 or len(rows) == 0:
            return []
        new_rows = rows[np.isin(pool.image[rows], images)] if (images := _new_images(showable, answered)) else rows[:0]
        are_new = len(new_rows) >= count
        rows = new_rows if are_new else rows

        if self._skip_priority is None or self._skip_priority[0] is not pool:
            self._skip_priority = pool, SkipPriority(pool.points)
        known = answered.points
        skipped, labelled = (known[strided(np.flatnonzero(kind))] for kind in (answered.is_skip, ~answered.is_skip))
        priority = partial(self._skip_priority[1], skipped=skipped, labelled=labelled)
        points = np.vstack([subsample(known, MOST_REFERENCES), pool.embedding(features_of(waiting, pool, self._store))])
        rng = np.random.default_rng([self._workspace.seed, len(known), 1])
        chooser = _BatchChooser(pool, model, points, priority, rng)

        aims = self._aims(count, len(known), model, are_new)
        chosen: dict[Aim, list[int]] = {}
        if wanted := aims.count(Aim.UNLIKE):
            explored = np.unique(pool.image[rows]) if are_new else np.array(sorted(answered.images))
            chosen[Aim.UNLIKE] = chooser.explore(rows, self._typical_rows(pool, explored), wanted).tolist()
            rows = np.setdiff1d(rows, chosen[Aim.UNLIKE], assume_unique=True)
        if labeller and len(rows) >= LABELLER_PARTS * max(FEWEST_A_PART, count):
            parts = np.random.default_rng(list(name_key(labeller).encode())).integers(LABELLER_PARTS, size=len(pool))
            rows = rows[parts[rows] == 0]
        if model and set(aims) - {Aim.UNLIKE, Aim.DOUBTFUL}:
            for aim, group, wanted in self._groups(survey, model, answered, waiting, aims):
                picked = chooser.represent(np.intersect1d(group, rows, assume_unique=True), wanted)
                chosen.setdefault(aim, []).extend(picked.tolist())
                rows = np.setdiff1d(rows, picked, assume_unique=True)
        rows = self._candidates(rows, model, count)
        chosen[Aim.DOUBTFUL] = chooser.exploit(rows, count - sum(map(len, chosen.values())), strategy).tolist()
        return self._places(pool, _order_by_aim(aims, chosen))

    def like(self, place: Place, count: int, survey: str) -> list[Place]:
        """Return the unanswered tiles that are most similar to the one at `place`.

        A tile comes last if it is a neighbour of a more similar tile in the list.
        """
        answered = self.trainer.answered(survey)
        pool = answered.pool
        example = [self._workspace.tile_index(place)]
        rows = _askable_rows(survey, answered, self._readable_images(survey), example, count)
        distances = nearest_distances(pool.points[rows], pool.embedding(self._store.features(example)[0]))
        ranked = rows[np.argsort(distances, kind="stable")[: 2 * count]]
        squares = np.stack([pool.image[ranked], pool.col[ranked] // NEIGHBOURHOOD, pool.row[ranked] // NEIGHBOURHOOD])
        is_first = np.zeros(len(ranked), bool)
        is_first[np.unique(squares, axis=1, return_index=True)[1]] = True
        return self._places(pool, ranked[np.argsort(~is_first, kind="stable")[:count]].tolist())

    def _groups(
        self, survey: str, model: OnlineModel, answered: Answered, waiting: list[TileIndex], aims: list[Aim]
    ) -> Iterator[tuple[Aim, Array, int]]:
        """Yield the groups of pool rows to ask about on a survey that was carried over: aim, rows, and how many."""
        pool, carried, target = model.pool, model.base.carried, self._workspace.target
        scores = model.scores(np.arange(len(pool))) * model.factors[:, None]
        now = TargetMap.of(pool, target, scores, model.scorer.codes, answered.labels, carried)
        is_now = now.shares > 0.5
        groups = {Aim.OLD_BED: np.flatnonzero(is_now)}
        if carried.before is not None and carried.most_changed is not None:
            was = carried.before == target
            missed = carried.most_changed[~is_now[carried.most_changed]]
            groups = {
                Aim.OLD_BED: np.flatnonzero(was & is_now),
                Aim.LOSS: np.flatnonzero(was & ~is_now),
                Aim.GAIN: np.flatnonzero(~was & is_now & (carried.before != UNKNOWN)),
                Aim.NEW_LOOK: np.sort(missed[np.argsort(now.shares[missed], kind="stable")[len(missed) // 2 :]]),
            }
        yield from ((aim, rows, aims.count(aim)) for aim, rows in groups.items())

        places = [*site_rows(self._store, survey, self._workspace.zones).values(), ground_rows(pool)]
        changes = sorted((rows for place in places for rows in now.unconfirmed(place)), key=len, reverse=True)
        asked = pool.rows_of(tile_keys(waiting))
        turns = [rows for rows in changes for _ in range(CONFIRMATIONS - int(np.isin(asked, rows).sum()))]
        for _, same in groupby(turns[: aims.count(Aim.UNCONFIRMED)], key=id):
            repeated = list(same)
            yield Aim.UNCONFIRMED, repeated[0], len(repeated)

    def _candidates(self, rows: Array, model: OnlineModel | None, count: int) -> Array:
        """Return a random slice of the rows. It stays in place until a new bag is grown, so its scores stay cached."""
        size = max(CANDIDATES, count)
        rng = np.random.default_rng([self._workspace.seed, len(model.base.examples) if model else 0, 2])
        start = round(rng.random() * max(len(rows) - size, 0))
        return rows[start : start + size]

    def _readable_images(self, survey: str) -> list[ImageRecord]:
        """Return the survey's images whose files can be read."""
        return [record for record in self._workspace.records(survey) if self._workspace.problem(record) is None]

    def _aims(self, count: int, answers: int, model: OnlineModel | None, are_new: bool) -> list[Aim]:
        """Return the aim of each of the next `count` questions. `are_new` says that they are on newly added images."""
        turns = range(answers, answers + count)
        if model is None:
            return [Aim.UNLIKE] * count
        if model.base.carried.teacher:
            cycle = FIRST_AIMS if model.label_count < NEW_IMAGE_ANSWERS else LATER_AIMS
            return [cycle[turn % len(cycle)] for turn in turns]
        if len(model.scorer.codes) < len(self._workspace.classes.active):
            is_exploring = [turn < EAGER_SEARCH or (turn < LAST_SEARCH and turn % SLOW_SEARCH == 0) for turn in turns]
        else:  # the model can be confident, and wrong, about images that it has never seen
            is_exploring = [are_new and turn % NEW_IMAGE_EXPLORING == 0 for turn in turns]
        return [Aim.UNLIKE if explores else Aim.DOUBTFUL for explores in is_exploring]

    def _typical_rows(self, pool: Pool, images: Array) -> Array:
        """Return the pool rows that represent each kind of tile in these images. The latest result is cached."""
        if self._typical is None or self._typical[:2] != (pool, images.tobytes()):
            rows = np.flatnonzero(np.isin(pool.image, images) & pool.is_mostly_valid & pool.is_in_area)[:CLUSTERED]
            self._typical = pool, images.tobytes(), rows[typical_rows(pool.points[rows], self._workspace.seed % 2**32)]
        return self._typical[2]

    def _places(self, pool: Pool, rows: list[int]) -> list[Place]:
        """Return the image and pixel window of each pool row."""
        places = []
        for row in rows:
            record = self._workspace.record(int(pool.image[row]))
            places.append(
                (record.id, self._workspace.tiling(record).tile_pixels(int(pool.col[row]), int(pool.row[row])))
            )
        return places


def _askable_rows(
    survey: str, answered: Answered, images: list[ImageRecord], taken: list[TileIndex], count: int
) -> Array:
    """Return the pool rows that may be asked about: in the area, on these images, unanswered and not `taken`.

    Tiles that are mostly unsurveyed are included only if there are fewer than `count` others.
    """
    pool = answered.pool
    if not pool.is_in_area.any():
        raise NoGroundError(f"{survey} has no tile in the area of interest. Choose another with `Project.set_area`.")
    is_open = pool.is_in_area.copy()
    if len(images) < len(answered.images):
        is_open &= np.isin(pool.image, [record.id for record in images])
    closed = pool.rows_of(tile_keys(taken))
    is_open[closed[closed >= 0]] = is_open[answered.pool_rows] = False
    if np.count_nonzero(is_open & pool.is_mostly_valid) >= count:
        is_open &= pool.is_mostly_valid
    return np.flatnonzero(is_open)


def _new_images(records: list[ImageRecord], answered: Answered) -> list[int]:
    """Return the images of the latest `add`, if it came after labelling began and they still have too few labels."""
    latest = max((record.added_after for record in records), default=0)
    new = [record.id for record in records if record.added_after == latest > 0]
    return new if new and np.isin(answered.label_images, new).sum() < NEW_IMAGE_ANSWERS else []


def _order_by_aim(aims: list[Aim], chosen: dict[Aim, list[int]]) -> list[int]:
    """Order the chosen rows by `aims`. When an aim has no row left, take a doubtful one, or else any other."""
    rows = []
    for aim in aims:
        if queue := chosen.get(aim) or chosen[Aim.DOUBTFUL] or next(filter(None, chosen.values()), None):
            rows.append(queue.pop(0))
    return rows


@dataclass(frozen=True, eq=False)
class _BatchChooser:
    """The data with which one batch is chosen, and the three ways to choose from it."""

    pool: Pool
    model: OnlineModel | None
    answered: Array  # the answered and waiting tiles, in the pool's embedding
    priority: Callable[[Array], Array]  # gives the priority of some pool rows
    rng: np.random.Generator

    def explore(self, open_rows: Array, typical: Array, count: int) -> Array:
        """Choose the rows that are least like anything answered, from among the `typical` ones if enough are open."""
        rows = np.intersect1d(typical, open_rows, assume_unique=True)
        if len(rows) < count:
            rows = open_rows[: max(EXPLORED, count)]
        return rows[farthest_first(self.pool.points[rows], self.answered, self.priority(rows), count)]

    def represent(self, rows: Array, count: int) -> Array:
        """Choose the rows that are most typical of this group, and not like anything answered."""
        rows = rows[:REPRESENTED]
        return rows[most_typical(self.pool.points[rows], self.answered, count)]

    def exploit(self, rows: Array, count: int, strategy: StrategyChoice) -> Array:
        """Choose rows with the query strategy. Without a model, choose none."""
        model, features = self.model, self.pool.features
        if model is None or count == 0 or len(rows) == 0:
            return rows[:0]
        ensemble = model.base.ensembles[0]

        def conflict(some: Array) -> Array:
            votes = model.scorer.wide.forest.votes(features.take(rows[some], axis=1).T)
            return committees_conflict(votes, ensemble.committees_)

        points = self.pool.points.take(rows, axis=0)
        candidates = Candidates(points, model.scores(rows).T, conflict, self.answered, self.priority(rows))
        if isinstance(strategy, str):
            return np.asarray(rows[STRATEGIES[strategy](candidates, count, self.rng)])
        from egeria_al.learning.modal import ask_modal

        taught = model.training_rows()
        X = features.take(rows, axis=1).T
        return np.asarray(rows[ask_modal(strategy, ensemble, (taught.X, taught.y), X, candidates, count, self.rng)])
