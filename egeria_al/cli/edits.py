"""The commands that import, list and remove hand edits."""

from dataclasses import asdict
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

from typer import Argument, Option, Typer

from egeria_al.cli import options as o
from egeria_al.cli.output import show, show_json, show_table, suggest_next
from egeria_al.cli.surveys import Aligned

if TYPE_CHECKING:
    from egeria_al import Edit

app = Typer(
    name="edits",
    no_args_is_help=True,
    rich_markup_mode=None,
    help="Correct a survey's map by hand.\n\n\b\nExample:\n  egeria edits import corrections.gpkg",
)


@app.command("import")
def import_edits(
    file: Annotated[Path, Argument(help="Polygons, boxes or closed lines, from a GIS, a GPS unit or a table.")],
    survey: o.Survey = None,
    name: Annotated[str | None, Option("--class", help="One class for all the polygons, or 'not surveyed'.")] = None,
    field: Annotated[str | None, Option(help="The field that holds each polygon's class, or 'not surveyed'.")] = None,
    layer: Annotated[str | None, Option(help="The layer or sheet to read, if there are several.")] = None,
    crs: Annotated[str | None, Option(help="The coordinate system, if the file names none, as EPSG:32610.")] = None,
    as_labels: Annotated[bool, Option("--as-labels", help="Also import the polygons as labels.")] = False,
    aligned: Aligned = None,
    project: o.Folder = None,
    json: o.Json = False,
) -> None:
    """Correct a survey's map with polygons. Training never changes them.

    \b
    Example:
      egeria edits import corrections.gpkg --survey june
      egeria edits import marina.kmz --class "not surveyed"
    """
    opened = o.open_project(project)
    before = len(opened.labels) if as_labels else 0
    edits = opened.import_edits(
        file, survey, name=name, field=field, layer=layer, crs=crs, as_labels=as_labels, aligned=aligned
    )
    _show_edits(edits, opened.units, json)
    if not json:
        if as_labels:
            show(f"Labels added: {len(opened.labels) - before}. `egeria labels undo` takes those back.")
        suggest_next(opened, edits[0].survey)


@app.command("list")
def list_edits(
    survey: Annotated[str | None, Option(help="List only the edits of this survey.")] = None,
    project: o.Folder = None,
    json: o.Json = False,
) -> None:
    """Show the hand edits. Where two overlap, the later counts.

    \b
    Example:
      egeria edits list
    """
    opened = o.open_project(project)
    name = survey and opened.find_survey(survey)
    _show_edits([edit for edit in opened.edits if name in (None, edit.survey)], opened.units, json)
    if not json:
        suggest_next(opened)


@app.command()
def remove(
    numbers: Annotated[list[int], Argument(metavar="NUMBER...", help="The edits' numbers, from `egeria edits list`.")],
    project: o.Folder = None,
) -> None:
    """Take hand edits off the map.

    \b
    Example:
      egeria edits remove 3 4
    """
    opened = o.open_project(project)
    opened.remove_edits(numbers)
    show(f"Hand edits removed: {len(set(numbers))}. Left: {len(opened.edits)}.")
    suggest_next(opened)


def _show_edits(edits: list["Edit"], units: str, json: bool) -> None:
    """Print hand edits as a table, or as JSON."""
    from egeria_al.report.wording import AreaText

    if json:
        show_json({"edits": [asdict(edit) for edit in edits]})
        return
    text = AreaText.in_units(units)
    rows = [
        (e.number, e.survey, e.name or "(not surveyed)", e.source, e.added.partition("T")[0], text(e.hectares))
        for e in edits
    ]
    show_table(("edit", "survey", "class", "from", "added", units), rows, text_columns=5)
