"""Measuring how far the images of one flight lie from those of another, in many squares of their common ground."""

import math
from collections.abc import Iterator, Sequence
from contextlib import ExitStack, closing
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
from affine import Affine
from scipy import ndimage

from egeria_al.core.tiles import Array, Window
from egeria_al.geo.georeference import Footprints, Georeference
from egeria_al.geo.offset_fit import LEAST_MOVE, OffsetField, differs_by_image, fit_field, supported
from egeria_al.imagery.correlation import find_square
from egeria_al.imagery.image import Image
from egeria_al.imagery.reader import Reader, open_image

# The offset is found at a coarse pixel size, and then refined. Finer detail than the latter seldom lasts a season.
COARSE_METRES, FINE_METRES = 0.3, 0.08
COARSE_FACTOR, FINE_FACTOR = 8, 4  # at most this many of an image's pixels are averaged along a side for that
SEARCH_METRES = 20
LEAST_SEARCH, MOST_SEARCH = 12, 64  # in the pixels that are compared
LEAST_SIDE, FINE_SIDE, COARSE_SIDE = 24, 64, 96
LEAST_SQUARES, MOST_SQUARES = 9, 320
COARSE_SHARES = (0.1, 0.4)  # of the squares; the second is tried if the first finds too little, as over much water
SQUARES_AN_IMAGE = 4  # with fewer, an image that has an offset of its own could not be told from a wrong match
ENOUGH_IN_LINE = 12  # this many matches that show no offset end the search
MOST_PIXELS_READ = 20_000_000
MOST_OPEN = 16


class Level(NamedTuple):
    """One pass of the search: its pixel size in metres, its squares' side and reach in those pixels, and how many."""

    metres: float
    side: int
    search: int
    squares: int


@dataclass(frozen=True, eq=False)
class Matches:
    """The squares that were found in the other flight, and that agree with their neighbours."""

    grid: Georeference  # all places and lengths here are in its pixels, which have the size that was compared
    metres: float  # that size
    points: Array
    moves: Array  # what brings each point to the same ground in the other flight
    images: Array  # the index of each square's image
    tried: int
    spacing: float  # between the squares, or between the images if only some were sampled


class Measured(NamedTuple):
    """The matches of some images, with the field that fits them, if one does."""

    matches: Matches
    field: OffsetField | None
    differs_by_image: bool = False


class Flight:
    """Images that show one date, with the share of each that was surveyed."""

    def __init__(self, images: Sequence[Image], surveyed: Sequence[float]) -> None:
        self.images, self.surveyed = images, surveyed
        self.footprints = Footprints((image.georeference, image.bounds) for image in images)
        self.resolution = float(np.median([image.resolution for image in images]))

    def near(self, grid: Georeference, window: Window) -> list[Image]:
        """Return the images that may overlap a window of a grid."""
        return [self.images[index] for index in self.footprints.near(grid.enclosing_sphere(window))]


def measure(flight: Flight, other: Flight, squares: int) -> Measured:
    """Measure the offset of a flight from another, from coarse to fine, in about this many squares."""
    coarse, fine = _levels(flight, other, squares)
    for share in COARSE_SHARES:
        wanted = max(round(share * squares), LEAST_SQUARES)
        rough = _fit(match_squares(flight, other, coarse._replace(squares=wanted)))
        if rough.differs_by_image or len(rough.matches.points) >= ENOUGH_IN_LINE or rough.matches.tried < wanted / 2:
            break
    is_sure = coarse.metres == fine.metres and len(rough.matches.points) >= ENOUGH_IN_LINE
    if rough.differs_by_image or (is_sure and np.hypot(*rough.matches.moves.T).max() < LEAST_MOVE):
        return rough
    refined = _fit(match_squares(flight, other, fine, rough))
    return refined if refined.field and 2 * len(refined.matches.points) >= len(rough.matches.points) else rough


def typical_offset(flight: Flight, other: Flight) -> float | None:
    """Return the median distance in metres between the same ground in two flights, or None if too little matches."""
    coarse, fine = _levels(flight, other, MOST_SQUARES)
    for level in (coarse._replace(squares=round(share * MOST_SQUARES)) for share in COARSE_SHARES):
        if len((matches := match_squares(flight, other, level)).points):
            break
    else:
        matches = match_squares(flight, other, fine)
    return float(np.median(np.hypot(*matches.moves.T))) * matches.metres if len(matches.points) else None


def _levels(flight: Flight, other: Flight, squares: int) -> tuple[Level, Level]:
    """Choose the coarse and the fine pass for two flights."""
    own = flight.resolution
    finest = min(own, other.resolution)
    fine = max(own, other.resolution, min(FINE_METRES, FINE_FACTOR * finest))
    shorter = float(np.median([min(image.width, image.height) for image in flight.images])) * own
    coarse = max(fine, min(COARSE_METRES, COARSE_FACTOR * finest, shorter / COARSE_SIDE / 2))
    coarse, fine = (round(metres / own) * own for metres in (coarse, fine))
    search = min(max(math.ceil(SEARCH_METRES / coarse), LEAST_SEARCH), MOST_SEARCH)
    return Level(coarse, COARSE_SIDE, search, squares), Level(fine, FINE_SIDE, LEAST_SEARCH, squares)


def _fit(matches: Matches) -> Measured:
    """Fit a field to the matches, unless each image has an offset of its own."""
    if differs_by_image(matches.points, matches.moves, matches.images, matches.spacing):
        return Measured(matches, None, differs_by_image=True)
    return Measured(matches, fit_field(matches.points, matches.moves, matches.spacing))


def match_squares(flight: Flight, other: Flight, level: Level, rough: Measured | None = None) -> Matches:
    """Search the other flight for squares of this one, around the places to which a `rough` measurement moves them."""
    first = flight.images[0]
    common = first.georeference.regridded(Affine.scale(level.metres / flight.resolution))
    squares, spacing = _lay_squares(flight, other, level)
    found, tried = [], 0
    with closing(_Readers()) as readers:
        for index, window, factor in squares:
            image = flight.images[index]
            square = readers.brightness(image, window, factor)
            if np.isfinite(square).mean() < 1 / 3:
                continue
            grid = image.georeference.regridded(Affine.translation(*window[:2]) * Affine.scale(factor))
            middle, start = np.full(2, len(square) / 2), np.zeros(2)
            if rough and rough.field:
                there = np.array(rough.matches.grid.from_grid(grid, *middle))
                start = np.rint(grid.from_grid(rough.matches.grid, *(there + rough.field.at(there[None])[0])) - middle)
            searched = Window(int(start[0]), int(start[1]), *square.shape).grown(level.search)
            around = readers.resampled(other.near(grid, searched), grid, searched)
            tried += bool(np.isfinite(around).any())
            if (move := find_square(square, around)) is not None:
                here, there = np.transpose(common.from_grid(grid, *np.transpose([middle, middle + start + move])))
                found.append([*here, *(there - here), index])
    rows = np.reshape(found, (-1, 5))
    rows = rows[supported(rows[:, :2], rows[:, 2:4])]
    return Matches(common, level.metres, rows[:, :2], rows[:, 2:4], rows[:, 4], tried, spacing)


def _lay_squares(flight: Flight, other: Flight, level: Level) -> tuple[list[tuple[int, Window, int]], float]:
    """Spread squares that do not overlap over the ground that both flights cover. Return them and their spacing.

    Each square is an image's index, a window, and how many pixels are averaged along a side.
    """
    count = len(flight.images)
    order = np.random.default_rng(0).permutation(count).tolist()
    shared: dict[int, Window] = {}
    visited = 0
    while visited < count and len(shared) * SQUARES_AN_IMAGE < level.squares:
        if span := _shared_window(flight.images[order[visited]], other):
            shared[order[visited]] = span
        visited += 1
    sizes = {index: flight.images[index].resolution or 0 for index in shared}
    # Squares in the collar are passed over, so more are laid where there is much of it.
    area = sum(w.width * w.height * sizes[i] ** 2 * max(flight.surveyed[i], 0.05) for i, w in shared.items())
    step = math.sqrt(area / level.squares)
    squares, sides = [], [LEAST_SIDE]
    for index, span in sorted(shared.items()):
        factor = max(round(level.metres / sizes[index]), 1)
        sides.append(min(level.side, max(min(span[2:]) // factor // 3, LEAST_SIDE)))
        side = sides[-1] * factor
        cols, rows = (
            list(_starts(start, length, side, step / sizes[index])) for start, length in (span[::2], span[1::2])
        )
        # Row by row, because a file that is stored in strips is slow to read in any other order.
        squares += [(index, Window(col, row, side, side), factor) for row in rows for col in cols]
    spacing = max(step / level.metres, max(sides))
    return squares, spacing if visited == count else 3 * spacing * math.sqrt(count / visited)


def _starts(start: int, length: int, side: int, step: float) -> Iterator[int]:
    """Yield where squares begin along one axis: about `step` apart, and at least two if they fit."""
    count = min(max(round(length / step), 2), length // side)
    return (start + round((place + 0.5) * length / count - side / 2) for place in range(count))


def _shared_window(image: Image, other: Flight) -> Window | None:
    """Return the part of an image that holds all that the other flight covers of it, or None if there is none."""
    grid = image.georeference
    parts = [
        grid.around(near.georeference, near.bounds).clipped(image.bounds) for near in other.near(grid, image.bounds)
    ]
    boxes = np.array([part for part in parts if part.width and part.height])
    if len(boxes) == 0:
        return None
    first, last = boxes[:, :2].min(axis=0), (boxes[:, :2] + boxes[:, 2:]).max(axis=0)
    return Window(*first.tolist(), *(last - first).tolist())


class _Readers:
    """Reads the brightness of windows, and keeps the latest few images open."""

    def __init__(self) -> None:
        self._files = ExitStack()
        self._open: dict[int, Reader] = {}

    def close(self) -> None:
        self._files.close()
        self._open.clear()

    def brightness(self, image: Image, window: Window, factor: int) -> Array:
        """Read the mean of the bands of light, in blocks of `factor` pixels. It is NaN where nothing can be read."""
        rows, cols = window.height // factor, window.width // factor
        if not 0 < rows * cols * factor**2 <= MOST_PIXELS_READ:
            return np.full((rows, cols), np.nan, np.float32)
        if id(image) not in self._open:
            if len(self._open) == MOST_OPEN:
                self.close()
            self._open[id(image)] = self._files.enter_context(open_image(image))
        bands, valid = self._open[id(image)].read(Window(*window[:2], cols * factor, rows * factor))
        values = bands[: image.light].sum(axis=0, dtype=np.float32)
        values[~valid] = np.nan
        summed = values.reshape(rows, factor, -1).sum(axis=1).reshape(rows, cols, factor).sum(axis=2)
        return np.asarray(summed / (image.white * image.light * factor**2))

    def resampled(self, images: list[Image], grid: Georeference, window: Window) -> Array:
        """Read the brightness of some images onto a small window of another grid. The first image counts."""
        result = np.full((window.height, window.width), np.nan, np.float32)
        half = np.array(window[2:]) // 2
        for image in images:
            # Near the window's middle, where a match is expected, any change of coordinates is as good as affine.
            x, y = np.add(window[:2], 0.5)[:, None] + half[:, None] + np.array([[0, 1, 0], [0, 0, 1]])
            places = np.array(image.georeference.from_grid(grid, x, y))
            steps = places[:, 1:] - places[:, :1]
            if not np.isfinite(places).all():
                continue
            factor = max(round(math.sqrt(abs(np.linalg.det(steps)))), 1)
            span = image.georeference.around(grid, window).grown(factor).clipped(image.bounds)
            if (source := self.brightness(image, span, factor)).size:
                origin = (places[:, 0] - steps @ half - span[:2]) / factor - 0.5
                matrix = steps[::-1, ::-1] / factor
                moved = ndimage.affine_transform(source, matrix, origin[::-1], result.shape, order=1, cval=np.nan)
                np.copyto(result, moved, where=np.isnan(result))
            if not np.isnan(result).any():
                break
        return result
