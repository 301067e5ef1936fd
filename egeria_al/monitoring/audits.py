"""Planning, starting, resuming and extending an audit."""

from collections.abc import Callable
from dataclasses import dataclass, field

import numpy as np

from egeria_al.core import limits
from egeria_al.core.errors import ArgumentError, ProjectError, warn
from egeria_al.core.parallel import ProgressCallback
from egeria_al.core.tiles import Array, Point, PointPair
from egeria_al.geo.georeference import SQUARE_METRES_A_HECTARE
from egeria_al.geo.zones import Zones, zones_from_wkt, zones_to_wkt
from egeria_al.learning.dataset import FeatureStore
from egeria_al.learning.train import current_model, is_up_to_date
from egeria_al.model.model import Model
from egeria_al.monitoring.audit_results import (
    FEWEST_ANSWERS,
    audited_model_path,
    maps_alike,
    try_load_audited_model,
    validity,
    zone_strata,
)
from egeria_al.monitoring.intervals import stratified_mean
from egeria_al.monitoring.map_pair import check_comparable
from egeria_al.monitoring.samples import IS_CLASS, NET, pair_index, smallest_sufficient
from egeria_al.monitoring.sampling import (
    FramedDesign,
    design_for_points,
    frame_present_maps,
    frame_stored_audit,
    points_for_zones,
    strata_of,
    usable_project_zones,
)
from egeria_al.monitoring.survey_map import MapInputs
from egeria_al.store.audit_log import AuditRecord, PointRecord, SamplingDesign
from egeria_al.store.line_up import remaining_offset
from egeria_al.store.workspace import Workspace

# The default sizes: points in an audit of areas, places in an audit of change, and either of them for each zone.
USUAL_POINTS, USUAL_PLACES, USUAL_PER_ZONE = 200, 100, 50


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
        The zones that it is limited to; None for the whole survey.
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
class ExpectedWidth:
    """The expected width of the target's 95% interval on some ground, if the map has typical error rates.

    Attributes
    ----------
    points : int
        The number of points on that ground. In an audit of change, each takes two answers.
    share : float
        The distance from the interval's low end to its high end, as a fraction of that ground's area.
    hectares : float or None
        The same width in hectares; None without georeferencing or a pixel size.
    """

    points: int
    share: float
    hectares: float | None


@dataclass(frozen=True)
class AuditPlan:
    """The interval widths to expect from an audit of a given size. Made by `Project.plan_audit`.

    Attributes
    ----------
    target : str
        The class whose area, or net change, the intervals are for.
    whole : ExpectedWidth
        The width for all the sampled ground. Its `points` is the size of the audit.
    zones : dict of str to ExpectedWidth
        The width for each zone that gets points of its own.
    """

    target: str
    whole: ExpectedWidth
    zones: dict[str, ExpectedWidth]


@dataclass(frozen=True)
class AuditRequest:
    """The arguments of a call that plans, starts or continues an audit."""

    survey: str
    before: str | None  # for an audit of change
    zones: Zones | None
    model: Model | None
    new: bool
    progress: ProgressCallback
    audit: AuditRecord | None  # an audit to continue, even if the map has changed since

    @property
    def surveys(self) -> list[str]:
        """The surveys to sample: one, or the earlier and the later for an audit of change."""
        return [self.before, self.survey] if self.before else [self.survey]


def summarise_audit(workspace: Workspace, audit: AuditRecord) -> Audit:
    """Convert a stored audit to a public `Audit`, with its counts of points and answers."""
    points = workspace.audits.points(audit.id)
    zones = None if audit.design.zones is None else list(audit.design.zones)
    answered = sum(point.is_answered for point in points)
    labellers = workspace.audits.labellers(audit.id)
    return Audit(audit.id, audit.survey, audit.time, audit.model, zones, len(points), answered, audit.before, labellers)


def draw_points(store: FeatureStore, request: AuditRequest, count: int, seed: int) -> list[Point]:
    """Start or continue an audit of areas, and return its unanswered points. See `Project.audit`."""
    points = store.workspace.audits.points(_start_or_extend(store, request, count, seed))
    return [_as_point(store.workspace, point) for point in points if not point.is_answered]


def draw_pairs(store: FeatureStore, request: AuditRequest, count: int, seed: int) -> list[PointPair]:
    """Start or continue an audit of change, and return the pairs that lack an answer. See `Project.audit_change`."""
    workspace = store.workspace
    points = workspace.audits.points(_start_or_extend(store, request, count, seed))
    return [
        PointPair(_as_point(workspace, before), _as_point(workspace, after))
        for before, after in zip(points[::2], points[1::2], strict=True)
        if not (before.is_answered and after.is_answered)
    ]


def plan_audit(store: FeatureStore, request: AuditRequest, count: int | None, width: float | None) -> AuditPlan:
    """Predict the interval widths for `count` points, or find the points for a `width`. See `Project.plan_audit`."""
    workspace = store.workspace
    if width is not None and (count is not None or not 0 < width <= 1):
        raise ArgumentError("Give either a number of points, or a width over 0 and up to 1 (on the command line, 100).")
    if count is not None:
        _check_size(count)
    previous = request.audit or workspace.audits.latest(request.survey, request.before)
    audit = previous if previous and _should_continue(store, previous, request) else None
    design = audit.design if audit else _frame_new_audit(store, request, previous)[0].design
    held = _places_per_stratum(workspace, audit) if audit else None
    target = workspace.target if design.target is None else design.target
    name = workspace.classes.names[workspace.classes.targets[target]]

    def plan_for(points: int) -> AuditPlan:
        if held is not None:
            return _plan_design(design, held, points, target, name)
        suited = design_for_points(design, points)
        return _plan_design(suited, np.zeros(len(suited.strata), int), points, target, name)

    if width is not None:
        count = points_for_width(plan_for, width, points_for_zones(design) if held is None else int(held.sum()))
    return plan_for(count or (usual_points(design) if held is None else int(held.sum())))


def _start_or_extend(store: FeatureStore, request: AuditRequest, count: int, seed: int) -> int:
    """Start a new audit or extend the current one, so that it has at least `count` places. Return its number."""
    workspace = store.workspace
    _check_size(count, seed)
    audit = request.audit or workspace.audits.latest(request.survey, request.before)
    if audit is None or not _should_continue(store, audit, request):
        return _start(store, request, count, seed, previous=audit)
    if not request.audit and _is_outdated(store, audit, request):
        warn(
            f"Going on with the audit of map {audit.model}, from before the last changes. "
            "`new=True` starts a fresh one."
        )
    if _places_per_stratum(workspace, audit).sum() < count:
        _extend(workspace, audit, frame_stored_audit(workspace, audit, request.progress), count, seed)
    return audit.id


def _check_size(count: int, seed: int = 0) -> None:
    """Raise if the number of points or the seed is out of range."""
    limits.check("The audit", "points", count, limits.AUDIT_POINTS, "Ask for fewer.")
    if count < 1 or seed < 0:
        raise ArgumentError("An audit needs 1 point or more, and a seed of 0 or more. 200 points is a usual size.")


def _should_continue(store: FeatureStore, audit: AuditRecord, request: AuditRequest) -> bool:
    """Tell whether a request continues this audit, and does not start a new one.

    An audit that the request names is always continued; raise if its images are now read or georeferenced differently.
    Otherwise a new audit starts if the request asks for one, for another model or for other zones, if the images no
    longer fit, or if this audit is both finished and outdated.
    """
    workspace = store.workspace
    still_fits = validity(workspace, audit.design).is_current
    if request.audit:
        if not still_fits:
            raise ProjectError(f"The images of audit {audit.id} are read or placed differently now. Use `new=True`.")
        return True
    is_other_map = request.model is not None and request.model.id != audit.model
    is_other_ground = request.zones is not None and zones_to_wkt(request.zones) != audit.design.zones
    if request.new or not still_fits or is_other_map or is_other_ground:
        return False
    is_finished = all(point.is_answered for point in workspace.audits.points(audit.id))
    return not (is_finished and _is_outdated(store, audit, request))


def _is_outdated(store: FeatureStore, audit: AuditRecord, request: AuditRequest) -> bool:
    """Tell whether the images, area of interest, hand edits, zones or model have changed since an audit began."""
    workspace, design = store.workspace, audit.design
    if any(MapInputs.sampled(design, each) != MapInputs.present(workspace, each.survey) for each in design.maps):
        return True
    zones = None if design.keeps_to_zones else usable_project_zones(workspace, audit.survey)
    if zones and zones_to_wkt(zones) != design.outlines:
        return True
    if request.model is not None or design.is_foreign:
        return False
    model = try_load_audited_model(workspace, audit)
    if model is None:
        return True
    stale = [survey for survey in request.surveys if not is_up_to_date(store, model, survey)]
    # A model is out of date once a survey is renamed, though training again gives the same map.
    was_renamed = model.version > 1 and any(part.name not in workspace.catalog.now.order for part in model.surveys)
    if stale and was_renamed:
        present = current_model(store)
        return not all(maps_alike(workspace, survey, model, present) for survey in stale)
    return bool(stale)


def _frame_new_audit(
    store: FeatureStore, request: AuditRequest, previous: AuditRecord | None
) -> tuple[FramedDesign, Model]:
    """Build the design and sampling frame for a new audit, and return them with the model that made the maps.

    Unless the request gives zones or sets `new`, the zones that limited the `previous` audit limit this one too.
    """
    workspace = store.workspace
    if request.before:
        check_comparable(workspace, request.before, request.survey)
    model = request.model or current_model(store)
    zones = request.zones
    if zones is None and previous and not request.new:
        zones = zones_from_wkt(previous.design.zones)
    is_foreign = request.model is not None
    return frame_present_maps(workspace, request.surveys, model, is_foreign, zones, request.progress), model


def _start(store: FeatureStore, request: AuditRequest, count: int, seed: int, previous: AuditRecord | None) -> int:
    """Store a new audit with `count` places and a copy of its model, and return its number.

    Warn if it follows a previous audit, if the zones get too few points, or if the two flights are far out of line.
    """
    workspace = store.workspace
    framed, model = _frame_new_audit(store, request, previous)
    design = design_for_points(framed.design, count)
    model.save(audited_model_path(workspace, model.id))
    with workspace.database.transaction():
        audit = workspace.audits.numbered(workspace.audits.start(design))
        _extend(workspace, audit, framed, count, seed)
    if previous:
        warn(f"A new audit of {_scope(design)} begins. The last one is kept, and `audit={previous.id}` returns to it.")
    if count < (needed := points_for_zones(framed.design)):
        warn(
            f"{count} points are too few for each zone to get an interval of its own. "
            f"`Project.audit(new=True, n={needed})` would."
        )
    if request.before and (offset := remaining_offset(workspace, request.before, request.survey)) and offset.is_large:
        warn(
            f"The flights lie about {offset.metres:.1f} m apart, so a place's two crosshairs show other ground. "
            "That adds to both gain and loss. Answer for each crosshair, or first use `Project.align_survey`."
        )
    return audit.id


def _scope(design: SamplingDesign) -> str:
    """Return a phrase for messages that names the map and the ground which an audit samples."""
    has_edits = any(sampled.edits for sampled in design.maps)
    return (
        f"map {design.map.model}{' with its hand edits' if has_edits else ''}{' in the zones' if design.zones else ''}"
    )


def _places_per_stratum(workspace: Workspace, audit: AuditRecord) -> Array:
    """Count the places that an audit has in each stratum."""
    places = workspace.audits.points(audit.id)[:: audit.points_per_place]
    return np.bincount(np.array([point.stratum for point in places], int), minlength=len(audit.design.strata))


def _extend(workspace: Workspace, audit: AuditRecord, framed: FramedDesign, count: int, seed: int) -> None:
    """Draw and store random places until an audit has `count` of them."""
    design = audit.design
    # In one transaction, so that two processes do not both add the points that are lacking.
    with workspace.database.transaction():
        held = _places_per_stratum(workspace, audit)
        target = workspace.target if design.target is None else design.target
        counts = strata_of(design, target).allocate(held, count) - held
        rng = np.random.default_rng([seed, audit.id, held.sum()])
        # Shuffle, so that the order does not reveal the mapped class and stopping early leaves a random sample.
        strata = rng.permutation(np.repeat(np.arange(len(counts)), counts)).tolist()
        points = []
        for (index, x, y), stratum in zip(framed.frame.pick(design.strata, strata, rng), strata, strict=True):
            image_map = framed.maps[-1].image_maps[index]
            if design.earlier:
                counterpart = framed.maps[0].locate(image_map.georeference, x, y)
                assert counterpart is not None  # the frame holds only shared ground
                points.append((counterpart[0].number, *counterpart[1:], stratum))
            points.append((image_map.number, x, y, stratum))
        workspace.audits.add_points(audit.id, points)


def _as_point(workspace: Workspace, point: PointRecord) -> Point:
    """Convert a stored point to a public `Point`."""
    return Point(workspace.record(point.image).image.path, point.x, point.y, point.id, point.audit)


def usual_points(design: SamplingDesign) -> int:
    """Return the default size of an audit, which grows with the number of zones."""
    usual = max(USUAL_PLACES if design.earlier else USUAL_POINTS, USUAL_PER_ZONE * len(zone_strata(design)))
    return min(usual, limits.AUDIT_POINTS)


def _plan_design(design: SamplingDesign, held: Array, points: int, target: int, name: str) -> AuditPlan:
    """Predict the interval widths of a design with `points` places, from the map's expected error rates.

    `held` is the number of places that each stratum has already. `name` is the name of the target class.
    """
    strata = strata_of(design, target)
    counts = strata.allocate(held, points)
    if design.earlier:
        outcomes, chances = NET, _pair_chances(np.array([key.mapped for key in design.strata]), strata.errors)
    else:
        hits = np.where(strata.sides, 1 - strata.errors, strata.errors)
        outcomes, chances = IS_CLASS, np.column_stack([1 - hits, hits, np.zeros_like(hits)])

    def expected(chosen: Array) -> ExpectedWidth:
        areas = strata.areas[chosen]
        answers = counts[chosen, None] * chances[chosen]
        interval = stratified_mean(areas / areas.sum(), answers, outcomes, np.zeros(len(areas)))
        share = interval.high - interval.low
        hectares = share * float(areas.sum()) / SQUARE_METRES_A_HECTARE if design.in_metres else None
        return ExpectedWidth(int(counts[chosen].sum()), share, hectares)

    zones = {zone: expected(chosen) for zone, chosen in zone_strata(design).items()}
    return AuditPlan(name, expected(np.arange(len(counts))), zones)


def points_for_width(plan_for: Callable[[int], AuditPlan], width: float, least: int) -> int:
    """Find the fewest points, from `least` up, with which no expected interval is wider than `width`.

    That covers the interval of the whole ground and that of every zone. Raise if it takes more points than an audit may
    have.
    """
    least = max(least, FEWEST_ANSWERS)

    def suffices(more: int) -> bool:
        planned = plan_for(least + more)
        return all(place.share <= width for place in (planned.whole, *planned.zones.values()))

    if (more := smallest_sufficient(suffices, max(limits.AUDIT_POINTS - least, 0))) is None:
        raise ArgumentError(
            f"A width of {100 * width:g}% takes over {limits.AUDIT_POINTS:,} points. Ask for a wider one."
        )
    return least + more


def _pair_chances(mapped: Array, errors: Array) -> Array:
    """Return the probability of each of the nine pairs of answers in each stratum.

    An error is assumed to be on only one of the two dates, each with equal probability.
    """
    before, after = np.divmod(mapped, 3)
    rows = np.arange(len(mapped))
    chances = np.zeros((len(mapped), len(NET.most)))
    chances[rows, mapped] = 1 - errors
    chances[rows, pair_index(1 - before, after)] = chances[rows, pair_index(before, 1 - after)] = errors / 2
    return chances
