"""The audit command."""

from collections.abc import Sequence
from dataclasses import asdict
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

from typer import Exit, Option

from egeria_al.cli import options as o
from egeria_al.cli.figures import WHOLE, show_accuracy_and_strata, show_areas, show_verdicts
from egeria_al.cli.output import (
    progress_bar,
    quoted,
    say,
    show,
    show_json,
    show_table,
    suggest,
    suggest_next,
    survey_option,
)
from egeria_al.cli.reports import next_after_change
from egeria_al.core.errors import ArgumentError, EgeriaError
from egeria_al.core.files import refuse_existing
from egeria_al.terminal import has_terminal

if TYPE_CHECKING:
    from egeria_al import Audit, AuditPlan, Estimates, Model, Point, PointPair, Project, Zones


def audit(
    points: Annotated[
        int | None,
        Option(min=1, help="Points in all; a larger number extends the audit. Default: 200, or 50 for each zone."),
    ] = None,
    width: Annotated[
        float | None,
        Option(min=0.1, max=100, help="Choose the points so that no zone's interval is wider than this percent of it."),
    ] = None,
    only_plan: Annotated[bool, Option("--plan", help="Only say how wide the intervals should come out.")] = False,
    of_change: Annotated[bool, Option("--change", help="Audit the change since the survey before.")] = False,
    since: o.Since = None,
    survey: o.Survey = None,
    project: o.Folder = None,
    new: Annotated[bool, Option("--new", help="Start a fresh audit of the present map. Old ones are kept.")] = False,
    export: Annotated[
        Path | None,
        Option(
            "--export",
            "-o",
            "--output",
            help="Write the unanswered points instead of asking: .csv, .gpkg, .geojson, .gpx, .kml.",
        ),
    ] = None,
    answers: Annotated[Path | None, Option("--import", help="Read the answers from such a file.")] = None,
    layer: Annotated[str | None, Option(help="The layer or sheet of the answers, if there are several.")] = None,
    figures: Annotated[bool, Option("--figures", help="Only print the figures.")] = False,
    zone: Annotated[str | None, Option(help="Only print the figures of this zone.")] = None,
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
      egeria audit --change --width 20
      egeria audit --export boat.gpx
      egeria audit --import boat.gpx
    """
    opened = o.open_project(project, labeller)
    chosen = None if number is None else opened.find_audit(number, survey)
    name = chosen.survey if chosen else opened.find_survey(survey)
    before = chosen.before if chosen else _earlier_survey(opened, name, of_change, since)
    if only_list:
        return show_audits(opened, json)
    if answers:
        o.note_unused("with --import", points=points, width=width, new=new, export=export, model=model, zones=zones)
        chosen = _import_answers(opened, answers, layer) or chosen or latest_audit(opened, name, before)
        return show_audit_result(opened, name, chosen, margin, json, must_have_figures=figures or json)
    o.note_unused("without --import", layer=layer)
    outlines = o.load_zones(zones, zone_layer, zone_field)
    other = o.load_model(model)
    if chosen:
        o.note_unused("with --audit", new=new, model=model, zones=zones, since=since)
        new, other, outlines = False, None, None
    if (figures or json or zone) and not (export or only_plan):
        reason = f"with {'--figures' if figures else '--zone' if zone else '--json'}, which draws no points"
        o.note_unused(reason, points=points, width=width, new=new)
        if before:
            o.note_unused("on an audit of change", zone=zone)
            return show_audited_change(opened, before, name, json, outlines, other, zones)
        estimates = opened.estimate(name, audit=number, zones=outlines, model=other, zone=zone)
        return show_estimates(opened, estimates, margin, json)

    if not only_plan:
        _check_destination(export, overwrite)
    which: dict[str, Any] = {"zones": outlines, "model": other, "new": new, "audit": number}
    with progress_bar("Mapping") as progress:
        plan = opened.plan_audit(
            points, width=width and width / 100, survey=name, before=before, progress=progress, **which
        )
    if only_plan:
        return show_plan(opened, plan, before is not None, json)
    greeting = plan_sentence(plan, before is not None, opened.units)
    with progress_bar("Drawing points") as progress:
        pending = (
            opened.audit_change(before, name, plan.whole.points, seed, progress=progress, **which)
            if before
            else opened.audit(plan.whole.points, seed, survey=name, progress=progress, **which)
        )
    if pending:
        say(greeting)
    if export:
        return _export_points(opened, pending, export, json)
    from egeria_al import audit_in_terminal

    if status := audit_in_terminal(opened, pending, graphics=graphics, greeting=greeting).exit_status:
        raise Exit(status)
    asked = chosen or latest_audit(opened, name, before)
    if pending:
        asked = opened.find_audit(_flatten_points(pending)[0].audit)
    return show_audit_result(opened, name, asked, margin, json, False, outlines, other, zones)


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
        raise ArgumentError(
            "`egeria audit` needs a terminal to ask in. Without one, use --export, --import or --figures."
        )


def _import_answers(project: "Project", path: Path, layer: str | None) -> "Audit | None":
    """Import answers from a file and say how many were stored. Return the audit that they belong to, if any."""
    stored = project.import_answers(path, layer=layer)
    corrected = f", {stored.corrected} of them in place of earlier ones" if stored.corrected else ""
    say(f"New answers stored: {stored.new}{corrected}. Rows left blank: {stored.blank}.")
    return None if stored.audit is None else project.find_audit(stored.audit)


def _flatten_points(pending: "Sequence[Point | PointPair]", only_later: bool = False) -> "list[Point]":
    """Flatten points and pairs into a list of points. With `only_later`, a pair gives only its later point."""
    from egeria_al import Point

    pairs = ((each,) if isinstance(each, Point) else (each.before, each.after) for each in pending)
    return [point for pair in pairs for point in (pair[-1:] if only_later else pair)]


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
        show(f"Every point is answered, so {path} holds none. For more, give --points a larger number.")
        return
    place = "each one's comment, or its name after the number," if is_for_a_boat else "the answer column"
    show(f"Wrote {len(points)} points to {path}. Fill in {place} with a class, or ? for can't tell.")
    suggest(f"audit --import {quoted(path)}", project.folder)


def latest_audit(project: "Project", survey: str, before: str | None) -> "Audit | None":
    """Return the newest audit of a survey, or of its change since `before`, or None if there is none."""
    return next((audit for audit in reversed(project.audits) if (audit.survey, audit.before) == (survey, before)), None)


def plan_sentence(plan: "AuditPlan", is_change: bool, units: str) -> str:
    """Return a sentence on how wide the audit's intervals should be, short enough for one line of the screen."""
    from egeria_al.report.wording import AreaText

    count = f"{plan.whole.points} {'places' if is_change else 'points'}"
    if plan.zones:
        widest = max(zone.share for zone in plan.zones.values())
        return f"{count} should give intervals up to about {widest:.0%} of a zone wide."
    area = f" ({AreaText.in_units(units).with_symbol(plan.whole.hectares)})" if plan.whole.hectares else ""
    return f"{count} should give an interval about {plan.whole.share:.1%} of the area wide{area}."


def show_plan(project: "Project", plan: "AuditPlan", is_change: bool, json: bool) -> None:
    """Print the points and the expected width of the interval, for the whole ground and for each zone."""
    from egeria_al.report.wording import AreaText, percent

    if json:
        show_json(asdict(plan))
        return
    text = AreaText.in_units(project.units)
    show(
        f"How wide the 95% interval of {'the net change in ' if is_change else ''}{plan.target} should be, end to end:"
    )
    rows = [
        (zone, width.points, percent(width.share), "unknown" if width.hectares is None else text(width.hectares))
        for zone, width in [(WHOLE, plan.whole), *plan.zones.items()]
    ]
    show_table(("ground", "places" if is_change else "points", "of that ground", project.units), rows)
    show(f"{'Each place takes two answers. ' if is_change else ''}A poor map gives wider ones.")
    show(f"To begin, give the same command with --points {plan.whole.points} and without --plan or --width.")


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
    show_table(headings, rows, text_columns=5)
    suggest(f"audit --audit {audits[-1].number} --figures" if audits else "audit", project.folder)


def show_audit_result(
    project: "Project",
    survey: str,
    audit: "Audit | None",
    margin: float,
    json: bool,
    must_have_figures: bool,
    zones: "Zones | None" = None,
    model: "Model | None" = None,
    zone_file: Path | None = None,
) -> None:
    """Print an audit's figures after answers were given.

    If there are no figures yet, print why and how to continue, or with `must_have_figures` raise the error.
    """
    try:
        if audit and audit.before:
            show_audited_change(project, audit.before, audit.survey, json, zones, model, zone_file)
        else:
            estimates = project.estimate(audit=audit.number) if audit else project.estimate(survey)
            show_estimates(project, estimates, margin, json)
    except EgeriaError as error:
        if must_have_figures:
            raise
        show(str(error))
        suggest(_resume_command(project, audit) if audit else f"audit{survey_option(project, survey)}", project.folder)


def show_audited_change(
    project: "Project",
    before: str,
    after: str,
    json: bool,
    zones: "Zones | None",
    model: "Model | None",
    zone_file: Path | None,
) -> None:
    """Compare two surveys, print the verdicts, and suggest the next command."""
    with progress_bar("Mapping") as progress:
        result = project.change(before, after, zones=zones, model=model, progress=progress)
    if json:
        show_json(result.to_dict())
        return
    for line in (*(f"Warning: {warning}" for warning in result.warnings), *result.notes[1:]):
        show(line)
    show()
    show_verdicts(result, project.target, project.units)
    audit = latest_audit(project, after, before)
    if audit and audit.answered < audit.points:
        suggest(_resume_command(project, audit), project.folder)
    else:
        suggest(next_after_change(project, result, project.target, zone_file), project.folder)


def show_estimates(project: "Project", estimates: "Estimates", margin: float, json: bool) -> None:
    """Print an audit's areas, accuracies and strata, and suggest the next command. `margin` is in percent."""
    if json:
        show_json(estimates.to_dict(margin / 100))
        return
    show_areas(estimates, project.units, project.target)
    show_accuracy_and_strata(estimates, margin)
    audit = project.find_audit(estimates.audit)
    if any(stratum.not_reached for stratum in estimates.strata):
        suggest(_resume_command(project, audit), project.folder)
    elif _is_latest(project, audit):
        suggest_next(project, audit.survey)
    else:
        suggest(f"report --audit {audit.number}", project.folder)


def _is_latest(project: "Project", audit: "Audit") -> bool:
    """Tell whether commands would use this audit without being given its number."""
    own = [each for each in project.audits if (each.survey, each.before) == (audit.survey, audit.before)]
    return audit == own[-1] and not (audit.zones and len(own) > 1)


def _resume_command(project: "Project", audit: "Audit") -> str:
    """Return the command that resumes an audit."""
    if not _is_latest(project, audit):
        return f"audit --audit {audit.number}"
    return f"audit{' --change' if audit.before else ''}{survey_option(project, audit.survey, audit.before)}"
