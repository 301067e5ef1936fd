"""Merging the work that was done in a copy of the project."""

import json
import shutil
from collections import defaultdict
from collections.abc import Callable
from contextlib import closing
from dataclasses import asdict, dataclass, field, replace
from functools import cache
from pathlib import Path
from typing import Any, NamedTuple

from egeria_al.core.digest import digest
from egeria_al.core.errors import InputError, ProjectError
from egeria_al.core.files import atomic_write, remove_drafts
from egeria_al.store.audit_log import ADD_ANSWER, AuditLog, SampledMap
from egeria_al.store.database import Database
from egeria_al.store.label_log import COLUMNS, LabelLog
from egeria_al.store.labels import resolve_labels
from egeria_al.store.workspace import AUDITED_MODELS, DATABASE, Workspace

Pixel = tuple[int, int, int, int]  # an audit point's image, x, y and stratum

CLASS, ALSO = (COLUMNS.split(", ").index(name) for name in ("class", "also"))


@dataclass(frozen=True)
class Merged:
    """What came of `Project.merge`.

    Attributes
    ----------
    labels, audits, answers, edits : int
        How many labels, audits, answers to audit points, and hand edits were new.
    new_classes : list of str
        The classes that were added.
    disputed : int
        The tiles on which people disagree now. `review` offers them first.
    reopened : int
        The audit points that the two copies answered differently. Their audits ask about them again.
    """

    labels: int
    audits: int
    answers: int
    edits: int
    new_classes: list[str]
    disputed: int
    reopened: int


class Action(NamedTuple):
    id: int
    source: str
    undoes: int | None
    time: str
    rows: list[tuple[Any, ...]]  # of `COLUMNS`


class AuditAnswer(NamedTuple):
    uid: str
    code: int | None
    withdrawn: int
    time: str
    labeller: str | None


def actions_of(database: Database) -> dict[str, Action]:
    """By their uids, oldest first. One of format 1 has none, and is known by its number, its time and its tiles."""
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
    """Our code for each of theirs that a shared label has, whatever either calls it now."""
    pairs = (
        pair for uid in ours.keys() & theirs.keys() for pair in zip(theirs[uid].rows, ours[uid].rows, strict=False)
    )
    return {their[CLASS]: our[CLASS] for their, our in pairs if their[CLASS] is not None}


@dataclass
class Transfer:
    """`image`, `code` and `survey` turn their ids, codes and names into ours. Run it in one transaction."""

    ours: Database
    theirs: Database
    image: Callable[[int], int]
    code: Callable[[int], int]
    survey: Callable[[str], str]
    _edits: dict[int, int] = field(default_factory=dict)

    def labels(self, ours: dict[str, Action], theirs: dict[str, Action]) -> int:
        """Returns how many standing labels were new."""
        log, added = LabelLog(self.ours), 0
        numbers = {action.id: ours[uid].id for uid, action in theirs.items() if uid in ours}
        undone = {action.undoes for action in theirs.values()}
        for uid, action in ((uid, action) for uid, action in theirs.items() if uid not in ours):
            sql = "INSERT INTO actions (source, undoes, time, uid) VALUES (?, ?, ?, ?)"
            number = self.ours.execute(sql, action.source, action.undoes and numbers[action.undoes], action.time, uid)
            numbers[action.id] = number
            log.add_rows(number, [self._label(row) for row in action.rows])
            added += 0 if action.id in undone else sum(row[CLASS] is not None for row in action.rows)
        return added

    def edits(self) -> int:
        """Returns how many standing ones were new. One that either side removed is removed."""
        sql = "SELECT edits.id, name, outline, time, class, source, removed FROM edits "
        sql += "JOIN surveys ON survey = surveys.id ORDER BY edits.id"
        known = defaultdict(list)
        for number, survey, outline, time, *_ in self.ours.rows(sql):
            known[survey, outline, time].append(number)
        added = 0
        for number, survey, outline, time, code, source, removed in self.theirs.rows(sql):
            if same := known[self.survey(survey), outline, time]:
                self._edits[number] = same.pop(0)
            else:
                self._edits[number] = self.ours.execute(
                    "INSERT INTO edits (survey, outline, time, class, source) SELECT id, ?, ?, ?, ? FROM surveys"
                    " WHERE name = ?",
                    *(outline, time, self._class(code), source, self.survey(survey)),
                )
                added += not removed
            if removed:
                self.ours.execute("UPDATE edits SET removed = 1 WHERE id = ?", self._edits[number])
        return added

    def audits(self) -> tuple[int, int, int]:
        """After `edits`. Returns the new audits, the new answers, and the points that are to be asked again."""
        ours, theirs = AuditLog(self.ours), AuditLog(self.theirs)
        known = {(audit.time, audit.model, _first_point(ours, audit.id)): audit.id for audit in ours.audits()}
        points: dict[int, int] = {}
        added = 0
        for audit in theirs.audits():
            if (number := known.get((audit.time, audit.model, _first_point(theirs, audit.id)))) is None:
                design = audit.design
                design = replace(
                    design,
                    map=self._map(design.map),
                    earlier=design.earlier and self._map(design.earlier),
                    target=self._class(design.target),
                )
                number = self.ours.execute(
                    "INSERT INTO audits (survey, model, design, time) SELECT id, ?, ?, ? FROM surveys WHERE name = ?",
                    *(audit.model, json.dumps(asdict(design)), audit.time, design.map.survey),
                )
                added += 1
            points |= self._points(audit.id, number, audit.answers_a_place)
        return added, *self._answers(points)

    def _points(self, their_audit: int, our_audit: int, step: int) -> dict[int, int]:
        """Our id for each of theirs. Those that only they drew are as random as ours, and join the sample."""
        log = AuditLog(self.ours)
        theirs = AuditLog(self.theirs).points(their_audit)
        rows = [(self.image(point.image), point.x, point.y, point.stratum) for point in theirs]
        places = [tuple(rows[start : start + step]) for start in range(0, len(rows), step)]

        def held() -> dict[tuple[Pixel, ...], list[list[int]]]:
            points, found = log.points(our_audit), defaultdict(list)
            for own in (points[start : start + step] for start in range(0, len(points), step)):
                found[tuple(point[1:5] for point in own)].append([point.id for point in own])
            return found

        present = held()
        lacking: list[Pixel] = []
        for place in places:
            if present[place]:
                present[place].pop()
            else:
                lacking += place
        if lacking:
            log.add_points(our_audit, lacking)
        present = held()
        numbers = [number for place in places for number in present[place].pop(0)]
        return dict(zip((point.id for point in theirs), numbers, strict=True))

    def _answers(self, points: dict[int, int]) -> tuple[int, int]:
        ours, added, reopened = _answers_of(self.ours), 0, 0
        for their_point, theirs in _answers_of(self.theirs).items():
            point = points[their_point]
            known = {answer.uid for answer in ours[point]}
            fresh = [answer._replace(code=self._class(answer.code)) for answer in theirs if answer.uid not in known]
            if not fresh:
                continue
            sql = "INSERT INTO answers (point, uid, class, withdrawn, time, labeller) VALUES (?, ?, ?, ?, ?, ?)"
            self.ours.execute_many(sql, [(point, *answer) for answer in fresh])
            last, own = fresh[-1], ours[point][-1] if ours[point] else None
            added += not last.withdrawn
            if own is None or own.withdrawn or own.uid in {answer.uid for answer in theirs}:
                continue
            # Each answered without knowing of the other. If they agree, or theirs was taken back, ours stands.
            is_disputed = not last.withdrawn and last.code != own.code
            if is_disputed or last.withdrawn:
                self.ours.execute(ADD_ANSWER, point, None if is_disputed else own.code, is_disputed, own.labeller)
            reopened += is_disputed
        return added, reopened

    def _label(self, row: tuple[Any, ...]) -> list[Any]:
        ours = [self.image(row[0]), *row[1:]]
        ours[CLASS], ours[ALSO] = self._class(row[CLASS]), self._class(row[ALSO])
        return ours

    def _class(self, code: int | None) -> int | None:
        return None if code is None else self.code(code)

    def _map(self, sampled: SampledMap) -> SampledMap:
        return replace(
            sampled,
            survey=self.survey(sampled.survey),
            images=list(map(self.image, sampled.images)),
            classes=list(map(self.code, sampled.classes)),
            edits=[self._edits[edit] for edit in sampled.edits],
        )


def _first_point(log: AuditLog, audit: int) -> tuple[int, ...]:
    return log.points(audit)[0][2:5]


def _answers_of(database: Database) -> dict[int, list[AuditAnswer]]:
    """By point, oldest first."""
    found = defaultdict(list)
    sql = "SELECT point, coalesce(uid, id || ' ' || time), class, withdrawn, time, labeller FROM answers ORDER BY id"
    for point, *answer in database.rows(sql):
        found[point].append(AuditAnswer(*answer))
    return found


def merge_projects(workspace: Workspace, folder: Path) -> Merged:
    if not (folder / DATABASE).is_file():
        raise ProjectError(f"{folder}: is no project. Name the folder that holds {DATABASE}.")
    other = Workspace(folder, read_only=True)
    with closing(other.database), workspace.catalog.changing():
        known = set(workspace.classes.names)
        ours, theirs = actions_of(workspace.database), actions_of(other.database)
        transfer = _transfer(workspace, other, shared_classes(ours, theirs))
        labels, edits = transfer.labels(ours, theirs), transfer.edits()
        audits, answers, reopened = transfer.audits()
        for model in (folder / AUDITED_MODELS).glob("*.model"):
            if not (copy := workspace.folder / AUDITED_MODELS / model.name).exists():
                remove_drafts(copy.parent, [copy])  # of a merge that was killed
                with atomic_write(copy) as draft:
                    shutil.copyfile(model, draft)
    disputed = sum(label.is_disputed for label in resolve_labels(workspace).labels)
    new_classes = [name for name in workspace.classes.active.values() if name not in known]
    return Merged(labels, audits, answers, edits, new_classes, disputed, reopened)


def _transfer(workspace: Workspace, other: Workspace, codes: dict[int, int]) -> Transfer:
    """Images are matched by content, and classes by the labels that both have, or else by name."""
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
        own = [record for record in records.values() if record.survey == name]
        shared = [record for record in own if record.fingerprint in by_content]
        return workspace.record(image((shared or own)[0].id)).survey if own else workspace.survey(name)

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
