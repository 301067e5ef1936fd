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
from egeria_al.model.survey_model import SurveyModel
from egeria_al.monitoring.samples import NET, PairedSample, Sample, pair_index
from egeria_al.monitoring.strata import strata_of_zones
from egeria_al.store.audit_log import AuditRecord, Reading, SamplingDesign
from egeria_al.store.workspace import AUDITED_MODELS, MODEL, Workspace

# The places with a class on every date that an audit, and a zone, need before they have estimates.
FEWEST_ANSWERS, FEWEST_IN_A_ZONE = 20, 5
MANY_UNKNOWN = 0.1  # A note is added if "can't tell" answers are more than this share of the others.
CANNOT_TELL_CODE, BLANK = -1, -2  # used in place of a class code
NO, YES, MISSING = range(3)


class Validity(NamedTuple):
    """Whether an audit still applies to its images as they are now read, and the area that it sampled."""

    is_current: bool
    square_metres: float | None  # the sampled area, if it is known


def current_readings(workspace: Workspace, images: list[int]) -> list[Reading]:
    """Return hashes of how each image is read and georeferenced now, as `SampledMap.readings` stores them."""
    found = []
    for image in (workspace.record(number).image for number in images):
        grid = image.georeference
        found.append(Reading(_digest_json(image.reading), _digest_json(grid.position), grid.pixel_size))
    return found


def validity(workspace: Workspace, design: SamplingDesign) -> Validity:
    """Check whether an audit's images are still read and georeferenced as they were when it sampled them.

    A new pixel size that scales all images by the same factor keeps the audit valid, and only changes its area.
    """
    now = [reading for sampled in design.maps for reading in current_readings(workspace, sampled.images)]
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


def maps_like_audited_model(workspace: Workspace, audit: AuditRecord, model: Model) -> bool:
    """Tell whether a model maps the audit's survey exactly as the audited model did.

    Comparing ids is not enough: labels on a later flight change a model's id, but not its map of this survey.
    """
    if model.id == audit.model:
        return True
    kept = try_load_audited_model(workspace, audit)
    return kept is not None and maps_alike(workspace, audit.survey, kept, model)


def maps_alike(workspace: Workspace, survey: str, *models: Model) -> bool:
    """Tell whether two models make the same map of a survey, which may have been renamed between them."""

    def part(model: Model) -> SurveyModel | None:
        known = (model.find_known_image(r.header_hash, r.fingerprint) for r in workspace.records(survey))
        return model.survey_named(survey) or next((model.surveys[image.survey] for image in known if image), None)

    then, now = map(part, models)
    return bool(then and now and then.makes_same_maps(now))


def _digest_json(values: object) -> str:
    """Hash values through their JSON form."""
    return digest(json.dumps(values, sort_keys=True))


def audited_model_path(workspace: Workspace, model: str) -> Path:
    """Return the path at which a project keeps its copy of an audited model."""
    return workspace.folder / AUDITED_MODELS / f"{model}.model"


def try_load_audited_model(workspace: Workspace, audit: AuditRecord) -> Model | None:
    """Load an audit's model from its own copy, or from the project's model file if that is the same model.

    Return None if it is in neither. The audit's estimates do not need the model.
    """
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
        "made again. Its figures stand. Restore the file from a backup, or start afresh with `Project.audit(new=True)`."
    )


def zone_strata(design: SamplingDesign) -> dict[str, Array]:
    """Return the indexes of the strata in each zone that has points of its own, by the zone's name."""
    names = list(design.outlines)
    if design.keeps_to_zones and len(names) == 1:
        return {names[0]: np.flatnonzero(design.areas)}
    return {names[zone]: strata for zone, strata in strata_of_zones(design.strata, design.areas).items()}


class AuditResults:
    """The answers of one audit, counted by stratum.

    A place is one point of an audit of areas, or one pair of points of an audit of change. `answered`, `cannot_tell`,
    `passed_over` and `not_reached` count the places in each stratum. Arguments called `strata` are arrays of stratum
    indexes, and `whole` holds those of all strata that have an area.
    """

    def __init__(self, workspace: Workspace, audit: AuditRecord) -> None:
        self.workspace = workspace
        self.audit = audit
        self.design = audit.design
        points = workspace.audits.points(audit.id)
        targets = workspace.classes.targets
        codes = [
            BLANK if not p.is_answered else CANNOT_TELL_CODE if p.code is None else targets[p.code] for p in points
        ]
        self._codes = np.array(codes, int).reshape(-1, audit.points_per_place)
        self._strata = np.array([point.stratum for point in points[:: audit.points_per_place]], int)
        self._areas = np.array(self.design.areas)
        is_done = (self._codes != BLANK).all(axis=1)
        self._is_reached = np.arange(len(is_done)) <= np.flatnonzero(is_done).max(initial=-1)
        self.answered = self._count_by_stratum(self._codes.min(axis=1) >= 0)
        self.cannot_tell = self._count_by_stratum(is_done & (self._codes == CANNOT_TELL_CODE).any(axis=1))
        self.passed_over = self._count_by_stratum(~is_done & self._is_reached)
        self.not_reached = self._count_by_stratum(~self._is_reached)
        self.whole = np.flatnonzero(self._areas)
        self._pair_counts: dict[int, Array] = {}

    @property
    def is_usable(self) -> bool:
        """Whether the audit has enough answers for estimates."""
        return bool(self.answered.sum() >= FEWEST_ANSWERS)

    @cached_property
    def validity(self) -> Validity:
        """Whether the audit still applies to its images, and the area that it sampled."""
        return validity(self.workspace, self.design)

    @cached_property
    def zones(self) -> dict[str, Array]:
        """The strata of each zone that has enough answers for estimates, by the zone's name."""
        return {zone: s for zone, s in zone_strata(self.design).items() if self.answered[s].sum() >= FEWEST_IN_A_ZONE}

    def hectares(self, strata: Array) -> float | None:
        """Return the area of these strata in hectares, or None if it is not known."""
        if (square_metres := self.validity.square_metres) is None:
            return None
        return float(square_metres * self._areas[strata].sum() / self._total_area / SQUARE_METRES_A_HECTARE)

    def sample(self, strata: Array) -> Sample:
        """Return the sample of an audit of areas in these strata.

        Its classes are numbered by their positions among the active classes, and not by their codes.
        """
        return self._sample.within(strata)

    def paired_sample(self, code: int, strata: Array) -> PairedSample:
        """Return the sample of an audit of change in these strata, for one class."""
        if code not in self._pair_counts:
            answers = np.select([self._codes < 0, self._codes == code], [MISSING, YES], NO)[self._is_reached]
            counts = np.zeros((len(self._areas), len(NET.most)))
            np.add.at(counts, (self._strata[self._is_reached], pair_index(*answers.T)), 1)
            self._pair_counts[code] = counts
        is_target = self.design.target is not None and self.workspace.classes.targets[self.design.target] == code
        mapped = self._mapped[strata] if is_target else np.zeros(len(strata), int)
        return PairedSample(self._areas[strata] / self._areas[strata].sum(), self._pair_counts[code][strata], mapped)

    def strata_for(self, outlines: list[str] | None) -> Array | None:
        """Return the strata that sampled exactly these zones, given as WKT, or the whole survey for None.

        Return None if the audit has no such strata, or if its images or the ground that counts there have changed.
        """
        if not self._images_still_apply:
            return None
        if outlines is None:
            return self.whole if not self.design.keeps_to_zones and self._changed_ground.is_empty else None
        if not self._changed_ground.is_empty and any(shapely.area(shapely.from_wkt(outlines) & self._changed_ground)):
            return None
        if set(outlines) == self._limiting_outlines:
            return self.whole
        if not all(outline in self._strata_by_outline for outline in outlines):
            return None
        return np.unique(np.concatenate([self._strata_by_outline[outline] for outline in outlines]))

    def notes(self, strata: Array) -> Iterator[str]:
        """Yield notes on the points in these strata that have no class, and on area without any answered point."""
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

    def _count_by_stratum(self, is_counted: Array) -> Array:
        """Count the places in each stratum for which `is_counted` is true."""
        return np.bincount(self._strata[is_counted], minlength=len(self._areas))

    @cached_property
    def _total_area(self) -> float:
        return float(self._areas.sum())

    @cached_property
    def _mapped(self) -> Array:
        """The mapped value of each stratum."""
        return np.array([key.mapped for key in self.design.strata])

    @cached_property
    def _sample(self) -> Sample:
        """The sample of an audit of areas over all strata. Its weights are areas, not yet shares."""
        classes = self.workspace.classes
        active = list(classes.active)
        # A class can be removed only if no audit uses it. So a removed class has no area here, and any index will do.
        present = (classes.targets[code] for code in self.design.map.classes)
        indexes = np.array([active.index(code) if code in active else 0 for code in present])
        counts = np.column_stack([self._count_by_stratum(self._codes[:, 0] == code) for code in active]).astype(float)
        return Sample(self._areas, indexes[self._mapped], counts, (self.cannot_tell + self.passed_over).astype(float))

    @cached_property
    def _limiting_outlines(self) -> set[str]:
        """The WKT outlines of the zones that limit the audit. Empty if it samples the whole survey."""
        return set((self.design.zones or {}).values())

    @cached_property
    def _strata_by_outline(self) -> dict[str, Array]:
        """The strata of each zone that has enough answers, by the zone's WKT outline."""
        return {self.design.outlines[zone]: strata for zone, strata in self.zones.items()}

    @cached_property
    def _images_still_apply(self) -> bool:
        """Whether all sampled images are still in their surveys, and are read and georeferenced as before."""
        return self.validity.is_current and all(
            set(sampled.images) <= {record.id for record in self.workspace.records(sampled.survey)}
            for sampled in self.design.maps
        )

    @cached_property
    def _changed_ground(self) -> Any:
        """The ground that counts now but did not at the time of the audit, or the reverse, as one geometry.

        It comes from changes to the area of interest and to hand edits that mark ground as not surveyed.
        """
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
    """Return a survey's latest audit of areas that has enough answers for estimates, or None.

    If they are given, the audit must be of this model's map and limited to these zones. Without `zones`, an audit that
    is limited to zones is used only if there is none of the whole survey.
    """
    outlines = zones and zones_to_wkt(zones)
    audits = reversed(workspace.audits.of_survey(survey))
    for audit in sorted(audits, key=lambda audit: audit.design.keeps_to_zones):
        fits = model in (None, audit.model) and outlines in (None, audit.design.zones)
        if fits and workspace.audits.answered(audit.id) >= FEWEST_ANSWERS:
            return audit
    return None


def resolve_survey_and_audit(
    workspace: Workspace, survey: str | None, number: int | None, may_be_of_change: bool = False
) -> tuple[str, AuditRecord | None]:
    """Resolve a caller's survey name and audit number. Return the survey, and the audit or None without a number.

    Raise if the audit is of another survey, or if it is an audit of change and `may_be_of_change` is false.
    """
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


def require_usable_audit(workspace: Workspace, survey: str, model: str | None, zones: Zones | None) -> AuditRecord:
    """Return the `latest_usable` audit for this model and these zones. Raise `ProjectError` if there is none."""
    if audit := latest_usable(workspace, survey, model, zones):
        return audit
    conditions = [f"map {model}" if model else "", "just these zones" if zones else ""]
    raise ProjectError(
        f"{survey} has no answered audit of {' and '.join(filter(None, conditions))}. "
        "Answer the points of `Project.audit` with the same model and zones first."
    )
