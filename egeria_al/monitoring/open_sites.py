"""Finding the sites whose change has no verdict yet, and judging whether more answers would pay there."""

from typing import NamedTuple

import numpy as np
import shapely

from egeria_al.monitoring.audited_areas import audited_changes
from egeria_al.monitoring.evidence import Evidence, Site
from egeria_al.monitoring.strata import strata_of_zones
from egeria_al.monitoring.verdicts import CANNOT_TELL
from egeria_al.store.audit_log import SamplingDesign
from egeria_al.store.workspace import Workspace

FIRST_PLACES = 20  # what each site gets at first; hardly any verdict comes sooner
# Each batch then adds this many places to an open site, or this share of its places if that is more.
BATCH_PLACES, BATCH_SHARE = 10, 0.2
# A site gets at least the first number of places. It gets more only if a verdict is expected within the second.
LEAST_PLACES, MOST_PLACES = 60, 400


class SiteState(NamedTuple):
    """The verdict on the target's change at a site, or on all the ground if `zone` is None."""

    zone: int | None  # the index of the site among the design's outlines
    name: str | None
    verdict: str
    places: int  # for all the ground, only those outside the sites
    more_answers: int | None  # 0 if the site has no figure yet, as when some of its ground is new

    @property
    def is_worth_more(self) -> bool:
        """Whether the site has no verdict, and more places are likely to give it one at a fair cost."""
        is_near = self.more_answers is not None and self.places + self.more_answers / 2 <= MOST_PLACES
        return self.verdict == CANNOT_TELL and (self.places < LEAST_PLACES or is_near)


def site_states(evidence: Evidence, design: SamplingDesign) -> list[SiteState]:
    """Return the state of each site of a design of change, and of all its ground if some of that is in no site."""
    order, target = evidence.workspace.catalog.now.order, evidence.workspace.target
    before, after = sorted(design.surveys, key=order.index)
    areas, outlines = np.array(design.areas), shapely.from_wkt(list(design.outlines.values()))
    sites: dict[int | None, Site] = {
        zone: Site(outlines[zone], float(areas[strata].sum()))
        for zone, strata in strata_of_zones(design.strata, areas).items()
    }
    if not all(key.zones for key in design.strata):
        sites[None] = Site(shapely.union_all(outlines) if design.zones else None, float(areas.sum()))
    is_left = is_drawn = evidence.is_drawn(before, after)
    states, names = [], list(design.outlines)
    for zone, site in sites.items():
        is_own = (is_left if zone is None else is_drawn) & evidence.is_inside(site.outline)
        is_left = is_left & ~is_own
        change = audited_changes(evidence, before, after, site, [target]).get(target)
        verdict, more = (change.verdict, change.more_answers) if change else (CANNOT_TELL, 0)
        states.append(SiteState(zone, None if zone is None else names[zone], verdict, int(is_own.sum()), more))
    return states


def latest_states(evidence: Evidence, before: str, after: str) -> list[SiteState]:
    """Return the states of the sites of the latest audit of change between two surveys, without mapping anything."""
    audits = [audit for audit in evidence.audits(before, after) if set(audit.design.surveys) == {before, after}]
    return site_states(evidence, audits[-1].design) if audits else []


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
    return {state.zone for state in states} - {state.zone for state in wanted}


def next_batch_size(states: list[SiteState], design: SamplingDesign) -> int:
    """Return how many places to draw next, if the audit is left to itself. Without `states` it is the first batch."""
    if not states:
        return FIRST_PLACES * max(len({key.zones for key in design.strata}), 2)
    worth = (state.places for state in states if state.is_worth_more)
    return sum(max(FIRST_PLACES - places, BATCH_PLACES, round(BATCH_SHARE * places)) for places in worth)
