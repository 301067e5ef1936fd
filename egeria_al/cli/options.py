"""The options that several commands share, and the functions that interpret them."""

import warnings
from collections.abc import Callable, Iterable
from contextlib import ExitStack
from enum import StrEnum
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

import typer
from typer import Argument, Context, Option

from egeria_al.cli.spelling import flags_with_prefix
from egeria_al.core.errors import EgeriaError, ProjectError, warn
from egeria_al.core.files import first_free_name, refuse_existing

if TYPE_CHECKING:
    from egeria_al import Model, Project, Tile, Zones


OPENED = ExitStack()  # closes the projects when the command ends

Pixel = Annotated[str | None, Option(metavar="X,Y", help="A pixel, counted from the top left.")]
Image = Annotated[Path | None, Option(help="The image that the pixel is in, if there are several.")]
LonLat = Annotated[str | None, Option(metavar="LON,LAT", help="A longitude and latitude, in degrees.")]


def complete_surveys(ctx: Context, incomplete: str) -> list[str]:
    """Complete a survey's name for the shell."""
    return _complete_names(ctx, incomplete, lambda project: project.surveys)


def complete_classes(ctx: Context, incomplete: str) -> list[str]:
    """Complete a class's name for the shell."""
    return _complete_names(ctx, incomplete, lambda project: project.classes)


def _complete_names(context: Context, start: str, names_of: "Callable[[Project], Iterable[str]]") -> list[str]:
    """Return the names from `names_of(project)` that begin with `start`.

    Nothing may be printed during shell completion, so a project that cannot be opened gives no names.
    """
    from egeria_al import Project

    folder = context.params.get("project") or Project.find()
    try:
        with warnings.catch_warnings(action="ignore"), Project.open(folder or ".", read_only=True) as project:
            return [name for name in names_of(project) if name.startswith(start)]
    except EgeriaError:
        return []


class Drawing(StrEnum):
    """The choices of --graphics."""

    auto = "auto"
    kitty = "kitty"
    sixel = "sixel"
    blocks = "blocks"


Images = Annotated[
    list[Path], Argument(metavar="IMAGE...", help="Image files, folders of them, or a mapping program's output folder.")
]
Folder = Annotated[Path | None, Option("--project", help="The project. Default: found from here upward.")]
Survey = Annotated[
    str | None, Option(help="The survey: a flight or a season. Default: the newest.", autocompletion=complete_surveys)
]
Json = Annotated[bool, Option("--json", help="Print the result as JSON.")]
Seed = Annotated[int, Option(min=0, help="The same seed gives the same result.")]
Jobs = Annotated[int | None, Option(min=1, help="Cores to use. Default: all.")]
Scheduler = Annotated[
    str | None, Option(metavar="ADDRESS", help="Run on this dask cluster, with files on shared storage.")
]
Overwrite = Annotated[bool, Option("--overwrite", help="Replace what is there already.")]
Graphics = Annotated[Drawing, Option(help="How to draw pictures.")]
Plot = Annotated[Path | None, Option("-o", "--output", help="Where to write the plot: PNG, SVG or PDF.")]
Classes = Annotated[str, Option(help="Class names, separated by commas.")]
TileSize = Annotated[
    str, Option(help="A tile's side in pixels (16) or metres (2.5m); auto makes tiles smaller for a small target.")
]
Target = Annotated[str | None, Option("--field", help="The CSV's class column. Default: class, label or target.")]
Margin = Annotated[float, Option(min=0.1, max=100, help="The precision wanted, in percent of a class's area.")]
Headline = Annotated[
    str | None,
    Option("--target", help="The class of interest. Default: the project's.", autocompletion=complete_classes),
]
OtherModel = Annotated[Path | None, Option("--model", help="Map with this model instead of the project's own.")]
Labeller = Annotated[
    str | None, Option(metavar="NAME", help="Who is answering. Default: EGERIA_LABELLER, or the login name.")
]
Since = Annotated[
    str | None,
    Option(
        metavar="SURVEY",
        help="The earlier survey of a change. Default: the one before.",
        autocompletion=complete_surveys,
    ),
]
AuditNumber = Annotated[int | None, Option("--audit", min=1, help="An earlier audit, by its number in `audit --list`.")]

ZoneFile = Annotated[
    Path | None,
    Option("--zones", help="A file of sites to use in place of the project's. Ground outside them is left out."),
]
ZoneField = Annotated[str | None, Option(help="The field that names the sites.")]
ZoneLayer = Annotated[str | None, Option(help="The layer that holds the sites.")]

Bands = Annotated[
    str | None,
    Option(help="Name each band in the file's order, as blue,green,red,rededge,nir,thermal; 'skip' drops one."),
]
Collar = Annotated[
    str | None,
    Option(help="The colour of empty areas that the file does not mark as no data: auto, none, black or white."),
]
Clouds = Annotated[
    str | None,
    Option(metavar="FILE", help="These images' cloud mask, as a raster or polygons; or none. Default: their maker's."),
]
NoData = Annotated[str | None, Option(help="The value of unsurveyed pixels, or one for each band; or none, or auto.")]
Scale = Annotated[str | None, Option(help="The factor for stored values, such as 0.0001, or one factor for each band.")]
Offset = Annotated[
    str | None, Option(help="The number that is added after the scale, such as -0.1, or one for each band.")
]
WhiteLevel = Annotated[float | None, Option(help="The value of full brightness, as 4095 for 12 bits.")]
Crs = Annotated[str | None, Option(help="The coordinate system of images that name none, as EPSG:32610.")]
PixelSize = Annotated[float | None, Option(help="The pixel size in metres, for images without georeferencing.")]


def reading_options(context: typer.Context) -> dict[str, Any]:
    """Return the command's options for reading images, as keyword arguments for the Python API."""
    names = ("bands", "collar", "nodata", "scale", "offset", "white_level", "crs", "pixel_size", "clouds")
    return {name: context.params[name] for name in names}


def split_commas(text: str) -> list[str]:
    """Split text at its commas, strip the parts, and drop the empty ones."""
    return [part.strip() for part in text.split(",") if part.strip()]


def note_unused(reason: str, **given: object) -> None:
    """Warn that those of these options that were given have no effect. `reason` ends the sentence."""
    if flags := [f"--{name.replace('_', '-')}" for name, value in given.items() if value]:
        warn(f"{', '.join(flags)}: no effect {reason}.")


def open_project(folder: Path | None, labeller: str | None = None) -> "Project":
    """Open the project in `folder`, or else the one in or above the working directory, and set its labeller."""
    from egeria_al import Project

    folder = folder or Project.find()
    if folder is None:
        raise ProjectError("There is no project here or above. Go to its folder, give --project, or use `egeria init`.")
    project = OPENED.enter_context(Project.open(folder))
    if labeller is not None:
        project.labeller = labeller
    return project


def load_model(path: Path | None) -> "Model | None":
    """Load the model file, or return None if none was given."""
    from egeria_al import Model

    return Model.load(path) if path else None


def load_zones(path: Path | None, layer: str | None, field: str | None, project: "Project | None") -> "Zones | None":
    """Read the sites of --zones, or return None if none were given."""
    if path is None:
        note_unused("without --zones", zone_layer=layer, zone_field=field)
        return None
    from egeria_al import Zones

    with flags_with_prefix("zone"):
        return Zones.read(path, layer=layer, field=field, imagery_crs=project.crs if project else None)


def survey_before(project: "Project", survey: str) -> str:
    """Return the survey just before this one, or raise `ProjectError` if it is the first."""
    surveys = list(project.surveys)
    if survey not in surveys[1:]:
        raise ProjectError(
            f"No survey comes before {survey}. Add a later flight, or name the earlier one with --since."
        )
    return surveys[surveys.index(survey) - 1]


def plot_path(given: Path | None, default: str, json: bool, overwrite: bool) -> Path | None:
    """Check and return the path for a plot.

    If none is given, use `default`, or without --overwrite the first free name like it. With --json there is no
    default, and None is returned.
    """
    if given is None:
        if json:
            return None
        return Path(default) if overwrite else first_free_name(Path(default))
    if given.suffix.lower() not in (".png", ".svg", ".pdf"):
        raise typer.BadParameter("end the plot's name in .png, .svg or .pdf", param_hint="-o")
    refuse_existing(given, overwrite)
    return given


def pointed_tile(
    project: "Project", pixel: str | None, image: Path | None, lonlat: str | None, survey: str | None
) -> "Tile | None":
    """Return the tile that --pixel or --lonlat points at, or None if neither was given."""
    if pixel and lonlat:
        raise typer.BadParameter("give --pixel or --lonlat, not both")
    if not pixel:
        note_unused("without --pixel", image=image)
    if lonlat:
        return project.tile_at_lonlat(*_parse_pair(lonlat, "--lonlat"), survey)
    if not pixel:
        return None
    images = project.surveys[project.find_survey(survey)]
    if image is None and len(images) > 1:
        raise typer.BadParameter(f"say which image the pixel is in, such as {images[0].name}", param_hint="--image")
    return project.tile_at(image or images[0], *_parse_pair(pixel, "--pixel"))


def _parse_pair(text: str, flag: str) -> tuple[float, float]:
    """Parse two numbers separated by a comma, or raise a usage error that names the flag."""
    try:
        first, second = map(float, text.split(","))
    except ValueError:
        raise typer.BadParameter("give two numbers with a comma between them", param_hint=flag) from None
    return first, second
