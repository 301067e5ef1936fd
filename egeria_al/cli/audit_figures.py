"""Printing what an audit has found, and the command that goes on with it."""

import math
from pathlib import Path
from typing import TYPE_CHECKING, NamedTuple

from egeria_al.cli.figures import show_accuracy_and_strata, show_areas, show_verdicts
from egeria_al.cli.output import progress_bar, show, show_json, suggest, suggest_next, survey_option
from egeria_al.cli.reports import next_after_change
from egeria_al.core import limits
from egeria_al.core.errors import EgeriaError

if TYPE_CHECKING:
    from egeria_al import Estimates, Model, Project, Zones


class Subject(NamedTuple):
    """What an audit command is about. `options` are those that name it, apart from the surveys."""

    project: "Project"
    survey: str
    before: str | None
    zones: "Zones | None"
    model: "Model | None"
    zone_file: Path | None
    options: list[str]

    def command(self, points: int | None = None) -> str:
        """Return the command that goes on with this audit, up to `points` in all if they are given."""
        size = f" --points {min(points, limits.AUDIT_POINTS)}" if points else ""
        return " ".join(["audit", *self.options]) + survey_option(self.project, self.survey, self.before) + size


def show_result(subject: Subject, margin: float, json: bool, must_have_figures: bool) -> None:
    """Print the figures after answers were given.

    If there are no figures yet, print why and how to continue, or with `must_have_figures` raise the error.
    """
    try:
        if subject.before:
            show_audited_change(subject, json)
        else:
            estimates = subject.project.estimate(subject.survey, zones=subject.zones, model=subject.model)
            show_estimates(subject, estimates, margin, json)
    except EgeriaError as error:
        if must_have_figures:
            raise
        show(str(error))
        suggest(subject.command(), subject.project.folder)


def show_audited_change(subject: Subject, json: bool) -> None:
    """Compare two surveys, print the verdicts, and suggest the next command."""
    project = subject.project
    assert subject.before is not None
    with progress_bar("Mapping") as progress:
        result = project.change(
            subject.before, subject.survey, zones=subject.zones, model=subject.model, progress=progress
        )
    if json:
        show_json(result.to_dict())
        return
    for line in (*(f"Warning: {warning}" for warning in result.warnings), *result.notes[1:]):
        show(line)
    show()
    show_verdicts(result, project.target, project.units)
    if project.needs_answers(subject.before, subject.survey):
        suggest(subject.command(), project.folder)
        return
    sites = [classes[project.target] for classes in result.zones.values() if classes] or [
        result.classes[project.target]
    ]
    if more := [site.more_answers for site in sites if site.more_answers]:
        # Further places are shared equally among the sites that have no verdict.
        places = math.ceil(min(more) / 2) * sum(site.verdict.startswith("cannot tell") for site in sites)
        show(
            "More answers are unlikely to give a verdict soon. "
            f"To try all the same: egeria {subject.command(result.places + places)}"
        )
    suggest(next_after_change(project, result, project.target, subject.zone_file), project.folder)


def show_estimates(subject: Subject, estimates: "Estimates", margin: float, json: bool) -> None:
    """Print the audited areas, accuracies and strata, and suggest the next command. `margin` is in percent."""
    project = subject.project
    if json:
        show_json(estimates.to_dict(margin / 100))
        return
    show_areas(estimates, project.units, project.target)
    show_accuracy_and_strata(estimates, margin)
    if any(stratum.not_reached for stratum in estimates.strata):
        suggest(subject.command(), project.folder)
        return
    if (more := estimates.more_points(project.target, margin / 100)) and not subject.zones and estimates.zones is None:
        held = sum(sum(s.answers.values()) + s.cannot_tell + s.passed_over for s in estimates.strata)
        show(f"For the area of {project.target} within ±{margin:g}%: egeria {subject.command(held + more)}")
    suggest_next(project, subject.survey)
