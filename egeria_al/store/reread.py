"""Reading all of a project's images again, with other options or with the rules of this release."""

import json
from collections.abc import Mapping
from dataclasses import replace
from pathlib import Path
from typing import Any

from egeria_al.core.errors import ArgumentError, warn
from egeria_al.core.parallel import ProgressCallback, Workers
from egeria_al.imagery.band_values import GLINT_FACTOR
from egeria_al.imagery.options import AUTO, NONE, ReadOptions
from egeria_al.store.add_images import NewImages, common_spec, project_default_options
from egeria_al.store.catalog import ImageRecord
from egeria_al.store.workspace import Workspace


def reread_images(
    workspace: Workspace, given: Mapping[str, Any], workers: Workers, progress: ProgressCallback
) -> list[Path]:
    """Inspect all images again with the `given` options, and update the project's spec and feature cache.

    Either all images are updated or none is. Return the paths of the images that are now read differently.
    """
    workspace.survey(None)  # raises if there are no images
    old = workspace.records()
    for record in old:
        workspace.require_file(record)

    def renewed(options: ReadOptions) -> ReadOptions:
        return replace(options.without_upgrade(), strict=True).overridden(**given)

    usual = renewed(workspace.options)
    if usual.clouds not in (None, AUTO, NONE) and len(workspace.catalog.now.surveys) > 1:
        raise ArgumentError(
            f"{usual.clouds}: a cloud mask is of one date, but the project has several surveys. "
            "Give it to its own images with `Project.add(IMAGE, clouds=FILE)`."
        )
    revised = {record.image.path: renewed(record.options).seeking_clouds() for record in old}
    images = NewImages({r.image.path: r.image.files for r in old}, usual, None, workers, progress, revised, given)
    inspected = images.inspect("", 0, images.common_bands())
    records = [
        replace(was, image=now.image, options=now.options).aligned_like(was)
        for was, now in zip(old, inspected, strict=True)
    ]
    spec = common_spec(records, workspace.spec.recipe.tile_size, workspace.spec.recipe.name)
    if all(new.image.georeference == was.image.georeference for new, was in zip(records, old, strict=True)):
        spec = replace(spec, resolution=workspace.spec.resolution)  # so that later flights do not change the tile grid
    was_too_dark = workspace.spec.white > GLINT_FACTOR * spec.white
    at_old_white = [replace(r, image=replace(r.image, white=workspace.spec.white)) for r in records]
    if _reads_alike(old, at_old_white, given) and not was_too_dark:
        spec = workspace.spec
    usual = project_default_options(usual, records[0].image)
    records = images.describe(
        workspace.folder, records, spec, replace(usual, white_level=workspace.options.white_level)
    )

    settings: dict[str, Any] = {"expected": spec.to_json(), "options": usual.to_json()}
    if workspace.inherited and not _reads_alike(old, records, {}):
        settings["inherited_codes"] = None
        warn("The model that the project was started from read its bands in another way, and is no longer used.")
    changed = [new.image for new, was in zip(records, old, strict=True) if _reading_key(new) != _reading_key(was)]
    if changed:
        settings["least_model_format"] = max(workspace.least_model_format, 2)
    with workspace.catalog.changing():
        workspace.catalog.configure(**settings)
        for record in records:
            workspace.catalog.put_image(record)
    workspace.drop_stale_cache()
    return [image.path for image in changed]


def _reading_key(record: ImageRecord) -> str:
    """Return a text that changes whenever an image's values or georeferencing are read differently."""
    return json.dumps([record.image.reading, record.image.georeference.to_json()], sort_keys=True)


def _reads_alike(old: list[ImageRecord], new: list[ImageRecord], given: Mapping[str, Any]) -> bool:
    """Tell whether surveyed pixels keep their values and positions, so that what was learned from them is valid."""
    values = [[(r.image.bands, r.image.indexes, r.image.encodings, r.image.white) for r in side] for side in (old, new)]
    places = [[r.image.georeference for r in side] for side in (old, new)]
    return values[0] == values[1] and places[0] == places[1] and given.get("white_level") is None
