"""Gathering the figures for a report: the areas of one survey, and each site's areas over all surveys."""

from dataclasses import dataclass, replace
from pathlib import Path

from egeria_al.core.errors import NoGroundError
from egeria_al.core.parallel import ProgressCallback, progress_stage
from egeria_al.geo.units import AreaUnit
from egeria_al.geo.zones import Zones
from egeria_al.learning.dataset import FeatureStore, return_freed_memory
from egeria_al.learning.status import Status, labelling_status
from egeria_al.mapping.legend import Colour
from egeria_al.mapping.summary import Cover
from egeria_al.model.model import Model
from egeria_al.monitoring.audited_areas import audited_area
from egeria_al.monitoring.change import Change
from egeria_al.monitoring.compare import compare_surveys
from egeria_al.monitoring.estimates import Estimates, estimate_map, too_few_answers
from egeria_al.monitoring.evidence import Evidence
from egeria_al.monitoring.hidden_ground import hidden_notes
from egeria_al.monitoring.intervals import Interval
from egeria_al.monitoring.map_cache import RunOptions
from egeria_al.monitoring.map_pair import MapPair
from egeria_al.monitoring.map_status import cached_figures
from egeria_al.monitoring.next_step import reported_surveys
from egeria_al.monitoring.survey_map import SurveyMap, mapped_figures, survey_map
from egeria_al.monitoring.written import REPORT, answers_hash, inputs_hash, note_written
from egeria_al.store.audit_log import AuditRecord
from egeria_al.store.workspace import Workspace

PARTLY_AUDITED = "Audits have sampled only part of this ground, so its totals are mapped figures. Audit all of it."


@dataclass(frozen=True, eq=False)
class ReportData:
    """Everything that a report shows about one survey: its map, its mapped and audited areas, and its notes."""

    survey: str
    classes: dict[int, str]
    map: SurveyMap
    mapped: dict[str, Cover]
    mapped_shares: dict[str, float]
    zones: dict[str, dict[str, Cover] | None]  # None for a site that misses the imagery
    edited: dict[str, float]  # hectares of each class
    not_surveyed_hectares: float
    estimates: Estimates | None
    zone_estimates: dict[str, Estimates]  # sites can have estimates while the whole ground has none
    only_audit: AuditRecord | None
    status: Status
    notes: list[str]
    colours: dict[int, Colour]
    unit: AreaUnit
    has_area_of_interest: bool
    store: FeatureStore
    given_zones: Zones | None
    given_model: Model | None
    inputs: str | None  # their hash, unless the survey has no images left

    @property
    def workspace(self) -> Workspace:
        return self.store.workspace

    def change_since(self, before: str, progress: ProgressCallback) -> tuple[Change, MapPair]:
        """Compare an earlier survey with this one, with the same sites and model."""
        return compare_surveys(self.store, before, self.survey, self.given_zones, self.given_model, progress)

    def course(self, surveys: list[str], code: int, progress: ProgressCallback) -> list["SiteArea"]:
        """Return a class's area at each site in each of these surveys, with the same sites and model."""
        return course(self.store, surveys, code, self.given_zones, self.given_model, progress)

    def note_written(self, file: Path | None, option: str) -> None:
        """Record a file of the report, so that the next step moves on. None is a file that takes further options."""
        if self.inputs:
            note_written(self.workspace, REPORT, [self.survey], self.inputs, file, option=option)


def gather_report_data(
    store: FeatureStore,
    survey: str,
    zones: Zones | None,
    model: Model | None,
    audit: AuditRecord | None,
    progress: ProgressCallback,
) -> ReportData:
    """Map a survey and collect the mapped figures, audit estimates and labelling status for its report.

    With `audit`, the map is the one that it sampled, and only its answers count.
    """
    workspace = store.workspace
    chosen = survey_map(store, survey, zones, model, RunOptions(progress), audit)
    names = workspace.classes.active
    figures = mapped_figures(workspace, chosen)
    amounts = {
        name: cover.pixels if cover.hectares is None else cover.hectares for name, cover in figures.classes.items()
    }
    estimates, zone_estimates = estimate_map(workspace, chosen, figures, audit)
    shortage = too_few_answers(Evidence(workspace, {survey: chosen.inputs}, audit), survey)
    notes = [*(estimates.notes if estimates else [shortage or PARTLY_AUDITED]), *figures.notes()]
    notes += hidden_notes(workspace, chosen)
    return_freed_memory()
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
        zone_estimates=zone_estimates,
        only_audit=audit,
        status=replace(status, mapped=cached_figures(store, survey)),
        notes=notes,
        colours=workspace.colours,
        unit=workspace.unit,
        has_area_of_interest=chosen.inputs.area is not None,
        store=store,
        given_zones=zones,
        given_model=model,
        inputs=inputs_hash(store, REPORT, reported_surveys(workspace, survey)) if workspace.records(survey) else None,
    )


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
        The estimate of its true area, if enough audit answers lie on this ground.
    is_checked : bool
        False if the survey's map is unchecked, as a whole or at this site.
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
    """Return a class's area on the whole ground and in each site, survey by survey.

    A survey is left out if it is not georeferenced, or has no imagery on the ground that counts.
    """
    workspace = store.workspace
    areas = []
    for index, survey in enumerate(surveys):
        if not workspace.is_placed(survey):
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
    only: AuditRecord | None = None,
) -> list[SiteArea]:
    """Return a class's mapped and audited area in one survey: on the whole ground, then in each site with imagery."""
    survey = chosen.records[0].survey
    parts: dict[str | None, dict[str, Cover]] = {None: whole}
    parts |= {zone: covers for zone, covers in zones.items() if covers}
    surveyed = {zone: sum(cover.hectares or 0 for cover in covers.values()) for zone, covers in parts.items()}

    def audit() -> list[list[float] | None]:
        evidence = Evidence(workspace, {survey: chosen.inputs}, only)
        sites = (chosen.site(zone, covers) if surveyed[zone] else None for zone, covers in parts.items())
        found = (site and audited_area(evidence, survey, site, code) for site in sites)
        return [[interval.value, interval.low, interval.high] if interval else None for interval in found]

    sites = chosen.mosaic.zones and chosen.mosaic.zones.identity, chosen.mosaic.keeps_to_zones, list(surveyed.values())
    inputs = answers_hash(workspace, [survey]), chosen.identity, sites, code, only and only.id
    intervals = workspace.results.get(("audited areas", survey), inputs, audit)
    is_checked = chosen.standing.is_checked
    return [
        SiteArea(zone, survey, surveyed[zone], covers[name].hectares or 0, ends and Interval(*ends), is_checked(zone))
        for (zone, covers), ends in zip(parts.items(), intervals, strict=True)
    ]
