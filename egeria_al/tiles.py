"""Small frozen values that say where something lies in an image."""

from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import Any, NamedTuple

from numpy.typing import NDArray

Array = NDArray[Any]

NO_DATA = 255
"""The code of an unsurveyed pixel in a map."""

CELLS = 4
"""A tile is split into CELLS x CELLS cells, whose colours place the borders of a map."""


class Window(NamedTuple):
    """A rectangle of whole pixels, or of whole tiles."""

    col_off: int
    row_off: int
    width: int
    height: int

    @property
    def slices(self) -> tuple[slice, slice]:
        return slice(self.row_off, self.row_off + self.height), slice(self.col_off, self.col_off + self.width)

    @property
    def centre(self) -> tuple[int, int]:
        return self.col_off + self.width // 2, self.row_off + self.height // 2

    def grown(self, margin: int) -> "Window":
        return Window(self.col_off - margin, self.row_off - margin, self.width + 2 * margin, self.height + 2 * margin)

    def scaled(self, factor: int) -> "Window":
        return Window(*(side * factor for side in self))

    def covering(self, size: int) -> "Window":
        """The squares of `size` that this window touches, counted in squares."""
        col, row = self.col_off // size, self.row_off // size
        right, bottom = -(-(self.col_off + self.width) // size), -(-(self.row_off + self.height) // size)
        return Window(col, row, right - col, bottom - row)

    def clipped(self, bounds: "Window") -> "Window":
        col, row = max(self.col_off, bounds.col_off), max(self.row_off, bounds.row_off)
        right = min(self.col_off + self.width, bounds.col_off + bounds.width)
        bottom = min(self.row_off + self.height, bounds.row_off + bounds.height)
        return Window(col, row, max(right - col, 0), max(bottom - row, 0))

    def relative_to(self, outer: "Window") -> "Window":
        return Window(self.col_off - outer.col_off, self.row_off - outer.row_off, self.width, self.height)

    def split(self, width: int, height: int) -> Iterator["Window"]:
        """Pieces of at most the given size, in reading order."""
        for row in range(self.row_off, self.row_off + self.height, height):
            for col in range(self.col_off, self.col_off + self.width, width):
                yield Window(col, row, width, height).clipped(self)


@dataclass(frozen=True)
class Tile:
    """A square of an image, or what the image's edge leaves of it."""

    image: Path
    window: Window


@dataclass(frozen=True)
class Label:
    """The class that was given to a tile."""

    tile: Tile
    name: str


@dataclass(frozen=True)
class Point:
    """A pixel drawn for an audit. `id` is its number in the project."""

    image: Path
    x: int
    y: int
    id: int
