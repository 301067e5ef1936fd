"""Which map speaks for a survey: the audited one, a given model's, or the project's own."""

from dataclasses import dataclass

import numpy as np

from egeria_al.errors import EgeriaError
from egeria_al.imagery.zones import Zones
from egeria_al.mapping.mosaic import Mosaic
from egeria_al.mapping.workers import Report
from egeria_al.model.contents import Contents
from egeria_al.project import training
from egeria_al.project.estimates import latest_usable
from egeria_al.project.examples import Material
from egeria_al.project.maps import audited_model_path, mosaic, project_codes
from egeria_al.store.audits import Audit
from egeria_al.store.catalog import Entry
from egeria_al.tiles import NO_DATA, Array


@dataclass(frozen=True, eq=False)
class SurveyMap:
    model: Contents
    entries: list[Entry]
    mosaic: Mosaic
    recode: Array  # the project's present code for each value of the map


def survey_map(
    material: Material, survey: str, zones: Zones | None, model: Contents | None, audit: Audit | None, report: Report
) -> SurveyMap:
    """The map that `audit` sampled, else that by `model`, else the project's own."""
    work, entries = material.work, material.work.entries(survey)
    if audit:
        if model and model.id != audit.model:
            raise EgeriaError(
                f"{survey} was audited on map {audit.model}, not {model.id}. Leave out --model, or audit anew."
            )
        entries = [work.catalog.now.entries[number] for number in audit.design.images]
        zones = zones or (Zones.from_text(audit.design.zones) if audit.design.zones else None)
    elif not (model or work.can_train):
        audit = latest_usable(work, survey)  # a project that only audits has no other model
    if audit:
        model, codes = Contents.read(audited_model_path(work, audit.model)), audit.design.classes
    else:
        model = model or training.current(material)
        codes = project_codes(work, model)
    recode = np.full(256, NO_DATA, np.uint8)
    recode[: len(codes)] = [work.classes.targets[code] for code in codes]
    return SurveyMap(model, entries, mosaic(work, model, entries, zones, report), recode)
