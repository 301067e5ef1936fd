"""Choosing what the report's summary shows: the sites, their areas over time, and what is not yet known."""

import math
from collections import defaultdict
from collections.abc import Iterator
from typing import NamedTuple

from egeria_al.core.names import abbreviate_list, counted, name_key
from egeria_al.geo.zones import Zones, hectares_of
from egeria_al.monitoring.beds import Bed
from egeria_al.monitoring.change import CONTROLS, Change, ClassChange
from egeria_al.monitoring.field_check import FieldCheck
from egeria_al.monitoring.report_data import SiteArea
from egeria_al.monitoring.verdicts import CANNOT_TELL, GREW, rounded_up
from egeria_al.report.wording import AreaText

SITES_ON_THE_PAGE = 5  # of a report without change
MOST_NAMED = 6  # sites in one sentence
MOST_LEFT = 3
LONGEST_NAME = 24
MOSTLY_COVERED = 0.9  # a site is marked if both surveys cover a smaller share of it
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
    group: str
    covered: float  # the share of the site that both surveys cover

    @property
    def is_partial(self) -> bool:
        """Whether the figures leave out a notable part of the site."""
        return self.covered < MOSTLY_COVERED

    @property
    def short_name(self) -> str:
        """The site's name, shortened if it is long."""
        return self.name if len(self.name) <= LONGEST_NAME else f"{self.name[:LONGEST_NAME]}…"

    @property
    def title(self) -> str:
        """The site's number on the map, and its short name. In a sentence the number would read as a rank."""
        return f"{self.number}. {self.short_name}"


def changed_sites(change: Change, name: str, zones: Zones | None) -> list[ChangedSite]:
    """Return the change in the class `name` at each site that both surveys cover, group by group."""
    groups = {zone: group for group, members in (zones.groups if zones else {}).items() for zone in members}
    order = [*groups, *(zone for zone in change.zones if zone not in groups)]
    covered = [(zone, classes[name]) for zone in order if (classes := change.zones[zone])]
    return [
        ChangedSite(
            number, zone, own, groups.get(zone, ""), change.zone_hectares[zone] / hectares_of(zones.outlines[zone])
        )
        for number, (zone, own) in enumerate(covered, 1)
        if zones
    ]


def boat_advice(sites: list[ChangedSite], name: str, text: AreaText) -> Iterator[str]:
    """Yield sentences on the sites that need the boat: those that grew, and those where most is left.

    Control sites are left out, since treating them would end the comparison.
    """
    controls = [site for site in sites if name_key(site.group) in CONTROLS]
    sites = [site for site in sites if site not in controls]

    def left(site: ChangedSite) -> float:
        change = site.change
        return change.audited_after.value if change.audited_after else change.unchanged + change.gained

    def amounts(chosen: list[ChangedSite]) -> list[str]:
        chosen = sorted(chosen, key=left, reverse=True)
        return [
            f"{s.short_name} ({'' if s.change.audited_after else 'mapped '}{text.with_symbol(left(s))})" for s in chosen
        ]

    if grown := [site for site in sites if site.change.verdict == GREW]:
        yield f"Sites that grew, with what they have now: {abbreviate_list(amounts(grown), MOST_LEFT)}."
    if others := [site for site in sites if site.change.verdict != GREW and left(site)]:
        which = "other sites" if grown else "sites"
        yield f"The {which} with most {name} left: {', '.join(amounts(others)[:MOST_LEFT])}."
    if controls:
        titles = [site.short_name for site in controls if site.change.verdict == GREW]
        growth = f" Of these, {name} grew at {abbreviate_list(titles, MOST_LEFT)}." if titles else ""
        yield (
            f"Do not send the boat to the {controls[0].group} sites, since treating them would end the "
            f"comparison.{growth}"
        )


def leading_areas(areas: list[SiteArea]) -> list[SiteArea]:
    """Choose the sites for the first page: all of them if they fit, or else those with the most of the class."""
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


def not_yet_known(
    change: Change, name: str, sites: list[ChangedSite], new_beds: list[Bed], field: FieldCheck | None
) -> Iterator[str]:
    """Yield the sentences of the list "What is not yet known" in a report of change."""
    audited = [site for site in sites if site.change.audited_net]
    if undecided := [site for site in audited if site.change.verdict == CANNOT_TELL]:
        undecided.sort(key=lambda site: site.change.more_answers or math.inf)
        yield " ".join(
            [f"Whether {name} fell or grew at {counted(len(undecided), 'site')}.", *_what_would_settle(undecided)]
        )
    if partial := sum(site.is_partial for site in sites):
        yield f"What happened in the parts of {counted(partial, 'site')} that were not seen on both dates."
    if lacking := len(sites) - len(audited):
        yield f"Sites that are not audited: {lacking} of {len(sites)}. Their mapped figures include both maps' errors."
    if hidden := sum(not change.zones[zone] for zone, area in change.zone_hidden_hectares.items() if area):
        yield f"Clouds hide {hidden} of the sites wholly, so they have no figures."
    if missed := len(change.zones) - len(sites) - hidden:
        yield f"Left out, since both surveys do not cover them: {counted(missed, 'site')}."
    if unconfirmed := sum(not bed.is_confirmed for bed in new_beds):
        yield f"Whether the new beds are real. Not confirmed so far: {unconfirmed:,} of {len(new_beds):,}."
    if change.offset_metres is None:
        yield "It could not be measured whether the two flights are aligned."
    yield field_statement(name, field)
    luck = (
        " Of sites where nothing changed, up to 1 in 20 is called fell or grew by chance." if len(audited) > 1 else ""
    )
    yield f"The audit shows whether the cover changed, not why.{luck}"


def _what_would_settle(undecided: list[ChangedSite]) -> Iterator[str]:
    """Yield sentences on the answers that some sites need for a verdict, and on those for which none would do."""
    if needs := [f"about {rounded_up(n):,} at {s.short_name}" for s in undecided if (n := s.change.more_answers)]:
        yield f"More audit answers should settle it: {abbreviate_list(needs, MOST_NAMED)}."
    if stuck := [site for site in undecided if not site.change.more_answers]:
        yield f"More answers are unlikely to settle it at {abbreviate_list([s.short_name for s in stuck], MOST_NAMED)}."
    if any(site.change.cannot_tell for site in stuck):
        yield 'The points there that were answered "can\'t tell" need a class first.'


def field_statement(name: str, field: FieldCheck | None) -> str:
    """Return a statement of how well the map agrees with the field check, or that there is no such check."""
    if field is None:
        return (
            f"No check from the field is included: {name} that cannot be seen from the air is in none of the figures."
        )
    found = [point for point in field.points if point.found == name]
    missed = f" It misses {name} at {sum(not p.agrees for p in found)} of the {len(found)} where that was found."
    return (
        f"The map of {field.survey} agrees with {field.agreeing} of {counted(len(field.points), 'point')} from "
        f"the field, within {field.tolerance:g} m.{missed if found else ''}"
    )


class Visit(NamedTuple):
    """A site's area in one survey. `caveat` is a short warning about it, or empty."""

    area: SiteArea
    caveat: str


class Course(NamedTuple):
    """The table of each site's area over time. The site None is the whole ground."""

    surveys: list[str]
    sites: dict[str | None, list[Visit | None]]  # one entry for each survey; None where it misses the site


def course_table(areas: list[SiteArea]) -> Course:
    """Arrange areas as a table of sites by surveys."""
    surveys = list(dict.fromkeys(area.survey for area in areas))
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


def course_of_change(change: Change, name: str) -> list[SiteArea]:
    """Return a class's areas on the two dates of a change, which need no further map."""
    areas = []
    for zone, classes in [(None, change.classes), *change.zones.items()]:
        if classes:
            own, hectares = classes[name], change.shared_hectares if zone is None else change.zone_hectares[zone]
            for survey, moved, audited in (
                (change.before, own.lost, own.audited_before),
                (change.after, own.gained, own.audited_after),
            ):
                is_checked = change.standings[survey].is_checked(zone)
                areas.append(SiteArea(zone, survey, hectares, own.unchanged + moved, audited, is_checked))
    return areas
