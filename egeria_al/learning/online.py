"""Updating a survey's model after each label, between two full trainings."""

import threading
from dataclasses import dataclass, replace
from functools import cached_property
from itertools import islice

import numpy as np

from egeria_al.core.tiles import Array
from egeria_al.ensemble.forest import Forest
from egeria_al.features.embedding import common_prefix_length
from egeria_al.learning.calibration import score_factors
from egeria_al.learning.carry_over import Rows, concatenate_rows
from egeria_al.learning.dataset import SKIP, FeatureStore, tile_keys
from egeria_al.learning.fit import FittedModel
from egeria_al.learning.pool import Pool
from egeria_al.learning.surveys import Surveys
from egeria_al.model.scorer import GatedScorer
from egeria_al.store.catalog import CatalogState
from egeria_al.store.labels import LabelSet, TileAnswer
from egeria_al.store.workspace import TileIndex

FIELDS = KEY, CODE, ALSO, IS_SURE, IMAGE, POOL_ROW, IS_OWN = range(7)  # the rows of `Answered.table`

# With more new labels than this at once, scoring every tile again is quicker than finding the tiles that each affects.
MANY_LABELS = 8
# A new bag is due when the number of labels has grown by this share, and by at least `LEAST_GROWTH`. The first labels
# each teach more, so it is also due when their number has doubled and grown by at least `FIRST_GROWTH`.
GROWTH = 0.25
FIRST_GROWTH, LEAST_GROWTH = 3, 10

KEPT_MODELS = 2  # the model before the latest is kept too, so that an undo can go back to it
MOST_FOLLOWED = 200  # with more new labels than this at once, as after an import, a new bag is quicker


@dataclass(frozen=True, eq=False)
class Answered:
    """All the project's answers, oldest first, as arrays that are quick to update.

    An answer is called *own* if it belongs to the pool's survey and is not left out of training.
    """

    pool: Pool
    images: frozenset[int]  # the images of the pool's survey
    source: LabelSet | None
    answers: list[TileAnswer]
    table: Array  # (FIELDS, answers)
    points: Array  # the own answers' tiles, in the pool's embedding
    changes_elsewhere: int  # rises whenever another survey's answers change

    @classmethod
    def none(cls, pool: Pool, images: frozenset[int]) -> "Answered":
        """Return an instance without any answers."""
        return cls(pool, images, None, [], np.zeros((len(FIELDS), 0), np.int64), pool.points[:0], 0)

    def updated(self, labels: LabelSet, store: FeatureStore) -> "Answered":
        """Return an instance that matches `labels`. The answers before the first difference are reused."""
        if labels is self.source:
            return self
        answers = list(labels.answers.values())
        kept = _count_same_at_start(self.answers, answers)
        new = dict(reversed(list(islice(reversed(labels.answers.items()), len(answers) - kept))))
        keys = tile_keys(new)
        table = np.empty((len(FIELDS), len(new)), np.int64)
        table[KEY], table[POOL_ROW] = keys, self.pool.rows_of(keys)
        table[CODE] = [SKIP if answer.code is None else answer.code for answer in new.values()]
        table[ALSO] = [SKIP if answer.also is None else answer.also for answer in new.values()]
        table[IS_SURE] = [answer.is_sure for answer in new.values()]
        table[IMAGE] = [answer.image for answer in new.values()]
        table[IS_OWN] = [tile in labels.trainable and answer.image in self.images for tile, answer in new.items()]
        own = [tile for tile, is_own in zip(new, table[IS_OWN], strict=True) if is_own]
        kept_points = self.points[: self.table[IS_OWN, :kept].sum()]
        is_elsewhere = any(answer.image not in self.images for answer in (*self.answers[kept:], *new.values()))
        return replace(
            self,
            source=labels,
            answers=answers,
            table=np.hstack([self.table[:, :kept], table]),
            points=np.vstack([kept_points, self.pool.embedding(features_of(own, self.pool, store))]),
            changes_elsewhere=self.changes_elsewhere + is_elsewhere,
        )

    @cached_property
    def is_skip(self) -> Array:
        """A boolean for each own answer: whether it is a skip."""
        return np.asarray(self.table[CODE][self.table[IS_OWN] > 0] == SKIP)

    @cached_property
    def label_indices(self) -> Array:
        """The indices of the own labels among all the answers."""
        return np.flatnonzero((self.table[IS_OWN] > 0) & (self.table[CODE] != SKIP))

    @cached_property
    def labels(self) -> Array:
        """A table with a row for each own label, in the form of `TrainingSet.listed`."""
        return self.table[: IS_SURE + 1].take(self.label_indices, axis=1).T

    @property
    def label_images(self) -> Array:
        """The image of each own label."""
        return np.asarray(self.table[IMAGE, self.label_indices])

    @property
    def pool_rows(self) -> Array:
        """The pool rows of all the answered tiles that are in the pool."""
        return np.asarray(self.table[POOL_ROW][self.table[POOL_ROW] >= 0])


def features_of(tiles: list[TileIndex], pool: Pool, store: FeatureStore) -> Array:
    """Return the tiles' features, shaped (tiles, columns). They come from the pool where possible, which is quicker."""
    rows = pool.rows_of(tile_keys(tiles))
    features = pool.features[:, rows].T
    absent = np.flatnonzero(rows < 0)
    features[absent] = store.features([tiles[i] for i in absent])[0]
    return features


def _count_same_at_start(old: list[TileAnswer], new: list[TileAnswer]) -> int:
    """Count the answers that are the same at the start of both lists."""
    shorter, longer = sorted((old, new), key=len)
    if shorter == longer[: len(shorter)]:  # quick, since they are mostly the same objects
        return len(shorter)
    return next(place for place, answer in enumerate(shorter) if answer != longer[place])


class OnlineModel:
    """A fitted model whose chosen trees learn, and can forget, one label at a time.

    Only one thread may use it, but any other thread may ask for a `snapshot`.
    """

    def __init__(self, base: FittedModel, seed: int) -> None:
        from egeria_al.ensemble.classifier import growing_forest

        self.base = base
        self._seed = seed
        self.pool = base.pool
        self.scorer = base.scorer
        self._forests = [growing_forest(ensemble) for ensemble in base.ensembles]
        self._labels = base.examples.listed
        self._added: list[Array] = []  # the features of each label that the base lacks
        self._scores = np.empty((len(self.scorer.codes), len(self.pool)), np.float32)
        self._is_scored = np.zeros(len(self.pool), bool)
        self._snapshot: FittedModel | None = base
        self._lock = threading.Lock()

    @property
    def label_count(self) -> int:
        return len(self._labels)

    @cached_property
    def factors(self) -> Array:
        """The factor of each class's score on the map. Queries about the borders between classes do not use it."""
        return score_factors(self.base, self._seed)

    @property
    def retrain_at(self) -> int:
        """The number of labels at which a new bag of trees should be grown."""
        grown_on = len(self.base.examples)
        return grown_on + max(round(grown_on * GROWTH), min(grown_on, LEAST_GROWTH), FIRST_GROWTH)

    def can_follow(self, answered: Answered) -> bool:
        """Tell whether `follow` can update the model to these answers.

        It cannot if a label that the bag was grown on has changed, or if a label has a new class.
        """
        grown_on = len(self.base.examples)
        has_base = common_prefix_length(self._labels, answered.labels) >= grown_on
        return has_base and bool(np.isin(answered.labels[grown_on:, CODE], self.scorer.codes).all())

    def follow(self, answered: Answered, store: FeatureStore) -> None:
        """Forget the labels that were undone or changed, and learn the new ones."""
        labels = answered.labels
        kept = common_prefix_length(self._labels, labels)
        gone, new = len(self._labels) - kept, len(labels) - kept
        if gone + new == 0:
            return
        tiles = [store.workspace.tile_index(answered.answers[i].place) for i in answered.label_indices[kept:]]
        features = features_of(tiles, self.pool, store)
        if gone + new > MANY_LABELS:
            self._is_scored[:] = False
        with self._lock:
            for _ in range(gone):
                self._forget()
            for row, code in zip(features, labels[kept:, CODE], strict=True):
                self._learn(row, int(np.searchsorted(self.scorer.codes, code)))
            self._labels = labels
            self._snapshot = None
            self.scorer = _with_trees(self.scorer, [forest.view() for forest in self._forests])

    def scores(self, rows: Array) -> Array:
        """Return the scores of these pool rows, shaped (classes, rows). Only those out of date are recomputed."""
        stale = rows[~self._is_scored[rows]]
        if len(stale):
            self._scores[:, stale] = self.scorer(self.pool.features.take(stale, axis=1))
            self._is_scored[stale] = True
        return self._scores.take(rows, axis=1)

    def snapshot(self) -> FittedModel:
        """Return the model as it is now, with a scorer that later labels do not change.

        The same object is returned until the labels change.
        """
        with self._lock:
            if self._snapshot is None:
                forests = [forest.to_forest() for forest in self._forests]
                self._snapshot = replace(self.base, scorer=_with_trees(self.scorer, forests))
            return self._snapshot

    def training_rows(self) -> Rows:
        """Return the survey's own labels so far, together with the examples that were carried over."""
        base = self.base
        own = Rows(np.vstack([base.examples.X, *self._added]), self._labels[:, CODE])
        return concatenate_rows(own, base.carried.rows(base.examples, self.pool))

    def _learn(self, row: Array, class_index: int) -> None:
        """Add one label to the trees. `class_index` is the position of its class among the scorer's classes."""
        self._added.append(row)
        for forest in self._forests:
            forest.add(row[: forest.n_features], class_index, 1)
        self._invalidate_affected_scores()

    def _forget(self) -> None:
        """Remove the latest label from the trees."""
        self._invalidate_affected_scores()
        self._added.pop()
        for forest in self._forests:
            forest.undo()

    def _invalidate_affected_scores(self) -> None:
        """Mark as out of date the cached scores that the latest label affects."""
        for forest in self._forests:
            self._is_scored &= ~forest.affected_rows(self.pool.features, self._is_scored)


def _with_trees(scorer: GatedScorer, forests: list[Forest]) -> GatedScorer:
    """Return a copy of the scorer with these forests in place of its own."""
    near = scorer.near and replace(scorer.near, forest=forests[1])
    return replace(scorer, wide=replace(scorer.wide, forest=forests[0]), near=near)


class Trainer:
    """An object that keeps a survey's model up to date with the labels.

    Adding or undoing the survey's own labels only updates the chosen trees. Any other change needs a new bag.
    """

    def __init__(self, store: FeatureStore) -> None:
        self._store = store
        self.model: OnlineModel | None = None
        self._models: list[OnlineModel] = []  # oldest first
        self._answered: tuple[CatalogState, Answered] | None = None
        # The state of the project for which the models are known to be valid.
        self._checked: tuple[str, CatalogState, Answered] | None = None

    def adopt(self, model: OnlineModel) -> None:
        """Make this the latest model. It may have been grown on fewer labels than there are now."""
        self._models = [*self._models, model][-KEPT_MODELS:]
        self._checked = None

    def answered(self, survey: str) -> Answered:
        """Return the current answers, as seen from this survey."""
        store = self._store
        catalog, pool = store.workspace.catalog.now, store.pool(survey)
        if self._answered and self._answered[0] is catalog and self._answered[1].pool is pool:
            start = self._answered[1]
        else:
            start = Answered.none(pool, frozenset(record.id for record in store.workspace.records(survey)))
        self._answered = catalog, start.updated(store.labels, store)
        return self._answered[1]

    def learn(self, survey: str, may_regrow: bool = True) -> OnlineModel | None:
        """Bring the survey's model up to date and return it, or None until there are two classes to tell apart.

        With `may_regrow` false, a new bag is not grown merely because one is due.
        """
        catalog = self._store.workspace.catalog.now
        if not self._is_checked(survey, catalog):
            self._drop_outdated(survey)
        models = self._models
        while models and not models[-1].can_follow(self.answered(survey)):
            models.pop()
        if not models or _needs_new_bag(models[-1], len(self.answered(survey).labels), may_regrow):
            surveys = Surveys.of(self._store)
            if not (surveys.can_train and survey in surveys.names):
                self.model = self._checked = None
                return None
            self.adopt(OnlineModel(surveys.grow(survey), self._store.workspace.seed))
        model, answered = self._models[-1], self.answered(survey)
        if model.can_follow(answered):  # unless another process has just changed the labels
            model.follow(answered, self._store)
        self.model, self._checked = model, (survey, catalog, answered)
        return model

    def _is_checked(self, survey: str, catalog: CatalogState) -> bool:
        """Tell whether the survey, catalog, pool and other surveys' answers are as they were at the last `learn`."""
        if self._checked is None or self._checked[0] != survey or self._checked[1] is not catalog:
            return False
        then, now = self._checked[2], self.answered(survey)
        return then.pool is now.pool and then.changes_elsewhere == now.changes_elsewhere

    def _drop_outdated(self, survey: str) -> None:
        """Drop the models whose pool or carried-over examples are no longer the survey's."""
        surveys = Surveys.of(self._store)
        if not (surveys.can_train and survey in surveys.names):
            self._models = []
            return
        start = surveys.carried(survey), self._store.pool(survey)
        self._models = [model for model in self._models if (model.base.carried, model.pool) == start]


def _needs_new_bag(model: OnlineModel, labels: int, may_regrow: bool) -> bool:
    """Tell whether there are too many new labels to learn one by one, or a new bag is both due and allowed."""
    return labels - model.label_count > MOST_FOLLOWED or (may_regrow and labels >= model.retrain_at)
