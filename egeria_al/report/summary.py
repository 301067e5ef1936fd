"""What the report's first page shows: the leading sites, their course, and what is unchecked."""

from collections import defaultdict
from collections.abc import Iterator
from typing import TYPE_CHECKING, NamedTuple

from egeria_al.geo.zones import Zones
from egeria_al.monitoring.change import Change, ClassChange
from egeria_al.monitoring.field_check import FieldCheck
from egeria_al.monitoring.report_data import SiteArea
from egeria_al.monitoring.samples import CANNOT_TELL, FELL, GREW
from egeria_al.report.wording import AreaText

if TYPE_CHECKING:
    from egeria_al import SiteArea


SITES_ON_THE_PAGE = 5
NEEDS_ACTION = (GREW, CANNOT_TELL, FELL)
NEGLIGIBLE = 0.001  # of the ground


FEWEST_SURVEYS = 3
# A survey that covers less than this part of the most that any covers of a site does not compare with the others.
FULL_COVER = 0.98


class ChangedSite(NamedTuple):
    number: int  # on the map
    name: str
    change: ClassChange


def changed_sites(change: Change, name: str) -> list[ChangedSite]:
    """In the zones' own order."""
    zones = enumerate(change.zones.items(), 1)
    return [ChangedSite(number, zone, classes[name]) for number, (zone, classes) in zones if classes]


def leading_sites(sites: list[ChangedSite]) -> list[ChangedSite]:
    """All, if they fit; else those that grew most, then those without a verdict, then those that fell most."""
    if len(sites) <= SITES_ON_THE_PAGE:
        return sites

    def urgency(site: ChangedSite) -> tuple[int, float]:
        figures = site.change
        net = figures.audited_net.value if figures.audited_net else figures.gained - figures.lost
        return NEEDS_ACTION.index(figures.verdict), -abs(net)

    return sorted(sites, key=urgency)[:SITES_ON_THE_PAGE]


def leading_areas(areas: list[SiteArea]) -> list[SiteArea]:
    """The zones, if they fit; else those with most of the class."""
    zones = [area for area in areas if area.zone is not None]
    if len(zones) > SITES_ON_THE_PAGE:
        zones.sort(key=lambda area: -(area.audited.value if area.audited else area.mapped))
    return zones[:SITES_ON_THE_PAGE]


def why_sites_differ(change: Change, text: AreaText, total: str) -> str | None:
    """Why the sites' rows do not add up to the row that is called `total`, if they do not."""
    outside = change.shared_hectares - sum(change.zone_hectares.values())
    return _why_not_the_sum(change.zones_overlap, outside, change.shared_hectares, text, total)


def why_areas_differ(areas: list[SiteArea], zones: Zones | None, text: AreaText) -> str | None:
    """The same for one survey. The first area is of all its ground."""
    if not areas:
        return None
    whole, *sites = (area.surveyed for area in areas)
    return _why_not_the_sum(bool(zones and zones.overlap), whole - sum(sites), whole, text, "the total")


def _why_not_the_sum(overlap: bool, outside: float, whole: float, text: AreaText, total: str) -> str | None:
    if overlap:
        return f"The sites do not add up to {total}: it counts ground where they overlap once, and any outside them."
    if outside > NEGLIGIBLE * whole:
        ground = text.with_symbol(outside)
        return f"The sites do not add up to {total}, which also covers {ground} of ground outside the sites."
    return None


def unchecked_in_change(change: Change, name: str, field: FieldCheck | None) -> Iterator[str]:
    sites = [site.change for site in changed_sites(change, name)]
    if lacking := sum(site.audited_net is None for site in sites):
        yield f"{lacking} of the {len(sites)} sites are not audited. Their mapped figures include both maps' errors."
    if missed := len(change.zones) - len(sites):
        yield f"{missed} sites were not surveyed on both dates, and are left out."
    if len(sites) - lacking > 1:
        yield "Of sites where nothing changed, up to 1 in 20 is still called fell or grew, by the luck of the sample."
    if change.offset_metres is None:
        yield "It could not be measured whether the two flights line up."
    yield field_statement(name, field)
    yield "The audit shows whether the cover changed, not why."


def field_statement(name: str, field: FieldCheck | None) -> str:
    if field is None:
        return (
            f"No check from the field is included: {name} that cannot be seen from the air is in none of the figures."
        )
    found = [point for point in field.points if point.found == name]
    missed = f" It misses {name} at {sum(not p.agrees for p in found)} of the {len(found)} where that was found."
    return (
        f"The map of {field.survey} agrees with {field.agreeing} of {len(field.points)} points from the field, "
        f"within {field.tolerance:g} m.{missed if found else ''}"
    )


class Visit(NamedTuple):
    area: "SiteArea"
    caveat: str


class Course(NamedTuple):
    surveys: list[str]
    sites: dict[str | None, list[Visit | None]]  # a place for each survey


def tabulate(areas: "list[SiteArea]") -> Course | None:
    """None if the surveys are too few to show more than their change does."""
    surveys = list(dict.fromkeys(area.survey for area in areas))
    if len(surveys) < FEWEST_SURVEYS:
        return None
    by_site: dict[str | None, dict[str, SiteArea]] = defaultdict(dict)
    for area in areas:
        by_site[area.zone][area.survey] = area
    sites = {}
    for zone, own in by_site.items():
        largest = max(area.surveyed for area in own.values())
        sites[zone] = [Visit(own[s], _caveat(own[s], largest)) if s in own else None for s in surveys]
    return Course(surveys, sites)


def _caveat(area: "SiteArea", largest: float) -> str:
    if area.surveyed < FULL_COVER * largest:
        return f"covers {area.surveyed / largest:.0%}"
    return "" if area.is_checked or area.audited else "unchecked"
