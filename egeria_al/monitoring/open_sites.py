"""Finding the sites whose change has no verdict yet, and judging whether more answers would pay there."""

import math
from typing import NamedTuple

import numpy as np
import shapely

from egeria_al.geo.zones import zones_to_wkt
from egeria_al.monitoring.audited_areas import audited_changes
from egeria_al.monitoring.audited_maps import MapInputs
from egeria_al.monitoring.evidence import FEWEST_ANSWERS, Evidence, Site
from egeria_al.monitoring.strata import strata_of_zones
from egeria_al.monitoring.verdicts import CANNOT_TELL
from egeria_al.store.audit_log import SamplingDesign
from egeria_al.store.workspace import Workspace

FIRST_PLACES = 20  # what each site gets at first; hardly any verdict comes sooner
# Each batch then adds this many places to an open site, or this share of its places if that is more.
BATCH_PLACES, BATCH_SHARE = 10, 0.2
# A site gets at least the first number of places. It gets more only if a verdict is expected within the second.
LEAST_PLACES, MOST_PLACES = 60, 400
# Where sites hold more than this share of all the ground, their places count towards the total's as well.
MOSTLY = 0.75


class SiteState(NamedTuple):
    """The verdict on the target's change at a site, or on all the ground if `zone` is None."""

    zone: int | None  # the site's index in the project's list
    name: str | None
    verdict: str
    places: int
    more_answers: int | None  # 0 if the site has answers but no figure, as when some of its ground is new
    most_places: float = MOST_PLACES
    # Where the sites make up most of the ground, the doubt about all of it lies inside them, and their places count.
    # Otherwise the ground outside them is treated like one more site.
    rests_on_sites: bool = False

    @property
    def is_worth_more(self) -> bool:
        """Whether the site has no verdict, and more places are likely to give it one at a fair cost."""
        is_near = self.more_answers is not None and self.places + self.more_answers / 2 < self.most_places
        return self.verdict == CANNOT_TELL and (self.places < min(LEAST_PLACES, self.most_places) or is_near)


def site_states(evidence: Evidence, design: SamplingDesign) -> list[SiteState]:
    """Return the state of each site of a design of change, and of all its ground if some of that is in no site."""
    areas, outlines = np.array(design.areas), shapely.from_wkt(list(design.outlines.values()))
    sites: dict[int | None, Site] = {
        zone: Site(outlines[zone], float(areas[strata].sum()))
        for zone, strata in strata_of_zones(design.strata, areas).items()
    }
    if not all(key.zones for key in design.strata):
        sites[None] = Site(shapely.union_all(outlines) if design.zones else None, float(areas.sum()))
    return _states_of(evidence, design.surveys, sites, list(design.outlines))


def _states_of(
    evidence: Evidence, surveys: list[str], sites: dict[int | None, Site], names: list[str]
) -> list[SiteState]:
    """Return the state of each of these sites. All the ground, under the key None, must come last."""
    workspace = evidence.workspace
    before, after = sorted(surveys, key=workspace.catalog.now.order.index)
    has_classes = (evidence.codes[before] >= 0) & (evidence.codes[after] >= 0)
    pixel = max((record.image.resolution or 0) ** 2 for record in workspace.records(surveys[-1]))
    states: list[SiteState] = []
    for zone, site in sites.items():
        is_own = evidence.is_drawn(before, after) & evidence.is_inside(site.outline)
        change = audited_changes(evidence, before, after, site, [workspace.target]).get(workspace.target)
        more = change.more_answers if change else 0 if np.sum(is_own & has_classes) >= FEWEST_ANSWERS else None
        at_sites = sum(state.places for state in states) if zone is None else 0
        rests_on_sites = zone is None and _share_in_sites(evidence, site, list(sites.values())[:-1]) > MOSTLY
        places, most = (
            (is_own.sum(), MOST_PLACES + at_sites) if rests_on_sites else (max(is_own.sum() - at_sites, 0), MOST_PLACES)
        )
        pixels = site.area / pixel if site.area else math.inf  # a tiny site soon has no pixel left to ask about
        verdict, name = change.verdict if change else CANNOT_TELL, None if zone is None else names[zone]
        states.append(SiteState(zone, name, verdict, int(places), more, min(most, pixels // 2), rests_on_sites))
    return states


def _share_in_sites(evidence: Evidence, whole: Site, sites: list[Site]) -> float:
    """Return about what share of all the ground lies in the sites."""
    probes = evidence.probes(whole.outline)
    return (
        float(probes.are_in(shapely.union_all([site.outline for site in sites])).mean())
        if sites and len(probes.x)
        else 0
    )


def latest_states(evidence: Evidence, before: str, after: str) -> list[SiteState]:
    """Return the states of the sites of an audited change, without mapping anything. Without an audit, none."""
    workspace = evidence.workspace
    audits = [audit for audit in evidence.audits(before, after) if set(audit.design.surveys) == {before, after}]
    if not audits:
        return []
    design, zones = audits[-1].design, workspace.zones
    is_as_sampled = all(
        MapInputs.sampled(design, each) == MapInputs.present(workspace, each.survey) for each in design.maps
    )
    if design.keeps_to_zones or (is_as_sampled and design.outlines == (zones_to_wkt(zones) if zones else {})):
        return site_states(evidence, design)
    outlines = zones.outlines if zones else {}
    sites: dict[int | None, Site] = {
        zone: Site(outline, 0) for zone, outline in enumerate(outlines.values()) if len(evidence.probes(outline).x)
    }
    if not outlines or not evidence.probes(None).are_in(shapely.union_all(list(outlines.values()))).all():
        sites[None] = Site(None, 0)
    return _states_of(evidence, [before, after], sites, list(outlines))


def needs_answers(workspace: Workspace, before: str, after: str) -> bool:
    """Tell whether a place of two surveys lacks an answer, or a site of their audit of change is worth more places."""
    evidence = Evidence.present(workspace, before, after)
    return bool(evidence.waiting([before, after])) or any(
        s.is_worth_more for s in latest_states(evidence, before, after)
    )


def closed_sites(states: list[SiteState]) -> set[int | None]:
    """Return the sites that get no further places.

    Places go to the sites that are worth more; failing those, to any without a verdict; and failing those, to all.
    """
    wanted = [s for s in states if s.is_worth_more] or [s for s in states if s.verdict == CANNOT_TELL] or states
    if all(state.rests_on_sites for state in wanted):
        return set()
    return {state.zone for state in states} - {state.zone for state in wanted}


def next_batch_size(states: list[SiteState], design: SamplingDesign) -> int:
    """Return how many places to draw next, if the audit is left to itself. Without `states` it is the first batch."""
    if not states:
        return FIRST_PLACES * max(len({key.zones for key in design.strata}), 2)
    wanted = [state for state in states if state.is_worth_more]
    worth = [state.places for state in wanted if not state.rests_on_sites] or [state.places for state in wanted]
    return sum(max(FIRST_PLACES - places, BATCH_PLACES, round(BATCH_SHARE * places)) for places in worth)
