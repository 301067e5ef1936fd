"""Lining a survey's images up with another survey. Only the project's record of an image moves, never its file."""

import math
from collections import defaultdict
from collections.abc import Iterator, Sequence
from typing import TYPE_CHECKING, NamedTuple

import numpy as np
from affine import Affine

from egeria_al.core.errors import ArgumentError, InputError, ProjectError
from egeria_al.core.parallel import ProgressCallback, progress_counter
from egeria_al.core.tiles import Array
from egeria_al.geo.drift import Drift
from egeria_al.geo.georeference import SAME_PLACE, Footprints, Georeference
from egeria_al.store.alignment import GIVEN, IN_LINE, MEASURED, NOT_MEASURED, OFF, Alignment
from egeria_al.store.catalog import ImageRecord
from egeria_al.store.edits import move_edits
from egeria_al.store.survey_order import nearest_surveys, survey_date
from egeria_al.store.workspace import Workspace

if TYPE_CHECKING:  # that module loads SciPy, which most commands do not need
    from egeria_al.imagery.offsets import Flight, Measured

AUTO, NONE = "auto", "none"
Align = str | tuple[float, float]  # `AUTO`, `NONE`, or metres east and north

MOST_GIVEN_METRES = 1000
MOST_REFERENCES = 3  # how many overlapping surveys are tried, the nearest in date first
WHOLE_PIXEL = 0.15  # a measured shift this near to whole pixels is rounded, which keeps the flight on its pixel grid
NODES_A_LENGTH, MOST_NODES = 6, 96  # along a side of a drift's lattice


class Offset(NamedTuple):
    """The distance that remains between the positions of the same ground in two surveys."""

    metres: float
    pixels: float  # of the later survey
    tiles: float

    @property
    def is_large(self) -> bool:
        """Whether the offset is at least half a tile, so that an audit would show different ground on each date."""
        return self.tiles >= 0.5


def checked_align(given: str | Sequence[float]) -> Align:
    """Parse the `align` argument. Raise `ArgumentError` unless it is one of its two words, or two distances."""
    if isinstance(given, str) and (word := given.strip().lower()) in (AUTO, NONE):
        return word
    try:
        east, north = map(float, given.split(",") if isinstance(given, str) else given)
    except (TypeError, ValueError):
        east = north = math.nan
    if not math.hypot(east, north) <= MOST_GIVEN_METRES:
        raise ArgumentError(
            f"{given!r} is not an alignment. Give auto, none, or the metres by which to move it east and "
            f"north, as -3,1.5, up to {MOST_GIVEN_METRES} m."
        )
    return east, north


def usual_align(workspace: Workspace, survey: str) -> Align:
    """Return what the user chose for a survey's latest images, or else `AUTO`."""
    latest = next((record.alignment for record in reversed(workspace.records(survey))), None)
    return latest.metres if latest and latest.kind == GIVEN else NONE if latest and latest.kind == OFF else AUTO


def answered_images(workspace: Workspace) -> set[int]:
    """Return the ids of the images in the audits that have an answer. Moving one would put those audits out of use."""
    log = workspace.audits
    answered = {point.id for point in log.points() if point.is_answered}
    audits = (a for a in log.audits() if any({place.earlier, place.later} & answered for place in log.places(a.id)))
    return {image for audit in audits for sampled in audit.design.maps for image in sampled.images}


def align_survey(workspace: Workspace, survey: str, align: Align, progress: ProgressCallback) -> None:
    """Line a stored survey up anew. Its labels and hand edits move with it. Raise if it has audit answers."""
    records = workspace.records(survey)
    _refuse_answered(workspace, records)
    for record in records if align == AUTO else ():
        workspace.require_file(record)
    others = nearest_surveys(workspace, survey, workspace.catalog.now.surveys, survey_date(workspace, survey))
    moved = lined_up(workspace, records, others, align, progress)
    with workspace.catalog.changing():
        _refuse_answered(workspace, records)  # somebody may have answered meanwhile
        move_edits(workspace, survey, [(old.image, new.image) for old, new in zip(records, moved, strict=True)])
        for record in moved:
            workspace.catalog.put_image(record)


def _refuse_answered(workspace: Workspace, records: list[ImageRecord]) -> None:
    """Raise `ProjectError` if an audit of one of these images has an answer."""
    if answered_images(workspace) & {record.id for record in records}:
        raise ProjectError(
            f"{records[0].survey} has audit answers, which would no longer fit if it moved, so it stays where it is. "
            "Align a survey that has none, or start another project and bring the labels with "
            "`Project.export_labels` and `Project.import_labels`."
        )


def lined_up(
    workspace: Workspace, records: list[ImageRecord], others: list[str], align: Align, progress: ProgressCallback
) -> list[ImageRecord]:
    """Return the records of one survey's images, moved as `align` says. `others` are the surveys to compare with."""
    records = [record.aligned(None) for record in records]
    placed = [record for record in records if record.image.georeference.crs]
    found: dict[str, Alignment] = {}
    if align == NONE:
        found = {record.fingerprint: Alignment(OFF) for record in placed}
    elif not isinstance(align, str):
        if unplaced := [record for record in records if not record.image.georeference.crs]:
            raise InputError(f"{unplaced[0].image.path}: is not georeferenced, so it cannot be moved. Georeference it.")
        for group in _mosaics(placed):
            grid = group[0].image.georeference
            given = Alignment(GIVEN, _rounded_shift(grid, np.array(align) / _metres_a_unit(grid), 0), metres=align)
            found |= {record.fingerprint: given for record in group}
    elif placed and others:
        found = dict(_measure_all(workspace, placed, others, progress))
    progress(1, 1)
    return [record.aligned(found.get(record.fingerprint)) for record in records]


def _measure_all(
    workspace: Workspace, records: list[ImageRecord], others: list[str], progress: ProgressCallback
) -> Iterator[tuple[str, Alignment]]:
    """Yield the fingerprint and the alignment of each image that shares ground with one of the other surveys.

    Images that touch are measured together, unless their offsets turn out to differ. Separate ground never borrows
    another's offset.
    """
    from egeria_al.imagery.offsets import LEAST_SQUARES, MOST_SQUARES, measure

    references = [(usable, _as_flight(usable)) for name in others if (usable := _usable(workspace, name))]
    pixels = sum(record.image.pixels for record in records)
    advance = progress_counter(progress, pixels)
    waiting = _mosaics(records)
    while waiting:
        group = waiting.pop()
        flight, own = _as_flight(group), sum(record.image.pixels for record in group)
        overlapping = [
            pair for pair in references if any(pair[1].near(i.georeference, i.bounds) for i in flight.images)
        ]
        alignment = None
        for usable, other in overlapping[:MOST_REFERENCES]:
            measured = measure(flight, other, max(MOST_SQUARES * own // pixels, 2 * LEAST_SQUARES))
            if measured.differs_by_image:
                waiting += [[record] for record in group]
                group, own = [], 0
                break
            if measured.field:
                alignment = _as_alignment(group, measured, usable[0].id)
                break
            if measured.matches.tried and alignment is None:
                alignment = Alignment(NOT_MEASURED, reference=usable[0].id, tried=measured.matches.tried)
        yield from ((record.fingerprint, alignment) for record in group if alignment)
        advance(own)


def remaining_offset(workspace: Workspace, before: str, after: str) -> Offset | None:
    """Return the median offset between two surveys as they now lie, or None if it cannot be measured."""
    earlier, later = _usable(workspace, before), _usable(workspace, after)

    def measure() -> float | None:
        from egeria_al.imagery.offsets import typical_offset

        return typical_offset(_as_flight(later), _as_flight(earlier)) if earlier and later else None

    inputs = [
        [(r.fingerprint, workspace.tiling(r).key, r.image.georeference.identity) for r in side]
        for side in (earlier, later)
    ]
    if (metres := workspace.results.get(("offset", before, after), inputs, measure)) is None:
        return None
    pixels = metres / (later[0].image.resolution or math.inf)
    return Offset(metres, pixels, pixels / workspace.tiling(later[0]).size)


def _usable(workspace: Workspace, survey: str) -> list[ImageRecord]:
    """Return a survey's images that are georeferenced and can be read."""
    return [r for r in workspace.records(survey) if r.image.georeference.crs and workspace.problem(r) is None]


def _as_flight(records: list[ImageRecord]) -> "Flight":
    """Gather the images of some records for measuring."""
    from egeria_al.imagery.offsets import Flight

    return Flight([r.image for r in records], [r.valid_pixels / r.image.pixels for r in records])


def _mosaics(records: list[ImageRecord]) -> list[list[ImageRecord]]:
    """Group images that have one coordinate system and touch or nearly touch each other."""
    footprints = Footprints((record.image.georeference, record.image.bounds) for record in records)
    systems = [record.image.georeference.crs for record in records]
    first_of: dict[int, int] = {}
    for first in range(len(records)):
        reached = [first] if first_of.setdefault(first, first) == first else []
        for index in reached:  # the list grows during the loop
            near = [i for i in footprints.near(footprints.spheres[index]) if i not in first_of]
            joined = [i for i in near if systems[i] == systems[first]]
            first_of |= dict.fromkeys(joined, first)
            reached += joined
    groups = defaultdict(list)
    for index, record in enumerate(records):
        groups[first_of[index]].append(record)
    return list(groups.values())


def _as_alignment(group: list[ImageRecord], measured: "Measured", reference: int) -> Alignment:
    """Convert a field of offsets in pixels to a shift and a drift in the images' coordinate system."""
    matches, field = measured.matches, measured.field
    assert field is not None
    left = matches.moves - (0 if field.is_nothing else field.at(matches.points))
    error, worst = (np.quantile(np.hypot(*left.T), [0.9, 1]) * matches.metres).tolist()
    evidence = reference, len(matches.points), matches.tried, error, worst
    if field.is_nothing:
        return Alignment(IN_LINE, (0, 0), None, (0, 0), 0, *evidence)
    own, grid = group[0].image.georeference, matches.grid
    to_units = np.reshape(grid.affine[:6], (2, 3))[:, :2].T
    moves = field.at(field.points) @ to_units
    shift = _rounded_shift(own, moves.mean(axis=0), WHOLE_PIXEL)
    east, north = (np.array(shift) * _metres_a_unit(own)).tolist()
    if field.length is None:
        return Alignment(MEASURED, shift, None, (east, north), 0, *evidence)
    boxes = np.array([grid.around(record.image.georeference, record.image.bounds) for record in group])
    first, last = boxes[:, :2].min(axis=0), (boxes[:, :2] + boxes[:, 2:]).max(axis=0)
    step = max(field.length / NODES_A_LENGTH, (last - first).max() / MOST_NODES)
    cols, rows = (np.arange(start, stop + step, step) for start, stop in zip(first, last, strict=True))
    nodes = np.array([field.at(np.column_stack([cols, np.full(len(cols), row)])) for row in rows]) @ to_units - shift
    lattice = Affine.translation(*shift) * grid.affine * Affine.translation(*first.tolist()) * Affine.scale(float(step))
    decimals = 3 - math.floor(math.log10(abs(to_units).max()))  # a thousandth of a pixel
    drift = Drift(lattice, np.moveaxis(nodes, -1, 0).round(decimals))
    reach = float(np.hypot(*((moves - shift) * _metres_a_unit(own)).T).max())
    return Alignment(MEASURED, shift, drift, (east, north), reach, *evidence)


def _rounded_shift(grid: Georeference, shift: Array, whole: float) -> tuple[float, float]:
    """Round a shift in map units so that images whose pixels line up still do, and to whole pixels within `whole`."""
    to_units = np.reshape(grid.affine[:6], (2, 3))[:, :2]
    pixels = np.linalg.solve(to_units, np.asarray(shift, float))
    pixels = np.where(abs(pixels - pixels.round()) <= whole, pixels.round(), (pixels / SAME_PLACE).round() * SAME_PLACE)
    east, north = (to_units @ pixels + 0.0).tolist()
    return east, north


def _metres_a_unit(grid: Georeference) -> Array:
    """Return the length on the ground of one unit along each axis of a grid's coordinate system, at its corner."""
    side = math.sqrt(abs(grid.affine.determinant))
    return Georeference((side, 0, grid.affine.c, 0, -side, grid.affine.f), grid.crs).pixel_sides(0, 0) / side
