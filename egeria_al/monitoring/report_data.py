"""Gathering the figures for a report: the areas of one survey, and each site's areas over all surveys."""

from dataclasses import dataclass, replace

from egeria_al.core.errors import EgeriaError, NoGroundError
from egeria_al.core.parallel import ProgressCallback, progress_stage
from egeria_al.geo.units import AreaUnit
from egeria_al.geo.zones import Zones, zones_to_wkt
from egeria_al.learning.dataset import FeatureStore, return_freed_memory
from egeria_al.learning.fit import one_thread
from egeria_al.learning.status import Status, labelling_status
from egeria_al.mapping.legend import Colour
from egeria_al.mapping.summary import Cover
from egeria_al.model.model import Model
from egeria_al.monitoring.audit_results import latest_usable
from egeria_al.monitoring.audited_areas import AuditedAreas, Site
from egeria_al.monitoring.change import Change, compare_surveys
from egeria_al.monitoring.estimates import Estimates, estimate
from egeria_al.monitoring.hidden_ground import hidden_notes
from egeria_al.monitoring.intervals import Interval
from egeria_al.monitoring.map_cache import RunOptions
from egeria_al.monitoring.map_pair import MapPair
from egeria_al.monitoring.next_step import REPORT, note_written
from egeria_al.monitoring.survey_map import SurveyMap, cached_figures, mapped_figures, survey_map
from egeria_al.store.audit_log import AuditRecord
from egeria_al.store.workspace import Workspace


@dataclass(frozen=True, eq=False)
class ReportData:
    """Everything that a report shows about one survey: its map, its mapped and audited areas, and its notes."""

    survey: str
    classes: dict[int, str]
    map: SurveyMap
    mapped: dict[str, Cover]
    mapped_shares: dict[str, float]
    zones: dict[str, dict[str, Cover] | None]  # None for a zone that misses the imagery
    edited: dict[str, float]  # hectares of each class
    not_surveyed_hectares: float
    estimates: Estimates | None
    by_change: dict[str, Interval]  # without `estimates`, each class's hectares by an audit of change of all the ground
    has_audit_of_change: bool
    status: Status
    notes: list[str]
    colours: dict[int, Colour]
    unit: AreaUnit
    has_area_of_interest: bool
    is_audit_of_area: bool
    store: FeatureStore
    given_zones: Zones | None
    given_model: Model | None

    @property
    def workspace(self) -> Workspace:
        return self.store.workspace

    def change_since(self, before: str, progress: ProgressCallback) -> tuple[Change, MapPair]:
        """Compare an earlier survey with this one, with the same zones and model."""
        return compare_surveys(self.store, before, self.survey, self.given_zones, self.given_model, progress)

    def course(self, surveys: list[str], code: int, progress: ProgressCallback) -> list["SiteArea"]:
        """Return a class's area at each site in each of these surveys, with the same zones and model."""
        return course(self.store, surveys, code, self.given_zones, self.given_model, progress)

    def note_written(self) -> None:
        """Record that the report was written, so that the next step moves on."""
        note_written(self.store, REPORT, self.survey)


def gather_report_data(
    store: FeatureStore,
    survey: str,
    zones: Zones | None,
    model: Model | None,
    audit: AuditRecord | None,
    progress: ProgressCallback,
) -> ReportData:
    """Map a survey and collect the mapped figures, audit estimates and labelling status for its report.

    Without `audit`, use the latest usable audit of this model and these zones, or else of this model, or else of any
    model.
    """
    workspace = store.workspace
    wanted = model.id if model else None
    is_named = audit is not None
    audit = (
        audit
        or latest_usable(workspace, survey, wanted, zones)
        or latest_usable(workspace, survey, wanted)
        or latest_usable(workspace, survey)
    )
    chosen = survey_map(store, survey, zones, model, RunOptions(progress), audit, as_sampled=is_named)
    maps = chosen.mosaic
    names = workspace.classes.active
    figures = mapped_figures(workspace, chosen)
    amounts = {
        name: cover.pixels if cover.hectares is None else cover.hectares for name, cover in figures.classes.items()
    }
    audited = AuditedAreas(workspace)
    has_audit_of_change = audited.has_change_of(survey)
    by_change: dict[str, Interval] = {}
    try:
        estimates = estimate(workspace, survey, audit)
        notes = list(estimates.notes)
    except EgeriaError as error:
        estimates = None
        notes = [str(error)]
        if has_audit_of_change:
            ground = whole_ground(chosen, figures.classes)
            by_change = {name: area for code, name in names.items() if (area := audited.area(survey, ground, code))}
            notes = _notes_on_audit_of_change(workspace, survey, bool(by_change))
    bounds = maps.bounding_zones and set(zones_to_wkt(maps.bounding_zones).values())
    if audit and bounds and not bounds <= set(audit.design.outlines.values()):
        notes.append(
            "The audit did not sample just these sites, so no interval backs their areas. Audit these sites to get one."
        )
    notes += figures.notes("audited" if is_named else "surveyed")
    notes += hidden_notes(workspace, chosen)
    return_freed_memory()
    with one_thread():
        status = labelling_status(store, survey, with_agreement=False)
    store.release()
    return ReportData(
        survey=survey,
        classes=names,
        map=chosen,
        mapped=figures.classes,
        mapped_shares={name: amount / sum(amounts.values()) for name, amount in amounts.items()},
        zones=figures.zones,
        edited=figures.edited,
        not_surveyed_hectares=figures.not_surveyed_hectares,
        estimates=estimates,
        by_change=by_change,
        has_audit_of_change=has_audit_of_change,
        status=replace(status, mapped=cached_figures(store, survey)),
        notes=notes,
        colours=workspace.colours,
        unit=workspace.unit,
        has_area_of_interest=(audit.design.area if audit and is_named else workspace.area_wkt) is not None,
        is_audit_of_area=bool(audit and audit.design.area),
        store=store,
        given_zones=zones,
        given_model=model,
    )


def whole_ground(chosen: SurveyMap, covers: dict[str, Cover]) -> Site:
    """Return the `Site` for all the ground that a map counts: the zones that limit it, or the whole survey."""
    zones = chosen.mosaic.bounding_zones
    outlines = list(zones_to_wkt(zones).values()) if zones else None
    return Site(outlines, sum(cover.hectares or 0 for cover in covers.values()))


def _notes_on_audit_of_change(workspace: Workspace, survey: str, covers_all: bool) -> list[str]:
    """Return the notes for a survey whose only usable audit is an audit of change.

    `covers_all` says whether that audit sampled exactly the ground that the survey covers now.
    """
    notes = [
        f"The audited areas of {survey} come from an audit of change."
        if covers_all
        else f"The audit of change did not sample just the ground that {survey} covers now, so the survey's totals are "
        "mapped figures. Audit the survey to get intervals for them."
    ]
    if begun := workspace.audits.latest(survey):
        notes.append(f"Audit {begun.id}, of {survey} alone, has too few answers yet and is not used.")
    return notes


@dataclass(frozen=True)
class SiteArea:
    """The area of one class at one site in one survey, in hectares. Made by `Project.course`.

    Attributes
    ----------
    zone : str or None
        The name of the site, or None for all the ground.
    survey : str
        The survey.
    surveyed : float
        The area of the site that the survey covers. Surveys that cover different parts of it cannot be compared.
    mapped : float
        The class's area on the map, errors included.
    audited : Interval or None
        The estimate of its true area, if an audit sampled exactly this ground.
    is_checked : bool
        False if the survey's map is carried over and unchecked.
    """

    zone: str | None
    survey: str
    surveyed: float
    mapped: float
    audited: Interval | None
    is_checked: bool


def course(
    store: FeatureStore,
    surveys: list[str],
    code: int,
    zones: Zones | None,
    model: Model | None,
    progress: ProgressCallback,
) -> list[SiteArea]:
    """Return a class's area on the whole ground and in each zone, survey by survey.

    A survey is left out if it is not georeferenced, or has no imagery on the ground that counts.
    """
    workspace = store.workspace
    areas = []
    for index, survey in enumerate(surveys):
        if not all(record.image.georeference.on_earth for record in workspace.records(survey)):
            continue
        run_options = RunOptions(progress_stage(progress, index / len(surveys), (index + 1) / len(surveys)))
        try:
            chosen = survey_map(store, survey, zones, model, run_options)
            figures = mapped_figures(workspace, chosen)
        except NoGroundError:
            continue
        areas += site_areas(workspace, chosen, figures.classes, figures.zones, workspace.classes.names[code], code)
    return areas


def site_areas(
    workspace: Workspace,
    chosen: SurveyMap,
    whole: dict[str, Cover],
    zones: dict[str, dict[str, Cover] | None],
    name: str,
    code: int,
) -> list[SiteArea]:
    """Return a class's mapped and audited area in one survey: on the whole ground, then in each zone with imagery."""
    audited = AuditedAreas(workspace)
    outlines = zones_to_wkt(chosen.mosaic.zones) if chosen.mosaic.zones else {}
    survey = chosen.records[0].survey

    def area_of(zone: str | None, covers: dict[str, Cover], bounds: list[str] | None) -> SiteArea:
        site = Site(bounds, sum(cover.hectares or 0 for cover in covers.values()))
        interval = audited.area(survey, site, code)
        return SiteArea(
            zone, survey, site.hectares, covers[name].hectares or 0, interval, chosen.standing.kind != "unchecked"
        )

    total = area_of(None, whole, whole_ground(chosen, whole).outlines)
    return [total, *(area_of(zone, covers, [outlines[zone]]) for zone, covers in zones.items() if covers)]
