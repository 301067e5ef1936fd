"""Estimating hectares and accuracy from an audit."""

from collections.abc import Iterator, Mapping
from dataclasses import asdict, dataclass, field, replace
from functools import cached_property
from typing import Any

from egeria_al.core.errors import ArgumentError, ProjectError
from egeria_al.core.names import name_key
from egeria_al.core.tiles import Array
from egeria_al.geo.zones import MOST_ZONES_NAMED, to_wkt
from egeria_al.learning.train import stored_model
from egeria_al.monitoring.audit_results import (
    FEWEST_ANSWERS,
    FEWEST_IN_A_ZONE,
    AuditResults,
    Validity,
    latest_usable,
    maps_like_audited_model,
    zone_strata,
)
from egeria_al.monitoring.intervals import Interval
from egeria_al.monitoring.samples import Sample
from egeria_al.monitoring.strata import LEVELS, UNSURE_BELOW
from egeria_al.store.audit_log import AuditRecord, SamplingDesign, StratumKey
from egeria_al.store.workspace import Workspace

FEW_POINTS = 5  # A class that fewer points were answered with gets a note that its estimate is rough.


@dataclass(frozen=True)
class Estimate:
    """An audit's estimates for one class. A share is a fraction of the surveyed area, from 0 to 1.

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
    """One stratum of an audit, with the counts and the weight from which a reviewer can recompute the estimates.

    Attributes
    ----------
    mapped : str
        The class that the map gives in this stratum.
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
        The zones that contain it.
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
        The id of the model whose map was sampled.
    zones : list of str, or None
        The zones that the figures are about; None for the whole survey.
    surveyed_hectares : float or None
        The area that was sampled.
    classes : dict of str to Estimate
        The same as indexing this object.
    overall_accuracy : Interval
        The share of the area on which the map is right.
    strata : list of Stratum
        The strata of the sample, with their counts.
    notes : list of str
        Remarks that should be read with the figures.
    audit : int
        The audit's number.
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
    _sample: Sample = field(repr=False, compare=False)
    _results: AuditResults | None = field(default=None, repr=False, compare=False)

    def __getitem__(self, name: str) -> Estimate:
        return {name_key(known): estimate for known, estimate in self.classes.items()}[name_key(name)]

    def __iter__(self) -> Iterator[str]:
        return iter(self.classes)

    def __len__(self) -> int:
        return len(self.classes)

    @property
    def points_answered(self) -> int:
        """The number of points that were answered with a class."""
        return int(self._sample.counts.sum())

    @cached_property
    def by_zone(self) -> dict[str, "Estimates"]:
        """The estimates for each zone that has points of its own and at least five answers."""
        if (results := self._results) is None:
            return {}
        return {zone: _estimate_strata(results, strata, [zone], []) for zone, strata in results.zones.items()}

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
        return self._sample.more_points(keys.index(name_key(name)), margin)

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


def estimate(workspace: Workspace, survey: str, audit: AuditRecord | None = None) -> Estimates:
    """Estimate a survey's areas and accuracies from `audit`, by default its latest audit with enough answers.

    Raise `ProjectError` if there is no audit, or if it has too few answers.
    """
    audit = audit or latest_usable(workspace, survey) or workspace.audits.latest(survey)
    answers = workspace.audits.answered(audit.id) if audit else 0
    if audit is None or answers < FEWEST_ANSWERS:
        state = (
            f"Audit {audit.id} of {survey} has too few answered points ({answers}; it takes {FEWEST_ANSWERS})"
            if audit
            else f"{survey} has no audit"
        )
        raise ProjectError(f"{state}, so its areas are only mapped figures. Audit it to get intervals.")
    results = AuditResults(workspace, audit)
    zones = None if audit.design.zones is None else list(audit.design.zones)
    notes = [*_notes_on_the_map(workspace, audit, results.validity), *_notes_on_other_audits(workspace, audit)]
    if count := len(zone_strata(audit.design)) - len(results.zones):
        notes.append(f"{count} of the zones have under {FEWEST_IN_A_ZONE} answers so far, and no figures of their own.")
    return replace(_estimate_strata(results, results.whole, zones, notes), _results=results)


def estimate_zone(
    workspace: Workspace, survey: str, zone: str, audit: AuditRecord | None, model: str | None
) -> Estimates:
    """Estimate the areas and accuracies in one zone from `audit`, or else from the latest audit that can.

    The audit needs enough answers in a zone of that name. With `model`, only audits of that model's map are used. Raise
    `ProjectError` if there is no such audit.
    """
    audits = [audit] if audit else workspace.audits.of_survey(survey)
    known: list[str] = []
    for each in reversed(audits):
        names = {name_key(name): name for name in zone_strata(each.design)} if model in (None, each.model) else {}
        known += names.values()
        if (name := names.get(name_key(zone))) is None:
            continue
        results = AuditResults(workspace, each)
        if results.is_usable and name in results.zones:
            notes = list(_notes_on_the_map(workspace, each, results.validity))
            stored = workspace.zones and workspace.zones.outlines.get(name)
            if stored and to_wkt(stored) != each.design.outlines[name]:
                notes.append(f"These figures are about {name} as it was audited. The project's has another outline.")
            return _estimate_strata(results, results.zones[name], [name], notes)
    if name_key(zone) in map(name_key, known):
        raise ProjectError(f"Zone {zone} of {survey} has too few answered points. Go on with `Project.audit`.")
    others = f" Those that have are: {', '.join(list(dict.fromkeys(known))[:MOST_ZONES_NAMED])}." if known else ""
    raise ProjectError(
        f"No audit of {survey} has points of its own for a zone {zone!r}.{others} "
        "`Project.set_zones(FILE)`, then `Project.audit(new=True)`, gives every zone some."
    )


def _estimate_strata(results: AuditResults, strata: Array, zones: list[str] | None, notes: list[str]) -> Estimates:
    """Build the `Estimates` for the ground in some of an audit's strata."""
    audit = results.audit
    names = list(results.workspace.classes.active.values())
    sample, hectares = results.sample(strata), results.hectares(strata)
    classes = {name: _estimate_class(sample, index, hectares) for index, name in enumerate(names)}
    outlines = list(audit.design.outlines)
    rows = []
    for position, number in enumerate(strata.tolist()):
        key = audit.design.strata[number]
        stratum = Stratum(
            mapped=names[sample.mapped[position]],
            confidence=_confidence_range(audit.design, key),
            weight=float(sample.weights[position]),
            answers=dict(zip(names, sample.counts[position].astype(int).tolist(), strict=True)),
            cannot_tell=int(results.cannot_tell[number]),
            passed_over=int(results.passed_over[number]),
            not_reached=int(results.not_reached[number]),
            zones=[outlines[zone] for zone in key.zones],
            doubt="" if audit.design.target is None else " to ".join(map(str, dict.fromkeys(key[2:]))),
        )
        rows.append(stratum)
    notes = [*notes, *results.notes(strata), *_notes_on_rare_classes(classes)]
    accuracy = sample.overall_accuracy()
    return Estimates(audit.survey, audit.model, zones, hectares, classes, accuracy, rows, notes, audit.id, sample)


def _estimate_class(sample: Sample, index: int, hectares: float | None) -> Estimate:
    """Build the `Estimate` for the class at `index`. `hectares` is the sampled area, if it is known."""
    share = sample.share(index)
    mapped = float(sample.weights[sample.mapped == index].sum())
    return Estimate(
        share=share,
        hectares=None if hectares is None else share.scaled(hectares),
        share_standard_error=sample.standard_error(index),
        mapped_share=mapped,
        mapped_hectares=None if hectares is None else mapped * hectares,
        users_accuracy=sample.users_accuracy(index),
        producers_accuracy=sample.producers_accuracy(index),
        points_met=int(sample.counts[:, index].sum()),
    )


def _confidence_range(design: SamplingDesign, key: StratumKey) -> tuple[int, int]:
    """Return the lowest and the highest confidence, in percent, that a stratum's pixels can have."""
    if design.target is None:
        edges = [0, *design.cuts, 101]
        return edges[key.first], edges[key.last + 1] - 1
    return UNSURE_BELOW if key.last == 0 else 0, UNSURE_BELOW - 1 if key.first == LEVELS - 1 else 100


def _notes_on_the_map(workspace: Workspace, audit: AuditRecord, now: Validity) -> Iterator[str]:
    """Yield a note for each way in which the map has changed since the audit, and one if hectares are unknown."""
    survey = audit.survey
    present = stored_model(workspace)  # a project that only audits has none
    if present and not maps_like_audited_model(workspace, audit, present):
        yield f"These figures are about map {audit.model}, which was audited, not the present map {present.id}."
    if audit.design.map.images != [record.id for record in workspace.records(survey)]:
        yield (
            "Images were added or removed since the audit. "
            f"These figures cover the {len(audit.design.map.images)} that it sampled."
        )
    if audit.design.map.edits != [edit.id for edit in workspace.edits.present(survey)]:
        count = len(audit.design.map.edits)
        then = (
            f"with the hand edits {', '.join(map(str, audit.design.map.edits))}" if count else "without any hand edit"
        )
        yield f"Hand edits have changed since the audit. These figures are about map {audit.model} as it was, {then}."
    if audit.design.area != workspace.area_wkt:
        then = "the area as it was" if audit.design.area else "the whole survey"
        yield f"The area of interest has changed since the audit. These figures are about {then}."
    if not now.is_current:
        yield "Images are read or placed differently since the audit, so it no longer fits. Audit the survey again."
    elif now.square_metres is None:
        yield (
            "Not every image is georeferenced, so shares are of pixels and there are no hectares. "
            "Adding the images again with their pixel size gives them, and keeps the audit."
        )


def _notes_on_other_audits(workspace: Workspace, audit: AuditRecord) -> Iterator[str]:
    """Yield notes on the survey's other audits that are newer than this one or have more answers."""
    audits = workspace.audits.of_survey(audit.survey)
    counts = {other.id: workspace.audits.answered(other.id) for other in audits}
    newest, fullest = audits[-1], max(counts, key=counts.__getitem__)
    if newest.id != audit.id and counts[newest.id] < FEWEST_ANSWERS:
        yield "A newer audit has too few answers yet and is not used."
    elif newest.id != audit.id and newest.design.keeps_to_zones and not audit.design.keeps_to_zones:
        yield f"The newer audit {newest.id} keeps to some zones. `audit={newest.id}` uses that one."
    if counts[fullest] > counts[audit.id]:
        yield f"Audit {fullest} of this survey has more answers, {counts[fullest]}. `audit={fullest}` uses that one."


def _notes_on_rare_classes(classes: dict[str, Estimate]) -> Iterator[str]:
    """Yield a note for each class that few or no points were answered with."""
    for name, figures in classes.items():
        if figures.points_met == 0:
            yield f"No point met {name}, so it has an upper limit only: at most {figures.share.high:.1%} of the area."
        elif figures.points_met < FEW_POINTS:
            yield f"Only {figures.points_met} of the points met {name}: rely on its interval, not its estimate."
