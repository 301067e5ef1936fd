"""Estimating hectares and accuracy from all the audit answers on a survey."""

from collections.abc import Iterator, Mapping
from dataclasses import asdict, dataclass, field, replace
from typing import Any

import numpy as np

from egeria_al.core.errors import ArgumentError, ProjectError
from egeria_al.core.names import abbreviate_list, counted, name_key
from egeria_al.core.parallel import no_progress
from egeria_al.core.tiles import NO_DATA, Array
from egeria_al.geo.georeference import SQUARE_METRES_A_HECTARE
from egeria_al.geo.zones import MOST_ZONES_NAMED, Zones, zones_from_wkt
from egeria_al.learning.dataset import FeatureStore
from egeria_al.mapping.summary import Cover
from egeria_al.model.model import Model
from egeria_al.monitoring.audited_maps import MapInputs
from egeria_al.monitoring.evidence import BLANK, CANNOT_TELL_CODE, FEWEST_ANSWERS, Evidence, SiteSample
from egeria_al.monitoring.ground import Positions
from egeria_al.monitoring.intervals import Figure, Interval, part_of_sum
from egeria_al.monitoring.map_cache import RunOptions
from egeria_al.monitoring.samples import Variable, share, smallest_sufficient, standard_error
from egeria_al.monitoring.strata import LEVELS, UNSURE_BELOW
from egeria_al.monitoring.survey_map import MappedFigures, SurveyMap, mapped_figures, survey_map
from egeria_al.store.audit_log import AuditRecord, SamplingDesign, StratumKey
from egeria_al.store.workspace import Workspace

MOST_POINTS = 1_000_000
FEW_POINTS = 5  # A class that fewer points were answered with gets a note that its estimate is rough.


@dataclass(frozen=True)
class Estimate:
    """The audited estimates for one class. A share is a fraction of the surveyed area, from 0 to 1.

    Attributes
    ----------
    share : Interval
        The estimate of the class's true share.
    hectares : Interval or None
        The estimate of its true area; None without georeferencing or a pixel size.
    share_standard_error : float
        The textbook standard error, for comparison with other reports.
    mapped_share : float
        Its share of the map, errors included.
    mapped_hectares : float or None
        Its area on the map.
    users_accuracy : Interval or None
        The fraction of the area mapped as the class that truly is the class. None if no point there was answered.
    producers_accuracy : Interval or None
        The fraction of the class's true area that the map found. None if no point was answered with the class.
    points_met : int
        The number of points that were answered with the class.
    """

    share: Interval
    hectares: Interval | None
    share_standard_error: float
    mapped_share: float
    mapped_hectares: float | None
    users_accuracy: Interval | None
    producers_accuracy: Interval | None
    points_met: int


@dataclass(frozen=True)
class Stratum:
    """One stratum of the sample, with its counts and its weight. From one audit, they give the estimates exactly.

    Attributes
    ----------
    mapped : str
        The class that the sampled map gives in this stratum. An audit of change tells only the target from "other".
    confidence : (int, int)
        The range of the map's confidence, in percent, both ends included.
    weight : float
        The stratum's share of the area.
    answers : dict of str to int
        The number of its points that were answered with each class.
    cannot_tell : int
        The number of points that were answered with "can't tell".
    passed_over : int
        The number of points that were left blank although later points were answered.
    not_reached : int
        The number of points that come after the audit's last answered point.
    zones : list of str
        The sites that contain it.
    doubt : str
        The levels of doubt of its pixels, such as "0" or "1 to 2". A pixel gets one level for lying near the target's
        border, and one for a confidence under 75%. Empty for audits of format 1.
    """

    mapped: str
    confidence: tuple[int, int]
    weight: float
    answers: dict[str, int]
    cannot_tell: int
    passed_over: int
    not_reached: int
    zones: list[str] = field(default_factory=list)
    doubt: str = ""


@dataclass(frozen=True)
class Estimates(Mapping[str, Estimate]):
    """An `Estimate` for each class name, and the sample that they come from. Made by `Project.estimate`.

    Attributes
    ----------
    survey : str
        The survey that was audited.
    model : str
        The id of the model whose map the accuracies and the mapped figures are about.
    zones : list of str, or None
        The sites that the figures are about; None for the whole survey.
    surveyed_hectares : float or None
        The area that the figures are about.
    classes : dict of str to Estimate
        The same as indexing this object.
    overall_accuracy : Interval
        The share of the area on which the map is right.
    strata : list of Stratum
        The strata of the sample, with their counts.
    notes : list of str
        Remarks that should be read with the figures.
    audit : int
        The number of the latest audit whose answers are used.
    points_answered : int
        The number of points that were answered with a class.
    by_zone : dict of str to Estimates
        The estimates for each site that has at least five answers.
    """

    survey: str
    model: str
    zones: list[str] | None
    surveyed_hectares: float | None
    classes: dict[str, Estimate]
    overall_accuracy: Interval
    strata: list[Stratum]
    notes: list[str]
    audit: int
    _shares: list[Figure] = field(repr=False, compare=False)
    points_answered: int = field(kw_only=True)
    by_zone: dict[str, "Estimates"] = field(default_factory=dict, kw_only=True)

    def __getitem__(self, name: str) -> Estimate:
        return {name_key(known): estimate for known, estimate in self.classes.items()}[name_key(name)]

    def __iter__(self) -> Iterator[str]:
        return iter(self.classes)

    def __len__(self) -> int:
        return len(self.classes)

    def more_points(self, name: str, margin: float = 0.1) -> int | None:
        """Estimate how many more points would narrow the interval of a class's area to a margin.

        Parameters
        ----------
        name : str
            The class.
        margin : float, default=0.1
            Half the interval's width, as a fraction of the class's area.

        Returns
        -------
        int or None
            The number of further points, or None if no number would be enough.
        """
        keys = [name_key(known) for known in self.classes]
        if name_key(name) not in keys:
            raise ArgumentError(f"There is no class {name!r}. Choose from: {', '.join(self.classes)}.")
        figure = self._shares[keys.index(name_key(name))]

        def suffices(more: int) -> bool:
            interval = figure.interval(1 + more / figure.places)
            return interval.high - interval.low <= 2 * margin * figure.value

        return smallest_sufficient(suffices, MOST_POINTS)

    def to_dict(self, margin: float = 0.1) -> dict[str, Any]:
        """Return the figures as plain values that can be written as JSON.

        Parameters
        ----------
        margin : float, default=0.1
            The margin that is passed to `more_points` for each class.

        Returns
        -------
        dict
            What `egeria audit --json` prints.
        """
        classes = {name: asdict(self[name]) | {"more_points": self.more_points(name, margin)} for name in self}
        return {
            "survey": self.survey,
            "model": self.model,
            "zones": self.zones,
            "surveyed_hectares": self.surveyed_hectares,
            "points_answered": self.points_answered,
            "margin": margin,
            "classes": classes,
            "overall_accuracy": asdict(self.overall_accuracy),
            "strata": [asdict(stratum) for stratum in self.strata],
            "notes": self.notes,
            "by_zone": {
                zone: {
                    "surveyed_hectares": figures.surveyed_hectares,
                    "points_answered": figures.points_answered,
                    "classes": {name: asdict(figures[name]) for name in figures},
                    "notes": figures.notes,
                }
                for zone, figures in self.by_zone.items()
            },
        }


def estimate(
    store: FeatureStore,
    survey: str,
    zones: Zones | None,
    model: Model | None,
    audit: AuditRecord | None,
    zone: str | None,
) -> Estimates:
    """Estimate a survey's areas and accuracies, or those of one site. See `Project.estimate`."""
    workspace = store.workspace
    if shortage := too_few_answers(Evidence(workspace, {survey: MapInputs.present(workspace, survey)}, audit), survey):
        raise ProjectError(shortage)
    # Zones that only an audit was given serve where the project's own give no figure.
    audits = [audit] if audit else workspace.audits.in_use(survey)
    outlines = [] if zones else [each.design.outlines for each in reversed(audits) if each.design.zones]
    names: list[str] = []
    for limits in (zones, *map(zones_from_wkt, outlines)):
        chosen = survey_map(store, survey, limits, model, RunOptions(no_progress), audit)
        whole, by_zone = estimate_map(workspace, chosen, mapped_figures(workspace, chosen), audit)
        names += by_zone
        if (
            found := whole
            if zone is None
            else {name_key(name): own for name, own in by_zone.items()}.get(name_key(zone))
        ):
            return found
    ground = survey if zone is None else f"Site {zone} of {survey}"
    others = (
        f" These sites have enough: {abbreviate_list(list(dict.fromkeys(names)), MOST_ZONES_NAMED)}." if names else ""
    )
    raise ProjectError(
        f"{ground} has too few answers on some of its ground.{others} `Project.plan_audit` says how many it needs."
    )


def too_few_answers(evidence: Evidence, survey: str) -> str | None:
    """Return a message if a survey has too few audit answers for any estimate, or else None."""
    answers = int(np.sum(evidence.codes[survey] >= 0))
    if answers >= FEWEST_ANSWERS:
        return None
    if not evidence.audits(survey) and evidence.workspace.audits.in_use(survey):
        return f"The images of {survey} have other georeferencing now, so its audit no longer fits. Audit it again."
    state = f"too few answered points ({answers}; it takes {FEWEST_ANSWERS})" if evidence.audits(survey) else "no audit"
    return f"{survey} has {state}, so its areas are only mapped figures. Audit it to get intervals."


def estimate_map(
    workspace: Workspace,
    chosen: SurveyMap,
    mapped: MappedFigures,
    only: AuditRecord | None = None,
    with_zones: bool = True,
) -> tuple[Estimates | None, dict[str, Estimates]]:
    """Estimate the areas on a map's ground and the map's accuracy: on the whole, and in each site that has answers."""
    survey = chosen.records[0].survey
    evidence = Evidence(workspace, {survey: chosen.inputs}, only)
    drawn = np.flatnonzero(evidence.is_drawn(survey))
    classes = np.full(len(evidence.keys), NO_DATA)
    pixels = [evidence.points[point][1:4] for point in evidence.point_ids[survey][drawn].tolist()]
    classes[drawn] = chosen.classes_at(Positions.of(workspace, pixels))
    found = {
        zone: _estimate_site(evidence, chosen, zone, covers, classes)
        for zone, covers in mapped.zones.items()
        if covers and with_zones
    }
    by_zone = {zone: estimates for zone, estimates in found.items() if estimates}
    if (whole := _estimate_site(evidence, chosen, None, mapped.classes, classes)) is None:
        return None, by_zone
    notes = list(whole.notes)
    if lacking := len(found) - len(by_zone):
        notes.append(
            f"There are no figures yet for {counted(lacking, 'site')} with too few answers. Go on with the audit."
        )
    if whole.surveyed_hectares is None:
        notes.append(
            "Not every image is georeferenced, so shares are of pixels and there are no hectares. "
            "Adding the images again with their pixel size gives them, and keeps the answers."
        )
    return replace(whole, notes=notes, by_zone=by_zone), by_zone


def _estimate_site(
    evidence: Evidence, chosen: SurveyMap, zone: str | None, covers: dict[str, Cover], classes: Array
) -> Estimates | None:
    """Build the `Estimates` of one site, or of all the map's ground. `classes` has the mapped class of each place."""
    survey, site = chosen.records[0].survey, chosen.site(zone, covers)
    if (found := evidence.sample(site, survey)) is None:
        return None
    sample = found.sample
    answers, mapped = evidence.codes[survey][sample.places], classes[sample.places]
    hectares = site.area / SQUARE_METRES_A_HECTARE if chosen.mosaic.has_area else None
    estimates, shares = {}, []
    for code, name in evidence.workspace.classes.active.items():
        variable, cover = evidence.is_class(found, survey, code), covers[name]
        shares.append(share(variable))
        interval = shares[-1].interval()
        estimates[name] = Estimate(
            share=interval,
            hectares=None if hectares is None else interval.scaled(hectares),
            share_standard_error=standard_error(variable),
            mapped_share=cover.pixels / site.area if hectares is None else (cover.hectares or 0) / hectares,
            mapped_hectares=cover.hectares,
            users_accuracy=users_accuracy(variable, mapped == code),
            producers_accuracy=producers_accuracy(variable, mapped == code),
            points_met=int(np.sum(sample.is_inside & (answers == code))),
        )
    bounding = chosen.mosaic.bounding_zones
    return Estimates(
        survey,
        chosen.model.id,
        [zone] if zone is not None else list(bounding.outlines) if bounding else None,
        hectares,
        estimates,
        share(Variable(sample, np.where(answers < 0, np.nan, answers == mapped), 1)).interval(),
        list(_strata_rows(evidence, found, survey)),
        [*evidence.notes(site, survey), *_notes_on_rare_classes(estimates)],
        evidence.audits(survey)[-1].id,
        shares,
        points_answered=int(np.sum(sample.is_inside & (answers >= 0))),
    )


def users_accuracy(is_class: Variable, is_mapped: Array) -> Interval | None:
    """Estimate how much of the ground that is mapped as a class truly is. Return None if it has no answered point."""
    if not np.any(is_mapped & is_class.sample.is_inside & ~np.isnan(is_class.values)):
        return None
    return share(Variable(is_class.sample.within(is_mapped), is_class.values, 1)).interval()


def producers_accuracy(is_class: Variable, is_mapped: Array) -> Interval | None:
    """Estimate how much of a class's true area the map found. Return None if no point was answered with the class."""
    sample, values = is_class.sample, is_class.values
    if not np.any(sample.is_inside & (values == 1)):
        return None
    found, missed = (
        share(Variable(sample, np.where(side, values, 0), assumed, 1.0 * side)).interval()
        for side, assumed in ((is_mapped, is_class.assumed), (~is_mapped, 0))
    )
    return part_of_sum(found, missed)


def _strata_rows(evidence: Evidence, found: SiteSample, survey: str) -> Iterator[Stratum]:
    """Yield each stratum of a site's sample with its counts."""
    sample, classes = found.sample, evidence.workspace.classes
    answers = evidence.codes[survey][sample.places]
    counts = {
        code: sample.sums(sample.is_inside & (answers == code)) for code in (*classes.active, CANNOT_TELL_CODE, BLANK)
    }
    weights = (sample.sums(sample.weights * sample.factors) + sample.empty_areas) / sample.area
    for index, stratum in enumerate(found.strata):
        design, key = stratum.audit.design, stratum.key
        mapped = evidence.mapped_class(stratum, survey)
        outlines = list(design.outlines)
        yield Stratum(
            mapped="other" if mapped is None else classes.names[mapped],
            confidence=_confidence_range(design, key),
            weight=float(weights[index]),
            answers={name: int(counts[code][index]) for code, name in classes.active.items()},
            cannot_tell=int(counts[CANNOT_TELL_CODE][index]),
            passed_over=int(counts[BLANK][index]),
            not_reached=evidence.count_not_reached(stratum, survey),
            zones=[outlines[zone] for zone in key.zones],
            doubt="" if design.target is None else " to ".join(map(str, dict.fromkeys(key[2:]))),
        )


def _confidence_range(design: SamplingDesign, key: StratumKey) -> tuple[int, int]:
    """Return the lowest and the highest confidence, in percent, that a stratum's pixels can have."""
    if design.target is None:
        edges = [0, *design.cuts, 101]
        return edges[key.first], edges[key.last + 1] - 1
    return UNSURE_BELOW if key.last == 0 else 0, UNSURE_BELOW - 1 if key.first == LEVELS - 1 else 100


def _notes_on_rare_classes(classes: dict[str, Estimate]) -> Iterator[str]:
    """Yield a note for each class that few or no points were answered with."""
    for name, figures in classes.items():
        if figures.points_met == 0:
            yield (
                f"No point was answered as {name}, so it has an upper limit only: "
                f"at most {figures.share.high:.1%} of the area."
            )
        elif figures.points_met < FEW_POINTS:
            yield f"Only {figures.points_met} of the points had {name}. Rely on its interval, not its estimate."
