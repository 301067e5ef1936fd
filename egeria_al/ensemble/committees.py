"""One committee per class, chosen from one bag under a shared budget of members."""

from itertools import chain, zip_longest

import numpy as np

from egeria_al.core.tiles import Array
from egeria_al.ensemble.pruners import Pruner

# Without extra weight on a class's own rows, two classes would choose the same committee.
OWN_ROW_WEIGHT = 2.0


def default_budget(classes: int) -> int:
    return 33 if classes <= 3 else 50


def choose_committees(
    votes: Array, y: Array, classes: int, pruner: Pruner, budget: int, rng: np.random.Generator
) -> list[Array]:
    """Prune for each class against the rest. `votes` (members, rows) and `y` hold class indices.

    Where the classes together ask for more than `budget` members, they take turns to fill a
    shortlist of that length, and each then chooses again within it.
    """

    def choose(candidates: Array) -> list[Array]:
        return [
            candidates[
                pruner(
                    votes[candidates] == code,
                    y == code,
                    sample_weight=np.where(y == code, OWN_ROW_WEIGHT, 1),
                    max_size=min(25, budget),
                    seed=rng,
                )
            ]
            for code in range(classes)
        ]

    wishes = choose(np.arange(len(votes)))
    in_turns = [member for member in dict.fromkeys(chain(*zip_longest(*wishes))) if member is not None]
    return wishes if len(in_turns) <= budget else choose(np.array(in_turns[:budget]))


def most_like_the_bag(votes: Array, classes: int, count: int) -> Array:
    """Members whose pooled vote comes nearest to that of all, in squared error, by forward selection."""
    products = np.zeros((len(votes), len(votes)))  # a subset's error is the mean of its block
    for code in range(classes):
        gaps = (votes == code) - (votes == code).mean(axis=0, dtype=np.float32)
        products += gaps @ gaps.T
    chosen: list[int] = []
    for _ in range(min(count, len(votes))):
        growth = products.diagonal() + 2 * products[chosen].sum(axis=0)
        growth[chosen] = np.inf
        chosen.append(int(growth.argmin()))
    return np.array(chosen)


def tally(votes: Array, classes: int) -> Array:
    """The share of the members (rows of `votes`) that vote for each class, shaped (rows, classes)."""
    return np.stack([(votes == code).mean(axis=0) for code in range(classes)], axis=1)


def blend_rows(X: Array, count: int, rng: np.random.Generator) -> Array:
    """Made-up rows, each mostly one real row with some columns from another.

    Members agree on the rows that they were trained on, so those cannot tell them apart.
    """
    first, second = rng.integers(len(X), size=(2, count))
    swapped = rng.random((count, X.shape[1])) < rng.uniform(0, 0.5, (count, 1))
    return np.asarray(np.where(swapped, X[second], X[first]))
