"""The maps that audits sampled: their inputs, their models, and whether their images still lie where they did."""

from __future__ import annotations

import json
from contextlib import suppress
from pathlib import Path
from typing import TYPE_CHECKING, NamedTuple

import numpy as np

from egeria_al.core.digest import digest, json_digest
from egeria_al.core.errors import ArgumentError, EgeriaError, ProjectError
from egeria_al.core.tiles import Array
from egeria_al.store.audit_log import AuditRecord, Reading, SampledMap, SamplingDesign
from egeria_al.store.workspace import AUDITED_MODELS, MODEL, Workspace

if TYPE_CHECKING:
    from egeria_al.model.model import Model


class MapInputs(NamedTuple):
    """The images, area of interest and hand edits that make a survey's map, together with a model."""

    images: list[int]
    area: str | None
    edits: list[int]

    @classmethod
    def present(cls, workspace: Workspace, survey: str) -> MapInputs:
        """Return the inputs that a survey has now."""
        images = [record.id for record in workspace.records(survey)]
        return cls(images, workspace.area_wkt, [edit.id for edit in workspace.edits.present(survey)])

    @classmethod
    def sampled(cls, design: SamplingDesign, sampled: SampledMap) -> MapInputs:
        """Return the inputs that a map had when an audit sampled it."""
        return cls(sampled.images, design.area, sampled.edits)

    def identity(self, workspace: Workspace) -> str:
        """Return a hash of what these inputs hold, and of how the images are read and georeferenced now.

        Their numbers alone would not do, since a database that is restored from a backup gives them out again.
        """
        return digest(
            [(image, workspace.record(image).fingerprint) for image in self.images],
            [tuple(reading) for reading in current_readings(workspace, self.images)],
            self.area,
            json_digest([(edit.code, edit.outline) for edit in workspace.edits.numbered(self.edits)]),
        )


def current_readings(workspace: Workspace, images: list[int]) -> list[Reading]:
    """Return hashes of how each image is read and georeferenced now, as `SampledMap.readings` stores them."""
    found = []
    for image in (workspace.record(number).image for number in images):
        grid = image.georeference
        found.append(Reading(_digest_json(image.reading), _digest_json(grid.position), grid.pixel_size))
    return found


def _digest_json(values: object) -> str:
    """Hash values through their JSON form."""
    return digest(json.dumps(values, sort_keys=True))


def still_fits(workspace: Workspace, design: SamplingDesign) -> bool:
    """Tell whether an audit's images still lie where they did, so that its points are still a sample of the ground."""
    return all(
        then.place == now.place
        for sampled in design.maps
        for then, now in zip(sampled.readings or (), current_readings(workspace, sampled.images), strict=False)
    )


def area_scales(workspace: Workspace, design: SamplingDesign, images: Array) -> Array:
    """Return the factor that converts an audit's areas to the present unit, at points on each of these images.

    It is 1 unless an image that has no place on Earth has got another pixel size since, or has lost it.
    """
    sampled = design.map
    now = [reading.pixel_size for reading in current_readings(workspace, sampled.images)]
    then = [reading.pixel_size for reading in sampled.readings] if sampled.readings else now
    if then == now:
        return np.ones(len(images))
    has_area = all(workspace.record(image).image.georeference.has_area for image in sampled.images)
    scales = {
        image: (((has_area and new) or 1) / ((design.in_metres and old) or 1)) ** 2
        for image, old, new in zip(sampled.images, then, now, strict=True)
    }
    return np.array([scales.get(image, 1) for image in images.tolist()], float)


def audited_model_path(workspace: Workspace, model: str) -> Path:
    """Return the path at which a project keeps its copy of an audited model."""
    return workspace.folder / AUDITED_MODELS / f"{model}.model"


def try_load_audited_model(workspace: Workspace, audit: AuditRecord) -> Model | None:
    """Load an audit's model from its own copy, or from the project's model file if that is the same model.

    Return None if it is in neither. The audit's estimates do not need the model.
    """
    from egeria_al.model.model import Model

    for path in (audited_model_path(workspace, audit.model), workspace.folder / MODEL):
        with suppress(EgeriaError):
            if (model := Model.load(path)).id == audit.model:
                return model
    return None


def audited_model(workspace: Workspace, audit: AuditRecord) -> Model:
    """Load an audit's model. Raise `ProjectError` if it is lost or damaged."""
    if model := try_load_audited_model(workspace, audit):
        return model
    raise ProjectError(
        f"{audited_model_path(workspace, audit.model)}: is lost or damaged, so the map of audit {audit.id} cannot be "
        "made again. Its answers still count. Restore the file from a backup, or leave out `audit=`."
    )


def resolve_survey_and_audit(
    workspace: Workspace, survey: str | None, number: int | None
) -> tuple[str, AuditRecord | None]:
    """Resolve a caller's survey name and audit number. Return the survey, and the audit or None without a number."""
    if number is None:
        return workspace.survey(survey), None
    audit = workspace.audits.numbered(number)
    if survey and workspace.survey(survey) != audit.survey:
        raise ArgumentError(f"Audit {number} is of {audit.survey}, not {survey}. Leave out `survey=`.")
    return audit.survey, audit
