"""Where a survey stands in the season's work, as the one command to give next."""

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
from egeria_al.learning.status import labelling_status
from egeria_al.learning.surveys import Surveys
from egeria_al.monitoring.audit_results import validity
from egeria_al.monitoring.survey_export import MapRequest
from egeria_al.monitoring.survey_map import MapInputs
from egeria_al.store.audit_log import AuditRecord
from egeria_al.store.workspace import Workspace

WRITTEN = "written.json"  # which maps and reports were written, and of what
USUAL_FOLDER = "maps"
MAP, REPORT = "map", "report"


def next_step(store: FeatureStore, survey: str | None, is_settled: bool | None = None) -> list[str]:
    """See `Project.next_step`. `is_settled` spares working that out again."""
    workspace = store.workspace
    if not workspace.records():
        return ["add", "IMAGE", "--survey", "NAME"]
    survey = workspace.survey(survey)
    records = workspace.records(survey)
    which = [] if survey == workspace.survey(None) else ["--survey", survey]
    if any(map(workspace.problem, records)):
        return ["images", "relink", "FOLDER"]
    if role_of(workspace.spec.recipe.bands[0]) == Role.OTHER and not store.labels.labels:
        return ["images", "reread", "--bands", "NAMES"]
    if any(label.is_disputed for label in store.labels.labels):
        return ["labels", "review"]
    before = _comparable_before(workspace, survey)
    mapped = _written(workspace).get(f"{MAP} {survey}")
    if mapped and Surveys(store).can_train and mapped != _state(store, MAP, survey):
        # Its files, which a boat may be following, are out of date.
        return ["map", *which, *_as_last_time(workspace, survey), "--overwrite"]
    if step := _after_answers(workspace, survey, before, which):
        return step
    if _needs_labels(store, survey, mapped is not None, is_settled):
        return ["label", *which]
    if mapped is None and all(record.image.georeference.on_earth for record in records):
        return ["map", *which]
    return ["audit", *(["--change"] if before else []), *which]


def note_written(store: FeatureStore, kind: str, survey: str, arguments: Sequence[str] = ()) -> None:
    """Only hints rest on this, so a project that cannot be written to loses nothing."""
    workspace = store.workspace
    if not workspace.is_read_only:
        written = _written(workspace) | {f"{kind} {survey}": _state(store, kind, survey)}
        written[f"{kind} {survey} arguments"] = list(arguments)
        with suppress(EgeriaError), atomic_write(workspace.folder / WRITTEN, durable=False) as draft:
            draft.write_text(json.dumps(written))


def note_map_written(store: FeatureStore, request: MapRequest) -> None:
    """Record a map with the options of `egeria map` that would write the same files again."""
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


def _as_last_time(workspace: Workspace, survey: str) -> list[str]:
    """The arguments of the last map, whose first two name its folder."""
    _, folder, *rest = _written(workspace)[f"{MAP} {survey} arguments"]
    if Path(folder).is_relative_to(Path.cwd()):
        folder = str(Path(folder).relative_to(Path.cwd()))
    return rest if folder == USUAL_FOLDER else ["-o", folder, *rest]


def _comparable_before(workspace: Workspace, survey: str) -> str | None:
    surveys = workspace.catalog.now.surveys
    before = surveys[surveys.index(survey) - 1] if survey != surveys[0] else None
    records = [*workspace.records(survey), *workspace.records(before)] if before else []
    return before if all(record.image.georeference.on_earth for record in records) else None


def _after_answers(workspace: Workspace, survey: str, before: str | None, which: list[str]) -> list[str] | None:
    """None until an audit has been begun that still fits the images."""
    of_area = _current_audit(workspace, survey, None)
    of_change = _current_audit(workspace, survey, before) if before else None
    for audit, kind in ((of_change, ["--change"]), (of_area, [])):
        if audit and not all(point.is_answered for point in workspace.audits.points(audit.id)):
            return ["audit", *kind, *which]
    backwards = _current_audit(workspace, before, survey) if before else None
    if backwards and all(point.is_answered for point in workspace.audits.points(backwards.id)):
        of_change = of_change or backwards
    if not (of_change or of_area):
        return None
    if before and not (of_change or _current_audit(workspace, before, None)):
        return ["audit", "--change", *which]
    reported = _written(workspace).get(f"{REPORT} {survey}")
    if reported != _answers(workspace, survey):
        name = re.sub(r"[^\w.-]+", "-", survey)
        return ["report", "-o", f"{name}.html", *which, *(["--overwrite"] if reported else [])]
    return ["status"] if which else ["add", "NEXT-FLIGHT", "--survey", "NAME"]


def _current_audit(workspace: Workspace, survey: str, before: str | None) -> AuditRecord | None:
    audit = workspace.audits.latest(survey, before)
    return audit if audit and validity(workspace, audit.design).is_current else None


def _needs_labels(store: FeatureStore, survey: str, was_mapped: bool, is_settled: bool | None) -> bool:
    surveys = Surveys(store)
    if not surveys.can_train or survey not in surveys.names or surveys.standing(survey).next_step:
        return True
    # Whoever has asked for a map has judged the labels enough, and a later flight needs only to be checked.
    if was_mapped or surveys.carried_from(survey) is not None:
        return False
    if is_settled is None:
        is_settled = labelling_status(store, survey, with_agreement=False).is_settled
    return not is_settled


def _state(store: FeatureStore, kind: str, survey: str) -> str:
    workspace = store.workspace
    if kind == REPORT:
        return _answers(workspace, survey)
    surveys = Surveys(store)
    basis = surveys.basis(survey) if surveys.can_train and survey in surveys.names else None
    return digest(basis, MapInputs.present(workspace, survey).identity(workspace))


def _answers(workspace: Workspace, survey: str) -> str:
    befores = [None, *workspace.catalog.now.surveys]
    audits = [audit for before in befores for audit in workspace.audits.of_survey(survey, before)]
    return digest(
        [(point.id, point.code) for a in audits for point in workspace.audits.points(a.id) if point.is_answered]
    )


def _written(workspace: Workspace) -> dict[str, Any]:
    with suppress(OSError, ValueError, TypeError):
        return dict(json.loads((workspace.folder / WRITTEN).read_text()))
    return {}
