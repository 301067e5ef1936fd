from pathlib import Path
from typing import TYPE_CHECKING, Annotated

from typer import Option

from egeria_al.cli import options as o
from egeria_al.cli.output import progress_bar, quoted, say, show, show_json, show_table, suggest
from egeria_al.cli.screen import audit_screen
from egeria_al.errors import EgeriaError
from egeria_al.files import refuse_existing

if TYPE_CHECKING:
    from egeria_al.project.estimates import Estimates
    from egeria_al.project.workspace import Workspace
    from egeria_al.tiles import Point

USUAL_POINTS = 200


def audit(
    points: Annotated[
        int | None, Option(min=1, help="Points in all; a larger number extends the audit. Default: 200.")
    ] = None,
    survey: o.Survey = None,
    project: o.Folder = None,
    new: Annotated[bool, Option("--new", help="Start a fresh audit of the present map. Old ones are kept.")] = False,
    export: Annotated[
        Path | None, Option(help="Write the unanswered points (.csv, .gpkg, .geojson) instead of asking.")
    ] = None,
    answers: Annotated[Path | None, Option("--import", help="Read the answers from such a file.")] = None,
    figures: Annotated[bool, Option("--figures", help="Only print the figures.")] = False,
    margin: o.Margin = 10,
    model: o.OtherModel = None,
    zones: o.ZoneFile = None,
    zone_field: o.ZoneField = None,
    zone_layer: o.ZoneLayer = None,
    graphics: o.Graphics = o.Drawing.auto,
    seed: o.Seed = 0,
    overwrite: o.Overwrite = False,
    json: o.Json = False,
) -> None:
    """Answer random points, for areas with a 95% interval.

    Quit at any time; the same command resumes. Answers never train the model.

    \b
    Example:
      egeria audit --points 200
      egeria audit --export boat.csv
      egeria audit --import boat.csv
    """
    from egeria_al.exchange.records import check_format
    from egeria_al.project import fieldwork
    from egeria_al.report.data import audit_json

    work = o.open_workspace(project)
    opened, name = o.as_project(work), work.survey(survey)
    if answers or (not export and (figures or json)):
        reason = f"with {'--import' if answers else '--figures' if figures else '--json'}, which draws no points"
        o.note_unused(reason, points=points, new=new, export=export, model=model, zones=zones)
        if answers:
            stored = fieldwork.import_answers(work, answers)
            say(f"New answers stored: {stored.new}. Rows left blank: {stored.blank}.")
            name = name if survey else stored.survey or name
    else:
        if export:
            refuse_existing(export, overwrite)
            check_format(export)
        elif not o.has_terminal():
            raise EgeriaError(
                "`egeria audit` needs a terminal to ask in. Without one, use --export, --import or --figures."
            )
        earlier = work.audits.audits(name)
        size = points or (len(work.audits.points(earlier[-1].id)) if earlier and not new else USUAL_POINTS)
        outlines, other = o.load_zones(zones, zone_layer, zone_field), o.load_model(model)
        with progress_bar("Mapping") as progress:
            pending = opened.audit(size, seed, survey=name, zones=outlines, model=other, new=new, progress=progress)
        if export:
            _export(work, pending, export, json)
            return
        if pending:
            audit_screen(work, name, pending, graphics)
    try:
        estimates = opened.estimate(name)
    except EgeriaError as statement:
        if figures or json:
            raise
        show(str(statement))
        suggest(f"audit --survey {quoted(name)}", opened.folder)
        return
    if json:
        show_json(audit_json(estimates, margin / 100))
        return
    show_areas(estimates)
    _show_workings(estimates, margin)
    suggest(f"report --survey {quoted(name)}", opened.folder)


def _export(work: "Workspace", points: "list[Point]", path: Path, json: bool) -> None:
    from egeria_al.project.fieldwork import export_points

    export_points(work, points, path)
    if json:
        show_json({"file": path, "points": len(points)})
        return
    show(f"Wrote {len(points)} points to {path}. Fill in the answer column with a class, or ? for can't tell.")
    suggest(f"audit --import {quoted(path)}", work.folder)


def show_areas(estimates: "Estimates") -> None:
    from egeria_al.report.numbers import hectare_range, hectares, percent, percent_range

    scope = f"zones {', '.join(estimates.zones)} of " if estimates.zones else ""
    show(
        f"Audit of {scope}{estimates.survey}, map {estimates.model}: {estimates.points_answered} points, 95% intervals"
    )
    rows = []
    for name, e in estimates.items():
        if e.points_met:
            area, share = e.hectares and hectare_range(e.hectares), percent_range(e.share)
        else:
            area, share = e.hectares and f"at most {hectares(e.hectares.high)}", f"at most {percent(e.share.high)}"
        rows.append((name, area or "unknown", share, percent(e.mapped_share)))
    show_table(("class", "hectares", "share", "mapped"), rows)


def _show_workings(estimates: "Estimates", margin: float) -> None:
    from egeria_al.report.numbers import percent_range

    show()
    more = {name: estimates.more_points(name, margin / 100) for name in estimates}
    show_table(
        ("class", "user's accuracy", "producer's accuracy", f"more points for ±{margin:g}%"),
        [
            (
                name,
                percent_range(e.users_accuracy),
                percent_range(e.producers_accuracy),
                "out of reach" if more[name] is None else more[name],
            )
            for name, e in estimates.items()
        ],
    )
    show(f"Overall accuracy: {percent_range(estimates.overall_accuracy)}\n")
    show_table(
        ("mapped as", "confidence", "weight", *estimates, "can't tell", "unanswered"),
        [
            (
                s.mapped,
                "{}-{}%".format(*s.confidence),
                f"{s.weight:.6f}",
                *s.answers.values(),
                s.cannot_tell,
                s.passed_over + s.not_reached,
            )
            for s in estimates.strata
        ],
    )
    for note in estimates.notes:
        show(note)
