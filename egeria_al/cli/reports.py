"""The commands that give results: change, report, evidence and field."""

from collections import Counter
from collections.abc import Callable
from dataclasses import asdict
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

from typer import Argument, Exit, Option

from egeria_al.cli import options as o
from egeria_al.cli.figures import (
    show_areas,
    show_beds,
    show_change,
    show_course,
    show_edited,
    show_mapped,
    show_verdicts,
    show_zones,
)
from egeria_al.cli.output import (
    progress_bar,
    quoted,
    say,
    show,
    show_json,
    show_standings,
    show_table,
    suggest,
    suggest_next,
    survey_option,
)
from egeria_al.core.errors import ArgumentError, ProjectError, warn
from egeria_al.core.files import refuse_existing
from egeria_al.core.names import abbreviate_list, counted
from egeria_al.terminal import has_terminal

if TYPE_CHECKING:
    from egeria_al import Change, FieldCheck, Project, Report


MOST_LISTED = 20
MOST_FILES_NAMED = 4


def change(
    before: Annotated[
        str | None,
        Argument(help="The earlier survey. Default: the one before the newest.", autocompletion=o.complete_surveys),
    ] = None,
    after: Annotated[
        str | None, Argument(help="The later survey. Default: the newest.", autocompletion=o.complete_surveys)
    ] = None,
    output: Annotated[
        Path | None,
        Option(
            "-o",
            "--output",
            metavar="DIR",
            help="The folder for the change maps and the beds. Default: change, or none with --json.",
        ),
    ] = None,
    review: Annotated[bool, Option("--review", help="First confirm or reject the beds on the screen.")] = False,
    patches: Annotated[
        str, Option(metavar="FORMATS", help="Write the gained and lost beds in any of gpkg,geojson,shp,kml,gpx.")
    ] = "gpkg,gpx",
    min_patch: Annotated[
        float | None, Option(min=0, help="The smallest bed, in square metres. Default: half a tile.")
    ] = None,
    graphics: o.Graphics = o.Drawing.auto,
    headline: o.Headline = None,
    project: o.Folder = None,
    model: o.OtherModel = None,
    zones: o.ZoneFile = None,
    zone_field: o.ZoneField = None,
    zone_layer: o.ZoneLayer = None,
    overwrite: o.Overwrite = False,
    json: o.Json = False,
) -> None:
    """Say whether the target fell or grew, site by site, and find new beds.

    For verdicts, first run `egeria audit --change`.
    With three surveys or more and none named, it also lists each site's area in every survey.

    \b
    Example:
      egeria change
      egeria change --review
      egeria change 2027-june 2028-june -o change
    """
    opened = o.open_project(project)
    surveys = list(opened.surveys)
    name = opened.find_class(headline or opened.target)
    if len(surveys) < 2:
        raise ProjectError(
            "A change needs two surveys, and the project has one. Add the later flight with "
            "`egeria add IMAGE --survey NAME`. "
            "If its images are in the first survey by mistake, first use `egeria images remove`."
        )
    outlines = o.load_zones(zones, zone_layer, zone_field, opened)
    after = opened.find_survey(after)
    pair = before or o.survey_before(opened, after), after
    other = o.load_model(model)
    if review:
        _review_beds(opened, partial(opened.change, *pair, zones=outlines, model=other), name, min_patch, graphics)
    with progress_bar("Mapping") as progress:
        result = opened.change(*pair, zones=outlines, model=other, progress=progress)
        wants_course = len(surveys) > 2 and before is None
        course = opened.course(name, zones=outlines, model=other, progress=progress) if wants_course else []
    output = output or (None if json else Path("change"))
    with progress_bar("Finding beds") as progress:
        beds = result.beds(name, min_patch=min_patch, progress=progress)
    formats = o.split_commas(patches)
    written = result.write(output, name, patches=formats, min_patch=min_patch, overwrite=overwrite) if output else []
    bed_files = [path for path in written if path.suffix != ".tif"]
    if json:
        files = {"maps": [path for path in written if path not in bed_files], "bed_files": bed_files}
        lists = {"beds": [bed.to_dict() for bed in beds], "course": [asdict(area) for area in course]}
        show_json(result.to_dict() | files | lists)
        return
    show_change(result, name, opened.units)
    _show_hidden(result, opened.units)
    show_course(course, name, opened.units)
    show_beds(beds, opened.units)
    show(f"The maps of the change in {name} are in the folder {output}")
    if bed_files:
        show(f"The beds are in {abbreviate_list(bed_files, MOST_FILES_NAMED)}")
    suggest(next_after_change(opened, result, name, zones), opened.folder)


def _review_beds(
    project: "Project", compare: "Callable[..., Change]", name: str, min_patch: float | None, graphics: str
) -> None:
    """Show the unconfirmed beds of a change on the screen. `compare` measures that change."""
    if not has_terminal():
        raise ArgumentError("--review needs a terminal. Leave it out, and look at the files of beds in a GIS.")
    from egeria_al import review_beds_in_terminal

    with progress_bar("Finding beds") as progress:
        beds = compare(progress=progress).beds(name, min_patch=min_patch, progress=progress)
    session = review_beds_in_terminal(project, beds, graphics=graphics)
    if session.exit_status:
        raise Exit(session.exit_status)
    say(f"You answered {counted(session.answers, 'bed')}. Each answer is a hand edit of both dates' maps.")


def _show_hidden(result: "Change", units: str) -> None:
    """Print the area that clouds hide at each site that has any."""
    from egeria_al.report.wording import AreaText, hidden_by_site

    if sites := hidden_by_site(result, AreaText.in_units(units)):
        show()
        show_table(("ground", "hidden by clouds"), list(sites.items()))


def next_after_change(project: "Project", result: "Change", name: str, zones: Path | None) -> str:
    """Return the command to suggest after a comparison of two surveys: label, audit or report.

    Labelling an unchecked survey comes before an audit, since a better map needs fewer audit points.
    """
    is_audited = any(classes[name].audited_net for classes in (result.classes, *result.zones.values()) if classes)
    unchecked = [survey for survey, standing in result.standings.items() if standing.kind == "unchecked"]
    if unchecked and not is_audited:
        return f"label{survey_option(project, unchecked[0])}"
    which = survey_option(project, result.after, result.before) + (f" --zones {quoted(zones)}" if zones else "")
    step = project.next_step(result.after)
    if is_audited and step[0] in ("change", "report") and not (zones or "--since" in which):
        return " ".join(map(quoted, step))
    return f"report{which}" if is_audited else f"audit --change{which}"


def report(
    output: Annotated[
        Path | None, Option("-o", "--output", help="The HTML file. Default: report.html, or none with --json.")
    ] = None,
    csv: Annotated[Path | None, Option(help="Also write the figures as CSV.")] = None,
    sites: Annotated[
        list[Path] | None, Option(help="Also write the table of sites: .csv, or .gpkg with outlines. May be repeated.")
    ] = None,
    survey: o.Survey = None,
    since: o.Since = None,
    alone: Annotated[bool, Option("--alone", help="Leave out the change since earlier surveys.")] = False,
    project: o.Folder = None,
    headline: o.Headline = None,
    number: o.AuditNumber = None,
    margin: o.Margin = 10,
    model: o.OtherModel = None,
    zones: o.ZoneFile = None,
    zone_field: o.ZoneField = None,
    zone_layer: o.ZoneLayer = None,
    overwrite: o.Overwrite = False,
    json: o.Json = False,
) -> None:
    """Write the report to hand over, as one HTML file.

    It is of one survey, with its change since the one before.

    \b
    Example:
      egeria report -o september.html
      egeria report --sites sites.csv --sites sites.gpkg
    """
    from egeria_al import Report
    from egeria_al.geo.writers import check_format

    output = output or (None if json else Path("report.html"))
    for path in filter(None, (output, csv, *(sites or ()))):
        refuse_existing(path, overwrite)
    for path in sites or ():
        check_format(path)
    opened = o.open_project(project)
    outlines = o.load_zones(zones, zone_layer, zone_field, opened)
    subject = opened.find_class(headline or opened.target)
    with progress_bar("Mapping") as progress:
        other = o.load_model(model)
        figures = Report(
            opened, survey, zones=outlines, model=other, audit=number, since=since, alone=alone, progress=progress
        )
        for path in sites or ():
            figures.write_sites(path, subject)
        if output:
            figures.write_html(output, subject, margin=margin / 100)
        plain = figures.to_dict(margin / 100) if json else None
    if output:
        if output.suffix.lower() not in (".html", ".htm"):
            warn(f"{output}: is HTML, whatever its name. End it in .html, and print it from a browser for a PDF.")
        if headline is None and subject.casefold() != "egeria" and not opened.has_target:
            warn(
                f"The report leads with {subject}. "
                "For another class, give --target, or store it with `egeria set --target`."
            )
    if csv:
        figures.write_csv(csv)
    if json:
        show_json(plain)
        return
    _show_report(figures, opened.units, subject)
    show_standings({figures.survey: figures.standing})
    for line in figures.notes:
        show(line)
    if change := figures.change:
        show()
        show_verdicts(change, subject, opened.units)
        _show_hidden(change, opened.units)
    for path in filter(None, (output, csv, *(sites or ()))):
        show(f"Wrote {path}")
    if change:
        step = next_after_change(opened, change, subject, zones)
        suggest("add NEXT-FLIGHT --survey NAME" if step.startswith("report") else step, opened.folder)
    elif figures.estimates is None and (model or figures.standing.kind != "unchecked"):
        suggest(f"audit{survey_option(opened, figures.survey)}", opened.folder)
    else:
        suggest_next(opened, figures.survey)


def _show_report(figures: "Report", units: str, target: str) -> None:
    """Print a report's audited areas, or else its mapped ones, and then its sites and hand edits."""
    if figures.estimates:
        show_areas(figures.estimates, units, target)
    else:
        show_mapped(figures.mapped, units)
    show_zones(figures.zones, units)
    show_edited(figures.edited, figures.not_surveyed_hectares, units)


def evidence(
    output: Annotated[Path, Option("-o", "--output", help="The zip file.")] = Path("evidence.zip"),
    survey: o.Survey = None,
    since: o.Since = None,
    alone: Annotated[bool, Option("--alone", help="Give the survey's areas, and no change.")] = False,
    project: o.Folder = None,
    headline: o.Headline = None,
    zones: o.ZoneFile = None,
    zone_field: o.ZoneField = None,
    zone_layer: o.ZoneLayer = None,
    overwrite: o.Overwrite = False,
) -> None:
    """Write a zip file from which a regulator can check every figure.

    It has each sampled place with its answer, the sites, the figures, the method, the report, and a script that
    computes the figures again without this program.

    \b
    Example:
      egeria evidence -o evidence-2028.zip
    """
    from egeria_al import Report

    refuse_existing(output, overwrite)
    opened = o.open_project(project)
    outlines = o.load_zones(zones, zone_layer, zone_field, opened)
    with progress_bar("Mapping") as progress:
        figures = Report(opened, survey, zones=outlines, since=since, alone=alone, progress=progress)
        figures.write_evidence(output, headline)
    show(f"Wrote {output}. Its file METHOD.txt says what it holds, and how to check it.")
    suggest_next(opened, figures.survey)


def field(
    file: Annotated[Path, Argument(help="Points with a class, from a GIS, a GPS unit or a spreadsheet.")],
    survey: o.Survey = None,
    tolerance: Annotated[float, Option(metavar="METRES", help="The error that a position may have, in metres.")] = 3,
    first_date: Annotated[
        str | None, Option("--from", metavar="DATE", help="The first day to use: 2027-06-01.")
    ] = None,
    last_date: Annotated[str | None, Option("--until", metavar="DATE", help="The last day to use.")] = None,
    values: Annotated[str | None, Option(help="What the file's words mean, as EGDE=egeria,*=water.")] = None,
    class_field: Annotated[str | None, Option("--field", help="The field that holds the class.")] = None,
    layer: Annotated[str | None, Option(help="The layer or sheet to read, if there are several.")] = None,
    crs: Annotated[str | None, Option(help="The coordinate system, if the file names none, as EPSG:32610.")] = None,
    output: Annotated[
        Path | None, Option("-o", "--output", help="Write each point beside the map: .csv, .gpkg or .geojson.")
    ] = None,
    report: Annotated[Path | None, Option(help="Also write the survey's report, with this check in it.")] = None,
    project: o.Folder = None,
    model: o.OtherModel = None,
    overwrite: o.Overwrite = False,
    json: o.Json = False,
) -> None:
    """Compare a survey's map with rake or sonar points.

    They show weed that cannot be seen from the air. They are not a random sample, so they give no interval.

    \b
    Example:
      egeria field rakes.csv --tolerance 5 -o compared.gpkg --report report.html
    """
    from egeria_al import Report
    from egeria_al.geo.writers import check_format

    for path in filter(None, (output, report)):
        refuse_existing(path, overwrite)
    if output:
        check_format(output)
    opened = o.open_project(project)
    other = o.load_model(model)
    with progress_bar("Comparing") as progress:
        check = opened.check_field(
            file,
            survey,
            tolerance=tolerance,
            first_date=first_date,
            last_date=last_date,
            values=values,
            field=class_field,
            layer=layer,
            crs=crs,
            model=other,
            progress=progress,
        )
        if output:
            check.write(output)
        if report:
            Report(opened, check.survey, model=other, field=check, progress=progress).write_html(report)
    if json:
        show_json(check.to_dict())
        return
    _show_field_check(opened, check)
    for path in filter(None, (output, report)):
        show(f"Wrote {path}")
    is_right = check.agreeing == len(check.points)
    suggest(f"{'report' if is_right else 'label'}{survey_option(opened, check.survey)}", opened.folder)


def _show_field_check(project: "Project", check: "FieldCheck") -> None:
    """Print how well the map agrees with the field points, by class and site, and list the points that disagree."""
    from egeria_al.geo.writers import position_text

    show(
        f"The map of {check.survey} agrees with {check.agreeing} of {counted(len(check.points), 'point')} within "
        f"{check.tolerance:g} m, and with {check.agreeing_exactly} at their exact positions.\n"
    )
    rows = [(found, *(counts.get(name, 0) for name in project.classes)) for found, counts in check.table.items()]
    show_table(("found", *(f"mapped {name}" for name in project.classes)), rows)
    failures = [point for point in check.points if not point.agrees]
    if any(point.zone for point in failures):
        show()
        totals, wrong = (Counter(point.zone for point in points) for points in (check.points, failures))
        rows = [(zone or "(no site)", totals[zone], count) for zone, count in wrong.most_common(MOST_LISTED)]
        show_table(("site", "points", "that disagree"), rows)
    if failures:
        show()
        listed = [(p.origin, p.zone or "", p.found, p.mapped, position_text(p.lon, p.lat, check.crs)) for p in failures]
        show_table(("disagrees", "site", "found", "mapped", "position"), listed[:MOST_LISTED], text_columns=4)
    if len(failures) > MOST_LISTED:
        show(f"{len(failures) - MOST_LISTED} more disagree. -o FILE writes them all.")
    show()
    for reason, origins in check.left_out.items():
        show(f"Left out: {len(origins)} {reason} ({', '.join(origins[:3])}{', ...' if len(origins) > 3 else ''}).")
    for note in check.notes:
        show(note)
