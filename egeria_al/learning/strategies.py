"""Query strategies: ways to choose the rows to ask about."""

import warnings
from collections.abc import Callable
from dataclasses import dataclass

import numpy as np

from egeria_al.core.tiles import Array
from egeria_al.features.embedding import nearest_distances, squared_distances, subsample

SHORTLIST = 600  # how many doubtful rows `disagreement` draws before it chooses among them
SCALE_ROWS = 60  # the distances from this many rows of the shortlist set the scale of similarity
CONFLICT_SHARE = 0.1  # the weight of the committees' conflict in a row's worth; the rest is its doubt

KINDS = 200  # the number of k-means clusters in `typical_rows`
LIKENESS = 0.3  # tiles are similar within this fraction of the median squared distance between them


@dataclass(frozen=True, eq=False)
class Candidates:
    """The rows that a strategy chooses among, and what is known about them."""

    points: Array  # (rows, dimensions), in a `PCAEmbedding`
    scores: Array  # (rows, classes)
    conflict: Callable[[Array], Array]  # tells for the given rows whether the committees contradict each other
    answered: Array  # the points of the tiles that were labelled or skipped
    priority: Array  # (rows), above 0; usually 1


Strategy = Callable[[Candidates, int, np.random.Generator], Array]


def committees_conflict(votes: Array, committees: list[Array]) -> Array:
    """Tell for each row whether no committee, or more than one, claims it for its class.

    `votes` is shaped (members, rows).
    """
    claims = sum((votes[members] == code).mean(axis=0) > 0.5 for code, members in enumerate(committees))
    return np.asarray(claims != 1)


def doubt(scores: Array) -> Array:
    """Return 1 minus the margin between each row's two best scores. `scores` is shaped (rows, classes).

    It is 1 where the two best classes tie, and 0 where one class has the whole score.
    """
    best, second = np.zeros((2, len(scores)), np.float32)
    for column in scores.T:
        best, second = np.maximum(best, column), np.maximum(second, np.minimum(best, column))
    return np.asarray(1 - best + second)


def draw(weight: Array, count: int, rng: np.random.Generator) -> Array:
    """Draw up to `count` distinct rows, with probabilities in proportion to `weight`."""
    keys = rng.exponential(size=len(weight)) / np.maximum(weight, 1e-30)
    return np.arange(len(weight)) if count >= len(weight) else np.argpartition(keys, count)[:count]


def disagreement(candidates: Candidates, count: int, rng: np.random.Generator) -> Array:
    """Choose a varied batch of rows on which the committees conflict or are unsure.

    This is query by committee, with the batch picked by greedy facility location: each row is near the most doubtful
    rows that are not yet near an answer or an earlier choice.
    """
    scores = candidates.scores
    unsure = doubt(scores) + 1e-3
    # Rare classes get more weight, because their borders are short and would otherwise seldom be drawn.
    rarity = scores @ (scores.mean(axis=0) + 0.002) ** -0.5
    rows = draw(unsure**5 * rarity * candidates.priority, max(SHORTLIST, count), rng)
    contested = (1 - CONFLICT_SHARE) * unsure[rows] + CONFLICT_SHARE * candidates.conflict(rows)
    worth = contested * candidates.priority[rows]
    if count >= SHORTLIST:
        return rows[np.argsort(-worth)]
    points = candidates.points[rows]
    distances = squared_distances(points, points)
    width = max(0.1 * float(np.median(subsample(distances, SCALE_ROWS))), 1e-6)
    alike, covered = np.exp(-distances / width), np.exp(-nearest_distances(points, candidates.answered) / width)
    worth, chosen = worth.astype(np.float32), list[int]()
    for _ in range(min(count, len(rows))):
        gain = np.maximum(alike - covered, 0) @ worth * worth
        gain[chosen] = -1
        chosen.append(int(gain.argmax()))
        covered = np.maximum(covered, alike[chosen[-1]])
    return rows[chosen]


def margin(candidates: Candidates, count: int, rng: np.random.Generator) -> Array:
    """Choose the rows whose two best scores are closest, weighted by priority."""
    order = rng.permutation(len(candidates.scores))
    return order[np.argsort(-(doubt(candidates.scores) * candidates.priority)[order], kind="stable")[:count]]


def random(candidates: Candidates, count: int, rng: np.random.Generator) -> Array:
    """Choose rows at random. This is the baseline that other strategies have to beat."""
    return rng.permutation(len(candidates.scores))[:count]


STRATEGIES: dict[str, Strategy] = {"disagreement": disagreement, "margin": margin, "random": random}


def typical_rows(points: Array, seed: int) -> Array:
    """Return the row nearest to each k-means centre. This gives one tile of each kind, and avoids outliers."""
    from sklearn.cluster import KMeans

    if len(points) <= KINDS:
        return np.arange(len(points))
    with warnings.catch_warnings(action="ignore"):  # identical tiles give fewer clusters, which is fine
        centres = KMeans(KINDS, n_init=1, max_iter=10, random_state=seed).fit(points).cluster_centers_
    return np.unique(squared_distances(centres, points).argmin(axis=1))


def farthest_first(points: Array, answered: Array, priority: Array, count: int) -> Array:
    """Choose rows one by one, each as far as possible from the answered points and the rows chosen before it."""
    distance = nearest_distances(points, answered)
    if len(answered) == 0:
        distance = 1e6 - (points * points).sum(axis=1, dtype=float)  # begin with the row nearest to the mean
    chosen: list[int] = []
    for _ in range(min(count, len(points))):
        merit = distance * priority
        merit[chosen] = -1
        chosen.append(int(merit.argmax()))
        distance = np.minimum(distance, nearest_distances(points, points[chosen[-1:]]))
    return np.array(chosen, np.intp)


def most_typical(points: Array, answered: Array, count: int) -> Array:
    """Choose representative rows by greedy facility location.

    Each is similar to the most rows that are not yet similar to an answered point or to a row chosen before it.
    """
    if len(points) == 0:
        return np.zeros(0, np.intp)
    distances = squared_distances(points, points)
    width = max(LIKENESS * float(np.median(distances)), 1e-6)
    alike = np.exp(-distances / width)
    covered = np.exp(-nearest_distances(points, answered) / width)
    chosen: list[int] = []
    for _ in range(min(count, len(points))):
        gain = np.maximum(alike - covered, 0).sum(axis=1)
        gain[chosen] = -1
        chosen.append(int(gain.argmax()))
        covered = np.maximum(covered, alike[chosen[-1]])
    return np.array(chosen, np.intp)
