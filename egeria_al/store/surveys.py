"""Describing, renaming and dating a project's surveys."""

import math
from collections.abc import Iterator
from dataclasses import dataclass, replace
from datetime import date
from pathlib import Path

import numpy as np

from egeria_al.core.dates import checked_date
from egeria_al.core.errors import ArgumentError, warn
from egeria_al.core.names import abbreviate_list, name_key
from egeria_al.store.alignment import GIVEN, IN_LINE, MEASURED, NOT_MEASURED, OFF, Alignment
from egeria_al.store.catalog import ImageRecord, checked_name
from egeria_al.store.survey_order import reorder, survey_date
from egeria_al.store.workspace import Workspace

FEW_MATCHED = 1 / 3  # with a smaller share of the squares, much of the ground is far from any match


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
    alignment : {"measured", "in line", "not measured", "given", "off"} or None
        How it was lined up. None if it had no other survey to be compared with, or an earlier release added it.
    offset_metres : (float, float) or None
        How far east and north it was moved, as a mean over the images whose offset is known; None if there are none.
    drift_metres : float
        The most by which the move differs from that mean.
    lined_up_with : list of str
        The surveys that it was compared with.
    unmeasured : list of Path
        The images whose offset could not be measured, and which therefore lie where their files say.
    remark : str or None
        All this as a sentence or two.
    """

    name: str
    images: int
    date: str | None
    date_source: str | None
    alignment: str | None
    offset_metres: tuple[float, float] | None
    drift_metres: float
    lined_up_with: list[str]
    unmeasured: list[Path]
    remark: str | None


def survey_info(workspace: Workspace, survey: str) -> SurveyInfo:
    """Describe a survey for the public API."""
    dating, records = survey_date(workspace, survey), workspace.records(survey)
    alignments = [record.alignment for record in records if record.alignment]
    known = [alignment for alignment in alignments if alignment.kind in (MEASURED, GIVEN, IN_LINE)]
    kinds = {alignment.kind for alignment in alignments}
    east, north = np.mean([alignment.metres for alignment in known] or [(0, 0)], axis=0).tolist()
    references = (workspace.record(alignment.reference).survey for alignment in alignments if alignment.reference)
    info = SurveyInfo(
        name=survey,
        images=len(records),
        date=str(dating) if dating else None,
        date_source=dating.source if dating else None,
        alignment=next((kind for kind in (MEASURED, GIVEN, IN_LINE, NOT_MEASURED, OFF) if kind in kinds), None),
        offset_metres=(east, north) if known else None,
        drift_metres=max((math.dist(a.metres, (east, north)) + a.drift_metres for a in known), default=0),
        lined_up_with=list(dict.fromkeys(references)),
        unmeasured=[r.image.path for r in records if r.alignment and r.alignment.kind == NOT_MEASURED],
        remark=None,
    )
    return replace(info, remark=" ".join(_describe_alignment(info, set(alignments))) or None)


def _describe_alignment(info: SurveyInfo, alignments: set[Alignment]) -> Iterator[str]:
    """Yield the sentences that say how a survey was lined up, and on what evidence."""
    others = " and ".join(info.lined_up_with)
    east, north = info.offset_metres or (0, 0)
    move = (
        f"{abs(east):.2f} m {'west' if east < 0 else 'east'} and {abs(north):.2f} m {'south' if north < 0 else 'north'}"
    )
    if info.alignment == OFF:
        yield f"{info.name} lies where its files say, as you asked."
    elif info.alignment == GIVEN:
        yield f"{info.name} was moved {move}, as you asked."
    elif info.alignment == IN_LINE:
        yield f"{info.name} is aligned with {others} already, and was not moved."
    elif info.alignment == MEASURED:
        drift = f" Across the flight, the move varies by up to {info.drift_metres:.2f} m."
        yield f"{info.name} was moved {move} to align it with {others}.{drift if info.drift_metres >= 0.01 else ''}"
    if errors := [alignment.error_metres for alignment in alignments if alignment.error_metres is not None]:
        matched, tried = sum(a.matched for a in alignments), sum(a.tried for a in alignments)
        worst = max(alignment.worst_metres for alignment in alignments)
        yield (
            f"{matched} of {tried} squares matched. Nine in ten of those now lie within {max(errors):.2f} m, "
            f"and the worst within {worst:.2f} m."
        )
        if matched < FEW_MATCHED * tried:
            yield "Far from them, as over open water, the offset was not measured and may differ."
    if info.unmeasured:
        is_all = len(info.unmeasured) == info.images
        which = info.name if is_all else abbreviate_list([path.name for path in info.unmeasured], 3)
        yield (
            f"The offset of {which} from {others} could not be measured, because too little looks the same on both "
            "dates, as over open water, or they lie too far apart. That imagery was not moved. If you know the offset, "
            "give it with `Project.align_survey`."
        )


def rename_survey(workspace: Workspace, old: str, new: str) -> None:
    """Rename a survey. If that changes its date, put the surveys in order again."""
    with workspace.catalog.changing():
        old, new = workspace.survey(old), checked_name(new, "survey")
        now = workspace.catalog.now
        for taken in {record.survey for record in now.records.values()} - {old}:
            if name_key(taken) == name_key(new) and (taken in now.surveys or has_work(workspace, taken)):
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
        elif has_work(workspace, name):
            warn(
                f"The audits and hand edits of {name} stay with its removed image {left[0].image.path.name}. "
                f"They move to {survey} when all its images have been added there."
            )
    return emptied


def has_work(workspace: Workspace, survey: str) -> bool:
    """Tell whether a survey has hand edits or audits."""
    audited = any(survey in (audit.survey, audit.before) for audit in workspace.audits.audits())
    return audited or bool(workspace.edits.present(survey))
