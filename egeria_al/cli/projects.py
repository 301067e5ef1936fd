"""The commands that manage a project: init, set, status, merge and train."""

from dataclasses import asdict
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

from typer import Argument, BadParameter, Context, Option

from egeria_al.cli import options as o
from egeria_al.cli.figures import show_mapped
from egeria_al.cli.images import ask_for_bands, show_images
from egeria_al.cli.output import (
    progress_bar,
    quoted,
    short_path,
    show,
    show_json,
    show_standings,
    show_table,
    suggest,
    suggest_next,
)
from egeria_al.cli.spelling import flags_with_prefix
from egeria_al.cli.surveys import Date, can_ask
from egeria_al.core.files import refuse_existing
from egeria_al.core.names import abbreviate_list, counted

if TYPE_CHECKING:
    from egeria_al import Project


MOST_ZONES_NAMED = 6

ADVICE = {
    "labels": "More labels would help most, since a better map needs fewer answers.",
    "answers": "The map is good enough, so it needs no more labels.",
}


def init(
    context: Context,
    folder: Annotated[Path, Argument(metavar="DIR", help="The folder for the new project.")],
    images: o.Images,
    classes: Annotated[str, Option(help="Class names, separated by commas. With --from, any more that you need.")] = "",
    model: Annotated[
        Path | None,
        Option("--from", metavar="MODEL", help="Start with this model's classes, tiles and examples."),
    ] = None,
    tile_size: o.TileSize = "auto",
    survey: Annotated[str | None, Option(help="A name for this flight or season. Default: survey-1.")] = None,
    date: Date = None,
    pruner: Annotated[str, Option(help="How the trees are pruned: drep, lvfd, ... or none.")] = "drep",
    trees: Annotated[
        int | None, Option(help="The most trees for a class. Default: 25, or 50 for over 3 classes.")
    ] = None,
    strategy: Annotated[
        str, Option(help="How tiles are chosen: disagreement, margin, random, or modAL's.")
    ] = "disagreement",
    recipe: Annotated[str, Option(help="The features: context or tile-only.")] = "context",
    bands: o.Bands = None,
    collar: o.Collar = None,
    clouds: o.Clouds = None,
    nodata: o.NoData = None,
    scale: o.Scale = None,
    offset: o.Offset = None,
    white_level: o.WhiteLevel = None,
    crs: o.Crs = None,
    pixel_size: o.PixelSize = None,
    seed: o.Seed = 0,
    jobs: o.Jobs = None,
) -> None:
    """Start a project from aerial images.

    \b
    Example:
      egeria init delta flights/june --classes water,land,egeria --survey 2027-june
      egeria init lake flights/lake --from delta.model
    """
    from egeria_al import Project

    reading = o.reading_options(context)
    if not (bands or model) and can_ask():
        reading["bands"] = ask_for_bands(images, reading)
    with progress_bar("Describing tiles") as progress:
        project = Project.create(
            folder,
            images,
            o.split_commas(classes),
            tile_size,
            seed,
            survey=survey,
            date=date,
            pruner=pruner,
            trees=trees,
            strategy=strategy,
            recipe=recipe,
            from_model=model,
            jobs=jobs,
            progress=progress,
            **reading,
        )
    show_images(project.images)
    metres = f" ({project.tile_metres:.3g} m)" if project.tile_metres else ""
    show(f"Tiles are {project.settings['tile_size']} pixels{metres}. Classes: {', '.join(project.classes)}.")
    if project.has_auto_tile_size:
        show(f"The tiles get smaller if your mixed labels show that {project.target} is smaller than a tile.")
    show_standings(project.standings)
    suggest_next(project)


def set_settings(
    target: Annotated[str | None, Option(metavar="CLASS", help="The class of interest, such as the weed.")] = None,
    area: Annotated[
        Path | None,
        Option(help="The area of interest. Ground outside these polygons is not labelled, mapped or counted."),
    ] = None,
    area_layer: Annotated[str | None, Option(help="The layer that holds the area.")] = None,
    no_area: Annotated[bool, Option("--no-area", help="Work on all the imagery again.")] = False,
    zones: Annotated[
        Path | None, Option(help="A file of sites: named polygons, which each get their own figures.")
    ] = None,
    zone_field: o.ZoneField = None,
    zone_layer: o.ZoneLayer = None,
    group: Annotated[
        str | None,
        Option(metavar="FIELD", help="The field that puts the sites into groups, such as treated and control."),
    ] = None,
    no_group: Annotated[bool, Option("--no-group", help="Remove the groups.")] = False,
    no_zones: Annotated[bool, Option("--no-zones", help="Remove the sites.")] = False,
    crs: Annotated[str | None, Option(help="The coordinate system of polygons that name none, as EPSG:32610.")] = None,
    colour: Annotated[
        list[str] | None, Option("--colour", metavar="CLASS=COLOUR", help="As egeria=#d55e00 or egeria=red.")
    ] = None,
    units: Annotated[str | None, Option(help="hectares or acres. JSON keeps its hectares.")] = None,
    tile_size: Annotated[
        str | None, Option(help="A tile's side in pixels (8) or metres (1m), or auto. Labels are kept.")
    ] = None,
    order: Annotated[
        str | None, Option(metavar="SURVEYS", help="The surveys, oldest first, if their dates do not say.")
    ] = None,
    steady: Annotated[
        tuple[float, float] | None,
        Option(
            metavar="COVER SITE",
            help="The margin of a steady site, in percent of its earlier cover and of its area. "
            "The larger counts. Default: 25 3.",
        ),
    ] = None,
    project: o.Folder = None,
    json: o.Json = False,
) -> None:
    """Set or show the target, the area, the sites and more.

    Every command then uses them. Changing them loses no label.

    \b
    Example:
      egeria set --target egeria --area water.gpkg --zones sites.gpkg --group treatment
      egeria set --units acres --colour egeria=red
    """
    from egeria_al import Zones

    if (area and no_area) or (zones and no_zones):
        raise BadParameter("give a file or clear it, not both", param_hint="--no-area" if no_area else "--no-zones")
    if group and (no_group or no_zones):
        raise BadParameter("give a field or clear it, not both", param_hint="--group")
    pairs = [text.rpartition("=") for text in colour or ()]
    if not all(name for name, _, _ in pairs):
        raise BadParameter("give it as CLASS=COLOUR", param_hint="--colour")
    if area is None:
        o.note_unused("without --area", area_layer=area_layer)
    if zones is None:
        o.note_unused("without --zones", zone_layer=zone_layer, zone_field=zone_field)
    opened = o.open_project(project)
    with opened.all_or_nothing():
        if target or pairs or units or order or steady:
            opened.configure(
                target=target,
                colours={name: value for name, _, value in pairs},
                units=units,
                order=o.split_commas(order) if order else None,
                steady=steady and (steady[0] / 100, steady[1] / 100),
            )
        if area or no_area:
            with flags_with_prefix("area"):
                opened.set_area(area, layer=area_layer, crs=crs)
        if zones or no_zones:
            with flags_with_prefix("zone"):
                options: dict[str, Any] = {"layer": zone_layer, "field": zone_field, "crs": crs, "group": group}
                opened.set_zones(zones and Zones.read(zones, **options, imagery_crs=opened.crs))
        elif opened.zones and (group or no_group):
            opened.set_zones(opened.zones.grouped_by(group))
        elif group:
            raise BadParameter("the project has no sites to group; give --zones FILE too", param_hint="--group")
    if tile_size:
        opened.configure(tile_size=tile_size)
    if json:
        show_json(work_settings(opened))
        return
    show(
        f"The target is {'' if opened.has_target else 'taken to be '}{opened.target}, and areas are in {opened.units}."
    )
    if tile_size:
        show(f"Tiles are {opened.settings['tile_size']} pixels.")
    if order:
        show(f"Surveys, oldest first: {', '.join(opened.surveys)}.")
    of_cover, of_site = opened.steady_margins
    show(
        f'A site is "steady" if its change is surely under {100 * of_cover:g}% of its earlier cover, '
        f"or under {100 * of_site:g}% of its area."
    )
    show_area_and_zones(opened)
    show_table(("class", "colour"), list(opened.colours.items()), text_columns=2)
    suggest_next(opened)


def work_settings(project: "Project") -> dict[str, Any]:
    """Return the project's target, units, colours, area and sites as plain values for JSON."""
    return {
        "target": project.target,
        "units": project.units,
        "steady": project.steady_margins,
        "colours": project.colours,
        "has_area": project.area is not None,
        "zones": list(project.zones.outlines) if project.zones else [],
        "groups": project.zones.groups if project.zones else {},
    }


def show_area_and_zones(project: "Project") -> None:
    """Say whether the project has an area of interest, and name its sites."""
    if project.area is not None:
        show("An area of interest is set.")
    if zones := project.zones:
        show(f"Sites: {abbreviate_list(list(zones.outlines), MOST_ZONES_NAMED)}.")
    if zones and zones.groups:
        sizes = [f"{name} ({counted(len(sites), 'site')})" for name, sites in zones.groups.items()]
        show(f"Groups by {zones.group}: {abbreviate_list(sizes, MOST_ZONES_NAMED)}.")


def status(project: o.Folder = None, survey: o.Survey = None, json: o.Json = False) -> None:
    """Show where the work stands, and the next step.

    \b
    Example:
      egeria status
    """
    opened = o.open_project(project)
    state = opened.status(survey)
    if json:
        show_json(
            {
                "project": opened.folder,
                "surveys": opened.surveys,
                "settings": opened.settings,
                **work_settings(opened),
                **asdict(state),
            }
        )
        return
    show_table(("survey", "images"), [(name, len(images)) for name, images in opened.surveys.items()])
    show_standings(state.standings)
    show_area_and_zones(opened)
    show()
    show_table(("class", "labels"), [*state.labels.items(), ("(can't tell)", state.skips)])
    if state.superseded_labels:
        show(
            f"Not used at this tile size: {counted(state.superseded_labels, 'label')} on tiles that have a later label."
        )
    if state.waiting_labels:
        show(f"Not used until the images are found: {counted(state.waiting_labels, 'label')} on lost images.")
    if state.spare_labels:
        show(f"Kept, but not needed for training: {counted(state.spare_labels, 'label')} from brush strokes.")
    if state.set_aside_labels:
        show(f"Not used until `egeria classes add`: {counted(state.set_aside_labels, 'label')} of removed classes.")
    if len(state.labellers) > 1 or state.seen_by_several:
        show(f"Labelled by {', '.join(f'{who} ({count})' for who, count in state.labellers.items())}.")
    if state.seen_by_several:
        show(
            f"People agree on {state.agreed} of the {counted(state.seen_by_several, 'tile')} that several of them "
            f"labelled ({state.agreed / state.seen_by_several:.0%}). Still to review: {state.disputed}."
        )
    show()
    if state.changed_share is not None:
        show(
            f"The last {counted(state.recent_labels, 'label')} of {state.survey} changed "
            f"{state.changed_share:.1%} of its map."
        )
    if state.label_agreement is not None:
        show(f"In cross-validation, the model agrees with {state.label_agreement:.0%} of them.")
        show(
            "That is not the map's accuracy, because these tiles were chosen for being hard. "
            "An audit measures the accuracy."
        )
    if state.helps_more:
        show(
            f"By the audit answers, {state.users_accuracy:.0%} of the mapped {opened.target} is right, "
            f"and the map finds {state.producers_accuracy:.0%} of it. {ADVICE[state.helps_more]}"
        )
    if state.mapped:
        show(f"\nThe map of {state.survey}:")
        show_mapped(state.mapped, opened.units)
        show()
    if state.is_settled or state.next_step[0] == "label":
        show(state.verdict)
    if not state.is_settled and state.next_step[0] == "label" and state.changed_share is not None:
        show("You can map at any time, and go on from there.")
    show(state.next_hour)
    suggest_next(opened, step=state.next_step)


def pack(
    output: Annotated[
        Path | None, Option("-o", "--output", help="The zip file. Default: the project's name with .zip.")
    ] = None,
    project: o.Folder = None,
    overwrite: o.Overwrite = False,
) -> None:
    """Pack the project and its images into one zip file.

    Unpacked, it opens on any machine.

    \b
    Example:
      egeria pack -o delta-2028.zip
    """
    opened = o.open_project(project)
    output = output or Path(f"{opened.folder.name}.zip")
    refuse_existing(output, overwrite)
    with progress_bar("Packing") as progress:
        opened.pack(output, progress=progress)
    size = output.stat().st_size / 1e6
    show(f"Wrote {output}, with {counted(len(opened.images), 'image')}, in {size:,.1f} MB. Unpack it to work on it.")
    suggest_next(opened)


def merge(
    other: Annotated[Path, Argument(metavar="COPY", help="The folder of another copy of the project.")],
    project: o.Folder = None,
    json: o.Json = False,
) -> None:
    """Add the labels, audits and hand edits of a copy of the project.

    \b
    Example:
      egeria merge ../delta-on-the-laptop
    """
    opened = o.open_project(project)
    merged = opened.merge(other)
    if json:
        show_json(asdict(merged))
        return
    show(
        f"Added {counted(merged.labels, 'label')}, {counted(merged.edits, 'hand edit')}, "
        f"{counted(merged.audits, 'audit')} and {counted(merged.answers, 'audit answer')}."
    )
    if merged.new_classes:
        show(f"New classes: {', '.join(merged.new_classes)}.")
    if merged.reopened:
        show(f"The copies disagree on {counted(merged.reopened, 'audit point')}. Run `egeria audit` to answer again.")
    if merged.disputed:
        show(f"People disagree on {counted(merged.disputed, 'tile')}. Run `egeria labels review` to decide.")
    suggest("labels review" if merged.disputed else "audit --list" if merged.reopened else "status", opened.folder)


def train(
    output: Annotated[Path | None, Option("-o", "--output", help="Also write the model here.")] = None,
    project: o.Folder = None,
    pruner: Annotated[str | None, Option(help="Change the project's pruner: drep, lvfd, ... or none.")] = None,
    trees: Annotated[int | None, Option(help="Change the limit on trees for each class: 2 to 100.")] = None,
    recipe: Annotated[str | None, Option(help="Change the project's features: context or tile-only.")] = None,
    seed: Annotated[int | None, Option(min=0, help="Change the project's seed.")] = None,
    jobs: o.Jobs = None,
    overwrite: o.Overwrite = False,
    json: o.Json = False,
) -> None:
    """Train the model on all labels, and store it in the project.

    \b
    Example:
      egeria train
      egeria train --pruner lvfd -o june.model
    """
    if output:
        refuse_existing(output, overwrite)
    opened = o.open_project(project)
    # The settings are left as they are if training is going to be refused.
    has_settings = any(setting is not None for setting in (pruner, trees, recipe, seed))
    if has_settings and opened.can_train:
        opened.configure(recipe=recipe, pruner=pruner, trees=trees, seed=seed)
    model = opened.train(jobs=jobs)
    path = output or opened.model_path
    if output:
        model.save(output)
    labels = model.label_counts
    committees = model.committees
    if json:
        show_json({"model": path, "id": model.id, "trees": model.n_trees, "labels": labels, "committees": committees})
        return
    show_table(
        ("class", "labels", "committee"),
        [(name, count, len(committees.get(name, []))) for name, count in labels.items()],
    )
    show(f"Model {model.id}, with {model.n_trees} distinct trees, is in {short_path(path)}")
    survey, images = list(opened.surveys.items())[-1]
    if all(image.is_georeferenced for image in opened.images if image.survey == survey):
        suggest("map", opened.folder)
        return
    suggest(f"classify {quoted(images[0].parent if len(images) > 1 else images[0])} --model {quoted(path)} -o maps")
