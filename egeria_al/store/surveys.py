"""Describing, renaming and dating a project's surveys."""

from dataclasses import dataclass
from datetime import date

from egeria_al.core.dates import checked_date
from egeria_al.core.errors import ArgumentError, warn
from egeria_al.core.names import name_key
from egeria_al.store.catalog import ImageRecord, checked_name
from egeria_al.store.survey_order import reorder, survey_date
from egeria_al.store.workspace import Workspace


@dataclass(frozen=True)
class SurveyInfo:
    """A description of one survey.

    Attributes
    ----------
    name : str
        Its name.
    images : int
        The number of its images.
    date : str or None
        Its date as far as that is known, such as "2027-06-14", "2027-06" or "June"; None if it has none.
    date_source : {"given", "name", "files", "saved"} or None
        Where the date came from. "saved" is the day on which its files were written, which may be after the flight.
    """

    name: str
    images: int
    date: str | None
    date_source: str | None


def survey_info(workspace: Workspace, survey: str) -> SurveyInfo:
    """Describe a survey for the public API."""
    dating = survey_date(workspace, survey)
    records = workspace.records(survey)
    return SurveyInfo(survey, len(records), str(dating) if dating else None, dating.source if dating else None)


def rename_survey(workspace: Workspace, old: str, new: str) -> None:
    """Rename a survey. If that changes its date, put the surveys in order again."""
    with workspace.catalog.changing():
        old, new = workspace.survey(old), checked_name(new, "survey")
        now = workspace.catalog.now
        for taken in {record.survey for record in now.records.values()} - {old}:
            if name_key(taken) == name_key(new) and (taken in now.surveys or _has_work(workspace, taken)):
                whose = "a survey" if taken in now.surveys else "a removed survey, whose audits and hand edits are kept"
                raise ArgumentError(f"The name {new!r} is taken by {whose}. Choose another.")
        before = survey_date(workspace, old)
        workspace.catalog.rename_survey(old, new)
        if survey_date(workspace, new) != before:
            reorder(workspace)


def set_survey_date(workspace: Workspace, survey: str, given: date | str | None) -> None:
    """Store the user's date for a survey, or forget it, and put the surveys in order again."""
    with workspace.catalog.changing():
        workspace.catalog.set_date(workspace.survey(survey), None if given is None else checked_date(given))
        reorder(workspace)


def emptied_surveys(workspace: Workspace, records: list[ImageRecord], survey: str) -> list[str]:
    """Return the other surveys whose images were all removed, and now all return in `survey` as these records.

    Such a survey is being renamed. Warn about one that has no images in use but does not return whole.
    """
    now = workspace.catalog.now
    returning = {record.fingerprint for record in records if record.survey == survey}
    known = [old for old in now.records.values() if old.fingerprint in returning]
    paths = {old.image.path for old in known}  # an image that one of these once replaced need not return
    emptied = []
    for name in dict.fromkeys(old.survey for old in known if old.survey not in (survey, *now.surveys)):
        left = [old for old in now.records.values() if old.survey == name and old.image.path not in paths]
        if not left:
            emptied.append(name)
        elif _has_work(workspace, name):
            warn(
                f"The audits and hand edits of {name} stay with its removed image {left[0].image.path.name}. "
                f"They move to {survey} when all its images have been added there."
            )
    return emptied


def _has_work(workspace: Workspace, survey: str) -> bool:
    """Tell whether a survey has hand edits or audits."""
    audited = any(survey in (audit.survey, audit.before) for audit in workspace.audits.audits())
    return audited or bool(workspace.edits.present(survey))
