"""Finding the beds that two maps show as gained or lost, and turning a person's answer on one into hand edits."""

import math
from collections import Counter
from dataclasses import dataclass, field, fields
from functools import partial
from typing import Any

import numpy as np
import shapely
from affine import Affine

from egeria_al.core.errors import ArgumentError
from egeria_al.core.parallel import ProgressCallback, Workers, progress_stage
from egeria_al.core.tiles import NO_DATA, Array, Window
from egeria_al.geo.antimeridian import unwrap_antimeridian
from egeria_al.geo.georeference import LONLAT, Georeference
from egeria_al.geo.outlines import Outlines
from egeria_al.geo.zones import to_wkt
from egeria_al.mapping.canvas import Canvas
from egeria_al.mapping.export import PatchOptions
from egeria_al.mapping.runs import Runs, runs_of
from egeria_al.monitoring.map_pair import GAINED, LOST, MapPair, kinds_of_change
from egeria_al.store.edit_log import REVIEW
from egeria_al.store.workspace import Workspace

NEW, SPREAD, GONE = "new", "spread", "lost"
CONFIRMED, ON_NEITHER, ON_BOTH = "confirmed", "on neither date", "on both dates"
EDITED = 4  # added to the kind of change where hand edits set the class on both dates
SMALLEST_TILES = 0.5  # by default, a bed is at least this many tiles large
SAMPLED_SIDE = 64  # the class under a bed is counted on a grid with this many cells a side


@dataclass(frozen=True)
class Bed:
    """A patch in which a class was gained or lost, by the maps of two surveys. Made by `Change.beds`.

    Attributes
    ----------
    name : str
        A short name: the first letter of its kind and its rank, such as N001.
    kind : {"new", "spread", "lost"}
        A gained bed is new if it lies more than a tile from every bed of the earlier map, and otherwise spread.
    zone : str or None
        The site that it lies in. A bed is cut at the borders of sites.
    hectares : float
        Its area.
    distance_metres : float or None
        For a gained bed, how far the nearest bed of the earlier map is. None if that map has none, and for a lost bed.
    is_confirmed : bool
        Whether a person has set its class on both dates, as `Project.answer_bed` does.
    confidence : float
        The mean of the lower of the two maps' confidences, from 0 to 1.
    lon, lat : float
        A point inside it; in a local coordinate system, its x and y.
    class_name, before, after : str
        The class, and the earlier and the later survey.
    outline : shapely geometry
        Its outline, in longitude and latitude.
    """

    name: str
    kind: str
    zone: str | None
    hectares: float
    distance_metres: float | None
    is_confirmed: bool
    confidence: float
    lon: float
    lat: float
    class_name: str
    before: str
    after: str
    outline: Any = field(repr=False)
    _pair: MapPair = field(repr=False, compare=False)
    _code: int = field(repr=False)

    @property
    def crs(self) -> str:
        """The system of `lon` and `lat`: "EPSG:4326", or the images' local one."""
        return self._pair.later.image_maps[0].georeference.shown_crs

    def to_dict(self) -> dict[str, Any]:
        """Return the bed as plain values that can be written as JSON.

        Returns
        -------
        dict
            The attributes, without the outline.
        """
        return {each.name: getattr(self, each.name) for each in fields(self) if each.repr}


def find_beds(pair: MapPair, code: int, smallest: float | None, progress: ProgressCallback) -> list[Bed]:
    """Trace and rank the gained and lost beds of a class. See `Change.beds`."""
    from egeria_al.mapping.patch_files import short_name  # loads SciPy

    smallest = SMALLEST_TILES * pair.tile_metres**2 if smallest is None else smallest
    if not 0 <= smallest < math.inf:
        raise ArgumentError(f"`min_patch=` cannot be {smallest:g}. Give 0 or more.")
    earlier, later = (Canvas.of(survey.mosaic, survey.recode) for survey in (pair.first, pair.second))
    grid, kinds = later.georeference, (GAINED, LOST, GAINED + EDITED, LOST + EDITED)
    read = partial(_changed_runs, pair, later, code)
    patches = _trace(read, later, PatchOptions(kinds, smallest), progress_stage(progress, 0, 0.7))
    known = _trace(
        lambda window: runs_of(earlier.read(window, confidence=True)),
        earlier,
        PatchOptions((code,), smallest),
        progress_stage(progress, 0.7, 1),
    )
    traced = np.array([patch.outline for patch in patches], object)
    distances = _distances(traced, grid, np.array([patch.outline for patch in known], object), earlier.georeference)

    def ranking(row: int) -> tuple[int, float, float]:
        is_lost, is_new = patches[row].code % EDITED == LOST, distances[row] > pair.tile_metres
        return (
            2 if is_lost else 0 if is_new else 1,
            -distances[row] if is_new and not is_lost else 0,
            -patches[row].hectares,
        )

    lon, lat = grid.ring_to_map(shapely.get_coordinates(shapely.point_on_surface(traced)), grid.shown_crs).T
    in_degrees = unwrap_antimeridian(shapely.transform(traced, lambda xy: grid.ring_to_map(xy, LONLAT)))
    outlines = shapely.make_valid(in_degrees, method="structure", keep_collapsed=False)
    beds, counts = [], Counter[str]()
    for row in sorted(range(len(patches)), key=ranking):
        patch, kind = patches[row], (NEW, SPREAD, GONE)[ranking(row)[0]]
        counts[kind] += 1
        beds.append(
            Bed(
                name=short_name(kind[0].upper(), counts[kind]),
                kind=kind,
                zone=pair.later.zone_names[patch.site - 1] if patch.site else None,
                hectares=patch.hectares,
                distance_metres=float(distances[row]) if kind != GONE and known else None,
                is_confirmed=patch.code >= EDITED,
                confidence=patch.confidence,
                lon=float(lon[row]),
                lat=float(lat[row]),
                class_name=pair.classes.names[code],
                before=pair.surveys[0],
                after=pair.surveys[1],
                outline=outlines[row],
                _pair=pair,
                _code=code,
            )
        )
    return beds


def _trace(read: Any, canvas: Canvas, options: PatchOptions, progress: ProgressCallback) -> list[Any]:
    """Trace all the patches in the runs that `read` gives for the blocks of a canvas."""
    from egeria_al.mapping.patches import trace_patches

    batches = trace_patches(read, canvas.windows, canvas.georeference, options, Workers(), progress)
    return [patch for batch in batches for patch in batch]


def _changed_runs(pair: MapPair, later: Canvas, code: int, window: Window) -> Runs:
    """Return a block's kinds of change as runs, with `EDITED` added where a person has set both dates."""
    grid = later.georeference
    new, old = later.read(window, confidence=True), pair.first.mosaic.on_grid(grid, window, confidence=True)
    kinds, sites = kinds_of_change(pair.first.recode[old[0]], new[0], code), pair.later.zone_numbers(grid, window)
    if pair.later.bounding_zones:
        kinds[slice(None) if sites is None else sites == 0] = NO_DATA
    if (old_edits := pair.first.mosaic.edits) and (new_edits := pair.later.edits):
        is_edited = old_edits.outlines.inside(grid, window) & new_edits.outlines.inside(grid, window)
        kinds[is_edited & (kinds != NO_DATA)] += EDITED
    return runs_of(np.stack([kinds, np.minimum(old[1], new[1])]), sites)


def _distances(outlines: Array, grid: Georeference, known: Array, known_grid: Georeference) -> Array:
    """Return the metres from each outline to the nearest known one, or infinity. Each is in the pixels of its grid."""
    distances = np.full(len(outlines), np.inf)
    if len(outlines) and len(known):
        sides = grid.pixel_sides(*shapely.get_coordinates(outlines[0])[0])
        others = shapely.transform(known, lambda xy: np.column_stack(grid.from_grid(known_grid, *xy.T)) * sides)
        scaled = shapely.transform(outlines, lambda xy: xy * sides)
        (rows, _), found = shapely.STRtree(others).query_nearest(scaled, return_distance=True, all_matches=False)
        distances[rows] = found
    return distances


def answer_bed(workspace: Workspace, bed: Bed, answer: str) -> list[int]:
    """Store an answer on a bed as a hand edit of each date, and return their numbers. See `Project.answer_bed`."""
    has_class = {CONFIRMED: (bed.kind == GONE, bed.kind != GONE), ON_NEITHER: (False, False), ON_BOTH: (True, True)}
    if answer not in has_class:
        raise ArgumentError(f"A bed cannot be answered with {answer!r}. Choose from: {', '.join(has_class)}.")
    surveys = workspace.survey(bed.before), workspace.survey(bed.after)
    other = _other_class(bed)
    with workspace.database.transaction():
        return [
            workspace.edits.add(survey, bed._code if is_class else other, to_wkt(bed.outline), REVIEW)
            for survey, is_class in zip(surveys, has_class[answer], strict=True)
        ]


def _other_class(bed: Bed) -> int:
    """Return the class that covers most of a bed on the date whose map lacks the bed."""
    survey = bed._pair.second if bed.kind == GONE else bed._pair.first
    west, south, east, north = bed.outline.bounds
    cells = Affine.translation(west, north) * Affine.scale((east - west) / SAMPLED_SIDE, (south - north) / SAMPLED_SIDE)
    grid, window = Georeference(tuple(cells[:6]), LONLAT), Window(0, 0, SAMPLED_SIDE, SAMPLED_SIDE)
    codes = survey.recode[survey.mosaic.on_grid(grid, window)[0]]
    is_other = (codes != bed._code) & (codes != NO_DATA)
    is_inside = is_other & Outlines([bed.outline]).inside(grid, window)
    # A thin bed may miss the centres of all the cells.
    return int(np.bincount(codes[is_inside if is_inside.any() else is_other]).argmax())
