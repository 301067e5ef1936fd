"""The learner that works behind a labelling session, and the live map that it draws."""

from collections.abc import Callable
from concurrent.futures import Future, ThreadPoolExecutor
from dataclasses import dataclass
from pathlib import Path
from time import perf_counter
from typing import Protocol

import numpy as np
from affine import Affine

from egeria_al.core.tiles import NO_DATA, Array, Window
from egeria_al.features.cache import FeatureCache
from egeria_al.geo.georeference import Georeference
from egeria_al.learning.carry_over import CHECKED
from egeria_al.learning.dataset import FeatureStore
from egeria_al.learning.fit import FittedModel, one_thread
from egeria_al.learning.online import OnlineModel, features_of
from egeria_al.learning.pool import Pool
from egeria_al.learning.queries import QuerySelector, resolve_strategy
from egeria_al.learning.status import ENOUGH_IN_ALL, Status, doubtful, labelling_status
from egeria_al.learning.surveys import Surveys
from egeria_al.learning.tile_size import prepare_refinement
from egeria_al.mapping import borders
from egeria_al.mapping.borders import USUAL_BORDERS
from egeria_al.mapping.painter import Painter
from egeria_al.mapping.pictures import sample_positions
from egeria_al.model.adapt import survey_painter
from egeria_al.store.edits import as_overlay
from egeria_al.store.label_log import Place
from egeria_al.store.workspace import Workspace

# Beyond these a view is too wide to paint between key presses, and its borders too fine to see.
MOST_TILES = 70_000
MOST_PIXELS = 40_000_000


BATCH = 10
SHARE_TILES = 20_000
STATUS_EVERY = 10  # labels


@dataclass(frozen=True)
class Guess:
    code: int
    score: float


@dataclass(frozen=True)
class Suggestions:
    """Tiles to ask about, and the state of the model that chose them."""

    places: list[Place]
    action: int  # the latest that it has learned from
    guesses: dict[Place, Guess]
    shares: dict[int, float]  # of the survey, by class code
    committees: dict[int, int]  # their sizes
    trees: int
    seconds: float


class Learner(Protocol):
    """No call waits for its result. The learner reads the labels from the project's database."""

    def suggest(
        self, survey: str, strategy: str, shown: list[Place], labeller: str | None = None
    ) -> Future[Suggestions]:
        """Learn from new labels and choose the next tiles, away from those `shown`, and from other labellers'."""

    def like(self, survey: str, place: Place) -> Future[Suggestions]:
        """The tiles most like one."""

    def doubtful(self, survey: str, count: int) -> Future[Suggestions]:
        """The labels most likely to be wrong."""

    def retrain_if_due(self, survey: str) -> Future[Status]:
        """Regrow the bag if the labels have outgrown it, and say whether it is time to stop."""

    def refine(self) -> Future[str | None]:
        """Go to finer tiles if the answers call for it, and say so."""

    def paint(self, image: int, window: Window, width: int, height: int) -> Future[Array | None]:
        """The present map of a window, which may reach beyond the image, at this many pixels; None without one."""

    def close(self) -> None: ...


def view_codes(
    painter: Painter, cache: FeatureCache, pool: Pool, image: int, window: Window, size: tuple[int, int]
) -> Array:
    """Class codes for a window drawn at a width and a height."""
    width, height = size
    tiling = cache.tiling
    inside = window.clipped(tiling.image.bounds)
    cols = sample_positions(window.col_off, window.width, width)
    rows = sample_positions(window.row_off, window.height, height)
    across = (cols >= inside.col_off) & (cols < inside.col_off + inside.width)
    down = (rows >= inside.row_off) & (rows < inside.row_off + inside.height)
    codes = np.full((height, width), NO_DATA, np.uint8)
    if not (across.any() and down.any()):
        return codes
    cols, rows = cols[across], rows[down]
    tiles = tiling.tiles_of(inside).grown(borders.MARGIN)
    if tiles.width * tiles.height > MOST_TILES or inside.width * inside.height > MOST_PIXELS:
        codes[np.ix_(down, across)] = _from_afar(painter, pool, image, cols / tiling.size, rows / tiling.size)
    else:
        painted = painter.paint(cache, inside).planes[0]
        codes[np.ix_(down, across)] = painted[np.ix_(rows - inside.row_off, cols - inside.col_off)]
    return codes


def drawn_grid(grid: Georeference, window: Window, size: tuple[int, int]) -> Georeference:
    """That of a window's drawing."""
    width, height = size
    corner = grid.affine * Affine.translation(window.col_off, window.row_off)
    drawn = corner * Affine.scale(window.width / width, window.height / height)
    return Georeference(tuple(drawn[:6]), grid.crs)


def _from_afar(painter: Painter, pool: Pool, image: int, cols: Array, rows: Array) -> Array:
    """Each spot takes the class of the nearest tile of the pool."""
    from scipy.spatial import KDTree

    is_across = (pool.col >= cols[0] - 1) & (pool.col <= cols[-1])
    is_down = (pool.row >= rows[0] - 1) & (pool.row <= rows[-1])
    near = np.flatnonzero((pool.image == image) & is_across & is_down)[:MOST_TILES]
    if len(near) == 0:
        return np.full((len(rows), len(cols)), NO_DATA, np.uint8)
    centres = KDTree(np.column_stack([pool.col[near], pool.row[near]]) + 0.5)
    _, nearest = centres.query(np.dstack(np.meshgrid(cols, rows)))
    return np.asarray(painter.tile_codes(pool.features.take(near, axis=1))[nearest])


class ThreadedLearner:
    """Calls wait in one of three lanes, so that a regrow or a map never holds up the next tiles."""

    def __init__(self, folder: Path) -> None:
        self._workspace = Workspace(folder)
        self._store = FeatureStore(self._workspace)
        self._selector = QuerySelector(self._store)
        self._trainer = self._selector.trainer
        self._tile_lane = ThreadPoolExecutor(1)
        self._upkeep_lane = ThreadPoolExecutor(1)
        self._map_lane = ThreadPoolExecutor(1)
        self._regrown: OnlineModel | None = None
        self._status: tuple[int, Status] | None = None
        self._painter: tuple[FittedModel, Painter] | None = None

    def suggest(
        self, survey: str, strategy: str, shown: list[Place], labeller: str | None = None
    ) -> Future[Suggestions]:
        def choose() -> list[Place]:
            regrown, self._regrown = self._regrown, None
            if regrown:
                self._trainer.adopt(regrown)
            with one_thread():
                return self._selector.select(
                    BATCH, survey, resolve_strategy(strategy), shown, may_regrow=False, labeller=labeller
                )

        return self._tile_lane.submit(self._suggestions, choose, shown)

    def like(self, survey: str, place: Place) -> Future[Suggestions]:
        return self._tile_lane.submit(self._suggestions, lambda: self._selector.like(place, BATCH, survey), [])

    def doubtful(self, survey: str, count: int) -> Future[Suggestions]:
        def choose() -> list[Place]:
            self._trainer.learn(survey)
            return [answer.place for answer in doubtful(self._store, count)]

        return self._tile_lane.submit(self._suggestions, choose, [])

    def retrain_if_due(self, survey: str) -> Future[Status]:
        return self._upkeep_lane.submit(self._tend, survey)

    def refine(self) -> Future[str | None]:
        return self._upkeep_lane.submit(self._refine)

    def paint(self, image: int, window: Window, width: int, height: int) -> Future[Array | None]:
        return self._map_lane.submit(self._paint, image, window, (width, height))

    def close(self) -> None:
        for lane in (self._tile_lane, self._upkeep_lane, self._map_lane):
            lane.shutdown(cancel_futures=True)

    def _tend(self, survey: str) -> Status:
        model = self._regrown or self._trainer.model
        surveys = Surveys(self._store)
        count = surveys.label_count(survey)
        with one_thread():
            if model and surveys.can_train and count >= model.outgrown_at:
                self._regrown = OnlineModel(surveys.grow(survey))
            is_early = count < (CHECKED if surveys.carried_from(survey) else ENOUGH_IN_ALL)
            was_early = self._status is None or self._status[1].changed_share is None
            if self._status is None or was_early or is_early or abs(count - self._status[0]) >= STATUS_EVERY:
                self._status = (
                    count,
                    labelling_status(self._store, survey, with_agreement=False, with_change=not is_early),
                )
        return self._status[1]

    def _refine(self) -> str | None:
        refinement = prepare_refinement(self._workspace, self._store.labels, jobs=1)
        # In the lane of tiles, so that no batch is chosen half on the old ones and half on the new.
        return self._tile_lane.submit(refinement.apply, self._workspace).result() if refinement else None

    def _paint(self, image: int, window: Window, size: tuple[int, int]) -> Array | None:
        online = self._trainer.model
        record = self._workspace.record(image)
        if online is None or record.id not in online.pool.image:
            return None
        fitted = online.snapshot()
        if self._painter is None or self._painter[0] is not fitted:
            model = Surveys(self._store).as_model(record.survey, fitted, with_mixture=False)
            self._painter = fitted, survey_painter(model, USUAL_BORDERS)
        codes = view_codes(self._painter[1], self._store.cache(image), fitted.pool, image, window, size)
        if edits := as_overlay(self._workspace.edits.present(record.survey), list(range(NO_DATA))):
            edits.apply(codes[None], drawn_grid(record.image.georeference, window, size), Window(0, 0, *size))
        if area := self._workspace.area:
            codes[~area.inside(drawn_grid(record.image.georeference, window, size), Window(0, 0, *size))] = NO_DATA
        return codes

    def _suggestions(self, choose: Callable[[], list[Place]], shown: list[Place]) -> Suggestions:
        start = perf_counter()
        action = self._workspace.log.last_action
        places = choose()
        model = self._trainer.model
        if model is None:
            return Suggestions(places, action, {}, {}, {}, 0, perf_counter() - start)
        return Suggestions(
            places=places,
            action=action,
            guesses=self._guesses(model, places + shown),
            shares=dict(zip(model.scorer.codes.tolist(), _shares(model).tolist(), strict=True)),
            committees={code: len(trees) for code, trees in model.base.committees.items()},
            trees=model.scorer.n_trees,
            seconds=perf_counter() - start,
        )

    def _guesses(self, model: OnlineModel, places: list[Place]) -> dict[Place, Guess]:
        tiles = [self._workspace.tile_index(place) for place in places]
        scores = model.scorer(features_of(tiles, model.pool, self._store).T)
        codes = model.scorer.codes[scores.argmax(axis=0)]
        return dict(zip(places, map(Guess, codes.tolist(), scores.max(axis=0).tolist()), strict=True))


def _shares(model: OnlineModel) -> Array:
    pool = model.pool
    rows = np.flatnonzero(pool.is_in_area)[:SHARE_TILES]
    winners = model.scores(rows).argmax(axis=0)
    areas = np.bincount(winners, pool.weight[rows] * pool.valid_fraction[rows], len(model.scorer.codes))
    return np.asarray(areas / max(areas.sum(), 1))
