"""Count the pixels and hectares of each class in a map, and summarise the map."""

import json
import math
from dataclasses import dataclass, field
from functools import lru_cache
from typing import Literal

import numpy as np

from egeria_al.core.names import abbreviate_list
from egeria_al.core.tiles import NO_DATA, Array, Window
from egeria_al.geo.georeference import SQUARE_METRES_A_HECTARE, Georeference
from egeria_al.geo.zones import MOST_ZONES_NAMED

Kind = Literal["own labels", "checked", "unchecked"]

# Within a square of this many metres, all pixels may be given the area of the middle one.
EQUAL_AREA_METRES = 25_000
LARGEST_SQUARE = 256  # pixels across


@dataclass(frozen=True)
class Standing:
    """How well a map is supported by labels from its own flight. `str` gives it in words, with the next step.

    Attributes
    ----------
    kind : {"own labels", "checked", "unchecked"}
        "own labels": the map was made from the flight's own labels. "checked": it was carried over from another flight,
        and labels of its own bear it out. "unchecked": they do not yet, so a change of light can look like a loss or
        a gain.
    labels : int
        The number of labels on the flight itself.
    text : str
        The standing in plain words.
    next_step : str or None
        What would make the map more trustworthy, if it is unchecked.
    unchecked_sites : list of str
        The sites at which the labels do not yet bear the map out, though they do on the whole.
    """

    kind: Kind
    labels: int
    text: str
    next_step: str | None = None
    unchecked_sites: list[str] = field(default_factory=list, hash=False)

    def __post_init__(self) -> None:
        if self.kind not in ("own labels", "checked", "unchecked") or not isinstance(self.text, str):
            raise ValueError("a standing is unknown")

    def is_checked(self, site: str | None = None) -> bool:
        """Tell whether the flight's own labels bear the map out.

        Parameters
        ----------
        site : str, optional
            The name of a site. By default the map is judged as a whole.

        Returns
        -------
        bool
            False if the map is unchecked, as a whole or at that site.
        """
        return self.kind != "unchecked" and site not in self.unchecked_sites

    def __str__(self) -> str:
        if self.unchecked_sites:
            sites = abbreviate_list(self.unchecked_sites, MOST_ZONES_NAMED)
            return f"{self.text}, but unchecked at {sites}; label more tiles, or audit there"
        return f"{self.text}; {self.next_step}" if self.next_step else self.text


@dataclass(frozen=True)
class Cover:
    """The area of one class in a map. These are mapped figures, without an interval.

    Attributes
    ----------
    pixels : int
        The number of pixels that have the class.
    hectares : float or None
        Their area on the ellipsoid; None without georeferencing or a pixel size.
    """

    pixels: int
    hectares: float | None


@dataclass(frozen=True)
class Summary:
    """The size, class areas and reliability of one image's map.

    Attributes
    ----------
    width, height : int
        The size in pixels.
    bands : int
        The number of bands in the image, not counting alpha.
    valid_pixels : int
        The number of pixels that were surveyed.
    classes : dict of str to Cover
        Each class's pixels and hectares.
    unfamiliar_share : float
        The part of the image, from 0 to 1, that is unlike anything labelled.
    standing : Standing or None
        How well the map is supported by labels from this flight. None for a model of format 1.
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
    """Parse a `Summary` from the JSON text that is stored in a map's tags."""
    stored = json.loads(text)
    stored["classes"] = {name: Cover(**cover) for name, cover in stored["classes"].items()}
    stored["standing"] = stored.get("standing") and Standing(**stored["standing"])
    return Summary(**stored)


def class_covers(totals: Array, names: dict[int, str], has_area: bool) -> dict[str, Cover]:
    """Convert the `totals` from `count_values` to a `Cover` for each class name."""
    # Round to ten digits, so that the result does not depend on the order in which the blocks were added up.
    hectares = [float(f"{area / SQUARE_METRES_A_HECTARE:.10g}") if has_area else None for area in totals[1]]
    return {name: Cover(int(totals[0, code]), hectares[code]) for code, name in names.items()}


@lru_cache(maxsize=16)  # several layers of one window are often counted in a row
def equal_area_squares(window: Window, georeference: Georeference) -> tuple[tuple[Window, float], ...]:
    """Cut a window into squares so small that all pixels in a square have the same ground area.

    Returns each square, relative to the window, with the area of one of its pixels in square metres.
    """
    metres = georeference.resolution(1, 1) or 1
    side = 1 << min(max(int(math.log2(EQUAL_AREA_METRES / metres)), 4), int(math.log2(LARGEST_SQUARE)))
    squares = list(window.split(side, side))
    col, row, width, height = np.array(squares).T
    areas = georeference.pixel_areas(col + width / 2, row + height / 2)
    return tuple(zip((square.relative_to(window) for square in squares), areas.tolist(), strict=True))


def count_values(values: Array, window: Window, georeference: Georeference) -> Array:
    """Count the pixels (row 0) and the square metres (row 1) of each value below `NO_DATA`, shaped (2, 255)."""
    squares, areas = zip(*equal_area_squares(window, georeference), strict=True)
    counts = _count_in_squares(np.ascontiguousarray(values), max(squares[0][2:]))[:, :NO_DATA]
    return np.stack([counts.sum(axis=0), np.where(counts > 0, counts * np.array(areas)[:, None], 0).sum(axis=0)])


def _count_in_squares(values: Array, side: int) -> Array:
    """Return a histogram of the values in each square of `side` pixels, in reading order.

    A map has long runs of one value, so the runs are counted and not the pixels.
    """
    width, across = values.shape[1], -(-values.shape[1] // side)
    histograms = []
    for top in range(0, len(values), side):
        strip = values[top : top + side]
        begins = np.empty(strip.shape, bool)
        np.not_equal(strip[:, 1:], strip[:, :-1], out=begins[:, 1:])
        begins[:, ::side] = True
        firsts = np.flatnonzero(begins)
        bins = firsts % width // side * 256 + strip.ravel()[firsts]
        histograms.append(np.bincount(bins, np.diff(firsts, append=strip.size), across * 256))
    return np.reshape(histograms, (-1, 256))
