"""Transferring what was learned on one survey to another, by self-training.

The earlier model, corrected for the difference in light, predicts the classes of the new survey's tiles. Its most
confident predictions serve as pseudo-labels until the survey has labels of its own. They are dropped where those labels
contradict them.
"""

from dataclasses import dataclass

import numpy as np

from egeria_al.core.tiles import Array
from egeria_al.features.embedding import squared_distances, subsample
from egeria_al.geo.georeference import Footprints
from egeria_al.learning.dataset import TrainingSet
from egeria_al.learning.pool import Pool, sample_by_class, tile_key
from egeria_al.mapping.light import FEWEST_TILES_TO_MATCH, Shift, shift_from_image, shift_from_pairs
from egeria_al.model.survey_model import SurveyModel
from egeria_al.store.catalog import ImageRecord
from egeria_al.store.locate import pixels_are_inside
from egeria_al.store.workspace import Workspace

UNKNOWN = -1  # the class of a tile that the earlier map does not cover
PREDICTED_TILES = 20_000  # how many tiles the teacher predicts, and how many are scored at a time
MATCHED_TILES = 5000  # how many tiles are used to measure the difference in light
CONFIDENT_SCORE = 0.7  # a prediction with a score above this counts as confident
PSEUDO_LABELS = 700  # about how many pseudo-labels a survey starts with
LABELS_TO_CHECK = 30  # how many labels a survey needs before its map is trusted
# The more labels a survey has, the fewer pseudo-labels it uses. With this many it uses none.
LABELS_TO_STAND_ALONE = 200
# A class with fewer examples than this gets more from other surveys, so that it can still be found.
FEWEST_EXAMPLES = 10
SPARES_PER_CLASS = 20

# The trust in a class's pseudo-labels starts as if this many labels had confirmed them.
PRIOR_CONFIRMATIONS = 2
# A label affects the trust in pseudo-labels within about this mean squared distance, in standardised features.
TRUST_REACH = 0.15
# The weight of the trust in the whole class. A label with the same features as the pseudo-label has a weight of 1.
CLASS_WEIGHT = 0.05

NO_PAIR = -1  # marks a tile that has no partner in the earlier pool


@dataclass(frozen=True, eq=False)
class Rows:
    """Training examples: features `X`, shaped (rows, columns), and class codes `y`."""

    X: Array
    y: Array

    def __len__(self) -> int:
        return len(self.y)

    def where(self, chosen: Array) -> "Rows":
        """Return the rows that a boolean mask or an array of indices selects."""
        return Rows(self.X[chosen], self.y[chosen])


def concatenate_rows(*parts: Rows) -> Rows:
    """Concatenate several sets of examples."""
    return Rows(np.vstack([part.X for part in parts]), np.concatenate([part.y for part in parts]))


@dataclass(frozen=True, eq=False)
class Teacher:
    """Another survey's model, applied to this survey's tiles. `shift` corrects for the difference in light."""

    model: SurveyModel
    codes: Array  # this project's current code for each of the model's classes
    shift: Shift | None = None

    def scores(self, rows: Array) -> Array:
        """Score rows of features. The result is shaped (the model's classes, rows)."""
        return self.model.scorer((self.shift.to_labelled_light(rows) if self.shift else rows).T)

    def guesses(self, rows: Array) -> Array:
        """Predict this project's class code for each row of features."""
        return np.asarray(self.codes[self.scores(rows).argmax(axis=0)])

    def factors(self, codes: Array) -> Array:
        """Return the factor that the model gives to each of these classes of the project; 1 if it lacks the class."""
        factors = self.model.scorer.factors
        by_code = {} if factors is None else dict(zip(self.codes.tolist(), factors.tolist(), strict=True))
        return np.array([by_code.get(code, 1) for code in codes.tolist()], np.float32)

    def examples(self) -> Rows:
        """Return the training examples stored in the model, as they would look in this survey's light."""
        examples = self.model.scorer.examples
        if examples is None:
            return Rows(np.zeros((0, self.model.scorer.wide.forest.n_features), np.float32), self.codes[:0])
        rows = self.shift.to_new_light(examples.rows) if self.shift else examples.rows
        return Rows(rows, self.codes[examples.classes])


@dataclass(frozen=True, eq=False)
class CarriedOver:
    """The training data that a survey gets from other surveys or from a model, in addition to its own labels."""

    spares: Rows  # other surveys' examples, for classes that would otherwise have too few
    teacher: Teacher | None = None
    pseudo_labels: Rows | None = None  # the pseudo-labels
    # For each row of the survey's pool, the class that its ground had on the earlier map, or `UNKNOWN`.
    before: Array | None = None

    def rows(self, own: TrainingSet, pool: Pool) -> Rows:
        """Return the pseudo-labels and spare examples to train on in addition to the `own` labels."""
        kept = self.spares.where(np.zeros(0, int))
        if self.teacher and self.pseudo_labels is not None:
            chance = self._trust(self.teacher, self.pseudo_labels, own, pool) ** 2 * (
                1 - len(own) / LABELS_TO_STAND_ALONE
            )
            # The random numbers are the same each time, so that one more label changes the selection only a little.
            kept = self.pseudo_labels.where(np.random.default_rng(0).random(len(chance)) < chance)
        codes, counts = np.unique(np.concatenate([own.y, kept.y]), return_counts=True)
        plentiful = codes[counts >= (FEWEST_EXAMPLES if self.teacher else 1)]
        return concatenate_rows(kept, self.spares.where(~np.isin(self.spares.y, plentiful)))

    @staticmethod
    def _trust(teacher: Teacher, pseudo_labels: Rows, own: TrainingSet, pool: Pool) -> Array:
        """Return the trust in each pseudo-label, from 0 to 1.

        It is the share of the own labels that agree with the teacher, among those for which the teacher predicts the
        pseudo-label's class. Labels that are nearer in feature space count more.
        """
        if len(own) == 0:
            return np.ones(len(pseudo_labels))
        guesses = teacher.guesses(own.X)
        is_right = (guesses == own.y).astype(float)
        is_same_guess = pseudo_labels.y[:, None] == guesses
        of_class = (is_same_guess @ is_right + PRIOR_CONFIRMATIONS) / (is_same_guess.sum(axis=1) + PRIOR_CONFIRMATIONS)
        columns = pool.recipe.near_columns
        here, answered = (pool.embedding.standardised(rows)[:, :columns] for rows in (pseudo_labels.X, own.X))
        nearness = np.where(is_same_guess, np.exp(-squared_distances(here, answered) / columns / TRUST_REACH), 0)
        return np.asarray((nearness @ is_right + CLASS_WEIGHT * of_class) / (nearness.sum(axis=1) + CLASS_WEIGHT))


@dataclass(frozen=True, eq=False)
class EarlierMap:
    """The mapped class of each tile in a survey's pool, for use by another survey of the same ground."""

    tiles: Pool  # without the context features
    classes: Array  # indices into the model's classes
    is_sure: Array

    @classmethod
    def of(cls, pool: Pool, model: SurveyModel) -> "EarlierMap":
        """Classify every tile of a pool with the survey's model."""
        starts = range(0, len(pool), PREDICTED_TILES)
        scores = np.hstack([model.scorer(pool.features[:, start : start + PREDICTED_TILES]) for start in starts])
        return cls(pool.without_context(), scores.argmax(axis=0), scores.max(axis=0) > CONFIDENT_SCORE)


def carry_over(
    teacher: Teacher, pool: Pool, others: Rows, earlier: tuple[EarlierMap, Array] | None, seed: int
) -> CarriedOver:
    """Match the teacher to a survey's light, and choose pseudo-labels and spare examples for that survey.

    `others` are labels of classes that the teacher lacks. `earlier` holds the map of the teacher's survey, and the
    result of `pair_tiles` for that map's tiles.
    """
    before = np.full(len(pool), UNKNOWN)  # indices into the teacher's classes
    was_sure = np.zeros(len(pool), bool)
    shift = None
    if earlier:
        old_map, pairs = earlier
        paired = np.flatnonzero((pairs != NO_PAIR) & pool.is_mostly_valid)
        before[paired] = old_map.classes[pairs[paired]]
        was_sure[paired] = old_map.is_sure[pairs[paired]]
    sure = np.flatnonzero(was_sure)
    mixture = teacher.model.mixture
    if mixture and earlier and len(sure) >= FEWEST_TILES_TO_MATCH:
        sure = sure[sample_by_class(before[sure], MATCHED_TILES, seed)[0]]
        old, new = old_map.tiles.features[:, pairs[sure]].T, pool.features[:, sure].T
        shift = shift_from_pairs(mixture, old, new, before[sure])
    elif mixture:
        shift = shift_from_image(mixture, pool.features[:, pool.sample(MATCHED_TILES)].T)
    teacher = Teacher(teacher.model, teacher.codes, shift)

    rows = pool.sample(PREDICTED_TILES)
    X = pool.features[:, rows].T
    scores = teacher.scores(X)
    guesses = scores.argmax(axis=0)
    # A less confident prediction also counts if the earlier map confidently gave that ground the same class.
    is_sure = (scores.max(axis=0) > CONFIDENT_SCORE) | (was_sure[rows] & (before[rows] == guesses))
    candidates = Rows(X, teacher.codes[guesses].astype(np.int64)).where(is_sure)
    return CarriedOver(
        spares=spares(concatenate_rows(teacher.examples(), others)),
        teacher=teacher,
        pseudo_labels=candidates.where(sample_by_class(candidates.y, PSEUDO_LABELS, seed)[0]),
        before=np.where(before == UNKNOWN, UNKNOWN, teacher.codes[before]) if was_sure.any() else None,
    )


def spares(examples: Rows) -> Rows:
    """Return up to `SPARES_PER_CLASS` examples of each class, evenly spaced through the rows."""
    chosen = [subsample(np.flatnonzero(examples.y == code), SPARES_PER_CLASS) for code in np.unique(examples.y)]
    return examples.where(np.concatenate([np.zeros(0, int), *chosen]))


def may_overlap(workspace: Workspace, survey: str, other: str) -> bool:
    """Tell whether any image of one survey is near enough to an image of another to overlap it."""
    others = _footprints(workspace.records(other))
    return any(others.near(_enclosing_sphere(record)) for record in workspace.records(survey))


def pair_tiles(workspace: Workspace, pool: Pool, earlier: Pool) -> Array:
    """Find, for each tile of a pool, the row of the earlier pool's tile under its centre, or `NO_PAIR`.

    The pools of large surveys are samples, so only some tiles are in both. The paired tiles are a random sample too.
    """
    pairs = np.full(len(pool), NO_PAIR)
    old_records = [workspace.record(image) for image in np.unique(earlier.image).tolist()]
    footprints = _footprints(old_records)
    by_image = np.argsort(pool.image, kind="stable")
    images, starts = np.unique(pool.image[by_image], return_index=True)
    for image, rows in zip(images.tolist(), np.split(by_image, starts[1:]), strict=True):
        record = workspace.record(image)
        grid = record.image.georeference
        size = workspace.tiling(record).size
        east, north = grid.to_map((pool.col[rows] + 0.5) * size, (pool.row[rows] + 0.5) * size)
        for old in (old_records[i] for i in footprints.near(_enclosing_sphere(record))):
            x, y = old.image.georeference.to_pixels(east, north, grid.crs)
            is_unpaired = pixels_are_inside(old, x, y) & (pairs[rows] == NO_PAIR) & ~pool.is_extra[rows]
            old_cols, old_rows = (side[is_unpaired].astype(np.int64) // workspace.tiling(old).size for side in (x, y))
            found = earlier.rows_of(tile_key(old.id, old_cols, old_rows))
            pairs[rows[is_unpaired]] = np.where(
                (found >= 0) & earlier.is_mostly_valid[found] & ~earlier.is_extra[found], found, NO_PAIR
            )
    return pairs


def _footprints(records: list[ImageRecord]) -> Footprints:
    """Index the images' footprints, to search them by position."""
    return Footprints((record.image.georeference, record.image.bounds) for record in records)


def _enclosing_sphere(record: ImageRecord) -> Array:
    """Return a sphere that encloses the image's ground."""
    return record.image.georeference.enclosing_sphere(record.image.bounds)
