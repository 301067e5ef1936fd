"""Small frozen values that say where something lies in an image."""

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


CLEARLY_SOME = 0.2
"""The share of a tile that a second class must cover to be named in its label."""


class Window(NamedTuple):
    """A rectangle of whole pixels, counted from the top left of the image as displayed.

    Attributes
    ----------
    col_off, row_off : int
        The first column and the first row.
    width, height : int
        How many columns and rows.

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
        """The rows and the columns, to index an array with."""
        return slice(self.row_off, self.row_off + self.height), slice(self.col_off, self.col_off + self.width)

    @property
    def centre(self) -> tuple[int, int]:
        """The x and y of the middle pixel."""
        return self.col_off + self.width // 2, self.row_off + self.height // 2

    def grown(self, margin: int) -> Self:
        """Widen the window on every side.

        Parameters
        ----------
        margin : int
            How far each side moves out.

        Returns
        -------
        Window
            The wider window, which may reach beyond the image.
        """
        col, row, width, height = self
        return type(self)(col - margin, row - margin, width + 2 * margin, height + 2 * margin)

    def scaled(self, factor: int) -> "Window":
        """Give the same rectangle on a finer grid.

        Parameters
        ----------
        factor : int
            How many of the finer pixels span one of these.

        Returns
        -------
        Window
            In the finer pixels.
        """
        return Window(*(side * factor for side in self))

    def covering(self, size: int) -> "Window":
        """Give the squares of a coarser grid that the window touches.

        Parameters
        ----------
        size : int
            A square's side.

        Returns
        -------
        Window
            Counted in squares.
        """
        col, row = self.col_off // size, self.row_off // size
        right = (self.col_off + self.width + size - 1) // size
        bottom = (self.row_off + self.height + size - 1) // size
        return Window(col, row, right - col, bottom - row)

    def clipped(self, bounds: Self) -> Self:
        """Give the part that lies within another window.

        Parameters
        ----------
        bounds : Window
            The other window.

        Returns
        -------
        Window
            Without width or height if the two do not meet.
        """
        col, row = max(self.col_off, bounds.col_off), max(self.row_off, bounds.row_off)
        right = min(self.col_off + self.width, bounds.col_off + bounds.width)
        bottom = min(self.row_off + self.height, bounds.row_off + bounds.height)
        return type(self)(col, row, max(right - col, 0), max(bottom - row, 0))

    def relative_to(self, outer: Self) -> Self:
        """Count the window from the corner of another.

        Parameters
        ----------
        outer : Window
            The window whose top left becomes 0, 0.

        Returns
        -------
        Window
            Of the same size.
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
            The pieces, in reading order.
        """
        for row in range(self.row_off, self.row_off + self.height, height):
            for col in range(self.col_off, self.col_off + self.width, width):
                yield type(self)(col, row, width, height).clipped(self)


class TileWindow(Window):
    """A rectangle counted in tiles. `Tiling` converts to and from pixels, and the type checker keeps them apart."""

    __slots__ = ()


@dataclass(frozen=True)
class Tile:
    """A square of an image, or what the image's edge leaves of it. It is what gets labelled.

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
        What was labelled.
    name : str
        The class.
    pointed : bool
        The user sought the tile out, and was not asked about it. Such a label always trains.
    confirmed : bool
        The same class was given twice in a row. Such a label always trains, and is not offered for review.
    also : str or None
        A second class that covers clearly some of the tile.
    brushed, spare : bool
        It is one of a stroke's labels; and is not among the few of those that train.
    labeller : str or None
        Who gave it; None for a label of format 1.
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
    """A pixel drawn for an audit.

    Attributes
    ----------
    image : Path
        The image's file.
    x, y : int
        The pixel's column and row.
    id : int
        The point's number in the project.
    audit : int
        The number of the audit that drew it.
    """

    image: Path
    x: int
    y: int
    id: int
    audit: int = field(default=0, compare=False)


@dataclass(frozen=True)
class PointPair:
    """One place on two dates, drawn for an audit of change. Each point takes an answer of its own.

    Attributes
    ----------
    before, after : Point
        The pixels of the earlier and of the later survey that have the same coordinates.
    """

    before: Point
    after: Point
