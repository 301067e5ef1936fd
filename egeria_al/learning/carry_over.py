"""Transferring what was learned on one survey to another, by self-training.

The earlier model, corrected for the difference in light, predicts the classes of the new survey's tiles. Its most
confident predictions serve as pseudo-labels until the survey has labels of its own. They are dropped where those labels
contradict them.
"""

from dataclasses import dataclass

import numpy as np

from egeria_al.core.groups import groups_of
from egeria_al.core.tiles import Array
from egeria_al.features.embedding import squared_distances, subsample
from egeria_al.geo.georeference import Footprints
from egeria_al.learning.dataset import TrainingSet
from egeria_al.learning.pool import Pool, sample_by_class, tile_key
from egeria_al.mapping.light import FEWEST_TILES_TO_MATCH, LEAST_SPREAD, Shift, shift_from_image, shift_from_pairs
from egeria_al.model.survey_model import SurveyModel
from egeria_al.store.catalog import ImageRecord
from egeria_al.store.locate import pixels_are_inside
from egeria_al.store.workspace import Workspace

UNKNOWN = -1  # the class of a tile that the earlier map does not cover
PREDICTED_TILES = 20_000  # how many tiles the teacher predicts, and how many are scored at a time
MATCHED_TILES = 5000  # how many tiles are used to measure the difference in light
CONFIDENT_SCORE = 0.7  # a prediction with a score above this counts as confident
# Beds grow and shrink at their borders. So the tiles `near_border` do not measure the light, and are no pseudo-labels.
# The new flight's own tiles then place the border. These are the widths for the two uses.
MATCHING_BORDER, PSEUDO_LABEL_BORDER = 0.5, 1.0
PSEUDO_LABELS = 700  # about how many pseudo-labels a survey starts with
LABELS_TO_CHECK = 30  # the fewest labels from which a map is judged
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

CHANGED_SHARE = 0.1  # this share of the paired tiles counts as the ground whose look changed most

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
        """Score rows of features, without the classes' factors. The result is shaped (the model's classes, rows)."""
        return self.model.scorer.blended((self.shift.to_labelled_light(rows) if self.shift else rows).T)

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
class PseudoLabels:
    """A teacher's most confident predictions on a survey."""

    rows: Rows
    is_change: Array  # for each, whether the earlier map gave its ground another class
    least_scores: Array  # for each, the lowest score of any pseudo-label of its class

    def trust(self, teacher: Teacher, own: TrainingSet, before: Array, pool: Pool) -> Array:
        """Return the trust in each pseudo-label, from 0 to 1. `before` holds the earlier class at each own label.

        It is the share of the own labels that agree with the teacher, among those of the same kind: the teacher gives
        them the same class, and that class is likewise a change or not. So false gains do not count against old beds.
        Labels that are nearer in feature space count more. Most labels are asked for because they are hard, so only
        those of which the teacher was as sure as of the pseudo-labels count against their whole kind.
        """
        if len(own) == 0:
            return np.ones(len(self.rows))
        scores = teacher.scores(own.X)
        guesses = teacher.codes[scores.argmax(axis=0)]
        is_right = (guesses == own.y).astype(float)
        is_same_kind = self.rows.y[:, None] == guesses
        is_same_kind &= (self.is_change[:, None] == (before != guesses)) | (before == UNKNOWN)
        was_sure = is_same_kind & (scores.max(axis=0) >= self.least_scores[:, None])
        of_kind = (was_sure @ is_right + PRIOR_CONFIRMATIONS) / (was_sure.sum(axis=1) + PRIOR_CONFIRMATIONS)
        columns = pool.recipe.near_columns
        here, answered = (pool.embedding.standardised(rows)[:, :columns] for rows in (self.rows.X, own.X))
        nearness = np.where(is_same_kind, np.exp(-squared_distances(here, answered) / columns / TRUST_REACH), 0)
        return np.asarray((nearness @ is_right + CLASS_WEIGHT * of_kind) / (nearness.sum(axis=1) + CLASS_WEIGHT))


@dataclass(frozen=True, eq=False)
class CarriedOver:
    """The training data that a survey gets from other surveys or from a model, in addition to its own labels."""

    spares: Rows  # other surveys' examples, for classes that would otherwise have too few
    teacher: Teacher | None = None
    pseudo_labels: PseudoLabels | None = None
    # For each row of the survey's pool: the class that its ground had on the earlier map, and the class that the
    # teacher gives it now. Either may be `UNKNOWN`.
    before: Array | None = None
    unlabelled: Array | None = None
    most_changed: Array | None = None  # the rows of the pool whose look changed most

    def rows(self, own: TrainingSet, pool: Pool) -> Rows:
        """Return the pseudo-labels and spare examples to train on in addition to the `own` labels."""
        kept = self.spares.where(np.zeros(0, int))
        if self.teacher and self.pseudo_labels:
            rows = pool.rows_of(own.keys)
            before = np.where(rows >= 0, UNKNOWN if self.before is None else self.before[rows], UNKNOWN)
            trust = self.pseudo_labels.trust(self.teacher, own, before, pool)
            chance = trust**2 * (1 - len(own) / LABELS_TO_STAND_ALONE)
            # The random numbers are the same each time, so that one more label changes the selection only a little.
            kept = self.pseudo_labels.rows.where(np.random.default_rng(0).random(len(chance)) < chance)
        codes, counts = np.unique(np.concatenate([own.y, kept.y]), return_counts=True)
        plentiful = codes[counts >= (FEWEST_EXAMPLES if self.teacher else 1)]
        return concatenate_rows(kept, self.spares.where(~np.isin(self.spares.y, plentiful)))


@dataclass(frozen=True, eq=False)
class EarlierMap:
    """The mapped class of each tile in a survey's pool, for use by another survey of the same ground."""

    tiles: Pool  # without the context features
    classes: Array  # indices into the model's classes
    is_sure: Array

    @classmethod
    def of(cls, pool: Pool, model: SurveyModel, target: int) -> "EarlierMap":
        """Classify every tile of a pool with the survey's model."""
        starts = range(0, len(pool), PREDICTED_TILES)
        scores = np.hstack([model.scorer(pool.features[:, start : start + PREDICTED_TILES]) for start in starts])
        is_near = near_border(scores, model.scorer.codes == target, MATCHING_BORDER)
        return cls(pool.without_context(), scores.argmax(axis=0), (scores.max(axis=0) > CONFIDENT_SCORE) & ~is_near)


def near_border(scores: Array, is_target: Array, width: float) -> Array:
    """Mark the tiles that lie nearest to the border between the target and another class, on either side of it.

    `is_target` marks the rows of `scores` that stand for the target. Each side has `width` times as many such tiles as
    the other side has confident ones, and at most half as many as it has itself. A fixed score would not do, since a
    model in the wrong light is sure of itself and still puts the border in the wrong place.
    """
    second, best = np.argsort(scores, axis=0, kind="stable")[-2:]
    sizes = np.bincount(best[scores.max(axis=0) > CONFIDENT_SCORE], minlength=len(scores))
    is_near = np.zeros(len(best), bool)
    for code, rival in zip(*np.nonzero(is_target[:, None] != is_target), strict=True):
        tiles = np.flatnonzero((best == code) & (second == rival))
        order = np.argsort(scores[code, tiles] - scores[rival, tiles], kind="stable")
        is_near[tiles[order[: int(min(width * sizes[rival], sizes[code] / 2))]]] = True
    return is_near


def carry_over(
    teacher: Teacher, pool: Pool, others: Rows, earlier: tuple[EarlierMap, Array] | None, target: int, seed: int
) -> CarriedOver:
    """Match the teacher to a survey's light, and choose pseudo-labels and spare examples for that survey.

    `others` are labels of classes that the teacher lacks. `earlier` holds the map of the teacher's survey, and the
    result of `pair_tiles` for that map's tiles.
    """
    mixture = teacher.model.mixture
    before = np.full(len(pool), UNKNOWN)
    shift = most_changed = None
    if earlier and len(paired := np.flatnonzero((earlier[1] != NO_PAIR) & pool.is_mostly_valid)):
        old_map, partners = earlier[0], earlier[1][paired]
        classes = old_map.classes[partners]
        before[paired] = teacher.codes[classes]
        old = old_map.tiles.features[:, partners].T
        new = pool.features[: old.shape[1], paired].T
        most_changed = paired[_most_changed(old, new)]
        sure = np.flatnonzero(old_map.is_sure[partners])
        if mixture and len(sure) >= FEWEST_TILES_TO_MATCH:
            sure = sure[sample_by_class(classes[sure], MATCHED_TILES, seed)[0]]
            shift = shift_from_pairs(mixture, old[sure], new[sure], classes[sure])
    if mixture and shift is None:
        shift = shift_from_image(mixture, pool.features[:, pool.sample(MATCHED_TILES)].T)
    teacher = Teacher(teacher.model, teacher.codes, shift)

    rows = pool.sample(PREDICTED_TILES)
    scores = teacher.scores(pool.features[:, rows].T)
    unlabelled = np.full(len(pool), UNKNOWN)
    unlabelled[rows] = teacher.codes[(scores * teacher.factors(teacher.codes)[:, None]).argmax(axis=0)]
    guesses, best = teacher.codes[scores.argmax(axis=0)].astype(np.int64), scores.max(axis=0)
    # A less confident prediction also counts if the earlier map agrees. Otherwise a look could go without examples.
    is_sure = (best > CONFIDENT_SCORE) | (before[rows] == guesses)
    chosen = np.flatnonzero(is_sure & ~near_border(scores, teacher.codes == target, PSEUDO_LABEL_BORDER))
    chosen = chosen[sample_by_class(guesses[chosen], PSEUDO_LABELS, seed)[0]]
    rows, guesses, best = rows[chosen], guesses[chosen], best[chosen]
    return CarriedOver(
        spares=spares(concatenate_rows(teacher.examples(), others)),
        teacher=teacher,
        pseudo_labels=PseudoLabels(
            Rows(pool.features[:, rows].T, guesses),
            is_change=(before[rows] != UNKNOWN) & (before[rows] != guesses),
            least_scores=np.where(guesses[:, None] == guesses, best, 1).min(axis=1, initial=1),
        ),
        before=None if most_changed is None else before,
        unlabelled=unlabelled,
        most_changed=most_changed,
    )


def _most_changed(old: Array, new: Array) -> Array:
    """Return the indices of the pairs of tiles whose features moved least like the others', in their order.

    The matched light is not used, since it takes a change to all tiles of one look for light.
    """
    moves = (new - old) / (old.std(axis=0) + LEAST_SPREAD)
    distances = ((moves - np.median(moves, axis=0)) ** 2).sum(axis=1)
    return np.flatnonzero(distances > np.quantile(distances, 1 - CHANGED_SHARE))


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
    for rows in groups_of(pool.image):
        record = workspace.record(int(pool.image[rows[0]]))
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
