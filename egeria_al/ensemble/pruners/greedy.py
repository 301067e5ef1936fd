"""Greedy forward selection of members, which DREP and the methods that it is compared with all use."""

from collections.abc import Callable
from typing import Literal

import numpy as np
from numpy.typing import ArrayLike

from egeria_al.core.tiles import Array
from egeria_al.ensemble.diversity import signs

Stop = Literal["best", "printed", "never"]
Seed = int | np.random.Generator | None

# With stop="best", a prefix shorter than this share of the largest size is not considered, since a short one can have
# the lowest error by luck.
SHORTEST_PREFIX = 0.6


class Selection:
    """The state of a forward selection: the members chosen so far, and their combined vote.

    `right` (members, rows) is +1 where a member votes correctly and -1 where it does not. `margin` is its sum over the
    chosen members. `left` marks the members not chosen yet, and `errors` has the error after each addition.
    """

    def __init__(self, votes: ArrayLike, y: ArrayLike, sample_weight: ArrayLike | None) -> None:
        self.votes, self.truth = signs(votes), signs(y)
        if self.votes.ndim != 2 or self.votes.shape[1:] != self.truth.shape or self.votes.size == 0:
            raise ValueError(
                f"Expected votes (members, rows) and y (rows), got {self.votes.shape}, {self.truth.shape}."
            )
        weight = np.ones(len(self.truth)) if sample_weight is None else np.asarray(sample_weight, float)
        self.weight = (weight / weight.mean()).astype(np.float32)
        self.right = self.votes * self.truth
        self.restart()

    def restart(self) -> None:
        """Begin again with no member chosen."""
        self.chosen: list[int] = []
        self.errors: list[float] = []
        self.left = np.ones(len(self.votes), bool)
        self.margin = np.zeros(len(self.truth), np.float32)

    def add(self, member: int) -> None:
        """Choose a member, and record the weighted error of the new combined vote."""
        self.chosen.append(member)
        self.left[member] = False
        self.margin += self.right[member]
        # A tie is half an error.
        self.errors.append(float(self.weight @ (1 - np.sign(self.margin))) / 2 / len(self.margin))

    def gains(self) -> Array:
        """Return a score for each member that is higher the more that adding the member would lower the error."""
        swing = np.sign(self.margin + 1) - np.sign(self.margin - 1)
        gains: Array = self.right @ (swing * self.weight)
        return gains

    def best(self, merit: Array, among: Array | None = None) -> int:
        """Return the member with the highest `merit` in `among`, or by default among those not chosen yet."""
        candidates = np.flatnonzero(self.left) if among is None else among
        return int(candidates[merit[candidates].argmax()])

    def grow(self, pick: Callable[["Selection"], int], max_size: int | None, stop: Stop) -> Array:
        """Add the member that `pick` returns, repeatedly, until the rule `stop` ends it. Return the members to keep."""
        if stop not in ("best", "printed", "never"):
            raise ValueError(f"stop must be 'best', 'printed' or 'never', not {stop!r}.")
        size = min(max_size or len(self.votes), len(self.votes))
        while len(self.chosen) < size:
            self.add(pick(self))
            if stop == "printed" and len(self.errors) > 1 and self.errors[-1] >= self.errors[-2] - 1e-6:
                return np.array(self.chosen[:-1])
        if stop != "best":
            return np.array(self.chosen[:size])
        odd = [n for n in range(1, size + 1, 2) if n >= min(SHORTEST_PREFIX * size, size - 1)]
        return np.array(self.chosen[: min(odd, key=lambda n: self.errors[n - 1])])
