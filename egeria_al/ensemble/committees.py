"""Choose one committee for each class from one bag of members, within a limit on the total number of members."""

from itertools import chain, zip_longest

import numpy as np

from egeria_al.core.tiles import Array
from egeria_al.ensemble.pruners import Pruner

# Without extra weight on a class's own rows, two classes would choose the same committee.
OWN_ROW_WEIGHT = 2.0


def default_budget(classes: int) -> int:
    """Return the default limit on the number of distinct members in all committees together."""
    return 33 if classes <= 3 else 50


def choose_committees(
    votes: Array, y: Array, classes: int, pruner: Pruner, budget: int, rng: np.random.Generator
) -> list[Array]:
    """Prune the bag once for each class against the rest, and return each committee as member indices.

    `votes` (members, rows) and `y` hold class indices. If the committees together have more than `budget` members, the
    classes take turns to fill a shortlist of that length. Each then chooses again from the shortlist.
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

    first_choices = choose(np.arange(len(votes)))
    in_turns = [member for member in dict.fromkeys(chain(*zip_longest(*first_choices))) if member is not None]
    return first_choices if len(in_turns) <= budget else choose(np.array(in_turns[:budget]))


def most_like_the_bag(votes: Array, classes: int, count: int) -> Array:
    """Choose `count` members, by forward selection, whose pooled vote is nearest to the bag's in squared error."""
    products = np.zeros((len(votes), len(votes)))  # a subset's squared error is the mean of its submatrix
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
    """Return the share of the members that vote for each class, as (rows, classes), from `votes` (members, rows)."""
    return np.stack([(votes == code).mean(axis=0) for code in range(classes)], axis=1)


def blend_rows(X: Array, count: int, rng: np.random.Generator) -> Array:
    """Make `count` synthetic rows. Each is a random row of `X` in which some columns come from another row.

    Members agree on the rows that they were trained on, so those rows cannot show how the members differ.
    """
    first, second = rng.integers(len(X), size=(2, count))
    swapped = rng.random((count, X.shape[1])) < rng.uniform(0, 0.5, (count, 1))
    return np.asarray(np.where(swapped, X[second], X[first]))
