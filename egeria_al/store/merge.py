"""Merging the work that was done in a copy of the project."""

import shutil
from collections import defaultdict
from collections.abc import Callable
from contextlib import closing
from dataclasses import dataclass, field, replace
from functools import cache, partial
from itertools import count
from pathlib import Path
from typing import Any, NamedTuple

from egeria_al.core.digest import digest
from egeria_al.core.errors import InputError, ProjectError, warn
from egeria_al.core.files import atomic_write, remove_drafts
from egeria_al.core.names import abbreviate_list
from egeria_al.store.audit_log import ADD_ANSWER, AuditLog, AuditRecord, PlaceRecord, SampledMap
from egeria_al.store.database import Database
from egeria_al.store.label_log import COLUMNS, LabelLog
from egeria_al.store.labels import resolve_labels
from egeria_al.store.surveys import has_work
from egeria_al.store.workspace import AUDITED_MODELS, DATABASE, Workspace

CLASS, ALSO = (COLUMNS.split(", ").index(name) for name in ("class", "also"))


@dataclass(frozen=True)
class Merged:
    """The result of `Project.merge`.

    Attributes
    ----------
    labels, audits, answers, edits : int
        How many labels, audits, answers to audit points, and hand edits were new.
    new_classes : list of str
        The classes that were added.
    disputed : int
        The number of tiles on which labellers now disagree. `review` offers them first.
    reopened : int
        The number of audit points that the two copies answered differently. Their audits ask about them again.
    """

    labels: int
    audits: int
    answers: int
    edits: int
    new_classes: list[str]
    disputed: int
    reopened: int


class Action(NamedTuple):
    """An entry in the label log: some labels that were stored together, or an undo."""

    id: int
    source: str
    undoes: int | None
    time: str
    rows: list[tuple[Any, ...]]  # the action's labels, each with the values of `COLUMNS`


class AuditAnswer(NamedTuple):
    """One stored answer to an audit point, or the withdrawal of one."""

    uid: str
    code: int | None
    withdrawn: int
    time: str
    labeller: str | None


def read_actions(database: Database) -> dict[str, Action]:
    """Read all actions of a label log by their uids, oldest first.

    An action of format 1 has no uid, so a hash of its number, its time and its tiles is used.
    """
    rows = defaultdict(list)
    for action, *row in database.rows(f"SELECT action, {COLUMNS} FROM labels ORDER BY id"):
        rows[action].append(tuple(row))
    found = {}
    for uid, number, source, undoes, time in database.rows(
        "SELECT uid, id, source, undoes, time FROM actions ORDER BY id"
    ):
        name = uid or digest(number, time, undoes, [row[1:CLASS] for row in rows[number]])
        found[name] = Action(number, source, undoes, time, rows[number])
    return found


def shared_classes(ours: dict[str, Action], theirs: dict[str, Action]) -> dict[int, int]:
    """Map their class codes to ours by the labels that both copies have, even if a class was renamed since."""
    pairs = (
        pair for uid in ours.keys() & theirs.keys() for pair in zip(theirs[uid].rows, ours[uid].rows, strict=False)
    )
    return {their[CLASS]: our[CLASS] for their, our in pairs if their[CLASS] is not None}


@dataclass
class Transfer:
    """Copies the labels, hand edits and audits that our database lacks from theirs. Use it in one transaction.

    `image`, `code` and `survey` translate their image ids, class codes and survey names into ours.
    """

    ours: Database
    theirs: Database
    image: Callable[[int], int]
    code: Callable[[int], int]
    survey: Callable[[str], str]
    _edit_ids: dict[int, int] = field(default_factory=dict)

    def labels(self, ours: dict[str, Action], theirs: dict[str, Action]) -> int:
        """Copy the actions that only they have. Return the number of new labels, without skips and undone ones."""
        log, added = LabelLog(self.ours), 0
        numbers = {action.id: ours[uid].id for uid, action in theirs.items() if uid in ours}
        undone = {action.undoes for action in theirs.values()}
        for uid, action in ((uid, action) for uid, action in theirs.items() if uid not in ours):
            sql = "INSERT INTO actions (source, undoes, time, uid) VALUES (?, ?, ?, ?)"
            number = self.ours.execute(sql, action.source, action.undoes and numbers[action.undoes], action.time, uid)
            numbers[action.id] = number
            log.add_rows(number, [self._translate_label(row) for row in action.rows])
            added += 0 if action.id in undone else sum(row[CLASS] is not None for row in action.rows)
        return added

    def edits(self) -> int:
        """Copy the hand edits that only they have. Return the number of new edits, without removed ones.

        An edit that either copy has removed ends up removed.
        """
        sql = "SELECT edits.id, name, outline, time, class, source, origin, removed FROM edits "
        sql += "JOIN surveys ON survey = surveys.id ORDER BY edits.id"
        known = defaultdict(list)
        for number, survey, outline, time, *_ in self.ours.rows(sql):
            known[survey, outline, time].append(number)
        added = 0
        for number, survey, outline, time, code, source, origin, removed in self.theirs.rows(sql):
            if same := known[self.survey(survey), outline, time]:
                self._edit_ids[number] = same.pop(0)
            else:
                self._edit_ids[number] = self.ours.execute(
                    "INSERT INTO edits (survey, outline, time, class, source, origin) SELECT id, ?, ?, ?, ?, ?"
                    " FROM surveys WHERE name = ?",
                    *(outline, time, self._translate_class(code), source, origin, self.survey(survey)),
                )
                added += not removed
            if removed:
                self.ours.execute("UPDATE edits SET removed = 1 WHERE id = ?", self._edit_ids[number])
        return added

    def audits(self) -> tuple[int, int, int]:
        """Copy the audits, places and answers that only they have. Call `edits` first.

        Return the numbers of new audits, of new answers, and of points that must be asked again.
        """
        ours, theirs = AuditLog(self.ours), AuditLog(self.theirs)
        pixels = {point.id: (self.image(point.image), point.x, point.y) for point in theirs.points()}
        points: dict[int, int] = {}
        added = 0
        for audit in theirs.audits():
            design = replace(
                audit.design,
                map=self._translate_map(audit.design.map),
                earlier=audit.design.earlier and self._translate_map(audit.design.earlier),
                target=self._translate_class(audit.design.target),
            )
            same = next((each for each in ours.audits() if each.design == design), None)
            added += same is None
            points |= _copy_places(
                ours, same or ours.numbered(ours.start(design, audit.time)), theirs.places(audit.id), pixels
            )
        return added, *self._copy_answers(points)

    def _copy_answers(self, points: dict[int, int]) -> tuple[int, int]:
        """Copy the audit answers that only they have. `points` maps their point ids to ours.

        A point that the two copies answered differently becomes unanswered again. Return the number of new answers and
        the number of such points.
        """
        ours, added, reopened = _read_answers(self.ours), 0, 0
        for their_point, theirs in _read_answers(self.theirs).items():
            point = points[their_point]
            known = {answer.uid for answer in ours[point]}
            fresh = [
                answer._replace(code=self._translate_class(answer.code)) for answer in theirs if answer.uid not in known
            ]
            if not fresh:
                continue
            sql = "INSERT INTO answers (point, uid, class, withdrawn, time, labeller) VALUES (?, ?, ?, ?, ?, ?)"
            self.ours.execute_many(sql, [(point, *answer) for answer in fresh])
            their_last, our_last = fresh[-1], ours[point][-1] if ours[point] else None
            added += not their_last.withdrawn
            if our_last is None or our_last.withdrawn or our_last.uid in {answer.uid for answer in theirs}:
                continue
            # The two copies answered independently. Ours is kept if the answers agree or theirs was withdrawn.
            is_disputed = not their_last.withdrawn and their_last.code != our_last.code
            if is_disputed or their_last.withdrawn:
                self.ours.execute(
                    ADD_ANSWER, point, None if is_disputed else our_last.code, is_disputed, our_last.labeller
                )
            reopened += is_disputed
        return added, reopened

    def _translate_label(self, row: tuple[Any, ...]) -> list[Any]:
        """Translate the image id and class codes of one of their label rows into ours."""
        ours = [self.image(row[0]), *row[1:]]
        ours[CLASS], ours[ALSO] = self._translate_class(row[CLASS]), self._translate_class(row[ALSO])
        return ours

    def _translate_class(self, code: int | None) -> int | None:
        """Translate one of their class codes into ours. None stays None."""
        return None if code is None else self.code(code)

    def _translate_map(self, sampled: SampledMap) -> SampledMap:
        """Translate the survey, images, classes and edits of one of their sampled maps into ours."""
        return replace(
            sampled,
            survey=self.survey(sampled.survey),
            images=list(map(self.image, sampled.images)),
            classes=list(map(self.code, sampled.classes)),
            edits=[self._edit_ids[edit] for edit in sampled.edits],
        )


def merge_projects(workspace: Workspace, folder: Path) -> Merged:
    """Merge the labels, hand edits, audits and audited models of the project in `folder` into this one.

    The database is changed in one transaction, and the other project is only read.
    """
    if not (folder / DATABASE).is_file():
        raise ProjectError(f"{folder}: is not a project. Name the folder that holds {DATABASE}.")
    other = Workspace(folder, read_only=True)
    with closing(other.database), workspace.catalog.changing():
        _refuse_other_alignment(workspace, other)
        known = set(workspace.classes.names)
        ours, theirs = read_actions(workspace.database), read_actions(other.database)
        transfer = _make_transfer(workspace, other, shared_classes(ours, theirs))
        labels, edits = transfer.labels(ours, theirs), transfer.edits()
        were_aside = _audits_set_aside(workspace)
        audits, answers, reopened = transfer.audits()
        for model in (folder / AUDITED_MODELS).glob("*.model"):
            if not (copy := workspace.folder / AUDITED_MODELS / model.name).exists():
                remove_drafts(copy.parent, [copy])  # left behind by a merge that was killed
                with atomic_write(copy) as draft:
                    shutil.copyfile(model, draft)
    if aside := sorted(_audits_set_aside(workspace) - were_aside):
        warn(
            "A copy began a new sample, so the answers of these audits are kept, but no longer count: "
            f"{abbreviate_list(aside, 10)}."
        )
    disputed = sum(label.is_disputed for label in resolve_labels(workspace).labels)
    new_classes = [name for name in workspace.classes.active.values() if name not in known]
    return Merged(labels, audits, answers, edits, new_classes, disputed, reopened)


def _audits_set_aside(workspace: Workspace) -> set[int]:
    """Return the numbers of the audits whose answers no longer count on one of their surveys."""
    log = workspace.audits
    return {audit.id for audit in log.audits() if any(audit not in log.in_use(s) for s in audit.design.surveys)}


def _refuse_other_alignment(workspace: Workspace, other: Workspace) -> None:
    """Raise if the other project has hand edits or audits on a survey that it has lined up differently.

    Its edits would land beside their ground here, and its audits would not apply. Labels follow their pixels.
    """
    ours = {record.fingerprint: record for record in workspace.records()}
    for survey in filter(partial(has_work, other), other.catalog.now.surveys):
        for theirs in other.records(survey):
            own = ours.get(theirs.fingerprint)
            if own and own.is_filed_like(theirs) and own.image.georeference != theirs.image.georeference:
                raise InputError(
                    f"{other.folder}: has hand edits or audits of {survey}, which is aligned differently there. "
                    "Align it the same way in both with `Project.align_survey`, and merge again. Nothing was merged."
                )


def _make_transfer(workspace: Workspace, other: Workspace, codes: dict[int, int]) -> Transfer:
    """Build the `Transfer` that translates another project's images, classes and surveys into ours.

    Images are matched by content. Classes are matched by `codes`, which come from the labels that both projects have,
    or else by name. A class that we lack is added when it is first needed.
    """
    by_content = {record.fingerprint: record for record in workspace.catalog.now.records.values()}
    records = other.catalog.now.records

    def image(number: int) -> int:
        record = records[number]
        if record.fingerprint not in by_content:
            raise InputError(
                f"{other.folder}: has work on {record.image.path.name} of {record.survey}, which this project lacks. "
                "Add that image with `Project.add`, and merge again. Nothing was merged."
            )
        return by_content[record.fingerprint].id

    @cache
    def survey(name: str) -> str:
        in_survey = [record for record in records.values() if record.survey == name]
        shared = [record for record in in_survey if record.fingerprint in by_content]
        return workspace.record(image((shared or in_survey)[0].id)).survey if in_survey else workspace.survey(name)

    @cache
    def code(theirs: int) -> int:
        if theirs in codes:
            return codes[theirs]
        name = other.classes.names[theirs]
        if workspace.classes.find_even_if_removed(name) is None:
            if (target := other.classes.targets[theirs]) != theirs:
                return code(target)
            workspace.catalog.add_class(name)
            if theirs in other.classes.removed:
                workspace.catalog.remove_class(workspace.classes.code(name))
        found = workspace.classes.find_even_if_removed(name)
        assert found is not None
        return found

    return Transfer(workspace.database, other.database, image, code, survey)


def _copy_places(
    log: AuditLog, audit: AuditRecord, theirs: list[PlaceRecord], pixels: dict[int, tuple[int, int, int]]
) -> dict[int, int]:
    """Add the places that only they have to our audit. Return our id for each of their points at any of its places.

    `pixels` has the image, column and row of each of their points.
    """
    drawn = {place.key: place for place in log.places(audit.id) if place.turn is not None}
    numbers = {
        their_point: our_point
        for place in theirs
        if place.key in drawn
        for their_point, our_point in zip(place[-2:], drawn[place.key][-2:], strict=True)
    }
    lacking = [place for place in theirs if place.key not in drawn]
    points = [point for place in lacking for point in (place.earlier, place.later) if point]
    # An audit of format 1 or 2 could draw a pixel twice, and each of the two has its own answer.
    is_repeated = len({pixels[point] for point in points}) < len(set(points))
    wanted = [pixels[point] for point in points]
    numbers |= dict(
        zip(points, log.add_points(audit.id, wanted) if is_repeated else log.points_at(audit, wanted), strict=True)
    )
    turns = count(len(drawn))
    log.add_places(
        audit.id,
        [
            place._replace(
                turn=None if place.turn is None else next(turns),
                earlier=numbers.get(place.earlier),
                later=numbers.get(place.later),
            )
            for place in lacking
        ],
    )
    return {theirs: ours for theirs, ours in numbers.items() if theirs and ours}


def _read_answers(database: Database) -> dict[int, list[AuditAnswer]]:
    """Read all audit answers, grouped by point id, oldest first."""
    found = defaultdict(list)
    sql = "SELECT point, coalesce(uid, id || ' ' || time), class, withdrawn, time, labeller FROM answers ORDER BY id"
    for point, *answer in database.rows(sql):
        found[point].append(AuditAnswer(*answer))
    return found
