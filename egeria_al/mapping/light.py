"""Match the features of a new flight to the light of a labelled flight, without labels on the new one.

A `Mixture` describes the tiles of the labelled flight. A `Shift` says how far each of its components has moved in the
new light. The shift is estimated from a sample of the new tiles (`shift_from_image`), or from tiles of the same ground
on both dates (`shift_from_pairs`).
"""

import warnings
from dataclasses import dataclass, replace

import numpy as np

from egeria_al.core.compiled import kernel
from egeria_al.core.tiles import Array
from egeria_al.features.describe import STEP
from egeria_al.features.embedding import squared_distances

COMPONENTS = 48
FEWEST_TILES = 200  # a smaller sample says too little about a flight's light
TILES_A_COMPONENT = 5  # a class gets at most one component for this many tiles
LEAST_SPREAD = 1e-3
# Added to every variance, in standardised units, so that very uniform water does not give a component with almost no
# width.
NOISE = 0.02
# A tile's likelihood falls as (1 + squared distance / TAIL) ** -POWER. This heavy tail limits the influence of
# outliers, such as boats and glint.
TAIL, POWER = 9.0, 16
LEAST_RATIO = 0.05  # a floor for far components, since arithmetic on subnormal floats is slow

RUN = 256  # tiles that the kernel works on at a time
LARGEST_STEPS = 32767  # cached features are int16

FEWEST_TILES_TO_MATCH = 100
# The offsets have a Gaussian process prior with two parts. One part is shared by all components, and has a variance of
# 1. The other has this variance, and is shared only by components that look alike.
LOCAL_VARIANCE = 0.25

# For `shift_from_image`.
# Tiles are not independent, so a sample is weighed against the prior as if it had only this many tiles.
IMAGE_EVIDENCE = 150
# This share of each component's weight stays as it was. If the weights were free, one component could take over the
# tiles of its neighbours.
KEPT_WEIGHT = 0.5
# Annealing: the variance that is added to the components in each round, so that coarse structure is fitted first.
BLURS = np.geomspace(3, NOISE, 12)
# A shift must improve `mean_log_likelihood` by this much to be used. Different ground in the same light gains up to
# about this much, and different light gains more.
LEAST_GAIN = 0.42

# For `shift_from_pairs`.
PAIRED_EVIDENCE = 1000  # as IMAGE_EVIDENCE, for pairs of tiles
# Change mostly happens at the borders between classes, so tiles there are no measure of the light. The components there
# get their offsets from a part of the prior that each class shares, which has this variance.
CLASS_VARIANCE = 0.25
ROBUST_ROUNDS = 3
OTHER_CLASS = np.log(1e-3)  # a component's log probability for a tile that the earlier map gave another class
# The covariance of the offsets is shrunk towards its diagonal by this share, to allow for directions in which no
# component moved.
DIAGONAL_SHARE = 0.3


@dataclass(frozen=True, eq=False)
class Mixture:
    """A mixture model of one flight's tile features. Each component is one typical appearance of one class.

    All components share one covariance. Centres and covariance are in standardised features.
    """

    mean: Array  # (columns): features are standardised with `mean` and `spread`
    spread: Array
    centres: Array  # (components, columns)
    covariance: Array
    weights: Array  # (components)
    scores: Array  # (components, classes): the model's mean score in each
    usual_fit: Array  # (1): the `mean_log_likelihood` of the flight's own tiles

    def __post_init__(self) -> None:
        components, columns = self.centres.shape
        shapes = [array.shape for array in (self.mean, self.spread, self.covariance, self.weights, self.usual_fit)]
        if not (
            shapes == [(columns,), (columns,), (columns, columns), (components,), (1,)]
            and self.scores.ndim == 2
            and len(self.scores) == components > 0
            and all(array.dtype == np.float64 and (abs(array) < 1e6).all() for array in vars(self).values())
            and min(self.spread.min(), self.weights.min(), self.scores.max(axis=1).min()) > 0
            and self.scores.min() >= 0
            and np.linalg.eigvalsh(self.covariance).min() > -NOISE / 2
        ):
            raise ValueError("the mixture has the wrong shapes or values")

    @classmethod
    def of(cls, rows: Array, scores: Array) -> "Mixture | None":
        """Fit a mixture to a sample of tiles, by k-means within each class. Return None if there are too few tiles.

        `rows` holds the tiles' own features (tiles, columns), and `scores` their class scores (tiles, classes).
        """
        from sklearn.cluster import KMeans

        if len(rows) < FEWEST_TILES:
            return None
        mean = rows.mean(axis=0, dtype=float)
        spread = rows.std(axis=0, dtype=float) + LEAST_SPREAD
        points = (rows - mean) / spread
        classes = scores.argmax(axis=1)
        sizes = np.bincount(classes)
        # Classes get components in proportion to the square root of their size, so that a rare class has a few too.
        wanted = np.round(COMPONENTS * np.sqrt(sizes) / np.sqrt(sizes).sum())
        members = []
        for code in np.flatnonzero(sizes):
            own = np.flatnonzero(classes == code)
            count = int(max(min(wanted[code], len(own) // TILES_A_COMPONENT), 1))
            with warnings.catch_warnings(action="ignore"):  # identical tiles make fewer components, which is fine
                clusters = KMeans(count, n_init=1, max_iter=20, random_state=0).fit_predict(points[own])
            members += [own[clusters == cluster] for cluster in np.unique(clusters)]
        centres = np.array([points[group].mean(axis=0) for group in members])
        residuals = np.vstack([points[group] - centre for group, centre in zip(members, centres, strict=True)])
        mixture = cls(
            mean=mean,
            spread=spread,
            centres=centres,
            covariance=residuals.T @ residuals / len(rows),
            weights=np.array([len(group) / len(rows) for group in members]),
            scores=np.array([scores[group].mean(axis=0, dtype=float) for group in members]),
            usual_fit=np.zeros(1),
        )
        return replace(mixture, usual_fit=np.array([mixture.mean_log_likelihood(points, centres, mixture.weights)]))

    @property
    def columns(self) -> int:
        """The number of a tile's own features."""
        return len(self.mean)

    @property
    def classes(self) -> Array:
        """Each component's class, as a column of `scores`."""
        return np.asarray(self.scores.argmax(axis=1))

    @property
    def similarity(self) -> Array:
        """The similarity of each pair of components, from 0 to 1, shaped (components, components)."""
        return np.asarray(np.exp(-squared_distances(self.centres, self.centres) / (2 * self.columns)))

    def standardised(self, rows: Array) -> Array:
        """Return the tiles' own features in standardised units. Any context columns after them are dropped."""
        return np.asarray((rows[:, : self.columns] - self.mean) / self.spread)

    def whitening(self, blur: Array | float = NOISE) -> Array:
        """Return the matrix that whitens the covariance after `blur`, a variance or a covariance, is added to it."""
        extra = blur if isinstance(blur, np.ndarray) else blur * np.eye(self.columns)
        return np.linalg.inv(np.linalg.cholesky(self.covariance + extra)).T

    def log_likelihoods(self, points: Array, centres: Array, blur: Array | float = NOISE) -> Array:
        """Return the log likelihood of each standardised point under each centre, up to a constant."""
        whitening = self.whitening(blur)
        distances = squared_distances(points @ whitening, centres @ whitening)
        return np.asarray(np.log(whitening.diagonal()).sum() - POWER * np.log1p(distances / TAIL))

    def expectation(self, points: Array, centres: Array, weights: Array, blur: float) -> tuple[Array, Array]:
        """Do the expectation step: return each component's responsibility for each point, and a weight for that pair.

        The weight is that of a Student's t distribution, and is lower for far points. Both results are shaped
        (components, points). The first equals `responsibilities` of the weighted `log_likelihoods`. It is computed
        without logarithms or exponentials, since this step takes most of the time of matching a small frame.
        """
        whitening = self.whitening(blur) / np.sqrt(TAIL)
        stretches = 1 + squared_distances(*((rows @ whitening).astype(np.float32) for rows in (centres, points)))
        shares = np.maximum(stretches.min(axis=0) / stretches, LEAST_RATIO)
        for _ in range(POWER.bit_length() - 1):
            shares *= shares
        shares *= weights[:, None].astype(np.float32)
        return shares / shares.sum(axis=0), stretches.min() / stretches

    def mean_log_likelihood(self, points: Array, centres: Array, weights: Array) -> float:
        """Measure how well these centres and weights explain the points. The result is divided by `POWER`."""
        return float(logsumexp(self.log_likelihoods(points, centres) + np.log(weights)).mean() / POWER)


def logsumexp(logs: Array) -> Array:
    """Return the logarithm of each row's sum of exponentials. Importing SciPy's version would slow `classify` down."""
    top = logs.max(axis=1)
    return np.asarray(top + np.log(np.exp(logs - top[:, None]).sum(axis=1)))


def responsibilities(logs: Array) -> Array:
    """Convert each row of log probabilities to probabilities that add up to 1 (softmax)."""
    return np.asarray(np.exp(logs - logsumexp(logs)[:, None]))


@dataclass(frozen=True, eq=False)
class Shift:
    """The change of light between a labelled flight and a new one, as an offset for each component of the mixture.

    Water, land and weed change differently with the light, and so do deep and shallow water. So a tile of the new
    flight is corrected by the offsets of the components that it lies near.
    """

    mixture: Mixture
    offsets: Array  # (components, columns), standardised
    weights: Array  # of the components in the new flight

    def memberships(self, rows: Array) -> Array:
        """Return the probability that each tile of the new flight belongs to each component, as (tiles, components)."""
        mixture = self.mixture
        logs = mixture.log_likelihoods(mixture.standardised(rows), mixture.centres + self.offsets)
        return responsibilities(logs + np.log(self.weights))

    def to_labelled_light(self, rows: Array) -> Array:
        """Convert rows of features from the new flight's light to the labelled flight's.

        Context features are blurred own features, so each level of context is converted as if it were a tile.
        """
        levels = np.hsplit(rows, rows.shape[1] // self.mixture.columns)
        moved = [level - self.memberships(level) @ self.offsets * self.mixture.spread for level in levels]
        return np.hstack(moved, dtype=np.float32)

    def to_new_light(self, rows: Array) -> Array:
        """Convert rows of features from the labelled flight's light to the new flight's."""
        mixture = self.mixture
        zero_shift = Shift(mixture, np.zeros_like(self.offsets), mixture.weights)
        levels = np.hsplit(rows, rows.shape[1] // mixture.columns)
        moved = [level + zero_shift.memberships(level) @ self.offsets * mixture.spread for level in levels]
        return np.hstack(moved, dtype=np.float32)

    def __call__(self, own: Array) -> Array:
        """Do `to_labelled_light` on a grid of cached own features, shaped (columns, rows, cols), in units of `STEP`."""
        mixture = self.mixture
        whitening = mixture.whitening() / np.sqrt(TAIL)
        centres = (mixture.centres + self.offsets + mixture.mean / mixture.spread) @ whitening
        arrays = (whitening.T * STEP / mixture.spread, centres, self.weights, self.offsets * mixture.spread / STEP)
        moved = np.ascontiguousarray(own).reshape(len(own), -1).copy()
        _subtract_offsets(moved, *(np.ascontiguousarray(array, np.float32) for array in arrays))
        return moved.reshape(own.shape)


@kernel
def _subtract_offsets(own: Array, whitening: Array, centres: Array, weights: Array, offsets: Array) -> None:
    """Subtract the components' offsets from features (columns, tiles) in place, weighted by each tile's memberships.

    Every inner loop runs over tiles, so that it vectorises and a tile's result does not depend on its block.
    """
    columns, components = len(own), len(centres)
    points, shares = np.empty((columns, RUN), np.float32), np.empty((components, RUN), np.float32)
    nearest, total, move = np.empty(RUN, np.float32), np.empty(RUN, np.float32), np.empty(RUN, np.float32)
    for first in range(0, own.shape[1], RUN):
        count = min(RUN, own.shape[1] - first)
        points[:] = 0
        for column in range(columns):
            values = own[column, first : first + count]
            for axis in range(column, columns):  # the matrix is triangular
                point, factor = points[axis], whitening[axis, column]
                for i in range(count):
                    point[i] += factor * np.float32(values[i])

        shares[:] = 1
        nearest[:] = np.inf
        for component in range(components):
            share = shares[component]
            for axis in range(columns):
                point, centre = points[axis], centres[component, axis]
                for i in range(count):
                    share[i] += (point[i] - centre) * (point[i] - centre)
            for i in range(count):
                nearest[i] = min(nearest[i], share[i])

        total[:] = 0
        for component in range(components):
            share, weight = shares[component], weights[component]
            for i in range(count):
                ratio = max(nearest[i] / share[i], np.float32(LEAST_RATIO))
                ratio *= ratio
                ratio *= ratio
                ratio *= ratio
                share[i] = weight * ratio * ratio  # to the 16th, the mixture's POWER
                total[i] += share[i]

        for column in range(columns):
            move[:] = 0
            for component in range(components):
                share, offset = shares[component], offsets[component, column]
                for i in range(count):
                    move[i] += share[i] * offset
            values = own[column, first : first + count]
            for i in range(count):
                moved = np.rint(np.float32(values[i]) - move[i] / total[i])
                values[i] = np.int32(min(max(moved, np.float32(-LARGEST_STEPS)), np.float32(LARGEST_STEPS)))


def fit_shortfall(mixture: Mixture, rows: Array) -> float:
    """Return how much worse a mixture explains these tiles than its own flight's tiles. Lower means more alike."""
    points = mixture.standardised(rows)
    return float(mixture.usual_fit[0]) - _unshifted_log_likelihood(mixture, points)


def shift_from_image(mixture: Mixture, rows: Array) -> Shift | None:
    """Estimate the change of light from a sample of the new flight's tiles.

    The mixture is moved onto the sample by annealed expectation-maximisation, as in coherent point drift. Returns None
    if there are too few tiles, or if they are in the labelled light already.
    """
    if len(rows) < FEWEST_TILES_TO_MATCH:
        return None
    points = mixture.standardised(rows)
    unmoved = _unshifted_log_likelihood(mixture, points)
    if mixture.usual_fit[0] - unmoved < LEAST_GAIN / 2:
        return None
    offsets = np.zeros_like(mixture.centres)
    weights = mixture.weights
    for blur in BLURS:
        shares, nearness = mixture.expectation(points, mixture.centres + offsets, weights, blur)
        weights = _new_weights(mixture, shares.T)
        shares *= nearness
        masses = shares.sum(axis=1, dtype=float)
        pulls = shares @ points.astype(np.float32) - masses[:, None] * mixture.centres
        offsets = _posterior_offsets(mixture, masses, pulls, IMAGE_EVIDENCE, blur)
    if mixture.mean_log_likelihood(points, mixture.centres + offsets, weights) - unmoved < LEAST_GAIN:
        return None
    return Shift(mixture, offsets, weights)


def shift_from_pairs(mixture: Mixture, before: Array, after: Array, classes: Array) -> Shift:
    """Estimate the change of light from tiles of the same ground on two dates.

    `classes` holds the class that each tile had, with high confidence, on the first date. Ground whose cover has
    changed must not count, or a cleared bed would suggest that weed now looks like water. So the tiles of each class
    are tested for change with the offsets that are estimated from the other classes.
    """
    old, new = mixture.standardised(before), mixture.standardised(after)
    logs = mixture.log_likelihoods(old, mixture.centres) + np.log(mixture.weights)
    shares = responsibilities(logs + np.where(mixture.classes == classes[:, None], 0, OTHER_CLASS))
    moves = new - old
    is_unchanged = np.ones(len(classes))
    # Small classes go first, so that a class that has disappeared does not distort the test of the others.
    for code in sorted(np.intersect1d(classes, mixture.classes), key=lambda code: np.sum(classes == code)):
        is_own = classes == code
        if not is_own.all() and (mixture.classes != code).any():
            by_others = _robust_offsets(mixture, shares[~is_own] * is_unchanged[~is_own, None], moves[~is_own])
            is_unchanged[is_own] = _probability_of_class(mixture, by_others, new[is_own], code)
    shares *= is_unchanged[:, None]
    offsets = _posterior_offsets(mixture, shares.sum(axis=0), shares.T @ moves, PAIRED_EVIDENCE, NOISE, CLASS_VARIANCE)
    return Shift(mixture, offsets, mixture.weights)


def _probability_of_class(mixture: Mixture, offsets: Array, points: Array, code: int) -> Array:
    """Return the probability that each point still has class `code`, rather than the new appearance of another class.

    The offsets of this class are only guessed from those of the others, so its components are widened.
    """
    is_own = mixture.classes == code
    centres = mixture.centres + offsets
    # The guess is most uncertain in the directions in which the other components' offsets differ from each other.
    deviations = offsets[~is_own] - offsets[~is_own].mean(axis=0)
    uncertainty = deviations.T @ deviations / len(deviations)
    uncertainty = (
        (1 - DIAGONAL_SHARE) * uncertainty
        + DIAGONAL_SHARE * np.diag(uncertainty.diagonal())
        + NOISE * np.eye(len(uncertainty))
    )
    evidence = []
    for chosen, blur in ((is_own, uncertainty), (~is_own, NOISE)):
        weights = mixture.weights[chosen] / mixture.weights[chosen].sum()
        evidence.append(logsumexp(mixture.log_likelihoods(points, centres[chosen], blur) + np.log(weights)))
    return responsibilities(np.column_stack(evidence))[:, 0]


def _robust_offsets(mixture: Mixture, shares: Array, moves: Array) -> Array:
    """Estimate offsets by iterative reweighting, so that a tile that moved unlike similar tiles has little weight."""
    weighted = shares
    for _ in range(ROBUST_ROUNDS):
        offsets = _posterior_offsets(mixture, weighted.sum(axis=0), weighted.T @ moves, PAIRED_EVIDENCE, NOISE)
        residuals = ((moves - shares @ offsets) ** 2).mean(axis=1)
        weighted = shares / (1 + residuals[:, None] / (np.median(residuals) + 1e-9)) ** 2
    return offsets


def _posterior_offsets(
    mixture: Mixture, masses: Array, pulls: Array, evidence: float, blur: float, by_class: float = 0
) -> Array:
    """Return the posterior mean of the components' offsets.

    For each component, `masses` is the total weight of its tiles, and `pulls` is the weighted sum of their
    displacements. The sample counts as `evidence` tiles against the prior. `by_class` is the variance of a further
    part of the prior, which components share as far as they have the same class.
    """
    prior = 1 + LOCAL_VARIANCE * mixture.similarity + by_class * mixture.scores @ mixture.scores.T
    scale = evidence / max(masses.sum(), 1e-9)
    noise = blur + np.trace(mixture.covariance) / mixture.columns
    return np.asarray(
        prior @ np.linalg.solve(scale * masses[:, None] * prior + noise * np.eye(len(prior)), scale * pulls)
    )


def _new_weights(mixture: Mixture, shares: Array) -> Array:
    """Blend the mixture's weights with the mean responsibilities of a new sample, given as (tiles, components)."""
    return np.asarray(KEPT_WEIGHT * mixture.weights + (1 - KEPT_WEIGHT) * shares.mean(axis=0))


def _unshifted_log_likelihood(mixture: Mixture, points: Array) -> float:
    """Return the `mean_log_likelihood` of the points under the mixture, without any shift.

    The weights are adapted first, since an image may hold more of some kinds of cover than the whole flight did.
    """
    logs = mixture.log_likelihoods(points, mixture.centres)
    weights = _new_weights(mixture, responsibilities(logs + np.log(mixture.weights)))
    return float(logsumexp(logs + np.log(weights)).mean() / POWER)
