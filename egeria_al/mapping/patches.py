"""Trace the patches of a map as polygons, and join them across blocks, in bounded memory."""

import sqlite3
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import closing
from functools import partial
from typing import Any, NamedTuple

import numpy as np
import shapely

from egeria_al.core.parallel import ProgressCallback, Workers, no_progress
from egeria_al.core.tiles import Array, Window
from egeria_al.geo.georeference import SQUARE_METRES_A_HECTARE, Georeference
from egeria_al.mapping import tracing
from egeria_al.mapping.export import PatchOptions
from egeria_al.mapping.runs import SITE_STEP, START, STOP, Runs
from egeria_al.mapping.summary import equal_area_squares

# A patch with more corners is written as several features that share its number, since no GIS could draw it whole.
MOST_CORNERS = 200_000
BATCH_CORNERS = 200_000
PIECE_BITS = 32  # a piece's id is its block's number, followed by its own number in this many bits

Read = Callable[[Window], Runs]
Edge = tuple[str, int, int]  # "top" or "left", then the column and row of the block whose top or left edge this is


class Patch(NamedTuple):
    """A traced patch, or one piece of a patch that has more than `MOST_CORNERS` corners."""

    outline: Any  # in pixels
    number: int
    code: int
    pixels: int
    hectares: float
    patch_hectares: float  # of the whole patch
    confidence: float
    site: int = 0  # its number among the sites, from 1; 0 for none


class _TracedBlock(NamedTuple):
    """The result of tracing one block.

    `rows` has a row of the SQLite table for each piece. `edges` gives the class code and the piece's id for each pixel
    along each edge of the block, or -1 where there is no piece.
    """

    rows: list[tuple[Any, ...]]
    edges: dict[Edge, Array]


def trace_patches(
    read: Read,
    windows: Sequence[Window],
    georeference: Georeference,
    options: PatchOptions,
    workers: Workers,
    progress: ProgressCallback = no_progress,
) -> Iterator[list[Patch]]:
    """Trace a map's patches, and yield them in batches, largest patch first. The last batch may be empty.

    Pixels of one class that share a side form one patch. `windows` are the map's blocks, in reading order. Blocks
    without data may be left out.
    """
    # An unnamed SQLite database lives in a temporary file, so the outlines need not fit in memory.
    with closing(sqlite3.connect("")) as pieces:
        columns = "id INTEGER PRIMARY KEY, patch, code, pixels, area, confidence, corners, outline, runs"
        pieces.execute(f"CREATE TABLE pieces ({columns})")
        pieces.execute("CREATE INDEX by_patch ON pieces (patch)")
        pairs, open_edges = [np.zeros((0, 2), np.int64)], dict[Edge, Array]()
        trace = partial(_trace_block, read, georeference, options.codes)
        for done, block in enumerate(workers.run(trace, enumerate(windows)), 1):
            pieces.executemany("INSERT INTO pieces VALUES (?1, ?1, ?2, ?3, ?4, ?5, ?6, ?7, ?8)", block.rows)
            for edge, own in block.edges.items():
                if (other := open_edges.pop(edge, None)) is None:
                    open_edges[edge] = own
                else:
                    pairs.append(_pairs_across_edge(own, other))
            progress(done, len(windows))
        _join_pieces(pieces, np.concatenate(pairs))
        batch: list[Patch] = []
        corners = 0
        for patch in _read_patches(pieces, options.smallest, georeference.has_area):
            batch.append(patch)
            corners += shapely.get_num_coordinates(patch.outline) + 20
            if corners > BATCH_CORNERS:
                yield batch
                batch, corners = [], 0
        yield batch


def _trace_block(
    read: Read, georeference: Georeference, codes: tuple[int, ...], block: tuple[int, Window]
) -> _TracedBlock:
    """Trace and measure the pieces of one block, which is given as its number and its window."""
    number, window = block
    pieces = tracing.find_pieces(read(window), codes)
    spans = pieces.runs.spans.astype(np.int64)
    pixels = spans[:, STOP] - spans[:, START]
    areas = _run_areas(spans, window, georeference) if georeference.has_area else pixels.astype(float)
    sums = map(pieces.add_up, (pixels, areas, pieces.runs.confidence.astype(np.int64)))

    col, row, width, height = window
    ids = np.arange(len(pieces.codes)) + (number << PIECE_BITS)
    top, bottom, left, right = lines = _pieces_along_edges(pieces, window)
    codes_and_ids = np.column_stack([np.append(pieces.codes, -1), np.append(ids, -1)])
    edges = {
        ("top", col, row): codes_and_ids[top],
        ("top", col, row + height): codes_and_ids[bottom],
        ("left", col, row): codes_and_ids[left],
        ("left", col + width, row): codes_and_ids[right],
    }
    runs = pieces.runs.spans + np.array([row, col, col], np.int32)
    outlines = tracing.trace_polygons(runs, pieces.bounds)
    kept_runs: list[bytes | None] = [None] * len(ids)  # only pieces at an edge can be joined to others
    for piece in np.setdiff1d(np.concatenate(lines), -1):
        kept_runs[piece] = runs[pieces.bounds[piece] : pieces.bounds[piece + 1]].tobytes()
    figures = ids, pieces.codes, *sums, shapely.get_num_coordinates(outlines), shapely.to_wkb(outlines)
    return _TracedBlock(list(zip(*(column.tolist() for column in figures), kept_runs, strict=True)), edges)


def _pieces_along_edges(pieces: tracing.Pieces, window: Window) -> list[Array]:
    """Return the piece at each pixel of the block's top, bottom, left and right edge, or -1 where there is none."""
    (rows, starts, stops), owners = pieces.runs.spans.T, pieces.owners
    lines = [np.full(length, -1) for length in (window.width, window.width, window.height, window.height)]
    for line, row in zip(lines[:2], (0, window.height - 1), strict=True):
        for run in np.flatnonzero(rows == row):
            line[starts[run] : stops[run]] = owners[run]
    for line, is_there in zip(lines[2:], (starts == 0, stops == window.width), strict=True):
        line[rows[is_there]] = owners[is_there]
    return lines


def _run_areas(spans: Array, window: Window, georeference: Georeference) -> Array:
    """Return the area of each run, in square metres."""
    squares, pixel_areas = zip(*equal_area_squares(window, georeference), strict=True)
    side = max(squares[0][2:])
    by_square = np.reshape(pixel_areas, (-(-window.height // side), -1))
    area_left_of = np.cumsum(np.pad(np.repeat(by_square, side, axis=1), [(0, 0), (1, 0)]), axis=1)
    rows, starts, stops = spans.T
    return np.asarray(area_left_of[rows // side, stops] - area_left_of[rows // side, starts])


def _pairs_across_edge(own: Array, other: Array) -> Array:
    """Return the id pairs of pieces that have the same class and meet across the edge between two blocks."""
    is_same = (own[:, 0] == other[:, 0]) & (own[:, 0] >= 0)
    pairs = np.column_stack([own[is_same, 1], other[is_same, 1]])
    return np.asarray(pairs[np.diff(pairs, axis=0, prepend=-1).any(axis=1)])


def _join_pieces(pieces: sqlite3.Connection, pairs: Array) -> None:
    """Give all pieces that are linked through `pairs` the same patch id in the table: the lowest of their ids."""
    ids, ends = np.unique(pairs, return_inverse=True)
    leaders = ids[tracing.connected_groups(len(ids), ends.reshape(-1, 2))]
    pieces.executemany("UPDATE pieces SET patch = ? WHERE id = ?", zip(leaders.tolist(), ids.tolist(), strict=True))


def _read_patches(pieces: sqlite3.Connection, smallest: float, has_area: bool) -> Iterator[Patch]:
    """Yield the patches in the table whose area is at least `smallest`, numbered from the largest.

    The pieces of a patch are joined into one polygon, unless they have more than `MOST_CORNERS` corners in all.
    """
    patches = pieces.execute(
        "SELECT patch, code, sum(pixels), sum(area), sum(confidence), sum(corners), count(*) FROM pieces"
        " GROUP BY patch HAVING sum(area) >= ? ORDER BY sum(area) DESC, patch",
        (smallest,),
    )
    unit = 1 / SQUARE_METRES_A_HECTARE if has_area else np.nan
    for number, (patch, code, pixels, area, confidence_sum, corners, count) in enumerate(patches, 1):
        outlines: Iterable[tuple[Any, int, float]]
        if count > 1 and corners <= MOST_CORNERS:
            runs = b"".join(runs for (runs,) in pieces.execute("SELECT runs FROM pieces WHERE patch = ?", (patch,)))
            outlines = [(tracing.joined_polygon(np.frombuffer(runs, np.int32).reshape(-1, 3)), pixels, area)]
        else:
            parts = pieces.execute("SELECT outline, pixels, area FROM pieces WHERE patch = ? ORDER BY id", (patch,))
            outlines = ((shapely.from_wkb(outline), own_pixels, own_area) for outline, own_pixels, own_area in parts)
        (site, value), confidence = divmod(code, SITE_STEP), round(confidence_sum / pixels / 100, 3)
        for outline, own_pixels, own_area in outlines:
            yield Patch(outline, number, value, own_pixels, own_area * unit, area * unit, confidence, site)
