"""Matching the light of one flight to that of another, without labels."""

import warnings
from dataclasses import dataclass, replace

import numpy as np

from egeria_al.core.compiled import kernel
from egeria_al.core.tiles import Array
from egeria_al.features.describe import STEP
from egeria_al.features.embedding import squared_distances

COMPONENTS = 48
FEWEST_TILES = 200  # fewer say too little about a flight's light
TILES_A_COMPONENT = 5
LEAST_SPREAD = 1e-3
# Added to every variance, in standardised units, so that very even water does not make a razor-thin component.
NOISE = 0.02
# A tile's likelihood falls as (1 + squared distance / TAIL) ** -POWER. The heavy tail forgives boats and glint.
TAIL, POWER = 9.0, 16
LEAST_RATIO = 0.05  # far components are cut off above the range where floats turn slow


RUN = 256  # tiles that the kernel works on at a time
LARGEST_STEPS = 32767


FEWEST_TILES_TO_MATCH = 100
# Offsets have a Gaussian process prior: one that all share, with a variance of 1, and one of this variance
# that only components which look alike share.
LOCAL_VARIANCE = 0.25

# An image alone
# Tiles are not independent, so a sample weighs against the prior as if it had only this many.
IMAGE_EVIDENCE = 150
# The components' weights stay this far as they were. Left free, they let one component swallow its neighbours.
KEPT_WEIGHT = 0.5
# Annealing: the variance that is added to the components in each round, so that coarse structure settles first.
BLURS = np.geomspace(3, NOISE, 12)
# Other ground in the same light gains up to about this much `Mixture.fit` from a shift, and other light more.
LEAST_GAIN = 0.42

# The same ground
PAIRED_EVIDENCE = 1000
ROBUST_ROUNDS = 3
OTHER_CLASS = np.log(1e-3)  # a component's chance for a tile that the earlier map gave another class
# Of the spread of the offsets, this share is taken feature by feature, for directions that no component showed.
DIAGONAL_SHARE = 0.3


@dataclass(frozen=True, eq=False)
class Mixture:
    """Each component is one look of one class. All share a covariance, and all lie in standardised features."""

    mean: Array  # (columns), with `spread` for standardising
    spread: Array
    centres: Array  # (components, columns)
    covariance: Array
    weights: Array  # (components)
    scores: Array  # (components, classes): the model's mean score in each
    usual_fit: Array  # (1): the `fit` of the flight's own tiles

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
        """From a sample of tiles' own features and their class scores, by k-means within each class."""
        from sklearn.cluster import KMeans

        if len(rows) < FEWEST_TILES:
            return None
        mean = rows.mean(axis=0, dtype=float)
        spread = rows.std(axis=0, dtype=float) + LEAST_SPREAD
        points = (rows - mean) / spread
        classes = scores.argmax(axis=1)
        sizes = np.bincount(classes)
        # By the square roots of their sizes, so that a rare class has a few looks too.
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
        return replace(mixture, usual_fit=np.array([mixture.fit(points, centres, mixture.weights)]))

    @property
    def columns(self) -> int:
        return len(self.mean)

    @property
    def classes(self) -> Array:
        """Each component's class, as a column of `scores`."""
        return np.asarray(self.scores.argmax(axis=1))

    @property
    def likeness(self) -> Array:
        """How alike each two components look, from 0 to 1."""
        return np.asarray(np.exp(-squared_distances(self.centres, self.centres) / (2 * self.columns)))

    def standardised(self, rows: Array) -> Array:
        """The own features of rows that may have context after them."""
        return np.asarray((rows[:, : self.columns] - self.mean) / self.spread)

    def whitening(self, blur: Array | float = NOISE) -> Array:
        """The matrix that makes the covariance, widened by a variance or by another covariance, the identity."""
        extra = blur if isinstance(blur, np.ndarray) else blur * np.eye(self.columns)
        return np.linalg.inv(np.linalg.cholesky(self.covariance + extra)).T

    def log_likelihoods(self, points: Array, centres: Array, blur: Array | float = NOISE) -> Array:
        """Of each standardised point under each of these centres, up to a constant."""
        whitening = self.whitening(blur)
        distances = squared_distances(points @ whitening, centres @ whitening)
        return np.asarray(np.log(whitening.diagonal()).sum() - POWER * np.log1p(distances / TAIL))

    def expectation(self, points: Array, centres: Array, weights: Array, blur: float) -> tuple[Array, Array]:
        """Each component's share of each point, and Student's weight for that pair, which is less for far points.

        Both are shaped (components, points). The shares are `responsibilities` of `log_likelihoods`, found
        without a logarithm or an exponential, since this is most of what matching a small frame costs.
        """
        whitening = self.whitening(blur) / np.sqrt(TAIL)
        stretches = 1 + squared_distances(*((rows @ whitening).astype(np.float32) for rows in (centres, points)))
        shares = np.maximum(stretches.min(axis=0) / stretches, LEAST_RATIO)
        for _ in range(POWER.bit_length() - 1):
            shares *= shares
        shares *= weights[:, None].astype(np.float32)
        return shares / shares.sum(axis=0), stretches.min() / stretches

    def fit(self, points: Array, centres: Array, weights: Array) -> float:
        """How well centres explain points: the mean log likelihood, for each unit of `POWER`."""
        return float(logsumexp(self.log_likelihoods(points, centres) + np.log(weights)).mean() / POWER)


def logsumexp(logs: Array) -> Array:
    """The logarithm of each row's sum of exponentials. SciPy's would cost `classify` its import."""
    top = logs.max(axis=1)
    return np.asarray(top + np.log(np.exp(logs - top[:, None]).sum(axis=1)))


def responsibilities(logs: Array) -> Array:
    """Each row's exponentials, scaled to add up to 1."""
    return np.asarray(np.exp(logs - logsumexp(logs)[:, None]))


@dataclass(frozen=True, eq=False)
class Shift:
    """Each component of a labelled flight's mixture has moved by an offset of its own.

    Water, land and weed change differently with the light, and so do deep and shallow water. A tile is moved
    back by the offsets of the components that it now lies near.
    """

    mixture: Mixture
    offsets: Array  # (components, columns), standardised
    weights: Array  # of the components in the new flight

    def memberships(self, rows: Array) -> Array:
        """How far each of the new flight's tiles belongs to each component."""
        mixture = self.mixture
        logs = mixture.log_likelihoods(mixture.standardised(rows), mixture.centres + self.offsets)
        return responsibilities(logs + np.log(self.weights))

    def to_labelled_light(self, rows: Array) -> Array:
        """Rows of features. Their context, a blur of own features, is moved as if it were a tile."""
        levels = np.hsplit(rows, rows.shape[1] // self.mixture.columns)
        moved = [level - self.memberships(level) @ self.offsets * self.mixture.spread for level in levels]
        return np.hstack(moved, dtype=np.float32)

    def to_new_light(self, rows: Array) -> Array:
        """The reverse, for the labelled flight's rows."""
        mixture = self.mixture
        still = Shift(mixture, np.zeros_like(self.offsets), mixture.weights)
        levels = np.hsplit(rows, rows.shape[1] // mixture.columns)
        moved = [level + still.memberships(level) @ self.offsets * mixture.spread for level in levels]
        return np.hstack(moved, dtype=np.float32)

    def __call__(self, own: Array) -> Array:
        """`to_labelled_light` for a grid of cached own features, shaped (columns, rows, cols), in `STEP`s."""
        mixture = self.mixture
        whitening = mixture.whitening() / np.sqrt(TAIL)
        centres = (mixture.centres + self.offsets + mixture.mean / mixture.spread) @ whitening
        arrays = (whitening.T * STEP / mixture.spread, centres, self.weights, self.offsets * mixture.spread / STEP)
        moved = np.ascontiguousarray(own).reshape(len(own), -1).copy()
        _move_back(moved, *(np.ascontiguousarray(array, np.float32) for array in arrays))
        return moved.reshape(own.shape)


@kernel
def _move_back(own: Array, whitening: Array, centres: Array, weights: Array, offsets: Array) -> None:
    """Every loop runs over tiles, so that it vectorises and a tile's result does not depend on its block."""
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
    """How much worse a mixture explains these tiles than its own."""
    points = mixture.standardised(rows)
    return float(mixture.usual_fit[0]) - _fit_in_place(mixture, points)


def shift_from_image(mixture: Mixture, rows: Array) -> Shift | None:
    """Move the mixture onto a sample of tiles by annealed expectation-maximisation, as in coherent point drift.

    None if the tiles are in the labelled light already.
    """
    if len(rows) < FEWEST_TILES_TO_MATCH:
        return None
    points = mixture.standardised(rows)
    unmoved = _fit_in_place(mixture, points)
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
        offsets = _smoothed(mixture, masses, pulls, IMAGE_EVIDENCE, blur)
    if mixture.fit(points, mixture.centres + offsets, weights) - unmoved < LEAST_GAIN:
        return None
    return Shift(mixture, offsets, weights)


def shift_from_pairs(mixture: Mixture, before: Array, after: Array, classes: Array) -> Shift:
    """From tiles on the same ground on two dates, and the class that each surely had on the first.

    Ground whose cover has changed must not count, or a cleared bed would teach that weed now looks like water.
    So each class is judged by what the other classes show of the new light.
    """
    old, new = mixture.standardised(before), mixture.standardised(after)
    logs = mixture.log_likelihoods(old, mixture.centres) + np.log(mixture.weights)
    shares = responsibilities(logs + np.where(mixture.classes == classes[:, None], 0, OTHER_CLASS))
    moves = new - old
    is_unchanged = np.ones(len(classes))
    # Small classes go first, so that one which is gone does not mislead the judging of the others.
    for code in sorted(np.intersect1d(classes, mixture.classes), key=lambda code: np.sum(classes == code)):
        is_own = classes == code
        if not is_own.all() and (mixture.classes != code).any():
            by_others = _robust_offsets(mixture, shares[~is_own] * is_unchanged[~is_own, None], moves[~is_own])
            is_unchanged[is_own] = _chance_of_class(mixture, by_others, new[is_own], code)
    shares *= is_unchanged[:, None]
    offsets = _smoothed(mixture, shares.sum(axis=0), shares.T @ moves, PAIRED_EVIDENCE, NOISE)
    return Shift(mixture, offsets, mixture.weights)


def _chance_of_class(mixture: Mixture, offsets: Array, points: Array, code: int) -> Array:
    """Whether points are still of a class whose own offsets are only guessed, or look just as another does now."""
    is_own = mixture.classes == code
    centres = mixture.centres + offsets
    # The guess is unsure in the directions in which the other components moved unlike each other.
    deviations = offsets[~is_own] - offsets[~is_own].mean(axis=0)
    doubt = deviations.T @ deviations / len(deviations)
    doubt = (1 - DIAGONAL_SHARE) * doubt + DIAGONAL_SHARE * np.diag(doubt.diagonal()) + NOISE * np.eye(len(doubt))
    evidence = []
    for chosen, blur in ((is_own, doubt), (~is_own, NOISE)):
        weights = mixture.weights[chosen] / mixture.weights[chosen].sum()
        evidence.append(logsumexp(mixture.log_likelihoods(points, centres[chosen], blur) + np.log(weights)))
    return responsibilities(np.column_stack(evidence))[:, 0]


def _robust_offsets(mixture: Mixture, shares: Array, moves: Array) -> Array:
    """Iteratively reweighted, so that a tile which moved unlike its fellows counts little."""
    weighted = shares
    for _ in range(ROBUST_ROUNDS):
        offsets = _smoothed(mixture, weighted.sum(axis=0), weighted.T @ moves, PAIRED_EVIDENCE, NOISE)
        residuals = ((moves - shares @ offsets) ** 2).mean(axis=1)
        weighted = shares / (1 + residuals[:, None] / (np.median(residuals) + 1e-9)) ** 2
    return offsets


def _smoothed(mixture: Mixture, masses: Array, pulls: Array, evidence: float, blur: float) -> Array:
    """The posterior mean of the offsets, given each component's mass of tiles and the sum of their moves."""
    prior = 1 + LOCAL_VARIANCE * mixture.likeness
    scale = evidence / max(masses.sum(), 1e-9)
    noise = blur + np.trace(mixture.covariance) / mixture.columns
    return np.asarray(
        prior @ np.linalg.solve(scale * masses[:, None] * prior + noise * np.eye(len(prior)), scale * pulls)
    )


def _new_weights(mixture: Mixture, shares: Array) -> Array:
    return np.asarray(KEPT_WEIGHT * mixture.weights + (1 - KEPT_WEIGHT) * shares.mean(axis=0))


def _fit_in_place(mixture: Mixture, points: Array) -> float:
    """Without any shift, but allowing that an image holds more of some things than the flight did."""
    logs = mixture.log_likelihoods(points, mixture.centres)
    weights = _new_weights(mixture, responsibilities(logs + np.log(mixture.weights)))
    return float(logsumexp(logs + np.log(weights)).mean() / POWER)
