"""Choosing what the report's summary shows: the leading sites, their areas over time, and what is unchecked."""

from collections import defaultdict
from collections.abc import Iterator
from typing import NamedTuple

from egeria_al.geo.zones import Zones
from egeria_al.monitoring.change import Change, ClassChange
from egeria_al.monitoring.field_check import FieldCheck
from egeria_al.monitoring.report_data import SiteArea
from egeria_al.monitoring.verdicts import CANNOT_TELL, FELL, GREW, STEADY
from egeria_al.report.wording import AreaText

SITES_ON_THE_PAGE = 5
BY_URGENCY = (GREW, CANNOT_TELL, STEADY, FELL)  # the verdicts, most urgent first
NEGLIGIBLE = 0.001  # a smaller share of the ground outside the sites is not mentioned

FEWEST_SURVEYS = 3  # the table of areas over time needs this many surveys
# A survey is flagged at a site if it covers less than this share of the most that any survey covers there. Its area
# cannot be compared with the others.
FULL_COVER = 0.98


class ChangedSite(NamedTuple):
    """One site's change in the class that the report is about."""

    number: int  # the number printed on the map
    name: str
    change: ClassChange


def changed_sites(change: Change, name: str) -> list[ChangedSite]:
    """Return the change in the class `name` at each site that both surveys cover, in the order of the zones."""
    zones = enumerate(change.zones.items(), 1)
    return [ChangedSite(number, zone, classes[name]) for number, (zone, classes) in zones if classes]


def leading_sites(sites: list[ChangedSite]) -> list[ChangedSite]:
    """Choose the sites for the first page: all of them, if they fit.

    Otherwise those that grew most come first, then those without a verdict, the steady ones, and those that fell most.
    """
    if len(sites) <= SITES_ON_THE_PAGE:
        return sites

    def urgency(site: ChangedSite) -> tuple[int, float]:
        figures = site.change
        net = figures.audited_net.value if figures.audited_net else figures.gained - figures.lost
        return BY_URGENCY.index(figures.verdict), -abs(net)

    return sorted(sites, key=urgency)[:SITES_ON_THE_PAGE]


def leading_areas(areas: list[SiteArea]) -> list[SiteArea]:
    """Choose the zones for the first page: all of them if they fit, or else those with the most of the class."""
    zones = [area for area in areas if area.zone is not None]
    if len(zones) > SITES_ON_THE_PAGE:
        zones.sort(key=lambda area: -(area.audited.value if area.audited else area.mapped))
    return zones[:SITES_ON_THE_PAGE]


def why_sites_differ(change: Change, text: AreaText, total: str) -> str | None:
    """Return a sentence on why the sites' changes do not add up to the row named `total`, or None if they do."""
    outside = change.shared_hectares - sum(change.zone_hectares.values())
    return _why_not_the_sum(change.zones_overlap, outside, change.shared_hectares, text, total)


def why_areas_differ(areas: list[SiteArea], zones: Zones | None, text: AreaText) -> str | None:
    """Return a sentence on why one survey's sites do not add up to its total, or None if they do.

    The first of `areas` is that total.
    """
    if not areas:
        return None
    whole, *sites = (area.surveyed for area in areas)
    return _why_not_the_sum(bool(zones and zones.overlap), whole - sum(sites), whole, text, "the total")


def _why_not_the_sum(overlap: bool, outside: float, whole: float, text: AreaText, total: str) -> str | None:
    """Return a sentence saying that the sites overlap or leave `outside` hectares out, or None if neither is so."""
    if overlap:
        return f"The sites do not add up to {total}: it counts ground where they overlap once, and any outside them."
    if outside > NEGLIGIBLE * whole:
        ground = text.with_symbol(outside)
        return f"The sites do not add up to {total}, which also covers {ground} of ground outside the sites."
    return None


def unchecked_in_change(change: Change, name: str, field: FieldCheck | None) -> Iterator[str]:
    """Yield the sentences of the list "What is unchecked" in a report of change."""
    sites = [site.change for site in changed_sites(change, name)]
    if lacking := sum(site.audited_net is None for site in sites):
        yield f"{lacking} of the {len(sites)} sites are not audited. Their mapped figures include both maps' errors."
    if hidden := sum(not change.zones[zone] for zone, area in change.zone_hidden_hectares.items() if area):
        yield f"Clouds hide {hidden} of the sites wholly, so they have no figures."
    if missed := len(change.zones) - len(sites) - hidden:
        yield f"{missed} sites were not surveyed on both dates, and are left out."
    if len(sites) - lacking > 1:
        yield "Of sites where nothing changed, up to 1 in 20 is ever called fell or grew, by the luck of the sample."
    if change.offset_metres is None:
        yield "It could not be measured whether the two flights line up."
    yield field_statement(name, field)
    yield "The audit shows whether the cover changed, not why."


def field_statement(name: str, field: FieldCheck | None) -> str:
    """Return a statement of how well the map agrees with the field check, or that there is no such check."""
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
    """A site's area in one survey. `caveat` is a short warning about it, or empty."""

    area: SiteArea
    caveat: str


class Course(NamedTuple):
    """The table of each site's area over time. The site None is the whole ground."""

    surveys: list[str]
    sites: dict[str | None, list[Visit | None]]  # one entry for each survey; None where it misses the site


def course_table(areas: "list[SiteArea]") -> Course | None:
    """Arrange areas as a table of sites by surveys.

    Return None for fewer than `FEWEST_SURVEYS` surveys, since the table would show no more than the change does.
    """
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


def _caveat(area: SiteArea, largest: float) -> str:
    """Return a warning if the survey covers only part of the site, or is neither checked nor audited; otherwise "".

    `largest` is the most hectares of the site that any survey covers.
    """
    if area.surveyed < FULL_COVER * largest:
        return f"covers {area.surveyed / largest:.0%}"
    return "" if area.is_checked or area.audited else "unchecked"
