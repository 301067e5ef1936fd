"""Selecting a survey's map and counting its areas. The model is an audit's, a given one, or the project's own."""

from dataclasses import asdict, dataclass, replace
from functools import cached_property
from typing import Any

import numpy as np
import shapely

from egeria_al.core.errors import ArgumentError, InputError
from egeria_al.core.groups import groups_of
from egeria_al.core.names import counted
from egeria_al.core.tiles import NO_DATA, Array
from egeria_al.geo.georeference import SQUARE_METRES_A_HECTARE
from egeria_al.geo.zones import MOST_ZONES_NAMED, Zones, area_from_wkt, zones_from_wkt
from egeria_al.learning.carry_over import LABELS_TO_CHECK
from egeria_al.learning.dataset import FeatureStore
from egeria_al.learning.standing import standing_of
from egeria_al.learning.surveys import Surveys
from egeria_al.learning.train import current_model, is_up_to_date
from egeria_al.mapping.job import SUMMARY_TAG
from egeria_al.mapping.mosaic import AreaCounts, Mosaic
from egeria_al.mapping.summary import Cover, Standing, class_covers, parse_summary
from egeria_al.model.model import Model
from egeria_al.model.request import unfamiliar_remark
from egeria_al.monitoring.audited_maps import MapInputs, audited_model
from egeria_al.monitoring.evidence import Site
from egeria_al.monitoring.ground import Positions, nearby_pixels
from egeria_al.monitoring.map_cache import RunOptions, cached_mosaic
from egeria_al.store.audit_log import AuditRecord
from egeria_al.store.catalog import ImageRecord
from egeria_al.store.edits import as_overlay, with_edited_classes
from egeria_al.store.workspace import Workspace


@dataclass(frozen=True, eq=False)
class SurveyMap:
    """The map of one survey, with the model and the images that it was made from."""

    model: Model
    records: list[ImageRecord]  # the images that have an image map in the mosaic
    mosaic: Mosaic
    recode: Array  # the project's current class code for each value of the map
    standing: Standing
    inputs: MapInputs
    identity: str  # a hash of the map's inputs; together with the model's id, it identifies the map
    basis: str | None  # the survey's `Surveys.basis`, if the model is trained on its present labels

    @cached_property
    def doubt(self) -> str | None:
        """A warning text if much of the imagery is unlike anything labelled, or else None."""
        summaries = [parse_summary(image_map.tags()[SUMMARY_TAG]) for image_map in self.mosaic.image_maps]
        unfamiliar = sum(summary.unfamiliar_share * summary.valid_pixels for summary in summaries)
        remark = unfamiliar_remark(unfamiliar / max(sum(summary.valid_pixels for summary in summaries), 1))
        return remark and f"{self.records[0].survey}: {remark}."

    def classes_at(self, positions: Positions) -> Array:
        """Read the mapped class of pixels of this survey's images. It is `NO_DATA` where the map has none."""
        codes = np.full(len(positions.x), NO_DATA, np.uint8)
        indexes = {image_map.number: index for index, image_map in enumerate(self.mosaic.image_maps)}
        for own in groups_of(positions.image):
            if (index := indexes.get(int(positions.image[own[0]]))) is not None:
                x, y = positions.x[own], positions.y[own]
                for rows, window in nearby_pixels(x, y):
                    values = self.mosaic.read(index, window)[0]
                    codes[own[rows]] = self.recode[values[y[rows] - window.row_off, x[rows] - window.col_off]]
        return codes

    def site(self, zone: str | None, covers: dict[str, Cover]) -> Site:
        """Return one of the map's sites, or with None all of its ground, as a `Site` whose area is that of `covers`."""
        amounts = (c.pixels if c.hectares is None else c.hectares * SQUARE_METRES_A_HECTARE for c in covers.values())
        return Site(site_outline(self.mosaic, zone), sum(amounts))

    def covers(self, totals: Array, names: dict[int, str]) -> dict[str, Cover]:
        """Convert the `count_values` totals of this map to the pixels and hectares of each current class."""
        recoded = np.array([np.bincount(self.recode[:NO_DATA], np.nan_to_num(row), 256) for row in totals])
        return class_covers(recoded, names, self.mosaic.has_area)


def site_outline(mosaic: Mosaic, zone: str | None) -> Any:
    """Return the polygon of one of a mosaic's sites. With None, return that of the sites that limit it, if any do."""
    if zone is not None and mosaic.zones:
        return mosaic.zones.outlines[zone]
    return mosaic.bounding_zones and shapely.union_all(list(mosaic.bounding_zones.outlines.values()))


def survey_map(
    store: FeatureStore,
    survey: str,
    zones: Zones | None,
    model: Model | None,
    run_options: RunOptions,
    audit: AuditRecord | None = None,
) -> SurveyMap:
    """Return a survey's map, made by `model` or else by the project's own, and limited to `zones` if they are given.

    With `audit`, it is the map exactly as that audit sampled it. A project that cannot train uses the model of the
    survey's latest audit. The project's own sites only divide the figures.
    """
    workspace = store.workspace
    inputs = MapInputs.present(workspace, survey)
    if audit:
        if model and model.id != audit.model:
            raise ArgumentError(f"Audit {audit.id} is of map {audit.model}, not {model.id}. Leave out `model=`.")
        inputs = MapInputs.sampled(audit.design, audit.design.map)
        zones = zones or zones_from_wkt(audit.design.zones)
    elif not (model or Surveys.of(store).can_train):
        audit = next(reversed(workspace.audits.in_use(survey)), None)
    if audit:
        model = model or audited_model(workspace, audit)
        codes = audit.design.map.classes
    else:
        model = model or current_model(store)
        codes = project_codes(workspace, model)
    store.release()
    maps, codes = edited_mosaic(workspace, model, codes, inputs, run_options)
    maps = replace(maps, zones=zones or (workspace.zones if maps.is_placed else None), keeps_to_zones=zones is not None)
    recode = np.full(256, NO_DATA, np.uint8)
    recode[: len(codes)] = [workspace.classes.targets[code] for code in codes]
    records = [workspace.record(image_map.number) for image_map in maps.image_maps]
    standing = _assess_standing(store, survey, model, records, maps.zones)
    basis = (
        Surveys.of(store).basis(survey)
        if Surveys.of(store).has_map(survey) and is_up_to_date(store, model, survey)
        else None
    )
    return SurveyMap(model, records, maps, recode, standing, inputs, inputs.identity(workspace), basis)


def edited_mosaic(
    workspace: Workspace, model: Model, codes: list[int], inputs: MapInputs, run_options: RunOptions
) -> tuple[Mosaic, list[int]]:
    """Return a model's mosaic of the given images, with the hand edits laid over it, and its class codes.

    `codes` holds the project's code for each of the model's classes. The returned codes are these, followed by those of
    any classes that only the edits use.
    """
    edits = workspace.edits.numbered(inputs.edits)
    codes = with_edited_classes(codes, edits)
    records = [workspace.record(image) for image in inputs.images]
    maps = cached_mosaic(workspace, model, records, area_from_wkt(inputs.area), run_options)
    return replace(maps, edits=as_overlay(edits, codes)), codes


def count_areas(workspace: Workspace, chosen: SurveyMap) -> AreaCounts:
    """Count the pixels and the area of each value in a map, once for each map and its sites."""
    mosaic, survey = chosen.mosaic, chosen.records[0].survey
    inputs = chosen.model.id, chosen.identity, chosen.recode.tolist(), mosaic.zones and mosaic.zones.identity
    counts = AreaCounts.from_json(
        workspace.results.get(("areas", survey), (inputs, mosaic.keeps_to_zones), lambda: mosaic.tally().to_json())
    )
    if chosen.basis and mosaic.bounding_zones is None:
        mapped = {name: asdict(cover) for name, cover in chosen.covers(counts.whole, workspace.classes.active).items()}
        workspace.results.put(("mapped", survey), (chosen.basis, chosen.identity), mapped)
    return counts


def _assess_standing(
    store: FeatureStore, survey: str, model: Model, records: list[ImageRecord], zones: Zones | None
) -> Standing:
    """Judge how far a model's map of a survey is based on that survey's own labels.

    The model may be older than the survey's labels, or come from another project.
    """
    known = [model.find_known_image(record.header_hash, record.fingerprint) for record in records]
    surveys = Surveys.of(store)
    present = standing_of(surveys, survey, zones) if surveys.has_map(survey) else None
    if model.version > 1 and all(known):
        if present and is_up_to_date(store, model, survey):
            return present
        standings = [model.surveys[image.survey].standing for image in known if image]
        standing = min(filter(None, standings), key=lambda standing: standing.kind != "unchecked")
        if standing.next_step and present and present.next_step is None:
            return replace(standing, next_step="it has been labelled since, so use or audit its present map")
        # If the model treated several of this project's surveys as one, its standing does not apply to each of them.
        others = (r for r in store.workspace.records() if r.survey != survey)
        elsewhere = {image.survey for r in others if (image := model.find_known_image(r.header_hash, r.fingerprint))}
        if not elsewhere & {image.survey for image in known if image}:
            return standing
    if model.version == 1 and present and is_up_to_date(store, model, survey):
        if present.next_step:
            return present
        return Standing(
            "own labels", present.labels, f"mapped from its own {counted(present.labels, 'label')} and any others"
        )
    step = f"label about {LABELS_TO_CHECK} tiles of {survey}, and map it with the project's own model"
    return Standing("unchecked", 0, f"carried over from model {model.id} and unchecked", step)


def project_codes(workspace: Workspace, model: Model) -> list[int]:
    """Return the project's code for each of a model's classes, matched by name. Raise if the project lacks one."""
    codes = [workspace.classes.find(name) for name in model.classes]
    if unknown := [name for code, name in model.legend.names.items() if codes[code] is None]:
        raise InputError(
            f"The model has classes that the project lacks: {', '.join(unknown)}. Use `Project.add_class`."
        )
    return [code or 0 for code in codes]


@dataclass(frozen=True)
class MappedFigures:
    """The areas counted on a survey's map, which both `map` and `report` show."""

    classes: dict[str, Cover]
    zones: dict[str, dict[str, Cover] | None]
    edited: dict[str, float]
    not_surveyed_hectares: float
    overlaps: bool
    doubt: str | None

    def notes(self) -> list[str]:
        """Return notes on unfamiliar imagery, overlapping images and sites that miss the imagery."""
        notes = [self.doubt] if self.doubt else []
        if self.overlaps:
            notes.append("Some images overlap. Shared ground counts once, and is taken from the first image.")
        missed = [zone for zone, figures in self.zones.items() if figures is None]
        notes += [f"Site {zone} lies outside the surveyed imagery." for zone in missed[:MOST_ZONES_NAMED]]
        if len(missed) > MOST_ZONES_NAMED:
            notes.append(f"The same is true of {counted(len(missed) - MOST_ZONES_NAMED, 'more site')}.")
        return notes


def mapped_figures(workspace: Workspace, chosen: SurveyMap) -> MappedFigures:
    """Count the area of each class on a survey's map: in total, in each site, and under hand edits."""
    names = workspace.classes.active
    counts = count_areas(workspace, chosen)
    edited = chosen.covers(counts.edited, names)
    return MappedFigures(
        classes=chosen.covers(counts.whole, names),
        zones={
            zone: chosen.covers(totals, names) if totals[0].any() else None for zone, totals in counts.zones.items()
        },
        edited={name: cover.hectares for name, cover in edited.items() if cover.hectares},
        not_surveyed_hectares=counts.not_surveyed / SQUARE_METRES_A_HECTARE,
        overlaps=chosen.mosaic.overlaps,
        doubt=chosen.doubt,
    )
