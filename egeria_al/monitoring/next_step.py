"""Working out which command the user should run next for a survey."""

import re
from pathlib import Path

from egeria_al.core.files import file_stem, first_free_name
from egeria_al.imagery.bands import Role, role_of
from egeria_al.learning.dataset import FeatureStore
from egeria_al.learning.standing import standing_of
from egeria_al.learning.status import labelling_status
from egeria_al.learning.surveys import Surveys
from egeria_al.monitoring.written import CHANGE, MAIN, MAP, REPORT, answers_hash, inputs_hash, outputs_of, renewal
from egeria_al.store.edit_log import REVIEW
from egeria_al.store.workspace import Workspace

CHANGE_OPTION, REVIEW_STEP = ["--change"], ["change", "--review"]


def next_step(store: FeatureStore, survey: str | None, is_settled: bool | None = None) -> list[str]:
    """Return the arguments of the `egeria` command to run next for a survey. See `Project.next_step`.

    A caller that already knows `Status.is_settled` can pass it, so that it is not computed again.
    """
    workspace = store.workspace
    if not workspace.records():
        return ["add", "IMAGE", "--survey", "NAME"]
    survey = workspace.survey(survey)
    records = workspace.records(survey)
    survey_option = [] if survey == workspace.survey(None) else ["--survey", survey]
    if changed := next(filter(workspace.alteration, records), None):
        return ["add", str(changed.image.path), *survey_option]
    if any(map(workspace.problem, records)):
        return ["images", "relink", "FOLDER"]
    if role_of(workspace.spec.recipe.bands[0]) == Role.OTHER and not store.labels.labels:
        return ["images", "reread", "--bands", "NAMES"]
    if any(label.is_disputed for label in store.labels.labels):
        return ["labels", "review"]
    before = previous_comparable_survey(workspace, survey)
    # Outdated maps and beds come first, because a boat crew may be using their files.
    if (options := _renewal_options(store, MAP, [survey])) is not None:
        return [MAP, *survey_option, *options]
    if before and (options := _renewal_options(store, CHANGE, [before, survey])) is not None:
        return [CHANGE, *([before, survey] if survey_option else []), *options]
    if step := _step_after_audit(store, survey, before, survey_option):
        return step
    was_mapped = bool(outputs_of(workspace, MAP, [survey]))
    if _needs_labels(store, survey, was_mapped, is_settled):
        return ["label", *survey_option]
    if not was_mapped and workspace.is_placed(survey):
        return ["map", *survey_option]
    return ["audit", *(CHANGE_OPTION if before else []), *survey_option]


def beds_to_review(workspace: Workspace, before: str, after: str) -> int:
    """Count the unconfirmed new beds that were last written for a change. Return 0 once somebody has reviewed any."""
    is_reviewed = any(edit.source == REVIEW for edit in workspace.edits.present(after))
    return 0 if is_reviewed else sum(output.new_beds for output in outputs_of(workspace, CHANGE, [before, after]))


def previous_comparable_survey(workspace: Workspace, survey: str) -> str | None:
    """Return the survey just before this one, or None if there is none or either is not fully georeferenced."""
    surveys = workspace.catalog.now.surveys
    before = surveys[surveys.index(survey) - 1] if survey != surveys[0] else None
    return before if before and workspace.is_placed(before) and workspace.is_placed(survey) else None


def reported_surveys(workspace: Workspace, survey: str) -> list[str]:
    """Return the surveys whose maps the first page of a survey's report shows, the earlier one first."""
    return list(filter(None, [previous_comparable_survey(workspace, survey), survey]))


def _renewal_options(store: FeatureStore, command: str, surveys: list[str]) -> list[str] | None:
    """Return the options with which a command brings its files up to date, or None if it has no outdated ones."""
    for output in outputs_of(store.workspace, command, surveys) if Surveys.of(store).can_train else ():
        has_sites = command != MAP or "--patches" in output.arguments
        if output.inputs != inputs_hash(store, command, surveys, has_sites):
            return renewal(store.workspace, command, [output])
    return None


def _step_after_audit(
    store: FeatureStore, survey: str, before: str | None, survey_option: list[str]
) -> list[str] | None:
    """Return the next command once an audit has begun: finish it, review the beds, write the report, or move on.

    Return None if no audit has begun that still fits the images.
    """
    workspace = store.workspace
    if not workspace.audits.in_use(survey):
        return None
    has_begun, change_needs_answers, is_waiting = workspace.results.get(
        ("audit step", survey),
        answers_hash(workspace, reported_surveys(workspace, survey)),
        lambda: _audit_progress(workspace, survey, before),
    )
    if not has_begun:
        return None
    if change_needs_answers:
        return ["audit", *CHANGE_OPTION, *survey_option]
    if is_waiting:
        return ["audit", *survey_option]
    if before and not workspace.audits.in_use(before):
        return ["audit", *CHANGE_OPTION, *survey_option]
    if before and not survey_option and beds_to_review(workspace, before, survey):
        return list(REVIEW_STEP)
    surveys = reported_surveys(workspace, survey)
    reports = outputs_of(workspace, REPORT, [survey])
    if not reports or {report.inputs for report in reports} != {inputs_hash(store, REPORT, surveys)}:
        options = renewal(workspace, REPORT, reports)
        free = first_free_name(Path(file_stem(re.sub(r"[^\w.-]+", "-", survey)) + ".html"))
        return [REPORT, *([] if MAIN in options else [MAIN, str(free)]), *survey_option, *options]
    return ["status"] if survey_option else ["add", "NEXT-FLIGHT", "--survey", "NAME"]


def _audit_progress(workspace: Workspace, survey: str, before: str | None) -> tuple[bool, bool, bool]:
    """Tell whether a survey has an audit that fits, whether its change needs answers, and whether a point lacks one."""
    from egeria_al.monitoring.evidence import Evidence
    from egeria_al.monitoring.open_sites import needs_answers

    own = Evidence.present(workspace, survey)
    is_of_change = any(set(audit.design.surveys) == {before, survey} for audit in own.audits(survey))
    needs_more = bool(before and is_of_change and needs_answers(workspace, before, survey))
    return bool(own.audits(survey)), needs_more, bool(own.audits(survey) and own.waiting([survey]))


def _needs_labels(store: FeatureStore, survey: str, was_mapped: bool, is_settled: bool | None) -> bool:
    """Tell whether a survey needs more labels before it is mapped or audited."""
    surveys = Surveys.of(store)
    if not surveys.has_map(survey):
        return True
    standing = standing_of(surveys, survey, store.workspace.zones)
    # A user who asked for a map thought that there were enough labels.
    if was_mapped or not standing.is_checked():
        return not standing.is_checked()
    if standing.kind == "checked":  # a later flight only needs to be checked
        return bool(standing.unchecked_sites)
    if is_settled is None:
        is_settled = labelling_status(store, survey, with_agreement=False).is_settled
    return not is_settled
