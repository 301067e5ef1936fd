"""The learner that runs in the background of a labelling session, and the live map that it draws."""

from collections.abc import Callable
from concurrent.futures import Future, ThreadPoolExecutor
from dataclasses import dataclass
from pathlib import Path
from typing import Protocol

import numpy as np
from affine import Affine

from egeria_al.core.tiles import NO_DATA, Array, Window
from egeria_al.features.cache import FeatureCache
from egeria_al.geo.georeference import Georeference
from egeria_al.learning.dataset import FeatureStore
from egeria_al.learning.fit import FittedModel, one_thread
from egeria_al.learning.online import OnlineModel, features_of
from egeria_al.learning.pool import Pool
from egeria_al.learning.queries import QuerySelector, resolve_strategy
from egeria_al.learning.status import ENOUGH_IN_ALL, Status, doubtful_labels, labelling_status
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

# A larger view than this takes too long to map between key presses, and its borders would be too fine to see.
MOST_TILES = 70_000
MOST_PIXELS = 40_000_000

BATCH = 10  # how many tiles are suggested at a time
SHARE_TILES = 20_000  # how many tiles the classes' shares are estimated from
STATUS_EVERY = 10  # the status is computed again after this many labels


@dataclass(frozen=True)
class Guess:
    """The class that the model predicts for a tile, and that class's score."""

    code: int
    score: float


@dataclass(frozen=True)
class Suggestions:
    """Tiles to ask about, and the state of the model that chose them."""

    places: list[Place]
    labels: int  # how many labels the model has learned from; 0 if there is no model yet
    guesses: dict[Place, Guess]
    shares: dict[int, float]  # each class's share of the survey, by class code


class Learner(Protocol):
    """What a session can ask of a learner.

    Requests return a future at once. The learner reads the labels from the project's database.
    """

    def suggest(
        self, survey: str, strategy: str, shown: list[Place], labeller: str | None = None
    ) -> Future[Suggestions]:
        """Learn from new labels, and choose the next tiles.

        The tiles are unlike those `shown`. A named `labeller` seldom gets the same tiles as other labellers.
        """

    def like(self, survey: str, place: Place) -> Future[Suggestions]:
        """Find the unanswered tiles that are most similar to the one at `place`."""

    def doubtful(self, survey: str, count: int) -> Future[Suggestions]:
        """Find the labels that are most likely to be wrong."""

    def retrain_if_due(self, survey: str) -> Future[Status]:
        """Grow a new bag of trees if enough labels were added, and return the status, which says when to stop."""

    def refine(self) -> Future[str | None]:
        """Switch to smaller tiles if the answers call for it. The result is a message for the user, or None."""

    def paint(self, image: int, window: Window, width: int, height: int) -> Future[Array | None]:
        """Draw the current map of a window as class codes, `width` by `height` pixels.

        The window may reach beyond the image. The result is None if there is no model for the image yet.
        """

    def close(self) -> None:
        """Stop the learner."""


class ThreadedLearner:
    """A `Learner` that works in three threads, so that retraining or mapping never delays the next tiles."""

    def __init__(self, folder: Path) -> None:
        self._workspace = Workspace(folder)
        self._store = FeatureStore(self._workspace)
        self._selector = QuerySelector(self._store)
        self._trainer = self._selector.trainer
        self._tile_thread = ThreadPoolExecutor(1)
        self._training_thread = ThreadPoolExecutor(1)
        self._map_thread = ThreadPoolExecutor(1)
        self._regrown: OnlineModel | None = None
        self._status: tuple[int, Status] | None = None
        self._painter: tuple[FittedModel, Painter] | None = None

    def suggest(
        self, survey: str, strategy: str, shown: list[Place], labeller: str | None = None
    ) -> Future[Suggestions]:
        """Start learning from new labels and choosing the next tiles."""

        def choose() -> list[Place]:
            regrown, self._regrown = self._regrown, None
            if regrown:
                self._trainer.adopt(regrown)
            with one_thread():
                return self._selector.select(
                    BATCH, survey, resolve_strategy(strategy), shown, may_regrow=False, labeller=labeller
                )

        return self._tile_thread.submit(self._suggestions, choose, shown)

    def like(self, survey: str, place: Place) -> Future[Suggestions]:
        """Start a search for the tiles most similar to the one at `place`."""
        return self._tile_thread.submit(self._suggestions, lambda: self._selector.like(place, BATCH, survey), [])

    def doubtful(self, survey: str, count: int) -> Future[Suggestions]:
        """Start a search for the labels most likely to be wrong."""

        def choose() -> list[Place]:
            self._trainer.learn(survey)
            return [answer.place for answer in doubtful_labels(self._store, count)]

        return self._tile_thread.submit(self._suggestions, choose, [])

    def retrain_if_due(self, survey: str) -> Future[Status]:
        """Start growing a new bag of trees if one is due, and computing the status."""
        return self._training_thread.submit(self._retrain_if_due, survey)

    def refine(self) -> Future[str | None]:
        """Start a switch to smaller tiles, if the answers call for one."""
        return self._training_thread.submit(self._refine)

    def paint(self, image: int, window: Window, width: int, height: int) -> Future[Array | None]:
        """Start drawing the current map of a window as class codes."""
        return self._map_thread.submit(self._paint, image, window, (width, height))

    def close(self) -> None:
        """Cancel the waiting requests, and wait for those that are running."""
        for thread in (self._tile_thread, self._training_thread, self._map_thread):
            thread.shutdown(cancel_futures=True)

    def _retrain_if_due(self, survey: str) -> Status:
        """Grow a new model if one is due, and return the labelling status, which is recomputed only when due."""
        model = self._regrown or self._trainer.model
        surveys = Surveys.of(self._store)
        count = surveys.label_count(survey)
        with one_thread():
            if model and surveys.can_train and count >= model.retrain_at:
                regrown = OnlineModel(surveys.grow(survey), self._workspace.seed)
                regrown.factors  # noqa: B018 - computed in this thread, so that the next tiles do not wait for it
                self._regrown = regrown
            # The verdict on a survey that was carried over is its standing, which every label can change.
            is_early = count < ENOUGH_IN_ALL or surveys.carried_from(survey) is not None
            was_early = self._status is None or self._status[1].changed_share is None
            if self._status is None or was_early or is_early or abs(count - self._status[0]) >= STATUS_EVERY:
                self._status = (
                    count,
                    labelling_status(self._store, survey, with_agreement=False, with_change=not is_early),
                )
        return self._status[1]

    def _refine(self) -> str | None:
        """Prepare and apply a smaller tile size if one is needed, and return the message for the user."""
        refinement = prepare_refinement(self._workspace, self._store.labels, jobs=1)
        # This runs in the thread that chooses tiles, so that the tile size never changes in the middle of a batch.
        return self._tile_thread.submit(refinement.apply, self._workspace).result() if refinement else None

    def _paint(self, image: int, window: Window, size: tuple[int, int]) -> Array | None:
        """Map a window with the latest model, then apply the hand edits and the area of interest."""
        online = self._trainer.model
        record = self._workspace.record(image)
        if online is None or record.id not in online.pool.image:
            return None
        fitted = online.snapshot()
        if self._painter is None or self._painter[0] is not fitted:
            model = Surveys.of(self._store).as_model(
                record.survey, fitted.with_factors(online.factors), with_mixture=False
            )
            self._painter = fitted, survey_painter(model, USUAL_BORDERS)
        codes = view_codes(self._painter[1], self._store.cache(image), fitted.pool, image, window, size)
        if edits := as_overlay(self._workspace.edits.present(record.survey), list(range(NO_DATA))):
            edits.apply(codes[None], drawn_grid(record.image.georeference, window, size), Window(0, 0, *size))
        if area := self._workspace.area:
            codes[~area.inside(drawn_grid(record.image.georeference, window, size), Window(0, 0, *size))] = NO_DATA
        return codes

    def _suggestions(self, choose: Callable[[], list[Place]], shown: list[Place]) -> Suggestions:
        """Call `choose` for the tiles, and add the model's predictions and each class's share."""
        counts = self._store.labels.counts
        places = choose()
        model = self._trainer.model
        if model is None:
            return Suggestions(places, 0, {}, {})
        return Suggestions(
            places=places,
            labels=counts.total() - counts[None],
            guesses=self._guesses(model, places + shown),
            shares=dict(zip(model.scorer.codes.tolist(), _class_shares(model).tolist(), strict=True)),
        )

    def _guesses(self, model: OnlineModel, places: list[Place]) -> dict[Place, Guess]:
        """Predict the class of the tile at each place."""
        tiles = [self._workspace.tile_index(place) for place in places]
        scores = model.scorer(features_of(tiles, model.pool, self._store).T)
        codes = model.scorer.codes[scores.argmax(axis=0)]
        return dict(zip(places, map(Guess, codes.tolist(), scores.max(axis=0).tolist()), strict=True))


def _class_shares(model: OnlineModel) -> Array:
    """Estimate each class's share of the area of interest, from a sample of the pool."""
    pool = model.pool
    rows = np.flatnonzero(pool.is_in_area)[:SHARE_TILES]
    winners = (model.scores(rows) * model.factors[:, None]).argmax(axis=0)
    areas = np.bincount(winners, pool.weight[rows] * pool.valid_fraction[rows], len(model.scorer.codes))
    return np.asarray(areas / max(areas.sum(), 1))


def view_codes(
    painter: Painter, cache: FeatureCache, pool: Pool, image: int, window: Window, size: tuple[int, int]
) -> Array:
    """Return the map of a window as class codes, drawn at `size` (width, height).

    Pixels outside the image are `NO_DATA`. A very large window is approximated from the pool's tiles.
    """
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
        codes[np.ix_(down, across)] = _approximate_codes(painter, pool, image, cols / tiling.size, rows / tiling.size)
    else:
        painted = painter.paint(cache, inside).planes[0]
        codes[np.ix_(down, across)] = painted[np.ix_(rows - inside.row_off, cols - inside.col_off)]
    return codes


def drawn_grid(grid: Georeference, window: Window, size: tuple[int, int]) -> Georeference:
    """Return the georeference of a window when it is drawn at `size` (width, height)."""
    width, height = size
    corner = Affine.translation(window.col_off, window.row_off)
    return grid.regridded(corner * Affine.scale(window.width / width, window.height / height))


def _approximate_codes(painter: Painter, pool: Pool, image: int, cols: Array, rows: Array) -> Array:
    """Map a grid of positions, given in tiles, by giving each the class of the nearest tile in the pool."""
    from scipy.spatial import KDTree

    is_across = (pool.col >= cols[0] - 1) & (pool.col <= cols[-1])
    is_down = (pool.row >= rows[0] - 1) & (pool.row <= rows[-1])
    near = np.flatnonzero((pool.image == image) & is_across & is_down)[:MOST_TILES]
    if len(near) == 0:
        return np.full((len(rows), len(cols)), NO_DATA, np.uint8)
    centres = KDTree(np.column_stack([pool.col[near], pool.row[near]]) + 0.5)
    _, nearest = centres.query(np.dstack(np.meshgrid(cols, rows)))
    return np.asarray(painter.tile_codes(pool.features.take(near, axis=1))[nearest])
