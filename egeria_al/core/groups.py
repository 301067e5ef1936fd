"""Group the rows of an array by a number that each has, such as its image."""

import numpy as np

from egeria_al.core.tiles import Array


def groups_of(numbers: Array) -> list[Array]:
    """Return the indices of each distinct number, in the order of the numbers."""
    order = np.argsort(numbers, kind="stable")
    return np.split(order, np.flatnonzero(np.diff(numbers[order])) + 1) if len(numbers) else []
