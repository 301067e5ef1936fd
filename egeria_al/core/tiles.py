"""Small immutable types that say where something lies in an image: windows, tiles, labels and audit points."""

from collections.abc import Iterator
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, NamedTuple, Self

from numpy.typing import NDArray

Array = NDArray[Any]

NO_DATA = 255
"""The code of an unsurveyed pixel in a map."""

CELLS = 4
"""A tile is split into CELLS x CELLS cells, whose colours place the borders of a map."""

SECOND_CLASS_SHARE = 0.2
"""The share of a tile that a second class must cover to be named in its label."""


class Window(NamedTuple):
    """A rectangle of whole pixels, counted from the top left of the image as displayed.

    Attributes
    ----------
    col_off, row_off : int
        The first column and the first row.
    width, height : int
        The number of columns and of rows.

    Examples
    --------
    >>> Window(16, 32, 16, 16).slices
    (slice(32, 48, None), slice(16, 32, None))
    """

    col_off: int
    row_off: int
    width: int
    height: int

    @property
    def slices(self) -> tuple[slice, slice]:
        """The row slice and the column slice that select this window from an array."""
        return slice(self.row_off, self.row_off + self.height), slice(self.col_off, self.col_off + self.width)

    @property
    def centre(self) -> tuple[int, int]:
        """The x and y of the middle pixel."""
        return self.col_off + self.width // 2, self.row_off + self.height // 2

    def grown(self, margin: int) -> Self:
        """Return the window with a margin added on every side.

        Parameters
        ----------
        margin : int
            The number of pixels to add on each side.

        Returns
        -------
        Window
            The larger window, which may reach beyond the image.
        """
        col, row, width, height = self
        return type(self)(col - margin, row - margin, width + 2 * margin, height + 2 * margin)

    def scaled(self, factor: int) -> "Window":
        """Return the same rectangle on a finer grid.

        Parameters
        ----------
        factor : int
            The number of finer pixels across one of this window's pixels.

        Returns
        -------
        Window
            The rectangle, counted in the finer pixels.
        """
        return Window(*(side * factor for side in self))

    def covering(self, size: int) -> "Window":
        """Return the squares of a coarser grid that the window touches.

        Parameters
        ----------
        size : int
            The side of a square, in this window's pixels.

        Returns
        -------
        Window
            The rectangle of squares, counted in squares.
        """
        col, row = self.col_off // size, self.row_off // size
        right = (self.col_off + self.width + size - 1) // size
        bottom = (self.row_off + self.height + size - 1) // size
        return Window(col, row, right - col, bottom - row)

    def clipped(self, bounds: Self) -> Self:
        """Return the part of the window that lies within another window.

        Parameters
        ----------
        bounds : Window
            The other window.

        Returns
        -------
        Window
            The overlap. Its width or height is 0 if the two do not overlap.
        """
        col, row = max(self.col_off, bounds.col_off), max(self.row_off, bounds.row_off)
        right = min(self.col_off + self.width, bounds.col_off + bounds.width)
        bottom = min(self.row_off + self.height, bounds.row_off + bounds.height)
        return type(self)(col, row, max(right - col, 0), max(bottom - row, 0))

    def relative_to(self, outer: Self) -> Self:
        """Return the window with its offsets counted from the top left corner of another window.

        Parameters
        ----------
        outer : Window
            The window whose top left becomes 0, 0.

        Returns
        -------
        Window
            A window of the same size, with the new offsets.
        """
        return type(self)(self.col_off - outer.col_off, self.row_off - outer.row_off, self.width, self.height)

    def split(self, width: int, height: int) -> Iterator[Self]:
        """Cut the window into pieces.

        Parameters
        ----------
        width, height : int
            The largest size of a piece.

        Yields
        ------
        Window
            The pieces, row by row from the top left.
        """
        for row in range(self.row_off, self.row_off + self.height, height):
            for col in range(self.col_off, self.col_off + self.width, width):
                yield type(self)(col, row, width, height).clipped(self)


class TileWindow(Window):
    """A rectangle counted in tiles. `Tiling` converts to and from pixels, and the type checker keeps them apart."""

    __slots__ = ()


@dataclass(frozen=True)
class Tile:
    """A small square of an image, which is the unit of labelling. It may be cut short by the image's edge.

    Attributes
    ----------
    image : Path
        The image's file.
    window : Window
        The tile's pixels.
    """

    image: Path
    window: Window


@dataclass(frozen=True)
class Label:
    """The class that was given to a tile. Labels are equal if their tiles and names are.

    Attributes
    ----------
    tile : Tile
        The tile that was labelled.
    name : str
        The name of the class.
    pointed : bool
        Whether the user chose the tile, instead of being asked about it. Such a label is always used in training.
    confirmed : bool
        Whether the same class was given twice in a row. Such a label is always used in training, and is not offered
        for review.
    also : str or None
        A second class that covers a fifth of the tile or more.
    brushed, spare : bool
        `brushed` is true for a label from a brush stroke, which labels many tiles at once. Only a few of a stroke's
        labels are used in training, and `spare` is true for the others.
    labeller : str or None
        The person who gave the label. It is None for a label from a project of format 1.
    opinions : dict of str to str
        The class that each person gave the tile, if several did.
    """

    tile: Tile
    name: str
    pointed: bool = field(default=False, compare=False)
    confirmed: bool = field(default=False, compare=False)
    also: str | None = field(default=None, compare=False)
    brushed: bool = field(default=False, compare=False)
    spare: bool = field(default=False, compare=False)
    labeller: str | None = field(default=None, compare=False)
    opinions: dict[str, str] = field(default_factory=dict, compare=False)


@dataclass(frozen=True)
class Point:
    """A pixel that was sampled for an audit.

    Attributes
    ----------
    image : Path
        The image's file.
    x, y : int
        The pixel's column and row.
    id : int
        The point's number in the project.
    audit : int
        The number of the audit that sampled it.
    """

    image: Path
    x: int
    y: int
    id: int
    audit: int = field(default=0, compare=False)


@dataclass(frozen=True)
class PointPair:
    """One place on two dates, sampled for an audit of change. Each of the two points needs its own answer.

    Attributes
    ----------
    before, after : Point
        The pixels of the earlier and of the later survey that have the same coordinates.
    answered : tuple of Point
        Those of the two that had an answer when the pair was returned, perhaps from another pair of dates.
    """

    before: Point
    after: Point
    answered: tuple[Point, ...] = field(default=(), compare=False)

    @property
    def unanswered(self) -> tuple[Point, ...]:
        """The one or two points that still needed an answer when the pair was returned."""
        return tuple(point for point in (self.before, self.after) if point not in self.answered)
