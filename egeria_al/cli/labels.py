"""The commands for labels: label and labels."""

from collections import Counter
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, NoReturn

from typer import Argument, BadParameter, Exit, Option, Typer

from egeria_al.cli import options as o
from egeria_al.cli.options import Image, LonLat, Pixel, pointed_tile
from egeria_al.cli.output import quoted, short_path, show, show_json, show_standings, show_table, suggest, suggest_next
from egeria_al.cli.surveys import Aligned
from egeria_al.core.errors import ArgumentError
from egeria_al.core.files import refuse_existing
from egeria_al.core.names import counted
from egeria_al.terminal import has_terminal

if TYPE_CHECKING:
    from egeria_al import Project, SessionResult


app = Typer(
    name="labels",
    no_args_is_help=True,
    rich_markup_mode=None,
    help="Import, export, review, add or undo labels.\n\n\b\nExample:\n  egeria labels review",
)


def label(
    project: o.Folder = None,
    survey: o.Survey = None,
    strategy: Annotated[
        str | None, Option(help="disagreement, margin, random, one of modAL's, or module:function.")
    ] = None,
    pixel: Pixel = None,
    image: Image = None,
    lonlat: LonLat = None,
    graphics: o.Graphics = o.Drawing.auto,
    labeller: o.Labeller = None,
) -> None:
    """Label the tiles that teach most, one key each.

    With --pixel or --lonlat it begins at that tile and goes on with those most like it.

    \b
    Example:
      egeria label
      egeria label --lonlat=-121.6072,38.0464
    """
    if not has_terminal():
        raise ArgumentError(
            "`egeria label` needs a terminal (over SSH, use ssh -t). Without one, use `egeria labels import`, "
            "`egeria labels add`, or Project.query and Project.label in Python."
        )
    from egeria_al import label_in_terminal

    opened = o.open_project(project, labeller)
    example = pointed_tile(opened, pixel, image, lonlat, survey)
    first = [example, *opened.query(survey=survey, like=example)] if example else []
    result = label_in_terminal(opened, survey=survey, strategy=strategy, first=first, graphics=graphics)
    finish_session(opened, result, survey)


@app.command("import")
def import_labels(
    file: Annotated[
        Path, Argument(help="Places from a GIS, a GPS unit or a spreadsheet; a mask image; or a folder of masks.")
    ],
    project: o.Folder = None,
    survey: o.Survey = None,
    image: Annotated[Path | None, Option(help="The image that the pixels or the mask belong to.")] = None,
    crs: Annotated[
        str | None, Option(help="What the coordinates are: pixel, map (the images' own), or a code like EPSG:4326.")
    ] = None,
    layer: Annotated[str | None, Option(help="The layer or sheet to read, if there are several.")] = None,
    field: Annotated[str | None, Option(help="The column or field that holds the class.")] = None,
    values: Annotated[str | None, Option(help="What values mean: 0=water,255=egeria,#ff0000=skip; or 'codes'.")] = None,
    add_classes: Annotated[bool, Option("--add-classes", help="Add the classes that the project lacks.")] = False,
    overwrite: Annotated[bool, Option("--overwrite", help="Relabel tiles that have another label.")] = False,
    as_points: Annotated[
        bool, Option("--as-points", help="Label the tile under the middle of each polygon that is too small for one.")
    ] = False,
    aligned: Aligned = None,
    labeller: o.Labeller = None,
    json: o.Json = False,
) -> None:
    """Add labels from a file: all or none, and nothing twice.

    \b
    Example:
      egeria labels import boat-points.csv
      egeria labels import masks --values 0=water,255=egeria
    """
    from dataclasses import asdict

    opened = o.open_project(project, labeller)
    result = opened.import_labels(
        file,
        survey=survey,
        image=image,
        crs=crs,
        layer=layer,
        field=field,
        values=values,
        add_classes=add_classes,
        overwrite=overwrite,
        as_points=as_points,
        aligned=aligned,
    )
    if json:
        show_json(asdict(result))
        return
    detail = ", ".join(f"{name} {count}" for name, count in result.added.items())
    show(
        f"Labels added: {sum(result.added.values())}{detail and f' ({detail})'}. Already there: {result.already_there}."
    )
    if result.new_classes:
        show(f"New classes: {', '.join(result.new_classes)}.")
    for reason, rows in result.left_out.items():
        show(f"Left out, {len(rows)} {reason}: {', '.join(rows[:5])}{', ...' if len(rows) > 5 else ''}")
    if result.added:
        show("`egeria labels undo` takes this import back.")
    suggest_next(opened, survey)


@app.command()
def export(
    path: Annotated[Path, Argument(metavar="FILE", help="Ends in .csv, .gpkg or .geojson.")],
    project: o.Folder = None,
    overwrite: o.Overwrite = False,
) -> None:
    """Write the labels in a form that import reads back exactly.

    \b
    Example:
      egeria labels export labels.gpkg
    """
    refuse_existing(path, overwrite)
    opened = o.open_project(project)
    opened.export_labels(path)
    show(f"Wrote {counted(len(opened.labels), 'label')} to {path}")
    suggest_next(opened)


@app.command()
def review(
    count: Annotated[int, Option(min=1, help="How many labels to offer.")] = 40,
    only_list: Annotated[bool, Option("--list", help="Print them instead of opening the screen.")] = False,
    project: o.Folder = None,
    graphics: o.Graphics = o.Drawing.auto,
    labeller: o.Labeller = None,
    json: o.Json = False,
) -> None:
    """Take a second look at disagreements, and at the labels most likely to be wrong.

    \b
    Example:
      egeria labels review --count 20
    """
    opened = o.open_project(project, labeller)
    if has_terminal() and not (only_list or json):
        from egeria_al import label_in_terminal

        finish_session(opened, label_in_terminal(opened, review=count, graphics=graphics))
    doubtful = opened.review(count)
    rows = [(short_path(label.tile.image), label.name, *label.tile.window.centre) for label in doubtful]
    if json:
        show_json({"labels": [dict(zip(("image", "class", "x", "y"), row, strict=True)) for row in rows]})
        return
    if not rows:
        show("There is nothing to review. A review needs labels of two classes that are not yet confirmed.")
        suggest("label", opened.folder)
        return
    said = ["; ".join(f"{who}: {name}" for who, name in label.opinions.items()) for label in doubtful]
    show_table(("image", "class", "x", "y", ""), [(*row, who) for row, who in zip(rows, said, strict=True)], 2)
    image, _, x, y = rows[0]
    again = f"labels add CLASS --image {quoted(image)} --pixel {x},{y}"
    suggest("labels review" if has_terminal() else again, opened.folder)


@app.command()
def add(
    name: Annotated[str, Argument(metavar="CLASS")],
    pixel: Pixel = None,
    image: Image = None,
    lonlat: LonLat = None,
    also: Annotated[str | None, Option(metavar="CLASS", help="A second class that covers some of the tile.")] = None,
    labeller: o.Labeller = None,
    survey: o.Survey = None,
    project: o.Folder = None,
) -> None:
    """Label the tile at a pixel, or at a longitude and latitude.

    \b
    Example:
      egeria labels add egeria --image june-east.tif --pixel 700,420
    """
    opened = o.open_project(project, labeller)
    if (tile := pointed_tile(opened, pixel, image, lonlat, survey)) is None:
        raise BadParameter("say where, with --pixel or --lonlat")
    opened.label(tile, name, pointed=True, also=also)
    show("Labelled the tile at {}, {} of {} as {}.".format(*tile.window.centre, tile.image.name, name))
    suggest("label", opened.folder)


@app.command()
def undo(project: o.Folder = None) -> None:
    """Take back the latest label, skip, stroke or import.

    \b
    Example:
      egeria labels undo
    """
    opened = o.open_project(project)
    tiles = opened.undo()
    show(
        f"Answers taken back: {len(tiles)}. Labels now: {len(opened.labels)}." if tiles else "There is nothing to undo."
    )
    suggest_next(opened)


def finish_session(project: "Project", result: "SessionResult", survey: str | None = None) -> NoReturn:
    """Print the label counts after a session on the screen, suggest the next command, and exit with its status."""
    counts = Counter(label.name for label in project.labels)
    listed = ", ".join(f"{name} {counts[name]}" for name in project.classes)
    show(f"Answers stored: {result.answers}. Labels now: {listed}.")
    unchecked = {name: standing for name, standing in project.standings.items() if standing.next_step}
    show_standings(unchecked)
    suggest_next(project, next(reversed(unchecked), survey))
    raise Exit(result.exit_status)
