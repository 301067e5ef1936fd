"""Working out which command the user should run next for a survey."""

import json
import re
from collections.abc import Sequence
from contextlib import suppress
from pathlib import Path
from typing import Any

from egeria_al.core.digest import digest
from egeria_al.core.errors import EgeriaError
from egeria_al.core.files import atomic_write
from egeria_al.imagery.bands import Role, role_of
from egeria_al.learning.dataset import FeatureStore
from egeria_al.learning.standing import standing_of
from egeria_al.learning.status import labelling_status
from egeria_al.learning.surveys import Surveys
from egeria_al.monitoring.audited_maps import MapInputs
from egeria_al.monitoring.beds import REVIEW
from egeria_al.monitoring.evidence import Evidence
from egeria_al.monitoring.open_sites import needs_answers
from egeria_al.monitoring.survey_export import MapRequest
from egeria_al.store.workspace import Workspace

WRITTEN_FILE = "written.json"  # records which maps and reports were written, and from which inputs
CHANGE_OPTION = ["--change"]
USUAL_FOLDER = "maps"
MAP, REPORT, BEDS = "map", "report", "beds"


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
    if any(map(workspace.problem, records)):
        return ["images", "relink", "FOLDER"]
    if role_of(workspace.spec.recipe.bands[0]) == Role.OTHER and not store.labels.labels:
        return ["images", "reread", "--bands", "NAMES"]
    if any(label.is_disputed for label in store.labels.labels):
        return ["labels", "review"]
    before = previous_comparable_survey(workspace, survey)
    mapped = _read_written(workspace).get(f"{MAP} {survey}")
    if mapped and Surveys(store).can_train and mapped != _inputs_hash(store, MAP, survey):
        # The written map is out of date. This comes first because a boat crew may be using its files.
        return ["map", *survey_option, *_last_map_arguments(workspace, survey), "--overwrite"]
    if step := _step_after_audit(workspace, survey, before, survey_option):
        return step
    if _needs_labels(store, survey, mapped is not None, is_settled):
        return ["label", *survey_option]
    if mapped is None and all(record.image.georeference.on_earth for record in records):
        return ["map", *survey_option]
    return ["audit", *(CHANGE_OPTION if before else []), *survey_option]


def note_written(store: FeatureStore, kind: str, survey: str, arguments: Sequence[str] = ()) -> None:
    """Record that a map or a report of a survey was written, with a hash of its inputs and with its arguments."""
    if not store.workspace.is_read_only:
        entries = {f"{kind} {survey}": _inputs_hash(store, kind, survey), f"{kind} {survey} arguments": list(arguments)}
        _note(store.workspace, entries)


def note_new_beds(workspace: Workspace, before: str, after: str, count: int) -> None:
    """Record how many of the new beds that were written for a change are unconfirmed."""
    _note(workspace, {f"{BEDS} {before} {after}": count})


def beds_to_review(workspace: Workspace, before: str, after: str) -> int:
    """Count the unconfirmed new beds that were last written for a change. Return 0 once somebody has reviewed any."""
    is_reviewed = any(edit.source == REVIEW for edit in workspace.edits.present(after))
    return 0 if is_reviewed else int(_read_written(workspace).get(f"{BEDS} {before} {after}", 0))


def _note(workspace: Workspace, entries: dict[str, Any]) -> None:
    """Add to the record of what was written. Only hints use it, so a project that cannot be written to goes without."""
    if not workspace.is_read_only:
        with suppress(EgeriaError), atomic_write(workspace.folder / WRITTEN_FILE, durable=False) as draft:
            draft.write_text(json.dumps(_read_written(workspace) | entries))


def note_map_written(store: FeatureStore, request: MapRequest) -> None:
    """Record that a map was written, with the options of `egeria map` that would write the same files again."""
    workspace = store.workspace
    arguments = ["-o", str(request.folder.absolute())]
    if request.formats:
        arguments += ["--patches", ",".join(request.formats)]
    sizes = {
        "--min-patch": request.smallest,
        "--simplify": request.simplify,
        "--buffer": request.buffer,
        "--cover": request.cover,
    }
    arguments += [word for flag, size in sizes.items() if size for word in (flag, f"{size:g}")]
    if request.codes != (workspace.target,):
        arguments += ["--patch-classes", ",".join(workspace.classes.names[code] for code in request.codes)]
    note_written(store, MAP, request.survey, arguments)


def _last_map_arguments(workspace: Workspace, survey: str) -> list[str]:
    """Return the options with which a survey's map was last written, without `-o` if it was the default folder."""
    _, folder, *rest = _read_written(workspace)[f"{MAP} {survey} arguments"]
    if Path(folder).is_relative_to(Path.cwd()):
        folder = str(Path(folder).relative_to(Path.cwd()))
    return rest if folder == USUAL_FOLDER else ["-o", folder, *rest]


def previous_comparable_survey(workspace: Workspace, survey: str) -> str | None:
    """Return the survey just before this one, or None if there is none or either is not fully georeferenced."""
    surveys = workspace.catalog.now.surveys
    before = surveys[surveys.index(survey) - 1] if survey != surveys[0] else None
    records = [*workspace.records(survey), *workspace.records(before)] if before else []
    return before if all(record.image.georeference.on_earth for record in records) else None


def _step_after_audit(
    workspace: Workspace, survey: str, before: str | None, survey_option: list[str]
) -> list[str] | None:
    """Return the next command once an audit has begun: finish it, review the beds, write the report, or move on.

    Return None if no audit has begun that still fits the images.
    """
    own = Evidence.present(workspace, survey)
    if not own.audits(survey):
        return None
    is_of_change = any(set(audit.design.surveys) == {before, survey} for audit in own.audits(survey))
    if before and is_of_change and needs_answers(workspace, before, survey):
        return ["audit", *CHANGE_OPTION, *survey_option]
    if own.waiting([survey]):
        return ["audit", *survey_option]
    if before and not workspace.audits.in_use(before):
        return ["audit", *CHANGE_OPTION, *survey_option]
    if before and not survey_option and beds_to_review(workspace, before, survey):
        return ["change", "--review"]
    reported = _read_written(workspace).get(f"{REPORT} {survey}")
    if reported != _answers_hash(workspace, survey):
        name = re.sub(r"[^\w.-]+", "-", survey)
        return ["report", "-o", f"{name}.html", *survey_option, *(["--overwrite"] if reported else [])]
    return ["status"] if survey_option else ["add", "NEXT-FLIGHT", "--survey", "NAME"]


def _needs_labels(store: FeatureStore, survey: str, was_mapped: bool, is_settled: bool | None) -> bool:
    """Tell whether a survey needs more labels before it is mapped or audited."""
    surveys = Surveys(store)
    if not surveys.can_train or survey not in surveys.names:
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


def _inputs_hash(store: FeatureStore, kind: str, survey: str) -> str:
    """Return a hash of the inputs of a survey's map or report. When it changes, the written file is out of date."""
    workspace = store.workspace
    if kind == REPORT:
        return _answers_hash(workspace, survey)
    surveys = Surveys(store)
    basis = surveys.basis(survey) if surveys.can_train and survey in surveys.names else None
    return digest(basis, MapInputs.present(workspace, survey).identity(workspace))


def _answers_hash(workspace: Workspace, survey: str) -> str:
    """Return a hash of the audit answers on a survey and on those before it, which its report may show."""
    surveys = workspace.catalog.now.surveys
    images = {record.id for name in surveys[: surveys.index(survey) + 1] for record in workspace.records(name)}
    return digest([(p.id, p.code) for p in workspace.audits.points() if p.is_answered and p.image in images])


def _read_written(workspace: Workspace) -> dict[str, Any]:
    """Read the record of the maps and reports that were written. It is empty if the file is missing or damaged."""
    with suppress(OSError, ValueError, TypeError):
        return dict(json.loads((workspace.folder / WRITTEN_FILE).read_text()))
    return {}
