"""Deciding what each survey learns from, and training it."""

from collections import defaultdict
from collections.abc import Collection
from functools import cached_property

import numpy as np

from egeria_al.core.digest import digest
from egeria_al.core.memo import Memo
from egeria_al.core.tiles import Array
from egeria_al.features.embedding import NoveltyDetector, PCAEmbedding
from egeria_al.learning.calibration import score_factors
from egeria_al.learning.carry_over import (
    LABELS_TO_CHECK,
    LABELS_TO_STAND_ALONE,
    MATCHED_TILES,
    CarriedOver,
    EarlierMap,
    Rows,
    Teacher,
    carry_over,
    may_overlap,
    pair_tiles,
    spares,
)
from egeria_al.learning.checks import ON_TARGET
from egeria_al.learning.dataset import FeatureStore, TrainingSet, return_freed_memory, tile_keys
from egeria_al.learning.fit import FittedModel, Pruning
from egeria_al.learning.pool import Pool
from egeria_al.mapping.light import Mixture
from egeria_al.model.survey_model import SurveyModel
from egeria_al.store.labels import LabelSet, TileAnswer
from egeria_al.store.workspace import TileIndex

FEWEST_SEEN, MOST_SEEN = 10, 10_000  # limits on the number of tiles that represent a survey's appearance
BASIS_VERSION = 2


class Surveys:
    """A project's surveys, and how each is trained from one set of labels.

    The first survey to get enough labels learns from its own labels. Each other survey is carried over from one that
    was labelled before it, until it has enough of its own. So labels on a later survey never change an earlier survey's
    map, unless they are of a class that the earlier survey lacks.
    """

    def __init__(self, store: FeatureStore, labels: LabelSet | None = None, pruning: Pruning | None = None) -> None:
        self.store = store
        self._workspace = workspace = store.workspace
        self.labels = labels or store.labels
        self.pruning = pruning or Pruning.of(workspace)
        records = [r for r in workspace.records() if r.valid_pixels and r.id not in workspace.lost_images]
        self.names = [name for name in workspace.catalog.now.surveys if any(r.survey == name for r in records)]
        self._answers: dict[str, dict[TileIndex, TileAnswer]] = defaultdict(dict)
        self._own: dict[str, dict[TileIndex, TileAnswer]] = defaultdict(dict)  # without the skips
        survey_of = {record.id: record.survey for record in workspace.records()}
        for tile, answer in self.labels.trainable.items():
            self._answers[survey_of[answer.image]][tile] = answer
            if answer.code is not None:
                self._own[survey_of[answer.image]][tile] = answer
        self._memo = Memo()

    @classmethod
    def of(cls, store: FeatureStore) -> "Surveys":
        """Return the surveys with the project's own labels and settings. They are shared until one of those changes."""
        labels, workspace = store.labels, store.workspace
        return workspace.memo.get("surveys", lambda: cls(store, labels), (store, labels, workspace.catalog.now))

    @property
    def can_train(self) -> bool:
        """Whether there is imagery, and either labels of two classes or a model that the project started from."""
        return bool(self.names) and (self.labels.can_train or self._workspace.inherited is not None)

    def has_map(self, survey: str) -> bool:
        """Tell whether a model can be trained, and would map this survey."""
        return self.can_train and survey in self.names

    @cached_property
    def best_labelled(self) -> str:
        """The name of the survey that has the most labels."""
        return max(self.names, key=self.label_count)

    def label_count(self, survey: str) -> int:
        """Count the survey's own labels that can train, without the skips."""
        return len(self._own[survey])

    def own_labels(self, survey: str) -> Collection[TileAnswer]:
        """Return the survey's own labels that can train, without the skips."""
        return self._own[survey].values()

    def examples(self, survey: str) -> TrainingSet:
        """Return the survey's own labels and skips as a training set."""
        return self.store.training_set(self._answers[survey])

    def source(self, survey: str) -> str | None:
        """Return the survey that this one is carried over from, or None if there is none."""
        if self.label_count(survey) >= LABELS_TO_STAND_ALONE or not self.can_train:
            return None
        sources = self._possible_sources
        if sources and (candidates := sources[: sources.index(survey)] if survey in sources else sources):
            return self._memo.get(("source", survey), lambda: self._best_source(candidates, survey))
        if sources or self._workspace.inherited or survey == self.best_labelled:
            return None
        return self.best_labelled

    def carried_from(self, survey: str) -> str | None:
        """Name what the survey is carried over from: its `source`, or the model that the project started from.

        Return None if it is not carried over.
        """
        inherited = self._workspace.inherited
        is_inheriting = inherited and self.label_count(survey) < LABELS_TO_STAND_ALONE
        return self.source(survey) or (f"model {inherited.model.id}" if inherited and is_inheriting else None)

    def carried(self, survey: str) -> CarriedOver:
        """Return the training data that the survey gets in addition to its own labels. The result is cached."""
        basis = self._carried_basis(survey), self._workspace.target
        return self.store.cached(("carried", survey), basis, lambda: self._carry(survey))

    def grow(self, survey: str) -> FittedModel:
        """Fit a new model to the survey's labels and to what is carried over."""
        own = self.examples(survey).labelled
        workspace, carried = self._workspace, self.carried(survey)
        pool = self.store.pool(survey)
        return FittedModel.grow(own, carried, pool, self.pruning, workspace.seed)

    def trained(self, survey: str) -> tuple[SurveyModel, dict[int, list[int]]]:
        """Return the survey's model and its committees. It is trained again only if its `basis` has changed."""

        def train() -> tuple[SurveyModel, dict[int, list[int]]]:
            return_freed_memory()
            fitted = self.grow(survey)
            fitted = fitted.with_factors(score_factors(fitted, self._workspace.seed))
            return self.as_model(survey, fitted), fitted.committees

        return self.store.cached(("trained", survey), self.basis(survey), train)

    def as_model(self, survey: str, fitted: FittedModel, with_mixture: bool = True) -> SurveyModel:
        """Complete a fitted model for mapping, with a colour table and a novelty detector. It has no standing yet.

        `with_mixture` also adds the mixture with which images in different light are matched to this survey.
        """
        pool = fitted.pool
        assert fitted.scorer.examples is not None
        # Only images with labels define what is familiar, unless the whole survey was carried over.
        is_known = np.isin(pool.image, fitted.examples.images) | (fitted.carried.teacher is not None)
        seen = _known_features(pool, is_known)
        taught = fitted.scorer.examples.rows if fitted.carried.teacher else fitted.examples.X
        own_columns = len(pool.recipe.tile_columns)
        return SurveyModel(
            name=survey,
            standing=None,
            matched_to=self.carried_from(survey) if fitted.carried.teacher and fitted.carried.teacher.shift else None,
            basis=self.basis(survey),
            scorer=fitted.scorer,
            colours=fitted.colours(),
            novelty=fit_novelty(pool, is_known, taught),
            mixture=Mixture.of(seen[:own_columns].T, fitted.scorer(seen).T) if with_mixture else None,
        )

    def basis(self, survey: str) -> str:
        """Return a digest that changes whenever training again would give this survey another map.

        Model files of format 2 store this digest, so its inputs are part of that format.
        """

        def compute() -> str:
            own = _digest_inputs(self._own[survey])
            return digest(BASIS_VERSION, own, self._carried_basis(survey), self._workspace.target)

        return self._memo.get(("basis", survey), compute)

    def _carried_basis(self, survey: str) -> str:
        """Return a digest of the settings, images and other surveys' labels that this survey's training depends on."""
        workspace = self._workspace
        source = self.source(survey)
        records = [record for record in workspace.records(survey) if record.id not in workspace.lost_images]
        return digest(
            survey,
            workspace.seed,
            None,  # this place is part of the stored format
            workspace.classes.identity,
            workspace.spec.identity,
            (self.pruning.pruner, self.pruning.trees),
            [(record.id, workspace.tiling(record).key) for record in records],
            self.carried_from(survey),
            self._georeferences(survey),
            source and self.basis(source),
            _digest_inputs(self._labels_of_missing_classes(survey)),
        )

    def _georeferences(self, survey: str) -> list[object]:
        """Return the position of each of the survey's images."""
        return [record.image.georeference.position for record in self._workspace.records(survey)]

    @cached_property
    def _possible_sources(self) -> list[str]:
        """The surveys that others can be carried over from, in the order in which they got enough labels.

        A survey in this list is only carried over from those before it, so more labels never swap two surveys' roles.
        """
        order = {tile: place for place, tile in enumerate(self.labels.trainable)}
        reached = {
            name: order[list(own)[LABELS_TO_CHECK - 1]]
            for name in self.names
            if len(own := self._own[name]) >= LABELS_TO_CHECK and len({answer.code for answer in own.values()}) > 1
        }
        return sorted(reached, key=reached.__getitem__)

    def _best_source(self, candidates: list[str], survey: str) -> str:
        """Choose the survey to carry `survey` over from.

        In order of importance, a good source has labels of the target, covers the same ground, is earlier, and is near
        in the order of the surveys.
        """

        def remoteness(source: str) -> tuple[bool, int]:
            steps = self.names.index(survey) - self.names.index(source)
            return steps <= 0, abs(steps)

        ranked = sorted([name for name in candidates if self._has_target(name)] or candidates, key=remoteness)
        return next(
            (name for name in ranked if len(ranked) > 1 and may_overlap(self._workspace, survey, name)), ranked[0]
        )

    def _has_target(self, survey: str) -> bool:
        """Tell whether a survey has enough labels of the target class to teach it."""
        target, labels = self._workspace.target, self._own[survey].values()
        return self._memo.get(("has target", survey), lambda: sum(a.code == target for a in labels) >= ON_TARGET)

    def _labels_of_missing_classes(self, survey: str) -> dict[TileIndex, TileAnswer]:
        """Return other surveys' labels of the classes that this survey cannot learn in any other way."""
        if self.source(survey):
            return {}  # its source has every class
        own = {answer.code for answer in self._own[survey].values()}
        if own >= self.labels.counts.keys() - {None}:
            return {}
        return {tile: a for tile, a in self.labels.trainable.items() if a.code is not None and a.code not in own}

    def _carry(self, survey: str) -> CarriedOver:
        """Compute what `carried` returns, from the source survey, the inherited model or just spare examples."""
        from egeria_al.model.adapt import most_similar_survey

        workspace = self._workspace
        lacking = self.store.training_set(self._labels_of_missing_classes(survey))
        others = Rows(lacking.X, lacking.y)
        if source := self.source(survey):
            model, _ = self.trained(source)
            old_map = EarlierMap.of(self.store.pool(source), model, workspace.target)
            pool = self.store.pool(survey)
            teacher = Teacher(model, model.scorer.codes.astype(np.int64))
            pairs = pair_tiles(workspace, pool, old_map.tiles)
            return carry_over(teacher, pool, others, (old_map, pairs), workspace.target, workspace.seed)
        if workspace.inherited and self.carried_from(survey):
            pool = self.store.pool(survey)
            model = most_similar_survey(
                workspace.inherited.model.surveys, pool.features[:, pool.sample(MATCHED_TILES)].T
            )
            codes = np.array(workspace.classes.targets)[np.array(workspace.inherited.codes)[model.scorer.codes]]
            return carry_over(Teacher(model, codes), pool, others, None, workspace.target, workspace.seed)
        return CarriedOver(spares(others))


def fit_novelty(pool: Pool, is_known: Array, taught: Array) -> NoveltyDetector:
    """Fit the detector of tiles that are unlike anything labelled.

    `is_known` marks the pool's rows that define what is familiar. `taught` holds the training examples' features.
    """
    seen = _known_features(pool, is_known).T
    seen = np.vstack([seen, taught[: max(FEWEST_SEEN - len(seen), 0)]])
    return NoveltyDetector.fit(PCAEmbedding.fit(seen, len(pool.recipe.tile_columns)), taught, seen)


def _known_features(pool: Pool, is_known: Array) -> Array:
    """Return the features of up to `MOST_SEEN` known, mostly surveyed tiles, shaped (columns, tiles)."""
    return pool.features[:, np.flatnonzero(is_known & pool.is_mostly_valid & ~pool.is_extra)[:MOST_SEEN]]


def _digest_inputs(labels: dict[TileIndex, TileAnswer]) -> list[object]:
    """Return the labels' tiles, classes, sureness and second classes as plain lists, for a digest."""
    answers = labels.values()
    are_sure = [answer.is_sure for answer in answers]
    return [tile_keys(labels).tolist(), [a.code for a in answers], are_sure, [a.also for a in answers]]
