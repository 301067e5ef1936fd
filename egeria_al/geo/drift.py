"""The part of a flight's offset that varies from place to place."""

from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np
from affine import Affine

from egeria_al.core.digest import json_digest
from egeria_al.core.tiles import Array

UNDO_STEPS = 4  # each step cuts the error by the drift's slope, which is a few percent at most


@dataclass(frozen=True, eq=False)
class Drift:
    """A smooth field of small moves of map coordinates. It is bilinear between nodes, and level beyond the last ones.

    It depends on no pixel grid, so the images of a mosaic and all grids that derive from them can share it.
    """

    lattice: Affine  # from a node's column and row to its map coordinates
    moves: Array  # in map units, shaped (2, rows, columns)

    @classmethod
    def from_json(cls, stored: dict[str, Any]) -> "Drift":
        return cls(Affine(*stored["lattice"]), np.array(stored["moves"], float))

    def to_json(self) -> dict[str, Any]:
        return {"lattice": self.lattice[:6], "moves": self.moves.tolist()}

    @cached_property
    def identity(self) -> str:
        """A hash of the field."""
        return json_digest(self.to_json())

    def __eq__(self, other: object) -> bool:
        return isinstance(other, Drift) and self.identity == other.identity

    def __hash__(self) -> int:
        return hash(self.identity)

    def apply(self, east: Array, north: Array) -> tuple[Array, Array]:
        """Move map coordinates to their corrected places."""
        across, up = self._at(east, north)
        return east + across, north + up

    def undo(self, east: Array, north: Array) -> tuple[Array, Array]:
        """Return the map coordinates that `apply` moves to these."""
        x, y = east, north
        for _ in range(UNDO_STEPS):
            across, up = self._at(x, y)
            x, y = east - across, north - up
        return x, y

    def _at(self, east: Array, north: Array) -> list[Array]:
        """Interpolate the two parts of the move at map coordinates. SciPy would take too long to load."""
        with np.errstate(invalid="ignore", over="ignore"):
            cols, rows = ~self.lattice * (np.ravel(east), np.ravel(north))
        last = np.array(self.moves.shape[1:])[:, None] - 1
        nodes = np.nan_to_num([rows, cols]).clip(0, last)
        top, left = before = nodes.astype(np.intp)
        (bottom, right), (down, across) = np.minimum(before + 1, last), nodes - before
        moves = []
        for part in self.moves:
            upper, lower = (part[row, left] * (1 - across) + part[row, right] * across for row in (top, bottom))
            moves.append((upper * (1 - down) + lower * down).reshape(np.shape(east)))
        return moves
