"""Find the connected regions in a map's runs, and trace their outlines as polygons.

GDAL's polygoniser holds the interpreter lock, and visits every pixel many times. This module works on runs instead. The
pieces of a patch are joined by tracing their runs together, so no polygon union is needed. It uses no compiled kernels:
there are so few runs that compiling would take longer than tracing a whole mosaic.
"""

from typing import NamedTuple

import numpy as np
import shapely
from scipy.sparse import coo_array
from scipy.sparse.csgraph import connected_components

from egeria_al.core.tiles import NO_DATA, Array
from egeria_al.mapping.runs import ROW, SITE_STEP, START, STOP, Runs

COLUMN_BITS = 32  # a row and a column are packed into one integer, with the column in this many low bits


class Pieces(NamedTuple):
    """The connected regions of one block, called pieces. Runs of one class that share a side form a piece.

    The pieces are numbered in reading order, and the runs within each piece are in reading order too.
    """

    runs: Runs
    bounds: Array  # piece p has the runs from `bounds[p]` up to `bounds[p + 1]`

    @property
    def codes(self) -> Array:
        """The class code of each piece."""
        return np.asarray(self.runs.codes[self.bounds[:-1]])

    @property
    def owners(self) -> Array:
        """The number of the piece that each run belongs to."""
        return _owners(self.bounds)

    def add_up(self, values: Array) -> Array:
        """Take one value for each run, and return the sum for each piece."""
        return np.asarray(np.add.reduceat(values, self.bounds[:-1]))


def find_pieces(runs: Runs, codes: tuple[int, ...]) -> Pieces:
    """Find the connected regions of these classes, within each site."""
    classes = runs.codes & (SITE_STEP - 1)
    runs = runs.where(np.isin(classes, codes) & (classes != NO_DATA))
    firsts = connected_groups(len(runs.codes), _touching_pairs(runs))
    order = np.argsort(firsts, kind="stable")
    starts = np.flatnonzero(firsts[order] == order)
    return Pieces(runs.where(order), np.append(starts, len(order)))


def trace_polygons(spans: Array, bounds: Array) -> Array:
    """Trace one polygon for each piece, in pixel coordinates. `spans` and `bounds` are as in `Pieces`.

    Where a piece touches itself at a corner, two rings meet, as the OGC's rules require. Run r has the vertical sides
    2r (its start) and 2r + 1 (its stop). An outline goes down each start and up each stop.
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
    """Trace one polygon from the runs of pieces that adjoin each other across the edges of blocks."""
    spans = spans[np.lexsort((spans[:, START], spans[:, ROW]))]
    continues = (spans[1:, ROW] == spans[:-1, ROW]) & (spans[1:, START] == spans[:-1, STOP])
    merged = spans[np.append(True, ~continues)]
    merged[:, STOP] = spans[np.append(~continues, True), STOP]
    return trace_polygons(merged, np.array([0, len(merged)]))[0]


def connected_groups(count: int, pairs: Array) -> Array:
    """Group `count` items by the links in `pairs` (links, 2). Return, for each item, the first item of its group."""
    links = coo_array((np.ones(len(pairs)), tuple(pairs.T)), shape=(count, count))
    _, groups = connected_components(links, directed=False)
    _, firsts = np.unique(groups, return_index=True)
    return np.asarray(firsts[groups])


def _owners(bounds: Array) -> Array:
    """Return the number of the piece that each run belongs to, from `Pieces.bounds`."""
    return np.repeat(np.arange(len(bounds) - 1), np.diff(bounds))


def _touching_pairs(runs: Runs) -> Array:
    """Return the index pairs (upper, lower) of runs that have the same class and touch in neighbouring rows."""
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
    """Return, for each vertical side of a run, the next side along its ring.

    Take the line between two rows, and the ends of a piece's sides on it. The outline runs between the first end and
    the second, between the third and the fourth, and so on. So, counted from left to right, the nth end at which the
    outline leaves a side leads to the nth end at which it enters one.
    """
    sides = np.arange(2 * len(spans))
    is_start = sides % 2 == 0
    # Number the rows through all pieces, with a gap between two pieces, so that one sort key orders all the ends.
    rows = np.cumsum(np.where(np.diff(owners, prepend=-1), 2, np.diff(spans[:, ROW], prepend=0)))
    tops = (np.repeat(rows, 2) << COLUMN_BITS) + 2 * spans[:, START:].ravel().astype(np.int64)
    tops += ~is_start  # at the same place a start comes before a stop, so that the two runs count as touching
    bottoms = tops + (1 << COLUMN_BITS)
    exits = np.argsort(np.where(is_start, bottoms, tops), kind="stable")
    entries = np.argsort(np.where(is_start, tops, bottoms), kind="stable")
    following = np.empty_like(sides)
    following[exits] = entries
    return following


def _cycles(following: Array) -> tuple[Array, Array]:
    """Split a permutation into cycles. Return all indices, cycle by cycle, and the length of each cycle.

    Each cycle begins at its lowest index.
    """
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
