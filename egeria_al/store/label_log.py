"""The log in which labels and skips are stored. An undo adds one more entry; nothing is ever deleted."""

from collections.abc import Sequence
from typing import NamedTuple

from egeria_al.core.tiles import Window
from egeria_al.store.database import Database
from egeria_al.store.migrations import NEW_UID

# Format 1 had no `pointed` column. It marked such a label by this source of its action.
POINTED_SOURCE = "pointed"

COLUMNS = "image, col_off, row_off, width, height, class, pointed, confirmed, also, brushed, spare, labeller"

Place = tuple[int, Window]  # an image's id and a window of its pixels


class Answer(NamedTuple):
    """A label or a skip that was given for one place."""

    code: int | None  # None for a skip
    is_pointed: bool = False  # the user picked this tile; the program did not ask about it
    is_confirmed: bool = False  # the same class was given twice in a row, or a disagreement was settled
    also: int | None = None  # a second class that covers a clear part of the tile
    is_brushed: bool = False  # one of the many tiles that a brush stroke labelled
    is_spare: bool = False  # left out of training, because only a few tiles of each stroke train
    labeller: str | None = None  # None in format 1. When recording, None means `LabelLog.labeller`.
    opinions: tuple[tuple[str, int], ...] = ()  # each labeller's latest class, if there are several labellers
    is_settled: bool = False  # the labeller knew of the differing opinions and decided between them


SKIPPED = Answer(None)


class LabelLog:
    """The append-only tables of labels and of the actions that added or undid them."""

    def __init__(self, database: Database) -> None:
        self._database = database
        self._answers: dict[Place, Answer] = {}
        self._read_until = 0
        # The action id of each of the last entries in `_answers`, so that an undo can simply pop them.
        # The list starts again whenever an action answers a place that already has an answer.
        self._additions: list[int] = []
        self.labeller: str | None = None

    @property
    def last_action(self) -> int:
        """The id of the latest action, or 0 if the log is empty."""
        return int(self._database.value("SELECT coalesce(max(id), 0) FROM actions"))

    def latest_answers(self) -> dict[Place, Answer]:
        """Return the latest answer for each place, oldest first. A skip does not replace a label.

        The same object is returned until the log grows. `labels.resolve_labels` decides which of the answers count.
        """
        with self._database.transaction(writes=False):
            last = self.last_action
            if last == self._read_until:
                return self._answers
            answers = self._without_undone()
            read_until = 0 if answers is None else self._read_until
            answers, last_change = answers or {}, None
            for action, source, *row in self._database.rows(
                f"SELECT action, source, {COLUMNS} FROM labels JOIN actions ON action = actions.id WHERE action > ?1"
                " AND action NOT IN (SELECT undoes FROM actions WHERE id > ?1 AND undoes) ORDER BY action, labels.id",
                read_until,
            ):
                image, *window, code, pointed, confirmed, also, brushed, spare, who = row
                place = (image, Window(*window))
                if place in answers:
                    self._additions.clear()
                    last_change = action
                elif action != last_change:
                    self._additions.append(action)
                if code is None and place in answers:
                    continue
                is_pointed = bool(pointed) or source == POINTED_SOURCE
                answer = Answer(code, is_pointed, bool(confirmed), also, bool(brushed), bool(spare), who)
                answers[place] = _combine_with_earlier(answers.pop(place, None), answer)
            self._answers = answers
            self._read_until = last
            return answers

    def _without_undone(self) -> dict[Place, Answer] | None:
        """Return a copy of the cached answers without those that were undone since the last read.

        Return None if that cannot be done by dropping the last answers, so that the whole log must be read again.
        """
        sql = "SELECT undoes FROM actions WHERE id > ?1 AND undoes <= ?1"
        undone = {action for (action,) in self._database.rows(sql, self._read_until)}
        answers, removed = dict(self._answers), set()
        while self._additions and self._additions[-1] in undone:
            removed.add(self._additions.pop())
            answers.popitem()
        if removed == undone:
            return answers
        self._additions.clear()
        return None

    def record(self, answers: Sequence[tuple[Place, Answer]], source: str) -> int:
        """Store answers on disk as one action, which one undo takes back. Return the id of the action."""
        known = self._answers if self._read_until else self.latest_answers()
        rows = []
        for (image, window), answer in answers:
            settles = answer.code is not None and _is_disputed(known.get((image, window)))
            flags = answer.is_pointed, answer.is_confirmed or settles, answer.also, answer.is_brushed, answer.is_spare
            rows.append((image, *map(int, window), answer.code, *flags, answer.labeller or self.labeller))
        with self._database.transaction():
            action = self._database.execute(f"INSERT INTO actions (source, uid) VALUES (?, {NEW_UID})", source)
            self.add_rows(action, rows)
        return action

    def add_rows(self, action: int, rows: Sequence[Sequence[object]]) -> None:
        """Insert the label rows of an action. Each row holds the values of `COLUMNS`."""
        placeholders = ", ?" * len(COLUMNS.split(","))
        sql = f"INSERT INTO labels (action, {COLUMNS}) VALUES (?{placeholders})"
        self._database.execute_many(sql, [(action, *row) for row in rows])

    def undo(self, action: int | None = None) -> list[Place]:
        """Undo an action and return its places. The default is the latest action that is not yet undone."""
        with self._database.transaction():
            to_undo = self._database.value(
                "SELECT max(id) FROM actions WHERE undoes IS NULL AND id = coalesce(?, id)"
                " AND id NOT IN (SELECT undoes FROM actions WHERE undoes)",
                action,
            )
            if to_undo is None:
                return []
            self._database.execute(f"INSERT INTO actions (source, undoes, uid) VALUES ('undo', ?, {NEW_UID})", to_undo)
            rows = self._database.rows(
                "SELECT image, col_off, row_off, width, height FROM labels WHERE action = ?", to_undo
            )
        return [(image, Window(*window)) for image, *window in rows]


def _combine_with_earlier(before: Answer | None, answer: Answer) -> Answer:
    """Return an answer with its confirmation and opinions updated from the earlier answer for the same place."""
    if before is None or before.code is None or answer.code is None:
        return answer
    if before.is_brushed or answer.is_brushed:  # a stroke is too rough to confirm or contradict a label
        return answer
    opinions = dict(before.opinions or ([(before.labeller, before.code)] if before.labeller else []))
    # Settling a dispute does not change the first opinions. Otherwise labellers would seem to agree more than they do.
    is_settled = len(set(opinions.values())) > 1 and (
        answer.is_confirmed or (before.is_settled and answer.labeller in opinions)
    )
    if answer.labeller and not is_settled:
        opinions[answer.labeller] = answer.code
    return answer._replace(
        is_confirmed=answer.is_confirmed or before.code == answer.code,
        opinions=tuple(opinions.items()) if len(opinions) > 1 else (),
        is_settled=is_settled,
    )


def _is_disputed(answer: Answer | None) -> bool:
    """Tell whether labellers gave different classes for a place and nobody has settled it yet."""
    return answer is not None and not answer.is_settled and len({code for _, code in answer.opinions}) > 1
