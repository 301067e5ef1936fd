"""The log of labels and skips. An undo is one more entry; nothing is taken out."""

from collections.abc import Sequence
from typing import NamedTuple

from egeria_al.store.database import Database
from egeria_al.tiles import Window

POINTED = "pointed"

Place = tuple[int, Window]  # an image's id and a window of its pixels


class Answer(NamedTuple):
    action: int
    code: int | None  # None for a skip
    times: int  # how often in a row this very answer was given
    is_pointed: bool = False  # the user sought this tile out, and was not asked


class LabelLog:
    def __init__(self, database: Database) -> None:
        self._database = database
        self._answers: dict[Place, Answer] = {}
        self._read_until = 0

    @property
    def last_action(self) -> int:
        return int(self._database.value("SELECT coalesce(max(id), 0) FROM actions"))

    def in_force(self) -> dict[Place, Answer]:
        """The latest answer for each place, oldest first. A skip does not displace a label."""
        with self._database.transaction(writes=False):
            if (last := self.last_action) == self._read_until:
                return self._answers
            is_undone = self._database.value("SELECT 1 FROM actions WHERE id > ? AND undoes", self._read_until)
            answers, since = ({}, 0) if is_undone else (dict(self._answers), self._read_until)
            for action, source, image, *window, code in self._database.rows(
                "SELECT action, source, image, col_off, row_off, width, height, class"
                " FROM labels JOIN actions ON action = actions.id WHERE action > ?"
                " AND action NOT IN (SELECT undoes FROM actions WHERE undoes) ORDER BY action, labels.id",
                since,
            ):
                place = (image, Window(*window))
                if code is not None or place not in answers:
                    before = answers.pop(place, None)
                    times = before.times + 1 if before and before.code == code else 1
                    answers[place] = Answer(action, code, times, source == POINTED)
            self._answers, self._read_until = answers, last
            return answers

    def record(self, answers: Sequence[tuple[Place, int | None]], source: str) -> int:
        """Store answers as one action, which one undo takes back. They are on disk when this returns."""
        with self._database.transaction():
            action = self._database.execute("INSERT INTO actions (source) VALUES (?)", source)
            self._database.execute_many(
                "INSERT INTO labels (action, image, col_off, row_off, width, height, class)"
                " VALUES (?, ?, ?, ?, ?, ?, ?)",
                [(action, image, *map(int, window), code) for (image, window), code in answers],
            )
        return action

    def undo(self, action: int | None = None) -> list[Place]:
        """Take back an action, by default the latest that stands, and return its places."""
        with self._database.transaction():
            standing = self._database.value(
                "SELECT max(id) FROM actions WHERE undoes IS NULL AND id = coalesce(?, id)"
                " AND id NOT IN (SELECT undoes FROM actions WHERE undoes)",
                action,
            )
            if standing is None:
                return []
            self._database.execute("INSERT INTO actions (source, undoes) VALUES ('undo', ?)", standing)
            rows = self._database.rows(
                "SELECT image, col_off, row_off, width, height FROM labels WHERE action = ?", standing
            )
        return [(image, Window(*window)) for image, *window in rows]
