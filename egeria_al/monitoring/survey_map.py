"""Which map speaks for a survey: the audited one, a given model's, or the project's own."""

import json
from contextlib import suppress
from dataclasses import asdict, dataclass, replace
from functools import cached_property
from pathlib import Path
from typing import NamedTuple

import numpy as np

from egeria_al.core.digest import digest
from egeria_al.core.errors import ArgumentError, EgeriaError, InputError
from egeria_al.core.files import atomic_write
from egeria_al.core.tiles import NO_DATA, Array
from egeria_al.geo.georeference import SQUARE_METRES_A_HECTARE
from egeria_al.geo.zones import MOST_ZONES_NAMED, Zones, area_from_wkt, zones_from_wkt
from egeria_al.learning.carry_over import CHECKED
from egeria_al.learning.dataset import FeatureStore
from egeria_al.learning.surveys import Surveys
from egeria_al.learning.train import current_model, is_up_to_date, stored_model
from egeria_al.mapping.job import SUMMARY_TAG
from egeria_al.mapping.mosaic import AreaCounts, Mosaic
from egeria_al.mapping.summary import Cover, Standing, class_covers, parse_summary
from egeria_al.model.model import Model
from egeria_al.model.request import unfamiliar_remark
from egeria_al.monitoring.audit_results import audited_model, kept_model, latest_usable, readings
from egeria_al.monitoring.map_cache import RunOptions, cached_mosaic, maps_folder
from egeria_al.store.audit_log import AuditRecord, SampledMap, SamplingDesign
from egeria_al.store.catalog import ImageRecord
from egeria_al.store.edits import as_overlay, with_edited_classes
from egeria_al.store.workspace import Workspace


@dataclass(frozen=True, eq=False)
class SurveyMap:
    model: Model
    records: list[ImageRecord]  # those that have a sheet in the mosaic
    mosaic: Mosaic
    recode: Array  # the project's present code for each value of the map
    standing: Standing
    identity: str  # with the model's id, it changes whenever the map does

    @cached_property
    def doubt(self) -> str | None:
        """A remark, if much of the imagery is unlike anything labelled."""
        summaries = [parse_summary(image_map.tags()[SUMMARY_TAG]) for image_map in self.mosaic.image_maps]
        unfamiliar = sum(summary.unfamiliar_share * summary.valid_pixels for summary in summaries)
        remark = unfamiliar_remark(unfamiliar / max(sum(summary.valid_pixels for summary in summaries), 1))
        return remark and f"{self.records[0].survey}: {remark}."

    def covers(self, totals: Array, names: dict[int, str]) -> dict[str, Cover]:
        """From `count_values` of the map, by the project's present classes."""
        recoded = np.array([np.bincount(self.recode[:NO_DATA], np.nan_to_num(row), 256) for row in totals])
        return class_covers(recoded, names, self.mosaic.has_area)


class MapInputs(NamedTuple):
    """What a survey's map is made of besides its model."""

    images: list[int]
    area: str | None
    edits: list[int]

    @classmethod
    def present(cls, workspace: Workspace, survey: str) -> "MapInputs":
        images = [record.id for record in workspace.records(survey)]
        return cls(images, workspace.area_wkt, [edit.id for edit in workspace.edits.present(survey)])

    @classmethod
    def sampled(cls, design: SamplingDesign, sampled: SampledMap) -> "MapInputs":
        return cls(sampled.images, design.area, sampled.edits)

    def identity(self, workspace: Workspace) -> str:
        return digest(*self, [tuple(reading) for reading in readings(workspace, self.images)])


def survey_map(
    store: FeatureStore,
    survey: str,
    zones: Zones | None,
    model: Model | None,
    run_options: RunOptions,
    audit: AuditRecord | None = None,
    as_sampled: bool = False,
) -> SurveyMap:
    """The map by `audit`'s model, else by `model`, else by the project's own.

    It has the present images, area and edits, unless it is wanted `as_sampled`. Zones that are given bound it;
    the project's own only divide its figures.
    """
    workspace = store.workspace
    ground = MapInputs.present(workspace, survey)
    if audit and as_sampled:
        ground = MapInputs.sampled(audit.design, audit.design.map)
    can_train = Surveys(store).can_train
    if audit:
        if model and model.id != audit.model:
            raise ArgumentError(
                f"{survey} was audited on map {audit.model}, not {model.id}. Leave out `model=`, or audit anew."
            )
        zones = zones or zones_from_wkt(audit.design.zones)
        # Its model does not know the images that came since.
        is_behind = ground.images != audit.design.map.images and not audit.design.is_foreign
        if model is None and can_train and (is_behind or not (as_sampled or kept_model(workspace, audit))):
            audit = None
    elif not (model or can_train):
        audit = latest_usable(workspace, survey)  # a project that only audits has no other model
    if audit:
        model = model or audited_model(workspace, audit)
        codes = audit.design.map.classes
    else:
        model = model or current_model(store)
        codes = project_codes(workspace, model)
    store.release()
    maps, codes = edited_mosaic(workspace, model, codes, ground, run_options)
    is_placed = all(image_map.georeference.on_earth for image_map in maps.image_maps)
    maps = replace(maps, zones=zones or (workspace.zones if is_placed else None), keeps_to_zones=zones is not None)
    recode = np.full(256, NO_DATA, np.uint8)
    recode[: len(codes)] = [workspace.classes.targets[code] for code in codes]
    records = [workspace.record(image_map.number) for image_map in maps.image_maps]
    standing = _standing(store, survey, model, records)
    return SurveyMap(model, records, maps, recode, standing, ground.identity(workspace))


def edited_mosaic(
    workspace: Workspace, model: Model, codes: list[int], ground: MapInputs, run_options: RunOptions
) -> tuple[Mosaic, list[int]]:
    """`codes` are the project's for the model's classes. Returns them too, with those that edits bring."""
    edits = workspace.edits.numbered(ground.edits)
    codes = with_edited_classes(codes, edits)
    records = [workspace.record(image) for image in ground.images]
    maps = cached_mosaic(workspace, model, records, area_from_wkt(ground.area), run_options)
    return replace(maps, edits=as_overlay(edits, codes)), codes


def count_areas(workspace: Workspace, chosen: SurveyMap) -> AreaCounts:
    """The figures of a whole map are kept beside it, so that `status` can give them without mapping."""
    tally = chosen.mosaic.tally()
    if chosen.mosaic.bounding_zones is None:
        mapped = chosen.covers(tally.whole, workspace.classes.active)
        with suppress(EgeriaError), atomic_write(_figures_file(workspace, chosen.model, chosen.identity)) as draft:
            draft.write_text(json.dumps({name: asdict(cover) for name, cover in mapped.items()}))
    return tally


def cached_figures(store: FeatureStore, survey: str) -> dict[str, Cover] | None:
    """Those of the survey's present map, if it has been made."""
    workspace = store.workspace
    model = stored_model(workspace)
    if model is None or not is_up_to_date(store, model, survey):
        return None
    with suppress(OSError, ValueError, TypeError):
        text = _figures_file(workspace, model, MapInputs.present(workspace, survey).identity(workspace)).read_text()
        return {name: Cover(**cover) for name, cover in json.loads(text).items()}
    return None


def _figures_file(workspace: Workspace, model: Model, identity: str) -> Path:
    return maps_folder(workspace, model) / f"{digest(identity, workspace.classes.identity)}.json"


def _standing(store: FeatureStore, survey: str, model: Model, records: list[ImageRecord]) -> Standing:
    """Of this model's map, which may be older than the survey's labels, or from another project."""
    known = [model.known(record.header_hash, record.fingerprint) for record in records]
    surveys = Surveys(store)
    present = surveys.standing(survey) if surveys.can_train and survey in surveys.names else None
    if model.version > 1 and all(known):
        standings = [model.surveys[image.survey].standing for image in known if image]
        standing = min(filter(None, standings), key=lambda standing: standing.kind != "unchecked")
        if standing.next_step and present and present.next_step is None:
            return replace(standing, next_step="it has been labelled since, so use or audit its present map")
        # A model that took several of this project's surveys for one cannot vouch for each.
        others = (r for r in store.workspace.records() if r.survey != survey)
        elsewhere = {image.survey for r in others if (image := model.known(r.header_hash, r.fingerprint))}
        if not elsewhere & {image.survey for image in known if image}:
            return standing
    if model.version == 1 and present and is_up_to_date(store, model, survey):
        if present.next_step:
            return present
        return Standing("own labels", present.labels, f"mapped from its own {present.labels} labels and any others")
    step = f"label about {CHECKED} tiles of {survey}, and map it with the project's own model"
    return Standing("unchecked", 0, f"carried over from model {model.id} and unchecked", step)


def project_codes(workspace: Workspace, model: Model) -> list[int]:
    """The project's code for each of a model's classes, matched by name."""
    codes = [workspace.classes.find(name) for name in model.classes]
    if unknown := [name for code, name in model.legend.names.items() if codes[code] is None]:
        raise InputError(
            f"The model has classes that the project lacks: {', '.join(unknown)}. Use `Project.add_class`."
        )
    return [code or 0 for code in codes]


@dataclass(frozen=True)
class MappedFigures:
    """What `map` and `report` both say of a survey's map."""

    classes: dict[str, Cover]
    zones: dict[str, dict[str, Cover] | None]
    edited: dict[str, float]
    not_surveyed_hectares: float
    overlaps: bool
    doubt: str | None

    def notes(self, imagery: str = "surveyed") -> list[str]:
        notes = [self.doubt] if self.doubt else []
        if self.overlaps:
            notes.append("Some images overlap. Ground that several cover counts once, by the first.")
        missed = [zone for zone, figures in self.zones.items() if figures is None]
        notes += [f"Zone {zone} misses the {imagery} imagery." for zone in missed[:MOST_ZONES_NAMED]]
        if len(missed) > MOST_ZONES_NAMED:
            notes.append(f"So do {len(missed) - MOST_ZONES_NAMED} more zones.")
        return notes


def mapped_figures(workspace: Workspace, chosen: SurveyMap) -> MappedFigures:
    names = workspace.classes.active
    tally = count_areas(workspace, chosen)
    edited = chosen.covers(tally.edited, names)
    return MappedFigures(
        classes=chosen.covers(tally.whole, names),
        zones={zone: chosen.covers(totals, names) if totals[0].any() else None for zone, totals in tally.zones.items()},
        edited={name: cover.hectares for name, cover in edited.items() if cover.hectares},
        not_surveyed_hectares=tally.not_surveyed / SQUARE_METRES_A_HECTARE,
        overlaps=chosen.mosaic.overlaps,
        doubt=chosen.doubt,
    )
