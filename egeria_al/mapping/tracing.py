"""Tracing the outlines of regions in a map.

GDAL's polygoniser holds the interpreter lock and visits every pixel many times. Here all works on runs, and the
pieces of a patch are joined by tracing their runs together, which needs no overlay. Runs are so few that compiling
kernels for them would take longer than tracing a mosaic does.
"""

from typing import NamedTuple

import numpy as np
import shapely
from scipy.sparse import coo_array
from scipy.sparse.csgraph import connected_components

from egeria_al.core.tiles import NO_DATA, Array
from egeria_al.mapping.runs import ROW, START, STOP, Runs

COLUMN_BITS = 32


class Pieces(NamedTuple):
    """Runs that share a side and a class form a piece. Pieces are numbered in reading order, and so are their runs."""

    runs: Runs
    bounds: Array  # piece p has the runs from `bounds[p]` up to `bounds[p + 1]`

    @property
    def codes(self) -> Array:
        return np.asarray(self.runs.codes[self.bounds[:-1]])

    @property
    def owners(self) -> Array:
        """Each run's piece."""
        return _owners(self.bounds)

    def add_up(self, values: Array) -> Array:
        """From a value for each run to its sum for each piece."""
        return np.asarray(np.add.reduceat(values, self.bounds[:-1]))


def find_pieces(runs: Runs, codes: tuple[int, ...]) -> Pieces:
    """Those of these classes."""
    runs = runs.where(np.isin(runs.codes, codes) & (runs.codes != NO_DATA))
    firsts = connected(len(runs.codes), _touching(runs))
    order = np.argsort(firsts, kind="stable")
    starts = np.flatnonzero(firsts[order] == order)
    return Pieces(runs.where(order), np.append(starts, len(order)))


def polygons(spans: Array, bounds: Array) -> Array:
    """One for each piece. Where a piece touches itself at a corner, two rings meet, as the OGC's rules ask.

    Run r has the upright sides 2r and 2r + 1. An outline goes down each run's start and up each run's stop.
    """
    owners = _owners(bounds)
    following = _following_sides(spans, owners)
    sides, lengths = _cycles(following)
    rings = np.repeat(np.arange(len(lengths)), lengths)

    xs = spans[:, START:].ravel()
    turns = xs[sides] != xs[following[sides]]
    leaving = sides[turns]
    ys = spans[leaving // 2, ROW] + (leaving % 2 == 0)
    corners = np.column_stack([xs[leaving], ys, xs[following[leaving]], ys]).reshape(-1, 2)
    outlines = shapely.linearrings(corners, indices=np.repeat(rings[turns], 2))
    # A piece's first side lies on its shell, so the shell comes before the holes.
    first_sides = sides[np.cumsum(lengths) - lengths]
    return np.asarray(shapely.polygons(outlines, indices=owners[first_sides // 2]))


def joined_polygon(spans: Array) -> object:
    """Of the runs of pieces that adjoin each other across the edges of blocks."""
    spans = spans[np.lexsort((spans[:, START], spans[:, ROW]))]
    goes_on = (spans[1:, ROW] == spans[:-1, ROW]) & (spans[1:, START] == spans[:-1, STOP])
    whole = spans[np.append(True, ~goes_on)]
    whole[:, STOP] = spans[np.append(~goes_on, True), STOP]
    return polygons(whole, np.array([0, len(whole)]))[0]


def connected(count: int, pairs: Array) -> Array:
    """For each of so many things, the first one that it is linked to through `pairs` (links, 2)."""
    links = coo_array((np.ones(len(pairs)), tuple(pairs.T)), shape=(count, count))
    _, groups = connected_components(links, directed=False)
    _, firsts = np.unique(groups, return_index=True)
    return np.asarray(firsts[groups])


def _owners(bounds: Array) -> Array:
    return np.repeat(np.arange(len(bounds) - 1), np.diff(bounds))


def _touching(runs: Runs) -> Array:
    """The pairs of runs of one class that lie one above the other."""
    rows = runs.spans[:, ROW].astype(np.int64) << COLUMN_BITS
    starts, stops = rows + runs.spans[:, START], rows + runs.spans[:, STOP]
    one_row = 1 << COLUMN_BITS
    first_above = np.searchsorted(stops, starts - one_row, side="right")
    counts = np.searchsorted(starts, stops - one_row) - first_above
    lower = np.repeat(np.arange(len(rows)), counts)
    upper = np.arange(len(lower)) + (first_above - (np.cumsum(counts) - counts))[lower]
    is_same = runs.codes[upper] == runs.codes[lower]
    return np.column_stack([upper[is_same], lower[is_same]])


def _following_sides(spans: Array, owners: Array) -> Array:
    """For each upright side, the next along its ring.

    Along a line between two rows, a piece's outline lies between the first end of a side and the second, the third
    and the fourth, and so on. So from left to right, the nth end that is left leads to the nth that is entered.
    """
    sides = np.arange(2 * len(spans))
    is_start = sides % 2 == 0
    # Rows are counted on through the pieces, with a gap between two, so that one number orders all the ends.
    rows = np.cumsum(np.where(np.diff(owners, prepend=-1), 2, np.diff(spans[:, ROW], prepend=0)))
    tops = (np.repeat(rows, 2) << COLUMN_BITS) + 2 * spans[:, START:].ravel().astype(np.int64)
    tops += ~is_start  # at the same place a start comes before a stop, so that the two runs count as touching
    bottoms = tops + (1 << COLUMN_BITS)
    left = np.argsort(np.where(is_start, bottoms, tops), kind="stable")
    entered = np.argsort(np.where(is_start, tops, bottoms), kind="stable")
    following = np.empty_like(sides)
    following[left] = entered
    return following


def _cycles(following: Array) -> tuple[Array, Array]:
    """All indices, cycle after cycle and each from its lowest; and the length of each cycle."""
    remaining: list[int | None] = following.tolist()
    order: list[int] = []
    ends = []
    for side, after in enumerate(remaining):
        if after is None:
            continue
        while after is not None:
            order.append(side)
            remaining[side] = None
            side, after = after, remaining[after]
        ends.append(len(order))
    return np.array(order, int), np.diff(np.array(ends, int), prepend=0)
