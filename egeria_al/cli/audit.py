"""The audit command."""

from collections.abc import Sequence
from dataclasses import asdict
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

from typer import Exit, Option

from egeria_al.cli import options as o
from egeria_al.cli.audit_figures import Subject, show_audited_change, show_estimates, show_result
from egeria_al.cli.figures import WHOLE
from egeria_al.cli.output import (
    progress_bar,
    quoted,
    say,
    show,
    show_json,
    show_table,
    suggest,
)
from egeria_al.core.errors import ArgumentError
from egeria_al.core.files import refuse_existing
from egeria_al.core.names import abbreviate_list, counted
from egeria_al.terminal import has_terminal

if TYPE_CHECKING:
    from egeria_al import AuditPlan, Point, PointPair, Project

AUTO_GREETING = "New places go to sites without a verdict. You can quit at any time."
MOST_SITES_NAMED = 4  # for each verdict, on the screen


def audit(
    points: Annotated[
        int | None,
        Option(
            min=1,
            help="The total number of points. Raise it to extend the audit. Default: 200, or 50 for each site; "
            "with --change, as many as needed.",
        ),
    ] = None,
    width: Annotated[
        float | None,
        Option(
            min=0.1,
            max=100,
            help="Draw enough points to make each site's interval this narrow, in percent of its area.",
        ),
    ] = None,
    only_plan: Annotated[bool, Option("--plan", help="Only estimate how wide the intervals will be.")] = False,
    of_change: Annotated[bool, Option("--change", help="Audit the change since the survey before.")] = False,
    since: o.Since = None,
    survey: o.Survey = None,
    project: o.Folder = None,
    new: Annotated[
        bool, Option("--new", help="Draw an independent sample. Earlier answers are kept, but no longer count.")
    ] = False,
    export: Annotated[
        Path | None,
        Option(
            "--export",
            "-o",
            "--output",
            help="Write the unanswered points instead of asking: .csv, .gpkg, .geojson, .gpx, .kml.",
        ),
    ] = None,
    answered: Annotated[
        bool, Option("--answered", help="With --export: write all points, with their answers.")
    ] = False,
    answers: Annotated[Path | None, Option("--import", help="Read the answers from such a file.")] = None,
    layer: Annotated[str | None, Option(help="The layer or sheet of the answers, if there are several.")] = None,
    figures: Annotated[bool, Option("--figures", help="Only print the figures.")] = False,
    zone: Annotated[str | None, Option(help="Only print the figures of this site.")] = None,
    only_list: Annotated[bool, Option("--list", help="Only list the project's audits.")] = False,
    number: o.AuditNumber = None,
    margin: o.Margin = 10,
    model: o.OtherModel = None,
    zones: o.ZoneFile = None,
    zone_field: o.ZoneField = None,
    zone_layer: o.ZoneLayer = None,
    graphics: o.Graphics = o.Drawing.auto,
    labeller: o.Labeller = None,
    seed: o.Seed = 0,
    overwrite: o.Overwrite = False,
    json: o.Json = False,
) -> None:
    """Answer random points, for figures with a 95% interval.

    Each site gets its own. Quit at any time; the same command resumes. Answers never train the model.

    \b
    Example:
      egeria audit --points 200
      egeria audit --change
      egeria audit --export boat.gpx
      egeria audit --import boat.gpx
    """
    opened = o.open_project(project, labeller)
    chosen = None if number is None else opened.find_audit(number, survey)
    name = chosen.survey if chosen else opened.find_survey(survey)
    before = chosen.before if chosen else _earlier_survey(opened, name, of_change, since)
    if only_list:
        return show_audits(opened, json)
    outlines, other = o.load_zones(zones, zone_layer, zone_field, opened), o.load_model(model)
    if chosen:
        o.note_unused("with --audit", new=new, model=model, zones=zones, since=since)
        new, other, outlines = False, None, None
    options = [
        *(["--change"] if before else []),
        *([f"--audit {number}"] if chosen and chosen.zones else []),
        *(
            f"{flag} {quoted(value)}"
            for flag, value in (("--zones", zones), ("--model", model))
            if value and not chosen
        ),
        *(
            f"{flag} {quoted(value)}"
            for flag, value in (("--zone-field", zone_field), ("--zone-layer", zone_layer))
            if value
        ),
    ]
    subject = Subject(opened, name, before, outlines, other, zones, options)
    if answers:
        o.note_unused("with --import", points=points, width=width, new=new, export=export)
        stored = opened.import_answers(answers, layer=layer)
        corrected = f", {stored.corrected} of them in place of earlier ones" if stored.corrected else ""
        say(f"New answers stored: {stored.new}{corrected}. Rows left blank: {stored.blank}.")
        if stored.audit and not (chosen or before or survey):
            own = opened.find_audit(stored.audit)
            options += ["--change"] if own.before else []
            subject = subject._replace(survey=own.survey, before=own.before)
        return show_result(subject, margin, json, must_have_figures=figures or json)
    o.note_unused("without --import", layer=layer)
    if answered:
        if export is None:
            raise ArgumentError("--answered says which points to export. Give --export FILE too.")
        _check_destination(export, overwrite)
        done = [point for each in filter(None, (before, name)) for point in opened.audit_points(each)]
        opened.export_points(done, export)
        return (
            show_json({"file": export, "points": len(done)})
            if json
            else show(f"Wrote {counted(len(done), 'point')} to {export}.")
        )
    if (figures or json or zone) and not (export or only_plan):
        reason = f"with {'--figures' if figures else '--zone' if zone else '--json'}, which draws no points"
        o.note_unused(reason, points=points, width=width, new=new)
        if before:
            o.note_unused("for a change, whose figures use every answer", zone=zone, audit=number)
            return show_audited_change(subject, json)
        return show_estimates(
            subject, opened.estimate(name, audit=number, zones=outlines, model=other, zone=zone), margin, json
        )

    if not only_plan:
        _check_destination(export, overwrite)
    which: dict[str, Any] = {"zones": outlines, "model": other, "new": new, "audit": number}
    with progress_bar("Mapping") as progress:
        plan = opened.plan_audit(
            points, width=width and width / 100, survey=name, before=before, progress=progress, **which
        )
    if only_plan:
        return show_plan(subject, plan, json)
    # An audit of change that is given no size decides for itself. A first file gets the usual size, to last a while.
    is_auto = bool(before) and not (points or width) and not (export and (new or not _has_places(opened, name, before)))
    greeting = AUTO_GREETING if is_auto else plan_sentence(plan, before is not None, opened.units)
    with progress_bar("Drawing points") as progress:
        pending = (
            opened.audit_change(
                before, name, "auto" if is_auto else plan.whole.points, seed, progress=progress, **which
            )
            if before
            else opened.audit(plan.whole.points, seed, survey=name, progress=progress, **which)
        )
    if pending and not (is_auto and export):
        say(greeting)
    if export:
        return _export_points(opened, pending, export, json)
    from egeria_al import audit_in_terminal

    more = partial(_next_batch, subject, which | {"new": False}) if is_auto else None
    if status := audit_in_terminal(opened, pending, graphics=graphics, greeting=greeting, more=more).exit_status:
        raise Exit(status)
    return show_result(subject, margin, json, must_have_figures=False)


def _has_places(project: "Project", survey: str, before: str | None) -> bool:
    """Tell whether the project has an audit of this change."""
    return any({audit.survey, audit.before} == {survey, before} for audit in project.audits)


def _next_batch(subject: Subject, which: dict[str, Any]) -> "tuple[list[PointPair], str]":
    """Draw the next places of an audit of change. Return them, and the verdicts so far as a few lines."""
    project, before = subject.project, subject.before
    assert before is not None
    pairs = project.audit_change(before, subject.survey, "auto", **which)
    verdicts = project.verdicts(before, subject.survey)
    lines = []
    for verdict in sorted(set(verdicts.values())):  # the open sites come first
        sites = [site or WHOLE for site in verdicts if verdicts[site] == verdict]
        lines.append(f"{verdict.capitalize()}: {abbreviate_list(sites, MOST_SITES_NAMED)}")
    return pairs, "\n".join(lines)


def _earlier_survey(project: "Project", survey: str, of_change: bool, since: str | None) -> str | None:
    """Return the earlier survey of an audit of change, or None for an audit of one survey."""
    if since or not of_change:
        return since and project.find_survey(since)
    return o.survey_before(project, survey)


def _check_destination(export: Path | None, overwrite: bool) -> None:
    """Raise an error if the points could be neither exported nor asked about. Call it before any point is drawn."""
    from egeria_al.geo.writers import check_format
    from egeria_al.monitoring import audit_files as waypoints

    if export:
        refuse_existing(export, overwrite)
        check_format(export, waypoints.WAYPOINT_FORMATS)
    elif not has_terminal():
        raise ArgumentError("`egeria audit` needs a terminal. Without one, use --export, --import or --figures.")


def _flatten_points(pending: "Sequence[Point | PointPair]", only_later: bool = False) -> "list[Point]":
    """List the unanswered points of points and pairs. With `only_later`, a pair gives only its later point."""
    from egeria_al import Point

    pairs = (
        (each,) if isinstance(each, Point) else [p for p in each.unanswered if p == each.after or not only_later]
        for each in pending
    )
    return list(dict.fromkeys(point for pair in pairs for point in pair))  # two places can share one date's pixel


def _export_points(project: "Project", pending: "Sequence[Point | PointPair]", path: Path, json: bool) -> None:
    """Write the unanswered points to a file, and say how to fill it in. A file for a boat gets only the later date."""
    from egeria_al.monitoring import audit_files as waypoints

    is_for_a_boat = path.suffix.lower() in waypoints.WAYPOINT_FORMATS
    points = _flatten_points(pending, only_later=is_for_a_boat)
    project.export_points(points, path)
    if len(points) < len(_flatten_points(pending)):
        say("A boat can answer only for the later date. Answer for the earlier one on the screen.")
    if json:
        show_json({"file": path, "points": len(points)})
        return
    if not points:
        show(f"No point is waiting for an answer, so {path} holds none. --answered writes the answered ones.")
        return
    place = "each one's comment, or its name after the number," if is_for_a_boat else "the answer column"
    show(f"Wrote {counted(len(points), 'point')} to {path}. Fill in {place} with a class, or ? for can't tell.")
    suggest(f"audit --import {quoted(path)}", project.folder)


def plan_sentence(plan: "AuditPlan", is_change: bool, units: str) -> str:
    """Return a sentence on how wide the audit's intervals should be, short enough for one line of the screen."""
    from egeria_al.report.wording import AreaText

    count = f"{plan.whole.points} {'places' if is_change else 'points'}"
    if plan.zones:
        widest = max(zone.share for zone in plan.zones.values())
        return f"{count} should give intervals up to about {widest:.0%} of a site wide."
    area = f" ({AreaText.in_units(units).with_symbol(plan.whole.hectares)})" if plan.whole.hectares else ""
    return f"{count} should give an interval about {plan.whole.share:.1%} of the area wide{area}."


def show_plan(subject: Subject, plan: "AuditPlan", json: bool) -> None:
    """Print the points and the expected width of the interval, for the whole ground and for each site."""
    from egeria_al.report.wording import AreaText, percent

    if json:
        show_json(asdict(plan))
        return
    project, is_change = subject.project, subject.before is not None
    text = AreaText.in_units(project.units)
    show(
        f"How wide the 95% interval of {'the net change in ' if is_change else ''}{plan.target} should be, end to end:"
    )
    rows = [
        (zone, width.points, percent(width.share), "unknown" if width.hectares is None else text(width.hectares))
        for zone, width in [(WHOLE, plan.whole), *plan.zones.items()]
    ]
    show_table(("ground", "places" if is_change else "points", "of that ground", project.units), rows)
    show("A poor map gives wider ones.")
    suggest(subject.command(plan.whole.points), project.folder)


def show_audits(project: "Project", json: bool) -> None:
    """Print the project's audits."""
    headings = ("survey", "since", "begun", "map", "zones", "audit", "points", "answered")
    audits = project.audits
    rows = [
        (
            a.survey,
            a.before or "",
            a.begun.partition("T")[0],
            a.model,
            ", ".join(a.zones or ()),
            a.number,
            a.points,
            a.answered,
        )
        for a in audits
    ]
    if json:
        show_json({"audits": [dict(zip(headings, row, strict=True)) for row in rows]})
        return
    show_table([heading.replace("zones", "sites") for heading in headings], rows, text_columns=5)
    suggest(f"audit --audit {audits[-1].number} --figures" if audits else "audit", project.folder)
