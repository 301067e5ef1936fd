"""Carrying what was learned on one flight over to another, by self-training.

The earlier model, with the difference in light taken out, guesses the classes of the new flight's tiles. Its
surest guesses stand in for labels until the flight has its own, and give way wherever those contradict them.
"""

from dataclasses import dataclass

import numpy as np

from egeria_al.core.tiles import Array
from egeria_al.features.embedding import squared_distances, subsample
from egeria_al.geo.georeference import Footprints
from egeria_al.learning.dataset import TrainingSet
from egeria_al.learning.pool import Pool, of_every_class, tile_key
from egeria_al.mapping.light import FEWEST_TILES_TO_MATCH, Shift, shift_from_image, shift_from_pairs
from egeria_al.model.survey_model import SurveyModel
from egeria_al.store.catalog import ImageRecord
from egeria_al.store.locate import is_inside
from egeria_al.store.workspace import Workspace

UNKNOWN = -1
GUESSED_TILES = 20_000
MATCHED_TILES = 5000
SURE = 0.7  # a score
STAND_INS = 700
CHECKED = 30  # the labels that a flight takes before its map is trusted
# Stand-ins grow fewer as a flight's own labels grow more, and at this many there are none.
SELF_SUFFICIENT = 200
# A class with fewer examples than this is topped up from other flights, so that it can still be found.
FEWEST_EXAMPLES = 10
SPARES_A_CLASS = 20

# Trust in a class's stand-ins begins as if this many answers had borne it out.
BENEFIT_OF_DOUBT = 2
# An answer speaks for stand-ins within about this mean squared distance, in standardised features.
TRUST_REACH = 0.15
CLASS_WEIGHT = 0.05  # what the trust in the whole class counts, beside 1 for an answer right beside a stand-in


NO_PAIR = -1


@dataclass(frozen=True, eq=False)
class Rows:
    X: Array
    y: Array

    def __len__(self) -> int:
        return len(self.y)

    def where(self, chosen: Array) -> "Rows":
        return Rows(self.X[chosen], self.y[chosen])


def joined(*parts: Rows) -> Rows:
    return Rows(np.vstack([part.X for part in parts]), np.concatenate([part.y for part in parts]))


@dataclass(frozen=True, eq=False)
class Teacher:
    """Another flight's model, looking at this flight's tiles."""

    model: SurveyModel
    codes: Array  # this project's present code for each of its classes
    shift: Shift | None = None

    def scores(self, rows: Array) -> Array:
        """Shaped (its classes, rows)."""
        return self.model.scorer((self.shift.to_labelled_light(rows) if self.shift else rows).T)

    def guesses(self, rows: Array) -> Array:
        return np.asarray(self.codes[self.scores(rows).argmax(axis=0)])

    def examples(self) -> Rows:
        """Those that it was trained on, as they would look in this light."""
        examples = self.model.scorer.examples
        if examples is None:
            return Rows(np.zeros((0, self.model.scorer.wide.forest.n_features), np.float32), self.codes[:0])
        rows = self.shift.to_new_light(examples.rows) if self.shift else examples.rows
        return Rows(rows, self.codes[examples.classes])


@dataclass(frozen=True, eq=False)
class Carried:
    """What a survey learns from besides its own labels."""

    spares: Rows  # other flights' examples, for classes that would otherwise have too few
    teacher: Teacher | None = None
    stand_ins: Rows | None = None
    # For each row of the survey's pool, the class that its ground had on the earlier map, or `UNKNOWN`.
    before: Array | None = None

    def rows(self, own: TrainingSet, pool: Pool) -> Rows:
        """The examples to train on beside these own labels."""
        kept = self.spares.where(np.zeros(0, int))
        if self.teacher and self.stand_ins is not None:
            chance = self._trust(self.teacher, self.stand_ins, own, pool) ** 2 * (1 - len(own) / SELF_SUFFICIENT)
            # The same draws every time, so that one more label changes few of them.
            kept = self.stand_ins.where(np.random.default_rng(0).random(len(chance)) < chance)
        codes, counts = np.unique(np.concatenate([own.y, kept.y]), return_counts=True)
        plentiful = codes[counts >= (FEWEST_EXAMPLES if self.teacher else 1)]
        return joined(kept, self.spares.where(~np.isin(self.spares.y, plentiful)))

    @staticmethod
    def _trust(teacher: Teacher, stand_ins: Rows, own: TrainingSet, pool: Pool) -> Array:
        """For each stand-in, how often answers bore out the teacher where it said that class, nearest ones first."""
        if len(own) == 0:
            return np.ones(len(stand_ins))
        guesses = teacher.guesses(own.X)
        is_right = (guesses == own.y).astype(float)
        is_same_guess = stand_ins.y[:, None] == guesses
        of_class = (is_same_guess @ is_right + BENEFIT_OF_DOUBT) / (is_same_guess.sum(axis=1) + BENEFIT_OF_DOUBT)
        columns = pool.recipe.near_columns
        here, answered = (pool.embedding.standardised(rows)[:, :columns] for rows in (stand_ins.X, own.X))
        nearness = np.where(is_same_guess, np.exp(-squared_distances(here, answered) / columns / TRUST_REACH), 0)
        return np.asarray((nearness @ is_right + CLASS_WEIGHT * of_class) / (nearness.sum(axis=1) + CLASS_WEIGHT))


@dataclass(frozen=True, eq=False)
class EarlierMap:
    """What a flight's tiles were, for another flight over the same ground."""

    tiles: Pool  # without context
    classes: Array  # as places in its model's classes
    is_sure: Array

    @classmethod
    def of(cls, pool: Pool, model: SurveyModel) -> "EarlierMap":
        starts = range(0, len(pool), GUESSED_TILES)
        scores = np.hstack([model.scorer(pool.features[:, start : start + GUESSED_TILES]) for start in starts])
        return cls(pool.without_context(), scores.argmax(axis=0), scores.max(axis=0) > SURE)


def carry_over(
    teacher: Teacher, pool: Pool, others: Rows, earlier: tuple[EarlierMap, Array] | None, seed: int
) -> Carried:
    """`others` are labels of classes that the teacher lacks. `earlier` comes with `pair_tiles` into its tiles."""
    before = np.full(len(pool), UNKNOWN)  # as places in the teacher's classes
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
        sure = sure[of_every_class(before[sure], MATCHED_TILES, seed)[0]]
        old, new = old_map.tiles.features[:, pairs[sure]].T, pool.features[:, sure].T
        shift = shift_from_pairs(mixture, old, new, before[sure])
    elif mixture:
        shift = shift_from_image(mixture, pool.features[:, pool.sample(MATCHED_TILES)].T)
    teacher = Teacher(teacher.model, teacher.codes, shift)

    rows = pool.sample(GUESSED_TILES)
    X = pool.features[:, rows].T
    scores = teacher.scores(X)
    guesses = scores.argmax(axis=0)
    # The same ground vouches for a guess that is less than sure.
    is_sure = (scores.max(axis=0) > SURE) | (was_sure[rows] & (before[rows] == guesses))
    candidates = Rows(X, teacher.codes[guesses].astype(np.int64)).where(is_sure)
    return Carried(
        spares=spares(joined(teacher.examples(), others)),
        teacher=teacher,
        stand_ins=candidates.where(of_every_class(candidates.y, STAND_INS, seed)[0]),
        before=np.where(before == UNKNOWN, UNKNOWN, teacher.codes[before]) if was_sure.any() else None,
    )


def spares(examples: Rows) -> Rows:
    """A few of each class, evenly through their order."""
    chosen = [subsample(np.flatnonzero(examples.y == code), SPARES_A_CLASS) for code in np.unique(examples.y)]
    return examples.where(np.concatenate([np.zeros(0, int), *chosen]))


def may_overlap(workspace: Workspace, survey: str, other: str) -> bool:
    others = _footprints(workspace.records(other))
    return any(others.near(_sphere(record)) for record in workspace.records(survey))


def pair_tiles(workspace: Workspace, pool: Pool, earlier: Pool) -> Array:
    """For each tile of a pool, the row of the earlier pool's tile under its centre, or `NO_PAIR`.

    The pools of large surveys are samples, so only some tiles are in both. They are a random sample too.
    """
    pairs = np.full(len(pool), NO_PAIR)
    olds = [workspace.record(image) for image in np.unique(earlier.image).tolist()]
    footprints = _footprints(olds)
    by_image = np.argsort(pool.image, kind="stable")
    images, starts = np.unique(pool.image[by_image], return_index=True)
    for image, rows in zip(images.tolist(), np.split(by_image, starts[1:]), strict=True):
        record = workspace.record(image)
        grid = record.image.georeference
        size = workspace.tiling(record).size
        east, north = grid.to_map((pool.col[rows] + 0.5) * size, (pool.row[rows] + 0.5) * size)
        for old in (olds[i] for i in footprints.near(_sphere(record))):
            x, y = old.image.georeference.to_pixels(east, north, grid.crs)
            is_open = is_inside(old, x, y) & (pairs[rows] == NO_PAIR) & ~pool.is_extra[rows]
            old_cols, old_rows = (side[is_open].astype(np.int64) // workspace.tiling(old).size for side in (x, y))
            found = earlier.rows_of(tile_key(old.id, old_cols, old_rows))
            pairs[rows[is_open]] = np.where(
                (found >= 0) & earlier.is_mostly_valid[found] & ~earlier.is_extra[found], found, NO_PAIR
            )
    return pairs


def _footprints(records: list[ImageRecord]) -> Footprints:
    return Footprints((record.image.georeference, record.image.bounds) for record in records)


def _sphere(record: ImageRecord) -> Array:
    return record.image.georeference.enclosing_sphere(record.image.bounds)
