"""Printing mapped areas, audited areas and verdicts."""

from collections import Counter
from typing import TYPE_CHECKING

from egeria_al.cli.output import show, show_standings, show_table

if TYPE_CHECKING:
    from egeria_al import Bed, Change, ClassChange, Cover, Estimate, Estimates, SiteArea


MOST_NAMED = 10  # more sites than this are counted rather than named
MOST_BEDS = 5
MOST_STRATA = 40  # more strata than this are not listed

WHOLE = "(all)"  # the name of the row for all the ground


def show_mapped(classes: dict[str, "Cover"], units: str) -> None:
    """Print each class's mapped area and share."""
    from egeria_al.report.wording import AreaText, percent

    text = AreaText.in_units(units)
    amounts = {name: cover.pixels if cover.hectares is None else cover.hectares for name, cover in classes.items()}
    rows = [
        (
            name,
            "unknown" if cover.hectares is None else text(cover.hectares),
            percent(amounts[name] / sum(amounts.values())),
        )
        for name, cover in classes.items()
    ]
    show_table(("class", f"mapped {units}", "mapped share"), rows)


def show_zones(zones: dict[str, dict[str, "Cover"] | None], units: str) -> None:
    """Print each class's mapped area in each site that has imagery."""
    from egeria_al.report.wording import AreaText

    text = AreaText.in_units(units)
    if met := {zone: covers for zone, covers in zones.items() if covers}:
        show()
        rows = [(zone, *(text(cover.hectares or 0) for cover in covers.values())) for zone, covers in met.items()]
        show_table((f"site, mapped {units}", *next(iter(met.values()))), rows)


def show_edited(edited: dict[str, float], not_surveyed: float, units: str) -> None:
    """Print the areas that hand edits mark, if there are any."""
    from egeria_al.report.wording import AreaText

    if sentence := AreaText.in_units(units).of_edits(edited, not_surveyed):
        show(sentence)


def show_areas(estimates: "Estimates", units: str, target: str) -> None:
    """Print each class's audited area and share with their intervals, and then those of the `target` in each site."""
    from egeria_al.report.wording import AreaText, percent, percent_range

    text = AreaText.in_units(units)
    zones = estimates.zones or []
    scope = f"{len(zones)} sites in " if len(zones) > MOST_NAMED else f"{', '.join(zones)} in " if zones else ""
    show(
        f"Audit of {scope}{estimates.survey}, map {estimates.model}: {estimates.points_answered} points, 95% intervals"
    )

    def cells(e: "Estimate") -> tuple[str, str, str]:
        if e.points_met:
            area, share = e.hectares and text.range(e.hectares), percent_range(e.share)
        else:
            area, share = e.hectares and f"at most {text(e.hectares.high)}", f"at most {percent(e.share.high)}"
        return area or "unknown", share, percent(e.mapped_share)

    headings = f"audited {units}", "audited share", "mapped share"
    show_table(("class", *headings), [(name, *cells(figures)) for name, figures in estimates.items()])
    if estimates.by_zone and len(zones) != 1:
        show()
        rows = [(zone, own.points_answered, *cells(own[target])) for zone, own in estimates.by_zone.items()]
        show_table((f"{target} in", "points", *headings), rows)


def show_accuracy_and_strata(estimates: "Estimates", margin: float) -> None:
    """Print an audit's accuracies, strata and notes, and the further points needed for `margin` percent."""
    from egeria_al.report.wording import percent_range

    show()
    more = {name: estimates.more_points(name, margin / 100) for name in estimates}
    show_table(
        ("class", "user's accuracy", "producer's accuracy", f"more points for ±{margin:g}%"),
        [
            (
                name,
                percent_range(e.users_accuracy),
                percent_range(e.producers_accuracy),
                "too many" if more[name] is None else more[name],
            )
            for name, e in estimates.items()
        ],
    )
    show(f"Overall accuracy: {percent_range(estimates.overall_accuracy)}\n")
    if len(estimates.strata) > MOST_STRATA:
        show(f"The sample has {len(estimates.strata)} strata. --zone NAME shows those of one site, and --json all.")
    else:
        _show_strata(estimates)
    for note in estimates.notes:
        show(note)


def _show_strata(estimates: "Estimates") -> None:
    """Print each stratum with its weight and its counts of answers."""
    rows = [
        (
            ", ".join(s.zones),
            s.mapped,
            s.doubt,
            "{}-{}%".format(*s.confidence),
            f"{s.weight:.6f}",
            *s.answers.values(),
            s.cannot_tell,
            s.passed_over + s.not_reached,
        )
        for s in estimates.strata
    ]
    headings = ("site", "mapped as", "doubt", "confidence", "weight", *estimates, "can't tell", "unanswered")
    first = 0 if any(stratum.zones for stratum in estimates.strata) else 1
    show_table(headings[first:], [row[first:] for row in rows], text_columns=2 - first)


def show_change(result: "Change", name: str, units: str) -> None:
    """Print a comparison of two surveys: the verdicts on the class `name`, and then the mapped change and notes."""
    from egeria_al.report.wording import AreaText

    show_verdicts(result, name, units)
    for warning in result.warnings:
        show(f"Warning: {warning}")
    show(f"\nMapped {units}, on the {AreaText.in_units(units).with_symbol(result.shared_hectares)} that both cover:")
    _show_mapped_change(result, units)
    show_standings(result.standings)
    for note in result.notes:
        show(note)


def show_verdicts(result: "Change", name: str, units: str) -> None:
    """Print the change in the class `name` in a sentence, the groups' contrasts, and each audited site's verdict."""
    from egeria_al.report import wording
    from egeria_al.report.summary import why_sites_differ

    text = wording.AreaText.in_units(units)
    for sentence in (wording.answer_sentence(result, name, text), *wording.contrast_sentences(result, name)):
        show(sentence)
    sites = [(zone, classes[name]) for zone, classes in _changes_by_ground(result)]
    if any(site.audited_net for _, site in sites):
        show(f"\nAudited {units} of {name}, with 95% intervals:")
        rows = [
            (
                zone,
                ": ".join(filter(None, [site.verdict, wording.what_it_takes(site, text)])),
                text.range(site.audited_net, is_signed=True) if site.audited_net else "-",
                wording.percent_change(site) or "-",
                *(text.range(part) if part else "-" for part in (site.audited_gain, site.audited_loss)),
                wording.whole_percent_range(site.audited_gone) if site.audited_gone else "-",
            )
            for zone, site in sites
        ]
        headings = "ground", "verdict", "audited net", "in percent", "audited gain", "audited loss", "old beds gone"
        show_table(headings, rows, text_columns=2)
        if outside := why_sites_differ(result, text, WHOLE):
            show(outside)
    whole = result.classes[name]
    if whole.audited_before and whole.audited_after:
        show(
            f"Audited {units} of {name} in all: {text.range(whole.audited_before)} in {result.before}, "
            f"{text.range(whole.audited_after)} in {result.after}."
        )


def show_beds(beds: "list[Bed]", units: str) -> None:
    """Print how many beds were gained and lost, and list the first of the new ones."""
    from egeria_al.geo.units import length_text
    from egeria_al.geo.writers import position_text
    from egeria_al.report.wording import AreaText

    text, counts = AreaText.in_units(units), Counter(bed.kind for bed in beds)
    show(f"\nMapped beds: {counts['new']:,} new, {counts['spread']:,} spread from old ones, {counts['lost']:,} lost.")
    rows = [
        (
            bed.name,
            bed.zone or "",
            "yes" if bed.is_confirmed else "no",
            text(bed.hectares),
            length_text(round(bed.distance_metres)) if bed.distance_metres else "-",
            position_text(bed.lon, bed.lat, bed.crs),
        )
        for bed in beds[: min(counts["new"], MOST_BEDS)]
    ]
    if rows:
        show_table(("new bed", "site", "confirmed", units, "from a known bed", "position"), rows, text_columns=3)


def show_course(areas: "list[SiteArea]", name: str, units: str) -> None:
    """Print the area of the class `name` at each site over time, if there are enough surveys."""
    from egeria_al.report.summary import FEWEST_SURVEYS, Visit, course_table
    from egeria_al.report.wording import AreaText

    text = AreaText.in_units(units)

    def cell(visit: Visit | None) -> str:
        if visit is None:
            return "not surveyed"
        area = visit.area
        figure = f"audited {text.range(area.audited)}" if area.audited else f"mapped {text(area.mapped)}"
        return f"{figure} ! {visit.caveat}" if visit.caveat else figure

    if len((course := course_table(areas)).surveys) >= FEWEST_SURVEYS:
        show(f"\nThe area of {name} in each survey, in {units}:")
        show_table(("ground", *course.surveys), [(z or WHOLE, *map(cell, row)) for z, row in course.sites.items()])


def _changes_by_ground(result: "Change") -> list[tuple[str, dict[str, "ClassChange"]]]:
    """Return the name and changes by class for the whole ground, each group and each site that both surveys cover."""
    grounds = [*((f"({group})", classes) for group, classes in result.groups.items()), *result.zones.items()]
    return [(WHOLE, result.classes), *((name, classes) for name, classes in grounds if classes)]


def _show_mapped_change(result: "Change", units: str) -> None:
    """Print each class's mapped gain, loss and unchanged area, for the whole ground and for each site."""
    from egeria_al.report.wording import AreaText

    text = AreaText.in_units(units)
    rows = []
    for zone, classes in _changes_by_ground(result):
        for i, (name, c) in enumerate(classes.items()):
            areas = [text(area) for area in (c.gained, c.lost, c.unchanged)]
            rows.append(("" if i else zone, name, *areas, f"! {c.warning}" if c.warning else ""))
    show_table(("ground", "class", "mapped gained", "mapped lost", "mapped unchanged", ""), rows, text_columns=2)
