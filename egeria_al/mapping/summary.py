"""Counting the pixels and hectares of each class in a map, and summarising the map."""

import json
import math
from dataclasses import dataclass
from functools import lru_cache
from typing import Literal

import numpy as np

from egeria_al.core.compiled import kernel
from egeria_al.core.tiles import NO_DATA, Array, Window
from egeria_al.geo.georeference import SQUARE_METRES_A_HECTARE, Georeference

Kind = Literal["own labels", "checked", "unchecked"]


# Over this many metres, a pixel's area may be taken as that of the middle one.
EVEN_GROUND = 25_000
LARGEST_SQUARE = 256


@dataclass(frozen=True)
class Standing:
    """How far a map rests on labels of its own flight. `str` gives it in words, with the next step.

    Attributes
    ----------
    kind : {"own labels", "checked", "unchecked"}
        Mapped from its own labels; carried over from another flight and checked by some; or carried over
        and unchecked. In an unchecked map, other light can pass for a loss or a gain.
    labels : int
        The flight's own labels.
    text : str
        The same in plain words.
    next_step : str or None
        What would make the map more trustworthy, if it is unchecked.
    """

    kind: Kind
    labels: int
    text: str
    next_step: str | None = None

    def __post_init__(self) -> None:
        if self.kind not in ("own labels", "checked", "unchecked") or not isinstance(self.text, str):
            raise ValueError("a standing is unknown")

    def __str__(self) -> str:
        return f"{self.text}; {self.next_step}" if self.next_step else self.text


@dataclass(frozen=True)
class Cover:
    """How much of a map one class takes. These are mapped figures, without an interval.

    Attributes
    ----------
    pixels : int
        The pixels that have the class.
    hectares : float or None
        Their area on the ellipsoid; None without georeferencing or a pixel size.
    """

    pixels: int
    hectares: float | None


@dataclass(frozen=True)
class Summary:
    """What one image's map holds.

    Attributes
    ----------
    width, height : int
        The size in pixels.
    bands : int
        The image's bands, without alpha.
    valid_pixels : int
        The pixels that were surveyed.
    classes : dict of str to Cover
        Each class's pixels and hectares.
    unfamiliar_share : float
        The part of the image, from 0 to 1, that is unlike anything labelled.
    standing : Standing or None
        How far the map rests on labels of this flight. A model of format 1 cannot say.
    adaptation : str
        How the image was matched to the labelled light, in words, or "none".
    """

    width: int
    height: int
    bands: int
    valid_pixels: int
    classes: dict[str, Cover]
    unfamiliar_share: float
    standing: Standing | None = None
    adaptation: str = "none"


def parse_summary(text: str) -> Summary:
    """From the JSON in a map's tags."""
    stored = json.loads(text)
    stored["classes"] = {name: Cover(**cover) for name, cover in stored["classes"].items()}
    stored["standing"] = stored.get("standing") and Standing(**stored["standing"])
    return Summary(**stored)


def class_covers(totals: Array, names: dict[int, str], has_area: bool) -> dict[str, Cover]:
    """Each class's part of `count_values`."""
    # Ten digits hide the order in which the blocks were added up.
    hectares = [float(f"{area / SQUARE_METRES_A_HECTARE:.10g}") if has_area else None for area in totals[1]]
    return {name: Cover(int(totals[0, code]), hectares[code]) for code, name in names.items()}


@lru_cache(maxsize=16)  # several layers of one window are often counted in a row
def equal_area_squares(window: Window, georeference: Georeference) -> tuple[tuple[Window, float], ...]:
    """Cut a window into squares within which pixels are equally large; give each with a pixel's square metres."""
    metres = georeference.resolution(1, 1) or 1
    side = 1 << min(max(int(math.log2(EVEN_GROUND / metres)), 4), int(math.log2(LARGEST_SQUARE)))
    squares = list(window.split(side, side))
    col, row, width, height = np.array(squares).T
    areas = georeference.pixel_areas(col + width / 2, row + height / 2)
    return tuple(zip((square.relative_to(window) for square in squares), areas.tolist(), strict=True))


def count_values(values: Array, window: Window, georeference: Georeference) -> Array:
    """Shaped (2, 255): the pixels, and the square metres, of each value below `NO_DATA`."""
    squares, areas = zip(*equal_area_squares(window, georeference), strict=True)
    counts = _count_in_squares(np.ascontiguousarray(values), max(squares[0][2:]))[:, :NO_DATA]
    return np.stack([counts.sum(axis=0), np.where(counts > 0, counts * np.array(areas)[:, None], 0).sum(axis=0)])


@kernel
def _count_in_squares(values: Array, side: int) -> Array:
    """A histogram for each square, in reading order. Most stretches of a map hold one value, and count at once."""
    across = (values.shape[1] + side - 1) // side
    counts = np.zeros(((len(values) + side - 1) // side * across, 256), np.int32)
    for y in range(len(values)):
        for col in range(across):
            stretch, square = values[y, col * side : (col + 1) * side], y // side * across + col
            first, differs = stretch[0], np.uint8(0)
            for x in range(len(stretch)):
                differs = np.uint8(differs | (stretch[x] ^ first))
            if differs:
                run = 0
                for x in range(len(stretch)):
                    if stretch[x] != first:
                        counts[square, first] += x - run
                        first, run = stretch[x], x
                counts[square, first] += len(stretch) - run
            else:
                counts[square, first] += len(stretch)
    return counts
