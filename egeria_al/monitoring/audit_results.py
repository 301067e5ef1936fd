"""Selecting an audit, checking that it still applies, and counting its answers."""

import json
import math
from collections.abc import Iterator
from contextlib import suppress
from functools import cached_property
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import shapely

from egeria_al.core.digest import digest
from egeria_al.core.errors import ArgumentError, EgeriaError, ProjectError
from egeria_al.core.tiles import Array
from egeria_al.geo.georeference import SQUARE_METRES_A_HECTARE
from egeria_al.geo.zones import EARTH, Zones, zones_to_wkt
from egeria_al.model.model import Model
from egeria_al.monitoring.samples import NET, PairedSample, Sample, pair_index
from egeria_al.monitoring.strata import strata_of_zones
from egeria_al.store.audit_log import AuditRecord, Reading, SamplingDesign
from egeria_al.store.workspace import AUDITED_MODELS, MODEL, Workspace

FEWEST_ANSWERS, FEWEST_IN_A_ZONE = 20, 5  # places with a class on every date
MANY_UNKNOWN = 0.1
CANNOT_TELL, BLANK = -1, -2  # in place of a class
NO, YES, LACKING = range(3)


class Validity(NamedTuple):
    is_current: bool
    square_metres: float | None  # of the sampled area, if that is known


def readings(workspace: Workspace, images: list[int]) -> list[Reading]:
    """For `SampledMap.readings`."""
    found = []
    for image in (workspace.record(number).image for number in images):
        grid = image.georeference
        found.append(Reading(_digest(image.reading), _digest([grid.transform, grid.crs]), grid.pixel_size))
    return found


def validity(workspace: Workspace, design: SamplingDesign) -> Validity:
    """A new pixel size that scales all images alike leaves the sample as good as it was."""
    now = [reading for sampled in design.maps for reading in readings(workspace, sampled.images)]
    then = [reading for sampled in design.maps for reading in sampled.readings or ()]
    area = sum(design.areas) if design.in_metres else None
    if not then or then == now:
        return Validity(True, area)
    pairs = list(zip(then, now, strict=True))
    if any(old.place != new.place for old, new in pairs):
        return Validity(False, None)
    if any(old.pixels != new.pixels for old, new in pairs):
        is_same_size = all(old.pixel_size == new.pixel_size for old, new in pairs)
        return Validity(False, area if is_same_size else None)
    scales = []
    for old, new in pairs:
        if new.pixel_size is None:
            return Validity(False, None)
        before = old.pixel_size if design.in_metres and old.pixel_size else 1  # else the areas are in pixels
        scales.append(new.pixel_size / before)
    if not math.isclose(min(scales), max(scales)):
        return Validity(False, None)
    return Validity(True, sum(design.areas) * scales[0] ** 2)


def is_of_map(workspace: Workspace, audit: AuditRecord, model: Model) -> bool:
    """Whether a model maps the audit's survey as the audited one did. Labels on a later flight change only the id."""
    if model.id == audit.model:
        return True
    kept = kept_model(workspace, audit)
    then = kept and kept.survey_named(audit.survey)
    now = model.survey_named(audit.survey)
    return bool(then and now and then.maps_like(now))


def _digest(values: object) -> str:
    return digest(json.dumps(values, sort_keys=True))


def audited_model_path(workspace: Workspace, model: str) -> Path:
    return workspace.folder / AUDITED_MODELS / f"{model}.model"


def kept_model(workspace: Workspace, audit: AuditRecord) -> Model | None:
    """The audit's own copy, or the project's model if that is the same. The figures need neither."""
    for path in (audited_model_path(workspace, audit.model), workspace.folder / MODEL):
        with suppress(EgeriaError):
            if (model := Model.load(path)).id == audit.model:
                return model
    return None


def audited_model(workspace: Workspace, audit: AuditRecord) -> Model:
    if model := kept_model(workspace, audit):
        return model
    raise ProjectError(
        f"{audited_model_path(workspace, audit.model)}: is lost or damaged, so the map of audit {audit.id} cannot be "
        "made again. Its figures stand. Restore the file from a backup, or start afresh with `Project.audit(new=True)`."
    )


def zone_strata(design: SamplingDesign) -> dict[str, Array]:
    """The strata of each zone that has points of its own."""
    names = list(design.outlines)
    if design.keeps_to_zones and len(names) == 1:
        return {names[0]: np.flatnonzero(design.areas)}
    return {names[zone]: strata for zone, strata in strata_of_zones(design.strata, design.areas).items()}


class AuditResults:
    """A place is one point of an audit of areas, or a pair of an audit of change. Strata are given by number."""

    def __init__(self, workspace: Workspace, audit: AuditRecord) -> None:
        self.workspace = workspace
        self.audit = audit
        self.design = audit.design
        points = workspace.audits.points(audit.id)
        targets = workspace.classes.targets
        codes = [BLANK if not p.is_answered else CANNOT_TELL if p.code is None else targets[p.code] for p in points]
        self._codes = np.array(codes, int).reshape(-1, audit.answers_a_place)
        self._strata = np.array([point.stratum for point in points[:: audit.answers_a_place]], int)
        self._areas = np.array(self.design.areas)
        is_done = (self._codes != BLANK).all(axis=1)
        self._is_reached = np.arange(len(is_done)) <= np.flatnonzero(is_done).max(initial=-1)
        self.answered = self._count(self._codes.min(axis=1) >= 0)
        self.cannot_tell = self._count(is_done & (self._codes == CANNOT_TELL).any(axis=1))
        self.passed_over = self._count(~is_done & self._is_reached)
        self.not_reached = self._count(~self._is_reached)
        self.whole = np.flatnonzero(self._areas)
        self._pair_counts: dict[int, Array] = {}

    @property
    def is_usable(self) -> bool:
        return bool(self.answered.sum() >= FEWEST_ANSWERS)

    @cached_property
    def validity(self) -> Validity:
        return validity(self.workspace, self.design)

    @cached_property
    def zones(self) -> dict[str, Array]:
        """Those that have enough answers for figures."""
        return {zone: s for zone, s in zone_strata(self.design).items() if self.answered[s].sum() >= FEWEST_IN_A_ZONE}

    def hectares(self, strata: Array) -> float | None:
        if (square_metres := self.validity.square_metres) is None:
            return None
        return float(square_metres * self._areas[strata].sum() / self._total / SQUARE_METRES_A_HECTARE)

    def sample(self, strata: Array) -> Sample:
        """Of an audit of areas. Classes are numbered by their places among the active ones."""
        return self._sample.within(strata)

    def paired_sample(self, code: int, strata: Array) -> PairedSample:
        """Of an audit of change."""
        if code not in self._pair_counts:
            answers = np.select([self._codes < 0, self._codes == code], [LACKING, YES], NO)[self._is_reached]
            counts = np.zeros((len(self._areas), len(NET.most)))
            np.add.at(counts, (self._strata[self._is_reached], pair_index(*answers.T)), 1)
            self._pair_counts[code] = counts
        is_target = self.design.target is not None and self.workspace.classes.targets[self.design.target] == code
        mapped = self._mapped[strata] if is_target else np.zeros(len(strata), int)
        return PairedSample(self._areas[strata] / self._areas[strata].sum(), self._pair_counts[code][strata], mapped)

    def strata_for(self, outlines: list[str] | None) -> Array | None:
        """Those that sampled just these zones, given as WKT, or the whole survey; and the same ground as counts now."""
        if not self._has_its_images:
            return None
        if outlines is None:
            return self.whole if not self.design.keeps_to_zones and self._other_ground.is_empty else None
        if not self._other_ground.is_empty and any(shapely.area(shapely.from_wkt(outlines) & self._other_ground)):
            return None
        if set(outlines) == self._bounds:
            return self.whole
        if not all(outline in self._by_outline for outline in outlines):
            return None
        return np.unique(np.concatenate([self._by_outline[outline] for outline in outlines]))

    def notes(self, strata: Array) -> Iterator[str]:
        """On points that lack an answer."""
        if count := self.cannot_tell[strata].sum():
            yield f'"Can\'t tell" at {count} of the points: the intervals allow for these being any class.'
            if count > MANY_UNKNOWN * self.answered[strata].sum():
                yield "More points cannot make up for so many. Settle them from a boat or from sharper imagery."
        if count := self.passed_over[strata].sum():
            yield f"Passed over and unanswered at {count} of the points: the intervals allow for these being any class."
        if count := self.not_reached[strata].sum():
            points = "1 point is" if count == 1 else f"{count} points are"
            yield f"{points} still to answer. The intervals rest on the others."
        areas = self._areas[strata]
        if weight := areas[self.answered[strata] == 0].sum() / areas.sum():
            yield (
                f"{weight:.1%} of the area has no answered point. It counts as mapped; "
                "the intervals allow for anything there."
            )

    def _count(self, is_counted: Array) -> Array:
        return np.bincount(self._strata[is_counted], minlength=len(self._areas))

    @cached_property
    def _total(self) -> float:
        return float(self._areas.sum())

    @cached_property
    def _mapped(self) -> Array:
        return np.array([key.mapped for key in self.design.strata])

    @cached_property
    def _sample(self) -> Sample:
        classes = self.workspace.classes
        active = list(classes.active)
        # A class can be removed only if no audit has it, so such a value has no ground.
        present = (classes.targets[code] for code in self.design.map.classes)
        places = np.array([active.index(code) if code in active else 0 for code in present])
        counts = np.column_stack([self._count(self._codes[:, 0] == code) for code in active]).astype(float)
        return Sample(self._areas, places[self._mapped], counts, (self.cannot_tell + self.passed_over).astype(float))

    @cached_property
    def _bounds(self) -> set[str]:
        return set((self.design.zones or {}).values())

    @cached_property
    def _by_outline(self) -> dict[str, Array]:
        return {self.design.outlines[zone]: strata for zone, strata in self.zones.items()}

    @cached_property
    def _has_its_images(self) -> bool:
        return self.validity.is_current and all(
            set(sampled.images) <= {record.id for record in self.workspace.records(sampled.survey)}
            for sampled in self.design.maps
        )

    @cached_property
    def _other_ground(self) -> Any:
        """What was sampled and no longer counts, or the reverse, through the area of interest or hand edits."""
        workspace = self.workspace
        then, now = (shapely.from_wkt(text) if text else EARTH for text in (self.design.area, workspace.area_wkt))
        parts = [] if self.design.area == workspace.area_wkt else [then ^ now]
        for sampled in self.design.maps:
            changed = set(sampled.edits) ^ {edit.id for edit in workspace.edits.present(sampled.survey)}
            edits = workspace.edits.numbered(sorted(changed))
            parts += [shapely.from_wkt(edit.outline) for edit in edits if edit.code is None]
        return shapely.union_all(parts)


def latest_usable(
    workspace: Workspace, survey: str, model: str | None = None, zones: Zones | None = None
) -> AuditRecord | None:
    """The latest audit with enough answers to estimate from; of this model's map and these zones, if given.

    Without zones, one that keeps to some stands in only where there is none of the whole survey.
    """
    outlines = zones and zones_to_wkt(zones)
    audits = reversed(workspace.audits.of_survey(survey))
    for audit in sorted(audits, key=lambda audit: audit.design.keeps_to_zones):
        fits = model in (None, audit.model) and outlines in (None, audit.design.zones)
        if fits and workspace.audits.answered(audit.id) >= FEWEST_ANSWERS:
            return audit
    return None


def named_audit(
    workspace: Workspace, survey: str | None, number: int | None, may_be_of_change: bool = False
) -> tuple[str, AuditRecord | None]:
    """The survey that is meant, and the audit if one is named."""
    if number is None:
        return workspace.survey(survey), None
    audit = workspace.audits.numbered(number)
    if audit.before and not may_be_of_change:
        raise ArgumentError(
            f"Audit {number} is of the change from {audit.before} to {audit.survey}. "
            "`Project.change` gives its figures."
        )
    if survey and workspace.survey(survey) != audit.survey:
        raise ArgumentError(f"Audit {number} is of {audit.survey}, not {survey}. Leave out `survey=`.")
    return audit.survey, audit


def audit_of(workspace: Workspace, survey: str, model: str | None, zones: Zones | None) -> AuditRecord:
    """As `latest_usable`, where no other audit may stand in."""
    if audit := latest_usable(workspace, survey, model, zones):
        return audit
    wishes = [f"map {model}" if model else "", "just these zones" if zones else ""]
    raise ProjectError(
        f"{survey} has no answered audit of {' and '.join(filter(None, wishes))}. "
        "Answer the points of `Project.audit` with the same model and zones first."
    )
