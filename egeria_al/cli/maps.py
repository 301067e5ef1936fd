"""The commands that write maps: map and classify."""

import warnings
from collections import Counter
from contextlib import suppress
from enum import StrEnum
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

from typer import Context, Exit, Option

from egeria_al.cli import options as o
from egeria_al.cli.figures import show_edited, show_mapped, show_zones
from egeria_al.cli.output import (
    progress_bar,
    quoted,
    say,
    short_path,
    show,
    show_json,
    show_standings,
    show_table,
    suggest,
    suggest_next,
)
from egeria_al.core.errors import ArgumentError, EgeriaError
from egeria_al.core.names import abbreviate_list, counted

if TYPE_CHECKING:
    from egeria_al import BatchResult, ImageResult, Project


REPEATS = 2  # the same remark is printed for at most this many images
MOST_IMAGES_NAMED = 3
MOST_MAPS_LISTED = 12
NO_STANDING = (
    "mapped by a model of format 1, which does not allow for different light; `egeria train` makes one that does"
)


def map_survey(
    output: Annotated[Path, Option("-o", "--output", metavar="DIR", help="The folder for the map.")] = Path("maps"),
    survey: o.Survey = None,
    patches: Annotated[
        str | None, Option(metavar="FORMATS", help="Also write SURVEY-patches in any of gpkg,geojson,shp,kml,gpx.")
    ] = None,
    patch_classes: Annotated[str | None, Option(help="The classes to make patches of. Default: the target.")] = None,
    min_patch: Annotated[float, Option(min=0, help="The smallest patch kept, in square metres.")] = 0,
    simplify: Annotated[
        float, Option(min=0, metavar="METRES", help="Simplify the outlines by at most this many metres.")
    ] = 0,
    buffer: Annotated[float, Option(min=0, metavar="METRES", help="Widen each outline by this many metres.")] = 0,
    cover: Annotated[
        float | None,
        Option(
            metavar="METRES",
            help="Also write SURVEY-cover.tif: the target's cover in percent, in cells of this many metres.",
        ),
    ] = None,
    project: o.Folder = None,
    model: o.OtherModel = None,
    jobs: o.Jobs = None,
    scheduler: o.Scheduler = None,
    overwrite: o.Overwrite = False,
    json: o.Json = False,
) -> None:
    """Write one map of a survey, with patches for a boat.

    It keeps to the project's area, and has its hand edits. If it is stopped, the same command goes on.

    \b
    Example:
      egeria map --survey june -o maps
      egeria map -o boat --patches gpx,kml --min-patch 20 --simplify 1 --buffer 2
    """
    if patches is None:
        o.note_unused(
            "without --patches", patch_classes=patch_classes, min_patch=min_patch, simplify=simplify, buffer=buffer
        )
    opened = o.open_project(project)
    with progress_bar("Mapping") as progress:
        result = opened.map(
            output,
            survey,
            patches=o.split_commas(patches or ""),
            patch_classes=o.split_commas(patch_classes or ""),
            min_patch=min_patch,
            simplify=simplify,
            buffer=buffer,
            cover=cover,
            model=o.load_model(model),
            overwrite=overwrite,
            jobs=jobs,
            scheduler=scheduler,
            progress=progress,
        )
    if json:
        show_json(result.to_dict())
        return
    show_mapped(result.classes, opened.units)
    show_zones(result.zones, opened.units)
    show_edited(result.edited, result.not_surveyed_hectares, opened.units)
    show_standings({result.survey: result.standing})
    for note in ("These are mapped figures, without an interval.", *result.notes):
        show(note)
    show(f"Wrote {', '.join(str(path) for path in (result.map, result.cover) if path)}")
    if result.patches:
        show(f"Wrote {counted(result.patch_count or 0, 'patch')} to {', '.join(map(str, result.patches))}")
    if model:
        suggest(f"audit --survey {quoted(result.survey)} --model {quoted(model)}", opened.folder)
    else:
        suggest_next(opened, result.survey)


class PatchFormat(StrEnum):
    """The choices of --patches for `classify`."""

    gpkg = "gpkg"
    geojson = "geojson"


def classify(
    context: Context,
    images: o.Images,
    output: Annotated[Path, Option("-o", "--output", metavar="DIR", help="The folder for the maps.")],
    model: Annotated[Path | None, Option(help="The model file. Default: that of the project here.")] = None,
    project: o.Folder = None,
    confidence: Annotated[bool, Option("--confidence", help="Also write NAME-confidence.tif, in percent.")] = False,
    overlay: Annotated[bool, Option("--overlay", help="Also write NAME-overlay.png.")] = False,
    patches: Annotated[PatchFormat | None, Option(help="Also write the patches as polygons, NAME-patches.*.")] = None,
    patch_classes: Annotated[str | None, Option(help="The classes to make patches of. Default: all.")] = None,
    min_patch: Annotated[
        float, Option(min=0, help="The smallest patch kept: square metres, or pixels without georeferencing.")
    ] = 0,
    summary: Annotated[bool, Option("--summary", help="Also write summary.csv.")] = False,
    adapt: Annotated[
        bool, Option("--adapt/--no-adapt", help="Match images in different light to the labelled light.")
    ] = True,
    zones: o.ZoneFile = None,
    zone_field: o.ZoneField = None,
    zone_layer: o.ZoneLayer = None,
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
    scheduler: o.Scheduler = None,
    overwrite: o.Overwrite = False,
    json: o.Json = False,
) -> None:
    """Map each image by itself, and print its pixels and hectares.

    If it is stopped, the same command goes on from where it was.

    \b
    Example:
      egeria classify flights/june --model delta/egeria.model -o maps
      egeria classify mosaic.tif -o maps --patches gpkg --patch-classes egeria
    """
    if patches is None:
        o.note_unused("without --patches", patch_classes=patch_classes, min_patch=min_patch)
    opened = None if model else _open_project(project)
    mapper = opened or o.load_model(model)
    assert mapper
    outlines = o.load_zones(zones, zone_layer, zone_field, opened)
    remark_counts: Counter[str] = Counter()
    with progress_bar("Mapping") as progress:
        batch = mapper.classify_all(
            images,
            output,
            confidence=confidence,
            overlay=overlay,
            patches=patches and patches.value,
            patch_classes=o.split_commas(patch_classes or ""),
            min_patch=min_patch,
            summary=summary,
            adapt=adapt,
            zones=outlines,
            jobs=jobs,
            scheduler=scheduler,
            overwrite=overwrite,
            progress=progress,
            on_image=lambda result: _show_image_remarks(result, remark_counts),
            **o.reading_options(context),
        )
    for remark, count in remark_counts.items():
        if count > REPEATS:
            say(f"Note: {count - REPEATS} more of the images: {remark}.")
    if json:
        show_json(batch.to_dict())
    elif mapped := [result.image for result in batch.images if result.summary]:
        _show_batch(batch, opened.units if opened else "hectares")
        _show_standings(batch)
        show(f"These are mapped figures, without an interval. The maps are in the folder {output}")
        if opened and opened.area is not None:
            show("They keep to the project's area of interest. With --model FILE, whole images are mapped.")
        if opened and (survey := _unchecked_survey(opened, mapped)):
            suggest(f"label --survey {quoted(survey)}", opened.folder)
        else:
            classes = next(result.summary.classes for result in batch.images if result.summary)
            _suggest_audit(images, mapped[0], model, project, list(classes))
    raise Exit(1 if any(result.error for result in batch.images) else 0)


def _open_project(folder: Path | None) -> "Project":
    """Open the project whose model `classify` uses. If that fails, the error suggests --model."""
    try:
        return o.open_project(folder)
    except EgeriaError as error:
        raise ArgumentError(f"Give the model with --model. {error}") from error


def _unchecked_survey(project: "Project", images: list[Path]) -> str | None:
    """Return the first unchecked survey that holds any of these images, or None."""
    mapped = {image.resolve() for image in images}
    surveys = project.surveys
    unchecked = (name for name, standing in project.current_model().standings.items() if standing.kind == "unchecked")
    return next((name for name in unchecked if mapped & {path.resolve() for path in surveys[name]}), None)


def _suggest_audit(
    given: list[Path], mapped: Path, model: Path | None, folder: Path | None, classes: list[str]
) -> None:
    """Suggest the command that leads to an audit of the mapped images.

    An audit needs a project that holds the images, so the command may be `init` or `add`.
    """
    from egeria_al import Project

    images = " ".join(map(quoted, given)) if len(given) <= MOST_IMAGES_NAMED else "IMAGE..."
    folder = Project.find(folder or ".") or (model and Project.find(model.resolve().parent))
    if folder is None:
        suggest(f"init DIR {images} --classes {quoted(','.join(classes))}")
        say(f"Then, for an interval: egeria audit --project DIR --model {quoted(model or 'FILE')}")
        return
    command = f"add {images} --survey NAME"
    # This is only a hint, so problems with the project are not reported.
    with (
        suppress(EgeriaError),
        warnings.catch_warnings(action="ignore"),
        Project.open(folder, read_only=True) as project,
    ):
        other = f" --model {quoted(model)}" if model and model.resolve() != project.model_path else ""
        for survey, paths in project.surveys.items():
            if mapped.resolve() in map(Path.resolve, paths):
                command = f"audit --survey {quoted(survey)}{other}"
    suggest(command, folder)


def _show_image_remarks(result: "ImageResult", remark_counts: Counter[str]) -> None:
    """Print one image's error and remarks, and count the remarks in `remark_counts`.

    A remark that holds for many images is printed only for the first `REPEATS` of them.
    """
    if result.error:
        say(f"Error: {result.error}")
    remarks = list(result.remarks)
    if result.was_kept:
        remarks.append("is mapped already, and its map is kept")
    if result.summary and result.image.stem in result.map.stem and result.map.stem != result.image.stem:
        remarks.append(f"shares its name with another image, so its map is {result.map.name}")
    remark_counts.update(remarks)
    if remarks := [remark for remark in remarks if remark_counts[remark] <= REPEATS]:
        say(f"Note: {short_path(result.image)}: {'; '.join(remarks)}.")


def _show_standings(batch: "BatchResult") -> None:
    """Print the standing of the maps, with one line for all that share a standing."""
    groups: dict[str, list[str]] = {}
    for result in batch.images:
        if result.summary:
            groups.setdefault(str(result.summary.standing or NO_STANDING), []).append(result.map.name)
    for standing, names in groups.items():
        show(f"{abbreviate_list(names, MOST_IMAGES_NAMED)}: {standing}.")


def _show_batch(batch: "BatchResult", units: str) -> None:
    """Print each class's pixels and area for each map, the total and each site. Many maps are shown only in total."""
    from egeria_al.report.wording import AreaText, percent

    text = AreaText.in_units(units)
    parts = [(result.map.name, result.summary.classes) for result in batch.images if result.summary]
    if batch.total and len(parts) > MOST_MAPS_LISTED:
        say(f"Note: --summary or --json gives the figures of each of the {len(parts)} images.")
        parts = [("all images", batch.total)]
    elif batch.total and len(parts) > 1:
        parts.append(("all images", batch.total))
    parts += [(f"site {zone}", covers) for zone, covers in batch.zones.items() if covers]
    rows = []
    for title, covers in parts:
        total = sum(cover.pixels for cover in covers.values())
        for i, (name, cover) in enumerate(covers.items()):
            area = "unknown" if cover.hectares is None else text(cover.hectares)
            rows.append(("" if i else title, name, f"{cover.pixels:,}", percent(cover.pixels / max(total, 1)), area))
    show_table(("map", "class", "pixels", "of pixels", units), rows, text_columns=2)
