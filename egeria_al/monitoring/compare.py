"""Measuring the change between two surveys, on the ground that both cover."""

import math
from collections.abc import Iterator
from dataclasses import replace

import numpy as np

from egeria_al.core.errors import NoGroundError
from egeria_al.core.names import abbreviate_list, counted
from egeria_al.core.parallel import ProgressCallback, progress_stage
from egeria_al.core.tiles import Array
from egeria_al.geo.georeference import SQUARE_METRES_A_HECTARE
from egeria_al.geo.zones import MOST_ZONES_NAMED, Zones, zones_from_wkt
from egeria_al.learning.dataset import FeatureStore
from egeria_al.mapping.summary import Standing
from egeria_al.model.model import Model
from egeria_al.monitoring.audited_areas import AuditedChange, audited_changes, relative_change
from egeria_al.monitoring.change import Change, ClassChange
from egeria_al.monitoring.evidence import Evidence, Site
from egeria_al.monitoring.hidden_ground import hidden_hectares
from egeria_al.monitoring.intervals import Interval
from egeria_al.monitoring.map_cache import RunOptions
from egeria_al.monitoring.map_pair import (
    GROUP,
    LAYERS,
    WHOLE,
    ZONE,
    MapPair,
    Part,
    check_comparable,
    no_shared_ground_error,
)
from egeria_al.monitoring.survey_map import SurveyMap, survey_map
from egeria_al.monitoring.written import CHANGE, inputs_hash
from egeria_al.store.alignment import GIVEN, MEASURED
from egeria_al.store.edit_log import REVIEW
from egeria_al.store.line_up import Offset, remaining_offset
from egeria_al.store.surveys import survey_info
from egeria_al.store.workspace import Workspace

UNFAMILIAR = "unfamiliar imagery"
AUDITED_NOTE = "Audited changes have 95% intervals that stay valid however often you look at them."
MAPPED_NOTE = "Mapped figures count the maps' pixels: an error in either map, or a shift between them, shows as change."

# A mapped change gets a note if its unsure part is over this share of the class's earlier area. An error of a fifth
# must give one, and the limit is lower than that because confident pixels add some errors too.
UNSURE_SHARE = 1 / 6
# An offset gets a warning if it alone makes this share of the target's earlier area seem lost, and as much gained.
OFFSET_SHARE = 0.1


def compare_surveys(
    store: FeatureStore,
    before: str,
    after: str,
    zones: Zones | None,
    model: Model | None,
    progress: ProgressCallback,
) -> tuple[Change, MapPair]:
    """Measure the change between two surveys, and return it with the two maps that it was measured on."""
    workspace = store.workspace
    check_comparable(workspace, before, after)
    first = survey_map(store, before, zones, model, RunOptions(progress_stage(progress, 0, 0.4)))
    second = survey_map(store, after, zones, model, RunOptions(progress_stage(progress, 0.4, 0.8)))
    evidence = Evidence(workspace, {before: first.inputs, after: second.inputs})
    if second.mosaic.zones is None and (audits := evidence.audits(before, after)):
        audited = zones_from_wkt(audits[-1].design.outlines or None)
        second = replace(second, mosaic=replace(second.mosaic, zones=audited, keeps_to_zones=False))
    pair = MapPair(first, second, workspace.classes, workspace.target, workspace.unit, _tile_metres(workspace, second))
    totals = pair.totals(progress_stage(progress, 0.8, 1))
    hidden = hidden_hectares(second, workspace.area, first)
    if (shared := float(totals[WHOLE][0].sum())) == 0:
        if hidden[None]:
            raise NoGroundError(
                f"Clouds hide all the ground that {before} and {after} share, on one date or the other, so there is "
                "no change to give. Use a scene of another day."
            )
        raise no_shared_ground_error(before, after, zones is not None)
    standings = {before: first.standing, after: second.standing}
    unchecked = [survey for survey, standing in standings.items() if standing.kind == "unchecked"]
    doubts = [] if unchecked else [doubt for doubt in (first.doubt, second.doubt) if doubt]
    outlines, groups = pair.later.zone_names, pair.later.zones.groups if pair.later.zones else {}
    hectares = {part: float(sums[0].sum()) for part, sums in totals.items()}
    sites = {part: Site(pair.outline(part), area * SQUARE_METRES_A_HECTARE) for part, area in hectares.items()}
    ground = sites[WHOLE]

    def figures(part: Part) -> dict[str, ClassChange]:
        sums, own = totals[part], pair.parts[part]
        surveys = " and ".join(
            name
            for name, standing in standings.items()
            if not (standing.is_checked() and all(map(standing.is_checked, own)))
        )
        warning = f"{surveys} unchecked" if surveys else UNFAMILIAR if doubts else None
        found = audited_changes(evidence, before, after, sites[part], list(workspace.classes.active))
        classes = workspace.classes.active.items()
        return {name: _class_change(sums[:, code], found.get(code), warning) for code, name in classes}

    def relative(part: Part) -> dict[str, Interval | None]:
        classes = workspace.classes.active.items() if hectares[part] else ()
        return {name: relative_change(evidence, before, after, sites[part], code) for code, name in classes}

    found = {part: figures(part) for part, area in hectares.items() if area}
    whole, by_zone = found[WHOLE], {zone: found.get(Part(ZONE, zone)) for zone in outlines}
    target = workspace.classes.names[workspace.target]
    offset = remaining_offset(workspace, before, after)
    offset_message = offset_warning(offset, target, totals[WHOLE][:, workspace.target])
    change = Change(
        before=before,
        after=after,
        models=(first.model.id, second.model.id),
        shared_hectares=shared,
        classes=whole,
        zones=by_zone,
        notes=[
            MAPPED_NOTE,
            *([AUDITED_NOTE] if any(c and c[target].audited_net for c in (whole, *by_zone.values())) else []),
            *evidence.notes(ground, before, after),
            *unsure_notes(target, whole[target]),
            *missing_figure_notes(target, whole, by_zone, hidden),
            *([] if offset_message else [offset_note(offset)]),
            *alignment_notes(workspace, before, after, is_measured=offset is not None),
            *edit_notes(workspace, before, after),
        ],
        standings=standings,
        warnings=[*(doubts or map_warnings(standings, target, whole, by_zone)), *filter(None, [offset_message])],
        offset_metres=offset.metres if offset else None,
        zone_hectares={zone: hectares[Part(ZONE, zone)] for zone in outlines},
        zones_overlap=bool(pair.later.zones and pair.later.zones.overlap),
        hidden_hectares=hidden[None],
        zone_hidden_hectares={zone: hidden[zone] for zone in outlines},
        places=int(np.sum(evidence.is_drawn(before, after) & evidence.is_inside(ground.outline))),
        groups={group: found.get(Part(GROUP, group)) for group in groups},
        group_hectares={group: hectares[Part(GROUP, group)] for group in groups},
        group_relative={group: relative(Part(GROUP, group)) for group in groups},
        dates=(flight_date(workspace, before), flight_date(workspace, after)),
        _pair=pair,
        _workspace=workspace,
        _inputs=None if zones or model else inputs_hash(store, CHANGE, [before, after]),
    )
    return change, pair


def _tile_metres(workspace: Workspace, survey: SurveyMap) -> float:
    """Return the side of a survey's tiles on the ground."""
    record = survey.records[0]
    return workspace.tiling(record).size * (record.image.resolution or 1)


def flight_date(workspace: Workspace, survey: str) -> str | None:
    """Return when a survey was flown, or None if that is not known. The day on which it was saved does not count."""
    info = survey_info(workspace, survey)
    return None if info.date_source == "saved" else info.date


def _class_change(sums: Array, audited: AuditedChange | None, warning: str | None) -> ClassChange:
    """Combine one class's mapped hectares in each of `LAYERS` with its audited change, if there is one."""
    before, after, same, unsure_loss, unsure_gain, _ = sums.tolist()
    unsure = max(unsure_loss, unsure_gain)
    mapped = ClassChange(max(after - same, 0), max(before - same, 0), same, unsure=unsure, warning=warning)
    return replace(mapped, **vars(audited)) if audited else mapped


def offset_warning(offset: Offset | None, target: str, sums: Array) -> str | None:
    """Return a warning if the offset between the flights is large enough to distort gain and loss, or else None.

    `sums` holds the target's hectares in each of `LAYERS`.
    """
    earlier, border = sums[LAYERS.index("before")], sums[LAYERS.index("border")]
    if offset is None or earlier == 0:
        return None
    share = min(offset.pixels / math.sqrt(2) * border / earlier, 1)
    if share < OFFSET_SHARE and not offset.is_large:
        return None
    return (
        f"The flights lie about {offset.metres:.1f} m apart. That alone shows up to {share:.0%} of the {target} as "
        "lost and as much as gained, on the map and in an audit. The net change is affected only where a bed crosses a "
        "site's border. `Project.align_survey` moves a survey that has no audit answers yet."
    )


def offset_note(offset: Offset | None) -> str:
    """Return the note for an offset that is small or could not be measured."""
    if offset is None:
        return "The offset between the flights could not be measured: too little detail is the same on both dates."
    metres = math.ceil(10 * offset.metres + 0.1) / 10
    return f"The flights are aligned to within about {metres:g} m, which is close enough."


def alignment_notes(workspace: Workspace, *surveys: str, is_measured: bool) -> Iterator[str]:
    """Yield a note for each survey that was moved, or that has images for which the measured offset does not hold."""
    for info in (survey_info(workspace, survey) for survey in surveys):
        if info.remark and (info.alignment in (MEASURED, GIVEN) or (info.unmeasured and is_measured)):
            yield info.remark


def map_warnings(
    standings: dict[str, Standing],
    target: str,
    whole: dict[str, ClassChange],
    zones: dict[str, dict[str, ClassChange] | None],
) -> Iterator[str]:
    """Yield a warning for each survey that is unchecked, as a whole or at sites that have no audited figures."""
    is_audited = any(classes[target].audited_net for classes in (whole, *zones.values()) if classes)
    unaudited = {zone for zone, classes in zones.items() if classes and not classes[target].audited_net}
    for survey, standing in standings.items():
        if not standing.is_checked():
            what = "the mapped figures, only the audited ones" if is_audited else "this change yet"
            yield f"Do not report {what}: different light can look like a loss or a gain. {survey} is {standing}."
        elif sites := [site for site in standing.unchecked_sites if site in unaudited]:
            yield (
                f"Do not report the mapped change at {abbreviate_list(sites, MOST_ZONES_NAMED)} yet: {survey} is "
                "unchecked there. Label more of its tiles, or audit the change."
            )


def unsure_notes(target: str, change: ClassChange) -> Iterator[str]:
    """Yield a note if much of the target's mapped gain or loss lies where a map is unsure."""
    if change.unsure > UNSURE_SHARE * (change.lost + change.unchanged):
        advice = "Use the audited figures." if change.audited_net else "Audit it before you report it."
        yield f"The maps are unsure about much of the change in {target}. {advice}"


def edit_notes(workspace: Workspace, *surveys: str) -> Iterator[str]:
    """Yield a note for each survey that has hand edits, because they can show as change.

    Those from a review of beds do not count, since they are made on both dates.
    """
    for survey in surveys:
        if count := sum(edit.source != REVIEW for edit in workspace.edits.present(survey)):
            yield (
                f"The map of {survey} has hand edits ({count}). A correction to just one date's map can show as a "
                "patch gained or lost, even if nothing changed there."
            )


def missing_figure_notes(
    target: str,
    whole: dict[str, ClassChange],
    zones: dict[str, dict[str, ClassChange] | None],
    hidden: dict[str | None, float],
) -> Iterator[str]:
    """Yield notes on ground that has no audited figures, and on sites that the surveys do not both cover."""
    lacking = sum(classes[target].audited_net is None for classes in (whole, *zones.values()) if classes)
    if lacking == 1 + sum(map(bool, zones.values())):
        yield "They have no interval, so there is no verdict. Audit the change to get one."
    elif lacking:
        yield "Ground that has too few answers has no verdict. Audit the change to get more."
    missed = [name for name, figures in zones.items() if figures is None and not hidden[name]]
    yield from (f"Site {name} has no ground that both surveys cover." for name in missed[:MOST_ZONES_NAMED])
    if len(missed) > MOST_ZONES_NAMED:
        yield f"The same is true of {counted(len(missed) - MOST_ZONES_NAMED, 'more site')}."
