"""Drawing an audit's next places: where they are needed, and from the random order that earlier audits used."""

from dataclasses import dataclass, field, replace
from typing import Any, Literal

import numpy as np
import shapely

from egeria_al.core import limits
from egeria_al.core.digest import digest
from egeria_al.core.errors import ArgumentError, ProjectError, warn
from egeria_al.core.groups import groups_of
from egeria_al.core.names import counted
from egeria_al.core.parallel import ProgressCallback
from egeria_al.core.tiles import Array, Point, PointPair
from egeria_al.geo.georeference import LONLAT
from egeria_al.geo.zones import Zones, zones_from_wkt
from egeria_al.learning.dataset import FeatureStore
from egeria_al.learning.surveys import Surveys
from egeria_al.learning.train import current_model
from egeria_al.model.model import Model
from egeria_al.monitoring.audit_plan import AuditPlan, plan_design, points_for_width
from egeria_al.monitoring.audited_maps import audited_model, audited_model_path
from egeria_al.monitoring.evidence import NO_STRATUM, Evidence
from egeria_al.monitoring.ground import NO_IMAGE, Positions, pixels_in
from egeria_al.monitoring.map_pair import check_comparable
from egeria_al.monitoring.open_sites import MOST_PLACES, closed_sites, next_batch_size, site_states
from egeria_al.monitoring.sampling import (
    USUAL_PER_ZONE,
    Candidate,
    FramedDesign,
    design_for_points,
    frame_present_maps,
    points_for_zones,
    strata_of,
    usual_points,
)
from egeria_al.store.audit_log import AuditRecord, PlaceRecord, SamplingDesign
from egeria_al.store.line_up import remaining_offset
from egeria_al.store.workspace import Workspace

AUTO: Literal["auto"] = "auto"
# An audit of change is extended many times, and finding places reads all the maps. So this many times the places that
# it needs now are found at once.
LOOK_AHEAD = 4


@dataclass(frozen=True)
class Audit:
    """One of a project's audits.

    Attributes
    ----------
    number : int
        The audit's number in the project, which `audit=` takes.
    survey : str
        The survey that it samples.
    begun : str
        The time at which it was started, in UTC, such as 2027-06-30T12:00:00Z.
    model : str
        The id of the model whose map it samples.
    zones : list of str, or None
        The sites that it is limited to; None for the whole survey.
    points, answered : int
        How many points it has, and how many of them have an answer, "can't tell" included. An audit of change has
        two for each place.
    before : str or None
        The earlier survey, if it is an audit of change.
    labellers : dict of str to int
        How many of the answers each person gave.
    """

    number: int
    survey: str
    begun: str
    model: str
    zones: list[str] | None
    points: int
    answered: int
    before: str | None = None
    labellers: dict[str, int] = field(default_factory=dict, compare=False)


@dataclass(frozen=True)
class AuditRequest:
    """The arguments of a call that plans or draws an audit."""

    surveys: list[str]  # one, or the earlier and the later for an audit of change
    zones: Zones | None
    model: Model | None
    new: bool
    progress: ProgressCallback

    @classmethod
    def like(cls, workspace: Workspace, audit: AuditRecord, progress: ProgressCallback) -> "AuditRequest":
        """Return the request that goes on with an audit's surveys and sites, and its model if that was given to it."""
        design = audit.design
        if any(audit not in workspace.audits.in_use(survey) for survey in design.surveys):
            raise ProjectError(
                f"The answers of audit {audit.id} no longer count, so it cannot go on. Leave out `audit=`."
            )
        model = audited_model(workspace, audit) if design.is_foreign else None
        return cls(design.surveys, zones_from_wkt(design.zones), model, False, progress)

    @property
    def outline(self) -> Any:
        """The polygon that limits the request, or None."""
        return self.zones and shapely.union_all(list(self.zones.outlines.values()))


def summarise_audit(workspace: Workspace, audit: AuditRecord) -> Audit:
    """Convert a stored audit to a public `Audit`, with its counts of points and answers."""
    log = workspace.audits
    points = [point for place in log.places(audit.id) for point in (place.earlier, place.later) if point]
    answered = len(points) - len({point.id for point in log.points() if not point.is_answered}.intersection(points))
    zones = None if audit.design.zones is None else list(audit.design.zones)
    return Audit(
        audit.id,
        audit.survey,
        audit.time,
        audit.model,
        zones,
        len(points),
        answered,
        audit.before,
        log.labellers(audit.id),
    )


def draw_points(store: FeatureStore, request: AuditRequest, count: int, seed: int) -> list[Point]:
    """Give a survey `count` points in all, and return those that have no answer. See `Project.audit`."""
    evidence, (survey,) = _draw(store, request, count, seed), request.surveys
    return [_as_point(evidence, survey, place) for place in evidence.waiting(request.surveys, request.outline)]


def draw_pairs(store: FeatureStore, request: AuditRequest, count: int | Literal["auto"], seed: int) -> list[PointPair]:
    """Give two surveys `count` places in all, and return those that lack an answer. See `Project.audit_change`."""
    evidence, pairs = _draw(store, request, count, seed), []
    for place in evidence.waiting(request.surveys, request.outline):
        before, after = (_as_point(evidence, survey, place) for survey in request.surveys)
        answered = tuple(point for point in (before, after) if evidence.points[point.id].is_answered)
        pairs.append(PointPair(before, after, answered))
    return pairs


def plan_audit(store: FeatureStore, request: AuditRequest, count: int | None, width: float | None) -> AuditPlan:
    """Predict the interval widths for `count` points, or find the points for a `width`. See `Project.plan_audit`."""
    workspace = store.workspace
    if width is not None and (count is not None or not 0 < width <= 1):
        raise ArgumentError("Give either a number of points, or a width over 0 and up to 1 (on the command line, 100).")
    if count is not None:
        _check_size(count, 0)
    finest = _frame(store, request)[0].design
    name = workspace.classes.names[workspace.target]
    evidence = Evidence.present(workspace, *request.surveys)
    is_held = _held_places(evidence, request)
    held = int(is_held.sum())
    if width is not None:
        count = points_for_width(lambda n: plan_design(finest, n, name), width, max(points_for_zones(finest), held))
    elif count is None and held:
        # Sites that are new, or were only part of a larger sample, are brought up to the usual number.
        outlines = shapely.from_wkt([list(finest.outlines.values())[zone] for zone in strata_of(finest, None).zones])
        at_sites = [int(np.sum(is_held & evidence.is_inside(outline))) for outline in outlines]
        is_same_ground = any(
            (a.design.outlines, a.design.area, a.design.map.images) == (finest.outlines, finest.area, finest.map.images)
            for a in evidence.audits(*request.surveys)
            if set(a.design.surveys) == set(request.surveys)
        )
        lacking = max(
            sum(max(USUAL_PER_ZONE - own, 0) for own in at_sites), usual_points(finest) - held, USUAL_PER_ZONE
        )
        count = held + (0 if is_same_ground else lacking)
    return plan_design(finest, count or usual_points(finest), name)


def _check_size(count: int, seed: int) -> None:
    """Raise if the number of points or the seed is out of range."""
    limits.check("The audit", "points", count, limits.AUDIT_POINTS, "Ask for fewer.")
    if count < 1 or seed < 0:
        raise ArgumentError("An audit needs 1 point or more, and a seed of 0 or more. 200 points is a usual size.")


def _held_places(evidence: Evidence, request: AuditRequest) -> Array:
    """Tell which places count towards a request: those on its ground that have a point in each of its surveys."""
    return np.asarray(evidence.is_drawn(*request.surveys) & evidence.is_inside(request.outline) & (not request.new))


def _frame(store: FeatureStore, request: AuditRequest) -> tuple[FramedDesign, Model]:
    """Build the finest design and its sampling frame on the present maps, and return them with their model."""
    workspace, model = store.workspace, request.model
    if len(request.surveys) > 1:
        check_comparable(workspace, *request.surveys)
    if model is None and not Surveys.of(store).can_train and (audits := workspace.audits.in_use(request.surveys[-1])):
        model = audited_model(workspace, audits[-1])
    chosen = model or current_model(store)
    return frame_present_maps(
        workspace, request.surveys, chosen, model is not None, request.zones, request.progress
    ), chosen


def _draw(store: FeatureStore, request: AuditRequest, count: int | Literal["auto"], seed: int) -> Evidence:
    """Draw the places that a request still lacks, and return the evidence with them."""
    workspace, surveys = store.workspace, request.surveys
    _check_size(1 if count == AUTO else count, seed)
    evidence = Evidence.present(workspace, *surveys)
    held = int(_held_places(evidence, request).sum())
    if held and (evidence.waiting(surveys, request.outline) if count == AUTO else held >= count):
        return evidence
    framed, model = _frame(store, request)
    finest = framed.design
    states = site_states(evidence, finest) if len(surveys) > 1 and held else []
    total = held + next_batch_size(states, finest) if count == AUTO else count
    if total == held:
        return evidence
    design = _design(workspace, request, framed, max(total, points_for_zones(finest)) if count == AUTO else total, seed)
    closed = closed_sites(states)
    is_closed = np.array([closed.issuperset(key.zones or [None]) for key in design.strata])
    # Places are found outside the transaction, which must stay short.
    candidates = _candidates(workspace, framed, design, total + (0 if request.new else len(evidence.keys)))
    model.save(audited_model_path(workspace, model.id))
    with workspace.database.transaction():  # so that two processes do not both add the places that are lacking
        evidence = Evidence.present(workspace, *surveys)
        audits = workspace.audits.in_use(surveys[-1])
        same = next((audit for audit in audits if replace(audit.design, sets_aside=design.sets_aside) == design), None)
        is_held = _held_places(evidence, request)
        if total > is_held.sum():
            audit = same or workspace.audits.numbered(workspace.audits.start(design))
            known = {key for (order, key), place in evidence.keys.items() if order == design.order and is_held[place]}
            chosen = _choose(
                workspace,
                audit,
                candidates,
                known,
                total - int(is_held.sum()),
                is_closed & any(k.zones for k in design.strata),
            )
            _store(workspace, audit, framed, chosen, evidence)
    if same is None:
        _warn_of_poor_start(workspace, request, finest, total)
    return Evidence.present(workspace, *surveys)


def _design(workspace: Workspace, request: AuditRequest, framed: FramedDesign, total: int, seed: int) -> SamplingDesign:
    """Return the design to draw with: that of an audit in use with the same maps and ground, or else a new one."""
    log = workspace.audits
    in_use = sorted({audit.id: audit for survey in request.surveys for audit in log.in_use(survey)}.values())
    # Places in images without georeferencing depend on the pixel sizes, so other sizes make another order.
    frame = "earth" if framed.frame.is_on_earth else digest([r.pixel_size for r in framed.design.map.readings or ()])
    orders = [audit.design.order for audit in (*log.audits(), *in_use) if audit.design.order.endswith(f" {frame}")]
    aside = {
        order
        for audit in log.audits()
        if set(audit.design.surveys) & set(request.surveys)
        for order in audit.design.sets_aside
    }
    orders = [order for order in orders if order not in aside]
    order = (
        orders[-1] if orders and not request.new else f"{seed} {len({a.design.order for a in log.audits()})} {frame}"
    )
    sets_aside = sorted({audit.design.order for audit in in_use}) if request.new else []
    design = replace(design_for_points(framed.design, total), order=order, sets_aside=sets_aside)
    for own in (audit.design for audit in reversed(in_use)):
        is_as_fine = any(key.zones for key in own.strata) == any(key.zones for key in design.strata)
        if (
            is_as_fine
            and replace(own, strata=design.strata, areas=design.areas, errors=design.errors, sets_aside=[]) == design
        ):
            return own
    return design


def _candidates(
    workspace: Workspace, framed: FramedDesign, design: SamplingDesign, total: int
) -> list[list[Candidate]]:
    """Return enough of each stratum's first places for an audit of `total` places, however they are shared out."""
    size = total if design.earlier is None else LOOK_AHEAD ** int(np.ceil(np.log(2 * total) / np.log(LOOK_AHEAD)))

    def find() -> list[list[Candidate]]:
        strata = strata_of(design, design.target)
        counts = strata.allocate(np.zeros(len(design.strata), int), size)
        # A few sites may get all the further places.
        if design.earlier and len(strata.zones) > 1:
            counts = np.ceil(np.maximum(counts, 1) * max(2, MOST_PLACES * len(strata.zones) / size))
        counts = np.maximum(counts, 1)
        records = [workspace.record(image_map.number) for image_map in framed.maps[-1].image_maps]
        return framed.frame.first_places(design, counts, [record.fingerprint for record in records])

    return workspace.memo.get("candidates", find, (design, size))


def _choose(
    workspace: Workspace,
    audit: AuditRecord,
    candidates: list[list[Candidate]],
    known: set[str],
    wanted: int,
    is_closed: Array,
) -> list[tuple[int, Candidate]]:
    """Choose an audit's next places and their strata, in the order of asking, until `wanted` are not `known`."""
    design = audit.design
    drawn = [place for place in workspace.audits.places(audit.id) if place.later]
    keys = {place.key for place in drawn}
    queues = [[candidate for candidate in own if candidate.key not in keys] for own in candidates]
    held = np.bincount([place.stratum or 0 for place in drawn], minlength=len(queues))
    most = held + np.array([len(queue) for queue in queues]) * ~is_closed
    if (most - held).sum() < wanted:  # the open sites are too small for so many
        most = held + np.array([len(queue) for queue in queues])
    strata, counts = strata_of(design, design.target), held
    while wanted > 0 and (counts < most).any():
        more = strata.allocate(counts, counts.sum() + wanted, most)
        for index in np.flatnonzero(more > counts).tolist():
            added = queues[index][counts[index] - held[index] : more[index] - held[index]]
            wanted -= sum(candidate.key not in known for candidate in added)
        counts = more
    # The strata are shuffled, so that the order does not reveal the mapped class and stopping early leaves a sample.
    rng = np.random.default_rng([*design.order.encode(), len(drawn)])
    turns = rng.permutation(np.repeat(np.arange(len(queues)), counts - held)).tolist()
    remaining = [iter(queue) for queue in queues]
    return [(index, next(remaining[index])) for index in turns]


def _store(
    workspace: Workspace,
    audit: AuditRecord,
    framed: FramedDesign,
    chosen: list[tuple[int, Candidate]],
    evidence: Evidence,
) -> None:
    """Store an audit's new places with their points, and the strata of the places that other audits drew."""
    log, design, later = workspace.audits, audit.design, framed.maps[-1]
    candidates = [candidate for _, candidate in chosen]
    pixels = [(later.image_maps[each.image_map].number, int(each.x), int(each.y)) for each in candidates]
    if design.earlier:
        pixels = [
            pixel for pair in zip(_earlier_pixels(workspace, framed, candidates), pixels, strict=True) for pixel in pair
        ]
    points = np.reshape(log.points_at(audit, pixels), (len(chosen), len(design.maps))).tolist()
    stored = log.places(audit.id)
    first = sum(place.turn is not None for place in stored)
    batch = max((place.batch + 1 for place in stored if place.batch is not None), default=0)
    places = [
        PlaceRecord(candidate.key, stratum, first + turn, batch, own[0] if design.earlier else None, own[-1])
        for turn, ((stratum, candidate), own) in enumerate(zip(chosen, points, strict=True))
    ]
    listed = {place.key for place in (*stored, *places)}
    others = {
        key: place for (order, key), place in evidence.keys.items() if order == design.order and key not in listed
    }
    if others:
        records = [workspace.record(image_map.number) for image_map in later.image_maps]
        strata = framed.frame.strata_at(design, evidence.positions.where(np.array(list(others.values()))), records)
        places += [
            PlaceRecord(key, None if own == NO_STRATUM else own)
            for key, own in zip(others, strata.tolist(), strict=True)
        ]
    log.add_places(audit.id, places)


def _earlier_pixels(workspace: Workspace, framed: FramedDesign, places: list[Candidate]) -> list[tuple[int, int, int]]:
    """Return the image, column and row of each place in the earlier survey of an audit of change."""
    earlier, later = framed.maps
    indexes, x, y = np.reshape([place[2:] for place in places], (-1, 3)).T
    lon, lat = np.empty((2, len(places)))
    for rows in groups_of(indexes):
        lon[rows], lat[rows] = later.image_maps[int(indexes[rows[0]])].georeference.to_map(x[rows], y[rows], LONLAT)
    images = [image_map.number for image_map in earlier.image_maps]
    pixels = pixels_in(workspace, images, Positions(np.full(len(places), NO_IMAGE), x, y, lon, lat))
    for row in np.flatnonzero(pixels[:, 0] == NO_IMAGE):  # the place lies a fraction of a pixel beyond the imagery
        found = earlier.locate(later.image_maps[int(indexes[row])].georeference, int(x[row]), int(y[row]))
        assert found is not None
        pixels[row] = found[0].number, *found[1:]
    return [(image, col, row) for image, col, row in pixels.tolist()]


def _warn_of_poor_start(workspace: Workspace, request: AuditRequest, finest: SamplingDesign, total: int) -> None:
    """Warn if the sites get too few points, or if the two flights are far out of line."""
    if total < (needed := points_for_zones(finest)):
        warn(f"With {counted(total, 'point')}, not every site gets an interval of its own. Give `n={needed}` for that.")
    if finest.earlier and (offset := remaining_offset(workspace, *request.surveys)) and offset.is_large:
        warn(
            f"The flights lie about {offset.metres:.1f} m apart, so the two crosshairs of a place show different "
            "ground. That adds to both gain and loss. Answer for each crosshair, or first use `Project.align_survey`."
        )


def _as_point(evidence: Evidence, survey: str, place: int) -> Point:
    """Return a place's point in a survey as a public `Point`."""
    point = evidence.points[int(evidence.point_ids[survey][place])]
    return Point(evidence.workspace.record(point.image).image.path, point.x, point.y, point.id, point.audit)
