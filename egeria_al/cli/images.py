"""The commands for images: add and images."""

import warnings
from collections import defaultdict
from dataclasses import asdict
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

import typer
from typer import Argument, Context, Option, Typer

from egeria_al.cli import options as o
from egeria_al.cli.output import (
    progress_bar,
    say,
    short_path,
    show,
    show_json,
    show_standings,
    show_table,
    suggest_next,
)
from egeria_al.cli.surveys import Date, ask_order, can_ask
from egeria_al.core.errors import EgeriaError, InputError, UnclearOrderError
from egeria_al.core.names import counted

if TYPE_CHECKING:
    from egeria_al import ImageInfo


MOST_LISTED = 3

app = Typer(
    name="images",
    no_args_is_help=True,
    rich_markup_mode=None,
    help="List, remove, find or reread images.\n\n\b\nExample:\n  egeria images list",
)


def show_images(images: "list[ImageInfo]") -> None:
    """Print a table of how each image is read, and then the remarks about them."""
    rows = []
    remarks = defaultdict(list)
    for image in images:
        is_plain = (image.dtype, image.white_level) == ("uint8", 255)
        values = image.dtype if is_plain else f"{image.dtype}, white at {image.white_level:g}"
        size = f"{image.width} x {image.height}"
        pixel_size = f"{image.pixel_size:.3g} m" if image.pixel_size else "unknown"
        surveyed = f"{image.valid_pixels / (image.width * image.height):.1%}"
        name = short_path(image.path) + (f" and {len(image.files) - 1} more" if len(image.files) > 1 else "")
        rows.append((name, image.survey, ",".join(image.bands), values, size, pixel_size, surveyed))
        stacked = [f"is stacked from {', '.join(file.name for file in image.files)}"] if len(image.files) > 1 else []
        for remark in (*stacked[: len(images) <= MOST_LISTED], *_band_role_remarks(image), *image.remarks):
            remarks[remark].append(image.path.name)
    show_table(("image", "survey", "bands", "values", "pixels", "pixel size", "surveyed"), rows, text_columns=4)
    for remark, names in remarks.items():
        show(f"{', '.join(names) if len(names) <= MOST_LISTED else f'{len(names)} images'}: {remark}.")


def _band_role_remarks(image: "ImageInfo") -> list[str]:
    """Return a list with one remark on the roles of an image's bands, or an empty list for an ordinary picture."""
    bands = defaultdict(list)
    for band, role in zip(image.bands, image.roles, strict=True):
        bands[role].append(band)
    said = "; ".join(f"{role} ({', '.join(names)})" for role, names in bands.items())
    return [] if set(bands) <= {"colour"} or set(bands) == {"other"} else [f"has {said}"]


@app.command("list")
def list_images(project: o.Folder = None, json: o.Json = False) -> None:
    """Show each image's bands, size and surveyed share.

    \b
    Example:
      egeria images list
    """
    opened = o.open_project(project)
    if json:
        show_json({"images": [asdict(image) for image in opened.images]})
        return
    show_images(opened.images)
    suggest_next(opened)


@app.command()
def reread(
    context: Context,
    project: o.Folder = None,
    bands: o.Bands = None,
    collar: o.Collar = None,
    clouds: o.Clouds = None,
    nodata: o.NoData = None,
    scale: o.Scale = None,
    offset: o.Offset = None,
    white_level: o.WhiteLevel = None,
    crs: o.Crs = None,
    pixel_size: o.PixelSize = None,
    jobs: o.Jobs = None,
) -> None:
    """Read all images again, to name their bands or correct other settings.

    Every label stays. So does every audit answer.

    \b
    Example:
      egeria images reread --bands blue,green,red,rededge,nir
    """
    opened = o.open_project(project)
    with progress_bar("Describing tiles") as progress:
        changed = opened.reread(jobs=jobs, progress=progress, **o.reading_options(context))
    show_images(opened.images)
    show(
        f"The reading changed for {len(changed)} of {counted(len(opened.images), 'image')}. "
        f"The project has {counted(len(opened.labels), 'label')}."
    )
    suggest_next(opened)


@app.command()
def remove(
    images: Annotated[list[Path], Argument(metavar="IMAGE...", help="Paths, file names or folders.")],
    project: o.Folder = None,
) -> None:
    """Stop using images. Their files and labels are kept.

    \b
    Example:
      egeria images remove blurred.tif
    """
    opened = o.open_project(project)
    before = len(opened.images)
    opened.remove(images)
    show(f"Removed {before - len(opened.images)}. Their labels return if they are added again.")
    suggest_next(opened)


@app.command()
def relink(
    places: Annotated[list[Path], Argument(metavar="PLACE...", help="Files, or folders to search.")],
    project: o.Folder = None,
) -> None:
    """Find moved or renamed images again, by their content.

    \b
    Example:
      egeria images relink archive/2027
    """
    import warnings

    with warnings.catch_warnings(action="ignore"):  # that they are lost is known
        opened = o.open_project(project)
    for path in opened.relink(places):
        show(f"Found {short_path(path)}")
    if lost := [image.path.name for image in opened.images if image.problem]:
        raise InputError(f"Still lost: {', '.join(lost)}. Try another folder, or use `egeria images remove`.")
    show("Every image is in its place.")
    suggest_next(opened)


def add(
    context: Context,
    images: o.Images,
    survey: Annotated[str | None, Option(help="A new name starts a new survey. Default: the newest.")] = None,
    date: Date = None,
    order: Annotated[
        str | None, Option(metavar="SURVEYS", help="All the surveys, oldest first, if their dates do not say.")
    ] = None,
    align: Annotated[
        str | None,
        Option(
            metavar="auto|none|EAST,NORTH",
            help="Align it with the other surveys (auto), leave it (none), or move it by metres east and north.",
        ),
    ] = None,
    project: o.Folder = None,
    bands: o.Bands = None,
    collar: o.Collar = None,
    clouds: o.Clouds = None,
    nodata: o.NoData = None,
    scale: o.Scale = None,
    offset: o.Offset = None,
    white_level: o.WhiteLevel = None,
    crs: o.Crs = None,
    pixel_size: o.PixelSize = None,
    jobs: o.Jobs = None,
    json: o.Json = False,
) -> None:
    """Add images to a project.

    Give each flight or season its own survey, so that two years over the same ground are never added
    together. Surveys are ordered by date, and a new one is aligned with the others. Adding an image again
    with other options changes how it is read.

    \b
    Example:
      egeria add flights/september --survey 2027-september
    """
    opened = o.open_project(project)

    def add_in(order: list[str] | None) -> list[Path]:
        with progress_bar("Describing tiles") as progress:
            options = o.reading_options(context)
            return opened.add(
                images, survey, date=date, order=order, align=align, jobs=jobs, progress=progress, **options
            )

    try:
        added = add_in(o.split_commas(order) if order else None)
    except UnclearOrderError as doubt:
        if not can_ask():
            raise
        added = add_in(ask_order(opened, doubt.survey))
    surveys = [name for name, paths in opened.surveys.items() if set(paths) & set(added)]
    standings = {name: standing for name, standing in opened.standings.items() if name in surveys}
    described = [info for info in opened.survey_info if info.name in surveys]
    if json:
        show_json(
            {
                "added": added,
                "standings": {name: asdict(standing) for name, standing in standings.items()},
                "surveys": [asdict(info) for info in described],
            }
        )
        return
    if added:
        show_images([image for image in opened.images if image.path in added])
    else:
        show("Nothing new was added.")
    if len(opened.surveys) > 1:
        show(f"Surveys, oldest first: {', '.join(opened.surveys)}.")
    for remark in filter(None, (info.remark for info in described)):
        show(remark)
    show_standings(standings)
    suggest_next(opened, surveys[-1] if surveys else None)


def ask_for_bands(places: list[Path], reading: dict[str, Any]) -> str | None:
    """Ask for the order of the bands if the first image does not give it. Return None without an answer."""
    from egeria_al.imagery.band_order import example_order, is_unnamed
    from egeria_al.imagery.discover import find_images
    from egeria_al.imagery.header import read_header
    from egeria_al.imagery.options import ReadOptions

    try:
        with warnings.catch_warnings(action="ignore"):  # the project gives any warnings and errors afterwards
            options = ReadOptions().overridden(**reading).seeking_clouds()
            path, files = next(iter(find_images(places, clouds=reading.get("clouds")).items()))
            bands = read_header(path, options, files).bands
    except EgeriaError:
        return None
    if not is_unnamed(bands):
        return None
    say(f"{short_path(path)} does not say which of its {len(bands)} bands is which. The project will remember.")
    while answer := typer.prompt(
        f"Their order, such as {example_order(len(bands))} (Enter if unknown)", "", show_default=False, err=True
    ):
        try:
            read_header(path, options.overridden(bands=answer), files)
        except EgeriaError as error:
            say(str(error))
        else:
            return str(answer)
    return None
